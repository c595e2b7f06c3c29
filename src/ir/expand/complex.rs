//! The primitives that compute, on complex tensors: each takes its operands apart, and puts its result together.

use super::functions::Pair;
use super::term::{Term, write};
use super::undefined;
use crate::ir::{Builder, Built, Item, Op, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp, UnaryOp};

impl Builder {
    /// The real and the imaginary part of a complex tensor.
    pub fn parts(&mut self, z: Value) -> Built<[Value; 2]> {
        Ok([self.emit(Op::Part(0), &[z])?, self.emit(Op::Part(1), &[z])?])
    }

    /// Two real tensors, broadcast to one shape.
    pub(in crate::ir) fn alike(&mut self, [x, y]: [Value; 2]) -> Built<[Value; 2]> {
        if self.dims(x) == self.dims(y) {
            return Ok([x, y]);
        }
        let both = self.binary(BinaryOp::Add, x, y)?;
        let shape = self.shape(both)?;
        self.trusting(|b| Ok([b.broadcast(x, &shape)?, b.broadcast(y, &shape)?]))
    }
}

/// A `Complex` whose operands have its shape, so that its parts are those.
pub(super) fn aligned(b: &mut Builder, args: &[Value]) -> Built<Option<Value>> {
    let parts = b.alike([args[0], args[1]])?;
    (parts != args).then(|| b.emit(Op::Complex, &parts)).transpose()
}

/// `abs(z) < limit` and the like, if the limit is a moderate constant. Squares that overflow or vanish are then
/// on the right side of it, and need no scaling.
pub(super) fn compared_magnitude(
    b: &mut Builder,
    op: BinaryOp,
    args: &[Value],
) -> Built<Option<Value>> {
    let is_moderate = || b.known_number(args[1]).is_some_and(|limit| (1e-9..1e9).contains(&limit));
    let Some(&[x, y]) = b.magnitudes.get(&args[0]).filter(|parts| {
        op.is_comparison()
            && b.constant(args[0]).is_none()
            && is_moderate()
            && parts.iter().all(|&part| b.is_visible(part))
    }) else {
        return Ok(None);
    };
    write(b, [x, y, args[1]], |[x, y, limit]| {
        let holds = (x * x + y * y).map(UnaryOp::Sqrt).with(op, limit);
        // An infinity outweighs a NaN.
        if matches!(op, BinaryOp::Gt | BinaryOp::Ge) {
            holds | x.is_infinite() | y.is_infinite()
        } else {
            holds
        }
    })
    .map(Some)
}

pub(super) fn cast(b: &mut Builder, x: Value, to: DType) -> Built<Value> {
    write(b, [x], |[x]| match (x.dtype().is_complex(), to) {
        (false, _) => {
            let real = x.cast(to.part());
            Pair(real, real.number(0.0)).whole()
        }
        (true, DType::Bool) => !Pair::of(x).is_zero(),
        (true, _) if to.is_complex() => Pair::of(x).map(|part| part.cast(to.part())).whole(),
        (true, _) => Pair::of(x).0.cast(to),
    })
}

pub(super) fn expand(b: &mut Builder, op: &Op, args: &[Value]) -> Built<Value> {
    let (z, dtype, mut is_defined) = (args[0], b.dtype(args[0]), true);
    let value = match *op {
        Op::Unary(op) => write(b, [z], |[z]| {
            let result = Pair::of(z).unary(op);
            is_defined = result.is_some();
            result.map_or(z, Pair::whole)
        })?,
        Op::Binary(op) => write(b, [z, args[1]], |[x, y]| {
            let result = Pair::of(x).binary(op, Pair::of(y));
            is_defined = result.is_some();
            result.unwrap_or(x)
        })?,
        Op::Reduce { op: ReduceOp::Sum, .. } | Op::Scan { op: ReduceOp::Sum, .. } | Op::SumTo => {
            let [x, y] =
                b.parts(z)?.map(|part| b.emit(op.clone(), &[&[part], &args[1..]].concat()));
            b.emit(Op::Complex, &[x?, y?])?
        }
        Op::Reduce { op: ReduceOp::Prod, axes, keep } => product(b, z, axes, keep)?,
        Op::Reduce { op, axes, keep } => write(b, [z], |[z]| {
            let Pair(x, y) = extreme(Pair::of(z), op, axes);
            let best = Pair(x, y.unless(x.is_nan(), x));
            best.map(|part| part.apply(Op::Reduce { op, axes, keep })).whole()
        })?,
        Op::ArgReduce { largest, axis, keep } => write(b, [z], |[z]| {
            let z = Pair::of(z);
            let best = extreme(z, if largest { ReduceOp::Max } else { ReduceOp::Min }, 1 << axis);
            let wins = z.is_nan() | z.0.eq(best.0) & z.1.eq(best.1);
            wins.apply(Op::ArgReduce { largest: true, axis, keep })
        })?,
        Op::Scan { axis, .. } => {
            let rows = b.move_axis(z, axis, 0)?;
            let products = multiply_rows(b, rows, true)?;
            b.move_axis(products, 0, axis)?
        }
        Op::MatMul | Op::Conv { .. } => write(b, [z, args[1]], |[x, y]| {
            let (x, y) = (Pair::of(x), Pair::of(y));
            let [xx, yy, xy, yx] = [(x.0, y.0), (x.1, y.1), (x.0, y.1), (x.1, y.0)]
                .map(|(x, y)| x.then(|b| b.emit(op.clone(), &[x.value, y.value])));
            Pair(xx - yy, xy + yx).whole()
        })?,
        Op::Solve => {
            let (matrix, parts) = (as_real_matrix(b, z)?, b.parts(args[1])?);
            let side = interleaved(b, parts, b.rank(args[1]) - 2)?;
            let solution = b.emit(Op::Solve, &[matrix, side])?;
            let shape = [
                &b.shape(solution)?[..b.rank(solution) - 2],
                &b.shape(args[1])?[b.rank(args[1]) - 2..],
            ]
            .concat();
            from_alternate_rows(b, solution, &shape)?
        }
        Op::Cholesky => {
            // Only the real part of the diagonal counts, though the other lies in the lower triangle here.
            let (size, [x, y]) = (b.size(z, b.rank(z) - 1)?, b.parts(z)?);
            let columns = b.emit(Op::Iota, &[size])?;
            let rows = b.expand(columns, 0b10)?;
            let hermitian = write(b, [x, y, rows, columns], |[x, y, rows, columns]| {
                Pair(x, y.unless(rows.eq(columns), 0.0)).whole()
            })?;
            let matrix = as_real_matrix(b, hermitian)?;
            let factor = b.emit(Op::Cholesky, &[matrix])?;
            let even = Item::Slice { start: None, stop: None, step: Some(b.int(2)) };
            let (columns, shape) =
                (b.index(factor, &Item::on_axis(b.rank(z) - 1, even))?, b.shape(z)?);
            from_alternate_rows(b, columns, &shape)?
        }
        _ => return Err(undefined(b, op, dtype)),
    };
    if is_defined { Ok(value) } else { Err(undefined(b, op, dtype)) }
}

