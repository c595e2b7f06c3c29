//! Discrete Fourier transforms of rows. A complex element is a pair, on an axis of its own.

use std::sync::{Arc, Mutex, PoisonError};

use bytemuck::{cast_slice, cast_slice_mut};
use netc_kernels::{Array, Cause, DType, Dims, Fault, Outcome, Workers, extents};
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::{Fft, FftDirection, FftPlanner};

/// How many plans are kept, and how many points those before the newest may have together.
const KEPT: (usize, usize) = (32, 1 << 22);
/// A task has at least so many points.
const TASK: usize = 1 << 14;

/// None is scaled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fourier {
    Forward,
    Backward,
    /// Gives the first `n / 2 + 1` frequencies.
    FromReal,
    /// Takes those, and ignores the imaginary parts that a real signal cannot have.
    ToReal,
}

impl Fourier {
    /// The last axes of the operand and of the result.
    fn axes(self, n: usize) -> [Dims; 2] {
        let (pairs, half, real): (&[_], &[_], &[_]) = (&[n, 2], &[n / 2 + 1, 2], &[n]);
        match self {
            Self::Forward | Self::Backward => [pairs, pairs],
            Self::FromReal => [real, half],
            Self::ToReal => [half, real],
        }
        .map(Dims::from_slice)
    }
}

#[derive(Clone)]
enum Plan {
    Complex(Arc<dyn Fft<f64>>),
    FromReal(Arc<dyn RealToComplex<f64>>),
    ToReal(Arc<dyn ComplexToReal<f64>>),
}

impl Plan {
    /// A planner would keep the plan of every length that it has ever seen.
    fn of(kind: Fourier, n: usize) -> Self {
        static RECENT: Mutex<Vec<(Fourier, usize, Plan)>> = Mutex::new(Vec::new());
        let recent = || RECENT.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(found) = recent().iter().find(|it| (it.0, it.1) == (kind, n)) {
            return found.2.clone();
        }
        let complex = |direction| Self::Complex(FftPlanner::new().plan_fft(n, direction));
        let plan = match kind {
            Fourier::Forward => complex(FftDirection::Forward),
            Fourier::Backward => complex(FftDirection::Inverse),
            Fourier::FromReal => Self::FromReal(RealFftPlanner::new().plan_fft_forward(n)),
            Fourier::ToReal => Self::ToReal(RealFftPlanner::new().plan_fft_inverse(n)),
        };
        let mut recent = recent();
        while recent.len() >= KEPT.0 || recent.iter().map(|it| it.1).sum::<usize>() > KEPT.1 {
            recent.remove(0);
        }
        recent.push((kind, n, plan.clone()));
        plan
    }

    /// In floats. The real transforms spoil their input, so they work on a copy.
    fn scratch(&self) -> usize {
        match self {
            Self::Complex(plan) => 2 * plan.get_immutable_scratch_len(),
            Self::FromReal(plan) => plan.len() + 2 * plan.get_scratch_len(),
            Self::ToReal(plan) => 2 * (plan.complex_len() + plan.get_scratch_len()),
        }
    }

    fn transform(&self, row: &[f64], result: &mut [f64], scratch: &mut [f64]) {
        fn copied<'s>(row: &[f64], scratch: &'s mut [f64]) -> (&'s mut [f64], &'s mut [f64]) {
            let (rest, copy) = scratch.split_at_mut(scratch.len() - row.len());
            copy.copy_from_slice(row);
            (copy, rest)
        }
        let outcome = match self {
            Self::Complex(plan) => {
                let (result, scratch) = (cast_slice_mut(result), cast_slice_mut(scratch));
                return plan.process_immutable_with_scratch(cast_slice(row), result, scratch);
            }
            Self::FromReal(plan) => {
                let (row, rest) = copied(row, scratch);
                plan.process_with_scratch(row, cast_slice_mut(result), cast_slice_mut(rest))
            }
            Self::ToReal(plan) => {
                let (row, rest) = copied(row, scratch);
                row[1] = 0.0;
                if result.len().is_multiple_of(2) {
                    row[result.len() + 1] = 0.0;
                }
                plan.process_with_scratch(cast_slice_mut(row), result, cast_slice_mut(rest))
            }
        };
        outcome.expect("the lengths are the plan's");
    }
}

