//! A fault or a limit ends a run at its line, however long the loop or the operator has run, and
//! the session goes on as it was.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use netc::{CompilationUnit, Program, Session, Tensor};

const HELPERS: &str = "
def added(x, rows, value):
    x[rows] += value
    return x
def copies(item, n):
    items = []
    for _ in range(n):
        items.append(item)
    return items
def spin(x, n):
    for _ in range(n):
        x = sin(x)
    return x
";

fn session(source: &str) -> Session {
    let mut unit = CompilationUnit::new();
    unit.define("test.def", source).unwrap();
    Program::new(&unit.create_net("main").unwrap()).unwrap().session()
}

fn run(session: &mut Session, n: i64) -> Result<Vec<f32>, String> {
    let results = session.run([("n", Tensor::scalar(n).view())]).map_err(|it| it.to_string())?;
    Ok(results[0].as_slice().unwrap().to_vec())
}

/// A session whose loop, on line 6, runs `statement` on line 7 unless `n` is zero.
fn looping(statement: &str) -> Session {
    session(&format!(
        "def main(n: int64):\n    x = zeros([50000], int64)\n    ys = [n]\n    i = 0LL\n    s = 7LL\n    \
         while i < n:\n        {statement}\n        i += 1\n    return s + x[5] + len(ys)\n{HELPERS}"
    ))
}

fn assert_fails(session: &mut Session, message: &str, line: usize) {
    let error =
        session.run([("n", Tensor::scalar(i64::MAX).view())]).map(drop).unwrap_err().to_string();
    let is_in_call = error.contains("in this call") && error.contains(&format!("{line} │"));
    let is_there = is_in_call || error.contains(&format!("test.def:{line}:"));
    assert!(error.contains(message) && is_there, "{error}");
    session.set_timeout(None);
    assert_passes(session);
}

/// This also makes the plan, which a time limit would otherwise count.
fn assert_passes(session: &mut Session) {
    let results = session.run([("n", Tensor::scalar(0i64).view())]).unwrap();
    assert_eq!(results[0].item(), Some(8i64));
}

#[test]
fn a_late_fault_names_its_values() {
    for (statement, message) in [
        ("s += x[i]", "index 50000 is out of range"),
        ("x[-i] = i", "index -50001 is out of range"),
        ("s += 100 // (50000 - i)", "division by zero"),
        ("s += ys[i // 50000]", "index 1 is out of range for a list of 1 item"),
        ("assert i < 50000, f\"reached {i} with {s}\"", "reached 50000 with 7"),
    ] {
        assert_fails(&mut looping(statement), message, 7);
    }
}

#[test]
fn limits_end_an_endless_loop() {
    let mut session = looping("s = s * 3 + 1");
    assert_passes(&mut session);
    session.set_timeout(Some(Duration::from_millis(300)));
    assert_fails(&mut session, "time limit", 6);

    let handle = session.cancel_handle();
    let canceller = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_millis(200));
        handle.cancel();
    });
    assert_fails(&mut session, "cancelled", 6);
    canceller.join().unwrap();
}

/// Each would take minutes or more in a debug build, and needs little memory.
#[test]
fn the_time_limit_ends_one_long_operator() {
    for (number, work) in [
        "full([200, 900000000], v) @ full([900000000, 200], v)",
        "full([1, 900000000], v) @ broadcast_to(float32(arange(200)) + v, [900000000, 200])",
        "full([9000, 1, 300], v) @ broadcast_to(float32(arange(13)) + v, [20, 9000, 300, 13])",
        "full([2, 9000000000], i) @ full([9000000000, 2], i)",
        "Conv(full([1, 1, 200000], v), full([1, 1, 30000], v), kernels=[30000])",
        "Conv(full([1, 2, 200000], v), full([2, 1, 30000], v), kernels=[30000], group=2)",
        "MaxPool(full([1, 1, 300000], v), kernels=[30000])",
        "AveragePool(full([1, 1, 3000000], v), kernels=[1000000], strides=[20])",
        "max_pool_gradient(full([1, 1, 200000], v), full([1, 1, 100001], v), [100000])",
        "solve(eye(30) + v, full([3000, 30, 30], v))",
        "sum(tanh(full([1000000, 100000], v) * float32(arange(100000))), axis=1)",
        "added(zeros([2, 500000]), full([50000], i), v)",
        "added(zeros([2, 500000]), x, float32(arange(500000)) + v)",
    ]
    .into_iter()
    .enumerate()
    {
        let mut session = looping(&format!("s += int64(sum((lambda v: {work})(float32(i))))"));
        session.set_threads(1 + number % 2);
        assert_passes(&mut session);
        session.set_timeout(Some(Duration::from_millis(150)));
        assert_fails(&mut session, "time limit", 7);
    }
}

#[test]
fn work_that_takes_no_memory_takes_no_time() {
    for (work, expected) in [
        ("sum(broadcast_to(v, [n * 2 ** 34, 2]), axis=0)", [0.0, 3.0 * 2f32.powi(34)]),
        ("float32(argmax(broadcast_to(v, [n * 2 ** 30, 2]), axis=0)) + v", [0.0, 1.0]),
        (
            "MaxPool(full([1, 1, n * 2 ** 22, 2 ** 14, 0], 1f), kernels=[12582912, 16384, 2], pads=[0, 0, 1, 0, 0, 1]).reshape(1) + v",
            [f32::NEG_INFINITY; 2],
        ),
    ] {
        let source =
            format!("def main(n: int64):\n    v = float32(arange(n - 1))\n    return {work}");
        assert_eq!(run(&mut session(&source), 3).unwrap(), expected);
    }
}

