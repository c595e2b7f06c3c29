//! The functions of float32.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

use super::Real;
use super::forms::Forms;
use super::precise::{Constants, is_gentle};
use super::steps::{horner, integer, is_even, is_regular, log_edges};
use crate::UnaryOp;

const LN_2_REST: f32 = f32::LN_2[1];
const ROUNDER: f32 = f32::ROUNDER;
/// As `ROUNDER`, but the low bits are the exponent field of that power of two.
const BIASED_ROUNDER: f32 = ROUNDER + 127.0;

impl Forms for f32 {
    #[inline(always)]
    fn common<R: Real<f32>>(op: UnaryOp, x: R) -> Option<(R, Option<R::Test>)> {
        Some(match op {
            UnaryOp::Exp => (exp_gentle(x), Some(is_gentle(x))),
            UnaryOp::Log => (log_regular(x), Some(is_regular(x))),
            UnaryOp::Sigmoid => (sigmoid_gentle(x), Some(is_gentle(x))),
            UnaryOp::Sin => (sin_near(x), Some(is_near(x))),
            UnaryOp::Cos => (cos_near(x), Some(is_near(x))),
            _ => (Self::general(op, x)?, None),
        })
    }

    #[inline(always)]
    fn general<R: Real<f32>>(op: UnaryOp, x: R) -> Option<R> {
        Some(match op {
            UnaryOp::Exp => exp(x),
            UnaryOp::Expm1 => expm1(x),
            UnaryOp::Log => log(x),
            UnaryOp::Log1p => log1p(x),
            UnaryOp::Tanh => tanh(x),
            UnaryOp::Sigmoid => sigmoid(x),
            UnaryOp::Erf => erf(x),
            _ => return None,
        })
    }
}

/// Within 1.1 ulp.
#[inline(always)]
pub(crate) fn exp<R: Real<f32>>(x: R) -> R {
    // Results that vanish are computed from zero, since underflow is slow on some processors.
    let [least, most] = f32::EXP_RANGE;
    let vanishes = x.is_below(least);
    let (n, r) = split_ln_2(R::choose(vanishes, 0.0, x.at_most(most)));
    // Two factors reach the subnormal numbers and infinity, which one could not.
    let half = n.bits_right_signed(1);
    R::choose(
        vanishes,
        0.0,
        (expm1_near(r) + 1.0) * power_of_two(half) * power_of_two(n.bits_sub(half)),
    )
}

/// [`exp`], in fewer steps, for a gentle `x`.
#[inline(always)]
pub(crate) fn exp_gentle<R: Real<f32>>(x: R) -> R {
    let (rounded, r) = round_ln_2(x);
    (expm1_near(r) + 1.0).bits_add(rounded.bits_left(23))
}

/// Within 1.7 ulp.
#[inline(always)]
pub(crate) fn expm1<R: Real<f32>>(x: R) -> R {
    let (n, r) = split_ln_2(R::choose(x.is_below(-20.0), -20.0, x).at_most(f32::EXP_RANGE[1]));
    // Halved, so that the scale is finite whenever the result is.
    let half = power_of_two(n.bits_sub(integer::<f32>(1)));
    R::choose(x.magnitude().is_below(1e-8), x, half.fma(expm1_near(r), half - 0.5) * 2.0)
}

/// Within 2.6 ulp.
#[inline(always)]
pub(crate) fn tanh<R: Real<f32>>(x: R) -> R {
    let size = x.magnitude().at_most(10.0);
    let rounded = size.fma(2.0 * LOG2_E, BIASED_ROUNDER);
    // Where `LN_2_REST` would change `r`, the result hardly depends on that.
    let r = (rounded - BIASED_ROUNDER).fused(-0.5 * LN_2, size);
    // The rule for the tanh of a sum, of which the first term has the tanh `below / above`.
    let (t, scale) = (tanh_near(r, 1.0), rounded.bits_left(23));
    let (below, above) = (scale - 1.0, scale + 1.0);
    (t.fma(above, below) / t.fma(below, above)).times_sign_of(x)
}

/// Within 2.6 ulp.
#[inline(always)]
pub(crate) fn sigmoid<R: Real<f32>>(x: R) -> R {
    let tail = R::choose(x.is_above(0.0), 1.0, exp(x));
    R::choose(is_gentle(x), sigmoid_gentle(x), tail)
}

/// [`sigmoid`] for a gentle `x`.
#[inline(always)]
pub(crate) fn sigmoid_gentle<R: Real<f32>>(x: R) -> R {
    // With `t` twice the tanh of `r / 2`, the exponential of `r` is `(2 + t) / (2 - t)`.
    let (n, r) = split_ln_2(x);
    let t = tanh_near(r, 0.5);
    let grown = power_of_two(n) * (t + 2.0);
    grown / (grown + (R::from(2.0) - t))
}

/// Within 1 ulp.
#[inline(always)]
pub(crate) fn log<R: Real<f32>>(x: R) -> R {
    let is_subnormal = x.is_below(f32::MIN_POSITIVE);
    let normal = R::choose(is_subnormal, x * (1 << 23) as f32, x);
    log_edges(x, log_normal(normal, Some(R::choose(is_subnormal, 23.0, 0.0)), R::from(0.0)))
}

/// [`log`], in fewer steps, for a positive, normal `x`.
#[inline(always)]
pub(crate) fn log_regular<R: Real<f32>>(x: R) -> R {
    log_normal(x, None, R::from(0.0))
}

