//! Brings a convolution's input into the layout that its methods read.

use crate::gemm::{Float, threads_for};
use crate::window::{Geometry, Images, channels_last};
use crate::{Array, Outcome, Workers};

/// `x` with contiguous channels, and with the zeros around it that the windows of `geometry` reach.
pub(super) fn padded<'x, T: Float>(
    x: &'x Array,
    geometry: &Geometry,
    workers: &Workers,
) -> Outcome<Array<'x>> {
    let is_inside = geometry.axes.iter().all(|axis| axis.pad == 0 && axis.reach() <= axis.size);
    let extents = geometry.axes.map(|axis| (axis.pad, axis.reach()));
    if is_inside {
        unpadded::<T>(x, geometry, workers)
    } else {
        copy::<T>(x, geometry, extents, workers)
    }
}

/// `x` with contiguous channels.
pub(super) fn unpadded<'x, T: Float>(
    x: &'x Array,
    geometry: &Geometry,
    workers: &Workers,
) -> Outcome<Array<'x>> {
    if Images::<T>::of(x).channel == 1 {
        return Ok(x.borrowed());
    }
    copy::<T>(x, geometry, geometry.axes.map(|axis| (0, axis.size)), workers)
}

/// Each of `extents` is the zeros before an axis, and its new size.
fn copy<T: Float>(
    x: &Array,
    geometry: &Geometry,
    extents: [(usize, usize); 3],
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let Geometry { batch, channels, axes, .. } = *geometry;
    let [(front, depth), (top, height), (left, width)] = extents;
    let shape = [batch, channels, depth, height, width];
    // SAFETY: the tasks write every row.
    let copy = channels_last(&shape, |stored| unsafe { Array::uninit(T::DTYPE, stored) })?;
    let (from, to) = (Images::<T>::of(x), Images::<T>::of(&copy));
    let rows = if copy.is_empty() { 0 } else { batch * depth * height };
    let (left, threads) = (left.min(width), threads_for(copy.len().saturating_mul(8), workers));
    let share = rows.div_ceil(threads);
    workers.run(threads, &|task| {
        for row in task * share..rows.min((task + 1) * share) {
            let (image, z, y) = (row / height / depth, row / height % depth, row % height);
            let target = to.at(image, 0, [z, y, 0]);
            let (z, y) = (z.wrapping_sub(front), y.wrapping_sub(top));
            let is_real = z < axes[0].size && y < axes[1].size;
            let count = if is_real { axes[2].size.min(width - left) } else { 0 };
            // SAFETY: the row is this task's alone, and `count` pixels of the source are within
            // `x`.
            unsafe {
                target.write_bytes(0, left * channels);
                let target = target.add(left * channels);
                target.add(count * channels).write_bytes(0, (width - left - count) * channels);
                if is_real {
                    copy_row(&from, from.at(image, 0, [z, y, 0]), target, count, channels);
                }
            }
        }
    })?;
    Ok(copy)
}

/// # Safety
/// Both rows must have `count` pixels, and the source the strides of `layout`.
unsafe fn copy_row<T: Float>(
    layout: &Images<T>,
    from: *const T,
    to: *mut T,
    count: usize,
    channels: usize,
) {
    let step = layout.spatial[2];
    // SAFETY: every pixel is below `count`, and every channel below `channels`.
    unsafe {
        if layout.channel == 1 && step == channels as isize {
            return to.copy_from_nonoverlapping(from, count * channels);
        }
        for channel in 0..channels {
            let from = from.wrapping_offset(channel as isize * layout.channel);
            for pixel in 0..count {
                *to.add(pixel * channels + channel) = *from.offset(pixel as isize * step);
            }
        }
    }
}
