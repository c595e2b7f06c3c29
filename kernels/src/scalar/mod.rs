//! The operations on single elements, as functions on [`Bits`].
//!
//! They come from the same table as the loops over arrays, so the two give the same bits.

mod number;
pub(crate) mod table;

pub(crate) use number::{greater, lesser};
use table::{Build, Map, Tier};

use super::isa::vectorized;
use super::{BinaryOp, Bits, DType, Fault, Outcome, Scalar, UnaryOp};
use crate::Cause;

pub fn unary(op: UnaryOp, dtype: DType) -> fn(Bits) -> Bits {
    table::unary::<OfOne>(op, dtype)
}

/// The function is total: where [`check_integer_operand`] refuses, its result means nothing.
pub fn binary(op: BinaryOp, dtype: DType) -> fn(Bits, Bits) -> Bits {
    table::binary::<OfTwo>(op, dtype)
}

/// The first float if it is the greater, or the lesser, and otherwise the second.
pub fn pick(is_greater: bool, dtype: DType) -> fn(Bits, Bits) -> Bits {
    table::pick::<OfTwo>(is_greater, dtype)
}

/// What `+=` at a position does, which for bools is `or`.
pub fn sum(dtype: DType) -> fn(Bits, Bits) -> Bits {
    binary(if dtype == DType::Bool { BinaryOp::Or } else { BinaryOp::Add }, dtype)
}

/// Rust's `as`. Whatever is not zero is true, NaN included. A float becomes a narrow or an unsigned
/// integer by way of int32 or int64, and so wraps.
pub fn cast(from: DType, to: DType) -> fn(Bits) -> Bits {
    table::cast::<OfOne>(from, to)
}

/// Refuses the right operands for which `op` has no integer result.
#[inline]
pub fn check_integer_operand(op: BinaryOp, right: i64) -> Outcome<()> {
    if refuses(op, right) { Err(integer_fault(op)) } else { Ok(()) }
}

#[inline(always)]
pub(crate) fn refuses(op: BinaryOp, right: i64) -> bool {
    if op == BinaryOp::Pow { right < 0 } else { right == 0 && op.can_fault_on_integers() }
}

#[cold]
pub(crate) fn integer_fault(op: BinaryOp) -> Fault {
    Fault::new(Cause::Integer(op))
}

struct OfOne;
struct OfTwo;

impl Build for OfOne {
    type Built = fn(Bits) -> Bits;
    fn build<M: Map>() -> Self::Built {
        |a| evaluate::<M>(a, 0)
    }
}

impl Build for OfTwo {
    type Built = fn(Bits, Bits) -> Bits;
    fn build<M: Map>() -> Self::Built {
        evaluate::<M>
    }
}

#[inline(always)]
fn evaluate<M: Map>(a: Bits, b: Bits) -> Bits {
    let (a, b) = (M::First::from_register(a), M::Rest::from_register(b));
    if const { matches!(M::TIER, Tier::Math) } {
        // For the sake of the instructions that round and that fuse a product with a sum.
        vectorized(
            #[inline(always)]
            move || M::apply(a, b, b),
        )
        .to_register()
    } else {
        M::apply(a, b, b).to_register()
    }
}
