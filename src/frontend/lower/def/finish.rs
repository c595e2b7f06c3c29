//! Names the blobs of finished [`Code`] and writes it as a NetDef.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Arg, Blob, Code, MAX_PREFIX_CALLS, Op, Role};
use crate::diagnostic::{Call, CallId, Origin, SourceMap, recurse};
use crate::net::proto::{Argument, DataType, NetDef, OperatorDef, TensorProto};
use crate::net::signature::{Annotation, Port, Signature};
use crate::net::{Net, encode_origin};
use crate::ops::CAFFE2_JOINS;

/// A [`Port`] whose blob has no name yet.
pub(super) struct Terminal {
    pub name: String,
    pub blob: Blob,
    pub annotation: Option<Annotation>,
    pub optional: bool,
}

#[derive(Default)]
pub(super) struct Terminals {
    pub is_python: bool,
    pub params: Vec<Terminal>,
    pub results: Vec<Terminal>,
    pub globals: Vec<Terminal>,
}

pub(super) fn finish(name: &str, code: Code, terminals: Terminals, sources: &SourceMap) -> Net {
    let mut sources = sources.clone();
    let mut writer = Writer::new(&code, &terminals, &mut sources);
    let mut def = writer.net(code.preamble.into_iter().chain(code.ops));
    let signature = writer.signature(terminals);
    def.name = Some(name.into());
    def.external_input = signature.params.iter().map(|port| port.blob.clone()).collect();
    def.external_output = signature.results.iter().map(|port| port.blob.clone()).collect();
    Net::assemble(def, signature, sources)
}

fn record_calls(code: &Code, sources: &mut SourceMap) {
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    let mut taken = FxHashSet::default();
    for call in &code.calls {
        let outer = prefix(sources, call.site.call);
        let outer = if outer.matches('/').count() < MAX_PREFIX_CALLS { outer } else { "" };
        let count = counts.entry(&call.callee).or_default();
        // Call 0 of `f1` and call 10 of `f` would both be `f10/`.
        let own = std::iter::repeat_with(|| {
            *count += 1;
            format!("{}{}/", call.callee, *count - 1)
        })
        .find(|own| taken.insert(own.clone()));
        let prefix = format!("{outer}{}", own.unwrap_or_default());
        let arguments = call.arguments.iter().map(|(name, span)| (name.to_string(), *span));
        let (callee, arguments) = (call.callee.to_string(), arguments.collect());
        sources.add_call(Call { site: call.site, callee, prefix, arguments });
    }
}

fn prefix(sources: &SourceMap, call: Option<CallId>) -> &str {
    call.map_or("", |call| &sources.call(call).prefix)
}

pub(super) struct Writer {
    /// Empty for a temporary until it is first met.
    names: Vec<String>,
    taken: FxHashSet<String>,
    temporaries: usize,
    twins: usize,
    /// The calls whose branches and loops follow Caffe2's rule.
    pub plain_joins: FxHashSet<Option<CallId>>,
    relocations: Vec<Box<dyn Fn(Origin) -> Origin>>,
}

impl Writer {
    /// Every blob gets a name of its own. The ports choose first, then the entry's variables.
    /// The calls and the externs' files are added to `sources`.
    pub fn new(code: &Code, terminals: &Terminals, sources: &mut SourceMap) -> Self {
        record_calls(code, sources);
        let names = vec![String::new(); code.roles.len()];
        let (taken, plain_joins, relocations) = Default::default();
        let mut writer = Self { names, taken, temporaries: 0, twins: 0, plain_joins, relocations };
        for port in terminals.params.iter().chain(&terminals.results).chain(&terminals.globals) {
            if writer.names[port.blob.0 as usize].is_empty() {
                writer.names[port.blob.0 as usize] = writer.claim(port.name.clone());
            }
        }
        for turn in 0..2 {
            for (at, role) in code.roles.iter().enumerate() {
                let wanted = match (turn, role) {
                    _ if !writer.names[at].is_empty() => continue,
                    (0, Role::Local { name, call: None }) => name.to_string(),
                    (1, Role::Local { name, call: Some(id) }) => {
                        let call = code.call(*id);
                        let bare = || format!("{}{name}", prefix(sources, call.site.call));
                        let bare = (!call.rename).then(bare);
                        let bare = bare.filter(|bare| !writer.taken.contains(bare));
                        bare.unwrap_or_else(|| format!("{}{name}", prefix(sources, Some(*id))))
                    }
                    _ => continue,
                };
                writer.names[at] = writer.claim(wanted);
            }
        }
        for (foreign, call) in &code.foreign {
            writer.relocations.push(Box::new(sources.absorb(foreign, Some(*call))));
        }
        writer
    }

