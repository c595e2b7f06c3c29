//! Which values depend on which, across branches and round loops.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Instr, Op, Value};

/// Edges from a value to one that is made from it.
#[derive(Default)]
pub(super) struct Flow(pub Vec<(Value, Value)>);

impl Flow {
    pub fn connect(&mut self, sources: &[Value], targets: &[Value]) {
        for &source in sources {
            self.0.extend(targets.iter().map(|&target| (source, target)));
        }
    }

    pub fn pair(&mut self, sources: &[Value], targets: &[Value]) {
        self.0.extend(sources.iter().copied().zip(targets.iter().copied()));
    }

    /// Adds the edges along which an `If` or a `Loop` hands values on.
    pub fn hand_on(&mut self, instr: &Instr) {
        if instr.op == Op::If {
            instr.blocks.iter().for_each(|arm| self.pair(&arm.results, &instr.outs));
            return;
        }
        let body = &instr.blocks[0];
        for sources in [&instr.args[2..], &body.results[1..]] {
            self.pair(sources, &body.params[1..]);
            self.pair(sources, &instr.outs[1..]);
        }
    }

    /// `from`, and everything that is made from it.
    pub fn downstream(&self, from: impl IntoIterator<Item = Value>) -> FxHashSet<Value> {
        reach(self.0.iter().copied(), from)
    }

    /// `from`, and everything that it is made from.
    pub fn upstream(&self, from: impl IntoIterator<Item = Value>) -> FxHashSet<Value> {
        reach(self.0.iter().map(|&(source, target)| (target, source)), from)
    }
}

fn reach(
    edges: impl Iterator<Item = (Value, Value)>,
    from: impl IntoIterator<Item = Value>,
) -> FxHashSet<Value> {
    let mut next = FxHashMap::<_, Vec<_>>::default();
    edges.for_each(|(source, target)| next.entry(source).or_default().push(target));
    let (mut pending, mut reached) = (Vec::from_iter(from), FxHashSet::default());
    while let Some(value) = pending.pop() {
        if reached.insert(value) {
            pending.extend(next.remove(&value).unwrap_or_default());
        }
    }
    reached
}
