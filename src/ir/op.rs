//! What an instruction does. Every operator of a net is made of these.

use std::fmt::Debug;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::rule::{Effect, Opaque, Primitive};
use super::{HostCall, Text, Value, Values};
use crate::diagnostic::Diagnostic;
use crate::kernels::{BinaryOp, DType, ReduceOp, UnaryOp, Window};
use crate::net::proto::OperatorDef;
use crate::tensor::Subscript;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    // The primitives that passes look into. `primitive` declares each, with its operands.
    Unary(UnaryOp),
    Binary(BinaryOp),
    Select,
    Cast(DType),
    /// The real part of a complex tensor, for 0, or the imaginary one.
    Part(usize),
    Complex,
    Size(usize),
    Reshape,
    Broadcast,
    Transpose(Arc<[usize]>),
    Join {
        axis: usize,
        stack: bool,
    },
    Iota,
    Index(Items),
    Update {
        items: Items,
        add: bool,
    },
    NonZero,
    Reduce {
        op: ReduceOp,
        axes: u32,
        keep: bool,
    },
    SumTo,
    ArgReduce {
        largest: bool,
        axis: usize,
        keep: bool,
    },
    Scan {
        op: ReduceOp,
        axis: usize,
    },
    Softmax {
        log: bool,
    },
    Random(Draw),
    MatMul,
    Solve,
    Cholesky,
    Conv {
        window: Arc<Window>,
        groups: usize,
    },
    /// Any other primitive.
    Opaque(Opaque),

    // The rest is structure.
    List(ListOp),
    /// An application's own operator, which is pure but may fail.
    Host(Shared<HostCall>),

    /// `values...`. Writes on every `every`th run of the instruction.
    Print {
        text: Shared<Text>,
        every: u32,
    },
    /// `condition, values...`. Ends the run with the text unless the condition holds.
    Check(Shared<Text>),
    /// Ends the run with an error that was found when specialising.
    Fail(Shared<Diagnostic>),

    /// `condition`, and two blocks without parameters.
    If,
    /// `most trips, condition, carried...` gives `trips, carried...`. Its block takes `trip,
    /// carried...` and gives `condition, carried...`.
    Loop,

    /// Forgets a tensor's type.
    Box,
    /// The truth of a boxed bool of one element.
    Unbox,
    /// An operator on boxed operands, specialised each time that it runs.
    Dynamic(Shared<OperatorDef>),

    // The optimiser removes these.
    /// `a, b, result`: whether `a op b` is within int64, or else only low bits of `result` are read.
    Exact(BinaryOp),
    /// A new name for a value, so that a derivative can tell it from other uses of the old one.
    Identity,
    StopGradient,
    /// A function of `arguments...`, and a block from `arguments..., results..., their gradients...`
    /// to the arguments' gradients. A *checkpoint* has no arguments and no second block: the
    /// backward pass runs its function again. An *inverse* solves a linear system for its one argument. Its
    /// blocks solve with the matrix, with the transpose, multiply by the matrix, and by the transpose.
    Custom,
    /// Pops a tape, until the tapes have been threaded through the control flow.
    Restore(usize),

    // Only plans have these.
    /// What a group of the schedule reads, and gives. With `writes`, it updates one of the former.
    Fused {
        group: usize,
        writes: bool,
    },
    /// `MatMul` or `Conv` with an epilogue: `a, b`, then the operands that it names, in its order.
    Product(Box<Op>, Epilogue),
    /// `c, a, b, scale`: `c + scale * (a @ b)`, in place.
    Accumulate,
    /// `b, rows of a`: weights laid out for the `MatMul` or `Conv`, if that pays.
    Prepare(Box<Op>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Draw {
    /// `sizes...`
    Uniform(DType),
    /// `sizes...`
    Normal(DType),
    /// `low, high, sizes...`
    Integers,
    /// `count`
    Permutation,
}

/// The list is the first operand, and the first result of those that change it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ListOp {
    /// An operand for each axis of the elements whose size is known.
    New {
        dtype: DType,
        known: SmallVec<[bool; 8]>,
    },
    Push,
    Pop,
    Get,
    /// `list, position, item`
    Set,
    /// `list, position, item`. The later items move up. Does nothing unless `0 <= position <= length`.
    /// Takes amortised time in proportion to the distance from the nearer end.
    Insert,
    /// `list, position`. The later items move down. Does nothing unless `0 <= position < length`.
    /// Takes time as `Insert` does.
    Remove,
    Len,
    /// `list, the result for an empty list`
    Join {
        axis: usize,
        stack: bool,
    },
    /// A vector of each item's size on an axis.
    Sizes(usize),

    // The gradient of a list is sparse: an item that is absent, or past the end, is zero.
    /// `list, position, zeros`
    Peek,
    /// `list, position`
    Clear,
    /// `list, position, item`
    AddAt,
    Add,
}

