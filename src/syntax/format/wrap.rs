//! Fits a statement into lines. What is too long breaks at its loosest operators, and then opens
//! its brackets from the last to the first.

use std::ops::Range;

use unicode_width::UnicodeWidthStr;

use super::leaves::{Leaf, Role, Split, ends_in_comma, has_several_items, outermost};
use super::statement::{Parentheses, Part};
use super::{INDENT, LINE_WIDTH, spelling};
use crate::diagnostic::recurse;
use crate::syntax::{Dialect, MAX_SOURCE_BYTES};

/// The width of what cannot be on one line: a comment, a long string, a last comma.
const NEVER_FITS: usize = LINE_WIDTH + 1;

/// Writes the statements of one logical line. A `tail` is the width of what must follow a range.
pub(super) struct Writer<'a> {
    leaves: &'a [Leaf<'a>],
    /// The columns of each leaf if all were on one line.
    columns: Vec<Range<usize>>,
    /// The original compiler of Caffe2 script refuses a last comma.
    adds_commas: bool,
    out: String,
    depth: usize,
    column: usize,
}

impl<'a> Writer<'a> {
    pub fn new(leaves: &'a [Leaf<'a>], dialect: Dialect) -> Self {
        let (mut columns, mut end) = (Vec::with_capacity(leaves.len()), 0);
        let mut is_rigid: Vec<_> = leaves.iter().map(|leaf| leaf.text.contains('\n')).collect();
        for (at, leaf) in leaves.iter().enumerate() {
            is_rigid[leaf.last] |=
                leaf.last > at && has_magic_comma(leaves, at + 1..leaf.last, leaf.role);
            let gap = if leaf.comments.is_empty() { leaf.is_spaced.into() } else { NEVER_FITS };
            let start = end + gap;
            end = start + if is_rigid[at] { NEVER_FITS } else { leaf.text.width() };
            columns.push(start..end);
        }
        let adds_commas = dialect == Dialect::Def;
        Self { leaves, columns, adds_commas, out: String::new(), depth: 0, column: 0 }
    }

    /// The statement's lines, without the indentation of the first.
    pub fn statement(&mut self, parts: &[Part], depth: usize) -> String {
        (self.depth, self.column) = (depth, depth * INDENT.len());
        for (at, part) in parts.iter().enumerate() {
            let (range, tail) = (part.range.clone(), self.until_break(&parts[at + 1..]));
            self.put(if part.is_spaced { " " } else { "" });
            match part.parentheses {
                _ if self.leaves[range.start].token.begins_definition() => self.definition(range),
                Parentheses::Never => self.sequence(range, tail),
                parentheses => self.expression(range, parentheses, tail),
            }
        }
        std::mem::take(&mut self.out)
    }

    /// The width of `parts` up to where a line can first break.
    fn until_break(&self, parts: &[Part]) -> usize {
        let mut width = 0;
        for part in parts {
            width += usize::from(part.is_spaced);
            if part.parentheses != Parentheses::Never {
                return width + "(".len();
            }
            match self.first_break(part.range.clone()) {
                Some(end) => return width + self.width(part.range.start..end),
                None => width += self.width(part.range.clone()),
            }
        }
        width
    }

    /// The parameters break before the results do, unless those must break anyway.
    fn definition(&mut self, header: Range<usize>) {
        let open = header.start + 2;
        let rest = self.leaves[open].last + 1..header.end;
        let rest_fits =
            self.depth * INDENT.len() + ") ".len() + self.width(rest.clone()) <= LINE_WIDTH;
        let can_open = self.can_open(open) && self.leaves[open].role == Role::Ports;
        if self.fits(self.width(header.clone())) || !rest_fits || !can_open {
            return self.sequence(header, 0);
        }
        self.flat(header.start..open);
        self.open_brackets(open);
        self.gap(rest.start);
        self.sequence(rest, 0);
    }

    /// An expression that no brackets surround.
    fn expression(&mut self, range: Range<usize>, parentheses: Parentheses, tail: usize) {
        let is_flat = self.fits(self.width(range.clone()) + tail);
        let is_open_tuple = ends_in_comma(self.leaves, range.end);
        if is_flat && is_open_tuple && !has_several_items(self.leaves, range.clone()) {
            if self.fits(self.width(range.clone()) + "()".len() + tail) {
                self.put("(");
                self.flat(range);
                return self.put(")");
            }
        } else if !is_open_tuple && (is_flat || self.is_better_bare(&range, parentheses, tail)) {
            return self.sequence(range, tail);
        }
        self.put("(");
        self.depth += 1;
        self.new_line();
        let role = if parentheses == Parentheses::IfTooLong { Role::Ports } else { Role::Tuple };
        let explodes = has_several_items(self.leaves, range.clone());
        self.items(range, role, explodes);
        self.depth -= 1;
        self.new_line();
        self.put(")");
    }

    /// Whether an expression that is too long reads better with only its own brackets opened.
    fn is_better_bare(&self, range: &Range<usize>, parentheses: Parentheses, tail: usize) -> bool {
        let first = &self.leaves[range.start];
        let fits_up_to = |end: usize| self.fits(self.width(range.start..end));
        if parentheses == Parentheses::IfTooLong {
            return first.last > range.start;
        }
        let Some((split, count)) = self.loosest(range.clone()) else {
            let head = self.first_break(range.clone());
            let width = self.width(range.start..head.unwrap_or(range.end));
            let fits_inside =
                self.fits("(".len()) && (self.depth + 1) * INDENT.len() + width <= LINE_WIDTH;
            return head.is_some_and(fits_up_to) || !fits_inside;
        };
        let last = outermost(self.leaves, range.clone()).last().unwrap_or(range.start);
        let opens_last = self.can_open(last) && self.leaves[last].role != Role::Subscript;
        let rest = first.last..range.end;
        let rest_fits = self.depth * INDENT.len() + 1 + self.after(rest, tail) <= LINE_WIDTH;
        count == 1
            && split != Split::Comma
            && (opens_last && fits_up_to(last + 1) || self.can_open(range.start) && rest_fits)
    }

    fn open_brackets(&mut self, open: usize) {
        let Leaf { role, last: close, .. } = self.leaves[open];
        let inside = open + 1..close;
        self.flat(open..open + 1);
        self.depth += 1;
        if !inside.is_empty() {
            self.break_before(inside.start);
            let is_crowded = matches!(role, Role::Tuple | Role::List)
                || ends_in_comma(self.leaves, close)
                || !self.fits(self.width(inside.clone()));
            let explodes = is_crowded && has_several_items(self.leaves, inside.clone());
            recurse(|| self.items(inside, role, explodes));
        }
        self.comments(close);
        self.depth -= 1;
        self.new_line();
        self.flat(close..close + 1);
    }

    /// What is between brackets. If it `explodes`, each item takes a line.
    fn items(&mut self, range: Range<usize>, role: Role, explodes: bool) {
        let is_lone_port = role == Role::Ports && !has_several_items(self.leaves, range.clone());
        let needs_comma = (explodes || is_lone_port) && !ends_in_comma(self.leaves, range.end);
        let comma = if needs_comma && self.adds_commas { "," } else { "" };
        match explodes {
            true => self.split(range, Split::Comma, comma.len()),
            false => self.operation(range, comma.len()),
        }
        self.put(comma);
    }

    /// A range that starts a line, inside brackets.
    fn operation(&mut self, range: Range<usize>, tail: usize) {
        if self.fits(self.width(range.clone()) + tail) {
            return self.flat(range);
        }
        match self.loosest(range.clone()) {
            Some((split, _)) => self.split(range, split, tail),
            None => self.sequence(range, tail),
        }
    }

    fn split(&mut self, range: Range<usize>, split: Split, tail: usize) {
        let (leaves, mut start) = (self.leaves, range.start);
        for at in outermost(leaves, range.clone()).skip(1) {
            if leaves[at].split == Some(split) {
                self.operation(start..at, 0);
                self.break_before(at);
                start = at;
            }
        }
        self.operation(start..range.end, tail);
    }

    /// The kind of place at which `range` would break, and how many of those it has.
    fn loosest(&self, range: Range<usize>) -> Option<(Split, usize)> {
        let splits =
            || outermost(self.leaves, range.clone()).skip(1).map(|at| self.leaves[at].split);
        let loosest = splits().flatten().min()?;
        let count = splits().filter(|split| *split == Some(loosest)).count();
        // One call on the result of another is no chain yet.
        (loosest != Split::Chain || count > 1).then_some((loosest, count))
    }

    /// A range that breaks only inside its brackets, and after comments.
    fn sequence(&mut self, range: Range<usize>, tail: usize) {
        for at in outermost(self.leaves, range.clone()) {
            if at > range.start {
                self.gap(at);
            }
            let last = self.leaves[at].last;
            let width = || self.width(at..last + 1) + self.after(last..range.end, tail);
            match self.can_open(at) && !self.fits(width()) {
                true => self.open_brackets(at),
                false => self.flat(at..last + 1),
            }
        }
    }

    /// The width that must stay on the line after the first leaf of `range`.
    fn after(&self, range: Range<usize>, tail: usize) -> usize {
        let (end, tail) =
            self.first_break(range.start + 1..range.end).map_or((range.end, tail), |end| (end, 0));
        self.columns[end - 1].end - self.columns[range.start].end + tail
    }

    /// The first leaf that could start a new line: after an opening bracket, or after a comment.
    fn first_break(&self, range: Range<usize>) -> Option<usize> {
        outermost(self.leaves, range).find_map(|at| match self.leaves[at].comments.is_empty() {
            true => self.can_open(at).then_some(at + 1),
            false => Some(at),
        })
    }

    /// Whether `at` is a bracket with something inside.
    fn can_open(&self, at: usize) -> bool {
        let last = self.leaves[at].last;
        last > at + 1 || (last > at && !self.leaves[last].comments.is_empty())
    }

    fn width(&self, range: Range<usize>) -> usize {
        match range.is_empty() {
            true => 0,
            false => self.columns[range.end - 1].end - self.columns[range.start].start,
        }
    }

    fn fits(&self, width: usize) -> bool {
        self.column + width <= LINE_WIDTH
    }

    fn flat(&mut self, range: Range<usize>) {
        for at in range.clone() {
            if at > range.start {
                self.gap(at);
            }
            self.put(&self.leaves[at].text);
        }
    }

    fn gap(&mut self, before: usize) {
        match &self.leaves[before] {
            leaf if !leaf.comments.is_empty() => self.break_before(before),
            leaf => self.put(if leaf.is_spaced { " " } else { "" }),
        }
    }

    fn break_before(&mut self, at: usize) {
        self.comments(at);
        self.new_line();
    }

    fn comments(&mut self, before: usize) {
        for (at, comment) in self.leaves[before].comments.iter().enumerate() {
            match at == 0 && comment.is_trailing {
                true => self.put("  "),
                false => self.new_line(),
            }
            self.put(&spelling::comment(comment.text));
        }
    }

    fn new_line(&mut self) {
        self.out.push('\n');
        // Past the limit the text is refused.
        let depth = if self.out.len() > MAX_SOURCE_BYTES { 0 } else { self.depth };
        self.out.push_str(&INDENT.repeat(depth));
        self.column = self.depth * INDENT.len();
    }

    fn put(&mut self, text: &str) {
        self.out.push_str(text);
        self.column = match text.rsplit_once('\n') {
            Some((_, last_line)) => last_line.width(),
            None => self.column + text.width(),
        };
    }
}

/// Whether the author asks for a line for each item, with a last comma that means nothing else.
fn has_magic_comma(leaves: &[Leaf], inside: Range<usize>, role: Role) -> bool {
    ends_in_comma(leaves, inside.end)
        && (!matches!(role, Role::Tuple | Role::Subscript) || has_several_items(leaves, inside))
}
