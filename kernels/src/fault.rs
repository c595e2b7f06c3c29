//! Why a computation cannot go on. A fault carries its data, and is put into words only here.

use std::fmt;
use std::time::Duration;

use crate::{BinaryOp, DType};

/// A [`Cause`] behind one pointer, which keeps every kernel's result small.
#[derive(Clone, Debug, PartialEq)]
pub struct Fault(Box<Cause>);

pub type Outcome<T> = Result<T, Fault>;

/// A size. Type rules meet the same faults as kernels do, with sizes that may be symbols.
#[derive(Clone, PartialEq)]
pub enum Extent {
    Known(usize),
    Spelled(String),
}

pub fn extents(shape: &[usize]) -> Shape {
    shape.iter().copied().map(Extent::Known).collect()
}

type Shape = Vec<Extent>;

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    Broadcast(Shape, Shape),
    BroadcastTo {
        from: Shape,
        to: Shape,
    },
    Reshape {
        from: Shape,
        count: Extent,
        to: Shape,
    },
    Stack(Shape, Shape),
    Concatenate {
        first: Shape,
        other: Shape,
        axis: usize,
    },
    Product(Shape, Shape),
    Solve {
        matrix: Shape,
        side: Shape,
    },
    NotSquare(Shape),
    Decomposition {
        matrix: Shape,
        vectors: usize,
    },
    NegativeSize(i64),
    ElementCount {
        shape: Shape,
        count: usize,
        given: usize,
    },
    ItemShape {
        wanted: Shape,
        found: Shape,
    },
    Condition(DType, Shape),
    Window(WindowFault),
    /// A global that a run leaves as a single number in a tensor's shape, which does not say the number.
    BroadcastGlobal,

    Index {
        index: i64,
        axis: usize,
        size: Extent,
    },
    ListIndex {
        index: i64,
        len: usize,
    },
    EmptyList,
    EmptyAxis {
        largest: bool,
        axis: usize,
        shape: Shape,
    },
    TopK {
        k: usize,
        size: usize,
    },

    ZeroStep,
    /// An integer's right operand that the operation refuses.
    Integer(BinaryOp),
    EmptyRange {
        low: i64,
        high: i64,
    },
    Singular,
    NotPositiveDefinite,

    /// An application's own operator, which says itself what it is and what it did.
    Host {
        operator: String,
        complaint: String,
    },
    Limit(Limit),
}

/// A convolution's or a pool's window that does not suit its operands.
#[derive(Clone, Debug, PartialEq)]
pub enum WindowFault {
    Axes { found: usize, most: usize },
    Lists { kernel: Shape },
    Zero { kernel: usize, stride: usize, dilation: usize },
    TooWide { extent: usize, most: usize },
    DoesNotFit { span: usize, axis: usize, size: usize, pads: [usize; 2] },
    InputRank { kernel: Shape, input: Shape },
    Gradient { expected: Shape, found: Shape },
    Kernel { filters: Shape, kernel: Shape },
    Groups { count: usize, things: &'static str, groups: usize },
    Channels { filters: Shape, groups: usize, expected: usize, input: Shape },
    Bias { filters: usize, found: Shape },
}

/// What ends a run through no mistake of the program.
#[derive(Clone, Debug, PartialEq)]
pub enum Limit {
    Rank { found: usize, most: usize },
    TensorBytes { dtype: DType, shape: Shape, most: usize },
    Allocation { bytes: usize },
    ListItems { count: usize },
    ProcessMemory { needed: usize, allowed: usize },
    RunMemory { limit: usize, live: usize, needed: usize },
    PlanningMemory { limit: usize },
    Time(Duration),
    Cancelled,
}

impl Fault {
    #[cold]
    #[inline(never)]
    pub fn new(cause: Cause) -> Self {
        Self(Box::new(cause))
    }

    #[cold]
    pub fn past(limit: Limit) -> Self {
        Self::new(Cause::Limit(limit))
    }

    #[cold]
    pub fn window(fault: WindowFault) -> Self {
        Self::new(Cause::Window(fault))
    }

    // Hot code meets the next four, and so only calls.

    #[cold]
    #[inline(never)]
    pub fn out_of_memory(bytes: usize) -> Self {
        Self::past(Limit::Allocation { bytes })
    }

    #[cold]
    #[inline(never)]
    pub fn broadcast(a: &[usize], b: &[usize]) -> Self {
        Self::new(Cause::Broadcast(extents(a), extents(b)))
    }

    #[cold]
    #[inline(never)]
    pub fn product(a: &[usize], b: &[usize]) -> Self {
        Self::new(Cause::Product(extents(a), extents(b)))
    }

    #[cold]
    #[inline(never)]
    pub fn index(index: i64, axis: usize, size: usize) -> Self {
        Self::new(Cause::Index { index, axis, size: Extent::Known(size) })
    }

