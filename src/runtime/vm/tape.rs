//! Flat lists of single elements. In a gradient, an absent item is zero.

use super::list::{nothing_to_pop, position, reserve, sparse_position};
use super::{Run, array};
use crate::ir::ListOp;
use crate::kernels::{self, Bits, Outcome, scalar};
use crate::runtime::plan::ListStep;

#[derive(Default)]
pub(crate) struct Tape {
    /// The items are those from `start` to `end`. Native code may fill the slots after them.
    pub slots: Vec<Bits>,
    pub start: usize,
    pub end: usize,
}

impl Tape {
    #[inline]
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    #[inline]
    pub fn items(&self) -> &[Bits] {
        &self.slots[self.start..self.end]
    }

    #[inline]
    fn items_mut(&mut self) -> &mut [Bits] {
        &mut self.slots[self.start..self.end]
    }

    #[inline]
    pub fn last(&self) -> Option<Bits> {
        self.items().last().copied()
    }

    #[inline]
    pub fn clear(&mut self) {
        (self.start, self.end) = (0, 0);
    }

    #[inline]
    pub fn make_room(&mut self) -> Outcome<()> {
        if self.end == self.slots.len() { self.grow(self.len() + 1) } else { Ok(()) }
    }

    #[inline]
    pub fn push(&mut self, bits: Bits) -> Outcome<()> {
        self.make_room()?;
        self.slots[self.end] = bits;
        self.end += 1;
        Ok(())
    }

    /// The items, after appending zeros until there are at least `count`.
    pub fn lengthen(&mut self, count: usize) -> Outcome<&mut [Bits]> {
        if count > self.slots.len() - self.start {
            self.grow(count)?;
        }
        if count > self.len() {
            self.slots[self.end..self.start + count].fill(0);
            self.end = self.start + count;
        }
        Ok(self.items_mut())
    }

    fn insert(&mut self, at: usize, bits: Bits) -> Outcome<()> {
        if 2 * at >= self.len() {
            self.push(bits)?;
            self.items_mut()[at..].rotate_right(1);
            return Ok(());
        }
        if self.start == 0 {
            self.move_to(self.len(), self.len())?;
        }
        self.start -= 1;
        self.slots[self.start] = bits;
        self.items_mut()[..=at].rotate_left(1);
        Ok(())
    }

    fn remove(&mut self, at: usize) {
        if 2 * at >= self.len() {
            self.items_mut()[at..].rotate_left(1);
            self.end -= 1;
        } else {
            self.items_mut()[..=at].rotate_right(1);
            self.start += 1;
        }
    }

    /// Takes back the slots before the items, once they are enough to pay for the move.
    #[cold]
    fn grow(&mut self, count: usize) -> Outcome<()> {
        self.move_to(if self.start > 2 * self.len() { 0 } else { self.start }, count)
    }

    /// Makes the items begin at `start`, with room for `count` from there.
    fn move_to(&mut self, start: usize, count: usize) -> Outcome<()> {
        reserve(&mut self.slots, start + count, size_of::<Bits>())?;
        self.slots.resize(self.slots.capacity(), 0);
        if start != self.start {
            self.slots.copy_within(self.start..self.end, start);
            (self.start, self.end) = (start, start + self.len());
        }
        Ok(())
    }
}

impl Run<'_, '_> {
    #[inline(never)]
    pub(super) fn tape(&mut self, step: &ListStep) -> Outcome<()> {
        let (tape, operand, to) =
            (&mut self.tapes[step.list as usize], step.operand as usize, step.to as usize);
        let index = || self.scalars[step.position as usize] as i64;
        let sum = || scalar::sum(step.dtype);
        match step.op {
            ListOp::New { .. } => unreachable!("a free register is an empty list"),
            ListOp::Sizes(_) => unreachable!("the items have no axis"),
            ListOp::Push => tape.push(self.scalars[operand])?,
            ListOp::Pop => {
                self.scalars[to] = tape.last().ok_or_else(nothing_to_pop)?;
                tape.end -= 1;
            }
            ListOp::Get => self.scalars[to] = tape.items()[position(index(), tape.len())?],
            ListOp::Set => {
                let at = position(index(), tape.len())?;
                tape.items_mut()[at] = self.scalars[operand];
            }
            ListOp::Insert if index() as usize <= tape.len() => {
                tape.insert(index() as usize, self.scalars[operand])?
            }
            ListOp::Remove if (index() as usize) < tape.len() => tape.remove(index() as usize),
            ListOp::Len => self.scalars[to] = tape.len() as Bits,
            ListOp::Join { .. } if tape.len() == 0 => {
                self.arrays[to] = array(self.plan, &self.arrays, step.operand).clone();
            }
            ListOp::Join { .. } => {
                self.arrays[to] = kernels::from_bits(step.dtype, &[tape.len()], tape.items())?
            }
            ListOp::Peek => {
                self.scalars[to] = tape.items().get(index() as usize).copied().unwrap_or(0)
            }
            ListOp::Clear if (index() as usize) < tape.len() => {
                tape.items_mut()[index() as usize] = 0
            }
            ListOp::Insert | ListOp::Remove | ListOp::Clear => {}
            ListOp::AddAt => {
                let at = sparse_position(index())?;
                let slot = &mut tape.lengthen(at + 1)?[at];
                *slot = sum()(*slot, self.scalars[operand]);
            }
            ListOp::Add => {
                let [tape, other] = self
                    .tapes
                    .get_disjoint_mut([step.list as usize, operand])
                    .expect("two registers");
                let sum = sum();
                for (slot, &item) in tape.lengthen(other.len())?.iter_mut().zip(other.items()) {
                    *slot = sum(*slot, item);
                }
            }
        }
        Ok(())
    }
}
