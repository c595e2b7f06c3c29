//! Built-ins that make or convert tensors.

use super::builtin;
use crate::ir::{Builder, Built, Draw, Interval, Item, Op, Problem, Value};
use crate::kernels::{BinaryOp, DType, UnaryOp};
use crate::ops::Rule::{Elementwise, Fieldwise, Prelude, Typed};
use crate::ops::value::{Num, NumType, Val, promote};
use crate::ops::{Arg, Call, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("array", "x, dtype=None", "A tensor from a number or from nested lists.", Elementwise(astype)),
    builtin("zeros", "shape, dtype=float", "A tensor of zeros.", Typed(|b, c| constant(b, c, 0.0))),
    builtin("ones", "shape, dtype=float", "A tensor of ones.", Typed(|b, c| constant(b, c, 1.0))),
    builtin("full", "shape, fill_value, dtype=None", "A tensor filled with one value.", Typed(full)),
    builtin("zeros_like", "x, dtype=None", "Zeros with the shape and dtype of `x`.", Fieldwise(|b, c| constant_like(b, c, 0))),
    builtin("ones_like", "x, dtype=None", "Ones with the shape and dtype of `x`.", Fieldwise(|b, c| constant_like(b, c, 1))),
    builtin("full_like", "x, fill_value, dtype=None", "One value in the shape and dtype of `x`.", Fieldwise(|b, c| like(b, c.args()))),
    builtin("arange", "start, stop=None, step=1, dtype=None", "Evenly spaced values up to `stop`, which is left out.", Typed(arange_builtin)),
    builtin("linspace", "start, stop, num=50, endpoint=True, dtype=None", "`num` evenly spaced values from `start` to `stop`.", Typed(linspace)),
    builtin("eye", "N, M=None, k=0, dtype=float", "A matrix with ones on diagonal `k`.", Prelude),
    builtin("one_hot", "i, n, dtype=float", "A new last axis of `n` that is 1 at position `i`. Out of range is an error.", Prelude),
    builtin("uniform", "shape=None, low=0, high=1, dtype=float32", "Random numbers from `low` up to `high`.", Typed(|b, c| random(b, c, true))),
    builtin("normal", "shape=None, loc=0, scale=1, dtype=float32", "Normally distributed random numbers.", Typed(|b, c| random(b, c, false))),
    builtin("randint", "low, high=None, size=None, dtype=int32", "Random integers from `low` up to `high`, or from 0 up to `low`.", Typed(randint)),
    builtin("permutation", "x", "The positions up to an integer, or the rows of a tensor, in random order.", Typed(permutation)),
    builtin("astype", "x, dtype", "`x` converted. Floats truncate toward zero.", Fieldwise(astype)),
    builtin("bool", "x", "`x` as bool: true unless it is zero, or an empty list.", Fieldwise(convert)),
    builtin("int32", "x", "`x` as int32. A tensor wraps.", Fieldwise(convert)),
    builtin("int64", "x", "`x` as int64.", Fieldwise(convert)),
    builtin("int8", "x", "`x` as int8. A tensor wraps.", Fieldwise(convert)),
    builtin("int16", "x", "`x` as int16. A tensor wraps.", Fieldwise(convert)),
    builtin("uint8", "x", "`x` as uint8. A tensor wraps.", Fieldwise(convert)),
    builtin("uint16", "x", "`x` as uint16. A tensor wraps.", Fieldwise(convert)),
    builtin("uint32", "x", "`x` as uint32. A tensor wraps.", Fieldwise(convert)),
    builtin("uint64", "x", "`x` as uint64. A tensor wraps.", Fieldwise(convert)),
    builtin("float16", "x", "`x` as float16.", Fieldwise(convert)),
    builtin("float32", "x", "`x` as float32.", Fieldwise(convert)),
    builtin("float64", "x", "`x` as float64.", Fieldwise(convert)),
    builtin("complex64", "x", "`x` as complex64.", Fieldwise(convert)),
    builtin("complex128", "x", "`x` as complex128.", Fieldwise(convert)),
    builtin("int", "x", "`x` as a weak integer. A float that does not fit 64 bits is an error.", Fieldwise(convert)),
    builtin("long", "x", "`x` as int64.", Fieldwise(convert)),
    builtin("float", "x", "`x` if it is a float, and else a weak one.", Fieldwise(convert)),
    builtin("double", "x", "`x` as float64.", Fieldwise(convert)),
    builtin("result_type", "*xs", "The dtype that the tensors and dtypes promote to; `x.dtype`.", Typed(result_type)),
];

