//! Lists, tuples and iterables.

use std::rc::Rc;

use super::builtin;
use super::make::trip_count;
use crate::ir::{Builder, Built, Problem, ProblemKind, Value};
use crate::kernels::{BinaryOp, to_usize};
use crate::ops::Rule::{Structural, Typed};
use crate::ops::generic::item_at;
use crate::ops::value::{Form, Iterable, Rows, Val};
use crate::ops::{Arg, Call, OpDef};

/// A list that is made by repeating or collecting holds at most this many items one by one.
const MAX_FIXED: i64 = 64;

/// So many items are put before a list, or sliced off an end of it, one by one and in place.
pub(in crate::ops) const MAX_AT_AN_END: usize = 8;

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("len", "x", "The number of items, or the size of the first axis.", Typed(|b, c| Ok(Val::weak(Trips::of(b, &c.inputs[0])?.count)))),
    builtin("range", "start, stop=None, step=1", "The weak integers up to `stop`, to loop over.", Typed(|b, c| range(b, c, false))),
    builtin("unroll", "start, stop=None, step=1", "`range` with the loop's body repeated, so that the variable is a constant.", Typed(|b, c| range(b, c, true))),
    builtin("enumerate", "iterable, start=0", "Pairs of a position and an item.", Typed(enumerate)),
    builtin("zip", "*iterables", "Tuples of the items at one position, up to the shortest's end.", Typed(|_, c| Ok(iterable(Iterable::Zip(c.inputs[0].items().unwrap_or_default().into()))))),
    builtin("reversed", "iterable", "The items, last first.", Typed(|_, c| Ok(iterable(Iterable::Reversed(c.inputs[0].clone()))))),
    builtin("list", "iterable=None", "The items as a list.", Typed(|b, c| if c.arg(0).is_none() { Ok(Val::List([].into())) } else { collect(b, &c.inputs[0]) })),
    builtin("tolist", "x", "The elements as nested lists.", Typed(|b, c| c.arg(0).number(b).and_then(|x| nested_lists(b, &x.into())))),
    builtin("tuple", "iterable", "The items as a tuple; their number must be known when compiling.", Typed(|b, c| Ok(Val::tuple(fixed_items(b, &c.arg(0))?)))),
    builtin("leaves", "m", "The tensors of a Module, as a tuple.", Typed(leaves)),
    builtin("slice", "start, stop, step=None", "`start:stop:step`, for a subscript.", Structural(|_, c| Ok(Val::Slice(c.inputs[..].into())))),
];

fn iterable(iterable: Iterable) -> Val {
    Val::Iterable(Rc::new(iterable))
}

fn range(b: &mut Builder, call: &Call, unroll: bool) -> Built<Val> {
    let [start, stop, step] = call.args();
    for bound in [&start, &stop, &step].into_iter().filter(|bound| unroll && !bound.is_none()) {
        bound.int(b).map_err(|problem| {
            Problem::new(
                problem.kind,
                "the bounds of `unroll` must be integers that are known when compiling",
            )
            .help("use `range`")
        })?;
    }
    let bounds = if stop.is_none() {
        (b.int(0), Arg { name: stop.name, ..start }.count(b)?)
    } else {
        (start.count(b)?, stop.count(b)?)
    };
    let step = step.count(b)?;
    let count = trip_count(b, bounds.0, bounds.1, step)?;
    Ok(iterable(Iterable::Range { start: bounds.0, step, count, unroll }))
}

fn enumerate(b: &mut Builder, call: &Call) -> Built<Val> {
    Ok(iterable(Iterable::Enumerate(call.inputs[0].clone(), call.arg(1).count(b)?)))
}

fn leaves(b: &mut Builder, call: &Call) -> Built<Val> {
    if call.inputs[0].any(&|val| matches!(val, Val::Rows(_))) {
        return Err(call.arg(0).expected(b, "free of lists whose length is not a constant"));
    }
    Ok(Val::tuple(call.inputs[0].numbers()))
}

