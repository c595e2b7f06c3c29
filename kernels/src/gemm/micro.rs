//! The innermost loops of a product, written once for every vector type.
#![allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]

use super::matrix::{Matrix, Output};
use super::vector::{Float, Vector, prefetch, prefetch_far};

/// The most rows in a strip. With a panel's vectors, their sums fill three quarters of the
/// registers.
pub(crate) const ROWS: usize = 6;
const CACHE_LINE: usize = 64;
/// How many bytes ahead of its use a stream is fetched.
pub(super) const LOOK_AHEAD: usize = 512;
/// The rows of `b` between two bursts of fetching what is upcoming.
const BURST: usize = 16;
/// Dot products are summed in runs of this many vectors, which keeps long ones accurate.
const RUN: usize = 256;

/// The vectors across one panel of `b`.
pub(super) const fn panel_vectors<V: Vector>() -> usize {
    V::REGISTERS / 8
}

/// Where the right operand lies: its columns are contiguous within each panel.
#[derive(Clone, Copy)]
pub(crate) struct Panels<T> {
    pub data: *const T,
    /// From one row to the next.
    pub step: isize,
    /// From one panel to the next.
    pub panel: isize,
    /// How many bytes ahead of its use a row is fetched.
    pub ahead: usize,
}

/// The next block of `b`, which the strips of this block fetch between them while they compute.
#[derive(Clone, Copy)]
pub(crate) struct Upcoming<T> {
    start: *const T,
    /// The part that matches the tile at column `j` is contiguous from `j * spread` elements on.
    spread: usize,
    /// This strip's share of each part, in sixteenths: where it begins, and its size.
    skip: usize,
    share: usize,
}

impl<T> Upcoming<T> {
    pub const NOTHING: Self = Self { start: std::ptr::null(), spread: 0, skip: 0, share: 0 };

    /// For the first strip of a block that meets `rows` rows.
    #[inline(always)]
    pub fn new(start: *const T, spread: usize, rows: usize) -> Self {
        Self { start, spread, skip: 0, share: 16u32.div_ceil(rows.div_ceil(ROWS) as u32) as usize }
    }

    /// Returns the share of one strip, and moves on to the next.
    #[inline(always)]
    pub fn take(&mut self) -> Self {
        let taken = Self { share: self.share.min(16 - self.skip), ..*self };
        self.skip += taken.share;
        taken
    }

    /// For a tile at `column` that reads `rows` rows of `bytes` each.
    #[inline(always)]
    fn fetcher(&self, column: usize, rows: usize, bytes: usize) -> Fetcher {
        let part = self.start.wrapping_add(column * self.spread).cast::<u8>();
        let next = part.wrapping_add(rows * (bytes / 16) * self.skip);
        Fetcher { next, goal: next, pace: bytes / 16 * self.share }
    }
}

/// Works through one tile's share of what is upcoming.
struct Fetcher {
    next: *const u8,
    goal: *const u8,
    /// The bytes to fetch for each row of `b`.
    pace: usize,
}

impl Fetcher {
    /// Fetches what is due for some of the `rows` that are left, and returns how many those are.
    #[inline(always)]
    fn burst(&mut self, rows: usize) -> usize {
        if self.pace == 0 {
            return rows;
        }
        let rows = rows.min(BURST);
        self.goal = self.goal.wrapping_add(rows * self.pace);
        while self.next < self.goal {
            prefetch_far(self.next);
            self.next = self.next.wrapping_add(CACHE_LINE);
        }
        rows
    }
}

/// The product of a few rows with any number of columns.
pub(crate) struct Strip<'s, T> {
    /// The start of each row of the left operand.
    pub a: [*const T; ROWS],
    /// A row is made of `depth` elements, `a_step` apart, from each of these offsets.
    /// A convolution has one for each part of its window, and a plain product has `[0]`.
    pub taps: &'s [isize],
    pub depth: usize,
    pub a_step: isize,
    /// The strips to do, one below the other, and the step from a row of `a` to the next.
    pub repeats: usize,
    pub a_row: isize,
    pub b: Panels<T>,
    pub columns: usize,
    pub upcoming: Upcoming<T>,
    /// Added to every row of sums, unless null.
    pub bias: *const T,
    /// Its columns are contiguous, and its addend's are contiguous or all the same.
    pub out: Output<T>,
}

impl<T> Strip<'_, T> {
    /// One strip of a plain product, whose left rows are contiguous.
    #[inline(always)]
    pub fn new(
        a: [*const T; ROWS],
        depth: usize,
        b: Panels<T>,
        columns: usize,
        out: Output<T>,
    ) -> Self {
        let (upcoming, bias) = (Upcoming::NOTHING, std::ptr::null());
        Self {
            a,
            taps: &[0],
            depth,
            a_step: 1,
            repeats: 1,
            a_row: 0,
            b,
            columns,
            upcoming,
            bias,
            out,
        }
    }
}

