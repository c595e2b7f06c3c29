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

use crate::ir::{Block, Function, Op, Origin, Pass, Program};
use crate::{Target, recurse};

/// Each round takes a load out of one more loop.
const MAX_HOISTS: usize = 3;

type Step<'s> = &'s mut dyn FnMut(&Function) -> Option<Function>;

/// Tells whether the pass changed anything.
fn apply(function: &mut Function, stop: &Stop, pass: Step) -> Outcome<bool> {
    stop.heed()?;
    let Some(changed) = pass(function) else { return Ok(false) };
    *function = changed;
    dead::remove(function);
    function.debug_verify();
    Ok(true)
}

/// With `is_profiled`, the code tells its host each site that it reaches. Fails only on a request to stop.
pub fn optimize(
    mut entry: Function,
    target: Target,
    is_profiled: bool,
    stop: &Stop,
) -> Outcome<Program> {
    let mut remarks = improve(&mut entry, target, stop)?;
    let mut functions = match cfg!(target_family = "wasm") {
        true => vec![entry],
        false => parallelize::parallelize(entry, &mut remarks),
    };
    for function in &mut functions {
        function.debug_verify();
        apply(function, stop, &mut |function| vectorize::vectorize(function, target))?;
        if target != Target::Interpreter {
            apply(function, stop, &mut |function| Some(legalize::legalize(function, target)))?;
        }
        if is_profiled {
            mark::mark_sites(&mut function.body);
        }
    }
    Ok(Program { functions, target, remarks })
}

/// For [`c::print`](crate::c::print). Without `has_vectors` no pass copies code, so that it stays short and like its source.
pub fn optimize_for_c(mut entry: Function, has_vectors: bool, stop: &Stop) -> Outcome<Function> {
    // An error is a number there, which has no room for values.
    fn drop_values_of_checks(block: &mut Block) {
        for instr in &mut block.instrs {
            if let Op::Check { .. } = instr.op {
                instr.args.truncate(1);
            }
            instr.blocks.iter_mut().for_each(|inner| recurse(|| drop_values_of_checks(inner)));
        }
    }
    drop_values_of_checks(&mut entry.body);
    if has_vectors {
        improve(&mut entry, Target::OF_C, stop)?;
        if apply(&mut entry, stop, &mut |function| vectorize::vectorize(function, Target::OF_C))? {
            apply(&mut entry, stop, &mut |function| Some(legalize::legalize_vectors(function)))?;
        }
    } else {
        dead::remove(&mut entry);
        apply(&mut entry, stop, &mut widen::widen)?;
        apply(&mut entry, stop, &mut promote::promote)?;
        apply(&mut entry, stop, &mut induction::substitute)?;
        // The interpreter, too, calls the elementary functions.
        apply(&mut entry, stop, &mut |function| {
            Some(expand::expand(function, Target::Interpreter))
        })?;
    }
    Ok(entry)
}

/// The passes up to the choice of lanes.
fn improve(entry: &mut Function, target: Target, stop: &Stop) -> Outcome<Vec<Remark>> {
    let apply = |function: &mut Function, pass: Step| apply(function, stop, pass);
    let hoist = |function: &mut Function| {
        (0..MAX_HOISTS).try_fold(true, |goes_on, _| {
            Outcome::Ok(goes_on && apply(function, &mut hoist::hoist)?)
        })
    };
    entry.debug_verify();
    dead::remove(entry);
    apply(entry, &mut widen::widen)?;
    // Unrolling fixes subscripts, and what is then promoted may fix the trips of more loops.
    apply(entry, &mut |function| Some(unroll::Unroll.run(function)))?;
    if apply(entry, &mut promote::promote)? {
        apply(entry, &mut |function| Some(unroll::Unroll.run(function)))?;
    }
    apply(entry, &mut induction::substitute)?;
    let mut remarks = Vec::new();
    let is_users = |op| matches!(op, Op::Loop(info) if info.origin == Origin::User);
    hoist(entry)?;
    if apply(entry, &mut version::version)? {
        hoist(entry)?;
    }
    if entry.body.has(|instr| is_users(instr.op)) {
        apply(entry, &mut carry::carry)?;
        dependence::mark_independent(entry, &mut remarks);
    }
    apply(entry, &mut |function| Some(expand::expand(function, target)))?;
    cost::choose_lanes(entry, target, &mut remarks);
    #[cfg(test)]
    force::overrule(entry, target);
    Ok(remarks)
}
