//! The primitives that work element by element, with NumPy's broadcasting and one dtype on all data.

use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Form, Formula, Gradient, Inference, NetWriter,
    OnnxRule, Primitive, Pullback, Resources, Zeros, onnx_rule, spelled,
};
use crate::ir::{Builder, Built, Graph, Instr, TensorType, Value};

use crate::kernels::{Array, BinaryOp, DType, Operand, Outcome, UnaryOp, elementwise};
use crate::onnx;

impl Primitive for UnaryOp {
    fn spelling(&self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(cx.b.tensor(args[0]).clone())
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        elementwise::unary(*self, args[0].array(), cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.made()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        let slope = match self {
            Self::Sign | Self::Not | Self::Floor | Self::Ceil | Self::Round => {
                return Derivative::Zero;
            }
            Self::Neg => return Derivative::of_first(|cx, b| cx.dy.negated(b)),
            Self::Abs => {
                return Derivative::of_first(|cx, b| {
                    cx.apply(b, "dy, x: where(x >= 0, dy, -dy)", &[cx.arg(0)])
                });
            }
            Self::Relu => {
                return Derivative::of_first(|cx, b| {
                    let dx = cx.apply(b, "dy, y: where(y > 0, dy, 0)", &[cx.result()])?;
                    Ok(dx.thinned(dx.value))
                });
            }
            Self::Cos => {
                return Derivative::of_first(|cx, b| {
                    cx.times_slope(b, "x: sin(x)", &[cx.arg(0)])?.negated(b)
                });
            }
            Self::Sqrt => "x, y: 1 / (2 * y)",
            Self::Rsqrt => "x, y: -0.5 * y / x",
            Self::Exp => "x, y: y",
            Self::Expm1 => "x, y: exp(x)",
            Self::Log => "x, y: 1 / x",
            Self::Log1p => "x, y: 1 / (1 + x)",
            Self::Sin => "x, y: cos(x)",
            Self::Tan => "x, y: 1 + y * y",
            Self::Tanh => "x, y: tanh_slope(x, y)",
            Self::Sigmoid => "x, y: y * sigmoid(-x)",
            Self::Erf => "x, y: 2 / sqrt(pi) * exp(-(x * x))",
        };
        Derivative::of_first(move |cx, b| cx.times_slope(b, slope, &[cx.arg(0), cx.result()]))
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::broadcasting()
    }

    fn to_net(&self, w: &mut dyn NetWriter, b: &Builder, instr: &Instr) -> Blob {
        let is_safe = *self == Self::Neg
            && b.dtype(instr.outs[0]) == DType::Int64
            && b.interval(instr.args[0]).low > i64::MIN.into();
        let inputs = operands(w, b, instr, is_safe);
        w.call(unary_name(*self), inputs)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::elementwise::unary(*self, cx.args[0]))
    }
}

fn unary_name(op: UnaryOp) -> &'static str {
    match op {
        UnaryOp::Neg => "negative",
        UnaryOp::Not => "invert",
        UnaryOp::Abs => "abs",
        UnaryOp::Sign => "sign",
        UnaryOp::Relu => "relu",
        UnaryOp::Sqrt => "sqrt",
        UnaryOp::Rsqrt => "rsqrt",
        UnaryOp::Exp => "exp",
        UnaryOp::Expm1 => "expm1",
        UnaryOp::Log => "log",
        UnaryOp::Log1p => "log1p",
        UnaryOp::Sin => "sin",
        UnaryOp::Cos => "cos",
        UnaryOp::Tan => "tan",
        UnaryOp::Tanh => "tanh",
        UnaryOp::Sigmoid => "sigmoid",
        UnaryOp::Erf => "erf",
        UnaryOp::Floor => "floor",
        UnaryOp::Ceil => "ceil",
        UnaryOp::Round => "round",
    }
}