/// Computes strips of `R` rows. Only those of the most rows may repeat.
///
/// # Safety
/// The machine must have `V`, and the strip must describe valid memory.
#[inline(always)]
pub(super) unsafe fn strip<V: Vector, const R: usize>(strip: &Strip<V::Lane>) {
    for repeat in 0..if R == ROWS { strip.repeats } else { 1 } {
        // SAFETY: the caller's promise.
        unsafe { tiles::<V, R>(strip, repeat * R) }
    }
}

/// Computes a strip of `rows` rows with the kernel for one, where speed is not worth more code.
///
/// # Safety
/// As for [`strip`].
#[inline(never)]
pub(super) unsafe fn row_by_row<T: Float>(
    strip: &Strip<T>,
    rows: usize,
    one: unsafe fn(&Strip<T>),
) {
    for row in 0..rows {
        // SAFETY: the row is within the strip.
        unsafe { one(&Strip { a: [strip.a[row]; ROWS], out: strip.out.from(row, 0), ..*strip }) }
    }
}

#[inline(always)]
unsafe fn tiles<V: Vector, const R: usize>(strip: &Strip<V::Lane>, top: usize) {
    let (mut b, mut column) = (strip.b.data, 0);
    // SAFETY: each tile lies within the strip's columns.
    unsafe {
        macro_rules! whole_tiles {
            ($vectors:literal) => {
                while strip.columns - column >= $vectors * V::WIDTH {
                    tile::<V, R, $vectors, false>(strip, b, [top, column]);
                    let panels = ($vectors / panel_vectors::<V>()) as isize;
                    b = b.wrapping_offset(panels * strip.b.panel);
                    column += $vectors * V::WIDTH;
                }
            };
        }
        // Few rows take several panels at once, to have enough sums in flight.
        if const { R == 1 } {
            whole_tiles!(8);
        }
        if const { R <= 2 || panel_vectors::<V>() == 4 } {
            whole_tiles!(4);
        }
        if const { panel_vectors::<V>() == 2 } {
            whole_tiles!(2);
        }
        match (strip.columns - column).div_ceil(V::WIDTH) {
            0 => {}
            1 => tile::<V, R, 1, true>(strip, b, [top, column]),
            2 => tile::<V, R, 2, true>(strip, b, [top, column]),
            vectors => {
                if const { panel_vectors::<V>() == 4 } {
                    match vectors {
                        3 => tile::<V, R, 3, true>(strip, b, [top, column]),
                        _ => tile::<V, R, 4, true>(strip, b, [top, column]),
                    }
                }
            }
        }
    }
}

/// Computes `R` rows by `N` vectors from `top` and `column` on. If `RAGGED`, the strip ends in the last
/// vector.
#[inline(always)]
unsafe fn tile<V: Vector, const R: usize, const N: usize, const RAGGED: bool>(
    strip: &Strip<V::Lane>,
    mut b: *const V::Lane,
    [top, column]: [usize; 2],
) {
    let last = if RAGGED { strip.columns - column - (N - 1) * V::WIDTH } else { V::WIDTH };
    let (per_panel, out) = (panel_vectors::<V>(), strip.out.from(top, 0));
    // SAFETY: the caller vouches for the strip, and no lane past its end is touched.
    unsafe {
        if strip.depth >= 64 {
            // The sums take long enough to hide the wait for their place.
            for i in 0..R {
                for j in (0..N).step_by((CACHE_LINE / size_of::<V>()).max(1)) {
                    prefetch(out.c.at(i, 0).add(column + j * V::WIDTH));
                }
            }
        }
        let mut fetcher =
            strip.upcoming.fetcher(column, strip.taps.len() * strip.depth, N * size_of::<V>());
        let mut sums = [[V::zero(); N]; R];
        for &tap in strip.taps {
            let (mut at, mut left) = (tap + top as isize * strip.a_row, strip.depth);
            while left > 0 {
                let steps = fetcher.burst(left);
                left -= steps;
                for _ in 0..steps {
                    let mut row = [V::zero(); N];
                    for j in 0..N {
                        let panel = b.offset((j / per_panel) as isize * strip.b.panel);
                        let from = panel.add(j % per_panel * V::WIDTH);
                        if (j * size_of::<V>()).is_multiple_of(CACHE_LINE) {
                            prefetch(from.wrapping_byte_add(strip.b.ahead));
                        }
                        row[j] = load(from, RAGGED && j == N - 1, last);
                    }
                    for i in 0..R {
                        let factor = V::splat(*strip.a[i].offset(at));
                        for j in 0..N {
                            sums[i][j] = factor.mul_add(row[j], sums[i][j]);
                        }
                    }
                    at = opaque(at + strip.a_step);
                    b = b.wrapping_offset(strip.b.step);
                }
            }
        }

        // Each step is a loop of its own, small enough to unroll, so that the sums stay in
        // registers.
        macro_rules! for_each_sum {
            (|$i:ident, $j:ident| $body:expr) => {
                for $i in 0..R {
                    for $j in 0..N {
                        $body;
                    }
                }
            };
        }
        if !strip.bias.is_null() {
            for_each_sum!(|i, j| {
                let from = strip.bias.add(column + j * V::WIDTH);
                sums[i][j] = sums[i][j].add(load(from, RAGGED && j == N - 1, last));
            });
        }
        let Output { c, scale, addend, relu } = out;
        if scale != V::Lane::ONE {
            for_each_sum!(|i, j| sums[i][j] = sums[i][j].mul(V::splat(scale)));
        }
        if !addend.data.is_null() && addend.column == 0 {
            for_each_sum!(|i, j| sums[i][j] = sums[i][j].add(V::splat(*addend.at(i, 0))));
        } else if !addend.data.is_null() {
            for_each_sum!(|i, j| {
                let from = addend.at(i, 0).add(column + j * V::WIDTH);
                sums[i][j] = sums[i][j].add(load(from, RAGGED && j == N - 1, last));
            });
        }
        if relu {
            for_each_sum!(|i, j| sums[i][j] = sums[i][j].relu());
        }
        for_each_sum!(|i, j| {
            let to = c.at(i, 0).add(column + j * V::WIDTH);
            sums[i][j].store_up_to(to, if j == N - 1 { last } else { V::WIDTH });
        });
    }
}

