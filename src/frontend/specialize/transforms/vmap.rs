//! `Vmap`.

use super::{Body, Request, concerning, first_untyped, match_parts};
use crate::ir::transform::batch;
use crate::ir::{
    Builder, Built, Item, Problem, Rewrite, Splat, Substitution, TensorType, Type, Value,
};
use crate::ops::Arg;
use crate::ops::value::{Val, splat};

pub(super) fn vmap(
    b: &mut Builder,
    request: Request,
    inputs: &[Val],
    body: &mut Body,
) -> Built<Val> {
    let (arguments, [in_axes, out_axes]) = inputs.split_at(request.count) else {
        return Err(Problem::misuse("`Vmap` needs its arguments, then `in_axes` and `out_axes`"));
    };
    let arguments = Val::tuple(arguments.iter().cloned());
    if let Some(part) = first_untyped(&arguments) {
        return Err(Problem::mistyped(format!("`vmap` cannot map over {}", part.describe(b))));
    }
    let axes = axes_of(b, &arguments, in_axes, "in_axes")?;
    let mut batches = Vec::new();
    for (number, axis) in
        arguments.numbers().into_iter().zip(&axes).filter(|(_, axis)| !axis.is_none())
    {
        if b.is_list(number.value) || b.rank(number.value) == 0 {
            let found = if b.is_list(number.value) { "a list".into() } else { number.describe(b) };
            return Err(Problem::mistyped(format!("`vmap` cannot map over {found}"))
                .help("to share an argument, give it `None` in `in_axes`"));
        }
        splat::refuse_partial(b, &number.into())?;
        let axis = axis.axis(b, b.rank(number.value))?;
        batches.push(b.move_axis(number.value, axis, 0)?);
    }
    let &first =
        batches.first().ok_or_else(|| Problem::mistyped("`vmap` needs a tensor to map over"))?;
    let count = b.size(first, 0)?;
    for other in &mut batches[1..] {
        b.check_sizes((first, 0), (*other, 0), "`vmap` is given batches of {} and of {} examples")?;
        let shape = [&[count], &b.shape(*other)?[1..]].concat();
        *other = b.reshape(*other, &shape)?;
    }

    let (mut scope, result) = b.scoped(|b| {
        let mut examples = batches
            .iter()
            .map(|&batch| TensorType::new(b.dtype(batch), b.dims(batch)[1..].to_vec()))
            .collect::<Vec<_>>()
            .into_iter();
        let values = arguments.values().into_iter().zip(&axes);
        let mut values = values.map(|(shared, axis)| match axis.is_none() {
            true => shared,
            false => b.param(Type::Tensor(examples.next().expect("a batch"))),
        });
        let arguments = arguments.with_values(&mut values);
        body(b, arguments.items().expect("a tuple").to_vec())
    })?;
    if matches!(result, Val::Failed) {
        // The first example fails, and the run with it.
        let example = [Item::At(b.int(0))];
        let args =
            batches.iter().map(|&batch| b.index(batch, &example)).collect::<Built<Vec<_>>>()?;
        Substitution::default().inline(b, &scope.block, &args)?;
    }
    if result.is_opaque() {
        return Ok(result);
    }
    if result.any(&|part| matches!(part, Val::Rows(_))) {
        return Err(Problem::mistyped("`vmap` cannot give a list whose length is not a constant")
            .help("`stack` it"));
    }
    scope.block.results = result.values();
    let splats: Vec<_> =
        result.values().iter().filter_map(|value| b.splats.get(value).copied()).collect();
    scope.block.results.extend(splats.iter().map(|splat| splat.axes));
    let axes = axes_of(b, &result, out_axes, "out_axes")?;
    let mut stacked = batch(b, &scope.block, &batches, count)?;
    for (axes, splat) in stacked.split_off(axes.len()).into_iter().zip(splats) {
        splat::refuse_all(b, &[Splat { axes, ..splat }])?;
    }
    let place = |(value, axis): (Value, Arg)| {
        let axis = axis.axis(b, b.rank(value))?;
        b.move_axis(value, 0, axis)
    };
    let placed = stacked.into_iter().zip(axes).map(place).collect::<Built<Vec<_>>>()?;
    result.with_values(&mut placed.into_iter()).map(&mut |number| Ok(number.into_val(b)))
}

/// The axis of each number of `val`. One axis serves all the numbers of a tuple or a Module.
fn axes_of(b: &Builder, val: &Val, axes: &Val, name: &'static str) -> Built<Vec<Arg>> {
    let axes = match_parts(b, val, axes, |_, axis| matches!(axis, Val::Num(_) | Val::None))
        .map_err(|problem| concerning(&format!("`{name}` does not fit"), &problem))?;
    Ok(axes.into_iter().map(|val| Arg { name, val }).collect())
}
