//! Which instructions a routine can do, and how it does each.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Uses;
use crate::ir::{
    self, Builder, Epilogue, Graph, Instr, Item, Items, Op, RoutineGroup, Shared, Subscript, Value,
    Values,
};
use crate::kernels::{self, Dims, Factor, Fused, Part, ReduceOp, RoutineBuilder};

/// Past this, a kernel's own work dwarfs what a routine saves.
pub(super) const MOST_ELEMENTS: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It gives one element, and the machine does it with no kernel.
    Scalar,
    View,
    Kernel,
}

/// `None` if `instr` cannot join a routine that gives the values in `own`.
pub(super) fn role(graph: &Builder, instr: &Instr, own: &FxHashSet<Value>) -> Option<Role> {
    let all_small =
        |values: &[Value]| values.iter().all(|&value| small_shape(graph, value).is_some());
    let (args, x) = (&instr.args[..], *instr.args.first()?);
    if !all_small(&instr.outs) || instr.can_fail && !matches!(instr.op, Op::Index(_)) {
        return None;
    }
    // One that is sure to fail has a type that does not follow from its operands.
    if instr.can_fail && graph.proof(&instr.op, args).is_none() {
        return None;
    }
    let is_single = instr.outs.iter().all(|&out| graph.is_single(out));
    let view = if is_single { Role::Scalar } else { Role::View };
    let (suits, role) = match &instr.op {
        Op::Reshape | Op::Broadcast | Op::Transpose(_) => (all_small(&[x]), view),
        // Positions are checked before anything is computed.
        Op::Index(items) => (
            Selection::of(graph, instr, items, own.contains(&x))
                .is_some_and(|it| it.picks.iter().all(|(_, at)| !own.contains(at))),
            view,
        ),
        op if op.is_elementwise() => {
            (all_small(args), if is_single { Role::Scalar } else { Role::Kernel })
        }
        Op::Fused(group) => {
            let shapes: Vec<_> =
                args.iter().map(|&arg| small_shape(graph, arg)).collect::<Option<_>>()?;
            let inputs =
                args.iter().zip(&shapes).map(|(&arg, shape)| (graph.dtype(arg), &shape[..]));
            (RoutineBuilder::can_fuse(&group.kernel, inputs), Role::Kernel)
        }
        Op::Reduce { .. } | Op::SumTo => {
            let axes = all_small(&[x]).then(|| reduced_axes(graph, instr))??;
            (
                axes != 0
                    && (u64::from(axes >> axes.trailing_zeros()) + 1).is_power_of_two()
                    && !graph.is_single(x),
                Role::Kernel,
            )
        }
        Op::ArgReduce { .. } => (all_small(args), Role::Kernel),
        // The machine packs single values faster.
        Op::Join { .. } => {
            (all_small(args) && !args.iter().all(|&arg| graph.is_single(arg)), Role::Kernel)
        }
        Op::MatMul | Op::Product(..) => {
            let is_matrix =
                |&it: &Value| graph.tensor(it).exact_len() > Some(0) && graph.rank(it) == 2;
            let extras = &args[2 + usize::from(epilogue(&instr.op)?.prepared)..];
            let suits = graph.dtype(x).is_float()
                && (is_matrix(&x) || all_small(&[x]))
                && is_matrix(&args[1]);
            (suits && all_small(extras), Role::Kernel)
        }
        _ => return None,
    };
    suits.then_some(role)
}

/// How many values `instr` reads and gives. Constant sizes and positions take no address.
pub(super) fn operands(graph: &Graph, instr: &Instr) -> usize {
    let is_free = |arg: &&Value| instr.op.is_view() && graph.constant(**arg).is_some();
    1 + instr.args[1..].iter().filter(|arg| !is_free(arg)).count() + instr.outs.len()
}

