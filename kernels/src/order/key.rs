//! Unsigned integers that are in the same order as elements.

use std::ops::{BitOr, BitXor};

use super::steps::Steps;
use crate::Scalar;

pub trait Key:
    Copy + Ord + Send + Sync + From<bool> + BitOr<Output = Self> + BitXor<Output = Self> + 'static
{
    const ZERO: Self;
    const MAX: Self;

    fn wide(self) -> u64;

    /// The low bits of `wide`.
    fn narrow(wide: u64) -> Self;

    /// The best that the processor has.
    fn steps() -> Steps<Self>;
}

macro_rules! key {
    ($K:ty, $steps:expr) => {
        impl Key for $K {
            const ZERO: Self = 0;
            const MAX: Self = <$K>::MAX;

            #[inline(always)]
            fn wide(self) -> u64 {
                self.into()
            }

            #[inline(always)]
            fn narrow(wide: u64) -> Self {
                wide as Self
            }

            #[inline]
            fn steps() -> Steps<Self> {
                $steps
            }
        }
    };
}
key!(u8, Steps::PORTABLE);
key!(u32, Steps::of_u32());
key!(u64, Steps::of_u64());

pub trait Ordered: Scalar {
    /// As wide as the element.
    type Key: Key;

    /// Equal elements have the same key, and so have all NaNs.
    fn key(self) -> Self::Key;

    /// The bits of an element that has this key.
    fn bits_of(key: Self::Key) -> Self::Key;

    #[inline(always)]
    fn bits(self) -> Self::Key {
        Key::narrow(self.to_register())
    }

    #[inline(always)]
    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }
}

macro_rules! ordered_integer {
    ($T:ty, $K:ty, $least:expr) => {
        impl Ordered for $T {
            type Key = $K;

            #[inline(always)]
            fn key(self) -> $K {
                self as $K ^ $least as $K
            }

            #[inline(always)]
            fn bits_of(key: $K) -> $K {
                key ^ $least as $K
            }
        }
    };
}
ordered_integer!(bool, u8, false);
ordered_integer!(i32, u32, i32::MIN);
ordered_integer!(i64, u64, i64::MIN);

/// The magnitude is added to the middle key or taken from it, so round numbers end in zeros.
macro_rules! ordered_float {
    ($T:ty, $K:ty) => {
        impl Ordered for $T {
            type Key = $K;

            #[inline(always)]
            fn key(self) -> $K {
                let (middle, magnitude) = (1 << (<$K>::BITS - 1), self.abs().to_bits());
                let magnitude = if self.is_nan() { <$T>::NAN.abs().to_bits() } else { magnitude };
                if self < 0.0 { middle - magnitude } else { middle + magnitude }
            }

            #[inline(always)]
            fn bits_of(key: $K) -> $K {
                let middle = 1 << (<$K>::BITS - 1);
                if key < middle { key.wrapping_neg() } else { key - middle }
            }
        }
    };
}
ordered_float!(f32, u32);
ordered_float!(f64, u64);