impl Primitive for BinaryOp {
    fn spelling(&self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let (b, dtype) = (cx.b, cx.b.dtype(args[0]));
        assert_eq!(dtype, b.dtype(args[1]), "the operands of {self:?}");
        if dtype.is_int() && self.can_fault_on_integers() {
            let allowed = |n| if *self == Self::Pow { n >= 0 } else { n != 0 };
            cx.proved = b.known_int(args[1]).is_some_and(allowed);
        }
        let dtype = if self.is_comparison() { DType::Bool } else { dtype };
        Ok(TensorType { dtype, dims: cx.common_shape(args, 0)? })
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        elementwise::binary(*self, args[0].array(), args[1].array(), cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.made()
    }

    fn derivative(&self, graph: &Graph, args: &[Value]) -> Derivative<'_> {
        use BinaryOp::*;
        let each = |wide: fn(&mut Pullback, &mut Builder, usize) -> Built<Gradient>| {
            Derivative::of_each(0..2, move |cx, b, at| {
                let wide = wide(cx, b, at)?;
                summed(cx, b, wide, at)
            })
        };
        match self {
            FloorDiv | And | Or | Xor | Shl | Shr | Eq | Ne | Lt | Le | Gt | Ge => Derivative::Zero,
            Pow if graph.known_number(args[1]) == Some(0.0) => Derivative::Zero,
            Mul if args[0] == args[1] => {
                Derivative::of_first(|cx, b| cx.times_slope(b, "x: 2 * x", &[cx.arg(0)]))
            }
            Add => each(|cx, _, _| Ok(cx.dy)),
            Sub => each(|cx, b, at| if at == 0 { Ok(cx.dy) } else { cx.dy.negated(b) }),
            Mul => each(|cx, b, at| {
                let other = cx.recall(b, cx.arg(1 - at))?;
                cx.dy.times(b, other)
            }),
            Div => each(|cx, b, at| match b.known_number(cx.arg(1)) {
                _ if at == 1 => sloped(cx, b, "a, b, y: y / b")?.negated(b),
                Some(divisor) if divisor.is_finite() && divisor != 0.0 => {
                    Ok(cx.dy.with(b.binary(Div, cx.dy.value, cx.arg(1))?))
                }
                _ => sloped(cx, b, "a, b, y: 1 / b"),
            }),
            Mod => each(|cx, b, at| match at {
                0 => Ok(cx.dy),
                _ => sloped(cx, b, "a, b, y: a // b")?.negated(b),
            }),
            Rem => each(|cx, b, at| match at {
                0 => Ok(cx.dy),
                _ => sloped(cx, b, "a, b, y: round((a - y) / b)")?.negated(b),
            }),
            Pow => each(|cx, b, at| match b.known_number(cx.arg(1)) {
                _ if at == 1 => sloped(cx, b, "a, b, y: y * log(where(a == 0, 1, a))"),
                Some(power) if power.is_finite() => sloped(cx, b, "a, b, y: b * a ** (b - 1)"),
                _ => sloped(cx, b, "a, b, y: b * where((a == 0) & (b == 0), 1, a) ** (b - 1)"),
            }),
            Atan2 => each(|cx, b, at| match at {
                0 => sloped(cx, b, "a, b, y: over_squares(b, a)"),
                _ => sloped(cx, b, "a, b, y: over_squares(a, b)")?.negated(b),
            }),
            Chain => each(|cx, b, at| {
                // A slope that `a` has silenced stays silent in the next derivative.
                if at == 0 {
                    return sloped(cx, b, "a, b, y: where((a != 0) | isfinite(b), b, 0)");
                }
                let product = "dy, a: chain(where((dy != 0) | isfinite(a), a, 0), dy)";
                Ok(Gradient { zeros: Zeros::Unselected, ..cx.apply(b, product, &[cx.arg(0)])? })
            }),
            Max => each(|cx, b, at| of_larger(cx, b, [at, 1 - at])),
            Min => each(|cx, b, at| of_larger(cx, b, [1 - at, at])),
        }
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::broadcasting()
    }

    fn to_net(&self, w: &mut dyn NetWriter, b: &Builder, instr: &Instr) -> Blob {
        use BinaryOp::*;
        let (args, dtype) = (&instr.args, b.dtype(instr.outs[0]));
        // Weak arithmetic would fail where this wraps.
        let may_be_weak = match self {
            Add | Sub | Mul | FloorDiv if dtype == DType::Int64 => {
                b.always_fits(*self, args[0], args[1])
            }
            _ => self.is_comparison() || matches!(self, Mod | Max | Min),
        };
        let inputs = operands(w, b, instr, may_be_weak);
        w.call(if *self == Div && dtype.is_int() { "Div" } else { binary_name(*self) }, inputs)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| match *self {
            Self::FloorDiv if cx.is_size(0) && cx.args[1].known() > Some(0) => {
                cx.args[0] / cx.args[1]
            }
            op => onnx::elementwise::binary(op, cx.args[0], cx.args[1]),
        })
    }
}

