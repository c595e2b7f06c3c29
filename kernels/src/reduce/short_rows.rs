//! The position of the best element in short rows of float32, found in AVX2 registers.

use std::arch::x86_64::*;

pub(super) const LENGTHS: std::ops::RangeInclusive<usize> = 8..=64;

/// Searches rows that are `stride` elements apart. The first of equals wins, and so does NaN.
///
/// # Safety
/// The machine must have AVX2, the rows must be valid with one of `LENGTHS`, and `to` must have room.
#[target_feature(enable = "avx2")]
pub(super) unsafe fn search<const LARGEST: bool>(
    to: *mut i64,
    from: *const u8,
    rows: usize,
    length: usize,
    stride: isize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        match length.div_ceil(8) {
            1 | 2 => search_in::<LARGEST, 2>(to, from.cast(), rows, length, stride),
            3 | 4 => search_in::<LARGEST, 4>(to, from.cast(), rows, length, stride),
            _ => search_in::<LARGEST, 8>(to, from.cast(), rows, length, stride),
        }
    }
}

/// A row is `N` vectors, of which the last ones may overlap.
#[target_feature(enable = "avx2")]
#[allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]
unsafe fn search_in<const LARGEST: bool, const N: usize>(
    to: *mut i64,
    mut from: *const f32,
    rows: usize,
    length: usize,
    stride: isize,
) {
    let starts: [usize; N] = std::array::from_fn(|vector| (8 * vector).min(length - 8));
    let better = |a, b| if LARGEST { _mm256_max_ps(a, b) } else { _mm256_min_ps(a, b) };
    for row in 0..rows {
        let mut values = [_mm256_setzero_ps(); N];
        for at in 0..N {
            // SAFETY: each vector is within the row.
            values[at] = unsafe { _mm256_loadu_ps(from.add(starts[at])) };
        }
        let (mut best, mut unordered) = (values[0], _mm256_setzero_ps());
        for at in 1..N {
            best = better(best, values[at]);
        }
        for at in 0..N / 2 {
            unordered = _mm256_or_ps(
                unordered,
                _mm256_cmp_ps(values[2 * at], values[2 * at + 1], _CMP_UNORD_Q),
            );
        }
        best = better(best, _mm256_permute2f128_ps(best, best, 1));
        best = better(best, _mm256_permute_ps(best, 0b01_00_11_10));
        best = better(best, _mm256_permute_ps(best, 0b10_11_00_01));
        let mut winners = 0u64;
        if _mm256_movemask_ps(unordered) == 0 {
            for at in 0..N {
                winners |= (_mm256_movemask_ps(_mm256_cmp_ps(values[at], best, _CMP_EQ_OQ)) as u64)
                    << starts[at];
            }
        } else {
            for at in 0..N {
                winners |= (_mm256_movemask_ps(_mm256_cmp_ps(values[at], values[at], _CMP_UNORD_Q))
                    as u64)
                    << starts[at];
            }
        }
        // SAFETY: there is room for each row's result.
        unsafe { to.add(row).write(winners.trailing_zeros().into()) };
        from = from.wrapping_offset(stride);
    }
}