impl ListOp {
    /// Whether the second operand is a position.
    pub fn has_position(&self) -> bool {
        use ListOp::{AddAt, Clear, Get, Insert, Peek, Remove, Set};
        matches!(self, Get | Set | Insert | Remove | Peek | Clear | AddAt)
    }

    /// Whether the first result is the list, changed.
    pub fn changes(&self) -> bool {
        use ListOp::{Add, AddAt, Clear, Insert, Pop, Push, Remove, Set};
        matches!(self, Push | Pop | Set | Insert | Remove | Clear | AddAt | Add)
    }

    /// Whether the last operand is a tensor.
    pub fn has_item(&self) -> bool {
        use ListOp::{AddAt, Insert, Join, Peek, Push, Set};
        matches!(self, Push | Set | Insert | AddAt | Peek | Join { .. })
    }
}

pub(crate) type Item = Subscript<Value>;
/// A subscript whose operands are among the instruction's.
pub(crate) type Items = SmallVec<[Subscript<()>; 4]>;

impl Item {
    pub fn range(start: Value, stop: Value) -> Self {
        Self::Slice { start: Some(start), stop: Some(stop), step: None }
    }

    /// `item` on `axis`, with the axes before it taken whole.
    pub fn on_axis(axis: usize, item: Self) -> Vec<Self> {
        let mut items = vec![Self::ALL; axis];
        items.push(item);
        items
    }

    /// Moves the items' operands to the end of `args`.
    pub fn split(items: &[Self], args: &mut Values) -> Items {
        items.iter().map(|item| item.map(|value| args.push(value))).collect()
    }
}

/// What a product does to its result while that is still in registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Epilogue {
    pub prepared: bool,
    pub scale: bool,
    pub bias: bool,
    pub addend: bool,
    pub relu: bool,
}

impl Op {
    pub fn opaque(primitive: impl Primitive + Debug + Eq + Hash + Send + Sync + 'static) -> Self {
        Self::Opaque(Opaque::new(primitive))
    }

    /// Whether running it does more than give its results.
    pub fn has_effect(&self) -> bool {
        self.draws()
            || matches!(
                self,
                Self::Print { .. } | Self::Check(_) | Self::Fail(_) | Self::Dynamic(_)
            )
    }

    pub fn draws(&self) -> bool {
        self.as_primitive(|primitive| primitive.effect()) == Some(Effect::Draws)
    }

    /// Whether operand `at` is read as one integer, and so need not be a tensor.
    pub fn is_integer(&self, at: usize) -> bool {
        match self {
            Self::Host(call) => at >= call.tensors,
            _ => self.as_primitive(|primitive| primitive.is_integer(at)) == Some(true),
        }
    }

    pub fn is_elementwise(&self) -> bool {
        matches!(
            self,
            Self::Unary(_) | Self::Binary(_) | Self::Select | Self::Cast(_) | Self::Exact(_)
        )
    }

    /// Whether its result shares the first operand's memory.
    pub fn is_view(&self) -> bool {
        match self {
            Self::Reshape | Self::Broadcast | Self::Transpose(_) => true,
            Self::Index(items) => !items.iter().any(Subscript::is_take),
            _ => false,
        }
    }

    /// The variant's name, for messages and profiles.
    pub fn name(&self) -> String {
        match self {
            Self::Unary(op) => format!("{op:?}"),
            Self::Binary(op) => format!("{op:?}"),
            Self::Reduce { op, .. } => format!("Reduce{op:?}"),
            Self::Product(op, _) => op.name(),
            Self::Host(call) => call.callee.describe().replace('`', ""),
            Self::Opaque(primitive) => first_word(primitive),
            _ => first_word(self),
        }
    }
}

fn first_word(it: &dyn Debug) -> String {
    format!("{it:?}").chars().take_while(char::is_ascii_alphabetic).collect()
}

/// A large attribute, compared by address.
pub(crate) struct Shared<T>(Arc<T>);

impl<T> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new(value))
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> std::ops::Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> PartialEq for Shared<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T> Eq for Shared<T> {}

impl<T> Hash for Shared<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.0).hash(state);
    }
}

impl<T> std::fmt::Debug for Shared<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}
