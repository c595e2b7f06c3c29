//! The sizes of an instruction, their checks, and how its loops reach its operands.

use smallvec::{SmallVec, smallvec};

use super::Lowerer;
use super::view::{Affine, Map, Sizes, identity, product, row_major};
use crate::ir::{Dim, Instr, Item, Op, Value};
use crate::kernels::{BinaryOp, DType, MAX_BYTES};
use crate::loops::{Type, Value as Scalar};
use crate::runtime::callee::Action;
use crate::runtime::schedule::split;

/// An instruction whose elements can be asked for.
pub(super) struct Node<'g> {
    pub instr: &'g Instr,
    /// The sizes that its loops run over, and a bit for each that it reduces.
    pub domain: Sizes,
    pub reduced: u32,
    /// The operands that it reads element by element, and the maps to them from the domain.
    pub inputs: SmallVec<[(Value, Map); 2]>,
    /// For a subscript, the map to its tensor.
    pub selection: Map,
    /// The axes of that tensor on which an input gives the positions, and the number of each such input.
    pub takes: SmallVec<[(usize, usize); 1]>,
}

impl Node<'_> {
    /// What must hold for no operand to be stretched along an axis whose size is not a constant.
    pub fn conditions<'n>(
        &'n self,
        b: &'n crate::loops::Builder,
    ) -> impl Iterator<Item = Scalar> + 'n {
        let steps = self.inputs.iter().flat_map(|input| &input.1).flat_map(|axis| &axis.steps);
        steps.map(|step| step.1).filter(|&step| b.dtype(step) == DType::Bool)
    }
}

/// The sizes of one instruction, and whether they suit it so far.
struct Shaper<'s, 'g> {
    l: &'s mut Lowerer<'g>,
    node: Node<'g>,
    suits: Scalar,
}

impl<'g> Lowerer<'g> {
    /// Gives the result of `instr` its sizes, after checking those of its operands.
    pub(super) fn declare(&mut self, instr: &'g Instr) -> Node<'g> {
        let (domain, inputs, selection, takes) = Default::default();
        let (node, suits) =
            (Node { instr, domain, reduced: 0, inputs, selection, takes }, self.b.bool(true));
        let mut shaper = Shaper { l: self, node, suits };
        let sizes = shaper.result();
        let Shaper { mut node, suits, .. } = shaper;
        self.check_sizes(instr, suits);
        let sizes = self.set_sizes(instr.outs[0], &sizes);
        if node.reduced == 0 && !matches!(instr.op, Op::Update { .. }) {
            node.domain = sizes;
        }
        node
    }
}

impl Shaper<'_, '_> {
    fn require(&mut self, condition: Scalar) {
        self.suits = self.l.b.and(self.suits, condition);
    }

    /// The tensor types may have proved it already.
    fn require_equal(&mut self, a: Scalar, b: Scalar) {
        if self.node.instr.can_fail {
            let are_equal = self.l.b.binary(BinaryOp::Eq, a, b);
            self.require(are_equal);
        }
    }

    fn input(&mut self, value: Value, map: Map) {
        self.node.inputs.push((value, map));
    }

    fn result(&mut self) -> Sizes {
        let (instr, args) = (self.node.instr, &self.node.instr.args[..]);
        let (x, own) = (args[0], self.l.sizes(args[0]));
        match &instr.op {
            Op::Iota => self.given(args),
            Op::Broadcast => {
                let sizes = self.given(&args[1..]);
                let map = self.stretched(&own, &sizes);
                self.input(x, map);
                sizes
            }
            Op::Reshape => self.reshape(&own),
            Op::Transpose(order) => {
                let mut map = identity(&mut self.l.b, own.len());
                order.iter().enumerate().for_each(|(new, &old)| map[old].steps[0].0 = new);
                self.input(x, map);
                order.iter().map(|&old| own[old]).collect()
            }
            Op::Index(items) => self.select(x, &Item::unite(items, &args[1..])),
            Op::Update { items, .. } => {
                let (sizes, given) =
                    (self.select(x, &Item::unite(items, &args[2..])), self.l.sizes(args[1]));
                let map = self.stretched(&given, &sizes);
                self.input(args[1], map);
                self.node.domain = sizes;
                own
            }
            &Op::Reduce { axes, keep, .. } => self.reduce(own, axes, keep),
            &Op::ArgReduce { axis, keep, .. } => self.reduce(own, 1 << axis, keep),
            &Op::Scan { axis, .. } => {
                self.reduce(own.clone(), 1 << axis, true);
                own
            }
            Op::MatMul | Op::Product(..) | Op::Solve => self.product(&own, args[1]),
            &Op::Join { axis, stack } => self.join(own, axis, stack),
            _ => {
                let shapes = Vec::from_iter(args.iter().map(|&arg| self.l.sizes(arg)));
                let sizes = self.common(&shapes);
                for (&arg, own) in args.iter().zip(&shapes) {
                    let map = self.stretched(own, &sizes);
                    self.input(arg, map);
                }
                sizes
            }
        }
    }

