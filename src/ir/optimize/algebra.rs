//! Cheaper forms of single instructions, beyond those that the builder knows.

use super::range;
use crate::ir::{Builder, Built, Instr, Item, Op, Value};
use crate::kernels::{self, BinaryOp, DType, ReduceOp};
use crate::tensor::elements;

/// A value that equals `instr` on `args`, and fails when it does.
pub(super) fn simpler(b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Option<Value>> {
    let as_op = |b: &mut Builder, op, args: &[Value]| {
        Ok(Some(b.re_emit(&Instr { op, ..instr.clone() }, args)?[0]))
    };
    match instr.op {
        Op::SumTo => match summed_axes(b, args) {
            Some(0) => Ok(Some(args[0])),
            Some(axes) => b.reduce(ReduceOp::Sum, args[0], axes, true).map(Some),
            None => Ok(None),
        },
        Op::Reduce { op, axes, keep }
            if let Some(other) = b.find(Op::Reduce { op, axes, keep: !keep }, args) =>
        {
            let reduced = if keep { Item::NewAxis } else { Item::At(b.int(0)) };
            let item = |axis: usize| if axes >> axis & 1 == 1 { reduced } else { Item::ALL };
            let items = Vec::from_iter((0..b.rank(args[0])).map(item));
            b.index(other, &items).map(Some)
        }
        Op::Update { ref items, add: true } => {
            let Some(back) = unshuffled(b, args, &Item::unite(items, &args[2..])) else {
                return Ok(None);
            };
            let gathered = b.trusting(|b| b.index(args[1], &back))?;
            b.binary(BinaryOp::Add, args[0], gathered).map(Some)
        }
        Op::Binary(BinaryOp::Chain) => {
            let is_product = b.known_number(args[1]).is_some_and(f64::is_finite)
                || b.known_number(args[0]).is_some_and(|gradient| gradient != 0.0);
            if is_product { as_op(b, Op::Binary(BinaryOp::Mul), args) } else { Ok(None) }
        }
        Op::Binary(op @ (BinaryOp::Max | BinaryOp::Min)) => {
            let is_first = range::compare(
                b,
                if op == BinaryOp::Max { BinaryOp::Ge } else { BinaryOp::Le },
                args[0],
                args[1],
            );
            Ok(is_first.map(|is_first| args[usize::from(!is_first)]))
        }
        _ => Ok(None),
    }
}

/// For floats that are added to a constant permutation of one axis, the subscript that undoes that.
fn unshuffled(b: &mut Builder, args: &[Value], items: &[Item]) -> Option<Vec<Item>> {
    let (&Item::Take(order), before) = items.split_last()? else { return None };
    let suits = b.dtype(args[0]).is_float()
        && b.type_of(args[0]) == b.type_of(args[1])
        && before.iter().all(|item| *item == Item::ALL)
        && b.dims(order) == &b.dims(args[0])[before.len()..][..1];
    let order = b.constant_array(order).filter(|_| suits)?.ok()?;
    let mut back = vec![None; order.len()];
    for (from, to) in elements(&order).enumerate() {
        *back.get_mut(usize::try_from(to).ok()?)? = Some(from as u64);
    }
    let back = back.into_iter().collect::<Option<Vec<_>>>()?;
    let back = kernels::from_bits(DType::Int64, &[back.len()], &back).ok()?;
    Some(Item::on_axis(before.len(), Item::Take(b.add_array(back))))
}

/// The axes that a `SumTo` sums, if the sizes tell.
fn summed_axes(b: &Builder, args: &[Value]) -> Option<u32> {
    let mut axes = 0;
    for (axis, (from, &size)) in b.dims(args[0]).iter().zip(&args[1..]).enumerate() {
        let to = b.dim_of(size);
        if !to.is_same(from) {
            axes |= to.is_one().then_some(1 << axis)?;
        }
    }
    Some(axes)
}
