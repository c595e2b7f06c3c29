//! Keeping the time limit where there are no threads.

use std::sync::Arc;
use std::time::Duration;

use crate::diagnostic::Diagnostic;
use crate::kernels::{Instant, Stop};

/// Has those who look for a request to stop read the clock.
pub(super) struct Watchdog(Arc<Stop>, Duration);

impl Watchdog {
    pub fn start(stop: Arc<Stop>, limit: Duration) -> Result<Self, Diagnostic> {
        Ok(Self(stop, limit))
    }

    /// `spent` of the limit has gone already.
    pub fn arm(&self, spent: Duration) {
        let end = Instant::now().checked_add(self.1.saturating_sub(spent));
        self.0.set_deadline(end.map(|end| (end, self.1)));
    }

    pub fn disarm(&self) {
        self.0.set_deadline(None);
        self.0.withdraw_time_out();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.disarm();
    }
}
