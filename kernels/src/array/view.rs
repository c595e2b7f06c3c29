//! Other shapes and strides over the same memory.

use smallvec::SmallVec;

use super::{Array, Dims, INLINE_RANK, Strides, element_count, list_of, row_major};
use crate::{Cause, Extent, extents};
use crate::{Fault, Outcome};

/// The position that `index` names on an axis of `size`; a negative one counts from the end.
#[inline]
pub(crate) fn position(index: i64, axis: usize, size: usize) -> Outcome<usize> {
    let from_start = if index < 0 { index.wrapping_add(size as i64) } else { index };
    if (from_start as u64) < size as u64 {
        Ok(from_start as usize)
    } else {
        Err(Fault::index(index, axis, size))
    }
}

impl Array<'_> {
    /// Axis `i` of the result is axis `order[i]` of `self`.
    pub fn permuted(mut self, order: &[usize]) -> Self {
        let seen = order.iter().fold(0u64, |seen, &axis| seen | 1 << axis);
        assert!(order.len() == self.rank() && seen == (1 << order.len()) - 1);
        self.known_len = 0;
        self.shape = order.iter().map(|&axis| self.shape[axis]).collect();
        self.strides = order.iter().map(|&axis| self.strides[axis]).collect();
        self
    }

    /// Repeats axes of size 1, and adds leading ones, to reach `shape`.
    pub fn broadcast(mut self, shape: &[usize]) -> Outcome<Self> {
        element_count(self.dtype(), shape)?;
        let refuse =
            || Fault::new(Cause::BroadcastTo { from: extents(self.shape()), to: extents(shape) });
        let added = shape.len().checked_sub(self.rank()).ok_or_else(refuse)?;
        let mut strides = Strides::from_elem(0, shape.len());
        for (axis, &size) in self.shape.iter().enumerate() {
            if size == shape[added + axis] {
                strides[added + axis] = self.strides[axis];
            } else if size != 1 {
                return Err(refuse());
            }
        }
        (self.shape, self.strides, self.known_len) = (Dims::from_slice(shape), strides, 0);
        Ok(self)
    }

    /// The same elements in row-major order under `shape`. Copies only if no strides can say it.
    pub fn reshaped(mut self, shape: &[usize]) -> Outcome<Self> {
        let count = self.len();
        if element_count(self.dtype(), shape)? != count {
            let (from, to) = (extents(self.shape()), extents(shape));
            return Err(Fault::new(Cause::Reshape { from, count: Extent::Known(count), to }));
        }
        if self.reshape_in_place(shape) { Ok(self) } else { self.copied()?.reshaped(shape) }
    }

    #[inline(always)]
    fn reshape_in_place(&mut self, shape: &[usize]) -> bool {
        if self.is_contiguous() {
            (self.known_len, self.strides) = (self.len(), row_major(shape));
        } else if let Some(strides) = self.strides_for(shape) {
            self.strides = strides;
        } else {
            return false;
        }
        self.shape = list_of(shape);
        true
    }

    /// Strides that walk this array, which is not empty, in row-major order under `shape`.
    fn strides_for(&self, shape: &[usize]) -> Option<Strides> {
        let mut old = self.shape.iter().zip(&self.strides).rev().filter(|(size, _)| **size != 1);
        let mut strides = Strides::from_elem(1, shape.len());
        // The part of the old axes that is not yet given out: its size and its stride.
        let (mut left, mut stride) = (1, 1);
        for (slot, &size) in strides.iter_mut().zip(shape).rev() {
            while left % size != 0 {
                let (&next_size, &next_stride) = old.next()?;
                if left == 1 {
                    stride = next_stride;
                } else if next_stride != stride * left as isize {
                    return None;
                }
                left *= next_size;
            }
            *slot = stride;
            stride *= size as isize;
            left /= size;
        }
        Some(strides)
    }

    /// Keeps `count` positions of `axis`, from `start` on and `step` apart.
    #[inline]
    pub fn narrow(&mut self, axis: usize, start: usize, count: usize, step: isize) {
        if count > 0 {
            let last = start as i128 + (count as i128 - 1) * step as i128;
            assert!(
                step != 0
                    && start < self.shape[axis]
                    && (0..self.shape[axis] as i128).contains(&last)
            );
            let offset = start as isize * self.strides[axis] * self.dtype().size() as isize;
            self.data = self.data.wrapping_offset(offset);
        }
        if count > 1 {
            self.strides[axis] *= step;
        }
        (self.shape[axis], self.known_len) = (count, 0);
    }

    /// Keeps one position of `axis`, and drops the axis.
    #[inline]
    pub fn pick(&mut self, axis: usize, position: usize) {
        self.narrow(axis, position, 1, 1);
        // SAFETY: the axis has one position.
        unsafe { self.remove_axis(axis) };
    }

    /// Drops `axis`, and returns its size and stride.
    ///
    /// # Safety
    /// If the axis was empty, no element may be read afterwards.
    #[inline]
    pub(crate) unsafe fn remove_axis(&mut self, axis: usize) -> (usize, isize) {
        self.known_len = 0;
        (remove(&mut self.shape, axis), remove(&mut self.strides, axis))
    }

    /// Adds an axis of size 1 before `axis`.
    #[inline]
    pub fn insert_axis(&mut self, axis: usize) {
        self.shape.insert(axis, 1);
        self.strides.insert(axis, 1);
    }
}

/// `SmallVec::remove`, without its call to `memmove`.
#[inline(always)]
fn remove<T: Copy>(list: &mut SmallVec<[T; INLINE_RANK]>, at: usize) -> T {
    let mut carried = list.pop().expect("there is an axis");
    for slot in list[at..].iter_mut().rev() {
        carried = std::mem::replace(slot, carried);
    }
    carried
}