/// `x` as `astype` gives it, or as it is if no type is `wanted`.
fn converted(b: &mut Builder, x: &Arg, wanted: Option<NumType>) -> Built<Num> {
    let number =
        x.val.number_as(b, wanted)?.ok_or_else(|| x.expected(b, "a tensor or a number"))?;
    Ok(if wanted.is_none() { number.as_data(b) } else { number })
}

/// The same for what fills a tensor, where a float that does not fit an integer is an error.
fn filling(b: &mut Builder, x: &Arg, wanted: Option<NumType>) -> Built<Num> {
    let Some(NumType { dtype, strength }) = wanted.filter(|wanted| wanted.dtype.is_int()) else {
        return converted(b, x, wanted);
    };
    match x.val.number(b)? {
        Some(float) if b.dtype(float.value).is_inexact() => {
            Ok(Num { value: float.stored(b, dtype)?, strength })
        }
        _ => converted(b, x, wanted),
    }
}

/// The same for a conversion that was asked for, in which a weak tensor wraps as any other does.
fn cast(b: &mut Builder, x: Arg, wanted: Option<NumType>) -> Built<Val> {
    let number = match (&x.val, wanted) {
        (Val::Num(tensor), Some(wanted)) if !wanted.is_weak() && b.rank(tensor.value) > 0 => {
            b.cast(tensor.value, wanted.dtype)?.into()
        }
        _ => converted(b, &x, wanted)?,
    };
    Ok(number.into_val(b))
}

fn astype(b: &mut Builder, call: &Call) -> Built<Val> {
    let [x, dtype] = call.args();
    cast(b, x, dtype.num_type(b)?)
}

fn convert(b: &mut Builder, call: &Call) -> Built<Val> {
    // Python's way to write an infinity.
    if let (Val::Str(text), "float") = (&call.inputs[0], call.op.name) {
        let parsed = text
            .trim()
            .parse()
            .map_err(|_| Problem::mistyped(format!("{text:?} is not a number")))?;
        return Ok(Val::float(b, parsed));
    }
    if call.op.name == "bool" && call.inputs[0].is_sequence() {
        return crate::ops::generic::truth(b, &call.inputs[0]).map(Val::from);
    }
    match cast(b, call.arg(0), NumType::from_name(call.op.name))? {
        // Python's own bool counts as 0 or 1.
        Val::Num(truth) if call.op.name == "bool" => Ok(Num::weak(truth.value).into_val(b)),
        converted => Ok(converted),
    }
}

fn result_type(b: &mut Builder, call: &Call) -> Built<Val> {
    let all = call.arg(0);
    let of = |item: &Val| match item {
        Val::DType(dtype) => Ok(*dtype),
        _ => all.with(item).number(b).map(|number| number.as_data(b).of(b)),
    };
    let types = all.val.items().unwrap_or_default().iter().map(of).collect::<Built<Vec<_>>>()?;
    let common = types.into_iter().reduce(NumType::promote).unwrap_or(NumType::FLOAT);
    Ok(Val::DType(if common.dtype == DType::Bool { common.dtype.into() } else { common }))
}

fn constant(b: &mut Builder, call: &Call, value: f64) -> Built<Val> {
    let [shape, dtype] = call.args();
    if matches!(dtype.val, Val::Num(_)) {
        return Err(Problem::mistyped("the shape must be one argument")
            .help(format!("write `{}([rows, columns])`", call.op.name)));
    }
    let shape = shape.shape(b)?;
    let NumType { dtype, strength } = dtype.num_type(b)?.unwrap_or(NumType::FLOAT);
    let value = b.number(dtype, value);
    Ok(Num { value: b.broadcast(value, &shape)?, strength }.into_val(b))
}

fn full(b: &mut Builder, call: &Call) -> Built<Val> {
    let [shape, value, dtype] = call.args();
    let (shape, wanted) = (shape.shape(b)?, dtype.num_type(b)?);
    let mut fill = filling(b, &value, wanted)?;
    if wanted.is_none() && b.dtype(fill.value).is_int() {
        fill = fill.widened(b)?;
    }
    let value = b.broadcast(fill.value, &shape)?;
    Ok(fill.with(b, value))
}

fn constant_like(b: &mut Builder, call: &Call, value: i64) -> Built<Val> {
    let [x, dtype] = call.args();
    let value = x.with(&Val::int(b, value));
    like(b, [x, value, dtype])
}

