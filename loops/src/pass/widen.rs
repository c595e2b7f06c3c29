//! Leaves only the core dtypes. Each other value lives in its carrier: a narrow integer or a float16 as
//! the same number, and a uint32 or a uint64 as the same bits.
//!
//! Such values are only moved, converted and accumulated; the tensor IR has written the rest in core dtypes.

use netc_kernels::BinaryOp::{self, *};
use netc_kernels::DType::{self, *};
use netc_kernels::{UnaryOp, scalar};

use crate::ir::{
    Access, Basic, Builder, Function, Instr, Interval, Op, Pass, Rewriter, Type, Value, Values,
};

pub(super) fn widen(function: &Function) -> Option<Function> {
    if function.values.iter().all(|facts| facts.ty.dtype.is_core()) {
        return None;
    }
    let mut r = Rewriter::new(function);
    function.body.reads(&mut |old| {
        if let (Some(bits), dtype) = (function.bits(old), function.dtype(old)) {
            let new = r.b.constant(dtype.carrier(), scalar::cast(dtype, dtype.carrier())(bits));
            r.bind(&[old], &[new]);
        }
    });
    let param = |&old: &Value| match function.dtype(old) {
        dtype if dtype.is_core() => r.param_like(old),
        dtype => {
            let word = r.b.param(Type::INT);
            from_word(&mut r.b, word, dtype)
        }
    };
    let params: Values = function.body.params.iter().map(param).collect();
    let results = r.inline(&mut Widen, &function.body, &params);
    let results = to_words(&mut r, &function.body.results, &results);
    Some(r.b.finish(&results))
}

struct Widen;

impl Pass for Widen {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        let old = r.old;
        let is_core = |&value: &Value| old.dtype(value).is_core();
        if !instr.blocks.is_empty() || instr.args.iter().chain(&instr.outs).all(is_core) {
            return r.copy(self, instr);
        }
        let args = r.all(&instr.args);
        let out = match instr.op {
            Op::Load(access) => load(&mut r.b, access, &args),
            Op::Store(access) => {
                let (&value, address) = args.split_last().expect("a store has a value");
                let value = if access.stored == Float16 { encode(&mut r.b, value) } else { value };
                r.b.store_with(carried(access), address, value);
                return Values::new();
            }
            Op::Cast(to) => cast(&mut r.b, args[0], old.dtype(instr.args[0]), to),
            Op::Select => r.b.pure(Op::Select, &args),
            Op::Binary(op @ (Add | Mul)) => {
                let (dtype, result) = (old.dtype(instr.outs[0]), r.b.binary(op, args[0], args[1]));
                cast(&mut r.b, result, dtype.carrier(), dtype)
            }
            Op::Check { .. } => {
                let words = to_words(r, &instr.args, &args);
                return r.emit(instr, &words);
            }
            Op::Call(call) => {
                let passed = |out: &Value| if is_core(out) { old.ty(*out) } else { Type::INT };
                let words = to_words(r, &instr.args, &args);
                let words = r.b.call(call, &words, &Vec::from_iter(instr.outs.iter().map(passed)));
                let outs = instr.outs.iter().zip(words);
                return outs
                    .map(|(&out, word)| from_word(&mut r.b, word, old.dtype(out)))
                    .collect();
            }
            op => unreachable!("{op} takes only core dtypes"),
        };
        [out][..].into()
    }
}

fn carried(access: Access) -> Access {
    let (dtype, stored) = match access.stored {
        Float16 => (Int32, UInt16),
        wide @ (UInt32 | UInt64) => (wide.carrier(), wide.carrier()),
        narrow => (Int32, narrow),
    };
    Access { ty: access.ty.of(dtype), stored, ..access }
}

fn load(b: &mut Builder, access: Access, address: &[Value]) -> Value {
    let new = carried(access);
    let (value, Interval { low, high }) = (b.load_with(new, address), Interval::of(new.stored));
    b.assume(value, low, high);
    if access.stored == Float16 { decode(b, value) } else { value }
}

/// The `new` values as the host takes the `old` ones, which is as their `Bits`.
fn to_words(r: &mut Rewriter, old: &[Value], new: &[Value]) -> Values {
    let word = |(&old, &new): (&Value, &Value)| match r.old.dtype(old) {
        dtype if dtype.is_core() => new,
        Float16 => encode(&mut r.b, new),
        dtype => cast(&mut r.b, new, dtype, Int64),
    };
    old.iter().zip(new).map(word).collect()
}

fn from_word(b: &mut Builder, word: Value, dtype: DType) -> Value {
    match dtype {
        _ if dtype.is_core() => word,
        Float16 => {
            let bits = cast(b, word, Int64, UInt16);
            decode(b, bits)
        }
        _ => cast(b, word, Int64, dtype),
    }
}

