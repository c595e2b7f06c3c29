//! Running a program, with its globals and its limits.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::time::Duration;

use netc::{CancelHandle, Session, Tensor, TensorView};

use crate::error::{Outcome, c_string, free, guard, invalid, netc_error};
use crate::pointers::{items, make, needed};
use crate::program::netc_program;
use crate::tensor::{netc_buffer, netc_tensor, netc_tensors};

/// Runs a program, and keeps its globals and its buffers from run to run.
pub struct netc_session {
    session: Session,
}

/// Ends a session's run from another thread, or from a signal handler.
pub struct netc_canceller {
    handle: CancelHandle,
}

/// Takes what a program prints, on the thread that runs it. It must return, and not use the session.
pub type netc_printer = Option<unsafe extern "C" fn(text: *const c_char, context: *mut c_void)>;

fn with(
    session: Option<&mut netc_session>,
    work: impl FnOnce(&mut Session) -> Outcome<()>,
) -> Option<Box<netc_error>> {
    guard(|| work(&mut needed(session, "session")?.session))
}

fn set(
    session: Option<&mut netc_session>,
    change: impl FnOnce(&mut Session),
) -> Option<Box<netc_error>> {
    with(session, |session| {
        change(session);
        Ok(())
    })
}

/// Their pointers are valid for `'a`.
unsafe fn views<'a>(inputs: &[netc_tensor]) -> Outcome<Vec<(&'a str, TensorView<'a>)>> {
    // SAFETY: the caller's promise.
    inputs.iter().map(|input| unsafe { input.view() }).collect()
}

fn globals_of(session: &Session) -> Vec<(String, Tensor)> {
    session.globals().map(|(name, value)| (name.to_owned(), value.clone())).collect()
}

fn restore(session: &mut Session, globals: &[(String, Tensor)]) -> Result<(), netc::Error> {
    session.clear_globals();
    globals.iter().try_for_each(|(name, value)| session.set_global(name, value.clone()))
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_session_new(
    program: Option<&netc_program>,
    made: Option<&mut MaybeUninit<*mut netc_session>>,
) -> Option<Box<netc_error>> {
    make(made, || Ok(netc_session { session: needed(program, "program")?.program.session() }))
}

/// Runs the program, and copies no input. The first run with new dtypes or shapes plans the net.
/// After an error the session and its globals are as they were.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_session_run(
    session: Option<&mut netc_session>,
    inputs: *const netc_tensor,
    input_count: usize,
    made: Option<&mut MaybeUninit<*mut netc_tensors>>,
) -> Option<Box<netc_error>> {
    make(made, || {
        // SAFETY: the header's contract.
        let inputs = unsafe { views(items(inputs, input_count, "inputs")?)? };
        Ok(netc_tensors::new(needed(session, "session")?.session.run(inputs)?.into_vec()))
    })
}

/// The same, but each result that a buffer names is copied there, and the others are dropped.
/// A buffer has its result's dtype and shape, and overlaps nothing. An error leaves all as they were.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_session_run_into(
    session: Option<&mut netc_session>,
    inputs: *const netc_tensor,
    input_count: usize,
    buffers: *const netc_buffer,
    buffer_count: usize,
) -> Option<Box<netc_error>> {
    // SAFETY: the header's contract, and the check that no buffer overlaps anything.
    with(session, |session| unsafe {
        let inputs = items(inputs, input_count, "inputs")?;
        let buffers = items(buffers, buffer_count, "buffers")?;
        netc_buffer::check_apart(buffers, inputs)?;
        let buffers = buffers.iter().map(|it| it.view()).collect::<Outcome<Vec<_>>>()?;
        Ok(session.run_into(views(inputs)?, buffers)?)
    })
}

/// The globals that are set, as they are now, flattened as results are.
#[unsafe(no_mangle)]
pub extern "C" fn netc_session_globals(
    session: Option<&netc_session>,
    made: Option<&mut MaybeUninit<*mut netc_tensors>>,
) -> Option<Box<netc_error>> {
    make(made, || Ok(netc_tensors::new(globals_of(&needed(session, "session")?.session))))
}

