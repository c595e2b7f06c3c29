//! `x[positions] += value` on the first axis, when both sides are dense.
//!
//! Many additions to a small array go to a table for each part of the positions, and the tables are
//! then added in order. The parts depend on the sizes alone, so threads change no bit.

use std::ops::Range;

use super::transfer::{Sum, add_run, for_addend};
use crate::array::{Scratch, merged_stride, position};
use crate::isa::vectorized;
use crate::share::{Address, share, things_per_piece};
use crate::{Array, DType, Dims, Outcome, Workers};

/// The fewest positions in a part, and the most parts.
const SHORTEST_PART: usize = 2048;
const MOST_PARTS: usize = 32;
/// A part has at least this many positions for each row of its table.
const USES_OF_A_ROW: usize = 16;
/// The work for a position, besides its elements, in the units of `share`.
const POSITION_WORK: usize = 24;

/// Returns false, with nothing changed, if the layouts are others. `x` is writable.
pub(super) fn add(
    x: &mut Array,
    positions: &Array,
    value: &Array,
    workers: &Workers,
) -> Outcome<bool> {
    let (&[rows, ref inner @ ..], &[count]) = (x.shape(), positions.shape()) else {
        return Ok(false);
    };
    let shape: Dims = [count].iter().chain(inner).copied().collect();
    let Ok(strides) = super::stretched(value, &shape) else { return Ok(false) };
    if x.dense_len() == 0
        || positions.dense_len() == 0
        || merged_stride(inner, &strides[1..]) != Some(1)
    {
        return Ok(false);
    }
    let mut room = Scratch::new();
    let positions = match positions.as_slice::<i32>() {
        Some(narrow) => {
            let mut narrow = narrow.iter();
            &*room.filled(count, || narrow.next().map_or(0, |&at| at.into()))?
        }
        None => positions.as_slice().expect("they are dense integers"),
    };
    let (length, stride, value) = (x.len() / rows, strides[0], Address(value.data()));
    let job = Job { positions, rows, length, value, stride, workers };
    // SAFETY: `x` is writable with these rows, and the value has one for each position.
    unsafe { job.run(x.dtype(), x.data()) }.map(|()| true)
}

#[derive(Clone, Copy)]
struct Job<'j> {
    positions: &'j [i64],
    rows: usize,
    /// The elements in a row.
    length: usize,
    value: Address,
    /// From one row of the value to the next.
    stride: isize,
    workers: &'j Workers,
}

impl Job<'_> {
    unsafe fn run(&self, dtype: DType, to: *mut u8) -> Outcome<()> {
        let (count, size) = (self.positions.len(), self.rows * self.length);
        let parts = (count / SHORTEST_PART.max(USES_OF_A_ROW * self.rows)).min(MOST_PARTS) & !1;
        if parts == 0 {
            self.check()?;
            // SAFETY: the caller's promise.
            unsafe { self.add_range(dtype, to, 0..count) };
            return self.workers.heed_stop();
        }
        // Each table has cache lines of its own, and ends with whether it is complete.
        let (bytes, mut room) = (size * dtype.size(), Scratch::new());
        let each = (bytes + 1).next_multiple_of(64);
        let tables = Address(room.uninit::<u8>(parts * each)?.as_mut_ptr().cast());
        let table = |part: usize| tables.at(part as isize, each);
        // SAFETY: the caller's promise, and a table is written by one task before it is read.
        unsafe {
            share(
                parts,
                count.saturating_mul(POSITION_WORK + self.length),
                self.workers,
                &|some| {
                    for part in some {
                        for_addend!(dtype, T => (0..size).for_each(|at| table(part).cast::<T>().add(at).write(T::NOTHING)));
                        let range = part * count / parts..(part + 1) * count / parts;
                        let is_complete = self.add_range(dtype, table(part), range);
                        table(part).add(bytes).cast::<bool>().write(is_complete);
                    }
                },
            )?;
            if !(0..parts).all(|part| table(part).add(bytes).cast::<bool>().read()) {
                return self.workers.heed_stop().and_then(|()| self.check());
            }
            for_addend!(dtype, T => (0..parts).for_each(|part| add_run(to.cast::<T>(), table(part).cast(), size)));
        }
        Ok(())
    }

    fn check(&self) -> Outcome<()> {
        self.positions.iter().try_for_each(|&at| position(at, 0, self.rows).map(drop))
    }

    /// Returns whether it came to the end, and met neither a stop nor a position out of range.
    unsafe fn add_range(&self, dtype: DType, to: *mut u8, range: Range<usize>) -> bool {
        let piece = things_per_piece(self.length);
        range.clone().step_by(piece).all(|start| {
            let some = start..range.end.min(start + piece);
            // SAFETY: the caller's promise.
            !self.workers.is_stopped()
                && for_addend!(dtype, T => unsafe { self.add_rows::<T>(to.cast(), some) })
        })
    }

    /// Stops at the first position that is out of range, and returns whether there was none.
    unsafe fn add_rows<T: Sum>(&self, to: *mut T, range: Range<usize>) -> bool {
        let Self { positions, rows, length, value, stride, .. } = *self;
        let mut from = value.0.cast::<T>().wrapping_offset(range.start as isize * stride);
        vectorized(
            #[inline(always)]
            move || {
                // One element, and one or two vectors, get a loop with no loop inside it.
                macro_rules! add_each {
                    ($length:expr) => {
                        for &at in &positions[range] {
                            let row = (if at < 0 { at.wrapping_add(rows as i64) } else { at }) as u64;
                            if row >= rows as u64 {
                                return false;
                            }
                            // SAFETY: the row is within the table, and the caller vouches for the value.
                            unsafe { add_run(to.add(row as usize * $length), from, $length) };
                            from = from.wrapping_offset(stride);
                        }
                    };
                }
                match length {
                    1 => add_each!(1),
                    8 => add_each!(8),
                    16 => add_each!(16),
                    _ => add_each!(length),
                }
                true
            },
        )
    }
}
