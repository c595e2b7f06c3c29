//! Reductions, running totals, sorting and searching. ONNX leaves their treatment of NaN open, and
//! ONNX Runtime sums and multiplies integers in floats, so neither is left to the runtime. Nor is a
//! long sum of float32, whose terms it adds one by one.

use super::elementwise::binary;
use super::graph::Attribute::Int;
use super::graph::{Kind, Trip, Wire};
use super::wire::product;
use crate::kernels::{BinaryOp, DType, ReduceOp};

/// Up to so many equal terms, ONNX Runtime's float32 sum is within 1e-5.
const SHORT_SUM: i64 = 1024;
/// Its products and its softmax sum in lanes or blocks, and are within 5e-5 up to so many.
const SHORT_PRODUCT: i64 = 1 << 14;

/// `compute`, which sums `terms` terms, in float64 unless they are known to be few.
fn widened<'g>(x: Wire<'g>, terms: Wire<'g>, compute: impl Fn(Wire<'g>) -> Wire<'g>) -> Wire<'g> {
    if x.dtype() != DType::Float32 || terms.le(SHORT_SUM).known() == Some(1) {
        return compute(x);
    }
    compute(x.cast(DType::Float64)).cast(DType::Float32)
}

/// `compute` in `dtype`, or in float64 if `terms` are many. That costs so much that the run decides.
fn widened_if_long<'g>(
    dtype: DType,
    terms: Wire<'g>,
    compute: impl Fn(DType) -> Wire<'g>,
) -> Wire<'g> {
    if dtype != DType::Float32 {
        return compute(dtype);
    }
    let is_long = terms.gt(SHORT_PRODUCT);
    let arm = |is_long| compute(if is_long { DType::Float64 } else { dtype }).cast(dtype);
    match is_long.known() {
        Some(is_long) => arm(is_long == 1),
        None => terms.g.branch(is_long, |is_long| vec![arm(is_long)])[0],
    }
}

pub(crate) fn matmul<'g>(a: Wire<'g>, b: Wire<'g>) -> Wire<'g> {
    let rows = b.size(b.rank() - 2);
    let depth = if rows.known().is_some() { rows } else { a.size(a.rank() - 1) };
    widened_if_long(a.dtype(), depth, |dtype| a.cast(dtype).zip("MatMul", b.cast(dtype), &[]))
}

pub(crate) fn reduce<'g>(op: ReduceOp, x: Wire<'g>, axes: &[usize], keep: bool) -> Wire<'g> {
    let (g, dtype) = (x.g, x.dtype());
    let count = || product(g, &Vec::from_iter(axes.iter().map(|&axis| x.size(axis))));
    match op {
        ReduceOp::Max if dtype == DType::Bool => x.any(axes, keep),
        ReduceOp::Min if dtype == DType::Bool => !(!x).any(axes, keep),
        ReduceOp::Sum | ReduceOp::Prod if dtype.is_int() => {
            let total = |x: Wire<'g>, &axis: &usize| {
                let neutral = i64::from(op == ReduceOp::Prod);
                scan(op, x.pad(axis, &[g.int(1)], &[], neutral), axis).gather(axis, g.int(-1))
            };
            axes.iter().rev().fold(x, total).unsqueeze(if keep { axes } else { &[] })
        }
        ReduceOp::Sum => widened(x, count(), |x| x.reduce("ReduceSum", axes, keep)),
        ReduceOp::Prod => x.reduce("ReduceProd", axes, keep),
        ReduceOp::Max | ReduceOp::Min => {
            let (name, sign) =
                if op == ReduceOp::Max { ("ReduceMax", -1.0) } else { ("ReduceMin", 1.0) };
            let extreme = x.reduce(name, axes, keep);
            if dtype.is_int() {
                return extreme;
            }
            let extreme = extreme.unless(x.is_nan().any(axes, keep), f64::NAN);
            let is_empty = count().eq(0);
            let largest = if dtype == DType::Float32 { f32::MAX.into() } else { f64::MAX };
            if is_empty.known() == Some(0) {
                extreme
            } else {
                extreme.unless(is_empty, sign * largest)
            }
        }
    }
}

