//! Where the axes of a subscript's result come from, and the derivatives of subscripts.

use super::adjoint::Adjoint;
use super::gradient::{Gradient, Gradients, Zeros};
use crate::ir::{Builder, Built, Graph, Instr, Item, Items, Op, Value};
use crate::kernels::{BinaryOp, DType};

/// The axes of `x[items]` that its integer tensors make.
#[derive(Clone, Copy)]
pub(super) struct TakenAxes {
    pub first: usize,
    pub count: usize,
    /// A slice stands between two indices, so these axes come first.
    pub is_split: bool,
}

impl TakenAxes {
    pub fn of(graph: &Graph, items: &[Item]) -> Self {
        let is_index = |item: &Item| item.is_at() || item.is_take();
        let first = items.iter().position(is_index).unwrap_or(0);
        let is_split = items[first..].iter().skip_while(|item| is_index(item)).any(is_index);
        let ranks = items
            .iter()
            .map(|item| if let Item::Take(indices) = item { graph.rank(*indices) } else { 0 });
        Self { first: if is_split { 0 } else { first }, count: ranks.max().unwrap_or(0), is_split }
    }
}

impl Adjoint<'_> {
    pub(super) fn index(
        &mut self,
        b: &mut Builder,
        items: &Items,
        instr: &Instr,
        dy: Gradient,
        gradients: &mut Gradients,
    ) -> Built<()> {
        let x = instr.args[0];
        if let Some(inverse) = inverse(b, x, &Item::unite(items, &instr.args[1..])) {
            let dx = b.index(dy.value, &inverse)?;
            return gradients.add(b, x, dy.with(dx));
        }
        let dy = masked(b, dy, &instr.args[1..]);
        let items = Item::unite(items, &self.recall.values(b, &instr.args[1..])?);
        gradients.add_part(b, x, items, dy)
    }

    pub(super) fn update(
        &mut self,
        b: &mut Builder,
        (items, add): (&Items, bool),
        instr: &Instr,
        dy: Gradient,
        gradients: &mut Gradients,
    ) -> Built<()> {
        let (x, stored) = (instr.args[0], instr.args[1]);
        let selection = b.selection(x, &Item::unite(items, &instr.args[2..]))?;
        let items = Item::unite(items, &self.recall.values(b, &instr.args[2..])?);
        let (zero, taken) = (b.number(b.dtype(x), 0.0), TakenAxes::of(b, &items));
        if self.active.has(stored) {
            let mut part = dy.with(b.index(dy.value, &items)?);
            if !add && taken.count > 0 {
                let last = self.last_writes(b, x, &items)?;
                let trailing = selection.len() - taken.first - taken.count;
                let last = b.expand(last, ((1 << trailing) - 1) << taken.count)?;
                part = dy.thinned(b.select(last, part.value, zero)?);
            }
            let summed = self.unbroadcast(b, part.value, &selection, stored)?;
            gradients.add(b, stored, part.with(summed))?;
        }
        if !add && self.active.has(x) {
            let rest = b.update(dy.value, &items, zero, false)?;
            let rest = masked(b, dy.thinned(rest), &instr.args[2..]);
            return gradients.add(b, x, rest);
        }
        self.pass(b, gradients, x, dy)
    }

    /// For each position that the integer tensors of `items` name, whether none names it later.
    fn last_writes(&mut self, b: &mut Builder, x: Value, items: &[Item]) -> Built<Value> {
        let mut offsets = b.int(0);
        for (axis, item) in items.iter().filter(|item| **item != Item::NewAxis).enumerate() {
            if let Item::Take(indices) = *item {
                let (size, indices) =
                    (self.recall.size(b, x, axis)?, b.cast(indices, DType::Int64)?);
                let size = b.with_number(BinaryOp::Max, size, 1)?;
                let positions = b.binary(BinaryOp::Mod, indices, size)?;
                offsets = b.binary(BinaryOp::Mul, offsets, size)?;
                offsets = b.binary(BinaryOp::Add, offsets, positions)?;
            }
        }
        self.call(b, "last_occurrences", &[offsets])
    }
}

/// A bool mask among the `operands` of a subscript selects as `where` does.
fn masked(b: &Builder, gradient: Gradient, operands: &[Value]) -> Gradient {
    let is_from_mask = |&positions: &Value| {
        let row = b.expr(positions).filter(|row| matches!(row.op, Op::Index(_)));
        row.and_then(|row| b.expr(row.args[0])).is_some_and(|all| all.op == Op::NonZero)
    };
    let zeros = if operands.iter().any(is_from_mask) { Zeros::Unselected } else { gradient.zeros };
    Gradient { zeros, ..gradient }
}

/// The subscript that undoes `items`, if they only flip axes, or add or drop some of size 1.
fn inverse(b: &mut Builder, x: Value, items: &[Item]) -> Option<Vec<Item>> {
    let first = b.int(0);
    let mut dims = b.dims(x).iter();
    let undo = |&item: &Item| match item {
        Item::NewAxis => Some(Item::At(first)),
        Item::At(_) => dims.next()?.is_one().then_some(Item::NewAxis),
        Item::Slice { start: None, stop: None, step } => {
            dims.next();
            step.is_none_or(|step| matches!(b.known_int(step), Some(1 | -1))).then_some(item)
        }
        _ => None,
    };
    items.iter().map(undo).collect()
}
