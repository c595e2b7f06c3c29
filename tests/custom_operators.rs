//! An application's own operators agree with the functions that they stand for.

use netc::trace::Tracer;
use netc::{CompilationUnit, CustomOperator, DType, Error, Net, Program, Tensor, TensorView};

/// The operators as functions. Their results are exact for the inputs of `run`.
const FUNCTIONS: &str = "
def scale(x, by):
    return x * by, sum(x)
def head(x, k):
    return x[:k]
def positive(x):
    return x[x > 0]
def twice(x):
    return x + x
";

fn floats<'a>(x: &'a TensorView) -> &'a [f64] {
    x.as_slice().unwrap()
}

fn fill(result: &mut Tensor, values: impl IntoIterator<Item = f64>) {
    result.as_mut_slice().unwrap().iter_mut().zip(values).for_each(|(slot, value)| *slot = value);
}

fn operators() -> [CustomOperator; 4] {
    let signature = "scale(x: float64[...], by: float64) -> (y: float64[...], total: float64)";
    let scale = CustomOperator::new(signature, |inputs, results| {
        let (x, by) = (floats(&inputs[0]), floats(&inputs[1])[0]);
        fill(&mut results[0], x.iter().map(|x| x * by));
        fill(&mut results[1], [x.iter().sum()]);
        Ok(())
    });
    let scale = scale.unwrap().with_derivative(|inputs, _, incoming, gradients| {
        let (x, by) = (floats(&inputs[0]), floats(&inputs[1])[0]);
        let (dy, dtotal) = (floats(&incoming[0]), floats(&incoming[1])[0]);
        fill(&mut gradients[0], dy.iter().map(|dy| dy * by + dtotal));
        fill(&mut gradients[1], [x.iter().zip(dy).map(|(x, dy)| x * dy).sum()]);
        Ok(())
    });
    let head = CustomOperator::new("head(x: float64[N], k: int32) -> (y: float64[k])", |x, y| {
        let head = floats(&x[0]).get(..y[0].len()).ok_or("there are too few elements")?;
        fill(&mut y[0], head.iter().copied());
        Ok(())
    });
    let head = head.unwrap().with_derivative(|_, _, incoming, gradients| {
        fill(&mut gradients[0], floats(&incoming[0]).iter().copied());
        Ok(())
    });
    let positive = CustomOperator::new("positive(x: float64[N]) -> (y: float64[_])", |x, y| {
        y[0] = Vec::from_iter(floats(&x[0]).iter().copied().filter(|&x| x > 0.0)).into();
        Ok(())
    });
    let twice = CustomOperator::new("twice(x: T[...]) -> (y: T[...])", |x, y| {
        match x[0].dtype() {
            DType::Float64 => fill(&mut y[0], floats(&x[0]).iter().map(|x| x + x)),
            _ => y[0] = Tensor::scalar(2 * x[0].item::<i32>().expect("one int32")),
        }
        Ok(())
    });
    [scale, head, positive.unwrap(), twice.unwrap()]
}

fn compile(operators: &[CustomOperator], source: &str) -> Result<Net, Error> {
    let mut unit = CompilationUnit::new();
    operators.iter().try_for_each(|operator| unit.define_operator(operator))?;
    unit.define("test.def", source)?;
    unit.create_net("main")
}

fn main_of(body: &str) -> String {
    format!("def main(x: float64[N, 3], n: int32):\n    {}\n", body.replace('\n', "\n    "))
}

fn run(operators: &[CustomOperator], net: &Net, optimize: bool) -> Result<Vec<Tensor>, Error> {
    let builder = operators.iter().fold(Program::builder(net), |it, one| it.operator(one));
    let mut session = builder.optimize(optimize).build()?.session();
    let mut run = |rows: usize| {
        let x =
            Tensor::new(&[rows, 3], (0..rows * 3).map(|at| (at * 5 % 7) as f64 - 3.0).collect())?;
        Ok(session.run([("x", x.view()), ("n", Tensor::scalar(2).view())])?[0].clone())
    };
    [2, 9, 11].into_iter().map(&mut run).collect()
}

