//! The five element types.

use std::fmt;

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum DType {
    /// `bool`
    Bool,
    /// `i32`
    Int32,
    /// `i64`
    Int64,
    /// `f32`
    Float32,
    /// `f64`
    Float64,
}

/// A dtype in a whole word. An array is copied by words, and a processor stalls on reading one
/// that was just written as a byte.
#[derive(Clone, Copy)]
#[repr(usize)]
pub(super) enum WideDType {
    Bool,
    Int32,
    Int64,
    Float32,
    Float64,
}

macro_rules! convert {
    ($From:ident => $To:ident) => {
        impl From<$From> for $To {
            #[inline(always)]
            fn from(dtype: $From) -> Self {
                match dtype {
                    $From::Bool => Self::Bool,
                    $From::Int32 => Self::Int32,
                    $From::Int64 => Self::Int64,
                    $From::Float32 => Self::Float32,
                    $From::Float64 => Self::Float64,
                }
            }
        }
    };
}
convert!(DType => WideDType);
convert!(WideDType => DType);

impl DType {
    pub(crate) const ALL: [Self; 5] =
        [Self::Bool, Self::Int32, Self::Int64, Self::Float32, Self::Float64];

    /// NumPy's name for the type, such as `float32`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::Int32 => "int32",
            Self::Int64 => "int64",
            Self::Float32 => "float32",
            Self::Float64 => "float64",
        }
    }

    /// Takes NumPy's names, and `int`, `long`, `float` and `double`.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        match name {
            "int" => Some(Self::Int32),
            "long" => Some(Self::Int64),
            "float" => Some(Self::Float32),
            "double" => Some(Self::Float64),
            _ => Self::ALL.into_iter().find(|dtype| dtype.name() == name),
        }
    }

    /// The size of one element in bytes.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Bool => 1,
            Self::Int32 | Self::Float32 => 4,
            Self::Int64 | Self::Float64 => 8,
        }
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::Float32 | Self::Float64)
    }

    pub(crate) fn is_int(self) -> bool {
        matches!(self, Self::Int32 | Self::Int64)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One element of any dtype, as a register holds it: a bool is 0 or 1, an integer is
/// sign-extended, and a float is its bits, in the low half for a float32.
pub(crate) type Bits = u64;

pub(crate) use sealed::ElementsMut;

mod sealed {
    pub trait Sealed: Sized {
        #[doc(hidden)]
        fn erase(values: &mut [Self]) -> ElementsMut<'_>;
    }

    /// Elements of any dtype.
    #[derive(Debug)]
    pub enum ElementsMut<'a> {
        Bool(&'a mut [bool]),
        Int32(&'a mut [i32]),
        Int64(&'a mut [i64]),
        Float32(&'a mut [f32]),
        Float64(&'a mut [f64]),
    }
}

/// The Rust types that a tensor can hold: `bool`, `i32`, `i64`, `f32` and `f64`.
pub trait Element:
    sealed::Sealed + Copy + Default + PartialOrd + fmt::Debug + Send + Sync + 'static
{
    /// The dtype of tensors of this type.
    const DTYPE: DType;
    #[doc(hidden)]
    fn to_register(self) -> u64;
    #[doc(hidden)]
    fn from_register(bits: u64) -> Self;
}

macro_rules! element {
    ($type:ty, $dtype:ident, $to:expr, $from:expr) => {
        impl sealed::Sealed for $type {
            fn erase(values: &mut [Self]) -> ElementsMut<'_> {
                ElementsMut::$dtype(values)
            }
        }
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            #[inline(always)]
            fn to_register(self) -> Bits {
                $to(self)
            }
            #[inline(always)]
            fn from_register(bits: Bits) -> Self {
                $from(bits)
            }
        }
    };
}

element!(bool, Bool, Bits::from, |bits| bits != 0);
element!(i32, Int32, |x| x as Bits, |bits| bits as i32);
element!(i64, Int64, |x| x as Bits, |bits| bits as i64);
element!(f32, Float32, |x: f32| Bits::from(x.to_bits()), |bits| f32::from_bits(bits as u32));
element!(f64, Float64, f64::to_bits, f64::from_bits);

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`.
macro_rules! for_dtype {
    (@among $($name:ident $type:ty),*; $dtype:expr, $T:ident => $body:expr; $($others:tt)*) => {
        match $dtype {
            $($crate::kernels::DType::$name => {
                type $T = $type;
                $body
            })*
            $($others)*
        }
    };
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::kernels::for_dtype!(
            @among Bool bool, Int32 i32, Int64 i64, Float32 f32, Float64 f64; $dtype, $T => $body;
        )
    };
}
pub(crate) use for_dtype;

/// As [`for_dtype`], for a dtype that is a float.
macro_rules! for_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::kernels::for_dtype!(
            @among Float32 f32, Float64 f64; $dtype, $T => $body;
            other => panic!("this kernel takes floats, not {other}"),
        )
    };
}
pub(in crate::kernels) use for_float;
