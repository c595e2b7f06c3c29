//! Flat lists of single elements. In a gradient, an absent item is zero.

use super::list::{nothing_to_pop, position, reserve, sparse_position};
use super::{Run, array};
use crate::ir::ListOp;
use crate::kernels::{self, Bits, Outcome, scalar};
use crate::runtime::plan::ListStep;

#[derive(Default)]
pub(crate) struct Tape {
    /// The items and then spare slots, which native code may fill.
    pub slots: Vec<Bits>,
    pub len: usize,
}

impl Tape {
    #[inline]
    pub fn items(&self) -> &[Bits] {
        &self.slots[..self.len]
    }

    #[inline]
    pub fn last(&self) -> Option<Bits> {
        self.items().last().copied()
    }

    #[inline]
    pub fn make_room(&mut self) -> Outcome<()> {
        if self.len == self.slots.len() { self.grow(self.len + 1) } else { Ok(()) }
    }

    #[inline]
    pub fn push(&mut self, bits: Bits) -> Outcome<()> {
        self.make_room()?;
        self.slots[self.len] = bits;
        self.len += 1;
        Ok(())
    }

    /// The items, after appending zeros until there are at least `count`.
    pub fn lengthen(&mut self, count: usize) -> Outcome<&mut [Bits]> {
        if count > self.slots.len() {
            self.grow(count)?;
        }
        if count > self.len {
            self.slots[self.len..count].fill(0);
            self.len = count;
        }
        Ok(&mut self.slots[..self.len])
    }

    #[cold]
    fn grow(&mut self, count: usize) -> Outcome<()> {
        reserve(&mut self.slots, count, size_of::<Bits>())?;
        self.slots.resize(self.slots.capacity(), 0);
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
                tape.len -= 1;
            }
            ListOp::Get => self.scalars[to] = tape.slots[position(index(), tape.len)?],
            ListOp::Set => tape.slots[position(index(), tape.len)?] = self.scalars[operand],
            ListOp::Len => self.scalars[to] = tape.len as Bits,
            ListOp::Join { .. } if tape.len == 0 => {
                self.arrays[to] = array(self.plan, &self.arrays, step.operand).clone();
            }
            ListOp::Join { .. } => {
                self.arrays[to] = kernels::from_bits(step.dtype, &[tape.len], tape.items())?
            }
            ListOp::Peek => {
                self.scalars[to] = tape.items().get(index() as usize).copied().unwrap_or(0)
            }
            ListOp::Clear if (index() as usize) < tape.len => tape.slots[index() as usize] = 0,
            ListOp::Clear => {}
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
                for (slot, &item) in tape.lengthen(other.len)?.iter_mut().zip(other.items()) {
                    *slot = sum(*slot, item);
                }
            }
        }
        Ok(())
    }
}
