//! The steps that the elementary functions are made of. Each is exact or exactly rounded.

use std::hint::select_unpredictable;
use std::ops::{Add, BitAnd, Div, Mul, Neg, Sub};

use super::forms::Forms;
use super::precise::Constants;

/// WebAssembly has no such instruction, and the library's function takes 30 times as long.
const HAS_FMA: bool = !cfg!(target_family = "wasm");

/// `f32` or `f64`.
pub trait Float: Copy + From<f32> + Neg<Output = Self> + Constants + Forms {
    /// The IEEE bits, extended with zeros.
    fn to_register_bits(self) -> u64;
    /// Ignores the bits beyond the width.
    fn from_register_bits(bits: u64) -> Self;
}

/// An `F`, or a record of how one is computed. The methods with `bits` in their names see it as an
/// integer of the same width, which wraps. Their literals may be any bits, those of a NaN included.
///
/// Each test has an operand that is not a literal.
pub trait Real<F: Float>:
    Copy
    + From<F>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<F, Output = Self>
    + Sub<F, Output = Self>
    + Mul<F, Output = Self>
    + Div<F, Output = Self>
{
    type Test: Copy + BitAnd<Output = Self::Test>;

    /// `self * factor + addend`, rounded once if the processor can.
    fn fma(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self;
    /// NaN stays NaN.
    fn at_most(self, limit: F) -> Self;
    /// False if either is NaN.
    fn is_below(self, other: impl Into<Self>) -> Self::Test;
    fn is_equal(self, other: F) -> Self::Test;
    fn choose(test: Self::Test, yes: impl Into<Self>, no: impl Into<Self>) -> Self;

    fn bits_and(self, mask: impl Into<Self>) -> Self;
    fn bits_xor(self, other: impl Into<Self>) -> Self;
    fn bits_add(self, other: impl Into<Self>) -> Self;
    fn bits_sub(self, other: impl Into<Self>) -> Self;
    fn bits_left(self, count: u8) -> Self;
    /// Fills with zeros.
    fn bits_right(self, count: u8) -> Self;
    /// Keeps the sign. Only float32 uses it, since AVX2 lacks it for 64 bits.
    fn bits_right_signed(self, count: u8) -> Self;

    /// As [`fma`](Self::fma), for a sum that cancels and so needs all of the product on any processor.
    #[inline(always)]
    fn fused(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        let (factor, addend) = (factor.into(), addend.into());
        if HAS_FMA {
            return self.fma(factor, addend);
        }
        // Dekker's product.
        let halves = |x: Self| {
            let high = x.bits_and(F::from_register_bits(!0 << (F::FRACTION_BITS / 2 + 1)));
            (high, x - high)
        };
        let (product, (a, a_low), (b, b_low)) = (self * factor, halves(self), halves(factor));
        (product + addend) + ((a * b - product) + a * b_low + a_low * b + a_low * b_low)
    }

    #[inline(always)]
    fn is_above(self, other: F) -> Self::Test {
        Self::from(other).is_below(self)
    }

    #[inline(always)]
    fn magnitude(self) -> Self {
        self.bits_and(F::from_register_bits(!F::from(-0.0).to_register_bits()))
    }

    #[inline(always)]
    fn negated(self) -> Self {
        self.bits_xor(F::from(-0.0))
    }

    /// Negated if `other` has its sign bit set.
    #[inline(always)]
    fn times_sign_of(self, other: Self) -> Self {
        self.bits_xor(other.bits_and(F::from(-0.0)))
    }
}

macro_rules! plain {
    ($F:ty, $Unsigned:ty) => {
        impl Float for $F {
            #[inline(always)]
            fn to_register_bits(self) -> u64 {
                self.to_bits().into()
            }
            #[inline(always)]
            fn from_register_bits(bits: u64) -> Self {
                Self::from_bits(bits as $Unsigned)
            }
        }

        impl Real<$F> for $F {
            type Test = bool;

            #[inline(always)]
            fn fma(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
                let (factor, addend): (Self, Self) = (factor.into(), addend.into());
                if HAS_FMA { self.mul_add(factor, addend) } else { self * factor + addend }
            }
            #[inline(always)]
            fn at_most(self, limit: Self) -> Self {
                if limit < self { limit } else { self }
            }
            #[inline(always)]
            fn is_below(self, other: impl Into<Self>) -> bool {
                self < other.into()
            }
            #[inline(always)]
            fn is_equal(self, other: Self) -> bool {
                self == other
            }
            #[inline(always)]
            fn choose(test: bool, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
                select_unpredictable(test, yes.into(), no.into())
            }
            #[inline(always)]
            fn bits_and(self, mask: impl Into<Self>) -> Self {
                Self::from_bits(self.to_bits() & mask.into().to_bits())
            }
            #[inline(always)]
            fn bits_xor(self, other: impl Into<Self>) -> Self {
                Self::from_bits(self.to_bits() ^ other.into().to_bits())
            }
            #[inline(always)]
            fn bits_add(self, other: impl Into<Self>) -> Self {
                Self::from_bits(self.to_bits().wrapping_add(other.into().to_bits()))
            }
            #[inline(always)]
            fn bits_sub(self, other: impl Into<Self>) -> Self {
                Self::from_bits(self.to_bits().wrapping_sub(other.into().to_bits()))
            }
            #[inline(always)]
            fn bits_left(self, count: u8) -> Self {
                Self::from_bits(self.to_bits() << count)
            }
            #[inline(always)]
            fn bits_right(self, count: u8) -> Self {
                Self::from_bits(self.to_bits() >> count)
            }
            #[inline(always)]
            fn bits_right_signed(self, count: u8) -> Self {
                Self::from_bits((self.to_bits().cast_signed() >> count).cast_unsigned())
            }
        }
    };
}
plain!(f32, u32);
plain!(f64, u64);