/// Sums each axis whose new size is 1.
pub(crate) fn sum_to<'g>(x: Wire<'g>, sizes: &[Wire<'g>]) -> Wire<'g> {
    let mut sum = x;
    for (axis, &size) in sizes.iter().enumerate().filter(|&(axis, &size)| size != x.size(axis)) {
        // The axis is split in two, of which one is the new size and the other is summed.
        let mut split = sum.sizes();
        split.splice(axis..=axis, [x.g.int(1).unless(size.eq(1), x.size(axis)), size]);
        sum = reduce(ReduceOp::Sum, sum.reshape(&split), &[axis], false);
    }
    sum
}

/// The first of equals wins, and so does the first NaN.
pub(crate) fn arg_reduce(largest: bool, x: Wire, axis: usize, keep: bool) -> Wire {
    let named = [("axis", Int(axis as i64)), ("keepdims", Int(keep.into()))];
    let kind = Kind::new(DType::Int64, x.rank() - usize::from(!keep));
    let find = |op, x| Wire::giving(ordered(x), op, &[], &named, kind.clone());
    let found = find(if largest { "ArgMax" } else { "ArgMin" }, x);
    match x.dtype().is_float() {
        true => found.unless(x.is_nan().any(&[axis], keep), find("ArgMax", x.is_nan())),
        false => found,
    }
}

/// ONNX orders no bools.
fn ordered(x: Wire) -> Wire {
    if x.dtype() == DType::Bool { x.cast(DType::Int32) } else { x }
}

pub(crate) fn scan(op: ReduceOp, x: Wire, axis: usize) -> Wire {
    let (g, always) = (x.g, x.g.bool(true));
    match op {
        ReduceOp::Sum => {
            return widened(x, x.size(axis), |x| x.like("CumSum", &[g.int(axis as i64)]));
        }
        ReduceOp::Prod => {}
        ReduceOp::Max | ReduceOp::Min => unreachable!("only sums and products are scanned"),
    }
    let rows = x.move_axes(axis..axis + 1, 0);
    let first = x.number(1.0).expand(&rows.sizes()[1..]);
    let (_, totals) = g.repeat([rows.size(0), always], &[first], |at, total| {
        let total = vec![binary(BinaryOp::Mul, total[0], rows.gather(0, at))];
        Trip { goes_on: always, carried: total.clone(), scanned: total }
    });
    // With no trips, the other sizes are lost.
    totals[0].reshape(&rows.sizes()).move_axes(0..1, axis)
}

pub(crate) fn softmax(x: Wire, log: bool) -> Wire {
    widened_if_long(x.dtype(), x.size(x.rank() - 1), |dtype| plain_softmax(x.cast(dtype), log))
}

fn plain_softmax(x: Wire, log: bool) -> Wire {
    if !(log && x.dtype() == DType::Float64) {
        return x.map(if log { "LogSoftmax" } else { "Softmax" });
    }
    // ONNX Runtime takes this logarithm in float32.
    let last = [x.rank() - 1];
    let shifted = x - x.reduce("ReduceMax", &last, true);
    shifted - shifted.map("Exp").reduce("ReduceSum", &last, true).map("Log")
}

/// The positions of the `k` largest or smallest along the last axis. Ties keep their order, as
/// `TopK` promises, and NaN is above infinity.
pub(crate) fn top<'g>(x: Wire<'g>, k: Wire<'g>, largest: bool) -> Wire<'g> {
    let (g, rank) = (x.g, x.rank());
    if k.known() == Some(0) {
        return g.zeros(DType::Int64, &[&x.sizes()[..rank - 1], &[k]].concat());
    }
    let first = |keys: Wire<'g>, k| {
        let (keys, named) = (ordered(keys), [("largest", Int(largest.into()))]);
        let kinds = [keys.dtype(), DType::Int64].map(|dtype| Kind::new(dtype, rank));
        g.node("TopK", &[keys, g.vector(&[k])], &named, kinds)
    };
    if !x.dtype().is_float() {
        return first(x, k);
    }
    let with_nan = || {
        let order = first(x.unless(x.is_nan(), 0), x.size(rank - 1));
        order.gather_elements(first(x.is_nan().gather_elements(order), k))
    };
    g.branch(x.is_nan().anywhere(), |has_nan| vec![if has_nan { with_nan() } else { first(x, k) }])
        [0]
}

/// A binary search for all the values at once.
pub(crate) fn search_sorted<'g>(sorted: Wire<'g>, values: Wire<'g>, right: bool) -> Wire<'g> {
    let (g, sorted, values) = (sorted.g, ordered(sorted), ordered(values));
    let is_less = |a: Wire<'g>, b: Wire<'g>| match a.dtype().is_float() {
        true => a.lt(b) | (b.is_nan() & !a.is_nan()),
        false => a.lt(b),
    };
    let places = sorted.size(0) + 1;
    let first = [g.zeros(DType::Int64, &values.sizes()), places];
    let (last, _) = g.repeat([places, places.gt(1)], &first, |_, carried| {
        let (low, half) = (carried[0], carried[1] / 2);
        let (probe, left) = (sorted.gather(0, low + (half - 1)), carried[1] - half);
        let is_before = if right { !is_less(values, probe) } else { is_less(probe, values) };
        let carried = vec![low.unless(is_before, low + half), left];
        Trip { goes_on: left.gt(1), carried, scanned: vec![] }
    });
    last[0]
}
