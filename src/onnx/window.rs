//! Convolutions, pools and their derivatives. ONNX's own operators serve float32. For float64 and
//! for what ONNX lacks, the elements of every window are gathered.

use super::graph::Attribute::{self, Int, Ints};
use super::graph::Wire;
use super::reduce::{arg_reduce, matmul, reduce};
use super::wire::{product, signed};
use crate::kernels::{DType, Padding, PoolKind, ReduceOp, Window};

pub(crate) fn conv<'g>(x: Wire<'g>, w: Wire<'g>, window: &Window, groups: usize) -> Wire<'g> {
    let slide = Slide::new(window, &x.sizes());
    if x.dtype() == DType::Float32 {
        let (x, mut named) = slide.padded(x, 0.0, true);
        named.push(("group", Int(groups as i64)));
        return x.with("Conv", &[w], &named, x.rank());
    }
    let y = matmul(by_group(w, 0, groups, 1), by_group(slide.patches(x, 0.0), 1, groups, 3));
    y.reshape(&slide.result(x.size(0), w.size(0)))
}

pub(crate) fn conv_input_gradient<'g>(
    [dy, w]: [Wire<'g>; 2],
    sizes: &[Wire<'g>],
    window: &Window,
    groups: usize,
) -> Wire<'g> {
    let slide = Slide::new(window, sizes);
    if dy.dtype() == DType::Float32 {
        let named = [slide.geometry(), vec![("group", Int(groups as i64))]].concat();
        let reached = dy.with("ConvTranspose", &[w], &named, dy.rank());
        // The last elements may be in no window, and the padding is cut off.
        let crop = |dx: Wire<'g>, (at, axis): (usize, &Axis<'g>)| {
            dx.slice(at + 2, axis.start, axis.start + axis.size)
        };
        let short = slide.each(|axis| (axis.start + axis.size - axis.reach).max(0));
        return slide.axes.iter().enumerate().fold(reached.pad(2, &[], &short, 0), crop);
    }
    let filters = by_group(w, 0, groups, 1).move_axes(2..3, 1);
    let patches = matmul(filters, by_group(dy, 1, groups, 2));
    let patches = patches.reshape(&[&sizes[..2], &slide.taps().sizes()].concat());
    slide.spread(patches, slide.taps(), sizes)
}

pub(crate) fn conv_weight_gradient<'g>(
    x: Wire<'g>,
    dy: Wire<'g>,
    window: &Window,
    groups: usize,
) -> Wire<'g> {
    let patches = by_group(Slide::new(window, &x.sizes()).patches(x, 0.0), 1, groups, 3);
    let each = matmul(by_group(dy, 1, groups, 2), patches.move_axes(3..4, 2));
    let kernel = window.kernel.iter().map(|&size| x.g.int(size as i64));
    let sizes: Vec<_> = [dy.size(1), x.size(1) / groups as i64].into_iter().chain(kernel).collect();
    reduce(ReduceOp::Sum, each, &[0], false).reshape(&sizes)
}

/// A matrix for each group of the channels on `axis`, whose columns are the axes from `columns` on.
fn by_group(x: Wire, axis: usize, groups: usize, columns: usize) -> Wire {
    let (g, sizes, groups) = (x.g, x.sizes(), groups as i64);
    let rows = product(g, &sizes[axis..columns]) / groups;
    x.reshape(&[&sizes[..axis], &[g.int(groups), rows, product(g, &sizes[columns..])]].concat())
}

pub(crate) fn pool<'g>(kind: PoolKind, x: Wire<'g>, window: &Window) -> Wire<'g> {
    let slide = Slide::new(window, &x.sizes());
    let is_native = x.dtype() == DType::Float32 && window.dilations.iter().all(|&step| step == 1);
    // A runtime sums a window term by term.
    let is_short = || window.kernel.iter().map(|&size| size as f64).product::<f64>() <= 4096.0;
    let pooled = match kind {
        PoolKind::Max if is_native => {
            let largest = |x: Wire<'g>| {
                let (x, named) = slide.padded(x, f64::NEG_INFINITY, slide.has_small_pads());
                x.with("MaxPool", &[], &named, x.rank())
            };
            // Runtimes skip NaN and raise -inf to the lowest number, so these are pooled apart.
            let marks = largest(x.gt(f64::NEG_INFINITY).cast(x.dtype()).unless(x.is_nan(), 2));
            return largest(x).unless(marks.gt(1), f64::NAN).unless(marks.lt(1), f64::NEG_INFINITY);
        }
        PoolKind::Average if is_native && slide.has_small_pads() && is_short() => {
            let (x, mut named) = slide.padded(x, 0.0, true);
            named.retain(|(name, _)| *name != "dilations");
            return x.with("AveragePool", &[], &named, x.rank());
        }
        PoolKind::Max => reduce(ReduceOp::Max, slide.patches(x, f64::NEG_INFINITY), &[2], false),
        PoolKind::Average => {
            reduce(ReduceOp::Sum, slide.patches(x, 0.0), &[2], false) / slide.counts(x)
        }
    };
    pooled.reshape(&slide.result(x.size(0), x.size(1)))
}

