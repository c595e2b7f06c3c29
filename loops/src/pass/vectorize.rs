//! Runs the trips of an independent loop side by side, one in each lane. Branches and inner loops on
//! which the lanes disagree run under masks, so an outer loop is no different from an inner one.

use netc_kernels::{BinaryOp, DType};
use rustc_hash::FxHashMap;

use super::dependence::reductions;
use super::lanes::{Shape, Shapes};
use crate::ir::{
    Block, Definition, Function, Instr, Loop, Op, Origin, Pass, Reduction, Rewriter, Type, Value,
    Values,
};
use crate::{Target, recurse};

pub(super) fn vectorize(function: &Function, target: Target) -> Option<Function> {
    let is_chosen = |instr: &Instr| matches!(instr.op, Op::Loop(info) if info.lanes > 1);
    function.body.has(is_chosen).then(|| Vectorize { target, uses: function.uses() }.run(function))
}

struct Vectorize {
    target: Target,
    uses: Vec<u32>,
}

impl Pass for Vectorize {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        let Op::Loop(info @ Loop { lanes: lanes @ 2.., parts, .. }) = instr.op else {
            return r.copy(self, instr);
        };
        let (Some(totals), Ok(shapes)) = (reductions(r.old, instr), Shapes::of(r.old, instr))
        else {
            return r.copy(&mut (), instr);
        };
        let args = r.all(&instr.args);
        let (start, end, scalar) = (args[0], args[1], Loop { lanes: 1, parts: 1, ..info });
        let mut emitter = Emitter {
            r,
            shapes,
            uses: &self.uses,
            target: self.target,
            lanes,
            parts: 1,
            values: FxHashMap::default(),
        };
        let mut vectors: Values =
            totals.iter().map(|&total| emitter.r.b.start_of(total, lanes)).collect();

        // Whole trips of several vectors, then of one, and then what is left.
        let (mut next, mut stages) = (start, vec![parts]);
        let is_exact = emitter.r.old.trips(instr).is_some();
        stages.extend((parts > 1 && (is_exact || !self.target.has_masks())).then_some(1));
        for parts in stages {
            let b = &mut emitter.r.b;
            let (step, left) = (u32::from(lanes) * u32::from(parts), b.sub(end, next));
            let left = match b.known(left) {
                Some(left) => b.int(left.max(0)),
                // The difference from an end far below would wrap around.
                None => {
                    let end = b.binary(BinaryOp::Max, end, next);
                    b.sub(end, next)
                }
            };
            let whole = b.with(BinaryOp::And, left, -i64::from(step));
            let stop = b.add(next, whole);
            emitter.parts = parts.into();
            vectors = emitter.trips(
                instr,
                Loop { step, ..scalar },
                [next, stop],
                &totals,
                &vectors,
                false,
            );
            next = stop;
        }
        if self.target.has_masks() {
            emitter.parts = 1;
            let info = Loop { step: lanes.into(), ..scalar };
            vectors = emitter.trips(instr, info, [next, end], &totals, &vectors, true);
        }
        let join = |((&vector, &first), total): ((&Value, &Value), &Reduction)| {
            let across = (0..lanes.ilog2()).rev().fold(vector, |vector, power| {
                let swapped = r.b.pure(Op::Swap(1 << power), &[vector]);
                r.b.pure(total.op, &[swapped, vector])
            });
            let zero = r.b.int(0);
            let part = r.b.pure(Op::Extract, &[across, zero]);
            r.b.pure(total.op, &[part, first])
        };
        let outs: Values = vectors.iter().zip(&args[3..]).zip(&totals).map(join).collect();
        if self.target.has_masks() {
            return outs;
        }
        let params = r.b.open_loop(next, end, args[2], &outs);
        let results = r.inline(&mut (), &instr.blocks[0], &params);
        r.b.close_loop_as(scalar, results[0], &results[1..])
    }
}

