//! What must be known before writing: which lists have items of one shape, and which carried
//! values a loop only adds to.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Dim, Instr, ListOp, Op, Value};

pub(super) struct Survey<'a> {
    b: &'a Builder,
    /// The instruction that gives each value, and its place among the results.
    makers: FxHashMap<Value, (&'a Instr, usize)>,
    /// The instruction of each use; none for the result of a block.
    uses: FxHashMap<Value, Vec<Option<&'a Instr>>>,
    /// Instructions are numbered in the order of writing. These are by their first results.
    times: FxHashMap<Value, usize>,
    /// When each size is first at hand, and in which block; and when each block ends.
    sizes: FxHashMap<Value, (usize, usize)>,
    ends: Vec<usize>,
    /// Lists that flow into each other are one family, known by its root in this forest.
    parents: FxHashMap<Value, Value>,
    families: FxHashMap<Value, Family<'a>>,
    list_steps: Vec<&'a Instr>,
}

#[derive(Clone, Copy)]
pub(super) struct Family<'a> {
    pub form: Form<'a>,
    /// Some are gradients.
    pub is_sparse: bool,
}

/// How a family's lists are stored.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form<'a> {
    /// Every item has this shape, which is at hand wherever such a list starts.
    Stacked(&'a [Dim]),
    /// The items' shapes may differ, but they are only pushed, popped and joined end to end.
    Flat,
    Sequence,
}

/// The way from a loop's parameter to its next value, if that is all steps of one kind, and nothing
/// else needs the values between.
pub(super) struct Chain<'a> {
    pub steps: Vec<&'a Instr>,
    /// Each trip adds as much.
    pub is_even: bool,
    /// The length of the list is read.
    pub is_measured: bool,
}

impl<'a> Survey<'a> {
    pub fn new(b: &'a Builder, body: &'a Block) -> Self {
        let (makers, uses, times, sizes, ends, parents, families, list_steps) = Default::default();
        let mut survey =
            Self { b, makers, uses, times, sizes, ends, parents, families, list_steps };
        survey.block(body, &mut 0);
        survey.find_families(&body.results);
        survey
    }

    pub fn is_used(&self, value: Value) -> bool {
        self.uses.contains_key(&value)
    }

