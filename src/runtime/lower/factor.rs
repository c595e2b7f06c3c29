//! Factorisations of small matrices, written out. They make the kernels' steps in the kernels' order,
//! so they fail when those do.

use super::Lowerer;
use crate::ir::{Instr, Op, Value};
use crate::kernels::{BinaryOp, Cause, UnaryOp};
use crate::loops::{Builder, Type, Value as Scalar};
use crate::runtime::callee::Action;

const MAX_SIDE: usize = 6;

type Rows = Vec<Vec<Scalar>>;

impl Lowerer<'_> {
    /// Tells whether the instruction was such a one.
    pub(super) fn factor(&mut self, instr: &Instr) -> bool {
        let shape = |&value: &Value| match self.g.tensor(value).exact_shape().as_deref() {
            Some(&[rows @ 1..=MAX_SIDE, columns @ 1..=MAX_SIDE]) => Some([rows, columns]),
            _ => None,
        };
        let is_factor = matches!(instr.op, Op::Solve | Op::Cholesky) && self.b.loop_depth() > 0;
        let shapes =
            is_factor.then(|| instr.args.iter().map(shape).collect::<Option<Vec<_>>>()).flatten();
        let Some(shapes) =
            shapes.filter(|shapes| shapes.iter().all(|shape| shape[0] == shapes[0][1]))
        else {
            return false;
        };
        let (mut matrices, last) = (Vec::new(), instr.args[instr.args.len() - 1]);
        for (&arg, [_, columns]) in instr.args.iter().zip(shapes) {
            let sizes = self.sizes(arg);
            let elements =
                Vec::from_iter(self.positions(&sizes).iter().map(|index| self.element(arg, index)));
            matrices.push(Vec::from_iter(elements.chunks(columns).map(<[_]>::to_vec)));
        }
        let elements = match &matrices[..] {
            [matrix, right] => self.solve(matrix.clone(), right),
            _ => self.cholesky(&matrices[0]),
        };
        let sizes = self.sizes(last);
        self.define_elements(instr.outs[0], &sizes, elements);
        true
    }

    /// Gaussian elimination with partial pivoting.
    fn solve(&mut self, mut rows: Rows, right: &Rows) -> Vec<Scalar> {
        let n = rows.len();
        rows.iter_mut().zip(right).for_each(|(row, right)| row.extend(right));
        for j in 0..n {
            raise_pivot(&mut self.b, &mut rows[j..], j);
            let is_regular = self.b.with(BinaryOp::Ne, rows[j][j], 0);
            self.require(is_regular, || Action::Fault(Cause::Singular));
            let (pivot, below) = rows[j..].split_first_mut().expect("a row");
            for row in below {
                let factor = self.b.binary(BinaryOp::Div, row[j], pivot[j]);
                subtract(&mut self.b, &mut row[j + 1..], factor, &pivot[j + 1..]);
            }
        }
        for i in (0..n).rev() {
            let (row, below) = rows[i..].split_first_mut().expect("a row");
            let (upper, x) = row.split_at_mut(n);
            for (&factor, solved) in upper[i + 1..].iter().zip(&*below).rev() {
                subtract(&mut self.b, x, factor, &solved[n..]);
            }
            divide(&mut self.b, x, upper[i]);
        }
        rows.iter().flat_map(|row| &row[n..]).copied().collect()
    }

    /// Works on the transposed factor, whose rows are the columns of the lower triangle.
    fn cholesky(&mut self, matrix: &Rows) -> Vec<Scalar> {
        let (n, zero) =
            (matrix.len(), self.b.number(Type::scalar(self.b.dtype(matrix[0][0])), 0.0));
        let mut upper: Rows = (0..n)
            .map(|j| (0..n).map(|i| if i < j { zero } else { matrix[i][j] }).collect())
            .collect();
        for j in 0..n {
            let (row, below) = upper[j..].split_first_mut().expect("a row");
            let is_positive = self.b.binary(BinaryOp::Gt, row[j], zero);
            self.require(is_positive, || Action::Fault(Cause::NotPositiveDefinite));
            let root = self.b.unary(UnaryOp::Sqrt, row[j]);
            row[j] = root;
            divide(&mut self.b, &mut row[j + 1..], root);
            for (i, other) in (j + 1..).zip(below) {
                subtract(&mut self.b, &mut other[i..], row[i], &row[i..]);
            }
        }
        (0..n * n).map(|at| upper[at % n][at / n]).collect()
    }
}

/// Swaps the first row with the one that is largest in `column`.
fn raise_pivot(b: &mut Builder, rows: &mut [Vec<Scalar>], column: usize) {
    let (top, below) = rows.split_first_mut().expect("a row");
    let (mut best, mut largest) = (b.int(-1), b.unary(UnaryOp::Abs, top[column]));
    for (at, row) in (0..).zip(&*below) {
        let (at, size) = (b.int(at), b.unary(UnaryOp::Abs, row[column]));
        let (is_larger, is_nan) =
            (b.binary(BinaryOp::Gt, size, largest), b.binary(BinaryOp::Ne, size, size));
        let wins = b.binary(BinaryOp::Or, is_larger, is_nan);
        (best, largest) = (b.select(wins, at, best), b.select(wins, size, largest));
    }
    for (at, row) in (0..).zip(below) {
        let is_best = b.with(BinaryOp::Eq, best, at);
        for (x, y) in top.iter_mut().zip(row).skip(column) {
            (*x, *y) = (b.select(is_best, *y, *x), b.select(is_best, *x, *y));
        }
    }
}

/// `row -= factor * other`
fn subtract(b: &mut Builder, row: &mut [Scalar], factor: Scalar, other: &[Scalar]) {
    for (x, &y) in row.iter_mut().zip(other) {
        let term = b.mul(factor, y);
        *x = b.sub(*x, term);
    }
}

fn divide(b: &mut Builder, row: &mut [Scalar], divisor: Scalar) {
    row.iter_mut().for_each(|x| *x = b.binary(BinaryOp::Div, *x, divisor));
}
