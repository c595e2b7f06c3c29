//! The instructions of a plan.

use crate::diagnostic::Diagnostic;
use crate::ir::{ListOp, Op, RoutineGroup, Shared, Text};
use crate::kernels::{BinaryOp, Bits, DType, Dims, UnaryOp};

/// A register that holds one element.
pub(crate) type Scalar = u32;
/// An array register or, with [`CONSTANT`] set, one of the plan's constants.
pub(crate) type Tensor = u32;
pub(crate) const CONSTANT: u32 = 1 << 31;

/// The kinds of register that hold memory. One that is not in use is empty, or has an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Bank {
    Array,
    /// A flat list of items of rank 0.
    Tape,
    List,
    Prepared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Register {
    Scalar(Scalar),
    Held(Bank, u32),
}

/// A register, and what it takes to turn its content into arrays.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Typed {
    pub register: Register,
    pub dtype: DType,
    pub rank: usize,
}

#[derive(Debug)]
pub(crate) enum Step {
    Move {
        to: Scalar,
        from: Scalar,
    },
    Unary {
        op: UnaryOp,
        run: fn(Bits) -> Bits,
        to: Scalar,
        a: Scalar,
    },
    Cast {
        run: fn(Bits) -> Bits,
        to: Scalar,
        a: Scalar,
    },
    /// `checked` if the right operand may be one that an integer operation refuses.
    Binary {
        op: BinaryOp,
        run: fn(Bits, Bits) -> Bits,
        checked: bool,
        to: Scalar,
        a: Scalar,
        b: Scalar,
    },
    Select {
        to: Scalar,
        condition: Scalar,
        a: Scalar,
        b: Scalar,
    },

    /// Goes on if the condition holds. That arm ends with a `Jump` to `end`, just before `otherwise`.
    If {
        condition: Scalar,
        otherwise: u32,
        end: u32,
    },
    Jump(u32),
    /// Starts or skips the loop with this number.
    Enter(u32),
    /// Ends a trip of the loop with this number.
    Repeat(u32),

    Size {
        to: Scalar,
        array: Tensor,
        axis: usize,
    },
    Get {
        to: Scalar,
        array: Tensor,
        index: Box<[Scalar]>,
    },
    Set {
        array: Tensor,
        index: Box<[Scalar]>,
        from: Scalar,
        add: Option<fn(Bits, Bits) -> Bits>,
    },
    /// Stores or adds an array at positions on the leading axes.
    Put {
        array: Tensor,
        index: Box<[Scalar]>,
        from: Tensor,
        add: bool,
    },
    /// Makes an array of single elements.
    Pack {
        to: Tensor,
        dtype: DType,
        shape: Box<Dims>,
        elements: Box<[Scalar]>,
    },
    /// The only element of an array. With `truth`, the array's type is not known.
    Unpack {
        to: Scalar,
        array: Tensor,
        truth: bool,
    },

    Copy {
        bank: Bank,
        to: u32,
        from: u32,
    },
    Swap(Bank, u32, u32),
    Release(Bank, u32),

    Tape(ListStep),
    List(ListStep),
    Call(Box<Call>),
    Product(Box<Product>),
    Routine(Box<RoutineCall>),
    Prepare(Box<Prepare>),

    /// `count` holds the number of runs since the last one that printed.
    Print {
        message: Box<Message>,
        every: u32,
        count: Scalar,
    },
    Check {
        condition: Scalar,
        message: Box<Message>,
    },
    Fail(Shared<Diagnostic>),
}

/// An operation on a list, which changes in place. Fields that it has no use for are zero.
#[derive(Debug)]
pub(crate) struct ListStep {
    pub op: ListOp,
    pub dtype: DType,
    pub list: u32,
    pub position: Scalar,
    /// The item that is stored, and so used up; the list to add; or the result for want of an item.
    pub operand: u32,
    pub to: u32,
}

/// A kernel on arrays.
#[derive(Debug)]
pub(crate) struct Call {
    /// Never elementwise: those are `Fused`.
    pub op: Op,
    /// The elementwise primitive that `op` stands for.
    pub name: Option<Op>,
    pub args: Box<[Argument]>,
    /// A scalar register gets the result's only element.
    pub outs: Box<[Register]>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Argument {
    Scalar(Scalar),
    Borrow(Tensor),
    /// The last use, which leaves the register empty.
    Move(Tensor),
}

#[derive(Debug)]
pub(crate) struct RoutineCall {
    pub group: Shared<RoutineGroup>,
    pub args: Box<[Register]>,
    pub outs: Box<[Register]>,
    /// Emptied afterwards.
    pub spent: Box<[Tensor]>,
}

/// A `MatMul` or a `Conv`, with its epilogue.
#[derive(Debug)]
pub(crate) struct Product {
    pub op: Op,
    pub to: Tensor,
    pub a: Tensor,
    pub b: Tensor,
    pub prepared: Option<u32>,
    pub scale: Option<Scalar>,
    pub bias: Option<Tensor>,
    pub addend: Option<Tensor>,
    pub relu: bool,
}

#[derive(Debug)]
pub(crate) struct Prepare {
    pub op: Op,
    pub to: u32,
    pub weights: Tensor,
    pub rows: Option<Scalar>,
    /// Where the plan keeps the result, if the weights are constant.
    pub kept: Option<usize>,
}

#[derive(Debug)]
pub(crate) struct Message {
    pub text: Shared<Text>,
    pub holes: Box<[Typed]>,
}

/// The body runs from `head` up to `exit`, and its last step is the `Repeat`.
#[derive(Debug, Default)]
pub(crate) struct Loop {
    pub trip: Scalar,
    pub limit: Scalar,
    /// Whether to make the first trip.
    pub first: Scalar,
    /// Whether to make another.
    pub again: Scalar,
    /// The scalars that one trip hands to the next, `trip` first.
    pub carried: Vec<Scalar>,
    pub head: u32,
    pub exit: u32,
}

impl Register {
    #[inline(always)]
    pub fn number(self) -> u32 {
        let (Self::Scalar(number) | Self::Held(_, number)) = self;
        number
    }

    pub fn scalars(registers: impl Iterator<Item = Self>) -> impl Iterator<Item = Scalar> {
        registers.filter_map(
            |register| if let Self::Scalar(scalar) = register { Some(scalar) } else { None },
        )
    }
}

impl Step {
    /// What a profile calls it.
    pub fn name(&self) -> String {
        let name = match self {
            Self::Unary { op, .. } => return format!("{op:?}"),
            Self::Binary { op, .. } => return format!("{op:?}"),
            Self::Call(call) => return call.name.as_ref().unwrap_or(&call.op).name(),
            Self::Product(product) => return product.op.name(),
            Self::Cast { .. } => "Cast",
            Self::Select { .. } => "Select",
            Self::If { .. } | Self::Jump(_) => "If",
            Self::Enter(_) | Self::Repeat(_) => "Loop",
            Self::Size { .. } => "Size",
            Self::Get { .. } => "Index",
            Self::Set { .. } | Self::Put { .. } => "Update",
            Self::Pack { .. } => "Join",
            Self::Move { .. } | Self::Unpack { .. } => "Move",
            Self::Copy { .. } | Self::Swap(..) | Self::Release(..) => "Move",
            Self::Tape(_) | Self::List(_) => "List",
            Self::Prepare(_) => "Prepare",
            Self::Routine(_) => "Move",
            Self::Print { .. } => "Print",
            Self::Check { .. } | Self::Fail(_) => "Check",
        };
        name.to_owned()
    }
}
