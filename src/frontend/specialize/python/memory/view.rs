//! A view is a base and the steps that select it. A write to it is a write to the base.

use std::rc::Rc;

use super::object::{LEVELS, Sort};
use super::template::Template;
use crate::ir::{Builder, Built, Dim, Item, Op, Problem, Value};
use crate::kernels::BinaryOp::{Add, And, Ge, Lt, Max, Min, Mul};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Index(Vec<Item>),
    Transpose(Vec<usize>),
    Reshape(Vec<Value>),
    Broadcast(Vec<Value>),
    /// The imaginary part, or else the real one.
    Part(bool),
    /// Selects everything, and forbids writes.
    ReadOnly,
    Item(Rc<Taken>),
}

/// A mutable part of an item of a list whose length is not a constant.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Taken {
    pub at: Value,
    /// The position in each record on the way from the item.
    pub path: Vec<usize>,
    pub sort: Sort,
    /// 1 for the first cell on that way.
    pub level: usize,
    /// The list's counts when it was taken, and the item as it was then.
    pub changes: [Value; LEVELS],
    pub item: Rc<Template>,
    pub copy: Vec<Value>,
    /// Its count tells whether any item is held.
    pub token: Rc<()>,
}

impl Step {
    pub fn map(&self, change: &mut dyn FnMut(Value) -> Value) -> Self {
        let mut each = |values: &[Value]| values.iter().map(|&value| change(value)).collect();
        match self {
            Self::Reshape(shape) => Self::Reshape(each(shape)),
            Self::Broadcast(shape) => Self::Broadcast(each(shape)),
            Self::Item(taken) => Self::Item(Rc::new(Taken {
                copy: each(&taken.copy),
                at: change(taken.at),
                changes: taken.changes.map(change),
                ..Taken::clone(taken)
            })),
            Self::Index(items) => {
                Self::Index(items.iter().map(|it| it.map(&mut *change)).collect())
            }
            Self::Transpose(_) | Self::Part(_) | Self::ReadOnly => self.clone(),
        }
    }

    pub fn read(&self, b: &mut Builder, x: Value) -> Built<Value> {
        match self {
            Self::Index(items) => b.index(x, items),
            Self::Transpose(order) => b.transpose(x, order.iter().copied()),
            Self::Reshape(shape) => b.reshape(x, shape),
            Self::Broadcast(shape) => b.broadcast(x, shape),
            Self::Part(is_imaginary) => b.emit(Op::Part(usize::from(*is_imaginary)), &[x]),
            Self::ReadOnly | Self::Item(_) => Ok(x),
        }
    }
}

pub(crate) fn operands(steps: &[Step]) -> Vec<Value> {
    let mut found = Vec::new();
    for step in steps {
        step.map(&mut |value| {
            found.push(value);
            value
        });
    }
    found
}

/// Whether two views differ at most in their operands' values.
pub(crate) fn are_alike(b: &Builder, ours: &[Step], theirs: &[Step]) -> bool {
    let blank = |step: &Step| step.map(&mut |_| Value(0));
    let kind = |value: Value| (b.is_list(value), b.dtype(value), b.rank(value));
    ours.iter().map(blank).eq(theirs.iter().map(blank))
        && operands(ours).into_iter().map(kind).eq(operands(theirs).into_iter().map(kind))
}

/// The view of `x`. Its subscripts were checked when it was made.
pub(crate) fn read(b: &mut Builder, x: Value, steps: &[Step]) -> Built<Value> {
    b.trusting(|b| steps.iter().try_fold(x, |x, step| step.read(b, x)))
}

/// `items` of that view.
pub(crate) fn index(b: &mut Builder, x: Value, steps: &[Step], items: &[Item]) -> Built<Value> {
    let view = read(b, x, steps)?;
    // One element is found without making the view, which a loop that writes would do on each trip.
    if let Some((last, before)) = steps.split_last()
        && items.len() == b.rank(view)
        && items.iter().all(Item::is_at)
    {
        let base = read(b, x, before)?;
        if let Some(items) = through(b, base, last, items)? {
            return index(b, x, before, &items);
        }
    }
    b.index(view, items)
}

