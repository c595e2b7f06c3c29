//! Reductions and scans against sequential loops.

use super::*;
use crate::reduce::SHORT_SCAN;

pub(super) fn random_op(rng: &mut Rng, dtype: DType) -> ReduceOp {
    let ops = [ReduceOp::Max, ReduceOp::Min, ReduceOp::Sum, ReduceOp::Sum, ReduceOp::Prod];
    pick(rng, if dtype == DType::Bool { &ops[..2] } else { &ops })
}

fn combine(op: ReduceOp, dtype: DType) -> fn(Bits, Bits) -> Bits {
    scalar::binary(op.step(), dtype)
}

/// The row-major positions that reducing `axes` brings together, for each result in turn.
fn groups(shape: &[usize], axes: u32) -> Vec<Vec<usize>> {
    let kept = || (0..shape.len()).filter(|axis| axes >> axis & 1 == 0);
    let mut groups = vec![Vec::new(); kept().map(|axis| shape[axis]).product()];
    for flat in 0..shape.iter().product() {
        let index = unravel(flat, shape);
        groups[kept().fold(0, |group, axis| group * shape[axis] + index[axis] as usize)].push(flat);
    }
    groups
}

#[test]
fn reductions_agree_with_loops() {
    let workers = Workers::new(2);
    for_seeds(300, |rng| {
        let (rank, dtype) = (rng.usize(..5), pick(rng, &DType::CORE));
        let (shape, axes) = (random_shape(rng, rank, 6000), rng.u32(..1 << rank));
        // Only what no order of operations can change.
        let op = match random_op(rng, dtype) {
            ReduceOp::Prod if dtype.is_float() => ReduceOp::Sum,
            op => op,
        };
        let x = random_array(rng, dtype, &shape, op != ReduceOp::Sum);
        let (values, got) =
            (elements(&x), numbers(&reduce(op, &x, axes, rng.bool(), &workers).unwrap()));
        assert_eq!(got.len(), groups(&shape, axes).len());
        for (group, got) in groups(&shape, axes).iter().zip(got) {
            let Some(want) = group.iter().map(|&at| values[at]).reduce(combine(op, dtype)) else {
                assert!(got.is_finite() && (op != ReduceOp::Sum || got == 0.0));
                continue;
            };
            let want = number(dtype, want);
            assert!(got == want || got.is_nan() && want.is_nan(), "{op:?} of {x:?} over {axes:b}");
        }
    });
}

#[test]
fn positions_and_scans_agree_with_loops() {
    let workers = Workers::new(2);
    for_seeds(300, |rng| {
        let (rank, dtype, wild) = (rng.usize(1..4), pick(rng, &DType::CORE), rng.bool());
        let (shape, axis, largest) = (random_shape(rng, rank, 6000), rng.usize(..rank), rng.bool());
        let (x, op) = (random_array(rng, dtype, &shape, wild), random_op(rng, dtype));
        let (groups, mut running, values) = (groups(&shape, 1 << axis), elements(&x), numbers(&x));
        for pair in groups.iter().flat_map(|group| group.windows(2)) {
            running[pair[1]] = combine(op, dtype)(running[pair[0]], running[pair[1]]);
        }
        if (op, dtype) == (ReduceOp::Sum, DType::Float32) && shape[axis] > SHORT_SCAN {
            for group in &groups {
                let mut total = -0.0;
                for &at in group {
                    total += values[at];
                    running[at] = (total as f32).to_bits().into();
                }
            }
        }
        assert_same(&scan(op, &x, axis).unwrap(), &from_bits(dtype, &shape, &running).unwrap(), op);

        let got = arg_reduce(largest, &x, axis, false, &workers);
        if shape[axis] == 0 {
            return assert!(got.is_err());
        }
        let position = |group: &Vec<usize>| {
            let line = group.iter().map(|&at| if largest { values[at] } else { -values[at] });
            let best = line.clone().fold(f64::NEG_INFINITY, f64::max);
            let first = line.clone().position(f64::is_nan).or(line.clone().position(|x| x == best));
            first.unwrap() as Bits
        };
        assert_eq!(
            elements(&got.unwrap()),
            groups.iter().map(position).collect::<Vec<_>>(),
            "{x:?}"
        );
    });
}

#[test]
fn long_sums_are_accurate_and_ignore_threads() {
    let mut rng = Rng::with_seed(1);
    let values: Vec<f32> = (0..600_000).map(|_| 0.1 + rng.f32() * 1e-3).collect();
    let exact: f64 = values.iter().copied().map(f64::from).sum();
    for shape in [&[600_000][..], &[300_000, 2]] {
        let x = Array::from_slice(shape, &values).unwrap();
        let [one, many] =
            [1, 4].map(|count| reduce(ReduceOp::Sum, &x, 1, false, &Workers::new(count)).unwrap());
        assert_same(&one, &many, shape);
        assert!((numbers(&one).iter().sum::<f64>() / exact - 1.0).abs() < 3e-7);
        let totals = numbers(&scan(ReduceOp::Sum, &x, 0).unwrap());
        let last = &totals[totals.len() - shape.len()..];
        assert!((last.iter().sum::<f64>() / exact - 1.0).abs() < 3e-7);
    }
}

#[test]
fn repeated_rows_give_the_bits_of_their_copies() {
    let (row, workers) = (Array::from_slice(&[3], &[0.1f32, -7.3, 1e-3]).unwrap(), Workers::new(1));
    for rows in [64, 97, 128, 1000, 4096] {
        let x = row.clone().broadcast(&[rows, 3]).unwrap();
        let sum = |x: &Array| reduce(ReduceOp::Sum, x, 1, false, &workers).unwrap();
        assert_same(&sum(&x), &sum(&x.copied().unwrap()), rows);
    }
}
