//! Sorting and searching along the last axis. NaN is the largest value, and -0.0 equals 0.0.

use super::array::Scratch;
use super::isa::widely_vectorized;
use super::make::generate;
use super::{Array, DType, Dims, Element, Fault, Outcome, Workers, for_dtype};
use crate::Cause;

/// The int64 positions that sort each row. Equal elements keep their order.
pub fn argsort(x: &Array, workers: &Workers) -> Outcome<Array<'static>> {
    let width = *x.shape().last().expect("there is an axis to sort");
    let mut result = Array::zeros(DType::Int64, x.shape())?;
    if x.is_empty() {
        return Ok(result);
    }
    let keys = keys(x, workers)?;
    let rows = int64(&mut result).chunks_exact_mut(width);
    let rows = rows.zip(keys.as_slice::<i64>().expect("keys are dense").chunks_exact(width));
    // A position below its key makes every entry distinct, so an unstable sort will do.
    if x.dtype().size() <= 4 && u32::try_from(width).is_ok() {
        for (row, keys) in rows {
            for (at, (entry, &key)) in row.iter_mut().zip(keys).enumerate() {
                *entry = key << 32 | at as i64;
            }
            sort(row, workers)?;
            row.iter_mut().for_each(|entry| *entry &= i64::from(u32::MAX));
        }
    } else {
        let mut room = Scratch::new();
        let entries = room.filled(width, || 0)?;
        for (row, keys) in rows {
            for (at, (slot, &key)) in entries.iter_mut().zip(keys).enumerate() {
                *slot = entry(key, at);
            }
            sort(entries, workers)?;
            row.iter_mut().zip(&*entries).for_each(|(slot, &entry)| *slot = entry as i64);
        }
    }
    Ok(result)
}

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
    for_dtype!(x.dtype(), T => {
        let rows = dense.as_slice::<T>().expect("the array is dense").chunks_exact(width);
        for (row, positions) in rows.zip(int64(&mut result).chunks_exact_mut(k)) {
            let count = collect_candidates(row, k, candidates);
            keep_best(&mut candidates[..count], k);
            sort(&mut candidates[..k], workers)?;
            positions.iter_mut().zip(&*candidates).for_each(|(slot, &entry)| *slot = entry as i64);
        }
    });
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
    for_dtype!(sorted.dtype(), T => {
        let [haystack, needles] = [&sorted, &values].map(|x| x.as_slice::<T>().expect("it is dense"));
        generate(values.shape(), workers, |at| {
            let needle = needles[at].key();
            haystack.partition_point(|x| (x.key() < needle) | (right & (x.key() == needle))) as i64
        })
    })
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
fn collect_candidates<T: Ordered>(row: &[T], k: usize, candidates: &mut [i128]) -> usize {
    let (mut count, mut start, mut threshold) = (0, 0, None::<T>);
    while start < row.len() {
        if let Some(threshold) = threshold {
            start += skip_spans(&row[start..], threshold);
        }
        let least = threshold.map(T::key);
        for (at, value) in row.iter().enumerate().skip(start).take(SPAN) {
            candidates[count] = entry(!value.key(), at);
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
fn keep_best(entries: &mut [i128], k: usize) {
    entries.select_nth_unstable(k - 1);
}

/// Sorts by key and then by position, which is its low half.
#[inline]
fn entry(key: i64, position: usize) -> i128 {
    i128::from(key) << 64 | position as i128
}

fn keys(x: &Array, workers: &Workers) -> Outcome<Array<'static>> {
    let dense = x.borrowed().into_contiguous()?;
    for_dtype!(x.dtype(), T => {
        let values = dense.as_slice::<T>().expect("the array is dense");
        generate(x.shape(), workers, |at| values[at].key())
    })
}

fn int64<'r>(new: &'r mut Array) -> &'r mut [i64] {
    new.as_mut_slice().expect("a new array is writable")
}

trait Ordered: Element {
    /// An integer in the same order. It fits in 32 bits if the element does.
    #[inline(always)]
    fn key(self) -> i64 {
        self.to_register() as i64
    }
}

impl Ordered for bool {}
impl Ordered for i32 {}
impl Ordered for i64 {}

macro_rules! ordered_float {
    ($T:ty, $Signed:ty) => {
        impl Ordered for $T {
            #[inline(always)]
            fn key(self) -> i64 {
                let magnitude = self.abs().to_bits() as $Signed;
                let signed = if self < 0.0 { -magnitude } else { magnitude };
                (if self.is_nan() { <$Signed>::MAX } else { signed }).into()
            }
        }
    };
}
ordered_float!(f32, i32);
ordered_float!(f64, i64);
