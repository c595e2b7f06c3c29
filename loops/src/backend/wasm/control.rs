//! Blocks, branches, loops, checks and calls.

use wasm_encoder::BlockType::Empty;

use super::engine::WAY_OUT;
use super::values::Operand;
use super::{CONTEXT, Translator, WORDS};
use crate::backend::Context;
use crate::backend::ways_out::{Poll, library, way_out};
use crate::ir::{Block, Instr, Op, Type, Value};
use crate::recurse;

/// So many instructions take a few milliseconds.
const FUEL: i64 = 1 << 22;

/// The way out that gives zero unless there is a request to stop.
unsafe extern "C" fn is_stopped(context: *mut Context, _: *mut u64, _: u64, _: u64) -> u64 {
    // SAFETY: generated code passes its context.
    unsafe { (*context).is_stopped() }.into()
}

impl Translator<'_> {
    pub(super) fn block(&mut self, block: &Block) {
        let taken = self.scratch_taken;
        for instr in &block.instrs {
            self.instr(instr);
            self.have_read(&instr.args);
            self.locals.sweep();
        }
        self.scratch_taken = taken;
    }

    /// Runs a block, and leaves its results on the stack.
    fn inner_block(&mut self, block: &Block) {
        self.locals.open_block();
        recurse(|| self.block(block));
        block.results.iter().for_each(|&result| _ = self.get(result));
        self.have_read(&block.results);
        self.locals.close_block();
    }

    fn set_all(&mut self, locals: &[u32]) {
        locals.iter().rev().for_each(|&local| _ = self.ins().local_set(local));
    }

    fn instr(&mut self, instr: &Instr) {
        match instr.op {
            Op::If { .. } => return self.branch(instr),
            Op::Loop(info) => return self.repeat(instr, info.step),
            Op::Scratch(bytes) => self.take_scratch(bytes),
            Op::Load(access) => self.load(instr, access),
            Op::Store(access) => return self.store(instr, access),
            Op::Position(_) => return self.position(instr),
            Op::Check { .. } => {
                self.get(instr.args[0]).ins().i32_eqz();
                return self.fail_if(instr, &instr.args[1..]);
            }
            Op::Call(_) => return self.call(instr),
            Op::Mark => return,
            _ => self.pure(instr),
        }
        self.define(instr.outs[0]);
    }

    /// Leaves the status on the stack.
    fn enter_rust(&mut self, (address, [first, second]): (usize, [u64; 2])) -> &mut Self {
        let mut ins = self.ins();
        ins.local_get(CONTEXT).local_get(WORDS).i64_const(first as i64).i64_const(second as i64);
        ins.i32_const(address as i32).call_indirect(0, WAY_OUT).i32_wrap_i64();
        self
    }

    /// If the condition on the stack holds, the host is given `values`, and fails.
    fn fail_if(&mut self, instr: &Instr, values: &[Value]) {
        self.ins().if_(Empty);
        self.write_words(WORDS, values);
        self.enter_rust(way_out(instr)).ins().return_().end();
    }

    fn position(&mut self, instr: &Instr) {
        let ([index, size], at) = ([0, 1].map(|at| instr.args[at]), self.new_local(instr.outs[0]));
        self.get(index).ins().local_tee(at);
        self.get(size).ins().i64_ge_u().if_(Empty).local_get(at);
        self.get(size).ins().i64_add().local_tee(at);
        self.get(size).ins().i64_ge_u();
        self.fail_if(instr, &instr.args);
        self.ins().end();
        self.locals.lend(instr.outs[0], at);
    }

    fn call(&mut self, instr: &Instr) {
        self.write_words(WORDS, &instr.args);
        self.enter_rust(way_out(instr)).ins().if_(Empty).i32_const(1).return_().end();
        self.read_words(WORDS, &instr.outs);
    }

    /// Arithmetic on scalars that has no instruction. `ty` is that of the operands.
    pub(super) fn call_library(&mut self, op: Op, ty: Type, result: Type, args: &[Operand]) {
        args.iter().enumerate().for_each(|(at, &arg)| self.write_word(WORDS, at, arg, ty.dtype));
        self.enter_rust(library(op, ty.dtype)).ins().drop();
        self.read_word(WORDS, 0, result.dtype);
    }

    fn branch(&mut self, instr: &Instr) {
        let outs = Vec::from_iter(instr.outs.iter().map(|&out| self.new_local(out)));
        self.get(instr.args[0]).ins().if_(Empty);
        self.inner_block(&instr.blocks[0]);
        self.set_all(&outs);
        self.ins().else_();
        self.inner_block(&instr.blocks[1]);
        self.set_all(&outs);
        self.ins().end();
        instr.outs.iter().zip(outs).for_each(|(&out, local)| self.locals.lend(out, local));
    }

    fn repeat(&mut self, instr: &Instr, step: u32) {
        let (body, [start, end]) = (&instr.blocks[0], [instr.args[0], instr.args[1]]);
        let params = Vec::from_iter(body.params.iter().map(|&param| self.new_local(param)));
        let (counter, carried) = (params[0], &params[1..]);
        [start].iter().chain(&instr.args[3..]).for_each(|&first| _ = self.get(first));
        self.set_all(&params);
        body.params.iter().zip(&params).for_each(|(&param, &local)| self.locals.pin(param, local));

        self.get(start).get(end).ins().i64_lt_s();
        self.get(instr.args[2]).ins().i32_and().if_(Empty).loop_(Empty);
        self.loops += 1;
        let (loops, before) = (self.loops, self.bytes.len());
        self.inner_block(body);
        // An instruction takes some 8 bytes. Those of inner loops count twice, which does no harm.
        let cost = 1 + (self.bytes.len() - before) as i64 / 8;
        self.set_all(carried);
        let poll = Poll::of(self.function, instr, self.loops == loops);
        match poll {
            Poll::Never => {}
            Poll::EachTrip => self.burn(instr, |t| _ = t.ins().i64_const(cost)),
            Poll::Now(bits) => {
                let bits = i64::from(bits);
                self.ins().local_get(counter).i64_const(bits).i64_and();
                self.ins().i64_const(bits).i64_eq().if_(Empty);
                self.look(instr);
                self.ins().end();
            }
        }
        // The block's condition is still on the stack.
        self.ins().local_get(counter).i64_const(step.into()).i64_add().local_tee(counter);
        self.get(end).ins().i64_lt_s().i32_and().br_if(0).end();
        if !matches!(poll, Poll::EachTrip) {
            self.burn(instr, |t| {
                t.ins().local_get(counter);
                t.get(start).ins().i64_sub().i64_const((cost / i64::from(step)).max(1)).i64_mul();
            });
        }
        self.ins().end();
        self.locals.release(counter);
        instr.outs.iter().zip(carried).for_each(|(&out, &local)| self.locals.lend(out, local));
    }

    pub(super) fn refuel(&mut self) {
        let fuel = self.fuel;
        self.ins().i64_const(FUEL).local_set(fuel);
    }

    /// No other thread can ask for a stop, and reading the clock is slow, so loops count their work.
    fn burn(&mut self, repeat: &Instr, push_work: impl FnOnce(&mut Self)) {
        let fuel = self.fuel;
        self.ins().local_get(fuel);
        push_work(self);
        self.ins().i64_sub().local_tee(fuel).i64_const(0).i64_lt_s().if_(Empty);
        self.look(repeat);
        self.ins().end();
    }

    fn look(&mut self, repeat: &Instr) {
        self.refuel();
        self.enter_rust((is_stopped as *const () as usize, [0; 2]));
        self.fail_if(repeat, &[]);
    }
}
