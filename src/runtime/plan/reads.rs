//! Where each value is read, so that a block can tell where its values die without a walk over the
//! blocks inside it.
//!
//! Places are numbered in the order of the text. An instruction has one for its arguments, which
//! those of its blocks follow, and a block ends with one for its results.

use std::ops::Range;

use crate::diagnostic::recurse;
use crate::ir::{Block, Op, Value};

pub(super) type Place = u32;

#[derive(Default)]
pub(super) struct Reads {
    /// Sorted. With each read, how many of the reads up to it take their value over.
    reads: Vec<(Value, Place, u32)>,
    /// For each place, the next one that is not inside its instruction.
    ends: Vec<Place>,
}

impl Reads {
    /// The reads of the values that are `wanted`.
    pub fn of(body: &Block, wanted: &dyn Fn(Value) -> bool) -> Self {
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

    fn block(&mut self, block: &Block, wanted: &dyn Fn(Value) -> bool) {
        for instr in &block.instrs {
            let takes =
                matches!(instr.op, Op::Update { .. } | Op::Accumulate | Op::List(_) | Op::Loop);
            let place = self.note(&instr.args, takes, wanted);
            instr.blocks.iter().for_each(|inner| recurse(|| self.block(inner, wanted)));
            self.ends[place as usize] = self.ends.len() as Place;
        }
        self.note(&block.results, true, wanted);
    }

    fn note(&mut self, values: &[Value], takes: bool, wanted: &dyn Fn(Value) -> bool) -> Place {
        let place = self.ends.len() as Place;
        self.ends.push(place + 1);
        let values = values.iter().filter(|&&value| wanted(value));
        self.reads.extend(values.map(|&value| (value, place, takes.into())));
        place
    }

    /// The place after the instruction or the results at `place`.
    pub fn after(&self, place: Place) -> Place {
        self.ends[place as usize]
    }

    /// The places of the instruction at `place` and of its blocks.
    pub fn within(&self, place: Place) -> Range<Place> {
        place..self.after(place)
    }

    pub fn count(&self, value: Value, places: Range<Place>) -> usize {
        self.find(value, places).len()
    }

    pub fn last(&self, value: Value, places: Range<Place>) -> Option<Place> {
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
