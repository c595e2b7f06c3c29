//! Caffe2's products and reductions.

use super::{BINARY, TERNARY, UNARY, as_matrix, check_same_shape, op, unified};
use crate::ir::{Builder, Built, Op, Problem, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp};
use crate::ops::InPlace::No;
use crate::ops::Rule::{Prelude, Typed};
use crate::ops::builtin::{matmul, mean, softmax};
use crate::ops::value::Val;
use crate::ops::{Call, OpDef};

const LAYER: &str = "X, W, b, *, axis=1, axis_w=1";
const OVER_AXES: &str = "X, *, axes=None, keepdims=1";
const OVER_END: &str = "X, lengths, *, num_reduce_dim=1";

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    op("FC", TERNARY, No, LAYER, "`X @ W.T + b`, with X and W as matrices split at their axes.", Typed(|b, c| fully_connected(b, c, true))),
    op("FCTransposed", TERNARY, No, LAYER, "`X @ W + b`, with X and W as matrices split at their axes.", Typed(|b, c| fully_connected(b, c, false))),
    op("MatMul", [2, 3, 1, 1], No, "A, B, ignored, *, trans_a=0, trans_b=0, axis_a=1, axis_b=1", "The product of A and B as matrices split at their axes.", Typed(matrix_product)),
    op("BatchMatMul", BINARY, No, "A, B, *, trans_a=0, trans_b=0, broadcast=0", "The product of the last two axes.", Typed(batch_product)),
    op("DotProduct", BINARY, No, "A, B", "One dot product for each index of axis 0.", Typed(dot_product)),
    op("ReduceSum", UNARY, No, OVER_AXES, "The sum over some axes.", Typed(|b, c| reduce(b, c, Some(ReduceOp::Sum)))),
    op("ReduceMax", UNARY, No, OVER_AXES, "The largest over some axes.", Typed(|b, c| reduce(b, c, Some(ReduceOp::Max)))),
    op("ReduceMin", UNARY, No, OVER_AXES, "The smallest over some axes.", Typed(|b, c| reduce(b, c, Some(ReduceOp::Min)))),
    op("ReduceMean", UNARY, No, OVER_AXES, "The mean over some axes; 0 over an empty one.", Typed(|b, c| reduce(b, c, None))),
    op("ReduceFrontSum", [1, 2, 1, 1], No, OVER_END, "The sum over the first axes, of at most `lengths` terms each.", Prelude),
    op("ReduceBackSum", [1, 2, 1, 1], No, OVER_END, "The sum over the last axes, of at most `lengths` terms each.", Prelude),
    op("SumElements", UNARY, No, "X, *, average=0", "The sum or the mean of all elements.", Prelude),
    op("ArgMax", UNARY, No, "X, *, axis=-1, keepdims=1", "The int64 position of the first largest.", Prelude),
    op("ArgMin", UNARY, No, "X, *, axis=-1, keepdims=1", "The int64 position of the first smallest.", Prelude),
    op("TopK", [1, 1, 2, 3], No, "X, *, k, axis=-1", "The `k` largest, their positions, and their positions in the flattened X.", Prelude),
    op("Softmax", UNARY, No, "X, *, axis=1", "Softmax over all the axes from `axis` on.", Typed(softmax_operator)),
    op("LayerNorm", [1, 1, 3, 3], No, "X, *, axis=1, epsilon=1e-5", "X normalised over the axes from `axis` on, the mean, and the deviation.", Prelude),
];

/// `x` split at the axis in the argument `name`, and that axis.
fn matrix(
    b: &mut Builder,
    call: &Call,
    x: Value,
    name: &'static str,
    transposed: bool,
) -> Built<(Value, usize)> {
    let axis = call.int_or(b, name, 1)?.axis(b, b.rank(x))?;
    let matrix = as_matrix(b, x, axis)?;
    Ok((if transposed { b.transpose_matrix(matrix)? } else { matrix }, axis))
}

fn fully_connected(b: &mut Builder, call: &Call, transposed: bool) -> Built<Val> {
    let inputs = unified(b, call, 0, DType::Int32)?;
    let ((x, axis), (w, _)) = (
        matrix(b, call, inputs[0], "axis", false)?,
        matrix(b, call, inputs[1], "axis_w", transposed)?,
    );
    let (product, bias) = (b.emit(Op::MatMul, &[x, w])?, b.flatten(inputs[2])?);
    b.check_sizes((bias, 0), (w, 1), "the bias has {} elements, but the layer has {} outputs")?;
    let (sum, mut shape) = (b.binary(BinaryOp::Add, product, bias)?, b.shape(inputs[0])?);
    shape.splice(axis.., [b.size(w, 1)?]);
    Ok(b.reshape(sum, &shape)?.into())
}

fn matrix_product(b: &mut Builder, call: &Call) -> Built<Val> {
    let mut pair = call.clone();
    pair.inputs.truncate(2);
    let inputs = unified(b, &pair, 0, DType::Int32)?;
    let transposed = [call.flag(b, "trans_a", false)?, call.flag(b, "trans_b", false)?];
    let (left, right) = (
        matrix(b, call, inputs[0], "axis_a", transposed[0])?,
        matrix(b, call, inputs[1], "axis_b", transposed[1])?,
    );
    Ok(b.emit(Op::MatMul, &[left.0, right.0])?.into())
}

fn batch_product(b: &mut Builder, call: &Call) -> Built<Val> {
    let mut inputs = unified(b, call, 0, DType::Int32)?;
    let ranks = [b.rank(inputs[0]), b.rank(inputs[1])];
    if !call.flag(b, "broadcast", false)? && (ranks[0] != ranks[1] || ranks[0] < 2) {
        return Err(Problem::mistyped(format!(
            "the ranks {} and {} must be equal and at least 2",
            ranks[0], ranks[1]
        ))
        .help("pass `broadcast=1`"));
    }
    for (input, name) in inputs.iter_mut().zip(["trans_a", "trans_b"]) {
        if call.flag(b, name, false)? && b.rank(*input) > 1 {
            *input = b.transpose_matrix(*input)?;
        }
    }
    let product = matmul(b, inputs[0], inputs[1])?;
    Ok(b.with_rank(product, 1)?.into())
}

fn dot_product(b: &mut Builder, call: &Call) -> Built<Val> {
    let inputs = unified(b, call, 0, DType::Int32)?;
    check_same_shape(b, inputs[0], inputs[1])?;
    let products = b.binary(BinaryOp::Mul, inputs[0], inputs[1])?;
    let products = b.with_rank(products, 1)?;
    Ok(b.reduce(ReduceOp::Sum, products, b.all_axes(products) & !1, false)?.into())
}

/// `None` is the mean.
fn reduce(b: &mut Builder, call: &Call, op: Option<ReduceOp>) -> Built<Val> {
    let least = op
        .map_or(DType::Float32, |op| if op == ReduceOp::Sum { DType::Int32 } else { DType::Bool });
    let (x, given, keep) = (
        unified(b, call, 0, least)?[0],
        call.attribute(b, "axes")?,
        call.flag(b, "keepdims", true)?,
    );
    let axes = match given.axes(b, b.rank(x))? {
        0 => b.all_axes(x),
        axes => axes,
    };
    Ok(Val::from(match op {
        Some(op) => b.reduce(op, x, axes, keep)?,
        None => mean(b, x, axes, keep, 1)?,
    }))
}

fn softmax_operator(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.arg(0).real(b)?.tensor(b)?;
    let axis = call.int_or(b, "axis", 1)?.axis(b, b.rank(x))?;
    Ok(softmax(b, x, b.all_axes(x) >> axis << axis, false)?.into())
}
