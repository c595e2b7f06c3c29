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
            let is_own = usage.is_bound || usage.is_global;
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
    decide: &'a mut Decide<'a>,
}

impl<'a> Walk<'a> {
    fn new(tree: &'a Tree, decide: &'a mut Decide<'a>) -> Self {
        Self { tree, scope: Scope::default(), loops: 0, reads_blank: false, decide }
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
            StmtKind::For { target, iterable, body, otherwise: None } => {
                self.expr(*iterable);
                self.loops += 1;
                self.target(*target, Change::Assigned);
                self.block(body);
                self.loops -= 1;
            }
            StmtKind::Expr(call) if let Some((list, _)) = list_change(tree, *call) => {
                self.change(list, false);
                self.scope.writes.push((list, Change::Resized));
                tree.for_each_child(*call, &mut |child| self.expr(child));
            }
            StmtKind::Def(def) => {
                self.defaults(*def);
                self.bind(&tree[*def].name.name, tree[*def].name.span);
            }
            StmtKind::Error | StmtKind::BlockCall { .. } => self.scope.is_broken = true,
            _ => {
                if let StmtKind::Global { names, .. } = stmt {
                    names
                        .iter()
                        .for_each(|name| self.usage(&name.name, name.span).is_global = true);
                }
                stmt.exprs().into_iter().for_each(|expr| self.expr(expr));
                stmt.blocks().for_each(|block| _ = self.block(block));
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
        if let Some((list, _)) = list_change(tree, expr) {
            self.change(list, true);
            self.scope.writes.push((list, Change::Resized));
        }
        match &tree[expr].kind {
            ExprKind::Name(name) => self.reads_blank |= is_blank(name),
            ExprKind::Literal(_) => {}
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
