//! `try`, `raise` and `with`.
//!
//! In Python code the specialiser takes an exception to its `Try`. In `.def` every call is inlined, so a
//! `raise` is a jump, which leaves loops and functions as a `return` does.

use super::code::{Arg, Blob, Op, Role};
use super::frame::Slot;
use super::loops::Loop;
use super::lowerer::Lowerer;
use super::scope::Scope;
use super::value::Value;
use crate::diagnostic::Span;
use crate::syntax::tree::*;

/// The open `try` statements of `.def` code.
#[derive(Default)]
pub(super) struct Catching {
    classes: Vec<Value>,
    /// It holds 0, or the number of the `raise` whose exception is on its way.
    pending: Option<Blob>,
    /// The exception of each such `raise`, and its class. For a call, whose class a run may choose, the exception twice.
    pub raised: Vec<[Blob; 2]>,
}

/// A block that an exception may cut short.
struct Guarded {
    /// In Python code, the exception or `None`. In `.def`, the number of the `raise` or 0.
    outcome: Blob,
    /// The first `raise` in it.
    first: usize,
    jumps: Loop,
    is_finished: bool,
    /// What holds of the variables that it assigns, wherever it is left.
    slots: Vec<(usize, Slot)>,
}

impl<'a> Lowerer<'a> {
    pub fn raise_statement(&mut self, exception: Option<ExprId>, span: Span) {
        let exception = match (exception, self.frame().handling.last()) {
            (Some(exception), _) => self.expr(exception),
            (None, Some(&handled)) => Value::Blob(handled),
            (None, None) => {
                return drop(self.error(span, "`raise` needs an exception outside of a handler"));
            }
        };
        self.throw(&exception, span);
    }

    pub fn throw(&mut self, exception: &Value, span: Span) {
        let end = |this: &mut Self, exception: &Value| {
            let exception = this.operand(exception, span);
            this.emit(Op {
                leaves: true,
                ..this.op("Raise", &[exception], &[], span).with("exception", Arg::Int(1))
            });
            (this.frame_mut().is_reachable, this.sharing.here) = (false, None);
        };
        let Some(pending) = self.pending() else {
            return end(self, exception);
        };
        let exception = self.call_library("_instance", std::slice::from_ref(exception), span);
        let class = self.call_library("type", std::slice::from_ref(&exception), span);
        let is_caught = self.call_library(
            "issubclass",
            &[class.clone(), Value::tuple(self.catching.classes.clone())],
            span,
        );
        let escapes = self.truth(&is_caught, true, span);
        self.when(&escapes, span, |this| end(this, &exception));
        let blobs =
            [exception, class].map(|it| self.snapshot(&it, span)).map(|it| self.operand(&it, span));
        self.send_off(pending, blobs, span);
    }

    /// The open `try` statements' variable, if `.def` code has any with handlers.
    fn pending(&self) -> Option<Blob> {
        self.catching
            .pending
            .filter(|_| !self.catching.classes.is_empty() && !self.frame().is_python)
    }

    /// Emits a `Call`, and gives its result. What the callee raises goes to the open `try` statements.
    pub fn call_catching(&mut self, mut call: Op) -> Blob {
        let (result, span) = (call.outputs[0], call.origin.span);
        let Some(pending) = self.pending() else {
            self.emit(call);
            return result;
        };
        call.inputs.push(self.operand(&Value::tuple(self.catching.classes.clone()), span));
        self.emit(call.with("catches", Arg::Int(1)));
        let parts = self.code.temporaries(3);
        self.emit(self.op("Unpack", &[result], &parts, span));
        parts.iter().for_each(|it| _ = self.code.pin(*it));
        self.when(&Value::Blob(parts[1]), span, |this| this.send_off(pending, [parts[2]; 2], span));
        parts[0]
    }

    /// Before a built-in that ends a run where Python's raises, lets an open `try` have that exception.
    pub fn raise_instead_of_failing(&mut self, op: &Op) {
        let test = match op.kind {
            "floor_divide" | "mod" => "_before_division",
            "solve" => "_before_solve",
            "cholesky" => "_before_cholesky",
            _ => return,
        };
        if self.pending().is_none() {
            return;
        }
        let (span, result) = (op.origin.span, self.code.temporary());
        let keywords = match op.args.first() {
            Some((_, Arg::Strings(keywords))) => &keywords[..],
            _ => &[],
        };
        let mut passing = vec![Name::from(""); op.inputs.len() - keywords.len()];
        passing.extend_from_slice(keywords);
        let inputs = [&[self.library_name(test, span)], &op.inputs[..]].concat();
        self.call_catching(
            self.op("Call", &inputs, &[result], span).with("passing", Arg::Strings(passing)),
        );
    }

    fn send_off(&mut self, pending: Blob, raised: [Blob; 2], span: Span) {
        self.catching.raised.push(raised);
        self.write(pending, &Value::int(self.catching.raised.len() as i64), span);
        self.unwind(span);
    }

