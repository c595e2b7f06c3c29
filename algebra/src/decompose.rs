//! Factorisations of one matrix that has at least as many rows as columns.

use std::mem::MaybeUninit;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use bytemuck::{Pod, cast_slice_mut};
use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::evd::{self, ComputeEigenvectors, SelfAdjointEvdParams};
use faer::linalg::qr::no_pivoting::factor as qr;
use faer::linalg::svd::{self, ComputeSvdVectors, SvdParams};
use faer::linalg::{householder, temp_mat_scratch, temp_mat_zeroed};
use faer::mat::AsMatMut;
use faer::traits::ComplexField;
use faer::{ColMut, Conj, MatMut, Par, Spec};
use netc_kernels::{Array, Cause, Complex, DType, Fault, Outcome, Workers, extents};

/// `faer` cannot be stopped, so from this `rows * columns^2` on it gets a thread that can be left behind.
const LONG: usize = 1 << 28;
/// Divide and conquer stops at this size, near LAPACK's. Rotations take most of the time at `faer`'s own 128.
const LEAF: usize = 32;

fn eigh_params<T: ComplexField>() -> Spec<SelfAdjointEvdParams, T> {
    let mut params = Spec::<SelfAdjointEvdParams, T>::default();
    params.recursion_threshold = LEAF;
    params
}

