//! Building a function again, through the builder.

use netc_kernels::{BinaryOp, UnaryOp};
use rustc_hash::FxHashMap;

use super::{Block, Builder, Definition, Function, Instr, Interval, Linear, Op, Value, Values};
use crate::recurse;

/// A branch becomes selects if its arms and its results are no more than so many instructions.
const MAX_SPECULATED: usize = 8;

/// A pass that rebuilds each instruction.
pub(crate) trait Pass: Sized {
    /// The new results of `instr`. [`Rewriter::copy`] gives them if nothing is to change.
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values;

    fn run(&mut self, old: &Function) -> Function {
        self.run_with(Rewriter::new(old))
    }

    fn run_with(&mut self, mut r: Rewriter) -> Function {
        let old = r.old;
        let params: Values = old.body.params.iter().map(|&param| r.param_like(param)).collect();
        let results = r.inline(self, &old.body, &params);
        Function { reductions: old.reductions.clone(), ..r.b.finish(&results) }
    }
}

/// The pass that leaves all to the builder.
impl Pass for () {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        r.copy(self, instr)
    }
}

pub(crate) struct Rewriter<'f> {
    pub old: &'f Function,
    pub b: Builder,
    new: FxHashMap<Value, Value>,
}

impl<'f> Rewriter<'f> {
    pub fn new(old: &'f Function) -> Self {
        Self { old, b: Builder::default(), new: FxHashMap::default() }
    }

    pub fn get(&mut self, old: Value) -> Value {
        if let Some(&new) = self.new.get(&old) {
            return new;
        }
        assert!(self.old.is_constant(old), "{old:?} is read before it is defined");
        let new = self.b.constant_of(self.old.ty(old), self.old.definition(old));
        *self.new.entry(old).or_insert(new)
    }

    pub fn all(&mut self, old: &[Value]) -> Values {
        old.iter().map(|&value| self.get(value)).collect()
    }

    pub fn bind(&mut self, old: &[Value], new: &[Value]) {
        self.new.extend(old.iter().copied().zip(new.iter().copied()));
        for (old, &new) in old.iter().zip(new).take_while(|_| !self.old.notes.is_empty()) {
            if let Some(note) = self.old.notes.get(old).filter(|_| !self.b.is_constant(new)) {
                self.b.function.notes.entry(new).or_insert_with(|| note.clone());
            }
        }
    }

    /// The new value of a sum of old ones.
    pub fn sum(&mut self, form: &Linear) -> Value {
        let mut total = self.b.int(form.constant);
        for &(value, factor) in &form.terms {
            let value = self.get(value);
            let term = self.b.with(BinaryOp::Mul, value, factor);
            total = self.b.add(total, term);
        }
        total
    }

    pub fn param_like(&mut self, old: Value) -> Value {
        let new = self.b.param(self.old.ty(old));
        self.keep_bounds(&[old], &[new]);
        new
    }

    /// For new values that are defined just as the old ones were.
    pub fn keep_bounds(&mut self, old: &[Value], new: &[Value]) {
        for (&old, &new) in old.iter().zip(new) {
            let Interval { low, high } = self.old.interval(old);
            if self.old.dtype(old) == self.b.dtype(new) {
                self.b.assume(new, low, high);
            }
        }
    }

    /// Appends `block` to the open one, with `args` for its parameters, and gives its results.
    pub fn inline(&mut self, pass: &mut impl Pass, block: &Block, args: &[Value]) -> Values {
        self.bind(&block.params, args);
        recurse(|| block.instrs.iter().for_each(|instr| self.visit(pass, instr)));
        self.all(&block.results)
    }

    pub fn visit(&mut self, pass: &mut impl Pass, instr: &Instr) {
        self.b.site = instr.site;
        let first_new = self.b.size();
        let outs = pass.instr(self, instr);
        // An older value is also seen where the bounds may not hold.
        if matches!(instr.op, Op::Load(_) | Op::Call(_) | Op::Loop(_)) {
            for (&old, &new) in instr.outs.iter().zip(&outs).filter(|it| it.1.index() >= first_new)
            {
                self.keep_bounds(&[old], &[new]);
            }
        }
        self.bind(&instr.outs, &outs);
    }

