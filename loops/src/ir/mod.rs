//! Instructions, and the builder through which every pass makes them.
//!
//! Addresses are int64 values. Two accesses through different pointer values never touch the same
//! element if either writes it, unless both are volatile, or the write comes after the other pointer's
//! last use. That may be its last use in a trip, if the next trip defines it anew. A check reads no memory.

mod builder;
mod linear;
mod memory;
#[cfg(test)]
pub(crate) mod parse;
mod print;
mod range;
mod rewrite;
mod simplify;
mod verify;

use std::sync::Arc;

use netc_kernels::{BinaryOp, Bits, DType, UnaryOp};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub use builder::Builder;
pub use linear::Linear;
pub use memory::Address;
pub(crate) use range::Interval;
pub(crate) use rewrite::{Pass, Rewriter};

use crate::recurse;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value(pub(crate) u32);

pub type Values = SmallVec<[Value; 4]>;

impl Value {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub dtype: DType,
    pub lanes: u16,
}

impl Type {
    pub const INT: Self = Self::scalar(DType::Int64);
    pub const BOOL: Self = Self::scalar(DType::Bool);

    pub const fn scalar(dtype: DType) -> Self {
        Self { dtype, lanes: 1 }
    }

    pub(crate) fn of(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    pub(crate) fn is_vector(self) -> bool {
        self.lanes > 1
    }

    pub(crate) fn bytes(self) -> usize {
        self.dtype.size() * usize::from(self.lanes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    // These mean what `netc_kernels::scalar` says, lane by lane, and none can fail.
    Unary(UnaryOp),
    Binary(BinaryOp),
    Cast(DType),
    Select,
    /// `a * b + c`, rounded once if the processor can.
    Fma,
    /// The first float if it is less, and otherwise the second. So it passes over a NaN on the left.
    Lesser,
    Greater,
    Basic(Basic),

    /// A scalar in each of so many lanes.
    Splat(u16),
    /// A vector of its operands.
    Pack,
    /// `vector, lane`
    Extract,
    /// Lane `i` gets lane `i ^ distance`.
    Swap(u16),
    /// Whether a lane of a mask is true.
    Any,
    /// The first lane of a mask that is true. If there is none, it is still some lane.
    First,

    /// The address of so many bytes, which last until the block ends.
    Scratch(u32),
    /// `pointer, (subscript, stride)..., mask?`. A lane that is off touches no memory.
    Load(Access),
    /// As `Load`, and then the value.
    Store(Access),

    /// `index, size`: the position that the index names, where a negative one counts from the end.
    /// If there is none, the callee is given both, and fails.
    Position(u32),
    /// `condition, values...`. Unless it holds, the callee is given the values, and fails. With
    /// `guards`, later accesses rely on it.
    Check {
        callee: u32,
        guards: bool,
    },
    Call(Call),

    /// `condition`, and two blocks. With `is_rare`, the first seldom runs.
    If {
        is_rare: bool,
    },
    /// `start, end, condition, carried...` gives `carried...`. Its block takes `counter, carried...`
    /// and gives `condition, carried...`. It goes on while the condition holds and the counter is below the end.
    Loop(Loop),
    /// `start, end, work, captures...`. Calls a function with pieces of the range and the captures, on
    /// any threads, and gives what it reduces. Pieces start at multiples of `grain` from the start.
    Parallel {
        function: u32,
        grain: u32,
    },
    /// Tells a profiler that this site has been reached.
    Mark,
}

/// The steps that native code builds the other operations from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Basic {
    /// `And`, `Xor`, `Add` or `Sub` on the bits of floats.
    Bits(BinaryOp),
    // Shifts of the bits of any number, by less than its width.
    Left(u8),
    Right(u8),
    RightSigned(u8),
    /// A float as an integer, or the lowest integer if it is NaN or does not fit.
    Truncate(DType),
    /// The bits of an int32 as a float32, or the reverse.
    Reinterpret(DType),
    /// Division of int64, toward zero. It means nothing unless the divisor is positive.
    Quotient,
    /// The high word of the unsigned product.
    MulHigh,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub ty: Type,
    /// The dtype in memory. An integer of 8 or 16 bits may be loaded as an int32, and stored from one in its range.
    pub stored: DType,
    /// The elements from one lane to the next. Zero if the subscript has a lane for each.
    pub step: i8,
    pub is_masked: bool,
    /// The host may change the memory, or another pointer may address it.
    pub is_volatile: bool,
    /// Elements to add to the address.
    pub offset: i32,
}

/// A call to the host, which may fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub callee: u32,
    pub effect: Effect,
    /// So many of the first operands are objects or memory that it changes.
    pub handles: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    /// It may read through any operand.
    Reads,
    /// It may write memory too.
    Writes,
    /// It reads, and the order of such calls can be seen.
    Ordered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Loop {
    pub origin: Origin,
    /// No trip touches an element that another writes, and all that is carried are reductions.
    pub is_independent: bool,
    /// What a trip adds to the counter.
    pub step: u32,
    /// The lanes that it is to get, and how many vectors each trip is to do.
    pub lanes: u16,
    pub parts: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    /// Nothing is known of its dependences.
    User,
    /// An operator's, whose trips are independent.
    Operator,
    /// An operator's, whose trips must keep their order.
    Sequence,
    /// For a case so rare that only its size matters.
    Rare,
}

impl Loop {
    pub fn new(origin: Origin) -> Self {
        Self { origin, is_independent: origin == Origin::Operator, step: 1, lanes: 1, parts: 1 }
    }
}

impl Op {
    /// Whether it may be shared, moved and dropped.
    pub fn is_pure(self) -> bool {
        use Op::*;
        match self {
            Unary(_) | Binary(_) | Cast(_) | Select | Fma | Lesser | Greater | Basic(_) => true,
            Splat(_) | Pack | Extract | Swap(_) | Any | First => true,
            Scratch(_) | Load(_) | Store(_) | Position(_) | Check { .. } | Call(_) => false,
            If { .. } | Loop(_) | Parallel { .. } | Mark => false,
        }
    }

    /// Whether it must run even if nothing reads its results. Blocks answer for themselves.
    pub fn has_effect(self) -> bool {
        !self.is_pure()
            && !matches!(self, Self::Scratch(_) | Self::Load(_) | Self::If { .. } | Self::Loop(_))
    }

    pub fn access(self) -> Option<Access> {
        if let Self::Load(access) | Self::Store(access) = self { Some(access) } else { None }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Instr {
    pub op: Op,
    pub args: Values,
    pub outs: Values,
    pub blocks: Vec<Block>,
    /// The host's number for the place that it came from.
    pub site: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub(crate) params: Values,
    pub(crate) instrs: Vec<Instr>,
    pub results: Values,
}

impl Instr {
    /// The pointer and the subscripts of a load or a store.
    pub fn address(&self) -> &[Value] {
        let is_masked = self.op.access().is_some_and(|access| access.is_masked);
        let after = usize::from(is_masked) + usize::from(matches!(self.op, Op::Store(_)));
        &self.args[..self.args.len() - after]
    }

    /// The mask of a load or a store.
    #[cfg(all(feature = "jit", target_arch = "x86_64"))]
    pub fn mask(&self) -> Option<Value> {
        self.op.access().filter(|access| access.is_masked).map(|_| self.args[self.address().len()])
    }

    /// The value of a store.
    pub fn stored(&self) -> Value {
        self.args[self.args.len() - 1]
    }
}

impl Block {
    pub(crate) fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Instr)) {
        for instr in &self.instrs {
            visit(instr);
            instr.blocks.iter().for_each(|block| recurse(|| block.walk(visit)));
        }
    }

    /// Visits each read of a value, here and in the blocks inside.
    pub(crate) fn reads(&self, visit: &mut impl FnMut(Value)) {
        self.walk(&mut |instr| {
            let results = instr.blocks.iter().flat_map(|block| &block.results);
            instr.args.iter().chain(results).copied().for_each(&mut *visit);
        });
        self.results.iter().copied().for_each(visit);
    }

    pub(crate) fn has(&self, test: impl Fn(&Instr) -> bool) -> bool {
        let mut is_found = false;
        self.walk(&mut |instr| is_found |= test(instr));
        is_found
    }

    pub(crate) fn size(&self) -> usize {
        let mut count = 0;
        self.walk(&mut |_| count += 1);
        count
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if !self.instrs.is_empty() {
            recurse(|| self.instrs.clear());
        }
    }
}

/// Where a value comes from, if that says something of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Definition {
    /// The same in each lane.
    Constant(Bits),
    /// Each lane's number, times this.
    Ramp(i64),
    /// A pure instruction. Operands that it lacks repeat the last.
    Pure(Op, [Value; 3]),
    /// At least the first, and less than the second: a loop's counter, or a position.
    Between(Value, Value),
    Opaque,
}

#[derive(Clone, Debug)]
pub(crate) struct Facts {
    pub ty: Type,
    pub definition: Definition,
    /// How many blocks are around the one that defines it.
    pub depth: u32,
    /// For an integer.
    pub interval: Interval,
    /// An int64 as a sum of others, modulo 2⁶⁴, and whether it is that exactly.
    pub form: Option<Box<(Linear, bool)>>,
}

/// How a new term, on the left, joins a total.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reduction {
    pub op: Op,
    pub dtype: DType,
}

