//! Instructions on tiny tensors, done element by element.

use super::{MAX_ELEMENTS, Scalarize, algebra, count, folds, subscripts, tiny_shape};
use crate::ir::{Builder, Built, Graph, Instr, Item, Op, Type, Value, Values};
use crate::kernels::Dims;

/// About how many steps `instr` takes element by element. `None` if it cannot be done so, or is
/// scalar already.
pub(super) fn cost(b: &Builder, instr: &Instr) -> Option<usize> {
    let (args, &out) = (&instr.args[..], instr.outs.first()?);
    let is_tiny = |value: &Value| {
        matches!(b.type_of(*value), Type::Tensor(_)) && tiny_shape(b, *value).is_some()
    };
    let selected =
        |items, operands| subscripts::selected(b, args[0], &Item::unite(items, operands));
    let steps = match &instr.op {
        _ if args.iter().chain([&out]).all(|&value| b.is_single(value)) => return None,
        Op::Index(items) if is_tiny(&out) => selected(items, &args[1..])?,
        Op::Update { items, .. } if is_tiny(&args[1]) => {
            selected(items, &args[2..]).filter(|count| (1..=MAX_ELEMENTS).contains(count))?
        }
        _ if !args.iter().chain([&out]).all(is_tiny) => return None,
        op if op.is_elementwise() => count(b, out),
        Op::Reshape | Op::Broadcast | Op::Transpose(_) | Op::Join { .. } => 0,
        Op::Reduce { .. } | Op::Scan { .. } => count(b, args[0]),
        Op::ArgReduce { .. } | Op::Softmax { .. } => 5 * count(b, args[0]),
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
            Op::Reduce { .. } | Op::ArgReduce { .. } | Op::Scan { .. } | Op::Softmax { .. } => {
                let elements = self.elements(b, args[0])?;
                folds::along_axes(b, &instr.op, elements, &shape(b, args[0]))?
            }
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

    pub(super) fn stretched(&self, b: &mut Builder, x: Value, to: &[usize]) -> Built<Vec<Value>> {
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
}

/// Emits `op`, whose result has the type of `like`, even if it is now sure to fail.
pub(super) fn step(
    b: &mut Builder,
    op: Op,
    args: &[Value],
    like: Value,
    can_fail: bool,
) -> Built<Value> {
    Ok(b.re_emit(&Instr { can_fail, ..Instr::new(op, &[], &[like], b.site) }, args)?[0])
}

pub(super) fn shape(graph: &Graph, value: Value) -> Dims {
    tiny_shape(graph, value).expect("the tensor is tiny")
}

/// Each size, and its stride.
pub(super) fn axes(shape: &[usize]) -> Vec<(usize, usize)> {
    (0..shape.len()).map(|axis| (shape[axis], shape[axis + 1..].iter().product())).collect()
}

/// The offsets that a walk over some axes visits.
pub(super) fn offsets(axes: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    axes.fold(vec![0], |offsets, (size, stride)| {
        offsets.iter().flat_map(|offset| (0..size).map(move |at| offset + at * stride)).collect()
    })
}
