//! Arithmetic on shapes and strides.

use smallvec::{SmallVec, smallvec};

use super::Dims;

/// Widens `shape` to its broadcast with `other`, or returns false and leaves it unspecified.
#[inline]
pub(crate) fn broadcast_into(shape: &mut Dims, other: &[usize]) -> bool {
    if shape.is_empty() {
        other.iter().for_each(|&size| shape.push(size));
        return true;
    }
    while shape.len() < other.len() {
        shape.insert(0, 1);
    }
    shape.iter_mut().rev().zip(other.iter().rev()).all(|(size, &other)| {
        if *size == 1 {
            *size = other;
        }
        *size == other || other == 1
    })
}

/// The one stride that walks these axes in row-major order, if there is one. 1 for one element.
#[inline]
pub(crate) fn merged_stride(shape: &[usize], strides: &[isize]) -> Option<isize> {
    let (mut first, mut extent) = (1, 1);
    for (&size, &stride) in shape.iter().zip(strides).rev().filter(|(size, _)| **size != 1) {
        if extent == 1 {
            first = stride;
        } else if stride != first * extent {
            return None;
        }
        extent *= size as isize;
    }
    Some(first)
}

/// An axis of two arrays that are walked together.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub size: usize,
    pub to: isize,
    pub from: isize,
}

/// Two layouts of one shape, in as few axes as can say them, as a stack of matrices.
/// An empty shape has none.
pub(crate) struct Planes {
    pub outer: SmallVec<[Axis; 6]>,
    pub rows: Axis,
    pub columns: Axis,
}

impl Planes {
    #[inline]
    pub fn new(shape: &[usize], to: &[isize], from: &[isize]) -> Self {
        let mut outer = SmallVec::<[Axis; 6]>::new();
        for ((&size, &to), &from) in shape.iter().zip(to).zip(from) {
            match outer.last_mut() {
                _ if size == 1 => {}
                Some(last)
                    if (last.to, last.from) == (to * size as isize, from * size as isize) =>
                {
                    *last = Axis { size: last.size * size, to, from };
                }
                _ => outer.push(Axis { size, to, from }),
            }
        }
        let single = Axis { size: 1, to: 1, from: 1 };
        if shape.contains(&0) {
            return Self {
                outer: smallvec![Axis { size: 0, ..single }],
                rows: single,
                columns: single,
            };
        }
        let (columns, mut rows) = (outer.pop().unwrap_or(single), outer.pop().unwrap_or(single));
        // A transposition is fast if each side's dense axis is in the plane.
        if !matches!(columns.from, 0 | 1)
            && let Some(dense) = outer.iter_mut().find(|axis| axis.from == 1)
        {
            std::mem::swap(dense, &mut rows);
        }
        Self { outer, rows, columns }
    }

    /// Calls `visit` with the two offsets of each plane.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(isize, isize)) {
        if self.outer.is_empty() { visit(0, 0) } else { walk(&self.outer, 0, 0, &mut visit) }
    }
}

/// Calls `visit` with the offsets of each index of `shape` in two layouts, in row-major order.
pub(crate) fn for_each_offset(
    shape: &[usize],
    to: &[isize],
    from: &[isize],
    visit: &mut dyn FnMut(isize, isize),
) {
    let axes = shape.iter().zip(to).zip(from).map(|((&size, &to), &from)| Axis { size, to, from });
    walk(&axes.collect::<SmallVec<[Axis; 6]>>(), 0, 0, visit);
}

fn walk(axes: &[Axis], to: isize, from: isize, visit: &mut dyn FnMut(isize, isize)) {
    let Some((axis, rest)) = axes.split_first() else { return visit(to, from) };
    for at in 0..axis.size as isize {
        walk(rest, to + at * axis.to, from + at * axis.from, visit);
    }
}
