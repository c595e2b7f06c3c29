//! The derivative of each primitive on tensors. Those that compute are functions of the prelude's
//! `derivatives.def`; those that only move elements are here.

use super::adjoint::{Adjoint, no_rule};
use super::gradient::{Gradient, Gradients, Zeros};
use crate::ir::{Builder, Built, Dim, Instr, Item, Op, Value};
use crate::kernels::{BinaryOp, PoolKind, ReduceOp, UnaryOp};
use crate::ops::value::Val;

impl Adjoint<'_> {
    /// Hands `dy`, the gradient of the one result of `instr`, to its operands.
    pub(super) fn primitive(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        dy: Gradient,
        gradients: &mut Gradients,
    ) -> Built<()> {
        match instr.op {
            Op::Index(ref items) => return self.index(b, items, instr, dy, gradients),
            Op::Update { ref items, add } => {
                return self.update(b, (items, add), instr, dy, gradients);
            }
            Op::Join { axis, stack } => return self.join(b, (axis, stack), instr, dy, gradients),
            Op::Binary(BinaryOp::Mul) if instr.args[0] == instr.args[1] => {
                let dx = self.apply(b, "square_dx", dy, &instr.args[..1])?;
                return gradients.add(b, instr.args[0], dx);
            }
            _ => {}
        }
        for (at, &operand) in instr.args.iter().enumerate() {
            let only_places =
                at == 0 && matches!(instr.op, Op::PoolScatter { .. } | Op::PoolGather(_));
            if self.active.has(operand) && !only_places {
                let gradient = self.operand(b, instr, at, dy)?;
                gradients.add(b, operand, gradient)?;
            }
        }
        Ok(())
    }

    /// The gradient of operand `at`.
    fn operand(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        at: usize,
        dy: Gradient,
    ) -> Built<Gradient> {
        let (x, y) = (instr.args[at], instr.outs[0]);
        let value = match instr.op {
            Op::Identity => dy.value,
            Op::Cast(_) => b.cast(dy.value, b.dtype(x))?,
            Op::Unary(UnaryOp::Neg) => b.unary(UnaryOp::Neg, dy.value)?,
            Op::Unary(op) => {
                let dx = self.apply(b, &format!("{op:?}_dx").to_lowercase(), dy, &[x, y])?;
                return Ok(if op == UnaryOp::Relu { dx.thinned(dx.value) } else { dx });
            }
            Op::Binary(_) | Op::Select | Op::Broadcast => {
                let (wide, dims) = (self.broadcasting(b, instr, at, dy)?, b.dims(y).to_vec());
                return Ok(wide.with(self.unbroadcast(b, wide.value, &dims, x)?));
            }
            Op::Reshape | Op::SumTo => {
                let shape = self.recall.shape(b, x)?;
                if instr.op == Op::Reshape {
                    b.reshape(dy.value, &shape)?
                } else {
                    b.broadcast(dy.value, &shape)?
                }
            }
            Op::Transpose(ref order) => b.transpose(dy.value, inverse_order(order))?,
            Op::Reduce { op, axes, keep } => return self.reduction(b, (op, axes, keep), instr, dy),
            Op::Scan { op: ReduceOp::Sum, axis } => {
                let axis = b.int(axis as i64);
                return self.apply(b, "cumsum_dx", dy, &[axis]);
            }
            Op::Scan { op: ReduceOp::Prod, axis } => {
                let axis = b.int(axis as i64);
                return self.apply(b, "cumprod_dx", dy, &[x, y, axis]);
            }
            Op::Softmax { log } => {
                return self.apply(b, if log { "log_softmax_dx" } else { "softmax_dx" }, dy, &[y]);
            }
            Op::MatMul | Op::Solve => self.product(b, instr, at, dy)?,
            Op::Cholesky => {
                let dx = self.apply(b, "cholesky_dx", dy, &[y])?;
                if dy.zeros == Zeros::None {
                    return Ok(dx);
                }
                self.call(b, "without_unselected_matrices", &[dy.value, dx.value])?
            }
            _ => return Ok(dy.thinned(self.windowed(b, instr, at, dy)?)),
        };
        Ok(dy.with(value))
    }

    /// The gradient of an operand as it is once broadcast.
    fn broadcasting(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        at: usize,
        dy: Gradient,
    ) -> Built<Gradient> {
        let op = match instr.op {
            Op::Binary(op) => op,
            Op::Select => {
                let (condition, zero) =
                    (self.recall.value(b, instr.args[0])?, b.number(b.dtype(dy.value), 0.0));
                let [then, otherwise] = if at == 1 { [dy.value, zero] } else { [zero, dy.value] };
                return Ok(Gradient {
                    value: b.select(condition, then, otherwise)?,
                    zeros: Zeros::Unselected,
                });
            }
            _ => return Ok(dy),
        };
        let (own, other) = (instr.args[at], instr.args[1 - at]);
        let constant = b.known_number(other).filter(|number| number.is_finite());
        match (op, at) {
            (BinaryOp::Add, _) | (BinaryOp::Sub | BinaryOp::Mod | BinaryOp::Rem, 0) => Ok(dy),
            (BinaryOp::Sub, _) => Ok(dy.with(b.unary(UnaryOp::Neg, dy.value)?)),
            (BinaryOp::Mul, _) | (BinaryOp::Div, 0)
                if constant.is_some_and(|number| number != 0.0) =>
            {
                Ok(dy.with(b.binary(op, dy.value, other)?))
            }
            (BinaryOp::Mul, _) => self.apply(b, "multiply_dx", dy, &[other]),
            (BinaryOp::Chain, 0) => self.apply(b, "chain_da", dy, &[own, other]),
            (BinaryOp::Chain, _) => {
                let gradient = self.recall.value(b, other)?;
                Ok(Gradient {
                    value: self.call(b, "chain_db", &[dy.value, gradient])?,
                    zeros: Zeros::Unselected,
                })
            }
            (BinaryOp::Pow, 0) if constant.is_some() => {
                self.apply(b, "constant_pow_da", dy, &[own, other])
            }
            (BinaryOp::Max | BinaryOp::Min, _) => {
                let pair = if op == BinaryOp::Max { [own, other] } else { [other, own] };
                let dx = self.apply(b, "larger_dx", dy, &pair)?;
                Ok(dx.thinned(dx.value))
            }
            _ => {
                let rule = format!("{op:?}_d{}", ["a", "b"][at]).to_lowercase();
                self.apply(b, &rule, dy, &[instr.args[0], instr.args[1], instr.outs[0]])
            }
        }
    }

    fn reduction(
        &mut self,
        b: &mut Builder,
        (op, axes, keep): (ReduceOp, u32, bool),
        instr: &Instr,
        dy: Gradient,
    ) -> Built<Gradient> {
        let (x, dropped) = (instr.args[0], if keep { 0 } else { axes.into() });
        let is_reduced = |axis: &usize| axes >> axis & 1 == 1;
        // Broadcasting adds leading axes by itself.
        let kept = |b: &mut Builder, value| b.expand(value, dropped >> u64::trailing_ones(dropped));
        let dy = dy.with(kept(b, dy.value)?);
        match op {
            ReduceOp::Sum => {
                let shape = self.recall.shape(b, x)?;
                Ok(dy.with(b.broadcast(dy.value, &shape)?))
            }
            ReduceOp::Max | ReduceOp::Min => {
                let (x, y) = (self.recall.value(b, x)?, self.recall.value(b, instr.outs[0])?);
                let y = kept(b, y)?;
                let hits = b.binary(BinaryOp::Eq, x, y)?;
                let ones = b.cast(hits, b.dtype(x))?;
                let ties = b.reduce(ReduceOp::Sum, ones, axes, true)?;
                Ok(dy.thinned(self.call(b, "extreme_dx", &[dy.value, hits, ties])?))
            }
            ReduceOp::Prod => {
                let (reduced, others): (Vec<_>, Vec<_>) = (0..b.rank(x)).partition(is_reduced);
                let (order, x) = ([&reduced[..], &others].concat(), self.recall.value(b, x)?);
                let moved = b.transpose(x, order.iter().copied())?;
                let shape = b.shape(moved)?;
                let flat =
                    [b.product(&shape[..reduced.len()])?, b.product(&shape[reduced.len()..])?];
                let rows = b.reshape(moved, &flat)?;
                let slope = self.call(b, "product_of_other_rows", &[rows])?;
                let slope = b.reshape(slope, &shape)?;
                let slope = b.transpose(slope, inverse_order(&order))?;
                self.apply(b, "multiply_dx", dy, &[slope])
            }
        }
    }

    /// `MatMul` and `Solve`, which broadcast all but two axes.
    fn product(&mut self, b: &mut Builder, instr: &Instr, at: usize, dy: Gradient) -> Built<Value> {
        let (x, y) = (instr.args[at], instr.outs[0]);
        let cleared = |this: &Self, b: &mut Builder, factor, axis| {
            if dy.zeros != Zeros::Unselected {
                return Ok(factor);
            }
            let axis = b.int(axis);
            this.call(b, "without_unselected", &[dy.value, factor, axis])
        };
        let wide = if instr.op == Op::Solve {
            // Each column is a system of its own.
            let db = self.apply(b, "solve_db", dy, &instr.args[..1])?.value;
            let db = cleared(self, b, db, -2)?;
            if at == 0 {
                let solution = self.recall.value(b, y)?;
                let solution = cleared(self, b, solution, -2)?;
                self.call(b, "solve_da", &[db, solution])?
            } else {
                db
            }
        } else {
            let other = self.recall.value(b, instr.args[1 - at])?;
            let other = cleared(self, b, other, [-2, -1][at])?;
            if at == 1 && b.rank(x) == 2 && b.rank(y) > 2 {
                return self.call(b, "matmul_shared_db", &[dy.value, other]);
            }
            self.call(b, ["matmul_da", "matmul_db"][at], &[dy.value, other])?
        };
        let dims: Vec<Dim> = [&b.dims(y)[..b.rank(y) - 2], &b.dims(x)[b.rank(x) - 2..]].concat();
        self.unbroadcast(b, wide, &dims, x)
    }

    /// The three convolutions are each other's derivatives, and so are the three pools.
    fn windowed(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        at: usize,
        dy: Gradient,
    ) -> Built<Value> {
        let (x, zeros, dy) = (instr.args[at], dy.zeros, dy.value);
        match instr.op.clone() {
            Op::Conv { window, groups }
            | Op::ConvInputGradient { window, groups }
            | Op::ConvWeightGradient { window, groups } => {
                let other = self.recall.value(b, instr.args[1 - at])?;
                let (forward, to_input, to_weights) = (
                    Op::Conv { window: window.clone(), groups },
                    Op::ConvInputGradient { window: window.clone(), groups },
                    Op::ConvWeightGradient { window, groups },
                );
                let (op, dy_at) = match (&instr.op, at) {
                    (Op::Conv { .. }, 0) => (to_input, 0),
                    (Op::Conv { .. }, _) => (to_weights, 1),
                    (Op::ConvInputGradient { .. }, 0) => (forward, 0),
                    (Op::ConvInputGradient { .. }, _) => (to_weights, 0),
                    (_, 0) => (to_input, 1),
                    _ => (forward, 1),
                };
                let sizes = match op {
                    Op::ConvInputGradient { .. } => self.recall.shape(b, x)?,
                    _ => Vec::new(),
                };
                let convolve = |b: &mut Builder, dy, other| {
                    let pair = if dy_at == 0 { [dy, other] } else { [other, dy] };
                    b.emit(op.clone(), &[&pair[..], &sizes].concat())
                };
                match zeros {
                    Zeros::Unselected => self.chain_through(b, dy, other, convolve),
                    _ => convolve(b, dy, other),
                }
            }
            Op::Pool { kind: kind @ PoolKind::Average, window } => {
                let outline = self.or_zero(b, None, x)?.value;
                b.emit(Op::PoolScatter { kind, window }, &[outline, dy])
            }
            Op::PoolScatter { kind: kind @ PoolKind::Average, window } => {
                b.emit(Op::Pool { kind, window }, &[dy])
            }
            Op::Pool { window, .. } | Op::PoolGather(window) => {
                let pooled = self.recall.value(b, instr.args[0])?;
                b.emit(Op::PoolScatter { kind: PoolKind::Max, window }, &[pooled, dy])
            }
            Op::PoolScatter { window, .. } => {
                let pooled = self.recall.value(b, instr.args[0])?;
                b.emit(Op::PoolGather(window), &[pooled, dy])
            }
            _ => Err(no_rule(b, instr)),
        }
    }

    /// A bilinear `product` of `dy` and `factor`, without the terms in which `dy` is zero.
    fn chain_through(
        &self,
        b: &mut Builder,
        dy: Value,
        factor: Value,
        product: impl Fn(&mut Builder, Value, Value) -> Built<Value>,
    ) -> Built<Value> {
        let (plain, dtype) = (product(b, dy, factor)?, b.dtype(dy));
        let finite = self.call(b, "builtin_isfinite", &[factor])?;
        let all_finite = b.reduce(ReduceOp::Min, finite, b.all_axes(finite), false)?;
        let chained = b.branch(all_finite, &mut |b, all_finite| {
            if all_finite {
                return Ok(vec![plain]);
            }
            let (selected, spoilt) =
                (b.with_number(BinaryOp::Ne, dy, 0)?, b.unary(UnaryOp::Not, finite)?);
            let (selected, spoilt) = (b.cast(selected, dtype)?, b.cast(spoilt, dtype)?);
            let meetings = product(b, selected, spoilt)?;
            let (is_spoilt, zero) =
                (b.with_number(BinaryOp::Gt, meetings, 0.5)?, b.number(dtype, 0.0));
            let cleared = b.select(finite, factor, zero)?;
            let cleared = product(b, dy, cleared)?;
            Ok(vec![b.select(is_spoilt, plain, cleared)?])
        })?;
        Ok(chained[0])
    }

    fn join(
        &mut self,
        b: &mut Builder,
        (axis, stack): (usize, bool),
        instr: &Instr,
        dy: Gradient,
        gradients: &mut Gradients,
    ) -> Built<()> {
        let mut start = b.int(0);
        for &part in &instr.args {
            let size = if stack { b.int(1) } else { self.recall.size(b, part, axis)? };
            let stop = b.binary(BinaryOp::Add, start, size)?;
            if self.active.has(part) {
                let item = if stack { Item::At(start) } else { Item::range(start, stop) };
                let mut value = b.index(dy.value, &Item::on_axis(axis, item))?;
                if !stack {
                    // The builder cannot tell that the slice is within the axis.
                    let shape = self.recall.shape(b, part)?;
                    value = b.reshape(value, &shape)?;
                }
                gradients.add(b, part, dy.with(value))?;
            }
            start = stop;
        }
        Ok(())
    }

    /// Calls a rule with `dy` and some of the primal's values. Those that it ignores are not saved.
    fn apply(
        &mut self,
        b: &mut Builder,
        rule: &str,
        dy: Gradient,
        primal: &[Value],
    ) -> Built<Gradient> {
        let args = [vec![dy.value], self.recall.values(b, primal)?].concat();
        b.dense_gradients = dy.zeros == Zeros::None;
        let value = self.call(b, rule, &args);
        b.dense_gradients = false;
        Ok(dy.with(value?))
    }

    pub(super) fn call(&self, b: &mut Builder, function: &str, args: &[Value]) -> Built<Value> {
        let (site, args): (_, Vec<Val>) = (b.site, args.iter().map(|&arg| arg.into()).collect());
        let result = (self.prelude)(b, function, &args)?;
        b.site = site;
        result.numbers()[0].tensor(b)
    }
}

/// The order of axes that undoes a transposition.
pub(super) fn inverse_order(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    inverse
}
