//! Comparing symbolic sizes, for type rules.

use crate::ir::{Builder, Built, Dim, Problem, ProblemKind, Shape, TensorType, Value};
use crate::kernels::Cause;

/// Each comparison fails if it is proved false, and else notes whether it is proved true.
pub(crate) struct Inference<'b> {
    pub b: &'b Builder,
    /// The operands suit the primitive on every run, so it cannot fail.
    pub proved: bool,
}

impl Inference<'_> {
    /// The dtype of `x`, with other sizes.
    pub fn like(&self, x: Value, dims: Shape) -> TensorType {
        TensorType { dtype: self.b.dtype(x), dims }
    }

    /// The size that both must be, or `None` if they cannot be equal.
    pub fn agree(&mut self, a: &Dim, b: &Dim) -> Option<Dim> {
        self.proved &= a.is_same(b);
        // Constants sort first, then older values.
        (!self.b.differ(a, b)).then(|| a.min(b).clone())
    }

    pub fn at_least(
        &mut self,
        size: &Dim,
        least: &Dim,
        problem: impl FnOnce() -> Problem,
    ) -> Built<()> {
        self.proved &= size.is_at_least(least);
        match size.minus(least) {
            Dim::Const(..0) => Err(problem().of_kind(ProblemKind::Index)),
            _ => Ok(()),
        }
    }

    pub fn sizes(&mut self, sizes: &[Value]) -> Built<Shape> {
        let size = |&value: &Value| match self.b.dim_of(value) {
            Dim::Const(n @ ..0) => Err(Problem::misshapen(Cause::NegativeSize(n))),
            dim => {
                self.proved &= dim.is_natural();
                Ok(dim.greater(&Dim::ZERO))
            }
        };
        sizes.iter().map(size).collect()
    }

    /// Broadcasts the axes of `values` before their last `skip`.
    pub fn common_shape(&mut self, values: &[Value], skip: usize) -> Built<Shape> {
        let b = self.b;
        let rank = values.iter().map(|&value| b.rank(value) - skip).max().unwrap_or(0);
        let mut shape = Shape::from_elem(Dim::ONE, rank);
        for (at, size) in shape.iter_mut().enumerate() {
            let mut owner = (values[0], 0);
            for &value in values {
                let Some(axis) = (at + b.rank(value) - skip).checked_sub(rank) else { continue };
                let dim = &b.dims(value)[axis];
                if size.is_one() {
                    (*size, owner) = (dim.clone(), (value, axis));
                } else if !dim.is_one() && !dim.is_same(size) {
                    let cause = || Cause::Broadcast(b.show(b.dims(owner.0)), b.show(b.dims(value)));
                    let clash = || Problem::misshapen(cause()).clash(owner, (value, axis));
                    // Either symbolic size may turn out to be the 1 that stretches.
                    self.agree(size, dim).ok_or_else(clash)?;
                    *size = size.broadcast(dim);
                }
            }
        }
        Ok(shape)
    }

    pub fn broadcasts(&mut self, from: &[Dim], to: &[Dim]) -> Option<()> {
        let added = to.len().checked_sub(from.len())?;
        let mut pairs = from.iter().zip(&to[added..]);
        pairs.all(|(from, to)| from.is_one() || self.agree(from, to).is_some()).then_some(())
    }
}
