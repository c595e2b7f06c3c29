//! Lists of any length inside a list, as spans of one flat list.
//!
//! A span that is full moves to the end with twice the room. What spans leave behind is dropped once
//! the flat list has doubled, so each change takes amortised constant time, and memory stays linear.

mod extract;

pub(super) use extract::Extracts;

use super::{Builder, Built, ListOp, Op, TensorType, Type, Value};
use crate::kernels::BinaryOp::{Add, Eq, Gt, Lt, Mul, Sub};
use crate::kernels::DType;
use ListOp::{Get, Len, Push, Set};
use extract::Edit;

/// So many items may be left behind, however few are in use.
const SLACK: i64 = 16;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Arena {
    /// For each inner list: where it starts, its length, and how long it can get there.
    starts: Value,
    lengths: Value,
    rooms: Value,
    /// The length of the flat lists past which they are compacted.
    limit: Value,
    /// A flat list for each value that carries an item.
    items: Vec<Value>,
}

impl Arena {
    /// How many of its values come before the flat lists.
    pub const HEADER: usize = 4;

    /// The types of those.
    pub fn header() -> [Type; Self::HEADER] {
        let int = || TensorType::scalar(DType::Int64);
        [Type::List(int()), Type::List(int()), Type::List(int()), Type::Tensor(int())]
    }

    pub fn new(values: &[Value]) -> Self {
        let [starts, lengths, rooms, limit, ref items @ ..] = *values else {
            unreachable!("an arena has a header")
        };
        Self { starts, lengths, rooms, limit, items: items.into() }
    }

    pub fn values(&self) -> Vec<Value> {
        [&[self.starts, self.lengths, self.rooms, self.limit], &self.items[..]].concat()
    }

    /// A copy of the inner list at `at`.
    pub fn get(&self, b: &mut Builder, at: Value) -> Built<Vec<Value>> {
        let start = b.list(Get, &[self.starts, at])?;
        b.trusting(|b| {
            let length = b.list(Get, &[self.lengths, at])?;
            let copies = self.copy(b, start, length)?;
            b.note_extract(&copies, self, at, start, length);
            Ok(copies)
        })
    }

    /// Removes the last inner list, and gives a copy of it.
    pub fn pop(&mut self, b: &mut Builder) -> Built<Vec<Value>> {
        let mut pop = |list: &mut Value| {
            let outs = b.emit_all(Op::List(ListOp::Pop), &[*list])?;
            *list = outs[0];
            Built::Ok(outs[1])
        };
        let (start, length, _) =
            (pop(&mut self.starts)?, pop(&mut self.lengths)?, pop(&mut self.rooms)?);
        b.trusting(|b| self.copy(b, start, length))
    }

    /// [`ListOp::Remove`] of an inner list.
    pub fn remove(&mut self, b: &mut Builder, at: Value) -> Built<()> {
        for list in [&mut self.starts, &mut self.lengths, &mut self.rooms] {
            *list = b.list(ListOp::Remove, &[*list, at])?;
        }
        Ok(())
    }

    /// `Push`, `Set` or `Insert` of the inner list that `lists` hold.
    pub fn store(
        &mut self,
        b: &mut Builder,
        op: &ListOp,
        at: Option<Value>,
        lists: &[Value],
    ) -> Built<()> {
        if let (Set, Some(at)) = (op, at)
            && let Some(edits) = b.edits_since(lists, self, at)
        {
            return b.trusting(|b| edits.into_iter().try_for_each(|edit| self.edit(b, at, edit)));
        }
        if !lists.is_empty() {
            b.trusting(|b| self.compact_if_due(b))?;
        }
        self.place(b, op, at, lists)
    }

