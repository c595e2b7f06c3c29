//! Exponentials and logarithms of either width, carried in two floats so that they round once.

use std::{f32, f64};

use super::steps::{estrin, exact_fma, exact_sum, integer};
use super::{Float, Real};

pub trait Constants: Sized + 'static {
    const FRACTION_BITS: u8;
    const EXPONENT_BIAS: u64;
    /// Adding this rounds to an integer, and leaves that in the low bits.
    const ROUNDER: Self;
    /// Below this size the exponentials of a number and of its negative are normal.
    const GENTLE: Self;
    /// Beyond these the exponential is zero or infinite.
    const EXP_RANGE: [Self; 2];
    const LOG2_E: Self;
    const FRAC_1_SQRT_2: Self;
    /// The nearest float, and what that lacks.
    const LN_2: [Self; 2];
    /// As `LN_2`, but the first part times any exponent is exact.
    const SHORT_LN_2: [Self; 2];
    const TWELFTH: [Self; 2];
    /// `(exp(r) - 1 - r - r²/2) / r³`, for `r` within `ln 2 / 2` of zero.
    const EXP_TAIL: &[Self];
    /// `(2 atanh(s/2) - s - s³/12) / s⁵` in powers of `s²`, for the `s` of [`Ratio`].
    const LOG_TAIL: &[Self];
    const FRAC_PI_4: [Self; 2];
    /// `(atan(t) - t) / t³` in powers of `t²`, for `t` within 1/2 of zero.
    const ATAN_TAIL: &[Self];
}

impl Constants for f32 {
    const FRACTION_BITS: u8 = 23;
    const EXPONENT_BIAS: u64 = 127;
    const ROUNDER: f32 = (3 << 22) as f32;
    const GENTLE: f32 = 86.0;
    const EXP_RANGE: [f32; 2] = [-104.0, 89.0];
    const LOG2_E: f32 = f32::consts::LOG2_E;
    const FRAC_1_SQRT_2: f32 = f32::consts::FRAC_1_SQRT_2;
    const LN_2: [f32; 2] = [f32::consts::LN_2, -1.9046542e-9];
    const SHORT_LN_2: [f32; 2] = [45426.0 / 65536.0, 1.4286068e-6];
    const TWELFTH: [f32; 2] = [1.0 / 12.0, -2.483527e-9];
    const EXP_TAIL: &[f32] = &[0.16666666, 0.04166648, 0.008333569, 0.0013933384, 0.00019741];
    const LOG_TAIL: &[f32] = &[0.012500048, 0.002230242, 0.00045740997];
    const FRAC_PI_4: [f32; 2] = [f32::consts::FRAC_PI_4, -2.1855694e-8];
    const ATAN_TAIL: &[f32] =
        &[-0.33333334, 0.19999875, -0.142798, 0.110068806, -0.08235506, 0.04225686];
}

impl Constants for f64 {
    const FRACTION_BITS: u8 = 52;
    const EXPONENT_BIAS: u64 = 1023;
    const ROUNDER: f64 = (3_u64 << 51) as f64;
    const GENTLE: f64 = 708.0;
    const EXP_RANGE: [f64; 2] = [-746.0, 710.0];
    const LOG2_E: f64 = f64::consts::LOG2_E;
    const FRAC_1_SQRT_2: f64 = f64::consts::FRAC_1_SQRT_2;
    const LN_2: [f64; 2] = [f64::consts::LN_2, 2.3190468138462996e-17];
    const SHORT_LN_2: [f64; 2] = [0.6931471805598903, 5.497923018708371e-14];
    const TWELFTH: [f64; 2] = [1.0 / 12.0, 4.625929269271485e-18];
    const EXP_TAIL: &[f64] = &[
        0.16666666666666677,
        0.041666666666666616,
        0.00833333333332142,
        0.0013888888888919826,
        0.00019841269886681302,
        2.480158724555835e-5,
        2.755724362272281e-6,
        2.7557346032388404e-7,
        2.510925227547906e-8,
        2.0891615898523554e-9,
    ];
    const LOG_TAIL: &[f64] = &[
        0.012499999999999994,
        0.002232142857144046,
        0.0004340277776915457,
        8.87784123124453e-5,
        1.877997875805478e-5,
        4.069902942722466e-6,
        8.908012984705097e-7,
        2.285137629417008e-7,
    ];
    const FRAC_PI_4: [f64; 2] = [f64::consts::FRAC_PI_4, 3.061616997868383e-17];
    const ATAN_TAIL: &[f64] = &[
        -0.3333333333333333,
        0.19999999999999488,
        -0.14285714285599188,
        0.11111111100917376,
        -0.09090908620322523,
        0.07692294712540285,
        -0.06666435677235948,
        0.05879578429582425,
        -0.05240099507994713,
        0.04628024868570153,
        -0.03806653672057366,
        0.025006503566489507,
        -0.009215792047089858,
    ];
}

/// Whether the exponentials of `x` and of `-x` are surely normal numbers.
#[inline(always)]
pub(crate) fn is_gentle<F: Float, R: Real<F>>(x: R) -> R::Test {
    x.magnitude().is_below(F::GENTLE)
}

/// An argument as `n ln 2 + r + rest`, with `r` small and `rest` far smaller.
#[derive(Clone, Copy)]
pub(super) struct Reduced<R> {
    /// `ROUNDER + n`.
    rounded: R,
    pub r: R,
    pub rest: R,
}

