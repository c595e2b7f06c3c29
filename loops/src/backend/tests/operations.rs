//! Each operation and each kind of access, on each dtype, alone and in lanes.

use fastrand::Rng;
use netc_kernels::{BinaryOp, Bits, DType, UnaryOp};
#[cfg(target_family = "wasm")]
use wasm_bindgen_test::wasm_bindgen_test as test;

use super::draft::Draft;
use super::world::Argument;
use super::{check, edges, random_bits};
use crate::ir::{Access, Loop, Op, Origin, Value};
use crate::pass::force::Lanes;

/// Every operation that is defined on operands of `dtype`, and how many it takes.
pub(super) fn operations(dtype: DType) -> Vec<(Op, usize)> {
    use {BinaryOp::*, UnaryOp::*};
    let unary = UnaryOp::ALL.into_iter().filter(|op| match op {
        Neg | Abs | Sign | Relu => dtype != DType::Bool,
        Not => !dtype.is_float(),
        _ => dtype.is_float(),
    });
    let binary = BinaryOp::ALL.into_iter().filter(|op| match op {
        Add | Sub | Mul | Div | Rem | FloorDiv | Mod | Pow => dtype != DType::Bool,
        Atan2 | Chain => dtype.is_float(),
        And | Or | Xor => !dtype.is_float(),
        Shl | Shr => dtype.is_int(),
        Max | Min | Eq | Ne | Lt | Le | Gt | Ge => true,
    });
    let floats = [(Op::Lesser, 2), (Op::Greater, 2), (Op::Fma, 3)];
    (unary.map(Op::Unary).chain(DType::CORE.map(Op::Cast)).map(|op| (op, 1)))
        .chain(binary.map(|op| (Op::Binary(op), 2)))
        .chain(floats.into_iter().filter(|_| dtype.is_float()))
        .chain([(Op::Select, 3)])
        .collect()
}

/// A function with one loop, and its arguments.
struct Kernel {
    d: Draft,
    arguments: Vec<Argument>,
    count: usize,
    /// The parameters are made first, as many as any kernel needs.
    params: Vec<Value>,
}

impl Kernel {
    fn new(count: usize) -> Self {
        let mut d = Draft::new();
        let params = Vec::from_iter(
            (0..72).map(|at| if at == 0 { d.size() } else { d.param(DType::Int64) }),
        );
        Self { d, arguments: vec![Argument::Scalar(count as Bits)], count, params }
    }

    fn argument(&mut self, argument: Argument) -> Value {
        self.arguments.push(argument);
        self.params[self.arguments.len() - 1]
    }

    fn input(&mut self, dtype: DType, elements: Vec<Bits>, at: Value) -> Value {
        let address = [self.argument(Argument::Buffer(dtype, elements)), at, self.d.int(1)];
        self.d.load(Access::scalar(dtype), &address)
    }

    fn output(&mut self, count: usize, at: Value, value: Value) {
        let dtype = self.d.dtype(value);
        let address = [self.argument(Argument::Buffer(dtype, vec![0; count])), at, self.d.int(1)];
        self.d.store(Access::scalar(dtype), &address, value);
    }

    /// `body` is given the counter and the totals, which start as `first`, and gives the next totals.
    /// With `is_wide`, the loop also copies int64 elements, which halves the lanes of narrower ones.
    fn check(
        mut self,
        name: &str,
        (choices, is_wide): (&[Lanes], bool),
        first: &[Value],
        body: impl FnOnce(&mut Self, Value, &[Value]) -> Vec<Value>,
    ) {
        let (start, always) = (self.d.int(0), self.d.constant(DType::Bool, 1));
        self.d.open();
        let counter = self.d.param(DType::Int64);
        let totals = Vec::from_iter(first.iter().map(|&it| self.d.param(self.d.dtype(it))));
        if is_wide {
            self.output(self.count, counter, counter);
        }
        let next = body(&mut self, counter, &totals);
        let body = self.d.close(&[&[always], &next[..]].concat());
        let args = [&[start, self.params[0], always], first].concat();
        let results = self.d.nest(Op::Loop(Loop::new(Origin::Operator)), &args, vec![body]);
        self.arguments.resize(self.params.len(), Argument::Scalar(0));
        let name = format!("{name}, {} trips{}", self.count, if is_wide { ", wide" } else { "" });
        check(&name, &self.d.finish(&results), choices, &[self.arguments]);
    }
}

