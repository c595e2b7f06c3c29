//! netc's errors on their way to Python, which picks the exception to raise.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(
    netc._native,
    Failure,
    PyException,
    "Has the kind, the message, the report, and how many prints the run had come to."
);

pub fn failure(error: netc::Error) -> PyErr {
    failure_after(&error, 0)
}

pub fn failure_after(error: &netc::Error, prints: usize) -> PyErr {
    let first = error.reports().iter().find(|it| it.severity() == netc::Severity::Error);
    let message = first.map_or("", netc::Report::message).to_owned();
    Failure::new_err((format!("{:?}", error.kind()), message, error.to_string(), prints))
}
