//! A warm run allocates nothing, an update in a loop copies nothing, weights are held once, and
//! memory stays flat.

use allocation_counter::measure;
use netc::{CompilationUnit, Program, Session, Tensor};

/// A session for `main(n)` with these statements, after the definitions in `helpers`.
fn session(helpers: &str, body: &str, optimize: bool) -> Session {
    let source = format!("{helpers}\ndef main(n: int64):\n    {}\n", body.replace('\n', "\n    "));
    let mut unit = CompilationUnit::new();
    unit.define("test.def", &source).unwrap();
    let net = unit.create_net("main").unwrap();
    let mut session = Program::builder(&net).optimize(optimize).build().unwrap().session();
    session.set_threads(1);
    session
}

fn allocations(session: &mut Session, trips: i64) -> u64 {
    let trips = Tensor::scalar(trips);
    measure(|| drop(session.run([("n", trips.view())]).unwrap())).count_total
}

#[test]
fn a_warm_loop_allocates_nothing_per_trip() {
    for body in [
        "s = 0.0\nfor i in range(n):\n    s += sin(float32(i))\nreturn s",
        "h = ones([2, 24])\nw = eye(24)\nfor i in range(n):\n    h = tanh(h @ w + h.sum(-1, keepdims=True))\nreturn h",
        "x = zeros([50, 40])\nfor i in range(n):\n    x[i % 50] = softmax(x[(i + 1) % 50]) * 2\nreturn x",
        "ys = []\nfor i in range(n):\n    ys.append(ones([40]) * float32(i))\nreturn stack(ys)",
        "ys = []\nfor i in range(n):\n    ys.append(float32(i))\nreturn stack(ys)",
    ] {
        for optimize in [false, true] {
            let mut session = session("", body, optimize);
            // The first runs fill the pool. A result's own handle may be all that a later one
            // allocates, but for the plain path's table of values.
            let mut least = |trips| (0..4).map(|_| allocations(&mut session, trips)).min().unwrap();
            let (few, many) = (least(10), least(200));
            assert!(
                few == many && (few <= 1 || !optimize),
                "{few} and {many} allocations in\n{body}"
            );
        }
    }
}

#[test]
fn an_update_in_a_loop_does_not_copy() {
    let helpers = "def put(x, i, v):\n    x[i, 0] = v\n    return x\n";
    for statements in [
        "x[i, 1] = x[i - 1, 1] + 1",
        "x = put(x, i, x[i - 1, 0] + 1)",
        "for j in range(n):\n        if (i + j) % 3 == 0:\n            x[i, j] += 1\n        else:\n            x = put(x, j, 2)",
        "x[i] = x[i - 1]",
        "row = x[i]\n    x[i, 2] = 5\n    x[i - 1] = row",
        "row = x[i - 1].copy()\n    row[i] += 1\n    x[i] = row",
        "source = x if i % 3 == 0 else ones([1, 250], dtype=float32)\n    x[i, 0] = source[0, i] + 1",
        "x[i, 3] = 1\n    if x[i, 4] > 0:\n        break",
    ] {
        for optimize in [false, true] {
            let body = format!(
                "x = zeros([1000, 250], dtype=float32)\nfor i in range(n):\n    {statements}\nreturn x"
            );
            let mut session = session(helpers, &body, optimize);
            // There is room for the million bytes of `x`, but not for a copy beside them.
            session.set_memory_limit(Some(1_500_000));
            let outcome = session.run([("n", Tensor::scalar(60i64).view())]).map(drop);
            assert!(outcome.is_ok(), "{}\nin\n{body}", outcome.unwrap_err());
        }
    }
}

#[test]
fn an_update_of_an_item_of_a_list_does_not_copy() {
    let body = "xs = [zeros([125000 + n]) for _ in range(n // 60)]\nfor i in range(n):\n    xs[-1][i] += 1\nreturn xs[0][0]";
    let mut session = session("", body, true);
    session.set_memory_limit(Some(1_500_000));
    session.run([("n", Tensor::scalar(60i64).view())]).unwrap();
}

#[test]
fn chains_and_stencils_need_little_more_than_their_results() {
    for statements in [
        "u = tanh(u * 2 + 1) * exp(-u) - sqrt(abs(u))",
        "u[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]) / 4",
        "v = u[1:] - u[:-1]\n    u[1:-1] += 0.1 * (v[1:] - v[:-1])",
        "u[u > 3] = sqrt(u[u > 3])",
        "u = softmax(u - mean(u, axis=1, keepdims=True))",
    ] {
        let body = format!(
            "u = float64(arange(1024)[:, None] + arange(512) + n)\nfor i in range(n):\n    {statements}\nreturn u"
        );
        let mut session = session("", &body, true);
        session.set_threads(2);
        session.set_memory_limit(Some(1024 * 512 * 8 * 11 / 10));
        let outcome = session.run([("n", Tensor::scalar(3i64).view())]).map(drop);
        assert!(outcome.is_ok(), "{}\nin\n{body}", outcome.unwrap_err());
    }
}

