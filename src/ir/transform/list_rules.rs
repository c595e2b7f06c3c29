//! The derivatives of lists. A list's gradient is a sparse list, whose operations have derivatives
//! of the same kind, so tapes can be differentiated again.

use rustc_hash::FxHashMap;

use super::activity::Activity;
use super::adjoint::{Adjoint, no_rule};
use super::gradient::Gradients;
use crate::diagnostic::recurse;
use crate::ir::rule::Gradient;
use crate::ir::{Builder, Built, Dim, Instr, Item, ListOp, Op, TensorType, Type, Value};
use crate::kernels::{BinaryOp, DType};

/// By the first result of an operation, what the primal measures of the list just before it.
#[derive(Default)]
pub(super) struct Measures {
    lengths: FxHashMap<Value, Value>,
    sizes: FxHashMap<Value, Value>,
    /// Some item is inserted or removed at a position that may be near the back.
    shifts_back: bool,
}

/// Makes the primal measure its active lists, so that the adjoint never needs a list itself.
pub(super) fn measure_lists(
    b: &mut Builder,
    primal: &mut Vec<Instr>,
    active: &Activity,
) -> Measures {
    let mut measures = Measures::default();
    measures.insert_into(b, primal, active);
    measures
}

impl Measures {
    fn insert_into(&mut self, b: &mut Builder, instrs: &mut Vec<Instr>, active: &Activity) {
        use ListOp::{Get, Insert, Join, Len, Pop, Push, Remove, Set, Sizes};
        for mut instr in std::mem::take(instrs) {
            for block in &mut instr.blocks {
                recurse(|| self.insert_into(b, &mut block.instrs, active));
            }
            let mut measure = |op, dims: &[Dim]| {
                let out = b.local(Type::Tensor(TensorType::new(DType::Int64, dims.to_vec())));
                instrs.push(Instr::new(Op::List(op), &instr.args[..1], &[out], instr.site));
                out
            };
            if let Op::List(op @ (Push | Pop | Get | Set | Join { .. })) = &instr.op
                && active.has_any(&instr.outs)
            {
                self.lengths.insert(instr.outs[0], measure(Len, &[]));
                if let Join { axis, stack: false } = *op {
                    self.sizes.insert(instr.outs[0], measure(Sizes(axis), &[Dim::Unknown]));
                }
            }
            self.shifts_back |= matches!(instr.op, Op::List(Insert | Remove))
                && active.has_any(&instr.outs)
                && b.constant(instr.args[1]).is_none();
            instrs.push(instr);
        }
    }
}

