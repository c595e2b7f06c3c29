//! Built-ins that work element by element, Python's operators among them.

use super::equality::{equal, not_equal};
use super::{builtin, compare, integer, sequence};
use crate::ir::{Builder, Built, Op, Problem, Value};
use crate::kernels::BinaryOp::{self, *};
use crate::kernels::DType;
use crate::kernels::UnaryOp::{self, *};
use crate::ops::Rule::{Elementwise, Fieldwise, Test, Typed};
use crate::ops::value::{Num, NumType, Strength, Val, charge_copies, promote, splat, unify};
use crate::ops::{Arg, Call, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("add", "a, b", "`a + b` of tensors; a list counts as one.", Fieldwise(|b, c| arithmetic(b, Add, c.args()))),
    builtin("subtract", "a, b", "`a - b`", Fieldwise(|b, c| arithmetic(b, Sub, c.args()))),
    builtin("multiply", "a, b", "`a * b` of tensors; a list counts as one.", Fieldwise(|b, c| arithmetic(b, Mul, c.args()))),
    builtin("divide", "a, b", "`a / b`, a float even for integers.", Fieldwise(|b, c| arithmetic(b, Div, c.args()))),
    builtin("floor_divide", "a, b", "`a // b`, rounded down.", Fieldwise(|b, c| arithmetic(b, FloorDiv, c.args()))),
    builtin("mod", "a, b", "`a % b`, with the sign of `b`.", Fieldwise(|b, c| arithmetic(b, Mod, c.args()))),
    builtin("fmod", "a, b", "The remainder with the sign of `a`.", Fieldwise(|b, c| arithmetic(b, Rem, c.args()))),
    builtin("power", "a, b", "`a ** b`", Fieldwise(|b, c| arithmetic(b, Pow, c.args()))),
    builtin("negative", "x", "`-x`", Fieldwise(|b, c| signed(b, c, Neg))),
    builtin("positive", "x", "`+x`", Fieldwise(|b, c| Ok(c.arg(0).number(b)?.into_val(b)))),
    builtin("invert", "x", "`~x`", Elementwise(invert)),
    builtin("bitwise_and", "a, b", "`a & b`", Elementwise(|b, c| arithmetic(b, And, c.args()))),
    builtin("bitwise_or", "a, b", "`a | b`", Elementwise(|b, c| arithmetic(b, Or, c.args()))),
    builtin("bitwise_xor", "a, b", "`a ^ b`", Elementwise(|b, c| arithmetic(b, Xor, c.args()))),
    builtin("left_shift", "a, b", "`a << b`", Elementwise(|b, c| arithmetic(b, Shl, c.args()))),
    builtin("right_shift", "a, b", "`a >> b`", Elementwise(|b, c| arithmetic(b, Shr, c.args()))),
    builtin("less", "a, b", "`a < b`", Test(|b, c| arithmetic(b, Lt, c.args()))),
    builtin("less_equal", "a, b", "`a <= b`", Test(|b, c| arithmetic(b, Le, c.args()))),
    builtin("greater", "a, b", "`a > b`", Test(|b, c| arithmetic(b, Gt, c.args()))),
    builtin("greater_equal", "a, b", "`a >= b`", Test(|b, c| arithmetic(b, Ge, c.args()))),
    builtin("equal", "a, b", "`a == b`, element by element.", Test(|b, c| equal(b, c.args()))),
    builtin("not_equal", "a, b", "`a != b`", Test(not_equal)),
    builtin("abs", "x", "The absolute value.", Fieldwise(|b, c| signed(b, c, Abs))),
    builtin("sign", "x", "-1, 0 or 1.", Fieldwise(|b, c| signed(b, c, Sign))),
    builtin("relu", "x", "`maximum(x, 0)`, with slope 0 at 0.", Fieldwise(|b, c| signed(b, c, Relu))),
    builtin("square", "x", "`x * x`", Fieldwise(square)),
    builtin("sqrt", "x", "The square root.", Fieldwise(|b, c| real(b, c, Sqrt))),
    builtin("rsqrt", "x", "`1 / sqrt(x)`", Fieldwise(|b, c| real(b, c, Rsqrt))),
    builtin("exp", "x", "The exponential.", Fieldwise(|b, c| real(b, c, Exp))),
    builtin("expm1", "x", "`exp(x) - 1`, accurate near 0.", Fieldwise(|b, c| real(b, c, Expm1))),
    builtin("log", "x", "The natural logarithm.", Fieldwise(|b, c| real(b, c, Log))),
    builtin("log1p", "x", "`log(1 + x)`, accurate near 0.", Fieldwise(|b, c| real(b, c, Log1p))),
    builtin("sin", "x", "The sine.", Fieldwise(|b, c| real(b, c, Sin))),
    builtin("cos", "x", "The cosine.", Fieldwise(|b, c| real(b, c, Cos))),
    builtin("tan", "x", "The tangent.", Fieldwise(|b, c| real(b, c, Tan))),
    builtin("atan2", "y, x", "The angle of the point (x, y).", Fieldwise(|b, c| arithmetic(b, Atan2, c.args()))),
    builtin("tanh", "x", "The hyperbolic tangent.", Fieldwise(|b, c| real(b, c, Tanh))),
    builtin("sigmoid", "x", "`1 / (1 + exp(-x))`", Fieldwise(|b, c| real(b, c, Sigmoid))),
    builtin("erf", "x", "The error function.", Fieldwise(|b, c| real(b, c, Erf))),
    builtin("floor", "x", "Rounds down.", Fieldwise(|b, c| rounded(b, c, Floor))),
    builtin("ceil", "x", "Rounds up.", Fieldwise(|b, c| rounded(b, c, Ceil))),
    builtin("round", "x, decimals=0", "Rounds to the nearest, and halves to even.", Fieldwise(round)),
    builtin("isnan", "x", "Whether it is NaN.", Test(|b, c| c.in_prelude(b))),
    builtin("isinf", "x", "Whether it is an infinity.", Test(|b, c| c.in_prelude(b))),
    builtin("isfinite", "x", "Whether it is neither NaN nor an infinity.", Test(|b, c| c.in_prelude(b))),
    builtin("maximum", "a, b", "The larger of each pair. NaN wins.", Fieldwise(|b, c| arithmetic(b, Max, c.args()))),
    builtin("minimum", "a, b", "The smaller of each pair. NaN wins.", Fieldwise(|b, c| arithmetic(b, Min, c.args()))),
    builtin("logaddexp", "a, b", "`log(exp(a) + exp(b))`, without overflow.", Fieldwise(|b, c| c.in_prelude(b))),
    builtin("clip", "x, min=None, max=None", "`x` held between two bounds.", Fieldwise(|b, c| c.in_prelude(b))),
    builtin("where", "condition, a=None, b=None", "`a` where the condition holds, else `b`. Alone, it is `nonzero`.", Fieldwise(select)),
    builtin("chain", "gradient, slope", "`gradient * slope`, but zero wherever `gradient` is, even for an infinite or NaN slope.", Fieldwise(chain)),
    builtin("stop_gradient", "x", "`x`, with no gradient.", Typed(stop_gradient)),
];