    pub fn family(&self, list: Value) -> Family<'a> {
        self.families[&self.root(list)]
    }

    /// Whether `dim` can be computed just before `instr`.
    pub fn is_at_hand(&self, dim: &Dim, instr: &Instr) -> bool {
        let now = self.times[&instr.outs[0]];
        dim.all_values(&|size| {
            self.sizes
                .get(&size)
                .is_some_and(|&(from, block)| from < now && now <= self.ends[block])
        })
    }

    fn block(&mut self, block: &'a Block, clock: &mut usize) {
        let number = self.ends.len();
        self.ends.push(0);
        self.define(&block.params, *clock, number);
        for instr in &block.instrs {
            *clock += 1;
            self.times.extend(instr.outs.first().map(|&out| (out, *clock)));
            self.read(instr);
            instr.blocks.iter().for_each(|inner| recurse(|| self.block(inner, clock)));
            self.makers.extend(instr.outs.iter().enumerate().map(|(at, &out)| (out, (instr, at))));
            self.define(&instr.outs, *clock, number);
        }
        block.results.iter().for_each(|&result| self.uses.entry(result).or_default().push(None));
        self.ends[number] = *clock;
    }

    /// A size whose instruction is gone is still at hand where a tensor has it.
    fn define(&mut self, values: &[Value], now: usize, block: usize) {
        for &value in values.iter().filter(|&&value| !self.b.is_list(value)) {
            for size in self.b.dims(value).iter().filter_map(Dim::as_value).chain([value]) {
                self.sizes.entry(size).or_insert((now, block));
            }
        }
    }

    fn read(&mut self, instr: &'a Instr) {
        instr.args.iter().for_each(|&arg| self.uses.entry(arg).or_default().push(Some(instr)));
        if let Op::List(_) = instr.op {
            self.list_steps.push(instr);
            self.unite(instr.args.iter().chain(&instr.outs));
        }
        for (at, out) in instr.outs.iter().enumerate().filter(|_| !instr.blocks.is_empty()) {
            let inner = instr.blocks.iter().flat_map(|it| [it.params.get(at), it.results.get(at)]);
            self.unite([Some(out), instr.args.get(at + 1)].into_iter().chain(inner).flatten());
        }
    }

    fn unite<'v>(&mut self, values: impl Iterator<Item = &'v Value>) {
        let lists: Vec<_> = values.copied().filter(|&value| self.b.is_list(value)).collect();
        let roots: Vec<_> = lists.iter().map(|&list| self.root(list)).collect();
        if let Some(&oldest) = roots.iter().min() {
            self.parents.extend(lists.into_iter().chain(roots).map(|list| (list, oldest)));
        }
    }

    fn root(&self, mut list: Value) -> Value {
        while let Some(&parent) = self.parents.get(&list).filter(|&&parent| parent != list) {
            list = parent;
        }
        list
    }

    fn find_families(&mut self, results: &[Value]) {
        use ListOp::{Add, AddAt, Clear, Insert, Join, Len, New, Peek, Pop, Push, Set};
        let (b, mut members) = (self.b, FxHashMap::<Value, Vec<&Instr>>::default());
        for &step in &self.list_steps {
            let list = step.args.iter().chain(&step.outs).find(|&&value| b.is_list(value));
            members.entry(self.root(*list.expect("a list"))).or_default().push(step);
        }
        let returned: FxHashSet<_> = results.iter().map(|&result| self.root(result)).collect();
        for (root, steps) in members {
            let is_sparse =
                steps.iter().any(|it| matches!(it.op, Op::List(Peek | Clear | AddAt | Add)));
            let stores = steps.iter().filter(|it| match it.op {
                Op::List(Insert) => !(is_sparse && is_absent(b, it.args[2])),
                _ => matches!(it.op, Op::List(Push | Set | AddAt | Peek)),
            });
            let shapes: Vec<_> = stores.map(|it| b.dims(it.args[it.args.len() - 1])).collect();
            let mut starts = steps.iter().filter(|it| matches!(it.op, Op::List(New { .. })));
            let shape = shapes.first().copied().filter(|first| {
                shapes.iter().all(|shape| shape == first)
                    && starts.all(|start| first.iter().all(|dim| self.is_at_hand(dim, start)))
            });
            let is_end_to_end = |it: &&Instr| {
                matches!(
                    it.op,
                    Op::List(
                        New { .. }
                            | Push
                            | Pop
                            | Len
                            | Join { stack: true, .. }
                            | Join { axis: 0, .. }
                    )
                )
            };
            let is_flat =
                !shapes.is_empty() && steps.iter().all(is_end_to_end) && !returned.contains(&root);
            let form =
                shape.map_or(if is_flat { Form::Flat } else { Form::Sequence }, Form::Stacked);
            self.families.insert(root, Family { form, is_sparse });
        }
    }

    /// The chain of the value that the loop `repeat` has as its result `at`.
    pub fn chain(&self, repeat: &Instr, at: usize) -> Option<Chain<'a>> {
        let body = &repeat.blocks[0];
        let (seen, steps) = Default::default();
        let mut trace = Trace { survey: self, seen, steps, links: 0 };
        let (count, Trace { seen, steps, links, .. }) = (trace.trip(body, at)?.count, trace);
        let step = *steps.first().filter(|first| steps.iter().all(|step| step.op == first.op))?;
        let family = matches!(step.op, Op::List(_)).then(|| self.family(step.outs[0]));
        let is_suited = match family {
            Some(family) => family.form != Form::Sequence,
            None => {
                self.can_put_off(&steps, repeat)
                    && seen.keys().all(|&it| self.b.dims(it) == self.b.dims(repeat.args[at + 1]))
            }
        };
        let is_harmless = |version: Value, read: &Instr| match (&step.op, &read.op) {
            (Op::List(ListOp::Push), Op::List(ListOp::Len)) => true,
            (Op::List(ListOp::Clear), Op::List(ListOp::Peek)) => true,
            (Op::Update { items, .. }, Op::Index(same)) => {
                version == body.params[at]
                    && items == same
                    && steps.iter().all(|step| step.args[2..] == read.args[1..])
                    && read.args[1..].iter().any(|&position| self.never_repeats(position, repeat))
            }
            _ => false,
        };
        let uses = Vec::from_iter(
            seen.keys().flat_map(|&it| self.uses[&it].iter().map(move |user| (it, user))),
        );
        let reads = uses
            .iter()
            .filter(|(it, user)| user.is_some_and(|user| is_harmless(*it, user)))
            .count();
        let is_even =
            self.is_at_hand(&count, repeat) && family.is_none_or(|it| it.form != Form::Flat);
        // In a gradient, the position of an appended item is the length.
        let is_measured = step.op == Op::List(ListOp::Push)
            && (reads > 0 || family.is_some_and(|it| it.is_sparse));
        (is_suited && uses.len() == links + reads).then_some(Chain { steps, is_even, is_measured })
    }

    /// Whether the writes, which have one subscript, can be one write with index tensors.
    fn can_put_off(&self, writes: &[&Instr], repeat: &Instr) -> bool {
        let (b, Instr { op: Op::Update { items, .. }, args, .. }) = (self.b, writes[0]) else {
            return false;
        };
        let (value, positions) = (b.dims(args[1]), args.len() - 2);
        items.iter().all(|item| item.is_at() || item.is_whole())
            && (1..=b.rank(args[0]).saturating_sub(value.len())).contains(&positions)
            && value.iter().all(|dim| self.is_at_hand(dim, repeat))
            && writes
                .iter()
                .all(|it| b.dims(it.args[1]) == value && b.proof(&it.op, &it.args).is_some())
    }

    /// Whether `position` counts up or down with the trips, and is never negative.
    fn never_repeats(&self, position: Value, repeat: &Instr) -> bool {
        let (b, trip) = (self.b, repeat.blocks[0].params[0]);
        let on =
            |number: &Dim| b.dim_of(position).evaluated(&|it| (it == trip).then(|| number.clone()));
        let (first, last) = (on(&Dim::ZERO), on(&b.dim_of(repeat.args[0]).minus(&Dim::ONE)));
        self.is_at_hand(&first, repeat)
            && ((first.is_natural() && first.plus(&b.dim_of(trip)) == b.dim_of(position))
                || (last.is_natural() && first.minus(&b.dim_of(trip)) == b.dim_of(position)))
    }
}

