//! Linear systems and Cholesky factors, for batches of matrices.
//!
//! Each step halves its matrix until it is small, so most of a large one's work is matrix products.

use std::ops::Range;
use std::{ptr, slice};

use super::array::for_float;
use super::gemm::{Float, Matrix, ScratchRows, broadcast_batches, subtract_product};
use super::{Array, Fault, Outcome, Workers};
use crate::{Cause, extents};

/// Up to this many columns are eliminated one by one.
const SMALL: usize = 12;

/// The `x` for which `a @ x` is `b`, where `a` is `[..., n, n]` and `b` is `[..., n, k]`.
pub fn solve(a: &Array, b: &Array, workers: &Workers) -> Outcome<Array<'static>> {
    assert_eq!(a.dtype(), b.dtype());
    let n = order(a)?;
    let [b_batch @ .., rows, k] = b.shape() else { panic!("a right-hand side is a matrix") };
    let batch = broadcast_batches(&a.shape()[..a.rank() - 2], b_batch).filter(|_| *rows == n);
    let mut shape = batch.ok_or_else(|| {
        let (a, b) = (a.shape(), b.shape());
        Fault::new(Cause::Solve { matrix: extents(a), side: extents(b) })
    })?;
    shape.extend([n, *k]);
    // SAFETY: the shapes agree, and `solve_each` writes every element of `x`.
    unsafe {
        let x = Array::uninit(a.dtype(), &shape)?;
        if !x.is_empty() {
            for_float!(a.dtype(), T => solve_each::<T>(a, b, &x, &workers.alone())?);
        }
        Ok(x)
    }
}

unsafe fn solve_each<T: Float>(a: &Array, b: &Array, x: &Array, workers: &Workers) -> Outcome<()> {
    let &[ref batch @ .., n, k] = x.shape() else { unreachable!() };
    // One more column, in which each row carries the number of the row that it came from.
    let scratch = ScratchRows::<T>::new(n, n + 1)?;
    let (lu, mut factored) = (scratch.rows, None);
    for index in 0..batch.iter().product() {
        workers.heed_stop()?;
        let [a, b, x] = [a, b, x].map(|array| Matrix::<T>::nth(array, batch, index));
        // SAFETY: every position is within its matrix, and the origins are a permutation of the
        // rows.
        unsafe {
            if factored.replace(a.data) != Some(a.data) {
                for i in 0..n {
                    (0..n).for_each(|j| *lu.at(i, j) = *a.at(i, j));
                    *lu.at(i, n) = T::from_register(i as u64);
                }
                factor_lu(lu, n, 0..n, workers)?;
            }
            for i in 0..n {
                let origin = (*lu.at(i, n)).to_register() as usize;
                (0..k).for_each(|j| *x.at(i, j) = *b.at(origin, j));
            }
            substitute(lu, Diagonal::Ones, x, n, k, workers)?;
            // Read backwards, an upper triangle is a lower one.
            let upper = Matrix { data: lu.at(n - 1, n - 1), row: -lu.row, column: -1 };
            substitute(
                upper,
                Diagonal::Stored,
                Matrix { row: -x.row, ..x.from(n - 1, 0) },
                n,
                k,
                workers,
            )?;
        }
    }
    Ok(())
}

/// Eliminates `columns` of `lu`, which has `n` contiguous rows of `n + 1`, with partial pivoting.
unsafe fn factor_lu<T: Float>(
    lu: Matrix<T>,
    n: usize,
    columns: Range<usize>,
    workers: &Workers,
) -> Outcome<()> {
    let Range { start, end } = columns;
    // SAFETY: every position is within the matrix, and the parts of a product are disjoint.
    unsafe {
        if columns.len() > SMALL {
            let middle = start.midpoint(end);
            let (left, right, top) = (middle - start, end - middle, lu.from(start, middle));
            factor_lu(lu, n, start..middle, workers)?;
            substitute(lu.from(start, start), Diagonal::Ones, top, left, right, workers)?;
            subtract_product(
                lu.from(middle, middle),
                lu.from(middle, start),
                top,
                [n - middle, left, right],
                workers,
            )?;
            return factor_lu(lu, n, middle..end, workers);
        }
        for j in columns {
            let size = |i| (*lu.at(i, j)).abs();
            let larger = |best, i| if size(i) > size(best) || size(i).is_nan() { i } else { best };
            let best = (j + 1..n).fold(j, larger);
            if best != j {
                ptr::swap_nonoverlapping(lu.at(j, 0), lu.at(best, 0), n + 1);
            }
            let pivot = *lu.at(j, j);
            if pivot == T::ZERO {
                return Err(Fault::new(Cause::Singular));
            }
            for i in j + 1..n {
                *lu.at(i, j) = *lu.at(i, j) / pivot;
                subtract_row(lu.at(i, j + 1), *lu.at(i, j), lu.at(j, j + 1), end - j - 1);
            }
        }
    }
    Ok(())
}

