//! Moves the loads and the checks that every trip would repeat to before the first.

use netc_kernels::BinaryOp;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Call, Effect, Function, Instr, Op, Origin, Pass, Rewriter, Value, Values};

pub(super) fn hoist(function: &Function) -> Option<Function> {
    let mut plans = FxHashMap::default();
    function.body.walk(&mut |instr| {
        let Op::Loop(info) = instr.op else { return };
        let body = &instr.blocks[0];
        let leaving = invariants(function, body, info.origin);
        if body.instrs.iter().zip(&leaving).any(|(instr, &leaves)| leaves && !instr.op.is_pure()) {
            plans.insert(body.params[0], leaving);
        }
    });
    (!plans.is_empty()).then(|| Hoist(plans).run(function))
}

/// What a loop may write.
#[derive(Default)]
pub(super) struct Writes<'f> {
    pub stores: FxHashMap<Value, Vec<&'f Instr>>,
    pub has_unknown: bool,
}

impl<'f> Writes<'f> {
    pub fn of(body: &'f Block) -> Self {
        let mut writes = Self::default();
        body.walk(&mut |instr| match instr.op {
            Op::Store(access) if !access.is_volatile => {
                writes.stores.entry(instr.args[0]).or_default().push(instr);
            }
            Op::Call(Call { effect: Effect::Writes, .. }) | Op::Parallel { .. } => {
                writes.has_unknown = true
            }
            _ => {}
        });
        writes
    }

    pub fn through(&self, pointer: Value) -> &[&'f Instr] {
        self.stores.get(&pointer).map_or(&[], |stores| stores)
    }
}

/// Whether an address that does not change in a loop is never that of `other` there.
pub(super) fn never_meets(function: &Function, fixed: &[Value], other: &[Value]) -> bool {
    Function::shared_axes(fixed, other)
        .any(|(a, b)| function.is_below_by(a, 1, b, &[]) || function.is_below_by(b, 1, a, &[]))
}

/// For each instruction of a loop's own block, whether it may run once before the loop instead.
fn invariants(function: &Function, body: &Block, origin: Origin) -> Vec<bool> {
    /// Past so many stores through a pointer, its loads stay.
    const MAX_STORES: usize = 16;
    let (depth, writes) = (function.depth(body.params[0]), Writes::of(body));
    let mut left = FxHashSet::<Value>::default();
    let (mut may_fail, mut may_load) = (true, !writes.has_unknown);
    let leaves = |instr: &Instr| {
        let is_ready =
            instr.args.iter().all(|arg| function.depth(*arg) < depth || left.contains(arg));
        let is_spared = || match writes.through(instr.args[0]) {
            // An operator reads before it writes, and never what another trip has written.
            _ if origin == Origin::Operator => true,
            stores if stores.len() > MAX_STORES => false,
            stores => {
                stores.iter().all(|store| never_meets(function, instr.address(), store.address()))
            }
        };
        let leaves = is_ready
            && match instr.op {
                Op::Load(access) => may_load && !access.is_volatile && is_spared(),
                Op::Position(_) | Op::Check { .. } => may_fail,
                op => op.is_pure(),
            };
        if leaves {
            left.extend(&instr.outs);
            return true;
        }
        let stops = |instr: &Instr| match instr.op {
            Op::Call(call) => (call.effect == Effect::Ordered, false),
            Op::Check { guards, .. } => (false, guards),
            _ => (false, false),
        };
        may_fail &=
            !stops(instr).0 && !instr.blocks.iter().any(|inner| inner.has(|it| stops(it).0));
        // A check on what does not change may be why a load needs no other.
        may_load &= !(stops(instr).1 || is_ready && matches!(instr.op, Op::Check { .. }));
        false
    };
    body.instrs.iter().map(leaves).collect()
}

/// By the counters of their loops.
struct Hoist(FxHashMap<Value, Vec<bool>>);

impl Pass for Hoist {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        let plan = instr.blocks.first().and_then(|body| self.0.remove(body.params.first()?));
        let (Op::Loop(info), Some(leaving)) = (instr.op, plan) else { return r.copy(self, instr) };
        let body = &instr.blocks[0];
        if_it_runs(r, instr, |r, args| {
            let part = |wanted| body.instrs.iter().zip(&leaving).filter(move |it| *it.1 == wanted);
            part(true).for_each(|(inner, _)| r.visit(self, inner));
            let params = r.b.open_loop(args[0], args[1], args[2], &args[3..]);
            r.keep_bounds(&body.params, &params);
            r.bind(&body.params, &params);
            crate::recurse(|| part(false).for_each(|(inner, _)| r.visit(self, inner)));
            let results = r.all(&body.results);
            r.b.site = instr.site;
            r.b.close_loop_as(info, results[0], &results[1..])
        })
    }
}

/// Builds what takes the place of a loop, given its new operands, for the case that it makes a trip.
pub(super) fn if_it_runs(
    r: &mut Rewriter,
    repeat: &Instr,
    build: impl FnOnce(&mut Rewriter, &[Value]) -> Values,
) -> Values {
    let mut args = r.all(&repeat.args);
    let has_trips = r.b.binary(BinaryOp::Lt, args[0], args[1]);
    let runs = r.b.and(args[2], has_trips);
    args[2] = r.b.bool(true);
    match r.b.truth(runs) {
        Some(true) => return build(r, &args),
        Some(false) => return args[3..].into(),
        None => r.b.open_arm(runs, true),
    }
    let outs = build(r, &args);
    let mut arms = [r.b.close(), Block::default()];
    (arms[0].results, arms[1].results) = (outs, args[3..].into());
    r.b.branch(runs, false, arms)
}
