//! The primal's values as the adjoint sees them. One that is made inside a branch or a loop is gone
//! by then, so it is made again if that is cheap, and else comes off a tape.

use rustc_hash::FxHashMap;

use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Built, Dim, Graph, Instr, Op, Substitution, Value};
use crate::kernels::{BinaryOp, UnaryOp};

#[derive(Default)]
pub(super) struct Recall<'p> {
    nested: FxHashMap<Value, Nested<'p>>,
    /// One for each primal block that is being walked back, outermost first.
    frames: Vec<Frame>,
}

#[derive(Clone, Copy)]
struct Nested<'p> {
    frame: usize,
    /// The instruction that makes it, if that is cheap to run again.
    remake: Option<&'p Instr>,
    /// It needs no tape, and nor does anything that it is made from.
    is_free: bool,
    /// Its block computes all of it, or of what it is a view of.
    is_computed: bool,
}

struct Frame {
    /// How many blocks are open when the adjoint block is the innermost.
    depth: usize,
    recalled: FxHashMap<Value, Value>,
}

impl<'p> Recall<'p> {
    pub fn new(graph: &Graph, primal: &'p [Instr]) -> Self {
        let mut recall = Self::default();
        primal.iter().for_each(|instr| recall.survey_blocks(graph, instr, 0));
        recall
    }

    fn survey_blocks(&mut self, graph: &Graph, instr: &'p Instr, frame: usize) {
        for block in &instr.blocks {
            for (at, &param) in block.params.iter().enumerate() {
                let is_trip = instr.op == Op::Loop && at == 0;
                self.nested.insert(
                    param,
                    Nested { frame, remake: None, is_free: is_trip, is_computed: false },
                );
            }
            recurse(|| self.survey(graph, block, frame));
        }
    }

    fn survey(&mut self, graph: &Graph, block: &'p Block, frame: usize) {
        for instr in &block.instrs {
            self.survey_blocks(graph, instr, frame + 1);
            let is_free = |arg| self.nested.get(arg).is_none_or(|nested| nested.is_free);
            let is_free = is_cheap(graph, instr) && instr.args.iter().all(is_free);
            let remake = is_cheap(graph, instr).then_some(instr);
            let is_computed = match &instr.op {
                op if op.is_view() || *op == Op::Identity => self
                    .nested
                    .get(&instr.args[0])
                    .is_some_and(|x| x.frame == frame && x.is_computed),
                op => !matches!(op, Op::Update { .. } | Op::If | Op::Loop),
            };
            let nested = Nested { frame, remake, is_free, is_computed };
            self.nested.extend(instr.outs.iter().map(|&out| (out, nested)));
        }
    }

    /// Whether it is made in a branch or a loop, by no work there that grows with its size.
    pub fn costs_nothing_in_its_block(&self, primal: Value) -> bool {
        self.nested.get(&primal).is_some_and(|nested| !nested.is_computed)
    }

    /// Makes the open block the adjoint of the next primal block inward, until [`Recall::leave`].
    pub fn enter(&mut self, b: &Builder, known: Option<(Value, Value)>) {
        self.frames.push(Frame { depth: b.depth(), recalled: known.into_iter().collect() });
    }

    pub fn leave(&mut self) {
        self.frames.pop();
    }

    pub fn value(&mut self, b: &mut Builder, primal: Value) -> Built<Value> {
        let Some(&nested) = self.nested.get(&primal) else { return Ok(primal) };
        let frame = &self.frames[nested.frame];
        if let Some(&recalled) = frame.recalled.get(&primal) {
            return Ok(recalled);
        }
        // A tape is popped once for each push, so in the block that matches the value's own.
        let inner: Vec<_> = (frame.depth..b.depth()).map(|_| b.close()).collect();
        let recalled = recurse(|| self.make(b, primal, nested.remake));
        inner.into_iter().rev().for_each(|scope| b.reopen(scope));
        self.frames[nested.frame].recalled.insert(primal, recalled.clone()?);
        recalled
    }

    fn make(&mut self, b: &mut Builder, primal: Value, remake: Option<&Instr>) -> Built<Value> {
        let is_at_hand = |arg: &Value| {
            let nested = self.nested.get(arg);
            nested.is_none_or(|it| it.is_free || self.frames[it.frame].recalled.contains_key(arg))
        };
        let needs_no_more = |instr: &&Instr| {
            self.nested[&primal].is_free
                || shows_every_element(b, instr)
                || instr.args.iter().all(|arg| b.is_single(*arg) && is_at_hand(arg))
        };
        if let Some(instr) = remake.filter(needs_no_more) {
            let args = self.values(b, &instr.args)?;
            return Ok(
                b.re_emit(&Instr::new(instr.op.clone(), &[], &instr.outs, b.site), &args)?[0]
            );
        }
        let lasting = |dim: &Dim| dim.all_values(&|value| !self.nested.contains_key(&value));
        let of = b
            .type_of(primal)
            .map_dims(|_, dim| if lasting(dim) { dim.clone() } else { Dim::Unknown });
        let restored = b.append(Op::Restore(primal.0 as usize), &[], [of], false);
        b.pass_labels(&[primal], &restored, "");
        Ok(restored[0])
    }

    pub fn values(&mut self, b: &mut Builder, primal: &[Value]) -> Built<Vec<Value>> {
        primal.iter().map(|&value| self.value(b, value)).collect()
    }

    /// A size of a primal tensor, which need not be kept for it.
    pub fn size(&mut self, b: &mut Builder, primal: Value, axis: usize) -> Built<Value> {
        let dim = b.dims(primal)[axis].clone();
        let (mentioned, mut recalled) = (dim.values(), Substitution::default());
        recalled.bind(&mentioned, &self.values(b, &mentioned)?);
        b.materialize_with(&dim, &recalled)
    }

    pub fn shape(&mut self, b: &mut Builder, primal: Value) -> Built<Vec<Value>> {
        (0..b.rank(primal)).map(|axis| self.size(b, primal, axis)).collect()
    }
}

/// Whether running `instr` again costs no more than saving its result.
fn is_cheap(graph: &Graph, instr: &Instr) -> bool {
    use BinaryOp::{Add, Mul, Sub};
    match instr.op {
        Op::Reshape | Op::Broadcast | Op::Transpose(_) | Op::Index(_) | Op::Iota | Op::Size(_) => {
            true
        }
        Op::Unary(UnaryOp::Neg) | Op::Binary(Add | Sub | Mul) | Op::Cast(_)
            if graph.is_single(instr.outs[0]) =>
        {
            true
        }
        _ => {
            instr.op.is_elementwise()
                && instr.args.iter().all(|&arg| !graph.dtype(arg).is_inexact())
        }
    }
}

/// Whether `instr` is a view that is no smaller than its operand, which is the better one to save.
fn shows_every_element(graph: &Graph, instr: &Instr) -> bool {
    let count = |value| Dim::product(graph.dims(value));
    instr.op == Op::Broadcast
        || (instr.op.is_view() && count(instr.args[0]).is_same(&count(instr.outs[0])))
}
