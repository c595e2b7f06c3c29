//! The native part of the Python package: all that a warm call does. It knows nothing of Python's
//! source. The package's Python code says what to look at and what to build, once for each variant.

// Each imports only those above it.

mod failure;

mod arrays;

mod interrupt;

mod net;

mod program;

mod changes;

mod guards;

mod results;

mod dispatch;

#[pyo3::pymodule(gil_used = true)]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        dispatch::{Dispatcher, Variant},
        failure::Failure,
        interrupt::set_main_thread,
        net::Net,
        program::Program,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the `netc` command, and ends the process.
    #[pyfunction]
    fn command_line(words: Vec<OsString>) {
        std::process::exit(netc::command_line(&words).into())
    }
}
