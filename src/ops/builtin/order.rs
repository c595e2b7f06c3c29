//! Built-ins that sort, search and pick, and their primitives.

use super::builtin;
use super::compare::comparable;
use super::reduce::along;
use crate::ir::rule::{
    Batching, Blob, Cost, Derivative, Effect, Inference, NetWriter, OnnxRule, Primitive, Resources,
    onnx_rule, sizes, spelled,
};
use crate::ir::{Builder, Built, Graph, Instr, Op, Problem, TensorType, Value};
use crate::kernels::{self, Array, BinaryOp, DType, Operand, Outcome};
use crate::onnx;
use crate::ops::Rule::Typed;
use crate::ops::value::Val;
use crate::ops::{Call, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("sort", "x, axis=-1", "`x` in rising order, with NaN last.", Typed(sort)),
    builtin("argsort", "x, axis=-1", "The int64 positions that sort `x`. Equal elements keep their order.", Typed(argsort)),
    builtin("topk", "x, k", "The `k` largest along the last axis, largest first, and their int64 positions.", Typed(topk)),
    builtin("take_along_axis", "x, indices, axis=-1", "Picks along one axis, with an index for each position of the others.", Typed(take_along_axis)),
    builtin("nonzero", "x", "For each axis, the int64 positions of the elements that are not zero.", Typed(nonzero)),
    builtin("searchsorted", "a, v, side=\"left\"", "The int64 positions at which `v` would go into the sorted vector `a`.", Typed(searchsorted)),
];

fn pick(b: &mut Builder, x: Value, indices: Value, axis: usize) -> Built<Value> {
    let items = b.along_axis(x, indices, axis)?;
    b.index(x, &items)
}

/// Applies `rule`, which works on the last axis, along the call's axis.
fn sorting(
    b: &mut Builder,
    call: &Call,
    x: Value,
    rule: fn(&mut Builder, Value) -> Built<Value>,
) -> Built<Value> {
    let (x, axis) = along(b, x, &call.arg(1))?;
    let last = b.rank(x) - 1;
    let rows = b.move_axis(x, axis, last)?;
    let sorted = rule(b, rows)?;
    b.move_axis(sorted, last, axis)
}

fn sort(b: &mut Builder, call: &Call) -> Built<Val> {
    call.moving(b, |b, x| sorting(b, call, x, sorted_rows))
}

fn argsort(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.arg(0).number(b)?;
    Ok(sorting(b, call, x.value, order_of_rows)?.into())
}

fn sorted_rows(b: &mut Builder, x: Value) -> Built<Value> {
    if b.dtype(x).is_complex() {
        return order_of_rows(b, x).and_then(|order| pick(b, x, order, b.rank(x) - 1));
    }
    let keys = b.ordered(x)?;
    let keys = b.emit(Op::opaque(Sort), &[keys])?;
    b.unordered(keys, b.dtype(x))
}

fn order_of_rows(b: &mut Builder, x: Value) -> Built<Value> {
    if !b.dtype(x).is_complex() {
        return b.ordered(x).and_then(|keys| b.emit(Op::opaque(ArgSort), &[keys]));
    }
    // The sorts are stable, so the last key counts most. As in NumPy, a NaN in either part goes to the end.
    let ([real, imaginary], last) = (b.parts(x)?, b.rank(x) - 1);
    let nans = [b.binary(BinaryOp::Ne, imaginary, imaginary)?, b.binary(BinaryOp::Ne, real, real)?];
    let first = order_of_rows(b, imaginary)?;
    [real, nans[0], nans[1]].into_iter().try_fold(first, |order, key| {
        let key = pick(b, key, order, last)?;
        order_of_rows(b, key).and_then(|next| pick(b, order, next, last))
    })
}

fn topk(b: &mut Builder, call: &Call) -> Built<Val> {
    let (x, k) = (call.arg(0).ranked(b, 1)?, call.arg(1).count(b)?);
    let keys = b.ordered(x.value)?;
    let best = b.emit(Op::opaque(TopK), &[keys, k])?;
    let largest = pick(b, x.value, best, b.rank(x.value) - 1)?;
    Ok(Val::tuple([x.with(b, largest), best.into()]))
}

fn take_along_axis(b: &mut Builder, call: &Call) -> Built<Val> {
    let [x, indices, axis] = call.args();
    let (number, positions) = (x.number(b)?, indices.indices(b)?);
    let (x, axis) = along(b, number.value, &axis)?;
    if b.rank(positions) != b.rank(x) {
        return Err(
            indices.expected(b, &format!("of the same rank as the {:?} tensor", b.show(b.dims(x))))
        );
    }
    pick(b, x, positions, axis).map(|picked| number.with(b, picked))
}

pub(super) fn nonzero(b: &mut Builder, call: &Call) -> Built<Val> {
    let x = call.arg(0).ranked(b, 1)?.value;
    let mask = b.cast(x, DType::Bool)?;
    let positions = b.emit(Op::NonZero, &[mask])?;
    Ok(Val::tuple((0..b.rank(x)).map(|axis| b.row(positions, axis)).collect::<Built<Vec<_>>>()?))
}