pub(in crate::ops) fn arithmetic(
    b: &mut Builder,
    op: BinaryOp,
    [left, right]: [Arg; 2],
) -> Built<Val> {
    if let Some(sequence) = sequence::operator(b, op, &left, &right)? {
        return Ok(sequence);
    }
    let mut pair = [operand(b, &left)?, operand(b, &right)?];
    let common = promote(b, &pair);
    let is_single = pair.iter().all(|number| b.rank(number.value) == 0);
    if op.is_comparison() {
        let is_pythons = pair.iter().all(|number| number.is_weak());
        let strength = if is_pythons { Strength::Weak } else { Strength::Stated };
        return Ok(Num { value: compare::compare(b, op, pair)?, strength }.into_val(b));
    }
    // On tensors, NumPy's bools are truths; Python's count.
    let are_truths = common.dtype == DType::Bool && !(common.is_weak() && is_single);
    let negative_exponent =
        op == Pow && common.is_weak() && b.known_int(pair[1].value).is_some_and(|n| n < 0);
    let (op, NumType { dtype, strength }) = match op {
        And | Or | Xor | Shl | Shr
            if common.dtype.is_inexact() && pair.iter().all(|it| b.dtype(it.value).is_int()) =>
        {
            return Err(Problem::mistyped(format!(
                "no integer dtype holds both {} and {}",
                pair[0].describe(b),
                pair[1].describe(b)
            ))
            .help("convert one of them, as with `uint64(x)`"));
        }
        And | Or | Xor | Shl | Shr if common.dtype.is_inexact() => {
            let float = pair[usize::from(!b.dtype(pair[0].value).is_inexact())];
            return Err(Problem::mistyped(format!(
                "a bitwise operator needs integers or bools, but is given {}",
                float.describe(b)
            ))
            .help(match op {
                Xor => "`^` is exclusive or: a power is `x ** y`",
                _ => "comparisons bind less tightly than `&` and `|`, so write `(a < b) & (c < d)`",
            }));
        }
        And | Or | Xor if !common.is_weak() && common.dtype != DType::UInt64 => {
            pair = pair.map(|it| Num { value: integer::low_bits(b, it.value), ..it });
            (op, common)
        }
        Div | Atan2 | Chain | Pow if op != Pow || negative_exponent => {
            (op, common.promote(NumType::FLOAT))
        }
        Add if are_truths => (Or, common),
        Mul if are_truths => (And, common),
        Sub if are_truths => {
            return Err(Problem::mistyped("cannot subtract one bool from another")
                .help("use `^`, or convert with `int32(x)`"));
        }
        Add | Sub | Mul | FloorDiv | Mod | Rem | Pow | Shl | Shr => {
            (op, common.promote(NumType::INT))
        }
        _ => (op, common),
    };
    let (x, y) = (pair[0].to(b, dtype)?, pair[1].to(b, dtype)?);
    let value = match op {
        _ if is_single && dtype.is_int() && strength != Strength::Stated => {
            integer::binary(b, op, x, y)?
        }
        Pow => power(b, x, y)?,
        _ => b.binary(op, x, y)?,
    };
    Ok(Num { value, strength }.into_val(b))
}

