//! Passes that make a graph cheaper and leave its results, effects and errors as they were.
//!
//! They use only portable primitives, so what they give can be written back as a net.

mod algebra;
mod control;
mod dead;
mod hoist;
mod lone;
mod overflow;
mod range;
mod rebuild;
mod split;
#[cfg(test)]
mod tests;
mod unchanged;
mod unroll;

pub(crate) use dead::remove_dead;

use crate::ir::{Block, Builder, Built, Instr, Op, Optimized, Rewrite, Stage, Substitution, Value};
use lone::Lone;
use overflow::Overflows;
use rebuild::Rebuild;
use unchanged::Unchanged;

/// Each round can expose work for the next, but little is left after these.
const MAX_ROUNDS: usize = 3;

/// `known` replaces some of the body's parameters by constants, in the others' types too.
/// The parameters themselves stay.
pub(crate) fn optimize(
    b: &mut Builder,
    body: &Block,
    known: &[(Value, Value)],
) -> Built<Optimized> {
    let mut first = Rebuild::new(Unchanged::find(b, body), Overflows::find(b, body));
    let mut body = rebuilt(b, body, known, &mut first)?;
    remove_dead(b, &mut body);
    if b.has_complex() {
        body = split::split(b, &body)?;
        body = rebuilt(
            b,
            &body,
            known,
            &mut Rebuild::new(Unchanged::find(b, &body), Overflows::default()),
        )?;
        remove_dead(b, &mut body);
    }
    if let Some(mut lone) = Lone::find(b, &body) {
        body = rebuilt(b, &body, known, &mut lone)?;
        remove_dead(b, &mut body);
    }
    for _ in 1..MAX_ROUNDS {
        let hoisted = hoist::hoist(b, &mut body);
        Stage::Optimized.debug_verify(b, &body, "hoisting");
        let unchanged = Unchanged::find(b, &body);
        if !hoisted && unchanged.is_empty() {
            break;
        }
        body = rebuilt(b, &body, known, &mut Rebuild::new(unchanged, Overflows::default()))?;
        remove_dead(b, &mut body);
    }
    Ok(Optimized::new(b, body))
}

/// Removes only what no plan can run. Every faster path is tested against this one.
pub(crate) fn plain(b: &mut Builder, body: &Block, known: &[(Value, Value)]) -> Built<Optimized> {
    let overflows = Overflows::find(b, body);
    let mut body = rebuilt(b, body, known, &mut Plain(Substitution::default(), overflows))?;
    if b.has_complex() {
        body = split::split(b, &body)?;
    }
    Ok(Optimized::new(b, body))
}

/// `body`, built again by `pass`.
pub(crate) fn rebuilt(
    b: &mut Builder,
    body: &Block,
    known: &[(Value, Value)],
    pass: &mut impl Rewrite,
) -> Built<Block> {
    b.reset_work();
    b.fix_sizes(&body.params, known);
    known.iter().for_each(|&(param, constant)| pass.substitution().bind(&[param], &[constant]));
    let args = pass.substitution().all(&body.params);
    let (mut scope, results) = b.scoped(|b| pass.inline(b, body, &args))?;
    (scope.block.params, scope.block.results) = (body.params.clone(), results);
    Stage::Optimized.debug_verify(b, &scope.block, "rebuilding");
    Ok(scope.block)
}

struct Plain(Substitution, Overflows);

impl Rewrite for Plain {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.0
    }

    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        match instr.op {
            Op::Identity | Op::StopGradient => Ok(args.to_vec()),
            Op::Exact(op) => Ok(vec![self.1.lower(b, instr, op, args)?]),
            Op::Custom => crate::diagnostic::recurse(|| self.inline(b, &instr.blocks[0], args)),
            _ => self.copy(b, instr, args),
        }
    }
}
