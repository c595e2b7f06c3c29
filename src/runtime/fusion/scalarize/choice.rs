//! Which loops to split, by a rough count of their work in steps on single values.

use rustc_hash::FxHashSet;

use super::classes::Classes;
use super::{count, elements, subscripts, tiny_shape};
use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Instr, ListOp, Op, Value};

/// What an instruction on tiny tensors costs, nearly all of it in setting up.
const TENSOR_STEPS: f64 = 24.0;
/// How many steps native code makes in the time of one interpreted step.
const NATIVE_SPEEDUP: f64 = 8.0;
/// How many trips an inner loop is taken to make.
const INNER_TRIPS: f64 = 8.0;
/// A loop with fewer trips does not earn back the time to compile it.
const MIN_TRIPS: i64 = 4;
/// The most instructions that splitting may make in one loop, and in a whole graph.
const MAX_LOOP_SIZE: usize = 8_000;
const MAX_TOTAL_SIZE: usize = 60_000;

pub(super) struct Choice {
    pub classes: Classes,
    /// Each by its count of trips. The loops inside them are split too.
    pub loops: FxHashSet<Value>,
    /// The classes of lists that become flat.
    flat: FxHashSet<usize>,
}

impl Choice {
    /// `None` if no loop gains.
    pub fn make(b: &Builder, body: &Block) -> Option<Self> {
        let mut has_loops = false;
        body.walk(&mut |instr| has_loops |= instr.op == Op::Loop);
        let classes = has_loops.then(|| Classes::find(b, body))?;
        let mut survey = Survey {
            b,
            classes: &classes,
            split: FxHashSet::default(),
            chosen: Vec::new(),
            depth: 0,
        };
        survey.block(body);
        let (mut loops, mut flat, mut total) = (FxHashSet::default(), FxHashSet::default(), 0);
        for (instr, size) in survey.chosen {
            total += size;
            if total > MAX_TOTAL_SIZE {
                break;
            }
            loops.insert(instr.outs[0]);
            instr.walk(&mut |inner| flat.extend(stack_of(&classes, inner)));
        }
        (!loops.is_empty()).then_some(Self { classes, loops, flat })
    }

    pub fn is_flat(&self, list: Value) -> bool {
        self.flat.contains(&self.classes.root(list))
    }
}

/// The class of the list, if `instr` pushes or pops one that can be made flat.
fn stack_of(classes: &Classes, instr: &Instr) -> Option<usize> {
    let suits = matches!(instr.op, Op::List(ListOp::Push | ListOp::Pop))
        && !classes.is_pinned(instr.args[0]);
    suits.then(|| classes.root(instr.args[0]))
}

/// One trip, were it split.
#[derive(Default)]
struct Cost {
    /// The instructions on tensors that would go, less those that would put tensors together.
    saved: f64,
    /// The steps on single values that would come.
    steps: f64,
    /// The same, with inner loops counted once.
    size: usize,
    has_tensors: bool,
}

impl Cost {
    fn step(&mut self, steps: usize) {
        self.steps += steps as f64;
        self.size += steps;
    }

    fn add(&mut self, inner: &Self, times: f64) {
        self.saved += inner.saved * times;
        self.steps += inner.steps * times;
        self.size += inner.size;
        self.has_tensors |= inner.has_tensors;
    }

    fn pays(&self) -> bool {
        let steps = if self.has_tensors { self.steps } else { self.steps / NATIVE_SPEEDUP };
        self.saved * TENSOR_STEPS > steps && self.size <= MAX_LOOP_SIZE
    }
}

struct Survey<'a> {
    b: &'a Builder,
    classes: &'a Classes,
    /// The values that would have no whole.
    split: FxHashSet<Value>,
    /// The outermost loops so far that gain, and their sizes.
    chosen: Vec<(&'a Instr, usize)>,
    /// How many loops are open.
    depth: usize,
}

impl<'a> Survey<'a> {
    fn block(&mut self, block: &'a Block) -> Cost {
        let mut cost = Cost::default();
        for instr in &block.instrs {
            match instr.op {
                Op::If => {
                    for arm in &instr.blocks {
                        cost.add(&recurse(|| self.block(arm)), 1.0);
                        self.edge(&arm.results, &instr.outs, &mut cost);
                    }
                }
                Op::Loop => self.repetition(instr, &mut cost),
                _ if self.depth > 0 => self.instr(instr, &mut cost),
                _ => {}
            }
        }
        cost
    }

    fn repetition(&mut self, instr: &'a Instr, outer: &mut Cost) {
        let (body, earlier) = (&instr.blocks[0], self.chosen.len());
        self.depth += 1;
        self.edge(&instr.args[2..], &body.params[1..], outer);
        let mut cost = recurse(|| self.block(body));
        self.edge(&body.results[1..], &instr.outs[1..], &mut cost);
        self.depth -= 1;
        let is_brief = self.depth == 0
            && earlier == self.chosen.len()
            && self.b.known_int(instr.args[0]).is_some_and(|most| most < MIN_TRIPS);
        if cost.pays() && !is_brief {
            self.chosen.truncate(earlier);
            self.chosen.push((instr, cost.size));
        }
        outer.add(&cost, INNER_TRIPS);
    }

    fn edge(&mut self, values: &[Value], joined: &[Value], cost: &mut Cost) {
        for (&value, &joined) in values.iter().zip(joined) {
            if self.depth > 0 && self.classes.can_travel_split(self.b, joined) {
                self.split.insert(joined);
                cost.step(count(self.b, joined));
            } else {
                self.needs_whole(value, cost);
            }
        }
    }

    fn instr(&mut self, instr: &Instr, cost: &mut Cost) {
        let b = self.b;
        let stacked = || stack_of(self.classes, instr).map(|_| count(b, instr.args[0]));
        let Some(steps) = elements::cost(b, instr).or_else(stacked) else {
            instr.args.iter().for_each(|&arg| self.needs_whole(arg, cost));
            let is_scalar = |&value: &Value| {
                b.type_of(value).element().is_some_and(|tensor| tensor.is_single())
            };
            if !matches!(instr.op, Op::Size(_))
                && !instr.args.iter().chain(&instr.outs).all(is_scalar)
            {
                cost.has_tensors = true;
                cost.step(
                    instr
                        .outs
                        .iter()
                        .filter(|&&out| tiny_shape(b, out).is_some())
                        .map(|&out| count(b, out))
                        .sum(),
                );
            }
            return;
        };
        let in_memory = subscripts::works_in_memory(b, self.classes, instr);
        let (touched, is_write) = match instr.op {
            Op::Update { .. } => (instr.args[1], true),
            _ => (instr.outs[instr.outs.len() - 1], false),
        };
        if in_memory {
            self.needs_whole(instr.args[0], cost);
        }
        // Reading or writing one element in memory is a scalar step already.
        if !(steps == 1 && b.is_single(touched) && in_memory) {
            cost.saved += 1.0;
            cost.step(steps);
        }
        if !(in_memory && is_write) {
            self.split
                .extend(instr.outs.last().filter(|&&out| !b.is_list(out) && !b.is_single(out)));
        }
    }

    fn needs_whole(&mut self, value: Value, cost: &mut Cost) {
        if self.split.remove(&value) {
            cost.saved -= 1.5;
            cost.has_tensors = true;
            cost.step(2 * count(self.b, value));
        }
    }
}
