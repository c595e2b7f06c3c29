//! Reading and writing a few elements of a tensor, one by one.

use super::Scalarize;
use super::classes::Classes;
use super::elements::{shape, step};
use super::tiny_shape;
use crate::ir::{Builder, Built, Dim, Graph, Instr, Item, Op, Subscript, Value};
use crate::kernels::{BinaryOp, Dims, slice_span};

/// How many elements `x[items]` has, if each one's place can be spelled out.
pub(super) fn selected(b: &Builder, x: Value, items: &[Item]) -> Option<usize> {
    Some(spans(b, x, items)?.iter().map(|span| span.count).fold(1, usize::saturating_mul))
}

/// Whether a subscript that has a `cost` needs its tensor whole.
pub(super) fn works_in_memory(graph: &Graph, classes: &Classes, instr: &Instr) -> bool {
    let (x, operands, is_pinned) = match instr.op {
        Op::Index(_) => (instr.args[0], &instr.args[1..], false),
        Op::Update { .. } => (instr.args[0], &instr.args[2..], classes.is_pinned(instr.outs[0])),
        _ => return false,
    };
    is_pinned
        || tiny_shape(graph, x).is_none()
        || operands.iter().any(|&at| graph.constant(at).is_none())
}

impl Scalarize {
    pub(super) fn read(&self, b: &mut Builder, instr: &Instr, items: &[Item]) -> Built<Vec<Value>> {
        let x = instr.args[0];
        let places = self.places(b, x, items)?;
        if !works_in_memory(b, &self.choice.classes, instr) {
            let elements = self.elements(b, x)?;
            return Ok(places.iter().map(|place| elements[offset(b, x, place)]).collect());
        }
        let (whole, like) = (self.whole(b, x)?, b.single(b.dtype(x), 0, 0));
        // Only the first can fail, as the others differ from it in constants that are in range.
        let element = |(at, place): (usize, &Vec<Value>)| {
            let op = Op::Index(place.iter().map(|_| Subscript::At(())).collect());
            step(b, op, &[vec![whole], place.clone()].concat(), like, instr.can_fail && at == 0)
        };
        places.iter().enumerate().map(element).collect()
    }

    pub(super) fn write(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        items: &[Item],
        add: bool,
    ) -> Built<()> {
        let (x, out) = (instr.args[0], instr.outs[0]);
        let places = self.places(b, x, items)?;
        let selection: Dims = b
            .selection(x, items)?
            .iter()
            .filter_map(|size| Some(size.constant()? as usize))
            .collect();
        let values = self.stretched(b, instr.args[1], &selection)?;
        if works_in_memory(b, &self.choice.classes, instr) {
            let mut whole = self.whole(b, x)?;
            for (at, (place, value)) in places.iter().zip(values).enumerate() {
                let op =
                    Op::Update { items: place.iter().map(|_| Subscript::At(())).collect(), add };
                whole = step(
                    b,
                    op,
                    &[vec![whole, value], place.clone()].concat(),
                    out,
                    instr.can_fail && at == 0,
                )?;
            }
            self.wholes.bind(&[out], &[whole]);
            return Ok(());
        }
        let mut elements = self.elements(b, x)?;
        for (place, value) in places.iter().zip(values) {
            let element = &mut elements[offset(b, x, place)];
            *element = if add { b.binary(BinaryOp::Add, *element, value)? } else { value };
        }
        self.define(b, out, elements);
        Ok(())
    }

    /// Where each element of `x[items]` is in `x`.
    pub(super) fn places(
        &self,
        b: &mut Builder,
        x: Value,
        items: &[Item],
    ) -> Built<Vec<Vec<Value>>> {
        let mut places = vec![Vec::new()];
        for Span { base, first, count, step } in
            spans(b, x, items).expect("the subscript has a cost")
        {
            let base = base.map_or_else(|| b.int(0), |base| self.wholes.get(base));
            let position = |n: usize| {
                let offset = b.int(first + n as i64 * step);
                b.binary(BinaryOp::Add, base, offset)
            };
            let positions = (0..count).map(position).collect::<Built<Vec<_>>>()?;
            let longer = |place: &Vec<Value>| {
                positions.iter().map(|&at| [&place[..], &[at]].concat()).collect::<Vec<_>>()
            };
            places = places.iter().flat_map(longer).collect();
        }
        Ok(places)
    }
}

/// The positions that a subscript picks on one axis: `base + first`, and on from there.
struct Span {
    base: Option<Value>,
    first: i64,
    count: usize,
    step: i64,
}

/// One for each axis of `x`, if each picks a constant number of positions.
fn spans(b: &Builder, x: Value, items: &[Item]) -> Option<Vec<Span>> {
    let on_axes = items.iter().copied().filter(|item| *item != Item::NewAxis);
    let known =
        |bound: Option<Value>| bound.map_or(Some(None), |bound| b.known_int(bound).map(Some));
    let window = |base, count| Span { base: Some(base), first: 0, count, step: 1 };
    let span = |(item, size): (Item, &Dim)| match item {
        Item::At(at) => Some(window(at, 1)),
        Item::Slice { start: Some(start), stop: Some(stop), step: None }
            if b.constant(start).is_none() =>
        {
            let (low, high) = (b.dim_of(start), b.dim_of(stop));
            let count = usize::try_from(high.minus(&low).constant()?).ok()?;
            (low.is_natural() && b.stays_within(&high, size)).then(|| window(start, count))
        }
        Item::Slice { start, stop, step } => {
            let step = known(step)?.unwrap_or(1);
            let (first, count) =
                slice_span(size.constant()? as usize, known(start)?, known(stop)?, step).ok()?;
            Some(Span { base: None, first: first as i64, count, step })
        }
        _ => None,
    };
    on_axes.chain(std::iter::repeat(Item::ALL)).zip(b.dims(x)).map(span).collect()
}

/// The number of the element of `x` at a constant place that is in range.
fn offset(graph: &Graph, x: Value, place: &[Value]) -> usize {
    let position = |at, size| {
        graph.known_int(at).expect("the place is constant").rem_euclid(size as i64) as usize
    };
    place
        .iter()
        .zip(shape(graph, x))
        .fold(0, |offset, (&at, size)| offset * size + position(at, size))
}
