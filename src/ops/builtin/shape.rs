//! Built-ins that read or change a tensor's shape.

use super::{builtin, fixed_items};
use crate::ir::{Builder, Built, Dim, Item, Op, Problem, ProblemKind, Value, check_rank};
use crate::kernels::{BinaryOp, DType};
use crate::ops::Rule::{Prelude, Typed};
use crate::ops::value::{Num, Val, promote, splat, unify};
use crate::ops::{Arg, Call, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("shape", "x", "The sizes, as a tuple; `x.shape`.", Typed(shape)),
    builtin("ndim", "x", "The number of axes; `x.ndim`.", Typed(ndim)),
    builtin("size", "x, axis=None", "The number of elements; `x.size`.", Typed(size)),
    builtin("reshape", "x, shape", "The same elements in another shape. One size may be -1.", Typed(|b, c| c.moving(b, |b, x| reshape(b, c, x)))),
    builtin("transpose", "x, axes=None", "The axes in another order, reversed by default; `x.T`.", Typed(|b, c| c.moving(b, |b, x| transpose(b, c, x)))),
    builtin("swapaxes", "x, axis1, axis2", "Two axes exchanged.", Typed(|b, c| c.moving(b, |b, x| swapaxes(b, c, x)))),
    builtin("moveaxis", "x, source, destination", "One axis moved.", Typed(|b, c| c.moving(b, |b, x| moveaxis(b, c, x)))),
    builtin("broadcast_to", "x, shape", "`x` repeated along its axes of size 1 and along new first axes.", Typed(|b, c| c.moving(b, |b, x| broadcast_to(b, c, x)))),
    builtin("expand_dims", "x, axis", "`x` with new axes of size 1.", Typed(|b, c| c.moving(b, |b, x| expand_dims(b, c, x)))),
    builtin("squeeze", "x, axis=None", "`x` without axes of size 1.", Typed(|b, c| c.moving(b, |b, x| squeeze(b, c, x)))),
    builtin("flatten", "x", "The elements as a vector.", Typed(|b, c| c.moving(b, Builder::flatten))),
    builtin("stack", "arrays, axis=0", "Joins tensors of one shape along a new axis.", Typed(|b, c| join(b, c, true))),
    builtin("concatenate", "arrays, axis=0", "Joins tensors along one of their axes.", Typed(|b, c| join(b, c, false))),
    builtin("split", "x, indices_or_sections, axis=0", "A list of equal parts, or of the parts between the given positions.", Typed(split)),
    builtin("tile", "x, reps", "`x` repeated whole along each axis.", Typed(|b, c| c.moving(b, |b, x| tile_builtin(b, c, x)))),
    builtin("flip", "x, axis=None", "The elements in reverse order along some axes.", Typed(|b, c| c.moving(b, |b, x| flip(b, c, x)))),
    builtin("roll", "x, shift, axis=None", "The elements moved along an axis, wrapping round.", Typed(|b, c| c.moving(b, |b, x| roll(b, c, x)))),
    builtin("pad", "x, pad_width, mode=\"constant\", constant_values=0", "`x` with more elements before and after each axis. The modes are constant, edge, reflect and wrap.", Typed(pad)),
    builtin("tril", "x, k=0", "`x` with zeros above diagonal `k`.", Prelude),
    builtin("triu", "x, k=0", "`x` with zeros below diagonal `k`.", Prelude),
    builtin("diag", "x, k=0", "Diagonal `k` of a matrix, or a matrix with a vector there.", Prelude),
];

fn shape(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.arg(0).number(b)?.value;
    Ok(Val::tuple(b.shape(x)?.into_iter().map(Val::weak)))
}

fn ndim(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.arg(0).number(b)?.value;
    Ok(Val::int(b, b.rank(x) as i64))
}

fn size(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.arg(0).number(b)?.value;
    let axes = call.arg(1).axes(b, b.rank(x))?;
    Ok(Val::weak(super::reduce::count(b, x, axes)?))
}

