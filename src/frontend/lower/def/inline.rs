//! Inlines a call of a function written in the language, and gathers what it returns.

use std::rc::Rc;

use super::call::Formal;
use super::code::{Blob, Label, Role};
use super::frame::{Frame, Slot, Variable};
use super::library::{Item, ModuleId};
use super::lowerer::Lowerer;
use super::scope::{Scope, Usage};
use super::sharing::{Binding, Holder, Share};
use super::value::{Const, Function, Given, Value};
use crate::diagnostic::{CallId, Diagnostic, Span, plural};
use crate::syntax::spelling;
use crate::syntax::tree::*;

/// The most calls in progress at once.
const MAX_CALL_DEPTH: usize = 1000;

/// How deep a function may call itself under conditions that are not constants.
const MAX_CHOSEN_DEPTH: usize = 12;

/// A call in progress. A function may be entered again with other functions as arguments, as in
/// `twice(lambda x: twice(f, x), x)`, since that can end.
pub(super) struct Active {
    def: DefId,
    functions: Vec<Function>,
    /// So may one with other constants.
    constants: Vec<Option<Value>>,
}

/// The `return`s of one call.
pub(super) struct Returns {
    pub end: Label,
    pub has_jumped: bool,
    /// The value of the only `return` that is reached.
    only: Option<Value>,
    /// Where several `return`s leave their values: a blob for each named result, or else one.
    blobs: Vec<Blob>,
    /// The number of values of the first `return` for which that is known.
    count: Option<(usize, Span)>,
    all_are_tuples: bool,
    with_value: Option<Span>,
    without_value: Option<Span>,
}

/// A function written in the language.
#[derive(Clone, Copy)]
pub(super) struct Source {
    pub def: DefId,
    pub module: ModuleId,
    pub closure: Option<usize>,
}

