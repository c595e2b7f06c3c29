//! The C library: a thin shell over the crate `netc`. The comments of its items become `netc.h`.
#![allow(non_camel_case_types, reason = "the names are C's")]
#![allow(clippy::missing_safety_doc, reason = "the top of the header has the one contract of all")]

// Each imports only those above it.

mod error;

mod pointers;

mod tensor;

mod net;

mod program;

mod session;

use std::ffi::c_char;

/// The version of the library, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn netc_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
