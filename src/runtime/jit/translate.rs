//! From a loop's steps to Cranelift's IR: scalars, control flow and calls of the interpreter.

use std::ops::Range;

use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use cranelift_codegen::ir::{
    Block, FuncRef, InstBuilder, InstructionData, MemFlagsData, Type, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::region::{Region, is_native, reads, writes};
use super::{Assumptions, code, interpret, recent, table};
use crate::diagnostic::recurse;
use crate::kernels::DType;
use crate::kernels::Tag;
use crate::runtime::plan::{Loop, Plan, Scalar, Step, Tensor};

/// Both arms of a branch run, and a select picks the results, if that takes at most so many operations.
const MOST_SPECULATED: usize = 8;
/// Each check in them allows so many more, since the results do not wait for its operations.
const SPECULATED_FOR_A_CHECK: usize = 3;
/// An innermost loop has copies of its body, up to this many and this many steps in all.
const MOST_COPIES: usize = 4;
const MOST_UNROLLED_STEPS: usize = 64;
/// An assumption has a way out that stores every live scalar. After this many stores none is made.
const MOST_STORES: usize = 4096;

/// Memory that may change while the code runs.
pub(super) const MUTABLE: MemFlagsData = MemFlagsData::trusted();
/// Memory that does not, so that a load may leave its loop.
pub(super) const FIXED: MemFlagsData = MemFlagsData::trusted().with_readonly().with_can_move();

#[derive(Clone, Copy)]
pub(super) struct Target {
    pub convention: CallConv,
    pub can_round: bool,
}

/// The size of an axis.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Bound {
    Known(u64),
    Of(Tensor, usize),
}

pub(super) struct Translator<'t, 'f> {
    pub plan: &'t Plan,
    pub region: &'t Region,
    pub target: Target,
    pub assumed: Assumptions<'t>,
    pub b: &'t mut FunctionBuilder<'f>,
    pub table: Value,
    host: Value,
    scalars: Value,
    stop: Value,
    preserving: FuncRef,
    variables: FxHashMap<Scalar, Variable>,
    /// Those that the assumptions so far have cost.
    stores: usize,
    /// The step being translated.
    at: usize,
    /// For each speculated arm around it, whether that is not the one taken.
    untaken: Vec<Value>,
    /// The loops around it, outermost first.
    pub open: Vec<&'t Loop>,
    /// The scalars written on the way here, and where.
    defined: Vec<(Scalar, usize)>,
    /// Each index that has been checked on the way here, with what it was checked against, and its position.
    pub checked: Vec<((Scalar, Bound), Value)>,
    /// The reads in this loop that may want what the last trip wrote.
    pub recent_reads: Vec<usize>,
    /// For each of their arrays, the address and the value of its last write.
    pub last_writes: FxHashMap<Tensor, [Variable; 2]>,
}

pub(super) fn type_of(dtype: DType) -> Type {
    match dtype.tag() {
        Tag::Bool => I8,
        Tag::Int32 => I32,
        Tag::Int64 => I64,
        Tag::Float32 => F32,
        Tag::Float64 => F64,
    }
}

impl<'t, 'f> Translator<'t, 'f> {
    pub fn new(
        plan: &'t Plan,
        region: &'t Region,
        target: Target,
        assumed: Assumptions<'t>,
        preserving: FuncRef,
        b: &'t mut FunctionBuilder<'f>,
    ) -> Self {
        let &[host, scalars, table, stop] =
            b.block_params(b.current_block().expect("the entry block"))
        else {
            unreachable!("the entry has four parameters")
        };
        Self {
            plan,
            region,
            target,
            assumed,
            b,
            table,
            host,
            scalars,
            stop,
            preserving,
            variables: FxHashMap::default(),
            stores: 0,
            at: 0,
            untaken: Vec::new(),
            open: Vec::new(),
            defined: Vec::new(),
            checked: Vec::new(),
            recent_reads: Vec::new(),
            last_writes: FxHashMap::default(),
        }
    }

    pub fn function(mut self) {
        let looped = &self.plan.loops[self.region.number];
        looped.carried.iter().for_each(|&scalar| self.reload(scalar));
        let exit = self.b.create_block();
        self.trips(self.region.number, exit);
        looped.carried.iter().for_each(|&scalar| self.spill(scalar));
        self.leave(looped.exit as usize);
    }

