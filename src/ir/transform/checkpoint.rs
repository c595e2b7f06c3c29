//! Functions that the backward pass runs again, so that nothing inside them stays on a tape.

use super::adjoint::{Adjoint, present};
use super::gradient::Gradients;
use super::{Primal, draws, without_prints};
use crate::ir::rule::Gradient;
use crate::ir::{Block, Builder, Built, Instr, Rewind, Rewrite, Substitution, Type, Value};

/// Appends `body`, which has no parameters, as a checkpoint. It is appended as it is if a second
/// run would differ, or would need what no tape can hold.
pub(crate) fn checkpoint(b: &mut Builder, body: Block) -> Built<Vec<Value>> {
    let is_tensor = |&value: &Value| matches!(b.type_of(value), Type::Tensor(_));
    let are_tensors = body.captures().iter().chain(&body.results).all(is_tensor);
    if body.results.is_empty() || !are_tensors || draws(&body) {
        let site = b.site;
        let results = Substitution::default().inline(b, &body, &[]);
        b.site = site;
        return results;
    }
    Ok(b.finish_checkpoint(body))
}

impl Adjoint<'_> {
    pub(super) fn recompute(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        incoming: &[Option<Gradient>],
        gradients: &mut Gradients,
    ) -> Built<()> {
        let (outer, varied) = (instr.captures(), self.active.captures(instr));
        let mut new = Substitution::default();
        new.bind(&outer, &self.recall.values(b, &outer)?);
        // It adds to the gradients so far, so that a read of one element costs an element.
        let so_far = self.take_all(b, gradients, &varied)?;
        let body = without_prints(&instr.blocks[0]);
        let generator = draws(&body).then(|| Rewind::read(b)).transpose()?;
        let mut primal = Primal::begin(b, &new.all(&varied), self.formulas)?;
        new.bind(&varied, primal.arguments());
        let results = new.inline(b, &body, &[])?;
        b.site = instr.site;
        generator.into_iter().try_for_each(|state| Rewind::to(b, state))?;
        let seeds =
            Vec::from_iter(present(primal.arguments(), &so_far).chain(present(&results, incoming)));
        let seeded = Vec::from_iter(seeds.iter().map(|seed| seed.0));
        let thrift = self.segments.get(&instr.outs[0]).copied().unwrap_or(b.thrift());
        primal.prepare(b, &seeded, thrift)?;
        let found = primal.in_place(b, &seeds)?;
        varied.into_iter().zip(found).try_for_each(|(to, gradient)| gradients.add(b, to, gradient))
    }
}
