//! A group: memory for its results, and its nests, whole or tile by tile.

use rustc_hash::FxHashMap;

use super::Lowerer;
use super::nest::{Point, Space, Total};
use super::view::{Affine, Map, Sizes, View, identity, product};
use crate::ir::{Instr, Op, Value};
use crate::kernels::{BinaryOp, DType};
use crate::loops::{Origin, Type, Value as Scalar};
use crate::runtime::schedule::{Group, Nest, Role, lead};

/// The elements of a tile, so that several temporaries fit in the first-level cache.
const TILE: i64 = 1024;
/// A tile has at least so many times the rows that its neighbour computes too.
const ROWS_PER_OVERLAP: i64 = 6;

/// Where the members of a group go.
pub(super) type Targets = FxHashMap<Value, View>;

impl<'g> Lowerer<'g> {
    pub(super) fn group(&mut self, instr: &Instr, group: &'g Group) {
        self.check_if_empty(group);
        let mut targets = Targets::default();
        for nest in &group.nests {
            for &member in nest.members.iter().filter(|member| instr.outs.contains(member)) {
                let target = match nest.role {
                    Role::Update => self.claim(self.nodes[&member].instr.args[0], &group.read_last),
                    Role::Scatter => {
                        let (&x, others) =
                            self.nodes[&member].instr.args.split_first().expect("a tensor");
                        self.dying
                            .entry(x)
                            .and_modify(|reads| *reads += usize::from(others.contains(&x)));
                        self.claim(x, &[])
                    }
                    _ if self.g.is_single(member) && nest.role == Role::Reduction => continue,
                    _ if self.keeps_channels_last(member, instr, group) => {
                        let mut sizes = self.sizes(member);
                        sizes[1..].rotate_left(1);
                        self.allocate(self.g.dtype(member), &sizes, true)
                            .with_channels_second(&mut self.b)
                    }
                    _ => self.room_for(member, nest, &targets),
                };
                targets.insert(member, target);
            }
        }
        let conditions = Vec::from_iter(
            group.nodes.iter().flat_map(|node| self.nodes[node].conditions(&self.b)),
        );
        let always = self.b.bool(true);
        let is_plain = conditions.iter().fold(always, |all, &condition| self.b.and(all, condition));
        let stretches = self.b.not(is_plain);
        let totals = self.branch(stretches, true, |this, is_rare| {
            conditions.iter().filter(|_| !is_rare).for_each(|&condition| this.b.know(condition));
            this.is_rare = is_rare;
            let totals = this.nests(group, targets.clone());
            group.nodes.iter().for_each(|node| _ = this.views.remove(node));
            this.is_rare = false;
            totals
        });
        let singles = group
            .nests
            .iter()
            .flat_map(|nest| &nest.members)
            .filter(|it| self.is_total(**it, group));
        self.scalars.extend(Vec::from_iter(singles.copied().zip(totals)));
        // In the order of the program, so that the code is the same each time.
        for out in &instr.outs {
            targets.remove(out).into_iter().for_each(|view| self.define(*out, view));
        }
    }

    /// Makes the checks that an empty nest would skip.
    fn check_if_empty(&mut self, group: &'g Group) {
        let mut is_empty = self.b.bool(false);
        for nest in group.nests.iter().filter(|_| !group.unchecked.is_empty()) {
            for size in self.domain(nest).0 {
                let own = self.b.with(BinaryOp::Le, size, 0);
                is_empty = self.b.binary(BinaryOp::Or, is_empty, own);
            }
        }
        self.branch(is_empty, true, |this, is_empty| {
            this.is_rare = true;
            for &value in group.unchecked.iter().filter(|_| is_empty) {
                let sizes = this.sizes(value);
                let space = Space::over(&mut this.b, &sizes);
                this.nest(&space, &|this, index| {
                    this.element(value, index);
                    Point::default()
                });
            }
            this.is_rare = false;
            Vec::new()
        });
    }