    /// A loop from the start of a trip. Goes on in `exit`.
    fn trips(&mut self, number: usize, exit: Block) {
        let (looped, head) = (&self.plan.loops[number], self.b.create_block());
        let last = looped.exit as usize - 1;
        let body = &self.plan.steps[looped.head as usize..last];
        let is_simple = self.region.has_stable_arrays
            && body.iter().all(|step| is_native(step) && !matches!(step, Step::Enter(_)));
        if is_simple {
            self.remember_writes(recent::reads(self.plan, looped));
        }
        self.b.ins().jump(head, &[]);
        self.b.switch_to_block(head);
        let copies = if is_simple { MOST_UNROLLED_STEPS / (body.len() + 1) } else { 1 };
        (0..copies.clamp(1, MOST_COPIES)).for_each(|_| self.trip(looped, exit));
        self.remember_writes(Vec::new());
        let (stopped, stop) = (self.cold_block(), self.b.ins().atomic_load(I8, MUTABLE, self.stop));
        self.b.ins().brif(stop, stopped, &[], head, &[]);
        self.b.seal_block(head);
        self.resume(stopped);
        self.leave(last);
        self.resume(exit);
    }

    fn trip(&mut self, looped: &'t Loop, exit: Block) {
        self.open.push(looped);
        self.scoped(looped.head as usize..looped.exit as usize - 1);
        self.open.pop();

        let mut trip = self.read(looped.trip);
        let is_counted = self.open.is_empty()
            || self.region.last_reads.contains_key(&looped.trip)
            || self.constant(looped.limit) != Some(i64::MAX);
        if is_counted {
            trip = self.b.ins().iadd_imm_s(trip, 1);
            self.write(looped.trip, trip);
        }
        self.test_trip(looped.again, trip, looped.limit, exit);
    }

    /// Goes to `exit` unless there is to be another trip.
    fn test_trip(&mut self, condition: Scalar, trip: Value, limit: Scalar, exit: Block) {
        if self.constant(condition) != Some(1) {
            let condition = self.read(condition);
            self.require(condition, exit);
        }
        if self.constant(limit) != Some(i64::MAX) {
            let limit = self.read(limit);
            let more = self.b.ins().icmp(IntCC::SignedLessThan, trip, limit);
            self.require(more, exit);
        }
    }

    /// Steps that may not run, so that nothing they learn holds afterwards.
    fn scoped(&mut self, steps: Range<usize>) {
        let (defined, checked) = (self.defined.len(), self.checked.len());
        recurse(|| self.steps(steps));
        self.defined.truncate(defined);
        self.checked.truncate(checked);
    }

    fn steps(&mut self, Range { start: mut at, end }: Range<usize>) {
        while at < end {
            self.at = at;
            at = match self.plan.steps[at] {
                Step::If { condition, otherwise, end } => {
                    let arms = [at + 1..otherwise as usize - 1, otherwise as usize..end as usize];
                    recurse(|| self.branch(condition, arms));
                    end as usize
                }
                Step::Enter(number) => {
                    let (looped, exit) = (&self.plan.loops[number as usize], self.b.create_block());
                    let zero = self.b.ins().iconst(I64, 0);
                    self.write(looped.trip, zero);
                    self.test_trip(looped.first, zero, looped.limit, exit);
                    self.trips(number as usize, exit);
                    looped.exit as usize
                }
                _ => {
                    self.step(at);
                    at + 1
                }
            };
        }
    }

    fn branch(&mut self, condition: Scalar, [then, otherwise]: [Range<usize>; 2]) {
        let (steps, condition) = (&self.plan.steps, self.read(condition));
        // The results are the scalars that both arms write.
        let mut results: Vec<_> = steps[then.clone()].iter().flat_map(writes).collect();
        let others: FxHashSet<_> = steps[otherwise.clone()].iter().flat_map(writes).collect();
        results.retain(|scalar| others.contains(scalar));
        if self.is_worth_speculating(&steps[then.start..otherwise.end]) {
            let negation = self.negation(condition);
            self.speculate(then, negation);
            let firsts: Vec<_> = results.iter().map(|&scalar| self.read(scalar)).collect();
            self.speculate(otherwise, condition);
            for (scalar, first) in results.into_iter().zip(firsts) {
                let second = self.read(scalar);
                let chosen = self.select(condition, first, second);
                self.write(scalar, chosen);
            }
            return;
        }
        let (second, end) = (self.b.create_block(), self.b.create_block());
        self.require(condition, second);
        self.scoped(then);
        self.b.ins().jump(end, &[]);
        self.resume(second);
        self.scoped(otherwise);
        self.join(end);
        self.defined.extend(results.into_iter().map(|scalar| (scalar, self.at)));
    }

    fn is_worth_speculating(&self, steps: &[Step]) -> bool {
        let checks =
            steps.iter().take(4 * MOST_SPECULATED).filter(|it| matches!(it, Step::Check { .. }));
        let most = MOST_SPECULATED + SPECULATED_FOR_A_CHECK * checks.count();
        let mut costs = steps.iter().map(|step| self.speculation_cost(step));
        costs.try_fold(0, |total, cost| Some(total + cost?).filter(|&sum| sum <= most)).is_some()
    }

