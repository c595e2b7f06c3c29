//! Softmax, as a fused graph.

use std::sync::OnceLock;

use super::{Array, BinaryOp, DType, Fused, Node, Operand, Outcome, ReduceOp, UnaryOp, Workers};

/// Softmax or its logarithm along the last axis of a float array, in place if that is writable.
pub fn softmax<'a>(x: Array<'a>, log: bool, workers: &Workers) -> Outcome<Array<'a>> {
    static GRAPHS: [[OnceLock<Fused>; 2]; DType::ALL.len()] =
        [const { [const { OnceLock::new() }; 2] }; _];
    let dtype = x.dtype();
    let graph = &GRAPHS[dtype.tag() as usize][usize::from(log)];
    let mut output = [Array::default()];
    let fused = graph.get_or_init(|| {
        let nodes = softmax_nodes(log);
        Fused::new(&[dtype], &nodes, &[nodes.len() - 1])
    });
    fused.run(&mut [Operand::Owned(x)], &mut output, workers).map_err(|(_, fault)| fault)?;
    let [output] = output;
    Ok(output)
}

/// The graph from the one input, which is its first node, to the result, which is its last.
pub fn softmax_nodes(log: bool) -> Vec<Node> {
    let mut nodes = vec![
        Node::Input(0),
        Node::RowReduce(ReduceOp::Max, 0),
        Node::Binary(BinaryOp::Sub, 0, 1),
        Node::Unary(UnaryOp::Exp, 2),
        Node::RowReduce(ReduceOp::Sum, 3),
    ];
    if log {
        nodes.extend([Node::Unary(UnaryOp::Log, 4), Node::Binary(BinaryOp::Sub, 2, 5)]);
    } else {
        nodes.push(Node::Binary(BinaryOp::Div, 3, 4));
    }
    nodes
}
