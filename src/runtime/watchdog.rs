//! Keeping the time limit.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::diagnostic::Diagnostic;
use crate::kernels::{Process, Stop};

/// A thread that requests a stop when a deadline passes. Arming it seldom has to wake it.
pub(super) struct Watchdog(Arc<Clock>, Process);

struct Clock {
    stop: Arc<Stop>,
    limit: Duration,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    deadline: Option<Instant>,
    is_idle: bool,
    is_closed: bool,
}

impl Watchdog {
    pub fn start(stop: Arc<Stop>, limit: Duration) -> Result<Self, Diagnostic> {
        let clock =
            Arc::new(Clock { stop, limit, state: Mutex::default(), changed: Condvar::new() });
        let watched = clock.clone();
        match std::thread::Builder::new().name("netc-timeout".into()).spawn(move || watched.watch())
        {
            Ok(_) => Ok(Self(clock, Process::current())),
            Err(error) => Err(Diagnostic::error(format!(
                "cannot start a thread to keep the time limit: {error}"
            ))),
        }
    }

    /// `spent` of the limit has gone since the last deadline was set. So no deadline is earlier than
    /// the one before, and a thread that waits for that may sleep on.
    pub fn arm(&self, spent: Duration) {
        let mut state = self.0.lock();
        state.deadline = Instant::now().checked_add(self.0.limit.saturating_sub(spent));
        if std::mem::take(&mut state.is_idle) {
            self.0.changed.notify_one();
        }
    }

    pub fn disarm(&self) {
        self.0.lock().deadline = None;
        self.0.stop.withdraw_time_out();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        if !self.1.is_current() {
            // The thread is the parent's, and may have held the lock.
            return self.0.stop.withdraw_time_out();
        }
        self.disarm();
        self.0.lock().is_closed = true;
        self.0.changed.notify_one();
    }
}

impl Clock {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn watch(&self) {
        let mut state = self.lock();
        while !state.is_closed {
            match state.deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()))
            {
                Some(Duration::ZERO) => {
                    self.stop.time_out(self.limit);
                    state.deadline = None;
                }
                Some(left) => {
                    state = self
                        .changed
                        .wait_timeout(state, left)
                        .unwrap_or_else(PoisonError::into_inner)
                        .0
                }
                None => {
                    state.is_idle = true;
                    state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
                }
            }
        }
    }
}
