//! Copying between layouts. Only the size of an element matters here.

use super::transpose::transpose;
use super::{Array, Planes};
use crate::Outcome;
use crate::Width;
use crate::isa::vectorized;

/// Eight bytes, which as a complex64 are aligned only to four.
#[derive(Clone, Copy)]
#[repr(C, packed(4))]
pub(crate) struct Word(u64);

/// Evaluates `$body` with `$T` as plain data of a [`Width`].
macro_rules! for_width {
    ($width:expr, $T:ident => $body:expr) => {
        match $width {
            $crate::Width::One => {
                type $T = u8;
                $body
            }
            $crate::Width::Two => {
                type $T = u16;
                $body
            }
            $crate::Width::Four => {
                type $T = u32;
                $body
            }
            $crate::Width::Eight => {
                type $T = $crate::array::Word;
                $body
            }
            $crate::Width::Sixteen => {
                type $T = [u64; 2];
                $body
            }
        }
    };
}
pub(crate) use for_width;

impl Array<'_> {
    /// A contiguous, writable copy.
    pub fn copied(&self) -> Outcome<Array<'static>> {
        let (width, size) = (self.dtype().width(), self.dtype().size());
        // SAFETY: both arrays have this shape, and every element of the new one is written.
        unsafe {
            let copy = Array::uninit_inline(self.dtype(), &self.shape)?;
            if self.is_contiguous() {
                copy.data.copy_from_nonoverlapping(self.data, self.len() * size);
            } else {
                copy_strided(
                    width,
                    &self.shape,
                    copy.data,
                    &copy.strides,
                    self.data,
                    &self.strides,
                );
            }
            Ok(copy)
        }
    }
}

/// # Safety
/// Both layouts must be valid for `shape`, and must not overlap.
pub(crate) unsafe fn copy_strided(
    width: Width,
    shape: &[usize],
    to: *mut u8,
    to_strides: &[isize],
    from: *const u8,
    from_strides: &[isize],
) {
    // SAFETY: the caller's promise.
    unsafe { copy_planes(width, &Planes::new(shape, to_strides, from_strides), to, from) }
}

/// # Safety
/// As for [`copy_strided`].
pub(crate) unsafe fn copy_planes(width: Width, planes: &Planes, to: *mut u8, from: *const u8) {
    let (block, size) = (Block::of(planes), width as isize);
    // SAFETY: each plane lies within the layouts.
    planes.for_each(|i, j| unsafe {
        copy_block(width, to.offset(i * size), from.offset(j * size), &block);
    });
}

/// A matrix in two layouts, each given by its strides between rows and between columns.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub rows: usize,
    pub columns: usize,
    pub to: [isize; 2],
    pub from: [isize; 2],
}

impl Block {
    #[inline]
    pub fn of(Planes { rows, columns, .. }: &Planes) -> Self {
        let (to, from) = ([rows.to, columns.to], [rows.from, columns.from]);
        Self { rows: rows.size, columns: columns.size, to, from }
    }

    /// A copy into row-major order.
    #[inline]
    pub fn packing(rows: usize, columns: usize, from: [isize; 2]) -> Self {
        Self { rows, columns, to: [columns as isize, 1], from }
    }
}

/// # Safety
/// Both layouts of `block` must be valid for elements of that `width`, and must not overlap.
pub(crate) unsafe fn copy_block(width: Width, to: *mut u8, from: *const u8, block: &Block) {
    // SAFETY: the caller's promise.
    for_width!(width, T => vectorized(#[inline(always)] move || unsafe {
        copy_typed::<T>(to.cast(), from.cast(), *block)
    }))
}

#[inline(always)]
unsafe fn copy_typed<T: Copy>(to: *mut T, from: *const T, block: Block) {
    let Block { rows, columns, to: [to_row, to_column], from: [from_row, from_column] } = block;
    // SAFETY: every offset is that of a row and a column of the block.
    unsafe {
        match (to_column, from_column) {
            (1, 1) => {
                for row in 0..rows as isize {
                    copy_run(to.offset(row * to_row), from.offset(row * from_row), columns);
                }
            }
            (1, 0) => {
                for row in 0..rows as isize {
                    fill_run(to.offset(row * to_row), *from.offset(row * from_row), columns);
                }
            }
            (1, _) if from_row == 1 && rows.min(columns) >= 8 => {
                transpose(to, to_row, from, from_column, rows, columns);
            }
            _ => {
                for row in 0..rows as isize {
                    let (to, from) = (to.offset(row * to_row), from.offset(row * from_row));
                    for column in 0..columns as isize {
                        *to.offset(column * to_column) = *from.offset(column * from_column);
                    }
                }
            }
        }
    }
}

/// Copies a short run as two pieces that may overlap, which costs less than calling `memcpy`.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
pub(crate) unsafe fn copy_run<T: Copy>(to: *mut T, from: *const T, count: usize) {
    macro_rules! ends {
        ($piece:literal) => {{
            to.copy_from_nonoverlapping(from, $piece);
            to.add(count - $piece).copy_from_nonoverlapping(from.add(count - $piece), $piece);
        }};
    }
    // SAFETY: each piece lies within the run.
    unsafe {
        match count {
            1 => *to = *from,
            2..4 => ends!(2),
            4..8 => ends!(4),
            8..=16 => ends!(8),
            17..=32 => ends!(16),
            _ => to.copy_from_nonoverlapping(from, count),
        }
    }
}

#[inline(always)]
unsafe fn fill_run<T: Copy>(to: *mut T, value: T, count: usize) {
    macro_rules! ends {
        ($piece:literal) => {{
            to.cast::<[T; $piece]>().write([value; $piece]);
            to.add(count - $piece).cast::<[T; $piece]>().write([value; $piece]);
        }};
    }
    // SAFETY: each piece lies within the run.
    unsafe {
        match count {
            0 => {}
            1 => to.write(value),
            2..4 => ends!(2),
            4..8 => ends!(4),
            8..=16 => ends!(8),
            17..=32 => ends!(16),
            _ => {
                for piece in 0..count / 32 {
                    to.add(32 * piece).cast::<[T; 32]>().write([value; 32]);
                }
                to.add(count - 32).cast::<[T; 32]>().write([value; 32]);
            }
        }
    }
}
