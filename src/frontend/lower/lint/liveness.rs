//! Writes to a subscript, a field or a list, and updates such as `x += 1`, that reach no result,
//! print or global. In Python such a write may show through another name; here it never does.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Function, Linter, is_exempt};
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::frontend::lower::def::scope::{Change, list_change, method_call};
use crate::kernels::DType;
use crate::ops::{self, Kind};
use crate::syntax::tree::*;
use crate::syntax::{is_blank, is_method};

/// The most variables of one function that are followed, which keeps the work linear.
const MAX_FOLLOWED: usize = Live::BITS as usize;

/// A bit for each followed variable whose value may reach something.
type Live = u128;

impl Linter<'_> {
    pub(super) fn lost_writes(&mut self, function: &Function) {
        let Function { def, scope, results, mentions } = function;
        let is_followed = |name: &&str| {
            !scope.variables.get(*name).is_some_and(|usage| usage.is_global)
                && !mentions.captured.contains(name)
                && !self.imports.contains(name)
        };
        let changed = scope.writes.iter().filter(|(place, change)| {
            *change != Change::Assigned || !matches!(self.tree[*place].kind, ExprKind::Name(_))
        });
        let changed = changed.filter_map(|(place, _)| Some(&**self.tree.root(*place)?.0));
        let mut followed: IndexSet<_> =
            changed.chain(scope.variables.keys().map(|it| &**it)).filter(is_followed).collect();
        followed.truncate(MAX_FOLLOWED);
        let (writes, loops, shared, looped) = Default::default();
        let (targets, is_useful) = (Targets::default(), false);
        let linter = &*self;
        let mut walk = Walk {
            linter,
            function,
            followed,
            writes,
            loops,
            shared,
            looped,
            tested: 0,
            results: 0,
            caught: 0,
            targets,
            is_useful,
            heeds_asserts: true,
        };
        walk.results = results.iter().fold(0, |live, name| live | walk.bit(name));
        walk.block(&def.body, walk.results);
        let (mut idle, warnings) = walk.findings();
        // A check of a loop's variable does not make up for losing the write.
        if walk.looped != 0 {
            (walk.writes, walk.loops, walk.is_useful, walk.heeds_asserts) = Default::default();
            walk.block(&def.body, walk.results);
            idle.extend(walk.findings().0);
        }
        self.idle.extend(idle);
        self.warnings.extend(warnings);
    }
}

struct Write<'a> {
    name: &'a str,
    kind: WriteKind,
    reaches: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum WriteKind {
    Part,
    Update,
    /// The result of a call is assigned to the variable.
    Call,
}

/// What is known of the innermost loop.
#[derive(Clone, Copy, Default)]
struct Targets {
    /// What is live where `break` and `continue` lead.
    after: Live,
    head: Live,
    is_useful: bool,
}

/// Goes backwards through a function. Each method takes what is live after its piece of program,
/// and gives what is live before it. A statement that is of no use reads nothing.
struct Walk<'a> {
    linter: &'a Linter<'a>,
    function: &'a Function<'a>,
    followed: IndexSet<&'a str>,
    writes: FxHashMap<Span, Write<'a>>,
    /// What the last visit to each loop found, which a later one can only add to.
    loops: FxHashMap<StmtId, (Live, bool)>,
    /// The variables that are given a part of another, and those of loops.
    shared: Live,
    looped: Live,
    /// The variables in the conditions of loops.
    tested: Live,
    results: Live,
    /// What is live where an exception would lead.
    caught: Live,
    targets: Targets,
    /// Whether a statement of the block being walked is of use.
    is_useful: bool,
    heeds_asserts: bool,
}

impl<'a> Walk<'a> {
    /// The places of the idle writes to loops' variables and parameters, and a warning for each
    /// variable's first.
    fn findings(&self) -> (Vec<Span>, Vec<Diagnostic>) {
        let mut idle: Vec<_> = self.writes.iter().filter(|(_, write)| !write.reaches).collect();
        idle.sort_by_key(|(span, _)| **span);
        let is_callers = |name: &str| {
            self.function.scope.variables.get(name).is_none_or(|usage| usage.is_parameter)
        };
        let is_shared =
            |name: &str| is_callers(name) || (self.shared | self.looped) & self.bit(name) != 0;
        let mut lost: Vec<_> = idle
            .iter()
            .filter(|(_, it)| it.kind != WriteKind::Call && !is_exempt(it.name))
            .collect();
        // A counter is often idle only because what it counts for is.
        if lost.iter().any(|(_, write)| write.kind == WriteKind::Part) {
            lost.retain(|(_, it)| {
                it.kind == WriteKind::Part
                    || is_shared(it.name) && self.tested & self.bit(it.name) == 0
            });
        }
        let mut named = FxHashSet::default();
        let warnings =
            lost.into_iter().filter(|(_, it)| named.insert(it.name)).map(|(span, write)| {
                let name = write.name;
                let warning = Diagnostic::warning(format!("the change to `{name}` is lost"))
                    .at(**span)
                    .label("this reaches no result, print or global")
                    .note(
                        "values are copied when assigned or passed, so no other variable changes",
                    );
                warning.help(match (is_callers(name), is_shared(name)) {
                    (true, _) => {
                        format!("return `{name}`, and assign the result where this is called")
                    }
                    (_, true) => format!(
                        "assign `{name}` back to where it came from, or write there directly"
                    ),
                    _ => format!("return `{name}`, or leave this out"),
                })
            });
        let warnings = warnings.collect();
        idle.retain(|(_, it)| {
            self.looped & self.bit(it.name) != 0
                || self.heeds_asserts && is_callers(it.name) && it.kind != WriteKind::Call
        });
        (idle.iter().map(|(span, _)| **span).collect(), warnings)
    }

