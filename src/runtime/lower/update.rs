//! Writes in place, also where the new elements are computed from the old.

use super::Lowerer;
use super::group::Targets;
use super::nest::{Point, Space};
use super::shape::Node;
use super::view::{Affine, Sizes, View, identity, product};
use crate::ir::{Instr, Op};
use crate::kernels::{BinaryOp, DType};
use crate::loops::{Address, Builder, Linear, Origin, Value as Scalar};
use crate::runtime::schedule::{Group, Nest};

/// A thread takes at least so many tiles of an update that reads what it writes.
const TILES_PER_CHUNK: i64 = 4;

/// How far apart two rows of an update can be, of which one reads what the other writes.
#[derive(Clone, Copy)]
pub(super) struct Reach(Scalar);

/// Whether two subscripts differ modulo a step of theirs, as odd and even positions do.
fn are_out_of_step(b: &Builder, x: Scalar, y: Scalar) -> bool {
    b.form(x).minus(&b.form(y)).is_some_and(|Linear { terms, constant }| {
        let step = terms.iter().map(|term| term.1.unsigned_abs()).min().unwrap_or(1);
        terms.iter().all(|term| term.1.unsigned_abs() % step == 0)
            && constant.unsigned_abs() % step != 0
    })
}

impl<'g> Lowerer<'g> {
    /// An update of one element.
    pub(super) fn set(&mut self, instr: &'g Instr) {
        let node = self.declare(instr);
        let index = Sizes::from_elem(self.b.int(0), node.domain.len());
        self.elements.clear();
        if self.g.is_single(instr.outs[0]) {
            let old = self.scalar(instr.args[0]);
            let new = self.stored(&node, &index, |_| old);
            self.scalars.insert(instr.outs[0], new);
            return;
        }
        // The operands are read first, since they may be in the memory that is taken.
        let (selected, value) =
            (self.selected(&node, &index), self.input(&node, node.inputs.len() - 1, &index));
        let target = self.claim(instr.args[0], &instr.args);
        let address = self.address(&target, &selected);
        let new = self.added(&node, value, |this| this.b.load(target.dtype, &address));
        self.b.store(&address, new);
        self.define(instr.outs[0], target);
    }

    fn added(
        &mut self,
        node: &Node,
        value: Scalar,
        old: impl FnOnce(&mut Self) -> Scalar,
    ) -> Scalar {
        let Op::Update { add: true, .. } = node.instr.op else { return value };
        let old = old(self);
        self.b.binary(
            if self.b.dtype(old) == DType::Bool { BinaryOp::Or } else { BinaryOp::Add },
            old,
            value,
        )
    }

    fn stored(
        &mut self,
        node: &Node,
        index: &[Scalar],
        old: impl FnOnce(&mut Self) -> Scalar,
    ) -> Scalar {
        let value = self.input(node, node.inputs.len() - 1, index);
        self.added(node, value, old)
    }

    fn write(&mut self, node: &Node, target: &View, index: &[Scalar]) -> (Address, Scalar) {
        let selected = self.selected(node, index);
        let address = self.address(target, &selected);
        let value = self.stored(node, index, |this| this.b.load(target.dtype, &address));
        (address, value)
    }

    /// An update or a scatter that reads no element which another trip writes.
    pub(super) fn update(&mut self, node: &Node, mut space: Space, target: &View) {
        let is_scatter = !node.takes.is_empty();
        // The last of repeated positions wins, or each is added.
        let sliced = node
            .selection
            .iter()
            .flat_map(|axis| &axis.steps)
            .fold(0, |axes, step| axes | 1 << step.0);
        space.ordered = if is_scatter { !sliced } else { 0 };
        self.nest(&space, &|this, index| {
            let (address, value) = this.write(node, target, index);
            if is_scatter {
                this.b.store(&address, value);
                return Point::default();
            }
            Point { stores: vec![(address, value)], terms: Vec::new() }
        });
    }

    /// The dependence test for the last nest of a group, which is an update. `None` if it can write at once.
    pub(super) fn overlap(&mut self, group: &'g Group, targets: &Targets) -> Option<Reach> {
        let (nest, earlier) = group.nests.split_last().expect("a group has a nest");
        let (node, (sizes, lead)) = (self.nodes[&nest.members[0]].clone(), self.domain(nest));
        let (target, zero, always) = (&targets[&nest.members[0]], self.b.int(0), self.b.bool(true));
        if self.is_written_out(&sizes) && earlier.is_empty() {
            return None;
        }
        let elsewhere = View {
            pointer: zero,
            strides: Sizes::new(),
            subscripts: Default::default(),
            ..*target
        };
        let members = || earlier.iter().flat_map(|nest| &nest.members);
        self.views.extend(members().map(|&member| (member, elsewhere.clone())));
        // Two trips, of which the second reads.
        let [other, index] = [(); 2].map(|()| {
            Sizes::from_iter(sizes.iter().map(|&size| self.b.open_loop(zero, size, always, &[])[0]))
        });
        self.elements.clear();
        let (selected, (own, _)) =
            (self.selected(&node, &other), self.write(&node, target, &index));
        let written = self.address(target, &selected);
        let reads = self.b.accesses().0.into_iter().filter(|access| access.0[0] == target.pointer);
        let reads = Vec::from_iter(reads.map(|access| Address::from_slice(access.0)));
        let mut distances = Vec::new();
        for read in reads {
            let is_alike =
                read.len() == own.len() && (2..own.len()).step_by(2).all(|at| read[at] == own[at]);
            let axes = || (1..own.len()).step_by(2).filter(|_| is_alike);
            let is_own = is_alike && axes().all(|at| own[at] == written[at] || own[at] == read[at]);
            let are_apart = axes().any(|at| {
                let differ = self.b.binary(BinaryOp::Ne, read[at], written[at]);
                self.b.truth(differ) == Some(true)
                    || are_out_of_step(&self.b, read[at], written[at])
            });
            let row = axes().find(|&at| {
                index.get(lead).is_some_and(|&row| self.b.form(own[at]).factor(row) != 0)
            });
            let distance = row.and_then(|at| self.b.form(read[at]).minus(&self.b.form(own[at])));
            distances.extend((!is_own && !are_apart).then_some(distance));
        }
        (0..2 * sizes.len()).for_each(|_| _ = self.b.close());
        members().for_each(|member| _ = self.views.remove(member));

        let is_fixed =
            |distance: &Linear| distance.terms.iter().all(|term| self.b.is_visible(term.0));
        let distances: Option<Vec<_>> =
            distances.into_iter().map(|distance| distance.filter(is_fixed)).collect();
        let Some(distances) = distances else { return Some(Reach(*sizes.get(lead)?)) };
        let reach = distances.iter().fold(zero, |reach, distance| {
            let distance = self.b.sum(distance);
            let distance = self.b.unary(crate::kernels::UnaryOp::Abs, distance);
            self.b.binary(BinaryOp::Max, reach, distance)
        });
        (!distances.is_empty()).then_some(Reach(reach))
    }

