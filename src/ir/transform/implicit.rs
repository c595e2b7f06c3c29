//! The derivative of a root, from the equation that it solves.

use super::inverse::PRODUCT;
use super::krylov::Krylov;
use super::{Jacobians, Mode, Primal, draws, push_forward, without_prints};
use crate::ir::rule::Formulas;
use crate::ir::{
    Block, Builder, Built, Item, Op, Problem, ProblemKind, Rewrite, Substitution, Value,
};
use crate::kernels::{BinaryOp, DType, UnaryOp};

/// With more unknowns, the Jacobian is never formed.
const MAX_DENSE: i32 = 1000;
const MISFIT: &str = "`implicit` has {} residuals for {} unknowns";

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
        let dx = flattened(b, dx, dtype)?;
        let weights = System { residual: &scope.block, point, formulas }.solve(b, dx)?;
        let weights = b.unary(UnaryOp::Neg, weights)?;
        let primal = Primal::begin(b, given, formulas)?;
        let value = flat_residual(b, primal.arguments(), x)?;
        let shape = b.shape(value)?;
        let seed = b.reshape(weights, &shape)?;
        primal.pull_back(b, &[(value, seed)])
    })
}

/// The transposed Jacobian of a residual, which maps a vector to a vector, at a point.
#[derive(Clone, Copy)]
struct System<'a> {
    residual: &'a Block,
    point: Value,
    formulas: Formulas,
}

impl System<'_> {
    fn solve(self, b: &mut Builder, side: Value) -> Built<Value> {
        let count = b.size(self.point, 0)?;
        let is_small = b.with_number(BinaryOp::Le, count, MAX_DENSE)?;
        let products = if b.known_int(is_small) == Some(1) { None } else { self.products(b)? };
        let Some([product, transposed]) = &products else { return self.by_factors(b, side) };
        let solved = b.branch(is_small, &mut |b, is_small| match is_small {
            true => Ok(vec![self.by_factors(b, side)?]),
            false => self.by_products(b, [product, transposed], side),
        });
        Ok(solved?[0])
    }

    fn by_factors(self, b: &mut Builder, side: Value) -> Built<Value> {
        let Self { residual: body, point, formulas } = self;
        let slopes = Jacobians { body, args: &[point], of: &body.results, formulas };
        let slopes = slopes.build(b, Mode::BySizes)?[1];
        b.check_sizes((slopes, 0), (slopes, 1), MISFIT)?;
        let (slopes, column) = (b.transpose_matrix(slopes)?, b.expand(side, 0b10)?);
        let (solved, shape) = (b.emit(Op::Solve, &[slopes, column])?, b.shape(side)?);
        b.trusting(|b| b.reshape(solved, &shape))
    }

    /// Blocks that multiply a vector by the matrix and by its transpose, if both are quick.
    fn products(self, b: &mut Builder) -> Built<Option<[Block; 2]>> {
        let (Self { residual, point, formulas }, site) = (self, b.site);
        let forward = b.scoped(|b| {
            let vector = b.param(b.type_of(point).clone());
            push_forward(b, residual, (&[point], &[vector]), &residual.results, formulas)
        });
        let (mut forward, pushed) = match forward {
            Ok(built) if !built.1.is_slow => built,
            Err(problem) if problem.kind == ProblemKind::Limit => return Err(problem),
            _ => return Ok(None),
        };
        let (mut backward, gradients) = b.scoped(|b| {
            let vector = b.param(b.type_of(point).clone());
            let primal = Primal::begin(b, &[point], formulas)?;
            let value = Substitution::default().inline(b, residual, primal.arguments())?[0];
            b.site = site;
            b.check_sizes((value, 0), (point, 0), MISFIT)?;
            let shape = b.shape(value)?;
            let seed = b.trusting(|b| b.reshape(vector, &shape))?;
            primal.pull_back(b, &[(value, seed)])
        })?;
        (forward.block.results, backward.block.results) = (pushed.tangents, gradients);
        Ok(Some([backward.block, forward.block]))
    }

    fn by_products(self, b: &mut Builder, products: [&Block; 2], side: Value) -> Built<Vec<Value>> {
        let (site, formulas) = (b.site, self.formulas);
        // A singular system has solutions for some sides, but not for one without any pattern.
        let count = b.size(self.point, 0)?;
        let probe = formulas(b, "count: sin(square(float64(arange(count)) + 1))", &[count])?;
        let probe = b.cast(probe, b.dtype(side))?;
        Krylov { products, formulas }.solve(b, probe)?;
        b.inverse(side, &mut |b, which, params| {
            b.site = site;
            let products = [products[which & 1], products[!which & 1]];
            let krylov = Krylov { products, formulas };
            match which {
                ..PRODUCT => Ok(vec![krylov.solve(b, params[0])?]),
                _ => Ok(vec![krylov.times(b, 0, params[0])?]),
            }
        })
    }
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
