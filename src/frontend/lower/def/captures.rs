//! The names that code mentions, and those that the functions in it may need from around them.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::scope::Scope;
use crate::diagnostic::recurse;
use crate::syntax::tree::*;

pub(super) type Names = IndexSet<Name, FxBuildHasher>;

/// The variable through which a method finds its class.
pub(super) const CLASS: &str = "__class__";

#[derive(Default)]
pub(super) struct Mentions {
    /// By the code itself.
    pub direct: Names,
    /// By its functions and generators, and not their own.
    pub captured: Names,
    /// After a dot or in an import, at any depth.
    pub attributes: Names,
    /// The statements that import, at any depth.
    pub imports: Vec<StmtId>,
}

impl Mentions {
    pub fn of(tree: &Tree, block: &[StmtId]) -> Self {
        let mut mentions = Self::default();
        mentions.block(tree, block);
        mentions
    }

    /// Those of a generator expression, apart from its first iterable.
    pub fn of_generator(tree: &Tree, element: ExprId, clauses: &[Clause]) -> Self {
        let mut inner = Self::default();
        for (at, clause) in clauses.iter().enumerate() {
            match *clause {
                Clause::For { target, iterable } => {
                    [target, iterable][..if at == 0 { 1 } else { 2 }]
                        .iter()
                        .for_each(|it| inner.expr(tree, *it));
                }
                Clause::If(condition) => inner.expr(tree, condition),
            }
        }
        inner.expr(tree, element);
        inner
    }

    pub fn all(&self) -> impl Iterator<Item = &Name> {
        self.direct.union(&self.captured)
    }

    fn block(&mut self, tree: &Tree, block: &[StmtId]) {
        for &id in block {
            let stmt = &tree[id].kind;
            match stmt {
                StmtKind::Def(def) => self.function(tree, *def),
                StmtKind::Class { def, .. } => {
                    tree[*def].decorators.iter().for_each(|it| self.expr(tree, *it));
                    recurse(|| self.block(tree, &tree[*def].body));
                }
                StmtKind::Nonlocal(names) | StmtKind::Global { names, .. } => {
                    self.direct.extend(names.iter().map(|it| it.name.clone()));
                }
                StmtKind::FromImport { names, .. } => {
                    self.attributes.extend(names.iter().map(|it| it.0.name.clone()))
                }
                _ => {}
            }
            self.imports.extend(
                matches!(stmt, StmtKind::Import { .. } | StmtKind::FromImport { .. }).then_some(id),
            );
            let hint = if let StmtKind::AnnAssign { hint, .. } = stmt { Some(*hint) } else { None };
            stmt.exprs()
                .into_iter()
                .filter(|it| Some(*it) != hint)
                .for_each(|expr| self.expr(tree, expr));
            stmt.blocks().for_each(|block| recurse(|| self.block(tree, block)));
        }
    }

    fn function(&mut self, tree: &Tree, id: DefId) {
        let def = &tree[id];
        let defaults = def.params.iter().filter_map(|param| param.default);
        defaults.chain(def.decorators.iter().copied()).for_each(|it| self.expr(tree, it));
        let scope = Scope::of(tree, def);
        let is_own = |name: &Name| {
            scope.variables.get(name).is_some_and(|it| !it.is_global && !it.is_nonlocal)
        };
        self.absorb(recurse(|| Self::of(tree, &def.body)), &is_own);
    }

    fn absorb(&mut self, inner: Self, is_own: &dyn Fn(&Name) -> bool) {
        self.captured.extend(inner.all().filter(|name| !is_own(name)).cloned());
        self.attributes.extend(inner.attributes);
        self.imports.extend(inner.imports);
    }

    fn expr(&mut self, tree: &Tree, id: ExprId) {
        match &tree[id].kind {
            ExprKind::Name(name) => {
                self.direct.insert(name.clone());
                self.direct.extend((&**name == "super").then(|| CLASS.into()));
            }
            ExprKind::Lambda(def) => self.function(tree, *def),
            ExprKind::Comprehension { element, clauses, makes: Collection::Generator } => {
                let own = Scope::written_by(tree, &[], &targets(clauses), &[]).variables;
                self.absorb(recurse(|| Self::of_generator(tree, *element, clauses)), &|name| {
                    own.contains_key(name)
                });
                let first = clauses.iter().take(1).filter_map(|it| {
                    if let Clause::For { iterable, .. } = it { Some(*iterable) } else { None }
                });
                first.for_each(|iterable| recurse(|| self.expr(tree, iterable)));
            }
            kind => {
                self.attributes.extend(if let ExprKind::Field(_, field) = kind {
                    Some(field.name.clone())
                } else {
                    None
                });
                recurse(|| tree.for_each_child(id, &mut |child| self.expr(tree, child)));
            }
        }
    }
}

fn targets(clauses: &[Clause]) -> Vec<ExprId> {
    clauses
        .iter()
        .filter_map(|it| if let Clause::For { target, .. } = it { Some(*target) } else { None })
        .collect()
}
