//! Products and factorisations of matrices. The axes before the last two broadcast.

use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Form, Gradient, Inference, NetWriter, OnnxRule,
    Primitive, Pullback, Resources, Zeros, onnx_rule,
};
use crate::ir::{Builder, Built, Dim, Graph, Instr, Op, Problem, Shape, TensorType, Value};
use crate::kernels::{self, Array, Cause, Extras, Operand, Outcome};
use crate::onnx;

/// Both operands have rank 2 or more.
pub(super) struct MatMul;

impl Primitive for MatMul {
    fn spelling(&self) -> String {
        "matmul".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let dims = product(cx, args[0], args[1])?;
        Ok(cx.like(args[0], dims))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::matmul(args[0].array(), args[1].array(), Extras::default(), cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cost(cx, if cx.result.dtype.is_float() { 256.0 } else { 16.0 })
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_each(0..2, |cx, b, at| {
            let other = cx.recall(b, cx.arg(1 - at))?;
            let pair = [cx.dy.value, cleared(cx, b, other, [-2, -1][at])?];
            if at == 1 && b.rank(cx.arg(1)) == 2 && b.rank(cx.result()) > 2 {
                return Ok(cx.dy.with(cx.compute(b, "dy, a: matmul_shared_db(dy, a)", &pair)?));
            }
            let wide =
                cx.compute(b, ["dy, b: dy @ flipped(b)", "dy, a: flipped(a) @ dy"][at], &pair)?;
            summed(cx, b, wide, at)
        })
        .with_form(Form::Multilinear)
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::by(|cx, b, instr| {
            let (old, new) = (&instr.args, cx.all(&instr.args));
            let is_shared_matrix = |at: usize| !cx.is_batched(old[at]) && b.rank(old[at]) == 2;
            if is_shared_matrix(1) {
                return times_shared(b, new[0], new[1]);
            }
            if is_shared_matrix(0) && b.dims(old[1]).ends_with(&[1.into()]) {
                let (rows, matrix) = (b.transpose_matrix(new[1])?, b.transpose_matrix(new[0])?);
                let product = times_shared(b, rows, matrix)?;
                return b.transpose_matrix(product);
            }
            cx.broadcasting(b, instr)
        })
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        w.call_on("matmul", &instr.args)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::reduce::matmul(cx.args[0], cx.args[1]))
    }
}

/// `a, b`: the `x` for which `a @ x` is `b`.
pub(super) struct Solve;

impl Primitive for Solve {
    fn spelling(&self) -> String {
        "solve".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        square(cx, args[0])?;
        let b = cx.b;
        let dims = product(cx, args[0], args[1]).map_err(|problem| {
            let (matrix, side) = (b.show(b.dims(args[0])), b.show(b.dims(args[1])));
            let refusal = Problem::misshapen(Cause::Solve { matrix, side });
            problem.clash.map_or(refusal.clone(), |[left, right]| refusal.clash(left, right))
        })?;
        Ok(cx.like(args[0], dims))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::solve(args[0].array(), args[1].array(), cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cost(cx, 16.0)
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_each(0..2, |cx, b, at| {
            // Each column is a system of its own.
            let db = cx.apply(b, "dy, a: solve(flipped(a), dy)", &[cx.arg(0)])?.value;
            let mut wide = cleared(cx, b, db, -2)?;
            if at == 0 {
                let solution = cx.recall(b, cx.result())?;
                let solution = cleared(cx, b, solution, -2)?;
                wide = cx.compute(b, "db, y: -(db @ flipped(y))", &[wide, solution])?;
            }
            summed(cx, b, wide, at)
        })
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::broadcasting()
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        w.call_on("solve", &instr.args)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::algebra::solve(cx.args[0], cx.args[1]))
    }
}

/// The lower factor of a symmetric matrix.
pub(super) struct Cholesky;

impl Primitive for Cholesky {
    fn spelling(&self) -> String {
        "cholesky".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        square(cx, args[0])?;
        Ok(cx.b.tensor(args[0]).clone())
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::cholesky(args[0].array(), cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        cost(cx, 16.0)
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::of_first(|cx, b| {
            let dx = cx.apply(b, "dy, y: cholesky_dx(dy, y)", &[cx.result()])?;
            if dx.zeros == Zeros::None {
                return Ok(dx);
            }
            cx.apply(b, "dy, dx: without_unselected(dy, dx, (-2, -1))", &[dx.value])
        })
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::on_last_axes()
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        w.call_on("cholesky", &instr.args)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::algebra::cholesky(cx.args[0]))
    }
}

fn product(cx: &mut Inference, left: Value, right: Value) -> Built<Shape> {
    let b = cx.b;
    let (a, c) = (b.dims(left), b.dims(right));
    let (columns, rows) = (a.len() - 1, c.len() - 2);
    if cx.agree(&a[columns], &c[rows]).is_none() {
        let problem = Problem::misshapen(Cause::Product(b.show(a), b.show(c)));
        return Err(problem.clash((left, columns), (right, rows)));
    }
    let mut shape = cx.common_shape(&[left, right], 2)?;
    shape.extend([a[columns - 1].clone(), c[rows + 1].clone()]);
    Ok(shape)
}

/// For a factorisation, which may fail on any matrix.
fn square(cx: &mut Inference, matrix: Value) -> Built<()> {
    let (b, dims) = (cx.b, cx.b.dims(matrix));
    let side = cx.agree(&dims[dims.len() - 2], &dims[dims.len() - 1]);
    cx.proved = false;
    side.map(drop).ok_or_else(|| Problem::misshapen(Cause::NotSquare(b.show(dims))))
}

/// Of a sum over the last axis of the first operand, of which `speed` terms take as long as a copy.
fn cost(cx: &Cost, speed: f64) -> f64 {
    let terms = cx.b.dims(cx.args[0]).last().and_then(Dim::constant).unwrap_or(1);
    cx.made() * (1.0 + terms as f64 / speed)
}

/// `factor` without the infinities and NaNs that only meet unselected elements of `dy`.
fn cleared(cx: &Pullback, b: &mut Builder, factor: Value, axis: i64) -> Built<Value> {
    if cx.dy.zeros != Zeros::Unselected {
        return Ok(factor);
    }
    let args = [cx.dy.value, factor, b.int(axis)];
    cx.compute(b, "dy, factor, axis: without_unselected(dy, factor, axis)", &args)
}

/// The gradient of operand `at`, from the `wide` one that has a matrix for each of the result's.
fn summed(cx: &mut Pullback, b: &mut Builder, wide: Value, at: usize) -> Built<Gradient> {
    let (x, y) = (cx.arg(at), cx.result());
    let dims: Vec<Dim> = [&b.dims(y)[..b.rank(y) - 2], &b.dims(x)[b.rank(x) - 2..]].concat();
    let dx = cx.unbroadcast(b, wide, &dims, x)?;
    Ok(cx.dy.with(dx))
}

/// One product of all the rows of `a` with a matrix.
fn times_shared(b: &mut Builder, a: Value, matrix: Value) -> Built<Value> {
    let mut shape = b.shape(a)?;
    let last = shape.len() - 1;
    let flat = [b.product(&shape[..last])?, shape[last]];
    let rows = b.reshape(a, &flat)?;
    let product = b.emit(Op::MatMul, &[rows, matrix])?;
    shape[last] = b.size(matrix, 1)?;
    b.reshape(product, &shape)
}
