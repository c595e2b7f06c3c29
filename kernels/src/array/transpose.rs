//! Transposing a matrix in squares that fit in registers.

const SIDE: usize = 8;
/// The side of the patches that are finished one at a time, for the cache's sake.
const PATCH: usize = 64;

/// Sets `to[row * to_row + column]` to `from[column * from_column + row]`.
///
/// # Safety
/// Those places must be valid and apart, and `rows` and `columns` at least 8.
#[inline(always)]
pub(super) unsafe fn transpose<T: Copy>(
    to: *mut T,
    to_row: isize,
    from: *const T,
    from_column: isize,
    rows: usize,
    columns: usize,
) {
    #[cfg(target_arch = "x86_64")]
    let has_avx = crate::Isa::current() >= crate::Isa::Avx2;
    for top in (0..rows).step_by(PATCH) {
        for left in (0..columns).step_by(PATCH) {
            let mut row = top;
            while row < rows.min(top + PATCH) {
                let mut column = left;
                while column < columns.min(left + PATCH) {
                    // A square at a ragged edge moves back, and overlaps its neighbour.
                    let (i, j) =
                        (row.min(rows - SIDE) as isize, column.min(columns - SIDE) as isize);
                    column += SIDE;
                    // SAFETY: the square lies within the matrix, and AVX is used only if present.
                    unsafe {
                        let (to, from) =
                            (to.offset(i * to_row + j), from.offset(j * from_column + i));
                        #[cfg(target_arch = "x86_64")]
                        if size_of::<T>() == 4 && has_avx {
                            square_avx(to.cast(), to_row, from.cast(), from_column);
                            continue;
                        }
                        for i in 0..SIDE as isize {
                            for j in 0..SIDE as isize {
                                *to.offset(i * to_row + j) = *from.offset(j * from_column + i);
                            }
                        }
                    }
                }
                row += SIDE;
            }
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
#[inline]
unsafe fn square_avx(to: *mut f32, to_row: isize, from: *const f32, from_column: isize) {
    use std::arch::x86_64::*;
    for half in [0, 4] {
        // SAFETY: the caller gives two valid squares.
        unsafe {
            let load = |line: isize| {
                let low = from.offset(line * from_column + half);
                _mm256_loadu2_m128(low.offset(4 * from_column), low)
            };
            let (a, b, c, d) = (load(0), load(1), load(2), load(3));
            let (ab_low, ab_high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let (cd_low, cd_high) = (_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            let store = |line: isize, row| _mm256_storeu_ps(to.offset((half + line) * to_row), row);
            store(0, _mm256_shuffle_ps::<0x44>(ab_low, cd_low));
            store(1, _mm256_shuffle_ps::<0xEE>(ab_low, cd_low));
            store(2, _mm256_shuffle_ps::<0x44>(ab_high, cd_high));
            store(3, _mm256_shuffle_ps::<0xEE>(ab_high, cd_high));
        }
    }
}