#[test]
fn a_queue_takes_back_the_room_that_it_leaves() {
    for statements in [
        "q.append(i)\n    q.pop(0)",
        "q.insert(0, i)\n    q.pop()",
        "g[i % 2].append(i)\n    g[i % 2].pop(0)",
        "g.append([i, i])\n    g.pop(0)",
    ] {
        let body = format!(
            "q = [1, 2]\ng = [[1], [2, 3]]\nfor i in range(n):\n    {statements}\nreturn q[0] + g[0][0]"
        );
        let mut session = session("", &body, true);
        session.set_memory_limit(Some(200_000));
        let outcome = session.run([("n", Tensor::scalar(100_000i64).view())]).map(drop);
        assert!(outcome.is_ok(), "{}\nin\n{body}", outcome.unwrap_err());
    }
}

#[test]
fn sessions_plans_and_entries_share_their_weights() {
    const SIZE: usize = 384;
    const BYTES: i64 = (4 * SIZE * SIZE) as i64;
    let mut unit = CompilationUnit::new();
    let source = "def first(x, w):\n    return x @ w + x @ (2 * w).T\ndef second(x, w):\n    return tanh(x @ w)";
    unit.define("test.def", source).unwrap();
    let nets = ["first", "second"].map(|entry| unit.create_net(entry).unwrap());
    let ramp =
        |rows| Tensor::new(&[rows, SIZE], (0..rows * SIZE).map(|at| (at % 7) as f32).collect());
    // The bytes that a run in a new session leaves in use.
    let growth = |program: &Program, rows| {
        let run = || {
            let mut session = program.session();
            session.set_threads(1);
            session.run([("x", ramp(rows).unwrap().view())]).unwrap();
        };
        measure(run).bytes_current
    };
    let in_all = measure(|| {
        let w = ramp(SIZE).unwrap();
        let program = |net| Program::builder(net).constant("w", w.clone()).build().unwrap();
        let [first, second] = nets.each_ref().map(program);
        assert!(growth(&first, 6) >= 3 * BYTES, "`2 * w` is folded, and both matrices are packed");
        for (program, rows) in [(&first, 6), (&first, 7), (&first, 8), (&second, 6)] {
            let grown = growth(program, rows);
            assert!(grown < BYTES / 4, "{grown} more bytes for {program:?} with {rows} rows");
        }
    });
    assert!(in_all.bytes_current < BYTES, "something has outlived its programs");
}

#[test]
fn a_custom_operator_and_a_callers_buffer_allocate_nothing() {
    let signature = "bump(x: float32[N], by: float32) -> (y: float32[N])";
    let bump = netc::CustomOperator::new(signature, |inputs, results| {
        results[0].as_mut_slice().unwrap().fill(inputs[1].item::<f32>().unwrap());
        Ok(())
    });
    let (bump, mut unit) = (bump.unwrap(), CompilationUnit::new());
    unit.define_operator(&bump).unwrap();
    let source = "def main(x) -> (x):\n    for i in range(50):\n        x = bump(x, x[0] + 1)";
    unit.define("test.def", source).unwrap();
    let program = Program::builder(&unit.create_net("main").unwrap()).operator(&bump).build();
    let (mut session, x, mut y) =
        (program.unwrap().session(), Tensor::from(vec![0f32; 40]), [0f32; 40]);
    let allocations = (0..4).map(|_| {
        let run = || {
            let buffer = netc::TensorViewMut::new(&[40], &mut y).unwrap();
            session.run_into([("x", x.view())], [("x", buffer)]).unwrap();
        };
        measure(run).count_total
    });
    assert_eq!((allocations.min(), y), (Some(0), [50.0; 40]));
}

#[test]
fn eight_threads_share_a_program_for_100_000_runs_in_flat_memory() {
    const RUNS: usize = 12_500;
    const WARMING: usize = RUNS - 4000;
    let source = "def main(x: float32[N, 8], w) -> (total):
    global calls = 0.0
    calls += 1
    total = sum(relu(x @ w) * 2 + 1) + calls
    for i in range(4):
        total += x[0, i]";
    let mut unit = CompilationUnit::new();
    unit.define("test.def", source).unwrap();
    let (net, w) =
        (unit.create_net("main").unwrap(), Tensor::new(&[8, 8], vec![1f32; 64]).unwrap());
    let program = &Program::builder(&net).constant("w", w).build().unwrap();
    let serve = |thread: usize| {
        let mut session = program.session();
        session.set_threads(1);
        let mut run = |run: usize| {
            let (rows, value) = (1 + (thread + run / 100) % 2, (thread + run) % 50);
            let x = Tensor::new(&[rows, 8], vec![value as f32; 8 * rows]).unwrap();
            let total = session.run([("x", x.view())]).unwrap()[0].item();
            assert_eq!(total, Some((8 * rows * (16 * value + 1) + run + 4 * value) as f32));
        };
        (1..=WARMING).for_each(&mut run);
        measure(|| (WARMING + 1..=RUNS).for_each(run)).bytes_current
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|thread| scope.spawn(move || serve(thread))).collect();
        for grown in threads.into_iter().map(|thread| thread.join().unwrap()) {
            // Less than a byte a run, once every thread has compiled what it will.
            assert!(grown < 4000, "{grown} more bytes");
        }
    });
}
