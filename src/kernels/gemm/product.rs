//! Chooses how to compute a product of floats, and cuts it into blocks for caches and threads.
//!
//! The left operand is read where it lies, a strip of rows at a time. The right one is read where
//! it lies if it is small or meets few rows, and else is packed block by block.

use super::engine::Kernels;
use super::matrix::{Matrix, Output, Scratch};
use super::micro::{Dots, LOOK_AHEAD, Panels, ROWS, Strip};
use super::pack::Block;
use super::vector::{Float, prefetch};
use crate::kernels::{Outcome, Workers};

/// A right operand of this size stays in the first-level cache.
pub(super) const NEAR_BYTES: usize = 16 << 10;
/// A right operand of this size stays in the second-level caches.
pub(super) const CACHED_BYTES: usize = 1 << 20;
/// Up to this many rows, a product takes about as long as reading its right operand.
pub(super) const FEW_ROWS: usize = 8;
/// The most rows in a block of the right operand. A strip of this depth stays in the first-level
/// cache.
pub(in crate::kernels) const DEPTH: usize = 512;
/// The bytes across a block of the right operand, which stays in the second-level cache.
/// Machines with wider panels have larger caches, and take four panels.
const BLOCK_BYTES: usize = 512;
/// The rows of a transposed left operand that are gathered at a time.
const GATHERED_ROWS: usize = 8 * ROWS;
/// The multiplications that are worth a thread: about five microseconds. Cores that share no cache
/// take more than one to hand a job over and its result back.
const GRAIN: usize = 1 << 18;

/// How many threads pay for `work` multiplications.
#[inline]
pub(in crate::kernels) fn threads_for(work: usize, workers: &Workers) -> usize {
    (work / GRAIN).clamp(1, workers.count())
}

