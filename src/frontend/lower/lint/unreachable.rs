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
            StmtKind::Return(_) | StmtKind::Continue => Exits::default(),
            StmtKind::Break => Exits { goes_on: false, breaks: true },
            StmtKind::If { branches, otherwise } => {
                let last = otherwise.as_deref().unwrap_or_default();
                let blocks = branches.iter().map(|(_, body)| &body[..]).chain([last]);
                blocks.map(|block| self.unreachable(block)).fold(Exits::default(), |a, b| Exits {
                    goes_on: a.goes_on || b.goes_on,
                    breaks: a.breaks || b.breaks,
                })
            }
            StmtKind::While { condition, body } => {
                let is_endless =
                    matches!(self.tree[*condition].kind, ExprKind::Literal(Literal::Bool(true)));
                Exits { goes_on: self.unreachable(body).breaks || !is_endless, breaks: false }
            }
            StmtKind::For { body, .. } => {
                self.unreachable(body);
                Exits { goes_on: true, breaks: false }
            }
            _ => Exits { goes_on: true, breaks: false },
        }
    }
}
