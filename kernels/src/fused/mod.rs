//! All elementwise work: a graph of operations and row reductions, run in one pass over memory.
//!
//! `program` turns the graph into steps over registers, `plan` fits those to one call's shapes, and
//! `tile` runs them on pieces that stay in the cache. `flat` is a short cut for small calls, `fixed`
//! plans once for shapes that never change, and `stepwise` takes the shapes that do not fit. Once a
//! graph is hot, `native` code takes the place of its steps.

mod fixed;
mod flat;
mod map;
mod native;
mod plan;
mod prefetch;
mod program;
mod stepwise;
mod tile;

pub(crate) use fixed::Fixed;
use program::Program;

use super::{Array, BinaryOp, Bits, DType, Fault, ReduceOp, UnaryOp, Workers};

/// Operands are the positions of earlier nodes, and broadcast as in NumPy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Input(usize),
    Const(DType, Bits),
    Unary(UnaryOp, usize),
    Binary(BinaryOp, usize, usize),
    /// A condition, the value where it holds, and the value elsewhere.
    Select(usize, usize, usize),
    Cast(DType, usize),
    /// Reduces the last axis, and keeps it with size 1.
    RowReduce(ReduceOp, usize),
}

pub enum Operand<'s, 'a> {
    /// Has rank 0.
    Scalar(Bits),
    Borrowed(&'s Array<'a>),
    /// May be overwritten to become an output, which leaves an empty array here.
    Owned(Array<'a>),
}

/// A fault, and the node at which it arose.
type Failure = (usize, Fault);

pub struct Fused {
    program: Program,
    nodes: Box<[Node]>,
    outputs: Box<[usize]>,
}

impl Fused {
    pub fn new(inputs: &[DType], nodes: &[Node], outputs: &[usize]) -> Self {
        let program = Program::new(inputs, nodes, outputs);
        Self { program, nodes: nodes.into(), outputs: outputs.into() }
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    /// Gives the shapes, the bits and the first fault that evaluating node by node would.
    ///
    /// It takes one pass if the inputs broadcast together and each output has that whole shape or,
    /// given a row reduction, that shape with a last axis of 1.
    pub fn run<'a>(
        &self,
        inputs: &mut [Operand<'_, 'a>],
        outputs: &mut [Array<'a>],
        workers: &Workers,
    ) -> Result<(), Failure> {
        assert!(inputs.len() == self.program.inputs.len() && outputs.len() == self.outputs.len());
        if self.program.is_flat && flat::run(&self.program, inputs, outputs)?
            || plan::run(&self.program, inputs, outputs, workers)?
        {
            return Ok(());
        }
        stepwise::run(self, inputs, outputs, workers)
    }
}

#[cfg(test)]
impl Fused {
    pub fn has_native_code(&self) -> bool {
        self.program.native.as_ref().is_some_and(|native| native.has_code())
    }
}

impl Node {
    pub fn operands(self) -> impl ExactSizeIterator<Item = usize> + Clone {
        let (operands, count) = match self {
            Self::Input(_) | Self::Const(..) => ([0; 3], 0),
            Self::Unary(_, a) | Self::Cast(_, a) | Self::RowReduce(_, a) => ([a, 0, 0], 1),
            Self::Binary(_, a, b) => ([a, b, 0], 2),
            Self::Select(a, b, c) => ([a, b, c], 3),
        };
        operands.into_iter().take(count)
    }
}

impl<'a> Operand<'_, 'a> {
    #[inline(always)]
    fn tensor(&self) -> Option<&Array<'a>> {
        match self {
            Self::Scalar(_) => None,
            Self::Borrowed(array) => Some(array),
            Self::Owned(array) => Some(array),
        }
    }

    /// An operand that is not a `Scalar`.
    #[inline(always)]
    pub fn array(&self) -> &Array<'a> {
        self.tensor().expect("the operand is an array")
    }

    /// Moves an owned array out, or shares a borrowed one.
    #[inline(always)]
    pub fn take(&mut self) -> Array<'a> {
        match self {
            Self::Owned(array) => std::mem::take(array),
            _ => self.array().clone(),
        }
    }

    /// An integer of one element.
    #[inline(always)]
    pub fn int(&self) -> super::Outcome<i64> {
        Ok(if let Self::Scalar(bits) = self { *bits } else { self.array().first()? } as i64)
    }
}
