//! Which values differ from example to example, and how each instruction is batched.

use rustc_hash::FxHashSet;

use super::flow::{Flow, ValueSet};
use crate::diagnostic::recurse;
use crate::ir::rule::Batching;
use crate::ir::{Block, Graph, Instr, ListOp, Op, Rewind, Type, Value};

pub(super) struct BatchPlan {
    batched: ValueSet,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    /// The same for all examples.
    Shared,
    /// One instruction for the whole batch, or control flow that all examples follow together.
    Batched,
    /// Runs for each example in turn.
    Looped,
}

impl BatchPlan {
    /// `None` if the body must run whole for each example: it prints, or the sizes or the lists
    /// that pass between its instructions may differ from example to example.
    /// With `shares_effects`, all examples have the same prints and draws.
    pub fn new(graph: &Graph, body: &Block, shares_effects: bool) -> Option<Self> {
        let (mut flow, mut sources) = (Flow::default(), body.params.clone());
        let (mut local, mut is_possible) = (FxHashSet::<Value>::default(), true);
        body.walk(&mut |instr| {
            local.extend(
                instr.outs.iter().chain(instr.blocks.iter().flat_map(|block| &block.params)),
            );
            match instr.op {
                Op::Print { .. } if shares_effects => {}
                Op::Print { .. } | Op::Box | Op::Unbox | Op::Dynamic(_) => is_possible = false,
                _ if Rewind::is(&instr.op) => {}
                _ if instr.op.draws() && !shares_effects => sources.extend(&instr.outs),
                Op::Size(_) | Op::List(ListOp::Len | ListOp::Sizes(_)) => {}
                Op::If | Op::Loop => {
                    flow.hand_on(instr);
                    flow.connect(&conditions(instr), &instr.outs);
                }
                _ if instr.is_checkpoint() => flow.pair(&instr.blocks[0].results, &instr.outs),
                Op::Custom => connect_custom(graph, &mut flow, instr),
                _ => flow.connect(&instr.args, &instr.outs),
            }
        });
        // A list that will get a batched item is batched from the start.
        let is_local_list = |value: &Value| local.contains(value) && graph.is_list(*value);
        let lists = flow.edges.iter().filter(|(from, to)| is_local_list(from) && is_local_list(to));
        let backward: Vec<_> = lists.map(|&(from, to)| (to, from)).collect();
        flow.edges.extend(backward);
        let plan = Self { batched: flow.downstream(sources) };
        (is_possible && plan.stays_uniform(graph, body)).then_some(plan)
    }

    pub fn has(&self, value: Value) -> bool {
        self.batched.contains(value)
    }

    fn has_any(&self, values: &[Value]) -> bool {
        values.iter().any(|&value| self.has(value))
    }

    pub fn method(&self, instr: &Instr) -> Method {
        let args = &instr.args[..];
        let must_be_shared = match &instr.op {
            Op::If | Op::Loop => &conditions(instr)[..],
            _ if instr.is_checkpoint() => &[],
            _ if !self.has_any(args) && !self.has_any(&instr.outs) => return Method::Shared,
            Op::Host(_) => return Method::Looped,
            Op::List(ListOp::New { .. }) => args,
            Op::List(op) if op.has_position() => &args[1..2],
            op => {
                let shared = op.as_primitive(|primitive| match primitive.batching(args) {
                    Batching::Looped => None,
                    Batching::Whole { shared, .. } => Some(shared),
                });
                match shared {
                    Some(None) => return Method::Looped,
                    Some(Some(shared)) if self.has_any(&shared) => return Method::Looped,
                    _ => &[],
                }
            }
        };
        if self.has_any(must_be_shared) { Method::Looped } else { Method::Batched }
    }

    /// Whether every batched value has one shape in all examples.
    fn stays_uniform(&self, graph: &Graph, block: &Block) -> bool {
        // A size that is newer than its tensor was read from it, so nothing is known about it.
        let can_stack = |&out: &Value| {
            let is_shared = |size| size < out && !self.has(size);
            matches!(graph.type_of(out), Type::Tensor(of) if of.dims.iter().all(|dim| dim.all_values(&is_shared)))
        };
        block.instrs.iter().all(|instr| match self.method(instr) {
            Method::Looped => {
                instr.outs.iter().all(can_stack)
                    && !instr.reads().any(|it| graph.is_list(it) && self.has(it))
            }
            _ => instr.blocks.iter().all(|block| recurse(|| self.stays_uniform(graph, block))),
        })
    }
}

/// What decides the path through an `If` or a `Loop`.
fn conditions(instr: &Instr) -> Vec<Value> {
    match instr.op {
        Op::If => vec![instr.args[0]],
        _ => vec![instr.args[0], instr.args[1], instr.blocks[0].results[0]],
    }
}

/// If anything in a `Custom` is batched, so are all its results and all its float arguments, because
/// the rule gives those a gradient for each example.
fn connect_custom(graph: &Graph, flow: &mut Flow, instr: &Instr) {
    let hub = &instr.outs[..1];
    flow.connect(&instr.reads().chain(instr.outs.iter().copied()).collect::<Vec<_>>(), hub);
    flow.connect(hub, &instr.outs);
    for block in &instr.blocks {
        let (arguments, others) = block.params.split_at(instr.args.len());
        let floats = arguments.iter().filter(|&&argument| graph.dtype(argument).is_inexact());
        flow.connect(hub, &floats.chain(others).copied().collect::<Vec<_>>());
        flow.pair(&instr.args, arguments);
        flow.connect(&block.results, hub);
    }
}
