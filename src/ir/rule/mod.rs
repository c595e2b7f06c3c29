//! What each primitive must declare, and what its rules are given to work with.

mod batching;
mod derivative;
mod evaluation;
mod export;
mod inference;
mod opaque;

pub(crate) use batching::{Batch, Batching};
pub(crate) use derivative::{
    Adjoints, Derivative, Form, Formula, Formulas, Gradient, Pullback, Rule, Zeros,
};
pub(crate) use evaluation::{Cost, Effect, Resources, sizes};
pub(crate) use export::{Blob, NetWriter, OnnxCall, OnnxRule, onnx_rule};
pub(crate) use inference::Inference;
pub(crate) use opaque::Opaque;

use super::{Builder, Built, Graph, Instr, TensorType, Value};
use crate::kernels::{Array, Operand, Outcome};

/// An operation that gives one tensor. No method has a default, so none can be forgotten.
///
/// Sizes, counts and positions are int64 operands of rank 0. The caller has seen to the operands'
/// dtypes and ranks.
pub(crate) trait Primitive {
    /// Its name in the IR's text, with any attributes after it, as in `scan<sum, 0>`.
    fn spelling(&self) -> String;

    /// The type of the result. What `cx` cannot prove of the sizes, `eval` must check.
    fn infer(&self, cx: &mut Inference, args: &[Value]) -> Built<TensorType>;

    /// Whether `eval` reads operand `at` as one integer, which then need not be a tensor.
    fn is_integer(&self, at: usize) -> bool;

    /// The result, for a run or for constant folding. An owned operand may be used up.
    fn eval<'a>(&self, args: &mut [Operand<'_, 'a>], cx: Resources) -> Outcome<Array<'a>>;

    fn effect(&self) -> Effect;

    /// Roughly the bytes that `eval` makes, and as many as could be made in the time that it takes.
    fn cost(&self, cx: &Cost) -> f64;

    fn derivative(&self, graph: &Graph, args: &[Value]) -> Derivative<'_>;

    /// How it runs on a whole batch, for `vmap`.
    fn batching(&self, args: &[Value]) -> Batching<'_>;

    /// Writes it as a net's operators, and gives the blob that the last of those wrote.
    fn to_net(&self, w: &mut dyn NetWriter, b: &Builder, instr: &Instr) -> Blob;

    /// `None` if ONNX cannot say it, which export then reports.
    fn to_onnx(&self) -> Option<OnnxRule<'_>>;
}

/// A name with attributes, for [`Primitive::spelling`].
pub(crate) fn spelled<T: ToString>(name: &str, attributes: impl IntoIterator<Item = T>) -> String {
    let attributes = Vec::from_iter(attributes.into_iter().map(|it| it.to_string()));
    format!("{name}<{}>", attributes.join(", "))
}
