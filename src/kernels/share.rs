//! Deciding whether threads pay for a loop, and dealing its iterations out to them.

use std::ops::Range;

use super::Workers;

/// The least work that is worth waking a thread for. A unit is one cheap vectorised operation on
/// one element, some 1/16 ns.
const WORK_PER_THREAD: usize = 1 << 17;
/// More pieces than threads, so that one that starts late delays no other.
const PIECES_PER_THREAD: usize = 8;

#[inline]
pub(super) fn threads_for(work: usize, workers: &Workers) -> usize {
    (work / WORK_PER_THREAD).clamp(1, workers.count())
}

/// Calls `task` on pieces of `0..count`, with the number of the thread. Each thread starts on the
/// same stretch in every kernel, so that it finds its operands in its own cache.
#[inline]
pub(super) fn deal(
    count: usize,
    threads: usize,
    workers: &Workers,
    task: &(dyn Fn(Range<usize>, usize) + Sync),
) {
    let pieces = count.min(threads * PIECES_PER_THREAD);
    workers.run_on(threads, pieces, &|piece, thread| {
        task(piece * count / pieces..(piece + 1) * count / pieces, thread)
    });
}

/// Calls `task` on ranges that together cover `0..count`, which costs `work` in all.
#[inline]
pub(super) fn share(
    count: usize,
    work: usize,
    workers: &Workers,
    task: &(dyn Fn(Range<usize>) + Sync),
) {
    match threads_for(work, workers).min(count) {
        0 | 1 => task(0..count),
        threads => deal(count, threads, workers, &|range, _| task(range)),
    }
}

/// An address that threads share. Each use says why they do not collide.
#[derive(Clone, Copy)]
pub(super) struct Address(pub *mut u8);

// SAFETY: an address is only a number until unsafe code follows it.
unsafe impl Sync for Address {}

impl Address {
    /// The address of element `index`, for elements of `size` bytes.
    #[inline(always)]
    pub fn at(&self, index: isize, size: usize) -> *mut u8 {
        self.0.wrapping_offset(index * size as isize)
    }
}