#[test]
fn the_memory_limit_ends_whatever_grows() {
    for statement in [
        "ys.append(i)",
        "s += copies(zeros([0, i]), n)[i].size",
        "s += copies(x[1:] + i, n)[i].size",
        "s += copies(x.reshape(1, 1, 1, 1, 1, 1, -1), n)[i].size",
        "s += int64(grad(spin)(float32(i), n))",
        "s += argsort(full([200000], i))[5]",
        "s += int64(sum(Conv(full([1, 1, 1], float32(i)), ones([30000000000, 1, 1]), kernels=[1]) + 1))",
        "print(copies(x[:900] + i, 1000))",
    ] {
        let mut session = looping(statement);
        session.set_memory_limit(Some(2 << 20));
        assert_fails(&mut session, "memory limit", 7);
    }
}

#[test]
fn the_memory_limit_ends_a_loop_whose_results_nothing_can_read() {
    for (start, step) in
        [("[]", "x.append(ones([1000]))"), ("ones([4])", "x = concatenate([x, x])")]
    {
        let source = format!("def main(n):\n    x = {start}\n    while True:\n        {step}\n");
        let mut session = session(&source);
        session.set_memory_limit(Some(1 << 20));
        session.set_timeout(Some(Duration::from_secs(60)));
        let error = run(&mut session, 0).unwrap_err();
        assert!(error.contains("memory limit") && error.contains("test.def:4:"), "{error}");
    }
}

#[test]
fn what_no_machine_can_hold_is_refused_at_once() {
    let mut cases = vec![
        ("zeros([100000, 100000, 100000 + i])", "past the limit of 1099511627776 bytes"),
        ("zeros([n, n, n])", "past the limit of 1099511627776 bytes"),
    ];
    if cfg!(target_os = "linux") {
        cases.push(("cumsum(full([2 ** 37], i))", "out of memory"));
    }
    for (tensor, message) in cases {
        assert_fails(&mut looping(&format!("s += int64(sum({tensor}))")), message, 7);
    }
}

#[test]
fn a_failed_run_changes_no_global_and_no_draw() {
    let source = "def main(n: int64):
    global counts = zeros([100])
    noise = uniform([1])
    seen = [0.0]
    for i in range(n):
        counts[i % 100] += 1
        seen.append(1.0)
        assert i != 300000 or n > 400000
    print(n)
    return concatenate([counts, noise, array([float32(len(seen))])])";
    let (mut plain, mut troubled) = (session(source), session(source));
    let troubles: [fn(&mut Session); 4] = [
        |session| assert!(run(session, 400_000).unwrap_err().contains("assert")),
        |session| {
            session.set_memory_limit(Some(1 << 20));
            assert!(run(session, i64::MAX).unwrap_err().contains("memory limit"));
        },
        |session| {
            session.set_memory_limit(None);
            session.set_timeout(Some(Duration::from_millis(20)));
            assert!(run(session, i64::MAX).unwrap_err().contains("time limit"));
            session.set_timeout(None);
        },
        |session| {
            session.set_printer(|_| std::panic::resume_unwind(Box::new(())));
            assert!(catch_unwind(AssertUnwindSafe(|| run(session, 10))).is_err());
            session.set_printer(|_| {});
        },
    ];
    for trouble in troubles {
        trouble(&mut troubled);
        assert_eq!(run(&mut troubled, 70).unwrap(), run(&mut plain, 70).unwrap());
    }
}

/// Only gradients should call these built-ins, but any net can.
#[test]
fn a_list_with_gaps_keeps_its_type() {
    let run = |result: &str| {
        let source = format!(
            "def main(n: int64):\n    ys = sparse_add_at([ones([n, 2], int64)], 2, ones([n, 2], int64))\n    \
             ys = sparse_clear(ys, 0)\n    return float32({result})"
        );
        run(&mut session(&source), 3)
    };
    assert_eq!(run("item_sizes(ys, 1)").unwrap(), [0.0, 0.0, 2.0]);
    assert_eq!(run("array([sum(ys[0]), sum(ys[1]), sum(ys[2])])").unwrap(), [0.0, 0.0, 6.0]);
    assert!(run("stack(ys)").unwrap_err().contains("cannot stack the shapes [0, 0] and [3, 2]"));
    assert!(run("sparse_item(ys, 2, zeros([8, 8], int64))").unwrap_err().contains("[8, 8]"));
    assert_eq!(run("stack(sparse_add_at([n > 9, n > 0], 0, n > 1))").unwrap(), [1.0, 1.0]);
}

/// With these sizes filled in, the backward pass sums an axis of 3 to a size of 2.
#[test]
fn sizes_that_contradict_each_other_are_an_error() {
    let mut session = session(
        "def f(a, b, c):\n    return sum(tanh(a * b) * c)\n\
         def main(a, b, c):\n    return grad(f, argnums=(0, 1, 2))(a, b, c)",
    );
    let [two, three] = [2, 3].map(|rows| Tensor::new(&[rows, 3], vec![1f32; 3 * rows]).unwrap());
    for [a, b, c] in [[&two, &three, &three], [&three, &two, &three], [&three, &three, &two]] {
        let outcome = session.run([("a", a.view()), ("b", b.view()), ("c", c.view())]);
        assert!(outcome.unwrap_err().to_string().contains("broadcast"));
    }
}