    fn unwind(&mut self, span: Span) {
        self.leave_function(span);
        (self.frame_mut().is_reachable, self.sharing.here) = (false, None);
    }

    /// After an inlined call that has had the `raise`s from `first` on.
    pub fn pass_on_exception(&mut self, first: usize, span: Span) {
        if let Some(pending) = self.catching.pending.filter(|_| self.catching.raised.len() > first)
        {
            let is_raised = self.truth(&Value::Blob(pending), false, span);
            self.when(&is_raised, span, |this| this.unwind(span));
        }
    }

    /// Lowers `body`, whose jumps wait for [`Lowerer::resume`]. It catches `classes`, and may take any exception that is on its way.
    fn guarded(
        &mut self,
        (classes, takes_any): (&[Value], bool),
        blocks: &[&[StmtId]],
        span: Span,
        body: &mut dyn FnMut(&mut Self),
    ) -> Guarded {
        let (is_python, first, outer) =
            (self.frame().is_python, self.catching.raised.len(), self.catching.classes.len());
        let classes = Vec::from_iter(classes.iter().map(|it| Value::Blob(self.reified(it, span))));
        let written = if is_python {
            Vec::new()
        } else {
            self.written_by(Scope::written_by(self.tree, &[], &[], &blocks.concat()), span)
        };
        self.frame_mut().has_try = true;
        if !is_python {
            let pending = *self
                .catching
                .pending
                .get_or_insert_with(|| self.code.blob(Role::Temporary { pinned: true }));
            self.write(pending, &Value::int(0), span);
            classes.iter().for_each(|it| _ = self.snapshot(it, span));
            self.catching.classes.extend_from_slice(&classes);
        }
        self.enter_loop(&written, span);
        let slots =
            Vec::from_iter(written.iter().map(|&it| (it, self.frame().variables[it].slot.clone())));
        let (ops, jumps) = self.barrier(span, body);
        self.catching.classes.truncate(outer);
        let is_finished = std::mem::replace(&mut self.frame_mut().is_reachable, true);
        written.iter().for_each(|&it| self.frame_mut().blur(it));
        let outcome = match self.catching.pending.filter(|_| !is_python) {
            Some(pending) => {
                self.code.ops.extend(ops);
                let outcome = self.compute("Copy", &[pending], span);
                self.write(pending, &Value::int(0), span);
                outcome
            }
            None => {
                let inputs = self.operands(&classes, span);
                let op = self.op("Try", &inputs, &[], span).with("body", Arg::Net(ops));
                self.produce(if takes_any { op.with("finally", Arg::Int(1)) } else { op })
            }
        };
        self.code.pin(outcome);
        Guarded { outcome, first, jumps, is_finished, slots }
    }

    fn has_raised(&mut self, guarded: &Guarded, span: Span) -> Value {
        let outcome = Value::Blob(guarded.outcome);
        if self.frame().is_python {
            self.identity(&outcome, &Value::NONE, true, span)
        } else {
            self.truth(&outcome, false, span)
        }
    }

    fn cut_short(&mut self, guarded: &Guarded) {
        guarded.slots.iter().for_each(|(index, slot)| self.frame_mut().set(*index, slot.clone()));
    }

    /// Sends the exception on its way again.
    fn raise_again(&mut self, guarded: &Guarded, span: Span) {
        match self.catching.pending.filter(|_| !self.frame().is_python) {
            Some(pending) => {
                self.write(pending, &Value::Blob(guarded.outcome), span);
                self.unwind(span);
            }
            None => self.throw(&Value::Blob(guarded.outcome), span),
        }
    }

    /// Takes the jump that has left the block, if one has. With `is_sure`, one must have if its end is never reached.
    fn go_on(&mut self, guarded: &Guarded, is_sure: bool, span: Span) {
        let jumps = guarded.jumps.waiting();
        for (at, &(flag, jump)) in jumps.iter().enumerate() {
            let is_last = is_sure && !guarded.is_finished && at + 1 == jumps.len();
            self.when(&if is_last { Value::bool(true) } else { Value::Blob(flag) }, span, |this| {
                this.cut_short(guarded);
                match jump {
                    Some(is_break) => this.leave_trip(is_break, span),
                    None => this.unwind(span),
                }
            });
        }
    }

    pub fn try_statement(
        &mut self,
        body: &Block,
        handlers: &[Handler],
        [otherwise, finally]: [&Option<Block>; 2],
        span: Span,
    ) {
        let (otherwise, span) =
            (otherwise.as_deref().unwrap_or_default(), Span { end: span.start + 3, ..span });
        let Some(finally) = finally else { return self.catch(body, handlers, otherwise, span) };
        let blocks = Vec::from_iter(
            [&body[..], otherwise].into_iter().chain(handlers.iter().map(|it| &it.body[..])),
        );
        let guarded = self.guarded((&[], true), &blocks, span, &mut |this| match handlers {
            [] => this.block(body),
            _ => this.catch(body, handlers, otherwise, span),
        });
        self.block(finally);
        self.finish_guarded(&guarded, span, |this| this.raise_again(&guarded, span));
    }

