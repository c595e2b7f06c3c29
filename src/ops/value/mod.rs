//! What a blob holds while a net is specialised. Everything but the numbers in it is static.

mod container;
mod form;
mod number;
mod promotion;
mod rows;
pub(crate) mod splat;

use std::rc::Rc;

pub(crate) use container::{Fields, Items, charge_copies};
pub(crate) use form::{Form, Joining};
pub(crate) use number::{Num, promote, unify, unify_tensors};
pub(crate) use promotion::{NumType, Strength, at_least, numpy_promoted};
pub(crate) use rows::Rows;

use crate::ir::{Builder, Built, Text, Value};
use crate::kernels::DType;

/// What a variable is where paths give it values with no common type. It displays as a noun phrase.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Conflict(Rc<(String, bool)>);

impl Conflict {
    pub fn new(what: impl Into<String>, involves_none: bool) -> Self {
        Self(Rc::new((what.into(), involves_none)))
    }

    /// Whether it is `None` on one of the paths.
    pub fn involves_none(&self) -> bool {
        self.0.1
    }
}

impl<T: Into<String>> From<T> for Conflict {
    fn from(what: T) -> Self {
        Self::new(what, false)
    }
}

impl std::fmt::Display for Conflict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0.0)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Val {
    Num(Num),
    /// A tensor whose dtype or rank only a run can tell.
    Boxed(Value),
    Tuple(Items),
    /// A list whose length is known.
    List(Items),
    /// A list whose length is not: the structure of one item, with a list in place of each number.
    Rows(Rc<Val>),
    /// Only inside `Rows`: a list of numbers of any length. It has the header of an
    /// [`Arena`](crate::ir::Arena), and then one list of all the numbers, which is `[]` if they have no type.
    Arena(Items),
    /// The same as the tensor that stacks it. Only [`Val::packed`] gives this, and no blob holds it.
    Packed(Rc<Val>),
    Module(Rc<Fields>),
    Str(Rc<str>),
    DType(NumType),
    None,
    Ellipsis,
    /// The start, the stop and the step.
    Slice(Items),
    /// A text, the values for its holes, and roughly its bytes.
    Text(Rc<(Text, Vec<Value>)>, usize),
    Iterable(Rc<Iterable>),

    #[default]
    Unset,
    /// Set only if the bool is true.
    Maybe(Rc<Val>, Value),
    /// The one of some `Maybe`s that is set. Only a result of a Python entry is this.
    OneOf(Items),
    /// Paths that met gave it values with no common type, as the text says.
    Conflict(Conflict),
    /// Depends on an input with no annotation, so checking says nothing about it.
    Unknown,
    /// Comes from an operator that has been reported.
    Failed,
}

#[derive(Debug)]
pub(crate) enum Iterable {
    Range { start: Value, step: Value, count: Value, unroll: bool },
    Zip(Items),
    Enumerate(Val, Value),
    Reversed(Val),
}

impl From<Value> for Val {
    fn from(value: Value) -> Self {
        Self::Num(value.into())
    }
}

impl From<Num> for Val {
    fn from(number: Num) -> Self {
        Self::Num(number)
    }
}

impl Val {
    pub fn weak(value: Value) -> Self {
        Self::Num(Num::weak(value))
    }

    pub fn int(b: &mut Builder, n: i64) -> Self {
        Self::weak(b.int(n))
    }

    pub fn float(b: &mut Builder, x: f64) -> Self {
        Self::weak(b.number(DType::Float64, x))
    }

    pub fn bool(b: &mut Builder, truth: bool) -> Self {
        Self::weak(b.bool(truth))
    }

    pub fn tuple(items: impl IntoIterator<Item = impl Into<Self>>) -> Self {
        Self::Tuple(items.into_iter().map(Into::into).collect())
    }

    /// The items of a tuple, or of a list whose length is known.
    pub fn items(&self) -> Option<&[Self]> {
        match self {
            Self::Tuple(items) | Self::List(items) => Some(items),
            _ => None,
        }
    }

    /// The first of the value and its parts for which `test` holds.
    pub fn find(&self, test: &mut dyn FnMut(&Self) -> bool) -> Option<&Self> {
        if test(self) {
            return Some(self);
        }
        match self {
            Self::Tuple(items) | Self::List(items) | Self::Arena(items) | Self::OneOf(items) => {
                items.iter().find_map(|item| item.find(test))
            }
            Self::Module(fields) => fields.values().find_map(|field| field.find(test)),
            Self::Rows(item) | Self::Packed(item) | Self::Maybe(item, _) => item.find(test),
            _ => None,
        }
    }

