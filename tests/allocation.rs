//! A warm run allocates nothing, an update in a loop copies nothing, and weights are held once.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use netc::{CompilationUnit, Program, Session, Tensor};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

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

fn allocations(session: &mut Session, trips: i64) -> usize {
    let trips = Tensor::scalar(trips);
    let before = ALLOCATIONS.get();
    session.run([("n", trips.view())]).unwrap();
    ALLOCATIONS.get() - before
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
            // The first runs fill the pool, and may compile the loop. A result's own handle may be
            // all that a later one allocates.
            let mut least = |trips| (0..4).map(|_| allocations(&mut session, trips)).min().unwrap();
            let (few, many) = (least(10), least(200));
            assert!(few == many && few <= 1, "{few} and {many} allocations in\n{body}");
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
        "x[i, 3] = 1\n    if x[i, 4] > 0:\n        break",
    ] {
        for optimize in [false, true] {
            let body =
                format!("x = zeros([1000, 250])\nfor i in range(n):\n    {statements}\nreturn x");
            let mut session = session(helpers, &body, optimize);
            // There is room for the million bytes of `x`, but not for a copy beside them.
            session.set_memory_limit(Some(1_500_000));
            let outcome = session.run([("n", Tensor::scalar(60i64).view())]).map(drop);
            assert!(outcome.is_ok(), "{}\nin\n{body}", outcome.unwrap_err());
        }
    }
}

#[test]
fn sessions_plans_and_entries_share_their_weights() {
    const SIZE: usize = 384;
    const BYTES: isize = (4 * SIZE * SIZE) as isize;
    let mut unit = CompilationUnit::new();
    let source = "def first(x, w):\n    return x @ w + x @ (2 * w).T\ndef second(x, w):\n    return tanh(x @ w)";
    unit.define("test.def", source).unwrap();
    let nets = ["first", "second"].map(|entry| unit.create_net(entry).unwrap());
    let ramp =
        |rows| Tensor::new(&[rows, SIZE], (0..rows * SIZE).map(|at| (at % 7) as f32).collect());
    let (start, w) = (LIVE_BYTES.get(), ramp(SIZE).unwrap());
    let [first, second] =
        nets.each_ref().map(|net| Program::builder(net).constant("w", w.clone()).build().unwrap());
    // The bytes that a run in a new session leaves in use.
    let growth = |program: &Program, rows| {
        let (before, mut session) = (LIVE_BYTES.get(), program.session());
        session.set_threads(1);
        session.run([("x", ramp(rows).unwrap().view())]).unwrap();
        drop(session);
        LIVE_BYTES.get() - before
    };
    assert!(growth(&first, 6) >= 3 * BYTES, "`2 * w` is folded, and both matrices are packed");
    for (program, rows) in [(&first, 6), (&first, 7), (&first, 8), (&second, 6)] {
        let grown = growth(program, rows);
        assert!(grown < BYTES / 4, "{grown} more bytes for {program:?} with {rows} rows");
    }
    drop((first, second, w));
    assert!(LIVE_BYTES.get() - start < BYTES, "something has outlived its programs");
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
        let (before, buffer) =
            (ALLOCATIONS.get(), netc::TensorViewMut::new(&[40], &mut y).unwrap());
        session.run_into([("x", x.view())], [("x", buffer)]).unwrap();
        ALLOCATIONS.get() - before
    });
    assert_eq!((allocations.min(), y), (Some(0), [50.0; 40]));
}
