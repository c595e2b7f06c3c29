//! Pure operations as expressions. What C leaves undefined or defines otherwise is a call into `scalars.c`.

use netc_kernels::{BinaryOp, DType, UnaryOp};

use super::statement::Printer;
use super::syntax::{CType, Expr, Level, literal};
use crate::ir::{Basic, Instr, Interval, Op, Type, Value};

/// A call of the library's function for a type.
pub(super) fn helper(name: &str, ty: Type, args: &[Expr]) -> Expr {
    Expr::call(&format!("{name}_{}", ty.suffix()), args)
}

fn libm(name: &str, ty: Type, args: &[Expr]) -> Expr {
    Expr::call(&format!("{name}{}", if ty.dtype == DType::Float32 { "f" } else { "" }), args)
}

pub(super) fn symbol(op: BinaryOp) -> &'static str {
    use BinaryOp::*;
    match op {
        Add => "+",
        Sub => "-",
        Mul => "*",
        Div => "/",
        And => "&",
        Or => "|",
        Xor => "^",
        Eq => "==",
        Ne => "!=",
        Lt => "<",
        Le => "<=",
        _ => unreachable!("C has no operator for {op:?}, or the builder leaves none"),
    }
}

pub(super) fn constant(dtype: DType, bits: u64) -> Expr {
    let ty = Type::scalar(dtype);
    match dtype {
        // It may be a mask, whose every bit counts.
        DType::Float32
            if f32::from_bits(bits as u32).is_nan() && bits as u32 != f32::NAN.to_bits() =>
        {
            helper("from_bits", ty, &[Expr::atom(format!("{:#x}u", bits as u32))])
        }
        DType::Float64 if f64::from_bits(bits).is_nan() && bits != f64::NAN.to_bits() => {
            helper("from_bits", ty, &[Expr::atom(format!("{bits:#x}u"))])
        }
        DType::Float64 if !f64::from_bits(bits).is_finite() => literal(dtype, bits).cast("double"),
        _ => literal(dtype, bits),
    }
}

impl Printer<'_> {
    /// With `is_subscript` it is part of the position of an element that is there, and so cannot overflow.
    pub(super) fn operation(&mut self, instr: &Instr, is_subscript: bool) -> Expr {
        use BinaryOp::{Add, Mul, Sub};
        let (f, args) = (self.f, &instr.args[..]);
        let (from, ty) = (f.ty(args[0]), f.ty(instr.outs[0]));
        match instr.op {
            Op::Binary(op @ (Add | Sub)) if let Some(at) = self.types.base(instr) => {
                let (base, bytes) = (self.term(args[at]).expr, self.number(args[1 - at]));
                Expr::call(
                    "netc_moved",
                    &[base, if op == Sub { bytes.prefixed("-") } else { bytes }],
                )
            }
            Op::Binary(op @ (Add | Sub | Mul)) if ty.dtype.is_int() => {
                self.integer_arithmetic(op, [args[0], args[1]], is_subscript)
            }
            Op::Select if !ty.is_vector() => {
                let (test, to) = (self.number(args[0]), self.types.get(instr.outs[0]));
                let [yes, no] = [1, 2].map(|at| self.term(args[at]).to(to));
                // Two small literals would make an `int`.
                let is_narrow = to == CType::INT && args[1..].iter().all(|&it| f.is_constant(it));
                test.choose(&if is_narrow { yes.cast(to) } else { yes }, &no)
            }
            op => {
                let operands = Vec::from_iter(args.iter().map(|&arg| self.number(arg)));
                match op {
                    Op::Basic(op) => basic(op, from, &operands),
                    Op::Fma => helper("mul_add", ty, &operands),
                    Op::Lesser => helper("lesser", ty, &operands),
                    Op::Greater => helper("greater", ty, &operands),
                    _ if from.is_vector() || ty.is_vector() => self.on_vectors(instr, &operands),
                    Op::Unary(op) => unary(op, ty, &operands),
                    Op::Binary(op) => self.binary(op, args, &operands),
                    Op::Cast(to) => cast(from, to, &operands[0]),
                    _ => unreachable!("{op} is for vectors"),
                }
            }
        }
    }

    fn integer_arithmetic(&mut self, op: BinaryOp, args: [Value; 2], is_subscript: bool) -> Expr {
        let (f, ty) = (self.f, self.f.ty(args[0]));
        let [a, b] = args.map(|arg| f.interval(arg)).map(|it| [it.low, it.high].map(i128::from));
        let fits = |(x, y): (i128, i128)| {
            let exact = match op {
                BinaryOp::Add => x + y,
                BinaryOp::Sub => x - y,
                _ => x * y,
            };
            Interval::new(exact, exact).is_some_and(|it| it.is_within(Interval::of(ty.dtype)))
        };
        let is_exact = is_subscript || a.iter().all(|&x| b.iter().all(|&y| fits((x, y))));
        let [x, y] =
            args.map(|arg| if is_subscript { self.subscript(arg) } else { self.number(arg) });
        match (op, f.known(args[1])) {
            _ if !is_exact || ty.is_vector() => {
                helper(&format!("{op:?}").to_lowercase(), ty, &[x, y])
            }
            (BinaryOp::Add, Some(n @ -0x7fff_ffff..0)) => {
                x.infix("-", &Expr::atom((-n).to_string()))
            }
            _ => x.infix(symbol(op), &y),
        }
    }

    fn binary(&self, op: BinaryOp, args: &[Value], operands: &[Expr]) -> Expr {
        use BinaryOp::*;
        let (f, ty, (a, b)) = (self.f, self.f.ty(args[0]), (&operands[0], &operands[1]));
        let [left, right] = [0, 1].map(|at| f.interval(args[at]));
        let is_natural = ty.dtype.is_int() && left.low >= 0 && right.low > 0;
        let is_short = right.low >= 0 && right.high < 8 * ty.dtype.size() as i64;
        match op {
            And if ty == Type::BOOL => a.infix("&&", b),
            Or if ty == Type::BOOL => a.infix("||", b),
            Xor | Eq | Ne | Lt | Le if ty == Type::BOOL => {
                let [a, b] = [a, b].map(|side| Expr::atom(side.within(Level::Atom)));
                a.infix(symbol(if op == Xor { Ne } else { op }), &b)
            }
            Div if ty.dtype.is_float() => a.infix("/", b),
            Div | FloorDiv if is_natural => a.infix("/", b),
            Rem | Mod if is_natural => a.infix("%", b),
            Shr if is_short && !f.is_constant(args[0]) => a.infix(">>", b),
            Rem if ty.dtype.is_float() => libm("fmod", ty, operands),
            Pow if ty.dtype.is_float() => libm("pow", ty, operands),
            Atan2 => libm("atan2", ty, operands),
            FloorDiv => helper("floor_div", ty, operands),
            Div | Rem | Mod | Pow | Chain | Shl | Shr | Max | Min => {
                helper(&format!("{op:?}").to_lowercase(), ty, operands)
            }
            Add | Sub | Mul | And | Or | Xor | Eq | Ne | Lt | Le | Gt | Ge => {
                a.infix(symbol(op), b)
            }
        }
    }
}

