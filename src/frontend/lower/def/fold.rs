//! Python's operators on values that are known when compiling. `None` leaves the work to the net,
//! which also reports whatever is wrong with it.

use std::cmp::Ordering;

use super::value::{Const, Range, Value};
use crate::kernels::to_usize;
use crate::ops::value::NumType;
use crate::syntax::tree::{BinaryOp, CompareOp, UnaryOp};

/// The longest string or sequence that folding builds.
const MAX_FOLDED_LEN: usize = 4096;

pub(super) fn truth(value: &Value) -> Option<bool> {
    Some(match value {
        Value::Blob(_) | Value::Unknown => return None,
        Value::Const(Const::Int(value) | Const::Int64(value)) => *value != 0,
        Value::Const(Const::Float(value)) => *value != 0.0,
        Value::Const(Const::Float32(value)) => *value != 0.0,
        Value::Const(Const::Bool(value)) => *value,
        Value::Const(Const::Str(text)) => !text.is_empty(),
        Value::Const(Const::None) => false,
        Value::Sequence(sequence) => !sequence.items.is_empty(),
        Value::Range(range) => range.len() > 0,
        Value::Const(_) | Value::Function(_) | Value::Import(_) => true,
    })
}

pub(super) fn unary(op: UnaryOp, operand: &Value) -> Option<Value> {
    let Value::Const(operand) = operand else { return None };
    Some(Value::Const(match (op, operand) {
        (UnaryOp::Minus, _) if let Some(value) = operand.as_integer() => {
            Const::integer(value.checked_neg()?)
        }
        (UnaryOp::Minus, Const::Int64(value)) => Const::Int64(value.checked_neg()?),
        (UnaryOp::Minus, Const::Float(value)) => Const::Float(-value),
        (UnaryOp::Minus, Const::Float32(value)) => Const::Float32(-value),
        (UnaryOp::Plus, Const::Int(_) | Const::Huge(_) | Const::Float(_)) => operand.clone(),
        (UnaryOp::Invert, _) => Const::integer(!operand.as_integer()?),
        _ => return None,
    }))
}

pub(super) fn binary(op: BinaryOp, left: &Value, right: &Value) -> Option<Value> {
    match (op, left, right) {
        (_, Value::Const(left), Value::Const(right)) => scalars(op, left, right).map(Value::Const),
        (BinaryOp::Add, Value::Sequence(a), Value::Sequence(b)) if a.is_list == b.is_list => {
            let items = || a.items.iter().chain(&b.items).cloned().collect();
            (a.size + b.size <= MAX_FOLDED_LEN).then(|| Value::sequence(items(), a.is_list))
        }
        (BinaryOp::Mul, Value::Sequence(sequence), Value::Const(Const::Int(times)))
        | (BinaryOp::Mul, Value::Const(Const::Int(times)), Value::Sequence(sequence)) => {
            let times = to_usize(*times.max(&0));
            let items = || (0..times).flat_map(|_| &sequence.items).cloned().collect();
            (sequence.size.checked_mul(times)? <= MAX_FOLDED_LEN)
                .then(|| Value::sequence(items(), sequence.is_list))
        }
        _ => None,
    }
}

fn scalars(op: BinaryOp, left: &Const, right: &Const) -> Option<Const> {
    match (op, left, right) {
        (BinaryOp::Add, Const::Str(a), Const::Str(b)) if a.len() + b.len() <= MAX_FOLDED_LEN => {
            Some(Const::Str(format!("{a}{b}").into()))
        }
        (BinaryOp::Mul, Const::Str(text), &Const::Int(times))
        | (BinaryOp::Mul, &Const::Int(times), Const::Str(text)) => {
            let times = to_usize(times.max(0));
            (text.len().checked_mul(times)? <= MAX_FOLDED_LEN)
                .then(|| Const::Str(text.repeat(times).into()))
        }
        (BinaryOp::BitAnd, Const::Bool(a), Const::Bool(b)) => Some(Const::Bool(a & b)),
        (BinaryOp::BitOr, Const::Bool(a), Const::Bool(b)) => Some(Const::Bool(a | b)),
        (BinaryOp::BitXor, Const::Bool(a), Const::Bool(b)) => Some(Const::Bool(a ^ b)),
        _ if let (Some(a), Some(b)) = (left.as_integer(), right.as_integer())
            && op != BinaryOp::Div
            && (op != BinaryOp::Pow || b >= 0) =>
        {
            wide_integers(op, a, b).map(Const::integer)
        }
        _ => floats(op, nearest_float(left)?, nearest_float(right)?).map(Const::Float),
    }
}

