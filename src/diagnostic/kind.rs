//! What sort of thing has gone wrong, for callers that must not read it from the words.

use crate::kernels::{BinaryOp, Cause, Limit};

/// What sort of [`Error`](crate::Error) it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Any other: a mistake in a text, a file or the inputs, a refusal, or what a program raises or asserts.
    #[default]
    Other,
    /// Something must be known when compiling, and depends on the inputs.
    NotConstant,
    /// An operation does not take such operands.
    Type,
    /// An operation does not take these shapes or values.
    Value,
    /// A position is out of range.
    Index,
    /// A tensor has no such axis.
    Axis,
    /// An integer is divided by zero.
    ZeroDivision,
    /// A matrix is singular, or is not square or positive definite.
    LinearAlgebra,
    /// Memory has run out, or the limit on it is reached.
    Memory,
    /// The time limit has passed.
    TimedOut,
    /// The run was cancelled.
    Cancelled,
}

impl ErrorKind {
    pub(crate) fn of(cause: &Cause) -> Self {
        match cause {
            Cause::Index { .. } | Cause::ListIndex { .. } | Cause::EmptyList => Self::Index,
            Cause::Integer(op) if *op != BinaryOp::Pow => Self::ZeroDivision,
            Cause::Singular | Cause::NotPositiveDefinite | Cause::NotSquare(_) => {
                Self::LinearAlgebra
            }
            Cause::Limit(Limit::Time(_)) => Self::TimedOut,
            Cause::Limit(Limit::Cancelled) => Self::Cancelled,
            Cause::Limit(Limit::Rank { .. }) | Cause::Host { .. } | Cause::BroadcastGlobal => {
                Self::Other
            }
            Cause::Limit(_) => Self::Memory,
            _ => Self::Value,
        }
    }
}
