//! What generated code asks of its host, and how tensors and lists are passed as words.

use std::sync::Arc;

use super::list::Kind;
use super::weights::Layout;
use crate::ir::{Op, SiteId};
use crate::kernels::{Cause, DType};

/// The handle of memory that lasts for the whole run, and of memory that the host must copy to keep.
pub(super) const BORROWED: u64 = 0;
pub(super) const TRANSIENT: u64 = 1;

/// The words at the handle of a flat list: the address of its first slot, its items, and how many there is room for.
pub(super) const START: i64 = 0;
pub(super) const LENGTH: i64 = 1;
pub(super) const CAPACITY: i64 = 2;

pub(super) struct Callee {
    pub site: SiteId,
    pub action: Action,
}

/// A dtype and a rank come with as many sizes, after any other operands.
pub(super) enum Action {
    /// Gives a handle and a pointer.
    Allocate(DType, usize),
    /// `handle, pointer`: one more hold on the same if there is no other, and otherwise new memory.
    Reuse(DType, usize),
    /// `handle, pointer`: the same if there is no other hold, and otherwise a copy in its place.
    Unshare(DType, usize),
    Retain,
    Release,
    /// Counts a copy for the profile.
    Copied,

    NewList(Kind),
    CopyList,
    UnshareList,
    /// `handle, other`: makes the first list a copy of the other.
    AssignList,
    /// `handle, count`: makes room in a flat list for so many more items.
    Grow,
    /// `handle, position`: makes a flat gradient reach so far.
    Lengthen,

    // These fail. The first two are given an index and a size.
    Index {
        axis: usize,
    },
    ListIndex,
    Fault(Cause),
    /// The operands' sizes do not suit the primitive, whose kernel is asked to say how.
    Misfit(Op, Box<[Passed]>),

    Instruction {
        op: Op,
        operands: Box<[Passed]>,
        results: Box<[Passed]>,
    },
    /// A `Prepare` of constant weights, which is done once for all runs.
    PrepareOnce(Op, Box<[Passed]>, Arc<Layout>),
    Output(Box<[Passed]>),
    /// Only stand-alone code has these.
    Routine(Box<Routine>),
}

/// A function of the C library: `pointers..., their offsets..., integers...`. It allocates nothing.
pub(super) struct Routine {
    /// Without the suffix of its dtype.
    pub name: &'static str,
    pub dtype: DType,
    /// Of each pointer's elements.
    pub pointers: Box<[DType]>,
    /// It takes the state of the random draws first.
    pub draws: bool,
    /// What is wrong if it gives false.
    pub failure: Option<Cause>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Passed {
    /// Its bits, which a kernel takes as they are.
    Integer,
    /// Its bits.
    Single(DType, usize),
    /// As an operand, `pointer, offset, handle, sizes..., strides...`. As a result it is dense, and is `handle, pointer, sizes...`.
    Tensor(DType, usize),
    /// As `Tensor`, for a result whose second axis lies last, as those of convolutions do. Its sizes come in that order.
    ChannelsLast(DType, usize),
    /// As `Tensor`, for one that the kernel changes in place.
    Written(DType, usize),
    /// Its sizes alone.
    Shape(DType, usize),
    /// The handle of a list, of a boxed tensor or of prepared weights.
    Object,
}
