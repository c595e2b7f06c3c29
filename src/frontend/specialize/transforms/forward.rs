//! `Jvp` and `Jacobian`.

use super::derivative::{
    differentiated, first_without_gradient, floats, pair_gradients, variables, with_floats,
};
use super::detached::{Detached, with_splat};
use super::{Body, Request, concerning};
use crate::frontend::specialize::prelude::formula;
use crate::ir::transform::{Jacobians, Primal, push_forward};
use crate::ir::{Builder, Built, ListOp, Problem, Value};
use crate::kernels::BinaryOp;
use crate::ops::value::{Num, Val, splat};

/// The result, then its tangent.
pub(super) fn jvp(
    b: &mut Builder,
    request: Request,
    inputs: &[Val],
    body: &mut Body,
) -> Built<Val> {
    let (arguments, tangents) = inputs.split_at(request.count);
    let (arguments, tangents) = (variables(b, arguments)?, Val::tuple(tangents.to_vec()));
    let args = floats(b, &arguments);
    let tangents = if arguments.any(&|part| matches!(part, Val::Arena(_))) {
        // Equal lists of lists may lie differently in their arenas. Packing only moves elements, so
        // its reverse derivative moves a packed tangent to where the argument's are.
        let packing = Primal::begin(b, &args, formula)?;
        let packed = with_floats(b, &arguments, packing.arguments()).packed(b)?;
        let tangents = tangents.packed(b)?;
        let seeds = pair_tangents(b, &packed, &tangents)?;
        packing.pull_back(b, &seeds)?
    } else {
        pair_tangents(b, &arguments, &tangents)?.into_iter().map(|pair| pair.1).collect()
    };
    let function = Detached::new(b, &arguments, body, |_, result| Ok(result))?;
    if function.result.is_opaque() {
        return Ok(function.result);
    }
    let old = differentiated(b, request, &function.result)?;
    if let Some(part) = first_without_gradient(b, &old) {
        let found = part.describe(b);
        return Err(Problem::mistyped(format!("`jvp` needs float results, but one is {found}"))
            .help("with `has_aux=True`, a function returns `(floats, anything)`"));
    }
    let wanted = Vec::from_iter(old.values().into_iter().filter(|&it| b.dtype(it).is_inexact()));
    let pushed = push_forward(b, &function.block, (&args, &tangents), &wanted, formula)?;
    let result = function.result(b, &pushed.results)?;
    let mut tangents = pushed.tangents.into_iter();
    let tangent = differentiated(b, request, &result)?.map(&mut |number| {
        if !b.dtype(number.value).is_inexact() {
            return Ok(number.into());
        }
        let splat = b.splats.get(&number.value).copied();
        let value = with_splat(b, tangents.next().expect("a tangent"), splat)?;
        Ok(Num { value, ..number }.into())
    })?;
    Ok(Val::tuple([result, tangent]))
}

/// Each float of `arguments` with its tangent, in its own dtype and shape.
fn pair_tangents(b: &mut Builder, arguments: &Val, tangents: &Val) -> Built<Vec<(Value, Value)>> {
    tangents.numbers().into_iter().try_for_each(|number| splat::refuse(b, &number.into()))?;
    let mut pairs = pair_gradients(b, arguments, tangents)
        .map_err(|problem| concerning("a tangent does not fit its argument", &problem))?;
    for (arg, tangent) in &mut pairs {
        if b.is_list(*arg) {
            *tangent = like_list(b, *tangent, *arg)?;
        }
    }
    Ok(pairs)
}

/// The list `tangent` with the shapes of the items of `list`.
fn like_list(b: &mut Builder, tangent: Value, list: Value) -> Built<Value> {
    let lengths = [b.list(ListOp::Len, &[list])?, b.list(ListOp::Len, &[tangent])?];
    let fits = b.binary(BinaryOp::Eq, lengths[0], lengths[1])?;
    b.check(fits, "a list of {} items is given a tangent of {}", &lengths)?;
    b.map_list(list, &mut |b, position, item| {
        let (given, shape) = (b.list(ListOp::Get, &[tangent, position])?, b.shape(item)?);
        b.broadcast(given, &shape)
    })
}

/// The result, then the same structure with each tensor's Jacobians in its place.
pub(super) fn jacobian(
    b: &mut Builder,
    request: Request,
    inputs: &[Val],
    body: &mut Body,
) -> Built<Val> {
    let arguments = variables(b, &inputs[..request.count])?;
    let args = floats(b, &arguments);
    let function = Detached::new(b, &arguments, body, |b, result| {
        for Num { value, .. } in differentiated(b, request, &result)?.numbers() {
            if args.iter().chain([&value]).any(|&it| b.is_list(it)) {
                let message = "a list whose length is not a constant has no Jacobian";
                return Err(Problem::mistyped(message).help("`stack` it"));
            }
            if !b.dtype(value).is_float() {
                let found = Val::from(value).describe(b);
                let message = format!("`jacobian` needs float results, but one is {found}");
                return Err(Problem::mistyped(message));
            }
            splat::refuse(b, &value.into())?;
        }
        Ok(result)
    })?;
    if function.result.is_opaque() {
        return Ok(function.result);
    }
    let old = differentiated(b, request, &function.result)?;
    let all =
        Jacobians { body: &function.block, args: &args, of: &old.values(), formulas: formula }
            .build(b, request.mode)?;
    let (results, mut blocks) = all.split_at(function.block.results.len());
    let shown = match arguments.items() {
        Some([only]) if !request.is_tuple => only,
        _ => &arguments,
    };
    let jacobians = old.map(&mut |_| {
        Ok(with_floats(b, shown, blocks.split_off(..args.len()).expect("a block for each")))
    })?;
    Ok(Val::tuple([function.result(b, results)?, jacobians]))
}
