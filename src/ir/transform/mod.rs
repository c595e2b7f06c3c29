//! Differentiation in both modes, and batching, from primitives to primitives, so that they nest in
//! any order. Knows nothing of blobs, tuples or Modules.

mod activity;
mod adjoint;
mod batch;
mod batch_plan;
mod checkpoint;
mod flow;
mod gradient;
mod implicit;
mod jacobian;
mod linear;
mod list_rules;
mod recall;
mod tangent;
mod tape;
mod transpose;
mod views;

use crate::ir::rule::{Formulas, Gradient, Zeros};
use activity::Activity;
use adjoint::Adjoint;
pub(crate) use batch::batch;
pub(crate) use checkpoint::checkpoint;
pub(crate) use implicit::implicit;
pub(crate) use jacobian::{Jacobians, Mode};
use recall::Recall;
pub(crate) use tangent::push_forward;

use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Built, Instr, Op, ProblemKind, Value};

/// A function whose instructions are the last of the open block.
pub(crate) struct Primal {
    start: usize,
    arguments: Vec<Value>,
    formulas: Formulas,
}

impl Primal {
    /// Starts a function, which must read its float `arguments` as [`Primal::arguments`].
    pub fn begin(b: &mut Builder, arguments: &[Value], formulas: Formulas) -> Built<Self> {
        let renamed = arguments.iter().map(|&argument| b.emit(Op::Identity, &[argument]));
        let arguments = renamed.collect::<Built<_>>()?;
        Ok(Self { start: b.instrs().len(), arguments, formulas })
    }

    pub fn arguments(&self) -> &[Value] {
        &self.arguments
    }

    /// The gradient of a result of one element, for each argument.
    pub fn gradients(&self, b: &mut Builder, result: Value) -> Built<Vec<Value>> {
        let (one, shape) = (b.number(b.dtype(result), 1.0), b.shape(result)?);
        let seed = Gradient { value: b.broadcast(one, &shape)?, zeros: Zeros::None };
        self.in_place(b, &[(result, seed)]).map(values)
    }

    /// The gradient of each argument, given one for each of some results.
    pub fn pull_back(&self, b: &mut Builder, seeds: &[(Value, Value)]) -> Built<Vec<Value>> {
        let seed = |&(result, value)| (result, Gradient { value, zeros: Zeros::Unused });
        self.in_place(b, &seeds.iter().map(seed).collect::<Vec<_>>()).map(values)
    }

    /// For each argument, a tensor with the axes of `result` and then its own.
    fn jacobians(&self, b: &mut Builder, result: Value) -> Built<Vec<Value>> {
        if b.rank(result) == 0 {
            return self.gradients(b, result);
        }
        let row = self.adjoint(b, |b, primal| {
            let value = b.param(b.type_of(result).clone());
            self.walk_back(b, primal, &[(result, Gradient { value, zeros: Zeros::Unused })])
                .map(values)
        })?;
        let (shape, count) = (b.shape(result)?, b.element_count(result)?);
        let start = b.int(0);
        let basis = jacobian::basis(b, result, start, count)?;
        let rows = batch(b, &row, &[basis], count)?;
        let unflatten = |(rows, &argument)| {
            let own = b.shape(argument)?;
            b.reshape(rows, &[&shape[..], &own].concat())
        };
        rows.into_iter().zip(&self.arguments).map(unflatten).collect()
    }

    /// Appends the adjoint to the open block.
    fn in_place(&self, b: &mut Builder, seeds: &[(Value, Gradient)]) -> Built<Vec<Gradient>> {
        let mut primal = b.take_from(self.start);
        let gradients = self.walk_back(b, &mut primal, seeds);
        if gradients.as_ref().is_err_and(|problem| problem.kind == ProblemKind::Limit) {
            return gradients;
        }
        let mut adjoint = b.take_from(self.start);
        let threaded = tape::thread(b, primal, &mut adjoint);
        b.put_back(adjoint);
        threaded.and(gradients)
    }

    /// Builds the adjoint as a block of its own.
    fn adjoint(
        &self,
        b: &mut Builder,
        build: impl FnOnce(&mut Builder, &mut Vec<Instr>) -> Built<Vec<Value>>,
    ) -> Built<Block> {
        let mut primal = b.take_from(self.start);
        let (mut scope, results) = match b.scoped(|b| build(b, &mut primal)) {
            Ok(built) => built,
            Err(problem) => {
                b.put_back(primal);
                return Err(problem);
            }
        };
        scope.block.results = results;
        tape::thread(b, primal, &mut scope.block.instrs)?;
        Ok(scope.block)
    }

    fn walk_back(
        &self,
        b: &mut Builder,
        primal: &mut Vec<Instr>,
        seeds: &[(Value, Gradient)],
    ) -> Built<Vec<Gradient>> {
        b.spend(primal.len() / 8 + walking(primal, 0) / 32)?;
        let activity = Activity::new(b, primal, &self.arguments, seeds.iter().map(|seed| seed.0));
        let measures = list_rules::measure_lists(b, primal, &activity);
        let settings = (b.site, b.trusted);
        // The primal has checked everything, so a gradient that nothing reads is dead code.
        b.trusted = true;
        let recall = Recall::new(b, primal);
        let mut adjoint = Adjoint {
            active: activity,
            recall,
            measures,
            carried_zeros: Default::default(),
            formulas: self.formulas,
        };
        let gradients = adjoint.function(b, primal, &self.arguments, seeds);
        (b.site, b.trusted) = settings;
        gradients
    }
}

fn values(gradients: Vec<Gradient>) -> Vec<Value> {
    gradients.into_iter().map(|gradient| gradient.value).collect()
}

/// Whether a second run of `block` may differ from the first.
fn draws(block: &Block) -> bool {
    let mut found = false;
    block.walk(&mut |instr| found |= instr.op.draws() || matches!(instr.op, Op::Dynamic(_)));
    found
}

/// `block` for a run that is not its first.
fn without_prints(block: &Block) -> Block {
    fn silence(block: &mut Block) {
        block.instrs.retain(|instr| !matches!(instr.op, Op::Print { .. }));
        let inner = block.instrs.iter_mut().flat_map(|instr| &mut instr.blocks);
        inner.for_each(|block| recurse(|| silence(block)));
    }
    let mut block = block.clone();
    silence(&mut block);
    block
}

/// The work, in 32nds of a step, of each level of control flow looking at all that is inside it.
fn walking(instrs: &[Instr], depth: usize) -> usize {
    let own = |instr: &Instr| {
        let inside = instr.blocks.iter().map(|block| recurse(|| walking(&block.instrs, depth + 1)));
        depth * (1 + (instr.args.len() + instr.outs.len()) / 4) + inside.sum::<usize>()
    };
    instrs.iter().map(own).sum()
}
