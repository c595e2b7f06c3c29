//! The tangents of some results, from a rule that takes their gradients back to the operands.

use super::Primal;
use crate::ir::rule::Formulas;
use crate::ir::{Builder, Built, Item, Op, Problem, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp, UnaryOp};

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
            let unit = b.cast(is_here, dtype)?;
            let unit = b.reshape(unit, &shape)?;
            let mut along = |b: &mut Builder, seed| {
                let mut seeds = zeros.clone();
                seeds[at] = seed;
                let pairs = rule(b, &seeds)?;
                paired(b, &pairs, dtype.part())
            };
            let mut element = along(b, unit)?;
            if dtype.is_complex() {
                // A gradient `g` stands for the real part of `g * tangent`, so -i picks the imaginary one.
                let [one, zero] = b.parts(unit)?;
                let minus = b.unary(UnaryOp::Neg, one)?;
                let seed = b.emit(Op::Complex, &[zero, minus])?;
                let imaginary = along(b, seed)?;
                element = b.emit(Op::Complex, &[element, imaginary])?;
            }
            Ok(vec![b.update(carried[0], &[Item::At(position)], element, false)?])
        })?;
        tangents.push(b.reshape(filled[0], &shape)?);
    }
    Ok(tangents)
}

/// The real part of the sum of all products of a tangent with its gradient.
fn paired(b: &mut Builder, pairs: &[(Value, Value)], dtype: DType) -> Built<Value> {
    let mut terms = Vec::new();
    for &(row, tangent) in pairs {
        if b.is_list(row) {
            return Err(Problem::misuse("forward mode needs a linear rule for lists")
                .help("use `vjp` or `jacrev`"));
        }
        let mut products = b.binary(BinaryOp::Chain, tangent, row)?;
        if b.dtype(products).is_complex() {
            products = b.parts(products)?[0];
        }
        let sum = b.reduce(ReduceOp::Sum, products, b.all_axes(products), false)?;
        terms.push(b.cast(sum, dtype)?);
    }
    b.sum_of(&terms)
}
