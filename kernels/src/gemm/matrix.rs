//! Raw views of a product's operands and of its result.

use super::vector::Float;
use crate::{Array, Outcome};

/// An address and two strides, in elements. Whoever holds one knows its size.
#[derive(Clone, Copy)]
pub(crate) struct Matrix<T> {
    pub data: *mut T,
    pub row: isize,
    pub column: isize,
}

// SAFETY: each use of the address is unsafe, and tasks write to disjoint elements.
unsafe impl<T> Sync for Matrix<T> {}

impl<T> Matrix<T> {
    pub const ABSENT: Self = Self { data: std::ptr::null_mut(), row: 0, column: 0 };

    /// Contiguous rows, `row` elements apart.
    #[inline(always)]
    pub fn rows(data: *mut T, row: usize) -> Self {
        Self { data, row: row as isize, column: 1 }
    }

    /// The last two axes of `array`, with a stride of 0 for one that is missing or of size 1.
    #[inline(always)]
    pub fn of(array: &Array) -> Self {
        let along = |size, stride| if size == 1 { 0 } else { stride };
        let (row, column) = match (array.shape(), array.strides()) {
            (&[.., m, n], &[.., row, column]) => (along(m, row), along(n, column)),
            (&[n], &[column]) => (0, along(n, column)),
            _ => (0, 0),
        };
        Self { data: array.data().cast(), row, column }
    }

    /// Matrix number `index` of `array`, when its leading axes are broadcast to `batch`.
    #[inline]
    pub fn nth(array: &Array, batch: &[usize], index: usize) -> Self {
        let first = Self::of(array);
        Self { data: first.data.wrapping_offset(batch_offset(array, batch, 2, index)), ..first }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> *mut T {
        self.data.wrapping_offset(row as isize * self.row + column as isize * self.column)
    }

    /// The part from `row` and `column` on.
    #[inline(always)]
    pub fn from(&self, row: usize, column: usize) -> Self {
        Self { data: self.at(row, column), ..*self }
    }

    #[inline(always)]
    pub fn transposed(&self) -> Self {
        Self { data: self.data, row: self.column, column: self.row }
    }
}

/// The stride of the axis that has `back` axes after it, when `array` is broadcast.
#[inline(always)]
pub(super) fn stride(array: &Array, back: usize) -> isize {
    match array.rank().checked_sub(back + 1) {
        Some(axis) if array.shape()[axis] != 1 => array.strides()[axis],
        _ => 0,
    }
}

/// The offset in `array` of matrix number `index`, when its leading axes are broadcast to `batch`
/// and `inner` more axes follow those.
#[inline]
pub(super) fn batch_offset(
    array: &Array,
    batch: &[usize],
    inner: usize,
    mut index: usize,
) -> isize {
    let mut offset = 0;
    for (back, &size) in batch.iter().rev().enumerate() {
        let position;
        (index, position) = if index < size { (0, index) } else { (index / size, index % size) };
        offset += position as isize * stride(array, inner + back);
    }
    offset
}

/// Where sums go, as `c = relu(scale * sum + addend)`.
#[derive(Clone, Copy)]
pub(crate) struct Output<T> {
    pub c: Matrix<T>,
    pub scale: T,
    /// May be absent, or `c` itself.
    pub addend: Matrix<T>,
    pub relu: bool,
}

impl<T: Float> Output<T> {
    /// Stores the sums as they are.
    #[inline(always)]
    pub fn plain(c: Matrix<T>) -> Self {
        Self { c, scale: T::ONE, addend: Matrix::ABSENT, relu: false }
    }

    /// The part from `row` and `column` on.
    #[inline(always)]
    pub fn from(&self, row: usize, column: usize) -> Self {
        Self { c: self.c.from(row, column), addend: self.addend.from(row, column), ..*self }
    }

    /// For one of several passes that each contribute some terms of every sum.
    #[inline(always)]
    pub fn pass(&self, first: bool, last: bool) -> Self {
        Self { addend: if first { self.addend } else { self.c }, relu: self.relu && last, ..*self }
    }

    /// # Safety
    /// The position must be within the result.
    #[inline(always)]
    pub unsafe fn write(&self, row: usize, column: usize, sum: T) {
        let mut value = sum * self.scale;
        // SAFETY: the caller vouches for the position.
        unsafe {
            if !self.addend.data.is_null() {
                value = value + *self.addend.at(row, column);
            }
            *self.c.at(row, column) = if self.relu { value.relu() } else { value };
        }
    }
}

/// Pooled memory with no defined contents, in rows that each start a cache line.
pub(crate) struct ScratchRows<T> {
    pub rows: Matrix<T>,
    _memory: Option<Array<'static>>,
}

// SAFETY: as for `Matrix`; the array only keeps the memory alive.
unsafe impl<T> Send for ScratchRows<T> {}

impl<T: Float> ScratchRows<T> {
    #[inline]
    pub fn new(rows: usize, length: usize) -> Outcome<Self> {
        if length == 0 {
            return Ok(Self { rows: Matrix::rows(std::ptr::dangling_mut(), 0), _memory: None });
        }
        let length = length.next_multiple_of(64 / size_of::<T>());
        // SAFETY: the elements are reached only through raw pointers, whose users write them first.
        let memory = unsafe { Array::uninit(T::DTYPE, &[rows, length])? };
        Ok(Self { rows: Matrix::rows(memory.data().cast(), length), _memory: Some(memory) })
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> *mut T {
        self.rows.at(row, 0)
    }
}