fn svd_params<T: ComplexField>() -> Spec<SvdParams, T> {
    let mut params = Spec::<SvdParams, T>::default();
    params.recursion_threshold = LEAF;
    params
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Decomposition {
    /// Of a symmetric matrix. The values rise.
    Eigh,
    /// The values fall.
    Svd,
    /// It has no values, and declines a matrix whose columns depend on each other, where `faer`
    /// would give another `R` than LAPACK.
    Qr,
}

#[derive(Clone, Copy)]
struct Job {
    kind: Decomposition,
    rows: usize,
    columns: usize,
    vectors: usize,
}

/// One vector of four parts: 1 if the rest is sound, and else 0; a value for each column; the first `vectors`
/// columns of the left factor, in turn; and, if there are such and `a` is not symmetric, the columns of the
/// right one, which is `V` or `R`.
///
/// `vectors` is 0, or one of the sizes of `a`. If `a` has a third axis, that holds the parts of
/// complex elements, as the result's second does.
pub fn decompose(
    kind: Decomposition,
    a: &Array,
    vectors: usize,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let &[rows, columns, ref parts @ ..] = a.shape() else { panic!("it is a matrix") };
    let is_square = rows == columns || kind != Decomposition::Eigh;
    let job = Job { kind, rows, columns, vectors };
    match (rows >= columns && is_square && [0, rows, columns].contains(&vectors), parts) {
        (true, []) => of_type::<f64>(job, a, workers),
        (true, [2]) => of_type::<Complex<f64>>(job, a, workers),
        _ => Err(Fault::new(Cause::Decomposition { matrix: extents(a.shape()), vectors })),
    }
}

fn of_type<T: ComplexField + Pod>(
    job: Job,
    a: &Array,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let Job { kind, rows, columns, vectors } = job;
    let right = if kind == Decomposition::Eigh { 0 } else { vectors.min(columns) * columns };
    let length = (1 + columns + right).saturating_add(vectors.saturating_mul(rows));
    let mut result = Array::zeros(DType::Float64, &[length, 2][..a.rank() - 1])?;
    if columns == 0 {
        return Ok(result);
    }
    let room = job.scratch::<T>().unaligned_bytes_required();
    let mut scratch = Array::zeros(DType::Float64, &[room.div_ceil(size_of::<f64>())])?;
    let mut transposed = a.borrowed().permuted(&[1, 0, 2][..a.rank()]).copied()?;
    let run = move || {
        let [a, scratch, all] = [&mut transposed, &mut scratch, &mut result]
            .map(|it| it.as_mut_slice::<f64>().expect("it is new"));
        // SAFETY: the types have one layout, and nothing reads the scratch as floats again.
        let stack =
            MemStack::new_any(unsafe { &mut *(&raw mut *scratch as *mut [MaybeUninit<f64>]) });
        all[0] = job.run::<T>(cast_slice_mut(a), &mut cast_slice_mut(all)[1..], stack).into();
        result
    };
    if rows.saturating_mul(columns * columns) < LONG || cfg!(target_family = "wasm") {
        return Ok(run());
    }
    let (sender, receiver) = mpsc::sync_channel(1);
    let builder = thread::Builder::new().name("netc-factor".into());
    builder.spawn(move || sender.send(run()).is_ok()).map_err(|_| Fault::out_of_memory(room))?;
    loop {
        workers.heed_stop()?;
        match receiver.recv_timeout(Duration::from_millis(5)) {
            Err(RecvTimeoutError::Timeout) => {}
            outcome => return Ok(outcome.expect("the factorisation does not panic")),
        }
    }
}

impl Job {
    fn block(self) -> usize {
        qr::recommended_block_size::<f64>(self.rows, self.columns)
    }

    fn scratch<T: ComplexField>(self) -> StackReq {
        let Self { kind, rows, columns, vectors } = self;
        match kind {
            Decomposition::Eigh => {
                let wanted =
                    if vectors == 0 { ComputeEigenvectors::No } else { ComputeEigenvectors::Yes };
                evd::self_adjoint_evd_scratch::<T>(rows, wanted, Par::Seq, eigh_params())
            }
            Decomposition::Svd => {
                let wanted = match vectors {
                    0 => ComputeSvdVectors::No,
                    _ if vectors == rows => ComputeSvdVectors::Full,
                    _ => ComputeSvdVectors::Thin,
                };
                svd::svd_scratch::<T>(rows, columns, wanted, wanted, Par::Seq, svd_params())
            }
            Decomposition::Qr => {
                let block = self.block();
                let factoring = qr::qr_in_place_scratch::<T>(
                    rows,
                    columns,
                    block,
                    Par::Seq,
                    Default::default(),
                );
                let applying = temp_mat_scratch::<T>(block, vectors);
                temp_mat_scratch::<T>(block, columns).and(factoring.or(applying))
            }
        }
    }

    /// Tells whether it has succeeded. `a` is in column-major order.
    fn run<T: ComplexField>(self, a: &mut [T], parts: &mut [T], stack: &mut MemStack) -> bool {
        let Self { kind, rows, columns, vectors } = self;
        let (values, factors) = parts.split_at_mut(columns);
        let (left, right) = factors.split_at_mut(vectors * rows);
        let (a, values) = (
            MatMut::from_column_major_slice_mut(a, rows, columns),
            ColMut::from_slice_mut(values).as_diagonal_mut(),
        );
        let left = (vectors > 0).then(|| MatMut::from_column_major_slice_mut(left, rows, vectors));
        let right = (!right.is_empty())
            .then(|| MatMut::from_column_major_slice_mut(right, columns, columns));
        match kind {
            Decomposition::Eigh => {
                evd::self_adjoint_evd(a.as_ref(), values, left, Par::Seq, stack, eigh_params())
                    .is_ok()
            }
            Decomposition::Svd => {
                svd::svd(a.as_ref(), values, left, right, Par::Seq, stack, svd_params()).is_ok()
            }
            Decomposition::Qr => self.qr(a, left.zip(right), stack),
        }
    }

    fn qr<T: ComplexField>(
        self,
        mut a: MatMut<T>,
        factors: Option<(MatMut<T>, MatMut<T>)>,
        stack: &mut MemStack,
    ) -> bool {
        let (block, columns) = (self.block(), self.columns);
        let (mut blocks, stack) = temp_mat_zeroed::<T, _, _>(block, columns, stack);
        let mut blocks = blocks.as_mat_mut();
        let rank =
            qr::qr_in_place(a.as_mut(), blocks.as_mut(), Par::Seq, stack, Default::default()).rank;
        if let Some((mut q, mut r)) = factors {
            r.copy_from_triangular_upper(a.as_ref().get(..columns, ..));
            q.as_mut().diagonal_mut().fill(T::one_impl());
            // A block of reflections leaves the columns before it as they are in the identity.
            for at in (0..columns).step_by(block).rev() {
                let end = columns.min(at + block);
                let (basis, factor) =
                    (a.as_ref().get(at.., at..end), blocks.as_ref().get(..end - at, at..end));
                let rest = q.as_mut().get_mut(at.., at..);
                householder::apply_block_householder_on_the_left_in_place_with_conj(
                    basis,
                    factor,
                    Conj::No,
                    rest,
                    Par::Seq,
                    stack,
                );
            }
        }
        rank == columns
    }
}

#[cfg(test)]
mod tests {
    use faer::{Mat, MatRef};

    use super::*;

    /// Matrices that are full, of low rank, graded, and of repeated values.
    fn samples(rng: &mut fastrand::Rng, m: usize, n: usize) -> [Mat<f64>; 4] {
        let noise = Mat::from_fn(m, n, |_, _| rng.f64() - 0.5);
        [
            noise.clone(),
            Mat::from_fn(m, n, |i, j| noise[(i % 2, j % 2)]),
            Mat::from_fn(m, n, |i, j| noise[(i, j)] * 0.5f64.powi((i + j) as i32)),
            Mat::from_fn(m, n, |i, j| f64::from(i == j) + 1.0),
        ]
    }

    #[test]
    fn factors_are_orthogonal_and_give_the_matrix_back() {
        let mut rng = fastrand::Rng::with_seed(2);
        for (m, n, vectors) in [(2, 2, 2), (9, 9, 9), (40, 7, 7), (23, 20, 23), (70, 70, 70)] {
            for (at, sample) in samples(&mut rng, m, n).iter().enumerate() {
                for kind in [Decomposition::Svd, Decomposition::Qr, Decomposition::Eigh] {
                    let a = match kind {
                        Decomposition::Eigh if m != n => continue,
                        Decomposition::Eigh => sample + sample.transpose(),
                        _ => sample.clone(),
                    };
                    let elements = Vec::from_iter((0..m * n).map(|at| a[(at / n, at % n)]));
                    let array = Array::from_vec(&[m, n], elements).unwrap();
                    let result = decompose(kind, &array, vectors, &Workers::new(1)).unwrap();
                    let parts = result.as_slice::<f64>().unwrap();
                    // A large graded matrix has, to rounding, a low rank too.
                    let has_low_rank = at == 1 && n > 2 || at == 2 && n > 52;
                    let is_declined = kind == Decomposition::Qr && has_low_rank;
                    assert_eq!(parts[0] == 0.0, is_declined, "{kind:?} of sample {at}, {m} by {n}");
                    if is_declined {
                        continue;
                    }
                    let (left, right) = parts[1 + n..].split_at(m * vectors);
                    let left = MatRef::from_column_major_slice(left, m, vectors);
                    let scale = |j| if kind == Decomposition::Qr { 1.0 } else { parts[1 + j] };
                    let right = match kind {
                        Decomposition::Eigh => left.transpose(),
                        Decomposition::Svd => MatRef::from_row_major_slice(right, n, n),
                        Decomposition::Qr => MatRef::from_column_major_slice(right, n, n),
                    };
                    let product = Mat::from_fn(m, n, |i, j| left[(i, j)] * scale(j)) * right;
                    assert!((product - &a).norm_max() < 1e-12);
                    assert!(
                        (left.transpose() * left - Mat::<f64>::identity(vectors, vectors))
                            .norm_max()
                            < 1e-13
                    );
                }
            }
        }
    }
}
