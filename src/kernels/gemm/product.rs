//! Chooses how to compute a product of floats, and cuts it into blocks for caches and threads.
//!
//! The left operand is read where it lies, a strip of rows at a time. The right one is read where
//! it lies if it is small or meets few rows, and else is packed block by block.

use std::ops::Range;

use super::engine::Kernels;
use super::matrix::{Matrix, Output, Scratch};
use super::micro::{Dots, Panels, ROWS, Strip};
use super::pack::Block;
use super::vector::Float;
use crate::kernels::{Outcome, Workers};

/// A right operand of this size stays in the first-level cache.
pub(super) const NEAR_BYTES: usize = 16 << 10;
/// A right operand of this size stays in the second-level caches.
pub(super) const CACHED_BYTES: usize = 1 << 20;
/// Up to this many rows, a product takes about as long as reading its right operand.
pub(super) const FEW_ROWS: usize = 8;
/// The most rows in a block of the right operand. A strip of this depth stays in the first-level cache.
pub(in crate::kernels) const DEPTH: usize = 512;
/// The most bytes across a block of the right operand, which stays in the second-level cache.
const BLOCK_BYTES: usize = 512;
/// The multiplications that are worth a thread: about two microseconds.
const GRAIN: usize = 1 << 17;

/// How many threads pay for `work` multiplications.
#[inline]
pub(in crate::kernels) fn threads_for(work: usize, workers: &Workers) -> usize {
    (work / GRAIN).clamp(1, workers.count())
}

/// Cuts `rows` into strips, with no very short one at the end, where few sums would be in flight.
#[inline(always)]
pub(in crate::kernels) fn strips(mut rows: Range<usize>) -> impl Iterator<Item = (usize, usize)> {
    std::iter::from_fn(move || {
        let (start, left) = (rows.start, rows.len());
        let count = if left > ROWS && left < ROWS + 4 { left.div_ceil(2) } else { left.min(ROWS) };
        rows.start += count;
        (count > 0).then_some((start, count))
    })
}

/// `out` receives `a`, which is `m` by `k`, times `b`, which is `k` by `n`. No size is zero.
///
/// The columns of the result are contiguous, and those of the addend contiguous or all the same.
#[derive(Clone, Copy)]
pub(super) struct Product<T> {
    pub m: usize,
    pub k: usize,
    pub n: usize,
    pub a: Matrix<T>,
    pub b: Matrix<T>,
    /// Whether `b.data` holds packed panels.
    pub packed: bool,
    pub out: Output<T>,
}

/// The offsets of `a`, `b`, the result and the addend for each product of a batch.
pub(super) type Offsets<'o> = &'o (dyn Fn(usize) -> [isize; 4] + Sync);

// SAFETY: each use of the addresses is unsafe, and tasks write to disjoint elements.
unsafe impl<T> Sync for Product<T> {}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    /// Dot products of contiguous rows and columns.
    Dots,
    /// Strips over `b` as it is given.
    Direct,
    /// Strips over blocks of `b`, packed on the way.
    Packing,
    /// One pass along the rows of a large `b`.
    Streaming,
}

impl<T: Float> Product<T> {
    /// Computes `count` products of this form.
    ///
    /// # Safety
    /// Each must describe valid memory, and their results must overlap nothing else.
    #[inline]
    pub unsafe fn run(mut self, count: usize, offsets: Offsets, workers: &Workers) -> Outcome<()> {
        let kernels = T::kernels();
        let flipped = self.n == 1 && self.m > 1 && self.is_better_transposed();
        if flipped {
            self = self.transposed();
        }
        let method = self.method();
        // Reading `b` costs about as much as three more rows.
        let work = (self.k * self.n).saturating_mul(self.m + 3).saturating_mul(count);
        // SAFETY: the caller's promises are passed on.
        unsafe {
            match method {
                Method::Dots if count == 1 && work < GRAIN => self.dots(kernels),
                Method::Direct
                    if count == 1 && self.m <= ROWS && self.k <= DEPTH && work < GRAIN =>
                {
                    self.strip(kernels, self.a, self.m, self.k, self.given(kernels, 0), self.out);
                }
                _ => {
                    let nth = |index| self.shifted(offsets(index), flipped);
                    return self.run_blocks(
                        method,
                        count,
                        &nth,
                        threads_for(work, workers),
                        workers,
                    );
                }
            }
        }
        Ok(())
    }