/// As `scalar::cast`, from the carrier of `from` to that of `to`.
fn cast(b: &mut Builder, x: Value, from: DType, to: DType) -> Value {
    let mut by_way_of = |between| {
        let x = cast(b, x, from, between);
        cast(b, x, between, to)
    };
    match (from, to) {
        _ if from == to => x,
        (Float32 | Float64, Float16) => {
            let rounded = round_to_half(b, x);
            b.cast(rounded, Float32)
        }
        // An integer that float32 would round is past the range of float16.
        (_, Float16) => by_way_of(Float32),
        (Float16 | Int8 | Int16 | UInt8 | UInt16, _) => cast(b, x, from.carrier(), to),
        (UInt32, Float32) => by_way_of(Float64),
        (UInt32, Float64) | (Float32 | Float64, UInt32) => by_way_of(Int64),
        (UInt32, Int64 | UInt64) => {
            let wide = b.cast(x, Int64);
            b.with(And, wide, u32::MAX.into())
        }
        (UInt64, Float32 | Float64) => {
            // Half of it is an int64, whose last bit remembers that it is no tie.
            let (half, odd) = (b.with(Shr, x, 1), b.with(And, x, 1));
            let half = b.with(And, half, i64::MAX);
            let (is_high, half) = (b.with(Lt, x, 0), b.binary(Or, half, odd));
            let fitting = b.select(is_high, half, x);
            let float = b.cast(fitting, to);
            let doubled = b.add(float, float);
            b.select(is_high, doubled, float)
        }
        (Float32 | Float64, UInt64) => {
            let middle = b.number(b.ty(x), -(i64::MIN as f64));
            let (is_high, lowered) = (b.binary(Le, middle, x), b.sub(x, middle));
            let fitting = b.select(is_high, lowered, x);
            let whole = b.cast(fitting, Int64);
            let raised = b.with(Xor, whole, i64::MIN);
            b.select(is_high, raised, whole)
        }
        (_, Int8 | Int16 | UInt8 | UInt16) => {
            let (x, range) = (b.cast(x, Int32), Interval::of(to));
            match to.is_unsigned() {
                _ if b.interval(x).is_within(range) => x,
                true => b.with(And, x, range.high),
                false => {
                    let spare = 32 - 8 * to.size() as i64;
                    let raised = b.with(Shl, x, spare);
                    b.with(Shr, raised, spare)
                }
            }
        }
        _ => b.cast(x, to.carrier()),
    }
}

const LEAST_NORMAL: f64 = 1.0 / (1 << 14) as f64;
/// How much more the exponent of a float32 is biased than that of a float16.
const BIAS: i64 = 112;
/// How many more bits its fraction has.
const SPARE_BITS: i64 = 13;

fn with(b: &mut Builder, op: Op, x: Value, number: f64) -> Value {
    let number = b.number(b.ty(x), number);
    b.pure(op, &[x, number])
}

fn bits(op: BinaryOp) -> Op {
    Op::Basic(Basic::Bits(op))
}

fn reinterpret(b: &mut Builder, x: Value, to: DType) -> Value {
    b.pure(Op::Basic(Basic::Reinterpret(to)), &[x])
}

/// The nearest float16, in the dtype of `x`. Adding a large power of two rounds away the digits that it lacks.
fn round_to_half(b: &mut Builder, x: Value) -> Value {
    let digits = if b.dtype(x) == Float32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
    let (magnitude, sign) = (b.unary(UnaryOp::Abs, x), with(b, bits(And), x, -0.0));
    let power = with(b, bits(And), x, f64::INFINITY);
    let power = with(b, Op::Greater, power, LEAST_NORMAL);
    let power = with(b, Op::Lesser, power, 32768.0);
    let large = with(b, Op::Binary(Mul), power, (1u64 << (digits - 11)) as f64);
    let sum = b.add(magnitude, large);
    let rounded = b.sub(sum, large);
    let (overflows, infinity) =
        (with(b, Op::Binary(Gt), rounded, 65504.0), b.number(b.ty(x), f64::INFINITY));
    let rounded = b.select(overflows, infinity, rounded);
    b.pure(bits(Xor), &[rounded, sign])
}

/// The 16 bits of a float32 that is a float16.
fn encode(b: &mut Builder, x: Value) -> Value {
    let (magnitude, whole) = (b.unary(UnaryOp::Abs, x), reinterpret(b, x, Int32));
    let unsigned = b.with(And, whole, i32::MAX.into());
    let shifted = b.with(Shr, unsigned, SPARE_BITS);
    let (normal, special) = (b.with(Sub, shifted, BIAS << 10), b.with(And, shifted, 0x7fff));
    // The last digit of a half is worth as much as that of a subnormal float16.
    let aligned = with(b, Op::Binary(Add), magnitude, 0.5);
    let aligned = reinterpret(b, aligned, Int32);
    let subnormal = b.with(And, aligned, 0x7ff);
    let is_finite = with(b, Op::Binary(Lt), magnitude, f64::INFINITY);
    let is_subnormal = with(b, Op::Binary(Lt), magnitude, LEAST_NORMAL);
    let body = b.select(is_finite, normal, special);
    let (body, high) = (b.select(is_subnormal, subnormal, body), b.with(Shr, whole, 16));
    let sign = b.with(And, high, 0x8000);
    b.binary(Or, body, sign)
}

fn decode(b: &mut Builder, half: Value) -> Value {
    let unsigned = b.with(And, half, 0x7fff);
    let (shifted, sign) = (b.with(Shl, unsigned, SPARE_BITS), b.with(And, half, 0x8000));
    let (normal, special) = (b.with(Add, shifted, BIAS << 23), b.with(Or, shifted, 0xff << 23));
    let (is_finite, is_subnormal) = (b.with(Lt, unsigned, 0x7c00), b.with(Lt, unsigned, 0x400));
    let (body, count) = (b.select(is_finite, normal, special), b.cast(unsigned, Float32));
    let (body, subnormal) =
        (reinterpret(b, body, Float32), with(b, Op::Binary(Mul), count, LEAST_NORMAL / 1024.0));
    let (magnitude, sign) = (b.select(is_subnormal, subnormal, body), b.with(Shl, sign, 16));
    let sign = reinterpret(b, sign, Float32);
    b.pure(bits(Xor), &[magnitude, sign])
}
