//! Where each value is read, so that a block can tell where its values die without a walk over the
//! blocks inside it.
//!
//! Places are numbered in the order of the text. An instruction has one for its arguments, which
//! those of its blocks follow, and a block ends with one for its results.

use std::iter::successors;
use std::ops::Range;

use smallvec::SmallVec;

use crate::diagnostic::recurse;
use crate::ir::{Block, Instr, Op, Value};

pub(super) type Place = u32;
type Wanted<'w> = &'w dyn Fn(Option<&Instr>, Value) -> bool;

#[derive(Default)]
pub(super) struct Reads {
    /// Sorted. With each read, how many of the reads up to it take their value over.
    reads: Vec<(Value, Place, u32)>,
    /// For each place, the next one that is not inside its instruction.
    ends: Vec<Place>,
}

impl Reads {
    /// The reads that are `wanted`, each of which is a block's result or an instruction's operand.
    pub fn of(body: &Block, wanted: Wanted) -> Self {
        let mut found = Self::default();
        found.block(body, wanted);
        found.reads.sort_unstable();
        let mut takings = 0;
        for (.., takes) in &mut found.reads {
            takings += *takes;
            *takes = takings;
        }
        found
    }

    fn block(&mut self, block: &Block, wanted: Wanted) {
        for instr in &block.instrs {
            let takes = matches!(
                instr.op,
                Op::Update { .. }
                    | Op::Accumulate
                    | Op::Fused { writes: true, .. }
                    | Op::List(_)
                    | Op::Loop
            );
            let place = self.note(&instr.args, takes, &|value| wanted(Some(instr), value));
            instr.blocks.iter().for_each(|inner| recurse(|| self.block(inner, wanted)));
            self.ends[place as usize] = self.ends.len() as Place;
        }
        self.note(&block.results, true, &|value| wanted(None, value));
    }

    fn note(&mut self, values: &[Value], takes: bool, wanted: &dyn Fn(Value) -> bool) -> Place {
        let place = self.ends.len() as Place;
        self.ends.push(place + 1);
        let values = values.iter().filter(|&&value| wanted(value));
        self.reads.extend(values.map(|&value| (value, place, takes.into())));
        place
    }

    /// The place after the instruction or the results at `place`.
    fn after(&self, place: Place) -> Place {
        self.ends[place as usize]
    }

    /// The places of the instruction at `place` and of its blocks.
    pub fn within(&self, place: Place) -> Range<Place> {
        place..self.after(place)
    }

    pub fn count(&self, value: Value, places: Range<Place>) -> usize {
        self.find(value, places).len()
    }

    fn last(&self, value: Value, places: Range<Place>) -> Option<Place> {
        self.find(value, places).next_back().map(|at| self.reads[at].1)
    }

    /// Whether something there may write `value` or hand it on, and so copies it unless it owns it.
    pub fn is_taken(&self, value: Value, places: Range<Place>) -> bool {
        let before = |at: usize| at.checked_sub(1).map_or(0, |last| self.reads[last].2);
        let Range { start, end } = self.find(value, places);
        before(start) < before(end)
    }

    fn find(&self, value: Value, places: Range<Place>) -> Range<usize> {
        let first =
            |from| self.reads.partition_point(|&(read, place, _)| (read, place) < (value, from));
        first(places.start)..first(places.end)
    }
}

/// Where the values that one block owns die. Its results count as an instruction after the last.
pub(super) struct Deaths {
    /// The place of each instruction, and of what follows the block.
    pub places: Vec<Place>,
    deaths: Vec<SmallVec<[Value; 2]>>,
}

impl Deaths {
    pub fn new(reads: &Reads, block: &Block, first: Place) -> Self {
        let count = block.instrs.len() + 1;
        let mut places =
            Vec::from_iter(successors(Some(first), |&place| Some(reads.after(place))).take(count));
        places.push(places[count - 1] + 1);
        Self { places, deaths: vec![SmallVec::new(); count] }
    }

    /// Takes on a value that is there before instruction `at`, and tells whether anything reads it.
    pub fn adopt(&mut self, reads: &Reads, value: Value, at: usize) -> bool {
        let last = reads.last(value, self.places[at]..self.places[self.deaths.len()]);
        last.map(|last| {
            self.deaths[self.places.partition_point(|&place| place <= last) - 1].push(value)
        })
        .is_some()
    }

    /// The values whose last reader is instruction `at`, and how often that and its blocks read each.
    pub fn at<'d>(
        &'d self,
        reads: &'d Reads,
        at: usize,
    ) -> impl Iterator<Item = (Value, usize)> + 'd {
        self.deaths[at]
            .iter()
            .map(move |&value| (value, reads.count(value, self.places[at]..self.places[at + 1])))
    }
}
