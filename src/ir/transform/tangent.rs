//! Forward mode: building a function again with a tangent beside each active value.
//!
//! No primitive has a rule for it. Each tangent follows from the reverse rule and its [`Form`].

use rustc_hash::{FxHashMap, FxHashSet};

use super::activity::Activity;
use super::adjoint::{no_rule, refuse_active_captures, require_derivative};
use super::inverse::PRODUCT;
use super::linear::is_linear;
use super::transpose::{by_rows, transposed};
use crate::ir::rule::{Adjoints, Derivative, Form, Formulas, Gradient, Pullback, Rule, Zeros};
use crate::ir::{Block, Builder, Built, Instr, Item, ListOp, Op, Rewrite, Substitution, Value};
use crate::kernels::BinaryOp;

pub(crate) struct Pushed {
    pub results: Vec<Value>,
    pub tangents: Vec<Value>,
    /// Some rule had to be called for each element of its result.
    pub(super) is_slow: bool,
}

/// Appends `body` for `args`, and the tangents of its values `wanted` for `tangents` of those.
pub(crate) fn push_forward(
    b: &mut Builder,
    body: &Block,
    (args, tangents): (&[Value], &[Value]),
    wanted: &[Value],
    formulas: Formulas,
) -> Built<Pushed> {
    b.spend(body.instrs.len() / 8 + super::walking(&body.instrs, 0) / 32)?;
    let mut forward = Forward {
        active: Activity::new(b, &body.instrs, &body.params, wanted.iter().copied()),
        substitution: Substitution::default(),
        tangents: FxHashMap::default(),
        empty: FxHashSet::default(),
        formulas,
        is_slow: false,
    };
    let site = b.site;
    forward.substitution.bind(&body.params, args);
    forward.bind(b, &body.params, tangents)?;
    let results = forward.inline(b, body, args);
    b.site = site;
    Ok(Pushed { results: results?, tangents: forward.all(b, wanted)?, is_slow: forward.is_slow })
}

struct Forward {
    active: Activity,
    substitution: Substitution,
    /// By old value. That of a list is a list which undergoes the same operations.
    tangents: FxHashMap<Value, Value>,
    /// The old lists that have just been made.
    empty: FxHashSet<Value>,
    formulas: Formulas,
    is_slow: bool,
}

impl Rewrite for Forward {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.substitution
    }

    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        if !self.active.has_any(&instr.outs) {
            if let Op::List(ListOp::New { .. }) = instr.op {
                self.empty.insert(instr.outs[0]);
            }
            return self.substitution.copy(b, instr, args);
        }
        match &instr.op {
            Op::If => self.branch(b, instr, args[0]),
            Op::Loop => self.repeat(b, instr, args),
            Op::Custom if instr.is_checkpoint() => self.through_checkpoint(b, instr),
            _ => self.by_rule(b, instr, args),
        }
        .map_err(|problem| problem.at(instr.site))
    }
}

impl Forward {
    /// Gives old values, whose new ones are known, their tangents.
    fn bind(&mut self, b: &mut Builder, old: &[Value], tangents: &[Value]) -> Built<()> {
        for (&old, &(mut tangent)) in old.iter().zip(tangents) {
            // Sizes that are read from a tangent have other names than the same of its value.
            let new = self.substitution.get(old);
            if !b.is_list(new) && b.dims(new) != b.dims(tangent) {
                let shape = b.shape(new)?;
                tangent = b.trusting(|b| b.reshape(tangent, &shape))?;
            }
            b.pass_labels(&[old], &[tangent], "d");
            self.tangents.insert(old, tangent);
        }
        Ok(())
    }

    /// The tangent of `old`, for a place that needs a value.
    fn or_zero(&self, b: &mut Builder, old: Value) -> Built<Value> {
        let new = self.substitution.get(old);
        if self.active.has(old) {
            return Ok(self.tangents[&old]);
        }
        if !b.is_list(new) {
            return b.zeros_like(new);
        }
        if self.empty.contains(&old) {
            return b.empty_list(&b.tensor(new).clone());
        }
        b.map_list(new, &mut |b, _, item| b.zeros_like(item))
    }

    fn all(&self, b: &mut Builder, old: &[Value]) -> Built<Vec<Value>> {
        old.iter().map(|&old| self.or_zero(b, old)).collect()
    }

    fn branch(&mut self, b: &mut Builder, instr: &Instr, condition: Value) -> Built<Vec<Value>> {
        let places: Vec<_> =
            (0..instr.outs.len()).filter(|&at| self.active.has(instr.outs[at])).collect();
        let outs = b.branch(condition, &mut |b, taken| {
            let arm = &instr.blocks[usize::from(!taken)];
            let results = self.inline(b, arm, &[])?;
            Ok([results, self.all(b, &picked(&arm.results, &places))?].concat())
        })?;
        self.split(b, &instr.outs, &places, &outs)
    }

