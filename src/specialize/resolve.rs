//! A net with its operators looked up and its blobs numbered. Checks that it is well formed.

use std::ops::RangeInclusive;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::Usage;
use super::flow::{self, Summary};
use crate::diagnostic::{Diagnostic, did_you_mean, plural, recurse};
use crate::ir::Site;
use crate::net::Net;
use crate::net::proto::{NetDef, OperatorDef};
use crate::ops::{self, OpDef};

/// Past this many, further faults of a malformed net are not listed.
const MAX_REPORTS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Blob(pub u32);

pub(super) struct Resolved<'n> {
    pub net: &'n Net,
    pub names: IndexSet<&'n str, FxBuildHasher>,
    pub nodes: Vec<Node<'n>>,
    summary: Summary,
}

pub(super) struct Node<'n> {
    pub op: &'static OpDef,
    pub def: &'n OperatorDef,
    pub inputs: SmallVec<[Blob; 4]>,
    pub outputs: SmallVec<[Blob; 4]>,
    pub nested: Option<Box<Nested<'n>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Nesting {
    If,
    While,
    For,
    Transform,
}

pub(super) struct Nested<'n> {
    pub kind: Nesting,
    /// `then_net` and `else_net`, `loop_net` and `cond_net`, or `body` and `adjoint`.
    pub nets: [Vec<Node<'n>>; 2],
    /// What a transform sets before its sub-nets run, and reads after them.
    pub given: Vec<Blob>,
    pub taken: Vec<Blob>,
    /// What the sub-nets may write.
    pub written: Vec<Blob>,
    /// The written blobs whose values matter where paths meet.
    pub joined: Vec<Blob>,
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
        let mut resolver = Resolver {
            net,
            names: IndexSet::default(),
            missing: IndexMap::new(),
            reports: Vec::new(),
        };
        let mut nodes = resolver.nodes(part);
        let outputs = outputs.iter().map(|name| resolver.blob(name)).collect();
        let Resolver { names, missing, mut reports, .. } = resolver;
        reports.truncate(MAX_REPORTS);
        if !missing.is_empty() {
            reports.insert(0, missing_operators(&missing));
        }
        if !reports.is_empty() {
            return Err(reports);
        }
        let summary = flow::analyse(&mut nodes, outputs);
        Ok(Self { net, names, nodes, summary })
    }

    pub fn blob(&self, name: &str) -> Option<Blob> {
        self.names.get_index_of(name).map(|at| Blob(at as u32))
    }

    pub fn name(&self, blob: Blob) -> &'n str {
        self.names[blob.0 as usize]
    }

    pub fn usage(&self) -> Usage {
        let mut free: Vec<_> = self.summary.exposed.iter().copied().collect();
        free.sort_unstable();
        let name = |&blob: &Blob| self.name(blob).to_owned();
        Usage {
            free: free.iter().map(name).collect(),
            written: self.summary.written.iter().map(name).collect(),
        }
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
    Site { operator, origin, listing: origin.is_none().then(listing) }
}

fn missing_operators(missing: &IndexMap<&str, usize>) -> Diagnostic {
    let listed: Vec<_> =
        missing.iter().map(|(name, &uses)| format!("`{name}` ({})", plural(uses, "use"))).collect();
    let report = Diagnostic::error(format!(
        "the net has {} that netc lacks: {}",
        plural(missing.len(), "operator"),
        listed.join(", ")
    ));
    let near = missing.keys().filter_map(|name| {
        did_you_mean(name, ops::all().map(|op| op.name)).map(|help| format!("for `{name}`, {help}"))
    });
    near.take(MAX_REPORTS).fold(report, Diagnostic::help).help("`netc ops` lists the operators")
}

struct Resolver<'n> {
    net: &'n Net,
    names: IndexSet<&'n str, FxBuildHasher>,
    missing: IndexMap<&'n str, usize>,
    reports: Vec<Diagnostic>,
}

impl<'n> Resolver<'n> {
    fn blob(&mut self, name: &'n str) -> Blob {
        Blob(self.names.insert_full(name).0 as u32)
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
        let nested = self.nested(op, def);
        Some(Node {
            op,
            def,
            inputs,
            outputs: def.output.iter().map(|name| self.blob(name)).collect(),
            nested,
        })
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
            "Grad" | "Vjp" | "Jacobian" | "Vmap" | "CustomGrad" => {
                (Nesting::Transform, ["body", "adjoint"])
            }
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
        let nets = nets.map(|net| net.map_or(Vec::new(), |net| recurse(|| self.nodes(net))));
        Some(Box::new(Nested {
            kind,
            nets,
            given,
            taken,
            written: Vec::new(),
            joined: Vec::new(),
            summaries: Default::default(),
        }))
    }
}