/// A value that is not uniform.
#[derive(Clone)]
enum Lanes {
    /// That of the first lane, and the step to the next.
    Linear(Value, Value),
    Vectors(Values),
}

/// The lanes that are on, for each part. `None` stands for all. Some lane is on whenever memory is touched.
type Mask<'m> = Option<&'m [Value]>;

struct Emitter<'e, 'f> {
    r: &'e mut Rewriter<'f>,
    shapes: Shapes<'f>,
    uses: &'e [u32],
    target: Target,
    lanes: u16,
    parts: usize,
    values: FxHashMap<Value, Lanes>,
}

impl Emitter<'_, '_> {
    /// A loop over part of the range, which takes and gives a vector for each total.
    fn trips(
        &mut self,
        repeat: &Instr,
        info: Loop,
        [start, end]: [Value; 2],
        totals: &[Reduction],
        so_far: &[Value],
        is_masked: bool,
    ) -> Values {
        let (body, b) = (&repeat.blocks[0], &mut self.r.b);
        if b.is_at_most(end, start) {
            return so_far.into();
        }
        let mut first = Values::new();
        for (&total, &vector) in totals.iter().zip(so_far) {
            first.push(vector);
            first.extend((1..self.parts).map(|_| b.start_of(total, self.lanes)));
        }
        let (always, one, span) = (b.bool(true), b.int(1), b.sub(end, start));
        let is_single = b.known(span).is_some_and(|span| span <= info.step.into());
        let params = match is_single {
            true => [&[start], &first[..]].concat().into(),
            false => b.open_loop(start, end, always, &first),
        };
        let mask = is_masked.then(|| self.first_lanes(params[0], end));
        self.values.clear();
        self.values.insert(body.params[0], Lanes::Linear(params[0], one));
        self.define(&body.params[1..], &params[1..]);
        self.block(body, mask.as_ref().map(std::slice::from_ref));
        let mut next = self.flattened(&body.results[1..], &body.params[1..]);
        let b = &mut self.r.b;
        b.site = repeat.site;
        if let Some(mask) = mask {
            next.iter_mut()
                .zip(&params[1..])
                .for_each(|(new, &old)| *new = b.select(mask, *new, old));
        }
        let mut goes_on = always;
        if is_masked && b.most(end).checked_add(info.step.into()).is_none() {
            // A step past the end might wrap around.
            let left = b.sub(end, params[0]);
            goes_on = b.with(BinaryOp::Gt, left, info.step.into());
        }
        let outs = if is_single { next } else { b.close_loop_as(info, goes_on, &next) };
        let join = |(parts, total): (&[Value], &Reduction)| {
            parts[1..].iter().fold(parts[0], |sum, &part| b.pure(total.op, &[part, sum]))
        };
        outs.chunks(self.parts).zip(totals).map(join).collect()
    }

    /// The mask of the lanes from `counter` up to `end`.
    fn first_lanes(&mut self, counter: Value, end: Value) -> Value {
        let dtype = if self.shapes.widest > 4 { DType::Int64 } else { DType::Int32 };
        let b = &mut self.r.b;
        let left = b.sub(end, counter);
        let (left, ramp) = (
            b.cast(left, dtype),
            b.constant_of(Type { dtype, lanes: self.lanes }, Definition::Ramp(1)),
        );
        let left = b.pure(Op::Splat(self.lanes), &[left]);
        b.binary(BinaryOp::Lt, ramp, left)
    }

    fn splat(&mut self, scalar: Value) -> Value {
        self.r.b.pure(Op::Splat(self.lanes), &[scalar])
    }

