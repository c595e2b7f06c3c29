//! The plain path: one instruction at a time, each by its primitive's own kernel. Every faster way is tested against it.

mod dynamic;
mod run;

pub(super) use dynamic::{Specialized, run as run_dynamic};
use rustc_hash::FxHashMap;

use super::list::Kind;
use super::reads::{Deaths, Place, Reads};
use super::weights::Constants;
use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Instr, Op, SiteId, Value};
use crate::kernels::{Bits, DType, Dims, Outcome};

pub(super) struct Code {
    body: Steps,
    slots: usize,
}

/// A value of one element is held as its bits.
#[derive(Clone, Copy)]
struct Single {
    dtype: DType,
    rank: u8,
}

#[derive(Clone, Copy)]
enum Source {
    Slot(u32),
    /// Its last use, which empties the slot.
    Last(u32),
    Bits(Bits),
    Constant(u32),
}

#[derive(Clone, Copy)]
struct Argument {
    source: Source,
    single: Option<Single>,
}

#[derive(Clone, Copy)]
struct Target {
    slot: u32,
    is_single: bool,
}

struct Step {
    op: Op,
    args: Box<[Argument]>,
    outs: Box<[Target]>,
    blocks: Vec<Steps>,
    /// The slots to empty afterwards.
    dead: Box<[u32]>,
    site: SiteId,
}

struct Steps {
    params: Box<[Target]>,
    /// The slots to empty first.
    unread: Box<[u32]>,
    steps: Vec<Step>,
    results: Box<[Argument]>,
    dead: Box<[u32]>,
}

impl Drop for Steps {
    fn drop(&mut self) {
        recurse(|| self.steps.clear());
    }
}

struct Planner<'p, 'c> {
    b: &'p Builder,
    constants: &'p mut Constants<'c>,
    reads: Reads,
    slots: FxHashMap<Value, u32>,
}

impl Code {
    /// Fails only on a request to stop.
    pub fn new(b: &Builder, body: &Block, constants: &mut Constants) -> Outcome<Self> {
        let reads = Reads::of(body, &|_, value| !b.is_single(value));
        let mut planner = Planner { b, constants, reads, slots: FxHashMap::default() };
        let body = planner.block(body, 0, &[])?;
        Ok(Self { body, slots: planner.slots.len() })
    }
}

impl Planner<'_, '_> {
    fn slot(&mut self, value: Value) -> u32 {
        let next = self.slots.len() as u32;
        *self.slots.entry(value).or_insert(next)
    }

    fn targets(&mut self, values: &[Value]) -> Box<[Target]> {
        values
            .iter()
            .map(|&value| Target { slot: self.slot(value), is_single: self.b.is_single(value) })
            .collect()
    }

    /// Each value that is `dying` and is read once is taken out of that list.
    fn arguments(
        &mut self,
        values: &[Value],
        dying: &mut FxHashMap<Value, usize>,
    ) -> Box<[Argument]> {
        let argument = |&value: &Value| {
            let source = match (self.b.bits(value), self.b.constant(value)) {
                (Some(bits), _) => Source::Bits(bits),
                (None, Some(_)) => Source::Constant(self.constants.number(self.b, value) as u32),
                _ if dying.get(&value) == Some(&1) && dying.remove(&value).is_some() => {
                    Source::Last(self.slot(value))
                }
                _ => Source::Slot(self.slot(value)),
            };
            let single = self
                .b
                .is_single(value)
                .then(|| Single { dtype: self.b.dtype(value), rank: self.b.rank(value) as u8 });
            Argument { source, single }
        };
        values.iter().map(argument).collect()
    }

    /// A block that must use up its parameters and the values in `owned`.
    fn block(&mut self, block: &Block, place: Place, owned: &[Value]) -> Outcome<Steps> {
        let mut deaths = Deaths::new(&self.reads, block, place);
        let unread = |this: &mut Self, deaths: &mut Deaths, made: &[Value], at: usize| {
            let is_unread = |&&value: &&Value| {
                !this.b.is_single(value) && !deaths.adopt(&this.reads, value, at)
            };
            Vec::from_iter(made.iter().filter(is_unread).copied())
        };
        let first = unread(self, &mut deaths, &[&block.params, owned].concat(), 0);
        let mut steps = Vec::with_capacity(block.instrs.len());
        for (at, instr) in block.instrs.iter().enumerate() {
            self.b.stop().heed()?;
            let mut dying = FxHashMap::from_iter(deaths.at(&self.reads, at));
            let (args, outs) = (self.arguments(&instr.args, &mut dying), self.targets(&instr.outs));
            let blocks = self.inner(instr, deaths.places[at], &dying)?;
            let dead =
                unread(self, &mut deaths, &instr.outs, at + 1).into_iter().chain(dying.into_keys());
            let dead = dead.map(|value| self.slot(value)).collect();
            steps.push(Step { op: instr.op.clone(), args, outs, blocks, dead, site: instr.site });
        }
        let mut dying = FxHashMap::from_iter(deaths.at(&self.reads, block.instrs.len()));
        Ok(Steps {
            params: self.targets(&block.params),
            unread: first.into_iter().map(|value| self.slot(value)).collect(),
            steps,
            results: self.arguments(&block.results, &mut dying),
            dead: dying.into_keys().map(|value| self.slot(value)).collect(),
        })
    }

    fn inner(
        &mut self,
        instr: &Instr,
        place: Place,
        dying: &FxHashMap<Value, usize>,
    ) -> Outcome<Vec<Steps>> {
        // An arm that writes or passes on what dies here must own it, or it would make a copy.
        let is_taken = |&value: &Value| {
            instr.op == Op::If && self.reads.is_taken(value, self.reads.within(place))
        };
        let (owned, mut next) = (Vec::from_iter(dying.keys().copied().filter(is_taken)), place + 1);
        let inner = |block: &Block| {
            let first = next;
            next = Deaths::new(&self.reads, block, first).places[block.instrs.len() + 1];
            recurse(|| self.block(block, first, &owned))
        };
        instr.blocks.iter().map(inner).collect()
    }
}

/// A list of real numbers is flat.
fn kind(dtype: DType, rank: usize) -> Kind {
    Kind { dtype, rank, flat: (rank == 0 && !dtype.is_complex()).then(Dims::new) }
}
