//! The time and the memory that some work takes.

use std::time::{Duration, Instant};

use peak_alloc::PeakAlloc;

#[global_allocator]
static ALLOCATOR: PeakAlloc = PeakAlloc;

pub struct Cost {
    pub time: Duration,
    /// The most bytes that were held at once, beyond those held before.
    pub bytes: usize,
}

pub fn measure(work: impl FnOnce()) -> Cost {
    let before = ALLOCATOR.current_usage();
    ALLOCATOR.reset_peak_usage();
    let start = Instant::now();
    work();
    Cost { time: start.elapsed(), bytes: ALLOCATOR.peak_usage() - before }
}
