//! The names that a piece of program binds or mentions.

use rustc_hash::FxHashSet;

use crate::syntax::tree::*;

/// A function's parameters and named results.
pub(crate) fn ports(def: &Def) -> impl Iterator<Item = &Param> {
    let results = if let Results::Named(results) = &def.results { &results[..] } else { &[] };
    def.params.iter().chain(results)
}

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
        pending.extend(inner_statements(kind));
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

pub(crate) fn inner_statements(kind: &StmtKind) -> Vec<StmtId> {
    match kind {
        StmtKind::If { branches, otherwise } => {
            branches.iter().map(|branch| &branch.1).chain(otherwise).flatten().copied().collect()
        }
        StmtKind::While { body, .. }
        | StmtKind::For { body, .. }
        | StmtKind::BlockCall { body, .. } => body.clone(),
        _ => Vec::new(),
    }
}