/// `x` with `value` stored in `items` of the view, or added to them.
pub(crate) fn update(
    b: &mut Builder,
    (x, steps): (Value, &[Step]),
    items: &[Item],
    value: Value,
    add: bool,
) -> Built<Value> {
    let Some((last, before)) = steps.split_last() else {
        if add || !items.iter().all(|item| *item == Item::ALL) || b.rank(value) > b.rank(x) {
            return b.update(x, items, value, add);
        }
        let shape = b.shape(x)?;
        return b.broadcast(value, &shape).or_else(|_| b.update(x, items, value, add));
    };
    let base = read(b, x, before)?;
    let is_basic = items.iter().all(|item| item.is_at() || matches!(item, Item::Slice { .. }));
    let kept = |order: &[usize]| {
        let axes =
            order.iter().enumerate().filter(|(at, _)| !items.get(*at).is_some_and(Item::is_at));
        Vec::from_iter(axes.map(|(_, &axis)| axis))
    };
    match last {
        Step::ReadOnly | Step::Broadcast(_) => {
            return Err(Problem::mistyped("ValueError: assignment destination is read-only")
                .help("write to a `.copy()` of it"));
        }
        Step::Transpose(order) if is_basic && b.rank(value) <= kept(order).len() => {
            let (kept, moved) = (kept(order), permuted(order, items));
            let mut back = Vec::from_iter(0..kept.len());
            back.sort_by_key(|&at| kept[at]);
            let value = b.with_rank(value, kept.len())?;
            let value = b.transpose(value, back)?;
            return update(b, (x, before), &moved, value, add);
        }
        Step::Index(_) if let Some(items) = through(b, base, last, items)? => {
            return update(b, (x, before), &items, value, add);
        }
        _ => {}
    }
    let view = read(b, base, std::slice::from_ref(last))?;
    let view = update(b, (view, &[]), items, value, add)?;
    let whole = b.trusting(|b| match last {
        Step::Index(outer) => update(b, (x, before), outer, view, false).map(Err),
        Step::Transpose(order) => {
            let back = (0..order.len()).filter_map(|axis| order.iter().position(|&it| it == axis));
            b.transpose(view, back).map(Ok)
        }
        Step::Part(is_imaginary) => {
            let other = b.emit(Op::Part(usize::from(!is_imaginary)), &[base])?;
            let parts = if *is_imaginary { [other, view] } else { [view, other] };
            b.emit(Op::Complex, &parts).map(Ok)
        }
        _ => b.shape(base).and_then(|shape| b.reshape(view, &shape)).map(Ok),
    })?;
    whole.map_or_else(Ok, |base| update(b, (x, before), &[], base, false))
}

/// `steps` with each subscript of a subscript made one, so that a view of a view has no more steps.
pub(crate) fn shortened(b: &mut Builder, x: Value, steps: &[Step]) -> Built<Vec<Step>> {
    let mut short: Vec<Step> = Vec::new();
    for step in steps {
        if let (Step::Index(items), Some((last @ Step::Index(_), before))) =
            (step, short.split_last())
            && !items.iter().any(Item::is_take)
        {
            let base = read(b, x, before)?;
            if let Some(items) = b.trusting(|b| through(b, base, last, items))? {
                short.pop();
                short.push(Step::Index(items));
                continue;
            }
        }
        short.push(step.clone());
    }
    Ok(short)
}

fn permuted(order: &[usize], items: &[Item]) -> Vec<Item> {
    let mut moved = vec![Item::ALL; order.len()];
    order.iter().zip(items).for_each(|(&axis, item)| moved[axis] = *item);
    moved
}