/// Cuts `rows` into strips, with no very short one at the end, where few sums would be in flight.
#[inline(always)]
pub(in crate::kernels) fn strips(rows: usize) -> impl Iterator<Item = (usize, usize)> {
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
                    self.halves(kernels, workers)
                }
                _ => self.strip(kernels, self.a, self.m, self.k, self.given(kernels, 0), self.out),
            }
            Ok(())
        }
    }

    /// Gives each of two threads half of a packed `b`, which then stays in its cache. The work takes
    /// only microseconds, so all that a thread needs from the other is close together and asked for at once.
    #[inline(never)]
    unsafe fn halves(&self, kernels: &'static Kernels<T>, workers: &Workers) {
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
        });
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
                        product.small(method, kernels);
                        product = product.shifted(batch.steps, flipped);
                    }
                    index += length;
                }
            });
        }
        Ok(())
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

    /// Cuts each product of a batch into a grid of tasks.
    unsafe fn run_blocks(
        &self,
        method: Method,
        count: usize,
        nth: &(dyn Fn(usize) -> Self + Sync),
        threads: usize,
        workers: &Workers,
    ) -> Outcome<()> {
        let (kernels, Self { m, k, n, .. }) = (T::kernels(), *self);
        let (rows, columns) = self.task_size(method, threads.div_ceil(count), kernels);
        let (down, across) = (m.div_ceil(rows), n.div_ceil(columns));
        let block = if method == Method::Packing { k.min(DEPTH) * columns } else { 0 };
        let gathered = if self.has_scattered_rows() { k.min(DEPTH) * GATHERED_ROWS } else { 0 };
        let scratch = Scratch::<T>::new(threads, block + gathered)?;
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
                    _ => {
                        let room = |start, size| (size > 0).then(|| scratch.row(thread).add(start));
                        part.blocks(kernels, room(0, block), room(block, gathered));
                    }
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
        let mut widest = (BLOCK_BYTES / size_of::<T>()).max(4 * kernels.panel);
        if method == Method::Direct && m <= ROWS {
            // One strip reuses nothing, so tasks need only be small enough to share out.
            widest = widest.max(CACHED_BYTES / size_of::<T>() / k);
        }
        let mut across = n.div_ceil(widest);
        if threads > 1 && m <= 4 * n && n >= threads * 2 * kernels.panel {
            across = across.next_multiple_of(threads);
        }
        let down = (1..threads).find(|down| (down * across).is_multiple_of(threads));
        let rows = m.div_ceil(down.unwrap_or(threads)).next_multiple_of(ROWS);
        (rows, n.div_ceil(across).next_multiple_of(kernels.panel))
    }

    #[inline(always)]
    unsafe fn dots(&self, kernels: &Kernels<T>) {
        for row in 0..self.m {
            let (a, out) = (self.a.at(row, 0), self.out.from(row, 0));
            // SAFETY: the row is within the product.
            unsafe { (kernels.dots)(&Dots { a, b: self.b, depth: self.k, columns: self.n, out }) };
        }
    }

    /// `b` as it was given, from `row` on.
    #[inline(always)]
    fn given(&self, kernels: &Kernels<T>, row: usize) -> Panels<T> {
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

    /// Whether `a` is transposed and so wide that a strip of it would crowd a few sets of the
    /// cache.
    fn has_scattered_rows(&self) -> bool {
        let span = self.k.min(DEPTH) * self.a.column.unsigned_abs() * size_of::<T>();
        self.a.row == 1 && self.m >= ROWS && self.n >= 64 && span > CACHED_BYTES / 4
    }

    /// Goes down `b` block by block. Each operand is copied on the way if it is given room.
    unsafe fn blocks(&self, kernels: &Kernels<T>, for_b: Option<*mut T>, for_a: Option<*mut T>) {
        let step = self.k.div_ceil(self.k.div_ceil(DEPTH));
        for start in (0..self.k).step_by(step) {
            let depth = step.min(self.k - start);
            let (a, out) =
                (self.a.from(0, start), self.out.pass(start == 0, start + depth == self.k));
            // SAFETY: the block is within the product, and there is room for it.
            unsafe {
                let b = for_b.map_or(self.given(kernels, start), |to| {
                    (kernels.pack)(&Block { b: self.b.from(start, 0), depth, columns: self.n }, to);
                    Panels::packed(to, depth, kernels.panel, 0, 0)
                });
                let done =
                    for_a.map_or(0, |room| self.gathered_strips(kernels, a, depth, b, out, room));
                let rest = Self { m: self.m - done, ..*self };
                rest.strips(kernels, a.from(done, 0), depth, b, out.from(done, 0));
            }
        }
    }

    /// Computes whole strips from copies of `a`, whose columns are contiguous. Returns their rows.
    unsafe fn gathered_strips(
        &self,
        kernels: &Kernels<T>,
        a: Matrix<T>,
        depth: usize,
        b: Panels<T>,
        out: Output<T>,
        room: *mut T,
    ) -> usize {
        let whole = self.m / ROWS * ROWS;
        for first in (0..whole).step_by(GATHERED_ROWS) {
            let rows = (0..GATHERED_ROWS.min(whole - first)).step_by(ROWS);
            let copy = |row| Matrix {
                data: room.wrapping_add(row * depth),
                row: 1,
                column: ROWS as isize,
            };
            // SAFETY: the strips are within the product, and there is room for their copies.
            unsafe {
                for column in 0..depth {
                    prefetch(a.at(first + GATHERED_ROWS / 2, column + 8));
                    for row in rows.clone() {
                        copy(row)
                            .at(0, column)
                            .copy_from_nonoverlapping(a.at(first + row, column), ROWS);
                    }
                }
                for row in rows {
                    self.strip(kernels, copy(row), ROWS, depth, b, out.from(first + row, 0));
                }
            }
        }
        whole
    }

    #[inline(always)]
    unsafe fn strips(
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
    unsafe fn strip(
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

    /// Gives each thread a range of the rows of `b`, which it reads from end to end, a few in each
    /// pass, into sums of its own. Then adds those up.
    unsafe fn stream(&self, threads: usize, workers: &Workers) -> Outcome<()> {
        let (kernels, Self { m, k, n, .. }) = (T::kernels(), *self);
        let row_bytes = self.b.row.unsigned_abs() * size_of::<T>();
        // More rows in a pass save work on the sums, but rows that share cache sets evict each
        // other.
        let (streams, ahead) = match row_bytes.trailing_zeros() {
            // Memory sets the pace, and fetching further ahead only crowds its queue.
            _ if m <= 2 => (6, LOOK_AHEAD / 4),
            11.. => (8, LOOK_AHEAD),
            9.. => (16, LOOK_AHEAD),
            _ => (64, LOOK_AHEAD / 4),
        };

        let share = k.div_ceil(threads).max(4 * streams.min(16));
        let down = k.div_ceil(share);
        // The sums of a task stay in the cache.
        let across = (m * n * size_of::<T>()).div_ceil(8 * NEAR_BYTES).max(threads / down);
        let columns = n.div_ceil(across).next_multiple_of(kernels.panel);
        let across = n.div_ceil(columns);
        let sums = Scratch::<T>::new(down * m, n)?;
        workers.run_on(threads, down * across, &|task, _| {
            let (part, column) = (task / across, task % across * columns);
            let block = Self { n: columns.min(n - column), ..*self };
            let (first, rows) = (part * share, share.min(k - part * share));
            let pass = |start: usize, depth: usize, gap: usize| {
                let (mut a, mut b) =
                    (self.a.from(0, first + start), self.b.from(first + start, column));
                (a.column, b.row) = (a.column * gap as isize, b.row * gap as isize);
                let out = Output::plain(sums.rows.from(part * m, column)).pass(start == 0, false);
                let b = Panels { ahead, ..Panels::in_place(b, kernels.panel) };
                // SAFETY: these rows are within the product, and their sums are this task's alone.
                unsafe { block.strips(kernels, a, depth, b, out) };
            };
            let mut done = 0;
            while done < rows {
                // Short rows are taken far apart, so that each goes on where one of the last pass
                // ended.
                // An odd gap keeps them out of each other's cache sets.
                let most = if row_bytes < NEAR_BYTES { (rows - done) / streams } else { 0 };
                let (gap, depth) = (most.saturating_sub(1) | 1, streams.min(rows - done));
                (done..done + gap).for_each(|start| pass(start, depth, gap));
                done += gap * depth;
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