    pub fn into_cause(self) -> Cause {
        *self.0
    }
}

impl From<Fault> for String {
    fn from(fault: Fault) -> Self {
        fault.to_string()
    }
}

impl fmt::Debug for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(size) => write!(f, "{size}"),
            Self::Spelled(text) => f.write_str(text),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[rustfmt::skip]
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = |shape: &Shape| if shape.len() == 1 { "vector" } else { "matrix" };
        match self {
            Self::Broadcast(a, b) => write!(f, "cannot broadcast the shapes {a:?} and {b:?} together"),
            Self::BroadcastTo { from, to } => write!(f, "cannot broadcast the shape {from:?} to {to:?}"),
            Self::Reshape { from, count, to } => write!(f, "cannot reshape {from:?}, which has {count:?} elements, to {to:?}"),
            Self::Stack(a, b) => write!(f, "cannot stack the shapes {a:?} and {b:?}"),
            Self::Concatenate { first, other, axis } => write!(f, "cannot concatenate the shapes {first:?} and {other:?} along axis {axis}"),
            Self::Product(a, b) => write!(f, "cannot multiply a {a:?} {} by a {b:?} {}", noun(a), noun(b)),
            Self::Solve { matrix, side } => write!(f, "cannot solve a {matrix:?} system for a {side:?} right-hand side"),
            Self::NotSquare(shape) => write!(f, "the matrix must be square, but is {shape:?}"),
            Self::NegativeSize(size) => write!(f, "a size cannot be negative, but one is {size}"),
            Self::ElementCount { shape, count, given } => write!(f, "the shape {shape:?} holds {count} elements, but there are {given}"),
            Self::ItemShape { wanted, found } => write!(f, "expected an item of shape {wanted:?}, but the list has one of {found:?}"),
            Self::Condition(dtype, shape) => write!(f, "a condition must be one bool, but is {dtype}{shape:?}"),
            Self::Window(fault) => fault.fmt(f),
            Self::BroadcastGlobal => write!(f, "a global cannot be kept, since on the path that the run took it began as a single number; start it with its full shape, as in `zeros([n])`"),
            Self::Index { index, axis, size } => write!(f, "index {index} is out of range for axis {axis}, which has size {size:?}"),
            Self::ListIndex { index, len: 1 } => write!(f, "index {index} is out of range for a list of 1 item"),
            Self::ListIndex { index, len } => write!(f, "index {index} is out of range for a list of {len} items"),
            Self::EmptyList => write!(f, "cannot pop from an empty list"),
            Self::EmptyAxis { largest, axis, shape } => {
                let name = if *largest { "largest" } else { "smallest" };
                write!(f, "there is no {name} element along axis {axis} of the shape {shape:?}, which is empty")
            }
            Self::TopK { k, size } => write!(f, "cannot take the top {k} of an axis that has size {size}"),
            Self::ZeroStep => write!(f, "the step of a slice cannot be zero"),
            Self::Integer(BinaryOp::Pow) => write!(f, "cannot raise an integer to a negative power"),
            Self::Integer(BinaryOp::Rem | BinaryOp::Mod) => write!(f, "integer modulo by zero"),
            Self::Integer(_) => write!(f, "integer division by zero"),
            Self::EmptyRange { low, high } => write!(f, "cannot draw an integer from {low} up to {high}: the range is empty"),
            Self::Decomposition { matrix, vectors } => write!(f, "a {matrix:?} matrix has no such decomposition with {vectors} vectors"),
            Self::Singular => write!(f, "cannot solve the system: its matrix is singular"),
            Self::NotPositiveDefinite => write!(f, "the matrix has no Cholesky factor: it is not positive definite"),
            Self::Host { operator, complaint } => write!(f, "{operator} {complaint}"),
            Self::Limit(limit) => limit.fmt(f),
        }
    }
}

#[rustfmt::skip]
impl fmt::Display for WindowFault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Axes { found, most } => write!(f, "a window has 1 to {most} axes, but this has {found}"),
            Self::Lists { kernel } => {
                let axes = kernel.len();
                write!(f, "the kernel {kernel:?} needs {axes} strides, {axes} dilations and {} pads", 2 * axes)
            }
            Self::Zero { kernel, stride, dilation } => write!(f, "a window's kernel, stride and dilation must be positive, but they are {kernel}, {stride} and {dilation}"),
            Self::TooWide { extent, most } => write!(f, "a window's extent of {extent} is past the limit of {most}"),
            Self::DoesNotFit { span, axis, size, pads: [start, end] } => write!(f, "a window of size {span} does not fit on spatial axis {axis}, which has size {size} and the pads {start} and {end}"),
            Self::InputRank { kernel, input } => write!(f, "the kernel {kernel:?} needs an input of {} axes, but its shape is {input:?}", kernel.len() + 2),
            Self::Gradient { expected, found } => write!(f, "the window needs a tensor of shape {expected:?}, but got {found:?}"),
            Self::Kernel { filters, kernel } => write!(f, "filters of shape {filters:?} do not match the kernel {kernel:?}"),
            Self::Groups { count, things, groups } => write!(f, "cannot divide {count} {things} into {groups} groups"),
            Self::Channels { filters, groups, expected, input } => {
                let grouped = if *groups > 1 { format!(" in {groups} groups") } else { String::new() };
                write!(f, "filters of shape {filters:?}{grouped} need {expected} channels, but the input {input:?} has {:?}", input[1])
            }
            Self::Bias { filters, found } => write!(f, "{filters} filters need a bias of shape [{filters}], but got {found:?}"),
        }
    }
}

#[rustfmt::skip]
impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rank { found, most } => write!(f, "a tensor has {found} axes, past the limit of {most}"),
            Self::TensorBytes { dtype, shape, most } => write!(f, "a {dtype}{shape:?} tensor is past the limit of {most} bytes"),
            Self::Allocation { bytes } => write!(f, "out of memory: cannot allocate {bytes} bytes"),
            Self::ListItems { count } => write!(f, "out of memory: cannot make a list of {count} items"),
            Self::ProcessMemory { needed, allowed } => write!(f, "out of memory: {needed} bytes are needed, and this process may use {allowed}"),
            Self::RunMemory { limit, live, needed } => write!(f, "the memory limit of {limit} bytes is reached: {live} are in use and {needed} more are needed"),
            Self::PlanningMemory { limit } => write!(f, "the memory limit of {limit} bytes is reached: planning needs more"),
            Self::Time(limit) => write!(f, "the run timed out: the time limit is {} s", limit.as_secs_f64()),
            Self::Cancelled => write!(f, "the run was cancelled"),
        }
    }
}
