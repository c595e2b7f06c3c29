//! Convolutions and their gradients against naive loops.

use fastrand::Rng;

use super::*;
use crate::Padding;
use crate::gemm::tests::{assert_close, elements, for_each_setting, indices, random, thinned};

fn square(kernel: usize, stride: usize, pad: usize, padding: Padding) -> Window {
    let [kernel, strides, dilations] = [kernel, stride, 1].map(|size| Dims::from_elem(size, 2));
    Window { kernel, strides, dilations, pads: Dims::from_elem(pad, 4), padding }
}

/// A window, and spatial sizes that it fits.
pub(crate) fn random_window(rng: &mut Rng) -> (Window, Vec<usize>) {
    loop {
        let (rank, pad) = (rng.usize(1..=3), rng.usize(0..3));
        let padding = [Padding::Explicit, Padding::Same, Padding::CaffePooling][rng.usize(0..3)];
        let mut sizes = |count, range: std::ops::RangeInclusive<usize>| -> Dims {
            (0..count).map(|_| rng.usize(range.clone())).collect()
        };
        let (kernel, strides) = (sizes(rank, 1..=3), sizes(rank, 1..=3));
        let (dilations, pads) = (sizes(rank, 1..=2), sizes(2 * rank, 0..=pad));
        let spatial = sizes(rank, 1..=[20, 8, 4][rank - 1]).to_vec();
        let window = Window { kernel, strides, dilations, pads, padding };
        if (0..rank).all(|axis| window.output_size(axis, spatial[axis]).is_ok()) {
            return (window, spatial);
        }
    }
}

/// For each tap of the window at `output`, its flat position in an image, unless it is in the
/// padding.
pub(crate) fn inputs_of(
    window: &Window,
    spatial: &[usize],
    output: &[usize],
) -> Vec<Option<usize>> {
    let position = |tap: Vec<usize>| {
        spatial.iter().enumerate().try_fold(0, |flat, (axis, &size)| {
            let (stride, dilation) = (window.strides[axis], window.dilations[axis]);
            let reach =
                (size.div_ceil(stride) - 1) * stride + (window.kernel[axis] - 1) * dilation + 1;
            let pad = if window.padding == Padding::Same {
                reach.saturating_sub(size) / 2
            } else {
                window.pads[axis]
            };
            let at = (output[axis] * stride + tap[axis] * dilation).checked_sub(pad)?;
            (at < size).then_some(flat * size + at)
        })
    };
    indices(&window.kernel).map(position).collect()
}

/// Calls `visit` with the flat positions in the result, the input and the filters of each
/// multiplication.
fn for_each_term(
    x: &[usize],
    w: &[usize],
    y: &[usize],
    window: &Window,
    mut visit: impl FnMut(usize, Option<usize>, usize),
) {
    let windows: Vec<_> =
        indices(&y[2..]).map(|output| inputs_of(window, &x[2..], &output)).collect();
    let plane: usize = x[2..].iter().product();
    for index in indices(&[y[0], w[0], w[1]]) {
        let [image, filter, channel] = index[..] else { unreachable!() };
        let group = filter / (w[0] / (x[1] / w[1]));
        let start = (image * x[1] + group * w[1] + channel) * plane;
        for (pixel, taps) in windows.iter().enumerate() {
            let output = (image * w[0] + filter) * windows.len() + pixel;
            for (tap, at) in taps.iter().enumerate() {
                visit(
                    output,
                    at.map(|at| start + at),
                    (filter * w[1] + channel) * taps.len() + tap,
                );
            }
        }
    }
}

/// Compares `conv`, with random extras, with a naive loop.
fn check(
    rng: &mut Rng,
    workers: &Workers,
    [x, w]: [&Array; 2],
    window: &Window,
    groups: usize,
    tolerance: f64,
) {
    let shape = Geometry::new(window, x.shape()).unwrap().output_shape(w.shape()[0]);
    let (xs, ws, mut expected) = (elements(x), elements(w), vec![0.0; shape.iter().product()]);
    for_each_term(x.shape(), w.shape(), &shape, window, |y, x, w| {
        expected[y] += x.map_or(0.0, |x| xs[x]) * ws[w];
    });
    let addend_shape = thinned(rng, &shape, 0);
    let bias = rng.bool().then(|| random(rng, x.dtype(), &shape[1..2]));
    let addend = rng.bool().then(|| random(rng, x.dtype(), &addend_shape));
    let by_channel = [&shape[1..2], &vec![1; shape.len() - 2]].concat();
    for extra in [bias.clone().map(|bias| bias.reshaped(&by_channel).unwrap()), addend.clone()]
        .into_iter()
        .flatten()
    {
        expected
            .iter_mut()
            .zip(elements(&extra.broadcast(&shape).unwrap()))
            .for_each(|(y, extra)| *y += extra);
    }
    let relu = rng.bool();
    expected.iter_mut().filter(|y| relu && **y < 0.0).for_each(|y| *y = 0.0);
    let prepared = (tolerance > 0.0 || rng.bool())
        .then(|| PreparedConv::new(w, window, groups, workers).unwrap());
    let extras = ConvExtras {
        prepared: prepared.as_ref(),
        bias: bias.as_ref(),
        addend: addend.as_ref(),
        relu,
    };
    let y = conv(x, w, window, groups, extras, workers).unwrap();
    assert_eq!(y.shape(), &shape[..]);
    assert_close(&y, &expected, tolerance);
}

