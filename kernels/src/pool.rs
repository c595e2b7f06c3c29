//! The largest or the mean element of each window, and the derivatives of those.
//!
//! Padding never wins and is not counted. NaN wins.

use super::array::for_float;
use super::gemm::{Float, Job, ScratchRows, Vector, threads_for};
use super::window::{Geometry, Images, Window, channels_last, check_gradient, with_channels_last};
use super::{Array, Outcome, Workers};

/// The positions that a window slides over between two looks at the stop.
const SLIDE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PoolKind {
    Max,
    Average,
}

/// Pools `x`, which is `[N, C, spatial...]`. The result has its channels last in memory if `x` has.
pub fn pool(
    kind: PoolKind,
    x: &Array,
    window: &Window,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let geometry = Geometry::new(window, x.shape())?;
    let shape = geometry.output_shape(geometry.channels);
    // SAFETY: `pool_rows` writes every element.
    let make = |shape: &[usize]| unsafe { Array::uninit(x.dtype(), shape) };
    let (x, y, lanes) = if with_channels_last(x.borrowed()).is_contiguous() {
        (x.borrowed(), channels_last(&shape, make)?, geometry.channels)
    } else {
        (x.borrowed().into_contiguous()?, make(&shape)?, 1)
    };
    if !y.is_empty() {
        for_float!(x.dtype(), T => pool_rows::<T>(kind, &geometry, &x, &y, lanes, workers)?);
    }
    Ok(y)
}

/// Both arrays are dense in memory, as `[planes, spatial..., lanes]`.
fn pool_rows<T: Float>(
    kind: PoolKind,
    geometry: &Geometry,
    x: &Array,
    y: &Array,
    lanes: usize,
    workers: &Workers,
) -> Outcome<()> {
    let (kernels, width) = (T::kernels(), geometry.axes[2]);
    let rows = y.len() / (width.outputs * lanes);
    let threads = threads_for(x.len().saturating_mul(16), workers);
    let room = ScratchRows::<T>::new(threads, 2 * width.size * lanes)?;
    let share = rows.div_ceil(threads);
    workers.run(threads, &|task| {
        let rows = task * share..rows.min((task + 1) * share);
        let (x, y) = (x.data().cast(), y.data().cast());
        // SAFETY: the rows are within the result and this task's alone, as is the scratch.
        unsafe {
            kernels.run(&Rows { kind, geometry, x, y, lanes, rows, room: room.row(task), workers })
        };
    })
}

/// Some rows of the result. For each, the rows of the input are merged first, and then the columns.
struct Rows<'g, T> {
    kind: PoolKind,
    geometry: &'g Geometry,
    x: *const T,
    y: *mut T,
    lanes: usize,
    rows: std::ops::Range<usize>,
    /// Room for two rows of the input.
    room: *mut T,
    workers: &'g Workers,
}

impl<T: Float> Job<T> for Rows<'_, T> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = T>>(&self) {
        let ([depth, height, width], lanes) = (&self.geometry.axes, self.lanes);
        let (length, merged) = (width.size * lanes, self.room);
        let y_step = height.dilation.wrapping_mul(length);
        let x_step = width.dilation.wrapping_mul(lanes);
        // One lane fills no vector, so a short window is tried at every position instead.
        let (slid, reach) = (merged.wrapping_add(length), (width.kernel - 1) * width.dilation);
        let slides = lanes == 1 && width.stride <= V::WIDTH && reach < length / 2;
        let inside = if slides { width.inside() } else { 0..0 };
        for row in self.rows.clone() {
            let (slab, y) = (row / height.outputs, row % height.outputs);
            let (plane, z) = (slab / depth.outputs, slab % depth.outputs);
            let results = self.y.wrapping_add(row * width.outputs * lanes);
            let (top, tall) = height.span(y);
            // SAFETY: every tap is within the input, and the row within the result.
            unsafe {
                self.reduce::<V>(merged, length, self.x, 0, 0, false);
                // The other axes of an empty input may be of any size.
                for (_, z) in depth.taps(z).take_while(|_| length > 0 && tall > 0) {
                    let first = self
                        .x
                        .wrapping_add(((plane * depth.size + z) * height.size + top) * length);
                    self.reduce::<V>(merged, length, first, tall, y_step, true);
                }

                let positions = if inside.is_empty() { 0 } else { length - reach };
                for at in (0..positions).step_by(SLIDE) {
                    if self.workers.is_stopped() {
                        return;
                    }
                    let count = SLIDE.min(positions - at);
                    self.reduce::<V>(
                        slid.add(at),
                        count,
                        merged.add(at),
                        width.kernel,
                        x_step,
                        false,
                    );
                }
                let area = depth.span(z).1 * tall;

                let count = T::from_f64(area as f64 * width.kernel as f64);
                for x in inside.clone() {
                    let total = *slid.add(x * width.stride - width.pad);
                    *results.add(x) =
                        if self.kind == PoolKind::Max { total } else { total / count };
                }
                for x in (0..inside.start).chain(inside.end..width.outputs) {
                    if self.workers.is_stopped() {
                        return;
                    }
                    let (left, wide) = width.span(x);
                    let (result, first) =
                        (results.add(x * lanes), merged.wrapping_add(left * lanes));
                    if lanes == 1 {
                        let values = (0..wide).map(|tap| *first.add(tap * x_step));
                        *result = match self.kind {
                            PoolKind::Max => values.fold(self.identity(), T::larger),
                            PoolKind::Average => values.fold(T::ZERO, T::add),
                        };
                    } else {
                        self.reduce::<V>(result, lanes, first, wide, x_step, false);
                    }
                    if self.kind == PoolKind::Average {
                        let count = T::from_f64((area * wide) as f64);
                        (0..lanes).for_each(|lane| *result.add(lane) = *result.add(lane) / count);
                    }
                }
            }
        }
    }
}

