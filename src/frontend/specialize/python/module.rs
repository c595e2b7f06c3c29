//! Modules: importing them, and their variables.

use std::rc::Rc;

use super::attribute::linearized;
use super::call::lacks;
use super::memory::object::{Namespace, Object, Sort, Space};
use super::{Exit, Flow, Frame, Machine, Place, library, native, raise};
use crate::frontend::specialize::resolve::{Nested, Node};

/// The variable that says whether a module's top level has begun to run.
const BEGUN: &str = "$begun";

/// What the library calls the functions that are written in Rust.
const NATIVES: &str = "_netc";

impl<'r> Machine<'r> {
    /// A file of the program, or else a library.
    fn module(&mut self, name: &str, is_library: bool) -> Option<Space> {
        let is_own = !is_library && self.sources.contains_key(name);
        let key = if is_own { format!("./{name}").into() } else { Rc::from(name) };
        if let Some(module) = self.modules.get(&key) {
            return Some(module.clone());
        }
        let library = if is_own {
            None
        } else {
            Some((None, library::text_of(name).or((name == NATIVES).then_some(""))?))
        };
        let module =
            Space(Rc::new(Namespace { name: name.into(), library, ..Namespace::default() }));
        self.modules.insert(key, module.clone());
        Some(module)
    }

    pub(super) fn library_module(&mut self, name: &str) -> Space {
        self.module(name, true).expect("the library has it")
    }

    /// A module's or a class's own variable.
    pub(super) fn member(&mut self, space: &Space, name: &str) -> Flow<Option<Object>> {
        let cell = space.members.borrow().get(name).map(|cell| cell.handle.id);
        match (cell, &space.library) {
            (Some(id), _) => self.if_set(&self.heap.cell(id).content.clone()),
            (None, Some(_)) if &*space.name == NATIVES => {
                Ok(native::find(name).map(Object::Native))
            }
            (None, Some((_, text)))
                if let Some(statement) = library::definitions(text).get(name) =>
            {
                self.define(space, statement)?;
                let cell = space.members.borrow().get(name).map(|cell| cell.handle.id);
                Ok(cell.map(|id| self.heap.cell(id).content.clone()))
            }
            _ => Ok(None),
        }
    }

    pub(super) fn set_member(&mut self, space: &Space, name: &str, object: Object) -> Flow<Object> {
        let cell = space.members.borrow().get(name).cloned();
        let cell =
            cell.unwrap_or_else(|| self.heap.make_in(space.born, Sort::Variable, Object::Unset));
        space.members.borrow_mut().insert(name.into(), cell.clone());
        if let Object::Ref(it) = &object {
            self.heap.identity_mut(it.handle.id).name.get_or_insert_with(|| name.into());
        }
        self.heap.identity_mut(cell.handle.id).name.get_or_insert_with(|| name.into());
        self.store(&cell, object).map(|()| Object::None)
    }

    /// Runs a statement of the library, as if before anything else. It may compute only constants.
    fn define(&mut self, space: &Space, statement: &'static str) -> Flow<()> {
        let module =
            space.library.as_ref().and_then(|it| it.0.clone()).unwrap_or_else(|| space.clone());
        let (regions, place) = (self.heap.suspend(), std::mem::take(&mut self.place));
        let around = (self.barrier.take(), std::mem::take(&mut self.handlers), self.attempt.take());
        let defined = match library::class_in(statement) {
            Some((name, bases, body)) => {
                let bases = bases.map(|base| match self.lookup(&module, base) {
                    Ok(Some(Object::Space(class))) => class,
                    _ => unreachable!("the base {base} is a class"),
                });
                let ancestors =
                    linearized(&Vec::from_iter(bases)).expect("the bases have an order");
                let library = Some((Some(module), body));
                let class = Namespace {
                    name: name.into(),
                    is_class: true,
                    ancestors,
                    library,
                    ..Namespace::default()
                };
                self.set_member(space, name, Object::Space(Space(Rc::new(class))))
            }
            None => {
                let (code, class) =
                    (library::compiled(statement), space.is_class.then(|| space.clone()));
                self.run_code(
                    code,
                    Frame { net: &code.net, base: 0, module, class, callers: None },
                    std::iter::empty(),
                )
            }
        };
        (self.barrier, self.handlers, self.attempt) = around;
        self.place = place;
        self.heap.resume(regions);
        defined.map(drop)
    }

