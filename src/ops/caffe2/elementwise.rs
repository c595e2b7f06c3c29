//! Caffe2's elementwise operators.

use super::{BINARY, FIRST, TERNARY, UNARY, check_same_shape, data_type, op, unified};
use crate::ir::{Builder, Built, Problem, Value};
use crate::kernels::BinaryOp::{self, *};
use crate::kernels::DType;
use crate::kernels::UnaryOp::{self, *};
use crate::ops::InPlace::{Inputs, No};
use crate::ops::Rule::{Prelude, Typed};
use crate::ops::builtin::{arithmetic, power};
use crate::ops::value::Val;
use crate::ops::{Call, MANY, OpDef};

const PAIR: &str = "A, B, *, broadcast=0, axis=-1, axis_str=None, order=\"NCHW\"";
const SEVERAL: [usize; 4] = [1, MANY, 1, 1];

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    op("Add", BINARY, Inputs(&[0, 1]), PAIR, "`A + B`. With `broadcast=1`, B lines up with A from `axis` on.", Typed(|b, c| binary(b, c, Add))),
    op("Sub", BINARY, Inputs(&[0, 1]), PAIR, "`A - B`", Typed(|b, c| binary(b, c, Sub))),
    op("Mul", BINARY, Inputs(&[0, 1]), PAIR, "`A * B`", Typed(|b, c| binary(b, c, Mul))),
    op("Div", BINARY, FIRST, PAIR, "`A / B`. Integers truncate toward zero.", Typed(|b, c| binary(b, c, Div))),
    op("Pow", [1, 2, 1, 1], Inputs(&[0, 1]), "A, B, *, exponent=None, broadcast=0, axis=-1", "A to the power of B, or of `exponent`.", Typed(pow)),
    op("Mod", UNARY, FIRST, "X, *, divisor, sign_follow_divisor=0", "The remainder, by default with the sign of X.", Prelude),
    op("EQ", BINARY, No, PAIR, "`A == B`", Typed(|b, c| binary(b, c, Eq))),
    op("NE", BINARY, No, PAIR, "`A != B`", Typed(|b, c| binary(b, c, Ne))),
    op("LT", BINARY, No, PAIR, "`A < B`", Typed(|b, c| binary(b, c, Lt))),
    op("LE", BINARY, No, PAIR, "`A <= B`", Typed(|b, c| binary(b, c, Le))),
    op("GT", BINARY, No, PAIR, "`A > B`", Typed(|b, c| binary(b, c, Gt))),
    op("GE", BINARY, No, PAIR, "`A >= B`", Typed(|b, c| binary(b, c, Ge))),
    op("And", BINARY, FIRST, PAIR, "Whether both hold.", Typed(|b, c| logical(b, c, And))),
    op("Or", BINARY, FIRST, PAIR, "Whether either holds.", Typed(|b, c| logical(b, c, Or))),
    op("Xor", BINARY, FIRST, PAIR, "Whether exactly one holds.", Typed(|b, c| logical(b, c, Xor))),
    op("BitwiseAnd", BINARY, FIRST, PAIR, "`A & B`", Typed(|b, c| binary(b, c, And))),
    op("BitwiseOr", BINARY, FIRST, PAIR, "`A | B`", Typed(|b, c| binary(b, c, Or))),
    op("BitwiseXor", BINARY, FIRST, PAIR, "`A ^ B`", Typed(|b, c| binary(b, c, Xor))),
    op("Not", UNARY, No, "X", "Whether it does not hold.", Typed(|b, c| truths(b, c, 0).and_then(|x| Ok(b.unary(Not, x)?.into())))),
    op("Conditional", TERNARY, No, "condition, A, B", "Rows of A where a vector holds, and of B elsewhere.", Typed(|b, c| choose(b, c, true))),
    op("Where", TERNARY, No, "condition, A, B, *, broadcast_on_rows=0", "Elements of A where the condition holds, and of B elsewhere.", Typed(|b, c| c.flag(b, "broadcast_on_rows", false).and_then(|rows| choose(b, c, rows)))),
    op("Sum", SEVERAL, FIRST, "*inputs", "Adds tensors of one shape.", Typed(|b, c| Ok(combine(b, c, Add, DType::Int32)?.into()))),
    op("Max", SEVERAL, FIRST, "*inputs", "The largest of tensors of one shape, element by element.", Typed(|b, c| Ok(combine(b, c, Max, DType::Bool)?.into()))),
    op("Min", SEVERAL, FIRST, "*inputs", "The smallest of tensors of one shape, element by element.", Typed(|b, c| Ok(combine(b, c, Min, DType::Bool)?.into()))),
    op("Mean", SEVERAL, FIRST, "*inputs", "The mean of tensors of one shape.", Typed(mean)),
    op("WeightedSum", [2, MANY, 1, 1], FIRST, "*inputs", "`x0 * w0 + x1 * w1 + ...`, where each weight has one element.", Typed(weighted_sum)),
    op("Negative", UNARY, FIRST, "X", "`-X`", Typed(|b, c| unary(b, c, Neg, DType::Int32))),
    op("Sign", UNARY, No, "X", "-1, 0 or 1; NaN gives 0.", Prelude),
    op("Abs", UNARY, No, "X", "The absolute value.", Typed(|b, c| unary(b, c, Abs, DType::Int32))),
    op("Relu", UNARY, FIRST, "X", "X, or 0 where it is negative.", Typed(|b, c| unary(b, c, Relu, DType::Int32))),
    op("Sqr", UNARY, FIRST, "X", "`X * X`", Typed(|b, c| unified(b, c, 0, DType::Int32).and_then(|x| Ok(b.binary(Mul, x[0], x[0])?.into())))),
    op("Sin", UNARY, No, "X", "The sine.", Typed(|b, c| real(b, c, Sin))),
    op("Cos", UNARY, No, "X", "The cosine.", Typed(|b, c| real(b, c, Cos))),
    op("Sqrt", UNARY, FIRST, "X", "The square root.", Typed(|b, c| real(b, c, Sqrt))),
    op("Rsqrt", UNARY, FIRST, "X", "One over the square root.", Typed(|b, c| real(b, c, Rsqrt))),
    op("Exp", UNARY, FIRST, "X", "The exponential.", Typed(|b, c| real(b, c, Exp))),
    op("Log", UNARY, FIRST, "X", "The natural logarithm.", Typed(|b, c| real(b, c, Log))),
    op("Tanh", UNARY, FIRST, "X", "The hyperbolic tangent.", Typed(|b, c| real(b, c, Tanh))),
    op("Sigmoid", UNARY, FIRST, "X", "`1 / (1 + exp(-X))`", Typed(|b, c| real(b, c, Sigmoid))),
    op("Floor", UNARY, FIRST, "X", "Rounds down.", Typed(|b, c| rounded(b, c, Floor))),
    op("Ceil", UNARY, FIRST, "X", "Rounds up.", Typed(|b, c| rounded(b, c, Ceil))),
    op("LeakyRelu", UNARY, FIRST, "X, *, alpha=0.01", "X, or `alpha * X` where it is negative.", Prelude),
    op("Elu", UNARY, FIRST, "X, *, alpha=1.0", "X, or `alpha * (exp(X) - 1)` where it is negative.", Prelude),
    op("Softplus", UNARY, FIRST, "X", "`log(1 + exp(X))`", Prelude),
    op("Clip", UNARY, FIRST, "X, *, min=None, max=None", "X held between two bounds, by default the finite extremes.", Prelude),
    op("Scale", UNARY, FIRST, "X, *, scale=1", "`X * scale`", Prelude),
    op("Cast", UNARY, No, "X, *, to=1", "X as another type, given by its number or name.", Typed(cast)),
];

