//! The names whose objects a write through some expression may change.

use rustc_hash::{FxHashMap, FxHashSet};

use super::facts::{Facts, Link, Source, bindings};
use super::{Effects, Meaning, Set, known, last_name};
use crate::diagnostic::recurse;
use crate::frontend::lower::def::captures::Mentions;
use crate::syntax::tree::*;

/// What of an object is written.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Depth {
    /// The object itself.
    Own,
    /// What it holds, at any depth. An array holds nothing.
    Items,
    All,
}

pub(super) type Reached = Set<(Name, Depth)>;

/// The most that a value may be.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// Nothing in it can change.
    Scalar,
    Array,
    Any,
}

impl Effects<'_> {
    /// The kinds of the variables of a block.
    pub(super) fn kinds_in(&self, block: &[StmtId], params: &[Param]) -> FxHashMap<Name, Kind> {
        let (mut facts, mut values) = (Facts::default(), Vec::new());
        self.note_variables(block, &mut values);
        values.extend(params.iter().map(|it| (it.name.name.clone(), None)));
        facts.kinds.extend(values.iter().map(|it| (it.0.clone(), Kind::Scalar)));
        let mut has_grown = true;
        while std::mem::take(&mut has_grown) {
            for (name, value) in &values {
                let kind = value
                    .filter(|_| !self.methods.rebound.contains(name))
                    .map_or(Kind::Any, |it| self.kind(&facts, it));
                let known = facts.kinds.get_mut(name).expect("it is a variable");
                has_grown |= kind > *known;
                *known = kind.max(*known);
            }
        }
        facts.kinds
    }

    /// Each name that a block assigns, with a value that it may be, or be a part of.
    fn note_variables(&self, block: &[StmtId], values: &mut Vec<(Name, Option<ExprId>)>) {
        fn names(
            tree: &Tree,
            target: ExprId,
            visit: &mut dyn FnMut(&Name, bool),
            is_starred: bool,
        ) {
            match &tree[target].kind {
                ExprKind::Name(name) => visit(name, is_starred),
                ExprKind::Field(..) | ExprKind::Subscript(..) => {}
                kind => recurse(|| {
                    tree.for_each_child(target, &mut |it| {
                        names(tree, it, visit, matches!(kind, ExprKind::Starred(_)))
                    })
                }),
            }
        }
        fn inner(tree: &Tree, id: ExprId, values: &mut Vec<(Name, Option<ExprId>)>) {
            let mut bind = |target, value| {
                names(tree, target, &mut |name, _| values.push((name.clone(), Some(value))), false)
            };
            match &tree[id].kind {
                &ExprKind::Named { target, value } => bind(target, value),
                ExprKind::Comprehension { clauses, .. } => clauses.iter().for_each(|it| {
                    if let &Clause::For { target, iterable } = it {
                        bind(target, iterable);
                    }
                }),
                &ExprKind::Lambda(def) => {
                    values.extend(tree[def].params.iter().map(|it| (it.name.name.clone(), None)))
                }
                _ => {}
            }
            recurse(|| tree.for_each_child(id, &mut |it| inner(tree, it, values)));
        }
        let tree = self.tree;
        for stmt in block.iter().map(|&it| &tree[it].kind) {
            let updated = if let &StmtKind::AugAssign { target, value, .. } = stmt {
                Some((target, Link::Same, value))
            } else {
                None
            };
            for (target, _, value) in bindings(tree, stmt).into_iter().chain(updated) {
                names(
                    tree,
                    target,
                    &mut |name, is_starred| {
                        values.push((name.clone(), Some(value).filter(|_| !is_starred)))
                    },
                    false,
                );
            }
            if let &StmtKind::Def(def) = stmt
                && !self.own.contains(&def)
            {
                let params = tree[def].params.iter().map(|it| &it.name);
                values.extend(params.chain([&tree[def].name]).map(|it| (it.name.clone(), None)));
                recurse(|| self.note_variables(&tree[def].body, values));
            }
            stmt.exprs().into_iter().for_each(|it| inner(tree, it, values));
            stmt.blocks().for_each(|block| recurse(|| self.note_variables(block, values)));
        }
    }

    pub(super) fn kind_of(&self, facts: &Facts, name: &Name) -> Kind {
        facts.kinds.get(name).or(self.kinds.get(name)).copied().unwrap_or(Kind::Any)
    }

    pub(super) fn kind(&self, facts: &Facts, id: ExprId) -> Kind {
        let (tree, mut most) = (self.tree, Kind::Scalar);
        let of = |id| recurse(|| self.kind(facts, id));
        match &tree[id].kind {
            ExprKind::Literal(_) | ExprKind::Format(_) => Kind::Scalar,
            ExprKind::Name(_) | ExprKind::Field(..) if self.library_of(facts, id).is_some() => {
                Kind::Scalar
            }
            ExprKind::Name(name) => self.kind_of(facts, name),
            ExprKind::Subscript(base, _) if self.library_of(facts, *base).is_some() => Kind::Array,
            ExprKind::Field(base, _) | ExprKind::Subscript(base, _) => of(*base),
            ExprKind::Tuple(items) if items.iter().all(|&it| of(it) == Kind::Scalar) => {
                Kind::Scalar
            }
            &ExprKind::Binary(op, left, right) => {
                let (kinds, joins) = (
                    [of(left), of(right)],
                    matches!(op, BinaryOp::Add | BinaryOp::Mul | BinaryOp::BitOr),
                );
                let has_method =
                    ["__sub__", "__matmul__", "__truediv__", "__lshift__", "__rshift__"]
                        .iter()
                        .any(|it| self.methods.by_name.contains_key(*it));
                let is_display = [left, right]
                    .iter()
                    .any(|&it| matches!(tree[it].kind, ExprKind::List(_) | ExprKind::Tuple(_)));
                let is_numeric =
                    !has_method && (!joins || kinds.contains(&Kind::Array) && !is_display);
                kinds[0].max(kinds[1]).min(if is_numeric { Kind::Array } else { Kind::Any })
            }
            ExprKind::Unary(..)
            | ExprKind::Compare { .. }
            | ExprKind::Logical(..)
            | ExprKind::Conditional { .. } => {
                tree.for_each_child(id, &mut |it| most = most.max(of(it)));
                most
            }
            ExprKind::Call { callee, arguments } => {
                match (&tree[*callee].kind, last_name(tree, *callee)) {
                    (_, name) if self.library_of(facts, *callee).is_some() => {
                        match tree.root(*callee) {
                            Some((root, _)) if known::is_scalar(root) || &**root == "math" => {
                                Kind::Scalar
                            }
                            _ if known::is_fresh(name, 0) && name != "deepcopy"
                                || name == "asarray" && !arguments.is_empty() =>
                            {
                                Kind::Array
                            }
                            _ => Kind::Any,
                        }
                    }
                    (&ExprKind::Field(object, _), name)
                        if name != "tolist" && of(object) == Kind::Array =>
                    {
                        Kind::Array
                    }
                    _ => Kind::Any,
                }
            }
            _ => Kind::Any,
        }
    }

    pub(super) fn reach(
        &mut self,
        facts: &Facts,
        mut pending: Vec<(Source, Depth)>,
        reached: &mut Reached,
    ) {
        let (mut seen, mut groups) = (FxHashSet::default(), FxHashSet::default());
        while let Some((source, depth)) = pending.pop().filter(|_| !self.is_spent()) {
            self.steps += 1;
            match source {
                Source::Expr(id) if seen.insert((id, depth)) => {
                    self.through(facts, id, depth, &mut pending)
                }
                Source::Group(at) if groups.insert((at, depth)) => {
                    pending.extend(facts.groups[at].iter().map(|it| (it.clone(), depth)))
                }
                Source::Expr(_) | Source::Group(_) => {}
                Source::Name(name) => {
                    let least = if depth == Depth::Items { Kind::Any } else { Kind::Array };
                    if self.kind_of(facts, &name) < least || !reached.insert((name.clone(), depth))
                    {
                        continue;
                    }
                    self.steps += facts.links.get(&name).map_or(0, |links| links.len());
                    pending.extend(facts.links.get(&name).into_iter().flatten().filter_map(
                        |(link, source)| match link {
                            Link::Same => Some((source.clone(), depth)),
                            Link::Holds if depth == Depth::Own => None,
                            Link::Part | Link::Holds => Some((source.clone(), Depth::All)),
                        },
                    ));
                    // Whoever has a function can get at what it gives.
                    if let Some(Meaning::Function(def)) = self.meaning(facts, &name) {
                        let summary = self.summary(def);
                        let globals = summary
                            .kept
                            .iter()
                            .filter(|it| super::parameter(&self.tree[def], &it.0).is_none());
                        pending.extend(globals.map(|it| (Source::Name(it.0.clone()), it.1)));
                    }
                }
            }
        }
    }

    /// Adds what a write to the value of `id` writes in turn.
    fn through(
        &mut self,
        facts: &Facts,
        id: ExprId,
        depth: Depth,
        pending: &mut Vec<(Source, Depth)>,
    ) {
        let tree = self.tree;
        let mut children =
            |depth| tree.for_each_child(id, &mut |it| pending.push((Source::Expr(it), depth)));
        // An array that an operator makes is new, and a container holds the operands' items.
        let is_new = depth == Depth::Own;
        match &tree[id].kind {
            ExprKind::Name(name) => pending.push((Source::Name(name.clone()), depth)),
            _ if self.kind(facts, id)
                < if depth == Depth::Items { Kind::Any } else { Kind::Array } => {}
            ExprKind::Field(base, _) | ExprKind::Subscript(base, _) => {
                pending.push((Source::Expr(*base), Depth::All))
            }
            ExprKind::Logical(..)
            | ExprKind::Conditional { .. }
            | ExprKind::Named { .. }
            | ExprKind::Starred(_) => children(depth),
            ExprKind::Call { callee, arguments } => {
                self.through_call(facts, id, (*callee, arguments), depth, pending)
            }
            _ if is_new => {}
            ExprKind::Binary(..) | ExprKind::Unary(..) | ExprKind::Compare { .. }
                if self.kind(facts, id) < Kind::Any => {}
            ExprKind::Binary(..) | ExprKind::Unary(..) | ExprKind::Compare { .. } => {
                children(Depth::Items)
            }
            &ExprKind::Comprehension { element, .. } => {
                pending.push((Source::Expr(element), Depth::All))
            }
            &ExprKind::Lambda(def) => pending.extend(
                Mentions::of(tree, &tree[def].body)
                    .all()
                    .map(|it| (Source::Name(it.clone()), Depth::All)),
            ),
            _ => children(Depth::All),
        }
    }

    fn through_call(
        &mut self,
        facts: &Facts,
        id: ExprId,
        (callee, arguments): (ExprId, &[Argument]),
        depth: Depth,
        pending: &mut Vec<(Source, Depth)>,
    ) {
        let (tree, name) = (self.tree, last_name(self.tree, callee));
        let all = arguments.iter().map(|it| (Source::Expr(it.value), Depth::All));
        let may_share = arguments
            .iter()
            .filter_map(|it| it.keyword.as_ref())
            .any(|it| matches!(&*it.name, "copy" | "out"));
        let positional = arguments.iter().filter(|it| it.keyword.is_none()).count();
        if self.library_of(facts, callee).is_some() {
            let is_copy =
                matches!(name, "copy" | "list" | "sorted" | "dict") && depth == Depth::Own;
            let is_fresh = !may_share && (is_copy || known::is_fresh(name, positional));
            return pending.extend(all.filter(|_| !is_fresh));
        }
        let called = self.callee(facts, id, callee);
        let is_class = matches!(&tree[callee].kind, ExprKind::Name(it) if matches!(self.meaning(facts, it), Some(Meaning::Class(..))));
        if is_class {
            return pending.extend(
                all.chain([(Source::Expr(callee), Depth::All)]).filter(|_| depth != Depth::Own),
            );
        }
        for &function in &called.own {
            for (name, depth) in &self.summary(function.0).kept {
                pending.extend(
                    self.given(function, name, arguments).into_iter().map(|it| (it, *depth)),
                );
            }
        }
        match tree[callee].kind {
            ExprKind::Field(object, _)
                if !called.is_unknown
                    && !may_share
                    && matches!(name, "copy" | "astype" | "flatten" | "sum" | "mean" | "dot") =>
            {
                pending
                    .extend((depth != Depth::Own).then_some((Source::Expr(object), Depth::Items)))
            }
            ExprKind::Field(..)
                if called.is_unknown || known::is_reader(name) || known::is_updater(name) =>
            {
                pending.extend(all.chain([(Source::Expr(callee), Depth::All)]))
            }
            _ => pending.extend(
                all.chain([(Source::Expr(callee), Depth::All)]).filter(|_| called.is_unknown),
            ),
        }
    }
}
