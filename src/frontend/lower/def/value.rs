//! What an expression is while compiling: a blob, or something that is known already.

use std::rc::Rc;

use super::code::Blob;
use super::library::ModuleId;
use super::sharing::Share;
use crate::diagnostic::Span;
use crate::ops::value::NumType;
use crate::syntax::tree::{DefId, Literal, Name};

#[derive(Clone)]
pub(super) enum Value {
    Blob(Blob),
    Const(Const),
    Sequence(Rc<Sequence>),
    Range(Range),
    Function(Function),
    Import(ModuleId),
    /// Stands for anything, after an error or a call that never returns.
    Unknown,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Const {
    Int(i64),
    /// An integer past 64 bits, as in `2**63 - 1`. Only folding keeps its value.
    Huge(i128),
    Float(f64),
    Int64(i64),
    Float32(f32),
    Bool(bool),
    Str(Name),
    DType(NumType),
    None,
    Ellipsis,
}

/// A tuple or a list whose length is known.
pub(super) struct Sequence {
    pub items: Vec<Value>,
    pub is_list: bool,
    pub is_data: bool,
    /// The number of values in it, at any depth.
    pub size: usize,
    pub depth: usize,
}

/// `range` or `unroll` of constants. The step is not zero.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub start: i64,
    pub stop: i64,
    pub step: i64,
    pub unroll: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Function {
    TopLevel(DefId, ModuleId),
    /// An index into the lowerer's closures.
    Closure(usize),
    /// An index into the lowerer's transformed functions.
    Transformed(usize),
    Operator(&'static str),
    Extern(usize),
    Transform(Transform),
    Print,
    Module,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Transform {
    Grad,
    ValueAndGrad,
    Vjp,
    Jvp,
    Jacobian,
    Jacfwd,
    Jacrev,
    Hessian,
    Vmap,
    Checkpoint,
    Implicit,
}

/// An argument of a call, evaluated.
#[derive(Clone)]
pub(super) struct Given {
    pub keyword: Option<Name>,
    pub value: Value,
    pub span: Span,
    /// It stands for its items, whose number is not known.
    pub is_starred: bool,
    pub share: Share,
}

impl Given {
    pub fn positional(value: Value, span: Span) -> Self {
        Self { keyword: None, value, span, is_starred: false, share: Share::Nothing }
    }
}

impl Value {
    pub const NONE: Self = Self::Const(Const::None);

    pub fn int(value: i64) -> Self {
        Self::Const(Const::Int(value))
    }

    pub fn bool(value: bool) -> Self {
        Self::Const(Const::Bool(value))
    }

    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Self {
        Self::sequence(items.into_iter().collect(), false)
    }

    pub fn sequence(items: Vec<Value>, is_list: bool) -> Self {
        let is_data = items.iter().all(Self::is_data);
        let size = items.iter().fold(1, |size: usize, item| size.saturating_add(item.size()));
        let depth = 1 + items.iter().map(Self::depth).max().unwrap_or(0);
        Self::Sequence(Rc::new(Sequence { items, is_list, is_data, size, depth }))
    }

    /// Whether a blob can hold it.
    pub fn is_data(&self) -> bool {
        match self {
            Self::Function(_) | Self::Import(_) => false,
            Self::Sequence(sequence) => sequence.is_data,
            _ => true,
        }
    }

    /// Whether no part of it is in a blob.
    pub fn is_static(&self) -> bool {
        match self {
            Self::Blob(_) | Self::Unknown => false,
            Self::Sequence(sequence) => sequence.items.iter().all(Self::is_static),
            _ => true,
        }
    }

    pub fn is_none(&self) -> bool {
        matches!(self, Self::Const(Const::None))
    }

    pub fn size(&self) -> usize {
        if let Self::Sequence(sequence) = self { sequence.size } else { 1 }
    }

    pub fn depth(&self) -> usize {
        if let Self::Sequence(sequence) = self { sequence.depth } else { 0 }
    }

    pub fn as_int(&self) -> Option<i64> {
        if let Self::Const(Const::Int(value)) = self { Some(*value) } else { None }
    }

    pub fn items(&self) -> Option<&[Value]> {
        if let Self::Sequence(sequence) = self { Some(&sequence.items) } else { None }
    }

    /// The length of a known tuple, which is how several results travel.
    pub fn tuple_len(&self) -> Option<usize> {
        match self {
            Self::Sequence(sequence) if !sequence.is_list => Some(sequence.items.len()),
            _ => None,
        }
    }

    /// Whether either can stand for the other.
    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Blob(a), Self::Blob(b)) => a == b,
            (Self::Const(Const::Float(a)), Self::Const(Const::Float(b))) => {
                a.to_bits() == b.to_bits()
            }
            (Self::Const(Const::Float32(a)), Self::Const(Const::Float32(b))) => {
                a.to_bits() == b.to_bits()
            }
            (Self::Const(a), Self::Const(b)) => a == b,
            (Self::Sequence(a), Self::Sequence(b)) => Rc::ptr_eq(a, b),
            (Self::Function(a), Self::Function(b)) => a == b,
            (Self::Import(a), Self::Import(b)) => a == b,
            _ => false,
        }
    }

