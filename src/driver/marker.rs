//! A global with no tensor in it still counts as set, so it keeps an empty one in a field whose name
//! spells its value. State files have these names.

use std::rc::Rc;

use crate::diagnostic::Diagnostic;
use crate::ops::value::{NumType, Val};

pub(super) const EMPTY_LIST: &str = "[]";
/// Stands beside the items of a tuple, which would otherwise come back as a list.
pub(super) const TUPLE: &str = "()";
const EMPTY_MODULE: &str = "Module()";
const NONE: &str = "None";
const DTYPE: &str = "dtype=";
/// Its bytes follow in decimal, since `.` and `/` would separate fields.
const STRING: &str = "str=";
/// Its name must fit each kind of state file.
const MAX_STRING_BYTES: usize = 512;

/// The name for `val`, if it holds no tensor and can be kept.
pub(crate) fn of(val: &Val) -> Option<String> {
    Some(match val {
        Val::List(items) if items.is_empty() => EMPTY_LIST.into(),
        Val::Module(fields) if fields.is_empty() => EMPTY_MODULE.into(),
        Val::None => NONE.into(),
        Val::DType(dtype) => format!("{DTYPE}{}", dtype.name()),
        Val::Str(text) if text.len() <= MAX_STRING_BYTES => {
            text.bytes().fold(STRING.into(), |name, byte| name + &format!("{byte},"))
        }
        _ => return None,
    })
}

/// The error for a global that would lose a part of `val`.
pub(crate) fn refusal(name: &str, val: &Val) -> Option<Diagnostic> {
    let is_lost = |part: &Val| {
        matches!(part, Val::Str(_) | Val::Text(..) | Val::Slice(_) | Val::Ellipsis)
            && of(part).is_none()
    };
    val.any(&is_lost).then(|| {
        Diagnostic::error(format!("the global `{name}` cannot be kept for the next run")).note(format!(
            "it holds a slice, or a string that has numbers in it or over {MAX_STRING_BYTES} bytes"
        ))
    })
}

pub(crate) fn meaning(name: &str) -> Option<Val> {
    Some(match name {
        EMPTY_LIST => Val::List([].into()),
        EMPTY_MODULE => Val::Module(Rc::default()),
        NONE => Val::None,
        _ if let Some(dtype) = name.strip_prefix(DTYPE) => Val::DType(NumType::from_name(dtype)?),
        _ => {
            let bytes = name.strip_prefix(STRING)?.split_terminator(',').map(str::parse);
            Val::Str(String::from_utf8(bytes.collect::<Result<_, _>>().ok()?).ok()?.into())
        }
    })
}
