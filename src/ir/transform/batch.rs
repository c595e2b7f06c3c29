//! Running a block for each example of a batch. A batched tensor has the batch as its first axis,
//! and a batched list is a list of batched tensors.

use super::batch_plan::{BatchPlan, Method};
use super::multiples::Multiples;
use crate::ir::rule::{Batch, Batching};
use crate::ir::{
    Block, Builder, Built, Dim, Instr, Item, ListOp, Op, Problem, Rewrite, Substitution,
    TensorType, Value,
};
use crate::kernels::{BinaryOp, ReduceOp};

/// Appends `body` for all `count` examples at once. Each of `args`, and each result, is batched.
pub(crate) fn batch(
    b: &mut Builder,
    body: &Block,
    args: &[Value],
    count: Value,
) -> Built<Vec<Value>> {
    b.spend(super::walking(&body.instrs, 0) / 32)?;
    let Some(plan) = BatchPlan::new(b, body, false) else { return in_turn(b, body, args, count) };
    let (site, substitution) = (b.site, Substitution::default());
    let mut batcher = Batcher { plan, count, substitution, multiples: None };
    batcher.inline(b, body, args)?;
    b.site = site;
    body.results.iter().map(|&result| batcher.batched(b, result)).collect()
}

/// As [`batch`], one example after another.
pub(super) fn in_turn(
    b: &mut Builder,
    body: &Block,
    args: &[Value],
    count: Value,
) -> Built<Vec<Value>> {
    let dims = |&result| b.dims(result).iter().map(|dim| b.visible_dim(dim));
    let types: Vec<_> =
        body.results.iter().map(|result| TensorType::new(b.dtype(*result), dims(result))).collect();
    for_each_example(b, count, &types, |b, example| {
        let args = args.iter().map(|&arg| b.index(arg, &[example])).collect::<Built<Vec<_>>>()?;
        Substitution::default().inline(b, body, &args)
    })
}

/// As [`batch`], for examples that are tangents of one run of a function. That prints and draws once,
/// and its results, which are the first `shared`, are not batched.
pub(super) fn batch_directions(
    b: &mut Builder,
    body: &Block,
    args: &[Value],
    count: Value,
    shared: usize,
) -> Built<Vec<Value>> {
    b.spend(super::walking(&body.instrs, 0) / 32)?;
    let (site, (values, tangents)) = (b.site, body.results.split_at(shared));
    let plan = BatchPlan::new(b, body, true).filter(|it| !values.iter().any(|&y| it.has(y)));
    if let Some(plan) = plan {
        let (substitution, multiples) = (Substitution::default(), Some(Multiples::default()));
        let mut batcher = Batcher { plan, count, substitution, multiples };
        let mut results = batcher.inline(b, body, args)?;
        b.site = site;
        for (result, &tangent) in results[shared..].iter_mut().zip(tangents) {
            *result = batcher.batched(b, tangent)?;
        }
        return Ok(results);
    }
    if super::draws(body) {
        return Err(Problem::misuse("each direction would draw its own random numbers here")
            .help("draw them before and pass them as arguments, or use `jacrev`"));
    }
    let zeros = body.params.iter().map(|&it| b.zeros_like(it)).collect::<Built<Vec<_>>>()?;
    let results = Substitution::default().inline(b, body, &zeros)?;
    b.site = site;
    let mut quiet = super::without_prints(body);
    quiet.results = tangents.to_vec();
    Ok([&results[..shared], &batch(b, &quiet, args, count)?].concat())
}

