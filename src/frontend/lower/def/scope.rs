//! Which variables a block assigns or changes, found without lowering it.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::diagnostic::{Span, recurse};
use crate::syntax::is_blank;
use crate::syntax::tree::*;

/// The variables of one function.
#[derive(Default)]
pub(in crate::frontend::lower) struct Scope {
    pub variables: IndexMap<Name, Usage, FxBuildHasher>,
    /// Names of an outer scope whose subscripts, fields or items the function writes.
    pub borrowed: IndexMap<Name, Usage, FxBuildHasher>,
    /// Each place that is written.
    pub writes: Vec<(ExprId, Change)>,
    /// A part of the function could not be parsed.
    pub is_broken: bool,
    /// The nodes that were visited.
    pub size: usize,
}

#[derive(Clone, Copy, Default)]
pub(in crate::frontend::lower) struct Usage {
    /// Where it is first assigned, or else changed.
    pub span: Span,
    pub is_bound: bool,
    pub is_parameter: bool,
    pub is_result: bool,
    /// A subscript, a field or an item of it is written.
    pub is_changed: bool,
    /// It may have different types at different places.
    pub is_rewritten: bool,
    pub is_global: bool,
    /// It belongs to a function around this one.
    pub is_nonlocal: bool,
    /// A function inside assigns it, or in Python code mentions it.
    pub is_cell: bool,
    /// It is one of a class's body.
    pub is_member: bool,
    /// It can change in the middle of an expression, as in `ys.pop() + len(ys)`.
    pub is_volatile: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::frontend::lower) enum Change {
    Assigned,
    /// By an `op=` that no list has.
    Updated,
    /// By `+=`, `*=` or a list's method.
    Resized,
}

/// Gives a condition's truth, if it is settled.
type Decide<'a> = dyn FnMut(ExprId) -> Option<bool> + 'a;

impl Scope {
    pub fn of(tree: &Tree, def: &Def) -> Self {
        let undecided = &mut |_| None;
        let mut walk = Walk::new(tree, undecided);
        for Param { name: Ident { name, span }, .. } in &def.params {
            walk.bind(name, *span);
            walk.usage(name, *span).is_parameter = true;
        }
        walk.block(&def.body);
        for result in def.named_results() {
            let usage = walk.usage(&result.name.name, result.name.span);
            (usage.is_bound, usage.is_result) = (true, true);
        }
        let mut scope = walk.scope;
        scope.variables.retain(|name, usage| {
            let is_own = usage.is_bound || usage.is_global || usage.is_nonlocal;
            usage.is_cell = walk.assigned_inside.contains(name);
            scope.borrowed.extend((!is_own).then(|| (name.clone(), *usage)));
            let is_declared = usage.is_global || usage.is_parameter || usage.is_result;
            is_own && (walk.reads_blank || is_declared || !is_blank(name))
        });
        scope
    }

    /// What `exprs` change, and what `targets` and `block` assign or change.
    pub fn written_by(tree: &Tree, exprs: &[ExprId], targets: &[ExprId], block: &[StmtId]) -> Self {
        Self::written_unless(tree, exprs, targets, block, &mut |_| None)
    }

    /// The same without the statements that `decide` rules out.
    pub fn written_unless(
        tree: &Tree,
        exprs: &[ExprId],
        targets: &[ExprId],
        block: &[StmtId],
        decide: &mut Decide,
    ) -> Self {
        let mut walk = Walk::new(tree, decide);
        exprs.iter().for_each(|expr| walk.expr(*expr));
        targets.iter().for_each(|target| walk.target(*target, Change::Assigned));
        walk.block(block);
        walk.scope
    }
}

/// The receiver, the method and the arguments, if `expr` calls a method.
pub(in crate::frontend::lower) fn method_call(
    tree: &Tree,
    expr: ExprId,
) -> Option<(ExprId, &str, &[Argument])> {
    let ExprKind::Call { callee, arguments } = &tree[expr].kind else { return None };
    let ExprKind::Field(receiver, method) = &tree[*callee].kind else { return None };
    Some((*receiver, &method.name, arguments))
}

