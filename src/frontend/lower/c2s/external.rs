//! An extern as a function.

use indexmap::IndexSet;

use super::function::{Blob, Blobs, Draft, Foreign, ForeignNet, Form, Function, root};
use crate::diagnostic::{Span, recurse};
use crate::net::proto::{NetDef, OperatorDef};
use crate::net::signature::Port;
use crate::net::{Net, with_stack};
use crate::syntax::tree::Name;

pub(super) fn function(name: &str, net: &Net) -> Function {
    let names = |names: &[String]| names.iter().map(|name| Name::from(&**name)).collect();
    // Our own nets list Modules field by field, and more external inputs than parameters.
    let whole = |ports: &[Port]| {
        let roots: IndexSet<_> = ports.iter().map(|port| root(&port.blob)).collect();
        roots.into_iter().map(Name::from).collect()
    };
    let (params, results): (Vec<_>, Vec<_>) = match net.signature() {
        Some(signature) => (whole(&signature.params), whole(&signature.results)),
        None => (names(&net.def().external_input), names(&net.def().external_output)),
    };
    let mut draft = Draft::new(Function {
        name: name.into(),
        external: Some(net.clone()),
        ..Function::default()
    });
    for port in params.iter().chain(&results) {
        draft.blob(port, false);
    }
    let ports = draft.function.blobs.len();
    for global in net.signature().iter().flat_map(|signature| &signature.globals) {
        if draft.find(root(&global.blob), false).is_none() {
            draft.blob(&global.blob.as_str().into(), true);
        }
    }
    (draft.function.params, draft.function.results) = (params, results);

    let ops = with_stack(net.def().depth(), || net.def().op.clone());
    let mut reader = Reader { draft, net, ports };
    ops.into_iter().for_each(|op| reader.operator(op));
    Function { unset_read: None, ..reader.draft.finish() }
}

struct Reader<'a> {
    draft: Draft,
    net: &'a Net,
    /// The first blobs are the parameters and results.
    ports: usize,
}

impl Reader<'_> {
    fn operator(&mut self, mut shell: OperatorDef) {
        let inputs: Blobs =
            std::mem::take(&mut shell.input).iter().map(|name| self.input(name)).collect();
        let outputs: Blobs =
            std::mem::take(&mut shell.output).iter().map(|name| self.output(name)).collect();
        let named = self.named_blobs(&shell);
        let mut nets = Vec::new();
        // Other operators of Caffe2 give their sub-nets blobs of their own.
        if matches!(shell.r#type(), "If" | "While" | "RecurrentNetwork")
            || self.net.signature().is_some()
        {
            for (index, argument) in shell.arg.iter_mut().enumerate() {
                nets.extend(
                    argument.n.as_deref_mut().map(|net| recurse(|| self.subnet(index, net))),
                );
            }
        }
        let origin = self.net.origin(&shell);
        self.draft.push(
            Form::Foreign(Box::new(Foreign { shell, nets, named, origin })),
            &inputs,
            &outputs,
            Span::default(),
        );
    }

    /// A transform of `.def` names the blobs that it sets for its `body`, and reads from it.
    fn named_blobs(&mut self, op: &OperatorDef) -> Vec<(usize, Vec<Blob>)> {
        let mut named = Vec::new();
        if self.net.signature().is_some() && op.argument("body").is_some() {
            for (index, argument) in op.arg.iter().enumerate() {
                if crate::frontend::lower::BLOB_ARGUMENTS.contains(&argument.name()) {
                    let names = argument.s.iter().chain(&argument.strings);
                    let blobs: Vec<_> =
                        names.map(|name| self.output(&String::from_utf8_lossy(name))).collect();
                    named.push((index, blobs));
                }
            }
        }
        named
    }

    fn subnet(&mut self, argument: usize, net: &mut NetDef) -> ForeignNet {
        let start = self.draft.open_net();
        std::mem::take(&mut net.op).into_iter().for_each(|op| self.operator(op));
        let body = self.draft.close_net(start);
        let mut blobs = |names: &mut Vec<String>| {
            std::mem::take(names).iter().map(|name| self.input(name)).collect()
        };
        ForeignNet {
            argument,
            body,
            external_input: blobs(&mut net.external_input),
            external_output: blobs(&mut net.external_output),
        }
    }

    /// A blob that is read before it is written, and is no parameter, is a global.
    fn input(&mut self, name: &str) -> Blob {
        let blob = self.known(name).unwrap_or_else(|| {
            let of_port = self
                .draft
                .find(root(name), false)
                .is_some_and(|blob| (blob.0 as usize) < self.ports);
            self.draft.blob(&name.into(), !of_port && !self.draft.is_root_written(name))
        });
        self.draft.read(blob, Span::default());
        blob
    }

    fn output(&mut self, name: &str) -> Blob {
        self.known(name).unwrap_or_else(|| self.draft.blob(&name.into(), false))
    }

    fn known(&self, name: &str) -> Option<Blob> {
        self.draft.find(name, false).or_else(|| self.draft.find(name, true))
    }
}
