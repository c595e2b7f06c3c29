//! Elementwise kernels against the scalar functions, applied one element at a time.

use super::*;
use crate::elementwise::{binary, cast, select, unary};

/// `function` of the operands' elements, after broadcasting to the shape of the first.
fn naive(
    dtype: DType,
    operands: &[&Array<'static>],
    function: impl Fn(&[Bits]) -> Outcome<Bits>,
) -> Outcome<Array<'static>> {
    let shape = operands[0].shape();
    let columns =
        Vec::from_iter(operands.iter().map(|&x| elements(&x.clone().broadcast(shape).unwrap())));
    let result = |at: usize| function(&Vec::from_iter(columns.iter().map(|column| column[at])));
    from_bits(dtype, shape, &(0..columns[0].len()).map(result).collect::<Outcome<Vec<_>>>()?)
}

fn operations(dtype: DType) -> (&'static [UnaryOp], &'static [BinaryOp]) {
    use {BinaryOp::*, UnaryOp::*};
    match dtype.core() {
        Core::Bool => (&[Not], &[And, Or, Xor]),
        Core::Int32 | Core::Int64 => (
            &[Neg, Abs, Sign, Relu, Not],
            &[Add, Sub, Mul, Div, Rem, FloorDiv, Mod, Pow, And, Or, Xor, Shl, Shr],
        ),
        Core::Float32 | Core::Float64 => (
            &[
                Neg, Abs, Sign, Relu, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tan, Tanh,
                Sigmoid, Erf, Floor, Ceil, Round,
            ],
            &[Add, Sub, Mul, Div, Rem, FloorDiv, Mod, Pow, Atan2, Chain],
        ),
    }
}

fn check_random_operations(rng: &mut Rng, shape: &[usize], workers: &Workers) {
    use BinaryOp::*;
    let (dtype, to) = (pick(rng, &DType::CORE), pick(rng, &DType::CORE));
    let mut smaller = shape[rng.usize(..=shape.len()) * rng.usize(..2)..].to_vec();
    smaller.iter_mut().for_each(|size| *size = pick(rng, &[1, *size, *size]));
    let [x, y, mask] = [(dtype, shape), (dtype, &smaller), (DType::Bool, shape)]
        .map(|(dtype, shape)| random_array(rng, dtype, shape, true));
    let same = |found: Outcome<Array<'static>>, expected: Outcome<Array<'static>>, op: &str| match (
        found, expected,
    ) {
        (Ok(found), Ok(expected)) => assert_same(&found, &expected, (op, &x, &y)),
        (found, expected) => assert_eq!(found.err(), expected.err(), "{op}"),
    };

    let op = pick(rng, operations(dtype).0);
    let expected = naive(dtype, &[&x], |it| Ok(scalar::unary(op, dtype)(it[0])));
    same(unary(op, &x, workers), expected, &format!("{op:?}"));

    let op = pick(rng, &[operations(dtype).1, &[Max, Min, Eq, Ne, Lt, Le, Gt, Ge]].concat());
    let expected = naive(if op.is_comparison() { DType::Bool } else { dtype }, &[&x, &y], |it| {
        if dtype.is_int() {
            scalar::check_integer_operand(op, it[1] as i64)?;
        }
        Ok(scalar::binary(op, dtype)(it[0], it[1]))
    });
    same(binary(op, &x, &y, workers), expected, &format!("{op:?}"));

    same(cast(&x, to, workers), naive(to, &[&x], |it| Ok(scalar::cast(dtype, to)(it[0]))), "cast");
    let expected = naive(dtype, &[&mask, &y, &x], |it| Ok(it[2 - it[0] as usize]));
    same(select(&mask, &y, &x, workers), expected, "select");
}

#[test]
fn kernels_mean_what_their_scalar_functions_do() {
    let workers = Workers::new(3);
    for_seeds(600, |rng| {
        let (rank, most) = (rng.usize(..5), pick(rng, &[50, 300, 300, 6000]));
        let shape = random_shape(rng, rank, most);
        check_random_operations(rng, &shape, &workers);
    });
    for shape in [&[140_000][..], &[5000, 9], &[9, 5000]] {
        check_random_operations(&mut Rng::with_seed(shape[0] as u64), shape, &workers);
    }
}

#[test]
fn softmax_takes_infinities() {
    let (workers, row) = (Workers::new(1), [1000.0, f64::NEG_INFINITY, 1000.0 + 3f64.ln()]);
    for (log, want) in [(false, [0.25, 0.0, 0.75]), (true, [0.25, 0.0, 0.75].map(f64::ln))] {
        let x = from_bits(DType::Float64, &[1, 3], &row.map(f64::to_bits)).unwrap();
        let y = softmax(&x, log, &workers).unwrap();
        assert!(
            numbers(&y)
                .iter()
                .zip(want)
                .all(|(&got, want)| got == want || (got - want).abs() < 1e-12)
        );
    }
}
