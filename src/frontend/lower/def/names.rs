//! What a name means: a variable, something at the top level, an extern or a built-in.

use super::advice::advice;
use super::code::{Blob, Op, Role};
use super::frame::{Frame, Slot, Variable};
use super::library::{Item, MAIN, Module, ModuleId};
use super::lowerer::Lowerer;
use super::scope::Usage;
use super::value::{Const, Function, Transform, Value};
use crate::diagnostic::{Diagnostic, Span, is_library_name, mistakable};
use crate::frontend::lower::Externs;
use crate::ops::value::NumType;
use crate::ops::{self, Kind};
use crate::syntax::spelling;
use crate::syntax::tree::{DefId, Expr, ExprId, ExprKind, Name};

/// The names that the lowering itself gives a meaning to, and what each is.
pub(crate) const INTRINSICS: &[(&str, &str)] = &[
    (
        "print",
        "`print(*values, sep=' ', end='\\n')` writes strings, f-strings, tensors and Modules to standard error.",
    ),
    ("Module", "`Module(**fields)` is a Module, to which more fields can be assigned."),
    (
        "grad",
        "`grad(f, argnums=0, has_aux=False)` is the gradient of a function with one scalar result.",
    ),
    (
        "value_and_grad",
        "`value_and_grad(f, argnums=0, has_aux=False)` is like `grad`, but gives the result and then the gradient.",
    ),
    (
        "vjp",
        "`vjp(f, argnums=0)` takes the arguments of `f`, then an incoming gradient for each result.",
    ),
    (
        "jvp",
        "`jvp(f, argnums=0)` takes the arguments of `f`, then a tangent for each of `argnums`, and gives the results' tangents.",
    ),
    (
        "jacobian",
        "`jacobian(f, argnums=0)` is the derivative of each element of the result by each of the argument.",
    ),
    ("jacfwd", "`jacfwd(f, argnums=0)` is `jacobian` in forward mode, whatever the sizes."),
    ("jacrev", "`jacrev(f, argnums=0)` is `jacobian` in reverse mode, whatever the sizes."),
    ("hessian", "`hessian(f, argnums=0)` is the Jacobian of the Jacobian, forward over reverse."),
    (
        "checkpoint",
        "`checkpoint(f)` is `f`, which a gradient runs again instead of saving its values.",
    ),
    (
        "implicit",
        "`implicit(solver, residual)` is `solver`, differentiated from `residual(x, *args) == 0`.",
    ),
    (
        "vmap",
        "`vmap(f, in_axes=0, out_axes=0)` is `f` over a batch axis; `None` shares an argument.",
    ),
    ("inf", "Infinity, as a weak float."),
    ("nan", "Not a number, as a weak float."),
    ("pi", "The ratio of a circle's circumference to its diameter, as a weak float."),
    ("bool", "The dtype of truth values. Called, it converts."),
    ("int32", "The dtype of 32-bit integers. Called, it converts."),
    ("int64", "The dtype of 64-bit integers. Called, it converts."),
    ("float32", "The dtype of 32-bit floats. Called, it converts."),
    ("float64", "The dtype of 64-bit floats. Called, it converts."),
    ("int8", "The dtype of 8-bit integers. Called, it converts."),
    ("int16", "The dtype of 16-bit integers. Called, it converts."),
    ("uint8", "The dtype of unsigned 8-bit integers. Called, it converts."),
    ("uint16", "The dtype of unsigned 16-bit integers. Called, it converts."),
    ("uint32", "The dtype of unsigned 32-bit integers. Called, it converts."),
    ("uint64", "The dtype of unsigned 64-bit integers. Called, it converts."),
    ("float16", "The dtype of 16-bit floats. Called, it converts."),
    ("complex64", "The dtype of pairs of float32. Called, it converts."),
    ("complex128", "The dtype of pairs of float64. Called, it converts."),
    ("complex", "The dtype of weak complex numbers. Called, it converts."),
    ("int", "Another name for `int32`."),
    ("long", "Another name for `int64`."),
    ("float", "Another name for `float32`."),
    ("double", "Another name for `float64`."),
];

