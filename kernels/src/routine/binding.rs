//! Finding the elements of an argument, or of the part of it that some positions select.

use super::Arguments;
use crate::array::{copy_strided, position, row_major};
use crate::{Array, DType, Dims, Outcome, Strides};

pub(super) struct Binding {
    pub argument: usize,
    pub dtype: DType,
    /// Axes in rising order, each with the argument that holds its position.
    pub picks: Box<[(usize, usize)]>,
    /// A bit for each of those axes.
    pub picked: u64,
    /// The elements on the other axes, of which there is at least one.
    pub count: usize,
    /// Where in the scratch they are gathered if they are not dense.
    pub spare: usize,
    pub tag: usize,
}

impl Binding {
    /// The address of the elements, dense.
    ///
    /// # Safety
    /// `scratch` must have room for them at `spare`.
    #[inline(always)]
    pub unsafe fn bind(&self, arguments: &impl Arguments, scratch: *mut u8) -> Outcome<*mut u8> {
        let array = arguments.array(self.argument);
        if self.picked == 0 && array.dense_len() == self.count && array.dtype() == self.dtype {
            return Ok(array.data());
        }
        let (shape, strides, mut offset) = (array.shape(), array.strides(), 0);
        for &(axis, at) in &self.picks {
            offset +=
                position(arguments.scalar(at) as i64, axis, shape[axis])? as isize * strides[axis];
        }
        let (mut count, mut is_dense) = (1, true);
        for (axis, (&size, &stride)) in shape.iter().zip(strides).enumerate().rev() {
            if self.picked >> axis & 1 == 0 {
                is_dense &= size == 1 || stride == count as isize;
                count *= size;
            }
        }
        assert!(count == self.count && array.dtype() == self.dtype);
        let data = array.data().wrapping_offset(offset * self.dtype.size() as isize);
        // SAFETY: the positions are within the array, and the caller vouches for the room.
        Ok(if is_dense {
            data
        } else {
            unsafe { self.gather(array, data, scratch.add(self.spare)) }
        })
    }

    #[inline(never)]
    unsafe fn gather(&self, array: &Array, from: *const u8, to: *mut u8) -> *mut u8 {
        let axes = (0..array.rank()).filter(|axis| self.picked >> axis & 1 == 0);
        let (shape, strides): (Dims, Strides) =
            axes.map(|axis| (array.shape()[axis], array.strides()[axis])).unzip();
        // SAFETY: the caller's promise.
        unsafe { copy_strided(self.dtype.width(), &shape, to, &row_major(&shape), from, &strides) };
        to
    }
}
