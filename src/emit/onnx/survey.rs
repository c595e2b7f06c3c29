//! What must be known before writing: which lists have items of one shape, and which carried
//! values a loop only adds to.

use rustc_hash::FxHashMap;

use crate::diagnostic::recurse;
use crate::ir::{Block, Builder, Dim, Instr, ListOp, Op, Subscript, Value};

/// Copying a tensor of this many elements on each trip costs no more than an operator does.
pub(super) const SMALL: usize = 1024;

pub(super) struct Survey<'a> {
    b: &'a Builder,
    /// The instruction that gives each value, and its place among the results.
    makers: FxHashMap<Value, (&'a Instr, usize)>,
    uses: FxHashMap<Value, Uses>,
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

#[derive(Clone, Copy, Default)]
struct Uses {
    all: usize,
    lengths: usize,
    peeks: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Family<'a> {
    /// The shape of every item, if there is one that is at hand wherever such a list starts.
    pub shape: Option<&'a [Dim]>,
    /// Some are gradients.
    pub is_sparse: bool,
}

/// The way from a loop's parameter to its next value, if that is all steps of one kind, and nothing
/// else needs the values between.
pub(super) struct Chain<'a> {
    pub steps: Vec<&'a Instr>,
    /// The most steps on one trip; unknown if that varies.
    pub most: Dim,
    /// Each trip takes the most.
    pub is_exact: bool,
    /// The length of the list is read.
    pub is_measured: bool,
}

impl<'a> Survey<'a> {
    pub fn new(b: &'a Builder, body: &'a Block) -> Self {
        let (makers, uses, times, sizes, ends, parents, families, list_steps) = Default::default();
        let mut survey =
            Self { b, makers, uses, times, sizes, ends, parents, families, list_steps };
        survey.block(body, &mut 0);
        survey.find_families();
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
        block.results.iter().for_each(|&result| self.uses.entry(result).or_default().all += 1);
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
        for (at, &arg) in instr.args.iter().enumerate() {
            let uses = self.uses.entry(arg).or_default();
            uses.all += 1;
            uses.lengths += usize::from(instr.op == Op::List(ListOp::Len));
            uses.peeks += usize::from(at == 0 && instr.op == Op::List(ListOp::Peek));
        }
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

    fn find_families(&mut self) {
        use ListOp::{Add, AddAt, Clear, New, Peek, Push, Set};
        let (b, mut members) = (self.b, FxHashMap::<Value, Vec<&Instr>>::default());
        for &step in &self.list_steps {
            let list = step.args.iter().chain(&step.outs).find(|&&value| b.is_list(value));
            members.entry(self.root(*list.expect("a list"))).or_default().push(step);
        }
        for (root, steps) in members {
            let stores =
                steps.iter().filter(|it| matches!(it.op, Op::List(Push | Set | AddAt | Peek)));
            let shapes: Vec<_> = stores.map(|it| b.dims(it.args[it.args.len() - 1])).collect();
            let mut starts = steps.iter().filter(|it| matches!(it.op, Op::List(New { .. })));
            let shape = shapes.first().copied().filter(|first| {
                shapes.iter().all(|shape| shape == first)
                    && starts.all(|start| first.iter().all(|dim| self.is_at_hand(dim, start)))
            });
            let is_sparse =
                steps.iter().any(|it| matches!(it.op, Op::List(Peek | Clear | AddAt | Add)));
            self.families.insert(root, Family { shape, is_sparse });
        }
    }

    /// The chain of the value that the loop `repeat` has as its result `at`.
    pub fn chain(&self, repeat: &Instr, at: usize) -> Option<Chain<'a>> {
        let (b, body) = (self.b, &repeat.blocks[0]);
        let mut trace =
            Trace { survey: self, seen: FxHashMap::default(), steps: Vec::new(), links: 0 };
        let Growth { most, is_exact, .. } = trace.trip(body, at)?;
        let (step, steps) = (*trace.steps.first()?, trace.steps);
        let total = |count: fn(&Uses) -> usize| -> usize {
            trace.seen.keys().map(|value| count(&self.uses[value])).sum()
        };
        let (reads, is_suited) = match &step.op {
            Op::Update { items, .. } => {
                let (shape, value) = (b.dims(repeat.args[at + 1]), b.dims(step.args[1]));
                let positions = items.iter().filter(|item| item.is_at()).count();
                let is_suited = items.iter().all(|item| item.is_at() || item.is_whole())
                    && items.iter().any(Subscript::is_at)
                    && value.len() + positions <= shape.len()
                    && value.iter().all(|dim| self.is_at_hand(dim, repeat))
                    && steps.iter().all(|step| b.dims(step.args[1]) == value)
                    && steps.iter().all(|step| b.proof(&step.op, &step.args).is_some())
                    && trace.seen.keys().all(|&version| b.dims(version) == shape);
                (0, is_suited)
            }
            op => {
                let reads = match op {
                    Op::List(ListOp::Push) => total(|uses| uses.lengths),
                    Op::List(ListOp::Clear) => total(|uses| uses.peeks),
                    _ => 0,
                };
                (reads, self.family(step.outs[0]).shape.is_some())
            }
        };
        let is_alone = total(|uses| uses.all) == trace.links + reads;
        let most = if self.is_at_hand(&most, repeat) { most } else { Dim::Unknown };
        (is_suited && is_alone && steps.iter().all(|other| other.op == step.op)).then_some(Chain {
            steps,
            most,
            is_exact,
            is_measured: reads > 0,
        })
    }
}

/// The steps from a loop's parameter to some value.
#[derive(Clone)]
struct Growth {
    from: Value,
    most: Dim,
    is_exact: bool,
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
        self.seen.insert(from, Growth { from, most: Dim::ZERO, is_exact: true });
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
                Some(Growth { most: before.most.plus(&Dim::ONE), ..before })
            }
            Op::If => {
                let then = self.follow(instr.blocks[0].results[at])?;
                let other = self.follow(instr.blocks[1].results[at])?;
                let is_exact = then.is_exact && other.is_exact && then.most == other.most;
                let most = then.most.greater(&other.most);
                (then.from == other.from).then_some(Growth { most, is_exact, ..then })
            }
            Op::Loop if at > 0 => {
                let (before, body) = (self.follow(instr.args[at + 1])?, &instr.blocks[0]);
                let (each, trips) = (self.trip(body, at)?, b.dim_of(instr.args[0]));
                let runs_out =
                    [instr.args[1], body.results[0]].map(|it| b.known_int(it)) == [Some(1); 2];
                let most = before.most.plus(&trips.greater(&Dim::ZERO).times(&each.most));
                Some(Growth {
                    most,
                    is_exact: before.is_exact && each.is_exact && runs_out,
                    ..before
                })
            }
            _ => None,
        }
    }
}
