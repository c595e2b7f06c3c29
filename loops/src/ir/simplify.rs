//! Constant folding and algebra, for the builder.

use netc_kernels::{BinaryOp, Bits, DType, UnaryOp, scalar};

use super::{Builder, Definition, Interval, Linear, Op, Type, Value};

impl Builder {
    /// An older or a simpler value that equals `op` on `args`, which is of type `ty`.
    pub(super) fn simplify(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Value> {
        if let Some(bits) = self.folded(op, args) {
            return Some(self.constant_of(ty, Definition::Constant(bits)));
        }
        match (op, args) {
            (Op::Binary(op), &[a, b]) => self.simplify_binary(op, a, b, ty),
            (Op::Select, &[condition, a, b]) => self.simplify_select(condition, a, b),
            (Op::Unary(UnaryOp::Not), &[x]) => match self.definition(x) {
                Definition::Pure(inner, [y, ..]) if inner == op => Some(y),
                Definition::Pure(Op::Binary(test), [a, b, _]) if !self.dtype(a).is_float() => {
                    opposite(test).map(|test| self.binary(test, a, b))
                }
                _ => None,
            },
            (Op::Unary(UnaryOp::Neg), &[x]) if ty.dtype.is_int() => {
                let zero = self.number(ty, 0.0);
                Some(self.sub(zero, x))
            }
            (Op::Cast(to), &[x]) if self.dtype(x) == to => Some(x),
            (Op::Cast(to), &[x]) => match self.definition(x) {
                Definition::Pure(Op::Cast(by), [y, ..])
                    if by.is_int()
                        && !self.dtype(y).is_float()
                        && ![by, self.dtype(y)].contains(&DType::UInt64)
                        && self.interval(y).is_within(Interval::of(by)) =>
                {
                    Some(self.cast(y, to))
                }
                _ => None,
            },
            (Op::Extract | Op::Any, &[x, ..]) => match self.definition(x) {
                Definition::Pure(Op::Splat(_), [y, ..]) => Some(y),
                _ => None,
            },
            _ => None,
        }
    }

    fn folded(&self, op: Op, args: &[Value]) -> Option<Bits> {
        let (a, dtype) = (self.bits(args[0])?, self.dtype(args[0]));
        Some(match op {
            Op::Unary(op) => scalar::unary(op, dtype)(a),
            Op::Binary(op) => scalar::binary(op, dtype)(a, self.bits(args[1])?),
            Op::Cast(to) => scalar::cast(dtype, to)(a),
            Op::Splat(_) | Op::Swap(_) | Op::Extract | Op::Any => a,
            _ => return None,
        })
    }

    /// The result as a sum, if it is an int64 that is one.
    pub(super) fn linear_result(&self, op: Op, args: &[Value], ty: Type) -> Option<Linear> {
        let (Op::Binary(op), Type::INT, &[a, b]) = (op, ty, args) else { return None };
        match op {
            BinaryOp::Add => self.form(a).plus(1, &self.form(b)),
            BinaryOp::Sub => self.form(a).minus(&self.form(b)),
            BinaryOp::Mul => Linear::default().plus(self.known(b)?, &self.form(a)),
            _ => None,
        }
    }

    /// Leaves a constant on the right, and only `Lt` and `Le` among the orderings.
    fn simplify_binary(&mut self, op: BinaryOp, a: Value, b: Value, ty: Type) -> Option<Value> {
        use BinaryOp::*;
        let dtype = self.dtype(a);
        let commutes = matches!(op, Add | Mul | And | Or | Xor | Eq | Ne)
            || matches!(op, Max | Min) && !dtype.is_float();
        let is_backward = match (self.is_constant(a), self.is_constant(b)) {
            (true, false) => true,
            // Floats keep their order, in which reductions are recognised.
            (false, false) => a > b && !dtype.is_float(),
            _ => false,
        };
        match op {
            Gt => return Some(self.binary(Lt, b, a)),
            Ge => return Some(self.binary(Le, b, a)),
            _ if commutes && is_backward => return Some(self.binary(op, b, a)),
            _ if dtype.is_float() => return self.simplify_floats(op, a, b),
            _ => {}
        }
        let all = if dtype == DType::Bool { 1 } else { -1 };
        let is_below = |this: &Self, a, gap, b| this.is_below_by(a, gap, b, &this.facts);
        let truth =
            |this: &mut Self, truth: bool| Some(this.number(ty, f64::from(u8::from(truth))));
        let known = self.truth(b).map(i64::from).or(self.known(b));
        match (op, known) {
            (Add | Sub | Or | Xor | Shl | Shr, Some(0)) | (Mul | FloorDiv | Div, Some(1)) => {
                Some(a)
            }
            (Mul | And, Some(0)) | (Mod | Rem, Some(1)) => Some(self.number(ty, 0.0)),
            (And, Some(n)) if n == all => Some(a),
            (Or, Some(n)) if n == all => Some(b),
            (And | Or | Max | Min, _) if a == b => Some(a),
            (And | Or, _) if let Some(first) = self.truth(a) => {
                Some(if first == (op == And) { b } else { a })
            }
            (Max, _) if dtype == DType::Bool => Some(self.binary(Or, a, b)),
            (Min, _) if dtype == DType::Bool => Some(self.binary(And, a, b)),
            (Max | Min, _) if is_below(self, a, 0, b) => Some(if op == Max { b } else { a }),
            (Max | Min, _) if is_below(self, b, 0, a) => Some(if op == Max { a } else { b }),
            (Lt | Le, _) if is_below(self, a, (op == Lt).into(), b) => truth(self, true),
            (Lt | Le, _) if is_below(self, b, (op == Le).into(), a) => truth(self, false),
            (Eq | Ne, _) if a == b => truth(self, op == Eq),
            (Eq | Ne, _) if is_below(self, a, 1, b) || is_below(self, b, 1, a) => {
                truth(self, op == Ne)
            }
            (Mod, _) if ty == Type::INT && self.is_within(a, b) => Some(a),
            _ => None,
        }
    }

    fn simplify_floats(&mut self, op: BinaryOp, a: Value, b: Value) -> Option<Value> {
        if let (BinaryOp::Add, Definition::Pure(Op::Unary(UnaryOp::Neg), [b, ..])) =
            (op, self.definition(b))
        {
            return Some(self.sub(a, b));
        }
        let number = f64::from_bits(scalar::cast(self.dtype(b), DType::Float64)(self.bits(b)?));
        let is_power_of_two = number.to_bits() << 12 == 0 && (1e-30..1e30).contains(&number.abs());
        let is_square = matches!(self.definition(a), Definition::Pure(Op::Binary(BinaryOp::Mul), [x, y, _]) if x == y);
        match op {
            BinaryOp::Mul if number == 1.0 => Some(a),
            BinaryOp::Add if number == 0.0 && number.is_sign_negative() => Some(a),
            BinaryOp::Add if number == 0.0 && is_square => Some(a),
            BinaryOp::Div if is_power_of_two => {
                let reciprocal = self.number(self.ty(a), number.recip());
                Some(self.mul(a, reciprocal))
            }
            _ => None,
        }
    }

    fn simplify_select(&mut self, condition: Value, a: Value, b: Value) -> Option<Value> {
        if let Some(truth) = self.truth(condition).or((a == b).then_some(true)) {
            return Some(if truth { a } else { b });
        }
        if self.dtype(a) == DType::Bool {
            let otherwise = self.not(condition);
            let known =
                |side: Value, truth| self.known(side).or((side == condition).then_some(truth));
            return Some(match (known(a, 1), known(b, 0)) {
                (_, Some(0)) => self.and(condition, a),
                (Some(1), _) => self.binary(BinaryOp::Or, condition, b),
                (_, Some(1)) => self.binary(BinaryOp::Or, otherwise, a),
                _ => {
                    let sides = [self.and(condition, a), self.and(otherwise, b)];
                    self.binary(BinaryOp::Or, sides[0], sides[1])
                }
            });
        }
        match self.definition(condition) {
            Definition::Pure(Op::Unary(UnaryOp::Not), [x, ..]) => Some(self.select(x, b, a)),
            Definition::Pure(Op::Binary(BinaryOp::Lt | BinaryOp::Le), [x, y, _])
                if self.dtype(a).is_int() && ([x, y] == [a, b] || [x, y] == [b, a]) =>
            {
                Some(self.binary(if x == a { BinaryOp::Min } else { BinaryOp::Max }, a, b))
            }
            Definition::Pure(Op::Binary(BinaryOp::Lt), [x, y, _])
                if [x, y] == [a, b] || [x, y] == [b, a] =>
            {
                Some(self.pure(if x == a { Op::Lesser } else { Op::Greater }, &[a, b]))
            }
            _ => None,
        }
    }
}

/// For integers.
fn opposite(test: BinaryOp) -> Option<BinaryOp> {
    use BinaryOp::*;
    Some(match test {
        Eq => Ne,
        Ne => Eq,
        Lt => Ge,
        Le => Gt,
        _ => return None,
    })
}
