//! Built-ins for complex numbers. A real number counts as one with no imaginary part.

use super::builtin;
use crate::ir::{Builder, Built, Op, Problem};
use crate::kernels::UnaryOp;
use crate::ops::Rule::Fieldwise;
use crate::ops::value::{Num, NumType, Val, promote};
use crate::ops::{Call, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("complex", "real, imag=None", "The complex number with these parts, which is weak unless one is a stated float.", Fieldwise(complex)),
    builtin("real", "z", "The real part; `z.real`.", Fieldwise(|b, c| c.arg(0).number(b).and_then(|z| part(b, z, 0)))),
    builtin("imag", "z", "The imaginary part; `z.imag`.", Fieldwise(|b, c| c.arg(0).number(b).and_then(|z| part(b, z, 1)))),
    builtin("conj", "z", "The complex conjugate.", Fieldwise(conjugate)),
    builtin("angle", "z", "The angle from the positive real axis, from `-pi` to `pi`.", Fieldwise(|b, c| c.in_prelude(b))),
];

/// The real part, for 0, or the imaginary one.
pub(in crate::ops) fn part(b: &mut Builder, z: Num, which: usize) -> Built<Val> {
    let value = match (b.dtype(z.value), which) {
        (dtype, _) if dtype.is_complex() => b.emit(Op::Part(which), &[z.value])?,
        (_, 0) => z.value,
        (dtype, _) => b.shape(z.value).and_then(|shape| b.zeros(dtype, &shape))?,
    };
    Ok(z.with(b, value))
}

fn conjugate(b: &mut Builder, call: &Call) -> Built<Val> {
    let z = call.arg(0).number(b)?;
    if !b.dtype(z.value).is_complex() {
        return Ok(z.into_val(b));
    }
    let [real, imaginary] = b.parts(z.value)?;
    let negated = b.unary(UnaryOp::Neg, imaginary)?;
    b.emit(Op::Complex, &[real, negated]).map(|value| z.with(b, value))
}

fn complex(b: &mut Builder, call: &Call) -> Built<Val> {
    let [real, imaginary] = call.args();
    if imaginary.is_none() {
        return Ok(real.number(b)?.converted(b, NumType::COMPLEX)?.into());
    }
    let pair = [real.number(b)?, imaginary.number(b)?];
    if pair.iter().any(|part| b.dtype(part.value).is_complex()) {
        return Err(Problem::mistyped("the parts of a complex number must be real")
            .help("write `a + 1j * b`"));
    }
    let NumType { dtype, strength } = promote(b, &pair).promote(NumType::COMPLEX);
    let parts = [pair[0].to(b, dtype.part())?, pair[1].to(b, dtype.part())?];
    Ok(Num { value: b.emit(Op::Complex, &parts)?, strength }.into())
}
