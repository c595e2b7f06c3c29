//! Arithmetic on single weak integers, which is exact or ends the run.
//!
//! Each result wraps, and is followed by a check of an [`Op::Exact`]. The optimiser drops the checks
//! of results whose high bits nothing reads.

use crate::ir::{Builder, Built, Interval, Op, Unwrapped, Value};
use crate::kernels::BinaryOp::{self, *};
use crate::kernels::{DType, UnaryOp};

/// How many operators deep the left side of `%` or `&` is worked out past 64 bits.
const MAX_DEPTH: usize = 4;

pub(super) fn binary(b: &mut Builder, op: BinaryOp, x: Value, y: Value) -> Built<Value> {
    let is_power_of_two = b.known_int(y).is_some_and(|n| n > 0 && n & (n - 1) == 0);
    match (op, b.known_int(y)) {
        (Pow, Some(exponent @ 1..=4)) => {
            (1..exponent).try_fold(x, |power, _| binary(b, Mul, power, x))
        }
        (Add | Sub | Mul | FloorDiv | Pow | Shl, _) => {
            let result = b.binary(op, x, y)?;
            checked(b, op, x, y, result)
        }
        (Mod, _) if matches!(b.unwrapped.get(&y), Some(&Unwrapped::Literal(n)) if n == 1 << 63) => {
            let mask = b.int(i64::MAX);
            b.binary(And, x, mask)
        }
        (Mod, _) if !is_power_of_two && has_product(b, x, MAX_DEPTH) => {
            let (again, fits) = unchecked(b, x, MAX_DEPTH)?;
            let rest = b.branch(fits, &mut |b, fits| {
                Ok(vec![if fits { b.binary(Mod, again, y)? } else { modulo(b, x, y, MAX_DEPTH)? }])
            })?;
            Ok(rest[0])
        }
        (And, _) => masked(b, x, y),
        _ => b.binary(op, x, y),
    }
}

pub(super) fn unary(b: &mut Builder, op: UnaryOp, x: Value) -> Built<Value> {
    let (result, zero) = (b.unary(op, x)?, b.int(0));
    if !matches!(op, UnaryOp::Neg | UnaryOp::Abs) || b.always_fits(Sub, zero, x) {
        return Ok(result);
    }
    require(b, Sub, [zero, x], result)
}

/// A constant past int64. It is an error wherever it is not a float, and more than its low bits count.
pub(crate) fn literal(b: &mut Builder, exact: i128) -> Built<Value> {
    let [most, one, low] = [i64::MAX, 1, exact as i64].map(|n| b.int(n));
    let value = require(b, Add, [most, one], low)?;
    b.unwrapped.insert(value, Unwrapped::Literal(exact));
    Ok(value)
}

/// The integer from 0 to `2**64 - 1` with these `bits`. From `2**63` on, only its low bits may be used.
pub(crate) fn signed_if_read_whole(b: &mut Builder, bits: Value) -> Built<Value> {
    let least = b.int(i64::MIN);
    require(b, Add, [least, bits], bits)
}

fn checked(b: &mut Builder, op: BinaryOp, x: Value, y: Value, result: Value) -> Built<Value> {
    let is_constant = |value| b.constant(value).is_some();
    // In `(n + 1) - n`, algebra has found the result.
    if b.always_fits(op, x, y) || (is_constant(result) && !(is_constant(x) && is_constant(y))) {
        return Ok(result);
    }
    let result = require(b, op, [x, y], result)?;
    b.unwrapped.insert(result, Unwrapped::Result(op, x, y));
    Ok(result)
}

/// `result`, of which only the low bits may be used unless `x op y` fits.
fn require(b: &mut Builder, op: BinaryOp, [x, y]: [Value; 2], result: Value) -> Built<Value> {
    // Its uses must be told from those of an equal constant, or of the same arithmetic on tensors.
    let result = b.emit(Op::Identity, &[result])?;
    let fits = b.emit(Op::Exact(op), &[x, y, result])?;
    b.check(fits, OVERFLOW, &[]).map(|()| result)
}

const OVERFLOW: &str = "the integer does not fit in 64 bits; use a float, as in `1.0` for `1`, \
                        or `int64(x)` for arithmetic that wraps";