fn reshape(b: &mut Builder, call: &Call, x: Value) -> Built<Value> {
    let mut shape = call.arg(1).shape(b)?;
    infer_size(b, x, &mut shape)?;
    b.reshape(x, &shape)
}

/// Replaces a size of -1 in `shape` by what makes it hold the elements of `x`.
pub(in crate::ops) fn infer_size(b: &mut Builder, x: Value, shape: &mut [Value]) -> Built<()> {
    check_rank(shape.len())?;
    let open: Vec<_> =
        (0..shape.len()).filter(|&axis| b.known_int(shape[axis]) == Some(-1)).collect();
    let count = b.element_count(x)?;
    let others = |b: &mut Builder, shape: &[Value], axis| {
        b.product(&[&shape[..axis], &shape[axis + 1..]].concat())
    };
    match open[..] {
        [axis] => {
            let rest = others(b, shape, axis)?;
            let (total, divisor) = (b.dim_of(count), b.dim_of(rest));
            shape[axis] = match total.exact_quotient(&divisor).filter(|_| divisor != Dim::ZERO) {
                Some(size) => b.materialize(&size)?,
                None if divisor == Dim::ZERO
                    || (total.constant().is_some() && divisor.constant().is_some()) =>
                {
                    let wanted: Vec<_> = shape.iter().map(|&size| b.dim_of(size)).collect();
                    let (from, total, to) =
                        (b.show(b.dims(x)), b.show_dim(&total), b.show(&wanted));
                    return Err(Problem::mistyped(format!(
                        "cannot reshape {from:?}, which has {total:?} elements, to {to:?}"
                    )));
                }
                None => quotient(b, count, rest)?,
            };
        }
        // A size that is only known when the net runs may turn out to be the -1.
        [] => {
            let given = shape.to_vec();
            for (axis, size) in shape.iter_mut().enumerate() {
                if b.constant(*size).is_none() && !b.dim_of(*size).is_made_of_sizes() {
                    let (rest, is_open) =
                        (others(b, &given, axis)?, b.with_number(BinaryOp::Eq, *size, -1)?);
                    let (inferred, settled) =
                        (quotient(b, count, rest)?, b.with_number(BinaryOp::Gt, rest, 0)?);
                    let is_open = b.binary(BinaryOp::And, is_open, settled)?;
                    *size = b.select(is_open, inferred, *size)?;
                }
            }
        }
        _ => return Err(Problem::mistyped("only one size of a shape can be -1")),
    }
    Ok(())
}

/// `count // divisor`, or anything if the divisor is not positive, as the reshape then fails.
fn quotient(b: &mut Builder, count: Value, divisor: Value) -> Built<Value> {
    let divisor = b.with_number(BinaryOp::Max, divisor, 1)?;
    b.binary(BinaryOp::FloorDiv, count, divisor)
}

fn transpose(b: &mut Builder, call: &Call, x: Value) -> Built<Value> {
    let axes = call.arg(1);
    let rank = b.rank(x);
    let order =
        if axes.is_none() { (0..rank).rev().collect() } else { axes.distinct_axes(b, rank)? };
    if order.len() != rank {
        return Err(
            axes.expected(b, &format!("an order for all the axes of {:?}", b.show(b.dims(x))))
        );
    }
    b.transpose(x, order)
}

fn two_axes(b: &mut Builder, call: &Call, x: Value) -> Built<(usize, usize)> {
    Ok((call.arg(1).axis(b, b.rank(x))?, call.arg(2).axis(b, b.rank(x))?))
}

fn swapaxes(b: &mut Builder, call: &Call, x: Value) -> Built<Value> {
    let (first, second) = two_axes(b, call, x)?;
    let mut order: Vec<_> = (0..b.rank(x)).collect();
    order.swap(first, second);
    b.transpose(x, order)
}

fn moveaxis(b: &mut Builder, call: &Call, x: Value) -> Built<Value> {
    let (from, to) = two_axes(b, call, x)?;
    b.move_axis(x, from, to)
}

