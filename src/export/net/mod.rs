//! An optimised graph as a net that computes the same values, with the same errors and prints.

mod boundary;
mod caffe2;
mod constant;
mod control;
mod list;
mod polish;
mod split;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use boundary::Boundary;
pub(crate) use constant::fill;
pub(crate) use polish::polish;
pub(crate) use split::split;

use crate::diagnostic::{Origin, SourceMap};
use crate::ir::rule::{Blob, NetWriter};
use crate::ir::{Block, Builder, Instr, Op, Optimized, Value};
use crate::kernels::DType;
use crate::net::proto::{Argument, NetDef, OperatorDef};
use crate::net::{Net, encode_origin};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// Caffe2's operators wherever they mean the same.
    Caffe2,
    /// Built-ins and weak literals, which read well as source.
    Source,
}

/// `sources` holds the origins of the sites of `body`.
pub(crate) fn to_net(
    b: &Builder,
    body: &Optimized,
    boundary: &Boundary,
    sources: &SourceMap,
    style: Style,
) -> Net {
    let mut writer = Writer::new(b, body, style);
    writer.enter(boundary);
    let head = std::mem::take(&mut writer.ops);
    writer.block(body);
    writer.origin = None;
    writer.leave(boundary);
    let signature = boundary.signature.clone();
    let inputs = signature.params.iter().filter(|port| !port.optional).chain(&signature.globals);
    let def = NetDef {
        name: Some(boundary.name.clone()),
        op: head.into_iter().chain(writer.constants).chain(writer.ops).collect(),
        external_input: inputs.map(|port| port.blob.clone()).collect(),
        external_output: signature.results.iter().map(|port| port.blob.clone()).collect(),
        ..NetDef::default()
    };
    Net::assemble(def, signature, sources.clone())
}

/// Where the net has a value.
#[derive(Clone)]
enum Place {
    Blob(Blob),
    /// These are read or made again at each use.
    Fill(Instr),
    Field(Blob, Vec<String>),
    Size(Value, usize),
}

struct Writer<'a> {
    b: &'a Builder,
    style: Style,
    /// The block being written, and what makes the constant tensors before all blocks.
    ops: Vec<OperatorDef>,
    constants: Vec<OperatorDef>,
    origin: Option<Origin>,
    places: FxHashMap<Value, Place>,
    /// The int64 values that the net holds as weak numbers. A weak bool is as good as a tensor.
    weak: FxHashSet<Value>,
    used: FxHashSet<Value>,
    fates: FxHashMap<Value, control::Fate>,
    symbols: FxHashSet<Value>,
    backward: FxHashSet<Value>,
    /// The small constant tensors, by their encoding.
    known: FxHashMap<Vec<u8>, Blob>,
    /// The results that are written straight to their own blobs.
    reserved: FxHashMap<Value, Blob>,
    ports: FxHashSet<Blob>,
    blobs: usize,
}

impl<'a> Writer<'a> {
    fn new(b: &'a Builder, body: &Block, style: Style) -> Self {
        let mut used: FxHashSet<_> = body.results.iter().copied().collect();
        body.walk(&mut |instr: &Instr| {
            used.extend(
                instr.args.iter().chain(instr.blocks.iter().flat_map(|block| &block.results)),
            );
        });
        let mut fates = FxHashMap::default();
        if style == Style::Source {
            control::find_fates(b, body, &mut fates);
        }
        let (ops, constants, places, weak, symbols, backward, known, reserved, ports) =
            Default::default();
        Self {
            b,
            style,
            ops,
            constants,
            origin: None,
            places,
            weak,
            used,
            fates,
            symbols,
            backward,
            known,
            reserved,
            ports,
            blobs: 0,
        }
    }

    /// A new blob, which source calls `stem`, or is free to nest if that is empty.
    fn fresh(&mut self, stem: &str) -> Blob {
        loop {
            self.blobs += 1;
            let blob = format!("{stem}${}", self.blobs);
            if !self.ports.contains(&blob) {
                return blob;
            }
        }
    }

