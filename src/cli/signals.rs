//! Ctrl-C and the other signals that end a command, none of which may leave a temporary file.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::console::Console;
use crate::api::CancelHandle;
use crate::tensor::disk;

/// The shell's status for a process that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

enum Phase {
    Working,
    Running(CancelHandle),
    Cancelled,
    Committing,
}

static PHASE: Mutex<Phase> = Mutex::new(Phase::Working);

fn phase() -> MutexGuard<'static, Phase> {
    PHASE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// During `run`, the first Ctrl-C only cancels it, so that its line is reported.
pub(super) fn cancelling<R>(cancel: CancelHandle, run: impl FnOnce() -> R) -> R {
    *phase() = Phase::Running(cancel);
    let outcome = run();
    *phase() = Phase::Working;
    outcome
}

/// All that is left is to rename files, so signals come too late: the status must tell what happened.
pub(super) fn ignore_from_now() {
    *phase() = Phase::Committing;
}

/// `die` ends the process as the signal would have.
fn respond(is_ctrl_c: bool, console: &Console, die: impl FnOnce()) {
    let mut phase = phase();
    match &*phase {
        Phase::Committing => {}
        Phase::Running(cancel) if is_ctrl_c => {
            cancel.cancel();
            *phase = Phase::Cancelled;
        }
        _ => {
            disk::remove_temporaries();
            console.abandon();
            if !(is_ctrl_c && matches!(*phase, Phase::Cancelled)) {
                die();
            }
            std::process::exit(INTERRUPTED);
        }
    }
}

/// If this fails, signals still end the process.
#[cfg(unix)]
pub(super) fn watch(console: &Console) -> std::io::Result<()> {
    use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

    let mut signals = signal_hook::iterator::Signals::new([0; 0])?;
    let (handle, console) = (signals.handle(), console.clone());
    std::thread::Builder::new().spawn(move || {
        // Once it is caught, a write past the limit on a file's size fails as on a full disk.
        for signal in signals.forever().filter(|&signal| signal != SIGXFSZ) {
            let die = || _ = signal_hook::low_level::emulate_default_handler(signal);
            respond(signal == SIGINT, &console, die);
        }
    })?;
    let heeded = [SIGHUP, SIGQUIT].into_iter().filter(|&signal| !is_ignored(signal));
    [SIGINT, SIGTERM, SIGXFSZ].into_iter().chain(heeded).try_for_each(|it| handle.add_signal(it))
}

/// As `nohup` arranges, or a shell for a job in the background.
#[cfg(unix)]
#[allow(unsafe_code, reason = "the binding of `sigaction`, which no safe crate offers as a query")]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid action, and with no new action the call only fills in the old one.
    unsafe {
        let mut old: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut old) == 0
            && old.sa_sigaction == libc::SIG_IGN
    }
}

#[cfg(not(unix))]
pub(super) fn watch(console: &Console) -> Result<(), ctrlc::Error> {
    let console = console.clone();
    ctrlc::set_handler(move || respond(true, &console, || {}))
}
