//! Takes bounds checks out of loops. One test before a nest tells whether each affine subscript stays
//! on its axis, and picks between a copy without those checks and the nest as it was.

use netc_kernels::BinaryOp;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{
    Block, Definition, Function, Instr, Interval, Linear, Op, Origin, Pass, Rewriter, Value, Values,
};
use crate::recurse;

/// A larger loop is not copied.
const MAX_SIZE: usize = 1200;
/// With values and factors within these, no sum wraps around.
const MODEST: Interval = Interval { low: -1 << 41, high: 1 << 41 };
const MAX_FACTOR: u64 = 1 << 17;

/// What to test before a loop, and the positions that then need no check.
#[derive(Default)]
struct Test {
    naturals: Vec<Linear>,
    modest: Vec<Value>,
    positions: Vec<Value>,
}

pub(super) fn version(function: &Function) -> Option<Function> {
    let mut search = Search { function, open: Vec::new(), tests: FxHashMap::default() };
    search.block(&function.body);
    let (tests, proved) = (search.tests, FxHashSet::default());
    (!tests.is_empty()).then(|| Version { tests, proved }.run(function))
}

struct Search<'f> {
    function: &'f Function,
    /// The counters of the loops around that may be copied, the innermost last.
    open: Vec<Value>,
    /// By the counters of their loops.
    tests: FxHashMap<Value, Test>,
}

impl Search<'_> {
    fn block(&mut self, block: &Block) {
        for instr in &block.instrs {
            match instr.op {
                Op::Position(_) => self.position(instr),
                Op::Loop(info) if info.origin == Origin::Rare => {}
                Op::Loop(_) => {
                    let body = &instr.blocks[0];
                    // Beside an operator's loop a check costs nothing, unless it keeps threads away.
                    let is_heavy = |inner: &Instr| match inner.op {
                        Op::Loop(info) => info.origin != Origin::User,
                        op => matches!(op, Op::Call(_)),
                    };
                    let pays =
                        body.size() <= MAX_SIZE && (instr.outs.is_empty() || !body.has(is_heavy));
                    let outer = (!pays).then(|| std::mem::take(&mut self.open));
                    self.open.extend(pays.then_some(body.params[0]));
                    recurse(|| self.block(body));
                    self.open.pop();
                    self.open = outer.unwrap_or(std::mem::take(&mut self.open));
                }
                _ => instr.blocks.iter().for_each(|arm| recurse(|| self.block(arm))),
            }
        }
    }

    /// Leaves the check to the outermost loop before which it can be made.
    fn position(&mut self, instr: &Instr) {
        let (f, [index, size]) = (self.function, [instr.args[0], instr.args[1]]);
        let room = f.form(size).minus(&f.form(index)).and_then(|room| room.shifted(-1));
        let test = |&counter: &Value| {
            let (depth, mut modest) = (f.depth(counter), Vec::new());
            let lowest = least(f, f.form(index), depth, &mut modest)?;
            let room = least(f, room.clone()?, depth, &mut modest)?;
            // Some trip would count from the end, or would be kept from its check by a branch.
            let is_hopeless = |form: &Linear| form.as_constant().is_some_and(|n| n < 0);
            let varies = f.form(index).terms.iter().any(|term| f.depth(term.0) >= depth);
            (varies && !is_hopeless(&lowest) && !is_hopeless(&room)).then_some((
                counter,
                [lowest, room],
                modest,
            ))
        };
        if let Some((counter, naturals, modest)) = self.open.iter().find_map(test) {
            let test = self.tests.entry(counter).or_default();
            test.naturals.extend(naturals);
            test.modest.extend(modest);
            test.positions.push(instr.outs[0]);
        }
    }
}

/// A lower bound on a sum, in values from outside `depth`, which holds if those in `modest` are so.
fn least(f: &Function, mut form: Linear, depth: u32, modest: &mut Vec<Value>) -> Option<Linear> {
    let mut admit = |form: &Linear| {
        modest.extend(form.terms.iter().map(|term| term.0).filter(|&it| f.depth(it) < depth));
        form.terms.iter().all(|term| term.1.unsigned_abs() <= MAX_FACTOR)
            && (MODEST.low..MODEST.high).contains(&form.constant)
    };
    while admit(&form) {
        let Some(&(value, factor)) = form.terms.iter().rfind(|term| f.depth(term.0) >= depth)
        else {
            return Some(form);
        };
        let Definition::Between(start, end) = f.definition(value) else { return None };
        let bounds = [f.form(start), f.form(end).shifted(-1)?];
        // Neither end may wrap around, whichever is needed.
        let is_tame = |bound: &Linear| {
            bound.terms.iter().all(|&(it, _)| {
                f.depth(it) < depth || matches!(f.definition(it), Definition::Between(..))
            })
        };
        let (wanted, is_bounded) =
            (&bounds[usize::from(factor < 0)], f.interval(value).is_within(MODEST));
        if !admit(wanted)
            || !is_bounded && !bounds.iter().all(|bound| is_tame(bound) && admit(bound))
        {
            return None;
        }
        form = form.replaced(value, wanted)?;
    }
    None
}

struct Version {
    tests: FxHashMap<Value, Test>,
    proved: FxHashSet<Value>,
}

impl Pass for Version {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        if matches!(instr.op, Op::Position(_)) && self.proved.contains(&instr.outs[0]) {
            return r.all(&instr.args[..1]);
        }
        let test = instr.blocks.first().and_then(|body| self.tests.remove(body.params.first()?));
        let Some(test) = test else { return r.copy(self, instr) };
        let holds = condition(r, &test);
        if r.b.truth(holds) == Some(false) {
            return r.copy(self, instr);
        }
        self.proved.extend(&test.positions);
        if r.b.truth(holds) == Some(true) {
            return r.copy(self, instr);
        }
        let fails = r.b.not(holds);
        let arms = [true, false].map(|is_slow| {
            r.b.open_arm(fails, is_slow);
            let results = if is_slow { r.copy(&mut (), instr) } else { r.copy(self, instr) };
            let mut arm = r.b.close();
            arm.results = results;
            arm
        });
        r.b.branch(fails, true, arms)
    }
}

/// The sign bit of one word tells, since that takes the fewest instructions.
fn condition(r: &mut Rewriter, test: &Test) -> Value {
    let (zero, mut seen) = (r.b.int(0), FxHashSet::default());
    let mut naturals = Vec::from_iter(test.naturals.iter().map(|form| r.sum(form)));
    for &value in test.modest.iter().filter(|&&it| !r.old.interval(it).is_within(MODEST)) {
        let (value, most) = (r.get(value), r.b.int(MODEST.high));
        naturals.extend([r.b.add(most, value), r.b.sub(most, value)]);
    }
    naturals.retain(|&value| seen.insert(value) && !r.b.is_at_most(zero, value));
    if naturals.iter().any(|&value| r.b.most(value) < 0) {
        return r.b.bool(false);
    }
    naturals.sort_by_key(|&value| r.b.depth(value));
    let signs = naturals.into_iter().fold(zero, |all, value| r.b.binary(BinaryOp::Or, all, value));
    r.b.binary(BinaryOp::Le, zero, signs)
}
