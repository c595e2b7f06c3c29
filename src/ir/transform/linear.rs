//! Proving that a user's rule is linear in the gradients that it is given. One that clips them, or
//! loops until they are small, is not, and its transpose would be wrong.

use rustc_hash::FxHashSet;

use super::flow::Flow;
use crate::ir::rule::{Derivative, Form};
use crate::ir::{Block, Builder, Instr, ListOp, Op, Value};
use crate::kernels::{BinaryOp, UnaryOp};
use crate::tensor::elements;

/// Whether the values `wanted` of `rule` are linear in the floats among its parameters `seeds`.
pub(super) fn is_linear(b: &Builder, rule: &Block, seeds: &[Value], wanted: &[Value]) -> bool {
    let (mut flow, mut handed, mut empty) =
        (Flow::default(), Flow::default(), FxHashSet::default());
    rule.walk(&mut |instr| match instr.op {
        Op::If | Op::Loop => handed.hand_on(instr),
        Op::List(ListOp::New { .. }) => drop(empty.insert(instr.outs[0])),
        Op::Custom if instr.is_checkpoint() => handed.pair(&instr.blocks[0].results, &instr.outs),
        _ if measures(instr) => {}
        _ => flow.connect(&instr.reads().collect::<Vec<_>>(), &instr.outs),
    });
    flow.edges.extend(&handed.edges);
    let varied = flow.downstream(seeds.iter().copied().filter(|&it| b.dtype(it).is_inexact()));
    let varies = |value: &Value| varied.contains(*value);
    let is_term = |value: &Value| varies(value) || empty.contains(value) || is_zero(b, *value);

    let mut holds = wanted.iter().all(is_term)
        && handed.edges.iter().all(|(from, to)| !varies(to) || is_term(from));
    rule.walk(&mut |instr| {
        let args = &instr.args[..];
        let places = Vec::from_iter((0..args.len()).filter(|&at| varies(&args[at])));
        if matches!(instr.op, Op::If | Op::Loop) || instr.is_checkpoint() || measures(instr) {
            return;
        }
        if places.is_empty() && !instr.outs.iter().any(varies) {
            return;
        }
        // What is no float, and so could be a condition or a position, must not vary.
        holds &= instr.outs.iter().all(|&out| b.type_of(out).holds_floats());
        holds &= match &instr.op {
            Op::Identity | Op::Unary(UnaryOp::Neg) => true,
            Op::Binary(BinaryOp::Add | BinaryOp::Sub) => args.iter().all(is_term),
            Op::Binary(BinaryOp::Mul | BinaryOp::Chain) => places.len() == 1,
            Op::Binary(BinaryOp::Div) => places == [0],
            _ if instr.is_inverse() => !instr.captures().iter().any(varies),
            Op::Solve => places == [1],
            Op::List(ListOp::Join { .. }) => places.contains(&0),
            Op::List(_) => args.iter().filter(|&&arg| b.dtype(arg).is_inexact()).all(is_term),
            op => {
                op.as_primitive(|primitive| match primitive.derivative(b, args) {
                    Derivative::Reverse { form: Form::Linear, operands, .. } => {
                        places.iter().all(|at| operands.contains(at))
                            && args[operands].iter().all(is_term)
                    }
                    Derivative::Reverse { form: Form::Multilinear, .. } => places.len() == 1,
                    _ => false,
                }) == Some(true)
            }
        };
    });
    holds
}

fn measures(instr: &Instr) -> bool {
    matches!(instr.op, Op::Size(_) | Op::List(ListOp::Len | ListOp::Sizes(_)))
}

fn is_zero(b: &Builder, mut value: Value) -> bool {
    while let Some(view) = b.expr(value).filter(|it| it.op.is_view()) {
        value = view.args[0];
    }
    let array = b.constant_array(value).and_then(Result::ok);
    array.is_some_and(|array| !array.dtype().is_complex() && elements(&array).all(|it| it == 0))
}