    fn is_total(&self, member: Value, group: &Group) -> bool {
        self.g.is_single(member)
            && group
                .nests
                .iter()
                .any(|nest| nest.role == Role::Reduction && nest.members.contains(&member))
    }

    /// Whether an image is to lie as one that it is computed from does, for the next convolution.
    fn keeps_channels_last(&self, member: Value, instr: &Instr, group: &Group) -> bool {
        let is_model = |leaf: &Value| {
            self.views.get(leaf).is_some_and(View::has_channels_last)
                && self.sizes.get(leaf) == self.sizes.get(&member)
        };
        group.nests.len() == 1
            && self.role(member) == Role::Map
            && !self.escaping.contains(&member)
            && instr.args.iter().any(is_model)
    }

    /// The memory of an operand that is read here for the last time, or else new memory.
    fn room_for(&mut self, member: Value, nest: &Nest, taken: &Targets) -> View {
        let (dtype, sizes) = (self.g.dtype(member), self.sizes(member));
        let is_map = self.role(member) == Role::Map;
        for &leaf in nest.spent.iter().filter(|_| is_map) {
            let is_free = self
                .views
                .get(&leaf)
                .is_some_and(|view| taken.values().all(|it| it.memory != view.memory));
            if is_free
                && (self.g.dtype(leaf), &self.sizes(leaf)) == (dtype, &sizes)
                && let Some(view) = self.reuse(leaf)
            {
                return view;
            }
        }
        self.allocate(dtype, &sizes, !self.escaping.contains(&member))
    }

    fn role(&self, member: Value) -> Role {
        Role::of(self.g, self.nodes[&member].instr).expect("it is deferred")
    }

    /// The sizes of a nest's loops, and the one that tiles cut.
    pub(super) fn domain(&mut self, nest: &Nest) -> (Sizes, usize) {
        let is_leader = |&&member: &&Value| self.role(member) == nest.role;
        let leader = *nest.members.iter().find(is_leader).expect("a member has given it its role");
        let sizes = if nest.role == Role::Map {
            self.sizes(leader)
        } else {
            self.nodes[&leader].domain.clone()
        };
        (sizes, nest.lead)
    }

    /// The rows of a tile, each of which has `row` elements.
    pub(super) fn rows_per_tile(&mut self, row: Scalar) -> Scalar {
        let (row, tile) = (self.b.with(BinaryOp::Max, row, 1), self.b.int(TILE));
        let rows = self.b.binary(BinaryOp::FloorDiv, tile, row);
        // Whole vectors, where rows are so short that they may be the lanes.
        let whole = self.b.with(BinaryOp::And, rows, -8);
        let few = self.b.with(BinaryOp::Min, rows, 8);
        let rows = self.b.binary(BinaryOp::Max, whole, few);
        self.b.with(BinaryOp::Max, rows, 1)
    }

    /// Runs the nests, and gives their single totals.
    fn nests(&mut self, group: &'g Group, mut targets: Targets) -> Vec<Scalar> {
        let last = group.nests.last().expect("a group has a nest");
        if let ([scan, _], Role::Update, false) = (&group.nests[..], last.role, group.is_tiled) {
            let (update, scanned) = (self.nodes[&last.members[0]].clone(), scan.members[0]);
            if self.sizes(scanned) == update.domain {
                let slice = targets[&last.members[0]].through(&mut self.b, &update.selection);
                targets.insert(scanned, slice);
                return self.run(scan, None, &targets);
            }
        }
        let overlap = (last.role == Role::Update).then(|| self.overlap(group, &targets)).flatten();
        if group.nests.len() > 1 && group.is_tiled && overlap.is_none() && !self.is_rare {
            let (mut row, mut width) = (self.b.int(1), 0);
            for nest in &group.nests {
                let (sizes, lead) = self.domain(nest);
                let own = product(&mut self.b, &sizes[lead + 1..]);
                (row, width) = (
                    self.b.binary(BinaryOp::Max, row, own),
                    width.max(nest.window[1] - nest.window[0]),
                );
            }
            let (rows, (sizes, lead)) = (self.rows_per_tile(row), self.domain(last));
            let rows = self.b.with(BinaryOp::Max, rows, ROWS_PER_OVERLAP * width);
            if !self.b.is_at_most(sizes[lead], rows) {
                return self.tiled(group, &targets, sizes[lead], rows);
            }
        }
        let (mut totals, mut temporaries) = (Vec::new(), Vec::new());
        for nest in &group.nests {
            for &member in &nest.members {
                if !targets.contains_key(&member) && !self.is_total(member, group) {
                    let sizes = self.sizes(member);
                    temporaries.push(self.allocate(self.g.dtype(member), &sizes, true));
                    targets.extend(temporaries.last().map(|view| (member, view.clone())));
                }
            }
            match overlap.filter(|_| nest.role == Role::Update) {
                Some(overlap) => self.update_behind(nest, &targets, overlap),
                None => totals.extend(self.run(nest, None, &targets)),
            }
        }
        temporaries.iter().for_each(|view| self.free(view.memory));
        totals
    }

