//! From a finished graph to the messages of a model, and from those to its files.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Attribute, Body, Constant, Facts, Graph, Id, Node, Source};
use super::proto::{
    self, AttributeProto, Dimension, Entry, GraphProto, ModelProto, NodeProto, OperatorSetId,
    SequenceType, Shape, TensorProto, TensorType, TypeProto, ValueInfo, attribute_type,
};
use crate::diagnostic::Error;
use crate::kernels::Array;
use crate::tensor::raw::little_endian;
use crate::tensor::{Tensor, disk};

/// Protobuf's limit on one message, less what its readers keep for themselves.
pub(crate) const MAX_BYTES: usize = i32::MAX as usize - (1 << 20);
/// Each tensor in the data file starts a page, so that it can be mapped. Smaller ones stay in the
/// model, where shape inference can read them.
const PAGE: usize = 4096;
/// More than the tags and lengths around one tensor's bytes.
const FRAMING: usize = 32;

/// An input or an output, as the model states it.
pub(crate) struct Declared {
    pub name: String,
    pub dims: Vec<Dimension>,
}

pub(crate) struct Model {
    proto: ModelProto,
    /// The initializers that have no data yet, by position.
    arrays: Vec<(usize, Array<'static>)>,
}

impl Model {
    /// `ports` are the inputs and then the outputs of `main`.
    pub(crate) fn new(g: &Graph, mut main: Body, name: &str, ports: Vec<Declared>) -> Self {
        let (facts, messages) = (&g.facts.borrow()[..], &*g.messages.borrow());
        let taken = ports.iter().map(|port| port.name.clone()).collect();
        let ports = main.inputs.iter().chain(&main.outputs).copied().zip(ports).collect();
        let mut encoder = Encoder { facts, messages, ports, taken, live: vec![false; facts.len()] };
        encoder.prune(&mut main);
        let mut graph = encoder.graph(&main, if name.is_empty() { "net" } else { name });

        let mut arrays = Vec::new();
        for (id, Facts { kind, source, .. }) in facts.iter().enumerate() {
            let (Source::Constant(constant), true) = (source, encoder.live[id]) else { continue };
            let raw_data = match constant {
                Constant::Bits(elements) => {
                    let bytes = |bits: &u64| bits.to_le_bytes().into_iter().take(kind.dtype.size());
                    Some(elements.iter().flat_map(bytes).collect())
                }
                Constant::Array(array) => {
                    arrays.push((graph.initializer.len(), array.clone()));
                    None
                }
            };
            graph.initializer.push(TensorProto {
                dims: kind.sizes.iter().flatten().copied().collect(),
                data_type: proto::data_type(kind.dtype),
                name: encoder.name(id),
                raw_data,
                ..TensorProto::default()
            });
        }
        let proto = ModelProto {
            ir_version: proto::IR_VERSION,
            producer_name: env!("CARGO_PKG_NAME").into(),
            producer_version: env!("CARGO_PKG_VERSION").into(),
            graph,
            opset_import: vec![OperatorSetId { domain: String::new(), version: proto::OPSET }],
        };
        Self { proto, arrays }
    }

    /// If the model would take more than `limit` bytes, its large tensors go to `PATH.data`.
    pub fn save(mut self, path: &Path, limit: usize) -> Result<(), Error> {
        let size = |array: &Array| array.len() * array.dtype().size();
        let data: usize = self.arrays.iter().map(|(_, array)| size(array) + FRAMING).sum();
        let is_split = self.proto.encoded_len() + data > limit;
        let mut data_path = PathBuf::from(path);
        data_path.as_mut_os_string().push(".data");

        let (mut outside, mut offset) = (Vec::new(), 0);
        for (at, array) in self.arrays {
            let (length, initializer) = (size(&array), &mut self.proto.graph.initializer[at]);
            if !is_split || length < PAGE {
                initializer.raw_data = Some(little_endian(&dense(array)?).into());
                continue;
            }
            let location = data_path.file_name().and_then(|name| name.to_str());
            let location =
                location.ok_or_else(|| disk::cannot_write(path, "its name is not UTF-8"))?;
            let entries = [
                ("location", location.into()),
                ("offset", offset.to_string()),
                ("length", length.to_string()),
            ];
            initializer.external_data =
                entries.map(|(key, value)| Entry { key: key.into(), value }).into();
            initializer.data_location = proto::EXTERNAL;
            offset += length.next_multiple_of(PAGE);
            outside.push(array);
        }
        if self.proto.encoded_len() > MAX_BYTES {
            return Err(disk::cannot_write(
                path,
                "the model's operators alone are past the limit of 2 GB",
            ));
        }
        // Both files are complete before either replaces an old one.
        disk::write_atomically(path, |out| {
            out.write_all(&self.proto.encode_to_vec())?;
            out.flush()?;
            if outside.is_empty() {
                return Ok(());
            }
            disk::write_atomically(&data_path, |out| write_data(outside, out)).map_err(as_cause)
        })
    }
}

fn write_data(arrays: Vec<Array<'static>>, out: &mut impl Write) -> io::Result<()> {
    arrays.into_iter().try_for_each(|array| {
        let tensor = dense(array).map_err(as_cause)?;
        let bytes = little_endian(&tensor);
        out.write_all(&bytes)?;
        out.write_all(&[0; PAGE][..bytes.len().next_multiple_of(PAGE) - bytes.len()])
    })
}

fn dense(array: Array<'static>) -> Result<Tensor, Error> {
    Tensor::from_array(array).map_err(|fault| Error::message(fault.to_string()))
}

fn as_cause(error: Error) -> io::Error {
    io::Error::other(error.reports()[0].message())
}

struct Encoder<'a> {
    facts: &'a [Facts],
    messages: &'a FxHashMap<Id, String>,
    ports: FxHashMap<Id, Declared>,
    /// The names of the ports.
    taken: FxHashSet<String>,
    live: Vec<bool>,
}

