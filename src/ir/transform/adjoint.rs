//! Walking a function backward, through its branches, its loops and users' rules.

use super::activity::Activity;
use super::gradient::{CarriedZeros, Gradients};
use super::list_rules::Measures;
use super::recall::Recall;
use super::segments::Segments;
use super::sensitivity::Carried;
use crate::ir::Item;
use crate::ir::rule::{Adjoints, Derivative, Formulas, Gradient, Pullback, Zeros};
use crate::ir::{
    Block, Builder, Built, Callee, HostCall, Instr, Op, Problem, Rewrite, Substitution, Value,
};
use crate::kernels::BinaryOp;

pub(super) struct Adjoint<'p> {
    pub active: Activity,
    pub recall: Recall<'p>,
    pub measures: Measures,
    pub carried_zeros: CarriedZeros,
    pub formulas: Formulas,
    pub segments: &'p Segments,
    pub carried: &'p Carried,
}

impl Adjoint<'_> {
    /// The gradient of each of `arguments`, with its type. That of a list is sparse.
    pub fn function(
        &mut self,
        b: &mut Builder,
        primal: &[Instr],
        arguments: &[Value],
        seeds: &[(Value, Gradient)],
    ) -> Built<Vec<Gradient>> {
        let (site, mut gradients) = (b.site, Gradients::default());
        self.walk(b, primal, &mut gradients, seeds.iter().copied())?;
        b.site = site;
        let finish = |&argument: &Value| {
            let gradient = self.take_or_zero(b, &mut gradients, argument)?;
            if b.is_list(argument) {
                return Ok(gradient);
            }
            let shape = b.shape(argument)?;
            Ok(gradient.with(b.reshape(gradient.value, &shape)?))
        };
        arguments.iter().map(finish).collect()
    }

    fn walk(
        &mut self,
        b: &mut Builder,
        instrs: &[Instr],
        gradients: &mut Gradients,
        seeds: impl Iterator<Item = (Value, Gradient)>,
    ) -> Built<()> {
        for (result, seed) in seeds {
            self.pass(b, gradients, result, seed)?;
        }
        for instr in instrs.iter().rev() {
            if !instr.outs.iter().any(|&out| gradients.has(out)) {
                continue;
            }
            b.site = instr.site;
            if self.through_view(b, instr, gradients)? {
                continue;
            }
            let incoming = instr.outs.iter().map(|&out| self.take(b, gradients, out));
            let incoming = incoming.collect::<Built<Vec<_>>>()?;
            match (&instr.op, &incoming[..]) {
                (Op::If, _) => self.branch(b, instr, &incoming, gradients),
                (Op::Loop, _) => self.repeat(b, instr, &incoming[1..], gradients),
                _ if instr.is_checkpoint() => self.recompute(b, instr, &incoming, gradients),
                (_, &[Some(dx)]) if instr.is_inverse() => self.inverse(b, instr, dx, gradients),
                (Op::Custom, _) => self.custom(b, instr, &incoming, gradients),
                (Op::Host(call), _) => self.host(b, call, instr, &incoming, gradients),
                (Op::List(op), _) => self.list(b, op, instr, &incoming, gradients),
                (Op::Identity, &[Some(dy)]) if self.carried.contains_key(&instr.outs[0]) => {
                    self.skip_loop(b, instr.outs[0], dy, gradients)
                }
                (Op::Identity, &[Some(dy)]) => self.pass(b, gradients, instr.args[0], dy),
                (_, &[Some(dy)]) => self.primitive(b, instr, dy, gradients),
                _ => Err(no_rule(b, instr)),
            }
            .map_err(|problem| problem.at(instr.site))?;
        }
        Ok(())
    }

    fn primitive(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        dy: Gradient,
        gradients: &mut Gradients,
    ) -> Built<()> {
        let adjoints = &mut InBlock { active: &self.active, recall: &mut self.recall, gradients };
        let mut cx = Pullback { instr, dy, adjoints, formulas: self.formulas, sums: true };
        let done = instr.op.as_primitive(|primitive| match primitive.derivative(b, &instr.args) {
            Derivative::Zero => Ok(()),
            Derivative::Reverse { rule, .. } => rule(&mut cx, b),
        });
        done.unwrap_or_else(|| Err(no_rule(b, instr)))
    }

    /// Adds `gradient` to what `to` has received, if it needs one.
    pub fn pass(
        &self,
        b: &mut Builder,
        gradients: &mut Gradients,
        to: Value,
        gradient: Gradient,
    ) -> Built<()> {
        if self.active.has(to) { gradients.add(b, to, gradient) } else { Ok(()) }
    }

    /// Each arm adds to the gradients so far, so that one which reads an element costs an element.
    fn branch(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        incoming: &[Option<Gradient>],
        gradients: &mut Gradients,
    ) -> Built<()> {
        let (condition, outer) =
            (self.recall.value(b, instr.args[0])?, self.active.captures(instr));
        let before = self.take_all(b, gradients, &outer)?;
        let mut arm = |arm: &Block| {
            b.scoped(|b| {
                self.recall.enter(b, None);
                let (mut inner, so_far) = (Gradients::default(), present(&outer, &before));
                self.walk(
                    b,
                    &arm.instrs,
                    &mut inner,
                    so_far.chain(present(&arm.results, incoming)),
                )?;
                let after = self.take_all(b, &mut inner, &outer);
                self.recall.leave();
                after
            })
        };
        let arms = [arm(&instr.blocks[0])?, arm(&instr.blocks[1])?];
        b.site = instr.site;
        let is_changed = |at: &usize| arms.iter().any(|(_, after)| after[*at] != before[*at]);
        let (changed, kept): (Vec<_>, Vec<_>) = (0..outer.len()).partition(is_changed);
        let mut zeros = vec![Zeros::None; changed.len()];
        let [then, otherwise] = arms.map(|(scope, after)| {
            b.reopen(scope);
            let results = changed.iter().zip(&mut zeros).map(|(&at, zeros)| {
                let gradient = self.or_zero(b, after[at], outer[at])?;
                // What only the other arm reads is as the side that `where` does not select.
                *zeros = after[at].map_or(Zeros::Unselected, |it| it.zeros).max(*zeros);
                Ok(gradient.value)
            });
            let (results, mut scope) = (results.collect::<Built<_>>(), b.close());
            scope.block.results = results?;
            Built::Ok(scope)
        });
        let outs = b.finish_branch(condition, [then?, otherwise?]);
        for ((at, value), zeros) in changed.into_iter().zip(outs).zip(zeros) {
            gradients.add(b, outer[at], Gradient { value, zeros })?;
        }
        kept.into_iter()
            .try_for_each(|at| before[at].map_or(Ok(()), |it| gradients.add(b, outer[at], it)))
    }

    /// Carries the gradients of the carried values, then those of the values read from outside.
    fn repeat(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        incoming: &[Option<Gradient>],
        gradients: &mut Gradients,
    ) -> Built<()> {
        let (body, outer) = (&instr.blocks[0], self.active.captures(instr));
        let is_active =
            |&at: &usize| self.active.has_any(&[body.params[at + 1], instr.outs[at + 1]]);
        let carried: Vec<_> = (0..incoming.len()).filter(is_active).collect();
        let with_outer = |values: &[Value]| -> Vec<Value> {
            carried.iter().map(|&at| values[at]).chain(outer.iter().copied()).collect()
        };
        let mut first: Vec<_> = carried.iter().map(|&at| incoming[at]).collect();
        first.extend(self.take_all(b, gradients, &outer)?);
        let first = first.into_iter().zip(with_outer(&instr.outs[1..]));
        let first =
            first.map(|(gradient, of)| self.or_zero(b, gradient, of)).collect::<Built<Vec<_>>>()?;

        let ends = [with_outer(&body.results[1..]), with_outer(&body.params[1..])];
        let last = self.loop_back(b, instr, &ends, first)?;
        let mut pairs = with_outer(&instr.args[2..]).into_iter().zip(last);
        pairs.try_for_each(|(to, gradient)| self.pass(b, gradients, to, gradient))
    }

    /// The adjoint loop, each of whose trips turns gradients of `results` into those of `params`.
    /// It is built again if a trip makes zeros that it was not built for.
    fn loop_back(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        [results, params]: &[Vec<Value>; 2],
        first: Vec<Gradient>,
    ) -> Built<Vec<Gradient>> {
        let (body, trips) = (&instr.blocks[0], self.trips(b, instr)?);
        let last_trip = b.with_number(BinaryOp::Sub, trips, 1)?;
        let values: Vec<_> = first.iter().map(|gradient| gradient.value).collect();
        self.carried_zeros.widen(instr, &first);
        loop {
            let (assumed, mut is_stale) = (self.carried_zeros.of(instr), false);
            let gradients = |values: &[Value]| -> Vec<_> {
                values
                    .iter()
                    .zip(&assumed)
                    .map(|(&value, &zeros)| Gradient { value, zeros })
                    .collect()
            };
            let last = b.repeat(trips, &values, &mut |b, step, values| {
                let trip = b.binary(BinaryOp::Sub, last_trip, step)?;
                self.recall.enter(b, Some((body.params[0], trip)));
                b.pass_labels(&body.params[..1], &[trip], "");
                b.pass_labels(params, values, "d");
                let mut inner = Gradients::default();
                self.walk(
                    b,
                    &body.instrs,
                    &mut inner,
                    results.iter().copied().zip(gradients(values)),
                )?;
                b.site = instr.site;
                let next = params.iter().map(|&of| self.take_or_zero(b, &mut inner, of));
                let next = next.collect::<Built<Vec<_>>>()?;
                self.recall.leave();
                is_stale = self.carried_zeros.widen(instr, &next);
                if is_stale {
                    // A failure is how `repeat` leaves nothing behind.
                    return Err(Problem::misuse("the loop must be built again"));
                }
                Ok(next.iter().map(|gradient| gradient.value).collect())
            });
            if !is_stale {
                return Ok(gradients(&last?));
            }
        }
    }

    /// How many times a loop ran. That of a `for` without a `break` need not be counted.
    fn trips(&mut self, b: &mut Builder, instr: &Instr) -> Built<Value> {
        if super::is_counted(b, instr) {
            let most = self.recall.value(b, instr.args[0])?;
            return if b.dim_of(most).is_natural() {
                Ok(most)
            } else {
                b.with_number(BinaryOp::Max, most, 0)
            };
        }
        self.recall.value(b, instr.outs[0])
    }

    fn custom(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        incoming: &[Option<Gradient>],
        gradients: &mut Gradients,
    ) -> Built<()> {
        refuse_active_captures(&self.active, instr)?;
        let (rule, mut substitution) = (&instr.blocks[1], Substitution::default());
        let outer = rule.captures();
        substitution.bind(&outer, &self.recall.values(b, &outer)?);
        self.follow_rule(b, (&instr.args, &instr.outs), incoming, gradients, |b, args| {
            substitution.inline(b, rule, args)
        })
    }

    fn host(
        &mut self,
        b: &mut Builder,
        HostCall { callee, tensors, .. }: &HostCall,
        instr: &Instr,
        incoming: &[Option<Gradient>],
        gradients: &mut Gradients,
    ) -> Built<()> {
        require_derivative(callee)?;
        let call = (&instr.args[..*tensors], &instr.outs[..]);
        self.follow_rule(b, call, incoming, gradients, |b, args| {
            Ok(b.call_host_derivative(callee, args)?.into_vec())
        })
    }

    /// `rule` maps the inputs, the results and their gradients to the gradients of the inputs.
    fn follow_rule(
        &mut self,
        b: &mut Builder,
        (inputs, results): (&[Value], &[Value]),
        incoming: &[Option<Gradient>],
        gradients: &mut Gradients,
        rule: impl FnOnce(&mut Builder, &[Value]) -> Built<Vec<Value>>,
    ) -> Built<()> {
        let mut args = self.recall.values(b, &[inputs, results].concat())?;
        let mut zeros = Zeros::Unused;
        for (&out, &gradient) in results.iter().zip(incoming) {
            let gradient = self.or_zero(b, gradient, out)?;
            zeros = zeros.max(gradient.zeros);
            args.push(gradient.value);
        }
        let mut pairs = inputs.iter().zip(rule(b, &args)?);
        pairs.try_for_each(|(&to, value)| self.pass(b, gradients, to, Gradient { value, zeros }))
    }

    pub fn take_all(
        &mut self,
        b: &mut Builder,
        gradients: &mut Gradients,
        values: &[Value],
    ) -> Built<Vec<Option<Gradient>>> {
        values.iter().map(|&of| self.take(b, gradients, of)).collect()
    }
}