    /// The shape that some integers give.
    fn given(&mut self, operands: &[Value]) -> Sizes {
        let sizes: Sizes = operands.iter().map(|&size| self.l.integer(size)).collect();
        let (b, float) = (&mut self.l.b, Type::scalar(DType::Float64));
        let (mut suits, mut count) = (self.suits, b.number(float, 1.0));
        let most = (MAX_BYTES / self.l.g.dtype(self.node.instr.outs[0]).size()) as f64;
        for &size in &sizes {
            let (is_natural, filled) =
                (b.with(BinaryOp::Ge, size, 0), b.with(BinaryOp::Max, size, 1));
            let filled = b.cast(filled, DType::Float64);
            (suits, count) = (b.and(suits, is_natural), b.mul(count, filled));
        }
        if sizes.iter().map(|&size| b.most(size).max(1) as f64).product::<f64>() > most {
            let most = b.number(float, most);
            let fits = b.binary(BinaryOp::Le, count, most);
            suits = b.and(suits, fits);
        }
        self.suits = suits;
        sizes.into_iter().map(|size| b.with(BinaryOp::Max, size, 0)).collect()
    }

    /// The shape that several broadcast to, if they do.
    fn common(&mut self, shapes: &[Sizes]) -> Sizes {
        let (b, rank) = (&mut self.l.b, shapes.iter().map(Sizes::len).max().unwrap_or(0));
        let mut sizes = Sizes::from_elem(b.int(1), rank);
        for shape in shapes {
            for (size, &own) in sizes.iter_mut().rev().zip(shape.iter().rev()) {
                let yields = b.with(BinaryOp::Eq, *size, 1);
                *size = match b.known(own) {
                    Some(1) => *size,
                    Some(_) if b.known(*size).is_none() => own,
                    _ => b.select(yields, own, *size),
                };
            }
        }
        sizes
    }

    /// The map from `sizes` to a shape that must broadcast to them, less any leading axes of size 1.
    fn stretched(&mut self, own: &[Scalar], sizes: &[Scalar]) -> Map {
        let (zero, one) = (self.l.b.int(0), self.l.b.int(1));
        let axis = |(at, &size): (usize, &Scalar)| {
            let axis = (at + sizes.len()).checked_sub(own.len());
            let b = &mut self.l.b;
            let (is_full, is_one) = (
                b.binary(BinaryOp::Eq, size, axis.map_or(one, |axis| sizes[axis])),
                b.with(BinaryOp::Eq, size, 1),
            );
            let suits = b.binary(BinaryOp::Or, is_full, is_one);
            let step = match (b.truth(is_one), b.truth(is_full)) {
                (Some(true), _) => None,
                (Some(false), _) | (_, Some(true)) => Some(one),
                (None, _) => Some(is_full),
            };
            self.require(suits);
            Affine { offset: zero, steps: axis.zip(step).into_iter().collect() }
        };
        own.iter().enumerate().map(axis).collect()
    }

    fn reshape(&mut self, own: &[Scalar]) -> Sizes {
        let (g, instr) = (self.l.g, self.node.instr);
        let sizes = self.given(&instr.args[1..]);
        let [before, after] = [own, &sizes].map(|sizes| product(&mut self.l.b, sizes));
        self.require_equal(before, after);
        if let Some(runs) = split(g.dims(instr.args[0]), g.dims(instr.outs[0])) {
            let b = &mut self.l.b;
            let axis = |run: std::ops::Range<usize>| {
                let steps = run.clone().zip(row_major(b, &sizes[run]));
                Affine {
                    offset: b.int(0),
                    steps: steps.filter(|&(axis, _)| b.known(sizes[axis]) != Some(1)).collect(),
                }
            };
            let map = runs.into_iter().map(axis).collect();
            self.input(instr.args[0], map);
        }
        sizes
    }

