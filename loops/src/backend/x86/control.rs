//! Blocks, branches, loops, checks and calls.

use super::allocate::Class;
use super::encode::{Label, Operand, RAX, RCX, RDI, RDX, RSI, RSP, When};
use super::integer::{ADD, CMP};
use super::{CONTEXT, Emitter, KEPT, STOP_FLAG};
use crate::backend::native::MARK;
use crate::backend::ways_out::{Poll, library, way_out};
use crate::ir::{Block, Instr, Op, Value};
use crate::recurse;

/// Where it starts, whose code it is, and where it goes back to.
pub(super) struct Cold<'f>(Label, &'f Instr, Label);

impl<'f> Emitter<'f> {
    pub(super) fn block(&mut self, block: &'f Block) {
        for instr in &block.instrs {
            match instr.op {
                _ if instr.outs.first().is_some_and(|&out| self.is_made_at_use(out)) => {}
                Op::Scratch(_) => {}
                Op::If { is_rare } => recurse(|| self.branch(instr, is_rare)),
                Op::Loop(info) => recurse(|| self.repeat(instr, info.step)),
                Op::Load(access) => self.load_element(instr, access),
                Op::Store(access) => self.store_element(instr, access),
                Op::Position(_) => {
                    self.compare(instr.args[0], instr.args[1]);
                    let back = self.leave_for_cold(When::NOT_BELOW, instr);
                    self.transfer(&instr.outs, &instr.args);
                    self.a.place(back);
                }
                Op::Check { .. } => {
                    let holds = self.flags(instr.args[0]);
                    self.leave_for_cold(holds.opposite(), instr);
                }
                Op::Call(_) | Op::Parallel { .. } => self.call(instr, way_out(instr)),
                Op::Mark => {
                    self.move_word(RAX, CONTEXT);
                    self.move_word(RAX, Operand::at(RAX, MARK));
                    self.a.general_with(
                        false,
                        &[0xc7],
                        0,
                        Operand::at(RAX, 0),
                        &instr.site.to_le_bytes(),
                    );
                }
                Op::Cast(to) if to == self.function.dtype(instr.args[0]) => {
                    self.transfer(&instr.outs, &instr.args)
                }
                op => {
                    let has_instruction = match self.class(instr.outs[0]) {
                        Class::General => self.integer(instr),
                        Class::Vector | Class::Mask => self.vector(instr),
                    };
                    if !has_instruction {
                        self.call(instr, library(op, self.function.dtype(instr.args[0])));
                    }
                }
            }
        }
    }

    fn is_made_at_use(&self, value: Value) -> bool {
        self.live.conditions.contains_key(&value) || self.live.short_circuits.contains_key(&value)
    }

