//! The type of whatever each operator of a net writes, as far as checking can tell.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::check::{as_warning, spell_type};
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, Error, Report, Severity};
use crate::net::proto::OperatorDef;
use crate::specialize::Write;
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
        let given = self.stated_types(samples, constants).map_err(|errors| self.error(errors))?;
        let Typed { b, arguments, writes, reports, .. } = match Typed::watched(self, &given) {
            Ok(typed) => typed,
            Err(reports) => return Ok(Shapes::none(&self.error(reports))),
        };
        let mut shapes = Shapes {
            warnings: reports.into_iter().map(|report| as_warning(&self.net, report)).collect(),
            inputs: arguments.iter().map(|val| spell_type(&b, val)).collect(),
            written: FxHashMap::default(),
        };
        for Write { operator, blob, val } in writes {
            shapes.written.entry((operator, blob)).or_default().extend(spell_type(&b, &val));
        }
        Ok(shapes)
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
