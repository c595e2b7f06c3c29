//! `Recompute` and `Implicit`, which keep a value and change how it is differentiated.

use super::derivative::{floats, variables, with_floats};
use super::detached::Detached;
use super::{Body, Request};
use crate::frontend::specialize::prelude::formula;
use crate::ir::{Builder, Built, Problem, Value, transform};
use crate::ops::value::{Val, splat};

pub(super) fn checkpoint(b: &mut Builder, request: Request, body: &mut Body) -> Built<Val> {
    if request.count > 0 {
        return Err(Problem::misuse("`Recompute` takes no `params`"));
    }
    let function = Detached::new(b, &Val::tuple([] as [Val; 0]), body, |_, result| Ok(result))?;
    if function.result.is_opaque() {
        return Ok(function.result);
    }
    let results = transform::checkpoint(b, function.block.clone())?;
    function.result(b, &results)
}

/// The one input is a root of `body`.
pub(super) fn implicit(
    b: &mut Builder,
    request: Request,
    inputs: &[Val],
    body: &mut Body,
) -> Built<Val> {
    if request.count != 1 {
        return Err(Problem::misuse("`Implicit` takes one of `params`"));
    }
    let arguments = variables(b, &inputs[..1]).and_then(|it| real(b, &it, "solver").and(Ok(it)))?;
    let root = floats(b, &arguments);
    let mut residual = Detached::new(b, &arguments, body, |b, result| {
        result.numbers().into_iter().try_for_each(|number| splat::refuse(b, &number.into()))?;
        real(b, &result, "residual").and(Ok(result))
    })?;
    if residual.result.is_opaque() {
        return Ok(residual.result);
    }
    residual.block.results = residual.result.values();
    residual.block.results.retain(|&value| b.dtype(value).is_float());
    let root = transform::implicit(b, &root, &residual.block, formula)?;
    Ok(with_floats(b, &arguments, &root).items().expect("a tuple")[0].clone())
}

/// Requires some floats in what `function` gives, all of them in real tensors.
fn real(b: &Builder, val: &Val, function: &str) -> Built<()> {
    let values = val.values();
    let is_unfit = |&value: &Value| b.is_list(value) || b.dtype(value).is_complex();
    if values.iter().any(is_unfit) || !values.iter().any(|&value| b.dtype(value).is_float()) {
        let message = format!("the {function} of `implicit` must give tensors of real floats");
        return Err(Problem::mistyped(message));
    }
    Ok(())
}
