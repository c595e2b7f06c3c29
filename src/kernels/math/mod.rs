//! Elementary functions of float32, without branches, so that loops over them vectorise.
//!
//! Every step is an exactly rounded IEEE operation, so each instruction set gives the same bits.
//! The polynomials are minimax fits. Each bound is the error in units in the last place.

#[cfg(test)]
mod tests;

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, LN_2, LOG2_E};
use std::hint::select_unpredictable;

/// What `LN_2` lacks.
const LN_2_REST: f32 = -1.9046542e-9;
/// Adding this rounds to an integer, and leaves that in the low bits.
const ROUNDER: f32 = (3 << 22) as f32;
/// As `ROUNDER`, but the low bits are the exponent field of that power of two.
const BIASED_ROUNDER: f32 = ROUNDER + 127.0;
const SIGN: u32 = 1 << 31;

/// Within 1.1 ulp.
#[inline(always)]
pub(super) fn exp(x: f32) -> f32 {
    // Results that vanish are computed from zero, since underflow is slow on some processors.
    let vanishes = x < -104.0;
    let (n, r) = split_ln_2(if vanishes { 0.0 } else { at_most(x, 89.0) });
    // Two factors reach the subnormal numbers and infinity, which one could not.
    let result =
        (1.0 + expm1_near(r)) * power_of_two(n >> 1) * power_of_two(n.wrapping_sub(n >> 1));
    if vanishes { 0.0 } else { result }
}

/// Whether the exponential of `x` or of `-x` may be other than a normal number.
#[inline(always)]
#[allow(clippy::neg_cmp_op_on_partial_ord, reason = "NaN counts")]
pub(super) fn is_steep(x: f32) -> bool {
    !(x.abs() < 86.0)
}

/// [`exp`], in fewer steps, for an `x` that is not steep.
#[inline(always)]
pub(super) fn exp_gentle(x: f32) -> f32 {
    let (n, r) = split_ln_2(x);
    f32::from_bits((1.0 + expm1_near(r)).to_bits().wrapping_add((n << 23) as u32))
}

/// Within 1.7 ulp.
#[inline(always)]
pub(super) fn expm1(x: f32) -> f32 {
    let (n, r) = split_ln_2(at_most(if x < -20.0 { -20.0 } else { x }, 89.0));
    // Halved, so that the scale is finite whenever the result is.
    let half = power_of_two(n.wrapping_sub(1));
    let result = 2.0 * half.mul_add(expm1_near(r), half - 0.5);
    if x.abs() < 1e-8 { x } else { result }
}

/// Within 2.6 ulp.
#[inline(always)]
pub(super) fn tanh(x: f32) -> f32 {
    let size = at_most(x.abs(), 10.0);
    let rounded = size.mul_add(2.0 * LOG2_E, BIASED_ROUNDER);
    // Where `LN_2_REST` would change `r`, the result hardly depends on that.
    let r = (rounded - BIASED_ROUNDER).mul_add(-0.5 * LN_2, size);
    // The rule for the tanh of a sum, of which the first term has the tanh `below / above`.
    let (scale, t) = (f32::from_bits(rounded.to_bits() << 23), tanh_near(r, 1.0));
    let (below, above) = (scale - 1.0, scale + 1.0);
    with_sign_of(x, t.mul_add(above, below) / t.mul_add(below, above))
}

/// Within 2.6 ulp.
#[inline(always)]
pub(super) fn sigmoid(x: f32) -> f32 {
    let tail = if x > 0.0 { 1.0 } else { exp(x) };
    if is_steep(x) { tail } else { sigmoid_gentle(x) }
}

/// [`sigmoid`] for an `x` that is not steep.
#[inline(always)]
pub(super) fn sigmoid_gentle(x: f32) -> f32 {
    // With `t` twice the tanh of `r / 2`, the exponential of `r` is `(2 + t) / (2 - t)`.
    let (n, r) = split_ln_2(x);
    let (scale, t) = (power_of_two(n), tanh_near(r, 0.5));
    let grown = scale * (2.0 + t);
    grown / (grown + (2.0 - t))
}

/// Within 1 ulp.
#[inline(always)]
pub(super) fn log(x: f32) -> f32 {
    let is_subnormal = x < f32::MIN_POSITIVE;
    let normal = select_unpredictable(is_subnormal, x * (1 << 23) as f32, x);
    log_edges(x, log_normal(normal, if is_subnormal { -23 } else { 0 }, 0.0))
}

/// Whether `x` is other than a positive, normal number.
#[inline(always)]
pub(super) fn is_irregular(x: f32) -> bool {
    !(f32::MIN_POSITIVE.to_bits()..=f32::MAX.to_bits()).contains(&x.to_bits())
}

