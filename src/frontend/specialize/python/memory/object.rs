//! What a variable of Python code holds. Everything but the numbers in it is static.

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;

use super::heap::{Handle, RegionId};
use super::template::Template;
use super::union::{Either, Mixed};
use super::view::Step;
use crate::diagnostic::recurse;
use crate::ir::{Problem, Shared, Text, Value};
use crate::kernels::DType;
use crate::ops::value::Num;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Object {
    #[default]
    Unset,
    None,
    Ellipsis,
    NotImplemented,
    /// Python's own if it is weak, and else a scalar of NumPy.
    Number(Num),
    Mixed(Rc<Mixed>),
    Str(Rc<str>),
    DType(DType),
    Record(Rc<Record>),
    Ref(Ref),
    Either(Rc<Either>),
    /// A module or a class.
    Space(Space),
    /// A function that is written in Rust.
    Native(&'static str),
    /// What has this full name in a library that netc lacks.
    Foreign(Rc<str>),
    /// Can be passed on, but any use of it is this refusal.
    Refused(Shared<Problem>),
    /// Depends on an input with no annotation, or on an operator that has been reported.
    Unknown,
    /// The elements of an array, as its cell holds them.
    Tensor(Value),
    /// The items of a list whose length is not a constant, as its cell holds them.
    Rows(Rc<Rows>),
}

/// An object that never changes, or the contents of a cell.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Record {
    pub kind: Kind,
    pub items: Vec<Object>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    /// With its class, if it is a named one.
    Tuple(Option<Space>),
    /// The start, the stop and the step.
    Slice,
    /// The same, and then the length.
    Range,
    /// The number of its code, and its module. It has its defaults, then the variables that it captures.
    Function(usize, Space),
    /// A function and its first argument.
    Method,
    /// A getter, and a setter or `None`.
    Property,
    /// A function that gets no first argument, and one that gets the class.
    Static,
    ClassMethod,
    /// The keys, the values, or both, of a dict.
    Listing([bool; 2]),
    /// An object whose attributes are looked up after this class.
    Super(Space),
    /// A string with a tensor for each hole.
    Text(Rc<Text>),
    /// Runs a trip of the loop with this number, and gives whether the loop is over.
    Consumer(usize),
    List,
    /// Each key, and then its value, which in a set is `None`.
    Entries(Rc<Keys>),
    /// The attributes of an instance, by its class's `fields`.
    Fields,
    Zip,
    /// A sequence and the first count.
    Enumerate,
    Reversed,
    /// A function and its first argument. The second is a `Consumer`.
    Generator,
    /// An iterator that has been used.
    Spent,
}

pub(crate) type Keys = IndexSet<Key, FxBuildHasher>;

/// What is equal for equal keys of a dict.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    None,
    Int(i128),
    Float(u64),
    Str(Rc<str>),
    Tuple(Vec<Key>),
    DType(DType),
    Address(usize),
}

/// A mutable object: a cell, or what `steps` select of it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Ref {
    pub handle: Rc<Handle>,
    pub steps: Vec<Step>,
    pub sort: Sort,
}

/// What never changes about a mutable object.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sort {
    Array(DType, usize),
    List,
    Dict,
    Set,
    Instance(Space),
    Iterator,
    /// One that a closure captures, or a member of a module or a class.
    Variable,
}

/// How many levels of a list's items can be written through.
pub(crate) const LEVELS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rows {
    /// That of one item. There is a column for each of its holes.
    pub item: Rc<Template>,
    pub lists: Vec<Value>,
    /// How often items have been replaced or moved, have been written, and have had their parts written.
    pub changes: [Value; LEVELS],
    /// Something else has been given one of its items, or a part of one.
    pub is_shared: bool,
    /// It may have items in common with another list that is lent.
    pub is_lent: bool,
}

/// The names of a module or a class. Two are equal only if they are the same.
#[derive(Clone)]
pub(crate) struct Space(pub Rc<Namespace>);

#[derive(Default)]
pub(crate) struct Namespace {
    pub name: Rc<str>,
    pub is_class: bool,
    /// The classes to search after this one.
    pub ancestors: Vec<Space>,
    pub born: RegionId,
    pub members: RefCell<IndexMap<Rc<str>, Ref, FxBuildHasher>>,
    /// For one of the library: its module, if it is a class, and the text of its members.
    pub library: Option<(Option<Space>, &'static str)>,
    /// The modules of the library that it has imported with `*`.
    pub starred: RefCell<Vec<Space>>,
    /// The attributes that any of its instances has had.
    pub fields: RefCell<IndexSet<Rc<str>, FxBuildHasher>>,
}

impl std::ops::Deref for Space {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.0
    }
}

impl PartialEq for Space {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Space {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Space {
    /// The class, and then its ancestors.
    pub fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.ancestors)
    }

    pub fn is_a(&self, other: &Self) -> bool {
        self.lineage().any(|it| it == other)
    }
}

impl From<Num> for Object {
    fn from(number: Num) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Object {
    fn from(text: &str) -> Self {
        Self::Str(text.into())
    }
}

impl Object {
    pub fn weak(value: Value) -> Self {
        Self::Number(Num::weak(value))
    }

    pub fn record(kind: Kind, items: impl IntoIterator<Item = Self>) -> Self {
        Self::Record(Rc::new(Record { kind, items: items.into_iter().collect() }))
    }

    pub fn tuple(items: impl IntoIterator<Item = Self>) -> Self {
        Self::record(Kind::Tuple(None), items)
    }

    pub fn refused(problem: Problem) -> Self {
        Self::Refused(Shared::new(problem))
    }

    pub fn parts(&self) -> Option<(&Kind, &[Self])> {
        if let Self::Record(record) = self { Some((&record.kind, &record.items)) } else { None }
    }

    pub fn as_tuple(&self) -> Option<&[Self]> {
        self.parts().filter(|it| matches!(it.0, Kind::Tuple(_))).map(|it| it.1)
    }

    pub fn as_array(&self) -> Option<&Ref> {
        match self {
            Self::Ref(array @ Ref { sort: Sort::Array(..), .. }) => Some(array),
            _ => None,
        }
    }

    pub fn is_list(&self) -> bool {
        matches!(self, Self::Ref(Ref { sort: Sort::List, .. }))
    }

    pub fn is_scalar(&self) -> bool {
        matches!(self, Self::Number(_) | Self::Mixed(_))
    }

    /// Whether `test` holds for it or for a part of it that is in no cell.
    pub fn any(&self, test: &mut dyn FnMut(&Self) -> bool) -> bool {
        test(self)
            || recurse(|| match self {
                Self::Record(record) => record.items.iter().any(|item| item.any(test)),
                Self::Either(either) => either.options.iter().any(|(_, it)| it.any(test)),
                _ => false,
            })
    }
}
