//! An ONNX graph under construction: nodes, sub-graphs and constants. Knows nothing of the IR.
//!
//! Equal nodes are shared and unused ones are left out of the file, so making one costs nothing.

use std::cell::{Cell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::kernels::{Array, Bits, DType};

pub(crate) type Id = usize;

/// A value of the graph.
#[derive(Clone, Copy)]
pub(crate) struct Wire<'g> {
    pub g: &'g Graph,
    pub id: Id,
}

impl PartialEq for Wire<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

/// A tensor's type, or that of a sequence's items.
#[derive(Clone)]
pub(crate) struct Kind {
    pub dtype: DType,
    pub sizes: Vec<Option<i64>>,
    pub is_sequence: bool,
}

impl Kind {
    pub fn new(dtype: DType, rank: usize) -> Self {
        Self::sized(dtype, vec![None; rank])
    }

    pub fn sized(dtype: DType, sizes: Vec<Option<i64>>) -> Self {
        Self { dtype, sizes, is_sequence: false }
    }

    pub fn sequence(dtype: DType, rank: usize) -> Self {
        Self { is_sequence: true, ..Self::new(dtype, rank) }
    }

    fn without_sizes(self) -> Self {
        Self { sizes: vec![None; self.sizes.len()], ..self }
    }
}

pub(crate) struct Facts {
    pub kind: Kind,
    pub source: Source,
    /// What its name starts with.
    pub stem: Option<String>,
}

pub(crate) enum Source {
    /// A node or an input of the scope with this number.
    Scope(usize),
    Constant(Constant),
    /// A loop's parameter that never changes, and so is its first value.
    Alias(Id),
}

