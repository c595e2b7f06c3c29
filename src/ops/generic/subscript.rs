//! Reading and writing through subscripts.

use std::rc::Rc;

use super::{get_field, set_field};
use crate::diagnostic::plural;
use crate::ir::{Builder, Built, Item, Op, Problem, ProblemKind, Value};
use crate::kernels::{BinaryOp, DType, UnaryOp, slice_span, to_usize};
use crate::ops::builtin::{MAX_AT_AN_END, Trips, arithmetic, collect};
use crate::ops::value::{Items, Iterable, Num, NumType, Rows, Val, splat};
use crate::ops::{Arg, Call};

fn index_arg(val: &Val) -> Arg {
    Arg { name: "an index", val: val.clone() }
}

pub(super) fn get(b: &mut Builder, call: &Call) -> Built<Val> {
    let (x, items) = (&call.inputs[0], &call.inputs[1..]);
    // A constant position in a tuple needs nothing of the other items.
    let picks_one =
        matches!(items, [Val::Num(at)] if b.constant(at.value).is_some()) && !x.is_opaque();
    match crate::ops::opaque(call.inputs.iter()).filter(|_| !picks_one) {
        Some(opaque) => Ok(opaque),
        None => read(b, x, items),
    }
}

fn read(b: &mut Builder, x: &Val, items: &[Val]) -> Built<Val> {
    match (x, items) {
        (Val::Num(tensor), _) => {
            // Python takes these of a single number too.
            if items.iter().all(|item| matches!(item, Val::None | Val::Ellipsis)) {
                splat::refuse(b, x)?;
            }
            splat::refuse_partial(b, x)?;
            let items = tensor_items(b, tensor.value, items)?;
            b.index(tensor.value, &items).map(|selected| tensor.with(b, selected))
        }
        (Val::Module(_), [Val::Str(name)]) => get_field(b, x, name),
        (
            Val::Tuple(_) | Val::List(_) | Val::Rows(_) | Val::Iterable(_) | Val::Module(_),
            [Val::Slice(bounds)],
        ) => slice_sequence(b, x, bounds),
        (Val::Iterable(_), [Val::Num(at)]) if b.rank(at.value) == 0 => {
            let (at, count) = (index_arg(&items[0]).count(b)?, Trips::of(b, x)?.count);
            let position = b.position_from_start(at, count)?;
            let (low, high) = (
                b.with_number(BinaryOp::Ge, position, 0)?,
                b.binary(BinaryOp::Lt, position, count)?,
            );
            let inside = b.binary(BinaryOp::And, low, high)?;
            b.check(inside, "index {} is out of range for a length of {}", &[at, count])?;
            Trips::item(b, x, position)
        }
        (Val::Iterable(_), _) => collect(b, x).and_then(|list| read(b, &list, items)),
        _ => {
            let at = position(b, x, items)?;
            item_at(b, x, at)
        }
    }
}

/// The one integer that a sequence takes.
pub(super) fn position(b: &mut Builder, x: &Val, items: &[Val]) -> Built<Value> {
    match (x, items) {
        (Val::Tuple(_) | Val::List(_) | Val::Rows(_) | Val::Module(_), [Val::Num(at)])
            if b.rank(at.value) == 0 =>
        {
            index_arg(&items[0]).count(b)
        }
        (Val::Tuple(_) | Val::List(_) | Val::Rows(_), _) => {
            Err(Problem::mistyped(format!("{} takes one integer as its index", x.describe(b)))
                .help("`array(x)` makes a tensor of it"))
        }
        _ => Err(Problem::mistyped(format!("{} cannot take this subscript", x.describe(b)))),
    }
}

fn fixed_position(at: i64, count: usize) -> Built<usize> {
    let inside = (-(count as i64)..count as i64).contains(&at);
    // In a loop, a later trip may find the list longer.
    let refuse = || {
        Problem::new(
            ProblemKind::Index,
            format!("index {at} is out of range for {}", plural(count, "item")),
        )
    };
    inside.then(|| at.rem_euclid(count as i64) as usize).ok_or_else(refuse)
}

fn field_name(b: &mut Builder, module: &Val, at: Value) -> Built<String> {
    let at = Arg { name: "the number of a field", val: at.into() }.int(b)?;
    let count = if at < 0 { Trips::of(b, module)?.unrolled } else { None };
    Ok(count.map_or(Ok(to_usize(at)), |count| fixed_position(at, count))?.to_string())
}

