//! Random graphs against scalar functions applied node by node.

use super::*;
use crate::kernels::array::broadcast_into;

fn random_node(rng: &mut Rng, dtypes: &[DType]) -> Node {
    use {BinaryOp::*, UnaryOp::*};
    let a = if rng.bool() { dtypes.len() - 1 } else { rng.usize(..dtypes.len()) };
    let dtype = dtypes[a];
    let of = |dtype| (0..dtypes.len()).filter(|&at| dtypes[at] == dtype).collect::<Vec<_>>();
    let b = pick(rng, &of(dtype));
    let (unary, binary): (&[_], &[_]) = match dtype {
        DType::Bool => (&[Not], &[And, Or, Xor]),
        DType::Int32 | DType::Int64 => (
            &[Neg, Abs, Sign, Relu, Not],
            &[Add, Sub, Mul, Div, Rem, FloorDiv, Mod, Pow, And, Or, Xor, Shl, Shr],
        ),
        _ => (
            &[
                Neg, Abs, Sign, Relu, Sqrt, Rsqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tan, Tanh,
                Sigmoid, Erf, Floor, Ceil, Round,
            ],
            &[Div, Rem, FloorDiv, Mod, Pow, Atan2, Chain],
        ),
    };
    match rng.u8(..16) {
        0 => Node::Const(dtype, random_value(rng, dtype, true)),
        1 => Node::Cast(pick(rng, &DType::ALL), a),
        2 | 3 => Node::Binary(pick(rng, &[Max, Min, Eq, Ne, Lt, Le, Gt, Ge]), a, b),
        4 | 5 if dtypes.contains(&DType::Bool) => Node::Select(pick(rng, &of(DType::Bool)), a, b),
        6 => Node::RowReduce(super::reduce::random_op(rng, dtype), a),
        7..10 => Node::Unary(pick(rng, unary), a),
        10..15 if dtype != DType::Bool => Node::Binary(pick(rng, &[Add, Sub, Mul]), b, a),
        _ => Node::Binary(pick(rng, binary), a, b),
    }
}

fn dtype_of(node: Node, dtypes: &[DType]) -> DType {
    match node {
        Node::Const(dtype, _) | Node::Cast(dtype, _) => dtype,
        Node::Binary(op, ..) if op.is_comparison() => DType::Bool,
        Node::Input(a) | Node::Unary(_, a) | Node::Binary(_, a, _) => dtypes[a],
        Node::Select(_, a, _) | Node::RowReduce(_, a) => dtypes[a],
    }
}

