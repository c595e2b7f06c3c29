//! Sorting and searching along the last axis. NaN is the largest value, and -0.0 equals 0.0.

mod key;
#[cfg(target_arch = "x86_64")]
mod lanes;
#[cfg(target_arch = "x86_64")]
mod network;
#[cfg(target_arch = "x86_64")]
mod partition;
mod passes;
mod positions;
mod quick;
mod rows;
mod scatter;
mod search;
mod steps;
mod tally;
mod top;
mod values;

use key::Ordered;
pub use top::top_k;

use crate::array::for_core;
use crate::{Array, DType, Outcome, Workers};

/// Each row in rising order. Equal elements keep their order, which shows in zeros and NaNs.
pub fn sort(x: &Array, workers: &Workers) -> Outcome<Array<'static>> {
    let width = *x.shape().last().expect("there is an axis to sort");
    let (dense, result) = (x.borrowed().into_contiguous()?, Array::zeros(x.dtype(), x.shape())?);
    if x.is_empty() {
        return Ok(result);
    }
    for_core!(x.dtype(), T => {
        type Bits = <T as Ordered>::Key;
        const { assert!(size_of::<Bits>() == size_of::<T>()) };
        // SAFETY: the array is new and dense, and is returned only once it holds elements' bits.
        let bits = unsafe { std::slice::from_raw_parts_mut(result.data().cast::<Bits>(), x.len()) };
        values::sort(elements::<T>(&dense), width, bits, workers)?;
    });
    Ok(result)
}

/// The int64 positions that sort each row. Equal elements keep their order.
pub fn argsort(x: &Array, workers: &Workers) -> Outcome<Array<'static>> {
    let width = *x.shape().last().expect("there is an axis to sort");
    let (dense, mut result) =
        (x.borrowed().into_contiguous()?, Array::zeros(DType::Int64, x.shape())?);
    if !x.is_empty() {
        let order = positions_of(&mut result);
        for_core!(x.dtype(), T => positions::argsort(elements::<T>(&dense), width, order, workers))?;
    }
    Ok(result)
}

/// For each of `values`, the int64 position in the vector `sorted` before which it would go: the
/// first such position, or the last if `right`.
pub fn search_sorted(
    sorted: &Array,
    values: &Array,
    right: bool,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    assert!(sorted.rank() == 1 && sorted.dtype() == values.dtype());
    let (sorted, values) =
        (sorted.borrowed().into_contiguous()?, values.borrowed().into_contiguous()?);
    let mut result = Array::zeros(DType::Int64, values.shape())?;
    if !sorted.is_empty() && !values.is_empty() {
        let places = positions_of(&mut result);
        for_core!(sorted.dtype(), T => {
            search::search(elements::<T>(&sorted), elements(&values), right, places, workers)
        })?;
    }
    Ok(result)
}

fn elements<'x, T: Ordered>(dense: &'x Array) -> &'x [T] {
    dense.as_slice().expect("the array is dense")
}

fn positions_of<'r>(new: &'r mut Array) -> &'r mut [u64] {
    bytemuck::cast_slice_mut(new.as_mut_slice::<i64>().expect("a new array is writable"))
}