/// Replaces all globals with those of `netc_session_globals` or of a file. NULL leaves none set.
#[unsafe(no_mangle)]
pub extern "C" fn netc_session_set_globals(
    session: Option<&mut netc_session>,
    globals: Option<&netc_tensors>,
) -> Option<Box<netc_error>> {
    with(session, |session| {
        let before = globals_of(session);
        let outcome = restore(session, globals.map_or(&[], |it| &it.entries));
        Ok(outcome.or_else(|error| restore(session, &before).and(Err(error)))?)
    })
}

/// Gives one global, or a field of one, a copy of `value`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_session_set_global(
    session: Option<&mut netc_session>,
    value: Option<&netc_tensor>,
) -> Option<Box<netc_error>> {
    with(session, |session| {
        // SAFETY: the header's contract.
        let (name, value) = unsafe { needed(value, "value")?.copied()? };
        Ok(session.set_global(name, value)?)
    })
}

/// The most threads that a run uses, the caller's included. At first, one for each core.
#[unsafe(no_mangle)]
pub extern "C" fn netc_session_set_threads(
    session: Option<&mut netc_session>,
    threads: usize,
) -> Option<Box<netc_error>> {
    set(session, |session| session.set_threads(threads))
}

/// Starts the random draws again from `seed`, which is 0 at first.
#[unsafe(no_mangle)]
pub extern "C" fn netc_session_set_seed(
    session: Option<&mut netc_session>,
    seed: u64,
) -> Option<Box<netc_error>> {
    set(session, |session| session.set_seed(seed))
}

/// Makes a run that takes longer fail. Planning counts. 0 means no limit, as at first.
#[unsafe(no_mangle)]
pub extern "C" fn netc_session_set_timeout(
    session: Option<&mut netc_session>,
    seconds: f64,
) -> Option<Box<netc_error>> {
    with(session, |session| {
        let limit = Duration::try_from_secs_f64(seconds)
            .map_err(|_| invalid(format!("a time limit cannot be {seconds} s")))?;
        session.set_timeout((seconds > 0.0).then_some(limit));
        Ok(())
    })
}

/// Makes a run that needs more for its tensors or its planning fail. 0 means no limit, as at first.
#[unsafe(no_mangle)]
pub extern "C" fn netc_session_set_memory_limit(
    session: Option<&mut netc_session>,
    bytes: usize,
) -> Option<Box<netc_error>> {
    set(session, |session| session.set_memory_limit((bytes > 0).then_some(bytes)))
}

/// Sends prints to `printer`, with their line ends. With NULL they are dropped, as at first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_session_set_printer(
    session: Option<&mut netc_session>,
    printer: netc_printer,
    context: *mut c_void,
) -> Option<Box<netc_error>> {
    let context = context.expose_provenance();
    let print = move |text: &str| {
        if let Some(printer) = printer {
            // SAFETY: the caller keeps both valid for as long as the session has them.
            unsafe {
                printer(c_string(text).as_ptr(), std::ptr::with_exposed_provenance_mut(context))
            };
        }
    };
    set(session, |session| session.set_printer(print))
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_session_free(session: Option<Box<netc_session>>) {
    free(session);
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_canceller_new(
    session: Option<&netc_session>,
    made: Option<&mut MaybeUninit<*mut netc_canceller>>,
) -> Option<Box<netc_error>> {
    make(made, || {
        Ok(netc_canceller { handle: needed(session, "session")?.session.cancel_handle() })
    })
}

/// Makes the run in progress, or else the next one, fail with `NETC_CANCELLED`.
#[unsafe(no_mangle)]
pub extern "C" fn netc_canceller_cancel(canceller: Option<&netc_canceller>) {
    canceller.inspect(|it| it.handle.cancel());
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_canceller_free(canceller: Option<Box<netc_canceller>>) {
    free(canceller);
}
