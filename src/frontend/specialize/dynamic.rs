//! The fallback for a net that changes a blob's rank or dtype as it runs.

use super::resolve::Node;
use super::{State, prelude};
use crate::diagnostic::Diagnostic;
use crate::ir::{Block, Builder, Built, Op, Problem, Shared, TensorType, Type};
use crate::kernels::Array;
use crate::net::proto::OperatorDef;
use crate::ops::value::Val;
use crate::ops::{self, Call};

impl State<'_> {
    /// Leaves the operator to be specialised when it runs.
    pub(super) fn run_dynamic(
        &mut self,
        b: &mut Builder,
        node: &Node,
        inputs: &[Val],
    ) -> Built<Val> {
        let mut operand = |input: &Val| match input {
            Val::Boxed(value) => Ok(*value),
            Val::Num(number) => number.tensor(b).and_then(|tensor| b.emit(Op::Box, &[tensor])),
            other => Err(Problem::mistyped(format!(
                "a tensor whose rank or dtype changes as the net runs cannot be used with {}",
                other.describe(b)
            ))),
        };
        let operands = inputs.iter().map(&mut operand).collect::<Built<Vec<_>>>()?;
        let outs = b.emit_all(Op::Dynamic(Shared::new(node.def.clone())), &operands)?;
        Ok(if *node.op.schema.outputs.end() > 1 {
            Val::tuple(outs.into_iter().map(Val::Boxed))
        } else {
            Val::Boxed(outs[0])
        })
    }
}

/// The operator of an `Op::Dynamic` for these operands, with a parameter for each, and whether
/// that depends on their values as well as their types.
pub(crate) fn specialize_dynamic(
    operator: &OperatorDef,
    operands: &[Array],
) -> Result<(Builder, Block, bool), Diagnostic> {
    let attempt = |by_value| {
        let mut b = Builder::default();
        build(&mut b, operator, operands, by_value).map(|block| (b, block, by_value))
    };
    attempt(false).or_else(|_| attempt(true)).map_err(|problem| problem.diagnostic())
}

fn build(
    b: &mut Builder,
    operator: &OperatorDef,
    operands: &[Array],
    by_value: bool,
) -> Built<Block> {
    let op = ops::find(operator.r#type()).expect("the operator was resolved");
    let params: Vec<_> =
        operands.iter().map(|array| b.input(Type::Tensor(TensorType::of(array)))).collect();
    let (mut scope, results) = b.scoped(|b| {
        let mut inputs = Vec::new();
        for (array, &param) in operands.iter().zip(&params) {
            inputs.push(
                if by_value && array.dtype().is_int() { b.array(array.copied()?) } else { param }
                    .into(),
            );
        }
        let warnings = Default::default();
        let val = Call::new(b, (op, operator), inputs, prelude, &warnings)?.expand(b)?;
        let parts = val
            .items()
            .filter(|_| *op.schema.outputs.end() > 1)
            .unwrap_or(std::slice::from_ref(&val));
        let result = |at: usize| match parts.get(at) {
            Some(part) => part
                .number(b)?
                .ok_or_else(|| Problem::mistyped("the result is not a tensor"))?
                .tensor(b),
            None => Ok(b.bool(false)),
        };
        (0..operator.output.len()).map(result).collect()
    })?;
    (scope.block.params, scope.block.results) = (params, results);
    Ok(scope.block)
}
