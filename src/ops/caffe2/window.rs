//! Caffe2's convolutions, pools and other operators on images.

use std::sync::Arc;

use super::{UNARY, channels_last, op, unified};
use crate::ir::{Builder, Built, Item, Op, Problem, Value};
use crate::ir::{ConvInputGradient, Pool};
use crate::kernels::{BinaryOp, DType, Dims, Padding, PoolKind, ReduceOp, Window};
use crate::ops::InPlace::No;
use crate::ops::Rule::{Prelude, Typed};
use crate::ops::builtin::{mean, pad_axis};
use crate::ops::value::Val;
use crate::ops::{Call, OpDef};

const POOL: &str = "X, *, kernel, stride=1, pad=0, legacy_pad=0, global_pooling=0, order=\"NCHW\"";

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    op("Conv", [2, 3, 1, 1], No, "X, W, bias, *, kernel, stride=1, dilation=1, pad=0, legacy_pad=0, group=1, order=\"NCHW\"", "Convolution over 1 to 3 axes. The geometry may also be given by axis (`kernel_h`, `pad_t`) or as lists (`kernels`, `pads`).", Typed(conv)),
    op("ConvTranspose", [2, 3, 1, 1], No, "X, W, bias, *, kernel, stride=1, pad=0, adj=0, legacy_pad=0, order=\"NCHW\"", "The transpose of a convolution.", Typed(conv_transpose)),
    op("MaxPool", UNARY, No, POOL, "The largest of each window.", Typed(|b, c| pool(b, c, PoolKind::Max))),
    op("AveragePool", UNARY, No, POOL, "The mean of each window, not counting padding.", Typed(|b, c| pool(b, c, PoolKind::Average))),
    op("PadImage", UNARY, No, "X, *, pad=0, mode=\"constant\", value=0, order=\"NCHW\"", "Pads with a constant, a reflection or the edge. Negative pads crop.", Typed(pad_image)),
    op("ResizeNearest", [1, 2, 1, 1], No, "X, scales, *, height_scale=1.0, width_scale=1.0, order=\"NCHW\"", "Scales the last two axes, taking the nearest pixel. As in Caffe2, `order` changes nothing.", Prelude),
];

/// The three spellings of one part of the geometry.
struct Spelling {
    single: &'static str,
    by_axis: &'static [&'static str],
    list: &'static str,
}

const KERNEL: Spelling =
    Spelling { single: "kernel", by_axis: &["kernel_h", "kernel_w"], list: "kernels" };
const STRIDE: Spelling =
    Spelling { single: "stride", by_axis: &["stride_h", "stride_w"], list: "strides" };
const DILATION: Spelling =
    Spelling { single: "dilation", by_axis: &["dilation_h", "dilation_w"], list: "dilations" };
const PAD: Spelling =
    Spelling { single: "pad", by_axis: &["pad_t", "pad_l", "pad_b", "pad_r"], list: "pads" };
const ADJUSTMENT: Spelling = Spelling { single: "adj", by_axis: &["adj_h", "adj_w"], list: "adjs" };

impl Spelling {
    fn read(
        &self,
        b: &mut Builder,
        call: &Call,
        count: usize,
        default: Option<i64>,
    ) -> Built<Vec<i64>> {
        let listed =
            if call.has(self.list) { call.attribute(b, self.list)?.each(b)? } else { Vec::new() };
        let given = match default {
            _ if call.has(self.single) => vec![call.attribute(b, self.single)?; count],
            _ if self.by_axis.iter().all(|name| call.has(name)) => {
                self.by_axis.iter().map(|name| call.attribute(b, name)).collect::<Built<_>>()?
            }
            _ if !listed.is_empty() => listed,
            Some(default) => return Ok(vec![default; count]),
            None => vec![call.required(b, self.single)?],
        };
        if given.len() != count {
            return Err(Problem::mistyped(format!(
                "the input needs {count} `{}`, but there are {}",
                self.list,
                given.len()
            )));
        }
        given.iter().map(|arg| arg.int(b)).collect()
    }

    fn sizes(
        &self,
        b: &mut Builder,
        call: &Call,
        count: usize,
        default: Option<i64>,
        least: i64,
    ) -> Built<Dims> {
        let size = |n: i64| match (least..1 << 24).contains(&n) {
            true => Ok(n as usize),
            false => Err(Problem::misuse(format!("`{}` cannot be {n}", self.single))),
        };
        self.read(b, call, count, default)?.into_iter().map(size).collect()
    }
}

fn window(b: &mut Builder, call: &Call, axes: usize) -> Built<Window> {
    let legacy = call.int_or(b, "legacy_pad", 0)?.int(b)?;
    let padding = match legacy {
        0 | 1 => Padding::Explicit,
        2 => Padding::Same,
        3 => Padding::CaffePooling,
        _ => {
            return Err(Problem::misuse(format!(
                "`legacy_pad` must be from 0 to 3, but is {legacy}"
            )));
        }
    };
    Ok(Window {
        kernel: KERNEL.sizes(b, call, axes, None, 1)?,
        strides: STRIDE.sizes(b, call, axes, Some(1), 1)?,
        dilations: DILATION.sizes(b, call, axes, Some(1), 1)?,
        pads: if matches!(legacy, 1 | 2) {
            Dims::from_elem(0, 2 * axes)
        } else {
            PAD.sizes(b, call, 2 * axes, Some(0), 0)?
        },
        padding,
    })
}

