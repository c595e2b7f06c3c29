//! Writing the values of constants into a net.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::fields::Nested;
use super::inputs::{self, Bound};
use super::interface::Interface;
use crate::diagnostic::{Diagnostic, Error};
use crate::export::fill;
use crate::net::proto::{Argument, NetDef, OperatorDef};
use crate::net::{MAX_BYTES, Net, tensor_proto, with_stack};
use crate::tensor::Tensor;

/// The net with operators in front that make `constants`, which are then no longer its inputs.
/// A global that the net writes stays one, and starts from its constant.
pub(crate) fn embed(interface: &Interface, constants: &[(String, Tensor)]) -> Result<Net, Error> {
    let bytes: usize =
        constants.iter().map(|(_, tensor)| tensor.len() * tensor.dtype().size()).sum();
    if bytes > MAX_BYTES {
        let message = format!("the constants take {bytes} bytes, but a net is limited to 2 GB");
        return Err(Diagnostic::error(message)
            .help("give them to `netc run` instead, which has no such limit")
            .into());
    }
    let bound =
        inputs::bind_constants(interface, constants).map_err(|errors| interface.error(errors))?;
    inputs::solve(interface, &bound).map_err(|errors| interface.error(errors))?;
    let mut by_port: IndexMap<usize, Vec<_>> = IndexMap::new();
    for input in &bound {
        let path = &input.name[interface.port(input.port).name.len()..];
        by_port.entry(input.port).or_default().push((path, input));
    }
    by_port.sort_keys();

    let (mut preamble, mut removed) = (Vec::new(), FxHashSet::default());
    for (at, leaves) in by_port {
        let (blob, mut ops) = (&interface.port(at).blob, Vec::new());
        make(&Nested::new(leaves), blob, interface.signature.checked, &mut ops);
        if interface.is_global(at) && interface.written.contains(blob) {
            preamble.extend(unless_set(blob, ops));
        } else {
            preamble.append(&mut ops);
            removed.insert(blob);
        }
    }
    let net = &interface.net;
    let mut def = with_stack(net.def().depth(), || net.def().clone());
    def.op.splice(..0, preamble);
    def.external_input.retain(|blob| !removed.contains(blob));
    let Some(mut signature) = net.signature().cloned() else { return Net::from_def(def) };
    // Nobody sees a write to a constant, so it is no result.
    signature.results.retain(|result| {
        let argument = interface.signature.written_param(result);
        let is_gone = argument.is_some_and(|port| removed.contains(&port.blob));
        def.external_output.retain(|blob| !is_gone || *blob != result.blob);
        !is_gone
    });
    signature.params.retain(|port| !removed.contains(&port.blob));
    signature.globals.retain(|port| !removed.contains(&port.blob));
    Ok(Net::assemble(def, signature, (**net.sources()).clone()))
}

fn make(value: &Nested<&Bound>, blob: &str, checked: bool, ops: &mut Vec<OperatorDef>) {
    match value {
        Nested::Leaf(input) => {
            let array = input.value.expect("a constant");
            let constant = || {
                let value = Argument::tensor("value", tensor_proto::from_array(array));
                let weak = input.of.is_weak().then(|| Argument::flag("weak"));
                ("Constant", [value].into_iter().chain(weak).collect())
            };
            let (name, arg) =
                if checked { constant() } else { fill(array).unwrap_or_else(constant) };
            ops.push(operator(name, &[], &[blob], arg));
        }
        Nested::Fields(fields) => {
            ops.push(operator("Module", &[], &[blob], Vec::new()));
            for (name, field) in fields {
                let part = format!("${blob}/{name}");
                make(field, &part, checked, ops);
                ops.push(operator(
                    "SetField",
                    &[blob, &part],
                    &[blob],
                    vec![Argument::string("name", name)],
                ));
            }
        }
    }
}

fn unless_set(blob: &str, op: Vec<OperatorDef>) -> [OperatorDef; 2] {
    let is_set = format!("${blob}?");
    let branches =
        [("then_net", NetDef::default()), ("else_net", NetDef { op, ..NetDef::default() })];
    let branches = branches.map(|(name, net)| Argument::net(name, net)).into();
    [operator("IsSet", &[blob], &[&is_set], Vec::new()), operator("If", &[&is_set], &[], branches)]
}

fn operator(name: &str, inputs: &[&str], outputs: &[&str], arg: Vec<Argument>) -> OperatorDef {
    let [input, output] =
        [inputs, outputs].map(|blobs| blobs.iter().map(ToString::to_string).collect());
    OperatorDef { r#type: Some(name.into()), input, output, arg, ..OperatorDef::default() }
}
