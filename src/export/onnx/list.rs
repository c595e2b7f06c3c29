//! Lists, tapes and the gradients of lists.
//!
//! A runtime copies a sequence to change it, so wherever it can be, a list is tensors and a length.
//! A loop can fill those through a journal, and read and pop them without copying.

use crate::kernels::DType;
use crate::onnx::graph::Attribute::Int;
use crate::onnx::graph::{Graph, Kind, Trip, Wire};
use crate::onnx::proto::data_type;
use crate::onnx::subscript::{Item, scatter_rows, update};
use crate::onnx::wire::{concat, product};

/// A list's items, or one operand of each write that a loop has put off.
#[derive(Clone, Copy)]
pub(super) enum Column<'g> {
    /// The first `len` rows. `only` is the item itself, if one is all there is.
    Stacked {
        rows: Wire<'g>,
        len: Wire<'g>,
        only: Option<Wire<'g>>,
    },
    Sequence(Wire<'g>),
}

impl<'g> Column<'g> {
    pub fn of(rows: Wire<'g>) -> Self {
        Self::Stacked { rows, len: rows.size(0), only: None }
    }

    pub fn empty(g: &'g Graph, dtype: DType, item: &[Wire<'g>]) -> Self {
        Self::of(g.zeros(dtype, &[&[g.int(0)], item].concat()))
    }

    /// A stacked column like this one, with no items.
    pub fn emptied(self) -> Self {
        Self::empty(self.store().g, self.store().dtype(), &self.store().sizes()[1..])
    }

    pub fn empty_sequence(g: &'g Graph, dtype: DType, rank: usize) -> Self {
        let named = [("dtype", Int(data_type(dtype).into()))];
        Self::Sequence(g.node("SequenceEmpty", &[], &named, [Kind::sequence(dtype, rank)]))
    }

    /// The tensor or the sequence that holds the items, and perhaps more.
    pub fn store(self) -> Wire<'g> {
        let (Self::Stacked { rows: store, .. } | Self::Sequence(store)) = self;
        store
    }

    pub fn len(self) -> Wire<'g> {
        match self {
            Self::Stacked { len, .. } => len,
            Self::Sequence(all) => {
                all.giving("SequenceLength", &[], &[], Kind::new(DType::Int64, 0))
            }
        }
    }

    /// The items of a stacked column.
    pub fn rows(self) -> Wire<'g> {
        let (rows, len) = (self.store(), self.len());
        if len == rows.size(0) { rows } else { rows.slice(0, rows.g.int(0), len) }
    }

    pub fn get(self, at: Wire<'g>) -> Wire<'g> {
        match self {
            Self::Stacked { rows, .. } => rows.gather(0, at),
            Self::Sequence(all) => all.with("SequenceAt", &[at], &[], all.rank()),
        }
    }

    pub fn set(self, at: Wire<'g>, item: Wire<'g>) -> Self {
        match self {
            Self::Stacked { .. } => Self::of(update(self.rows(), &[Item::At(at)], item, false)),
            Self::Sequence(all) => {
                Self::Sequence(all.like("SequenceErase", &[at]).like("SequenceInsert", &[item, at]))
            }
        }
    }

    pub fn push(self, item: Wire<'g>) -> Self {
        let rows = item.unsqueeze(&[0]);
        match self {
            Self::Sequence(all) => Self::Sequence(all.like("SequenceInsert", &[item])),
            _ => self.extend(Self::Stacked { rows, len: rows.size(0), only: Some(item) }),
        }
    }

    /// As it is unless `at` is from 0 to its length.
    fn insert(self, at: Wire<'g>, item: Wire<'g>) -> Self {
        let (g, len) = (at.g, self.len());
        let fits = at.ge(0) & len.ge(at);
        if let Self::Sequence(all) = self {
            let arm = |fits| vec![if fits { all.like("SequenceInsert", &[item, at]) } else { all }];
            return Self::Sequence(g.branch(fits, arm)[0]);
        }
        let (rows, start) = (self.rows(), g.int(0));
        let new = item.unsqueeze(&[0]).slice(0, start, fits.cast(DType::Int64));
        Self::of(concat(&[rows.slice(0, start, at), new, rows.slice(0, at, len)], 0))
    }

    /// As it is unless it has an item at `at`.
    fn remove(self, at: Wire<'g>) -> Self {
        let Self::Sequence(all) = self else { return self.filter(!self.len().iota().eq(at)) };
        let arm = |has| vec![if has { all.like("SequenceErase", &[at]) } else { all }];
        Self::Sequence(at.g.branch(at.ge(0) & at.lt(self.len()), arm)[0])
    }

    /// The items for which a vector of bools holds.
    fn filter(self, is_kept: Wire<'g>) -> Self {
        let kept = self.len().iota().compress(is_kept);
        let Self::Sequence(all) = self else { return Self::of(self.store().gather(0, kept)) };
        let none = Self::empty_sequence(all.g, all.dtype(), all.rank()).store();
        Self::Sequence(fold(kept.size(0), none, |at, so_far| {
            Self::Sequence(so_far).push(self.get(kept.gather(0, at))).store()
        }))
    }

    /// Without its last `count` items, which is 1 for a sequence.
    pub fn shortened(self, count: Wire<'g>) -> Self {
        match self {
            Self::Stacked { rows, len, .. } => Self::Stacked { rows, len: len - count, only: None },
            Self::Sequence(all) => Self::Sequence(all.like("SequenceErase", &[])),
        }
    }

    pub fn extend(self, more: Self) -> Self {
        match self {
            Self::Stacked { len, .. } if len.known() == Some(0) => more,
            Self::Stacked { .. } => Self::of(concat(&[self.rows(), more.rows()], 0)),
            Self::Sequence(all) => Self::Sequence(fold(more.len(), all, |at, all| {
                Self::Sequence(all).push(more.get(at)).store()
            })),
        }
    }

    /// Stacks or concatenates the items, or gives `empty` if there are none.
    pub fn join(self, axis: usize, stack: bool, empty: Wire<'g>) -> Wire<'g> {
        let (is_empty, rank) = (self.len().eq(0), empty.rank());
        if let Self::Sequence(all) = self {
            let named = [("axis", Int(axis as i64)), ("new_axis", Int(stack.into()))];
            let joined = || all.with("ConcatFromSequence", &[], &named, rank);
            return all.g.branch(is_empty, |none| vec![if none { empty } else { joined() }])[0];
        }
        let stacked = self.rows().move_axes(0..1, axis);
        let mut sizes = stacked.sizes();
        if !stack {
            sizes[axis] = sizes.remove(axis) * sizes[axis];
        }
        for (at, size) in sizes.iter_mut().enumerate().filter(|&(at, _)| at != axis) {
            if *size != empty.size(at) {
                *size = size.unless(is_empty, empty.size(at));
            }
        }
        stacked.reshape(&sizes)
    }

    /// The vector of each item's size on `axis`.
    pub fn sizes(self, axis: usize) -> Wire<'g> {
        let (store, always) = (self.store(), self.store().g.bool(true));
        if let Self::Stacked { len, .. } = self {
            return store.size(axis + 1).expand(&[len]);
        }
        let measure = |at, _: &[_]| Trip {
            goes_on: always,
            carried: vec![],
            scanned: vec![self.get(at).size(axis)],
        };
        store.g.repeat([self.len(), always], &[], measure).1[0]
    }

    pub fn sequence(self) -> Wire<'g> {
        let Self::Stacked { rows, len, .. } = self else { return self.store() };
        let none = Self::empty_sequence(rows.g, rows.dtype(), rows.rank() - 1).store();
        let split =
            || self.rows().giving("SplitToSequence", &[], &[("keepdims", Int(0))], none.kind());
        rows.g.branch(len.eq(0), |is_empty| vec![if is_empty { none } else { split() }])[0]
    }
}

