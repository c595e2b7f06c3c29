//! NumPy's subscripts, to read and to assign.

use super::graph::Attribute::Text;
use super::graph::{Kind, Wire};
use super::wire::{concat, product};
use crate::kernels::DType;
use crate::tensor::Subscript;

pub(crate) type Item<'g> = Subscript<Wire<'g>>;

pub(crate) fn index<'g>(x: Wire<'g>, items: &[Item<'g>]) -> Wire<'g> {
    let rest: Vec<_> = items.iter().copied().filter(|item| !item.is_at()).collect();
    let new_axes: Vec<_> = (0..rest.len()).filter(|&at| rest[at] == Item::NewAxis).collect();
    let x = sliced(picked(x, items), &rest).unsqueeze(&new_axes);
    let take = |(axis, item): (usize, &Item<'g>)| match *item {
        Item::Take(positions) => Some((axis, positions)),
        _ => None,
    };
    let (axes, takes): (Vec<_>, Vec<_>) = rest.iter().enumerate().filter_map(take).unzip();
    match takes[..] {
        [] => x,
        [positions] => {
            let taken = x.gather(axes[0], positions);
            taken.move_axes(axes[0]..axes[0] + positions.rank(), place_of_takes(items))
        }
        _ => {
            let takes: Vec<_> = takes.iter().map(|take| take.cast(DType::Int64)).collect();
            let sizes = takes[1..].iter().fold(takes[0], |sum, &take| sum + take).sizes();
            let columns = takes.iter().map(|take| take.expand(&sizes).unsqueeze(&[sizes.len()]));
            let points = concat(&Vec::from_iter(columns), sizes.len());
            let others = (0..x.rank()).filter(|axis| !axes.contains(axis));
            let x = x.transpose(&Vec::from_iter(axes.iter().copied().chain(others)));
            let taken = x.with("GatherND", &[points], &[], x.rank() - axes.len() + sizes.len());
            taken.move_axes(0..sizes.len(), place_of_takes(items))
        }
    }
}

/// Where the axes of the index tensors go: in place if the indices are neighbours, else first.
pub(crate) fn place_of_takes<V: Copy>(items: &[Subscript<V>]) -> usize {
    let is_index = |item: &&Subscript<V>| item.is_at() || item.is_take();
    let leading = items.iter().take_while(|item| !is_index(item)).count();
    let are_apart = items[leading..].iter().skip_while(is_index).any(|item| is_index(&item));
    if are_apart { 0 } else { leading }
}

/// The positions that `items` starts with, as int64.
fn leading_positions<'g>(items: &[Item<'g>]) -> Vec<Wire<'g>> {
    let position = |item: &Item<'g>| match item {
        Item::At(at) => Some(at.cast(DType::Int64)),
        _ => None,
    };
    items.iter().map_while(position).collect()
}

