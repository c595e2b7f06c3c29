//! The public tensor types.

use std::fmt;

use super::text;
use crate::diagnostic::Error;
use crate::kernels::{Array, DType, Dense, Element, Outcome, for_dtype};

/// A dtype, a shape, and elements in row-major order.
///
/// Clones share their elements, and a write to one is never seen in another. It displays as NumPy prints it.
///
/// ```
/// let x = netc::Tensor::new(&[2, 2], vec![1.0f32, 2.5, -3.0, 4.0])?;
/// assert_eq!(x.to_string(), "[[ 1.   2.5]\n [-3.   4. ]]");
/// assert_eq!(x.as_slice::<f32>(), Some(&[1.0, 2.5, -3.0, 4.0][..]));
/// # Ok::<(), netc::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor(Array<'static>);

impl Tensor {
    /// Takes over `values`, without a copy. Fails unless there is one for each element of `shape`.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Self, Error> {
        Array::from_vec(shape, values).map(Self).map_err(Error::message)
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Self {
        Self(Array::scalar(T::DTYPE, value.to_register(), 0).expect("memory for one element"))
    }

    #[inline]
    pub(crate) fn from_array(array: Array<'static>) -> Outcome<Self> {
        array.into_contiguous().map(Self)
    }

    /// Always contiguous.
    #[inline]
    pub(crate) fn array(&self) -> &Array<'static> {
        &self.0
    }

    #[inline]
    pub(crate) fn into_array(self) -> Array<'static> {
        self.0
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The number of elements, which is 1 at rank 0.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether some axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements in row-major order, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        self.0.as_slice()
    }

    /// The elements to write to, if they are of type `T`.
    ///
    /// They are copied first if they are shared, mapped, or were taken over from a `Vec`. Without
    /// the memory for that, the result is `None` too.
    pub fn as_mut_slice<T: Element>(&mut self) -> Option<&mut [T]> {
        (self.dtype() == T::DTYPE && self.0.make_writable().is_ok())
            .then(|| self.0.as_mut_slice())?
    }

    /// The only element, if there is exactly one and it is of type `T`.
    pub fn item<T: Element>(&self) -> Option<T> {
        only(self.as_slice()?)
    }

    /// The tensor as an input to a run.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        TensorView(Dense::of(&self.0))
    }
}

fn only<T: Copy>(values: &[T]) -> Option<T> {
    if let [only] = values { Some(*only) } else { None }
}

/// A tensor of rank 0.
impl<T: Element> From<T> for Tensor {
    fn from(value: T) -> Self {
        Self::scalar(value)
    }
}

/// A tensor of rank 1.
impl<T: Element> From<Vec<T>> for Tensor {
    fn from(values: Vec<T>) -> Self {
        Self::new(&[values.len()], values).expect("a vector is within the limit on bytes")
    }
}

/// Equal dtypes, shapes and elements. As with floats, NaN equals nothing.
impl PartialEq for Tensor {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape()
            && for_dtype!(self.dtype(), T => self.as_slice::<T>() == other.as_slice::<T>())
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::show(&self.0))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// Borrowed elements in row-major order, with a shape: an input that is never copied.
#[derive(Clone)]
pub struct TensorView<'a>(pub(crate) Dense<'a>);

impl<'a> TensorView<'a> {
    /// Borrows `values`. Fails unless there is one for each element of `shape`.
    #[inline]
    pub fn new<T: Element>(shape: &[usize], values: &'a [T]) -> Result<Self, Error> {
        Dense::new(shape, values).map(Self).map_err(Error::message)
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.0.dtype()
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The elements in row-major order, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        self.0.as_slice()
    }

    /// The only element, if there is exactly one and it is of type `T`.
    pub fn item<T: Element>(&self) -> Option<T> {
        only(self.as_slice()?)
    }
}

impl<'a> From<&'a Tensor> for TensorView<'a> {
    #[inline]
    fn from(tensor: &'a Tensor) -> Self {
        tensor.view()
    }
}

impl fmt::Debug for TensorView<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let elements = text::show(&self.0.to_array());
        let gap = if elements.contains('\n') { '\n' } else { ' ' };
        write!(f, "{}{:?}{gap}{elements}", self.dtype(), self.shape())
    }
}
