//! Chooses how to compute a product of floats, and computes the small ones.
//!
//! The left operand is read where it lies, a strip of rows at a time. The right one is read where
//! it lies if it is small or meets few rows, and else is packed block by block.

use super::engine::Kernels;
use super::matrix::{Matrix, Output};
use super::micro::{Dots, LOOK_AHEAD, Panels, ROWS, Strip};
use super::vector::{Float, prefetch};
use crate::{Outcome, Workers};

/// A right operand of this size stays in the first-level cache.
pub(super) const NEAR_BYTES: usize = 16 << 10;
/// A right operand of this size stays in the second-level caches.
pub(super) const CACHED_BYTES: usize = 1 << 20;
/// Up to this many rows, a product takes about as long as reading its right operand.
pub(super) const FEW_ROWS: usize = 8;
/// The most rows in a block of the right operand. A strip of this depth stays in the first-level
/// cache.
pub const DEPTH: usize = 512;
/// The bytes across a block of the right operand, which stays in the second-level cache.
/// Machines with wider panels have larger caches, and take four panels.
pub(super) const BLOCK_BYTES: usize = 512;
/// The multiplications that are worth a thread: about five microseconds. Cores that share no cache
/// take more than one to hand a job over and its result back.
const GRAIN: usize = 1 << 18;

/// How many threads pay for `work` multiplications.
#[inline]
pub(crate) fn threads_for(work: usize, workers: &Workers) -> usize {
    (work / GRAIN).clamp(1, workers.count())
}

/// Cuts `rows` into strips, with no very short one at the end, where few sums would be in flight.
#[inline(always)]
pub(crate) fn strips(rows: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut rows = 0..rows;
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

/// Products of one form. They come in runs, within which the operands are evenly spaced.
pub(super) struct Batch<'o> {
    pub runs: usize,
    pub length: usize,
    /// The offsets of `a`, `b`, the result and the addend at the start of a run.
    pub starts: &'o (dyn Fn(usize) -> [isize; 4] + Sync),
    /// Their offsets from one product of a run to the next.
    pub steps: [isize; 4],
}

impl Batch<'_> {
    pub const SINGLE: Batch<'static> =
        Batch { runs: 1, length: 1, starts: &|_| [0; 4], steps: [0; 4] };

    fn offsets(&self, index: usize) -> [isize; 4] {
        let (starts, within) = ((self.starts)(index / self.length), index % self.length);
        std::array::from_fn(|operand| starts[operand] + within as isize * self.steps[operand])
    }
}

