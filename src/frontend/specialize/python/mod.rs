//! Specialises functions that follow Python's rules: it runs them on objects whose numbers are values
//! of the graph, so that nothing of sharing, classes or exceptions is left in it.

mod aliases;
mod arithmetic;
mod array;
mod array_like;
mod attribute;
mod boundary;
mod call;
#[cfg(feature = "cli")]
pub(crate) mod catalog;
mod cells;
mod dict;
mod exception;
mod failure;
mod flow;
mod integer;
mod iterate;
mod library;
mod list;
mod memory;
mod module;
mod native;
mod step;
mod text;
mod transform;
mod values;

use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use failure::Unrolled;
use failure::{Finding, LoopKey};
use memory::heap::{CellId, Heap, RegionId};
use memory::object::{Object, Space};
use memory::union::Facts;
use values::Frozen;

use super::code::Code;
use super::resolve::{Blob, Node, Resolved};
use super::{Mode, Write};
use crate::diagnostic::Origin;
use crate::ir::{Builder, Caller, Problem, Value};
use crate::kernels::DType;

pub(super) fn is_operator(name: &str, operands: usize) -> bool {
    arithmetic::operator(name, operands).is_some()
}

/// Why an operator gives no result.
enum Exit {
    Problem(Problem),
    /// One of Python's own exceptions, by its name, and its message.
    Raise(&'static str, String),
    /// It must be done again on each side of a branch on whether this tag has this code.
    Undecided(Value, i64),
    /// The result is [`Object::Unknown`]: an operand is, or the path has ended or has raised.
    Unknown,
}

type Flow<T> = Result<T, Exit>;

impl From<Problem> for Exit {
    fn from(problem: Problem) -> Self {
        Self::Problem(problem)
    }
}

fn raise<T>(class: &'static str, message: impl Into<String>) -> Flow<T> {
    Err(Exit::Raise(class, message.into()))
}

/// Python could do it, and netc cannot.
fn refuse<T>(message: impl ToString, help: &str) -> Flow<T> {
    Err(Problem::misuse(message).help(help).into())
}

/// A call in progress.
#[derive(Clone)]
struct Frame<'r> {
    net: &'r Resolved<'r>,
    /// The slot of its first blob.
    base: usize,
    module: Space,
    /// The class of the library whose member it defines.
    class: Option<Space>,
    callers: Option<Arc<Caller>>,
}

/// What is known about whether the current operator runs.
#[derive(Clone, Copy, Default)]
struct Place {
    /// How many branches and loops are around it.
    branches: u32,
    loops: u32,
    /// How many of each depend on what is unknown, and may turn out to be constants.
    unknown_branches: u32,
    unknown_loops: u32,
    /// No run gets here.
    ended: bool,
}

/// The slot with the exception that is on its way to a handler, or `None`.
const PENDING: usize = 0;

pub(super) struct Machine<'r> {
    /// The caller's, while it works.
    b: Builder,
    mode: Mode,
    heap: Heap,
    facts: Facts,
    place: Place,
    /// The innermost is the last. That of a loop's function is repeated while a generator runs its body.
    frames: Vec<Frame<'r>>,
    /// Each function in progress, with its place and the constants among its arguments.
    calls: Vec<(usize, Place, u64)>,
    codes: Vec<&'r Code<'r>>,
    code_numbers: FxHashMap<*const Code<'r>, usize>,
    modules: FxHashMap<Rc<str>, Space>,
    /// The top level of each of the program's files.
    sources: FxHashMap<&'r str, &'r Code<'r>>,
    /// The classes that each open `try` catches.
    handlers: Vec<Vec<Space>>,
    /// The loops over generators that are in progress.
    consumers: Vec<(Frame<'r>, &'r Node<'r>)>,
    /// Cells from before this region cannot be written, because of what the text names.
    barrier: Option<(RegionId, &'static str)>,
    /// The place of the top-level statement in progress, and the refusal that it has met.
    attempt: Option<(Place, Option<Problem>)>,
    /// How many times the code at this point may be differentiated.
    order: u32,
    /// Prints are dropped while a file's top level runs.
    is_importing: bool,
    /// Held by each reference to an item of a list whose length is not a constant.
    item_token: Rc<()>,
    walk: Option<aliases::Walk>,
    half_swap: Option<aliases::HalfSwap>,
    /// The mirrors that have caught up since the innermost loop began.
    freshened: Vec<CellId>,
    /// For each loop, the blobs whose arrays it wrote when it was last built.
    written_arrays: FxHashMap<*const Node<'r>, Vec<Blob>>,
    unrolled: Unrolled,
    /// The open loops, and the finished ones that changed a list's length, which could be unrolled.
    open_loops: Vec<Option<LoopKey>>,
    list_loops: Vec<LoopKey>,
    /// The counters of the open loops that could be unrolled, with their trips.
    counters: Vec<(Value, LoopKey, i64)>,
    /// Whether a list holds a dtype, as the operator in progress has asked. Asking again would give another value.
    asked: Vec<(Object, DType, Value)>,
    findings: Vec<Finding>,
    /// The places of the refusals that unrolling may remove.
    curable: FxHashSet<Origin>,
    frozen: Vec<Frozen>,
    writes: Vec<Write>,
}

impl<'r> Machine<'r> {
    pub fn new(mode: Mode, unrolled: Unrolled) -> Self {
        let mut heap = Heap::default();
        heap.push_frame(PENDING + 1);
        heap.set_slot(PENDING, Object::None);
        Self {
            b: Builder::default(),
            mode,
            heap,
            facts: Facts::default(),
            place: Place::default(),
            frames: Vec::new(),
            calls: Vec::new(),
            codes: Vec::new(),
            code_numbers: FxHashMap::default(),
            modules: FxHashMap::default(),
            sources: FxHashMap::default(),
            handlers: Vec::new(),
            consumers: Vec::new(),
            barrier: None,
            attempt: None,
            order: 0,
            is_importing: false,
            item_token: Rc::default(),
            walk: None,
            half_swap: None,
            freshened: Vec::new(),
            written_arrays: FxHashMap::default(),
            unrolled,
            open_loops: Vec::new(),
            list_loops: Vec::new(),
            counters: Vec::new(),
            asked: Vec::new(),
            findings: Vec::new(),
            curable: FxHashSet::default(),
            frozen: Vec::new(),
            writes: Vec::new(),
        }
    }

    fn frame(&self) -> &Frame<'r> {
        self.frames.last().expect("a call is in progress")
    }

    fn slot(&self, blob: Blob) -> usize {
        self.frame().base + blob.0 as usize
    }

    fn is_in_library(&self) -> bool {
        self.frames.last().is_some_and(|frame| frame.module.library.is_some())
    }

    fn int(&mut self, n: i64) -> Object {
        Object::weak(self.b.int(n))
    }

    fn bool(&mut self, truth: bool) -> Object {
        Object::weak(self.b.bool(truth))
    }
}