    /// [`Arena::store`] with no look at what has been left behind.
    pub fn place(
        &mut self,
        b: &mut Builder,
        op: &ListOp,
        at: Option<Value>,
        lists: &[Value],
    ) -> Built<()> {
        b.note_change(&self.items);
        let [mut start, mut length] = [b.int(0); 2];
        if let Some(&first) = lists.first() {
            let zero = start;
            (start, length) = (b.list(Len, &self.items[..1])?, b.list(Len, &[first])?);
            self.items = b.trusting(|b| extended(b, &self.items, Some(lists), zero, length))?;
        }
        let entries = [start, length, length];
        let header = [&mut self.starts, &mut self.lengths, &mut self.rooms];
        for (list, entry) in header.into_iter().zip(entries) {
            *list = b.list(op.clone(), &[&[*list], at.as_slice(), &[entry]].concat())?;
        }
        Ok(())
    }

    fn copy(&self, b: &mut Builder, start: Value, length: Value) -> Built<Vec<Value>> {
        let empty = self.emptied(b)?;
        extended(b, &empty, Some(&self.items), start, length)
    }

    fn emptied(&self, b: &mut Builder) -> Built<Vec<Value>> {
        self.items.iter().map(|&list| b.empty_list(&b.tensor(list).clone())).collect()
    }

    /// Makes `change` if `condition` holds.
    fn when(
        &mut self,
        b: &mut Builder,
        condition: Value,
        change: impl Fn(&mut Self, &mut Builder) -> Built<()>,
    ) -> Built<()> {
        *self = Self::new(&b.branch(condition, &mut |b, holds| {
            let mut arena = self.clone();
            if holds {
                change(&mut arena, b)?;
            }
            Ok(arena.values())
        })?);
        Ok(())
    }

    fn compact_if_due(&mut self, b: &mut Builder) -> Built<()> {
        b.note_change(&self.items);
        let used = b.list(Len, &self.items[..1])?;
        let is_due = b.binary(Gt, used, self.limit)?;
        self.when(b, is_due, Self::compact)
    }

    fn compact(&mut self, b: &mut Builder) -> Built<()> {
        let count = b.list(Len, &[self.starts])?;
        let first = [vec![self.starts], self.emptied(b)?].concat();
        let last = b.repeat(count, &first, &mut |b, at, carried| {
            let (starts, items) = (carried[0], &carried[1..]);
            let (from, length) = (b.list(Get, &[starts, at])?, b.list(Get, &[self.lengths, at])?);
            let to = b.list(Len, &items[..1])?;
            let items = extended(b, items, Some(&self.items), from, length)?;
            Ok([vec![b.list(Set, &[starts, at, to])?], items].concat())
        })?;
        (self.starts, self.rooms, self.items) = (last[0], self.lengths, last[1..].into());
        let used = b.list(Len, &self.items[..1])?;
        let work = b.binary(Add, used, count)?;
        let (twice, slack) = (b.with_number(Mul, work, 2)?, b.int(SLACK));
        self.limit = b.binary(Add, twice, slack)?;
        Ok(())
    }

    /// Changes the inner list at `at` where it lies. There is one flat list.
    fn edit(&mut self, b: &mut Builder, at: Value, edit: Edit) -> Built<()> {
        b.note_change(&self.items);
        let length = b.list(Get, &[self.lengths, at])?;
        match edit {
            Edit::Set(position, item) => self.write(b, at, position, item),
            Edit::Push(item) => {
                self.lengthen(b, at, length, item)?;
                self.write(b, at, length, item)
            }
            Edit::Insert(position, item) => {
                self.lengthen(b, at, length, item)?;
                let (count, down) = (b.binary(Sub, length, position)?, b.int(-1));
                self.shift(b, at, length, count, down)?;
                self.write(b, at, position, item)
            }
            Edit::Pop => {
                let down = b.int(-1);
                add_at(b, &mut self.lengths, at, down)
            }
            Edit::Remove(position) => {
                let is_inside = b.is_within(position, length)?;
                self.when(b, is_inside, |arena, b| arena.close_gap(b, at, position, length))
            }
        }
    }

