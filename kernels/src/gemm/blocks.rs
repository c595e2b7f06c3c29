//! Cuts a large product into tasks for the threads, and each task into blocks for the caches.

use super::engine::Kernels;
use super::matrix::{Matrix, Output, ScratchRows};
use super::micro::{Panels, ROWS};
use super::pack::Block;
use super::product::{BLOCK_BYTES, CACHED_BYTES, DEPTH, Method, NEAR_BYTES, Product};
use super::vector::{Float, prefetch};
use crate::{Outcome, Workers};

/// The rows of a transposed left operand that are gathered at a time.
const GATHERED_ROWS: usize = 8 * ROWS;
/// The most rows in a task, so that a block takes well under a second.
const MOST_ROWS: usize = 1 << 15;

impl<T: Float> Product<T> {
    /// Cuts each product of a batch into a grid of tasks.
    ///
    /// # Safety
    /// As for [`Product::run`], for each of the `count` products that `nth` gives.
    pub unsafe fn run_blocks(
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
        let scratch = ScratchRows::<T>::new(threads, block + gathered)?;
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
                        part.blocks(kernels, room(0, block), room(block, gathered), workers);
                    }
                }
            }
        })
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
        let rows = m.div_ceil(down.unwrap_or(threads)).min(MOST_ROWS).next_multiple_of(ROWS);
        (rows, n.div_ceil(across).next_multiple_of(kernels.panel))
    }

    /// Whether `a` is transposed and so wide that a strip of it would crowd a few sets of the
    /// cache.
    fn has_scattered_rows(&self) -> bool {
        let span = self.k.min(DEPTH) * self.a.column.unsigned_abs() * size_of::<T>();
        self.a.row == 1 && self.m >= ROWS && self.n >= 64 && span > CACHED_BYTES / 4
    }

    /// Goes down `b` block by block. Each operand is copied on the way if it is given room.
    unsafe fn blocks(
        &self,
        kernels: &Kernels<T>,
        for_b: Option<*mut T>,
        for_a: Option<*mut T>,
        workers: &Workers,
    ) {
        let step = self.k.div_ceil(self.k.div_ceil(DEPTH));
        for start in (0..self.k).step_by(step).take_while(|_| !workers.is_stopped()) {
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
}