    /// An old value as a vector for each part.
    fn vectors(&mut self, old: Value) -> Values {
        match self.values.get(&old).cloned() {
            Some(Lanes::Vectors(vectors)) => vectors,
            Some(Lanes::Linear(first, step)) => {
                let ty = Type { dtype: DType::Int64, lanes: self.lanes };
                let ramp =
                    self.r.b.constant_of(ty, Definition::Ramp(self.r.b.known(step).unwrap_or(1)));
                let steps = self.splat(step);
                let ramp =
                    if self.r.b.known(step).is_some() { ramp } else { self.r.b.mul(ramp, steps) };
                let parts = self.parts;
                let part = |part| {
                    let first = self.first_of_part(first, step, part);
                    let first = self.splat(first);
                    self.r.b.add(first, ramp)
                };
                (0..parts).map(part).collect()
            }
            None => {
                let scalar = self.r.get(old);
                Values::from_elem(self.splat(scalar), self.parts)
            }
        }
    }

    fn first_of_part(&mut self, first: Value, step: Value, part: usize) -> Value {
        let skipped = self.r.b.with(BinaryOp::Mul, step, (part * usize::from(self.lanes)) as i64);
        self.r.b.add(first, skipped)
    }

    fn linear(&mut self, old: Value) -> (Value, Value) {
        match self.values.get(&old) {
            Some(&Lanes::Linear(first, step)) => (first, step),
            _ => (self.r.get(old), self.r.b.int(0)),
        }
    }

    /// The new values that `sources` are when they flow to `targets`: one, or one for each part.
    fn flattened(&mut self, sources: &[Value], targets: &[Value]) -> Values {
        let new = |(&source, &target): (&Value, &Value)| match self.shapes.get(target) {
            Shape::Uniform => self.r.all(&[source]),
            _ => self.vectors(source),
        };
        sources.iter().zip(targets).flat_map(new).collect()
    }

    /// The inverse of [`Self::flattened`].
    fn define(&mut self, old: &[Value], mut new: &[Value]) {
        for &value in old {
            let is_uniform = self.shapes.are_uniform(&[value]);
            let own =
                new.split_off(..if is_uniform { 1 } else { self.parts }).expect("there are enough");
            match is_uniform {
                true => self.r.bind(&[value], own),
                false => _ = self.values.insert(value, Lanes::Vectors(own.into())),
            }
        }
    }

    fn both(&mut self, mask: Mask, conditions: &[Value]) -> Values {
        let on = |(part, &condition): (usize, &Value)| {
            mask.map_or(condition, |mask| self.r.b.and(mask[part], condition))
        };
        conditions.iter().enumerate().map(on).collect()
    }

    fn any(&mut self, masks: &[Value]) -> Value {
        let all =
            masks[1..].iter().fold(masks[0], |all, &mask| self.r.b.binary(BinaryOp::Or, all, mask));
        self.r.b.pure(Op::Any, &[all])
    }

    fn block(&mut self, block: &Block, mask: Mask) {
        for instr in &block.instrs {
            self.r.b.site = instr.site;
            match instr.op {
                Op::If { is_rare } => recurse(|| self.branch(instr, is_rare, mask)),
                Op::Loop(info) if self.shapes.diverges(instr) => {
                    recurse(|| self.diverge(instr, mask, info))
                }
                Op::Loop(info) => recurse(|| self.repeat(instr, mask, info)),
                _ if self.shapes.are_uniform(&instr.args) => self.r.visit(&mut (), instr),
                _ => self.instr(instr, mask),
            }
        }
    }

