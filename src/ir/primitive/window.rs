//! What the rules of convolutions and pools share.

use crate::ir::rule::{Batching, Blob, Cost, Inference, NetWriter, spelled};
use crate::ir::{Built, Dim, Problem, Shape, Value};
use crate::kernels::{Padding, Window, to_usize};
use crate::net::proto::Argument;

pub(super) fn spelling(name: &str, window: &Window, more: &[String]) -> String {
    let list = |sizes: &[usize]| Vec::from_iter(sizes.iter().map(usize::to_string)).join(" ");
    let given = spans(window)
        .into_iter()
        .filter_map(|(name, sizes)| Some(format!("{name} {}", list(sizes?))));
    let padding = legacy_pad(window).map(|code| format!("legacy_pad {code}"));
    spelled(name, given.chain(padding).chain(more.iter().cloned()))
}

/// The shape of `x` with the positions of the window on its spatial axes.
pub(super) fn windowed(cx: &mut Inference, x: Value, window: &Window) -> Built<Shape> {
    let mut shape = Shape::from(cx.b.dims(x));
    let spatial = window.kernel.len();
    for (axis, size) in shape[2..].iter_mut().enumerate() {
        cx.proved &= size.constant().is_some();
        let stride = window.strides[axis] as i64;
        *size = match (&*size, &window.padding) {
            (Dim::Const(n), _) => {
                window.output_size(axis, to_usize(*n)).map_err(Problem::mistyped)?.into()
            }
            (_, Padding::Explicit) => {
                let pads = (window.pads[axis] + window.pads[spatial + axis]) as i64;
                let reach = (window.dilations[axis] * (window.kernel[axis] - 1) + 1) as i64;
                size.plus(&Dim::Const(pads - reach + stride)).floor_div(stride).greater(&Dim::ZERO)
            }
            (_, Padding::Same) => size.plus(&Dim::Const(stride - 1)).floor_div(stride),
            (_, Padding::CaffePooling) => Dim::Unknown,
        };
    }
    Ok(shape)
}

/// Windows are seldom on constants, so a loose bound will do.
pub(super) fn cost(cx: &Cost, window: &Window) -> f64 {
    let spans = [&window.kernel, &window.dilations, &window.pads].into_iter().flatten();
    cx.one_pass() * cx.made() * spans.map(|&span| span.max(1) as f64).product::<f64>()
}

/// Runs the primitive once, on the images of all examples in its first `images` operands. The
/// operand at `count_at` is the number of images.
pub(super) fn on_more_images(images: usize, count_at: Option<usize>) -> Batching<'static> {
    Batching::by(move |cx, b, instr| {
        let (mut args, mut outer) = (cx.all(&instr.args), Vec::new());
        for (arg, &old) in args.iter_mut().zip(&instr.args).take(images) {
            let batched = cx.batched(b, old)?;
            outer = b.shape(batched)?;
            let inner = outer.split_off(2);
            let total = b.product(&outer)?;
            *arg = b.reshape(batched, &[&[total], &inner[..]].concat())?;
        }
        if let Some(at) = count_at {
            args[at] = b.product(&outer)?;
        }
        let result = b.emit(instr.op.clone(), &args)?;
        let shape = [&outer, &b.shape(result)?[1..]].concat();
        b.reshape(result, &shape)
    })
}

pub(super) fn call_windowed(
    w: &mut dyn NetWriter,
    name: &str,
    inputs: Vec<Blob>,
    window: &Window,
    groups: usize,
) -> Blob {
    let [kernels, strides, dilations, pads] =
        spans(window).map(|(name, given)| (name, given.map(|sizes| w.ints(sizes))));
    let legacy_pad = legacy_pad(window).map(|code| w.int(code));
    let group = (groups != 1).then(|| w.int(groups));
    w.call_with(
        name,
        inputs,
        &[kernels, strides, dilations, pads, ("legacy_pad", legacy_pad), ("group", group)],
    )
}

/// The lists that describe a window, apart from those that have their defaults.
fn spans(window: &Window) -> [(&'static str, Option<&[usize]>); 4] {
    let Window { kernel, strides, dilations, pads, .. } = window;
    [
        ("kernels", kernel, 0),
        ("strides", strides, 1),
        ("dilations", dilations, 1),
        ("pads", pads, 0),
    ]
    .map(|(name, sizes, default)| {
        (name, sizes.iter().any(|&size| size != default).then_some(&sizes[..]))
    })
}

fn legacy_pad(window: &Window) -> Option<usize> {
    match window.padding {
        Padding::Explicit => None,
        Padding::Same => Some(2),
        Padding::CaffePooling => Some(3),
    }
}

pub(super) fn geometry(window: &Window) -> Vec<Argument> {
    let lists =
        spans(window).into_iter().filter_map(|(name, given)| Some(Argument::sizes(name, given?)));
    lists.chain(legacy_pad(window).map(|code| Argument::int("legacy_pad", code as i64))).collect()
}
