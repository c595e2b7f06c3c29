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
mod inverse;
mod jacobian;
mod krylov;
mod linear;
mod list_rules;
mod multiples;
mod recall;
mod segments;
mod sensitivity;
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
use segments::Segments;
pub(crate) use segments::Thrift;
use sensitivity::Carried;
pub(crate) use tangent::push_forward;

use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Built, Instr, Op, ProblemKind, Rewind, Rewrite, Value};

/// A function whose instructions are the last of the open block.
pub(crate) struct Primal {
    start: usize,
    arguments: Vec<Value>,
    formulas: Formulas,
    segments: Segments,
    carried: Carried,
}

impl Primal {
    /// Starts a function, which must read its float `arguments` as [`Primal::arguments`].
    pub fn begin(b: &mut Builder, arguments: &[Value], formulas: Formulas) -> Built<Self> {
        let renamed = arguments.iter().map(|&argument| b.emit(Op::Identity, &[argument]));
        let arguments = renamed.collect::<Built<_>>()?;
        let (segments, carried) = Default::default();
        Ok(Self { start: b.instrs().len(), arguments, formulas, segments, carried })
    }

    pub fn arguments(&self) -> &[Value] {
        &self.arguments
    }

    /// The gradient of a result of one element, for each argument.
    pub fn gradients(mut self, b: &mut Builder, result: Value) -> Built<Vec<Value>> {
        self.prepare(b, &[result], b.thrift())?;
        self.slopes(b, result)
    }

    fn slopes(&self, b: &mut Builder, result: Value) -> Built<Vec<Value>> {
        let (one, shape) = (b.number(b.dtype(result), 1.0), b.shape(result)?);
        let seed = Gradient { value: b.broadcast(one, &shape)?, zeros: Zeros::None };
        let gradients = self.in_place(b, &[(result, seed)])?;
        self.dense(b, gradients)
    }

    /// The gradient of each argument, given one for each of some results.
    pub fn pull_back(mut self, b: &mut Builder, seeds: &[(Value, Value)]) -> Built<Vec<Value>> {
        self.prepare(b, &Vec::from_iter(seeds.iter().map(|seed| seed.0)), b.thrift())?;
        let seed = |&(result, value)| (result, Gradient { value, zeros: Zeros::Unused });
        let gradients = self.in_place(b, &seeds.iter().map(seed).collect::<Vec<_>>())?;
        self.dense(b, gradients)
    }

    /// Rewrites the loops that `results` depend on, so that they save less.
    fn prepare(&mut self, b: &mut Builder, results: &[Value], thrift: Thrift) -> Built<()> {
        self.carry_jacobians(b, results)?;
        self.cut(b, results, thrift)
    }

    /// Has `pass` build again each instruction that is or holds a `chosen` one. Its results keep their names.
    fn revise<P: Rewrite>(
        &self,
        b: &mut Builder,
        pass: &mut P,
        chosen: impl Fn(&P, &Builder, &Instr) -> bool,
    ) -> Built<()> {
        let (site, primal) = (b.site, b.take_from(self.start));
        b.set_later(&primal, true);
        for instr in primal {
            let mut is_chosen = false;
            instr.walk(&mut |inner| is_chosen = is_chosen || chosen(pass, b, inner));
            b.site = instr.site;
            let outs = is_chosen.then(|| pass.instr(b, &instr, &instr.args)).transpose()?;
            b.set_later(std::slice::from_ref(&instr), false);
            let Some(outs) = outs else {
                b.instrs().push(instr);
                continue;
            };
            let rename = |(new, &old)| Instr::new(Op::Identity, &[new], &[old], instr.site);
            b.instrs().extend(outs.into_iter().zip(&instr.outs).map(rename));
        }
        b.site = site;
        Ok(())
    }

    /// Gives the gradient of a list an item for each of its own.
    fn dense(&self, b: &mut Builder, gradients: Vec<Gradient>) -> Built<Vec<Value>> {
        let dense = |(gradient, &argument): (Gradient, &Value)| match b.is_list(argument) {
            true => b.trusting(|b| list_rules::densify(b, gradient.value, argument)),
            false => Ok(gradient.value),
        };
        gradients.into_iter().zip(&self.arguments).map(dense).collect()
    }

    /// For each argument, a tensor with the axes of `result` and then its own.
    fn jacobians(&self, b: &mut Builder, result: Value) -> Built<Vec<Value>> {
        if b.rank(result) == 0 {
            return self.slopes(b, result);
        }
        let row = self.adjoint(b, |b, primal| {
            let value = b.param(b.type_of(result).clone());
            let seed = Gradient { value, zeros: Zeros::Unused };
            let gradients = self.walk_back(b, primal, &[(result, seed)])?;
            self.dense(b, gradients)
        })?;
        let (shape, count) = (b.shape(result)?, b.element_count(result)?);
        let start = b.int(0);
        let basis = jacobian::basis(b, result, start, count)?;
        // A batch would give each row its own draws, where all must replay the same.
        let mut replays = false;
        row.walk(&mut |instr| replays |= Rewind::is(&instr.op));
        let rows = if replays { batch::in_turn } else { batch }(b, &row, &[basis], count)?;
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
            segments: &self.segments,
            carried: &self.carried,
        };
        let gradients = adjoint.function(b, primal, &self.arguments, seeds);
        (b.site, b.trusted) = settings;
        gradients
    }
}

/// Whether a loop makes the most trips that it may, as a `for` without a `break` does.
fn is_counted(b: &Builder, repeat: &Instr) -> bool {
    [repeat.args[1], repeat.blocks[0].results[0]].iter().all(|&go| b.known_int(go) == Some(1))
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
