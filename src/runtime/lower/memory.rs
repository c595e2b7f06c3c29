//! Who owns each piece of memory, and so what may be written in place.
//!
//! Memory on the heap has a handle, with a count of its owners. A block owns what it has made or been
//! handed, and releases that when the last value in it dies. A loop or a branch that only updates a
//! tensor *pins* its memory, whose pointer then stays the same; whatever would share that gets a copy.

use smallvec::SmallVec;

use super::Lowerer;
use super::view::{Sizes, View, identity};
use crate::ir::{Graph, Type, Value};
use crate::kernels::{BinaryOp, DType, Dims};
use crate::loops::{Effect, Value as Scalar};
use crate::runtime::callee::{Action, BORROWED, TRANSIENT};
use crate::runtime::schedule::MAX_UNROLLED_AXIS;

/// A tensor of no more elements passes between blocks as scalars.
pub(super) const MAX_SMALL: i64 = 64;
/// The most scratch memory for one tensor, and for all.
const MAX_SCRATCH: [i64; 2] = [16 << 10, 256 << 10];

/// A loop keeps a tensor of no more bytes in one place, since a copy on each trip costs less than new memory.
const MAX_COPIED: usize = 2048;

/// The sizes and the number of elements, if those are constants.
fn extent(graph: &Graph, value: Value) -> Option<(Dims, usize)> {
    let Type::Tensor(tensor) = graph.type_of(value) else { return None };
    let shape = tensor.exact_shape()?;
    let count = shape.iter().fold(1usize, |count, &size| count.saturating_mul(size.max(1)));
    Some((shape, count))
}

/// Whether it is held as scalars, and its loops are written out.
pub(super) fn is_small(graph: &Graph, value: Value) -> bool {
    let is_short = |&size: &usize| size <= MAX_UNROLLED_AXIS as usize;
    extent(graph, value)
        .is_some_and(|(shape, count)| count <= MAX_SMALL as usize && shape.iter().all(is_short))
}

