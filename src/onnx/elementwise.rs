//! The elementwise primitives, with netc's results wherever ONNX has no operator, leaves a case
//! undefined or defines it otherwise, and wherever ONNX Runtime has no kernel or an inexact one.

use std::f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, PI};
use std::ops::{Div as _, Mul as _};

use super::graph::Attribute::{Int, Text};
use super::graph::{Trip, Wire};
use super::proto::{data_type, unsigned_type};
use crate::kernels::{BinaryOp, DType, UnaryOp};

pub(crate) fn unary(op: UnaryOp, x: Wire) -> Wire {
    let dtype = x.dtype();
    x.map(match op {
        UnaryOp::Neg => "Neg",
        UnaryOp::Abs => "Abs",
        UnaryOp::Sign => "Sign",
        UnaryOp::Relu if dtype.is_int() => return x.max(0),
        UnaryOp::Relu => "Relu",
        UnaryOp::Not if dtype.is_int() => "BitwiseNot",
        UnaryOp::Not => "Not",
        UnaryOp::Sqrt => "Sqrt",
        UnaryOp::Rsqrt => return x.map("Sqrt").map("Reciprocal"),
        UnaryOp::Exp => "Exp",
        UnaryOp::Expm1 => return expm1(x),
        UnaryOp::Log => "Log",
        UnaryOp::Log1p => return log1p(x),
        UnaryOp::Sin => "Sin",
        UnaryOp::Cos => "Cos",
        UnaryOp::Tan if dtype == DType::Float64 => return x.map("Sin") / x.map("Cos"),
        UnaryOp::Tan => "Tan",
        UnaryOp::Tanh => "Tanh",
        // ONNX Runtime's `Sigmoid` is 0 from about -18 down, so its logarithm would be infinite.
        UnaryOp::Sigmoid => return ((-x).map("Exp") + 1).map("Reciprocal"),
        UnaryOp::Erf if dtype == DType::Float64 => return erf(x),
        UnaryOp::Erf => "Erf",
        UnaryOp::Floor => "Floor",
        UnaryOp::Ceil => "Ceil",
        UnaryOp::Round => "Round",
    })
}

pub(crate) fn binary<'g>(op: BinaryOp, a: Wire<'g>, b: Wire<'g>) -> Wire<'g> {
    use BinaryOp::*;
    let (is_bool, is_int) = (a.dtype() == DType::Bool, a.dtype().is_int());
    match op {
        And | Min if is_bool => a & b,
        Or | Max if is_bool => a | b,
        Xor if is_bool => a ^ b,
        Lt | Le | Gt | Ge if is_bool => binary(op, a.cast(DType::Int32), b.cast(DType::Int32)),
        Div | Rem | FloorDiv | Mod if is_int => divide_integers(op, a, b),
        Pow if is_int => integer_power(a, b),
        Add => add(a, b),
        Sub if is_taken_for(0.0, b) => a.zip("Sum", -b, &[]),
        Sub => a - b,
        Mul if is_taken_for(1.0, a) || is_extreme(a) => scale(b, a, Wire::mul),
        Mul => scale(a, b, Wire::mul),
        Div => scale(a, b, Wire::div),
        Rem => fmod(a, b),
        FloorDiv => floor_div_mod(a, b).0,
        Mod => floor_div_mod(a, b).1,
        Pow => a.zip("Pow", b, &[]),
        Atan2 => atan2(a, b),
        Chain => binary(Mul, a, b).unless(a.eq(0), 0),
        And => a.zip("BitwiseAnd", b, &[]),
        Or => a.zip("BitwiseOr", b, &[]),
        Xor => a.zip("BitwiseXor", b, &[]),
        Shl | Shr => shift(op, a, b),
        Max => a.max(b),
        Min => a.min(b),
        Eq => a.eq(b),
        Ne => !a.eq(b),
        Lt => a.lt(b),
        Le => a.le(b),
        Gt => a.gt(b),
        Ge => a.ge(b),
    }
}

/// ONNX Runtime drops an addend that is 0, and a factor that is 1, once it is rounded to float32.
fn is_taken_for(neutral: f32, x: Wire) -> bool {
    x.known_float().is_some_and(|x| x as f32 == neutral && x != f64::from(neutral))
}

/// It also moves a float32 factor across a product, where one like this could overflow or vanish.
fn is_extreme(x: Wire) -> bool {
    const MOST: f64 = (1 << 24) as f64;
    let is_far = |x: f64| x != 0.0 && !(1.0 / MOST..=MOST).contains(&x.abs());
    x.dtype() == DType::Float32 && x.known_float().is_some_and(is_far)
}

