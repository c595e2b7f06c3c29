//! Schedules one block, from its last instruction to its first, so that each value finds its readers placed.

use rustc_hash::{FxHashMap, FxHashSet};

use super::access::{Access, Axis, Coverage};
use super::role::{MAX_UNROLLED_AXIS, Role, domain};
use super::{Group, Nest, Schedule, is_immediate, lead};
use crate::ir::{Builder, Dim, Instr, Op, Value, Values};
use crate::kernels::{BinaryOp, UnaryOp};
use crate::runtime::tune::Uses;

const MAX_NODES_IN_NEST: usize = 160;
const MAX_MEMBERS: usize = 8;
const MAX_NESTS: usize = 12;
/// Work that is put off keeps its operands alive, so it may wait for only so many kernels.
const MAX_CALLS_PASSED: u32 = 4;
/// The most that is computed again to spare a store and a load, in simple operations.
const MAX_REPEATED: u32 = 4;
/// An elementary function, which in a loop that cannot have vectors would cost several times as much.
const COSTLY: u32 = 20;

/// A nest while it grows.
struct Draft {
    nest: Nest,
    group: usize,
    dims: Vec<Dim>,
    reduced: u32,
    nodes: usize,
    /// Its tiles may leave out rows that nothing reads.
    is_partial: bool,
}

struct Site {
    /// The group runs after the instruction here.
    position: usize,
    /// The last to run comes first.
    nests: Vec<usize>,
    /// The size of the axis that is cut into tiles, if there can be one.
    extent: Option<Dim>,
}

struct Scheduler<'s> {
    b: &'s Builder,
    instrs: &'s [Instr],
    roles: Vec<Option<Role>>,
    /// Where each value of this block is defined.
    positions: FxHashMap<Value, usize>,
    /// By view, the value whose memory it shows.
    bases: FxHashMap<Value, Value>,
    /// By such a value, the first instruction that writes it.
    writes: FxHashMap<Value, usize>,
    /// By position, the next instruction that nothing may pass, and the calls before.
    barriers: Vec<usize>,
    calls: Vec<u32>,
    /// What an element costs if all is inlined.
    costs: FxHashMap<Value, u32>,
    /// Before which instruction each value must be there whole, and how nests read it.
    needs: FxHashMap<Value, usize>,
    accesses: FxHashMap<Value, Vec<Access>>,
    drafts: Vec<Draft>,
    sites: Vec<Site>,
    /// The nest that each deferred value is a member of, or `None` if it is inlined.
    homes: FxHashMap<Value, Option<usize>>,
    outputs: FxHashSet<Value>,
}

pub(super) fn schedule(
    b: &Builder,
    uses: &Uses,
    instrs: Vec<Instr>,
    schedule: &mut Schedule,
) -> Vec<Instr> {
    let role = |instr: &Instr| Role::of(b, instr).filter(|&role| !is_immediate(b, instr, role));
    let roles = Vec::from_iter(instrs.iter().map(role));
    if roles.iter().all(|role| matches!(role, None | Some(Role::View))) {
        return instrs;
    }
    let (
        positions,
        bases,
        writes,
        barriers,
        calls,
        costs,
        needs,
        accesses,
        drafts,
        sites,
        homes,
        outputs,
    ) = Default::default();
    #[rustfmt::skip]
    let mut scheduler = Scheduler {
        b, instrs: &instrs, roles, positions, bases, writes, barriers, calls, costs, needs, accesses, drafts,
        sites, homes, outputs,
    };
    let floats = scheduler.survey(uses);
    // Each instruction goes before or at some position, and each group after one.
    let mut order =
        Vec::from_iter((0..instrs.len()).rev().map(|at| (scheduler.place(at, floats[at]), at)));
    let mut all = Vec::new();
    for at in 0..scheduler.sites.len() {
        order.push((scheduler.sites[at].position, instrs.len() + at));
        all.push(scheduler.finish(at, schedule));
    }
    schedule.deferred.extend(scheduler.homes.into_keys());
    order.sort_unstable();
    let mut all = Vec::from_iter(instrs.into_iter().chain(all).map(Some));
    order.into_iter().filter_map(|(_, at)| all[at].take()).collect()
}

