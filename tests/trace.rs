//! Nets that are traced from Rust agree with the programs that they spell.

use netc::DType::{Float32, Float64, Int32, Int64};
use netc::trace::{Ellipsis, NewAxis, Traced, Tracer, factory, keepdims, keyword, step};
use netc::{CompilationUnit, Error, Net, Program, Tensor};

/// A function of `x: float32[N, 3]`, `w: float32[3, 4]` and `n: int32`.
type Case = for<'t> fn(&'t Tracer, [Traced<'t>; 3]) -> Result<Traced<'t>, Error>;

fn inputs(t: &Tracer) -> [Traced<'_>; 3] {
    [t.input("x", Float32, ("N", 3)), t.input("w", Float32, [3, 4]), t.input("n", Int32, ())]
        .map(Result::unwrap)
}

/// The net, and the type that the tracer gave its result.
fn trace(case: Case) -> Result<(Net, String), Error> {
    let t = Tracer::new();
    let y = case(&t, inputs(&t))?;
    Ok((t.finish("main", [("y", y)])?, y.to_string()))
}

fn compile(source: &str) -> Net {
    let mut unit = CompilationUnit::new();
    unit.define("test.def", source).unwrap_or_else(|error| panic!("{error}\n{source}"));
    unit.create_net("main").unwrap()
}

fn run(net: &Net, rows: usize, n: i32) -> Result<Tensor, Error> {
    let mut random = fastrand::Rng::with_seed(7);
    let mut draw = |shape: [usize; 2]| {
        Tensor::new(&shape, (0..shape[0] * shape[1]).map(|_| random.f32() - 0.4).collect()).unwrap()
    };
    let (x, w, n) = (draw([rows, 3]), draw([3, 4]), Tensor::scalar(n));
    let inputs = [("x", x.view()), ("w", w.view()), ("n", n.view())];
    Ok(Program::new(net)?.session().run(inputs)?[0].clone())
}

/// Each case gives the values and the type of its program, also once it is saved or shown.
fn agree(cases: &[(&str, Case)]) {
    for &(body, case) in cases {
        let (traced, stated) = trace(case).unwrap_or_else(|error| panic!("{body}\n{error}"));
        let written = compile(&format!(
            "def main(x: float32[N, 3], w: float32[3, 4], n: int32) -> (y):\n    {}",
            body.replace('\n', "\n    ")
        ));
        let signature = Program::new(&written).unwrap().signature();
        assert!(signature.ends_with(&format!("(y: {stated})")), "{stated} for {signature}\n{body}");
        let saved = Net::from_bytes(&traced.to_bytes().unwrap()).unwrap();
        let source = traced.to_source();
        for (net, rows, n) in [(&traced, 5, 3), (&saved, 2, 0), (&compile(&source), 4, 2)] {
            let (found, expected) = (run(net, rows, n), run(&written, rows, n));
            assert_eq!(found.unwrap(), expected.unwrap(), "{body}\n{source}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn operations_mean_what_the_built_ins_do() {
    agree(&[
        ("y = x", |_, [x, ..]| Ok(x)),
        ("y = 2 - x * x + 0.1 / (x % 0.3)", |_, [x, ..]| 2 - (x * x)? + (0.1 / (x % 0.3)?)? ),
        ("y = -(n << 2 ^ ~n >> 1 | n & 5) / 2", |_, [_, _, n]| (-((n << 2)? ^ ((!n)? >> 1) | (n & 5)?)?)? / 2),
        ("y = float64(x) * 0.1", |_, [x, ..]| x.astype(Float64)? * 0.1),
        ("y = abs(x) ** 1.5 // 0.1", |_, [x, ..]| x.abs()?.power(1.5)?.floor_divide(0.1)),
        ("y = where((x > 0) != (x <= 0.3), x, -1)", |_, [x, ..]| x.greater(0)?.not_equal(x.less_equal(0.3))?.select(x, -1)),
        ("y = softmax(tanh(x @ w), 0).T", |_, [x, w, _]| x.matmul(w)?.tanh()?.softmax(0)?.t()),
        ("y = x.reshape(3, -1)[None].transpose(2, 0, 1)", |_, [x, ..]| x.reshape([3, -1])?.expand_dims(0)?.transpose([2, 0, 1])),
        ("y = broadcast_to(w[0], (2 * N, 4))", |_, [x, w, _]| w.index(0)?.broadcast_to((x.shape()[0] * 2, 4))),
        ("y = sum(x) + x.max(1, keepdims=True) - x.mean((0, 1))", |_, [x, ..]| x.sum(..)? + x.max(keepdims(1)) - x.mean([0, 1])?),
        ("y = argmax(x) + argmin(x, axis=-1)", |_, [x, ..]| x.argmax(..)? + x.argmin(-1)),
        ("y = arange(1, N, 2) * full([1], n, int64)", |t, [x, _, n]| t.arange(1, x.shape()[0], 2)? * t.full([1], n, Int64)),
        ("y = stack([x, ones((N, 3)), zeros(x.shape)], axis=1)", |t, [x, ..]| t.stack((x, t.ones(x.shape(), Float32), t.zeros(x.shape(), Float32)), 1)),
        ("y = concatenate([x, w.T, [[1, 2, 3]]])", |t, [x, w, _]| t.concatenate((x, w.t(), t.constant([[1, 2, 3]])), 0)),
        ("y = x * array([1, 2, 3], float64)", |_, [x, ..]| x * Tensor::from(vec![1.0, 2.0, 3.0])),
        ("y = einsum('bi,io,bj->oj', x, w, x)", |t, [x, w, _]| t.einsum("bi,io,bj->oj", [x, w, x])),
        ("y = pad(x, 1, mode='edge')", |t, [x, ..]| t.call("pad", (x, 1, keyword("mode", "edge")))),
        ("y = FC(x, w.T, w[0])", |t, [x, w, _]| t.call("FC", (x, w.t(), w.index(0)))),
        ("y = topk(x, 2)[1]", |t, [x, ..]| Ok(t.call_many("topk", (x, 2))?[1])),
        ("y = normal([2]) - normal([2])", |t, _| t.call("normal", [2])? - t.call("normal", [2])),
    ]);
}

#[test]
#[rustfmt::skip]
fn subscripts_are_numpys() {
    agree(&[
        ("y = x[::-1, None, 1:]", |_, [x, ..]| x.index((step(.., -1), NewAxis, 1..))),
        ("y = w[..., n]", |_, [_, w, n]| w.index((Ellipsis, n))),
        ("y = w[:n, 0:4:3]", |_, [_, w, n]| w.index((..n, step(0..4, 3)))),
        ("y = w[[[0], [2]], [1, -1]]", |_, [_, w, _]| w.index(([[0], [2]], [1, -1]))),
        ("y = x[x > 0]", |_, [x, ..]| x.index(x.greater(0))),
        ("y = x\ny[x < 0] = 9", |_, [x, ..]| x.set(x.less(0), 9)),
        ("y = x\ny[1:, 0] = x[:-1, 2]", |_, [x, ..]| x.set((1.., 0), x.index((..-1, 2)))),
        ("y = w\ny[[0, 0, 2]] += w", |_, [_, w, _]| w.add_at([0, 0, 2], w)),
    ]);
}

#[test]
#[rustfmt::skip]
fn closures_become_control_flow_and_transforms() {
    agree(&[
        ("y = x[0] if n > 1 else w[0]", |t, [x, w, n]| t.if_else(n.greater(1)?, || x.index(0), || w.index(0))),
        ("y = n / 2 if n else n", |t, [_, _, n]| t.if_else(n, || n / 2, || Ok(n))),
        ("y = 7 // n if n != 0 else 0", |t, [_, _, n]| t.if_else(n.not_equal(0)?, || t.constant(7)?.floor_divide(n), || t.constant(0))),
        ("y = w", |t, [x, w, _]| t.if_else(t.constant(2)?.less(1)?, || x + w, || Ok(w))),
        ("y, z, i = x, -x, 0\nwhile i < n:\n    y, z, i = z, y + 1, i + 1\ny = y - 2 * z", |t, [x, _, n]| {
            let (y, z, _) = t.while_loop((x, (-x)?, t.constant(0)?), |(.., i)| i.less(n), |(y, z, i)| Ok((z, (y + 1)?, (i + 1)?)))?;
            y - 2 * z
        }),
        ("a, b = w, 2 * w\nfor i in range(n):\n    a, b = b, a\ny = a / b", |t, [_, w, n]| {
            let [a, b] = t.for_loop(n, [w, (2 * w)?], |_, [a, b]| Ok([b, a]))?;
            a / b
        }),
        // A size and a dtype change, so what was true of the first trip must not be built in.
        ("y = w[:1]\nwhile len(y) < 5:\n    y = concatenate([y, y * len(y)])", |t, [_, w, _]| {
            t.while_loop(w.index(..1)?, |y| t.constant(y.shape()[0])?.less(5), |y| t.concatenate((y, y * y.shape()[0]), 0))
        }),
        ("y = w[0, :0]\nfor i in range(n):\n    y = concatenate([y, [y[-1] * 2 if i else w[0, 0]]])", |t, [_, w, n]| {
            let next = |i, y| t.if_else(i, || Traced::index(y, -1)? * 2, || w.index((0, 0)));
            t.for_loop(n, w.index((0, ..0))?, |i, y| t.concatenate((y, [next(i, y)]), 0))
        }),
        ("y = 1\nwhile float32(y) / 2 < n:\n    y = y + exp(w[0, 0])", |t, [_, w, n]| {
            t.while_loop(t.constant(1)?, |y| (y.astype(Float32)? / 2)?.less(n), |y| y + w.index((0, 0))?.exp())
        }),
        ("y = 0\nfor i in range(n):\n    y = y + 0.1", |t, [_, _, n]| t.for_loop(n, t.constant(0)?, |_, y| y + 0.1)),
        ("y = x\nfor i in range(N):\n    y[i] += y[i - 1]", |t, [x, ..]| t.for_loop(x.shape()[0], x, |i, y| y.add_at(i, y.index(i - 1)))),
        ("y = grad(lambda v: sum(tanh(x @ v) @ w.T))(w)", |t, [x, w, _]| t.grad(w, |v| x.matmul(v)?.tanh()?.matmul(w.t())?.sum(..))),
        ("y = grad(lambda a: sum(a * stop_gradient(a)))(x)", |t, [x, ..]| t.grad(x, |a| (a * a.stop_gradient())?.sum(..))),
        ("v, (a, b) = value_and_grad(lambda a, b: sum(a @ b), (0, 1))(x, w)\ny = v * a @ b", |t, [x, w, _]| {
            let (v, (a, b)) = t.value_and_grad((x, w), |(a, b)| a.matmul(b)?.sum(..))?;
            (v * a)?.matmul(b)
        }),
        ("y = grad(grad(lambda a: a ** 3))(2.0)", |t, _| t.grad(t.constant(2.0)?, |a| t.grad(a, |a| a.power(3)))),
        ("y = vmap(lambda r: r @ w)(x)", |t, [x, w, _]| t.vmap(x, |row| row.matmul(w))),
        ("a, b = vmap(lambda r, s: (r @ s, 1))(x, -x)\ny = a + b", |t, [x, ..]| {
            let (a, b) = t.vmap((x, (-x)?), |(r, s)| Ok((r.matmul(s)?, t.constant(1)?)))?;
            a + b
        }),
        ("def f(r):\n    while sum(abs(r)) < 9:\n        r = r * 2 if r[0] > 0 else r * 3\n    return r[1]\ny = vmap(grad(f))(x)", |t, [x, ..]| {
            let grow = |r| t.if_else(Traced::index(r, 0)?.greater(0)?, || r * 2, || r * 3);
            t.vmap(x, |r| t.grad(r, |r| t.while_loop(r, |r| r.abs()?.sum(..)?.less(9), grow)?.index(1)))
        }),
    ]);
}

#[test]
#[rustfmt::skip]
fn a_factory_gets_its_shape_from_its_use() {
    fn ramp(t: &Tracer) -> netc::trace::Arg<'_> {
        factory(|shape| t.ones(&shape[..], Float32)?.cumsum(-1))
    }
    agree(&[
        ("y = einsum('bi,io->bo', x, cumsum(ones([3, 5]), -1))", |t, [x, ..]| t.einsum("bi,io->bo", (x, ramp(t), keyword("o", 5)))),
        ("y = einsum('ib,...bi->...', cumsum(ones([3, N]), -1), x[None])", |t, [x, ..]| t.einsum("ib,...bi->...", (ramp(t), x.expand_dims(0)))),
        ("y = x - cumsum(ones([N, 3]), -1)", |t, [x, ..]| x - ramp(t)),
        ("y = where(x[:, :1] > 0, w[0], cumsum(ones([N, 4]), -1))", |t, [x, w, _]| x.index((.., ..1))?.greater(0)?.select(w.index(0), ramp(t))),
        ("y = stack([cumsum(ones([N, 3]), -1), x])", |t, [x, ..]| t.stack((ramp(t), x), 0)),
        ("y = w\ny[1:, :n] = cumsum(ones([2, n]), -1)", |t, [_, w, n]| w.set((1.., ..n), ramp(t))),
    ]);

    let t = Tracer::new();
    let x = t.input("x", Float32, ["2 * N"]).unwrap();
    // The closure is traced twice, as the state turns from integers into floats.
    let add = |_, y| y + (x * factory(|shape| t.input("bias", Float32, shape)))?;
    let y = t.for_loop(2, t.zeros(x.shape(), Int32).unwrap(), add).unwrap();
    assert_eq!(
        Program::new(&t.finish("f", [("x", y)]).unwrap()).unwrap().signature(),
        "f(x: float32[2 * N], bias: float32[2 * N]) -> (x: float32[2 * N])"
    );
}

#[test]
#[rustfmt::skip]
fn a_step_that_changes_nothing_adds_no_operator() {
    let count = |case| trace(case).unwrap().0.to_text().matches("type:").count();
    let cases: [Case; 9] = [
        |_, [x, ..]| x.reshape(x.shape()),
        |_, [x, ..]| x.flatten()?.reshape((x.shape()[0], 3)),
        |_, [x, ..]| x.broadcast_to(x.shape())?.transpose([0, 1]),
        |_, [x, ..]| x.t()?.t()?.astype(Float32),
        |_, [x, ..]| x.index((.., Ellipsis))?.sum(()),
        |t, [x, ..]| t.einsum("ij->ij", t.concatenate([x], 0)),
        |_, [x, ..]| x * 1,
        |t, [x, ..]| t.if_else(t.constant(true)?, || Ok(x), || x.exp()),
        |_, [x, w, _]| x.matmul(w).map(|_| x),
    ];
    for (at, case) in cases.into_iter().enumerate() {
        assert_eq!(count(case), count(|_, [x, ..]| Ok(x)), "case {at}");
    }
    assert_eq!(count(|_, [x, ..]| x.exp()? + x.exp()), count(|_, [x, ..]| x.exp()? + x));
}

/// Many such steps undo each other, and many are wrong. The tracer must see both as the compiler does.
#[test]
#[rustfmt::skip]
fn random_steps_agree_with_their_program() {
    type Step = for<'t> fn(Traced<'t>, Traced<'t>) -> Result<Traced<'t>, Error>;
    let steps: [(&str, Step); 14] = [
        ("y.T", |y, _| y.t()),
        ("y.flatten()", |y, _| y.flatten()),
        ("y.reshape(x.shape)", |y, x| y.reshape(x.shape())),
        ("y.reshape(-1, 3)", |y, _| y.reshape([-1, 3])),
        ("broadcast_to(y, x.shape)", |y, x| y.broadcast_to(x.shape())),
        ("y[None]", |y, _| y.index(NewAxis)),
        ("y[0]", |y, _| y.index(0)),
        ("y[::-1]", |y, _| y.index(step(.., -1))),
        ("y[..., 1:]", |y, _| y.index((Ellipsis, 1..))),
        ("sum(y, axis=0)", |y, _| y.sum(0)),
        ("int32(y * 4)", |y, _| (y * 4)?.astype(Int32)),
        ("y * 1.0", |y, _| y * 1.0),
        ("-y", |y, _| -y),
        ("y + x", |y, x| y + x),
    ];
    let (mut random, mut refused, mut compared) = (fastrand::Rng::with_seed(3), 0, 0);
    for _ in 0..150 {
        let chosen: Vec<_> = (0..4).map(|_| steps[random.usize(..steps.len())]).collect();
        let body: String = chosen.iter().map(|(text, _)| format!("\n    y = {text}")).collect();
        let mut unit = CompilationUnit::new();
        unit.define("test.def", &format!("def main(x: float32[N, 3], w, n) -> (y):\n    y = x{body}")).unwrap();
        let t = Tracer::new();
        let [x, ..] = inputs(&t);
        let y = chosen.iter().try_fold(x, |y, (_, step)| step(y, x));
        match (y.and_then(|y| t.finish("main", [("y", y)])), unit.create_net("main")) {
            (Ok(traced), Ok(written)) => {
                // Only a step that nothing needs may fail in the program alone.
                if let Ok(expected) = run(&written, 3, 0) {
                    assert_eq!(run(&traced, 3, 0).unwrap(), expected, "{body}");
                    compared += 1;
                }
            }
            (Err(traced), Err(written)) => {
                assert_eq!(traced.reports()[0].message(), written.reports()[0].message());
                refused += 1;
            }
            different => panic!("{different:?} for{body}"),
        }
    }
    assert!((10..100).contains(&refused), "{refused} were refused");
    assert!(compared >= 40, "only {compared} were compared");
}

#[test]
#[rustfmt::skip]
fn an_error_names_the_line_of_its_call() {
    let cases: &[(u32, &str, Case)] = &[
        (line!(), "`w` has 4 columns, but `w` has 3 rows", |_, [_, w, _]| w.matmul(w)),
        (line!(), "cannot broadcast the shapes [N, 3] and [3, 4]", |_, [x, w, _]| x + w),
        (line!(), "cannot broadcast the shapes [N, 3] and [3, 4]", |_, [x, w, _]| x * (x + w) - x),
        (line!(), "`exp(...)` has 4 columns", |_, [_, w, _]| w.exp()?.matmul(w)),
        (line!(), "[5, 2]", |_, [_, w, _]| w.reshape([5, 2])),
        (line!(), "index 4 is out of range", |_, [_, w, _]| w.index((.., 4))),
        (line!(), "axis 2 is out of range", |_, [x, ..]| x.sum(2)),
        (line!(), "did you mean `cumsum`?", |t, [x, ..]| t.call("cumsun", x)),
        (line!(), "no operator called `If`", |t, [x, ..]| t.call("If", x)),
        (line!(), "`call_many` gives each item", |t, [x, ..]| t.call("topk", (x, 1))),
        (line!(), "given `axis` twice", |t, [x, ..]| t.call("sum", (x, keyword("axis", 0), keyword("axis", 1)))),
        (line!(), "follows a `keyword`", |t, [x, ..]| t.call("sum", (keyword("axis", 0), x))),
        (line!(), "cannot stand here", |_, [x, ..]| x.index(keyword("axis", 0))),
        (line!(), "`step` needs a range", |_, [x, ..]| x.index(step(1, 2))),
        (line!(), "a string, and not one tensor", |t, _| t.constant("x")),
        (line!(), "two inputs called `x`", |t, _| t.input("x", Int32, ())),
        (line!(), "must be an identifier", |t, _| t.input("a/b", Int32, ())),
        (line!(), "`-1` is not a size", |t, _| t.input("a", Int32, [-1])),
        (line!(), "`N, M` is not a size", |t, _| t.input("a", Int32, "N, M")),
        (line!(), "must be one integer", |t, _| t.input("a", Int32, [1.5])),
        (line!(), "does not settle", |t, [x, ..]| x.matmul(factory(|shape| t.ones(shape, Float32)))),
        (line!(), "the size of `o`", |t, [x, ..]| t.einsum("bi,io", (x, factory(|shape| t.ones(shape, Float32))))),
        (line!(), "a condition must be one element", |t, [x, w, _]| t.if_else(w, || Ok(x), || Ok(x))),
        (line!(), "on one path", |t, [x, _, n]| t.if_else(n, || Ok(x), || x.flatten())),
        (line!(), "one branch gives 1 tensor", |t, [x, _, n]| Ok(t.if_else(n, || Ok(vec![x]), || Ok(vec![]))?[0])),
        (line!(), "float32[N, 3] before a trip, but float32 after", |t, [x, ..]| t.for_loop(2, x, |_, x| x.sum(..))),
        (line!(), "cannot broadcast the shapes [3, 4] and [4, 3]", |t, [_, w, _]| t.for_loop(2, w, |i, y| t.if_else(i, || y + w.t(), || Ok(y)))),
        (line!(), "one float scalar", |t, [x, ..]| t.grad(x, Ok)),
        (line!(), "cannot differentiate with respect to an int32", |t, [_, _, n]| t.grad(n, |n| n * 0.5)),
        (line!(), "batches of 3 and of 4", |t, [_, w, _]| t.vmap([w, w.t()?], |[a, _]| Ok(a))),
        (line!(), "cannot map over a single int32", |t, [_, _, n]| t.vmap(n, Ok)),
        (line!(), "a closure that has ended", |t, [x, ..]| { let mut kept = x; t.vmap(x, |row| { kept = row; Ok(row) })?; kept + 1 }),
        (line!(), "inside a closure", |t, [x, ..]| t.vmap(x, |row| t.finish("f", []).map(|_| row))),
        (line!(), "two results called `y`", |t, [x, ..]| t.finish("f", [("y", x), ("y", x)]).map(|_| x)),
    ];
    for &(line, expected, case) in cases {
        let t = Tracer::new();
        let inputs = inputs(&t);
        let error = case(&t, inputs).expect_err(expected);
        let (file, found, _) = error.reports()[0].location().unwrap();
        assert!(error.to_string().contains(expected), "{error}");
        assert_eq!((file, found), (file!(), line as usize), "{error}");
        let net = t.finish("main", [("y", (inputs[2] + 1).unwrap())]).unwrap();
        assert_eq!(run(&net, 1, 1).unwrap().item(), Some(2), "after {expected}");
    }
    let (ours, theirs) = (Tracer::new(), Tracer::new());
    let error = (inputs(&ours)[0] + inputs(&theirs)[0]).unwrap_err();
    assert!(error.to_string().contains("another `Tracer`"), "{error}");
}

#[test]
fn a_saved_net_names_the_line_that_fails_as_it_runs() {
    let (line, (net, _)) = (line!(), trace(|_, [_, w, n]| w.index(n)).unwrap());
    let error = run(&Net::from_text(&net.to_text()).unwrap(), 1, 3).unwrap_err();
    let place = format!("trace.rs:{line}:61");
    let expected = format!("┌─ {place}\n    │\n{line} │ index(...)\n");
    assert!(error.to_string().contains(&expected), "{error}");
    assert!(error.reports()[0].to_json().contains(&format!(r#""line_start":{line},"#)));
}

#[test]
fn a_traced_net_is_optimised_and_called_as_any_other() {
    let (net, _) =
        trace(|t, [x, w, _]| t.grad(x, |x| x.reshape(x.shape())?.matmul(w)?.sum(..))).unwrap();
    assert_eq!(run(&net.optimized(&[]).unwrap(), 2, 0).unwrap(), run(&net, 2, 0).unwrap());

    let mut unit = CompilationUnit::new();
    unit.define_extern("traced", net.clone()).unwrap();
    let source = "def main(x, w, n):\n    return traced(x, w, n)\ndef wrong(w: float32[3, 4]):\n    return traced(w, w, 1)";
    unit.define("test.def", source).unwrap();
    assert_eq!(run(&unit.create_net("main").unwrap(), 2, 0).unwrap(), run(&net, 2, 0).unwrap());
    assert!(unit.create_net("wrong").unwrap_err().to_string().contains("float32[N, 3]"));
}

#[test]
fn closures_nest_deeply_on_a_small_stack() {
    fn chain<'t>(t: &'t Tracer, n: Traced<'t>, depth: i32) -> Result<Traced<'t>, Error> {
        let rest = || if depth == 0 { Ok(n) } else { chain(t, n, depth - 1) };
        t.if_else(n.equal(depth)?, || n * depth, rest)
    }
    let (net, _) = trace(|t, [_, _, n]| chain(t, n, 99)).unwrap();
    assert_eq!(run(&net, 1, 3).unwrap().item(), Some(9));
    let error = trace(|t, [_, _, n]| chain(t, n, 100)).unwrap_err();
    assert!(error.to_string().contains("past the limit of 100"), "{error}");
}