fn operand(b: &mut Builder, arg: &Arg) -> Built<Num> {
    arg.val.number(b)?.ok_or_else(|| {
        let problem = Problem::mistyped(format!("cannot compute with {}", arg.val.describe(b)));
        if arg.is_none() {
            problem.help("a function with no `return` gives `None`")
        } else {
            problem
        }
    })
}

/// Small constant powers are products, which are faster and differentiate well at zero.
pub(in crate::ops) fn power(b: &mut Builder, x: Value, exponent: Value) -> Built<Value> {
    let float = b.dtype(x).is_float();
    match b
        .known_number(exponent)
        .filter(|_| b.rank(exponent) <= b.rank(x) && b.constant(x).is_none())
        // A product of float16 would be rounded twice.
        .filter(|&n| b.dtype(x) != DType::Float16 || n <= 2.0)
    {
        Some(1.0) => Ok(x),
        Some(2.0) => b.binary(Mul, x, x),
        Some(n @ (3.0 | 4.0)) => {
            let squared = b.binary(Mul, x, x)?;
            b.binary(Mul, squared, if n == 3.0 { x } else { squared })
        }
        Some(0.5) => b.unary(Sqrt, x),
        Some(-1.0) if float => {
            let one = b.number(b.dtype(x), 1.0);
            b.binary(Div, one, x)
        }
        _ => b.binary(Pow, x, exponent),
    }
}