/// The transform of `n` points of each row of `x`, which is contiguous.
pub fn fourier(kind: Fourier, x: &Array, n: usize, workers: &Workers) -> Outcome<Array<'static>> {
    let [taken, given] = kind.axes(n);
    let (batch, found) = x.shape().split_at(x.rank() - taken.len());
    if *found != *taken {
        return Err(Fault::new(Cause::ItemShape {
            wanted: extents(&taken),
            found: extents(found),
        }));
    }
    let shape = Dims::from_iter(batch.iter().chain(&given).copied());
    let mut result = Array::zeros(DType::Float64, &shape)?;
    if result.is_empty() || n == 0 {
        return Ok(result);
    }
    let (plan, [taken, given]) =
        (Plan::of(kind, n), [taken, given].map(|it| it.iter().product::<usize>()));
    let (rows, count) = (TASK.div_ceil(n), result.len() / given);
    let threads = workers.count().min(count.div_ceil(rows));
    let mut scratch = Array::zeros(DType::Float64, &[threads, plan.scratch() + 2])?;

    let x = x.as_slice::<f64>().expect("it is contiguous");
    let [results, rooms] =
        [&mut result, &mut scratch].map(|it| it.as_mut_slice::<f64>().expect("it is new"));
    let tasks = Mutex::new(x.chunks(rows * taken).zip(results.chunks_mut(rows * given)));
    let rooms = Mutex::new(rooms.chunks_exact_mut(plan.scratch() + 2));
    workers.run(threads, &|_| {
        let room = next(&rooms).expect("there is one for each thread");
        while let Some((x, results)) = next(&tasks).filter(|_| !workers.is_stopped()) {
            let rows = x.chunks_exact(taken).zip(results.chunks_exact_mut(given));
            rows.for_each(|(row, result)| plan.transform(row, result, room));
        }
    })?;
    Ok(result)
}

fn next<I: Iterator>(shared: &Mutex<I>) -> Option<I::Item> {
    shared.lock().unwrap_or_else(PoisonError::into_inner).next()
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use netc_kernels::Complex;

    use super::*;

    fn run(kind: Fourier, x: &[f64], rows: usize, n: usize) -> Vec<f64> {
        let x = Array::from_slice(&[&[rows], &kind.axes(n)[0][..]].concat(), x).unwrap();
        fourier(kind, &x, n, &Workers::new(2)).unwrap().as_slice().unwrap().to_vec()
    }

    fn assert_close(found: &[f64], wanted: impl IntoIterator<Item = f64>) {
        let wanted = Vec::from_iter(wanted);
        assert_eq!(found.len(), wanted.len());
        assert!(found.iter().zip(wanted).all(|(x, y)| (x - y).abs() < 1e-10));
    }

    #[test]
    fn transforms_are_the_sums_that_define_them() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (n, rows) in
            (1..40).map(|n| (n, 2)).chain([(4, 9000), (97, 1), (256, 1), (0, 3), (5, 0)])
        {
            let x = Vec::from_iter((0..rows * n).map(|_| rng.f64()));
            let sums = |count| {
                let sum = move |row: &[f64], k| -> Complex<f64> {
                    let term = |j| row[j] * Complex::cis(-TAU * (j * k % n) as f64 / n as f64);
                    (0..n).map(term).sum()
                };
                let x = &x;
                let all = (0..rows).flat_map(move |i| (0..count).map(move |k| sum(&x[i * n..], k)));
                all.flat_map(|z| [z.re, z.im])
            };
            let pairs = Vec::from_iter(x.iter().flat_map(|&x| [x, 0.0]));
            let (whole, half) =
                (run(Fourier::Forward, &pairs, rows, n), run(Fourier::FromReal, &x, rows, n));
            assert_close(&whole, sums(n));
            assert_close(&half, sums(n / 2 + 1));
            assert_close(
                &run(Fourier::Backward, &whole, rows, n),
                pairs.iter().map(|x| x * n as f64),
            );
            assert_close(&run(Fourier::ToReal, &half, rows, n), x.iter().map(|x| x * n as f64));
        }
    }
}
