//! Telling a process from one that it was forked from, whose threads it does not have.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// The process in which something was made. Asking for its id on each run would cost a system call.
#[derive(Clone, Copy, Debug)]
pub struct Process(usize);

impl Process {
    pub fn current() -> Self {
        count_forks();
        Self(FORKS.load(Relaxed))
    }

    /// False in a child that has inherited this.
    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

#[cfg(all(unix, not(miri)))]
fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler only adds to an atomic, which a child may do at any time.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}

#[cfg(not(all(unix, not(miri))))]
fn count_forks() {}
