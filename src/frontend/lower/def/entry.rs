//! Lowers the function that a net is made of, whose parameters and results become its ports.

use rustc_hash::FxHashSet;

use super::annotation::stated_results;
use super::code::{Arg, Op, Role, height};
use super::finish::{Terminal, Terminals, finish};
use super::library::{Item, Library, MAIN, ModuleId};
use super::lowerer::Lowerer;
use super::sharing::Holder;
use super::value::{Given, Value};
use crate::diagnostic::{Diagnostic, SourceMap, Span, recurse};
use crate::frontend::lower::Externs;
use crate::ir::MAX_STEPS;
use crate::net::Net;
use crate::syntax::spelling;
use crate::syntax::tree::*;

impl Library {
    /// `None` if there are errors, now or when the files were defined.
    pub fn create_net(
        &self,
        entry: &str,
        externs: &Externs,
        sources: &SourceMap,
        reports: &mut Vec<Diagnostic>,
    ) -> Option<Net> {
        let start = || Lowerer::new(self, externs, sources);
        let ((mut lowerer, terminals), def) = match self.module(MAIN).item(entry) {
            Some(&Item::Function(def, module)) => (Lowerer::lower_entry(start, def, module), def),
            Some(&Item::Python { ref module, def: Some(def), .. }) if !self.has_errors => {
                let mut lowerer = start();
                let terminals = lowerer.python_entry(module, def);
                ((lowerer, terminals), def)
            }
            _ => {
                if !self.module(MAIN).is_broken && !self.defines(entry) || !self.has_errors {
                    let error = Diagnostic::error(format!("there is no function called `{entry}`"));
                    reports.push(error.suggest(entry, self.names()));
                }
                return None;
            }
        };
        lowerer.check_size(self.tree[def].name.span);
        let is_sound = lowerer.errors.is_empty() && !self.has_errors;
        reports.append(&mut lowerer.errors);
        reports.append(&mut lowerer.warnings);
        is_sound.then(|| finish(entry, lowerer.code, terminals, sources))
    }
}

/// About what an operator of a net takes.
const OPERATOR_BYTES: usize = 500;

/// How many operators there are, and how many of them are differentiated.
fn count(ops: &[Op]) -> [usize; 2] {
    let [mut all, mut differentiated] = [ops.len(), 0];
    for op in ops.iter().filter(|op| op.height > 0) {
        for (_, arg) in &op.args {
            let Arg::Net(inner) = arg else { continue };
            let [inside, deeper] = recurse(|| count(inner));
            all += inside;
            differentiated +=
                if ["Grad", "Vjp", "Jvp", "Jacobian"].contains(&op.kind) { inside } else { deeper };
        }
    }
    [all, differentiated]
}

