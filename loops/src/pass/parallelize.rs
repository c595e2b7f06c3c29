//! Gives the outermost independent loops to threads, as functions of a piece of their range.

use netc_kernels::{BinaryOp, DType};
use rustc_hash::FxHashSet;

use super::cost::{scalar_cost, shares, trips};
use super::dependence::reductions;
use super::{Obstacle, Remark, dead};
use crate::ir::{
    Block, Function, Instr, Loop, Op, Origin, Pass, Reduction, Rewriter, Type, Value, Values,
};
use crate::recurse;

/// The least work that is worth a thread, in the units of `cost`.
pub(crate) const WORK_PER_THREAD: i64 = 24_000;
/// A trip of this much work outweighs the call of a function.
const CALL: f64 = 1000.0;
/// A loop of fewer trips leaves threads to those inside it.
const MIN_TRIPS: u64 = 4;

/// The entry, and then the functions that it calls.
pub(super) fn parallelize(entry: Function, remarks: &mut Vec<Remark>) -> Vec<Function> {
    if !entry.body.has(|instr| matches!(instr.op, Op::Loop(info) if info.is_independent)) {
        return vec![entry];
    }
    let mut pass = Parallelize { functions: Vec::new(), remarks };
    let mut entry = pass.run(&entry);
    dead::remove(&mut entry);
    pass.functions.insert(0, entry);
    pass.functions
}

struct Parallelize<'r> {
    functions: Vec<Function>,
    remarks: &'r mut Vec<Remark>,
}

impl Pass for Parallelize<'_> {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        let Op::Loop(info) = instr.op else { return r.copy(self, instr) };
        let has_few_trips =
            r.old.trips(instr).is_some_and(|trips| trips < MIN_TRIPS) && info.lanes == 1;
        let is_open = info.is_independent && info.origin != Origin::Rare && !has_few_trips;
        let Some(totals) = is_open.then(|| reductions(r.old, instr)).flatten() else {
            return if info.lanes > 1 { r.copy(&mut (), instr) } else { r.copy(self, instr) };
        };
        let [work, trip] = work(r, instr, r.old.depth(instr.blocks[0].params[0]), 1.0);
        let is_guess =
            instr.blocks[0].has(|it| matches!(it.op, Op::Loop(_)) && r.old.trips(it).is_none());
        let is_heavy = !is_guess && r.b.bits(trip).is_some_and(|bits| f64::from_bits(bits) >= CALL);
        let least = r.b.number(Type::scalar(DType::Float64), 2.0 * WORK_PER_THREAD as f64);
        let pays = r.b.binary(BinaryOp::Le, least, work);
        let outcome = if r.b.truth(pays) == Some(false) { Err(Obstacle::IsShort) } else { Ok(()) };
        self.remarks.push(Remark::Threads(instr.site, outcome));
        instr.blocks[0].walk(&mut |inner| {
            self.remarks.extend(
                matches!(inner.op, Op::Loop(_)).then_some(Remark::Threads(inner.site, outcome)),
            );
        });
        match r.b.truth(pays) {
            Some(false) => r.copy(&mut (), instr),
            // Within a loop, a short range must not pay for a call.
            None if r.b.loop_depth() > 0 && !is_heavy => {
                let arms = [true, false].map(|pays_here| {
                    r.b.open_arm(pays, pays_here);
                    let results = match pays_here {
                        true => self.outline(r, instr, info, &totals, work),
                        false => r.copy(&mut (), instr),
                    };
                    let mut arm = r.b.close();
                    arm.results = results;
                    arm
                });
                r.b.branch(pays, true, arms)
            }
            _ => self.outline(r, instr, info, &totals, work),
        }
    }
}

