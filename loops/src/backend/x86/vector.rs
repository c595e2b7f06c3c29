//! Instructions whose result is a float, a vector or a mask.
//!
//! With AVX2 a mask is a vector of 32 bytes whose lanes are all ones or all zeros.

use netc_kernels::{BinaryOp, Core, DType, UnaryOp};

use super::allocate::Class;
use super::encode::{Opcode, Operand, RAX, Register, opcode};
use super::places::floats;
use super::{Emitter, SPARE, SPARE_MASKS};
use crate::ir::{Basic, Instr, Op, Type, Value};

const AND: Opcode = opcode(1, 1, 0xdb);
const OR: Opcode = opcode(1, 1, 0xeb);
pub(super) const XOR: Opcode = opcode(1, 1, 0xef);
pub(super) const PERMUTE: Opcode = opcode(2, 1, 0x36);
const SHUFFLE: Opcode = opcode(1, 1, 0x70);
const MUL_HALVES: Opcode = opcode(1, 1, 0xf4);
const SIGN_EXTEND: Opcode = opcode(2, 1, 0x25);
const FROM_GENERAL: Opcode = opcode(1, 1, 0x6e).w(true);

// The shifts by a constant, which take these in place of their first operand.
const RIGHT: u8 = 2;
const RIGHT_SIGNED: u8 = 4;
const LEFT: u8 = 6;

fn integers(op: BinaryOp, is_long: bool) -> Opcode {
    let (map, bytes) = match op {
        BinaryOp::And => return AND,
        BinaryOp::Or => return OR,
        BinaryOp::Xor => return XOR,
        BinaryOp::Add => (1, [0xfe, 0xd4]),
        BinaryOp::Sub => (1, [0xfa, 0xfb]),
        BinaryOp::Mul => (2, [0x40; 2]),
        BinaryOp::Min => (2, [0x39; 2]),
        BinaryOp::Max => (2, [0x3d; 2]),
        BinaryOp::Shl => return opcode(2, 1, 0x47).w(is_long),
        BinaryOp::Shr => return opcode(2, 1, 0x46).w(is_long),
        BinaryOp::Eq => (1 + u8::from(is_long), [0x76, 0x29]),
        BinaryOp::Gt => (1 + u8::from(is_long), [0x66, 0x37]),
        _ => unreachable!("{op:?} has no vector instruction"),
    };
    opcode(map, 1, bytes[usize::from(is_long)]).long(is_long)
}

pub(super) fn greater(is_long: bool) -> Opcode {
    integers(BinaryOp::Gt, is_long)
}

