//! Linear systems and Cholesky factors, for batches of matrices.

use std::slice;

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::{
    solve_unit_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::traits::RealField;
use faer::{MatMut, Par};

use super::gemm::{Float, Matrix, Scratch, batch_offset, broadcast_batches, for_float};
use super::{Array, DType, Fault, Outcome};

/// The `x` for which `a @ x` is `b`, where `a` is `[..., n, n]` and `b` is `[..., n, k]`.
pub(crate) fn solve(a: &Array, b: &Array) -> Outcome<Array<'static>> {
    assert_eq!(a.dtype(), b.dtype());
    let n = order(a)?;
    let [b_batch @ .., rows, k] = b.shape() else { panic!("a right-hand side is a matrix") };
    let batch = broadcast_batches(&a.shape()[..a.rank() - 2], b_batch).filter(|_| *rows == n);
    let mut shape = batch.ok_or_else(|| {
        let (a, b) = (a.shape(), b.shape());
        Fault::new(format!("cannot solve a {a:?} system for a {b:?} right-hand side"))
    })?;
    shape.extend([n, *k]);
    let mut x = Array::zeros(a.dtype(), &shape)?;
    if x.len() > 0 {
        let batch = &shape[..shape.len() - 2];
        for_float!(a.dtype(), T => solve_each::<T>(a, b, batch, x.as_mut_slice().expect("it is new"))?);
    }
    Ok(x)
}

fn solve_each<T: Float + RealField>(
    a: &Array,
    b: &Array,
    batch: &[usize],
    x: &mut [T],
) -> Outcome<()> {
    let (n, k) = (a.shape()[a.rank() - 1], b.shape()[b.rank() - 1]);
    let mut factors = Array::zeros(T::DTYPE, &[n, n])?;
    let mut factors =
        MatMut::from_column_major_slice_mut(factors.as_mut_slice().expect("it is new"), n, n);
    let mut orders = Array::zeros(DType::Int64, &[2, n])?;
    let orders: &mut [usize] =
        bytemuck::cast_slice_mut(orders.as_mut_slice::<i64>().expect("it is new"));
    let (order, inverse) = orders[..2 * n].split_at_mut(n);
    let mut stack =
        Stack::new(lu_in_place_scratch::<usize, T>(n, n, Par::Seq, Default::default()))?;
    let mut factored = None;
    for (index, x) in x.chunks_exact_mut(n * k).enumerate() {
        let (a, b) = (nth::<T>(a, batch, index), nth::<T>(b, batch, index));
        if factored.replace(a.data) != Some(a.data) {
            for (i, j) in (0..n).flat_map(|j| (0..n).map(move |i| (i, j))) {
                // SAFETY: the position is within `a`.
                factors[(i, j)] = unsafe { *a.at(i, j) };
            }
            lu_in_place(
                factors.as_mut(),
                order,
                inverse,
                Par::Seq,
                stack.get(),
                Default::default(),
            );
            if (0..n).any(|i| factors[(i, i)] == T::ZERO) {
                return Err(singular());
            }
        }
        for (row, &i) in x.chunks_exact_mut(k).zip(&*order) {
            // SAFETY: `order` is a permutation of the rows of `b`.
            row.iter_mut().enumerate().for_each(|(j, slot)| *slot = unsafe { *b.at(i, j) });
        }
        let mut x = MatMut::from_row_major_slice_mut(x, n, k);
        solve_unit_lower_triangular_in_place(factors.as_ref(), x.as_mut(), Par::Seq);
        solve_upper_triangular_in_place(factors.as_ref(), x, Par::Seq);
    }
    Ok(())
}

#[cold]
fn singular() -> Fault {
    Fault::new("cannot solve the system: its matrix is singular")
}

/// The lower triangular `l` for which `l @ l.T` is `a`. Reads only the lower triangle of `a`.
pub(crate) fn cholesky(a: &Array) -> Outcome<Array<'static>> {
    let n = order(a)?;
    let mut l = a.copied()?;
    if l.len() > 0 {
        for_float!(a.dtype(), T => factor_each::<T>(l.as_mut_slice().expect("it is new"), n)?);
    }
    Ok(l)
}