    /// An update whose tiles are written only once their neighbours have been computed. The tiles at
    /// the ends of each thread's chunk wait until all have been.
    pub(super) fn update_behind(&mut self, nest: &'g Nest, targets: &Targets, Reach(reach): Reach) {
        use BinaryOp::*;
        let (node, (sizes, lead)) = (self.nodes[&nest.members[0]].clone(), self.domain(nest));
        let (target, extent, zero) = (&targets[&nest.members[0]], sizes[lead], self.b.int(0));
        self.b.site = node.instr.site.0;
        let row = product(&mut self.b, &sizes[lead + 1..]);
        let (rows, b) = (self.rows_per_tile(row), &mut self.b);
        let rows = b.binary(Max, rows, reach);
        let rows = b.binary(Min, rows, extent);
        let rows = b.with(Max, rows, 1);
        let (tiles, b) = (self.tiles(extent, rows), &mut self.b);
        let chunks = b.with(FloorDiv, tiles, TILES_PER_CHUNK);
        let chunks = b.binary(Min, chunks, self.threads);
        let (chunks, slots) = (b.with(Max, chunks, 1), b.with(Min, tiles, 3));
        let mut held = sizes.clone();
        held[lead] = rows;
        held.insert_many(0, [chunks, slots]);
        let held = self.allocate(target.dtype, &held, true);
        let selection = target.through(&mut self.b, &node.selection);

        let bounds = |this: &mut Self, chunk: Scalar| {
            [0, 1].map(|next| {
                let chunk = this.b.with(Add, chunk, next);
                let scaled = this.b.mul(chunk, tiles);
                this.b.binary(FloorDiv, scaled, chunks)
            })
        };
        // The first tile of a chunk has a slot to itself, and the others take turns.
        let slot = |this: &mut Self, chunk: Scalar, first: Scalar, tile: Scalar| {
            let (mut space, mut map) =
                (Space::over(&mut this.b, &sizes), identity(&mut this.b, sizes.len()));
            space.ranges[lead] = this.tile([zero, extent], rows, tile);
            let b = &mut this.b;
            map[lead].offset = b.sub(zero, space.ranges[lead][0]);
            let passed = b.sub(tile, first);
            let (is_odd, two) = (b.with(And, passed, 1), b.int(2));
            let turn = b.sub(two, is_odd);
            map.insert_many(0, [chunk, b.binary(Min, passed, turn)].map(Affine::fixed));
            (held.through(b, &map), space)
        };
        let write_back = |this: &mut Self, is_due: Scalar, chunk, first, tile| {
            this.branch(is_due, false, |this, is_due| {
                if is_due {
                    let (slot, space) = slot(this, chunk, first, tile);
                    this.fill_part(&selection, &space, &|this, index| this.load(&slot, index));
                }
                Vec::new()
            })
        };
        let has_one_tile = self.b.most(tiles) <= 1;
        self.repeat(Origin::Operator, [zero, chunks], &[], |this, chunk, _| {
            let [first, end] = bounds(this, chunk);
            this.repeat(Origin::Sequence, [first, end], &[], |this, tile, _| {
                let (slot, space) = slot(this, chunk, first, tile);
                this.fill_part(&slot, &space, &|this, index| this.write(&node, target, index).1);
                let previous = this.b.with(Sub, tile, 1);
                let is_inner = if has_one_tile {
                    this.b.bool(false)
                } else {
                    this.b.binary(Lt, first, previous)
                };
                write_back(this, is_inner, chunk, first, previous)
            })
        });
        let ends = self.b.with(Mul, chunks, if has_one_tile { 1 } else { 2 });
        self.repeat(Origin::Operator, [zero, ends], &[], |this, number, _| {
            let (chunk, side) = (this.b.with(Shr, number, 1), this.b.with(And, number, 1));
            let ([first, end], b) = (bounds(this, chunk), &mut this.b);
            let (is_last, last, count) =
                (b.with(Ne, side, 0), b.with(Sub, end, 1), b.sub(end, first));
            let (tile, is_due) = (b.select(is_last, last, first), b.binary(Lt, side, count));
            write_back(this, is_due, chunk, first, tile)
        });
        self.free(held.memory);
    }

    pub(super) fn load(&mut self, view: &View, index: &[Scalar]) -> Scalar {
        let address = self.address(view, index);
        self.b.load(view.dtype, &address)
    }
}
