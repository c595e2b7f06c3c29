//! Evaluating a graph one node at a time, whatever its shapes.

use smallvec::SmallVec;

use super::program::Program;
use super::{Failure, Fused, Node, Operand, plan};
use crate::array::{Scratch, broadcast_into};
use crate::{Array, DType, Dims, Fault, Outcome, Workers, element_count, reduce};

/// Each node's value, and how many uses of it remain.
struct Values<'v, 'a>(&'v mut [(Array<'a>, usize)]);

impl Drop for Values<'_, '_> {
    fn drop(&mut self) {
        self.0.fill_with(Default::default);
    }
}

#[cold]
pub(super) fn run<'a>(
    fused: &Fused,
    inputs: &[Operand<'_, 'a>],
    outputs: &mut [Array<'a>],
    workers: &Workers,
) -> Result<(), Failure> {
    let mut room = Scratch::new();
    let values =
        Values(room.filled(fused.nodes.len(), Default::default).map_err(|fault| (0, fault))?);
    let uses = fused.nodes.iter().flat_map(|node| node.operands());
    uses.chain(fused.outputs.iter().copied()).for_each(|used| values.0[used].1 += 1);
    for (at, &node) in fused.nodes.iter().enumerate() {
        let value = match node {
            Node::Input(input) => match &inputs[input] {
                Operand::Scalar(bits) => Array::scalar(fused.program.inputs[input].dtype, *bits, 0),
                Operand::Borrowed(array) => Ok(Array::clone(array)),
                Operand::Owned(array) => Ok(array.clone()),
            },
            Node::Const(dtype, bits) => Array::scalar(dtype, bits, 0),
            Node::RowReduce(op, operand) => {
                let x = &values.0[operand].0;
                reduce(op, x, ((1u64 << x.rank()) >> 1) as u32, true, workers)
            }
            _ => elementwise(node, values.0, workers),
        };
        values.0[at].0 = value.map_err(|fault| (at, fault))?;
        for used in node.operands() {
            values.0[used].1 -= 1;
            if values.0[used].1 == 0 {
                values.0[used].0 = Array::default();
            }
        }
    }
    for (output, &node) in outputs.iter_mut().zip(&fused.outputs) {
        *output = values.0[node].0.clone();
    }
    Ok(())
}

fn elementwise<'a>(
    node: Node,
    values: &[(Array<'a>, usize)],
    workers: &Workers,
) -> Outcome<Array<'a>> {
    let arrays = node.operands().map(|operand| &values[operand].0);
    let mut shape = Dims::new();
    for array in arrays.clone() {
        let before = shape.clone();
        if !broadcast_into(&mut shape, array.shape()) {
            return Err(Fault::broadcast(&before, array.shape()));
        }
    }
    let dtypes: SmallVec<[DType; 3]> = arrays.clone().map(Array::dtype).collect();
    let mut nodes: SmallVec<[Node; 4]> = (0..dtypes.len()).map(Node::Input).collect();
    nodes.push(match node {
        Node::Unary(op, _) => Node::Unary(op, 0),
        Node::Binary(op, ..) => Node::Binary(op, 0, 1),
        Node::Cast(dtype, _) => Node::Cast(dtype, 0),
        _ => Node::Select(0, 1, 2),
    });
    let program = Program::new(&dtypes, &nodes, &[dtypes.len()]);
    let dtype = program.steps[0].dtype;
    if element_count(dtype, &shape)? == 0 {
        return Array::zeros(dtype, &shape);
    }
    let mut operands: SmallVec<[Operand; 3]> = arrays.map(Operand::Borrowed).collect();
    let mut output = [Array::default()];
    let ran =
        plan::run(&program, &mut operands, &mut output, workers).map_err(|(_, fault)| fault)?;
    assert!(ran, "one operation on shapes that broadcast always fits a pass");
    let [output] = output;
    Ok(output)
}
