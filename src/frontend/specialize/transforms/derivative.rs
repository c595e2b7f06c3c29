//! `Grad` and `Vjp`, and what all derivatives ask of their arguments and results.

use super::{Body, Request, concerning, first_untyped, match_parts};
use crate::frontend::specialize::prelude::formula;
use crate::ir::transform::Primal;
use crate::ir::{Builder, Built, Op, Problem, Value};
use crate::ops::value::{Num, Val, splat};

/// The result, then a derivative for each argument.
pub(super) fn differentiate(
    b: &mut Builder,
    request: Request,
    inputs: &[Val],
    body: &mut Body,
) -> Built<Val> {
    let (arguments, seeds) = inputs.split_at(request.count);
    let arguments = variables(b, arguments)?;
    let primal = Primal::begin(b, &floats(b, &arguments), formula)?;
    let renamed = with_floats(b, &arguments, primal.arguments());
    let result = body(b, renamed.items().expect("a tuple").to_vec())?;
    if result.is_opaque() {
        return Ok(result);
    }
    let differentiated = differentiated(b, request, &result)?;
    let gradients = if request.name == "Grad" {
        primal.gradients(b, scalar(b, &differentiated)?)?
    } else {
        // Equal lists of lists may lie differently in their arenas.
        let seeds = seeds.iter().map(|seed| seed.packed(b)).collect::<Built<Vec<_>>>()?;
        let differentiated = differentiated.packed(b)?;
        let seeds = pair_seeds(b, &differentiated, &seeds)?;
        primal.pull_back(b, &seeds)?
    };
    let gradients = with_floats(b, &arguments, &gradients);
    Ok(Val::tuple([&[result], gradients.items().expect("a tuple")].concat()))
}

/// A tuple of `arguments`, all of whose floats can vary.
pub(super) fn variables(b: &mut Builder, arguments: &[Val]) -> Built<Val> {
    let arguments = Val::tuple(arguments.iter().cloned());
    arguments.numbers().into_iter().try_for_each(|number| splat::refuse(b, &number.into()))?;
    if let Some(part) = first_untyped(&arguments).or_else(|| first_without_gradient(b, &arguments))
    {
        return Err(Problem::mistyped(format!("cannot differentiate with respect to {}", part.describe(b)))
                .help("only floats have gradients: write `0.0` for `0`, convert with `float(x)`, or choose another argument with `argnums`"));
    }
    // A weak constant can vary once it has a name of its own.
    arguments.map(&mut |number| match b.dtype(number.value).is_inexact() && !can_vary(b, number) {
        true => Ok(Num { value: b.emit(Op::Identity, &[number.value])?, ..number }.into()),
        false => Ok(number.into()),
    })
}

/// The part of a function's `result` that has a derivative.
pub(super) fn differentiated(b: &Builder, request: Request, result: &Val) -> Built<Val> {
    match (request.has_aux, result.items()) {
        (false, _) => Ok(result.clone()),
        (true, Some([first, _])) => Ok(first.clone()),
        (true, _) => Err(Problem::mistyped(format!(
            "with `has_aux`, the result must be a pair, but is {}",
            result.describe(b)
        ))),
    }
}

/// A Module may hold anything beside its floats.
pub(super) fn first_without_gradient(b: &Builder, val: &Val) -> Option<Val> {
    match val {
        Val::Num(number) if b.dtype(number.value).is_inexact() => None,
        Val::Module(_) => None,
        Val::Rows(item) => first_without_gradient(b, item),
        Val::Arena(parts) => first_without_gradient(b, parts.last()?),
        Val::Tuple(items) | Val::List(items) => {
            items.iter().find_map(|item| first_without_gradient(b, item))
        }
        other => Some(other.clone()),
    }
}

/// A weak constant stays one, so that it can still decide what is compiled.
pub(super) fn can_vary(b: &Builder, number: Num) -> bool {
    b.dtype(number.value).is_inexact() && !(number.is_weak() && b.constant(number.value).is_some())
}

/// The numbers of `val` that can have a gradient.
pub(super) fn floats(b: &Builder, val: &Val) -> Vec<Value> {
    val.numbers()
        .into_iter()
        .filter(|&number| can_vary(b, number))
        .map(|number| number.value)
        .collect()
}

/// `val` with `new` in place of its [`floats`].
pub(super) fn with_floats(b: &Builder, val: &Val, new: &[Value]) -> Val {
    let mut new = new.iter();
    let mut value = |number: Num| {
        if can_vary(b, number) { *new.next().expect("a value") } else { number.value }
    };
    val.with_values(&mut val.numbers().into_iter().map(&mut value))
}

fn scalar(b: &Builder, result: &Val) -> Built<Value> {
    match *result {
        Val::Num(Num { value, .. }) if b.is_single(value) && b.dtype(value).is_float() => Ok(value),
        _ => Err(Problem::mistyped(format!(
            "`grad` needs one float scalar as the result, but it is {}",
            result.describe(b)
        ))
        .help("reduce it, as with `sum`, or use `vjp` or `jacobian`")),
    }
}

/// Each float of `result` with its incoming gradient.
fn pair_seeds(b: &mut Builder, result: &Val, seeds: &[Val]) -> Built<Vec<(Value, Value)>> {
    let seeds = match (result, seeds) {
        (Val::Tuple(items), [_]) if items.len() == 1 && seeds[0].items().is_none() => {
            Val::tuple(seeds.to_vec())
        }
        (_, [only]) => only.clone(),
        _ => Val::tuple(seeds.to_vec()),
    };
    let pairs = pair_gradients(b, result, &seeds)
        .map_err(|problem| concerning("an incoming gradient does not fit its result", &problem))?;
    // A single seed for a single number would count once for each element of the broadcast.
    let parts = match_parts(b, result, &seeds, |val, _| matches!(val, Val::Num(_)))?;
    for (number, part) in result.numbers().into_iter().zip(parts) {
        match part {
            Val::Num(seed) if b.rank(seed.value) == 0 => splat::refuse(b, &number.into())?,
            Val::Num(seed) => splat::refuse_stacking(b, &[number, seed])?,
            _ => {}
        }
    }
    Ok(pairs)
}

/// Each of the [`floats`] of `val` with its part of `gradients`, in its own dtype and shape.
pub(super) fn pair_gradients(
    b: &mut Builder,
    val: &Val,
    gradients: &Val,
) -> Built<Vec<(Value, Value)>> {
    let parts = match_parts(b, val, gradients, |val, _| matches!(val, Val::Num(_)))?;
    let mut pairs = Vec::new();
    for (number, part) in val.numbers().into_iter().zip(parts) {
        if !can_vary(b, number) {
            continue;
        }
        let value = number.value;
        let refuse = |b: &Builder| {
            Problem::mistyped(format!(
                "expected {}, but found {}",
                number.describe(b),
                part.describe(b)
            ))
        };
        let mut gradient = part.number(b)?.ok_or_else(|| refuse(b))?.to(b, b.dtype(value))?;
        let (rank, is_list) = (b.rank(gradient), b.is_list(value));
        if b.is_list(gradient) != is_list || (rank != b.rank(value) && (rank > 0 || is_list)) {
            return Err(refuse(b));
        }
        if !is_list {
            let shape = b.shape(value)?;
            gradient = b.broadcast(gradient, &shape).map_err(|_| refuse(b))?;
        }
        pairs.push((value, gradient));
    }
    Ok(pairs)
}
