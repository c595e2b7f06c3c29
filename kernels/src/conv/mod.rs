//! Convolution: its shapes, its prepared weights and the choice of a method.
//!
//! Every method reads and writes images with their channels last in memory, so a result feeds the
//! next layer as it is.

mod depthwise;
mod direct;
mod gradient;
mod range;
mod staging;
#[cfg(test)]
pub(crate) mod tests;
mod winograd;

use std::sync::OnceLock;

pub use gradient::{conv_input_gradient, conv_weight_gradient};

use super::array::for_float;
use super::gemm::{Float, Matrix, Output, PackedMatrices, Vector, check_addend};
use super::window::{Geometry, Window, channels_last, with_channels_last};
use super::{Array, DType, Dims, Fault, Outcome, Workers};
use crate::{WindowFault, extents};

/// What a convolution does besides: `relu(conv + bias + addend)`.
#[derive(Clone, Copy, Default)]
pub struct ConvExtras<'s> {
    /// The weights, prepared.
    pub prepared: Option<&'s PreparedConv>,
    /// One element for each filter.
    pub bias: Option<&'s Array<'s>>,
    /// Broadcasts to the result.
    pub addend: Option<&'s Array<'s>>,
    /// Keeps NaN.
    pub relu: bool,
}

/// Slides the filters `w`, which are `[M, C / groups, kernel...]`, over `x`, which is `[N, C,
/// spatial...]`.
pub fn conv(
    x: &Array,
    w: &Array,
    window: &Window,
    groups: usize,
    extras: ConvExtras,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let dtype = x.dtype();
    assert!([Some(w), extras.bias, extras.addend].iter().flatten().all(|a| a.dtype() == dtype));
    let geometry = Geometry::new(window, x.shape())?;
    check_filters(w.shape(), window, groups)?;
    check_channels(x.shape(), w.shape(), groups)?;
    let filters = w.shape()[0];
    let shape = geometry.output_shape(filters);
    // SAFETY: each method writes every element.
    let y = channels_last(&shape, |stored| unsafe { Array::uninit(dtype, stored) })?;

    if let Some(found) = extras.bias.map(Array::shape).filter(|&found| found != [filters]) {
        return Err(Fault::window(WindowFault::Bias { filters, found: extents(found) }));
    }
    let bias = extras.bias.map(|bias| bias.borrowed().into_contiguous()).transpose()?;
    let addend = extras.addend.map(|addend| {
        check_addend(addend, &shape)?;
        with_channels_last(addend.borrowed().broadcast(&shape)?).into_contiguous()
    });
    let addend = addend.transpose()?;
    if y.is_empty() {
        return Ok(y);
    }

    let fresh;
    let prepared = match extras.prepared {
        Some(prepared) => prepared,
        None => {
            fresh = PreparedConv::new(w, window, groups, workers)?;
            &fresh
        }
    };
    assert!(
        prepared.shape[..] == *w.shape() && (prepared.dtype, prepared.groups) == (dtype, groups)
    );
    macro_rules! layer {
        () => {
            &Layer::new(x, geometry, groups, &y, bias.as_ref(), addend.as_ref(), extras.relu)
        };
    }
    // SAFETY: the shapes agree with each other and with the prepared weights.
    unsafe {
        match &prepared.filters {
            Filters::Depthwise(taps) => {
                for_float!(dtype, T => depthwise::run::<T>(layer!(), taps, workers)?);
            }
            Filters::Double(panels) => direct::run(layer!(), panels, workers)?,
            Filters::Single { panels, transformed } => {
                let layer = layer!();
                let done = winograd::pays(layer, extras.prepared.is_some())
                    && winograd::run(layer, panels, transformed, workers)?;
                if !done {
                    direct::run(layer, panels, workers)?;
                }
            }
        }
    }
    Ok(y)
}

/// Filters in the order in which a convolution reads them.
pub struct PreparedConv {
    dtype: DType,
    shape: Dims,
    groups: usize,
    filters: Filters,
}

