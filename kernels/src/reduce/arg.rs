//! The position of the largest or the smallest element along an axis.

use std::hint::select_unpredictable;
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;

use super::{Folder, Slabs, reduced_shape};
use crate::Width;
use crate::array::for_core;
use crate::array::{Block, copy_block};
use crate::isa::widely_vectorized;
use crate::share::{Address, share};
use crate::{Array, DType, Dims, Fault, Outcome, ReduceOp, Scalar, Workers};
use crate::{Cause, extents};

/// Columns that are searched side by side.
const LANES: usize = 32;
const FEW_LANES: usize = 8;
/// Rows up to this long are transposed and searched as columns.
const SHORT_ROW: usize = 64;
/// A long row is searched for its best block of this size, and then within that.
const BLOCK: usize = 256;

/// Positions as int64. The first of equals wins, and so does the first NaN.
pub fn arg_reduce(
    largest: bool,
    x: &Array,
    axis: usize,
    keep: bool,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    if x.shape()[axis] == 0 {
        return Err(Fault::new(Cause::EmptyAxis { largest, axis, shape: extents(x.shape()) }));
    }
    let shape = reduced_shape(x.shape(), 1 << axis, keep);
    if x.is_empty() {
        return Array::zeros(DType::Int64, &shape);
    }
    if x.shape()[axis] > u32::MAX as usize && x.shape()[axis + 1..].iter().any(|&size| size > 1) {
        // Columns count in 32 bits, and rows in 64.
        let order: Dims = (0..x.rank()).filter(|&at| at != axis).chain([axis]).collect();
        return arg_reduce(largest, &x.borrowed().permuted(&order), x.rank() - 1, false, workers)?
            .reshaped(&shape);
    }
    let mut copy = None;
    let slabs = Slabs::new(x, axis, axis + 1, &mut copy)?;
    let folder = Folder::new(if largest { ReduceOp::Max } else { ReduceOp::Min }, x.dtype());
    // SAFETY: the slabs are those of an array, and each result is written.
    unsafe {
        let result = Array::uninit_inline(DType::Int64, &shape)?;
        Search::new(largest, x.dtype()).run(folder, &slabs, Address(result.data()), workers)?;
        Ok(result)
    }
}

pub(super) struct Search {
    row: unsafe fn(*const u8, usize, &Folder) -> usize,
    columns: Many,
    /// For rows of these lengths.
    short_rows: Option<(Many, RangeInclusive<usize>)>,
}

/// Takes the results' place, the elements, the rows, the columns and the stride.
type Many = unsafe fn(*mut i64, *const u8, usize, usize, isize);

impl Search {
    pub fn new(largest: bool, dtype: DType) -> Self {
        for_core!(dtype, T => if largest { Self::of::<T, true>() } else { Self::of::<T, false>() })
    }

    fn of<T: Scalar, const LARGEST: bool>() -> Self {
        #[cfg(not(target_arch = "x86_64"))]
        let short_rows = None;
        #[cfg(target_arch = "x86_64")]
        let short_rows = (T::DTYPE == DType::Float32 && crate::Isa::current().has_avx2())
            .then_some((super::short_rows::search::<LARGEST> as Many, super::short_rows::LENGTHS));
        Self { row: search_row::<T, LARGEST>, columns: search_columns::<T, LARGEST>, short_rows }
    }

    /// # Safety
    /// The slabs must be valid for the dtype, which is the folder's, and `results` must have room.
    pub unsafe fn run(
        &self,
        folder: Folder,
        slabs: &Slabs,
        results: Address,
        workers: &Workers,
    ) -> Outcome<()> {
        let (Slabs { data, outer, length, inner, outer_stride, stride }, size) =
            (*slabs, folder.size);
        let to = |at: isize| results.at(at, 8).cast::<i64>();
        // SAFETY: every read is within the slabs, and each result is written once, by one task.
        unsafe {
            if inner > 1 {
                // Rows that take no memory may be countless, but the first of equals wins.
                let length = if stride == 0 { 1 } else { length };
                return slabs.share_strips(LANES, workers, &|offset, first, width| {
                    (self.columns)(to(first), data.at(offset, size), length, width, stride);
                });
            }
            if let Some((search, lengths)) = &self.short_rows
                && lengths.contains(&length)
            {
                return share(outer, 3 * slabs.len(), workers, &|rows| {
                    let top = rows.start as isize;
                    search(
                        to(top),
                        data.at(top * outer_stride, size),
                        rows.len(),
                        length,
                        outer_stride,
                    );
                });
            }
            share(outer.div_ceil(LANES), 3 * slabs.len(), workers, &|groups| {
                let mut tile = MaybeUninit::<[u64; LANES * SHORT_ROW]>::uninit();
                let tile = tile.as_mut_ptr().cast::<u8>();
                let row = |at: usize| data.at(at as isize * outer_stride, size);
                for top in groups.map(|group| group * LANES) {
                    let rows = LANES.min(outer - top);
                    if rows >= FEW_LANES && length <= SHORT_ROW {
                        copy_block(
                            Width::of(size),
                            tile,
                            row(top),
                            &Block::packing(length, rows, [1, outer_stride]),
                        );
                        (self.columns)(to(top as isize), tile, length, rows, rows as isize);
                    } else {
                        for at in top..top + rows {
                            to(at as isize).write((self.row)(row(at), length, &folder) as i64);
                        }
                    }
                }
            })
        }
    }
}