    pub fn copy(&mut self, pass: &mut impl Pass, instr: &Instr) -> Values {
        let args = self.all(&instr.args);
        match instr.op {
            Op::If { is_rare } => self.copy_branch(pass, instr, args[0], is_rare),
            Op::Loop(info) => {
                let body = &instr.blocks[0];
                let params = self.b.open_loop(args[0], args[1], args[2], &args[3..]);
                self.keep_bounds(&body.params, &params);
                let results = self.inline(pass, body, &params);
                self.b.site = instr.site;
                self.b.close_loop_as(info, results[0], &results[1..])
            }
            _ => self.emit(instr, &args),
        }
    }

    /// `instr`, which has no blocks, on other operands.
    pub fn emit(&mut self, instr: &Instr, args: &[Value]) -> Values {
        let b = &mut self.b;
        let out = match instr.op {
            op if op.is_pure() => Some(b.pure(op, args)),
            Op::Load(access) => Some(b.load_with(access, args)),
            Op::Position(callee) => Some(b.position(callee, args[0], args[1])),
            Op::Store(access) => {
                b.store_with(access, &args[..args.len() - 1], args[args.len() - 1]);
                None
            }
            Op::Check { callee, guards } => {
                b.check(callee, guards, args[0], &args[1..]);
                None
            }
            op => {
                let types = Vec::from_iter(instr.outs.iter().map(|&out| self.old.ty(out)));
                return b.append(op, args, &types);
            }
        };
        out.into_iter().collect()
    }

    fn copy_branch(
        &mut self,
        pass: &mut impl Pass,
        instr: &Instr,
        condition: Value,
        is_rare: bool,
    ) -> Values {
        if let Some(truth) = self.b.truth(condition) {
            return self.inline(pass, &instr.blocks[usize::from(!truth)], &[]);
        }
        if !is_rare && self.is_worth_speculating(instr) {
            let [first, second] = [0, 1].map(|arm| self.inline(pass, &instr.blocks[arm], &[]));
            return first
                .iter()
                .zip(second)
                .map(|(&a, b)| self.b.select(condition, a, b))
                .collect();
        }
        let arms = [true, false].map(|truth| {
            self.b.open_arm(condition, truth);
            let results = self.inline(pass, &instr.blocks[usize::from(!truth)], &[]);
            let mut arm = self.b.close();
            arm.results = results;
            arm
        });
        self.b.site = instr.site;
        self.b.branch(condition, is_rare, arms)
    }

    /// If-conversion, for arms that cost less than a wrong guess of the processor's.
    fn is_worth_speculating(&self, branch: &Instr) -> bool {
        use {BinaryOp::*, UnaryOp::*};
        let is_quick = |instr: &Instr| match instr.op {
            Op::Binary(FloorDiv | Mod) => match self.old.definition(instr.args[1]) {
                Definition::Constant(divisor) => {
                    self.old.dtype(instr.args[1]).is_int() && (divisor as i64) > 0
                }
                _ => false,
            },
            Op::Binary(op) => !matches!(op, Div | Rem | Pow | Atan2),
            Op::Unary(op) => matches!(op, Neg | Abs | Not | Relu),
            Op::Cast(_) | Op::Select | Op::Fma | Op::Lesser | Op::Greater => true,
            _ => false,
        };
        let instrs = || branch.blocks.iter().flat_map(|arm| &arm.instrs);
        branch.outs.iter().all(|&out| !self.old.ty(out).is_vector())
            && instrs().take(MAX_SPECULATED + 1).count() + branch.outs.len() <= MAX_SPECULATED
            && instrs().all(is_quick)
    }
}
