//! Errors as C gets them, and the guard that makes one of a panic.

use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};

use netc::ErrorKind;

/// What sort of error it is. Later versions may add more.
#[repr(C)]
#[derive(Clone, Copy)]
pub enum netc_status {
    /// There is no error.
    NETC_OK = 0,
    /// A mistake in a program, a file or the inputs.
    NETC_FAILED = 1,
    /// A call that this header does not allow.
    NETC_INVALID_ARGUMENT = 2,
    NETC_TIMED_OUT = 3,
    NETC_CANCELLED = 4,
    /// Memory has run out, or the limit on it is reached.
    NETC_OUT_OF_MEMORY = 5,
    /// A fault in netc itself.
    NETC_INTERNAL = 6,
}

/// Why a call has failed. Its strings last as long as it does.
pub struct netc_error {
    status: netc_status,
    message: CString,
    report: CString,
    location: Option<(CString, usize, usize)>,
}

pub(crate) type Outcome<T> = Result<T, Box<netc_error>>;

/// `text` for C, which would take a zero for its end.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("no zero is left")
}

fn plain(status: netc_status, message: &str) -> Box<netc_error> {
    let (message, report) = (c_string(message), c_string(&format!("error: {message}")));
    Box::new(netc_error { status, message, report, location: None })
}

pub(crate) fn invalid(message: impl AsRef<str>) -> Box<netc_error> {
    plain(netc_status::NETC_INVALID_ARGUMENT, message.as_ref())
}

impl From<netc::Error> for Box<netc_error> {
    fn from(error: netc::Error) -> Self {
        let first = error.reports().iter().find(|it| it.severity() == netc::Severity::Error);
        let location = first.and_then(netc::Report::location);
        Box::new(netc_error {
            status: match error.kind() {
                ErrorKind::TimedOut => netc_status::NETC_TIMED_OUT,
                ErrorKind::Cancelled => netc_status::NETC_CANCELLED,
                ErrorKind::Memory => netc_status::NETC_OUT_OF_MEMORY,
                _ => netc_status::NETC_FAILED,
            },
            message: c_string(first.map_or("", netc::Report::message)),
            report: c_string(&error.to_string()),
            location: location.map(|(file, line, column)| (c_string(file), line, column)),
        })
    }
}

/// Does the work of one call, from which no panic may escape.
pub(crate) fn guard(work: impl FnOnce() -> Outcome<()>) -> Option<Box<netc_error>> {
    catch_unwind(AssertUnwindSafe(work)).map(Result::err).unwrap_or_else(|payload| {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let cause = owned.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Some(plain(netc_status::NETC_INTERNAL, &format!("a fault in netc itself: {cause}")))
    })
}

/// Drops a handle. A panic leaks what is left of it.
pub(crate) fn free<T>(handle: Option<Box<T>>) {
    _ = catch_unwind(AssertUnwindSafe(|| drop(handle)));
}

/// `NETC_OK` for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn netc_error_status(error: Option<&netc_error>) -> netc_status {
    error.map_or(netc_status::NETC_OK, |error| error.status)
}

/// What is wrong, without the place.
#[unsafe(no_mangle)]
pub extern "C" fn netc_error_message(error: Option<&netc_error>) -> *const c_char {
    error.map_or(c"", |error| &error.message).as_ptr()
}

/// All that the `netc` command would print: each message, with its lines of source.
#[unsafe(no_mangle)]
pub extern "C" fn netc_error_report(error: Option<&netc_error>) -> *const c_char {
    error.map_or(c"", |error| &error.report).as_ptr()
}

/// The name of the file, or NULL if the error has no place. `line` and `column` count from 1, and may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn netc_error_location(
    error: Option<&netc_error>,
    line: Option<&mut std::mem::MaybeUninit<usize>>,
    column: Option<&mut std::mem::MaybeUninit<usize>>,
) -> *const c_char {
    let location = error.and_then(|error| error.location.as_ref());
    line.map(|line| line.write(location.map_or(0, |it| it.1)));
    column.map(|column| column.write(location.map_or(0, |it| it.2)));
    location.map_or(std::ptr::null(), |it| it.0.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_error_free(error: Option<Box<netc_error>>) {
    free(error);
}
