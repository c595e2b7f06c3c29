//! Classes, and the calls of methods in `.def`, where a method gives its object back.

use super::captures::CLASS;
use super::code::{Arg, Blob};
use super::library::{Item, ModuleId};
use super::lowerer::Lowerer;
use super::scope::list_change;
use super::value::{Const, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::syntax::is_method;
use crate::syntax::tree::*;

/// The methods of Python's own containers and strings that `.def` has only through them.
#[rustfmt::skip]
const LIBRARY_METHODS: &[&str] = &[
    "_asdict", "_replace", "add", "clear", "copy", "count", "difference", "discard", "format", "get", "index",
    "intersection", "items", "keys", "pop", "popitem", "remove", "setdefault", "union", "update", "values",
];

/// A class whose body is being lowered.
pub(super) struct OpenClass {
    /// Where its variables start among the declared ones.
    pub first: usize,
    pub annotated: Vec<Value>,
}

impl Lowerer<'_> {
    pub fn class(
        &mut self,
        id: DefId,
        bases: &[Argument],
        store: &mut dyn FnMut(&mut Self, &Value),
    ) -> Value {
        let (def, decorators) = (&self.tree[id], self.decorators(id));
        let (span, mut parents) = (def.name.span, Vec::new());
        for base in bases {
            let place = self.tree[base.value].span;
            match (&base.keyword, base.splice) {
                (None, Splice::None) => parents.push(self.expr(base.value)),
                _ if self.sources.snippet(place).ends_with("ABCMeta") => {}
                _ => parents.push(
                    self.report(
                        Diagnostic::error(
                            "a class can have only bases, and no metaclass or keywords",
                        )
                        .at(place),
                    ),
                ),
            }
        }
        let parents = self.reified(&Value::tuple(parents), span);
        let outer = self.frame().declared.len();
        let own = self.frame().is_python.then(|| self.declare(&CLASS.into(), span));
        let first = self.frame().declared.len();
        self.frame_mut().classes.push(OpenClass { first, annotated: Vec::new() });
        self.block(&def.body);
        let annotated = self.frame_mut().classes.pop().map_or_else(Vec::new, |it| it.annotated);
        let (mut names, mut inputs) = (Vec::new(), vec![parents]);
        for (name, index) in self.frame_mut().declared.split_off(first) {
            let value = self.read(self.current, index, span);
            inputs.push(self.member_value(&value, span));
            names.push(name);
        }
        names.push("_annotated".into());
        inputs.push(self.operand(&Value::tuple(annotated), span));
        let op = self.op("Class", &inputs, &[], span).with("name", Arg::Str(def.name.name.clone()));
        let class = Value::Blob(self.produce(op.with("members", Arg::Strings(names))));
        let class = self.snapshot(&class, span);
        own.into_iter().for_each(|index| self.store(index, &class, span));
        store(self, &class);
        self.frame_mut().declared.truncate(outer);
        self.decorated(decorators, class)
    }

    pub fn member_value(&mut self, value: &Value, span: Span) -> Blob {
        match value {
            Value::Function(function) => self.function_value(*function, true, span),
            _ => self.reified(value, span),
        }
    }

    /// The variable that an assignment to `name` means in the body of a class.
    pub fn member_variable(&mut self, name: &Name, span: Span) -> Option<usize> {
        let (frame, first) = (self.frame(), self.frame().classes.last()?.first);
        let known = frame.declared[first..].iter().rfind(|it| it.0 == *name).map(|it| it.1);
        Some(known.unwrap_or_else(|| {
            let index = self.add_variable(name, span);
            let frame = self.frame_mut();
            frame.variables[index].usage.is_member = true;
            frame.declared.push((name.clone(), index));
            index
        }))
    }

    pub fn annotated_assignment(&mut self, target: ExprId, hint: ExprId, value: Option<ExprId>) {
        let is_field = !self.sources.snippet(self.tree[hint].span).contains("ClassVar");
        if let (ExprKind::Name(name), Some(class), true) =
            (&self.tree[target].kind, self.frames[self.current].classes.last_mut(), is_field)
        {
            class.annotated.push(Value::Const(Const::Str(name.clone())));
        }
        value.into_iter().for_each(|value| self.assignment(&[target], value));
    }

    /// A top-level class of `.def`. Its methods may name it, so the specialiser keeps it by its name.
    pub fn def_class(&mut self, stmt: StmtId, module: ModuleId, span: Span) -> Value {
        let StmtKind::Class { def, bases } = &self.tree[stmt].kind else { return Value::Unknown };
        let name = Arg::Str(self.port(module, &self.tree[*def].name.name));
        if self.classes.insert(stmt) {
            self.at_top_level(module, |this| {
                let mut store = |this: &mut Self, class: &Value| {
                    let class = this.operand(class, span);
                    this.emit(this.op("SetGlobal", &[class], &[], span).with("name", name.clone()));
                };
                let class = this.class(*def, bases, &mut store);
                store(this, &class);
                this.kept_frames = this.frames.len();
                Value::NONE
            });
        }
        Value::Blob(self.produce(self.op("Global", &[], &[], span).with("name", name)))
    }

    /// The class of `.def` whose method is being lowered.
    pub fn class_around(&mut self, span: Span) -> Option<Value> {
        let module = self.frame().module;
        let holds =
            |outer: Span| outer.file == span.file && (outer.start..outer.end).contains(&span.start);
        let mut items = self.library.module(module).items.values();
        let stmt = items.find_map(|it| {
            if let Item::Class(stmt, _) = it.0 {
                Some(stmt).filter(|it| holds(self.tree[*it].span))
            } else {
                None
            }
        })?;
        Some(self.def_class(stmt, module, span))
    }

    /// Lowers `receiver.method(...)` in `.def`, if that may be a method of an object.
    pub fn object_method(
        &mut self,
        id: ExprId,
        plain: &mut dyn FnMut(&mut Self) -> Value,
    ) -> Option<Value> {
        let Expr { kind: ExprKind::Call { callee, arguments }, span } = &self.tree[id] else {
            return None;
        };
        let (ExprKind::Field(receiver, method), span) = (&self.tree[*callee].kind, *span) else {
            return None;
        };
        let is_string = matches!(self.tree[*receiver].kind, ExprKind::Literal(Literal::Str(_)));
        if !(self.library.is_dynamic || is_string)
            || self.tree.root(*receiver).is_some_and(|it| self.is_import(it.0))
        {
            return None;
        }
        let name = &*method.name;
        let has_meaning = is_method(name)
            || list_change(self.tree, id).is_some()
            || self.function_named(name, span).is_some()
            || self.find_variable(name).is_some();
        let dynamic = |this: &mut Self| this.send(*receiver, method, arguments, span);
        if !has_meaning || is_string || self.is_python_namespace(*receiver) {
            return Some(dynamic(self));
        }
        let may_be_imported = self.library.imports_python && !is_method(name);
        if !LIBRARY_METHODS.contains(&name)
            && !self.library.methods.contains(name)
            && !may_be_imported
        {
            return None;
        }
        // Only the type tells which it is. The receiver is evaluated on its own only if that does nothing else.
        let is_object = match self.tree.root(*receiver) {
            Some(_) => self.expr(*receiver),
            None if self.library.methods.contains(name) && !is_method(name) => {
                return Some(dynamic(self));
            }
            None => return None,
        };
        let Value::Blob(_) = is_object else { return None };
        let is_object = self.apply("IsObject", &[is_object], span);
        Some(self.select(&is_object, span, dynamic, plain))
    }

    /// Whether `receiver` is a Python module, or a part of the library. It is then no argument of what is called on it.
    fn is_python_namespace(&self, receiver: ExprId) -> bool {
        let root = self.tree.root(receiver).filter(|it| self.find_variable(it.0).is_none());
        let item = root.and_then(|(name, span)| {
            self.library.module(self.library.home(self.frame().module, name, span)).item(name)
        });
        let Some(Item::Python { module, member, .. }) = item else { return false };
        let is_file = matches!(self.library.packages.get(&**module), Some(Some(_)));
        !is_file || member.is_none() && matches!(self.tree[receiver].kind, ExprKind::Name(_))
    }

    /// Calls a method, and stores its object back.
    fn send(
        &mut self,
        receiver: ExprId,
        method: &Ident,
        arguments: &[Argument],
        span: Span,
    ) -> Value {
        let parent = match &self.tree[receiver].kind {
            ExprKind::Call { callee, arguments } => self.parent_call(*callee, arguments, span),
            _ => None,
        };
        let is_variable =
            self.tree.root(receiver).is_some_and(|it| self.frame().find(it.0).is_some());
        let place = is_variable.then(|| self.place(receiver)).flatten();
        let mut op =
            self.call_op(Blob(0), arguments, span).with("method", Arg::Str(method.name.clone()));
        // The arguments may have changed it.
        op.inputs[0] = match (&parent, &place) {
            (Some(parent), _) => self.operand(parent, span),
            (_, Some(place)) => self.load_whole(place),
            _ => self.expr_operand(receiver),
        };
        let [result, changed] = [(); 2].map(|()| self.code.temporary());
        op.outputs.extend([result, changed]);
        let result = self.call_catching(op);
        match (parent, place, self.frame().def) {
            (Some(_), _, Some(def)) => {
                let own = self.get_field(changed, &"0".into(), span);
                self.assign_name(&self.tree[def].params[0].name.name, Value::Blob(own), span);
            }
            (_, Some(place), _) => self.set(&place, changed),
            _ => {}
        }
        Value::Blob(result)
    }
}
