//! What will run a program, as far as passes need to know.

use std::sync::LazyLock;

use netc_kernels::{BinaryOp, DType, Isa, UnaryOp};

use crate::ir::{Access, Basic, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Interpreter,
    /// Scalars and vectors of 16 bytes, on AArch64, on x86-64 with SSE4.1, and in WebAssembly.
    Simd128,
    Avx2,
    Avx512,
}

impl Target {
    pub const ALL: [Self; 4] = [Self::Interpreter, Self::Simd128, Self::Avx2, Self::Avx512];
    /// That of the vectors in C source.
    pub(crate) const OF_C: Self = Self::Avx2;

    /// The best that this process may use. `NETC_JIT=never` leaves only the interpreter.
    pub fn current() -> Self {
        static IS_FORBIDDEN: LazyLock<bool> =
            LazyLock::new(|| std::env::var_os("NETC_JIT").is_some_and(|it| it == "never"));
        let is_allowed = |target: &Self| match target {
            Self::Interpreter => true,
            _ if *IS_FORBIDDEN => false,
            Self::Simd128 => true,
            Self::Avx2 => Isa::current().has_avx2(),
            Self::Avx512 => Isa::current().has_avx512(),
        };
        let mut targets = Self::ALL.into_iter().rev().filter(is_allowed);
        targets.find(|&target| target.is_available()).unwrap_or(Self::Interpreter)
    }

    pub fn is_available(self) -> bool {
        crate::backend::can_run(self)
    }

    /// The lanes of a loop whose widest elements have so many bytes.
    pub(crate) fn lanes(self, widest: usize) -> u16 {
        let bytes = match self {
            // So many that the work outweighs finding out what it is.
            Self::Interpreter => return 64,
            Self::Simd128 => 16,
            Self::Avx2 => 32,
            Self::Avx512 => 64,
        };
        (bytes / widest.max(4)) as u16
    }

    pub(crate) fn registers(self) -> usize {
        if self == Self::Avx2 || self == Self::Simd128 && !cfg!(target_arch = "aarch64") {
            16
        } else {
            32
        }
    }

    /// Whether a loop's last trips are best done as a vector with some lanes off.
    pub(crate) fn has_masks(self) -> bool {
        self != Self::Simd128
    }

    /// Whether `op` works on whole vectors of `operand`, and not lane by lane.
    pub(crate) fn has_vector(self, op: Op, operand: DType) -> bool {
        use {BinaryOp::*, UnaryOp::*};
        let is_long = operand == DType::Int64;
        match (op, self) {
            (_, Self::Interpreter) => true,
            (Op::Load(access) | Op::Store(access), _) => self.has_access(op, access),
            (Op::Unary(op), _) => {
                matches!(op, Neg | Abs | Sign | Relu | Not | Sqrt | Rsqrt | Floor | Ceil | Round)
            }
            (Op::Binary(Div), _) => operand.is_float(),
            (Op::Binary(Rem | FloorDiv | Mod | Pow | Atan2), _) => false,
            (Op::Basic(Basic::Quotient | Basic::MulHigh), _) => false,
            (Op::Cast(to), Self::Avx2) => !(is_long && to == DType::Float32),
            (Op::Cast(to), Self::Simd128) => {
                let truncates = operand.is_float() && to.is_int();
                !(is_long && to == DType::Float32 || truncates && to.size() != operand.size())
            }
            _ => true,
        }
    }

    fn has_access(self, op: Op, access @ Access { step, is_masked, .. }: Access) -> bool {
        let is_load = matches!(op, Op::Load(_));
        match (self, access.stored.size() < 4) {
            (Self::Avx512, true) => step == 1,
            (Self::Avx512, false) => true,
            (Self::Avx2, false) => is_load || step == 1 || step == -1 && !is_masked,
            _ => step == 1 && !is_masked,
        }
    }
}
