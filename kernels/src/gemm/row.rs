//! One row times a small, dense matrix, where setting up a strip would cost more than the product.
#![allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]

use super::engine::Job;
use super::product::NEAR_BYTES;
use super::vector::{Float, Vector};

/// `c = relu(a @ b + addend)`, where all four are dense and `addend` may be null.
pub(crate) struct RowProduct<T> {
    pub a: *const T,
    pub b: *const T,
    pub addend: *const T,
    pub c: *mut T,
    pub depth: usize,
    pub columns: usize,
    pub relu: bool,
}

/// Whether a product of the sizes `[m, k, n]`, with elements of `size` bytes, is such a one.
pub(crate) fn is_row_product([m, k, n]: [usize; 3], size: usize) -> bool {
    m == 1 && k.saturating_mul(n) <= NEAR_BYTES / size
}

impl<T: Float> Job<T> for RowProduct<T> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = T>>(&self) {
        let mut column = 0;
        // SAFETY: each tile is within the columns.
        unsafe {
            if self.columns == 1 {
                return self.dot::<V>();
            }
            while self.columns - column >= 4 * V::WIDTH {
                self.tile::<V, 4>(column, V::WIDTH);
                column += 4 * V::WIDTH;
            }
            while self.columns - column >= V::WIDTH {
                self.tile::<V, 1>(column, V::WIDTH);
                column += V::WIDTH;
            }
            if column < self.columns {
                self.tile::<V, 1>(column, (self.columns - column).min(V::WIDTH - 1));
            }
        }
    }
}

impl<T: Float> RowProduct<T> {
    /// `N` vectors of `lanes` each. Even and odd rows have their own sums, which halves the wait.
    #[inline(always)]
    unsafe fn tile<V: Vector<Lane = T>, const N: usize>(&self, column: usize, lanes: usize) {
        // SAFETY: the caller vouches for these columns.
        unsafe {
            let (mut sums, mut b) = ([[V::zero(); N]; 2], self.b.add(column));
            macro_rules! add_row {
                ($parity:literal, $row:expr) => {
                    let factor = V::splat(*self.a.add($row));
                    for j in 0..N {
                        sums[$parity][j] = factor
                            .mul_add(V::load_up_to(b.add(j * V::WIDTH), lanes), sums[$parity][j]);
                    }
                    b = b.wrapping_add(self.columns);
                };
            }
            if self.depth % 2 == 1 {
                add_row!(1, 0);
            }
            for pair in 0..self.depth / 2 {
                let row = self.depth % 2 + 2 * pair;
                add_row!(0, row);
                add_row!(1, row + 1);
            }
            for j in 0..N {
                let (at, mut sum) = (column + j * V::WIDTH, sums[0][j].add(sums[1][j]));
                if !self.addend.is_null() {
                    sum = sum.add(V::load_up_to(self.addend.add(at), lanes));
                }
                (if self.relu { sum.relu() } else { sum }).store_up_to(self.c.add(at), lanes);
            }
        }
    }

    #[inline(always)]
    unsafe fn dot<V: Vector<Lane = T>>(&self) {
        // SAFETY: both factors have `depth` elements, and the others one.
        unsafe {
            let (mut sums, mut at) = (V::zero(), 0);
            while at < self.depth {
                let (a, b) = (
                    V::load_up_to(self.a.add(at), self.depth - at),
                    V::load_up_to(self.b.add(at), self.depth - at),
                );
                (sums, at) = (a.mul_add(b, sums), at + V::WIDTH);
            }
            let sum = if self.addend.is_null() { sums.sum() } else { sums.sum() + *self.addend };
            *self.c = if self.relu { sum.relu() } else { sum };
        }
    }
}
