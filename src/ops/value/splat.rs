//! Keeping Python's numbers where a join has broadcast a single number to the shape of a tensor.
//!
//! Such a value has a [`Splat`], which says as the net runs which of its axes Python's would lack.
//! Elementwise operators pass that on, and any other gives Python's result or fails.

use super::{Num, Val};
use crate::diagnostic::Diagnostic;
use crate::ir::{Builder, Built, Item, Op, Shared, SiteId, Splat, Value};
use crate::kernels::{self, Array, BinaryOp, Cause, Fault, Outcome, ReduceOp};

/// Set in [`Splat::axes`] if the single number is zero, which an empty tensor has no room to say.
const IS_ZERO: i64 = 1 << 62;

/// [`Splat::axes`] for `value` once a join has given it `rank` axes.
pub(super) fn gained_axes(b: &mut Builder, value: Value, rank: usize) -> Value {
    let gained = rank - b.rank(value);
    let is_zero = gained > 0 && b.known_number(value) == Some(0.0);
    b.int(((1 << gained) - 1) | if is_zero { IS_ZERO } else { 0 })
}

/// [`Splat::axes`] for a single number that has been broadcast to `rank` axes.
fn all_axes(b: &mut Builder, rank: usize) -> Value {
    b.int((1 << rank) - 1)
}

fn splat_of(b: &Builder, val: &Val) -> Option<(Num, Splat)> {
    let Val::Num(number) = val else { return None };
    Some((*number, *b.splats.get(&number.value)?))
}

pub(in crate::ops) fn any(b: &Builder, vals: &[Val]) -> bool {
    vals.iter().any(|val| splat_of(b, val).is_some())
}

/// `number` under a name of its own, since others that equal it may be splatted differently.
fn marked(b: &mut Builder, number: Num, splat: Option<Splat>) -> Built<Num> {
    let splat = splat.filter(|splat| b.known_int(splat.axes) != Some(0));
    if b.splats.get(&number.value) == splat.as_ref() {
        return Ok(number);
    }
    let value = b.emit(Op::Identity, &[number.value])?;
    b.splats.extend(splat.map(|splat| (value, splat)));
    Ok(Num { value, ..number })
}

/// Gives the new value `to` the splat of `from`, whose axes go through `change`.
pub(crate) fn pass_on(
    b: &mut Builder,
    from: Value,
    to: Value,
    change: impl FnOnce(&mut Builder, Value) -> Built<Value>,
) -> Built<()> {
    if let Some(&Splat { axes, site }) = b.splats.get(&from) {
        let axes = change(b, axes)?;
        b.splats.insert(to, Splat { axes, site });
    }
    Ok(())
}

/// `result`, which is computed from `inputs` element by element, lacks the axes that they all lack.
pub(in crate::ops) fn elementwise(b: &mut Builder, inputs: &[Val], result: Val) -> Built<Val> {
    let Val::Num(result) = result else {
        inputs.iter().try_for_each(|input| refuse(b, input))?;
        return Ok(result);
    };
    let (mut axes, mut site) = (all_axes(b, b.rank(result.value)), b.site);
    for input in inputs {
        let Some(number) = input.number(b)? else { continue };
        let mut lacking = b.int(0);
        if let Some((_, splat)) = splat_of(b, input) {
            (lacking, site) = (splat.axes, splat.site);
        }
        let mut own = b.shape(number.value)?.into_iter().rev();
        for (bit, size) in b.shape(result.value)?.into_iter().rev().enumerate() {
            let has =
                own.next().map_or(Ok(b.bool(false)), |own| b.binary(BinaryOp::Eq, own, size))?;
            let [none, this] = [0, 1 << bit].map(|axes| b.int(axes));
            let axis = b.select(has, none, this)?;
            lacking = b.binary(BinaryOp::Or, lacking, axis)?;
        }
        axes = b.binary(BinaryOp::And, axes, lacking)?;
    }
    marked(b, result, Some(Splat { axes, site })).map(Val::from)
}

/// The same for a `result` that is computed from one `input`, which need not be splatted.
pub(in crate::ops) fn like(b: &mut Builder, input: &Val, result: Val) -> Built<Val> {
    let inputs = std::slice::from_ref(input);
    if any(b, inputs) { elementwise(b, inputs, result) } else { Ok(result) }
}

/// What `rule` gives for `inputs`, if it takes each tensor as a whole.
pub(in crate::ops) fn whole(
    b: &mut Builder,
    inputs: &[Val],
    rule: &dyn Fn(&mut Builder, Vec<Val>) -> Built<Val>,
) -> Built<Val> {
    let apply = |b: &mut Builder, change: fn(&mut Builder, Num) -> Built<Num>| {
        let input = |input: &Val| match splat_of(b, input) {
            Some((number, _)) => change(b, number).map(Val::from),
            None => Ok(input.clone()),
        };
        let inputs = inputs.iter().map(input).collect::<Built<_>>()?;
        rule(b, inputs)
    };
    let on_singles = |b: &mut Builder| apply(b, single);
    let result = apply(b, |b, number| marked(b, number, None))?;
    if matches!(result, Val::Text(..) | Val::Str(_) | Val::DType(_)) {
        return Ok(result);
    }
    // Where Python would refuse a single number, there is none of its results to keep.
    let Ok((_, sample)) = b.scoped(on_singles) else {
        inputs.iter().try_for_each(|input| refuse_partial(b, input))?;
        return Ok(result);
    };
    let mut splatted = inputs.iter().filter_map(|input| splat_of(b, input));
    let (only, another) = (splatted.next().expect("an input is splatted"), splatted.next());
    // A constant, as `ndim` is, must stay one.
    let (result, is_single) = match (&result, sample) {
        (&Val::Num(result), Val::Num(sample))
            if another.is_none_or(|other| other == only && inputs.len() == 2)
                && b.constant(result.value).is_none()
                && b.dtype(sample.value) == b.dtype(result.value)
                && (b.rank(sample.value) == 0 || b.dims(sample.value) == b.dims(result.value)) =>
        {
            (result, b.rank(sample.value) == 0)
        }
        _ => return inputs.iter().try_for_each(|input| refuse(b, input)).map(|()| result),
    };
    refuse_partial(b, &only.0.into())?;
    let (shape, is_splatted) =
        (b.shape(result.value)?, b.with_number(BinaryOp::Ne, only.1.axes, 0)?);
    let value = b.branch(is_splatted, &mut |b, is_splatted| {
        let value = if is_splatted { on_singles(b)?.values()[0] } else { result.value };
        Ok(vec![b.broadcast(value, &shape)?])
    })?[0];
    let [lacking, none] =
        [if is_single { shape.len() } else { 0 }, 0].map(|rank| all_axes(b, rank));
    let axes = b.select(is_splatted, lacking, none)?;
    marked(b, Num { value, ..result }, Some(Splat { axes, ..only.1 })).map(Val::from)
}

