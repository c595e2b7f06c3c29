//! Borrowed elements in row-major order. Making one costs next to nothing, as an input's must.

use std::marker::PhantomData;

use super::{Array, DType, Dims, Element, Tag, element_count, list_of};
use crate::{Cause, extents};
use crate::{Fault, Outcome};

#[derive(Clone)]
pub struct Dense<'a> {
    pub(super) data: *const u8,
    dtype: Tag,
    shape: Shape<'a>,
    borrow: PhantomData<&'a [u8]>,
}

#[derive(Clone)]
enum Shape<'a> {
    Borrowed(&'a [usize]),
    Own(Dims),
}

// SAFETY: the elements are plain data, and are only read.
unsafe impl Send for Dense<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Dense<'_> {}

impl<'a> Dense<'a> {
    #[inline]
    pub fn new<T: Element>(shape: &[usize], values: &'a [T]) -> Outcome<Self> {
        let (count, given) = (element_count(T::DTYPE, shape)?, values.len());
        if count != given {
            return Err(Fault::new(Cause::ElementCount { shape: extents(shape), count, given }));
        }
        let (data, shape) = (values.as_ptr().cast(), Shape::Own(list_of(shape)));
        Ok(Self { data, dtype: T::DTYPE.into(), shape, borrow: PhantomData })
    }

    /// `array` is contiguous.
    #[inline(always)]
    pub fn of(array: &'a Array) -> Self {
        assert!(array.is_contiguous());
        Self {
            data: array.data,
            dtype: array.dtype,
            shape: Shape::Borrowed(array.shape()),
            borrow: PhantomData,
        }
    }

    #[inline(always)]
    pub fn dtype(&self) -> DType {
        self.dtype.into()
    }

    #[inline(always)]
    pub fn shape(&self) -> &[usize] {
        match &self.shape {
            Shape::Borrowed(shape) => shape,
            Shape::Own(shape) => shape,
        }
    }

    pub fn as_slice<T: Element>(&self) -> Option<&'a [T]> {
        let count = self.shape().iter().product();
        // SAFETY: there are that many elements, borrowed for `'a`.
        (self.dtype() == T::DTYPE)
            .then(|| unsafe { std::slice::from_raw_parts(self.data.cast(), count) })
    }

    #[inline]
    pub fn to_array(&self) -> Array<'a> {
        Array::dense(self.dtype(), self.shape(), self.data.cast_mut(), None)
    }
}
