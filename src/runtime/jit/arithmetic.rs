//! Scalar operations. Each gives the bits that `kernels::scalar` does, or calls it.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F32X4, F64, F64X2, I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};

use super::translate::{Translator, type_of};
use crate::kernels::{BinaryOp, Bits, UnaryOp};
use crate::runtime::plan::{Scalar, Step};

#[allow(improper_ctypes_definitions, reason = "native code only passes the pointer on")]
extern "C" fn apply_unary(run: fn(Bits) -> Bits, a: Bits) -> Bits {
    run(a)
}

#[allow(improper_ctypes_definitions, reason = "native code only passes the pointer on")]
extern "C" fn apply_binary(run: fn(Bits, Bits) -> Bits, a: Bits, b: Bits) -> Bits {
    run(a, b)
}

impl Translator<'_, '_> {
    pub fn scalar_step(&mut self, at: usize) {
        let (to, value) = match self.plan.steps[at] {
            Step::Move { to, from } => (to, self.read(from)),
            Step::Select { to, condition, a, b } => {
                let [condition, a, b] = [condition, a, b].map(|scalar| self.read(scalar));
                (to, self.select(condition, a, b))
            }
            Step::Cast { to, a, .. } => {
                let a = self.read(a);
                (to, self.cast(a, type_of(self.plan.dtype(to))))
            }
            Step::Unary { op, run, to, a } => {
                let a = self.read(a);
                let inline = self.unary(op, a);
                (
                    to,
                    inline.unwrap_or_else(|| {
                        self.apply(apply_unary as *const (), run as *const (), &[a], to)
                    }),
                )
            }
            Step::Binary { op, run, checked, to, a, b } => {
                let (known, [a, b]) = (
                    [a, b].map(|scalar| self.constant(scalar)),
                    [a, b].map(|scalar| self.read(scalar)),
                );
                if checked {
                    let test = if op == BinaryOp::Pow {
                        IntCC::SignedGreaterThanOrEqual
                    } else {
                        IntCC::NotEqual
                    };
                    let allowed = self.b.ins().icmp_imm_s(test, b, 0);
                    self.guard(allowed, at);
                }
                let inline = match self.value_type(a).is_float() {
                    true => self.float_binary(op, a, b),
                    false => self.integer_binary(op, a, b, known),
                };
                (
                    to,
                    inline.unwrap_or_else(|| {
                        self.apply(apply_binary as *const (), run as *const (), &[a, b], to)
                    }),
                )
            }
            _ => unreachable!("not a step on scalars"),
        };
        self.write(to, value);
    }

    /// The cost of doing a step whose result may not be wanted, if that is safe and quick.
    pub fn speculation_cost(&self, step: &Step) -> Option<usize> {
        use BinaryOp::{Atan2, Div, FloorDiv, Mod, Pow, Rem};
        match *step {
            Step::Move { .. } | Step::Jump(_) | Step::Check { .. } => Some(0),
            Step::Binary { op: Div | Rem | FloorDiv | Mod | Pow | Atan2, .. } => None,
            Step::Binary { .. } | Step::Select { .. } | Step::If { .. } => Some(1),
            Step::Unary {
                op: UnaryOp::Neg | UnaryOp::Abs | UnaryOp::Not | UnaryOp::Relu, ..
            } => Some(1),
            Step::Cast { .. } => Some(2),
            _ => None,
        }
    }

    /// Never branches, which a select of floats may.
    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Value {
        let of = self.value_type(a);
        if of.is_int() {
            return self.b.ins().select(condition, a, b);
        }
        let [a, b] = [a, b].map(|value| self.reinterpret(of.as_int(), value));
        let bits = self.b.ins().select(condition, a, b);
        self.reinterpret(of, bits)
    }

    pub fn sum(&mut self, a: Value, b: Value) -> Value {
        match self.value_type(a) {
            I8 => self.b.ins().bor(a, b),
            F32 | F64 => self.b.ins().fadd(a, b),
            _ => self.b.ins().iadd(a, b),
        }
    }

    pub fn value_type(&self, value: Value) -> Type {
        self.b.func.dfg.value_type(value)
    }

    fn number(&mut self, of: Type, number: i8) -> Value {
        match of {
            F32 => self.b.ins().f32const(f32::from(number)),
            F64 => self.b.ins().f64const(f64::from(number)),
            _ => self.integer(of, number.into()),
        }
    }

    fn apply(&mut self, shim: *const (), run: *const (), operands: &[Value], to: Scalar) -> Value {
        let mut arguments = vec![self.b.ins().iconst(I64, run as i64)];
        arguments.extend(operands.iter().map(|&operand| self.encode(operand)));
        let word = self.call(shim, &arguments, 1).expect("one result");
        self.decode(self.plan.dtype(to), word)
    }

