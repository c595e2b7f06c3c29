//! Derivatives as source, where samples give the types.

use netc::{CompilationUnit, Tensor};

fn unit(source: &str) -> CompilationUnit {
    let mut unit = CompilationUnit::new();
    unit.define("p.def", source).unwrap();
    unit
}

#[test]
fn samples_take_the_names_of_annotated_sizes() {
    // With two rows, the sizes do not tell which of the two names the weights have.
    for (annotation, rows, signature) in [
        ("[N, D]", vec![1f32, 2.0], "[N, D]"),
        ("[N, 2]", vec![1.0, 2.0], "[N, 2]"),
        ("[N, D]", vec![1.0, 1.0, 0.0, 1.0], "["),
    ] {
        let x = Tensor::new(&[rows.len() / 2, 2], rows).unwrap();
        let samples =
            [("x".into(), x), ("m.w".into(), Tensor::new(&[2, 1], vec![0.5f32; 2]).unwrap())];
        let source = format!("def f(x: float32{annotation}, m):\n    return sum(x @ m.w)");
        let source = unit(&source).derivative("f", &["m"], &samples).unwrap();
        assert!(source.contains(&format!("f_grad(x: float32{signature}")), "{source}");
        let mut session = super::session(&source, "f_grad").unwrap();
        let outputs = session.run(samples.iter().map(|(name, it)| (&**name, it.view()))).unwrap();
        assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [1.0, 2.0]);
    }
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

#[test]
fn a_forward_derivative_takes_a_tangent_for_each_field() {
    let source = "def f(x: float32[N], m, k=2):\n    return x * m.w * k, sum(x)";
    let mut inputs = vec![("m.w".into(), Tensor::from(3f32))];
    let source = unit(source).forward_derivative("f", &["m", "x"], &inputs).unwrap();
    inputs.push(("dm.w".into(), Tensor::from(10f32)));
    inputs.extend(["x", "dx"].map(|name| (name.into(), Tensor::from(vec![1f32, 2.0]))));
    let mut session = super::session(&source, "f_jvp").unwrap();
    let outputs = session.run(inputs.iter().map(|(name, it)| (&**name, it.view()))).unwrap();
    assert_eq!(outputs[0].as_slice::<f32>().unwrap(), [26.0, 52.0]);
    assert_eq!(outputs[1].item(), Some(3f32));
}

#[test]
fn a_check_tells_wrong_gradients_from_right_ones() {
    for (result, is_right) in [
        ("sum(sin(x) * m.w) * uniform([])", true),
        ("1 + sum((x - [1, 2]) ** 2 * x)", true),
        ("sum(floor(x / 9))", true),
        ("sum(x * m.w) + 0.1 * stop_gradient(m.w)", false),
        ("1000 + stop_gradient(sum(x))", false),
        ("sum(sqrt(-x))", false),
    ] {
        let mut unit = unit(&format!("def f(x, m):\n    return {result}"));
        let inputs =
            [("x".into(), Tensor::from(vec![1f32, 2.0])), ("m.w".into(), Tensor::from(3f32))];
        match unit.check_derivative("f", &["x", "m"], &inputs) {
            Ok(lines) => assert!(is_right && lines.lines().count() == 2, "{result}: {lines}"),
            Err(error) => assert!(!is_right && error.to_string().contains("differs"), "{error}"),
        }
    }
}