/// Operators whose form only the compiler can write.
const UNCALLABLE: [&str; 15] = [
    "If",
    "While",
    "For",
    "Grad",
    "Vjp",
    "Jvp",
    "Recompute",
    "Implicit",
    "Jacobian",
    "Vmap",
    "CustomGrad",
    "Literal",
    "Forget",
    "Expect",
    "Refuse",
];

/// The meaning of a name that no file defines.
pub(super) fn predefined(name: &str, externs: &Externs) -> Option<Value> {
    if let Some(index) = externs.get_index_of(name) {
        return Some(Value::Function(Function::Extern(index)));
    }
    let transform = || Transform::ALL.into_iter().find(|transform| transform.name() == name);
    Some(match name {
        "print" => Value::Function(Function::Print),
        "Module" => Value::Function(Function::Module),
        "inf" => Value::Const(Const::Float(f64::INFINITY)),
        "nan" => Value::Const(Const::Float(f64::NAN)),
        "pi" => Value::Const(Const::Float(std::f64::consts::PI)),
        _ if let Some(dtype) = NumType::from_name(name) => Value::Const(Const::DType(dtype)),
        _ if let Some(transform) = transform() => Value::Function(Function::Transform(transform)),
        _ if UNCALLABLE.contains(&name) => return None,
        _ => Value::Function(Function::Operator(ops::find(name)?.name)),
    })
}

/// Whether `name` is a built-in of Python's that `.def` has as it is.
pub(super) fn is_pythons(name: &str) -> bool {
    const NAMES: &str = "NotImplemented callable classmethod dict divmod filter format frozenset getattr hasattr isinstance \
        issubclass map object pow property repr set sorted staticmethod str super type Exception ArithmeticError \
        AssertionError AttributeError FloatingPointError IndexError KeyError LookupError NotImplementedError OverflowError \
        RuntimeError StopIteration TypeError ValueError ZeroDivisionError";
    NAMES.split(' ').any(|it| it == name)
}

/// The report for a name with no meaning in `module`, where `locals` are in scope.
pub(super) fn unknown<'a>(
    name: &str,
    span: Span,
    locals: impl Iterator<Item = &'a Name>,
    module: &'a Module,
    externs: &'a Externs,
) -> Diagnostic {
    let name = spelling(name);
    let mut error = Diagnostic::error(format!("unknown name `{name}`")).at(span);
    if let Some(advice) = advice(name) {
        return error.help(advice);
    }
    if is_library_name(name) {
        error = error.label(format!("netc has no built-in `{name}`"));
    }
    let own = locals.chain(module.items.keys()).chain(&module.globals).map(|name| spelling(name));
    let operators = ops::all().filter(|op| op.kind != Kind::Generic).map(|op| -> &str { op.name });
    let mut known: Vec<&str> = own.chain(externs.keys().map(String::as_str)).collect();
    known.extend(mistakable(name, operators.chain(INTRINSICS.iter().map(|(name, _)| *name))));
    error.suggest(name, known)
}