fn like(b: &mut Builder, [x, value, dtype]: [Arg; 3]) -> Built<Val> {
    let x = x.number(b)?;
    let wanted = dtype.num_type(b)?.unwrap_or(x.as_data(b).of(b));
    let (shape, fill) = (b.shape(x.value)?, filling(b, &value, Some(wanted))?);
    let value = b.broadcast(fill.value, &shape)?;
    Ok(fill.with(b, value))
}

fn arange_builtin(b: &mut Builder, call: &Call) -> Built<Val> {
    let [mut start, mut stop, step, dtype] = call.args();
    if stop.is_none() {
        stop.val = std::mem::replace(&mut start.val, Val::int(b, 0));
    }
    Ok(arange(b, [start, stop, step], dtype.num_type(b)?)?.into())
}

/// The values, computed at 64 bits, as `wanted` or else in the type that the bounds promote to.
pub(in crate::ops) fn arange(
    b: &mut Builder,
    bounds: [Arg; 3],
    wanted: Option<NumType>,
) -> Built<Num> {
    let mut numbers = Vec::new();
    for bound in &bounds {
        let mut number = bound.number(b)?.widened(b)?.as_data(b);
        match b.dtype(number.value) {
            dtype if dtype.is_complex() => return Err(bound.expected(b, "real")),
            DType::UInt64 => number = number.converted(b, NumType::INT)?,
            _ => {}
        }
        let value =
            b.reshape(number.value, &[]).map_err(|_| bound.expected(b, "a single number"))?;
        numbers.push(Num { value, ..number });
    }
    // As in NumPy, the count is found in the bounds' own dtype.
    let common = promote(b, &numbers);
    let [start, stop, step] = [0, 1, 2].map(|at| numbers[at].to(b, common.dtype));
    let count = trip_count(b, start?, stop?, step?)?;
    let wide = if common.dtype.is_float() { DType::Float64 } else { DType::Int64 };
    let (start, step) = (numbers[0].to(b, wide)?, numbers[2].to(b, wide)?);
    let positions = b.emit(Op::Iota, &[count])?;
    let positions = b.cast(positions, wide)?;
    let offsets = b.binary(BinaryOp::Mul, positions, step)?;
    let values = b.binary(BinaryOp::Add, start, offsets)?;
    let NumType { dtype, strength } = match wanted {
        Some(NumType::FLOAT) => common.promote(NumType::FLOAT),
        _ => wanted.unwrap_or(common),
    };
    let fits =
        |bound: &Num| wide.is_int() && b.interval(bound.value).is_within(Interval::of(dtype));
    if dtype.is_int() && !numbers[..2].iter().all(fits) {
        // Between two ends that fit, every value does.
        let (has_any, none) = (b.with_number(BinaryOp::Gt, count, 0)?, b.number(wide, 0.0));
        let steps = b.with_number(BinaryOp::Sub, count, 1)?;
        let steps = b.cast(steps, wide)?;
        let offset = b.binary(BinaryOp::Mul, steps, step)?;
        for end in [start, b.binary(BinaryOp::Add, start, offset)?] {
            Num::weak(b.select(has_any, end, none)?).stored(b, dtype)?;
        }
    }
    Ok(Num { value: b.cast(values, dtype)?, strength })
}

fn linspace(b: &mut Builder, call: &Call) -> Built<Val> {
    let [start, stop, count, _, dtype] = call.args();
    count.count(b)?;
    let bounds = [start.number(b)?, stop.number(b)?];
    let NumType { dtype, strength } = match dtype.num_type(b)? {
        None | Some(NumType::FLOAT) => promote(b, &bounds).promote(NumType::FLOAT),
        Some(wanted) => wanted,
    };
    let mut values = (call.prelude)(b, "evenly_spaced", &call.inputs[..4])?.values()[0];
    if dtype.is_int() {
        values = b.unary(UnaryOp::Floor, values)?;
    }
    Ok(Num { value: Num::from(values).stored(b, dtype)?, strength }.into())
}