    fn cast(&mut self, a: Value, to: Type) -> Value {
        let from = self.value_type(a);
        let zero = self.number(from, 0);
        match (from, to) {
            _ if from == to => a,
            (F32 | F64, I8) => self.b.ins().fcmp(FloatCC::NotEqual, a, zero),
            (_, I8) => self.b.ins().icmp(IntCC::NotEqual, a, zero),
            (F32, F64) => self.b.ins().fpromote(to, a),
            (F64, F32) => self.b.ins().fdemote(to, a),
            (F32 | F64, _) => self.b.ins().fcvt_to_sint_sat(to, a),
            (I8, F32 | F64) => {
                let wide = self.b.ins().uextend(I32, a);
                self.b.ins().fcvt_from_sint(to, wide)
            }
            (_, F32 | F64) => self.b.ins().fcvt_from_sint(to, a),
            (I8, _) => self.b.ins().uextend(to, a),
            (I32, _) => self.b.ins().sextend(to, a),
            _ => self.b.ins().ireduce(to, a),
        }
    }

    fn unary(&mut self, op: UnaryOp, a: Value) -> Option<Value> {
        use UnaryOp::*;
        let of = self.value_type(a);
        let (zero, one) = (self.number(of, 0), self.number(of, 1));
        Some(match (op, of.is_float()) {
            (Not, _) if of == I8 => self.b.ins().icmp(IntCC::Equal, a, zero),
            (Not, _) => self.b.ins().bnot(a),
            (Neg, false) => self.b.ins().ineg(a),
            (Abs, false) => self.b.ins().iabs(a),
            (Relu, false) => self.b.ins().smax(a, zero),
            (Neg, true) => self.b.ins().fneg(a),
            (Abs, true) => self.b.ins().fabs(a),
            (Relu, true) => self.pick(a, zero, [zero, a]),
            (Sqrt, _) => self.b.ins().sqrt(a),
            (Rsqrt, _) => {
                let root = self.b.ins().sqrt(a);
                self.b.ins().fdiv(one, root)
            }
            (Floor, _) if self.target.can_round => self.b.ins().floor(a),
            (Ceil, _) if self.target.can_round => self.b.ins().ceil(a),
            (Round, _) if self.target.can_round => self.b.ins().nearest(a),
            _ => return None,
        })
    }

    /// The first choice if `a < b`. One instruction does that when the choices are `a` and `b`.
    fn pick(&mut self, a: Value, b: Value, [first, second]: [Value; 2]) -> Value {
        let less = self.b.ins().fcmp(FloatCC::LessThan, a, b);
        self.b.ins().select(less, first, second)
    }

