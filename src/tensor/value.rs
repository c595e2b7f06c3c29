//! The public tensor types.

use std::fmt;
use std::sync::OnceLock;

use super::{convert, text};
use crate::diagnostic::Error;
use crate::kernels::{Array, Complex, DType, Dense, Element, Kind, Outcome, f16, for_element};

/// A dtype, a shape, and elements in row-major order.
///
/// Clones share their elements, and a write to one is never seen in another. It displays as NumPy prints it.
///
/// One that is read from JSON lists or CSV, or is a global that is still weak, shows as float32 or
/// int32 if that holds it. It keeps all 64 bits for a program that it is given to.
///
/// ```
/// let x = netc::Tensor::new(&[2, 2], vec![1.0f32, 2.5, -3.0, 4.0])?;
/// assert_eq!(x.to_string(), "[[ 1.   2.5]\n [-3.   4. ]]");
/// assert_eq!(x.as_slice::<f32>(), Some(&[1.0, 2.5, -3.0, 4.0][..]));
/// # Ok::<(), netc::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor {
    held: Array<'static>,
    loose: Option<Loose>,
}

/// For a tensor that a program may get in another dtype than the one that it shows.
#[derive(Clone)]
struct Loose {
    /// If it is weak, whether its integers are int64 even where no dtype is stated. If not, it is narrow and from a file.
    weakness: Option<bool>,
    /// What a weak one shows, or what a narrow one widens to. Made when it is first asked for.
    other: OnceLock<Box<Array<'static>>>,
}

impl Tensor {
    /// Takes over `values`, without a copy. Fails unless there is one for each element of `shape`.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Result<Self, Error> {
        Array::from_vec(shape, values).and_then(Self::from_array).map_err(Error::message)
    }

    /// A tensor of rank 0.
    pub fn scalar<T: Element>(value: T) -> Self {
        let mut held = Array::zeros(T::DTYPE, &[]).expect("memory for one element");
        held.as_mut_slice().expect("a new array is writable")[0] = value;
        Self { held, loose: None }
    }

    #[inline]
    pub(crate) fn from_array(array: Array<'static>) -> Outcome<Self> {
        array.into_contiguous().map(|held| Self { held, loose: None })
    }

    /// The same bool, int64, float64 or complex128 elements, with no stated dtype. Integers past int32 are long.
    pub(crate) fn weakened(self, is_long: bool) -> Self {
        let is_past = |ints: &[i64]| ints.iter().any(|&int| i32::try_from(int).is_err());
        let is_long = is_long || self.held.as_slice().is_some_and(is_past);
        Self { loose: Some(Loose { weakness: Some(is_long), other: OnceLock::new() }), ..self }
    }

    /// The same elements, as they come from a file.
    pub(crate) fn loaded(self) -> Self {
        let is_narrow = self.held.dtype().widened() != self.held.dtype();
        Self { loose: is_narrow.then(|| Loose { weakness: None, other: OnceLock::new() }), ..self }
    }

    /// The same, which no program widens.
    pub(crate) fn unwidened(mut self) -> Self {
        self.loose.take_if(|loose| loose.weakness.is_none());
        self
    }

    /// Its elements in a core dtype, if it is narrow and from a file. A uint64 that does not fit int64 stays.
    #[inline]
    pub(crate) fn widened(&self) -> Option<&Array<'static>> {
        let loose = self.loose.as_ref().filter(|loose| loose.weakness.is_none())?;
        Some(self.other(loose, self.held.dtype().widened()))
    }

    /// Whether it is long, if it is weak.
    #[inline]
    pub(crate) fn weakness(&self) -> Option<bool> {
        self.loose.as_ref()?.weakness
    }

    /// The elements, at 64 bits if it is weak.
    #[inline]
    pub(crate) fn held(&self) -> &Array<'static> {
        &self.held
    }

    /// Always contiguous.
    #[inline]
    pub(crate) fn array(&self) -> &Array<'static> {
        match &self.loose {
            Some(loose @ Loose { weakness: Some(is_long), .. }) => self.shown(loose, *is_long),
            _ => &self.held,
        }
    }

    #[cold]
    fn shown<'a>(&'a self, loose: &'a Loose, is_long: bool) -> &'a Array<'static> {
        let narrow = match self.held.dtype().kind() {
            Kind::Complex => DType::Complex64,
            Kind::Float => DType::Float32,
            Kind::Int if !is_long => DType::Int32,
            Kind::Bool | Kind::Int => self.held.dtype(),
        };
        self.other(loose, narrow)
    }

    #[cold]
    fn other<'a>(&'a self, loose: &'a Loose, dtype: DType) -> &'a Array<'static> {
        loose.other.get_or_init(|| convert(&self.held, dtype).unwrap_or(self.held.clone()).into())
    }

    #[inline]
    pub(crate) fn into_array(self) -> Array<'static> {
        if self.loose.is_some() { self.array().clone() } else { self.held }
    }

    /// The type of the elements.
    #[inline]
    pub fn dtype(&self) -> DType {
        self.array().dtype()
    }

    /// The size of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        self.held.shape()
    }

    /// The number of elements, which is 1 at rank 0.
    #[inline]
    pub fn len(&self) -> usize {
        self.held.len()
    }

    /// Whether some axis has size 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements in row-major order, if they are of type `T`.
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        self.array().as_slice()
    }

    /// The elements to write to, if they are of type `T`.
    ///
    /// They are copied first if they are shared, mapped, or were taken over from a `Vec`. Without
    /// the memory for that, the result is `None` too.
    pub fn as_mut_slice<T: Element>(&mut self) -> Option<&mut [T]> {
        if self.dtype() != T::DTYPE {
            return None;
        }
        if self.loose.is_some() {
            *self = Self { held: self.array().clone(), loose: None };
        }
        self.held.make_writable().ok().and_then(|()| self.held.as_mut_slice())
    }

    /// The only element, if there is exactly one and it is of type `T`.
    pub fn item<T: Element>(&self) -> Option<T> {
        only(self.as_slice()?)
    }

    /// The tensor as an input to a run.
    #[inline]
    pub fn view(&self) -> TensorView<'_> {
        TensorView(Dense::of(self.array()), self.loose.is_some().then_some(self))
    }
}

fn only<T: Copy>(values: &[T]) -> Option<T> {
    if let [only] = values { Some(*only) } else { None }
}

macro_rules! from_element {
    ($($type:ty),*) => {$(
        /// A tensor of rank 0.
        impl From<$type> for Tensor {
            fn from(value: $type) -> Self {
                Self::scalar(value)
            }
        }
    )*};
}
from_element!(
    bool,
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
    f16,
    f32,
    f64,
    Complex<f32>,
    Complex<f64>
);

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
            && for_element!(self.dtype(), T => self.as_slice::<T>() == other.as_slice::<T>())
    }
}

impl fmt::Display for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text::show(self.array()))
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.view().fmt(f)
    }
}

/// Borrowed elements in row-major order, with a shape: an input that is never copied.
// The second field is the tensor that it shows, if a program may get that in another dtype.
#[derive(Clone)]
pub struct TensorView<'a>(pub(crate) Dense<'a>, pub(crate) Option<&'a Tensor>);

impl<'a> TensorView<'a> {
    /// Borrows `values`. Fails unless there is one for each element of `shape`.
    #[inline]
    pub fn new<T: Element>(shape: &[usize], values: &'a [T]) -> Result<Self, Error> {
        Dense::new(shape, values).map(|dense| Self(dense, None)).map_err(Error::message)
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
