//! Deciding whether threads pay for a loop, and dealing its iterations out to them.

use std::ops::Range;

use super::{Outcome, Workers};

/// The least work that is worth waking a thread for. A unit is one cheap vectorised operation on
/// one element, some 1/16 ns.
const WORK_PER_THREAD: usize = 1 << 17;
/// More pieces than threads, so that one that starts late delays no other.
const PIECES_PER_THREAD: usize = 8;
/// The most work between two looks at the stop: some milliseconds.
const LONGEST_PIECE: usize = 1 << 26;
const MOST_PIECES: usize = 1 << 20;

#[inline]
pub(crate) fn threads_for(work: usize, workers: &Workers) -> usize {
    (work / WORK_PER_THREAD).clamp(1, workers.count())
}

/// Calls `task` on pieces of `0..count`, which costs `work` in all, with the number of the thread.
/// Each thread starts on the same stretch in every kernel, so that it finds its operands in its own cache.
#[inline]
pub(crate) fn deal(
    count: usize,
    work: usize,
    threads: usize,
    workers: &Workers,
    task: &(dyn Fn(Range<usize>, usize) + Sync),
) -> Outcome<()> {
    if threads < 2 && work <= LONGEST_PIECE {
        task(0..count, 0);
        return Ok(());
    }
    let pieces = (work / LONGEST_PIECE).clamp(threads * PIECES_PER_THREAD, MOST_PIECES).min(count);
    workers.run_on(threads, pieces, &|piece, thread| {
        task(piece * count / pieces..(piece + 1) * count / pieces, thread)
    })
}

/// As [`deal`], on as many threads as pay.
#[inline]
pub(crate) fn share(
    count: usize,
    work: usize,
    workers: &Workers,
    task: &(dyn Fn(Range<usize>) + Sync),
) -> Outcome<()> {
    deal(count, work, threads_for(work, workers).min(count), workers, &|range, _| task(range))
}

/// How many things of `length` elements to do between two looks at the stop.
#[inline]
pub(crate) fn things_per_piece(length: usize) -> usize {
    // The logarithm spares small kernels a division.
    (LONGEST_PIECE / 16).checked_shr(length.max(1).ilog2()).unwrap_or(0).max(1)
}

/// An address that threads share. Each use says why they do not collide.
#[derive(Clone, Copy)]
pub(crate) struct Address(pub *mut u8);

// SAFETY: an address is only a number until unsafe code follows it.
unsafe impl Sync for Address {}

impl Address {
    /// The address of element `index`, for elements of `size` bytes.
    #[inline(always)]
    pub fn at(&self, index: isize, size: usize) -> *mut u8 {
        self.0.wrapping_offset(index * size as isize)
    }
}