fn broadcast_to(b: &mut Builder, call: &Call, x: Value) -> Built<Value> {
    let shape = call.arg(1).shape(b)?;
    b.broadcast(x, &shape)
}

fn expand_dims(b: &mut Builder, call: &Call, x: Value) -> Built<Value> {
    let axis = call.arg(1);
    let rank = b.rank(x) + axis.each(b)?.len();
    let axes = axis.distinct_axes(b, rank)?.iter().fold(0, |mask, axis| mask | 1 << axis);
    b.expand(x, axes)
}

fn squeeze(b: &mut Builder, call: &Call, x: Value) -> Built<Value> {
    let axis = call.arg(1);
    let (axes, mut shape) = (axis.axes(b, b.rank(x))?, Vec::new());
    for (at, size) in b.shape(x)?.into_iter().enumerate() {
        match (axes >> at & 1 == 1, b.known_int(size)) {
            (true, Some(1)) => {}
            (true, None) if axis.is_none() => {
                let message = "`squeeze` cannot tell when compiling which sizes are 1";
                return Err(Problem::new(ProblemKind::NeedsSizes, message)
                    .help("name the axes, as in `axis=0`"));
            }
            (true, _) if !axis.is_none() => {
                let is_one = b.with_number(BinaryOp::Eq, size, 1)?;
                b.check_shape(
                    is_one,
                    &format!("cannot squeeze axis {at}, which has size {{}}"),
                    &[size],
                )?;
            }
            _ => shape.push(size),
        }
    }
    b.reshape(x, &shape)
}

fn join(b: &mut Builder, call: &Call, stack: bool) -> Built<Val> {
    let [arrays, axis] = call.args();
    let pick_axis = |b: &mut Builder, rank: usize| match rank + usize::from(stack) {
        0 if call.def.input.len() > 1 && matches!(arrays.val, Val::Num(_)) => {
            Err(Problem::mistyped("the tensors must be one argument")
                .help("write `concatenate([a, b])`"))
        }
        0 => Err(Problem::mistyped("cannot concatenate single numbers").help("use `stack`")),
        _ if axis.is_none() => Ok(0),
        rank => axis.axis(b, rank),
    };
    let flatten = axis.is_none() && !stack;
    let numbers = match &arrays.val {
        Val::Rows(item) if matches!(**item, Val::Num(_)) && !flatten => {
            let list = item.numbers()[0];
            let axis = pick_axis(b, b.rank(list.value))?;
            splat::refuse_stacking(b, &[list])?;
            let joined = b.join_list(list.value, axis, stack)?;
            return Ok(list.with(b, joined));
        }
        Val::Num(_) | Val::Rows(_) | Val::Iterable(_) => {
            let Num { value: rows, strength } = arrays
                .ranked(b, 1)
                .map_err(|problem| problem.help("put the tensors in one list, as in `[a, b]`"))?;
            if flatten {
                return Ok(Num { value: b.flatten(rows)?, strength }.into_val(b));
            }
            let axis = pick_axis(b, b.rank(rows) - 1)?;
            let moved = b.move_axis(rows, 0, axis)?;
            let mut shape = b.shape(moved)?;
            if !stack {
                let merged = b.product(&shape[axis..axis + 2])?;
                shape.splice(axis..axis + 2, [merged]);
            }
            return Ok(Num { value: b.reshape(moved, &shape)?, strength }.into_val(b));
        }
        _ => fixed_items(b, &arrays)?
            .iter()
            .map(|item| Ok(arrays.with(item).number(b)?.as_data(b)))
            .collect::<Built<Vec<_>>>()?,
    };
    splat::refuse_stacking(b, &numbers)?;
    let (mut parts, strength) = unify(b, &numbers)?;
    if parts.is_empty() {
        let none = b.int(0);
        return b.zeros(DType::Float64, &[none]).map(Val::weak);
    }
    if flatten {
        parts = parts.into_iter().map(|part| b.flatten(part)).collect::<Built<_>>()?;
    }
    let axis = pick_axis(b, b.rank(parts[0]))?;
    Ok(Num { value: b.emit(Op::Join { axis, stack }, &parts)?, strength }.into_val(b))
}

