//! Matrix products: their shapes, their batches and what is folded into them.

mod blocks;
mod engine;
mod matrix;
mod micro;
mod pack;
mod product;
mod stream;
#[cfg(test)]
pub(crate) mod tests;
mod vector;

pub(crate) use engine::{Job, Kernels};
pub(crate) use matrix::{Matrix, Output, ScratchRows};
use matrix::{batch_offset, stride};
pub(crate) use micro::{ROWS, Strip};
pub use pack::Packed;
pub(crate) use pack::PackedMatrices;
pub use product::DEPTH;
use product::{Batch, Product};
pub(crate) use product::{strips, threads_for};
pub(crate) use vector::{Float, Vector};

use super::array::broadcast_into;
use super::{Array, Bits, DType, Dims, Fault, Outcome, Scalar, Workers};

/// What a product does besides multiplying: `relu(scale * (a @ b) + addend)`.
#[derive(Clone, Copy, Default)]
pub struct Extras<'s> {
    /// `b`, prepared.
    pub packed: Option<&'s Packed>,
    pub scale: Option<f64>,
    /// Broadcasts to the result.
    pub addend: Option<&'s Array<'s>>,
    /// Keeps NaN.
    pub relu: bool,
}

/// Multiplies the last two axes of `a` and `b`, and broadcasts the others. Integers wrap.
pub fn matmul(a: &Array, b: &Array, extras: Extras, workers: &Workers) -> Outcome<Array<'static>> {
    // SAFETY: the shapes agree, and `fill` writes every element.
    unsafe {
        // Two matrices get a copy of their own, in which the result's rank is a constant.
        if let (&[m, k], &[depth, n]) = (a.shape(), b.shape())
            && k == depth
        {
            let c = Array::uninit_inline(a.dtype(), &[m, n])?;
            fill(&c, a, b, &extras, workers)?;
            return Ok(c);
        }
        let c = Array::uninit(a.dtype(), &result_shape(a, b)?)?;
        fill(&c, a, b, &extras, workers)?;
        Ok(c)
    }
}

/// # Safety
/// `c` must be new, contiguous and of the result's shape.
#[inline(always)]
unsafe fn fill(c: &Array, a: &Array, b: &Array, extras: &Extras, workers: &Workers) -> Outcome<()> {
    // SAFETY: the caller's promises are passed on, with an addend that suits the kernels.
    unsafe {
        if let Some(addend) = extras.addend {
            check_addend(addend, c.shape())?;
            if !matches!(stride(addend, 0), 0 | 1) {
                let dense = addend.copied()?;
                return multiply(c, a, b, &Extras { addend: Some(&dense), ..*extras }, workers);
            }
        }
        multiply(c, a, b, extras, workers)
    }
}

/// Does `c += scale * (a @ b)`, after copying `c` if it is not writable.
pub fn matmul_into(
    c: &mut Array,
    a: &Array,
    b: &Array,
    scale: f64,
    workers: &Workers,
) -> Outcome<()> {
    let shape = result_shape(a, b)?;
    if c.shape() != &shape[..] {
        return Err(Fault::broadcast(c.shape(), &shape));
    }
    let by_rows = matches!(stride(c, 0), 0 | 1);
    if !c.is_writable() || !(by_rows || stride(c, 1) == 1) {
        *c = c.copied()?;
    }
    let update = |c: &Array, a: &Array, b: &Array| {
        let extras = Extras { scale: Some(scale), addend: Some(c), ..Extras::default() };
        // SAFETY: the shapes agree, and `c` is writable with contiguous rows.
        unsafe { multiply(c, a, b, &extras, workers) }
    };
    if matches!(stride(c, 0), 0 | 1) {
        update(c, a, b)
    } else {
        update(&transposed(c), &transposed(b), &transposed(a))
    }
}

/// A product with the sizes `[m, k, n]`, none of which is zero. `packed` holds `b`.
///
/// # Safety
/// The matrices must be valid, and `out` must suit [`Product`] and overlap neither of them.
#[inline(always)]
pub(crate) unsafe fn multiply_matrices<T: Float>(
    [m, k, n]: [usize; 3],
    [a, mut b]: [Matrix<T>; 2],
    packed: Option<&Packed>,
    out: Output<T>,
    workers: &Workers,
) -> Outcome<()> {
    b.data = packed.map_or(b.data, |packed| packed.data([k, n]));
    // SAFETY: the caller's promises are passed on.
    unsafe { Product { m, k, n, a, b, packed: packed.is_some(), out }.run(&Batch::SINGLE, workers) }
}

