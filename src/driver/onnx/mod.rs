//! A net as an ONNX model: which of its ports become inputs, constants and outputs.

#[cfg(test)]
mod tests;

use rustc_hash::{FxHashMap, FxHashSet};

use super::assumed::{Floats, Sizes, specialize_for};
use super::inputs::{self, Given, Known};
use super::interface::Interface;
use super::results::Slot;
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, Error, Origin, Report, Severity};
use crate::export::onnx::{self, Ports};
use crate::net::Net;
use crate::net::signature::Size;
use crate::onnx::Model;
use crate::tensor::Tensor;

/// The model, and the warnings.
pub(crate) fn export(
    interface: &Interface,
    samples: &[(String, Tensor)],
    constants: &[(String, Tensor)],
) -> Result<(Model, Vec<Report>), Error> {
    let refuse = |error| interface.error(vec![error]);
    let mut warnings = interface.check(samples, constants)?.warnings;
    let mut typed = specialize(interface, samples, constants)?;
    let outputs = output_names(&typed.results.slots).map_err(refuse)?;
    typed.body.results.truncate(outputs.len());
    let body = typed.optimize(&|_| None, true).map_err(refuse)?;

    let Typed { b, inputs, symbols, reports: failures, sources, .. } = typed;
    let ports = Ports { name: interface.net.name().into(), inputs, symbols, outputs };
    let (model, reports) = onnx::export(&b, body, &ports).map_err(|it| interface.error(it))?;
    // These are on paths that a run may not take.
    for report in failures.into_iter().chain(reports) {
        let report = Diagnostic { severity: Severity::Warning, ..report };
        if warnings.iter().all(|earlier| earlier.diagnostic != report) {
            warnings.push(Report::new(report, sources.clone()));
        }
    }
    Ok((model, warnings))
}

fn specialize(
    interface: &Interface,
    samples: &[(String, Tensor)],
    constants: &[(String, Tensor)],
) -> Result<Typed, Error> {
    let refuse = |errors| interface.error(errors);
    let fixed = inputs::bind_constants(interface, constants).map_err(refuse)?;
    let settled = inputs::solve(interface, &fixed).map_err(refuse)?;
    let values: FxHashMap<_, _> =
        fixed.iter().map(|it| (&*it.name, it.value.zip(Some(it.of.strength)))).collect();
    let supplied = [samples, constants].concat();
    let ports: FxHashSet<usize> =
        supplied.iter().filter_map(|(name, _)| Some(interface.find(name)?.port)).collect();
    let is_supplied = |port| ports.contains(&port);
    for (at, port) in interface.ports().enumerate().skip(interface.signature.params.len()) {
        let is_written = interface.written.contains(&port.blob);
        if is_written || (interface.free.contains(&port.blob) && !is_supplied(at)) {
            return Err(refuse(vec![global(interface, at, is_written)]));
        }
    }

    let size = |name: &str| {
        let value = settled.0.get(name).and_then(|dim| dim.constant());
        Some(value.map_or_else(|| Size::Name(name.into()), Size::Const))
    };
    let exact = |given: &Given| {
        let known = match (values.get(&*given.name), &given.known) {
            (Some(&Some((array, strength))), _) => Known::Value(array.clone(), strength),
            (_, Known::Type(dtype, sizes)) => Known::Type(
                *dtype,
                sizes.iter().flat_map(|it| inputs::substitute(it, &size)).collect(),
            ),
            (_, known) => known.clone(),
        };
        Given { known, ..given.clone() }
    };
    // A parameter that has a default and no sample keeps its default.
    let is_input = |it: &&Given| !interface.port(it.port).optional || is_supplied(it.port);
    let build = |given: &[Given]| {
        Typed::portable(interface, &Vec::from_iter(given.iter().filter(is_input).map(exact)))
    };
    Ok(specialize_for(interface, &supplied, Sizes::Any, Floats::Narrow, build)?.0)
}

fn global(interface: &Interface, port: usize, is_written: bool) -> Diagnostic {
    let port = interface.port(port);
    let error = Diagnostic::error(format!("cannot export the global `{}`", port.name))
        .note("an ONNX model keeps nothing from one run to the next")
        .help(match is_written {
            true => "make it a parameter and a result",
            false => "make it a parameter, or give it a value with `--const`",
        });
    Diagnostic { origin: first_mention(&interface.net, &port.blob), ..error }
}

fn first_mention(net: &Net, blob: &String) -> Option<Origin> {
    let mut pending: Vec<_> = net.def().op.iter().rev().collect();
    while let Some(op) = pending.pop() {
        let origin = net.origin(op);
        if origin.is_some() && (op.input.contains(blob) || op.output.contains(blob)) {
            return origin;
        }
        pending.extend(op.subnets().flat_map(|net| net.op.iter().rev()));
    }
    None
}

/// A list is one sequence for each tensor in an item.
fn output_names(slots: &[Slot]) -> Result<Vec<String>, Diagnostic> {
    let mut names = Vec::new();
    for slot in slots {
        match slot {
            Slot::Tensor(name, _) | Slot::Splatted(name, _) => names.push(name.to_string()),
            Slot::Rows { name, item } => {
                names.extend(output_names(item)?.iter().map(|suffix| format!("{name}{suffix}")))
            }
            Slot::Maybe(inner) => {
                let listed = inputs::listing(output_names(inner)?.iter().map(String::as_str));
                return Err(Diagnostic::error(format!(
                    "cannot export {listed}: only some runs set it"
                )));
            }
            Slot::Marker(_) => {}
        }
    }
    match names.is_empty() {
        true => Err(Diagnostic::error("cannot export a net that has no results")),
        false => Ok(names),
    }
}
