//! Typed SSA with regions. Dtypes and ranks are static, and sizes symbolic.
//!
//! [`Builder::emit`] infers an instruction's type, folds what is constant and shares what has been
//! computed already.
//!
//! Knows nothing of blobs, weak numbers or NumPy's names.

mod budget;
mod builder;
mod control;
mod dim;
mod eval;
mod fold;
mod graph;
mod host;
mod infer;
mod interval;
mod label;
mod op;
mod problem;
mod rebuild;
mod shorthand;
mod simplify;
mod text;
mod verify;

pub(crate) use budget::{Limits, MAX_STEPS};
pub(crate) use builder::{Builder, Scope, Stretch};
pub(crate) use dim::{Atom, Dim, stretches};
pub(crate) use eval::{eval, node, sizes};
pub(crate) use graph::{
    Block, Constant, Graph, Instr, Shape, Site, SiteId, TensorType, Type, Value, Values,
};
pub(crate) use host::{Callee, HostCall, HostCode, KernelResult};
pub(crate) use infer::check_rank;
pub(crate) use interval::{Interval, Unwrapped};
pub(crate) use op::{
    Draw, Epilogue, FusedGroup, Item, Items, ListOp, Op, RoutineGroup, Shared, Subscript,
};
pub(crate) use problem::{Built, Problem, ProblemKind};
pub(crate) use rebuild::{Rewrite, Substitution};
pub(crate) use text::{Hole, Text};
pub(crate) use verify::verify;
