//! Blocks, branches and loops: where each value dies, and how values cross an edge.

use rustc_hash::FxHashSet;

use super::Lowerer;
use super::memory::{Memory, MemoryId, Source};
use super::view::{Sizes, View};
use crate::diagnostic::recurse;
use crate::ir::{Block, Dim, Instr, Op, Type, Value};
use crate::kernels::{BinaryOp, MAX_BYTES};
use crate::loops::{Effect, Origin, Value as Scalar};
use crate::runtime::callee::Action;
use crate::runtime::reads::Deaths;

/// Memory that an inner block is given, with the values that are in it.
struct Handed {
    memory: Memory,
    views: Vec<(Value, View)>,
}

impl<'g> Lowerer<'g> {
    /// Lowers the instructions of a block that must use up the values in `owned`. Those that its
    /// results are the last to read are left dying.
    pub(super) fn block(&mut self, block: &'g Block, owned: &[Value]) {
        let mut deaths = Deaths::new(&self.reads, block, self.place);
        let end = deaths.places[block.instrs.len() + 1];
        let mut advance = |this: &mut Self, made: &[Value], at: usize| {
            this.label(made);
            for &value in made {
                if !deaths.adopt(&this.reads, value, at) {
                    this.forget(value);
                }
            }
            this.settle();
            this.dying.extend(deaths.at(&this.reads, at));
            this.place = deaths.places[at];
        };
        advance(self, owned, 0);
        for (at, instr) in block.instrs.iter().enumerate() {
            self.b.site = instr.site.0;
            let is_deferred = self.schedule.is_deferred(instr);
            match instr.op {
                Op::If => recurse(|| self.choose(instr)),
                Op::Loop => recurse(|| self.iterate(instr)),
                _ if is_deferred => {
                    let node = self.declare(instr);
                    self.nodes.insert(instr.outs[0], node.into());
                }
                _ => self.instruction(instr),
            }
            advance(self, if is_deferred { &[] } else { &instr.outs }, at + 1);
        }
        self.place = end;
    }

