//! A few rows times a large matrix, at the pace at which memory delivers that.

use super::matrix::{Matrix, Output, ScratchRows};
use super::micro::{LOOK_AHEAD, Panels};
use super::product::{NEAR_BYTES, Product};
use super::vector::Float;
use crate::{Outcome, Workers};

impl<T: Float> Product<T> {
    /// Gives each thread a range of the rows of `b`, which it reads from end to end, a few in each
    /// pass, into sums of its own. Then adds those up.
    ///
    /// # Safety
    /// As for [`Product::run`], and the rows of `b` must be contiguous.
    pub unsafe fn stream(&self, threads: usize, workers: &Workers) -> Outcome<()> {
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
        let sums = ScratchRows::<T>::new(down * m, n)?;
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
                for start in done..done + gap {
                    if workers.is_stopped() {
                        return;
                    }
                    pass(start, depth, gap);
                }
                done += gap * depth;
            }
        })?;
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