/// The list and the method, if `expr` is a call of `append`, `extend`, `insert` or `pop`.
pub(in crate::frontend::lower) fn list_change(tree: &Tree, expr: ExprId) -> Option<(ExprId, &str)> {
    let (list, method, arguments) = method_call(tree, expr)?;
    // With other arguments, as in `heap.insert(x)`, it is a function of the program's own.
    matches!((method, arguments), ("append" | "extend" | "pop", _) | ("insert", [_, _]))
        .then_some((list, method))
}

struct Walk<'a> {
    tree: &'a Tree,
    scope: Scope,
    loops: usize,
    reads_blank: bool,
    /// The names that the functions inside declare `nonlocal`.
    assigned_inside: Vec<Name>,
    decide: &'a mut Decide<'a>,
}

impl<'a> Walk<'a> {
    fn new(tree: &'a Tree, decide: &'a mut Decide<'a>) -> Self {
        Self {
            tree,
            scope: Scope::default(),
            loops: 0,
            reads_blank: false,
            assigned_inside: Vec::new(),
            decide,
        }
    }

    fn usage(&mut self, name: &Name, span: Span) -> &mut Usage {
        self.scope.variables.entry(name.clone()).or_insert(Usage { span, ..Usage::default() })
    }

    fn bind(&mut self, name: &Name, span: Span) {
        let in_loop = self.loops > 0;
        let usage = self.usage(name, span);
        usage.is_rewritten |= usage.is_bound || in_loop;
        usage.is_bound = true;
    }

    fn change(&mut self, place: ExprId, is_volatile: bool) {
        if let Some((name, span)) = self.tree.root(place) {
            let usage = self.usage(name, span);
            (usage.is_changed, usage.is_rewritten) = (true, true);
            usage.is_volatile |= is_volatile;
        }
    }

    /// Gives whether a branch that is surely taken leaves the block.
    fn block(&mut self, block: &[StmtId]) -> bool {
        block.iter().any(|stmt| {
            recurse(|| match &self.tree[*stmt].kind {
                StmtKind::If { branches, otherwise } => self.branches(branches, otherwise.as_ref()),
                other => {
                    self.statement(other);
                    false
                }
            })
        })
    }

    fn branches(&mut self, branches: &[(ExprId, Block)], otherwise: Option<&Block>) -> bool {
        let (mut last, mut is_sure) = (otherwise, true);
        self.scope.size += 1;
        for (condition, body) in branches {
            self.expr(*condition);
            match (self.decide)(*condition) {
                Some(false) => {}
                Some(true) => {
                    last = Some(body);
                    break;
                }
                None => {
                    is_sure = false;
                    self.block(body);
                }
            }
        }
        let Some(last) = last else { return false };
        let jumps = |stmt: &StmtId| {
            matches!(
                self.tree[*stmt].kind,
                StmtKind::Break | StmtKind::Continue | StmtKind::Return(_)
            )
        };
        let jumps = last.iter().any(jumps);
        (self.block(last) || jumps) && is_sure
    }

    fn statement(&mut self, stmt: &StmtKind) {
        let tree = self.tree;
        self.scope.size += 1;
        match stmt {
            StmtKind::Assign { targets, value } => {
                self.expr(*value);
                targets.iter().for_each(|target| self.target(*target, Change::Assigned));
            }
            StmtKind::AugAssign { target, op, value } => {
                self.expr(*value);
                let may_resize = matches!(op, BinaryOp::Add | BinaryOp::Mul);
                self.target(*target, if may_resize { Change::Resized } else { Change::Updated });
            }
            StmtKind::For { target, iterable, body, otherwise } => {
                self.expr(*iterable);
                self.loops += 1;
                self.target(*target, Change::Assigned);
                self.block(body);
                self.loops -= 1;
                otherwise.iter().for_each(|it| _ = self.block(it));
            }
            StmtKind::Expr(call) if let Some((list, _)) = list_change(tree, *call) => {
                self.change(list, false);
                self.scope.writes.push((list, Change::Resized));
                tree.for_each_child(*call, &mut |child| self.expr(child));
            }
            StmtKind::Def(def) | StmtKind::Class { def, .. } => {
                self.defaults(*def);
                self.bind(&tree[*def].name.name, tree[*def].name.span);
                self.note_nonlocals(&tree[*def].body);
            }
            StmtKind::AnnAssign { target, value, .. } => {
                value.iter().for_each(|value| self.expr(*value));
                self.target(*target, Change::Assigned);
            }
            StmtKind::Error | StmtKind::BlockCall { .. } => self.scope.is_broken = true,
            _ => {
                self.declarations(stmt);
                let targets = stmt.targets();
                stmt.exprs()
                    .into_iter()
                    .filter(|it| !targets.contains(it))
                    .for_each(|expr| self.expr(expr));
                targets.into_iter().for_each(|target| self.target(target, Change::Assigned));
                stmt.blocks().for_each(|block| _ = self.block(block));
            }
        }
    }