impl<T: Float> Rows<'_, T> {
    #[inline(always)]
    fn identity(&self) -> T {
        T::from_f64(if self.kind == PoolKind::Max { f64::NEG_INFINITY } else { 0.0 })
    }

    /// Combines `count` runs of `length` elements, `step` apart, into `to`, and with it if
    /// `resume`.
    #[inline(always)]
    unsafe fn reduce<V: Vector<Lane = T>>(
        &self,
        to: *mut T,
        length: usize,
        from: *const T,
        count: usize,
        step: usize,
        resume: bool,
    ) {
        // SAFETY: the caller vouches for `length` elements of each.
        unsafe {
            let (identity, is_max) = (V::splat(self.identity()), self.kind == PoolKind::Max);
            for at in (0..length).step_by(V::WIDTH) {
                let mut total =
                    if resume { V::load_up_to(to.add(at), length - at) } else { identity };
                for run in 0..count {
                    let value = V::load_up_to(from.add(run * step + at), length - at);
                    total = if is_max { total.max(value) } else { total.add(value) };
                }
                total.store_up_to(to.add(at), length - at);
            }
        }
    }
}

/// The gradient for `x`, given `dy` for its pool. A maximum's goes to the first largest element.
pub fn pool_scatter(
    kind: PoolKind,
    x: &Array,
    dy: &Array,
    window: &Window,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    assert_eq!(x.dtype(), dy.dtype());
    let geometry = Geometry::new(window, x.shape())?;
    check_gradient(dy, &geometry.output_shape(geometry.channels))?;
    let dx = zeros_laid_out_as(x, x.shape())?;
    for_float!(x.dtype(), T => {
        let [x, dy, dx] = [x, dy, &dx].map(Images::<T>::of);
        // SAFETY: each output is within `dy`, and each tap within `x` and `dx`, which is new.
        for_each_output(&geometry, workers, |image, channel, output| unsafe {
            let gradient = *dy.at(image, channel, output);
            if kind == PoolKind::Average {
                let count: usize = (0..3).map(|axis| geometry.axes[axis].taps(output[axis]).len()).product();
                let share = gradient / count as T;
                geometry.for_each_tap(output, |_, at| *dx.at(image, channel, at) += share);
            } else if let Some(at) = first_largest(&geometry, &x, image, channel, output) {
                *dx.at(image, channel, at) += gradient;
            }
        })
    })?;
    Ok(dx)
}

/// For each window, the element of `v` at the place where `x` is first largest.
pub fn pool_gather(
    x: &Array,
    v: &Array,
    window: &Window,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    assert_eq!(x.dtype(), v.dtype());
    let geometry = Geometry::new(window, x.shape())?;
    check_gradient(v, x.shape())?;
    let y = zeros_laid_out_as(x, &geometry.output_shape(geometry.channels))?;
    // One window on an array that takes no memory could take hours.
    let x = if x.is_broadcast() { &x.copied()? } else { x };
    for_float!(x.dtype(), T => {
        let [x, v, y] = [x, v, &y].map(Images::<T>::of);
        // SAFETY: each output is within `y`, which is new, and each tap within `x` and `v`.
        for_each_output(&geometry, workers, |image, channel, output| unsafe {
            if let Some(at) = first_largest(&geometry, &x, image, channel, output) {
                *y.at(image, channel, output) = *v.at(image, channel, at);
            }
        })
    })?;
    Ok(y)
}