    fn instr(&mut self, instr: &Instr, mask: Mask) {
        let args = &instr.args[..];
        if let (Op::Binary(op), Shape::Linear(_)) =
            (instr.op, self.shapes.get(*instr.outs.first().unwrap_or(&args[0])))
        {
            let ((a, of_a), (b, of_b)) = (self.linear(args[0]), self.linear(args[1]));
            let [x, y] = match op {
                BinaryOp::Mul if self.shapes.are_uniform(&args[1..]) => [of_a, b],
                BinaryOp::Mul => [a, of_b],
                _ => [of_a, of_b],
            };
            let linear = Lanes::Linear(self.r.b.binary(op, a, b), self.r.b.binary(op, x, y));
            self.values.insert(instr.outs[0], linear);
            return;
        }
        let outs = match instr.op {
            Op::Load(_) | Op::Store(_) => self.access(instr, mask),
            Op::Position(_) => self.position(instr, mask),
            Op::Check { .. } => {
                let holds = self.vectors(args[0]);
                let fails: Values = holds.iter().map(|&holds| self.r.b.not(holds)).collect();
                return self.fail_where(instr, &fails, mask);
            }
            op => {
                let operands = Vec::from_iter(args.iter().map(|&arg| self.vectors(arg)));
                let of_part =
                    |part: usize| Values::from_iter(operands.iter().map(|operand| operand[part]));
                (0..self.parts).map(|part| self.r.b.pure(op, &of_part(part))).collect()
            }
        };
        self.define(&instr.outs, &outs);
    }

    fn access(&mut self, instr: &Instr, mask: Mask) -> Values {
        let access = self.shapes.access(instr, self.lanes, mask.is_some());
        let (pointer, one) = (self.r.get(instr.args[0]), self.r.b.int(1));
        if mask.is_none() && self.shapes.is_strided(instr, self.target) {
            return self.lane_by_lane(instr, pointer);
        }
        let subscripts = if access.step == 0 {
            self.vectors(instr.args[1])
        } else {
            let (first, step) = self.linear(instr.args[1]);
            (0..self.parts).map(|part| self.first_of_part(first, step, part)).collect()
        };
        let stored = matches!(instr.op, Op::Store(_)).then(|| self.vectors(instr.stored()));
        let mut outs = Values::new();
        for (part, subscript) in subscripts.into_iter().enumerate() {
            let address = Values::from_iter(
                [pointer, subscript, one].into_iter().chain(mask.map(|it| it[part])),
            );
            match &stored {
                Some(stored) => self.r.b.store_with(access, &address, stored[part]),
                None => outs.push(self.r.b.load_with(access, &address)),
            }
        }
        outs
    }

    fn lane_by_lane(&mut self, instr: &Instr, pointer: Value) -> Values {
        let ((first, step), lanes) = (self.linear(instr.args[1]), i64::from(self.lanes));
        let stored = matches!(instr.op, Op::Store(_)).then(|| self.vectors(instr.stored()));
        let (b, access, mut outs) =
            (&mut self.r.b, instr.op.access().expect("it is one"), Values::new());
        for part in 0..self.parts {
            let mut loaded = Values::new();
            for lane in 0..lanes {
                let skipped = b.with(BinaryOp::Mul, step, part as i64 * lanes + lane);
                let (address, lane) = ([pointer, b.add(first, skipped), b.int(1)], b.int(lane));
                match stored.as_ref().map(|stored| b.pure(Op::Extract, &[stored[part], lane])) {
                    Some(element) => b.store_with(access, &address, element),
                    None => loaded.push(b.load_with(access, &address)),
                }
            }
            outs.extend(stored.is_none().then(|| b.pure(Op::Pack, &loaded)));
        }
        outs
    }

    fn position(&mut self, instr: &Instr, mask: Mask) -> Values {
        let (indices, sizes) = (self.vectors(instr.args[0]), self.vectors(instr.args[1]));
        let (b, mut outs, mut fails) = (&mut self.r.b, Values::new(), Values::new());
        for (index, size) in indices.into_iter().zip(sizes) {
            let (is_negative, wrapped) = (b.with(BinaryOp::Lt, index, 0), b.add(index, size));
            let position = b.select(is_negative, wrapped, index);
            let sides = [b.with(BinaryOp::Lt, position, 0), b.binary(BinaryOp::Le, size, position)];
            fails.push(b.binary(BinaryOp::Or, sides[0], sides[1]));
            outs.push(position);
        }
        self.fail_where(instr, &fails, mask);
        outs
    }

