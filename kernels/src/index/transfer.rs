//! Moving elements to and from the places that a subscript selects.

use std::ops::Range;

use crate::array::{
    Block, Planes, copy_planes, copy_run, for_each_offset, for_width, merged_stride,
};
use crate::isa::vectorized;
use crate::share::things_per_piece;
use crate::{Array, DType, Dims, Outcome, Scalar, Strides, Workers, f16};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Gather,
    Scatter,
    Add,
}

/// A selection by position.
pub(super) struct Picks<'r> {
    pub shape: Dims,
    /// The axes of `shape` that come from the positions.
    pub picked: Range<usize>,
    /// The offset for each index on those axes, in row-major order.
    pub offsets: &'r [isize],
    /// The strides of the other axes.
    pub strides: Strides,
}

/// A run of `length` dense elements at each offset, and as many runs `stride` apart in `other`.
#[derive(Clone, Copy)]
struct Runs<'r> {
    base: *mut u8,
    offsets: &'r [isize],
    other: *mut u8,
    stride: isize,
    length: usize,
}

impl Picks<'_> {
    /// Moves elements between the selection from `base` and `other`, which has its shape.
    ///
    /// # Safety
    /// The selection must be valid for the dtype of `other`, and the side that is written must be
    /// writable and apart from the other side.
    pub unsafe fn transfer(
        &self,
        base: *mut u8,
        other: &Array,
        direction: Direction,
        workers: &Workers,
    ) -> Outcome<()> {
        if other.is_empty() {
            return Ok(());
        }
        let (Range { start, end }, dtype) = (self.picked.clone(), other.dtype());
        let Some(stride) = merged_stride(&self.shape[start..end], &other.strides()[start..end])
        else {
            // SAFETY: only a value that is read can have such strides, so its copy serves as well.
            return unsafe { self.transfer(base, &other.copied()?, direction, workers) };
        };
        let (outer_strides, inner_strides) = self.strides.split_at(start);
        let (inner, other_inner) = (&self.shape[end..], &other.strides()[end..]);
        let is_dense = [inner_strides, other_inner]
            .iter()
            .all(|strides| merged_stride(inner, strides) == Some(1));
        let planes = (!is_dense).then(|| match direction {
            Direction::Gather => Planes::new(inner, other_inner, inner_strides),
            _ => Planes::new(inner, inner_strides, other_inner),
        });
        let at =
            |data: *mut u8, offset: isize| data.wrapping_offset(offset * dtype.size() as isize);
        let (offsets, length) = (self.offsets, inner.iter().product());
        let piece = things_per_piece(length);
        // SAFETY: every offset is that of an index within the shape, on either side.
        for_each_offset(&self.shape[..start], outer_strides, other.strides(), &mut |i, j| unsafe {
            let (base, other) = (at(base, i), at(other.data(), j));
            let Some(planes) = &planes else {
                let mut runs = Runs { base, offsets, other, stride, length };
                for offsets in offsets.chunks(piece).take_while(|_| !workers.is_stopped()) {
                    Runs { offsets, ..runs }.transfer(dtype, direction);
                    runs.other = at(runs.other, offsets.len() as isize * stride);
                }
                return;
            };
            for (pick, &offset) in offsets.iter().enumerate().take_while(|_| !workers.is_stopped())
            {
                let (own, other) = (at(base, offset), at(other, pick as isize * stride));
                match direction {
                    Direction::Gather => copy_planes(dtype.width(), planes, other, own),
                    Direction::Scatter => copy_planes(dtype.width(), planes, own, other),
                    Direction::Add => add_planes(dtype, planes, own, other),
                }
            }
        });
        workers.heed_stop()
    }
}

