//! A reference with about 100 bits: plain series in sums of two float64.

use std::f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, LN_2};
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy, Debug)]
pub struct Wide(pub f64, pub f64);

const ONE: Wide = Wide(1.0, 0.0);
const WIDE_LN_2: Wide = Wide(LN_2, 2.3190468138462996e-17);

pub fn wide(x: f64) -> Wide {
    Wide(x, 0.0)
}

fn sum(a: f64, b: f64) -> Wide {
    let high = a + b;
    let part = high - a;
    Wide(high, (a - (high - part)) + (b - part))
}

impl Add for Wide {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let (high, low) = (sum(self.0, other.0), sum(self.1, other.1));
        let most = sum(high.0, high.1 + low.0);
        sum(most.0, most.1 + low.1)
    }
}

impl Neg for Wide {
    type Output = Self;
    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

impl Sub for Wide {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Wide {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let high = self.0 * other.0;
        sum(high, self.0.mul_add(other.0, -high) + (self.0 * other.1 + self.1 * other.0))
    }
}

impl Div for Wide {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        let high = self.0 / other.0;
        sum(high, (self - other * wide(high)).0 / other.0)
    }
}

/// A number and the power of two that multiplies it, so that underflow loses nothing.
pub type Scaled = (Wide, i32);

pub fn scale(x: Wide, n: i32) -> Wide {
    Wide(libm::scalbn(x.0, n), libm::scalbn(x.1, n))
}

fn expm1_near(r: Wide) -> Wide {
    r * (2..24).rev().fold(ONE, |tail, k| ONE + tail * r / wide(k.into()))
}

pub fn exp(x: Wide) -> Scaled {
    let x = if x.0.abs() > 2000.0 { wide(2000_f64.copysign(x.0)) } else { x };
    let n = (x.0 / LN_2).round();
    (ONE + expm1_near(x - WIDE_LN_2 * wide(n)), n as i32)
}

pub fn expm1(x: f64) -> Scaled {
    match exp(wide(x)) {
        (_, 0) => (expm1_near(wide(x)), 0),
        (grown, n @ 1..) => (grown - scale(ONE, -n), n),
        (shrunk, n) => (scale(shrunk, n) - ONE, 0),
    }
}

pub fn tanh(x: f64) -> Wide {
    let (grown, n) = expm1(2.0 * x.clamp(-50.0, 50.0));
    grown / (grown + scale(wide(2.0), -n))
}

pub fn sigmoid(x: f64) -> Scaled {
    let (small, n) = exp(wide(-x.abs()));
    let below = ONE + scale(small, n);
    if x < 0.0 { (small / below, n) } else { (ONE / below, 0) }
}

/// By the series whose terms have one sign.
pub fn erf(x: f64) -> Scaled {
    let x = x.clamp(-7.0, 7.0);
    let (square, (fraction, power)) = (wide(x) * wide(x), libm::frexp(x));
    let series = (1..200).rev().fold(ONE, |tail, k| ONE + tail * square / wide(f64::from(k) + 0.5));
    let (bell, n) = exp(-square);
    (Wide(FRAC_2_SQRT_PI, 1.533545961316588e-17) * wide(fraction) * series * bell, n + power)
}

/// One step of Newton's method.
fn log1p_near(f: Wide) -> Wide {
    let guess = wide(f.0.ln_1p());
    guess + (f - expm1_near(guess)) / (ONE + f)
}

pub fn log(x: Wide) -> Wide {
    let n = x.0.log2().round();
    WIDE_LN_2 * wide(n) + log1p_near(scale(x, -n as i32) - ONE)
}

pub fn log1p(x: f64) -> Wide {
    if x.abs() < 0.25 { log1p_near(wide(x)) } else { log(ONE + wide(x)) }
}

/// The sine of `x` plus some quarter turns.
pub fn sin(x: f64, quarters: i64) -> Wide {
    let n = (x / FRAC_PI_2).round();
    let parts = [FRAC_PI_2, 6.123233995736766e-17, -1.4973849048591698e-33];
    let r = parts.into_iter().fold(wide(x), |r, part| r - wide(n) * wide(part));
    let series = |odd: i32| {
        let divisor = |k: i32| wide(((2 * k + odd) * (2 * k + odd - 1)).into());
        (1..14).rev().fold(ONE, |tail, k| ONE - tail * r * r / divisor(k))
    };
    let quadrant = n as i64 + quarters;
    let size = if quadrant & 1 == 0 { r * series(1) } else { series(0) };
    if quadrant & 2 == 0 { size } else { -size }
}
