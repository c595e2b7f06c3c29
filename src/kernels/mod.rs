//! Strided arrays and the computations on them. Knows nothing of nets, names or spans.
//!
//! Every function here is safe to call: it checks the shapes and indices it is given and returns a
//! [`Fault`]. Dtypes and ranks are the caller's promise, and a broken one is a panic.

mod array;
mod fault;
mod isa;
mod operation;
mod workers;

pub(crate) use array::{Array, Bits, Dims, MAX_RANK, Pool, Strides, element_count, for_dtype};
pub use array::{DType, Element};
pub(crate) use fault::{Fault, Outcome};
pub(crate) use isa::Isa;
pub(crate) use operation::{BinaryOp, ReduceOp, UnaryOp};
pub(crate) use workers::Workers;