/// Stacks what `run` gives for each example, whose types are `types`.
fn for_each_example(
    b: &mut Builder,
    count: Value,
    types: &[TensorType],
    mut run: impl FnMut(&mut Builder, Item) -> Built<Vec<Value>>,
) -> Built<Vec<Value>> {
    let site = b.site;
    let empty = types.iter().map(|of| b.empty_list(of)).collect::<Built<Vec<_>>>()?;
    let lists = b.repeat(count, &empty, &mut |b, example, lists| {
        let results = run(b, Item::At(example))?;
        b.site = site;
        lists.iter().zip(results).map(|(&list, item)| b.list(ListOp::Push, &[list, item])).collect()
    })?;
    let stack = |(list, of): (Value, &TensorType)| {
        let mut shape = b.shape_or(&[&[Dim::ZERO], &of.dims[..]].concat(), 0)?;
        let none = b.zeros(of.dtype, &shape)?;
        let stacked = b.list(ListOp::Join { axis: 0, stack: true }, &[list, none])?;
        shape[0] = count;
        for (axis, _) in of.dims.iter().enumerate().filter(|(_, dim)| **dim == Dim::Unknown) {
            shape[axis + 1] = b.size(stacked, axis + 1)?;
        }
        b.re_emit(
            &Instr::new(Op::Reshape, &[], &[stacked], site),
            &[&[stacked], &shape[..]].concat(),
        )
        .map(|outs| outs[0])
    };
    lists.into_iter().zip(types).map(stack).collect()
}

struct Batcher {
    plan: BatchPlan,
    count: Value,
    substitution: Substitution,
    /// Only tangents have them, since they change how products are rounded.
    multiples: Option<Multiples>,
}

impl Rewrite for Batcher {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.substitution
    }

    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        if let Some(multiples) = &mut self.multiples
            && let Some((base, factor)) = multiples.note(b, &self.plan, instr, args)?
        {
            let base = self.aligned(b, base, b.rank(instr.outs[0]))?;
            return Ok(vec![b.trusting(|b| b.binary(BinaryOp::Chain, base, factor))?]);
        }
        match (self.plan.method(instr), &instr.op) {
            (Method::Shared, _) => self.copy(b, instr, args),
            (Method::Looped, _) => self.looped(b, instr),
            (_, Op::If) => b.branch(args[0], &mut |b, taken| {
                let arm = &instr.blocks[usize::from(!taken)];
                self.inline(b, arm, &[])?;
                self.like(b, &arm.results, &instr.outs)
            }),
            (_, Op::Loop) => {
                let body = &instr.blocks[0];
                let first =
                    [&args[..2], &self.like(b, &instr.args[2..], &body.params[1..])?].concat();
                let last = b.repeat_while(&first, &mut |b, params| {
                    let condition = self.inline(b, body, params)?[0];
                    Ok([vec![condition], self.like(b, &body.results[1..], &body.params[1..])?]
                        .concat())
                })?;
                Ok(last.into_vec())
            }
            _ if instr.is_checkpoint() => b.checkpoint(|b| self.inline(b, &instr.blocks[0], &[])),
            (_, Op::Custom) => {
                let params = &instr.blocks[0].params;
                let args = self.like(b, &instr.args, params)?;
                b.custom_like(instr, &args, &mut |b, which, given| {
                    self.inline(b, &instr.blocks[which], given)?;
                    instr.blocks[which]
                        .results
                        .iter()
                        .map(|&result| self.batched(b, result))
                        .collect()
                })
            }
            (_, Op::Check(_)) => {
                // Only a failure pays for finding the example that it names.
                let holds = b.reduce(ReduceOp::Min, args[0], b.all_axes(args[0]), false)?;
                b.branch(holds, &mut |b, holds| {
                    if holds { Ok(Vec::new()) } else { self.looped(b, instr) }
                })
            }
            _ => {
                let trusted = std::mem::replace(&mut b.trusted, !instr.can_fail);
                let outs = self.whole(b, instr);
                b.trusted = trusted;
                // What is sure to fail may never run, and a loop keeps it as it is.
                outs.or_else(|_| self.looped(b, instr))
            }
        }
    }
}

impl Batch for Batcher {
    fn count(&self) -> Value {
        self.count
    }

    fn is_batched(&self, old: Value) -> bool {
        self.plan.has(old)
    }

    fn get(&self, old: Value) -> Value {
        self.substitution.get(old)
    }