fn binary(b: &mut Builder, call: &Call, op: BinaryOp) -> Built<Val> {
    let bitwise = matches!(op, And | Or | Xor);
    let pair = unified(
        b,
        call,
        0,
        if op.is_comparison() || bitwise { DType::Bool } else { DType::Int32 },
    )?;
    if bitwise && b.dtype(pair[0]).is_inexact() {
        return Err(Problem::mistyped(format!(
            "`{}` takes integers or bools, not {}",
            call.op.name,
            b.dtype(pair[0])
        )));
    }
    let right = line_up(b, call, pair[0], pair[1])?;
    Ok(if op == Pow { power(b, pair[0], right)? } else { b.binary(op, pair[0], right)? }.into())
}

fn truths(b: &mut Builder, call: &Call, at: usize) -> Built<Value> {
    let x = call.tensor(b, at)?;
    if b.dtype(x) == DType::Bool { Ok(x) } else { Err(call.arg(at).expected(b, "bool")) }
}

fn logical(b: &mut Builder, call: &Call, op: BinaryOp) -> Built<Val> {
    truths(b, call, 0)?;
    truths(b, call, 1)?;
    binary(b, call, op)
}

/// The right operand, shaped so that NumPy's broadcasting does what `broadcast=1` asks.
fn line_up(b: &mut Builder, call: &Call, left: Value, right: Value) -> Built<Value> {
    if !call.flag(b, "broadcast", false)? {
        return Ok(right);
    }
    let (rank, right_rank) = (b.rank(left), b.rank(right));
    if b.is_single(right) {
        return if right_rank > rank { b.reshape(right, &[]) } else { Ok(right) };
    }
    // The original refuses `2.0 * x`, whose meaning is plain.
    if b.is_single(left) && right_rank >= rank {
        return Ok(right);
    }
    let (letter, order) = (call.attribute(b, "axis_str")?, call.attribute(b, "order")?);
    let axis = if letter.is_none() {
        call.int_or(b, "axis", -1)?.int(b)?
    } else {
        let (letter, order) =
            (letter.text(b)?, if order.is_none() { "NCHW" } else { order.text(b)? });
        let found = order.find(letter).filter(|_| letter.len() == 1);
        found.ok_or_else(|| {
            Problem::misuse(format!("`axis_str` must be a letter of {order:?}, but is {letter:?}"))
        })? as i64
    };
    let refuse = |b: &Builder| {
        let (left, right) = (b.show(b.dims(left)), b.show(b.dims(right)));
        let place =
            if axis == -1 { "the last axes".into() } else { format!("the axes from {axis} on") };
        Problem::mistyped(format!("cannot broadcast the shape {right:?} over {place} of {left:?}"))
    };
    let spare = rank.checked_sub(right_rank).ok_or_else(|| refuse(b))?;
    let first = if axis == -1 {
        spare
    } else {
        usize::try_from(axis).ok().filter(|&axis| axis <= spare).ok_or_else(|| refuse(b))?
    };
    let aligned = b.expand(right, ((1 << (spare - first)) - 1) << right_rank)?;
    let shape = b.shape(left)?;
    b.broadcast(aligned, &shape).map_err(|_| refuse(b))
}

