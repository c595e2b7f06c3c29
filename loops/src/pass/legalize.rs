//! Leaves only what a native back end has instructions for, and addresses in the form that they take.

use netc_kernels::{BinaryOp, Core, DType, UnaryOp};

use crate::Target;
use crate::ir::{
    Access, Basic, Block, Builder, Definition, Function, Instr, Op, Pass, Rewriter, Type, Value,
    Values,
};

pub(super) fn legalize(function: &Function, target: Target) -> Function {
    let mut r = Rewriter::new(function);
    r.b.tracks_memory = false;
    Legalize(target).run_with(r)
}

/// The same for the vectors alone, since a C compiler sees to scalars and to addresses.
pub(super) fn legalize_vectors(function: &Function) -> Function {
    OnlyVectors.run(function)
}

struct OnlyVectors;

impl Pass for OnlyVectors {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        if !instr.op.is_pure() || !r.old.ty(instr.args[0]).is_vector() {
            return r.copy(self, instr);
        }
        let (args, b) = (r.all(&instr.args), &mut r.b);
        let ty = b.ty(args[0]);
        let truncates = ty.dtype.is_float() && matches!(instr.op, Op::Cast(to) if to.is_int());
        if Target::OF_C.has_vector(instr.op, ty.dtype) && !truncates {
            return [operation(b, Target::OF_C, instr.op, &args)][..].into();
        }
        let lane = |lane| {
            let scalars: Values = args.iter().map(|&arg| extract(b, arg, lane)).collect();
            b.pure(instr.op, &scalars)
        };
        let lanes: Values = (0..ty.lanes).map(lane).collect();
        [pack(b, &lanes)][..].into()
    }
}

struct Legalize(Target);

impl Pass for Legalize {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        if !instr.op.is_pure() && instr.op.access().is_none() {
            return r.copy(self, instr);
        }
        let (args, b) = (r.all(&instr.args), &mut r.b);
        let ty = instr.op.access().map_or(b.ty(args[0]), |access| access.ty);
        let is_whole = !ty.is_vector() || self.0.has_vector(instr.op, ty.dtype);
        let out = match instr.op.access() {
            Some(access) if is_whole => touch(b, instr.op, access, &args),
            Some(access) => touch_each_lane(b, instr.op, access, &args),
            None if is_whole => Some(operation(b, self.0, instr.op, &args)),
            None => {
                let lane = |lane| {
                    let scalars: Values = args.iter().map(|&arg| extract(b, arg, lane)).collect();
                    operation(b, self.0, instr.op, &scalars)
                };
                let lanes: Values = (0..ty.lanes).map(lane).collect();
                Some(pack(b, &lanes))
            }
        };
        out.into_iter().collect()
    }
}

fn extract(b: &mut Builder, vector: Value, lane: u16) -> Value {
    let lane = b.int(lane.into());
    b.pure(Op::Extract, &[vector, lane])
}

fn pack(b: &mut Builder, lanes: &[Value]) -> Value {
    if b.dtype(lanes[0]) != DType::Bool {
        return b.pure(Op::Pack, lanes);
    }
    let numbers: Values = lanes.iter().map(|&lane| b.cast(lane, DType::Int32)).collect();
    let numbers = b.pure(Op::Pack, &numbers);
    b.with(BinaryOp::Ne, numbers, 0)
}

/// A load or a store whose pointer has taken on all of the subscript that its loop does not change.
fn touch(b: &mut Builder, op: Op, mut access: Access, args: &[Value]) -> Option<Value> {
    let mut args = Values::from_slice(args);
    if b.ty(args[1]) == Type::INT {
        let (mut form, size) = (b.form(args[1]), access.stored.size() as i64);
        if form.constant.unsigned_abs() < 1 << 24 {
            access.offset = std::mem::take(&mut form.constant) as i32;
        }
        let is_fixed = |value| b.is_invariant(value) && b.is_invariant(args[0]);
        let (mut fixed, changing) =
            (form.filtered(is_fixed), form.filtered(|value| !is_fixed(value)));
        fixed.constant = 0;
        let skipped = b.sum(&fixed);
        let bytes = b.with(BinaryOp::Mul, skipped, size);
        (args[0], args[1]) = (b.add(args[0], bytes), b.sum(&changing));
    }
    match op {
        Op::Load(_) => Some(b.load_with(access, &args)),
        _ => {
            b.store_with(access, &args[..args.len() - 1], args[args.len() - 1]);
            None
        }
    }
}

