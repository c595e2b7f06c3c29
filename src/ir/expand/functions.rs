//! The elementwise functions of complex numbers, on their parts.
//!
//! Derivatives are taken through these formulas. So a special value replaces a result only where that is not
//! finite or has no slope, and each side of a choice is the whole function.

use std::ops::{Add, Div, Mul, Neg, Sub};

use super::term::Term;
use crate::ir::Op;
use crate::kernels::{BinaryOp, DType, UnaryOp};

/// NumPy multiplies for whole exponents below this.
const MAX_MULTIPLIED: f64 = 100.0;

#[derive(Clone, Copy)]
pub(super) struct Pair<'w, 'b>(pub Term<'w, 'b>, pub Term<'w, 'b>);

impl<'w, 'b> Pair<'w, 'b> {
    pub fn of(z: Term<'w, 'b>) -> Self {
        Self(z.apply(Op::Part(0)), z.apply(Op::Part(1)))
    }

    pub fn whole(self) -> Term<'w, 'b> {
        self.0.then(|b| b.emit(Op::Complex, &[self.0.value, self.1.value]))
    }

    pub fn map(self, change: impl Fn(Term<'w, 'b>) -> Term<'w, 'b>) -> Self {
        Self(change(self.0), change(self.1))
    }

    /// A real number of the same dtype.
    fn number(self, real: f64) -> Self {
        Self(self.0.number(real), self.0.number(0.0))
    }

    fn unless(self, condition: Term<'w, 'b>, other: Self) -> Self {
        Self(self.0.unless(condition, other.0), self.1.unless(condition, other.1))
    }

    pub fn is_nan(self) -> Term<'w, 'b> {
        self.0.is_nan() | self.1.is_nan()
    }

    pub fn is_zero(self) -> Term<'w, 'b> {
        self.0.eq(0.0) & self.1.eq(0.0)
    }

    /// `None` if it is not defined.
    pub fn unary(self, op: UnaryOp) -> Option<Self> {
        use UnaryOp::*;
        let Self(x, y) = self;
        Some(match op {
            Neg | Round => self.map(|part| part.map(op)),
            Abs => {
                let length = self.magnitude();
                length.then(|b| {
                    b.magnitudes.insert(length.value, [x.value, y.value]);
                    Ok(length.value)
                });
                Self(length, x.number(0.0))
            }
            Sign => {
                let length = self.magnitude();
                let unit = self.map(|part| part / length.unless(length.eq(0.0), 1.0));
                let both = x.is_infinite() & y.is_infinite();
                let endless = Self(x.map(Sign), x.number(0.0));
                let endless = endless.unless(y.is_infinite(), Self(endless.1, y.map(Sign)));
                unit.unless(length.is_infinite() & !both, endless)
            }
            Sqrt => self.sqrt(),
            Rsqrt => self.number(1.0) / self.sqrt(),
            Exp => self.exp(),
            Expm1 => {
                let half = (y * 0.5).map(Sin);
                Self(x.map(Expm1) * y.map(Cos) - half * half * 2.0, self.exp().1)
            }
            Log => self.log(),
            Log1p => Self(x + 1.0, y).log(),
            Sin => Self(scaled(x.map(Sin), cosh(y)), scaled(x.map(Cos), sinh(y))),
            Cos => Self(scaled(x.map(Cos), cosh(y)), -scaled(x.map(Sin), sinh(y))),
            Tanh => self.tanh(),
            Tan => {
                let Self(u, v) = Self(-y, x).tanh();
                Self(v, -u)
            }
            Sigmoid => self.number(1.0) / (self.number(1.0) + (-self).exp()),
            Relu | Not | Erf | Floor | Ceil => return None,
        })
    }

    /// `None` if it is not defined.
    pub fn binary(self, op: BinaryOp, other: Self) -> Option<Term<'w, 'b>> {
        use BinaryOp::*;
        let result = match op {
            Eq | Ne | Lt | Le | Gt | Ge => return Some(self.compare(op, other)),
            Add => self + other,
            Sub => self - other,
            Mul => self * other,
            Div => self / other,
            Pow => self.power(other),
            Chain => (self * other).unless(self.is_zero(), self.number(0.0)),
            Max => other.unless(self.compare(Ge, other) | self.is_nan(), self),
            Min => other.unless(self.compare(Le, other) | self.is_nan(), self),
            Rem | FloorDiv | Mod | Atan2 | And | Or | Xor | Shl | Shr => return None,
        };
        Some(result.whole())
    }

    /// By the real parts, and then by the imaginary ones.
    fn compare(self, op: BinaryOp, other: Self) -> Term<'w, 'b> {
        let strictly = match op {
            BinaryOp::Eq => return self.0.eq(other.0) & self.1.eq(other.1),
            BinaryOp::Ne => return !self.compare(BinaryOp::Eq, other),
            BinaryOp::Lt | BinaryOp::Le => self.0.lt(other.0),
            _ => self.0.gt(other.0),
        };
        strictly & !(self.1.is_nan() | other.1.is_nan())
            | self.0.eq(other.0) & self.1.with(op, other.1)
    }