fn add<'g>(a: Wire<'g>, b: Wire<'g>) -> Wire<'g> {
    if is_taken_for(0.0, a) || is_taken_for(0.0, b) { a.zip("Sum", b, &[]) } else { a + b }
}

/// Changes of sign are exact, and hide the factor from ONNX Runtime's optimiser.
fn scale<'g>(x: Wire<'g>, by: Wire<'g>, op: fn(Wire<'g>, Wire<'g>) -> Wire<'g>) -> Wire<'g> {
    if is_taken_for(1.0, by) {
        op(-x, -by)
    } else if is_extreme(by) {
        -op(-x, by)
    } else {
        op(x, by)
    }
}

/// ONNX leaves a float that does not fit an integer undefined. Here it saturates, and NaN is 0.
pub(crate) fn cast(x: Wire, dtype: DType) -> Wire {
    let plain = x.cast(dtype);
    if !(x.dtype().is_float() && dtype.is_int()) {
        return plain;
    }
    match dtype {
        _ if x.dtype() == DType::Float16 => return cast(x.cast(DType::Float32), dtype),
        DType::UInt64 => {
            let middle = -(i64::MIN as f64);
            let raised = cast(x - middle, DType::Int64) + i64::MIN;
            return cast(x, DType::Int64).unless(x.ge(middle), raised).cast(dtype);
        }
        _ if !dtype.is_core() => return cast(x, dtype.widened()).cast(dtype),
        _ => {}
    }
    let most = i64::MAX >> (64 - width(dtype));
    let limit = -(!most as f64);
    plain.unless(x.ge(limit), most).unless(x.le(-limit), !most).unless(x.is_nan(), 0)
}

fn width(dtype: DType) -> i64 {
    8 * dtype.size() as i64
}

fn divide_integers<'g>(op: BinaryOp, a: Wire<'g>, b: Wire<'g>) -> Wire<'g> {
    // The least integer over -1 traps in hardware, where netc wraps.
    let is_plain = b.known().is_some_and(|divisor| divisor != -1);
    let divisor = if is_plain { b } else { b.unless(b.eq(-1), 1) };
    // The sign comes first, or ONNX Runtime would turn `1 / b * c` into `c / b`.
    let truncated = if is_plain { a / b } else { a.unless(b.eq(-1), -a) / divisor };
    let rest = a - truncated * b;
    match op {
        BinaryOp::Div => truncated,
        BinaryOp::Rem => rest,
        BinaryOp::Mod => a.zip("Mod", divisor, &[]),
        _ if b.known() > Some(0) => truncated - rest.lt(0).cast(a.dtype()),
        _ => truncated - (!rest.eq(0) & (rest.lt(0) ^ b.lt(0))).cast(a.dtype()),
    }
}

/// By squaring, since runtimes compute `Pow` in floats.
fn integer_power<'g>(base: Wire<'g>, exponent: Wire<'g>) -> Wire<'g> {
    let (g, one) = (base.g, base.number(1));
    if let Some(exponent @ 1..) = exponent.known() {
        let step = |power: Wire<'g>, bit| {
            power * power * if exponent >> bit & 1 == 1 { base } else { one }
        };
        return (0..exponent.ilog2()).rev().fold(base, step);
    }
    let sizes = (base + exponent).sizes();
    let [base, exponent, one] = [base, exponent, one].map(|x| x.expand(&sizes));
    g.check(!exponent.lt(0).anywhere(), "an integer cannot be raised to a negative power");
    let bounds = [g.int(width(base.dtype())), g.bool(true)];
    let (last, _) = g.repeat(bounds, &[one, base, exponent], |_, carried| {
        let (power, base, exponent) = (carried[0], carried[1], carried[2]);
        let half = exponent / 2;
        let power = (power * base).unless(exponent.eq(half + half), power);
        Trip {
            goes_on: half.gt(0).anywhere(),
            carried: vec![power, base * base, half],
            scanned: vec![],
        }
    });
    last[0]
}