/// Runs `compute` on the inputs with channels on axis 1, and puts the result in their order.
fn channels_first(
    b: &mut Builder,
    call: &Call,
    least: DType,
    compute: impl FnOnce(&mut Builder, &[Value]) -> Built<Value>,
) -> Built<Val> {
    let (mut inputs, last) = (unified(b, call, 0, least)?, channels_last(b, call)?);
    for (at, input) in inputs.iter_mut().enumerate().take(2) {
        let rank = b.rank(*input);
        if !(3..=5).contains(&rank) {
            return Err(call.arg(at).expected(b, "a tensor of 3, 4 or 5 axes"));
        }
        *input = if last { b.move_axis(*input, rank - 1, 1)? } else { *input };
    }
    let result = compute(b, &inputs)?;
    Ok(if last { b.move_axis(result, 1, b.rank(result) - 1)? } else { result }.into())
}

fn add_bias(b: &mut Builder, y: Value, bias: Option<&Value>) -> Built<Value> {
    let Some(&bias) = bias else { return Ok(y) };
    let bias = b.flatten(bias)?;
    b.check_sizes((bias, 0), (y, 1), "the bias has {} elements, but there are {} filters")?;
    let bias = b.expand(bias, (1 << (b.rank(y) - 1)) - 2)?;
    b.binary(BinaryOp::Add, y, bias)
}

fn conv(b: &mut Builder, call: &Call) -> Built<Val> {
    channels_first(b, call, DType::Float32, |b, inputs| {
        let (window, groups) =
            (window(b, call, b.rank(inputs[0]) - 2)?, call.int_or(b, "group", 1)?.natural(b)?);
        if groups == 0 {
            return Err(Problem::misuse("`group` cannot be 0"));
        }
        let y = b.emit(Op::Conv { window: Arc::new(window), groups }, &inputs[..2])?;
        add_bias(b, y, inputs.get(2))
    })
}

fn conv_transpose(b: &mut Builder, call: &Call) -> Built<Val> {
    channels_first(b, call, DType::Float32, |b, inputs| {
        let (x, w, axes) = (inputs[0], inputs[1], b.rank(inputs[0]) - 2);
        let window = Window {
            padding: Padding::Explicit,
            dilations: Dims::from_elem(1, axes),
            ..window(b, call, axes)?
        };
        let adjustments = ADJUSTMENT.sizes(b, call, axes, Some(0), 0)?;
        if adjustments.iter().zip(&window.strides).any(|(adjustment, stride)| adjustment >= stride)
        {
            return Err(Problem::misuse("`adj` must be less than the stride"));
        }
        b.check_sizes((x, 1), (w, 0), "the input has {} channels, but the weights are for {}")?;
        let mut shape = b.shape(x)?;
        shape[1] = b.size(w, 1)?;
        for (axis, size) in shape[2..].iter_mut().enumerate() {
            let spread = b.with_number(BinaryOp::Mul, *size, window.strides[axis] as f64)?;
            let trimmed = window.strides[axis] + window.pads[axis] + window.pads[axes + axis];
            *size = b.with_number(
                BinaryOp::Add,
                spread,
                (window.kernel[axis] + adjustments[axis]) as f64 - trimmed as f64,
            )?;
        }
        // The convolution that this transposes checks the weights against the geometry.
        let (window, result) = (Arc::new(window), b.zeros(b.dtype(x), &shape)?);
        b.scoped(|b| b.emit(Op::Conv { window: window.clone(), groups: 1 }, &[result, w]))?;
        let y = b.emit(
            Op::opaque(ConvInputGradient { window, groups: 1 }),
            &[&[x, w], &shape[..]].concat(),
        )?;
        add_bias(b, y, inputs.get(2))
    })
}

fn pool(b: &mut Builder, call: &Call, kind: PoolKind) -> Built<Val> {
    channels_first(b, call, DType::Float32, |b, inputs| {
        let (x, spatial) = (inputs[0], b.all_axes(inputs[0]) & !3);
        if call.flag(b, "global_pooling", false)? {
            return if kind == PoolKind::Max {
                b.reduce(ReduceOp::Max, x, spatial, true)
            } else {
                mean(b, x, spatial, true, 0)
            };
        }
        let window = window(b, call, b.rank(x) - 2)?;
        check_pool(&window)?;
        b.emit(Op::opaque(Pool { kind, window: Arc::new(window) }), &[x])
    })
}

pub(in crate::ops) fn check_pool(window: &Window) -> Built<()> {
    if window.pads.iter().zip(window.kernel.iter().cycle()).any(|(pad, kernel)| pad >= kernel)
        || window.dilations.iter().any(|&d| d > 1)
    {
        return Err(Problem::misuse(
            "a pool's pads must be less than its kernel, and it has no dilation",
        ));
    }
    Ok(())
}

fn pad_image(b: &mut Builder, call: &Call) -> Built<Val> {
    channels_first(b, call, DType::Bool, |b, inputs| {
        let (mut x, axes, mode) = (inputs[0], b.rank(inputs[0]) - 2, call.attribute(b, "mode")?);
        let (pads, value) = (
            PAD.read(b, call, 2 * axes, Some(0))?,
            call.float_or(b, "value", 0.0)?.numbers()[0].to(b, b.dtype(x))?,
        );
        for axis in 0..axes {
            let (before, after) = (pads[axis], pads[axes + axis]);
            let widths = [b.int(before.max(0)), b.int(after.max(0))];
            x = pad_axis(
                b,
                call,
                x,
                axis + 2,
                (widths, [value; 2]),
                if mode.is_none() { "constant" } else { mode.text(b)? },
            )?;
            let (start, stop) = (
                (before < 0).then(|| b.int(before.saturating_neg())),
                (after < 0).then(|| b.int(after)),
            );
            x = b.index(x, &Item::on_axis(axis + 2, Item::Slice { start, stop, step: None }))?;
        }
        Ok(x)
    })
}
