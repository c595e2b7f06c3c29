//! Inlines a net that is called as a function.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::call::Formal;
use super::code::{Arg, Blob, Op, Role};
use super::library::MAIN;
use super::lowerer::Lowerer;
use super::value::{Given, Value};
use crate::diagnostic::{CallId, Origin, Span, recurse};
use crate::frontend::lower::BLOB_ARGUMENTS;
use crate::net::Net;
use crate::net::proto::{Argument, NetDef, OperatorDef};
use crate::net::signature::Port;
use crate::ops;

/// A net's parameters and results.
pub(super) fn ports(net: &Net) -> (Vec<Port>, Vec<Port>) {
    if let Some(signature) = net.signature() {
        return (signature.params.clone(), signature.results.clone());
    }
    let port = |blob: &String| Port::named(blob);
    let NetDef { external_input, external_output, .. } = net.def();
    (external_input.iter().map(port).collect(), external_output.iter().map(port).collect())
}

/// The part of `blob` after `whole/`.
fn field_path<'n>(blob: &'n str, whole: &str) -> Option<&'n str> {
    blob.strip_prefix(whole)?.strip_prefix('/')
}

/// `ports` with the fields of each Module, such as `m/w` and `m/b`, as the one port `m`.
fn wholes(ports: Vec<Port>, is_ours: bool) -> Vec<Port> {
    let names: FxHashSet<_> = ports.iter().map(|port| port.name.clone()).collect();
    let mut wholes = IndexMap::new();
    for mut port in ports {
        if let Some((whole, _)) =
            port.name.split_once('/').filter(|it| is_ours || names.contains(it.0))
        {
            port = Port::named(whole);
        }
        wholes.entry(port.name.clone()).or_insert(port);
    }
    wholes.into_values().collect()
}

/// What a net does with one of its blobs.
#[derive(Clone, Copy, Default)]
struct Use {
    is_read_first: bool,
    is_written: bool,
}

type Uses<'n> = IndexMap<&'n str, Use>;

fn find_uses<'n>(net: &'n NetDef, uses: &mut Uses<'n>) {
    for op in &net.op {
        let has_condition_net = op.argument("cond_net").is_some();
        let read = |uses: &mut Uses<'n>| {
            for input in &op.input {
                uses.entry(input).or_insert(Use { is_read_first: true, is_written: false });
            }
        };
        let write = |uses: &mut Uses<'n>, blob| uses.entry(blob).or_default().is_written = true;
        if !has_condition_net {
            read(uses);
        }
        for argument in op.arg.iter().filter(|argument| names_blobs(op, argument)) {
            blob_names(argument).for_each(|blob| write(uses, blob));
        }
        op.output.iter().for_each(|blob| write(uses, blob));
        let mut subnets: Vec<_> = op.arg.iter().filter(|argument| argument.n.is_some()).collect();
        subnets.sort_by_key(|argument| argument.name() != "cond_net");
        for subnet in subnets.into_iter().flat_map(Argument::subnets) {
            recurse(|| find_uses(subnet, uses));
        }
        read(uses);
    }
}

fn names_blobs(op: &OperatorDef, argument: &Argument) -> bool {
    BLOB_ARGUMENTS.contains(&argument.name()) && op.argument("body").is_some()
}

fn blob_names(argument: &Argument) -> impl Iterator<Item = &str> {
    argument.s.iter().chain(&argument.strings).filter_map(|name| str::from_utf8(name).ok())
}

/// One call of an extern.
struct Inlining<'n> {
    name: &'n str,
    net: &'n Net,
    blobs: IndexMap<&'n str, Blob>,
    site: Origin,
    foreign: u32,
}