    fn tiled(
        &mut self,
        group: &'g Group,
        targets: &Targets,
        extent: Scalar,
        rows: Scalar,
    ) -> Vec<Scalar> {
        let (mut ops, mut first, mut dtypes) = (Vec::new(), Vec::new(), Vec::new());
        for &member in group.nests.iter().flat_map(|nest| &nest.members) {
            if self.is_total(member, group) {
                let (op, start) = self.folding(&self.nodes[&member].clone());
                let is_wide = op == BinaryOp::Add && self.b.dtype(start).is_float();
                ops.push(op);
                first.push(if is_wide { self.b.cast(start, DType::Float64) } else { start });
                dtypes.push(self.b.dtype(start));
            }
        }
        let is_ordered =
            ops.iter().zip(&dtypes).any(|(&op, dtype)| op == BinaryOp::Mul && dtype.is_float());
        let (zero, count) = (self.b.int(0), self.tiles(extent, rows));
        let totals = self.repeat(
            if is_ordered { Origin::Sequence } else { Origin::Operator },
            [zero, count],
            &first,
            |this, tile, so_far| {
                let (tile, mut targets) = (this.tile([zero, extent], rows, tile), targets.clone());
                let (mut parts, mut temporaries) = (Vec::new(), Vec::new());
                for nest in &group.nests {
                    let range =
                        [0, 1].map(|end| this.b.with(BinaryOp::Add, tile[end], nest.window[end]));
                    let height = this.b.with(BinaryOp::Add, rows, nest.window[1] - nest.window[0]);
                    for &member in &nest.members {
                        if !targets.contains_key(&member) && !this.is_total(member, group) {
                            temporaries.push(this.rows_of(member, range[0], height));
                            targets.extend(temporaries.last().map(|view| (member, view.clone())));
                        }
                    }
                    parts.extend(this.run(nest, Some(range), &targets));
                }
                temporaries.iter().for_each(|view| this.free(view.memory));
                let join = |((&total, part), &op)| {
                    super::nest::Term(part, None).join(&mut this.b, op, total)
                };
                so_far.iter().zip(parts).zip(&ops).map(join).collect()
            },
        );
        totals.into_iter().zip(dtypes).map(|(total, dtype)| self.b.cast(total, dtype)).collect()
    }

    /// A temporary for `height` rows of a value, from `start` on.
    fn rows_of(&mut self, member: Value, start: Scalar, height: Scalar) -> View {
        let mut sizes = self.sizes(member);
        let lead = lead(self.g.dims(member)).unwrap_or(0);
        sizes[lead] = height;
        let mut view = self.allocate(self.g.dtype(member), &sizes, true);
        view.subscripts[lead].offset = self.b.unary(crate::kernels::UnaryOp::Neg, start);
        view
    }