    fn repeat(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        let body = &instr.blocks[0];
        let is_active = |&at: &usize| self.active.has_any(&[body.params[at], instr.outs[at]]);
        let places: Vec<_> = (1..instr.outs.len()).filter(is_active).collect();
        let first = self.all(b, &picked(&instr.args[1..], &places))?;
        let outs = b.repeat_while(&[args, &first].concat(), &mut |b, params| {
            let params = self.split(b, &body.params, &places, params)?;
            let results = self.inline(b, body, &params)?;
            Ok([results, self.all(b, &picked(&body.results, &places))?].concat())
        })?;
        self.split(b, &instr.outs, &places, &outs)
    }

    /// `new` has a value for each of `old`, which it gives, then a tangent for those at `places`.
    fn split(
        &mut self,
        b: &mut Builder,
        old: &[Value],
        places: &[usize],
        new: &[Value],
    ) -> Built<Vec<Value>> {
        let (values, tangents) = new.split_at(old.len());
        self.substitution.bind(old, values);
        self.bind(b, &picked(old, places), tangents)?;
        Ok(values.to_vec())
    }

    /// There is no tape to save.
    fn through_checkpoint(&mut self, b: &mut Builder, instr: &Instr) -> Built<Vec<Value>> {
        let body = &instr.blocks[0];
        let outs = self.inline(b, body, &[])?;
        for (&out, result) in instr.outs.iter().zip(&body.results) {
            if self.active.has(out) {
                self.tangents.insert(out, self.tangents[result]);
            }
        }
        Ok(outs)
    }

    fn by_rule(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        let outs = self.substitution.copy(b, instr, args)?;
        self.substitution.bind(&instr.outs, &outs);
        let tangents = match &instr.op {
            Op::Identity => vec![self.tangents[&instr.args[0]]],
            // Their last operand is zeros, or has no elements.
            Op::List(ListOp::Peek | ListOp::Join { .. }) => self.linear(b, instr, &[0])?,
            Op::List(op) => {
                let item = (op.has_item() || *op == ListOp::Add).then_some(args.len() - 1);
                self.linear(b, instr, &Vec::from_iter([0].into_iter().chain(item)))?
            }
            _ if instr.is_inverse() => self.inverse(b, instr, outs[0])?,
            Op::Custom | Op::Host(_) => return self.foreign(b, instr, args, &outs).map(|()| outs),
            op => {
                let tangent = op.as_primitive(|it| match it.derivative(b, &instr.args) {
                    Derivative::Zero => b.zeros_like(outs[0]),
                    Derivative::Reverse { operands, rule, form } => {
                        self.primitive(b, instr, &Vec::from_iter(operands), &rule, form)
                    }
                });
                vec![tangent.unwrap_or_else(|| Err(no_rule(b, instr)))?]
            }
        };
        self.bind(b, &instr.outs, &tangents)?;
        Ok(outs)
    }

    /// `instr` on the tangents of the operands at `places`.
    fn linear(&self, b: &mut Builder, instr: &Instr, places: &[usize]) -> Built<Vec<Value>> {
        let mut args = self.substitution.all(&instr.args);
        for &at in places {
            args[at] = self.or_zero(b, instr.args[at])?;
        }
        Ok(b.re_emit(instr, &args)?.into_vec())
    }

    fn primitive(
        &self,
        b: &mut Builder,
        instr: &Instr,
        operands: &[usize],
        rule: &Rule,
        form: Form,
    ) -> Built<Value> {
        let (out, formulas) = (self.substitution.get(instr.outs[0]), self.formulas);
        let mut moved = operands.to_vec();
        moved.retain(|&at| self.active.has(instr.args[at]));
        let mut varied = picked(&instr.args, &moved);
        let pull = |b: &mut Builder, active: &[Value], dy, sums| {
            let mut local = Local { substitution: &self.substitution, active, given: Vec::new() };
            rule(&mut Pullback { instr, dy, adjoints: &mut local, formulas, sums }, b)?;
            Built::Ok(local.given)
        };
        let mut terms = Vec::new();
        match form {
            Form::Linear => terms = self.linear(b, instr, operands)?,
            Form::Multilinear => {
                for at in moved {
                    terms.extend(self.linear(b, instr, &[at])?);
                }
            }
            // A diagonal matrix is its own transpose.
            Form::Any if instr.op.is_elementwise() => {
                varied.dedup();
                for operand in varied {
                    let dy = Gradient { value: self.tangents[&operand], zeros: Zeros::Unused };
                    let given = like(b, instr, |b| pull(b, &[operand], dy, false))?;
                    terms.extend(given.into_iter().map(|it| it.2));
                }
            }
            Form::Any => {
                terms = transposed(b, &[out], formulas, |b, dy| {
                    let dy = Gradient { value: dy[0], zeros: Zeros::None };
                    let given = pull(b, &varied, dy, true)?.into_iter();
                    given.map(|(x, at, dx)| Ok((dx, b.index(self.tangents[&x], &at)?))).collect()
                })?;
            }
        }
        like(b, instr, |b| {
            let sum = b.sum_of(&terms)?;
            let shape = b.shape(out)?;
            if b.dims(sum) == b.dims(out) { Ok(sum) } else { b.broadcast(sum, &shape) }
        })
    }

