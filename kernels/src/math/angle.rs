//! The angle of a point, in either width. Within 2 ulp.

use super::steps::estrin;
use super::{Float, Real};

/// The angle, and whether the point is near enough for it.
#[inline(always)]
pub(super) fn near<F: Float, R: Real<F>>(y: R, x: R) -> (R, R::Test) {
    let [zero, half, one, two, four] = [0.0, 0.5, 1.0, 2.0, 4.0].map(F::from);
    let (across, up) = (x.magnitude(), y.magnitude());
    let is_steep = across.is_below(up);
    let (small, large) = (R::choose(is_steep, across, up), R::choose(is_steep, up, across));
    // The angle from the nearest axis, or from the diagonal, where the difference is exact.
    let is_diagonal = large.is_below(small * two);
    let divisor =
        R::choose(is_diagonal, small + large, R::choose(large.is_equal(zero), one, large));
    let t = R::choose(is_diagonal, small - large, small) / divisor;
    let square = t * t;
    let series = square.fma(estrin(square, square * square, &F::ATAN_TAIL[1..]), F::ATAN_TAIL[0]);

    let is_left = R::from(half).times_sign_of(x).is_below(zero);
    let eighths = R::choose(is_diagonal, one, R::choose(is_steep, two, zero));
    let eighths = R::choose(is_left, R::from(four) - eighths, eighths);
    let t = R::choose(is_steep, t.negated(), t).times_sign_of(x);
    let rest = t + (t * square).fma(series, eighths * F::FRAC_PI_4[1]);
    (eighths.fma(F::FRAC_PI_4[0], rest).times_sign_of(y), large.is_below(F::from(1e37)))
}

/// [`near`], or else `far`.
#[inline(always)]
pub(crate) fn any<F: Float + Real<F, Test = bool>>(y: F, x: F, far: fn(F, F) -> F) -> F {
    let (angle, is_near) = near(y, x);
    if is_near { angle } else { far(y, x) }
}