    /// The blob that is to hold `value`.
    fn define(&mut self, value: Value, stem: &str) -> Blob {
        let stem = self.b.label(value).unwrap_or(stem);
        let reserved = self.reserved.remove(&value).filter(|_| !self.weak.contains(&value));
        let blob = reserved.unwrap_or_else(|| self.fresh(stem));
        self.places.insert(value, Place::Blob(blob.clone()));
        blob
    }

    fn push(&mut self, kind: &str, input: Vec<Blob>, output: Vec<Blob>, arg: Vec<Argument>) {
        let (r#type, debug_info) = (Some(kind.into()), self.origin.map(encode_origin));
        self.ops.push(OperatorDef {
            r#type,
            input,
            output,
            arg,
            debug_info,
            ..OperatorDef::default()
        });
    }

    /// Makes `blob`, which is the first output of the last operator, the place of `value`.
    fn finish(&mut self, value: Value, blob: Blob) {
        let own = self.define(value, "");
        match self
            .ops
            .last_mut()
            .and_then(|op| op.output.first_mut())
            .filter(|last| **last == blob && blob.starts_with('$'))
        {
            Some(output) => *output = own,
            None => self.push("Copy", vec![blob], vec![own], Vec::new()),
        }
    }

    fn is_literal(&self, value: Value) -> bool {
        self.b.bits(value).is_some() && self.b.rank(value) == 0 && self.b.dtype(value).is_core()
    }

    /// Gives the blob with the only result of `instr`, which the last operator wrote.
    fn expression(&mut self, instr: &Instr) -> Blob {
        let b = self.b;
        match (instr.op.as_primitive(|primitive| primitive.to_net(self, b, instr)), &instr.op) {
            (Some(blob), _) => blob,
            (_, Op::List(op)) => self.list(op, &instr.args, instr.outs[0]),
            // Caffe2's control flow boxes again what differs where paths meet.
            (_, Op::Box) => self.call_on("Copy", &instr.args),
            (_, Op::Unbox) => self.call_on("Truth", &instr.args),
            (_, other) => unreachable!("{other:?} is not in an optimised graph"),
        }
    }

    /// Assigns each source to its target, all at once.
    fn copy_all(&mut self, mut copies: Vec<(Blob, Blob)>) {
        copies.retain(|(target, source)| target != source);
        let mut written = FxHashSet::default();
        for (target, source) in &mut copies {
            if written.contains(source) {
                *source = self.call("Copy", vec![source.clone()]);
            }
            written.insert(target.clone());
        }
        copies
            .into_iter()
            .for_each(|(target, source)| self.push("Copy", vec![source], vec![target], Vec::new()));
    }
}

impl NetWriter for Writer<'_> {
    fn tensor(&mut self, value: Value) -> Blob {
        if self.is_literal(value) && self.style == Style::Caffe2 {
            return self.constant(value);
        }
        let number = self.number(value);
        if self.is_weak(value) && self.b.dtype(value) != DType::Bool {
            return self.call(self.b.dtype(value).name(), vec![number]);
        }
        number
    }

    fn number(&mut self, value: Value) -> Blob {
        match self.places.get(&value).cloned() {
            _ if self.is_literal(value) => self.literal(value),
            Some(Place::Blob(blob)) => blob,
            Some(Place::Field(module, path)) => path.iter().fold(module, |module, name| {
                self.compute("GetField", vec![module], vec![Argument::string("name", name)])
            }),
            Some(Place::Fill(instr)) => self.expression(&instr),
            Some(Place::Size(tensor, axis)) => self.size(tensor, axis),
            None => self.constant(value),
        }
    }

    fn is_weak(&self, value: Value) -> bool {
        self.is_literal(value) || self.weak.contains(&value)
    }

    fn compute(&mut self, kind: &str, inputs: Vec<Blob>, arguments: Vec<Argument>) -> Blob {
        let output = self.fresh("");
        self.push(kind, inputs, vec![output.clone()], arguments);
        output
    }

    fn mark_weak(&mut self, value: Value) {
        self.weak.insert(value);
    }
}
