//! The elementwise, reducing, indexing and ordering kernels against naive loops, on random layouts.

mod elementwise;
mod index;
mod order;
mod reduce;

use fastrand::Rng;

use super::isa::on_each_isa;
use super::*;
use crate::Limit;

/// Runs `case` with each seed on each instruction set.
fn for_seeds(count: u64, mut case: impl FnMut(&mut Rng)) {
    on_each_isa(|| {
        Pool::default()
            .enter(usize::MAX, || (0..count).for_each(|seed| case(&mut Rng::with_seed(seed))));
    });
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn random_shape(rng: &mut Rng, rank: usize, most_elements: usize) -> Vec<usize> {
    loop {
        let sizes = [0, 1, 1, 2, 2, 3, 3, 5, 8, 9, 16, 33, 70, 130, 600, 2500];
        let shape: Vec<_> = (0..rank).map(|_| pick(rng, &sizes)).collect();
        if shape.iter().map(|&size| size.max(1)).product::<usize>() <= most_elements {
            return shape;
        }
    }
}

/// Mostly small whole numbers, so that ties are common, and a few that are awkward if `wild`.
fn random_value(rng: &mut Rng, dtype: DType, wild: bool) -> Bits {
    let awkward = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 1e-40, 1e6, -0.3, 0.5];
    let value = match rng.u8(..40) {
        0 if wild => pick(rng, &awkward),
        1..10 if wild => rng.f64() * 8.0,
        _ => rng.i32(-9..10).into(),
    };
    let value = if dtype == DType::Bool { f64::from(rng.u8(..2)) } else { value };
    scalar::cast(DType::Float64, dtype)(value.to_bits())
}

/// An array of `shape` whose axes may be permuted, stepped, reversed or broadcast.
fn random_array(rng: &mut Rng, dtype: DType, shape: &[usize], wild: bool) -> Array<'static> {
    let mut order: Vec<_> = (0..shape.len()).collect();
    let mut steps = vec![1isize; shape.len()];
    if rng.u8(..4) == 0 {
        rng.shuffle(&mut order);
    }
    if rng.u8(..3) == 0 {
        steps.fill_with(|| pick(rng, &[1, 1, 2, -1, 0]));
    }
    let mut stored = vec![0; shape.len()];
    for (axis, &place) in order.iter().enumerate() {
        stored[place] = (shape[axis] * steps[axis].unsigned_abs()).max(1);
    }
    let values: Vec<_> =
        (0..stored.iter().product()).map(|_| random_value(rng, dtype, wild)).collect();
    let mut array = from_bits(dtype, &stored, &values).unwrap().permuted(&order);
    for (axis, &step) in steps.iter().enumerate().filter(|(_, step)| **step != 0) {
        array.narrow(axis, if step < 0 { array.shape()[axis] - 1 } else { 0 }, shape[axis], step);
    }
    array.broadcast(shape).unwrap()
}

fn unravel(mut flat: usize, shape: &[usize]) -> Vec<i64> {
    let mut index = vec![0; shape.len()];
    for (slot, &size) in index.iter_mut().zip(shape).rev() {
        (*slot, flat) = ((flat % size) as i64, flat / size);
    }
    index
}

/// The elements in row-major order, read one at a time, with every NaN made the same.
fn elements(x: &Array) -> Vec<Bits> {
    let mut index = vec![0; x.rank()];
    let next = |_| {
        let bits = x.get(index.iter().copied()).unwrap();
        for (at, &size) in index.iter_mut().zip(x.shape()).rev() {
            *at = (*at + 1) % size as i64;
            if *at != 0 {
                break;
            }
        }
        if number(x.dtype(), bits).is_nan() { Bits::MAX } else { bits }
    };
    (0..x.len()).map(next).collect()
}

fn number(dtype: DType, bits: Bits) -> f64 {
    f64::from_bits(scalar::cast(dtype, DType::Float64)(bits))
}

fn numbers(x: &Array) -> Vec<f64> {
    elements(x).into_iter().map(|bits| number(x.dtype(), bits)).collect()
}

#[track_caller]
fn assert_same(got: &Array, want: &Array, case: impl std::fmt::Debug) {
    assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()), "{case:?}");
    let difference =
        elements(got).into_iter().zip(elements(want)).enumerate().find(|(_, (a, b))| a != b);
    assert_eq!(difference, None, "{got:?} from {case:?}");
}

