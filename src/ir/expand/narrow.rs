//! Narrow and unsigned integers and float16, which are computed in a core dtype and converted back.
//!
//! float32 has enough digits that rounding its result gives the nearest float16.

use super::term::{Term, write};
use super::undefined;
use crate::ir::{Builder, Built, Op, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp, UnaryOp};

impl Builder {
    /// Integers as positions, in a core dtype. One past int64 stays past every axis.
    pub fn position(&mut self, x: Value) -> Built<Value> {
        match self.dtype(x) {
            DType::UInt64 => write(self, [x], |[x]| {
                let signed = x.cast(DType::Int64);
                signed.unless(signed.lt(0), i64::MAX)
            }),
            dtype => self.cast(x, dtype.widened()),
        }
    }

    /// Numbers of a core dtype that are in the same order as the real `x`.
    pub fn ordered(&mut self, x: Value) -> Built<Value> {
        match self.dtype(x) {
            DType::UInt32 | DType::UInt64 => {
                write(self, [x], |[x]| flipped(x.cast(x.dtype().carrier())))
            }
            dtype => self.cast(x, dtype.carrier()),
        }
    }

    /// The inverse of [`Builder::ordered`].
    pub fn unordered(&mut self, keys: Value, dtype: DType) -> Built<Value> {
        match dtype {
            DType::UInt32 | DType::UInt64 => {
                write(self, [keys], |[keys]| flipped(keys).cast(dtype))
            }
            _ => self.cast(keys, dtype),
        }
    }
}

/// `dtype` is that of some operand, and `result` that of the result.
pub(super) fn expand(
    b: &mut Builder,
    op: &Op,
    args: &[Value],
    dtype: DType,
    result: DType,
) -> Built<Option<Value>> {
    use BinaryOp::*;
    let is_signed_apart = matches!(dtype, DType::UInt32 | DType::UInt64);
    let mut wide = dtype.carrier();
    match *op {
        // NumPy rounds each running total.
        Op::Scan { .. } if dtype == DType::Float16 => return Ok(None),
        Op::Unary(UnaryOp::Abs | UnaryOp::Relu) if dtype.is_unsigned() => return Ok(Some(args[0])),
        _ if !is_signed_apart => {}
        Op::Unary(UnaryOp::Sign) => {
            return write(b, [args[0]], |[x]| x.gt(0).cast(dtype)).map(Some);
        }
        Op::Binary(Lt | Le | Gt | Ge | Max | Min)
        | Op::Reduce { op: ReduceOp::Max | ReduceOp::Min, .. }
        | Op::ArgReduce { .. } => {
            let keys = args.iter().map(|&arg| b.ordered(arg)).collect::<Built<Vec<_>>>()?;
            let found = b.emit(op.clone(), &keys)?;
            return if result == dtype { b.unordered(found, dtype) } else { Ok(found) }.map(Some);
        }
        Op::Binary(op @ (Shr | Div | Rem | FloorDiv | Mod | Pow))
            if op == Shr || wide == DType::Int64 =>
        {
            let formula = write(b, [args[0], args[1]], |[x, y]| {
                unsigned(op, x.cast(wide), y.cast(wide)).cast(dtype)
            });
            return formula.map(Some);
        }
        Op::Binary(op) if op.can_fault_on_integers() => wide = DType::Int64,
        // The low bits of these results do not depend on the sign.
        Op::Unary(_)
        | Op::Binary(_)
        | Op::Reduce { .. }
        | Op::SumTo
        | Op::Scan { .. }
        | Op::MatMul => {}
        _ if dtype == DType::UInt32 => wide = DType::Int64,
        _ => return Err(undefined(b, op, dtype)),
    }
    let widen = |&arg: &Value| if b.dtype(arg) == dtype { b.cast(arg, wide) } else { Ok(arg) };
    let args = args.iter().map(widen).collect::<Built<Vec<_>>>()?;
    let value = b.emit(op.clone(), &args)?;
    b.cast(value, result).map(Some)
}

/// With the sign bit changed, signed integers compare as unsigned ones did.
fn flipped<'w, 'b>(x: Term<'w, 'b>) -> Term<'w, 'b> {
    x ^ x.dtype().limits()[0] as i64
}

/// `op` on the unsigned integers that have the bits of these signed ones.
fn unsigned<'w, 'b>(op: BinaryOp, x: Term<'w, 'b>, y: Term<'w, 'b>) -> Term<'w, 'b> {
    let (width, is_high) = (8 * x.dtype().size() as i64, y.lt(0));
    match op {
        BinaryOp::Shr => {
            let kept = (y.number(1) << (y.number(width) - y)) - 1;
            (x >> y) & kept.unless(is_high | y.gt(width), 0)
        }
        // The powers of an odd number repeat after 2**62, and those of an even one have long been zero.
        BinaryOp::Pow => x.with(op, y.unless(is_high, y & i64::MAX | 1i64 << 62)),
        _ => {
            // Half of `x` is an int64, and twice its quotient falls short by one at most.
            let half = ((x >> 1) & i64::MAX).with(BinaryOp::FloorDiv, y.unless(is_high, 1));
            let nearly = (half + half).unless(is_high, 0);
            let rest = x - nearly * y;
            let is_short = flipped(rest).with(BinaryOp::Ge, flipped(y));
            match op {
                BinaryOp::Div | BinaryOp::FloorDiv => nearly + is_short.cast(x.dtype()),
                _ => rest.unless(is_short, rest - y),
            }
        }
    }
}
