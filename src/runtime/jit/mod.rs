//! Native code for hot loops over scalars and single elements.
//!
//! A loop is compiled with the loops inside it, and is entered at the start of any trip. Native code
//! decides nothing that is rare: it calls the interpreter for a step that it lacks, and leaves a step
//! that will fail to the interpreter, which reports it.

mod arithmetic;
mod code;
mod memory;
mod recent;
mod region;
mod table;
mod translate;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;

use code::Version;
use region::Region;

use super::plan::{Loop, Step};
use super::vm::{Ran, Run};
use crate::diagnostic::Diagnostic;
use crate::ir::ListOp;
use crate::kernels::Policy;

/// Compiling costs about as much as interpreting this many trips, and this many steps besides.
const HOT_TRIPS: u32 = 2000;
const HOT_STEPS: u32 = 100_000;
/// An interpreted trip costs about as much as copying this many elements.
const ELEMENTS_PER_TRIP: usize = 64;

/// What a plan keeps for one loop. `None` means that it stays interpreted.
#[derive(Default)]
pub(super) struct Compiled {
    region: OnceLock<Option<Region>>,
    /// The sizes and strides in the table when the loop was first compiled.
    first_layout: OnceLock<Vec<u64>>,
    /// By the layout and the flag of [`Assumptions`].
    code: [[Version; 2]; 3],
}

/// What makes one version of a loop's code faster than another.
#[derive(Clone, Copy)]
struct Assumptions<'a> {
    /// The table has these sizes and strides.
    layout: Option<&'a [u64]>,
    /// The last axis of each array has a stride of one element.
    dense: bool,
    /// No computed index is negative. One that is sends the run back to the interpreter.
    forward: bool,
}

/// What a session keeps for one loop.
pub(super) struct Heat {
    /// The trips to interpret before native code is tried.
    pub countdown: u32,
    /// It has waited for the patience of its region as well.
    has_waited: bool,
    /// The trips interpreted for want of a writable array.
    waited: usize,
    /// No index has yet counted from the end.
    forward: bool,
    table: Vec<u64>,
}

impl Heat {
    pub fn new(policy: Policy, looped: &Loop) -> Self {
        let countdown = match policy {
            Policy::Never => u32::MAX,
            Policy::WhenHot => HOT_TRIPS + HOT_STEPS / (looped.exit - looped.head),
            Policy::Always => 0,
        };
        Self {
            countdown,
            has_waited: policy == Policy::Always,
            waited: 0,
            forward: true,
            table: Vec::new(),
        }
    }
}

/// Runs the remaining trips of a loop natively if it can, and gives the next step.
#[inline(never)]
pub(super) fn run_loop(run: &mut Run, number: usize) -> Ran<usize> {
    let (plan, head) = (run.plan, run.plan.loops[number].head as usize);
    let give_up = |run: &mut Run| {
        run.heat[number].countdown = u32::MAX;
        Ok(head)
    };
    if run.services.settings.profile {
        return Ok(head);
    }
    let compiled = &plan.compiled[number];
    let Some(region) = compiled.region.get_or_init(|| Region::of(plan, number)) else {
        return give_up(run);
    };
    let heat = &mut run.heat[number];
    if !std::mem::replace(&mut heat.has_waited, true) && region.patience > HOT_TRIPS {
        heat.countdown = region.patience - HOT_TRIPS;
        return Ok(head);
    }
    if region.has_stable_arrays && !make_writable(run, region) {
        return Ok(head);
    }
    let mut slots = std::mem::take(&mut run.heat[number].table);
    slots.resize(region.table_len, 0);
    slots[table::FAILED] = 0;
    table::describe_arrays(run, region, &mut slots);
    let first = compiled.first_layout.get_or_init(|| slots.clone());
    let layout = (region.has_stable_arrays && table::has_layout(region, &slots, first))
        .then_some(&first[..]);
    let dense = layout.is_none()
        && region.has_stable_arrays
        && region.arrays.iter().all(|used| table::ends_dense(run.array(used.tensor)));
    let forward = run.heat[number].forward;
    let code = compiled.code[if layout.is_some() { 2 } else { dense.into() }][usize::from(forward)]
        .code(plan, region, Assumptions { layout, dense, forward }, &run.services.stop)
        .map_err(|fault| plan.error(plan.loops[number].exit as usize - 1, fault))?;
    let Some(code) = code else { return give_up(run) };

    table::describe_tapes(run, region, &mut slots);
    let (table, scalars, stop) =
        (slots.as_mut_ptr(), run.scalars.as_mut_ptr(), run.services.stop.flag());
    let mut host = Host { run, region, table, failure: None };
    // SAFETY: the code was made for this plan and region, and the table describes these registers.
    let at = unsafe { code.call(&mut host, scalars, table, stop) };
    match host.failure {
        Some(Failure::Error(error)) => return Err(error),
        Some(Failure::Panic(payload)) => resume_unwind(payload),
        None => table::read_tapes(run, region, &slots),
    }
    run.heat[number].table = slots;
    if at == plan.loops[number].exit as usize {
        return Ok(at);
    }
    if let Step::Repeat(_) = plan.steps[at] {
        run.heed_stop(at)?;
        unreachable!("a request to stop stands until the run has ended");
    }
    // Either this step fails, or it has a negative index and every live scalar is in its register.
    run.heat[number].forward = false;
    run.step(at)
}

/// Code with stable arrays assumes that those that it may write are writable.
/// Since it may also never
/// write them, one is copied only after as much time has been lost by waiting.
fn make_writable(run: &mut Run, region: &Region) -> bool {
    region.arrays.iter().filter(|used| used.is_written).all(|used| {
        let (array, waited) =
            (&run.arrays[used.tensor as usize], &mut run.heat[region.number].waited);
        if array.is_writable() {
            return true;
        }
        *waited += 1;
        if *waited * ELEMENTS_PER_TRIP < array.len() {
            return false;
        }
        *waited = 0;
        run.unshare(used.tensor).is_ok()
    })
}

/// What native code hands back when it calls the interpreter.
struct Host<'h, 'r, 'a> {
    run: &'h mut Run<'r, 'a>,
    region: &'h Region,
    table: *mut u64,
    failure: Option<Failure>,
}

enum Failure {
    Error(Box<Diagnostic>),
    /// From a print sink, say. It cannot unwind through native frames.
    Panic(Box<dyn Any + Send>),
}

/// Does a step whose scalar operands are in their registers. For a push it only makes room.
extern "C" fn interpret(host: &mut Host, at: usize) {
    let Host { run, region, table, failure } = host;
    // SAFETY: the table has this length, and native code leaves it alone until we return.
    let slots = unsafe { std::slice::from_raw_parts_mut(*table, region.table_len) };
    let has_tapes = region::touches_tapes(&run.plan.steps[at]);
    if has_tapes {
        table::read_tapes(run, region, slots);
    }
    let work = || match &run.plan.steps[at] {
        Step::Tape(push) if push.op == ListOp::Push => {
            run.tapes[push.list as usize].make_room().map_err(|fault| run.plan.error(at, fault))
        }
        _ => run.step(at).map(drop),
    };
    *failure = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(outcome) => outcome.err().map(Failure::Error),
        Err(payload) => Some(Failure::Panic(payload)),
    };
    slots[table::FAILED] = failure.is_some().into();
    if has_tapes {
        table::describe_tapes(run, region, slots);
    }
    if !region.has_stable_arrays {
        table::describe_arrays(run, region, slots);
    }
}