#[test]
fn scalars_follow_numpy() {
    use BinaryOp::*;
    let (inf, min) = (f64::INFINITY, i32::MIN);
    let floats = [
        (FloorDiv, -7.0, 2.0, -4.0),
        (FloorDiv, 1.0, 0.1, 9.0),
        (FloorDiv, 1.0, 0.0, inf),
        (FloorDiv, -1.0, inf, -1.0),
        (Mod, -7.0, 2.0, 1.0),
        (Mod, 4.0, -2.0, -0.0),
        (Mod, -1.0, inf, inf),
        (Rem, -7.0, 2.0, -1.0),
        (Chain, 0.0, f64::NAN, 0.0),
        (Max, f64::NAN, 1.0, f64::NAN),
        (Min, 1.0, f64::NAN, f64::NAN),
    ];
    for (op, a, b, want) in floats {
        let got = scalar::binary(op, DType::Float64)(a.to_register(), b.to_register());
        assert_eq!(got, want.to_register(), "{op:?}({a}, {b})");
    }
    let integers = [
        (Div, -7, 2, -3),
        (FloorDiv, -7, 2, -4),
        (Mod, 7, -2, -1),
        (Div, min, -1, min),
        (FloorDiv, min, -1, min),
        (Rem, min, -1, 0),
        (Pow, 3, 21, 1_870_418_611),
        (Pow, 0, 0, 1),
        (Shl, 1, 32, 0),
        (Shl, 1, -1, 0),
        (Shr, -8, 40, -1),
        (Shr, 8, -1, 0),
    ];
    for (op, a, b, want) in integers {
        let got = scalar::binary(op, DType::Int32)(a.to_register(), b.to_register());
        assert_eq!(got, want.to_register(), "{op:?}({a}, {b})");
    }
    for (op, right, is_fine) in [(Mod, 0, false), (Pow, -1, false), (Pow, 0, true), (Add, 0, true)]
    {
        assert_eq!(scalar::check_integer_operand(op, right).is_ok(), is_fine);
    }
}

#[test]
fn random_draws_have_their_distributions() {
    let moments = |x: Outcome<Array>| {
        let values = numbers(&x.unwrap());
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        (mean, values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / values.len() as f64)
    };
    let (mut random, shape) = (Random::new(1), [70_000]);
    let workers = &Workers::new(1);
    let cases = [
        (moments(random.uniform(DType::Float32, &shape, workers)), 0.5, 1.0 / 12.0),
        (moments(random.uniform(DType::Float64, &shape, workers)), 0.5, 1.0 / 12.0),
        (moments(random.normal(DType::Float32, &shape, workers)), 0.0, 1.0),
        (moments(random.integers(-1, 2, &shape, workers)), 0.0, 2.0 / 3.0),
    ];
    for ((mean, variance), want_mean, want_variance) in cases {
        assert!((mean - want_mean).abs() < 0.02 && (variance / want_variance - 1.0).abs() < 0.03);
    }
    let mut shuffled = elements(&random.permutation(50, workers).unwrap());
    assert!(!shuffled.is_sorted());
    shuffled.sort();
    assert_eq!(shuffled, elements(&iota(50).unwrap()));
    assert!(
        random.integers(3, 3, &[1], workers).is_err()
            && random.integers(i64::MIN, i64::MAX, &[9], workers).is_ok()
    );
}

#[test]
fn slow_kernels_give_no_result_once_stopped() {
    let stop = std::sync::Arc::<Stop>::default();
    stop.cancel();
    let workers = &Workers::new(2).stopped_by(stop);
    let x = random_array(&mut Rng::with_seed(1), DType::Float32, &[100, 100], false);
    let row = index(x.clone(), &[Item::At(0)]).unwrap();
    for outcome in [
        argsort(&x, workers),
        top_k(&x, 3, workers),
        search_sorted(&row, &x, false, workers),
        solve(&x, &x, workers),
        cholesky(&x, workers),
        matmul(&x, &x, Extras::default(), workers),
        Packed::new(&x, workers).map(|_| x.clone()),
        Random::new(1).normal(DType::Float32, &[9], workers),
        Random::new(1).permutation(9, workers),
    ] {
        assert_eq!(outcome.err(), Some(Fault::past(Limit::Cancelled)));
    }
}