#[allow(clippy::large_enum_variant, reason = "a box would allocate on each unprepared call")]
enum Filters {
    /// `[taps, C]`, for one filter on each channel.
    Depthwise(Array<'static>),
    /// A `[taps * C / groups, M / groups]` matrix for each group.
    Double(PackedMatrices<f64>),
    Single {
        panels: PackedMatrices<f32>,
        /// Made on first use, since the size of the images decides whether Winograd's method pays.
        /// `None` if the filters do not suit it.
        transformed: OnceLock<Option<winograd::Transformed>>,
    },
}

impl PreparedConv {
    pub fn new(w: &Array, window: &Window, groups: usize, workers: &Workers) -> Outcome<Self> {
        check_filters(w.shape(), window, groups)?;
        let matrices = filter_matrices(w, groups)?.permuted(&[0, 2, 1]);
        let filters = match (w.dtype(), &w.shape()[..2]) {
            (_, &[filters, 1]) if filters == groups && groups > 1 => {
                Filters::Depthwise(matrices.permuted(&[1, 2, 0]).copied()?)
            }
            (DType::Float64, _) => Filters::Double(PackedMatrices::new(&matrices, workers)?),
            (DType::Float32, _) => Filters::Single {
                panels: PackedMatrices::new(&matrices, workers)?,
                transformed: OnceLock::new(),
            },
            _ => panic!("filters are floats"),
        };
        Ok(Self { dtype: w.dtype(), shape: Dims::from_slice(w.shape()), groups, filters })
    }
}

/// The filters as `[groups, M / groups, taps * C / groups]`.
fn filter_matrices<'w>(w: &'w Array, groups: usize) -> Outcome<Array<'w>> {
    let shape = [groups, w.shape()[0] / groups, w.shape()[1..].iter().product()];
    with_channels_last(w.borrowed()).reshaped(&shape)
}

fn check_filters(w: &[usize], window: &Window, groups: usize) -> Outcome<()> {
    if w.get(2..) != Some(&window.kernel) {
        return Err(Fault::window(WindowFault::Kernel {
            filters: extents(w),
            kernel: extents(&window.kernel),
        }));
    }
    check_groups(w[0], "filters", groups)
}

fn check_groups(count: usize, things: &'static str, groups: usize) -> Outcome<()> {
    if groups == 0 || !count.is_multiple_of(groups) {
        return Err(Fault::window(WindowFault::Groups { count, things, groups }));
    }
    Ok(())
}

fn check_channels(x: &[usize], w: &[usize], groups: usize) -> Outcome<()> {
    let (found, expected) = (x[1], w[1].saturating_mul(groups));
    if found == expected {
        return Ok(());
    }

    Err(Fault::window(WindowFault::Channels {
        filters: extents(w),
        groups,
        expected,
        input: extents(x),
    }))
}

/// A convolution whose shapes agree and whose result is not empty.
struct Layer<'x, T> {
    x: &'x Array<'x>,
    geometry: Geometry,
    groups: usize,
    filters: usize,
    /// One row, which may be absent.
    bias: Matrix<T>,
    /// A row for each pixel of each image.
    out: Output<T>,
}

impl<'x, T: Float> Layer<'x, T> {
    fn new(
        x: &'x Array,
        geometry: Geometry,
        groups: usize,
        y: &Array,
        bias: Option<&Array>,
        addend: Option<&Array>,
        relu: bool,
    ) -> Self {
        let filters = y.shape()[1];
        let rows = |array: &Array| Matrix::rows(array.data().cast(), filters);
        let out =
            Output { addend: addend.map_or(Matrix::ABSENT, rows), relu, ..Output::plain(rows(y)) };
        Self { x, geometry, groups, filters, bias: bias.map_or(Matrix::ABSENT, rows), out }
    }

    /// The number of multiplications.
    fn work(&self) -> usize {
        let Geometry { batch, channels, .. } = self.geometry;
        let outputs = batch * self.geometry.pixels() * self.filters;
        outputs.saturating_mul(self.geometry.taps().saturating_mul(channels / self.groups))
    }
}

/// Stores up to `count` channels of one pixel of the result, given their sums.
///
/// # Safety
/// The machine must have `V`, and those channels must be within the result.
#[inline(always)]
unsafe fn finish<V: Vector>(
    mut sums: V,
    bias: &Matrix<V::Lane>,
    out: &Output<V::Lane>,
    pixel: usize,
    channel: usize,
    count: usize,
) {
    // SAFETY: the bias and the addend have every channel that the result has.
    unsafe {
        if !bias.data.is_null() {
            sums = sums.add(V::load_up_to(bias.data.add(channel), count));
        }
        if !out.addend.data.is_null() {
            sums = sums.add(V::load_up_to(out.addend.at(pixel, 0).add(channel), count));
        }
        (if out.relu { sums.relu() } else { sums })
            .store_up_to(out.c.at(pixel, 0).add(channel), count);
    }
}
