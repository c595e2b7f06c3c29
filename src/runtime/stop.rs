//! Ending a run from outside: cancellation and the time limit.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::diagnostic::Diagnostic;

const CANCELLED: u8 = 1;
const LATE: u8 = 2;

/// A request to end a run, which looks at it between kernels and between trips.
#[derive(Debug, Default)]
pub(crate) struct Stop(pub(super) AtomicU8);

impl Stop {
    /// Ends the current run, or else the next.
    pub fn cancel(&self) {
        self.0.fetch_or(CANCELLED, Relaxed);
    }

    #[inline]
    pub(super) fn is_requested(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Takes the request, and says why it was made.
    #[cold]
    pub(super) fn take_reason(&self, timeout: Option<Duration>) -> String {
        match (self.0.swap(0, Relaxed), timeout) {
            (LATE, Some(limit)) => {
                format!("the run timed out: the time limit is {} s", limit.as_secs_f64())
            }
            _ => "the run was cancelled".to_owned(),
        }
    }
}

/// A thread that requests a stop when a deadline passes. Arming it seldom has to wake it.
pub(super) struct Watchdog(Arc<Clock>);

struct Clock {
    stop: Arc<Stop>,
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
    pub fn start(stop: Arc<Stop>) -> Result<Self, Diagnostic> {
        let clock = Arc::new(Clock { stop, state: Mutex::default(), changed: Condvar::new() });
        let watched = clock.clone();
        match std::thread::Builder::new().name("netc-timeout".into()).spawn(move || watched.watch())
        {
            Ok(_) => Ok(Self(clock)),
            Err(error) => Err(Diagnostic::error(format!(
                "cannot start a thread to keep the time limit: {error}"
            ))),
        }
    }

    /// `timeout` must be the same each time, so that no deadline is earlier than the one before.
    pub fn arm(&self, timeout: Duration) {
        let mut state = self.0.lock();
        state.deadline = Instant::now().checked_add(timeout);
        if std::mem::take(&mut state.is_idle) {
            self.0.changed.notify_one();
        }
    }

    pub fn disarm(&self) {
        self.0.lock().deadline = None;
        self.0.stop.0.fetch_and(!LATE, Relaxed);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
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
                    self.stop.0.fetch_or(LATE, Relaxed);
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
