//! Each scalar operation against its kernel, on awkward values.

use super::check;
use crate::ir::{Item, Op};
use crate::kernels::{BinaryOp, Bits, DType, UnaryOp, from_bits, scalar};

fn awkward(dtype: DType) -> Vec<Bits> {
    let integers = [
        0,
        1,
        -1,
        2,
        3,
        -3,
        7,
        -8,
        9,
        31,
        32,
        64,
        1 << 31,
        (1 << 31) - 1,
        1 << 40,
        i64::MIN,
        i64::MAX,
    ];
    let floats = [0.0, -0.0, 1.0, -1.5, 2.5, 0.1, 3e9, -1e30, 1e-40, f64::INFINITY, f64::NAN];
    match dtype {
        DType::Bool => vec![0, 1],
        _ if dtype.is_int() => {
            integers.map(|n| scalar::cast(DType::Int64, dtype)(n as Bits)).into()
        }
        _ => floats.map(|x| scalar::cast(DType::Float64, dtype)(x.to_bits())).into(),
    }
}

/// Applies `op` to each pair in a loop: once as it is, and once for each constant right operand.
fn check_pairs(
    op: Op,
    dtype: DType,
    rights: &[Bits],
    constants: &[Bits],
    expected: impl Fn(Bits, Bits) -> Bits,
) {
    let (a, c): (Vec<_>, Vec<_>) =
        awkward(dtype).into_iter().flat_map(|a| rights.iter().map(move |&c| (a, c))).unzip();
    let result = match op {
        Op::Cast(to) => to,
        Op::Binary(op) if op.is_comparison() => DType::Bool,
        _ => dtype,
    };
    let seconds: Vec<_> = [None].into_iter().chain(constants.iter().copied().map(Some)).collect();
    // Which NaN an operation gives is up to the processor.
    let plain =
        |bits| Some(bits).filter(|&bits| scalar::binary(BinaryOp::Eq, result)(bits, bits) == 1);
    check(
        &[&a, &c].map(|values| from_bits(dtype, &[values.len()], values).unwrap()),
        |b, inputs| {
            let count = b.int(a.len() as i64);
            let zeros = b.zeros(result, &[count])?;
            b.repeat(count, &vec![zeros; seconds.len()], &mut |b, trip, outs| {
                let at = [Item::At(trip)];
                let (x, y) = (b.index(inputs[0], &at)?, b.index(inputs[1], &at)?);
                let store = |(&out, second): (_, &Option<Bits>)| {
                    let args = [x, second.map_or(y, |bits| b.single(dtype, bits, 0))];
                    let value =
                        b.emit(op.clone(), &args[..1 + usize::from(matches!(op, Op::Binary(_)))])?;
                    b.update(out, &at, value, false)
                };
                outs.iter().zip(&seconds).map(store).collect()
            })
        },
        |results, way| {
            for (found, second) in results.iter().zip(&seconds) {
                for (at, &found) in found.iter().enumerate() {
                    let (x, y) = (a[at], second.unwrap_or(c[at]));
                    assert_eq!(
                        plain(found),
                        plain(expected(x, y)),
                        "{way} {op:?} {dtype} {x:#x} {y:#x} {second:?}"
                    );
                }
            }
        },
    );
}

#[test]
fn binary_operations_match_their_kernels() {
    use BinaryOp::*;
    for dtype in DType::ALL {
        let more: &[_] = match dtype {
            DType::Bool => &[And, Or, Xor],
            _ if dtype.is_int() => {
                &[Add, Sub, Mul, Div, Rem, FloorDiv, Mod, Pow, And, Or, Xor, Shl, Shr]
            }
            _ => &[Add, Sub, Mul, Div, Rem, FloorDiv, Mod, Pow, Atan2, Chain],
        };
        for &op in [Max, Min, Eq, Ne, Lt, Le, Gt, Ge].iter().chain(more) {
            let mut rights = awkward(dtype);
            rights.retain(|&bits| {
                !dtype.is_int() || scalar::check_integer_operand(op, bits as i64).is_ok()
            });
            let has_short_cuts =
                dtype.is_int() && matches!(op, Mul | Div | Rem | FloorDiv | Mod | Pow | Shl | Shr);
            let constants = if has_short_cuts { &rights[..] } else { &[] };
            check_pairs(Op::Binary(op), dtype, &rights, constants, scalar::binary(op, dtype));
        }
    }
}

#[test]
fn unary_operations_and_casts_match_their_kernels() {
    use UnaryOp::*;
    for dtype in DType::ALL {
        let ops: &[_] = match dtype {
            DType::Bool => &[Not],
            _ if dtype.is_int() => &[Neg, Abs, Sign, Relu, Not],
            _ => &[Neg, Abs, Sign, Relu, Sqrt, Rsqrt, Exp, Tanh, Floor, Ceil, Round],
        };
        for &op in ops {
            check_pairs(Op::Unary(op), dtype, &[0], &[], |a, _| scalar::unary(op, dtype)(a));
        }
        for to in DType::ALL {
            check_pairs(Op::Cast(to), dtype, &[0], &[], |a, _| scalar::cast(dtype, to)(a));
        }
    }
}