    fn speculate(&mut self, arm: Range<usize>, is_untaken: Value) {
        self.untaken.push(is_untaken);
        self.steps(arm);
        self.untaken.pop();
    }

    fn step(&mut self, at: usize) {
        match self.plan.steps[at] {
            ref step if !is_native(step) => self.call_interpreter(at, false),
            Step::Check { condition, .. } => {
                // The test that nearly always passes comes first, and alone.
                let (holds, fine) = (self.read(condition), self.b.create_block());
                for &excuse in [holds].iter().chain(&self.untaken.clone()) {
                    let (doubtful, fails) = (self.cold_block(), self.negation(excuse));
                    self.b.ins().brif(fails, doubtful, &[], fine, &[]);
                    self.resume(doubtful);
                }
                reads(&self.plan.steps[at]).into_iter().for_each(|scalar| self.spill(scalar));
                self.leave(at);
                self.resume(fine);
            }
            Step::Fail(_) => {
                let never = self.b.ins().iconst(I8, 0);
                self.guard(never, at);
            }
            Step::Size { .. } | Step::Get { .. } | Step::Set { .. } => self.array_step(at),
            Step::Tape(ref step) => self.tape_step(step, at),
            Step::Release(_, tape) => self.clear_tape(tape),
            _ => self.scalar_step(at),
        }
    }

    /// Leaves for the interpreter to report the fault of step `at`, unless `condition` holds.
    pub fn guard(&mut self, condition: Value, at: usize) {
        self.leave_unless(condition, at, &reads(&self.plan.steps[at]));
    }

    pub fn may_assume(&self) -> bool {
        self.stores < MOST_STORES
    }

    /// Leaves for the interpreter to go on from step `at`, unless `condition` holds.
    pub fn assume(&mut self, condition: Value, at: usize) {
        let is_live = |&&(scalar, written): &&(Scalar, usize)| {
            // A loop that started later comes round to its earlier reads again.
            let mut heads = self.open.iter().map(|looped| looped.head as usize);
            let from = heads.find(|&head| head > written).unwrap_or(at);
            self.region.last_reads.get(&scalar).is_some_and(|&read| read >= from)
        };
        let live = self.defined.iter().filter(is_live).map(|&(scalar, _)| scalar);
        let mut live: Vec<_> = live.chain(self.open.iter().map(|looped| looped.trip)).collect();
        live.sort_unstable();
        live.dedup();
        self.stores += live.len();
        self.leave_unless(condition, at, &live);
    }

    fn leave_unless(&mut self, condition: Value, at: usize, needed: &[Scalar]) {
        let (fine, out, fails) =
            (self.b.create_block(), self.cold_block(), self.negation(condition));
        self.b.ins().brif(fails, out, &[], fine, &[]);
        self.resume(out);
        needed.iter().for_each(|&scalar| self.spill(scalar));
        self.leave(at);
        self.resume(fine);
    }

    /// Cranelift lays out a branch's second target first, and hoists nothing out of a loop's blocks
    /// that come after one of its exits. So a branch tests for the way out.
    fn negation(&mut self, condition: Value) -> Value {
        let dfg = &self.b.func.dfg;
        match dfg.value_def(condition).inst().map(|inst| dfg.insts[inst]) {
            Some(InstructionData::IntCompare { cond, args: [a, b], .. }) => {
                self.b.ins().icmp(cond.complement(), a, b)
            }
            _ => self.b.ins().icmp_imm_u(IntCC::Equal, condition, 0),
        }
    }

    /// Does step `at` by `common` if `condition` holds, and otherwise by the interpreter.
    pub fn usually(&mut self, condition: Value, at: usize, common: impl FnOnce(&mut Self)) {
        // Storing the operands first has them computed once, and not on each path.
        reads(&self.plan.steps[at]).into_iter().for_each(|scalar| self.spill(scalar));
        let (rare, end) = (self.cold_block(), self.b.create_block());
        self.require(condition, rare);
        common(self);
        self.b.ins().jump(end, &[]);
        self.resume(rare);
        self.call_interpreter(at, true);
        self.join(end);
    }

    fn call_interpreter(&mut self, at: usize, is_rare: bool) {
        let step = &self.plan.steps[at];
        reads(step).into_iter().for_each(|scalar| self.spill(scalar));
        self.call_host(at, is_rare);
        writes(step).into_iter().for_each(|scalar| self.reload(scalar));
    }

    pub fn call_host(&mut self, at: usize, is_rare: bool) {
        let arguments = [self.host, self.b.ins().iconst(I64, at as i64)];
        if is_rare {
            self.b.ins().call(self.preserving, &arguments);
        } else {
            self.call(interpret as *const (), &arguments, 0);
        }
        let failed = self.b.ins().load(I64, MUTABLE, self.table, 8 * table::FAILED as i32);
        let (fine, fault) =
            (if is_rare { self.cold_block() } else { self.b.create_block() }, self.cold_block());
        self.b.ins().brif(failed, fault, &[], fine, &[]);
        self.resume(fault);
        self.leave(at);
        self.resume(fine);
    }

