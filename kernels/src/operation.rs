//! The operations on single elements. Integers wrap, and floats follow IEEE 754 as NumPy does.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOp {
    // Integers and floats.
    Neg,
    Abs,
    /// NaN stays NaN.
    Sign,
    /// NaN stays NaN.
    Relu,
    /// Logical for bool, bitwise for integers.
    Not,
    // Floats only.
    Sqrt,
    Rsqrt,
    Exp,
    Expm1,
    Log,
    Log1p,
    Sin,
    Cos,
    Tan,
    Tanh,
    Sigmoid,
    Erf,
    Floor,
    Ceil,
    /// Halves go to the even neighbour.
    Round,
}

impl UnaryOp {
    #[rustfmt::skip]
    pub const ALL: [Self; 20] = {
        use UnaryOp::*;
        [Neg, Abs, Sign, Relu, Not, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin,
         Cos, Tan, Tanh, Sigmoid, Erf, Floor, Ceil, Round]
    };
}

/// Both operands have one dtype. So has the result, unless the operation is a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    // Integers and floats. An integer divisor of zero is a fault.
    Add,
    Sub,
    Mul,
    /// Integers truncate toward zero.
    Div,
    /// Has the sign of the dividend.
    Rem,
    FloorDiv,
    /// Has the sign of the divisor.
    Mod,
    /// A negative integer exponent is a fault.
    Pow,
    // Floats only.
    Atan2,
    /// The chain rule's product: `a * b`, but zero wherever `a` is zero, whatever `b` is.
    Chain,
    // Bool and integers.
    And,
    Or,
    Xor,
    // Integers only. A count that is negative or past the width shifts every bit out.
    Shl,
    Shr,
    // All dtypes. NaN wins in `Max` and `Min`.
    Max,
    Min,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl BinaryOp {
    #[rustfmt::skip]
    pub const ALL: [Self; 23] = {
        use BinaryOp::*;
        [Add, Sub, Mul, Div, Rem, FloorDiv, Mod, Pow, Atan2, Chain, And, Or,
         Xor, Shl, Shr, Max, Min, Eq, Ne, Lt, Le, Gt, Ge]
    };

    pub fn is_comparison(self) -> bool {
        matches!(self, Self::Eq | Self::Ne | Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }

    /// Whether some right operand makes the operation a fault on integers.
    pub fn can_fault_on_integers(self) -> bool {
        matches!(self, Self::Div | Self::Rem | Self::FloorDiv | Self::Mod | Self::Pow)
    }
}

/// Keeps the dtype. Over nothing, `Sum` gives 0, `Prod` 1, and `Max` and `Min` the lowest and the
/// highest finite value. Bool has only `Max` and `Min`. NaN wins in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ReduceOp {
    Sum,
    Prod,
    Max,
    Min,
}

impl ReduceOp {
    /// What brings two elements together.
    pub fn step(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Prod => BinaryOp::Mul,
            Self::Max => BinaryOp::Max,
            Self::Min => BinaryOp::Min,
        }
    }
}
