//! Convolution with one filter on each channel, in vectors of channels.

use super::{Layer, staging};
use crate::gemm::{Float, Job, Matrix, Vector, threads_for};
use crate::window::Images;
use crate::{Array, Outcome, Workers};

/// # Safety
/// `taps` must have been prepared for `layer`.
pub(super) unsafe fn run<T: Float>(
    layer: &Layer<T>,
    taps: &Array,
    workers: &Workers,
) -> Outcome<()> {
    let (kernels, geometry) = (T::kernels(), &layer.geometry);
    let padded = staging::padded::<T>(layer.x, geometry, workers)?;
    let (x, taps) = (Images::of(&padded), Matrix::rows(taps.data().cast(), layer.filters));
    let rows = geometry.batch * geometry.axes[0].outputs * geometry.axes[1].outputs;
    let threads = threads_for(layer.work().saturating_mul(4), workers);
    let share = rows.div_ceil(threads);
    workers.run(threads, &|task| {
        for row in
            (task * share..rows.min((task + 1) * share)).take_while(|_| !workers.is_stopped())
        {
            // SAFETY: the row is within the result, and this task's alone.
            unsafe { kernels.run(&Row { layer, x, taps, row, workers }) };
        }
    })
}

/// One row of the result, counted through the whole batch.
struct Row<'l, T> {
    layer: &'l Layer<'l, T>,
    x: Images<T>,
    taps: Matrix<T>,
    row: usize,
    workers: &'l Workers,
}

impl<T: Float> Job<T> for Row<'_, T> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = T>>(&self) {
        let width = self.layer.geometry.axes[2].outputs;
        // SAFETY: each pixel is within the row.
        unsafe {
            for first in (0..width / 4).map(|group| 4 * group) {
                if self.workers.is_stopped() {
                    return;
                }
                self.pixels::<V, 4>(first);
            }
            for first in width / 4 * 4..width {
                self.pixels::<V, 1>(first);
            }
        }
    }
}

impl<T: Float> Row<'_, T> {
    /// Computes `P` pixels from `first` on.
    #[inline(always)]
    unsafe fn pixels<V: Vector<Lane = T>, const P: usize>(&self, first: usize) {
        let Layer { geometry, filters, bias, out, .. } = self.layer;
        let [depth, height, width] = &geometry.axes;
        let (plane, y) = (self.row / height.outputs, self.row % height.outputs * height.stride);
        let (image, z) = (plane / depth.outputs, plane % depth.outputs * depth.stride);
        let step = (width.stride as isize).wrapping_mul(self.x.spatial[2]);
        // SAFETY: the windows lie within the padded input, and no channel past the last is touched.
        unsafe {
            for channel in (0..*filters).step_by(V::WIDTH) {
                let (count, mut tap, mut sums) = (filters - channel, 0, [V::zero(); P]);
                for i in 0..depth.kernel {
                    for j in 0..height.kernel {
                        let (z, y) = (z + i * depth.dilation, y + j * height.dilation);
                        for k in 0..width.kernel {
                            let x = first * width.stride + k * width.dilation;
                            let from = self.x.at(image, channel, [z, y, x]);
                            let weight = V::load_up_to(self.taps.at(tap, channel), count);
                            for (pixel, sum) in sums.iter_mut().enumerate() {
                                let value =
                                    V::load_up_to(from.offset(pixel as isize * step), count);
                                *sum = value.mul_add(weight, *sum);
                            }
                            tap += 1;
                        }
                    }
                }
                for (pixel, sum) in sums.into_iter().enumerate() {
                    let pixel = self.row * width.outputs + first + pixel;
                    super::finish(sum, bias, out, pixel, channel, count);
                }
            }
        }
    }
}