fn touch_each_lane(b: &mut Builder, op: Op, access: Access, args: &[Value]) -> Option<Value> {
    let (scalar, mut lanes) = (access.of_one(), Values::new());
    for lane in 0..access.ty.lanes {
        let is_on = if access.is_masked { extract(b, args[3], lane) } else { b.bool(true) };
        let is_guarded = b.truth(is_on) != Some(true);
        if is_guarded {
            b.open_arm(is_on, true);
        }
        let subscript = match access.step {
            0 => extract(b, args[1], lane),
            step => b.with(BinaryOp::Add, args[1], i64::from(step) * i64::from(lane)),
        };
        let mut operands = vec![args[0], subscript, args[2]];
        operands.extend(matches!(op, Op::Store(_)).then(|| extract(b, args[args.len() - 1], lane)));
        let mut outs = Values::from_iter(touch(b, op, scalar, &operands));
        if is_guarded {
            let mut arms = [b.close(), Block::default()];
            arms[1].results = outs.iter().map(|_| b.number(scalar.ty, 0.0)).collect();
            arms[0].results = outs;
            outs = b.branch(is_on, false, arms);
        }
        lanes.extend(outs);
    }
    (!lanes.is_empty()).then(|| pack(b, &lanes))
}

/// `op` in basic steps. What stays as it is, a back end does itself or leaves to `netc_kernels::scalar`.
fn operation(b: &mut Builder, target: Target, op: Op, args: &[Value]) -> Value {
    let (x, ty) = (args[0], b.ty(args[0]));
    let [zero, one] = [0.0, 1.0].map(|number| b.number(ty, number));
    match (op, ty.dtype.core()) {
        (Op::Unary(op), Core::Float32 | Core::Float64) => {
            let all_but_sign = u64::MAX >> (65 - 8 * ty.dtype.size());
            let magnitude = |b: &mut Builder| {
                let mask = b.constant_of(ty, Definition::Constant(all_but_sign));
                b.pure(Op::Basic(Basic::Bits(BinaryOp::And)), &[x, mask])
            };
            match op {
                UnaryOp::Neg => {
                    let sign = b.number(ty, -0.0);
                    b.pure(Op::Basic(Basic::Bits(BinaryOp::Xor)), &[x, sign])
                }
                UnaryOp::Abs => magnitude(b),
                UnaryOp::Relu => b.pure(Op::Greater, &[zero, x]),
                UnaryOp::Sign => {
                    let sides = [b.binary(BinaryOp::Lt, x, zero), b.binary(BinaryOp::Lt, zero, x)];
                    let (rest, minus_one) = (magnitude(b), b.number(ty, -1.0));
                    let rest = b.select(sides[0], minus_one, rest);
                    b.select(sides[1], one, rest)
                }
                UnaryOp::Rsqrt => {
                    let root = b.unary(UnaryOp::Sqrt, x);
                    b.binary(BinaryOp::Div, one, root)
                }
                _ => b.unary(op, x),
            }
        }
        (Op::Unary(op), Core::Int32 | Core::Int64) => match op {
            UnaryOp::Abs => {
                let negated = b.sub(zero, x);
                b.binary(BinaryOp::Max, x, negated)
            }
            UnaryOp::Relu => b.binary(BinaryOp::Max, x, zero),
            UnaryOp::Sign => {
                let raised = b.with(BinaryOp::Max, x, -1);
                b.binary(BinaryOp::Min, raised, one)
            }
            UnaryOp::Not => b.with(BinaryOp::Xor, x, -1),
            _ => b.unary(op, x),
        },
        (Op::Binary(op), _) => binary(b, op, x, args[1]),
        (Op::Cast(DType::Bool), Core::Int32 | Core::Int64 | Core::Float32 | Core::Float64) => {
            b.binary(BinaryOp::Ne, x, zero)
        }
        (Op::Cast(to), Core::Bool) if ty.is_vector() || to.is_float() => {
            let [zero, one] = [0.0, 1.0].map(|number| b.number(ty.of(to), number));
            b.select(x, one, zero)
        }
        (Op::Swap(_), Core::Bool) => {
            let numbers = operation(b, target, Op::Cast(DType::Int32), args);
            let swapped = b.pure(op, &[numbers]);
            b.with(BinaryOp::Ne, swapped, 0)
        }
        (Op::Cast(DType::Int64), Core::Float32 | Core::Float64)
            if ty.is_vector() && target == Target::Avx2 =>
        {
            through_int32(b, x)
        }
        (Op::Cast(to), Core::Float32 | Core::Float64)
            if to.is_int() && target != Target::Simd128 =>
        {
            saturate(b, x, to)
        }
        _ => b.pure(op, args),
    }
}

fn saturate(b: &mut Builder, x: Value, to: DType) -> Value {
    let (ty, truncated) = (b.ty(x), b.pure(Op::Basic(Basic::Truncate(to)), &[x]));
    let [zero, least, most] = [0.0, f64::MIN, f64::MAX].map(|number| b.number(ty.of(to), number));
    let repaired = |b: &mut Builder| {
        let limit = b.number(ty, 2f64.powi(8 * to.size() as i32 - 1));
        let tests = [b.binary(BinaryOp::Le, limit, x), b.binary(BinaryOp::Ne, x, x)];
        let capped = b.select(tests[0], most, truncated);
        b.select(tests[1], zero, capped)
    };
    if ty.is_vector() {
        return repaired(b);
    }
    let is_odd = b.binary(BinaryOp::Eq, truncated, least);
    unless(b, is_odd, truncated, repaired)
}

