//! The caller's own memory, as the place for a result.

use std::fmt;

use super::{Tensor, TensorView};
use crate::diagnostic::Error;
use crate::kernels::{DType, Dims, Element, ElementsMut};

/// Borrowed elements in row-major order, with a shape: a buffer that
/// [`Session::run_into`](crate::Session::run_into) fills with a result.
pub struct TensorViewMut<'a> {
    dtype: DType,
    shape: Dims,
    elements: ElementsMut<'a>,
}

impl<'a> TensorViewMut<'a> {
    /// Borrows `values`. Fails unless there is one for each element of `shape`.
    pub fn new<T: Element>(shape: &[usize], values: &'a mut [T]) -> Result<Self, Error> {
        TensorView::new(shape, values)?;
        Ok(Self { dtype: T::DTYPE, shape: shape.into(), elements: T::erase(values) })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// `source` has the same dtype and shape.
    pub(crate) fn fill(&mut self, source: &Tensor) {
        let from = source.array();
        match &mut self.elements {
            ElementsMut::Bools(to) => {
                to.copy_from_slice(from.as_slice().expect("the dtypes are the same"))
            }
            ElementsMut::Bytes(to) => {
                to.copy_from_slice(from.as_bytes().expect("a tensor is contiguous"))
            }
        }
    }
}

impl fmt::Debug for TensorViewMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?}", self.dtype, self.shape())
    }
}
