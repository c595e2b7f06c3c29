//! Linear systems and Cholesky factors, for which ONNX has no operators: a loop with a trip for each column.

use super::graph::{Trip, Wire};
use super::reduce::arg_reduce;
use crate::kernels::Cause;

/// Gauss-Jordan elimination with partial pivoting. It works on the transposes, so that rows lie along the last axis.
pub(crate) fn solve<'g>(a: Wire<'g>, b: Wire<'g>) -> Wire<'g> {
    let (g, last, n) = (a.g, a.rank() - 1, a.size(a.rank() - 1));
    let flipped = |x: Wire<'g>| x.move_axes(x.rank() - 1..x.rank(), x.rank() - 2);
    g.check(
        a.size(last - 1).eq(n) & b.size(b.rank() - 2).eq(n),
        "the matrix is not square, or its right-hand side does not fit",
    );
    let batch = g.vector(&[&a.sizes()[..last - 1], &[g.int(1); 2]].concat());
    let b = b.with("Expand", &[batch], &[], a.rank().max(b.rank()));
    let (rows, always) = (n.iota(), g.bool(true));
    let (ends, _) = g.repeat([n, always], &[flipped(a), flipped(b)], |k, carried| {
        let column = carried[0].slice(last - 1, k, k + 1);
        let best = arg_reduce(true, column.map("Abs").unless(rows.lt(k), -1), last, true);
        let order = rows.unless(rows.eq(k), best).unless(rows.eq(best), k);
        let column = column.gather_elements(order);
        let pivot = column.slice(last, k, k + 1);
        g.check(!pivot.eq(0).anywhere(), &Cause::Singular.to_string());
        let eliminated = |x: &Wire<'g>| {
            let x = x.gather_elements(order.expand(&x.sizes()));
            let row = x.slice(x.rank() - 1, k, k + 1);
            (x - column / pivot * row).unless(rows.eq(k), row / pivot)
        };
        Trip { goes_on: always, carried: carried.iter().map(eliminated).collect(), scanned: vec![] }
    });
    flipped(ends[1])
}

pub(crate) fn cholesky(a: Wire) -> Wire {
    let (g, last, n) = (a.g, a.rank() - 1, a.size(a.rank() - 1));
    g.check(a.size(last - 1).eq(n), "the matrix is not square");
    let (columns, always) = (n.iota(), g.bool(true));
    let (ends, _) = g.repeat([n, always], &[a], |k, carried| {
        let column = carried[0].slice(last, k, k + 1);
        let square = column.slice(last - 1, k, k + 1);
        g.check(!(!square.gt(0)).anywhere(), &Cause::NotPositiveDefinite.to_string());
        let column = (column / square.map("Sqrt")).unless(columns.unsqueeze(&[1]).lt(k), 0);
        let rest = carried[0] - column * column.move_axes(last..last + 1, last - 1);
        Trip { goes_on: always, carried: vec![rest.unless(columns.eq(k), column)], scanned: vec![] }
    });
    ends[0]
}