impl Encoder<'_> {
    /// Removes the nodes that no output depends on.
    fn prune(&mut self, body: &mut Body) {
        body.outputs.iter().for_each(|&id| self.live[id] = true);
        body.nodes.reverse();
        body.nodes.retain_mut(|node| {
            if !node.outputs.iter().any(|&id| self.live[id]) {
                return false;
            }
            for id in &mut node.call.inputs {
                while let Source::Alias(first) = self.facts[*id].source {
                    *id = first;
                }
                self.live[*id] = true;
            }
            node.bodies.iter_mut().for_each(|(_, inner)| self.prune(inner));
            true
        });
        body.nodes.reverse();
    }

    /// The number makes it unique among all sub-graphs, as ONNX requires.
    fn name(&self, id: Id) -> String {
        if let Some(port) = self.ports.get(&id) {
            return port.name.clone();
        }
        let mut name = format!("{}_{id}", self.facts[id].stem.as_deref().unwrap_or("t"));
        while self.taken.contains(&name) {
            name.push('_');
        }
        name
    }

    fn graph(&self, body: &Body, name: &str) -> GraphProto {
        let described = |ids: &[Id]| ids.iter().map(|&id| self.value_info(id)).collect();
        // Shape inference forgets even the ranks of what a loop carries.
        let controls = body.nodes.iter().filter(|node| !node.bodies.is_empty());
        let outputs: FxHashSet<_> = body.outputs.iter().collect();
        let inner = controls.flat_map(|node| &node.outputs).filter(|id| !outputs.contains(id));
        GraphProto {
            node: body.nodes.iter().map(|node| self.node(node)).collect(),
            name: name.into(),
            initializer: Vec::new(),
            input: described(&body.inputs),
            output: described(&body.outputs),
            value_info: described(&Vec::from_iter(inner.copied())),
        }
    }

    fn node(&self, Node { call, outputs, bodies }: &Node) -> NodeProto {
        let name = format!("{}_{}", call.op, outputs[0]);
        let named =
            |name: &str, r#type| AttributeProto { name: name.into(), r#type, ..Default::default() };
        let plain = call.attributes.iter().map(|(key, value)| match value {
            Attribute::Int(n) => AttributeProto { i: Some(*n), ..named(key, attribute_type::INT) },
            Attribute::Ints(ns) => {
                AttributeProto { ints: ns.clone(), ..named(key, attribute_type::INTS) }
            }
            Attribute::Text(text) => {
                AttributeProto { s: Some((*text).into()), ..named(key, attribute_type::STRING) }
            }
            Attribute::Float(n) => {
                AttributeProto { f: Some(*n as f32), ..named(key, attribute_type::FLOAT) }
            }
        });
        let nested = bodies.iter().map(|(key, body)| AttributeProto {
            g: Some(self.graph(body, &format!("{name}_{key}"))),
            ..named(key, attribute_type::GRAPH)
        });
        NodeProto {
            input: call.inputs.iter().map(|&id| self.name(id)).collect(),
            output: outputs.iter().map(|&id| self.name(id)).collect(),
            op_type: call.op.into(),
            attribute: plain.chain(nested).collect(),
            name: self
                .messages
                .get(&outputs[0])
                .map_or(name.clone(), |message| format!("{name}: {message}")),
        }
    }

    fn value_info(&self, id: Id) -> ValueInfo {
        let kind = &self.facts[id].kind;
        let dim = match self.ports.get(&id) {
            Some(port) => port.dims.clone(),
            None => kind
                .sizes
                .iter()
                .map(|&dim_value| Dimension { dim_value, dim_param: None })
                .collect(),
        };
        let tensor = TensorType { elem_type: proto::data_type(kind.dtype), shape: Shape { dim } };
        let mut r#type = TypeProto { tensor_type: Some(tensor), sequence_type: None };
        if kind.is_sequence {
            let sequence = Box::new(SequenceType { elem_type: r#type });
            r#type = TypeProto { tensor_type: None, sequence_type: Some(sequence) };
        }
        ValueInfo { name: self.name(id), r#type }
    }
}
