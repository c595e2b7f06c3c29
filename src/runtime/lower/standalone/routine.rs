//! Products, factorisations, sorts and draws, as loops around functions of the C library.

use crate::ir::{Draw, Instr, Op};
use crate::kernels::{BinaryOp, Cause, DType};
use crate::loops::{Effect, Value as Scalar};
use crate::ops::{ArgSort, SearchSorted, Sort, TopK};
use crate::runtime::callee::{Action, Routine};
use crate::runtime::lower::Lowerer;
use crate::runtime::lower::view::{Sizes, View, product};

/// The words that sorting takes for each element: a key and a position, twice.
const SORTING_WORDS: i64 = 4;

fn routine(name: &'static str, dtype: DType) -> Routine {
    Routine { name, dtype, pointers: Box::default(), draws: false, failure: None }
}

impl<'g> Lowerer<'g> {
    /// The result, if the library can make it.
    pub(super) fn by_routine(&mut self, instr: &'g Instr) -> Option<View> {
        Some(match &instr.op {
            Op::MatMul | Op::Product(..) | Op::Solve => self.of_two_matrices(instr),
            Op::Cholesky => self.cholesky_factors(instr),
            &Op::Random(draw) => self.draw(instr, draw),
            Op::Opaque(it) if it.downcast::<Sort>().is_some() => self.sort(instr, true),
            Op::Opaque(it) if it.downcast::<ArgSort>().is_some() => self.sort(instr, false),
            Op::Opaque(it) if it.downcast::<TopK>().is_some() => self.sort(instr, false),
            Op::Opaque(it) => self.search(instr, it.downcast::<SearchSorted>()?.right),
            _ => return None,
        })
    }

    /// Calls a routine on the parts of some views that start at positions on their first axes.
    /// It changes the first `written` of them.
    fn call_routine(
        &mut self,
        routine: Routine,
        parts: &[(&View, &[Scalar])],
        written: u8,
        integers: &[Scalar],
    ) {
        let mut words = Vec::from_iter(parts.iter().map(|part| part.0.pointer));
        for &(view, outer) in parts {
            let steps = view.subscripts.iter().flat_map(|subscript| &subscript.steps);
            let mut index = Sizes::from_slice(outer);
            index.resize(steps.map(|step| step.0 + 1).fold(outer.len(), usize::max), self.b.int(0));
            let address = view.address(&mut self.b, &index, false);
            words.push(self.b.flat_offset(&address));
        }
        words.extend(integers);
        let routine =
            Routine { pointers: parts.iter().map(|part| part.0.dtype).collect(), ..routine };
        self.call(Action::Routine(routine.into()), Effect::Writes, written, &words, &[]);
    }

    /// A product or a solution, whose operands have the same shapes.
    fn of_two_matrices(&mut self, instr: &'g Instr) -> View {
        let node = self.declare(instr);
        let (batch, &[rows, columns, depth]) = node.domain.split_last_chunk().expect("matrices");
        let [a, b] =
            [0, 1].map(|at| self.view(instr.args[at]).through(&mut self.b, &node.inputs[at].1));
        let [of_a, of_b] = [&a, &b].map(|view| view.layout(&mut self.b, node.domain.len()).1);
        let (of_a, of_b) = (&of_a[batch.len()..], &of_b[batch.len()..]);
        let integers = [rows, depth, columns, of_a[0], of_a[2], of_b[2], of_b[1]];
        if instr.op != Op::Solve {
            let result = self.room_for_result(instr);
            self.for_each(batch, &|this, at| {
                this.call_routine(
                    routine("multiply", a.dtype),
                    &[(&result, at), (&a, at), (&b, at)],
                    1,
                    &integers,
                )
            });
            return result;
        }
        let is_square = self.b.binary(BinaryOp::Eq, rows, depth);
        self.check_sizes(instr, is_square);
        let (result, work) =
            (self.room_for_result(instr), self.allocate(a.dtype, &[rows, rows], true));
        self.for_each(batch, &|this, at| {
            let solve = Routine { failure: Some(Cause::Singular), ..routine("solve", a.dtype) };
            this.call_routine(
                solve,
                &[(&result, at), (&work, &[]), (&a, at), (&b, at)],
                2,
                &integers[1..],
            )
        });
        result
    }