    fn finish_guarded(
        &mut self,
        guarded: &Guarded,
        span: Span,
        on_exception: impl FnOnce(&mut Self),
    ) {
        if !self.frame().is_reachable {
            return;
        }
        if self.frame().is_python || self.catching.raised.len() > guarded.first {
            let has_raised = self.has_raised(guarded, span);
            self.when(&has_raised, span, on_exception);
        }
        self.go_on(guarded, true, span);
    }

    fn catch(&mut self, body: &Block, handlers: &[Handler], otherwise: &[StmtId], span: Span) {
        let class = |it: &Handler| match it.classes {
            Some(classes) => self.expr(classes),
            None => Value::Blob(self.library_name("BaseException", it.span)),
        };
        let classes = Vec::from_iter(handlers.iter().map(class));
        let guarded = self.guarded((&classes, false), &[body], span, &mut |this| this.block(body));
        let has_raised = self.has_raised(&guarded, span);
        let sites =
            Vec::from_iter((guarded.first..).zip(self.catching.raised[guarded.first..].to_vec()));
        let finished = |this: &mut Self| {
            this.go_on(&guarded, true, span);
            this.block(otherwise);
        };
        if !self.frame().is_python && sites.is_empty() {
            return finished(self);
        }
        self.either(
            &has_raised,
            span,
            |this| {
                this.cut_short(&guarded);
                this.handle(&guarded, handlers, &classes, &sites);
            },
            finished,
        );
    }

    /// Runs the first of `handlers` that takes the exception.
    fn handle(
        &mut self,
        guarded: &Guarded,
        handlers: &[Handler],
        classes: &[Value],
        sites: &[(usize, [Blob; 2])],
    ) {
        let Some((Handler { name, body, span, .. }, others)) = handlers.split_first() else {
            return;
        };
        let (span, outcome) = (Span { end: span.start + 6, ..*span }, Value::Blob(guarded.outcome));
        let (exception, mut takes) =
            (self.code.blob(Role::Temporary { pinned: true }), Value::bool(false));
        if self.frame().is_python {
            self.write(exception, &outcome, span);
            takes = if others.is_empty() {
                Value::bool(true)
            } else {
                self.call_library("isinstance", &[outcome.clone(), classes[0].clone()], span)
            };
        }
        if !sites.is_empty() {
            let flag = self.code.blob(Role::Temporary { pinned: true });
            self.write(flag, &takes, span);
            takes = Value::Blob(flag);
            // The blobs of a `raise` have values only if it has run.
            for &(at, [raised, class]) in sites {
                let is_it =
                    self.apply("equal", &[outcome.clone(), Value::int(at as i64 + 1)], span);
                self.when(&is_it, span, |this| {
                    let fits = this.call_library(
                        "_derives",
                        &[Value::Blob(class), classes[0].clone()],
                        span,
                    );
                    this.when(&fits, span, |this| {
                        this.write(exception, &Value::Blob(raised), span);
                        this.write(flag, &Value::bool(true), span);
                    });
                });
            }
        }
        let takes = self.truth(&takes, false, span);
        let handled = |this: &mut Self| {
            name.iter().for_each(|it| this.assign_name(&it.name, Value::Blob(exception), it.span));
            this.frame_mut().handling.push(exception);
            this.block(body);
            this.frame_mut().handling.pop();
        };
        self.either(&takes, span, handled, |this| match others {
            [] => this.raise_again(guarded, span),
            _ => crate::diagnostic::recurse(|| this.handle(guarded, others, &classes[1..], sites)),
        });
    }

    pub fn with_statement(&mut self, items: &[(ExprId, Option<ExprId>)], body: &Block) {
        let Some((&(manager, target), rest)) = items.split_first() else { return self.block(body) };
        let span = self.tree[manager].span;
        let manager = self.expr(manager);
        if !self.frame().is_python {
            let entered = self.call_library("_enter_value", &[manager], span);
            target.into_iter().for_each(|target| self.assign(target, &entered, span));
            return self.with_statement(rest, body);
        }
        let manager = self.snapshot(&manager, span);
        let entered = self.call_library("_enter", std::slice::from_ref(&manager), span);
        target.into_iter().for_each(|target| self.assign(target, &entered, span));
        let swallowed = [self.call_library("_swallowed", std::slice::from_ref(&manager), span)];
        let guarded = self
            .guarded((&swallowed, true), &[], span, &mut |this| this.with_statement(rest, body));
        self.call_library("_leave", &[manager, Value::Blob(guarded.outcome)], span);
        self.go_on(&guarded, false, span);
    }
}