    /// The names that a statement declares, or binds other than as targets.
    fn declarations(&mut self, stmt: &StmtKind) {
        let mut bind = |Ident { name, span }: &Ident| self.bind(name, *span);
        match stmt {
            StmtKind::Import { alias: Some(name), .. } => bind(name),
            StmtKind::Import { module, .. } => bind(&Ident {
                name: module.name.split('.').next().unwrap_or_default().into(),
                ..*module
            }),
            StmtKind::FromImport { names, .. } => {
                names.iter().for_each(|(name, alias)| bind(alias.as_ref().unwrap_or(name)))
            }
            StmtKind::Try { handlers, .. } => {
                handlers.iter().flat_map(|it| &it.name).for_each(bind)
            }
            StmtKind::Unsupported { binds, .. } => binds.iter().for_each(bind),
            StmtKind::Global { names, .. } => {
                names.iter().for_each(|it| self.usage(&it.name, it.span).is_global = true)
            }
            StmtKind::Nonlocal(names) => {
                names.iter().for_each(|it| self.usage(&it.name, it.span).is_nonlocal = true)
            }
            _ => {}
        }
    }

    fn note_nonlocals(&mut self, block: &[StmtId]) {
        let tree = self.tree;
        for stmt in block.iter().map(|it| &tree[*it].kind) {
            match stmt {
                StmtKind::Nonlocal(names) => {
                    self.assigned_inside.extend(names.iter().map(|it| it.name.clone()))
                }
                StmtKind::Def(def) | StmtKind::Class { def, .. } => {
                    recurse(|| self.note_nonlocals(&tree[*def].body))
                }
                _ => stmt.blocks().for_each(|block| recurse(|| self.note_nonlocals(block))),
            }
        }
    }

    fn defaults(&mut self, def: DefId) {
        let defaults = self.tree[def].params.iter().filter_map(|param| param.default);
        defaults.for_each(|default| self.expr(default));
    }

    fn target(&mut self, target: ExprId, change: Change) {
        self.scope.writes.push((target, change));
        match &self.tree[target].kind {
            ExprKind::Name(name) => self.bind(name, self.tree[target].span),
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                items.iter().for_each(|item| recurse(|| self.target(*item, change)));
            }
            ExprKind::Starred(rest) => recurse(|| self.target(*rest, change)),
            ExprKind::Error => self.scope.is_broken = true,
            _ => {
                self.change(target, false);
                self.expr(target);
            }
        }
    }

    fn expr(&mut self, expr: ExprId) {
        let tree = self.tree;
        self.scope.size += 1;
        if let Some((receiver, _, _)) = method_call(tree, expr).filter(|_| tree.has_objects) {
            // It may be an object, which the method changes.
            self.change(receiver, true);
        }
        if let Some((list, _)) = list_change(tree, expr) {
            self.change(list, true);
            self.scope.writes.push((list, Change::Resized));
        }
        match &tree[expr].kind {
            ExprKind::Name(name) => self.reads_blank |= is_blank(name),
            ExprKind::Literal(_) => {}
            &ExprKind::Named { target, value } => {
                recurse(|| self.expr(value));
                self.target(target, Change::Assigned);
                self.change(target, true);
            }
            ExprKind::Lambda(def) => recurse(|| self.defaults(*def)),
            ExprKind::Comprehension { element, clauses, .. } => recurse(|| {
                for clause in clauses {
                    let (Clause::For { iterable: part, .. } | Clause::If(part)) = *clause;
                    self.expr(part);
                }
                self.expr(*element);
            }),
            _ => recurse(|| tree.for_each_child(expr, &mut |child| self.expr(child))),
        }
    }
}
