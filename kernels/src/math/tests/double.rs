//! The error bounds of float64, and of powers.

use std::f64::consts::{FRAC_PI_2, LN_2};

use fastrand::Rng;

use super::wide::{self, Scaled, wide};
use super::{SAMPLES, between, binary, doubles, pow, power_operands, unary};
use crate::BinaryOp::Atan2;
use crate::UnaryOp::{self, *};

/// In the last place of a float with so many `digits`, whose least positive value is `2^least`.
fn error(got: f64, (want, n): Scaled, digits: i32, least: i32) -> f64 {
    let is_just_below = want.0.to_bits() << 12 == 0 && want.1 / want.0 < 0.0;
    let place = (libm::ilogb(want.0) + n + 1 - digits - i32::from(is_just_below)).max(least);
    (wide(libm::scalbn(got, -place)) - wide::scale(want, n - place)).0.abs()
}

/// Holds the errors to `bound`, and the share of them that are correctly rounded to `share`.
fn hold<T: std::fmt::Debug>(
    name: &str,
    errors: impl Iterator<Item = (T, f64)>,
    bound: f64,
    share: f64,
) {
    let (mut rounded, mut count) = (0, 0);
    for (operands, error) in errors {
        assert!(error <= bound, "{name} of {operands:?} is {error} ulp off");
        (rounded, count) = (rounded + u32::from(error <= 0.5), count + 1);
    }
    assert!(f64::from(rounded) > share * f64::from(count), "{name}: {rounded} of {count}");
}

fn check(op: UnaryOp, exact: fn(f64) -> Scaled, [low, high]: [f64; 2], bound: f64, share: f64) {
    let inputs = doubles().filter(|&x| low < x && x <= high && x != 0.0);
    let errors = inputs.map(|x| (x, exact(x))).filter(|(_, want)| want.0.0 != 0.0);
    hold(
        &format!("{op:?}"),
        errors.map(|(x, want)| (x, error(unary(op, x), want, 53, -1074))),
        bound,
        share,
    );
}

const NEAR: [f64; 2] = [-1e7, 1e7];
const FINITE: [f64; 2] = [f64::MIN, f64::MAX];

#[test]
fn exponentials_are_within_bounds() {
    let range = [f64::MIN, 1024.0 * LN_2];
    check(Exp, |x| wide::exp(wide(x)), range, 0.9, 0.98);
    check(Expm1, wide::expm1, range, 1.2, 0.95);
    check(Tanh, |x| (wide::tanh(x), 0), FINITE, 1.4, 0.8);
    check(Sigmoid, wide::sigmoid, FINITE, 1.6, 0.7);
    check(Erf, wide::erf, FINITE, 1.2, 0.85);
}

#[test]
fn logarithms_are_within_bounds() {
    check(Log, |x| (wide::log(wide(x)), 0), [0.0, f64::MAX], 0.6, 0.99);
    check(Log1p, |x| (wide::log1p(x), 0), [-1.0, f64::MAX], 0.6, 0.99);
}

#[test]
fn circular_functions_are_within_bounds() {
    check(Sin, |x| (wide::sin(x, 0), 0), NEAR, 0.8, 0.98);
    check(Cos, |x| (wide::sin(x, 1), 0), NEAR, 0.8, 0.98);
    check(Tan, |x| (wide::sin(x, 0) / wide::sin(x, 1), 0), NEAR, 1.0, 0.95);
}

#[test]
fn accuracy_is_relative_near_quarter_turns() {
    let quarter = wide::Wide(FRAC_PI_2, 6.123233995736766e-17);
    let nearest = (1..6_366_197).map(|n| quarter * wide(n.into()));
    // Those in which the most digits cancel.
    for x in nearest.filter(|x| x.1.abs() < 1e-14).map(|x| x.0) {
        let (sine, cosine) = (wide::sin(x, 0), wide::sin(x, 1));
        for (op, want, bound) in [(Sin, sine, 0.8), (Cos, cosine, 0.8), (Tan, sine / cosine, 1.0)] {
            assert!(error(unary(op, x), (want, 0), 53, -1074) <= bound, "{op:?}({x:e})");
        }
    }
}

#[test]
fn angles_are_within_bounds() {
    let mut rng = Rng::with_seed(4);
    let mut coordinate = || between(&mut rng, -1.0, 1.0) * [1.0, 1.0, 1e-3, 1e9][rng.usize(..4)];
    let points = Vec::from_iter((0..4 * SAMPLES).map(|_| (coordinate(), coordinate())));
    // A step of Newton's method from the angle found.
    let errors = points.iter().map(|&(y, x)| {
        let got = binary(Atan2, y, x);
        let (sine, cosine) = (wide::sin(got, 0), wide::sin(got, 1));
        let step = (wide(y) * cosine - wide(x) * sine) / (wide(x) * cosine + wide(y) * sine);
        assert!((got - y.atan2(x)).abs() < 1e-9);
        ((y, x), error(got, (wide(got) + step, 0), 53, -1074))
    });
    hold("float64 angle", errors, 2.0, 0.85);
    let errors = points.iter().map(|&(y, x)| (y as f32, x as f32)).map(|(y, x)| {
        let want = wide(f64::from(y).atan2(x.into()));
        ((y, x), error(binary(Atan2, y, x).into(), (want, 0), 24, -149))
    });
    hold("float32 angle", errors, 2.0, 0.85);
}

#[test]
fn powers_are_within_bounds() {
    let errors = power_operands(1022.0, [-746.0, 709.7]).map(|(x, y)| {
        ((x, y), error(pow(x, y), wide::exp(wide::log(wide(x)) * wide(y)), 53, -1074))
    });
    hold("float64 power", errors, 0.9, 0.97);

    let singles = power_operands(126.0, [-104.0, 88.0]).map(|(x, y)| (x as f32, y as f32));
    let errors = singles.filter_map(|(x, y)| {
        let want = f64::from(x).powf(y.into());
        (want > 0.0 && want < f32::MAX.into())
            .then(|| ((x, y), error(pow(x, y).into(), (wide(want), 0), 24, -149)))
    });
    hold("float32 power", errors, 0.9, 0.97);
}

#[test]
fn exact_powers_are_exact() {
    for base in 2..200_u64 {
        let powers = (1..).map_while(|n| Some((n, base.checked_pow(n).filter(|&p| p < 1 << 53)?)));
        for (n, power) in powers {
            assert_eq!(pow(base as f64, n.into()), power as f64);
            assert!(power > 1 << 24 || pow(base as f32, n as f32) == power as f32);
        }
    }
    for n in -1080..1030 {
        assert_eq!(pow(2.0, n.into()), libm::scalbn(1.0, n));
        assert_eq!(pow(0.5, -n as f32), libm::scalbnf(1.0, n));
    }
    assert_eq!(pow(10.0, 22.0), 1e22);
    let mut rng = Rng::with_seed(3);
    for _ in 0..SAMPLES {
        let (x, root) = (between(&mut rng, -1022.0, 1024.0).exp2(), f64::from(rng.u32(1..1 << 26)));
        assert_eq!((pow(x, 1.0), pow(x, 0.0), pow(1.0, x)), (x, 1.0, 1.0));
        assert_eq!(pow(root * root, 0.5), root);
        let (x, root) =
            (between(&mut rng, -126.0, 127.9).exp2() as f32, f32::from(rng.u16(1..1 << 12)));
        assert_eq!((pow(x, 1.0), pow(root * root, 0.5)), (x, root));
    }
}