    fn claim(&mut self, wanted: String) -> String {
        let mut name = wanted.clone();
        while name.is_empty() || !self.taken.insert(name.clone()) {
            self.twins += 1;
            name = format!("{wanted}${}", self.twins);
        }
        name
    }

    pub fn name(&mut self, blob: Blob) -> String {
        let name = &mut self.names[blob.0 as usize];
        while name.is_empty() {
            let fresh = format!("$t{}", self.temporaries);
            self.temporaries += 1;
            if !self.taken.contains(&fresh) {
                *name = fresh;
            }
        }
        name.clone()
    }

    fn names(&mut self, blobs: &[Blob]) -> Vec<String> {
        blobs.iter().map(|blob| self.name(*blob)).collect()
    }

    pub fn signature(
        &mut self,
        Terminals { params, results, globals, is_python }: Terminals,
    ) -> Signature {
        let [params, results, globals] = [params, results, globals].map(|all| self.ports(all));
        Signature { params, results, globals, checked: true, is_python }
    }

    fn ports(&mut self, terminals: Vec<Terminal>) -> Vec<Port> {
        let port = |Terminal { name, blob, annotation, optional }| Port {
            name,
            blob: self.name(blob),
            annotation,
            optional,
        };
        terminals.into_iter().map(port).collect()
    }

    pub fn net(&mut self, ops: impl IntoIterator<Item = Op>) -> NetDef {
        let mut write = |mut op: Op| {
            if op.kind == CAFFE2_JOINS {
                self.plain_joins.insert(op.origin.call);
                return None;
            }
            if self.joins_plainly(&op) {
                op.args.retain(|(name, _)| name != "unify");
            }
            Some(self.operator(op))
        };
        let ops = ops.into_iter();
        let mut written = Vec::with_capacity(ops.size_hint().0);
        written.extend(ops.filter_map(&mut write));
        NetDef { op: written, ..NetDef::default() }
    }

    pub fn joins_plainly(&self, op: &Op) -> bool {
        op.height > 0 && op.foreign.is_none() && self.plain_joins.contains(&op.origin.call)
    }

    pub fn origin(&self, op: &Op) -> Origin {
        op.foreign.map_or(op.origin, |at| self.relocations[at as usize](op.origin))
    }

    fn operator(&mut self, op: Op) -> OperatorDef {
        debug_assert!(op.jump.is_none(), "a jump has not landed");
        let origin = self.origin(&op);
        OperatorDef {
            r#type: Some(op.kind.into()),
            input: self.names(&op.inputs),
            output: self.names(&op.outputs),
            arg: op.args.into_iter().map(|(name, arg)| self.argument(name.into(), arg)).collect(),
            debug_info: Some(encode_origin(origin)),
            ..OperatorDef::default()
        }
    }

    fn argument(&mut self, name: String, arg: Arg) -> Argument {
        match arg {
            Arg::Int(value) => Argument::int(name, value),
            Arg::Double(value) => {
                let (data_type, double_data) = (Some(DataType::Double.into()), vec![value]);
                Argument::tensor(name, TensorProto { data_type, double_data, ..Default::default() })
            }
            Arg::Str(text) => Argument::string(name, &text),
            Arg::Strings(texts) => Argument::strings(name, texts),
            Arg::Blob(blob) => Argument::string(name, &self.name(blob)),
            Arg::Blobs(blobs) => Argument::strings(name, self.names(&blobs)),
            Arg::Net(ops) => Argument::net(name, recurse(|| self.net(ops))),
            Arg::Ready(argument) => *argument,
        }
    }
}
