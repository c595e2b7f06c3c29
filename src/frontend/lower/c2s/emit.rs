//! Expands a function's calls and builds its NetDef, each operator once.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Script;
use super::function::{Blob, Constant, Control, Foreign, Form, Function, Inlined, Op, Step};
use super::interface::Usage;
use crate::diagnostic::{Call, CallId, Origin, SourceMap, recurse};
use crate::net::proto::{DataType, NetDef, OperatorDef};
use crate::net::{Arguments, EncodedOperators, Net, encode_origin};

pub(super) fn net(
    script: &Script,
    entry: &Function,
    sources: &SourceMap,
    encoded: Option<&mut EncodedOperators>,
) -> Net {
    let mut emitter = Emitter {
        script,
        sources: sources.clone(),
        text: String::new(),
        blobs: Vec::new(),
        usage: Usage::new(entry.blobs.len()),
        depth: 0,
        unset_at_top: Vec::new(),
    };
    // Here a callee's global and a local of the same name are one blob.
    let mut by_name = FxHashMap::default();
    let mut blobs = Vec::with_capacity(entry.blobs.len());
    for blob in &entry.blobs {
        let index = emitter.add_blob("", &blob.name);
        blobs.push(*by_name.entry(&blob.name).or_insert(index));
    }
    let frame = Frame { blobs, prefix: "", call: None, place: &|origin| origin };
    let mut own = EncodedOperators::default();
    let out = encoded.unwrap_or(&mut own);
    out.reserve(entry.size.operators);
    emitter.steps(&entry.body, &frame, out);
    let op = own.decode();

    let (signature, external_input, external_output) =
        emitter.usage.interface(entry, &frame.blobs, emitter.unset_at_top, |blob| {
            emitter.blobs[blob].set_at_top
        });
    let def = NetDef {
        name: Some(entry.name.to_string()),
        op,
        external_input,
        external_output,
        ..NetDef::default()
    };
    Net::assemble(def, signature, emitter.sources)
}

struct Emitter<'a> {
    script: &'a Script,
    sources: SourceMap,
    /// The names of `blobs`, end to end.
    text: String,
    /// The blobs of the open calls, the entry's first.
    blobs: Vec<NetBlob>,
    usage: Usage,
    depth: usize,
    /// What an operator of the top level reads although none there has written it.
    unset_at_top: Vec<String>,
}

struct NetBlob {
    name: Range<usize>,
    set_at_top: bool,
}

/// One inlined call.
struct Frame<'a> {
    /// For each of the function's blobs, its index in `Emitter::blobs`.
    blobs: Vec<usize>,
    /// Goes before the prefixes of its calls.
    prefix: &'a str,
    call: Option<CallId>,
    /// Moves an origin from an extern's source map into the net's.
    place: &'a dyn Fn(Origin) -> Origin,
}