/// Hides how `index` advances. The compiler would otherwise advance a pointer for each row, and
/// those additions would take issue slots from the multiplications.
#[inline(always)]
#[allow(unused_mut, reason = "only x86 needs this")]
fn opaque(mut index: isize) -> isize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {0} */", inout(reg) index, options(pure, nomem, nostack, preserves_flags));
    }
    index
}

#[inline(always)]
unsafe fn load<V: Vector>(from: *const V::Lane, ragged: bool, count: usize) -> V {
    // SAFETY: the caller vouches for `count` lanes if `ragged`, and else for all.
    unsafe { if ragged { V::load_first(from, count) } else { V::load(from) } }
}

/// The product of one contiguous row with contiguous columns.
pub(super) struct Dots<T> {
    pub a: *const T,
    pub b: Matrix<T>,
    pub depth: usize,
    pub columns: usize,
    /// One row, with any strides.
    pub out: Output<T>,
}

/// # Safety
/// The machine must have `V`, and `dots` must describe valid memory.
#[inline(always)]
pub(super) unsafe fn dots<V: Vector>(dots: &Dots<V::Lane>) {
    // Four columns far apart are four long streams, which memory serves faster than one.
    let quarter = dots.columns / 4;
    // SAFETY: each column is below `dots.columns`.
    unsafe {
        for column in 0..quarter {
            some_dots::<V, 4, 2>(dots, column, quarter);
        }
        for column in 4 * quarter..dots.columns {
            some_dots::<V, 1, 4>(dots, column, 0);
        }
    }
}

/// Computes `C` columns, `gap` apart, with `U` sums for each.
#[inline(always)]
unsafe fn some_dots<V: Vector, const C: usize, const U: usize>(
    dots: &Dots<V::Lane>,
    first: usize,
    gap: usize,
) {
    let (a, depth) = (dots.a, dots.depth);
    // SAFETY: the caller vouches for `depth` elements of the row and of each column.
    unsafe {
        let mut b = [a; C];
        for j in 0..C {
            b[j] = dots.b.at(0, first + j * gap);
        }
        let (mut totals, mut at) = ([V::zero(); C], 0);
        while depth - at >= U * V::WIDTH {
            let mut sums = [[V::zero(); U]; C];
            for _ in 0..((depth - at) / (U * V::WIDTH)).min(RUN) {
                for u in 0..U {
                    let factor = V::load(a.add(at));
                    for j in 0..C {
                        if (u * size_of::<V>()).is_multiple_of(CACHE_LINE) {
                            prefetch(b[j].add(at).wrapping_byte_add(LOOK_AHEAD / 2));
                        }
                        sums[j][u] = factor.mul_add(V::load(b[j].add(at)), sums[j][u]);
                    }
                    at += V::WIDTH;
                }
            }
            for j in 0..C {
                for u in 1..U {
                    sums[j][0] = sums[j][0].add(sums[j][u]);
                }
                totals[j] = totals[j].add(sums[j][0]);
            }
        }
        while at < depth {
            let count = (depth - at).min(V::WIDTH);
            let factor = V::load_first(a.add(at), count);
            for j in 0..C {
                totals[j] = factor.mul_add(V::load_first(b[j].add(at), count), totals[j]);
            }
            at += count;
        }
        for j in 0..C {
            dots.out.write(0, first + j * gap, totals[j].sum());
        }
    }
}
