//! What a loop's steps touch, and whether compiling it would pay.

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::table;
use crate::ir::ListOp;
use crate::kernels::Policy;
use crate::runtime::plan::{
    Argument, Bank, ListStep, Message, Plan, Register, Scalar, Step, Tensor,
};

/// Compiling must stay short, since it goes on after a run that waits for it has been stopped.
const MOST_STEPS: usize = 8000;
/// Cranelift's time also grows with the variables that live across each jump. This many such
/// crossings take about half a second.
const MOST_CROSSINGS: usize = 1 << 20;
/// With a sixteenth of either, a loop is large.
const LARGE: usize = 16;
/// One crossing costs about as much as interpreting this many steps.
const STEPS_PER_CROSSING: usize = 150;
/// Code whose arrays are not stable describes all its arrays again after each step of the interpreter.
const MOST_UNSTABLE_ARRAYS: usize = 256;

pub(super) struct Region {
    /// The loop's number.
    pub number: usize,
    /// No step moves, shares or replaces an array, so what the table says of those stays true.
    pub has_stable_arrays: bool,
    /// The scalars that change within the loop.
    pub variables: FxHashSet<Scalar>,
    /// The last step that reads each scalar. Counting trips is not a read.
    pub last_reads: FxHashMap<Scalar, usize>,
    pub arrays: Vec<UsedArray>,
    pub tapes: IndexSet<u32>,
    pub table_len: usize,
    /// The interpreted trips that cost as much as compiling the crossings does.
    pub patience: u32,
    /// Compiling it takes longer than a request to stop should wait.
    pub is_large: bool,
}

/// An array register whose elements or sizes native code reads.
pub(super) struct UsedArray {
    pub tensor: Tensor,
    /// How many axes the table describes.
    pub axes: usize,
    pub is_written: bool,
    /// Its first word in the table.
    pub offset: usize,
}

impl Region {
    pub fn of(plan: &Plan, number: usize) -> Option<Self> {
        let looped = &plan.loops[number];
        let steps = &plan.steps[looped.head as usize..looped.exit as usize];
        let has_stable_arrays = steps.iter().all(leaves_arrays);
        let native = steps.iter().filter(|step| is_native(step)).count();
        let pays = match has_stable_arrays {
            true => native >= 3 * (steps.len() - native),
            // An inner loop is better off with code of its own, whose arrays may be stable.
            false => {
                native >= 6 * (steps.len() - native)
                    && !steps.iter().any(|step| matches!(step, Step::Enter(_)))
            }
        };
        if plan.policy == Policy::Never
            || steps.len() > MOST_STEPS
            || !pays && plan.policy != Policy::Always
        {
            return None;
        }

        let (variables, last_reads, arrays, tapes) = Default::default();
        let mut region = Self {
            number,
            has_stable_arrays,
            variables,
            last_reads,
            arrays,
            tapes,
            table_len: 0,
            patience: 0,
            is_large: false,
        };
        let mut first_writes = FxHashMap::default();
        for (at, step) in (looped.head as usize..).zip(steps) {
            let control = match *step {
                Step::If { condition, .. } => vec![condition],
                Step::Enter(inner) => vec![plan.loops[inner as usize].first],
                Step::Repeat(inner) => {
                    let inner = &plan.loops[inner as usize];
                    [&[inner.again, inner.limit], &inner.carried[1..]].concat()
                }
                _ => Vec::new(),
            };
            region
                .last_reads
                .extend(reads(step).into_iter().chain(control).map(|scalar| (scalar, at)));
            for scalar in writes(step) {
                first_writes.entry(scalar).or_insert(at);
            }
            match *step {
                Step::Repeat(inner) => {
                    let inner = &plan.loops[inner as usize];
                    first_writes
                        .extend(inner.carried.iter().map(|&scalar| (scalar, inner.head as usize)));
                }
                Step::Size { array, axis, .. } => region.add_array(array, axis + 1, false),
                Step::Get { array, ref index, .. } => region.add_array(array, index.len(), false),
                Step::Set { array, ref index, .. } => region.add_array(array, index.len(), true),
                Step::Tape(ListStep { list: tape, .. }) | Step::Release(Bank::Tape, tape) => {
                    region.tapes.insert(tape);
                }
                _ => {}
            }
        }
        let crossings = region.crossings(steps, looped.head as usize, &first_writes);
        if crossings > MOST_CROSSINGS
            || !has_stable_arrays && region.arrays.len() > MOST_UNSTABLE_ARRAYS
        {
            return None;
        }
        region.patience = (crossings * STEPS_PER_CROSSING / steps.len()) as u32;
        region.is_large = steps.len() > MOST_STEPS / LARGE || crossings > MOST_CROSSINGS / LARGE;
        region.variables = first_writes.into_keys().collect();
        region.table_len = table::HEADER_WORDS + table::TAPE_WORDS * region.tapes.len();
        for used in &mut region.arrays {
            used.offset = region.table_len;
            region.table_len += table::size(used.axes);
        }
        Some(region)
    }

    /// About how often a variable lives across a jump, in `steps`, of which the first is number `head`.
    fn crossings(
        &self,
        steps: &[Step],
        head: usize,
        first_writes: &FxHashMap<Scalar, usize>,
    ) -> usize {
        let mut jumps_before = vec![0];
        for (at, step) in steps.iter().enumerate() {
            jumps_before.push(jumps_before[at] + jumps(step));
        }
        let crossed = |(scalar, &first): (&Scalar, &usize)| {
            let last = self.last_reads.get(scalar).map_or(first, |&last| last.max(first));
            jumps_before[last - head] - jumps_before[first - head]
        };
        first_writes.iter().map(crossed).sum()
    }

