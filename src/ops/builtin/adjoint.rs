//! Built-ins that let source say whatever a net or a graph can: above all, what derivatives are made of.

use std::rc::Rc;
use std::sync::Arc;

use super::builtin;
use crate::ir::{Builder, Built, Dim, ListOp, Op, Problem, TensorType, Value};
use crate::ir::{ConvInputGradient, ConvWeightGradient, Pool, PoolGather, PoolScatter};
use crate::kernels::{BinaryOp, DType, Dims, Padding, PoolKind, Window};
use crate::ops::Rule::{Structural, Typed};
use crate::ops::caffe2::check_pool;
use crate::ops::value::{Rows, Val};
use crate::ops::{Arg, Call, OpDef};

/// The lowering carries this one out.
pub(crate) const CAFFE2_JOINS: &str = "caffe2_joins";

const POOL: &str = "x, dy, kernels, strides=1, dilations=1, pads=0, legacy_pad=0";

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin(CAFFE2_JOINS, "", "From here on in this function, a variable keeps its own dtype and rank where the paths of an `if` or a `while` meet, as in Caffe2.", Structural(|_, _| Ok(Val::None))),
    builtin("unassigned", "", "No value, for a variable on a path that never reads it.", Structural(|_, _| Ok(Val::Unset))),
    builtin("sum_to", "x, shape", "Undoes a broadcast: sums each axis whose size in `shape` is 1.", Typed(sum_to)),
    builtin("empty_list", "shape, dtype=float32", "A list with no items yet, of this type. A size that varies is `None`.", Typed(empty_list)),
    builtin("join_list", "items, empty, axis, stack", "`stack` or `concatenate` of a list, or `empty` if it has no items.", Typed(join_list)),
    builtin("item_sizes", "items, axis", "The size of each item of a list on one axis, as an int64 vector.", Typed(item_sizes)),
    builtin("insert_item", "items, at, item", "A list with `item` inserted, or as it is unless `0 <= at <= len(items)`.", Typed(|b, c| at_position(b, c, ListOp::Insert))),
    builtin("remove_item", "items, at", "A list without one item, or as it is unless `0 <= at < len(items)`.", Typed(|b, c| at_position(b, c, ListOp::Remove))),
    builtin("sparse_item", "items, at, zeros", "An item of a list's gradient, or `zeros` if it has none there.", Typed(|b, c| at_position(b, c, ListOp::Peek))),
    builtin("sparse_clear", "items, at", "A list's gradient without the item at one position.", Typed(|b, c| at_position(b, c, ListOp::Clear))),
    builtin("sparse_add_at", "items, at, item", "A list's gradient with `item` added at one position.", Typed(|b, c| at_position(b, c, ListOp::AddAt))),
    builtin("sparse_add", "a, b", "The sum of two gradients of a list.", Typed(sparse_add)),
    builtin("conv_input_gradient", "dy, w, shape, kernels, strides=1, dilations=1, pads=0, legacy_pad=0, group=1", "The gradient of `Conv` by its input, which has `shape`.", Typed(conv_input_gradient)),
    builtin("conv_weight_gradient", "x, dy, kernels, strides=1, dilations=1, pads=0, legacy_pad=0, group=1", "The gradient of `Conv` by its weights.", Typed(conv_weight_gradient)),
    builtin("max_pool_gradient", POOL, "The gradient of `MaxPool` at `x`.", Typed(|b, c| pool_gradient(b, c, PoolKind::Max))),
    builtin("average_pool_gradient", POOL, "The gradient of `AveragePool` at `x`.", Typed(|b, c| pool_gradient(b, c, PoolKind::Average))),
    builtin("max_pool_gather", "x, v, kernels, strides=1, dilations=1, pads=0, legacy_pad=0", "For each window, `v` where `x` is largest.", Typed(max_pool_gather)),
];

fn sum_to(b: &mut Builder, call: &Call) -> Built<Val> {
    let (x, shape) = (call.tensor(b, 0)?, call.arg(1).shape(b)?);
    if shape.len() != b.rank(x) || b.dtype(x) == DType::Bool {
        return Err(call.arg(0).expected(b, "numbers with an axis for each size"));
    }
    for (axis, &size) in shape.iter().enumerate() {
        let old = b.size(x, axis)?;
        let (is_same, is_one) =
            (b.binary(BinaryOp::Eq, size, old)?, b.with_number(BinaryOp::Eq, size, 1)?);
        let fits = if b.known_int(is_same) == Some(1) {
            is_same
        } else {
            b.binary(BinaryOp::Or, is_same, is_one)?
        };
        b.check_shape(fits, "cannot sum an axis of size {} to size {}", &[old, size])?;
    }
    Ok(b.emit(Op::SumTo, &[&[x], &shape[..]].concat())?.into())
}

