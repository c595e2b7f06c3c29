//! The tangents of some results, from a rule that takes their gradients back to the operands.

use super::Primal;
use crate::ir::rule::Formulas;
use crate::ir::{Builder, Built, Item, Op, Problem, Value};
use crate::kernels::{BinaryOp, ReduceOp};

/// What a rule gives: the gradient of each operand that varies, with that operand's tangent.
type Pairs = Built<Vec<(Value, Value)>>;

/// For a linear `rule`, whose transpose is its own reverse derivative. That is taken at zero, where
/// the rule's run is dead code.
pub(super) fn transposed(
    b: &mut Builder,
    results: &[Value],
    formulas: Formulas,
    rule: impl FnOnce(&mut Builder, &[Value]) -> Pairs,
) -> Built<Vec<Value>> {
    let zeros = results.iter().map(|&result| b.zeros_like(result)).collect::<Built<Vec<_>>>()?;
    let linear = Primal::begin(b, &zeros, formulas)?;
    let seeds = b.trusting(|b| rule(b, linear.arguments()))?;
    linear.pull_back(b, &seeds)
}

/// For any `rule`: each element of a tangent takes one call, which gives its row of the Jacobian.
pub(super) fn by_rows(
    b: &mut Builder,
    results: &[Value],
    rule: &mut dyn FnMut(&mut Builder, &[Value]) -> Pairs,
) -> Built<Vec<Value>> {
    let zeros = results.iter().map(|&result| b.zeros_like(result)).collect::<Built<Vec<_>>>()?;
    let mut tangents = Vec::new();
    for (at, &result) in results.iter().enumerate() {
        let (dtype, shape, count) = (b.dtype(result), b.shape(result)?, b.element_count(result)?);
        let (flat, positions) = (b.zeros(dtype, &[count])?, b.emit(Op::Iota, &[count])?);
        let filled = b.repeat(count, &[flat], &mut |b, position, carried| {
            let is_here = b.binary(BinaryOp::Eq, positions, position)?;
            let (unit, mut seeds) = (b.cast(is_here, dtype)?, zeros.clone());
            seeds[at] = b.reshape(unit, &shape)?;
            let mut terms = Vec::new();
            for (row, tangent) in rule(b, &seeds)? {
                if b.is_list(row) || dtype.is_complex() || b.dtype(row).is_complex() {
                    return Err(Problem::misuse(
                        "forward mode needs a linear rule for complex numbers and for lists",
                    )
                    .help("use `vjp` or `jacrev`"));
                }
                let products = b.binary(BinaryOp::Chain, tangent, row)?;
                let sum = b.reduce(ReduceOp::Sum, products, b.all_axes(products), false)?;
                terms.push(b.cast(sum, dtype)?);
            }
            let element = b.sum_of(&terms)?;
            Ok(vec![b.update(carried[0], &[Item::At(position)], element, false)?])
        })?;
        tangents.push(b.reshape(filled[0], &shape)?);
    }
    Ok(tangents)
}
