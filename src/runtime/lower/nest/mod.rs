//! The loops over a domain, and which of its axes are written out instead.

mod order;
mod sum;

use super::Lowerer;
use super::view::{Map, Sizes, View, apply};
use crate::kernels::BinaryOp;
use crate::loops::{Address, Builder, Origin, Value as Scalar};
use crate::runtime::schedule::MAX_UNROLLED_AXIS;

/// The most points that are written out if that is all of them, and if it is not.
const MAX_UNROLLED: [i64; 2] = [64, 8];
const MAX_UNROLLED_TERMS: i64 = 512;

/// A term, or two factors whose product is not rounded.
#[derive(Clone, Copy)]
pub(super) struct Term(pub Scalar, pub Option<Scalar>);

impl Term {
    pub fn join(self, b: &mut Builder, op: BinaryOp, total: Scalar) -> Scalar {
        let term = match self.1 {
            Some(factor) if b.dtype(total).is_float() => return b.fma(self.0, factor, total),
            Some(factor) => b.mul(self.0, factor),
            None => b.cast(self.0, b.dtype(total)),
        };
        b.binary(op, total, term)
    }
}

/// What happens at one point: a term for each total, and stores, which follow all of the point's loads.
#[derive(Default)]
pub(super) struct Point {
    pub stores: Vec<(Address, Scalar)>,
    pub terms: Vec<Term>,
}

pub(super) struct Total {
    pub op: BinaryOp,
    pub first: Scalar,
    /// Where it goes, and the map to that from the domain. A single one may go nowhere, and be given back.
    pub target: Option<(View, Map)>,
}

pub(super) type Body<'b, 'g> = &'b dyn Fn(&mut Lowerer<'g>, &[Scalar]) -> Point;

/// What is inside some loops. It is told where they are, and takes and gives the totals.
type Inner<'i, 'g, Where> = &'i dyn Fn(&mut Lowerer<'g>, &Where, &[Scalar]) -> Vec<Scalar>;

#[derive(Default)]
pub(super) struct Space {
    pub ranges: Vec<[Scalar; 2]>,
    /// A bit for each axis that the totals run over, and for each whose trips must keep their order.
    pub reduced: u32,
    pub ordered: u32,
    pub totals: Vec<Total>,
    /// The totals are stored after each term.
    pub is_scan: bool,
}

/// A loop, over an axis and those before it that it has absorbed.
#[derive(Clone, Copy)]
struct Axis {
    number: usize,
    range: [Scalar; 2],
    is_flat: bool,
}

struct Nest<'n, 'g> {
    space: &'n Space,
    body: Body<'n, 'g>,
    /// The axes that are written out, and how many sets of totals that makes.
    unrolled: Vec<usize>,
    sets: usize,
}

impl Space {
    pub fn over(b: &mut Builder, sizes: &[Scalar]) -> Self {
        Self { ranges: sizes.iter().map(|&size| [b.int(0), size]).collect(), ..Self::default() }
    }

    fn is_reduced(&self, axis: usize) -> bool {
        self.reduced >> axis & 1 == 1
    }
}

impl<'g> Lowerer<'g> {
    fn length(&mut self, [start, end]: [Scalar; 2]) -> Scalar {
        self.b.sub(end, start)
    }

    /// Whether a nest over these sizes has no loop, and so makes all its loads before any store.
    pub(super) fn is_written_out(&self, sizes: &[Scalar]) -> bool {
        self.is_few(sizes.iter().map(|&size| self.b.known(size)), MAX_UNROLLED[0])
    }

    fn is_few(&self, mut lengths: impl Iterator<Item = Option<i64>>, most: i64) -> bool {
        let times = |count: i64, length: Option<i64>| {
            Some(count * length.filter(|&it| it <= MAX_UNROLLED_AXIS)?).filter(|&it| it <= most)
        };
        lengths.try_fold(1, times).is_some()
    }

    /// Each of `points` with each position of a range of constant length on `axis`.
    pub(super) fn unrolled(
        &mut self,
        points: Vec<Sizes>,
        axis: usize,
        range: [Scalar; 2],
    ) -> Vec<Sizes> {
        let (length, mut all) = (self.length(range), Vec::new());
        for mut point in points {
            for at in 0..self.b.known(length).expect("a constant length") {
                point[axis] = self.b.with(BinaryOp::Add, range[0], at);
                all.push(point.clone());
            }
        }
        all
    }

