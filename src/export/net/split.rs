//! Cutting a derivative in two: the way forward, and the way back.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use crate::ir::{Block, Instr, Optimized, Value};

/// The part of `body` that its first result and its effects need, the rest, and the values that
/// the first part must hand to the second. Both parts read the parameters.
pub(crate) fn split(body: &Optimized) -> ([Optimized; 2], Vec<Value>) {
    let mut needed = FxHashSet::from_iter(body.results.first().copied());
    let [mut primal, mut adjoint] = [(); 2].map(|()| Block::default());
    for instr in body.instrs.iter().rev() {
        let mut has_effect = false;
        instr.walk(&mut |instr: &Instr| has_effect |= instr.op.has_effect());
        if has_effect || instr.outs.iter().any(|out| needed.contains(out)) {
            needed.extend(instr.reads());
            primal.instrs.push(instr.clone());
        } else {
            adjoint.instrs.push(instr.clone());
        }
    }
    primal.instrs.reverse();
    adjoint.instrs.reverse();
    adjoint.results = body.results[1..].to_vec();
    let read: FxHashSet<_> = adjoint
        .instrs
        .iter()
        .flat_map(Instr::reads)
        .chain(adjoint.results.iter().copied())
        .collect();
    let made = primal.instrs.iter().flat_map(|instr| &instr.outs);
    let tape: IndexSet<_> = made.filter(|out| read.contains(out)).copied().collect();
    primal.results = body.results[..1].iter().chain(&tape).copied().collect();
    ([primal, adjoint].map(|block| body.part(block)), tape.into_iter().collect())
}
