//! Random draws.

use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Inference, NetWriter, OnnxCall, OnnxRule, Primitive,
    Resources, onnx_rule, sizes, spelled,
};
use crate::ir::{Builder, Built, Draw, Graph, Instr, TensorType, Value};
use crate::kernels::{Array, DType, Operand, Outcome};
use crate::onnx::elementwise::cast;
use crate::onnx::graph::Attribute::{Float, Int};
use crate::onnx::graph::Wire;
use crate::onnx::proto::data_type;
use crate::onnx::reduce::top;

impl Primitive for Draw {
    fn spelling(&self) -> String {
        match self {
            Self::Uniform(dtype) => spelled("uniform", [dtype]),
            Self::Normal(dtype) => spelled("normal", [dtype]),
            Self::Integers => "randint".into(),
            Self::Permutation => "permutation".into(),
        }
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let (dtype, shape) = match *self {
            Self::Uniform(dtype) | Self::Normal(dtype) => (dtype, args),
            Self::Integers => (DType::Int64, &args[2..]),
            Self::Permutation => (DType::Int64, args),
        };
        Ok(TensorType { dtype, dims: cx.sizes(shape)? })
    }

    fn is_integer(&self, _: usize) -> bool {
        true
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        let (random, workers) = (cx.random.expect("only a run draws"), cx.workers);
        match *self {
            Self::Uniform(dtype) => random.uniform(dtype, &sizes(args)?, workers),
            Self::Normal(dtype) => random.normal(dtype, &sizes(args)?, workers),
            Self::Integers => {
                random.integers(args[0].int()?, args[1].int()?, &sizes(&args[2..])?, workers)
            }
            Self::Permutation => random.permutation(sizes(args)?[0], workers),
        }
    }

    fn effect(&self) -> Effect {
        Effect::Draws
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.made()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::Zero
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        match self {
            Self::Uniform(_) | Self::Normal(_) => Batching::with_count(0).sharing(args),
            Self::Integers => Batching::with_count(2).sharing(args),
            Self::Permutation => Batching::Looped,
        }
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let args = &instr.args;
        match *self {
            Self::Uniform(dtype) | Self::Normal(dtype) => {
                let (shape, named) = (w.shape(args), w.dtype_unless_default(dtype));
                let name = if *self == Self::Uniform(dtype) { "uniform" } else { "normal" };
                w.call_with(name, vec![shape], &[("dtype", named)])
            }
            Self::Integers => {
                let mut inputs = w.numbers(&args[..2]);
                inputs.extend([w.shape(&args[2..]), w.dtype(DType::Int64)]);
                w.call("randint", inputs)
            }
            Self::Permutation => w.call_on("permutation", args),
        }
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| in_onnx(*self, cx))
    }
}

fn in_onnx<'g>(draw: Draw, cx: &OnnxCall<'_, 'g>) -> Wire<'g> {
    let (g, args) = (cx.g, cx.args);
    // Without seeds, ONNX Runtime gives nodes of different sub-graphs the same numbers.

    let spread = cx.draws.wrapping_mul(0x9e37_79b9);
    let seed = (spread ^ spread >> 15).wrapping_mul(0x85eb_ca6b) >> 8;
    let numbers = |op, dtype, sizes: &[Wire<'g>]| {
        let named = [("dtype", Int(data_type(dtype).into())), ("seed", Float(seed))];
        g.zeros(dtype, sizes).with(op, &[], &named, sizes.len())
    };
    let fractions = |sizes| numbers("RandomUniformLike", DType::Float64, sizes);
    match draw {
        Draw::Uniform(dtype) => numbers("RandomUniformLike", dtype, args),
        Draw::Normal(dtype) => numbers("RandomNormalLike", dtype, args),
        Draw::Integers => {
            let (low, high) = (args[0], args[1]);
            g.check(low.lt(high), "`low` must be less than `high`");
            let span = high.cast(DType::Float64) - low.cast(DType::Float64);
            // Two halves, since the span may be past the largest int64.
            let offset = fractions(&args[2..]) * span;
            let half = (offset * 0.5).map("Floor");
            let [half, rest] = [half, offset - half].map(|part| cast(part, DType::Int64));
            (low + half + rest).min(high - 1)
        }
        Draw::Permutation => top(fractions(args), args[0], false),
    }
}