/// Floats as int64, for a target that has only the narrow conversion. Few are too large for that.
fn through_int32(b: &mut Builder, x: Value) -> Value {
    let (count, narrow) = (b.ty(x).lanes, b.pure(Op::Basic(Basic::Truncate(DType::Int32)), &[x]));
    let wide = b.cast(narrow, DType::Int64);
    let are_odd = b.with(BinaryOp::Eq, wide, i32::MIN.into());
    let is_odd = b.pure(Op::Any, &[are_odd]);
    unless(b, is_odd, wide, |b| {
        let lane = |lane| {
            let scalar = extract(b, x, lane);
            saturate(b, scalar, DType::Int64)
        };
        let lanes: Values = (0..count).map(lane).collect();
        pack(b, &lanes)
    })
}

/// `usual`, unless a rare condition holds.
pub(super) fn unless(
    b: &mut Builder,
    is_odd: Value,
    usual: Value,
    odd: impl FnOnce(&mut Builder) -> Value,
) -> Value {
    if b.truth(is_odd) == Some(false) {
        return usual;
    }
    b.open_arm(is_odd, true);
    let odd = odd(b);
    let mut arms = [b.close(), Block::default()];
    (arms[0].results, arms[1].results) = ([odd][..].into(), [usual][..].into());
    b.branch(is_odd, true, arms)[0]
}

fn binary(b: &mut Builder, op: BinaryOp, x: Value, y: Value) -> Value {
    use BinaryOp::*;
    match (op, b.dtype(x).core()) {
        (Max | Min, Core::Float32 | Core::Float64) => {
            let extreme = b.pure(if op == Max { Op::Greater } else { Op::Lesser }, &[x, y]);
            let is_nan = b.binary(Ne, x, x);
            b.select(is_nan, x, extreme)
        }
        (Chain, _) => {
            let (zero, product) = (b.number(b.ty(x), 0.0), b.mul(x, y));
            let vanishes = b.binary(Eq, x, zero);
            b.select(vanishes, zero, product)
        }
        (Div | Rem | FloorDiv | Mod, Core::Int32 | Core::Int64) => divide(b, op, x, y),
        // Few processors multiply such lanes quickly.
        (Mul, Core::Int64)
            if let Some(n @ 3..) = b
                .known(y)
                .filter(|&n| b.ty(x).is_vector() && n.wrapping_sub(1).count_ones() == 1) =>
        {
            let shifted = b.with(Mul, x, n - 1);
            b.add(shifted, x)
        }
        (Eq | Ne, Core::Bool) => {
            let differ = b.binary(Xor, x, y);
            if op == Eq { b.not(differ) } else { differ }
        }
        (Lt | Le, Core::Bool) => {
            let is_false = b.not(x);
            b.binary(if op == Lt { And } else { Or }, is_false, y)
        }
        _ => b.binary(op, x, y),
    }
}

/// Only a divisor that is not positive is left to the general function.
fn divide(b: &mut Builder, op: BinaryOp, x: Value, y: Value) -> Value {
    use BinaryOp::*;
    let (dtype, [wide, divisor]) = (b.dtype(x), [x, y].map(|value| b.cast(value, DType::Int64)));
    let is_odd = b.with(Le, divisor, 0);
    let quotient = if matches!(op, Div | Rem) {
        b.pure(Op::Basic(Basic::Quotient), &[wide, divisor])
    } else {
        // Below zero, the floor of `a / b` is `!(!a / b)`.
        let sign = if b.interval(wide).low >= 0 { b.int(0) } else { b.with(Shr, wide, 63) };
        let natural = b.binary(Xor, wide, sign);
        let quotient = match b.known(divisor) {
            Some(divisor @ 2..) => {
                // Granlund and Montgomery's multiplier, for a dividend of 63 bits.
                let bits = (divisor - 1).ilog2() + 1;
                let multiplier = b.int((1u128 << (63 + bits)).div_ceil(divisor as u128) as i64);
                let high = b.pure(Op::Basic(Basic::MulHigh), &[natural, multiplier]);
                b.pure(Op::Basic(Basic::Right(bits as u8 - 1)), &[high])
            }
            _ => b.pure(Op::Basic(Basic::Quotient), &[natural, divisor]),
        };
        b.binary(Xor, quotient, sign)
    };
    let product = b.mul(quotient, divisor);
    let result = if matches!(op, Div | FloorDiv) { quotient } else { b.sub(wide, product) };
    let result = b.cast(result, dtype);
    unless(b, is_odd, result, |b| b.binary(op, x, y))
}