impl Runs<'_> {
    #[inline(never)]
    unsafe fn transfer(self, dtype: DType, direction: Direction) {
        // SAFETY: the caller gives valid runs of this dtype.
        unsafe {
            match direction {
                Direction::Gather => for_width!(dtype.width(), T => {
                    self.each::<T>(#[inline(always)] |own, other, length| copy_run(other, own, length));
                }),
                Direction::Scatter => for_width!(dtype.width(), T => {
                    self.each::<T>(#[inline(always)] |own, other, length| copy_run(own, other, length));
                }),
                Direction::Add => for_addend!(dtype, T => vectorized(#[inline(always)] move || {
                    self.each::<T>(#[inline(always)] |own, other, length| add_run(own, other, length));
                })),
            }
        }
    }

    #[inline(always)]
    fn each<T>(self, visit: impl Fn(*mut T, *mut T, usize)) {
        let (base, mut other) = (self.base.cast::<T>(), self.other.cast::<T>());
        // Single elements get a loop of their own, with no test of the length in it.
        if self.length == 1 {
            for &offset in self.offsets {
                visit(base.wrapping_offset(offset), other, 1);
                other = other.wrapping_offset(self.stride);
            }
        } else {
            for &offset in self.offsets {
                visit(base.wrapping_offset(offset), other, self.length);
                other = other.wrapping_offset(self.stride);
            }
        }
    }
}

/// Stores or adds the elements at `from` into `target`.
///
/// # Safety
/// `target` must be writable, and `from` with `strides` a valid layout of its shape, apart from it.
#[inline]
pub(super) unsafe fn assign(target: &Array, from: *const u8, strides: &[isize], add: bool) {
    let (dtype, planes) = (target.dtype(), Planes::new(target.shape(), target.strides(), strides));
    // SAFETY: the caller's promise.
    unsafe {
        if add {
            add_planes(dtype, &planes, target.data(), from);
        } else {
            copy_planes(dtype.width(), &planes, target.data(), from);
        }
    }
}

unsafe fn add_planes(dtype: DType, planes: &Planes, to: *mut u8, from: *const u8) {
    let block = Block::of(planes);
    // SAFETY: each plane lies within the caller's layouts.
    for_addend!(dtype, T => planes.for_each(|i, j| unsafe {
        add_block(to.cast::<T>().offset(i), from.cast::<T>().offset(j), &block);
    }));
}

unsafe fn add_block<T: Sum>(to: *mut T, from: *const T, block: &Block) {
    // SAFETY: every offset is that of a row and a column of the block.
    unsafe {
        for row in 0..block.rows as isize {
            let (to, from) = (to.offset(row * block.to[0]), from.offset(row * block.from[0]));
            if (block.to[1], block.from[1]) == (1, 1) {
                add_run(to, from, block.columns);
                continue;
            }
            for column in 0..block.columns as isize {
                add_run(to.offset(column * block.to[1]), from.offset(column * block.from[1]), 1);
            }
        }
    }
}

#[inline(always)]
pub(super) unsafe fn add_run<T: Sum>(to: *mut T, from: *const T, count: usize) {
    const LANES: usize = 8;
    // SAFETY: the caller gives `count` elements on both sides.
    unsafe {
        let mut at = 0;
        while at + LANES <= count {
            let to = to.add(at).cast::<[T; LANES]>();
            let (mut sums, terms) = (to.read(), from.add(at).cast::<[T; LANES]>().read());
            for lane in 0..LANES {
                sums[lane] = sums[lane].plus(terms[lane]);
            }
            to.write(sums);
            at += LANES;
        }
        for rest in 0..count % LANES {
            *to.add(at + rest) = (*to.add(at + rest)).plus(*from.add(at + rest));
        }
    }
}

pub(super) trait Sum: Scalar {
    /// Changes nothing that it is added to, not even the sign of a zero.
    const NOTHING: Self;

    fn plus(self, other: Self) -> Self;
}

macro_rules! sums {
    ($($T:ty: $plus:path, $nothing:expr);*) => {$(
        impl Sum for $T {
            const NOTHING: Self = $nothing;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
        }
    )*};
}
sums!(bool: std::ops::BitOr::bitor, false; i32: i32::wrapping_add, 0; i64: i64::wrapping_add, 0);
sums!(f32: std::ops::Add::add, -0.0; f64: std::ops::Add::add, -0.0);
sums!(u8: u8::wrapping_add, 0; u16: u16::wrapping_add, 0; f16: std::ops::Add::add, f16::NEG_ZERO);

/// Evaluates `$body` with `$T` as a [`Sum`] that adds as `$dtype` does.
macro_rules! for_addend {
    ($($rest:tt)*) => {
        $crate::for_dtype!(
            @among Bool bool, Int8 | UInt8 u8, Int16 | UInt16 u16, Int32 | UInt32 i32, Int64 | UInt64 i64,
            Float16 $crate::f16, Float32 f32, Float64 f64; $($rest)*
        )
    };
}
pub(super) use for_addend;