    fn reduce(&mut self, own: Sizes, axes: u32, keep: bool) -> Sizes {
        let (map, one) = (identity(&mut self.l.b, own.len()), self.l.b.int(1));
        self.input(self.node.instr.args[0], map);
        let size = |(axis, &size): (usize, &Scalar)| {
            if axes >> axis & 1 == 0 { Some(size) } else { keep.then_some(one) }
        };
        let sizes = own.iter().enumerate().filter_map(size).collect();
        (self.node.domain, self.node.reduced) = (own, axes);
        sizes
    }

    /// The domain is the result's axes and then the depth.
    fn product(&mut self, left: &[Scalar], other: Value) -> Sizes {
        let right = self.l.sizes(other);
        let ((left_batch, &[rows, depth]), (right_batch, &[inner, columns])) = (
            left.split_last_chunk().expect("a matrix"),
            right.split_last_chunk().expect("a matrix"),
        );
        self.require_equal(depth, inner);
        let mut sizes = self.common(&[left_batch.into(), right_batch.into()]);
        let batch = sizes.len();
        for (value, own, axes) in
            [(self.node.instr.args[0], left_batch, [0, 2]), (other, right_batch, [2, 1])]
        {
            let mut map = self.stretched(own, &sizes);
            map.extend(axes.map(|axis| Affine::axis(&mut self.l.b, batch + axis)));
            self.input(value, map);
        }
        sizes.extend([rows, columns]);
        let depth = if self.l.b.known(inner).is_some() && self.l.b.known(depth).is_none() {
            inner
        } else {
            depth
        };
        (self.node.domain, self.node.reduced) =
            (sizes.iter().copied().chain([depth]).collect(), 1 << sizes.len());
        sizes
    }

    fn join(&mut self, mut sizes: Sizes, axis: usize, stack: bool) -> Sizes {
        let parts = &self.node.instr.args;
        for &part in &parts[1..] {
            for (at, own) in self.l.sizes(part).into_iter().enumerate() {
                match !stack && at == axis {
                    true => sizes[at] = self.l.b.add(sizes[at], own),
                    false => self.require_equal(sizes[at], own),
                }
            }
        }
        sizes.insert_many(axis, stack.then(|| self.l.b.int(parts.len() as i64)));
        sizes
    }

    /// The shape of `x[items]`.
    fn select(&mut self, x: Value, items: &[Item]) -> Sizes {
        let own = self.l.sizes(x);
        let taken = Vec::from_iter(
            items
                .iter()
                .filter_map(|item| if let Item::Take(it) = *item { Some(it) } else { None }),
        );
        let shapes = Vec::from_iter(taken.iter().map(|&positions| self.l.sizes(positions)));
        let picked = self.common(&shapes);
        // The picked axes stand where the indices did if those are neighbours, and otherwise first.
        let is_index = |item: &Item| item.is_at() || item.is_take();
        let leading = items.iter().take_while(|item| !is_index(item)).count();
        let are_apart = items[leading..].iter().skip_while(|item| is_index(item)).any(is_index);
        let (start, mut sizes) = (if are_apart { 0 } else { leading }, Sizes::new());
        let rest = own.len() - items.iter().filter(|item| **item != Item::NewAxis).count();
        for item in items.iter().chain(std::iter::repeat_n(&Item::ALL, rest)) {
            let (axis, next) = (
                self.node.selection.len(),
                sizes.len() + if sizes.len() < start { 0 } else { picked.len() },
            );
            let subscript = match *item {
                Item::NewAxis => {
                    sizes.push(self.l.b.int(1));
                    continue;
                }
                Item::At(index) => {
                    let index = self.l.integer(index);
                    Affine::fixed(self.l.position(index, axis, own[axis]))
                }
                Item::Slice { start, stop, step } => {
                    let [first, count, step] = self.slice(own[axis], [start, stop, step]);
                    sizes.push(count);
                    Affine { offset: first, steps: smallvec![(next, step)] }
                }
                Item::Take(positions) => {
                    let mut map = self.stretched(&shapes[self.node.takes.len()], &picked);
                    map.iter_mut()
                        .flat_map(|axis| &mut axis.steps)
                        .for_each(|step| step.0 += start);
                    self.node.takes.push((axis, self.node.inputs.len()));
                    self.input(positions, map);
                    Affine::fixed(self.l.b.int(0))
                }
            };
            self.node.selection.push(subscript);
        }
        sizes.insert_many(start.min(sizes.len()), picked);
        // Sizes that the types say are equal become one value, so that nothing need compare them.
        let known = self.l.g.selection(x, items).unwrap_or_default();
        known
            .iter()
            .zip(&mut sizes)
            .for_each(|(dim, size)| *size = self.l.known_size(dim).unwrap_or(*size));
        sizes
    }