/// The lower triangular `l` for which `l @ l.T` is `a`. Reads only the lower triangle of `a`.
pub fn cholesky(a: &Array, workers: &Workers) -> Outcome<Array<'static>> {
    let n = order(a)?;
    let mut l = a.copied()?;
    if l.is_empty() {
        return Ok(l);
    }
    let workers = &workers.alone();
    for_float!(a.dtype(), T => for l in l.as_mut_slice::<T>().expect("it is new").chunks_exact_mut(n * n) {
        workers.heed_stop()?;
        // The transposed factor is computed in the upper triangle, whose rows are contiguous.
        let mirrored = || (0..n).flat_map(|i| (0..i).map(move |j| (i * n + j, j * n + i)));
        mirrored().for_each(|(below, above)| l[above] = l[below]);
        // SAFETY: the slice holds the matrix.
        unsafe { factor_upper(Matrix::rows(l.as_mut_ptr(), n), n, workers)? };
        mirrored().for_each(|(below, above)| l[below] = std::mem::take(&mut l[above]));
    });
    Ok(l)
}

/// Replaces the upper triangle of `u`, which has `n` contiguous rows, with its Cholesky factor.
unsafe fn factor_upper<T: Float>(u: Matrix<T>, n: usize, workers: &Workers) -> Outcome<()> {
    // SAFETY: every position is within the matrix, and the parts of a product are disjoint.
    unsafe {
        if n > SMALL {
            let (half, rest) = (n / 2, n - n / 2);
            let (top, corner) = (u.from(0, half), u.from(half, half));
            factor_upper(u, half, workers)?;
            substitute(u.transposed(), Diagonal::Stored, top, half, rest, workers)?;
            subtract_product(corner, top.transposed(), top, [rest, half, rest], workers)?;
            return factor_upper(corner, rest, workers);
        }
        for j in 0..n {
            let square = *u.at(j, j);
            if square <= T::ZERO || square.is_nan() {
                return Err(Fault::new(Cause::NotPositiveDefinite));
            }
            *u.at(j, j) = square.sqrt();
            divide_row(u.at(j, j + 1), *u.at(j, j), n - j - 1);
            for i in j + 1..n {
                subtract_row(u.at(i, i), *u.at(j, i), u.at(j, i), n - i);
            }
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq)]
enum Diagonal {
    Ones,
    Stored,
}

/// Divides `x`, which has `n` contiguous rows of `k`, from the left by the lower triangle of `l`.
unsafe fn substitute<T: Float>(
    l: Matrix<T>,
    diagonal: Diagonal,
    x: Matrix<T>,
    n: usize,
    k: usize,
    workers: &Workers,
) -> Outcome<()> {
    // SAFETY: every position is within its matrix, and the parts of a product are disjoint.
    unsafe {
        if n > SMALL {
            let (half, rest) = (n / 2, n - n / 2);
            substitute(l, diagonal, x, half, k, workers)?;
            subtract_product(x.from(half, 0), l.from(half, 0), x, [rest, half, k], workers)?;
            return substitute(l.from(half, half), diagonal, x.from(half, 0), rest, k, workers);
        }
        for i in 0..n {
            for j in 0..i {
                subtract_row(x.at(i, 0), *l.at(i, j), x.at(j, 0), k);
            }
            if diagonal == Diagonal::Stored {
                divide_row(x.at(i, 0), *l.at(i, i), k);
            }
        }
    }
    Ok(())
}

#[inline(always)]
unsafe fn subtract_row<T: Float>(row: *mut T, factor: T, other: *const T, length: usize) {
    // SAFETY: the caller gives two different rows of this length.
    let (row, other) =
        unsafe { (slice::from_raw_parts_mut(row, length), slice::from_raw_parts(other, length)) };
    row.iter_mut().zip(other).for_each(|(x, &y)| *x = *x - factor * y);
}

#[inline(always)]
unsafe fn divide_row<T: Float>(row: *mut T, divisor: T, length: usize) {
    // SAFETY: the caller gives a row of this length.
    unsafe { slice::from_raw_parts_mut(row, length) }.iter_mut().for_each(|x| *x = *x / divisor);
}

/// The size of the square matrices in `a`.
fn order(a: &Array) -> Outcome<usize> {
    match *a.shape() {
        [.., rows, columns] if rows == columns => Ok(rows),
        _ => Err(Fault::new(Cause::NotSquare(extents(a.shape())))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::gemm::tests::{assert_close, elements, finite, indices};
    use crate::{DType, Extras, Workers, matmul};

    #[test]
    fn solutions_and_factors_reproduce_their_inputs() {
        let (mut rng, workers) = (fastrand::Rng::with_seed(4), Workers::new(1));
        let times = |a: &Array, b: &Array, addend| {
            matmul(a, b, Extras { addend, ..Extras::default() }, &workers).unwrap()
        };
        for n in [0, 1, 2, 3, 6, 12, 13, 53] {
            for (dtype, tolerance) in [(DType::Float32, 1e-4), (DType::Float64, 1e-12)] {
                let mut identity = Array::zeros(dtype, &[n, n]).unwrap();
                let one = for_float!(dtype, T => crate::Scalar::to_register(T::ONE));
                (0..n as i64).for_each(|i| identity.set([i, i].into_iter(), one).unwrap());
                let root = finite(&mut rng, dtype, &[2, 1, n, n]);
                let gram = root.borrowed().permuted(&[0, 1, 3, 2]);
                let extras = Extras { addend: Some(&identity), ..Extras::default() };
                let a = matmul(&root, &gram, extras, &workers).unwrap();

                let l = cholesky(&a, &workers).unwrap();
                let product = times(&l, &l.borrowed().permuted(&[0, 1, 3, 2]), None);
                assert_close(&product, &elements(&a), tolerance);
                assert!(
                    indices(l.shape()).zip(elements(&l)).all(|(at, x)| at[3] <= at[2] || x == 0.0)
                );

                // Reversed rows need pivoting.
                let mut a = a;
                a.narrow(2, n.saturating_sub(1), n, -1);
                let k = [1, 2, 19][rng.usize(0..3)];
                let b = finite(&mut rng, dtype, &[3, n, k]);
                let expected = elements(&b.borrowed().broadcast(&[2, 3, n, k]).unwrap());
                assert_close(
                    &times(&a, &solve(&a, &b, &workers).unwrap(), None),
                    &expected,
                    tolerance,
                );
            }
        }
    }

    #[test]
    fn bad_matrices_are_refused() {
        let ones =
            |shape: &[usize]| Array::from_slice(&[], &[1.0f32]).unwrap().broadcast(shape).unwrap();
        let workers = Workers::new(1);
        let solve = |a: &Array, b: &Array| solve(a, b, &workers);
        let cholesky = |a: &Array| cholesky(a, &workers);
        for (outcome, cause) in [
            (solve(&ones(&[2, 2]), &ones(&[2, 1])), "singular"),
            (solve(&ones(&[30, 30]), &ones(&[30, 1])), "singular"),
            (solve(&ones(&[2, 3]), &ones(&[2, 1])), "square"),
            (solve(&ones(&[2, 2]), &ones(&[3, 1])), "[3, 1] right-hand side"),
            (cholesky(&ones(&[2, 2])), "positive definite"),
            (cholesky(&ones(&[30, 30])), "positive definite"),
        ] {
            assert!(outcome.unwrap_err().to_string().contains(cause));
        }
    }
}