const WAYS: [(&[Lanes], bool); 2] =
    [(&[Lanes::Never, Lanes::Always(1)], false), (&[Lanes::Always(2)], true)];

#[test]
fn operations_on_variables() {
    for dtype in DType::CORE {
        let (edges, mut rng) = (edges(dtype), Rng::with_seed(0));
        let (size, count) = (edges.len(), edges.len().pow(2) + 75);
        let mut column = |stride: usize| {
            let element = |at| match at < size * size {
                true => edges[at / stride % size],
                false => random_bits(&mut rng, dtype),
            };
            Vec::from_iter((0..count).map(element))
        };
        let columns = [column(1), column(size), column(3)];
        for ((op, arity), way) in
            operations(dtype).into_iter().flat_map(|it| WAYS.map(|way| (it, way)))
        {
            Kernel::new(count).check(&format!("{op:?} on {dtype}"), way, &[], |k, at, _| {
                let columns = columns[..arity].iter();
                let mut args = Vec::from_iter(columns.map(|it| k.input(dtype, it.clone(), at)));
                if op == Op::Select {
                    args[0] = k.input(DType::Bool, (0..count).map(|_| rng.u64(..2)).collect(), at);
                }
                let out = k.d.pure(op, &args);
                k.output(count, at, out);
                // A comparison that only a select reads is never kept as a bool.
                if matches!(op, Op::Binary(op) if op.is_comparison()) {
                    let test = k.d.pure(op, &[args[1], args[0]]);
                    let other = k.d.number(dtype, 3.0);
                    let chosen = k.d.pure(Op::Select, &[test, args[0], other]);
                    k.output(count, at, chosen);
                }
                Vec::new()
            });
        }
    }
}

/// Each dtype is loaded, converted to each other, and stored.
#[test]
fn conversions() {
    let reals = || DType::ALL.into_iter().filter(|dtype| !dtype.is_complex());
    let halves = [65519.99, 65520.0, 2049.0, 2049.00001, 6e-5, 3e-8, 2.9e-8, -300.7, 1.5e19, 2e19];
    for (from, way) in reals().flat_map(|from| WAYS.map(|way| (from, way))) {
        let (floats, mut rng) =
            (edges(DType::Float64).into_iter().chain(halves.map(f64::to_bits)), Rng::with_seed(0));
        let integers =
            edges(DType::Int64).into_iter().chain((0..51).map(|_| rng.u64(..) >> rng.u32(..64)));
        let mut elements =
            Vec::from_iter(floats.map(netc_kernels::scalar::cast(DType::Float64, from)));
        elements.extend(integers.map(netc_kernels::scalar::cast(DType::Int64, from)));
        let count = elements.len();
        Kernel::new(count).check(&format!("casts of {from}"), way, &[], |k, at, _| {
            let x = k.input(from, elements, at);
            // Without wide results, the loop has all the lanes that a register has.
            for to in reals().filter(|to| way.1 || to.size() < 8 && *to != DType::UInt32) {
                let converted = k.d.pure(Op::Cast(to), &[x]);
                k.output(count, at, converted);
            }
            Vec::new()
        });
    }
}