/// `step(at, value)` for each position below `count`.
fn fold<'g>(
    count: Wire<'g>,
    first: Wire<'g>,
    step: impl FnOnce(Wire<'g>, Wire<'g>) -> Wire<'g>,
) -> Wire<'g> {
    let (g, always) = (count.g, count.g.bool(true));
    let trip = |at, carried: &[Wire<'g>]| Trip {
        goes_on: always,
        carried: vec![step(at, carried[0])],
        scanned: vec![],
    };
    g.repeat([count, always], &[first], trip).0[0]
}

/// Columns of one length. The first has the items. In a gradient, the second says to which
/// position each adds, and is -1 for one that has been cleared.
#[derive(Clone)]
pub(super) struct List<'g> {
    pub columns: Vec<Column<'g>>,
    /// How many items come before these, if they are only what one trip of a loop has added.
    pub before: Wire<'g>,
}

impl<'g> List<'g> {
    pub fn new(columns: Vec<Column<'g>>) -> Self {
        Self { before: columns[0].store().g.int(0), columns }
    }

    pub fn items(&self) -> Column<'g> {
        self.columns[0]
    }

    pub fn len(&self) -> Wire<'g> {
        self.before + self.items().len()
    }

    pub fn map(&self, mut change: impl FnMut(usize, Column<'g>) -> Column<'g>) -> Self {
        let columns = self.columns.iter().enumerate().map(|(at, &column)| change(at, column));
        Self { columns: columns.collect(), before: self.before }
    }

    /// Adds to each column its part of `entry`.
    pub fn push(&self, entry: &[Wire<'g>]) -> Self {
        self.map(|at, column| column.push(entry[at]))
    }

    pub fn extend(&self, more: &Self) -> Self {
        self.map(|at, column| column.extend(more.columns[at]))
    }

    /// A gradient needs no entry for an item that `is_absent`.
    pub fn insert(&self, at: Wire<'g>, item: Wire<'g>, is_absent: bool) -> Self {
        let [items, positions] = self.columns[..] else {
            return Self::new(vec![self.items().insert(at, item)]);
        };
        let at = at.max(0);
        let moved = Column::of(positions.rows() + positions.rows().ge(at).cast(DType::Int64));
        if is_absent {
            return Self::new(vec![items, moved]);
        }
        // A list that is also read as a plain one must keep its entries in order.
        let entry = at.min(items.len());
        Self::new(vec![items.insert(entry, item), moved.insert(entry, at)])
    }

    pub fn remove(&self, at: Wire<'g>) -> Self {
        let [items, positions] = self.columns[..] else {
            return Self::new(vec![self.items().remove(at)]);
        };
        let positions = positions.rows();
        let moved = Column::of(positions - (at.lt(positions) & at.ge(0)).cast(DType::Int64));
        Self::new([items, moved].map(|column| column.filter(!positions.eq(at))).into())
    }

    /// The sum of what a gradient has at `position`.
    pub fn peek(&self, position: Wire<'g>, zeros: Wire<'g>) -> Wire<'g> {
        let positions = self.columns[1].rows();
        let found = positions.size(0).iota().compress(positions.eq(position));
        fold(found.size(0), zeros, |at, sum| sum + self.items().get(found.gather(0, at)))
    }

    pub fn clear(&self, position: Wire<'g>) -> Self {
        let positions = self.columns[1].rows();
        Self::new(vec![self.items(), Column::of(positions.unless(positions.eq(position), -1))])
    }
}

