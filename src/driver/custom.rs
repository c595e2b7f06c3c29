//! Matching the custom operators that a net calls with their code.

use super::interface::Interface;
use crate::diagnostic::{Diagnostic, Error};
use crate::ir::HostCode;
use crate::net::declaration::Declaration;
use crate::net::proto::OperatorDef;
use crate::ops::HOST;

/// The most operators that are reported as lacking.
const MAX_REPORTS: usize = 20;

/// Checks that the interface has the code of each operator that its net calls.
pub(crate) fn check_operators(interface: &Interface) -> Result<(), Error> {
    let (mut errors, mut pending) = (Vec::<Diagnostic>::new(), vec![interface.net.def().op.iter()]);
    while let Some(ops) = pending.last_mut() {
        let Some(op) = ops.next() else {
            pending.pop();
            continue;
        };
        pending.extend(op.subnets().map(|net| net.op.iter()));
        if op.r#type() == HOST
            && errors.len() < MAX_REPORTS
            && let Some(error) = lacking(op, &interface.host_code)
            && errors.iter().all(|earlier| earlier.message != error.message)
        {
            errors.push(Diagnostic { origin: interface.net.origin(op), ..error });
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(interface.error(errors)) }
}

/// A malformed call is left for the specialiser to report.
fn lacking(op: &OperatorDef, given: &[HostCode]) -> Option<Diagnostic> {
    let wanted: Declaration = str::from_utf8(op.argument("signature")?.s()).ok()?.parse().ok()?;
    let name = &wanted.name;
    let needs_derivative = op.argument("differentiable").is_some_and(|flag| flag.i() != 0);
    Some(match given.iter().find(|code| code.declaration.name == *name) {
        None => Diagnostic::error(format!("the custom operator `{name}` is not registered"))
            .note(format!("the net calls `{wanted}`, whose code is in an application"))
            .help("give it to `ProgramBuilder::operator`"),
        Some(code) if *code.declaration != wanted => {
            Diagnostic::error(format!("the net was compiled for another signature of `{name}`"))
                .note(format!("the net calls `{wanted}`"))
                .note(format!("the application has `{}`", code.declaration))
        }
        Some(code) if needs_derivative && code.derivative.is_none() => Diagnostic::error(format!(
            "the net was compiled for a `{name}` with a derivative, but this one has none"
        )),
        Some(_) => return None,
    })
}
