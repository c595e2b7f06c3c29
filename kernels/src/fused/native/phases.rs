//! Cutting a graph into phases, each one loop along a row, and tracing what each does.
//!
//! A phase ends where a node needs the result of one of its reductions. Nodes keep their order, and
//! a turn of a loop stores only after all its loads, so an output may take an input's memory
//! wherever it may for the steps of a `Program`.

use super::operations::short_cut;
use super::trace::{Id, Instr, Stream, Trace, Traced};
use super::x86::Register;
use super::{Form, Graph};
use crate::math::Real;
use crate::{DType, Node, ReduceOp};

/// The vectors in a turn of the main loop. A reduction has an accumulator for each.
pub(super) const VECTORS: u8 = 4;
/// More would leave too few registers.
pub(super) const MOST_FOLDS: usize = 2;

#[derive(Clone, Copy)]
pub(super) enum Effect {
    /// Unless every lane is set, the turn starts again the long way.
    Guard(Id),
    Store(Stream, Id),
    Assign(Register, Id),
}

pub(super) struct Phase {
    pub trace: Trace,
    /// Done once, with the stores of one element.
    pub before: Vec<Effect>,
    pub turn: Vec<Effect>,
    /// The same without guards.
    pub long_way: Vec<Effect>,
    /// Joins the accumulators of a turn into the first, and then that one's lanes.
    pub join_vectors: Vec<Effect>,
    pub join_lanes: Vec<Effect>,
    /// Done once, with the stores of one element.
    pub after: Vec<Effect>,
    /// Each with its entry in the table.
    pub folds: Vec<(ReduceOp, usize)>,
}

/// The table of addresses has the inputs, the outputs, the temporary rows, and the results of folds.
pub(super) struct Cut<'g> {
    graph: &'g Graph,
    form: Form,
    /// For each node, whether it differs along a row.
    varies: Vec<bool>,
    /// The phase that computes each node, if it varies or is a fold.
    phase_of: Vec<Option<usize>>,
    /// Where a later phase finds each node.
    homes: Vec<Option<Stream>>,
    pub phases: usize,
    pub temporaries: usize,
    pub entries: usize,
}

impl<'g> Cut<'g> {
    /// `None` if a reduction is over something that does not vary.
    pub fn new(graph: &'g Graph, form: Form) -> Option<Self> {
        let Graph { nodes, dtypes, inputs, outputs, .. } = graph;
        let (mut varies, mut phase_of) = (Vec::<bool>::new(), Vec::new());
        // The first phase in which each node can be used, and the last in which it is.
        let (mut ready, mut last_use) = (Vec::<usize>::new(), vec![0; nodes.len()]);
        let (mut phase, mut folds) = (0, 0);
        for (at, &node) in nodes.iter().enumerate() {
            let is_fold = matches!(node, Node::RowReduce(..));
            let is_looped = node.operands().any(|operand| varies[operand]);
            let needs = node.operands().map(|operand| ready[operand]).max().unwrap_or(0);
            if is_fold && !is_looped {
                return None;
            }
            let is_stored = form.stores_row(graph, at);
            if (is_looped || is_stored) && needs > phase || is_fold && folds == MOST_FOLDS {
                (phase, folds) = (phase + 1, 0);
            }
            folds += usize::from(is_fold);
            node.operands().for_each(|operand| last_use[operand] = phase);
            ready.push(if is_fold { phase + 1 } else { needs });
            phase_of.push((is_looped || is_stored).then_some(phase));
            varies.push(match node {
                Node::Input(input) => form.is_dense(input),
                _ => is_looped && !is_fold,
            });
        }

        let stream = |entry, at: usize| Some(Stream { entry, is_bytes: dtypes[at] == DType::Bool });
        let (mut homes, mut taken_until) = (vec![None; nodes.len()], Vec::new());
        for (at, node) in nodes.iter().enumerate() {
            let output = outputs.iter().position(|&output| output == at);
            homes[at] = match (*node, output, phase_of[at]) {
                (Node::Input(input), ..) => stream(input, at),
                _ if !varies[at] => None,
                (_, Some(output), _) => stream(inputs + output, at),
                (_, None, Some(own)) if last_use[at] > own => {
                    let free = taken_until.iter().position(|&until| until <= own);
                    let number = free.unwrap_or(taken_until.len());
                    taken_until.resize(taken_until.len().max(number + 1), 0);
                    taken_until[number] = last_use[at];
                    Some(Stream { entry: inputs + outputs.len() + number, is_bytes: false })
                }
                _ => None,
            };
        }
        let temporaries = taken_until.len();
        let mut entries = inputs + outputs.len() + temporaries;
        for at in (0..nodes.len()).filter(|&at| matches!(nodes[at], Node::RowReduce(..))) {
            (homes[at], entries) = (stream(entries, at), entries + 1);
        }
        let phases = phase + 1 + usize::from(folds > 0);
        Some(Self { graph, form, varies, phase_of, homes, phases, temporaries, entries })
    }

