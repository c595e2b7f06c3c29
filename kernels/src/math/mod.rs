//! Elementary functions, without branches or tables, so that loops over them vectorise.
//!
//! They are written over [`Real`], so that native code is made from the same text, and each
//! instruction set with a fused multiply-add gives the same bits. The polynomials are minimax fits. Each bound is the error
//! in units in the last place.

pub(crate) mod angle;
pub(crate) mod double;
pub(crate) mod pow;
mod precise;
mod real;
pub(crate) mod single;
mod steps;
#[cfg(test)]
mod tests;

pub(crate) use precise::is_gentle;
pub use real::{Float, Real};
pub(crate) use steps::is_regular;

use crate::{BinaryOp, UnaryOp};

/// The quick form of `op`, if it has one, and a test of where that gives the bits of
/// [`scalar::unary`](crate::scalar::unary). Without a test it does so everywhere.
#[inline(always)]
pub fn common<F: Float, R: Real<F>>(op: UnaryOp, x: R) -> Option<(R, Option<R::Test>)> {
    F::common(op, x)
}

/// A form of `op` that gives the bits of [`scalar::unary`](crate::scalar::unary) everywhere, but
/// for the sign and the payload of a NaN.
#[inline(always)]
pub fn general<F: Float, R: Real<F>>(op: UnaryOp, x: R) -> Option<R> {
    F::general(op, x)
}

/// The quick form of `op`, if it has one, and a test of where that gives the bits of
/// [`scalar::binary`](crate::scalar::binary).
#[inline(always)]
pub fn binary<F: Float, R: Real<F>>(op: BinaryOp, x: R, y: R) -> Option<(R, R::Test)> {
    match op {
        BinaryOp::Pow => Some(pow::gentle(x, y)),
        BinaryOp::Atan2 => Some(angle::near(x, y)),
        _ => None,
    }
}

/// The functions of one width. Being private, it seals [`Float`].
mod forms {
    use super::{Float, Real, UnaryOp};

    pub trait Forms: Sized {
        fn common<R: Real<Self>>(op: UnaryOp, x: R) -> Option<(R, Option<R::Test>)>
        where
            Self: Float;

        fn general<R: Real<Self>>(op: UnaryOp, x: R) -> Option<R>
        where
            Self: Float;
    }
}
