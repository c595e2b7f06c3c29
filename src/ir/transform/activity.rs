//! The values that need a gradient: those that vary with the arguments and that a result uses.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::flow::{Flow, ValueSet};
use crate::diagnostic::recurse;
use crate::ir::rule::Derivative;
use crate::ir::{Graph, Instr, ListOp, Op, Value};

pub(super) struct Activity {
    active: ValueSet,
    /// By the first result of a branch or a loop.
    captures: FxHashMap<Value, Vec<Value>>,
}

impl Activity {
    pub fn new(
        graph: &Graph,
        primal: &[Instr],
        arguments: &[Value],
        results: impl Iterator<Item = Value>,
    ) -> Self {
        let mut flow = Flow::default();
        for instr in primal {
            instr.walk(&mut |instr| match instr.op {
                Op::If | Op::Loop => flow.hand_on(instr),
                _ if instr.is_checkpoint() => flow.pair(&instr.blocks[0].results, &instr.outs),
                Op::Custom => flow.connect(&instr.reads().collect::<Vec<_>>(), &instr.outs),
                _ => flow.connect(sloped_operands(graph, instr), &instr.outs),
            });
        }
        flow.retain(|value| graph.type_of(value).holds_floats());
        let active = flow.downstream(arguments.to_vec()).intersection(&flow.upstream(results));
        let mut activity = Self { active, captures: FxHashMap::default() };
        primal.iter().for_each(|instr| drop(activity.find_captures(instr)));
        activity
    }

    fn find_captures(&mut self, instr: &Instr) -> Vec<Value> {
        if instr.blocks.is_empty() {
            return Vec::new();
        }
        let mut read = IndexSet::<Value, FxBuildHasher>::default();
        let mut own = FxHashSet::<Value>::default();
        for block in &instr.blocks {
            own.extend(&block.params);
            for inner in &block.instrs {
                read.extend(inner.args.iter().filter(|&&arg| self.has(arg)));
                read.extend(recurse(|| self.find_captures(inner)));
                own.extend(&inner.outs);
            }
            read.extend(block.results.iter().filter(|&&result| self.has(result)));
        }
        let found: Vec<_> = read.into_iter().filter(|value| !own.contains(value)).collect();
        self.captures.extend(instr.outs.first().map(|&out| (out, found.clone())));
        found
    }

    pub fn has(&self, value: Value) -> bool {
        self.active.contains(value)
    }

    pub fn has_any(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.has(value))
    }

    /// The active values that the blocks of `instr` read from outside, in order of first use.
    pub fn captures(&self, instr: &Instr) -> Vec<Value> {
        self.captures[&instr.outs[0]].clone()
    }
}

/// The operands for which the slope of `instr` is not zero everywhere.
fn sloped_operands<'i>(graph: &Graph, instr: &'i Instr) -> &'i [Value] {
    let args = &instr.args[..];
    let declared = instr.op.as_primitive(|primitive| match primitive.derivative(graph, args) {
        Derivative::Zero => 0..0,
        Derivative::Reverse { operands, .. } => operands,
    });
    match (declared, &instr.op) {
        (Some(operands), _) => &args[operands],
        (_, Op::StopGradient) => &[],
        (_, Op::List(ListOp::Peek | ListOp::Join { .. })) => &args[..1],
        _ => args,
    }
}