    /// Does a check on the scalars of a lane in which it fails, if there is one.
    fn fail_where(&mut self, check: &Instr, fails: &[Value], mask: Mask) {
        let (fails, operands) = (
            self.both(mask, fails),
            Vec::from_iter(check.args.iter().map(|&arg| self.vectors(arg))),
        );
        let has_failed = self.any(&fails);
        self.r.b.open_arm(has_failed, true);
        // Any part that fails will do, so later ones take the place of earlier ones.
        let b = &mut self.r.b;
        let failing =
            fails[1..].iter().fold(fails[0], |all, &part| b.binary(BinaryOp::Or, all, part));
        let lane = b.pure(Op::First, &[failing]);
        let scalar = |parts: &Values| {
            let chosen = (1..self.parts)
                .fold(parts[0], |chosen, part| b.select(fails[part], parts[part], chosen));
            b.pure(Op::Extract, &[chosen, lane])
        };
        let scalars: Values = operands.iter().map(scalar).collect();
        self.r.emit(check, &scalars);
        let arms = [self.r.b.close(), Block::default()];
        self.r.b.branch(has_failed, true, arms);
    }

    fn branch(&mut self, instr: &Instr, is_rare: bool, mask: Mask) {
        let outs = if self.shapes.are_uniform(&instr.args) {
            let condition = self.r.get(instr.args[0]);
            let arms = [true, false]
                .map(|truth| self.arm(condition, truth, |this| this.results(instr, truth, mask)));
            self.r.b.branch(condition, is_rare, arms)
        } else {
            let holds = self.vectors(instr.args[0]);
            let fails: Values = holds.iter().map(|&holds| self.r.b.not(holds)).collect();
            let on = self.both(mask, &fails);
            let otherwise = self.where_any(instr, false, &on, None);
            let on = self.both(mask, &holds);
            self.where_any(instr, true, &on, Some((&holds, &otherwise)))
        };
        self.define(&instr.outs, &outs);
    }

    fn arm(
        &mut self,
        condition: Value,
        truth: bool,
        build: impl FnOnce(&mut Self) -> Values,
    ) -> Block {
        self.r.b.open_arm(condition, truth);
        let results = build(self);
        let mut arm = self.r.b.close();
        arm.results = results;
        arm
    }

    fn results(&mut self, branch: &Instr, truth: bool, mask: Mask) -> Values {
        let arm = &branch.blocks[usize::from(!truth)];
        self.block(arm, mask);
        self.flattened(&arm.results, &branch.outs)
    }

    /// Runs an arm in the lanes that are `on`, or skips it if none is. With `others`, gives those
    /// results in the lanes where the condition fails.
    fn where_any(
        &mut self,
        branch: &Instr,
        truth: bool,
        on: &[Value],
        others: Option<(&[Value], &[Value])>,
    ) -> Values {
        /// So few pure instructions cost less than finding out whether they are needed.
        const MAX_UNGUARDED: usize = 12;
        let run = |this: &mut Self| {
            let mut results = this.results(branch, truth, Some(on));
            if let Some((holds, others)) = others {
                for (at, (result, &other)) in results.iter_mut().zip(others).enumerate() {
                    *result = this.r.b.select(holds[at % this.parts], *result, other);
                }
            }
            results
        };
        let (arm, is_rare) =
            (&branch.blocks[usize::from(!truth)], truth && branch.op == Op::If { is_rare: true });
        if !is_rare
            && arm.instrs.len() <= MAX_UNGUARDED
            && arm.instrs.iter().all(|it| it.op.is_pure())
        {
            return run(self);
        }
        let is_needed = self.any(on);
        let mut arms = [self.arm(is_needed, true, run), Block::default()];
        let b = &mut self.r.b;
        arms[1].results = match others {
            Some((_, others)) => others.into(),
            None => arms[0].results.iter().map(|&result| b.number(b.ty(result), 0.0)).collect(),
        };
        b.branch(is_needed, is_rare, arms)
    }

