//! Running one primitive on tensors, for constant folding and for the runtime.

use smallvec::SmallVec;

use super::{Items, Op, Subscript};
use crate::kernels::{
    self, Array, ConvExtras, DType, Dims, Extras, Fault, Fused, Node, Operand, Outcome, ReduceOp,
    Workers,
};

/// The result of a pure primitive that gives one tensor. Sizes and positions may be `Scalar`s.
/// An `Owned` operand may be used up.
pub(crate) fn eval<'a>(
    op: &Op,
    args: &mut [Operand<'_, 'a>],
    workers: &Workers,
) -> Outcome<Array<'a>> {
    let (first, rest) = args.split_first_mut().expect("an operand");
    match op {
        Op::Reshape => return first.take().reshaped(&sizes(rest)?),
        Op::Broadcast => return first.take().broadcast(&sizes(rest)?),
        Op::Transpose(order) => return Ok(first.take().permuted(order)),
        Op::Index(items) => return kernels::index(first.take(), &subscript(items, rest)?),
        Op::Update { items, add } => {
            let mut x = first.take();
            kernels::update(
                &mut x,
                &subscript(items, &rest[1..])?,
                rest[0].array(),
                *add,
                workers,
            )?;
            return Ok(x);
        }
        Op::Softmax { log } => return kernels::softmax(first.take(), *log, workers),
        Op::SumTo => return sum_to(first.take(), &sizes(rest)?, workers),
        Op::Iota => return kernels::iota(sizes(args)?[0]),
        op if op.is_elementwise() => return elementwise(op, args, workers),
        _ => {}
    }
    let (x, second) = (args[0].array(), || args[1].array());
    match op {
        Op::Join { axis, stack } => {
            kernels::join(args.iter().map(|arg| arg.array()), *axis, *stack)
        }
        Op::Reduce { op, axes, keep } => kernels::reduce(*op, x, *axes, *keep, workers),
        Op::ArgReduce { largest, axis, keep } => {
            kernels::arg_reduce(*largest, x, *axis, *keep, workers)
        }
        Op::Scan { op, axis } => kernels::scan(*op, x, *axis),
        Op::ArgSort => kernels::argsort(x, workers),
        Op::TopK => kernels::top_k(x, sizes(&args[1..])?[0], workers),
        Op::SearchSorted { right } => kernels::search_sorted(x, second(), *right, workers),
        Op::NonZero => kernels::nonzero(x),
        Op::MatMul => kernels::matmul(x, second(), Extras::default(), workers),
        Op::Solve => kernels::solve(x, second(), workers),
        Op::Cholesky => kernels::cholesky(x, workers),
        Op::Conv { window, groups } => {
            kernels::conv(x, second(), window, *groups, ConvExtras::default(), workers)
        }
        Op::ConvInputGradient { window, groups } => {
            kernels::conv_input_gradient(x, second(), window, *groups, &sizes(&args[2..])?, workers)
        }
        Op::ConvWeightGradient { window, groups } => {
            kernels::conv_weight_gradient(x, second(), window, *groups, workers)
        }
        Op::Pool { kind, window } => kernels::pool(*kind, x, window, workers),
        Op::PoolScatter { kind, window } => {
            kernels::pool_scatter(*kind, x, second(), window, workers)
        }
        Op::PoolGather(window) => kernels::pool_gather(x, second(), window, workers),
        _ => unreachable!("{op:?} is not a pure primitive on tensors"),
    }
}

/// The node that applies an elementwise primitive to earlier nodes.
pub(crate) fn node(op: &Op, operands: &[usize]) -> Node {
    match *op {
        Op::Unary(op) => Node::Unary(op, operands[0]),
        Op::Binary(op) => Node::Binary(op, operands[0], operands[1]),
        Op::Select => Node::Select(operands[0], operands[1], operands[2]),
        Op::Cast(dtype) => Node::Cast(dtype, operands[0]),
        Op::Reduce { op, .. } => Node::RowReduce(op, operands[0]),
        _ => unreachable!("{op:?} cannot be fused"),
    }
}

pub(super) fn elementwise_kernel(op: &Op, dtypes: &[DType]) -> Fused {
    let nodes: Vec<_> = (0..dtypes.len()).map(Node::Input).chain([node(op, &[0, 1, 2])]).collect();
    Fused::new(dtypes, &nodes, &[dtypes.len()])
}

fn elementwise<'a>(op: &Op, args: &mut [Operand<'_, 'a>], workers: &Workers) -> Outcome<Array<'a>> {
    let dtypes: Vec<DType> = args.iter().map(|arg| arg.array().dtype()).collect();

    let mut result = [Array::default()];
    elementwise_kernel(op, &dtypes).run(args, &mut result, workers).map_err(|(_, fault)| fault)?;
    Ok(std::mem::take(&mut result[0]))
}

fn sum_to<'a>(x: Array<'a>, shape: &[usize], workers: &Workers) -> Outcome<Array<'a>> {
    let stretched = |&axis: &usize| shape[axis] == 1 && x.shape()[axis] != 1;
    match (0..shape.len()).filter(stretched).fold(0, |axes, axis| axes | 1 << axis) {
        0 => x.reshaped(shape),
        axes => kernels::reduce(ReduceOp::Sum, &x, axes, true, workers)?.reshaped(shape),
    }
}

#[inline]
pub(crate) fn sizes(operands: &[Operand]) -> Outcome<Dims> {
    let mut sizes = Dims::new();
    for operand in operands {
        let size = operand.int()?;
        let negative = |_| Fault::new(format!("a size cannot be negative, but one is {size}"));
        sizes.push(usize::try_from(size).map_err(negative)?);
    }
    Ok(sizes)
}

#[inline]
fn subscript<'s>(
    items: &Items,
    operands: &'s [Operand],
) -> Outcome<SmallVec<[kernels::Item<'s>; 8]>> {
    let mut operands = operands.iter();
    let mut next = |()| operands.next().expect("an operand");
    let mut resolved = SmallVec::new();
    for item in items {
        let bound = |operand: Option<&Operand>| operand.map(Operand::int).transpose();
        resolved.push(match item.map(&mut next) {
            Subscript::At(at) => kernels::Item::At(at.int()?),
            Subscript::Slice { start, stop, step } => kernels::Item::Slice {
                start: bound(start)?,
                stop: bound(stop)?,
                step: bound(step)?.unwrap_or(1),
            },
            Subscript::NewAxis => kernels::Item::NewAxis,
            Subscript::Take(indices) => kernels::Item::Take(indices.array()),
        });
    }
    Ok(resolved)
}