impl Parallelize<'_> {
    fn outline(
        &mut self,
        r: &mut Rewriter,
        repeat: &Instr,
        info: Loop,
        totals: &[Reduction],
        work: Value,
    ) -> Values {
        let (old, body) = (r.old, &repeat.blocks[0]);
        let (depth, mut seen, mut captures) =
            (old.depth(body.params[0]), FxHashSet::default(), Vec::new());
        body.reads(&mut |value| {
            let is_outer = old.depth(value) < depth && !old.is_constant(value);
            captures.extend((is_outer && seen.insert(value)).then_some(value));
        });

        let mut inner = Rewriter::new(old);
        inner.b.site = repeat.site;
        let range = [(); 2].map(|()| inner.b.param(Type::INT));
        // A piece lies within the range, but an empty range comes as it is.
        let [start, end] = [0, 1].map(|at| old.interval(repeat.args[at]));
        inner.b.assume(range[0], start.low, start.hull(end).high);
        inner.b.assume(range[1], start.hull(end).low, end.high);
        let params: Values = captures.iter().map(|&value| inner.param_like(value)).collect();
        inner.bind(&captures, &params);
        let first: Values = totals.iter().map(|&total| inner.b.start_of(total, 1)).collect();
        let always = inner.b.bool(true);
        let params = inner.b.open_loop(range[0], range[1], always, &first);
        let results = inner.inline(&mut (), body, &params);
        inner.b.site = repeat.site;
        let outs = inner.b.close_loop_as(info, always, &results[1..]);
        self.functions.push(Function { reductions: totals.into(), ..inner.b.finish(&outs) });

        let mut args = r.all(&repeat.args[..2]);
        args.push(work);
        args.extend(r.all(&captures));
        let grain = u32::from(info.lanes) * u32::from(info.parts);
        let types = Vec::from_iter(totals.iter().map(|total| Type::scalar(total.dtype)));
        let parts = r.b.append(
            Op::Parallel { function: self.functions.len() as u32, grain },
            &args,
            &types,
        );
        let first = r.all(&repeat.args[3..]);
        parts
            .iter()
            .zip(first)
            .zip(totals)
            .map(|((&part, first), total)| r.b.pure(total.op, &[part, first]))
            .collect()
    }
}

/// The cost of a loop and of one trip, as floats that are computed from values outside `depth`.
fn work(r: &mut Rewriter, repeat: &Instr, depth: u32, mut speed: f64) -> [Value; 2] {
    let float = Type::scalar(DType::Float64);
    if let Op::Loop(Loop { lanes: lanes @ 2.., .. }) = repeat.op {
        // Memory keeps wide vectors from their full gain.
        speed = f64::from(lanes).min(16.0) / 2.0;
    }
    let is_known =
        r.old.is_counted(repeat) && repeat.args[..2].iter().all(|&it| r.old.depth(it) < depth);
    let trips = if is_known {
        let range = r.all(&repeat.args[..2]);
        let span = r.b.sub(range[1], range[0]);
        r.b.cast(span, DType::Float64)
    } else {
        r.b.number(float, trips(r.old, repeat))
    };
    let (mut inner, mut straight) = (Vec::new(), 1.0);
    flatten(r.old, &repeat.blocks[0], 1.0, &mut straight, &mut inner);
    let mut trip = r.b.number(float, straight / speed);
    for (inner, share) in inner {
        let (whole, share) =
            (recurse(|| work(r, inner, depth, speed)[0]), r.b.number(float, share));
        let part = r.b.mul(whole, share);
        trip = r.b.add(trip, part);
    }
    [r.b.mul(trips, trip), trip]
}

/// Adds up the cost of a block but for its loops, and lists those with how often each is reached.
fn flatten<'f>(
    f: &Function,
    block: &'f Block,
    share: f64,
    cost: &mut f64,
    loops: &mut Vec<(&'f Instr, f64)>,
) {
    for instr in block.instrs.iter().filter(|_| share > 0.0) {
        *cost += share * scalar_cost(f, instr);
        if let Op::Loop(_) = instr.op {
            loops.push((instr, share));
            continue;
        }
        for (arm, own) in instr.blocks.iter().zip(shares(instr.op)) {
            // One arm of a guard is empty, and says nothing of how often the other runs.
            let own = if own > 0.0 && instr.blocks[1].instrs.is_empty() { 1.0 } else { own };
            recurse(|| flatten(f, arm, share * own, cost, loops));
        }
    }
}
