//! Caffe2's operators that make tensors.

use super::{BINARY, FIRST, data_type, op};
use crate::ir::{Builder, Built, Draw, Op, Problem, Value};
use crate::kernels::{BinaryOp, DType};
use crate::ops::InPlace::No;
use crate::ops::Rule::{Prelude, Typed};
use crate::ops::builtin::arange;
use crate::ops::value::Val;
use crate::ops::{Call, OpDef};

const FILL: [usize; 4] = [0, 1, 1, 1];
const GIVEN: &str = "like, *, values, shape=None, input_as_shape=0, extra_shape=None";

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    op("ConstantFill", FILL, FIRST, "like, *, value=0, dtype=None, shape=None, input_as_shape=0, extra_shape=None", "One value, in `shape`, in the input's shape, or in the shape that the input holds.", Typed(constant_fill)),
    op("GivenTensorFill", FILL, FIRST, "like, *, values, dtype=1, shape=None, input_as_shape=0, extra_shape=None", "The given values.", Typed(|b, c| data_type(b, c, "dtype").and_then(|dtype| given(b, c, dtype.unwrap_or(DType::Float32))))),
    op("GivenTensorIntFill", FILL, FIRST, GIVEN, "The given values, as int32.", Typed(|b, c| given(b, c, DType::Int32))),
    op("GivenTensorInt64Fill", FILL, FIRST, GIVEN, "The given values, as int64.", Typed(|b, c| given(b, c, DType::Int64))),
    op("GivenTensorBoolFill", FILL, FIRST, GIVEN, "The given values, as bool.", Typed(|b, c| given(b, c, DType::Bool))),
    op("GivenTensorDoubleFill", FILL, FIRST, GIVEN, "The given float32 values, as float64.", Typed(|b, c| given(b, c, DType::Float64))),
    op("UniformFill", [0, 3, 1, 1], FIRST, "like, min, max, *, min=0, max=1, shape=None, input_as_shape=0, extra_shape=None", "Random float32 numbers from `min` up to `max`.", Typed(uniform_fill)),
    op("GaussianFill", FILL, FIRST, "like, *, mean=0, std=1, shape=None, input_as_shape=0, extra_shape=None", "Normally distributed float32 numbers.", Typed(gaussian_fill)),
    op("XavierFill", FILL, FIRST, "like, *, shape=None, input_as_shape=0, extra_shape=None", "Uniform numbers within `sqrt(3 / fan_in)` of zero.", Typed(xavier_fill)),
    op("Range", [1, 3, 1, 1], No, "start, stop, step", "Evenly spaced values up to `stop`; a single input is `stop`.", Typed(range)),
    op("OneHot", BINARY, No, "indices, classes", "A float32 row for each index, with 1 at that position.", Prelude),
];

fn fill_shape(b: &mut Builder, call: &Call) -> Built<Vec<Value>> {
    let (own, other) =
        if call.inputs.is_empty() { ("shape", "extra_shape") } else { ("extra_shape", "shape") };
    if call.attribute(b, other)?.val.items().is_some_and(|items| !items.is_empty()) {
        let with = if call.inputs.is_empty() { "without" } else { "with" };
        return Err(Problem::misuse(format!("`{other}` cannot be given {with} an input")));
    }
    let mut shape = match call.inputs.is_empty() {
        true => Vec::new(),
        false if call.flag(b, "input_as_shape", false)? => call.arg(0).shape(b)?,
        false => call.tensor(b, 0).and_then(|like| b.shape(like))?,
    };
    if call.has(own) {
        shape.extend(call.attribute(b, own)?.shape(b)?);
    }
    Ok(shape)
}

fn constant_fill(b: &mut Builder, call: &Call) -> Built<Val> {
    let value = call.float_or(b, "value", 0.0)?.numbers()[0];
    let implied = if b.dtype(value.value).is_float() { DType::Float32 } else { DType::Int64 };
    let dtype = data_type(b, call, "dtype")?.unwrap_or(implied);
    let (value, shape) = (value.to(b, dtype)?, fill_shape(b, call)?);
    Ok(b.broadcast(value, &shape)?.into())
}

fn given(b: &mut Builder, call: &Call, dtype: DType) -> Built<Val> {
    let values = call.attribute(b, "values")?;
    let values = if values.is_none() { values.with(&Val::Tuple([].into())) } else { values };
    let (values, shape) = (values.number(b)?.to(b, dtype)?, fill_shape(b, call)?);
    Ok(b.reshape(values, &shape)?.into())
}

/// `offset + scale * draws`, in float32.
fn random(b: &mut Builder, draw: Draw, shape: &[Value], [offset, scale]: [Value; 2]) -> Built<Val> {
    let draws = b.emit(Op::Random(draw), shape)?;
    let scaled = b.binary(BinaryOp::Mul, draws, scale)?;
    Ok(b.binary(BinaryOp::Add, scaled, offset)?.into())
}

fn parameter(b: &mut Builder, call: &Call, name: &'static str, default: f64) -> Built<Value> {
    let value = call.float_or(b, name, default)?.numbers()[0].to(b, DType::Float32)?;
    b.reshape(value, &[])
}

fn uniform_fill(b: &mut Builder, call: &Call) -> Built<Val> {
    let mut shape = fill_shape(b, call)?;
    let bound = |b: &mut Builder, at| {
        call.arg(at).number(b)?.to(b, DType::Float32).and_then(|bound| b.reshape(bound, &[]))
    };
    let (low, high) = match call.inputs.len() {
        2 => return Err(Problem::misuse("`UniformFill` takes 0, 1 or 3 inputs, but is given 2")),
        3 => (bound(b, 1)?, bound(b, 2)?),
        _ => (parameter(b, call, "min", 0.0)?, parameter(b, call, "max", 1.0)?),
    };
    if call.inputs.len() < 3 {
        let ordered = b.binary(BinaryOp::Lt, low, high)?;
        b.check(ordered, "`min` is {}, which is not less than `max`, {}", &[low, high])?;
    } else if let Some(rows) = shape.first_mut() {
        let (crossed, none) = (b.binary(BinaryOp::Gt, low, high)?, b.int(0));
        *rows = b.select(crossed, none, *rows)?;
    }
    let width = b.binary(BinaryOp::Sub, high, low)?;
    random(b, Draw::Uniform(DType::Float32), &shape, [low, width])
}

fn gaussian_fill(b: &mut Builder, call: &Call) -> Built<Val> {
    let (shape, mean, deviation) =
        (fill_shape(b, call)?, parameter(b, call, "mean", 0.0)?, parameter(b, call, "std", 1.0)?);
    let positive = b.with_number(BinaryOp::Gt, deviation, 0)?;
    b.check(positive, "`std` must be positive, but is {}", &[deviation])?;
    random(b, Draw::Normal(DType::Float32), &shape, [mean, deviation])
}

fn xavier_fill(b: &mut Builder, call: &Call) -> Built<Val> {
    let shape = fill_shape(b, call)?;
    (call.prelude)(b, "xavier", &[Val::tuple(shape.into_iter().map(Val::weak))])
}

fn range(b: &mut Builder, call: &Call) -> Built<Val> {
    let [mut start, mut stop, mut step] = call.args();
    if stop.is_none() {
        stop.val = std::mem::replace(&mut start.val, Val::int(b, 0));
    }
    if step.is_none() {
        step.val = Val::int(b, 1);
    }
    Ok(arange(b, [start, stop, step], None)?.into())
}
