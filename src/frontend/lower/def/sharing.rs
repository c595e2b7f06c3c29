//! Records what Python would share between variables, where this language copies.
//!
//! The record is a graph of the reads, bindings and writes on the paths that are lowered, so it has
//! every call inlined and no branch that a constant rules out. [`super::lost`] searches it.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::code::{Blob, Label};
use super::frame::Variable;
use super::library::Item;
use super::lost::Checks;
use super::lowerer::Lowerer;
use super::part::Part;
use super::value::{Function, Given, Value};
use crate::diagnostic::{Origin, Span, recurse};
use crate::syntax::tree::*;

/// A larger program is not followed further, and gets a warning that says so.
const MAX_EVENTS: usize = 1_000_000;

/// The built-ins whose result is a view of their first argument in NumPy.
const VIEWS: [&str; 7] =
    ["reshape", "transpose", "swapaxes", "moveaxis", "flip", "squeeze", "expand_dims"];

/// The position of an event.
pub(super) type Point = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Holder {
    Variable(Blob),
    Constant(ExprId),
    /// The value of the expression there.
    Value(Origin),
    /// What the call that ends at this label returns.
    Result(Label),
}

/// What a value is in Python, in terms of those that were there before.
#[derive(Clone, Default)]
pub(super) enum Share {
    #[default]
    Nothing,
    Whole(Holder),
    /// With the subscript whose types decide whether it makes a copy.
    Part(Rc<Share>, Part, Option<Origin>),
    /// An item of what a loop goes over there.
    Item(Rc<Share>, Span),
    /// A new sequence of these.
    Items(Rc<[Share]>),
    /// A new sequence of any number of this.
    Each(Rc<Share>),
    /// A new Module of these.
    Fields(Rc<[(Name, Share)]>),
    /// One or the other.
    Either(Rc<[Share; 2]>),
}

impl Share {
    pub fn at(&self, position: usize) -> Self {
        self.part(Part::At(position as i64), None)
    }

    pub fn part(&self, part: Part, subscript: Option<Origin>) -> Self {
        if self.is_nothing() {
            Self::Nothing
        } else {
            Self::Part(self.clone().into(), part, subscript)
        }
    }

    pub fn item(&self, iterable: Span) -> Self {
        if self.is_nothing() { Self::Nothing } else { Self::Item(self.clone().into(), iterable) }
    }

    pub fn items(items: impl IntoIterator<Item = Self>) -> Self {
        let items: Rc<[_]> = items.into_iter().collect();
        if items.iter().all(Self::is_nothing) { Self::Nothing } else { Self::Items(items) }
    }

    fn is_nothing(&self) -> bool {
        matches!(self, Self::Nothing)
    }
}

/// Why a variable holds a copy.
#[derive(Clone)]
pub(super) enum Binding {
    Assigned,
    /// It is the parameter `name` of `callee`.
    Passed {
        callee: Name,
        name: Name,
        argument: Span,
    },
    /// It stands in `callee` for a variable or a constant outside.
    Borrowed {
        callee: Name,
    },
    /// It is the variable of a loop.
    Looped {
        name: Name,
    },
}

pub(super) enum Event {
    /// Paths meet, or a call ends.
    Pass,
    Read {
        holder: Holder,
        name: Name,
        path: Vec<Part>,
        statement: Option<Origin>,
    },
    Bind {
        holder: Holder,
        share: Share,
        binding: Binding,
    },
    Write(Write),
}

pub(super) struct Write {
    pub variable: Blob,
    pub path: Vec<Part>,
    /// It is an `op=`, which changes an array or a list in place and replaces a number.
    pub is_update: bool,
    /// What a list or a Module holds from now on at `path`.
    pub stored: Share,
    /// The innermost call around it whose result is dropped.
    pub statement: Option<Origin>,
    /// The call whose parameter it changes, if that is not returned.
    pub call: Option<Origin>,
    /// It is to a loop's variable or a parameter, and reaches no result, print or global.
    pub is_idle: bool,
    pub span: Span,
}

