//! Convolution and its two gradients, which are each other's derivatives. Channels are on axis 1.

use std::sync::Arc;

use super::window::{call_windowed, cost, geometry, on_more_images, spelling, windowed};
use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Form, Gradient, Inference, NetWriter, OnnxRule,
    Primitive, Pullback, Resources, Zeros, onnx_rule, sizes,
};
use crate::ir::{Builder, Built, Graph, Instr, Op, Problem, Shape, TensorType, Value};
use crate::kernels::{
    self, Array, BinaryOp, ConvExtras, Operand, Outcome, ReduceOp, UnaryOp, Window,
};
use crate::net::proto::Argument;
use crate::onnx;

/// `x, w`
pub(super) struct Conv<'p> {
    pub window: &'p Arc<Window>,
    pub groups: usize,
}

impl Primitive for Conv<'_> {
    fn spelling(&self) -> String {
        spelling("conv", self.window, &[format!("groups {}", self.groups)])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let dims = convolution(cx, args[0], args[1], self.window, self.groups)?;
        Ok(cx.like(args[0], dims))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::conv(
            args[0].array(),
            args[1].array(),
            self.window,
            self.groups,
            ConvExtras::default(),
            cx.workers,
        )
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cost(cx, self.window)
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_each(0..2, |cx, b, at| {
            let (op, dy_at) = [(Role::Input, 0), (Role::Weights, 1)][at];
            pull_back(cx, b, op.of(self.window, self.groups), at, dy_at)
        })
        .with_form(Form::Multilinear)
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        on_more_images(1, None).sharing(&args[1..])
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let (inputs, mut arguments) = (w.tensors(&instr.args), geometry(self.window));
        arguments.extend((self.groups != 1).then(|| Argument::int("group", self.groups as i64)));
        w.compute("Conv", inputs, arguments)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::window::conv(cx.args[0], cx.args[1], self.window, self.groups))
    }
}

/// `dy, w, sizes of x...`
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ConvInputGradient {
    pub window: Arc<Window>,
    pub groups: usize,
}

impl Primitive for ConvInputGradient {
    fn spelling(&self) -> String {
        spelling("conv_input_gradient", &self.window, &[format!("groups {}", self.groups)])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        cx.proved = false;
        let dims = cx.sizes(&args[2..])?;
        Ok(cx.like(args[0], dims))
    }

    fn is_integer(&self, at: usize) -> bool {
        at >= 2
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        let (dy, w, shape) = (args[0].array(), args[1].array(), sizes(&args[2..])?);
        kernels::conv_input_gradient(dy, w, &self.window, self.groups, &shape, cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cost(cx, &self.window)
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_each(0..2, |cx, b, at| {
            let (op, dy_at) = [(Role::Result, 0), (Role::Weights, 0)][at];
            pull_back(cx, b, op.of(&self.window, self.groups), at, dy_at)
        })
        .with_form(Form::Multilinear)
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        on_more_images(1, Some(2)).sharing(&args[1..])
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let inputs = [w.tensors(&instr.args[..2]), vec![w.shape(&instr.args[2..])]].concat();
        call_windowed(w, "conv_input_gradient", inputs, &self.window, self.groups)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| {
            let pair = [cx.args[0], cx.args[1]];
            onnx::window::conv_input_gradient(pair, cx.sizes(2), &self.window, self.groups)
        })
    }
}

/// `x, dy`
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ConvWeightGradient {
    pub window: Arc<Window>,
    pub groups: usize,
}

impl Primitive for ConvWeightGradient {
    fn spelling(&self) -> String {
        spelling("conv_weight_gradient", &self.window, &[format!("groups {}", self.groups)])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let (x, dy) = (cx.b.dims(args[0]), cx.b.dims(args[1]));
        let channels = [dy[1].clone(), x[1].floor_div(self.groups as i64)];
        let kernel = self.window.kernel.iter().map(|&size| size.into());
        Ok(cx.like(args[0], channels.into_iter().chain(kernel).collect()))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        let (x, dy) = (args[0].array(), args[1].array());
        kernels::conv_weight_gradient(x, dy, &self.window, self.groups, cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cost(cx, &self.window)
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_each(0..2, |cx, b, at| {
            let (op, dy_at) = [(Role::Input, 1), (Role::Result, 1)][at];
            pull_back(cx, b, op.of(&self.window, self.groups), at, dy_at)
        })
        .with_form(Form::Multilinear)
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::Looped
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let inputs = w.tensors(&instr.args);
        call_windowed(w, "conv_weight_gradient", inputs, &self.window, self.groups)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| {
            onnx::window::conv_weight_gradient(cx.args[0], cx.args[1], &self.window, self.groups)
        })
    }
}

