//! The values that are versions of one variable, and whether its uses let it be split.

use super::tiny_shape;
use crate::ir::{Block, Graph, Instr, ListOp, Op, Value};

pub(super) struct Classes {
    /// A forest in which each class is a tree.
    parents: Vec<u32>,
    /// By root. A tensor that is indexed by a variable stays in memory, and a list that is more
    /// than a stack keeps its items whole.
    pinned: Vec<bool>,
}

impl Classes {
    pub fn find(graph: &Graph, body: &Block) -> Self {
        let count = graph.value_count();
        let mut classes = Self { parents: (0..count as u32).collect(), pinned: vec![false; count] };
        let mut pins: Vec<_> = body
            .params
            .iter()
            .chain(&body.results)
            .copied()
            .filter(|&value| graph.is_list(value))
            .collect();
        body.walk(&mut |instr| classes.visit(graph, instr, &mut pins));
        (0..count as u32)
            .for_each(|value| classes.parents[value as usize] = classes.search(Value(value)));
        for pin in pins {
            let root = classes.root(pin);
            classes.pinned[root] = true;
        }
        classes
    }

    pub fn root(&self, value: Value) -> usize {
        self.parents[value.0 as usize] as usize
    }

    pub fn is_pinned(&self, value: Value) -> bool {
        self.pinned[self.root(value)]
    }

    /// Whether a carried value, or the result of a branch, can be split.
    pub fn can_travel_split(&self, graph: &Graph, value: Value) -> bool {
        !graph.is_list(value)
            && !graph.is_single(value)
            && tiny_shape(graph, value).is_some()
            && !self.is_pinned(value)
    }

    fn visit(&mut self, graph: &Graph, instr: &Instr, pins: &mut Vec<Value>) {
        let (args, outs) = (&instr.args[..], &instr.outs[..]);
        let has_variable =
            |operands: &[Value]| operands.iter().any(|&at| graph.constant(at).is_none());
        match &instr.op {
            Op::If => instr.blocks.iter().for_each(|arm| self.unite(graph, outs, &arm.results)),
            Op::Loop => {
                let body = &instr.blocks[0];
                [&args[2..], &body.params[1..], &body.results[1..]]
                    .iter()
                    .for_each(|edge| self.unite(graph, &outs[1..], edge));
            }
            Op::Index(_) if has_variable(&args[1..]) => pins.push(args[0]),
            Op::Update { .. } => {
                self.unite(graph, outs, args);
                pins.extend(has_variable(&args[2..]).then_some(outs[0]));
            }
            Op::List(ListOp::Push | ListOp::Pop) => self.unite(graph, &outs[..1], args),
            Op::List(ListOp::New { .. } | ListOp::Len | ListOp::Join { axis: 0, stack: true }) => {}
            _ => pins.extend(args.iter().chain(outs).filter(|&&value| graph.is_list(value))),
        }
        // Sizes that are known on both sides of an edge are equal, so this covers whole classes.
        let cannot_flatten =
            |&list: &Value| tiny_shape(graph, list).is_none_or(|shape| shape.is_empty());
        pins.extend(outs.iter().copied().filter(|&out| graph.is_list(out)).filter(cannot_flatten));
    }

    fn unite(&mut self, graph: &Graph, some: &[Value], others: &[Value]) {
        // A constant may start many variables.
        for (&one, &other) in
            some.iter().zip(others).filter(|(_, other)| graph.constant(**other).is_none())
        {
            let (one, other) = (self.search(one), self.search(other));
            self.parents[one.max(other) as usize] = one.min(other);
        }
    }

    fn search(&mut self, value: Value) -> u32 {
        let mut at = value.0 as usize;
        while self.parents[at] as usize != at {
            self.parents[at] = self.parents[self.parents[at] as usize];
            at = self.parents[at] as usize;
        }
        at as u32
    }
}