impl Emitter<'_> {
    fn steps(&mut self, steps: &[Step], frame: &Frame, out: &mut EncodedOperators) {
        for step in steps {
            match step {
                Step::Op(op) => self.operator(op, frame, out),
                Step::Call(call) => recurse(|| self.call(call, frame, out)),
            }
        }
    }

    fn call(&mut self, call: &Inlined, caller: &Frame, out: &mut EncodedOperators) {
        let callee = self.script.function(call.callee);
        let prefix = [caller.prefix, &call.prefix].concat();
        let inner_prefix = if call.prefixes_calls { &prefix } else { caller.prefix };
        let id = self.sources.add_call(Call {
            site: Origin { span: call.span, call: caller.call },
            callee: callee.name.to_string(),
            prefix: inner_prefix.into(),
            arguments: callee
                .params
                .iter()
                .map(|param| param.to_string())
                .zip(call.arguments.iter().copied())
                .collect(),
        });

        let (text, count) = (self.text.len(), self.blobs.len());
        let mut blobs = vec![usize::MAX; callee.blobs.len()];
        for &(inner, outer) in &call.bindings {
            blobs[inner.0 as usize] = caller.blobs[outer.0 as usize];
        }
        for (index, blob) in
            blobs.iter_mut().zip(&callee.blobs).filter(|(index, _)| **index == usize::MAX)
        {
            *index = self.add_blob(&prefix, &blob.name);
        }
        let absorbed =
            callee.external.as_ref().map(|net| self.sources.absorb(net.sources(), Some(id)));
        let place = |origin| absorbed.map_or(origin, |place| place(origin));
        self.steps(
            &callee.body,
            &Frame { blobs, prefix: inner_prefix, call: Some(id), place: &place },
            out,
        );
        self.text.truncate(text);
        self.blobs.truncate(count);
    }

    fn add_blob(&mut self, prefix: &str, name: &str) -> usize {
        let start = self.text.len();
        self.text.extend([prefix, name]);
        self.blobs.push(NetBlob { name: start..self.text.len(), set_at_top: false });
        self.blobs.len() - 1
    }

    fn name(&self, blob: Blob, frame: &Frame) -> &str {
        &self.text[self.blobs[frame.blobs[blob.0 as usize]].name.clone()]
    }

    fn names(&self, blobs: &[Blob], frame: &Frame) -> Vec<String> {
        blobs.iter().map(|&blob| self.name(blob, frame).to_owned()).collect()
    }

    fn operator(&mut self, op: &Op, frame: &Frame, out: &mut EncodedOperators) {
        let index = |blob: &Blob| frame.blobs[blob.0 as usize];
        for input in op.inputs().iter().map(index) {
            self.usage.read(input);
            if self.depth == 0 && !self.blobs[input].set_at_top {
                self.unset_at_top.push(self.text[self.blobs[input].name.clone()].into());
            }
        }
        let nets = op.nets().map(|(control, nets)| recurse(|| self.subnets(control, &nets, frame)));
        for output in op.outputs().iter().map(index) {
            self.blobs[output].set_at_top |= self.depth == 0;
            // The outputs that an `If` or a `While` declares are written, if at all, by its nets.
            if nets.is_none() {
                self.usage.write(output);
            }
        }

        let nets = nets.unwrap_or_default();
        let kind = match &op.form {
            Form::Broadcast(name) | Form::Plain(name, _) => *name,
            Form::Constant(_) => "ConstantFill",
            Form::If(_) => "If",
            Form::While(_) => "While",
            Form::Foreign(foreign) => return out.push(self.foreign(op, foreign, &nets, frame)),
        };
        let blobs = [op.inputs(), op.outputs()]
            .map(|blobs| blobs.iter().map(|&blob| self.name(blob, frame)));
        out.write(kind, blobs, Origin { span: op.span, call: frame.call }, |out| {
            let mut with_nets = |names: [&str; 2]| {
                names.into_iter().zip(&nets).for_each(|(name, net)| out.net(name, net))
            };
            match &op.form {
                Form::If(_) => with_nets(["then_net", "else_net"]),
                Form::While(_) => with_nets(["cond_net", "loop_net"]),
                Form::Broadcast(_) => out.int("broadcast", 1),
                Form::Constant(constant) => write_constant(*constant, out),
                Form::Plain(_, arguments) => {
                    arguments.iter().for_each(|argument| out.push(argument))
                }
                Form::Foreign(_) => unreachable!("it has been written"),
            }
        });
    }

    fn subnets(
        &mut self,
        control: Control,
        nets: &[&[Step]],
        frame: &Frame,
    ) -> Vec<EncodedOperators> {
        self.depth += 1;
        let mut set_by_each = Vec::new();
        let mut built = Vec::with_capacity(nets.len());
        for net in nets {
            let (mark, mut ops) = (self.usage.mark(), EncodedOperators::default());
            ops.reserve(net.len());
            self.steps(net, frame, &mut ops);
            set_by_each.push(self.usage.undo(mark));
            built.push(ops);
        }
        if control == Control::Either {
            self.usage.write_common(set_by_each);
        }
        self.depth -= 1;
        built
    }

    fn foreign(
        &self,
        op: &Op,
        foreign: &Foreign,
        bodies: &[EncodedOperators],
        frame: &Frame,
    ) -> OperatorDef {
        let mut built = foreign.shell.clone();
        (built.input, built.output) =
            (self.names(op.inputs(), frame), self.names(op.outputs(), frame));
        for (net, body) in foreign.nets.iter().zip(bodies) {
            let def = built.arg[net.argument].n.get_or_insert_default();
            def.op = body.decode();
            def.external_input = self.names(&net.external_input, frame);
            def.external_output = self.names(&net.external_output, frame);
        }
        for (index, blobs) in &foreign.named {
            let argument = &mut built.arg[*index];
            for (text, name) in
                argument.s.iter_mut().chain(&mut argument.strings).zip(self.names(blobs, frame))
            {
                *text = name.into_bytes();
            }
        }
        // An extern without source is blamed on its call.
        let site = frame.call.map(|call| self.sources.call(call).site);
        built.debug_info = foreign.origin.map(frame.place).or(site).map(encode_origin);
        built
    }
}

fn write_constant(constant: Constant, out: &mut Arguments) {
    let dtype = match constant {
        Constant::Float(_) => DataType::Float,
        Constant::Int(_) => DataType::Int32,
        Constant::Long(_) => DataType::Int64,
        Constant::Bool(_) => DataType::Bool,
    };
    out.int("dtype", dtype as i64);
    match constant {
        Constant::Float(value) => out.float("value", value),
        Constant::Int(value) => out.int("value", value.into()),
        Constant::Long(value) => out.int("value", value),
        Constant::Bool(value) => out.int("value", value.into()),
    }
    out.ints("shape", &[1]);
}
