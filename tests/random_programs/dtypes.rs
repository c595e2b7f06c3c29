//! Arithmetic in the dtypes that netc computes by way of others, against Rust's own.

use DType::*;
use fastrand::Rng;
use netc::{CompilationUnit, Complex, DType, Program, Tensor, f16};

use super::generate::seeds;

const INTEGERS: [DType; 8] = [Int8, Int16, Int32, Int64, UInt8, UInt16, UInt32, UInt64];
/// Enough for whole vectors, and a part of one.
const COUNT: usize = 203;

/// Each `number` is an element, or a part of one. Integers wrap.
pub fn tensor(dtype: DType, shape: &[usize], number: &mut dyn FnMut() -> i128) -> Tensor {
    macro_rules! of {
        ($element:expr) => {
            Tensor::new(shape, (0..shape.iter().product()).map(|_: usize| $element).collect())
                .unwrap()
        };
    }
    match dtype {
        Int8 => of!(number() as i8),
        Int16 => of!(number() as i16),
        Int32 => of!(number() as i32),
        Int64 => of!(number() as i64),
        UInt8 => of!(number() as u8),
        UInt16 => of!(number() as u16),
        UInt32 => of!(number() as u32),
        UInt64 => of!(number() as u64),
        Float16 => of!(f16::from_f32(number() as f32)),
        Float32 => of!(number() as f32),
        Float64 => of!(number() as f64),
        Complex64 => of!(Complex::new(number() as f32, number() as f32)),
        Complex128 => of!(Complex::new(number() as f64, number() as f64)),
        _ => of!(number() != 0),
    }
}

/// The elements or their parts, unless they are integers or bools.
pub fn floats(x: &Tensor) -> Option<Vec<f64>> {
    Some(match x.dtype() {
        Float16 => x.as_slice::<f16>()?.iter().map(|&x| x.into()).collect(),
        Float32 => x.as_slice::<f32>()?.iter().map(|&x| x.into()).collect(),
        Complex64 => {
            x.as_slice::<Complex<f32>>()?.iter().flat_map(|z| [z.re.into(), z.im.into()]).collect()
        }
        Complex128 => x.as_slice::<Complex<f64>>()?.iter().flat_map(|z| [z.re, z.im]).collect(),
        _ => x.as_slice::<f64>()?.to_vec(),
    })
}

/// The results of `expressions` of `x` and `y`, plain and then optimised.
fn evaluate(expressions: &[&str], x: &Tensor, y: &Tensor) -> [Vec<Tensor>; 2] {
    let source = format!("def main(x, y):\n    return {},\n", expressions.join(", "));
    let mut unit = CompilationUnit::new();
    let net = unit.define("dtypes.def", &source).and_then(|()| unit.create_net("main")).unwrap();
    [false, true].map(|optimize| {
        let mut session = Program::builder(&net).optimize(optimize).build().unwrap().session();
        let outputs = session
            .run([("x", x.view()), ("y", y.view())])
            .unwrap_or_else(|error| panic!("{error}"));
        outputs.into_vec().into_iter().map(|(_, tensor)| tensor).collect()
    })
}

/// Often small, or next to a power of two.
fn integer(rng: &mut Rng, dtype: DType) -> i128 {
    let [low, high] = dtype.limits();
    let any = match rng.u8(..3) {
        0 => rng.i128(-3..70),
        1 => (1 << rng.u32(..65)) + rng.i128(-2..=1),
        _ => rng.i128(..) >> rng.u32(60..128),
    };
    (any - low).rem_euclid(high - low + 1) + low
}

fn floor_divide(x: i128, y: i128) -> i128 {
    (x * y.signum()).div_euclid(y.abs())
}

fn power(x: i128, y: i128) -> i128 {
    let step = |total: i128, bit: u32| {
        total.wrapping_mul(total).wrapping_mul(if y >> bit & 1 == 1 { x } else { 1 })
    };
    (0..64).rev().fold(1, step)
}

