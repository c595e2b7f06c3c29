//! Comprehensions, and the built-ins that are Python's own when they are given a generator.

use super::code::{Arg, Blob, Role};
use super::frame::Slot;
use super::lowerer::Lowerer;
use super::scope::Scope;
use super::sharing::{Binding, Holder, Share};
use super::value::{Const, Given, Value};
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::syntax::tree::*;

/// Whether a blob holds the items of a generator.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Made {
    Generator,
    Other,
    /// It depends on the path.
    Either,
}

/// What becomes of the items.
#[derive(Clone, Copy, PartialEq)]
enum Sink {
    List,
    /// They are combined by this operator.
    Total(&'static str),
    /// The first one of this truth ends the loops.
    Search(bool),
    /// Each is given to the second blob, a function, until that gives true. The first has the outer loop's items.
    Consumer([Blob; 2]),
}

impl Sink {
    /// With the result for no items.
    fn of(builtin: &str) -> Option<(Self, Value)> {
        Some(match builtin {
            "sum" => (Self::Total("add"), Value::int(0)),
            "prod" => (Self::Total("multiply"), Value::int(1)),
            "any" => (Self::Search(true), Value::bool(false)),
            "all" => (Self::Search(false), Value::bool(true)),
            _ => return None,
        })
    }

    /// The result that ends the loops early.
    fn ended_by(self) -> Option<bool> {
        match self {
            Self::Search(wanted) => Some(wanted),
            Self::Consumer(_) => Some(true),
            Self::List | Self::Total(_) => None,
        }
    }

    /// Whether the built-in is Python's with these keywords after its first argument.
    fn takes<'k>(self, mut rest: impl Iterator<Item = Option<&'k str>>) -> bool {
        match (rest.next(), rest.next()) {
            (None, _) => true,
            (Some(None | Some("start")), None) => matches!(self, Self::Total(_)),
            _ => false,
        }
    }
}

/// A comprehension that is being lowered.
#[derive(Clone, Copy)]
struct Open {
    id: ExprId,
    element: ExprId,
    sink: Sink,
    /// The variable that holds the result so far.
    result: usize,
}

