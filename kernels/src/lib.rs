//! Strided arrays and the computations on them. Knows nothing of nets, names or spans.
//!
//! Every function here is safe to call: it checks the shapes and indices it is given and returns a
//! [`Fault`]. Dtypes and ranks are the caller's promise, and a broken one is a panic.
//!
//! A kernel whose work can be much more than a pass over memory heeds the [`Stop`] of its [`Workers`].

mod array;
mod conv;
pub mod elementwise;
mod fault;
mod gemm;
mod index;
mod isa;
mod join;
mod linalg;
mod make;
pub mod math;
pub mod memory;
mod operand;
mod operation;
mod order;
mod pool;
mod process;
mod random;
mod reduce;
pub mod scalar;
mod share;
mod softmax;
mod stop;
#[cfg(test)]
mod tests;
mod window;
mod workers;

pub use array::{
    Array, Bits, Dense, Dims, Lease, MAX_BYTES, MAX_RANK, Pool, Prototype, Strides, element_count,
    to_usize,
};
pub use array::{Core, DType, Element, ElementsMut, Kind, Scalar, Tag, Width};
pub use conv::{ConvExtras, PreparedConv, conv, conv_input_gradient, conv_weight_gradient};
pub use elementwise::Lanewise;
pub use fault::{Cause, Extent, Fault, Limit, Outcome, WindowFault, extents};
pub use gemm::{DEPTH as PRODUCT_DEPTH, Extras, Packed, matmul, matmul_into};
pub use half::f16;
pub use index::{Item, index, put, slice_span, update};
pub use isa::Isa;
pub use join::join;
pub use linalg::{cholesky, solve};
pub use make::{from_bits, iota, nonzero};
pub use num_complex::Complex;
pub use operand::Operand;
pub use operation::{BinaryOp, ReduceOp, UnaryOp};
pub use order::{argsort, search_sorted, sort, top_k};
pub use pool::{PoolKind, pool, pool_gather, pool_scatter};
pub use process::Process;
pub use random::Random;
pub use reduce::{arg_reduce, over_nothing, reduce, scan};
pub use softmax::softmax;
pub use stop::Stop;
pub use web_time::Instant;
pub use window::{Padding, Window, with_channels_last};
pub use workers::Workers;