/// How a loop goes over a value.
pub(crate) struct Trips {
    pub count: Value,
    /// The most trips, if the items may differ in type, so that the body must be repeated.
    pub unrolled: Option<usize>,
}

impl Trips {
    pub fn of(b: &mut Builder, val: &Val) -> Built<Self> {
        let looped = |count| Ok(Self { count, unrolled: None });
        let fixed = |b: &mut Builder, count: usize| {
            Ok(Self { count: b.int(count as i64), unrolled: Some(count) })
        };
        match val {
            Val::Tuple(items) | Val::List(items) => fixed(b, items.len()),
            Val::Module(fields) if fields.is_empty() || fields.contains_key("0") => {
                b.spend(fields.len() / 16)?;
                fixed(
                    b,
                    (0..).take_while(|at: &usize| fields.contains_key(&*at.to_string())).count(),
                )
            }
            Val::Num(number) if b.rank(number.value) > 0 => looped(b.size(number.value, 0)?),
            Val::Rows(item) => {
                looped(item.charge(b).and_then(|()| b.list_length(item.values()[0]))?)
            }
            Val::Iterable(iterable) => match &**iterable {
                Iterable::Range { count, unroll: true, .. } => {
                    fixed(b, to_usize(b.known_int(*count).expect("constant bounds")))
                }
                Iterable::Range { count, .. } => looped(*count),
                Iterable::Enumerate(inner, _) | Iterable::Reversed(inner) => Self::of(b, inner),
                Iterable::Zip(parts) => {
                    b.spend(parts.len())?;
                    let each =
                        parts.iter().map(|part| Self::of(b, part)).collect::<Built<Vec<_>>>()?;
                    let Some(first) = each.first() else { return fixed(b, 0) };
                    let count = each[1..].iter().try_fold(first.count, |count, part| {
                        b.binary(BinaryOp::Min, count, part.count)
                    })?;
                    Ok(Self { count, unrolled: each.iter().filter_map(|part| part.unrolled).min() })
                }
            },
            Val::Module(_) => Err(Problem::mistyped("the Module has no numbered fields")
                .help("`leaves(m)` gives its tensors")),
            _ => {
                let problem = Problem::mistyped(format!("{} has no items", val.describe(b)));
                let is_count = matches!(val, Val::Num(count) if b.dtype(count.value).is_int());
                Err(if is_count {
                    problem.help("to count up to it, use `range(n)`")
                } else {
                    problem
                })
            }
        }
    }

    /// The item of `val` at `position`, which is less than its count.
    pub fn item(b: &mut Builder, val: &Val, position: Value) -> Built<Val> {
        let Val::Iterable(iterable) = val else {
            return b.trusting(|b| item_at(b, val, position));
        };
        match &**iterable {
            Iterable::Range { start, step, .. } => {
                let offset = b.binary(BinaryOp::Mul, position, *step)?;
                Ok(Val::weak(b.binary(BinaryOp::Add, *start, offset)?))
            }
            Iterable::Zip(parts) => {
                b.spend(parts.len())?;
                let items = parts.iter().map(|part| Self::item(b, part, position));
                Ok(Val::Tuple(items.collect::<Built<_>>()?))
            }
            Iterable::Enumerate(inner, start) => Ok(Val::tuple([
                Val::weak(b.binary(BinaryOp::Add, *start, position)?),
                Self::item(b, inner, position)?,
            ])),
            Iterable::Reversed(inner) => {
                let count = Self::of(b, inner)?.count;
                let last = b.with_number(BinaryOp::Sub, count, 1)?;
                let position = b.binary(BinaryOp::Sub, last, position)?;
                Self::item(b, inner, position)
            }
        }
    }

    pub fn first_items(b: &mut Builder, val: &Val, count: usize) -> Built<Vec<Val>> {
        b.spend(count)?;
        let mut item = |at: usize| {
            let at = b.int(at as i64);
            Self::item(b, val, at)
        };
        (0..count).map(&mut item).collect()
    }
}

