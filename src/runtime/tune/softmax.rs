//! Spells softmax out, so that it can share its loops with what comes before and after it.

use crate::ir::{Builder, Built, Op, Value};
use crate::kernels::{BinaryOp, ReduceOp, UnaryOp};

pub(super) fn spelled_out(b: &mut Builder, x: Value, log: bool) -> Built<Value> {
    let axes = (1u64 << b.rank(x) >> 1) as u32;
    let peak = b.emit(Op::Reduce { op: ReduceOp::Max, axes, keep: true }, &[x])?;
    let shifted = b.binary(BinaryOp::Sub, x, peak)?;
    let weights = b.unary(UnaryOp::Exp, shifted)?;
    let total = b.emit(Op::Reduce { op: ReduceOp::Sum, axes, keep: true }, &[weights])?;
    if !log {
        return b.binary(BinaryOp::Div, weights, total);
    }
    let logarithm = b.unary(UnaryOp::Log, total)?;
    b.binary(BinaryOp::Sub, shifted, logarithm)
}
