//! The operator table as users see it.

use crate::frontend::lower::def::INTRINSICS;
use crate::ops::{self, Kind};

/// Something that a program can call or a net can name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Operator {
    /// Its name in programs and nets.
    pub name: &'static str,
    /// Which tradition it comes from.
    pub kind: OperatorKind,
    /// Its parameters as a `def` would list them; `None` where `doc` tells, as for `pi` or `grad`.
    pub parameters: Option<&'static str>,
    /// What it does.
    pub doc: &'static str,
}

/// Which tradition an [`Operator`] comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum OperatorKind {
    /// A name of the `.def` language, mostly NumPy's.
    Builtin,
    /// An operator of Caffe2, which both dialects can call.
    Caffe2,
}

/// The built-ins and then the Caffe2 operators, each in the order of their names.
///
/// ```
/// assert!(netc::operators().iter().any(|operator| operator.name == "softmax"));
/// ```
pub fn operators() -> Vec<Operator> {
    let table = ops::all().filter_map(|op| {
        let kind = match op.kind {
            Kind::Builtin => OperatorKind::Builtin,
            Kind::Caffe2 => OperatorKind::Caffe2,
            Kind::Generic => return None,
        };
        Some(Operator { name: op.name, kind, parameters: Some(op.params), doc: op.doc })
    });
    let own = INTRINSICS.iter().map(|&(name, doc)| Operator {
        name,
        kind: OperatorKind::Builtin,
        parameters: None,
        doc,
    });
    let mut all: Vec<_> = table.chain(own).collect();
    all.sort_by_key(|operator| (operator.kind, operator.name));
    all.dedup_by_key(|operator| operator.name);
    all
}
