//! Built-ins that make or convert tensors.

use super::builtin;
use crate::diagnostic::plural;
use crate::ir::{Builder, Built, Draw, Item, Op, Problem, Value};
use crate::kernels::{BinaryOp, DType, UnaryOp};
use crate::ops::Rule::{Fieldwise, Prelude, Typed};
use crate::ops::value::{Num, Val, promote};
use crate::ops::{Arg, Call, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("array", "x, dtype=None", "A tensor from a number or from nested lists.", Typed(astype)),
    builtin("zeros", "shape, dtype=float32", "A tensor of zeros.", Typed(|b, c| constant(b, c, 0.0))),
    builtin("ones", "shape, dtype=float32", "A tensor of ones.", Typed(|b, c| constant(b, c, 1.0))),
    builtin("full", "shape, fill_value, dtype=None", "A tensor filled with one value.", Typed(full)),
    builtin("zeros_like", "x, dtype=None", "Zeros with the shape and dtype of `x`.", Fieldwise(|b, c| constant_like(b, c, 0))),
    builtin("ones_like", "x, dtype=None", "Ones with the shape and dtype of `x`.", Fieldwise(|b, c| constant_like(b, c, 1))),
    builtin("full_like", "x, fill_value, dtype=None", "One value in the shape and dtype of `x`.", Fieldwise(|b, c| like(b, c.args()))),
    builtin("arange", "start, stop=None, step=1, dtype=None", "Evenly spaced values up to `stop`, which is left out.", Typed(arange_builtin)),
    builtin("linspace", "start, stop, num=50, endpoint=True, dtype=None", "`num` evenly spaced values from `start` to `stop`.", Prelude),
    builtin("eye", "N, M=None, k=0, dtype=float32", "A matrix with ones on diagonal `k`.", Prelude),
    builtin("one_hot", "i, n, dtype=float32", "A new last axis of `n` that is 1 at position `i`. Out of range is an error.", Prelude),
    builtin("uniform", "shape=None, low=0, high=1, dtype=float32", "Random numbers from `low` up to `high`.", Typed(|b, c| random(b, c, true))),
    builtin("normal", "shape=None, loc=0, scale=1, dtype=float32", "Normally distributed random numbers.", Typed(|b, c| random(b, c, false))),
    builtin("randint", "low, high=None, size=None, dtype=int32", "Random integers from `low` up to `high`, or from 0 up to `low`.", Typed(randint)),
    builtin("permutation", "x", "The positions up to an integer, or the rows of a tensor, in random order.", Typed(permutation)),
    builtin("astype", "x, dtype", "`x` converted. Floats truncate toward zero.", Fieldwise(astype)),
    builtin("bool", "x", "`x` as bool: true unless it is zero.", Fieldwise(convert)),
    builtin("int32", "x", "`x` as int32.", Fieldwise(convert)),
    builtin("int64", "x", "`x` as int64.", Fieldwise(convert)),
    builtin("float32", "x", "`x` as float32.", Fieldwise(convert)),
    builtin("float64", "x", "`x` as float64.", Fieldwise(convert)),
    builtin("int", "x", "`x` as int32.", Fieldwise(convert)),
    builtin("long", "x", "`x` as int64.", Fieldwise(convert)),
    builtin("float", "x", "`x` as float32.", Fieldwise(convert)),
    builtin("double", "x", "`x` as float64.", Fieldwise(convert)),
    builtin("result_type", "*xs", "The dtype that the tensors and dtypes promote to; `x.dtype`.", Typed(result_type)),
];

fn converted(b: &mut Builder, x: &Arg, dtype: Option<DType>) -> Built<Value> {
    let x = x.number(b)?;
    match dtype {
        Some(dtype) => x.to(b, dtype),
        None => x.tensor(b),
    }
}

fn astype(b: &mut Builder, call: &Call) -> Built<Val> {
    let [x, dtype] = call.args();
    Ok(converted(b, &x, dtype.dtype(b)?)?.into())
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
    Ok(converted(b, &call.arg(0), DType::from_name(call.op.name))?.into())
}

fn result_type(b: &mut Builder, call: &Call) -> Built<Val> {
    let all = call.arg(0);
    let number = |item: Arg| match item.val {
        Val::DType(dtype) => Ok(b.single(dtype, 0, 0).into()),
        _ => item.number(b),
    };
    let items: Vec<_> =
        all.val.items().unwrap_or_default().iter().map(|item| all.with(item)).collect();
    let numbers = items.into_iter().map(number).collect::<Built<Vec<_>>>()?;
    let (dtype, weak) = promote(b, &numbers);
    Ok(Val::DType(Num { value: b.single(dtype, 0, 0), weak }.dtype(b)?))
}

fn constant(b: &mut Builder, call: &Call, value: f64) -> Built<Val> {
    let [shape, dtype] = call.args();
    if matches!(dtype.val, Val::Num(_)) {
        return Err(Problem::mistyped("the shape must be one argument")
            .help(format!("write `{}([rows, columns])`", call.op.name)));
    }
    let (shape, dtype) = (shape.shape(b)?, dtype.dtype(b)?.unwrap_or(DType::Float32));
    let value = b.number(dtype, value);
    Ok(b.broadcast(value, &shape)?.into())
}