/// The items of a sequence whose length must be known when compiling.
pub(in crate::ops) fn fixed_items(b: &mut Builder, arg: &Arg) -> Built<Vec<Val>> {
    if let Some(items) = arg.val.items() {
        return Ok(items.to_vec());
    }
    let count = Trips::of(b, &arg.val).map_err(|_| arg.expected(b, "a list or a tuple"))?.count;
    let count = b.known_int(count).ok_or_else(|| {
        let demand = "must have a length that is known when compiling".into();
        Problem::demand(ProblemKind::NeedsSizes, arg.name, demand)
    })?;
    Trips::first_items(b, &arg.val, to_usize(count))
}

/// The items of anything that a loop can go over, as a list.
pub(crate) fn collect(b: &mut Builder, val: &Val) -> Built<Val> {
    extend(b, &Val::List([].into()), val)
}

fn nested_lists(b: &mut Builder, val: &Val) -> Built<Val> {
    let Val::Num(x) = val else { return Ok(val.clone()) };
    if b.rank(x.value) == 0 {
        return Ok(val.clone());
    }
    let count = b.size(x.value, 0)?;
    let item = |b: &mut Builder, at| Trips::item(b, val, at).and_then(|row| nested_lists(b, &row));
    match b.known_int(count).filter(|&count| count <= MAX_FIXED) {
        Some(count) => {
            let rows = Trips::first_items(b, val, to_usize(count))?;
            Ok(Val::List(rows.iter().map(|row| nested_lists(b, row)).collect::<Built<_>>()?))
        }
        None => append_each(b, &Val::List([].into()), count, item).map_err(|problem| {
            match (problem.kind, b.rank(x.value)) {
                (ProblemKind::Type, 3..) => {
                    Problem::mistyped("lists whose lengths are not constants nest only two deep")
                        .help("`list(x)` splits the first axis alone")
                }
                _ => problem,
            }
        }),
    }
}

fn extend(b: &mut Builder, list: &Val, more: &Val) -> Built<Val> {
    let trips = Trips::of(b, more)?;
    match b.known_int(trips.count).filter(|&count| count <= MAX_FIXED || trips.unrolled.is_some()) {
        Some(count) => {
            let items = Trips::first_items(b, more, to_usize(count))?;
            match list {
                Val::List(old) => Ok(Val::List([&old[..], &items[..]].concat().into())),
                _ => items.iter().try_fold(list.clone(), |list, item| append(b, list, item)),
            }
        }
        None => append_each(b, list, trips.count, |b, at| Trips::item(b, more, at)),
    }
}

/// `list` with `item(0)` to `item(count - 1)` appended by a loop.
pub(in crate::ops) fn append_each(
    b: &mut Builder,
    list: &Val,
    count: Value,
    item: impl Fn(&mut Builder, Value) -> Built<Val>,
) -> Built<Val> {
    // A block that is thrown away shows the items' type.
    let (_, sample) = b.scoped(|b| {
        let at = b.trip_param();
        item(b, at)
    })?;
    let mut rows = Rows::of(b, list, Some(&sample))?;
    rows.repeat(b, count, |rows, b, at| item(b, at).and_then(|item| rows.push(b, &item)))?;
    Ok(rows.into_val(b))
}

/// `items + list`, which leaves the items of `list` where they are.
fn prepend(b: &mut Builder, items: &[Val], list: &Val) -> Built<Val> {
    let front = b.int(0);
    items.iter().rev().try_fold(list.clone(), |list, item| {
        let mut rows = Rows::of(b, &list, Some(item))?;
        rows.insert(b, front, item)?;
        Ok(rows.into_val(b))
    })
}

