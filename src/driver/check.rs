//! Checking a net before it runs, and spelling the signature that checking infers.

use rustc_hash::FxHashSet;

use super::inputs::{self, Given, Known};
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, Error, Report, Severity};
use crate::frontend::specialize::Mode;
use crate::ir::{Builder, Limits};
use crate::net::Net;
use crate::net::proto::NetDef;
use crate::net::signature::{Axis, Port, Size};
use crate::ops::Dimensions;
use crate::ops::value::{Num, Val};
use crate::tensor::Tensor;

/// The most fields or items of one value that a signature spells out.
const MAX_SHOWN: usize = 8;

pub(crate) struct Checked {
    pub warnings: Vec<Report>,
    pub signature: String,
}

/// The warnings about a net that has just been lowered.
pub(crate) fn check(net: &Net) -> Result<Vec<Report>, Error> {
    let signature = net.signature().cloned().unwrap_or_default();
    Ok(Interface::unverified(net, signature).check(&[], &[])?.warnings)
}

impl Interface {
    /// Reports what is wrong for inputs like `samples`, or for any that the annotations allow.
    pub fn check(
        &self,
        samples: &[(String, Tensor)],
        constants: &[(String, Tensor)],
    ) -> Result<Checked, Error> {
        let given = self.stated_types(samples, constants).map_err(|errors| self.error(errors))?;
        self.judge(Typed::new(self, &given, Mode::Check))
    }

    /// The warnings before a run with `limits`.
    pub fn check_within(&self, limits: &Limits) -> Result<Vec<Report>, Error> {
        let given = self.stated_types(&[], &[]).map_err(|errors| self.error(errors))?;
        match Typed::within(limits, self, &given, Mode::Check) {
            Err(refusal) if refusal.is_final => Err(self.error(refusal.reports)),
            typed => Ok(self.judge(typed.map_err(Vec::from))?.warnings),
        }
    }

    fn judge(&self, typed: Result<Typed, Vec<Diagnostic>>) -> Result<Checked, Error> {
        let (reports, signature) = match typed {
            Ok(typed) => {
                let signature = self.spell(Some(&typed));
                (typed.reports, signature)
            }
            Err(reports) => (reports, self.spell(None)),
        };
        if self.signature.checked && reports.iter().any(Diagnostic::is_error) {
            return Err(self.error(reports));
        }
        let warnings = reports.into_iter().map(|report| as_warning(&self.net, report)).collect();
        Ok(Checked { warnings, signature })
    }

    /// What is known of the inputs before a run: for [`Typed::new`] with [`Mode::Check`].
    pub fn stated_types(
        &self,
        samples: &[(String, Tensor)],
        constants: &[(String, Tensor)],
    ) -> Result<Vec<Given>, Vec<Diagnostic>> {
        let mut bound = inputs::bind_tensors(self, samples.iter().map(|(name, it)| (&**name, it)))?;
        inputs::fill_in(&mut bound, inputs::bind_constants(self, constants)?);
        inputs::overlap(self, &bound).map_or(Ok(()), |error| Err(vec![error]))?;
        let dimensions = inputs::solve(self, &bound)?;
        let mut given = inputs::exact_types(&bound);

        let exact: FxHashSet<usize> = bound.iter().map(|input| input.port).collect();
        let initialised = if self.signature.globals.is_empty() {
            FxHashSet::default()
        } else {
            tested_blobs(self.net.def())
        };
        for (at, port) in self.ports().enumerate() {
            let starts_unset = self.is_global(at) && initialised.contains(&*port.blob);
            if !exact.contains(&at) && !starts_unset {
                let known = annotated_type(port, &dimensions).unwrap_or(Known::Nothing);
                given.push(Given { port: at, name: port.name.clone(), known });
            }
        }
        Ok(given)
    }

