//! A net with its operators looked up and its blobs numbered. Checks that it is well formed.

use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;

use super::Usage;
use super::code::Code;
use super::flow::{self, Summary};
use crate::diagnostic::{Diagnostic, did_you_mean, mistakable, plural, recurse};
use crate::ir::Site;
use crate::net::Net;
use crate::net::proto::{NetDef, OperatorDef};
use crate::ops::{self, OpDef};

/// Past this many, further faults of a malformed net are not listed.
const MAX_REPORTS: usize = 20;
/// Past this many, further operators that netc lacks are not named.
const MAX_MISSING: usize = 200;
/// Caffe2's operators that reach outside the workspace.
const FILE_OPERATORS: [&str; 8] = [
    "Load",
    "Save",
    "Checkpoint",
    "CreateDB",
    "DBExists",
    "TensorProtosDBInput",
    "CreateTextFileReader",
    "TextFileReaderRead",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Blob(pub u32);

pub(super) struct Resolved<'n> {
    pub net: &'n Net,
    pub names: IndexSet<&'n str, FxBuildHasher>,
    pub nodes: Vec<Node<'n>>,
    /// The sum of that of all operators, with those of sub-nets.
    pub reading: usize,
    summary: Summary,
    optional: OnceLock<FxHashSet<Blob>>,
}

pub(super) struct Node<'n> {
    pub op: &'static OpDef,
    pub def: &'n OperatorDef,
    pub inputs: SmallVec<[Blob; 4]>,
    pub outputs: SmallVec<[Blob; 4]>,
    pub nested: Option<Box<Nested<'n>>>,
    /// The steps of work that it takes to read its arguments and names.
    pub reading: u32,
    /// That of a `Function`.
    pub code: Option<Box<Code<'n>>>,
    /// In Python code: the inputs whose values nothing else reads, and the blobs that nothing reads after it.
    pub last_reads: Vec<Blob>,
    pub dying: Vec<Blob>,
}

impl<'n> Node<'n> {
    /// A string argument, or nothing.
    pub fn text(&self, name: &str) -> &'n str {
        text(self.def, name)
    }

    pub fn texts(&self, name: &str) -> impl Iterator<Item = &'n str> + use<'n> {
        texts(self.def, name)
    }

    pub fn flag(&self, name: &str) -> bool {
        self.def.argument(name).is_some_and(|flag| flag.i() != 0)
    }
}

pub(super) fn text<'n>(def: &'n OperatorDef, name: &str) -> &'n str {
    def.argument(name).and_then(|it| std::str::from_utf8(it.s()).ok()).unwrap_or_default()
}

pub(super) fn texts<'n>(
    def: &'n OperatorDef,
    name: &str,
) -> impl Iterator<Item = &'n str> + use<'n> {
    let all = def.argument(name).map_or(&[][..], |argument| &argument.strings);
    all.iter().map(|text| std::str::from_utf8(text).unwrap_or_default())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nesting {
    If,
    While,
    For,
    Try,
    Transform,
}

pub(super) struct Nested<'n> {
    pub kind: Nesting,
    /// `then_net` and `else_net`, `loop_net` and `cond_net`, or `body` and `adjoint`.
    pub nets: [Vec<Node<'n>>; 2],
    /// What a transform sets before its sub-nets run, and reads after them.
    pub given: Vec<Blob>,
    pub taken: Vec<Blob>,
    /// When the resolver was in each sub-net, on its clock.
    pub spans: [Range<u32>; 2],
    /// What the sub-nets may write, apart from what each keeps to itself.
    pub written: Vec<Blob>,
    /// The written blobs whose values matter where paths meet.
    pub joined: Vec<Blob>,
    /// In Python code: the other written blobs, and those that the sub-nets read from outside.
    pub dropped: Vec<Blob>,
    pub exposed: Vec<Blob>,
    pub summaries: [Summary; 2],
}

impl Drop for Nested<'_> {
    fn drop(&mut self) {
        recurse(|| self.nets.iter_mut().for_each(Vec::clear));
    }
}

