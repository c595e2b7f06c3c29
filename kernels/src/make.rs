//! Arrays that are written one element after another.

use super::{Array, Bits, DType, Outcome, Scalar, Workers, for_dtype};

/// The elements between two looks at the stop.
pub(crate) const PIECE: usize = 1 << 16;

/// The int64 vector from 0 up to `count`.
pub fn iota(count: usize) -> Outcome<Array<'static>> {
    // SAFETY: a new array is contiguous, and every element is written.
    unsafe {
        let array = Array::uninit_inline(DType::Int64, &[count])?;
        (0..count).for_each(|at| array.data().cast::<i64>().add(at).write(at as i64));
        Ok(array)
    }
}

/// An array of `values`, one for each element in row-major order.
pub fn from_bits(dtype: DType, shape: &[usize], values: &[Bits]) -> Outcome<Array<'static>> {
    // SAFETY: a new array is contiguous, and every element is written with one of its dtype.
    unsafe {
        let array = Array::uninit_inline(dtype, shape)?;
        assert_eq!(array.len(), values.len());
        for_dtype!(dtype, T => for (at, &bits) in values.iter().enumerate() {
            array.data().cast::<T>().add(at).write(T::from_register(bits));
        });
        Ok(array)
    }
}

/// The indices of the true elements in row-major order, as int64 `[rank, count]`.
pub fn nonzero(x: &Array) -> Outcome<Array<'static>> {
    let dense = x.borrowed().into_contiguous()?;
    let flags = dense.as_slice::<bool>().expect("a mask is bool");
    let count = flags.iter().map(|&flag| usize::from(flag)).sum();
    let mut result = Array::zeros(DType::Int64, &[x.rank(), count])?;
    let indices = result.as_mut_slice::<i64>().expect("a new array is writable");
    let (Some((&width, outer)), 1..) = (x.shape().split_last(), count) else { return Ok(result) };
    let (outer_indices, columns) = indices.split_at_mut(outer.len() * count);
    let mut found = 0;
    for (mut row, flags) in flags.chunks_exact(width).enumerate() {
        let first = found;
        // Writing every candidate and keeping the true ones leaves no branch to mispredict.
        for (column, &flag) in flags.iter().enumerate() {
            let Some(slot) = columns.get_mut(found) else { break };
            *slot = column as i64;
            found += usize::from(flag);
        }
        for (indices, &size) in outer_indices.chunks_exact_mut(count).zip(outer).rev() {
            indices[first..found].fill((row % size) as i64);
            row /= size;
        }
    }
    Ok(result)
}

/// Calls `element` with each row-major position in turn.
#[inline]
pub(crate) fn generate<T: Scalar>(
    shape: &[usize],
    workers: &Workers,
    mut element: impl FnMut(usize) -> T,
) -> Outcome<Array<'static>> {
    // SAFETY: a new array is contiguous, and every element is written.
    unsafe {
        let array = Array::uninit(T::DTYPE, shape)?;
        let (data, count) = (array.data().cast::<T>(), array.len());
        for start in (0..count).step_by(PIECE) {
            workers.heed_stop()?;
            (start..count.min(start + PIECE)).for_each(|at| data.add(at).write(element(at)));
        }
        Ok(array)
    }
}
