//! Cuts the range of a parallel loop into pieces. They depend on nothing but the range, the work and
//! the number of threads, and their totals are joined in order, so every run gives the same bits.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::{Context, Failed, interpret};
use crate::pass::WORK_PER_THREAD;

/// More pieces than threads, so that one that is slow or starts late delays no other.
const MAX_PIECES_PER_THREAD: i64 = 16;
/// The least work of such a further piece.
const WORK_PER_PIECE: i64 = 4 * WORK_PER_THREAD;

impl Context<'_> {
    /// `words` are the operands of a `Parallel`, with room for its results.
    ///
    /// # Safety
    /// As for [`Executable::run`](super::Executable::run).
    pub(super) unsafe fn parallel(
        &mut self,
        function: usize,
        grain: i64,
        site: u32,
        words: &mut [u64],
    ) -> Result<(), Failed> {
        let (executable, [start, end]) = (self.executable, [0, 1].map(|at| words[at] as i64));
        let work = f64::from_bits(words[2]) as i64;
        let totals = &executable.reductions[function];
        let grains = (end.saturating_sub(start).max(0) as u64).div_ceil(grain as u64) as i64;
        let threads = (work / WORK_PER_THREAD).min(grains).min(self.host.threads() as i64);
        words.copy_within(3.., 2);
        if threads < 2 {
            // SAFETY: the caller's promise.
            return unsafe { executable.call(function, self.host, words) };
        }
        let each =
            (work / threads / WORK_PER_PIECE).min(grains / threads).clamp(1, MAX_PIECES_PER_THREAD);
        let pieces = (threads * each) as usize;
        let parts: SmallVec<[AtomicU64; 256]> =
            (0..pieces * totals.len()).map(|_| AtomicU64::new(0)).collect();
        let bound = |piece: usize| match piece == pieces {
            true => end,
            false => start + (grains as i128 * piece as i128 / pieces as i128) as i64 * grain,
        };
        self.host.share(site, threads as usize, pieces, &|piece, host| {
            let mut own = SmallVec::<[u64; 128]>::from_slice(words);
            (own[0], own[1]) = (bound(piece) as u64, bound(piece + 1) as u64);
            // SAFETY: the caller's promise, and the loop's trips are independent.
            unsafe { executable.call(function, host, &mut own) }?;
            let places = &parts[piece * totals.len()..][..totals.len()];
            places.iter().zip(own).for_each(|(place, total)| place.store(total, Relaxed));
            Ok(())
        })?;
        for (at, total) in totals.iter().enumerate() {
            let join = interpret::binary(total.op, total.dtype);
            let own = parts[at..].iter().step_by(totals.len()).map(|part| part.load(Relaxed));
            words[at] = own.reduce(|sum, part| join(part, sum)).expect("there are pieces");
        }
        Ok(())
    }
}
