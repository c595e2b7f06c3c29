//! Writing ONNX models: a graph under construction, netc's arithmetic in ONNX's operators, and the
//! files. Knows nothing of the IR.

pub(crate) mod algebra;
pub(crate) mod elementwise;
mod file;
pub(crate) mod graph;
pub(crate) mod proto;
pub(crate) mod reduce;
pub(crate) mod subscript;
pub(crate) mod window;
pub(crate) mod wire;

pub(crate) use file::{Declared, MAX_BYTES, Model};