    /// The same system, solved for what the matrix's change leaves of the change in its side.
    fn inverse(&mut self, b: &mut Builder, instr: &Instr, x: Value) -> Built<Vec<Value>> {
        let product = &instr.blocks[PRODUCT];
        let (outer, mut side) = (product.captures(), self.or_zero(b, instr.args[0])?);
        let varied = Vec::from_iter(outer.iter().copied().filter(|&it| self.active.has(it)));
        if !varied.is_empty() {
            let (args, mut new) = (self.substitution.all(&varied), Substitution::default());
            new.bind(&outer, &self.substitution.all(&outer));
            let (mut scope, results) = b.scoped(|b| {
                let params = Vec::from_iter(args.iter().map(|&it| b.param(b.type_of(it).clone())));
                new.bind(&varied, &params);
                new.inline(b, product, &[x])
            })?;
            scope.block.results = results;
            let (body, tangents) = (&scope.block, self.all(b, &varied)?);
            b.site = instr.site;
            let moved = push_forward(b, body, (&args, &tangents), &body.results, self.formulas)?;
            side = b.binary(BinaryOp::Sub, side, moved.tangents[0])?;
        }
        self.substitution.copy(b, instr, &[side])
    }

    /// A function whose reverse rule is a user's.
    fn foreign(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        args: &[Value],
        outs: &[Value],
    ) -> Built<()> {
        let (inputs, is_fast) = match &instr.op {
            Op::Host(call) => (call.tensors, require_derivative(&call.callee).map(|()| false)?),
            _ => {
                refuse_active_captures(&self.active, instr)?;
                let rule = &instr.blocks[1];
                let seeds = &rule.params[args.len() + outs.len()..];
                let mut pairs = Vec::from_iter(instr.args.iter().zip(&rule.results));
                pairs.retain(|pair| self.active.has(*pair.0));
                let wanted = Vec::from_iter(pairs.into_iter().map(|pair| *pair.1));
                (args.len(), is_linear(b, rule, seeds, &wanted))
            }
        };
        let places: Vec<_> =
            (0..outs.len()).filter(|&at| self.active.has(instr.outs[at])).collect();
        let mut pull = |b: &mut Builder, given: &[Value]| {
            let mut seeds = outs.iter().map(|&out| b.zeros_like(out)).collect::<Built<Vec<_>>>()?;
            places.iter().zip(given).for_each(|(&at, &seed)| seeds[at] = seed);
            let all = [&args[..inputs], outs, &seeds].concat();
            let gradients = match &instr.op {
                Op::Host(call) => b.call_host_derivative(&call.callee, &all)?.into_vec(),
                _ => self.substitution.inline(b, &instr.blocks[1], &all)?,
            };
            b.site = instr.site;
            let pairs = instr.args.iter().zip(gradients).filter(|pair| self.active.has(*pair.0));
            Ok(pairs.map(|(x, dx)| (dx, self.tangents[x])).collect())
        };
        let tangents = match is_fast {
            true => transposed(b, &picked(outs, &places), self.formulas, pull)?,
            false => by_rows(b, &picked(outs, &places), &mut pull)?,
        };
        self.is_slow |= !is_fast;
        self.bind(b, &picked(&instr.outs, &places), &tangents)
    }
}

/// Builds what can fail only if `instr` can. Nothing makes a tangent wait for its value's checks.
fn like<T>(
    b: &mut Builder,
    instr: &Instr,
    build: impl FnOnce(&mut Builder) -> Built<T>,
) -> Built<T> {
    if instr.can_fail { build(b) } else { b.trusting(build) }
}

fn picked(values: &[Value], places: &[usize]) -> Vec<Value> {
    places.iter().map(|&at| values[at]).collect()
}

/// The backward pass of one instruction.
struct Local<'a> {
    substitution: &'a Substitution,
    active: &'a [Value],
    /// An operand, a subscript, and the gradient of that part.
    given: Vec<(Value, Vec<Item>, Value)>,
}

impl Adjoints for Local<'_> {
    fn is_active(&self, primal: Value) -> bool {
        self.active.contains(&primal)
    }

    fn recall(&mut self, _: &mut Builder, primal: Value) -> Built<Value> {
        Ok(self.substitution.get(primal))
    }

    fn size(&mut self, b: &mut Builder, primal: Value, axis: usize) -> Built<Value> {
        b.size(self.substitution.get(primal), axis)
    }

    fn add(&mut self, b: &mut Builder, to: Value, gradient: Gradient) -> Built<()> {
        self.add_part(b, to, Vec::new(), gradient)
    }

    fn add_part(
        &mut self,
        _: &mut Builder,
        to: Value,
        items: Vec<Item>,
        gradient: Gradient,
    ) -> Built<()> {
        self.given.push((to, items, gradient.value));
        Ok(())
    }
}
