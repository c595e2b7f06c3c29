//! From text to the Def tree and back. Resolves no names and reads no files.

mod builder;
#[cfg(feature = "cli")]
mod cursor;
mod excise;
mod explain;
#[cfg(feature = "cli")]
mod format;
mod keywords;
mod layout;
mod lexer;
mod literal;
mod names;
mod operators;
mod pieces;
mod print;
#[cfg(test)]
mod tests;
mod token;
pub(crate) mod tree;
mod walk;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all)]
    def_grammar,
    "/def.rs"
);
lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all)]
    c2s_grammar,
    "/c2s.rs"
);

use crate::diagnostic::{Diagnostic, FileId, Span};
use builder::Builder;
#[cfg(feature = "cli")]
pub(crate) use cursor::{Cursor, OpenCall, Place, header_end};
pub(crate) use excise::keep_marked;
#[cfg(feature = "cli")]
pub(crate) use format::format;
use layout::Layout;
use lexer::Lexer;
#[cfg(feature = "cli")]
pub(crate) use names::METHODS;
pub(crate) use names::{is_blank, is_method, spelling};
pub(crate) use pieces::parse_in_pieces;
pub(crate) use print::{print, print_expression, stars};
use tree::{Block, Stmt, StmtKind, Tree};

pub(crate) const MAX_SOURCE_BYTES: usize = 64 << 20;
/// How deep an expression may be. Each term of `a + b + ...` is a level.
pub(crate) const MAX_EXPRESSION_DEPTH: usize = 5_000;
pub(crate) const MAX_BLOCK_DEPTH: usize = 200;
const MAX_STATEMENT_TOKENS: usize = 4_000_000;
/// In a `.def` or Python file, whose net could not have more operators than this either.
const MAX_LINES: usize = 2_000_000;
/// After this many errors the rest of a file is not read.
pub(crate) const MAX_ERRORS: usize = 50;
/// Tells a Python file that cannot be read from one that needs what netc lacks.
const PYTHON_NOTE: &str = "netc reads the syntax of Python 3.12";

/// Which language a source text is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// The NumPy-like language of `.def` files.
    Def,
    /// Caffe2 script, in `.c2s` files.
    C2s,
    /// Python with NumPy, in `.py` files.
    Python,
}

/// Adds a file to `tree`, and gives its top level. What cannot be parsed is reported, and becomes an `Error` node.
pub(crate) fn parse(
    tree: &mut Tree,
    file: FileId,
    text: &str,
    dialect: Dialect,
    reports: &mut Vec<Diagnostic>,
) -> Block {
    parse_source(tree, Source { file, text, start: 0, dialect }, reports)
}

fn parse_source(tree: &mut Tree, source: Source, reports: &mut Vec<Diagnostic>) -> Block {
    let Source { text, dialect, .. } = source;
    if let Some(limit) = passed_limit(source) {
        reports.push(source.error(0, 0, format!("this file is over the limit of {limit}")));
        return unparsed(tree, source);
    }
    if let (Dialect::Python, Some(at)) = (dialect, text.find('\0')) {
        reports.push(explain::stray_character(source, at as u32).note(PYTHON_NOTE));
        return unparsed(tree, source);
    }

    let mut layout = Layout::new(source);
    let mut builder = Builder::new(tree, source);
    let outcome = match dialect {
        Dialect::Def | Dialect::Python => {
            def_grammar::FileParser::new().parse(&mut builder, &mut layout)
        }
        Dialect::C2s => c2s_grammar::FileParser::new().parse(&mut builder, &mut layout),
    };
    let items = outcome.unwrap_or_else(|error| {
        builder.unexpected.extend(explain::Unexpected::from_error(error));
        unparsed(builder.tree, source)
    });
    builder.finish(&items, layout.longest_line, layout.reports.is_empty());

    let line_of = |position| layout.line_starts.partition_point(|&start| start <= position).max(1);
    let mut found = Vec::new();
    for unexpected in &builder.unexpected {
        let line = line_of(unexpected.start);
        let start = layout.line_starts.get(line - 1).copied().unwrap_or(0);
        found.push((line, explain::explain(source, start, unexpected)));
    }
    let others = builder.reports.into_iter().chain(std::mem::take(&mut layout.reports));
    found.extend(others.map(|(position, report)| (line_of(position), report)));
    // A second error in one statement is nearly always an echo of the first.
    found.sort_by_key(|(line, report)| (*line, !report.is_error()));
    found.dedup_by(|later, first| later.0 == first.0 && first.1.is_error());
    let note = (dialect == Dialect::Python).then_some(PYTHON_NOTE);
    reports.extend(found.into_iter().map(|(_, it)| note.into_iter().fold(it, Diagnostic::note)));
    items
}

fn passed_limit(source: Source) -> Option<String> {
    if source.text.len() > MAX_SOURCE_BYTES {
        return Some(format!("{} MiB of source", MAX_SOURCE_BYTES >> 20));
    }
    let has_too_many = || {
        let mut lexer = Lexer::new(source);
        std::iter::from_fn(|| lexer.line()).nth(MAX_LINES).is_some()
    };
    let is_long = source.dialect != Dialect::C2s && source.text.len() > 2 * MAX_LINES;
    (is_long && has_too_many()).then(|| format!("{MAX_LINES} lines of code"))
}

fn unparsed(tree: &mut Tree, source: Source) -> Block {
    vec![tree.add_stmt(Stmt { kind: StmtKind::Error, span: source.span(0, 0) })]
}

/// The text being parsed.
#[derive(Clone, Copy)]
struct Source<'a> {
    file: FileId,
    text: &'a str,
    /// Where to begin, which is the start of a line.
    start: u32,
    dialect: Dialect,
}

impl<'a> Source<'a> {
    fn is_python(self) -> bool {
        self.dialect == Dialect::Python
    }

    fn span(self, start: u32, end: u32) -> Span {
        Span { file: self.file, start, end }
    }

    fn slice(self, start: u32, end: u32) -> &'a str {
        &self.text[start as usize..end as usize]
    }

    fn error(self, start: u32, end: u32, message: impl Into<String>) -> Diagnostic {
        Diagnostic::error(message).at(self.span(start, end))
    }
}
