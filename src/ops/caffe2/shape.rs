//! Caffe2's operators on shapes and indices.

use super::{BINARY, FIRST, TERNARY, UNARY, as_matrix, channels_last, op, unified};
use crate::ir::{Builder, Built, Item, Op, Problem, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp};
use crate::ops::InPlace::{No, Required};
use crate::ops::Rule::{Prelude, Structural, Typed};
use crate::ops::builtin::{equal_parts, infer_size, tile};
use crate::ops::value::Val;
use crate::ops::{Arg, Call, MANY, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    op("Copy", UNARY, No, "X", "The same value.", Structural(|_, c| Ok(c.inputs[0].clone()))),
    op("Alias", UNARY, No, "X", "The same value. A later write to either leaves the other alone.", Structural(|_, c| Ok(c.inputs[0].clone()))),
    op("StopGradient", UNARY, FIRST, "X", "The same value, with no gradient.", Prelude),
    op("Shape", UNARY, No, "X, *, axes=None", "The sizes, as an int64 vector.", Typed(shape)),
    op("Size", UNARY, No, "X", "The number of elements, as an int64.", Typed(|b, c| c.tensor(b, 0).and_then(|x| Ok(b.element_count(x)?.into())))),
    op("Reshape", [1, 2, 2, 2], FIRST, "X, new_shape, *, shape=None", "X in another shape, where -1 is inferred and 0 keeps a size; and the old shape.", Typed(reshape)),
    op("Flatten", UNARY, No, "X, *, axis=1", "X as a matrix whose rows are the axes before `axis`.", Typed(flatten)),
    op("FlattenToVec", UNARY, No, "X", "X as a vector.", Typed(|b, c| c.tensor(b, 0).and_then(|x| Ok(b.flatten(x)?.into())))),
    op("ExpandDims", UNARY, FIRST, "X, *, dims", "X with axes of size 1 at these positions of the result.", Typed(|b, c| with_dims(b, c, "expand_at"))),
    op("Squeeze", UNARY, FIRST, "X, *, dims", "X without these axes of size 1.", Typed(|b, c| with_dims(b, c, "squeeze_at"))),
    op("Transpose", UNARY, No, "X, *, axes=None", "The axes in another order, reversed by default.", Prelude),
    op("Expand", BINARY, No, "X, shape", "X broadcast against a shape, where -1 keeps a size.", Typed(expand)),
    op("Tile", [1, 3, 1, 1], No, "X, tiles, axis, *, tiles=None, axis=None", "X repeated whole along one axis.", Typed(tile_operator)),
    op("Concat", [1, MANY, 2, 2], No, "*inputs, *, axis=1, order=\"NCHW\", add_axis=0", "The inputs joined, and each one's int32 size on the axis.", Typed(concat)),
    op("Split", [1, 2, 1, MANY], No, "X, split, *, axis=1, order=\"NCHW\", split=None, add_axis=0", "Parts of X of the given sizes, or equal ones.", Typed(split)),
    op("Slice", [1, 3, 1, 1], No, "X, starts, ends, *, starts=None, ends=None", "A range on each axis. A negative bound `b` means `size + 1 + b`.", Typed(slice)),
    op("Gather", BINARY, No, "X, indices, *, axis=0, wrap_indices=None", "The parts of X at the indices. Negative ones wrap, by default on axis 0 only.", Typed(|b, c| gather(b, c, 0))),
    op("BatchGather", BINARY, No, "X, indices", "`Gather` on axis 1.", Typed(|b, c| gather(b, c, 1))),
    op("ScatterAssign", TERNARY, Required, "X, indices, rows", "X with the rows written at the indices, in order.", Typed(scatter_assign)),
];

fn vector(b: &mut Builder, sizes: &[Value], dtype: DType) -> Built<Value> {
    Val::tuple(sizes.iter().copied()).number(b)?.expect("a tuple of numbers").to(b, dtype)
}

fn shape(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.tensor(b, 0)?;
    let (mut sizes, axes) = (b.shape(x)?, call.attribute(b, "axes")?);
    if !axes.is_none() && !axes.each(b)?.is_empty() {
        sizes = axes
            .each(b)?
            .iter()
            .map(|axis| Ok(sizes[axis.axis(b, sizes.len())?]))
            .collect::<Built<_>>()?;
    }
    Ok(vector(b, &sizes, DType::Int64)?.into())
}

/// Input `at` if there is one, and else the argument `name`.
fn input_or(b: &mut Builder, call: &Call, at: usize, name: &'static str) -> Built<Arg> {
    if at < call.inputs.len() { Ok(call.arg(at)) } else { call.required(b, name) }
}

