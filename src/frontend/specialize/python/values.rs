//! Between objects and the values that built-ins, transforms and `.def` code work on. A value is a copy.

use std::cell::RefCell;
use std::rc::Rc;

use super::arithmetic::default_dtype;
use super::flow::Repetition;
use super::list::Items;
use super::memory::object::{Key, Kind, Object, Ref, Rows, Sort};
use super::memory::template::{Template, hole_number};
use super::memory::union::Either;
use super::memory::view;
use super::{Exit, Flow, Machine, raise, refuse};
use crate::diagnostic::recurse;
use crate::frontend::specialize::prelude;
use crate::frontend::specialize::resolve::Node;
use crate::ir::{Problem, Value};
use crate::kernels::{BinaryOp, DType};
use crate::net::proto::{Argument, OperatorDef};
use crate::ops::value::{Fields, Num, NumType, Val};
use crate::ops::{self, Call, Trips};

/// How deep the objects in one value may be.
const MAX_DEPTH: usize = 60;

/// What a Module stands for, beside the values of its fields.
#[derive(Clone, PartialEq)]
pub(super) enum Frozen {
    Object(Object),
    Record(Kind),
    Instance(super::memory::object::Space),
    /// A dict or a set, with its keys.
    Entries(Sort, Vec<Object>),
    Cell(Sort),
    /// A tag, and then the option for each of these codes.
    Either(Vec<i64>),
}

/// What the numbers of an array are made of.
#[derive(Default)]
pub(super) struct Leaves {
    pub dtypes: Vec<DType>,
    /// The types that some may have, and if they are wanted their tags.
    pub mixed: Vec<NumType>,
    /// They go into floats, where NumPy takes `None` as NaN.
    pub are_floats: bool,
    pub wants_tags: bool,
    pub tags: Vec<Val>,
}

impl Leaves {
    fn add(&mut self, types: &[NumType], tag: Option<Val>) {
        let dtype = default_dtype(types[0]);
        if types.iter().all(|&of| default_dtype(of) == dtype) {
            self.dtypes.extend((!self.dtypes.contains(&dtype)).then_some(dtype));
        } else {
            self.mixed.extend(Vec::from_iter(types.iter().filter(|of| !self.mixed.contains(of))));
            self.tags.extend(tag.filter(|_| self.wants_tags));
        }
    }
}

