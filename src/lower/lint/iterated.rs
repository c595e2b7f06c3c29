//! Lists that change in length within a loop over them. Python's loop would see that; ours does not.

use super::Linter;
use crate::diagnostic::{Diagnostic, recurse};
use crate::lower::def::scope::list_change;
use crate::syntax::tree::*;

impl<'a> Linter<'a> {
    /// `iterated` has the variables that the loops around `block` go over.
    pub(super) fn resized_lists(&mut self, block: &Block, iterated: &mut Vec<&'a Name>) {
        let tree = self.tree;
        for stmt in block.iter().map(|stmt| &tree[*stmt]) {
            let outer = iterated.len();
            match stmt.kind {
                StmtKind::For { iterable, .. } => iterated.extend(gone_over(tree, iterable)),
                StmtKind::Expr(call) | StmtKind::Assign { value: call, .. }
                    if let Some((list, _)) = list_change(tree, call)
                        && let ExprKind::Name(name) = &tree[list].kind
                        && iterated.contains(&name) =>
                {
                    let name = crate::syntax::spelling(name);
                    let message = format!("the loop over `{name}` does not see this change");
                    let warning = Diagnostic::warning(message)
                        .at(tree[call].span)
                        .note("a loop goes over the items that the list had when it began");
                    self.warnings.push(warning.help(format!("use `while at < len({name}):`")));
                }
                _ => {}
            }
            stmt.kind.blocks().for_each(|block| recurse(|| self.resized_lists(block, iterated)));
            iterated.truncate(outer);
        }
    }
}

/// `xs` of `xs` or of `enumerate(xs)`.
fn gone_over(tree: &Tree, iterable: ExprId) -> Option<&Name> {
    let name =
        |id: ExprId| if let ExprKind::Name(name) = &tree[id].kind { Some(name) } else { None };
    match &tree[iterable].kind {
        ExprKind::Call { callee, arguments } if &**name(*callee)? == "enumerate" => {
            name(arguments.first()?.value)
        }
        _ => name(iterable),
    }
}
