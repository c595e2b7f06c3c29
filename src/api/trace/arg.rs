//! Rust values as the arguments of operators.

use std::fmt;
use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::{Size, Traced};
use crate::diagnostic::Error;
use crate::kernels::DType;
use crate::tensor::Tensor;

/// An argument of a traced operation, which is checked at the call as a program's would be.
///
/// | Rust | in a program |
/// |---|---|
/// | [`Traced`], [`Tensor`] | a tensor |
/// | `2`, `0.5`, `true`, [`Size`] | a weak number |
/// | `(a, b)`, `()` | a tuple |
/// | `[a, b]`, a slice, a `Vec` | a list |
/// | `..`, `a..b`, `a..`, `..b`, [`step`] | `:`, `a:b`, `a:`, `:b`, `a:b:c` |
/// | [`NewAxis`], `None`, [`Ellipsis`] | `None`, `None`, `...` |
/// | `"edge"`, [`DType`] | a string, a dtype |
/// | `Result<Traced, Error>` | its tensor; its error becomes that of the call |
pub struct Arg<'t>(pub(super) Kind<'t>);

pub(super) type Factory<'t> = Box<dyn FnOnce(Vec<Size<'t>>) -> Result<Traced<'t>, Error> + 't>;

pub(super) enum Kind<'t> {
    Traced(Traced<'t>),
    Size(Size<'t>),
    Tensor(Tensor),
    Int(i64),
    Float(f64),
    Bool(bool),
    Text(String),
    DType(DType),
    None,
    Ellipsis,
    Tuple(Vec<Arg<'t>>),
    List(Vec<Arg<'t>>),
    Slice(Box<[Arg<'t>; 3]>),
    Keyword(String, Box<Arg<'t>>),
    KeepDims(Box<Arg<'t>>),
    Factory(Factory<'t>),
    /// What is wrong with it, which the call that takes it reports.
    Misused(&'static str),
    Failed(Error),
}

/// In a subscript, a new axis of size 1: NumPy's `None`.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// In a subscript, all the axes that the other items leave: NumPy's `...`.
#[derive(Clone, Copy, Debug)]
pub struct Ellipsis;

/// A range of a subscript with a step: `step(.., -1)` is NumPy's `::-1`.
pub fn step<'t>(range: impl Into<Arg<'t>>, step: impl Into<Arg<'t>>) -> Arg<'t> {
    Arg(match range.into().0 {
        Kind::Slice(mut bounds) => {
            bounds[2] = step.into();
            Kind::Slice(bounds)
        }
        _ => Kind::Misused("`step` needs a range, such as `..` or `1..5`"),
    })
}

/// An argument that is passed by name: `keyword("axis", 1)` is a program's `axis=1`.
pub fn keyword<'t>(name: &str, value: impl Into<Arg<'t>>) -> Arg<'t> {
    Arg(Kind::Keyword(name.into(), Box::new(value.into())))
}

/// The axes of a reduction that keeps them with size 1: `x.sum(keepdims(-1))`.
pub fn keepdims<'t>(axes: impl Into<Arg<'t>>) -> Arg<'t> {
    Arg(Kind::KeepDims(Box::new(axes.into())))
}

/// A tensor that `make` gives once its use has settled its shape.
///
/// | as | its shape is |
/// |---|---|
/// | an operand of [`einsum`](super::Tracer::einsum) | the sizes of its letters |
/// | an operand of an elementwise operation | that of the other operands |
/// | an item of [`stack`](super::Tracer::stack) | that of the other items |
/// | the value of [`set`](Traced::set) or [`add_at`](Traced::add_at) | that of the selection |
pub fn factory<'t>(make: impl FnOnce(Vec<Size<'t>>) -> Result<Traced<'t>, Error> + 't) -> Arg<'t> {
    Arg(Kind::Factory(Box::new(make)))
}

impl<'t> Arg<'t> {
    /// The items of a tuple, or else itself alone.
    pub(super) fn into_arguments(self) -> Vec<Self> {
        if let Kind::Tuple(items) = self.0 { items } else { vec![self] }
    }

    /// The items of a tuple or a list, or else itself alone.
    pub(super) fn into_items(self) -> Vec<Self> {
        if let Kind::List(items) = self.0 { items } else { self.into_arguments() }
    }

    pub(super) fn tuple(items: impl Iterator<Item = Self>) -> Self {
        Self(Kind::Tuple(items.collect()))
    }

    pub(super) fn is_factory(&self) -> bool {
        matches!(self.0, Kind::Factory(_))
    }

    fn slice(start: Option<impl Into<Self>>, stop: Option<impl Into<Self>>) -> Kind<'t> {
        Kind::Slice(Box::new([start.into(), stop.into(), NewAxis.into()]))
    }
}

impl fmt::Debug for Arg<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arg").finish_non_exhaustive()
    }
}

macro_rules! conversions {
    ($([$($generics:tt)*] $value:pat_param = $type:ty => $kind:expr;)*) => {$(
        impl<'t, $($generics)*> From<$type> for Arg<'t> {
            fn from($value: $type) -> Self {
                Self($kind)
            }
        }
    )*};
}

conversions! {
    [] x = Traced<'t> => Kind::Traced(x);
    [] x = Result<Traced<'t>, Error> => x.map_or_else(Kind::Failed, Kind::Traced);
    [] size = Size<'t> => Kind::Size(size);
    [] x = Tensor => Kind::Tensor(x);
    [] x = &Tensor => Kind::Tensor(x.clone());
    [] n = i32 => Kind::Int(n.into());
    [] n = i64 => Kind::Int(n);
    [] n = usize => n.try_into().map_or(Kind::Misused("a `usize` does not fit in int64"), Kind::Int);
    [] x = f32 => Kind::Float(x.into());
    [] x = f64 => Kind::Float(x);
    [] truth = bool => Kind::Bool(truth);
    [] text = &str => Kind::Text(text.into());
    [] dtype = DType => Kind::DType(dtype);
    [] _ = NewAxis => Kind::None;
    [] _ = Ellipsis => Kind::Ellipsis;
    [T: Into<Arg<'t>>] x = Option<T> => x.map_or(Kind::None, |x| x.into().0);
    [T: Into<Arg<'t>>] items = Vec<T> => Kind::List(items.into_iter().map(T::into).collect());
    [T: Into<Arg<'t>>, const N: usize] items = [T; N] => Kind::List(items.map(T::into).into());
    [T: Into<Arg<'t>> + Clone] items = &[T] => Self::from(items.to_vec()).0;
    [] _ = RangeFull => Self::slice(None::<i64>, None::<i64>);
    [T: Into<Arg<'t>>] range = Range<T> => Self::slice(Some(range.start), Some(range.end));
    [T: Into<Arg<'t>>] range = RangeFrom<T> => Self::slice(Some(range.start), None::<T>);
    [T: Into<Arg<'t>>] range = RangeTo<T> => Self::slice(None::<T>, Some(range.end));
}

macro_rules! tuples {
    ($(($($T:ident $item:ident),*))*) => {
        conversions! {
            $([$($T: Into<Arg<'t>>),*] ($($item,)*) = ($($T,)*) => Kind::Tuple(vec![$($item.into()),*]);)*
        }
    };
}

tuples! {
    () (A a) (A a, B b) (A a, B b, C c) (A a, B b, C c, D d) (A a, B b, C c, D d, E e)
    (A a, B b, C c, D d, E e, F f) (A a, B b, C c, D d, E e, F f, G g)
    (A a, B b, C c, D d, E e, F f, G g, H h)
}