    /// The first position, which means nothing if there is none, their number, and the step.
    fn slice(&mut self, size: Scalar, bounds: [Option<Value>; 3]) -> [Scalar; 3] {
        use BinaryOp::*;
        let [start, stop, step] = bounds.map(|bound| bound.map(|bound| self.l.integer(bound)));
        let b = &mut self.l.b;
        let step = step.unwrap_or_else(|| b.int(1));
        let (is_forward, has_step) = (b.with(Gt, step, 0), b.with(Ne, step, 0));
        let [zero, minus_one] = [0, -1].map(|n| b.int(n));
        let least = b.select(is_forward, zero, minus_one);
        // A forward slice that starts past the end is empty however far that is.
        let (most, is_capped) = (b.add(size, least), b.truth(is_forward) != Some(true));
        let mut clamp = |bound: Option<Scalar>, default: [Scalar; 2], is_capped: bool| {
            let Some(bound) = bound else { return b.select(is_forward, default[0], default[1]) };
            let (is_negative, wrapped) = (b.with(Lt, bound, 0), b.add(bound, size));
            let (raised, capped) = (
                b.binary(Max, wrapped, least),
                if is_capped { b.binary(Min, bound, most) } else { bound },
            );
            b.select(is_negative, raised, capped)
        };
        let (first, last) =
            (clamp(start, [least, most], is_capped), clamp(stop, [most, least], true));
        let (ahead, behind) = (b.sub(last, first), b.sub(first, last));
        let distance = b.select(is_forward, ahead, behind);
        // The lowest step has no magnitude, but is longer than any axis.
        let stride = b.with(Max, step, -i64::MAX);
        let (stride, inner) =
            (b.unary(crate::kernels::UnaryOp::Abs, stride), b.with(Sub, distance, 1));
        let count = b.binary(FloorDiv, inner, stride);
        let count = b.with(Add, count, 1);
        let count = b.with(Max, count, 0);
        self.require(has_step);
        [first, count, step]
    }
}

impl Lowerer<'_> {
    pub(super) fn position(&mut self, index: Scalar, axis: usize, size: Scalar) -> Scalar {
        if self.b.is_within(index, size) {
            return index;
        }
        let callee = self.callee(Action::Index { axis });
        self.b.position(callee, index, size)
    }

    /// The value of a size that is a constant, or that a tensor has been given in an open block.
    pub(super) fn known_size(&mut self, dim: &Dim) -> Option<Scalar> {
        match dim {
            Dim::Const(size) => Some(self.b.int(*size)),
            _ => self.named_sizes.get(dim).copied(),
        }
    }

    pub(super) fn set_sizes(&mut self, value: Value, sizes: &[Scalar]) -> Sizes {
        let dims = self.g.dims(value);
        let size = |(dim, &size): (&Dim, &Scalar)| {
            self.known_size(dim).unwrap_or_else(|| {
                self.named_sizes.extend((*dim != Dim::Unknown).then(|| (dim.clone(), size)));
                size
            })
        };
        let sizes: Sizes = dims.iter().zip(sizes).map(size).collect();
        self.sizes.insert(value, sizes.clone());
        sizes
    }

    pub(super) fn sizes(&mut self, value: Value) -> Sizes {
        match self.sizes.get(&value) {
            Some(sizes) => sizes.clone(),
            None => self
                .g
                .dims(value)
                .iter()
                .map(|dim| self.b.int(dim.constant().expect("a constant's size")))
                .collect(),
        }
    }
}