fn pow(b: &mut Builder, call: &Call) -> Built<Val> {
    if call.inputs.len() == 2 {
        return binary(b, call, Pow);
    }
    let (base, exponent) = (call.tensor(b, 0)?, call.required(b, "exponent")?);
    arithmetic(b, Pow, [call.arg(0).with(&base.into()), exponent])
}

fn choose(b: &mut Builder, call: &Call, by_rows: bool) -> Built<Val> {
    let (mut condition, sides) = (truths(b, call, 0)?, unified(b, call, 1, DType::Bool)?);
    check_same_shape(b, sides[0], sides[1])?;
    if by_rows {
        if b.rank(condition) != 1 || b.rank(sides[0]) == 0 {
            return Err(call.arg(0).expected(b, "a vector with an element for each row"));
        }
        b.check_sizes(
            (condition, 0),
            (sides[0], 0),
            "the condition has {} elements, but there are {} rows",
        )?;
        condition = b.expand(condition, (1 << b.rank(sides[0])) - 2)?;
    } else {
        check_same_shape(b, condition, sides[0])?;
    }
    Ok(b.select(condition, sides[0], sides[1])?.into())
}

fn combine(b: &mut Builder, call: &Call, op: BinaryOp, least: DType) -> Built<Value> {
    let inputs = unified(b, call, 0, least)?;
    inputs[1..].iter().try_fold(inputs[0], |all, &next| {
        check_same_shape(b, inputs[0], next)?;
        b.binary(op, all, next)
    })
}

fn mean(b: &mut Builder, call: &Call) -> Built<Val> {
    let sum = combine(b, call, Add, DType::Float32)?;
    Ok(b.with_number(Div, sum, call.inputs.len() as f64)?.into())
}

fn weighted_sum(b: &mut Builder, call: &Call) -> Built<Val> {
    let (inputs, mut sum) = (unified(b, call, 0, DType::Int32)?, None);
    for pair in inputs.chunks(2) {
        let &[x, weight] = pair else {
            return Err(Problem::misuse("`WeightedSum` needs a weight for each tensor"));
        };
        check_same_shape(b, inputs[0], x)?;
        let weight = b.reshape(weight, &[])?;
        let term = b.binary(Mul, x, weight)?;
        sum = Some(sum.map_or(Ok(term), |sum| b.binary(Add, sum, term))?);
    }
    Ok(sum.expect("two inputs or more").into())
}

fn unary(b: &mut Builder, call: &Call, op: UnaryOp, least: DType) -> Built<Val> {
    let x = unified(b, call, 0, least)?[0];
    Ok(b.unary(op, x)?.into())
}

fn real(b: &mut Builder, call: &Call, op: UnaryOp) -> Built<Val> {
    unary(b, call, op, DType::Float32)
}

fn rounded(b: &mut Builder, call: &Call, op: UnaryOp) -> Built<Val> {
    let x = call.tensor(b, 0)?;
    Ok(if b.dtype(x).is_inexact() { b.unary(op, x)? } else { x }.into())
}

fn cast(b: &mut Builder, call: &Call) -> Built<Val> {
    let to = data_type(b, call, "to")?.unwrap_or(DType::Float32);
    Ok(call.arg(0).number(b)?.to(b, to)?.into())
}