    /// Jumps if `condition` has this truth.
    fn jump_if(&mut self, condition: Value, truth: bool, target: Label) {
        if let Some(known) = self.function.known(condition) {
            if (known != 0) == truth {
                self.a.jump(None, target);
            }
            return;
        }
        let Some(&branch) = self.live.short_circuits.get(&condition) else {
            let holds = self.flags(condition);
            return self.a.jump(Some(if truth { holds } else { holds.opposite() }), target);
        };
        let settled =
            |arm: &Block| self.function.known(arm.results[0]).filter(|_| arm.instrs.is_empty());
        let second = usize::from(settled(&branch.blocks[0]).is_none());
        let (known, end, other) = (settled(&branch.blocks[second]), self.a.label(), self.a.label());
        let skip = known.map_or(other, |known| if (known != 0) == truth { target } else { end });
        let arm = |this: &mut Self, arm: &'f Block| {
            this.block(arm);
            this.jump_if(arm.results[0], truth, target);
        };
        recurse(|| {
            self.jump_if(branch.args[0], second == 0, skip);
            arm(self, &branch.blocks[1 - second]);
            if known.is_none() {
                self.a.jump(None, end);
                self.a.place(other);
                arm(self, &branch.blocks[second]);
            }
        });
        self.a.place(end);
    }

    /// Gives the label to which the cold code of `instr` comes back, for the caller to place.
    fn leave_for_cold(&mut self, when: When, instr: &'f Instr) -> Label {
        let (start, back) = (self.a.label(), self.a.label());
        self.a.jump(Some(when), start);
        self.cold.push(Cold(start, instr, back));
        back
    }

    pub(super) fn cold_code(&mut self, Cold(start, instr, back): Cold<'f>) {
        self.a.place(start);
        match instr.op {
            Op::If { .. } => {
                self.arm(instr, 0);
                return self.a.jump(None, back);
            }
            Op::Position(_) => {
                let outside = self.a.label();
                self.fetch(RAX, instr.args[0]);
                let size = self.operand(instr.args[1]);
                self.a.general(true, &[0x03], RAX, size);
                self.a.general(true, &[0x3b], RAX, size);
                self.a.jump(Some(When::NOT_BELOW), outside);
                self.define(instr.outs[0], RAX);
                self.a.jump(None, back);
                self.a.place(outside);
                self.write_words(Operand::at(RSP, self.words), &instr.args);
            }
            Op::Loop(_) => {
                self.test_stop();
                self.a.jump(Some(When::EQUAL), back);
            }
            _ => self.write_words(Operand::at(RSP, self.words), &instr.args[1..]),
        }
        self.enter_rust(way_out(instr));
        self.a.jump(None, self.failed);
    }

    fn test_stop(&mut self) {
        self.move_word(RAX, STOP_FLAG);
        self.a.general_with(false, &[0x80], CMP, Operand::at(RAX, 0), &[0]);
    }

    fn enter_rust(&mut self, (address, [first, second]): (usize, [u64; 2])) {
        self.clear_upper_halves();
        self.move_word(RDI, CONTEXT);
        self.a.general(true, &[0x8d], RSI, Operand::at(RSP, self.words));
        for (register, value) in [(RDX, first), (RCX, second), (RAX, address as u64)] {
            self.a.load_immediate(register, value);
        }
        self.a.general(false, &[0xff], 2, Operand::Register(RAX));
    }

    /// The call saves and restores what is live, so that no other code pays for it.
    fn call(&mut self, instr: &Instr, callee: (usize, [u64; 2])) {
        let (words, mut next) = (Operand::at(RSP, self.words), self.saved);
        let mut live = self.allocation.live_across(self.live.points[&std::ptr::from_ref(instr)]);
        live.retain(|(class, register, _)| *class != Class::General || !KEPT.contains(register));
        live.sort_by_key(|&(class, _, ty)| class != Class::Vector || !ty.is_vector());
        let slot = |&(class, _, ty): &(Class, u8, crate::Type)| {
            let bytes = if class == Class::Vector && ty.is_vector() { 64 } else { 8 };
            next += bytes;
            Operand::at(RSP, next - bytes)
        };
        let slots = Vec::from_iter(live.iter().map(slot));
        self.write_words(words, &instr.args);
        live.iter()
            .zip(&slots)
            .for_each(|(&(_, register, ty), &slot)| self.store(ty, slot, register));
        self.enter_rust(callee);
        self.a.general(false, &[0x85], RAX, Operand::Register(RAX));
        self.a.jump(Some(When::NOT_EQUAL), self.failed);
        live.iter()
            .zip(&slots)
            .for_each(|(&(_, register, ty), &slot)| self.load(ty, register, slot));
        self.read_words(&instr.outs, words);
    }

    fn arm(&mut self, branch: &'f Instr, arm: usize) {
        self.block(&branch.blocks[arm]);
        self.transfer(&branch.outs, &branch.blocks[arm].results);
    }

    fn branch(&mut self, instr: &'f Instr, is_rare: bool) {
        let condition = instr.args[0];
        let is_empty =
            |arm: &Block| arm.instrs.is_empty() && !self.needs_moves(&instr.outs, &arm.results);
        let empty = instr.blocks.iter().position(is_empty);
        let mut end = self.a.label();
        match empty {
            _ if is_rare => {
                let holds = self.flags(condition);
                end = self.leave_for_cold(holds, instr);
                self.arm(instr, 1);
            }
            Some(empty) => {
                self.jump_if(condition, empty == 0, end);
                self.arm(instr, 1 - empty);
            }
            None => {
                let otherwise = self.a.label();
                self.jump_if(condition, false, otherwise);
                self.arm(instr, 0);
                self.a.jump(None, end);
                self.a.place(otherwise);
                self.arm(instr, 1);
            }
        }
        self.a.place(end);
    }

    /// Sets the flags, unless the condition is sure to hold.
    fn doubt(&mut self, condition: Value) -> Option<When> {
        (self.function.known(condition) != Some(1)).then(|| self.flags(condition))
    }

    fn repeat(&mut self, instr: &'f Instr, step: u32) {
        let (body, head, exit) = (&instr.blocks[0], self.a.label(), self.a.label());
        let (counter, [start, end]) = (body.params[0], [instr.args[0], instr.args[1]]);
        let (counts, is_innermost) =
            (!self.live.idle.contains(&counter), !body.has(|it| matches!(it.op, Op::Loop(_))));

        let enters = self.doubt(instr.args[2]);
        self.transfer(&body.params, &[&[start], &instr.args[3..]].concat());
        enters.into_iter().for_each(|enters| self.a.jump(Some(enters.opposite()), exit));
        if counts && self.function.most(start) >= self.function.interval(end).low {
            self.compare(counter, end);
            self.a.jump(Some(When::LESS.opposite()), exit);
        }
        if is_innermost {
            self.a.align();
        }
        self.a.place(head);
        self.block(body);

        let poll = Poll::of(self.function, instr, is_innermost);
        if let Poll::EachTrip = poll {
            self.test_stop();
            let back = self.leave_for_cold(When::NOT_EQUAL, instr);
            self.a.place(back);
        }
        let (goes_on, carried, next) = (body.results[0], &body.params[1..], &body.results[1..]);
        // Moves leave the flags as they are, but a short circuit has already jumped, and needs them on each way.
        let (mut again, mut leaving) = (None, None);
        match (self.live.short_circuits.contains_key(&goes_on), self.needs_moves(carried, next)) {
            (false, _) => again = self.doubt(goes_on),
            (true, false) if !counts => {
                self.jump_if(goes_on, true, head);
                return self.a.place(exit);
            }
            (true, false) => self.jump_if(goes_on, false, exit),
            (true, true) => {
                let label = *leaving.insert(self.a.label());
                self.jump_if(goes_on, false, label);
            }
        }
        self.transfer(carried, next);
        if counts {
            again.into_iter().for_each(|again| self.a.jump(Some(again.opposite()), exit));
            let place = self.operand(counter);
            self.a.arithmetic(true, ADD, place, step as i32);
            // After the step, so that a loop from zero does not look on its first trip.
            if let Poll::Now(bits) = poll {
                self.a.general_with(false, &[0xf7], 0, place, &bits.to_le_bytes());
                let back = self.leave_for_cold(When::EQUAL, instr);
                self.a.place(back);
            }
            self.compare(counter, end);
            again = Some(When::LESS);
        }
        self.a.jump(again, head);
        if let Some(leaving) = leaving {
            self.a.jump(None, exit);
            self.a.place(leaving);
            self.transfer(carried, next);
        }
        self.a.place(exit);
    }
}
