//! A flat list that each trip of a counted loop appends to, or pops, just once is an array in that loop.
//! Its length changes once, so the trips may be independent.

use rustc_hash::FxHashMap;

use super::Lowerer;
use super::view::View;
use crate::ir::{Instr, ListOp, Op, Value};
use crate::kernels::{BinaryOp, Cause, DType};
use crate::loops::{Origin, Value as Scalar};
use crate::runtime::callee::{Action, CAPACITY, LENGTH, START};

/// Room is made for at most so many trips at a time, since an error or a time limit may end the loop.
const MAX_TRIPS: i64 = 1 << 20;

pub(super) struct Stream {
    /// The loop's parameter, and the list's handle.
    param: Value,
    handle: Scalar,
    site: u32,
    /// What each trip adds to the length.
    change: i64,
}

impl Lowerer<'_> {
    /// Those of the loop at the current place.
    pub(super) fn streams(&self, repeat: &Instr, homes: &[Option<View>]) -> Vec<Stream> {
        let (body, places) = (&repeat.blocks[0], self.reads.within(self.place));
        let is_counted =
            [repeat.args[1], body.results[0]].iter().all(|&go| self.g.known_int(go) == Some(1));
        let changes = body
            .instrs
            .iter()
            .filter(|it| is_counted && matches!(it.op, Op::List(ListOp::Push | ListOp::Pop)));
        let changes = FxHashMap::from_iter(changes.map(|instr| (instr.args[0], instr)));
        // Failing before the loop must lose nothing that can be seen.
        let mut is_seen = false;
        if !changes.is_empty() {
            body.walk(&mut |it| {
                is_seen |= matches!(it.op, Op::Print { .. } | Op::Host(_) | Op::Dynamic(_))
            });
        }
        let mut streams = Vec::new();
        for ((&param, &result), home) in body.params.iter().zip(&body.results).skip(1).zip(homes) {
            let is_alone = |value| self.reads.count(value, places.clone()) == 1;
            if let (Some(instr), Some(home), false) = (changes.get(&param), home, is_seen)
                && instr.outs[0] == result
                && is_alone(param)
                && is_alone(result)
                && self.lists[&param].flat.is_some()
            {
                let change = if instr.op == Op::List(ListOp::Push) { 1 } else { -1 };
                streams.push(Stream { param, handle: home.pointer, site: instr.site.0, change });
            }
        }
        streams
    }

    /// Calls `run` on ranges that make up the loop's, with what it carries, which `run` gives anew.
    pub(super) fn stream(
        &mut self,
        streams: &[Stream],
        trips: Scalar,
        first: &[Scalar],
        run: impl FnOnce(&mut Self, [Scalar; 2], &[Scalar]) -> Vec<Scalar>,
    ) -> Vec<Scalar> {
        let zero = self.b.int(0);
        if streams.is_empty() {
            return run(self, [zero, trips], first);
        }
        let (trips, most) = (self.b.binary(BinaryOp::Max, trips, zero), self.b.int(MAX_TRIPS));
        let part = |this: &mut Self, range: [Scalar; 2], first: &[Scalar]| {
            let lengths =
                Vec::from_iter(streams.iter().map(|stream| this.open_stream(stream, range)));
            let last = run(this, range, first);
            for (stream, length) in streams.iter().zip(lengths) {
                let address = [stream.handle, this.b.int(LENGTH), this.b.int(1)];
                this.b.store_volatile(&address, length);
            }
            last
        };
        if self.b.is_at_most(trips, most) {
            return part(self, [zero, trips], first);
        }
        let count = self.tiles(trips, most);
        self.repeat(Origin::Sequence, [zero, count], first, |this, number, first| {
            let range = this.tile([zero, trips], most, number);
            part(this, range, first)
        })
    }

    /// Makes room for a range of trips, or checks that there are items for it. Gives the length afterwards.
    fn open_stream(&mut self, stream: &Stream, [start, end]: [Scalar; 2]) -> Scalar {
        let (&Stream { param, handle, change, .. }, site) =
            (stream, std::mem::replace(&mut self.b.site, stream.site));
        let (length, trips) = (self.word(handle, LENGTH), self.b.sub(end, start));
        self.b.assume(length, 0, 1 << 48);
        if change > 0 {
            let capacity = self.word(handle, CAPACITY);
            let room = self.b.sub(capacity, length);
            let is_short = self.b.binary(BinaryOp::Lt, room, trips);
            self.seldom(is_short, || Action::Grow, &[handle, trips]);
        } else {
            let has_items = self.b.binary(BinaryOp::Le, trips, length);
            self.require(has_items, || Action::Fault(Cause::EmptyList));
        }
        let (slots, b) = (self.word(handle, START), &mut self.b);
        let [skipped, moved] = [start, trips].map(|count| b.with(BinaryOp::Mul, count, change));
        let origin = b.sub(length, skipped);
        self.streams.insert(param, [slots, b.with(BinaryOp::Add, origin, change.min(0))]);
        b.site = site;
        b.add(length, moved)
    }

    fn word(&mut self, handle: Scalar, field: i64) -> Scalar {
        let address = [handle, self.b.int(field), self.b.int(1)];
        self.b.load_volatile(DType::Int64, &address)
    }

    /// Moves each stream's position from that of a trip 0 to that of this trip.
    pub(super) fn enter_streams(&mut self, streams: &[Stream], counter: Scalar) {
        for stream in streams {
            let moved = self.b.with(BinaryOp::Mul, counter, stream.change);
            let [_, position] = self.streams.get_mut(&stream.param).expect("it is open");
            *position = self.b.add(*position, moved);
        }
    }
}