#[derive(Clone)]
pub(crate) enum Constant {
    /// The elements of a small tensor.
    Bits(Vec<Bits>),
    Array(Array<'static>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Attribute {
    Int(i64),
    Ints(Vec<i64>),
    Text(&'static str),
    /// A whole number that ONNX takes as a float.
    Float(u32),
}

pub(crate) type Attributes<'a> = &'a [(&'static str, Attribute)];

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub op: &'static str,
    pub inputs: Vec<Id>,
    pub attributes: Vec<(&'static str, Attribute)>,
}

pub(crate) struct Node {
    pub call: Call,
    pub outputs: Vec<Id>,
    pub bodies: Vec<(&'static str, Body)>,
}

#[derive(Default)]
pub(crate) struct Body {
    pub inputs: Vec<Id>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<Id>,
}

#[derive(Default)]
struct Scope {
    number: usize,
    body: Body,
    computed: FxHashMap<Call, Id>,
}

/// What one trip of a loop gives.
pub(crate) struct Trip<'g> {
    pub goes_on: Wire<'g>,
    pub carried: Vec<Wire<'g>>,
    /// The loop stacks each of these, so they keep their shapes from trip to trip.
    pub scanned: Vec<Wire<'g>>,
}

/// A small constant's dtype, shape and elements.
type Literal = (DType, Vec<i64>, Vec<Bits>);

#[derive(Default)]
pub(crate) struct Graph {
    pub facts: RefCell<Vec<Facts>>,
    /// By the output of a check, what has gone wrong if it fails.
    pub messages: RefCell<FxHashMap<Id, String>>,
    open: RefCell<Vec<Scope>>,
    scopes: Cell<usize>,
    constants: RefCell<FxHashMap<Literal, Id>>,
    /// A zero that depends on the open scope's checks so far. The results depend on it in turn,
    /// so that no runtime skips them.
    checked: Cell<Option<Id>>,
}

impl Graph {
    /// The main graph, whose outputs `build` gives.
    pub fn main<'g>(&'g self, build: impl FnOnce() -> Vec<Wire<'g>>) -> Body {
        let (scope, outputs) = self.scoped(|| {
            let (mut outputs, zero) = (build(), self.checked());
            for output in outputs.iter_mut().filter(|_| zero.known().is_none()) {
                *output = match output.kind().is_sequence {
                    true => self.branch(zero.eq(0), |_| vec![output.like("Identity", &[])])[0],
                    false => output.reshape_to(output.shape() + zero, output.kind()),
                };
            }
            outputs
        });
        self.finish(scope, &outputs)
    }

    pub fn input(&self, kind: Kind) -> Wire<'_> {
        let wire = self.local(kind);
        self.innermost(|scope| scope.body.inputs.push(wire.id));
        wire
    }

    /// A small constant, from its elements in row-major order.
    pub fn constant(&self, dtype: DType, shape: &[i64], elements: Vec<Bits>) -> Wire<'_> {
        let mut constants = self.constants.borrow_mut();
        let id = constants.entry((dtype, shape.into(), elements)).or_insert_with_key(|key| {
            let kind = Kind::sized(dtype, shape.iter().copied().map(Some).collect());
            self.add(kind, Source::Constant(Constant::Bits(key.2.clone()))).id
        });
        Wire { g: self, id: *id }
    }

    pub fn array(&self, array: Array<'static>) -> Wire<'_> {
        let sizes = array.shape().iter().map(|&size| Some(size as i64)).collect();
        self.add(Kind::sized(array.dtype(), sizes), Source::Constant(Constant::Array(array)))
    }

    /// The output of an operator that has one, or the last if `kinds` has several.
    pub fn node<const N: usize>(
        &self,
        op: &'static str,
        inputs: &[Wire],
        attributes: Attributes,
        kinds: [Kind; N],
    ) -> Wire<'_> {
        let call = Call { op, inputs: ids(inputs), attributes: attributes.into() };
        let older = self.open.borrow().iter().find_map(|scope| scope.computed.get(&call).copied());
        // Nothing in the call says of what rank an empty sequence's items are.
        let id = older.filter(|_| !inputs.is_empty()).unwrap_or_else(|| {
            let id = self.push(call.clone(), kinds.into(), Vec::new())[N - 1].id;
            self.innermost(|scope| scope.computed.insert(call, id));
            id
        });
        Wire { g: self, id }
    }

    /// Makes a run fail unless `condition` holds. ONNX has no operator for that, but an index out
    /// of range is an error, and runtimes report the name of the node.
    pub fn check(&self, condition: Wire, message: &str) {
        if condition.known() != Some(1) {
            let zero = self.ints([0]).gather(0, (!condition).cast(DType::Int64));
            self.messages.borrow_mut().entry(zero.id).or_insert_with(|| message.into());
            self.checked.set(Some((self.checked() + zero).id));
        }
    }

    /// `If`. What both arms take from outside does not pass through it, as that would copy it.
    pub fn branch<'g>(
        &'g self,
        condition: Wire<'g>,
        mut arm: impl FnMut(bool) -> Vec<Wire<'g>>,
    ) -> Vec<Wire<'g>> {
        let [(then, mut results), (otherwise, others)] =
            [true, false].map(|taken| self.scoped(|| [arm(taken), vec![self.checked()]].concat()));
        let differing: Vec<_> =
            (0..results.len()).filter(|&at| results[at] != others[at]).collect();
        let bodies = vec![
            ("then_branch", self.finish(then, &picked(&results, &differing))),
            ("else_branch", self.finish(otherwise, &picked(&others, &differing))),
        ];
        let kinds = differing.iter().map(|&at| results[at].kind().without_sizes()).collect();
        let call = Call { op: "If", inputs: vec![condition.id], attributes: Vec::new() };
        for (&at, output) in differing.iter().zip(self.push(call, kinds, bodies)) {
            results[at] = output;
        }
        self.without_checks(results)
    }

    /// `Loop`, which gives the last carried values and the stacked ones. `body` takes the trip's
    /// number and the carried values. One that it leaves alone is read from outside instead.
    pub fn repeat<'g>(
        &'g self,
        [most, condition]: [Wire<'g>; 2],
        first: &[Wire<'g>],
        body: impl FnOnce(Wire<'g>, &[Wire<'g>]) -> Trip<'g>,
    ) -> (Vec<Wire<'g>>, Vec<Wire<'g>>) {
        let mut values = [first, &[self.int(0)]].concat();
        let (mut scope, (params, trip)) = self.scoped(|| {
            let [number, _] = [most, condition].map(|like| self.input(like.kind()));
            let params: Vec<_> =
                values.iter().map(|value| self.local(value.kind().without_sizes())).collect();
            let mut trip = body(number, &params[..first.len()]);
            trip.carried.push(params[first.len()] + self.checked());
            (params, trip)
        });
        let (changing, fixed): (Vec<_>, Vec<_>) =
            (0..params.len()).partition(|&at| params[at] != trip.carried[at]);
        for at in fixed {
            self.facts.borrow_mut()[params[at].id].source = Source::Alias(values[at].id);
        }
        scope.body.inputs.extend(ids(&picked(&params, &changing)));
        let results = [vec![trip.goes_on], picked(&trip.carried, &changing), trip.scanned.clone()];
        let bodies = vec![("body", self.finish(scope, &results.concat()))];

        let stacked = |item: &Wire| Kind::new(item.dtype(), item.rank() + 1);
        let kinds = changing.iter().map(|&at| params[at].kind());
        let kinds = kinds.chain(trip.scanned.iter().map(stacked)).collect();
        let inputs = ids(&[vec![most, condition], picked(&values, &changing)].concat());
        let mut outputs = self.push(Call { op: "Loop", inputs, attributes: vec![] }, kinds, bodies);
        let scanned = outputs.split_off(changing.len());
        changing.into_iter().zip(outputs).for_each(|(at, output)| values[at] = output);
        (self.without_checks(values), scanned)
    }

    /// Records what is known of a wire, if the open scope made it. Elsewhere it may not hold.
    pub fn describe(&self, wire: Wire, sizes: Vec<Option<i64>>, label: Option<&str>) {
        let is_local = self.is_in(wire.id, self.innermost(|scope| scope.number));
        let facts = &mut self.facts.borrow_mut()[wire.id];
        if is_local {
            facts.kind.sizes = sizes;
        }
        facts.stem = facts.stem.take().or(label.map(String::from));
    }

    fn checked(&self) -> Wire<'_> {
        self.checked.get().map_or_else(|| self.int(0), |id| Wire { g: self, id })
    }

    /// The results of a branch or a loop, less the last, which is from its checks.
    fn without_checks<'g>(&'g self, mut results: Vec<Wire<'g>>) -> Vec<Wire<'g>> {
        self.checked.set(results.pop().map(|zero| (self.checked() + zero).id));
        results
    }

    fn scoped<T>(&self, build: impl FnOnce() -> T) -> (Scope, T) {
        let number = self.scopes.replace(self.scopes.get() + 1);
        self.open.borrow_mut().push(Scope { number, ..Scope::default() });
        let (checked, built) = (self.checked.take(), crate::diagnostic::recurse(build));
        self.checked.set(checked);
        (self.open.borrow_mut().pop().expect("the scope is open"), built)
    }

    /// Each output of a graph must be made by one of its own nodes, and be listed once.
    fn finish(&self, scope: Scope, outputs: &[Wire]) -> Body {
        let mut made: FxHashSet<Id> =
            scope.body.nodes.iter().flat_map(|node| &node.outputs).copied().collect();
        self.open.borrow_mut().push(scope);
        let own = |wire: &Wire| {
            let kind = wire.kind();
            let step = |op, inputs| {
                self.push(Call { op, inputs, attributes: vec![] }, vec![kind.clone()], vec![])[0].id
            };
            if made.remove(&wire.id) {
                return wire.id;
            }
            if !kind.is_sequence {
                return step("Identity", vec![wire.id]);
            }
            // ONNX Runtime's `Identity` would copy the elements of every item.
            let spare = self.constant(kind.dtype, &vec![1; wire.rank()], vec![0]);
            step("SequenceErase", vec![step("SequenceInsert", vec![wire.id, spare.id])])
        };
        let outputs = outputs.iter().map(own).collect();
        Body { outputs, ..self.open.borrow_mut().pop().expect("the scope is open").body }
    }

    fn push(
        &self,
        call: Call,
        kinds: Vec<Kind>,
        bodies: Vec<(&'static str, Body)>,
    ) -> Vec<Wire<'_>> {
        let outputs: Vec<_> = kinds.into_iter().map(|kind| self.local(kind)).collect();
        self.innermost(|scope| {
            scope.body.nodes.push(Node { call, outputs: ids(&outputs), bodies })
        });
        outputs
    }

    fn local(&self, kind: Kind) -> Wire<'_> {
        self.add(kind, Source::Scope(self.innermost(|scope| scope.number)))
    }

    fn add(&self, kind: Kind, source: Source) -> Wire<'_> {
        let mut facts = self.facts.borrow_mut();
        facts.push(Facts { kind, source, stem: None });
        Wire { g: self, id: facts.len() - 1 }
    }

    fn is_in(&self, id: Id, scope: usize) -> bool {
        matches!(self.facts.borrow()[id].source, Source::Scope(own) if own == scope)
    }

    fn innermost<T>(&self, read: impl FnOnce(&mut Scope) -> T) -> T {
        read(self.open.borrow_mut().last_mut().expect("a scope is open"))
    }
}

fn ids(wires: &[Wire]) -> Vec<Id> {
    wires.iter().map(|wire| wire.id).collect()
}

fn picked<'g>(wires: &[Wire<'g>], places: &[usize]) -> Vec<Wire<'g>> {
    places.iter().map(|&at| wires[at]).collect()
}
