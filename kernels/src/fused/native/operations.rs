//! Each operation in vector instructions. They give the bits that `scalar::table` does.
//!
//! A bool is a mask. `None` means that there is no such code.

use super::trace::{Instr, Trace, Traced};
use super::x86::{self, VECTOR_BYTES};
use crate::math::{self, Real, single};
use crate::{BinaryOp, DType, ReduceOp, UnaryOp};

impl Trace {
    pub fn unary<'t>(&'t self, op: UnaryOp, dtype: DType, x: Traced<'t>) -> Option<Traced<'t>> {
        use UnaryOp::*;
        let lane = self.lane_bytes;
        let magnitude = || x & self.constant(u64::MAX >> (65 - 8 * lane));
        let round = |mode: u8| x.unary(x86::ROUND.of(lane).with(8 | mode));
        Some(match op {
            Not => self.not(x),
            _ if !dtype.is_float() => return None,
            Neg => x.symmetric(x86::XOR, -0.0),
            Abs => magnitude(),
            Sign => Real::choose(
                x.is_above(0.0),
                1.0,
                Traced::choose(x.is_below(0.0), -1.0, magnitude()),
            ),
            Relu => self.float(0.0).binary(x86::MAX.of(lane), x),
            Sqrt => x.unary(x86::SQRT.of(lane)),
            Rsqrt => self.float(1.0) / x.unary(x86::SQRT.of(lane)),
            Round => round(0),
            Floor => round(1),
            Ceil => round(2),
            _ if dtype != DType::Float32 => return None,
            Exp => single::exp(x),
            Expm1 => single::expm1(x),
            Log => single::log(x),
            Log1p => single::log1p(x),
            Tanh => single::tanh(x),
            Sigmoid => single::sigmoid(x),
            Erf => single::erf(x),
            Sin | Cos | Tan => return None,
        })
    }

    pub fn binary<'t>(
        &'t self,
        op: BinaryOp,
        dtype: DType,
        a: Traced<'t>,
        b: Traced<'t>,
    ) -> Option<Traced<'t>> {
        use BinaryOp::*;
        let lane = self.lane_bytes;
        let greater = |a: Traced<'t>, b| a.binary(x86::INTEGER_GREATER.of(lane), b);
        Some(match (op, dtype.is_float()) {
            (And, _) => a & b,
            (Or, _) => a.symmetric(x86::OR, b),
            (Xor, _) => a.symmetric(x86::XOR, b),
            _ if dtype == DType::Bool => return None,
            (Gt, _) => return self.binary(Lt, dtype, b, a),
            (Ge, _) => return self.binary(Le, dtype, b, a),

            (Add, true) => a + b,
            (Sub, true) => a - b,
            (Mul, true) => a * b,
            (Div, true) => a / b,
            (Chain, true) => (a * b) & a.compare(x86::NOT_EQUAL, 0.0),
            (Max | Min, true) => {
                let extreme = a.binary(if op == Max { x86::MAX } else { x86::MIN }.of(lane), b);
                Real::choose(a.compare(x86::UNORDERED, a), a, extreme)
            }
            (Eq, true) => a.compare(x86::EQUAL, b),
            (Ne, true) => a.compare(x86::NOT_EQUAL, b),
            (Lt, true) => a.compare(x86::LESS, b),
            (Le, true) => a.compare(x86::LESS_OR_EQUAL, b),

            (Add, false) => a.symmetric(x86::INTEGER_ADD.of(lane), b),
            (Sub, false) => a.binary(x86::INTEGER_SUB.of(lane), b),
            (Mul, false) if lane == 4 => a.symmetric(x86::INTEGER_MUL, b),
            (Max, false) => Real::choose(greater(a, b), a, b),
            (Min, false) => Real::choose(greater(a, b), b, a),
            (Eq, false) => a.symmetric(x86::INTEGER_EQUAL.of(lane), b),
            (Ne, false) => self.not(a.symmetric(x86::INTEGER_EQUAL.of(lane), b)),
            (Lt, false) => greater(b, a),
            (Le, false) => self.not(greater(a, b)),
            _ => return None,
        })
    }

    pub fn cast<'t>(&'t self, from: DType, to: DType, x: Traced<'t>) -> Option<Traced<'t>> {
        match (from, to) {
            _ if from == to => Some(x),
            (DType::Bool, _) => {
                Some(x & if to.is_float() { self.float(1.0) } else { self.constant(1) })
            }
            (_, DType::Bool) => self.binary(BinaryOp::Ne, from, x, self.constant(0)),
            (DType::Int32, DType::Float32) => Some(x.unary(x86::INTEGER_TO_FLOAT)),
            _ => None,
        }
    }

    /// The mask for lanes that hold bytes, each zero or one.
    pub fn mask_of_bytes<'t>(&'t self, bytes: Traced<'t>) -> Traced<'t> {
        bytes.binary(x86::INTEGER_GREATER.of(self.lane_bytes), self.constant(0))
    }

    /// A zero or a one for each lane of `mask`, in the first bytes of the vector.
    pub fn bytes_of_mask<'t>(&'t self, mask: Traced<'t>) -> Traced<'t> {
        // Each half of a vector shuffles only its own bytes. A source with its high bit set is zero.
        let (half, mut sources) = (VECTOR_BYTES / 2, [0x80; VECTOR_BYTES]);
        for (lane, first) in (0..VECTOR_BYTES).step_by(self.lane_bytes).enumerate() {
            sources[first / half * half + lane] = (first % half) as u8;
        }
        let halves = (mask & self.constant(1))
            .binary(x86::SHUFFLE_BYTES, self.push(Instr::Constant(sources)));
        halves.symmetric(x86::OR, halves.binary(x86::SWAP_HALVES, halves))
    }

    /// One step of a reduction of float32.
    pub fn combine<'t>(&'t self, op: ReduceOp, a: Traced<'t>, b: Traced<'t>) -> Traced<'t> {
        self.binary(op.step(), DType::Float32, a, b).expect("floats have these")
    }

    /// Changes nothing that it is combined with.
    pub fn start(&self, op: ReduceOp) -> Traced<'_> {
        self.float(match op {
            ReduceOp::Sum => 0.0,
            ReduceOp::Prod => 1.0,
            ReduceOp::Max => f32::NEG_INFINITY,
            ReduceOp::Min => f32::INFINITY,
        })
    }

    /// Combines the eight lanes into the first, in the order of `reduce::fold`.
    pub fn across<'t>(&'t self, op: ReduceOp, eight: Traced<'t>) -> Traced<'t> {
        let four = self.combine(op, eight, eight.binary(x86::SWAP_HALVES, eight));
        let two = self.combine(op, four, four.unary(x86::PERMUTE.with(0b11_10)));
        self.combine(op, two, two.unary(x86::PERMUTE.with(0b01)))
    }

    fn not<'t>(&'t self, x: Traced<'t>) -> Traced<'t> {
        x.symmetric(x86::XOR, self.constant(u64::MAX))
    }
}

/// A mask, and a shorter way to the result of a float32 operation where that is set.
pub(super) fn short_cut(op: UnaryOp, x: Traced) -> Option<[Traced; 2]> {
    match op {
        UnaryOp::Exp => Some([math::is_gentle(x), single::exp_gentle(x)]),
        UnaryOp::Sigmoid => Some([math::is_gentle(x), single::sigmoid_gentle(x)]),
        UnaryOp::Log => Some([math::is_regular(x), single::log_regular(x)]),
        _ => None,
    }
}