    /// An inner loop that all lanes leave together.
    fn repeat(&mut self, instr: &Instr, mask: Mask, info: Loop) {
        let (body, args) = (&instr.blocks[0], self.r.all(&instr.args[..3]));
        let first = self.flattened(&instr.args[3..], &instr.outs);
        let params = self.r.b.open_loop(args[0], args[1], args[2], &first);
        self.define(&body.params, &params);
        self.block(body, mask);
        let (goes_on, next) =
            (self.r.get(body.results[0]), self.flattened(&body.results[1..], &instr.outs));
        self.r.b.site = instr.site;
        let outs = self.r.b.close_loop_as(Loop { is_independent: false, ..info }, goes_on, &next);
        self.define(&instr.outs, &outs);
    }

    /// An inner loop that goes on until its last lane is done.
    fn diverge(&mut self, instr: &Instr, mask: Mask, info: Loop) {
        let (body, parts) = (&instr.blocks[0], self.parts);
        let has_range = !self.shapes.are_uniform(&instr.args[..2]);
        let enters = self.vectors(instr.args[2]);
        let mut on = self.both(mask, &enters);
        let starts = has_range.then(|| self.vectors(instr.args[0]));
        let range = match &starts {
            Some(starts) => {
                on = self.before_end(&on, starts, instr.args[1]);
                [self.r.b.int(0), self.r.b.int(i64::MAX)][..].into()
            }
            None => self.r.all(&instr.args[..2]),
        };
        let enters = self.any(&on);
        on.extend(self.flattened(&instr.args[3..], &instr.outs));
        let params = self.r.b.open_loop(range[0], range[1], enters, &on);
        let (on, carried) = params[1..].split_at(parts);
        let trip = has_range.then(|| self.splat(params[0]));
        let counters: Option<Values> = starts
            .zip(trip)
            .map(|(starts, trip)| starts.iter().map(|&start| self.r.b.add(start, trip)).collect());
        match &counters {
            Some(counters) if !self.shapes.are_uniform(&body.params[..1]) => {
                self.define(&body.params[..1], counters)
            }
            Some(_) => {
                let start = self.r.get(instr.args[0]);
                let counter = self.r.b.add(start, params[0]);
                self.r.bind(&body.params[..1], &[counter]);
            }
            None => self.r.bind(&body.params[..1], &params),
        }
        self.define(&body.params[1..], carried);
        self.block(body, Some(on));

        self.r.b.site = instr.site;
        let goes_on = self.vectors(body.results[0]);
        let mut next = self.both(Some(on), &goes_on);
        if let Some(counters) = counters {
            let after: Values =
                counters.iter().map(|&it| self.r.b.with(BinaryOp::Add, it, 1)).collect();
            next = self.before_end(&next, &after, instr.args[1]);
        }
        let goes_on = self.any(&next);
        let results = self.flattened(&body.results[1..], &instr.outs);
        for (at, (&new, &old)) in results.iter().zip(carried).enumerate() {
            // What a lane that is done goes on to compute matters only if it is read afterwards.
            let is_read = self.uses[instr.outs[at / parts].index()] > 0;
            next.push(if is_read { self.r.b.select(on[at % parts], new, old) } else { new });
        }
        let origin = if info.origin == Origin::Rare { info.origin } else { Origin::Sequence };
        let outs = self.r.b.close_loop(origin, goes_on, &next);
        self.define(&instr.outs, &outs[parts..]);
    }

    fn before_end(&mut self, on: &[Value], counters: &[Value], end: Value) -> Values {
        let ends = self.vectors(end);
        let inside: Values =
            counters.iter().zip(ends).map(|(&a, b)| self.r.b.binary(BinaryOp::Lt, a, b)).collect();
        self.both(Some(on), &inside)
    }
}
