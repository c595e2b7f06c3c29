//! A warm run allocates nothing, and an update in a loop copies nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use netc::{CompilationUnit, Program, Session, Tensor};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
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
