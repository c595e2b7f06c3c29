//! Lists of arrays. In a gradient, an empty array of the items' dtype and rank stands for an absent item.

use std::collections::VecDeque;
use std::mem::take;

use super::{Run, array};
use crate::kernels::{Cause, Limit, extents};

use crate::ir::ListOp;
use crate::kernels::{self, Array, Bits, DType, Fault, Outcome, Pool};
use crate::runtime::plan::ListStep;

impl Run<'_, '_> {
    #[inline(never)]
    pub(super) fn list(&mut self, step: &ListStep) -> Outcome<()> {
        let (list, operand, to) =
            (&mut self.lists[step.list as usize], step.operand as usize, step.to as usize);
        let index = || self.scalars[step.position as usize] as i64;
        let fallback = || array(self.plan, &self.arrays, step.operand).clone();
        match step.op {
            ListOp::New { .. } => unreachable!("a free register is an empty list"),
            ListOp::Push => {
                make_room(list, list.len() + 1, Array::overhead(self.arrays[operand].rank()))?;
                list.push_back(compact(take(&mut self.arrays[operand]))?);
            }
            ListOp::Pop => self.arrays[to] = list.pop_back().ok_or_else(nothing_to_pop)?,
            ListOp::Get => self.arrays[to] = list[position(index(), list.len())?].clone(),
            ListOp::Set => {
                let at = position(index(), list.len())?;
                list[at] = compact(take(&mut self.arrays[operand]))?;
            }
            ListOp::Insert => {
                let item = compact(take(&mut self.arrays[operand]))?;
                if index() as usize <= list.len() {
                    make_room(list, list.len() + 1, Array::overhead(item.rank()))?;
                    list.insert(index() as usize, item);
                }
            }
            ListOp::Remove => drop(list.remove(index() as usize)),
            ListOp::Len => self.scalars[to] = list.len() as Bits,
            ListOp::Join { .. } if list.is_empty() => self.arrays[to] = fallback(),
            ListOp::Join { axis, stack } => {
                self.arrays[to] = kernels::join(list.iter(), axis, stack)?
            }
            ListOp::Sizes(axis) => {
                let mut sizes = Array::zeros(DType::Int64, &[list.len()])?;
                let slots = sizes.as_mut_slice::<i64>().expect("a new array is writable");
                slots
                    .iter_mut()
                    .zip(list)
                    .for_each(|(slot, item)| *slot = item.shape()[axis] as i64);
                self.arrays[to] = sizes;
            }
            ListOp::Peek => {
                let item = list.get(index() as usize).filter(|item| !item.is_empty());
                // The result has the type of the zeros, which later steps rely on.
                let wanted = array(self.plan, &self.arrays, step.operand).shape();
                if let Some(found) = item.map(Array::shape).filter(|&found| found != wanted) {
                    return Err(Fault::new(Cause::ItemShape {
                        wanted: extents(wanted),
                        found: extents(found),
                    }));
                }
                self.arrays[to] = item.map_or_else(fallback, Array::clone);
            }
            ListOp::Clear => {
                if let Some(item) = list.get_mut(index() as usize) {
                    *item = Array::empty(item.dtype(), item.rank());
                }
            }
            ListOp::AddAt => {
                let at = sparse_position(index())?;
                add_at(list, at, take(&mut self.arrays[operand]))?;
            }
            ListOp::Add => {
                let [list, other] = self
                    .lists
                    .get_disjoint_mut([step.list as usize, operand])
                    .expect("two registers");
                for (at, item) in other.iter().enumerate() {
                    add_at(list, at, item.clone())?;
                }
            }
        }
        Ok(())
    }
}

/// Copies a small view, which would keep its whole array alive and shared.
fn compact(item: Array) -> Outcome<Array> {
    if item.is_fragment() { item.copied() } else { Ok(item) }
}

fn add_at<'a>(list: &mut VecDeque<Array<'a>>, at: usize, item: Array<'a>) -> Outcome<()> {
    if item.is_empty() {
        return Ok(());
    }
    if at >= list.len() {
        make_room(list, at + 1, Array::overhead(item.rank()))?;
        list.resize(at + 1, Array::empty(item.dtype(), item.rank()));
    }
    if !list[at].is_empty() {
        return kernels::update(&mut list[at], &[], &item, true, &kernels::Workers::new(1));
    }
    list[at] = item;
    Ok(())
}

/// Makes room for `count` items in all, each of which takes `bytes`, within the memory limit.
#[inline]
pub(super) fn reserve<T>(items: &mut Vec<T>, count: usize, bytes: usize) -> Outcome<()> {
    if count <= items.capacity() { Ok(()) } else { grow(items, count, bytes) }
}

/// The same for a list, which is a ring.
#[inline]
pub(super) fn make_room(list: &mut VecDeque<Array>, count: usize, bytes: usize) -> Outcome<()> {
    if count > list.capacity() {
        let mut items = Vec::from(take(list));
        grow(&mut items, count, bytes)?;
        *list = items.into();
    }
    Ok(())
}

#[cold]
fn grow<T>(items: &mut Vec<T>, count: usize, bytes: usize) -> Outcome<()> {
    let capacity = count.max(2 * items.capacity()).max(8);
    Pool::reserve((capacity - items.capacity()).saturating_mul(bytes))?;
    let refuse = |_| Fault::past(Limit::ListItems { count });
    items.try_reserve_exact(capacity - items.len()).map_err(refuse)
}

/// The position that `index` names; a negative one counts from the end.
#[inline]
pub(super) fn position(index: i64, len: usize) -> Outcome<usize> {
    let at = if index < 0 { index.wrapping_add(len as i64) } else { index } as usize;
    if at < len {
        return Ok(at);
    }
    Err(Fault::new(Cause::ListIndex { index, len }))
}

/// A gradient has no length to count back from.
pub(super) fn sparse_position(index: i64) -> Outcome<usize> {
    usize::try_from(index).or_else(|_| position(index, 0))
}

pub(super) fn nothing_to_pop() -> Fault {
    Fault::new(Cause::EmptyList)
}
