//! `while` and `for`, and the ways out of them.

use super::code::{Arg, Blob, Label, Op};
use super::fold;
use super::frame::{Exits, Outcome, Path, Slot};
use super::iterated::Iterated;
use super::lowerer::Lowerer;
use super::scope::Scope;
use super::sharing::Share;
use super::value::Value;
use crate::diagnostic::Span;
use crate::syntax::spelling;
use crate::syntax::tree::*;

/// A loop whose body is being lowered.
pub(super) struct Loop {
    trip_end: Label,
    /// The end of an unrolled loop. A loop that runs is left through `stop` instead.
    end: Option<Label>,
    stop: Option<Blob>,
    returned: Option<Blob>,
    /// It is the body of a `try`, whose jumps wait in flags for what comes after it.
    is_barrier: bool,
    continued: Option<Blob>,
    /// For a loop with an `else`: the variable that says whether it has had a `break`.
    broke: Option<usize>,
    /// The marks that `breaks` and `continues` start from.
    marks: [usize; 2],
    breaks: Exits,
    continues: Exits,
    span: Span,
}

impl Loop {
    /// The flag of each jump out of a `try`, with whether it is a `break`, unless it leaves the function.
    pub fn waiting(&self) -> Vec<(Blob, Option<bool>)> {
        let jumps = [(self.returned, None), (self.continued, Some(false)), (self.stop, Some(true))];
        jumps.into_iter().filter_map(|(flag, jump)| Some((flag?, jump))).collect()
    }

    /// Whether a jump may already have skipped the point being lowered.
    pub fn has_exits(&self) -> bool {
        !self.breaks.is_empty() || !self.continues.is_empty()
    }
}

/// The body of a loop that runs.
struct Trips {
    ops: Vec<Op>,
    state: Loop,
    /// The ways in which a trip can end, other than by `break`.
    ends: Vec<Outcome>,
}

