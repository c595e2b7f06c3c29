//! From the tensor IR to the loop IR. A tensor of one element becomes a scalar, and any other a view of memory.

mod call;
mod control;
mod element;
mod factor;
mod flat;
mod group;
mod in_place;
mod list;
mod memory;
mod nest;
mod shape;
mod standalone;
mod stream;
mod update;
mod view;

use std::rc::Rc;

use indexmap::IndexMap;
use memory::{Memory, MemoryId};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use shape::Node;
pub(super) use standalone::{Param, Standalone, lower_standalone};
use view::{Sizes, View};

use super::callee::{Action, Callee, Passed};
use super::list::Kind;
use super::reads::{Place, Reads};
use super::schedule::{Role, Schedule, is_immediate};
use super::weights::Constants;
use crate::ir::{Builder, Dim, Instr, Op, Value};
use crate::kernels::{Array, MAX_BYTES, Strides};
use crate::loops::{self, Effect, Type, Value as Scalar};

/// The entry takes the number of threads, and then each parameter: its bits, or its pointer and the sizes on some axes.
pub(super) struct Lowered {
    pub entry: loops::Function,
    pub callees: Vec<Callee>,
    /// What the code holds the addresses of.
    pub constants: Vec<Array<'static>>,
    /// For each parameter that has several elements, a bit for each of those axes.
    pub params: Vec<Option<u32>>,
}

struct Lowerer<'g> {
    g: &'g Builder,
    schedule: &'g Schedule,
    constants: Constants<'g>,
    is_profiled: bool,
    b: loops::Builder,
    callees: Vec<Callee>,
    threads: Scalar,
    /// What becomes of an instruction that has no loops of its own.
    kernel: fn(&mut Lowerer<'g>, &'g Instr),
    /// The pointers and the strides of constants whose addresses are not known yet.
    tables: FxHashMap<Value, (Scalar, Strides)>,

    // What the analyses have found.
    reads: Reads,
    in_place: FxHashMap<Value, Value>,
    replaced: FxHashSet<Value>,
    lists: FxHashMap<Value, Kind>,
    /// The values that a block gives, or that go into a loop or a list.
    escaping: FxHashSet<Value>,

    // What each value has become.
    scalars: FxHashMap<Value, Scalar>,
    views: FxHashMap<Value, View>,
    nodes: FxHashMap<Value, Rc<Node<'g>>>,
    sizes: FxHashMap<Value, Sizes>,
    /// By the parameter of a loop that streams it, the slots of a list and the position of this trip's item.
    streams: FxHashMap<Value, [Scalar; 2]>,
    named_sizes: IndexMap<Dim, Scalar, FxBuildHasher>,

    memories: Vec<Memory>,
    /// Those that may have lost their last user.
    idle: Vec<MemoryId>,
    /// The bytes of scratch memory in the open blocks.
    scratch: i64,
    depth: u32,
    place: Place,
    /// The values whose last use is the current instruction, and how often it reads each.
    dying: FxHashMap<Value, usize>,

    // Within a nest.
    elements: FxHashMap<(Value, Sizes), Scalar>,
    /// The counters of loops that run over several axes.
    flat_counters: Vec<Scalar>,
    /// Some operand is stretched along an axis whose size is not a constant.
    is_rare: bool,
}

pub(super) fn lower<'g>(
    g: &'g Builder,
    schedule: &'g Schedule,
    constants: Constants<'g>,
    is_profiled: bool,
) -> Lowered {
    let (body, mut b) = (&schedule.body, loops::Builder::default());
    let threads = b.param(Type::INT);
    b.assume(threads, 1, 1 << 16);
    let mut l = Lowerer { constants, is_profiled, ..Lowerer::new(g, schedule, b, threads) };
    let params = body.params.iter().map(|&param| l.parameter(param)).collect();
    l.block(body, &[]);
    let (passed, words) = l.operands(&body.results, |_| true);
    l.call(Action::Output(passed), Effect::Ordered, 0, &words, &[]);
    let constants = l.constants.own.into_values().collect();
    Lowered { entry: l.b.finish(&[]), callees: l.callees, constants, params }
}