fn rows(list: Value) -> Val {
    Val::Rows(Rc::new(list.into()))
}

fn empty_list(b: &mut Builder, call: &Call) -> Built<Val> {
    let [shape, dtype] = call.args();
    let mut dims = Vec::new();
    for size in shape.each(b)? {
        dims.push(if size.is_none() {
            Dim::Unknown
        } else {
            size.count(b).map(|size| b.dim_of(size))?
        });
    }
    let element = TensorType::new(dtype.dtype(b)?.unwrap_or(DType::Float32), dims);
    b.empty_list(&element).map(rows)
}

/// A list of tensors. With `like`, it may be `[]`.
fn list(b: &mut Builder, arg: &Arg, like: Option<Value>) -> Built<Value> {
    let refuse = |b: &Builder| arg.expected(b, "a list of tensors, all of one dtype and rank");
    let list = match &arg.val {
        Val::List(items) if items.iter().all(|item| matches!(item, Val::Num(_))) => {
            let settled = arg.val.settled(b)?;
            Rows::of(b, &settled, like.map(Val::from).as_ref())?.lists[0]
        }
        Val::Rows(item) if matches!(**item, Val::Num(_)) => arg.val.settled(b)?.values()[0],
        _ => return Err(refuse(b)),
    };
    let differs =
        like.is_some_and(|like| (b.dtype(like), b.rank(like)) != (b.dtype(list), b.rank(list)));
    if differs { Err(refuse(b)) } else { Ok(list) }
}

fn join_list(b: &mut Builder, call: &Call) -> Built<Val> {
    let [items, empty, axis, stack] = call.args();
    let (tensor, stack) = (empty.tensor(b)?, stack.flag(b)?);
    if items.val.items().is_some_and(<[_]>::is_empty) {
        return Ok(tensor.into());
    }
    let items = list(b, &items, None)?;
    if (b.dtype(tensor), b.rank(tensor)) != (b.dtype(items), b.rank(items) + usize::from(stack)) {
        return Err(empty.expected(b, "of the dtype and rank of the joined items"));
    }
    let axis = axis.axis(b, b.rank(tensor))?;
    let others = |dims: &[Dim], skips: bool| -> Vec<Dim> {
        let kept = dims.iter().enumerate().filter(|(at, _)| !skips || *at != axis);
        kept.map(|(_, dim)| dim.clone()).collect()
    };
    let mut pairs = others(b.dims(items), !stack).into_iter().zip(others(b.dims(tensor), true));
    if pairs.all(|(item, empty)| item == Dim::Unknown || item == empty) {
        return Ok(b.list(ListOp::Join { axis, stack }, &[items, tensor])?.into());
    }
    // The primitive gives the sizes of the items, which `empty` may not have.
    let count = b.list(ListOp::Len, &[items])?;
    let is_empty = b.with_number(BinaryOp::Eq, count, 0)?;
    let joined = b.branch(is_empty, &mut |b, is_empty| {
        Ok(vec![if is_empty { tensor } else { b.join_list(items, axis, stack)? }])
    })?;
    Ok(joined[0].into())
}

fn item_sizes(b: &mut Builder, call: &Call) -> Built<Val> {
    let items = list(b, &call.arg(0), None)?;
    let axis = call.arg(1).axis(b, b.rank(items))?;
    Ok(b.list(ListOp::Sizes(axis), &[items])?.into())
}

fn at_position(b: &mut Builder, call: &Call, op: ListOp) -> Built<Val> {
    let item =
        (!matches!(op, ListOp::Clear | ListOp::Remove)).then(|| call.tensor(b, 2)).transpose()?;
    let (items, at) = (list(b, &call.arg(0), item)?, call.arg(1).count(b)?);
    let result = b.list(op, &[&[items, at], item.as_slice()].concat())?;
    Ok(if b.is_list(result) { rows(result) } else { result.into() })
}

fn sparse_add(b: &mut Builder, call: &Call) -> Built<Val> {
    let [left, right] = [list(b, &call.arg(0), None)?, list(b, &call.arg(1), None)?];
    if (b.dtype(left), b.rank(left)) != (b.dtype(right), b.rank(right)) {
        return Err(Problem::mistyped("the two lists must have items of one dtype and rank"));
    }
    b.list(ListOp::Add, &[left, right]).map(rows)
}

