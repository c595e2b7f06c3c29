//! Where each value is live, and how much it is used.
//!
//! Instructions are numbered in the order of the text. One reads at an even point, and writes at the next.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Block, Function, Instr, Op, Value};
use crate::recurse;

#[derive(Clone, Copy, Default)]
pub(super) struct Range {
    pub start: u32,
    pub end: u32,
    pub weight: f32,
}

#[derive(Default)]
pub(super) struct Liveness<'f> {
    /// By value. A start of zero says that it needs no place.
    pub ranges: Vec<Range>,
    /// Values that must share a place, that should, and that gain a little if they do.
    pub same: Vec<[Value; 2]>,
    pub joined: Vec<[Value; 2]>,
    pub related: Vec<[Value; 2]>,
    /// The comparisons that are made where they are used, and never kept.
    pub conditions: FxHashMap<Value, &'f Instr>,
    /// The same for branches that give the condition of what follows them, as `a and b` does.
    pub short_circuits: FxHashMap<Value, &'f Instr>,
    pub points: FxHashMap<*const Instr, u32>,
    /// The offset of each piece of scratch memory, and the bytes for all.
    pub scratch: FxHashMap<Value, u32>,
    pub scratch_bytes: u32,
    /// The most words that a call passes.
    pub words: usize,
    /// The counters that nothing needs.
    pub idle: FxHashSet<Value>,
}

struct Walk<'f> {
    function: &'f Function,
    uses: Vec<u32>,
    found: Liveness<'f>,
    point: u32,
    weight: f32,
    /// Where each open loop starts, and the values from before it that it reads.
    loops: Vec<(u32, Vec<Value>)>,
}

impl<'f> Liveness<'f> {
    pub fn of(function: &'f Function) -> Self {
        let (uses, ranges) = (function.uses(), vec![Range::default(); function.values.len()]);
        let mut short_circuits = FxHashMap::default();
        find_short_circuits(&function.body, None, &uses, &mut short_circuits);
        let conditions = conditions(function, &uses, &short_circuits);
        let found = Self { ranges, conditions, short_circuits, words: 2, ..Self::default() };
        let mut walk = Walk { function, uses, found, point: 2, weight: 1.0, loops: Vec::new() };
        walk.define(&function.body.params);
        walk.block(&function.body, 0);
        walk.found
    }
}

/// `tested` is what the code after the block jumps on.
fn find_short_circuits<'f>(
    block: &'f Block,
    mut tested: Option<Value>,
    uses: &[u32],
    found: &mut FxHashMap<Value, &'f Instr>,
) {
    for instr in block.instrs.iter().rev() {
        let is_branch = instr.op == Op::If { is_rare: false };
        let own = tested.filter(|&it| is_branch && instr.outs[..] == [it] && uses[it.index()] == 1);
        found.extend(own.map(|value| (value, instr)));
        for inner in &instr.blocks {
            let is_tested = own.is_some() || matches!(instr.op, Op::Loop(_));
            recurse(|| {
                find_short_circuits(inner, is_tested.then(|| inner.results[0]), uses, found)
            });
        }
        tested = is_branch.then(|| instr.args[0]);
    }
}

/// The comparisons that only branches and selects in their own loop read.
fn conditions<'f>(
    function: &'f Function,
    uses: &[u32],
    short_circuits: &FxHashMap<Value, &Instr>,
) -> FxHashMap<Value, &'f Instr> {
    fn search<'f>(
        (f, short_circuits): (&Function, &FxHashMap<Value, &Instr>),
        block: &'f Block,
        around: u32,
        found: &mut FxHashMap<Value, (&'f Instr, u32, u32)>,
    ) {
        let test = |found: &mut FxHashMap<_, (_, u32, u32)>, condition: Value, around| {
            found.entry(condition).and_modify(|it| it.2 += u32::from(it.1 == around));
        };
        for instr in &block.instrs {
            let mut inner = around;
            match instr.op {
                Op::Binary(op) if op.is_comparison() && !f.ty(instr.outs[0]).is_vector() => {
                    found.insert(instr.outs[0], (instr, around, 0));
                }
                Op::Any => _ = found.insert(instr.outs[0], (instr, around, 0)),
                Op::If { .. } | Op::Select | Op::Check { .. } => test(found, instr.args[0], around),
                Op::Loop(_) => {
                    test(found, instr.args[2], around);
                    inner = instr.blocks[0].params[0].0;
                }
                _ => {}
            }
            let is_tested = inner != around
                || instr.outs.first().is_some_and(|out| short_circuits.contains_key(out));
            for block in &instr.blocks {
                recurse(|| search((f, short_circuits), block, inner, found));
                if is_tested {
                    test(found, block.results[0], inner);
                }
            }
        }
    }
    let mut found = FxHashMap::default();
    search((function, short_circuits), &function.body, u32::MAX, &mut found);
    found
        .into_iter()
        .filter(|(value, it)| it.2 == uses[value.index()])
        .map(|(value, it)| (value, it.0))
        .collect()
}

