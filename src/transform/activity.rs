//! The values that need a gradient: those that vary with the arguments and that a result uses.

use rustc_hash::FxHashSet;

use super::flow::Flow;
use crate::ir::{Graph, Instr, ListOp, Op, Value};
use crate::kernels::{BinaryOp, UnaryOp};

pub(super) struct Activity(FxHashSet<Value>);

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
                Op::Custom => flow.connect(&instr.reads().collect::<Vec<_>>(), &instr.outs),
                _ => flow.connect(sloped_operands(graph, instr), &instr.outs),
            });
        }
        let holds_floats = |value| graph.type_of(value).holds_floats();
        flow.0.retain(|&(source, target)| holds_floats(source) && holds_floats(target));
        let (mut varied, useful) = (flow.downstream(arguments.to_vec()), flow.upstream(results));
        varied.retain(|value| useful.contains(value));
        Self(varied)
    }

    pub fn has(&self, value: Value) -> bool {
        self.0.contains(&value)
    }

    pub fn has_any(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.has(value))
    }

    /// The active values that the blocks of `instr` read from outside.
    pub fn captures(&self, instr: &Instr) -> Vec<Value> {
        instr.captures().into_iter().filter(|&value| self.has(value)).collect()
    }
}

/// The operands for which the slope of `instr` is not zero everywhere.
fn sloped_operands<'i>(graph: &Graph, instr: &'i Instr) -> &'i [Value] {
    let args = &instr.args[..];
    match instr.op {
        Op::Unary(UnaryOp::Sign | UnaryOp::Floor | UnaryOp::Ceil | UnaryOp::Round)
        | Op::Binary(BinaryOp::FloorDiv)
        | Op::StopGradient => &[],
        Op::Binary(BinaryOp::Pow) if graph.known_number(args[1]) == Some(0.0) => &[],
        Op::PoolScatter { .. } | Op::PoolGather(_) => &args[1..],
        Op::List(ListOp::Peek | ListOp::Join { .. }) => &args[..1],
        _ => args,
    }
}
