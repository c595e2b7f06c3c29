//! Elements in a row, with room at both ends.

use super::reserve;
use crate::kernels::{Bits, Outcome};

/// Only as many low bytes of a slot count as its dtype has.
#[derive(Default)]
pub(in crate::runtime) struct Tape {
    /// The elements are those from `start` to `end`. Generated code may fill the slots after them.
    pub slots: Vec<Bits>,
    pub start: usize,
    pub end: usize,
}

impl Tape {
    #[inline]
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    pub fn elements(&self) -> &[Bits] {
        &self.slots[self.start..self.end]
    }

    pub fn elements_mut(&mut self) -> &mut [Bits] {
        &mut self.slots[self.start..self.end]
    }

    /// Makes room for `count` elements in all. It takes back the slots before them once those pay for the move.
    pub fn make_room(&mut self, count: usize) -> Outcome<()> {
        if count <= self.slots.len() - self.start {
            return Ok(());
        }
        self.move_to(if self.start > 2 * self.len() { 0 } else { self.start }, count)
    }

    /// The elements, after appending zeros until there are at least `count`.
    pub fn lengthen(&mut self, count: usize) -> Outcome<&mut [Bits]> {
        self.make_room(count)?;
        if count > self.len() {
            self.slots[self.end..self.start + count].fill(0);
            self.end = self.start + count;
        }
        Ok(self.elements_mut())
    }

    /// Opens a gap of `count` slots, moving the shorter side.
    pub fn insert(&mut self, at: usize, count: usize) -> Outcome<()> {
        if 2 * at >= self.len() {
            self.lengthen(self.len() + count)?[at..].rotate_right(count);
            return Ok(());
        }
        if self.start < count {
            self.move_to(self.len() + count, self.len())?;
        }
        self.start -= count;
        self.elements_mut()[..at + count].rotate_left(count);
        Ok(())
    }

    pub fn remove(&mut self, at: usize, count: usize) {
        if 2 * at + count >= self.len() {
            self.elements_mut()[at..].rotate_left(count);
            self.end -= count;
        } else {
            self.elements_mut()[..at + count].rotate_right(count);
            self.start += count;
        }
    }

    /// Makes the elements begin at `start`, with room for `count` from there.
    #[cold]
    fn move_to(&mut self, start: usize, count: usize) -> Outcome<()> {
        reserve(&mut self.slots, start.saturating_add(count), size_of::<Bits>())?;
        self.slots.resize(self.slots.capacity(), 0);
        self.slots.copy_within(self.start..self.end, start);
        (self.start, self.end) = (start, start + self.len());
        Ok(())
    }
}