/// Does `c -= a @ b`, for the sizes `[m, k, n]`, none of which is zero.
///
/// # Safety
/// The matrices must be valid. The rows of `c` must be contiguous, and overlap neither operand.
pub(crate) unsafe fn subtract_product<T: Float>(
    c: Matrix<T>,
    a: Matrix<T>,
    b: Matrix<T>,
    sizes: [usize; 3],
    workers: &Workers,
) -> Outcome<()> {
    let c = Matrix { column: 1, ..c };
    let out = Output { c, scale: T::from_f64(-1.0), addend: c, relu: false };
    // SAFETY: the caller's promises are passed on.
    unsafe { multiply_matrices(sizes, [a, b], None, out, workers) }
}

fn transposed<'a>(array: &'a Array) -> Array<'a> {
    let mut order: Dims = (0..array.rank()).collect();
    order.swap(array.rank() - 2, array.rank() - 1);
    array.borrowed().permuted(&order)
}

fn result_shape(a: &Array, b: &Array) -> Outcome<Dims> {
    let ([a_batch @ .., m, k], [b_batch @ .., depth, n]) = (a.shape(), b.shape()) else {
        panic!("the operands of a product have two axes or more");
    };
    let mut shape = broadcast_batches(a_batch, b_batch)
        .filter(|_| k == depth)
        .ok_or_else(|| Fault::product(a.shape(), b.shape()))?;
    shape.extend([*m, *n]);
    Ok(shape)
}

/// The shape that both `a` and `b` broadcast to.
pub(crate) fn broadcast_batches(a: &[usize], b: &[usize]) -> Option<Dims> {
    let mut shape = Dims::from_slice(a);
    broadcast_into(&mut shape, b).then_some(shape)
}

/// Checks that `addend` broadcasts to `shape`.
#[inline]
pub(crate) fn check_addend(addend: &Array, shape: &[usize]) -> Outcome<()> {
    let mut sizes = addend.shape().iter().rev().zip(shape.iter().rev());
    if addend.rank() <= shape.len() && sizes.all(|(&size, &full)| size == full || size == 1) {
        Ok(())
    } else {
        Err(Fault::broadcast(shape, addend.shape()))
    }
}

/// # Safety
/// The shapes must agree. Nothing but the addend may share the memory of `c`, whose rows are
/// contiguous, as the addend's are unless they are broadcast.
unsafe fn multiply(
    c: &Array,
    a: &Array,
    b: &Array,
    extras: &Extras,
    workers: &Workers,
) -> Outcome<()> {
    let dtype = c.dtype();
    assert!(a.dtype() == dtype && b.dtype() == dtype);
    assert!(extras.addend.is_none_or(|addend| addend.dtype() == dtype));
    if c.is_empty() {
        return Ok(());
    }
    // SAFETY: the caller's promises are passed on.
    unsafe {
        match dtype {
            DType::Float32 => floats::<f32>(c, a, b, extras, workers),
            DType::Float64 => floats::<f64>(c, a, b, extras, workers),
            DType::Int32 => integers::<i32>(c, a, b, extras, workers),
            DType::Int64 => integers::<i64>(c, a, b, extras, workers),
            _ => panic!("the operands of a product are numbers of a core dtype"),
        }
    }
}

