//! Which values depend on which, across branches and round loops.

use rustc_hash::FxHashMap;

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
    pub fn downstream(&self, from: impl IntoIterator<Item = Value>) -> ValueSet {
        reach(self.edges.iter().copied(), from)
    }

    /// `from`, and everything that it is made from.
    pub fn upstream(&self, from: impl IntoIterator<Item = Value>) -> ValueSet {
        reach(self.edges.iter().map(|&(source, target)| (target, source)), from)
    }
}

fn reach(
    edges: impl Iterator<Item = (Value, Value)>,
    from: impl IntoIterator<Item = Value>,
) -> ValueSet {
    let mut edges: Vec<_> = edges.collect();
    edges.sort_unstable_by_key(|&(source, _)| source);
    let (mut pending, mut reached) = (Vec::from_iter(from), ValueSet::default());
    while let Some(value) = pending.pop() {
        if reached.insert(value) {
            let rest = &edges[edges.partition_point(|&(source, _)| source < value)..];
            pending.extend(rest.iter().take_while(|edge| edge.0 == value).map(|edge| edge.1));
        }
    }
    reached
}

/// A word of bits for each 64 values, since those of one function have neighbouring numbers.
#[derive(Default)]
pub(super) struct ValueSet(FxHashMap<u32, u64>);

impl ValueSet {
    pub fn contains(&self, value: Value) -> bool {
        self.0.get(&(value.0 / 64)).is_some_and(|word| word >> (value.0 % 64) & 1 == 1)
    }

    pub fn intersection(mut self, other: &Self) -> Self {
        self.0.iter_mut().for_each(|(at, word)| *word &= other.0.get(at).unwrap_or(&0));
        self
    }

    /// Tells whether it is new.
    fn insert(&mut self, value: Value) -> bool {
        let (word, bit) = (self.0.entry(value.0 / 64).or_default(), 1 << (value.0 % 64));
        std::mem::replace(word, *word | bit) & bit == 0
    }
}
