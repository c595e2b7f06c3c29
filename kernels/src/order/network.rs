//! Sorting a few vectors of keys in registers.
//!
//! The vectors are the rows of a matrix that is sorted down its columns, so that most comparisons
//! are between whole vectors and need no shuffle. It is transposed at the end.

use std::hint::select_unpredictable;

use super::lanes::Lanes;

pub const MOST_VECTORS: usize = 16;

/// Repeats `$body` with `$name` as each constant, since the vectors stay in registers only if
/// every index is known.
macro_rules! each {
    ($name:ident below $end:expr, $body:block) => {
        each!($name in [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15] if $name < $end, $body)
    };
    ($name:ident in [$($value:literal),*] if $condition:expr, $body:block) => {
        $({
            const $name: usize = $value;
            if const { $condition } $body
        })*
    };
}

/// # Safety
/// The processor must have the instruction set of `V`.
#[inline(always)]
pub unsafe fn sort<V: Lanes>(keys: &mut [V::Key]) {
    // SAFETY: the caller's promise.
    unsafe {
        match keys.len().div_ceil(V::COUNT) {
            0 => {}
            1 => sort_in::<V, 1>(keys),
            2 => sort_in::<V, 2>(keys),
            3..=4 => sort_in::<V, 4>(keys),
            5..=8 => sort_in::<V, 8>(keys),
            9..=MOST_VECTORS => sort_in::<V, MOST_VECTORS>(keys),
            _ => panic!("too many keys for the registers"),
        }
    }
}

/// # Safety
/// As for [`sort`], and the keys must fill more than half of `R` vectors.
#[inline(always)]
unsafe fn sort_in<V: Lanes, const R: usize>(keys: &mut [V::Key]) {
    let (data, length) = (keys.as_mut_ptr(), keys.len());
    let start = |row: usize| data.wrapping_add(row * V::COUNT);
    let count = |row: usize| length.saturating_sub(row * V::COUNT).min(V::COUNT);
    // SAFETY: the first half of the rows are full, and the others move only `count` keys.
    unsafe {
        let mut rows = [V::load_first(data, 0); R];
        each!(ROW below R, {
            let row = match ROW < R / 2 {
                true => V::load(start(ROW)),
                false => V::load_first(start(ROW), count(ROW)),
            };
            rows[ROW] = row.biased();
        });
        each!(RUN in [1, 2, 4, 8] if RUN < R, {
            each!(GAP in [8, 4, 2, 1] if GAP <= RUN, { merge_rows::<V, R, RUN, GAP>(&mut rows) });
        });
        each!(RUN in [1, 2, 4, 8] if RUN < V::COUNT, { merge_columns::<V, R, RUN>(&mut rows) });
        each!(ROUND in [1, 2, 4, 8] if ROUND < R, {
            let old = rows;
            each!(ROW below R / 2, {
                [rows[2 * ROW], rows[2 * ROW + 1]] = old[ROW].zip(old[ROW + R / 2]);
            });
        });
        // Masked stores are slow on some processors, so only the last keys get one.
        let (whole, mut spare) = (length / V::COUNT, [rows[0]; 2]);
        let spare = spare.as_mut_ptr();
        each!(ROW below R, {
            let aside = spare.add(usize::from(ROW != whole)).cast();
            let is_whole = ROW < R / 2 || ROW < whole;
            rows[ROW].biased().store(select_unpredictable(is_whole, start(ROW), aside));
        });
        if length % V::COUNT != 0 {
            spare.read().store_first(start(whole), length % V::COUNT);
        }
    }
}

/// One stage of Batcher's odd-even merge of runs of `RUN` rows, in each column.
///
/// # Safety
/// As for [`sort`].
#[inline(always)]
unsafe fn merge_rows<V: Lanes, const R: usize, const RUN: usize, const GAP: usize>(
    rows: &mut [V; R],
) {
    each!(ROW below R, {
        if const { (ROW / GAP).is_multiple_of(2) == (GAP == RUN) && ROW % (2 * RUN) + GAP < 2 * RUN } {
            // SAFETY: the caller's promise.
            [rows[ROW], rows[ROW + GAP]] = unsafe { rows[ROW].ordered(rows[ROW + GAP]) };
        }
    });
}

/// The bitonic merge of runs of `RUN` columns.
///
/// # Safety
/// As for [`sort`].
#[inline(always)]
unsafe fn merge_columns<V: Lanes, const R: usize, const RUN: usize>(rows: &mut [V; R]) {
    // SAFETY: the caller's promise.
    unsafe {
        each!(ROW below R.div_ceil(2), {
            let [low, high] = rows[ROW].ordered(rows[R - 1 - ROW].crossed(2 * RUN - 1));
            rows[R - 1 - ROW] = high.blend(low, RUN).crossed(2 * RUN - 1);
            rows[ROW] = low.blend(high, RUN);
        });
        each!(GAP in [4, 2, 1] if GAP < RUN, {
            each!(ROW below R, {
                let [low, high] = rows[ROW].ordered(rows[ROW].crossed(GAP));
                rows[ROW] = low.blend(high, GAP);
            });
        });
        each!(GAP in [8, 4, 2, 1] if GAP < R, {
            each!(ROW below R, {
                if const { (ROW / GAP).is_multiple_of(2) } {
                    [rows[ROW], rows[ROW + GAP]] = rows[ROW].ordered(rows[ROW + GAP]);
                }
            });
        });
    }
}
