//! One element of a value, from memory or from its operands.

use super::Lowerer;
use super::nest::Term;
use super::shape::Node;
use super::view::{Sizes, apply};
use crate::diagnostic::recurse;
use crate::ir::{Constant, Op, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp};
use crate::loops::{Type, Value as Scalar};
use crate::runtime::callee::Action;

impl<'g> Lowerer<'g> {
    /// The only element of a value.
    pub(super) fn scalar(&mut self, value: Value) -> Scalar {
        let index = Sizes::from_elem(self.b.int(0), self.g.rank(value));
        self.element(value, &index)
    }

    pub(super) fn integer(&mut self, value: Value) -> Scalar {
        let scalar = self.scalar(value);
        self.b.cast(scalar, DType::Int64)
    }

    pub(super) fn element(&mut self, value: Value, index: &[Scalar]) -> Scalar {
        let dtype = self.g.dtype(value);
        let known = || index.iter().map(|&at| self.b.known(at)).collect::<Option<Vec<_>>>();
        match self.g.constant(value) {
            Some(Constant::Single(bits)) => return self.b.constant(dtype, *bits),
            Some(Constant::Array(array))
                if let Some(Ok(bits)) = known().map(|it| array.get(it.into_iter())) =>
            {
                return self.b.constant(dtype, bits);
            }
            _ if let Some(&scalar) = self.scalars.get(&value) => return scalar,
            _ => {}
        }
        if self.g.constant(value).is_some() || self.views.contains_key(&value) {
            let view = self.view(value);
            let address = self.address(&view, index);
            return self.b.load(dtype, &address);
        }
        let key = (value, Sizes::from_slice(index));
        if let Some(&known) = self.elements.get(&key) {
            return known;
        }
        let node = self.nodes[&value].clone();
        let element = recurse(|| self.compute(&node, index));
        self.elements.insert(key, element);
        element
    }

    pub(super) fn address(
        &mut self,
        view: &super::view::View,
        index: &[Scalar],
    ) -> crate::loops::Address {
        let is_flat = |&at: &Scalar| {
            self.flat_counters.iter().any(|&counter| self.b.form(at).factor(counter) != 0)
        };
        let is_flat = index.iter().any(is_flat);
        view.address(&mut self.b, index, is_flat)
    }

    pub(super) fn input(&mut self, node: &Node, number: usize, index: &[Scalar]) -> Scalar {
        let (value, map) = &node.inputs[number];
        let index = apply(&mut self.b, map, index);
        let element = self.element(*value, &index);
        self.b.site = node.instr.site.0;
        element
    }

    /// Where in its tensor a subscript is at `index`.
    pub(super) fn selected(&mut self, node: &Node, index: &[Scalar]) -> Sizes {
        let mut selected = apply(&mut self.b, &node.selection, index);
        for &(axis, number) in &node.takes {
            let (taken, size) =
                (self.input(node, number, index), self.sizes(node.instr.args[0])[axis]);
            let taken = self.b.cast(taken, DType::Int64);
            selected[axis] = self.position(taken, axis, size);
        }
        selected
    }

    /// The element of an instruction that needs no loop of its own for that.
    pub(super) fn compute(&mut self, node: &Node, index: &[Scalar]) -> Scalar {
        let op = &node.instr.op;
        match op {
            Op::Iota => return index[0],
            Op::Index(_) => {
                let selected = self.selected(node, index);
                return self.element(node.instr.args[0], &selected);
            }
            Op::Reduce { .. } | Op::ArgReduce { .. } | Op::MatMul => {
                return self.few_terms(node, index);
            }
            _ => {}
        }
        let args: Sizes =
            (0..node.inputs.len()).map(|number| self.input(node, number, index)).collect();
        match *op {
            Op::Unary(op) => self.b.unary(op, args[0]),
            Op::Cast(dtype) => self.b.cast(args[0], dtype),
            Op::Select => self.b.select(args[0], args[1], args[2]),
            Op::Binary(op) => {
                if self.b.dtype(args[0]).is_int() && op.can_fault_on_integers() {
                    let allowed = self.b.with(
                        if op == BinaryOp::Pow { BinaryOp::Ge } else { BinaryOp::Ne },
                        args[1],
                        0,
                    );
                    self.require(allowed, || Action::Fault(crate::kernels::Cause::Integer(op)));
                }
                self.b.binary(op, args[0], args[1])
            }
            _ => args[0],
        }
    }

    /// What a reduction takes in at a point of its domain.
    pub(super) fn term(&mut self, node: &Node, index: &[Scalar]) -> Term {
        let first = self.input(node, 0, index);
        Term(first, (node.inputs.len() > 1).then(|| self.input(node, 1, index)))
    }

    /// How a reduction joins its terms, and what it gives for none.
    pub(super) fn folding(&mut self, node: &Node) -> (BinaryOp, Scalar) {
        let ty = Type::scalar(self.g.dtype(node.instr.args[0]));
        let op = if let Op::Reduce { op, .. } | Op::Scan { op, .. } = node.instr.op {
            op
        } else {
            ReduceOp::Sum
        };
        let step =
            if (op, ty.dtype) == (ReduceOp::Sum, DType::Bool) { BinaryOp::Or } else { op.step() };
        let mut first = self.b.identity(step, ty);
        if !matches!(node.instr.op, Op::Scan { .. }) {
            let nothing = self.b.constant(ty.dtype, crate::kernels::over_nothing(op, ty.dtype));
            for (_, &size) in
                node.domain.iter().enumerate().filter(|it| node.reduced >> it.0 & 1 == 1)
            {
                let is_empty = self.b.with(BinaryOp::Le, size, 0);
                first = self.b.select(is_empty, nothing, first);
            }
            first = if op == ReduceOp::Sum { nothing } else { first };
        }
        (step, first)
    }

    fn few_terms(&mut self, node: &Node, index: &[Scalar]) -> Scalar {
        let (zero, mut own) = (self.b.int(0), index.iter());
        let position =
            |axis: usize| match node.reduced >> axis & 1 == 0 || index.len() == node.domain.len() {
                true => *own.next().expect("an axis of the result"),
                false => zero,
            };
        let mut points = vec![(0..node.domain.len()).map(position).collect::<Sizes>()];
        for axis in (0..node.domain.len()).filter(|axis| node.reduced >> axis & 1 == 1) {
            points = self.unrolled(points, axis, [zero, node.domain[axis]]);
        }
        let terms = Vec::from_iter(points.iter().map(|point| self.term(node, point)));
        let Op::ArgReduce { largest, .. } = node.instr.op else {
            let (op, first) = self.folding(node);
            return terms.into_iter().fold(first, |total, term| term.join(&mut self.b, op, total));
        };
        // The first NaN wins.
        let (b, mut best, mut place) = (&mut self.b, terms[0].0, zero);
        for (at, &Term(x, _)) in (0..).zip(&terms).skip(1) {
            let loses = b.binary(if largest { BinaryOp::Le } else { BinaryOp::Ge }, x, best);
            let (is_settled, at) = (b.binary(BinaryOp::Ne, best, best), b.int(at));
            let stays = b.binary(BinaryOp::Or, loses, is_settled);
            (best, place) = (b.select(stays, best, x), b.select(stays, place, at));
        }
        place
    }
}
