//! The pure instructions that `legalize` leaves.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F32X4, F64X2, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, Signature};
use netc_kernels::{BinaryOp, Core, DType, UnaryOp};

use super::values::{register_type, share};
use super::{Registers, Translator};
use crate::ir::{Basic, Instr, Op, Type};

impl Translator<'_> {
    pub(super) fn pure(&mut self, instr: &Instr) -> clif::Value {
        let (ty, result) = (self.function.ty(instr.args[0]), self.function.ty(instr.outs[0]));
        let width = 8 * ty.dtype.size() as i64;
        let known = instr.args.get(1).and_then(|&second| self.function.known(second));
        let args = self.all(&instr.args);
        let x = args[0];
        match (instr.op, known) {
            (Op::Binary(BinaryOp::Shl), Some(count @ 0..)) if count < width => {
                self.c.ins().ishl_imm_u(x, count)
            }
            (Op::Binary(BinaryOp::Shr), Some(count @ 0..)) if count < width => {
                self.c.ins().sshr_imm_u(x, count)
            }
            (Op::Splat(_) | Op::Pack, _) => self.pack(&args, result),
            (Op::Extract, Some(lane)) => self.lane(x, ty, lane as u16 % ty.lanes),
            (Op::Extract, None) => self.lane_at(x, ty, args[1]),
            (Op::Swap(distance), _) => {
                self.shuffle(x, register_type(ty), |at| at ^ (usize::from(distance) * share(ty)))
            }
            (Op::Any, _) => self.c.ins().vany_true(x),
            (Op::First, _) => {
                let bits = self.c.ins().vhigh_bits(I32, x);
                let first = self.c.ins().ctz(bits);
                let first = self.c.ins().band_imm_u(first, i64::from(ty.lanes - 1));
                self.c.ins().uextend(I64, first)
            }
            (op, _) => self.lanewise(op, ty, result, &args),
        }
    }

    /// `ty` is that of the first operand.
    fn lanewise(&mut self, op: Op, ty: Type, result: Type, args: &[clif::Value]) -> clif::Value {
        if let Some(out) = self.instruction(op, ty, args) {
            return self.view(out, register_type(result));
        }
        if !ty.is_vector() {
            return self.call_library(op, ty.dtype, args);
        }
        let of_lane = |lane| {
            let scalars: Registers = args.iter().map(|&arg| self.lane(arg, ty, lane)).collect();
            self.lanewise(op, Type::scalar(ty.dtype), Type::scalar(result.dtype), &scalars)
        };
        let lanes: Registers = (0..ty.lanes).map(of_lane).collect();
        self.pack(&lanes, result)
    }

    /// The bits of the result, if the processor can do all lanes at once.
    fn instruction(&mut self, op: Op, ty: Type, args: &[clif::Value]) -> Option<clif::Value> {
        let (x, y) = (args[0], args[args.len() - 1]);
        Some(match op {
            Op::Unary(UnaryOp::Not) if ty == Type::BOOL => self.c.ins().bxor_imm_u(x, 1),
            Op::Unary(UnaryOp::Not) => self.c.ins().bnot(x),
            Op::Unary(UnaryOp::Sqrt) => self.c.ins().sqrt(x),
            Op::Unary(UnaryOp::Floor) => self.c.ins().floor(x),
            Op::Unary(UnaryOp::Ceil) => self.c.ins().ceil(x),
            Op::Unary(UnaryOp::Round) => self.c.ins().nearest(x),
            Op::Unary(_) => return None,
            Op::Binary(op) => match ty.dtype.core() {
                Core::Float32 | Core::Float64 => self.of_floats(op, x, y)?,
                Core::Bool if ty.is_vector() && op.is_comparison() => return None,
                Core::Bool | Core::Int32 | Core::Int64 => self.of_integers(op, x, y)?,
            },
            Op::Cast(to) if ty.is_vector() => self.cast_vector(x, ty, to)?,
            Op::Cast(to) => self.cast_scalar(x, ty.dtype, to),
            Op::Select => self.select(x, args[1], y),
            Op::Lesser | Op::Greater => {
                let (low, high) = if op == Op::Lesser { (x, y) } else { (y, x) };
                let is_first = self.c.ins().fcmp(FloatCC::LessThan, low, high);
                self.select(is_first, x, y)
            }
            Op::Fma if self.isa.has_native_fma() => self.c.ins().fma(x, args[1], y),
            Op::Fma if ty.is_vector() => return None,
            Op::Fma => self.call_fma(args),
            Op::Basic(op) => self.basic(op, x, y),
            _ => unreachable!("{op} does not work lane by lane"),
        })
    }

    fn select(&mut self, condition: clif::Value, yes: clif::Value, no: clif::Value) -> clif::Value {
        if !self.type_of(condition).is_vector() {
            return self.c.ins().select(condition, yes, no);
        }
        let mask = self.view(condition, self.type_of(yes));
        self.c.ins().bitselect(mask, yes, no)
    }

    fn of_floats(&mut self, op: BinaryOp, x: clif::Value, y: clif::Value) -> Option<clif::Value> {
        let ins = self.c.ins();
        Some(match op {
            BinaryOp::Add => ins.fadd(x, y),
            BinaryOp::Sub => ins.fsub(x, y),
            BinaryOp::Mul => ins.fmul(x, y),
            BinaryOp::Div => ins.fdiv(x, y),
            BinaryOp::Eq => ins.fcmp(FloatCC::Equal, x, y),
            BinaryOp::Ne => ins.fcmp(FloatCC::NotEqual, x, y),
            BinaryOp::Lt => ins.fcmp(FloatCC::LessThan, x, y),
            BinaryOp::Le => ins.fcmp(FloatCC::LessThanOrEqual, x, y),
            _ => return None,
        })
    }

    fn of_integers(&mut self, op: BinaryOp, x: clif::Value, y: clif::Value) -> Option<clif::Value> {
        let ty = self.type_of(x);
        let ins = self.c.ins();
        Some(match op {
            BinaryOp::Add => ins.iadd(x, y),
            BinaryOp::Sub => ins.isub(x, y),
            BinaryOp::Mul => ins.imul(x, y),
            BinaryOp::And => ins.band(x, y),
            BinaryOp::Or => ins.bor(x, y),
            BinaryOp::Xor => ins.bxor(x, y),
            BinaryOp::Max => ins.smax(x, y),
            BinaryOp::Min => ins.smin(x, y),
            BinaryOp::Eq => ins.icmp(IntCC::Equal, x, y),
            BinaryOp::Ne => ins.icmp(IntCC::NotEqual, x, y),
            BinaryOp::Lt => ins.icmp(IntCC::SignedLessThan, x, y),
            BinaryOp::Le => ins.icmp(IntCC::SignedLessThanOrEqual, x, y),
            // Cranelift takes a count modulo the width, and has one for all lanes.
            BinaryOp::Shl if !ty.is_vector() => {
                let (shifted, zero) = (ins.ishl(x, y), self.c.ins().iconst(ty, 0));
                let fits =
                    self.c.ins().icmp_imm_u(IntCC::UnsignedLessThan, y, i64::from(ty.bits()));
                self.c.ins().select(fits, shifted, zero)
            }
            BinaryOp::Shr if !ty.is_vector() => {
                let most = ins.iconst(ty, i64::from(ty.bits() - 1));
                let count = self.c.ins().umin(y, most);
                self.c.ins().sshr(x, count)
            }
            _ => return None,
        })
    }

    fn basic(&mut self, op: Basic, x: clif::Value, y: clif::Value) -> clif::Value {
        // These two spare a scalar float the trip to a general register.
        match op {
            Basic::Bits(BinaryOp::And) => return self.c.ins().band(x, y),
            Basic::Bits(BinaryOp::Xor) => return self.c.ins().bxor(x, y),
            _ => {}
        }
        let [x, y] = [x, y].map(|operand| self.view(operand, self.type_of(operand).as_int()));
        match op {
            Basic::Bits(op) => self.of_integers(op, x, y).expect("it is a sum or a difference"),
            Basic::Left(count) => self.c.ins().ishl_imm_u(x, i64::from(count)),
            Basic::Right(count) => self.c.ins().ushr_imm_u(x, i64::from(count)),
            Basic::RightSigned(count) => self.c.ins().sshr_imm_u(x, i64::from(count)),
            Basic::Reinterpret(_) => x,
            Basic::MulHigh => self.c.ins().umulhi(x, y),
            Basic::Quotient => {
                // It runs before the divisor is tested, and must not trap.
                let one = self.int(1);
                let divisor = self.c.ins().smax(y, one);
                self.c.ins().sdiv(x, divisor)
            }
            Basic::Truncate(_) => unreachable!("Cranelift's casts saturate"),
        }
    }

    fn cast_scalar(&mut self, x: clif::Value, from: DType, to: DType) -> clif::Value {
        use Core::*;
        let (ins, result) = (self.c.ins(), register_type(Type::scalar(to)));
        match (from.core(), to.core()) {
            (Bool, Bool)
            | (Int32, Int32)
            | (Int64, Int64)
            | (Float32, Float32)
            | (Float64, Float64) => x,
            (Bool, Int32 | Int64) => ins.uextend(result, x),
            (Int32, Int64) => ins.sextend(result, x),
            (Int64, Int32) => ins.ireduce(result, x),
            (Bool | Int32 | Int64, Float32 | Float64) => ins.fcvt_from_sint(result, x),
            (Float32 | Float64, Int32 | Int64) => ins.fcvt_to_sint_sat(result, x),
            (Float32, Float64) => ins.fpromote(result, x),
            (Float64, Float32) => ins.fdemote(result, x),
            (Int32 | Int64, Bool) => ins.icmp_imm_u(IntCC::NotEqual, x, 0),
            (Float32 | Float64, Bool) => unreachable!("it has become a comparison"),
        }
    }

    fn cast_vector(&mut self, x: clif::Value, ty: Type, to: DType) -> Option<clif::Value> {
        use Core::*;
        Some(match (ty.dtype.core(), to.core()) {
            (Bool, Bool)
            | (Int32, Int32)
            | (Int64, Int64)
            | (Float32, Float32)
            | (Float64, Float64) => x,
            (Int32, Int64) => {
                let doubled = self.view(x, I64X2);
                self.c.ins().sshr_imm_u(doubled, 32)
            }
            (Int64, Int32) => self.shuffle(x, I32X4, |at| at & !4),
            (Int32, Float32) => self.c.ins().fcvt_from_sint(F32X4, x),
            (Int32, Float64) => {
                let packed = self.squeeze(x, ty, I32X4);
                let long = self.c.ins().swiden_low(packed);
                self.c.ins().fcvt_from_sint(F64X2, long)
            }
            (Int64, Float64) => self.c.ins().fcvt_from_sint(F64X2, x),
            (Float32, Int32) => self.c.ins().fcvt_to_sint_sat(I32X4, x),
            (Float64, Int64) if cfg!(target_arch = "aarch64") => {
                self.c.ins().fcvt_to_sint_sat(I64X2, x)
            }
            (Float32, Float64) => {
                let packed = self.squeeze(x, ty, F32X4);
                self.c.ins().fvpromote_low(packed)
            }
            (Float64, Float32) => {
                let packed = self.c.ins().fvdemote(x);
                self.spread(packed, ty.of(to), F32X4)
            }
            (Int64, Float32) | (Float32, Int64) | (Float64, Int32 | Int64) => return None,
            (Bool, Int32 | Int64 | Float32 | Float64)
            | (Int32 | Int64 | Float32 | Float64, Bool) => {
                return None;
            }
        })
    }

    /// Cranelift would call a function by name, which takes a relocation.
    fn call_fma(&mut self, args: &[clif::Value]) -> clif::Value {
        extern "C" fn single(a: f32, b: f32, c: f32) -> f32 {
            a.mul_add(b, c)
        }
        extern "C" fn double(a: f64, b: f64, c: f64) -> f64 {
            a.mul_add(b, c)
        }
        let ty = self.type_of(args[0]);
        let signature = self.c.func.import_signature(Signature {
            params: vec![AbiParam::new(ty); 3],
            returns: vec![AbiParam::new(ty)],
            call_conv: self.isa.default_call_conv(),
        });
        let callee = if ty == F32 { single as *const () } else { double as *const () };
        let callee = self.int(callee as i64);
        let call = self.c.ins().call_indirect(signature, callee, args);
        self.c.func.dfg.first_result(call)
    }
}
