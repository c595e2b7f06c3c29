//! Softmax.

use super::elementwise::{binary, unary};
use super::{Array, BinaryOp, Outcome, ReduceOp, UnaryOp, Workers, reduce};

/// Softmax or its logarithm along the last axis of a float array.
pub fn softmax(x: &Array, log: bool, workers: &Workers) -> Outcome<Array<'static>> {
    let along_rows = |op, x: &Array| reduce(op, x, ((1u64 << x.rank()) >> 1) as u32, true, workers);
    let shifted = binary(BinaryOp::Sub, x, &along_rows(ReduceOp::Max, x)?, workers)?;
    let weights = unary(UnaryOp::Exp, &shifted, workers)?;
    let total = along_rows(ReduceOp::Sum, &weights)?;
    match log {
        true => binary(BinaryOp::Sub, &shifted, &unary(UnaryOp::Log, &total, workers)?, workers),
        false => binary(BinaryOp::Div, &weights, &total, workers),
    }
}