fn zeros_laid_out_as(x: &Array, shape: &[usize]) -> Outcome<Array<'static>> {
    let make = |shape: &[usize]| Array::zeros(x.dtype(), shape);
    if x.strides()[1] == 1 { channels_last(shape, make) } else { make(shape) }
}

/// Visits nothing if the input is empty, as every window is then all padding.
fn for_each_output(
    geometry: &Geometry,
    workers: &Workers,
    mut visit: impl FnMut(usize, usize, [usize; 3]),
) -> Outcome<()> {
    if geometry.channels == 0
        || geometry.axes.iter().any(|axis| axis.size == 0 || axis.outputs == 0)
    {
        return Ok(());
    }
    for image in 0..geometry.batch {
        for output in geometry.positions() {
            workers.heed_stop()?;
            (0..geometry.channels).for_each(|channel| visit(image, channel, output));
        }
    }
    Ok(())
}

/// `None` if the window is all padding.
///
/// # Safety
/// `x` must have the shape that `geometry` was made for, with this image and channel.
#[inline]
unsafe fn first_largest<T: Float>(
    geometry: &Geometry,
    x: &Images<T>,
    image: usize,
    channel: usize,
    output: [usize; 3],
) -> Option<[usize; 3]> {
    let (mut best, mut place) = (T::ZERO, None);
    geometry.for_each_tap(output, |_, at| {
        // SAFETY: a tap is within the input.
        let value = unsafe { *x.at(image, channel, at) };
        if place.is_none() || value > best || (value.is_nan() && !best.is_nan()) {
            (best, place) = (value, Some(at));
        }
    });
    place
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;
    use crate::conv::tests::{inputs_of, random_window};
    use crate::gemm::tests::{assert_close, elements, for_each_setting, indices, random};

    #[test]
    fn pools_and_their_derivatives_match_naive_loops() {
        for_each_setting(60, |rng, workers| {
            let (window, spatial) = random_window(rng);
            let dtype = if rng.bool() { DType::Float32 } else { DType::Float64 };
            let shape = [&[rng.usize(0..3), rng.usize(1..11)][..], &spatial].concat();
            let (x, v) = (random(rng, dtype, &shape), random(rng, dtype, &shape));
            let kind = if rng.bool() { PoolKind::Max } else { PoolKind::Average };
            let y = pool(kind, &x, &window, workers).unwrap();
            let dy = random(rng, dtype, y.shape());
            let (xs, vs) = (elements(&x), elements(&v));
            let (mut pooled, mut gathered, mut dx) = (vec![], vec![], vec![0.0; xs.len()]);
            for (output, gradient) in indices(y.shape()).zip(elements(&dy)) {
                let plane = (output[0] * shape[1] + output[1]) * spatial.iter().product::<usize>();
                let inputs = inputs_of(&window, &spatial, &output[2..]);
                let places: Vec<_> = inputs.into_iter().flatten().map(|at| plane + at).collect();
                let rank =
                    |at: usize| (xs[at].is_nan(), if xs[at].is_nan() { 0.0 } else { xs[at] });
                let best =
                    places.iter().copied().reduce(|a, b| if rank(b) > rank(a) { b } else { a });
                gathered.push(best.map_or(0.0, |at| vs[at]));
                if kind == PoolKind::Max {
                    pooled.push(best.map_or(f64::NEG_INFINITY, |at| xs[at]));
                    best.into_iter().for_each(|at| dx[at] += gradient);
                } else {
                    pooled.push(places.iter().map(|&at| xs[at]).sum::<f64>() / places.len() as f64);
                    places.iter().for_each(|&at| dx[at] += gradient / places.len() as f64);
                }
            }
            assert_close(&y, &pooled, 1e-6);
            assert_close(&pool_scatter(kind, &x, &dy, &window, workers).unwrap(), &dx, 1e-6);
            assert_close(&pool_gather(&x, &v, &window, workers).unwrap(), &gathered, 0.0);
        });
    }
}