fn convolution(
    cx: &mut Inference,
    x: Value,
    w: Value,
    window: &Window,
    groups: usize,
) -> Built<Shape> {
    let b = cx.b;
    let refuse = |why: String| {
        let (x, w) = (b.show(b.dims(x)), b.show(b.dims(w)));
        Problem::mistyped(format!("cannot convolve a {x:?} input with {w:?} weights: {why}"))
    };
    let kernel: Shape = window.kernel.iter().map(|&size| size.into()).collect();
    let fits = b.rank(w) == kernel.len() + 2
        && b.dims(w)[2..].iter().zip(&kernel).all(|(a, b)| cx.agree(a, b).is_some());
    if !fits {
        return Err(refuse(format!("the kernel is given as {:?}", window.kernel)));
    }
    if cx.agree(&b.dims(x)[1], &b.dims(w)[1].times(&groups.into())).is_none() {
        return Err(refuse("the channels differ".into()).clash((x, 1), (w, 1)));
    }
    let filters = &b.dims(w)[0];
    if filters.exact_quotient(&groups.into()).is_none() {
        cx.proved = false;
        if filters.constant().is_some() {
            return Err(refuse(format!("the filters do not divide into {groups} groups")));
        }
    }
    let mut shape = windowed(cx, x, window)?;
    shape[1] = filters.clone();
    Ok(shape)
}

/// One of the three tensors of a convolution.
#[derive(Clone, Copy)]
enum Role {
    Input,
    Weights,
    Result,
}

impl Role {
    /// The primitive that gives a tensor like this one from the two others, and whether it takes sizes.
    fn of(self, window: &Arc<Window>, groups: usize) -> (Op, bool) {
        let window = window.clone();
        match self {
            Self::Input => (Op::opaque(ConvInputGradient { window, groups }), true),
            Self::Weights => (Op::opaque(ConvWeightGradient { window, groups }), false),
            Self::Result => (Op::Conv { window, groups }, false),
        }
    }
}

/// The gradient of operand `at` is `op` of the other operand and of `dy`, which stands at `dy_at`.
fn pull_back(
    cx: &mut Pullback,
    b: &mut Builder,
    (op, is_sized): (Op, bool),
    at: usize,
    dy_at: usize,
) -> Built<Gradient> {
    let (dy, other) = (cx.dy, cx.recall(b, cx.arg(1 - at))?);
    let shape = if is_sized { cx.shape(b, cx.arg(at))? } else { Vec::new() };
    let convolve = |b: &mut Builder, dy, other| {
        let pair = if dy_at == 0 { [dy, other] } else { [other, dy] };
        b.emit(op.clone(), &[&pair[..], &shape].concat())
    };
    Ok(dy.thinned(match dy.zeros {
        Zeros::Unselected => chain_through(cx, b, dy.value, other, convolve)?,
        Zeros::None | Zeros::Unused => convolve(b, dy.value, other)?,
    }))
}

/// A bilinear `product` of `dy` and `factor`, without the terms in which `dy` is zero.
fn chain_through(
    cx: &Pullback,
    b: &mut Builder,
    dy: Value,
    factor: Value,
    product: impl Fn(&mut Builder, Value, Value) -> Built<Value>,
) -> Built<Value> {
    let (plain, dtype) = (product(b, dy, factor)?, b.dtype(dy));
    let finite = cx.compute(b, "x: isfinite(x)", &[factor])?;
    let all_finite = b.reduce(ReduceOp::Min, finite, b.all_axes(finite), false)?;
    let chained = b.branch(all_finite, &mut |b, all_finite| {
        if all_finite {
            return Ok(vec![plain]);
        }
        let (selected, spoilt) =
            (b.with_number(BinaryOp::Ne, dy, 0)?, b.unary(UnaryOp::Not, finite)?);
        let (selected, spoilt) = (b.cast(selected, dtype)?, b.cast(spoilt, dtype)?);
        let meetings = product(b, selected, spoilt)?;
        let (is_spoilt, zero) = (b.with_number(BinaryOp::Gt, meetings, 0.5)?, b.number(dtype, 0.0));
        let cleared = b.select(finite, factor, zero)?;
        let cleared = product(b, dy, cleared)?;
        Ok(vec![b.select(is_spoilt, plain, cleared)?])
    })?;
    Ok(chained[0])
}