    /// As a `def` would start: `main(x: float32[N, 3], m) -> (y: float32[N])`.
    pub(crate) fn spell(&self, typed: Option<&Typed>) -> String {
        let list = |ports: &[Port], vals: fn(&Typed) -> &[Val]| {
            let spell_port = |(at, port): (usize, &Port)| {
                let inferred = typed.and_then(|typed| spell_type(&typed.b, &vals(typed)[at]));
                let stated = port.annotation.as_ref().map(ToString::to_string);
                let best = match inferred {
                    Some(inferred) if stated.is_none() || !inferred.contains('_') => Some(inferred),
                    _ => stated,
                };
                let default = if port.optional && self.signature.checked { " = ..." } else { "" };
                format!(
                    "{}{}{default}",
                    port.name,
                    best.map_or(String::new(), |it| format!(": {it}"))
                )
            };
            let is_given = |(at, port): &(usize, &Port)| {
                let is_written =
                    || typed.is_some_and(|typed| !matches!(vals(typed)[*at], Val::Unset));
                !port.optional || std::ptr::eq(ports, &self.signature.params[..]) || is_written()
            };
            ports.iter().enumerate().filter(is_given).map(spell_port).collect::<Vec<_>>().join(", ")
        };
        let name = Some(self.net.name()).filter(|name| !name.is_empty()).unwrap_or("net");
        let params = list(&self.signature.params, |typed| &typed.arguments);
        format!("{name}({params}) -> ({})", list(&self.signature.results, |typed| &typed.returned))
    }
}

pub(super) fn as_warning(net: &Net, report: Diagnostic) -> Report {
    Report::new(Diagnostic { severity: Severity::Warning, ..report }, net.sources().clone())
}

/// The blobs that an `IsSet` looks at: those with an initialiser.
pub(super) fn tested_blobs(net: &NetDef) -> FxHashSet<&str> {
    let (mut tested, mut pending) = (FxHashSet::default(), vec![net]);
    while let Some(net) = pending.pop() {
        for op in &net.op {
            tested.extend(op.input.iter().filter(|_| op.r#type() == "IsSet").map(String::as_str));
            pending.extend(op.subnets());
        }
    }
    tested
}

/// `None` if the rank is not stated.
pub(crate) fn annotated_type(port: &Port, solved: &Dimensions) -> Option<Known> {
    let annotation = port.annotation.as_ref()?;
    let replace = |name: &str| {
        let value = solved.0.get(name).and_then(|dim| dim.constant());
        Some(value.map_or_else(|| Size::Name(name.into()), Size::Const))
    };
    let sizes = annotation.axes.iter().enumerate().map(|(axis, stated)| match stated {
        Axis::Rest => None,
        Axis::Any => Some(Size::Name(format!("#{}.{axis}", port.name))),
        Axis::Size(Size::Const(..0)) => None,
        Axis::Size(size) => inputs::substitute(size, &replace),
    });
    Some(Known::Type(annotation.dtype.into(), sizes.collect::<Option<_>>()?))
}

/// `None` if nothing is known.
pub(super) fn spell_type(b: &Builder, val: &Val) -> Option<String> {
    spell_with(val, &|number| number.spell(b))
}

pub(super) fn spell_with(val: &Val, number: &dyn Fn(Num) -> String) -> Option<String> {
    let part = |val| spell_with(val, number).unwrap_or_else(|| "_".into());
    let joined = |parts: &mut dyn ExactSizeIterator<Item = String>| {
        let more = if parts.len() > MAX_SHOWN { ", ..." } else { "" };
        parts.take(MAX_SHOWN).collect::<Vec<_>>().join(", ") + more
    };
    Some(match val {
        Val::Num(it) => number(*it),
        Val::Tuple(items) => format!("({})", joined(&mut items.iter().map(part))),
        Val::List(items) => format!("[{}]", joined(&mut items.iter().map(part))),
        Val::Arena(parts) => part(parts.last()?),
        Val::Packed(rows) => part(rows),
        Val::Rows(item) => format!("list[{}]", part(item)),
        Val::Module(fields) if fields.len() > MAX_SHOWN || val.weight() > 2 * MAX_SHOWN => {
            "Module".into()
        }
        Val::Module(fields) => {
            format!(
                "Module({})",
                joined(&mut fields.iter().map(|(name, field)| format!("{name}: {}", part(field))))
            )
        }
        Val::None => "None".into(),
        Val::Maybe(val, _) => return spell_with(val, number),
        _ => return None,
    })
}
