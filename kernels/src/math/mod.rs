//! Elementary functions of float32, without branches, so that loops over them vectorise.
//!
//! They are written over [`Real`], so that native code is made from the same text, and each
//! instruction set gives the same bits. The polynomials are minimax fits. Each bound is the error
//! in units in the last place.

mod real;
#[cfg(test)]
mod tests;

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};

pub(crate) use real::Real;

/// What `LN_2` lacks.
const LN_2_REST: f32 = -1.9046542e-9;
/// Adding this rounds to an integer, and leaves that in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;
/// As `ROUNDER`, but the low bits are the exponent field of that power of two.
const BIASED_ROUNDER: f32 = ROUNDER + 127.0;

/// Within 1.1 ulp.
#[inline(always)]
pub(crate) fn exp<R: Real>(x: R) -> R {
    // Results that vanish are computed from zero, since underflow is slow on some processors.
    let vanishes = x.is_below(-104.0);
    let (n, r) = split_ln_2(R::choose(vanishes, 0.0, x.at_most(89.0)));
    // Two factors reach the subnormal numbers and infinity, which one could not.
    let half = n.bits_right(1);
    R::choose(
        vanishes,
        0.0,
        (expm1_near(r) + 1.0) * power_of_two(half) * power_of_two(n.bits_sub(half)),
    )
}

/// Whether the exponentials of `x` and of `-x` are surely normal numbers.
#[inline(always)]
pub(crate) fn is_gentle<R: Real>(x: R) -> R::Test {
    x.magnitude().is_below(86.0)
}

/// [`exp`], in fewer steps, for a gentle `x`.
#[inline(always)]
pub(crate) fn exp_gentle<R: Real>(x: R) -> R {
    let (rounded, r) = round_ln_2(x);
    (expm1_near(r) + 1.0).bits_add(rounded.bits_left(23))
}

/// Within 1.7 ulp.
#[inline(always)]
pub(crate) fn expm1<R: Real>(x: R) -> R {
    let (n, r) = split_ln_2(R::choose(x.is_below(-20.0), -20.0, x).at_most(89.0));
    // Halved, so that the scale is finite whenever the result is.
    let half = power_of_two(n.bits_sub(integer(1)));
    R::choose(x.magnitude().is_below(1e-8), x, half.fma(expm1_near(r), half - 0.5) * 2.0)
}

/// Within 2.6 ulp.
#[inline(always)]
pub(crate) fn tanh<R: Real>(x: R) -> R {
    let size = x.magnitude().at_most(10.0);
    let rounded = size.fma(2.0 * LOG2_E, BIASED_ROUNDER);
    // Where `LN_2_REST` would change `r`, the result hardly depends on that.
    let r = (rounded - BIASED_ROUNDER).fma(-0.5 * LN_2, size);
    // The rule for the tanh of a sum, of which the first term has the tanh `below / above`.
    let (t, scale) = (tanh_near(r, 1.0), rounded.bits_left(23));
    let (below, above) = (scale - 1.0, scale + 1.0);
    (t.fma(above, below) / t.fma(below, above)).times_sign_of(x)
}

/// Within 2.6 ulp.
#[inline(always)]
pub(crate) fn sigmoid<R: Real>(x: R) -> R {
    let tail = R::choose(x.is_above(0.0), 1.0, exp(x));
    R::choose(is_gentle(x), sigmoid_gentle(x), tail)
}

/// [`sigmoid`] for a gentle `x`.
#[inline(always)]
pub(crate) fn sigmoid_gentle<R: Real>(x: R) -> R {
    // With `t` twice the tanh of `r / 2`, the exponential of `r` is `(2 + t) / (2 - t)`.
    let (n, r) = split_ln_2(x);
    let t = tanh_near(r, 0.5);
    let grown = power_of_two(n) * (t + 2.0);
    grown / (grown + (R::from(2.0) - t))
}

/// Within 1 ulp.
#[inline(always)]
pub(crate) fn log<R: Real>(x: R) -> R {
    let is_subnormal = x.is_below(f32::MIN_POSITIVE);
    let normal = R::choose(is_subnormal, x * (1 << 23) as f32, x);
    log_edges(x, log_normal(normal, Some(R::choose(is_subnormal, 23.0, 0.0)), R::from(0.0)))
}

/// Whether `x` is a positive, normal number.
#[inline(always)]
pub(crate) fn is_regular<R: Real>(x: R) -> R::Test {
    x.is_above(f32::MIN_POSITIVE.next_down()) & x.is_below(f32::INFINITY)
}

#[inline(always)]
pub(crate) fn log_regular<R: Real>(x: R) -> R {
    log_normal(x, None, R::from(0.0))
}

/// Within 1 ulp.
#[inline(always)]
pub(crate) fn log1p<R: Real>(x: R) -> R {
    let sum = x + 1.0;
    let rounded_off = x - (sum - 1.0);
    R::choose(sum.is_equal(1.0), x, log_edges(sum, log_normal(sum, None, rounded_off / sum)))
}

