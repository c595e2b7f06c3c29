//! Tuning a graph for the kernels that will run it. Only plans see what this gives.
//!
//! Results may differ from the plain path's by rounding in products, in folded affine maps and in
//! the order of sums. NaN, infinities, integers and errors stay the same.

mod affine;
mod groups;
mod prepare;
mod products;
mod routines;
mod scalarize;
mod softmax;
#[cfg(test)]
mod tests;

use crate::diagnostic::recurse;
use crate::ir::optimize::remove_dead;
use crate::ir::{Block, Builder, Built, Graph, Optimized, Stage, Tuned, Value};

pub(crate) fn tune(b: &mut Builder, body: Optimized) -> Built<Tuned> {
    type Pass = fn(&mut Builder, &mut Block);
    let passes: [(&str, Pass); 6] = [
        ("folding work into products", products::absorb),
        ("removing dead code", |b, body| remove_dead(b, body)),
        ("preparing weights", prepare::prepare),
        ("expanding softmax", softmax::expand),
        ("fusing", groups::fuse),
        ("gathering routines", |b, body| routines::gather(b, body)),
    ];
    let mut body = scalarize::scalarize(b, body.into_block())?;
    for (name, pass) in passes {
        pass(b, &mut body);
        // A pass that is asked to stop may leave a broken graph.
        b.heed()?;
        Stage::Tuned.debug_verify(b, &body, name);
    }
    Ok(Tuned::new(b, body))
}

/// How many times each value is read.
struct Uses(Vec<u32>);

impl Uses {
    fn count(graph: &Graph, body: &Block) -> Self {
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

    fn of(&self, value: Value) -> u32 {
        self.0.get(value.0 as usize).copied().unwrap_or(0)
    }
}

/// Applies `change` to `block` and to each block inside it, innermost first.
fn each_block(block: &mut Block, change: &mut dyn FnMut(&mut Block)) {
    for inner in block.instrs.iter_mut().flat_map(|instr| &mut instr.blocks) {
        recurse(|| each_block(inner, change));
    }
    change(block);
}
