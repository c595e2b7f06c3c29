//! Copying between layouts.

use super::{Array, for_dtype};
use crate::kernels::Outcome;

impl Array<'_> {
    /// A contiguous, writable copy.
    pub fn copied(&self) -> Outcome<Array<'static>> {
        // SAFETY: `gather` writes every element, and reads within the shape.
        unsafe {
            let copy = Array::uninit(self.dtype, &self.shape)?;
            for_dtype!(self.dtype, T => {
                gather::<T>(self.data.cast(), &self.shape, &self.strides, copy.data.cast());
            });
            Ok(copy)
        }
    }
}

unsafe fn gather<T: Copy>(
    from: *const T,
    shape: &[usize],
    strides: &[isize],
    mut to: *mut T,
) -> *mut T {
    // SAFETY: the caller gives a valid layout and room for all of it.
    unsafe {
        let Some((&size, rest)) = shape.split_first() else {
            to.write(from.read());
            return to.add(1);
        };
        for at in 0..size as isize {
            to = gather(from.wrapping_offset(at * strides[0]), rest, &strides[1..], to);
        }
        to
    }
}