#[test]
fn operations_on_constants() {
    for dtype in DType::CORE {
        let (edges, mut rng) = (edges(dtype), Rng::with_seed(0));
        let mut column = edges.clone();
        column.resize_with(45, || random_bits(&mut rng, dtype));
        let operations = operations(dtype).into_iter().filter(|it| it.1 > 1);
        for ((op, arity), way) in operations.flat_map(|it| WAYS.map(|way| (it, way))) {
            Kernel::new(45).check(&format!("{op:?} on {dtype}"), way, &[], |k, at, _| {
                let x = k.input(dtype, column.clone(), at);
                let test = k.input(DType::Bool, (0..45).map(|_| rng.u64(..2)).collect(), at);
                for (place, &bits) in edges.iter().flat_map(|bits| [(1, bits), (2, bits)]) {
                    let mut args = vec![x; arity];
                    args[arity - place] = k.d.constant(dtype, bits);
                    args[0] = if op == Op::Select { test } else { args[0] };
                    let out = k.d.pure(op, &args);
                    k.output(45, at, out);
                }
                Vec::new()
            });
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Stride {
    Known(i32),
    Unknown(i32),
    Shuffled,
}

#[test]
fn accesses() {
    use Stride::*;
    let strides =
        [-2, -1, 1, 2, 3, 4, 5].map(Known).into_iter().chain([Unknown(3), Unknown(-1), Shuffled]);
    let mut rng = Rng::with_seed(0);
    for (dtype, stride) in strides.flat_map(|stride| DType::CORE.map(|dtype| (dtype, stride))) {
        // Whole vectors up to the edge of a buffer, and then a ragged end.
        let cases = [(128, false), (rng.usize(1..100), false), (rng.usize(1..100), true)];
        for ((count, is_masked), way) in cases.into_iter().flat_map(|it| WAYS.map(|way| (it, way)))
        {
            let name = format!("{stride:?} on {dtype}{}", if is_masked { ", masked" } else { "" });
            Kernel::new(count).check(&name, way, &[], |k, at, _| {
                let (far, size) = match stride {
                    Known(step) | Unknown(step) => {
                        let factor = match stride {
                            Known(_) => k.d.int(step.into()),
                            _ => k.argument(Argument::Scalar(step as Bits)),
                        };
                        let (far, last) =
                            (k.d.binary(BinaryOp::Mul, at, factor), step * (count as i32 - 1));
                        (
                            k.d.with(BinaryOp::Sub, far, last.min(0)),
                            last.unsigned_abs() as usize + 1,
                        )
                    }
                    Shuffled => {
                        let mut order = Vec::from_iter(0..count as Bits);
                        rng.shuffle(&mut order);
                        (k.input(DType::Int64, order, at), count)
                    }
                };
                let mut random =
                    |dtype, count| (0..count).map(|_| random_bits(&mut rng, dtype)).collect();
                let test = is_masked.then(|| k.input(DType::Bool, random(DType::Bool, count), at));
                if is_masked {
                    k.d.open();
                }
                let [gathered, near] = [(size, far), (count, at)]
                    .map(|(size, at)| k.input(dtype, random(dtype, size), at));
                k.output(count, at, gathered);
                k.output(size, far, near);
                if let Some(test) = test {
                    let arms = vec![k.d.close(&[]), Default::default()];
                    k.d.nest(Op::If { is_rare: false }, &[test], arms);
                }
                Vec::new()
            });
        }
    }
}

#[test]
fn reductions() {
    use BinaryOp::*;
    let mut rng = Rng::with_seed(0);
    for dtype in DType::CORE {
        let is_reduction = |op: &Op| match op {
            Op::Binary(Mul) => dtype.is_int(),
            op => matches!(
                op,
                Op::Binary(Add | Max | Min | And | Or | Xor) | Op::Lesser | Op::Greater
            ),
        };
        for op in operations(dtype).into_iter().map(|it| it.0).filter(is_reduction) {
            for (count, way) in [0, 3, 77, 200].into_iter().flat_map(|it| WAYS.map(|way| (it, way)))
            {
                // Odd whole numbers, whose sums are exact and whose products are not zero.
                let mut term = || match dtype == DType::Bool {
                    true => u64::from((rng.u8(..40) == 0) != matches!(op, Op::Binary(And | Min))),
                    false => netc_kernels::scalar::cast(DType::Int64, dtype)(
                        (rng.i64(-999..999) | 1) as Bits,
                    ),
                };
                let mut kernel = Kernel::new(count);
                let first = kernel.d.constant(dtype, term());
                kernel.check(&format!("{op:?} over {dtype}"), way, &[first], |k, at, totals| {
                    let term = k.input(dtype, (0..count).map(|_| term()).collect(), at);
                    vec![k.d.pure(op, &[term, totals[0]])]
                });
            }
        }
    }
}
