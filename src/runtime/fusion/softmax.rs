//! Spells softmax out, so that it can share a kernel with what comes before and after it.

use super::each_block;
use crate::ir::{Block, Builder, Dim, Instr, Op, Value, Values};
use crate::kernels::{Node, softmax_nodes};

pub(super) fn expand(b: &mut Builder, body: &mut Block) {
    each_block(body, &mut |block| {
        for instr in std::mem::take(&mut block.instrs) {
            match instr.op {
                Op::Softmax { log } if is_worth_it(b, instr.args[0]) => {
                    spell(b, &instr, log, &mut block.instrs)
                }
                _ => block.instrs.push(instr),
            }
        }
    });
}

/// Groups are formed by comparing shapes, which must therefore be known.
fn is_worth_it(b: &Builder, x: Value) -> bool {
    b.dims(x).iter().all(|dim| dim.is_same(dim))
        && b.dims(x).last().is_some_and(|dim| !dim.is_one())
}

fn spell(b: &mut Builder, instr: &Instr, log: bool, instrs: &mut Vec<Instr>) {
    let (x, last) = (instr.args[0], b.rank(instr.args[0]) - 1);
    let whole = b.type_of(x).clone();
    let column = whole.map_dims(|axis, dim| if axis == last { Dim::ONE } else { dim.clone() });
    let (nodes, mut values) = (softmax_nodes(log), vec![x]);
    for &node in &nodes[1..] {
        let args: Values = node.operands().map(|operand| values[operand]).collect();
        let (op, of) = match node {
            Node::RowReduce(op, _) => {
                (Op::Reduce { op, axes: 1 << last, keep: true }, column.clone())
            }
            Node::Unary(op, _) => (Op::Unary(op), b.type_of(args[0]).clone()),
            Node::Binary(op, ..) => (Op::Binary(op), whole.clone()),
            _ => unreachable!("softmax has no {node:?}"),
        };
        let out = if values.len() + 1 == nodes.len() { instr.outs[0] } else { b.local(of) };
        instrs.push(Instr::new(op, &args, &[out], instr.site));
        values.push(out);
    }
}
