//! The primitives that work along axes: reductions, running totals and softmax.

use super::elementwise::is_narrow_int;
use super::shape::with_shape;
use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Form, Formula, Gradient, Inference, NetWriter,
    OnnxRule, Primitive, Pullback, Resources, onnx_rule, sizes, spelled,
};
use crate::ir::shorthand::inverse_order;
use crate::ir::{Builder, Built, Dim, Graph, Instr, Op, Problem, Shape, TensorType, Value};
use crate::kernels::{self, Array, BinaryOp, DType, Operand, Outcome, ReduceOp};
use crate::net::proto::Argument;
use crate::onnx;

/// Over the axes of a bit mask.
pub(super) struct Reduce {
    pub op: ReduceOp,
    pub axes: u32,
    pub keep: bool,
}

impl Primitive for Reduce {
    fn spelling(&self) -> String {
        let axes = listed_axes(self.axes).into_iter().map(|axis| axis.to_string());
        spelled("reduce", [lowercase(self.op)].into_iter().chain(axes).chain(kept(self.keep)))
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(cx.like(args[0], reduced(cx.b.dims(args[0]), self.axes, self.keep)))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::reduce(self.op, args[0].array(), self.axes, self.keep, cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.one_pass()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_first(|cx, b| self.pull_back(cx, b))
            .with_form(Form::linear_if(self.op == ReduceOp::Sum))
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::shifted(Op::Reduce { op: self.op, axes: self.axes << 1, keep: self.keep })
    }

    fn to_net(&self, w: &mut dyn NetWriter, b: &Builder, instr: &Instr) -> Blob {
        let (&Self { op, keep, .. }, x) = (self, instr.args[0]);
        let (dims, axes, inputs) = (b.dims(x), listed_axes(self.axes), w.tensors(&[x]));
        let is_filled = axes.iter().all(|&axis| dims[axis].constant().is_some_and(|size| size > 0));
        let name = match (op, b.dtype(x)) {
            (ReduceOp::Sum, _) => "sum",
            (ReduceOp::Prod, _) => "prod",
            (ReduceOp::Max, DType::Bool) => "any",
            (ReduceOp::Min, DType::Bool) => "all",
            (ReduceOp::Max, _) if is_filled => "max",
            (ReduceOp::Min, _) if is_filled => "min",
            // Those two refuse an empty axis.
            _ => {
                return w.compute(
                    &format!("Reduce{op:?}"),
                    inputs,
                    vec![Argument::sizes("axes", &axes), Argument::int("keepdims", keep.into())],
                );
            }
        };
        let axis = match axes[..] {
            _ if axes.len() == dims.len() => None,
            [axis] => Some(w.int(axis)),
            _ => Some(w.ints(&axes)),
        };
        let keep = keep.then(|| w.bool(true));
        let dtype = matches!(op, ReduceOp::Sum | ReduceOp::Prod).then(|| dtype_of_total(w, b, x));
        w.call_with(name, inputs, &[("axis", axis), ("dtype", dtype.flatten()), ("keepdims", keep)])
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| {
            let (b, x, axes) = (cx.b, cx.args[0], listed_axes(self.axes));
            let is_count = b.expr(cx.instr.args[0]).is_some_and(|source| {
                matches!(source.op, Op::Cast(_)) && b.dtype(source.args[0]) == DType::Bool
            });
            match self.op {
                ReduceOp::Sum if is_count && x.dtype().is_int() => {
                    x.reduce("ReduceSum", &axes, self.keep)
                }
                op => onnx::reduce::reduce(op, x, &axes, self.keep),
            }
        })
    }
}

