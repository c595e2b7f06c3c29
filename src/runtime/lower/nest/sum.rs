//! Reductions in blocks, so that long sums keep their digits and columns are read in order.

use super::{Axis, Inner, Nest, Space, Term, Total};
use crate::kernels::{BinaryOp, DType};
use crate::loops::{Origin, Type, Value as Scalar};
use crate::runtime::lower::Lowerer;

/// A sum of float32, or of float64, is taken in blocks of so many terms, whose totals are added in float64.
const SUM_BLOCK: [i64; 2] = [1 << 10, 1 << 13];
/// Columns are summed so many rows at a time, across so many totals, so that memory is read in streams.
const STRIP_ROWS: i64 = 8;
const STRIP_TOTALS: i64 = 1024;
/// A matrix of no more elements stays in the cache, and its columns are summed in one go.
const MAX_CACHED: i64 = 1 << 14;

/// Whether at most so many rows and columns are too many to reduce a column at a time.
pub(super) fn needs_strips(rows: i64, columns: i64) -> bool {
    rows > 2 * STRIP_ROWS && (rows > SUM_BLOCK[0] || rows.saturating_mul(columns) > MAX_CACHED)
}

impl<'g> Lowerer<'g> {
    fn is_float_sum(&self, total: &Total) -> bool {
        total.op == BinaryOp::Add
            && matches!(self.b.dtype(total.first), DType::Float32 | DType::Float64)
    }

    /// The same totals, with those that are sums of floats in float64.
    fn widened(&mut self, nest: &Nest<'_, 'g>, totals: &[Scalar]) -> Vec<Scalar> {
        let widen = |(&total, own)| {
            if self.is_float_sum(own) { self.b.cast(total, DType::Float64) } else { total }
        };
        totals.iter().zip(nest.space.totals.iter().cycle()).map(widen).collect()
    }

    /// Runs the loop over `axis` with sums that start afresh, and adds those to the wide `totals`.
    fn block_of(
        &mut self,
        nest: &Nest<'_, 'g>,
        axis: Axis,
        index: &[Scalar],
        totals: &[Scalar],
    ) -> Vec<Scalar> {
        let own = || totals.iter().zip(nest.space.totals.iter().cycle());
        let start = |(&total, own): (&Scalar, &Total)| match self.is_float_sum(own) {
            true => self.b.identity(own.op, Type::scalar(self.b.dtype(own.first))),
            false => total,
        };
        let first = Vec::from_iter(own().map(start));
        let parts = self.loops(nest, &[axis], index, &first, &|this, index, parts| {
            this.trip(nest, index, parts)
        });
        let join = |((&total, own), part)| {
            if self.is_float_sum(own) {
                Term(part, None).join(&mut self.b, BinaryOp::Add, total)
            } else {
                part
            }
        };
        own().zip(parts).map(join).collect()
    }

    /// Loops over blocks of an axis, each of which `inner` is given as an axis.
    fn blocks(
        &mut self,
        axis: Axis,
        (size, origin): (i64, Origin),
        first: &[Scalar],
        inner: Inner<'_, 'g, Axis>,
    ) -> Vec<Scalar> {
        let length = self.length(axis.range);
        if self.b.most(length) <= size {
            return inner(self, &axis, first);
        }
        let (zero, size) = (self.b.int(0), self.b.int(size));
        let count = self.tiles(length, size);
        self.repeat(origin, [zero, count], first, |this, block, totals| {
            let range = this.tile(axis.range, size, block);
            inner(this, &Axis { range, ..axis }, totals)
        })
    }

    /// The totals over the `reduced` axes, which have at most `count` points.
    pub(super) fn fold(
        &mut self,
        nest: &Nest<'_, 'g>,
        reduced: &[Axis],
        count: i64,
        index: &[Scalar],
        first: &[Scalar],
    ) -> Vec<Scalar> {
        let sums = nest.space.totals.iter().filter(|total| self.is_float_sum(total));
        let block =
            sums.map(|total| SUM_BLOCK[usize::from(self.b.dtype(total.first).size() > 4)]).min();
        let trip =
            |this: &mut Self, index: &[Scalar], totals: &[Scalar]| this.trip(nest, index, totals);
        let (Some(block), Some((&last, outer))) =
            (block.filter(|&block| count > block), reduced.split_last())
        else {
            return self.loops(nest, reduced, index, first, &trip);
        };
        let wide = self.widened(nest, first);
        if nest.space.is_scan {
            return self.loops(nest, reduced, index, &wide, &trip);
        }
        self.loops(nest, outer, index, &wide, &|this, index, totals| {
            this.blocks(last, (block, Origin::Operator), totals, &|this, &axis, totals| {
                this.block_of(nest, axis, index, totals)
            })
        })
    }

    /// Reduces columns that lie `across`, with totals in memory, so that each row is read in order.
    pub(super) fn strips(
        &mut self,
        nest: &Nest<'_, 'g>,
        across: Axis,
        reduced: &[Axis],
        index: &[Scalar],
    ) -> Vec<Scalar> {
        let first = Vec::from_iter(
            std::iter::repeat_n(&nest.space.totals, nest.sets).flatten().map(|total| total.first),
        );
        let (first, (&last, outer)) =
            (self.widened(nest, &first), reduced.split_last().expect("there are rows"));
        let width = ((STRIP_TOTALS / first.len().max(1) as i64) & -64).max(64);
        self.blocks(across, (width, Origin::Operator), &[], &|this, &strip, _| {
            let pointers = Vec::from_iter(
                first.iter().map(|&total| this.scratch_for(this.b.dtype(total), width)),
            );
            // A loop across the strip, whose `step` takes and gives the totals of a column.
            let sweep = |this: &mut Self,
                         index: &[Scalar],
                         is_first: bool,
                         step: Inner<'_, 'g, [Scalar]>| {
                this.loops(nest, &[strip], index, &[], &|this, index, _| {
                    let (column, one) =
                        (this.b.sub(index[strip.number], strip.range[0]), this.b.int(1));
                    let load = |(&pointer, &first): (&Scalar, &Scalar)| {
                        if is_first {
                            first
                        } else {
                            this.b.load(this.b.dtype(first), &[pointer, column, one])
                        }
                    };
                    let totals = Vec::from_iter(pointers.iter().zip(&first).map(load));
                    let next = step(this, index, &totals);
                    pointers
                        .iter()
                        .zip(next)
                        .for_each(|(&pointer, total)| this.b.store(&[pointer, column, one], total));
                    Vec::new()
                })
            };
            sweep(this, index, true, &|_, _, totals| totals.to_vec());
            let ordered = Space { ordered: u32::MAX, ..Space::default() };
            this.loops(
                &Nest { space: &ordered, unrolled: Vec::new(), ..*nest },
                outer,
                index,
                &[],
                &|this, index, _| {
                    this.blocks(last, (STRIP_ROWS, Origin::Sequence), &[], &|this, &rows, _| {
                        sweep(this, index, false, &|this, index, totals| {
                            this.block_of(nest, rows, index, totals)
                        })
                    })
                },
            );
            sweep(this, index, false, &|this, index, totals| this.finish(nest, index, totals))
        })
    }
}
