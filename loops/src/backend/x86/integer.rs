//! Instructions whose result is in a general register. The high half of an int32 means nothing, and
//! a bool is 0 or 1.

use netc_kernels::{BinaryOp, DType, UnaryOp};

use super::encode::{Operand, RAX, RDX, Register, When, opcode};
use super::places::floats;
use super::{Emitter, SPARE, SPARE_MASKS, TEMPORARY};
use crate::ir::{Basic, Instr, Op, Type, Value};

// The operations of `81 /n`. Each is also `8n + 3` with two registers.
pub(super) const ADD: u8 = 0;
const OR: u8 = 1;
pub(super) const AND: u8 = 4;
pub(super) const SUB: u8 = 5;
const XOR: u8 = 6;
pub(super) const CMP: u8 = 7;

// The shifts of `C1 /n`.
const LEFT: u8 = 4;
const RIGHT: u8 = 5;
const RIGHT_SIGNED: u8 = 7;

impl Emitter<'_> {
    fn is_wide(&self, value: Value) -> bool {
        self.function.dtype(value).size() == 8
    }

    /// `first = first op second`
    fn apply(&mut self, operation: u8, is_wide: bool, first: Register, second: Value) {
        match self.immediate(second) {
            Some(n) => self.a.arithmetic(is_wide, operation, Operand::Register(first), n),
            None => {
                let second = self.operand(second);
                self.a.general(is_wide, &[8 * operation + 3], first, second);
            }
        }
    }

    pub(super) fn compare(&mut self, a: Value, b: Value) {
        let first = self.register(a, RAX);
        self.apply(CMP, self.is_wide(a), first, b);
    }

    /// Sets the flags, and says when they mean that `condition` holds.
    pub(super) fn flags(&mut self, condition: Value) -> When {
        if let Some(&test) = self.live.conditions.get(&condition) {
            return self.test(test);
        }
        let register = self.register(condition, RAX);
        self.a.general(false, &[0x85], register, Operand::Register(register));
        When::NOT_EQUAL
    }

    fn test(&mut self, test: &Instr) -> When {
        let (a, ty) = (test.args[0], self.function.ty(test.args[0]));
        let Op::Binary(op) = test.op else {
            let mask = self.register(a, 0);
            match self.has_masks {
                true => self.a.vector(
                    opcode(1, u8::from(ty.lanes == 8), 0x98),
                    16,
                    mask,
                    0,
                    Operand::Register(mask),
                ),
                false => self.a.vector(opcode(2, 1, 0x0e), 32, mask, 0, Operand::Register(mask)),
            }
            return When::NOT_EQUAL;
        };
        let b = test.args[1];
        match (op, ty.dtype.is_float()) {
            (BinaryOp::Lt | BinaryOp::Le, true) => {
                let (first, second) = (self.register(b, SPARE[0]), self.operand(a));
                let is_long = self.is_wide(a);
                self.a.vector(
                    opcode(1, u8::from(is_long), 0x2e).long(is_long),
                    16,
                    first,
                    0,
                    second,
                );
                if op == BinaryOp::Lt { When::ABOVE } else { When::NOT_BELOW }
            }
            (_, true) => {
                let mask = self.compare_floats(
                    op,
                    a,
                    b,
                    [SPARE[0], SPARE_MASKS[0]][usize::from(self.has_masks)],
                );
                self.mask_bits(RAX, mask, 8);
                self.a.raw(&[0xa8, 1]);
                When::NOT_EQUAL
            }
            (BinaryOp::Lt | BinaryOp::Le, false) if self.immediate(a).is_some() => {
                self.compare(b, a);
                if op == BinaryOp::Lt { When::GREATER } else { When::LESS.opposite() }
            }
            (_, false) => {
                self.compare(a, b);
                match op {
                    BinaryOp::Eq => When::EQUAL,
                    BinaryOp::Ne => When::NOT_EQUAL,
                    BinaryOp::Lt => When::LESS,
                    _ => When::AT_MOST,
                }
            }
        }
    }

    /// A bit for each lane of a mask.
    pub(super) fn mask_bits(&mut self, to: Register, mask: Register, lanes: u16) {
        match self.has_masks {
            true => self.a.vector(opcode(1, 0, 0x93), 16, to, 0, Operand::Register(mask)),
            false if self.has_vectors => self.a.vector(
                opcode(1, u8::from(lanes == 4), 0x50),
                32,
                to,
                0,
                Operand::Register(mask),
            ),
            false => self.a.vector(opcode(1, 0, 0x50), 16, to, 0, Operand::Register(mask)),
        }
    }

    /// Puts 0 or 1 in a register.
    pub(super) fn set(&mut self, to: Register, when: When) {
        self.a.general(false, &[0x0f, 0x90 | when.0], 0, Operand::Register(RDX));
        self.a.general(false, &[0x0f, 0xb6], to, Operand::Register(RDX));
    }

    fn move_if(&mut self, when: When, to: Register, from: Value) {
        let from = self.operand(from);
        self.a.general(true, &[0x0f, 0x40 | when.0], to, from);
    }

    /// A register that starts as `first` and may be overwritten to give `out`, while `second` is still read.
    fn start(&mut self, out: Value, first: Value, second: Value) -> Register {
        let to = Some(self.target(out))
            .filter(|&to| first == second || self.own_register(second) != Some(to))
            .unwrap_or(RAX);
        self.fetch(to, first);
        to
    }

    /// Tells whether there is an instruction for it.
    pub(super) fn integer(&mut self, instr: &Instr) -> bool {
        let (out, a) = (instr.outs[0], instr.args[0]);
        let (from, is_wide, mut to) = (self.function.ty(a), self.is_wide(out), self.target(out));
        match instr.op {
            Op::Binary(op) if !op.is_comparison() => {
                match self.integer_binary(op, out, a, instr.args[1]) {
                    Some(register) => to = register,
                    None => return false,
                }
            }
            Op::Binary(_) | Op::Any => {
                let when = self.test(instr);
                self.set(to, when);
            }
            Op::Unary(UnaryOp::Not) => {
                self.fetch(to, a);
                self.a.arithmetic(false, XOR, Operand::Register(to), 1);
            }
            Op::Select => {
                let (mut when, [mut yes, mut no]) = (self.flags(a), [instr.args[1], instr.args[2]]);
                if self.own_register(yes) == Some(to) {
                    (when, yes, no) = (when.opposite(), no, yes);
                }
                self.fetch(to, no);
                self.move_if(when, to, yes);
            }
            Op::Cast(_) if from.dtype == DType::Int32 => {
                let source = self.operand(a);
                self.a.general(true, &[0x63], to, source);
            }
            Op::Cast(_) => self.fetch(to, a),
            Op::Basic(Basic::Truncate(_)) => {
                let source = self.operand(a);
                self.a.vector(floats(from, 0x2c).w(is_wide), 16, to, 0, source);
            }
            Op::Basic(Basic::Reinterpret(_)) => {
                let source = self.register(a, SPARE[0]);
                self.a.vector(opcode(1, 1, 0x7e), 16, source, 0, Operand::Register(to));
            }
            Op::Basic(Basic::Right(count)) => {
                self.fetch(to, a);
                self.a.general_with(is_wide, &[0xc1], RIGHT, Operand::Register(to), &[count]);
            }
            Op::Basic(Basic::MulHigh) => {
                self.fetch(RAX, a);
                let factor = self.operand(instr.args[1]);
                self.a.general(true, &[0xf7], 4, factor);
                to = RDX;
            }
            Op::Basic(Basic::Quotient) => {
                let (divisor, end) = (self.operand(instr.args[1]), self.a.label());
                self.fetch(RAX, a);
                self.a.arithmetic(true, CMP, divisor, 0);
                self.a.jump(Some(When::AT_MOST), end);
                self.a.raw(&[0x48, 0x99]);
                self.a.general(true, &[0xf7], 7, divisor);
                self.a.place(end);
                to = RAX;
            }
            Op::First | Op::Extract if from.dtype == DType::Bool => {
                let mask = self.register(a, 0);
                self.mask_bits(RAX, mask, from.lanes);
                match instr.args.get(1) {
                    None => {
                        // With no bit set, the instruction leaves its target undefined.
                        self.a.arithmetic(false, OR, Operand::Register(RAX), 1 << (from.lanes - 1));
                        self.a.general(false, &[0x0f, 0xbc], to, Operand::Register(RAX));
                    }
                    Some(&lane) => {
                        let lane = self.register(lane, RDX);
                        self.a.vector(opcode(2, 3, 0xf7), 16, to, lane, Operand::Register(RAX));
                        self.a.arithmetic(false, AND, Operand::Register(to), 1);
                    }
                }
            }
            Op::Extract => {
                let lane = self.lane_in_memory(a, instr.args[1]);
                self.a.general(is_wide, &[0x8b], to, lane);
            }
            op => unreachable!("{op} on {from} has been legalised"),
        }
        self.define(out, to);
        true
    }

    /// Puts a vector in memory, and gives the address of a lane.
    pub(super) fn lane_in_memory(&mut self, vector: Value, lane: Value) -> Operand {
        let (Type { dtype, .. }, register) =
            (self.function.ty(vector), self.register(vector, SPARE[0]));
        self.store(self.function.ty(vector), TEMPORARY, register);
        self.indexed(TEMPORARY, lane, dtype.size())
    }

    /// Gives the register with the result, if there is an instruction.
    fn integer_binary(
        &mut self,
        op: BinaryOp,
        out: Value,
        mut a: Value,
        mut b: Value,
    ) -> Option<Register> {
        use BinaryOp::*;
        let (is_wide, target) = (self.is_wide(out), self.target(out));
        if matches!(op, Add | Mul | And | Or | Xor | Max | Min)
            && self.own_register(b) == Some(target)
        {
            (a, b) = (b, a);
        }
        let (first, constant) = (self.own_register(a), self.immediate(b));
        let sum = match (op, first, constant, self.own_register(b)) {
            (Add, Some(base), Some(offset), _) if base != target => Some(Operand::at(base, offset)),
            (Add, Some(base), _, Some(index)) if base != target => {
                Some(Operand::Memory { base, index: Some((index, 1)), offset: 0 })
            }
            (Mul, Some(base), Some(n @ (2 | 3 | 5 | 9)), _) => {
                Some(Operand::Memory { base, index: Some((base, n as u8 - 1)), offset: 0 })
            }
            _ => None,
        };
        if let Some(sum) = sum {
            self.a.general(is_wide, &[0x8d], target, sum);
            return Some(target);
        }
        if matches!(op, Div | Rem | FloorDiv | Mod | Pow) {
            return None;
        }
        let (to, width) = (self.start(out, a, b), if is_wide { 64 } else { 32 });
        let shift = |this: &mut Self, how, count: u32| {
            this.a.general_with(is_wide, &[0xc1], how, Operand::Register(to), &[count as u8])
        };
        match (op, constant.map(|n| n as u32)) {
            (Add, _) => self.apply(ADD, is_wide, to, b),
            (Sub, _) => self.apply(SUB, is_wide, to, b),
            (And, _) => self.apply(AND, is_wide, to, b),
            (Or, _) => self.apply(OR, is_wide, to, b),
            (Xor, _) => self.apply(XOR, is_wide, to, b),
            (Mul, Some(u32::MAX)) => self.a.general(is_wide, &[0xf7], 3, Operand::Register(to)),
            (Mul, Some(n @ ..0x8000_0000)) if n.is_power_of_two() => shift(self, LEFT, n.ilog2()),
            (Mul, _) => {
                let factor = self.operand(b);
                self.a.general(is_wide, &[0x0f, 0xaf], to, factor);
            }
            (Max | Min, _) => {
                self.apply(CMP, is_wide, to, b);
                self.move_if(if op == Max { When::LESS } else { When::GREATER }, to, b);
            }
            (Shl, Some(count)) if count < width => shift(self, LEFT, count),
            (Shr, Some(count)) => shift(self, RIGHT_SIGNED, count.min(width - 1)),
            (Shl | Shr, _) => {
                // The processor takes the count modulo the width.
                self.fetch(RDX, b);
                self.a.arithmetic(is_wide, CMP, Operand::Register(RDX), width as i32);
                let (changed, number) =
                    if op == Shl { (to, 0) } else { (RDX, u64::from(width) - 1) };
                let number = self.lanes(8, 8, |_| number);
                self.a.general(true, &[0x0f, 0x40 | When::NOT_BELOW.0], changed, number);
                self.a.vector(
                    opcode(2, if op == Shl { 1 } else { 2 }, 0xf7).w(is_wide),
                    16,
                    to,
                    RDX,
                    Operand::Register(to),
                );
            }
            _ => unreachable!("{op:?} is not for integers"),
        }
        Some(to)
    }
}
