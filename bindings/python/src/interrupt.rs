//! Ctrl-C during a run of the main thread. Python's handler only sets a flag, which nothing looks at
//! then, so one of ours stands in front of it and also cancels the run.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;

static MAIN_THREAD: AtomicUsize = AtomicUsize::new(0);

/// Takes the identifier of the thread that runs Python's signal handlers.
#[pyfunction]
pub fn set_main_thread(identifier: usize) {
    MAIN_THREAD.store(identifier, Relaxed);
}

#[cfg(not(unix))]
pub fn cancelling<R>(_: &netc::CancelHandle, run: impl FnOnce() -> R) -> R {
    run()
}

#[cfg(unix)]
pub use unix::cancelling;

#[cfg(unix)]
mod unix {
    use std::ffi::{c_int, c_void};
    use std::ptr::{null, null_mut};
    use std::sync::atomic::Ordering::{Relaxed, SeqCst};
    use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

    use libc::{SA_SIGINFO, SIG_DFL, SIG_IGN, SIGINT, siginfo_t};
    use netc::CancelHandle;

    type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

    /// That of the main thread's run, or null.
    static RUN: AtomicPtr<CancelHandle> = AtomicPtr::new(null_mut());
    /// How many threads may be using `RUN`.
    static READERS: AtomicUsize = AtomicUsize::new(0);
    /// The handler that ours has replaced, and whether it takes three arguments.
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    static NEXT_TAKES_INFO: AtomicBool = AtomicBool::new(false);
    static IS_FORWARDING: AtomicBool = AtomicBool::new(false);

    /// Does `run`, during which Ctrl-C reaches `handle` if this is the main thread.
    pub fn cancelling<R>(handle: &CancelHandle, run: impl FnOnce() -> R) -> R {
        /// Puts back the run that this one is within, even after a panic.
        struct Outer(*mut CancelHandle);
        impl Drop for Outer {
            fn drop(&mut self) {
                RUN.store(self.0, SeqCst);
                while READERS.load(SeqCst) > 0 {
                    std::hint::spin_loop();
                }
            }
        }
        // SAFETY: the call has no preconditions.
        if unsafe { libc::pthread_self() } as usize != super::MAIN_THREAD.load(Relaxed) {
            return run();
        }
        install();
        let _outer = Outer(RUN.swap(std::ptr::from_ref(handle).cast_mut(), SeqCst));
        run()
    }

    /// Any `signal.signal` takes ours away, as notebooks do for each cell, so each run has to look.
    fn install() {
        let ours = handle as Handler as usize;
        // SAFETY: zeros are a valid action, and `handle` does only what a handler may.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(SIGINT, null(), &mut action);
            if ![ours, SIG_DFL, SIG_IGN].contains(&action.sa_sigaction) {
                NEXT.store(action.sa_sigaction, SeqCst);
                NEXT_TAKES_INFO.store(action.sa_flags & SA_SIGINFO != 0, SeqCst);
                (action.sa_sigaction, action.sa_flags) = (ours, action.sa_flags | SA_SIGINFO);
                libc::sigaction(SIGINT, &action, null_mut());
            }
        }
    }

    unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: `NEXT` is a handler of the stated form, and Python's function is made for handlers.
        unsafe {
            if IS_FORWARDING.swap(true, SeqCst) {
                // Another library has stood in front of ours, and forwards to it in turn.
                pyo3::ffi::PyErr_SetInterrupt();
            } else {
                let next = NEXT.load(SeqCst);
                match NEXT_TAKES_INFO.load(SeqCst) {
                    true => std::mem::transmute::<usize, Handler>(next)(signal, info, context),
                    false => {
                        std::mem::transmute::<usize, unsafe extern "C" fn(c_int)>(next)(signal)
                    }
                }
                IS_FORWARDING.store(false, SeqCst);
            }
        }
        // Last, so that Python knows of the signal when the run ends.
        READERS.fetch_add(1, SeqCst);
        // SAFETY: a run keeps its handle until it has taken it from `RUN` and no reader is left.
        unsafe { RUN.load(SeqCst).as_ref() }.inspect(|run| run.cancel());
        READERS.fetch_sub(1, SeqCst);
    }
}