impl Adjoint<'_> {
    pub(super) fn list(
        &mut self,
        b: &mut Builder,
        op: &ListOp,
        instr: &Instr,
        incoming: &[Option<Gradient>],
        gradients: &mut Gradients,
    ) -> Built<()> {
        let (list, last) = (instr.args[0], instr.args[instr.args.len() - 1]);
        match (op, incoming) {
            (ListOp::Pop, &[rest, item]) => {
                rest.map_or(Ok(()), |rest| gradients.add(b, list, rest))?;
                item.map_or(Ok(()), |item| self.add_item(b, op, instr, item, gradients))
            }
            (ListOp::Get | ListOp::Peek, &[Some(item)]) => {
                self.add_item(b, op, instr, item, gradients)
            }
            (
                ListOp::Push | ListOp::Set | ListOp::Insert | ListOp::AddAt | ListOp::Clear,
                &[Some(all)],
            ) => {
                let position = self.position(b, op, instr)?;
                if self.active.has(last) {
                    let zero = self.or_zero(b, None, last)?.value;
                    let item = b.list(ListOp::Peek, &[all.value, position, zero])?;
                    gradients.add(b, last, all.thinned(item))?;
                }
                let rest = match op {
                    ListOp::AddAt => all.value,
                    ListOp::Insert => b.list(ListOp::Remove, &[all.value, position])?,
                    // A gradient that stayed longer than its list would have to shift the excess.
                    ListOp::Push if self.measures.shifts_back => {
                        b.list(ListOp::Remove, &[all.value, position])?
                    }
                    _ => b.list(ListOp::Clear, &[all.value, position])?,
                };
                self.pass(b, gradients, list, all.with(rest))
            }
            (ListOp::Remove, &[Some(rest)]) => {
                let (position, none) = (self.position(b, op, instr)?, b.int(0));
                let absent = b.zeros(b.dtype(list), &vec![none; b.rank(list)])?;
                let all = b.list(ListOp::Insert, &[rest.value, position, absent])?;
                self.pass(b, gradients, list, rest.with(all))
            }
            (ListOp::Add, &[Some(all)]) => {
                instr.args.iter().try_for_each(|&list| self.pass(b, gradients, list, all))
            }
            (&ListOp::Join { axis, .. }, &[Some(joined)]) => {
                let so_far = self.take_or_zero(b, gradients, list)?;
                let value = self.split(b, instr, axis, joined.value, so_far.value)?;
                gradients.add(b, list, Gradient { value, zeros: so_far.zeros.max(joined.zeros) })
            }
            _ => Err(no_rule(b, instr)),
        }
    }

    /// The position, counted from the start, that `instr` reads or writes.
    fn position(&mut self, b: &mut Builder, op: &ListOp, instr: &Instr) -> Built<Value> {
        let Some(&length) = self.measures.lengths.get(&instr.outs[0]) else {
            return self.recall.value(b, instr.args[1]);
        };
        if matches!(op, ListOp::Get | ListOp::Set) && b.dim_of(instr.args[1]).is_natural() {
            return self.recall.value(b, instr.args[1]);
        }
        let length = self.recall.value(b, length)?;
        match op {
            ListOp::Push => Ok(length),
            ListOp::Pop => b.with_number(BinaryOp::Sub, length, 1),
            _ => {
                let position = self.recall.value(b, instr.args[1])?;
                b.binary(BinaryOp::Mod, position, length)
            }
        }
    }

    fn add_item(
        &mut self,
        b: &mut Builder,
        op: &ListOp,
        instr: &Instr,
        item: Gradient,
        gradients: &mut Gradients,
    ) -> Built<()> {
        let (list, position) = (instr.args[0], self.position(b, op, instr)?);
        let so_far = self.take_or_zero(b, gradients, list)?;
        let value = b.list(ListOp::AddAt, &[so_far.value, position, item.value])?;
        gradients.add(b, list, Gradient { value, zeros: so_far.zeros.max(item.zeros) })
    }

    /// Adds each item's part of `joined` to the list `so_far`.
    fn split(
        &mut self,
        b: &mut Builder,
        join: &Instr,
        axis: usize,
        joined: Value,
        so_far: Value,
    ) -> Built<Value> {
        let length = self.recall.value(b, self.measures.lengths[&join.outs[0]])?;
        let sizes = self.measures.sizes.get(&join.outs[0]).copied();
        let (sizes, start) =
            (sizes.map(|sizes| self.recall.value(b, sizes)).transpose()?, b.int(0));
        let last = b.repeat(length, &[so_far, start], &mut |b, position, carried| {
            let (mut part, mut stop) = (Item::At(position), carried[1]);
            if let Some(sizes) = sizes {
                let size = b.index(sizes, &[part])?;
                stop = b.binary(BinaryOp::Add, carried[1], size)?;
                part = Item::range(carried[1], stop);
            }
            let item = b.index(joined, &Item::on_axis(axis, part))?;
            Ok(vec![b.list(ListOp::AddAt, &[carried[0], position, item])?, stop])
        })?;
        Ok(last[0])
    }
}

/// The gradient of `list` with an item for each of its own.
pub(super) fn densify(b: &mut Builder, sparse: Value, list: Value) -> Built<Value> {
    b.map_list(list, &mut |b, position, item| {
        let zero = b.zeros_like(item)?;
        b.list(ListOp::Peek, &[sparse, position, zero])
    })
}
