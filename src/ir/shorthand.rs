//! Short ways to emit primitives.

use super::dim::Atom;
use super::{
    Builder, Built, Dim, Item, ListOp, Op, Problem, ProblemKind, Shared, TensorType, Text, Type,
    Value, Values,
};
use crate::kernels::{BinaryOp, DType, ReduceOp, UnaryOp, scalar};

impl Builder {
    pub fn int(&mut self, n: i64) -> Value {
        self.single(DType::Int64, n as u64, 0)
    }

    pub fn bool(&mut self, truth: bool) -> Value {
        self.single(DType::Bool, truth.into(), 0)
    }

    pub fn number(&mut self, dtype: DType, x: f64) -> Value {
        self.single(dtype, scalar::cast(DType::Float64, dtype.part())(x.to_bits()), 0)
    }

    pub fn unary(&mut self, op: UnaryOp, x: Value) -> Built<Value> {
        self.emit(Op::Unary(op), &[x])
    }

    pub fn binary(&mut self, op: BinaryOp, a: Value, b: Value) -> Built<Value> {
        self.emit(Op::Binary(op), &[a, b])
    }

    /// `a op n`, with `n` in the dtype of `a`.
    pub fn with_number(&mut self, op: BinaryOp, a: Value, n: impl Into<f64>) -> Built<Value> {
        let n = self.number(self.dtype(a), n.into());
        self.binary(op, a, n)
    }

    pub fn select(&mut self, condition: Value, a: Value, b: Value) -> Built<Value> {
        self.emit(Op::Select, &[condition, a, b])
    }

    pub fn cast(&mut self, x: Value, dtype: DType) -> Built<Value> {
        if self.dtype(x) == dtype { Ok(x) } else { self.emit(Op::Cast(dtype), &[x]) }
    }

    /// The value of a size that is not unknown.
    pub fn materialize(&mut self, dim: &Dim) -> Built<Value> {
        self.materialize_with(dim, &super::Substitution::default())
    }

    /// The value of a size, with other values in place of those that it mentions.
    pub fn materialize_with(&mut self, dim: &Dim, values: &super::Substitution) -> Built<Value> {
        let terms = match dim {
            Dim::Const(n) => return Ok(self.int(*n)),
            Dim::Sum(terms) => terms,
            Dim::Unknown => unreachable!("an unknown size has no value"),
        };
        let mut sum = self.int(0);
        for (atoms, factor) in terms.iter().rev() {
            let subtract = *factor < 0 && *factor != i64::MIN && self.known_int(sum) != Some(0);
            let mut term = self.int(if subtract { -factor } else { *factor });
            for atom in atoms {
                let (op, a, b) = match atom {
                    Atom::Value { value, .. } => {
                        term = self.binary(BinaryOp::Mul, term, values.get(*value))?;
                        continue;
                    }
                    Atom::Broadcast(sizes) => {
                        let mut common = self.materialize_with(&sizes[0], values)?;
                        for size in &sizes[1..] {
                            let size = self.materialize_with(size, values)?;
                            let stretches = self.with_number(BinaryOp::Eq, common, 1)?;
                            common = self.select(stretches, size, common)?;
                        }
                        term = self.binary(BinaryOp::Mul, term, common)?;
                        continue;
                    }
                    Atom::Max(a, b) => (BinaryOp::Max, b, a),
                    Atom::Min(a, b) => (BinaryOp::Min, b, a),
                    Atom::Div(a, n) => (BinaryOp::FloorDiv, a, &Dim::Const(*n)),
                };
                let (a, b) = (self.materialize_with(a, values)?, self.materialize_with(b, values)?);
                let factor = self.binary(op, a, b)?;
                term = self.binary(BinaryOp::Mul, term, factor)?;
            }
            sum = self.binary(if subtract { BinaryOp::Sub } else { BinaryOp::Add }, sum, term)?;
        }
        Ok(sum)
    }

    pub fn size(&mut self, x: Value, axis: usize) -> Built<Value> {
        self.materialize(&self.dims(x)[axis].clone())
    }

    pub fn shape(&mut self, x: Value) -> Built<Vec<Value>> {
        (0..self.rank(x)).map(|axis| self.size(x, axis)).collect()
    }

    pub fn product(&mut self, sizes: &[Value]) -> Built<Value> {
        let one = self.int(1);
        sizes.iter().try_fold(one, |product, &size| self.binary(BinaryOp::Mul, product, size))
    }

    pub fn element_count(&mut self, x: Value) -> Built<Value> {
        let shape = self.shape(x)?;
        self.product(&shape)
    }

    pub fn reshape(&mut self, x: Value, shape: &[Value]) -> Built<Value> {
        self.emit(Op::Reshape, &[&[x], shape].concat())
    }

    pub fn flatten(&mut self, x: Value) -> Built<Value> {
        let count = self.element_count(x)?;
        self.reshape(x, &[count])
    }

    pub fn broadcast(&mut self, x: Value, shape: &[Value]) -> Built<Value> {
        self.emit(Op::Broadcast, &[&[x], shape].concat())
    }

