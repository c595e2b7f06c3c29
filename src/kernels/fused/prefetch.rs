//! Fetching the next tile a little before each step. Left alone, memory would be busy only during
//! a tile's first and last steps, and the processor idle.

const LINE: usize = 64;
const MOST_STREAMS: usize = 6;

pub(super) struct Prefetcher {
    /// The next address of each stream, and the lines to fetch from it in each turn.
    streams: [(*const u8, usize); MOST_STREAMS],
    count: usize,
    turns: usize,
}

impl Prefetcher {
    pub fn new(turns: usize) -> Self {
        Self { streams: [(std::ptr::null(), 0); MOST_STREAMS], count: 0, turns }
    }

    /// The memory need not exist.
    pub fn add(&mut self, start: *const u8, bytes: usize) {
        if self.count < MOST_STREAMS {
            self.streams[self.count] = (start, bytes.div_ceil(LINE * self.turns));
            self.count += 1;
        }
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        for (next, lines) in &mut self.streams[..self.count] {
            for _ in 0..*lines {
                prefetch(*next);
                *next = next.wrapping_add(LINE);
            }
        }
    }
}

#[inline(always)]
fn prefetch(address: *const u8) {
    // SAFETY: a hint touches no memory, and the instruction is in the baseline.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(address.cast());
    }
    // SAFETY: as above.
    #[cfg(target_arch = "aarch64")]
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}