    fn write(&mut self, b: &mut Builder, at: Value, position: Value, item: Value) -> Built<()> {
        let start = b.list(Get, &[self.starts, at])?;
        let place = b.binary(Add, start, position)?;
        self.items[0] = b.list(Set, &[self.items[0], place, item])?;
        Ok(())
    }

    /// Adds a place to the inner list at `at`. Spare places hold `filler`, which has the items' type.
    fn lengthen(&mut self, b: &mut Builder, at: Value, length: Value, filler: Value) -> Built<()> {
        let room = b.list(Get, &[self.rooms, at])?;
        let (is_full, longer) = (b.binary(Eq, length, room)?, b.with_number(Add, length, 1)?);
        self.when(b, is_full, |arena, b| {
            arena.compact_if_due(b)?;
            let (from, to) = (b.list(Get, &[arena.starts, at])?, b.list(Len, &arena.items)?);
            let moved = extended(b, &arena.items, None, from, length)?;
            arena.items = b.repeat(longer, &moved, &mut |b, _, items| {
                Ok(vec![b.list(Push, &[items[0], filler])?])
            })?;
            let room = b.binary(Add, length, longer)?;
            arena.starts = b.list(Set, &[arena.starts, at, to])?;
            arena.rooms = b.list(Set, &[arena.rooms, at, room])?;
            Ok(())
        })?;
        self.lengths = b.list(Set, &[self.lengths, at, longer])?;
        Ok(())
    }

    /// Removes an item by moving those between it and the nearer end.
    fn close_gap(&mut self, b: &mut Builder, at: Value, gap: Value, length: Value) -> Built<()> {
        let [down, still, up] = [-1, 0, 1].map(|step| b.int(step));
        let last = b.binary(Add, length, down)?;
        let after = b.binary(Sub, last, gap)?;
        let is_early = b.binary(Lt, gap, after)?;
        let (count, step) = (b.select(is_early, gap, after)?, b.select(is_early, down, up)?);
        self.shift(b, at, gap, count, step)?;
        let (skipped, lost) = (b.select(is_early, up, still)?, b.select(is_early, down, still)?);
        add_at(b, &mut self.starts, at, skipped)?;
        add_at(b, &mut self.rooms, at, lost)?;
        add_at(b, &mut self.lengths, at, down)
    }

    /// Goes by `step` from the position `gap`, and fills each of `count` places from the next.
    fn shift(
        &mut self,
        b: &mut Builder,
        at: Value,
        gap: Value,
        count: Value,
        step: Value,
    ) -> Built<()> {
        let start = b.list(Get, &[self.starts, at])?;
        let first = [self.items[0], b.binary(Add, start, gap)?];
        self.items[0] = b.repeat(count, &first, &mut |b, _, carried| {
            let (items, to) = (carried[0], carried[1]);
            let from = b.binary(Add, to, step)?;
            let item = b.list(Get, &[items, from])?;
            Ok(vec![b.list(Set, &[items, to, item])?, from])
        })?[0];
        Ok(())
    }
}

/// Each of `lists` with `count` items from `start` on of its source, or else of itself.
fn extended(
    b: &mut Builder,
    lists: &[Value],
    sources: Option<&[Value]>,
    start: Value,
    count: Value,
) -> Built<Vec<Value>> {
    b.repeat(count, lists, &mut |b, offset, lists| {
        let from = b.binary(Add, start, offset)?;
        let extend = |(&list, &source): (&Value, &Value)| {
            let item = b.list(Get, &[source, from])?;
            b.list(Push, &[list, item])
        };
        lists.iter().zip(sources.unwrap_or(lists)).map(extend).collect()
    })
}

fn add_at(b: &mut Builder, list: &mut Value, at: Value, amount: Value) -> Built<()> {
    let old = b.list(Get, &[*list, at])?;
    let new = b.binary(Add, old, amount)?;
    *list = b.list(Set, &[*list, at, new])?;
    Ok(())
}
