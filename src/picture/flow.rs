//! From a net's mutable blobs to a graph of values.
//!
//! Only what computes gets a box. Literals, tuples, slices, fields and the like become part of the
//! text of the box that reads them.

use std::rc::Rc;

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{Graph, Kind, MAX_COLUMNS, Node, NodeId, ROOT, Value, ValueId, clip};
use super::spell;
use crate::diagnostic::{CallId, SourceMap};
use crate::driver::Shapes;
use crate::net::Net;
use crate::net::proto::OperatorDef;
use crate::net::signature::Signature;

/// The most steps in reading a net: about one for each operand.
pub(super) const MAX_WORK: usize = 2_000_000;

/// In a box, the place of an operand that has no name.
pub(super) const UNNAMED: &str = "•";
/// Operators that only arrange their operands for another.
const ARRANGING: &str = "Literal Constant Tuple List Module slice GetField Format Truth IsSet IsNone \
    range unroll enumerate zip reversed";
/// Those that read only a tensor's type. Its name says enough, without an edge.
const MEASURING: &str = "shape ndim size result_type len";
const COMMUTATIVE: &str = "add multiply maximum minimum equal not_equal Add Mul Sum Max Min";
/// Operators whose inputs after the first are weights.
const LAYERS: &str = "Conv ConvTranspose FC SpatialBN InstanceNorm PRelu";

pub(super) struct TooLarge;

/// What a blob holds, as its readers show it.
#[derive(Clone, Default)]
pub(super) struct Operand<'n> {
    pub text: String,
    /// The values that the text mentions.
    pub values: Vec<ValueId>,
    /// A line for each weight that the text mentions.
    pub weights: Vec<String>,
    pub form: Form<'n>,
    /// The source text that computed it.
    pub source: &'n str,
    /// In how many calls the text is a variable's name.
    pub depth: usize,
}

#[derive(Clone, Default)]
pub(super) enum Form<'n> {
    /// Exactly one value.
    Value(ValueId),
    /// A weight, or a field of a Module.
    Stored,
    Items(Rc<[Rc<Operand<'n>>]>),
    /// Needs brackets inside other syntax.
    Infix,
    #[default]
    Other,
}

pub(super) struct Flow<'n> {
    pub net: &'n Net,
    /// What a picture may quote, which has no comments.
    sources: &'n SourceMap,
    pub shapes: &'n Shapes,
    pub graph: Graph,
    pub blobs: FxHashMap<&'n str, Rc<Operand<'n>>>,
    /// What to call the flags that stand for `break`, `continue` and `return`.
    pub flags: FxHashMap<&'n str, &'static str>,
    /// The open frames, each with the inlined calls that it is in, outermost first.
    pub frames: Vec<(NodeId, Vec<CallId>)>,
    /// How many of them only the end of a sub-net closes.
    pub fixed: usize,
    /// For each value, in how many calls it got its name, or else was made.
    named_at: Vec<usize>,
    work: usize,
}

/// The steps that [`graph`] takes at least: those of the operators outside all sub-nets.
pub(super) fn least_work(net: &Net) -> usize {
    let mut depths = Vec::<usize>::new();
    for call in &net.sources().calls {
        let outer = call.site.call.and_then(|outer| depths.get(outer.0 as usize));
        depths.push(1 + outer.unwrap_or(&0));
    }
    let work = |op: &OperatorDef| {
        let call = net.origin(op).and_then(|origin| origin.call);
        1 + op.input.len() + op.output.len() + call.map_or(0, |call| depths[call.0 as usize])
    };
    net.def().op.iter().map(work).sum()
}

