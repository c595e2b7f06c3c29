//! The steps that the elementary functions are made of. Each is exact or exactly rounded.

use std::hint::select_unpredictable;
use std::ops::{Add, BitAnd, Div, Mul, Sub};

/// A float32, or a record of how one is computed. The methods with `bits` in their names see it as
/// a 32-bit integer.
pub(crate) trait Real:
    Copy
    + From<f32>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f32, Output = Self>
    + Sub<f32, Output = Self>
    + Mul<f32, Output = Self>
{
    type Test: Copy + BitAnd<Output = Self::Test>;

    /// `self * factor + addend`, rounded once.
    fn fma(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self;
    /// NaN stays NaN.
    fn at_most(self, limit: f32) -> Self;
    fn is_below(self, other: impl Into<Self>) -> Self::Test;
    fn is_equal(self, other: f32) -> Self::Test;
    fn choose(test: Self::Test, yes: impl Into<Self>, no: impl Into<Self>) -> Self;

    fn bits_and(self, mask: u32) -> Self;
    fn bits_xor(self, other: impl Into<Self>) -> Self;
    fn bits_add(self, other: impl Into<Self>) -> Self;
    fn bits_sub(self, other: impl Into<Self>) -> Self;
    fn bits_left(self, count: u8) -> Self;
    /// Keeps the sign.
    fn bits_right(self, count: u8) -> Self;
    /// The number that the bits are as a signed integer.
    fn bits_value(self) -> Self;

    #[inline(always)]
    fn is_above(self, other: f32) -> Self::Test {
        Self::from(other).is_below(self)
    }

    #[inline(always)]
    fn magnitude(self) -> Self {
        self.bits_and(u32::MAX >> 1)
    }

    #[inline(always)]
    fn negated(self) -> Self {
        self.bits_xor(-0.0)
    }

    /// Negated if `other` has its sign bit set.
    #[inline(always)]
    fn times_sign_of(self, other: Self) -> Self {
        self.bits_xor(other.bits_and(1 << 31))
    }
}

impl Real for f32 {
    type Test = bool;

    #[inline(always)]
    fn fma(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        self.mul_add(factor.into(), addend.into())
    }
    #[inline(always)]
    fn at_most(self, limit: f32) -> Self {
        if limit < self { limit } else { self }
    }
    #[inline(always)]
    fn is_below(self, other: impl Into<Self>) -> bool {
        self < other.into()
    }
    #[inline(always)]
    fn is_equal(self, other: f32) -> bool {
        self == other
    }
    #[inline(always)]
    fn choose(test: bool, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
        select_unpredictable(test, yes.into(), no.into())
    }
    #[inline(always)]
    fn bits_and(self, mask: u32) -> Self {
        Self::from_bits(self.to_bits() & mask)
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
        Self::from_bits((self.to_bits() as i32 >> count) as u32)
    }
    #[inline(always)]
    fn bits_value(self) -> Self {
        self.to_bits() as i32 as f32
    }
}