pub(in crate::ops) fn item_at(b: &mut Builder, x: &Val, at: Value) -> Built<Val> {
    match (x, b.known_int(at)) {
        (Val::Num(tensor), _) => {
            splat::refuse_partial(b, x)?;
            b.index(tensor.value, &[Item::At(at)]).map(|row| tensor.with(b, row))
        }
        (Val::Module(_), _) => field_name(b, x, at).and_then(|name| get_field(b, x, &name)),
        (Val::Tuple(items) | Val::List(items), Some(at)) => {
            Ok(items[fixed_position(at, items.len())?].clone())
        }
        (Val::Tuple(items) | Val::List(items), None) => pick(b, items, at),
        _ => Rows::of(b, x, None)?.get(b, at),
    }
}

/// The item of a table that a run chooses. Its lists are made once, not on each trip of a loop.
fn pick(b: &mut Builder, table: &Items, at: Value) -> Built<Val> {
    let list = Val::List(table.clone());
    let mut reads = list.values();
    reads.extend(Vec::from_iter(reads.iter().filter_map(|it| Some(b.splats.get(it)?.axes))));
    let rows = b.before_loops(&reads, |b| Rows::of(b, &list, None))?;
    // `outer[i][j]` is one item of all the rows end to end, so that the rest of its row is not read.
    if let Some((outer, row)) = table.picked().filter(|_| !table.is_empty()) {
        let all = outer.iter().flat_map(|row| row.items().expect("it is like the one picked"));
        let [height, width] = [outer, table].map(|items| b.int(items.len() as i64));
        let (row, column) = (b.position_from_start(*row, height)?, b.list_position(at, width)?);
        let start = b.binary(BinaryOp::Mul, row, width)?;
        let at = b.binary(BinaryOp::Add, start, column)?;
        let all = all.cloned().collect();
        return b.trusting(|b| pick(b, &all, at));
    }
    let mut item = rows.get(b, at)?;
    // A chain of picks from picks could be too long to drop.
    let is_picked =
        |val: &Val| matches!(val, Val::Tuple(it) | Val::List(it) if it.picked().is_some());
    if let Val::Tuple(row) | Val::List(row) = &mut item
        && !table.iter().any(|row| row.any(&is_picked))
        && table.iter().all(|row| row.items().is_some())
    {
        row.note_pick(table, at);
    }
    Ok(item)
}

fn slice_bounds(b: &mut Builder, bounds: &[Val]) -> Built<[Option<Value>; 3]> {
    let mut bound = |at: usize| match &bounds[at] {
        Val::None => Ok(None),
        val => Arg { name: "the bound of a slice", val: val.clone() }.count(b).map(Some),
    };
    Ok([bound(0)?, bound(1)?, bound(2)?])
}

fn slice_sequence(b: &mut Builder, x: &Val, bounds: &[Val]) -> Built<Val> {
    let ([start, stop, step], trips) = (slice_bounds(b, bounds)?, Trips::of(b, x)?);
    let known =
        |bound: Option<Value>| bound.map_or(Some(None), |value| b.known_int(value).map(Some));
    if let (Some(count), Some(start), Some(stop), Some(step)) =
        (trips.unrolled, known(start), known(stop), known(step))
    {
        let (items, step) = (Trips::first_items(b, x, count)?, step.unwrap_or(1));
        let (first, count) = slice_span(count, start, stop, step)?;
        let items = (0..count as i64)
            .map(|at| items[(first as i64 + at * step) as usize].clone())
            .collect();
        return Ok(if matches!(x, Val::List(_)) { Val::List(items) } else { Val::Tuple(items) });
    }
    const FEW: i64 = MAX_AT_AN_END as i64;
    if let (Val::Rows(_), Some(start @ (None | Some(0..=FEW))), Some(stop), Some(None | Some(1))) =
        (x, known(start), known(stop), known(step))
        && stop.is_none_or(|stop| (-FEW..0).contains(&stop))
    {
        return trimmed(b, x, start.unwrap_or(0), -stop.unwrap_or(0));
    }
    let positions = b.emit(Op::Iota, &[trips.count])?;
    let positions = b.index(positions, &[Item::Slice { start, stop, step }])?;
    // The first position, if there is any.
    let (count, one) = (b.size(positions, 0)?, b.int(1));
    let first = b.index(positions, &[Item::Slice { start: None, stop: Some(one), step: None }])?;
    let first = b.reduce(crate::kernels::ReduceOp::Sum, first, 1, false)?;
    let range = Val::Iterable(Rc::new(Iterable::Range {
        start: first,
        step: step.unwrap_or(one),
        count,
        unroll: false,
    }));
    crate::ops::builtin::append_each(b, &Val::List([].into()), count, |b, at| {
        let at = Trips::item(b, &range, at)?.values()[0];
        Trips::item(b, x, at)
    })
}