impl Emitter<'_> {
    /// As [`Self::operand`], for an instruction that reads a whole register even of a scalar.
    fn whole_operand(&mut self, value: Value) -> Operand {
        match self.operand(value) {
            Operand::Memory { .. } if !self.function.ty(value).is_vector() => {
                Operand::Register(self.register(value, SPARE[1]))
            }
            operand => operand,
        }
    }

    /// `to = a op b`, where the operands change places if that is allowed and spares a load.
    fn three(&mut self, op: Opcode, commutes: bool, to: Register, a: Value, b: Value) {
        let (a, b) = if commutes && self.own_register(a).is_none() { (b, a) } else { (a, b) };
        let (first, second) = (self.register(a, SPARE[0]), self.operand(b));
        self.a.vector(op, self.width(self.function.ty(a)), to, first, second);
    }

    fn shift(&mut self, how: u8, count: u8, ty: Type, to: Register, from: Register) {
        let is_long = ty.dtype.size() == 8;
        let op =
            opcode(1, 1, 0x72 + u8::from(is_long && how != RIGHT_SIGNED)).long(is_long).with(count);
        self.a.vector(op, self.width(ty), how, to, Operand::Register(from));
    }

    /// Tells whether there is an instruction for it.
    pub(super) fn vector(&mut self, instr: &Instr) -> bool {
        let (out, args) = (instr.outs[0], &instr.args[..]);
        let (ty, a, mut to) = (self.function.ty(out), args[0], self.target(out));
        let (is_long, bytes) = (ty.dtype.size() == 8, self.width(ty));
        match instr.op {
            Op::Binary(op) if op.is_comparison() => self.compare_lanes(op, to, a, args[1]),
            Op::Binary(_) | Op::Unary(_) if self.class(out) == Class::Mask => {
                let (first, prefix) = (self.register(a, SPARE_MASKS[0]), u8::from(ty.lanes == 8));
                let byte = match instr.op {
                    Op::Binary(BinaryOp::And) => 0x41,
                    Op::Binary(BinaryOp::Or) => 0x45,
                    Op::Binary(_) => 0x47,
                    _ => 0x44,
                };
                match args.get(1).map(|&b| self.register(b, SPARE_MASKS[1])) {
                    Some(second) => self.a.vector(
                        opcode(1, prefix, byte),
                        32,
                        to,
                        first,
                        Operand::Register(second),
                    ),
                    None => {
                        self.a.vector(opcode(1, prefix, byte), 16, to, 0, Operand::Register(first))
                    }
                }
            }
            Op::Unary(UnaryOp::Not) => {
                let from = self.register(a, SPARE[0]);
                self.invert(to, from, bytes);
            }
            Op::Binary(op) if !ty.dtype.is_float() => self.integer_lanes(op, to, a, args[1]),
            Op::Binary(BinaryOp::Add) => self.three(floats(ty, 0x58), true, to, a, args[1]),
            Op::Binary(BinaryOp::Mul) => self.three(floats(ty, 0x59), true, to, a, args[1]),
            Op::Binary(BinaryOp::Sub) => self.three(floats(ty, 0x5c), false, to, a, args[1]),
            Op::Binary(BinaryOp::Div) => self.three(floats(ty, 0x5e), false, to, a, args[1]),
            Op::Lesser => self.three(floats(ty, 0x5d), false, to, a, args[1]),
            Op::Greater => self.three(floats(ty, 0x5f), false, to, a, args[1]),
            Op::Unary(op @ (UnaryOp::Sqrt | UnaryOp::Round | UnaryOp::Floor | UnaryOp::Ceil)) => {
                let round =
                    opcode(3, 1, 0x08 + u8::from(is_long) + if ty.is_vector() { 0 } else { 2 })
                        .long(is_long);
                let op = match op {
                    UnaryOp::Round => round.with(8),
                    UnaryOp::Floor => round.with(9),
                    UnaryOp::Ceil => round.with(10),
                    _ => floats(ty, 0x51),
                };
                let from = self.register(a, SPARE[0]);
                self.a.vector(
                    op,
                    bytes,
                    to,
                    if ty.is_vector() { 0 } else { from },
                    Operand::Register(from),
                );
            }
            Op::Unary(_) | Op::Binary(_) => return false,
            Op::Fma => to = self.fma(ty, to, [a, args[1], args[2]]),
            Op::Basic(Basic::Bits(op)) => {
                let (first, second) = (self.register(a, SPARE[0]), self.whole_operand(args[1]));
                self.a.vector(integers(op, is_long), bytes, to, first, second);
            }
            Op::Basic(
                op @ (Basic::Left(count) | Basic::Right(count) | Basic::RightSigned(count)),
            ) => {
                let how = match op {
                    Basic::Left(_) => LEFT,
                    Basic::Right(_) => RIGHT,
                    _ => RIGHT_SIGNED,
                };
                let from = self.register(a, SPARE[0]);
                self.shift(how, count, ty, to, from);
            }
            Op::Basic(Basic::Reinterpret(_)) if ty.is_vector() => self.fetch(to, a),
            Op::Basic(Basic::Reinterpret(_)) => {
                let from = self.operand(a);
                self.a.vector(FROM_GENERAL.w(false), 16, to, 0, from);
            }
            Op::Select => self.select(ty, to, [a, args[1], args[2]]),
            Op::Cast(_) | Op::Basic(Basic::Truncate(_)) => self.convert(ty, to, a),
            Op::Splat(_) => self.splat(ty, to, a),
            Op::Pack => to = self.pack(ty, args),
            Op::Extract if self.function.known(args[1]) == Some(0) => {
                to = self.register(a, SPARE[0])
            }
            Op::Extract => {
                let lane = self.lane_in_memory(a, args[1]);
                self.load(ty, to, lane);
            }
            Op::Swap(distance) => {
                let from = self.register(a, SPARE[0]);
                let (op, second) = match usize::from(distance) * ty.dtype.size() {
                    4 => (SHUFFLE.with(0b1011_0001), 0),
                    8 => (SHUFFLE.with(0b0100_1110), 0),
                    16 => (opcode(3, 1, 0x00).w(true).with(0b0100_1110), 0),
                    _ => (opcode(3, 1, 0x43).w(true).with(0b0100_1110), from),
                };
                self.a.vector(op, bytes, to, second, Operand::Register(from));
            }
            op => unreachable!("{op} on {ty} has been legalised"),
        }
        self.define(out, to);
        true
    }

    /// Gives the register with the result. A vector that went through memory would wait for its stores.
    fn pack(&mut self, ty: Type, lanes: &[Value]) -> Register {
        let (is_long, [whole, other, _]) = (ty.dtype.size() == 8, SPARE);
        for (number, piece) in lanes.chunks(16 / ty.dtype.size()).enumerate() {
            let to = if number == 0 { whole } else { other };
            for (lane, &value) in (0..).zip(piece) {
                let from = self.operand(value);
                let (op, second) = match (ty.dtype.is_float(), lane, from) {
                    (true, 0, _) => {
                        self.fetch(to, value);
                        continue;
                    }
                    (true, ..) if !is_long => (opcode(3, 1, 0x21).with(lane << 4), to),
                    (true, _, Operand::Register(_)) => (opcode(1, 1, 0x14).long(true), to),
                    (true, ..) => (opcode(1, 1, 0x16).long(true), to),
                    (false, 0, _) => (FROM_GENERAL, 0),
                    (false, ..) => (opcode(3, 1, 0x22).w(is_long).with(lane), to),
                };
                self.a.vector(op, 16, to, second, from);
            }
            if number > 0 {
                let insert = opcode(3, 1, 0x18).with(number as u8);
                self.a.vector(insert, self.width(ty), whole, whole, Operand::Register(other));
            }
        }
        whole
    }

    fn invert(&mut self, to: Register, from: Register, bytes: usize) {
        let ones = self.lanes(bytes, 8, |_| u64::MAX);
        self.a.vector(XOR, bytes, to, from, ones);
    }

    /// Gives the register with the result. The instruction overwrites one of its operands.
    fn fma(&mut self, ty: Type, to: Register, [mut a, mut b, c]: [Value; 3]) -> Register {
        let form =
            |byte: u8| opcode(2, 1, byte + u8::from(!ty.is_vector())).w(ty.dtype.size() == 8);
        if self.own_register(b) == Some(to) || self.own_register(a).is_none() {
            (a, b) = (b, a);
        }
        let (op, first, second, third) =
            match (self.own_register(a) == Some(to), self.own_register(b)) {
                (true, Some(_)) => (form(0xa8), a, b, c),
                (true, None) => (form(0x98), a, c, b),
                (false, _) => (form(0xb8), c, a, b),
            };
        self.fetch(to, first);
        let (second, third) = (self.register(second, SPARE[1]), self.operand(third));
        self.a.vector(op, self.width(ty), to, second, third);
        to
    }

    fn integer_lanes(&mut self, op: BinaryOp, to: Register, a: Value, b: Value) {
        use BinaryOp::*;
        let (ty, [first, second, _]) = (self.function.ty(a), SPARE);
        let (is_long, bytes) = (ty.dtype.size() == 8, self.width(ty));
        match op {
            Mul if let Some(n) = self.function.known(b).filter(|&n| n > 0 && n & (n - 1) == 0) => {
                let from = self.register(a, first);
                self.shift(LEFT, n.ilog2() as u8, ty, to, from);
            }
            Mul | Min | Max | Shr if is_long && self.has_masks => {
                self.three(integers(op, true).evex(), op != Shr, to, a, b)
            }
            Mul if is_long => {
                // The low halves, and the two cross products moved up.
                let [x, y] = [a, b].map(|value| self.operand(value));
                for (register, high, low) in [(first, x, y), (second, y, x)] {
                    self.a.vector(SHUFFLE.with(0b1011_0001), bytes, register, 0, high);
                    self.a.vector(MUL_HALVES, bytes, register, register, low);
                }
                self.a.vector(integers(Add, true), bytes, second, second, Operand::Register(first));
                self.shift(LEFT, 32, ty, second, second);
                self.three(MUL_HALVES, true, first, a, b);
                self.a.vector(integers(Add, true), bytes, to, first, Operand::Register(second));
            }
            Min | Max if is_long => {
                self.three(greater(true), false, second, a, b);
                let [yes, no] = if op == Max { [a, b] } else { [b, a] };
                self.blend(ty, to, second, yes, no);
            }
            Shr if is_long && let Some(count @ 0..32) = self.function.known(b) => {
                // Only the high half of a lane needs its sign.
                let from = self.register(a, first);
                self.shift(
                    RIGHT_SIGNED,
                    count as u8,
                    Type { dtype: DType::Int32, lanes: 2 * ty.lanes },
                    second,
                    from,
                );
                self.shift(RIGHT, count as u8, ty, first, from);
                self.a.vector(
                    opcode(3, 1, 0x02).with(0b1010_1010),
                    bytes,
                    to,
                    first,
                    Operand::Register(second),
                );
            }
            Shr if is_long => {
                // A negative number is shifted as its complement.
                let (x, count) = (self.operand(a), self.operand(b));
                self.a.vector(XOR, 16, second, second, Operand::Register(second));
                self.a.vector(greater(true), bytes, second, second, x);
                self.a.vector(XOR, bytes, first, second, x);
                self.a.vector(opcode(2, 1, 0x45).w(true), bytes, first, first, count);
                self.a.vector(XOR, bytes, to, first, Operand::Register(second));
            }
            _ => self.three(integers(op, is_long), !matches!(op, Sub | Shl | Shr), to, a, b),
        }
    }

    /// Gives `to`, whose lanes are as wide as the operands' if it is no mask register.
    pub(super) fn compare_floats(
        &mut self,
        op: BinaryOp,
        a: Value,
        b: Value,
        to: Register,
    ) -> Register {
        let predicate = match op {
            BinaryOp::Eq => 0x00,
            BinaryOp::Ne => 0x04,
            BinaryOp::Lt => 0x11,
            _ => 0x12,
        };
        let op = floats(self.function.ty(a), 0xc2).with(predicate);
        self.three(if self.has_masks { op.evex() } else { op }, false, to, a, b);
        to
    }

    fn compare_lanes(&mut self, op: BinaryOp, to: Register, a: Value, b: Value) {
        use BinaryOp::*;
        let ty = self.function.ty(a);
        let is_long = ty.dtype.size() == 8;
        match op {
            _ if ty.dtype.is_float() => _ = self.compare_floats(op, a, b, to),
            _ if self.has_masks => {
                let predicate =
                    [Eq, Lt, Le, Gt, Ne].iter().position(|&it| it == op).expect("a comparison");
                self.three(
                    opcode(3, 1, 0x1f).w(is_long).evex().with(predicate as u8),
                    false,
                    to,
                    a,
                    b,
                );
            }
            Eq | Ne => self.three(integers(Eq, is_long), true, to, a, b),
            Lt => self.three(greater(is_long), false, to, b, a),
            _ => self.three(greater(is_long), false, to, a, b),
        }
        if !self.has_masks && !ty.dtype.is_float() && matches!(op, Ne | Le) {
            self.invert(to, to, self.width(ty));
        }
        if !self.has_masks && self.width(ty) == 16 {
            self.a.vector(SIGN_EXTEND, 32, to, 0, Operand::Register(to));
        }
    }

    /// A register with a mask that suits vectors of `ty`. It is the second spare one, or the mask's own.
    pub(super) fn mask_for(&mut self, ty: Type, mask: Value) -> Register {
        if self.has_masks {
            return self.register(mask, SPARE_MASKS[1]);
        } else if self.width(ty) == 32 {
            return self.register(mask, SPARE[1]);
        }
        self.low_halves(SPARE[1], mask);
        SPARE[1]
    }

    /// The low half of each of four lanes.
    fn low_halves(&mut self, to: Register, vector: Value) {
        let (order, from) = (self.lanes(32, 4, |at| 2 * at as u64 % 8), self.operand(vector));
        self.a.vector(super::places::LOAD_VECTOR, 32, SPARE[1], 0, order);
        self.a.vector(PERMUTE, 32, to, SPARE[1], from);
    }

    fn blend(&mut self, ty: Type, to: Register, mask: Register, yes: Value, no: Value) {
        let (is_long, bytes) = (ty.dtype.size() == 8, self.width(ty));
        let no = self.register(no, SPARE[0]);
        match (self.has_masks, self.operand(yes)) {
            (true, _) => {
                let yes = self.whole_operand(yes);
                self.a.vector(
                    opcode(2, 1, 0x64).w(is_long).masked(mask, false),
                    bytes,
                    to,
                    no,
                    yes,
                );
            }
            (false, yes) => self.a.vector(
                opcode(3, 1, 0x4a + u8::from(is_long)).with(mask << 4),
                bytes,
                to,
                no,
                yes,
            ),
        }
    }

    fn select(&mut self, ty: Type, to: Register, [condition, yes, no]: [Value; 3]) {
        let spare = [SPARE[1], SPARE_MASKS[1]][usize::from(self.has_masks)];
        let mask = match self.live.conditions.get(&condition).map(|test| (test.op, &test.args[..]))
        {
            _ if ty.is_vector() => self.mask_for(ty, condition),
            Some((Op::Binary(op), &[a, b])) if self.function.ty(a) == ty => {
                self.compare_floats(op, a, b, spare)
            }
            _ => {
                let when = self.flags(condition);
                self.set(RAX, when);
                self.mask_of_truth(spare, 16);
                spare
            }
        };
        self.blend(ty, to, mask, yes, no);
    }

    /// Turns the bool in `rax` into a mask register, or into the first lane of a vector.
    fn mask_of_truth(&mut self, to: Register, lanes: u16) {
        self.a.general(true, &[0xf7], 3, Operand::Register(RAX));
        let op = if self.has_masks { opcode(1, u8::from(lanes == 8), 0x92) } else { FROM_GENERAL };
        self.a.vector(op, 16, to, 0, Operand::Register(RAX));
    }

    fn splat(&mut self, ty: Type, to: Register, scalar: Value) {
        let from = match ty.dtype.core() {
            Core::Float32 | Core::Float64 => self.operand(scalar),
            Core::Bool => {
                self.fetch(RAX, scalar);
                self.mask_of_truth(to, ty.lanes);
                if self.has_masks {
                    return;
                }
                Operand::Register(to)
            }
            Core::Int32 | Core::Int64 => {
                let from = self.operand(scalar);
                self.a.vector(FROM_GENERAL, 16, to, 0, from);
                Operand::Register(to)
            }
        };
        let is_long = ty.dtype.size() == 8;
        self.a.vector(
            opcode(2, 1, 0x58 + u8::from(is_long)).long(is_long),
            self.width(ty),
            to,
            0,
            from,
        );
    }

    fn convert(&mut self, ty: Type, to: Register, x: Value) {
        let source = self.function.ty(x);
        let (is_long, bytes) = (source.dtype.size() == 8, self.width(ty).max(self.width(source)));
        if !ty.is_vector() {
            // The instruction would wait for the rest of its target.
            let from = self.operand(x);
            self.a.vector(XOR, 16, SPARE[1], SPARE[1], Operand::Register(SPARE[1]));
            let op = if source.dtype.is_float() {
                floats(source, 0x5a)
            } else {
                floats(ty, 0x2a).w(is_long)
            };
            return self.a.vector(op, 16, to, SPARE[1], from);
        }
        let op = match (source.dtype.core(), ty.dtype.core()) {
            (Core::Float32, Core::Float64) | (Core::Float64, Core::Float32) => floats(source, 0x5a),
            (Core::Int32, Core::Float32) => opcode(1, 0, 0x5b),
            (Core::Int32, Core::Float64) => opcode(1, 2, 0xe6),
            (Core::Int32, Core::Int64) => SIGN_EXTEND,
            (Core::Float32, Core::Int32) => opcode(1, 2, 0x5b),
            (Core::Float64, Core::Int32) => opcode(1, 1, 0xe6).long(true),
            (Core::Float32 | Core::Float64, Core::Int64) => opcode(1, 1, 0x7a).long(is_long).evex(),
            (Core::Int64, Core::Float32) => opcode(1, 0, 0x5b).long(true).evex(),
            (Core::Int64, Core::Float64) if self.has_masks => opcode(1, 2, 0xe6).long(true).evex(),
            (Core::Int64, Core::Float64) => return self.longs_to_floats(to, x),
            (Core::Int64, Core::Int32) if self.has_masks => {
                let from = self.register(x, SPARE[0]);
                return self.a.vector(
                    opcode(2, 2, 0x35).evex(),
                    bytes,
                    from,
                    0,
                    Operand::Register(to),
                );
            }
            (Core::Int64, Core::Int32) => return self.low_halves(to, x),
            (Core::Bool | Core::Int32 | Core::Int64 | Core::Float32 | Core::Float64, _) => {
                unreachable!("a cast from {source} to {ty} has been legalised")
            }
        };
        let from = self.operand(x);
        self.a.vector(op, bytes, to, 0, from);
    }

    /// Each half goes into the fraction of a power of two, so that only the last sum is rounded.
    fn longs_to_floats(&mut self, to: Register, x: Value) {
        let ([high, low, _], ty) = (SPARE, self.function.ty(x));
        let from = self.register(x, low);
        self.shift(RIGHT, 32, ty, high, from);
        let float = ty.of(DType::Float64);
        for (op, register, source, bits) in [
            (XOR, high, high, 0x4530_0000_8000_0000),
            (floats(float, 0x5c), high, high, 0x4530_0000_8010_0000),
            (AND, low, from, 0xffff_ffff),
            (OR, low, low, 0x4330_0000_0000_0000),
        ] {
            let constant = self.lanes(32, 8, |_| bits);
            self.a.vector(op, 32, register, source, constant);
        }
        self.a.vector(floats(float, 0x58), 32, to, high, Operand::Register(low));
    }
}
