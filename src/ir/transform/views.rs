//! Reads through views, such as `x.T[t]`, as reads of the tensor behind them. In a loop, a gradient
//! for the whole view would cost its size on each trip.

use super::adjoint::Adjoint;
use super::gradient::Gradients;
use crate::ir::primitive::TakenAxes;
use crate::ir::{Builder, Built, Instr, Item, Op, Value};
use crate::kernels::{BinaryOp, DType};

/// The whole gradient of a view of so few elements costs less than finding positions in it.
const FEW_ELEMENTS: usize = 32;

/// A subscript, and the gradient of what it reads.
type Part = (Vec<Item>, Value);

impl Adjoint<'_> {
    /// If `instr` is a view of which only parts have gradients, gives those to its operand and says so.
    pub(super) fn through_view(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        gradients: &mut Gradients,
    ) -> Built<bool> {
        if !instr.op.is_view() && instr.op != Op::Identity {
            return Ok(false);
        }
        let (x, view) = (instr.args[0], instr.outs[0]);
        let is_small = |it| b.tensor(it).exact_len().is_some_and(|len| len <= FEW_ELEMENTS);
        if !self.recall.costs_nothing_in_its_block(view) || b.rank(x) == 0 || is_small(view) {
            return Ok(false);
        }
        let Some(parts) = gradients.take_parts(view) else { return Ok(false) };
        let operands = match instr.op {
            Op::Index(_) => self.recall.values(b, &instr.args[1..])?,
            _ => Vec::new(),
        };
        for (items, gradient) in parts {
            let part = (items, gradient.value);
            let plain = match &instr.op {
                Op::Identity => Some(part.clone()),
                _ if part.0.iter().any(|item| item.is_take() || *item == Item::NewAxis) => None,
                Op::Index(outer) => nested(&Item::unite(outer, &operands), &part),
                Op::Transpose(order) => Some(permuted(b, order, &part)?),
                Op::Reshape if b.rank(x) == 1 && part.0.iter().all(Item::is_at) => {
                    let shape = self.recall.shape(b, view)?;
                    Some(run_of(b, &shape, &part)?)
                }
                _ => None,
            };
            let (items, value) = match plain {
                Some(part) => part,
                None => {
                    let shapes = [self.recall.shape(b, x)?, self.recall.shape(b, view)?];
                    scattered(b, &instr.op, &operands, &shapes, &part)?
                }
            };
            gradients.add_part(b, x, items, gradient.with(value))?;
        }
        Ok(true)
    }
}

/// One subscript for `x[outer][inner]`, unless both narrow the same axis.
fn nested(outer: &[Item], (inner, gradient): &Part) -> Option<Part> {
    let (mut inner, mut items) = (inner.iter().copied(), Vec::new());
    for &item in outer {
        items.push(match item {
            Item::At(_) => item,
            Item::NewAxis => return None,
            _ if item == Item::ALL => inner.next().unwrap_or(item),
            _ => inner.next().is_none_or(|next| next == Item::ALL).then_some(item)?,
        });
    }
    items.extend(inner);
    Some((items, *gradient))
}

fn permuted(b: &mut Builder, order: &[usize], (inner, gradient): &Part) -> Built<Part> {
    let mut items = vec![Item::ALL; order.len()];
    order.iter().zip(inner).for_each(|(&axis, &item)| items[axis] = item);
    let kept = Vec::from_iter(order.iter().copied().filter(|&axis| !items[axis].is_at()));
    let mut back = Vec::from_iter(0..kept.len());
    back.sort_by_key(|&at| kept[at]);
    Ok((items, if back.is_sorted() { *gradient } else { b.transpose(*gradient, back)? }))
}

/// Positions on the leading axes of a vector that was given `shape` name a slice of it.
fn run_of(b: &mut Builder, shape: &[Value], (items, gradient): &Part) -> Built<Part> {
    let mut leading = Vec::new();
    for (item, &size) in items.iter().zip(shape) {
        let Item::At(at) = *item else { unreachable!("all items are positions") };
        leading.push(wrapped(b, at, size)?);
    }
    let (row, width) = (offset(b, &leading, shape)?, b.product(&shape[items.len()..])?);
    if items.len() == shape.len() {
        return Ok((vec![Item::At(row)], *gradient));
    }
    let start = b.binary(BinaryOp::Mul, row, width)?;
    let stop = b.binary(BinaryOp::Add, start, width)?;
    Ok((vec![Item::range(start, stop)], b.flatten(*gradient)?))
}

