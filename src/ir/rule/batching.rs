//! How a primitive runs on a batch. A batched tensor has the batch as its first axis.

use crate::ir::{Builder, Built, Instr, Op, Value};

type Rule<'p> = Box<dyn Fn(&dyn Batch, &mut Builder, &Instr) -> Built<Value> + 'p>;

pub(crate) enum Batching<'p> {
    /// It runs for each example in turn, which is right for every primitive.
    Looped,
    /// `rule` gives the batched result, unless one of `shared` differs between examples.
    Whole { shared: Vec<Value>, rule: Rule<'p> },
}

impl<'p> Batching<'p> {
    /// `rule` is given the instruction as it was written for one example.
    pub fn by(rule: impl Fn(&dyn Batch, &mut Builder, &Instr) -> Built<Value> + 'p) -> Self {
        Self::Whole { shared: Vec::new(), rule: Box::new(rule) }
    }

    /// The same instruction, for a primitive that works on the last axes whatever comes before.
    pub fn on_last_axes() -> Self {
        Self::by(|cx, b, instr| b.emit(instr.op.clone(), &cx.all(&instr.args)))
    }

    /// `op`, whose axes are one later, on the same operands.
    pub fn shifted(op: Op) -> Self {
        Self::by(move |cx, b, instr| b.emit(op.clone(), &cx.all(&instr.args)))
    }

    /// For a primitive that broadcasts its operands against each other.
    pub fn broadcasting() -> Self {
        Self::by(|cx, b, instr| cx.broadcasting(b, instr))
    }

    /// The same instruction with the count of examples as one more size, before operand `at`.
    pub fn with_count(at: usize) -> Self {
        Self::by(move |cx, b, instr| {
            let mut args = cx.all(&instr.args);
            args.insert(at, cx.count());
            b.emit(instr.op.clone(), &args)
        })
    }

    /// The rule holds only if all examples have the same `operands`.
    pub fn sharing(self, operands: &[Value]) -> Self {
        match self {
            Self::Looped => self,
            Self::Whole { rule, .. } => Self::Whole { shared: operands.into(), rule },
        }
    }
}

/// The batch being built. `old` is a value of the function for one example.
pub(crate) trait Batch {
    /// How many examples there are.
    fn count(&self) -> Value;

    /// Whether it differs between examples, so that its new value has a batch axis.
    fn is_batched(&self, old: Value) -> bool;

    fn get(&self, old: Value) -> Value;

    /// The new value with a batch axis, also if all examples share it.
    fn batched(&self, b: &mut Builder, old: Value) -> Built<Value>;

    fn all(&self, old: &[Value]) -> Vec<Value> {
        old.iter().map(|&old| self.get(old)).collect()
    }

    /// The new value, ready to broadcast against examples of `rank` axes.
    fn aligned(&self, b: &mut Builder, old: Value, rank: usize) -> Built<Value> {
        let new = self.get(old);
        if self.is_batched(old) {
            b.expand(new, ((1 << (rank - b.rank(old))) - 1) << 1)
        } else {
            Ok(new)
        }
    }

    /// The same instruction on aligned operands.
    fn broadcasting(&self, b: &mut Builder, instr: &Instr) -> Built<Value> {
        let rank = b.rank(instr.outs[0]);
        let args =
            instr.args.iter().map(|&old| self.aligned(b, old, rank)).collect::<Built<Vec<_>>>()?;
        b.emit(instr.op.clone(), &args)
    }
}
