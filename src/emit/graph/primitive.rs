//! Each primitive as a call of a built-in, or as a generic operator.

use super::constant::sizes;
use super::{Blob, Writer};
use crate::ir::{Dim, Draw, Instr, Item, Items, ListOp, Op, Value};
use crate::kernels::{BinaryOp, DType, Padding, PoolKind, ReduceOp, UnaryOp, Window};
use crate::net::proto::Argument;

impl Writer<'_> {
    /// Gives the blob with the result, which the last operator wrote.
    pub(super) fn primitive(&mut self, instr: &Instr) -> Blob {
        let (b, args, out) = (self.b, &instr.args[..], instr.outs[0]);
        match &instr.op {
            Op::Unary(op) => {
                let is_safe = *op == UnaryOp::Neg
                    && b.dtype(out) == DType::Int64
                    && b.interval(args[0]).low > i64::MIN.into();
                let inputs = self.operands(args, out, is_safe);
                self.call(&unary_name(*op), inputs)
            }
            Op::Binary(op) => {
                use BinaryOp::*;
                // Weak arithmetic would fail where this wraps.
                let may_be_weak = match op {
                    Add | Sub | Mul | FloorDiv if b.dtype(out) == DType::Int64 => {
                        b.always_fits(*op, args[0], args[1])
                    }
                    _ => op.is_comparison() || matches!(op, Mod | Max | Min),
                };
                let inputs = self.operands(args, out, may_be_weak);
                self.call(
                    if *op == Div && b.dtype(out).is_int() { "Div" } else { binary_name(*op) },
                    inputs,
                )
            }
            Op::Select => {
                let inputs =
                    [vec![self.number(args[0])], self.operands(&args[1..], out, false)].concat();
                self.call("where", inputs)
            }
            Op::Cast(dtype) => {
                // A weak integer that does not fit would be an error, where this wraps.
                let x = if *dtype == DType::Int32 {
                    self.tensor(args[0])
                } else {
                    self.number(args[0])
                };
                self.call(dtype.name(), vec![x])
            }
            Op::Size(axis) => {
                self.weak.insert(out);
                self.size(args[0], *axis)
            }
            Op::Reshape => self.reshape(instr),
            Op::Broadcast if self.is_literal(args[0]) => {
                let (shape, dtype) = (self.shape(&args[1..]), Some(self.dtype(b.dtype(out))));
                match b.known_number(args[0]).map(f64::to_bits) {
                    Some(0) => self.call_with("zeros", vec![shape], [("dtype", dtype)]),
                    Some(bits) if bits == 1f64.to_bits() => {
                        self.call_with("ones", vec![shape], [("dtype", dtype)])
                    }
                    _ => {
                        let value = self.number(args[0]);
                        self.call_with("full", vec![shape, value], [("dtype", dtype)])
                    }
                }
            }
            Op::Broadcast => self.with_shape("broadcast_to", args),
            Op::SumTo => self.with_shape("sum_to", args),
            Op::Transpose(order) => {
                let mut inputs = self.tensors(args);
                inputs.extend((!order.iter().rev().is_sorted()).then(|| self.ints(order)));
                self.call("transpose", inputs)
            }
            Op::Index(items) => {
                let (mut x, items) = (self.tensor(args[0]), Item::unite(items, &args[1..]));
                // An error must count the axes as the author's subscript does.
                let borrowed =
                    if instr.can_fail { b.site(instr.site).borrowed_positions } else { 0 };
                let (row, own) = items.split_at(borrowed);
                if !row.is_empty() {
                    let inputs = [vec![x], self.items(row)].concat();
                    x = self.call("Index", inputs);
                }
                let inputs = [vec![x], self.items(own)].concat();
                self.call("Index", inputs)
            }
            Op::Update { items, add } => {
                let inputs = [
                    vec![self.tensor(args[0]), self.number(args[1])],
                    self.subscript(items, &args[2..]),
                ]
                .concat();
                self.call(if *add { "AddIndex" } else { "SetIndex" }, inputs)
            }
            Op::Join { axis, stack } => {
                let parts = self.operands(args, out, false);
                let parts = self.call("List", parts);
                self.join(parts, *axis, *stack)
            }
            Op::Reduce { op, axes, keep } => self.reduce(*op, args[0], *axes, *keep),
            Op::ArgReduce { largest, axis, keep } => {
                let (x, axis, keep) =
                    (self.tensors(args), self.int(*axis), keep.then(|| self.bool(true)));
                self.call_with(
                    if *largest { "argmax" } else { "argmin" },
                    x,
                    [("axis", Some(axis)), ("keepdims", keep)],
                )
            }
            Op::Scan { op: op @ (ReduceOp::Sum | ReduceOp::Prod), axis } => {
                let (x, axis) = (self.tensors(args), self.int(*axis));
                let dtype = self.dtype_of_total(out);
                self.call_with(
                    if *op == ReduceOp::Sum { "cumsum" } else { "cumprod" },
                    x,
                    [("axis", Some(axis)), ("dtype", dtype)],
                )
            }
            Op::Softmax { log } => self.plain(if *log { "log_softmax" } else { "softmax" }, args),
            Op::ArgSort => self.plain("argsort", args),
            Op::TopK => {
                let inputs = vec![self.tensor(args[0]), self.number(args[1])];
                let inputs = vec![self.call("topk", inputs), self.int(1)];
                self.call("Index", inputs)
            }
            Op::SearchSorted { right } => {
                let (inputs, side) = (self.tensors(args), right.then(|| self.text("right")));
                self.call_with("searchsorted", inputs, [("side", side)])
            }
            Op::NonZero => {
                let rows = self.plain("nonzero", args);
                self.call("stack", vec![rows])
            }
            Op::Iota => self.plain("arange", args),
            Op::Random(draw) => self.random(*draw, args),
            Op::MatMul => self.plain("matmul", args),
            Op::Solve => self.plain("solve", args),
            Op::Cholesky => self.plain("cholesky", args),
            Op::Conv { window, groups } => {
                let (inputs, mut arguments) = (self.tensors(args), geometry(window));
                arguments.extend((*groups != 1).then(|| Argument::int("group", *groups as i64)));
                self.compute("Conv", inputs, arguments)
            }
            Op::Pool { kind, window } => {
                let inputs = self.tensors(args);
                self.compute(
                    if *kind == PoolKind::Max { "MaxPool" } else { "AveragePool" },
                    inputs,
                    geometry(window),
                )
            }
            Op::ConvInputGradient { window, groups } => {
                let inputs = [self.tensors(&args[..2]), vec![self.shape(&args[2..])]].concat();
                self.windowed("conv_input_gradient", inputs, window, *groups)
            }
            Op::ConvWeightGradient { window, groups } => {
                let inputs = self.tensors(args);
                self.windowed("conv_weight_gradient", inputs, window, *groups)
            }
            Op::PoolScatter { kind, window } => {
                let inputs = self.tensors(args);
                self.windowed(
                    if *kind == PoolKind::Max {
                        "max_pool_gradient"
                    } else {
                        "average_pool_gradient"
                    },
                    inputs,
                    window,
                    1,
                )
            }
            Op::PoolGather(window) => {
                let inputs = self.tensors(args);
                self.windowed("max_pool_gather", inputs, window, 1)
            }
            Op::List(op) => self.list(op, args, out),
            // Caffe2's control flow boxes again what differs where paths meet.
            Op::Box => self.plain("Copy", args),
            Op::Unbox => self.plain("Truth", args),
            other => unreachable!("{other:?} is not in an optimised graph"),
        }
    }

    fn plain(&mut self, name: &str, args: &[Value]) -> Blob {
        let inputs = self.tensors(args);
        self.call(name, inputs)
    }

    /// Operands of one dtype, as weak numbers if one of them gives that dtype. Otherwise, with
    /// `may_be_weak`, integers give a weak result.
    fn operands(&mut self, args: &[Value], out: Value, may_be_weak: bool) -> Vec<Blob> {
        if args.iter().any(|&arg| !self.is_weak(arg)) {
            return self.numbers(args);
        }
        if may_be_weak && self.b.dtype(args[0]) == DType::Int64 {
            self.weak.extend((self.b.dtype(out) == DType::Int64).then_some(out));
            return self.numbers(args);
        }
        [self.tensors(&args[..1]), self.numbers(&args[1..])].concat()
    }

    fn shape(&mut self, sizes: &[Value]) -> Blob {
        let sizes = self.numbers(sizes);
        self.call("List", sizes)
    }

    fn with_shape(&mut self, name: &str, args: &[Value]) -> Blob {
        let inputs = vec![self.tensor(args[0]), self.shape(&args[1..])];
        self.call(name, inputs)
    }

    fn dtype_unless_default(&mut self, dtype: DType) -> Option<Blob> {
        (dtype != DType::Float32).then(|| self.dtype(dtype))
    }

    /// A sum or a product of int32 is weak unless it is told otherwise.
    fn dtype_of_total(&mut self, x: Value) -> Option<Blob> {
        (self.b.dtype(x) == DType::Int32).then(|| self.dtype(DType::Int32))
    }

    /// One that only adds axes is a subscript, which needs no sizes.
    fn reshape(&mut self, instr: &Instr) -> Blob {
        let mut old = self.b.dims(instr.args[0]).iter().peekable();
        let item = |dim: &Dim| match old.next_if(|old| old.is_same(dim)) {
            Some(_) => Some(Item::ALL),
            None => dim.is_one().then_some(Item::NewAxis),
        };
        let items: Option<Vec<_>> = self.b.dims(instr.outs[0]).iter().map(item).collect();
        let Some(mut items) = items.filter(|_| old.next().is_none() && !instr.can_fail) else {
            return self.with_shape("reshape", &instr.args);
        };
        while items.pop_if(|item| item.is_whole()).is_some() {}
        let inputs = [vec![self.tensor(instr.args[0])], self.items(&items)].concat();
        self.call("Index", inputs)
    }

    fn subscript(&mut self, items: &Items, operands: &[Value]) -> Vec<Blob> {
        self.items(&Item::unite(items, operands))
    }

    fn items(&mut self, items: &[Item]) -> Vec<Blob> {
        if items.is_empty() {
            return vec![self.compute("Literal", Vec::new(), vec![Argument::flag("ellipsis")])];
        }
        let item = |item: &Item| match *item {
            Item::At(at) | Item::Take(at) => self.number(at),
            Item::NewAxis => self.none(),
            Item::Slice { start, stop, step } => {
                let bounds = [start, stop, step].map(|bound| match bound {
                    Some(bound) => self.number(bound),
                    None => self.none(),
                });
                self.call("slice", bounds.into())
            }
        };
        items.iter().map(item).collect()
    }

    fn join(&mut self, parts: Blob, axis: usize, stack: bool) -> Blob {
        let axis = (axis != 0).then(|| self.int(axis));
        self.call_with(if stack { "stack" } else { "concatenate" }, vec![parts], [("axis", axis)])
    }

    fn reduce(&mut self, op: ReduceOp, x: Value, mask: u32, keep: bool) -> Blob {
        let (dims, axes, inputs) = (self.b.dims(x), axes(mask), self.tensors(&[x]));
        let is_filled = axes.iter().all(|&axis| dims[axis].constant().is_some_and(|size| size > 0));
        let name = match (op, self.b.dtype(x)) {
            (ReduceOp::Sum, _) => "sum",
            (ReduceOp::Prod, _) => "prod",
            (ReduceOp::Max, DType::Bool) => "any",
            (ReduceOp::Min, DType::Bool) => "all",
            (ReduceOp::Max, _) if is_filled => "max",
            (ReduceOp::Min, _) if is_filled => "min",
            // Those two refuse an empty axis.
            _ => {
                return self.compute(
                    &format!("Reduce{op:?}"),
                    inputs,
                    vec![sizes("axes", &axes), Argument::int("keepdims", keep.into())],
                );
            }
        };
        let axis = match axes[..] {
            _ if axes.len() == dims.len() => None,
            [axis] => Some(self.int(axis)),
            _ => Some(self.ints(&axes)),
        };
        let keep = keep.then(|| self.bool(true));
        let dtype = matches!(op, ReduceOp::Sum | ReduceOp::Prod).then(|| self.dtype_of_total(x));
        self.call_with(
            name,
            inputs,
            [("axis", axis), ("dtype", dtype.flatten()), ("keepdims", keep)],
        )
    }

    fn random(&mut self, draw: Draw, args: &[Value]) -> Blob {
        match draw {
            Draw::Uniform(dtype) | Draw::Normal(dtype) => {
                let (shape, named) = (self.shape(args), self.dtype_unless_default(dtype));
                self.call_with(
                    if draw == Draw::Uniform(dtype) { "uniform" } else { "normal" },
                    vec![shape],
                    [("dtype", named)],
                )
            }
            Draw::Integers => {
                let inputs = [
                    self.numbers(&args[..2]),
                    vec![self.shape(&args[2..]), self.dtype(DType::Int64)],
                ]
                .concat();
                self.call("randint", inputs)
            }
            Draw::Permutation => self.plain("permutation", args),
        }
    }

    fn windowed(&mut self, name: &str, inputs: Vec<Blob>, window: &Window, groups: usize) -> Blob {
        let [kernels, strides, dilations, pads] =
            spans(window).map(|(name, given)| (name, given.map(|sizes| self.ints(sizes))));
        let legacy_pad = legacy_pad(window).map(|code| self.int(code));
        let group = (groups != 1).then(|| self.int(groups));
        self.call_with(
            name,
            inputs,
            [kernels, strides, dilations, pads, ("legacy_pad", legacy_pad), ("group", group)],
        )
    }

    fn list(&mut self, op: &ListOp, args: &[Value], out: Value) -> Blob {
        let (name, inputs) = match op {
            ListOp::New { dtype, known } => {
                let mut sizes = args.iter();
                let size = |&known: &bool| match known.then(|| sizes.next()).flatten() {
                    Some(&size) => self.number(size),
                    None => self.none(),
                };
                let shape = known.iter().map(size).collect();
                let (shape, dtype) = (self.call("List", shape), self.dtype_unless_default(*dtype));
                return self.call_with("empty_list", vec![shape], [("dtype", dtype)]);
            }
            ListOp::Push => ("Append", self.tensors(args)),
            ListOp::Get => ("Index", self.numbers(args)),
            ListOp::Set => {
                ("SetIndex", vec![self.tensor(args[0]), self.tensor(args[2]), self.number(args[1])])
            }
            ListOp::Len => {
                self.weak.insert(out);
                ("len", self.tensors(args))
            }
            ListOp::Join { axis, stack } => {
                // These sizes are sure to be inferred again, so an empty list gives the same.
                let is_plain = |dim: &Dim| dim.all_values(&|size| self.symbols.contains(&size));
                if self.b.dims(args[0]).iter().all(is_plain) {
                    let list = self.tensor(args[0]);
                    return self.join(list, *axis, *stack);
                }
                (
                    "join_list",
                    [self.tensors(args), vec![self.int(*axis), self.bool(*stack)]].concat(),
                )
            }
            ListOp::Sizes(axis) => ("item_sizes", vec![self.tensor(args[0]), self.int(*axis)]),
            ListOp::Peek | ListOp::AddAt => {
                let name = if *op == ListOp::Peek { "sparse_item" } else { "sparse_add_at" };
                (name, vec![self.tensor(args[0]), self.number(args[1]), self.tensor(args[2])])
            }
            ListOp::Clear => ("sparse_clear", self.numbers(args)),
            ListOp::Add => ("sparse_add", self.tensors(args)),
            ListOp::Pop => unreachable!("it has two results"),
        };
        self.call(name, inputs)
    }
}