/// A flat list has a column of its items' shapes, and then a longer one of all their elements.
impl<'g> List<'g> {
    pub fn flat(g: &'g Graph, dtype: DType, rank: usize) -> Self {
        let shapes = Column::empty(g, DType::Int64, &[g.int(rank as i64)]);
        Self::new(vec![shapes, Column::empty(g, dtype, &[])])
    }

    pub fn push_flat(&self, item: Wire<'g>) -> Self {
        self.map(|at, column| match at {
            0 => column.push(item.shape()),
            _ => column.extend(Column::of(item.flatten())),
        })
    }

    /// The rest of the list and its last item, which has `shape`.
    pub fn pop_flat(&self, shape: Wire<'g>, rank: usize) -> (Self, Wire<'g>) {
        let (g, elements, sizes) = (shape.g, self.columns[1], sizes_in(shape, rank));
        let count = product(g, &sizes);
        let item = elements.store().slice(0, elements.len() - count, elements.len());
        let rest = self.map(|at, column| column.shortened(if at == 0 { g.int(1) } else { count }));
        (rest, item.reshape(&sizes))
    }

    /// Stacks the items, or concatenates them along their first axis.
    pub fn join_flat(&self, axis: usize, stack: bool, empty: Wire<'g>) -> Wire<'g> {
        let (g, shapes, len) = (empty.g, self.items().rows(), self.len());
        let largest = shapes.reduce("ReduceMax", &[0], false).max(0);
        let differs = (!shapes.eq(largest)).slice(1, g.int((!stack).into()), g.int(i64::MAX));
        g.check(!differs.anywhere(), "cannot join the items of a list, whose shapes differ");
        let mut sizes = sizes_in(largest, empty.rank() - usize::from(stack));
        match stack {
            true => sizes.insert(0, len),
            false => sizes[0] = shapes.gather(1, g.int(0)).reduce("ReduceSum", &[0], false),
        }
        let joined = self.columns[1].rows().reshape(&sizes).move_axes(0..1, axis);
        joined.reshape_to(joined.shape().unless(len.eq(0), empty.shape()), joined.kind())
    }
}

fn sizes_in(shape: Wire, rank: usize) -> Vec<Wire> {
    (0..rank).map(|axis| shape.gather(0, shape.g.int(axis as i64))).collect()
}

/// A stacked gradient for a loop that only reads and clears it. Clearing from the end, as the
/// derivative of appending does, changes one number.
#[derive(Clone, Copy)]
pub(super) struct Table<'g> {
    /// One for each position, and then one of zeros.
    pub rows: Wire<'g>,
    /// The positions from here on have been cleared, and so have those in `holes`.
    pub end: Wire<'g>,
    pub holes: Wire<'g>,
}