    /// A name as the code of `module` sees it.
    fn lookup(&mut self, module: &Space, name: &str) -> Flow<Option<Object>> {
        let starred = module.starred.borrow().clone();
        let builtins = self.library_module("builtins");
        let is_private =
            name.starts_with('_') && !name.starts_with("__") && module.library.is_none();
        let others = starred.iter().rev().chain([&builtins]).filter(|_| !is_private);
        for space in [module].into_iter().chain(others) {
            if let Some(found) = self.member(space, name)? {
                return Ok(Some(found));
            }
        }
        Ok(match name {
            "__name__" => Some(Object::Str(module.name.clone())),
            NATIVES if module.library.is_some() => self.module(NATIVES, true).map(Object::Space),
            _ => None,
        })
    }

    /// A variable of the library's `module`, or with none of the code that is running.
    pub(super) fn global(&mut self, module: &str, name: &str) -> Flow<Object> {
        let Some(module) =
            self.module(module, true).or_else(|| Some(self.frames.last()?.module.clone()))
        else {
            return lacks(name);
        };
        let class = self.frames.last().and_then(|frame| frame.class.clone());
        let is_own = self.frames.last().is_some_and(|frame| frame.module == module);
        if let Some(found) =
            class.filter(|_| is_own).map_or(Ok(None), |class| self.sibling(&class, name))?
        {
            return Ok(found);
        }
        if let Some(found) = self.lookup(&module, name)? {
            return Ok(found);
        }
        let builtins = self.library_module("builtins");
        let is_lacking = self.lists(&builtins, "_lacks", name)?;
        let starred = module.starred.borrow().last().cloned();
        match starred {
            _ if is_lacking => self.call_builtin("_refuse_builtin", vec![name.into()]),
            Some(library) => lacks(&format!("{}.{name}", library.name)),
            None if self.mode == super::Mode::Check
                && !module.members.borrow().contains_key(name)
                && self.handlers.is_empty() =>
            {
                Err(crate::ir::Problem::misuse(format!("NameError: unknown name `{name}`")).into())
            }
            None => raise("NameError", format!("unknown name `{name}`")),
        }
    }

    /// Another member of the class whose member is being defined.
    fn sibling(&mut self, class: &Space, name: &str) -> Flow<Option<Object>> {
        let statement = class.library.as_ref().and_then(|it| library::definitions(it.1).get(name));
        let is_running =
            statement.is_some_and(|it| std::ptr::eq(&library::compiled(it).net, self.frame().net));
        if is_running { Ok(None) } else { self.member(class, name) }
    }

    pub(super) fn module_attribute(&mut self, module: &Space, name: &str) -> Flow<Option<Object>> {
        let is_public = !name.starts_with('_')
            || name.starts_with("__")
            || self.is_in_library()
            || module.library.is_none();
        let starred = module.starred.borrow().clone();
        for space in [module].into_iter().chain(starred.iter().rev()).filter(|_| is_public) {
            if let Some(found) = self.member(space, name)? {
                return Ok(Some(found));
            }
        }
        let inner = format!("{}.{name}", module.name);
        let builtins = self.library_module("builtins");
        Ok(match module.library {
            Some(_) if self.lists(&builtins, "_absent", &inner)? => None,
            Some(_) => Some(
                self.module(&inner, true)
                    .map_or_else(|| Object::Foreign(inner.into()), Object::Space),
            ),
            None if self.sources.contains_key(&*inner) => Some(self.imported(&inner)?),
            None => None,
        })
    }

    /// The module with this full name, whose top level and whose packages' have run.
    pub(super) fn imported(&mut self, name: &str) -> Flow<Object> {
        if let Some((package, _)) = name.rsplit_once('.') {
            self.imported(package)?;
        }
        let Some(module) = self.module(name, self.is_in_library()) else {
            return Ok(Object::Foreign(name.into()));
        };
        let Some(&code) = self.sources.get(name).filter(|_| module.library.is_none()) else {
            return Ok(Object::Space(module));
        };
        self.decide(&mut |this| {
            if this.member(&module, BEGUN)?.is_none() {
                this.set_member(&module, BEGUN, Object::None)?;
                let frame = Frame {
                    net: &code.net,
                    base: 0,
                    module: module.clone(),
                    class: None,
                    callers: None,
                };
                let was_importing = std::mem::replace(&mut this.is_importing, true);
                let ran = this.run_code(code, frame, std::iter::empty());
                this.is_importing = was_importing;
                ran?;
            }
            Ok(Object::Space(module.clone()))
        })
    }

