//! Products against a naive loop, and the random arrays that the neighbouring kernels are tested
//! on.

use fastrand::Rng;

use super::engine::for_each_engine;
use super::*;
use crate::array::for_float;

/// Runs `test` on each engine, `cases` times, in turn with one thread and with three.
pub(crate) fn for_each_setting(cases: usize, test: impl Fn(&mut Rng, &Workers)) {
    let (mut rng, workers) = (Rng::with_seed(7), [Workers::new(1), Workers::new(3)]);
    for_each_engine(|| (0..cases).for_each(|case| test(&mut rng, &workers[case % 2])));
}

/// Every index of `shape`, in row-major order.
pub(crate) fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(move |mut flat: usize| {
        let mut index = shape.to_vec();
        for size in index.iter_mut().rev() {
            (*size, flat) = (flat % *size, flat / *size);
        }
        index
    })
}

pub(crate) fn elements(array: &Array) -> Vec<f64> {
    let array = array.copied().unwrap();
    match array.dtype() {
        DType::Float32 => array.as_slice::<f32>().unwrap().iter().map(|&x| x.into()).collect(),
        DType::Int32 => array.as_slice::<i32>().unwrap().iter().map(|&x| x.into()).collect(),
        DType::Int64 => array.as_slice::<i64>().unwrap().iter().map(|&x| x as f64).collect(),
        _ => array.as_slice::<f64>().unwrap().to_vec(),
    }
}

/// `tolerance` is relative to the largest finite magnitude. Other values must be the same.
#[track_caller]
pub(crate) fn assert_close(found: &Array, expected: &[f64], tolerance: f64) {
    let largest = expected.iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most));
    assert_eq!(found.len(), expected.len());
    for (at, (x, &y)) in elements(found).into_iter().zip(expected).enumerate() {
        let agrees = x == y || (x.is_nan() && y.is_nan()) || (x - y).abs() <= tolerance * largest;
        assert!(agrees, "element {at} of {found:?} is {x}, not {y}");
    }
}

/// Small whole numbers, whose sums are exact in any order, in a random layout.
pub(crate) fn finite(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Array<'static> {
    let rank = shape.len();
    let mut order: Vec<usize> = (0..rank).collect();
    match rng.u8(0..4) {
        0 => rng.shuffle(&mut order),
        1 if rank > 1 => order[rank.min(3) - 2..].rotate_left(1),
        _ => {}
    }
    let is_plain = rng.bool();
    let steps: Vec<isize> = (0..rank)
        .map(|_| if is_plain { 1 } else { [1, 1, 1, 1, -1, 2, 0][rng.usize(0..7)] })
        .collect();
    let stored =
        |axis: usize| if steps[axis] == 0 { 1 } else { shape[axis] * steps[axis].unsigned_abs() };
    let sizes: Vec<usize> = order.iter().map(|&axis| stored(axis)).collect();
    let values = (0..sizes.iter().product()).map(|_: usize| rng.i8(-3..4));
    let array = match dtype {
        DType::Float32 => Array::from_vec(&sizes, values.map(f32::from).collect()),
        DType::Int32 => Array::from_vec(&sizes, values.map(i32::from).collect()),
        DType::Int64 => Array::from_vec(&sizes, values.map(i64::from).collect()),
        _ => Array::from_vec(&sizes, values.map(f64::from).collect()),
    };
    let back: Vec<usize> =
        (0..rank).map(|axis| order.iter().position(|&a| a == axis).unwrap()).collect();
    let mut array = array.unwrap().copied().unwrap().permuted(&back);
    for axis in (0..rank).filter(|&axis| steps[axis] != 0) {
        let start = if steps[axis] < 0 { shape[axis].saturating_sub(1) } else { 0 };
        array.narrow(axis, start, shape[axis], steps[axis]);
    }
    array.broadcast(shape).unwrap()
}

/// As [`finite`], but a float array may hold a NaN or an infinity.
pub(crate) fn random(rng: &mut Rng, dtype: DType, shape: &[usize]) -> Array<'static> {
    let mut array = finite(rng, dtype, shape);
    if dtype.is_float() && !array.is_empty() && rng.u8(0..6) == 0 {
        let value = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY][rng.usize(0..3)];
        let bits = for_float!(dtype, T => T::from_f64(value).to_register());
        array.set(shape.iter().map(|&size| rng.i64(0..size as i64)), bits).unwrap();
    }
    array
}

/// `shape` with some axes of size 1, and some leading ones left out, down to `rank`.
pub(crate) fn thinned(rng: &mut Rng, shape: &[usize], rank: usize) -> Vec<usize> {
    let kept = &shape[rng.usize(0..=shape.len() - rank)..];
    kept.iter().map(|&size| if rng.u8(0..4) == 0 { 1 } else { size }).collect()
}