/// `list` without so many items at its front and at its back, in place if nothing else needs it.
fn trimmed(b: &mut Builder, list: &Val, front: i64, back: i64) -> Built<Val> {
    let (length, mut rows) = (Trips::of(b, list)?.count, Rows::of(b, list, None)?);
    for from_end in 1..=back {
        let at = b.with_number(BinaryOp::Sub, length, from_end as f64)?;
        rows.remove(b, at)?;
    }
    let first = b.int(0);
    (0..front).try_for_each(|_| rows.remove(b, first))?;
    Ok(rows.into_val(b))
}

/// A subscript of `x` as primitives take it: without `...`, and with positions for masks.
pub(crate) fn tensor_items(b: &mut Builder, x: Value, given: &[Val]) -> Built<Vec<Item>> {
    let given = if let [Val::Tuple(items)] = given { items } else { given };
    let mut tensors = Vec::new();
    for val in given {
        tensors.push(match val {
            Val::None | Val::Ellipsis | Val::Slice(_) => None,
            _ => Some(index_tensor(b, val)?),
        });
    }
    let width = |val: &Val, tensor: Option<Value>| match tensor {
        Some(mask) if b.dtype(mask) == DType::Bool => b.rank(mask),
        _ => usize::from(!matches!(val, Val::None | Val::Ellipsis)),
    };
    let used: usize = given.iter().zip(&tensors).map(|(val, &tensor)| width(val, tensor)).sum();
    let Some(spare) = b.rank(x).checked_sub(used) else {
        return Err(Problem::mistyped(format!(
            "too many indices: {used} for a tensor of shape {:?}",
            b.show(b.dims(x))
        )));
    };
    let ellipses: Vec<_> =
        (0..given.len()).filter(|&at| matches!(given[at], Val::Ellipsis)).collect();
    match ellipses[..] {
        [_, _, ..] => return Err(Problem::mistyped("a subscript can have only one `...`")),
        // NumPy lets even an empty `...` separate index tensors, which moves their axes.
        [at] if spare == 0
            && tensors[0].is_none()
            && [&tensors[..at], &tensors[at..]]
                .iter()
                .all(|side| side.iter().any(Option::is_some))
            && tensors.iter().flatten().any(|&tensor| b.rank(tensor) > 0) =>
        {
            return Err(Problem::mistyped("`...` stands for no axis here, between index tensors")
                .help("leave it out"));
        }
        _ => {}
    }
    let (mut items, mut axis) = (Vec::new(), 0);
    for (val, tensor) in given.iter().zip(tensors) {
        let before = items.len();
        match (val, tensor) {
            (Val::None, _) => items.push(Item::NewAxis),
            (Val::Slice(bounds), _) => {
                let [start, stop, step] = slice_bounds(b, bounds)?;
                items.push(Item::Slice {
                    start,
                    stop,
                    step: step.filter(|&step| b.known_int(step) != Some(1)),
                });
            }
            (_, None) => items.extend(std::iter::repeat_n(Item::ALL, spare)),
            (_, Some(mask)) if b.dtype(mask) == DType::Bool => {
                check_mask(b, x, axis, mask)?;
                let positions = b.emit(Op::NonZero, &[mask])?;
                for row in 0..b.rank(mask) {
                    items.push(Item::Take(b.row(positions, row)?));
                }
            }
            (_, Some(at)) if b.rank(at) == 0 => items.push(Item::At(b.cast(at, DType::Int64)?)),
            (_, Some(positions)) => items.push(Item::Take(positions)),
        }
        axis += items[before..].iter().filter(|item| **item != Item::NewAxis).count();
    }
    Ok(items)
}

fn index_tensor(b: &mut Builder, val: &Val) -> Built<Value> {
    splat::refuse(b, val)?;
    match val.number(b)? {
        Some(mask) if b.dtype(mask.value) == DType::Bool && b.rank(mask.value) > 0 => {
            Ok(mask.value)
        }
        _ => index_arg(val).indices(b).map_err(|_| {
            Problem::mistyped(format!(
                "an index must be an integer, a slice or a mask, but this is {}",
                val.describe(b)
            ))
            .help("`/` gives a float, and `zeros` makes floats: use `//` or `dtype=int32`, or convert with `int64(i)`")
        }),
    }
}

fn check_mask(b: &mut Builder, x: Value, first: usize, mask: Value) -> Built<()> {
    for axis in 0..b.rank(mask) {
        let pattern = format!(
            "the mask has size {{}} where axis {} of the tensor has size {{}}",
            first + axis
        );
        b.check_sizes((mask, axis), (x, first + axis), &pattern)?;
    }
    Ok(())
}

