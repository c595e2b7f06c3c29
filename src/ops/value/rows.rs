//! A list whose length is not a constant, taken apart into the flat lists that hold it.

use std::ops::Range;
use std::rc::Rc;

use super::{Form, Num, Strength, Val, charge_copies, splat};
use crate::ir::{
    Arena, Builder, Built, Dim, ListOp, Problem, ProblemKind, TensorType, Type, Value,
};
use crate::kernels::DType;

pub(crate) struct Rows {
    /// That of an item.
    form: Form,
    /// The values of each column in turn.
    pub lists: Vec<Value>,
}

/// What holds one part of every item.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Column {
    /// A list.
    Plain,
    /// An arena with so many flat lists.
    Arena(usize),
}

impl Rows {
    /// `list`, in a form that also suits the item `more`.
    pub fn of(b: &mut Builder, list: &Val, more: Option<&Val>) -> Built<Self> {
        let (list, items) = match list {
            Val::Rows(item) => (list.clone(), std::slice::from_ref(&**item)),
            Val::List(items) | Val::Tuple(items) => (Val::List(items.clone()), &items[..]),
            _ => return Err(Problem::mistyped(format!("{} is not a list", list.describe(b)))),
        };
        if items.is_empty() && more.is_none() {
            return Err(Problem::new(ProblemKind::Value, "the list is empty"));
        }
        charge_copies(b, more.into_iter().chain([&list]))?;
        let rows = Form::rows(b, items.iter().chain(more).map(|item| Form::of(b, item)));
        let Form::Rows(form) = &rows else {
            let Val::Conflict(why) = rows.rebuild(b, &mut std::iter::empty()) else {
                unreachable!("the items' types are known")
            };
            return Err(Problem::mistyped(format!("cannot make {why}"))
                .help("a list that a loop changes or picks from holds items of one rank"));
        };
        let mut lists = Vec::new();
        rows.flatten(b, &list, &mut lists)?;
        Ok(Self { form: Form::clone(form), lists })
    }

    /// No items of `form`.
    pub(super) fn empty(b: &mut Builder, form: &Form) -> Built<Self> {
        let lists = form.column_types().iter().map(|of| b.placeholder(of)).collect::<Built<_>>()?;
        Ok(Self { form: form.clone(), lists })
    }

    /// The `lists` that hold items which are tuples of values of these `types`.
    pub fn over(types: &[Type], lists: Vec<Value>) -> Self {
        let number = |of: &TensorType| Form::Num {
            of: of.clone(),
            strength: Strength::Stated,
            only: None,
            splatted: None,
        };
        let part = |of: &Type| match of {
            Type::List(item) => Form::Arena(Box::new(Form::Rows(Box::new(number(item))))),
            other => number(other.element().expect("it is a tensor")),
        };
        Self { form: Form::Tuple(types.iter().map(part).collect()), lists }
    }

    pub fn without_items(b: &mut Builder, types: &[Type]) -> Built<Self> {
        Self::empty(b, &Self::over(types, Vec::new()).form)
    }

    pub fn into_val(self, b: &mut Builder) -> Val {
        Val::Rows(Rc::new(self.form.rebuild(b, &mut self.lists.into_iter())))
    }

    /// Each column, and the places of its values.
    fn columns(&self) -> Vec<(Column, Range<usize>)> {
        let mut end = 0;
        let place = |column| {
            let start = end;
            end += if let Column::Arena(width) = column { Arena::HEADER + width } else { 1 };
            (column, start..end)
        };
        self.form.columns().into_iter().map(place).collect()
    }

    fn in_arena<T>(&mut self, place: Range<usize>, change: impl FnOnce(&mut Arena) -> T) -> T {
        let mut arena = Arena::new(&self.lists[place.clone()]);
        let result = change(&mut arena);
        self.lists[place].copy_from_slice(&arena.values());
        result
    }

    pub fn get(&self, b: &mut Builder, at: Value) -> Built<Val> {
        let mut parts = Vec::new();
        for (column, place) in self.columns() {
            let lists = &self.lists[place.clone()];
            let read = |b: &mut Builder| match column {
                Column::Plain => Ok(vec![b.list_item(lists[0], at)?]),
                Column::Arena(_) => Arena::new(lists).get(b, at),
            };
            // The first column checks the position, so the others are dead code unless they are used.
            parts.extend(if place.start == 0 { read(b)? } else { b.trusting(read)? });
        }
        Ok(self.form.opened().rebuild(b, &mut parts.into_iter()))
    }

    /// Removes the last item, and gives it.
    pub fn pop(&mut self, b: &mut Builder) -> Built<Val> {
        let mut parts = Vec::new();
        for (column, place) in self.columns() {
            match column {
                Column::Plain => {
                    let [rest, last] = b.pop_list(self.lists[place.start])?;
                    self.lists[place.start] = rest;
                    parts.push(last);
                }
                Column::Arena(_) => parts.extend(self.in_arena(place, |arena| arena.pop(b))?),
            }
        }
        Ok(self.form.opened().rebuild(b, &mut parts.into_iter()))
    }

