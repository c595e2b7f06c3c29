//! The type of whatever each operator of a net writes, as far as checking can tell.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::check::{as_warning, spell_type};
use super::inputs::{Given, Known};
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, Error, Report, Severity};
use crate::frontend::specialize::{Mode, Write};
use crate::ir::Limits;
use crate::net::proto::OperatorDef;
use crate::tensor::Tensor;

#[derive(Default)]
pub(crate) struct Shapes {
    /// Why some types are missing.
    pub warnings: Vec<Report>,
    inputs: Vec<Option<String>>,
    /// An unrolled loop may give a blob another type on each trip.
    written: FxHashMap<(*const OperatorDef, String), IndexSet<String>>,
}

impl Interface {
    /// Fails only if the samples or the constants do not fit the annotations.
    pub fn shapes(
        &self,
        samples: &[(String, Tensor)],
        constants: &[(String, Tensor)],
    ) -> Result<Shapes, Error> {
        let given = self.with_defaults(samples, constants)?;
        let Typed { b, arguments, writes, reports, .. } = match Typed::watched(self, &given) {
            Ok(typed) => typed,
            Err(reports) => return Ok(Shapes::none(&self.error(reports))),
        };
        let mut shapes = Shapes {
            warnings: reports.into_iter().map(|report| as_warning(&self.net, report)).collect(),
            inputs: arguments.iter().map(|val| spell_type(&b, val)).collect(),
            written: FxHashMap::default(),
        };
        for Write { operator, blob, val, .. } in writes.into_iter().filter(|it| !it.is_read) {
            shapes.written.entry((operator, blob)).or_default().extend(spell_type(&b, &val));
        }
        Ok(shapes)
    }

    /// The warnings about a run on exactly these inputs, which will report its own errors.
    pub fn warnings_for(
        &self,
        inputs: &[(String, Tensor)],
        constants: &[(String, Tensor)],
        limits: &Limits,
    ) -> Result<Vec<Report>, Error> {
        let given = self.with_defaults(inputs, constants).ok();
        let reports = match given.map(|given| Typed::within(limits, self, &given, Mode::Check)) {
            Some(Ok(typed)) => typed.reports,
            Some(Err(refusal)) if refusal.is_final => return Err(self.error(refusal.reports)),
            _ => Vec::new(),
        };
        let warnings = reports.into_iter().filter(|report| !report.is_error());
        Ok(warnings.map(|report| as_warning(&self.net, report)).collect())
    }

    /// A parameter of which nothing is known takes its default.
    fn with_defaults(
        &self,
        samples: &[(String, Tensor)],
        constants: &[(String, Tensor)],
    ) -> Result<Vec<Given>, Error> {
        let mut given =
            self.stated_types(samples, constants).map_err(|errors| self.error(errors))?;
        let has_default = |port| self.signature.checked && self.port(port).optional;
        given.retain(|it| !(matches!(it.known, Known::Nothing) && has_default(it.port)));
        Ok(given)
    }
}

impl Shapes {
    /// Those of a net that cannot be checked.
    pub fn none(cause: &Error) -> Self {
        let warn = |Report { diagnostic, sources }: &Report| {
            let warning = Diagnostic { severity: Severity::Warning, ..diagnostic.clone() };
            Report::new(warning.note("so no shapes are inferred"), sources.clone())
        };
        Self { warnings: cause.reports().iter().map(warn).collect(), ..Self::default() }
    }

    /// The type of the port at this position among [`Interface::ports`].
    pub fn input(&self, port: usize) -> Option<&str> {
        self.inputs.get(port)?.as_deref()
    }

    /// The type of `blob` after `op`, which is one of the interface's own net.
    pub fn of(&self, op: &OperatorDef, blob: &str) -> Option<String> {
        let types = self.written.get(&(op as *const _, blob.into()))?;
        Some(Vec::from_iter(types.iter().map(String::as_str)).join(" | "))
    }
}
