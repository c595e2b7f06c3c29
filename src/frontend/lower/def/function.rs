//! Functions as values, and calls of them. Python code has no others; `.def` has them where a class,
//! a dict or Python code holds one. The specialiser then finds the callee.

use std::rc::Rc;

use indexmap::IndexSet;

use super::captures::{CLASS, Mentions, Names};
use super::code::{Arg, Blob, Op, Role};
use super::library::ModuleId;
use super::lowerer::Lowerer;
use super::value::{Const, Function, Given, Value};
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::syntax::spelling;
use crate::syntax::tree::*;

/// A function that has been lowered.
struct Closed {
    name: Name,
    signature: Vec<Name>,
    /// The defaults, then what it captures.
    inputs: Vec<Blob>,
    params: Vec<Blob>,
    captured: Vec<Blob>,
    body: Vec<Op>,
    result: Blob,
}

/// The parameters as a `def` spells them, with `=` for a default.
fn signature(params: &[Param]) -> Vec<Name> {
    let mut spelled = Vec::new();
    for (at, param) in params.iter().enumerate() {
        let before = at.checked_sub(1).map(|at| &params[at]);
        let starts_keywords = param.passing == Passing::ByKeyword
            && param.splice == Splice::None
            && before
                .is_none_or(|it| it.passing != Passing::ByKeyword && it.splice == Splice::None);
        spelled.extend(starts_keywords.then(|| "*".into()));
        let default = if param.default.is_some() { "=" } else { "" };
        spelled
            .push(format!("{}{}{default}", stars(param.splice), spelling(&param.name.name)).into());
        let is_last = params.get(at + 1).is_none_or(|next| next.passing != Passing::ByPosition);
        spelled.extend((param.passing == Passing::ByPosition && is_last).then(|| "/".into()));
    }
    spelled
}

fn stars(splice: Splice) -> &'static str {
    match splice {
        Splice::None => "",
        Splice::Positional => "*",
        Splice::Keywords => "**",
    }
}