impl<R> Reduced<R> {
    /// Of `x + extra`.
    #[inline(always)]
    pub fn new<F: Float>(x: R, extra: Option<R>) -> Self
    where
        R: Real<F>,
    {
        let rounded = x.fma(F::LOG2_E, F::ROUNDER);
        let n = rounded - F::ROUNDER;
        let rest = match extra {
            Some(extra) => n.fma(-F::LN_2[1], extra),
            None => n * -F::LN_2[1],
        };
        Self { rounded, r: n.fused(-F::LN_2[0], x), rest }
    }

    /// `exp(r + rest) - 1 - r - rest + small`.
    #[inline(always)]
    pub fn curve<F: Float>(self, small: R) -> R
    where
        R: Real<F>,
    {
        let r = self.r + self.rest;
        let square = r * r;
        (square * r).fma(estrin(r, square, F::EXP_TAIL), (r * F::from(0.5)).fma(r, small))
    }

    /// `exp(r + rest)`, as a sum.
    #[inline(always)]
    pub fn parts<F: Float>(self) -> (R, R)
    where
        R: Real<F>,
    {
        let (high, low) = exact_sum(R::from(F::from(1.0)), self.r);
        (high, self.curve(low + self.rest))
    }

    /// `normal * 2^n`, if that is normal too.
    #[inline(always)]
    pub fn scale<F: Float>(self, normal: impl Into<R>) -> R
    where
        R: Real<F>,
    {
        self.rounded.bits_left(F::FRACTION_BITS).bits_add(normal)
    }

    /// The exponential of a gentle argument.
    #[inline(always)]
    pub fn exp_gentle<F: Float>(self) -> R
    where
        R: Real<F>,
    {
        let (high, low) = self.parts();
        self.scale(high + low)
    }

    /// The exponential of an argument within `EXP_RANGE`.
    #[inline(always)]
    pub fn exp<F: Float>(self) -> R
    where
        R: Real<F>,
    {
        let (high, low) = self.parts();
        // Two factors reach the subnormal numbers and infinity, which one could not.
        let origin = F::ROUNDER.to_register_bits() - 2 * F::EXPONENT_BIAS;
        let fields = self.rounded.bits_sub(integer::<F>(origin));
        let half = fields.bits_right(1);
        (high + low)
            * half.bits_left(F::FRACTION_BITS)
            * fields.bits_sub(half).bits_left(F::FRACTION_BITS)
    }
}

/// The integer `n` and the `m` from `1/√2` to `√2` for which a positive, normal `x` is `2^n m`.
#[inline(always)]
pub(super) fn split_exponent<F: Float, R: Real<F>>(x: R) -> (R, R) {
    let (one, least) = (F::from(1.0).to_register_bits(), F::FRAC_1_SQRT_2.to_register_bits());
    let rounder = F::ROUNDER.to_register_bits();
    let moved = x.bits_add(integer::<F>(one - least));
    let biased = moved.bits_right(F::FRACTION_BITS).bits_xor(F::ROUNDER);
    let fraction = moved.bits_and(integer::<F>((1 << F::FRACTION_BITS) - 1));
    (biased - integer::<F>(rounder + F::EXPONENT_BIAS), fraction.bits_add(F::FRAC_1_SQRT_2))
}

/// The `s = f / (1 + f/2)` for which `log(1 + f)` is `2 atanh(s/2)`, an odd series that is short.
pub(super) struct Ratio<R> {
    pub s: R,
    /// `f - s (1 + f/2)`, which rounding leaves.
    pub residue: R,
    pub divisor: R,
}

impl<R> Ratio<R> {
    #[inline(always)]
    pub fn new<F: Float>(f: R) -> Self
    where
        R: Real<F>,
    {
        let divisor = f.fma(F::from(0.5), F::from(1.0));
        let s = f / divisor;
        Self { s, residue: s.fused(f * F::from(-0.5), f - s), divisor }
    }
}

/// The logarithm of a positive, normal `x` as a sum, with about 12 more bits than one float has.
#[inline(always)]
pub(super) fn log_parts<F: Float, R: Real<F>>(x: R) -> (R, R) {
    let (n, m) = split_exponent(x);
    let Ratio { s, residue, divisor } = Ratio::new(m - F::from(1.0));
    let (square, minus_s) = (s * s, s.negated());
    let cube = square * s;
    let square_excess = minus_s.fused(s, square);
    let cube_excess = square_excess.fma(s, minus_s.fused(square, cube));

    // The first term is added last, as its rounding matters most.
    let tail = square.fma(estrin(square, square * square, &F::LOG_TAIL[1..]), F::LOG_TAIL[0]);
    let (factor, factor_low) = exact_fma(square, tail, R::from(F::TWELFTH[0]));
    let factor_low = factor_low + square_excess.fma(-F::LOG_TAIL[0], F::TWELFTH[1]);

    let (linear, linear_low) = exact_sum(n * F::SHORT_LN_2[0], s);
    let (high, low) = exact_fma(cube, factor, linear);
    let small = residue.fma(divisor / m, n.fma(F::SHORT_LN_2[1], linear_low));
    (high, low + cube.fma(factor_low, cube_excess.negated().fma(factor, small)))
}
