//! Methods that are called as if they worked in place. The lowering refuses `sort`, which Python's does.

use super::Linter;
use crate::diagnostic::{Diagnostic, recurse};
use crate::frontend::lower::def::scope::list_change;
use crate::syntax::is_method;
use crate::syntax::tree::*;

impl Linter<'_> {
    pub(super) fn dropped_results(&mut self, block: &Block) {
        let tree = self.tree;
        for stmt in block.iter().map(|stmt| &tree[*stmt]) {
            if let StmtKind::Expr(call) = stmt.kind
                && let ExprKind::Call { callee, .. } = tree[call].kind
                && let ExprKind::Field(base, method) = &tree[callee].kind
                && is_method(&method.name)
                && &*method.name != "sort"
                && list_change(tree, call).is_none()
                && tree.root(*base).is_some_and(|(name, _)| !self.imports.contains(&**name))
            {
                let name = &method.name;
                let warning = Diagnostic::warning(format!("the result of `{name}` is dropped"));
                let help = format!("it changes nothing in place: write `x = x.{name}(...)`");
                self.warnings.push(warning.at(stmt.span).help(help));
            }
            stmt.kind.blocks().for_each(|block| recurse(|| self.dropped_results(block)));
        }
    }
}