fn reshape(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.tensor(b, 0)?;
    let (old, mut new) = (b.shape(x)?, input_or(b, call, 1, "shape")?.shape(b)?);
    for (size, &kept) in new.iter_mut().zip(&old) {
        let keeps = b.with_number(BinaryOp::Eq, *size, 0)?;
        *size = b.select(keeps, kept, *size)?;
    }
    infer_size(b, x, &mut new)?;
    let dtype = match call.inputs.get(1) {
        Some(Val::Num(given)) => b.dtype(given.value),
        _ => DType::Int64,
    };
    Ok(Val::tuple([b.reshape(x, &new)?, vector(b, &old, dtype)?]))
}

fn flatten(b: &mut Builder, call: &Call) -> Built<Val> {
    let (x, axis) = (call.tensor(b, 0)?, call.int_or(b, "axis", 1)?);
    let axis = if axis.int(b)? == b.rank(x) as i64 { b.rank(x) } else { axis.axis(b, b.rank(x))? };
    Ok(as_matrix(b, x, axis)?.into())
}

/// Calls the prelude's `function` with X and the distinct `dims`.
fn with_dims(b: &mut Builder, call: &Call, function: &str) -> Built<Val> {
    let (x, dims) = (call.tensor(b, 0)?, call.required(b, "dims")?.each(b)?);
    let dims = dims
        .iter()
        .map(|axis| axis.natural(b))
        .collect::<Built<std::collections::BTreeSet<_>>>()?;
    let dims = Val::Tuple(dims.into_iter().map(|axis| Val::int(b, axis as i64)).collect());
    (call.prelude)(b, function, &[x.into(), dims])
}

fn expand(b: &mut Builder, call: &Call) -> Built<Val> {
    let (x, wanted) = (call.tensor(b, 0)?, call.arg(1).shape(b)?);
    let x = b.with_rank(x, wanted.len())?;
    let mut shape = b.shape(x)?;
    for (size, &wanted) in shape.iter_mut().rev().zip(wanted.iter().rev()) {
        let (is_one, is_open) =
            (b.with_number(BinaryOp::Eq, wanted, 1)?, b.with_number(BinaryOp::Eq, wanted, -1)?);
        let keeps = b.binary(BinaryOp::Or, is_one, is_open)?;
        *size = b.select(keeps, *size, wanted)?;
    }
    Ok(b.broadcast(x, &shape)?.into())
}

fn tile_operator(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.tensor(b, 0)?;
    let (count, axis) = (input_or(b, call, 1, "tiles")?.count(b)?, input_or(b, call, 2, "axis")?);
    // An axis that is data makes the operator wait for its value.
    let axis = axis.axis(b, b.rank(x)).map_err(|problem| wait_for_data(b, &axis, problem))?;
    Ok(tile(b, x, axis, count)?.into())
}

fn wait_for_data(b: &Builder, arg: &Arg, problem: Problem) -> Problem {
    let is_data = arg.val.values().iter().any(|&value| b.constant(value).is_none());
    if is_data {
        Problem::new(crate::ir::ProblemKind::NeedsSizes, &problem.message)
    } else {
        problem
    }
}

/// The axis of `Concat` and `Split`, among `rank`.
fn joining_axis(b: &mut Builder, call: &Call, rank: usize) -> Built<usize> {
    if call.has("axis") && call.has("order") {
        return Err(Problem::misuse(format!(
            "`{}` takes `axis` or `order`, not both",
            call.op.name
        )));
    }
    let default = if channels_last(b, call)? { 3 } else { 1 };
    call.int_or(b, "axis", default)?.axis(b, rank)
}

fn concat(b: &mut Builder, call: &Call) -> Built<Val> {
    let (parts, stack) = (unified(b, call, 0, DType::Bool)?, call.flag(b, "add_axis", false)?);
    let axis = joining_axis(b, call, b.rank(parts[0]) + usize::from(stack))?;
    let joined = b.emit(Op::Join { axis, stack }, &parts)?;
    let sizes = parts
        .iter()
        .map(|&part| if stack { Ok(b.int(1)) } else { b.size(part, axis) })
        .collect::<Built<Vec<_>>>()?;
    Ok(Val::tuple([joined, vector(b, &sizes, DType::Int32)?]))
}

