//! Rewrites that apply as an instruction is made. None changes a value or hides a failure.

use super::{Builder, Built, Dim, Interval, Item, Op, TensorType, Type, Value, stretches};
use crate::kernels::{BinaryOp, DType, ReduceOp, UnaryOp};

impl Builder {
    /// An older or simpler value that equals `op` on `args`.
    pub(super) fn simplify(
        &mut self,
        op: &Op,
        args: &[Value],
        result: &Type,
        proved: bool,
    ) -> Built<Option<Value>> {
        let Type::Tensor(result) = result else { return Ok(None) };
        if let Op::Exact(_) = op {
            return Ok(None);
        }
        if let Some(older) = self.undone(op, args) {
            return Ok(Some(older));
        }
        if let Some(constant) = self.fold(op, args, result)? {
            return Ok(Some(constant));
        }
        let x = args[0];
        if op.is_elementwise() {
            return if proved { self.simplify_elementwise(op, args, result) } else { Ok(None) };
        }
        let same_type = proved && self.type_of(x).element() == Some(result);
        let inner = self.expr(x);
        let inner = inner.as_ref().map(|expr| (&expr.op, &expr.args[..]));
        Ok(match (op, inner) {
            (Op::Size(axis), _) => Some(self.size(x, *axis)?),
            (Op::Reshape | Op::Broadcast | Op::SumTo | Op::Reduce { .. }, _) if same_type => {
                Some(x)
            }
            (Op::Reshape, Some((Op::Reshape, inner))) => Some(self.reshape(inner[0], &args[1..])?),
            (Op::Broadcast, Some((Op::Broadcast, inner))) if proved => {
                Some(self.broadcast(inner[0], &args[1..])?)
            }
            (Op::Reduce { op: ReduceOp::Min, .. }, Some((Op::Broadcast, inner)))
                if result.dtype == DType::Bool && self.known_int(inner[0]) == Some(1) =>
            {
                let (shape, always) = (self.shape_or(&result.dims, 0)?, self.bool(true));
                Some(self.broadcast(always, &shape)?)
            }
            (Op::Transpose(order), _) if order.is_sorted() => Some(x),
            (Op::Transpose(order), Some((Op::Transpose(first), inner))) => {
                Some(self.transpose(inner[0], order.iter().map(|&axis| first[axis]))?)
            }
            (Op::Part(_), Some((Op::Broadcast, inner)))
                if stretches(self.dims(inner[0]), &result.dims) =>
            {
                let part = self.emit(op.clone(), &inner[..1])?;
                Some(self.broadcast(part, &inner[1..])?)
            }
            (Op::Reshape | Op::Transpose(_) | Op::Index(_), Some((Op::Broadcast, inner)))
                if proved && self.rank(inner[0]) == 0 && !result.dims.contains(&Dim::Unknown) =>
            {
                let shape = self.shape_or(&result.dims, 0)?;
                Some(self.broadcast(inner[0], &shape)?)
            }
            (Op::Join { stack: false, .. }, _) if args.len() == 1 => Some(x),
            (Op::Index(items), _) => {
                self.simplify_index(x, &Item::unite(items, &args[1..]), same_type)?
            }
            (Op::Update { items, add: false }, _) => {
                self.merge_updates(x, args[1], &Item::unite(items, &args[2..]))?
            }
            _ => None,
        })
    }

    /// A part of what has been put together, or the whole that has been taken apart.
    fn undone(&self, op: &Op, args: &[Value]) -> Option<Value> {
        let source = |at: usize, op: Op| self.expr(args[at]).filter(|expr| expr.op == op);
        match *op {
            Op::Part(which) => Some(source(0, Op::Complex)?.args[which])
                .filter(|&part| self.dims(part) == self.dims(args[0])),
            Op::Complex => {
                let (real, imaginary) = (source(0, Op::Part(0))?, source(1, Op::Part(1))?);
                (real.args == imaginary.args).then(|| real.args[0])
            }
            _ => None,
        }
    }

