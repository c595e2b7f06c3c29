//! The element types, in one table.
//!
//! Arithmetic is done in the five *core* dtypes. The others are moved and converted as they are, and
//! the compiler writes the rest of their operations in core dtypes.

use std::fmt;

/// What sort of number an element is. A later kind can stand for the values of an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Int,
    Float,
    Complex,
}

/// The bytes of an element, for code that only moves elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    One = 1,
    Two = 2,
    Four = 4,
    Eight = 8,
    Sixteen = 16,
}

impl Width {
    /// For code that has kept only the size of its elements.
    #[inline(always)]
    pub(crate) fn of(bytes: usize) -> Self {
        match bytes {
            1 => Self::One,
            2 => Self::Two,
            4 => Self::Four,
            8 => Self::Eight,
            16 => Self::Sixteen,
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
    Bool       "bool"         Bool    One     "bool"       "|b1"  "bool",
    Int8       "i8"           Int     One     "int8"       "|i1"  "int8_t",
    Int16      "i16"          Int     Two     "int16"      "<i2"  "int16_t",
    Int32      "i32"          Int     Four    "int32"      "<i4"  "int",
    Int64      "i64"          Int     Eight   "int64"      "<i8"  "long",
    UInt8      "u8"           Int     One     "uint8"      "|u1"  "uint8_t",
    UInt16     "u16"          Int     Two     "uint16"     "<u2"  "uint16_t",
    UInt32     "u32"          Int     Four    "uint32"     "<u4"  "uint32_t",
    UInt64     "u64"          Int     Eight   "uint64"     "<u8"  "uint64_t",
    Float16    "f16"          Float   Two     "float16"    "<f2"  "c10::Half",
    Float32    "f32"          Float   Four    "float32"    "<f4"  "float",
    Float64    "f64"          Float   Eight   "float64"    "<f8"  "double",
    Complex64  "Complex<f32>" Complex Eight   "complex64"  "<c8"  "std::complex<float>",
    Complex128 "Complex<f64>" Complex Sixteen "complex128" "<c16" "std::complex<double>",
}

/// A dtype in which arithmetic is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Core {
    Bool,
    Int32,
    Int64,
    Float32,
    Float64,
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
    /// Takes NumPy's names, and those of C++ for the core dtypes.
    pub fn from_name(name: &str) -> Option<Self> {
        let is_it = |it: &Self| it.name() == name || it.is_core() && it.traits().c_name == name;
        Self::ALL.into_iter().find(is_it)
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

    #[inline(always)]
    pub fn is_unsigned(self) -> bool {
        matches!(self, Self::UInt8 | Self::UInt16 | Self::UInt32 | Self::UInt64)
    }

    #[inline(always)]
    pub fn is_complex(self) -> bool {
        self.kind() == Kind::Complex
    }

    /// Whether it is a float or complex, and so can have a gradient.
    #[inline(always)]
    pub fn is_inexact(self) -> bool {
        self.kind() >= Kind::Float
    }

    pub const CORE: [Self; 5] =
        [Self::Bool, Self::Int32, Self::Int64, Self::Float32, Self::Float64];

    #[inline(always)]
    pub fn is_core(self) -> bool {
        matches!(self, Self::Bool | Self::Int32 | Self::Int64 | Self::Float32 | Self::Float64)
    }

    /// For code that is given only the core dtypes.
    #[inline(always)]
    pub fn core(self) -> Core {
        match self {
            Self::Bool => Core::Bool,
            Self::Int32 => Core::Int32,
            Self::Int64 => Core::Int64,
            Self::Float32 => Core::Float32,
            Self::Float64 => Core::Float64,
            _ => panic!("no arithmetic is done in {self}"),
        }
    }

    /// The narrowest core dtype that has room for the bits of a real number of this one.
    #[inline]
    pub fn carrier(self) -> Self {
        match self {
            Self::Int8 | Self::Int16 | Self::UInt8 | Self::UInt16 | Self::UInt32 => Self::Int32,
            Self::UInt64 => Self::Int64,
            Self::Float16 => Self::Float32,
            _ => self,
        }
    }

    /// The narrowest core dtype that has the values of a real one, but for the upper half of uint64.
    #[inline]
    pub fn widened(self) -> Self {
        if self == Self::UInt32 { Self::Int64 } else { self.carrier() }
    }

    /// The dtype of its real part.
    #[inline]
    pub fn part(self) -> Self {
        match self {
            Self::Complex64 => Self::Float32,
            Self::Complex128 => Self::Float64,
            _ => self,
        }
    }

    /// The least and the greatest value of an integer dtype, or of bool.
    pub fn limits(self) -> [i128; 2] {
        let count = if self == Self::Bool { 2 } else { 1i128 << (8 * self.size().min(8)) };
        let low = if self == Self::Bool || self.is_unsigned() { 0 } else { -count / 2 };
        [low, low + count - 1]
    }

    /// The value of a bool or an integer of this dtype.
    #[inline]
    pub fn integer(self, bits: Bits) -> i128 {
        if self == Self::UInt64 { bits.into() } else { (bits as i64).into() }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One real element, as a register holds it: a bool is 0 or 1, an integer is extended to 64 bits, and a
/// float is its bits, at the low end.
pub type Bits = u64;

/// Evaluates `$body` with `$T` as the Rust type of a real `$dtype`.
#[macro_export]
macro_rules! for_dtype {
    (@among $($($name:ident)|+ $type:ty),*; $dtype:expr, $T:ident => $body:expr) => {
        match $dtype.tag() {
            $($($crate::Tag::$name)|+ => {
                type $T = $type;
                $body
            })*
            #[allow(unreachable_patterns, reason = "some callers list every dtype")]
            other => panic!("this code does not take {other:?}"),
        }
    };
    (@with $($more:ident $type:ty),*; $($rest:tt)*) => {
        $crate::for_dtype!(
            @among $($more $type,)* Bool bool, Int8 i8, Int16 i16, Int32 i32, Int64 i64, UInt8 u8, UInt16 u16,
            UInt32 u32, UInt64 u64, Float16 $crate::f16, Float32 f32, Float64 f64; $($rest)*
        )
    };
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::for_dtype!(@with; $dtype, $T => $body)
    };
}
pub(crate) use for_dtype;

/// As [`for_dtype`], for a dtype that may be complex.
#[macro_export]
macro_rules! for_element {
    ($($rest:tt)*) => {
        $crate::for_dtype!(@with Complex64 $crate::Complex<f32>, Complex128 $crate::Complex<f64>; $($rest)*)
    };
}

/// As [`for_dtype`], for a core dtype.
macro_rules! for_core {
    ($($rest:tt)*) => {
        $crate::for_dtype!(@among Bool bool, Int32 i32, Int64 i64, Float32 f32, Float64 f64; $($rest)*)
    };
}
pub(crate) use for_core;

/// As [`for_dtype`], for float32 or float64.
macro_rules! for_float {
    ($($rest:tt)*) => {
        $crate::for_dtype!(@among Float32 f32, Float64 f64; $($rest)*)
    };
}
pub(crate) use for_float;
