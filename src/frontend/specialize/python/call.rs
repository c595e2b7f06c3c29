//! Calls: what can be called, matching arguments with parameters, and the limits of recursion.

use std::hash::{Hash, Hasher};
use std::rc::Rc;
use std::sync::Arc;

use super::memory::object::{Kind, Object, Record, Sort, Space};
use super::memory::union::Either;
use super::{Exit, Flow, Frame, Machine, Mode, raise, refuse};
use crate::diagnostic::{plural, recurse};
use crate::frontend::specialize::code::{Code, Passing};
use crate::frontend::specialize::resolve::{Blob, Node};
use crate::ir::{Caller, Problem, ProblemKind};

/// The most calls in progress at once, and the most of one function with a run's choice between them.
const MAX_DEPTH: usize = 1000;
const MAX_CHOSEN_DEPTH: usize = 32;

#[derive(Clone, Default)]
pub(super) struct Arguments {
    pub positional: Vec<Object>,
    pub keywords: Vec<(Rc<str>, Object)>,
}

impl From<Vec<Object>> for Arguments {
    fn from(positional: Vec<Object>) -> Self {
        Self { positional, keywords: Vec::new() }
    }
}

/// Each with its keyword, which may be empty.
impl<'k> Extend<(&'k str, Object)> for Arguments {
    fn extend<I: IntoIterator<Item = (&'k str, Object)>>(&mut self, given: I) {
        for (keyword, object) in given {
            match keyword {
                "" => self.positional.push(object),
                _ => self.keywords.push((keyword.into(), object)),
            }
        }
    }
}

impl<'k> FromIterator<(&'k str, Object)> for Arguments {
    fn from_iter<I: IntoIterator<Item = (&'k str, Object)>>(given: I) -> Self {
        let mut arguments = Self::default();
        arguments.extend(given);
        arguments
    }
}

impl Arguments {
    pub fn after(mut self, first: Object) -> Self {
        self.positional.insert(0, first);
        self
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.positional.iter().chain(self.keywords.iter().map(|it| &it.1))
    }
}

/// `object` without the option of having no value, which only a path that has raised takes.
pub(super) fn without_unset(object: Object) -> Object {
    let Object::Either(either) = &object else { return object };
    let mut options = either.options.clone();
    options.retain(|(_, option)| *option != Object::Unset);
    match &options[..] {
        [(_, only)] => only.clone(),
        _ if options.len() == either.options.len() => object,
        _ => Object::Either(Rc::new(Either { tag: either.tag, options })),
    }
}

impl<'r> Machine<'r> {
    pub(super) fn function(&mut self, node: &'r Node<'r>, inputs: Vec<Object>) -> Flow<Object> {
        let code = node.code.as_deref().expect("it has been resolved");
        if node.flag("module") {
            self.sources.insert(code.name, code);
            return Ok(Object::None);
        }
        let number = *self.code_numbers.entry(code).or_insert_with(|| {
            self.codes.push(code);
            self.codes.len() - 1
        });
        Ok(Object::record(Kind::Function(number, self.frame().module.clone()), inputs))
    }

    /// Never asks to be done again.
    pub(super) fn call(&mut self, callee: &Object, arguments: Arguments) -> Flow<Object> {
        let callee = match self.known(callee) {
            Err(Exit::Undecided(..)) => {
                return self.decide(&mut |this| {
                    this.known(callee).and_then(|it| this.call(&it, arguments.clone()))
                });
            }
            Err(exit) => {
                arguments.all().for_each(|argument| self.forget(argument));
                return Err(exit);
            }
            Ok(callee) => callee,
        };
        match (&callee, callee.parts()) {
            (_, Some((Kind::Function(number, module), _)))
                if self.needs_dispatch(module, self.codes[*number].name, &arguments)? =>
            {
                self.dispatch_call(&callee, arguments)
            }
            (_, Some((Kind::Function(number, module), held))) => {
                self.call_function(*number, module, held, arguments)
            }
            (_, Some((Kind::Method, [function, first]))) => {
                let (function, arguments) = (function.clone(), arguments.after(first.clone()));
                drop(callee);
                recurse(|| self.call(&function, arguments))
            }
            (_, Some((Kind::Static, [function]))) => self.call(function, arguments),
            (_, Some((&Kind::Consumer(at), _))) => self.consume(at, arguments),
            (Object::Native(name), _) => self.call_native(name, &arguments),
            (Object::Space(class), _) if class.is_class => self.instantiate(class, arguments),
            (Object::Foreign(name), _) => lacks(name),
            _ => self.decide(&mut |this| match this.special(&callee, "__call__")? {
                Some(method) => this.call(&method, arguments.clone()),
                None => raise("TypeError", format!("{} is not callable", this.describe(&callee)?)),
            }),
        }
    }

    /// Calls a function of the module `builtins`.
    pub(super) fn call_builtin(&mut self, name: &str, arguments: Vec<Object>) -> Flow<Object> {
        let function = self.global("builtins", name)?;
        self.call(&function, arguments.into())
    }

