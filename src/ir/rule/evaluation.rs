//! What running a primitive needs, does and costs.

use crate::ir::{Builder, TensorType, Value};
use crate::kernels::{Cause, Dims, Fault, Operand, Outcome, Random, Workers, to_usize};

pub(crate) struct Resources<'r> {
    pub workers: &'r Workers,
    /// Only a run has a generator, and only [`Effect::Draws`] may use it.
    pub random: Option<&'r mut Random>,
}

impl<'r> Resources<'r> {
    pub fn pure(workers: &'r Workers) -> Self {
        Self { workers, random: None }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It only gives its result, or fails. So it may be shared, folded or dropped.
    None,
    /// It moves the session's random generator on.
    Draws,
}

/// An instruction whose operands are constants.
pub(crate) struct Cost<'c> {
    pub b: &'c Builder,
    pub args: &'c [Value],
    pub result: &'c TensorType,
}

impl Cost<'_> {
    /// The bytes of the result.
    pub fn made(&self) -> f64 {
        self.result.most_bytes()
    }

    /// The bytes of the operands.
    pub fn read(&self) -> f64 {
        self.args.iter().map(|&arg| self.b.tensor(arg).most_bytes()).sum()
    }

    /// The cost of one pass over the operands and the result.
    pub fn one_pass(&self) -> f64 {
        self.made() + self.read()
    }
}

/// The shape that some integer operands give.
#[inline]
pub(crate) fn sizes(operands: &[Operand]) -> Outcome<Dims> {
    let mut sizes = Dims::new();
    for operand in operands {
        let size = operand.int()?;
        if size < 0 {
            return Err(Fault::new(Cause::NegativeSize(size)));
        }
        sizes.push(to_usize(size));
    }
    Ok(sizes)
}
