//! The names that a piece of program binds or mentions.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::syntax::tree::*;

/// The names that `block` assigns or defines in its own scope, but for those it declares global
/// or nonlocal, or imports.
pub(crate) fn bound(tree: &Tree, block: &[StmtId]) -> Vec<Ident> {
    let (mut names, mut globals) = (Vec::new(), FxHashSet::default());
    let mut pending = block.to_vec();
    while let Some(id) = pending.pop() {
        let kind = &tree[id].kind;
        kind.targets().into_iter().for_each(|target| names.extend(target_names(tree, target)));
        let mut exprs = kind.exprs();
        match kind {
            StmtKind::Def(def) | StmtKind::Class { def, .. } => {
                names.push(tree[*def].name.clone());
                exprs
                    .extend(tree[*def].header_exprs().chain(tree[*def].decorators.iter().copied()));
            }
            StmtKind::Try { handlers, .. } => {
                names.extend(handlers.iter().flat_map(|it| it.name.clone()))
            }
            StmtKind::Unsupported { binds, .. } => names.extend_from_slice(binds),
            StmtKind::Global { names, .. } | StmtKind::Nonlocal(names) => {
                globals.extend(names.iter().map(|global| &global.name))
            }
            _ => {}
        }
        while let Some(expr) = exprs.pop() {
            match tree[expr].kind {
                ExprKind::Lambda(def) => exprs.extend(tree[def].header_exprs()),
                ExprKind::Named { target, value } => {
                    names.extend(target_names(tree, target));
                    exprs.push(value);
                }
                _ => tree.for_each_child(expr, &mut |child| exprs.push(child)),
            }
        }
        pending.extend(kind.blocks().flatten());
    }
    names.retain(|ident| !globals.contains(&ident.name));
    names
}

/// The names of the open scopes, each with what is known of it.
pub(super) struct Scopes<T>(Vec<(FxHashMap<Name, T>, bool)>);

impl<T> Scopes<T> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn enter(&mut self, names: impl IntoIterator<Item = (Name, T)>, is_class: bool) {
        self.0.push((names.into_iter().collect(), is_class));
    }

    pub fn depth(&self) -> usize {
        self.0.len()
    }

    pub fn truncate(&mut self, depth: usize) {
        self.0.truncate(depth);
    }

    pub fn innermost(&mut self) -> Option<&mut FxHashMap<Name, T>> {
        self.0.last_mut().map(|scope| &mut scope.0)
    }

    /// From the inside out. The scopes within a class do not see its names.
    pub fn find(&self, name: &Name) -> impl Iterator<Item = &T> {
        let scopes = self.0.iter().rev().enumerate();
        scopes
            .filter(|(at, scope)| *at == 0 || !scope.1)
            .filter_map(move |(_, scope)| scope.0.get(name))
    }
}

pub(crate) fn target_names(tree: &Tree, target: ExprId) -> Vec<Ident> {
    let (mut names, mut pending) = (Vec::new(), vec![target]);
    while let Some(id) = pending.pop() {
        match &tree[id].kind {
            ExprKind::Name(name) => names.push(Ident { name: name.clone(), span: tree[id].span }),
            ExprKind::Tuple(items) | ExprKind::List(items) => pending.extend(items),
            ExprKind::Starred(rest) => pending.push(*rest),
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
            StmtKind::AugAssign { .. } | StmtKind::Delete(_) => {}
            other => targets.extend(other.targets()),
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
