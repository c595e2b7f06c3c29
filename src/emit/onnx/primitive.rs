//! Each primitive in ONNX's operators.

use super::elementwise::{binary, cast, unary};
use super::graph::Attribute::{Float, Int};
use super::graph::{Kind, Wire};
use super::list::{Column, List};
use super::proto::data_type;
use super::reduce::{arg_reduce, matmul, reduce, scan, search_sorted, softmax, sum_to, top};
use super::subscript::{Item, index, update};
use super::survey::Form;
use super::wire::concat;
use super::{Held, Writer, window};
use crate::ir::{Draw, Instr, ListOp, Op, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp};

impl<'g> Writer<'_, 'g> {
    pub(super) fn instr(&mut self, instr: &Instr) -> Vec<Held<'g>> {
        let (g, b) = (self.g, self.b);
        match &instr.op {
            Op::If => self.branch(instr),
            Op::Loop => self.repeat(instr),
            Op::List(op) => self.list(op, instr),
            Op::Check(text) => {
                g.check(self.wire(instr.args[0]).reshape(&[]), &text.pieces.join("_"));
                Vec::new()
            }
            Op::Fail(diagnostic) => {
                g.check(g.bool(false), &diagnostic.message);
                Vec::new()
            }
            // A runtime would refuse the whole model, although this may never run.
            op if instr.can_fail && b.proof(op, &instr.args).is_none() => {
                g.check(
                    g.bool(false),
                    &format!("the operands do not suit `{}`", b.site(instr.site).operator),
                );
                let of = b.tensor(instr.outs[0]);
                let sizes = of.dims.iter().map(|dim| g.int(dim.constant().unwrap_or(1)));
                vec![Held::Tensor(g.zeros(of.dtype, &Vec::from_iter(sizes)))]
            }
            Op::Random(draw) => {
                let args = self.wires(&instr.args);
                vec![Held::Tensor(self.random(*draw, &args))]
            }
            // The survey has shown that no earlier trip wrote there.
            Op::Index(items) if let Some(&x) = self.originals.get(&instr.args[0]) => {
                vec![Held::Tensor(index(x, &Item::unite(items, &self.wires(&instr.args[1..]))))]
            }
            _ => vec![match self.held(instr.args[0]) {
                Held::List(journal) => Held::List(journal.push(&self.wires(&instr.args[1..]))),
                _ => Held::Tensor(self.primitive(instr)),
            }],
        }
    }

    fn primitive(&mut self, instr: &Instr) -> Wire<'g> {
        let (g, b, args) = (self.g, self.b, &self.wires(&instr.args)[..]);
        let x = args[0];
        let is_size = |&value: &Value| {
            b.dtype(value) == DType::Int64 && b.rank(value) == 0 && b.dim_of(value).is_natural()
        };
        let sizes = |from: usize| {
            // To `Reshape`, -1 means whatever fits.
            let unsure =
                (from..args.len()).filter(|&at| instr.can_fail && !is_size(&instr.args[at]));
            unsure.for_each(|at| g.check(args[at].ge(0), "a size cannot be negative"));
            &args[from..]
        };
        match &instr.op {
            Op::Unary(op) => unary(*op, x),
            Op::Binary(BinaryOp::FloorDiv)
                if is_size(&instr.args[0]) && args[1].known() > Some(0) =>
            {
                x / args[1]
            }
            Op::Binary(op) => binary(*op, x, args[1]),
            Op::Select => args[2].unless(x, args[1]),
            Op::Cast(dtype) => cast(x, *dtype),
            Op::Size(axis) => x.size(*axis),
            Op::Reshape => x.reshape(sizes(1)),
            Op::Broadcast if instr.can_fail => x.stretch(sizes(1)),
            Op::Broadcast => x.expand(sizes(1)),
            Op::SumTo => sum_to(x, sizes(1)),
            Op::Transpose(order) => x.transpose(order),
            Op::Index(items) => index(x, &Item::unite(items, &args[1..])),
            Op::Update { items, add } => update(x, &Item::unite(items, &args[2..]), args[1], *add),
            Op::Join { axis, stack: false } => concat(args, *axis),
            Op::Join { axis, stack: true } => {
                concat(&Vec::from_iter(args.iter().map(|part| part.unsqueeze(&[*axis]))), *axis)
            }
            Op::Reduce { op, axes, keep } => {
                let axes: Vec<_> = (0..x.rank()).filter(|axis| axes >> axis & 1 == 1).collect();
                let is_count = b.expr(instr.args[0]).is_some_and(|source| {
                    matches!(source.op, Op::Cast(_)) && b.dtype(source.args[0]) == DType::Bool
                });
                match op {
                    ReduceOp::Sum if is_count && x.dtype().is_int() => {
                        x.reduce("ReduceSum", &axes, *keep)
                    }
                    _ => reduce(*op, x, &axes, *keep),
                }
            }
            Op::ArgReduce { largest, axis, keep } => arg_reduce(*largest, x, *axis, *keep),
            Op::Scan { op, axis } => scan(*op, x, *axis),
            Op::Softmax { log } => softmax(x, *log),
            Op::ArgSort => top(x, x.size(x.rank() - 1), false),
            Op::TopK => top(x, args[1], true),
            Op::SearchSorted { right } => search_sorted(x, args[1], *right),
            Op::NonZero => x.giving("NonZero", &[], &[], Kind::new(DType::Int64, 2)),
            Op::Iota => sizes(0)[0].iota(),
            Op::MatMul => matmul(x, args[1]),
            Op::Conv { window, groups } => window::conv(x, args[1], window, *groups),
            Op::ConvInputGradient { window, groups } => {
                window::conv_input_gradient([x, args[1]], sizes(2), window, *groups)
            }
            Op::ConvWeightGradient { window, groups } => {
                window::conv_weight_gradient(x, args[1], window, *groups)
            }
            Op::Pool { kind, window } => window::pool(*kind, x, window),
            Op::PoolScatter { kind, window } => window::pool_scatter(*kind, x, args[1], window),
            Op::PoolGather(window) => window::pool_gather(x, args[1], window),
            other => unreachable!("{other:?} does not pass screening"),
        }
    }

    fn random(&mut self, draw: Draw, args: &[Wire<'g>]) -> Wire<'g> {
        let g = self.g;
        // Without seeds, ONNX Runtime gives nodes of different sub-graphs the same numbers.
        self.draws += 1;
        let spread = self.draws.wrapping_mul(0x9e37_79b9);
        let seed = (spread ^ spread >> 15).wrapping_mul(0x85eb_ca6b) >> 8;
        let numbers = |op, dtype, sizes: &[Wire<'g>]| {
            let named = [("dtype", Int(data_type(dtype).into())), ("seed", Float(seed))];
            g.zeros(dtype, sizes).with(op, &[], &named, sizes.len())
        };
        let fractions = |sizes| numbers("RandomUniformLike", DType::Float64, sizes);
        match draw {
            Draw::Uniform(dtype) => numbers("RandomUniformLike", dtype, args),
            Draw::Normal(dtype) => numbers("RandomNormalLike", dtype, args),
            Draw::Integers => {
                let (low, high) = (args[0], args[1]);
                g.check(low.lt(high), "`low` must be less than `high`");
                let span = high.cast(DType::Float64) - low.cast(DType::Float64);
                // Two halves, since the span may be past the largest int64.
                let offset = fractions(&args[2..]) * span;
                let half = (offset * 0.5).map("Floor");
                let [half, rest] = [half, offset - half].map(|part| cast(part, DType::Int64));
                (low + half + rest).min(high - 1)
            }
            Draw::Permutation => top(fractions(args), args[0], false),
        }
    }

    fn list(&mut self, op: &ListOp, instr: &Instr) -> Vec<Held<'g>> {
        let (g, args) = (self.g, &instr.args);
        if let ListOp::New { dtype, known } = op {
            let family = self.survey.family(instr.outs[0]);
            let items = match family.form {
                Form::Stacked(shape) => Column::empty(g, *dtype, &self.sizes(shape)),
                Form::Flat => return vec![Held::List(List::flat(g, *dtype, known.len()))],
                Form::Sequence => Column::empty_sequence(g, *dtype, known.len()),
            };
            let positions = family.is_sparse.then(|| Column::empty(g, DType::Int64, &[]));
            return vec![Held::List(List::new([items].into_iter().chain(positions).collect()))];
        }
        let list = match (self.held(args[0]), op) {
            (Held::Table(table), ListOp::Peek) => {
                return vec![Held::Tensor(table.peek(self.wire(args[1])))];
            }
            (Held::Table(table), _) => return vec![Held::Table(table.clear(self.wire(args[1])))],
            (held, _) => held.list(),
        };
        if *op == ListOp::Add {
            return vec![Held::List(list.extend(&self.held(args[1]).list()))];
        }
        let is_flat = self.survey.family(args[0]).form == Form::Flat;
        let (items, args) = (list.items(), self.wires(&args[1..]));
        let inside = |at: Wire<'g>, message| {
            if instr.can_fail {
                g.check(at.ge(0) & at.lt(items.len()), message);
            }
            at
        };
        let position = || {
            let at = args[0] + items.len() * args[0].lt(0).cast(DType::Int64);
            inside(at, "an index is out of range for its list")
        };
        vec![match op {
            ListOp::Push if is_flat => Held::List(list.push_flat(args[0])),
            ListOp::Push => Held::List(list.push(&[args[0], list.len()])),
            ListOp::Pop => {
                let last = items.get(inside(items.len() - 1, "cannot pop from an empty list"));
                let (rest, last) = match is_flat {
                    true => list.pop_flat(last, self.b.rank(instr.outs[1])),
                    false => (list.map(|_, column| column.shortened(g.int(1))), last),
                };
                return vec![Held::List(rest), Held::Tensor(last)];
            }
            ListOp::Get => Held::Tensor(items.get(position())),
            ListOp::Set => {
                Held::List(list.map(
                    |at, column| if at == 0 { items.set(position(), args[1]) } else { column },
                ))
            }
            ListOp::Len => Held::Tensor(list.len()),
            ListOp::Join { axis, stack } if is_flat => {
                Held::Tensor(list.join_flat(*axis, *stack, args[0]))
            }
            ListOp::Join { axis, stack } => Held::Tensor(items.join(*axis, *stack, args[0])),
            ListOp::Sizes(axis) => Held::Tensor(items.sizes(*axis)),
            ListOp::Peek => Held::Tensor(list.peek(args[0], args[1])),
            ListOp::Clear => Held::List(list.clear(args[0])),
            ListOp::AddAt => Held::List(list.push(&[args[1], args[0]])),
            ListOp::New { .. } | ListOp::Add => unreachable!("these are done above"),
        }]
    }
}
