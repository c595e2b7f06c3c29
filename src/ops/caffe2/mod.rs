//! Caffe2's operators, a file for each family. Each takes every dtype for which it makes sense.

mod elementwise;
mod fill;
mod layer;
mod reduce;
mod shape;
mod window;

pub(super) use window::check_pool;

use super::InPlace::{self, No};
use super::Rule::Control;
use super::value::unify_tensors;
use super::{Call, Kind, MANY, OpDef, Rule, Schema};
use crate::ir::{Builder, Built, Problem, Value};
use crate::kernels::DType;
use crate::net::proto::DataType;
use crate::ops::value::at_least;

pub(super) const FAMILIES: &[&[OpDef]] = &[
    elementwise::TABLE,
    fill::TABLE,
    shape::TABLE,
    reduce::TABLE,
    window::TABLE,
    layer::TABLE,
    CONTROL,
];

#[rustfmt::skip]
const CONTROL: &[OpDef] = &[
    op("If", [1, MANY, 0, MANY], InPlace::Inputs(&[0]), "condition, *, then_net, else_net=None", "Runs one of two sub-nets in the same workspace.", Control),
    op("While", [1, MANY, 0, MANY], InPlace::Inputs(&[0]), "condition, *, loop_net, cond_net=None", "Runs `cond_net`, and then `loop_net` and `cond_net` for as long as the condition holds.", Control),
    op("Print", [1, 1, 0, 0], No, "X, *, limit=0, every_n=1, name=None", "Prints a tensor's name, type, shape and first 1000 or `limit` elements.", Control),
];

/// Output 0 may be input 0.
const FIRST: InPlace = InPlace::Inputs(&[0]);

/// `counts` has the least and the most inputs, then outputs.
const fn op(
    name: &'static str,
    counts: [usize; 4],
    in_place: InPlace,
    params: &'static str,
    doc: &'static str,
    rule: Rule,
) -> OpDef {
    let schema = Schema { inputs: counts[0]..=counts[1], outputs: counts[2]..=counts[3], in_place };
    OpDef { name, kind: Kind::Caffe2, params, doc, schema, rule }
}

const UNARY: [usize; 4] = [1, 1, 1, 1];
const BINARY: [usize; 4] = [2, 2, 1, 1];
const TERNARY: [usize; 4] = [3, 3, 1, 1];

/// The inputs from `first` on, in their common dtype, which is at least `least`.
fn unified(b: &mut Builder, call: &Call, first: usize, least: DType) -> Built<Vec<Value>> {
    let numbers = call.numbers(b)?;
    let tensors = unify_tensors(b, &numbers[first..])?;
    tensors.into_iter().map(|tensor| b.cast(tensor, at_least(b.dtype(tensor), least))).collect()
}

fn check_same_shape(b: &mut Builder, x: Value, y: Value) -> Built<()> {
    let refuse = |b: &Builder| {
        Problem::mistyped(format!(
            "the shapes {:?} and {:?} must be equal",
            b.show(b.dims(x)),
            b.show(b.dims(y))
        ))
    };
    if b.rank(x) != b.rank(y) {
        return Err(refuse(b));
    }
    for axis in 0..b.rank(x) {
        let pattern =
            format!("the shapes must be equal, but axis {axis} has the sizes {{}} and {{}}");
        b.check_sizes((x, axis), (y, axis), &pattern)
            .map_err(|_| refuse(b).clash((x, axis), (y, axis)))?;
    }
    Ok(())
}

/// `x` as a matrix whose rows are the axes before `axis`.
fn as_matrix(b: &mut Builder, x: Value, axis: usize) -> Built<Value> {
    let shape = b.shape(x)?;
    let matrix = [b.product(&shape[..axis])?, b.product(&shape[axis..])?];
    b.reshape(x, &matrix)
}

/// Whether `order` is NHWC.
fn channels_last(b: &mut Builder, call: &Call) -> Built<bool> {
    let order = call.attribute(b, "order")?;
    match if order.is_none() { "NCHW".into() } else { order.text(b)?.to_uppercase() }.as_str() {
        "NCHW" => Ok(false),
        "NHWC" => Ok(true),
        other => Err(Problem::misuse(format!("`order` must be NCHW or NHWC, but is {other:?}"))),
    }
}

/// The dtype in the argument `name`, by its number or its name.
fn data_type(b: &mut Builder, call: &Call, name: &'static str) -> Built<Option<DType>> {
    let arg = call.attribute(b, name)?;
    let (code, spelled) = match arg.text(b) {
        _ if arg.is_none() || matches!(arg.val, super::value::Val::DType(_)) => {
            return arg.dtype(b);
        }
        Ok(text) => (DataType::from_str_name(&text.to_uppercase()), text.to_owned()),
        Err(_) => arg.int(b).map(|code| {
            (
                i32::try_from(code).ok().and_then(|code| DataType::try_from(code).ok()),
                code.to_string(),
            )
        })?,
    };
    let dtype = DType::ALL
        .into_iter()
        .find(|&dtype| Some(DataType::of(dtype)) == code)
        .or(DType::from_name(&spelled));
    let refuse = || {
        Problem::misuse(format!(
            "`{name}` is {spelled}, but the types are FLOAT (1), INT32 (2), BOOL (5), INT64 (10) and DOUBLE (13)"
        ))
    };
    dtype.map(Some).ok_or_else(refuse)
}