pub(crate) fn pool_scatter<'g>(
    kind: PoolKind,
    x: Wire<'g>,
    dy: Wire<'g>,
    window: &Window,
) -> Wire<'g> {
    let (slide, dy) = (Slide::new(window, &x.sizes()), planes(dy).unsqueeze(&[2]));
    match kind {
        PoolKind::Max => slide.spread(dy, slide.winners(x).unsqueeze(&[2]), &x.sizes()),
        PoolKind::Average => {
            let sizes = [&x.sizes()[..2], &slide.taps().sizes()].concat();
            slide.spread((dy / slide.counts(x)).expand(&sizes), slide.taps(), &x.sizes())
        }
    }
}

pub(crate) fn pool_gather<'g>(x: Wire<'g>, v: Wire<'g>, window: &Window) -> Wire<'g> {
    let slide = Slide::new(window, &x.sizes());
    let found = planes(v).pad(2, &[], &[x.g.int(1)], 0).gather_elements(slide.winners(x));
    found.reshape(&slide.result(x.size(0), x.size(1)))
}

/// `[N, C, spatial...]` with the spatial axes as one.
fn planes(x: Wire) -> Wire {
    let sizes = x.sizes();
    x.reshape(&[sizes[0], sizes[1], product(x.g, &sizes[2..])])
}

/// A window on an input.
struct Slide<'w, 'g> {
    window: &'w Window,
    axes: Vec<Axis<'g>>,
}

struct Axis<'g> {
    size: Wire<'g>,
    outputs: Wire<'g>,
    /// The pads.
    start: Wire<'g>,
    end: Wire<'g>,
    /// How far the windows go, from the start of the padding.
    reach: Wire<'g>,
}

