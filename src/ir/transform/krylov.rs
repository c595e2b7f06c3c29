//! Solving with a matrix of which only products with vectors are known, in the memory of a few vectors.
//!
//! Biconjugate gradients come first. They can break down, and then conjugate gradients on the normal
//! equations take over, which cannot but are slower. Each round starts from the true residual.

use crate::ir::rule::{Formula, Formulas};
use crate::ir::{Block, Builder, Built, Rewrite, Substitution, Value};
use crate::kernels::{BinaryOp, DType};

const MAX_ROUNDS: i64 = 4;
/// Without rounding, a round would take at most one step for each unknown.
const MAX_STEPS_PER_UNKNOWN: i32 = 10;

const DOT: Formula = "x, y: sum(x * y)";
const PLUS: Formula = "x, y, above, below: x + above / below * y";
const MINUS: Formula = "x, y, above, below: x - above / below * y";

#[derive(Clone, Copy)]
pub(super) struct Krylov<'a> {
    /// From a vector to its product with the matrix, and with the transpose.
    pub products: [&'a Block; 2],
    pub formulas: Formulas,
}

/// Bounds on sums of squares.
#[derive(Clone, Copy)]
struct Goal {
    /// Of the residual, as the steps reckon it.
    reached: Value,
    /// The square of the dtype's precision.
    noise: Value,
}