// SAFETY: each use of the addresses is unsafe, and tasks write to disjoint elements.
unsafe impl<T> Sync for Product<T> {}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Method {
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
    /// # Safety
    /// Each product of the batch must describe valid memory, and its result overlap nothing else.
    #[inline(always)]
    pub unsafe fn run(&self, batch: &Batch, workers: &Workers) -> Outcome<()> {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            let method = self.method();
            if batch.runs * batch.length > 1 || self.m > ROWS || !self.is_small(method) {
                return self.run_batch(batch, workers);
            }
            let kernels = T::kernels();
            match method {
                Method::Dots => self.dots(kernels),
                _ if self.packed && self.work() >= GRAIN && workers.count() > 1 => {
                    self.halves(kernels, workers)?
                }
                _ => self.strip(kernels, self.a, self.m, self.k, self.given(kernels, 0), self.out),
            }
            Ok(())
        }
    }

    /// Gives each of two threads half of a packed `b`, which then stays in its cache. The work takes
    /// only microseconds, so all that a thread needs from the other is close together and asked for at once.
    #[inline(never)]
    unsafe fn halves(&self, kernels: &'static Kernels<T>, workers: &Workers) -> Outcome<()> {
        let (whole, middle) = (*self, (self.n / 2).next_multiple_of(kernels.panel).min(self.n));
        workers.run_on(2, 2, &move |half, _| {
            let (mut part, column) = (whole, half * middle);
            part.n = if half == 0 { middle } else { part.n - middle };
            (part.b.data, part.out) =
                (part.b.data.wrapping_add(column * part.k), part.out.from(0, column));
            for row in 0..part.m {
                (0..part.k)
                    .step_by(64 / size_of::<T>())
                    .for_each(|at| prefetch(part.a.at(row, at)));
                if !part.out.addend.data.is_null() {
                    (0..part.n)
                        .step_by(64 / size_of::<T>())
                        .for_each(|at| prefetch(part.out.addend.at(row, at)));
                }
            }
            // SAFETY: the half is within the product, and this task's alone.
            unsafe {
                part.strip(kernels, part.a, part.m, part.k, part.given(kernels, 0), part.out)
            };
        })
    }

    #[inline(never)]
    unsafe fn run_batch(mut self, batch: &Batch, workers: &Workers) -> Outcome<()> {
        let flipped = self.n == 1 && self.m > 1 && self.is_better_transposed();
        if flipped {
            self = self.transposed();
        }
        let (kernels, method, count) = (T::kernels(), self.method(), batch.runs * batch.length);
        let threads = threads_for(self.work().saturating_mul(count), workers);
        let nth = |index| self.shifted(batch.offsets(index), flipped);
        // SAFETY: the caller's promises are passed on.
        unsafe {
            if method == Method::Streaming {
                return (0..count).try_for_each(|index| nth(index).stream(threads, workers));
            }
            if !self.is_small(method) {
                return self.run_blocks(method, count, &nth, threads, workers);
            }
            let share = count.div_ceil(threads);
            workers.run(threads, &|task| {
                let (mut index, end) = (task * share, count.min((task + 1) * share));
                while index < end {
                    let length = (batch.length - index % batch.length).min(end - index);
                    let mut product = nth(index);
                    for _ in 0..length {
                        if workers.is_stopped() {
                            return;
                        }
                        product.small(method, kernels);
                        product = product.shifted(batch.steps, flipped);
                    }
                    index += length;
                }
            })
        }
    }

    /// The cost in multiplications. Reading `b` counts as three more rows, and the call as some
    /// too.
    #[inline(always)]
    fn work(&self) -> usize {
        (self.k * self.n).saturating_mul(self.m + 3).saturating_add(512)
    }

    /// Whether the product needs no blocks, no scratch and no second thread.
    #[inline(always)]
    fn is_small(&self, method: Method) -> bool {
        self.work() < 2 * GRAIN
            && (method == Method::Dots || (method == Method::Direct && self.k <= DEPTH))
    }

    #[inline(always)]
    unsafe fn small(&self, method: Method, kernels: &Kernels<T>) {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            if method == Method::Dots {
                self.dots(kernels);
            } else {
                self.strips(kernels, self.a, self.k, self.given(kernels, 0), self.out);
            }
        }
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

    #[inline(always)]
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
            if self.is_nearly_packed() { Method::Direct } else { Method::Packing }
        } else if k * n * size_of::<T>() <= 4 * NEAR_BYTES || n * size_of::<T>() <= 256 {
            Method::Direct
        } else {
            Method::Streaming
        }
    }

    /// Whether `b` has short rows of whole cache lines, and too few rows meet it for a copy to pay.
    fn is_nearly_packed(&self) -> bool {
        let row_bytes = self.b.row.unsigned_abs() * size_of::<T>();
        self.m <= 16 * ROWS
            && row_bytes <= 2 * BLOCK_BYTES
            && (row_bytes | self.b.data.addr()).is_multiple_of(64)
    }

    #[inline(always)]
    fn shifted(mut self, [a, b, c, addend]: [isize; 4], flipped: bool) -> Self {
        let (a, b) = if flipped { (b, a) } else { (a, b) };
        self.a.data = self.a.data.wrapping_offset(a);
        self.b.data = self.b.data.wrapping_offset(b);
        self.out.c.data = self.out.c.data.wrapping_offset(c);
        self.out.addend.data = self.out.addend.data.wrapping_offset(addend);
        self
    }

    #[inline(always)]
    pub unsafe fn dots(&self, kernels: &Kernels<T>) {
        for row in 0..self.m {
            let (a, out) = (self.a.at(row, 0), self.out.from(row, 0));
            // SAFETY: the row is within the product.
            unsafe { (kernels.dots)(&Dots { a, b: self.b, depth: self.k, columns: self.n, out }) };
        }
    }

    /// `b` as it was given, from `row` on.
    #[inline(always)]
    pub fn given(&self, kernels: &Kernels<T>, row: usize) -> Panels<T> {
        if self.packed {
            let panels = Panels::packed(self.b.data, self.k, kernels.panel, row, 0);
            // Several rows read one panel at a time, and that one stream must hide the whole wait.
            if self.m > 2 { Panels { ahead: 4 * LOOK_AHEAD, ..panels } } else { panels }
        } else {
            let panels = Panels::in_place(self.b.from(row, 0), kernels.panel);
            // Many rows take long over each panel, so what comes next is further down the same one.
            let down = 8 * self.b.row.max(0) as usize * size_of::<T>();
            if self.m > FEW_ROWS { Panels { ahead: down, ..panels } } else { panels }
        }
    }

    #[inline(always)]
    pub unsafe fn strips(
        &self,
        kernels: &Kernels<T>,
        a: Matrix<T>,
        depth: usize,
        b: Panels<T>,
        out: Output<T>,
    ) {
        // All but the last two strips are whole, and are done in one call.
        let whole = (self.m / ROWS).saturating_sub(1);
        // SAFETY: the caller vouches for every row.
        unsafe {
            if whole > 0 {
                kernels.strips[ROWS - 1](&Strip {
                    repeats: whole,
                    ..self.strip_of(a, depth, b, out)
                });
            }
            for (row, count) in strips(self.m - whole * ROWS) {
                let row = whole * ROWS + row;
                self.strip(kernels, a.from(row, 0), count, depth, b, out.from(row, 0));
            }
        }
    }

    #[inline(always)]
    pub unsafe fn strip(
        &self,
        kernels: &Kernels<T>,
        a: Matrix<T>,
        rows: usize,
        depth: usize,
        b: Panels<T>,
        out: Output<T>,
    ) {
        // SAFETY: the caller vouches for the strip.
        unsafe { kernels.strips[rows - 1](&self.strip_of(a, depth, b, out)) }
    }

    #[inline(always)]
    fn strip_of(
        &self,
        a: Matrix<T>,
        depth: usize,
        b: Panels<T>,
        out: Output<T>,
    ) -> Strip<'static, T> {
        let starts = std::array::from_fn(|row| a.at(row, 0).cast_const());
        Strip { a_step: a.column, a_row: a.row, ..Strip::new(starts, depth, b, self.n, out) }
    }
}
