//! Register allocation by priority: the values that are used most densely choose first. A value
//! keeps one place for life, and one in the frame is read as a memory operand.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use netc_kernels::DType;
use smallvec::{SmallVec, smallvec};

use super::encode::Register;
use super::live::Liveness;
use crate::ir::{Function, Type, Value};

/// More values than this share no place, so that joining them stays cheap.
const MAX_WEB: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Class {
    General,
    Vector,
    Mask,
}

impl Class {
    pub fn of(ty: Type, has_masks: bool) -> Self {
        match ty.is_vector() {
            true if ty.dtype == DType::Bool && has_masks => Self::Mask,
            false if !ty.dtype.is_float() => Self::General,
            _ => Self::Vector,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Register(Class, Register),
    /// An offset among the slots of the frame.
    Slot(u32),
}

pub(super) struct Allocation {
    pub places: Vec<Option<Place>>,
    pub slot_bytes: u32,
    /// By class and register: for each range in which it is taken, the end and the type by the start.
    taken: [Vec<BTreeMap<u32, (u32, Type)>>; 3],
}

/// Values that share a place.
#[derive(Default)]
struct Web {
    ranges: SmallVec<[(u32, u32); 2]>,
    weight: f32,
    related: SmallVec<[Value; 2]>,
}

impl Allocation {
    /// `registers` are those of each class that may be given out, in the order of preference.
    pub fn new(
        function: &Function,
        live: &Liveness,
        registers: [&[Register]; 3],
        has_masks: bool,
    ) -> Self {
        let (mut webs, owners) = webs(live);
        let density = |web: &Web| {
            web.weight / web.ranges.iter().map(|it| (it.1 - it.0 + 2) as f32).sum::<f32>()
        };
        let mut order = Vec::from_iter(
            webs.iter()
                .enumerate()
                .filter(|it| !it.1.ranges.is_empty())
                .map(|(at, web)| (Reverse(density(web).to_bits()), at)),
        );
        order.sort_unstable();
        let taken = [(); 3].map(|()| vec![BTreeMap::new(); 32]);
        let mut this = Self { places: vec![None; webs.len()], slot_bytes: 0, taken };
        let mut spilled = Vec::new();
        for (_, at) in order {
            let (web, ty) = (&mut webs[at], function.ty(Value(at as u32)));
            let class = Class::of(ty, has_masks);
            let hinted =
                web.related.iter().filter_map(|other| match this.places[owners[other.index()]] {
                    Some(Place::Register(own, register)) if own == class => Some(register),
                    _ => None,
                });
            let taken = &mut this.taken[class as usize];
            let is_free = |&register: &Register| {
                let before = |end| taken[usize::from(register)].range(..=end).next_back();
                web.ranges
                    .iter()
                    .all(|&(start, end)| before(end).is_none_or(|(_, other)| other.0 < start))
            };
            match hinted.chain(registers[class as usize].iter().copied()).find(is_free) {
                Some(register) => {
                    taken[usize::from(register)]
                        .extend(web.ranges.iter().map(|&(start, end)| (start, (end, ty))));
                    this.places[at] = Some(Place::Register(class, register));
                }
                None => {
                    let bytes = if class == Class::Vector && ty.is_vector() {
                        32 << u32::from(has_masks)
                    } else {
                        8
                    };
                    spilled.push((web.ranges[0].0, web.ranges[web.ranges.len() - 1].1, bytes, at));
                }
            }
        }
        this.give_slots(spilled);
        this.places = owners.iter().map(|&owner| this.places[owner]).collect();
        this
    }

    fn give_slots(&mut self, mut spilled: Vec<(u32, u32, u32, usize)>) {
        spilled.sort_unstable();
        let mut used = [(); 2].map(|()| BinaryHeap::<Reverse<(u32, u32)>>::new());
        for (start, end, bytes, at) in spilled {
            let used = &mut used[usize::from(bytes > 8)];
            let slot = match used.peek() {
                Some(&Reverse((last, slot))) if last < start => used.pop().map_or(slot, |_| slot),
                _ => {
                    self.slot_bytes = self.slot_bytes.next_multiple_of(bytes) + bytes;
                    self.slot_bytes - bytes
                }
            };
            used.push(Reverse((end, slot)));
            self.places[at] = Some(Place::Slot(slot));
        }
    }

    /// The registers whose values the instruction at `point` must leave as they are.
    pub fn live_across(&self, point: u32) -> Vec<(Class, Register, Type)> {
        let mut live = Vec::new();
        for class in [Class::General, Class::Vector, Class::Mask] {
            for (register, taken) in self.taken[class as usize].iter().enumerate() {
                let range = taken.range(..=point).next_back().filter(|(_, it)| it.0 > point);
                live.extend(range.map(|(_, it)| (class, register as Register, it.1)));
            }
        }
        live
    }
}

/// The webs, each at the number of one of its values, and that number for each value.
fn webs(live: &Liveness) -> (Vec<Web>, Vec<usize>) {
    let web = |range: &super::live::Range| match range.start {
        0 => Web::default(),
        start => Web {
            ranges: smallvec![(start, range.end)],
            weight: range.weight,
            related: SmallVec::new(),
        },
    };
    let mut webs = Vec::from_iter(live.ranges.iter().map(web));
    let mut owners = Vec::from_iter(0..webs.len());
    let find = |owners: &[usize], value: Value| {
        std::iter::successors(Some(value.index()), |&at| {
            Some(owners[at]).filter(|&owner| owner != at)
        })
        .last()
        .unwrap_or(0)
    };
    let mut unjoined = Vec::new();
    for pair in live.same.iter().chain(&live.joined) {
        let [a, b] = pair.map(|value| find(&owners, value));
        let mut ranges: SmallVec<_> =
            webs[a].ranges.iter().chain(&webs[b].ranges).copied().collect();
        ranges.sort_unstable();
        let are_apart = ranges.windows(2).all(|pair: &[(u32, u32)]| pair[0].1 < pair[1].0);
        if are_apart && !webs[b].ranges.is_empty() && ranges.len() <= MAX_WEB {
            let weight = std::mem::take(&mut webs[b]).weight;
            (webs[a].ranges, owners[b]) = (ranges, a);
            webs[a].weight += weight;
        } else {
            unjoined.push(*pair);
        }
    }
    let owners = Vec::from_iter((0..webs.len()).map(|at| find(&owners, Value(at as u32))));
    for &[a, b] in unjoined.iter().chain(&live.related) {
        webs[owners[a.index()]].related.push(b);
        webs[owners[b.index()]].related.push(a);
    }
    (webs, owners)
}
