//! The two transposes of a convolution, as products with its windows written out, image by image.

use super::{check_channels, check_filters, check_groups, filter_matrices};
use crate::array::for_float;
use crate::gemm::{Extras, Float, matmul, matmul_into};
use crate::window::{Geometry, Images, Window, channels_last, check_gradient};
use crate::{Array, Dims, Outcome, Workers};

/// The gradient for the input, of shape `input_shape`, given `dy` for the result.
pub fn conv_input_gradient(
    dy: &Array,
    w: &Array,
    window: &Window,
    groups: usize,
    input_shape: &[usize],
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let geometry = Geometry::new(window, input_shape)?;
    check_filters(w.shape(), window, groups)?;
    check_channels(input_shape, w.shape(), groups)?;
    check_gradient(dy, &geometry.output_shape(w.shape()[0]))?;
    let dx = channels_last(input_shape, |stored| Array::zeros(dy.dtype(), stored))?;
    if dx.is_empty() || dy.is_empty() {
        return Ok(dx);
    }
    let filters = filter_matrices(w, groups)?;
    for image in 0..geometry.batch {
        workers.heed_stop()?;
        let dy = image_matrices(dy, image, groups)?.permuted(&[0, 2, 1]);
        let windows = matmul(&dy, &filters, Extras::default(), workers)?;
        for_float!(dx.dtype(), T => {
            // SAFETY: both are new, and `dx` has its channels last.
            let add = |pixel: *mut T, tap: *mut T, count| unsafe {
                (0..count).for_each(|channel| *pixel.add(channel) = *pixel.add(channel) + *tap.add(channel));
            };
            for_each_run(&geometry, &dx, image, &windows, add);
        });
    }
    Ok(dx)
}

/// The gradient for the filters, given `dy` for the result.
pub fn conv_weight_gradient(
    x: &Array,
    dy: &Array,
    window: &Window,
    groups: usize,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let geometry = Geometry::new(window, x.shape())?;
    let filters = dy.shape().get(1).copied().unwrap_or(0);
    check_gradient(dy, &geometry.output_shape(filters))?;
    check_groups(filters, "filters", groups)?;
    check_groups(geometry.channels, "channels", groups)?;
    let (dtype, channels) = (x.dtype(), geometry.channels / groups);
    let shape: Dims = [filters, channels].iter().chain(&window.kernel).copied().collect();
    if x.is_empty() || dy.is_empty() {
        return Array::zeros(dtype, &shape);
    }
    let length = geometry.taps().saturating_mul(channels);
    let mut dw = Array::zeros(dtype, &[groups, filters / groups, length])?;
    // The taps in the padding are the same for each image, and stay zero.
    let windows = Array::zeros(dtype, &[groups, geometry.pixels(), length])?;
    for image in 0..geometry.batch {
        workers.heed_stop()?;
        for_float!(dtype, T => {
            let step = Images::<T>::of(x).channel;
            // SAFETY: `windows` is new, and the channels of `x` are `step` apart.
            let copy = |pixel: *mut T, tap: *mut T, count| unsafe {
                (0..count).for_each(|channel| *tap.add(channel) = *pixel.offset(channel as isize * step));
            };
            for_each_run(&geometry, x, image, &windows, copy);
        });
        matmul_into(&mut dw, &image_matrices(dy, image, groups)?, &windows, 1.0, workers)?;
    }
    channels_last(&shape, |stored| dw.reshaped(stored))
}

/// One image of `dy` as `[groups, M / groups, pixels]`.
fn image_matrices<'a>(dy: &'a Array, image: usize, groups: usize) -> Outcome<Array<'a>> {
    let shape = [groups, dy.shape()[1] / groups, dy.shape()[2..].iter().product()];
    let mut dy = dy.borrowed();
    dy.pick(0, image);
    dy.reshaped(&shape)
}

/// Pairs the channels of each group at each tap of each window on `image` with their place in
/// `windows`, which is a contiguous `[groups, pixels, taps * C / groups]`.
fn for_each_run<T: Float>(
    geometry: &Geometry,
    images: &Array,
    image: usize,
    windows: &Array,
    visit: impl Fn(*mut T, *mut T, usize),
) {
    let (images, groups) = (Images::<T>::of(images), windows.shape()[0]);
    let (channels, length) = (geometry.channels / groups, windows.shape()[2]);
    let mut window = windows.data().cast::<T>();
    for group in 0..groups {
        for output in geometry.positions() {
            geometry.for_each_tap(output, |tap, at| {
                visit(
                    images.at(image, group * channels, at),
                    window.wrapping_add(tap * channels),
                    channels,
                );
            });
            window = window.wrapping_add(length);
        }
    }
}
