//! The geometry of a window that slides over the spatial axes of `[N, C, spatial...]`.

use super::{Array, Dims, Fault, Outcome};
use crate::{WindowFault, extents};

/// The most spatial axes.
const MAX_AXES: usize = 3;

/// The size and the movement of a convolution's or a pool's window, axis by axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub kernel: Dims,
    pub strides: Dims,
    pub dilations: Dims,
    /// All the starts, then all the ends.
    pub pads: Dims,
    pub padding: Padding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Padding {
    /// The window stays within the pads.
    Explicit,
    /// Whatever pads give `ceil(size / stride)` outputs, with the odd one at the end.
    Same,
    /// The start's pad on both sides, and more at the end if a last window then fits in part.
    CaffePooling,
}

impl Window {
    /// The number of positions of the window along spatial axis `axis`, which has `size` elements.
    pub fn output_size(&self, axis: usize, size: usize) -> Outcome<usize> {
        Ok(self.axis(axis, size)?.outputs)
    }

    fn axis(&self, axis: usize, size: usize) -> Outcome<Axis> {
        let axes = self.kernel.len();
        if [self.strides.len(), self.dilations.len(), self.pads.len()] != [axes, axes, 2 * axes] {
            return Err(Fault::window(WindowFault::Lists { kernel: extents(&self.kernel) }));
        }
        let (kernel, stride, dilation) =
            (self.kernel[axis], self.strides[axis], self.dilations[axis]);
        let (start, end) = (self.pads[axis], self.pads[axes + axis]);
        if kernel == 0 || stride == 0 || dilation == 0 {
            return Err(Fault::window(WindowFault::Zero { kernel, stride, dilation }));
        }
        // Within this limit, no sum of positions overflows.
        const LIMIT: usize = usize::MAX >> 4;
        let span = dilation.saturating_mul(kernel - 1).saturating_add(1);
        if let Some(large) = [size, span, stride, start, end].into_iter().find(|&n| n > LIMIT) {
            return Err(Fault::window(WindowFault::TooWide { extent: large, most: LIMIT }));
        }
        let (outputs, pad) = match self.padding {
            Padding::Explicit => {
                ((size + start + end).checked_sub(span).map(|room| room / stride + 1), start)
            }
            Padding::Same => {
                let outputs = size.div_ceil(stride);
                let reach = outputs.saturating_sub(1) * stride + span;
                (Some(outputs), reach.saturating_sub(size) / 2)
            }
            Padding::CaffePooling => {
                let steps =
                    (size + 2 * start + stride - 1).checked_sub(span).map(|room| room / stride);
                let is_past_end = |steps| start > 0 && steps * stride >= size + start;
                (steps.map(|steps| steps + usize::from(!is_past_end(steps))), start)
            }
        };
        let outputs = outputs.ok_or_else(|| {
            Fault::window(WindowFault::DoesNotFit { span, axis, size, pads: [start, end] })
        })?;
        Ok(Axis { size, outputs, kernel, stride, dilation, pad })
    }
}

/// A window on one axis of a known size.
#[derive(Clone, Copy)]
pub(crate) struct Axis {
    pub size: usize,
    pub outputs: usize,
    pub kernel: usize,
    pub stride: usize,
    pub dilation: usize,
    /// At the start.
    pub pad: usize,
}

impl Axis {
    const UNIT: Self = Self { size: 1, outputs: 1, kernel: 1, stride: 1, dilation: 1, pad: 0 };

    /// How far the windows reach from the start of the padding.
    pub fn reach(&self) -> usize {
        self.outputs.saturating_sub(1) * self.stride + (self.kernel - 1) * self.dilation + 1
    }

    /// The windows that touch no padding.
    pub fn inside(&self) -> std::ops::Range<usize> {
        let room = (self.pad + self.size).checked_sub((self.kernel - 1) * self.dilation + 1);
        let end = room.map_or(0, |room| room / self.stride + 1).min(self.outputs);
        self.pad.div_ceil(self.stride).min(end)..end
    }

    /// The taps of window `output` that miss the padding, each with its position in the input.
    #[inline(always)]
    pub fn taps(&self, output: usize) -> impl ExactSizeIterator<Item = (usize, usize)> + use<> {
        let Self { dilation, pad, .. } = *self;
        let origin = output * self.stride;
        let taps_before = |position: usize| match position.saturating_sub(origin) {
            distance if dilation == 1 => distance.min(self.kernel),
            distance => distance.div_ceil(dilation).min(self.kernel),
        };
        let taps = taps_before(pad)..taps_before(pad + self.size);
        taps.map(move |tap| (tap, origin + tap * dilation - pad))
    }

    /// The position of the first of those taps, and their number.
    #[inline(always)]
    pub fn span(&self, output: usize) -> (usize, usize) {
        let mut taps = self.taps(output);
        let count = taps.len();
        (taps.next().map_or(0, |(_, position)| position), count)
    }
}

/// A window on an input of a known shape, with unit axes in front to make three.
#[derive(Clone, Copy)]
pub(crate) struct Geometry {
    pub batch: usize,
    pub channels: usize,
    pub axes: [Axis; MAX_AXES],
    /// The number of real spatial axes.
    pub rank: usize,
}

