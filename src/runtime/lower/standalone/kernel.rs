//! Loops for the instructions that a plan leaves to kernels.

use crate::ir::{Instr, Op};
use crate::kernels::{BinaryOp, DType};
use crate::loops::{Origin, Type, Value as Scalar};
use crate::runtime::lower::Lowerer;
use crate::runtime::lower::nest::{Point, Space};
use crate::runtime::lower::shape::Node;
use crate::runtime::lower::view::{Sizes, View};

/// Takes a position and what the loops carry, and gives the latter anew.
type Step<'s, 'g> = &'s dyn Fn(&mut Lowerer<'g>, &[Scalar], &[Scalar]) -> Vec<Scalar>;

impl<'g> Lowerer<'g> {
    /// What is left as a call is a print, a failure, or something that C source cannot have.
    pub(super) fn without_kernels(&mut self, instr: &'g Instr) {
        let result = match instr.op {
            Op::Index(_) => Some(self.gather(instr)),
            Op::Update { .. } => return self.scatter(instr),
            Op::Join { .. } => {
                self.declare(instr);
                let result = self.room_for_result(instr);
                self.join(instr, &result);
                Some(result)
            }
            Op::Complex => {
                let (node, result) = (self.declare(instr), self.room_for_result(instr));
                self.fill_parts(&result, &node.domain, &|this, part, index| {
                    this.input(&node, part.expect("it is complex"), index)
                });
                Some(result)
            }
            Op::ArgReduce { largest, axis, .. } => Some(self.arg_reduce(instr, largest, axis)),
            Op::SumTo => Some(self.sum_to(instr)),
            Op::NonZero => Some(self.nonzero(instr)),
            _ if self.factor(instr) => return,
            _ => self.by_routine(instr),
        };
        match result {
            Some(result) => self.define(instr.outs[0], result),
            None => self.call_kernel(instr),
        }
    }

    /// For one whose sizes have been set.
    pub(super) fn room_for_result(&mut self, instr: &Instr) -> View {
        let (out, sizes) = (instr.outs[0], self.sizes(instr.outs[0]));
        self.allocate(self.g.dtype(out), &sizes, !self.escaping.contains(&out))
    }

    pub(super) fn result_of_sizes(&mut self, instr: &Instr, sizes: &[Scalar]) -> View {
        self.set_sizes(instr.outs[0], sizes);
        self.room_for_result(instr)
    }

    /// Loops over some ranges in row-major order.
    fn fold_over(
        &mut self,
        ranges: &[[Scalar; 2]],
        outer: &[Scalar],
        first: &[Scalar],
        step: Step<'_, 'g>,
    ) -> Vec<Scalar> {
        let Some((&[start, end], inner)) = ranges.split_first() else {
            return step(self, outer, first);
        };
        let length = self.b.sub(end, start);
        if self.b.known(length) == Some(1) {
            return self.fold_over(inner, &[outer, &[start]].concat(), first, step);
        }
        self.repeat(Origin::Sequence, [start, end], first, |this, at, carried| {
            this.fold_over(inner, &[outer, &[at]].concat(), carried, step)
        })
    }

    pub(super) fn for_each(&mut self, sizes: &[Scalar], visit: &dyn Fn(&mut Self, &[Scalar])) {
        let ranges = Space::over(&mut self.b, sizes).ranges;
        self.fold_over(&ranges, &[], &[], &|this, index, _| {
            visit(this, index);
            Vec::new()
        });
    }

    pub(super) fn store(&mut self, view: &View, index: &[Scalar], element: Scalar) {
        let address = self.address(view, index);
        self.b.store(&address, element);
    }