    fn bit(&self, name: &str) -> Live {
        self.followed.get_index_of(name).map_or(0, |at| 1 << at)
    }

    fn is_live(&self, name: &str, live: Live) -> bool {
        self.bit(name) & !live == 0
    }

    fn block(&mut self, block: &[StmtId], live: Live) -> Live {
        block.iter().rfold(live, |live, stmt| recurse(|| self.statement(*stmt, live | self.caught)))
            | self.caught
    }

    /// Also gives whether anything that `walk` meets is of use.
    fn within(&mut self, walk: impl FnOnce(&mut Self) -> Live) -> (Live, bool) {
        let outer = std::mem::take(&mut self.is_useful);
        let (live, is_useful) = (walk(self), self.is_useful);
        self.is_useful |= outer;
        (live, is_useful)
    }

    fn statement(&mut self, id: StmtId, live: Live) -> Live {
        let tree = self.linter.tree;
        match &tree[id].kind {
            StmtKind::Assign { targets, value } => {
                let (before, is_needed) = self
                    .within(|this| targets.iter().rfold(live, |live, it| this.target(*it, live)));
                if let [target] = targets[..]
                    && let ExprKind::Name(name) = &tree[target].kind
                {
                    self.shared |= if self.may_share(*value) { self.bit(name) } else { 0 };
                    if let ExprKind::Call { .. } = tree[*value].kind {
                        self.note(name, WriteKind::Call, tree[*value].span, is_needed);
                    }
                }
                before | self.reads(*value, is_needed)
            }
            StmtKind::AugAssign { target, value, .. } => {
                let span = tree[*target].span;
                let (before, is_needed) = self.within(|this| this.change(*target, span, live));
                before | self.reads(*value, is_needed)
            }
            StmtKind::Expr(call)
                if let Some((list, _)) = list_change(tree, *call)
                    && let Some((_, _, arguments)) = method_call(tree, *call) =>
            {
                let span = tree[*call].span;
                let (before, is_needed) = self.within(|this| this.change(list, span, live));
                arguments.iter().fold(before, |live, it| live | self.reads(it.value, is_needed))
            }
            StmtKind::If { branches, otherwise } => {
                let (before, is_needed) = self.within(|this| {
                    let last = this.block(otherwise.as_deref().unwrap_or_default(), live);
                    branches.iter().fold(last, |all, (_, body)| all | this.block(body, live))
                });
                branches.iter().fold(before, |live, (it, _)| live | self.reads(*it, is_needed))
            }
            StmtKind::While { condition, body, otherwise } => {
                self.tested |= self.names(*condition);
                self.repeat(id, None, *condition, (body, otherwise), live)
            }
            StmtKind::For { target, iterable, body, otherwise } => {
                self.looped |= self.names(*target);
                self.repeat(id, Some(*target), *iterable, (body, otherwise), live)
            }
            StmtKind::Try { body, handlers, otherwise, finally } => {
                let outer = self.caught;
                // A `finally` also runs on the way to wherever a jump leads.
                let last = finally.as_ref().map(|block| self.block(block, Live::MAX));
                let after = last.unwrap_or(live);
                self.caught |= last.unwrap_or(0);
                let tests = handlers
                    .iter()
                    .filter_map(|it| it.classes)
                    .fold(0, |all, it| all | self.names(it));
                let handled =
                    handlers.iter().fold(tests, |all, it| all | self.block(&it.body, after));
                let rest = self.block(otherwise.as_deref().unwrap_or_default(), after);
                self.caught |= handled;
                let before = self.block(body, rest);
                (self.caught, self.is_useful) = (outer, true);
                before
            }
            jump @ (StmtKind::Break | StmtKind::Continue) => {
                self.is_useful |= self.targets.is_useful;
                if matches!(jump, StmtKind::Break) { self.targets.after } else { self.targets.head }
            }
            StmtKind::Return(value) => {
                self.is_useful = true;
                value.map_or(self.results, |value| self.names(value))
            }
            StmtKind::Pass => live,
            StmtKind::Assert { .. } if !self.heeds_asserts => live,
            other => {
                self.is_useful = true;
                let live = other.blocks().fold(live, |all, block| all | self.block(block, live));
                other.exprs().into_iter().fold(live, |live, expr| live | self.names(expr))
            }
        }
    }

