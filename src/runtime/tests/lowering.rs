//! Programs, and the memory, loops and calls that they become.

use crate::frontend::specialize::tests::optimized;
use crate::ir::Optimized;
use crate::loops::Target;
use crate::runtime::loops_text;

const HEAD: &str = "def main(a: float64[N, 400], x: float64[N], at: int64[N], k: int64) -> (y):";

fn loops(source: &str) -> String {
    let (mut b, body) = optimized(source);
    let body = Optimized::new(&b, body);
    loops_text(&mut b, body, Target::Avx2).unwrap()
}

fn body(statements: &str) -> String {
    loops(&format!("{HEAD}\n {}", statements.replace('\n', "\n ")))
}

/// The calls that give a handle and a pointer.
fn allocations(text: &str) -> usize {
    let is_one =
        |line: &&str| line.split_once(" = call<").is_some_and(|it| it.0.matches('%').count() == 2);
    text.lines().filter(is_one).count()
}

#[test]
fn only_results_get_memory() {
    for (statements, expected) in [
        ("y = tanh(a + 1) * a - x[:, None]", 1),
        ("y = sum(x[at] * x)", 0),
        ("y = a[1:-1, 1:] - a[2:, :-1] + a[:-2, 1:]", 1),
        ("y = a * 2\ny[y > 0] = exp(y[y > 0])", 1),
        ("y = softmax(a * 2)", 1),
        ("y = zeros([N + 1], dtype=float64)\ny[1:] = cumsum(x[at])", 1),
        ("y = a + 1\nfor i in range(1, N): y[i, k:] -= x[i] * y[0, k:]", 1),
    ] {
        let text = body(statements);
        assert_eq!(allocations(&text), expected, "{statements}\n{text}");
    }
}

#[test]
fn a_users_loop_gets_vectors_and_threads_unless_its_trips_depend() {
    for (statement, are_independent) in [
        ("y[i] = sin(x[i]) + y[i]", true),
        ("y[i] = sin(x[i - 1])", true),
        ("y[i] = sin(y[i - 1])", false),
        ("y[at[i]] += sin(x[i])", false),
    ] {
        let text =
            body(&format!("y = zeros([N], dtype=float64)\nfor i in range(1, N): {statement}"));
        let has = |word: &str| text.lines().any(|line| line.contains(word) && line.contains("fma"));
        assert_eq!(has("float64x4"), are_independent, "{statement}\n{text}");
        assert_eq!(text.contains("function 2"), are_independent, "{statement}\n{text}");
    }
}

#[test]
fn a_list_that_each_trip_appends_to_is_an_array() {
    let text = body("y = stack([sin(x[i]) for i in range(N)])");
    assert!(text.contains("float64x4 = fma") && text.contains("parallel<"), "{text}");
}

#[test]
fn a_loop_over_small_matrices_touches_no_tensor_but_its_own() {
    let text = loops(
        "def main(x: float32[4], p: float32[4, 4], f: float32[4, 4], h: float32[2, 4], zs: float32[N, 2]):
        for z in zs:
            x, p = f @ x, f @ p @ f.T + eye(4)
            gain = solve(h @ p @ h.T + eye(2), h @ p).T
            x, p = x + gain @ (z - h @ x), (eye(4) - gain @ h) @ p
        return x, p",
    );
    let inside = Vec::from_iter(text.lines().filter(|line| line.starts_with("      ")));
    assert!(inside.len() > 100, "{text}");
    assert!(!inside.iter().any(|line| line.contains("call") || line.contains("store")), "{text}");
}