#[test]
fn integers_are_exact() {
    type Rule = fn(i128, i128) -> i128;
    let arithmetic: [(&str, Rule); 14] = [
        ("x + y", |x, y| x + y),
        ("x - y", |x, y| x - y),
        ("x * y", i128::wrapping_mul),
        ("x // (y | 1)", |x, y| floor_divide(x, y | 1)),
        ("x % (y | 2)", |x, y| x - floor_divide(x, y | 2) * (y | 2)),
        ("fmod(x, y | 4)", |x, y| x % (y | 4)),
        ("x ** relu(y)", |x, y| power(x, y.max(0))),
        ("x << y", |x, y| if (0..64).contains(&y) { x << y } else { 0 }),
        ("x >> y", |x, y| x >> if (0..64).contains(&y) { y } else { 64 }),
        ("x >> 3 ^ ~y", |x, y| x >> 3 ^ !y),
        ("maximum(x, y) // 3", |x, y| x.max(y).div_euclid(3)),
        ("where(x < y, -x, abs(y))", |x, y| if x < y { -x } else { y.abs() }),
        ("sign(x)", |x, _| x.signum()),
        ("minimum(x, 100)", |x, _| x.min(100)),
    ];
    let mut rng = Rng::with_seed(seeds().start);
    for dtype in INTEGERS {
        let other = INTEGERS[rng.usize(..8)];
        let [xs, ys, others] = [dtype, dtype, other]
            .map(|it| Vec::from_iter((0..COUNT).map(|_| integer(&mut rng, it))));
        let each = |dtype, rule: &dyn Fn(usize) -> i128| {
            let mut numbers = (0..COUNT).map(rule);
            tensor(dtype, &[COUNT], &mut || numbers.next().unwrap())
        };
        let (x, y) = (each(dtype, &|at| xs[at]), each(dtype, &|at| ys[at]));
        let mut cases = Vec::from_iter(
            arithmetic
                .map(|(text, rule)| (text.to_owned(), each(dtype, &|at| rule(xs[at], ys[at])))),
        );
        cases.extend(
            INTEGERS
                .into_iter()
                .chain([Float32, Float64])
                .map(|to| (format!("{to}(x)"), each(to, &|at| xs[at]))),
        );
        let mut sorted = xs.clone();
        sorted.sort_unstable();
        cases.push(("sort(x)".into(), each(dtype, &|at| sorted[at])));
        cases.push(("x - max(x)".into(), each(dtype, &|at| xs[at] - sorted[COUNT - 1])));
        cases
            .push((format!("cumsum(x, dtype={dtype})"), each(dtype, &|at| xs[..=at].iter().sum())));
        let texts = Vec::from_iter(cases.iter().map(|case| case.0.as_str()));
        for results in evaluate(&texts, &x, &y) {
            cases.iter().zip(results).for_each(|((text, wanted), found)| {
                assert_eq!(found, *wanted, "{text} of {x:?} and {y:?}")
            });
        }
        let tests: [Rule; 2] = [|x, y| (x < y).into(), |x, y| (x == y).into()];
        for results in evaluate(&["x < y", "x == y"], &x, &each(other, &|at| others[at])) {
            assert_eq!(
                results,
                tests.map(|test| each(Bool, &|at| test(xs[at], others[at]))),
                "{dtype} with {other}"
            );
        }
    }
}

