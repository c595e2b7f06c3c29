//! Pools and their gradients, which are each other's derivatives.

use std::sync::Arc;

use super::window::{call_windowed, cost, geometry, on_more_images, spelling, windowed};
use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Form, Gradient, Inference, NetWriter, OnnxRule,
    Primitive, Pullback, Resources, onnx_rule,
};
use crate::ir::{Builder, Built, Graph, Instr, Op, TensorType, Value};
use crate::kernels::{self, Array, Operand, Outcome, PoolKind, Window};
use crate::onnx;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pool {
    pub kind: PoolKind,
    pub window: Arc<Window>,
}

impl Primitive for Pool {
    fn spelling(&self) -> String {
        spelling(by_kind(self.kind, "max_pool", "average_pool"), &self.window, &[])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let dims = windowed(cx, args[0], &self.window)?;
        Ok(cx.like(args[0], dims))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::pool(self.kind, args[0].array(), &self.window, cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cost(cx, &self.window)
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_first(|cx, b| scattered(cx, b, self.kind, &self.window))
            .with_form(Form::linear_if(self.kind == PoolKind::Average))
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        on_more_images(1, None)
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let inputs = w.tensors(&instr.args);
        w.compute(by_kind(self.kind, "MaxPool", "AveragePool"), inputs, geometry(&self.window))
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::window::pool(self.kind, cx.args[0], &self.window))
    }
}

/// `x, dy`: the gradient of a pool. `x` only says where each element goes.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PoolScatter {
    pub kind: PoolKind,
    pub window: Arc<Window>,
}

impl Primitive for PoolScatter {
    fn spelling(&self) -> String {
        spelling(
            by_kind(self.kind, "max_pool_gradient", "average_pool_gradient"),
            &self.window,
            &[],
        )
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(cx.b.tensor(args[0]).clone())
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::pool_scatter(self.kind, args[0].array(), args[1].array(), &self.window, cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cost(cx, &self.window)
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_each(1..2, |cx, b, _| {
            let (dy, window) = (cx.dy, self.window.clone());
            Ok(dy.thinned(match self.kind {
                kind @ PoolKind::Average => {
                    b.emit(Op::opaque(Pool { kind, window }), &[dy.value])?
                }
                PoolKind::Max => {
                    let x = cx.recall(b, cx.arg(0))?;
                    b.emit(Op::opaque(PoolGather(window)), &[x, dy.value])?
                }
            }))
        })
        .with_form(Form::Linear)
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        on_more_images(2, None)
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let name = by_kind(self.kind, "max_pool_gradient", "average_pool_gradient");
        let inputs = w.tensors(&instr.args);
        call_windowed(w, name, inputs, &self.window, 1)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::window::pool_scatter(self.kind, cx.args[0], cx.args[1], &self.window))
    }
}

/// `x, v`: for each window, `v` where `x` is largest.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PoolGather(pub Arc<Window>);

impl Primitive for PoolGather {
    fn spelling(&self) -> String {
        spelling("max_pool_gather", &self.0, &[])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let dims = windowed(cx, args[0], &self.0)?;
        Ok(cx.like(args[0], dims))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::pool_gather(args[0].array(), args[1].array(), &self.0, cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cost(cx, &self.0)
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_each(1..2, |cx, b, _| scattered(cx, b, PoolKind::Max, &self.0))
            .with_form(Form::Linear)
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        on_more_images(2, None)
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let inputs = w.tensors(&instr.args);
        call_windowed(w, "max_pool_gather", inputs, &self.0, 1)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::window::pool_gather(cx.args[0], cx.args[1], &self.0))
    }
}

/// `dy`, spread over the windows of the first operand.
fn scattered(
    cx: &mut Pullback,
    b: &mut Builder,
    kind: PoolKind,
    window: &Arc<Window>,
) -> Built<Gradient> {
    let x = match kind {
        PoolKind::Max => cx.recall(b, cx.arg(0))?,
        // Only its shape matters, so it need not be saved.
        PoolKind::Average => {
            let shape = cx.shape(b, cx.arg(0))?;
            b.zeros(b.dtype(cx.arg(0)), &shape)?
        }
    };
    let scatter = Op::opaque(PoolScatter { kind, window: window.clone() });
    Ok(cx.dy.thinned(b.emit(scatter, &[x, cx.dy.value])?))
}

fn by_kind(kind: PoolKind, max: &'static str, average: &'static str) -> &'static str {
    match kind {
        PoolKind::Max => max,
        PoolKind::Average => average,
    }
}
