//! The arithmetic in which NumPy differs from Rust.

use std::cmp::Ordering;
use std::hint::select_unpredictable;

use half::f16;

/// The greater operand, or NaN if either is.
#[inline(always)]
#[allow(clippy::eq_op, reason = "the test for NaN in any type")]
pub(crate) fn greater<T: PartialOrd>(a: T, b: T) -> T {
    select_unpredictable((a > b) | (a != a), a, b)
}

/// The lesser operand, or NaN if either is.
#[inline(always)]
#[allow(clippy::eq_op, reason = "the test for NaN in any type")]
pub(crate) fn lesser<T: PartialOrd>(a: T, b: T) -> T {
    select_unpredictable((a < b) | (a != a), a, b)
}

/// Rounded once, which `f16::from_f64` does not promise.
#[inline(never)]
pub(super) fn nearest_half(x: f64) -> f16 {
    // An inexact float32 is made odd, so that it cannot be taken for a tie.
    let near = x as f32;
    f16::from_f32(match f64::from(near).partial_cmp(&x) {
        Some(Ordering::Less) if near.to_bits() & 1 == 0 => near.next_up(),
        Some(Ordering::Greater) if near.to_bits() & 1 == 0 => near.next_down(),
        _ => near,
    })
}

pub(super) trait Number: Copy {
    /// The quotient rounded down, and the remainder with the sign of the divisor.
    fn floor_div_mod(self, divisor: Self) -> (Self, Self);
    fn power(self, exponent: Self) -> Self;
}

macro_rules! integer {
    ($($T:ty),*) => {$(
        impl Number for $T {
            #[inline(always)]
            fn floor_div_mod(self, divisor: Self) -> (Self, Self) {
                if divisor == 0 {
                    return (0, 0);
                }
                let (quotient, rest) = (self.wrapping_div(divisor), self.wrapping_rem(divisor));
                if rest != 0 && (rest < 0) != (divisor < 0) {
                    (quotient - 1, rest + divisor)
                } else {
                    (quotient, rest)
                }
            }

            fn power(mut self, mut exponent: Self) -> Self {
                let mut result: Self = 1;
                while exponent > 0 {
                    if exponent & 1 == 1 {
                        result = result.wrapping_mul(self);
                    }
                    self = self.wrapping_mul(self);
                    exponent >>= 1;
                }
                result
            }
        }
    )*};
}
integer!(i32, i64);

macro_rules! float {
    ($($T:ty),*) => {$(
        impl Number for $T {
            #[inline]
            fn floor_div_mod(self, divisor: Self) -> (Self, Self) {
                let mut rest = self % divisor;
                if divisor == 0.0 {
                    return (self / divisor, rest);
                }
                let mut quotient = (self - rest) / divisor;
                if rest == 0.0 {
                    rest = Self::copysign(0.0, divisor);
                } else if (rest < 0.0) != (divisor < 0.0) {
                    rest += divisor;
                    quotient -= 1.0;
                }
                if quotient == 0.0 {
                    return (Self::copysign(0.0, self / divisor), rest);
                }
                // The quotient is whole but for rounding.
                let floor = quotient.floor();
                (if quotient - floor > 0.5 { floor + 1.0 } else { floor }, rest)
            }

            #[inline]
            fn power(self, exponent: Self) -> Self {
                self.powf(exponent)
            }
        }
    )*};
}
float!(f32, f64);