impl Scheduler<'_> {
    /// Notes what does not depend on the choices. Tells for each instruction whether it is arithmetic on
    /// the result of a reduction, which waits as long as it can so that the reduction may.
    fn survey(&mut self, uses: &Uses) -> Vec<bool> {
        let (b, mut reads) = (self.b, FxHashMap::<Value, u32>::default());
        let (mut floats, mut totals) = (Vec::new(), FxHashSet::<Value>::default());
        let mut reduced = FxHashSet::<Value>::default();
        self.calls.push(0);
        for (at, (instr, &role)) in self.instrs.iter().zip(&self.roles).enumerate() {
            instr.args.iter().for_each(|&arg| *reads.entry(arg).or_default() += 1);
            self.positions.extend(instr.outs.iter().map(|&out| (out, at)));
            if instr.op.is_view() {
                self.bases.insert(instr.outs[0], self.base(instr.args[0]));
            } else if matches!(instr.op, Op::Update { .. } | Op::Accumulate) {
                self.writes.entry(self.base(instr.args[0])).or_insert(at);
            }
            if matches!(role, Some(Role::View | Role::Map)) {
                // What is broadcast is computed once, at its own size, and what a reduction has read is stored.
                let count = |value| Dim::product(b.dims(value));
                let is_inlined = |&&arg: &&Value| {
                    !instr.op.is_elementwise() || count(arg).is_same(&count(instr.outs[0]))
                };
                let inputs = instr.args.iter().filter(is_inlined).filter_map(|arg| {
                    self.costs
                        .get(arg)
                        .filter(|&&cost| cost <= MAX_REPEATED || !reduced.contains(arg))
                });
                let cost = inputs.fold(own_cost(b, instr), |sum, &cost| sum.saturating_add(cost));
                let (dims, reduced) = domain(b, instr);
                let terms = dims
                    .iter()
                    .enumerate()
                    .filter(|it| reduced >> it.0 & 1 == 1)
                    .filter_map(|it| it.1.constant());
                self.costs
                    .insert(instr.outs[0], cost.saturating_mul(terms.product::<i64>() as u32));
            }
            reduced.extend(instr.args.iter().filter(|_| role == Some(Role::Reduction)));
            let is_scalar = instr.args.iter().chain(&instr.outs).all(|&value| b.is_single(value));
            let is_call =
                role.is_none() && !is_scalar && instr.outs.iter().any(|&out| !b.is_single(out));
            self.calls.push(self.calls[at] + u32::from(is_call));
            let is_arithmetic = is_scalar
                && Role::of(b, instr).is_some()
                && role.is_none()
                && !checks_elements(b, instr);
            floats.push(is_arithmetic && instr.args.iter().any(|arg| totals.contains(arg)));
            totals
                .extend(instr.outs.iter().filter(|_| floats[at] || role == Some(Role::Reduction)));
        }
        self.barriers = vec![self.instrs.len(); self.instrs.len()];
        for (at, instr) in self.instrs.iter().enumerate().skip(1).rev() {
            let is_barrier = matches!(
                instr.op,
                Op::If | Op::Loop | Op::Print { .. } | Op::Dynamic(_) | Op::Host(_)
            );
            self.barriers[at - 1] = if is_barrier { at } else { self.barriers[at] };
        }
        for (&value, &at) in &self.positions {
            if uses.of(value) > reads.get(&value).copied().unwrap_or(0) {
                self.needs.insert(value, self.barriers[at]);
            }
        }
        floats
    }

    fn base(&self, value: Value) -> Value {
        self.bases.get(&value).copied().unwrap_or(value)
    }

    fn need(&mut self, value: Value, before: usize) {
        self.needs.entry(value).and_modify(|at| *at = before.min(*at)).or_insert(before);
    }

    fn position(&self, access: &Access) -> usize {
        self.sites[self.drafts[access.nest].group].position
    }

    /// Decides on an instruction, and gives its new position.
    fn place(&mut self, at: usize, floats: bool) -> usize {
        let instr = &self.instrs[at];
        let Some(role) = self.roles[at] else {
            let needed =
                || self.needs.get(&instr.outs[0]).map_or(at, |&need| need.min(self.barriers[at]));
            let position = if floats { needed() } else { at };
            // A size is known as soon as the instruction has been passed.
            let operands = instr.args.iter().filter(|_| !matches!(instr.op, Op::Size(_)));
            operands.for_each(|&arg| self.need(arg, position));
            return position;
        };
        let (b, out) = (self.b, instr.outs[0]);
        let accesses = self.accesses.get(&out).cloned().unwrap_or_default();
        let is_inlined = !self.needs.contains_key(&out)
            && match role {
                Role::View => self.is_deferred_view(at, &accesses),
                Role::Map => self.is_worth_inlining(at, &accesses),
                _ => false,
            };
        let (dims, own) = (
            domain(b, instr).0,
            match is_inlined {
                true => Vec::from_iter(accesses.iter().map(|access| access.widened(b, instr))),
                false if role == Role::View => {
                    instr.args.iter().for_each(|&arg| self.need(arg, at));
                    return at;
                }
                false => vec![self.make_member(at, role, &accesses)],
            },
        );
        self.homes.insert(out, own.first().map(|access| access.nest).filter(|_| !is_inlined));
        own.iter().for_each(|access| self.drafts[access.nest].nodes += 1);
        let earliest = own.iter().map(|access| self.position(access)).min().unwrap_or(at);
        for (operand, &arg) in instr.args.iter().enumerate() {
            let is_looked_up = operand == 0
                && role != Role::View
                && matches!(instr.op, Op::Index(_) | Op::Update { .. });
            if b.is_single(arg) || is_looked_up {
                let is_size = instr.op.as_primitive(|it| it.is_integer(operand)) == Some(true);
                self.need(arg, if is_size { at } else { earliest });
                continue;
            }
            for access in own.iter().map(|access| access.of_operand(b, instr, &dims, operand)) {
                let known = self.accesses.entry(arg).or_default();
                match known.iter_mut().find(|it| (it.nest, &it.axes) == (access.nest, &access.axes))
                {
                    Some(same) => same.covers = same.covers.max(access.covers),
                    None => known.push(access),
                }
            }
        }
        at
    }

    /// A view of what is in memory anyway is made at once, so that it can outlive a write.
    fn is_deferred_view(&self, at: usize, accesses: &[Access]) -> bool {
        let (mut source, base) = (at, self.base(self.instrs[at].outs[0]));
        while self.roles[source] == Some(Role::View) {
            let Some(&next) = self.positions.get(&self.instrs[source].args[0]) else {
                return false;
            };
            source = next;
        }
        let limit =
            self.writes.get(&base).map_or(usize::MAX, |&write| write).min(self.barriers[source]);
        matches!(self.roles[source], Some(Role::Map | Role::Reduction | Role::Scan))
            && accesses.iter().all(|access| self.position(access) < limit)
    }

    /// Whether the instruction may wait for a group, as a part of one of its nests or else as a new one.
    fn may_wait(&self, at: usize, site: &Site, nest: Option<&Nest>) -> bool {
        // Only the nest that writes a slice knows how to read it as well.
        let slack = usize::from(nest.is_some_and(|nest| nest.role == Role::Update));
        let is_intact = |&arg: &Value| {
            self.writes.get(&self.base(arg)).is_none_or(|&write| site.position < write + slack)
        };
        site.position < self.barriers[at]
            && self.calls[site.position] - self.calls[at] <= MAX_CALLS_PASSED
            && self.instrs[at].args.iter().all(is_intact)
    }

    fn is_worth_inlining(&self, at: usize, accesses: &[Access]) -> bool {
        let (instr, cost) = (&self.instrs[at], self.costs[&self.instrs[at].outs[0]]);
        let suits = |access: &Access| {
            let Draft { nest, group, dims, nodes, .. } = &self.drafts[access.nest];
            // A loop that the value does not depend on repeats it, unless that is an inner one.
            let loops = access.loops();
            let is_long =
                |axis: usize| dims[axis].constant().is_none_or(|size| size > MAX_UNROLLED_AXIS / 2);
            let is_repeated = (0..dims.len())
                .any(|axis| loops >> axis & 1 == 0 && loops >> axis != 0 && is_long(axis))
                || loops == 0 && (0..dims.len()).any(is_long);
            let is_sequence = matches!(nest.role, Role::Scan | Role::Scatter);
            self.may_wait(at, &self.sites[*group], Some(nest))
                && *nodes < MAX_NODES_IN_NEST
                && !(is_repeated && cost > 1 || is_sequence && own_cost(self.b, instr) >= COSTLY)
        };
        // Where the nest is empty, a loop of its own checks it, before any member is there.
        let is_stored = |arg: &Value| {
            self.positions.get(&self.base(*arg)).is_none_or(|&at| self.roles[at].is_none())
        };
        let needed =
            if instr.args.iter().all(is_stored) { Coverage::UnlessEmpty } else { Coverage::Always };
        (!checks_elements(self.b, instr) || accesses.iter().any(|access| access.covers >= needed))
            && (accesses.len().saturating_sub(1) as u32).saturating_mul(cost.max(1)) <= MAX_REPEATED
            && accesses.iter().all(suits)
    }

    /// Finds a nest for a value that is stored, and gives the access of that to its domain.
    fn make_member(&mut self, at: usize, role: Role, accesses: &[Access]) -> Access {
        let instr = &self.instrs[at];
        // The loops of a reduction of few terms are those of its result.
        let (dims, reduced) = if role == Role::Map {
            (self.b.dims(instr.outs[0]).into(), 0)
        } else {
            domain(self.b, instr)
        };
        let (out, members, spent) = (instr.outs[0], Vec::new(), Vec::new());
        let nest = Nest { role, members, lead: lead(&dims).unwrap_or(0), window: [0; 2], spent };
        let mut draft =
            Draft { nest, group: self.sites.len(), dims, reduced, nodes: 0, is_partial: false };
        let readers = accesses.iter().map(|access| self.drafts[access.nest].group);
        let first = readers.clone().max();
        // Failing its readers' group, one that reads what it reads and runs no later.
        let siblings =
            instr.args.iter().filter_map(|arg| self.accesses.get(arg)).flatten().take(MAX_MEMBERS);
        let siblings = siblings
            .map(|access| self.drafts[access.nest].group)
            .filter(|&group| Some(group) > first);
        let last = self.sites.len().checked_sub(1).filter(|_| first.is_none());
        let (groups, readers) = (
            Vec::from_iter(first.into_iter().chain(siblings).chain(last)),
            Vec::from_iter(readers),
        );
        let mut is_output = self.needs.contains_key(&out);
        let joined = groups.into_iter().find_map(|group| {
            let leaves = is_output || readers.iter().any(|&other| other != group);
            self.join(at, &mut draft, group, accesses, leaves).inspect(|_| is_output = leaves)
        });
        self.outputs.extend((is_output || joined.is_none() || accesses.is_empty()).then_some(out));
        let nest = joined.flatten().unwrap_or_else(|| {
            if joined.is_none() {
                let extent = self.tiled_axis(instr, &draft).map(|axis| draft.dims[axis].clone());
                self.sites.push(Site { position: at, nests: Vec::new(), extent });
            }
            self.sites[draft.group].nests.push(self.drafts.len());
            self.drafts.push(draft);
            self.drafts.len() - 1
        });
        self.drafts[nest].nest.members.insert(0, out);
        let mut whole = Access::whole(nest, &self.drafts[nest].dims);
        if self.drafts[nest].is_partial {
            whole.covers = Coverage::Unknown;
        }
        if role == Role::Map { whole.widened(self.b, instr) } else { whole }
    }

    /// The first long axis, if a nest can do a range of it by itself.
    fn tiled_axis(&self, instr: &Instr, draft: &Draft) -> Option<usize> {
        let axis = lead(&draft.dims)?;
        let is_total = draft.nest.role == Role::Reduction && self.b.is_single(instr.outs[0]);
        let is_free = draft.reduced >> axis & 1 == 0
            && !matches!(draft.nest.role, Role::Scatter | Role::Join);
        (is_total || is_free).then_some(axis)
    }

    /// Tries to put a value into a group. It gives the nest that takes it, or `None` if `draft` is to be a new one there.
    fn join(
        &mut self,
        at: usize,
        draft: &mut Draft,
        group: usize,
        accesses: &[Access],
        is_output: bool,
    ) -> Option<Option<usize>> {
        let (b, instr, site) = (self.b, &self.instrs[at], &self.sites[group]);
        let is_in_time = self.needs.get(&instr.outs[0]).is_none_or(|&need| site.position < need);
        if !matches!(draft.nest.role, Role::Map | Role::Reduction | Role::Scan)
            || !is_in_time
            || !self.may_wait(at, site, None)
        {
            return None;
        }
        let readers = Vec::from_iter(
            accesses.iter().filter(|access| self.drafts[access.nest].group == group),
        );
        let (first, is_map) = (*site.nests.last()?, draft.nest.role == Role::Map);
        let other = &self.drafts[first];
        // A scan that a slice is set to writes there itself.
        let writer = &self.instrs[self.positions[&other.nest.members[0]]];
        let is_assigned =
            matches!(writer.op, Op::Update { add: false, .. }) && writer.args[1] == instr.outs[0];
        if (draft.nest.role, other.nest.role, site.nests.len()) == (Role::Scan, Role::Update, 1)
            && is_assigned
            && !is_output
        {
            (draft.group, self.sites[group].extent) = (group, None);
            return Some(None);
        }
        let is_alike = other.dims.len() == draft.dims.len()
            && other.dims.iter().zip(&draft.dims).all(|(a, b)| a.is_same(b))
            && [&other.nest, &draft.nest]
                .iter()
                .all(|nest| matches!(nest.role, Role::Map | Role::Reduction))
            && (other.reduced == draft.reduced || is_map || other.nest.role == Role::Map)
            && other.nest.members.len() < MAX_MEMBERS
            && other.nodes < MAX_NODES_IN_NEST;
        let (within, later): (Vec<_>, Vec<_>) =
            readers.iter().partition(|access| access.nest == first);
        let is_own =
            |access: &&Access| is_map && access.axes == Access::whole(first, &draft.dims).axes;
        let is_whole = is_output || readers.is_empty() || checks_elements(b, instr);
        let window = self.window(instr, draft, site, &readers, is_whole);

        let is_alone = site.nests.len() == 1 && later.is_empty();
        if is_alike && within.iter().all(is_own) && (is_alone || window == Some(other.nest.window))
        {
            if !is_map {
                (self.drafts[first].nest.role, self.drafts[first].reduced) =
                    (Role::Reduction, draft.reduced);
            }
            self.sites[group].extent.take_if(|_| window.is_none());
            return Some(Some(first));
        }
        draft.nest.window =
            window.filter(|_| !readers.is_empty() && site.nests.len() < MAX_NESTS)?;
        draft.is_partial = self.window(instr, draft, site, &readers, true).is_none();
        draft.group = group;
        Some(None)
    }

    /// The rows about a tile that `readers` want of a value, if it can give them tile by tile.
    /// With `is_whole`, the tiles must compute each of its elements just once.
    fn window(
        &self,
        instr: &Instr,
        draft: &Draft,
        site: &Site,
        readers: &[&Access],
        is_whole: bool,
    ) -> Option<[i64; 2]> {
        let (extent, own) = (site.extent.as_ref()?, &draft.dims[self.tiled_axis(instr, draft)?]);
        let mut window = None;
        for reader in readers {
            let nest = &self.drafts[reader.nest];
            let Axis::Loop(axis, offset) = reader.axes[lead(self.b.dims(instr.outs[0]))?] else {
                return None;
            };
            let [low, high] = Some(nest.nest.window.map(|end| end + offset))
                .filter(|_| Some(axis) == lead(&nest.dims))?;
            window =
                Some(window.map_or([low, high], |[least, most]: [i64; 2]| {
                    [low.min(least), high.max(most)]
                }));
        }
        /// A wider window would have a tile compute more again than it spares.
        const MAX_WIDTH: i64 = 16;
        let window = window.unwrap_or([0; 2]);
        (window[1] - window[0] <= MAX_WIDTH
            && (!is_whole || window == [0; 2] && own.is_same(extent)))
        .then_some(window)
    }

    /// The deferred values that some nests of a group compute, and the tensors that they read from outside it.
    fn reached(&self, group: usize, nests: &[usize]) -> (Vec<Value>, Values) {
        let mut pending =
            Vec::from_iter(nests.iter().flat_map(|&nest| self.drafts[nest].nest.members.clone()));
        let (mut seen, mut nodes, mut leaves) = (FxHashSet::default(), Vec::new(), Values::new());
        while let Some(value) = pending.pop() {
            let is_own =
                |home: &Option<usize>| home.is_none_or(|nest| self.drafts[nest].group == group);
            match (seen.insert(value), self.homes.get(&value).is_some_and(is_own)) {
                (false, _) => {}
                (true, true) => {
                    nodes.push(value);
                    pending.extend(&self.instrs[self.positions[&value]].args);
                }
                (true, false) => leaves.extend((!self.b.is_single(value)).then_some(value)),
            }
        }
        (nodes, leaves)
    }

    /// Adds a group to the schedule, and gives its instruction.
    fn finish(&mut self, group: usize, schedule: &mut Schedule) -> Instr {
        let numbers = Vec::from_iter(self.sites[group].nests.iter().rev().copied());
        let members = numbers.iter().flat_map(|&nest| &self.drafts[nest].nest.members);
        let outs: Values =
            members.copied().filter(|member| self.outputs.contains(member)).collect();
        let ((nodes, leaves), (_, early)) =
            (self.reached(group, &numbers), self.reached(group, &numbers[..numbers.len() - 1]));
        let read_last = leaves.iter().copied().filter(|leaf| !early.contains(leaf)).collect();
        let is_looked_up = |leaf: &Value| {
            nodes.iter().map(|node| &self.instrs[self.positions[node]]).any(|instr| {
                instr.args[0] == *leaf
                    && !instr.op.is_view()
                    && matches!(instr.op, Op::Index(_) | Op::Update { .. })
            })
        };
        for leaf in leaves.iter().filter(|leaf| !is_looked_up(leaf)) {
            let readers = self
                .accesses
                .get(leaf)
                .into_iter()
                .flatten()
                .filter(|access| numbers.contains(&access.nest));
            let is_in_step = |access: &Access| {
                let Draft { nest, dims, .. } = &self.drafts[access.nest];
                let is_alike = dims.len() == self.b.rank(*leaf)
                    && dims.iter().zip(self.b.dims(*leaf)).all(|(a, b)| a.is_same(b));
                nest.window == [0; 2] && is_alike && access.axes == Access::whole(0, dims).axes
            };
            if let Some(last) = readers
                .clone()
                .map(|access| access.nest)
                .min()
                .filter(|_| readers.clone().all(is_in_step))
            {
                // The nests that run later have lower numbers.
                numbers
                    .iter()
                    .filter(|&&nest| nest <= last)
                    .for_each(|&nest| self.drafts[nest].nest.spent.push(*leaf));
            }
        }
        let take = |&number: &usize| {
            let Nest { role, members, lead, window, spent } = &mut self.drafts[number].nest;
            Nest {
                role: *role,
                members: std::mem::take(members),
                lead: *lead,
                window: *window,
                spent: std::mem::take(spent),
            }
        };
        let nests = Vec::from_iter(numbers.iter().map(take));
        let writes = nests.iter().any(|nest| matches!(nest.role, Role::Update | Role::Scatter));
        let is_unchecked = |node: &&Value| {
            self.homes[*node].is_none()
                && checks_elements(self.b, &self.instrs[self.positions[*node]])
                && self
                    .accesses
                    .get(*node)
                    .into_iter()
                    .flatten()
                    .all(|access| access.covers < Coverage::Always)
        };
        let unchecked = nodes.iter().filter(is_unchecked).copied().collect();
        schedule.groups.push(Group {
            nests,
            nodes,
            unchecked,
            read_last,
            is_tiled: self.sites[group].extent.is_some(),
        });
        let op = Op::Fused { group: schedule.groups.len() - 1, writes };
        Instr::new(op, &leaves, &outs, self.instrs[self.sites[group].position].site)
    }
}

/// Whether it may fail on account of some element.
fn checks_elements(b: &Builder, instr: &Instr) -> bool {
    match instr.op {
        Op::Binary(op) => {
            op.can_fault_on_integers()
                && b.dtype(instr.args[0]).is_int()
                && b.known_int(instr.args[1]).is_none_or(|n| n <= 0)
        }
        Op::Index(_) => !instr.op.is_view(),
        _ => false,
    }
}

fn own_cost(b: &Builder, instr: &Instr) -> u32 {
    use {BinaryOp::*, UnaryOp::*};
    match instr.op {
        _ if instr.op.is_view() => 0,
        Op::Unary(Exp | Expm1 | Log | Log1p | Sin | Cos | Tan | Tanh | Sigmoid | Erf)
        | Op::Binary(Pow | Atan2) => COSTLY,
        Op::Binary(Div | Rem | FloorDiv | Mod) if b.dtype(instr.args[0]).is_int() => 8,
        Op::Unary(Sqrt | Rsqrt) | Op::Binary(Div | Rem | FloorDiv | Mod) | Op::Index(_) => 4,
        _ => 1,
    }
}
