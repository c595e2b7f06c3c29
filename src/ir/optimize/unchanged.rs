//! Finds the carried values and the results of branches that are always some older value.

use rustc_hash::FxHashMap;

use crate::diagnostic::recurse;
use crate::ir::{Block, Graph, Instr, Op, Value};

/// Each such parameter or result, and the value that it is.
pub(super) struct Unchanged {
    older: FxHashMap<Value, Value>,
}

impl Unchanged {
    pub fn find(graph: &Graph, body: &Block) -> Self {
        let mut found = Self { older: FxHashMap::default() };
        found.block(graph, body);
        found
    }

    pub fn is_empty(&self) -> bool {
        self.older.is_empty()
    }

    pub fn contains(&self, value: Value) -> bool {
        self.older.contains_key(&value)
    }

    fn oldest(&mut self, value: Value) -> Value {
        let mut oldest = value;
        while let Some(&older) = self.older.get(&oldest) {
            oldest = older;
        }
        if oldest != value {
            self.older.insert(value, oldest);
        }
        oldest
    }

    fn block(&mut self, graph: &Graph, block: &Block) {
        for instr in &block.instrs {
            instr.blocks.iter().for_each(|block| recurse(|| self.block(graph, block)));
            match instr.op {
                Op::Identity | Op::StopGradient => {
                    let oldest = self.oldest(instr.args[0]);
                    self.older.insert(instr.outs[0], oldest);
                }
                Op::If => self.branch(graph, instr),
                Op::Loop => self.repetition(instr),
                _ => {}
            }
        }
    }

    fn branch(&mut self, graph: &Graph, instr: &Instr) {
        let condition = self.oldest(instr.args[0]);
        for (at, &out) in instr.outs.iter().enumerate() {
            let [then, otherwise] = [0, 1].map(|arm| self.oldest(instr.blocks[arm].results[at]));
            // A flag that is only ever set to what the condition shows it to be.
            let is = |value, truth| value == condition || graph.known_int(value) == Some(truth);
            if then == otherwise {
                self.older.insert(out, then);
            } else if graph.type_of(out) == graph.type_of(condition)
                && is(then, 1)
                && is(otherwise, 0)
            {
                self.older.insert(out, condition);
            }
        }
    }

    fn repetition(&mut self, instr: &Instr) {
        let body = &instr.blocks[0];
        for at in 1..body.params.len() {
            let (first, next) = (self.oldest(instr.args[at + 1]), self.oldest(body.results[at]));
            if next == body.params[at] || next == first {
                self.older.extend([(body.params[at], first), (instr.outs[at], first)]);
            }
        }
    }
}