#[inline(always)]
#[allow(clippy::eq_op, clippy::neg_cmp_op_on_partial_ord, reason = "these forms decide NaN")]
fn beats<T: Scalar, const LARGEST: bool>(new: T, best: T) -> bool {
    (best == best) & if LARGEST { !(new <= best) } else { !(new >= best) }
}

unsafe fn search_row<T: Scalar, const LARGEST: bool>(
    from: *const u8,
    length: usize,
    folder: &Folder,
) -> usize {
    // SAFETY: the caller gives a dense row.
    let row = unsafe { std::slice::from_raw_parts(from.cast::<T>(), length) };
    let (mut best, mut start) = (row[0], 0);
    for (at, block) in row.chunks(BLOCK).enumerate() {
        let mut extreme = best;
        // SAFETY: the block is one row, and the folder is for this dtype.
        unsafe { folder.rows((&raw mut extreme).cast(), block.as_ptr().cast(), 1, block.len(), 0) };
        if beats::<T, LARGEST>(extreme, best) {
            (best, start) = (extreme, at * BLOCK);
        }
    }
    let is_best = |&value: &T| !beats::<T, LARGEST>(best, value);
    for span in row[start..].as_chunks::<16>().0 {
        if span.iter().fold(0u32, |count, value| count + u32::from(is_best(value))) > 0 {
            break;
        }
        start += span.len();
    }
    start + row[start..].iter().position(is_best).expect("the best element is in its block")
}

/// Searches at most [`LANES`] columns of fewer than 2³² rows.
unsafe fn search_columns<T: Scalar, const LARGEST: bool>(
    to: *mut i64,
    from: *const u8,
    rows: usize,
    columns: usize,
    stride: isize,
) {
    #[inline(always)]
    unsafe fn strip<T: Scalar, const LARGEST: bool, const N: usize>(
        to: *mut i64,
        from: *const T,
        rows: usize,
        stride: isize,
    ) {
        // SAFETY: the caller gives `N` columns, and room for their results.
        unsafe {
            let (mut best, mut positions) = (from.cast::<[T; N]>().read(), [0u32; N]);
            for row in 1..rows as u32 {
                let values = from.offset(row as isize * stride).cast::<[T; N]>().read();
                for lane in 0..N {
                    let wins = beats::<T, LARGEST>(values[lane], best[lane]);
                    best[lane] = select_unpredictable(wins, values[lane], best[lane]);
                    positions[lane] = select_unpredictable(wins, row, positions[lane]);
                }
            }
            for (lane, &position) in positions.iter().enumerate() {
                to.add(lane).write(position.into());
            }
        }
    }
    let from = from.cast::<T>();
    // SAFETY: the caller's promise. The last strip of few lanes may do some columns again.
    widely_vectorized(
        #[inline(always)]
        move |_| unsafe {
            match columns {
                LANES => strip::<T, LARGEST, LANES>(to, from, rows, stride),
                FEW_LANES.. => {
                    for at in (0..columns).step_by(FEW_LANES) {
                        let at = at.min(columns - FEW_LANES);
                        strip::<T, LARGEST, FEW_LANES>(to.add(at), from.add(at), rows, stride);
                    }
                }
                _ => {
                    for at in 0..columns {
                        strip::<T, LARGEST, 1>(to.add(at), from.add(at), rows, stride);
                    }
                }
            }
        },
    );
}