impl<'g> Lowerer<'g> {
    fn new(g: &'g Builder, schedule: &'g Schedule, b: loops::Builder, threads: Scalar) -> Self {
        let (body, mut escaping) = (&schedule.body, FxHashSet::default());
        let is_read = |instr: Option<&Instr>, value| {
            !g.is_single(value)
                && !instr.is_some_and(|instr| {
                    schedule.is_deferred(instr) || matches!(instr.op, Op::Size(_))
                })
        };
        escaping.extend(&body.results);
        body.walk(&mut |instr| {
            for block in &instr.blocks {
                let stays = |at: usize| {
                    block.params.get(at).is_some_and(|&param| memory::is_copied(g, param))
                };
                escaping.extend(
                    block.results.iter().enumerate().filter(|it| !stays(it.0)).map(|it| it.1),
                );
            }
            escaping
                .extend(instr.args.iter().filter(|_| matches!(instr.op, Op::Loop | Op::List(_))));
        });
        let mut replaced = FxHashSet::default();
        in_place::replaced_items(body, &mut replaced);
        let (constants, callees, tables, scalars, views, nodes) = Default::default();
        let (sizes, named_sizes, idle, dying, elements, flat_counters) = Default::default();
        let kernel = |l: &mut Self, instr: &Instr| {
            if !l.factor(instr) {
                l.call_kernel(instr);
            }
        };
        #[rustfmt::skip]
        return Self {
            g, schedule, constants, is_profiled: false, b, callees, threads, kernel, tables, escaping, scalars,
            views, nodes, sizes, named_sizes, idle, dying, elements, flat_counters,
            reads: Reads::of(body, &is_read), in_place: in_place::find(g, schedule), lists: flat::kinds(g, body),
            replaced, streams: FxHashMap::default(), memories: vec![Memory::borrowed()], scratch: 0, depth: 0,
            place: 0, is_rare: false,
        };
    }

    /// Passes the author's names for `values` on to what they have become.
    fn label(&mut self, values: &[Value]) {
        for (value, name) in values.iter().filter_map(|it| Some((it, self.g.label(*it)?))) {
            let pointer = self.views.get(value).map(|view| view.pointer);
            let scalar = self.scalars.get(value).copied().or(pointer);
            scalar.into_iter().for_each(|scalar| self.b.note_name(scalar, name));
        }
    }

    fn parameter(&mut self, param: Value) -> Option<u32> {
        let (g, dtype) = (self.g, self.g.dtype(param));
        if g.is_single(param) {
            let size = (g.rank(param) == 0 && dtype == Type::INT.dtype)
                .then(|| g.dim_of(param))
                .filter(Dim::is_natural);
            let own = self.b.param(Type::scalar(dtype));
            size.iter().for_each(|_| self.b.assume(own, 0, MAX_BYTES as i64));
            let known = size.and_then(|size| self.named_sizes.get(&size).copied());
            self.scalars.insert(param, known.unwrap_or(own));
            return None;
        }
        let (pointer, mut axes) = (self.b.param(Type::INT), 0);
        let size = |(axis, dim): (usize, &Dim)| {
            self.known_size(dim).unwrap_or_else(|| {
                let size = self.b.param(Type::INT);
                self.b.assume(size, 0, MAX_BYTES as i64);
                self.named_sizes.extend((*dim != Dim::Unknown).then(|| (dim.clone(), size)));
                axes |= 1 << axis;
                size
            })
        };
        let sizes: Sizes = g.dims(param).iter().enumerate().map(size).collect();
        let view = View::dense(&mut self.b, MemoryId::BORROWED, dtype, pointer, &sizes);
        self.sizes.insert(param, sizes);
        self.define(param, view);
        Some(axes)
    }

