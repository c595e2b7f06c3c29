//! The primitives that read, change or make a shape, and compute nothing.

use super::elementwise::summed;
use super::subscript::write_index;
use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Form, Inference, NetWriter, OnnxRule, Primitive,
    Resources, onnx_rule, sizes, spelled,
};
use crate::ir::shorthand::inverse_order;
use crate::ir::{
    Builder, Built, Constant, Dim, Graph, Instr, Item, Op, Problem, Shape, TensorType, Value,
};
use crate::kernels::{self, Array, BinaryOp, Cause, DType, Operand, Outcome};
use crate::onnx;

/// The size of an axis.
pub(super) struct Size(pub usize);

impl Primitive for Size {
    fn spelling(&self) -> String {
        spelled("size", [self.0])
    }

    fn infer(&self, _: &mut Inference, _: &[Value]) -> Built<TensorType> {
        Ok(TensorType::scalar(DType::Int64))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        Array::scalar(DType::Int64, args[0].array().shape()[self.0] as u64, 0)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, _: &Cost) -> f64 {
        0.0
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::Zero
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::shifted(Op::Size(self.0 + 1))
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        w.mark_weak(instr.outs[0]);
        w.size(instr.args[0], self.0)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| cx.args[0].size(self.0))
    }
}

/// `x, sizes...`
pub(super) struct Reshape;

impl Primitive for Reshape {
    fn spelling(&self) -> String {
        "reshape".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let (b, dims) = (cx.b, cx.sizes(&args[1..])?);
        let count = Dim::product(b.dims(args[0]));
        if cx.agree(&count, &Dim::product(&dims)).is_none() {
            let (from, count, to) = (b.show(b.dims(args[0])), b.show_dim(&count), b.show(&dims));
            return Err(Problem::misshapen(Cause::Reshape { from, count, to }));
        }
        Ok(cx.like(args[0], dims))
    }

    fn is_integer(&self, at: usize) -> bool {
        at >= 1
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        let shape = sizes(&args[1..])?;
        args[0].take().reshaped(&shape)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        let is_view =
            matches!(cx.b.constant(cx.args[0]), Some(Constant::Array(x)) if x.is_contiguous());
        if is_view { 0.0 } else { cx.made() }
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_first(|cx, b| {
            let shape = cx.shape(b, cx.arg(0))?;
            Ok(cx.dy.with(b.reshape(cx.dy.value, &shape)?))
        })
        .with_form(Form::Linear)
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        Batching::with_count(1).sharing(&args[1..])
    }

    fn to_net(&self, w: &mut dyn NetWriter, b: &Builder, instr: &Instr) -> Blob {
        // One that only adds axes is a subscript, which needs no sizes.
        let mut old = b.dims(instr.args[0]).iter().peekable();
        let item = |dim: &Dim| match old.next_if(|old| old.is_same(dim)) {
            Some(_) => Some(Item::ALL),
            None => dim.is_one().then_some(Item::NewAxis),
        };
        let items: Option<Vec<_>> = b.dims(instr.outs[0]).iter().map(item).collect();
        let Some(mut items) = items.filter(|_| old.next().is_none() && !instr.can_fail) else {
            return with_shape(w, "reshape", &instr.args);
        };
        while items.pop_if(|item| item.is_whole()).is_some() {}
        let x = w.tensor(instr.args[0]);
        write_index(w, x, &items)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| cx.args[0].reshape(cx.sizes(1)))
    }
}

/// `x, sizes...`
pub(super) struct Broadcast;

impl Primitive for Broadcast {
    fn spelling(&self) -> String {
        "broadcast".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let (b, dims) = (cx.b, cx.sizes(&args[1..])?);
        if cx.broadcasts(b.dims(args[0]), &dims).is_none() {
            let (from, to) = (b.show(b.dims(args[0])), b.show(&dims));
            return Err(Problem::misshapen(Cause::BroadcastTo { from, to }));
        }
        Ok(cx.like(args[0], dims))
    }

    fn is_integer(&self, at: usize) -> bool {
        at >= 1
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        let shape = sizes(&args[1..])?;
        args[0].take().broadcast(&shape)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, _: &Cost) -> f64 {
        0.0
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_first(|cx, b| summed(cx, b, cx.dy, 0)).with_form(Form::Linear)
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        let whole = Batching::by(|cx, b, instr| {
            let x = cx.aligned(b, instr.args[0], b.rank(instr.outs[0]))?;
            b.broadcast(x, &[vec![cx.count()], cx.all(&instr.args[1..])].concat())
        });
        whole.sharing(&args[1..])
    }

    fn to_net(&self, w: &mut dyn NetWriter, b: &Builder, instr: &Instr) -> Blob {
        let args = &instr.args;
        let Some(fill) = b.known_number(args[0]).filter(|_| b.rank(args[0]) == 0) else {
            return with_shape(w, "broadcast_to", args);
        };
        let (mut inputs, dtype) = (vec![w.shape(&args[1..])], Some(w.dtype(b.dtype(args[0]))));
        let name = match fill {
            0.0 if fill.is_sign_positive() => "zeros",
            1.0 => "ones",
            _ => "full",
        };
        inputs.extend((name == "full").then(|| w.number(args[0])));
        w.call_with(name, inputs, &[("dtype", dtype)])
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| match cx.instr.can_fail {
            true => cx.args[0].stretch(cx.sizes(1)),
            false => cx.args[0].expand(cx.sizes(1)),
        })
    }
}