    /// Whether a matrix times a vector suits the kernels better as a vector times a matrix.
    #[inline]
    fn is_better_transposed(&self) -> bool {
        let Self { a, b, out, .. } = self;
        let rows_are_dense = a.row == 1 && out.c.row == 1 && matches!(out.addend.row, 0 | 1);
        !self.packed && ((a.column == 1 && b.row == 1 && a.row != 1) || rows_are_dense)
    }

    #[inline]
    fn transposed(&self) -> Self {
        let (c, addend) = (self.out.c.transposed(), self.out.addend.transposed());
        let (a, b) = (self.b.transposed(), self.a.transposed());
        Self { m: self.n, n: self.m, a, b, out: Output { c, addend, ..self.out }, ..*self }
    }

    #[inline]
    fn method(&self) -> Method {
        let Self { m, k, n, a, b, .. } = *self;
        let few = m == 1 || m * n <= 16 || (m <= FEW_ROWS && k >= 16 * m);
        if self.packed {
            Method::Direct
        } else if a.column == 1 && b.row == 1 && b.column != 1 && few {
            Method::Dots
        } else if b.column != 1 && n > 1 {
            Method::Packing
        } else if k * n * size_of::<T>() <= NEAR_BYTES || n == 1 {
            Method::Direct
        } else if m > FEW_ROWS {
            Method::Packing
        } else if k * n * size_of::<T>() <= 4 * NEAR_BYTES || n * size_of::<T>() <= 256 {
            Method::Direct
        } else {
            Method::Streaming
        }
    }

    fn shifted(mut self, [a, b, c, addend]: [isize; 4], flipped: bool) -> Self {
        let (a, b) = if flipped { (b, a) } else { (a, b) };
        self.a.data = self.a.data.wrapping_offset(a);
        self.b.data = self.b.data.wrapping_offset(b);
        self.out.c.data = self.out.c.data.wrapping_offset(c);
        self.out.addend.data = self.out.addend.data.wrapping_offset(addend);
        self
    }

    /// Cuts each product of a batch into a grid of tasks.
    #[inline(never)]
    unsafe fn run_blocks(
        &self,
        method: Method,
        count: usize,
        nth: &(dyn Fn(usize) -> Self + Sync),
        threads: usize,
        workers: &Workers,
    ) -> Outcome<()> {
        let (kernels, Self { m, k, n, .. }) = (T::kernels(), *self);
        if method == Method::Streaming {
            // SAFETY: the caller's promises are passed on.
            return (0..count).try_for_each(|index| unsafe { nth(index).stream(threads, workers) });
        }
        let (rows, columns) = self.task_size(method, threads.div_ceil(count), kernels);
        let (down, across) = (m.div_ceil(rows), n.div_ceil(columns));
        let block = if method == Method::Packing { k.min(DEPTH) * columns } else { 0 };
        let scratch = Scratch::<T>::new(threads, block)?;
        workers.run_on(threads, count * down * across, &|task, thread| {
            let (index, task) = (task / (down * across), task % (down * across));
            let (row, column) = (task / across * rows, task % across * columns);
            let mut part = nth(index);
            (part.m, part.n) = (rows.min(m - row), columns.min(n - column));
            (part.a, part.out) = (part.a.from(row, 0), part.out.from(row, column));
            part.b.data = if part.packed {
                part.b.data.wrapping_add(column * k)
            } else {
                part.b.at(0, column)
            };
            // SAFETY: the part is within the product and this task's alone, as is the scratch.
            unsafe {
                match method {
                    Method::Dots => part.dots(kernels),
                    Method::Packing => part.blocks(kernels, Some(scratch.row(thread))),
                    _ => part.blocks(kernels, None),
                }
            }
        });
        Ok(())
    }

    /// The rows and columns of a task, such that `threads` threads get equal shares.
    fn task_size(&self, method: Method, threads: usize, kernels: &Kernels<T>) -> (usize, usize) {
        let Self { m, k, n, .. } = *self;
        if method == Method::Dots {
            // Several rows take turns on the same columns, which must stay in the cache.
            let bytes = if m == 1 { CACHED_BYTES } else { 4 * NEAR_BYTES };
            return (
                m,
                n.div_ceil(threads).min(bytes / size_of::<T>() / k).max(1).next_multiple_of(4),
            );
        }
        let widest = BLOCK_BYTES / size_of::<T>();
        let mut across = n.div_ceil(widest);
        if threads > 1 && m <= 4 * n && n >= threads * widest / 2 {
            across = across.next_multiple_of(threads);
        }
        let down = (1..threads).find(|down| (down * across).is_multiple_of(threads));
        let rows = m.div_ceil(down.unwrap_or(threads)).next_multiple_of(ROWS);
        (rows, n.div_ceil(across).next_multiple_of(kernels.panel))
    }

