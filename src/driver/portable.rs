//! What exports for other runtimes have in common: constants go into the model, and results have fixed names.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::inputs::{self, Given, Known};
use super::interface::Interface;
use super::results::Slot;
use crate::diagnostic::{Diagnostic, Error, Report, Severity, SourceMap};
use crate::net::signature::Size;
use crate::ops::Dimensions;
use crate::tensor::Tensor;

/// The samples and the constants.
pub(super) struct Supplied<'s> {
    interface: &'s Interface,
    pub tensors: Vec<(String, Tensor)>,
    pub ports: FxHashSet<usize>,
    values: FxHashMap<String, Known>,
    /// The dimensions that the constants fix.
    settled: Dimensions,
}

impl<'s> Supplied<'s> {
    pub fn new(
        interface: &'s Interface,
        samples: &[(String, Tensor)],
        constants: &[(String, Tensor)],
    ) -> Result<Self, Error> {
        let refuse = |errors| interface.error(errors);
        let fixed = inputs::bind_constants(interface, constants).map_err(refuse)?;
        let settled = inputs::solve(interface, &fixed).map_err(refuse)?;
        let values =
            inputs::exact_types(&fixed).into_iter().map(|it| (it.name, it.known)).collect();
        let tensors = [samples, constants].concat();
        let ports =
            tensors.iter().filter_map(|(name, _)| Some(interface.find(name)?.port)).collect();
        Ok(Self { interface, tensors, ports, values, settled })
    }

    /// What to specialise for, of the types that have been assumed.
    pub fn inputs(&self, assumed: &[Given]) -> Vec<Given> {
        let size = |name: &str| {
            let value = self.settled.0.get(name).and_then(|dim| dim.constant());
            Some(value.map_or_else(|| Size::Name(name.into()), Size::Const))
        };
        let exact = |given: &Given| {
            let known = match (self.values.get(&given.name), &given.known) {
                (None, Known::Type(dtype, sizes)) => Known::Type(
                    *dtype,
                    sizes.iter().flat_map(|it| inputs::substitute(it, &size)).collect(),
                ),
                (value, known) => value.unwrap_or(known).clone(),
            };
            Given { known, ..given.clone() }
        };
        // A parameter that has a default and no sample keeps its default.
        let is_input =
            |it: &&Given| !self.interface.port(it.port).optional || self.ports.contains(&it.port);
        assumed.iter().filter(is_input).map(exact).collect()
    }
}

/// Adds reports of what is on paths that a run may not take.
pub(super) fn warn_of(
    reports: impl Iterator<Item = Diagnostic>,
    sources: &Arc<SourceMap>,
    warnings: &mut Vec<Report>,
) {
    for report in reports {
        let report = Diagnostic { severity: Severity::Warning, ..report };
        if warnings.iter().all(|earlier| earlier.diagnostic != report) {
            warnings.push(Report::new(report, sources.clone()));
        }
    }
}

/// A list is one for each tensor in an item, which `of_items` names from the list and the field.
pub(super) fn result_names(
    slots: &[Slot],
    of_items: &dyn Fn(&str, &str) -> String,
) -> Result<Vec<String>, Diagnostic> {
    let mut names = Vec::new();
    for slot in slots {
        match slot {
            Slot::Tensor(name, _) | Slot::Splatted(name, _) => names.push(name.to_string()),
            Slot::Rows { name, item } => names
                .extend(result_names(item, of_items)?.iter().map(|field| of_items(name, field))),
            Slot::Maybe(inner) => {
                let listed =
                    inputs::listing(result_names(inner, of_items)?.iter().map(String::as_str));
                return Err(Diagnostic::error(format!(
                    "cannot export {listed}: only some runs set it"
                )));
            }
            Slot::Marker(_) => {}
        }
    }
    Ok(names)
}