/// The one instruction that does the work of `members`.
pub(super) fn routine(graph: &Graph, uses: &Uses, members: &[Instr]) -> Instr {
    let mut writer = Writer {
        graph,
        builder: RoutineBuilder::default(),
        args: Values::new(),
        parts: FxHashMap::default(),
    };
    let mut reads = FxHashMap::<Value, u32>::default();
    for (tag, member) in members.iter().enumerate() {
        writer.builder.tag = tag;
        for (&out, part) in member.outs.iter().zip(writer.member(member)) {
            let shaped = writer.builder.reshaped(part, &writer.shape(out));
            writer.parts.insert(out, shaped);
        }
        member.args.iter().for_each(|&arg| *reads.entry(arg).or_default() += 1);
    }
    let is_result = |out: &Value| reads.get(out).copied().unwrap_or(0) < uses.of(*out);
    let outs: Values =
        members.iter().flat_map(|member| member.outs.clone()).filter(is_result).collect();
    let routine = writer.builder.finish(outs.iter().map(|out| writer.parts[out].clone()).collect());
    let group = RoutineGroup {
        routine,
        members: members.iter().map(|it| (it.site, it.op.name())).collect(),
    };
    let (op, site) = (Op::Routine(Shared::new(group)), members[members.len() - 1].site);
    Instr {
        can_fail: members.iter().any(|it| it.can_fail),
        ..Instr::new(op, &writer.args, &outs, site)
    }
}

fn small_shape(graph: &Graph, value: Value) -> Option<Dims> {
    let ir::Type::Tensor(tensor) = graph.type_of(value) else { return None };
    tensor.exact_len().filter(|count| (1..=MOST_ELEMENTS).contains(count)).and(tensor.exact_shape())
}

/// `None` for a `SumTo` whose sizes contradict each other, as they may behind a step that must fail.
fn reduced_axes(graph: &Graph, instr: &Instr) -> Option<u32> {
    if let Op::Reduce { axes, .. } = instr.op {
        return Some(axes);
    }
    let sizes = graph.dims(instr.args[0]).iter().zip(graph.dims(instr.outs[0])).enumerate();
    let mut summed = sizes.filter(|(_, (from, to))| from != to);
    summed.try_fold(0, |axes, (axis, (_, to))| to.is_one().then_some(axes | 1 << axis))
}

/// `None` for a convolution.
fn epilogue(op: &Op) -> Option<Epilogue> {
    match op {
        Op::Product(op, epilogue) => (**op == Op::MatMul).then_some(*epilogue),
        _ => Some(Epilogue::default()),
    }
}

/// A subscript as positions that are checked when the routine runs, and then a constant view.
struct Selection {
    picks: Vec<(usize, Value)>,
    /// The shape without the picked axes.
    rest: Dims,
    items: Vec<kernels::Item<'static>>,
}

impl Selection {
    /// Only an argument has positions picked, and so not a tensor that `is_own`.
    fn of(graph: &Graph, instr: &Instr, items: &Items, is_own: bool) -> Option<Self> {
        let (x, mut axis) = (instr.args[0], 0);
        let mut selection = Self { picks: Vec::new(), rest: Dims::new(), items: Vec::new() };
        let size = |axis: usize| Some(graph.dims(x)[axis].constant()? as usize);
        let known =
            |bound: Option<Value>| bound.map_or(Some(None), |it| graph.known_int(it).map(Some));
        for item in Item::unite(items, &instr.args[1..]) {
            match item {
                Subscript::NewAxis => {
                    selection.items.push(kernels::Item::NewAxis);
                    continue;
                }
                Subscript::At(at) if !is_own && !graph.is_single(x) => {
                    selection.picks.push((axis, at))
                }
                Subscript::At(at) => {
                    let (at, size) = (graph.known_int(at)?, size(axis)?);
                    (-(size as i64)..size as i64).contains(&at).then_some(())?;
                    selection.rest.push(size);
                    selection.items.push(kernels::Item::At(at));
                }
                Subscript::Slice { start, stop, step } => {
                    let step = known(step)?.map_or(Some(1), |step| (step != 0).then_some(step))?;
                    selection.rest.push(size(axis)?);
                    selection.items.push(kernels::Item::Slice {
                        start: known(start)?,
                        stop: known(stop)?,
                        step,
                    });
                }
                Subscript::Take(_) => return None,
            }
            axis += 1;
        }
        for axis in axis..graph.rank(x) {
            selection.rest.push(size(axis)?);
        }
        let count =
            selection.rest.iter().try_fold(1usize, |count, &size| count.checked_mul(size))?;
        (count <= MOST_ELEMENTS).then_some(selection)
    }
}

struct Writer<'g> {
    graph: &'g Graph,
    builder: RoutineBuilder,
    args: Values,
    parts: FxHashMap<Value, Part>,
}

