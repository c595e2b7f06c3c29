//! Symbolic tensors and their sizes, and the methods and operators that name built-ins.

use std::fmt;
use std::ops;

use super::arg::Kind;
use super::recorder::Id;
use super::{Arg, Tracer, keyword};
use crate::diagnostic::Error;
use crate::ir::Dim;
use crate::kernels::DType;
use crate::ops::value::Num;

/// A tensor of a net that is being traced: it has a dtype and a shape, and no elements yet.
///
/// It displays as an annotation, such as `float32[N, 3]`. Methods and the operators
/// `+ - * / % & | ^ << >> !` mean what the built-ins of a program do, so `7 / 2` is 3.5 and `%` takes
/// the sign of its right operand. Each gives a `Result`, which can stand beside a tensor as an operand:
/// `(a * b + c)?`.
#[derive(Clone, Copy)]
pub struct Traced<'t> {
    pub(super) tracer: &'t Tracer,
    pub(super) id: Id,
}

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self) -> Result<Self, Error> {
            self.tracer.call(stringify!($name), self)
        }
    )*};
}

macro_rules! with_argument {
    ($($(#[$doc:meta])* $name:ident($argument:ident))*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self, $argument: impl Into<Arg<'t>>) -> Result<Self, Error> {
            self.tracer.call(stringify!($name), (self, $argument))
        }
    )*};
}

macro_rules! elementwise {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self, other: impl Into<Arg<'t>>) -> Result<Self, Error> {
            self.tracer.elementwise(stringify!($name), vec![self.into(), other.into()])
        }
    )*};
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $name(self, axes: impl Into<Arg<'t>>) -> Result<Self, Error> {
            self.reduce(stringify!($name), axes.into())
        }
    )*};
}

/// # Types
impl<'t> Traced<'t> {
    /// The type of the elements. For a weak number, the one that it takes if it meets no other.
    pub fn dtype(self) -> DType {
        self.tracer.0.borrow_mut().settled_type(self.id).dtype
    }

    /// The size of each axis.
    pub fn shape(self) -> Vec<Size<'t>> {
        let rank = self.tracer.0.borrow().b().rank(self.number().value);
        (0..rank).map(|axis| Size { of: self, axis: Some(axis) }).collect()
    }

    pub(super) fn number(self) -> Num {
        self.tracer.0.borrow().entry(self.id).number
    }

    /// The elements converted. Floats truncate toward zero.
    #[track_caller]
    pub fn astype(self, dtype: DType) -> Result<Self, Error> {
        self.tracer.call("astype", (self, dtype))
    }
}

/// # Shapes and subscripts
///
/// A negative axis counts from the end.
impl<'t> Traced<'t> {
    with_argument! {
        /// The same elements in another shape. One size may be -1.
        reshape(shape)
        /// The tensor repeated along its axes of size 1 and along new first axes.
        broadcast_to(shape)
        /// The axes in the given order.
        transpose(axes)
        /// The tensor with new axes of size 1.
        expand_dims(axes)
        /// The tensor without these axes, which have size 1.
        squeeze(axes)
    }

    unary! {
        /// The elements as a vector.
        flatten
    }

    /// The axes in reverse order: NumPy's `x.T`.
    #[track_caller]
    pub fn t(self) -> Result<Self, Error> {
        self.tracer.call("transpose", self)
    }

    /// `x[subscript]`, by all of NumPy's rules. A tuple has an item for each axis.
    ///
    /// ```
    /// use netc::trace::{Ellipsis, NewAxis, Tracer, step};
    ///
    /// let t = Tracer::new();
    /// let x = t.input("x", netc::DType::Float32, ("N", 6, 8))?;
    /// assert_eq!(x.index((.., -1, step(2.., 2)))?.to_string(), "float32[N, 3]");
    /// assert_eq!(x.index((Ellipsis, [0, 7], NewAxis))?.to_string(), "float32[N, 6, 2, 1]");
    /// assert_eq!(x.index(x.greater(0))?.to_string(), "float32[_]");
    /// # Ok::<(), netc::Error>(())
    /// ```
    #[track_caller]
    pub fn index(self, subscript: impl Into<Arg<'t>>) -> Result<Self, Error> {
        self.tracer.site("index").index(self, subscript.into().into_arguments())
    }

