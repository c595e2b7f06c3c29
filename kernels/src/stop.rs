//! The request to end a run, which long kernels look at between their pieces.
//!
//! A request stands until the run has ended. So a loop may simply give up when it sees one, provided
//! that its kernel then calls [`Stop::heed`] before anything reads the unfinished result.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::{Fault, Outcome};
use crate::Limit;

const CANCELLED: u8 = 1;
const LATE: u8 = 2;

/// Every thread reads it, so it shares its cache line with nothing.
#[derive(Debug, Default)]
#[repr(align(128))]
pub struct Stop {
    reasons: AtomicU8,
    /// The time limit that has passed.
    limit: Mutex<Duration>,
    /// With no thread to watch the clock, each look at the request does.
    #[cfg(target_family = "wasm")]
    deadline: Mutex<Option<(crate::Instant, Duration)>>,
}

impl Stop {
    /// How long a thread that waits for another may go without a look.
    pub const POLL: Duration = Duration::from_millis(2);

    /// Ends the current run, or else the next.
    pub fn cancel(&self) {
        self.reasons.fetch_or(CANCELLED, Relaxed);
    }

    pub fn withdraw_cancellation(&self) {
        self.reasons.fetch_and(!CANCELLED, Relaxed);
    }

    pub fn time_out(&self, limit: Duration) {
        let mut passed = self.limit.lock().unwrap_or_else(PoisonError::into_inner);
        *passed = limit;
        self.reasons.fetch_or(LATE, Relaxed);
    }

    pub fn withdraw_time_out(&self) {
        self.reasons.fetch_and(!LATE, Relaxed);
    }

    /// When to time out, and the limit to blame then.
    #[cfg(target_family = "wasm")]
    pub fn set_deadline(&self, deadline: Option<(crate::Instant, Duration)>) {
        *self.deadline.lock().unwrap_or_else(PoisonError::into_inner) = deadline;
    }

    #[inline]
    pub fn is_requested(&self) -> bool {
        #[cfg(target_family = "wasm")]
        if let Some((end, limit)) = *self.deadline.lock().unwrap_or_else(PoisonError::into_inner)
            && crate::Instant::now() >= end
        {
            self.time_out(limit);
        }
        self.reasons.load(Relaxed) != 0
    }

    /// Fails, with the reason, if there is a request.
    #[inline]
    pub fn heed(&self) -> Outcome<()> {
        if self.is_requested() { Err(self.reason()) } else { Ok(()) }
    }

    /// For native code: a byte that is not zero if there is a request.
    #[inline]
    pub fn flag(&self) -> *const u8 {
        self.reasons.as_ptr()
    }

    #[cold]
    fn reason(&self) -> Fault {
        if self.reasons.load(Relaxed) != LATE {
            return Fault::past(Limit::Cancelled);
        }
        let limit = *self.limit.lock().unwrap_or_else(PoisonError::into_inner);
        Fault::past(Limit::Time(limit))
    }
}
