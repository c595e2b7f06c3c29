//! Cuts a logical line into statements, and a statement into parts that may take parentheses.

use std::ops::Range;

use super::leaves::{Leaf, Role, Split, ends_in_comma, has_several_items, outermost};
use crate::syntax::Dialect;
use crate::syntax::token::Token;

pub(super) struct Part {
    /// Without the needless parentheses that the author put around it.
    pub range: Range<usize>,
    pub is_spaced: bool,
    pub parentheses: Parentheses,
}

/// When a part gets parentheses.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parentheses {
    Never,
    IfHelpful,
    /// As for the names of an import, which then take a line each.
    IfTooLong,
}

/// The statements of a line: a header, and those that `;` separates.
pub(super) fn split(leaves: &[Leaf]) -> Vec<Range<usize>> {
    let (mut statements, mut start) = (Vec::new(), 0);
    for at in outermost(leaves, 0..leaves.len()) {
        let is_header = leaves[at].role == Role::Header;
        if is_header || leaves[at].token == Token::Semicolon {
            statements.push(start..at + usize::from(is_header));
            start = at + 1;
        }
    }
    statements.extend((start < leaves.len()).then_some(start..leaves.len()));
    statements
}

pub(super) fn parts(leaves: &[Leaf], statement: Range<usize>, dialect: Dialect) -> Vec<Part> {
    let (mut parts, mut from) = (Vec::new(), statement.start);
    let mut add = |range: Range<usize>, parentheses, strip: &[Role]| {
        if !range.is_empty() {
            let is_spaced = range.start > statement.start && leaves[range.start].is_spaced;
            parts.push(Part { range: stripped(leaves, range, strip), is_spaced, parentheses });
        }
    };
    for (range, parentheses, strip) in expressions(leaves, statement.clone(), dialect) {
        add(from..range.start, Parentheses::Never, &[]);
        from = range.end;
        add(range, parentheses, strip);
    }
    add(from..statement.end, Parentheses::Never, &[]);
    parts
}

/// The expressions that a statement is made of, each with the kinds of parentheses to take off it.
fn expressions(
    leaves: &[Leaf],
    statement: Range<usize>,
    dialect: Dialect,
) -> Vec<(Range<usize>, Parentheses, &'static [Role])> {
    let Range { start, end } = statement;
    let all = |test: fn(&Leaf) -> bool| {
        outermost(leaves, start..end).filter(move |&at| test(&leaves[at]))
    };
    let value = |range| (range, Parentheses::IfHelpful, &[Role::Group][..]);
    let bare = &[Role::Group, Role::Tuple][..];
    match leaves[start].token {
        Token::If | Token::Elif | Token::While => vec![value(start + 1..end - 1)],
        Token::Return => vec![value(start + 1..end)],
        Token::For if let Some(at) = all(|it| it.role == Role::Iteration).next() => {
            vec![(start + 1..at, Parentheses::IfHelpful, bare), value(at + 1..end - 1)]
        }
        Token::Assert => match all(|it| it.split == Some(Split::Comma)).next() {
            Some(at) => vec![value(start + 1..at - 1), value(at..end)],
            None => vec![value(start + 1..end)],
        },
        Token::From => match all(|it| it.token == Token::Import).next() {
            Some(at) if leaves[at + 1].token != Token::Star => {
                vec![(at + 1..end, Parentheses::IfTooLong, bare)]
            }
            _ => Vec::new(),
        },
        _ => {
            let (mut found, mut from) = (Vec::new(), start);
            for at in all(|it| it.role == Role::Assignment) {
                // Caffe2 script has no tuples in parentheses.
                if dialect == Dialect::Def && has_several_items(leaves, from..at) {
                    found.push((from..at, Parentheses::IfHelpful, &[][..]));
                }
                from = at + 1;
            }
            found.extend((from > start).then(|| value(from..end)));
            found
        }
    }
}

/// `range` without the parentheses around it, unless they hold a comment or a last comma, or what
/// needs them.
fn stripped(leaves: &[Leaf], mut range: Range<usize>, roles: &[Role]) -> Range<usize> {
    while roles.contains(&leaves[range.start].role) && leaves[range.start].last + 1 == range.end {
        let inside = range.start + 1..range.end - 1;
        let mut own = outermost(leaves, inside.clone()).chain([inside.end]);
        let keeps_them = own.any(|at| {
            !leaves[at].comments.is_empty()
                || matches!(leaves[at].token, Token::Walrus | Token::Yield)
        });
        if inside.is_empty() || keeps_them || ends_in_comma(leaves, inside.end) {
            break;
        }
        let is_tuple = leaves[range.start].role == Role::Tuple;
        range = inside;
        if is_tuple {
            break;
        }
    }
    range
}
