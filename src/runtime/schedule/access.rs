//! Which elements of a value a loop nest reads, as far as sizes can tell.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::role::{domain, split};
use crate::ir::{Builder, Dim, Instr, Item, Op, Value};

/// The subscript on one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Axis {
    /// The counter of one of the nest's loops, plus a constant.
    Loop(usize, i64),
    /// The axis has one position.
    Single,
    /// A name for the expression, and a bit for each loop that it depends on.
    Other(u64, u64),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Access {
    pub nest: usize,
    pub axes: SmallVec<[Axis; 4]>,
    pub covers: Coverage,
}

/// When each element is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Coverage {
    Unknown,
    /// Provided that the nest has a trip.
    UnlessEmpty,
    Always,
}

impl Coverage {
    /// After it has been repeated along an axis of this size.
    fn repeated(self, size: &Dim) -> Self {
        if size.constant() > Some(0) { self } else { self.min(Self::UnlessEmpty) }
    }
}

impl Axis {
    fn loops(self) -> u64 {
        match self {
            Self::Loop(number, _) => 1 << number,
            Self::Single => 0,
            Self::Other(_, loops) => loops,
        }
    }

    /// Some function of `axes` that `instr` has for its operand's `axis`.
    fn derived(instr: &Instr, axis: usize, axes: &[Self]) -> Self {
        let loops = axes.iter().fold(0, |loops, axis| loops | axis.loops());
        Self::Other(FxBuildHasher.hash_one((instr.outs[0], axis, axes)), loops)
    }
}

impl Access {
    /// That of a nest to what has the shape of its loops.
    pub fn whole(nest: usize, dims: &[Dim]) -> Self {
        let axis =
            |(at, dim): (usize, &Dim)| if dim.is_one() { Axis::Single } else { Axis::Loop(at, 0) };
        Self { nest, axes: dims.iter().enumerate().map(axis).collect(), covers: Coverage::Always }
    }

    /// A bit for each loop that it depends on.
    pub fn loops(&self) -> u64 {
        self.axes.iter().fold(0, |loops, axis| loops | axis.loops())
    }

    /// From an access to the result of `instr` to one to its domain.
    pub fn widened(&self, b: &Builder, instr: &Instr) -> Self {
        let (dims, reduced) = domain(b, instr);
        let keeps = dims.len() == self.axes.len();
        let mut own = self.axes.iter().copied();
        let axis = |at: usize| match reduced >> at & 1 == 1 {
            true => {
                own.by_ref().take(keeps.into()).for_each(drop);
                if dims[at].is_one() { Axis::Single } else { Axis::derived(instr, at, &[]) }
            }
            false => own.next().expect("an axis that is kept"),
        };
        Self { axes: (0..dims.len()).map(axis).collect(), ..self.clone() }
    }