    /// The parts are first scaled by a power of two, if their squares would overflow or vanish.
    fn magnitude(self) -> Term<'w, 'b> {
        let exponents = if self.0.dtype() == DType::Float32 { [40, 90] } else { [400, 700] };
        let [limit, factor] = exponents.map(|n| 2f64.powi(n));
        let Self(a, b) = self.map(Term::abs);
        let (is_large, is_small) = ((a + b).gt(limit), (a + b).lt(limit.recip()));
        let scale = |by: f64| a.number(1.0).unless(is_large, by.recip()).unless(is_small, by);
        let Self(x, y) = self.map(|part| part * scale(factor));
        let squares = x * x + y * y;
        // The tip of the cone has no slope.
        let length =
            squares.map(UnaryOp::Sqrt).unless(squares.eq(0.0), 0.0) * scale(factor.recip());
        length.unless(a.eq(f64::INFINITY) | b.eq(f64::INFINITY), f64::INFINITY)
    }

    fn sqrt(self) -> Self {
        let Self(x, y) = self;
        let larger = (x.abs() * 0.5 + self.map(|part| part * 0.5).magnitude()).map(UnaryOp::Sqrt);
        let smaller = y / (larger + larger).unless(larger.eq(0.0), 1.0);
        // The sign of a zero says which side of the cut it is on.
        let side = x.number(1.0).unless(y.lt(0.0) | (y.number(1.0) / y).lt(0.0), -1.0);
        let root = Self(larger, smaller).unless(x.lt(0.0), Self(smaller * side, larger * side));
        root.unless(y.is_infinite(), Self(x.number(f64::INFINITY), y))
    }

    fn exp(self) -> Self {
        let Self(x, y) = self;
        let turned = Self(y.map(UnaryOp::Cos), y.map(UnaryOp::Sin));
        let power = turned.map(|part| scaled(part, x.map(UnaryOp::Exp)));
        power.unless(x.eq(f64::NEG_INFINITY) & turned.0.is_nan(), self.number(0.0))
    }

    fn log(self) -> Self {
        let (Self(x, y), length) = (self, self.magnitude());
        // Near the unit circle, the length has rounded away its distance from 1.
        let Self(large, small) = self.unless(x.abs().lt(y.abs()), Self(y, x));
        let near = ((large - 1.0) * (large + 1.0) + small * small).map(UnaryOp::Log1p) * 0.5;
        let real = length.map(UnaryOp::Log).unless(length.gt(0.75) & length.lt(1.5), near);
        Self(real, y.with(BinaryOp::Atan2, x))
    }

    /// By the formula for a sum, in which nothing overflows.
    fn tanh(self) -> Self {
        let (real, turn, stretch) =
            (self.0.map(UnaryOp::Tanh), self.1.map(UnaryOp::Tan), cosh(self.0));
        let divisor = real * turn * (real * turn) + 1.0;
        let value =
            Self(real * (turn * turn + 1.0), turn / stretch / stretch).map(|part| part / divisor);
        value.unless(self.0.is_infinite() & turn.is_nan(), Self(real, real.number(0.0)))
    }

    fn power(self, exponent: Self) -> Self {
        match (exponent.0.known(), exponent.1.known()) {
            (Some(0.5), Some(0.0)) => return self.sqrt(),
            (Some(n), Some(0.0)) if n.fract() == 0.0 && n != 0.0 && n.abs() < MAX_MULTIPLIED => {
                let count = n.abs() as u32;
                let step = |power: Self, bit| {
                    if count >> bit & 1 == 1 { power * power * self } else { power * power }
                };
                let power = (0..count.ilog2()).rev().fold(self, step);
                return if n < 0.0 { self.number(1.0) / power } else { power };
            }
            _ => {}
        }
        let power = (exponent * self.log()).exp();
        let of_zero =
            self.map(|part| part.number(f64::NAN)).unless(exponent.0.gt(0.0), self.number(0.0));
        let power = power.unless(self.is_zero(), of_zero);
        power.unless(exponent.is_zero() & power.is_nan(), self.number(1.0))
    }
}

/// `x * factor`, which keeps a zero even if the factor has overflowed.
fn scaled<'w, 'b>(x: Term<'w, 'b>, factor: Term<'w, 'b>) -> Term<'w, 'b> {
    let product = x * factor;
    product.unless(x.eq(0.0) & product.is_nan(), x)
}

fn sinh<'w, 'b>(x: Term<'w, 'b>) -> Term<'w, 'b> {
    (x.map(UnaryOp::Expm1) - (-x).map(UnaryOp::Expm1)) * 0.5
}

fn cosh<'w, 'b>(x: Term<'w, 'b>) -> Term<'w, 'b> {
    (x.map(UnaryOp::Expm1) + (-x).map(UnaryOp::Expm1)) * 0.5 + 1.0
}

impl Neg for Pair<'_, '_> {
    type Output = Self;
    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

impl Add for Pair<'_, '_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl Sub for Pair<'_, '_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0, self.1 - other.1)
    }
}

impl Mul for Pair<'_, '_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        // In this order, a square's two cross products are one.
        Self(self.0 * other.0 - self.1 * other.1, self.0 * other.1 + other.0 * self.1)
    }
}

/// Smith's method, which divides through by the larger part of the divisor.
impl Div for Pair<'_, '_> {
    type Output = Self;
    fn div(self, divisor: Self) -> Self {
        let is_steep = divisor.0.abs().lt(divisor.1.abs());
        // Both are turned by a right angle, so that the larger part is the real one.
        let [Self(a, b), Self(c, d)] = [self, divisor].map(|z| z.unless(is_steep, Self(z.1, -z.0)));
        let is_zero = divisor.is_zero();
        let ratio = d / c.unless(is_zero, 1.0);
        let scale = (c.number(1.0) / (c + d * ratio)).unless(is_zero, f64::INFINITY);
        Self((a + b * ratio) * scale, (b - a * ratio) * scale)
    }
}
