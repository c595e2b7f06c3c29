//! Operators while they are being lowered: small, with numbered blobs that are named at the end.

use std::borrow::Cow;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::diagnostic::{CallId, Origin, SourceMap, Span};
use crate::net::MAX_DEPTH;
use crate::net::proto::Argument;
use crate::syntax::tree::Name;

/// A prefix spells out this many calls at most, so that names do not grow with the depth of calls.
pub(super) const MAX_PREFIX_CALLS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Blob(pub u32);

/// Where a jump lands. Of two labels that are open, the inner one is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Label(u32);

pub(super) enum Role {
    /// Written by one expression. Pinned if more than one use may remember it.
    Temporary {
        pinned: bool,
    },
    Local {
        name: Name,
        call: Option<CallId>,
    },
    /// With the length of its name.
    Global(usize),
}

#[derive(Clone)]
pub(super) enum Arg {
    Int(i64),
    Double(f64),
    Str(Name),
    Strings(Vec<Name>),
    Blob(Blob),
    Blobs(Vec<Blob>),
    Net(Vec<Op>),
    Ready(Box<Argument>),
}

impl Arg {
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Str(text) => text.len(),
            Self::Strings(texts) => texts.iter().map(|text| size_of::<String>() + text.len()).sum(),
            _ => 0,
        }
    }
}

#[derive(Clone)]
pub(super) struct Op {
    pub kind: &'static str,
    pub inputs: SmallVec<[Blob; 4]>,
    pub outputs: SmallVec<[Blob; 4]>,
    pub args: Vec<(Cow<'static, str>, Arg)>,
    pub origin: Origin,
    /// The entry of [`Code::foreign`] that `origin` refers to, if it came from an extern.
    pub foreign: Option<u32>,
    /// The levels of sub-nets below it.
    pub height: u16,
    /// The innermost label that it may jump to.
    pub jump: Option<Label>,
    /// Whether the next operator is never reached.
    pub leaves: bool,
    /// In a draft, its output is the value of the source at its origin.
    pub is_watched: bool,
}

impl Op {
    pub fn new(kind: &'static str, inputs: &[Blob], outputs: &[Blob], origin: Origin) -> Self {
        Self {
            kind,
            inputs: SmallVec::from_slice(inputs),
            outputs: SmallVec::from_slice(outputs),
            args: Vec::new(),
            origin,
            foreign: None,
            height: 0,
            jump: None,
            leaves: false,
            is_watched: false,
        }
    }

    pub fn with(mut self, name: impl Into<Cow<'static, str>>, mut arg: Arg) -> Self {
        if let Arg::Net(ops) = &mut arg {
            self.height = self.height.max(height(ops) + 1);
            // The net will be refused, and must stay shallow enough to drop.
            if usize::from(self.height) > MAX_DEPTH {
                self.height = MAX_DEPTH as u16 + 1;
                ops.clear();
            }
            ops.shrink_to_fit();
        }
        self.args.reserve_exact(1);
        self.args.push((name.into(), arg));
        self
    }

    pub fn flag(blob: Blob, value: bool, origin: Origin) -> Self {
        Self::new("Literal", &[], &[blob], origin).with("bool", Arg::Int(value.into()))
    }

    /// Stands in the code until [`Code::land`] removes it.
    pub fn jump(label: Label, origin: Origin) -> Self {
        Self { jump: Some(label), leaves: true, ..Self::new("", &[], &[], origin) }
    }

    pub fn branch(condition: Blob, then: Vec<Op>, otherwise: Vec<Op>, origin: Origin) -> Self {
        let jump = then.iter().chain(&otherwise).filter_map(|op| op.jump).max();
        let leaves = leaves(&then) && leaves(&otherwise);
        Self { jump, leaves, ..Self::new("If", &[condition], &[], origin) }
            .with("then_net", Arg::Net(then))
            .with("else_net", Arg::Net(otherwise))
            .with("unify", Arg::Int(1))
    }
}

pub(super) fn height(ops: &[Op]) -> u16 {
    ops.iter().map(|op| op.height).max().unwrap_or(0)
}

pub(super) fn leaves(ops: &[Op]) -> bool {
    ops.last().is_some_and(|op| op.leaves)
}

pub(super) struct InlinedCall {
    pub site: Origin,
    pub callee: Name,
    pub arguments: Vec<(Name, Span)>,
    pub rename: bool,
    /// How many calls its prefix spells out, and about how long that is.
    prefix: (usize, usize),
}

/// A net under construction.
#[derive(Default)]
pub(super) struct Code {
    /// The block that is being written.
    pub ops: Vec<Op>,
    /// Computes the top-level constants, before everything else.
    pub preamble: Vec<Op>,
    pub roles: Vec<Role>,
    pub calls: Vec<InlinedCall>,
    /// The id of the first of `calls`.
    pub first_call: u32,
    /// The source map of each inlined extern, and its call.
    pub foreign: Vec<(Arc<SourceMap>, CallId)>,
    labels: u32,
}

impl Code {
    pub fn new(sources: &SourceMap) -> Self {
        Self { first_call: sources.calls.len() as u32, ..Self::default() }
    }

    pub fn blob(&mut self, role: Role) -> Blob {
        self.roles.push(role);
        Blob(self.roles.len() as u32 - 1)
    }

    pub fn temporary(&mut self) -> Blob {
        self.blob(Role::Temporary { pinned: false })
    }

    pub fn temporaries(&mut self, count: usize) -> Vec<Blob> {
        (0..count).map(|_| self.temporary()).collect()
    }

    pub fn role(&self, blob: Blob) -> &Role {
        &self.roles[blob.0 as usize]
    }

    /// Promises that a temporary keeps its name. False for any other blob.
    pub fn pin(&mut self, blob: Blob) -> bool {
        let Role::Temporary { pinned } = &mut self.roles[blob.0 as usize] else { return false };
        *pinned = true;
        true
    }

    /// Makes the last operator write `target` in place of the temporary `value`, if it can.
    pub fn redirect(&mut self, value: Blob, target: Blob) -> bool {
        let is_free = matches!(self.role(value), Role::Temporary { pinned: false });
        match self.ops.last_mut() {
            Some(op) if is_free && op.height == 0 && op.outputs[..] == [value] => {
                op.outputs[0] = target;
                true
            }
            _ => false,
        }
    }

    pub fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels)
    }

    pub fn add_call(
        &mut self,
        (site, callee): (Origin, Name),
        arguments: Vec<(Name, Span)>,
        rename: bool,
    ) -> CallId {
        let outer = site.call.map(|id| self.call(id).prefix);
        let (calls, bytes) = outer.filter(|it| it.0 < MAX_PREFIX_CALLS).unwrap_or_default();
        let prefix = (calls + 1, bytes + callee.len() + "0/".len());
        self.calls.push(InlinedCall { site, callee, arguments, rename, prefix });
        CallId(self.first_call + self.calls.len() as u32 - 1)
    }

    pub fn prefix_bytes(&self, call: Option<CallId>) -> usize {
        call.map_or(0, |id| self.call(id).prefix.1)
    }

    /// About how long the name of a variable's blob will be.
    pub fn name_bytes(&self, blob: Blob) -> usize {
        match self.role(blob) {
            Role::Local { name, call } => self.prefix_bytes(*call) + name.len(),
            Role::Global(bytes) => *bytes,
            Role::Temporary { .. } => 0,
        }
    }

    pub fn call(&self, id: CallId) -> &InlinedCall {
        &self.calls[(id.0 - self.first_call) as usize]
    }
}