    /// A loop whose `body` maps its counter and what it carries to what it carries next.
    pub(super) fn repeat(
        &mut self,
        origin: Origin,
        [start, end]: [Scalar; 2],
        first: &[Scalar],
        body: impl FnOnce(&mut Self, Scalar, &[Scalar]) -> Vec<Scalar>,
    ) -> Vec<Scalar> {
        let (always, site) = (self.b.bool(true), self.b.site);
        let params = self.b.open_loop(start, end, always, first);
        let next = body(self, params[0], &params[1..]);
        self.b.site = site;
        self.b
            .close_loop(if self.is_rare { Origin::Rare } else { origin }, always, &next)
            .into_vec()
    }

    /// Runs `body` at each point, and gives the totals that have no target.
    pub(super) fn nest(&mut self, space: &Space, body: Body<'_, 'g>) -> Vec<Scalar> {
        let lengths = Vec::from_iter(space.ranges.iter().map(|&range| self.length(range)));
        let known = Vec::from_iter(lengths.iter().map(|&length| self.b.known(length)));
        let most = if space.totals.is_empty() { MAX_UNROLLED[0] } else { MAX_UNROLLED_TERMS };
        let (is_few, mut unrolled) = (self.is_few(known.iter().copied(), most), Vec::new());
        for axis in (0..known.len()).rev() {
            let is_short = known[axis].is_some_and(|length| length <= MAX_UNROLLED_AXIS / 2)
                && self
                    .is_few(unrolled.iter().chain([&axis]).map(|&it| known[it]), MAX_UNROLLED[1])
                && (space.ordered == 0 || unrolled.len() + axis + 1 == known.len());
            unrolled.extend((is_few || is_short || known[axis] == Some(1)).then_some(axis));
        }
        unrolled.reverse();
        let mut index: Sizes = space.ranges.iter().map(|range| range[0]).collect();
        let mut axes =
            Vec::from_iter(
                (0..known.len())
                    .filter(|&axis| known[axis] != Some(1) && !is_few)
                    .map(|number| Axis { number, range: space.ranges[number], is_flat: false }),
            );
        let innermost = self.arrange(space, body, &mut axes, &mut unrolled, &mut index);
        let sets = unrolled
            .iter()
            .filter(|&&axis| !space.is_reduced(axis))
            .filter_map(|&axis| known[axis])
            .product::<i64>();
        let nest = Nest { space, body, unrolled, sets: sets as usize };

        let (reduced, mut kept): (Vec<Axis>, Vec<Axis>) =
            axes.iter().partition(|axis| space.is_reduced(axis.number));
        let across =
            kept.iter().position(|axis| Some(axis.number) == innermost).map(|at| kept.remove(at));
        let count = |this: &mut Self, axes: &[Axis]| {
            axes.iter().fold(1i64, |count, axis| {
                let length = this.length(axis.range);
                count.saturating_mul(this.b.most(length))
            })
        };
        let rows = count(self, &reduced);
        if let Some(across) = across
            && !space.is_scan
            && sum::needs_strips(rows, count(self, &[across]))
        {
            return self.loops(&nest, &kept, &index, &[], &|this, index, _| {
                this.strips(&nest, across, &reduced, index)
            });
        }
        kept.extend(across);
        self.loops(&nest, &kept, &index, &[], &|this, index, _| {
            let first = Vec::from_iter(
                std::iter::repeat_n(&space.totals, nest.sets).flatten().map(|total| total.first),
            );
            let totals = this.fold(&nest, &reduced, rows, index, &first);
            this.finish(&nest, index, &totals)
        })
    }

