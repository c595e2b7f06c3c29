//! Blocks, branches, loops, checks and calls.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I32, I64};
use cranelift_codegen::ir::{self as clif, BlockArg, InstBuilder};
use netc_kernels::DType;
use smallvec::SmallVec;

use super::memory::ACCESS;
use super::values::{Preheader, register_type};
use super::{Registers, Translator, machine};
use crate::backend::native::MARK;
use crate::backend::ways_out::{Poll, library, way_out};
use crate::ir::{Block, Instr, Op, Type, Value};
use crate::recurse;

/// A block, and what it is given.
type Edge<'e> = (clif::Block, &'e [clif::Value]);

fn block_args(registers: &[clif::Value]) -> SmallVec<[BlockArg; 4]> {
    registers.iter().map(|&register| register.into()).collect()
}

impl Translator<'_> {
    pub(super) fn block(&mut self, block: &Block) {
        let taken = self.scratch_bytes;
        block.instrs.iter().for_each(|instr| self.instr(instr));
        self.scratch_bytes = taken;
        self.addresses.clear();
    }

    fn instr(&mut self, instr: &Instr) {
        let out = match instr.op {
            Op::If { is_rare } => return recurse(|| self.branch(instr, is_rare)),
            Op::Loop(info) => return recurse(|| self.repeat(instr, info.step)),
            Op::Scratch(bytes) => self.take_scratch(bytes),
            Op::Load(access) => self.load(instr, access),
            Op::Store(access) => return self.store(instr, access),
            Op::Position(_) => return self.position(instr),
            Op::Check { .. } => {
                let (holds, next) = (self.get(instr.args[0]), self.label(&[]));
                self.fail_unless(holds, (next, &[]), instr, &instr.args[1..]);
                return self.enter(next);
            }
            Op::Call(_) | Op::Parallel { .. } => return self.call(instr),
            Op::Mark => {
                let mark = self.c.ins().load(I64, ACCESS, self.context, MARK);
                let site = self.c.ins().iconst(I32, i64::from(instr.site));
                self.c.ins().store(ACCESS, site, mark, 0);
                return;
            }
            _ => self.pure(instr),
        };
        self.define(&instr.outs, &[out]);
    }

    /// A new block, whose parameters define these values.
    fn label(&mut self, params: &[Value]) -> clif::Block {
        let block = self.c.func.dfg.make_block();
        for &param in params {
            let ty = register_type(self.function.ty(param));
            let register = self.c.func.dfg.append_block_param(block, ty);
            self.define(&[param], &[register]);
        }
        block
    }

    fn enter(&mut self, block: clif::Block) {
        self.c.insert_block(block);
        if self.is_cold {
            self.c.func.layout.set_cold(block);
        }
    }

    pub(super) fn enter_cold(&mut self, block: clif::Block) {
        self.c.insert_block(block);
        self.c.func.layout.set_cold(block);
    }

    /// Does `work` for code that seldom runs.
    fn seldom(&mut self, work: impl FnOnce(&mut Self)) {
        let before = (std::mem::replace(&mut self.is_cold, true), self.preheader.take());
        work(self);
        (self.is_cold, self.preheader) = before;
    }

    fn jump(&mut self, (block, args): Edge) -> clif::Inst {
        self.c.ins().jump(block, &block_args(args))
    }

    fn fork(&mut self, condition: clif::Value, yes: Edge, no: Edge) {
        self.c.ins().brif(condition, yes.0, &block_args(yes.1), no.0, &block_args(no.1));
    }

    /// Goes on in a new block if the condition holds.
    fn leave_unless(&mut self, condition: clif::Value, exit: Edge) {
        let next = self.label(&[]);
        self.fork(condition, (next, &[]), exit);
        self.enter(next);
    }

    /// Ends the block. Unless the condition holds, the host is given `values`, and fails.
    fn fail_unless(&mut self, holds: clif::Value, next: Edge, instr: &Instr, values: &[Value]) {
        let failure = self.label(&[]);
        self.fork(holds, next, (failure, &[]));
        self.fail(failure, instr, values);
    }

    fn fail(&mut self, start: clif::Block, instr: &Instr, values: &[Value]) {
        self.seldom(|this| {
            this.enter(start);
            let words = this.words(values.len());
            this.write_words(words, values);
            let status = this.enter_rust(way_out(instr), words);
            this.jump((this.failed, &[status]));
        });
    }

    fn position(&mut self, instr: &Instr) {
        let [index, size] = [0, 1].map(|at| self.get(instr.args[at]));
        let (wrap, next) = (self.label(&[]), self.label(&instr.outs));
        let is_inside = self.c.ins().icmp(IntCC::UnsignedLessThan, index, size);
        self.fork(is_inside, (next, &[index]), (wrap, &[]));
        self.enter_cold(wrap);
        let wrapped = self.c.ins().iadd(index, size);
        let is_inside = self.c.ins().icmp(IntCC::UnsignedLessThan, wrapped, size);
        self.fail_unless(is_inside, (next, &[wrapped]), instr, &instr.args);
        self.enter(next);
    }

    /// The operands of a way out, and then its address.
    fn operands(
        &mut self,
        (address, numbers): (usize, [u64; 2]),
        words: clif::Value,
    ) -> [clif::Value; 5] {
        let [first, second] = numbers.map(|number| self.int(number as i64));
        [self.context, words, first, second, self.int(address as i64)]
    }

    /// Gives the status.
    fn enter_rust(&mut self, callee: (usize, [u64; 2]), words: clif::Value) -> clif::Value {
        let [operands @ .., address] = self.operands(callee, words);
        let call = self.c.ins().call_indirect(self.way_out, address, &operands);
        self.c.func.dfg.first_result(call)
    }

    fn call(&mut self, instr: &Instr) {
        let words = self.words(instr.args.len().max(instr.outs.len()));
        self.write_words(words, &instr.args);
        let (status, next) = (self.enter_rust(way_out(instr), words), self.label(&[]));
        self.fork(status, (self.failed, &[status]), (next, &[]));
        self.enter(next);
        self.read_words(&instr.outs, words);
    }

    /// Arithmetic on scalars that has no instruction.
    pub(super) fn call_library(
        &mut self,
        op: Op,
        dtype: DType,
        args: &[clif::Value],
    ) -> clif::Value {
        let (callee, words) = (library(op, dtype), self.words(args.len()));
        args.iter().enumerate().for_each(|(at, &arg)| self.write_word(words, at, arg, dtype));
        match self.is_cold.then(machine::preserving_call).flatten() {
            Some((address, signature)) => {
                let (operands, address) = (self.operands(callee, words), self.int(address as i64));
                let signature = self.c.func.import_signature(signature);
                self.c.ins().call_indirect(signature, address, &operands);
            }
            None => _ = self.enter_rust(callee, words),
        }
        self.c.ins().load(register_type(Type::scalar(dtype)), ACCESS, words, 0)
    }

    fn branch(&mut self, instr: &Instr, is_rare: bool) {
        let condition = self.get(instr.args[0]);
        let (starts, end) = ([(); 2].map(|()| self.label(&[])), self.label(&instr.outs));
        self.fork(condition, (starts[0], &[]), (starts[1], &[]));
        let arm = |this: &mut Self, arm: usize| {
            this.enter(starts[arm]);
            this.block(&instr.blocks[arm]);
            let results = this.all(&instr.blocks[arm].results);
            this.jump((end, &results));
        };
        if is_rare {
            self.seldom(|this| arm(this, 0));
        } else {
            arm(self, 0);
        }
        arm(self, 1);
        self.enter(end);
    }

    /// As [`Self::leave_unless`], with no test if the condition is sure to hold.
    fn doubt(&mut self, condition: Value, exit: Edge) {
        if self.function.known(condition) != Some(1) {
            let condition = self.get(condition);
            self.leave_unless(condition, exit);
        }
    }

    fn repeat(&mut self, instr: &Instr, step: u32) {
        let (body, [start, end]) = (&instr.blocks[0], [instr.args[0], instr.args[1]]);
        let mut first: Registers = self.all(&instr.args[3..]);
        first.insert(0, self.get(start));
        let (head, exit) = (self.label(&body.params), self.label(&instr.outs));
        self.doubt(instr.args[2], (exit, &first[1..]));
        if self.function.most(start) >= self.function.interval(end).low {
            let end = self.get(end);
            let enters = self.c.ins().icmp(IntCC::SignedLessThan, first[0], end);
            self.leave_unless(enters, (exit, &first[1..]));
        }
        let jump = self.jump((head, &first));
        let outer = self.preheader.replace(Preheader(jump, Default::default()));
        self.loops += 1;
        let loops = self.loops;
        self.enter(head);
        self.block(body);

        let counter = self.get(body.params[0]);
        self.poll(instr, counter, self.loops == loops);
        let mut next = self.all(&body.results[1..]);
        self.doubt(body.results[0], (exit, &next));
        next.insert(0, self.c.ins().iadd_imm_u(counter, i64::from(step)));
        let end = self.get(end);
        let goes_on = self.c.ins().icmp(IntCC::SignedLessThan, next[0], end);
        self.fork(goes_on, (head, &next), (exit, &next[1..]));
        self.preheader = outer;
        self.enter(exit);
    }

    fn poll(&mut self, repeat: &Instr, counter: clif::Value, is_innermost: bool) {
        let bits = match Poll::of(self.function, repeat, is_innermost) {
            Poll::Never => return,
            Poll::EachTrip => None,
            Poll::Now(bits) => Some(bits),
        };
        let [stop, next] = [(); 2].map(|()| self.label(&[]));
        if let Some(bits) = bits {
            let (wait, look) = (self.c.ins().band_imm_s(counter, i64::from(bits)), self.label(&[]));
            self.fork(wait, (next, &[]), (look, &[]));
            self.enter_cold(look);
        }
        let flag = self.c.ins().load(I8, ACCESS, self.stop_flag, 0);
        self.fork(flag, (stop, &[]), (next, &[]));
        self.fail(stop, repeat, &[]);
        self.enter(next);
    }
}
