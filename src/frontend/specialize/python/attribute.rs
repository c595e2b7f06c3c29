//! Classes, and the attributes of every object.

use std::rc::Rc;

use super::array_like::ARRAY_LIKES;
use super::call::{Arguments, lacks};
use super::memory::object::{Kind, Namespace, Object, Ref, Sort, Space};
use super::{Exit, Flow, Machine, raise, refuse};
use crate::ir::{Problem, Value};
use crate::kernels::{self, BinaryOp, DType};

/// The special methods that the library's classes have just where Python's do. Of others, they may lack some.
#[rustfmt::skip]
const PROTOCOLS: &[&str] = &[
    "__array__", "__call__", "__dataclass_fields__", "__dict__", "__enter__", "__float__", "__getitem__", "__index__",
    "__int__", "__iter__", "__len__", "__next__", "__setitem__",
];

impl Machine<'_> {
    pub(super) fn library_class(&mut self, module: &str, name: &str) -> Flow<Space> {
        match self.global(module, name)? {
            Object::Space(class) => Ok(class),
            _ => unreachable!("{module}.{name} is a class"),
        }
    }

    /// Python's `type`.
    pub(super) fn class_of(&mut self, object: &Object) -> Flow<Space> {
        let name = match self.exactly_known(object)? {
            Object::Number(number) if !number.is_weak() => {
                return self.library_class("numpy", self.b.dtype(number.value).name());
            }
            Object::Number(number) => match self.b.dtype(number.value).kind() {
                kernels::Kind::Bool => "bool",
                kernels::Kind::Int => "int",
                kernels::Kind::Float => "float",
                kernels::Kind::Complex => "complex",
            },
            Object::DType(_) => return self.library_class("numpy", "dtype"),
            Object::Ref(Ref { sort, .. }) => match sort {
                Sort::Array(..) => return self.library_class("numpy", "ndarray"),
                Sort::Instance(class) => return Ok(class),
                Sort::List => "list",
                Sort::Dict => "dict",
                Sort::Set => "set",
                Sort::Iterator | Sort::Variable => "_iterator",
            },
            Object::Record(record) => match &record.kind {
                Kind::Tuple(Some(class)) => return Ok(class.clone()),
                Kind::Tuple(None) => "tuple",
                Kind::Slice => "slice",
                Kind::Range => "range",
                Kind::Text(_) => "str",
                Kind::Property => "property",
                Kind::Listing(_) => "_dict_view",
                _ => "_function",
            },
            Object::Str(_) => "str",
            Object::None => "_NoneType",
            Object::Space(space) if space.is_class => "type",
            Object::Native(_) => "_function",
            Object::Foreign(name) => return lacks(&name),
            _ => "object",
        };
        self.library_class("builtins", name)
    }

    /// "an object of type `list`"
    pub(super) fn describe(&mut self, object: &Object) -> Flow<String> {
        Ok(match self.class_of(object)?.name.trim_start_matches('_') {
            "NoneType" => "`None`".into(),
            name => format!("an object of type `{name}`"),
        })
    }

    /// A member of `class` or of an ancestor.
    pub(super) fn inherited(&mut self, class: &Space, name: &str) -> Flow<Option<Object>> {
        self.first_member(&mut class.lineage(), name)
    }

    fn first_member(
        &mut self,
        classes: &mut dyn Iterator<Item = &Space>,
        name: &str,
    ) -> Flow<Option<Object>> {
        for class in classes {
            if let Some(member) = self.member(class, name)? {
                return Ok(Some(member));
            }
        }
        Ok(None)
    }

    /// A method that Python looks up in the class alone, bound to `object`.
    pub(super) fn special(&mut self, object: &Object, name: &str) -> Flow<Option<Object>> {
        let class = self.class_of(object)?;
        let found = self.inherited(&class, name)?.filter(|it| *it != Object::None);
        found.map(|found| self.bound(found, Some(object), &class)).transpose()
    }

    pub(super) fn call_special(
        &mut self,
        object: &Object,
        name: &str,
        arguments: Vec<Object>,
    ) -> Flow<Object> {
        match self.special(object, name)? {
            Some(method) => self.call(&method, arguments.into()),
            None => raise("TypeError", format!("{} has no `{name}`", self.describe(object)?)),
        }
    }

    /// What a `member` of `class` is as an attribute of `object`, or of the class itself.
    fn bound(&mut self, member: Object, object: Option<&Object>, class: &Space) -> Flow<Object> {
        let method =
            |function: &Object, first| Object::record(Kind::Method, [function.clone(), first]);
        let own = Object::Space(class.clone());
        Ok(match (member.parts(), &member, object) {
            (Some((Kind::Static, [function])), ..) => function.clone(),
            (Some((Kind::ClassMethod, [function])), ..) => method(function, own),
            (Some((Kind::Property, [getter, _])), _, Some(object)) => {
                self.call(getter, vec![object.clone()].into())?
            }
            (Some((Kind::Function(..), _)), _, Some(object))
            | (_, Object::Native(_), Some(object)) => method(&member, object.clone()),
            (_, Object::Ref(Ref { sort: Sort::Instance(_), .. }), _)
                if let Some(get) = self.special(&member, "__get__")? =>
            {
                self.call(&get, vec![object.cloned().unwrap_or(Object::None), own].into())?
            }
            _ => member,
        })
    }

    /// `object` if it is set on this path.
    pub(super) fn if_set(&mut self, object: &Object) -> Flow<Option<Object>> {
        Ok(match self.facts.narrow(&mut self.b, object)? {
            Object::Unset => None,
            Object::Either(ref either)
                if let Some((code, _)) = either.options.iter().find(|it| it.1 == Object::Unset) =>
            {
                return Err(Exit::Undecided(either.tag, *code));
            }
            object => Some(object),
        })
    }

    fn field(&mut self, object: &Object, name: &str) -> Flow<Option<Object>> {
        let Object::Ref(it @ Ref { sort: Sort::Instance(class), .. }) = object else {
            return Ok(None);
        };
        let content = self.content(it)?;
        let at = class.fields.borrow().get_index_of(name);
        at.and_then(|at| content.parts()?.1.get(at)).map_or(Ok(None), |field| self.if_set(field))
    }

    pub(super) fn attribute(&mut self, object: &Object, name: &str) -> Flow<Object> {
        let found = self.find_attribute(object, name)?;
        // The library tests first, so it gets here only on a path that no run takes.
        if found.is_none() && !self.is_in_library() {
            self.confirm_absence(object, name)?;
        }
        match (found, self.known(object)?) {
            (Some(found), _) => Ok(found),
            (_, Object::Space(space)) => {
                raise("AttributeError", format!("`{}` has no attribute `{name}`", space.name))
            }
            _ => raise(
                "AttributeError",
                format!("{} has no attribute `{name}`", self.describe(object)?),
            ),
        }
    }

    /// Refuses a special method that was not found, if Python's own number, array or container may have it.
    pub(super) fn confirm_absence(&mut self, object: &Object, name: &str) -> Flow<()> {
        let is_own = matches!(
            self.known(object)?,
            Object::Space(_) | Object::Ref(Ref { sort: Sort::Instance(_), .. })
        );
        if is_own || !name.starts_with("__") || PROTOCOLS.contains(&name) {
            return Ok(());
        }
        let class = self.class_of(object)?;
        let module = class.library.as_ref().and_then(|it| it.0.as_ref());
        module.map_or(Ok(()), |module| {
            lacks(&format!("{}.{}.{name}", module.name, class.name.trim_start_matches('_')))
        })
    }

    /// `None` if Python's object would have none either.
    pub(super) fn find_attribute(&mut self, object: &Object, name: &str) -> Flow<Option<Object>> {
        let object = &self.exactly_known(object)?;
        match (object, object.parts(), name) {
            (Object::Foreign(owner), ..) => {
                return Ok(Some(Object::Foreign(format!("{owner}.{name}").into())));
            }
            (Object::Space(space), _, "__name__" | "__qualname__") => {
                return Ok(Some(Object::Str(space.name.clone())));
            }
            (Object::Space(_) | Object::Record(_), _, "__doc__" | "__module__" | "__file__") => {
                let problem = Problem::misuse(format!("netc does not have `{name}`"));
                return Ok(Some(Object::refused(problem)));
            }
            (Object::Space(module), ..) if !module.is_class => {
                return self.module_attribute(module, name);
            }
            (Object::Space(class), ..) if let Some(member) = self.inherited(class, name)? => {
                return self.bound(member, None, class).map(Some);
            }
            (_, Some((&Kind::Function(number, _), _)), "__name__" | "__qualname__") => {
                return Ok(Some(self.codes[number].name.into()));
            }
            (_, Some((Kind::Super(after), [own])), _) => {
                let (class, own) = match own {
                    Object::Space(class) => (class.clone(), None),
                    _ => (self.class_of(own)?, Some(own)),
                };
                let mut later = class.lineage().skip_while(|it| *it != after).skip(1);
                let found = self.first_member(&mut later, name)?;
                let found = if found.is_some() { found } else { self.of_every_object(name)? };
                return found
                    .map(|it| self.bound(it, own.filter(|_| name != "__new__"), &class))
                    .transpose();
            }
            _ => {}
        }
        let class = self.class_of(object)?;
        let member = self.inherited(&class, name)?;
        // A descriptor that can be set comes before the instance's own field.
        let is_property = match &member {
            Some(it @ Object::Ref(Ref { sort: Sort::Instance(_), .. })) => {
                self.inherited_by(it, "__set__")? && self.inherited_by(it, "__get__")?
            }
            _ => matches!(member.as_ref().and_then(Object::parts), Some((Kind::Property, _))),
        };
        let field = if is_property { None } else { self.field(object, name)? };
        match (field, member) {
            (Some(field), _) => Ok(Some(field)),
            (_, Some(member)) => self.bound(member, Some(object), &class).map(Some),
            _ if name == "__class__" => Ok(Some(Object::Space(class))),
            _ if name.starts_with("__")
                && class.library.is_none()
                && let Some(member) = self.of_every_object(name)? =>
            {
                self.bound(member, Some(object), &class).map(Some)
            }
            _ if let Some(fallback) = self.special(object, "__getattr__")? => {
                self.call(&fallback, vec![name.into()].into()).map(Some)
            }
            _ => {
                let owner = if let Object::Space(own) = object { own } else { &class };
                for class in owner.lineage().chain([&class]).filter(|it| it.library.is_some()) {
                    if self.lists(class, "_lacks", name)? {
                        let module = class
                            .library
                            .as_ref()
                            .and_then(|it| it.0.as_ref())
                            .map_or("", |it| &it.name);
                        let owner = if owner.library.is_some() { owner } else { class };
                        return lacks(&format!(
                            "{module}.{}.{name}",
                            owner.name.trim_start_matches('_')
                        ));
                    }
                }
                Ok(None)
            }
        }
    }

    /// A member of Python's `object`.
    fn of_every_object(&mut self, name: &str) -> Flow<Option<Object>> {
        let root = self.library_class("builtins", "_super")?;
        self.member(&root, name)
    }

    pub(super) fn set_attribute(
        &mut self,
        object: &Object,
        name: &str,
        value: &Object,
    ) -> Flow<Object> {
        match self.special(object, "__setattr__")? {
            Some(hook) if !matches!(object, Object::Space(_)) => {
                self.call(&hook, vec![name.into(), value.clone()].into())
            }
            _ => self.set_field(object, name, value),
        }
    }

    /// Python's `object.__setattr__`, or with no `value` its `del`.
    pub(super) fn set_field(
        &mut self,
        object: &Object,
        name: &str,
        value: &Object,
    ) -> Flow<Object> {
        let (object, class) = (self.exactly_known(object)?, self.class_of(object)?);
        let member = self.inherited(&class, name)?.unwrap_or_default();
        match (&object, member.parts()) {
            (Object::Space(space), _) if space.library.is_none() => {
                self.set_member(space, name, value.clone())
            }
            // As `functools.wraps`, this changes nothing.
            (Object::Record(_), _)
                if matches!(name, "__doc__" | "__module__" | "__name__" | "__qualname__")
                    && &*class.name == "_function" =>
            {
                Ok(Object::None)
            }
            (_, Some((Kind::Property, [_, Object::None]))) if class.library.is_none() => {
                raise("AttributeError", format!("the property `{name}` has no setter"))
            }
            (_, Some((Kind::Property, [_, setter]))) if *setter != Object::None => {
                self.call(setter, vec![object.clone(), value.clone()].into())
            }
            _ if matches!(&member, Object::Ref(Ref { sort: Sort::Instance(_), .. }))
                && let Some(set) = self.special(&member, "__set__")? =>
            {
                self.call(&set, vec![object.clone(), value.clone()].into())
            }
            (Object::Ref(it @ Ref { sort: Sort::Instance(_), .. }), _) => {
                let at = class.fields.borrow_mut().insert_full(name.into()).0;
                let content = self.content(it)?;
                // `self.x += 1` stores what it has read.
                if let (Some(Object::Ref(old)), Object::Ref(new)) =
                    (content.parts().and_then(|it| it.1.get(at)), value)
                    && old.is_same(new)
                {
                    return Ok(Object::None);
                }
                drop(content);
                self.change(it, |content| {
                    let Object::Record(record) = content else { return Object::None };
                    let fields = &mut Rc::make_mut(record).items;
                    fields.resize(fields.len().max(at + 1), Object::Unset);
                    fields[at] = value.clone();
                    Object::None
                })
            }
            _ => refuse(
                format!("cannot set the attribute `{name}` of {}", self.describe(&object)?),
                "keep it in an object of a class of your own",
            ),
        }
    }

    pub(super) fn new_instance(&mut self, class: &Space) -> Object {
        self.make(Sort::Instance(class.clone()), Object::record(Kind::Fields, []))
    }

    /// The names of an instance's fields, or of a class's own members.
    pub(super) fn own_names(&mut self, object: &Object) -> Flow<Vec<Rc<str>>> {
        Ok(self.own_fields(object)?.into_iter().map(|it| it.0).collect())
    }

    /// The same, each with what is stored under it.
    pub(super) fn own_fields(&mut self, object: &Object) -> Flow<Vec<(Rc<str>, Object)>> {
        let (object, mut fields) = (self.known(object)?, Vec::new());
        let all = match &object {
            Object::Space(space) => Vec::from_iter(space.members.borrow().keys().cloned()),
            Object::Ref(Ref { sort: Sort::Instance(class), .. }) => {
                class.fields.borrow().iter().cloned().collect()
            }
            _ => Vec::new(),
        };
        for name in all {
            let found = if let Object::Space(space) = &object {
                self.member(space, &name)?
            } else {
                self.field(&object, &name)?
            };
            fields.extend(found.map(|found| (name, found)));
        }
        Ok(fields)
    }

    pub(super) fn define_class(
        &mut self,
        name: &str,
        bases: &Object,
        members: Vec<(Rc<str>, Object)>,
    ) -> Flow<Object> {
        let mut parents = Vec::new();
        for base in bases.as_tuple().unwrap_or_default() {
            parents.push(match self.known(base) {
                Ok(Object::Space(class)) if class.is_class => match class.library.as_ref() {
                    Some(_) if &*class.name == "ndarray" => {
                        self.library_class(ARRAY_LIKES, "_Derived")?
                    }
                    _ => class,
                },
                Ok(Object::Foreign(name)) => return lacks(&name),
                Ok(_) | Err(Exit::Undecided(..)) => {
                    return refuse(
                        "a base must be a class that is known when compiling",
                        "name the class",
                    );
                }
                Err(exit) => return Err(exit),
            });
        }
        let Some(ancestors) = linearized(&parents) else {
            return raise("TypeError", format!("the bases of `{name}` have no consistent order"));
        };
        let born = self.heap.region();
        let class = Space(Rc::new(Namespace {
            name: name.into(),
            is_class: true,
            ancestors,
            born,
            ..Namespace::default()
        }));
        for (name, member) in members.into_iter().filter(|it| it.1 != Object::Unset) {
            let is_function = matches!(member.parts(), Some((Kind::Function(..), _)));
            let member = match &*name {
                "__init_subclass__" | "__class_getitem__" if is_function => {
                    Object::record(Kind::ClassMethod, [member])
                }
                "__getattribute__" | "__del__" | "__array_function__" | "__array_wrap__" => {
                    return refuse(
                        format!("a class cannot have `{name}`"),
                        "leave it out, and call a method instead",
                    );
                }
                _ => member,
            };
            class.members.borrow_mut().insert(name, self.heap.make(Sort::Variable, member));
        }
        self.decide(&mut |this| {
            let members = Vec::from_iter(class.members.borrow().keys().cloned());
            for name in members {
                if let Some(it @ Object::Ref(Ref { sort: Sort::Instance(_), .. })) =
                    this.member(&class, &name)?
                    && let Some(hook) = this.special(&it, "__set_name__")?
                {
                    this.call(&hook, vec![Object::Space(class.clone()), Object::Str(name)].into())?;
                }
            }
            let hook = this.first_member(&mut class.ancestors.iter(), "__init_subclass__")?;
            let is_open = hook.is_some() || this.inherited(&class, "_elements_")?.is_some();
            for base in class
                .ancestors
                .iter()
                .filter(|it| it.library.is_some() && !is_open && &*it.name != "_super")
            {
                if this.member(base, "__new__")?.is_some() {
                    let message = format!("a class cannot derive from `{}`", base.name);
                    return refuse(message, "keep such an object in a field instead");
                }
            }
            let hook = hook.map(|hook| this.bound(hook, None, &class)).transpose()?;
            hook.map_or(Ok(Object::None), |hook| this.call(&hook, Arguments::default()))
        })?;
        Ok(Object::Space(class))
    }

    /// Python's `is`.
    pub(super) fn is(&mut self, left: &Object, right: &Object) -> Flow<Value> {
        for (one, other) in [(left, right), (right, left)] {
            // The commonest question needs no branch.
            if let (Object::Either(either), Object::None) =
                (self.facts.narrow(&mut self.b, one)?, other)
            {
                let code =
                    either.options.iter().find(|it| it.1 == Object::None).map_or(-1, |it| it.0);
                return Ok(if code < 0 {
                    self.b.bool(false)
                } else {
                    self.b.with_number(BinaryOp::Eq, either.tag, code as f64)?
                });
            }
        }
        let (left, right) = (self.known(left)?, self.known(right)?);
        match (&left, &right) {
            (Object::Foreign(name), _) | (_, Object::Foreign(name))
                if left != Object::None && right != Object::None =>
            {
                lacks(name)
            }
            (Object::Ref(ours), Object::Ref(theirs)) => self.are_one(ours, theirs),
            _ if left.is_scalar() && right.is_scalar() => {
                let (Object::Number(x), Object::Number(y)) =
                    (self.exactly_known(&left)?, self.exactly_known(&right)?)
                else {
                    unreachable!("they are numbers")
                };
                match (x.of(&self.b) == y.of(&self.b), self.b.dtype(x.value)) {
                    (false, _) => Ok(self.b.bool(false)),
                    (true, DType::Bool) => Ok(self.b.binary(BinaryOp::Eq, x.value, y.value)?),
                    _ => refuse(
                        "`is` between numbers depends on how Python stores them",
                        "compare them with `==`",
                    ),
                }
            }
            _ => Ok(self.b.bool(left == right)),
        }
    }
}

/// The ancestors of a class with these bases, in Python's order.
pub(super) fn linearized(bases: &[Space]) -> Option<Vec<Space>> {
    let mut lines =
        Vec::from_iter(bases.iter().map(|base| Vec::from_iter(base.lineage().cloned())));
    lines.push(bases.into());
    let mut order = Vec::new();
    while lines.iter().any(|line| !line.is_empty()) {
        let is_free =
            |head: &&Space| lines.iter().all(|line| !line.iter().skip(1).any(|it| it == *head));
        let next = lines.iter().filter_map(|line| line.first()).find(is_free)?.clone();
        lines.iter_mut().for_each(|line| line.retain(|it| *it != next));
        order.push(next);
    }
    Some(order)
}