    fn cholesky_factors(&mut self, instr: &'g Instr) -> View {
        let (a, sizes) = (self.view(instr.args[0]), self.sizes(instr.args[0]));
        let (batch, &[rows, columns]) = sizes.split_last_chunk().expect("matrices");
        let is_square = self.b.binary(BinaryOp::Eq, rows, columns);
        self.check_sizes(instr, is_square);
        let (result, strides) =
            (self.result_of_sizes(instr, &sizes), a.layout(&mut self.b, sizes.len()).1);
        let integers = [&[rows], &strides[batch.len()..]].concat();
        self.for_each(batch, &|this, at| {
            let failure = Some(Cause::NotPositiveDefinite);
            let factor = Routine { failure, ..routine("cholesky", a.dtype) };
            this.call_routine(factor, &[(&result, at), (&a, at)], 1, &integers)
        });
        result
    }

    /// With a second operand, only so many of the largest.
    fn sort(&mut self, instr: &'g Instr, gives_values: bool) -> View {
        let (x, mut sizes) = (self.view(instr.args[0]), self.sizes(instr.args[0]));
        let (last, strides) = (sizes.len() - 1, x.layout(&mut self.b, sizes.len()).1);
        let (length, is_top) = (sizes[last], instr.args.len() > 1);
        if is_top {
            let (count, b) = (self.integer(instr.args[1]), &mut self.b);
            let sides = [b.with(BinaryOp::Ge, count, 0), b.binary(BinaryOp::Le, count, length)];
            let suits = b.and(sides[0], sides[1]);
            sizes[last] = b.with(BinaryOp::Max, count, 0);
            self.check_sizes(instr, suits);
        }
        let (result, words) = (
            self.result_of_sizes(instr, &sizes),
            self.b.with(BinaryOp::Mul, length, SORTING_WORDS),
        );
        let (order, is_top) = (self.allocate(DType::Int64, &[words], true), self.b.bool(is_top));
        self.for_each(&sizes[..last], &|this, row| {
            let integers = [length, strides[last], is_top];
            this.call_routine(
                routine("argsort", x.dtype),
                &[(&order, &[]), (&x, row)],
                1,
                &integers,
            );
            this.for_each(&sizes[last..], &|this, at| {
                let place = this.load(&order, at);
                let element =
                    if gives_values { this.load(&x, &[row, &[place]].concat()) } else { place };
                this.store(&result, &[row, at].concat(), element);
            });
        });
        result
    }

    fn search(&mut self, instr: &'g Instr, right: bool) -> View {
        let [(sorted, length), (values, count)] = [0, 1].map(|at| {
            let (view, sizes) = (self.view(instr.args[at]), self.sizes(instr.args[at]));
            let is_dense = view.dense_offset(&mut self.b, &sizes).is_some();
            (
                if is_dense { view } else { self.copy(&view, &sizes, true) },
                product(&mut self.b, &sizes),
            )
        });
        let sizes = self.sizes(instr.args[1]);
        let (result, integers) =
            (self.result_of_sizes(instr, &sizes), [length, count, self.b.bool(right)]);
        let parts = [&result, &sorted, &values].map(|view| (view, &[][..]));
        self.call_routine(routine("search", sorted.dtype), &parts, 1, &integers);
        result
    }

    fn draw(&mut self, instr: &'g Instr, draw: Draw) -> View {
        let mut integers = Vec::from_iter(instr.args.iter().map(|&arg| self.integer(arg)));
        let mut sizes = integers.split_off(if draw == Draw::Integers { 2 } else { 0 });
        let b = &mut self.b;
        let mut suits = match integers[..] {
            [low, high] => b.binary(BinaryOp::Lt, low, high),
            _ => b.bool(true),
        };
        for size in &mut sizes {
            let is_natural = b.with(BinaryOp::Ge, *size, 0);
            (suits, *size) = (b.and(suits, is_natural), b.with(BinaryOp::Max, *size, 0));
        }
        self.check_sizes(instr, suits);
        let result = self.result_of_sizes(instr, &sizes);
        integers.push(product(&mut self.b, &sizes));
        let name = match draw {
            Draw::Uniform(_) => "uniform",
            Draw::Normal(_) => "normal",
            Draw::Integers => "integers",
            Draw::Permutation => "permutation",
        };
        self.call_routine(
            Routine { draws: true, ..routine(name, result.dtype) },
            &[(&result, &[])],
            1,
            &integers,
        );
        result
    }
}
