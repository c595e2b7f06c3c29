//! The operations on a list that may be an *extract*: a copy of an inner list of an arena.
//!
//! A read goes to the arena instead, and a change is noted, to be made there if the list is stored
//! back. None of the instructions on the copy can fail, so it is dead code unless it is used whole.

use rustc_hash::FxHashMap;

use super::Arena;
use crate::ir::{Builder, Built, ListOp, Op, TensorType, Value};
use crate::kernels::BinaryOp::{Add, And, Ge, Gt, Lt, Sub};
use crate::kernels::DType;

/// Past so many edits, an extract counts as a list of its own.
const MAX_EDITS: usize = 64;

/// A change to an inner list. Only the position of `Remove` may be outside of it.
#[derive(Clone, Copy)]
pub(super) enum Edit {
    Push(Value),
    Pop,
    Set(Value, Value),
    Insert(Value, Value),
    Remove(Value),
}

#[derive(Clone)]
struct Extract {
    arena: Arena,
    at: Value,
    start: Value,
    /// How often the arena's flat list had been changed.
    changes: usize,
    edits: Vec<Edit>,
    /// The length after those.
    length: Value,
}

#[derive(Default)]
pub(in crate::ir) struct Extracts {
    by_copy: FxHashMap<Value, Extract>,
    /// By flat list, how many instructions have been made that would change it in place.
    changes: FxHashMap<Value, usize>,
}

impl Extracts {
    fn changes(&self, list: Value) -> usize {
        self.changes.get(&list).copied().unwrap_or(0)
    }
}

impl Builder {
    pub(super) fn note_extract(
        &mut self,
        copies: &[Value],
        arena: &Arena,
        at: Value,
        start: Value,
        length: Value,
    ) {
        let &[copy] = copies else { return };
        let changes = self.extracts.changes(arena.items[0]);
        let extract = Extract { arena: arena.clone(), at, start, changes, edits: vec![], length };
        self.extracts.by_copy.insert(copy, extract);
    }

    /// Makes the extracts of these flat lists read their copies from now on. To read a flat list
    /// after it has been changed would copy all of it.
    pub fn note_change(&mut self, lists: &[Value]) {
        lists.iter().for_each(|&list| *self.extracts.changes.entry(list).or_default() += 1);
    }

    /// What makes `copies` of the inner list that `arena` has at `at`, if that is known.
    pub(super) fn edits_since(
        &self,
        copies: &[Value],
        arena: &Arena,
        at: Value,
    ) -> Option<Vec<Edit>> {
        let extract = self.extracts.by_copy.get(copies.first()?)?;
        (extract.arena == *arena && extract.at == at).then(|| extract.edits.clone())
    }

    pub fn list_length(&mut self, list: Value) -> Built<Value> {
        match self.extracts.by_copy.get(&list) {
            Some(extract) => Ok(extract.length),
            None => self.list(ListOp::Len, &[list]),
        }
    }

    pub fn list_item(&mut self, list: Value, at: Value) -> Built<Value> {
        let is_current = |extract: &&Extract| {
            extract.edits.is_empty()
                && extract.changes == self.extracts.changes(extract.arena.items[0])
        };
        let Some(extract) = self.extracts.by_copy.get(&list).filter(is_current) else {
            return self.list(ListOp::Get, &[list, at]);
        };
        let (items, start) = (extract.arena.items[0], extract.start);
        let position = self.list_position(at, extract.length)?;
        let place = self.binary(Add, start, position)?;
        self.trusting(|b| b.list(ListOp::Get, &[items, place]))
    }

    /// The list without its last item, and that item.
    pub fn pop_list(&mut self, list: Value) -> Built<[Value; 2]> {
        let pop = |b: &mut Self, list| b.emit_all(Op::List(ListOp::Pop), &[list]);
        let Some(length) = self.extracts.by_copy.get(&list).map(|extract| extract.length) else {
            return pop(self, list).map(|outs| [outs[0], outs[1]]);
        };
        let has_any = self.with_number(Gt, length, 0)?;
        self.fail_unless(has_any, |b, empty| pop(b, empty).map(drop))?;
        let last = self.with_number(Sub, length, 1)?;
        let (item, rest) = self.trusting(|b| Ok((b.list_item(list, last)?, pop(b, list)?[0])))?;
        self.note_edit(list, rest, Edit::Pop, last);
        Ok([rest, item])
    }

    /// `Push`, `Set`, `Remove`, or `Insert` at a position from 0 to the length.
    pub fn change_list(&mut self, op: ListOp, args: &[Value]) -> Built<Value> {
        let Some(length) = self.extracts.by_copy.get(&args[0]).map(|extract| extract.length) else {
            return self.list(op, args);
        };
        let (edit, length) = match op {
            ListOp::Push => (Edit::Push(args[1]), self.with_number(Add, length, 1)?),
            ListOp::Set => (Edit::Set(self.list_position(args[1], length)?, args[2]), length),
            ListOp::Insert => (Edit::Insert(args[1], args[2]), self.with_number(Add, length, 1)?),
            ListOp::Remove => {
                let is_inside = self.is_within(args[1], length)?;
                let removed = self.cast(is_inside, DType::Int64)?;
                (Edit::Remove(args[1]), self.binary(Sub, length, removed)?)
            }
            _ => unreachable!("{op:?} is no edit"),
        };
        let changed = self.trusting(|b| b.list(op, args))?;
        self.note_edit(args[0], changed, edit, length);
        Ok(changed)
    }

    fn note_edit(&mut self, old: Value, new: Value, edit: Edit, length: Value) {
        let mut extract = Extract { length, ..self.extracts.by_copy[&old].clone() };
        extract.edits.push(edit);
        if extract.edits.len() <= MAX_EDITS {
            self.extracts.by_copy.insert(new, extract);
        }
    }

    pub(super) fn is_within(&mut self, position: Value, length: Value) -> Built<Value> {
        let (low, high) = (self.with_number(Ge, position, 0)?, self.binary(Lt, position, length)?);
        self.binary(And, low, high)
    }

    /// The position that the index `at` names in `length` items. A negative one counts from the end.
    pub fn position_from_start(&mut self, at: Value, length: Value) -> Built<Value> {
        if self.dim_of(at).is_natural() {
            return Ok(at);
        }
        let (is_negative, from_end) = (self.with_number(Lt, at, 0)?, self.binary(Add, at, length)?);
        self.select(is_negative, from_end, at)
    }

    /// The same, which ends the run as a list of that length would.
    pub fn list_position(&mut self, at: Value, length: Value) -> Built<Value> {
        let position = self.position_from_start(at, length)?;
        if !self.trusted {
            let is_inside = self.is_within(position, length)?;
            self.fail_unless(is_inside, |b, empty| {
                let item = b.bool(false);
                let list = b.repeat(length, &[empty], &mut |b, _, lists| {
                    Ok(vec![b.list(ListOp::Push, &[lists[0], item])?])
                })?;
                b.list(ListOp::Get, &[list[0], at]).map(drop)
            })?;
        }
        Ok(position)
    }

    /// `misuse` is given an empty list of bools. A real fault reads the same in every back end.
    fn fail_unless(
        &mut self,
        condition: Value,
        misuse: impl Fn(&mut Self, Value) -> Built<()>,
    ) -> Built<()> {
        let mut arm = |b: &mut Self, holds: bool| {
            if !holds {
                let empty = b.empty_list(&TensorType::scalar(DType::Bool))?;
                misuse(b, empty)?;
            }
            Ok(Vec::new())
        };
        self.branch(condition, &mut arm).map(drop)
    }
}
