//! The declarations of the primitives that passes look into, and of those that their rules make.
//! Any other stands beside the built-in that uses it, as an [`Op::opaque`].

mod algebra;
mod complex;
mod conv;
mod elementwise;
mod pool;
mod random;
mod reduce;
mod rewind;
mod selection;
mod shape;
mod subscript;
mod window;

pub(crate) use conv::{ConvInputGradient, ConvWeightGradient};
pub(crate) use pool::{Pool, PoolGather, PoolScatter};
pub(crate) use reduce::listed_axes;
pub(super) use rewind::Rewind;
pub(super) use subscript::TakenAxes;

use super::Op;
use super::rule::{Primitive, Resources};
use crate::kernels::{Array, Operand, Outcome};

impl Op {
    /// What `ask` makes of its declaration. `None` if it is no primitive, but a part of the IR's
    /// structure, which each pass must know.
    #[inline]
    pub fn as_primitive<R>(&self, ask: impl FnOnce(&dyn Primitive) -> R) -> Option<R> {
        let primitive: &dyn Primitive = match self {
            Self::Unary(op) => op,
            Self::Binary(op) => op,
            Self::Select => &elementwise::Select,
            &Self::Cast(dtype) => &elementwise::Cast(dtype),
            &Self::Part(which) => &complex::Part(which),
            Self::Complex => &complex::Complex,
            &Self::Size(axis) => &shape::Size(axis),
            Self::Reshape => &shape::Reshape,
            Self::Broadcast => &shape::Broadcast,
            Self::Transpose(order) => &shape::Transpose(order),
            &Self::Join { axis, stack } => &shape::Join { axis, stack },
            Self::Iota => &shape::Iota,
            Self::Index(items) => &subscript::Index(items),
            &Self::Update { ref items, add } => &subscript::Update { items, add },
            Self::NonZero => &subscript::NonZero,
            &Self::Reduce { op, axes, keep } => &reduce::Reduce { op, axes, keep },
            Self::SumTo => &reduce::SumTo,
            &Self::ArgReduce { largest, axis, keep } => &reduce::ArgReduce { largest, axis, keep },
            &Self::Scan { op, axis } => &reduce::Scan { op, axis },
            &Self::Softmax { log } => &reduce::Softmax { log },
            Self::Random(draw) => draw,
            Self::MatMul => &algebra::MatMul,
            Self::Solve => &algebra::Solve,
            Self::Cholesky => &algebra::Cholesky,
            &Self::Conv { ref window, groups } => &conv::Conv { window, groups },
            Self::Opaque(opaque) => opaque.primitive(),
            Self::List(_)
            | Self::Host(_)
            | Self::Print { .. }
            | Self::Check(_)
            | Self::Fail(_)
            | Self::If
            | Self::Loop
            | Self::Box
            | Self::Unbox
            | Self::Dynamic(_)
            | Self::Exact(_)
            | Self::Identity
            | Self::StopGradient
            | Self::Custom
            | Self::Restore(_)
            | Self::Fused { .. }
            | Self::Product(..)
            | Self::Accumulate
            | Self::Prepare(_) => return None,
        };
        Some(ask(primitive))
    }

    /// The result of a primitive.
    pub fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        self.as_primitive(|primitive| primitive.eval(args, cx)).expect("a primitive")
    }
}