    /// As [`ListOp::Remove`].
    pub fn remove(&mut self, b: &mut Builder, at: Value) -> Built<()> {
        for (column, place) in self.columns() {
            match column {
                Column::Plain => {
                    let list = &mut self.lists[place.start];
                    *list = b.change_list(ListOp::Remove, &[*list, at])?;
                }
                Column::Arena(_) => self.in_arena(place, |arena| arena.remove(b, at))?,
            }
        }
        Ok(())
    }

    pub fn push(&mut self, b: &mut Builder, item: &Val) -> Built<()> {
        self.write(b, (ListOp::Push, None), item, Arena::store)
    }

    /// `push` for a list that is being made, whose arenas have nothing to compact.
    pub fn push_new(&mut self, b: &mut Builder, item: &Val) -> Built<()> {
        self.write(b, (ListOp::Push, None), item, Arena::place)
    }

    pub fn set(&mut self, b: &mut Builder, at: Value, item: &Val) -> Built<()> {
        self.write(b, (ListOp::Set, Some(at)), item, Arena::store)
    }

    /// `at` is from 0 to the length.
    pub fn insert(&mut self, b: &mut Builder, at: Value, item: &Val) -> Built<()> {
        self.write(b, (ListOp::Insert, Some(at)), item, Arena::store)
    }

    fn write(
        &mut self,
        b: &mut Builder,
        (op, at): (ListOp, Option<Value>),
        item: &Val,
        store: impl Fn(&mut Arena, &mut Builder, &ListOp, Option<Value>, &[Value]) -> Built<()>,
    ) -> Built<()> {
        let mut parts = Vec::new();
        self.form.opened().flatten(b, item, &mut parts)?;
        let mut parts = &parts[..];
        for (column, place) in self.columns() {
            let width = if let Column::Arena(width) = column { width } else { 1 };
            let own = parts.split_off(..width).expect("a part for each list");
            match column {
                Column::Plain => {
                    let list = &mut self.lists[place.start];
                    *list = b.change_list(op.clone(), &[&[*list], at.as_slice(), own].concat())?;
                }
                Column::Arena(_) => self.in_arena(place, |arena| store(arena, b, &op, at, own))?,
            }
        }
        Ok(())
    }

    /// Runs `change` for each position below `count`, in a loop.
    pub fn repeat(
        &mut self,
        b: &mut Builder,
        count: Value,
        change: impl Fn(&mut Self, &mut Builder, Value) -> Built<()>,
    ) -> Built<()> {
        b.note_change(&self.lists);
        self.lists = b.repeat(count, &self.lists, &mut |b, at, lists| {
            let mut rows = Self { form: self.form.clone(), lists: lists.into() };
            change(&mut rows, b, at).map(|()| rows.lists)
        })?;
        Ok(())
    }
}

impl Val {
    /// The same with `Packed` in place of each `Arena`, for what takes a list as a whole.
    pub fn packed(&self, b: &mut Builder) -> Built<Self> {
        if !self.any(&|part| matches!(part, Self::Arena(_))) {
            return Ok(self.clone());
        }
        let mut each =
            |items: &[Self]| items.iter().map(|item| item.packed(b)).collect::<Built<_>>();
        Ok(match self {
            Self::Tuple(items) => Self::Tuple(each(items)?),
            Self::List(items) => Self::List(each(items)?),
            Self::Module(fields) => Self::Module(Rc::new(fields.map(|field| field.packed(b))?)),
            Self::Rows(item) => Self::Rows(Rc::new(item.packed(b)?)),
            Self::OneOf(options) => Self::OneOf(each(options)?),
            Self::Maybe(val, is_set) => Self::Maybe(Rc::new(val.packed(b)?), *is_set),
            Self::Arena(_) => {
                let numbers = self.numbers();
                let (header, items) = numbers.split_at(Arena::HEADER);
                let header: Vec<_> = header.iter().map(|number| number.value).collect();
                let item = match items {
                    &[item] => item,
                    _ => Num::weak(b.empty_list(&TensorType::scalar(DType::Float64))?),
                };
                let value = stack_each(b, &header, item.value)?;
                splat::pass_on(b, item.value, value, |b, axes| stack_each(b, &header, axes))?;
                Self::Packed(Rc::new(Num { value, ..item }.into()))
            }
            other => other.clone(),
        })
    }
}

/// A list of the tensor that stacks each inner list of an arena with one flat list.
fn stack_each(b: &mut Builder, header: &[Value], items: Value) -> Built<Value> {
    let (arena, mut element) = (Arena::new(&[header, &[items]].concat()), b.tensor(items).clone());
    element.dims.insert(0, Dim::Unknown);
    let (count, empty) = (b.list(ListOp::Len, &header[..1])?, b.empty_list(&element)?);
    let stacks = b.repeat(count, &[empty], &mut |b, at, stacks| {
        let inner = b.trusting(|b| arena.get(b, at))?;
        let stack = b.join_list(inner[0], 0, true)?;
        Ok(vec![b.list(ListOp::Push, &[stacks[0], stack])?])
    })?;
    Ok(stacks[0])
}