    fn float_binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        use BinaryOp::*;
        Some(match op {
            Add => self.b.ins().fadd(a, b),
            Sub => self.b.ins().fsub(a, b),
            Mul => self.b.ins().fmul(a, b),
            Div => self.b.ins().fdiv(a, b),
            Eq => self.b.ins().fcmp(FloatCC::Equal, a, b),
            Ne => self.b.ins().fcmp(FloatCC::NotEqual, a, b),
            Lt => self.b.ins().fcmp(FloatCC::LessThan, a, b),
            Le => self.b.ins().fcmp(FloatCC::LessThanOrEqual, a, b),
            Gt => self.b.ins().fcmp(FloatCC::GreaterThan, a, b),
            Ge => self.b.ins().fcmp(FloatCC::GreaterThanOrEqual, a, b),
            Max | Min => {
                let extreme =
                    if op == Max { self.pick(b, a, [a, b]) } else { self.pick(a, b, [a, b]) };
                let is_nan = self.b.ins().fcmp(FloatCC::Unordered, a, a);
                self.b.ins().select(is_nan, a, extreme)
            }
            Chain => self.chain(a, b),
            _ => return None,
        })
    }

    /// Masks the product in a vector register, since a select of floats would take two jumps.
    fn chain(&mut self, a: Value, b: Value) -> Value {
        let (of, product) = (self.value_type(a), self.b.ins().fmul(a, b));
        let (vector, zero) = (if of == F32 { F32X4 } else { F64X2 }, self.number(of, 0));
        let [a, product] = [a, product].map(|value| self.b.ins().scalar_to_vector(vector, value));
        let zeros = self.b.ins().splat(vector, zero);
        let counts = self.b.ins().fcmp(FloatCC::NotEqual, a, zeros);
        let mask = self.reinterpret(vector, counts);
        let masked = self.b.ins().band(product, mask);
        self.b.ins().extractlane(masked, 0)
    }

    fn integer_binary(
        &mut self,
        op: BinaryOp,
        a: Value,
        b: Value,
        known: [Option<i64>; 2],
    ) -> Option<Value> {
        use BinaryOp::*;
        let of = self.value_type(a);
        let width = i64::from(of.bits());
        Some(match op {
            Add => self.b.ins().iadd(a, b),
            Sub => self.b.ins().isub(a, b),
            Mul => match (known, a, b) {
                // An address calculation does this in a third of a multiplication's time.
                ([Some(factor @ (3 | 5 | 9)), _], _, x)
                | ([_, Some(factor @ (3 | 5 | 9))], x, _) => {
                    let shifted = self.b.ins().ishl_imm_u(x, i64::from(factor.ilog2()));
                    self.b.ins().iadd(x, shifted)
                }
                _ => self.b.ins().imul(a, b),
            },
            And => self.b.ins().band(a, b),
            Or => self.b.ins().bor(a, b),
            Xor => self.b.ins().bxor(a, b),
            Max => self.b.ins().smax(a, b),
            Min => self.b.ins().smin(a, b),
            Eq => self.b.ins().icmp(IntCC::Equal, a, b),
            Ne => self.b.ins().icmp(IntCC::NotEqual, a, b),
            Lt => self.b.ins().icmp(IntCC::SignedLessThan, a, b),
            Le => self.b.ins().icmp(IntCC::SignedLessThanOrEqual, a, b),
            Gt => self.b.ins().icmp(IntCC::SignedGreaterThan, a, b),
            Ge => self.b.ins().icmp(IntCC::SignedGreaterThanOrEqual, a, b),
            Shl => {
                let (shifted, zero) = (self.b.ins().ishl(a, b), self.number(of, 0));
                let fits = self.b.ins().icmp_imm_u(IntCC::UnsignedLessThan, b, width);
                self.b.ins().select(fits, shifted, zero)
            }
            Shr if let Some(count) = known[1] => {
                self.b.ins().sshr_imm_u(a, (count as u64).min(width as u64 - 1) as i64)
            }
            Shr => {
                let most = self.integer(of, width - 1);
                let count = self.b.ins().umin(b, most);
                self.b.ins().sshr(a, count)
            }
            Div | Rem | FloorDiv | Mod => match known[1] {
                Some(1..) => self.divide_by_constant(op, a, b),
                _ => self.divide(op, a, b),
            },
            Pow if known[1] == Some(2) => self.b.ins().imul(a, a),
            Pow | Atan2 | Chain => return None,
        })
    }

    /// Cranelift turns these divisions by a positive constant into multiplications.
    fn divide_by_constant(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let quotient = if matches!(op, BinaryOp::Div | BinaryOp::Rem) {
            self.b.ins().sdiv(a, b)
        } else {
            // Below zero, the floor of `a / b` is `!(!a / b)`.
            let width = self.value_type(a).bits();
            let sign = self.b.ins().sshr_imm_u(a, i64::from(width - 1));
            let natural = self.b.ins().bxor(a, sign);
            let quotient = self.b.ins().sdiv(natural, b);
            self.b.ins().bxor(quotient, sign)
        };
        if matches!(op, BinaryOp::Div | BinaryOp::FloorDiv) {
            return quotient;
        }
        let product = self.b.ins().imul(quotient, b);
        self.b.ins().isub(a, product)
    }

    /// `b` is not zero. Small naturals take a way that is several times faster on some processors.
    fn divide(&mut self, op: BinaryOp, a: Value, b: Value) -> Value {
        let (of, wants_quotient) =
            (self.value_type(a), matches!(op, BinaryOp::Div | BinaryOp::FloorDiv));
        let (general, end) = (self.b.create_block(), self.b.create_block());
        let result = self.b.append_block_param(end, of);
        let both = self.b.ins().bor(a, b);
        let are_small =
            self.b.ins().icmp_imm_u(IntCC::UnsignedLessThanOrEqual, both, i64::from(i32::MAX));
        self.require(are_small, general);
        let [x, y] = [a, b].map(|value| self.cast(value, I32));
        let small = if wants_quotient { self.b.ins().udiv(x, y) } else { self.b.ins().urem(x, y) };
        let small = self.cast(small, of);
        self.b.ins().jump(end, &[small.into()]);

        self.resume(general);
        // Dividing the lowest integer by -1 would trap, where it should wrap.
        let (negates, one) = (self.b.ins().icmp_imm_s(IntCC::Equal, b, -1), self.number(of, 1));
        let (negated, divisor) = (self.b.ins().ineg(a), self.b.ins().select(negates, one, b));
        let quotient = self.b.ins().sdiv(a, divisor);
        let mut quotient = self.b.ins().select(negates, negated, quotient);
        let product = self.b.ins().imul(quotient, b);
        let mut rest = self.b.ins().isub(a, product);
        if matches!(op, BinaryOp::FloorDiv | BinaryOp::Mod) {
            let (signs, zero) = (self.b.ins().bxor(rest, b), self.number(of, 0));
            let differ = self.b.ins().sshr_imm_u(signs, i64::from(of.bits() - 1));
            let step = self.b.ins().select(rest, differ, zero);
            let correction = self.b.ins().band(step, b);
            (quotient, rest) =
                (self.b.ins().iadd(quotient, step), self.b.ins().iadd(rest, correction));
        }
        self.b.ins().jump(end, &[if wants_quotient { quotient } else { rest }.into()]);
        self.resume(end);
        result
    }
}
