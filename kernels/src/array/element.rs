//! The Rust type of each dtype.

use std::fmt;

use half::f16;
use num_complex::Complex;

use super::{Bits, DType};

pub use private::ElementsMut;

mod private {
    pub trait Sealed: Sized {
        #[doc(hidden)]
        fn erase(values: &mut [Self]) -> ElementsMut<'_>;
    }

    /// Elements of any dtype. Only a bool has bits that are not valid.
    #[derive(Debug)]
    pub enum ElementsMut<'a> {
        Bools(&'a mut [bool]),
        Bytes(&'a mut [u8]),
    }
}

/// The Rust types that a tensor can hold: `bool`, the integers of up to 64 bits, [`struct@f16`], `f32`, `f64`,
/// and [`Complex`] numbers of the last two.
pub trait Element:
    private::Sealed + Copy + Default + PartialEq + fmt::Debug + Send + Sync + 'static
{
    /// The dtype of tensors of this type.
    const DTYPE: DType;
}

/// An element that is real, and so fits a register.
pub trait Scalar: Element + PartialOrd {
    fn to_register(self) -> Bits;
    fn from_register(bits: Bits) -> Self;
}

macro_rules! element {
    ($type:ty, $dtype:ident) => {
        impl private::Sealed for $type {
            fn erase(values: &mut [Self]) -> ElementsMut<'_> {
                ElementsMut::Bytes(bytemuck::cast_slice_mut(values))
            }
        }
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }
    };
    ($type:ty, $dtype:ident, $to:expr, $from:expr) => {
        element!($type, $dtype);
        impl Scalar for $type {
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

macro_rules! integers {
    ($($type:ty: $dtype:ident),*) => {
        $(element!($type, $dtype, |x| x as Bits, |bits| bits as $type);)*
    };
}

impl private::Sealed for bool {
    fn erase(values: &mut [Self]) -> ElementsMut<'_> {
        ElementsMut::Bools(values)
    }
}

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl Scalar for bool {
    #[inline(always)]
    fn to_register(self) -> Bits {
        self.into()
    }
    #[inline(always)]
    fn from_register(bits: Bits) -> Self {
        bits != 0
    }
}

integers!(i8: Int8, i16: Int16, i32: Int32, i64: Int64, u8: UInt8, u16: UInt16, u32: UInt32, u64: UInt64);
element!(f16, Float16, |x: f16| Bits::from(x.to_bits()), |bits| f16::from_bits(bits as u16));
element!(f32, Float32, |x: f32| Bits::from(x.to_bits()), |bits| f32::from_bits(bits as u32));
element!(f64, Float64, f64::to_bits, f64::from_bits);
element!(Complex<f32>, Complex64);
element!(Complex<f64>, Complex128);