impl Krylov<'_> {
    /// Ends the run unless it finds the solution.
    pub fn solve(self, b: &mut Builder, side: Value) -> Built<Value> {
        let (f, dtype) = (self.formulas, b.dtype(side));
        let (epsilon, tolerance) = if dtype == DType::Float64 {
            (f64::EPSILON, 1e-6)
        } else {
            (f32::EPSILON.into(), 1e-3)
        };
        let scale = f(b, "side: max(abs(side))", &[side])?;
        let scaled = "side, scale: where(isfinite(scale) & (scale > 0), side / scale, 0)";
        let side = f(b, scaled, &[side, scale])?;
        let total = f(b, DOT, &[side, side])?;
        let share = |b: &mut Builder, part: f64| b.with_number(BinaryOp::Mul, total, part * part);
        let (close, allowed) = (share(b, epsilon.sqrt())?, share(b, tolerance)?);
        let noise = b.number(dtype, epsilon * epsilon);
        let goal = Goal { reached: share(b, 8.0 * epsilon)?, noise };

        let starts = b.with_number(BinaryOp::Gt, total, 0)?;
        let first = [b.int(MAX_ROUNDS), starts, b.zeros_like(side)?, side, total, b.bool(false)];
        let last = b.repeat_while(&first, &mut |b, params| {
            let &[_, x, residual, _, is_normal] = params else { unreachable!("they are carried") };
            let round = b.branch(is_normal, &mut |b, is_normal| match is_normal {
                true => self.normal_equations(b, residual, goal),
                false => self.biconjugate(b, residual, goal),
            })?;
            let has_ended = b.binary(BinaryOp::Le, round[1], goal.reached)?;
            let x = f(b, "x, step, ok: where(ok, x + step, x)", &[x, round[0], has_ended])?;
            let product = self.times(b, 0, x)?;
            let residual = b.binary(BinaryOp::Sub, side, product)?;
            let error = f(b, DOT, &[residual, residual])?;
            let is_worth = "ok, normal, error, close: where(ok, error > close, ~normal)";
            let goes_on = f(b, is_worth, &[has_ended, is_normal, error, close])?;
            let is_normal = f(b, "ok, normal: normal | ~ok", &[has_ended, is_normal])?;
            Ok(vec![goes_on, x, residual, error, is_normal])
        })?;
        let is_solved = b.binary(BinaryOp::Le, last[3], allowed)?;
        let message =
            "the Jacobian of the residual is singular, or too ill-conditioned to iterate on";
        b.check(is_solved, message, &[])?;
        b.binary(BinaryOp::Mul, last[1], scale)
    }

    pub fn times(self, b: &mut Builder, which: usize, vector: Value) -> Built<Value> {
        let site = b.site;
        let product = Substitution::default().inline(b, self.products[which], &[vector])?[0];
        b.site = site;
        let shape = b.shape(vector)?;
        b.trusting(|b| b.reshape(product, &shape))
    }

    /// A loop of `step`, which carries the solution, its squared residual, and `others`. Gives those two.
    fn iterate(
        self,
        b: &mut Builder,
        side: Value,
        others: &[Value],
        step: &mut impl FnMut(&mut Builder, &[Value]) -> Built<Vec<Value>>,
    ) -> Built<Vec<Value>> {
        let (count, error) = (b.size(side, 0)?, (self.formulas)(b, DOT, &[side, side])?);
        let most = b.with_number(BinaryOp::Mul, count, MAX_STEPS_PER_UNKNOWN)?;
        let first = [&[most, b.bool(true), b.zeros_like(side)?, error], others].concat();
        Ok(b.repeat_while(&first, step)?[1..3].to_vec())
    }

    fn biconjugate(self, b: &mut Builder, side: Value, goal: Goal) -> Built<Vec<Value>> {
        let f = self.formulas;
        let total = f(b, DOT, &[side, side])?;
        let diverged = b.binary(BinaryOp::Div, total, goal.noise)?;
        self.iterate(b, side, &[side, side, side, side, total], &mut |b, params| {
            // `s` and `q` are to the transpose what the residual `r` and the direction `p` are to the matrix.
            let &[_, x, _, r, s, p, q, old] = params else { unreachable!("they are carried") };
            let (ap, aq) = (self.times(b, 0, p)?, self.times(b, 1, q)?);
            let curvature = f(b, DOT, &[q, ap])?;
            let x = f(b, PLUS, &[x, p, old, curvature])?;
            let r = f(b, MINUS, &[r, ap, old, curvature])?;
            let s = f(b, MINUS, &[s, aq, old, curvature])?;
            let (new, error) = (f(b, DOT, &[r, s])?, f(b, DOT, &[r, r])?);
            let (p, q) = (f(b, PLUS, &[r, p, new, old])?, f(b, PLUS, &[s, q, new, old])?);
            let is_between = "error, low, high: (error > low) & (error < high)";
            let goes_on = f(b, is_between, &[error, goal.reached, diverged])?;
            Ok(vec![goes_on, x, error, r, s, p, q, new])
        })
    }

    fn normal_equations(self, b: &mut Builder, side: Value, goal: Goal) -> Built<Vec<Value>> {
        let (f, slope) = (self.formulas, self.times(b, 1, side)?);
        let steepness = f(b, DOT, &[slope, slope])?;
        let least = "steepness, side, noise: 1e4 * noise * steepness / sum(side * side)";
        let least = f(b, least, &[steepness, side, goal.noise])?;
        self.iterate(b, side, &[side, slope, steepness], &mut |b, params| {
            let &[_, x, _, r, p, old] = params else { unreachable!("they are carried") };
            let ap = self.times(b, 0, p)?;
            let curvature = f(b, DOT, &[ap, ap])?;
            let x = f(b, PLUS, &[x, p, old, curvature])?;
            let r = f(b, MINUS, &[r, ap, old, curvature])?;
            let slope = self.times(b, 1, r)?;
            let (new, error) = (f(b, DOT, &[slope, slope])?, f(b, DOT, &[r, r])?);
            let p = f(b, PLUS, &[slope, p, new, old])?;
            // A residual that no direction makes smaller shows a singular matrix.
            let falls = "error, low, new, least: (error > low) & (new > least * error)";
            let goes_on = f(b, falls, &[error, goal.reached, new, least])?;
            Ok(vec![goes_on, x, error, r, p, new])
        })
    }
}