#[derive(Default)]
pub(super) struct Sharing {
    is_recording: bool,
    /// Some write may be one that Python would show, so a record is worth making.
    pub has_suspects: bool,
    pub events: Vec<Event>,
    /// Each event, and one that can follow it.
    pub edges: Vec<(Point, Point)>,
    /// The last event on this path; `None` if no run gets here.
    pub here: Option<Point>,
    /// Where each call ends.
    pub ends: FxHashMap<Origin, Point>,
    /// The paths that have jumped to a label, and whether by `break`.
    jumps: FxHashMap<(Label, bool), Vec<Point>>,
    /// The innermost call around this point that is a statement.
    pub statement: Option<Origin>,
    /// The call that the statement being lowered is, until it is entered.
    dropped: Option<Origin>,
    /// The expressions whose value that statement drops.
    tails: Vec<ExprId>,
    /// The innermost call around this point.
    pub call: Option<Origin>,
    /// Whether each parameter that is written is also returned, or is a single number.
    is_harmless: FxHashMap<Blob, bool>,
    /// The steps that will be taken from the next name that is read, last first.
    steps: Vec<Part>,
    /// What the call that has just been lowered gave.
    returned: Share,
    pub checks: Checks,
}

impl Sharing {
    pub fn recording(checks: Checks) -> Self {
        Self {
            is_recording: true,
            events: vec![Event::Pass],
            here: Some(0),
            checks,
            ..Self::default()
        }
    }

    fn add(&mut self, event: impl FnOnce() -> Event) -> Option<Point> {
        self.is_recording &= !self.is_full();
        let (before, point) = (self.here.filter(|_| self.is_recording)?, self.events.len());
        self.events.push(event());
        self.edges.push((before, point));
        self.here = Some(point);
        self.here
    }

    pub fn is_full(&self) -> bool {
        self.events.len() >= MAX_EVENTS
    }

    /// An event that other paths can lead to.
    pub fn pass(&mut self) -> Option<Point> {
        self.add(|| Event::Pass)
    }

    /// Goes on from where this path meets those that end at `others`.
    pub fn meet(&mut self, others: impl IntoIterator<Item = Point>) {
        let mut others = others.into_iter();
        self.here = self.here.or_else(|| others.next());
        let Some(point) = self.pass() else { return };
        self.edges.extend(others.map(|other| (other, point)));
    }

    /// Lets this path go round to `head` too.
    pub fn repeat(&mut self, head: Option<Point>) {
        self.edges.extend(self.here.zip(head));
    }

    pub fn jump(&mut self, label: Label, is_break: bool) {
        if let Some(here) = self.here.take() {
            self.jumps.entry((label, is_break)).or_default().push(here);
        }
    }

    pub fn land(&mut self, label: Label, is_break: bool) {
        if let Some(jumps) = self.jumps.remove(&(label, is_break)) {
            self.meet(jumps);
        }
    }

    pub fn bind(&mut self, holder: Holder, share: Share) -> Share {
        let point = self.add(|| Event::Bind { holder, share, binding: Binding::Assigned });
        point.map_or(Share::Nothing, |_| Share::Whole(holder))
    }

    pub fn read(&mut self, holder: Holder, name: &Name) {
        let (mut path, statement) =
            (std::mem::take(&mut self.steps), self.statement.or(self.dropped));
        path.reverse();
        self.add(|| Event::Read { holder, name: name.clone(), path, statement });
    }

    /// The call that ends at `end` has given its result.
    pub fn end_call(&mut self, end: Label) {
        self.land(end, false);
        self.returned = Share::Whole(Holder::Result(end));
    }

    /// Whether `op=` has been found to matter at the next event.
    pub fn probe_at_next(&self) -> Option<Blob> {
        self.checks.probe_at(self.events.len()).filter(|_| self.here.is_some())
    }
}

