//! The built-in functions of `.def`, a file for each family.

mod adjoint;
mod algebra;
mod compare;
mod complex;
mod einsum;
mod elementwise;
mod equality;
mod integer;
mod library;
mod make;
mod order;
mod reduce;
mod sequence;
mod shape;

pub(crate) use adjoint::CAFFE2_JOINS;
pub(super) use algebra::matmul;
pub(super) use complex::part;
pub(crate) use einsum::{einsum_axis, einsum_terms};
pub(super) use elementwise::{arithmetic, power};
pub(super) use equality::contains;
pub(crate) use integer::{literal as long_literal, signed_if_read_whole};
pub(super) use make::arange;
pub(crate) use order::{ArgSort, SearchSorted, Sort, TopK};
pub(super) use reduce::{mean, softmax};
pub(super) use sequence::{MAX_AT_AN_END, append, append_each, fixed_items};
pub(crate) use sequence::{Trips, collect};
pub(super) use shape::{equal_parts, infer_size, pad_axis, tile};

use super::{InPlace, Kind, MANY, OpDef, Rule, Schema};

pub(super) const FAMILIES: &[&[OpDef]] = &[
    make::TABLE,
    shape::TABLE,
    elementwise::TABLE,
    complex::TABLE,
    reduce::TABLE,
    order::TABLE,
    algebra::TABLE,
    sequence::TABLE,
    adjoint::TABLE,
    library::TABLE,
];

const fn builtin(name: &'static str, params: &'static str, doc: &'static str, rule: Rule) -> OpDef {
    let schema = Schema { inputs: 0..=MANY, outputs: 1..=1, in_place: InPlace::No };
    OpDef { name, kind: Kind::Builtin, params, doc, schema, rule }
}