impl Walk<'_> {
    fn define(&mut self, values: &[Value]) {
        for value in values {
            let point = self.point + 1;
            self.found.ranges[value.index()] =
                Range { start: point, end: point, weight: self.weight };
        }
    }

    fn read(&mut self, value: Value, weight: f32) {
        if let Some(&compare) = self.found.conditions.get(&value) {
            return compare.args.iter().for_each(|&arg| self.read(arg, weight));
        }
        let range = &mut self.found.ranges[value.index()];
        (range.end, range.weight) = (range.end.max(self.point), range.weight + weight);
        let outermost = self.loops.partition_point(|open| open.0 <= range.start);
        if let Some((_, read)) = self.loops.get_mut(outermost) {
            read.push(value);
        }
    }

    fn reads(&mut self, values: &[Value]) {
        values.iter().for_each(|&value| self.read(value, self.weight));
    }

    /// `scratch` is what the blocks around have taken.
    fn block(&mut self, block: &Block, mut scratch: u32) {
        for instr in &block.instrs {
            self.point += 2;
            match instr.op {
                _ if instr
                    .outs
                    .first()
                    .is_some_and(|out| self.found.conditions.contains_key(out)) => {}
                Op::Scratch(bytes) => {
                    scratch = scratch.next_multiple_of(if bytes < 64 { 8 } else { 64 });
                    self.found.scratch.insert(instr.outs[0], scratch);
                    scratch += bytes;
                    self.found.scratch_bytes = self.found.scratch_bytes.max(scratch);
                }
                Op::If { is_rare } => recurse(|| self.branch(instr, is_rare, scratch)),
                Op::Loop(_) => recurse(|| self.repeat(instr, scratch)),
                _ => self.instr(instr),
            }
        }
        self.point += 2;
        self.reads(&block.results);
    }

    fn instr(&mut self, instr: &Instr) {
        let hot = if let Op::Check { .. } = instr.op { 1 } else { instr.args.len() };
        self.reads(&instr.args[..hot]);
        instr.args[hot..].iter().for_each(|&arg| self.read(arg, 0.0));
        self.define(&instr.outs);
        match instr.op {
            Op::Call(_) | Op::Parallel { .. } | Op::Check { .. } => {
                self.found.words = self.found.words.max(instr.args.len()).max(instr.outs.len());
                self.found.points.insert(instr, self.point);
            }
            Op::Load(_) | Op::Store(_) | Op::Mark => {}
            op => {
                if matches!(op, Op::Unary(_) | Op::Binary(_)) {
                    self.found.points.insert(instr, self.point);
                }
                // The operand that the instruction would rather overwrite.
                let source = if matches!(op, Op::Select | Op::Fma) { 2 } else { 0 };
                self.found.related.push([instr.outs[0], instr.args[source]]);
            }
        }
    }

    fn branch(&mut self, instr: &Instr, is_rare: bool, scratch: u32) {
        self.reads(&instr.args);
        let weight = self.weight;
        for (arm, share) in instr.blocks.iter().zip(if is_rare { [1e-3, 1.0] } else { [0.7; 2] }) {
            self.weight = weight * share;
            self.block(arm, scratch);
        }
        self.weight = weight;
        if instr.outs.first().is_some_and(|out| self.found.short_circuits.contains_key(out)) {
            return;
        }
        self.define(&instr.outs);
        for arm in instr.blocks.iter().rev() {
            self.found
                .joined
                .extend(instr.outs.iter().zip(&arm.results).map(|(&out, &result)| [out, result]));
        }
    }

    fn repeat(&mut self, instr: &Instr, scratch: u32) {
        let (body, weight) = (&instr.blocks[0], self.weight);
        let (counter, end) = (body.params[0], instr.args[1]);
        let is_idle = self.uses[counter.index()] == 0
            && self.function.known(end) == Some(i64::MAX)
            && self.function.is_constant(instr.args[0]);
        self.reads(&instr.args);
        self.weight = (weight * 8.0).min(1e30);
        self.define(&body.params[usize::from(is_idle)..]);
        // In memory, these would make each trip wait for a store of the one before.
        body.params[1..].iter().for_each(|param| self.found.ranges[param.index()].weight *= 8.0);
        self.found.idle.extend(is_idle.then_some(counter));
        self.loops.push((self.point + 1, Vec::new()));
        self.block(body, scratch);
        self.reads(&[counter, counter, end]);
        for value in self.loops.pop().expect("it is open").1.into_iter().chain([counter]) {
            let range = &mut self.found.ranges[value.index()];
            range.end = range.end.max(self.point + 1);
        }
        self.define(&instr.outs);
        self.weight = weight;
        for (at, &out) in instr.outs.iter().enumerate() {
            self.found.same.push([out, body.params[at + 1]]);
            self.found.joined.push([out, body.results[at + 1]]);
            self.found.related.push([out, instr.args[at + 3]]);
        }
    }
}
