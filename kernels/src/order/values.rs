//! Sorting the elements themselves: they become keys, are sorted in place, and turn back.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::key::{Key, Ordered};
use super::passes::{Trend, pass};
use super::quick;
use super::rows::each_row;
use super::steps::Steps;
use super::tally::Tally;
use crate::isa::widely_vectorized;
use crate::{Outcome, Workers};

/// Gives `out` the bits of each row's elements in rising order.
pub fn sort<T: Ordered>(
    x: &[T],
    width: usize,
    out: &mut [T::Key],
    workers: &Workers,
) -> Outcome<()> {
    let steps = T::Key::steps();
    let batch = |x: &[T], out: &mut [_], workers: &_| match x.len() == width {
        true => sort_row(x, out, &steps, workers),
        false => by_keys(x, width, out, &steps, workers),
    };
    each_row(x, width, out, steps.ranked, workers, |value, _| value.bits(), batch)
}

fn sort_row<T: Ordered>(
    row: &[T],
    out: &mut [T::Key],
    steps: &Steps<T::Key>,
    workers: &Workers,
) -> Outcome<()> {
    if let Some(trend) = Trend::of(row) {
        return pass(
            out,
            workers,
            #[inline(always)]
            |start, out| match trend {
                Trend::Rising => copy(row[start..].iter(), out),
                Trend::Falling => copy(row[..row.len() - start].iter().rev(), out),
            },
        );
    }
    if Tally::try_sort(row, out) {
        if is_lossy(row) {
            restore(row, out);
        }
        return workers.heed_stop();
    }
    by_keys(row, row.len(), out, steps, workers)
}

fn by_keys<T: Ordered>(
    x: &[T],
    width: usize,
    out: &mut [T::Key],
    steps: &Steps<T::Key>,
    workers: &Workers,
) -> Outcome<()> {
    let is_lossy = AtomicBool::new(false);
    pass(
        out,
        workers,
        #[inline(always)]
        |start, out| {
            let mut lost = T::Key::ZERO;
            for (key, value) in out.iter_mut().zip(&x[start..]) {
                *key = value.key();
                lost = lost | lost_bits(*value);
            }
            if lost != T::Key::ZERO {
                is_lossy.store(true, Relaxed);
            }
        },
    )?;
    out.chunks_mut(width).try_for_each(|keys| quick::sort(keys, steps, workers))?;
    pass(
        out,
        workers,
        #[inline(always)]
        |_, out| {
            for key in out {
                *key = T::bits_of(*key);
            }
        },
    )?;
    if is_lossy.into_inner() {
        x.chunks(width).zip(out.chunks_mut(width)).for_each(|(row, out)| restore(row, out));
    }
    Ok(())
}

#[inline(always)]
fn copy<'x, T: Ordered>(values: impl Iterator<Item = &'x T>, out: &mut [T::Key]) {
    for (bits, value) in out.iter_mut().zip(values) {
        *bits = value.bits();
    }
}

#[inline(always)]
fn lost_bits<T: Ordered>(value: T) -> T::Key {
    T::bits_of(value.key()) ^ value.bits()
}

fn is_lossy<T: Ordered>(row: &[T]) -> bool {
    widely_vectorized(
        #[inline(always)]
        |_| {
            let mut lost = T::Key::ZERO;
            for &value in row {
                lost = lost | lost_bits(value);
            }
            lost != T::Key::ZERO
        },
    )
}

/// Puts back the signs of zeros and the payloads of NaNs, which keys do not have.
fn restore<T: Ordered>(row: &[T], out: &mut [T::Key]) {
    let element = |bits: &T::Key| T::from_register(bits.wide());
    let mut zero = out.partition_point(|bits| element(bits) < T::default());
    let mut nan = out.partition_point(|bits| !element(bits).is_nan());
    for &value in row {
        if value == T::default() {
            out[zero] = value.bits();
            zero += 1;
        } else if value.is_nan() {
            out[nan] = value.bits();
            nan += 1;
        }
    }
}
