//! Each primitive on a whole batch.

use super::batch::Batcher;
use super::rules::inverse_order;
use super::subscript::TakenAxes;
use crate::ir::{Builder, Built, Draw, Instr, Item, ListOp, Op, Value};

impl Batcher {
    /// The new results of `instr`, whose arguments are now `args`.
    pub(super) fn primitive(
        &self,
        b: &mut Builder,
        instr: &Instr,
        args: &[Value],
    ) -> Built<Vec<Value>> {
        let (old, rank) = (&instr.args[..], b.rank(instr.outs[0]));
        let with_count = |at: usize| [&args[..at], &[self.count], &args[at..]].concat();
        let (op, args) = match instr.op.clone() {
            Op::List(op) => return self.list(b, op, old),
            Op::Index(items) => {
                let (items, order) = self.subscript(
                    b,
                    self.plan.has(old[0]),
                    &Item::unite(&items, &old[1..]),
                    rank,
                )?;
                let selected = b.index(args[0], &items)?;
                return Ok(vec![b.transpose(selected, order)?]);
            }
            Op::Update { items, add } => {
                return Ok(vec![self.update(b, old, &Item::unite(&items, &old[2..]), add)?]);
            }
            Op::MatMul if !self.plan.has(old[1]) && b.rank(old[1]) == 2 => {
                return Ok(vec![times_shared(b, args[0], args[1])?]);
            }
            Op::MatMul
                if !self.plan.has(old[0])
                    && b.rank(old[0]) == 2
                    && b.dims(old[1]).ends_with(&[1.into()]) =>
            {
                let (rows, matrix) = (b.transpose_matrix(args[1])?, b.transpose_matrix(args[0])?);
                let product = times_shared(b, rows, matrix)?;
                return Ok(vec![b.transpose_matrix(product)?]);
            }
            Op::Conv { .. } | Op::ConvInputGradient { .. } | Op::Pool { .. } => {
                return Ok(vec![self.on_more_images(b, instr, 1)?]);
            }
            Op::PoolScatter { .. } | Op::PoolGather(_) => {
                return Ok(vec![self.on_more_images(b, instr, 2)?]);
            }
            op if op.is_elementwise() || matches!(op, Op::MatMul | Op::Solve) => {
                (op, old.iter().map(|&old| self.aligned(b, old, rank)).collect::<Built<_>>()?)
            }
            Op::Broadcast => {
                (Op::Broadcast, [&[self.aligned(b, old[0], rank)?], &with_count(1)[1..]].concat())
            }
            op @ (Op::Reshape | Op::SumTo) => (op, with_count(1)),
            op @ Op::Random(Draw::Integers) => (op, with_count(2)),
            op @ Op::Random(_) => (op, with_count(0)),
            Op::Join { axis, stack } => {
                let parts = old.iter().map(|&part| self.batched(b, part));
                (Op::Join { axis: axis + 1, stack }, parts.collect::<Built<_>>()?)
            }
            op => (on_later_axes(op), args.to_vec()),
        };
        Ok(vec![b.emit(op, &args)?])
    }

    /// The new value of `old`, ready to broadcast against examples of `rank` axes.
    fn aligned(&self, b: &mut Builder, old: Value, rank: usize) -> Built<Value> {
        let new = self.substitution.get(old);
        if self.plan.has(old) {
            b.expand(new, ((1 << (rank - b.rank(old))) - 1) << 1)
        } else {
            Ok(new)
        }
    }