fn split(b: &mut Builder, call: &Call) -> Built<Val> {
    let [x, sections, axis] = call.args();
    let whole @ Num { value: x, .. } = x.number(b)?;
    let axis = axis.axis(b, b.rank(x))?;
    let size = b.size(x, axis)?;
    let cuts = match sections.val {
        Val::Num(number) if b.rank(number.value) == 0 => {
            let count = sections.natural(b)?;
            let parts = equal_parts(b, x, axis, count)?;
            return Ok(Val::List(parts.into_iter().map(|part| whole.with(b, part)).collect()));
        }
        _ => [vec![b.int(0)], sections.shape(b)?, vec![size]].concat(),
    };
    let part = |pair: &[Value]| {
        let part = b.index(x, &Item::on_axis(axis, Item::range(pair[0], pair[1])))?;
        Ok(whole.with(b, part))
    };
    Ok(Val::List(cuts.windows(2).map(part).collect::<Built<_>>()?))
}

pub(in crate::ops) fn equal_parts(
    b: &mut Builder,
    x: Value,
    axis: usize,
    count: usize,
) -> Built<Vec<Value>> {
    if count == 0 {
        return Err(Problem::mistyped("cannot split into 0 parts"));
    }
    b.spend(count)?;
    let (size, parts) = (b.size(x, axis)?, b.int(count as i64));
    let (width, left) =
        (b.binary(BinaryOp::FloorDiv, size, parts)?, b.binary(BinaryOp::Mod, size, parts)?);
    let even = b.with_number(BinaryOp::Eq, left, 0)?;
    b.check_shape(even, "cannot split an axis of size {} into {} equal parts", &[size, parts])?;
    let mut shape = b.shape(x)?;
    shape.splice(axis..=axis, [parts, width]);
    let grouped = b.reshape(x, &shape)?;
    let mut part = |at: usize| {
        let at = b.int(at as i64);
        b.index(grouped, &Item::on_axis(axis, Item::At(at)))
    };
    (0..count).map(&mut part).collect()
}

fn tile_builtin(b: &mut Builder, call: &Call, x: Value) -> Built<Value> {
    let repeats = call.arg(1).shape(b)?;
    let x = b.with_rank(x, repeats.len())?;
    let first = b.rank(x) - repeats.len();
    repeats.iter().enumerate().rev().try_fold(x, |x, (at, &count)| tile(b, x, first + at, count))
}

pub(in crate::ops) fn tile(b: &mut Builder, x: Value, axis: usize, count: Value) -> Built<Value> {
    let mut shape = b.shape(x)?;
    let spread = b.expand(x, 1 << axis)?;
    let copies = b.broadcast(spread, &[&shape[..axis], &[count], &shape[axis..]].concat())?;
    shape[axis] =
        b.size(copies, axis).and_then(|count| b.binary(BinaryOp::Mul, count, shape[axis]))?;
    b.reshape(copies, &shape)
}

fn flip(b: &mut Builder, call: &Call, x: Value) -> Built<Value> {
    let axes = call.arg(1).axes(b, b.rank(x))?;
    b.flip(x, axes)
}

fn roll(b: &mut Builder, call: &Call, x: Value) -> Built<Value> {
    let (shifts, axis) = (call.arg(1).shape(b)?, call.arg(2));
    let shape = b.shape(x)?;
    let (mut rolled, axes) = match axis.is_none() {
        true => (b.flatten(x)?, vec![0]),
        false => {
            (x, axis.each(b)?.iter().map(|axis| axis.axis(b, shape.len())).collect::<Built<_>>()?)
        }
    };
    let count = shifts.len().max(axes.len());
    if ![shifts.len(), axes.len()].iter().all(|&given| given == count || given == 1) {
        return Err(Problem::mistyped(format!(
            "there are {} shifts for {} axes",
            shifts.len(),
            axes.len()
        )));
    }
    for (&shift, &axis) in shifts.iter().cycle().zip(axes.iter().cycle()).take(count) {
        let size = b.size(rolled, axis)?;
        let (period, back) =
            (b.with_number(BinaryOp::Max, size, 1)?, b.unary(crate::kernels::UnaryOp::Neg, shift)?);
        let cut = Some(b.binary(BinaryOp::Mod, back, period)?);
        let tail = b.index(
            rolled,
            &Item::on_axis(axis, Item::Slice { start: cut, stop: None, step: None }),
        )?;
        let head = b.index(
            rolled,
            &Item::on_axis(axis, Item::Slice { start: None, stop: cut, step: None }),
        )?;
        rolled = b.emit(Op::Join { axis, stack: false }, &[tail, head])?;
    }
    b.reshape(rolled, &shape)
}

