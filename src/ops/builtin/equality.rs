//! `==`, `!=` and `in`, which are Python's for sequences and strings, and NumPy's for tensors.

use super::{Trips, arithmetic, fixed_items};
use crate::diagnostic::recurse;
use crate::ir::{Builder, Built, Problem, Value};
use crate::kernels::BinaryOp::{And, Eq, Min, Ne, Or};
use crate::kernels::{ReduceOp, UnaryOp};
use crate::ops::value::{Num, NumType, Val};
use crate::ops::{Arg, Call, truth};

pub(super) fn equal(b: &mut Builder, [left, right]: [Arg; 2]) -> Built<Val> {
    let truth = match (&left.val, &right.val) {
        (Val::Str(string), Val::Text(parts, _)) | (Val::Text(parts, _), Val::Str(string))
            if string.is_empty() || parts.0.pieces.iter().any(|piece| !string.contains(piece)) =>
        {
            false
        }
        (Val::Str(_) | Val::Text(..), Val::Str(_) | Val::Text(..)) => {
            known_text(b, &left.val)? == known_text(b, &right.val)?
        }
        (Val::DType(x), Val::DType(y)) => x.matches(*y),
        (Val::DType(dtype), Val::Str(name)) | (Val::Str(name), Val::DType(dtype)) => {
            NumType::from_name(name).is_some_and(|named| named.matches(*dtype))
        }
        (Val::None, Val::None) => true,
        (Val::Str(_) | Val::DType(_) | Val::None, _)
        | (_, Val::Str(_) | Val::DType(_) | Val::None) => false,
        (Val::Tuple(_), Val::List(_))
        | (Val::List(_), Val::Tuple(_))
        | (Val::Iterable(_), Val::Tuple(_) | Val::List(_) | Val::Rows(_))
        | (Val::Tuple(_) | Val::List(_) | Val::Rows(_), Val::Iterable(_)) => false,
        // Python may have a tuple there, as the slice `t[:n]` is, or a list.
        (Val::Tuple(_), Val::Rows(_)) | (Val::Rows(_), Val::Tuple(_)) => {
            return Err(Problem::mistyped(
                "cannot compare a tuple with a sequence whose length is not a constant",
            )
            .help("compare two lists, as in `list(a) == list(b)`"));
        }
        (Val::Tuple(x), Val::Tuple(y)) | (Val::List(x), Val::List(y)) => {
            let mut all = b.bool(x.len() == y.len());
            for (x, y) in x.iter().zip(y.iter()).filter(|_| x.len() == y.len()) {
                let same = are_equal(b, [left.with(x), right.with(y)])?;
                all = b.binary(And, all, same)?;
            }
            return Ok(Val::weak(all));
        }
        (x, y) if x.is_sequence() && y.is_sequence() => {
            return equal_lists(b, [left, right]).map(Val::weak);
        }
        _ => return arithmetic(b, Eq, [left, right]),
    };
    Ok(Val::bool(b, truth))
}

/// Whether two items of sequences are equal. A row of a tensor counts as the list that it spells.
fn are_equal(b: &mut Builder, [left, right]: [Arg; 2]) -> Built<Value> {
    let is_plain_number = |val: &Val| matches!(val, Val::Num(number) if number.is_weak() && b.rank(number.value) == 0);
    if [(&left, &right), (&right, &left)]
        .iter()
        .any(|(x, y)| is_plain_number(&x.val) && y.val.is_sequence())
    {
        return Ok(b.bool(false));
    }
    let has_tensor = [&left, &right].iter().any(|side| matches!(side.val, Val::Num(_)));
    let same = recurse(|| equal(b, [left.clone(), right.clone()]))?;
    if has_tensor
        && let (Some(x), Some(y)) = (left.val.number(b)?, right.val.number(b)?)
        && b.rank(x.value) == b.rank(y.value)
    {
        let each = same.values()[0];
        let mut all = b.reduce(ReduceOp::Min, each, b.all_axes(each), false)?;
        for (m, n) in b.shape(x.value)?.into_iter().zip(b.shape(y.value)?) {
            let same_size = b.binary(Eq, m, n)?;
            all = b.binary(And, all, same_size)?;
        }
        return Ok(all);
    }
    Ok(truth(b, &same)?.value)
}

/// For two sequences, of which one at least has a length that is not a constant.
fn equal_lists(b: &mut Builder, [left, right]: [Arg; 2]) -> Built<Value> {
    let (m, n) = (Trips::of(b, &left.val)?.count, Trips::of(b, &right.val)?.count);
    let same_length = b.binary(Eq, m, n)?;
    if [m, n].iter().any(|&count| b.known_int(count) == Some(0)) {
        return Ok(same_length);
    }
    let count = b.binary(Min, m, n)?;
    let ends = b.repeat_while(&[count, same_length, same_length], &mut |b, params| {
        let (x, y) =
            (Trips::item(b, &left.val, params[0])?, Trips::item(b, &right.val, params[0])?);
        let same = are_equal(b, [left.with(&x), right.with(&y)])?;
        Ok(vec![same, same])
    })?;
    Ok(ends[1])
}

fn known_text(b: &Builder, string: &Val) -> Built<String> {
    match string {
        Val::Str(text) => Ok(text.to_string()),
        Val::Text(parts, _) if parts.1.iter().all(|&value| b.constant(value).is_some()) => {
            b.preview(&parts.0, &parts.1)
        }
        _ => Err(Problem::mistyped("cannot compare a string that is made when the net runs")
            .help("compare the numbers themselves")),
    }
}

pub(super) fn not_equal(b: &mut Builder, call: &Call) -> Built<Val> {
    if call.inputs.iter().all(|input| matches!(input, Val::Num(_))) {
        return arithmetic(b, Ne, call.args());
    }
    equal(b, call.args())?
        .map(&mut |same| Ok(Num { value: b.unary(UnaryOp::Not, same.value)?, ..same }.into()))
}

pub(in crate::ops) fn contains(b: &mut Builder, call: &Call) -> Built<Val> {
    let [sequence, item] = call.args();
    let is_single = |val: &Val| matches!(val, Val::Num(number) if b.rank(number.value) == 0);
    let is_one_comparison = match &sequence.val {
        Val::Rows(each) => is_single(each) && is_single(&item.val),
        other => !other.is_sequence(),
    };
    if is_one_comparison {
        let all = sequence.with(&sequence.number(b)?.into());
        let same = equal(b, [all, item])?.values()[0];
        return Ok(Val::weak(b.reduce(ReduceOp::Max, same, b.all_axes(same), false)?));
    }
    let (trips, nothing) = (Trips::of(b, &sequence.val)?, b.bool(false));
    let or_is = |b: &mut Builder, found, candidate: &Val| {
        item.val.charge(b)?;
        let same = are_equal(b, [sequence.with(candidate), item.clone()])?;
        b.binary(Or, found, same)
    };
    Ok(Val::weak(if trips.unrolled.is_some() {
        let candidates = fixed_items(b, &sequence)?;
        candidates.iter().try_fold(nothing, |found, candidate| or_is(b, found, candidate))?
    } else {
        b.repeat(trips.count, &[nothing], &mut |b, at, found| {
            let candidate = Trips::item(b, &sequence.val, at)?;
            Ok(vec![or_is(b, found[0], &candidate)?])
        })?[0]
    }))
}
