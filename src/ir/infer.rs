//! The type rule of each primitive.

use smallvec::{SmallVec, smallvec};

use super::{
    Builder, Built, Dim, Draw, Item, ListOp, Op, Problem, ProblemKind, Shape, TensorType, Type,
    Value,
};
use crate::kernels::{self, BinaryOp, DType, Fault, MAX_RANK, Padding, Window};

type Types = SmallVec<[Type; 1]>;

impl Builder {
    /// The types of the results, and whether the operands are proved to suit the primitive.
    pub(super) fn infer(&self, op: &Op, args: &[Value]) -> Built<(Types, bool)> {
        let mut rule = Rule { b: self, proved: true };
        let types = rule.types(op, args)?;
        for tensor in types.iter().filter_map(Type::element) {
            match tensor.exact_shape() {
                Some(shape) => {
                    kernels::element_count(tensor.dtype, &shape).map_err(Problem::mistyped)?;
                }
                None => check_rank(tensor.dims.len())?,
            }
        }
        Ok((types, rule.proved))
    }

    /// Whether the types alone prove that `args` suit `op`. `None` if they prove that they do not.
    pub fn proof(&self, op: &Op, args: &[Value]) -> Option<bool> {
        self.infer(op, args).ok().map(|(_, proved)| proved)
    }

    /// The shape of `x[items]`.
    pub fn selection(&self, x: Value, items: &[Item]) -> Built<Shape> {
        Rule { b: self, proved: true }.selection(x, items)
    }
}

pub(crate) fn check_rank(rank: usize) -> Built<()> {
    if rank > MAX_RANK {
        return Err(Problem::mistyped(format!("a tensor is past the limit of {MAX_RANK} axes")));
    }
    Ok(())
}

struct Rule<'b> {
    b: &'b Builder,
    proved: bool,
}

fn tensor(dtype: DType, dims: impl IntoIterator<Item = Dim>) -> Types {
    smallvec![Type::Tensor(TensorType::new(dtype, dims))]
}