/// A pair for each of `rank` axes, from a number, a pair or a sequence of pairs.
fn pairs(b: &mut Builder, arg: &Arg, rank: usize) -> Built<Vec<[Arg; 2]>> {
    let given = arg.each(b)?;
    let nested = given.iter().any(|item| {
        item.val.items().is_some() || matches!(item.val, Val::Num(n) if b.rank(n.value) > 0)
    });
    let rows = if nested {
        given.iter().map(|row| row.each(b)).collect::<Built<_>>()?
    } else {
        vec![given]
    };
    if (rows.len() != 1 && rows.len() != rank)
        || rows.iter().any(|row| !(1..=2).contains(&row.len()))
    {
        return Err(
            arg.expected(b, &format!("a number, a pair, or a pair for each of the {rank} axes"))
        );
    }
    Ok(rows
        .iter()
        .cycle()
        .take(rank)
        .map(|row| [row[0].clone(), row[row.len() - 1].clone()])
        .collect())
}

fn pad(b: &mut Builder, call: &Call) -> Built<Val> {
    let [x, widths, mode, values] = call.args();
    // The values are stored into the tensor, which takes their dtype if it is weak.
    let (x, fills) = (x.number(b)?, values.val.numbers());
    let of = x.of(b).receiving(promote(b, &fills));
    let mut x = x.to(b, of.dtype)?;
    let (rank, mode) = (b.rank(x), mode.text(b)?);
    for (axis, (widths, values)) in
        pairs(b, &widths, rank)?.iter().zip(pairs(b, &values, rank)?).enumerate()
    {
        let widths = [widths[0].count(b)?, widths[1].count(b)?];
        let [before, after] = values.map(|value| value.number(b)?.stored(b, of.dtype));
        let values = [before?, after?];
        x = pad_axis(b, call, x, axis, (widths, values), mode)?;
    }
    Ok(Num { value: x, strength: of.strength }.into_val(b))
}

/// Pads one axis by two widths, with the two values in the mode `constant`.
pub(in crate::ops) fn pad_axis(
    b: &mut Builder,
    call: &Call,
    x: Value,
    axis: usize,
    (widths, values): ([Value; 2], [Value; 2]),
    mode: &str,
) -> Built<Value> {
    if !["constant", "edge", "reflect", "wrap"].contains(&mode) {
        return Err(Problem::mistyped(format!(
            "the mode must be constant, edge, reflect or wrap, but is {mode:?}"
        )));
    }
    let mut parts = Vec::new();
    for (side, width) in widths.into_iter().enumerate() {
        if b.known_int(width) != Some(0) {
            let mut shape = b.shape(x)?;
            let size = std::mem::replace(&mut shape[axis], width);
            parts.push(if mode == "constant" {
                b.broadcast(values[side], &shape)?
            } else {
                let (offsets, after) = (b.emit(Op::Iota, &[width])?, Val::bool(b, side == 1));
                let positions = (call.prelude)(
                    b,
                    "padding_positions",
                    &[offsets.into(), Val::weak(size), after, Val::Str(mode.into())],
                )?;
                b.index(x, &Item::on_axis(axis, Item::Take(positions.values()[0])))?
            });
        }
        parts.extend((side == 0).then_some(x));
    }
    b.emit(Op::Join { axis, stack: false }, &parts)
}
