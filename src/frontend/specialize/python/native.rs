//! The functions that the library builds on, which it calls as `_netc.NAME`. Any built-in of `.def` is one too.

use std::rc::Rc;

use super::arithmetic::{self, common_dtype, is_same_kind};
use super::array_like::ARRAY_LIKES;
use super::call::Arguments;
use super::memory::object::{Kind, Object, Ref, Sort, Space};
use super::memory::view::Step;
use super::{Exit, Flow, Machine, raise};
use crate::frontend::specialize::transforms::Request;
use crate::ir::{Item, Problem};
use crate::kernels::{self, BinaryOp, DType, to_usize};
use crate::ops::value::{Num, NumType, Val};
use crate::ops::{self, tensor_items};

/// They are described in `docs/internals/python.md`.
#[rustfmt::skip]
const NATIVES: &[&str] = &[
    "add_at", "append", "array", "asarray", "assign", "atom", "better", "broadcast", "catches",
    "chr", "concatenated", "constant", "define_class", "disordered", "dtype", "dtype_name",
    "dtype_of", "elementwise", "entries", "fields", "find", "get_attribute", "has_kernels", "identity",
    "insert", "instance", "integer", "is_a", "is_constant", "is_foreign", "is_one", "is_ordered",
    "is_same", "is_same_kind", "is_scalar", "is_sequence", "is_subclass", "is_unchanged", "item",
    "iterator", "join", "lend", "length", "may_share", "method", "names",
    "operator", "ord", "overlap", "parameters", "part", "pop", "print", "put", "range", "record",
    "refuse", "refused", "remove", "repeat", "require_unshared", "reshape", "result_type", "scalar",
    "set_field", "shape", "size", "strides", "take_items", "text", "transform", "transpose",
    "tuple", "type", "value", "view", "window", "with_rule",
];

/// A list that is made by repeating holds at most this many items one by one.
const MAX_REPEATED: i64 = 64;

pub(super) fn find(name: &str) -> Option<&'static str> {
    let builtin = || ops::find(name).filter(|op| op.kind == ops::Kind::Builtin).map(|op| op.name);
    NATIVES.iter().copied().find(|&it| it == name).or_else(builtin)
}