impl<'w, 'g> Slide<'w, 'g> {
    fn new(window: &'w Window, input: &[Wire<'g>]) -> Self {
        let axis = |(at, &size): (usize, &Wire<'g>)| {
            let span = (window.dilations[at] * (window.kernel[at] - 1) + 1) as i64;
            let [stride, start, end] =
                [window.strides[at], window.pads[at], window.pads[input.len() - 2 + at]]
                    .map(|n| size.g.int(n as i64));
            let outputs = match window.padding {
                Padding::Explicit => (size + (start + end + stride - span)) / stride,
                Padding::Same => (size + (stride - 1)) / stride,
                Padding::CaffePooling => {
                    let steps = (size + (start + start + stride - 1 - span)) / stride;
                    let is_past_end = start.gt(0) & (steps * stride).ge(size + start);
                    steps + (!is_past_end).cast(DType::Int64)
                }
            };
            let reach = (outputs - 1) * stride + span;
            let start =
                if window.padding == Padding::Same { (reach - size).max(0) / 2 } else { start };
            let end = if window.padding == Padding::Explicit {
                end
            } else {
                (reach - size - start).max(0)
            };
            Axis { size, outputs, start, end, reach }
        };
        Self { window, axes: input[2..].iter().enumerate().map(axis).collect() }
    }

    fn each(&self, part: impl Fn(&Axis<'g>) -> Wire<'g>) -> Vec<Wire<'g>> {
        self.axes.iter().map(part).collect()
    }

    fn result(&self, images: Wire<'g>, channels: Wire<'g>) -> Vec<Wire<'g>> {
        [vec![images, channels], self.each(|axis| axis.outputs)].concat()
    }

    fn geometry(&self) -> Vec<(&'static str, Attribute)> {
        let Window { kernel, strides, dilations, .. } = self.window;
        let lists = [("kernel_shape", kernel), ("strides", strides), ("dilations", dilations)];
        lists.map(|(name, sizes)| (name, Ints(signed(sizes)))).into()
    }

    /// All the starts and then all the ends, if they are constants.
    fn known_pads(&self) -> Option<Vec<i64>> {
        let pads = [self.each(|axis| axis.start), self.each(|axis| axis.end)].concat();
        pads.iter().map(|pad| pad.known()).collect()
    }

    /// ONNX Runtime's pools take no pad as wide as the window.
    fn has_small_pads(&self) -> bool {
        let kernel = signed(&self.window.kernel);
        self.known_pads()
            .is_some_and(|pads| pads.iter().zip(kernel.iter().cycle()).all(|(a, b)| a < b))
    }

    /// The input and the attributes for an operator of ONNX, which does the padding if it `can`.
    fn padded(
        &self,
        x: Wire<'g>,
        fill: f64,
        can: bool,
    ) -> (Wire<'g>, Vec<(&'static str, Attribute)>) {
        match self.known_pads().filter(|_| can) {
            Some(pads) => (x, [self.geometry(), vec![("pads", Ints(pads))]].concat()),
            None => {
                let (starts, ends) = (self.each(|axis| axis.start), self.each(|axis| axis.end));
                (x.pad(2, &starts, &ends, fill), self.geometry())
            }
        }
    }

    /// The number of elements in a plane, which as a position stands for the padding.
    fn area(&self) -> Wire<'g> {
        product(self.axes[0].size.g, &self.each(|axis| axis.size))
    }

    /// `[taps, outputs]`: the position in the plane of each element of each window.
    fn taps(&self) -> Wire<'g> {
        let (g, rank, area) = (self.axes[0].size.g, self.axes.len(), self.area());
        let (mut position, mut is_outside) = (g.int(0), g.bool(false));
        for (at, axis) in self.axes.iter().enumerate() {
            g.check(axis.outputs.gt(0) | axis.size.eq(0), "the window does not fit its input");
            let along = |count: Wire<'g>, step: usize, place| {
                (count.iota() * step as i64)
                    .unsqueeze(&Vec::from_iter((0..2 * rank).filter(|&it| it != place)))
            };
            let Window { kernel, strides, dilations, .. } = self.window;
            let tap = along(g.int(kernel[at] as i64), dilations[at], at);
            let place = tap + along(axis.outputs, strides[at], rank + at) - axis.start;
            position = position * axis.size + place;
            is_outside = is_outside | place.lt(0) | place.ge(axis.size);
        }
        let taps = self.window.kernel.iter().fold(g.int(1), |taps, &size| taps * size as i64);
        let outputs = product(g, &self.each(|axis| axis.outputs));
        position.unless(is_outside, area).reshape(&[taps, outputs])
    }

    /// `[N, C, taps, outputs]`
    fn patches(&self, x: Wire<'g>, fill: f64) -> Wire<'g> {
        planes(x).pad(2, &[], &[x.g.int(1)], fill).gather(2, self.taps())
    }

    /// How many elements of each window are not padding, in the dtype of `x`.
    fn counts(&self, x: Wire<'g>) -> Wire<'g> {
        reduce(ReduceOp::Sum, self.taps().lt(self.area()).cast(x.dtype()), &[0], false)
    }

    /// `[N, C, outputs]`: the position of each window's first largest element.
    fn winners(&self, x: Wire<'g>) -> Wire<'g> {
        let (taps, patches) = (self.taps(), self.patches(x, f64::NEG_INFINITY));
        let is_largest = patches.eq(reduce(ReduceOp::Max, patches, &[2], true)) | patches.is_nan();
        let tap = arg_reduce(true, is_largest & taps.lt(self.area()), 2, false);
        taps.flatten().gather(0, tap * taps.size(1) + taps.size(1).iota())
    }

    /// Adds `values`, which is `[N, C, _, _]`, at `positions` in the planes of zeros of `sizes`.
    fn spread(&self, values: Wire<'g>, positions: Wire<'g>, sizes: &[Wire<'g>]) -> Wire<'g> {
        let (g, area) = (values.g, self.area());
        let zeros = g.zeros(values.dtype(), &[sizes[0], sizes[1], area + 1]);
        let sums = zeros.scatter(2, [positions.expand(&values.sizes()), values].map(planes), "add");
        sums.slice(2, g.int(0), area).reshape(sizes)
    }
}