pub(super) fn add(b: &mut Builder, call: &Call, x: Val) -> Built<Val> {
    let op = if call.flag(b, "subtract", false)? { BinaryOp::Sub } else { BinaryOp::Add };
    set(b, call, x, Some(op))
}

/// `x[items] = v`, or `x[items] op= v`.
pub(super) fn set(b: &mut Builder, call: &Call, mut x: Val, op: Option<BinaryOp>) -> Built<Val> {
    let (items, mut value) = (&call.inputs[2..], call.arg(1));
    if let Val::Num(tensor) = x {
        splat::refuse_partial(b, &x)?;
        value.val = value.number(b)?.into();
        let NumType { dtype, strength } = tensor.of(b).receiving(value.number(b)?.as_data(b).of(b));
        let x = tensor.to(b, dtype)?;
        return Ok(Num { value: store(b, call, x, items, value, op)?, strength }.into());
    }
    if let Some(op) = op {
        let old = value.with(&read(b, &x, items)?);
        let name = if op == BinaryOp::Add { "add_values" } else { "subtract_values" };
        value.val = (call.prelude)(b, name, &[old.val, value.val])?;
    }
    let at = match (&x, items) {
        (Val::Tuple(_), _) => {
            return Err(Problem::mistyped("a tuple cannot be changed").help("use a list"));
        }
        (Val::Module(_), [Val::Str(name)]) => return set_field(b, x, name, &value.val),
        _ => position(b, &x, items)?,
    };
    match (&mut x, b.known_int(at)) {
        (Val::Module(_), _) => {
            field_name(b, &x, at).and_then(|name| set_field(b, x, &name, &value.val))
        }
        (Val::List(items), Some(at)) => {
            items.set(b, fixed_position(at, items.len())?, value.val)?;
            Ok(x)
        }
        _ => {
            let mut rows = Rows::of(b, &x, Some(&value.val))?;
            rows.set(b, at, &value.val)?;
            Ok(rows.into_val(b))
        }
    }
}

fn store(
    b: &mut Builder,
    call: &Call,
    x: Value,
    given: &[Val],
    value: Arg,
    op: Option<BinaryOp>,
) -> Built<Value> {
    let (dtype, number) = (b.dtype(x), value.number(b)?);
    if !number.is_weak() && (b.dtype(number.value), dtype) == (DType::Float64, DType::Float32) {
        call.warnings
            .borrow_mut()
            .push("float64 data is stored into a float32 tensor, and loses digits".into());
    }
    let is_whole = b.known_number(number.value).is_some_and(|known| known.fract() == 0.0);
    let is_cut = dtype.is_int() && b.dtype(number.value).is_float();
    if is_cut && !is_whole {
        let advice = "make the tensor a float one, or say that it is meant with `int(...)`";
        call.warnings.borrow_mut().push(format!(
            "a float is stored into an integer tensor, and loses its fraction: {advice}"
        ));
    }
    // One number through a mask of the whole tensor needs no positions.
    if let ([Val::Num(mask)], None, 0) = (given, op, b.rank(number.value))
        && b.dtype(mask.value) == DType::Bool
        && b.rank(mask.value) == b.rank(x)
    {
        check_mask(b, x, 0, mask.value)?;
        let (shape, number) = (b.shape(x)?, number.stored(b, dtype)?);
        let mask = b.reshape(mask.value, &shape)?;
        return b.select(mask, number, x);
    }
    let items = tensor_items(b, x, given)?;
    let is_element = b.selection(x, &items)?.is_empty();
    let is_narrowed = dtype.is_int() && number.of(b).promote(dtype.into()).dtype != dtype;
    let mut stored = number;
    match op {
        // The sum must be formed in the wider kind, and only then cut.
        Some(op) if dtype == DType::Bool || is_cut || (is_narrowed && is_element) => {
            if is_cut && !is_element {
                return Err(Problem::mistyped(format!(
                    "cannot add {} into {} in place",
                    number.describe(b),
                    Num::from(x).describe(b)
                ))
                .help("make the tensor a float one, or convert what is added"));
            }
            let old = value.with(&b.index(x, &items)?.into());
            let sum = arithmetic(b, op, [old, value.with(&number.into())])?;
            stored = sum.numbers()[0];
        }
        Some(op) => {
            let added = number.stored(b, dtype)?;
            let added = if op == BinaryOp::Sub { b.unary(UnaryOp::Neg, added)? } else { added };
            return b.update(x, &items, added, true);
        }
        None => {}
    }
    let stored = stored.stored(b, dtype)?;
    b.update(x, &items, stored, false)
}
