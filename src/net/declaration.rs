//! The signature of an application's operator, such as `f(x: T[..., N], k: int32) -> (y: T[k])`.

use std::fmt;
use std::str::FromStr;

use super::signature::{Annotation, Axis};
use crate::kernels::DType;

/// Stands for one dtype, which each call chooses.
const ANY_DTYPE: &str = "T";
/// The most parameters, and the most results.
const MAX_SLOTS: usize = 1000;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Declaration {
    pub name: String,
    pub params: Vec<Slot>,
    pub results: Vec<Slot>,
}

/// One parameter or result.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Slot {
    pub name: String,
    /// `None` for `T`.
    pub dtype: Option<DType>,
    pub axes: Vec<Axis>,
}

impl Slot {
    /// The annotation in a call where `T` is `chosen`.
    pub fn annotation(&self, chosen: DType) -> Annotation {
        Annotation { dtype: self.dtype.unwrap_or(chosen), axes: self.axes.clone() }
    }

    /// Whether it is one integer, whose name may stand for its value in a size.
    pub fn is_count(&self) -> bool {
        self.axes.is_empty() && self.dtype.is_some_and(DType::is_int)
    }

    pub fn dimensions(&self) -> impl Iterator<Item = &str> {
        self.axes.iter().flat_map(Axis::names)
    }
}

/// Whether `text` has the form of a name.
pub(crate) fn is_word(text: &str) -> bool {
    let mut characters = text.chars();
    characters.next().is_some_and(|first| first == '_' || unicode_ident::is_xid_start(first))
        && characters.all(unicode_ident::is_xid_continue)
}

impl FromStr for Declaration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = || {
            let (head, results) = text.split_once("->")?;
            let (name, params) = head.trim().strip_suffix(')')?.split_once('(')?;
            let results = results.trim().strip_prefix('(')?.strip_suffix(')')?;
            is_word(name.trim()).then_some((name.trim(), params, results))
        };
        let (name, params, results) =
            parts().ok_or("it must have the form `name(x: float32[N]) -> (y: float32[N])`")?;
        let (params, results) = (slots(params, "parameter")?, slots(results, "result")?);
        let declaration = Self { name: name.into(), params, results };
        declaration.results.iter().try_for_each(|result| declaration.check_settled(result))?;
        Ok(declaration)
    }
}

impl Declaration {
    fn check_settled(&self, result: &Slot) -> Result<(), String> {
        let some_param = |test: &dyn Fn(&Slot) -> bool| self.params.iter().any(test);
        let has_rest = |slot: &Slot| slot.axes.contains(&Axis::Rest);
        let is_given = |name: &str| {
            some_param(&|it| {
                it.dimensions().any(|it| it == name) || it.is_count() && it.name == name
            })
        };
        let (unsettled, advice) = match result.dimensions().find(|name| !is_given(name)) {
            Some(name) => (name, "; write `_` for a size that the kernel chooses"),
            None if has_rest(result) && !some_param(&has_rest) => ("...", ""),
            None if result.dtype.is_none() && !some_param(&|it| it.dtype.is_none()) => {
                (ANY_DTYPE, "")
            }
            None => return Ok(()),
        };
        Err(format!(
            "the result `{}` has `{unsettled}`, but no parameter does{advice}",
            result.name
        ))
    }
}

fn slots(text: &str, noun: &str) -> Result<Vec<Slot>, String> {
    let mut is_inside = false;
    let is_separator = |c| {
        is_inside = c == '[' || is_inside && c != ']';
        c == ',' && !is_inside
    };
    let mut slots: Vec<Slot> = Vec::new();
    for part in text.trim().split_terminator(is_separator).map(str::trim) {
        let slot = slot(part).ok_or_else(|| {
            format!("the {noun} `{part:.80}` needs a name and a type, as in `x: float32[N, 3]`")
        })?;
        if slots.iter().any(|earlier| earlier.name == slot.name) {
            return Err(format!("there are two {noun}s called `{}`", slot.name));
        }
        if slots.len() == MAX_SLOTS {
            return Err(format!("it is past the limit of {MAX_SLOTS} {noun}s"));
        }
        slots.push(slot);
    }
    if slots.is_empty() { Err(format!("it needs at least one {noun}")) } else { Ok(slots) }
}

fn slot(text: &str) -> Option<Slot> {
    let (name, stated) = text.split_once(':')?;
    let (dtype, shape) = stated.split_at(stated.find('[').unwrap_or(stated.len()));
    let dtype =
        if dtype.trim() == ANY_DTYPE { None } else { Some(DType::from_name(dtype.trim())?) };
    let Annotation { axes, .. } = format!("bool{shape}").parse().ok()?;
    let slot = Slot { name: name.trim().into(), dtype, axes };
    (is_word(&slot.name) && slot.dimensions().all(is_word)).then_some(slot)
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell = |slot: &Slot| {
            let dtype = slot.dtype.map_or(ANY_DTYPE, DType::name);
            let annotation = slot.annotation(DType::Bool).to_string();
            format!("{}: {}", slot.name, annotation.replacen(DType::Bool.name(), dtype, 1))
        };
        let [params, results] = [&self.params, &self.results]
            .map(|slots| slots.iter().map(spell).collect::<Vec<_>>().join(", "));
        write!(f, "{}({params}) -> ({results})", self.name)
    }
}
