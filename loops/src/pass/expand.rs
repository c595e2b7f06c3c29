//! Writes out the elementary functions, by running their one definition on values that record their
//! steps, and gives each access a single subscript. Vectors then come from the scalar code.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Add, BitAnd, Div, Mul, Sub};

use netc_kernels::math::{self, Float, Real};
use netc_kernels::{BinaryOp, Core, DType, scalar};

use super::legalize::unless;
use crate::Target;
use crate::ir::{Basic, Builder, Function, Instr, Op, Origin, Pass, Rewriter, Value, Values};

pub(super) fn expand(function: &Function, target: Target) -> Function {
    Expand { target, is_hot: false }.run(function)
}

struct Expand {
    target: Target,
    /// Elsewhere a call costs less than making the code would.
    is_hot: bool,
}

impl Pass for Expand {
    fn instr(&mut self, r: &mut Rewriter, instr: &Instr) -> Values {
        if instr.op.access().is_some() {
            let (args, count) = (r.all(&instr.args), instr.address().len());
            let flat = [args[0], r.b.flat_offset(&args[..count]), r.b.int(1)];
            return r.emit(instr, &[&flat, &args[count..]].concat());
        }
        if let Op::Loop(info) = instr.op {
            let outer = std::mem::replace(&mut self.is_hot, info.origin != Origin::Rare);
            let outs = r.copy(self, instr);
            self.is_hot = outer;
            return outs;
        }
        if !matches!(instr.op, Op::Unary(_) | Op::Binary(_)) || self.target == Target::Interpreter {
            return r.copy(self, instr);
        }
        let (args, b) = (r.all(&instr.args), &mut r.b);
        let expanded = match b.dtype(args[0]).core() {
            Core::Float32 | Core::Float64 if !self.is_hot => None,
            Core::Float32 => function::<f32>(b, instr.op, &args),
            Core::Float64 => function::<f64>(b, instr.op, &args),
            Core::Int32 | Core::Int64 => by_power_of_two(b, instr.op, &args),
            Core::Bool => None,
        };
        [expanded.unwrap_or_else(|| b.pure(instr.op, &args))][..].into()
    }
}

fn by_power_of_two(b: &mut Builder, op: Op, args: &[Value]) -> Option<Value> {
    let divisor = b.known(*args.get(1)?).filter(|&n| n > 0 && n & (n - 1) == 0)?;
    match op {
        Op::Binary(BinaryOp::FloorDiv) => {
            Some(b.with(BinaryOp::Shr, args[0], divisor.ilog2().into()))
        }
        Op::Binary(BinaryOp::Mod) => Some(b.with(BinaryOp::And, args[0], divisor - 1)),
        _ => None,
    }
}

fn function<F: Float>(b: &mut Builder, op: Op, args: &[Value]) -> Option<Value> {
    let (usual, holds) = {
        let trace = RefCell::new(&mut *b);
        let operand = |at: usize| Traced::<F>::Recorded(&trace, args[at]);
        let (usual, holds) = match op {
            Op::Unary(op) => math::common(op, operand(0))?,
            Op::Binary(op) => {
                math::binary(op, operand(0), operand(1)).map(|it| (it.0, Some(it.1)))?
            }
            _ => return None,
        };
        (usual.value(), holds.map(|test| test.1))
    };
    let Some(is_odd) = holds.map(|holds| b.not(holds)) else { return Some(usual) };
    Some(unless(b, is_odd, usual, |b| {
        let trace = RefCell::new(&mut *b);
        let general = match op {
            Op::Unary(op) => {
                math::general(op, Traced::<F>::Recorded(&trace, args[0])).map(Traced::value)
            }
            _ => None,
        };
        general.unwrap_or_else(|| b.pure(op, args))
    }))
}

/// The steps that split a literal in halves.
fn fold<F: Float, const N: usize>(op: Op, operands: [F; N]) -> F {
    let [a, b] = [0, 1].map(|at| operands[at].to_register_bits());
    F::from_register_bits(match op {
        Op::Basic(Basic::Bits(BinaryOp::And)) => a & b,
        Op::Binary(op) => scalar::binary(op, dtype_of::<F>())(a, b),
        _ => unreachable!("{op} has an operand that is not a literal"),
    })
}

fn dtype_of<F>() -> DType {
    if size_of::<F>() == 4 { DType::Float32 } else { DType::Float64 }
}

