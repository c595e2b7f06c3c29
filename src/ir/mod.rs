//! Typed SSA with regions. Dtypes and ranks are static, and sizes symbolic.
//!
//! [`Builder::emit`] infers an instruction's type, folds what is constant and shares what has been
//! computed already.
//!
//! Knows nothing of blobs, weak numbers or NumPy's names.

mod arena;
mod budget;
mod builder;
mod control;
mod dim;

mod expand;
mod fold;
mod graph;
mod host;
mod infer;
mod interval;
mod label;
pub(crate) mod notation;
mod op;
pub(crate) mod optimize;
mod primitive;
mod problem;
mod rebuild;
pub(crate) mod rule;
mod shorthand;
mod simplify;
mod stage;
mod text;
pub(crate) mod transform;
mod verify;

pub(crate) use crate::tensor::Subscript;
pub(crate) use arena::Arena;
pub(crate) use budget::{Limits, MAX_STEPS};
pub(crate) use builder::{Builder, Scope, Splat};
pub(crate) use dim::{Atom, Dim, stretches};
pub(crate) use graph::{
    Block, Caller, Constant, Graph, Instr, Shape, Site, SiteId, TensorType, Type, Value, Values,
};
pub(crate) use host::{Callee, HostCall, HostCode, KernelResult};
pub(crate) use infer::check_rank;
pub(crate) use interval::{Interval, Unwrapped};
pub(crate) use op::{Draw, Epilogue, Item, Items, ListOp, Op, Shared};
use primitive::Rewind;
pub(crate) use primitive::{
    ConvInputGradient, ConvWeightGradient, Pool, PoolGather, PoolScatter, listed_axes,
};
pub(crate) use problem::{Built, Problem, ProblemKind};
pub(crate) use rebuild::{Rewrite, Substitution};
pub(crate) use stage::{Optimized, Stage, Tuned};
pub(crate) use text::{Hole, Text};
use verify::verify;
