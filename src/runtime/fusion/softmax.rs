//! Spells softmax out, so that it can share a kernel with what comes before and after it.

use super::each_block;
use crate::ir::{Block, Builder, Dim, Instr, Op, Type, Value};
use crate::kernels::{BinaryOp, ReduceOp, UnaryOp};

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

/// The steps of `kernels::softmax`.
fn spell(b: &mut Builder, instr: &Instr, log: bool, instrs: &mut Vec<Instr>) {
    let (x, last) = (instr.args[0], b.rank(instr.args[0]) - 1);
    let whole = b.type_of(x).clone();
    let column = whole.map_dims(|axis, dim| if axis == last { Dim::ONE } else { dim.clone() });
    let mut emit = |op, args: &[Value], of: &Type| {
        let out = b.local(of.clone());
        instrs.push(Instr::new(op, args, &[out], instr.site));
        out
    };
    let fold = |op| Op::Reduce { op, axes: 1 << last, keep: true };
    let largest = emit(fold(ReduceOp::Max), &[x], &column);
    let shifted = emit(Op::Binary(BinaryOp::Sub), &[x, largest], &whole);
    let powers = emit(Op::Unary(UnaryOp::Exp), &[shifted], &whole);
    let total = emit(fold(ReduceOp::Sum), &[powers], &column);
    let (op, args) = match log {
        true => (BinaryOp::Sub, [shifted, emit(Op::Unary(UnaryOp::Log), &[total], &column)]),
        false => (BinaryOp::Div, [powers, total]),
    };
    instrs.push(Instr::new(Op::Binary(op), &args, &instr.outs, instr.site));
}