/// The first two arguments, and the window whose description starts at argument `first`.
fn images(b: &mut Builder, call: &Call, first: usize) -> Built<([Value; 2], Arc<Window>)> {
    let [x, y] = [call.tensor(b, 0)?, call.tensor(b, 1)?];
    if !(3..=5).contains(&b.rank(x))
        || !b.dtype(x).is_float()
        || (b.dtype(x), b.rank(x)) != (b.dtype(y), b.rank(y))
    {
        return Err(Problem::mistyped(
            "the two tensors must have one float dtype, and both have 3, 4 or 5 axes",
        ));
    }
    let axes = b.rank(x) - 2;
    let mut sizes = |at: usize, count: usize, least: usize| {
        let arg = call.arg(first + at);
        let given = arg.each(b)?.iter().map(|size| size.natural(b)).collect::<Built<Dims>>()?;
        match given[..] {
            _ if given.iter().any(|size| !(least..1 << 24).contains(size)) => {
                Err(arg.expected(b, &format!("at least {least}, and less than 2 ** 24")))
            }
            [only] => Ok(Dims::from_elem(only, count)),
            _ if given.len() == count => Ok(given),
            _ => Err(arg.expected(b, &format!("one size or {count}"))),
        }
    };
    let (kernel, strides, dilations, pads) =
        (sizes(0, axes, 1)?, sizes(1, axes, 1)?, sizes(2, axes, 1)?, sizes(3, 2 * axes, 0)?);
    let padding = match call.arg(first + 4).int(b)? {
        0 => Padding::Explicit,
        2 => Padding::Same,
        3 => Padding::CaffePooling,
        _ => return Err(call.arg(first + 4).expected(b, "0, 2 or 3")),
    };
    Ok(([x, y], Arc::new(Window { kernel, strides, dilations, pads, padding })))
}

fn groups(b: &mut Builder, arg: Arg) -> Built<usize> {
    let groups = arg.natural(b)?;
    if groups == 0 { Err(arg.expected(b, "at least 1")) } else { Ok(groups) }
}

/// Checks that `given` has the shape of what `op` makes of `args`.
fn check_result(b: &mut Builder, op: Op, args: &[Value], given: Value) -> Built<()> {
    let made = b.emit(op, args)?;
    (0..b.rank(made)).try_for_each(|axis| {
        b.check_sizes((given, axis), (made, axis), "an axis has size {}, but needs size {}")
    })
}

fn conv_input_gradient(b: &mut Builder, call: &Call) -> Built<Val> {
    let (([dy, w], window), shape) = (images(b, call, 3)?, call.arg(2).shape(b)?);
    if shape.len() != b.rank(dy) {
        return Err(call.arg(2).expected(b, "a size for each axis"));
    }
    let (groups, x) = (groups(b, call.arg(8))?, b.zeros(b.dtype(dy), &shape)?);
    check_result(b, Op::Conv { window: window.clone(), groups }, &[x, w], dy)?;
    Ok(b.emit(Op::opaque(ConvInputGradient { window, groups }), &[&[dy, w], &shape[..]].concat())?
        .into())
}

fn conv_weight_gradient(b: &mut Builder, call: &Call) -> Built<Val> {
    let (([x, dy], window), groups) = (images(b, call, 2)?, groups(b, call.arg(7))?);
    let (channels, filters) = (b.dims(x)[1].floor_div(groups as i64), b.dims(dy)[1].clone());
    let dims: Vec<_> = [filters, channels]
        .into_iter()
        .chain(window.kernel.iter().map(|&size| size.into()))
        .collect();
    let w = b.shape_or(&dims, 0).and_then(|shape| b.zeros(b.dtype(x), &shape))?;
    check_result(b, Op::Conv { window: window.clone(), groups }, &[x, w], dy)?;
    Ok(b.emit(Op::opaque(ConvWeightGradient { window, groups }), &[x, dy])?.into())
}

fn pool_gradient(b: &mut Builder, call: &Call, kind: PoolKind) -> Built<Val> {
    let ([x, dy], window) = pooled(b, call)?;
    check_result(b, Op::opaque(Pool { kind, window: window.clone() }), &[x], dy)?;
    Ok(b.emit(Op::opaque(PoolScatter { kind, window }), &[x, dy])?.into())
}

fn max_pool_gather(b: &mut Builder, call: &Call) -> Built<Val> {
    let ([x, v], window) = pooled(b, call)?;
    check_result(b, Op::Cast(b.dtype(x)), &[x], v)?;
    Ok(b.emit(Op::opaque(PoolGather(window)), &[x, v])?.into())
}

fn pooled(b: &mut Builder, call: &Call) -> Built<([Value; 2], Arc<Window>)> {
    let (tensors, window) = images(b, call, 2)?;
    check_pool(&window)?;
    Ok((tensors, window))
}
