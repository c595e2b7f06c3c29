//! The functions of float64.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

use super::Real;
use super::forms::Forms;
use super::precise::{Constants, Ratio, Reduced, is_gentle, split_exponent};
use super::steps::{estrin, exact_fma, exact_sum, horner, integer, is_even, is_regular, log_edges};
use crate::UnaryOp;

impl Forms for f64 {
    #[inline(always)]
    fn common<R: Real<f64>>(op: UnaryOp, x: R) -> Option<(R, Option<R::Test>)> {
        Some(match op {
            UnaryOp::Exp => (exp_gentle(x), Some(is_gentle(x))),
            UnaryOp::Log => (log_regular(x), Some(is_regular(x))),
            UnaryOp::Sigmoid => (sigmoid_gentle(x), Some(is_gentle(x))),
            UnaryOp::Sin => (sin_near(x), Some(is_near(x))),
            UnaryOp::Cos => (cos_near(x), Some(is_near(x))),
            UnaryOp::Tan => (tan_near(x), Some(is_near(x))),
            _ => (Self::general(op, x)?, None),
        })
    }

    #[inline(always)]
    fn general<R: Real<f64>>(op: UnaryOp, x: R) -> Option<R> {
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

/// Within 0.9 ulp.
#[inline(always)]
pub(crate) fn exp<R: Real<f64>>(x: R) -> R {
    // Results that vanish are computed from zero, since underflow is slow on some processors.
    let [least, most] = f64::EXP_RANGE;
    let vanishes = x.is_below(least);
    R::choose(vanishes, 0.0, Reduced::new(R::choose(vanishes, 0.0, x.at_most(most)), None).exp())
}

/// [`exp`], in fewer steps, for a gentle `x`.
#[inline(always)]
pub(crate) fn exp_gentle<R: Real<f64>>(x: R) -> R {
    Reduced::new(x, None).exp_gentle()
}

/// Within 1.2 ulp.
#[inline(always)]
pub(crate) fn expm1<R: Real<f64>>(x: R) -> R {
    let (high, low) = half_expm1(R::choose(x.is_below(-40.0), -40.0, x).at_most(f64::EXP_RANGE[1]));
    R::choose(x.magnitude().is_below(1e-17), x, (high + low) * 2.0)
}

/// Within 1.4 ulp.
#[inline(always)]
pub(crate) fn tanh<R: Real<f64>>(x: R) -> R {
    let size = x.magnitude().at_most(20.0);
    let (high, low) = half_expm1(size + size);
    let (above, above_low) = exact_sum(high, low);
    let below = above + 1.0;
    // Past 2⁵³, taking one away rounds too.
    let below_excess = ((below - 1.0) - above).at_most(1.0);
    // The roundings of both terms are made good with `1 - quotient` for `1 / below`.
    let quotient = above / below;
    let rest = R::from(1.0) - quotient;
    rest.fma(quotient.fma(below_excess, rest * above_low), quotient).times_sign_of(x)
}

/// Within 1.6 ulp.
#[inline(always)]
pub(crate) fn sigmoid<R: Real<f64>>(x: R) -> R {
    let tail = R::choose(x.is_above(0.0), 1.0, exp(x));
    R::choose(is_gentle(x), sigmoid_gentle(x), tail)
}

/// [`sigmoid`] for a gentle `x`.
#[inline(always)]
pub(crate) fn sigmoid_gentle<R: Real<f64>>(x: R) -> R {
    let reduced = Reduced::new(x.negated(), None);
    let ((high, low), scale) = (reduced.parts(), reduced.scale(1.0));
    let grown = scale * high;
    let (sum, sum_low) = exact_sum(R::choose(grown.is_below(1.0), 1.0, grown), grown.at_most(1.0));
    R::from(1.0) / (sum + scale.fma(low, sum_low))
}

/// Within 0.6 ulp.
#[inline(always)]
pub(crate) fn log<R: Real<f64>>(x: R) -> R {
    let is_subnormal = x.is_below(f64::MIN_POSITIVE);
    let (n, m) = split_exponent(R::choose(is_subnormal, x * (1_u64 << 52) as f64, x));
    log_edges(x, log_reduced(n - R::choose(is_subnormal, 52.0, 0.0), m - 1.0, None))
}

/// [`log`], in fewer steps, for a positive, normal `x`.
#[inline(always)]
pub(crate) fn log_regular<R: Real<f64>>(x: R) -> R {
    let (n, m) = split_exponent(x);
    log_reduced(n, m - 1.0, None)
}

/// Within 0.6 ulp.
#[inline(always)]
pub(crate) fn log1p<R: Real<f64>>(x: R) -> R {
    let sum = x + 1.0;
    let (n, m) = split_exponent(sum);
    // Near zero, what the sum rounds off is too large a part of the result to be a correction.
    let is_small = n.is_equal(0.0);
    let correction = R::choose(is_small, 0.0, (x - (sum - 1.0)) / sum);
    let ordinary = log_reduced(n, R::choose(is_small, x, m - 1.0), Some(correction));
    R::choose(sum.is_equal(1.0), x, log_edges(sum, ordinary))
}

/// Within 1.2 ulp.
#[inline(always)]
pub(crate) fn erf<R: Real<f64>>(x: R) -> R {
    const NEAR: [f64; 13] = [
        0.1283791670955126,
        -0.3761263890318375,
        0.11283791670954885,
        -0.026866170645077854,
        0.005223977624828248,
        -0.0008548326981415527,
        0.00012055331132608114,
        -1.4925595764210018e-5,
        1.6461008355589227e-6,
        -1.6350394982322373e-7,
        1.4660320720673581e-8,
        -1.1374926029016836e-9,
        5.960637007654605e-11,
    ];
    /// The logarithm of `1 - erf(1 + t)`, for `t` from 0 to 5.
    const FAR: [f64; 18] = [
        -1.8496055099332482,
        -2.6389675142347753,
        -0.8431072563594265,
        -0.041561098024865024,
        0.010033825177077139,
        -0.0019779012036889635,
        0.0002373163876088356,
        2.629645321598933e-5,
        -2.719921273105572e-5,
        9.671707467331032e-6,
        -2.1322731680737338e-6,
        2.0505914916090166e-7,
        5.78773794719298e-8,
        -3.333869519823111e-8,
        8.504353686951254e-9,
        -1.316480924088e-9,
        1.1904260395914698e-10,
        -4.851287326094624e-12,
    ];
    let size = x.magnitude().at_most(6.0);
    let far = R::from(1.0) - exp_gentle(horner(size - 1.0, FAR));
    let near = size.fma(horner(size * size, NEAR), size);
    R::choose(size.is_below(1.0), near, far).times_sign_of(x)
}

/// Whether [`sin_near`], [`cos_near`] and [`tan_near`] have enough digits of π for `x`.
#[inline(always)]
pub(crate) fn is_near<R: Real<f64>>(x: R) -> R::Test {
    x.magnitude().is_below(1e7)
}

/// Within 0.8 ulp.
#[inline(always)]
pub(crate) fn sin_near<R: Real<f64>>(x: R) -> R {
    let turned = Turned::new(x.magnitude());
    turned.sine_in(turned.quadrant).times_sign_of(x)
}

/// Within 0.8 ulp.
#[inline(always)]
pub(crate) fn cos_near<R: Real<f64>>(x: R) -> R {
    let turned = Turned::new(x);
    turned.sine_in(turned.quadrant.bits_add(integer::<f64>(1)))
}

/// Within 1 ulp.
#[inline(always)]
pub(crate) fn tan_near<R: Real<f64>>(x: R) -> R {
    let Turned { quadrant, sine, cosine } = Turned::new(x.magnitude());
    let even = is_even(quadrant);
    let above = (R::choose(even, sine.0, cosine.0), R::choose(even, sine.1, cosine.1));
    let below = (R::choose(even, cosine.0, sine.0), R::choose(even, cosine.1, sine.1));
    let inverse = R::from(1.0) / (below.0 + below.1);
    let quotient = (above.0 + above.1) * inverse;
    let minus = quotient.negated();
    let residue = minus.fused(below.0, above.0) + minus.fma(below.1, above.1);
    residue.fma(inverse, quotient).bits_xor(quadrant.bits_left(63)).times_sign_of(x)
}

/// `expm1(x) / 2` as a sum. Halved, the scale is finite whenever the result is.
#[inline(always)]
fn half_expm1<R: Real<f64>>(x: R) -> (R, R) {
    let reduced = Reduced::new(x, None);
    let half = reduced.scale(0.5);
    let (high, low) = exact_fma(half, reduced.r, half - 0.5);
    (high, half.fma(reduced.curve(reduced.rest), low))
}

/// `n ln 2 + log(1 + f) + correction`.
#[inline(always)]
fn log_reduced<R: Real<f64>>(n: R, f: R, correction: Option<R>) -> R {
    const TAIL: [f64; 7] = [
        0.08333333333333418,
        0.0124999999998177,
        0.0022321428704715,
        0.00043402731647351804,
        8.878692862464895e-5,
        1.8693945691417454e-5,
        4.5152862469815385e-6,
    ];
    let Ratio { s, residue, .. } = Ratio::new(f);
    let (high, low) = exact_sum(n * f64::SHORT_LN_2[0], s);
    let small = match correction {
        Some(correction) => n.fma(f64::SHORT_LN_2[1], correction) + low,
        None => n.fma(f64::SHORT_LN_2[1], low),
    };
    let square = s * s;
    let series = estrin(square, square * square, &TAIL);
    high + (square * s).fma(series, residue.fma(s.fma(-0.5, 1.0), small))
}

/// An angle as `n` quarter turns and the rest.
#[derive(Clone, Copy)]
struct Turned<R> {
    /// `ROUNDER + n`.
    quadrant: R,
    /// Of the rest, as a sum.
    sine: (R, R),
    cosine: (R, R),
}

impl<R: Real<f64>> Turned<R> {
    #[inline(always)]
    fn new(x: R) -> Self {
        /// What `FRAC_PI_2` lacks. The first part has 30 bits, so that `n` times it is exact.
        const REST: [f64; 2] = [6.12323399409214e-17, 1.6446256936324258e-26];
        const SINE: [f64; 7] = [
            -0.16666666666666666,
            0.008333333333333097,
            -0.00019841269841051746,
            2.7557319126221905e-6,
            -2.505208515467738e-8,
            1.6056145104661985e-10,
            -7.479808821121243e-13,
        ];
        const COSINE: [f64; 6] = [
            0.0416666666666666,
            -0.0013888888888874487,
            2.4801587289683605e-5,
            -2.755731440507564e-7,
            2.087572986567055e-9,
            -1.1359965107863605e-11,
        ];
        let quadrant = x.fma(FRAC_2_PI, f64::ROUNDER);
        let n = quadrant - f64::ROUNDER;
        let (r, low) = exact_fma(n, R::from(-REST[0]), n.fused(-FRAC_PI_2, x));
        let low = n.fma(-REST[1], low);

        let square = r * r;
        let fourth = square * square;
        let (parabola, parabola_low) = exact_fma(r * -0.5, r, R::from(1.0));
        // The first term is added last, as its rounding matters most.
        let series = square.fma(estrin(square, fourth, &SINE[1..]), SINE[0]);
        let sine = (r * square).fma(series, low * parabola);
        let cosine = fourth.fma(estrin(square, fourth, &COSINE), parabola_low - r * low);
        Self { quadrant, sine: (r, sine), cosine: (parabola, cosine) }
    }

    /// The sine of the rest plus the quarter turns in `quadrant`.
    #[inline(always)]
    fn sine_in(self, quadrant: R) -> R {
        let (sine, cosine) = (self.sine.0 + self.sine.1, self.cosine.0 + self.cosine.1);
        R::choose(is_even(quadrant), sine, cosine).times_sign_of(quadrant.bits_left(62))
    }
}