fn full(b: &mut Builder, call: &Call) -> Built<Val> {
    let [shape, value, dtype] = call.args();
    let (shape, value) = (shape.shape(b)?, converted(b, &value, dtype.dtype(b)?)?);
    Ok(b.broadcast(value, &shape)?.into())
}

fn constant_like(b: &mut Builder, call: &Call, value: i64) -> Built<Val> {
    let [x, dtype] = call.args();
    let value = x.with(&Val::int(b, value));
    like(b, [x, value, dtype])
}

fn like(b: &mut Builder, [x, value, dtype]: [Arg; 3]) -> Built<Val> {
    let x = x.number(b)?;
    let dtype = dtype.dtype(b)?.map_or_else(|| x.dtype(b), Ok)?;
    let (shape, value) = (b.shape(x.value)?, converted(b, &value, Some(dtype))?);
    Ok(b.broadcast(value, &shape)?.into())
}

fn arange_builtin(b: &mut Builder, call: &Call) -> Built<Val> {
    let [mut start, mut stop, step, dtype] = call.args();
    if stop.is_none() {
        stop.val = std::mem::replace(&mut start.val, Val::int(b, 0));
    }
    Ok(arange(b, [start, stop, step], dtype.dtype(b)?)?.into())
}

/// The values, computed at 64 bits, as `wanted` or else in the dtype that the bounds promote to.
pub(in crate::ops) fn arange(
    b: &mut Builder,
    bounds: [Arg; 3],
    wanted: Option<DType>,
) -> Built<Value> {
    let mut numbers = Vec::new();
    for bound in &bounds {
        let number = bound.number(b)?.counted(b)?;
        let value =
            b.reshape(number.value, &[]).map_err(|_| bound.expected(b, "a single number"))?;
        numbers.push(Num { value, ..number });
    }
    let mut dtype = DType::Int32;
    for number in &numbers {
        dtype = dtype.max(number.dtype(b)?);
    }
    let wide = if dtype.is_float() { DType::Float64 } else { DType::Int64 };
    let [start, stop, step] = [0, 1, 2].map(|at| b.cast(numbers[at].value, wide));
    let (start, stop, step) = (start?, stop?, step?);
    let count = trip_count(b, start, stop, step)?;
    let positions = b.emit(Op::Iota, &[count])?;
    let positions = b.cast(positions, wide)?;
    let offsets = b.binary(BinaryOp::Mul, positions, step)?;
    let dtype = wanted.unwrap_or(dtype);
    // Between two bounds that fit, every value does.
    if dtype == DType::Int32 {
        numbers[..2].iter().try_for_each(|bound| bound.to(b, dtype).map(drop))?;
    }
    let values = b.binary(BinaryOp::Add, start, offsets)?;
    b.cast(values, dtype)
}

/// How many steps from `start` stay short of `stop`.
pub(super) fn trip_count(b: &mut Builder, start: Value, stop: Value, step: Value) -> Built<Value> {
    let moves = b.with_number(BinaryOp::Ne, step, 0)?;
    b.check(moves, "the step of a range cannot be zero", &[])?;
    let span = b.binary(BinaryOp::Sub, stop, start)?;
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
    let float = dtype
        .dtype(b)?
        .filter(|dtype| dtype.is_float())
        .ok_or_else(|| dtype.expected(b, "float32 or float64"))?;
    let order = format!("the shape comes first: `{}({})`", call.op.name, call.op.params);
    // NumPy's order, as in `uniform(0, 1)` or `normal(2, 3)`, would quietly mean something else.
    let is_pair = call.def.input.len() == 2 && !call.has("keywords");
    let warning = match if let Val::Num(size) = shape.val { b.known_int(size.value) } else { None }
    {
        Some(0) if call.def.input.len() > 1 => Some("no numbers".into()),
        Some(count @ 1..) if is_pair => Some(plural(count as usize, "number")),
        _ => None,
    };
    call.warnings
        .borrow_mut()
        .extend(warning.map(|drawn| format!("this draws {drawn}, because {order}")));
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
    Ok(if b.known_number(offset) == Some(0.0) {
        scaled
    } else {
        b.binary(BinaryOp::Add, scaled, offset)?
    }
    .into())
}

fn randint(b: &mut Builder, call: &Call) -> Built<Val> {
    let [low, high, size, dtype] = call.args();
    let bounds =
        if high.is_none() { [b.int(0), low.count(b)?] } else { [low.count(b)?, high.count(b)?] };
    let shape = optional_shape(b, &size)?;
    let value = b.emit(Op::Random(Draw::Integers), &[&bounds[..], &shape].concat())?;
    Ok(Num { value, weak: true }.to(b, dtype.dtype(b)?.unwrap_or(DType::Int32))?.into())
}

fn permutation(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.tensor(b, 0)?;
    let count = if b.rank(x) == 0 { call.arg(0).count(b)? } else { b.size(x, 0)? };
    let order = b.emit(Op::Random(Draw::Permutation), &[count])?;
    Ok(if b.rank(x) == 0 { order } else { b.index(x, &[Item::Take(order)])? }.into())
}