/// Every float16 takes part, and every tie between two of them.
#[test]
fn float16_is_rounded_once() {
    let mut rng = Rng::with_seed(seeds().start);
    let xs = Vec::from_iter((0..=u16::MAX).map(f16::from_bits));
    let ys = Vec::from_iter(xs.iter().map(|_| f16::from_bits(rng.u16(..))));
    // The next one away from zero.
    let next = |x: f16| if x.is_finite() { f16::from_bits(x.to_bits() + 1) } else { x };
    let even = |x: f16| if x.to_bits() & 1 == 0 { x } else { next(x) };
    let ties =
        xs.iter().map(|&x| (f64::from(x) + f64::from(next(x)).clamp(-65536.0, 65536.0)) / 2.0);
    type Rule<'r> = &'r dyn Fn(f16, f16) -> f16;
    let check = |y: Tensor, cases: &[(&str, Rule)]| {
        let texts = Vec::from_iter(cases.iter().map(|case| case.0));
        for results in evaluate(&texts, &xs.clone().into(), &y) {
            for ((text, rule), found) in cases.iter().zip(results) {
                for ((&x, &y), found) in xs.iter().zip(&ys).zip(found.as_slice::<f16>().unwrap()) {
                    let wanted = rule(x, y);
                    assert!(
                        found.to_bits() == wanted.to_bits() || found.is_nan() && wanted.is_nan(),
                        "{text} of {x} and {y} is {found}"
                    );
                }
            }
        }
    };
    check(
        ys.clone().into(),
        &[
            ("x * y + x", &|x, y| x * y + x),
            ("x / y - y", &|x, y| x / y - y),
            ("where(x < y, x, -y)", &|x, y| if x < y { x } else { -y }),
        ],
    );
    check(
        Vec::from_iter(ties).into(),
        &[
            ("float16(y)", &|x, _| even(x)),
            ("float16(float32(y))", &|x, _| even(x)),
            ("float16(y * (1 + 1e-15))", &|x, _| next(x)),
            ("float16(y * (1 - 1e-15))", &|x, _| x),
        ],
    );
}

#[test]
fn complex_functions_are_close() {
    type Number = Complex<f64>;
    type Rule = fn(Number, Number) -> Number;
    let cases: [(&str, Rule); 15] = [
        ("x * y - conj(x)", |x, y| x * y - x.conj()),
        ("x / y", |x, y| x / y),
        ("x ** y", Number::powc),
        ("x ** -5", |x, _| x.powi(-5)),
        ("sqrt(x)", |x, _| x.sqrt()),
        ("exp(x)", |x, _| x.exp()),
        ("expm1(x)", |x, _| x.exp() - 1.0),
        ("log(x)", |x, _| x.ln()),
        ("log1p(x)", |x, _| (x + 1.0).ln()),
        ("sin(x)", |x, _| x.sin()),
        ("cos(x)", |x, _| x.cos()),
        ("tan(x)", |x, _| x.tan()),
        ("tanh(x)", |x, _| x.tanh()),
        ("sign(x)", |x, _| x / x.norm()),
        ("complex(abs(x), angle(y))", |x, y| Number::new(x.norm(), y.arg())),
    ];
    let mut rng = Rng::with_seed(seeds().start);
    let mut part = || f64::from(rng.f32() * 6.0 - 3.0);
    let [xs, ys] =
        [(); 2].map(|()| Vec::from_iter((0..COUNT).map(|_| Number::new(part(), part()))));
    let narrow = |zs: &[Number]| {
        Vec::from_iter(zs.iter().map(|z| Complex::new(z.re as f32, z.im as f32))).into()
    };
    for (x, y, tolerance) in
        [(xs.clone().into(), ys.clone().into(), 1e-13), (narrow(&xs), narrow(&ys), 1e-5)]
    {
        for results in evaluate(&cases.map(|case| case.0), &x, &y) {
            for ((text, rule), found) in cases.iter().zip(results) {
                assert_eq!(found.dtype(), x.dtype());
                for ((&x, &y), parts) in xs.iter().zip(&ys).zip(floats(&found).unwrap().chunks(2)) {
                    let (found, wanted) = (Number::new(parts[0], parts[1]), rule(x, y));
                    assert!(
                        (found - wanted).norm() <= tolerance * wanted.norm(),
                        "{text} of {x} and {y} is {found}, not {wanted}"
                    );
                }
            }
        }
    }
}