/// The largest or the smallest over `axes`, which are kept. Its real part is NaN if any part is.
fn extreme<'w, 'b>(z: Pair<'w, 'b>, op: ReduceOp, axes: u32) -> Pair<'w, 'b> {
    let best = |part: Term<'w, 'b>| part.apply(Op::Reduce { op, axes, keep: true });
    let real = best(z.0.unless(z.1.is_nan(), z.1));
    let worst = if op == ReduceOp::Max { f64::NEG_INFINITY } else { f64::INFINITY };
    Pair(real, best(z.1.unless(!z.0.eq(real), worst)))
}

fn product(b: &mut Builder, z: Value, axes: u32, keep: bool) -> Built<Value> {
    let (reduced, others): (Vec<_>, Vec<_>) =
        (0..b.rank(z)).partition(|axis| axes >> axis & 1 == 1);
    let moved = b.transpose(z, reduced.iter().chain(&others).copied())?;
    let shape = b.shape(moved)?;
    let (merged, kept) = shape.split_at(reduced.len());
    let count = b.product(merged)?;
    let rows = b.reshape(moved, &[&[count], kept].concat())?;
    let product = multiply_rows(b, rows, false)?;
    b.expand(product, if keep { axes.into() } else { 0 })
}

/// The product along the first axis, or with `is_running` each on the way.
fn multiply_rows(b: &mut Builder, rows: Value, is_running: bool) -> Built<Value> {
    let (shape, one) = (b.shape(rows)?, b.number(b.dtype(rows), 1.0));
    let mut first = vec![b.broadcast(one, &shape[1..])?];
    first.extend(is_running.then_some(rows));
    let last = b.trusting(|b| {
        b.repeat(shape[0], &first, &mut |b, trip, carried| {
            let (at, is_first) = ([Item::At(trip)], b.with_number(BinaryOp::Eq, trip, 0)?);
            let row = b.index(rows, &at)?;
            // One times an infinity would have a NaN for a part.
            let product = b.binary(BinaryOp::Mul, carried[0], row)?;
            let mut next = vec![b.select(is_first, row, product)?];
            if is_running {
                next.push(b.update(carried[1], &at, next[0], false)?);
            }
            Ok(next)
        })
    })?;
    b.trusting(|b| b.reshape(last[usize::from(is_running)], &shape[usize::from(!is_running)..]))
}

/// The positions of two tensors on `axis`, in turn.
fn interleaved(b: &mut Builder, pair: [Value; 2], axis: usize) -> Built<Value> {
    let mut shape = b.shape(pair[0])?;
    shape[axis] = b.with_number(BinaryOp::Mul, shape[axis], 2)?;
    let stacked = b.emit(Op::Join { axis: axis + 1, stack: true }, &pair)?;
    b.reshape(stacked, &shape)
}

/// Each `x + iy` as the block `[[x, -y], [y, x]]`. Such matrices multiply as the complex ones do.
fn as_real_matrix(b: &mut Builder, z: Value) -> Built<Value> {
    let ([x, y], last) = (b.parts(z)?, b.rank(z) - 1);
    let negated = write(b, [y], |[y]| -y)?;
    let rows = [interleaved(b, [x, negated], last)?, interleaved(b, [y, x], last)?];
    interleaved(b, rows, last - 1)
}

/// The matrices of `shape` whose real parts are the even rows of `x`, and whose imaginary parts the odd ones.
fn from_alternate_rows(b: &mut Builder, x: Value, shape: &[Value]) -> Built<Value> {
    let (last, mut paired) = (shape.len() - 1, shape.to_vec());
    paired.insert(last, b.int(2));
    let pairs = b.reshape(x, &paired)?;
    let [x, y] = [0, 1].map(|which| {
        let item = Item::At(b.int(which));
        b.index(pairs, &Item::on_axis(last, item))
    });
    b.emit(Op::Complex, &[x?, y?])
}
