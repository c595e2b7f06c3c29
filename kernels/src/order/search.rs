//! Binary searches for many values.
//!
//! A group of values goes down together for as long as its least and its greatest agree, which is
//! most of the way if they are close. From there the searches take turns, so that their loads
//! overlap. Each probes what it would alone, so even an unsorted vector gives one result.

use std::hint::select_unpredictable;

use super::key::Ordered;
use super::passes::in_pieces;
use crate::{Outcome, Workers};

const GROUP: usize = 16;

/// `sorted` is not empty.
pub fn search<T: Ordered>(
    sorted: &[T],
    values: &[T],
    right: bool,
    out: &mut [u64],
    workers: &Workers,
) -> Outcome<()> {
    workers.heed_stop()?;
    let work = values.len().saturating_mul(8 + 4 * sorted.len().ilog2() as usize);
    in_pieces(out, GROUP, work, workers, |start, out| {
        let values = &values[start..][..out.len()];
        match right {
            true => search_piece::<T, true>(sorted, values, out),
            false => search_piece::<T, false>(sorted, values, out),
        }
    })
}

fn search_piece<T: Ordered, const RIGHT: bool>(sorted: &[T], values: &[T], out: &mut [u64]) {
    let is_before = |x: T, value: T| if RIGHT { x <= value } else { x < value };
    let alone = |value: T| match value.is_nan() {
        true => sorted.partition_point(|x| RIGHT || !x.is_nan()) as u64,
        false => sorted.partition_point(|&x| is_before(x, value)) as u64,
    };
    let ((groups, last), (places, last_places)) = (values.as_chunks(), out.as_chunks_mut());
    for (group, places) in groups.iter().zip(places) {
        if group.iter().fold(false, |any, value| any | value.is_nan()) {
            let numbers = group.map(|value| if value.is_nan() { T::default() } else { value });
            *places = search_group(sorted, &numbers, is_before);
            for (place, &value) in places.iter_mut().zip(group).filter(|it| it.1.is_nan()) {
                *place = alone(value);
            }
        } else {
            *places = search_group(sorted, group, is_before);
        }
    }
    last_places.iter_mut().zip(last).for_each(|(place, &value)| *place = alone(value));
}

/// No value is NaN.
#[inline(always)]
fn search_group<T: Ordered>(
    sorted: &[T],
    values: &[T; GROUP],
    is_before: impl Fn(T, T) -> bool,
) -> [u64; GROUP] {
    let (mut least, mut most) = (values[0], values[0]);
    for &value in values {
        least = if value < least { value } else { least };
        most = if value > most { value } else { most };
    }
    let (mut base, mut size) = (0, sorted.len());
    while size > 1 {
        let middle = base + size / 2;
        if is_before(sorted[middle], least) {
            base = middle;
        } else if is_before(sorted[middle], most) {
            break;
        }
        size -= size / 2;
    }
    let mut bases = [base; GROUP];
    while size > 1 {
        for (base, &value) in bases.iter_mut().zip(values) {
            let middle = *base + size / 2;
            // SAFETY: `base + size` starts at the length and never grows.
            let probe = unsafe { *sorted.get_unchecked(middle) };
            *base = select_unpredictable(is_before(probe, value), middle, *base);
        }
        size -= size / 2;
    }
    let mut places = [0; GROUP];
    for ((place, &base), &value) in places.iter_mut().zip(&bases).zip(values) {
        *place = base as u64 + u64::from(is_before(sorted[base], value));
    }
    places
}
