//! The operator table: everything that a net can name, with its schema, its doc, and the rule that
//! turns it into primitives. Knows nothing of blobs or of control flow.

mod arg;
mod builtin;
mod caffe2;
mod call;
mod generic;
pub(crate) mod prelude;
pub(crate) mod value;

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub(crate) use arg::Arg;
pub(crate) use builtin::{
    ArgSort, CAFFE2_JOINS, SearchSorted, Sort, TopK, Trips, collect, einsum_axis, einsum_terms,
    long_literal, signed_if_read_whole,
};
pub(crate) use call::Call;
pub(crate) use generic::{Dimensions, HOST, as_text, tensor_items, truth};

use crate::ir::{Builder, Built};
use value::Val;

pub(crate) struct OpDef {
    pub name: &'static str,
    pub kind: Kind,
    /// As a `def` would list them. A Caffe2 operator's arguments follow its inputs, after a `*`.
    pub params: &'static str,
    pub doc: &'static str,
    pub schema: Schema,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Caffe2,
    /// A function of the `.def` language.
    Builtin,
    /// Only the compiler writes these.
    Generic,
}

pub(crate) struct Schema {
    pub inputs: RangeInclusive<usize>,
    pub outputs: RangeInclusive<usize>,
    pub in_place: InPlace,
}

/// Which inputs Caffe2 lets output 0 overwrite. netc's own runtime allows any overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum InPlace {
    No,
    Inputs(&'static [usize]),
    Required,
}

/// Gives the operator's output, or a tuple if its schema allows several.
type Expand = fn(&mut Builder, &Call) -> Built<Val>;

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    Typed(Expand),
    /// Works element by element.
    Elementwise(Expand),
    /// Does so too, and applies to each float field of a Module.
    Fieldwise(Expand),
    /// The same, but what it gives for a Module is no condition.
    Test(Expand),
    /// Only moves values around, so it also takes those whose types are unknown.
    Structural(Expand),
    /// Changes its first input, which it is handed, so that a list or a Module is not copied.
    Changing(fn(&mut Builder, &Call, Val) -> Built<Val>),
    /// The prelude's function `builtin_NAME`.
    Prelude,
    /// Has sub-nets or looks at blobs, so the specialiser handles it.
    Control,
}

/// Any number.
const MANY: usize = usize::MAX;

pub(crate) fn all() -> impl Iterator<Item = &'static OpDef> {
    builtin::FAMILIES.iter().chain(caffe2::FAMILIES).copied().chain([generic::TABLE]).flatten()
}

pub(crate) fn find(name: &str) -> Option<&'static OpDef> {
    static BY_NAME: LazyLock<FxHashMap<&str, &OpDef>> =
        LazyLock::new(|| all().map(|op| (op.name, op)).collect());
    BY_NAME.get(name).copied()
}

/// What an operator gives if any of `inputs` has no known type, and else `None`.
pub(crate) fn opaque<'v>(inputs: impl Iterator<Item = &'v Val>) -> Option<Val> {
    let opaque = inputs.map(Val::extent).filter(|extent| extent.opaque > 0);
    opaque
        .map(|extent| extent.failed)
        .max()
        .map(|failed| if failed > 0 { Val::Failed } else { Val::Unknown })
}
