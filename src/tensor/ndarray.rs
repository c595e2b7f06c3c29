//! Conversions to and from the arrays of the `ndarray` crate.

use ndarray::{Array, ArrayBase, ArrayView, ArrayViewMut, Data, Dimension};

use super::{Tensor, TensorView, TensorViewMut};
use crate::diagnostic::{Error, plural};
use crate::kernels::{DType, Element};

/// Borrows the elements. Fails unless they are in row-major order: see `as_standard_layout`.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayView<'a, T, D>> for TensorView<'a> {
    type Error = Error;

    fn try_from(array: ArrayView<'a, T, D>) -> Result<Self, Error> {
        Self::new(array.shape(), array.to_slice().ok_or_else(not_row_major)?)
    }
}

/// Borrows the elements. Fails unless they are in row-major order: see `as_standard_layout`.
impl<'a, S: Data<Elem: Element>, D: Dimension> TryFrom<&'a ArrayBase<S, D>> for TensorView<'a> {
    type Error = Error;

    fn try_from(array: &'a ArrayBase<S, D>) -> Result<Self, Error> {
        array.view().try_into()
    }
}

/// Borrows the elements. Fails unless they are in row-major order.
impl<'a, T: Element, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for TensorViewMut<'a> {
    type Error = Error;

    fn try_from(array: ArrayViewMut<'a, T, D>) -> Result<Self, Error> {
        let shape = array.raw_dim();
        Self::new(shape.slice(), array.into_slice().ok_or_else(not_row_major)?)
    }
}

/// Takes over the elements, which are copied only if they are not all of their vector, in row-major order.
impl<T: Element, D: Dimension> TryFrom<Array<T, D>> for Tensor {
    type Error = Error;

    fn try_from(array: Array<T, D>) -> Result<Self, Error> {
        let (shape, count) = (array.raw_dim(), array.len());
        if !array.is_standard_layout() {
            return Self::new(shape.slice(), array.iter().copied().collect());
        }
        let (mut values, start) = array.into_raw_vec_and_offset();
        values.drain(..start.unwrap_or(0));
        values.truncate(count);
        Self::new(shape.slice(), values)
    }
}

/// Borrows the elements. Fails if the dtype or the rank is another.
impl<'a, T: Element, D: Dimension> TryFrom<&'a Tensor> for ArrayView<'a, T, D> {
    type Error = Error;

    fn try_from(tensor: &'a Tensor) -> Result<Self, Error> {
        let shape = dimension::<T, D>(tensor.dtype(), tensor.shape())?;
        Self::from_shape(shape, tensor.as_slice().unwrap_or_default()).map_err(refused)
    }
}

/// Borrows the elements. Fails if the dtype or the rank is another.
impl<'a, T: Element, D: Dimension> TryFrom<&'a TensorView<'_>> for ArrayView<'a, T, D> {
    type Error = Error;

    fn try_from(view: &'a TensorView<'_>) -> Result<Self, Error> {
        let shape = dimension::<T, D>(view.dtype(), view.shape())?;
        Self::from_shape(shape, view.as_slice().unwrap_or_default()).map_err(refused)
    }
}

/// The elements as [`Tensor::as_mut_slice`] gives them. Fails if the dtype or the rank is another.
impl<'a, T: Element, D: Dimension> TryFrom<&'a mut Tensor> for ArrayViewMut<'a, T, D> {
    type Error = Error;

    fn try_from(tensor: &'a mut Tensor) -> Result<Self, Error> {
        let shape = dimension::<T, D>(tensor.dtype(), tensor.shape())?;
        Self::from_shape(shape, tensor.as_mut_slice().unwrap_or_default()).map_err(refused)
    }
}

fn dimension<T: Element, D: Dimension>(dtype: DType, shape: &[usize]) -> Result<D, Error> {
    let rank = D::NDIM.unwrap_or(shape.len());
    if (dtype, shape.len()) != (T::DTYPE, rank) {
        let wanted = format!("an array of {} with {}", T::DTYPE, plural(rank, "axis"));
        return Err(Error::message(format!("a {dtype}{shape:?} tensor cannot be {wanted}")));
    }
    let mut dimension = D::zeros(rank);
    dimension.slice_mut().copy_from_slice(shape);
    Ok(dimension)
}

fn not_row_major() -> Error {
    Error::message("the array's elements are not contiguous and in row-major order")
}

fn refused(error: ndarray::ShapeError) -> Error {
    Error::message(error.to_string())
}
