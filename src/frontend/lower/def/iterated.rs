//! A loop over a list that its body changes, which takes each item from the list as it is then.

use super::code::{Blob, Op, Role};
use super::lowerer::Lowerer;
use super::part::{Part, overlap};
use super::scope::{Change, Scope};
use super::value::{Const, Function, Given, Value};
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::syntax::tree::*;

/// What a loop goes over.
pub(super) enum Iterated {
    /// Nothing in the loop changes it.
    Fixed(Blob),
    Changed(Changed),
    Enumerate(Box<Iterated>, Blob),
    Zip(Vec<Iterated>),
    /// With the position of the last item when the loop began.
    Reversed(Box<Iterated>, Blob),
}

/// A variable, or a part of one, in which the loop's body writes.
#[derive(Clone)]
pub(super) struct Changed {
    variable: Blob,
    path: Vec<Part>,
    /// The subscripts along `path`, or `None` for a field.
    subscripts: Vec<Option<Blob>>,
    may_resize: bool,
    /// A loop goes over the rows that a tensor had when it began, which are in `first`.
    is_tensor: Blob,
    first: Blob,
    /// Whether the place has been assigned another value, and the list that it held until then.
    replaced: Option<[Blob; 2]>,
}

impl Iterated {
    pub fn changed(&self) -> Vec<Changed> {
        match self {
            Self::Fixed(_) => Vec::new(),
            Self::Changed(changed) => vec![changed.clone()],
            Self::Enumerate(inner, _) | Self::Reversed(inner, _) => inner.changed(),
            Self::Zip(parts) => parts.iter().flat_map(Self::changed).collect(),
        }
    }

    pub fn may_resize(&self) -> bool {
        self.changed().iter().any(|changed| changed.may_resize)
    }
}

