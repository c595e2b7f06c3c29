//! The derivative of a root, from the equation that it solves.

use super::{Jacobians, Mode, Primal, draws, without_prints};
use crate::ir::rule::Formulas;
use crate::ir::{Block, Builder, Built, Item, Op, Problem, Rewrite, Substitution, Value};
use crate::kernels::{BinaryOp, DType, UnaryOp};

/// `root` again, as a function of the floats that `residual` reads from outside. That block has a
/// parameter for each of `root`, where its results are zero.
pub(crate) fn implicit(
    b: &mut Builder,
    root: &[Value],
    residual: &Block,
    formulas: Formulas,
) -> Built<Vec<Value>> {
    if draws(residual) {
        return Err(Problem::misuse("a residual cannot draw random numbers")
            .help("draw them before, and pass them as arguments"));
    }
    let (site, residual) = (b.site, without_prints(residual));
    let mut inputs = residual.captures();
    inputs.retain(|&it| b.constant(it).is_none() && b.type_of(it).element().is_some());
    inputs.retain(|&it| b.dtype(it).is_inexact());
    let found = root.iter().map(|&x| b.emit(Op::StopGradient, &[x])).collect::<Built<Vec<_>>>()?;
    let is_double = |&x: &Value| b.dtype(x) == DType::Float64;
    let is_double = root.iter().chain(&residual.results).any(is_double);
    let dtype = if is_double { DType::Float64 } else { DType::Float32 };

    let flat_residual = |b: &mut Builder, inputs_now: &[Value], x: &[Value]| {
        let mut new = Substitution::default();
        new.bind(&inputs, inputs_now);
        let results = new.inline(b, &residual, x)?;
        b.site = site;
        flattened(b, &results, dtype)
    };
    // The rule reads the root as this function's result, so it has derivatives of any order.
    b.custom(&inputs, &mut |b, which, params| {
        if which == 0 {
            return Ok(found.clone());
        }
        let (given, rest) = params.split_at(inputs.len());
        let (x, dx) = rest.split_at(root.len());
        let point = flattened(b, x, dtype)?;
        let (mut scope, value) = b.scoped(|b| {
            let flat = b.param(b.type_of(point).clone());
            let x = parted(b, flat, x)?;
            flat_residual(b, given, &x)
        })?;
        scope.block.results = vec![value];
        let slopes = Jacobians { body: &scope.block, args: &[point], of: &[value], formulas };
        let slopes = slopes.build(b, Mode::BySizes)?[1];
        let sizes = "`implicit` has {} residuals for {} unknowns";
        b.check_sizes((slopes, 0), (slopes, 1), sizes)?;

        let (slopes, dx) = (b.transpose_matrix(slopes)?, flattened(b, dx, dtype)?);
        let column = b.expand(dx, 0b10)?;
        let weights = b.emit(Op::Solve, &[slopes, column])?;
        let weights = b.unary(UnaryOp::Neg, weights)?;
        let primal = Primal::begin(b, given, formulas)?;
        let value = flat_residual(b, primal.arguments(), x)?;
        let shape = b.shape(value)?;
        let seed = b.reshape(weights, &shape)?;
        primal.pull_back(b, &[(value, seed)])
    })
}

/// All the elements of `parts` in one vector.
fn flattened(b: &mut Builder, parts: &[Value], dtype: DType) -> Built<Value> {
    let flat = |&part: &Value| b.flatten(part).and_then(|flat| b.cast(flat, dtype));
    let parts = parts.iter().map(flat).collect::<Built<Vec<_>>>()?;
    b.emit(Op::Join { axis: 0, stack: false }, &parts)
}

/// Undoes [`flattened`] of `like`.
fn parted(b: &mut Builder, flat: Value, like: &[Value]) -> Built<Vec<Value>> {
    let mut start = b.int(0);
    let part = |&like: &Value| {
        let (shape, count) = (b.shape(like)?, b.element_count(like)?);
        let stop = b.binary(BinaryOp::Add, start, count)?;
        let part = b.index(flat, &[Item::range(std::mem::replace(&mut start, stop), stop)])?;
        let part = b.trusting(|b| b.reshape(part, &shape))?;
        b.cast(part, b.dtype(like))
    };
    like.iter().map(part).collect()
}