/// Within 1 ulp.
#[inline(always)]
pub(crate) fn erf<R: Real>(x: R) -> R {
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
    let (n, r) = split_ln_2(polynomial(size, FAR));
    let scale = power_of_two(n);
    let far = scale.negated().fma(expm1_near(r), R::from(1.0) - scale);
    let near = size.fma(polynomial(size * size, NEAR), size);
    R::choose(size.is_below(1.0), near, far).times_sign_of(x)
}

/// Within 1.6 ulp.
#[inline(always)]
pub(crate) fn sin(x: f32) -> f32 {
    if is_near(x) { sin_near(x) } else { libm::sinf(x) }
}

/// Within 1.6 ulp.
#[inline(always)]
pub(crate) fn cos(x: f32) -> f32 {
    if is_near(x) { cos_near(x) } else { libm::cosf(x) }
}

/// Whether [`sin_near`] and [`cos_near`] have enough digits of π for `x`.
#[inline(always)]
pub(crate) fn is_near(x: f32) -> bool {
    x.abs() <= 32768.0
}

#[inline(always)]
pub(crate) fn sin_near(x: f32) -> f32 {
    turned_sine(x.abs(), 0).times_sign_of(x)
}

#[inline(always)]
pub(crate) fn cos_near(x: f32) -> f32 {
    turned_sine(x.abs(), 1)
}

/// The sine of `x` plus some quarter turns.
#[inline(always)]
fn turned_sine(x: f32, quarters: u32) -> f32 {
    let rounded = x.mul_add(FRAC_2_PI, ROUNDER);
    let (n, quadrant) = (rounded - ROUNDER, rounded.to_bits().wrapping_add(quarters));
    let r = n.mul_add(1.7151245e-15, n.mul_add(4.371139e-8, n.mul_add(-FRAC_PI_2, x)));
    let square = r * r;
    let sine =
        (r * square).mul_add(polynomial(square, [-0.16666654, 0.008332102, -0.00019506797]), r);
    let cosine = polynomial(square, [1.0, -0.5, 0.041666646, -0.0013887301, 2.4430665e-5]);
    (if quadrant & 1 == 0 { sine } else { cosine }).times_sign_of(f32::from_bits(quadrant << 30))
}

/// The `n`, as the bits of an integer, and the small `r` for which `x` is `n ln 2 + r`.
#[inline(always)]
fn split_ln_2<R: Real>(x: R) -> (R, R) {
    let (rounded, r) = round_ln_2(x);
    (rounded.bits_sub(ROUNDER), r)
}

/// As [`split_ln_2`], with `ROUNDER + n` for `n`.
#[inline(always)]
fn round_ln_2<R: Real>(x: R) -> (R, R) {
    let rounded = x.fma(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    (rounded, n.fma(-LN_2_REST, n.fma(-LN_2, x)))
}

/// For `r` within `ln 2 / 2` of zero.
#[inline(always)]
fn expm1_near<R: Real>(r: R) -> R {
    let square = r * r;
    // In two halves, which shortens the chain of dependent steps.
    let high = square.fma(0.0013870646, r.fma(0.008366259, 0.041667435));
    square.fma(square.fma(high, r.fma(0.16666546, 0.49999997)), r)
}

/// `tanh(k r) / k`, for `k r` within `ln 2 / 4` of zero.
#[inline(always)]
fn tanh_near<R: Real>(r: R, k: f32) -> R {
    let square = r * r;
    (r * square).fma(square.fma(0.13110562 * (k * k * k * k), -0.33331272 * (k * k)), r)
}

/// `log(x / 2^shift) + correction` for a positive, normal `x`.
#[inline(always)]
fn log_normal<R: Real>(x: R, shift: Option<R>, correction: R) -> R {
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
    let exponent = x.bits_sub(FRAC_1_SQRT_2).bits_right(23);
    let f = x.bits_sub(exponent.bits_left(23)) - 1.0;
    let n = match shift {
        Some(shift) => exponent.bits_value() - shift,
        None => exponent.bits_value(),
    };
    let series = polynomial(f, TAIL);
    n.fma(LN_2, f + (f * f).fma(series, n.fma(LN_2_REST, correction)))
}

/// `ordinary`, unless the logarithm of `x` is not finite.
#[inline(always)]
fn log_edges<R: Real>(x: R, ordinary: R) -> R {
    let not_positive = R::choose(x.is_equal(0.0), f32::NEG_INFINITY, f32::NAN);
    R::choose(x.is_above(0.0), R::choose(x.is_equal(f32::INFINITY), x, ordinary), not_positive)
}

/// The coefficients start with the constant term.
#[inline(always)]
fn polynomial<R: Real, const N: usize>(x: R, coefficients: [f32; N]) -> R {
    let (mut sum, mut degree) = (R::from(coefficients[N - 1]), N - 1);
    while degree > 0 {
        degree -= 1;
        sum = sum.fma(x, coefficients[degree]);
    }
    sum
}

/// `n` has the bits of an integer.
#[inline(always)]
fn power_of_two<R: Real>(n: R) -> R {
    n.bits_add(integer(127)).bits_left(23)
}

/// The float that has the bits of `n`.
#[inline(always)]
const fn integer(n: u32) -> f32 {
    f32::from_bits(n)
}