#[inline(always)]
pub(super) fn log_regular(x: f32) -> f32 {
    log_normal(x, 0, 0.0)
}

/// Within 1 ulp.
#[inline(always)]
pub(super) fn log1p(x: f32) -> f32 {
    let sum = 1.0 + x;
    let rounded_off = x - (sum - 1.0);
    let result = log_edges(sum, log_normal(sum, 0, rounded_off / sum));
    if sum == 1.0 { x } else { result }
}

/// Within 1 ulp.
#[inline(always)]
pub(super) fn erf(x: f32) -> f32 {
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
    let size = at_most(x.abs(), 4.0);
    let near = size.mul_add(polynomial(size * size, NEAR), size);
    let (n, r) = split_ln_2(polynomial(size, FAR));
    let far = (-power_of_two(n)).mul_add(expm1_near(r), 1.0 - power_of_two(n));
    with_sign_of(x, if size < 1.0 { near } else { far })
}

/// Within 1.6 ulp.
#[inline(always)]
pub(super) fn sin(x: f32) -> f32 {
    if is_far(x) { libm::sinf(x) } else { sin_near(x) }
}

/// Within 1.6 ulp.
#[inline(always)]
pub(super) fn cos(x: f32) -> f32 {
    if is_far(x) { libm::cosf(x) } else { cos_near(x) }
}

/// Whether `x` needs more digits of π than [`sin_near`] and [`cos_near`] have.
#[inline(always)]
pub(super) fn is_far(x: f32) -> bool {
    x.abs() > 32768.0
}

#[inline(always)]
pub(super) fn sin_near(x: f32) -> f32 {
    with_sign_of(x, turned_sine(x.abs(), 0))
}

#[inline(always)]
pub(super) fn cos_near(x: f32) -> f32 {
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
    with_sign_of(f32::from_bits(quadrant << 30), if quadrant & 1 == 0 { sine } else { cosine })
}

/// The `n` and the small `r` for which `x` is `n ln 2 + r`.
#[inline(always)]
fn split_ln_2(x: f32) -> (i32, f32) {
    let rounded = x.mul_add(LOG2_E, ROUNDER);
    let n = rounded - ROUNDER;
    let r = n.mul_add(-LN_2_REST, n.mul_add(-LN_2, x));
    (rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, r)
}

/// For `r` within `ln 2 / 2` of zero.
#[inline(always)]
fn expm1_near(r: f32) -> f32 {
    let square = r * r;
    // In two halves, which shortens the chain of dependent steps.
    let low = r.mul_add(0.16666546, 0.49999997);
    let high = square.mul_add(0.0013870646, r.mul_add(0.008366259, 0.041667435));
    square.mul_add(square.mul_add(high, low), r)
}

/// `tanh(k r) / k`, for `k r` within `ln 2 / 4` of zero.
#[inline(always)]
fn tanh_near(r: f32, k: f32) -> f32 {
    let square = r * r;
    (r * square).mul_add(square.mul_add(0.13110562 * (k * k * k * k), -0.33331272 * (k * k)), r)
}

/// `log(x * 2^shift) + correction` for a positive, normal `x`.
#[inline(always)]
fn log_normal(x: f32, shift: i32, correction: f32) -> f32 {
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
    let exponent = x.to_bits().wrapping_sub(FRAC_1_SQRT_2.to_bits()) as i32 >> 23;
    let f = f32::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32)) - 1.0;
    let n = (exponent + shift) as f32;
    let tail = (f * f).mul_add(polynomial(f, TAIL), n.mul_add(LN_2_REST, correction));
    n.mul_add(LN_2, f + tail)
}

/// `ordinary`, unless the logarithm of `x` is not finite.
#[inline(always)]
fn log_edges(x: f32, ordinary: f32) -> f32 {
    let not_positive = if x == 0.0 { f32::NEG_INFINITY } else { f32::NAN };
    let positive = if x == f32::INFINITY { x } else { ordinary };
    if x > 0.0 { positive } else { not_positive }
}

/// The coefficients start with the constant term.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let (mut sum, mut degree) = (coefficients[N - 1], N - 1);
    while degree > 0 {
        degree -= 1;
        sum = sum.mul_add(x, coefficients[degree]);
    }
    sum
}

#[inline(always)]
fn power_of_two(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) << 23) as u32)
}

/// NaN stays NaN.
#[inline(always)]
fn at_most(x: f32, limit: f32) -> f32 {
    if limit < x { limit } else { x }
}

/// `value`, negated if `x` has its sign bit set.
#[inline(always)]
fn with_sign_of(x: f32, value: f32) -> f32 {
    f32::from_bits(value.to_bits() ^ (x.to_bits() & SIGN))
}