    /// Loops over `axes`, which carry totals from `first`, around `inner`.
    fn loops(
        &mut self,
        nest: &Nest<'_, 'g>,
        axes: &[Axis],
        index: &[Scalar],
        first: &[Scalar],
        inner: Inner<'_, 'g, [Scalar]>,
    ) -> Vec<Scalar> {
        let Some((axis, rest)) = axes.split_first() else { return inner(self, index, first) };
        // In another order, a product of floats may overflow.
        let multiplies =
            |total: &Total| total.op == BinaryOp::Mul && self.b.dtype(total.first).is_float();
        let is_ordered = nest.space.ordered >> axis.number & 1 == 1
            || nest.space.is_reduced(axis.number)
                && (nest.space.is_scan || nest.space.totals.iter().any(multiplies));
        // It counts from zero, so that the number of its trips can be seen.
        let range = [self.b.int(0), self.length(axis.range)];
        self.repeat(
            if is_ordered { Origin::Sequence } else { Origin::Operator },
            range,
            first,
            |this, counter, totals| {
                let mut index = Sizes::from_slice(index);
                index[axis.number] = this.b.add(axis.range[0], counter);
                this.flat_counters.extend(axis.is_flat.then_some(counter));
                let next = this.loops(nest, rest, &index, totals, inner);
                this.flat_counters.pop_if(|_| axis.is_flat);
                next
            },
        )
    }

    /// The points that differ from `index` on the kept or on the reduced axes that are written out.
    fn points(&mut self, nest: &Nest<'_, 'g>, index: &[Scalar], reduced: bool) -> Vec<Sizes> {
        let axes = nest.unrolled.iter().filter(|&&axis| nest.space.is_reduced(axis) == reduced);
        axes.fold(vec![index.into()], |points, &axis| {
            self.unrolled(points, axis, nest.space.ranges[axis])
        })
    }

    /// One trip of the innermost loop.
    fn trip(&mut self, nest: &Nest<'_, 'g>, index: &[Scalar], totals: &[Scalar]) -> Vec<Scalar> {
        let (mut totals, mut stores, own) = (totals.to_vec(), Vec::new(), &nest.space.totals);
        self.elements.clear();
        for (set, kept) in self.points(nest, index, false).into_iter().enumerate() {
            for index in self.points(nest, &kept, true) {
                let point = (nest.body)(self, &index);
                stores.extend(point.stores);
                for ((total, own), term) in
                    totals[set * own.len()..].iter_mut().zip(own).zip(point.terms)
                {
                    *total = term.join(&mut self.b, own.op, *total);
                    stores.extend(self.storing(own, &index, *total).filter(|_| nest.space.is_scan));
                }
            }
        }
        stores.iter().for_each(|(address, value)| self.b.store(address, *value));
        totals
    }

    fn storing(
        &mut self,
        total: &Total,
        index: &[Scalar],
        value: Scalar,
    ) -> Option<(Address, Scalar)> {
        let (view, map) = total.target.as_ref()?;
        let index = apply(&mut self.b, map, index);
        Some((self.address(view, &index), self.b.cast(value, view.dtype)))
    }

    /// Stores the totals that have a target, and gives the others.
    fn finish(&mut self, nest: &Nest<'_, 'g>, index: &[Scalar], totals: &[Scalar]) -> Vec<Scalar> {
        let (mut totals, mut rest) = (totals.iter(), Vec::new());
        for index in self.points(nest, index, false).into_iter().filter(|_| !nest.space.is_scan) {
            for (own, &total) in nest.space.totals.iter().zip(totals.by_ref()) {
                match self.storing(own, &index, total) {
                    Some((address, value)) => self.b.store(&address, value),
                    None => rest.push(self.b.cast(total, self.b.dtype(own.first))),
                }
            }
        }
        rest
    }

    /// How many tiles of `size` cover `length`.
    pub(super) fn tiles(&mut self, length: Scalar, size: Scalar) -> Scalar {
        let last = self.b.with(BinaryOp::Sub, length, 1);
        let last = self.b.binary(BinaryOp::FloorDiv, last, size);
        self.b.with(BinaryOp::Add, last, 1)
    }

    /// The range of one of the tiles of `size` that cover `range`.
    pub(super) fn tile(&mut self, range: [Scalar; 2], size: Scalar, number: Scalar) -> [Scalar; 2] {
        let (whole, b) = (self.length(range), &mut self.b);
        let skipped = b.mul(number, size);
        let (start, left) = (b.add(range[0], skipped), b.sub(whole, skipped));
        let is_even =
            b.known(whole).zip(b.known(size)).is_some_and(|(whole, size)| whole % size == 0);
        let length = if is_even { size } else { b.binary(BinaryOp::Min, left, size) };
        [start, b.add(start, length)]
    }
}
