//! Which values depend on which, across branches and round loops.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Instr, Op, Value};

/// Edges from a value to one that is made from it.
#[derive(Default)]
pub(super) struct Flow {
    pub edges: Vec<(Value, Value)>,
    /// Each stands between many sources and many targets, and has a number that no value has.
    hubs: u32,
}

impl Flow {
    pub fn connect(&mut self, sources: &[Value], targets: &[Value]) {
        if sources.len() > 1 && targets.len() > 1 {
            let hub = [Value(u32::MAX - self.hubs)];
            self.hubs += 1;
            self.connect(sources, &hub);
            return self.connect(&hub, targets);
        }
        for &source in sources {
            self.edges.extend(targets.iter().map(|&target| (source, target)));
        }
    }

    pub fn pair(&mut self, sources: &[Value], targets: &[Value]) {
        self.edges.extend(sources.iter().copied().zip(targets.iter().copied()));
    }

    /// Removes the edges of each value for which `test` fails.
    pub fn retain(&mut self, test: impl Fn(Value) -> bool) {
        let stays = |value: Value| value.0 > u32::MAX - self.hubs || test(value);
        self.edges.retain(|&(source, target)| stays(source) && stays(target));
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
        reach(self.edges.iter().copied(), from)
    }

    /// `from`, and everything that it is made from.
    pub fn upstream(&self, from: impl IntoIterator<Item = Value>) -> FxHashSet<Value> {
        reach(self.edges.iter().map(|&(source, target)| (target, source)), from)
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