impl Machine<'_> {
    /// Specialises a built-in of `.def`. The last `inputs` go with `keywords`.
    pub(super) fn builtin(&mut self, name: &str, inputs: Vec<Val>, keywords: &[&str]) -> Flow<Val> {
        let arg =
            Vec::from_iter((!keywords.is_empty()).then(|| Argument::strings("keywords", keywords)));
        self.operator(
            ops::find(name).expect("it is a built-in"),
            &OperatorDef { arg, ..OperatorDef::default() },
            inputs,
        )
    }

    fn operator(
        &mut self,
        op: &'static ops::OpDef,
        def: &OperatorDef,
        inputs: Vec<Val>,
    ) -> Flow<Val> {
        let warnings = RefCell::default();
        let val = Call::new(&mut self.b, (op, def), inputs, prelude, &warnings)
            .and_then(|mut call| call.expand(&mut self.b));
        Ok(val.map_err(|problem| match problem.needs_constants {
            true => problem.help("make it a constant, or the variable of a loop over constants"),
            false => problem,
        })?)
    }

    pub(super) fn literal(&mut self, node: &Node) -> Flow<Object> {
        let val = self.operator(node.op, node.def, Vec::new())?;
        self.thawed(&val, true)
    }

    /// What can be told of the type of `object` without building anything that may fail.
    pub(super) fn glimpse(&mut self, object: &Object) -> Val {
        match (object, object.parts()) {
            (Object::Number(number), _) => (*number).into(),
            (Object::Mixed(mixed), _) => mixed.value.into(),
            (Object::None, _) => Val::None,
            (_, Some((Kind::Tuple(_), items))) if items.len() <= 8 => {
                Val::tuple(Vec::from_iter(items.iter().map(|it| self.glimpse(it))))
            }
            (Object::Ref(it), _)
                if let Object::Tensor(x) = self.heap.cell(it.handle.id).content =>
            {
                view::read(&mut self.b, x, &it.steps).map_or(Val::Unknown, Val::from)
            }
            _ => Val::Unknown,
        }
    }

    /// A sequence of numbers or of such sequences.
    pub(super) fn numbers_in(&mut self, object: &Object, leaves: &mut Leaves) -> Flow<Val> {
        self.b.spend(1)?;
        let object = self.known(object)?;
        let items = match (&object, object.parts()) {
            (Object::Number(number), _) => {
                leaves.add(&[number.of(&self.b)], None);
                let is_unsigned = self.b.dtype(number.value) == DType::UInt64;
                return Ok(if is_unsigned { number.value.into() } else { (*number).into() });
            }
            (Object::Mixed(mixed), _) if mixed.is_plain(&self.b) => {
                leaves.add(&mixed.types, Some(mixed.tag.into()));
                return Ok(mixed.value.into());
            }
            (Object::Mixed(_), _) => {
                return self.exactly_known(&object).and_then(|it| self.numbers_in(&it, leaves));
            }
            (Object::Ref(array @ Ref { sort: Sort::Array(dtype, _), .. }), _) => {
                leaves.add(&[(*dtype).into()], None);
                return Ok(self.tensor(array)?.into());
            }
            (Object::Ref(list @ Ref { sort: Sort::List, .. }), _) => match self.items(list)? {
                Items::Known(record) => record.items.clone(),
                Items::Rows(rows) => return self.rows_value(&rows, leaves, true),
            },
            (Object::None, _) if leaves.are_floats => {
                return Ok(Val::weak(self.b.number(DType::Float64, f64::NAN)));
            }
            (_, Some((Kind::Tuple(_), items))) => items.to_vec(),
            (_, Some((Kind::Range, bounds))) => {
                leaves.add(&[NumType::INT], None);
                let bounds = bounds[..3]
                    .iter()
                    .map(|it| self.integer(it).map(Val::weak))
                    .collect::<Flow<_>>()?;
                return Ok(self.builtin("arange", bounds, &[])?.values()[0].into());
            }
            _ if let Some(items) = self.special(&object, "_as_array")? => {
                let items = self.call(&items, Default::default())?;
                return self.numbers_in(&items, leaves);
            }
            _ if let Some(value) = self.find_attribute(&object, "_int_")? => {
                return self.numbers_in(&value, leaves);
            }
            _ => {
                let message = format!("an array cannot hold {}", self.describe(&object)?);
                return refuse(message, "netc's arrays hold numbers; keep other objects in a list");
            }
        };
        let items =
            recurse(|| items.iter().map(|item| self.numbers_in(item, leaves)).collect::<Flow<_>>());
        let list = Val::List(items?);
        list.check_extent()?;
        Ok(list)
    }

    /// The columns of a list, in the structure of its items. With `as_array`, these must be sequences.
    fn rows_value(&mut self, rows: &Rows, leaves: &mut Leaves, as_array: bool) -> Flow<Val> {
        let Val::Rows(columns) = rows.columns().into_val(&mut self.b) else {
            unreachable!("they are rows")
        };
        let columns = columns.items().expect("they are a tuple");
        let item = self.column_value(
            &rows.item,
            &rows.item.root,
            &|value| columns[hole_number(value)].clone(),
            leaves,
            as_array,
        )?;
        match item.numbers().is_empty() {
            true => refuse(
                "a list whose length is not a constant must have numbers in it here",
                "keep its length instead",
            ),
            false => Ok(Val::Rows(Rc::new(item))),
        }
    }

    fn column_value(
        &mut self,
        item: &Template,
        object: &Object,
        column: &dyn Fn(Value) -> Val,
        leaves: &mut Leaves,
        as_array: bool,
    ) -> Flow<Val> {
        let dtype = |value| item.types[hole_number(value)].element().expect("it is typed").dtype;
        Ok(match (object, object.parts()) {
            (&Object::Number(Num { value, .. }) | &Object::Tensor(value), _) => {
                leaves.add(&[dtype(value).into()], None);
                column(value)
            }
            (Object::Mixed(mixed), _) => {
                leaves.add(&mixed.types, Some(Val::Rows(Rc::new(column(mixed.tag)))));
                column(mixed.value)
            }
            (Object::Ref(it), _) if let Some(cell) = item.cell(it) => {
                let content = self.column_value(item, &cell.content, column, leaves, as_array)?;
                match (&it.sort, &cell.content, content.items()) {
                    (Sort::Array(..) | Sort::List, ..) => content,
                    (sort, Object::Record(record), Some(vals)) if !as_array => {
                        self.module_of(sort, &record.items, vals.to_vec())?
                    }
                    _ => {
                        return refuse(
                            "an array cannot hold objects",
                            "make an array of one of their fields",
                        );
                    }
                }
            }
            (Object::Rows(inner), _) if inner.item.root.is_scalar() => {
                let own = |value| column(inner.lists[hole_number(value)]);
                self.column_value(&inner.item, &inner.item.root, &own, leaves, as_array)?
            }
            (
                _,
                Some((
                    kind @ (Kind::Tuple(_) | Kind::List | Kind::Fields | Kind::Entries(_)),
                    items,
                )),
            ) => {
                let mut vals = Vec::new();
                for (at, part) in items.iter().enumerate() {
                    let is_key = matches!(kind, Kind::Entries(_)) && at % 2 == 0;
                    vals.push(if is_key {
                        Val::None
                    } else {
                        self.column_value(item, part, column, leaves, as_array)?
                    });
                }
                if *kind == Kind::List { Val::List(vals.into()) } else { Val::tuple(vals) }
            }
            // Otherwise a list that keeps some blanks is better unrolled.
            (Object::Either(either), _)
                if (as_array || self.list_loops.is_empty())
                    && let Some((code, filled)) = filling(item, either) =>
            {
                let tags = Val::Rows(Rc::new(column(either.tag)))
                    .number(&mut self.b)?
                    .expect("they are numbers")
                    .value;
                let is_filled = self.b.with_number(BinaryOp::Eq, tags, *code as f64)?;
                let are_filled = self.builtin("all", vec![is_filled.into()], &[])?.values()[0];
                self.b.check(
                    are_filled,
                    "the items of this list, whose length is not a constant, are not all alike",
                    &[],
                )?;
                self.column_value(item, filled, column, leaves, as_array)?
            }
            (Object::Str(text), _) if !as_array => Val::Str(text.clone()),
            (Object::None | Object::Unset, _) if !as_array => Val::None,
            _ => {
                let message =
                    "the items of this list, whose length is not a constant, are not all alike";
                return Err(Problem::misuse(message)
                    .help("give them one type and one rank")
                    .needing_constants()
                    .into());
            }
        })
    }

    fn tagged(&mut self, frozen: Frozen, fields: impl IntoIterator<Item = (Rc<str>, Val)>) -> Val {
        let at = self.frozen.iter().position(|it| *it == frozen).unwrap_or(self.frozen.len());
        self.frozen.extend((at == self.frozen.len()).then_some(frozen));
        let mut fields = Fields::from_iter(fields);
        fields.class = Some(at as u32);
        Val::Module(Rc::new(fields))
    }

    /// An instance or a dict that holds `items`, whose values are `vals`.
    pub(super) fn module_of(&mut self, sort: &Sort, items: &[Object], vals: Vec<Val>) -> Flow<Val> {
        if let Sort::Instance(class) = sort {
            let names = class.fields.borrow().clone();
            let set = names.into_iter().zip(vals).zip(items).filter(|it| *it.1 != Object::Unset);
            return Ok(self.tagged(Frozen::Instance(class.clone()), set.map(|it| it.0)));
        }
        let keys = Vec::from_iter(items.iter().step_by(2).cloned());
        let mut names = Vec::new();
        for key in &keys {
            let is_hole =
                key.any(&mut |it| matches!(it, Object::Number(it) if it.value.0 >> 31 == 1));
            names.push(if is_hole {
                names.len().to_string().into()
            } else {
                spelled(&self.key(key)?)
            });
        }
        if (1..names.len()).any(|at| names[..at].contains(&names[at])) {
            return refuse(
                "two keys of this dict have the same spelling",
                "use strings for all of them",
            );
        }
        let values = vals.into_iter().skip(1).step_by(2);
        Ok(self.tagged(Frozen::Entries(sort.clone(), keys), names.into_iter().zip(values)))
    }

    /// What a call may have raised, as a value. A run may choose among several.
    pub(super) fn exception_value(&mut self, raised: &Object) -> Flow<Val> {
        let mut raised = raised.clone();
        if let Object::Either(either) = &mut raised {
            Rc::make_mut(either).options.retain(|it| it.1 != Object::None);
        }
        self.with_unions(&raised, 0).or_else(|exit| match exit {
            Exit::Undecided(..) => refuse(
                "`.def` code cannot catch an exception that holds such objects",
                "raise it with a message alone",
            ),
            exit => Err(exit),
        })
    }

    /// `object` as a value that keeps each of its unions.
    fn with_unions(&mut self, object: &Object, depth: usize) -> Flow<Val> {
        let either = match self.facts.narrow(&mut self.b, object)? {
            Object::Either(either) => either,
            Object::Unset => return Ok(Val::Unset),
            other => return self.value_by(&other, depth, &mut Self::with_unions),
        };
        let mut vals = vec![Val::weak(either.tag)];
        for (_, option) in &either.options {
            vals.push(self.with_unions(option, depth)?);
        }
        let fields = vals.into_iter().enumerate().map(|(at, val)| (at.to_string().into(), val));
        Ok(self.tagged(Frozen::Either(either.options.iter().map(|it| it.0).collect()), fields))
    }

    /// A copy of `object` as a value.
    pub(super) fn value_of(&mut self, object: &Object) -> Flow<Val> {
        self.value_by(object, 0, &mut |this, part, depth| this.value_within(part, depth))
    }

    fn value_within(&mut self, object: &Object, depth: usize) -> Flow<Val> {
        self.value_by(object, depth, &mut |this, part, depth| this.value_within(part, depth))
    }

    /// The same, with `part` for the objects that it holds.
    pub(super) fn value_by(
        &mut self,
        object: &Object,
        depth: usize,
        part: &mut dyn FnMut(&mut Self, &Object, usize) -> Flow<Val>,
    ) -> Flow<Val> {
        self.b.spend(1)?;
        if depth > MAX_DEPTH {
            return refuse(
                "this object refers to itself, so it cannot be copied",
                "pass its numbers instead",
            );
        }
        let mut parts = |this: &mut Self, items: &[Object]| {
            let mut each = |it: &Object| {
                if *it == Object::Unset {
                    Ok(Val::None)
                } else {
                    recurse(|| part(this, it, depth + 1))
                }
            };
            items.iter().map(&mut each).collect::<Flow<Vec<_>>>()
        };
        let numbered = |vals: Vec<Val>| {
            vals.into_iter().enumerate().map(|(at, val)| (at.to_string().into(), val))
        };
        let object = match self.known(object) {
            Err(Exit::Unknown) => return Ok(Val::Unknown),
            object => object?,
        };
        Ok(match (&object, object.parts()) {
            (Object::Number(number), _) => self.signed(*number)?.into(),
            (Object::Mixed(mixed), _)
                if mixed.types.iter().all(|of| of.dtype == self.b.dtype(mixed.value)) =>
            {
                mixed.value.into()
            }
            (Object::Mixed(_), _) => {
                return self.exactly_known(&object).and_then(|it| self.value_of(&it));
            }
            (Object::Tensor(x), _) => (*x).into(),
            (Object::None, _) => Val::None,
            (Object::Ellipsis, _) => Val::Ellipsis,
            (Object::Str(text), _) => Val::Str(text.clone()),
            (Object::DType(dtype), _) => Val::DType((*dtype).into()),
            (Object::Rows(rows), _) => self.rows_value(rows, &mut Leaves::default(), false)?,
            (_, Some((Kind::Tuple(None), items))) => Val::tuple(parts(self, items)?),
            (_, Some((Kind::List, items))) => Val::List(parts(self, items)?.into()),
            (_, Some((Kind::Slice, items))) => Val::Slice(parts(self, items)?.into()),
            (_, Some((Kind::Range, items))) => {
                let bounds = parts(self, &items[..3])?;
                self.builtin("range", bounds, &[])?
            }
            (_, Some((Kind::Text(_), _))) => {
                let text = self.text_of(&object)?;
                let bytes = text.0.pieces.iter().map(String::len).sum();
                Val::Text(Rc::new(text), bytes)
            }
            (_, Some((kind, items))) => {
                let vals = parts(self, items)?;
                self.tagged(Frozen::Record(kind.clone()), numbered(vals))
            }
            (Object::Ref(it), _) if !self.heap.identity(it.handle.id).is_atom => {
                match (&it.sort, self.load(it)?) {
                    (Sort::Array(..), Object::Tensor(_))
                        if self.heap.identity(it.handle.id).is_weak =>
                    {
                        Val::weak(self.tensor(it)?)
                    }
                    (Sort::Array(..), Object::Tensor(_)) => self.tensor(it)?.into(),
                    (Sort::Variable | Sort::Iterator, content) => {
                        let vals = parts(self, &[content])?;
                        self.tagged(Frozen::Cell(it.sort.clone()), numbered(vals))
                    }
                    (Sort::Array(..) | Sort::List, content) => {
                        return self.value_by(&content, depth, part);
                    }
                    (sort, content) => {
                        let content = match self.known(&content) {
                            Err(Exit::Unknown) => return Ok(Val::Unknown),
                            content => content?,
                        };
                        let items = content.parts().map_or(&[][..], |it| it.1);
                        let vals = parts(self, items)?;
                        self.module_of(sort, items, vals)?
                    }
                }
            }
            _ => self.tagged(Frozen::Object(object.clone()), []),
        })
    }

    /// New objects with what `val` has.
    pub(super) fn thawed(&mut self, val: &Val, is_ordered: bool) -> Flow<Object> {
        self.b.spend(1)?;
        let mut each = |items: &mut dyn Iterator<Item = &Val>| {
            items.map(|it| recurse(|| self.thawed(it, is_ordered))).collect::<Flow<Vec<_>>>()
        };
        Ok(match val {
            Val::Tuple(items) => Object::tuple(each(&mut items.iter())?),
            Val::Slice(items) => Object::record(Kind::Slice, each(&mut items.iter())?),
            Val::List(items) => each(&mut items.iter()).map(|items| self.new_list(items))?,
            Val::Module(fields) => {
                each(&mut fields.values()).and_then(|items| self.thawed_module(fields, items))?
            }
            Val::Num(number) if number.is_weak() && self.b.rank(number.value) == 0 => {
                Object::weak(number.value)
            }
            Val::Num(number) => {
                let made = self.new_result(number.value, is_ordered);
                made.as_array()
                    .into_iter()
                    .for_each(|it| self.heap.identity_mut(it.handle.id).is_weak = number.is_weak());
                made
            }
            Val::Str(text) => Object::Str(text.clone()),
            Val::DType(of) => Object::DType(of.dtype),
            Val::None => Object::None,
            Val::Ellipsis => Object::Ellipsis,
            Val::Text(text, _) => self.string(text.0.clone(), text.1.clone())?,
            Val::Rows(_) | Val::Iterable(_) => {
                let (list, trips) = (
                    self.heap.make(Sort::List, Object::record(Kind::List, [])),
                    Trips::of(&mut self.b, val)?,
                );
                let mut add = |this: &mut Self, position| {
                    let item = Trips::item(&mut this.b, val, position)?;
                    let item = this.thawed(&item, is_ordered)?;
                    this.append(&list, &item).map(|()| this.b.bool(true))
                };
                match self
                    .b
                    .known_int(trips.count)
                    .filter(|&count| trips.unrolled.is_some() || count <= 64)
                {
                    Some(count) => (0..count).try_for_each(|at| {
                        let at = self.b.int(at);
                        add(self, at).map(drop)
                    })?,
                    None => {
                        let bounds = [trips.count, self.b.bool(true)].into();
                        self.repeat(
                            &Repetition { node: None, bounds, is_uncertain: false },
                            &mut add,
                        )?;
                    }
                }
                Object::Ref(list)
            }
            Val::Unknown | Val::Failed => Object::Unknown,
            Val::Unset => Object::Unset,
            Val::Conflict(why) => Object::refused(Problem::mistyped(format!("this is {why}"))),
            other => {
                return raise(
                    "TypeError",
                    format!("Python code cannot take {}", other.describe(&self.b)),
                );
            }
        })
    }

    fn thawed_module(&mut self, fields: &Fields, items: Vec<Object>) -> Flow<Object> {
        let frozen = match fields.class {
            Some(at) => self.frozen[at as usize].clone(),
            None if fields.keys().enumerate().all(|(at, name)| name.parse() == Ok(at))
                && !fields.is_empty() =>
            {
                return Ok(self.new_list(items));
            }
            None => Frozen::Instance(self.library_class("netc", "Module")?),
        };
        Ok(match frozen {
            Frozen::Object(object) => object,
            Frozen::Either(codes) => {
                let Some((Object::Number(tag), options)) = items.split_first() else {
                    return Err(Exit::Unknown);
                };
                let options = codes.into_iter().zip(options.iter().cloned()).collect();
                Object::Either(Rc::new(Either { tag: tag.value, options }))
            }
            Frozen::Record(kind) => Object::record(kind, items),
            Frozen::Cell(sort) => self.make(sort, items.into_iter().next().unwrap_or_default()),
            Frozen::Instance(class) => {
                let mut all = Vec::new();
                for (name, item) in fields.keys().zip(items) {
                    let at = class.fields.borrow_mut().insert_full(name.clone()).0;
                    all.resize(all.len().max(at + 1), Object::Unset);
                    all[at] = item;
                }
                self.make(Sort::Instance(class), Object::record(Kind::Fields, all))
            }
            Frozen::Entries(sort, keys) => {
                let Object::Ref(dict) = self.new_entries(sort) else {
                    unreachable!("it is a dict")
                };
                keys.iter()
                    .zip(&items)
                    .try_for_each(|(key, item)| self.put_entry(&dict, key, item))?;
                Object::Ref(dict)
            }
        })
    }

    /// Whether a Module is a plain one to its callers, or else what it is.
    pub(super) fn frozen_kind(&self, fields: &Fields) -> Option<&Frozen> {
        fields.class.map(|at| &self.frozen[at as usize])
    }
}