impl Lowerer<'_> {
    fn function_op(&mut self, closed: Closed, span: Span) -> Op {
        let Closed { name, signature, inputs, params, captured, body, result } = closed;
        let op = self.op("Function", &inputs, &[], span).with("name", Arg::Str(name));
        let op = op.with("signature", Arg::Strings(signature)).with("params", Arg::Blobs(params));
        op.with("captured", Arg::Blobs(captured))
            .with("result", Arg::Blob(result))
            .with("body", Arg::Net(body))
    }

    /// A `def` or a `lambda` of Python code.
    pub fn python_function(&mut self, id: DefId) -> Value {
        let def = &self.tree[id];
        let defaults = Vec::from_iter(
            def.params.iter().filter_map(|it| it.default).map(|it| self.expr_operand(it)),
        );
        let names = Vec::from_iter(def.params.iter().map(|it| it.name.clone()));
        let head = (def.name.name.clone(), signature(&def.params), defaults);
        self.closure_of(Some(id), head, Mentions::of(self.tree, &def.body), def.name.span, |this| {
            (this.parameters(&names), this.statements(def))
        })
    }

    /// The blobs of the parameters. Each that a function captures is then put in a cell.
    fn parameters(&mut self, names: &[Ident]) -> Vec<Blob> {
        let own = |Ident { name, span }: &Ident| {
            let index = self.variable(name, *span);
            let variable = &self.frame().variables[index];
            if !variable.usage.is_cell {
                return variable.blob;
            }
            let given = self.code.temporary();
            self.store(index, &Value::Blob(given), *span);
            given
        };
        names.iter().map(own).collect()
    }

    /// Lowers Python code in a frame of its own, which shares the variables that it `mentions`.
    fn closure_of(
        &mut self,
        def: Option<DefId>,
        (name, signature, mut inputs): (Name, Vec<Name>, Vec<Blob>),
        mentions: Mentions,
        span: Span,
        lower: impl FnOnce(&mut Self) -> (Vec<Blob>, Value),
    ) -> Value {
        self.spend(0, mentions.direct.len() + mentions.captured.len(), span);
        let shared = Vec::from_iter(
            mentions.all().filter_map(|name| Some((name.clone(), self.cell_named(name)?))),
        );
        let (result, mut params, mut captured) = (self.code.temporary(), Vec::new(), Vec::new());
        let (body, _) = self.capture(|this| {
            this.in_frame(def, this.frame().module, None, None, |this| {
                this.frame_mut().is_function = true;
                for (name, outer) in shared {
                    let own =
                        this.frame().find(&name).map(|index| this.frame().variables[index].usage);
                    if own.is_none_or(|usage| usage.is_nonlocal) {
                        let index = this.variable(&name, span);
                        let variable = &mut this.frame_mut().variables[index];
                        (variable.usage.is_cell, variable.usage.is_nonlocal) = (true, true);
                        captured.push(variable.blob);
                        inputs.push(outer);
                    }
                }
                this.frame_mut().captured = Rc::new(mentions.captured);
                (0..this.frame().variables.len())
                    .for_each(|index| this.share_if_captured(index, span));
                let value;
                (params, value) = lower(this);
                this.write(result, &value, span);
                Value::NONE
            })
        });
        let op = self
            .function_op(Closed { name, signature, inputs, params, captured, body, result }, span);
        Value::Blob(self.produce(op.with("python", Arg::Int(1))))
    }

    /// The cell that a function which is defined here knows as `name`. The variables of a class are hidden from it.
    fn cell_named(&self, name: &str) -> Option<Blob> {
        let frame = self.frame();
        let is_hidden = |index: &usize| frame.variables[*index].usage.is_member;
        let declared =
            Vec::from_iter(frame.declared.iter().filter(|it| !is_hidden(&it.1)).cloned());
        let variable = &frame.variables[frame.find_with(&declared, name)?];
        variable.usage.is_cell.then_some(variable.blob)
    }

    /// Gives a variable of Python code a cell, if a function may capture it.
    pub fn share_if_captured(&mut self, index: usize, span: Span) {
        let frame = self.frame_mut();
        let variable = &mut frame.variables[index];
        if frame.captured.contains(&variable.name)
            && !variable.usage.is_global
            && !variable.usage.is_nonlocal
        {
            variable.usage.is_cell = true;
            let blob = variable.blob;
            self.emit(self.op("Cell", &[], &[blob], span));
        }
    }

    /// A generator expression of Python code: a function that gives each item to another, until that says to stop.
    pub fn generator(&mut self, id: ExprId, element: ExprId, clauses: &[Clause]) -> Value {
        let (span, Some(&Clause::For { iterable, .. })) = (self.tree[id].span, clauses.first())
        else {
            return Value::Unknown;
        };
        let first = self.expr(iterable);
        let names = ["$items", "$take"].map(|name| Ident { name: name.into(), span });
        let head = ("<genexpr>".into(), vec!["items".into(), "take".into()], Vec::new());
        let function = self.closure_of(
            None,
            head,
            Mentions::of_generator(self.tree, element, clauses),
            span,
            |this| {
                let params = this.parameters(&names);
                this.give_items(id, params[0], params[1]);
                (params, Value::NONE)
            },
        );
        self.call_library("_generator", &[function, first], span)
    }

    /// `value` where Python's rules will take it, for which even a function is data.
    pub fn reified(&mut self, value: &Value, span: Span) -> Blob {
        match value {
            Value::Function(function) => self.function_value(*function, false, span),
            Value::Sequence(sequence) if !sequence.is_data => {
                let items = Vec::from_iter(
                    sequence.items.iter().map(|it| recurse(|| self.reified(it, span))),
                );
                self.compute(if sequence.is_list { "List" } else { "Tuple" }, &items, span)
            }
            // The built-in that converts is Python's class too.
            Value::Const(Const::DType(of)) if of.is_weak() || of.name() == "bool" => {
                self.library_name(of.name(), span)
            }
            _ => self.operand(value, span),
        }
    }

    /// A function of `.def` as a value. It keeps what the variables around it have now.
    pub fn function_value(&mut self, function: Function, is_method: bool, span: Span) -> Blob {
        if let Function::Operator(
            name @ ("list" | "tuple" | "abs" | "len" | "sum" | "min" | "max" | "range"),
        ) = function
        {
            return self.library_name(name, span);
        }
        let source = self.source(function);
        if let Some(source) = source.filter(|it| self.reifying.contains(&it.def)) {
            let error = Diagnostic::error(format!(
                "`{}` cannot use itself as a value",
                self.function_name(function)
            ));
            self.report(error.at(span).related(self.tree[source.def].name.span, "defined here"));
            return self.operand(&Value::Unknown, span);
        }
        let own = source.map(|it| &self.tree[it.def].params[..]);
        let signature = own.map_or_else(|| vec!["x".into()], signature);
        let params = self.code.temporaries(own.map_or(1, <[Param]>::len));
        let defaults =
            source.into_iter().flat_map(|source| (0..params.len()).map(move |at| (source, at)));
        let defaults =
            Vec::from_iter(defaults.filter_map(|(source, at)| self.default_of(source, at)));
        let mut inputs = Vec::from_iter(defaults.iter().map(|it| self.reified(&it.value, it.span)));
        let given =
            Vec::from_iter(params.iter().map(|&it| Given::positional(Value::Blob(it), span)));
        let receiver = (is_method && !params.is_empty())
            .then(|| self.code.blob(Role::Temporary { pinned: true }));
        params.iter().for_each(|it| _ = self.code.pin(*it));
        let around = (
            self.transform.replace(("a function that is a value", span)),
            std::mem::take(&mut self.catching),
            std::mem::take(&mut self.active),
        );
        let sharing = (self.sharing.statement.take(), self.sharing.call.take(), self.sharing.here);
        self.reifying.extend(source.map(|it| it.def));
        let result = self.code.temporary();
        let (body, ()) = self.capture(|this| {
            let value = match source {
                Some(source) => {
                    this.inline_bound((function, source), &given, (receiver, true), span)
                }
                None => this.call(function, given, span, None),
            };
            let value = this.reified(&value, span);
            this.write(result, &Value::Blob(value), span);
        });
        self.reifying.truncate(self.reifying.len() - usize::from(source.is_some()));
        (self.transform, self.catching, self.active) = around;
        (self.sharing.statement, self.sharing.call, self.sharing.here) = sharing;
        let captured = free_blobs(&body, &params);
        if captured.iter().any(|it| matches!(self.code.role(*it), Role::Global(1..))) {
            self.error(span, "a function that is kept as a value cannot use a `global`");
        }
        inputs.extend(&captured);
        let name = self.function_name(function).into();
        let op = self
            .function_op(Closed { name, signature, inputs, params, captured, body, result }, span);
        self.produce(receiver.into_iter().fold(op, |op, it| op.with("receiver", Arg::Blob(it))))
    }

    /// What Python code gets as the member `name` of a `.def` file. It computes the constants that it needs.
    pub fn exported(&mut self, module: ModuleId, name: &Name, span: Span) -> Value {
        let known = (std::mem::take(&mut self.constants), std::mem::take(&mut self.unpacked));
        let result = self.code.temporary();
        let (mut ops, ()) = self.capture(|this| {
            let value = this.member(module, name, span).unwrap_or(Value::Unknown);
            let value = this.reified(&value, span);
            this.write(result, &Value::Blob(value), span);
        });
        (self.constants, self.unpacked) = known;
        ops.splice(..0, std::mem::take(&mut self.code.preamble));
        let (signature, inputs, params, captured) = Default::default();
        let op = self.function_op(
            Closed { name: name.clone(), signature, inputs, params, captured, body: ops, result },
            span,
        );
        let maker = self.produce(op);
        Value::Blob(self.compute("Call", &[maker], span))
    }

    /// A member of Python's `builtins`.
    pub fn library_name(&mut self, name: &str, span: Span) -> Blob {
        let op = self.op("Global", &[], &[], span).with("module", Arg::Str("builtins".into()));
        self.produce(op.with("name", Arg::Str(name.into())))
    }

    pub fn call_library(&mut self, name: &str, arguments: &[Value], span: Span) -> Value {
        let callee = self.library_name(name, span);
        self.call_value(callee, arguments, span)
    }

    pub fn call_value(&mut self, callee: Blob, arguments: &[Value], span: Span) -> Value {
        let inputs = Vec::from_iter(
            [callee].into_iter().chain(arguments.iter().map(|it| self.reified(it, span))),
        );
        Value::Blob(self.compute("Call", &inputs, span))
    }

    /// A `Call` of `callee`, without its outputs.
    pub fn call_op(&mut self, callee: Blob, arguments: &[Argument], span: Span) -> Op {
        let mut inputs = vec![callee];
        for argument in arguments {
            let value = self.expr(argument.value);
            inputs.push(self.reified(&value, self.tree[argument.value].span));
        }
        let passing = |it: &Argument| {
            it.keyword.as_ref().map_or_else(|| stars(it.splice).into(), |it| it.name.clone())
        };
        let (op, passing) = (
            self.op("Call", &inputs, &[], span),
            Vec::<Name>::from_iter(arguments.iter().map(passing)),
        );
        if passing.iter().all(|it| it.is_empty()) {
            op
        } else {
            op.with("passing", Arg::Strings(passing))
        }
    }

    pub fn python_call(&mut self, callee: ExprId, arguments: &[Argument], span: Span) -> Value {
        if let Some(parent) = self.parent_call(callee, arguments, span) {
            return parent;
        }
        let callee = self.expr_operand(callee);
        let op = self.call_op(callee, arguments, span);
        Value::Blob(self.produce(op))
    }

    /// `super()`, which stands for `super(__class__, self)`.
    pub fn parent_call(
        &mut self,
        callee: ExprId,
        arguments: &[Argument],
        span: Span,
    ) -> Option<Value> {
        let is_super = matches!(&self.tree[callee].kind, ExprKind::Name(name) if &**name == "super")
            && arguments.is_empty();
        let first = &self.tree[self.frame().def.filter(|_| is_super)?].params.first()?.name;
        let class = match self.frame().is_python {
            true => self.name(&CLASS.into(), span),
            false => self.class_around(span)?,
        };
        let own = self.name(&first.name, span);
        Some(self.call_library("super", &[class, own], span))
    }

    /// `value` after the `decorators`, which have been evaluated.
    pub fn decorated(&mut self, decorators: Vec<(Value, Span)>, value: Value) -> Value {
        decorators.into_iter().rev().fold(value, |value, (decorator, span)| match decorator {
            Value::Blob(decorator) => self.call_value(decorator, &[value], span),
            _ => match self.callable(&decorator, span) {
                Some(function) => {
                    self.call(function, vec![Given::positional(value, span)], span, None)
                }
                None => Value::Unknown,
            },
        })
    }

    pub fn decorators(&mut self, def: DefId) -> Vec<(Value, Span)> {
        self.tree[def].decorators.iter().map(|&it| (self.expr(it), self.tree[it].span)).collect()
    }
}

/// The blobs that `ops` read and do not write, apart from `params`.
fn free_blobs(ops: &[Op], params: &[Blob]) -> Vec<Blob> {
    fn visit(ops: &[Op], read: &mut IndexSet<Blob>, written: &mut IndexSet<Blob>) {
        for op in ops {
            read.extend(&op.inputs);
            written.extend(&op.outputs);
            for (_, arg) in op.args.iter().filter(|_| op.kind != "Function") {
                match arg {
                    Arg::Net(ops) => recurse(|| visit(ops, read, written)),
                    Arg::Blobs(given) => written.extend(given),
                    _ => {}
                }
            }
        }
    }
    let (mut read, mut written) = (IndexSet::new(), IndexSet::from_iter(params.iter().copied()));
    visit(ops, &mut read, &mut written);
    read.difference(&written).copied().collect()
}

pub(super) type Captured = Rc<Names>;
