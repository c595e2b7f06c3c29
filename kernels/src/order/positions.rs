//! Finding the positions that sort a row.
//!
//! An entry is one word, with as many leading bits of a key as fit above its position. Entries are
//! distinct, so any sort of them is stable. Those that tie are sorted again by the next bits.

use super::key::{Key, Ordered};
use super::passes::{Spread, Trend, pass};
use super::quick;
use super::rows::each_row;
use super::steps::Steps;
use super::tally::Tally;
use crate::isa::widely_vectorized;
use crate::{Outcome, Workers};

/// The most bits of an entry. Tests have fewer, so that short rows tie as very long ones do.
const ENTRY_BITS: u32 = if cfg!(test) { 40 } else { u64::BITS };

pub fn argsort<T: Ordered>(
    x: &[T],
    width: usize,
    out: &mut [u64],
    workers: &Workers,
) -> Outcome<()> {
    let steps = u64::steps();
    let batch = |x: &[T], out: &mut [_], workers: &_| match x.len() == width {
        true => sort_row(x, out, &steps, workers),
        false => by_entries(x, width, out, &steps, workers),
    };
    each_row(x, width, out, steps.ranked, workers, |_, at| at as u64, batch)
}

fn sort_row<T: Ordered>(
    row: &[T],
    out: &mut [u64],
    steps: &Steps<u64>,
    workers: &Workers,
) -> Outcome<()> {
    if let Some(trend) = Trend::of(row) {
        return pass(
            out,
            workers,
            #[inline(always)]
            |start, out| {
                for (at, slot) in out.iter_mut().enumerate() {
                    *slot = match trend {
                        Trend::Rising => start + at,
                        Trend::Falling => row.len() - 1 - start - at,
                    } as u64;
                }
            },
        );
    }
    if Tally::try_argsort(row, out) {
        return workers.heed_stop();
    }
    by_entries(row, row.len(), out, steps, workers)
}

fn by_entries<T: Ordered>(
    x: &[T],
    width: usize,
    out: &mut [u64],
    steps: &Steps<u64>,
    workers: &Workers,
) -> Outcome<()> {
    let Spread { least, most, varying } = Spread::of(x, T::key);
    let (least, low) = (least.wide(), varying.wide().trailing_zeros() % u64::BITS);
    let high = u64::BITS - (most.wide() - least).leading_zeros();
    let position_bits = x.len().next_power_of_two().ilog2();
    let entries = Entries { x, least, low, position_bits, steps, workers };
    let shift = entries.shift_below(high);
    pass(
        out,
        workers,
        #[inline(always)]
        |start, out| {
            for (at, (slot, &value)) in out.iter_mut().zip(&x[start..]).enumerate() {
                *slot = entries.entry(value, (start + at) as u64, shift);
            }
        },
    )?;
    out.chunks_mut(width).try_for_each(|row| quick::sort(row, steps, workers))?;
    if shift > low && (x.len() == width || first_tie(out, position_bits).is_some()) {
        out.chunks_mut(width).try_for_each(|row| entries.break_ties(row, shift))?;
    }
    let mask = entries.position(u64::MAX);
    pass(
        out,
        workers,
        #[inline(always)]
        |_, out| {
            for entry in out {
                *entry &= mask;
            }
        },
    )?;
    for (row, positions) in out.chunks_mut(width).enumerate().skip(1) {
        positions.iter_mut().for_each(|position| *position -= (row * width) as u64);
    }
    Ok(())
}

/// How the entries of `x` are made. Keys count from `least`, and their bits below `low` are all zero.
struct Entries<'a, T> {
    x: &'a [T],
    least: u64,
    low: u32,
    position_bits: u32,
    steps: &'a Steps<u64>,
    workers: &'a Workers,
}

impl<T: Ordered> Entries<'_, T> {
    /// How many bits to drop from keys that differ only below bit `high`, for the rest to fit.
    fn shift_below(&self, high: u32) -> u32 {
        high.saturating_sub(ENTRY_BITS - self.position_bits).max(self.low)
    }

    #[inline(always)]
    fn entry(&self, value: T, position: u64, shift: u32) -> u64 {
        (value.key().wide() - self.least) >> shift << self.position_bits | position
    }

    #[inline(always)]
    fn position(&self, entry: u64) -> u64 {
        entry & ((1 << self.position_bits) - 1)
    }

    /// Orders the sorted entries that are equal but for the `shift` bits that were dropped.
    fn break_ties(&self, mut entries: &mut [u64], shift: u32) -> Outcome<()> {
        if shift == self.low {
            return Ok(());
        }
        let finer = self.shift_below(shift);
        while let Some(start) = first_tie(entries, self.position_bits) {
            self.workers.heed_stop()?;
            let first = entries[start];
            let ties =
                entries[start..].iter().take_while(|&&it| (it ^ first) >> self.position_bits == 0);
            let count = ties.count();
            let run;
            (run, entries) = entries[start..].split_at_mut(count);
            for entry in run.iter_mut() {
                let position = self.position(*entry);
                *entry = self.entry(self.x[position as usize], position, finer);
            }
            if let [a, b] = run {
                (*a, *b) = (*a.min(b), *a.max(b));
            } else if !run.is_sorted() {
                quick::sort(run, self.steps, self.workers)?;
            }
            self.break_ties(run, finer)?;
        }
        Ok(())
    }
}

/// The first entry that differs from the next only in its position.
fn first_tie(entries: &[u64], position_bits: u32) -> Option<usize> {
    const SPAN: usize = 32;
    let is_tie = move |a: u64, b: u64| (a ^ b) >> position_bits == 0;
    if is_tie(*entries.first()?, *entries.get(1)?) {
        return Some(0);
    }
    let skipped = widely_vectorized(
        #[inline(always)]
        move |_| {
            let mut skipped = 0;
            while let Some(span) = entries[skipped..].first_chunk::<{ SPAN + 1 }>() {
                let mut ties = 0;
                for at in 0..SPAN {
                    ties += u64::from(is_tie(span[at], span[at + 1]));
                }
                if ties != 0 {
                    break;
                }
                skipped += SPAN;
            }
            skipped
        },
    );
    Some(skipped + entries[skipped..].windows(2).position(|pair| is_tie(pair[0], pair[1]))?)
}