fn split(b: &mut Builder, call: &Call) -> Built<Val> {
    let (x, count) = (call.tensor(b, 0)?, call.def.output.len());
    let axis = joining_axis(b, call, b.rank(x))?;
    let given = if call.inputs.len() > 1 || call.has("split") {
        input_or(b, call, 1, "split")?.shape(b)?
    } else {
        Vec::new()
    };
    let mut parts = Vec::new();
    if given.is_empty() {
        parts = equal_parts(b, x, axis, count)?;
    } else if given.len() != count {
        return Err(Problem::mistyped(format!(
            "there are {} sizes for {count} outputs",
            given.len()
        )));
    } else {
        let mut start = b.int(0);
        for size in given {
            let natural = b.with_number(BinaryOp::Ge, size, 0)?;
            b.check_shape(natural, "a part cannot have size {}", &[size])?;
            let stop = b.binary(BinaryOp::Add, start, size)?;
            parts.push(b.index(x, &Item::on_axis(axis, Item::range(start, stop)))?);
            start = stop;
        }
        let size = b.size(x, axis)?;
        let whole = b.binary(BinaryOp::Eq, start, size)?;
        b.check_shape(whole, "the parts add up to {}, but the axis has size {}", &[start, size])?;
    }
    if call.flag(b, "add_axis", false)? {
        let mut shape = b.shape(x)?;
        shape.remove(axis);
        parts = parts.into_iter().map(|part| b.reshape(part, &shape)).collect::<Built<_>>()?;
    }
    Ok(Val::tuple(parts))
}

fn slice(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.tensor(b, 0)?;
    let (starts, ends) =
        (input_or(b, call, 1, "starts")?.shape(b)?, input_or(b, call, 2, "ends")?.shape(b)?);
    if starts.len() != ends.len() || starts.len() > b.rank(x) {
        let (starts, ends, shape) = (starts.len(), ends.len(), b.show(b.dims(x)));
        return Err(Problem::mistyped(format!(
            "cannot slice the shape {shape:?} with {starts} starts and {ends} ends"
        )));
    }
    let mut items = Vec::new();
    for (axis, bounds) in starts.into_iter().zip(ends).enumerate() {
        let size = b.size(x, axis)?;
        let mut resolve = |bound| {
            let (negative, past_end) =
                (b.with_number(BinaryOp::Lt, bound, 0)?, b.with_number(BinaryOp::Add, size, 1)?);
            let from_end = b.binary(BinaryOp::Add, past_end, bound)?;
            b.select(negative, from_end, bound)
                .and_then(|bound| b.binary(BinaryOp::Min, bound, size))
        };
        let (start, stop) = (resolve(bounds.0)?, resolve(bounds.1)?);
        let (inside, ordered) =
            (b.with_number(BinaryOp::Ge, start, 0)?, b.binary(BinaryOp::Le, start, stop)?);
        let valid = b.binary(BinaryOp::And, inside, ordered)?;
        b.check(
            valid,
            "cannot slice from {} to {} on an axis of size {}",
            &[bounds.0, bounds.1, size],
        )?;
        items.push(Item::range(start, stop));
    }
    Ok(b.index(x, &items)?.into())
}

/// The item that picks `indices`, and new axes that keep their shape if they are one element.
fn picking(b: &mut Builder, indices: Value, wrap: bool) -> Built<Vec<Item>> {
    if !wrap {
        let least = b.reduce(ReduceOp::Min, indices, b.all_axes(indices), false)?;
        let natural = b.with_number(BinaryOp::Ge, least, 0)?;
        b.check(
            natural,
            "index {} is out of range: here a negative index does not count from the end",
            &[least],
        )?;
    }
    if !b.is_single(indices) {
        return Ok(vec![Item::Take(indices)]);
    }
    let mut items = vec![Item::NewAxis; b.rank(indices)];
    items.push(Item::At(b.reshape(indices, &[]).and_then(|index| b.cast(index, DType::Int64))?));
    Ok(items)
}

fn gather(b: &mut Builder, call: &Call, default_axis: i64) -> Built<Val> {
    let (x, indices) = (call.tensor(b, 0)?, call.arg(1).indices(b)?);
    let axis = call.int_or(b, "axis", default_axis)?;
    let wrap = axis.int(b).and_then(|axis| call.flag(b, "wrap_indices", axis == 0))?;
    let items = [vec![Item::ALL; axis.axis(b, b.rank(x))?], picking(b, indices, wrap)?].concat();
    Ok(b.index(x, &items)?.into())
}

fn scatter_assign(b: &mut Builder, call: &Call) -> Built<Val> {
    let (x, indices) = (call.arg(0).ranked(b, 1)?.tensor(b)?, call.arg(1).indices(b)?);
    let rows = call.arg(2).number(b)?.to(b, b.dtype(x))?;
    let (mut items, mut shape) = (picking(b, indices, false)?, b.shape(x)?);
    items.retain(|item| *item != Item::NewAxis);
    shape.splice(..1, if b.is_single(indices) { Vec::new() } else { b.shape(indices)? });
    let rows = b.reshape(rows, &shape)?;
    Ok(b.update(x, &items, rows, false)?.into())
}
