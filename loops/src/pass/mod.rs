//! The passes, and their order.

mod carry;
mod cost;
mod dead;
mod dependence;
mod expand;
#[cfg(test)]
pub(crate) mod force;
mod hoist;
mod induction;
mod lanes;
mod legalize;
mod mark;
mod parallelize;
mod promote;
mod remark;
#[cfg(test)]
mod tests;
mod unroll;
mod vectorize;
mod version;
mod widen;

use netc_kernels::{Outcome, Stop};

pub(crate) use parallelize::WORK_PER_THREAD;
pub use remark::{Obstacle, Remark};

use crate::Target;
use crate::ir::{Function, Op, Origin, Pass, Program};

/// Each round takes a load out of one more loop.
const MAX_HOISTS: usize = 3;

/// With `is_profiled`, the code tells its host each site that it reaches. Fails only on a request to stop.
pub fn optimize(
    mut entry: Function,
    target: Target,
    is_profiled: bool,
    stop: &Stop,
) -> Outcome<Program> {
    let apply = |function: &mut Function, pass: &mut dyn FnMut(&Function) -> Option<Function>| {
        stop.heed()?;
        let Some(changed) = pass(function) else { return Ok(false) };
        *function = changed;
        dead::remove(function);
        function.debug_verify();
        Outcome::Ok(true)
    };
    let hoist = |function: &mut Function| {
        (0..MAX_HOISTS).try_fold(true, |goes_on, _| {
            Outcome::Ok(goes_on && apply(function, &mut hoist::hoist)?)
        })
    };
    entry.debug_verify();
    dead::remove(&mut entry);
    apply(&mut entry, &mut widen::widen)?;
    // Unrolling fixes subscripts, and what is then promoted may fix the trips of more loops.
    apply(&mut entry, &mut |function| Some(unroll::Unroll.run(function)))?;
    if apply(&mut entry, &mut promote::promote)? {
        apply(&mut entry, &mut |function| Some(unroll::Unroll.run(function)))?;
    }
    apply(&mut entry, &mut induction::substitute)?;
    let mut remarks = Vec::new();
    let is_users = |op| matches!(op, Op::Loop(info) if info.origin == Origin::User);
    hoist(&mut entry)?;
    if apply(&mut entry, &mut version::version)? {
        hoist(&mut entry)?;
    }
    if entry.body.has(|instr| is_users(instr.op)) {
        apply(&mut entry, &mut carry::carry)?;
        dependence::mark_independent(&mut entry, &mut remarks);
    }
    apply(&mut entry, &mut |function| Some(expand::expand(function, target)))?;
    cost::choose_lanes(&mut entry, target, &mut remarks);
    #[cfg(test)]
    force::overrule(&mut entry, target);
    let mut functions = parallelize::parallelize(entry, &mut remarks);
    for function in &mut functions {
        function.debug_verify();
        apply(function, &mut |function| vectorize::vectorize(function, target))?;
        if target != Target::Interpreter {
            apply(function, &mut |function| Some(legalize::legalize(function, target)))?;
        }
        if is_profiled {
            mark::mark_sites(&mut function.body);
        }
    }
    Ok(Program { functions, target, remarks })
}