    /// Runs `lower` for a block of the program inside the current one.
    fn inside<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let (outer, site) =
            ((std::mem::take(&mut self.dying), std::mem::take(&mut self.idle)), self.b.site);
        let (names, scratch) = (self.named_sizes.len(), self.scratch);
        self.depth += 1;
        let lowered = lower(self);
        self.settle();
        self.named_sizes.truncate(names);
        (self.dying, self.idle) = outer;
        (self.depth, self.b.site, self.scratch) = (self.depth - 1, site, scratch);
        lowered
    }

    /// A branch whose arms `build` makes, or only the arm that is sure to run. `is_rare` is said of the first.
    pub(super) fn branch(
        &mut self,
        condition: Scalar,
        is_rare: bool,
        mut build: impl FnMut(&mut Self, bool) -> Vec<Scalar>,
    ) -> Vec<Scalar> {
        match self.b.truth(condition) {
            Some(truth) => build(self, truth),
            None => self.both_arms(condition, is_rare, build),
        }
    }

    fn both_arms(
        &mut self,
        condition: Scalar,
        is_rare: bool,
        mut build: impl FnMut(&mut Self, bool) -> Vec<Scalar>,
    ) -> Vec<Scalar> {
        let site = self.b.site;
        let arms = [true, false].map(|truth| {
            self.b.open_arm(condition, truth);
            let results = build(self, truth);
            let mut arm = self.b.close();
            arm.results = results.into();
            arm
        });
        self.b.site = site;
        self.b.branch(condition, is_rare, arms).into_vec()
    }

    /// Every position of a tensor whose sizes are constants, in row-major order.
    pub(super) fn positions(&mut self, sizes: &[Scalar]) -> Vec<Sizes> {
        let zero = self.b.int(0);
        (0..sizes.len()).fold(vec![Sizes::from_elem(zero, sizes.len())], |points, axis| {
            self.unrolled(points, axis, [zero, sizes[axis]])
        })
    }

    /// The axes whose sizes cross an edge with the value that becomes `target`. `first` is what a loop starts it with.
    fn varying_axes(&self, target: Value, first: Option<Value>) -> Vec<usize> {
        let Type::Tensor(tensor) = self.g.type_of(target) else { return Vec::new() };
        let varies = |&(axis, dim): &(usize, &Dim)| {
            dim.constant().is_none()
                && first.is_none_or(|first| !self.g.dims(first)[axis].is_same(dim))
        };
        tensor.dims.iter().enumerate().filter(varies).map(|it| it.0).collect()
    }

    /// The scalars as which `value` becomes `target` in another block.
    fn pass(&mut self, value: Value, target: Value, first: Option<Value>) -> Vec<Scalar> {
        if self.is_small(target) {
            let sizes: Sizes =
                self.g.dims(target).iter().filter_map(|dim| self.known_size(dim)).collect();
            return self.positions(&sizes).iter().map(|index| self.element(value, index)).collect();
        }
        let given = self.give(value);
        let Type::Tensor(_) = self.g.type_of(target) else { return vec![given[0]] };
        let sizes = self.sizes(value);
        given
            .into_iter()
            .chain(self.varying_axes(target, first).into_iter().map(|axis| sizes[axis]))
            .collect()
    }

    /// Defines `value` from the first of `scalars`, which [`Self::pass`] gave for `target`.
    fn receive(
        &mut self,
        value: Value,
        target: Value,
        first: Option<Value>,
        scalars: &mut dyn Iterator<Item = Scalar>,
    ) {
        let mut next = || scalars.next().expect("a scalar for each that was passed");
        let Type::Tensor(tensor) = self.g.type_of(target) else {
            let object = self.object(next(), false);
            return self.define(value, object);
        };
        let mut sizes: Sizes =
            tensor.dims.iter().map(|dim| self.b.int(dim.constant().unwrap_or(0))).collect();
        if tensor.is_single() {
            self.scalars.insert(value, next());
        } else if self.is_small(target) {
            self.define_elements(value, &sizes, std::iter::repeat_with(next));
        } else {
            let (handle, pointer) = (next(), next());
            sizes = first.map_or(sizes, |first| self.sizes(first));
            for axis in self.varying_axes(target, first) {
                sizes[axis] = next();
                self.b.assume(sizes[axis], 0, MAX_BYTES as i64);
            }
            let (sizes, memory) =
                (self.set_sizes(value, &sizes), self.own(Source::Heap(handle), false));
            let view = View::dense(&mut self.b, memory, tensor.dtype, pointer, &sizes);
            self.define(value, view);
        }
    }

    /// Takes memory away from this block, with the values in it.
    fn take(&mut self, id: MemoryId) -> Handed {
        let memory = self.memory(id).clone();
        let views = memory.users.iter().map(|&user| (user, self.view(user))).collect();
        memory.users.iter().for_each(|&user| self.forget(user));
        Handed { memory, views }
    }

    /// Gives the current block what was taken from the one around it. Adds the values to `owned`.
    fn hand(&mut self, handed: &Handed, owned: &mut Vec<Value>) -> MemoryId {
        let memory = self.own(handed.memory.source, handed.memory.is_exclusive);
        self.memory(memory).is_pinned = handed.memory.is_pinned;
        for (value, view) in &handed.views {
            self.define(*value, View { memory, ..view.clone() });
            owned.push(*value);
        }
        memory
    }

    /// Pins `home`, which has been claimed for `source`, and calls it `name` in the inner blocks.
    fn pin(&mut self, source: Value, name: Value, home: &View) -> Handed {
        let mut handed = self.take(home.memory);
        handed.memory.is_pinned = true;
        handed.views.retain(|view| view.0 != source);
        handed.views.push((name, home.clone()));
        handed
    }

    /// Ends a block: gives the scalars for the results that have no home, and puts the others in theirs.
    fn leave(
        &mut self,
        results: &[Value],
        targets: &[(Value, Option<Value>)],
        homes: &[Option<View>],
    ) -> Vec<Scalar> {
        let mut scalars = Vec::new();
        for ((&result, &(target, first)), _) in
            results.iter().zip(targets).zip(homes).filter(|it| it.1.is_none())
        {
            scalars.extend(self.pass(result, target, first));
        }
        // A result has strayed if the value that it was made from was still needed.
        let mut strays = Vec::new();
        for (&result, home) in
            results.iter().zip(homes).filter_map(|(result, home)| Some((result, home.as_ref()?)))
        {
            let (view, is_list) = (self.view(result), self.g.is_list(result));
            let is_home = view.memory == home.memory
                && (is_list || {
                    let sizes = self.sizes(result);
                    view.dense_offset(&mut self.b, &sizes)
                        .is_some_and(|offset| self.b.known(offset) == Some(0))
                });
            // Another result may be about to overwrite it.
            let is_at_risk = homes.iter().flatten().any(|home| home.memory == view.memory);
            if !is_home {
                strays.push((result, if is_at_risk { self.detached(result) } else { view }, home));
            }
        }
        for (result, view, home) in strays {
            if self.g.is_list(result) {
                self.call(
                    Action::AssignList,
                    Effect::Writes,
                    1,
                    &[home.pointer, view.pointer],
                    &[],
                );
            } else {
                let sizes = self.sizes(result);
                self.fill(home, &sizes, &|this, index| this.load(&view, index));
            }
        }
        scalars
    }

    fn choose(&mut self, instr: &'g Instr) {
        let (condition, inside) = (self.scalar(instr.args[0]), self.reads.within(self.place));
        let dying = Vec::from_iter(self.dying.keys().copied());
        let sources = Vec::from_iter(instr.outs.iter().map(|out| self.in_place.get(out).copied()));
        // One that is updated must not stay in the memory of another.
        let others = FxHashSet::from_iter(sources.iter().flatten().copied());
        let mut readers =
            Vec::from_iter(dying.iter().copied().filter(|value| !others.contains(value)));
        let mut claim = |source: Value| {
            readers.push(source);
            let home = self.claim(source, &readers);
            readers.pop();
            home
        };
        let homes = Vec::from_iter(sources.iter().map(|source| source.map(&mut claim)));
        let (mut pinned, mut survivors) = (Vec::new(), Vec::new());
        for (&source, home) in sources.iter().flatten().zip(homes.iter().flatten()) {
            let old = self.views.get(&source).filter(|view| view.memory != home.memory);
            survivors.extend(old.map(|view| (source, view.clone())));
            pinned.push(self.pin(source, source, home));
        }
        // An arm that writes or passes on what dies here must own it, or it would make a copy.
        let mut taken = Vec::from_iter(
            dying.iter().copied().filter(|&value| self.reads.is_taken(value, inside.clone())),
        );
        taken.sort_unstable();
        let mut moved = Vec::new();
        for value in taken {
            let Some(id) = self.views.get(&value).map(|view| view.memory) else { continue };
            let (depth, memory) = (self.depth, self.memory(id).clone());
            if memory.owner == Some(depth)
                && memory
                    .users
                    .iter()
                    .all(|user| dying.contains(user) && survivors.iter().all(|it| it.0 != *user))
            {
                moved.push(self.take(id));
                self.memory(id).owner.take_if(|_| !memory.is_pinned);
            }
        }
        // Within the arms these names are those of the copies.
        survivors.iter().for_each(|(source, _)| _ = self.views.remove(source));

        self.place += 1;
        let targets = Vec::from_iter(instr.outs.iter().map(|&out| (out, None)));
        let scalars = self.both_arms(condition, false, |this, truth| {
            this.inside(|this| {
                let (arm, mut owned, mut pinned) =
                    (&instr.blocks[usize::from(!truth)], Vec::new(), pinned.iter());
                moved.iter().for_each(|handed| _ = this.hand(handed, &mut owned));
                let mut own = |home: &View| View {
                    memory: this.hand(pinned.next().expect("it is pinned"), &mut owned),
                    ..home.clone()
                };
                let homes = Vec::from_iter(homes.iter().map(|home| home.as_ref().map(&mut own)));
                this.block(arm, &owned);
                this.leave(&arm.results, &targets, &homes)
            })
        });
        self.views.extend(survivors);
        let mut scalars = scalars.into_iter();
        for (&out, home) in instr.outs.iter().zip(homes) {
            match home {
                Some(home) => self.define_updated(out, self.in_place[&out], home),
                None => self.receive(out, out, None, &mut scalars),
            }
        }
    }

    /// Defines a value that has the sizes of `source`.
    pub(super) fn define_updated(&mut self, value: Value, source: Value, view: View) {
        self.size_like(value, source);
        self.define(value, view);
    }

    fn size_like(&mut self, value: Value, source: Value) {
        if !self.g.is_list(value) {
            let sizes = self.sizes(source);
            self.set_sizes(value, &sizes);
        }
    }

    fn iterate(&mut self, instr: &'g Instr) {
        let (body, firsts) = (&instr.blocks[0], &instr.args[2..]);
        let (params, outs) = (&body.params[1..], &instr.outs[1..]);
        let (zero, most, enters) =
            (self.b.int(0), self.integer(instr.args[0]), self.scalar(instr.args[1]));
        let targets =
            Vec::from_iter(params.iter().zip(firsts).map(|(&param, &first)| (param, Some(first))));
        let (mut first, mut homes, mut pinned) = (vec![zero], Vec::new(), Vec::new());
        for ((&param, &value), out) in params.iter().zip(firsts).zip(outs) {
            if !self.in_place.contains_key(out) {
                first.extend(self.pass(value, param, Some(value)));
            }
        }
        for (out, &param) in outs.iter().zip(params) {
            homes.push(self.in_place.get(out).copied().map(|source| {
                let home = self.claim(source, &[]);
                pinned.push(self.pin(source, param, &home));
                home
            }));
        }

        let streams = self.streams(instr, &homes);
        self.place += 1;
        let trip = |this: &mut Self, scalars: &[Scalar]| {
            this.enter_streams(&streams, scalars[0]);
            this.scalars.insert(body.params[0], scalars[0]);
            this.label(&body.params[..1]);
            let (mut received, mut owned, mut pinned) =
                (scalars[2..].iter().copied(), Vec::new(), pinned.iter());
            let mut own = |(&(param, first), home): (&(Value, Option<Value>), &Option<View>)| {
                let Some(home) = home else {
                    this.receive(param, param, first, &mut received);
                    owned.push(param);
                    return None;
                };
                this.size_like(param, first.expect("a loop has one"));
                Some(View {
                    memory: this.hand(pinned.next().expect("it is pinned"), &mut owned),
                    ..home.clone()
                })
            };
            let homes = Vec::from_iter(targets.iter().zip(&homes).map(&mut own));
            this.block(body, &owned);
            let (goes_on, trips) =
                (this.scalar(body.results[0]), this.b.with(BinaryOp::Add, scalars[0], 1));
            [vec![goes_on, trips], this.leave(&body.results[1..], &targets, &homes)].concat()
        };
        let last = self.stream(&streams, most, &first, |this, [start, end], first| {
            let scalars = this.b.open_loop(start, end, enters, first);
            let next = this.inside(|this| trip(this, &scalars));
            this.b.close_loop(Origin::User, next[0], &next[1..]).into_vec()
        });
        self.b.assume(last[0], 0, i64::MAX);
        self.scalars.insert(instr.outs[0], last[0]);
        let mut last = last.into_iter().skip(1);
        for ((&out, &(param, first)), home) in outs.iter().zip(&targets).zip(homes) {
            match home {
                Some(home) => self.define_updated(out, self.in_place[&out], home),
                None => self.receive(out, param, first, &mut last),
            }
        }
    }
}
