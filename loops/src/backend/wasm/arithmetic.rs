//! The pure instructions that `legalize` leaves.

use netc_kernels::{BinaryOp, Core, DType, UnaryOp};
use smallvec::SmallVec;
use wasm_encoder::{Encode, Instruction, ValType};

use super::Translator;
use super::values::{Operand, share};
use crate::ir::{Basic, Instr, Op, Type};

type Simple = Instruction<'static>;

/// Of four instructions: for a scalar of 32 and of 64 bits, and for vectors of those.
fn pick(ty: Type, choices: [Simple; 4]) -> Simple {
    choices[2 * usize::from(ty.is_vector()) + usize::from(ty.dtype.size() == 8)].clone()
}

fn unary(op: UnaryOp, ty: Type) -> Option<Simple> {
    use Instruction::*;
    let choices = match op {
        UnaryOp::Not if ty.dtype == DType::Bool => [I32Eqz, I32Eqz, V128Not, V128Not],
        UnaryOp::Sqrt => [F32Sqrt, F64Sqrt, F32x4Sqrt, F64x2Sqrt],
        UnaryOp::Floor => [F32Floor, F64Floor, F32x4Floor, F64x2Floor],
        UnaryOp::Ceil => [F32Ceil, F64Ceil, F32x4Ceil, F64x2Ceil],
        UnaryOp::Round => [F32Nearest, F64Nearest, F32x4Nearest, F64x2Nearest],
        _ => return None,
    };
    Some(pick(ty, choices))
}

fn binary(op: BinaryOp, ty: Type) -> Option<Simple> {
    use {BinaryOp::*, Instruction::*};
    let choices = match (op, ty.dtype.is_float()) {
        (And, false) => [I32And, I64And, V128And, V128And],
        (Or, false) => [I32Or, I64Or, V128Or, V128Or],
        (Xor, false) => [I32Xor, I64Xor, V128Xor, V128Xor],
        _ if ty.dtype == DType::Bool => return None,
        (Add, false) => [I32Add, I64Add, I32x4Add, I64x2Add],
        (Sub, false) => [I32Sub, I64Sub, I32x4Sub, I64x2Sub],
        (Mul, false) => [I32Mul, I64Mul, I32x4Mul, I64x2Mul],
        (Eq, false) => [I32Eq, I64Eq, I32x4Eq, I64x2Eq],
        (Ne, false) => [I32Ne, I64Ne, I32x4Ne, I64x2Ne],
        (Lt, false) => [I32LtS, I64LtS, I32x4LtS, I64x2LtS],
        (Le, false) => [I32LeS, I64LeS, I32x4LeS, I64x2LeS],
        (Add, true) => [F32Add, F64Add, F32x4Add, F64x2Add],
        (Sub, true) => [F32Sub, F64Sub, F32x4Sub, F64x2Sub],
        (Mul, true) => [F32Mul, F64Mul, F32x4Mul, F64x2Mul],
        (Div, true) => [F32Div, F64Div, F32x4Div, F64x2Div],
        (Eq, true) => [F32Eq, F64Eq, F32x4Eq, F64x2Eq],
        (Ne, true) => [F32Ne, F64Ne, F32x4Ne, F64x2Ne],
        (Lt, true) => [F32Lt, F64Lt, F32x4Lt, F64x2Lt],
        (Le, true) => [F32Le, F64Le, F32x4Le, F64x2Le],
        _ => return None,
    };
    Some(pick(ty, choices))
}

fn cast_scalar(from: DType, to: DType) -> Simple {
    use {Core::*, Instruction::*};
    match (from.core(), to.core()) {
        (Bool | Int32, Int64) => I64ExtendI32S,
        (Int64, Int32) => I32WrapI64,
        (Bool | Int32, Float32) => F32ConvertI32S,
        (Bool | Int32, Float64) => F64ConvertI32S,
        (Int64, Float32) => F32ConvertI64S,
        (Int64, Float64) => F64ConvertI64S,
        (Float32, Int32) => I32TruncSatF32S,
        (Float32, Int64) => I64TruncSatF32S,
        (Float64, Int32) => I32TruncSatF64S,
        (Float64, Int64) => I64TruncSatF64S,
        (Float32, Float64) => F64PromoteF32,
        (Float64, Float32) => F32DemoteF64,
        (Bool, Bool | Int32) | (Int32, Int32) | (Int64, Int64) => Nop,
        (Float32, Float32) | (Float64, Float64) => Nop,
        (Int32 | Int64 | Float32 | Float64, Bool) => unreachable!("it has become a comparison"),
    }
}

/// The integers that are as wide.
fn as_integers(ty: Type) -> Type {
    ty.of(if ty.dtype.size() == 8 { DType::Int64 } else { DType::Int32 })
}

