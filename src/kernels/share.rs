//! Deciding whether threads pay for a loop, and dealing its iterations out to them.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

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

/// Hands out each of `0..count` once, in rising order.
pub(super) struct Queue {
    next: AtomicUsize,
    count: usize,
    piece: usize,
}

impl Queue {
    pub fn new(count: usize, threads: usize) -> Self {
        Self {
            next: AtomicUsize::new(0),
            count,
            piece: count.div_ceil(threads * PIECES_PER_THREAD),
        }
    }

    pub fn take(&self) -> Option<Range<usize>> {
        let start = self.next.fetch_add(self.piece, Ordering::Relaxed);
        (start < self.count).then(|| start..self.count.min(start + self.piece))
    }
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
        threads => {
            let queue = Queue::new(count, threads);
            workers.run(threads, &|_| std::iter::from_fn(|| queue.take()).for_each(task));
        }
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