/// Any part of any view, by the position of each element. `shapes` are the operand's and the view's.
fn scattered(
    b: &mut Builder,
    op: &Op,
    operands: &[Value],
    [own, shown]: &[Vec<Value>; 2],
    part: &Part,
) -> Built<Part> {
    let inner = positions(b, shown, part)?;
    let mut outer = inner.clone();
    match op {
        Op::Transpose(order) => order.iter().zip(inner).for_each(|(&axis, at)| outer[axis] = at),
        Op::Index(items) => {
            let (mut inner, mut sizes) = (inner.into_iter(), own.iter().copied());
            let mut next = || inner.next().expect("an axis of the view");
            outer.clear();
            for item in Item::unite(items, operands) {
                match item {
                    Item::NewAxis => drop(next()),
                    Item::At(at) => outer.push(wrapped(b, at, sizes.next().expect("an axis"))?),
                    _ => outer.push(along(b, item, sizes.next().expect("an axis"), next())?),
                }
            }
            outer.extend(inner);
        }
        Op::Reshape => {
            let mut rest = offset(b, &inner, shown)?;
            outer.clear();
            for &size in own[1..].iter().rev() {
                let size = b.with_number(BinaryOp::Max, size, 1)?;
                outer.insert(0, b.binary(BinaryOp::Mod, rest, size)?);
                rest = b.binary(BinaryOp::FloorDiv, rest, size)?;
            }
            outer.insert(0, rest);
        }
        _ => {
            let pairs = inner[shown.len() - own.len()..].iter().zip(own);
            outer = pairs.map(|(&at, &size)| wrapped(b, at, size)).collect::<Built<_>>()?;
        }
    }
    let (gradient, shape) = (part.1, b.shape(part.1)?);
    let item = |at| match shape.is_empty() {
        true => Ok(Item::At(at)),
        false => b.broadcast(at, &shape).map(Item::Take),
    };
    Ok((outer.into_iter().map(item).collect::<Built<_>>()?, gradient))
}

/// For each axis of a tensor of `shape`, where the elements of a part lie. They broadcast to its shape.
fn positions(b: &mut Builder, shape: &[Value], (items, gradient): &Part) -> Built<Vec<Value>> {
    let (rank, taken) = (b.rank(*gradient), TakenAxes::of(b, items));
    let ending_at = |b: &mut Builder, at: Value, end: usize| match b.rank(at) {
        0 => Ok(at),
        own => b.expand(at, ((1 << (rank - end)) - 1) << own),
    };
    let mut axes =
        (0..rank).filter(|axis| !(taken.first..taken.first + taken.count).contains(axis));
    let (mut items, mut found) = (items.iter().copied(), Vec::new());
    while let Some(&size) = shape.get(found.len()) {
        match items.next().unwrap_or(Item::ALL) {
            Item::NewAxis => drop(axes.next()),
            Item::At(at) => found.push(wrapped(b, at, size)?),
            Item::Take(at) => {
                let at = wrapped(b, at, size)?;
                found.push(ending_at(b, at, taken.first + taken.count)?);
            }
            slice => {
                let axis = axes.next().expect("an axis for each slice");
                let length = b.size(*gradient, axis)?;
                let steps = b.emit(Op::Iota, &[length])?;
                let at = along(b, slice, size, steps)?;
                found.push(ending_at(b, at, axis + 1)?);
            }
        }
    }
    Ok(found)
}

/// The positions, on an axis of `size`, that are `steps` into a `slice` which has that many.
fn along(b: &mut Builder, slice: Item, size: Value, steps: Value) -> Built<Value> {
    let Item::Slice { start, step, .. } = slice else { unreachable!("it is a slice") };
    let (zero, step) = (b.int(0), step.unwrap_or(b.int(1)));
    let last = b.with_number(BinaryOp::Sub, size, 1)?;
    let first = match start {
        None => {
            let is_backward = b.binary(BinaryOp::Lt, step, zero)?;
            b.select(is_backward, last, zero)?
        }
        Some(start) => {
            let is_negative = b.binary(BinaryOp::Lt, start, zero)?;
            let shift = b.select(is_negative, size, zero)?;
            let start = b.binary(BinaryOp::Add, start, shift)?;
            let start = b.binary(BinaryOp::Min, start, last)?;
            b.binary(BinaryOp::Max, start, zero)?
        }
    };
    let distance = b.binary(BinaryOp::Mul, steps, step)?;
    b.binary(BinaryOp::Add, first, distance)
}

/// `at`, counted from the start of an axis of `size`.
fn wrapped(b: &mut Builder, at: Value, size: Value) -> Built<Value> {
    let (at, size) = (b.cast(at, DType::Int64)?, b.with_number(BinaryOp::Max, size, 1)?);
    b.binary(BinaryOp::Mod, at, size)
}

/// The place in row-major order of `positions` on the leading axes of `shape`.
fn offset(b: &mut Builder, positions: &[Value], shape: &[Value]) -> Built<Value> {
    let zero = b.int(0);
    positions.iter().zip(shape).try_fold(zero, |offset, (&at, &size)| {
        let start = b.binary(BinaryOp::Mul, offset, size)?;
        b.binary(BinaryOp::Add, start, at)
    })
}