    /// An instruction that has no blocks and is not deferred.
    fn instruction(&mut self, instr: &'g Instr) {
        let (g, args) = (self.g, &instr.args[..]);
        match (&instr.op, Role::of(g, instr)) {
            (&Op::Fused { group, .. }, _) => self.group(instr, &self.schedule.groups[group]),
            (Op::Update { .. }, Some(role)) if is_immediate(g, instr, role) => self.set(instr),
            (_, Some(role)) if is_immediate(g, instr, role) => {
                let (node, index) =
                    (self.declare(instr), Sizes::from_elem(self.b.int(0), g.rank(instr.outs[0])));
                let element = self.compute(&node, &index);
                self.scalars.insert(instr.outs[0], element);
            }
            (op, Some(Role::View)) => {
                let node = self.declare(instr);
                let map = if let Op::Index(_) = op { &node.selection } else { &node.inputs[0].1 };
                let mut view = self.view(args[0]).through(&mut self.b, map);
                view.is_part |= matches!(op, Op::Index(_));
                self.define(instr.outs[0], view);
            }
            (Op::Reshape, _) => {
                let (sizes, own, mut view) =
                    (self.declare(instr).domain, self.sizes(args[0]), self.view(args[0]));
                let is_dense = view.dense_offset(&mut self.b, &own).is_some();
                // A vector takes any shape whatever its stride, and a loop may ask on each trip.
                if !is_dense && own.len() == 1 {
                    let view = view.unflattened(&mut self.b, &sizes);
                    return self.define(instr.outs[0], view);
                }
                if !is_dense {
                    view = self.copy(&view, &own, !self.escaping.contains(&instr.outs[0]));
                }
                let view = view.reshaped(&mut self.b, &sizes);
                self.define(instr.outs[0], view);
            }
            (&Op::Part(which), _) => {
                let (sizes, view) =
                    (self.sizes(args[0]), self.view(args[0]).part(&mut self.b, which));
                self.set_sizes(instr.outs[0], &sizes);
                self.define(instr.outs[0], view);
            }
            (&Op::Size(axis), _) => {
                let size = self.sizes(args[0])[axis];
                self.scalars.insert(instr.outs[0], size);
            }
            // Passes take a check to read no memory, so one whose message shows a tensor is a call.
            (Op::Check(_), _) if args.iter().any(|&arg| !g.is_single(arg)) => {
                let holds = self.scalar(args[0]);
                let (fails, (operands, words)) =
                    (self.b.not(holds), self.operands(&args[1..], |_| false));
                let action = || Action::Instruction {
                    op: instr.op.clone(),
                    operands: operands.clone(),
                    results: [].into(),
                };
                self.branch(fails, true, |this, fails| {
                    if fails {
                        this.call(action(), Effect::Ordered, 0, &words, &[]);
                    }
                    Vec::new()
                });
            }
            (Op::Check(_), _) => {
                let holds = self.scalar(args[0]);
                if self.b.truth(holds) != Some(true) {
                    let (operands, words) = self.operands(&args[1..], |_| false);
                    let callee = self.callee(Action::Instruction {
                        op: instr.op.clone(),
                        operands,
                        results: [].into(),
                    });
                    self.b.check(callee, false, holds, &words);
                }
            }
            (Op::List(op), _) => self.list(op, instr),
            _ => (self.kernel)(self, instr),
        }
    }

    /// Fails with the kernel's own error unless the sizes of the operands suit it.
    fn check_sizes(&mut self, instr: &Instr, suits: Scalar) {
        if self.b.truth(suits) == Some(true) {
            return;
        }
        let mut words = Vec::new();
        let describe = |(at, &arg): (usize, &Value)| match instr.op.is_integer(at) {
            true => {
                words.push(self.integer(arg));
                Passed::Integer
            }
            false => {
                words.extend(self.sizes(arg));
                Passed::Shape(self.g.dtype(arg), self.g.rank(arg))
            }
        };
        let operands = instr.args.iter().enumerate().map(describe).collect();
        let callee = self.callee(Action::Misfit(instr.op.clone(), operands));
        self.b.check(callee, true, suits, &words);
    }
}
