//! Random graphs against scalar functions applied node by node.

use super::*;
use crate::array::broadcast_into;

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

/// A node that native code has, in a graph whose numbers are all of one size.
fn compilable_node(rng: &mut Rng, dtypes: &[DType]) -> Node {
    use {BinaryOp::*, UnaryOp::*};
    let size = dtypes[0].size();
    loop {
        let node = random_node(rng, dtypes);
        let suits = match node {
            Node::Unary(Sin | Cos | Tan, _) => false,
            Node::Unary(Exp | Expm1 | Log | Log1p | Tanh | Sigmoid | Erf, _) => size == 4,
            Node::Unary(op, a) => op == Not || dtypes[a].is_float(),
            Node::Binary(Rem | FloorDiv | Mod | Pow | Atan2 | Shl | Shr, ..) => false,
            Node::Binary(Div | Mul, a, _) => dtypes[a] != DType::Int64,
            Node::Binary(op, a, _) => dtypes[a] != DType::Bool || matches!(op, And | Or | Xor),
            Node::Cast(to, _) => to == DType::Bool || to.size() == size,
            Node::RowReduce(_, a) => dtypes[a] == DType::Float32,
            _ => true,
        };
        if suits {
            return node;
        }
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

/// With `numbers`, every input has that dtype or is a bool. Returns whether native code ran.
fn check_random_graph(
    rng: &mut Rng,
    shape: &[usize],
    numbers: Option<DType>,
    workers: &Workers,
) -> bool {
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
        let is_mask = dtype == DType::Bool && !values.is_empty();
        values.push(random_array(rng, numbers.filter(|_| !is_mask).unwrap_or(dtype), &own, true));
    }
    let count = values.len();
    let mut dtypes: Vec<_> = values.iter().map(Array::dtype).collect();
    let mut nodes: Vec<_> = (0..count).map(Node::Input).collect();
    let mut failure = None;
    let (next, most): (fn(&mut Rng, &[DType]) -> Node, _) =
        if numbers.is_some() { (compilable_node, 24) } else { (random_node, 10) };
    for at in count..count + rng.usize(1..most) {
        nodes.push(next(rng, &dtypes));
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

    if numbers.is_some() {
        let rows = |&at: &usize| {
            values[at].shape().split_last().map(|it| it.1) == Some(&shape[..shape.len() - 1])
        };
        outputs.extend((count..values.len()).filter(rows).filter(|_| rng.u8(..4) == 0));
        outputs.sort_unstable();
        outputs.dedup();
        outputs.retain(|&at| at >= count && !matches!(nodes[at], Node::Const(..)));
    }

    let mut inputs: Vec<_> = (values[..count].iter())
        .map(|x| match rng.u8(..4) {
            0 | 1 if x.rank() == 0 => Operand::Scalar(x.first().unwrap()),
            0 => Operand::Owned(x.copied().unwrap()),
            1 => Operand::Owned(x.clone()),
            _ => Operand::Borrowed(x),
        })
        .collect();
    let mut results = vec![Array::default(); outputs.len()];
    let fused = Fused::new(&dtypes[..count], &nodes, &outputs);
    let outcome = fused.run(&mut inputs, &mut results, workers);
    assert_eq!(outcome.err(), failure, "{nodes:?}");
    for (result, &node) in results.iter().zip(&outputs).filter(|_| failure.is_none()) {
        assert_same(result, &values[node], (&nodes, node, &values[..count]));
    }
    fused.has_native_code()
}

#[test]
fn graphs_mean_what_their_nodes_do() {
    let workers = Workers::new(3);
    for_seeds(600, |rng| {
        let (rank, most) = (rng.usize(..5), pick(rng, &[50, 300, 300, 6000]));
        let shape = random_shape(rng, rank, most);
        check_random_graph(rng, &shape, None, &workers);
    });
    for shape in [&[140_000][..], &[5000, 9], &[9, 5000]] {
        check_random_graph(&mut Rng::with_seed(shape[0] as u64), shape, None, &workers);
    }
}

#[test]
fn native_code_gives_the_same_bits() {
    let (workers, mut compiled) = (Workers::new(2), 0);
    let seeds = std::env::var("NETC_KERNEL_SEEDS").map_or(500, |seeds| seeds.parse().unwrap());
    for_seeds(seeds, |rng| {
        let columns = pick(rng, &[3, 15, 16, 32, 33, 47, 64, 71, 130, 130, 2048 + 45]);
        let shape =
            [pick(rng, &[1, 1, 2]), if columns > 200 { 2 } else { pick(rng, &[1, 3, 9]) }, columns];
        let numbers = pick(
            rng,
            &[
                DType::Float32,
                DType::Float32,
                DType::Float32,
                DType::Float64,
                DType::Int32,
                DType::Int64,
            ],
        );
        let shape = &shape[rng.usize(..3)..];
        compiled += u64::from(check_random_graph(rng, shape, Some(numbers), &workers));
    });
    let is_possible = Policy::chosen() != Policy::Never && Isa::available().any(Isa::has_avx2);
    assert!(compiled > seeds / 4 || !is_possible, "only {compiled} graphs were compiled");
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
