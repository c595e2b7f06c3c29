//! Dealing rows out to threads, and sorting short ones side by side.

use super::key::{Key, Ordered};
use super::passes::{in_pieces, sorting_work};
use super::steps::MOST_RANKED;
use crate::isa::widely_vectorized;
use crate::{Outcome, Workers};

/// How many short rows are ranked at once, one in each lane.
const LANES: usize = 16;
/// Narrower rows are sorted several at a time, which spreads the cost of starting each pass.
const NARROW: usize = 256;
const BATCH: usize = 8 * NARROW;

/// Fills `out` row by row. A place gets the `entry` of the element that belongs there and of its
/// position, which is also what `sort_batch` must write for one row or several. Rows no wider
/// than `ranked` do not need that.
#[inline(always)]
pub fn each_row<T: Ordered, O: Send>(
    x: &[T],
    width: usize,
    out: &mut [O],
    ranked: usize,
    workers: &Workers,
    entry: impl Fn(T, usize) -> O + Sync,
    sort_batch: impl Fn(&[T], &mut [O], &Workers) -> Outcome<()> + Sync,
) -> Outcome<()> {
    workers.heed_stop()?;
    let (count, row_work) = (x.len() / width, sorting_work(width));
    let work = row_work.saturating_mul(count);
    if width <= ranked && count >= width / 4 {
        return in_pieces(out, LANES * width, work, workers, |start, out| {
            by_ranks(&x[start..][..out.len()], width, out, &entry);
        });
    }
    let sort_rows = |x: &[T], out: &mut [O], workers: &Workers| {
        let size = if width < NARROW && count > 1 { BATCH / width * width } else { width };
        let mut batches = x.chunks(size).zip(out.chunks_mut(size));
        batches.try_for_each(|(x, out)| sort_batch(x, out, workers))
    };
    // A few long rows would leave threads idle, so all of them share each row.
    if count == 1 || count < workers.count() && width >= 1 << 16 {
        return sort_rows(x, out, workers);
    }
    let alone = workers.alone();
    in_pieces(out, width, work, workers, |start, out| {
        // Only the stop can fail it, and that is heeded below.
        _ = sort_rows(&x[start..][..out.len()], out, &alone);
    })?;
    workers.heed_stop()
}

/// An element's place is the number of those that go before it, which takes no branch to count.
fn by_ranks<T: Ordered, O>(x: &[T], width: usize, out: &mut [O], entry: impl Fn(T, usize) -> O) {
    widely_vectorized(
        #[inline(always)]
        |_| {
            let mut columns = [[T::Key::ZERO; LANES]; MOST_RANKED];
            let mut ranks = columns;
            let (columns, ranks) = (&mut columns[..width], &mut ranks[..width]);
            for (x, out) in x.chunks(LANES * width).zip(out.chunks_mut(LANES * width)) {
                for (lane, row) in (0..LANES).zip(x.chunks_exact(width)) {
                    for (column, value) in columns.iter_mut().zip(row) {
                        column[lane] = value.bits();
                    }
                }
                for bits in columns.as_flattened_mut() {
                    *bits = T::from_register(bits.wide()).key();
                }
                for (at, rank) in ranks.iter_mut().enumerate() {
                    *rank = rank_of(columns, at);
                }
                let rows = x.chunks_exact(width).zip(out.chunks_exact_mut(width));
                for (lane, (row, out)) in (0..LANES).zip(rows) {
                    for (at, (&value, rank)) in row.iter().zip(&*ranks).enumerate() {
                        out[rank[lane].wide() as usize] = entry(value, at);
                    }
                }
            }
        },
    )
}

#[inline(always)]
fn rank_of<K: Key>(columns: &[[K; LANES]], at: usize) -> [K; LANES] {
    let (own, mut rank) = (columns[at], [K::ZERO; LANES]);
    for (other, column) in columns.iter().enumerate() {
        // Keeps the compiler from vectorising this loop instead of the lanes.
        let column = std::hint::black_box(column);
        if other < at {
            for lane in 0..LANES {
                rank[lane] = K::narrow(rank[lane].wide() + u64::from(column[lane] <= own[lane]));
            }
        } else {
            for lane in 0..LANES {
                rank[lane] = K::narrow(rank[lane].wide() + u64::from(column[lane] < own[lane]));
            }
        }
    }
    rank
}