impl Geometry {
    pub fn new(window: &Window, input: &[usize]) -> Outcome<Self> {
        let rank = window.kernel.len();
        if !(1..=MAX_AXES).contains(&rank) {
            return Err(Fault::window(WindowFault::Axes { found: rank, most: MAX_AXES }));
        }
        if input.len() != rank + 2 {
            return Err(Fault::window(WindowFault::InputRank {
                kernel: extents(&window.kernel),
                input: extents(input),
            }));
        }
        let mut axes = [Axis::UNIT; MAX_AXES];
        for (axis, slot) in axes[MAX_AXES - rank..].iter_mut().enumerate() {
            *slot = window.axis(axis, input[axis + 2])?;
        }
        Ok(Self { batch: input[0], channels: input[1], axes, rank })
    }

    /// `[N, channels, outputs...]`
    pub fn output_shape(&self, channels: usize) -> Dims {
        let outputs = self.axes[MAX_AXES - self.rank..].iter().map(|axis| axis.outputs);
        [self.batch, channels].into_iter().chain(outputs).collect()
    }

    /// The positions of the window on one image.
    pub fn pixels(&self) -> usize {
        self.axes.iter().map(|axis| axis.outputs).product()
    }

    /// The elements in the window.
    pub fn taps(&self) -> usize {
        self.axes.iter().fold(1, |taps, axis| axis.kernel.saturating_mul(taps))
    }

    /// Every position of the window on one image, in row-major order.
    pub fn positions(&self) -> impl Iterator<Item = [usize; MAX_AXES]> + use<> {
        let [depth, height, width] = self.axes.map(|axis| axis.outputs);
        let rows = (0..depth).flat_map(move |z| (0..height).map(move |y| (z, y)));
        rows.flat_map(move |(z, y)| (0..width).map(move |x| [z, y, x]))
    }

    /// Calls `visit` with the number of each tap that misses the padding, and its position in the
    /// input.
    #[inline]
    pub fn for_each_tap(
        &self,
        output: [usize; MAX_AXES],
        mut visit: impl FnMut(usize, [usize; MAX_AXES]),
    ) {
        let [depth, height, width] = &self.axes;
        for (i, z) in depth.taps(output[0]) {
            for (j, y) in height.taps(output[1]) {
                for (k, x) in width.taps(output[2]) {
                    let row = i.wrapping_mul(height.kernel).wrapping_add(j);
                    visit(row.wrapping_mul(width.kernel).wrapping_add(k), [z, y, x]);
                }
            }
        }
    }
}

/// The address and the strides of `[N, C, spatial...]`, with three spatial axes.
#[derive(Clone, Copy)]
pub(crate) struct Images<T> {
    pub data: *mut T,
    pub image: isize,
    pub channel: isize,
    pub spatial: [isize; MAX_AXES],
}

// SAFETY: each use of the address is unsafe, and tasks write to disjoint elements.
unsafe impl<T> Sync for Images<T> {}

impl<T> Images<T> {
    pub fn of(array: &Array) -> Self {
        let (strides, mut spatial) = (array.strides(), [0; MAX_AXES]);
        spatial[MAX_AXES + 2 - strides.len()..].copy_from_slice(&strides[2..]);
        let channel = if array.shape()[1] == 1 { 1 } else { strides[1] };
        Self { data: array.data().cast(), image: strides[0], channel, spatial }
    }

    #[inline(always)]
    pub fn at(&self, image: usize, channel: usize, [z, y, x]: [usize; MAX_AXES]) -> *mut T {
        let [plane, row, pixel] = self.spatial;
        let offset = image as isize * self.image + channel as isize * self.channel;
        self.data
            .wrapping_offset(offset + z as isize * plane + y as isize * row + x as isize * pixel)
    }
}

/// Makes an array of `shape`, which is `[N, C, spatial...]`, with its channels last in memory.
pub(crate) fn channels_last(
    shape: &[usize],
    make: impl FnOnce(&[usize]) -> Outcome<Array<'static>>,
) -> Outcome<Array<'static>> {
    let (stored, order) = stored_with_channels_last(shape);
    Ok(make(&stored)?.permuted(&order))
}

/// The shape in memory, and the order of its axes that gives `shape`.
#[inline(never)]
fn stored_with_channels_last(shape: &[usize]) -> (Dims, Dims) {
    let (mut stored, mut order) = (Dims::from_slice(shape), (0..shape.len()).collect::<Dims>());
    stored[1..].rotate_left(1);
    order[1..].rotate_right(1);
    (stored, order)
}

/// Views `[N, C, spatial...]` as `[N, spatial..., C]`.
pub fn with_channels_last(array: Array) -> Array {
    let mut order: Dims = (0..array.rank()).collect();
    order[1..].rotate_left(1);
    array.permuted(&order)
}

/// Checks that a gradient has the shape of the result that it belongs to.
pub(crate) fn check_gradient(gradient: &Array, expected: &[usize]) -> Outcome<()> {
    if gradient.shape() == expected {
        return Ok(());
    }
    let found = gradient.shape();
    Err(Fault::window(WindowFault::Gradient { expected: extents(expected), found: extents(found) }))
}