/// The single number that `number` has been broadcast from.
fn single(b: &mut Builder, number: Num) -> Built<Num> {
    let Splat { axes, site } = b.splats[&number.value];
    let count = b.element_count(number.value)?;
    let is_empty = b.with_number(BinaryOp::Eq, count, 0)?;
    let value = b.branch(is_empty, &mut |b, is_empty| {
        if !is_empty {
            let first = vec![Item::At(b.int(0)); b.rank(number.value)];
            return Ok(vec![b.index(number.value, &first)?]);
        }
        let is_lost = b.with_number(BinaryOp::Lt, axes, IS_ZERO as f64)?;
        fail_if(b, is_lost, site)?;
        Ok(vec![b.number(b.dtype(number.value), 0.0)])
    })?[0];
    Ok(Num { value, ..number })
}

/// A finished run's `array` without the `axes` that it has only through broadcasting.
pub(crate) fn undone(array: Array<'static>, axes: i64) -> Outcome<Array<'static>> {
    let is_single = axes >= (1 << array.rank()) - 1;
    match axes {
        0 => Ok(array),
        IS_ZERO.. => Array::zeros(array.dtype(), &[]),
        _ if is_single && !array.is_empty() => {
            let first = vec![kernels::Item::At(0); array.rank()];
            kernels::index(array, &first)?.copied()
        }
        _ => Err(Fault::new(Cause::BroadcastGlobal)),
    }
}

/// Ends the run if `val` lacks any of its axes in Python.
pub(crate) fn refuse(b: &mut Builder, val: &Val) -> Built<()> {
    let Some((number, Splat { axes, site })) = splat_of(b, val) else { return Ok(()) };
    if b.is_list(number.value) {
        return refuse_stacking(b, &[number]);
    }
    let lacks_any = b.with_number(BinaryOp::Ne, axes, 0)?;
    fail_if(b, lacks_any, site)
}

/// Ends the run if `val` lacks some of its axes in Python, but is not a single number.
pub(crate) fn refuse_partial(b: &mut Builder, val: &Val) -> Built<()> {
    let Some((number, Splat { axes, site })) = splat_of(b, val) else { return Ok(()) };
    if b.rank(number.value) == 1 {
        return Ok(());
    }
    let all = all_axes(b, b.rank(number.value));
    let (lacks_any, has_any) =
        (b.with_number(BinaryOp::Ne, axes, 0)?, b.binary(BinaryOp::Lt, axes, all)?);
    let is_partial = b.binary(BinaryOp::And, lacks_any, has_any)?;
    fail_if(b, is_partial, site)
}

/// Ends the run if all of `numbers` are splatted. If only some are, NumPy would not stack them.
pub(crate) fn refuse_stacking(b: &mut Builder, numbers: &[Num]) -> Built<()> {
    let splats = numbers.iter().map(|number| b.splats.get(&number.value).copied());
    let Some(splats) = splats.collect::<Option<Vec<_>>>().filter(|all| !all.is_empty()) else {
        return Ok(());
    };
    refuse_all(b, &splats)
}

/// The same for `splats`, whose axes may be given for each item of a list or of a batch.
pub(crate) fn refuse_all(b: &mut Builder, splats: &[Splat]) -> Built<()> {
    let mut all = b.bool(true);
    for &Splat { axes, .. } in splats {
        let axes = if b.is_list(axes) { b.join_list(axes, 0, true)? } else { axes };
        let lacks_any = b.with_number(BinaryOp::Ne, axes, 0)?;
        for op in [ReduceOp::Min, ReduceOp::Max] {
            let holds = b.reduce(op, lacks_any, b.all_axes(lacks_any), false)?;
            all = b.binary(BinaryOp::And, all, holds)?;
        }
    }
    fail_if(b, all, splats[0].site)
}

fn fail_if(b: &mut Builder, condition: Value, join: SiteId) -> Built<()> {
    let mut error = Diagnostic::error(
        "this takes a tensor as a whole, but on the path that the run took it began as a single number",
    );
    if let Some(origin) = b.graph.site(join).origin {
        error = error.related(origin.span, "here it would have got its shape, on another path");
    }
    let error =
        b.graph.site(b.site).locate(error.help("start it with its full shape, as in `zeros([n])`"));
    let fail = Op::Fail(Shared::new(error));
    b.branch(condition, &mut |b, fails| {
        Ok(if fails { b.emit_all(fail.clone(), &[])?.into_vec() } else { Vec::new() })
    })
    .map(drop)
}
