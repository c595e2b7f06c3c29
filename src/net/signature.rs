//! What a net takes, gives and keeps.

use crate::kernels::DType;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Signature {
    pub params: Vec<Port>,
    pub results: Vec<Port>,
    /// Blobs that last from run to run. A caller may also give them as inputs.
    pub globals: Vec<Port>,
    /// The net came from `.def`, where a proved mismatch is an error and not a warning.
    pub checked: bool,
    /// Its entry is a Python function, which takes each tensor in the dtype that it has.
    pub is_python: bool,
}

impl Signature {
    /// The parameter of a Python entry whose last value `result` is.
    pub fn written_param(&self, result: &Port) -> Option<&Port> {
        let param = |name: &str| self.params.iter().find(|it| result.optional && it.name == name);
        // One called `out` gives way to the result of that name.
        param(&result.name).or_else(|| param(result.name.strip_suffix('_')?))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Port {
    /// The name that callers use. A field of a Module is `m/w`.
    pub name: String,
    pub blob: String,
    pub annotation: Option<Annotation>,
    /// A parameter with a default, which the net computes if the blob is not set, or a result that
    /// only some nets give: an argument of a Python entry, if that writes it.
    pub optional: bool,
}

impl Port {
    /// One whose blob has its name, with no annotation and no default.
    pub fn named(name: &str) -> Self {
        Self { name: name.into(), blob: name.into(), annotation: None, optional: false }
    }
}

/// A dtype and a shape, as in `float32[..., N, 3 * D, _]`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Annotation {
    pub dtype: DType,
    pub axes: Vec<Axis>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Axis {
    /// `...`: any number of axes. At most one in an annotation.
    Rest,
    /// `_`: any size.
    Any,
    Size(Size),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Size {
    Const(i64),
    Name(String),
    Binary(SizeOp, Box<Size>, Box<Size>),
}

impl Axis {
    /// The names in its size, left to right.
    pub fn names(&self) -> Vec<&str> {
        if let Self::Size(size) = self { size.names() } else { Vec::new() }
    }
}

impl Size {
    /// The names in it, left to right.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Const(_) => Vec::new(),
            Self::Name(name) => vec![name],
            Self::Binary(_, left, right) => [left.names(), right.names()].concat(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SizeOp {
    Add,
    Sub,
    Mul,
    FloorDiv,
}