    /// A loop reads its `control`, the condition or the list, before every trip.
    fn repeat(
        &mut self,
        id: StmtId,
        target: Option<ExprId>,
        control: ExprId,
        (body, otherwise): (&Block, &Option<Block>),
        after: Live,
    ) -> Live {
        let outer = self.targets;
        let (mut head, mut is_useful) = self.loops.get(&id).copied().unwrap_or_default();
        // A `break` decides whether the `else` runs.
        let (last, decides) =
            self.within(|this| this.block(otherwise.as_deref().unwrap_or_default(), after));
        head |= last;
        loop {
            self.targets = Targets { after, head, is_useful };
            let (live, is_needed) = self.within(|this| {
                this.is_useful = decides;
                let live = this.block(body, head);
                let live = target.map_or(live, |target| this.target(target, live));
                live | this.reads(control, this.is_useful)
            });
            if (head | live, is_needed) == (head, is_useful) {
                break;
            }
            (head, is_useful) = (head | live, is_needed);
        }
        self.targets = outer;
        self.loops.insert(id, (head, is_useful));
        head
    }

    fn target(&mut self, target: ExprId, live: Live) -> Live {
        let Expr { kind, span } = &self.linter.tree[target];
        match kind {
            ExprKind::Name(name) => {
                self.is_useful |= self.is_live(name, live) && !is_blank(name);
                live & !self.bit(name)
            }
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                items.iter().rfold(live, |live, item| recurse(|| self.target(*item, live)))
            }
            _ => self.change(target, *span, live),
        }
    }

    /// A write at `span` that keeps the rest of its variable.
    fn change(&mut self, place: ExprId, span: Span, live: Live) -> Live {
        let tree = self.linter.tree;
        let Some((name, root)) = tree.root(place) else { return live | self.reads(place, true) };
        let reaches = self.is_live(name, live);
        self.note(
            name,
            if root == span { WriteKind::Update } else { WriteKind::Part },
            span,
            reaches,
        );
        live | self.reads(place, reaches)
    }

    fn note(&mut self, name: &'a str, kind: WriteKind, span: Span, reaches: bool) {
        self.writes.entry(span).or_insert(Write { name, kind, reaches }).reaches |= reaches;
    }

    /// What `expr` reads, if its value `is_needed` or it may do more than give one.
    fn reads(&mut self, expr: ExprId, is_needed: bool) -> Live {
        if !is_needed && self.is_pure(expr) {
            return 0;
        }
        self.is_useful = true;
        self.names(expr)
    }

    fn names(&self, expr: ExprId) -> Live {
        let tree = self.linter.tree;
        let mut live = if let ExprKind::Name(name) = &tree[expr].kind { self.bit(name) } else { 0 };
        tree.for_each_child(expr, &mut |child| live |= recurse(|| self.names(child)));
        live
    }

    /// Whether Python may give `value` without making a new array.
    fn may_share(&self, value: ExprId) -> bool {
        let tree = self.linter.tree;
        match tree[value].kind {
            ExprKind::Conditional { .. } => true,
            ExprKind::Call { .. } => method_call(tree, value).is_some() || !self.is_pure(value),
            _ => tree.root(value).is_some(),
        }
    }

    /// Whether it calls only built-ins.
    fn is_pure(&self, expr: ExprId) -> bool {
        let Linter { tree, defined, imports, .. } = self.linter;
        let mut is_pure = match &tree[expr].kind {
            ExprKind::Call { callee, .. } => match &tree[*callee].kind {
                ExprKind::Name(name) => {
                    !defined.contains(&**name)
                        && !self.function.scope.variables.contains_key(name)
                        && (DType::from_name(name).is_some()
                            || ops::find(name).is_some_and(|op| op.kind == Kind::Builtin))
                }
                ExprKind::Field(base, method) => {
                    is_method(&method.name)
                        && list_change(tree, expr).is_none()
                        && tree.root(*base).is_none_or(|(name, _)| !imports.contains(&**name))
                }
                _ => false,
            },
            _ => true,
        };
        tree.for_each_child(expr, &mut |child| {
            is_pure = is_pure && recurse(|| self.is_pure(child))
        });
        is_pure
    }
}