impl Lowerer<'_> {
    /// Lowers what a loop goes over. If the `body` changes it, also says where its items are.
    pub fn iterable(&mut self, expr: ExprId, body: &Scope) -> (Value, Option<Iterated>) {
        if self.frame().is_python || !self.is_changed(expr, body) {
            return (self.expr(expr), None);
        }
        let (value, iterated) = self.iterated(expr, body);
        if !value.is_data() {
            let error =
                Diagnostic::error("a list of functions cannot change within a loop over it");
            let help = "collect the new ones in another list";
            return (self.report(error.at(self.tree[expr].span).help(help)), None);
        }
        (value, Some(iterated))
    }

    /// The built-in and its arguments, if `expr` calls `enumerate`, `zip` or `reversed`.
    fn adapter(&self, expr: ExprId) -> Option<(&'static str, &[Argument])> {
        let ExprKind::Call { callee, arguments } = &self.tree[expr].kind else { return None };
        let name = self.builtin_named(*callee)?;
        let plain = arguments.iter().take_while(|it| it.keyword.is_none()).count();
        let fits = match (name, plain, &arguments[plain..]) {
            ("zip", 1.., []) | ("reversed", 1, []) | ("enumerate", 1 | 2, []) => true,
            ("enumerate", 1, [start]) => {
                start.keyword.as_ref().is_some_and(|it| &*it.name == "start")
            }
            _ => false,
        };
        (fits && arguments.iter().all(|it| it.splice == Splice::None)).then_some((name, arguments))
    }

    fn is_changed(&self, expr: ExprId, body: &Scope) -> bool {
        if let Some((name, arguments)) = self.adapter(expr) {
            let iterables = if name == "zip" { arguments } else { &arguments[..1] };
            return iterables.iter().any(|it| recurse(|| self.is_changed(it.value, body)));
        }
        let path = Part::path(self.tree, expr);
        let is_inside = |&(depth, change): &(usize, Change)| {
            depth > path.len() || depth == path.len() && change != Change::Assigned
        };
        // A slice of a list is a new one.
        !path.contains(&Part::Region) && self.changes(expr, body).iter().any(is_inside)
    }

    /// The writes in `body` that may touch `place`, with how many steps each takes from the variable.
    fn changes(&self, place: ExprId, body: &Scope) -> Vec<(usize, Change)> {
        let Some((name, span)) = self.tree.root(place) else { return Vec::new() };
        let variable =
            self.variable_at(name, span).map(|(frame, at)| &self.frames[frame].variables[at]);
        // Any function that the body calls may write a global.
        let elsewhere = match variable.is_none_or(|it| it.usage.is_global) {
            true => &self.library.module(self.frame().module).global_writes[..],
            false => &[],
        };
        let own = self.frame().def;
        let elsewhere =
            elsewhere.iter().filter(|(def, _)| Some(*def) != own).map(|(_, write)| write);
        let path = Part::path(self.tree, place);
        let touches = |&(target, change): &(ExprId, Change)| {
            self.tree.root(target).filter(|(other, _)| *other == name)?;
            let steps = Part::path(self.tree, target);
            overlap(&steps, &path).then_some((steps.len(), change))
        };
        body.writes.iter().chain(elsewhere).filter_map(touches).collect()
    }

    fn iterated(&mut self, expr: ExprId, body: &Scope) -> (Value, Iterated) {
        let span = self.tree[expr].span;
        if !self.is_changed(expr, body) {
            let value = self.expr(expr);
            let blob = self.lasting(&value, span);
            return (value, Iterated::Fixed(blob));
        }
        let Some((name, arguments)) = self.adapter(expr).map(|(name, all)| (name, all.to_vec()))
        else {
            return self.changed_place(expr, body);
        };
        let (mut given, mut parts) = (Vec::new(), Vec::new());
        for argument in arguments {
            let (value, part) = recurse(|| self.iterated(argument.value, body));
            let share = self.share(argument.value);
            given.push(Given { share, ..Given::positional(value, self.tree[argument.value].span) });
            parts.push(part);
        }
        let iterated = match name {
            "zip" => Iterated::Zip(parts),
            "enumerate" => {
                let start = self.lasting(given.get(1).map_or(&Value::int(0), |it| &it.value), span);
                Iterated::Enumerate(parts.swap_remove(0).into(), start)
            }
            _ => {
                let count = self.apply("len", std::slice::from_ref(&given[0].value), span);
                let last = self.apply("subtract", &[count, Value::int(1)], span);
                Iterated::Reversed(parts.swap_remove(0).into(), self.lasting(&last, span))
            }
        };
        (self.noted_call(Function::Operator(name), given, span, None), iterated)
    }

    /// Refuses `x[i + 1] = ...` in `for i, v in enumerate(x)`, which is meant for a later `v`.
    pub fn refuse_writes_ahead(
        &mut self,
        target: ExprId,
        iterable: ExprId,
        iterated: &Iterated,
        body: &Scope,
    ) {
        let tree = self.tree;
        let name = |expr: ExprId| match &tree[expr].kind {
            ExprKind::Name(name) => Some(name),
            _ => None,
        };
        let (Iterated::Enumerate(inner, _), Some((_, [place])), ExprKind::Tuple(targets)) =
            (iterated, self.adapter(iterable), &tree[target].kind)
        else {
            return;
        };
        let (Iterated::Changed(changed), &[count, item]) = (&**inner, &targets[..]) else { return };
        if name(count).is_none() || name(item).is_some_and(|it| it.starts_with('_')) {
            return;
        }
        let root = |expr| tree.root(expr).map(|(name, _)| name);
        let whole = root(place.value);
        for &(mut node, _) in body.writes.iter().filter(|(it, _)| root(*it) == whole) {
            while let Some((_, base)) = Part::of(tree, node) {
                if let ExprKind::Subscript(_, items) = &tree[node].kind
                    && let at = match tree[items[0]].kind {
                        ExprKind::Slice { start: Some(start), .. } => start,
                        _ => items[0],
                    }
                    && let ExprKind::Binary(BinaryOp::Add, left, right) = tree[at].kind
                    && [left, right].map(name).contains(&name(count))
                    && Part::path(tree, base) == changed.path
                {
                    let message = "the loop does not see this change, because it goes over the rows that the tensor had when it began";
                    let help = "count with `for i in range(len(x)):`, and read `x[i]`";
                    self.refuse_if(&[changed.is_tensor], message, help, tree[node].span);
                }
                node = base;
            }
        }
    }

    /// `value` in a blob that no later assignment changes.
    fn lasting(&mut self, value: &Value, span: Span) -> Blob {
        let blob = self.code.blob(Role::Temporary { pinned: true });
        if value.is_data() {
            self.write(blob, value, span);
        }
        blob
    }

    fn changed_place(&mut self, place: ExprId, body: &Scope) -> (Value, Iterated) {
        let (span, path) = (self.tree[place].span, Part::path(self.tree, place));
        let (mut nodes, mut root) = (Vec::new(), place);
        while let Some((_, base)) = Part::of(self.tree, root) {
            nodes.push(std::mem::replace(&mut root, base));
        }
        let mut value = self.expr(root);
        let variable = self.tree.root(root).and_then(|(name, span)| self.blob_of(name, span));
        let mut subscripts = Vec::new();
        for node in nodes.into_iter().rev() {
            let Expr { kind, span } = &self.tree[node];
            subscripts.push(match kind {
                ExprKind::Subscript(_, items) => {
                    let index = self.expr(items[0]);
                    let index = self.lasting(&index, *span);
                    value = self.apply("Index", &[value, Value::Blob(index)], *span);
                    Some(index)
                }
                ExprKind::Field(base, field) => {
                    value = self.field(&value, self.tree[*base].span, field, *span);
                    None
                }
                _ => None,
            });
        }
        let first = self.lasting(&value, span);
        let Some(variable) = variable.filter(|_| value.is_data() && value.tuple_len().is_none())
        else {
            return (value, Iterated::Fixed(first));
        };
        let changes = self.changes(place, body);
        let may_resize = changes.contains(&(path.len(), Change::Resized));
        let is_replaced = |it: &(usize, Change)| it.0 <= path.len() && it.1 == Change::Assigned;
        let replaced = changes.iter().any(is_replaced).then(|| {
            [self.lasting(&Value::bool(false), span), self.lasting(&Value::Blob(first), span)]
        });
        let everything = self.operand(&Value::Const(Const::Ellipsis), span);
        let is_tensor = self.compute("Shares", &[first, everything], span);
        let changed =
            Changed { variable, path, subscripts, may_resize, is_tensor, first, replaced };
        let value = if let Value::Blob(_) = value { Value::Blob(first) } else { value };
        (value, Iterated::Changed(changed))
    }

    /// What the place holds now.
    fn held(&mut self, changed: &Changed, span: Span) -> Blob {
        let steps = changed.path.iter().zip(&changed.subscripts);
        steps.fold(changed.variable, |whole, step| match step {
            (_, Some(index)) => self.compute("Index", &[whole, *index], span),
            (Part::Field(name), _) => self.get_field(whole, name, span),
            _ => whole,
        })
    }

    /// What `ask` gives for the value that the loop goes over now.
    fn ask(
        &mut self,
        changed: &Changed,
        span: Span,
        ask: &dyn Fn(&mut Self, Blob) -> Value,
    ) -> Value {
        let held = |this: &mut Self| {
            let list = this.held(changed, span);
            ask(this, list)
        };
        let of_list = |this: &mut Self| match changed.replaced {
            Some([flag, old]) => this.select(&Value::Blob(flag), span, |this| ask(this, old), held),
            None => held(this),
        };
        self.select(&Value::Blob(changed.is_tensor), span, |this| ask(this, changed.first), of_list)
    }

    /// The item at the position `at`.
    pub fn item_at(&mut self, iterated: &Iterated, at: Blob, span: Span) -> Value {
        let index = |this: &mut Self, items| Value::Blob(this.compute("Index", &[items, at], span));
        recurse(|| match iterated {
            Iterated::Fixed(items) => index(self, *items),
            Iterated::Changed(changed) => self.ask(changed, span, &index),
            Iterated::Enumerate(inner, start) => {
                let count = Value::Blob(self.compute("add", &[*start, at], span));
                Value::tuple([count, self.item_at(inner, at, span)])
            }
            Iterated::Zip(parts) => Value::tuple(parts.iter().map(|it| self.item_at(it, at, span))),
            Iterated::Reversed(inner, last) => {
                let at = self.compute("subtract", &[*last, at], span);
                self.item_at(inner, at, span)
            }
        })
    }

    /// Whether there is an item at the position `at`.
    pub fn has_item(&mut self, iterated: &Iterated, at: Blob, span: Span) -> Value {
        let is_inside = |this: &mut Self, items| {
            let count = this.compute("len", &[items], span);
            Value::Blob(this.compute("less", &[at, count], span))
        };
        let tests = recurse(|| match iterated {
            Iterated::Fixed(items) => vec![is_inside(self, *items)],
            Iterated::Changed(changed) => vec![self.ask(changed, span, &is_inside)],
            Iterated::Enumerate(inner, _) => vec![self.has_item(inner, at, span)],
            Iterated::Zip(parts) => parts.iter().map(|it| self.has_item(it, at, span)).collect(),
            Iterated::Reversed(inner, last) => {
                let remains = Value::Blob(self.compute("less_equal", &[at, *last], span));
                let at = self.compute("subtract", &[*last, at], span);
                vec![remains, self.has_item(inner, at, span)]
            }
        });
        let all = tests.into_iter().reduce(|a, b| self.apply("bitwise_and", &[a, b], span));
        all.unwrap_or(Value::bool(false))
    }

    /// Before `target` is assigned: a loop over what it holds goes on with the old list.
    pub fn keep_iterated(&mut self, target: ExprId) {
        let Expr { kind, span } = &self.tree[target];
        if let (ExprKind::Tuple(items) | ExprKind::List(items), [_, ..]) =
            (kind, &self.iterating[..])
        {
            return items.iter().for_each(|item| recurse(|| self.keep_iterated(*item)));
        }
        for changed in self.iterating.clone() {
            let variable = self.tree.root(target).and_then(|(name, span)| self.blob_of(name, span));
            let path = Part::path(self.tree, target);
            if let Some([flag, old]) = changed.replaced
                && variable == Some(changed.variable)
                && path.len() <= changed.path.len()
                && overlap(&path, &changed.path)
            {
                let origin = self.origin(*span);
                let (mut keep, ()) = self.capture(|this| {
                    let list = this.held(&changed, *span);
                    this.write(old, &Value::Blob(list), *span);
                });
                keep.push(Op::flag(flag, true, origin));
                let once = Op::branch(flag, Vec::new(), keep, origin);
                self.emit(Op::branch(changed.is_tensor, Vec::new(), vec![once], origin));
            }
        }
    }
}
