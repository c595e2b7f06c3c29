//! Convolution as a matrix product whose left operand, a row for each window, is never written out.

use super::{Layer, staging};
use crate::gemm::{DEPTH, Float, PackedMatrices, ROWS, Strip, strips, threads_for};
use crate::window::{Geometry, Images};
use crate::{Array, DType, Outcome, Workers};

/// The most windows in a task.
const PIXELS: usize = 32 * ROWS;
/// The bytes across the filters of a task: a whole number of panels on every instruction set.
const BLOCK_BYTES: usize = 256;

/// # Safety
/// `filters` must have been prepared for `layer`.
pub(super) unsafe fn run<T: Float>(
    layer: &Layer<T>,
    filters: &PackedMatrices<T>,
    workers: &Workers,
) -> Outcome<()> {
    let (kernels, geometry, groups) = (T::kernels(), &layer.geometry, layer.groups);
    let padded = staging::padded::<T>(layer.x, geometry, workers)?;
    let x = Images::<T>::of(&padded);
    let (channels, outputs) = (geometry.channels / groups, layer.filters / groups);
    let runs = Runs::new(geometry, &x, channels)?;

    let threads = threads_for(layer.work(), workers);
    let (pixels, columns) = (geometry.batch * geometry.pixels(), BLOCK_BYTES / size_of::<T>());
    let across = outputs.div_ceil(columns);
    let blocks = groups * across;
    let down = (pixels.div_ceil(PIXELS)..).find(|down| (down * blocks).is_multiple_of(threads));
    let rows = pixels.div_ceil(down.unwrap_or(1)).next_multiple_of(ROWS);
    let down = pixels.div_ceil(rows);
    // Threads divide the larger of the input and the filters, and share the smaller.
    let by_pixels = pixels > outputs * geometry.taps();
    workers.run_on(threads, down * blocks, &|task, _| {
        let (part, block) =
            if by_pixels { (task / blocks, task % blocks) } else { (task % down, task / down) };
        let (first, group, column) = (part * rows, block / across, block % across * columns);
        let count = rows.min(pixels - first);
        let mut windows = [x.data.cast_const(); PIXELS + ROWS];
        locate_windows(geometry, &x, group * channels, first, &mut windows[..count]);
        let (filter, columns) = (group * outputs + column, columns.min(outputs - column));
        runs.for_each_pass(|taps, skipped, depth, row| {
            let end = row + taps.len() * depth;
            let out = layer.out.pass(row == 0, end == runs.total());
            let bias =
                if row == 0 { layer.bias.at(0, filter).cast_const() } else { std::ptr::null() };
            let b = filters.panels(group, row, column);
            let next = if end < runs.total() { (end, column) } else { (0, column + columns) };
            let mut upcoming = filters.upcoming(filters.panels(group, next.0, next.1), count);
            for (at, count) in strips(count) {
                let a = std::array::from_fn(|i| windows[at + i].wrapping_add(skipped));
                let (out, upcoming) = (out.from(first + at, filter), upcoming.take());
                let strip = Strip { taps, upcoming, bias, ..Strip::new(a, depth, b, columns, out) };
                // SAFETY: the windows lie within the padded input, and the outputs are this task's
                // alone.
                unsafe { kernels.strips[count - 1](&strip) };
            }
        });
    })
}

/// Finds the first elements of consecutive windows, from number `first` of the whole batch on.
fn locate_windows<T>(
    geometry: &Geometry,
    x: &Images<T>,
    channel: usize,
    first: usize,
    windows: &mut [*const T],
) {
    let [depth, height, width] = &geometry.axes;
    let (mut row, mut column) = (first / width.outputs, first % width.outputs);
    let mut windows = windows.iter_mut().peekable();
    while windows.peek().is_some() {
        let (plane, y) = (row / height.outputs, row % height.outputs);
        let (image, z) = (plane / depth.outputs, plane % depth.outputs);
        for (column, window) in (column..width.outputs).zip(&mut windows) {
            *window =
                x.at(image, channel, [z * depth.stride, y * height.stride, column * width.stride]);
        }
        (row, column) = (row + 1, 0);
    }
}

/// A window as contiguous runs of one length.
struct Runs {
    /// Holds an `isize` for each run: its offset from the window's first element.
    offsets: Array<'static>,
    count: usize,
    length: usize,
}

impl Runs {
    fn new<T>(geometry: &Geometry, x: &Images<T>, channels: usize) -> Outcome<Self> {
        let [depth, height, width] = &geometry.axes;
        let is_joined = width.dilation == 1 && x.spatial[2] == channels as isize;
        let (across, length) =
            if is_joined { (1, width.kernel * channels) } else { (width.kernel, channels) };
        let count = if length == 0 { 0 } else { depth.kernel * height.kernel * across };
        let mut offsets = Array::zeros(DType::Int64, &[count])?;
        let slots: &mut [isize] =
            bytemuck::cast_slice_mut(offsets.as_mut_slice::<i64>().expect("it is new"));
        for (run, slot) in slots[..count].iter_mut().enumerate() {
            let taps = [run / across / height.kernel, run / across % height.kernel, run % across];
            let along = |axis: usize| {
                (taps[axis] * geometry.axes[axis].dilation) as isize * x.spatial[axis]
            };
            *slot = (0..3).map(along).sum();
        }
        Ok(Self { offsets, count, length })
    }

    fn total(&self) -> usize {
        self.count * self.length
    }

    /// Cuts the window into passes whose filters stay in the cache. `visit` gets some runs, the
    /// elements to skip and to take of each, and the row of the filters where those begin.
    fn for_each_pass(&self, mut visit: impl FnMut(&[isize], usize, usize, usize)) {
        if self.count == 0 {
            return visit(&[], 0, 0, 0);
        }
        let offsets = self.offsets.as_slice::<i64>().expect("it is contiguous");
        let offsets: &[isize] = &bytemuck::cast_slice(offsets)[..self.count];
        let together = (DEPTH / self.length).max(1);
        let step = self.length.div_ceil(self.length.div_ceil(DEPTH));
        for (index, runs) in offsets.chunks(together).enumerate() {
            for skipped in (0..self.length).step_by(step) {
                let row = index * together * self.length + skipped;
                visit(runs, skipped, step.min(self.length - skipped), row);
            }
        }
    }
}