pub(in crate::ops) fn append(b: &mut Builder, mut list: Val, item: &Val) -> Built<Val> {
    if let Val::List(items) = &mut list {
        items.push(b, item.clone())?;
        return Ok(list);
    }
    if !matches!(list, Val::Rows(_)) {
        return Err(Problem::mistyped(format!(
            "only a list can be appended to, but this is {}",
            list.describe(b)
        ))
        .help("start with `ys = []`, and `stack(ys)` at the end"));
    }
    let mut rows = Rows::of(b, &list, Some(item))?;
    rows.push(b, item)?;
    Ok(rows.into_val(b))
}

/// Python's `+` and `*` on sequences and strings; `None` if the operands are to be tensors.
pub(super) fn operator(
    b: &mut Builder,
    op: BinaryOp,
    left: &Arg,
    right: &Arg,
) -> Built<Option<Val>> {
    let is_sequence = |arg: &Arg| matches!(arg.val, Val::Tuple(_) | Val::List(_) | Val::Rows(_));
    let is_count = |b: &Builder, arg: &Arg| matches!(arg.val, Val::Num(n) if b.rank(n.value) == 0 && b.dtype(n.value).is_int());
    Ok(Some(match (op, &left.val, &right.val) {
        (BinaryOp::Add, Val::Str(x), Val::Str(y)) => Val::Str([&**x, y].concat().into()),
        (BinaryOp::Add, Val::Tuple(x), Val::Tuple(y) | Val::List(y)) => {
            Val::Tuple([&x[..], y].concat().into())
        }
        (BinaryOp::Add, Val::Tuple(items), Val::Rows(_)) => {
            extend(b, &Val::List(items.clone()), &right.val)?
        }
        (BinaryOp::Add, Val::List(items), Val::Rows(item))
            if items.len() <= MAX_AT_AN_END
                && let Form::Rows(_) =
                    Form::rows(b, items.iter().chain([&**item]).map(|it| Form::of(b, it))) =>
        {
            prepend(b, items, &right.val)?
        }
        // `xs += range(n)` extends a list.
        (BinaryOp::Add, Val::List(_) | Val::Rows(_), more) if more.is_sequence() => {
            extend(b, &left.val, &right.val)?
        }
        (BinaryOp::Mul, ..) if is_sequence(left) && is_count(b, right) => {
            repeat(b, &left.val, right)?
        }
        (BinaryOp::Mul, ..) if is_sequence(right) && is_count(b, left) => {
            repeat(b, &right.val, left)?
        }
        (BinaryOp::Lt | BinaryOp::Le | BinaryOp::Gt | BinaryOp::Ge, ..)
            if is_sequence(left) && is_sequence(right) =>
        {
            return Err(Problem::mistyped("tuples and lists have no order")
                .help("use `array(a) < array(b)` to compare item by item"));
        }
        _ => return Ok(None),
    }))
}

fn repeat(b: &mut Builder, sequence: &Val, times: &Arg) -> Built<Val> {
    let copies = |b: &mut Builder, items: &[Val], times: i64| {
        let count = items.len().saturating_mul(to_usize(times.max(0)));
        b.spend(count).map(|()| items.iter().cycle().take(count).cloned().collect())
    };
    let count = times.count(b)?;
    match (sequence, b.known_int(count)) {
        (Val::Tuple(items), _) => {
            times.int(b).and_then(|times| copies(b, items, times)).map(Val::Tuple)
        }
        (Val::List(items), Some(times @ ..=MAX_FIXED)) => copies(b, items, times).map(Val::List),
        _ => {
            let length = Trips::of(b, sequence)?.count;
            let total = b.binary(BinaryOp::Mul, length, count)?;
            if let Some(total @ 0..) = b.known_int(total) {
                let bytes = to_usize(total).saturating_mul(size_of::<crate::kernels::Array>());
                crate::kernels::memory::check_room(bytes)?;
            }
            append_each(b, &Val::List([].into()), total, |b, at| {
                let at = if b.known_int(length) == Some(1) {
                    b.int(0)
                } else {
                    b.binary(BinaryOp::Mod, at, length)?
                };
                Trips::item(b, sequence, at)
            })
        }
    }
}