    pub fn zeros(&mut self, dtype: DType, shape: &[Value]) -> Built<Value> {
        let zero = self.single(dtype, 0, 0);
        self.broadcast(zero, shape)
    }

    pub fn zeros_like(&mut self, x: Value) -> Built<Value> {
        let shape = self.shape(x)?;
        self.zeros(self.dtype(x), &shape)
    }

    /// Needs at least one term.
    pub fn sum_of(&mut self, terms: &[Value]) -> Built<Value> {
        terms[1..].iter().try_fold(terms[0], |sum, &term| self.binary(BinaryOp::Add, sum, term))
    }

    /// Inserts an axis of size 1 at each position of the result that is in `axes`.
    pub fn expand(&mut self, x: Value, axes: u64) -> Built<Value> {
        let item = |axis| if axes >> axis & 1 == 1 { Item::NewAxis } else { Item::ALL };
        let items: Vec<_> = (0..u64::BITS - axes.leading_zeros()).map(item).collect();
        self.index(x, &items)
    }

    /// Adds leading axes of size 1 until `x` has at least `rank`.
    pub fn with_rank(&mut self, x: Value, rank: usize) -> Built<Value> {
        self.index(x, &vec![Item::NewAxis; rank.saturating_sub(self.rank(x))])
    }

    pub fn transpose(&mut self, x: Value, order: impl IntoIterator<Item = usize>) -> Built<Value> {
        self.emit(Op::Transpose(order.into_iter().collect()), &[x])
    }

    pub fn move_axis(&mut self, x: Value, from: usize, to: usize) -> Built<Value> {
        let mut order: Vec<_> = (0..self.rank(x)).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        self.transpose(x, order)
    }

    /// Swaps the last two axes.
    pub fn transpose_matrix(&mut self, x: Value) -> Built<Value> {
        self.move_axis(x, self.rank(x) - 1, self.rank(x) - 2)
    }

    pub fn index(&mut self, x: Value, items: &[Item]) -> Built<Value> {
        let mut args = Values::from_slice(&[x]);
        let items = Item::split(without_whole_tail(items), &mut args);
        if items.is_empty() { Ok(x) } else { self.emit(Op::Index(items), &args) }
    }

    /// `x[position]`
    pub fn row(&mut self, x: Value, position: usize) -> Built<Value> {
        let position = self.int(position as i64);
        self.index(x, &[Item::At(position)])
    }

    pub fn update(&mut self, x: Value, items: &[Item], value: Value, add: bool) -> Built<Value> {
        let mut args = Values::from_slice(&[x, value]);
        let items = Item::split(without_whole_tail(items), &mut args);
        self.emit(Op::Update { items, add }, &args)
    }

    /// The subscript that picks along `axis` of `x` by `indices`, which has the same rank.
    pub fn along_axis(&mut self, x: Value, indices: Value, axis: usize) -> Built<Vec<Item>> {
        let rank = self.rank(x);
        let mut item = |at: usize| {
            let size = self.size(x, at)?;
            let positions = self.emit(Op::Iota, &[size])?;
            Ok(Item::Take(self.expand(positions, ((1 << rank) - 1) & !(1 << at))?))
        };
        (0..rank).map(|at| if at == axis { Ok(Item::Take(indices)) } else { item(at) }).collect()
    }

    pub fn stack(&mut self, axis: usize, parts: &[Value]) -> Built<Value> {
        self.emit(Op::Join { axis, stack: true }, parts)
    }

    pub fn reduce(&mut self, op: ReduceOp, x: Value, axes: u32, keep: bool) -> Built<Value> {
        self.emit(Op::Reduce { op, axes, keep }, &[x])
    }

    /// The mask of every axis of `x`.
    pub fn all_axes(&self, x: Value) -> u32 {
        ((1u64 << self.rank(x)) - 1) as u32
    }

    pub fn list(&mut self, op: ListOp, args: &[Value]) -> Built<Value> {
        self.emit(Op::List(op), args)
    }

    pub fn empty_list(&mut self, element: &TensorType) -> Built<Value> {
        let known = element.dims.iter().map(|dim| *dim != Dim::Unknown).collect();
        let dims = element.dims.iter().filter(|dim| **dim != Dim::Unknown);
        let sizes = dims.map(|dim| self.materialize(dim)).collect::<Built<Vec<_>>>()?;
        self.list(ListOp::New { dtype: element.dtype, known }, &sizes)
    }

    /// A list of `change(position, item)` for each item of `list`, whose type that keeps.
    pub fn map_list(
        &mut self,
        list: Value,
        change: &mut dyn FnMut(&mut Self, Value, Value) -> Built<Value>,
    ) -> Built<Value> {
        let element = self.tensor(list).clone();
        let (length, empty) = (self.list(ListOp::Len, &[list])?, self.empty_list(&element)?);
        let changed = self.repeat(length, &[empty], &mut |b, position, carried| {
            let item = b.trusting(|b| b.list(ListOp::Get, &[list, position]))?;
            let item = change(b, position, item)?;
            Ok(vec![b.list(ListOp::Push, &[carried[0], item])?])
        })?;
        Ok(changed[0])
    }

