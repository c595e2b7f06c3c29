//! Building a graph again with all that is now known. The builder folds constants and shares
//! subexpressions; this adds what follows from the conditions and loops around an instruction.

use rustc_hash::{FxHashMap, FxHashSet};

use super::algebra;
use super::overflow::Overflows;
use super::range;
use super::unchanged::Unchanged;
use crate::diagnostic::recurse;
use crate::ir::{Builder, Built, Instr, Item, Op, Rewrite, Subscript, Substitution, Value, Values};
use crate::kernels::{DType, UnaryOp};

pub(super) struct Rebuild {
    substitution: Substitution,
    pub unchanged: Unchanged,
    overflows: Overflows,
    /// The axes of carried values whose sizes have been seen to vary. A loop that is built again
    /// starts from these, or nested loops would take exponential time.
    pub varying: FxHashSet<(Value, usize)>,
    /// How many loops are open, and how many instructions unrolling has written out.
    pub depth: usize,
    pub unrolled: usize,
    /// The conditions whose truth is known here, and the order in which they were learned.
    truths: FxHashMap<Value, bool>,
    learned: Vec<Value>,
    /// The rows, such as `d[i]`, that have been read since the last update or loop.
    rows: FxHashSet<Value>,
}

impl Rewrite for Rebuild {
    fn substitution(&mut self) -> &mut Substitution {
        &mut self.substitution
    }

    fn instr(&mut self, b: &mut Builder, instr: &Instr, args: &[Value]) -> Built<Vec<Value>> {
        let args: Values = args.iter().map(|&arg| self.settled(b, arg)).collect();
        if matches!(instr.op, Op::Update { .. }) {
            self.forget_rows();
        }
        match &instr.op {
            Op::Identity | Op::StopGradient => return Ok(args.to_vec()),
            Op::Custom => return recurse(|| self.inline(b, &instr.blocks[0], &args)),
            &Op::Exact(op) => return Ok(vec![self.overflows.lower(b, instr, op, &args)?]),
            Op::If => return self.branch(b, instr, args[0]),
            Op::Loop => {
                self.forget_rows();
                let outs = self.repetition(b, instr, &args);
                self.forget_rows();
                return outs;
            }

            Op::Index(items) if !items.iter().any(Subscript::is_take) => {
                return self.read(b, instr, &Item::unite(items, &args[1..]), args[0]);
            }
            Op::Check(_) if b.known_int(args[0]) == Some(1) => return Ok(Vec::new()),
            Op::Check(_) => self.learn(b, args[0], true),
            Op::Binary(op) if op.is_comparison() => {
                if let Some(truth) = range::compare(b, *op, args[0], args[1]) {
                    return Ok(vec![b.bool(truth)]);
                }
            }
            _ if instr.can_fail && range::proves(b, &instr.op, &args) => {
                let proved = Instr { can_fail: false, ..instr.clone() };
                return Ok(b.re_emit(&proved, &args)?.into_vec());
            }
            _ => {}
        }
        match algebra::simpler(b, instr, &args)? {
            Some(simpler) => Ok(vec![simpler]),
            None => Ok(b.re_emit(instr, &args)?.into_vec()),
        }
    }
}

impl Rebuild {
    pub fn new(unchanged: Unchanged, overflows: Overflows) -> Self {
        Self {
            substitution: Substitution::default(),
            unchanged,
            overflows,
            varying: FxHashSet::default(),
            depth: 0,
            unrolled: 0,
            truths: FxHashMap::default(),
            learned: Vec::new(),
            rows: FxHashSet::default(),
        }
    }

    /// `x[items]`. Reads `d[i][j]` as `d[i, j]`, unless that might keep `d` alive across an update.
    fn read(
        &mut self,
        b: &mut Builder,
        instr: &Instr,
        items: &[Item],
        x: Value,
    ) -> Built<Vec<Value>> {
        let row = b.expr(x).filter(|_| self.rows.contains(&x));
        let (mut args, all) = match row.as_ref().map(|row| (&row.op, &row.args)) {
            Some((Op::Index(outer), row)) => {
                (Values::from_slice(&row[..1]), [&Item::unite(outer, &row[1..]), items].concat())
            }
            _ => (Values::from_slice(&[x]), items.to_vec()),
        };
        let op = Op::Index(Item::split(&all, &mut args));
        let can_fail = (instr.can_fail || args[0] != x) && !range::proves(b, &op, &args);
        if can_fail && args[0] != x {
            // The row has been read, so only the operator's own positions can be out of range.
            let mut site = b.site(instr.site).clone();
            site.borrowed_positions += all.len() - items.len();
            b.enter_site(site);
        }
        let read = b.re_emit(&Instr { op, can_fail, ..instr.clone() }, &args)?[0];

        let is_row = |op: &Op| matches!(op, Op::Index(items) if items.iter().all(Subscript::is_at));
        self.rows.extend(b.expr(read).filter(|expr| is_row(&expr.op)).and(Some(read)));
        Ok(vec![read])
    }

    fn forget_rows(&mut self) {
        // Clearing takes as long as the set has ever been large.
        self.rows = FxHashSet::default();
    }

    /// A constant for `value`, if it is a condition whose truth is known here.
    pub fn settled(&self, b: &mut Builder, value: Value) -> Value {
        match self.truths.get(&value) {
            Some(&truth) => b.single(DType::Bool, truth.into(), b.rank(value)),
            None => value,
        }
    }

    pub fn learn(&mut self, b: &Builder, condition: Value, truth: bool) {
        if b.constant(condition).is_some() || self.truths.contains_key(&condition) {
            return;
        }
        self.truths.insert(condition, truth);
        self.learned.push(condition);
        if let Some(not) = b.expr(condition).filter(|expr| expr.op == Op::Unary(UnaryOp::Not)) {
            self.learn(b, not.args[0], !truth);
        }
    }

    /// Runs `build`, and then forgets what it has learned.
    pub fn locally<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.learned.len();
        let built = build(self);
        for condition in self.learned.drain(mark..) {
            self.truths.remove(&condition);
        }
        built
    }
}
