//! What Python would share, which decides some of the compiler's errors.

use crate::ir::{Builder, Built, Problem};
use crate::kernels::DType;
use crate::ops::Call;
use crate::ops::value::Val;

pub(super) fn shares(b: &mut Builder, call: &Call) -> Built<Val> {
    let (x, items) = (&call.inputs[0], &call.inputs[1..]);
    let items = if let [Val::Tuple(items)] = items { items } else { items };
    let is_position = |val: &Val| matches!(val, Val::Num(at) if b.rank(at.value) == 0 && b.dtype(at.value) != DType::Bool);
    let is_basic = |val: &Val| {
        is_position(val) || matches!(val, Val::Slice(_) | Val::None | Val::Ellipsis | Val::Str(_))
    };
    if call.has("copies") {
        let selects = |val: &Val| {
            matches!(val, Val::Num(_) | Val::List(_) | Val::Rows(_)) && !is_position(val)
        };
        let copies = items.iter().any(selects);
        return Ok(Val::bool(b, copies));
    }
    let shares = match (x, items) {
        _ if let Some(unknown) = items.iter().find(|item| item.is_opaque()) => {
            return Ok(unknown.clone());
        }
        _ if !items.iter().all(is_basic) => false,
        // A slice of a list is a new list of the same items.
        (_, [Val::Slice(_) | Val::Ellipsis]) if call.has("items") => true,
        (_, [] | [Val::Slice(_) | Val::Ellipsis]) if x.is_opaque() => return Ok(x.clone()),
        (Val::Num(x), []) => b.rank(x.value) > 0,
        (_, []) => matches!(x, Val::List(_) | Val::Rows(_) | Val::Module(_)),
        (_, [Val::Slice(_) | Val::Ellipsis]) => matches!(x, Val::Num(_) | Val::Boxed(_)),
        _ => true,
    };
    Ok(Val::bool(b, shares))
}

pub(super) fn refuse(b: &mut Builder, call: &Call) -> Built<Val> {
    // A condition that is not a constant holds on some path.
    let may_hold = |val: &Val| matches!(val, Val::Num(it) if b.known_int(it.value) != Some(0));
    if !call.inputs.iter().all(may_hold) {
        return Ok(Val::None);
    }
    let problem = Problem::misuse(call.required(b, "message")?.text(b)?);
    // A stripped net has none.
    Err(if call.has("help") { problem.help(call.required(b, "help")?.text(b)?) } else { problem })
}