type Trace<'t, 'b> = &'t RefCell<&'b mut Builder>;

#[derive(Clone, Copy)]
enum Traced<'t, 'b, F> {
    Recorded(Trace<'t, 'b>, Value),
    /// Joins the trace of the value that it meets.
    Literal(F),
}

#[derive(Clone, Copy)]
struct Test<'t, 'b, F>(Trace<'t, 'b>, Value, PhantomData<F>);

impl<'t, 'b, F: Float> Traced<'t, 'b, F> {
    fn value(self) -> Value {
        let Self::Recorded(_, value) = self else {
            unreachable!("a literal has met another value")
        };
        value
    }

    fn literal(self) -> F {
        let Self::Literal(number) = self else { unreachable!("it has been recorded") };
        number
    }

    fn within(self, trace: Trace) -> Value {
        let dtype = dtype_of::<F>();
        match self {
            Self::Recorded(_, value) => value,
            Self::Literal(number) => trace.borrow_mut().constant(dtype, number.to_register_bits()),
        }
    }

    fn record<const N: usize>(op: Op, operands: [Self; N]) -> Self {
        let trace = |operand: &Self| {
            if let Self::Recorded(trace, _) = *operand { Some(trace) } else { None }
        };
        let Some(trace) = operands.iter().find_map(trace) else {
            return Self::Literal(fold(op, operands.map(Self::literal)));
        };
        let args = operands.map(|operand| operand.within(trace));
        Self::Recorded(trace, trace.borrow_mut().pure(op, &args))
    }

    fn test(self, op: BinaryOp, other: Self) -> Test<'t, 'b, F> {
        let Self::Recorded(trace, value) = Self::record(Op::Binary(op), [self, other]) else {
            unreachable!()
        };
        Test(trace, value, PhantomData)
    }

    fn bits(self, op: BinaryOp, other: impl Into<Self>) -> Self {
        Self::record(Op::Basic(Basic::Bits(op)), [self, other.into()])
    }
}

impl<F> From<F> for Traced<'_, '_, F> {
    fn from(number: F) -> Self {
        Self::Literal(number)
    }
}

macro_rules! arithmetic {
    ($($Name:ident $method:ident),*) => {$(
        impl<F: Float> $Name for Traced<'_, '_, F> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                Self::record(Op::Binary(BinaryOp::$Name), [self, other])
            }
        }

        impl<F: Float> $Name<F> for Traced<'_, '_, F> {
            type Output = Self;
            fn $method(self, other: F) -> Self {
                self.$method(Self::Literal(other))
            }
        }
    )*};
}
arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl<F> BitAnd for Test<'_, '_, F> {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        Self(self.0, self.0.borrow_mut().and(self.1, other.1), PhantomData)
    }
}

impl<'t, 'b, F: Float> Real<F> for Traced<'t, 'b, F> {
    type Test = Test<'t, 'b, F>;

    fn fma(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        Self::record(Op::Fma, [self, factor.into(), addend.into()])
    }
    fn at_most(self, limit: F) -> Self {
        Self::record(Op::Lesser, [limit.into(), self])
    }
    fn is_below(self, other: impl Into<Self>) -> Self::Test {
        self.test(BinaryOp::Lt, other.into())
    }
    fn is_equal(self, other: F) -> Self::Test {
        self.test(BinaryOp::Eq, other.into())
    }
    fn choose(test: Self::Test, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
        Self::record(Op::Select, [Self::Recorded(test.0, test.1), yes.into(), no.into()])
    }
    fn bits_and(self, mask: impl Into<Self>) -> Self {
        self.bits(BinaryOp::And, mask)
    }
    fn bits_xor(self, other: impl Into<Self>) -> Self {
        self.bits(BinaryOp::Xor, other)
    }
    fn bits_add(self, other: impl Into<Self>) -> Self {
        self.bits(BinaryOp::Add, other)
    }
    fn bits_sub(self, other: impl Into<Self>) -> Self {
        self.bits(BinaryOp::Sub, other)
    }
    fn bits_left(self, count: u8) -> Self {
        Self::record(Op::Basic(Basic::Left(count)), [self])
    }
    fn bits_right(self, count: u8) -> Self {
        Self::record(Op::Basic(Basic::Right(count)), [self])
    }
    fn bits_right_signed(self, count: u8) -> Self {
        Self::record(Op::Basic(Basic::RightSigned(count)), [self])
    }
}