/// Whether a loop that carries `param` copies each trip's result into it.
pub(super) fn is_copied(graph: &Graph, param: Value) -> bool {
    !is_small(graph, param)
        && extent(graph, param).is_some_and(|it| it.1 <= MAX_COPIED / graph.dtype(param).size())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct MemoryId(usize);

impl MemoryId {
    /// That of every input and constant.
    pub const BORROWED: Self = Self(0);
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Source {
    /// An input or a constant.
    Borrowed,
    Scratch,
    /// Its handle, which at run time may say that it is borrowed.
    Heap(Scalar),
}

#[derive(Clone)]
pub(super) struct Memory {
    pub source: Source,
    /// The depth of the block that may write and release it, until it has been given away.
    pub owner: Option<u32>,
    /// Nothing else holds it, so that need not be asked.
    pub is_exclusive: bool,
    pub is_pinned: bool,
    pub users: SmallVec<[Value; 2]>,
}

impl Lowerer<'_> {
    pub(super) fn memory(&mut self, id: MemoryId) -> &mut Memory {
        &mut self.memories[id.0]
    }

    /// Memory that this block owns.
    pub(super) fn own(&mut self, source: Source, is_exclusive: bool) -> MemoryId {
        self.memories.push(Memory {
            source,
            owner: Some(self.depth),
            is_exclusive,
            is_pinned: false,
            users: SmallVec::new(),
        });
        self.idle.push(MemoryId(self.memories.len() - 1));
        MemoryId(self.memories.len() - 1)
    }

    /// A list or another object that this block owns.
    pub(super) fn object(&mut self, handle: Scalar, is_exclusive: bool) -> View {
        let memory = self.own(Source::Heap(handle), is_exclusive);
        View::dense(&mut self.b, memory, DType::Bool, handle, &[])
    }

    pub(super) fn view(&mut self, value: Value) -> View {
        if let Some(view) = self.views.get(&value) {
            return view.clone();
        }
        let (dtype, sizes) = (self.g.dtype(value), self.sizes(value));
        if self.g.is_single(value) {
            let (scalar, view) = (self.scalar(value), self.allocate(dtype, &sizes, true));
            self.fill(&view, &sizes, &|_, _| scalar);
            return view;
        }
        let (pointer, strides) = self.constant(value);
        let strides: Sizes = strides.iter().map(|&stride| self.b.int(stride as i64)).collect();
        let mut subscripts = identity(&mut self.b, sizes.len());
        subscripts
            .iter_mut()
            .zip(&strides)
            .for_each(|(axis, &stride)| axis.steps.retain(|_| self.b.known(stride) != Some(0)));
        // A constant's axes may lie in any order, so they are not those of a dense array.
        View { memory: MemoryId::BORROWED, dtype, pointer, strides, subscripts, is_part: false }
    }

    pub(super) fn define(&mut self, value: Value, view: View) {
        if self.g.is_single(value) {
            let index = Sizes::from_elem(self.b.int(0), self.g.rank(value));
            let scalar = self.load(&view, &index);
            self.scalars.insert(value, scalar);
            return;
        }
        self.forget(value);
        if self.memory(view.memory).source != Source::Borrowed {
            self.memory(view.memory).users.push(value);
        }
        self.views.insert(value, view);
    }

    pub(super) fn forget(&mut self, value: Value) {
        if let Some(View { memory, .. }) = self.views.remove(&value) {
            self.memory(memory).users.retain(|user| *user != value);
            self.idle.push(memory);
        }
    }

    /// Forgets the values that have died, and releases what only they used.
    pub(super) fn settle(&mut self) {
        let mut dead = Vec::from_iter(std::mem::take(&mut self.dying).into_keys());
        dead.sort_unstable();
        dead.into_iter().for_each(|value| self.forget(value));
        for id in std::mem::take(&mut self.idle) {
            if self.memories[id.0].users.is_empty() {
                self.free(id);
            }
        }
    }

    pub(super) fn free(&mut self, id: MemoryId) {
        if self.memories[id.0].owner == Some(self.depth) && !self.memory(id).is_pinned {
            self.memory(id).owner = None;
            if let Source::Heap(handle) = self.memory(id).source {
                self.call(Action::Release, Effect::Reads, 1, &[handle], &[]);
            }
        }
    }

    pub(super) fn is_small(&self, value: Value) -> bool {
        is_small(self.g, value)
    }

    /// `is_local` says that it is unlikely to outlive its block.
    pub(super) fn allocate(&mut self, dtype: DType, sizes: &[Scalar], is_local: bool) -> View {
        let most =
            sizes.iter().fold(1i64, |count, &size| count.saturating_mul(self.b.most(size).max(1)));
        let bytes = most.saturating_mul(dtype.size() as i64);
        let (source, pointer) = if (is_local || most <= MAX_SMALL)
            && bytes <= MAX_SCRATCH[0]
            && self.scratch + bytes <= MAX_SCRATCH[1]
        {
            self.scratch += bytes;
            (Source::Scratch, self.scratch_for(dtype, most))
        } else {
            let outs = self.call(
                Action::Allocate(dtype, sizes.len()),
                Effect::Reads,
                0,
                sizes,
                &[DType::Int64; 2],
            );
            (Source::Heap(outs[0]), outs[1])
        };
        let memory = self.own(source, true);
        View::dense(&mut self.b, memory, dtype, pointer, sizes)
    }

    pub(super) fn scratch_for(&mut self, dtype: DType, count: i64) -> Scalar {
        let pointer = self.b.scratch(count as usize * dtype.size());
        if self.g.keeps_labels() {
            self.b.note_elements(pointer, dtype);
        }
        pointer
    }

    pub(super) fn copy(&mut self, view: &View, sizes: &[Scalar], is_local: bool) -> View {
        let copy = self.allocate(view.dtype, sizes, is_local);
        self.fill(&copy, sizes, &|this, index| this.load(view, index));
        copy
    }

    /// Whether the current instruction is the last to read `value`, and reads it once.
    fn is_spent(&self, value: Value) -> bool {
        self.dying.get(&value) == Some(&1)
    }

    fn is_own(&self, id: MemoryId) -> bool {
        self.memories[id.0].owner == Some(self.depth)
    }

    /// A dense view as a whole array.
    fn rooted(&mut self, view: &View, offset: Scalar, sizes: &[Scalar]) -> View {
        let bytes = self.b.with(BinaryOp::Mul, offset, view.dtype.size() as i64);
        let pointer = self.b.add(view.pointer, bytes);
        View::dense(&mut self.b, view.memory, view.dtype, pointer, sizes)
    }

    /// Memory that a nest may overwrite as it reads `value` for the last time, if there may be any.
    pub(super) fn reuse(&mut self, value: Value) -> Option<View> {
        let (view, sizes) = (self.view(value), self.sizes(value));
        let Memory { source, is_exclusive, ref users, .. } = self.memories[view.memory.0];
        let is_last = self.is_spent(value) && self.is_own(view.memory) && users.len() == 1;
        let offset = view
            .dense_offset(&mut self.b, &sizes)
            .filter(|&offset| is_last && self.b.known(offset) == Some(0))?;
        match source {
            // Scalars are better off with memory of their own, which is then never made.
            _ if self.is_small(value) && !self.memory(view.memory).is_pinned => None,
            _ if is_exclusive => Some(self.rooted(&view, offset, &sizes)),
            Source::Heap(handle) => {
                let args = [&[handle, view.pointer], &sizes[..]].concat();
                let outs = self.call(
                    Action::Reuse(view.dtype, sizes.len()),
                    Effect::Reads,
                    1,
                    &args,
                    &[DType::Int64; 2],
                );
                // No other result may be given the same.
                self.dying.insert(value, 2);
                let memory = self.own(Source::Heap(outs[0]), true);
                Some(View::dense(&mut self.b, memory, view.dtype, outs[1], &sizes))
            }
            _ => None,
        }
    }

    /// `value` in memory that may be written: its own if it dies here, and otherwise a copy. Other views
    /// of that memory get copies, but for the `readers` that die here, which the caller must allow for.
    pub(super) fn claim(&mut self, value: Value, readers: &[Value]) -> View {
        let is_dying =
            self.is_spent(value) || readers.contains(&value) && self.dying.contains_key(&value);
        if self.g.is_list(value) {
            return self.claim_list(value, is_dying);
        }
        let (view, sizes) = (self.view(value), self.sizes(value));
        let Memory { source, is_exclusive, is_pinned, ref users, .. } =
            self.memories[view.memory.0];
        let (users, is_local) =
            (users.clone(), !self.escaping.contains(&value) && self.is_small(value));
        // A part is not worth a copy of the rest.
        let suits = is_dying
            && (!view.is_part || users.len() == 1)
            && self.is_own(view.memory)
            && (is_pinned || source == Source::Scratch || !self.is_small(value));
        // Pinned memory is written again through its own pointer, so it must not get a second one.
        let offset = view.dense_offset(&mut self.b, &sizes);
        let Some(offset) =
            offset.filter(|&it| suits && (!is_pinned || self.b.known(it) == Some(0)))
        else {
            if self.is_profiled
                && !self.is_small(value)
                && !(0..sizes.len()).any(|axis| view.repeats(axis))
            {
                self.call(Action::Copied, Effect::Reads, 0, &[], &[]);
            }
            return self.copy(&view, &sizes, is_local);
        };
        let mut whole = self.rooted(&view, offset, &sizes);
        let is_whole = (&whole.strides, &whole.subscripts) == (&view.strides, &view.subscripts);
        let stays =
            |user: &Value| is_whole && readers.contains(user) && self.dying.contains_key(user);
        let (staying, leaving): (Vec<Value>, Vec<Value>) =
            users.iter().partition(|&user| *user == value || stays(user));
        for user in leaving {
            let copy = self.detached(user);
            self.define(user, copy);
        }
        self.views.insert(value, whole.clone());
        if let (Source::Heap(handle), false) = (source, is_exclusive) {
            let args = [&[handle, whole.pointer], &sizes[..]].concat();
            let outs = self.call(
                Action::Unshare(view.dtype, sizes.len()),
                Effect::Reads,
                1,
                &args,
                &[DType::Int64; 2],
            );
            let memory = self.memory(view.memory);
            (memory.source, memory.is_exclusive, whole.pointer) =
                (Source::Heap(outs[0]), true, outs[1]);
            staying
                .iter()
                .for_each(|user| self.views.get_mut(user).expect("it is a user").pointer = outs[1]);
        }
        whole
    }

    pub(super) fn claim_list(&mut self, list: Value, is_dying: bool) -> View {
        let view = self.view(list);
        let is_last =
            is_dying && self.is_own(view.memory) && self.memory(view.memory).users.len() == 1;
        if is_last && self.memory(view.memory).is_exclusive {
            return view;
        }
        let action = if is_last { Action::UnshareList } else { Action::CopyList };
        self.memory(view.memory).owner.take_if(|_| is_last);
        let handle =
            self.call(action, Effect::Reads, is_last.into(), &[view.pointer], &[DType::Int64])[0];
        self.object(handle, true)
    }

    /// A copy of a value, in which what it repeats is held once.
    pub(super) fn detached(&mut self, value: Value) -> View {
        if self.g.is_list(value) {
            return self.claim_list(value, false);
        }
        let (view, mut sizes) = (self.view(value), self.sizes(value));
        let mut map = identity(&mut self.b, sizes.len());
        for axis in (0..sizes.len()).filter(|&axis| view.repeats(axis)) {
            sizes[axis] = self.b.with(BinaryOp::Min, sizes[axis], 1);
            map[axis].steps.clear();
        }
        let copy = self.copy(&view, &sizes, true);
        copy.through(&mut self.b, &map)
    }

    /// What tells the host whether it may keep a view.
    pub(super) fn handle(&mut self, view: &View, is_kept: bool) -> Scalar {
        let memory = &mut self.memories[view.memory.0];
        match memory.source {
            Source::Borrowed => self.b.int(BORROWED as i64),
            Source::Heap(handle) if !memory.is_pinned && is_kept => {
                memory.is_exclusive = false;
                handle
            }
            _ => self.b.int(TRANSIENT as i64),
        }
    }

    /// A handle that the caller owns, and the pointer to the dense elements of `value`.
    pub(super) fn give(&mut self, value: Value) -> [Scalar; 2] {
        let (mut view, is_tensor) =
            (self.view(value), matches!(self.g.type_of(value), Type::Tensor(_)));
        let Memory { source, is_pinned, ref users, .. } = self.memories[view.memory.0];
        let mut is_last = self.is_spent(value) && self.is_own(view.memory) && users.len() == 1;
        if is_tensor {
            let sizes = self.sizes(value);
            match view
                .dense_offset(&mut self.b, &sizes)
                .filter(|_| source != Source::Scratch && !is_pinned)
            {
                Some(offset) => view = self.rooted(&view, offset, &sizes),
                None => {
                    let outs = self.call(
                        Action::Allocate(view.dtype, sizes.len()),
                        Effect::Reads,
                        0,
                        &sizes,
                        &[DType::Int64; 2],
                    );
                    let copy = View::dense(&mut self.b, view.memory, view.dtype, outs[1], &sizes);
                    self.fill(&copy, &sizes, &|this, index| this.load(&view, index));
                    return [outs[0], outs[1]];
                }
            }
        } else if is_pinned {
            (view, is_last) = (self.claim_list(value, false), true);
        }
        let handle = self.handle(&view, true);
        if is_last {
            self.memory(view.memory).owner = None;
        } else if self.b.known(handle).is_none() {
            self.call(Action::Retain, Effect::Reads, 1, &[handle], &[]);
        }
        [handle, view.pointer]
    }
}

impl Memory {
    /// The first, which is [`MemoryId::BORROWED`].
    pub fn borrowed() -> Self {
        Self {
            source: Source::Borrowed,
            owner: None,
            is_exclusive: false,
            is_pinned: false,
            users: SmallVec::new(),
        }
    }
}