/// The subscript of `base` that selects `items` of its view by `step`, if there is one.
fn through(b: &mut Builder, base: Value, step: &Step, items: &[Item]) -> Built<Option<Vec<Item>>> {
    let outer = match step {
        Step::Index(outer) => outer,
        Step::Transpose(order) if items.len() == order.len() && items.iter().all(Item::is_at) => {
            return Ok(Some(permuted(order, items)));
        }
        _ => return Ok(None),
    };
    if items.iter().all(|item| *item == Item::ALL) {
        return Ok(Some(outer.clone()));
    }
    let is_plain = |item: &Item| !item.is_take() && *item != Item::NewAxis;
    // A position counts as an index tensor beside one, and could move its axes.
    let takes_follow = items[0].is_take() && outer.iter().all(Item::is_at);
    if !outer.iter().all(is_plain) || !(items.iter().all(is_plain) || takes_follow) {
        return Ok(None);
    }
    let view = read(b, base, std::slice::from_ref(step))?;
    let (mut inner, mut all) = (items.iter().enumerate(), Vec::new());
    for (axis, &item) in outer.iter().enumerate() {
        let Some((own, &next)) = (!item.is_at()).then(|| inner.next()).flatten() else {
            all.push(item);
            continue;
        };
        if item == Item::ALL || next == Item::ALL {
            all.push(if item == Item::ALL { next } else { item });
            continue;
        }
        let (size, length) = (b.size(base, axis)?, b.size(view, own)?);
        let Some((first, stride)) = first_and_stride(b, item, size)? else { return Ok(None) };
        let place = |b: &mut Builder, at: Value| {
            let stride = b.int(stride);
            let offset = b.binary(Mul, at, stride)?;
            b.binary(Add, first, offset)
        };
        all.push(match next {
            Item::At(at) => {
                let position = b.position_from_start(at, length)?;
                if !b.trusted {
                    let (low, high) =
                        (b.with_number(Ge, position, 0)?, b.binary(Lt, position, length)?);
                    let is_inside = b.binary(And, low, high)?;
                    let text = format!("index {{}} is out of range for axis {own} of size {{}}");
                    b.check(is_inside, &text, &[at, length])?;
                }
                Item::At(place(b, position)?)
            }
            _ => {
                let Some((start, by @ 1..)) = first_and_stride(b, next, length)? else {
                    return Ok(None);
                };
                let Item::Slice { stop, .. } = next else { return Ok(None) };
                let (Some(step @ 1..), stop) = (stride.checked_mul(by), stop) else {
                    return Ok(None);
                };
                let stop = stop.map_or(Ok(length), |stop| clamped(b, stop, length, 0))?;
                let step = (step != 1).then(|| b.int(step));
                Item::Slice { start: Some(place(b, start)?), stop: Some(place(b, stop)?), step }
            }
        });
    }
    all.extend(inner.map(|(_, item)| *item));
    Ok(Some(all))
}

/// The first position of a slice of an axis of `size`, and its step if that is a constant.
fn first_and_stride(b: &mut Builder, slice: Item, size: Value) -> Built<Option<(Value, i64)>> {
    let Item::Slice { start, step, .. } = slice else { return Ok(None) };
    let Some(stride) = step.map_or(Some(1), |step| b.known_int(step)) else { return Ok(None) };
    let first = match start {
        None if stride > 0 => b.int(0),
        None => b.with_number(Add, size, -1)?,
        // A slice that starts past the end is empty, so its start does not matter.
        Some(start)
            if stride > 0 && b.known_int(start).is_some_and(|it| (0..1 << 32).contains(&it)) =>
        {
            start
        }
        Some(start) => clamped(b, start, size, -i32::from(stride < 0))?,
    };
    Ok(Some((first, stride)))
}

/// The bound of a slice, from `shift` to `size + shift`.
fn clamped(b: &mut Builder, bound: Value, size: Value, shift: i32) -> Built<Value> {
    let is_negative = Dim::Const(-1).is_at_least(&b.dim_of(bound));
    let at = match is_negative {
        true => b.emit(Op::Binary(Add), &[bound, size])?,
        false => b.position_from_start(bound, size)?,
    };
    let (at, most) = (b.with_number(Max, at, shift)?, b.with_number(Add, size, shift)?);
    b.binary(Min, at, most)
}
