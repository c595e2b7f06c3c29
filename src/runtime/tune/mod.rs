//! Tuning a graph for the kernels that will run it. Only plans see what this gives.
//!
//! Results may differ from the plain path's by rounding in products, in folded affine maps and in
//! the order of sums. NaN, infinities, integers and errors stay the same.

mod affine;
mod masks;
mod prepare;
mod products;
mod softmax;
mod stencils;
#[cfg(test)]
mod tests;

use crate::diagnostic::recurse;
use crate::ir::optimize::{rebuilt, remove_dead};
use crate::ir::{Block, Builder, Built, Graph, Op, Optimized, Stage, Tuned, Value};

pub(crate) fn tune(b: &mut Builder, body: Optimized) -> Built<Tuned> {
    type Pass = fn(&mut Builder, &mut Block);
    let passes: [(&str, Pass); 3] = [
        ("folding work into products", products::absorb),
        ("removing dead code", |b, body| remove_dead(b, body)),
        ("preparing weights", prepare::prepare),
    ];
    let mut body = tune_loops(b, body)?;
    for (name, pass) in passes {
        pass(b, &mut body);
        // A pass that is asked to stop may leave a broken graph.
        b.heed()?;
        Stage::Tuned.debug_verify(b, &body, name);
    }
    Ok(Tuned::new(b, body))
}

/// The part that holds whatever the kernels are.
pub(super) fn tune_loops(b: &mut Builder, body: Optimized) -> Built<Block> {
    let (mut body, mut has_either) = (body.into_block(), false);
    body.walk(&mut |instr| has_either |= matches!(instr.op, Op::NonZero | Op::Softmax { .. }));
    if has_either {
        body = rebuilt(b, &body, &[], &mut masks::Masks::default())?;
        remove_dead(b, &mut body);
    }
    if let Some(mut stencils) = stencils::Stencils::find(b, &body) {
        body = rebuilt(b, &body, &[], &mut stencils)?;
        remove_dead(b, &mut body);
    }
    Ok(body)
}

/// How many times each value is read.
pub(super) struct Uses(Vec<u32>);

impl Uses {
    pub fn count(graph: &Graph, body: &Block) -> Self {
        let mut counts = vec![0; graph.value_count()];
        let mut read =
            |values: &[Value]| values.iter().for_each(|value| counts[value.0 as usize] += 1);
        read(&body.results);
        body.walk(&mut |instr| {
            read(&instr.args);
            instr.blocks.iter().for_each(|block| read(&block.results));
        });
        Self(counts)
    }

    pub fn of(&self, value: Value) -> u32 {
        self.0.get(value.0 as usize).copied().unwrap_or(0)
    }
}

/// Applies `change` to `block` and to each block inside it, innermost first.
pub(super) fn each_block(block: &mut Block, change: &mut dyn FnMut(&mut Block)) {
    for inner in block.instrs.iter_mut().flat_map(|instr| &mut instr.blocks) {
        recurse(|| each_block(inner, change));
    }
    change(block);
}