/// The one option that is no blank, as the `None` of `[None] * n` is, or the 0 of a list of arrays.
fn filling<'e>(item: &Template, either: &'e Either) -> Option<&'e (i64, Object)> {
    let weight = |option: &Object| {
        let cell = if let Object::Ref(it) = option { item.cell(it) } else { None };
        let content = cell.map_or(option, |cell| &cell.content);
        let is_empty = content.parts().is_some_and(|it| it.1.iter().all(|it| *it == Object::None));
        if is_empty || *content == Object::None { 0 } else { 1 + u8::from(!content.is_scalar()) }
    };
    let most = either.options.iter().map(|it| weight(&it.1)).max()?;
    let mut best = either.options.iter().filter(|it| weight(&it.1) == most);
    best.next().filter(|_| best.next().is_none())
}

/// A key as a part of a result's name.
fn spelled(key: &Key) -> Rc<str> {
    match key {
        Key::None => "None".into(),
        Key::Int(n) => n.to_string().into(),
        Key::Float(bits) => format!("{:?}", f64::from_bits(*bits)).into(),
        Key::Str(text) => text.clone(),
        Key::Tuple(keys) => {
            format!("({})", Vec::from_iter(keys.iter().map(spelled)).join(", ")).into()
        }
        Key::DType(dtype) => dtype.name().into(),
        Key::Address(address) => format!("@{address:x}").into(),
    }
}