fn searchsorted(b: &mut Builder, call: &Call) -> Built<Val> {
    let [sorted, values, side] = call.args();
    let pair = [sorted.number(b)?, values.number(b)?];
    if b.rank(pair[0].value) != 1 {
        return Err(sorted.expected(b, "a vector"));
    }
    let right = match side.text(b)? {
        "left" => false,
        "right" => true,
        other => {
            return Err(Problem::mistyped(format!(
                "`side` must be \"left\" or \"right\", but is {other:?}"
            )));
        }
    };
    let dtype = comparable(b, pair);
    let pair = [pair[0].to(b, dtype)?, pair[1].to(b, dtype)?];
    let pair = [b.ordered(pair[0])?, b.ordered(pair[1])?];
    Ok(b.emit(Op::opaque(SearchSorted { right }), &pair)?.into())
}

/// The last axis in rising order, exactly as picking by [`ArgSort`] would give it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sort;

impl Primitive for Sort {
    fn spelling(&self) -> String {
        "sort".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(cx.like(args[0], cx.b.dims(args[0]).into()))
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::sort(args[0].array(), cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        8.0 * cx.read()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::by(0..1, |cx, b| {
            let x = cx.recall(b, cx.arg(0))?;
            let order = b.emit(Op::opaque(ArgSort), &[x])?;
            let items = b.along_axis(x, order, b.rank(x) - 1)?;
            cx.adjoints.add_part(b, cx.arg(0), items, cx.dy)
        })
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::on_last_axes()
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        w.call_on("sort", &instr.args)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| {
            let x = cx.args[0];
            x.gather_elements(onnx::reduce::top(x, x.size(x.rank() - 1), false))
        })
    }
}

/// The positions that sort the last axis.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ArgSort;

impl Primitive for ArgSort {
    fn spelling(&self) -> String {
        "argsort".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(TensorType { dtype: DType::Int64, dims: cx.b.dims(args[0]).into() })
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::argsort(args[0].array(), cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        8.0 * cx.read()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::Zero
    }

    fn batching(&self, _: &[Value]) -> Batching<'_> {
        Batching::on_last_axes()
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        w.call_on("argsort", &instr.args)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::reduce::top(cx.args[0], cx.args[0].size(cx.args[0].rank() - 1), false))
    }
}

/// `x, k`: the positions of the largest along the last axis.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct TopK;

impl Primitive for TopK {
    fn spelling(&self) -> String {
        "topk".into()
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        let b = cx.b;
        let (size, rest) = b.dims(args[0]).split_last().expect("an axis");
        let k = cx.sizes(&args[1..])?.remove(0);
        cx.at_least(size, &k, || {
            let (k, size) = (b.show_dim(&k), b.show_dim(size));
            Problem::mistyped(format!("cannot take the top {k:?} of {size:?} elements"))
        })?;
        Ok(TensorType::new(DType::Int64, rest.iter().cloned().chain([k])))
    }

    fn is_integer(&self, at: usize) -> bool {
        at == 1
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::top_k(args[0].array(), sizes(&args[1..])?[0], cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        8.0 * cx.read()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::Zero
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        Batching::on_last_axes().sharing(&args[1..])
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let inputs = vec![w.tensor(instr.args[0]), w.number(instr.args[1])];
        let inputs = vec![w.call("topk", inputs), w.int(1)];
        w.call("Index", inputs)
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::reduce::top(cx.args[0], cx.args[1], true))
    }
}

/// `sorted, values`
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct SearchSorted {
    pub right: bool,
}

impl Primitive for SearchSorted {
    fn spelling(&self) -> String {
        spelled("searchsorted", [if self.right { "right" } else { "left" }])
    }

    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType> {
        Ok(TensorType { dtype: DType::Int64, dims: cx.b.dims(args[1]).into() })
    }

    fn is_integer(&self, _: usize) -> bool {
        false
    }

    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>> {
        kernels::search_sorted(args[0].array(), args[1].array(), self.right, cx.workers)
    }

    fn effect(&self) -> Effect {
        Effect::None
    }

    fn cost(&self, cx: &Cost) -> f64 {
        8.0 * cx.read()
    }

    fn derivative(&self, _: &Graph, _: &[Value]) -> Derivative<'_> {
        Derivative::Zero
    }

    fn batching(&self, args: &[Value]) -> Batching<'_> {
        Batching::on_last_axes().sharing(&args[..1])
    }

    fn to_net(&self, w: &mut dyn NetWriter, _: &Builder, instr: &Instr) -> Blob {
        let (inputs, side) = (w.tensors(&instr.args), self.right.then(|| w.text("right")));
        w.call_with("searchsorted", inputs, &[("side", side)])
    }

    fn to_onnx(&self) -> Option<OnnxRule<'_>> {
        onnx_rule(|cx| onnx::reduce::search_sorted(cx.args[0], cx.args[1], self.right))
    }
}
