//! Sizes that a caller can work out, as text.

use crate::ir::{Atom, Dim, Value};

/// One size, written three ways.
#[derive(Clone, PartialEq)]
pub(super) struct Size {
    /// For comments.
    pub shown: String,
    pub code: String,
    /// For the header's macros.
    pub formula: String,
}

impl Size {
    /// `None` unless `name` has one for each value in it.
    pub fn of(dim: &Dim, name: &dyn Fn(Value) -> Option<String>) -> Option<Self> {
        let macros = ["$MODEL_GREATER", "$MODEL_LESSER", "$MODEL_FLOOR_DIV", "$MODEL_BROADCAST"];
        Some(Self {
            shown: spelled(dim, name, ["max", "min", "floor_div", "broadcast"])?,
            code: spelled(dim, name, ["max_i64", "min_i64", "floor_div_i64", "broadcast_i64"])?,
            formula: format!("({})", spelled(dim, &|it| Some(format!("({})", name(it)?)), macros)?),
        })
    }
}

fn spelled(
    dim: &Dim,
    name: &dyn Fn(Value) -> Option<String>,
    functions: [&str; 4],
) -> Option<String> {
    let mut terms = match dim {
        Dim::Const(size) => return Some(size.to_string()),
        Dim::Sum(terms) => terms.to_vec(),
        Dim::Unknown => return None,
    };
    let part = |dim: &Dim| spelled(dim, name, functions);
    let call = |at: usize, a: String, b: String| format!("{}({a}, {b})", functions[at]);
    let atom = |atom: &Atom| match atom {
        Atom::Value { value, .. } => name(*value),
        Atom::Max(a, b) => Some(call(0, part(b)?, part(a)?)),
        Atom::Min(a, b) => Some(call(1, part(b)?, part(a)?)),
        Atom::Div(a, divisor) => Some(call(2, part(a)?, divisor.to_string())),
        Atom::Broadcast(sizes) => sizes.iter().map(part).reduce(|a, b| Some(call(3, a?, b?)))?,
    };
    terms.sort_by_key(|(atoms, factor)| (*factor < 0, atoms.is_empty()));
    let mut text = String::new();
    for (atoms, factor) in terms {
        let mut factors = atoms.iter().map(atom).collect::<Option<Vec<_>>>()?;
        if factor.unsigned_abs() != 1 || atoms.is_empty() {
            factors.insert(0, factor.checked_abs()?.to_string());
        }
        text += [["", "-"], [" + ", " - "]][usize::from(!text.is_empty())][usize::from(factor < 0)];
        text += &factors.join(" * ");
    }
    Some(text)
}