impl Lowerer<'_> {
    /// Refuses a net that is too large to plan, before it takes its memory. Most operators take a
    /// step to read and one to write, and their derivatives at least as many again.
    fn check_size(&mut self, span: Span) {
        let ([all, differentiated], most) = (count(&self.code.ops), MAX_STEPS / 2);
        if all + differentiated > most {
            let message = format!(
                "inlining and unrolling take this program past the limit of {most} operators"
            );
            let note = "one that is differentiated counts twice";
            let help = "a loop over `range` compiles its body once";
            self.halt(Diagnostic::error(message).at(span).note(note).help(help));
        } else if let Err(fault) = self.library.limits.heed(all * OPERATOR_BYTES) {
            self.halt(Diagnostic::caused(&fault.into_cause()).at(span));
        }
    }

    pub fn entry(&mut self, id: DefId, module: ModuleId) -> Terminals {
        let def = &self.tree[id];
        let (mut params, mut results) = (Vec::new(), Vec::new());
        self.in_frame(Some(id), module, None, None, |this| {
            this.start_checks(def.name.span);
            this.find_rules();

            params.extend(def.params.iter().filter_map(|param| this.entry_parameter(param)));
            results = this.entry_results(id);
            Value::NONE
        });
        for (name, blob) in &self.globals {
            self.sharing.read(Holder::Variable(*blob), name);
        }
        if !self.python_uses.is_empty() {
            self.python_modules();
        }
        let height = height(&self.code.ops).max(height(&self.code.preamble));
        self.check_height(height, def.name.span);
        let globals = self.globals.iter().map(|(name, &blob)| Terminal {
            name: name.to_string(),
            blob,
            annotation: None,
            optional: false,
        });
        Terminals { params, results, globals: globals.collect(), is_python: false }
    }

    fn entry_parameter(&mut self, param: &Param) -> Option<Terminal> {
        let Ident { name, span } = &param.name;
        if param.splice != Splice::None {
            self.error(*span, "each input of a net needs a name, so the entry cannot take `*`");
        }
        let index = self.variable(name, *span);
        let blob = self.frame().variables[index].blob;
        if let Some(default) = param.default {
            let span = self.tree[default].span;
            let value = self.constant(self.frame().module, default, span);
            if !value.is_data() {
                self.store(index, &value, span);
                return None;
            }
            self.unless_set(blob, span, |this| this.write(blob, &value, span));
        }
        self.written(index, *span);
        let annotation = param.annotation.as_ref().and_then(|it| self.annotation(it));
        Some(Terminal {
            name: spelling(name).into(),
            blob,
            annotation,
            optional: param.default.is_some(),
        })
    }

    /// Calls what the decorators have made of the entry.
    fn decorated_entry(&mut self, id: DefId) -> Value {
        let (def, module) = (&self.tree[id], self.frame().module);
        let (function, span) = (self.top_level_function(id, module), def.name.span);
        let values =
            Vec::from_iter(def.params.iter().map(|it| self.name(&it.name.name, it.name.span)));
        match function {
            Value::Blob(callee) => self.call_value(callee, &values, span),
            _ => match self.callable(&function, span) {
                Some(function) => self.call(
                    function,
                    values.into_iter().map(|it| Given::positional(it, span)).collect(),
                    span,
                    None,
                ),
                None => Value::Unknown,
            },
        }
    }

    /// Lowers the body, and leaves each result in a blob of its own.
    fn entry_results(&mut self, id: DefId) -> Vec<Terminal> {
        let def = &self.tree[id];
        let stated = stated_results(def).into_iter();
        let mut ports: Vec<_> =
            stated.map(|(name, it)| (name, it.and_then(|it| self.annotation(it)))).collect();
        let span = def.name.span;
        let value =
            if def.decorators.is_empty() { self.body(def) } else { self.decorated_entry(id) };
        let values = match (&def.results, value.tuple_len()) {
            (Results::Unstated, _) if value.is_none() || matches!(value, Value::Unknown) => {
                Vec::new()
            }
            (Results::Unstated, Some(count)) => {
                ports.extend((0..count).map(|at| (format!("out{at}").into(), None)));
                self.unpack(&value, count, span)
            }
            (Results::Unstated, None) => {
                ports.push(("out".into(), None));
                vec![value]
            }
            _ if ports.len() > 1 => self.unpack(&value, ports.len(), span),
            _ => vec![value],
        };
        let (mut taken, is_alone) = (FxHashSet::default(), values.len() == 1);
        let results = ports.into_iter().zip(values).map(|((name, annotation), value)| {
            let is_named_so =
                |role: &Role| matches!(role, Role::Local { name: it, call: None } if *it == name);
            let blob = match value {
                Value::Blob(blob) if is_named_so(self.code.role(blob)) && taken.insert(blob) => {
                    blob
                }
                _ => self.code.blob(Role::Local { name: name.clone(), call: None }),
            };
            if !value.is_data() {
                let what = value.describe();
                let error = Diagnostic::error(format!(
                    "a result of a net must be data, but `{name}` is {what}"
                ))
                .at(span);
                self.report(match value {
                    Value::Function(_) => error.help("call it, as in `f(x)` or `grad(f)(x)`"),
                    _ => error,
                });
            }
            if !matches!(value, Value::Blob(value) if is_alone && self.code.redirect(value, blob)) {
                self.write(blob, &value, span);
            }
            Terminal { name: spelling(&name).into(), blob, annotation, optional: false }
        });
        results.collect()
    }
}
