//! Gathers elementwise instructions and row reductions into groups that each run as one kernel.
//!
//! A group stays open, and so sinks down its block, until something outside it needs one of its
//! values. No open group depends on another, so joining them makes no cycle.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Uses, each_block};
use crate::ir::{
    self, Block, Builder, Dim, FusedGroup, Instr, Item, Op, Shape, Shared, TensorType, Type, Value,
    Values,
};
use crate::kernels::{Fused, Node};

const MAX_MEMBERS: usize = 96;
/// Each input is a stream through the cache, and stays alive until the group runs.
const MAX_INPUTS: usize = 24;

pub(super) fn fuse(b: &mut Builder, body: &mut Block) {
    let uses = Uses::count(b, body);
    each_block(body, &mut |block| {
        let mut pass = Grouping {
            b,
            uses: &uses,
            done: Vec::with_capacity(block.instrs.len()),
            open: BTreeMap::new(),
            owners: FxHashMap::default(),
            fallible: None,
        };
        for (at, instr) in std::mem::take(&mut block.instrs).into_iter().enumerate() {
            if pass.b.stop().is_requested() {
                return;
            }
            pass.visit(at, instr);
        }
        pass.close_all();
        block.instrs = pass.done;
    });
}

#[derive(Default)]
struct Group {
    /// What the kernel walks, without leading sizes of 1.
    shape: Shape,
    /// With their positions in the block.
    members: Vec<(usize, Instr)>,
    /// Views of the members' results, which follow the kernel.
    views: Vec<Instr>,
    inputs: Vec<Value>,
    has_reductions: bool,
}

#[derive(Clone, Copy)]
struct Owner {
    group: usize,
    is_view: bool,
}

struct Grouping<'a> {
    b: &'a mut Builder,
    uses: &'a Uses,
    done: Vec<Instr>,
    open: BTreeMap<usize, Group>,
    owners: FxHashMap<Value, Owner>,
    /// The one open group that may fail.
    fallible: Option<usize>,
}

impl Grouping<'_> {
    fn visit(&mut self, at: usize, instr: Instr) {
        let is_row_reduction = matches!(instr.op, Op::Reduce { axes, .. }
            if axes != 0 && u64::from(axes) << 1 == 1 << self.b.rank(instr.args[0]));
        // A reduction or a single value gains only from joining others.
        if is_row_reduction || instr.op.is_elementwise() {
            let hosts = self.hosts(&instr);
            let is_needed_whole = matches!(instr.op, Op::Reduce { keep: false, .. });
            if !hosts.is_empty() || !(is_needed_whole || self.b.is_single(self.walked(&instr))) {
                return self.join(at, instr, &hosts);
            }
        }
        let owner =
            instr.args.first().and_then(|arg| self.owners.get(arg)).map(|owner| owner.group);
        if let Some(group) = owner.filter(|_| instr.op.is_view() && !instr.can_fail)
            && instr.args[1..].iter().all(|arg| !self.owners.contains_key(arg))
        {
            return self.follow(group, instr);
        }
        // A group that sank past a write would keep the old array alive, and force a copy.
        let may_write = matches!(
            instr.op,
            Op::Update { .. } | Op::Accumulate | Op::List(_) | Op::If | Op::Loop
        );
        if may_write || instr.op.has_effect() {
            self.close_all();
        } else if instr.can_fail || !instr.op.is_elementwise() {
            self.close(self.fallible);
        }
        self.close_owners(&instr.args, &[]);
        self.done.push(instr);
    }

    /// The value whose shape an instruction walks.
    fn walked(&self, instr: &Instr) -> Value {
        if instr.op.is_elementwise() { instr.outs[0] } else { instr.args[0] }
    }

    /// The open groups that give `instr` its operands, and can become one with it.
    fn hosts(&self, instr: &Instr) -> SmallVec<[usize; 3]> {
        let shape = significant(self.b.dims(self.walked(instr)));
        let owners = || instr.args.iter().filter_map(|arg| self.owners.get(arg));
        let mut hosts = SmallVec::<[usize; 3]>::new();
        let (mut members, mut inputs) = (1, instr.args.len() - 1);
        for owner in owners() {
            let group = &self.open[&owner.group];
            let is_per_row = group.has_reductions
                && instr.op.is_elementwise()
                && is_column_of(shape, &group.shape);
            if (*shape == *group.shape || is_per_row)
                && !hosts.contains(&owner.group)
                && hosts.iter().all(|host| self.open[host].shape == group.shape)
                && !owners().any(|other| other.group == owner.group && other.is_view)
                && members + group.members.len() <= MAX_MEMBERS
                && inputs + group.inputs.len() <= MAX_INPUTS
            {
                hosts.push(owner.group);
                (members, inputs) = (members + group.members.len(), inputs + group.inputs.len());
            }
        }
        hosts
    }

    fn join(&mut self, at: usize, mut instr: Instr, hosts: &[usize]) {
        self.close_owners(&instr.args, hosts);
        let holds_fallible = self.fallible.is_some_and(|group| hosts.contains(&group));
        if instr.can_fail && !holds_fallible {
            self.close(self.fallible);
        }
        let id = hosts.first().copied().unwrap_or(at);
        let mut group = self.open.remove(&id).unwrap_or_else(|| Group {
            shape: significant(self.b.dims(self.walked(&instr))).into(),
            ..Group::default()
        });
        for host in hosts.iter().skip(1) {
            let other = self.open.remove(host).expect("a host is open");
            for value in other.values() {
                self.owners.entry(value).and_modify(|owner| owner.group = id);
            }
            group.members.extend(other.members);
            group.views.extend(other.views);
            other.inputs.into_iter().for_each(|input| group.read(input));
            group.has_reductions |= other.has_reductions;
        }
        let is_array = |arg: &&Value| !self.owners.contains_key(arg) && !self.b.is_single(**arg);
        instr.args.iter().filter(is_array).for_each(|&input| group.read(input));
        group.has_reductions |= !instr.op.is_elementwise();
        if instr.can_fail || holds_fallible {
            self.fallible = Some(id);
        }
        let view = self.keep_last_axis(&mut instr);
        self.owners.insert(instr.outs[0], Owner { group: id, is_view: false });
        group.members.push((at, instr));
        self.open.insert(id, group);
        view.into_iter().for_each(|view| self.follow(id, view));
    }

    /// Makes a reduction keep its axis, as the kernel's do, and gives the view that drops it.
    fn keep_last_axis(&mut self, instr: &mut Instr) -> Option<Instr> {
        let Op::Reduce { keep: keep @ false, .. } = &mut instr.op else { return None };
        *keep = true;
        let TensorType { dtype, dims } = self.b.tensor(instr.outs[0]).clone();
        let items = Item::on_axis(dims.len(), Item::At(self.b.int(0)));
        let kept =
            self.b.local(Type::Tensor(TensorType::new(dtype, dims.into_iter().chain([Dim::ONE]))));
        let mut args = Values::from_slice(&[kept]);
        let op = Op::Index(Item::split(&items, &mut args));
        Some(Instr::new(op, &args, &[std::mem::replace(&mut instr.outs[0], kept)], instr.site))
    }

    fn follow(&mut self, group: usize, view: Instr) {
        self.owners.insert(view.outs[0], Owner { group, is_view: true });
        self.open.get_mut(&group).expect("an owner is open").views.push(view);
    }

    fn close_owners(&mut self, values: &[Value], spared: &[usize]) {
        for value in values {
            self.close(
                self.owners
                    .get(value)
                    .map(|owner| owner.group)
                    .filter(|group| !spared.contains(group)),
            );
        }
    }

    fn close_all(&mut self) {
        while let Some(&group) = self.open.keys().next() {
            self.close(Some(group));
        }
    }

    fn close(&mut self, id: Option<usize>) {
        let Some(mut group) = id.and_then(|id| self.open.remove(&id)) else { return };
        self.fallible.take_if(|fallible| Some(*fallible) == id);
        group.values().for_each(|value| _ = self.owners.remove(&value));
        group.members.sort_by_key(|(at, _)| *at);
        let mut members: Vec<_> = group.members.into_iter().map(|(_, member)| member).collect();
        self.done.push(if members.len() == 1 {
            members.remove(0)
        } else {
            kernel(self.b, self.uses, &members)
        });
        self.done.extend(group.views);
    }
}

