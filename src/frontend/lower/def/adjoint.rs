//! Calls, under differentiation, of functions that have an `adjoint` rule.

use rustc_hash::FxHashMap;

use super::code::{Arg, Blob};
use super::inline::Source;
use super::library::{Item, ModuleId};
use super::lowerer::Lowerer;
use super::names::predefined;
use super::transform::with_body;
use super::value::{Function, Given, Value};
use crate::diagnostic::{Diagnostic, Span, plural};
use crate::syntax::tree::*;

#[derive(Default)]
pub(super) struct Rules {
    by_function: FxHashMap<Function, Source>,
    /// How many times the code at this point will be differentiated. A rule is differentiated once
    /// less than its call, which ends a rule that calls its own function.
    pub order: usize,
    /// The rules being lowered, with the order of each one's call.
    open: Vec<(Function, usize)>,
}

impl Rules {
    /// Whether no call at this point can have a rule.
    pub fn are_idle(&self) -> bool {
        self.by_function.is_empty() || self.order == 0 && self.open.is_empty()
    }
}

impl Lowerer<'_> {
    pub fn find_rules(&mut self) {
        for (at, module) in self.library.modules.iter().enumerate() {
            for &def in &module.rules {
                let Ident { name, span } = &self.tree[def].name;
                let function = match (module.item(name), predefined(name, self.externs)) {
                    (Some(&Item::Function(def, module)), _) => Function::TopLevel(def, module),
                    (
                        None,
                        Some(Value::Function(it @ (Function::Operator(_) | Function::Extern(_)))),
                    ) => it,
                    (Some(Item::Missing), _) => continue,
                    _ if module.is_broken => continue,
                    _ => {
                        let error = Diagnostic::error(format!(
                            "there is no function called `{name}` for this rule"
                        ));
                        self.report(
                            error.at(*span).suggest(name, module.items.keys().map(|it| &**it)),
                        );
                        continue;
                    }
                };
                self.check_rule(function, &self.tree[def]);
                let rule = Source { def, module: ModuleId(at), closure: None };
                if let Some(first) = self.rules.by_function.insert(function, rule) {
                    let error =
                        Diagnostic::error(format!("`{name}` has two `adjoint` rules")).at(*span);
                    self.report(error.related(self.tree[first.def].name.span, "the first rule"));
                }
            }
        }
    }

    fn check_rule(&mut self, function: Function, rule: &Def) {
        let Ident { name, span } = &rule.name;
        if rule.named_results().is_empty() {
            let error =
                Diagnostic::error("an `adjoint` rule must name the function's results").at(*span);
            self.report(error.help(format!("write `adjoint {name}(x) -> (y):`, and use `dy`")));
        }
        let def = self.source(function).map(|source| &self.tree[source.def]);
        if let Some(def) = def.filter(|def| def.params.len() != rule.params.len()) {
            let (own, theirs) = (plural(rule.params.len(), "parameter"), def.params.len());
            let error =
                Diagnostic::error(format!("this rule has {own}, but `{name}` has {theirs}"));
            self.report(error.at(*span).related(def.name.span, "the function"));
        }
    }

    pub fn rule_for(&self, function: Function) -> Option<Source> {
        let Rules { by_function, order, open } = &self.rules;
        // A rule that differentiates its own function gets the derivative of the body.
        let is_open = || open.iter().any(|(other, outer)| *other == function && outer <= order);
        by_function.get(&function).copied().filter(|_| *order > 0 && !is_open())
    }

    pub fn call_with_rule(
        &mut self,
        function: Function,
        rule: Source,
        mut given: Vec<Given>,
        span: Span,
        wanted: Option<usize>,
    ) -> Value {
        let is_input = |given: &Given| given.value.is_data() && !given.value.is_static();
        let chosen: Vec<_> = (0..given.len()).filter(|at| is_input(&given[*at])).collect();
        let (inputs, params) = self.pass(&mut given, &chosen);
        let signature = self.source(function).unwrap_or(rule);
        let Some((arguments, _)) = self.bind_parameters(signature, given.clone(), span) else {
            return Value::Unknown;
        };
        let (body, result, value) =
            self.body_net(span, |this| this.call_plainly(function, given, span, wanted));
        let def = &self.tree[rule.def];
        let results = def.named_results().len();
        if let Some(count) = value.tuple_len().filter(|count| *count != results) {
            let (name, results) = (&def.name.name, plural(results, "result"));
            return self.error(
                def.name.span,
                format!("this rule names {results}, but `{name}` has {count}"),
            );
        }
        let [values, seeds] = [(); 2].map(|()| self.code.temporaries(results));
        let gradients = self.code.temporaries(params.len());
        let blobs =
            Blobs { params: &params, values: &values, seeds: &seeds, gradients: &gradients };

        let active = std::mem::take(&mut self.active);
        self.rules.open.push((function, self.rules.order));
        self.rules.order -= 1;
        let (adjoint, ()) = self.capture(|this| this.rule(rule, &arguments, &blobs, span));
        self.rules.order += 1;
        self.rules.open.pop();
        self.active = active;

        let op = with_body(self.op("CustomGrad", &inputs, &[], span), body, params, result)
            .with("adjoint", Arg::Net(adjoint))
            .with("values", Arg::Blobs(values))
            .with("seeds", Arg::Blobs(seeds))
            .with("gradients", Arg::Blobs(gradients));
        let output = self.produce(op);
        self.spread(output, value.tuple_len(), span)
    }

    /// Lowers a rule as a function whose results are the gradients of its parameters.
    fn rule(&mut self, rule: Source, arguments: &[Given], blobs: &Blobs, span: Span) {
        let def = &self.tree[rule.def];
        let call = self.record_call(&def.name.name, &def.params, arguments, true, span);
        self.in_frame(Some(rule.def), rule.module, None, Some(call), |this| {
            this.set_parameters(def, arguments);
            for ((result, value), seed) in
                def.named_results().iter().zip(blobs.values).zip(blobs.seeds)
            {
                this.start(&result.name, "", &Value::Blob(*value));
                this.start(&result.name, "d", &Value::Blob(*seed));
            }
            let (mut results, mut targets) = (Vec::new(), Vec::new());
            for (param, argument) in def.params.iter().zip(arguments) {
                let gradient = blobs.gradient(&argument.value);
                let zeros = gradient.clone().unwrap_or(Value::int(0));
                results.push((this.start(&param.name, "d", &zeros), param.name.span));
                targets.push(gradient);
            }
            this.frame_mut().results = Some(results);
            let value = this.statements(def);
            let values = if targets.len() > 1 {
                this.unpack(&value, targets.len(), span)
            } else {
                vec![value]
            };
            for (target, value) in targets.iter().zip(&values) {
                this.write_gradient(target.as_ref(), value, def.name.span);
            }
            Value::NONE
        });
    }

    fn start(&mut self, name: &Ident, prefix: &str, value: &Value) -> usize {
        let index = self.variable(&format!("{prefix}{}", name.name).into(), name.span);
        self.store(index, value, name.span);
        index
    }

    fn write_gradient(&mut self, target: Option<&Value>, value: &Value, span: Span) {
        match target {
            Some(Value::Blob(blob)) => self.write(*blob, value, span),
            Some(Value::Sequence(targets)) => {
                for (target, value) in
                    targets.items.iter().zip(self.unpack(value, targets.items.len(), span))
                {
                    self.write_gradient(Some(target), &value, span);
                }
            }
            _ => {}
        }
    }
}

/// The blobs through which `CustomGrad` talks to its rule.
struct Blobs<'a> {
    params: &'a [Blob],
    values: &'a [Blob],
    seeds: &'a [Blob],
    gradients: &'a [Blob],
}

impl Blobs<'_> {
    /// Where the gradient of an argument goes. That of `*rest` is a tuple, and a constant has none.
    fn gradient(&self, argument: &Value) -> Option<Value> {
        match argument {
            Value::Blob(blob) => Some(Value::Blob(
                self.gradients[self.params.iter().position(|param| param == blob)?],
            )),
            Value::Sequence(rest) => Some(Value::tuple(
                rest.items.iter().map(|it| self.gradient(it).unwrap_or(Value::int(0))),
            )),
            _ => None,
        }
    }
}
