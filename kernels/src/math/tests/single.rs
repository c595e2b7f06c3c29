//! The error bounds of float32, against float64.

use crate::{DType, UnaryOp, scalar};

type Exact = fn(f64) -> f64;

const BOUNDS: [(UnaryOp, Exact, f64); 9] = [
    (UnaryOp::Exp, f64::exp, 1.1),
    (UnaryOp::Expm1, f64::exp_m1, 1.7),
    (UnaryOp::Log, f64::ln, 1.0),
    (UnaryOp::Log1p, f64::ln_1p, 1.0),
    (UnaryOp::Tanh, f64::tanh, 2.6),
    (UnaryOp::Sigmoid, |x| 1.0 / (1.0 + (-x).exp()), 2.6),
    (UnaryOp::Erf, libm::erf, 1.0),
    (UnaryOp::Sin, f64::sin, 1.6),
    (UnaryOp::Cos, f64::cos, 1.6),
];

fn check(inputs: impl Iterator<Item = f32> + Clone) {
    for (op, exact, bound) in BOUNDS {
        let function = scalar::unary(op, DType::Float32);
        for x in inputs.clone() {
            let (got, want) =
                (f32::from_bits(function(x.to_bits().into()) as u32), exact(x.into()));
            let rounded = want as f32;
            let is_right = if want.is_nan() {
                got.is_nan()
            } else if rounded.is_infinite() || want == 0.0 {
                got.to_bits() == rounded.to_bits()
            } else {
                let ulp = f64::from(rounded.abs()) - f64::from(rounded.abs().next_down());
                let ulp =
                    ulp.max(f64::from_bits(want.to_bits() & 0x7ff << 52) / f64::from(1 << 23));
                (f64::from(got) - want).abs() <= bound * ulp
            };
            assert!(is_right, "{op:?}({x:e}) is {got:e}, not {want:e}");
        }
    }
}

#[test]
fn bounds_hold_on_a_sample() {
    let edges = [
        0.0,
        1e-45,
        f32::MIN_POSITIVE,
        1.0,
        4.0,
        88.72283,
        88.72284,
        103.9,
        32768.0,
        f32::MAX,
        f32::INFINITY,
    ];
    check(edges.into_iter().flat_map(|x| [x, -x, x.next_up(), -x.next_up()]));
    check((0..=u32::MAX).step_by(65_521).map(f32::from_bits));
    check((-20_000..20_000).map(|step| step as f32 * 3.01e-4));
}