    /// From an access to the domain of `instr`, whose sizes are `dims`, to one to its operand `at`.
    pub fn of_operand(&self, b: &Builder, instr: &Instr, dims: &[Dim], at: usize) -> Self {
        let (own, sizes) = (&self.axes[..], b.dims(instr.args[at]));
        let anyhow = || Self {
            nest: self.nest,
            axes: (0..sizes.len()).map(|axis| Axis::derived(instr, axis + 64 * at, own)).collect(),
            covers: Coverage::Unknown,
        };
        match &instr.op {
            Op::Reduce { .. } | Op::ArgReduce { .. } | Op::Scan { .. } => self.clone(),
            Op::MatMul => {
                let (last, mut own, mut dims) = (own.len() - 1, own.to_vec(), dims.to_vec());
                // The domain ends with the rows, the columns and the depth.
                let gone = last - 1 - at;
                let repeats = (own.remove(gone), dims.remove(gone)).1;
                if at == 1 {
                    own.swap(last - 2, last - 1);
                    dims.swap(last - 2, last - 1);
                }
                let covers = self.covers.repeated(&repeats);
                Self { nest: self.nest, axes: own.into(), covers }.broadcast(instr, &dims, sizes)
            }
            Op::Transpose(order) => {
                let mut axes = self.axes.clone();
                order.iter().zip(own).for_each(|(&old, &axis)| axes[old] = axis);
                Self { axes, ..self.clone() }
            }
            Op::Reshape => {
                let runs = split(sizes, dims).expect("it is a view");
                let axis = |(at, run): (usize, std::ops::Range<usize>)| {
                    let mut long = own[run.clone()].iter().filter(|axis| **axis != Axis::Single);
                    match (long.next(), long.next()) {
                        (None, _) => Axis::Single,
                        (Some(&axis), None) => axis,
                        _ => Axis::derived(instr, at, &own[run]),
                    }
                };
                Self { axes: runs.into_iter().enumerate().map(axis).collect(), ..self.clone() }
            }
            Op::Index(items) if at == 0 && !items.iter().any(|item| item.is_take()) => {
                self.sliced(b, instr, &Item::unite(items, &instr.args[1..]))
            }
            // The positions of a gather or a scatter along the first axis.
            Op::Index(items) | Op::Update { items, .. }
                if at + 1 == instr.args.len() && items.len() == 1 && items[0].is_take() =>
            {
                Self { axes: own[..sizes.len()].into(), ..self.clone() }
            }
            Op::Update { .. } if at == 1 && sizes.len() <= own.len() => {
                self.broadcast(instr, dims, sizes)
            }
            Op::Index(_) | Op::Update { .. } | Op::Join { .. } => anyhow(),
            _ => self.broadcast(instr, dims, sizes),
        }
    }

    fn broadcast(&self, instr: &Instr, dims: &[Dim], sizes: &[Dim]) -> Self {
        let Some(added) = dims.len().checked_sub(sizes.len()) else {
            return Self {
                nest: self.nest,
                axes: sizes.iter().map(|_| Axis::Single).collect(),
                covers: Coverage::Unknown,
            };
        };
        let mut covers = dims[..added].iter().fold(self.covers, Coverage::repeated);
        let axis = |(at, size): (usize, &Dim)| {
            let (dim, own) = (&dims[added + at], &self.axes[added + at..][..1]);
            covers = if size.is_same(dim) { covers } else { covers.repeated(dim) };
            match size {
                _ if size.is_one() => Axis::Single,
                _ if size.is_same(dim) => own[0],
                // It may turn out to be 1.
                _ => Axis::derived(instr, at, own),
            }
        };
        Self { nest: self.nest, axes: sizes.iter().enumerate().map(axis).collect(), covers }
    }

    fn sliced(&self, b: &Builder, instr: &Instr, items: &[Item]) -> Self {
        let (mut own, mut axes, mut covers) =
            (self.axes.iter().copied(), SmallVec::new(), self.covers);
        let (sizes, whole) = (b.dims(instr.args[0]), std::iter::repeat(&Item::ALL));
        let mut items = items.iter().chain(whole);
        while axes.len() < sizes.len() {
            let (item, at) = (*items.next().expect("they never end"), axes.len());
            let axis = if item.is_at() {
                Axis::Single
            } else {
                own.next().expect("an axis of the result")
            };
            let first = |start: Option<Value>| {
                start
                    .map_or(Some(0), |start| b.known_int(start))
                    .filter(|start| (0..1 << 20).contains(start))
            };
            if !(item == Item::NewAxis || item.is_whole() || item.is_at() && sizes[at].is_one()) {
                covers = Coverage::Unknown;
            }
            axes.push(match (item, axis) {
                (Item::NewAxis, _) => continue,
                _ if item.is_whole() => axis,
                (Item::At(_), _) if sizes[at].is_one() => Axis::Single,
                (Item::Slice { start, step: None, .. }, Axis::Loop(number, offset))
                    if let Some(start) = first(start) =>
                {
                    Axis::Loop(number, offset + start)
                }
                _ => Axis::derived(instr, at, &[axis]),
            });
        }
        Self { nest: self.nest, axes, covers }
    }
}