    /// Runs a nest on some rows or on all, and gives its single totals. Later nests read its targets.
    pub(super) fn run(
        &mut self,
        nest: &'g Nest,
        rows: Option<[Scalar; 2]>,
        targets: &Targets,
    ) -> Vec<Scalar> {
        let ((sizes, lead), last) =
            (self.domain(nest), *nest.members.last().expect("a nest has a member"));
        let (node, mut space) = (self.nodes[&last].clone(), Space::over(&mut self.b, &sizes));
        self.b.site = node.instr.site.0;
        rows.into_iter().for_each(|rows| space.ranges[lead] = rows);
        match nest.role {
            Role::Update | Role::Scatter => self.update(&node, space, &targets[&last]),
            Role::Join => self.join(node.instr, &targets[&last]),
            _ => {
                let (maps, folds): (Vec<Value>, Vec<Value>) =
                    nest.members.iter().partition(|&&it| self.role(it) == Role::Map);
                let folds = Vec::from_iter(folds.iter().map(|member| self.nodes[member].clone()));
                for node in &folds {
                    let (out, (op, mut first)) = (node.instr.outs[0], self.folding(node));
                    let target =
                        targets.get(&out).map(|view| (view.clone(), self.result_map(node)));
                    if rows.is_some() && target.is_none() {
                        first = self.b.identity(op, Type::scalar(self.b.dtype(first)));
                    }
                    (space.reduced, space.is_scan) = (node.reduced, nest.role == Role::Scan);
                    space.totals.push(Total { op, first, target });
                }
                let totals = self.nest(&space, &|this, index| {
                    let store = |member: &Value| {
                        (this.address(&targets[member], index), this.element(*member, index))
                    };
                    let stores = maps.iter().map(store).collect();
                    Point {
                        stores,
                        terms: folds.iter().map(|node| this.term(node, index)).collect(),
                    }
                });
                self.views.extend(
                    nest.members.iter().filter_map(|it| Some((*it, targets.get(it)?.clone()))),
                );
                return totals;
            }
        }
        Vec::new()
    }

    /// From the domain of a reduction or a scan to its result.
    fn result_map(&mut self, node: &super::shape::Node) -> Map {
        let (all, zero) = (identity(&mut self.b, node.domain.len()), self.b.int(0));
        let keeps = self.g.rank(node.instr.outs[0]) == all.len();
        let axis = |(at, axis): (usize, Affine)| match node.reduced >> at & 1 == 1
            && !matches!(node.instr.op, Op::Scan { .. })
        {
            true => keeps.then(|| Affine::fixed(zero)),
            false => Some(axis),
        };
        all.into_iter().enumerate().filter_map(axis).collect()
    }

    pub(super) fn join(&mut self, instr: &Instr, target: &View) {
        let (Op::Join { axis, stack }, mut start) = (instr.op.clone(), self.b.int(0)) else {
            unreachable!("it is a join")
        };
        for &part in &instr.args {
            let sizes = self.sizes(part);
            let mut map = identity(&mut self.b, sizes.len());
            match stack {
                true => map.insert(axis, Affine::fixed(start)),
                false => map[axis].offset = start,
            }
            let place = target.through(&mut self.b, &map);
            self.fill(&place, &sizes, &|this, index| this.element(part, index));
            start = if stack {
                self.b.with(BinaryOp::Add, start, 1)
            } else {
                self.b.add(start, sizes[axis])
            };
        }
    }

    /// Stores `element` at each position of a view.
    pub(super) fn fill(
        &mut self,
        target: &View,
        sizes: &[Scalar],
        element: &dyn Fn(&mut Self, &[Scalar]) -> Scalar,
    ) {
        let space = Space::over(&mut self.b, sizes);
        self.fill_part(target, &space, element);
    }

    pub(super) fn fill_part(
        &mut self,
        target: &View,
        space: &Space,
        element: &dyn Fn(&mut Self, &[Scalar]) -> Scalar,
    ) {
        self.nest(space, &|this, index| Point {
            stores: vec![(this.address(target, index), element(this, index))],
            terms: Vec::new(),
        });
    }
}
