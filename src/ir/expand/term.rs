//! Values with operators, so that a formula reads as one.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Shl, Shr, Sub};

use crate::ir::{Builder, Built, Op, Problem, Value};
use crate::kernels::{BinaryOp, DType, UnaryOp, scalar};

/// Emits for terms, until its first problem.
pub(super) struct Writer<'b> {
    b: RefCell<&'b mut Builder>,
    problem: RefCell<Option<Problem>>,
}

#[derive(Clone, Copy)]
pub(super) struct Term<'w, 'b> {
    writer: &'w Writer<'b>,
    pub value: Value,
}

/// The value of a `formula` of `operands`.
pub(super) fn write<'b, const N: usize>(
    b: &'b mut Builder,
    operands: [Value; N],
    formula: impl for<'w> FnOnce([Term<'w, 'b>; N]) -> Term<'w, 'b>,
) -> Built<Value> {
    let writer = Writer { b: RefCell::new(b), problem: RefCell::new(None) };
    let value = formula(operands.map(|value| Term { writer: &writer, value })).value;
    writer.problem.take().map_or(Ok(value), Err)
}

/// A term, or a number that takes the dtype of the one that it meets.
pub(super) trait Operand<'w, 'b> {
    fn beside(self, other: Term<'w, 'b>) -> Term<'w, 'b>;
}

impl<'w, 'b> Operand<'w, 'b> for Term<'w, 'b> {
    fn beside(self, _: Self) -> Self {
        self
    }
}

impl<'w, 'b> Operand<'w, 'b> for f64 {
    fn beside(self, other: Term<'w, 'b>) -> Term<'w, 'b> {
        other.then(|b| Ok(b.number(b.dtype(other.value), self)))
    }
}

impl<'w, 'b> Operand<'w, 'b> for i64 {
    fn beside(self, other: Term<'w, 'b>) -> Term<'w, 'b> {
        let dtype = other.dtype();
        other.then(|b| Ok(b.single(dtype, scalar::cast(DType::Int64, dtype)(self as u64), 0)))
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident $Op:ident),*) => {$(
        impl<'w, 'b, T: Operand<'w, 'b>> $Trait<T> for Term<'w, 'b> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.with(BinaryOp::$Op, other)
            }
        }
    )*};
}
operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, Shl shl Shl, Shr shr Shr);
operators!(BitAnd bitand And, BitOr bitor Or, BitXor bitxor Xor);

impl Neg for Term<'_, '_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.map(UnaryOp::Neg)
    }
}

impl Not for Term<'_, '_> {
    type Output = Self;
    fn not(self) -> Self {
        self.map(UnaryOp::Not)
    }
}

impl<'w, 'b> Term<'w, 'b> {
    /// What `build` gives. After a problem, terms mean nothing.
    pub fn then(self, build: impl FnOnce(&mut Builder) -> Built<Value>) -> Self {
        let mut problem = self.writer.problem.borrow_mut();
        if problem.is_some() {
            return self;
        }
        let built = build(&mut self.writer.b.borrow_mut());
        Self { value: built.map_err(|it| *problem = Some(it)).unwrap_or(self.value), ..self }
    }

    pub fn dtype(self) -> DType {
        self.writer.b.borrow().dtype(self.value)
    }

    /// Its value, if it is a constant of rank 0.
    pub fn known(self) -> Option<f64> {
        let b = self.writer.b.borrow();
        b.known_number(self.value).filter(|_| b.rank(self.value) == 0)
    }

    pub fn number(self, number: impl Operand<'w, 'b>) -> Self {
        number.beside(self)
    }

    /// A primitive with this one operand.
    pub fn apply(self, op: Op) -> Self {
        self.then(|b| b.emit(op, &[self.value]))
    }

    pub fn map(self, op: UnaryOp) -> Self {
        self.apply(Op::Unary(op))
    }

    pub fn cast(self, to: DType) -> Self {
        self.then(|b| b.cast(self.value, to))
    }

    pub fn with(self, op: BinaryOp, other: impl Operand<'w, 'b>) -> Self {
        let other = other.beside(self);
        self.then(|b| b.binary(op, self.value, other.value))
    }

    /// `other` where the condition holds, and elsewhere this.
    pub fn unless(self, condition: Self, other: impl Operand<'w, 'b>) -> Self {
        let other = other.beside(self);
        self.then(|b| b.select(condition.value, other.value, self.value))
    }

    pub fn abs(self) -> Self {
        self.map(UnaryOp::Abs)
    }

    pub fn eq(self, other: impl Operand<'w, 'b>) -> Self {
        self.with(BinaryOp::Eq, other)
    }

    pub fn lt(self, other: impl Operand<'w, 'b>) -> Self {
        self.with(BinaryOp::Lt, other)
    }

    pub fn gt(self, other: impl Operand<'w, 'b>) -> Self {
        self.with(BinaryOp::Gt, other)
    }

    pub fn is_nan(self) -> Self {
        self.with(BinaryOp::Ne, self)
    }

    pub fn is_infinite(self) -> Self {
        self.abs().eq(f64::INFINITY)
    }
}