fn naive(node: Node, dtype: DType, values: &[Array<'static>]) -> Outcome<Array<'static>> {
    let map = |operands: &[usize], function: &dyn Fn([Bits; 3]) -> Outcome<Bits>| {
        let mut shape = Dims::new();
        for &operand in operands {
            let before = shape.clone();
            if !broadcast_into(&mut shape, values[operand].shape()) {
                return Err(Fault::broadcast(&before, values[operand].shape()));
            }
        }
        let spread = |&at: &usize| elements(&values[at].clone().broadcast(&shape).unwrap());
        let columns: Vec<_> = operands.iter().map(spread).collect();
        let results = (0..columns[0].len())
            .map(|at| function([0, 1, 2].map(|i| columns[i % columns.len()][at])));
        from_bits(dtype, &shape, &results.collect::<Outcome<Vec<_>>>()?)
    };
    match node {
        Node::Input(input) => Ok(values[input].clone()),
        Node::Const(dtype, bits) => Array::scalar(dtype, bits, 0),
        Node::Unary(op, a) => map(&[a], &|[x, ..]| Ok(scalar::unary(op, dtype)(x))),
        Node::Cast(to, a) => map(&[a], &|[x, ..]| Ok(scalar::cast(values[a].dtype(), to)(x))),
        Node::Select(a, b, c) => map(&[a, b, c], &|[x, y, z]| Ok(if x == 1 { y } else { z })),
        Node::Binary(op, a, b) => map(&[a, b], &|[x, y, _]| {
            if dtype.is_int() {
                scalar::check_integer_operand(op, y as i64)?;
            }
            Ok(scalar::binary(op, values[a].dtype())(x, y))
        }),
        Node::RowReduce(op, a) => {
            reduce(op, &values[a], 1 << values[a].rank() >> 1, true, &Workers::new(1))
        }
    }
}

fn check_random_graph(rng: &mut Rng, shape: &[usize], workers: &Workers) {
    let mut values = Vec::new();
    for _ in 0..rng.usize(1..5) {
        let mut own = shape.to_vec();
        if !values.is_empty() && rng.bool() {
            own.drain(..rng.usize(..=shape.len()) * rng.usize(..2));
            own.iter_mut().for_each(|size| {
                *size = if rng.u8(..40) == 0 { 2 } else { pick(rng, &[1, *size]) }
            });
        }
        let dtype = if rng.u8(..3) == 0 { pick(rng, &DType::ALL) } else { DType::Float32 };
        values.push(random_array(rng, dtype, &own, true));
    }
    let count = values.len();
    let mut dtypes: Vec<_> = values.iter().map(Array::dtype).collect();
    let mut nodes: Vec<_> = (0..count).map(Node::Input).collect();
    let mut failure = None;
    for at in count..count + rng.usize(1..10) {
        nodes.push(random_node(rng, &dtypes));
        dtypes.push(dtype_of(nodes[at], &dtypes));
        if failure.is_none() {
            match naive(nodes[at], dtypes[at], &values) {
                Ok(value) => values.push(value),
                Err(fault) => failure = Some((at, fault)),
            }
        }
    }
    // Mostly outputs that one pass can write.
    let whole: Vec<_> = (0..values.len()).filter(|&at| values[at].shape() == shape).collect();
    let mut outputs = vec![*whole.last().unwrap()];
    outputs.extend(
        (0..rng.usize(..3))
            .map(|_| if rng.u8(..3) == 0 { rng.usize(..nodes.len()) } else { pick(rng, &whole) }),
    );

    let mut inputs: Vec<_> = (values[..count].iter())
        .map(|x| match rng.u8(..4) {
            0 | 1 if x.rank() == 0 => Operand::Scalar(x.first().unwrap()),
            0 => Operand::Owned(x.copied().unwrap()),
            1 => Operand::Owned(x.clone()),
            _ => Operand::Borrowed(x),
        })
        .collect();
    let mut results = vec![Array::default(); outputs.len()];
    let outcome =
        Fused::new(&dtypes[..count], &nodes, &outputs).run(&mut inputs, &mut results, workers);
    assert_eq!(outcome.err(), failure, "{nodes:?}");
    for (result, &node) in results.iter().zip(&outputs).filter(|_| failure.is_none()) {
        assert_same(result, &values[node], (&nodes, node, &values[..count]));
    }
}

#[test]
fn graphs_mean_what_their_nodes_do() {
    let workers = Workers::new(3);
    for_seeds(600, |rng| {
        let (rank, most) = (rng.usize(..5), pick(rng, &[50, 300, 300, 6000]));
        let shape = random_shape(rng, rank, most);
        check_random_graph(rng, &shape, &workers);
    });
    for shape in [&[140_000][..], &[5000, 9], &[9, 5000]] {
        check_random_graph(&mut Rng::with_seed(shape[0] as u64), shape, &workers);
    }
}

#[test]
fn softmax_is_in_place_and_takes_infinities() {
    let (workers, row) = (Workers::new(1), [1000.0, f64::NEG_INFINITY, 1000.0 + 3f64.ln()]);
    for (log, want) in [(false, [0.25, 0.0, 0.75]), (true, [0.25, 0.0, 0.75].map(f64::ln))] {
        let x = from_bits(DType::Float64, &[1, 3], &row.map(f64::to_bits)).unwrap();
        let address = x.data();
        let y = softmax(x, log, &workers).unwrap();
        assert_eq!(y.data(), address);
        assert!(
            numbers(&y)
                .iter()
                .zip(want)
                .all(|(&got, want)| got == want || (got - want).abs() < 1e-12)
        );
    }
}
