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
                crate::gemm::prefetch_far(*next);
                *next = next.wrapping_add(LINE);
            }
        }
    }
}