/// `constants` are the inputs to show as weights.
pub(super) fn graph(
    net: &Net,
    signature: &Signature,
    constants: &FxHashSet<&str>,
    shapes: &Shapes,
) -> Result<Graph, TooLarge> {
    let sources = net.public_sources(&[]);
    let mut flow = Flow {
        net,
        sources: &sources,
        shapes,
        graph: Graph { nodes: vec![Node::new(Kind::Net, net.name())], values: Vec::new() },
        blobs: FxHashMap::default(),
        flags: FxHashMap::default(),
        frames: vec![(ROOT, Vec::new())],
        fixed: 1,
        named_at: Vec::new(),
        work: 0,
    };
    for (at, port) in signature.params.iter().chain(&signature.globals).enumerate() {
        let stated = port.annotation.as_ref().map(ToString::to_string);
        let of_type = shapes.input(at).map(String::from).or(stated).unwrap_or_default();
        let mut input = flow.input(&port.name, of_type);
        // Published nets list inputs that nothing reads.
        flow.graph.nodes.last_mut().expect("the input").is_optional = net.signature().is_none();
        if constants.contains(&*port.name) {
            input = flow.stored(&input);
        }
        flow.blobs.insert(&port.blob, input);
    }
    let first: Vec<_> = signature.globals.iter().map(|port| flow.read(&port.blob)).collect();
    flow.block(&net.def().op)?;
    flow.frames.truncate(1);
    let changed = signature.globals.iter().zip(first);
    let changed = changed.filter(|(port, first)| !Rc::ptr_eq(first, &flow.read(&port.blob)));
    let changed: Vec<_> = changed.map(|(port, _)| port).collect();
    for port in signature.results.iter().chain(changed) {
        let result = flow.read(&port.blob);
        let inputs = vec![flow.value_of(&result)];
        flow.add(Node { inputs, ..Node::new(Kind::Port, &port.name) });
    }
    Ok(flow.graph)
}

impl<'n> Flow<'n> {
    pub fn block(&mut self, ops: &'n [OperatorDef]) -> Result<(), TooLarge> {
        for op in ops {
            let depth = self.calls(op).len();
            let operands: Vec<_> =
                op.input.iter().map(|blob| seen_from(self.read(blob), depth)).collect();
            let mentions = operands.iter().map(|it| 1 + it.values.len() + it.weights.len());
            self.spend(1 + op.output.len() + mentions.sum::<usize>() + depth)?;
            if op.subnets().next().is_some() {
                self.control(op, &operands)?;
            } else if !self.pass_on(op, &operands) {
                self.operator(op, operands);
            }
        }
        Ok(())
    }

    pub fn spend(&mut self, work: usize) -> Result<(), TooLarge> {
        self.work += work;
        if self.work > MAX_WORK { Err(TooLarge) } else { Ok(()) }
    }

    /// A blob that nothing has written is an input.
    pub fn read(&mut self, blob: &'n str) -> Rc<Operand<'n>> {
        if !self.blobs.contains_key(blob) {
            let input = self.input(blob, String::new());
            self.blobs.insert(blob, input);
        }
        self.blobs[blob].clone()
    }

    fn input(&mut self, name: &str, of_type: String) -> Rc<Operand<'n>> {
        self.graph.nodes.push(Node::new(Kind::Port, name));
        let value = self.output(self.graph.nodes.len() - 1, name.into(), of_type);
        self.operand(value, "")
    }

    /// An input as a line in each box that reads it, in place of a box and edges of its own.
    fn stored(&mut self, operand: &Rc<Operand<'n>>) -> Rc<Operand<'n>> {
        let Form::Value(value) = operand.form else { return operand.clone() };
        let Value { source, name, of_type, .. } = &self.graph.values[value];
        if self.graph.nodes[*source].kind != Kind::Port {
            return operand.clone();
        }
        self.graph.nodes[*source].is_optional = true;
        let (text, weights) = (name.clone(), vec![weight(name, of_type)]);
        Rc::new(Operand { text, weights, form: Form::Stored, ..Operand::default() })
    }

    /// Deals with an operator that only gives other names to what it reads.
    fn pass_on(&mut self, op: &'n OperatorDef, operands: &[Rc<Operand<'n>>]) -> bool {
        match (op.r#type(), operands, &op.output[..]) {
            ("Copy" | "Alias", [only], [blob]) => self.assign(op, blob, only),
            ("Truth", [only], [blob]) if op.arg.iter().all(|negate| negate.i() == 0) => {
                self.assign(op, blob, &Operand { source: self.source(op), ..Operand::clone(only) })
            }
            ("Forget", [], blobs) => blobs.iter().for_each(|blob| _ = self.blobs.remove(&**blob)),
            ("Expect", _, blobs) => {
                let tensors = spell::strings(op, "names").count().min(operands.len());
                for (at, blob) in blobs.iter().enumerate() {
                    match operands[..tensors].get(at) {
                        Some(tensor) if *blob == op.input[at] => self.note_type(op, blob, tensor),
                        Some(tensor) => self.assign(op, blob, tensor),
                        None => {
                            let dimension =
                                Operand { text: self.name(op, blob), ..Operand::default() };
                            self.blobs.insert(blob, dimension.into());
                        }
                    }
                }
            }
            ("Unpack", [whole], blobs) => match &whole.form {
                Form::Items(items) if items.len() == blobs.len() => {
                    blobs.iter().zip(&**items).for_each(|(blob, item)| self.assign(op, blob, item))
                }
                // The box that has just made the tuple gives its items instead.
                &Form::Value(value) if whole.text == UNNAMED && self.is_latest(value) => {
                    self.write_outputs(op, self.graph.values[value].source);
                    self.graph.values[value].of_type.clear();
                }
                _ => return false,
            },
            _ => return false,
        }
        true
    }