/// `x & y`. The optimiser knows that a mask which is not negative needs only low bits; this finds
/// out as the net runs.
fn masked(b: &mut Builder, x: Value, y: Value) -> Built<Value> {
    for (x, mask) in [(x, y), (y, x)] {
        if let Some(&Unwrapped::Literal(exact @ 1..)) = b.unwrapped.get(&mask) {
            let (low, least) = (low_bits(b, mask), b.int(i64::MIN));
            let result = b.binary(And, x, low)?;
            // The true result is never negative, so a sign bit in it means that it is past int64.
            let sign = if exact >> 64 == 0 { result } else { x };
            return require(b, Add, [least, sign], result);
        }
        let may_be_negative = |value| !b.interval(value).is_within(Interval::NATURAL);
        if b.constant(mask).is_none() && may_be_negative(mask) && has_product(b, x, MAX_DEPTH) {
            let (again, fits) = unchecked(b, x, MAX_DEPTH)?;
            let drops_the_rest = b.with_number(Ge, mask, 0)?;
            let is_exact = b.binary(Or, fits, drops_the_rest)?;
            b.check(is_exact, OVERFLOW, &[])?;
            return b.binary(And, again, mask);
        }
    }
    b.binary(And, x, y)
}

/// The 64 bits that a constant past int64 ends in, or else `value` itself.
pub(super) fn low_bits(b: &mut Builder, value: Value) -> Value {
    match b.unwrapped.get(&value) {
        Some(&Unwrapped::Literal(exact)) => b.int(exact as i64),
        _ => value,
    }
}

/// The sum, difference or product that `value` is, if that may not fit.
fn operation(b: &Builder, value: Value, depth: usize) -> Option<(BinaryOp, Value, Value)> {
    match b.unwrapped.get(&value) {
        Some(&Unwrapped::Result(op @ (Add | Sub | Mul), x, y)) if depth > 0 => Some((op, x, y)),
        _ => None,
    }
}

fn has_product(b: &Builder, value: Value, depth: usize) -> bool {
    operation(b, value, depth).is_some_and(|(op, x, y)| {
        op == Mul || has_product(b, x, depth - 1) || has_product(b, y, depth - 1)
    })
}

/// `value` computed again, apart from its checks, and whether every step of that fits.
fn unchecked(b: &mut Builder, value: Value, depth: usize) -> Built<(Value, Value)> {
    let Some((op, x, y)) = operation(b, value, depth) else {
        return Ok((value, b.bool(true)));
    };
    let ((x, x_fits), (y, y_fits)) = (unchecked(b, x, depth - 1)?, unchecked(b, y, depth - 1)?);
    let (both_fit, fits) = (b.binary(And, x_fits, y_fits)?, b.fits(op, x, y)?);
    Ok((b.binary(op, x, y)?, b.binary(And, both_fit, fits)?))
}

/// `value % m`, reduced after each step.
fn modulo(b: &mut Builder, value: Value, m: Value, depth: usize) -> Built<Value> {
    let reduced = match operation(b, value, depth) {
        None => value,
        Some((op, x, y)) => {
            let (x, y) = (modulo(b, x, m, depth - 1)?, modulo(b, y, m, depth - 1)?);
            match op {
                Add => b.binary(Sub, x, m).and_then(|below| b.binary(Add, below, y))?,
                Sub => b.binary(Sub, x, y)?,
                _ => product_modulo(b, x, y, m)?,
            }
        }
    };
    b.binary(Mod, reduced, m)
}

/// A number no larger than `m` that differs from `x * y` by a multiple of it, for such an `x`.
///
/// Horner's rule, on the halves of `y`. Each step's quotient has at most 34 bits, so floats find
/// the nearest one, and the small remainder is right although the products wrap.
fn product_modulo(b: &mut Builder, x: Value, y: Value, m: Value) -> Built<Value> {
    let (base, mut rest) = (b.int(1 << 32), b.int(0));
    for half in [b.binary(FloorDiv, y, base)?, b.binary(Mod, y, base)?] {
        let mut step = |dtype| {
            let [rest, base, x, half] = [rest, base, x, half].map(|n| b.cast(n, dtype));
            let (shifted, product) = (b.binary(Mul, rest?, base?)?, b.binary(Mul, x?, half?)?);
            b.binary(Add, shifted, product)
        };
        let (wrapped, nearly) = (step(DType::Int64)?, step(DType::Float64)?);
        let divisor = b.cast(m, DType::Float64)?;
        let quotient = b.binary(Div, nearly, divisor)?;
        let quotient = b.unary(UnaryOp::Round, quotient)?;
        let quotient = b.cast(quotient, DType::Int64)?;
        let multiple = b.binary(Mul, quotient, m)?;
        rest = b.binary(Sub, wrapped, multiple)?;
    }
    Ok(rest)
}
