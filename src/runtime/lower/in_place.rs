//! In-place analysis: the results of branches and loops that are an outer value, updated.

use rustc_hash::{FxHashMap, FxHashSet};

use super::memory::{is_copied, is_small};
use crate::diagnostic::recurse;
use crate::ir::{Block, Graph, Instr, ListOp, Op, Value};
use crate::runtime::schedule::Schedule;

/// By result, the value whose memory it has.
pub(super) fn find(graph: &Graph, Schedule { body, .. }: &Schedule) -> FxHashMap<Value, Value> {
    let mut search = Search {
        graph,
        found: FxHashMap::default(),
        roots: FxHashMap::default(),
        chosen: FxHashSet::default(),
    };
    search.block(body);
    search.found
}

struct Search<'g> {
    graph: &'g Graph,
    found: FxHashMap<Value, Value>,
    /// By update or view, the first value that has been in its memory.
    roots: FxHashMap<Value, Value>,
    /// Such values, if a branch passes that memory on beside others. That would copy it if it were pinned.
    chosen: FxHashSet<Value>,
}

impl Search<'_> {
    /// For each result, the value from outside the block or the parameter that its updates start from.
    fn block(&mut self, block: &Block) -> Vec<Option<Value>> {
        let mut starts = FxHashMap::<Value, Option<Value>>::default();
        for instr in block.instrs.iter().filter(|instr| !matches!(instr.op, Op::Fused { .. })) {
            let inner =
                Vec::from_iter(instr.blocks.iter().map(|inner| recurse(|| self.block(inner))));
            // Within an arm, a value has one place.
            let mut seen = FxHashSet::default();
            for (at, &out) in
                instr.outs.iter().enumerate().filter(|it| !self.graph.is_single(*it.1))
            {
                let source = self
                    .source(instr, at, &inner)
                    .filter(|&source| instr.op == Op::Loop || seen.insert(source));
                self.found.extend(
                    source.filter(|_| !instr.blocks.is_empty()).map(|source| (out, source)),
                );
                let start =
                    source.and_then(|source| starts.get(&source).copied().unwrap_or(Some(source)));
                starts.insert(out, start);
                match source.or(instr.op.is_view().then(|| instr.args[0])) {
                    Some(source) => _ = self.roots.insert(out, self.root(source)),
                    None if instr.op == Op::If && !is_small(self.graph, out) => {
                        self.chosen
                            .extend([0, 1].map(|arm| self.root(instr.blocks[arm].results[at])));
                    }
                    None => {}
                }
            }
        }
        block
            .results
            .iter()
            .map(|result| starts.get(result).copied().unwrap_or(Some(*result)))
            .collect()
    }

    fn root(&self, value: Value) -> Value {
        self.roots.get(&value).copied().unwrap_or(value)
    }

    fn source(&self, instr: &Instr, at: usize, inner: &[Vec<Option<Value>>]) -> Option<Value> {
        let source = match &instr.op {
            Op::Update { .. } | Op::Accumulate => Some(instr.args[0]),
            Op::List(op) if op.changes() && at == 0 => Some(instr.args[0]),
            Op::If => {
                let is_written =
                    instr.blocks.iter().any(|arm| Some(arm.results[at]) != inner[0][at]);
                inner[0][at].filter(|_| inner[0][at] == inner[1][at] && is_written)
            }
            Op::Loop => {
                let param = instr.blocks[0].params[at];
                (inner[0][at] == Some(param) && !self.chosen.contains(&param)
                    || is_copied(self.graph, param))
                .then_some(instr.args[at + 1])
            }
            _ => None,
        };
        source.filter(|&source| {
            self.graph.type_of(source).element().is_some() && !self.graph.is_single(source)
        })
    }
}

/// The items that are taken from a list whose next use is to have another put in their place.
pub(super) fn replaced_items(block: &Block, found: &mut FxHashSet<Value>) {
    let mut taken = FxHashMap::default();
    for instr in &block.instrs {
        let last = instr.args.first().and_then(|list| taken.remove(list));
        match (&instr.op, last) {
            (Op::List(ListOp::Get), _) => {
                _ = taken.insert(instr.args[0], (instr.args[1], instr.outs[0]))
            }
            (Op::List(ListOp::Set), Some((index, item))) if index == instr.args[1] => {
                _ = found.insert(item)
            }
            _ => instr.blocks.iter().for_each(|inner| recurse(|| replaced_items(inner, found))),
        }
    }
}
