//! The solution of a linear system that is given by its products. Its derivatives are solutions of the
//! same system or of its transpose, so the steps of the solver are never differentiated.

use super::Primal;
use super::adjoint::Adjoint;
use super::gradient::Gradients;
use crate::ir::rule::Gradient;
use crate::ir::{Builder, Built, Instr, Rewrite, Substitution};
use crate::kernels::UnaryOp;

/// The blocks are the solver, that of the transpose, the product, and that with the transpose.
pub(super) const PRODUCT: usize = 2;

impl Adjoint<'_> {
    pub(super) fn inverse(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        dx: Gradient,
        gradients: &mut Gradients,
    ) -> Built<()> {
        let (outer, product, mut new) =
            (instr.captures(), &instr.blocks[PRODUCT], Substitution::default());
        new.bind(&outer, &self.recall.values(b, &outer)?);
        let weights = b.inverse(dx.value, &mut |b, which, params| {
            new.inline(b, &instr.blocks[which ^ 1], params)
        })?[0];
        self.pass(b, gradients, instr.args[0], dx.with(weights))?;
        let mut varied = product.captures();
        varied.retain(|&value| self.active.has(value));
        if varied.is_empty() {
            return Ok(());
        }
        let (x, seed) = (self.recall.value(b, instr.outs[0])?, b.unary(UnaryOp::Neg, weights)?);
        let primal = Primal::begin(b, &new.all(&varied), self.formulas)?;
        new.bind(&varied, primal.arguments());
        let side = new.inline(b, product, &[x])?[0];
        b.site = instr.site;
        let found = primal.pull_back(b, &[(side, seed)])?;
        let mut pairs = varied.into_iter().zip(found);
        pairs.try_for_each(|(to, value)| gradients.add(b, to, dx.thinned(value)))
    }
}
