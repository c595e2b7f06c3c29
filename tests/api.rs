//! The library as an application uses it.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use netc::{
    CompilationUnit, Complex, Error, Net, Outputs, Program, Session, Tensor, TensorView,
    TensorViewMut,
};

fn net(name: &str, source: &str) -> Net {
    let mut unit = CompilationUnit::new();
    unit.define(name, source).unwrap();
    unit.create_net("main").unwrap()
}

fn session(source: &str) -> Session {
    Program::new(&net("test.def", source)).unwrap().session()
}

fn ramp(shape: &[usize]) -> Tensor {
    Tensor::new(shape, (0..shape.iter().product()).map(|at: usize| at as f32).collect()).unwrap()
}

fn run(session: &mut Session, inputs: &[(&str, Tensor)]) -> Result<Outputs, Error> {
    session.run(inputs.iter().map(|(name, tensor)| (*name, tensor.view())))
}

fn text(outputs: Result<Outputs, Error>) -> String {
    let each: Vec<_> = outputs.unwrap().iter().map(|(name, it)| format!("{name}={it}")).collect();
    each.join(" ")
}

#[test]
fn results_are_flattened_by_name() {
    for (body, expected) in [
        ("return n", "out=2"),
        ("return n, None, [n, 5]", "out0=2 out2/0=2 out2/1=5"),
        ("return [n, n + 1]", "out0=2 out1=3"),
        ("m = Module(); m.a = n; m.b = (1, 2.5); return m", "out/a=2 out/b/0=1 out/b/1=2.5"),
        ("return [(i, n) for i in range(n)]", "out/0/0=0 out/0/1=2 out/1/0=1 out/1/1=2"),
        ("pass", ""),
    ] {
        let source = format!("def main(n):\n    {}", body.replace("; ", "\n    "));
        assert_eq!(text(run(&mut session(&source), &[("n", 2.into())])), expected, "{body}");
    }
}

#[test]
fn only_a_narrow_tensor_from_a_file_is_widened() {
    let (folder, bytes) = (tempfile::tempdir().unwrap(), Tensor::from(vec![200u8]));
    bytes.save(folder.path().join("x.npy")).unwrap();
    let loaded = Tensor::load(folder.path().join("x.npy")).unwrap();
    assert_eq!(loaded, bytes);
    for (parameter, x, expected) in [
        ("x", &loaded, "out=[400]"),
        ("x: int32[N]", &loaded, "out=[400]"),
        ("x: uint8[N]", &loaded, "out=[144]"),
        ("x", &bytes, "out=[144]"),
    ] {
        let mut session = session(&format!("def main({parameter}):\n    return x + x"));
        assert_eq!(text(run(&mut session, &[("x", x.clone())])), expected, "{parameter}");
    }
}

#[test]
fn complex_numbers_are_borrowed_and_go_into_buffers() {
    let mut session = session("def main(z: complex64[N], by: complex64):\n    return z[::-1] * by");
    let (z, mut turned) =
        ([Complex::new(1f32, 2.0), Complex::new(3.0, 4.0)], [Complex::new(0f32, 0.0); 2]);
    let by = Tensor::from(Complex::new(0f32, 1.0));
    let inputs = [("z", TensorView::new(&[2], &z).unwrap()), ("by", by.view())];
    session.run_into(inputs, [("out", TensorViewMut::new(&[2], &mut turned).unwrap())]).unwrap();
    assert_eq!(turned, [Complex::new(-4.0, 3.0), Complex::new(-2.0, 1.0)]);
}

#[test]
fn numbered_fields_come_in_numeric_order() {
    let mut session = session("def main(m):\n    return stack([layer.w for layer in m.h])");
    let names: Vec<_> = (0..12).rev().map(|at| (format!("m.h.{at}/w"), at)).collect();
    let inputs: Vec<_> = names.iter().map(|(name, at)| (&**name, Tensor::scalar(*at))).collect();
    assert_eq!(run(&mut session, &inputs).unwrap()[0], Tensor::from((0..12).collect::<Vec<_>>()));
}