pub(super) fn integers(op: BinaryOp, a: i64, b: i64) -> Option<i64> {
    wide_integers(op, a.into(), b.into())?.try_into().ok()
}

fn wide_integers(op: BinaryOp, a: i128, b: i128) -> Option<i128> {
    let rounds_down = || a.checked_rem(b).map(|rest| rest != 0 && (rest < 0) != (b < 0));
    match op {
        BinaryOp::Add => a.checked_add(b),
        BinaryOp::Sub => a.checked_sub(b),
        BinaryOp::Mul => a.checked_mul(b),
        BinaryOp::FloorDiv => Some(a.checked_div(b)? - i128::from(rounds_down()?)),
        BinaryOp::Mod => Some(a.checked_rem(b)? + if rounds_down()? { b } else { 0 }),
        BinaryOp::Pow => a.checked_pow(b.try_into().ok()?),
        BinaryOp::BitAnd => Some(a & b),
        BinaryOp::BitOr => Some(a | b),
        BinaryOp::BitXor => Some(a ^ b),
        BinaryOp::Shl => a.checked_shl(b.try_into().ok()?).filter(|shifted| shifted >> b == a),
        BinaryOp::Shr => a.checked_shr(b.min(127).try_into().ok()?),
        BinaryOp::Div | BinaryOp::MatMul => None,
    }
}

fn floats(op: BinaryOp, a: f64, b: f64) -> Option<f64> {
    let rest = a % b;
    let rounds_down = rest != 0.0 && (rest < 0.0) != (b < 0.0);
    let result = match op {
        BinaryOp::Add => a + b,
        BinaryOp::Sub => a - b,
        BinaryOp::Mul => a * b,
        BinaryOp::Div => a / b,
        BinaryOp::Pow => libm::pow(a, b),
        BinaryOp::Mod if rounds_down => rest + b,
        BinaryOp::Mod => rest.copysign(b),
        BinaryOp::FloorDiv => {
            let quotient = (a - rest) / b - f64::from(rounds_down);
            let floor = quotient.floor();
            (floor + f64::from(quotient - floor > 0.5)).copysign(a / b)
        }
        _ => return None,
    };
    result.is_finite().then_some(result)
}

fn nearest_float(number: &Const) -> Option<f64> {
    number.as_integer().map(|value| value as f64).or_else(|| exact_float(number))
}

fn exact_float(number: &Const) -> Option<f64> {
    match *number {
        Const::Int(value) if value.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS => {
            Some(value as f64)
        }
        Const::Float(value) => Some(value),
        _ => None,
    }
}

/// The comparisons other than `is` and `is not`.
pub(super) fn compare(op: CompareOp, left: &Value, right: &Value) -> Option<bool> {
    let order = || match (left, right) {
        (Value::Const(left), Value::Const(right)) => order(left, right),
        _ => None,
    };
    match op {
        CompareOp::Lt => order().map(Ordering::is_lt),
        CompareOp::Le => order().map(Ordering::is_le),
        CompareOp::Gt => order().map(Ordering::is_gt),
        CompareOp::Ge => order().map(Ordering::is_ge),
        CompareOp::Eq => equal(left, right),
        CompareOp::Ne => equal(left, right).map(|equal| !equal),
        CompareOp::In => contains(right, left),
        CompareOp::NotIn => contains(right, left).map(|found| !found),
        CompareOp::Is | CompareOp::IsNot => None,
    }
}

fn order(left: &Const, right: &Const) -> Option<Ordering> {
    match (left, right) {
        _ if let (Some(a), Some(b)) = (left.as_integer(), right.as_integer()) => Some(a.cmp(&b)),
        (Const::Bool(a), Const::Bool(b)) => Some(a.cmp(b)),
        (Const::Str(a), Const::Str(b)) => Some(a.cmp(b)),
        (Const::Huge(_), _) | (_, Const::Huge(_)) => {
            nearest_float(left)?.partial_cmp(&nearest_float(right)?)
        }
        _ => exact_float(left)?.partial_cmp(&exact_float(right)?),
    }
}