#[test]
fn an_operator_works_wherever_a_function_does() {
    let operators = operators();
    for body in [
        "y, total = scale(x, by=2)\nreturn y + total",
        "return scale(x.T[::-1], x[0, 1])[0] @ x.twice()",
        "return scale(ones([2], float64), 3)[1] * twice(n) * twice(7)",
        "return concatenate([head(x[:, 0], n), positive(x[1]), head(x[0], 0)])",
        "s = float64(0)\nfor i in range(3000):\n    s = scale(s % 5 + i, 2)[0] + twice(i)\nreturn s",
        "for i in range(N - 1):\n    x[i + 1] += twice(x[i])\nreturn x",
        "return head(x[0], 99) if n > 5 else x[0]",
        "for i in range(n - 2):\n    x[0] = head(x[0], 99)[:3]\nreturn x",
        "return vmap(scale, (0, None))(x, 3)[0] + vmap(scale, (None, 0))(x[0], x[:, 0])[0]",
        "return vmap(lambda row: sum(positive(row)) + sum(head(row, int(abs(row[0])))))(x)",
        "return vmap(vmap(twice))(x) + sum(vmap(twice)(x[:0]))",
        "return grad(lambda x: sum(scale(x * x, x[0, 0])[0]) + scale(x, 1)[1])(x)",
        "return grad(lambda x: sum(head(x[1], n) ** 2) + sum(twice(stop_gradient(x))))(x)",
        "def f(x):\n    for i in range(n):\n        x = scale(x, x[0, i])[0]\n    return sum(x)\nreturn grad(f)(x)",
        "return vmap(grad(lambda row: sum(scale(row, row[0])[0])))(x)",
        "return grad(lambda x: sum(vmap(scale)(x, x[:, 1])[0]))(x)",
        "return jacobian(lambda row: scale(row, row[2])[0])(x[0])",
    ] {
        let expected =
            run(&[], &compile(&[], &(main_of(body) + FUNCTIONS)).unwrap(), true).unwrap();
        let net = compile(&operators, &main_of(body)).unwrap_or_else(|error| panic!("{error}"));
        let saved = Net::from_bytes(&net.to_bytes().unwrap()).unwrap();
        let rewritten = compile(&[], &net.optimized(&[]).unwrap().to_source()).unwrap();
        for (net, optimize) in [(&net, true), (&saved, false), (&rewritten, true)] {
            assert_eq!(run(&operators, net, optimize).unwrap(), expected, "{body}");
        }
    }
}

#[test]
fn rules_scripts_and_the_tracer_can_use_an_operator() {
    let operators = operators();
    let values = |net: &Net| run(&operators, net, true).unwrap();
    let of_body = |body| values(&compile(&operators, &main_of(body)).unwrap());

    let second = main_of("return grad(lambda x: sum(grad(lambda x: sum(x * twice(x)))(x)))(x)");
    let rule = "adjoint twice(x) -> (y):\n    dx = twice(dy)\n";
    assert_eq!(
        values(&compile(&operators, &(second + rule)).unwrap()),
        of_body("return x * 0 + 4")
    );

    let mut unit = CompilationUnit::new();
    unit.define_operator(&operators[3]).unwrap();
    unit.define("test.c2s", "def main(x, n) -> (y):\n    y = twice(twice(x))\n").unwrap();
    assert_eq!(values(&unit.create_net("main").unwrap()), of_body("return 4 * x"));

    let t = Tracer::new();
    let x = t.input("x", DType::Float64, ("N", 3)).unwrap();
    t.input("n", DType::Int32, ()).unwrap();
    let dx = t.grad(x, |x| t.call_custom(&operators[0], (x, 5))?[0].sum(..)).unwrap();
    assert_eq!(values(&t.finish("main", [("dx", dx)]).unwrap()), of_body("return x * 0 + 5"));
}

#[test]
fn a_wrong_call_is_an_error_when_compiling() {
    let same = "same(a: T[..., K], b: T[..., 2 * K]) -> (y: T[K])";
    let operators =
        [&operators()[..], &[CustomOperator::new(same, |_, _| Ok(())).unwrap()]].concat();
    for (call, expected) in [
        ("head(x, 1)", "`x` is annotated float64[N], but is a float64[N, 3]"),
        ("head(x[0], 1.5)", "`k` is annotated int32, but is a float"),
        ("head(x[0], -1)", "a size cannot be negative"),
        ("head('x', 1)", "`x` must be a tensor or a number, but is a string"),
        ("head(x[0])", "gives no value for `k`"),
        ("head(x[0], 2) + x[0]", "cannot broadcast the shapes [2] and [3]"),
        ("same(x[0], x[0])", "where K is 3"),
        ("same(x[:, :1], x[0, :2])", "`...` stands for 1 axis of `a`, but for 0 of `b`"),
        ("same(ones([4, 1]), ones([5, 2]))", "`...` has a size of 4 in `a`, but of 5 in `b`"),
        ("grad(twice)(x[0, 0])", "`twice` has no derivative"),
        ("grad(grad(lambda a: scale(a, a)[0]))(x[0, 0])", "`scale` has no second derivative"),
    ] {
        let error = compile(&operators, &main_of(&format!("return {call}"))).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert!(matches!(error.reports()[0].location(), Some(("test.def", 2, _))), "{error}");
    }
}