/// Whether `item` only keeps a place in a gradient.
pub(super) fn is_absent(b: &Builder, item: Value) -> bool {
    b.dims(item).contains(&Dim::ZERO)
}

/// The steps from a loop's parameter to some value.
#[derive(Clone)]
struct Growth {
    from: Value,
    /// Unknown if it depends on the path.
    count: Dim,
}

/// A walk back along a chain, which counts the uses that it passes.
struct Trace<'s, 'a> {
    survey: &'s Survey<'a>,
    seen: FxHashMap<Value, Growth>,
    steps: Vec<&'a Instr>,
    links: usize,
}

impl Trace<'_, '_> {
    fn trip(&mut self, body: &Block, at: usize) -> Option<Growth> {
        let from = body.params[at];
        self.seen.insert(from, Growth { from, count: Dim::ZERO });
        self.follow(body.results[at]).filter(|growth| growth.from == from)
    }

    fn follow(&mut self, value: Value) -> Option<Growth> {
        self.links += 1;
        if !self.seen.contains_key(&value) {
            let growth = recurse(|| self.step_back(value))?;
            self.seen.insert(value, growth);
        }
        self.seen.get(&value).cloned()
    }

    fn step_back(&mut self, value: Value) -> Option<Growth> {
        let (b, &(instr, at)) = (self.survey.b, self.survey.makers.get(&value)?);
        match instr.op {
            Op::List(ListOp::Push | ListOp::AddAt | ListOp::Clear) | Op::Update { .. } => {
                self.steps.push(instr);
                let before = self.follow(instr.args[0])?;
                Some(Growth { count: before.count.plus(&Dim::ONE), ..before })
            }
            Op::If => {
                let then = self.follow(instr.blocks[0].results[at])?;
                let other = self.follow(instr.blocks[1].results[at])?;
                let count = if then.count == other.count { then.count } else { Dim::Unknown };
                (then.from == other.from).then_some(Growth { count, ..then })
            }
            Op::Loop if at > 0 => {
                let (before, body) = (self.follow(instr.args[at + 1])?, &instr.blocks[0]);
                let (each, trips) = (self.trip(body, at)?, b.dim_of(instr.args[0]));
                let runs_out =
                    [instr.args[1], body.results[0]].map(|it| b.known_int(it)) == [Some(1); 2];
                let trips = if runs_out { trips.greater(&Dim::ZERO) } else { Dim::Unknown };
                Some(Growth { count: before.count.plus(&trips.times(&each.count)), ..before })
            }
            _ => None,
        }
    }
}
