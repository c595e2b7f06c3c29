//! Small pieces that the functions of both widths share.

use super::{Float, Real};

/// The float that has the bits of `n`.
#[inline(always)]
pub(super) fn integer<F: Float>(n: u64) -> F {
    F::from_register_bits(n)
}

/// Horner's rule, which has the fewest steps. The coefficients start with the constant term.
#[inline(always)]
pub(super) fn horner<F: Float, R: Real<F>, const N: usize>(x: R, coefficients: [F; N]) -> R {
    let (mut sum, mut degree) = (R::from(coefficients[N - 1]), N - 1);
    while degree > 0 {
        degree -= 1;
        sum = sum.fma(x, coefficients[degree]);
    }
    sum
}

/// Estrin's scheme, which has the shortest chain of dependent steps, for 2 to 12 coefficients.
#[inline(always)]
pub(super) fn estrin<F: Float, R: Real<F>>(x: R, square: R, coefficients: &[F]) -> R {
    // Without loops, so that nothing is left to unroll before the caller's loop vectorises.
    macro_rules! join {
        ($name:ident, $half:literal, $part:ident) => {
            #[inline(always)]
            fn $name<F: Float, R: Real<F>>(powers: &[R], terms: &[F]) -> R {
                let [lower @ .., power] = powers else { unreachable!() };
                if terms.len() <= $half {
                    return $part(lower, terms);
                }
                power.fma($part(lower, &terms[$half..]), $part(lower, &terms[..$half]))
            }
        };
    }
    #[inline(always)]
    fn one<F: Float, R: Real<F>>(_: &[R], terms: &[F]) -> R {
        R::from(terms[0])
    }
    join!(two, 1, one);
    join!(four, 2, two);
    join!(eight, 4, four);

    if coefficients.len() <= 4 {
        return four(&[x, square], coefficients);
    }
    let fourth = square * square;
    if coefficients.len() <= 8 {
        return eight(&[x, square, fourth], coefficients);
    }
    let (low, high) = coefficients.split_at(4);
    fourth.fma(eight(&[x, square, fourth], high), four(&[x, square], low))
}

/// `a + b`, and what rounding took from that. `a` must be a multiple of the last place of `b`, as
/// it is if it is zero or the larger.
#[inline(always)]
pub(super) fn exact_sum<F: Float, R: Real<F>>(a: R, b: R) -> (R, R) {
    let sum = a + b;
    (sum, (a - sum) + b)
}

/// `a * b + c`, and what rounding took from that. `c` minus the result must be exact.
#[inline(always)]
pub(super) fn exact_fma<F: Float, R: Real<F>>(a: R, b: R, c: R) -> (R, R) {
    let sum = a.fma(b, c);
    (sum, a.fused(b, c - sum))
}

/// Whether `x` is a positive, normal number.
#[inline(always)]
pub(crate) fn is_regular<F: Float, R: Real<F>>(x: R) -> R::Test {
    x.is_above(integer((1 << F::FRACTION_BITS) - 1)) & x.is_below(F::from(f32::INFINITY))
}

/// `ordinary`, unless the logarithm of `x` is not finite.
#[inline(always)]
pub(super) fn log_edges<F: Float, R: Real<F>>(x: R, ordinary: R) -> R {
    let (zero, infinity) = (F::from(0.0), F::from(f32::INFINITY));
    let not_positive = R::choose(x.is_equal(zero), -infinity, F::from(f32::NAN));
    R::choose(x.is_above(zero), R::choose(x.is_equal(infinity), x, ordinary), not_positive)
}

/// Whether the `n` in `ROUNDER + n` is even.
#[inline(always)]
pub(super) fn is_even<F: Float, R: Real<F>>(rounded: R) -> R::Test {
    // The exponent is kept so that no subnormal number is compared.
    let exponent = F::ROUNDER.to_register_bits() >> F::FRACTION_BITS << F::FRACTION_BITS;
    rounded.bits_and(integer::<F>(exponent | 1)).is_equal(integer(exponent))
}
