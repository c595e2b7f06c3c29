//! The library's face: compiling source to nets, and running nets. Knows no command line.

mod assumed;
mod buffers;
mod cargo;
mod check;
mod custom;
mod derivative;
#[cfg(feature = "cli")]
mod draft;
mod embed;
mod emitted;
mod fields;
mod inputs;
mod interface;
mod marker;
mod onnx;
mod operators;
mod outputs;
mod plans;
mod program;
mod results;
mod session;
mod shapes;
pub(crate) mod source;
pub mod trace;
mod typed;
mod unit;

pub(crate) use check::{Checked, check};
pub use custom::CustomOperator;
#[cfg(feature = "cli")]
pub(crate) use draft::{Draft, Memo, Sighting, Types};
pub(crate) use embed::embed;
pub(crate) use inputs::listing;
pub(crate) use interface::Interface;
pub use operators::{Operator, OperatorKind, operators};
pub use outputs::Outputs;
pub(crate) use program::run_init;
pub use program::{Program, ProgramBuilder};
pub(crate) use session::default_settings;
pub use session::{CancelHandle, Session};
pub(crate) use shapes::Shapes;
pub use unit::CompilationUnit;

#[cfg(doctest)]
#[doc = include_str!("../../docs/embedding.md")]
struct Guide;

#[cfg(doctest)]
#[doc = include_str!("../../docs/custom-operators.md")]
struct CustomOperators;

#[cfg(doctest)]
#[doc = include_str!("../../docs/tutorial.md")]
struct Tutorial;
