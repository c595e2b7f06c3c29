//! The formatter. It lays out tokens, so it keeps what the tree forgets: comments, the author's
//! parentheses, and how a number was spelled.

mod leaves;
mod page;
mod roles;
mod spelling;
mod statement;
mod wrap;

use super::layout::Layout;
use super::token::Spanned;
use super::tree::{Block, ExprKind, Literal, StmtKind, Tree};
use super::{Dialect, MAX_SOURCE_BYTES, Source, parse, print};
use crate::diagnostic::{Diagnostic, FileId};

/// The columns that a line of code may fill.
const LINE_WIDTH: usize = 88;
const INDENT: &str = "    ";

/// `text` in the one style, or its syntax errors.
pub(crate) fn format(
    file: FileId,
    text: &str,
    dialect: Dialect,
) -> Result<String, Vec<Diagnostic>> {
    let source = Source { file, text, start: 0, dialect };
    let before = Reading::of(source)?;
    let mut formatted = page::write(source, &before.tokens, &before.comments);
    if text.split_once('\n').is_some_and(|(first_line, _)| first_line.ends_with('\r')) {
        formatted = formatted.replace('\n', "\r\n");
    }
    if formatted.len() > MAX_SOURCE_BYTES {
        let limit = MAX_SOURCE_BYTES >> 20;
        let message =
            format!("formatted, this file would be over the limit of {limit} MiB of source");
        return Err(vec![source.error(0, 0, message)]);
    }
    let agrees = |after: Reading| after.program == before.program && after.says() == before.says();
    if formatted != text && !Reading::of(Source { text: &formatted, ..source }).is_ok_and(agrees) {
        let error = Diagnostic::error("formatting would change this program or its comments");
        return Err(vec![error.at(source.span(0, 0)).note("this is a bug in netc")]);
    }
    Ok(formatted)
}

/// A text that has no syntax errors.
struct Reading<'a> {
    source: Source<'a>,
    /// Its tree, printed.
    program: String,
    tokens: Vec<Spanned>,
    comments: Vec<(u32, u32)>,
}

impl<'a> Reading<'a> {
    fn of(source: Source<'a>) -> Result<Self, Vec<Diagnostic>> {
        let (mut tree, mut reports) = (Tree::default(), Vec::new());
        let items = parse(&mut tree, source.file, source.text, source.dialect, &mut reports);
        reports.retain(Diagnostic::is_error);
        if !reports.is_empty() {
            return Err(reports);
        }
        squeeze_docstrings(&mut tree, &items);
        let mut layout = Layout::new(source);
        let tokens = layout.by_ref().collect();
        Ok(Self { source, program: print(&tree, &items), tokens, comments: layout.into_comments() })
    }

    /// The comments, without the blanks at their ends.
    fn says(&self) -> Vec<&'a str> {
        self.comments.iter().map(|&(start, end)| self.source.slice(start + 1, end).trim()).collect()
    }
}

/// Takes the blanks out of docstrings, which are indented anew and reach no net.
fn squeeze_docstrings(tree: &mut Tree, items: &Block) {
    let bodies = tree.stmts.iter().filter_map(|statement| match statement.kind {
        StmtKind::Def(def) | StmtKind::Class { def, .. } | StmtKind::Adjoint(def) => {
            Some(&tree.defs[def.0 as usize].body)
        }
        _ => None,
    });
    for first in bodies.chain([items]).filter_map(|body| body.first()) {
        if let StmtKind::Expr(value) = tree.stmts[first.0 as usize].kind
            && let ExprKind::Literal(Literal::Str(text)) = &mut tree.exprs[value.0 as usize].kind
        {
            *text = text.split_whitespace().collect::<String>().into();
        }
    }
}
