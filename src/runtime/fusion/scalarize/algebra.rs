//! Linear algebra on rows of single values. Each function gives its result's elements, row by row.
//!
//! The factorisations make the kernels' steps in the kernels' order, so they fail when those do.

use crate::ir::{Builder, Built, Op, Shared, Text, Value};
use crate::kernels::{BinaryOp, Cause, UnaryOp};

pub(super) fn product(
    b: &mut Builder,
    left: &[Vec<Value>],
    right: &[Vec<Value>],
) -> Built<Vec<Value>> {
    let mut elements = Vec::new();
    for row in left {
        for column in 0..right[0].len() {
            // Starting from zero, as the kernels do, settles the sign of a zero result.
            let mut sum = b.number(b.dtype(row[0]), 0.0);
            for (&x, other) in row.iter().zip(right) {
                let term = b.binary(BinaryOp::Mul, x, other[column])?;
                sum = b.binary(BinaryOp::Add, sum, term)?;
            }
            elements.push(sum);
        }
    }
    Ok(elements)
}

/// Gaussian elimination with partial pivoting.
pub(super) fn solve(
    b: &mut Builder,
    mut rows: Vec<Vec<Value>>,
    right: &[Vec<Value>],
) -> Built<Vec<Value>> {
    let n = rows.len();
    rows.iter_mut().zip(right).for_each(|(row, right)| row.extend(right));
    for j in 0..n {
        raise_pivot(b, &mut rows[j..], j)?;
        let is_regular = b.with_number(BinaryOp::Ne, rows[j][j], 0)?;
        check(b, is_regular, Cause::Singular)?;
        let (pivot, below) = rows[j..].split_first_mut().expect("a row");
        for row in below {
            let factor = b.binary(BinaryOp::Div, row[j], pivot[j])?;
            subtract(b, &mut row[j + 1..], factor, &pivot[j + 1..])?;
        }
    }
    for i in (0..n).rev() {
        let (row, below) = rows[i..].split_first_mut().expect("a row");
        let (upper, x) = row.split_at_mut(n);
        for (&factor, solved) in upper[i + 1..].iter().zip(&*below).rev() {
            subtract(b, x, factor, &solved[n..])?;
        }
        divide(b, x, upper[i])?;
    }
    Ok(rows.iter().flat_map(|row| &row[n..]).copied().collect())
}

/// Swaps the first row with the one that is largest in `column`.
fn raise_pivot(b: &mut Builder, rows: &mut [Vec<Value>], column: usize) -> Built<()> {
    let (top, below) = rows.split_first_mut().expect("a row");
    let (mut best, mut largest) = (b.int(-1), b.unary(UnaryOp::Abs, top[column])?);
    for (at, row) in (0..).zip(&*below) {
        let (at, size) = (b.int(at), b.unary(UnaryOp::Abs, row[column])?);
        let (is_larger, is_nan) =
            (b.binary(BinaryOp::Gt, size, largest)?, b.binary(BinaryOp::Ne, size, size)?);
        let wins = b.binary(BinaryOp::Or, is_larger, is_nan)?;
        (best, largest) = (b.select(wins, at, best)?, b.select(wins, size, largest)?);
    }
    for (at, row) in (0..).zip(below) {
        let is_best = b.with_number(BinaryOp::Eq, best, at)?;
        for (x, y) in top.iter_mut().zip(row).skip(column) {
            (*x, *y) = (b.select(is_best, *y, *x)?, b.select(is_best, *x, *y)?);
        }
    }
    Ok(())
}

/// Works on the transposed factor, whose rows are the columns of the lower triangle.
pub(super) fn cholesky(b: &mut Builder, matrix: Vec<Vec<Value>>) -> Built<Vec<Value>> {
    let (n, zero) = (matrix.len(), b.number(b.dtype(matrix[0][0]), 0.0));
    let column = |j: usize| (0..n).map(|i| if i < j { zero } else { matrix[i][j] }).collect();
    let mut upper: Vec<Vec<_>> = (0..n).map(column).collect();
    for j in 0..n {
        let (row, below) = upper[j..].split_first_mut().expect("a row");
        let is_positive = b.binary(BinaryOp::Gt, row[j], zero)?;
        check(b, is_positive, Cause::NotPositiveDefinite)?;
        let root = b.unary(UnaryOp::Sqrt, row[j])?;
        row[j] = root;
        divide(b, &mut row[j + 1..], root)?;
        for (i, other) in (j + 1..).zip(below) {
            subtract(b, &mut other[i..], row[i], &row[i..])?;
        }
    }
    Ok((0..n * n).map(|at| upper[at % n][at / n]).collect())
}

/// `row -= factor * other`
fn subtract(b: &mut Builder, row: &mut [Value], factor: Value, other: &[Value]) -> Built<()> {
    for (x, &y) in row.iter_mut().zip(other) {
        let term = b.binary(BinaryOp::Mul, factor, y)?;
        *x = b.binary(BinaryOp::Sub, *x, term)?;
    }
    Ok(())
}

fn divide(b: &mut Builder, row: &mut [Value], divisor: Value) -> Built<()> {
    row.iter_mut()
        .try_for_each(|x| b.binary(BinaryOp::Div, *x, divisor).map(|quotient| *x = quotient))
}

/// Unlike the builder's check, this waits for the run even if it is sure to fail.
fn check(b: &mut Builder, condition: Value, cause: Cause) -> Built<()> {
    b.emit_all(Op::Check(Shared::new(Text::literal(&cause.to_string()))), &[condition]).map(drop)
}