impl Machine<'_> {
    pub(super) fn call_native(
        &mut self,
        name: &'static str,
        arguments: &Arguments,
    ) -> Flow<Object> {
        let outcome = self.decide(&mut |this| match NATIVES.contains(&name) {
            true if arguments.keywords.is_empty() => this.native(name, &arguments.positional),
            true => raise("TypeError", format!("`{name}` takes no keywords")),
            false => this.on_copies(name, arguments),
        });
        let changes = [
            "append",
            "insert",
            "lend",
            "pop",
            "put",
            "remove",
            "take_items",
            "assign",
            "add_at",
            "set_field",
        ];
        if let (Err(Exit::Unknown), true, Some(first)) =
            (&outcome, changes.contains(&name), arguments.positional.first())
        {
            self.forget(first);
        }
        outcome
    }

    /// A built-in of `.def`, whose results are NumPy's scalars and new arrays.
    fn on_copies(
        &mut self,
        name: &str,
        Arguments { positional, keywords }: &Arguments,
    ) -> Flow<Object> {
        let all = || positional.iter().chain(keywords.iter().map(|it| &it.1));
        let vals = all().map(|it| self.value_of(it)).collect::<Flow<Vec<_>>>()?;
        if ops::opaque(vals.iter()).is_some() {
            return Err(Exit::Unknown);
        }
        let is_ordered =
            !all().any(|it| it.any(&mut |it| it.as_array().is_some_and(|it| !self.is_ordered(it))));
        let val = self.builtin(name, vals, &Vec::from_iter(keywords.iter().map(|it| &*it.0)))?;
        self.thawed(&val.map(&mut |number| Ok(number.value.into()))?, is_ordered)
    }

    fn object(&mut self, object: &Object) -> Flow<Ref> {
        match self.known(object)? {
            Object::Ref(it) => Ok(it),
            other => raise("TypeError", format!("this cannot take {}", self.describe(&other)?)),
        }
    }

    fn array(&mut self, object: &Object) -> Flow<Ref> {
        match self.known(object)? {
            Object::Ref(it @ Ref { sort: Sort::Array(..), .. }) => Ok(it),
            other => self.native("asarray", &[other, Object::None]).and_then(|it| self.object(&it)),
        }
    }

    fn name(&mut self, object: &Object) -> Flow<Rc<str>> {
        if let Object::Str(text) = object {
            return Ok(text.clone());
        }
        let (text, values) = self.text_of(object)?;
        match values.first() {
            Some(&first) => self.needs_constant(
                first,
                "this string must be known when compiling",
                "a string with a run's numbers in it can only be printed or raised",
            ),
            None => Ok(text.pieces[0].as_str().into()),
        }
    }

    fn constant(&mut self, object: &Object) -> Flow<i64> {
        let value = self.integer(object)?;
        match self.b.known_int(value) {
            Some(known) => Ok(known),
            None => self.needs_constant(
                value,
                "this must be known when compiling",
                "make it a constant, or the variable of a loop over constants",
            ),
        }
    }

    fn flag(&mut self, object: &Object) -> Flow<bool> {
        let truth = self.truth(object)?;
        self.holds(truth)
    }

    /// Sizes or axes, as a built-in takes them.
    fn integers(&mut self, object: &Object) -> Flow<Val> {
        let val = self.value_of(object)?;
        if ops::opaque([&val].into_iter()).is_some() { Err(Exit::Unknown) } else { Ok(val) }
    }

    fn dtype(&mut self, object: &Object) -> Flow<Option<DType>> {
        match self.known(object)? {
            Object::DType(dtype) => Ok(Some(dtype)),
            Object::None => Ok(None),
            _ => raise("TypeError", "this is not a dtype"),
        }
    }

    fn class(&mut self, object: &Object) -> Flow<Space> {
        match self.known(object)? {
            Object::Space(class) if class.is_class => Ok(class),
            Object::Foreign(name) => super::call::lacks(&name),
            other => raise(
                "TypeError",
                format!("a class is needed here, not {}", self.describe(&other)?),
            ),
        }
    }

    fn native(&mut self, name: &str, arguments: &[Object]) -> Flow<Object> {
        if let Some(result) = self.on_objects(name, arguments)? {
            return Ok(result);
        }
        if let Some(result) = self.on_containers(name, arguments)? {
            return Ok(result);
        }
        let refused = || {
            raise(
                "TypeError",
                format!(
                    "`{name}` cannot take {}",
                    crate::diagnostic::plural(arguments.len(), "argument")
                ),
            )
        };
        self.on_arrays(name, arguments)?.map_or_else(refused, Ok)
    }

    fn on_objects(&mut self, name: &str, arguments: &[Object]) -> Flow<Option<Object>> {
        Ok(Some(match (name, arguments) {
            ("type", [object]) => Object::Space(self.class_of(object)?),
            ("is_subclass", [class, base]) => {
                let class = self.class(class)?;
                let is_a = class.is_a(&self.class(base)?);
                self.bool(is_a)
            }
            ("is_foreign", [object]) => match self.known(object)? {
                Object::Foreign(name) => Object::Str(name),
                _ => Object::None,
            },
            ("parameters", [function]) => self.parameters(function)?,
            ("is_a", [object, class]) => {
                let object = self.known(object)?;
                let is_a = !object.is_scalar() && self.class_of(&object)?.is_a(&self.class(class)?);
                self.bool(is_a)
            }
            ("method", [object, name]) => {
                let (class, name) = (self.class_of(object)?, self.name(name)?);
                self.find_attribute(&Object::Space(class), &name)?.unwrap_or(Object::None)
            }
            ("instance", [class]) => self.class(class).map(|class| self.new_instance(&class))?,
            ("define_class", [name, bases, members]) => {
                let (name, members) = (self.name(name)?, self.keywords_in(members)?);
                self.define_class(&name, bases, members)?
            }
            ("atom", [object]) => {
                let id = self.object(object)?.handle.id;
                self.heap.identity_mut(id).is_atom = true;
                object.clone()
            }
            ("is_same", [ours, theirs]) => match (self.known(ours)?, self.known(theirs)?) {
                (Object::Ref(ours), Object::Ref(theirs))
                    if ours.is_same(&theirs)
                        || ours.steps.is_empty() && theirs.steps.is_empty() =>
                {
                    Object::weak(self.are_one(&ours, &theirs)?)
                }
                _ => self.bool(false),
            },
            ("identity", [object]) => {
                let it = self.object(object)?;
                let part = if it.steps.is_empty() { "" } else { " part" };
                Object::Str(format!("{:?}{part}", it.handle.id).into())
            }
            ("is_unchanged", [ours, theirs]) => self.bool(match (ours, theirs) {
                (Object::Ref(ours), Object::Ref(theirs)) => ours.is_same(theirs),
                _ => ours == theirs,
            }),
            ("is_one" | "may_share", [ours, theirs]) => {
                match (self.known(ours)?, self.known(theirs)?) {
                    (Object::Ref(ours), Object::Ref(theirs)) => {
                        Object::weak(self.have_one_owner(&ours, &theirs, name == "is_one")?)
                    }
                    _ => self.bool(false),
                }
            }
            ("refused", [message, help]) => {
                Object::refused(Problem::misuse(self.name(message)?).help(self.name(help)?))
            }
            ("names", [object]) => {
                Object::tuple(self.own_names(object)?.into_iter().map(Object::Str))
            }
            ("fields", [object]) => {
                let pair = |(name, value)| Object::tuple([Object::Str(name), value]);
                Object::tuple(self.own_fields(object)?.into_iter().map(pair))
            }
            ("get_attribute", [object, name, default]) => {
                let name = self.name(name)?;
                match self.find_attribute(object, &name)? {
                    Some(Object::Foreign(name))
                        if self.is_in_library() && *default != Object::Ellipsis =>
                    {
                        return super::call::lacks(&name);
                    }
                    Some(found) => found,
                    None => self.confirm_absence(object, &name).map(|()| default.clone())?,
                }
            }
            ("set_field", [object, name, value @ ..]) => {
                let name = self.name(name)?;
                self.set_field(object, &name, value.first().unwrap_or(&Object::Unset))?
            }
            ("record", [kind, parts @ ..]) => match (&*self.name(kind)?, parts) {
                ("NotImplemented", []) => Object::NotImplemented,
                ("slice", [_, _, _]) => Object::record(Kind::Slice, parts.to_vec()),
                ("property", [_, _]) => Object::record(Kind::Property, parts.to_vec()),
                ("static", [_]) => Object::record(Kind::Static, parts.to_vec()),
                ("class", [_]) => Object::record(Kind::ClassMethod, parts.to_vec()),
                ("super", [class, object]) => {
                    Object::record(Kind::Super(self.class(class)?), [object.clone()])
                }
                (kind @ ("keys" | "values" | "items"), [dict]) => Object::record(
                    Kind::Listing([kind != "values", kind != "keys"]),
                    [Object::Ref(self.object(dict)?)],
                ),
                _ => return Ok(None),
            },
            ("part", [record, at]) => {
                let (record, at) = (self.known(record)?, self.constant(at)?);
                record.parts().and_then(|it| it.1.get(at as usize)).cloned().unwrap_or(Object::None)
            }
            ("catches", [class]) => self.bool(self.catches_class(class)),
            ("has_kernels", []) => self.bool(self.b.has_kernels),
            ("refuse", [message, help]) => {
                return Err(Problem::misuse(self.name(message)?).help(self.name(help)?).into());
            }
            ("constant", [object]) => self.constant(object).map(|it| self.int(it))?,
            ("is_constant", [object]) => match self.key(object) {
                Err(Exit::Problem(problem)) if problem.needs_constants => self.bool(false),
                key => key.map(|_| self.bool(true))?,
            },
            ("is_scalar", [object]) => self.known(object).map(|it| self.bool(it.is_scalar()))?,
            ("integer", [object]) => Object::weak(self.integer(object)?),
            ("scalar", [object, kind]) => {
                self.name(kind).and_then(|kind| self.python_number(object, &kind))?
            }
            ("better", [left, right, is_max]) => self.better([left, right], is_max)?,
            ("operator", [name, operands @ ..]) => {
                match arithmetic::operator(&self.name(name)?, operands.len()) {
                    Some(operator) => self.operate(operator, operands, false)?,
                    None => return Ok(None),
                }
            }
            ("text", [object, spec]) => {
                self.name(spec).and_then(|spec| self.formatted(object, &spec))?
            }
            ("join", strings) => self.joined(strings)?,
            ("print", [string]) => self.print(string)?,
            ("ord", [letter]) => {
                self.name(letter).map(|it| self.int(it.chars().next().map_or(0, |it| it as i64)))?
            }
            ("chr", [code]) => {
                match u32::try_from(self.constant(code)?).ok().and_then(char::from_u32) {
                    Some(letter) => Object::Str(letter.to_string().into()),
                    None => return raise("ValueError", "no character has this code"),
                }
            }
            ("with_rule", [function, rule, xs @ ..]) => self.with_rule([function, rule], xs)?,
            ("transform", [name, function, count, has_aux, inputs @ ..]) => {
                let name = self.name(name)?;
                // The operator's name is followed by those of its flags.
                let words = Vec::from_iter(name.split(' '));
                let Some(op) = ops::find(words[0]) else { return Ok(None) };
                let (count, has_aux) = (self.constant(count)? as usize, self.flag(has_aux)?);
                let request = Request::new(op.name, count, |flag| words.contains(&flag));
                self.transformed(Request { has_aux, ..request }, function, inputs)?
            }
            _ => return Ok(None),
        }))
    }

    fn on_containers(&mut self, name: &str, arguments: &[Object]) -> Flow<Option<Object>> {
        match (name, arguments) {
            ("append", [list, item]) => {
                self.object(list).and_then(|list| self.append(&list, item))?
            }
            ("lend", [list, item]) => {
                let list = self.object(list)?;
                if !self.lend(&list, item)? {
                    self.append(&list, item)?;
                }
            }
            ("insert", [list, at, item]) => {
                let (list, at) = (self.object(list)?, self.integer(at)?);
                self.insert(&list, at, item)?;
            }
            ("take_items", [list, other]) => {
                let (list, other) = (self.object(list)?, self.object(other)?);
                self.take_items(&list, &other)?;
            }
            ("put", [dict, key, value]) => {
                self.object(dict).and_then(|dict| self.put_entry(&dict, key, value))?
            }
            ("remove", [dict, key]) => {
                self.object(dict).and_then(|dict| self.remove_entry(&dict, key))?
            }
            _ => return self.of_containers(name, arguments),
        }
        Ok(Some(Object::None))
    }

    fn of_containers(&mut self, name: &str, arguments: &[Object]) -> Flow<Option<Object>> {
        Ok(Some(match (name, arguments) {
            ("length", [sequence]) => Object::weak(self.trips(sequence)?.count),
            ("item", [sequence, key]) => self.sequence_item(sequence, key)?,
            ("pop", [list, at @ ..]) if at.len() < 2 => {
                let at = if let [at] = at { self.integer(at)? } else { self.b.int(-1) };
                self.object(list).and_then(|list| self.pop(&list, at))?
            }
            ("tuple", [sequence, class]) => {
                let class = if *class == Object::None { None } else { Some(self.class(class)?) };
                Object::record(Kind::Tuple(class), self.fixed_items(sequence)?)
            }
            ("repeat", [list, times]) => {
                let (length, times) = (self.trips(list)?.count, self.integer(times)?);
                match (self.b.known_int(length), self.b.known_int(times)) {
                    (Some(length), Some(times)) if times <= MAX_REPEATED || !list.is_list() => {
                        let count = to_usize(length.saturating_mul(times.max(0)));
                        self.b.spend(count)?;
                        let items = self.fixed_items(list)?.into_iter().cycle().take(count);
                        self.new_list(items)
                    }
                    _ => Object::None,
                }
            }
            ("concatenated", [first, second]) => {
                let items = [self.fixed_items(first)?, self.fixed_items(second)?].concat();
                self.new_list(items)
            }
            ("require_unshared", [list]) => {
                let list = self.object(list)?;
                match self.items(&list)? {
                    super::list::Items::Rows(rows) if self.is_held(&list, &rows, None)? => {
                        let message = "cannot copy this list: its length is not a constant, and something else may hold its items too";
                        return Err(Problem::misuse(message)
                            .help("put a `.copy()` of each item in the list")
                            .needing_constants()
                            .into());
                    }
                    _ => Object::None,
                }
            }
            ("range", [_, _, _]) => {
                let bounds = arguments
                    .iter()
                    .map(|it| self.integer(it).map(Val::weak))
                    .collect::<Flow<Vec<_>>>()?;
                let (range, values) =
                    (self.builtin("range", bounds.clone(), &[])?, Val::tuple(bounds).values());
                let count = ops::Trips::of(&mut self.b, &range)?.count;
                Object::record(Kind::Range, values.into_iter().chain([count]).map(Object::weak))
            }
            ("is_sequence", [iterable]) => {
                let source = match self.known(iterable)? {
                    Object::Ref(it @ Ref { sort: Sort::Iterator, .. }) => self.content(&it)?,
                    other => other,
                };
                let is_lazy = matches!(source.parts(), Some((Kind::Generator, _)))
                    || matches!(source, Object::Ref(Ref { sort: Sort::Instance(_), .. }));
                self.bool(!is_lazy)
            }
            ("iterator", [kind, parts @ ..]) => {
                let (kind, mut parts) = (self.name(kind)?, parts.to_vec());
                let sequences = match &*kind {
                    "generator" => 0,
                    "zip" => parts.len(),
                    _ => 1,
                };
                for part in parts.iter_mut().take(sequences) {
                    *part = self.collected(part)?;
                }
                let content = match (&*kind, &parts[..]) {
                    ("generator", [_, _]) => Object::record(Kind::Generator, parts),
                    ("zip", _) => Object::record(Kind::Zip, parts),
                    ("enumerate", [_, _]) => Object::record(Kind::Enumerate, parts),
                    ("reversed", [only]) => self.decide(&mut |this| {
                        Ok(Object::record(
                            Kind::Reversed,
                            [only.clone(), Object::weak(this.trips(only)?.count)],
                        ))
                    })?,
                    _ => return Ok(None),
                };
                self.make(Sort::Iterator, content)
            }
            ("entries", [kind]) => {
                let sort = if &*self.name(kind)? == "set" { Sort::Set } else { Sort::Dict };
                self.new_entries(sort)
            }
            ("find", [dict, key]) => self
                .object(dict)
                .and_then(|it| self.find_entry(&it, key))
                .map(|at| self.bool(at.is_some()))?,
            ("value", [dict, key]) => {
                let dict = self.object(dict)?;
                let Some(at) = self.find_entry(&dict, key)? else {
                    return raise("KeyError", "there is no such key");
                };
                self.entries(&dict)?.items[2 * at + 1].clone()
            }
            _ => return Ok(None),
        }))
    }

    fn on_arrays(&mut self, name: &str, arguments: &[Object]) -> Flow<Option<Object>> {
        Ok(Some(match (name, arguments) {
            ("dtype", [name]) => {
                let name = self.name(name)?;
                DType::ALL
                    .into_iter()
                    .find(|it| it.name() == &*name)
                    .map_or(Object::None, Object::DType)
            }
            ("dtype_name", [dtype]) => {
                self.dtype(dtype)?.map_or(Object::None, |it| it.name().into())
            }
            ("dtype_of", [object]) => Object::DType(match self.known(object)? {
                Object::Mixed(it)
                    if it.types.iter().all(|of| of.dtype == self.b.dtype(it.value)) =>
                {
                    self.b.dtype(it.value)
                }
                other => arithmetic::default_dtype(self.num_type(&other)?),
            }),
            ("result_type", _) => Object::DType(common_dtype(
                &arguments.iter().map(|it| self.num_type(it)).collect::<Flow<Vec<_>>>()?,
            )),
            ("is_same_kind", [from, to]) => {
                let (from, to) = (self.num_type(from)?.dtype, self.num_type(to)?.dtype);
                self.bool(is_same_kind(from, to))
            }
            ("asarray" | "array", [object, Object::None, ..]) if self.holds_objects(object)? => {
                let make = self.global(ARRAY_LIKES, "_objects")?;
                self.call(&make, vec![object.clone()].into())?
            }
            ("asarray", [object, dtype]) => match (self.known(object)?, self.dtype(dtype)?) {
                (array @ Object::Ref(Ref { sort: Sort::Array(own, _), .. }), wanted)
                    if wanted.is_none_or(|it| it == own) =>
                {
                    array
                }
                (other, wanted) => self
                    .as_tensor(&other, wanted)
                    .map(|(x, is_ordered)| self.new_array(x, is_ordered))?,
            },
            ("array", [object, dtype, in_order]) => {
                let (dtype, in_order) = (self.dtype(dtype)?, self.flag(in_order)?);
                self.as_tensor(object, dtype)
                    .map(|(x, is_ordered)| self.new_array(x, is_ordered || in_order))?
            }
            ("disordered", [array]) => {
                self.as_tensor(array, None).map(|(x, _)| self.new_array(x, false))?
            }
            ("overlap", [new, base]) => {
                let (value, base) = (self.operand(new)?.value, self.array(base)?);
                self.mirror(&base, value, None, false)?
            }
            ("strides", [array]) => self.array(array).and_then(|it| self.strides_of(&it))?,
            ("is_ordered", [array]) => {
                self.array(array).map(|it| self.bool(self.is_ordered(&it)))?
            }
            ("elementwise", [name, operands @ ..]) => {
                let Some(op) = ops::find(&self.name(name)?) else { return Ok(None) };
                self.numeric(op.name, operands, false)?
            }
            ("shape" | "size", [object]) => {
                let x = if let Object::Mixed(mixed) = self.known(object)? {
                    mixed.value
                } else {
                    self.operand(object)?.value
                };
                match name {
                    "size" => Object::weak(self.b.element_count(x)?),
                    _ => Object::tuple(self.b.shape(x)?.into_iter().map(Object::weak)),
                }
            }
            ("reshape", [array, shape, is_ravel]) => {
                let (array, shape, is_ravel) =
                    (self.array(array)?, self.integers(shape)?, self.flag(is_ravel)?);
                self.reshaped(&array, shape, is_ravel)?
            }
            ("transpose", [array, axes]) => {
                let (array, axes) =
                    (self.array(array)?, ops::Arg { name: "axes", val: self.integers(axes)? });
                let Sort::Array(_, rank) = array.sort else { unreachable!("it is an array") };
                let order = if axes.is_none() {
                    (0..rank).rev().collect()
                } else {
                    axes.distinct_axes(&mut self.b, rank)?
                };
                if order.len() != rank {
                    return raise("ValueError", "the axes do not match the array");
                }
                self.viewed(&array, Step::Transpose(order))?
            }
            ("broadcast", [array, shape]) => {
                let (array, shape) =
                    (self.array(array)?, ops::Arg { name: "shape", val: self.integers(shape)? });
                let shape = shape.shape(&mut self.b)?;
                let view = self.viewed(&array, Step::Broadcast(shape))?;
                self.native("view", &[view, "read-only".into()])?
            }
            ("view", [array, kind]) => {
                let (array, kind) = (self.array(array)?, self.name(kind)?);
                self.viewed(
                    &array,
                    if &*kind == "read-only" {
                        Step::ReadOnly
                    } else {
                        Step::Part(&*kind == "imag")
                    },
                )?
            }
            // A view of the elements that index arrays select.
            ("window", [array, key]) => {
                let (array, key) = (self.array(array)?, self.integers(key)?);
                let x = self.tensor(&array)?;
                let items: Vec<Item> = tensor_items(&mut self.b, x, &[key])?;
                self.viewed(&array, Step::Index(items))?
            }
            ("assign" | "add_at", [array, key, value]) => {
                let array = self.array(array)?;
                self.assign_items(&array, key, value, name == "add_at").map(|()| Object::None)?
            }
            _ => return Ok(None),
        }))
    }

    /// Python's `bool`, `int`, `float` or `complex` of a number or a string, or with `same` NumPy's `item`.
    fn python_number(&mut self, object: &Object, kind: &str) -> Flow<Object> {
        let number = match (self.known(object)?, kind) {
            (Object::Str(text), _) => {
                let digits = text.trim().replace('_', "");
                return match (kind, digits.parse(), digits.parse()) {
                    ("int", Ok(n), _) => Ok(self.int(n)),
                    ("float", _, Ok(x)) => Ok(Object::weak(self.b.number(DType::Float64, x))),
                    _ => raise("ValueError", format!("{text:?} is not a number of type `{kind}`")),
                };
            }
            (text, _) if matches!(text.parts(), Some((Kind::Text(_), _))) => {
                let text = Object::Str(self.name(&text)?);
                return self.python_number(&text, kind);
            }
            (Object::Mixed(mixed), "int" | "float" | "complex")
                if mixed.is_plain(&self.b) && !self.b.dtype(mixed.value).is_complex() =>
            {
                mixed.value.into()
            }
            (other, _) => match self.exactly_known(&other)? {
                Object::Number(number) => number,
                other => {
                    self.operand(&other).and_then(|it| Ok(self.b.reshape(it.value, &[])?))?.into()
                }
            },
        };
        let own = self.b.dtype(number.value);
        let dtype = match (kind, own.kind()) {
            ("int" | "float", kernels::Kind::Complex) if number.is_weak() => {
                return raise("TypeError", format!("a complex number is no `{kind}`"));
            }
            ("int" | "same", kernels::Kind::Int) if own == DType::UInt64 => own,
            ("int", _) | ("same", kernels::Kind::Int) => DType::Int64,
            ("float", _) | ("same", kernels::Kind::Float) => DType::Float64,
            ("same", kernels::Kind::Bool) => own,
            _ => DType::Complex128,
        };
        if own.is_float() && dtype.is_int() {
            let size = self.b.unary(kernels::UnaryOp::Abs, number.value)?;
            let is_number = self.b.with_number(BinaryOp::Ge, size, 0)?;
            let is_bounded = self.b.with_number(BinaryOp::Ne, size, f64::INFINITY)?;
            for (holds, class, what) in
                [(is_number, "ValueError", "NaN"), (is_bounded, "OverflowError", "infinity")]
            {
                if self.catches(class)? {
                    self.require(holds, class, &format!("cannot convert float {what} to integer"))?;
                }
            }
        }
        Ok(Object::weak(match own.is_inexact() && dtype.is_int() {
            true => number.converted(&mut self.b, NumType::INT)?.value,
            false => self.converted(number, dtype)?,
        }))
    }

    /// Python's `max` or `min` of two real numbers of one type, and else `None`.
    fn better(&mut self, pair: [&Object; 2], is_max: &Object) -> Flow<Object> {
        let (Object::Number(x), Object::Number(y)) = (self.known(pair[0])?, self.known(pair[1])?)
        else {
            return Ok(Object::None);
        };
        let (is_max, dtype) = (self.flag(is_max)?, self.b.dtype(x.value));
        if dtype != self.b.dtype(y.value)
            || dtype.is_complex()
            || [x, y].iter().any(|it| {
                self.b.unwrapped.contains_key(&it.value) && self.exact(it.value).is_some()
            })
        {
            return Ok(Object::None);
        }
        let replaces =
            self.b.binary(if is_max { BinaryOp::Gt } else { BinaryOp::Lt }, y.value, x.value)?;
        let value = match dtype.is_int() {
            true => self.b.binary(
                if is_max { BinaryOp::Max } else { BinaryOp::Min },
                x.value,
                y.value,
            )?,
            false => self.b.select(replaces, y.value, x.value)?,
        };
        if x.strength == y.strength {
            return Ok(Num { value, ..x }.into());
        }
        let is_pythons =
            if y.is_weak() { replaces } else { self.b.unary(kernels::UnaryOp::Not, replaces)? };
        Ok(super::memory::union::Mixed::by_strength(&mut self.b, value, is_pythons)?)
    }
}
