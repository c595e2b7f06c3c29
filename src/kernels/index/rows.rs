//! `x[positions] += value` on the first axis, when both sides are dense.
//!
//! Many additions to a small array go to a table for each part of the positions, and the tables are
//! then added in order. The parts depend on the sizes alone, so threads change no bit.

use std::ops::Range;

use super::transfer::{Sum, add_run};
use crate::kernels::array::{Scratch, merged_stride, position};
use crate::kernels::isa::vectorized;
use crate::kernels::share::{Address, share};
use crate::kernels::{Array, DType, Outcome, Workers, for_dtype};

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
    let shape: crate::kernels::Dims = [count].iter().chain(inner).copied().collect();
    let Ok(strides) = super::stretched(value, &shape) else { return Ok(false) };
    if x.dense_len() == 0
        || positions.dense_len() == 0
        || merged_stride(inner, &strides[1..]) != Some(1)
    {
        return Ok(false);
    }
    let (length, stride, value) = (x.len() / rows, strides[0], Address(value.data()));
    for_dtype!(x.dtype(), T => {
        let (job, to) = (Job { rows, length, value, stride }, Address(x.data()));
        // SAFETY: `x` is writable with these rows, and the value has one for each position.
        unsafe {
            match positions.dtype() {
                DType::Int32 => job.run::<T, i32>(to, positions.as_slice().expect("they are dense"), workers),
                _ => job.run::<T, i64>(to, positions.as_slice().expect("they are integers"), workers),
            }
        }
    })?;
    Ok(true)
}

#[derive(Clone, Copy)]
struct Job {
    rows: usize,
    /// The elements in a row.
    length: usize,
    value: Address,
    /// From one row of the value to the next.
    stride: isize,
}

impl Job {
    unsafe fn run<T: Sum, P: Copy + Into<i64> + Sync>(
        self,
        to: Address,
        positions: &[P],
        workers: &Workers,
    ) -> Outcome<()> {
        let (count, size) = (positions.len(), self.rows * self.length);
        let parts = (count / SHORTEST_PART.max(USES_OF_A_ROW * self.rows)).min(MOST_PARTS) & !1;
        if parts == 0 {
            self.check(positions)?;
            // SAFETY: the caller's promise.
            unsafe { self.add_rows::<T, P>(to.0.cast(), positions, 0..count) };
            return Ok(());
        }
        // Each table has cache lines of its own, and ends with whether its positions were all good.
        let (each, mut room) = ((size * size_of::<T>() + 1).next_multiple_of(64), Scratch::new());
        let tables = Address(room.uninit::<u8>(parts * each)?.as_mut_ptr().cast());
        let table = |part: usize| tables.at(part as isize, each).cast::<T>();
        // SAFETY: the caller's promise, and a table is written by one task before it is read.
        unsafe {
            share(parts, count * (POSITION_WORK + self.length), workers, &|some| {
                for part in some {
                    (0..size).for_each(|at| table(part).add(at).write(T::NOTHING));
                    let range = part * count / parts..(part + 1) * count / parts;
                    let is_good = self.add_rows::<T, P>(table(part), positions, range);
                    table(part).add(size).cast::<bool>().write(is_good);
                }
            });
            if !(0..parts).all(|part| table(part).add(size).cast::<bool>().read()) {
                return self.check(positions);
            }
            (0..parts).for_each(|part| add_run(to.0.cast::<T>(), table(part), size));
        }
        Ok(())
    }

    fn check<P: Copy + Into<i64>>(self, positions: &[P]) -> Outcome<()> {
        positions.iter().try_for_each(|&at| position(at.into(), 0, self.rows).map(drop))
    }

    /// Stops at the first position that is out of range, and returns whether there was none.
    unsafe fn add_rows<T: Sum, P: Copy + Into<i64>>(
        self,
        to: *mut T,
        positions: &[P],
        range: Range<usize>,
    ) -> bool {
        let Self { rows, length, value, stride } = self;
        let mut from = value.0.cast::<T>().wrapping_offset(range.start as isize * stride);
        vectorized(
            #[inline(always)]
            move || {
                // One element, and one or two vectors, get a loop with no loop inside it.
                macro_rules! add_each {
                    ($length:expr) => {
                        for &at in &positions[range] {
                            let at: i64 = at.into();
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