impl Lowerer<'_> {
    pub fn name(&mut self, name: &Name, span: Span) -> Value {
        self.spend_text(name.len(), span);
        if self.frame().is_python {
            return self.python_name(name, span);
        }
        self.note_read(name, span);
        let module = self.library.home(self.frame().module, name, span);
        match self.variable_at(name, span) {
            Some((frame, index)) => self.read(frame, index, span),
            None => self.outer_name(module, name, span).unwrap_or_else(|| self.unknown(name, span)),
        }
    }

    /// The blob of the variable `name`, or of that global if it has been met.
    pub fn blob_of(&self, name: &str, span: Span) -> Option<Blob> {
        match self.variable_at(name, span) {
            Some((frame, index)) => Some(self.frames[frame].variables[index].blob),
            None => {
                let home = self.library.home(self.frame().module, name, span);
                self.globals.get(&self.port(home, name)).copied()
            }
        }
    }

    /// The built-in that `callee` names, if nothing hides it.
    pub fn builtin_named(&self, callee: ExprId) -> Option<&'static str> {
        let Expr { kind: ExprKind::Name(name), span } = &self.tree[callee] else { return None };
        match self
            .variable_at(name, *span)
            .is_none()
            .then(|| self.function_named(name, *span))??
        {
            Value::Function(Function::Operator(name)) => Some(name),
            _ => None,
        }
    }

    /// What the net calls the global `name` of `module`.
    pub fn port(&self, module: ModuleId, name: &str) -> Name {
        match module {
            MAIN => name.into(),
            _ => format!("{}.{name}", self.library.module(module).name).into(),
        }
    }

    /// A name that is called. Another function's global does not hide a function.
    pub fn callee_name(&mut self, name: &Name, span: Span) -> Value {
        self.spend_text(name.len(), span);
        let function =
            self.variable_at(name, span).is_none().then(|| self.function_named(name, span));
        function.flatten().unwrap_or_else(|| self.name(name, span))
    }

    /// No local of the user's hides from an imported template what its own file defines.
    pub fn variable_at(&self, name: &str, span: Span) -> Option<(usize, usize)> {
        let module = self.frame().module;
        self.find_variable(name).filter(|&(frame, index)| {
            let usage = self.frames[frame].variables[index].usage;
            usage.is_global
                || usage.span.file == span.file
                || self.library.home(module, name, span) == module
        })
    }

    /// The top-level or predefined function called `name`, unless a constant hides it.
    pub fn function_named(&self, name: &str, span: Span) -> Option<Value> {
        match self.library.module(self.library.home(self.frame().module, name, span)).item(name) {
            Some(&Item::Function(def, module)) if self.tree[def].decorators.is_empty() => {
                Some(Value::Function(Function::TopLevel(def, module)))
            }
            Some(_) => None,
            None => predefined(name, self.externs),
        }
    }

    fn outer_name(&mut self, module: ModuleId, name: &Name, span: Span) -> Option<Value> {
        let found = self.member(module, name, span).or_else(|| predefined(name, self.externs));
        found.or_else(|| is_pythons(name).then(|| Value::Blob(self.library_name(name, span))))
    }

    /// What the top level of `module` means by `name`.
    pub fn member(&mut self, module: ModuleId, name: &Name, span: Span) -> Option<Value> {
        let namespace = self.library.module(module);
        match namespace.item(name) {
            // Constants and defaults are computed before the entry has changed a global.
            Some(item) if self.is_at_top_level && !self.changed_by_constants.contains(name) => {
                Some(self.item(item, name, span))
            }
            None | Some(Item::Constant { .. }) if namespace.globals.contains(name) => {
                let global = self.global(module, name, span);
                Some(Value::Blob(self.compute("Copy", &[global], span)))
            }
            item => Some(self.item(item?, name, span)),
        }
    }

    fn item(&mut self, item: &Item, name: &str, span: Span) -> Value {
        match item {
            Item::Function(def, module) => self.top_level_function(*def, *module),
            Item::Class(stmt, module) => self.def_class(*stmt, *module, span),
            Item::Python { module, member, .. } => self.python_item(module, member.as_ref(), span),
            Item::Import(module) => Value::Import(*module),
            Item::Missing => Value::Unknown,
            Item::Template(_) => {
                self.error(span, format!("`{name}` is a template, which is not a value"))
            }
            Item::Constant { value, module, path } => {
                let (mut part, whole) =
                    (self.constant(*module, *value, span), self.tree[*value].span);
                for &(at, count) in path {
                    part = self.constant_part(*module, &part, (at, count), whole);
                }
                part
            }
        }
    }

    /// A function after its decorators, which are applied once.
    pub fn top_level_function(&mut self, def: DefId, module: ModuleId) -> Value {
        let plain = Value::Function(Function::TopLevel(def, module));
        if self.tree[def].decorators.is_empty() {
            return plain;
        }
        if self.decorated.contains_key(&def) {
            return self.decorated[&def].clone();
        }
        self.decorated.insert(def, plain.clone());
        let value = self.at_top_level(module, |this| {
            let decorators = this.decorators(def);
            let value = this.decorated(decorators, plain);
            this.snapshot(&value, this.tree[def].name.span)
        });
        self.decorated.entry(def).insert_entry(value).get().clone()
    }

    /// An item of a constant that is unpacked to `count` names, which the net does once.
    fn constant_part(
        &mut self,
        module: ModuleId,
        whole: &Value,
        (at, count): (usize, usize),
        span: Span,
    ) -> Value {
        match *whole {
            _ if let Some(items) = whole.items().filter(|it| it.len() == count) => {
                items[at].clone()
            }
            Value::Blob(blob) if let Some(items) = self.unpacked.get(&(blob, count)) => {
                Value::Blob(items[at])
            }
            Value::Blob(blob) => {
                let items = self.code.temporaries(count);
                items.iter().for_each(|item| _ = self.code.pin(*item));
                self.at_top_level(module, |this| {
                    this.emit(this.op("Unpack", &[blob], &items, span));
                    Value::NONE
                });
                Value::Blob(self.unpacked.entry((blob, count)).or_insert(items)[at])
            }
            _ => self.unpack(whole, count, span).swap_remove(at),
        }
    }

    /// The value of a top-level expression, which the net computes once, before anything else.
    pub fn constant(&mut self, module: ModuleId, expr: ExprId, usage: Span) -> Value {
        match self.constants.get(&expr) {
            Some(Some(value)) => return value.clone(),
            Some(None) => {
                let message = format!("the value of {} depends on itself", self.quote(usage));
                return self.error(usage, message);
            }
            None => self.constants.insert(expr, None),
        };
        let span = self.tree[expr].span;
        let value = self.at_top_level(module, |this| {
            let value = this.expr(expr);
            let value = match Self::is_worth_knowing(&value) {
                true => value,
                false => Value::Blob(this.operand(&value, span)),
            };
            this.snapshot(&value, span)
        });
        self.constants.insert(expr, Some(value.clone()));
        value
    }

    pub fn at_top_level(
        &mut self,
        module: ModuleId,
        lower: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let (active, catching) =
            (std::mem::take(&mut self.active), std::mem::take(&mut self.catching));
        let (transform, order) = (self.transform.take(), std::mem::take(&mut self.rules.order));
        let was_at_top_level = std::mem::replace(&mut self.is_at_top_level, true);
        let around = (
            std::mem::take(&mut self.iterating),
            self.sharing.statement.take(),
            self.sharing.call.take(),
        );
        let (ops, value) = self.capture(|this| this.in_frame(None, module, None, None, lower));
        (self.iterating, self.sharing.statement, self.sharing.call) = around;
        (self.is_at_top_level, self.catching) = (was_at_top_level, catching);
        (self.active, self.transform, self.rules.order) = (active, transform, order);
        self.code.preamble.extend(ops);
        if !value.is_data() {
            self.kept_frames = self.frames.len();
        }
        value
    }

    /// The blob of a global. A top-level constant of the same name is its first value.
    pub fn global(&mut self, module: ModuleId, name: &Name, span: Span) -> Blob {
        let namespace = self.library.module(module);
        let port = self.port(module, name);
        if let Some(blob) = self.globals.get(&port) {
            return *blob;
        }
        let blob = self.code.blob(Role::Global(port.len()));
        self.globals.insert(port, blob);
        if let Some(item @ Item::Constant { .. }) = namespace.item(name) {
            self.at_top_level(module, |this| {
                this.unless_set(blob, span, |this| {
                    let first = this.item(item, name, span);
                    this.write(blob, &first, span);
                });
                Value::NONE
            });
        }
        blob
    }

    /// Lowers code that runs only if `blob` has no value.
    pub fn unless_set(&mut self, blob: Blob, span: Span, lower: impl FnOnce(&mut Self)) {
        let is_set = self.compute("IsSet", &[blob], span);
        let [(then, ()), (otherwise, ())] = self.both_ways(span, |_| (), lower);
        self.emit(Op::branch(is_set, then, otherwise, self.origin(span)));
    }

    /// The frame and the index of the variable that `name` means here.
    pub fn find_variable(&self, name: &str) -> Option<(usize, usize)> {
        let (mut frame, mut declared) = (self.current, &self.frame().declared);
        loop {
            if let Some(index) = self.frames[frame].find_with(declared, name) {
                return Some((frame, index));
            }
            let closure = &self.closures[self.frames[frame].closure?];
            (frame, declared) = (closure.frame, &closure.declared);
        }
    }

    /// What is known of the variable `name`, if there is one and it is assigned on every path.
    pub fn peek(&self, name: &str) -> Option<&Value> {
        let (frame, index) = self.find_variable(name)?;
        match &self.frames[frame].variables[index].slot {
            Slot::Set(value) => Some(value),
            _ => None,
        }
    }

    pub fn read(&mut self, frame: usize, index: usize, span: Span) -> Value {
        let Variable { usage, slot, .. } = &self.frames[frame].variables[index];
        match slot {
            // The variable may change before this value is used.
            &Slot::Set(Value::Blob(blob))
                if usage.is_global || usage.is_volatile || usage.is_cell =>
            {
                let copy = self.compute("Copy", &[blob], span);
                self.note_made(copy, self.made(&Value::Blob(blob)), false);
                Value::Blob(copy)
            }
            Slot::Set(value) => value.clone(),
            _ => self.unreadable(frame, index, span),
        }
    }

    fn unreadable(&mut self, frame: usize, index: usize, span: Span) -> Value {
        let frame = &self.frames[frame];
        let Variable { name, usage, slot, .. } = &frame.variables[index];
        if frame.scope.is_broken || !self.faulty.insert((frame.def, name.clone())) {
            return Value::Unknown;
        }
        let is_result = frame.results.iter().flatten().any(|result| *result == (index, span));
        let what = format!("{}`{}`", if is_result { "the result " } else { "" }, spelling(name));
        let error = match slot {
            Slot::Partial(path) => {
                Diagnostic::error(format!("{what} is not assigned on every path"))
                    .related(path.span, path.label)
                    .help("give it a value before the paths part")
            }
            Slot::Mixed(place) => {
                Diagnostic::error(format!("{what} does not hold the same function on every path"))
                    .related(*place, "the paths through this meet with different values")
                    .help(
                        "functions are chosen when compiling: call each one inside its own branch",
                    )
            }
            _ if is_result || usage.span == span && !self.is_outer(name) => {
                Diagnostic::error(format!("{what} is never assigned"))
            }
            _ => {
                let error = Diagnostic::error(format!("{what} is read before it is assigned"));
                let error = match usage.span == span {
                    true => error,
                    false => error.related(usage.span, "this makes it a variable of the function"),
                };
                match self.is_outer(name) {
                    true => {
                        error.note("it hides the other meaning of the name in the whole function")
                    }
                    false => error,
                }
            }
        };
        self.report(error.at(span))
    }

    fn is_outer(&self, name: &str) -> bool {
        let module = self.library.module(self.frame().module);
        module.item(name).is_some()
            || module.globals.contains(name)
            || predefined(name, self.externs).is_some()
    }

    pub fn unknown(&mut self, name: &Name, span: Span) -> Value {
        let frame = &self.frames[self.current];
        let module = self.library.module(frame.module);
        if frame.scope.is_broken
            || module.is_broken
            || !self.faulty.insert((frame.def, name.clone()))
        {
            return Value::Unknown;
        }
        let around = |frame: &&Frame| {
            frame.closure.map(|closure| &self.frames[self.closures[closure].frame])
        };
        let variables = std::iter::successors(Some(frame), around).flat_map(|it| &it.variables);
        let error = unknown(name, span, variables.map(|it| &it.name), module, self.externs);
        self.report(error)
    }

    /// Adds a comprehension's variable, which hides any other of its name.
    pub fn declare(&mut self, name: &Name, span: Span) -> usize {
        let index = self.add_variable(name, span);
        self.frame_mut().declared.push((name.clone(), index));
        self.share_if_captured(index, span);
        index
    }

    /// This function's own variable called `name`, which is added if there is none.
    pub fn variable(&mut self, name: &Name, span: Span) -> usize {
        self.frame().find(name).unwrap_or_else(|| {
            let index = self.add_variable(name, span);
            self.frame_mut().added.insert(name.clone(), index);
            index
        })
    }

    pub fn add_variable(&mut self, name: &Name, span: Span) -> usize {
        let &Frame { ref scope, ref call, is_python, .. } = self.frame();
        let usage = scope.variables.get(name).or(scope.borrowed.get(name)).copied();
        let usage = Usage {
            span,
            is_global: false,
            is_nonlocal: false,
            is_cell: false,
            ..usage.unwrap_or_default()
        };
        let blob = self.code.blob(Role::Local { name: name.clone(), call: *call });
        self.spend_text(self.code.name_bytes(blob), span);
        let variables = &mut self.frame_mut().variables;
        let slot = if is_python { Slot::Set(Value::Blob(blob)) } else { Slot::Unset };
        variables.push(Variable { name: name.clone(), blob, usage, slot });
        variables.len() - 1
    }
}