/// The backward pass as the rule of one instruction sees it.
struct InBlock<'a, 'p> {
    active: &'a Activity,
    recall: &'a mut Recall<'p>,
    gradients: &'a mut Gradients,
}

impl Adjoints for InBlock<'_, '_> {
    fn is_active(&self, primal: Value) -> bool {
        self.active.has(primal)
    }

    fn recall(&mut self, b: &mut Builder, primal: Value) -> Built<Value> {
        self.recall.value(b, primal)
    }

    fn size(&mut self, b: &mut Builder, primal: Value, axis: usize) -> Built<Value> {
        self.recall.size(b, primal, axis)
    }

    fn add(&mut self, b: &mut Builder, to: Value, gradient: Gradient) -> Built<()> {
        self.gradients.add(b, to, gradient)
    }

    fn add_part(
        &mut self,
        b: &mut Builder,
        to: Value,
        items: Vec<Item>,
        gradient: Gradient,
    ) -> Built<()> {
        self.gradients.add_part(b, to, items, gradient)
    }
}

pub(super) fn present(
    values: &[Value],
    gradients: &[Option<Gradient>],
) -> impl Iterator<Item = (Value, Gradient)> {
    values.iter().zip(gradients).filter_map(|(&value, &gradient)| Some((value, gradient?)))
}

/// The rule of a `Custom` gives gradients to its arguments alone.
pub(super) fn refuse_active_captures(active: &Activity, custom: &Instr) -> Built<()> {
    if active.has_any(&custom.blocks[0].captures()) {
        let message =
            "a function with an `adjoint` rule reads a variable that is being differentiated";
        return Err(Problem::misuse(message)
            .help("pass it as an argument, so that the rule can give its gradient"));
    }
    Ok(())
}

pub(super) fn require_derivative(callee: &Callee) -> Built<()> {
    if callee.backward || !callee.has_derivative {
        let (name, order) =
            (&callee.declaration.name, if callee.backward { "second " } else { "" });
        return Err(Problem::misuse(format!("`{name}` has no {order}derivative"))
            .help("write an `adjoint` rule for it, or use `stop_gradient`"));
    }
    Ok(())
}

pub(super) fn no_rule(b: &Builder, instr: &Instr) -> Problem {
    let operator = b.site(instr.site).operator;
    Problem::misuse(format!("`{operator}` has no derivative"))
        .help("write an `adjoint` rule for the function that calls it, or use `stop_gradient`")
}
