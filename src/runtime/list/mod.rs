//! Lists at run time. In a gradient, an absent item is zeros in a flat list, and otherwise an empty array.

mod tape;

use std::collections::VecDeque;

pub(super) use tape::Tape;

use crate::ir::ListOp;
use crate::kernels::{
    self, Array, Bits, Cause, DType, Dims, Fault, Limit, Outcome, Pool, Workers, extents, scalar,
    to_usize,
};
use crate::tensor::elements;

/// What a list holds.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Kind {
    pub dtype: DType,
    pub rank: usize,
    /// The shape of every item, if it is *flat*: its items' elements lie in a row. None is empty.
    pub flat: Option<Dims>,
}

impl Kind {
    /// The elements of an item of a flat list.
    pub fn width(&self) -> usize {
        self.flat.as_ref().map_or(1, |shape| shape.iter().product())
    }
}

pub(super) struct List<'a> {
    pub kind: Kind,
    pub tape: Tape,
    items: VecDeque<Array<'a>>,
}

/// The memory of lists that are no more, so that a warm run allocates none.
#[derive(Default)]
pub(super) struct Spares {
    tapes: Vec<Tape>,
    items: Vec<Vec<Array<'static>>>,
}

impl Spares {
    pub fn take<'a>(&mut self, kind: Kind) -> List<'a> {
        let (tape, items) =
            if kind.flat.is_some() { (self.tapes.pop(), None) } else { (None, self.items.pop()) };
        // Tapes that grow in step would otherwise compete for the same sets of the cache.
        let mut tape = tape.unwrap_or_default();
        tape.start = (self.tapes.len() % 32 * 8).min(tape.slots.len() / 4);
        tape.end = tape.start;
        List { kind, tape, items: items.unwrap_or_default().into() }
    }

    pub fn give(&mut self, mut list: List) {
        list.items.clear();
        match list.kind.flat {
            Some(_) => self.tapes.push(Tape { slots: list.tape.slots, start: 0, end: 0 }),
            None => self.items.push(Array::recycle(list.items.into())),
        }
    }

    /// A run is charged only for the room that it adds to lists, so that must not pile up.
    pub fn shed(&mut self, limit: usize) {
        let tapes = self.tapes.iter().map(|tape| size_of_val(&tape.slots[..]));
        if tapes
            .chain(self.items.iter().map(|items| items.capacity() * size_of::<Array>()))
            .sum::<usize>()
            > limit
        {
            *self = Self::default();
        }
    }

    pub fn copy<'a>(&mut self, list: &List<'a>) -> Outcome<List<'a>> {
        let mut copy = self.take(list.kind.clone());
        copy.tape.lengthen(list.tape.len())?.copy_from_slice(list.tape.elements());
        copy.make_room(list.items.len(), list.items.front().map_or(0, Array::rank))?;
        copy.items.extend(list.items.iter().cloned());
        Ok(copy)
    }
}

impl<'a> List<'a> {
    pub fn len(&self) -> usize {
        self.items.len() + self.tape.len() / self.kind.width()
    }

