//! Straight-line code on one vector of lanes, recorded by computing with [`Traced`] values.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, Div, Mul, Sub};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::x86::{self, Opcode, VECTOR_BYTES};
use crate::math::Real;

/// A position in a trace. Operands come before their users.
pub(super) type Id = usize;

/// An entry of the table of addresses, and how its elements are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Stream {
    pub entry: usize,
    /// Each element is a byte, not a whole lane.
    pub is_bytes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Instr {
    Constant([u8; VECTOR_BYTES]),
    /// The stream's one element, in every lane.
    Splat(Stream),
    /// The stream's elements at the loop's position.
    Load(Stream),
    /// This register is for the first vector of a turn, and those after it for the others.
    Accumulator(x86::Register),
    Unary(Opcode, Id),
    Binary(Opcode, Id, Id),
    /// As `Binary`, but the operands may change places.
    Symmetric(Opcode, Id, Id),
    Shift(u8, u8, Id),
    /// `a * b + c`
    Fma([Id; 3]),
    /// A mask, the value where it is set, and the value elsewhere.
    Blend([Id; 3]),
}

impl Instr {
    pub fn operands(self) -> impl Iterator<Item = Id> + Clone {
        let (operands, count) = match self {
            Self::Constant(_) | Self::Splat(_) | Self::Load(_) | Self::Accumulator(_) => {
                ([0; 3], 0)
            }
            Self::Unary(_, a) | Self::Shift(.., a) => ([a; 3], 1),
            Self::Binary(_, a, b) | Self::Symmetric(_, a, b) => ([a, b, b], 2),
            Self::Fma(operands) | Self::Blend(operands) => (operands, 3),
        };
        operands.into_iter().take(count)
    }
}

pub(super) type Instrs = IndexSet<Instr, FxBuildHasher>;

/// Holds each instruction once.
pub(super) struct Trace {
    pub instrs: RefCell<Instrs>,
    pub lane_bytes: usize,
}

impl Trace {
    pub fn new(lane_bytes: usize) -> Self {
        Self { instrs: RefCell::default(), lane_bytes }
    }

    pub fn push(&self, instr: Instr) -> Traced<'_> {
        Traced::Recorded(self, self.instrs.borrow_mut().insert_full(instr).0)
    }

    /// The low bits of `bits` in every lane.
    pub fn constant(&self, bits: u64) -> Traced<'_> {
        self.push(Instr::Constant(std::array::from_fn(|at| {
            bits.to_le_bytes()[at % self.lane_bytes]
        })))
    }

    pub fn float(&self, value: f32) -> Traced<'_> {
        let is_wide = self.lane_bytes == 8;
        self.constant(if is_wide { f64::from(value).to_bits() } else { value.to_bits().into() })
    }
}

/// A number in each lane, or a mask whose lanes are all ones or all zeros.
#[derive(Clone, Copy)]
pub(super) enum Traced<'t> {
    Recorded(&'t Trace, Id),
    /// Joins the trace of the value that it meets.
    Literal(f32),
}

impl<'t> Traced<'t> {
    pub fn id(self) -> Id {
        let Self::Recorded(_, id) = self else { unreachable!("a literal has met another value") };
        id
    }

    /// Records the instruction that `make` gives for the size of a lane and these operands.
    fn record<const N: usize>(
        operands: [Self; N],
        make: impl FnOnce(usize, [Id; N]) -> Instr,
    ) -> Self {
        let trace = |operand: &Self| {
            if let Self::Recorded(trace, _) = *operand { Some(trace) } else { None }
        };
        let trace = operands.iter().find_map(trace).expect("literals alone are plain floats");
        let id = |operand| {
            if let Self::Literal(value) = operand { trace.float(value).id() } else { operand.id() }
        };
        trace.push(make(trace.lane_bytes, operands.map(id)))
    }

    pub fn unary(self, op: Opcode) -> Self {
        Self::record([self], |_, [a]| Instr::Unary(op, a))
    }

    pub fn binary(self, op: Opcode, other: impl Into<Self>) -> Self {
        Self::record([self, other.into()], |_, [a, b]| Instr::Binary(op, a, b))
    }

    pub fn symmetric(self, op: Opcode, other: impl Into<Self>) -> Self {
        Self::record([self, other.into()], |_, [a, b]| Instr::Symmetric(op, a, b))
    }

    pub fn compare(self, predicate: u8, other: impl Into<Self>) -> Self {
        Self::record([self, other.into()], |lane, [a, b]| {
            Instr::Binary(x86::COMPARE.of(lane).with(predicate), a, b)
        })
    }
}

impl From<f32> for Traced<'_> {
    fn from(value: f32) -> Self {
        Self::Literal(value)
    }
}

macro_rules! arithmetic {
    ($($Trait:ident $method:ident: $kind:ident $op:ident),*) => {$(
        impl<T: Into<Self>> $Trait<T> for Traced<'_> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                Self::record([self, other.into()], |lane, [a, b]| Instr::$kind(x86::$op.of(lane), a, b))
            }
        }
    )*};
}
arithmetic!(Add add: Symmetric ADD, Sub sub: Binary SUB, Mul mul: Symmetric MUL, Div div: Binary DIV);

impl BitAnd for Traced<'_> {
    type Output = Self;
    fn bitand(self, other: Self) -> Self {
        self.symmetric(x86::AND, other)
    }
}

/// `fma` and the methods on bits are for lanes of 4 bytes.
impl Real<f32> for Traced<'_> {
    type Test = Self;

    fn fma(self, factor: impl Into<Self>, addend: impl Into<Self>) -> Self {
        Self::record([self, factor.into(), addend.into()], |_, operands| Instr::Fma(operands))
    }
    fn at_most(self, limit: f32) -> Self {
        Self::record([limit.into(), self], |lane, [a, b]| Instr::Binary(x86::MIN.of(lane), a, b))
    }
    fn is_below(self, other: impl Into<Self>) -> Self {
        self.compare(x86::LESS, other)
    }
    fn is_equal(self, other: f32) -> Self {
        self.compare(x86::EQUAL, other)
    }
    fn choose(test: Self, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
        Self::record([test, yes.into(), no.into()], |_, operands| Instr::Blend(operands))
    }
    fn bits_and(self, mask: impl Into<Self>) -> Self {
        self & mask.into()
    }
    fn bits_xor(self, other: impl Into<Self>) -> Self {
        self.symmetric(x86::XOR, other)
    }
    fn bits_add(self, other: impl Into<Self>) -> Self {
        self.symmetric(x86::INTEGER_ADD.of(4), other)
    }
    fn bits_sub(self, other: impl Into<Self>) -> Self {
        self.binary(x86::INTEGER_SUB.of(4), other)
    }
    fn bits_left(self, count: u8) -> Self {
        Self::record([self], |_, [a]| Instr::Shift(x86::LEFT, count, a))
    }
    fn bits_right_signed(self, count: u8) -> Self {
        Self::record([self], |_, [a]| Instr::Shift(x86::RIGHT, count, a))
    }
    fn bits_right(self, count: u8) -> Self {
        Self::record([self], |_, [a]| Instr::Shift(x86::RIGHT_UNSIGNED, count, a))
    }
}
