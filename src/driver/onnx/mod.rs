//! A net as an ONNX model: which of its ports become inputs, constants and outputs.

#[cfg(test)]
mod tests;

use super::assumed::{Sizes, Widths, specialize_for};
use super::inputs::Given;
use super::interface::Interface;
use super::portable::{Supplied, result_names, warn_of};
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, Error, Origin, Report};
use crate::export::onnx::{self, Ports};
use crate::net::Net;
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
    let outputs = result_names(&typed.results.slots, &|list, field| format!("{list}{field}"));
    let outputs = outputs.map_err(refuse)?;
    if outputs.is_empty() {
        return Err(refuse(Diagnostic::error("cannot export a net that has no results")));
    }
    typed.body.results.truncate(outputs.len());
    let body = typed.optimize(&|_| None, true).map_err(refuse)?;

    let Typed { b, inputs, symbols, reports: failures, sources, .. } = typed;
    let ports = Ports { name: interface.net.name().into(), inputs, symbols, outputs };
    let (model, reports) = onnx::export(&b, body, &ports).map_err(|it| interface.error(it))?;
    warn_of(failures.into_iter().chain(reports), &sources, &mut warnings);
    Ok((model, warnings))
}

fn specialize(
    interface: &Interface,
    samples: &[(String, Tensor)],
    constants: &[(String, Tensor)],
) -> Result<Typed, Error> {
    let supplied = Supplied::new(interface, samples, constants)?;
    for (at, port) in interface.ports().enumerate().skip(interface.signature.params.len()) {
        let is_written = interface.written.contains(&port.blob);
        if is_written || (interface.free.contains(&port.blob) && !supplied.ports.contains(&at)) {
            return Err(interface.error(vec![global(interface, at, is_written)]));
        }
    }
    let build = |given: &[Given]| Typed::portable(interface, &supplied.inputs(given));
    let widths = if interface.signature.is_python { Widths::Wide } else { Widths::Narrow };
    Ok(specialize_for(interface, &supplied.tensors, Sizes::Any, widths, build)?.0)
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