    /// The tensor as it would be after `x[subscript] = value`.
    #[track_caller]
    pub fn set(
        self,
        subscript: impl Into<Arg<'t>>,
        value: impl Into<Arg<'t>>,
    ) -> Result<Self, Error> {
        self.tracer.site("set").update("SetIndex", self, subscript.into(), value.into())
    }

    /// The tensor as it would be after `x[subscript] += value`. A repeated index counts each time.
    #[track_caller]
    pub fn add_at(
        self,
        subscript: impl Into<Arg<'t>>,
        value: impl Into<Arg<'t>>,
    ) -> Result<Self, Error> {
        self.tracer.site("add_at").update("AddIndex", self, subscript.into(), value.into())
    }
}

/// # Elementwise operations
impl<'t> Traced<'t> {
    unary! {
        /// The absolute value.
        abs
        /// -1, 0 or 1.
        sign
        /// `x * x`
        square
        /// The square root.
        sqrt
        /// `1 / sqrt(x)`
        rsqrt
        /// The exponential.
        exp
        /// The natural logarithm.
        log
        /// The sine.
        sin
        /// The cosine.
        cos
        /// The hyperbolic tangent.
        tanh
        /// `1 / (1 + exp(-x))`
        sigmoid
        /// `maximum(x, 0)`, with slope 0 at 0.
        relu
        /// The error function.
        erf
        /// Rounds down.
        floor
        /// Rounds up.
        ceil
        /// Rounds to the nearest, and halves to even.
        round
        /// Whether it is NaN.
        isnan
        /// Whether it is neither NaN nor an infinity.
        isfinite
        /// The same tensor, with no gradient.
        stop_gradient
    }

    elementwise! {
        /// `x ** other`
        power
        /// `x // other`, rounded down.
        floor_divide
        /// The larger of each pair. NaN wins.
        maximum
        /// The smaller of each pair. NaN wins.
        minimum
        /// `x == other`
        equal
        /// `x != other`
        not_equal
        /// `x < other`
        less
        /// `x <= other`
        less_equal
        /// `x > other`
        greater
        /// `x >= other`
        greater_equal
    }

    /// `then` where this tensor is true, and else `otherwise`: NumPy's `where`.
    #[track_caller]
    pub fn select(
        self,
        then: impl Into<Arg<'t>>,
        otherwise: impl Into<Arg<'t>>,
    ) -> Result<Self, Error> {
        self.tracer.elementwise("where", vec![self.into(), then.into(), otherwise.into()])
    }
}

/// # Reductions and products
///
/// `axes` is one axis, an array of them, or `..` for all. [`keepdims`](super::keepdims) keeps them.
impl<'t> Traced<'t> {
    reductions! {
        /// The sum. Bools count as int32.
        sum
        /// The mean.
        mean
        /// The product.
        prod
        /// The largest element.
        max
        /// The smallest element.
        min
        /// The variance.
        var
        /// `log(sum(exp(x)))`, without overflow.
        logsumexp
        /// Whether any element is true.
        any
        /// Whether every element is true.
        all
        /// The int64 position of the first largest element, on one axis or among all elements.
        argmax
        /// The int64 position of the first smallest element, on one axis or among all elements.
        argmin
    }

    with_argument! {
        /// Running sums.
        cumsum(axis)
        /// `exp(x)`, scaled to sum to 1.
        softmax(axis)
        /// The logarithm of `softmax`, without underflow.
        log_softmax(axis)
        /// `x @ other`: the product of the last two axes, with the others broadcast.
        matmul(other)
    }

