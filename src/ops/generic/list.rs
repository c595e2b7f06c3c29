//! Taking an item out of a list, and putting one in, at any position.

use super::subscript::{item_at, position};
use crate::ir::{Builder, Built, Problem, ProblemKind};
use crate::kernels::BinaryOp;
use crate::ops::builtin::Trips;
use crate::ops::value::{Rows, Val};
use crate::ops::{Arg, Call};

pub(super) fn pop(b: &mut Builder, call: &Call, list: Val) -> Built<Val> {
    match (list, &call.inputs[1..]) {
        (Val::List(mut items), []) => {
            let empty = || Problem::new(ProblemKind::Value, "cannot pop from an empty list");
            let last = items.pop(b)?.ok_or_else(empty)?;
            Ok(Val::tuple([Val::List(items), last]))
        }
        (ref list @ Val::Rows(ref item), []) => {
            item.charge(b)?;
            let mut rows = Rows::of(b, list, None)?;
            let last = rows.pop(b)?;
            Ok(Val::tuple([rows.into_val(b), last]))
        }
        (list @ (Val::List(_) | Val::Tuple(_) | Val::Rows(_)), index @ [_]) => {
            pop_at(b, &list, index)
        }
        (other, _) => Err(Problem::mistyped(format!(
            "only a list can be popped, but this is {}",
            other.describe(b)
        ))),
    }
}

fn pop_at(b: &mut Builder, list: &Val, index: &[Val]) -> Built<Val> {
    let at = position(b, list, index)?;
    let (item, length) = (item_at(b, list, at)?, Trips::of(b, list)?.count);
    let at = b.position_from_start(at, length)?;
    if let (Some(items), Some(at)) = (list.items(), b.known_int(at)) {
        b.spend(items.len() / 16)?;
        let rest = [&items[..at as usize], &items[at as usize + 1..]].concat().into();
        let rest = if let Val::List(_) = list { Val::List(rest) } else { Val::Tuple(rest) };
        return Ok(Val::tuple([rest, item]));
    }
    let mut rows = Rows::of(b, list, None)?;
    rows.remove(b, at)?;
    Ok(Val::tuple([rows.into_val(b), item]))
}

/// As in Python, a position past either end means that end.
pub(super) fn insert(b: &mut Builder, call: &Call, list: Val) -> Built<Val> {
    if !matches!(list, Val::List(_) | Val::Rows(_)) {
        let found = list.describe(b);
        return Err(Problem::mistyped(format!("only a list has `insert`, but this is {found}"))
            .help("`concatenate` the parts of a tensor"));
    }
    let (index, item) = (Arg { name: "an index", val: call.inputs[1].clone() }, &call.inputs[2]);
    let (at, length) = (index.count(b)?, Trips::of(b, &list)?.count);
    let at = b.position_from_start(at, length)?;
    let at = b.with_number(BinaryOp::Max, at, 0)?;
    let at = b.binary(BinaryOp::Min, at, length)?;
    if let (Some(items), Some(at)) = (list.items(), b.known_int(at)) {
        b.spend(items.len() / 16)?;
        let (before, after) = items.split_at(at as usize);
        return Ok(Val::List([before, std::slice::from_ref(item), after].concat().into()));
    }
    let mut rows = Rows::of(b, &list, Some(item))?;
    rows.insert(b, at, item)?;
    Ok(rows.into_val(b))
}
