//! The compact form of a finished function.

use std::collections::BTreeSet;

use prost::Message;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::MAX_NAME_BYTES;
use crate::diagnostic::{Origin, Span};
use crate::net::Net;
use crate::net::proto::{Argument, OperatorDef};
use crate::syntax::tree::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct FunctionId(pub usize);

/// An index into one function's blobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Blob(pub u32);

pub(super) type Blobs = SmallVec<[Blob; 4]>;

#[derive(Default)]
pub(super) struct Function {
    pub name: Name,
    /// Of the name. An extern has none.
    pub span: Option<Span>,
    pub external: Option<Net>,
    pub params: Vec<Name>,
    pub results: Vec<Name>,
    pub body: Vec<Step>,
    /// Those that its own operators name, and those that its callees share with it.
    pub blobs: Vec<BlobInfo>,
    /// The blobs that outlive a call. The rest take the call's prefix.
    pub shared: Vec<(Blob, Sharing)>,
    /// The first part of each prefix that its calls put on names.
    pub prefixes: Vec<Name>,
    /// A local that is read before anything writes it, which rules out inlining.
    pub unset_read: Option<(Blob, Span)>,
    pub size: Size,
    pub failed: bool,
}

pub(super) struct BlobInfo {
    pub name: Name,
    pub global: bool,
    /// Its first use, in the order of the text, is a read.
    pub read_first: bool,
    pub written: bool,
}

impl BlobInfo {
    pub fn is_used(&self) -> bool {
        self.read_first || self.written
    }
}

#[derive(Clone, Copy)]
pub(super) enum Sharing {
    /// A parameter or a field of one. The field's path starts at `path` in the blob's name.
    Param {
        index: usize,
        path: usize,
    },
    Result {
        index: usize,
        path: usize,
    },
    Global,
}

/// What a function amounts to once its calls are inlined.
#[derive(Clone, Copy, Default)]
pub(super) struct Size {
    pub operators: usize,
    /// Inputs and outputs, each of which a prefix may lengthen.
    pub names: usize,
    /// Of names and attributes.
    pub bytes: usize,
    pub depth: usize,
}

pub(super) enum Step {
    Op(Op),
    Call(Box<Inlined>),
}

pub(super) struct Op {
    pub form: Form,
    /// The inputs, then the outputs.
    pub operands: Blobs,
    pub input_count: u32,
    pub span: Span,
}