/// `BitShift` takes only unsigned numbers, and counts below their width.
fn shift<'g>(op: BinaryOp, a: Wire<'g>, count: Wire<'g>) -> Wire<'g> {
    let (dtype, last) = (a.dtype(), width(a.dtype()) - 1);
    let is_past = count.lt(0) | count.gt(last);
    let count = if is_past.known() == Some(0) { count } else { count.unless(is_past, last) };
    let moved = |x: Wire<'g>, direction| {
        let [x, count] = [x, count].map(|x| x.cast_to(unsigned_type(dtype), x.kind()));
        let moved = x.zip("BitShift", count, &[("direction", Text(direction))]);
        moved.cast_to(data_type(dtype), moved.kind())
    };
    if op == BinaryOp::Shl {
        return moved(a, "LEFT") * (!is_past).cast(dtype);
    }
    let sign = -a.lt(0).cast(dtype);
    moved(a.zip("BitwiseXor", sign, &[]), "RIGHT").zip("BitwiseXor", sign, &[])
}

fn fmod<'g>(a: Wire<'g>, b: Wire<'g>) -> Wire<'g> {
    a.zip("Mod", b, &[("fmod", Int(1))])
}

/// From the exact remainder, since `floor(a / b)` makes `1 // 0.1` 10 and not 9.
fn floor_div_mod<'g>(a: Wire<'g>, b: Wire<'g>) -> (Wire<'g>, Wire<'g>) {
    let rest = fmod(a, b);
    let wraps = (rest.lt(0) & b.gt(0)) | (rest.gt(0) & b.lt(0));
    let nearly = (a - rest) / b - wraps.cast(a.dtype());
    let floor = nearly.map("Floor");
    let quotient = floor + (nearly - floor).gt(0.5).cast(a.dtype());
    let quotient = quotient.unless(b.eq(0), a / b);
    (with_sign(quotient, a / b), with_sign(rest.unless(wraps, rest + b), b))
}

/// True for -0.0 too.
fn is_negative(x: Wire) -> Wire {
    x.lt(0) | x.map("Reciprocal").lt(0)
}

fn with_sign<'g>(x: Wire<'g>, like: Wire<'g>) -> Wire<'g> {
    x.map("Abs") * x.number(1).unless(is_negative(like), -1)
}

/// Near zero, `x / log(u)` cancels the error that rounding left in `u`.
fn expm1(x: Wire) -> Wire {
    let u = x.map("Exp");
    let near = x * ((u - 1) / u.map("Log")).unless(u.eq(1), 1);
    near.unless(x.map("Abs").gt(0.5), u - 1)
}

fn log1p(x: Wire) -> Wire {
    let u = x + 1;
    let near = x * (u.map("Log") / (u - 1)).unless(u.eq(1), 1);
    near.unless(x.map("Abs").gt(0.5), u.map("Log"))
}

/// `erf(x)` is `2 / sqrt(pi) * x * exp(-x^2)` times the sum of `(2 x^2)^n / (2n + 1)!!`.
fn erf(x: Wire) -> Wire {
    /// From here on it rounds to 1, and up to here so many terms give every digit.
    const FLAT: f64 = 6.0;
    const TERMS: i64 = 110;
    let (g, near) = (x.g, x.min(FLAT).max(-FLAT));
    let (square, always) = (near * near, g.bool(true));
    let (sum, _) = g.repeat([g.int(TERMS), always], &[x.number(1).expand(&x.sizes())], |n, sum| {
        let divisor = (g.int(TERMS) - n).cast(x.dtype()) + 0.5;
        Trip { goes_on: always, carried: vec![sum[0] * square / divisor + 1], scanned: vec![] }
    });
    let series = near * FRAC_2_SQRT_PI * (-square).map("Exp") * sum[0];
    series.min(1).max(-1).unless(x.ge(FLAT), 1).unless(x.le(-FLAT), -1)
}

fn atan2<'g>(y: Wire<'g>, x: Wire<'g>) -> Wire<'g> {
    let (rise, run) = (y.map("Abs"), x.map("Abs"));
    let slope = (rise.min(run) / rise.max(run)).unless(rise.eq(run), rise.gt(0).cast(x.dtype()));
    let mut angle = slope.cast(DType::Float32).map("Atan").cast(x.dtype());
    if x.dtype() == DType::Float64 {
        // The tangent of the error is the error, to three times the digits.
        let (sin, cos) = (angle.map("Sin"), angle.map("Cos"));
        angle = angle + (slope * cos - sin) / (cos + slope * sin);
    }
    let angle = angle.unless(rise.gt(run), x.number(FRAC_PI_2) - angle);
    with_sign(angle.unless(is_negative(x), x.number(PI) - angle), y)
}
