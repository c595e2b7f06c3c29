//! The passes over a row that sorting its values and its positions have in common.

use super::key::{Key, Ordered};
use crate::isa::widely_vectorized;
use crate::share::{Address, deal, threads_for};
use crate::{Outcome, Workers};

/// The work of reading and writing one element.
const PASS: usize = 2;

pub fn sorting_work(length: usize) -> usize {
    length.saturating_mul(8 + 2 * length.max(1).ilog2() as usize)
}

/// Calls `task` on pieces of `out` that start at multiples of `unit`, with that start.
#[inline(always)]
pub fn in_pieces<O: Send>(
    out: &mut [O],
    unit: usize,
    work: usize,
    workers: &Workers,
    task: impl Fn(usize, &mut [O]) + Sync,
) -> Outcome<()> {
    let (data, length) = (Address(out.as_mut_ptr().cast()), out.len());
    let units = length.div_ceil(unit);
    deal(units, work, threads_for(work, workers).min(units), workers, &|units, _| {
        let (start, end) = (units.start * unit, length.min(units.end * unit));
        let first = data.at(start as isize, size_of::<O>()).cast();
        // SAFETY: the pieces lie within `out` and do not overlap.
        task(start, unsafe { std::slice::from_raw_parts_mut(first, end - start) });
    })
}

/// [`in_pieces`] for one cheap pass. `task` must be `#[inline(always)]` to be vectorised.
#[inline(always)]
pub fn pass<O: Send>(
    out: &mut [O],
    workers: &Workers,
    task: impl Fn(usize, &mut [O]) + Sync,
) -> Outcome<()> {
    in_pieces(out, 64, out.len().saturating_mul(PASS), workers, |start, piece| {
        widely_vectorized(
            #[inline(always)]
            |_| task(start, piece),
        )
    })
}

/// A row that needs no sorting.
#[derive(Clone, Copy)]
pub enum Trend {
    Rising,
    /// With no two elements equal, so that reversing it is stable.
    Falling,
}

impl Trend {
    #[inline(always)]
    pub fn of<T: Ordered>(row: &[T]) -> Option<Self> {
        // Most rows are told by their start, with no branch that is hard to predict.
        let falls = row.windows(2).take(8).filter(|pair| pair[1] < pair[0]).count();
        let (trend, is_falling) = match falls {
            0 => (Self::Rising, false),
            8 => (Self::Falling, true),
            _ => return None,
        };
        widely_vectorized(
            #[inline(always)]
            |_| {
                for (these, next) in row.chunks(256).zip(row[1..].chunks(256)) {
                    let mut turns = false;
                    for (this, next) in these.iter().zip(next) {
                        turns |= (next.key() < this.key()) != is_falling;
                    }
                    if turns {
                        return None;
                    }
                }
                Some(trend)
            },
        )
    }
}

/// Where some keys lie.
pub struct Spread<K> {
    pub least: K,
    pub most: K,
    /// The bits in which any two differ.
    pub varying: K,
}

impl<K: Key> Spread<K> {
    /// There is at least one item.
    #[inline]
    pub fn of<T: Copy>(items: &[T], key: impl Fn(T) -> K) -> Self {
        widely_vectorized(
            #[inline(always)]
            |_| {
                let first = key(items[0]);
                let (mut least, mut most, mut varying) = (first, first, K::ZERO);
                for &item in items {
                    let key = key(item);
                    (least, most) = (least.min(key), most.max(key));
                    varying = varying | (key ^ first);
                }
                Self { least, most, varying }
            },
        )
    }
}