    fn instantiate(&mut self, class: &Space, arguments: Arguments) -> Flow<Object> {
        self.decide(&mut |this| {
            let (new, init) =
                (this.inherited(class, "__new__")?, this.inherited(class, "__init__")?);
            let made = match new {
                Some(new) => {
                    this.call(&new, arguments.clone().after(Object::Space(class.clone())))?
                }
                None if init.is_none() && arguments.all().next().is_some() => {
                    return raise("TypeError", format!("`{}` takes no arguments", class.name));
                }
                None => this.new_instance(class),
            };
            if let (Some(init), Object::Ref(it)) = (init, &made)
                && matches!(&it.sort, Sort::Instance(own) if own.is_a(class))
            {
                this.call(&init, arguments.clone().after(made.clone()))?;
            }
            Ok(made)
        })
    }

    fn call_function(
        &mut self,
        number: usize,
        module: &Space,
        held: &[Object],
        arguments: Arguments,
    ) -> Flow<Object> {
        let code = self.codes[number];
        if self.mode == Mode::Check
            && super::library::needs_types(module)
            && arguments.all().any(|it| *it == Object::Unknown)
        {
            // A check has nothing to say of such a call, but that it may change its first argument.
            arguments
                .all()
                .take(1)
                .filter(|it| it.as_array().is_none())
                .for_each(|it| self.forget(it));
            return Err(Exit::Unknown);
        }
        let (defaults, captured) = held.split_at(held.len() - code.captured.len());
        let bound = self.bind(code, defaults, arguments)?;
        if !code.is_python {
            return self.decide(&mut |this| this.call_def(code, &bound, captured));
        }
        self.enter(number, module, &bound)?;
        let callers = self.callers_of(code, module);
        let frame = Frame { net: &code.net, base: 0, module: module.clone(), class: None, callers };
        let given = code.params.iter().map(|it| it.blob).chain(code.captured.iter().copied());
        let result = self.run_code(
            code,
            frame,
            given.zip(bound.into_iter().chain(captured.iter().cloned())),
        );
        self.calls.pop();
        result
    }

    /// The calls that lead into `code`, as a report shows them.
    pub(super) fn callers_of(&self, code: &Code, module: &Space) -> Option<Arc<Caller>> {
        let site = self.b.graph.site(self.b.site);
        match site.origin.filter(|_| module.library.is_none() && site.operator != "Enter") {
            Some(origin) => Some(Arc::new(Caller {
                span: origin.span,
                callee: code.name.into(),
                outer: site.callers.clone(),
            })),
            None => site.callers.clone(),
        }
    }

    /// Runs `code` in `frame`, with `given` in its blobs.
    pub(super) fn run_code(
        &mut self,
        code: &'r Code<'r>,
        frame: Frame<'r>,
        given: impl Iterator<Item = (Option<Blob>, Object)>,
    ) -> Flow<Object> {
        let (base, site) = (self.heap.push_frame(code.net.names.len()), self.b.site);
        self.frames.push(Frame { base, ..frame });
        for (blob, object) in given {
            if let Some(blob) = blob {
                self.watch(code.def, blob, &object, true);
                self.heap.set_slot(self.slot(blob), object);
            }
        }
        let ran = self
            .b
            .spend(code.net.names.len() / 64)
            .map_err(Exit::from)
            .and_then(|()| recurse(|| self.run(&code.net.nodes)));
        let result = self.heap.set_slot(self.slot(code.result), Object::Unset);
        self.frames.pop();
        self.heap.pop_frame(base);
        self.b.site = site;
        match ran.map(|()| without_unset(result))? {
            result if self.place.ended || result == Object::Unset => Err(Exit::Unknown),
            result => Ok(result),
        }
    }

    /// Notes a call, unless it is a recursion that constants do not end.
    fn enter(&mut self, number: usize, module: &Space, arguments: &[Object]) -> Flow<()> {
        self.b.spend(self.calls.len() / 16)?;
        let (place, mut hasher) = (self.place, rustc_hash::FxHasher::default());
        arguments.iter().for_each(|argument| self.hash_constants(argument, &mut hasher));
        let constants = hasher.finish();
        let depth = |it: &super::Place| it.branches + it.loops;
        let earlier = Vec::from_iter(
            self.calls.iter().filter(|it| it.0 == number && depth(&it.1) < depth(&place)),
        );
        let name = self.codes[number].name;
        let is_guess = |it: &super::Place| {
            it.unknown_branches + it.unknown_loops < place.unknown_branches + place.unknown_loops
        };
        let help = "write a loop, with a list as a stack if need be";
        if earlier.iter().any(|it| is_guess(&it.1)) {
            return Err(Exit::Unknown);
        }
        let message = format!("`{name}` calls itself, and no constant ends the recursion");
        if earlier.iter().any(|it| it.2 == constants) && module.library.is_none() {
            return Err(Problem::misuse(message).help(help).needing_constants().into());
        }
        if earlier.len() > MAX_CHOSEN_DEPTH || self.calls.len() >= MAX_DEPTH {
            return Err(Problem::new(ProblemKind::Limit, message).help(help).into());
        }
        self.calls.push((number, place, constants));
        Ok(())
    }