/// How many steps from `start` stay short of `stop`.
pub(super) fn trip_count(b: &mut Builder, start: Value, stop: Value, step: Value) -> Built<Value> {
    let moves = b.with_number(BinaryOp::Ne, step, 0)?;
    b.check(moves, "the step of a range cannot be zero", &[])?;
    let span = b.binary(BinaryOp::Sub, stop, start)?;
    if b.dtype(step) == DType::Int64 && !b.dim_of(span).is_made_of_sizes() {
        let [to, from] =
            if b.known_int(step).is_some_and(|n| n < 0) { [start, stop] } else { [stop, start] };
        let fits = b.fits(BinaryOp::Sub, to, from)?;
        b.check(fits, "the bounds of a range are too far apart for 64 bits", &[])?;
    }
    let count = if b.dtype(step).is_float() {
        let steps = b.binary(BinaryOp::Div, span, step)?;
        let steps = b.unary(UnaryOp::Ceil, steps)?;
        b.cast(steps, DType::Int64)?
    } else if let Some(known) = b.known_int(step) {
        let span = if known < 0 { b.binary(BinaryOp::Sub, start, stop)? } else { span };
        let stride = known.saturating_abs();
        // Rounding up by adding first suits sizes best, but could wrap for other numbers.
        let slack = if stride == 1 || (stride < 1 << 20 && b.dim_of(span).is_made_of_sizes()) {
            stride - 1
        } else {
            -1
        };
        let [added, stride, missing] = [slack, stride, (slack < 0).into()].map(|n| b.int(n));
        let rounded = b.binary(BinaryOp::Add, span, added)?;
        let steps = b.binary(BinaryOp::FloorDiv, rounded, stride)?;
        b.binary(BinaryOp::Add, steps, missing)?
    } else {
        let back = b.unary(UnaryOp::Neg, span)?;
        let steps = b.binary(BinaryOp::FloorDiv, back, step)?;
        b.unary(UnaryOp::Neg, steps)?
    };
    b.with_number(BinaryOp::Max, count, 0)
}

fn optional_shape(b: &mut Builder, shape: &Arg) -> Built<Vec<Value>> {
    if shape.is_none() { Ok(Vec::new()) } else { shape.shape(b) }
}

fn random(b: &mut Builder, call: &Call, uniform: bool) -> Built<Val> {
    let [shape, offset, scale, dtype] = call.args();
    let NumType { dtype: float, strength } = dtype
        .num_type(b)?
        .filter(|wanted| wanted.dtype.is_float() && wanted.dtype.is_core())
        .ok_or_else(|| dtype.expected(b, "float32 or float64"))?;
    let order = format!("the shape comes first: `{}({})`", call.op.name, call.op.params);
    let mut shape = optional_shape(b, &shape).map_err(|problem| problem.help(&order))?;
    let (offset, mut scale) = (offset.number(b)?.to(b, float)?, scale.number(b)?.to(b, float)?);
    if uniform {
        scale = b.binary(BinaryOp::Sub, scale, offset)?;
    }
    // Each element has a draw of its own, also where only the parameters give the shape.
    if b.rank(offset) > 0 || b.rank(scale) > 0 {
        let room = b.zeros(float, &shape).map_err(|problem| problem.help(&order))?;
        let whole = b.binary(BinaryOp::Add, room, offset)?;
        let whole = b.binary(BinaryOp::Add, whole, scale)?;
        shape = b.shape(whole)?;
    }
    let draws = b
        .emit(Op::Random(if uniform { Draw::Uniform(float) } else { Draw::Normal(float) }), &shape)
        .map_err(|problem| problem.help(&order))?;
    let scaled = b.binary(BinaryOp::Mul, draws, scale)?;
    let is_centred = b.known_number(offset) == Some(0.0);
    let value = if is_centred { scaled } else { b.binary(BinaryOp::Add, scaled, offset)? };
    Ok(Num { value, strength }.into())
}

fn randint(b: &mut Builder, call: &Call) -> Built<Val> {
    let [low, high, size, dtype] = call.args();
    let bounds =
        if high.is_none() { [b.int(0), low.count(b)?] } else { [low.count(b)?, high.count(b)?] };
    let shape = optional_shape(b, &size)?;
    let value = b.emit(Op::Random(Draw::Integers), &[&bounds[..], &shape].concat())?;
    Ok(Num::weak(value).converted(b, dtype.num_type(b)?.unwrap_or(DType::Int32.into()))?.into())
}

fn permutation(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.arg(0).number(b)?;
    let is_count = b.rank(x.value) == 0;
    let count = if is_count { call.arg(0).count(b)? } else { b.size(x.value, 0)? };
    let order = b.emit(Op::Random(Draw::Permutation), &[count])?;
    if is_count {
        return Ok(order.into());
    }
    let rows = b.index(x.value, &[Item::Take(order)])?;
    Ok(x.with(b, rows))
}