fn equal(left: &Value, right: &Value) -> Option<bool> {
    match (left, right) {
        (Value::Const(Const::DType(dtype)), Value::Const(Const::Str(name)))
        | (Value::Const(Const::Str(name)), Value::Const(Const::DType(dtype))) => {
            Some(NumType::from_name(name).is_some_and(|named| named.matches(*dtype)))
        }
        (Value::Const(Const::DType(a)), Value::Const(Const::DType(b))) => Some(a.matches(*b)),
        (Value::Const(a @ (Const::Str(_) | Const::DType(_) | Const::None)), Value::Const(b))
        | (Value::Const(b), Value::Const(a @ (Const::Str(_) | Const::DType(_) | Const::None))) => {
            Some(a == b)
        }
        (Value::Const(a), Value::Const(b)) => order(a, b).map(Ordering::is_eq),
        (Value::Sequence(a), Value::Sequence(b)) if a.is_list == b.is_list => {
            let mut pairs = a.items.iter().zip(&b.items);
            pairs.try_fold(a.items.len() == b.items.len(), |all, (a, b)| Some(all && equal(a, b)?))
        }
        (Value::Function(_), other) | (other, Value::Function(_)) if other.is_static() => {
            Some(left.is_same(right))
        }
        _ => None,
    }
}

fn contains(container: &Value, item: &Value) -> Option<bool> {
    if let (Value::Const(Const::Str(text)), Value::Const(Const::Str(part))) = (container, item) {
        return Some(text.contains(&**part));
    }
    container.items()?.iter().try_fold(false, |found, other| Some(found || equal(item, other)?))
}

pub(super) fn item(sequence: &Value, index: &Value) -> Option<Value> {
    let (items, index) = (sequence.items()?, index.as_int()?);
    let index = if index < 0 { index + items.len() as i64 } else { index };
    items.get(usize::try_from(index).ok()?).cloned()
}

pub(super) fn slice(sequence: &Value, bounds: &[Value; 3]) -> Option<Value> {
    let Value::Sequence(sequence) = sequence else { return None };
    let len = sequence.items.len() as i64;
    let step =
        if bounds[2].is_none() { 1 } else { bounds[2].as_int().filter(|step| *step != 0)? };
    let (low, high) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let bound = |bound: &Value, default| match bound.is_none() {
        true => Some(default),
        false => bound.as_int().map(|at| if at < 0 { at + len } else { at }.clamp(low, high)),
    };
    let (start, stop) = if step > 0 { (low, high) } else { (high, low) };
    let (start, stop) = (bound(&bounds[0], start)?, bound(&bounds[1], stop)?);
    let range = Range { start, stop, step, unroll: false };
    let items = (0..range.len()).map(|at| sequence.items[range.at(at) as usize].clone());
    Some(Value::sequence(items.collect(), sequence.is_list))
}

/// A call of the built-in `name`, without keywords.
pub(super) fn builtin(name: &str, arguments: &[&Value]) -> Option<Value> {
    match (name, arguments) {
        ("len", [sequence]) => Some(Value::int(sequence.items()?.len() as i64)),
        ("range" | "unroll", _) => {
            let numbers: Option<Vec<_>> = arguments.iter().map(|value| value.as_int()).collect();
            let (start, stop, step) = match numbers?[..] {
                [stop] => (0, stop, 1),
                [start, stop] => (start, stop, 1),
                [start, stop, step] if step != 0 => (start, stop, step),
                _ => return None,
            };
            Some(Value::Range(Range { start, stop, step, unroll: name == "unroll" }))
        }
        ("float" | "float32" | "float64", [Value::Const(Const::Str(text))]) => {
            text.trim().parse().ok().map(|number| Value::Const(Const::Float(number)))
        }
        _ => None,
    }
}

/// The built-in `name` of two of Python's integers, if that is an integer and fits.
pub(crate) fn exact_arithmetic(name: &str, a: i128, b: i128) -> Option<i128> {
    use BinaryOp::*;
    let mut all = [Add, Sub, Mul, FloorDiv, Mod, Pow, BitAnd, BitOr, BitXor, Shl, Shr].into_iter();
    wide_integers(all.find(|&op| super::expr::operator_name(op) == name)?, a, b)
}