/// An operator's type and arguments. The common ones take no allocation.
pub(super) enum Form {
    Broadcast(&'static str),
    Constant(Constant),
    Plain(&'static str, Box<[Argument]>),
    If(Box<(Vec<Step>, Option<Vec<Step>>)>),
    /// The condition, then the body.
    While(Box<[Vec<Step>; 2]>),
    Foreign(Box<Foreign>),
}

#[derive(Clone, Copy)]
pub(super) enum Constant {
    Float(f32),
    Int(i32),
    Long(i64),
    Bool(bool),
}

/// An operator of an extern.
pub(super) struct Foreign {
    /// Without its operands, and without what `nets` holds.
    pub shell: OperatorDef,
    pub nets: Vec<ForeignNet>,
    /// The arguments, by index, whose strings are names of blobs.
    pub named: Vec<(usize, Vec<Blob>)>,
    /// In the extern's own source map.
    pub origin: Option<Origin>,
}

pub(super) struct ForeignNet {
    /// Which of the operator's arguments it is.
    pub argument: usize,
    pub body: Vec<Step>,
    pub external_input: Vec<Blob>,
    pub external_output: Vec<Blob>,
}

pub(super) struct Inlined {
    pub callee: FunctionId,
    /// Goes before each of the callee's blobs that `bindings` leaves out.
    pub prefix: String,
    /// The prefix also goes before those of the callee's own calls.
    pub prefixes_calls: bool,
    /// A blob of the callee, and the caller's blob that it stands for.
    pub bindings: Vec<(Blob, Blob)>,
    pub span: Span,
    pub arguments: Vec<Span>,
}

/// How an operator runs its sub-nets, which [`Op::nets`] lists.
#[derive(PartialEq)]
pub(super) enum Control {
    /// Exactly one of them.
    Either,
    /// Its only one, or none.
    Maybe,
    /// Each of them any number of times.
    Repeat,
}

impl Op {
    pub fn inputs(&self) -> &[Blob] {
        &self.operands[..self.input_count as usize]
    }

    pub fn outputs(&self) -> &[Blob] {
        &self.operands[self.input_count as usize..]
    }

    pub fn nets(&self) -> Option<(Control, SmallVec<[&[Step]; 2]>)> {
        let (branches, nets): (_, SmallVec<_>) = match &self.form {
            Form::If(nets) => {
                (true, [&nets.0].into_iter().chain(&nets.1).map(Vec::as_slice).collect())
            }
            Form::While(nets) => (false, nets.iter().map(Vec::as_slice).collect()),
            Form::Foreign(op) if !op.nets.is_empty() => {
                (op.shell.r#type() == "If", op.nets.iter().map(|net| &net.body[..]).collect())
            }
            _ => return None,
        };
        let control = match (branches, nets.len()) {
            (true, 1) => Control::Maybe,
            (true, _) => Control::Either,
            (false, _) => Control::Repeat,
        };
        Some((control, nets))
    }
}

/// `m` of `m/a/b`.
pub(super) fn root(name: &str) -> &str {
    name.bytes().position(|byte| byte == b'/').map_or(name, |slash| &name[..slash])
}

/// Whether `name` is `module` or one of its fields.
pub(super) fn is_within(name: &str, module: &str) -> bool {
    name.strip_prefix(module).is_some_and(|path| path.is_empty() || path.starts_with('/'))
}

/// A function under construction.
#[derive(Default)]
pub(super) struct Draft {
    pub function: Function,
    /// Locals, then globals. A callee's global is not the caller's local of the same name.
    ids: [FxHashMap<Name, Blob>; 2],
    /// Each local that was read before any write, and where.
    unset_reads: Vec<(Blob, Span)>,
    /// How many sub-nets are open.
    pub depth: usize,
    /// The blobs with a `/` in their names.
    fields: BTreeSet<(Name, Blob)>,
    /// The bytes of the fields that the script has named so far.
    pub path_bytes: usize,
}

impl Draft {
    pub fn new(function: Function) -> Self {
        let locals = FxHashMap::with_capacity_and_hasher(48, Default::default());
        Self { function, ids: [locals, FxHashMap::default()], ..Self::default() }
    }

    pub fn find(&self, name: &str, global: bool) -> Option<Blob> {
        self.ids[usize::from(global)].get(name).copied()
    }

    pub fn blob(&mut self, name: &Name, global: bool) -> Blob {
        self.find(name, global).unwrap_or_else(|| {
            let blob = Blob(self.function.blobs.len() as u32);
            self.function.blobs.push(BlobInfo {
                name: name.clone(),
                global,
                read_first: false,
                written: false,
            });
            self.ids[usize::from(global)].insert(name.clone(), blob);
            self.fields.extend((root(name).len() < name.len()).then(|| (name.clone(), blob)));
            blob
        })
    }

    /// `module` itself if `path` is empty, and else a field such as `/a/b`.
    pub fn field(&mut self, module: Blob, path: &str) -> Blob {
        if path.is_empty() || self.path_bytes > MAX_NAME_BYTES {
            return module;
        }
        self.path_bytes += self.info(module).name.len() + path.len();
        let BlobInfo { name, global, .. } = self.info(module);
        self.blob(&[name, path].concat().into(), *global)
    }

    /// The blobs that are called `module`, and its fields.
    pub fn within(&self, module: &str) -> impl Iterator<Item = &BlobInfo> {
        // `0` is the character after `/`.
        let [first, end] = ["/", "0"].map(|next| (Name::from([module, next].concat()), Blob(0)));
        let own = [false, true].into_iter().filter_map(|global| self.find(module, global));
        own.chain(self.fields.range(first..end).map(|it| it.1)).map(|blob| self.info(blob))
    }

    pub fn info(&self, blob: Blob) -> &BlobInfo {
        &self.function.blobs[blob.0 as usize]
    }

    pub fn is_root_written(&self, name: &str) -> bool {
        self.find(root(name), false).is_some_and(|root| self.info(root).written)
    }

    pub fn read(&mut self, blob: Blob, span: Span) {
        let info = self.info(blob);
        if !info.is_used() {
            if !info.global && !self.is_root_written(&info.name) {
                self.unset_reads.push((blob, span));
            }
            self.function.blobs[blob.0 as usize].read_first = true;
        }
    }

    pub fn write(&mut self, blob: Blob) {
        self.function.blobs[blob.0 as usize].written = true;
    }

    /// Appends an operator to the innermost open net.
    pub fn push(&mut self, form: Form, inputs: &[Blob], outputs: &[Blob], span: Span) {
        inputs.iter().for_each(|&input| self.read(input, span));
        outputs.iter().for_each(|&output| self.write(output));
        let mut operands = Blobs::from_slice(inputs);
        operands.extend_from_slice(outputs);
        self.function.size.operators += 1;
        self.function.size.names += operands.len();
        let attributes = if let Form::Plain(_, all) = &form { &all[..] } else { &[] };
        // A number of a list takes a few bytes in a file, and eight in memory.
        let attributes = attributes.iter().map(|it| it.encoded_len() + 6 * it.ints.len());
        let names = operands.iter().map(|&blob| self.info(blob).name.len());
        self.function.size.bytes += names.chain(attributes).sum::<usize>();
        self.function.body.push(Step::Op(Op {
            form,
            operands,
            input_count: inputs.len() as u32,
            span,
        }));
    }

    /// Opens a sub-net, and gives what [`Draft::close_net`] needs.
    pub fn open_net(&mut self) -> usize {
        self.depth += 1;
        self.function.size.depth = self.function.size.depth.max(self.depth);
        self.function.body.len()
    }

    pub fn close_net(&mut self, start: usize) -> Vec<Step> {
        self.depth -= 1;
        self.function.body.drain(start..).collect()
    }

    pub fn finish(self) -> Function {
        let mut function = self.function;
        // A result wins over a parameter of the same name.
        let ports = function.params.iter().chain(&function.results);
        let ports: FxHashMap<&str, usize> =
            ports.enumerate().map(|(at, name)| (&**name, at)).collect();
        let sharing = |info: &BlobInfo| {
            if info.global {
                return Some(Sharing::Global);
            }
            let (port, &index) = ports
                .get_key_value(&*info.name)
                .or_else(|| ports.get_key_value(root(&info.name)))?;
            Some(match index.checked_sub(function.params.len()) {
                Some(index) => Sharing::Result { index, path: port.len() },
                None => Sharing::Param { index, path: port.len() },
            })
        };
        let used = function.blobs.iter().zip(0..).filter(|(info, _)| info.is_used());
        function.shared = used.filter_map(|(info, id)| Some((Blob(id), sharing(info)?))).collect();
        let is_local =
            |(blob, _): &(Blob, Span)| sharing(&function.blobs[blob.0 as usize]).is_none();
        function.unset_read = self.unset_reads.into_iter().find(is_local);
        function.prefixes.sort_unstable();
        function.prefixes.dedup();
        function.body.shrink_to_fit();
        function
    }
}