    #[track_caller]
    fn reduce(self, name: &str, axes: Arg<'t>) -> Result<Self, Error> {
        let (axes, keep) = match axes.0 {
            Kind::KeepDims(axes) => (*axes, Some(keyword("keepdims", true))),
            _ => (axes, None),
        };
        let is_open = |bound: &Arg| matches!(bound.0, Kind::None);
        let is_all = matches!(&axes.0, Kind::Slice(bounds) if bounds.iter().all(is_open));
        let arguments = [Some(self.into()), (!is_all).then(|| keyword("axis", axes)), keep];
        self.tracer.call(name, Arg::tuple(arguments.into_iter().flatten()))
    }
}

impl fmt::Display for Traced<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let of = self.tracer.0.borrow_mut().settled_type(self.id);
        let text = self.tracer.0.borrow().b().show_type(&of);
        f.write_str(&text)
    }
}

impl fmt::Debug for Traced<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The size of one axis of a [`Traced`] tensor, which may be known only when the net runs.
///
/// It displays as `3`, as `2 * N`, or as `_` if it has no name. It equals a `usize` if it is known to.
/// As an argument or an operand it is a weak integer.
#[derive(Clone, Copy)]
pub struct Size<'t> {
    pub(super) of: Traced<'t>,
    /// `None` if `of` is the size itself.
    pub(super) axis: Option<usize>,
}

impl Size<'_> {
    /// The size, if it is the same in every run.
    pub fn known(self) -> Option<usize> {
        self.dim().constant()?.try_into().ok()
    }

    pub(super) fn dim(self) -> Dim {
        let (value, recorder) = (self.of.number().value, self.of.tracer.0.borrow());
        let b = recorder.b();
        self.axis.map_or_else(|| b.dim_of(value), |axis| b.dims(value)[axis].clone())
    }
}

impl PartialEq<usize> for Size<'_> {
    fn eq(&self, other: &usize) -> bool {
        self.known() == Some(*other)
    }
}

impl fmt::Display for Size<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = self.of.tracer.0.borrow().b().show_dim(&self.dim());
        write!(f, "{shown:?}")
    }
}

impl fmt::Debug for Size<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $builtin:literal)*) => {$(
        operators!(@impl $Trait $method $builtin [T: Into<Arg<'t>>] Traced<'t>, T, |a, _| a.tracer);
        operators!(@impl $Trait $method $builtin [T: Into<Arg<'t>>] Size<'t>, T, |a, _| a.of.tracer);
        operators!(@impl $Trait $method $builtin [] Result<Traced<'t>, Error>, Traced<'t>, |_, b| b.tracer);
        // With one type of each kind, Rust infers that of a literal.
        operators!(@impl $Trait $method $builtin [] f64, Traced<'t>, |_, b| b.tracer);
        operators!(@impl $Trait $method $builtin [] i32, Traced<'t>, |_, b| b.tracer);
    )*};
    (@impl $Trait:ident $method:ident $builtin:literal [$($generics:tt)*] $Left:ty, $Right:ty,
        |$a:pat_param, $b:pat_param| $tracer:expr) => {
        impl<'t, $($generics)*> ops::$Trait<$Right> for $Left {
            type Output = Result<Traced<'t>, Error>;

            #[track_caller]
            fn $method(self, other: $Right) -> Self::Output {
                let ($a, $b) = (&self, &other);
                $tracer.elementwise($builtin, vec![self.into(), other.into()])
            }
        }
    };
}

operators! {
    Add add "add"
    Sub sub "subtract"
    Mul mul "multiply"
    Div div "divide"
    Rem rem "mod"
    BitAnd bitand "bitwise_and"
    BitOr bitor "bitwise_or"
    BitXor bitxor "bitwise_xor"
    Shl shl "left_shift"
    Shr shr "right_shift"
}

impl ops::Neg for Traced<'_> {
    type Output = Result<Self, Error>;

    #[track_caller]
    fn neg(self) -> Self::Output {
        self.tracer.call("negative", self)
    }
}

impl ops::Not for Traced<'_> {
    type Output = Result<Self, Error>;

    #[track_caller]
    fn not(self) -> Self::Output {
        self.tracer.call("invert", self)
    }
}
