//! Built-ins that give the library its kernels. It has a plain version of each too, for where there are none.

use netc_algebra::{Decomposition, Fourier, decompose, fourier};

use super::builtin;
use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Form, Inference, NetWriter, OnnxRule, Primitive,
    Resources, sizes, spelled,
};
use crate::ir::{Builder, Built, Dim, Graph, Instr, Op, Problem, Shape, TensorType, Value};
use crate::kernels::{Array, DType, Operand, Outcome};
use crate::ops::Rule::Typed;
use crate::ops::value::Val;
use crate::ops::{Arg, Call, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("fourier_kernel", "x, n, kind", "What `numpy.fft` calls: the unscaled transform of rows of `n` float64 points, with a last axis of 2 where they are complex. `kind` is \"forward\", \"backward\", \"from real\" or \"to real\".", Typed(fourier_kernel)),
    builtin("factor_kernel", "a, vectors, kind", "What `numpy.linalg` calls: the \"eigh\", \"svd\" or \"qr\" of a float64 matrix that is not wide, as one vector. That holds whether it is sound, the values, the first `vectors` columns of the left factor, and the right factor. Complex elements are pairs, as above.", Typed(factor_kernel)),
];

const FOURIER: [(&str, Fourier); 4] = [
    ("forward", Fourier::Forward),
    ("backward", Fourier::Backward),
    ("from real", Fourier::FromReal),
    ("to real", Fourier::ToReal),
];
const DECOMPOSITIONS: [(&str, Decomposition); 3] =
    [("eigh", Decomposition::Eigh), ("svd", Decomposition::Svd), ("qr", Decomposition::Qr)];

fn named<K: Copy>(b: &Builder, kinds: &[(&str, K)], arg: &Arg) -> Built<K> {
    let name = arg.text(b)?;
    let found = kinds.iter().find(|it| it.0 == name);
    found.map(|it| it.1).ok_or_else(|| arg.expected(b, "one of the kinds that the reference lists"))
}

fn name_of<K: PartialEq>(kinds: &[(&'static str, K)], kind: K) -> &'static str {
    kinds.iter().find(|it| it.1 == kind).expect("each kind has a name").0
}

fn fourier_kernel(b: &mut Builder, call: &Call) -> Built<Val> {
    let kind = named(b, &FOURIER, &call.arg(2))?;
    let x = call.arg(0).ranked(b, Transform(kind).taken_axes())?.to(b, DType::Float64)?;
    let n = call.arg(1).count(b)?;
    Ok(b.emit(Op::opaque(Transform(kind)), &[x, n])?.into())
}

fn factor_kernel(b: &mut Builder, call: &Call) -> Built<Val> {
    let (a, kind) =
        (call.arg(0).number(b)?.to(b, DType::Float64)?, named(b, &DECOMPOSITIONS, &call.arg(2))?);
    if !(2..=3).contains(&b.rank(a)) {
        return Err(call.arg(0).expected(b, "a matrix"));
    }
    let vectors = call.arg(1).count(b)?;
    Ok(b.emit(Op::opaque(Decompose(kind)), &[a, vectors])?.into())
}

fn call_with_kind(w: &mut dyn NetWriter, name: &str, instr: &Instr, kind: &str) -> Blob {
    let inputs = vec![w.tensor(instr.args[0]), w.number(instr.args[1]), w.text(kind)];
    w.call(name, inputs)
}

/// `x, n`
#[derive(Debug, PartialEq, Eq, Hash)]
struct Transform(Fourier);

impl Transform {
    fn taken_axes(&self) -> usize {
        if self.0 == Fourier::FromReal { 1 } else { 2 }
    }
}

impl Primitive for Transform {
    fn spelling(&self) -> String {
        spelled("fourier", [name_of(&FOURIER, self.0)])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let (n, dims) = (cx.sizes(&args[1..])?.remove(0), cx.b.dims(args[0]));
        let mut shape = Shape::from(&dims[..dims.len() - self.taken_axes()]);
        match self.0 {
            Fourier::Forward | Fourier::Backward => shape.extend([n, 2.into()]),
            Fourier::FromReal => shape.extend([n.floor_div(2).plus(&Dim::ONE), 2.into()]),
            Fourier::ToReal => shape.push(n),
        }
        cx.proved = false;
        Ok(cx.like(args[0], shape))
    }

    fn is_integer(&self, at: usize) -> bool {
        at == 1
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        let x = args[0].array().borrowed().into_contiguous()?;
        fourier(self.0, &x, sizes(&args[1..])?[0], cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        8.0 * cx.one_pass()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        let formula = match self.0 {
            Fourier::Forward => r#"dy, n: fourier_kernel(dy, n, "backward")"#,
            Fourier::Backward => r#"dy, n: fourier_kernel(dy, n, "forward")"#,
            Fourier::FromReal => {
                r#"dy, n: fourier_kernel(dy / multiplicities(dy, n), n, "to real")"#
            }
            Fourier::ToReal => "dy, n: to_real_dx(dy, n)",
        };
        Derivative::of_first(move |cx, b| cx.apply(b, formula, &[cx.arg(1)]))
            .with_form(Form::Linear)
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        Batching::on_last_axes().sharing(&args[1..])
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        call_with_kind(w, "fourier_kernel", instr, name_of(&FOURIER, self.0))
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        None
    }
}

/// `a, vectors`
#[derive(Debug, PartialEq, Eq, Hash)]
struct Decompose(Decomposition);

impl Primitive for Decompose {
    fn spelling(&self) -> String {
        spelled("decompose", [name_of(&DECOMPOSITIONS, self.0)])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let (vectors, dims) = (cx.sizes(&args[1..])?.remove(0), cx.b.dims(args[0]));
        let mut length = Dim::ONE.plus(&dims[1]).plus(&vectors.times(&dims[0]));
        if self.0 != Decomposition::Eigh {
            length = length.plus(&vectors.lesser(&dims[1]).times(&dims[1]));
        }
        cx.proved = false;
        Ok(TensorType::new(DType::Float64, [length].into_iter().chain(dims.get(2).cloned())))
    }

    fn is_integer(&self, at: usize) -> bool {
        at == 1
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        decompose(self.0, args[0].array(), sizes(&args[1..])?[0], cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.read().powf(1.5)
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::by(0..1, |_, _| {
            Err(Problem::misuse("`factor_kernel` has no derivative")
                .help("the functions of `numpy.linalg` have"))
        })
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::Looped
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        call_with_kind(w, "factor_kernel", instr, name_of(&DECOMPOSITIONS, self.0))
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        None
    }
}
