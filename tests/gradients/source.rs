//! Derivatives as source, where samples give the types.

use netc::CompilationUnit;

fn unit(source: &str) -> CompilationUnit {
    let mut unit = CompilationUnit::new();
    unit.define("p.def", source).unwrap();
    unit
}

#[test]
fn the_errors_of_a_derivative_show_only_what_the_user_wrote() {
    for (source, message) in [
        ("def f(x: float32[N]):\n  return x", "but `f` gives a float32[N]"),
        ("def f(x: float32):\n  return x, x", "but `f` gives 2 results"),
        ("def f(x: int32):\n  return x * 0.5", "with respect to an int32"),
        ("def f(x: float32[2, 3]):\n  return sum(x @ x)", "cannot multiply"),
        (
            "def g(ys) -> (z):\n  z = ys[0]\nadjoint g(ys) -> (z):\n  pass\n\
             def f(x: float32[N]):\n  return g([y for y in x])",
            "list",
        ),
    ] {
        let error = unit(source).derivative("f", &["x"], &[]).unwrap_err().to_string();
        assert!(
            error.contains(message) && !error.contains("_0") && !error.contains('<'),
            "{error}"
        );
    }
}