fn factor_each<T: Float + RealField>(matrices: &mut [T], n: usize) -> Outcome<()> {
    let mut stack = Stack::new(cholesky_in_place_scratch::<T>(n, Par::Seq, Default::default()))?;
    for l in matrices.chunks_exact_mut(n * n) {
        let matrix = MatMut::from_row_major_slice_mut(l, n, n);
        cholesky_in_place(matrix, Default::default(), Par::Seq, stack.get(), Default::default())
            .map_err(|LltError::NonPositivePivot { .. }| not_positive())?;
        for (i, row) in l.chunks_exact_mut(n).enumerate() {
            row[i + 1..].fill(T::ZERO);
        }
    }
    Ok(())
}

#[cold]
fn not_positive() -> Fault {
    Fault::new("the matrix has no Cholesky factor: it is not positive definite")
}

/// The size of the square matrices in `a`.
fn order(a: &Array) -> Outcome<usize> {
    match *a.shape() {
        [.., rows, columns] if rows == columns => Ok(rows),
        _ => Err(Fault::new(format!("expected a square matrix, but its shape is {:?}", a.shape()))),
    }
}

fn nth<T>(array: &Array, batch: &[usize], index: usize) -> Matrix<T> {
    let first = Matrix::<T>::of(array);
    Matrix { data: first.data.wrapping_offset(batch_offset(array, batch, 2, index)), ..first }
}

/// Pooled working memory for `faer`.
struct Stack {
    memory: Scratch<f32>,
    bytes: usize,
}

impl Stack {
    fn new(need: StackReq) -> Outcome<Self> {
        let bytes = need.unaligned_bytes_required();
        Ok(Self { memory: Scratch::new(1, bytes.div_ceil(size_of::<f32>()))?, bytes })
    }

    fn get(&mut self) -> &mut MemStack {
        // SAFETY: the memory is this value's alone, and a `MemStack` takes it as uninitialised.
        MemStack::new(unsafe { slice::from_raw_parts_mut(self.memory.row(0).cast(), self.bytes) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::gemm::tests::{assert_close, elements, finite, indices};
    use crate::kernels::{Extras, Workers, matmul};

    #[test]
    fn solutions_and_factors_reproduce_their_inputs() {
        let (mut rng, workers) = (fastrand::Rng::with_seed(4), Workers::new(1));
        let times = |a: &Array, b: &Array, addend| {
            matmul(a, b, Extras { addend, ..Extras::default() }, &workers).unwrap()
        };
        for n in [0, 1, 2, 3, 6, 12, 13, 40] {
            for (dtype, tolerance) in [(DType::Float32, 1e-4), (DType::Float64, 1e-12)] {
                let mut identity = Array::zeros(dtype, &[n, n]).unwrap();
                let one = for_float!(dtype, T => crate::kernels::Element::to_register(T::ONE));
                (0..n as i64).for_each(|i| identity.set([i, i].into_iter(), one).unwrap());
                let root = finite(&mut rng, dtype, &[2, 1, n, n]);
                let gram = root.borrowed().permuted(&[0, 1, 3, 2]);
                let extras = Extras { addend: Some(&identity), ..Extras::default() };
                let a = matmul(&root, &gram, extras, &workers).unwrap();

                let l = cholesky(&a).unwrap();
                let product = times(&l, &l.borrowed().permuted(&[0, 1, 3, 2]), None);
                assert_close(&product, &elements(&a), tolerance);
                assert!(
                    indices(l.shape()).zip(elements(&l)).all(|(at, x)| at[3] <= at[2] || x == 0.0)
                );

                // Reversed rows need pivoting.
                let mut a = a;
                a.narrow(2, n.saturating_sub(1), n, -1);
                let b = finite(&mut rng, dtype, &[3, n, 2]);
                let expected = elements(&b.borrowed().broadcast(&[2, 3, n, 2]).unwrap());
                assert_close(&times(&a, &solve(&a, &b).unwrap(), None), &expected, tolerance);
            }
        }
    }

    #[test]
    fn bad_matrices_are_refused() {
        let ones =
            |shape: &[usize]| Array::from_slice(&[], &[1.0f32]).unwrap().broadcast(shape).unwrap();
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