impl<'n> Resolved<'n> {
    /// `outputs` are the blobs that are read once the net has run.
    pub fn new(net: &'n Net, outputs: &[&'n str]) -> Result<Self, Vec<Diagnostic>> {
        Self::part(net, net.def(), outputs)
    }

    /// The operators of `part`, whose origins are among the sources of `net`.
    pub fn part(
        net: &'n Net,
        part: &'n NetDef,
        outputs: &[&'n str],
    ) -> Result<Self, Vec<Diagnostic>> {
        Self::with_rules(net, part, outputs, false)
    }

    /// Python code also has the lives of its blobs worked out.
    pub fn with_rules(
        net: &'n Net,
        part: &'n NetDef,
        outputs: &[&'n str],
        is_python: bool,
    ) -> Result<Self, Vec<Diagnostic>> {
        let mut resolver = Resolver {
            net,
            names: IndexSet::default(),
            missing: IndexMap::new(),
            reports: Vec::new(),
            clock: 0,
            mentions: Vec::new(),

            reading: 0,
        };
        let mut nodes = resolver.nodes(part);
        let outputs = outputs.iter().map(|name| resolver.blob(name)).collect();
        let Resolver { names, missing, mut reports, mentions, reading, .. } = resolver;
        reports.truncate(MAX_REPORTS);
        if !missing.is_empty() {
            reports.insert(0, missing_operators(&missing));
        }
        if !reports.is_empty() {
            return Err(reports);
        }
        let summary = flow::analyse(&mut nodes, outputs, &mentions, is_python)
            .map_err(|report| vec![report])?;
        Ok(Self { net, names, nodes, reading, summary, optional: OnceLock::new() })
    }

    pub fn blob(&self, name: &str) -> Option<Blob> {
        self.names.get_index_of(name).map(|at| Blob(at as u32))
    }

    pub fn name(&self, blob: Blob) -> &'n str {
        self.names[blob.0 as usize]
    }

    /// Whether the blob is a global or an optional parameter, which a run may start without.
    pub fn may_be_unset(&self, blob: Blob) -> bool {
        let optional = self.optional.get_or_init(|| {
            let ports = self.net.signature().into_iter().flat_map(|signature| {
                signature.globals.iter().chain(signature.params.iter().filter(|port| port.optional))
            });
            ports.filter_map(|port| self.blob(&port.blob)).collect()
        });
        optional.contains(&blob)
    }

    pub fn usage(&self) -> Usage {
        let mut free: Vec<_> = self.summary.exposed.iter().copied().collect();
        free.sort_unstable();
        let name = |&blob: &Blob| self.name(blob).to_owned();
        let mut written = FxHashSet::default();
        flow::each_write(&self.nodes, &mut |blob| _ = written.insert(name(blob)));
        Usage { free: free.iter().map(name).collect(), written }
    }
}

pub(super) fn site(net: &Net, operator: &'static str, def: &OperatorDef) -> Site {
    let origin = net.origin(def);
    let listing = || {
        let targets = if def.output.is_empty() {
            String::new()
        } else {
            format!("{} = ", def.output.join(", "))
        };
        format!("the operator `{targets}{}({})`", def.r#type(), def.input.join(", ")).into()
    };
    Site { operator, origin, listing: origin.is_none().then(listing), ..Site::default() }
}

/// A step for every 128 bytes that specialising the operator may read, not counting its sub-nets.
fn reading(def: &OperatorDef) -> u32 {
    const EACH: usize = 8;
    let names = def.input.iter().chain(&def.output).map(|name| EACH + name.len());
    let arguments = def.arg.iter().map(|it| {
        let strings: usize = it.s.iter().chain(&it.strings).map(|text| EACH + text.len()).sum();
        let tensor = it.t.as_deref().map_or(0, prost::Message::encoded_len);
        EACH + strings + tensor + size_of_val(&it.floats[..]) + size_of_val(&it.ints[..])
    });
    (names.chain(arguments).sum::<usize>() / 128) as u32
}

fn missing_operators(missing: &IndexMap<&str, usize>) -> Diagnostic {
    let named = || missing.iter().take(MAX_MISSING);
    let mut listed: Vec<_> =
        named().map(|(name, &uses)| format!("`{name}` ({})", plural(uses, "use"))).collect();
    listed.extend((missing.len() > MAX_MISSING).then(|| "...".into()));
    let mut report = Diagnostic::error(format!(
        "the net has {} that netc lacks: {}",
        plural(missing.len(), "operator"),
        listed.join(", ")
    ));
    if FILE_OPERATORS.iter().any(|name| missing.contains_key(name)) {
        report = report.note("a net never reads or writes a file: pass tensors in as inputs, and take them out as results");
    }
    let near = named().filter_map(|(name, _)| {
        did_you_mean(name, mistakable(name, ops::all().map(|op| -> &str { op.name })))
            .map(|help| format!("for `{name}`, {help}"))
    });
    near.take(MAX_REPORTS).fold(report, Diagnostic::help).help("`netc ops` lists the operators")
}

struct Resolver<'n> {
    net: &'n Net,
    names: IndexSet<&'n str, FxBuildHasher>,
    missing: IndexMap<&'n str, usize>,
    reports: Vec<Diagnostic>,
    /// Ticks on entering and on leaving a sub-net.
    clock: u32,
    /// By blob, the times of its first and its last mention.
    mentions: Vec<[u32; 2]>,

    reading: usize,
}