#[test]
fn convolutions_and_their_gradients_match_naive_loops() {
    for_each_setting(100, |rng, workers| {
        let (window, spatial) = random_window(rng);
        let dtype = if rng.bool() { DType::Float32 } else { DType::Float64 };
        let [groups, channels, filters] = match rng.u8(0..4) {
            0 => [rng.usize(2..20), 1, 1],
            1 => [1, rng.usize(1..3), rng.usize(1..70)],
            _ => [rng.usize(1..4), rng.usize(0..5), rng.usize(0..5)],
        };
        let x_shape = [&[rng.usize(0..6).div_ceil(3), groups * channels][..], &spatial].concat();
        let w_shape = [&[groups * filters, channels][..], &window.kernel].concat();
        let (x, w) = (random(rng, dtype, &x_shape), random(rng, dtype, &w_shape));
        check(rng, workers, [&x, &w], &window, groups, 0.0);

        let y_shape = Geometry::new(&window, &x_shape).unwrap().output_shape(w_shape[0]);
        let dy = random(rng, dtype, &y_shape);
        let [xs, ws, dys] = [&x, &w, &dy].map(elements);
        let (mut dx, mut dw) = (vec![0.0; xs.len()], vec![0.0; ws.len()]);
        for_each_term(&x_shape, &w_shape, &y_shape, &window, |y, x, w| {
            dw[w] += dys[y] * x.map_or(0.0, |x| xs[x]);
            x.into_iter().for_each(|x| dx[x] += dys[y] * ws[w]);
        });
        assert_close(
            &conv_input_gradient(&dy, &w, &window, groups, &x_shape, workers).unwrap(),
            &dx,
            0.0,
        );
        assert_close(&conv_weight_gradient(&x, &dy, &window, groups, workers).unwrap(), &dw, 0.0);
    });
}

#[test]
fn large_convolutions_match_a_naive_loop_through_blocks_and_threads() {
    // The last two take Winograd's method, which is not exact.
    let cases = [
        ([1, 190, 3, 4], 13, square(3, 1, 1, Padding::Explicit), 0.0),
        ([2, 3, 31, 29], 21, square(3, 2, 1, Padding::Explicit), 0.0),
        ([1, 17, 7, 14], 67, square(3, 1, 1, Padding::Explicit), 1e-5),
        ([2, 16, 19, 16], 16, square(3, 1, 0, Padding::Explicit), 1e-5),
    ];
    for_each_setting(2, |rng, workers| {
        for (shape, filters, window, tolerance) in &cases {
            let x = random(rng, DType::Float32, shape);
            let w = random(rng, DType::Float32, &[*filters, shape[1], 3, 3]);
            check(rng, workers, [&x, &w], window, 1, *tolerance);
        }
    });
}

#[test]
fn an_infinity_reaches_only_the_windows_that_hold_it() {
    let (mut rng, window) = (Rng::with_seed(2), square(3, 1, 1, Padding::Explicit));
    let mut x = Array::zeros(DType::Float32, &[1, 16, 12, 12]).unwrap();
    x.set([0, 3, 5, 6].into_iter(), f32::INFINITY.to_bits().into()).unwrap();
    let w = random(&mut rng, DType::Float32, &[16, 16, 3, 3]);
    check(&mut rng, &Workers::new(1), [&x, &w], &window, 1, 1e-5);
}