/// What only C source shows of a value.
#[derive(Clone, Default)]
pub(crate) struct Note {
    /// The author's.
    pub name: Option<Arc<str>>,
    /// The dtype in scratch memory.
    pub elements: Option<DType>,
}

#[derive(Default)]
pub struct Function {
    pub(crate) values: Vec<Facts>,
    pub(crate) body: Block,
    /// How to bring together the results of two pieces, if it is the body of a `Parallel`.
    pub(crate) reductions: Vec<Reduction>,
    pub(crate) notes: FxHashMap<Value, Note>,
}

impl Function {
    pub(crate) fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    pub fn dtype(&self, value: Value) -> DType {
        self.ty(value).dtype
    }

    pub(crate) fn definition(&self, value: Value) -> Definition {
        self.values[value.index()].definition
    }

    pub(crate) fn depth(&self, value: Value) -> u32 {
        self.values[value.index()].depth
    }

    pub fn bits(&self, value: Value) -> Option<Bits> {
        if let Definition::Constant(bits) = self.definition(value) { Some(bits) } else { None }
    }

    /// The value of a constant integer or bool.
    pub fn known(&self, value: Value) -> Option<i64> {
        self.bits(value).filter(|_| !self.dtype(value).is_float()).map(|bits| bits as i64)
    }

