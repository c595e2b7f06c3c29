//! The file from top to bottom: indentation, the comments between statements, and blank lines.

use super::leaves::{self, Comment, Comments, Leaf, Role};
use super::wrap::Writer;
use super::{INDENT, roles, spelling, statement};
use crate::diagnostic::Lines;
use crate::syntax::layout::Width;
use crate::syntax::lexer::with_line_feeds;
use crate::syntax::token::{Spanned, Token};
use crate::syntax::{MAX_SOURCE_BYTES, Source};

/// A statement, or a comment on a line of its own.
struct Entry {
    kind: Kind,
    depth: usize,
    /// The blank lines above it.
    blanks: usize,
    text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Comment,
    /// The header of a function, a class, a rule or a template, with its keyword.
    Definition(Token),
    Decorator,
    Header,
    Import,
    Docstring,
    Other,
}

/// Stops once the text is over [`MAX_SOURCE_BYTES`].
pub(super) fn write(source: Source, tokens: &[Spanned], comments: &[(u32, u32)]) -> String {
    let mut page = Page {
        source,
        lines: Lines::new(source.text),
        comments: Comments { source, spans: comments },
        entries: Vec::new(),
        margins: Vec::new(),
        last_statement: None,
        end: 0,
        bytes: 0,
        is_off: false,
    };
    let mut depth = 0;
    for mut line in tokens.split(|(_, token, _)| *token == Token::Newline) {
        while let [(_, step @ (Token::Indent | Token::Dedent), _), rest @ ..] = line {
            depth = if *step == Token::Indent { depth + 1 } else { depth - 1 };
            line = rest;
        }
        page.comments_before(line.first().map_or(u32::MAX, |first| first.0), depth);
        if !line.is_empty() && page.bytes <= MAX_SOURCE_BYTES {
            page.line(line, depth);
        }
    }
    settle_blanks(&mut page.entries);
    let mut out = String::with_capacity(source.text.len());
    for Entry { depth, blanks, text, .. } in &page.entries {
        out.extend(std::iter::repeat_n("\n", *blanks).chain(std::iter::repeat_n(INDENT, *depth)));
        out.extend([text, "\n"]);
    }
    out
}

struct Page<'a> {
    source: Source<'a>,
    lines: Lines<'a>,
    comments: Comments<'a>,
    entries: Vec<Entry>,
    /// How far the source indents each open block.
    margins: Vec<usize>,
    last_statement: Option<Kind>,
    /// Where the last entry ends in the source.
    end: u32,
    /// Of the statements so far.
    bytes: usize,
    /// Between `# fmt: off` and `# fmt: on`.
    is_off: bool,
}

impl Page<'_> {
    /// Places the comments before a statement at `depth`. They can also end the blocks above.
    fn comments_before(&mut self, position: u32, depth: usize) {
        for Comment { text, start, .. } in self.comments.take_before(position) {
            let margin = self.margin(start);
            while self.margins.len() > depth + 1 && self.margins.last() > Some(&margin) {
                self.margins.pop();
            }
            let depth = depth.max(self.margins.len().saturating_sub(1));
            match directive(text) {
                Some("off") => self.is_off = true,
                Some("on") => self.is_off = false,
                _ => {}
            }
            let blanks = self.pass(start, start);
            self.entries.push(Entry {
                kind: Kind::Comment,
                depth,
                blanks,
                text: spelling::comment(text),
            });
        }
    }

    fn line(&mut self, tokens: &[Spanned], depth: usize) {
        let (start, end) = (tokens[0].0, tokens[tokens.len() - 1].2);
        self.margins.truncate(depth);
        self.margins.push(self.margin(start));
        let mut blanks = self.pass(start, end);
        let mut leaves = leaves::gather(tokens, &mut self.comments);
        roles::assign(&mut leaves);
        let is_beside =
            |it: &Comment| it.is_trailing && self.line_of(it.start) == self.line_of(end);
        let trailing = self.comments.peek().filter(is_beside);

        if self.is_off || trailing.is_some_and(|it| directive(it.text) == Some("skip")) {
            let text = with_line_feeds(self.source.slice(start, end));
            self.add(Entry { kind: kind(&leaves), depth, blanks, text });
        } else {
            let (mut writer, mut depth) = (Writer::new(&leaves, self.source.dialect), depth);
            for range in statement::split(&leaves) {
                let own = &leaves[range.clone()];
                let (kind, text) = match self.docstring(own, depth) {
                    Some(text) => (Kind::Docstring, text),
                    None => {
                        let parts = statement::parts(&leaves, range, self.source.dialect);
                        (kind(own), writer.statement(&parts, depth))
                    }
                };
                self.add(Entry { kind, depth, blanks: std::mem::take(&mut blanks), text });
                depth += usize::from(kind.opens_block());
                if self.bytes > MAX_SOURCE_BYTES {
                    break;
                }
            }
        }
        if let (Some(comment), Some(last)) = (trailing, self.entries.last_mut()) {
            last.text.extend(["  ", &spelling::comment(comment.text)]);
            self.comments.take_before(comment.start + 1);
        }
    }

    /// The string that starts a template may be its value, so that is no docstring.
    fn docstring(&self, statement: &[Leaf], depth: usize) -> Option<String> {
        match (statement, self.last_statement) {
            ([only], None | Some(Kind::Definition(Token::Def | Token::Class | Token::Adjoint))) => {
                (only.token == Token::OpenQuote).then(|| spelling::docstring(&only.text, depth))
            }
            _ => None,
        }
    }

    fn add(&mut self, entry: Entry) {
        self.last_statement = Some(entry.kind);
        self.bytes += entry.depth * INDENT.len() + entry.text.len();
        self.entries.push(entry);
    }

    /// Moves past an entry of the source, and gives the number of blank lines above it.
    fn pass(&mut self, start: u32, end: u32) -> usize {
        let above = std::mem::replace(&mut self.end, end);
        (self.line_of(start) - self.line_of(above)).saturating_sub(1)
    }

    fn line_of(&self, position: u32) -> usize {
        self.lines.index(position as usize)
    }

    fn margin(&self, position: u32) -> usize {
        Width::at(self.source, self.lines.range(self.line_of(position)).start as u32).columns
    }
}