/// Each output must be accurate beside the sizes of its own terms, whatever its neighbours have.
#[test]
fn an_outlier_costs_only_its_own_windows_their_accuracy() {
    let ([channels, filters], window) = ([17, 19], square(3, 1, 1, Padding::Explicit));
    let (x_shape, w_shape) = ([1, channels, 10, 11], [filters, channels, 3, 3]);
    for_each_setting(14, |rng, workers| {
        let [mut xs, mut ws] = [x_shape, w_shape]
            .map(|shape| Vec::from_iter(indices(&shape).map(|_| 2.0 * rng.f32() - 1.0)));
        let huge = [1e3, -1e5, 1e8, 1e19, 1e30, f32::INFINITY, f32::NAN][rng.usize(..7)];
        let (pixel, filter) = (rng.usize(..110), rng.usize(..filters) * channels * 9);
        match rng.u8(..7) {
            0 => xs[pixel] = huge,
            // In a channel that the others hide, until they are weighted.
            1 => {
                xs[110..].iter_mut().for_each(|x| *x *= 1e6);
                let others = ws.iter_mut().enumerate().filter(|(at, _)| at / 9 % channels > 0);
                others.for_each(|(_, w)| *w *= 1e-6);
                xs[pixel] = huge;
            }
            2 => xs.iter_mut().skip(pixel % 3).step_by(11).for_each(|x| *x *= huge),
            3 => xs.chunks_mut(110).for_each(|plane| plane[pixel..].fill(0.0)),
            4 => ws[filter] = huge,
            // Behind a channel that is as large, and that one filter ignores.
            5 => {
                xs[110..220].fill(huge);
                ws[filter + 9..][..9].fill(0.0);
                xs[pixel] = huge;
            }
            _ => ws[filter..].iter_mut().step_by(9).take(channels).for_each(|w| *w = huge),
        }
        let y_shape = [1, filters, 10, 11];
        let mut sums = vec![(0.0, 0.0); y_shape.iter().product()];
        for_each_term(&x_shape, &w_shape, &y_shape, &window, |y, x, w| {
            let term = x.map_or(0.0, |x| f64::from(xs[x])) * f64::from(ws[w]);
            sums[y] = (sums[y].0 + term, sums[y].1 + term.abs());
        });
        let (x, w) =
            (Array::from_vec(&x_shape, xs).unwrap(), Array::from_vec(&w_shape, ws).unwrap());
        let prepared = PreparedConv::new(&w, &window, 1, workers).unwrap();
        let extras = ConvExtras { prepared: Some(&prepared), ..ConvExtras::default() };
        let y = conv(&x, &w, &window, 1, extras, workers).unwrap();
        for (found, (wanted, size)) in elements(&y).into_iter().zip(sums) {
            let is_close = size.is_finite() && (found - wanted).abs() <= 1e-5 * size;
            assert!(
                is_close || found == wanted || (found.is_nan() && wanted.is_nan()),
                "{found} is not {wanted}, with {huge}"
            );
        }
    });
}

#[test]
fn ordinary_filters_take_winograds_method() {
    let (mut rng, workers) = (Rng::with_seed(0), Workers::new(1));
    let window = square(3, 1, 1, Padding::Explicit);
    let [x, w] = [[1, 16, 12, 12], [16, 16, 3, 3]].map(|shape| {
        Array::from_vec(&shape, indices(&shape).map(|_| rng.f32() - 0.5).collect()).unwrap()
    });
    let prepared = PreparedConv::new(&w, &window, 1, &workers).unwrap();
    let [fast, direct] = [Some(&prepared), None].map(|prepared| {
        let extras = ConvExtras { prepared, ..ConvExtras::default() };
        elements(&conv(&x, &w, &window, 1, extras, &workers).unwrap())
    });
    // The two methods round differently.
    let same = fast.iter().zip(&direct).filter(|(a, b)| a == b).count();
    assert!(same < fast.len() / 4, "{same}");
}

#[test]
fn output_sizes_follow_the_padding() {
    use Padding::*;
    for (padding, [size, kernel, stride, pad], expected) in [
        (Explicit, [7, 3, 2, 1], Some(4)),
        (Explicit, [2, 3, 1, 0], None),
        (Explicit, [7, 3, 0, 0], None),
        (Explicit, [7, 3, 1, usize::MAX], None),
        (Same, [7, 4, 3, 0], Some(3)),
        (CaffePooling, [6, 3, 2, 0], Some(3)),
        (CaffePooling, [5, 2, 2, 1], Some(3)),
    ] {
        assert_eq!(square(kernel, stride, pad, padding).output_size(1, size).ok(), expected);
    }
}

#[test]
fn shapes_that_disagree_are_refused() {
    let zeros = |shape: &[usize]| Array::zeros(DType::Float32, shape).unwrap();
    let (window, workers, bias) =
        (square(3, 1, 0, Padding::Explicit), Workers::new(1), zeros(&[4]));
    for (x, w, groups, cause) in [
        (&[1, 2, 5][..], [4, 2, 3, 3], 1, "an input of 4 axes"),
        (&[1, 2, 5, 2], [4, 2, 3, 3], 1, "does not fit"),
        (&[1, 2, 5, 5], [4, 2, 3, 2], 1, "match the kernel"),
        (&[1, 2, 5, 5], [4, 2, 3, 3], 2, "need 4 channels"),
        (&[1, 6, 5, 5], [4, 2, 3, 3], 3, "4 filters into 3 groups"),
        (&[1, 2, 5, 5], [5, 2, 3, 3], 1, "a bias of shape [5]"),
    ] {
        let extras = ConvExtras { bias: Some(&bias), ..ConvExtras::default() };
        let fault = conv(&zeros(x), &zeros(&w), &window, groups, extras, &workers).unwrap_err();
        assert!(fault.to_string().contains(cause), "{fault}");
    }
}