impl Lowerer<'_> {
    pub fn call_extern(&mut self, index: usize, given: Vec<Given>, span: Span) -> Value {
        let Some((name, net)) = self.externs.get_index(index) else { return Value::Unknown };
        let (params, results) = ports(net);
        let [params, results] =
            [params, results].map(|ports| wholes(ports, net.signature().is_some()));
        let formals = params.iter().map(|it| Formal {
            name: &it.name,
            is_optional: it.optional,
            passing: crate::syntax::tree::Passing::EitherWay,
            takes_rest: false,
        });
        let Some((bound, rename)) =
            self.bind(name, None, &formals.collect::<Vec<_>>(), given, span)
        else {
            return Value::Unknown;
        };
        let arguments = params.iter().zip(&bound);
        let arguments =
            arguments.filter_map(|(port, it)| Some((port.name.as_str().into(), it.as_ref()?.span)));
        let (site, callee) = (self.origin(span), name.as_str().into());
        let call = self.code.add_call((site, callee), arguments.collect(), rename);
        self.spend(1 + net.sources().calls.len(), net.sources().files.len(), span);
        self.code.foreign.push((net.sources().clone(), call));

        let mut uses = Uses::new();
        find_uses(net.def(), &mut uses);
        for result in &results {
            let has_fields = uses.keys().any(|blob| field_path(blob, &result.blob).is_some());
            uses.entry(&result.blob)
                .or_insert(Use { is_read_first: !has_fields, is_written: false });
        }
        let mut blobs = IndexMap::new();
        for (port, given) in params.iter().zip(&bound) {
            let blob = *blobs
                .entry(port.blob.as_str())
                .or_insert_with(|| self.extern_local(&port.blob, call));
            match given {
                Some(given) => self.write(blob, &given.value, given.span),
                None => self.emit(self.op("Forget", &[], &[blob], span)),
            }
        }
        // In a net from `.def`, a Module is one blob, and a `/` only follows the name of a call.
        let has_fields = !net.signature().is_some_and(|signature| signature.checked);
        let globals = net.signature().map_or(&[][..], |signature| &signature.globals);
        for (&blob, usage) in &uses {
            if blobs.contains_key(blob) {
                continue;
            }
            let field = params.iter().find_map(|port| Some((port, field_path(blob, &port.blob)?)));
            let global =
                globals.iter().find(|port| port.blob == blob).map(|port| port.name.as_str());
            let own = match (field.filter(|_| has_fields), global) {
                (Some((port, path)), _) if usage.is_read_first => {
                    let (own, mut value) =
                        (self.extern_local(blob, call), blobs[port.blob.as_str()]);
                    for name in path.split('/') {
                        value = self.get_field(value, &name.into(), span);
                    }
                    self.write(own, &Value::Blob(value), span);
                    own
                }
                (None, _) if global.is_some() || usage.is_read_first && has_fields => {
                    let name = global.unwrap_or(blob);
                    if usage.is_written {
                        self.side_effects += 1;
                        self.check_global_write(name, span);
                    }
                    self.global(MAIN, &name.into(), span)
                }
                _ => self.extern_local(blob, call),
            };
            blobs.insert(blob, own);
        }
        let foreign = self.code.foreign.len() as u32 - 1;
        let inlining = Inlining { name, net, blobs, site, foreign };
        self.copy_operators(&inlining, net.def());

        let values = results.iter().map(|result| {
            let whole = inlining.blobs[result.blob.as_str()];
            let written = uses.iter().filter(|(_, usage)| usage.is_written && has_fields);
            let fields = written.filter_map(|(blob, _)| {
                Some((field_path(blob, &result.blob)?, inlining.blobs[blob]))
            });
            let fields: Vec<_> = fields.collect();
            let is_param = params.iter().any(|port| port.blob == result.blob);
            let is_tensor = uses[result.blob.as_str()].is_written && !is_param;
            Value::Blob(if fields.is_empty() || is_tensor {
                self.compute("Copy", &[whole], span)
            } else {
                self.assemble_module(is_param.then_some(whole), &fields, span)
            })
        });
        super::inline::as_one(values.collect())
    }

    fn extern_local(&mut self, name: &str, call: CallId) -> Blob {
        self.code.blob(match name.starts_with("$t") {
            true => Role::Temporary { pinned: true },
            false => Role::Local { name: name.into(), call: Some(call) },
        })
    }

    /// `base`, or an empty Module, with the blobs of `fields` at their paths.
    fn assemble_module(&mut self, base: Option<Blob>, fields: &[(&str, Blob)], span: Span) -> Blob {
        let mut module = base.unwrap_or_else(|| self.compute("Module", &[], span));
        let mut inner: IndexMap<&str, Vec<(&str, Blob)>> = IndexMap::new();
        for &(path, blob) in fields {
            match path.split_once('/') {
                Some((name, rest)) => inner.entry(name).or_default().push((rest, blob)),
                None => module = self.set_field(module, &path.into(), blob, span),
            }
        }
        for (name, fields) in inner {
            let base = base.map(|base| self.get_field(base, &name.into(), span));
            let part = recurse(|| self.assemble_module(base, &fields, span));
            module = self.set_field(module, &name.into(), part, span);
        }
        module
    }

    fn copy_operators(&mut self, inlining: &Inlining, net: &NetDef) {
        let Inlining { name, blobs, site, .. } = inlining;
        for def in &net.op {
            let Some(kind) = ops::find(def.r#type()).map(|op| op.name).filter(|_| !self.is_halted)
            else {
                let message = format!("`{name}` uses the unknown operator `{}`", def.r#type());
                return drop(self.error(site.span, message));
            };
            let rename = |names: &[String]| {
                names.iter().map(|name| blobs[name.as_str()]).collect::<Vec<_>>()
            };
            let origin = inlining.net.origin(def);
            let mut op =
                Op::new(kind, &rename(&def.input), &rename(&def.output), origin.unwrap_or(*site));
            op.foreign = origin.map(|_| inlining.foreign);
            for argument in &def.arg {
                let arg = if let Some(subnet) = &argument.n {
                    Arg::Net(
                        self.capture(|this| recurse(|| this.copy_operators(inlining, subnet))).0,
                    )
                } else if names_blobs(def, argument) {
                    match (
                        blob_names(argument).map(|name| blobs[name]).collect::<Vec<_>>(),
                        &argument.s,
                    ) {
                        (named, Some(_)) if named.len() == 1 => Arg::Blob(named[0]),
                        (named, _) => Arg::Blobs(named),
                    }
                } else {
                    self.spend(0, prost::Message::encoded_len(argument) / 64, site.span);
                    Arg::Ready(Box::new(argument.clone()))
                };
                op = op.with(argument.name().to_owned(), arg);
            }
            self.emit(op);
        }
    }
}