    /// `None` if some node has no vector code.
    pub fn phase(&self, phase: usize) -> Option<Phase> {
        let (graph, trace) = (self.graph, Trace::new(self.graph.lane_bytes));
        let [mut before, mut join_vectors, mut join_lanes, mut after] = Default::default();
        let mut folds = Vec::new();
        let mut tracer = Tracer::new(self, &trace, phase, true);
        let (turn, long_way) = (tracer.turn()?, Tracer::new(self, &trace, phase, false).turn()?);
        // Last, since a phase reads again the inputs whose memory these may take.
        if phase + 1 == self.phases {
            for (output, &at) in graph.outputs.iter().enumerate() {
                if !self.form.stores_row(graph, at) {
                    Vec::push(&mut before, tracer.store_output(output)?);
                }
            }
        }
        for (first, at, op, _) in self.folds(phase) {
            let part = |vector| trace.push(Instr::Accumulator(first + vector));
            let joined =
                (0..VECTORS).fold(trace.start(op), |sum, at| trace.combine(op, sum, part(at)));
            let home = self.homes[at]?;
            before.extend((0..VECTORS).map(|at| Effect::Assign(first + at, trace.start(op).id())));
            Vec::push(&mut join_vectors, Effect::Assign(first, joined.id()));
            Vec::push(&mut join_lanes, Effect::Assign(first, trace.across(op, part(0)).id()));
            Vec::push(&mut after, Effect::Store(home, part(0).id()));
            folds.push((op, home.entry));
        }
        Some(Phase { trace, before, turn, long_way, join_vectors, join_lanes, after, folds })
    }

    /// The first accumulator, the node, the operation and the operand of each.
    fn folds(&self, phase: usize) -> impl Iterator<Item = (Register, usize, ReduceOp, usize)> {
        let fold = move |(at, node): (usize, &Node)| match *node {
            Node::RowReduce(op, operand) if self.phase_of[at] == Some(phase) => {
                Some((at, op, operand))
            }
            _ => None,
        };
        let folds = self.graph.nodes.iter().enumerate().filter_map(fold);
        (0..)
            .step_by(VECTORS.into())
            .zip(folds)
            .map(|(first, (at, op, operand))| (first, at, op, operand))
    }
}

struct Tracer<'t> {
    cut: &'t Cut<'t>,
    trace: &'t Trace,
    phase: usize,
    takes_short_cuts: bool,
    values: Vec<Option<Traced<'t>>>,
    effects: Vec<Effect>,
}

impl<'t> Tracer<'t> {
    fn new(cut: &'t Cut, trace: &'t Trace, phase: usize, takes_short_cuts: bool) -> Self {
        let values = vec![None; cut.varies.len()];
        Self { cut, trace, phase, takes_short_cuts, values, effects: Vec::new() }
    }

    fn turn(&mut self) -> Option<Vec<Effect>> {
        let (Cut { graph, form, varies, phase_of, homes, .. }, phase) = (self.cut, self.phase);
        let mut writes = Vec::new();
        for at in (0..graph.nodes.len()).filter(|&at| phase_of[at] == Some(phase)) {
            if form.stores_row(graph, at) {
                writes.push(self.store_output(graph.outputs.iter().position(|&it| it == at)?)?);
            } else if varies[at] {
                let value = self.value(at)?.id();
                writes.extend(homes[at].map(|home| Effect::Store(home, value)));
            }
        }
        for (first, _, op, operand) in self.cut.folds(phase) {
            let (value, sum) = (self.value(operand)?, self.trace.push(Instr::Accumulator(first)));
            writes.push(Effect::Assign(first, self.trace.combine(op, sum, value).id()));
        }
        Some([std::mem::take(&mut self.effects), writes].concat())
    }

    fn store_output(&mut self, output: usize) -> Option<Effect> {
        let (graph, at) = (self.cut.graph, self.cut.graph.outputs[output]);
        let (value, is_bytes) = (self.value(at)?, graph.dtypes[at] == DType::Bool);
        let stored = if is_bytes { self.trace.bytes_of_mask(value) } else { value };
        Some(Effect::Store(Stream { entry: graph.inputs + output, is_bytes }, stored.id()))
    }

    /// Recurses no deeper than the graph, which is small.
    fn value(&mut self, at: usize) -> Option<Traced<'t>> {
        if self.values[at].is_none() {
            self.values[at] = Some(self.compute(at)?);
        }
        self.values[at]
    }

    fn compute(&mut self, at: usize) -> Option<Traced<'t>> {
        let (Cut { graph, varies, phase_of, homes, .. }, trace) = (self.cut, self.trace);
        if let Some(home) = homes[at].filter(|_| !varies[at] || phase_of[at] != Some(self.phase)) {
            let read = trace.push(if varies[at] { Instr::Load(home) } else { Instr::Splat(home) });
            return Some(if home.is_bytes { trace.mask_of_bytes(read) } else { read });
        }
        match graph.nodes[at] {
            Node::Const(DType::Bool, bits) => {
                Some(trace.constant(if bits == 0 { 0 } else { u64::MAX }))
            }
            Node::Const(_, bits) => Some(trace.constant(bits)),
            Node::Unary(op, a) => {
                let x = self.value(a)?;
                let may_guard =
                    self.takes_short_cuts && varies[at] && graph.dtypes[a] == DType::Float32;
                let Some([holds, result]) = may_guard.then(|| short_cut(op, x)).flatten() else {
                    return trace.unary(op, graph.dtypes[a], x);
                };
                self.effects.push(Effect::Guard(holds.id()));
                Some(result)
            }
            Node::Binary(op, a, b) => {
                trace.binary(op, graph.dtypes[a], self.value(a)?, self.value(b)?)
            }
            Node::Select(test, a, b) => {
                Some(Real::choose(self.value(test)?, self.value(a)?, self.value(b)?))
            }
            Node::Cast(to, a) => trace.cast(graph.dtypes[a], to, self.value(a)?),
            Node::Input(_) | Node::RowReduce(..) => unreachable!("these have homes"),
        }
    }
}
