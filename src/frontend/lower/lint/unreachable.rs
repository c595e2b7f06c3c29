//! Statements that no path leads to.

use super::Linter;
use crate::diagnostic::{Diagnostic, recurse};
use crate::syntax::tree::*;

/// The ways out of a statement, other than `return` and `continue`.
#[derive(Clone, Copy, Default)]
pub(super) struct Exits {
    goes_on: bool,
    breaks: bool,
}

impl Exits {
    fn or(self, other: Self) -> Self {
        Self { goes_on: self.goes_on || other.goes_on, breaks: self.breaks || other.breaks }
    }
}

impl Linter<'_> {
    pub(super) fn unreachable(&mut self, block: &[StmtId]) -> Exits {
        let mut breaks = false;
        for (at, stmt) in block.iter().enumerate() {
            let Stmt { kind, span } = &self.tree[*stmt];
            let exits = recurse(|| self.exits(kind));
            breaks |= exits.breaks;
            if exits.goes_on {
                continue;
            }
            // A template may end in a statement that only some of its uses reach.
            let next = block.get(at + 1).map(|next| self.tree[*next].span);
            if let Some(next) = next.filter(|next| next.file == span.file) {
                let warning = Diagnostic::warning("this code is never run").at(next);
                self.warnings.push(warning.note("no path leads past the statement before it"));
            }
            return Exits { goes_on: false, breaks };
        }
        Exits { goes_on: true, breaks }
    }

    fn exits(&mut self, stmt: &StmtKind) -> Exits {
        match stmt {
            StmtKind::Return(_) | StmtKind::Continue | StmtKind::Raise { .. } => Exits::default(),
            StmtKind::Break => Exits { goes_on: false, breaks: true },
            StmtKind::If { branches, otherwise } => {
                let last = otherwise.as_deref().unwrap_or_default();
                let blocks = branches.iter().map(|(_, body)| &body[..]).chain([last]);
                blocks.map(|block| self.unreachable(block)).fold(Exits::default(), Exits::or)
            }
            StmtKind::While { body, otherwise, .. } | StmtKind::For { body, otherwise, .. } => {
                let is_endless = matches!(stmt, StmtKind::While { condition, .. }
                    if matches!(self.tree[*condition].kind, ExprKind::Literal(Literal::Bool(true))));
                let last = self.unreachable(otherwise.as_deref().unwrap_or_default());
                let goes_on = self.unreachable(body).breaks || !is_endless && last.goes_on;
                Exits { goes_on, ..last }
            }
            // A handler or a manager may take up whatever is raised.
            StmtKind::Try { .. } | StmtKind::With { .. } => {
                let exits = stmt.blocks().map(|block| self.unreachable(block));
                exits.fold(Exits { goes_on: true, breaks: false }, Exits::or)
            }
            _ => Exits { goes_on: true, breaks: false },
        }
    }
}