    pub(super) fn import(&mut self, node: &Node) -> Flow<Object> {
        let module = self.imported(node.text("name"))?;
        match &module {
            // Where the program can do without a package, it does.
            Object::Foreign(name)
                if self.catches("ImportError")? && !self.is_installed(name)? =>
            {
                return raise("ModuleNotFoundError", format!("No module named '{name}'"));
            }
            Object::Space(from) if node.flag("star") => self.import_all(from)?,
            Object::Foreign(name) if node.flag("star") => {
                let unknown = Namespace { name: name.clone(), ..Namespace::default() };
                self.frame().module.starred.borrow_mut().insert(0, Space(Rc::new(unknown)));
            }
            _ => {}
        }
        Ok(module)
    }

    /// Whether Python with NumPy and SciPy has this module, which netc lacks.
    fn is_installed(&mut self, name: &str) -> Flow<bool> {
        let (builtins, (package, _)) =
            (self.library_module("builtins"), name.split_once('.').unwrap_or((name, "")));
        Ok(!self.lists(&builtins, "_absent", name)?
            && (library::text_of(package).is_some() && package != "numba"
                || self.lists(&builtins, "_standard", package)?))
    }

    /// Whether `name` is among the words of the member `list` of a module or a class of the library.
    pub(super) fn lists(&mut self, space: &Space, list: &str, name: &str) -> Flow<bool> {
        Ok(
            matches!(self.member(space, list)?, Some(Object::Str(names)) if names.split_whitespace().any(|it| it == name)),
        )
    }

    fn import_all(&mut self, from: &Space) -> Flow<()> {
        let into = self.frame().module.clone();
        let is_public = |name: &Rc<str>| !name.starts_with(['_', '$']);
        let mut names = match (&from.library, self.member(from, "__all__")?) {
            (Some(_), _) => self.own_names(&Object::Space(into.clone()))?,
            (None, Some(all)) => {
                let name = |it: Object| if let Object::Str(name) = it { Some(name) } else { None };
                self.fixed_items(&all)?.into_iter().filter_map(name).collect()
            }
            (None, None) => self.own_names(&Object::Space(from.clone()))?,
        };
        names.retain(is_public);
        let more =
            if from.library.is_some() { vec![from.clone()] } else { from.starred.borrow().clone() };
        into.starred.borrow_mut().extend(more);
        for name in names {
            if let Some(object) = self.member(from, &name)? {
                self.set_member(&into, &name, object)?;
            }
        }
        Ok(())
    }

    /// Runs a statement of a file's top level. If it is refused, so is any use of the `names` that it may change.
    pub(super) fn attempt(&mut self, node: &Node, nested: &'r Nested<'r>) -> Flow<Object> {
        let outer = self.attempt.replace((self.place, None));
        let ran = self.run_part(nested, 0);
        let refusal = std::mem::replace(&mut self.attempt, outer).and_then(|it| it.1);
        if let Some(problem) = refusal {
            self.place = Place { ended: false, ..self.place };
            let (module, refused) = (self.frame().module.clone(), Object::refused(problem));
            for name in node.texts("changes") {
                // Other names may lead to the same object.
                match self.member(&module, name) {
                    Ok(Some(Object::Ref(it))) => {
                        self.heap.cell_mut(it.handle.id).content = refused.clone()
                    }
                    Ok(Some(Object::Space(space))) if space.library.is_some() => {}
                    Ok(Some(Object::Space(_) | Object::Record(_)))
                        if !node.texts("names").any(|it| it == name) =>
                    {
                        continue;
                    }
                    _ => {}
                }
                self.set_member(&module, name, refused.clone())?;
            }
            node.texts("names")
                .try_for_each(|name| self.set_member(&module, name, refused.clone()).map(drop))?;
        }
        ran.or_else(|exit| if let Exit::Unknown = exit { Ok(()) } else { Err(exit) })?;
        Ok(Object::None)
    }
}