    pub fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        self.find(&mut |part| test(part)).is_some()
    }

    /// Roughly how many values it is made of.
    pub fn weight(&self) -> usize {
        self.extent().parts as usize
    }

    pub fn is_opaque(&self) -> bool {
        matches!(self, Self::Unknown | Self::Failed)
    }

    /// Whether it stands for an object that only Python's rules know how to use.
    pub fn is_object(&self) -> bool {
        matches!(self, Self::Module(fields) if fields.class.is_some())
    }

    /// Whether it has items and is no tensor.
    pub fn is_sequence(&self) -> bool {
        matches!(self, Self::Tuple(_) | Self::List(_) | Self::Rows(_) | Self::Iterable(_))
    }

    /// The same structure with each number changed. The lists of `Rows` count as numbers.
    pub fn map(&self, change: &mut dyn FnMut(Num) -> Built<Self>) -> Built<Self> {
        self.map_leaves(&mut |leaf| match leaf {
            Self::Num(number) => change(*number),
            other => Ok(other.clone()),
        })
    }

    /// The same tuples, lists and Modules, with each other part changed.
    pub fn map_leaves(&self, change: &mut dyn FnMut(&Self) -> Built<Self>) -> Built<Self> {
        let mut part = |part: &Self| part.map_leaves(change);
        Ok(match self {
            Self::Tuple(items) => Self::Tuple(items.iter().map(part).collect::<Built<_>>()?),
            Self::List(items) => Self::List(items.iter().map(part).collect::<Built<_>>()?),
            Self::Arena(parts) => Self::Arena(parts.iter().map(part).collect::<Built<_>>()?),
            Self::Rows(item) => Self::Rows(Rc::new(part(item)?)),
            Self::Packed(rows) => Self::Packed(Rc::new(part(rows)?)),
            Self::Module(fields) => Self::Module(Rc::new(fields.map(part)?)),
            leaf => change(leaf)?,
        })
    }

    /// The numbers that [`Val::map`] visits, in its order.
    pub fn numbers(&self) -> Vec<Num> {
        let mut found = Vec::new();
        self.find(&mut |val| {
            if let Self::Num(number) = val {
                found.push(*number);
            }
            false
        });
        found
    }

    pub fn values(&self) -> Vec<Value> {
        self.numbers().iter().map(|number| number.value).collect()
    }

    /// The same structure over the next of `values`.
    pub fn with_values(&self, values: &mut dyn Iterator<Item = Value>) -> Self {
        let mut next = |number| {
            Ok(Num { value: values.next().expect("a value for each number"), ..number }.into())
        };
        self.map(&mut next).expect("nothing is built")
    }

    /// The same structure with `change` of each value, also of those that say which parts are set.
    pub fn map_all(&self, change: &mut dyn FnMut(Value) -> Value) -> Self {
        let mapped = self.map_leaves(&mut |leaf| {
            Ok(match leaf {
                Self::Num(number) => Num { value: change(number.value), ..*number }.into(),
                Self::Maybe(val, is_set) => {
                    Self::Maybe(Rc::new(val.map_all(change)), change(*is_set))
                }
                Self::OneOf(options) => {
                    Self::OneOf(options.iter().map(|it| it.map_all(change)).collect())
                }
                other => other.clone(),
            })
        });
        mapped.expect("nothing is built")
    }

    pub fn all_values(&self) -> Vec<Value> {
        let mut found = Vec::new();
        self.map_all(&mut |value| {
            found.push(value);
            value
        });
        found
    }

    /// The same structure with no weak number in it.
    pub fn settled(&self, b: &mut Builder) -> Built<Self> {
        charge_copies(b, [self])?;
        self.map(&mut |number| Ok(number.tensor(b)?.into()))
    }

    /// What it is, for a message: "a tuple of 2 items", "a float32[N, 3]".
    pub fn describe(&self, b: &Builder) -> String {
        let count = |items: &[Self]| crate::diagnostic::plural(items.len(), "item");
        match self {
            Self::Num(number) => number.describe(b),
            Self::Boxed(_) => "a tensor whose type changes as the net runs".into(),
            Self::Tuple(items) => format!("a tuple of {}", count(items)),
            Self::List(items) => format!("a list of {}", count(items)),
            Self::Rows(_) | Self::Arena(_) | Self::Packed(_) => {
                "a list whose length is not a constant".into()
            }
            Self::Module(_) if self.is_object() => "an object".into(),
            Self::Module(_) => "a Module".into(),
            Self::Str(_) | Self::Text(..) => "a string".into(),
            Self::DType(dtype) => format!("the dtype {}", dtype.name()),
            Self::None => "`None`".into(),
            Self::Ellipsis => "`...`".into(),
            Self::Slice(_) => "a slice".into(),
            Self::Iterable(_) => "an iterable".into(),
            Self::Maybe(val, _) => val.describe(b),
            Self::OneOf(_) => "of one of several types".into(),
            Self::Unset | Self::Conflict(_) | Self::Unknown | Self::Failed => {
                "without a value".into()
            }
        }
    }
}