    fn hash_constants(&self, object: &Object, hasher: &mut impl Hasher) {
        std::mem::discriminant(object).hash(hasher);
        match object {
            Object::Number(number) => self.b.bits(number.value).hash(hasher),
            Object::Str(text) => text.hash(hasher),
            Object::Record(record) => {
                (Rc::<Record>::as_ptr(record), record.items.len()).hash(hasher)
            }
            Object::Ref(it) => match (&it.sort, &self.heap.cell(it.handle.id).content) {
                (&Sort::Array(_, rank), &Object::Tensor(x)) if it.steps.is_empty() => {
                    (rank, self.b.tensor(x).exact_len()).hash(hasher);
                }
                _ => (it.handle.id, it.steps.len()).hash(hasher),
            },
            _ => {}
        }
    }

    /// For each parameter of one of the program's functions: its name, its kind as `inspect` numbers them, and any default.
    pub(super) fn parameters(&mut self, function: &Object) -> Flow<Object> {
        let function = self.known(function)?;
        let (code, mut defaults, bound) = match function.parts() {
            Some((Kind::Method, [inner, _])) => {
                let all = self.parameters(inner)?;
                return Ok(Object::tuple([
                    all.as_tuple().unwrap_or_default()[0].clone(),
                    self.bool(true),
                ]));
            }
            Some((Kind::Function(number, module), held)) if module.library.is_none() => {
                (self.codes[*number], held.iter(), self.bool(false))
            }
            _ => {
                return refuse(
                    "netc can inspect only the program's own functions",
                    "wrap it in one",
                );
            }
        };
        let each = code.params.iter().map(|param| {
            let kind = match param.passing {
                Passing::ByPosition => 0,
                Passing::EitherWay => 1,
                Passing::Rest => 2,
                Passing::ByKeyword => 3,
                Passing::Keywords => 4,
            };
            let default = param.has_default.then(|| defaults.next().cloned()).flatten();
            Object::tuple([param.name.into(), self.int(kind)].into_iter().chain(default))
        });
        Ok(Object::tuple([Object::tuple(Vec::from_iter(each)), bound]))
    }

    /// An object for each parameter.
    fn bind(
        &mut self,
        code: &Code,
        defaults: &[Object],
        arguments: Arguments,
    ) -> Flow<Vec<Object>> {
        let Arguments { positional, mut keywords } = arguments;
        let (name, count) = (code.name, positional.len());
        let (mut positional, mut defaults, mut bound) =
            (positional.into_iter(), defaults.iter(), Vec::new());
        for param in &code.params {
            let default = if param.has_default { defaults.next() } else { None };
            let is_named = matches!(param.passing, Passing::EitherWay | Passing::ByKeyword);
            let named = keywords.iter().position(|it| is_named && *it.0 == *param.name);
            let named = named.map(|at| keywords.remove(at).1);
            let next = match param.passing {
                Passing::ByPosition | Passing::EitherWay => positional.next(),
                Passing::ByKeyword => None,
                Passing::Rest => Some(Object::tuple(positional.by_ref())),
                Passing::Keywords => {
                    let is_own = |key: &str| {
                        code.params
                            .iter()
                            .any(|it| it.name == key && it.passing == Passing::EitherWay)
                    };
                    let rest = keywords
                        .extract_if(.., |it| !is_own(&it.0))
                        .map(|(key, it)| (Object::Str(key), it));
                    Some(self.new_dict(rest.collect())?)
                }
            };
            bound.push(match (next, named) {
                (Some(_), Some(_)) => {
                    return raise("TypeError", format!("`{name}` is given `{}` twice", param.name));
                }
                (Some(given), None) | (None, Some(given)) => given,
                (None, None) if let Some(default) = default => default.clone(),
                (None, None) => {
                    return raise(
                        "TypeError",
                        format!("this call of `{name}` gives no value for `{}`", param.name),
                    );
                }
            });
        }
        let is_library = code.net.net.name() == super::library::NET_NAME;
        let message = match (keywords.first(), positional.len()) {
            (None, 0) => return Ok(bound),
            (Some((keyword, _)), _) if is_library => {
                format!("netc's `{name}` has no parameter `{keyword}`")
            }
            (Some((keyword, _)), _) => format!("`{name}` has no parameter called `{keyword}`"),
            (None, extra) => format!(
                "`{name}` takes at most {}, but is given {count}",
                plural(count - extra, "positional argument")
            ),
        };
        // The original may have more parameters, so no handler can be right to catch this.
        if is_library { Err(Problem::misuse(message).into()) } else { raise("TypeError", message) }
    }
}

/// The refusal of a name from a library.
pub(super) fn lacks<T>(name: &str) -> Flow<T> {
    let package = name.split('.').next().unwrap_or(name);
    match super::library::text_of(package) {
        Some(_) => refuse(
            format!("netc does not have `{name}`"),
            "write it with the functions that netc has",
        ),
        None => refuse(
            format!(
                "netc does not have `{name}`: `{package}` is not one of its libraries, nor a file beside the program"
            ),
            "keep it where the entry cannot reach it, or under a condition that a constant rules out",
        ),
    }
}