    /// Checks each position of a subscript, as its own loops do not if a slice beside them is empty.
    fn declare_subscript(&mut self, instr: &'g Instr) -> Node<'g> {
        let (node, mut is_empty) = (self.declare(instr), self.b.bool(false));
        let mut sizes = node.domain.clone();
        for &(axis, _) in node.selection.iter().flat_map(|axis| &axis.steps) {
            let own = self.b.with(BinaryOp::Le, sizes[axis], 0);
            (is_empty, sizes[axis]) = (self.b.binary(BinaryOp::Or, is_empty, own), self.b.int(1));
        }
        self.branch(is_empty, true, |this, is_empty| {
            if is_empty {
                let space = Space::over(&mut this.b, &sizes);
                this.nest(&space, &|this, index| {
                    this.selected(&node, index);
                    Point::default()
                });
            }
            Vec::new()
        });
        node
    }

    fn gather(&mut self, instr: &'g Instr) -> View {
        let (node, result) = (self.declare_subscript(instr), self.room_for_result(instr));
        self.fill(&result, &node.domain, &|this, index| this.compute(&node, index));
        result
    }

    fn scatter(&mut self, instr: &'g Instr) {
        let (node, x) = (self.declare_subscript(instr), instr.args[0]);
        let target = if self.g.is_single(x) { self.view(x) } else { self.claim(x, &[]) };
        let space = Space::over(&mut self.b, &node.domain);
        self.update(&node, space, &target);
        self.define(instr.outs[0], target);
    }

    /// The first NaN wins.
    fn arg_reduce(&mut self, instr: &'g Instr, largest: bool, axis: usize) -> View {
        let mut sizes = self.declare(instr).domain;
        let ([zero, one], length) = ([0, 1].map(|n| self.b.int(n)), sizes[axis]);
        let has_elements = self.b.binary(BinaryOp::Lt, zero, length);
        self.check_sizes(instr, has_elements);
        sizes[axis] = one;
        let (x, result) = (self.view(instr.args[0]), self.room_for_result(instr));
        let places = result.reshaped(&mut self.b, &sizes);
        self.for_each(&sizes, &|this, index| {
            let first = [this.load(&x, index), zero];
            let last = this.repeat(Origin::Sequence, [one, length], &first, |this, at, best| {
                let mut index = Sizes::from_slice(index);
                index[axis] = at;
                let (own, b) = (this.load(&x, &index), &mut this.b);
                let loses =
                    b.binary(if largest { BinaryOp::Le } else { BinaryOp::Ge }, own, best[0]);
                let is_settled = b.binary(BinaryOp::Ne, best[0], best[0]);
                let stays = b.binary(BinaryOp::Or, loses, is_settled);
                vec![b.select(stays, best[0], own), b.select(stays, best[1], at)]
            });
            this.store(&places, index, last[1]);
        });
        result
    }

    /// Sums the axes that only the run shows to have been broadcast.
    fn sum_to(&mut self, instr: &'g Instr) -> View {
        use BinaryOp::{Eq, Or};
        let (x, own) = (self.view(instr.args[0]), self.sizes(instr.args[0]));
        let sizes: Sizes = instr.args[1..].iter().map(|&size| self.integer(size)).collect();
        let b = &mut self.b;
        let (mut suits, mut is_same) = (b.bool(true), b.bool(true));
        for (&own, &size) in own.iter().zip(&sizes) {
            let (stays, is_one) = (b.binary(Eq, own, size), b.with(Eq, size, 1));
            let either = b.binary(Or, stays, is_one);
            (suits, is_same) = (b.and(suits, either), b.and(is_same, stays));
        }
        self.check_sizes(instr, suits);
        let (result, sizes) = (self.result_of_sizes(instr, &sizes), self.sizes(instr.outs[0]));
        let wide = if x.dtype.is_float() { DType::Float64 } else { x.dtype };
        let sum = |this: &mut Self, index: &[Scalar]| {
            let range = |axis: usize| {
                let (b, at) = (&mut this.b, index[axis]);
                let (is_summed, next) = (b.with(Eq, sizes[axis], 1), b.with(BinaryOp::Add, at, 1));
                [at, b.select(is_summed, own[axis], next)]
            };
            let ranges = Vec::from_iter((0..own.len()).map(range));
            let first = [this.b.number(Type::scalar(wide), 0.0)];
            let total = this.fold_over(&ranges, &[], &first, &|this, index, total| {
                let term = this.load(&x, index);
                let term = this.b.cast(term, wide);
                vec![this.b.add(total[0], term)]
            });
            let total = this.b.cast(total[0], x.dtype);
            this.store(&result, index, total);
        };
        self.branch(is_same, false, |this, is_same| {
            match is_same {
                true => this.fill(&result, &sizes, &|this, index| this.load(&x, index)),
                false => this.for_each(&sizes, &sum),
            }
            Vec::new()
        });
        result
    }

    fn nonzero(&mut self, instr: &'g Instr) -> View {
        let (x, own, zero) = (self.view(instr.args[0]), self.sizes(instr.args[0]), self.b.int(0));
        let (ranges, rank) = (Space::over(&mut self.b, &own).ranges, self.b.int(own.len() as i64));
        let count = |this: &mut Self, result: Option<&View>| {
            let step = |this: &mut Self, index: &[Scalar], count: &[Scalar]| {
                let element = this.load(&x, index);
                let is_set = this.b.cast(element, DType::Bool);
                this.branch(is_set, false, |this, is_set| {
                    for (axis, &at) in (0..).zip(index).filter(|_| is_set) {
                        let place = [this.b.int(axis), count[0]];
                        result.into_iter().for_each(|result| this.store(result, &place, at));
                    }
                    vec![this.b.with(BinaryOp::Add, count[0], is_set.into())]
                })
            };
            this.fold_over(&ranges, &[], &[zero], &step)[0]
        };
        let found = count(self, None);
        let found = self.b.binary(BinaryOp::Max, found, zero);
        let result = self.result_of_sizes(instr, &[rank, found]);
        count(self, Some(&result));
        result
    }
}