/// Within 1 ulp.
#[inline(always)]
pub(crate) fn log1p<R: Real<f32>>(x: R) -> R {
    let sum = x + 1.0;
    let rounded_off = x - (sum - 1.0);
    R::choose(sum.is_equal(1.0), x, log_edges(sum, log_normal(sum, None, rounded_off / sum)))
}

/// Within 1 ulp.
#[inline(always)]
pub(crate) fn erf<R: Real<f32>>(x: R) -> R {
    const NEAR: [f32; 7] = [
        0.12837917,
        -0.37612626,
        0.11283579,
        -0.026853347,
        0.005187162,
        -0.0007997853,
        7.806903e-5,
    ];
    /// The logarithm of `1 - erf` from 1 to 4.
    const FAR: [f32; 7] = [
        -0.00035370892,
        -1.12704,
        -0.6382258,
        -0.103037156,
        0.021805152,
        -0.002939547,
        0.00018556567,
    ];
    let size = x.magnitude().at_most(4.0);
    let (n, r) = split_ln_2(horner(size, FAR));
    let scale = power_of_two(n);
    let far = scale.negated().fma(expm1_near(r), R::from(1.0) - scale);
    let near = size.fma(horner(size * size, NEAR), size);
    R::choose(size.is_below(1.0), near, far).times_sign_of(x)
}

/// Whether [`sin_near`] and [`cos_near`] have enough digits of π for `x`.
#[inline(always)]
pub(crate) fn is_near<R: Real<f32>>(x: R) -> R::Test {
    x.magnitude().is_below(32768_f32.next_up())
}

/// Within 1.6 ulp.
#[inline(always)]
pub(crate) fn sin_near<R: Real<f32>>(x: R) -> R {
    turned_sine(x.magnitude(), false).times_sign_of(x)
}

/// Within 1.6 ulp.
#[inline(always)]
pub(crate) fn cos_near<R: Real<f32>>(x: R) -> R {
    turned_sine(x.magnitude(), true)
}

/// The sine of `x`, or of `x` plus a quarter turn.
#[inline(always)]
fn turned_sine<R: Real<f32>>(x: R, is_turned: bool) -> R {
    let rounded = x.fma(FRAC_2_PI, ROUNDER);
    let n = rounded - ROUNDER;
    let quadrant = if is_turned { rounded.bits_add(integer::<f32>(1)) } else { rounded };
    let r = n.fma(1.7151245e-15, n.fused(4.371139e-8, n.fused(-FRAC_PI_2, x)));
    let square = r * r;
    let sine = (r * square).fma(horner(square, [-0.16666654, 0.008332102, -0.00019506797]), r);
    let cosine = horner(square, [1.0, -0.5, 0.041666646, -0.0013887301, 2.4430665e-5]);
    R::choose(is_even(quadrant), sine, cosine).times_sign_of(quadrant.bits_left(30))
}

/// The `n`, as the bits of an integer, and the small `r` for which `x` is `n ln 2 + r`.
#[inline(always)]
fn split_ln_2<R: Real<f32>>(x: R) -> (R, R) {
    let (rounded, r) = round_ln_2(x);
    (rounded.bits_sub(ROUNDER), r)
}

/// As [`split_ln_2`], with `ROUNDER + n` for `n`.
#[inline(always)]
fn round_ln_2<R: Real<f32>>(x: R) -> (R, R) {
    let rounded = x.fma(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    (rounded, n.fma(-LN_2_REST, n.fused(-LN_2, x)))
}

/// For `r` within `ln 2 / 2` of zero.
#[inline(always)]
fn expm1_near<R: Real<f32>>(r: R) -> R {
    let square = r * r;
    // In two halves, which shortens the chain of dependent steps.
    let high = square.fma(0.0013870646, r.fma(0.008366259, 0.041667435));
    square.fma(square.fma(high, r.fma(0.16666546, 0.49999997)), r)
}

/// `tanh(k r) / k`, for `k r` within `ln 2 / 4` of zero.
#[inline(always)]
fn tanh_near<R: Real<f32>>(r: R, k: f32) -> R {
    let square = r * r;
    (r * square).fma(square.fma(0.13110562 * (k * k * k * k), -0.33331272 * (k * k)), r)
}

/// `log(x / 2^shift) + correction` for a positive, normal `x`.
#[inline(always)]
fn log_normal<R: Real<f32>>(x: R, shift: Option<R>, correction: R) -> R {
    const TAIL: [f32; 9] = [
        -0.49999988,
        0.33333325,
        -0.25001603,
        0.20002007,
        -0.16608667,
        0.14180936,
        -0.13245289,
        0.12910962,
        -0.07624563,
    ];
    let exponent = x.bits_sub(FRAC_1_SQRT_2).bits_right_signed(23);
    let f = x.bits_sub(exponent.bits_left(23)) - 1.0;
    let n = exponent.bits_add(ROUNDER) - ROUNDER;
    let n = if let Some(shift) = shift { n - shift } else { n };
    let series = horner(f, TAIL);
    n.fma(LN_2, f + (f * f).fma(series, n.fma(LN_2_REST, correction)))
}

/// `n` has the bits of an integer.
#[inline(always)]
fn power_of_two<R: Real<f32>>(n: R) -> R {
    n.bits_add(integer::<f32>(127)).bits_left(23)
}