fn apply(b: &mut Builder, op: UnaryOp, x: Num) -> Built<Val> {
    let is_exact = x.is_weak() && b.dtype(x.value).is_int() && b.rank(x.value) == 0;
    let value = if is_exact { integer::unary(b, op, x.value)? } else { b.unary(op, x.value)? };
    Ok(x.with(b, value))
}

fn signed(b: &mut Builder, call: &Call, op: UnaryOp) -> Built<Val> {
    let x = operand(b, &call.arg(0))?;
    match (b.dtype(x.value), op) {
        (DType::Bool, Neg) if !x.is_weak() => {
            Err(Problem::mistyped("cannot negate a bool")
                .help("use `~x`, or convert with `int32(x)`"))
        }
        (DType::Bool, _) if !x.is_weak() => Ok(x.into()),
        (dtype, Abs) if dtype.is_complex() => {
            let value = b.unary(op, x.value)?;
            super::part(b, Num { value, ..x }, 0)
        }
        _ => x.counted(b).and_then(|x| apply(b, op, x)),
    }
}

fn real(b: &mut Builder, call: &Call, op: UnaryOp) -> Built<Val> {
    let x = call.arg(0).real(b)?;
    apply(b, op, x)
}

fn rounded(b: &mut Builder, call: &Call, op: UnaryOp) -> Built<Val> {
    let x = call.arg(0).number(b)?;
    if b.dtype(x.value).is_inexact() { apply(b, op, x) } else { Ok(x.into_val(b)) }
}

fn round(b: &mut Builder, call: &Call) -> Built<Val> {
    let decimals = call.arg(1).count(b)?;
    if b.known_int(decimals) == Some(0) { rounded(b, call, Round) } else { call.in_prelude(b) }
}

fn square(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.arg(0).with(&call.arg(0).number(b)?.counted(b)?.into());
    arithmetic(b, Mul, [x.clone(), x])
}

fn invert(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = operand(b, &call.arg(0))?;
    if b.dtype(x.value).is_inexact() {
        return Err(Problem::mistyped(format!(
            "`~` needs integers or bools, but is given {}",
            x.describe(b)
        )));
    }
    apply(b, Not, x)
}

fn select(b: &mut Builder, call: &Call) -> Built<Val> {
    let [condition, then, otherwise] = call.args();
    if then.is_none() && otherwise.is_none() {
        return super::order::nonzero(b, call);
    }
    let condition = condition.number(b)?;
    let mask = b.cast(condition.value, DType::Bool)?;
    let sides = [then.number(b)?.as_data(b), otherwise.number(b)?.as_data(b)];
    let (sides, mut strength) = unify(b, &sides)?;
    if b.dtype(sides[0]) == DType::Bool && !condition.is_weak() {
        strength = Strength::Stated;
    }
    Ok(Num { value: b.select(mask, sides[0], sides[1])?, strength }.into_val(b))
}

fn chain(b: &mut Builder, call: &Call) -> Built<Val> {
    let [gradient, slope] = call.args();
    let factor = slope.number(b)?.value;
    let is_finite = b.known_number(factor).is_some_and(f64::is_finite);
    arithmetic(b, if is_finite { Mul } else { Chain }, [gradient, slope])
}

fn stop_gradient(b: &mut Builder, call: &Call) -> Built<Val> {
    charge_copies(b, &call.inputs)?;
    call.inputs[0].map(&mut |number| {
        let has_gradient = b.dtype(number.value).is_inexact() && b.constant(number.value).is_none();
        let value =
            if has_gradient { b.emit(Op::StopGradient, &[number.value])? } else { number.value };
        splat::pass_on(b, number.value, value, |_, axes| Ok(axes))?;
        Ok(Num { value, ..number }.into())
    })
}
