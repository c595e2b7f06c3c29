//! The largest few of each row.

use super::key::{Key, Ordered};
use crate::array::Scratch;
use crate::array::for_core;
use crate::isa::widely_vectorized;
use crate::{Array, Cause, DType, Dims, Fault, Outcome, Workers};

/// The int64 positions of each row's `k` largest elements: largest first, ties by lower position.
pub fn top_k(x: &Array, k: usize, workers: &Workers) -> Outcome<Array<'static>> {
    let (&width, outer) = x.shape().split_last().expect("there is an axis to search");
    if k > width {
        return Err(Fault::new(Cause::TopK { k, size: width }));
    }
    let mut result =
        Array::zeros(DType::Int64, &outer.iter().copied().chain([k]).collect::<Dims>())?;
    if result.is_empty() {
        return Ok(result);
    }
    let (dense, mut room) = (x.borrowed().into_contiguous()?, Scratch::new());
    let candidates = room.filled(2 * k + SPAN, || 0)?;
    let best = result.as_mut_slice::<i64>().expect("a new array is writable");
    for_core!(x.dtype(), T => {
        let rows = dense.as_slice::<T>().expect("the array is dense").chunks_exact(width);
        for (row, positions) in rows.zip(best.chunks_exact_mut(k)) {
            let count = collect_candidates(row, k, candidates);
            keep_best(&mut candidates[..count], k);
            sort(&mut candidates[..k], workers)?;
            positions.iter_mut().zip(&*candidates).for_each(|(slot, &entry)| *slot = entry as i64);
        }
    });
    Ok(result)
}

/// Sorts distinct entries. Very many are first split at their median, so that the stop is heeded.
fn sort<T: Ord>(entries: &mut [T], workers: &Workers) -> Outcome<()> {
    /// This many take about a fifth of a second.
    const LONGEST: usize = if cfg!(test) { 500 } else { 1 << 23 };
    workers.heed_stop()?;
    if entries.len() <= LONGEST {
        entries.sort_unstable();
    } else if !entries.is_sorted() {
        let (low, _, high) = entries.select_nth_unstable(entries.len() / 2);
        sort(low, workers)?;
        sort(high, workers)?;
    }
    Ok(())
}

/// How many elements are compared with the threshold at once.
const SPAN: usize = 32;

/// Gathers at least `k` entries, the best `k` among them, and returns how many. Each time there are
/// twice too many they are thinned, and the least that stays is the threshold for the rest.
fn collect_candidates<T: Ordered>(row: &[T], k: usize, candidates: &mut [u128]) -> usize {
    let (mut count, mut start, mut threshold) = (0, 0, None::<T>);
    while start < row.len() {
        if let Some(threshold) = threshold {
            start += skip_spans(&row[start..], threshold);
        }
        let least = threshold.map(T::key);
        for (at, value) in row.iter().enumerate().skip(start).take(SPAN) {
            candidates[count] = entry(!value.key().wide(), at);
            count += usize::from(Some(value.key()) > least);
        }
        start += SPAN;
        if count >= 2 * k {
            keep_best(&mut candidates[..count], k);
            (count, threshold) = (k, Some(row[candidates[k - 1] as usize]));
        }
    }
    count
}

/// The number of leading elements, in whole spans, that are surely not above `threshold`.
fn skip_spans<T: Ordered>(row: &[T], threshold: T) -> usize {
    widely_vectorized(
        #[inline(always)]
        move |_| {
            let mut skipped = 0;
            for span in row.as_chunks::<SPAN>().0 {
                let mut below = 0;
                for &value in span {
                    below += u32::from(value <= threshold);
                }
                if below != SPAN as u32 {
                    break;
                }
                skipped += SPAN;
            }
            skipped
        },
    )
}

/// Moves the `k` least entries to the front, the greatest of them last.
fn keep_best(entries: &mut [u128], k: usize) {
    entries.select_nth_unstable(k - 1);
}

/// Sorts by key and then by position, which is its low half.
#[inline]
fn entry(key: u64, position: usize) -> u128 {
    u128::from(key) << 64 | position as u128
}