/// Compares `matmul`, with random extras, and `matmul_into` with a naive loop.
fn check(rng: &mut Rng, workers: &Workers, a: &Array, b: &Array) {
    let (shape, k) = (result_shape(a, b).unwrap(), a.shape()[a.rank() - 1]);
    let &[ref batch @ .., m, n] = &shape[..] else { unreachable!() };
    let spread = |x: &Array, shape: &[usize]| elements(&x.borrowed().broadcast(shape).unwrap());
    let (left, right) =
        (spread(a, &[batch, &[m, k]].concat()), spread(b, &[batch, &[k, n]].concat()));
    let sum = |at: usize| {
        let (row, column) = (at / n * k, at / (m * n) * k * n + at % n);
        (0..k).map(|p| left[row + p] * right[column + p * n]).sum()
    };
    let sums: Vec<f64> = (0..shape.iter().product()).map(sum).collect();

    let addend_shape = thinned(rng, &shape, 0);
    let addend = rng.bool().then(|| random(rng, a.dtype(), &addend_shape));
    let is_packed = b.rank() == 2 && b.dtype().is_float() && rng.u8(0..4) == 0;
    let packed = is_packed.then(|| Packed::new(b, workers).unwrap());
    let (scale, relu) = (rng.bool().then_some(-2.0), rng.bool());
    let extras = Extras { packed: packed.as_ref(), scale, addend: addend.as_ref(), relu };
    let added = addend.as_ref().map_or(vec![0.0; sums.len()], |addend| spread(addend, &shape));
    let expected = sums.iter().zip(added).map(|(sum, added)| scale.unwrap_or(1.0) * sum + added);
    let expected: Vec<f64> = expected.map(|x| if relu && x < 0.0 { 0.0 } else { x }).collect();
    let c = matmul(a, b, extras, workers).unwrap();
    assert_eq!(c.shape(), &shape[..]);
    assert_close(&c, &expected, 0.0);

    let mut c = random(rng, a.dtype(), &shape);
    let expected: Vec<f64> = elements(&c).iter().zip(&sums).map(|(c, sum)| c + 3.0 * sum).collect();
    matmul_into(&mut c, a, b, 3.0, workers).unwrap();
    assert_close(&c, &expected, 0.0);
}

#[test]
fn small_batched_products_match_a_naive_loop() {
    for_each_setting(400, |rng, workers| {
        let dtype = DType::ALL[[1, 2, 3, 3, 3, 3, 4, 4][rng.usize(0..8)]];
        let batch: Vec<usize> = (0..rng.usize(0..3)).map(|_| rng.usize(0..8).div_ceil(3)).collect();
        let most = if batch.is_empty() { [15, 40, 150] } else { [5, 9, 20] };
        let [m, k, n] =
            most.map(
                |most| if rng.u8(0..5) == 0 { rng.usize(0..4).min(1) } else { rng.usize(0..most) },
            );
        let [a, b] = [[m, k], [k, n]].map(|matrix| {
            let shape = [&thinned(rng, &batch, 0)[..], &matrix].concat();
            random(rng, dtype, &shape)
        });
        check(rng, workers, &a, &b);
    });
}

#[test]
fn large_products_match_a_naive_loop_through_blocks_and_threads() {
    let shapes = [
        [1, 300, 250],
        [7, 130, 210],
        [11, 530, 70],
        [190, 9, 170],
        [290, 270, 1],
        [1, 17000, 1],
        [2, 15, 4100],
    ];
    for_each_setting(2, |rng, workers| {
        for [m, k, n] in shapes {
            let dtype = if rng.u8(0..4) == 0 { DType::Float64 } else { DType::Float32 };
            let (a, b) = (random(rng, dtype, &[m, k]), random(rng, dtype, &[k, n]));
            let b = if workers.count() > 1 { b.copied().unwrap() } else { b };
            check(rng, workers, &a, &b);
        }
    });
}

#[test]
fn rows_of_a_wide_transposed_matrix_are_gathered() {
    for_each_setting(1, |rng, workers| {
        let mut a = finite(rng, DType::Float32, &[33, 2048]).copied().unwrap().permuted(&[1, 0]);
        a.narrow(0, 5, 57, 1);
        let b = random(rng, DType::Float32, &[33, 65]);
        check(rng, workers, &a, &b);
    });
}

#[test]
fn threads_give_the_same_bits_on_every_run() {
    let (mut rng, workers) = (Rng::with_seed(3), Workers::new(3));
    let mut noise =
        |m, n| Array::from_vec(&[m, n], (0..m * n).map(|_| rng.f32()).collect()).unwrap();
    for (m, k, n) in [(1, 700, 200), (10, 520, 70)] {
        let (a, b) = (noise(m, k), noise(k, n));
        let product = || elements(&matmul(&a, &b, Extras::default(), &workers).unwrap());
        let first = product();
        assert!((0..5).all(|_| product() == first));
    }
}

#[test]
fn integers_wrap_and_long_sums_stay_accurate() {
    let workers = Workers::new(1);
    let square = |x: &Array| {
        matmul(x, &x.borrowed().permuted(&[1, 0]), Extras::default(), &workers).unwrap()
    };
    let large = Array::from_slice(&[1, 2], &[i32::MAX, 1 << 16]).unwrap();
    assert_eq!(square(&large).as_slice::<i32>(), Some(&[1][..]));
    let tenths = Array::from_vec(&[1, 1 << 20], vec![0.1f32; 1 << 20]).unwrap();
    assert_close(&square(&tenths), &[0.01 * f64::from(1 << 20)], 1e-5);
}

#[test]
fn shapes_that_disagree_are_refused() {
    let zeros = |shape: &[usize]| Array::zeros(DType::Float32, shape).unwrap();
    let (workers, a, b) = (Workers::new(1), zeros(&[2, 2, 3]), zeros(&[3, 4]));
    for other in [&[4, 3][..], &[3, 3, 4]] {
        let fault = matmul(&a, &zeros(other), Extras::default(), &workers).unwrap_err();
        assert_eq!(fault, Fault::product(a.shape(), other));
    }
    let extras = Extras { addend: Some(&b), ..Extras::default() };
    assert_eq!(
        matmul(&a, &b, extras, &workers).unwrap_err(),
        Fault::broadcast(&[2, 2, 4], &[3, 4])
    );
    assert!(matmul_into(&mut zeros(&[2, 4]), &a, &b, 1.0, &workers).is_err());
}
