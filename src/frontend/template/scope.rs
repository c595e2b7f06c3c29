//! The names that a piece of program binds or mentions.

use rustc_hash::FxHashSet;

use crate::syntax::tree::*;

/// The names that `block` assigns or defines in its own scope, but for those it declares global.
pub(crate) fn bound(tree: &Tree, block: &[StmtId]) -> Vec<Ident> {
    let (mut names, mut globals) = (Vec::new(), FxHashSet::default());
    let mut pending = block.to_vec();
    while let Some(id) = pending.pop() {
        let kind = &tree[id].kind;
        match kind {
            StmtKind::Assign { targets, .. } => {
                targets.iter().for_each(|&target| names.extend(target_names(tree, target)))
            }
            StmtKind::AugAssign { target, .. } | StmtKind::For { target, .. } => {
                names.extend(target_names(tree, *target))
            }
            StmtKind::Def(def) => names.push(tree[*def].name.clone()),
            StmtKind::Global { names, .. } => {
                globals.extend(names.iter().map(|global| &global.name))
            }
            _ => {}
        }
        pending.extend(kind.blocks().flatten());
    }
    names.retain(|ident| !globals.contains(&ident.name));
    names
}

pub(crate) fn target_names(tree: &Tree, target: ExprId) -> Vec<Ident> {
    let (mut names, mut pending) = (Vec::new(), vec![target]);
    while let Some(id) = pending.pop() {
        match &tree[id].kind {
            ExprKind::Name(name) => names.push(Ident { name: name.clone(), span: tree[id].span }),
            ExprKind::Tuple(items) | ExprKind::List(items) => pending.extend(items),
            _ => {}
        }
    }
    names
}

/// Whether `_` is ever used as a value, and not only as a target or as a size of any length.
pub(super) fn reads_blank(tree: &Tree) -> bool {
    let is_blank = |expr: &Expr| matches!(&expr.kind, ExprKind::Name(name) if &**name == "_");
    if !tree.exprs.iter().any(is_blank) {
        return false;
    }
    let mut targets = Vec::new();
    for statement in &tree.stmts {
        match &statement.kind {
            StmtKind::Assign { targets: each, .. } => targets.extend(each),
            StmtKind::For { target, .. } => targets.push(*target),
            _ => {}
        }
    }
    for expr in &tree.exprs {
        let ExprKind::Comprehension { clauses, .. } = &expr.kind else { continue };
        for clause in clauses {
            if let Clause::For { target, .. } = clause {
                targets.push(*target);
            }
        }
    }
    let assigned = targets.into_iter().flat_map(|target| target_names(tree, target));
    let sizes = tree.defs.iter().flat_map(Def::annotations).flat_map(|it| &it.dims);
    let unread: FxHashSet<_> =
        assigned.map(|it| it.span).chain(sizes.map(|size| tree[*size].span)).collect();
    tree.exprs.iter().any(|expr| is_blank(expr) && !unread.contains(&expr.span))
}