    fn is_latest(&self, value: ValueId) -> bool {
        let source = self.graph.values[value].source;
        source + 1 == self.graph.nodes.len() && self.graph.nodes[source].outputs == [value]
    }

    fn operator(&mut self, op: &'n OperatorDef, mut operands: Vec<Rc<Operand<'n>>>) {
        let (kind, is_foreign) = (op.r#type(), self.net.origin(op).is_none());
        let weights = match kind {
            "GetField" => 0,
            _ if is_foreign && is_among(kind, LAYERS) => 1,
            _ => operands.len(),
        };
        operands.iter_mut().skip(weights).for_each(|operand| *operand = self.stored(operand));

        let texts: Vec<_> = operands.iter().map(|operand| operand.text.clone()).collect();
        let is_infix = crate::export::symbol(kind, &texts).is_some();
        let bracketed = operands.iter().enumerate().map(|(at, operand)| match operand.form {
            Form::Infix if is_infix || (at == 0 && kind == "Index") => {
                format!("({})", operand.text)
            }
            _ => operand.text.clone(),
        });
        let syntax = spell::syntax(op, &bracketed.collect::<Vec<_>>());
        let is_plain = |it: &Rc<Operand>| matches!(it.form, Form::Value(_) | Form::Stored);
        let positional = !is_foreign || !operands.iter().all(is_plain);
        let is_syntax = syntax.is_some();
        let (text, details) =
            syntax.map_or_else(|| spell::call(op, &texts, positional), |text| (text, Vec::new()));
        let mut whole = mention(text, &operands);
        whole.source = self.source(op);
        if is_among(kind, MEASURING) && !whole.text.contains(UNNAMED) {
            whole.values.clear();
        }

        let is_constant = |it: &Rc<Operand>| it.values.is_empty() && it.weights.is_empty();
        let is_stored =
            |at: usize| operands.get(at).is_some_and(|it| matches!(it.form, Form::Stored));
        let form = match kind {
            _ if op.output.len() != 1 || !details.is_empty() => None,
            "GetField" => Some(Form::Stored),
            "Index" if is_stored(0) && operands[1..].iter().all(is_constant) => Some(Form::Stored),
            "Index" if operands.iter().all(is_constant) => Some(Form::Other),
            // These three are how weights are embedded in a net.
            "Module" if is_foreign => Some(Form::Stored),
            "Constant" if !self.name(op, &op.output[0]).is_empty() => Some(Form::Stored),
            "SetField" if is_stored(1) && whole.values.is_empty() => Some(Form::Stored),
            "ConstantFill" if is_syntax => Some(Form::Other),
            // Items within items could nest too deeply to drop.
            "Tuple" | "List" if !operands.iter().any(|it| matches!(it.form, Form::Items(_))) => {
                Some(Form::Items(operands[..].into()))
            }
            _ if is_among(kind, ARRANGING) || is_among(kind, MEASURING) => Some(Form::Other),
            _ if is_infix && operands.iter().all(is_constant) => Some(Form::Infix),
            _ => None,
        };
        if let Some(form) = form {
            let blob = &op.output[0];
            if matches!(form, Form::Stored) {
                if matches!(kind, "Constant" | "Module" | "SetField") {
                    whole.text = Some(self.name(op, blob))
                        .filter(|name| !name.is_empty())
                        .unwrap_or(whole.text);
                }
                let of_type = self.type_of(op, blob);
                let is_news = is_foreign || !of_type.is_empty();
                whole.weights =
                    is_news.then(|| weight(&whole.text, &of_type)).into_iter().collect();
            }
            return self.assign(op, blob, &Operand { form, ..whole });
        }

        let named: IndexSet<_> =
            operands.iter().filter(|it| !it.values.is_empty()).map(|it| &it.text).collect();
        let is_ambiguous = !(positional || is_syntax) || named.len() < whole.values.len();
        self.enter(op);
        let node = self.add(Node {
            details: [details, whole.weights].concat(),
            inputs: whole.values,
            is_ordered: is_ambiguous && !is_among(kind, COMMUTATIVE),
            ..Node::new(Kind::Operator, whole.text)
        });
        self.write_outputs(op, node);
    }

    pub fn write_outputs(&mut self, op: &'n OperatorDef, node: NodeId) {
        op.output.iter().for_each(|blob| self.write(op, blob, node));
    }

    /// Makes `blob` hold a new value of `node`.
    pub fn write(&mut self, op: &'n OperatorDef, blob: &'n str, node: NodeId) {
        let value = self.output(node, self.name(op, blob), self.type_of(op, blob));
        let is_named = !self.graph.values[value].name.is_empty();
        self.named_at[value] = if is_named { self.owner(op, blob) } else { self.calls(op).len() };
        self.blobs.insert(blob, self.operand(value, self.source(op)));
    }

    /// Makes `blob` hold what another blob holds, or what has no box.
    fn assign(&mut self, op: &'n OperatorDef, blob: &'n str, operand: &Operand<'n>) {
        let (name, depth) = (self.name(op, blob), self.owner(op, blob));
        let mut operand = operand.clone();
        self.note_type(op, blob, &operand);
        let call = self.calls(op)[..depth].last().map(|&call| self.net.sources().call(call));
        match operand.form {
            _ if name.is_empty() || self.flags.contains_key(blob) => {}
            Form::Value(value) => {
                // An edge shows the first name that it gets in the outermost function.
                let is_parameter =
                    call.is_some_and(|call| call.arguments.iter().any(|it| it.0 == name));
                let shown = &mut self.graph.values[value].name;
                let is_first = shown.is_empty() && depth == self.named_at[value] && !is_parameter;
                if is_first || depth < self.named_at[value] {
                    (*shown, self.named_at[value]) = (name.clone(), depth);
                }
                (operand.text, operand.depth) = (name, depth);
            }
            Form::Stored => {}
            // A callee's constants, such as an axis, read best where they are used.
            _ if call.is_some() && operand.values.is_empty() => {}
            Form::Items(_) if call.is_some() => {}
            _ => {
                self.enter(op);
                let node = self.box_of(&operand);
                return self.write(op, blob, node);
            }
        }
        self.blobs.insert(blob, operand.into());
    }

    fn note_type(&mut self, op: &OperatorDef, blob: &str, operand: &Operand) {
        if let Form::Value(value) = operand.form
            && self.graph.values[value].of_type.is_empty()
            && op.r#type() != "Truth"
        {
            self.graph.values[value].of_type = self.type_of(op, blob);
        }
    }

    /// The operand as an edge, from a new box if it has none.
    pub fn value_of(&mut self, operand: &Operand) -> ValueId {
        if let Form::Value(value) = operand.form {
            return value;
        }
        let node = self.box_of(operand);
        self.output(node, String::new(), String::new())
    }

    fn box_of(&mut self, Operand { text, values, weights, .. }: &Operand) -> NodeId {
        self.add(Node {
            details: weights.clone(),
            inputs: values.clone(),
            is_ordered: text.matches(UNNAMED).count() > 1,
            is_optional: true,
            ..Node::new(Kind::Operator, text)
        })
    }

    /// Adds a node to the innermost open frame.
    pub fn add(&mut self, node: Node) -> NodeId {
        let parent = self.frames.last().map_or(ROOT, |frame| frame.0);
        self.graph.nodes.push(Node { parent, ..node });
        self.graph.nodes.len() - 1
    }

    pub fn output(&mut self, source: NodeId, name: String, of_type: String) -> ValueId {
        let value = self.graph.values.len();
        self.graph.values.push(Value { source, name, of_type, ..Value::default() });
        self.graph.nodes[source].outputs.push(value);
        self.named_at.push(0);
        value
    }

    fn operand(&self, value: ValueId, source: &'n str) -> Rc<Operand<'n>> {
        let name = &self.graph.values[value].name;
        let text = if name.is_empty() { UNNAMED.into() } else { clip(name, MAX_COLUMNS) };
        let (values, form) = (vec![value], Form::Value(value));
        Rc::new(Operand {
            text,
            values,
            weights: Vec::new(),
            form,
            source,
            depth: self.named_at[value],
        })
    }

    /// Closes and opens frames until the innermost is that of the call which `op` is in.
    pub fn enter(&mut self, op: &OperatorDef) {
        let calls = self.calls(op);
        while self.frames.len() > self.fixed
            && self.frames.last().is_some_and(|frame| !calls.starts_with(&frame.1))
        {
            self.frames.pop();
        }
        let open = self.frames.last().map_or(&[][..], |frame| &frame.1);
        let shared = open.iter().zip(&calls).take_while(|(open, call)| open == call).count();
        for at in shared..calls.len() {
            let call = self.net.sources().call(calls[at]);
            let frame = self.add(Node::new(Kind::Call, spell::inlined(call, self.net.sources())));
            self.frames.push((frame, calls[..=at].to_vec()));
            self.work += at / 16;
        }
    }

    /// The inlined calls that `op` is in, outermost first.
    pub fn calls(&self, op: &OperatorDef) -> Vec<CallId> {
        let innermost = self.net.origin(op).and_then(|origin| origin.call);
        let outer = |&call: &CallId| self.net.sources().call(call).site.call;
        let mut calls: Vec<_> = std::iter::successors(innermost, outer).collect();
        calls.reverse();
        calls
    }

    /// In how many calls `blob` is a variable. A callee may write its caller's.
    fn owner(&self, op: &OperatorDef, blob: &str) -> usize {
        let owns = |&call: &CallId| blob.starts_with(&self.net.sources().call(call).prefix);
        self.calls(op).iter().rposition(owns).map_or(0, |at| at + 1)
    }

    /// The author's name for a blob that `op` writes; empty for a temporary.
    pub fn name(&self, op: &OperatorDef, blob: &str) -> String {
        let name = match self.net.origin(op) {
            _ if self.flags.contains_key(blob) => Some(self.flags[blob].into()),
            Some(origin) => self.net.sources().variable(blob, origin),
            None => Some(blob.to_owned()),
        };
        name.unwrap_or_default()
    }

    pub fn source(&self, op: &OperatorDef) -> &'n str {
        self.net.origin(op).map_or("", |origin| self.sources.snippet(origin.span))
    }

    fn type_of(&self, op: &OperatorDef, blob: &str) -> String {
        self.shapes.of(op, blob).unwrap_or_default()
    }
}

/// A text that mentions whatever the `operands` do.
pub(super) fn mention<'n>(text: String, operands: &[Rc<Operand<'n>>]) -> Operand<'n> {
    let values: IndexSet<_> = operands.iter().flat_map(|it| &it.values).copied().collect();
    let weights: IndexSet<_> = operands.iter().flat_map(|it| &it.weights).cloned().collect();
    let (values, weights) = (values.into_iter().collect(), weights.into_iter().collect());
    Operand { text: clip(&text, MAX_COLUMNS), values, weights, ..Operand::default() }
}

/// A callee's name for its result means nothing to its caller.
fn seen_from(operand: Rc<Operand>, depth: usize) -> Rc<Operand> {
    if operand.depth <= depth {
        return operand;
    }
    Rc::new(Operand { text: UNNAMED.into(), depth: 0, ..Rc::unwrap_or_clone(operand) })
}

fn weight(name: &str, of_type: &str) -> String {
    if of_type.is_empty() { name.into() } else { format!("{name}: {of_type}") }
}

fn is_among(name: &str, names: &str) -> bool {
    names.split(' ').any(|other| other == name)
}
