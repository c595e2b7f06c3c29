//! The special values, and that every form of a function gives the same bits.

mod double;
mod single;
mod wide;

use std::f64::consts::{E, LN_2, SQRT_2};
use std::fmt::Debug;

use fastrand::Rng;

use super::{Float, Real};
use crate::{BinaryOp, Scalar, UnaryOp, scalar};

const SAMPLES: usize = 10_000;

fn unary<F: Scalar>(op: UnaryOp, x: F) -> F {
    F::from_register(scalar::unary(op, F::DTYPE)(x.to_register()))
}

fn pow<F: Scalar>(x: F, y: F) -> F {
    binary(BinaryOp::Pow, x, y)
}

fn binary<F: Scalar>(op: BinaryOp, x: F, y: F) -> F {
    F::from_register(scalar::binary(op, F::DTYPE)(x.to_register(), y.to_register()))
}

fn is_same(a: impl Into<f64>, b: impl Into<f64>) -> bool {
    let (a, b) = (a.into(), b.into());
    a.to_bits() == b.to_bits() || (a.is_nan() && b.is_nan())
}

fn between(rng: &mut Rng, low: f64, high: f64) -> f64 {
    low + (high - low) * rng.f64()
}

fn edges() -> impl Iterator<Item = f64> + Clone {
    let small = [0.0, 5e-324, f64::MIN_POSITIVE, 1e-45, f32::MIN_POSITIVE.into(), 1e-17, 1e-16];
    let middling =
        [0.5, 1.0, SQRT_2, 2.0, 3.0, 20.0, 40.0, 86.0, 104.0, 708.0, 1024.0 * LN_2, 745.0];
    let large = [746.0, 32768.0, 1e7, f32::MAX.into(), f64::MAX, f64::INFINITY, f64::NAN];
    let sizes = small.into_iter().chain(middling).chain(large);
    sizes.flat_map(|x| [x.next_down(), x, x.next_up()]).flat_map(|x| [x, -x])
}

fn doubles() -> impl Iterator<Item = f64> {
    let mut rng = Rng::with_seed(1);
    edges().chain((0..SAMPLES).flat_map(move |_| {
        let sized = between(&mut rng, -1.0, 1.0) * between(&mut rng, -60.0, 24.0).exp2();
        let [a, b, c, d] = [1.0, 4.0, 40.0, 750.0].map(|size| between(&mut rng, -size, size));
        [f64::from_bits(rng.u64(..)), sized, 1.0 + sized, a, b, c, d]
    }))
}

/// Bases up to `2^octaves`, with exponents for which the logarithm of the power is in a range.
fn power_operands(octaves: f64, [low, high]: [f64; 2]) -> impl Iterator<Item = (f64, f64)> {
    let mut rng = Rng::with_seed(2);
    (0..4 * SAMPLES).map(move |_| {
        let octaves = [1e-6, 0.6, 0.6, 8.0, octaves][rng.usize(..5)];
        let x = between(&mut rng, -octaves, octaves).exp2();
        (x, between(&mut rng, low, high) * [0.01, 1.0][rng.usize(..2)] / x.ln())
    })
}

fn check_forms<F>(narrow: fn(f64) -> F)
where
    F: Float + Scalar + Real<F, Test = bool> + Into<f64> + Debug,
{
    for op in UnaryOp::ALL {
        for x in doubles().map(narrow) {
            let Some((quick, test)) = super::common::<F, F>(op, x) else { break };
            let want = unary(op, x);
            assert!(test == Some(false) || is_same(quick, want), "quick {op:?}({x:?})");
            let general = super::general::<F, F>(op, x);
            assert!(general.is_none_or(|got| is_same(got, want)), "general {op:?}({x:?})");
        }
    }
    let pairs = edges().flat_map(|x| edges().map(move |y| (x, y)));
    let pairs = pairs.chain(power_operands(1022.0, [-750.0, 750.0]));
    for (x, y) in pairs.map(|(x, y)| (narrow(x), narrow(y))) {
        for op in [BinaryOp::Pow, BinaryOp::Atan2] {
            let (quick, holds) = super::binary::<F, F>(op, x, y).unwrap();
            assert!(!holds || is_same(quick, binary(op, x, y)), "{op:?}({x:?}, {y:?})");
        }
    }
}

#[test]
fn every_form_gives_the_bits_of_the_table() {
    check_forms(|x| x);
    check_forms(|x| x as f32);
}

/// Whether `x` is of the results that C prescribes.
fn is_special(x: f64) -> bool {
    x == 0.0 || !x.is_finite()
}

#[test]
fn special_values_are_those_of_c() {
    use UnaryOp::*;
    let functions = [
        (Exp, f64::exp as fn(f64) -> f64),
        (Expm1, f64::exp_m1),
        (Log, f64::ln),
        (Log1p, f64::ln_1p),
        (Sin, f64::sin),
        (Cos, f64::cos),
        (Tan, f64::tan),
        (Tanh, f64::tanh),
        (Erf, libm::erf),
        (Sigmoid, |x| if x < -40.0 { x.exp() } else { 1.0 / (1.0 + (-x).exp()) }),
    ];
    for (op, function) in functions {
        for x in edges() {
            let (got, want) = (unary(op, x), function(x));
            let is_fixed = is_special(x) || is_special(want) || (x.abs() < 1e-300 && op != Log);
            assert!(!is_fixed || is_same(got, want), "{op:?}({x:e}) is {got:e}");
        }
    }
    for (op, x, want) in [
        (Exp, 1.0, E),
        (Log, E, 1.0),
        (Tanh, 19.1, 1.0),
        (Tanh, -1e300, -1.0),
        (Erf, -6.0, -1.0),
        (Expm1, -38.0, -1.0),
        (Sigmoid, 38.0, 1.0),
    ] {
        assert_eq!(unary(op, x), want, "{op:?}({x})");
    }
}

#[test]
fn special_powers_are_those_of_c() {
    for (x, y) in edges().flat_map(|x| edges().map(move |y| (x, y))) {
        let is_fixed =
            |x: f64, y: f64, want| x == 1.0 || y == 1.0 || [x, y, want].into_iter().any(is_special);
        let want = x.powf(y);
        assert!(!is_fixed(x, y, want) || is_same(pow(x, y), want), "{x:e} ** {y:e}");
        let (x, y) = (x as f32, y as f32);
        let want = x.powf(y);
        assert!(
            !is_fixed(x.into(), y.into(), want.into()) || is_same(pow(x, y), want),
            "{x:e} ** {y:e}"
        );
    }
}

#[test]
fn special_angles_are_those_of_c() {
    for (y, x) in edges().flat_map(|y| edges().map(move |x| (y, x))) {
        let is_fixed = |y: f64, x: f64| is_special(x) || is_special(y) || x.abs() == y.abs();
        assert!(
            !is_fixed(y, x) || is_same(binary(BinaryOp::Atan2, y, x), y.atan2(x)),
            "{y:e}, {x:e}"
        );
        let (y, x) = (y as f32, x as f32);
        let is_fixed = is_fixed(y.into(), x.into());
        assert!(!is_fixed || is_same(binary(BinaryOp::Atan2, y, x), y.atan2(x)), "{y:e}, {x:e}");
    }
}