pub(super) type Body<'b, 'a> = dyn FnMut(&mut Lowerer<'a>) + 'b;

impl<'a> Lowerer<'a> {
    /// A loop, which is given the variable that its `break` sets if it has an `else`.
    pub fn loop_or_else(
        &mut self,
        otherwise: &Option<Block>,
        span: Span,
        lower: impl FnOnce(&mut Self, Option<usize>),
    ) {
        let Some(otherwise) = otherwise else { return lower(self, None) };
        let (broke, span) =
            (self.add_variable(&"$broke".into(), span), Span { end: span.start, ..span });
        self.store(broke, &Value::bool(false), span);
        let outer = std::mem::take(&mut self.set_at_breaks);
        lower(self, Some(broke));
        let at_breaks = std::mem::replace(&mut self.set_at_breaks, outer);
        if !self.frame().is_reachable {
            return;
        }
        let has_broken = if at_breaks.is_some() {
            self.read(self.current, broke, span)
        } else {
            Value::bool(false)
        };
        let has_broken = if let Value::Blob(_) = has_broken {
            has_broken
        } else {
            self.truth(&has_broken, false, span)
        };
        let restore = |this: &mut Self| {
            for index in at_breaks.into_iter().flatten() {
                let blob = this.frame().variables[index].blob;
                this.frame_mut().set(index, Slot::Set(Value::Blob(blob)));
            }
        };
        self.either(&has_broken, span, restore, |this| this.block(otherwise));
    }

    /// The variables that a loop writes. Nothing is known of those of Python code anyway.
    fn written_each_trip(
        &mut self,
        exprs: &[ExprId],
        targets: &[ExprId],
        body: &[StmtId],
        span: Span,
    ) -> Vec<usize> {
        if self.frame().is_python {
            return Vec::new();
        }
        let scope = self.written_in_loop(exprs, targets, body, span);
        self.written_by(scope, span)
    }

    fn loop_body(&mut self, body: &[StmtId], broke: Option<usize>) {
        self.frame_mut().loops.iter_mut().rev().take(1).for_each(|state| state.broke = broke);
        self.block(body);
    }

    /// Lowers the body of a `try`.
    pub fn barrier(&mut self, span: Span, body: &mut Body<'_, 'a>) -> (Vec<Op>, Loop) {
        let Trips { ops, state, .. } = self.trips(self.frame().mark(), span, &mut |this| {
            this.frame_mut()
                .loops
                .iter_mut()
                .rev()
                .take(1)
                .for_each(|state| state.is_barrier = true);
            body(this);
        });
        state
            .waiting()
            .into_iter()
            .for_each(|(flag, _)| self.emit(Op::flag(flag, false, self.origin(span))));
        (ops, state)
    }

    pub fn while_loop(&mut self, condition: ExprId, body: &[StmtId], broke: Option<usize>) {
        let span = self.tree[condition].span;
        let written =
            [self.written_each_trip(&[condition], &[], body, span), Vec::from_iter(broke)].concat();
        let mark = self.enter_loop(&written, span);
        let head = self.sharing.pass();
        let go = self.code.temporary();
        let (test, truth) = self.capture(|this| {
            let truth = this.condition(condition);
            if !matches!(truth, Value::Blob(blob) if this.code.redirect(blob, go)) {
                this.write(go, &truth, span);
            }
            fold::truth(&truth)
        });
        let skipped = Path { span, label: "it has no value if this is false at once" };
        let exit = self.frame().outcome(mark, skipped).filter(|_| truth != Some(true));
        let body = if truth == Some(false) { &[] } else { body };
        let tested = self.sharing.here.filter(|_| truth != Some(true));
        let Trips { ops, mut state, ends } =
            self.trips(mark, span, &mut |this| this.loop_body(body, broke));
        self.sharing.repeat(head);
        self.sharing.here = tested;
        let op = self.while_op(go, [test, ops], &state);
        let exits = Vec::from_iter(state.breaks.take().into_iter().chain(exit));
        self.finish_loop(op, &state, [&ends, &exits], &written);
    }

    /// A loop that runs `body` for as long as `test` leaves `go` true.
    fn while_op(&mut self, go: Blob, [mut test, body]: [Vec<Op>; 2], state: &Loop) -> Op {
        let origin = self.origin(state.span);
        if let Some(stop) = state.stop {
            test = vec![Op::branch(stop, vec![Op::flag(go, false, origin)], test, origin)];
        }
        self.emit(Op::flag(go, true, origin));
        let op = Op::new("While", &[go], &[], origin).with("cond_net", Arg::Net(test));
        op.with("loop_net", Arg::Net(body)).with("unify", Arg::Int(1))
    }

    pub fn for_loop(
        &mut self,
        target: ExprId,
        iterable: ExprId,
        body: &[StmtId],
        broke: Option<usize>,
    ) {
        let span = self.tree[iterable].span;
        let changes =
            Scope::written_by(self.tree, &[], &[], if self.frame().is_python { &[] } else { body });
        let items = self.iterable(iterable, &changes);
        if let Some(iterated) = &items.1 {
            self.refuse_writes_ahead(target, iterable, iterated, &changes);
        }
        let share = self.held_share(iterable);
        let written =
            [self.written_each_trip(&[], &[target], body, span), Vec::from_iter(broke)].concat();
        self.for_each(target, (items, share), span, &written, &mut |this| {
            this.loop_body(body, broke)
        });
    }

    pub fn for_each(
        &mut self,
        target: ExprId,
        ((items, iterated), share): ((Value, Option<Iterated>), Share),
        span: Span,
        written: &[usize],
        body: &mut Body<'_, 'a>,
    ) {
        let (items, share) = (&items, share.item(span));
        let body: &mut Body = &mut |this| {
            this.note_targets(target, share.clone(), true);
            body(this);
        };
        let is_entered = match items {
            Value::Range(range) if range.unroll => {
                return self.unroll(
                    target,
                    range.len(),
                    &|at| Value::int(range.at(at)),
                    span,
                    body,
                );
            }
            Value::Sequence(sequence) if !sequence.is_data => {
                let items = self.snapshot(items, span);
                let items = items.items().unwrap_or_default();
                return self.unroll(target, items.len(), &|at| items[at].clone(), span, body);
            }
            Value::Range(_) | Value::Sequence(_) => fold::truth(items) == Some(true),
            _ => matches!(items, Value::Unknown),
        };
        let items = if let Value::Blob(_) = items { &self.snapshot(items, span) } else { items };
        let mut items = self.operand(items, span);
        let mark = self.enter_loop(written, span);
        let (before, head) = (self.sharing.here, self.sharing.pass());
        let variable = match &self.tree[target].kind {
            ExprKind::Name(name) => {
                let own = self.frame().find(name).map(|it| &self.frame().variables[it]);
                own.filter(|it| {
                    !self.frame().is_python || !(it.usage.is_cell || it.usage.is_global)
                })
                .map(|it| it.blob)
            }
            _ => None,
        };
        let item = variable.filter(|_| iterated.is_none()).unwrap_or_else(|| self.code.temporary());
        // A loop whose list may change in length counts its trips itself, in `item`.
        let resized = iterated.as_ref().filter(|iterated| iterated.may_resize());
        match (resized, &iterated) {
            (Some(_), _) => self.write(item, &Value::int(0), span),
            (_, Some(_)) => items = self.compute("enumerate", &[items], span),
            _ => {}
        }
        let outer = self.iterating.len();
        self.iterating.extend(iterated.iter().flat_map(Iterated::changed));
        let Trips { ops, mut state, ends } = self.trips(mark, span, &mut |this| {
            let value = match &iterated {
                None => Value::Blob(item),
                Some(iterated) => this.next_item(iterated, item, span),
            };
            this.keep_iterated(target);
            this.assign(target, &value, this.tree[target].span);
            body(this);
        });
        self.iterating.truncate(outer);
        self.sharing.repeat(head);
        self.sharing.meet(before.filter(|_| !is_entered));
        let skipped = Path { span, label: "it has no value if this loop does not run" };
        let skipped = (!is_entered).then_some(Outcome { path: skipped, slots: Vec::new() });
        let exits = skipped.into_iter().chain(ends.iter().cloned()).chain(state.breaks.take());
        let exits = Vec::from_iter(exits);
        let op = if let Some(iterated) = resized {
            let go = self.code.temporary();
            let (test, ()) = self.capture(|this| {
                let remains = this.has_item(iterated, item, span);
                this.write(go, &remains, span);
            });
            self.while_op(go, [test, ops], &state)
        } else {
            let inputs: Vec<_> = std::iter::once(items).chain(state.stop).collect();
            self.op("For", &inputs, &[item], span).with("loop_net", Arg::Net(ops))
        };
        self.finish_loop(op, &state, [&ends, &exits], written);
    }

    /// `trip` holds the count of the trips so far, or else an item of `enumerate`.
    fn next_item(&mut self, iterated: &Iterated, trip: Blob, span: Span) -> Value {
        if !iterated.may_resize() {
            let first = self.operand(&Value::int(0), span);
            let at = self.compute("Index", &[trip, first], span);
            return self.item_at(iterated, at, span);
        }
        let (item, one) = (self.item_at(iterated, trip, span), self.operand(&Value::int(1), span));
        self.emit(self.op("add", &[trip, one], &[trip], span));
        item
    }

    /// Keeps of the `written` variables only what holds at the start of every trip.
    pub fn enter_loop(&mut self, written: &[usize], span: Span) -> usize {
        let frame = self.frame_mut();
        let mark = frame.mark();
        let path = Path { span, label: "it has no value before the first trip of this loop" };
        for &index in written {
            match &frame.variables[index].slot {
                Slot::Unset => frame.set(index, Slot::Partial(path)),
                Slot::Set(value) if !value.is_data() => frame.set(index, Slot::Mixed(span)),
                _ => frame.blur(index),
            }
        }
        mark
    }

    fn trips(&mut self, mark: usize, span: Span, body: &mut Body<'_, 'a>) -> Trips {
        self.open_loop(mark, None, span);
        self.frame_mut().conditions += 1;
        let (ops, mut state) = self.capture(|this| {
            body(this);
            let state = this.close_loop();
            this.code.land(0, state.trip_end, false);
            this.sharing.land(state.trip_end, false);
            state
        });
        self.frame_mut().conditions -= 1;
        let path = Path { span, label: "a trip of this loop can leave it without a value" };
        let ends = state.continues.take().into_iter().chain(self.frame().outcome(mark, path));
        Trips { ops, ends: ends.collect(), state }
    }

    fn open_loop(&mut self, mark: usize, end: Option<Label>, span: Span) {
        let (trip_end, (stop, returned, breaks, continues)) =
            (self.code.label(), Default::default());
        let state = Loop {
            trip_end,
            end,
            stop,
            returned,
            is_barrier: false,
            continued: None,
            broke: None,
            marks: [mark; 2],
            breaks,
            continues,
            span,
        };
        self.frame_mut().loops.push(state);
    }

    fn close_loop(&mut self) -> Loop {
        self.frame_mut().loops.pop().expect("each loop is opened first")
    }

    /// Emits the loop `op`, whose trips have the `ends` and which has the `exits`.
    fn finish_loop(
        &mut self,
        op: Op,
        state: &Loop,
        [ends, exits]: [&[Outcome]; 2],
        written: &[usize],
    ) {
        let (origin, mark) = (op.origin, state.marks[0]);
        self.frame_mut().undo(mark);
        for (index, slot) in ends.iter().flat_map(|outcome| &outcome.slots) {
            let holds_data = |slot: &Slot| matches!(slot, Slot::Set(value) if value.is_data());
            let variable = &self.frame().variables[*index];
            if holds_data(&variable.slot) && !holds_data(slot) {
                let name = spelling(&variable.name);
                let message = format!("`{name}` holds data before this loop and a function in it");
                self.error(origin.span, message);
            }
        }
        for flag in state.stop.into_iter().chain(state.returned) {
            self.emit(Op::flag(flag, false, origin));
        }
        self.emit(op);
        self.sharing.land(state.trip_end, true);
        self.frame_mut().join(mark, exits, origin.span);
        written.iter().for_each(|index| self.frame_mut().blur(*index));
        match state.returned {
            None => {}
            Some(_) if !self.frame().is_reachable => self.leave_function(origin.span),
            Some(returned) => {
                let (leave, ()) = self.capture(|this| this.leave_function(origin.span));
                self.emit(Op::branch(returned, leave, Vec::new(), origin));
            }
        }
    }

    fn unroll(
        &mut self,
        target: ExprId,
        count: usize,
        item: &dyn Fn(usize) -> Value,
        span: Span,
        body: &mut Body<'_, 'a>,
    ) {
        self.spend(count, 0, span);
        let (start, mark, end) = (self.code.ops.len(), self.frame().mark(), self.code.label());
        let path = Path { span, label: "this loop can end without giving it a value" };
        self.open_loop(mark, Some(end), span);
        let depth = self.frame().loops.len() - 1;
        for at in 0..count {
            if self.is_halted || !self.frame().is_reachable {
                break;
            }
            let (trip_start, trip_mark) = (self.code.ops.len(), self.frame().mark());
            self.frame_mut().loops[depth].marks[1] = trip_mark;
            self.assign(target, &item(at), span);
            body(self);
            let state = &mut self.frame_mut().loops[depth];
            let (trip_end, continues) = (state.trip_end, state.continues.take());
            self.sharing.land(trip_end, false);
            self.meet_jumps(trip_start, trip_end, trip_mark, continues, path);
        }
        let mut state = self.close_loop();
        self.sharing.land(state.trip_end, true);
        let breaks = state.breaks.take();
        self.meet_jumps(start, end, mark, breaks, path);
    }

    /// Lands the jumps to `label`, whose `outcome` meets the path that reaches this point.
    fn meet_jumps(
        &mut self,
        start: usize,
        label: Label,
        mark: usize,
        outcome: Option<Outcome>,
        path: Path,
    ) {
        if outcome.is_some() {
            let outcomes =
                Vec::from_iter(outcome.into_iter().chain(self.frame().outcome(mark, path)));
            self.frame_mut().join(mark, &outcomes, path.span);
            self.code.land(start, label, false);
        }
    }

    /// `break` or `continue`
    pub fn leave_trip(&mut self, is_break: bool, span: Span) {
        let origin = self.origin(span);
        let Some(mut state) = self.frame_mut().loops.pop() else {
            let word = if is_break { "break" } else { "continue" };
            return drop(self.error(span, format!("`{word}` is outside a loop")));
        };
        if state.is_barrier {
            self.raise_flag(if is_break { &mut state.stop } else { &mut state.continued }, span);
            self.emit(Op::jump(state.trip_end, origin));
            self.frame_mut().loops.push(state);
            self.frame_mut().is_reachable = false;
            return;
        }
        if let Some(broke) = state.broke.filter(|_| is_break) {
            self.frame_mut().loops.push(state);
            self.store(broke, &Value::bool(true), span);
            state = self.close_loop();
            let is_set = |index: &usize| self.frames[self.current].variables[*index].holds_data();
            let all = self
                .set_at_breaks
                .take()
                .unwrap_or_else(|| (0..self.frames[self.current].variables.len()).collect());
            self.set_at_breaks = Some(all.into_iter().filter(is_set).collect());
        }
        let path = Path { span, label: "it has no value when the trip ends here" };
        let exits = if is_break { &mut state.breaks } else { &mut state.continues };
        let work = self.frame().exit(exits, state.marks[usize::from(!is_break)], path, state.span);
        self.spend(0, work, span);
        if is_break && state.end.is_none() {
            self.raise_flag(&mut state.stop, span);
        }
        self.emit(Op::jump(state.end.filter(|_| is_break).unwrap_or(state.trip_end), origin));
        self.sharing.jump(state.trip_end, is_break);
        self.frame_mut().loops.push(state);
        self.frame_mut().is_reachable = false;
    }

    fn raise_flag(&mut self, flag: &mut Option<Blob>, span: Span) {
        let flag = *flag.get_or_insert_with(|| self.code.temporary());
        self.emit(Op::flag(flag, true, self.origin(span)));
    }

    /// Jumps to the end of the function, or out of the innermost loop that runs, which goes on.
    pub fn leave_function(&mut self, span: Span) {
        self.frame_mut().returns.has_jumped = true;
        self.emit(Op::returned(self.origin(span)));
        let mut loops = std::mem::take(&mut self.frame_mut().loops);
        let label = match loops.iter_mut().rfind(|state| state.end.is_none()) {
            Some(state) => {
                if !state.is_barrier {
                    self.raise_flag(&mut state.stop, span);
                }
                self.raise_flag(&mut state.returned, span);
                state.trip_end
            }
            None => self.frame().returns.end,
        };
        self.frame_mut().loops = loops;
        self.emit(Op::jump(label, self.origin(span)));
    }
}