    fn simplify_elementwise(
        &mut self,
        op: &Op,
        args: &[Value],
        result: &TensorType,
    ) -> Built<Option<Value>> {
        // Working on what was broadcast, and broadcasting the result, is never more work.
        let source =
            |arg| self.expr(arg).filter(|expr| expr.op == Op::Broadcast).map(|expr| expr.args[0]);
        let proved_source =
            |arg| source(arg).filter(|&source| stretches(self.dims(source), self.dims(arg)));
        let sources: Vec<_> = args.iter().map(|&arg| proved_source(arg).unwrap_or(arg)).collect();
        let keep = |b: &mut Self, value| {
            let shape = b.shape_or(&result.dims, 0)?;
            b.broadcast(value, &shape).map(Some)
        };
        if sources != args {
            let narrow = self.emit(op.clone(), &sources)?;
            return keep(self, narrow);
        }
        let (x, y) = (args[0], *args.last().expect("an operand"));
        let exact = !self.dtype(x).is_float();
        let inner = self.expr(x);
        let same = match (op, self.known_number(x), self.known_number(y)) {
            (Op::Cast(to), ..) if *to == self.dtype(x) => x,
            (Op::Cast(to), ..) => return self.cast_earlier(x, *to),
            (Op::Unary(op @ (UnaryOp::Neg | UnaryOp::Not)), ..) => match inner {
                Some(inner) if inner.op == Op::Unary(*op) => inner.args[0],
                _ => return Ok(None),
            },
            (Op::Select, Some(condition), _) => args[if condition != 0.0 { 1 } else { 2 }],
            (Op::Select, ..) if args[1] == args[2] => y,
            (Op::Binary(BinaryOp::Mul | BinaryOp::Div | BinaryOp::Chain), _, Some(1.0)) => x,
            (Op::Binary(BinaryOp::Mul | BinaryOp::Chain), Some(1.0), _) => y,
            (Op::Binary(BinaryOp::FloorDiv), _, Some(1.0)) if exact => x,
            // With floats, adding zero would turn -0.0 into 0.0.
            (Op::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Or), _, Some(0.0)) if exact => x,
            (Op::Binary(BinaryOp::Add | BinaryOp::Or), Some(0.0), _) if exact => y,
            (Op::Binary(BinaryOp::And), Some(1.0), _) if result.dtype == DType::Bool => y,
            (Op::Binary(BinaryOp::And), _, Some(1.0)) if result.dtype == DType::Bool => x,
            (Op::Binary(BinaryOp::And), Some(0.0), _) => x,
            (Op::Binary(BinaryOp::And), _, Some(0.0)) => y,
            (Op::Binary(op), ..) if op.is_comparison() && exact && self.are_same(x, y) => {
                self.bool(matches!(op, BinaryOp::Eq | BinaryOp::Le | BinaryOp::Ge))
            }
            _ => return Ok(None),
        };
        keep(self, same)
    }

    pub(super) fn is_count(&self, value: Value) -> bool {
        *self.tensor(value) == TensorType::scalar(DType::Int64)
    }

    /// Whether they are one value, or sizes that are the same polynomial.
    fn are_same(&self, a: Value, b: Value) -> bool {
        a == b || (self.is_count(a) && self.is_count(b) && self.dim_of(a).is_same(&self.dim_of(b)))
    }

    /// The cast of `x`, done on what that was made from, so that nothing is held wider on the way.
    fn cast_earlier(&mut self, x: Value, to: DType) -> Built<Option<Value>> {
        let Some(expr) = self.expr(x) else { return Ok(None) };
        match (&expr.op, &expr.args[..]) {
            (&Op::Cast(by), &[source]) if self.casts_exactly(source, by, to) => {
                self.cast(source, to).map(Some)
            }
            (Op::Select, &[condition, then, otherwise])
                if self.rank(x) > 0
                    && [then, otherwise].iter().all(|&side| self.rank(side) == 0) =>
            {
                let (then, otherwise) = (self.cast(then, to)?, self.cast(otherwise, to)?);
                self.select(condition, then, otherwise).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Whether casting `x` to `by` on its way `to` changes nothing.
    fn casts_exactly(&self, x: Value, by: DType, to: DType) -> bool {
        // A float saturates where an integer wraps.
        let fits = |digits: u32| {
            let given = self.interval(x);
            given.is_within(Interval::around_zero(1 << digits))
                && (!to.is_int() || given.is_within(Interval::of(to)))
        };
        let from = self.dtype(x);
        match by {
            _ if from.is_float() => by.is_float() && by.size() >= from.size(),
            DType::Float32 => fits(f32::MANTISSA_DIGITS),
            DType::Float64 => fits(f64::MANTISSA_DIGITS),
            DType::Float16 => false,
            _ if by.is_int() && to.is_int() && to.size() <= by.size() => true,
            _ => self.interval(x).is_within(Interval::of(by)),
        }
    }

    /// The result of integer arithmetic as a polynomial.
    pub(super) fn symbolic_result(&self, op: &Op, args: &[Value]) -> Option<Dim> {
        if *op == Op::Identity {
            return Some(self.dim_of(args[0]));
        }
        if !op.is_elementwise() || !args.iter().all(|&arg| self.is_count(arg)) {
            return None;
        }
        let (a, b) = (self.dim_of(args[0]), self.dim_of(*args.last()?));
        // Rules that use signs hold only where nothing wraps, so they are kept to sizes.
        let sizes = || a.is_made_of_sizes() && b.is_made_of_sizes();
        let dim = match op {
            Op::Unary(UnaryOp::Neg) => Dim::ZERO.minus(&a),
            Op::Binary(BinaryOp::Add) => a.plus(&b),
            Op::Binary(BinaryOp::Sub) => a.minus(&b),
            Op::Binary(BinaryOp::Mul) => a.times(&b),
            Op::Binary(BinaryOp::Max) if sizes() => a.greater(&b),
            Op::Binary(BinaryOp::Min) if sizes() => a.lesser(&b),
            Op::Binary(BinaryOp::FloorDiv) if sizes() => a.floor_div(b.constant()?),
            Op::Binary(BinaryOp::Mod) if sizes() && b.constant()? > 0 => {
                a.exact_quotient(&b).map(|_| Dim::ZERO)?
            }
            _ => return None,
        };
        (dim != Dim::Unknown).then_some(dim)
    }

    fn simplify_index(
        &mut self,
        x: Value,
        items: &[Item],
        same_type: bool,
    ) -> Built<Option<Value>> {
        let forward = |item: &Item| matches!(item, Item::Slice { step: None, .. });
        if same_type && items.iter().all(forward) {
            return Ok(Some(x));
        }
        let Some(inner) = self.expr(x).filter(|_| !items.iter().any(Item::is_take)) else {
            return Ok(None);
        };
        Ok(match (&inner.op, items) {
            (Op::Join { axis: 0, stack: true }, [Item::At(at), rest @ ..]) => match self
                .known_int(*at)
            {
                Some(at) => Some(
                    self.index(inner.args[at.rem_euclid(inner.args.len() as i64) as usize], rest)?,
                ),
                None => None,
            },
            _ => None,
        })
    }

    /// `x[i][j] = v` arrives as three steps, and is `x[i, j] = v`, which copies no row.
    fn merge_updates(&mut self, x: Value, row: Value, outer: &[Item]) -> Built<Option<Value>> {
        let Some(write) = self.expr(row).filter(|_| outer.iter().all(Item::is_at)) else {
            return Ok(None);
        };
        let Op::Update { items, add } = &write.op else { return Ok(None) };
        let Some(read) = self.expr(write.args[0]) else { return Ok(None) };
        let Op::Index(read_items) = &read.op else { return Ok(None) };
        let inner = Item::unite(items, &write.args[2..]);
        if read.args[0] != x
            || Item::unite(read_items, &read.args[1..]) != outer
            || inner.iter().any(Item::is_take)
        {
            return Ok(None);
        }
        let merged = self.update(x, &[outer, &inner].concat(), write.args[1], *add)?;
        // The merged write fails whenever these would, so they may go if nothing else reads them.
        self.excuse(&[row, write.args[0]]);
        Ok(Some(merged))
    }

    /// Marks the latest instructions that give `values` as needing no run for their checks' sake.
    fn excuse(&mut self, values: &[Value]) {
        let recent = self
            .instrs()
            .iter_mut()
            .rev()
            .take_while(|instr| !instr.op.has_effect() && instr.blocks.is_empty());
        for instr in
            recent.take(64).filter(|instr| instr.outs.iter().any(|out| values.contains(out)))
        {
            instr.can_fail = false;
        }
    }
}