impl Writer<'_> {
    /// The elements of each result, in their order.
    fn member(&mut self, instr: &Instr) -> Vec<Part> {
        let (graph, x, shape) = (self.graph, instr.args[0], self.shape(instr.outs[0]));
        vec![match &instr.op {
            Op::Fused(group) => return self.fused(&group.kernel, &instr.args),
            op if op.is_elementwise() => {
                return self.fused(&ir::FusedGroup::of(graph, instr).kernel, &instr.args);
            }
            Op::Index(items) => self.index(instr, items),
            Op::Reshape => self.part(x),
            Op::Broadcast => self.part(x).broadcast(&shape),
            Op::Transpose(order) => self.part(x).permuted(order),
            Op::Reduce { .. } | Op::SumTo => {
                let op = if let Op::Reduce { op, .. } = instr.op { op } else { ReduceOp::Sum };
                let x = self.part(x);
                self.builder.reduce(op, x, reduced_axes(graph, instr).expect("it has a role"))
            }
            &Op::ArgReduce { largest, axis, .. } => {
                let x = self.part(x);
                self.builder.arg_reduce(largest, x, axis)
            }
            &Op::Join { axis, stack } => {
                let piece = |&arg: &Value| {
                    let (part, mut shape) = (self.part(arg), self.shape(arg));
                    shape.insert_many(axis, stack.then_some(1));
                    self.builder.reshaped(part, &shape)
                };
                let parts: Vec<_> = instr.args.iter().map(piece).collect();
                self.builder.join(&parts, axis, &shape)
            }
            _ => self.product(instr, &shape),
        }]
    }

    fn fused(&mut self, kernel: &Arc<Fused>, args: &[Value]) -> Vec<Part> {
        let inputs: Vec<_> = args.iter().map(|&arg| self.part(arg)).collect();
        self.builder.fused(kernel, &inputs)
    }

    fn index(&mut self, instr: &Instr, items: &Items) -> Part {
        let x = instr.args[0];
        let is_own = self.parts.contains_key(&x) && !self.args.contains(&x);
        let Selection { picks, rest, items } =
            Selection::of(self.graph, instr, items, is_own).expect("it has a role");
        if picks.is_empty() {
            return self.part(x).indexed(&items);
        }
        let picks: Vec<_> = picks.into_iter().map(|(axis, at)| (axis, self.argument(at))).collect();
        let argument = self.argument(x);
        self.builder.binding(argument, &picks, self.graph.dtype(x), &rest).indexed(&items)
    }

    /// The left factor's leading axes become rows.
    fn product(&mut self, instr: &Instr, shape: &[usize]) -> Part {
        let (with, mut extras) =
            (epilogue(&instr.op).expect("it has a role"), instr.args[2..].iter().copied());
        let mut next = |is_present: bool| is_present.then(|| extras.next().expect("an operand"));
        let packed = next(with.prepared).map(|it| self.argument(it));
        let scale = next(with.scale).map(|it| self.part(it));
        let addend = next(with.bias || with.addend).map(|it| {
            let addend = self.part(it).broadcast(shape);
            self.builder.reshaped(addend, &as_matrix(shape))
        });
        let factors = [instr.args[0], instr.args[1]].map(|value| {
            let shape = self.shape(value);
            let is_argument = self.args.contains(&value) || !self.parts.contains_key(&value);
            if is_argument && shape.len() == 2 && !self.graph.is_single(value) {
                return Factor::Argument(self.argument(value), as_matrix(&shape));
            }
            let part = self.part(value);
            Factor::Part(self.builder.reshaped(part, &as_matrix(&shape)))
        });
        self.builder.product(
            self.graph.dtype(instr.args[0]),
            factors,
            packed,
            [scale, addend],
            with.relu,
        )
    }

    fn part(&mut self, value: Value) -> Part {
        if !self.parts.contains_key(&value) {
            let (argument, dtype, shape) =
                (self.argument(value), self.graph.dtype(value), self.shape(value));
            let part = match self.graph.is_single(value) {
                true => self.builder.scalar(argument, dtype, shape.len()),
                false => self.builder.binding(argument, &[], dtype, &shape),
            };
            self.parts.insert(value, part);
        }
        self.parts[&value].clone()
    }

    fn argument(&mut self, value: Value) -> usize {
        self.args.iter().position(|&arg| arg == value).unwrap_or_else(|| {
            self.args.push(value);
            self.args.len() - 1
        })
    }

    fn shape(&self, value: Value) -> Dims {
        self.graph.tensor(value).exact_shape().expect("a member has fixed shapes")
    }
}

fn as_matrix(shape: &[usize]) -> [usize; 2] {
    let (&columns, rows) = shape.split_last().expect("a factor has axes");
    [rows.iter().product(), columns]
}
