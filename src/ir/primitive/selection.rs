//! The shape of what a subscript selects.

use crate::ir::rule::Inference;
use crate::ir::{Builder, Built, Dim, Item, Problem, Shape, Value};
use crate::kernels::{self, Cause, to_usize};

impl Builder {
    /// The shape of `x[items]`.
    pub fn selection(&self, x: Value, items: &[Item]) -> Built<Shape> {
        selection(&mut Inference { b: self, proved: true }, x, items)
    }
}

pub(super) fn selection(cx: &mut Inference, x: Value, items: &[Item]) -> Built<Shape> {
    let b = cx.b;
    let mut axes = b.dims(x).iter().enumerate();
    let mut next_axis = || axes.next().expect("no more items than axes");
    let (mut shape, mut takes) = (Shape::new(), Vec::new());
    // Where the advanced indices' axes go: in place if they are adjacent, else first.
    let (mut place, mut last_advanced) = (None, 0);
    for (at, item) in items.iter().enumerate() {
        match *item {
            Item::NewAxis => shape.push(Dim::ONE),
            Item::Slice { start, stop, step } => {
                shape.push(slice(cx, next_axis().1, start, stop, step)?)
            }
            Item::At(index) | Item::Take(index) => {
                let (axis, size) = next_axis();
                in_range(cx, index, axis, size)?;
                takes.extend(item.is_take().then_some(index));
                place =
                    Some(place.map_or(shape.len(), |place| {
                        if last_advanced + 1 == at { place } else { 0 }
                    }));
                last_advanced = at;
            }
        }
    }
    shape.extend(axes.map(|(_, size)| size.clone()));
    shape.insert_many(place.unwrap_or(0), cx.common_shape(&takes, 0)?);
    Ok(shape)
}

fn in_range(cx: &mut Inference, index: Value, axis: usize, size: &Dim) -> Built<()> {
    let Some(at) = cx.b.known_int(index) else {
        cx.proved = false;
        return Ok(());
    };
    let least = Dim::Const(if at < 0 { at.saturating_neg() } else { at.saturating_add(1) });
    let b = cx.b;
    let cause = || Cause::Index { index: at, axis, size: b.show_dim(size) };
    cx.at_least(size, &least, || Problem::misshapen(cause()))
}

fn slice(
    cx: &mut Inference,
    size: &Dim,
    start: Option<Value>,
    stop: Option<Value>,
    step: Option<Value>,
) -> Built<Dim> {
    let b = cx.b;
    let Some(step) = step.map_or(Some(1), |step| b.known_int(step)) else {
        cx.proved = false;
        return Ok(Dim::Unknown);
    };
    let (start, stop) = (start.map(|at| b.dim_of(at)), stop.map(|at| b.dim_of(at)));
    let constant =
        |bound: &Option<Dim>| bound.as_ref().map_or(Some(None), |at| at.constant().map(Some));
    if let (Some(size), Some(start), Some(stop)) =
        (size.constant(), constant(&start), constant(&stop))
    {
        return Ok(kernels::slice_span(to_usize(size), start, stop, step)?.1.into());
    }
    kernels::slice_span(0, None, None, step)?;
    // A backward slice covers what a forward one from `stop + 1` to `start + 1` does.
    let (low, high, shift) =
        if step > 0 { (start, stop, Dim::ZERO) } else { (stop, start, Dim::ONE) };
    let is_negative = |at: &Dim| Dim::Const(-1).is_at_least(at);
    let low = match low {
        None => Dim::ZERO,
        Some(at) if at.is_natural() => at.plus(&shift),
        Some(at) if is_negative(&at) => size.plus(&at).plus(&shift).greater(&Dim::ZERO),
        Some(_) => Dim::Unknown,
    };
    let high = match high {
        None => size.clone(),
        Some(at) if at.is_natural() && b.stays_within(&at.plus(&shift), size) => at.plus(&shift),
        Some(at) if at.is_natural() => at.plus(&shift).lesser(size),
        Some(at) if is_negative(&at) => size.plus(&at).plus(&shift),
        Some(_) => Dim::Unknown,
    };
    let stride = step.saturating_abs();
    Ok(high.minus(&low).plus(&Dim::Const(stride - 1)).floor_div(stride).greater(&Dim::ZERO))
}

pub(super) fn assignable(cx: &mut Inference, value: Value, x: Value, items: &[Item]) -> Built<()> {
    let (b, selection) = (cx.b, selection(cx, x, items)?);
    let (extra, dims) = b.dims(value).split_at(b.rank(value).saturating_sub(selection.len()));
    let fits = extra.iter().all(|dim| cx.agree(dim, &Dim::ONE).is_some());
    if !fits || cx.broadcasts(dims, &selection).is_none() {
        let (from, to) = (b.show(b.dims(value)), b.show(&selection));
        let message =
            format!("cannot store a value of shape {from:?} in a selection of shape {to:?}");
        return Err(Problem::mistyped(message));
    }
    Ok(())
}
