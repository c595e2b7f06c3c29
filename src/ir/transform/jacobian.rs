//! Whole Jacobians: a batch of directions forward, or a batch of rows backward.

use super::batch::batch_directions;
use super::tangent::push_forward;
use super::{Primal, draws, without_prints};
use crate::ir::rule::Formulas;
use crate::ir::{
    Block, Builder, Built, Dim, Item, Op, Problem, ProblemKind, Rewrite, Substitution, Value,
};
use crate::kernels::BinaryOp;

/// So few directions cost less than running a function once more to learn its results' sizes.
const FEW_DIRECTIONS: i64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// Forward, unless the arguments have more elements than the results.
    BySizes,
    Forward,
    Reverse,
}

/// The derivatives of the values `of` of `body`, by its parameters, at `args`.
#[derive(Clone, Copy)]
pub(crate) struct Jacobians<'a> {
    pub body: &'a Block,
    pub args: &'a [Value],
    pub of: &'a [Value],
    pub formulas: Formulas,
}

impl Jacobians<'_> {
    /// Appends the body. Gives its results, then for each of `of` and each argument a tensor with
    /// the axes of the one and then of the other.
    pub fn build(self, b: &mut Builder, mode: Mode) -> Built<Vec<Value>> {
        let is_complex = self.args.iter().any(|&arg| b.dtype(arg).is_complex());
        let is_gradient = matches!(*self.of, [only] if b.is_single(only));
        match mode {
            _ if self.args.is_empty() || self.of.is_empty() => self.reverse(b),
            Mode::Forward if is_complex => {
                Err(Problem::mistyped("`jacfwd` needs real arguments").help("use `jacrev`"))
            }
            Mode::Forward => {
                let (direction, _) = self.direction(b)?;
                self.forward(b, &direction)
            }
            Mode::BySizes if !is_complex && !is_gradient => self.by_sizes(b),
            _ => self.reverse(b),
        }
    }

    fn by_sizes(self, b: &mut Builder) -> Built<Vec<Value>> {
        let direction = match self.direction(b) {
            Ok((direction, false)) => direction,
            Err(problem) if problem.kind == ProblemKind::Limit => return Err(problem),
            _ => return self.reverse(b),
        };
        let columns = total_count(b, self.args)?;
        let dims = || self.of.iter().flat_map(|&value| b.dims(value));
        if dims().all(|dim| b.visible_dim(dim) != Dim::Unknown) {
            let rows = total_count(b, self.of)?;
            return self.either(b, &direction, columns, rows);
        }
        if b.known_int(columns).is_some_and(|count| count <= FEW_DIRECTIONS) {
            return self.forward(b, &direction);
        }
        // Only a run tells the sizes, and a second one must be the same.
        if draws(self.body) {
            return self.reverse(b);
        }
        let (site, mut first) = (b.site, Substitution::default());
        let results = first.inline(b, self.body, self.args)?;
        b.site = site;
        let rows = total_count(b, &first.all(self.of))?;
        let again = Jacobians { body: &without_prints(self.body), ..self };
        let all = again.either(b, &without_prints(&direction), columns, rows)?;
        Ok([&results, &all[results.len()..]].concat())
    }

    fn either(
        self,
        b: &mut Builder,
        direction: &Block,
        columns: Value,
        rows: Value,
    ) -> Built<Vec<Value>> {
        let is_tall = b.binary(BinaryOp::Le, columns, rows)?;
        b.branch(is_tall, &mut |b, is_tall| {
            if is_tall { self.forward(b, direction) } else { self.reverse(b) }
        })
    }

    fn reverse(self, b: &mut Builder) -> Built<Vec<Value>> {
        let mut primal = Primal::begin(b, self.args, self.formulas)?;
        let (site, mut new) = (b.site, Substitution::default());
        let mut all = new.inline(b, self.body, primal.arguments())?;
        b.site = site;
        primal.prepare(b, &new.all(self.of), b.thrift())?;
        for result in new.all(self.of) {
            all.extend(primal.jacobians(b, result)?);
        }
        Ok(all)
    }

    /// A block from a tangent of each argument to the body's results and the tangents of `of`, and
    /// whether it is slow.
    fn direction(self, b: &mut Builder) -> Built<(Block, bool)> {
        let (mut scope, pushed) = b.scoped(|b| {
            let tangents = Vec::from_iter(self.args.iter().map(|&x| b.param(b.type_of(x).clone())));
            push_forward(b, self.body, (self.args, &tangents), self.of, self.formulas)
        })?;
        scope.block.results = [pushed.results, pushed.tangents].concat();
        Ok((scope.block, pushed.is_slow))
    }

    /// One batch has the directions of all arguments, so the function itself runs once.
    fn forward(self, b: &mut Builder, direction: &Block) -> Built<Vec<Value>> {
        let count = total_count(b, self.args)?;
        let (mut start, mut bases, mut spans) = (b.int(0), Vec::new(), Vec::new());
        for &arg in self.args {
            let own = b.element_count(arg)?;
            let stop = b.binary(BinaryOp::Add, start, own)?;
            bases.push(basis(b, arg, start, count)?);
            spans.push(if own == count { Item::ALL } else { Item::range(start, stop) });
            start = stop;
        }
        let shared = self.body.results.len();
        let mut all = batch_directions(b, direction, &bases, count, shared)?;
        for columns in all.split_off(shared) {
            for (&arg, &span) in self.args.iter().zip(&spans) {
                let shape = [&b.shape(columns)?[1..], &b.shape(arg)?].concat();
                let own = b.index(columns, &[span])?;
                let own = b.move_axis(own, 0, b.rank(own) - 1)?;
                let own = b.trusting(|b| b.reshape(own, &shape))?;
                all.push(b.cast(own, b.dtype(arg))?);
            }
        }
        Ok(all)
    }
}

/// `count` tensors like `x`. Those from `start` on have a one in each place in turn.
pub(super) fn basis(b: &mut Builder, x: Value, start: Value, count: Value) -> Built<Value> {
    let (shape, own) = (b.shape(x)?, b.element_count(x)?);
    let (rows, places) = (b.emit(Op::Iota, &[count])?, b.emit(Op::Iota, &[own])?);
    let (rows, places) = (b.expand(rows, 0b10)?, b.binary(BinaryOp::Add, places, start)?);
    let diagonal = b.binary(BinaryOp::Eq, rows, places)?;
    let identity = b.cast(diagonal, b.dtype(x))?;
    b.reshape(identity, &[&[count], &shape[..]].concat())
}

fn total_count(b: &mut Builder, values: &[Value]) -> Built<Value> {
    let counts = values.iter().map(|&value| b.element_count(value)).collect::<Built<Vec<_>>>()?;
    b.sum_of(&counts)
}