impl<'n> Resolver<'n> {
    fn blob(&mut self, name: &'n str) -> Blob {
        let (at, is_new) = self.names.insert_full(name);
        if is_new {
            self.mentions.push([self.clock; 2]);
        }
        self.mentions[at][1] = self.clock;
        Blob(at as u32)
    }

    fn nodes(&mut self, net: &'n NetDef) -> Vec<Node<'n>> {
        let mut nodes = Vec::with_capacity(net.op.len());
        nodes.extend(net.op.iter().filter_map(|def| self.node(def)));
        nodes
    }

    fn node(&mut self, def: &'n OperatorDef) -> Option<Node<'n>> {
        let Some(op) = ops::find(def.r#type()) else {
            *self.missing.entry(def.r#type()).or_default() += 1;
            def.subnets().for_each(|net| drop(recurse(|| self.nodes(net))));
            return None;
        };
        let keywords = def.argument("keywords").map_or(0, |keywords| keywords.strings.len());
        self.check_count(def, &op.schema.inputs, def.input.len().saturating_sub(keywords), "input");
        self.check_count(def, &op.schema.outputs, def.output.len(), "output");
        let inputs = def.input.iter().map(|name| self.blob(name)).collect();
        let (nested, reading) = (self.nested(op, def), reading(def));

        self.reading += reading as usize;
        Some(Node {
            op,
            def,
            inputs,
            outputs: def.output.iter().map(|name| self.blob(name)).collect(),
            nested,
            reading,
            code: (op.name == "Function").then(|| self.code(def)).flatten(),
            last_reads: Vec::new(),
            dying: Vec::new(),
        })
    }

    fn code(&mut self, def: &'n OperatorDef) -> Option<Box<Code<'n>>> {
        match recurse(|| Code::new(self.net, def)) {
            Ok(code) => {
                self.reading += code.net.reading;
                return Some(Box::new(code));
            }
            Err(reports) => self.reports.extend(reports),
        }
        None
    }

    fn report(&mut self, def: &OperatorDef, what: String) {
        self.reports.push(
            site(self.net, "", def).locate(Diagnostic::error(format!("`{}` {what}", def.r#type()))),
        );
    }

    fn check_count(
        &mut self,
        def: &OperatorDef,
        allowed: &RangeInclusive<usize>,
        count: usize,
        noun: &str,
    ) {
        if !allowed.contains(&count) {
            let (bound, limit) = if count < *allowed.start() {
                ("at least ", allowed.start())
            } else {
                ("at most ", allowed.end())
            };
            let bound = if allowed.start() == allowed.end() { "" } else { bound };
            self.report(def, format!("must have {bound}{}, but has {count}", plural(*limit, noun)));
        }
    }

    fn nested(&mut self, op: &OpDef, def: &'n OperatorDef) -> Option<Box<Nested<'n>>> {
        let (kind, names) = match op.name {
            _ if !matches!(op.rule, ops::Rule::Control) => return None,
            "If" => (Nesting::If, ["then_net", "else_net"]),
            "While" => (Nesting::While, ["loop_net", "cond_net"]),
            "For" => (Nesting::For, ["loop_net", ""]),
            "Try" => (Nesting::Try, ["body", ""]),
            "Grad" | "Vjp" | "Jvp" | "Jacobian" | "Vmap" | "Recompute" | "Implicit"
            | "CustomGrad" => (Nesting::Transform, ["body", "adjoint"]),
            _ => return None,
        };
        let nets = names.map(|name| def.argument(name).and_then(|argument| argument.n.as_deref()));
        if nets[0].is_none() {
            self.report(def, format!("needs the sub-net `{}`", names[0]));
        }
        if def.argument("keywords").is_some() {
            self.report(def, "takes no `keywords`".into());
        }
        let mut named = |arguments: &[&str]| {
            let arguments = arguments
                .iter()
                .filter_map(|name| def.argument(name))
                .filter(|_| kind == Nesting::Transform);
            let names = arguments.flat_map(|argument| argument.s.iter().chain(&argument.strings));
            names
                .filter_map(|name| std::str::from_utf8(name).ok())
                .map(|name| self.blob(name))
                .collect()
        };
        let (given, taken) =
            (named(&["params", "values", "seeds", "gradients"]), named(&["result", "gradients"]));
        let [(first, first_span), (second, second_span)] = nets.map(|net| {
            self.clock += 1;
            let (start, nodes) =
                (self.clock, net.map_or(Vec::new(), |net| recurse(|| self.nodes(net))));
            self.clock += 1;
            (nodes, start..self.clock)
        });
        Some(Box::new(Nested {
            kind,
            nets: [first, second],
            spans: [first_span, second_span],
            given,
            taken,
            written: Vec::new(),
            joined: Vec::new(),
            dropped: Vec::new(),
            exposed: Vec::new(),
            summaries: Default::default(),
        }))
    }
}