    /// Whether no instruction defines it.
    pub(crate) fn is_constant(&self, value: Value) -> bool {
        matches!(self.definition(value), Definition::Constant(_) | Definition::Ramp(_))
    }

    pub fn has_vectors(&self) -> bool {
        self.body.has(|instr| instr.outs.iter().any(|&out| self.ty(out).is_vector()))
    }

    /// How often each value is read.
    pub(crate) fn uses(&self) -> Vec<u32> {
        let mut uses = vec![0; self.values.len()];
        self.body.reads(&mut |value| uses[value.index()] += 1);
        uses
    }

    /// The trips of a loop that never ends early, if their number is a constant.
    pub(crate) fn trips(&self, instr: &Instr) -> Option<u64> {
        let Op::Loop(Loop { step, .. }) = instr.op else { return None };
        let span = self.form(instr.args[1]).minus(&self.form(instr.args[0]))?.as_constant()?;
        self.is_counted(instr).then(|| (span.max(0) as u64).div_ceil(step.into()))
    }

    /// Whether only its counter ends a loop.
    pub(crate) fn is_counted(&self, instr: &Instr) -> bool {
        [instr.args[2], instr.blocks[0].results[0]].iter().all(|&go| self.known(go) == Some(1))
    }
}

/// The first function is the entry, and the others are the bodies of parallel loops.
pub struct Program {
    pub(crate) functions: Vec<Function>,
    #[cfg_attr(not(feature = "jit"), allow(dead_code))]
    pub(crate) target: crate::Target,
    pub remarks: Vec<crate::Remark>,
}