impl Reduce {
    fn pull_back(&self, cx: &mut Pullback, b: &mut Builder) -> Built<Gradient> {
        let &Self { op, axes, keep } = self;
        let (x, dropped) = (cx.arg(0), if keep { 0 } else { axes.into() });
        let is_reduced = |axis: &usize| axes >> axis & 1 == 1;
        // Broadcasting adds leading axes by itself.
        let kept = |b: &mut Builder, value| b.expand(value, dropped >> u64::trailing_ones(dropped));
        let dy = cx.dy.with(kept(b, cx.dy.value)?);
        match op {
            ReduceOp::Sum => {
                let shape = cx.shape(b, x)?;
                Ok(dy.with(b.broadcast(dy.value, &shape)?))
            }
            ReduceOp::Max | ReduceOp::Min => {
                let (x, y) = (cx.recall(b, x)?, cx.recall(b, cx.result())?);
                let y = kept(b, y)?;
                let hits = b.binary(BinaryOp::Eq, x, y)?;
                let ones = b.cast(hits, b.dtype(x))?;
                let ties = b.reduce(ReduceOp::Sum, ones, axes, true)?;
                let share = "dy, hits, ties: where(hits, dy / maximum(ties, 1), 0)";
                Ok(dy.thinned(cx.compute(b, share, &[dy.value, hits, ties])?))
            }
            ReduceOp::Prod => {
                let (reduced, others): (Vec<_>, Vec<_>) = (0..b.rank(x)).partition(is_reduced);
                let (order, x) = ([&reduced[..], &others].concat(), cx.recall(b, x)?);
                let moved = b.transpose(x, order.iter().copied())?;
                let shape = b.shape(moved)?;
                let flat =
                    [b.product(&shape[..reduced.len()])?, b.product(&shape[reduced.len()..])?];
                let rows = b.reshape(moved, &flat)?;
                let slope = cx.compute(b, "x: product_of_other_rows(x)", &[rows])?;
                let slope = b.reshape(slope, &shape)?;
                let slope = b.transpose(slope, inverse_order(&order))?;
                dy.times(b, slope)
            }
        }
    }
}

/// `x, sizes...`: undoes a broadcast, summing each axis whose new size is 1. Keeps the rank.
pub(super) struct SumTo;

impl Primitive for SumTo {
    fn spelling(&self) -> String {
        "sum_to".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let dims = cx.sizes(&args[1..])?;
        Ok(cx.like(args[0], dims))
    }

    fn is_integer(&self, at: usize) -> bool {
        at >= 1
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        let (shape, x) = (sizes(&args[1..])?, args[0].take());
        let is_summed = |&axis: &usize| shape[axis] == 1 && x.shape()[axis] != 1;
        match (0..shape.len()).filter(is_summed).fold(0, |axes, axis| axes | 1 << axis) {
            0 => x.reshaped(&shape),
            axes => kernels::reduce(ReduceOp::Sum, &x, axes, true, cx.workers)?.reshaped(&shape),
        }
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.one_pass()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_first(|cx, b| {
            let shape = cx.shape(b, cx.arg(0))?;
            Ok(cx.dy.with(b.broadcast(cx.dy.value, &shape)?))
        })
        .with_form(Form::Linear)
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        Batching::with_count(1).sharing(&args[1..])
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        with_shape(w, "sum_to", &instr.args)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::reduce::sum_to(cx.args[0], cx.sizes(1)))
    }
}

/// The position of the first largest or smallest element along an axis.
pub(super) struct ArgReduce {
    pub largest: bool,
    pub axis: usize,
    pub keep: bool,
}

impl ArgReduce {
    fn name(&self) -> &'static str {
        if self.largest { "argmax" } else { "argmin" }
    }
}

impl Primitive for ArgReduce {
    fn spelling(&self) -> String {
        spelled(self.name(), [self.axis.to_string()].into_iter().chain(kept(self.keep)))
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let dims = cx.b.dims(args[0]);
        let empty = || Problem::mistyped("an empty axis has no largest or smallest element");
        cx.at_least(&dims[self.axis], &Dim::ONE, empty)?;
        Ok(TensorType { dtype: DType::Int64, dims: reduced(dims, 1 << self.axis, self.keep) })
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::arg_reduce(self.largest, args[0].array(), self.axis, self.keep, cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.one_pass()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::Zero
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        let &Self { largest, axis, keep } = self;
        Batching::shifted(Op::ArgReduce { largest, axis: axis + 1, keep })
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let (x, axis, keep) =
            (w.tensors(&instr.args), w.int(self.axis), self.keep.then(|| w.bool(true)));
        w.call_with(self.name(), x, &[("axis", Some(axis)), ("keepdims", keep)])
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::reduce::arg_reduce(self.largest, cx.args[0], self.axis, self.keep))
    }
}