pub(super) fn axes(mask: u32) -> Vec<usize> {
    (0..32).filter(|axis| mask >> axis & 1 == 1).collect()
}

/// The lists that describe a window, apart from those that have their defaults.
fn spans(window: &Window) -> [(&'static str, Option<&[usize]>); 4] {
    let Window { kernel, strides, dilations, pads, .. } = window;
    [
        ("kernels", kernel, 0),
        ("strides", strides, 1),
        ("dilations", dilations, 1),
        ("pads", pads, 0),
    ]
    .map(|(name, sizes, default)| {
        (name, sizes.iter().any(|&size| size != default).then_some(&sizes[..]))
    })
}

fn legacy_pad(window: &Window) -> Option<usize> {
    match window.padding {
        Padding::Explicit => None,
        Padding::Same => Some(2),
        Padding::CaffePooling => Some(3),
    }
}

fn geometry(window: &Window) -> Vec<Argument> {
    let lists = spans(window).into_iter().filter_map(|(name, given)| Some(sizes(name, given?)));
    lists.chain(legacy_pad(window).map(|code| Argument::int("legacy_pad", code as i64))).collect()
}

fn unary_name(op: UnaryOp) -> String {
    match op {
        UnaryOp::Neg => "negative".into(),
        UnaryOp::Not => "invert".into(),
        _ => format!("{op:?}").to_lowercase(),
    }
}

fn binary_name(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Add => "add",
        BinaryOp::Sub => "subtract",
        BinaryOp::Mul => "multiply",
        BinaryOp::Div => "divide",
        BinaryOp::Rem => "fmod",
        BinaryOp::FloorDiv => "floor_divide",
        BinaryOp::Mod => "mod",
        BinaryOp::Pow => "power",
        BinaryOp::Atan2 => "atan2",
        BinaryOp::Chain => "chain",
        BinaryOp::And => "bitwise_and",
        BinaryOp::Or => "bitwise_or",
        BinaryOp::Xor => "bitwise_xor",
        BinaryOp::Shl => "left_shift",
        BinaryOp::Shr => "right_shift",
        BinaryOp::Max => "maximum",
        BinaryOp::Min => "minimum",
        BinaryOp::Eq => "equal",
        BinaryOp::Ne => "not_equal",
        BinaryOp::Lt => "less",
        BinaryOp::Le => "less_equal",
        BinaryOp::Gt => "greater",
        BinaryOp::Ge => "greater_equal",
    }
}
