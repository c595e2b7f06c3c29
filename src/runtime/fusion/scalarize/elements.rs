//! Instructions on tiny tensors, done element by element.

use super::classes::Classes;
use super::{MAX_ELEMENTS, Scalarize, algebra, count, tiny_shape};
use crate::ir::{Builder, Built, Graph, Instr, Item, Op, Subscript, Type, Value, Values};
use crate::kernels::{BinaryOp, Dims, ReduceOp, slice_span};

/// About how many steps `instr` takes element by element, if it can be done so and is not scalar already.
pub(super) fn cost(b: &Builder, instr: &Instr) -> Option<usize> {
    let (args, &out) = (&instr.args[..], instr.outs.first()?);
    let is_tiny = |value: &Value| {
        matches!(b.type_of(*value), Type::Tensor(_)) && tiny_shape(b, *value).is_some()
    };
    let selected = |items, operands| {
        Some(spans(b, args[0], &Item::unite(items, operands))?.iter().map(Span::len).product())
    };
    let steps = match &instr.op {
        _ if args.iter().chain([&out]).all(|&value| b.is_single(value)) => return None,
        Op::Index(items) if is_tiny(&out) => selected(items, &args[1..])?,
        Op::Update { items, .. } if is_tiny(&args[1]) => {
            selected(items, &args[2..]).filter(|count| (1..=MAX_ELEMENTS).contains(count))?
        }
        _ if !args.iter().chain([&out]).all(is_tiny) => return None,
        op if op.is_elementwise() => count(b, out),
        Op::Reshape | Op::Broadcast | Op::Transpose(_) | Op::Join { .. } => 0,
        Op::Reduce { .. } => count(b, args[0]),
        Op::MatMul if b.rank(out) == 2 => 2 * count(b, args[0]) * tiny_shape(b, out)?[1],
        Op::Solve | Op::Cholesky if b.rank(out) == 2 => {
            2 * (count(b, args[0]) + count(b, out)) * tiny_shape(b, out)?[0]
        }
        _ => return None,
    };
    // The sizes must be right, and settled. Only a position or a divisor may yet be wrong.
    let are_sizes_known = match instr.op {
        Op::Reshape | Op::Broadcast => args[1..].iter().all(|&size| b.constant(size).is_some()),
        _ => true,
    };
    b.proof(&instr.op, args).filter(|_| are_sizes_known).map(|_| steps)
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
    pub(super) fn by_element(&mut self, b: &mut Builder, instr: &Instr) -> Built<()> {
        let (args, out) = (&instr.args[..], instr.outs[0]);
        let elements = match &instr.op {
            Op::Index(items) => self.read(b, instr, &Item::unite(items, &args[1..]))?,
            Op::Update { items, add } => {
                return self.write(b, instr, &Item::unite(items, &args[2..]), *add);
            }
            Op::Reshape => self.elements(b, args[0])?,
            Op::Broadcast => self.stretched(b, args[0], &shape(b, out))?,
            Op::Transpose(order) => {
                let (elements, axes) = (self.elements(b, args[0])?, axes(&shape(b, args[0])));
                offsets(order.iter().map(|&axis| axes[axis]))
                    .into_iter()
                    .map(|at| elements[at])
                    .collect()
            }
            Op::Join { axis, .. } => {
                let parts =
                    args.iter().map(|&part| self.elements(b, part)).collect::<Built<Vec<_>>>()?;
                let rows: usize = shape(b, out)[..*axis].iter().product();
                let row = |row| {
                    parts
                        .iter()
                        .flat_map(move |part| &part[row * part.len() / rows..][..part.len() / rows])
                };
                (0..rows).flat_map(row).copied().collect()
            }
            Op::Reduce { op, axes, .. } => self.reduce(b, *op, args[0], *axes)?,
            Op::MatMul | Op::Solve | Op::Cholesky => {
                let (first, last) = (self.rows(b, args[0])?, self.rows(b, args[args.len() - 1])?);
                match instr.op {
                    Op::MatMul => algebra::product(b, &first, &last)?,
                    Op::Solve => algebra::solve(b, first, &last)?,
                    _ => algebra::cholesky(b, first)?,
                }
            }
            op => {
                let to = shape(b, out);
                let operands = args
                    .iter()
                    .map(|&arg| self.stretched(b, arg, &to))
                    .collect::<Built<Vec<_>>>()?;
                let like = b.single(b.dtype(out), 0, 0);
                let element = |at| {
                    let args: Values = operands.iter().map(|operand| operand[at]).collect();
                    step(b, op.clone(), &args, like, instr.can_fail)
                };
                (0..to.iter().product()).map(element).collect::<Built<_>>()?
            }
        };
        self.define(b, out, elements);
        Ok(())
    }

    fn stretched(&self, b: &mut Builder, x: Value, to: &[usize]) -> Built<Vec<Value>> {
        let elements = self.elements(b, x)?;
        let mut own = axes(&shape(b, x)).into_iter().rev();
        let stride = |&size: &usize| {
            (size, own.next().filter(|&(own, _)| own > 1).map_or(0, |(_, stride)| stride))
        };
        let walk: Vec<_> = to.iter().rev().map(stride).collect();
        Ok(offsets(walk.into_iter().rev()).into_iter().map(|at| elements[at]).collect())
    }

    fn rows(&self, b: &mut Builder, matrix: Value) -> Built<Vec<Vec<Value>>> {
        Ok(self.elements(b, matrix)?.chunks(shape(b, matrix)[1]).map(<[_]>::to_vec).collect())
    }

    fn reduce(&self, b: &mut Builder, op: ReduceOp, x: Value, reduced: u32) -> Built<Vec<Value>> {
        let (elements, axes) = (self.elements(b, x)?, axes(&shape(b, x)));
        let walk = |bit| {
            offsets(
                (0..axes.len()).filter(|axis| reduced >> axis & 1 == bit).map(|axis| axes[axis]),
            )
        };
        let op = match op {
            ReduceOp::Sum => BinaryOp::Add,
            ReduceOp::Prod => BinaryOp::Mul,
            ReduceOp::Max => BinaryOp::Max,
            ReduceOp::Min => BinaryOp::Min,
        };
        // A sum starts from zero, as the kernels' do, which settles the sign of a zero result.
        let zero = (op == BinaryOp::Add).then(|| b.number(b.dtype(x), 0.0));
        let terms = walk(1);
        let fold = |first: usize| {
            let mut terms = zero.into_iter().chain(terms.iter().map(|at| elements[first + at]));
            let start = terms.next().expect("a tiny tensor is not empty");
            terms.try_fold(start, |so_far, term| b.binary(op, so_far, term))
        };
        walk(0).into_iter().map(fold).collect()
    }

    fn read(&self, b: &mut Builder, instr: &Instr, items: &[Item]) -> Built<Vec<Value>> {
        let x = instr.args[0];
        let places = places(b, x, items).expect("the subscript has a cost");
        if !works_in_memory(b, &self.choice.classes, instr) {
            let elements = self.elements(b, x)?;
            return Ok(places.iter().map(|place| elements[offset(b, x, place)]).collect());
        }
        let (whole, like) = (self.whole(b, x)?, b.single(b.dtype(x), 0, 0));
        // Only the first can fail, as the others differ from it in constants that are in range.
        let element = |(at, place): (usize, &Vec<Value>)| {
            let op = Op::Index(place.iter().map(|_| Subscript::At(())).collect());
            step(
                b,
                op,
                &[vec![whole], self.wholes.all(place)].concat(),
                like,
                instr.can_fail && at == 0,
            )
        };
        places.iter().enumerate().map(element).collect()
    }

    fn write(&mut self, b: &mut Builder, instr: &Instr, items: &[Item], add: bool) -> Built<()> {
        let (x, out) = (instr.args[0], instr.outs[0]);
        let places = places(b, x, items).expect("the subscript has a cost");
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
                    &[vec![whole, value], self.wholes.all(place)].concat(),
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
}

/// Emits `op`, whose result has the type of `like`, even if it is now sure to fail.
fn step(b: &mut Builder, op: Op, args: &[Value], like: Value, can_fail: bool) -> Built<Value> {
    Ok(b.re_emit(&Instr { can_fail, ..Instr::new(op, &[], &[like], b.site) }, args)?[0])
}

/// The positions that a subscript picks on one axis.
enum Span {
    At(Value),
    Slice { first: usize, count: usize, step: i64 },
}

impl Span {
    fn len(&self) -> usize {
        if let Self::Slice { count, .. } = self { *count } else { 1 }
    }
}

/// One for each axis of `x`, if all but single positions are constants.
fn spans(graph: &Graph, x: Value, items: &[Item]) -> Option<Vec<Span>> {
    let on_axes = items
        .iter()
        .copied()
        .filter(|item| *item != Item::NewAxis)
        .chain(std::iter::repeat(Item::ALL));
    let known =
        |bound: Option<Value>| bound.map_or(Some(None), |bound| graph.known_int(bound).map(Some));
    let span = |(item, size): (Item, &crate::ir::Dim)| match item {
        Item::At(at) => Some(Span::At(at)),
        Item::Slice { start, stop, step } => {
            let step = known(step)?.unwrap_or(1);
            let (first, count) =
                slice_span(size.constant()? as usize, known(start)?, known(stop)?, step).ok()?;
            Some(Span::Slice { first, count, step })
        }
        _ => None,
    };
    on_axes.zip(graph.dims(x)).map(span).collect()
}

/// Where each element of `x[items]` is in `x`.
pub(super) fn places(b: &mut Builder, x: Value, items: &[Item]) -> Option<Vec<Vec<Value>>> {
    let mut places = vec![Vec::new()];
    for span in spans(b, x, items)? {
        let positions: Vec<_> = match span {
            Span::At(at) => vec![at],
            Span::Slice { first, count, step } => {
                (0..count as i64).map(|n| b.int(first as i64 + n * step)).collect()
            }
        };
        places = places
            .iter()
            .flat_map(|place| positions.iter().map(|&at| [&place[..], &[at]].concat()))
            .collect();
    }
    Some(places)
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

fn shape(graph: &Graph, value: Value) -> Dims {
    tiny_shape(graph, value).expect("the tensor is tiny")
}

/// Each size, and its stride.
fn axes(shape: &[usize]) -> Vec<(usize, usize)> {
    (0..shape.len()).map(|axis| (shape[axis], shape[axis + 1..].iter().product())).collect()
}

/// The offsets that a walk over some axes visits.
fn offsets(axes: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    axes.fold(vec![0], |offsets, (size, stride)| {
        offsets.iter().flat_map(|offset| (0..size).map(move |at| offset + at * stride)).collect()
    })
}