impl Lowerer<'_> {
    pub fn source(&self, function: Function) -> Option<Source> {
        match function {
            Function::TopLevel(def, module) => Some(Source { def, module, closure: None }),
            Function::Closure(index) => {
                let closure = &self.closures[index];
                let module = self.frames[closure.frame].module;
                Some(Source { def: closure.def, module, closure: Some(index) })
            }
            _ => None,
        }
    }

    pub fn inline(
        &mut self,
        function: Function,
        source: Source,
        given: Vec<Given>,
        span: Span,
    ) -> Value {
        let Some((arguments, rename)) = self.bind_parameters(source, given, span) else {
            return Value::Unknown;
        };
        self.inline_bound((function, source), &arguments, (None, rename), span)
    }

    /// The same with an argument for each parameter. A method leaves its first in `receiver`.
    pub fn inline_bound(
        &mut self,
        (function, source): (Function, Source),
        arguments: &[Given],
        (receiver, rename): (Option<Blob>, bool),
        span: Span,
    ) -> Value {
        let mut functions = vec![function];
        arguments.iter().for_each(|argument| functions_in(&argument.value, &mut functions));
        let constants =
            arguments.iter().map(|it| it.value.is_static().then(|| it.value.clone())).collect();
        let (call, raised) =
            (Active { def: source.def, functions, constants }, self.catching.raised.len());
        if let Some(error) = self.recursion(&call, span) {
            return if self.active.len() >= MAX_CALL_DEPTH {
                self.halt(error)
            } else {
                self.report(error)
            };
        }
        self.active.push(call);
        let def = &self.tree[source.def];
        let call = self.record_call(&def.name.name, &def.params, arguments, rename, span);
        let value = self.noting_call(span, |this| {
            this.in_dry_run(function, arguments, span, |this| {
                this.in_frame(Some(source.def), source.module, source.closure, Some(call), |this| {
                    this.frame_mut().receiver = receiver;
                    this.set_parameters(def, arguments);
                    this.body(def)
                })
            })
        });
        self.active.pop();
        self.pass_on_exception(raised, span);
        value
    }

    /// A value for each parameter, and whether the callee's blobs get a prefix.
    pub fn bind_parameters(
        &mut self,
        source: Source,
        given: Vec<Given>,
        span: Span,
    ) -> Option<(Vec<Given>, bool)> {
        let def = &self.tree[source.def];
        self.check_parameters(def)?;
        let formals = def.params.iter().map(|param| Formal {
            name: &param.name.name,
            is_optional: param.default.is_some(),
            takes_rest: param.splice == Splice::Positional,
            passing: param.passing,
        });
        let formals: Vec<_> = formals.collect();
        let (bound, rename) =
            self.bind(&def.name.name, Some(def.name.span), &formals, given, span)?;
        let arguments = bound
            .into_iter()
            .enumerate()
            .map(|(at, given)| given.or_else(|| self.default_of(source, at)));
        Some((arguments.collect::<Option<_>>()?, rename))
    }

    pub fn default_of(&mut self, source: Source, at: usize) -> Option<Given> {
        let (default, span) =
            self.tree[source.def].params[at].default.map(|it| (it, self.tree[it].span))?;
        let value = match source.closure {
            Some(closure) => self.closures[closure].defaults[at].clone()?,
            None => self.constant(source.module, default, span),
        };
        Some(Given::positional(value, span))
    }

    pub fn check_parameters(&mut self, def: &Def) -> Option<()> {
        let Some(param) = def.params.iter().find(|param| param.splice == Splice::Keywords) else {
            return Some(());
        };
        let error = Diagnostic::error("a function with `**` arguments cannot be used here")
            .at(param.name.span);
        self.report(error.help("name each parameter, with a default"));
        None
    }

    fn recursion(&mut self, call: &Active, span: Span) -> Option<Diagnostic> {
        self.spend(0, self.active.len() / 16, span);
        let is_too_deep = self.active.len() >= MAX_CALL_DEPTH;
        let repeats = |it: &Active| {
            it.def == call.def
                && (is_too_deep || it.functions == call.functions && !self.has_progressed(it, call))
        };
        let Some(start) = self.active.iter().rposition(repeats) else {
            let message = || format!("calls are nested past the limit of {MAX_CALL_DEPTH} levels");
            return is_too_deep.then(|| Diagnostic::error(message()).at(span));
        };
        let name = |call: &Active| format!("`{}`", spelling(&self.tree[call.def].name.name));
        let others: Vec<_> = self.active[start + 1..].iter().take(8).map(name).collect();
        let through = if others.is_empty() { "" } else { " through " };
        let message = format!("{} calls itself{through}{}", name(call), others.join(", "));
        let error = Diagnostic::error(message).at(span).label("recursive call");
        Some(error.help("calls are inlined, so write a loop, with a list as a stack if need be"))
    }

    /// Whether a constant has changed between two calls, and no run chooses whether the second is made.
    fn has_progressed(&self, outer: &Active, inner: &Active) -> bool {
        let differs = |pair: (&Option<Value>, &Option<Value>)| matches!(pair, (Some(old), Some(new)) if !old.is_same(new));
        let is_chosen = self.frame().conditions > 0 || self.frame().returns.has_jumped;
        outer.constants.iter().zip(&inner.constants).any(differs)
            && (!is_chosen || self.active.len() < MAX_CHOSEN_DEPTH)
    }

    pub fn record_call(
        &mut self,
        callee: &Name,
        params: &[Param],
        arguments: &[Given],
        rename: bool,
        span: Span,
    ) -> CallId {
        let arguments = params.iter().zip(arguments);
        let arguments =
            arguments.map(|(param, given)| (param.name.name.clone(), given.span)).collect();
        let callee = if callee.contains('$') { spelling(callee).into() } else { callee.clone() };
        self.spend(1, 0, span);
        let call = self.code.add_call((self.origin(span), callee), arguments, rename);
        self.spend_text(self.code.prefix_bytes(Some(call)), span);
        call
    }

    /// Lowers with the variables of `def`, or at the top level of `module` without one.
    pub fn in_frame(
        &mut self,
        def: Option<DefId>,
        module: ModuleId,
        closure: Option<usize>,
        call: Option<CallId>,
        lower: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        let tree = self.tree;
        let scope = def.map_or_else(Rc::default, |def| {
            self.scopes.entry(def).or_insert_with(|| Rc::new(Scope::of(tree, &tree[def]))).clone()
        });
        let is_python = self.library.module(module).script.is_some();
        let variables = scope.variables.iter().map(|(name, &usage)| {
            self.spend(0, 2, usage.span);
            self.spend_text(self.code.prefix_bytes(call) + name.len(), usage.span);
            let mut usage = Usage { is_cell: usage.is_cell && !is_python, ..usage };
            let (blob, slot) = if is_python {
                let blob = self.code.blob(Role::Local { name: name.clone(), call });
                (blob, Slot::Set(Value::Blob(blob)))
            } else if usage.is_nonlocal {
                usage.is_cell = true;
                self.enclosing(closure, name, usage.span)
            } else if usage.is_global {
                let blob = self.global(module, name, usage.span);
                (blob, Slot::Set(Value::Blob(blob)))
            } else {
                (self.code.blob(Role::Local { name: name.clone(), call }), Slot::Unset)
            };
            Variable { name: name.clone(), blob, usage, slot }
        });
        let variables = variables.collect();
        let results =
            def.filter(|def| matches!(tree[*def].results, Results::Named(_))).map(|def| {
                let results = tree[def].named_results().iter().map(|result| &result.name);
                results
                    .filter_map(|it| Some((scope.variables.get_index_of(&it.name)?, it.span)))
                    .collect()
            });
        let returns = Returns {
            end: self.code.label(),
            has_jumped: false,
            only: None,
            blobs: Vec::new(),
            count: None,
            all_are_tuples: true,
            with_value: None,
            without_value: None,
        };
        let (added, declared, loops, trail, history) = Default::default();
        let (index, caller) = (self.frames.len(), self.current);
        self.frames.push(Frame {
            def,
            module,
            is_python,
            is_function: false,
            captured: Rc::default(),
            classes: Vec::new(),
            handling: Vec::new(),
            has_try: false,
            receiver: None,
            call,
            closure,
            scope,
            variables,
            added,
            declared,
            results,
            returns,
            loops,
            conditions: 0,
            is_reachable: true,
            trail,
            history,
        });
        self.current = index;
        let value = lower(self);
        self.current = caller;
        // Only a closure in the result could read this frame again.
        if value.is_data() {
            self.frames.truncate(index.max(self.kept_frames));
        }
        value
    }

    /// The blob and the slot of the variable that `nonlocal` names in a closure.
    fn enclosing(&mut self, closure: Option<usize>, name: &Name, span: Span) -> (Blob, Slot) {
        let around =
            closure.map(|it| std::mem::replace(&mut self.current, self.closures[it].frame));
        let found = around.and_then(|_| self.find_variable(name));
        self.current = around.unwrap_or(self.current);
        match found.map(|(frame, index)| &self.frames[frame].variables[index]) {
            Some(variable) if matches!(variable.slot, Slot::Set(_)) => {
                (variable.blob, Slot::Set(Value::Blob(variable.blob)))
            }
            _ => {
                let message = format!(
                    "`{name}` must have a value in a function around this one, before the call"
                );
                (self.code.temporary(), Slot::Set(self.error(span, message)))
            }
        }
    }

    pub fn set_parameters(&mut self, def: &Def, arguments: &[Given]) {
        for (Param { name: Ident { name, span }, .. }, given) in def.params.iter().zip(arguments) {
            let index = self.variable(name, *span);
            self.store(index, &given.value, *span);
            let (callee, name) = (def.name.name.clone(), name.clone());
            let binding = Binding::Passed { callee, name, argument: given.span };
            let is_constant = matches!(given.value, Value::Const(_));
            let share = if is_constant { Share::Nothing } else { given.share.clone() };
            self.note_binding(index, share, binding, *span);
        }
    }

    /// Lowers the function of the current frame, whose parameters are set.
    pub fn body(&mut self, def: &Def) -> Value {
        let promise = self.expect_parameters(def);
        def.params.iter().for_each(|param| self.watch_variable(&param.name.name, param.name.span));
        let value = self.statements(def);
        let value = self.expect_results(promise, self.drafted_result(value));
        self.watch_results(def, &value);
        value
    }

    pub fn statements(&mut self, def: &Def) -> Value {
        if !self.frame().is_python {
            self.borrow_variables(def);
        }
        let start = self.code.ops.len();
        self.block(&def.body);
        if self.frame().is_reachable {
            self.give(None, Share::Nothing, def.name.span);
        }
        self.sharing.end_call(self.frame().returns.end);
        let Frame { returns, variables, is_python, has_try, .. } = &self.frames[self.current];
        if returns.has_jumped {
            self.code.land(start, returns.end, true);
            let may_differ = variables.iter().filter(|it| {
                it.usage.is_rewritten
                    && !(it.usage.is_global || it.usage.is_cell || *is_python || *has_try)
            });
            self.code.forget_on_return(start, &may_differ.map(|it| it.blob).collect());
        }
        self.returned_value(def)
    }

    /// Gives the function its own copy of each outer value that it changes a part of.
    fn borrow_variables(&mut self, def: &Def) {
        let scope = self.frame().scope.clone();
        let module = self.library.module(self.frame().module);
        for (name, usage) in &scope.borrowed {
            let is_value = match self.find_variable(name) {
                Some((frame, index)) => {
                    frame != self.current
                        && !self.frames[frame].variables[index].usage.is_global
                        && self.peek(name).is_some()
                }
                None => {
                    matches!(module.item(name), Some(Item::Constant { .. }))
                        && !module.globals.contains(name)
                }
            };
            if is_value {
                let share = self.share_of_name(name, usage.span);
                let value = self.name(name, usage.span);
                let index = self.variable(name, usage.span);
                self.store(index, &value, usage.span);
                let binding = Binding::Borrowed { callee: def.name.name.clone() };
                self.note_binding(index, share, binding, usage.span);
            }
        }
    }

    pub fn return_statement(&mut self, expr: Option<ExprId>, span: Span) {
        let named = self.frame().results.as_ref().map(Vec::len);
        let value = expr.map(|expr| {
            let mut value = self.expr_for(expr, named.filter(|count| *count > 1));
            let is_written_out = matches!(self.tree[expr].kind, ExprKind::Tuple(_));
            let found = match &value {
                Value::Const(Const::None) => Some(0),
                Value::Const(_) | Value::Function(_) => Some(1),
                _ => value.tuple_len(),
            };
            match (named, found) {
                (Some(1), _) if !is_written_out => {}
                (Some(named), Some(found)) if named != found => {
                    let (found, named) = (plural(found, "value"), plural(named, "result"));
                    value = self.error(
                        span,
                        format!("this returns {found}, but the function names {named}"),
                    );
                }
                (Some(0), None) => value = self.error(span, "the function names no results"),
                _ => {}
            }
            value
        });
        self.give(value, expr.map_or(Share::Nothing, |expr| self.share(expr)), span);
    }

    pub fn give_value(&mut self, value: Value, span: Span) {
        self.give(Some(value), Share::Nothing, span);
    }

    /// Ends the call with `value`, or with what a bare `return` gives.
    fn give(&mut self, value: Option<Value>, mut share: Share, span: Span) {
        let values = match (self.frame().results.clone(), value) {
            (Some(results), None) => {
                share = self.read_results(&results);
                results.iter().map(|&(index, span)| self.read(self.current, index, span)).collect()
            }
            (Some(results), Some(_)) if results.is_empty() => Vec::new(),
            (Some(results), Some(value)) if results.len() > 1 => {
                self.unpack(&value, results.len(), span)
            }
            (Some(_), Some(value)) => vec![value],
            (None, value) => {
                self.note_return(value.as_ref(), span);
                vec![value.unwrap_or(Value::NONE)]
            }
        };
        if let Some(receiver) = self.frame().receiver {
            let own = self.read(self.current, 0, span);
            self.write(receiver, &own, span);
        }
        let end = self.frame().returns.end;
        self.sharing.bind(Holder::Result(end), share);
        self.sharing.jump(end, false);
        let frame = self.frame();
        let is_last = frame.conditions == 0 && !frame.loops.iter().any(|state| state.has_exits());
        if is_last && frame.returns.blobs.is_empty() {
            self.frame_mut().returns.only = Some(as_one(values));
        } else {
            if frame.returns.blobs.is_empty() {
                self.frame_mut().returns.blobs = self.result_blobs();
            }
            for (blob, value) in self.frame().returns.blobs.clone().into_iter().zip(&values) {
                if !value.is_data() {
                    let message = "a function cannot be returned under a condition that is tested when the net runs";
                    self.error(span, message);
                }
                self.write(blob, value, span);
                self.note_made(blob, self.made(value), true);
            }
            if !is_last {
                self.leave_function(span);
            }
        }
        self.frame_mut().is_reachable = false;
    }

    fn result_blobs(&mut self) -> Vec<Blob> {
        let frame = &self.frames[self.current];
        let names = match &frame.results {
            Some(results) => {
                results.iter().map(|(it, _)| frame.variables[*it].name.clone()).collect()
            }
            None => vec!["out".into()],
        };
        names
            .into_iter()
            .map(|name| self.code.blob(Role::Local { name, call: frame.call }))
            .collect()
    }

    /// Holds a `return` of a function with unnamed results against the ones before it.
    fn note_return(&mut self, value: Option<&Value>, span: Span) {
        if self.frame().is_python {
            // Python's function may give anything on each path.
            let returns = &mut self.frame_mut().returns;
            (returns.all_are_tuples, returns.with_value) = (false, Some(span));
            return;
        }
        let returns = &mut self.frame_mut().returns;
        returns.all_are_tuples &= value.is_some_and(|value| value.tuple_len().is_some());
        let count = match value {
            None => {
                returns.without_value.get_or_insert(span);
                return;
            }
            Some(Value::Const(Const::None) | Value::Unknown) => return,
            Some(Value::Const(_)) => Some(1),
            Some(value) => value.tuple_len(),
        };
        returns.with_value.get_or_insert(span);
        let Some(count) = count else { return };
        let (first, place) = *returns.count.get_or_insert((count, span));
        if first != count {
            let (count, first) = (plural(count, "value"), plural(first, "value"));
            let error = Diagnostic::error(format!(
                "this returns {count}, but another `return` gives {first}"
            ));
            self.report(error.at(span).related(place, format!("returns {first}")));
        }
    }

    fn returned_value(&mut self, def: &Def) -> Value {
        let frame = &mut self.frames[self.current];
        let returns = &mut frame.returns;
        if let Some(value) = returns.only.take() {
            return value;
        }
        if let (Some(with), Some(without)) = (returns.with_value, returns.without_value) {
            if frame.scope.is_broken {
                return Value::Unknown;
            }
            let name = spelling(&def.name.name);
            let label =
                if without == def.name.span { "its end can be reached" } else { "returns nothing" };
            let error =
                Diagnostic::error(format!("`{name}` does not return a value on every path"));
            return self.report(error.at(without).label(label).related(with, "returns a value"));
        }
        match (&frame.results, &returns.blobs[..]) {
            (Some(results), _) if results.is_empty() => Value::NONE,
            (_, []) => Value::Unknown,
            (Some(_), blobs) => as_one(blobs.iter().copied().map(Value::Blob).collect()),
            (None, _) if returns.with_value.is_none() && self.errors.is_empty() => Value::NONE,
            (None, &[blob, ..]) => {
                let count = returns.count.filter(|_| returns.all_are_tuples);
                self.spread(blob, count.map(|(count, _)| count), def.name.span)
            }
        }
    }
}

/// A function's results as the value of its call.
pub(super) fn as_one(mut results: Vec<Value>) -> Value {
    if results.len() > 1 { Value::tuple(results) } else { results.pop().unwrap_or(Value::NONE) }
}

fn functions_in(value: &Value, found: &mut Vec<Function>) {
    match value {
        Value::Function(function) => found.push(*function),
        Value::Sequence(sequence) if !sequence.is_data => {
            sequence.items.iter().for_each(|item| functions_in(item, found));
        }
        _ => {}
    }
}