#[test]
fn a_faulty_kernel_ends_the_run_at_its_call() {
    let faulty = CustomOperator::new("f(mode: int32) -> (y: float64[2, _])", |mode, y| {
        match mode[0].item() {
            Some(1) => return Err("no luck".into()),
            Some(2) => panic!("out of order"),
            Some(3) => y[0] = Tensor::new(&[3, 0], Vec::<f64>::new())?,
            Some(4) => y[0] = Tensor::scalar(1.0f32),
            _ => {}
        }
        Ok(())
    });
    let faulty = faulty.unwrap();
    let source = "def main(mode: int32):\n    s = 0\n    for i in range(3000):\n        s += len(f(mode * (i // 2999))[0])\n    return s";
    let net = compile(std::slice::from_ref(&faulty), source).unwrap();
    let mut session = Program::builder(&net).operator(&faulty).build().unwrap().session();
    for (mode, expected) in [
        (1, "`f` failed: no luck"),
        (2, "`f` panicked: out of order"),
        (3, "`f` gave float64[3, 0] for `y`, which must be float64[2, _]"),
        (4, "`f` gave float32[] for `y`, which must be float64[2, _]"),
    ] {
        let error = session.run([("mode", Tensor::scalar(mode).view())]).unwrap_err();
        let report = &error.reports()[0];
        assert_eq!((report.message(), report.location()), (expected, Some(("test.def", 4, 18))));
        assert!(session.run([("mode", Tensor::scalar(0).view())]).is_ok());
    }
}

#[test]
fn a_program_needs_the_operator_that_its_net_was_compiled_for() {
    let net = compile(&operators(), &main_of("if n:\n    x[0] = head(x[1], 3)\nreturn x")).unwrap();
    let other = |signature| vec![CustomOperator::new(signature, |_, _| Ok(())).unwrap()];
    for (given, expected) in [
        (Vec::new(), "the custom operator `head` is not registered"),
        (other("head(x: float32[N], k: int32) -> (y: float32[k])"), "another signature of `head`"),
        (other("head(x: double[N], k: int) -> (y: double[k])"), "but this one has none"),
    ] {
        let error = run(&given, &net, true).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!(error.reports()[0].location(), Some(("test.def", 3, 16)));
    }
    let folder = tempfile::tempdir().unwrap();
    let error = net.save_onnx(folder.path().join("a.onnx"), &[], &[]).unwrap_err();
    assert!(error.to_string().contains("cannot export `head`"), "{error}");
}

#[test]
fn a_wrong_signature_says_why() {
    for (signature, expected) in [
        ("f(x: float32)", "it must have the form"),
        ("f() -> (y: int32)", "at least one parameter"),
        ("f(x: int32) -> ()", "at least one result"),
        ("f(x, y: int32) -> (z: int32)", "the parameter `x` needs a name and a type"),
        ("f(x: f32[N]) -> (z: int32)", "`x: f32[N]` needs a name and a type"),
        ("f(x: int32, x: int32) -> (z: int32)", "two parameters called `x`"),
        ("f(x: float32[N]) -> (y: float32[M])", "`y` has `M`, but no parameter does"),
        ("f(x: float32) -> (y: float32[x])", "`y` has `x`, but no parameter does"),
        ("f(x: float32[N]) -> (y: T)", "`y` has `T`, but no parameter does"),
        ("f(x: T) -> (y: T[...])", "`y` has `...`, but no parameter does"),
    ] {
        let error = CustomOperator::new(signature, |_, _| Ok(())).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn an_operator_takes_and_gives_any_dtype() {
    type Number = netc::Complex<f64>;
    let operator = CustomOperator::new(
        "times(z: complex128, n: uint8[N]) -> (y: complex128[N])",
        |inputs, results| {
            let (z, counts) =
                (inputs[0].item::<Number>().unwrap(), inputs[1].as_slice::<u8>().unwrap());
            results[0]
                .as_mut_slice::<Number>()
                .unwrap()
                .iter_mut()
                .zip(counts)
                .for_each(|(y, &n)| *y = z * f64::from(n));
            Ok(())
        },
    )
    .unwrap();
    let mut unit = CompilationUnit::new();
    unit.define_operator(&operator).unwrap();
    unit.define("a.def", "def main(z, n):\n    return conj(times(z * z, n + n))").unwrap();
    let (z, n, net) = (
        Tensor::from(Number::new(1.0, 1.0)),
        Tensor::from(vec![1u8, 130]),
        unit.create_net("main").unwrap(),
    );
    for optimize in [false, true] {
        let program =
            Program::builder(&net).operator(&operator).optimize(optimize).build().unwrap();
        let outputs = program.session().run([("z", z.view()), ("n", n.view())]).unwrap();
        assert_eq!(
            outputs[0].as_slice(),
            Some(&[Number::new(0.0, -4.0), Number::new(0.0, -8.0)][..])
        );
    }
}
