//! Reductions, scans and softmax on single values.

use super::elements::{axes, offsets};
use crate::ir::{Builder, Built, Op, Value};
use crate::kernels::{BinaryOp, Node, ReduceOp, softmax_nodes};

/// The elements of `op` on a tensor that has these `elements` and this `shape`.
pub(super) fn along_axes(
    b: &mut Builder,
    op: &Op,
    mut elements: Vec<Value>,
    shape: &[usize],
) -> Built<Vec<Value>> {
    let folded = match *op {
        Op::Reduce { axes, .. } => axes,
        Op::ArgReduce { axis, .. } | Op::Scan { axis, .. } => 1 << axis,
        _ => 1 << (shape.len() - 1),
    };
    let axes = axes(shape);
    let walk = |bit| {
        offsets((0..axes.len()).filter(|axis| folded >> axis & 1 == bit).map(|axis| axes[axis]))
    };
    let (steps, mut reduced) = (walk(1), Vec::new());
    for first in walk(0) {
        let mut line: Vec<_> = steps.iter().map(|at| elements[first + at]).collect();
        match *op {
            Op::Reduce { op, .. } => reduced.push(reduce(b, op, &line)?),
            Op::ArgReduce { largest, .. } => reduced.push(arg_reduce(b, largest, &line)?),
            Op::Scan { op, .. } => {
                for at in 1..line.len() {
                    line[at] = b.binary(op.step(), line[at - 1], line[at])?;
                }
            }
            _ => line = softmax(b, *op == Op::Softmax { log: true }, &line)?,
        }
        steps.iter().zip(line).for_each(|(at, element)| elements[first + at] = element);
    }
    Ok(if reduced.is_empty() { elements } else { reduced })
}

fn reduce(b: &mut Builder, op: ReduceOp, line: &[Value]) -> Built<Value> {
    // A sum starts from zero, as the kernels' do, which settles the sign of a zero result.
    let (start, rest) = if op == ReduceOp::Sum {
        (b.number(b.dtype(line[0]), 0.0), line)
    } else {
        (line[0], &line[1..])
    };
    rest.iter().try_fold(start, |so_far, &x| b.binary(op.step(), so_far, x))
}

/// The first of equals wins, and so does the first NaN.
fn arg_reduce(b: &mut Builder, largest: bool, line: &[Value]) -> Built<Value> {
    let (mut place, mut best) = (b.int(0), line[0]);
    for (at, &x) in (0..).zip(line).skip(1) {
        let mut stays = b.binary(if largest { BinaryOp::Le } else { BinaryOp::Ge }, x, best)?;
        if b.dtype(x).is_float() {
            let is_nan = b.binary(BinaryOp::Ne, best, best)?;
            stays = b.binary(BinaryOp::Or, stays, is_nan)?;
        }
        let at = b.int(at);
        (place, best) = (b.select(stays, place, at)?, b.select(stays, best, x)?);
    }
    Ok(place)
}

fn softmax(b: &mut Builder, log: bool, line: &[Value]) -> Built<Vec<Value>> {
    // Each node has a value for each element, or else one for all.
    let mut values: Vec<Vec<Value>> = Vec::new();
    for node in softmax_nodes(log) {
        values.push(match node {
            Node::Input(_) => line.to_vec(),
            Node::RowReduce(op, x) => vec![reduce(b, op, &values[x])?],
            Node::Unary(op, x) => {
                values[x].iter().map(|&x| b.unary(op, x)).collect::<Built<_>>()?
            }
            Node::Binary(op, x, y) => {
                let pairs = values[x].iter().zip(values[y].iter().cycle());
                pairs.map(|(&x, &y)| b.binary(op, x, y)).collect::<Built<_>>()?
            }
            _ => unreachable!("softmax has no {node:?}"),
        });
    }
    Ok(values.pop().expect("there is a result"))
}
