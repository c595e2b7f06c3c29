//! Blocks, branches and loops: where each value dies, and how values cross an edge.

use std::iter::successors;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::reads::Reads;
use super::{Loop, Plan, Planner, Register, Scalar, Step};
use crate::diagnostic::recurse;
use crate::ir::{Block, Instr, Op, Value};
use crate::kernels::{DType, Outcome};

/// Each arm releases what dies in its branch, so a long chain of `elif`s would release every value
/// once for each arm. Past this depth, more than so many values wait until the branch has ended.
const SHALLOW_BRANCHES: usize = if cfg!(test) { 1 } else { 8 };
const MOST_HANDED_DOWN: usize = if cfg!(test) { 1 } else { 16 };

impl Planner<'_> {
    pub fn body(mut self, body: &Block) -> Outcome<Plan> {
        let mut read: FxHashSet<Value> = body.results.iter().copied().collect();
        body.walk(&mut |instr| {
            read.extend(
                instr.args.iter().chain(instr.blocks.iter().flat_map(|block| &block.results)),
            );
        });
        self.reads = Reads::of(body, &|value| self.bank(value).is_some());
        let mut owned = Vec::new();
        for (at, &param) in body.params.iter().enumerate().filter(|(_, it)| read.contains(it)) {
            self.take_input(param, at);
            owned.push(param);
        }
        let registers = self.block(body, &owned, &body.results)?;
        let results = body.results.iter().zip(registers);
        self.plan.results = results.map(|(&value, register)| self.typed(value, register)).collect();
        Ok(self.plan)
    }

    /// Plans a block that must use up the values in `owned`. Its results are left in registers that
    /// suit `targets`, and that the caller owns unless they are scalar.
    fn block(
        &mut self,
        block: &Block,
        owned: &[Value],
        targets: &[Value],
    ) -> Outcome<Vec<Register>> {
        let site = self.site;
        // The place of each instruction, of the results, and of what follows them.
        let places = successors(Some(self.place), |&place| Some(self.reads.after(place)));
        let mut places: Vec<_> = places.take(block.instrs.len() + 1).collect();
        places.push(places[block.instrs.len()] + 1);
        let end = places[block.instrs.len() + 1];
        // By the position of their last reader.
        let mut deaths: Vec<SmallVec<[Value; 2]>> = vec![SmallVec::new(); block.instrs.len() + 1];
        let mut advance = |planner: &mut Self, made: &[Value], at: usize| {
            for &value in made {
                if planner.bank(value).is_none() {
                    continue;
                }
                match planner.reads.last(value, places[at]..end) {
                    Some(last) => {
                        deaths[places.partition_point(|&place| place <= last) - 1].push(value)
                    }
                    None => planner.release(value),
                }
            }
            planner.settle();
            for &value in &deaths[at] {
                planner.dying.insert(value, planner.reads.count(value, places[at]..places[at + 1]));
            }
            planner.place = places[at];
        };

        advance(self, owned, 0);
        for (at, instr) in block.instrs.iter().enumerate() {
            self.stop.heed()?;
            self.site = instr.site;
            match instr.op {
                Op::If => recurse(|| self.branch(instr))?,
                Op::Loop => recurse(|| self.repeat(instr))?,
                _ => self.instruction(instr),
            }
            advance(self, &instr.outs, at + 1);
        }
        self.place = end;
        self.site = site;
        let results = block
            .results
            .iter()
            .zip(targets)
            .map(|(&value, &target)| self.pass(value, target))
            .collect();
        self.settle();
        Ok(results)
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

    fn branch(&mut self, instr: &Instr) -> Outcome<()> {
        let (condition, mut owned, mut kept) =
            (self.scalar(instr.args[0]), self.take_dying(), Vec::new());
        if self.branches >= SHALLOW_BRANCHES && owned.len() > MOST_HANDED_DOWN {
            let is_taken =
                |&value: &Value| self.reads.is_taken(value, self.reads.within(self.place));
            (owned, kept) = owned.into_iter().partition(is_taken);
        }
        (self.place, self.branches) = (self.place + 1, self.branches + 1);
        let (start, busy) = (self.here() as usize, self.busy.clone());
        self.emit(Step::Jump(0));
        let results = self.block(&instr.blocks[0], &owned, &instr.outs)?;
        let targets: Vec<_> = results.into_iter().map(|result| self.detach(result)).collect();
        self.emit(Step::Jump(0));

        let otherwise = self.here();
        self.busy = busy;
        let results = self.block(&instr.blocks[1], &owned, &instr.outs)?;
        self.transfer(results, &targets);
        let end = self.here();
        self.plan.steps[start] = Step::If { condition, otherwise, end };
        self.plan.steps[otherwise as usize - 1] = Step::Jump(end);
        instr.outs.iter().zip(targets).for_each(|(&out, target)| self.define(out, target));
        kept.into_iter().for_each(|value| self.release(value));
        self.branches -= 1;
        Ok(())
    }

    fn repeat(&mut self, instr: &Instr) -> Outcome<()> {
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
        let inside = self.place + 1..self.reads.after(self.place);
        self.place = inside.start;
        let (kept, unused): (Vec<_>, Vec<_>) = self
            .take_dying()
            .into_iter()
            .partition(|&value| self.reads.count(value, inside.clone()) > 0);
        unused.into_iter().for_each(|value| self.release(value));
        self.settle();

        self.wishes.extend(body.results[1..].iter().copied().zip(carried[1..].iter().copied()));
        let number = self.plan.loops.len();
        self.plan.loops.push(Loop::default());
        self.emit(Step::Enter(number as u32));
        let head = self.here();
        let mut results = self.block(body, &body.params, &body.params)?;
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
        Ok(())
    }

    /// Moves each source to its target, all at once. A target that is not a source is empty.
    fn transfer(&mut self, mut sources: Vec<Register>, targets: &[Register]) {
        let mut overwritten = FxHashSet::default();
        // Which source each register with memory holds.
        let mut holders = FxHashMap::default();
        for (at, (source, &target)) in sources.iter_mut().zip(targets).enumerate() {
            match *source {
                Register::Held(bank, number) => {
                    self.busy.set(bank, number, false);
                    holders.insert(*source, at);
                }
                Register::Scalar(_) if overwritten.contains(source) => {
                    *source = self.detach(*source)
                }
                Register::Scalar(_) => {}
            }
            overwritten.insert(target);
        }
        for (at, &target) in targets.iter().enumerate() {
            let source = sources[at];
            holders.remove(&source);
            match (source, target) {
                _ if source == target => {}
                (Register::Scalar(from), Register::Scalar(to)) => {
                    self.emit(Step::Move { to, from })
                }
                (Register::Held(bank, from), Register::Held(_, to)) => {
                    self.emit(Step::Swap(bank, from, to));
                    if let Some(later) = holders.remove(&target) {
                        sources[later] = source;
                        holders.insert(source, later);
                    }
                }
                _ => unreachable!("a result is made to suit its target"),
            }
            if let Register::Held(bank, number) = target {
                self.busy.set(bank, number, true);
            }
        }
    }
}