/// Applies the single positions. Those in front go together, so that no row is copied on the way.
fn picked<'g>(mut x: Wire<'g>, mut items: &[Item<'g>]) -> Wire<'g> {
    let point = leading_positions(items);
    if point.len() > 1 {
        x = x.with("GatherND", &[x.g.vector(&point)], &[], x.rank() - point.len());
        items = &items[point.len()..];
    }
    let mut axis = 0;
    for item in items {
        match *item {
            Item::At(at) => x = x.gather(axis, at),
            Item::NewAxis => {}
            _ => axis += 1,
        }
    }
    x
}

fn sliced<'g>(mut x: Wire<'g>, items: &[Item<'g>]) -> Wire<'g> {
    let (g, mut spans) = (x.g, Vec::new());
    for (axis, item) in items.iter().filter(|&&item| item != Item::NewAxis).enumerate() {
        let (Item::Slice { start, stop, step }, false) = (*item, item.is_whole()) else { continue };
        let step = step.unwrap_or(g.int(1));
        let (start, stop) = match (step.known(), start, stop) {
            (Some(1..), ..) => (start.unwrap_or(g.int(0)), stop.unwrap_or(g.int(i64::MAX))),
            (Some(..=-1), None, None) => (g.int(-1), g.int(i64::MIN)),
            _ => {
                x = x.gather(axis, slice_positions(x.size(axis), start, stop, step));
                continue;
            }
        };
        spans.push([start, stop, g.int(axis as i64), step]);
    }
    let column = |at: usize| g.vector(&Vec::from_iter(spans.iter().map(|span| span[at])));
    if spans.is_empty() { x } else { x.with("Slice", &[0, 1, 2, 3].map(column), &[], x.rank()) }
}

/// For a step that may be negative, where `Slice` clamps the bounds otherwise than Python does.
fn slice_positions<'g>(
    size: Wire<'g>,
    start: Option<Wire<'g>>,
    stop: Option<Wire<'g>>,
    step: Wire<'g>,
) -> Wire<'g> {
    let is_backward = step.lt(0);
    let low = size.g.int(0) - is_backward.cast(DType::Int64);
    let high = size + low;
    let clamp = |bound: Wire<'g>| bound.unless(bound.lt(0), bound + size).max(low).min(high);
    let start = start.map_or_else(|| low.unless(is_backward, high), clamp);
    let stop = stop.map_or_else(|| high.unless(is_backward, low), clamp);
    // ONNX Runtime would turn a `Gather` of the bare range back into a `Slice`.
    size.g.int(0).with("Range", &[stop - start, step], &[], 1) + start.unsqueeze(&[0])
}

/// `x[items] = value`, or `+=` if `add`. The last of repeated positions wins, or each is added.
pub(crate) fn update<'g>(x: Wire<'g>, items: &[Item<'g>], value: Wire<'g>, add: bool) -> Wire<'g> {
    let (dtype, wide) =
        (x.dtype(), if x.dtype() == DType::Bool { DType::Int32 } else { x.dtype().carrier() });
    if add && dtype != wide {
        return update(x.cast(wide), items, value.cast(wide), add).cast(dtype);
    }
    let (g, sizes, how) = (x.g, x.sizes(), if add { "add" } else { "none" });
    let indexed = items.iter().filter(|&&item| item != Item::NewAxis).count();
    let (leading, row) = sizes.split_at(indexed);
    let point = leading_positions(items);
    if point.len() == items.len() {
        let value = value.stretch(row);
        return match point[..] {
            [] if add => x + value,
            [] => value,
            _ => {
                let operands = [g.vector(&point), value].map(|one| one.unsqueeze(&[0]));
                x.giving("ScatterND", &operands, &[("reduction", Text(how))], x.kind())
            }
        };
    }
    // Reading the same subscript from the rows' numbers tells which rows are written.
    let rows = product(g, leading);
    let numbers = index(rows.iota().reshape(leading), items);
    let written = [&[numbers.count()], row].concat();
    let mut values = value.stretch(&[&numbers.sizes(), row].concat()).reshape(&written);
    let numbers = numbers.flatten();
    if !add && value.rank() > 0 && items.iter().any(Item::is_take) {
        // ONNX does not say which of repeated writes wins, so each gets the value of the last.
        let last = g.zeros(DType::Int64, &[rows]).scatter(0, [numbers, written[0].iota()], "max");
        values = values.gather(0, last.gather(0, numbers));
    }
    scatter_rows(x.reshape(&[&[rows], row].concat()), numbers, values, how).reshape(&sizes)
}

/// Writes each row of `values` to the row of `x` that the vector `numbers` names. Unlike
/// `ScatterND`, this never has two threads add to one element in ONNX Runtime.
pub(crate) fn scatter_rows<'g>(
    x: Wire<'g>,
    numbers: Wire<'g>,
    values: Wire<'g>,
    how: &'static str,
) -> Wire<'g> {
    let column = numbers.unsqueeze(&Vec::from_iter(1..x.rank()));
    let positions =
        column.giving("Expand", &[values.shape()], &[], Kind::new(DType::Int64, x.rank()));
    x.scatter(0, [if x.rank() == 1 { numbers } else { positions }, values], how)
}