    fn add_array(&mut self, tensor: Tensor, axes: usize, is_written: bool) {
        match self.arrays.iter_mut().find(|used| used.tensor == tensor) {
            Some(used) => {
                (used.axes, used.is_written) = (used.axes.max(axes), used.is_written || is_written)
            }
            None => self.arrays.push(UsedArray { tensor, axes, is_written, offset: 0 }),
        }
    }
}

/// Whether the step's common case needs no interpreter.
pub(super) fn is_native(step: &Step) -> bool {
    use Step::*;
    match step {
        Move { .. } | Unary { .. } | Cast { .. } | Binary { .. } | Select { .. } => true,
        If { .. } | Jump(_) | Enter(_) | Repeat(_) | Check { .. } | Fail(_) => true,
        Size { .. } | Get { .. } | Set { .. } | Release(Bank::Tape, _) => true,
        Tape(step) => {
            !matches!(step.op, ListOp::Join { .. } | ListOp::Insert | ListOp::Remove | ListOp::Add)
        }
        _ => false,
    }
}

/// About how many jumps a step becomes. An inner loop may have several copies of its body.
fn jumps(step: &Step) -> usize {
    use Step::*;
    match step {
        Binary { checked, .. } => 2 * usize::from(*checked),
        Move { .. } | Unary { .. } | Cast { .. } | Select { .. } | Size { .. } => 0,
        Jump(_) | Repeat(_) => 0,
        Enter(_) => 8,
        _ => 1,
    }
}

fn leaves_arrays(step: &Step) -> bool {
    match step {
        Step::Call(call) => {
            call.outs.iter().all(|out| matches!(out, Register::Scalar(_)))
                && !call.args.iter().any(|argument| matches!(argument, Argument::Move(_)))
        }
        Step::Routine(call) => {
            call.spent.is_empty() && call.outs.iter().all(|out| matches!(out, Register::Scalar(_)))
        }
        Step::List(step) => step.op == ListOp::Len,
        Step::Tape(step) => !matches!(step.op, ListOp::Join { .. }),
        Step::Copy { bank, .. } | Step::Swap(bank, ..) => *bank == Bank::Tape,
        Step::Print { .. } | Step::Unpack { .. } => true,
        _ => is_native(step),
    }
}

pub(super) fn touches_tapes(step: &Step) -> bool {
    matches!(
        step,
        Step::Tape(_)
            | Step::Print { .. }
            | Step::Copy { bank: Bank::Tape, .. }
            | Step::Swap(Bank::Tape, ..)
    )
}

type Scalars = SmallVec<[Scalar; 4]>;

/// The scalars that a step reads, unless it only jumps.
pub(super) fn reads(step: &Step) -> Scalars {
    let holes = |message: &Message| {
        Register::scalars(message.holes.iter().map(|hole| hole.register)).collect::<Scalars>()
    };
    match *step {
        Step::Move { from: a, .. } | Step::Unary { a, .. } | Step::Cast { a, .. } => smallvec![a],
        Step::Binary { a, b, .. } => smallvec![a, b],
        Step::Select { condition, a, b, .. } => smallvec![condition, a, b],
        Step::Get { index: ref scalars, .. } | Step::Pack { elements: ref scalars, .. } => {
            scalars[..].into()
        }
        Step::Set { ref index, from, .. } => index.iter().copied().chain([from]).collect(),
        Step::Tape(ref list) | Step::List(ref list) => {
            use ListOp::*;
            let position = list.op.has_position().then_some(list.position);
            let stores =
                matches!(step, Step::Tape(_)) && matches!(list.op, Push | Set | Insert | AddAt);
            position.into_iter().chain(stores.then_some(list.operand)).collect()
        }
        Step::Call(ref call) => {
            let scalar = |argument: &Argument| {
                if let Argument::Scalar(scalar) = *argument { Some(scalar) } else { None }
            };
            call.args.iter().filter_map(scalar).collect()
        }
        Step::Put { ref index, .. } => index[..].into(),
        Step::Routine(ref call) => Register::scalars(call.args.iter().copied()).collect(),
        Step::Product(ref product) => product.scale.into_iter().collect(),
        Step::Prepare(ref prepare) => prepare.rows.into_iter().collect(),
        Step::Print { ref message, .. } => holes(message),
        Step::Check { condition, ref message } => {
            holes(message).into_iter().chain([condition]).collect()
        }
        Step::If { .. } | Step::Jump(_) | Step::Enter(_) | Step::Repeat(_) | Step::Fail(_) => {
            Scalars::new()
        }
        Step::Size { .. }
        | Step::Unpack { .. }
        | Step::Copy { .. }
        | Step::Swap(..)
        | Step::Release(..) => Scalars::new(),
    }
}

pub(super) fn writes(step: &Step) -> Scalars {
    use Step::*;
    match *step {
        Move { to, .. }
        | Unary { to, .. }
        | Cast { to, .. }
        | Binary { to, .. }
        | Select { to, .. } => smallvec![to],
        Size { to, .. } | Get { to, .. } | Unpack { to, .. } => smallvec![to],
        Tape(ListStep {
            op: ListOp::Pop | ListOp::Get | ListOp::Peek | ListOp::Len, to, ..
        }) => smallvec![to],
        List(ListStep { op: ListOp::Len, to, .. }) => smallvec![to],
        Call(ref call) => Register::scalars(call.outs.iter().copied()).collect(),
        Routine(ref call) => Register::scalars(call.outs.iter().copied()).collect(),
        _ => Scalars::new(),
    }
}