    fn batched(&self, b: &mut Builder, old: Value) -> Built<Value> {
        let new = self.substitution.get(old);
        if self.plan.has(old) { Ok(new) } else { self.spread(b, new) }
    }
}

impl Batcher {
    /// An instruction without blocks, on the whole batch.
    fn whole(&self, b: &mut Builder, instr: &Instr) -> Built<Vec<Value>> {
        let declared = instr.op.as_primitive(|primitive| match primitive.batching(&instr.args) {
            Batching::Whole { rule, .. } => rule(self, b, instr),
            Batching::Looped => unreachable!("the plan has it looped"),
        });
        Ok(vec![match (declared, &instr.op) {
            (Some(result), _) => result?,
            (_, Op::List(op)) => return self.list(b, op.clone(), &instr.args),
            (_, Op::Exact(_)) => self.broadcasting(b, instr)?,
            (_, Op::Identity | Op::StopGradient) => {
                b.emit(instr.op.clone(), &self.all(&instr.args))?
            }
            _ => return self.looped(b, instr),
        }])
    }

    fn list(&self, b: &mut Builder, op: ListOp, old: &[Value]) -> Built<Vec<Value>> {
        let mut args = self.substitution.all(old);
        let op = match op {
            ListOp::New { dtype, mut known } => {
                known.insert(0, true);
                args.insert(0, self.count);
                return Ok(vec![b.list(ListOp::New { dtype, known }, &args)?]);
            }
            ListOp::Join { axis, stack } => ListOp::Join { axis: axis + 1, stack },
            ListOp::Sizes(axis) => ListOp::Sizes(axis + 1),
            op => op,
        };
        let has_position = op.has_position();
        for (at, arg) in args.iter_mut().enumerate().filter(|(at, _)| !has_position || *at != 1) {
            *arg = self.batched(b, old[at])?;
        }
        Ok(b.emit_all(Op::List(op), &args)?.into_vec())
    }

    fn spread(&self, b: &mut Builder, shared: Value) -> Built<Value> {
        if !b.is_list(shared) {
            let shape = [vec![self.count], b.shape(shared)?].concat();
            return b.broadcast(shared, &shape);
        }
        let mut element = b.tensor(shared).clone();
        element.dims.insert(0, b.dim_of(self.count));
        let (length, empty) = (b.list(ListOp::Len, &[shared])?, b.empty_list(&element)?);
        let lists = b.repeat(length, &[empty], &mut |b, position, lists| {
            let item = b.list(ListOp::Get, &[shared, position])?;
            let item = self.spread(b, item)?;
            Ok(vec![b.list(ListOp::Push, &[lists[0], item])?])
        })?;
        Ok(lists[0])
    }

    /// The new values of `old`, each batched if the one of `targets` that it becomes is.
    fn like(&self, b: &mut Builder, old: &[Value], targets: &[Value]) -> Built<Vec<Value>> {
        let value = |(&old, &target)| match self.plan.has(target) {
            true => self.batched(b, old),
            false => Ok(self.substitution.get(old)),
        };
        old.iter().zip(targets).map(value).collect()
    }

    fn looped(&self, b: &mut Builder, instr: &Instr) -> Built<Vec<Value>> {
        let mut types = Vec::new();
        for &out in &instr.outs {
            let TensorType { dtype, dims } = b.tensor(out).clone();
            let dims = dims.iter().map(|dim| match dim.all_values(&|size| size < out) {
                true => b.materialize_with(dim, &self.substitution).map(|size| b.dim_of(size)),
                false => Ok(Dim::Unknown),
            });
            types.push(TensorType { dtype, dims: dims.collect::<Built<_>>()? });
        }
        for_each_example(b, self.count, &types, |b, example| {
            let mut own = Substitution::default();
            for old in instr.reads() {
                let new = self.substitution.get(old);
                own.bind(
                    &[old],
                    &[if self.plan.has(old) { b.index(new, &[example])? } else { new }],
                );
            }
            let args = own.all(&instr.args);
            own.copy(b, instr, &args)
        })
    }
}