    /// Stacks or concatenates a list. An empty one gives no rows of its element type.
    pub fn join_list(&mut self, list: Value, axis: usize, stack: bool) -> Built<Value> {
        let TensorType { dtype, mut dims } = self.tensor(list).clone();
        if stack {
            dims.insert(axis, Dim::ZERO)
        } else {
            dims[axis] = Dim::ZERO
        }
        let shape = self.shape_or(&dims, 0)?;
        let empty = self.zeros(dtype, &shape)?;
        self.list(ListOp::Join { axis, stack }, &[list, empty])
    }

    /// The values of `dims`, with `unknown` for those that have none.
    pub fn shape_or(&mut self, dims: &[Dim], unknown: i64) -> Built<Vec<Value>> {
        let size = |dim: &Dim| match dim {
            Dim::Unknown => Ok(self.int(unknown)),
            dim => self.materialize(dim),
        };
        dims.iter().map(size).collect()
    }

    /// A value of the given type for a path on which nothing reads it.
    pub fn placeholder(&mut self, of: &Type) -> Built<Value> {
        match of {
            Type::Tensor(tensor) => {
                let shape = self.shape_or(&tensor.dims, 1)?;
                self.zeros(tensor.dtype, &shape)
            }
            Type::List(element) => self.empty_list(element),
            Type::Boxed | Type::Prepared => {
                let nothing = self.bool(false);
                self.emit(Op::Box, &[nothing])
            }
        }
    }

    /// Reverses the axes in the mask.
    pub fn flip(&mut self, x: Value, axes: u32) -> Built<Value> {
        let backward = Item::Slice { start: None, stop: None, step: Some(self.int(-1)) };
        let items: Vec<_> = (0..self.rank(x))
            .map(|axis| if axes >> axis & 1 == 1 { backward } else { Item::ALL })
            .collect();
        self.index(x, &items)
    }

    /// Ends the run with `pattern`, its holes filled with `values`, unless `condition` holds.
    pub fn check(&mut self, condition: Value, pattern: &str, values: &[Value]) -> Built<()> {
        let text = Text::pattern(pattern);
        match self.known_int(condition) {
            None => self
                .emit_all(Op::Check(Shared::new(text)), &[&[condition], values].concat())
                .map(drop),
            Some(0) => Err(Problem::new(ProblemKind::Value, self.preview(&text, values)?)),
            Some(_) => Ok(()),
        }
    }

    /// A `check` of each element of `holds`. The pattern has a hole for the first wrong one of `x`.
    pub fn check_each(&mut self, holds: Value, pattern: &str, x: Value) -> Built<()> {
        if self.rank(x) == 0 {
            return self.check(holds, pattern, &[x]);
        }
        let all = self.reduce(ReduceOp::Min, holds, self.all_axes(holds), false)?;
        let mut fail = |b: &mut Self, all_hold: bool| {
            if !all_hold && !b.dims(x).contains(&Dim::ZERO) {
                let (holds, x) = (b.flatten(holds)?, b.flatten(x)?);
                let at =
                    b.emit(Op::ArgReduce { largest: false, axis: 0, keep: false }, &[holds])?;
                let wrong = b.index(x, &[Item::At(at)])?;
                b.check(all, pattern, &[wrong])?;
            }
            Ok(Vec::new())
        };
        self.branch(all, &mut fail).map(drop)
    }

    /// A `check` of sizes, which is a type error if it is sure to fail.
    pub fn check_shape(&mut self, condition: Value, pattern: &str, values: &[Value]) -> Built<()> {
        let retyped = |problem: Problem| {
            if problem.kind == ProblemKind::Value {
                Problem::mistyped(&problem.message)
            } else {
                problem
            }
        };
        self.check(condition, pattern, values).map_err(retyped)
    }

    /// Checks that two axes have one size. The pattern has a hole for each.
    pub fn check_sizes(
        &mut self,
        a: (Value, usize),
        b: (Value, usize),
        pattern: &str,
    ) -> Built<()> {
        let sizes = [self.size(a.0, a.1)?, self.size(b.0, b.1)?];
        let differ = self.differ(&self.dims(a.0)[a.1], &self.dims(b.0)[b.1]);
        let same =
            if differ { self.bool(false) } else { self.binary(BinaryOp::Eq, sizes[0], sizes[1])? };
        self.check_shape(same, pattern, &sizes).map_err(|problem| problem.clash(a, b))
    }

    /// `text` with what is known of `values` when compiling.
    pub fn preview(&self, text: &Text, values: &[Value]) -> Built<String> {
        Ok(text.render(|at, hole| match self.constant_array(values[at]) {
            Some(array) => hole.fill(&array?),
            None => Ok(format!("{:?}", self.show_dim(&self.dim_of(values[at])))),
        })?)
    }
}

fn without_whole_tail(items: &[Item]) -> &[Item] {
    &items[..items.iter().rposition(|item| !item.is_whole()).map_or(0, |last| last + 1)]
}

/// The order of axes that undoes a transposition.
pub(super) fn inverse_order(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(to, &from)| inverse[from] = to);
    inverse
}
