//! Bounds on integers that are computed from trip counters, sizes and constants.

use crate::ir::{Builder, Dim, Item, Op, TensorType, Type, Value, stretches};

use crate::kernels::{BinaryOp, DType};

/// How many instructions back a bound is looked for.
const MAX_STEPS: usize = 5;

/// The lowest and the highest value.
type Range = [Dim; 2];

/// Notes that `trip` counts the trips of a loop that makes `most` at most.
pub(super) fn count_to(b: &mut Builder, trip: Value, most: Value) {
    b.limit_trips(trip, most);
    if let Some([_, most]) = range(b, most, MAX_STEPS) {
        b.last_trips.insert(trip, most.minus(&Dim::ONE));
    }
}

/// The result of a comparison, if the bounds decide it.
pub(super) fn compare(b: &Builder, op: BinaryOp, x: Value, y: Value) -> Option<bool> {
    let (x, y) = (range(b, x, MAX_STEPS)?, range(b, y, MAX_STEPS)?);
    let below = |x: &Range, y: &Range| match () {
        () if y[0].is_at_least(&x[1].plus(&Dim::ONE)) => Some(true),
        () if x[0].is_at_least(&y[1]) => Some(false),
        () => None,
    };
    let are_apart = || below(&x, &y) == Some(true) || below(&y, &x) == Some(true);
    match op {
        BinaryOp::Lt => below(&x, &y),
        BinaryOp::Gt => below(&y, &x),
        BinaryOp::Ge => below(&x, &y).map(|truth| !truth),
        BinaryOp::Le => below(&y, &x).map(|truth| !truth),
        _ => are_apart().then_some(op == BinaryOp::Ne),
    }
}

/// Whether `op` is a subscript that cannot fail, because its positions are in range.
pub(super) fn proves(b: &Builder, op: &Op, args: &[Value]) -> bool {
    let (items, value) = match op {
        Op::Index(items) => (Item::unite(items, &args[1..]), None),
        Op::Update { items, .. } => (Item::unite(items, &args[2..]), Some(args[1])),
        _ => return false,
    };
    let is_inside = |(item, size): (&Item, &Dim)| match *item {
        Item::At(at) => range(b, at, MAX_STEPS)
            .is_some_and(|[low, high]| low.is_natural() && size.is_at_least(&high.plus(&Dim::ONE))),
        _ => item.is_whole(),
    };
    let fits = |value| {
        b.selection(args[0], &items).is_ok_and(|selection| stretches(b.dims(value), &selection))
    };
    let on_axes = items.iter().filter(|item| **item != Item::NewAxis);
    on_axes.zip(b.dims(args[0])).all(is_inside) && value.is_none_or(fits)
}

fn range(b: &Builder, value: Value, steps: usize) -> Option<Range> {
    let Type::Tensor(TensorType { dtype: dtype @ (DType::Int32 | DType::Int64), dims }) =
        b.type_of(value)
    else {
        return None;
    };
    if !dims.is_empty() {
        return None;
    } else if let Some(n) = b.known_int(value) {
        return Some([Dim::Const(n), Dim::Const(n)]);
    } else if let Some(last) = b.last_trips.get(&value) {
        return Some([Dim::ZERO, last.clone()]).filter(|range| holds(*dtype, range));
    }
    computed(b, value, steps).filter(|range| holds(*dtype, range)).or_else(|| {
        let size = b.dim_of(value);
        size.is_made_of_sizes().then(|| [size.clone(), size])
    })
}

/// The bounds that `value` has if nothing wraps around.
fn computed(b: &Builder, value: Value, steps: usize) -> Option<Range> {
    let (expr, steps) = (b.expr(value)?, steps.checked_sub(1)?);
    let operand = |at: usize| range(b, expr.args[at], steps);
    let positive = |at: usize| b.known_int(expr.args[at]).filter(|&n| n > 0);
    match expr.op {
        Op::Cast(_) => operand(0),
        Op::Binary(BinaryOp::Add) => {
            let (x, y) = (operand(0)?, operand(1)?);
            Some([x[0].plus(&y[0]), x[1].plus(&y[1])])
        }
        Op::Binary(BinaryOp::Sub) => {
            let (x, y) = (operand(0)?, operand(1)?);
            Some([x[0].minus(&y[1]), x[1].minus(&y[0])])
        }
        Op::Binary(BinaryOp::Mul) => {
            let (factor, other) =
                positive(0).map(|n| (n, 1)).or_else(|| Some((positive(1)?, 0)))?;
            Some(operand(other)?.map(|bound| bound.times(&Dim::Const(factor))))
        }
        Op::Binary(BinaryOp::Mod) => Some([Dim::ZERO, Dim::Const(positive(1)? - 1)]),
        _ => None,
    }
}

/// Whether `dtype` has room for every integer in the range.
fn holds(dtype: DType, range: &Range) -> bool {
    range.iter().all(|bound| match (bound, dtype) {
        (Dim::Const(n), DType::Int32) => i32::try_from(*n).is_ok(),
        (Dim::Const(_), _) => true,
        (Dim::Sum(_) | Dim::Unknown, _) => dtype == DType::Int64 && bound.is_made_of_sizes(),
    })
}