pub(super) fn with_shape(w: &mut dyn NetWriter, name: &str, args: &[Value]) -> Blob {
    let inputs = vec![w.tensor(args[0]), w.shape(&args[1..])];
    w.call(name, inputs)
}

/// The old axis of each new one.
pub(super) struct Transpose<'p>(pub &'p [usize]);

impl Primitive for Transpose<'_> {
    fn spelling(&self) -> String {
        spelled("transpose", self.0)
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let dims = cx.b.dims(args[0]);
        Ok(cx.like(args[0], self.0.iter().map(|&axis| dims[axis].clone()).collect()))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        Ok(args[0].take().permuted(self.0))
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, _: &Cost) -> f64 {
        0.0
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_first(|cx, b| {
            Ok(cx.dy.with(b.transpose(cx.dy.value, inverse_order(self.0))?))
        })
        .with_form(Form::Linear)
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        let later = self.0.iter().map(|axis| axis + 1);
        Batching::shifted(Op::Transpose([0].into_iter().chain(later).collect()))
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let mut inputs = w.tensors(&instr.args);
        inputs.extend((!self.0.iter().rev().is_sorted()).then(|| w.ints(self.0)));
        w.call("transpose", inputs)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| cx.args[0].transpose(self.0))
    }
}

/// `parts...`, side by side on an axis, which is new if they are stacked.
pub(super) struct Join {
    pub axis: usize,
    pub stack: bool,
}

impl Primitive for Join {
    fn spelling(&self) -> String {
        spelled(if self.stack { "stack" } else { "concatenate" }, [self.axis])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let (b, first, &Self { axis, stack }) = (cx.b, args[0], self);
        let mut shape = Shape::from(b.dims(first));
        for &part in &args[1..] {
            let refuse = || {
                let (first, other) = (b.show(b.dims(first)), b.show(b.dims(part)));
                Problem::misshapen(match stack {
                    true => Cause::Stack(first, other),
                    false => Cause::Concatenate { first, other, axis },
                })
            };
            if b.rank(part) != shape.len() {
                return Err(refuse());
            }
            for (at, (size, dim)) in shape.iter_mut().zip(b.dims(part)).enumerate() {
                *size = match !stack && at == axis {
                    true => size.plus(dim),
                    false => cx
                        .agree(size, dim)
                        .ok_or_else(|| refuse().clash((first, at), (part, at)))?,
                };
            }
        }
        if stack {
            shape.insert(axis, args.len().into());
        }
        Ok(cx.like(first, shape))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        kernels::join(args.iter().map(|arg| arg.array()), self.axis, self.stack)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.made()
    }

    fn derivative(&self, _: &Graph, args: &[Value]) -> Derivative<'_> {
        let &Self { axis, stack } = self;
        Derivative::by(0..args.len(), move |cx, b| {
            let mut start = b.int(0);
            for &part in &cx.instr.args {
                let size = if stack { b.int(1) } else { cx.adjoints.size(b, part, axis)? };
                let stop = b.binary(BinaryOp::Add, start, size)?;
                if cx.adjoints.is_active(part) {
                    let item = if stack { Item::At(start) } else { Item::range(start, stop) };
                    let mut value = b.index(cx.dy.value, &Item::on_axis(axis, item))?;
                    if !stack {
                        // The builder cannot tell that the slice is within the axis.
                        let shape = cx.shape(b, part)?;
                        value = b.reshape(value, &shape)?;
                    }
                    cx.adjoints.add(b, part, cx.dy.with(value))?;
                }
                start = stop;
            }
            Ok(())
        })
        .with_form(Form::Linear)
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::by(|cx, b, instr| {
            let parts =
                instr.args.iter().map(|&part| cx.batched(b, part)).collect::<Built<Vec<_>>>()?;
            b.emit(Op::Join { axis: self.axis + 1, stack: self.stack }, &parts)
        })
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let parts = w.alike(&instr.args);
        let list = w.call("List", parts);
        w.join(list, self.axis, self.stack)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| {
            let new_axes = Vec::from_iter(self.stack.then_some(self.axis));
            let parts = Vec::from_iter(cx.args.iter().map(|part| part.unsqueeze(&new_axes)));
            onnx::wire::concat(&parts, self.axis)
        })
    }
}

/// `count`: the int64 positions below it.
pub(super) struct Iota;

impl Primitive for Iota {
    fn spelling(&self) -> String {
        "iota".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(TensorType { dtype: DType::Int64, dims: cx.sizes(args)? })
    }

    fn is_integer(&self, _: usize) -> bool {
        true
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        kernels::iota(sizes(args)?[0])
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.made()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::Zero
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::Looped
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        w.call_on("arange", &instr.args)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| cx.sizes(0)[0].iota())
    }
}
