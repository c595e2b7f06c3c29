//! The element types, in one table. Code that differs by dtype matches with no wildcard, so a new row
//! is a compile error wherever it needs code.

use std::fmt;

/// What sort of number an element is. A later kind can stand for the values of an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Int,
    Float,
}

/// The bytes of an element, for code that only moves elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    One = 1,
    Four = 4,
    Eight = 8,
}

impl Width {
    /// For code that has kept only the size of its elements.
    #[inline(always)]
    pub(crate) fn of(bytes: usize) -> Self {
        match bytes {
            1 => Self::One,
            4 => Self::Four,
            8 => Self::Eight,
            _ => panic!("no element has that size"),
        }
    }
}

/// A row of the table.
pub struct Traits {
    pub kind: Kind,
    pub width: Width,
    /// NumPy's name, and its code in a file.
    pub name: &'static str,
    pub descriptor: &'static str,
    /// What C++ calls it, and so Caffe2.
    pub c_name: &'static str,
}

macro_rules! dtypes {
    ($($Name:ident $rust:literal $kind:ident $width:ident $name:literal $descriptor:literal $c_name:literal,)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $rust, "`")] $Name,)*
        }

        /// A dtype that another crate can match without a wildcard. It fills a word, because an array is
        /// copied by words, and a processor stalls on reading one that was just written as a byte.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(usize)]
        pub enum Tag {
            $($Name,)*
        }

        impl From<Tag> for DType {
            #[inline(always)]
            fn from(tag: Tag) -> Self {
                match tag {
                    $(Tag::$Name => Self::$Name,)*
                }
            }
        }

        impl From<DType> for Tag {
            #[inline(always)]
            fn from(dtype: DType) -> Self {
                dtype.tag()
            }
        }

        #[doc(hidden)]
        impl DType {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$Name,)*];

            #[inline(always)]
            pub const fn tag(self) -> Tag {
                match self {
                    $(Self::$Name => Tag::$Name,)*
                }
            }

            #[inline(always)]
            pub const fn traits(self) -> Traits {
                match self {
                    $(Self::$Name => Traits {
                        kind: Kind::$kind,
                        width: Width::$width,
                        name: $name,
                        descriptor: $descriptor,
                        c_name: $c_name,
                    },)*
                }
            }
        }
    };
}

dtypes! {
    Bool    "bool" Bool  One   "bool"    "|b1" "bool",
    Int32   "i32"  Int   Four  "int32"   "<i4" "int",
    Int64   "i64"  Int   Eight "int64"   "<i8" "long",
    Float32 "f32"  Float Four  "float32" "<f4" "float",
    Float64 "f64"  Float Eight "float64" "<f8" "double",
}

impl DType {
    /// NumPy's name for the type, such as `float32`.
    pub fn name(self) -> &'static str {
        self.traits().name
    }

    /// The size of one element in bytes.
    #[inline]
    pub fn size(self) -> usize {
        self.width() as usize
    }
}

#[doc(hidden)]
impl DType {
    /// Takes NumPy's names and those of C++.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|dtype| [dtype.name(), dtype.traits().c_name].contains(&name))
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        self.traits().kind
    }

    #[inline(always)]
    pub fn width(self) -> Width {
        self.traits().width
    }

    #[inline(always)]
    pub fn is_float(self) -> bool {
        self.kind() == Kind::Float
    }

    #[inline(always)]
    pub fn is_int(self) -> bool {
        self.kind() == Kind::Int
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One element of any dtype, as a register holds it: a bool is 0 or 1, an integer is
/// sign-extended, and a float is its bits, in the low half for a float32.
pub type Bits = u64;

pub use private::ElementsMut;

mod private {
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
    private::Sealed + Copy + Default + PartialOrd + fmt::Debug + Send + Sync + 'static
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
        impl private::Sealed for $type {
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
#[macro_export]
macro_rules! for_dtype {
    (@among $($name:ident $type:ty),*; $dtype:expr, $T:ident => $body:expr; $($others:tt)*) => {
        match $dtype.tag() {
            $($crate::Tag::$name => {
                type $T = $type;
                $body
            })*
            $($others)*
        }
    };
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::for_dtype!(
            @among Bool bool, Int32 i32, Int64 i64, Float32 f32, Float64 f64; $dtype, $T => $body;
        )
    };
}
pub(crate) use for_dtype;

/// The pattern of the dtypes that a kernel for floats is never given.
macro_rules! not_float {
    () => {
        $crate::DType::Bool | $crate::DType::Int32 | $crate::DType::Int64
    };
}
pub(crate) use not_float;

/// As [`for_dtype`], for a dtype that is a float.
macro_rules! for_float {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::for_dtype!(
            @among Float32 f32, Float64 f64; $dtype, $T => $body;
            $crate::Tag::Bool | $crate::Tag::Int32 | $crate::Tag::Int64 => {
                panic!("this kernel takes floats")
            }
        )
    };
}
pub(crate) use for_float;
