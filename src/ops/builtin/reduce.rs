//! Built-ins that reduce or scan along axes.

use super::builtin;
use crate::ir::{Builder, Built, Op, Problem, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp};
use crate::ops::Rule::{Prelude, Typed};
use crate::ops::value::{Num, Val, unify};
use crate::ops::{Arg, Call, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("sum", "x, axis=None, dtype=None, keepdims=False", "The sum. That of bools, or of integers below 64 bits, is weak.", Typed(|b, c| total(b, c, ReduceOp::Sum))),
    builtin("prod", "x, axis=None, dtype=None, keepdims=False", "The product.", Typed(|b, c| total(b, c, ReduceOp::Prod))),
    builtin("mean", "x, axis=None, dtype=None, keepdims=False", "The mean.", Typed(mean_builtin)),
    builtin("max", "x, *others, axis=None, keepdims=False", "The largest element, or the largest of several single numbers.", Typed(|b, c| extreme(b, c, ReduceOp::Max))),
    builtin("min", "x, *others, axis=None, keepdims=False", "The smallest element, or the smallest of several single numbers.", Typed(|b, c| extreme(b, c, ReduceOp::Min))),
    builtin("var", "x, axis=None, dtype=None, ddof=0, keepdims=False", "The variance, divided by the count less `ddof`.", Prelude),
    builtin("std", "x, axis=None, dtype=None, ddof=0, keepdims=False", "The standard deviation.", Prelude),
    builtin("any", "x, axis=None, keepdims=False", "Whether any element is true.", Typed(|b, c| quantify(b, c, ReduceOp::Max))),
    builtin("all", "x, axis=None, keepdims=False", "Whether every element is true.", Typed(|b, c| quantify(b, c, ReduceOp::Min))),
    builtin("argmax", "x, axis=None, keepdims=False", "The int64 position of the first largest element.", Typed(|b, c| position(b, c, true))),
    builtin("argmin", "x, axis=None, keepdims=False", "The int64 position of the first smallest element.", Typed(|b, c| position(b, c, false))),
    builtin("cumsum", "x, axis=None, dtype=None", "Running sums.", Typed(|b, c| scan(b, c, ReduceOp::Sum))),
    builtin("cumprod", "x, axis=None, dtype=None", "Running products.", Typed(|b, c| scan(b, c, ReduceOp::Prod))),
    builtin("logsumexp", "x, axis=None, keepdims=False", "`log(sum(exp(x)))`, without overflow.", Prelude),
    builtin("softmax", "x, axis=-1", "`exp(x)`, scaled to sum to 1.", Typed(|b, c| softmax_builtin(b, c, false))),
    builtin("log_softmax", "x, axis=-1", "The logarithm of `softmax`, without underflow.", Typed(|b, c| softmax_builtin(b, c, true))),
    builtin("norm", "x, ord=None, axis=None, keepdims=False", "The Euclidean norm, or a vector's norm of order `ord`.", Prelude),
];

/// The operand of a sum or product, in the dtype that it is computed in.
fn summand(b: &mut Builder, x: &Arg, dtype: &Arg) -> Built<Num> {
    let x = x.number(b)?;
    match dtype.num_type(b)? {
        Some(wanted) => x.converted(b, wanted)?.counted(b),
        None => x.widened(b),
    }
}

/// The axes of `x` to reduce. As in NumPy, a single number may be asked for its first or last.
fn reduced_axes(b: &mut Builder, x: Value, axis: &Arg) -> Built<u32> {
    let is_one = matches!(axis.val, Val::Num(_));
    Ok(axis.axes(b, b.rank(x).max(is_one.into()))? & b.all_axes(x))
}

fn reduced(b: &mut Builder, op: ReduceOp, x: Num, axis: &Arg, keep: &Arg) -> Built<Val> {
    let (axes, keep) = (reduced_axes(b, x.value, axis)?, keep.flag(b)?);
    let value = b.reduce(op, x.value, axes, keep)?;
    Ok(x.with(b, value))
}

fn total(b: &mut Builder, call: &Call, op: ReduceOp) -> Built<Val> {
    let [x, axis, dtype, keep] = call.args();
    let x = summand(b, &x, &dtype)?;
    let total = reduced(b, op, x, &axis, &keep)?;
    as_asked(b, total, &dtype)
}

/// A result in the `dtype` that was asked for, where it had to be computed in a higher kind.
fn as_asked(b: &mut Builder, result: Val, dtype: &Arg) -> Built<Val> {
    let Some(wanted) = dtype.num_type(b)? else { return Ok(result) };
    result.map(&mut |number| Ok(number.converted(b, wanted)?.into()))
}

fn quantify(b: &mut Builder, call: &Call, op: ReduceOp) -> Built<Val> {
    let [x, axis, keep] = call.args();
    let (is_tensor, x) = (matches!(x.val, Val::Num(_)), x.number(b)?);
    let truths = b.cast(x.value, DType::Bool)?;
    let truths =
        if is_tensor && b.rank(truths) > 0 { truths.into() } else { Num { value: truths, ..x } };
    reduced(b, op, truths, &axis, &keep)
}

/// How many elements each result of a reduction over `axes` stands for.
pub(super) fn count(b: &mut Builder, x: Value, axes: u32) -> Built<Value> {
    let sizes: Vec<_> = b
        .shape(x)?
        .into_iter()
        .enumerate()
        .filter(|(axis, _)| axes >> axis & 1 == 1)
        .map(|(_, size)| size)
        .collect();
    b.product(&sizes)
}