impl Translator<'_> {
    fn emit(&mut self, instruction: Simple) -> &mut Self {
        instruction.encode(&mut self.bytes);
        self
    }

    /// For an operation that every processor has.
    fn apply(&mut self, op: BinaryOp, ty: Type) -> &mut Self {
        self.emit(binary(op, ty).expect("it has an instruction"))
    }

    /// Leaves the result on the stack.
    pub(super) fn pure(&mut self, instr: &Instr) {
        let (x, result) = (instr.args[0], self.function.ty(instr.outs[0]));
        let (ty, args) = (self.function.ty(x), instr.args.iter().map(|&it| Operand::Whole(it)));
        let args = SmallVec::<[_; 4]>::from_iter(args);
        let known = instr.args.get(1).and_then(|&second| self.function.known(second));
        let is_short = |count: i64| (0..8 * ty.dtype.size() as i64).contains(&count);
        match (instr.op, known) {
            (Op::Binary(BinaryOp::Shl), Some(count)) if is_short(count) => {
                self.basic(Basic::Left(count as u8), ty, result, &args)
            }
            (Op::Binary(BinaryOp::Shr), Some(count)) if is_short(count) => {
                self.basic(Basic::RightSigned(count as u8), ty, result, &args)
            }
            (Op::Splat(_) | Op::Pack, _) => {
                self.pack(result, args.len() as u16, |t, lane| _ = t.push(args[usize::from(lane)]))
            }
            (Op::Extract, Some(lane)) => _ = self.push(Operand::Lane(x, lane as u16 % ty.lanes)),
            (Op::Extract, None) => self.lane_at(x, instr.args[1]),
            (Op::Swap(distance), _) => {
                self.get(x).shuffle(|at| at ^ (usize::from(distance) * share(ty)));
            }
            (Op::Any, _) => _ = self.get(x).ins().v128_any_true(),
            (Op::First, _) => {
                let mut ins = self.get(x).ins();
                if ty.lanes == 2 {
                    ins.i64x2_bitmask()
                } else {
                    ins.i32x4_bitmask()
                };
                ins.i32_ctz().i32_const(i32::from(ty.lanes) - 1).i32_and().i64_extend_i32_u();
            }
            (op, _) => self.lanewise(op, ty, result, &args),
        }
    }

    /// `ty` is that of the first operand.
    fn lanewise(&mut self, op: Op, ty: Type, result: Type, args: &[Operand]) {
        if self.instruction(op, ty, result, args).is_some() {
            return;
        }
        if !ty.is_vector() {
            return self.call_library(op, ty, result, args);
        }
        self.pack(result, ty.lanes, |t, lane| {
            let scalars = SmallVec::<[_; 4]>::from_iter(args.iter().map(|&arg| match arg {
                Operand::Whole(vector) | Operand::Lane(vector, _) => Operand::Lane(vector, lane),
            }));
            t.lanewise(op, Type::scalar(ty.dtype), Type::scalar(result.dtype), &scalars);
        });
    }

    /// Writes nothing unless there is a way to do all lanes at once.
    fn instruction(&mut self, op: Op, ty: Type, result: Type, args: &[Operand]) -> Option<()> {
        use {BinaryOp::*, Instruction::*};
        let (x, y) = (args[0], args[args.len() - 1]);
        let choose = if ty.is_vector() { V128Bitselect } else { Select };
        match op {
            Op::Unary(op) => {
                let instruction = unary(op, ty)?;
                self.push(x).emit(instruction);
            }
            Op::Lesser if ty.is_vector() => {
                self.push(y).push(x).emit(pick(ty, [Nop, Nop, F32x4PMin, F64x2PMin]));
            }
            Op::Greater if ty.is_vector() => {
                self.push(y).push(x).emit(pick(ty, [Nop, Nop, F32x4PMax, F64x2PMax]));
            }
            Op::Lesser | Op::Greater | Op::Binary(Min | Max) if ty.dtype != DType::Bool => {
                let [low, high] =
                    if let Op::Lesser | Op::Binary(Min) = op { [x, y] } else { [y, x] };
                self.push(x).push(y).push(low).push(high).apply(Lt, ty).emit(choose);
            }
            Op::Binary(op @ (Shl | Shr)) if !ty.is_vector() => self.shift(op, ty, x, y),
            Op::Binary(op) => {
                let instruction = binary(op, ty)?;
                self.push(x).push(y).emit(instruction);
            }
            Op::Cast(to) if ty.is_vector() => self.cast_vector(x, ty, to)?,
            Op::Cast(to) => _ = self.push(x).emit(cast_scalar(ty.dtype, to)),
            Op::Select => _ = self.push(args[1]).push(y).push(x).emit(choose),
            Op::Fma => _ = self.push(x).push(args[1]).apply(Mul, ty).push(y).apply(Add, ty),
            Op::Basic(op) => self.basic(op, ty, result, args),
            _ => unreachable!("{op} does not work lane by lane"),
        }
        Some(())
    }

    /// An integer of the width of `ty`, or one that counts the bits of a vector's shift.
    fn count(&mut self, ty: Type, count: i32) -> &mut Self {
        use Instruction::{I32Const, I64Const};
        self.emit(if ty == Type::INT { I64Const(count.into()) } else { I32Const(count) })
    }

    /// The instructions take a count modulo the width.
    fn shift(&mut self, op: BinaryOp, ty: Type, x: Operand, count: Operand) {
        use Instruction::*;
        let width = 8 * ty.dtype.size() as i32;
        if op == BinaryOp::Shl {
            self.push(x).push(count).emit(pick(ty, [I32Shl, I64Shl, Nop, Nop])).count(ty, 0);
        } else {
            let right = pick(ty, [I32ShrS, I64ShrS, Nop, Nop]);
            self.push(x).push(count).emit(right.clone()).push(x).count(ty, width - 1).emit(right);
        }
        self.push(count).count(ty, width).emit(pick(ty, [I32LtU, I64LtU, Nop, Nop])).emit(Select);
    }

    fn basic(&mut self, op: Basic, ty: Type, result: Type, args: &[Operand]) {
        use Instruction::*;
        let (x, y, ints) = (args[0], args[args.len() - 1], as_integers(ty));
        let push_bits = |t: &mut Self, operand| {
            t.push(operand);
            if ty.dtype.is_float() {
                t.emit(pick(ty, [I32ReinterpretF32, I64ReinterpretF64, Nop, Nop]));
            }
        };
        let shift = |t: &mut Self, count: u8, choices| {
            push_bits(t, x);
            t.count(ints, count.into()).emit(pick(ints, choices));
        };
        match op {
            Basic::Bits(op) => {
                [x, y].into_iter().for_each(|operand| push_bits(self, operand));
                self.apply(op, ints);
            }
            Basic::Left(count) => shift(self, count, [I32Shl, I64Shl, I32x4Shl, I64x2Shl]),
            Basic::Right(count) => shift(self, count, [I32ShrU, I64ShrU, I32x4ShrU, I64x2ShrU]),
            Basic::RightSigned(count) => {
                shift(self, count, [I32ShrS, I64ShrS, I32x4ShrS, I64x2ShrS])
            }
            Basic::Reinterpret(_) => push_bits(self, x),
            Basic::MulHigh => self.multiply_high(x, y),
            Basic::Quotient => {
                // It runs before the divisor is tested, and must not trap.
                self.push(x).push(y).count(ty, 1).push(y).count(ty, 0);
                self.ins().i64_gt_s().select().i64_div_s();
            }
            Basic::Truncate(_) => unreachable!("these casts saturate"),
        }
        if result.dtype.is_float() {
            self.emit(pick(result, [F32ReinterpretI32, F64ReinterpretI64, Nop, Nop]));
        }
    }

    /// The high word of an unsigned product, from the halves of its factors.
    fn multiply_high(&mut self, x: Operand, y: Operand) {
        let product = |t: &mut Self, are_high: [bool; 2]| {
            for (operand, is_high) in [x, y].into_iter().zip(are_high) {
                let mut ins = t.push(operand).ins();
                match is_high {
                    true => ins.i64_const(32).i64_shr_u(),
                    false => ins.i64_const(u32::MAX.into()).i64_and(),
                };
            }
            t.ins().i64_mul();
        };
        let middle = self.locals.take(ValType::I64);
        product(self, [false, false]);
        self.ins().i64_const(32).i64_shr_u();
        product(self, [true, false]);
        self.ins().i64_add().local_tee(middle).i64_const(u32::MAX.into()).i64_and();
        product(self, [false, true]);
        self.ins().i64_add().i64_const(32).i64_shr_u();
        self.ins().local_get(middle).i64_const(32).i64_shr_u().i64_add();
        product(self, [true, true]);
        self.ins().i64_add();
        self.locals.release(middle);
    }

    fn cast_vector(&mut self, x: Operand, ty: Type, to: DType) -> Option<()> {
        use {Core::*, Instruction::*};
        match (ty.dtype.core(), to.core()) {
            (Int32, Int64) => self.push(x).emit(I32Const(32)).emit(I64x2ShrS),
            (Int64, Int32) => self.push(x).shuffle(|at| at & !4),
            (Int32, Float32) => self.push(x).emit(F32x4ConvertI32x4S),
            (Int32, Float64) => self.push(x).squeeze(ty).emit(F64x2ConvertLowI32x4S),
            (Float32, Int32) => self.push(x).emit(I32x4TruncSatF32x4S),
            (Float32, Float64) => self.push(x).squeeze(ty).emit(F64x2PromoteLowF32x4),
            (Float64, Float32) => self.push(x).emit(F32x4DemoteF64x2Zero).spread(ty.of(to)),
            _ => return None,
        };
        Some(())
    }
}
