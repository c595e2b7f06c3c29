//! Lets a test overrule the cost model, which must never matter to what a program computes.

use std::cell::Cell;

use fastrand::Rng;

use super::dependence::reductions;
use super::lanes::Shapes;
use crate::Target;
use crate::ir::{Block, Function, Op};

/// Which of the loops that can have lanes get them.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Lanes {
    ByCost,
    Never,
    /// The outermost, with so many vectors in a trip.
    Always(u8),
    /// With this seed.
    Random(u64),
}

thread_local! {
    static LANES: Cell<Lanes> = const { Cell::new(Lanes::ByCost) };
}

pub(crate) fn with<R>(lanes: Lanes, work: impl FnOnce() -> R) -> R {
    LANES.set(lanes);
    let result = work();
    LANES.set(Lanes::ByCost);
    result
}

pub(super) fn overrule(function: &mut Function, target: Target) {
    let mut parts: Box<dyn FnMut() -> Option<u8>> = match LANES.get() {
        Lanes::ByCost => return,
        Lanes::Never => Box::new(|| None),
        Lanes::Always(parts) => Box::new(move || Some(parts)),
        Lanes::Random(seed) => {
            let mut rng = Rng::with_seed(seed);
            Box::new(move || rng.bool().then(|| 1 << rng.u8(..3)))
        }
    };
    let mut body = std::mem::take(&mut function.body);
    choose(function, &mut body, target, &mut parts);
    function.body = body;
}

fn choose(f: &Function, block: &mut Block, target: Target, parts: &mut dyn FnMut() -> Option<u8>) {
    for instr in &mut block.instrs {
        let mut choice = None;
        if let Op::Loop(mut info) = instr.op {
            if info.is_independent && reductions(f, instr).is_some() {
                choice = Shapes::of(f, instr).ok().map(|it| target.lanes(it.widest)).zip(parts());
            }
            (info.lanes, info.parts) = choice.unwrap_or((1, 1));
            instr.op = Op::Loop(info);
        }
        for inner in &mut instr.blocks {
            match choice {
                Some(_) => choose(f, inner, target, &mut || None),
                None => choose(f, inner, target, parts),
            }
        }
    }
}
