//! Taking complex tensors apart, and putting them together.
//!
//! As in JAX, the gradient of `x + iy` is `dx - i dy`, so that of an analytic function is its derivative.

use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Form, Inference, NetWriter, OnnxRule, Primitive,
    Resources,
};
use crate::ir::{Builder, Built, Graph, Instr, Op, TensorType, Value};
use crate::kernels::{Array, DType, Operand, Outcome};

/// The real part, for 0, or the imaginary one.
pub(super) struct Part(pub usize);

impl Primitive for Part {
    fn spelling(&self) -> String {
        ["real", "imag"][self.0].into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(TensorType { dtype: cx.b.dtype(args[0]).part(), dims: cx.b.dims(args[0]).into() })
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        args[0].take().part(self.0).copied()
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.made()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_first(|cx, b| {
            let zero = b.number(b.dtype(cx.dy.value), 0.0);
            let parts =
                if self.0 == 0 { [cx.dy.value, zero] } else { [zero, cx.dy.negated(b)?.value] };
            Ok(cx.dy.with(b.emit(Op::Complex, &parts)?))
        })
        .with_form(Form::Linear)
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::broadcasting()
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        w.call_on(&self.spelling(), &instr.args)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        None
    }
}

/// `real, imaginary`, both float32 or float64. The builder first broadcasts them to one shape.
pub(super) struct Complex;

impl Primitive for Complex {
    fn spelling(&self) -> String {
        "complex".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let is_narrow = cx.b.dtype(args[0]) == DType::Float32;
        let dtype = if is_narrow { DType::Complex64 } else { DType::Complex128 };
        Ok(TensorType { dtype, dims: cx.common_shape(args, 0)? })
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], _: Resources) -> Outcome<Array<'a>> {
        Array::complex([args[0].array(), args[1].array()])
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.made()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_each(0..2, |cx, b, at| {
            let part = cx.dy.with(b.emit(Op::Part(at), &[cx.dy.value])?);
            if at == 0 { Ok(part) } else { part.negated(b) }
        })
        .with_form(Form::Linear)
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::broadcasting()
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        w.call_on("complex", &instr.args)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        None
    }
}
