//! Powers of a positive, normal base, in either width. Within 0.9 ulp.

use super::precise::{Reduced, is_gentle, log_parts};
use super::steps::is_regular;
use super::{Float, Real};

/// The power, and whether the base is regular and the result surely normal, as it must be.
#[inline(always)]
pub(super) fn gentle<F: Float, R: Real<F>>(x: R, y: R) -> (R, R::Test) {
    let (high, low) = log_of_power(x, y);
    (Reduced::new(high, Some(low)).exp_gentle(), is_regular(x) & is_gentle(high))
}

/// The power of a regular `x`, for any `y`.
#[inline(always)]
pub(crate) fn regular<F: Float, R: Real<F>>(x: R, y: R) -> R {
    let (high, low) = log_of_power(x, y);
    let ([least, most], one) = (F::EXP_RANGE, F::from(1.0));
    let within = Reduced::new(high, Some(low)).exp();
    let capped = R::choose(high.is_above(most), F::from(f32::INFINITY), within);
    R::choose(x.is_equal(one), one, R::choose(high.is_below(least), F::from(0.0), capped))
}

/// `y log x`, as a sum.
#[inline(always)]
fn log_of_power<F: Float, R: Real<F>>(x: R, y: R) -> (R, R) {
    let (high, low) = log_parts(x);
    let product = y * high;
    (product, y.fma(low, y.fused(high, product.negated())))
}
