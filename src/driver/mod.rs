//! Takes a net through the pipeline for what a caller gives it: matches inputs with ports, specialises,
//! optimises, and plans or exports. Prints nothing, and knows no command line or editor.

mod assumed;
pub(crate) mod c;
pub(crate) mod check;
mod custom;
pub(crate) mod derivative;
#[cfg(feature = "cli")]
mod draft;
mod embed;
mod emitted;
mod fields;
pub(crate) mod inputs;
pub(crate) mod interface;
mod marker;
pub(crate) mod onnx;
pub(crate) mod plans;
mod portable;
pub(crate) mod results;
mod shapes;
pub(crate) mod source;
mod stages;
pub(crate) mod typed;

pub(crate) use check::{Checked, check};
pub(crate) use custom::check_operators;
#[cfg(feature = "cli")]
pub(crate) use draft::{Draft, Memo, Sighting, Types};
pub(crate) use embed::embed;
pub(crate) use emitted::optimized;
pub(crate) use inputs::listing;
pub(crate) use interface::Interface;
pub(crate) use shapes::Shapes;
#[cfg(feature = "cli")]
pub(crate) use stages::Level;
