//! Strided arrays and the computations on them. Knows nothing of nets, names or spans.
//!
//! Every function here is safe to call: it checks the shapes and indices it is given and returns a
//! [`Fault`]. Dtypes and ranks are the caller's promise, and a broken one is a panic.
//!
//! A kernel whose work can be much more than a pass over memory heeds the [`Stop`] of its [`Workers`].

mod array;
mod conv;
mod fault;
mod fused;
mod gemm;
mod index;
mod isa;
mod join;
mod linalg;
mod make;
mod math;
pub(crate) mod memory;
mod operation;
mod order;
mod policy;
mod pool;
mod random;
mod reduce;
mod routine;
pub(crate) mod scalar;
mod share;
mod softmax;
mod stop;
#[cfg(test)]
mod tests;
mod window;
mod workers;

pub(crate) use array::{
    Array, Bits, Blank, Dense, Dims, ElementsMut, Lease, MAX_RANK, Pool, Strides, element_count,
    for_dtype,
};
pub use array::{DType, Element};
pub(crate) use conv::{ConvExtras, PreparedConv, conv, conv_input_gradient, conv_weight_gradient};
pub(crate) use fault::{Fault, Outcome};
pub(crate) use fused::{Fused, Node, Operand};
pub(crate) use gemm::{DEPTH as PRODUCT_DEPTH, Extras, Packed, matmul, matmul_into};
pub(crate) use index::{Item, index, put, slice_span, update};
pub(crate) use isa::Isa;
pub(crate) use join::join;
pub(crate) use linalg::{NOT_POSITIVE_DEFINITE, SINGULAR, cholesky, solve};
pub(crate) use make::{from_bits, iota, nonzero};
pub(crate) use operation::{BinaryOp, ReduceOp, UnaryOp};
pub(crate) use order::{argsort, search_sorted, top_k};
pub(crate) use policy::Policy;
pub(crate) use pool::{PoolKind, pool, pool_gather, pool_scatter};
pub(crate) use random::Random;
pub(crate) use reduce::{arg_reduce, reduce, scan};
pub(crate) use routine::{Arguments, Factor, Part, Recipe, Routine};
pub(crate) use softmax::{softmax, softmax_nodes};
pub(crate) use stop::Stop;
pub(crate) use window::{Padding, Window};
pub(crate) use workers::Workers;