impl Lowerer<'_> {
    fn holder(&self, name: &str, span: Span) -> Option<Holder> {
        let home = self.library.home(self.frame().module, name, span);
        match self.library.module(home).item(name) {
            _ if let Some(blob) = self.blob_of(name, span) => Some(Holder::Variable(blob)),
            Some(Item::Constant { value, path, .. }) if path.is_empty() => {
                Some(Holder::Constant(*value))
            }
            _ => None,
        }
    }

    /// What the expression that has just been lowered shares.
    pub fn share(&self, expr: ExprId) -> Share {
        if !self.sharing.is_recording {
            return Share::Nothing;
        }
        let Expr { kind, span } = &self.tree[expr];
        recurse(|| match kind {
            ExprKind::Name(name) => self.share_of_name(name, *span),
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                Share::items(items.iter().map(|item| self.share(*item)))
            }
            ExprKind::Binary(BinaryOp::Add, left, right) if self.is_sequence(expr) => {
                let items = [*left, *right].map(|it| self.share(it).item(self.tree[it].span));
                Share::Each(Share::Either(items.into()).into())
            }
            ExprKind::Call { .. }
            | ExprKind::Conditional { .. }
            | ExprKind::Comprehension { .. } => Share::Whole(Holder::Value(self.origin(*span))),
            _ => match Part::of(self.tree, expr) {
                None | Some((Part::Type, _)) => Share::Nothing,
                Some((part, base)) => {
                    let may_copy = matches!(kind, ExprKind::Subscript(..))
                        && matches!(part, Part::Item | Part::Region);
                    self.share(base).part(part, may_copy.then(|| self.origin(*span)))
                }
            },
        })
    }

    /// Whether the text shows that it is a list or a tuple.
    fn is_sequence(&self, expr: ExprId) -> bool {
        recurse(|| match &self.tree[expr].kind {
            ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Comprehension { .. } => true,
            ExprKind::Binary(BinaryOp::Add, left, right) => {
                self.is_sequence(*right) && self.is_sequence(*left)
            }
            ExprKind::Call { callee, .. } => {
                matches!(self.builtin_named(*callee), Some("leaves" | "list" | "tuple" | "split"))
            }
            _ => false,
        })
    }

    pub fn share_of_name(&self, name: &str, span: Span) -> Share {
        self.holder(name, span).map_or(Share::Nothing, Share::Whole)
    }

    /// Notes that a bare `return` reads the named results, and gives what they share.
    pub fn read_results(&mut self, results: &[(usize, Span)]) -> Share {
        let mut shares = Vec::new();
        for (index, _) in if self.sharing.is_recording { results } else { &[] } {
            let Variable { name, blob, .. } = &self.frames[self.current].variables[*index];
            self.sharing.read(Holder::Variable(*blob), name);
            shares.push(Share::Whole(Holder::Variable(*blob)));
        }
        if shares.len() == 1 { shares.remove(0) } else { Share::items(shares) }
    }

    /// What `value` shares now, whatever is assigned later.
    pub fn held_share(&mut self, value: ExprId) -> Share {
        self.note_value(self.tree[value].span, self.share(value))
    }

    /// Says what the expression at `span` shares.
    pub fn note_value(&mut self, span: Span, share: Share) -> Share {
        self.sharing.bind(Holder::Value(self.origin(span)), share)
    }

    /// Called before `expr` is lowered, so that `m.a` does not count as a read of `m.b`.
    pub fn note_step(&mut self, expr: ExprId) {
        if self.sharing.tails.contains(&expr) {
            self.sharing.dropped = Some(self.origin(self.tree[expr].span));
        }
        if !self.sharing.is_recording {
            return;
        }
        match (&self.tree[expr].kind, Part::of(self.tree, expr)) {
            (_, Some((part, _))) => self.sharing.steps.push(part),
            (ExprKind::Name(_), _) => {}
            _ => self.sharing.steps.clear(),
        }
    }

    /// Called before the arguments of a built-in, some of which read none of the elements.
    pub fn note_builtin(&mut self, name: &str) {
        match name {
            _ if !self.sharing.is_recording => {}
            "len" => self.sharing.steps.push(Part::Length),
            "shape" | "ndim" | "size" | "zeros_like" | "ones_like" | "full_like" => {
                self.sharing.steps.push(Part::Type);
            }
            _ => {}
        }
    }

    pub fn note_read(&mut self, name: &Name, span: Span) {
        match self.sharing.is_recording.then(|| self.holder(name, span)).flatten() {
            Some(holder) => self.sharing.read(holder, name),
            None => self.sharing.steps.clear(),
        }
    }

    /// Called once the variable has its value.
    pub fn note_binding(&mut self, index: usize, share: Share, binding: Binding, span: Span) {
        let variable = &self.frame().variables[index];
        let (blob, holds_data) = (variable.blob, variable.holds_data());
        if let Some(probe) = self.sharing.probe_at_next().filter(|_| holds_data) {
            self.emit(self.op("Shares", &[blob], &[probe], span));
        }
        self.sharing.add(|| Event::Bind { holder: Holder::Variable(blob), share, binding });
    }

    /// Called once `target` has been assigned.
    pub fn note_targets(&mut self, target: ExprId, share: Share, is_looped: bool) {
        let Expr { kind, span } = &self.tree[target];
        match kind {
            ExprKind::Name(_) if !self.sharing.is_recording => {}
            ExprKind::Name(name) => {
                let Some(index) = self.frame().find(name) else { return };
                let binding = if is_looped {
                    Binding::Looped { name: name.clone() }
                } else {
                    Binding::Assigned
                };
                self.note_binding(index, share, binding, *span);
            }
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                for (at, item) in items.iter().enumerate() {
                    recurse(|| self.note_targets(*item, share.at(at), is_looped));
                }
            }
            // What is stored into a tensor is copied.
            ExprKind::Subscript(..) => {
                self.note_write((target, None), false, Share::Nothing, *span)
            }
            _ => self.note_write((target, None), false, share, *span),
        }
    }

    /// A write at `span` to `place`, or else to the `last` part of it.
    pub fn note_write(
        &mut self,
        (place, last): (ExprId, Option<Part>),
        is_update: bool,
        stored: Share,
        span: Span,
    ) {
        let (statement, is_idle) = (self.sharing.statement, self.library.idle.contains(&span));
        let root = self.tree.root(place).and_then(|(name, _)| self.frame().find(name));
        let Some(variable) = root.map(|index| &self.frame().variables[index]) else { return };
        let (name, usage, variable) = (variable.name.clone(), variable.usage, variable.blob);
        let statement = statement.filter(|_| !usage.is_global);
        let (tree, def) = (self.tree, self.frame().def);
        let is_harmless = || {
            let Some(def) = def.map(|def| &tree[def]) else { return true };
            let param = def.params.iter().find(|it| it.name.name == name);
            param.and_then(|it| it.annotation.as_ref()).is_some_and(|it| it.dims.is_empty())
                || def.named_results().iter().any(|it| it.name.name == name)
                || returns(tree, &def.body, &name)
        };
        // The linter has warned of an idle write.
        let call = self.sharing.call.filter(|_| usage.is_parameter && !is_idle);
        let call =
            call.filter(|_| !*self.sharing.is_harmless.entry(variable).or_insert_with(is_harmless));
        self.sharing.has_suspects |= statement.or(call).is_some() || is_idle;
        let point = self.sharing.add(|| {
            let mut path = Part::path(self.tree, place);
            path.extend(last);
            Event::Write(Write {
                variable,
                path,
                is_update,
                stored,
                statement,
                call,
                is_idle,
                span,
            })
        });
        point.into_iter().for_each(|point| self.refuse_losses(point, span));
    }

    /// A comprehension has added an item to the list in `variable`.
    pub fn note_item(&mut self, variable: Blob, item: ExprId) {
        let (stored, path) = (self.share(item), vec![Part::Length]);
        let ((is_update, statement, call, is_idle), span) =
            (Default::default(), self.tree[item].span);
        let write = Write { variable, path, is_update, stored, statement, call, is_idle, span };
        self.sharing.add(|| Event::Write(write));
    }

    /// Lowers an expression whose value is dropped.
    pub fn dropped(&mut self, expr: ExprId) -> Value {
        let (mut pending, mut tails) = (vec![expr], Vec::new());
        while let Some(expr) = pending.pop() {
            match &self.tree[expr].kind {
                ExprKind::Comprehension { element, .. } => pending.push(*element),
                ExprKind::Conditional { then, otherwise, .. } => pending.extend([then, otherwise]),
                ExprKind::Logical(_, _, right) => pending.push(*right),
                _ => tails.push(expr),
            }
        }
        let outer =
            (self.sharing.dropped.take(), std::mem::replace(&mut self.sharing.tails, tails));
        let value = self.expr(expr);
        (self.sharing.dropped, self.sharing.tails) = outer;
        value
    }

    /// Lowers the inlined call at `span`.
    pub fn noting_call(&mut self, span: Span, call: impl FnOnce(&mut Self) -> Value) -> Value {
        let (origin, outer) = (self.origin(span), self.sharing.statement);
        let dropped = self.sharing.dropped.take();
        let caller = self.sharing.call.replace(origin);
        if dropped == Some(origin) {
            self.sharing.statement = dropped;
        }
        let value = call(self);
        (self.sharing.statement, self.sharing.dropped, self.sharing.call) =
            (outer, dropped, caller);
        if let Some(end) = self.sharing.pass() {
            self.sharing.ends.insert(origin, end);
        }
        value
    }

    /// Lowers the call at `span`, and says what its result shares.
    pub fn noted_call(
        &mut self,
        function: Function,
        given: Vec<Given>,
        span: Span,
        wanted: Option<usize>,
    ) -> Value {
        let share = match function {
            Function::Operator(name) if self.sharing.is_recording => builtin_share(name, &given),
            Function::Module if self.sharing.is_recording => Share::Fields(
                given
                    .iter()
                    .filter_map(|it| Some((it.keyword.clone()?, it.share.clone())))
                    .collect(),
            ),
            _ => Share::Nothing,
        };
        let value = match given.iter().any(|it| it.is_starred) {
            true => self.call_starred(function, given, span, wanted),
            false => self.call(function, given, span, wanted),
        };
        let returned = std::mem::take(&mut self.sharing.returned);
        self.note_value(span, if self.source(function).is_some() { returned } else { share });
        value
    }
}

