//! A loop on a few numbers, whose trips only a run can count, carries its own Jacobian forward. That
//! costs less than a tape, and leaves nothing to keep a batch of such loops out of vector lanes.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::adjoint::Adjoint;
use super::gradient::Gradients;
use super::{Jacobians, Mode, Primal, is_counted};
use crate::ir::rule::{Formulas, Gradient};
use crate::ir::{Builder, Built, Instr, Op, ProblemKind, Rewrite, Substitution, Value};
use crate::kernels::{BinaryOp, ReduceOp};

/// The most numbers that such a loop is given, and that any value in it has.
const MAX_INPUTS: usize = 8;
const MAX_ELEMENTS: usize = 16;

/// By a new name for the result of such a loop, each input and the Jacobian by it. It is no part of the
/// graph, since another derivative may vary what this one does not.
pub(super) type Carried = FxHashMap<Value, Vec<(Value, Value)>>;

impl Primal {
    pub(super) fn carry_jacobians(&mut self, b: &mut Builder, results: &[Value]) -> Built<()> {
        let (primal, mut has_loop) = (b.take_from(self.start), false);
        for instr in &primal {
            instr.walk(&mut |it| has_loop |= it.op == Op::Loop && !is_counted(b, it));
        }
        let active =
            has_loop.then(|| Activity::new(b, &primal, &self.arguments, results.iter().copied()));
        b.put_back(primal);
        let Some(active) = active else { return Ok(()) };
        let (carried, substitution) = Default::default();
        let mut pass = Sensitivities { active, carried, substitution, formulas: self.formulas };
        self.revise(b, &mut pass, |this, b, instr| this.inputs(b, instr).is_some())?;
        self.carried = pass.carried;
        Ok(())
    }
}

struct Sensitivities {
    active: Activity,
    carried: Carried,
    substitution: Substitution,
    formulas: Formulas,
}

impl Rewrite for Sensitivities {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.substitution
    }

    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        match self.inputs(b, instr).map(|inputs| self.carry(b, instr, &inputs)) {
            Some(Err(problem)) if problem.kind != ProblemKind::Limit => self.copy(b, instr, args),
            Some(outs) => outs,
            // The way back makes its own choices for what it runs again.
            None if instr.op == Op::Custom => self.substitution.copy(b, instr, args),
            None => self.copy(b, instr, args),
        }
    }
}

impl Sensitivities {
    /// The active values that `instr` reads, if it is such a loop.
    fn inputs(&self, b: &Builder, instr: &Instr) -> Option<Vec<Value>> {
        if instr.op != Op::Loop || is_counted(b, instr) || !self.active.has_any(&instr.outs) {
            return None;
        }
        let count = |value| {
            let is_real = b.type_of(value).element().is_some_and(|it| it.dtype.is_float());
            if is_real && !b.is_list(value) { b.tensor(value).exact_len() } else { None }
        };
        let first = instr.args.iter().copied().filter(|&arg| self.active.has(arg));
        let inputs = IndexSet::<Value>::from_iter(first.chain(self.active.captures(instr)));
        let add = |total: usize, &input: &Value| total.checked_add(count(input)?);
        inputs.iter().try_fold(0, add).filter(|total| (1..=MAX_INPUTS).contains(total))?;
        let mut suits = true;
        instr.walk(&mut |inner| {
            // A user's rule may have no quick transpose.
            suits &= !matches!(inner.op, Op::Custom | Op::Host(_)) || inner.is_checkpoint();
            let mut varied = inner.outs.iter().filter(|&&out| self.active.has(out));
            suits &= varied.all(|&out| count(out).is_some_and(|count| count <= MAX_ELEMENTS));
        });
        suits.then(|| Vec::from_iter(inputs))
    }

    /// Appends the loop with its tangents, and gives its results.
    fn carry(&mut self, b: &mut Builder, instr: &Instr, inputs: &[Value]) -> Built<Vec<Value>> {
        let (reads, args) = (Vec::from_iter(instr.reads()), self.substitution.all(inputs));
        let (mut scope, results) = b.scoped(|b| {
            let mut own = Substitution::default();
            own.bind(&reads, &self.substitution.all(&reads));
            own.bind(inputs, &Vec::from_iter(args.iter().map(|&x| b.param(b.type_of(x).clone()))));
            own.copy(b, instr, &own.all(&instr.args))
        })?;
        let places =
            Vec::from_iter((0..results.len()).filter(|&at| self.active.has(instr.outs[at])));
        let of = Vec::from_iter(places.iter().map(|&at| results[at]));
        scope.block.results = results;
        let whole = Jacobians { body: &scope.block, args: &args, of: &of, formulas: self.formulas };
        let mut outs = whole.build(b, Mode::Forward)?;
        let jacobians = outs.split_off(instr.outs.len());

        for (at, own) in places.into_iter().zip(jacobians.chunks(args.len())) {
            outs[at] = b.emit(Op::Identity, &[outs[at]])?;
            self.carried.insert(outs[at], args.iter().copied().zip(own.iter().copied()).collect());
        }
        Ok(outs)
    }
}

impl Adjoint<'_> {
    /// Takes the gradient of `result`, which is among the [`Carried`], past its loop.
    pub(super) fn skip_loop(
        &mut self,
        b: &mut Builder,
        result: Value,
        dy: Gradient,
        gradients: &mut Gradients,
    ) -> Built<()> {
        for &(input, jacobian) in &self.carried[&result] {
            let jacobian = self.recall.value(b, jacobian)?;
            let dx = pulled(b, dy.value, jacobian)?;
            self.pass(b, gradients, input, dy.thinned(dx))?;
        }
        Ok(())
    }
}

/// The product of `dy` with the leading axes of `jacobian`.
fn pulled(b: &mut Builder, dy: Value, jacobian: Value) -> Built<Value> {
    let (axes, all) = (b.all_axes(dy), b.all_axes(jacobian));
    let dy = b.cast(dy, b.dtype(jacobian))?;
    let dy = b.expand(dy, (all & !axes).into())?;
    let products = b.binary(BinaryOp::Chain, dy, jacobian)?;
    b.reduce(ReduceOp::Sum, products, axes, false)
}
