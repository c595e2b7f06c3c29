//! Blocks, branches and loops: where each value dies, and how values cross an edge.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Loop, Plan, Planner, Register, Scalar, Step};
use crate::diagnostic::recurse;
use crate::ir::{Block, Instr, Op, Value};
use crate::kernels::DType;

impl Planner<'_> {
    pub fn body(mut self, body: &Block) -> Plan {
        let mut read: FxHashSet<Value> = body.results.iter().copied().collect();
        body.walk(&mut |instr| {
            read.extend(
                instr.args.iter().chain(instr.blocks.iter().flat_map(|block| &block.results)),
            );
        });
        let mut owned = Vec::new();
        for (at, &param) in body.params.iter().enumerate().filter(|(_, it)| read.contains(it)) {
            self.take_input(param, at);
            owned.push(param);
        }
        let registers = self.block(body, &owned, &body.results);
        let results = body.results.iter().zip(registers);
        self.plan.results = results.map(|(&value, register)| self.typed(value, register)).collect();
        self.plan
    }

    /// Plans a block that must use up the values in `owned`. Its results are left in registers that
    /// suit `targets`, and that the caller owns unless they are scalar.
    fn block(&mut self, block: &Block, owned: &[Value], targets: &[Value]) -> Vec<Register> {
        let site = self.site;
        let held = |value: &Value| self.bank(*value).is_some();
        let mut reads: Vec<Vec<_>> =
            block.instrs.iter().map(|instr| instr.reads().filter(held).collect()).collect();
        reads.push(block.results.iter().copied().filter(held).collect());
        let defined = owned.iter().chain(block.instrs.iter().flat_map(|instr| &instr.outs));
        let mut last_uses: FxHashMap<_, _> =
            defined.copied().filter(held).map(|value| (value, None)).collect();
        for (at, values) in reads.iter().enumerate() {
            for &value in values {
                last_uses.entry(value).and_modify(|last| *last = Some(at));
            }
        }
        let advance = |planner: &mut Self, made: &[Value], at: usize| {
            for &unused in made.iter().filter(|value| last_uses.get(value) == Some(&None)) {
                planner.release(unused);
            }
            planner.settle();
            for &value in reads[at].iter().filter(|value| last_uses.get(value) == Some(&Some(at))) {
                *planner.dying.entry(value).or_default() += 1;
            }
        };

        advance(self, owned, 0);
        for (at, instr) in block.instrs.iter().enumerate() {
            self.site = instr.site;
            match instr.op {
                Op::If => recurse(|| self.branch(instr)),
                Op::Loop => recurse(|| self.repeat(instr)),
                _ => self.instruction(instr),
            }
            advance(self, &instr.outs, at + 1);
        }
        self.site = site;
        let results = block
            .results
            .iter()
            .zip(targets)
            .map(|(&value, &target)| self.pass(value, target))
            .collect();
        self.settle();
        results
    }

    fn pass(&mut self, value: Value, target: Value) -> Register {
        match self.bank(target) {
            Some(bank) => Register::Held(bank, self.own(value)),
            None => Register::Scalar(self.scalar(value)),
        }
    }

    /// Moves a scalar to a register of its own, which an edge may then write.
    fn detach(&mut self, register: Register) -> Register {
        let Register::Scalar(from) = register else { return register };
        Register::Scalar(self.copy_scalar(from))
    }

    fn copy_scalar(&mut self, from: Scalar) -> Scalar {
        let to = self.new_scalar(self.plan.dtype(from));
        self.emit(Step::Move { to, from });
        to
    }

    fn branch(&mut self, instr: &Instr) {
        let (condition, owned) = (self.scalar(instr.args[0]), self.take_dying());
        let (start, busy) = (self.here() as usize, self.busy.clone());
        self.emit(Step::Jump(0));
        let results = self.block(&instr.blocks[0], &owned, &instr.outs);
        let targets: Vec<_> = results.into_iter().map(|result| self.detach(result)).collect();
        self.emit(Step::Jump(0));

        let otherwise = self.here();
        self.busy = busy;
        let results = self.block(&instr.blocks[1], &owned, &instr.outs);
        self.transfer(results, &targets);
        let end = self.here();
        self.plan.steps[start] = Step::If { condition, otherwise, end };
        self.plan.steps[otherwise as usize - 1] = Step::Jump(end);
        instr.outs.iter().zip(targets).for_each(|(&out, target)| self.define(out, target));
    }

    fn repeat(&mut self, instr: &Instr) {
        let body = &instr.blocks[0];
        let (limit, first) = (self.scalar(instr.args[0]), self.scalar(instr.args[1]));
        let trip = self.new_scalar(DType::Int64);
        let mut carried = vec![Register::Scalar(trip)];
        for (&value, &param) in instr.args[2..].iter().zip(&body.params[1..]) {
            let register = self.pass(value, param);
            carried.push(self.detach(register));
        }
        body.params
            .iter()
            .zip(&carried)
            .for_each(|(&param, &register)| self.define(param, register));
        // What the body captures must outlive every trip.
        let captured: FxHashSet<_> = instr.captures().into_iter().collect();
        let (kept, unused): (Vec<_>, Vec<_>) =
            self.take_dying().into_iter().partition(|value| captured.contains(value));
        unused.into_iter().for_each(|value| self.release(value));
        self.settle();

        self.wishes.extend(body.results[1..].iter().copied().zip(carried[1..].iter().copied()));
        let number = self.plan.loops.len();
        self.plan.loops.push(Loop::default());
        self.emit(Step::Enter(number as u32));
        let head = self.here();
        let mut results = self.block(body, &body.params, &body.params);
        let Register::Scalar(mut again) = results.remove(0) else {
            unreachable!("a condition is one bool")
        };
        if carried.contains(&Register::Scalar(again)) {
            again = self.copy_scalar(again);
        }
        self.transfer(results, &carried[1..]);
        self.emit(Step::Repeat(number as u32));
        let scalars = Register::scalars(carried.iter().copied()).collect();
        self.plan.loops[number] =
            Loop { trip, limit, first, again, carried: scalars, head, exit: self.here() };
        instr.outs.iter().zip(carried).for_each(|(&out, register)| self.define(out, register));
        kept.into_iter().for_each(|value| self.release(value));
    }

    /// Moves each source to its target, all at once. A target that is not a source is empty.
    fn transfer(&mut self, mut sources: Vec<Register>, targets: &[Register]) {
        for (at, source) in sources.iter_mut().enumerate() {
            match *source {
                Register::Held(bank, number) => self.busy.set(bank, number, false),
                Register::Scalar(_) if targets[..at].contains(source) => {
                    *source = self.detach(*source)
                }
                Register::Scalar(_) => {}
            }
        }
        for (at, &target) in targets.iter().enumerate() {
            let source = sources[at];
            match (source, target) {
                _ if source == target => {}
                (Register::Scalar(from), Register::Scalar(to)) => {
                    self.emit(Step::Move { to, from })
                }
                (Register::Held(bank, from), Register::Held(_, to)) => {
                    self.emit(Step::Swap(bank, from, to));
                    sources[at..]
                        .iter_mut()
                        .filter(|later| **later == target)
                        .for_each(|later| *later = source);
                }
                _ => unreachable!("a result is made to suit its target"),
            }
            if let Register::Held(bank, number) = target {
                self.busy.set(bank, number, true);
            }
        }
    }
}