fn unary(op: UnaryOp, ty: Type, x: &[Expr]) -> Expr {
    use UnaryOp::*;
    let name = format!("{op:?}").to_lowercase();
    match op {
        Neg => x[0].prefixed("-"),
        Not if ty == Type::BOOL => x[0].negated(),
        Not => x[0].prefixed("~"),
        Abs if ty.dtype.is_float() => libm("fabs", ty, x),
        Abs | Sign | Relu | Sigmoid => helper(&name, ty, x),
        Rsqrt => Expr::atom("1").infix("/", &libm("sqrt", ty, x)),
        Round => libm("rint", ty, x),
        Sqrt | Exp | Expm1 | Log | Log1p | Sin | Cos | Tan | Tanh | Erf | Floor | Ceil => {
            libm(&name, ty, x)
        }
    }
}

fn cast(from: Type, to: DType, x: &Expr) -> Expr {
    match to {
        DType::Bool => x.infix("!=", &Expr::atom("0")),
        _ if to.is_int() && from.dtype.is_float() => {
            helper(&format!("{to}_from"), from, std::slice::from_ref(x))
        }
        _ => x.cast(CType::Number(to)),
    }
}

fn basic(op: Basic, ty: Type, operands: &[Expr]) -> Expr {
    let bits = |at: usize| helper("bits", ty, &operands[at..=at]);
    let count = |count: u8| Expr::atom(count.to_string());
    let (to, bits) = match op {
        Basic::Bits(op) => (ty, bits(0).infix(symbol(op), &bits(1))),
        Basic::Left(n) => (ty, bits(0).infix("<<", &count(n))),
        Basic::Right(n) => (ty, bits(0).infix(">>", &count(n))),
        Basic::RightSigned(n) => {
            let shifted = bits(0).cast(ty.integers(true).c_name()).infix(">>", &count(n));
            (ty, shifted.cast(ty.integers(false).c_name()))
        }
        Basic::Reinterpret(to) => (ty.of(to), bits(0)),
        Basic::Truncate(_) | Basic::Quotient | Basic::MulHigh => {
            unreachable!("conversions and divisions are left to the C compiler")
        }
    };
    helper("from_bits", to, &[bits])
}