fn mean_builtin(b: &mut Builder, call: &Call) -> Built<Val> {
    let [x, axis, dtype, keep] = call.args();
    let x = summand(b, &x, &dtype)?.real(b)?;
    let (axes, keep) = (axis.axes(b, b.rank(x.value))?, keep.flag(b)?);
    let value = mean(b, x.value, axes, keep, 0)?;
    as_asked(b, x.with(b, value), &dtype)
}

/// The sum over `axes`, divided by their count or by `least` if that is more.
pub(in crate::ops) fn mean(
    b: &mut Builder,
    x: Value,
    axes: u32,
    keep: bool,
    least: i32,
) -> Built<Value> {
    // The sum and the count may be past float16.
    let dtype = b.dtype(x);
    let x = b.cast(x, dtype.widened())?;
    let sum = b.reduce(ReduceOp::Sum, x, axes, keep)?;
    let mut count = count(b, x, axes)?;
    if least > 0 {
        count = b.with_number(BinaryOp::Max, count, least)?;
    }
    let count = b.cast(count, b.dtype(x))?;
    let mean = b.binary(BinaryOp::Div, sum, count)?;
    b.cast(mean, dtype)
}

fn extreme(b: &mut Builder, call: &Call, op: ReduceOp) -> Built<Val> {
    let [x, others, axis, keep] = call.args();
    let mut numbers = vec![x.number(b)?];
    for other in others.each(b)? {
        numbers.push(other.number(b)?);
    }
    if let [x] = numbers[..] {
        let axes = reduced_axes(b, x.value, &axis)?;
        let count = count(b, x.value, axes)?;
        let filled = b.with_number(BinaryOp::Gt, count, 0)?;
        b.check(filled, &format!("an empty axis has no `{}`", call.op.name), &[])?;
        return reduced(b, op, x, &axis, &keep);
    }
    if !axis.is_none() || numbers.iter().any(|number| b.rank(number.value) > 0) {
        let name = call.op.name;
        return Err(Problem::mistyped(format!("`{name}` of several arguments takes only single numbers"))
            .help(format!("use `{name}imum(a, b)` to compare element by element, or `{name}(x, axis=0)` to reduce an axis")));
    }
    // As in Python, a later number replaces an earlier one only if it compares as better.
    let (values, strength) = unify(b, &numbers)?;
    let better = if op == ReduceOp::Max { BinaryOp::Gt } else { BinaryOp::Lt };
    let value = values[1..].iter().try_fold(values[0], |best, &next| {
        if !b.dtype(best).is_inexact() {
            return b.binary(
                if op == ReduceOp::Max { BinaryOp::Max } else { BinaryOp::Min },
                best,
                next,
            );
        }
        let replaces = b.binary(better, next, best)?;
        b.select(replaces, next, best)
    })?;
    Ok(Num { value, strength }.into())
}

/// `x` and one of its axes; with no axis, `x` flattened.
pub(super) fn along(b: &mut Builder, x: Value, axis: &Arg) -> Built<(Value, usize)> {
    let x = if axis.is_none() || b.rank(x) == 0 { b.flatten(x)? } else { x };
    Ok((x, if axis.is_none() { 0 } else { axis.axis(b, b.rank(x))? }))
}

fn position(b: &mut Builder, call: &Call, largest: bool) -> Built<Val> {
    let [x, axis, keep] = call.args();
    let (x, keep) = (x.number(b)?.value, keep.flag(b)?);
    let (searched, axis) = along(b, x, &axis)?;
    let found =
        b.emit(Op::ArgReduce { largest, axis, keep: keep && b.rank(x) > 0 }, &[searched])?;
    Ok(if keep { b.with_rank(found, b.rank(x))? } else { found }.into())
}

fn scan(b: &mut Builder, call: &Call, op: ReduceOp) -> Built<Val> {
    let [x, axis, dtype] = call.args();
    let x = summand(b, &x, &dtype)?;
    let (scanned, axis) = along(b, x.value, &axis)?;
    let totals = b.emit(Op::Scan { op, axis }, &[scanned])?;
    as_asked(b, x.with(b, totals), &dtype)
}

fn softmax_builtin(b: &mut Builder, call: &Call, log: bool) -> Built<Val> {
    let [x, axis] = call.args();
    let x = x.real(b)?;
    let axes = reduced_axes(b, x.value, &axis)?;
    softmax(b, x.value, axes, log).map(|shares| x.with(b, shares))
}

/// Normalises over all of `axes` together.
pub(in crate::ops) fn softmax(b: &mut Builder, x: Value, axes: u32, log: bool) -> Built<Value> {
    let rank = b.rank(x);
    let mut order: Vec<_> = (0..rank).collect();
    order.sort_by_key(|axis| axes >> axis & 1);
    let moved = b.transpose(x, order.iter().copied())?;
    let shape = b.shape(moved)?;
    let (kept, merged) = shape.split_at(rank - axes.count_ones() as usize);
    let merged = b.product(merged)?;
    let rows = b.reshape(moved, &[kept, &[merged]].concat())?;
    let rows = b.emit(Op::Softmax { log }, &[rows])?;
    let moved = b.reshape(rows, &shape)?;
    b.transpose(moved, (0..rank).filter_map(|axis| order.iter().position(|&from| from == axis)))
}