impl Lowerer<'_> {
    pub fn comprehension(&mut self, id: ExprId) -> Value {
        let list = self.consume(id, Sink::List, &Value::sequence(Vec::new(), true));
        if let (ExprKind::Comprehension { makes: Collection::Generator, .. }, Value::Blob(list)) =
            (&self.tree[id].kind, &list)
        {
            self.note_made(*list, Made::Generator, false);
        }
        list
    }

    /// The body of the function that a generator of Python code is.
    pub fn give_items(&mut self, id: ExprId, items: Blob, consumer: Blob) {
        self.consume(id, Sink::Consumer([items, consumer]), &Value::bool(false));
    }

    pub fn made(&self, value: &Value) -> Made {
        let Value::Blob(blob) = value else { return Made::Other };
        self.made.get(blob).copied().unwrap_or(Made::Other)
    }

    /// `blob` has been written, on only some of the paths if `is_partial`.
    pub fn note_made(&mut self, blob: Blob, made: Made, is_partial: bool) {
        let old = self.made.entry(blob).or_insert(made);
        *old = if is_partial && *old != made { Made::Either } else { made };
    }

    /// `sum(f(x) for x in xs)` and the like, which make no list and stop when Python does.
    pub fn consume_generator(&mut self, builtin: &str, arguments: &[Argument]) -> Option<Value> {
        let ((sink, start), (first, rest)) = (Sink::of(builtin)?, arguments.split_first()?);
        let keywords = rest.iter().map(|it| it.keyword.as_ref().map(|keyword| &*keyword.name));
        let is_plain =
            first.keyword.is_none() && arguments.iter().all(|it| it.splice == Splice::None);
        let ExprKind::Comprehension { makes: Collection::Generator, .. } =
            self.tree[first.value].kind
        else {
            return None;
        };
        (is_plain && sink.takes(keywords)).then(|| {
            let start = rest.first().map_or(start, |start| self.expr(start.value));
            self.consume(first.value, sink, &start)
        })
    }

    /// The same for a generator that has been made a list, and `max` and `min` of one.
    pub fn reduce_generator(
        &mut self,
        builtin: &'static str,
        given: &[Given],
        span: Span,
    ) -> Option<Value> {
        let [Given { keyword: None, value: Value::Blob(list), .. }, rest @ ..] = given else {
            return None;
        };
        let list = *list;
        match (self.made.get(&list)?, builtin) {
            (Made::Generator, "sum" | "prod" | "max" | "min") => {}
            (Made::Either, "sum" | "prod" | "max" | "min") => {
                let message = format!("`{builtin}` is given a generator on only some paths");
                let help = "make it a generator on all of them, or a list on all";
                return Some(self.report(Diagnostic::error(message).at(given[0].span).help(help)));
            }
            _ => return None,
        }
        let call = self.frame().call;
        let [result, item] =
            [builtin, "item"].map(|name| self.code.blob(Role::Local { name: name.into(), call }));
        let combine = match (Sink::of(builtin), builtin, rest) {
            (Some((sink @ Sink::Total(operator), start)), ..)
                if sink.takes(rest.iter().map(|it| it.keyword.as_deref())) =>
            {
                self.write(result, rest.first().map_or(&start, |it| &it.value), span);
                operator
            }
            (_, "max" | "min", [] | [_])
                if rest.iter().all(|it| it.keyword.as_deref() == Some("default")) =>
            {
                let is_filled = self.truth(&Value::Blob(list), false, span);
                let first = |this: &mut Self| {
                    this.apply("Index", &[Value::Blob(list), Value::int(0)], span)
                };
                let first = self.select(&is_filled, span, first, |this| match rest.first() {
                    Some(default) => default.value.clone(),
                    None => {
                        this.raise(&format!("a generator with no items has no `{builtin}`"), span)
                    }
                });
                self.write(result, &first, span);
                builtin
            }
            _ => return None,
        };
        let body = vec![self.op(combine, &[result, item], &[result], span)];
        self.emit(self.op("For", &[list], &[item], span).with("loop_net", Arg::Net(body)));
        Some(Value::Blob(result))
    }

    /// Ends the run with `message`. The value is never used.
    fn raise(&mut self, message: &str, span: Span) -> Value {
        let text = self.operand(&Value::Const(Const::Str(message.into())), span);
        self.emit(self.op("Raise", &[text], &[], span).with("verbatim", Arg::Int(1)));
        Value::bool(false)
    }

    fn consume(&mut self, id: ExprId, sink: Sink, start: &Value) -> Value {
        let (span, outer) = (self.tree[id].span, self.frame().declared.len());
        let ExprKind::Comprehension { element, clauses, .. } = &self.tree[id].kind else {
            return Value::Unknown;
        };
        let result = self.declare(&"$result".into(), span);
        let blob = self.code.blob(Role::Temporary { pinned: true });
        let variable = &mut self.frame_mut().variables[result];
        variable.blob = blob;
        if let Slot::Set(_) = variable.slot {
            variable.slot = Slot::Set(Value::Blob(blob));
        }
        self.store(result, start, span);
        self.note_binding(result, Share::Nothing, Binding::Assigned, span);
        self.clauses(Open { id, element: *element, sink, result }, clauses, false);
        self.frame_mut().declared.truncate(outer);
        self.note_value(span, Share::Whole(Holder::Variable(blob)));
        self.read(self.current, result, span)
    }

    fn clauses(&mut self, open: Open, clauses: &[Clause], is_in_loop: bool) {
        let Some((clause, rest)) = clauses.split_first() else { return self.element(open) };
        let mut inner = |this: &mut Self| recurse(|| this.clauses(open, rest, true));
        match *clause {
            Clause::If(condition) => {
                let truth = self.condition(condition);
                self.when(&truth, self.tree[condition].span, inner);
            }
            Clause::For { target, iterable } => {
                let scope = Scope::written_by(self.tree, &[open.id], &[], &[]);
                let items = match open.sink {
                    Sink::Consumer([items, _]) if !is_in_loop => (Value::Blob(items), None),
                    _ => self.iterable(iterable, &scope),
                };
                let span = self.tree[iterable].span;
                let (share, outer) = (self.held_share(iterable), self.frame().declared.len());
                let targets = Scope::written_by(self.tree, &[], &[target], &[]);
                for (name, usage) in targets.variables.iter().filter(|(_, usage)| usage.is_bound) {
                    self.declare(name, usage.span);
                }
                let mut written = self.written_by(scope, span);
                written.extend(self.written_by(targets, span).into_iter().chain([open.result]));
                self.for_each(target, (items, share), span, &written, &mut inner);
                self.frame_mut().declared.truncate(outer);
                // A few items are better known one by one.
                if self.frame().is_python
                    && let Some(op) = self.code.ops.pop_if(|op| op.kind == "For")
                {
                    self.code.ops.push(op.with("small", Arg::Int(1)));
                }
                if let (Some(wanted), true) = (open.sink.ended_by(), is_in_loop) {
                    let result = self.read(self.current, open.result, span);
                    let is_found = self.truth(&result, !wanted, span);
                    self.when(&is_found, span, |this| this.leave_trip(true, span));
                }
            }
        }
    }

    fn element(&mut self, Open { element, sink, result, .. }: Open) {
        let (span, blob) = (self.tree[element].span, self.frame().variables[result].blob);
        if let Some(wanted) = sink.ended_by() {
            let truth = match sink {
                Sink::Consumer([_, consumer]) => {
                    let item = self.expr(element);
                    let is_over = self.call_value(consumer, &[item], span);
                    self.truth(&is_over, false, span)
                }
                _ => self.condition(element),
            };
            let is_found = if wanted { truth } else { self.truth(&truth, true, span) };
            return self.when(&is_found, span, |this| {
                this.store(result, &Value::bool(wanted), span);
                this.leave_trip(true, span);
            });
        }
        let item = self.expr(element);
        if sink == Sink::List {
            self.note_item(blob, element);
            if self.append_function(result, &item, span) {
                return;
            }
        }
        let operator = if let Sink::Total(operator) = sink { operator } else { "Append" };
        let item = self.operand(&item, span);
        self.emit(self.op(operator, &[blob, item], &[blob], span));
        self.written(result, span);
    }
}