fn kind(statement: &[Leaf]) -> Kind {
    let is_header = statement.last().is_some_and(|last| last.role == Role::Header);
    let is_async = is_header && statement[0].token == Token::Async;
    match statement[usize::from(is_async)].token {
        Token::At => Kind::Decorator,
        Token::Class => Kind::Definition(Token::Class),
        keyword if is_header && keyword.begins_definition() => Kind::Definition(keyword),
        _ if is_header => Kind::Header,
        Token::Import | Token::From => Kind::Import,
        _ => Kind::Other,
    }
}

impl Kind {
    fn opens_block(self) -> bool {
        matches!(self, Self::Definition(_) | Self::Header)
    }
}

/// `off` of `# fmt: off`.
fn directive(comment: &str) -> Option<&str> {
    Some(comment[1..].trim().strip_prefix("fmt:")?.trim())
}

/// Keeps the author's blank lines up to a limit, and sets definitions and imports apart.
fn settle_blanks(entries: &mut [Entry]) {
    let usual = |depth: usize| if depth == 0 { 2 } else { 1 };
    // The depths of the definitions that are open.
    let mut open = Vec::new();
    let mut is_decorated = false;
    for at in 0..entries.len() {
        let Entry { kind, depth, blanks, .. } = entries[at];
        let closed = std::iter::from_fn(|| open.pop_if(|open| *open >= depth)).last();
        entries[at].blanks = match entries[..at].last() {
            None => 0,
            _ if is_decorated => 0,
            Some(above) if above.kind.opens_block() => 0,
            _ if let Some(closed) = closed => blanks.clamp(usual(closed), usual(depth)),
            Some(above) if above.kind == Kind::Docstring && above.depth == 0 => 1,
            Some(_) if is_class_docstring(&entries[..at]) => blanks.clamp(1, usual(depth)),
            Some(above)
                if above.kind == Kind::Import && kind != Kind::Import && above.depth == depth =>
            {
                let least = usize::from(kind != Kind::Comment || !leads_to_import(&entries[at..]));
                blanks.clamp(least, usual(depth))
            }
            _ => blanks.min(usual(depth)),
        };
        open.extend(matches!(kind, Kind::Definition(_)).then_some(depth));
        if matches!(kind, Kind::Definition(_) | Kind::Decorator) && !is_decorated {
            // The comments right above a definition belong to it.
            let mut first = at;
            while entries[first].blanks == 0
                && entries[..first]
                    .last()
                    .is_some_and(|it| it.kind == Kind::Comment && it.depth == depth)
            {
                first -= 1;
            }
            if entries[..first].last().is_some_and(|above| !above.kind.opens_block()) {
                entries[first].blanks = usual(depth);
            }
        }
        is_decorated = kind == Kind::Decorator || is_decorated && kind == Kind::Comment;
    }
}

/// Whether the last of `entries` is the docstring of a class.
fn is_class_docstring(entries: &[Entry]) -> bool {
    let mut kinds = entries.iter().rev().map(|entry| entry.kind);
    kinds.next() == Some(Kind::Docstring)
        && kinds.find(|kind| *kind != Kind::Comment) == Some(Kind::Definition(Token::Class))
}

fn leads_to_import(entries: &[Entry]) -> bool {
    entries.iter().find(|it| it.kind != Kind::Comment).is_some_and(|it| it.kind == Kind::Import)
}