fn binary_name(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Add => "add",
        BinaryOp::Sub => "subtract",
        BinaryOp::Mul => "multiply",
        BinaryOp::Div => "divide",
        BinaryOp::Rem => "fmod",
        BinaryOp::FloorDiv => "floor_divide",
        BinaryOp::Mod => "mod",
        BinaryOp::Pow => "power",
        BinaryOp::Atan2 => "atan2",
        BinaryOp::Chain => "chain",
        BinaryOp::And => "bitwise_and",
        BinaryOp::Or => "bitwise_or",
        BinaryOp::Xor => "bitwise_xor",
        BinaryOp::Shl => "left_shift",
        BinaryOp::Shr => "right_shift",
        BinaryOp::Max => "maximum",
        BinaryOp::Min => "minimum",
        BinaryOp::Eq => "equal",
        BinaryOp::Ne => "not_equal",
        BinaryOp::Lt => "less",
        BinaryOp::Le => "less_equal",
        BinaryOp::Gt => "greater",
        BinaryOp::Ge => "greater_equal",
    }
}

/// `dy` times a `slope` of both operands and the result.
fn sloped(cx: &mut Pullback, b: &mut Builder, slope: Formula) -> Built<Gradient> {
    cx.times_slope(b, slope, &[cx.arg(0), cx.arg(1), cx.result()])
}

/// `dy` where the first of two operands is the larger. Equal ones share it.
fn of_larger(cx: &mut Pullback, b: &mut Builder, order: [usize; 2]) -> Built<Gradient> {
    let share = "dy, x, other: where(x > other, dy, where(x == other, 0.5 * dy, 0))";
    let dx = cx.apply(b, share, &order.map(|at| cx.arg(at)))?;
    Ok(dx.thinned(dx.value))
}

/// The gradient of operand `at`, from the `wide` one that it has once it is broadcast.
pub(super) fn summed(
    cx: &mut Pullback,
    b: &mut Builder,
    wide: Gradient,
    at: usize,
) -> Built<Gradient> {
    if !cx.sums {
        return Ok(wide);
    }
    let dims = b.dims(cx.result()).to_vec();
    Ok(wide.with(cx.unbroadcast(b, wide.value, &dims, cx.arg(at))?))
}

/// Whether it wraps where a weak integer does not.
pub(super) fn is_narrow_int(dtype: DType) -> bool {
    dtype.is_int() && dtype != DType::Int64
}

/// With `may_be_weak`, weak integers give a weak result.
fn operands(w: &mut dyn NetWriter, b: &Builder, instr: &Instr, may_be_weak: bool) -> Vec<Blob> {
    let (args, out) = (&instr.args, instr.outs[0]);
    if !(may_be_weak && b.dtype(args[0]) == DType::Int64 && args.iter().all(|&arg| w.is_weak(arg)))
    {
        return w.alike(args);
    }
    if b.dtype(out) == DType::Int64 {
        w.mark_weak(out);
    }
    w.numbers(args)
}

/// `condition, if true, if false`
pub(super) struct Select;

impl Primitive for Select {
    fn spelling(&self) -> String {
        "select".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let dims = cx.common_shape(args, 0)?;
        Ok(cx.like(args[1], dims))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        elementwise::select(args[0].array(), args[1].array(), args[2].array(), cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.made()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_each(1..3, |cx, b, at| {
            let (condition, dy) = (cx.recall(b, cx.arg(0))?, cx.dy.value);
            let zero = b.number(b.dtype(dy), 0.0);
            let [then, otherwise] = if at == 1 { [dy, zero] } else { [zero, dy] };
            let value = b.select(condition, then, otherwise)?;
            summed(cx, b, Gradient { value, zeros: Zeros::Unselected }, at)
        })
        .with_form(Form::Linear)
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::broadcasting()
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let inputs = [vec![w.number(instr.args[0])], w.alike(&instr.args[1..])].concat();
        w.call("where", inputs)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| cx.args[2].unless(cx.args[0], cx.args[1]))
    }
}

pub(super) struct Cast(pub DType);

impl Primitive for Cast {
    fn spelling(&self) -> String {
        spelled("cast", [self.0])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(TensorType { dtype: self.0, dims: cx.b.dims(args[0]).into() })
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        elementwise::cast(args[0].array(), self.0, cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cx.made()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_first(|cx, b| Ok(cx.dy.with(b.cast(cx.dy.value, b.dtype(cx.arg(0)))?)))
            .with_form(Form::Linear)
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::broadcasting()
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        // A weak integer that does not fit would be an error, where this wraps.
        let x =
            if is_narrow_int(self.0) { w.tensor(instr.args[0]) } else { w.number(instr.args[0]) };
        w.call(self.0.name(), vec![x])
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::elementwise::cast(cx.args[0], self.0))
    }
}