impl Rule<'_> {
    fn types(&mut self, op: &Op, args: &[Value]) -> Built<Types> {
        let b = self.b;
        let x = args.first().copied().unwrap_or(Value(0));
        let like_x = |dims: Shape| tensor(b.dtype(x), dims);
        let unchanged = || smallvec![b.type_of(x).clone()];
        Ok(match op {
            Op::Unary(_) | Op::Scan { .. } | Op::Softmax { .. } => unchanged(),
            Op::Identity | Op::StopGradient => unchanged(),
            Op::Binary(op) => {
                assert_eq!(b.dtype(x), b.dtype(args[1]), "the operands of {op:?}");
                if b.dtype(x).is_int() && op.can_fault_on_integers() {
                    let allowed = |n| if *op == BinaryOp::Pow { n >= 0 } else { n != 0 };
                    self.proved = b.known_int(args[1]).is_some_and(allowed);
                }
                let dtype = if op.is_comparison() { DType::Bool } else { b.dtype(x) };
                tensor(dtype, self.common_shape(args, 0)?)
            }
            Op::Exact(_) => tensor(DType::Bool, self.common_shape(args, 0)?),
            Op::Select => tensor(b.dtype(args[1]), self.common_shape(args, 0)?),
            Op::Cast(dtype) => tensor(*dtype, b.dims(x).iter().cloned()),
            Op::Size(_) => tensor(DType::Int64, []),
            Op::Reshape => like_x(self.reshape(x, &args[1..])?),
            Op::Broadcast => {
                let dims = self.sizes(&args[1..])?;
                let refuse = || {
                    let (from, to) = (b.show(b.dims(x)), b.show(&dims));
                    Problem::mistyped(format!("cannot broadcast the shape {from:?} to {to:?}"))
                };
                self.stretch(b.dims(x), &dims).ok_or_else(refuse)?;
                like_x(dims)
            }
            Op::SumTo => like_x(self.sizes(&args[1..])?),
            Op::Transpose(order) => {
                like_x(order.iter().map(|&axis| b.dims(x)[axis].clone()).collect())
            }
            Op::Index(items) => like_x(self.selection(x, &Item::unite(items, &args[1..]))?),
            Op::Update { items, .. } => {
                self.assignable(args[1], x, &Item::unite(items, &args[2..]))?;
                unchanged()
            }
            Op::Join { axis, stack } => like_x(self.join(args, *axis, *stack)?),
            Op::Reduce { axes, keep, .. } => like_x(reduced(b.dims(x), *axes, *keep)),
            Op::ArgReduce { axis, keep, .. } => {
                self.at_least(&b.dims(x)[*axis], &Dim::ONE, || {
                    "an empty axis has no largest or smallest element".into()
                })?;
                tensor(DType::Int64, reduced(b.dims(x), 1 << axis, *keep))
            }
            Op::ArgSort => tensor(DType::Int64, b.dims(x).iter().cloned()),
            Op::TopK => {
                let (size, rest) = b.dims(x).split_last().expect("an axis");
                let k = self.sizes(&args[1..])?.remove(0);
                self.at_least(size, &k, || {
                    format!(
                        "cannot take the top {:?} of {:?} elements",
                        b.show_dim(&k),
                        b.show_dim(size)
                    )
                })?;
                tensor(DType::Int64, rest.iter().cloned().chain([k]))
            }
            Op::SearchSorted { .. } => tensor(DType::Int64, b.dims(args[1]).iter().cloned()),
            Op::NonZero => tensor(DType::Int64, [b.rank(x).into(), Dim::Unknown]),
            Op::Iota | Op::Random(Draw::Permutation) => tensor(DType::Int64, self.sizes(args)?),
            Op::Random(Draw::Uniform(dtype) | Draw::Normal(dtype)) => {
                tensor(*dtype, self.sizes(args)?)
            }
            Op::Random(Draw::Integers) => tensor(DType::Int64, self.sizes(&args[2..])?),
            Op::MatMul => like_x(self.product(x, args[1])?),
            Op::Solve | Op::Cholesky => like_x(self.factorisation(args)?),
            Op::Conv { window, groups } => like_x(self.convolution(x, args[1], window, *groups)?),
            Op::ConvInputGradient { .. } => {
                self.proved = false;
                like_x(self.sizes(&args[2..])?)
            }
            Op::ConvWeightGradient { window, groups } => {
                let channels = [b.dims(args[1])[1].clone(), b.dims(x)[1].floor_div(*groups as i64)];
                like_x(
                    channels.into_iter().chain(window.kernel.iter().map(|&k| k.into())).collect(),
                )
            }
            Op::Pool { window, .. } | Op::PoolGather(window) => like_x(self.windowed(x, window)?),
            Op::PoolScatter { .. } => unchanged(),
            Op::List(op) => self.list(op, args),
            Op::Host(call) => {
                let mut sizes = self.sizes(&args[call.tensors..])?.into_iter();
                let mut dim =
                    |&known: &bool| known.then(|| sizes.next()).flatten().unwrap_or(Dim::Unknown);
                self.proved = false;
                let types = call.results.iter();
                types
                    .flat_map(|(dtype, known)| tensor(*dtype, known.iter().map(&mut dim)))
                    .collect()
            }
            Op::Print { .. } | Op::Check(_) | Op::Fail(_) => Types::new(),
            Op::Box => smallvec![Type::Boxed],
            Op::Unbox => {
                self.proved = false;
                tensor(DType::Bool, [])
            }
            Op::Dynamic(operator) => smallvec![Type::Boxed; operator.output.len()],
            Op::If | Op::Loop | Op::Custom | Op::Restore(_) => {
                unreachable!("{op:?} is given its types")
            }
            Op::Fused(_) | Op::Routine(_) | Op::Product(..) | Op::Accumulate | Op::Prepare(_) => {
                unreachable!("{op:?} takes the types of what it replaces")
            }
        })
    }

    /// The size that both must be, or `None` if they cannot be equal.
    fn agree(&mut self, a: &Dim, b: &Dim) -> Option<Dim> {
        self.proved &= a.is_same(b);
        // Constants sort first, then older values.
        (!self.b.differ(a, b)).then(|| a.min(b).clone())
    }

    fn at_least(&mut self, size: &Dim, least: &Dim, message: impl FnOnce() -> String) -> Built<()> {
        self.proved &= size.is_at_least(least);
        match size.minus(least) {
            Dim::Const(..0) => Err(Problem::new(ProblemKind::Index, message())),
            _ => Ok(()),
        }
    }

    fn sizes(&mut self, sizes: &[Value]) -> Built<Shape> {
        let size = |&value: &Value| match self.b.dim_of(value) {
            Dim::Const(n @ ..0) => {
                Err(Problem::mistyped(format!("a size cannot be negative, but one is {n}")))
            }
            dim => {
                self.proved &= dim.is_natural();
                Ok(dim.greater(&Dim::ZERO))
            }
        };
        sizes.iter().map(size).collect()
    }

    /// Broadcasts the axes of `values` before their last `skip`.
    fn common_shape(&mut self, values: &[Value], skip: usize) -> Built<Shape> {
        let b = self.b;
        let rank = values.iter().map(|&value| b.rank(value) - skip).max().unwrap_or(0);
        let mut shape = Shape::from_elem(Dim::ONE, rank);
        for (at, size) in shape.iter_mut().enumerate() {
            let mut owner = (values[0], 0);
            for &value in values {
                let Some(axis) = (at + b.rank(value) - skip).checked_sub(rank) else { continue };
                let dim = &b.dims(value)[axis];
                if size.is_one() {
                    (*size, owner) = (dim.clone(), (value, axis));
                } else if !dim.is_one() && !dim.is_same(size) {
                    let fault =
                        || Fault::broadcast(&b.show(b.dims(owner.0)), &b.show(b.dims(value)));
                    let clash = || Problem::mistyped(fault()).clash(owner, (value, axis));
                    // Either symbolic size may turn out to be the 1 that stretches.
                    self.agree(size, dim).ok_or_else(clash)?;
                    *size = size.broadcast(dim);
                }
            }
        }
        Ok(shape)
    }

    fn stretch(&mut self, from: &[Dim], to: &[Dim]) -> Option<()> {
        let added = to.len().checked_sub(from.len())?;
        let mut pairs = from.iter().zip(&to[added..]);
        pairs.all(|(from, to)| from.is_one() || self.agree(from, to).is_some()).then_some(())
    }

    fn reshape(&mut self, x: Value, sizes: &[Value]) -> Built<Shape> {
        let (b, dims) = (self.b, self.sizes(sizes)?);
        let (count, wanted) = (Dim::product(b.dims(x)), Dim::product(&dims));
        if self.agree(&count, &wanted).is_none() {
            let (from, count, to) = (b.show(b.dims(x)), b.show_dim(&count), b.show(&dims));
            let message =
                format!("cannot reshape {from:?}, which has {count:?} elements, to {to:?}");
            return Err(Problem::mistyped(message));
        }
        Ok(dims)
    }

    fn selection(&mut self, x: Value, items: &[Item]) -> Built<Shape> {
        let b = self.b;
        let mut axes = b.dims(x).iter().enumerate();
        let mut next_axis = || axes.next().expect("no more items than axes");
        let (mut shape, mut takes) = (Shape::new(), Vec::new());
        // Where the advanced indices' axes go: in place if they are adjacent, else first.
        let (mut place, mut last_advanced) = (None, 0);
        for (at, item) in items.iter().enumerate() {
            match *item {
                Item::NewAxis => shape.push(Dim::ONE),
                Item::Slice { start, stop, step } => {
                    shape.push(self.slice(next_axis().1, start, stop, step)?)
                }
                Item::At(index) | Item::Take(index) => {
                    let (axis, size) = next_axis();
                    self.in_range(index, axis, size)?;
                    takes.extend(item.is_take().then_some(index));
                    place = Some(place.map_or(shape.len(), |place| {
                        if last_advanced + 1 == at { place } else { 0 }
                    }));
                    last_advanced = at;
                }
            }
        }
        shape.extend(axes.map(|(_, size)| size.clone()));
        shape.insert_many(place.unwrap_or(0), self.common_shape(&takes, 0)?);
        Ok(shape)
    }

    fn in_range(&mut self, index: Value, axis: usize, size: &Dim) -> Built<()> {
        let Some(at) = self.b.known_int(index) else {
            self.proved = false;
            return Ok(());
        };
        let least = Dim::Const(if at < 0 { at.saturating_neg() } else { at.saturating_add(1) });
        let b = self.b;
        self.at_least(size, &least, || Fault::index(at, axis, b.show_dim(size)).to_string())
    }

    fn slice(
        &mut self,
        size: &Dim,
        start: Option<Value>,
        stop: Option<Value>,
        step: Option<Value>,
    ) -> Built<Dim> {
        let b = self.b;
        let Some(step) = step.map_or(Some(1), |step| b.known_int(step)) else {
            self.proved = false;
            return Ok(Dim::Unknown);
        };
        let (start, stop) = (start.map(|at| b.dim_of(at)), stop.map(|at| b.dim_of(at)));
        let constant =
            |bound: &Option<Dim>| bound.as_ref().map_or(Some(None), |at| at.constant().map(Some));
        if let (Some(size), Some(start), Some(stop)) =
            (size.constant(), constant(&start), constant(&stop))
        {
            return Ok(kernels::slice_span(size as usize, start, stop, step)?.1.into());
        }
        kernels::slice_span(0, None, None, step)?;
        // A backward slice covers what a forward one from `stop + 1` to `start + 1` does.
        let (low, high, shift) =
            if step > 0 { (start, stop, Dim::ZERO) } else { (stop, start, Dim::ONE) };
        let is_negative = |at: &Dim| Dim::Const(-1).is_at_least(at);
        let low = match low {
            None => Dim::ZERO,
            Some(at) if at.is_natural() => at.plus(&shift),
            Some(at) if is_negative(&at) => size.plus(&at).plus(&shift).greater(&Dim::ZERO),
            Some(_) => Dim::Unknown,
        };
        let high = match high {
            None => size.clone(),
            Some(at) if at.is_natural() && b.stays_within(&at.plus(&shift), size) => {
                at.plus(&shift)
            }
            Some(at) if at.is_natural() => at.plus(&shift).lesser(size),
            Some(at) if is_negative(&at) => size.plus(&at).plus(&shift),
            Some(_) => Dim::Unknown,
        };
        let stride = step.saturating_abs();
        Ok(high.minus(&low).plus(&Dim::Const(stride - 1)).floor_div(stride).greater(&Dim::ZERO))
    }

    fn assignable(&mut self, value: Value, x: Value, items: &[Item]) -> Built<()> {
        let (b, selection) = (self.b, self.selection(x, items)?);
        let (extra, dims) = b.dims(value).split_at(b.rank(value).saturating_sub(selection.len()));
        let fits = extra.iter().all(|dim| self.agree(dim, &Dim::ONE).is_some());
        if !fits || self.stretch(dims, &selection).is_none() {
            let (from, to) = (b.show(b.dims(value)), b.show(&selection));
            let message =
                format!("cannot store a value of shape {from:?} in a selection of shape {to:?}");
            return Err(Problem::mistyped(message));
        }
        Ok(())
    }

    fn join(&mut self, parts: &[Value], axis: usize, stack: bool) -> Built<Shape> {
        let (b, first) = (self.b, parts[0]);
        let mut shape = Shape::from(b.dims(first));
        for &part in &parts[1..] {
            let refuse = || {
                let (one, other) = (b.show(b.dims(first)), b.show(b.dims(part)));
                Problem::mistyped(match stack {
                    true => format!("cannot stack the shapes {one:?} and {other:?}"),
                    false => format!(
                        "cannot concatenate the shapes {one:?} and {other:?} along axis {axis}"
                    ),
                })
            };
            if b.rank(part) != shape.len() {
                return Err(refuse());
            }
            for (at, (size, dim)) in shape.iter_mut().zip(b.dims(part)).enumerate() {
                *size = match !stack && at == axis {
                    true => size.plus(dim),
                    false => self
                        .agree(size, dim)
                        .ok_or_else(|| refuse().clash((first, at), (part, at)))?,
                };
            }
        }
        if stack {
            shape.insert(axis, parts.len().into());
        }
        Ok(shape)
    }

    fn product(&mut self, left: Value, right: Value) -> Built<Shape> {
        let b = self.b;
        let (a, c) = (b.dims(left), b.dims(right));
        let (columns, rows) = (a.len() - 1, c.len() - 2);
        if self.agree(&a[columns], &c[rows]).is_none() {
            let problem = Problem::mistyped(Fault::product(&b.show(a), &b.show(c)));
            return Err(problem.clash((left, columns), (right, rows)));
        }
        let mut shape = self.common_shape(&[left, right], 2)?;
        shape.extend([a[columns - 1].clone(), c[rows + 1].clone()]);
        Ok(shape)
    }

    /// `Cholesky` of a matrix, or `Solve` with a right-hand side.
    fn factorisation(&mut self, args: &[Value]) -> Built<Shape> {
        let (b, a) = (self.b, args[0]);
        let rank = b.rank(a);
        if self.agree(&b.dims(a)[rank - 2], &b.dims(a)[rank - 1]).is_none() {
            return Err(Problem::mistyped(format!(
                "the matrix must be square, but is {:?}",
                b.show(b.dims(a))
            )));
        }
        self.proved = false;
        let Some(&right) = args.get(1) else { return Ok(b.dims(a).into()) };
        self.product(a, right).map_err(|problem| {
            let (matrix, side) = (b.show(b.dims(a)), b.show(b.dims(right)));
            let refusal = Problem::mistyped(format!(
                "cannot solve a {matrix:?} system for a {side:?} right-hand side"
            ));
            problem.clash.map_or(refusal.clone(), |[left, right]| refusal.clash(left, right))
        })
    }

    fn convolution(&mut self, x: Value, w: Value, window: &Window, groups: usize) -> Built<Shape> {
        let b = self.b;
        let refuse = |why: String| {
            let (x, w) = (b.show(b.dims(x)), b.show(b.dims(w)));
            Problem::mistyped(format!("cannot convolve a {x:?} input with {w:?} weights: {why}"))
        };
        let kernel: Shape = window.kernel.iter().map(|&size| size.into()).collect();
        let fits = b.rank(w) == kernel.len() + 2
            && b.dims(w)[2..].iter().zip(&kernel).all(|(a, b)| self.agree(a, b).is_some());
        if !fits {
            return Err(refuse(format!("the kernel is given as {:?}", window.kernel)));
        }
        if self.agree(&b.dims(x)[1], &b.dims(w)[1].times(&groups.into())).is_none() {
            return Err(refuse("the channels differ".into()).clash((x, 1), (w, 1)));
        }
        let filters = &b.dims(w)[0];
        if filters.exact_quotient(&groups.into()).is_none() {
            self.proved = false;
            if filters.constant().is_some() {
                return Err(refuse(format!("the filters do not divide into {groups} groups")));
            }
        }
        let mut shape = self.windowed(x, window)?;
        shape[1] = filters.clone();
        Ok(shape)
    }

    fn windowed(&mut self, x: Value, window: &Window) -> Built<Shape> {
        let mut shape = Shape::from(self.b.dims(x));
        let spatial = window.kernel.len();
        for (axis, size) in shape[2..].iter_mut().enumerate() {
            self.proved &= size.constant().is_some();
            let stride = window.strides[axis] as i64;
            *size = match (&*size, &window.padding) {
                (Dim::Const(n), _) => {
                    window.output_size(axis, *n as usize).map_err(Problem::mistyped)?.into()
                }
                (_, Padding::Explicit) => {
                    let pads = (window.pads[axis] + window.pads[spatial + axis]) as i64;
                    let reach = (window.dilations[axis] * (window.kernel[axis] - 1) + 1) as i64;
                    size.plus(&Dim::Const(pads - reach + stride))
                        .floor_div(stride)
                        .greater(&Dim::ZERO)
                }
                (_, Padding::Same) => size.plus(&Dim::Const(stride - 1)).floor_div(stride),
                (_, Padding::CaffePooling) => Dim::Unknown,
            };
        }
        Ok(shape)
    }

    fn list(&mut self, op: &ListOp, args: &[Value]) -> Types {
        let b = self.b;
        let list = || b.type_of(args[0]).clone();
        let item = || Type::Tensor(b.tensor(args[0]).clone());
        let with = |item| b.joined_type(args[0], item);
        self.proved = !matches!(op, ListOp::Pop | ListOp::Get | ListOp::Set);
        match op {
            ListOp::New { dtype, known } => {
                let mut sizes = args.iter().map(|&size| b.dim_of(size));
                let dims = known
                    .iter()
                    .map(|&known| if known { sizes.next() } else { None }.unwrap_or(Dim::Unknown));
                smallvec![Type::List(TensorType::new(*dtype, dims))]
            }
            ListOp::Push => smallvec![with(args[1])],
            ListOp::Set => smallvec![with(args[2])],
            ListOp::Pop => smallvec![list(), item()],
            ListOp::Get => smallvec![item()],
            ListOp::Len => tensor(DType::Int64, []),
            ListOp::Sizes(_) => tensor(DType::Int64, [Dim::Unknown]),
            ListOp::Join { axis, stack } => {
                let TensorType { dtype, mut dims } = b.tensor(args[0]).clone();
                self.proved = dims
                    .iter()
                    .enumerate()
                    .all(|(at, dim)| *dim != Dim::Unknown || (!stack && at == *axis));
                if *stack {
                    dims.insert(*axis, Dim::Unknown)
                } else {
                    dims[*axis] = Dim::Unknown
                }
                tensor(dtype, dims)
            }
            ListOp::Peek => smallvec![b.type_of(args[2]).clone()],
            ListOp::Clear | ListOp::AddAt | ListOp::Add => {
                smallvec![list().map_dims(|_, _| Dim::Unknown)]
            }
        }
    }
}

fn reduced(dims: &[Dim], axes: u32, keep: bool) -> Shape {
    let size = |(axis, dim): (usize, &Dim)| match axes >> axis & 1 {
        0 => Some(dim.clone()),
        _ => keep.then_some(Dim::ONE),
    };
    dims.iter().enumerate().filter_map(size).collect()
}
