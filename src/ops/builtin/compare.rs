//! Comparing numbers of different types exactly.

use crate::ir::{Builder, Built, Interval, Unwrapped, Value};
use crate::kernels::{BinaryOp, DType, Kind, f16};
use crate::ops::value::{Num, promote};
use crate::tensor::Number;

/// The integers that float64 has all of.
const EXACT: Interval = Interval::around_zero(1 << f64::MANTISSA_DIGITS);

pub(super) fn compare(b: &mut Builder, op: BinaryOp, pair: [Num; 2]) -> Built<Value> {
    let pair = pair.map(|number| match b.unwrapped.get(&number.value) {
        Some(&Unwrapped::Literal(exact))
            if let Ok(bits) = exact.try_into()
                && pair.iter().any(|it| b.dtype(it.value) == DType::UInt64) =>
        {
            b.single(DType::UInt64, bits, 0).into()
        }
        Some(&Unwrapped::Literal(exact)) => {
            // Just below int64's range, it would round into it.
            let nearest = exact as f64;
            let outside = if nearest == i64::MIN as f64 { nearest.next_down() } else { nearest };
            Num::weak(b.number(DType::Float64, outside))
        }
        _ => number,
    });
    let (dtype, values) = (comparable(b, pair), pair.map(|number| number.value));
    let in_dtype = |b: &mut Builder, [x, y]: [Value; 2], dtype| {
        let (x, y) = (b.cast(x, dtype)?, b.cast(y, dtype)?);
        b.binary(op, x, y)
    };
    for (one, other) in [(0, 1), (1, 0)] {
        let (x, y) = (values[one], values[other]);
        let with = |x, y| if one == 0 { [x, y] } else { [y, x] };
        let may_tie =
            b.known_number(y).is_none_or(|y| y.is_finite() && y.abs() >= EXACT.high as f64);
        match (b.dtype(x), b.dtype(y)) {
            // Rounding keeps the order, but may make a tie, which the integers then settle.
            (long @ (DType::Int64 | DType::UInt64), float)
                if float.is_float() && may_tie && !b.interval(x).is_within(EXACT) =>
            {
                let (rounded, y) = (b.cast(x, dtype)?, b.cast(y, dtype)?);
                let rounded = b.with_number(
                    BinaryOp::Min,
                    rounded,
                    (Interval::of(long).high as f64).next_down(),
                )?;
                let (tie, roughly) =
                    (b.binary(BinaryOp::Eq, rounded, y)?, in_dtype(b, with(rounded, y), dtype)?);
                let exactly = in_dtype(b, with(x, y), long)?;
                return b.select(tie, exactly, roughly);
            }
            // A negative number is below them all, and any other is a uint64 too.
            (signed, DType::UInt64)
                if signed.is_int() && !signed.is_unsigned() && dtype != DType::UInt64 =>
            {
                let (is_negative, zero) =
                    (b.with_number(BinaryOp::Lt, x, 0)?, b.number(signed, 0.0));
                let (below, each) =
                    (in_dtype(b, with(x, zero), signed)?, in_dtype(b, values, DType::UInt64)?);
                return b.select(is_negative, below, each);
            }
            // A number past int32 is on the same side of every element, so they can stay narrow.
            (DType::Int64, DType::Int32)
                if dtype == DType::Int64 && b.rank(x) == 0 && b.rank(y) > 0 =>
            {
                let (narrow, zero) = (b.cast(x, DType::Int32)?, b.int(0));
                let again = b.cast(narrow, dtype)?;
                let (fits, each) = (
                    b.binary(BinaryOp::Eq, again, x)?,
                    in_dtype(b, with(narrow, y), DType::Int32)?,
                );
                let all = in_dtype(b, with(x, zero), dtype)?;
                return b.select(fits, each, all);
            }
            _ => {}
        }
    }
    in_dtype(b, values, dtype)
}

/// The dtype that both promote to if it holds them, and else the widest of its kind.
pub(super) fn comparable(b: &Builder, pair: [Num; 2]) -> DType {
    let dtype = promote(b, &pair).dtype;
    let is_held = |number: &Num| match (b.dtype(number.value), dtype.part()) {
        (from, to) if from.is_int() && to.is_int() => {
            b.interval(number.value).is_within(Interval::of(to))
        }
        (from, to @ (DType::Float16 | DType::Float32)) if from.is_int() => {
            let digits =
                if to == DType::Float16 { f16::MANTISSA_DIGITS } else { f32::MANTISSA_DIGITS };
            b.interval(number.value).is_within(Interval::around_zero(1 << digits))
        }
        // A weak float is rounded, as in NumPy, but does not become zero or infinite.
        (DType::Float64, to) => b.known_number(number.value).is_none_or(|x| {
            let rounded = Number::F64(x).to(to).map(|bits| Number::new(to, bits).to_f64());
            x == 0.0 || rounded.is_some_and(|rounded| rounded != 0.0)
        }),
        _ => true,
    };
    match dtype.kind() {
        _ if pair.iter().all(is_held) => dtype,
        Kind::Bool | Kind::Int => DType::Int64,
        Kind::Float => DType::Float64,
        Kind::Complex => DType::Complex128,
    }
}