    /// Calls an `extern "C"` function of words, which has no result or one.
    pub fn call(
        &mut self,
        function: *const (),
        arguments: &[Value],
        results: usize,
    ) -> Option<Value> {
        let signature = self.b.import_signature(code::signature(
            self.target.convention,
            arguments.len(),
            results,
        ));
        let callee = self.b.ins().iconst(I64, function as i64);
        let call = self.b.ins().call_indirect(signature, callee, arguments);
        self.b.inst_results(call).first().copied()
    }

    fn leave(&mut self, at: usize) {
        let at = self.b.ins().iconst(I64, at as i64);
        self.b.ins().return_(&[at]);
    }

    pub fn cold_block(&mut self) -> Block {
        let block = self.b.create_block();
        self.b.set_cold_block(block);
        block
    }

    /// Goes on if `condition` holds, and otherwise to `other`.
    pub fn require(&mut self, condition: Value, other: Block) {
        let (next, fails) = (self.b.create_block(), self.negation(condition));
        self.b.ins().brif(fails, other, &[], next, &[]);
        self.resume(next);
    }

    /// Goes on in a block to which every jump has been made.
    pub fn resume(&mut self, block: Block) {
        self.b.switch_to_block(block);
        self.b.seal_block(block);
    }

    pub fn join(&mut self, block: Block) {
        self.b.ins().jump(block, &[]);
        self.resume(block);
    }

    /// The value of a constant bool or integer.
    pub fn constant(&self, scalar: Scalar) -> Option<i64> {
        let register = self.plan.scalars[scalar as usize];
        register.constant.filter(|_| !register.dtype.is_float()).map(|bits| bits as i64)
    }

    fn variable(&mut self, scalar: Scalar) -> Variable {
        *self
            .variables
            .entry(scalar)
            .or_insert_with(|| self.b.declare_var(type_of(self.plan.dtype(scalar))))
    }

    pub fn read(&mut self, scalar: Scalar) -> Value {
        let dtype = self.plan.dtype(scalar);
        if let Some(number) = self.constant(scalar) {
            return self.integer(type_of(dtype), number);
        }
        if !self.region.variables.contains(&scalar) {
            return self.load_bits(dtype, FIXED, self.scalars, 8 * scalar as i32);
        }
        let variable = self.variable(scalar);
        self.b.use_var(variable)
    }

    pub fn write(&mut self, scalar: Scalar, value: Value) {
        let variable = self.variable(scalar);
        self.b.def_var(variable, value);
        self.defined.push((scalar, self.at));
    }

    /// Makes a scalar's register say what native code knows.
    fn spill(&mut self, scalar: Scalar) {
        if self.region.variables.contains(&scalar) {
            let value = self.read(scalar);
            let bits = self.encode(value);
            self.b.ins().store(MUTABLE, bits, self.scalars, 8 * scalar as i32);
        }
    }

    fn reload(&mut self, scalar: Scalar) {
        let value =
            self.load_bits(self.plan.dtype(scalar), MUTABLE, self.scalars, 8 * scalar as i32);
        self.write(scalar, value);
    }

    /// Reads a word that holds a value as a register does.
    pub fn load_bits(
        &mut self,
        dtype: DType,
        flags: MemFlagsData,
        address: Value,
        offset: i32,
    ) -> Value {
        let low = if cfg!(target_endian = "big") { 8 - dtype.size() as i32 } else { 0 };
        self.b.ins().load(type_of(dtype), flags, address, offset + low)
    }

    pub fn integer(&mut self, of: Type, number: i64) -> Value {
        self.b.ins().iconst(of, (number as u64 & u64::MAX >> (64 - of.bits())) as i64)
    }

    /// The word that a register holds for `value`.
    pub fn encode(&mut self, value: Value) -> Value {
        match self.b.func.dfg.value_type(value) {
            I8 => self.b.ins().uextend(I64, value),
            I32 => self.b.ins().sextend(I64, value),
            F32 => {
                let bits = self.reinterpret(I32, value);
                self.b.ins().uextend(I64, bits)
            }
            F64 => self.reinterpret(I64, value),
            _ => value,
        }
    }

    pub fn decode(&mut self, dtype: DType, word: Value) -> Value {
        let of = type_of(dtype);
        let bits = if of.bits() < 64 { self.b.ins().ireduce(of.as_int(), word) } else { word };
        if of.is_float() { self.reinterpret(of, bits) } else { bits }
    }

    pub fn reinterpret(&mut self, to: Type, value: Value) -> Value {
        self.b.ins().bitcast(to, MemFlagsData::new(), value)
    }
}
