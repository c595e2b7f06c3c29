//! A compiler and an embeddable runtime for a small NumPy-like tensor language.
//!
//! A [`CompilationUnit`] compiles source text to a [`Net`], which can be saved and loaded. A
//! [`Program`] makes a net ready to run, and each thread runs it in a [`Session`] of its own.
//!
//! ```
//! use netc::{CompilationUnit, Program, TensorView};
//!
//! let mut unit = CompilationUnit::new();
//! unit.define("model.def", "def total(x: float32[N, 2]) -> (y):\n    y = sum(x * x, axis=1)")?;
//! let mut session = Program::new(&unit.create_net("total")?)?.session();
//!
//! let outputs = session.run([("x", TensorView::new(&[2, 2], &[1.0f32, 2.0, 3.0, 4.0])?)])?;
//! assert_eq!(outputs["y"].as_slice(), Some(&[5.0f32, 25.0][..]));
//! # Ok::<(), netc::Error>(())
//! ```
//!
//! The library never prints, exits or panics on its input: each problem is an [`Error`], which
//! displays as the `netc` command reports it.
//!
//! | to | see |
//! |---|---|
//! | fix weights, and share them | [`ProgramBuilder`], [`load_tensors`], [`map_tensors`] |
//! | set threads and limits, take prints, or cancel a run | [`Session`] |
//! | get results in your own memory | [`Session::run_into`] |
//! | call your own code from a program | [`CustomOperator`] |
//! | compile when `cargo build` runs | [`CompilationUnit::build_for_cargo`] |
//! | build a net without source text | [`trace`] |
//! | fill in a piece of program | [`Template`] |
//!
//! The features `cli` (the `netc` command) and `jit` (native code) are on by default.
//! `ndarray` adds `TryFrom` conversions between that crate's arrays and the tensor types, and `picture` adds `Net::to_svg`.
#![deny(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations)]
#![cfg_attr(
    not(all(feature = "cli", feature = "jit")),
    allow(unused, reason = "some helpers serve only those")
)]

// Each imports only those above it.

use netc_kernels as kernels;
use netc_loops as loops;

mod diagnostic;

mod tensor;

mod syntax;

mod net;

mod onnx;

mod ir;

mod ops;

mod frontend;

mod export;

mod runtime;

mod driver;

#[cfg(feature = "picture")]
mod picture;

mod api;

#[cfg(feature = "cli")]
mod lsp;

#[cfg(feature = "cli")]
mod cli;

pub use api::{
    CancelHandle, CompilationUnit, CustomOperator, Operator, OperatorKind, Outputs, Program,
    ProgramBuilder, Session, operators, trace,
};
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::command_line;
pub use diagnostic::{Error, ErrorKind, Report, Severity};
pub use frontend::template::{Filling, Template};
pub use kernels::{Complex, DType, Element, f16};
pub use net::Net;
pub use syntax::Dialect;
pub use tensor::{Tensor, TensorView, TensorViewMut, load_tensors, map_tensors, save_tensors};