/// The running sum or product along an axis.
pub(super) struct Scan {
    pub op: ReduceOp,
    pub axis: usize,
}

impl Scan {
    /// Its built-in, and its derivative.
    fn traits(&self) -> (&'static str, Formula) {
        match self.op {
            ReduceOp::Sum => {
                ("cumsum", "dy, x, y, axis, dense: flip(cumsum(flip(dy, axis), axis), axis)")
            }
            ReduceOp::Prod => {
                ("cumprod", "dy, x, y, axis, dense: cumprod_dx(dy, x, y, axis, dense)")
            }
            ReduceOp::Max | ReduceOp::Min => unreachable!("only sums and products are scanned"),
        }
    }
}

impl Primitive for Scan {
    fn spelling(&self) -> String {
        spelled("scan", [lowercase(self.op), self.axis.to_string()])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(cx.b.tensor(args[0]).clone())
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        kernels::scan(self.op, args[0].array(), self.axis)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.one_pass()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_first(|cx, b| {
            let primal = [cx.arg(0), cx.result(), b.int(self.axis as i64), cx.is_dense(b)];
            cx.apply(b, self.traits().1, &primal)
        })
        .with_form(Form::linear_if(self.op == ReduceOp::Sum))
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::shifted(Op::Scan { op: self.op, axis: self.axis + 1 })
    }

    fn to_net(&self, w: &mut dyn NetWriter, b: &Builder, instr: &Instr) -> Blob {
        let (x, axis) = (w.tensors(&instr.args), w.int(self.axis));
        let dtype = dtype_of_total(w, b, instr.outs[0]);
        w.call_with(self.traits().0, x, &[("axis", Some(axis)), ("dtype", dtype)])
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::reduce::scan(self.op, cx.args[0], self.axis))
    }
}

/// Along the last axis.
pub(super) struct Softmax {
    pub log: bool,
}

impl Primitive for Softmax {
    fn spelling(&self) -> String {
        if self.log { "log_softmax" } else { "softmax" }.into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(cx.b.tensor(args[0]).clone())
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::softmax(args[0].array(), self.log, cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.one_pass()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        let rule = match self.log {
            true => "dy, y, dense: log_softmax_dx(dy, y, dense)",
            false => "dy, y, dense: softmax_dx(dy, y, dense)",
        };
        Derivative::of_first(move |cx, b| {
            let primal = [cx.result(), cx.is_dense(b)];
            cx.apply(b, rule, &primal)
        })
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::on_last_axes()
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        w.call_on(&self.spelling(), &instr.args)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::reduce::softmax(cx.args[0], self.log))
    }
}

fn reduced(dims: &[Dim], axes: u32, keep: bool) -> Shape {
    let size = |(axis, dim): (usize, &Dim)| match axes >> axis & 1 {
        0 => Some(dim.clone()),
        _ => keep.then_some(Dim::ONE),
    };
    dims.iter().enumerate().filter_map(size).collect()
}

pub(crate) fn listed_axes(mask: u32) -> Vec<usize> {
    (0..32).filter(|axis| mask >> axis & 1 == 1).collect()
}

/// A sum or a product of narrow integers is weak unless it is told otherwise.
fn dtype_of_total(w: &mut dyn NetWriter, b: &Builder, x: Value) -> Option<Blob> {
    is_narrow_int(b.dtype(x)).then(|| w.dtype(b.dtype(x)))
}

fn lowercase(op: ReduceOp) -> String {
    format!("{op:?}").to_lowercase()
}

fn kept(keep: bool) -> Option<String> {
    keep.then(|| "keep".into())
}
