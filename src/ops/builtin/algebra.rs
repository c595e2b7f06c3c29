//! Built-ins of linear algebra.

use super::{arithmetic, builtin, einsum};
use crate::ir::{Builder, Built, Item, Op, Problem, Value};
use crate::kernels::{BinaryOp, Cause, DType};
use crate::ops::Rule::{Prelude, Typed};
use crate::ops::value::{Num, NumType, Val, promote, unify};
use crate::ops::{Call, OpDef};

#[rustfmt::skip]
pub(super) const TABLE: &[OpDef] = &[
    builtin("matmul", "a, b", "`a @ b`: the product of the last two axes, with the others broadcast.", Typed(|b, c| on_pair(b, c, matmul))),
    builtin("dot", "a, b", "Sums over the last axis of `a` and the last but one of `b`.", Typed(dot)),
    builtin("outer", "a, b", "The product of each element of `a` with each of `b`, as a matrix.", Prelude),
    builtin("einsum", "equation, *operands, **sizes", "A sum of products in Einstein's notation. An operand may be a function of a shape.", Typed(einsum::einsum)),
    builtin("solve", "a, b", "The `x` with `a @ x == b`. A singular matrix is an error.", Typed(solve)),
    builtin("cholesky", "a", "The lower triangular `l` with `l @ l.T == a`, for a positive definite `a`.", Typed(cholesky)),
];

/// `rule` of the two operands, in their common type.
fn on_pair(
    b: &mut Builder,
    call: &Call,
    rule: fn(&mut Builder, Value, Value) -> Built<Value>,
) -> Built<Val> {
    let numbers = call.numbers(b)?;
    let (pair, strength) = unify(b, &numbers)?;
    Ok(Num { value: rule(b, pair[0], pair[1])?, strength }.into_val(b))
}

/// NumPy's product, where a vector counts as a row on the left and as a column on the right.
pub(in crate::ops) fn matmul(b: &mut Builder, x: Value, y: Value) -> Built<Value> {
    let (x_rank, y_rank) = (b.rank(x), b.rank(y));
    if x_rank == 0 || y_rank == 0 {
        return Err(Problem::mistyped("a matrix product needs at least one axis on each side")
            .help("use `*` to scale by a number"));
    }
    let (inner, outer) = (x_rank - 1, y_rank.saturating_sub(2));
    if b.differ(&b.dims(x)[inner], &b.dims(y)[outer]) {
        let cause = Cause::Product(b.show(b.dims(x)), b.show(b.dims(y)));
        return Err(Problem::misshapen(cause).clash((x, inner), (y, outer)));
    }
    if b.dtype(x) == DType::Bool {
        let (x, y) = (b.cast(x, DType::Int32)?, b.cast(y, DType::Int32)?);
        let counts = matmul(b, x, y)?;
        return b.cast(counts, DType::Bool);
    }
    let left = b.with_rank(x, 2)?;
    let right = if y_rank == 1 { b.expand(y, 0b10)? } else { y };
    let product = b.emit(Op::MatMul, &[left, right])?;
    let first = b.int(0);
    let side = |rank| if rank == 1 { Item::At(first) } else { Item::ALL };
    let mut items = Item::on_axis(b.rank(product) - 2, side(x_rank));
    items.push(side(y_rank));
    b.index(product, &items)
}

fn dot(b: &mut Builder, call: &Call) -> Built<Val> {
    if call.numbers(b)?.iter().any(|number| b.rank(number.value) == 0) {
        let as_tensor = |at| Built::Ok(call.arg(at).with(&call.arg(at).number(b)?.into()));
        let [left, right] = [0, 1].map(as_tensor);
        return arithmetic(b, BinaryOp::Mul, [left?, right?]);
    }
    on_pair(b, call, contract)
}

fn contract(b: &mut Builder, x: Value, y: Value) -> Built<Value> {
    let rank = b.rank(y);
    if rank <= 2 {
        return matmul(b, x, y);
    }
    let columns = b.move_axis(y, rank - 2, 0)?;
    let (x_shape, y_shape) = (b.shape(x)?, b.shape(columns)?);
    let width = b.product(&y_shape[1..])?;
    let columns = b.reshape(columns, &[y_shape[0], width])?;
    let product = matmul(b, x, columns)?;
    b.reshape(product, &[&x_shape[..x_shape.len() - 1], &y_shape[1..]].concat())
}

fn solve(b: &mut Builder, call: &Call) -> Built<Val> {
    let pair = [call.arg(0).ranked(b, 2)?, call.arg(1).ranked(b, 1)?];
    let NumType { dtype, strength } = promote(b, &pair).promote(NumType::FLOAT);
    let (matrix, side) = (pair[0].to(b, dtype)?, pair[1].to(b, dtype)?);
    if b.rank(side) > 1 {
        return Ok(Num { value: b.emit(Op::Solve, &[matrix, side])?, strength }.into());
    }
    let (column, first) = (b.expand(side, 0b10)?, b.int(0));
    let solution = b.emit(Op::Solve, &[matrix, column])?;
    let value = b.index(solution, &Item::on_axis(b.rank(solution) - 1, Item::At(first)))?;
    Ok(Num { value, strength }.into())
}

fn cholesky(b: &mut Builder, call: &Call) -> Built<Val> {
    let matrix = call.arg(0).ranked(b, 2)?.real(b)?;
    b.emit(Op::Cholesky, &[matrix.value]).map(|factor| matrix.with(b, factor))
}