    pub fn item(&self, at: usize) -> Outcome<Array<'a>> {
        let (Some(shape), width) = (&self.kind.flat, self.kind.width()) else {
            return Ok(self.items[at].clone());
        };
        kernels::from_bits(self.kind.dtype, shape, &self.tape.elements()[at * width..][..width])
    }

    /// Makes an item contiguous where it is, so that reading it so costs a copy only once.
    pub fn straighten(&mut self, index: i64) -> Outcome<()> {
        let item = position(index, self.items.len()).ok().map(|at| &mut self.items[at]);
        item.filter(|item| !item.is_contiguous())
            .map_or(Ok(()), |item| item.copied().map(|copy| *item = copy))
    }

    /// An operation that changes nothing. `operand` is its last, if that is a tensor.
    pub fn read(&self, op: &ListOp, index: i64, operand: Array<'a>) -> Outcome<Array<'a>> {
        match (op, &self.kind.flat) {
            (ListOp::Get, _) => self.item(position(index, self.len())?),
            (ListOp::Len, _) => Array::scalar(DType::Int64, self.len() as Bits, 0),
            (ListOp::Join { .. }, _) if self.len() == 0 => Ok(operand),
            (&ListOp::Join { axis, stack }, None) => kernels::join(self.items.iter(), axis, stack),
            (&ListOp::Join { axis, stack }, Some(shape)) => {
                let all = kernels::from_bits(
                    self.kind.dtype,
                    &[&[self.len()], &shape[..]].concat(),
                    self.tape.elements(),
                )?;
                let mut order = Dims::from_iter(0..all.rank());
                order[..=axis].rotate_left(1);
                let (stacked, mut joined) = (all.permuted(&order), shape.clone());
                joined.iter_mut().skip(axis).take(1).for_each(|size| *size *= self.len());
                if stack { Ok(stacked) } else { stacked.reshaped(&joined) }
            }
            (&ListOp::Sizes(axis), flat) => {
                let mut sizes = Array::zeros(DType::Int64, &[self.len()])?;
                for (at, size) in sizes
                    .as_mut_slice::<i64>()
                    .expect("a new array is writable")
                    .iter_mut()
                    .enumerate()
                {
                    *size = flat
                        .as_ref()
                        .map_or_else(|| self.items[at].shape()[axis], |shape| shape[axis])
                        as i64;
                }
                Ok(sizes)
            }
            (ListOp::Peek, _) => {
                let item = (to_usize(index) < self.len())
                    .then(|| self.item(index as usize))
                    .transpose()?;
                match item.filter(|item| !item.is_empty()) {
                    // The result has the type of the zeros, which later steps rely on.
                    Some(item) if item.shape() != operand.shape() => {
                        Err(Fault::new(Cause::ItemShape {
                            wanted: extents(operand.shape()),
                            found: extents(item.shape()),
                        }))
                    }
                    item => Ok(item.unwrap_or(operand)),
                }
            }
            _ => unreachable!("{op:?} changes its list"),
        }
    }

    /// An operation that changes the list, but for `Add`. Gives what it pops.
    pub fn change(
        &mut self,
        op: &ListOp,
        index: i64,
        item: Array<'a>,
    ) -> Outcome<Option<Array<'a>>> {
        let (len, at) = (self.len(), to_usize(index));
        match op {
            ListOp::Push => self.insert(len, item)?,
            ListOp::Insert if at <= len => self.insert(at, item)?,
            ListOp::Pop => {
                let last = len.checked_sub(1).ok_or_else(|| Fault::new(Cause::EmptyList))?;
                return self.item(last).map(|item| Some(item).inspect(|_| self.remove(last)));
            }
            ListOp::Remove if at < len => self.remove(at),
            ListOp::Set => self.set(position(index, len)?, item)?,
            ListOp::Clear if at < len && self.kind.flat.is_some() => self.slots(at).fill(0),
            ListOp::Clear if at < len => {
                self.items[at] = Array::empty(self.kind.dtype, self.items[at].rank())
            }
            // A gradient has no length to count back from.
            ListOp::AddAt => {
                self.add_at(usize::try_from(index).or_else(|_| position(index, 0))?, item)?
            }
            ListOp::Insert | ListOp::Remove | ListOp::Clear => {}
            _ => unreachable!("{op:?} does not change one list"),
        }
        Ok(None)
    }

    pub fn add(&mut self, other: &Self) -> Outcome<()> {
        let sum = scalar::sum(self.kind.dtype);
        let pairs = self.tape.lengthen(other.tape.len())?.iter_mut().zip(other.tape.elements());
        pairs.for_each(|(slot, &element)| *slot = sum(*slot, element));
        other.items.iter().enumerate().try_for_each(|(at, item)| self.add_at(at, item.clone()))
    }

    fn slots(&mut self, at: usize) -> &mut [Bits] {
        let width = self.kind.width();
        &mut self.tape.elements_mut()[at * width..][..width]
    }

    fn set(&mut self, at: usize, item: Array<'a>) -> Outcome<()> {
        match self.kind.flat {
            Some(_) => self
                .slots(at)
                .iter_mut()
                .zip(elements(&item))
                .for_each(|(slot, element)| *slot = element),
            // A small view would keep its whole array alive and shared.
            None => self.items[at] = if item.is_fragment() { item.copied()? } else { item },
        }
        Ok(())
    }

    fn insert(&mut self, at: usize, item: Array<'a>) -> Outcome<()> {
        if self.kind.flat.is_some() {
            self.tape.insert(at * self.kind.width(), self.kind.width())?;
        } else {
            self.make_room(self.len() + 1, item.rank())?;
            self.items.insert(at, Array::default());
        }
        self.set(at, item)
    }

    fn remove(&mut self, at: usize) {
        match self.kind.flat {
            Some(_) => self.tape.remove(at * self.kind.width(), self.kind.width()),
            None => drop(self.items.remove(at)),
        }
    }

    fn add_at(&mut self, at: usize, item: Array<'a>) -> Outcome<()> {
        if self.kind.flat.is_some() {
            let sum = scalar::sum(self.kind.dtype);
            self.tape.lengthen(at.saturating_add(1).saturating_mul(self.kind.width()))?;
            self.slots(at)
                .iter_mut()
                .zip(elements(&item))
                .for_each(|(slot, element)| *slot = sum(*slot, element));
        } else if !item.is_empty() {
            self.make_room(at + 1, item.rank())?;
            self.items.resize(self.len().max(at + 1), Array::empty(item.dtype(), item.rank()));
            if !self.items[at].is_empty() {
                return kernels::update(&mut self.items[at], &[], &item, true, &Workers::new(1));
            }
            self.items[at] = item;
        }
        Ok(())
    }

    fn make_room(&mut self, count: usize, rank: usize) -> Outcome<()> {
        if count > self.items.capacity() {
            let mut items = Vec::from(std::mem::take(&mut self.items));
            reserve(&mut items, count, Array::overhead(rank))?;
            self.items = items.into();
        }
        Ok(())
    }
}

/// Makes room for `count` items in all, each of which takes `bytes`, within the memory limit.
pub(super) fn reserve<T>(items: &mut Vec<T>, count: usize, bytes: usize) -> Outcome<()> {
    if count <= items.capacity() {
        return Ok(());
    }
    let capacity = count.max(2 * items.capacity()).max(8);
    Pool::reserve((capacity - items.capacity()).saturating_mul(bytes))?;
    items
        .try_reserve_exact(capacity - items.len())
        .map_err(|_| Fault::past(Limit::ListItems { count }))
}

/// The position that `index` names; a negative one counts from the end.
pub(super) fn position(index: i64, len: usize) -> Outcome<usize> {
    let at = to_usize(if index < 0 { index.wrapping_add(len as i64) } else { index });
    if at < len { Ok(at) } else { Err(Fault::new(Cause::ListIndex { index, len })) }
}