/// Whether a `return` in `block` gives the variable, alone or as an item.
fn returns(tree: &Tree, block: &[StmtId], name: &Name) -> bool {
    let is_it = |expr: &ExprId| matches!(&tree[*expr].kind, ExprKind::Name(it) if it == name);
    block.iter().any(|stmt| match &tree[*stmt].kind {
        StmtKind::Return(Some(value)) => match &tree[*value].kind {
            ExprKind::Tuple(items) | ExprKind::List(items) => items.iter().any(is_it),
            _ => is_it(value),
        },
        other => other.blocks().any(|block| recurse(|| returns(tree, block, name))),
    })
}

fn builtin_share(name: &str, given: &[Given]) -> Share {
    let each = |share| Share::Each(Rc::new(share));
    let item = |given: &Given| given.share.item(given.span);
    match (name, given) {
        _ if given.iter().any(|it| it.is_starred) => Share::Nothing,
        ("zip", _) => each(Share::items(given.iter().map(item))),
        ("enumerate", [first, ..]) => each(Share::items([Share::Nothing, item(first)])),
        ("reversed" | "list" | "tuple", [only]) => each(item(only)),
        ("leaves" | "split", [first, ..]) => each(first.share.part(Part::Region, None)),
        (_, [first, ..]) if VIEWS.contains(&name) => first.share.part(Part::Region, None),
        _ => Share::Nothing,
    }
}
