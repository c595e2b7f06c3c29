//! The public surface: compiling source to nets, running nets, and writing them out.

mod buffers;
mod calls;
mod cargo;
mod custom;
mod derivative;
mod differences;
mod export;
mod operators;
mod outputs;
mod program;
mod session;
pub mod trace;
mod unit;

pub use custom::CustomOperator;
pub use operators::{Operator, OperatorKind, operators};
pub use outputs::Outputs;
pub(crate) use program::run_init;
pub use program::{Program, ProgramBuilder};
pub(crate) use session::default_settings;
pub use session::{CancelHandle, Session};
pub use unit::CompilationUnit;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/embedding.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guides/custom-operators.md")]
struct CustomOperators;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
struct Tutorial;