#[test]
fn wrong_inputs_are_named() {
    let mut session =
        session("def main(x: float32[N, D], weights: float32[2 * D], k=1):\n    return x");
    let (x, weights) = (("x", ramp(&[4, 3])), ("weights", ramp(&[6])));
    for (inputs, expected) in [
        (vec![x.clone()], "the input `weights` is missing"),
        (vec![x.clone(), ("weigths", ramp(&[6]))], "did you mean `weights`?"),
        (vec![x.clone(), x.clone(), weights.clone()], "`x` is given twice"),
        (vec![("x", 1.into()), weights.clone()], "must be float32[N, D], but is a single int32"),
        (vec![("x", ramp(&[4])), weights.clone()], "must be float32[N, D], but is float32[4]"),
        (vec![("weights", ramp(&[8])), x.clone()], "D is 3, from axis 1 of `x`"),
        (vec![("x.a", ramp(&[4, 3])), weights.clone()], "is given as a Module"),
        (vec![x.clone(), weights.clone(), ("k", 1.into()), ("k.a", 1.into())], "also as a Module"),
    ] {
        let error = run(&mut session, &inputs).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    assert_eq!(run(&mut session, &[weights, x]).unwrap()[0], ramp(&[4, 3]));
}

#[test]
fn a_result_does_not_depend_on_earlier_sizes() {
    let programs = [
        ("a.def", "def main(x, y):\n    return sum(x[:, None] * y, axis=0) + len(x)"),
        (
            "b.def",
            "def main(x: float32[N], y: float32[M]):\n    return concatenate([x[1:], y]) * M",
        ),
        ("c.def", "def main(x: float32[N], y):\n    return [x[i] + sum(y) for i in unroll(N)]"),
        ("d.def", "def main(x, y):\n    return x + y"),
        ("e.c2s", "def main(x, y) -> (z):\n    z = Add(x, y)\n"),
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (name, source) in programs {
        let net = net(name, source);
        let mut warm = Program::new(&net).unwrap().session();
        for _ in 0..25 {
            let inputs = ["x", "y"]
                .map(|name| (name, ramp(&[random.choice([0, 1, 3, 9, 10, 17]).unwrap()])));
            let mut fresh = Program::builder(&net).optimize(false).build().unwrap().session();
            let [got, expected] =
                [&mut warm, &mut fresh].map(|it| run(it, &inputs).ok().map(Outputs::into_vec));
            assert_eq!(got, expected, "{name} on {inputs:?}");
        }
    }
}

#[test]
fn a_failure_at_run_time_names_both_shapes() {
    let mut session = session("def main(a, b):\n    return a @ b");
    for rows in [20, 30] {
        run(&mut session, &[("a", ramp(&[2, rows])), ("b", ramp(&[rows, 2]))]).unwrap();
        let error =
            run(&mut session, &[("a", ramp(&[2, rows])), ("b", ramp(&[rows + 1, 2]))]).unwrap_err();
        assert!(error.to_string().contains(&format!("`a` has {rows} columns")), "{error}");
        assert_eq!(error.reports()[0].location(), Some(("test.def", 2, 12)));
    }
}

#[test]
fn globals_of_every_kind_last() {
    let mut session = session(
        "def main(n):
    global queue = [7]
    global last = None
    global late
    if n > 0:
        queue.append(n)
        late = n
    else:
        queue.pop()
    was_none = last is None
    last = n
    return len(queue), was_none",
    );
    for (n, expected) in
        [(0, "out0=0 out1=True"), (4, "out0=1 out1=False"), (5, "out0=2 out1=False")]
    {
        assert_eq!(text(run(&mut session, &[("n", n.into())])), expected);
        assert_eq!(session.global("late").and_then(Tensor::item), (n > 0).then_some(n));
    }
    session.clear_globals();
    session.set_global("last", 1.into()).unwrap();
    assert_eq!(text(run(&mut session, &[("n", 1.into())])), "out0=2 out1=False");
    assert!(session.set_global("n", 1.into()).is_err());
}

#[test]
fn an_init_net_gives_constants_that_inputs_override() {
    let fill = |blob, value| {
        format!(
            r#"op {{ type: "ConstantFill" output: "{blob}" arg {{ name: "value" f: {value} }} }}"#
        )
    };
    let init = Net::from_text(&[fill("x", 1), fill("w", 3), fill("unused", 0)].concat()).unwrap();
    let net = Net::from_text(
        r#"external_input: ["w", "x", "w", "idle"]
        op { type: "Mul" input: ["x", "w"] output: "t" } op { type: "Negative" input: "t" output: "y" }"#,
    );
    let builder = Program::builder(&net.unwrap()).init(&init);
    let mut session = builder.clone().build().unwrap().session();
    assert_eq!(text(session.run([])), "y=-3.0");
    assert_eq!(text(run(&mut session, &[("x", 2f32.into())])), "y=-6.0");
    assert_eq!(text(builder.clone().fetch("t").build().unwrap().session().run([])), "t=3.0");
    assert!(builder.fetch("u").build().is_err());
}

#[test]
fn limits_end_a_run_and_leave_the_session_usable() {
    let mut session = session(
        "def main(n):\n    print('start', n)\n    xs = [zeros([100])]\n    while len(xs) != n:\n        if n < 0:\n            xs.append(xs[0] + len(xs))\n    return len(xs)",
    );
    let printed = Arc::new(Mutex::new(String::new()));
    let sink = printed.clone();
    session.set_printer(move |text| sink.lock().unwrap().push_str(text));
    session.set_memory_limit(Some(1 << 20));
    assert!(run(&mut session, &[("n", (-1).into())]).unwrap_err().to_string().contains("memory"));
    session.set_timeout(Some(Duration::from_millis(50)));
    assert!(run(&mut session, &[("n", 2.into())]).unwrap_err().to_string().contains("timed out"));
    session.set_timeout(None);
    assert_eq!(text(run(&mut session, &[("n", 1.into())])), "out=1");
    assert_eq!(*printed.lock().unwrap(), "start -1\nstart 2\nstart 1\n");
}

#[test]
fn threads_share_one_program() {
    let program = Program::new(&net("test.def", "def main(x):\n    return sum(x)")).unwrap();
    std::thread::scope(|scope| {
        for first in 0..8 {
            let (program, mut session) = (&program, program.session());
            scope.spawn(move || {
                for size in first..first + 40 {
                    let total = run(&mut session, &[("x", ramp(&[size]))]).unwrap()[0].item();
                    assert_eq!(total, Some((0..size).sum::<usize>() as f32), "{program:?}");
                }
            });
        }
    });
}

#[test]
fn a_unit_reports_errors_and_keeps_warnings() {
    let mut unit = CompilationUnit::new();
    unit.define("a.c2s", "def cut(x) -> (y):\n    y = x[:-1]\n").unwrap();
    let cut = unit.create_net("cut").unwrap();
    assert_eq!(unit.warnings().len(), 1);
    unit.define_extern("outside", cut).unwrap();
    unit.define("b.def", "def f(x):\n    return outside(x)\ndef g(x):\n    return f(x)").unwrap();
    assert_eq!((unit.functions().count(), unit.default_entry()), (3, Some("g")));
    assert!(unit.create_net("f").is_ok());
    assert!(unit.create_net("cutt").unwrap_err().to_string().contains("did you mean `cut`?"));
    unit.define("c.def", "def unused():\n    return nowhere").unwrap();
    assert!(unit.create_net("f").unwrap_err().to_string().contains("`nowhere`"));
    assert!(unit.define("d.def", "import layers").is_err());
}