impl Group {
    fn values(&self) -> impl Iterator<Item = Value> {
        self.members.iter().map(|(_, member)| member).chain(&self.views).map(|instr| instr.outs[0])
    }

    fn read(&mut self, input: Value) {
        if !self.inputs.contains(&input) {
            self.inputs.push(input);
        }
    }
}

/// The one instruction that does the work of `members`.
fn kernel(b: &Builder, uses: &Uses, members: &[Instr]) -> Instr {
    let (mut nodes, mut sites, mut args) = (Vec::new(), Vec::new(), Values::new());
    // Each value's node, and how many times the members read it.
    let mut places = FxHashMap::<Value, (usize, u32)>::default();
    for member in members {
        let operands = member.args.iter().map(|&arg| {
            let (place, reads) = places.entry(arg).or_insert_with(|| {
                nodes.push(match b.bits(arg) {
                    Some(bits) if b.rank(arg) == 0 => Node::Const(b.dtype(arg), bits),
                    _ => {
                        args.push(arg);
                        Node::Input(args.len() - 1)
                    }
                });
                (nodes.len() - 1, 0)
            });
            *reads += 1;
            *place
        });
        let node = ir::node(&member.op, &operands.collect::<Vec<_>>());
        places.insert(member.outs[0], (nodes.len(), 0));
        nodes.push(node);
        sites.resize(nodes.len(), member.site);
    }
    let is_output = |out: &Value| places[out].1 == 0 || places[out].1 < uses.of(*out);
    let outs: Values = members.iter().map(|member| member.outs[0]).filter(is_output).collect();
    let dtypes: Vec<_> = args.iter().map(|&arg| b.dtype(arg)).collect();
    let outputs: Vec<_> = outs.iter().map(|out| places[out].0).collect();
    let site = sites[sites.len() - 1];
    let group = FusedGroup { kernel: Fused::new(&dtypes, &nodes, &outputs).into(), sites };
    let can_fail = members.iter().any(|member| member.can_fail);
    Instr { can_fail, ..Instr::new(Op::Fused(Shared::new(group)), &args, &outs, site) }
}

fn significant(dims: &[Dim]) -> &[Dim] {
    &dims[dims.iter().take_while(|dim| dim.is_one()).count()..]
}

/// Whether `column` has one element for each row of `shape`.
fn is_column_of(column: &[Dim], shape: &[Dim]) -> bool {
    match (column, shape) {
        ([], [_]) => true,
        ([rows @ .., one], [all_rows @ .., _]) => one.is_one() && rows == all_rows,
        _ => false,
    }
}
