//! Built-ins that sort, search and pick.

use super::builtin;
use super::compare::comparable;
use super::reduce::along;
use crate::ir::{Builder, Built, Op, Problem, Value};
use crate::kernels::DType;
use crate::ops::Rule::Typed;
use crate::ops::value::Val;
use crate::ops::{Call, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("sort", "x, axis=-1", "`x` in rising order, with NaN last.", Typed(sort)),
    builtin("argsort", "x, axis=-1", "The int64 positions that sort `x`. Equal elements keep their order.", Typed(|b, c| c.arg(0).number(b).and_then(|x| Ok(sorting(b, c, x.value)?.1.into())))),
    builtin("topk", "x, k", "The `k` largest along the last axis, largest first, and their int64 positions.", Typed(topk)),
    builtin("take_along_axis", "x, indices, axis=-1", "Picks along one axis, with an index for each position of the others.", Typed(take_along_axis)),
    builtin("nonzero", "x", "For each axis, the int64 positions of the elements that are not zero.", Typed(nonzero)),
    builtin("searchsorted", "a, v, side=\"left\"", "The int64 positions at which `v` would go into the sorted vector `a`.", Typed(searchsorted)),
];

fn pick(b: &mut Builder, x: Value, indices: Value, axis: usize) -> Built<Value> {
    let items = b.along_axis(x, indices, axis)?;
    b.index(x, &items)
}

/// The tensor to sort, the positions that sort it, and the axis.
fn sorting(b: &mut Builder, call: &Call, x: Value) -> Built<(Value, Value, usize)> {
    let (x, axis) = along(b, x, &call.arg(1))?;
    let last = b.rank(x) - 1;
    let rows = b.move_axis(x, axis, last)?;
    let order = b.emit(Op::ArgSort, &[rows])?;
    Ok((x, b.move_axis(order, last, axis)?, axis))
}

fn sort(b: &mut Builder, call: &Call) -> Built<Val> {
    call.moving(b, |b, x| {
        let (x, order, axis) = sorting(b, call, x)?;
        pick(b, x, order, axis)
    })
}

fn topk(b: &mut Builder, call: &Call) -> Built<Val> {
    let (x, k) = (call.arg(0).ranked(b, 1)?, call.arg(1).count(b)?);
    let best = b.emit(Op::TopK, &[x.value, k])?;
    let largest = pick(b, x.value, best, b.rank(x.value) - 1)?;
    Ok(Val::tuple([x.with(b, largest), best.into()]))
}

fn take_along_axis(b: &mut Builder, call: &Call) -> Built<Val> {
    let [x, indices, axis] = call.args();
    let (number, positions) = (x.number(b)?, indices.indices(b)?);
    let (x, axis) = along(b, number.value, &axis)?;
    if b.rank(positions) != b.rank(x) {
        return Err(
            indices.expected(b, &format!("of the same rank as the {:?} tensor", b.show(b.dims(x))))
        );
    }
    pick(b, x, positions, axis).map(|picked| number.with(b, picked))
}

pub(super) fn nonzero(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.arg(0).ranked(b, 1)?.value;
    let mask = b.cast(x, DType::Bool)?;
    let positions = b.emit(Op::NonZero, &[mask])?;
    Ok(Val::tuple((0..b.rank(x)).map(|axis| b.row(positions, axis)).collect::<Built<Vec<_>>>()?))
}

fn searchsorted(b: &mut Builder, call: &Call) -> Built<Val> {
    let [sorted, values, side] = call.args();
    let pair = [sorted.number(b)?, values.number(b)?];
    if b.rank(pair[0].value) != 1 {
        return Err(sorted.expected(b, "a vector"));
    }
    let right = match side.text(b)? {
        "left" => false,
        "right" => true,
        other => {
            return Err(Problem::mistyped(format!(
                "`side` must be \"left\" or \"right\", but is {other:?}"
            )));
        }
    };
    let dtype = comparable(b, pair);
    let pair = [pair[0].to(b, dtype)?, pair[1].to(b, dtype)?];
    Ok(b.emit(Op::SearchSorted { right }, &pair)?.into())
}