    #[inline]
    unsafe fn dots(&self, kernels: &Kernels<T>) {
        for row in 0..self.m {
            let (a, out) = (self.a.at(row, 0), self.out.from(row, 0));
            // SAFETY: the row is within the product.
            unsafe { (kernels.dots)(&Dots { a, b: self.b, depth: self.k, columns: self.n, out }) };
        }
    }

    /// `b` as it was given, from `row` on.
    #[inline]
    fn given(&self, kernels: &Kernels<T>, row: usize) -> Panels<T> {
        if self.packed {
            Panels::packed(self.b.data, self.k, kernels.panel, row, 0)
        } else {
            Panels::in_place(self.b.from(row, 0), kernels.panel)
        }
    }

    /// Goes down `b` block by block, and packs each into `scratch` if there is one.
    unsafe fn blocks(&self, kernels: &Kernels<T>, scratch: Option<*mut T>) {
        let step = self.k.div_ceil(self.k.div_ceil(DEPTH));
        for start in (0..self.k).step_by(step) {
            let depth = step.min(self.k - start);
            let out = self.out.pass(start == 0, start + depth == self.k);
            // SAFETY: the block and the strips are within the product, and the scratch holds a block.
            unsafe {
                let b = scratch.map_or(self.given(kernels, start), |to| {
                    (kernels.pack)(&Block { b: self.b.from(start, 0), depth, columns: self.n }, to);
                    Panels::packed(to, depth, kernels.panel, 0, 0)
                });
                for (row, count) in strips(0..self.m) {
                    self.strip(kernels, self.a.from(row, start), count, depth, b, out.from(row, 0));
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn strip(
        &self,
        kernels: &Kernels<T>,
        a: Matrix<T>,
        rows: usize,
        depth: usize,
        b: Panels<T>,
        out: Output<T>,
    ) {
        let starts = std::array::from_fn(|row| a.at(row, 0).cast_const());
        let (columns, bias) = (self.n, std::ptr::null());
        let strip = Strip { a: starts, taps: &[0], depth, a_step: a.column, b, columns, bias, out };
        // SAFETY: the caller vouches for the strip.
        unsafe { kernels.strips[rows - 1](&strip) }
    }

    /// Gives each thread a range of the rows of `b`, which it reads from start to end, a few at a
    /// time, into sums of its own. Then adds those up.
    unsafe fn stream(&self, threads: usize, workers: &Workers) -> Outcome<()> {
        let (kernels, Self { m, k, n, .. }) = (T::kernels(), *self);
        let step = if m <= 2 { 8 } else { 16 };
        let share = k.div_ceil(threads).next_multiple_of(4 * step);
        let down = k.div_ceil(share);
        // The sums of a task stay in the cache.
        let across = (m * n * size_of::<T>()).div_ceil(8 * NEAR_BYTES).max(threads / down);
        let columns = n.div_ceil(across).next_multiple_of(kernels.panel);
        let across = n.div_ceil(columns);
        let sums = Scratch::<T>::new(down * m, n)?;
        workers.run_on(threads, down * across, &|task, _| {
            let (part, column) = (task / across, task % across * columns);
            let block = Self { n: columns.min(n - column), b: self.b.from(0, column), ..*self };
            let (first, end) = (part * share, k.min((part + 1) * share));
            for start in (first..end).step_by(step) {
                let out =
                    Output::plain(sums.rows.from(part * m, column)).pass(start == first, false);
                let (depth, b) = (step.min(end - start), block.given(kernels, start));
                for (row, count) in strips(0..m) {
                    let a = self.a.from(row, start);
                    // SAFETY: the strip is within the product, and its sums are this task's alone.
                    unsafe { block.strip(kernels, a, count, depth, b, out.from(row, 0)) };
                }
            }
        });
        let mut one = T::ONE;
        let ones = Matrix { data: &raw mut one, row: 0, column: 0 };
        for row in 0..m {
            let parts = Matrix { row: sums.rows.row * m as isize, ..sums.rows.from(row, 0) };
            let parts = Panels::in_place(parts, kernels.panel);
            // SAFETY: every task has written its sums.
            unsafe { self.strip(kernels, ones, 1, down, parts, self.out.from(row, 0)) };
        }
        Ok(())
    }
}