impl<'g> Table<'g> {
    pub fn new(gradient: &List<'g>) -> Self {
        let [items, positions] = [0, 1].map(|at| gradient.columns[at].rows());
        let (g, is_kept) = (items.g, positions.ge(0));
        let end = positions.reduce("ReduceMax", &[0], false).max(-1) + 1;
        let zeros = g.zeros(items.dtype(), &[&[end + 1], &items.sizes()[1..]].concat());
        let rows = scatter_rows(zeros, positions.compress(is_kept), items.compress(is_kept), "add");
        Self { rows, end, holes: g.ints([]) }
    }

    pub fn peek(self, position: Wire<'g>) -> Wire<'g> {
        let is_cleared = position.ge(self.end) | self.holes.eq(position).anywhere();
        self.rows.gather(0, position.unless(is_cleared, -1))
    }

    pub fn clear(self, position: Wire<'g>) -> Self {
        let next = position + 1;
        let hole = position.unsqueeze(&[0]).compress(next.lt(self.end).unsqueeze(&[0]));
        let (end, holes) =
            (self.end.unless(next.eq(self.end), position), concat(&[self.holes, hole], 0));
        Self { end, holes, ..self }
    }

    pub fn list(self) -> List<'g> {
        let g = self.rows.g;
        let cleared = g.int(-1).expand(&self.holes.sizes());
        let positions = self.rows.size(0).iota().scatter(0, [self.holes, cleared], "none");
        let column = |rows| Column::Stacked { rows, len: self.end, only: None };
        List::new(vec![column(self.rows), column(positions)])
    }
}
