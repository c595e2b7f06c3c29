//! Fusion: which values are computed where they are read, and which loop nests run together.
//!
//! A *nest* computes one or more values in the same loops, and whatever is inlined into those. A *group*
//! is nests that take turns on tiles of their first axis, so that what passes between them stays in the
//! cache. An instruction of a group stays in its place for its sizes and their checks, and is *deferred*:
//! its elements wait for the `Fused` instruction that stands for the group.

mod access;
mod block;
mod role;

use rustc_hash::FxHashSet;

pub(super) use role::{MAX_UNROLLED_AXIS, Role, is_looped_product, split};

use super::tune::Uses;
use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Dim, Instr, Item, Op, Value};

/// Past so many instructions on tensors, those outside loops are left to kernels, and past three times
/// as many all are. Code for each would take longer to make than most runs do.
const MAX_FUSED: usize = 3000;

pub(super) struct Schedule {
    pub body: Block,
    pub groups: Vec<Group>,
    /// The results of the deferred instructions.
    pub deferred: FxHashSet<Value>,
}

#[derive(Default)]
pub(super) struct Group {
    /// In the order in which they run.
    pub nests: Vec<Nest>,
    /// Every deferred value that it computes.
    pub nodes: Vec<Value>,
    /// Those that may fail on an element which is never computed if a nest is empty.
    pub unchecked: Vec<Value>,
    /// What only the last nest reads from outside. An update there knows not to overwrite it too soon.
    pub read_last: Vec<Value>,
    /// Whether its nests may take turns on tiles.
    pub is_tiled: bool,
}

pub(super) struct Nest {
    pub role: Role,
    /// In the order of the program.
    pub members: Vec<Value>,
    /// The axis that tiles cut.
    pub lead: usize,
    /// How far from the start and from the end of a tile its own rows start and end.
    pub window: [i64; 2],
    /// Values from outside whose elements the group reads for the last time here or before, each in the trip that has its position.
    pub spent: Vec<Value>,
}

impl Schedule {
    pub fn new(b: &Builder, body: Block) -> Self {
        let mut count = 0;
        body.walk(&mut |instr| {
            let is_on_tensors = || instr.outs.iter().any(|&out| !b.is_single(out));
            count += usize::from(
                Role::of(b, instr).is_some_and(|role| role != Role::View) && is_on_tensors(),
            );
        });
        Self::with(b, body, [count <= MAX_FUSED, count <= 3 * MAX_FUSED])
    }

    /// However long that takes, for where there are no kernels to leave anything to.
    pub fn fused(b: &Builder, body: Block) -> Self {
        Self::with(b, body, [true; 2])
    }

    fn with(b: &Builder, mut body: Block, fuses: [bool; 2]) -> Self {
        let mut schedule =
            Self { body: Block::default(), groups: Vec::new(), deferred: FxHashSet::default() };
        schedule.block(b, &Uses::count(b, &body), &mut body, fuses);
        Self { body, ..schedule }
    }

    pub fn is_deferred(&self, instr: &Instr) -> bool {
        !matches!(instr.op, Op::Fused { .. })
            && instr.outs.first().is_some_and(|out| self.deferred.contains(out))
    }

    /// `fuses` tells whether to do so here, and whether in loops.
    fn block(&mut self, b: &Builder, uses: &Uses, block: &mut Block, fuses: [bool; 2]) {
        for instr in &mut block.instrs {
            let fuses = if instr.op == Op::Loop { [fuses[1]; 2] } else { fuses };
            instr.blocks.iter_mut().for_each(|inner| recurse(|| self.block(b, uses, inner, fuses)));
        }
        if fuses[0] && !b.stop().is_requested() {
            block.instrs = block::schedule(b, uses, std::mem::take(&mut block.instrs), self);
        }
    }
}

/// The first axis that may have several positions.
pub(super) fn lead(dims: &[Dim]) -> Option<usize> {
    dims.iter().position(|dim| !dim.is_one())
}

/// Whether an instruction works on single elements, and so needs no loop.
pub(super) fn is_immediate(b: &Builder, instr: &Instr, role: Role) -> bool {
    match (&instr.op, role) {
        (Op::Update { items, .. }, Role::Update) => {
            let selection = b.selection(instr.args[0], &Item::unite(items, &instr.args[2..]));
            selection.is_ok_and(|dims| dims.iter().all(Dim::is_one))
        }
        (_, Role::View | Role::Map) => b.is_single(instr.outs[0]),
        _ => false,
    }
}