#[inline(always)]
unsafe fn floats<T: Float>(
    c: &Array,
    a: &Array,
    b: &Array,
    extras: &Extras,
    workers: &Workers,
) -> Outcome<()> {
    let (&[ref batch @ .., m, n], &[.., k]) = (c.shape(), a.shape()) else { unreachable!() };
    let out = Output {
        c: Matrix { column: 1, ..Matrix::of(c) },
        scale: extras.scale.map_or(T::ONE, T::from_f64),
        addend: extras.addend.map_or(Matrix::ABSENT, Matrix::of),
        relu: extras.relu,
    };
    let mut product = Product { m, k, n, a: Matrix::of(a), b: Matrix::of(b), packed: false, out };
    if k == 0 {
        // An empty sum is the product of two zeros.
        static ZERO: u64 = 0;
        let zeros = Matrix { data: (&raw const ZERO).cast_mut().cast(), row: 0, column: 0 };
        (product.k, product.a, product.b) = (1, zeros, zeros);
    } else if let Some(packed) = extras.packed {
        (product.b.data, product.packed) = (packed.data([k, n]), true);
    }

    // SAFETY: the caller's promises are passed on.
    unsafe {
        if batch.is_empty() {
            return product.run(&Batch::SINGLE, workers);
        }
        let [a, b] = [a, b].map(|operand| (k > 0).then_some(operand));
        batched(product, batch, [a, b, Some(c), extras.addend], workers)
    }
}

/// `arrays` are the left and right operands, the result and the addend, where those are read.
#[inline(never)]
unsafe fn batched<T: Float>(
    mut product: Product<T>,
    mut batch: &[usize],
    arrays: [Option<&Array>; 4],
    workers: &Workers,
) -> Outcome<()> {
    let steps = |back| arrays.map(|array| array.map_or(0, |array| stride(array, back)));
    // Batch axes become more rows for as long as `b` stays the same and the rows stay evenly
    // spaced.
    let mut inner = 2;
    while let [outer @ .., size] = batch {
        let Product { m, a: left, out, .. } = &mut product;
        let [a_step, b_step, c_step, addend_step] = steps(inner);
        let steps = [a_step, c_step, addend_step];
        let rows = [&mut left.row, &mut out.c.row, &mut out.addend.row];
        let even = *m == 1 || rows.iter().zip(steps).all(|(row, step)| **row * *m as isize == step);
        if *size > 1 && (b_step != 0 || !even) {
            break;
        }
        if *m == 1 && *size > 1 {
            rows.into_iter().zip(steps).for_each(|(row, step)| *row = step);
        }
        (*m, batch, inner) = (*m * size, outer, inner + 1);
    }

    let (&length, outer) = batch.split_last().unwrap_or((&1, &[]));
    let starts = |run| arrays.map(|x| x.map_or(0, |x| batch_offset(x, outer, inner + 1, run)));
    let batch =
        Batch { runs: outer.iter().product(), length, starts: &starts, steps: steps(inner) };
    // SAFETY: the caller's promises are passed on.
    unsafe { product.run(&batch, workers) }
}

/// Works in 64 bits, whose low half is also right for `i32`.
#[inline(never)]
unsafe fn integers<T: Scalar>(
    c: &Array,
    a: &Array,
    b: &Array,
    extras: &Extras,
    workers: &Workers,
) -> Outcome<()> {
    let (&[ref batch @ .., m, n], &[.., k]) = (c.shape(), a.shape()) else { unreachable!() };
    /// The sums of this many columns are kept while going down `b`.
    const COLUMNS: usize = 64;
    let scale = extras.scale.map_or(1, |scale| scale as i64 as Bits);
    for index in 0..batch.iter().product() {
        let nth = |array| Matrix::<T>::nth(array, batch, index);
        let (a, b, c, addend) = (nth(a), nth(b), nth(c), extras.addend.map(nth));
        // SAFETY: every position asked for is within its matrix.
        let read = |matrix: Matrix<T>, i, j| unsafe { *matrix.at(i, j) }.to_register();
        for (i, first) in (0..m).flat_map(|i| (0..n).step_by(COLUMNS).map(move |j| (i, j))) {
            let mut sums: [Bits; COLUMNS] = [0; COLUMNS];
            for p in 0..k {
                if p % DEPTH == 0 {
                    workers.heed_stop()?;
                }
                let factor = read(a, i, p);
                for (sum, j) in sums.iter_mut().zip(first..n) {
                    *sum = sum.wrapping_add(factor.wrapping_mul(read(b, p, j)));
                }
            }
            for (sum, j) in sums.iter().zip(first..n) {
                let extra = addend.map_or(0, |addend| read(addend, i, j));
                let value = T::from_register(sum.wrapping_mul(scale).wrapping_add(extra));
                let zero = T::default();
                // SAFETY: the position is within the result.
                unsafe { *c.at(i, j) = if extras.relu && value < zero { zero } else { value } };
            }
        }
    }
    Ok(())
}