    pub fn describe(&self) -> &'static str {
        match self {
            Self::Blob(_) | Self::Unknown => "data",
            Self::Const(Const::Bool(_)) => "a bool",
            Self::Const(Const::Str(_)) => "a string",
            Self::Const(Const::DType(_)) => "a dtype",
            Self::Const(Const::None) => "`None`",
            Self::Const(Const::Ellipsis) => "`...`",
            Self::Const(_) => "a number",
            Self::Sequence(sequence) if !sequence.is_data => "a sequence that holds a function",
            Self::Sequence(sequence) if sequence.is_list => "a list",
            Self::Sequence(_) => "a tuple",
            Self::Range(_) => "a range",
            Self::Function(_) => "a function",
            Self::Import(_) => "an imported file",
        }
    }
}

impl Const {
    pub fn integer(value: i128) -> Self {
        i64::try_from(value).map_or(Self::Huge(value), Self::Int)
    }

    /// The value of a weak integer.
    pub fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Int(value) => Some(value.into()),
            Self::Huge(value) => Some(value),
            _ => None,
        }
    }
}

impl Const {
    /// `None` for one that has no constant in `.def`.
    pub fn of(literal: &Literal) -> Option<Self> {
        Some(match literal {
            Literal::Huge(_) | Literal::Imaginary(_) => return None,
            Literal::Int(value) => Self::Int(*value),
            Literal::Float(value) => Self::Float(*value),
            Literal::Int64(value) => Self::Int64(*value),
            Literal::Float32(value) => Self::Float32(*value),
            Literal::Bool(value) => Self::Bool(*value),
            Literal::Str(text) => Self::Str(text.clone()),
            Literal::None => Self::None,
            Literal::Ellipsis => Self::Ellipsis,
        })
    }
}

impl Range {
    pub fn len(self) -> usize {
        let (step, span) = (i128::from(self.step), i128::from(self.stop) - i128::from(self.start));
        usize::try_from(((span + step - step.signum()) / step).max(0)).unwrap_or(usize::MAX)
    }

    pub fn at(self, index: usize) -> i64 {
        self.start.wrapping_add(self.step.wrapping_mul(index as i64))
    }
}

impl Transform {
    pub const ALL: [Self; 11] = [
        Self::Grad,
        Self::ValueAndGrad,
        Self::Vjp,
        Self::Jvp,
        Self::Jacobian,
        Self::Jacfwd,
        Self::Jacrev,
        Self::Hessian,
        Self::Vmap,
        Self::Checkpoint,
        Self::Implicit,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Grad => "grad",
            Self::ValueAndGrad => "value_and_grad",
            Self::Vjp => "vjp",
            Self::Jacobian => "jacobian",
            Self::Jvp => "jvp",
            Self::Jacfwd => "jacfwd",
            Self::Jacrev => "jacrev",
            Self::Hessian => "hessian",
            Self::Vmap => "vmap",
            Self::Checkpoint => "checkpoint",
            Self::Implicit => "implicit",
        }
    }
}