    /// A subscript that selects what `items` do from every example, and the order of axes that
    /// turns what it selects into a batch of examples of `rank` axes.
    fn subscript(
        &self,
        b: &mut Builder,
        is_batched: bool,
        items: &[Item],
        rank: usize,
    ) -> Built<(Vec<Item>, Vec<usize>)> {
        let TakenAxes { first, count, is_split } = TakenAxes::of(b, items);
        let (mut new, mut differs) = (Vec::new(), false);
        for item in items {
            new.push(match *item {
                Item::At(index) | Item::Take(index) if self.plan.has(index) => {
                    differs = true;
                    Item::Take(self.aligned(b, index, count)?)
                }
                _ => item.map(|value| self.substitution.get(value)),
            });
        }
        let mut order: Vec<_> = (0..=rank).collect();
        match (is_batched, differs) {
            (true, true) => {
                let examples = b.emit(Op::Iota, &[self.count])?;
                new.insert(0, Item::Take(b.expand(examples, ((1 << count) - 1) << 1)?));
                order[1..=first + count].rotate_left(count);
            }
            (true, false) => {
                new.insert(0, Item::ALL);
                order[..=if is_split { count } else { 0 }].rotate_right(1);
            }
            (false, _) => order[..=first].rotate_right(1),
        }
        Ok((new, order))
    }

    fn update(&self, b: &mut Builder, old: &[Value], items: &[Item], add: bool) -> Built<Value> {
        let rank = b.selection(old[0], items)?.len();
        let (items, order) = self.subscript(b, true, items, rank)?;
        let mut stored = self.aligned(b, old[1], rank.max(b.rank(old[1])))?;
        if b.rank(old[1]) > rank {
            let (mut shape, batch) = (b.shape(stored)?, usize::from(self.plan.has(old[1])));
            shape.drain(batch..shape.len() - rank);
            stored = b.reshape(stored, &shape)?;
        }
        if !order.is_sorted() {
            stored = b.with_rank(stored, rank + 1)?;
            stored = b.transpose(stored, inverse_order(&order))?;
        }
        let x = self.batched(b, old[0])?;
        b.update(x, &items, stored, add)
    }

    /// Runs a window's primitive once, on the images of all examples in its first `images` operands.
    fn on_more_images(&self, b: &mut Builder, instr: &Instr, images: usize) -> Built<Value> {
        let (mut args, mut outer) = (self.substitution.all(&instr.args), Vec::new());
        for (arg, &old) in args.iter_mut().zip(&instr.args).take(images) {
            let batched = self.batched(b, old)?;
            outer = b.shape(batched)?;
            let inner = outer.split_off(2);
            let total = b.product(&outer)?;
            *arg = b.reshape(batched, &[&[total], &inner[..]].concat())?;
        }
        if matches!(instr.op, Op::ConvInputGradient { .. }) {
            args[2] = b.product(&outer)?;
        }
        let result = b.emit(instr.op.clone(), &args)?;
        let shape = [&outer, &b.shape(result)?[1..]].concat();
        b.reshape(result, &shape)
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
        let has_position =
            matches!(op, ListOp::Get | ListOp::Set | ListOp::Peek | ListOp::Clear | ListOp::AddAt);
        for (at, arg) in args.iter_mut().enumerate().filter(|(at, _)| !has_position || *at != 1) {
            *arg = self.batched(b, old[at])?;
        }
        Ok(b.emit_all(Op::List(op), &args)?.into_vec())
    }
}

/// One product of all the rows of `a` with a matrix.
fn times_shared(b: &mut Builder, a: Value, matrix: Value) -> Built<Value> {
    let mut shape = b.shape(a)?;
    let last = shape.len() - 1;
    let flat = [b.product(&shape[..last])?, shape[last]];
    let rows = b.reshape(a, &flat)?;
    let product = b.emit(Op::MatMul, &[rows, matrix])?;
    shape[last] = b.size(matrix, 1)?;
    b.reshape(product, &shape)
}

/// `op` for an operand with one more axis in front.
fn on_later_axes(op: Op) -> Op {
    match op {
        Op::Size(axis) => Op::Size(axis + 1),
        Op::Transpose(order) => {
            Op::Transpose([0].into_iter().chain(order.iter().map(|axis| axis + 1)).collect())
        }
        Op::Reduce { op, axes, keep } => Op::Reduce { op, axes: axes << 1, keep },
        Op::ArgReduce { largest, axis, keep } => Op::ArgReduce { largest, axis: axis + 1, keep },
        Op::Scan { op, axis } => Op::Scan { op, axis: axis + 1 },
        // These work on the last axes, whatever comes before.
        op => op,
    }
}
