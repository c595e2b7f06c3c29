//! The structure of exported models, and what export refuses or warns of. Their values are held
//! against ONNX Runtime by `scripts/onnx_agrees.py`.

use std::fs;

use prost::Message;
use rustc_hash::FxHashSet;

use super::*;
use crate::CompilationUnit;
use crate::onnx::proto::{GraphProto, ModelProto, NodeProto, ValueInfo};

type Named = [(String, Tensor)];

fn net(source: &str) -> Net {
    let mut unit = CompilationUnit::new();
    unit.define("p.def", source).unwrap();
    unit.create_net("f").unwrap()
}

fn floats(name: &str, shape: &[usize]) -> (String, Tensor) {
    let numbers = (0..shape.iter().product()).map(|n: usize| n as f32);
    (name.into(), Tensor::new(shape, numbers.collect()).unwrap())
}

/// The main graph, and the warnings.
fn exported(source: &str, samples: &Named, constants: &Named) -> (GraphProto, Vec<Report>) {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = ["a.onnx", "b.onnx"].map(|name| {
        let warnings = net(source).save_onnx(folder.path().join(name), samples, constants).unwrap();
        (fs::read(folder.path().join(name)).unwrap(), warnings)
    });
    assert_eq!(first.0, second.0, "the same source gives the same bytes");
    let graph = ModelProto::decode(&first.0[..]).unwrap().graph;
    assert_well_named(&graph, FxHashSet::default(), &mut FxHashSet::default());
    (graph, first.1)
}

/// Each name is made once in the whole model, and read only where it is visible.
fn assert_well_named<'a>(
    graph: &'a GraphProto,
    mut visible: FxHashSet<&'a str>,
    all: &mut FxHashSet<&'a str>,
) {
    let given = graph.input.iter().map(|it| &*it.name);
    for name in given.chain(graph.initializer.iter().map(|it| &*it.name)) {
        assert!(all.insert(name) && visible.insert(name), "{name} is made twice");
    }
    for node in &graph.node {
        assert!(node.input.iter().all(|name| visible.contains(&**name)), "{node:?}");
        bodies(node).for_each(|body| assert_well_named(body, visible.clone(), all));
        assert!(node.output.iter().all(|name| all.insert(name) && visible.insert(name)));
    }
    let is_own = |name| graph.node.iter().any(|node| node.output.contains(name));
    assert!(graph.output.iter().all(|output| is_own(&output.name)));
}

fn bodies(node: &NodeProto) -> impl Iterator<Item = &GraphProto> {
    node.attribute.iter().flat_map(|attribute| &attribute.g)
}

fn operators(graph: &GraphProto) -> Vec<&str> {
    let all = |node| bodies(node).flat_map(operators).chain([&*node.op_type]);
    graph.node.iter().flat_map(all).collect()
}

fn signature(graph: &GraphProto) -> String {
    let spell = |port: &ValueInfo| {
        let item = port.r#type.sequence_type.as_ref().map(|sequence| &sequence.elem_type);
        let dims = item.unwrap_or(&port.r#type).tensor_type.iter().flat_map(|it| &it.shape.dim);
        let sizes = dims.map(|dim| dim.dim_value.map(|n| n.to_string()).or(dim.dim_param.clone()));
        let sizes = Vec::from_iter(sizes.map(|size| size.unwrap_or("_".into()))).join(", ");
        format!("{}{}[{sizes}]", port.name, if item.is_some() { "*" } else { "" })
    };
    [&graph.input, &graph.output]
        .map(|it| Vec::from_iter(it.iter().map(spell)).join(" "))
        .join(" -> ")
}

fn placed(reports: &[Report]) -> Vec<(usize, &str)> {
    reports.iter().map(|it| (it.location().map_or(0, |place| place.1), it.message())).collect()
}

#[test]
fn ports_keep_their_names_and_those_of_their_sizes() {
    let (samples, constants) = ([floats("m.w", &[2, 3])], [floats("w", &[4, 5])]);
    for (source, samples, constants, expected) in [
        (
            "def f(x: float32[N, 3]):\n  return pad(x, 1), x[x > 0]",
            &[][..],
            &[][..],
            "x[N, 3] -> out0[N + 2, 5] out1[_]",
        ),
        (
            "def f(x: int32[2 * N], x_out: int32) -> (x, y):\n  y = N",
            &[],
            &[],
            "x[2 * N] x_out[] -> x_out_out[2 * N] y[]",
        ),
        (
            "def f(m, k: int32 = 2) -> (y):\n  y = m.w.T * k",
            &samples,
            &[],
            "m/w[m/w_0, m/w_1] -> y[m/w_1, m/w_0]",
        ),
        (
            "def f(x: float32[N, D], w: float32[D, H]):\n  return x @ w",
            &[],
            &constants,
            "x[N, 4] -> out[N, 5]",
        ),
        ("def f(x: float32[N, 2]) -> (ys):\n  ys = [y for y in x]", &[], &[], "x[N, 2] -> ys*[2]"),
    ] {
        assert_eq!(signature(&exported(source, samples, constants).0), expected);
    }
}

#[test]
fn a_plain_layer_is_plain() {
    let source = "def f(x: float32[N, 4], w, b):\n  return softmax(relu(x @ w + b))";
    let (graph, warnings) = exported(source, &[], &[floats("w", &[4, 5]), floats("b", &[5])]);
    assert_eq!(operators(&graph), ["MatMul", "Add", "Relu", "Softmax"]);
    assert_eq!((graph.initializer.len(), warnings.len()), (2, 0));
}

#[test]
fn no_trip_copies_what_earlier_ones_have_built() {
    for body in [
        "ys.append(h)",
        "for j in range(N): ys.append(h * j)",
        "out[i] = h",
        "out[N - 1 - i, 0] += h[1]",
    ] {
        let source = format!(
            "def g(x):\n  N, h, ys, out = len(x), x[0], [x[0]], zeros_like(x)\n  for i in range(N):\n    \
             h = tanh(h * x[i])\n    {body}\n  return sum(stack(ys) ** 2) + sum(out)\n\
             def f(x: float32[N, 2]):\n  return value_and_grad(g)(x)"
        );
        let graph = exported(&source, &[], &[]).0;
        assert!(!operators(&graph).iter().any(|name| name.starts_with("Sequence")), "{body}");
        // Each loop carries only sizes, rows and the holes of a gradient, which stay empty.
        let loops = Vec::from_iter(graph.node.iter().filter(|node| node.op_type == "Loop"));
        let carried = loops.iter().flat_map(|node| bodies(node)).flat_map(|body| &body.input);
        let ranks = carried.flat_map(|it| &it.r#type.tensor_type).map(|it| it.shape.dim.len());
        assert_eq!(ranks.max(), Some(1), "{body}");
    }
}

#[test]
fn a_tape_of_uneven_items_is_not_popped_from_a_sequence() {
    let source = "def g(x):\n  h = x[:1]\n  while sum(h) < 9:\n    h = concatenate([sin(h), x])\n  \
                  return sum(h)\ndef f(x: float32[N]):\n  return grad(g)(x)";
    let graph = exported(source, &[], &[]).0;
    let used = operators(&graph);
    assert!(used.contains(&"ConcatFromSequence") && !used.contains(&"SequenceAt"), "{used:?}");
}

#[test]
fn prints_and_asserts_are_dropped_with_one_warning_each() {
    let source = "def g(x):\n  print(exp(x))\n  assert x > 0\n  return -x\n\
                  def f(x: float32):\n  return g(g(x) * x) + uniform([])";
    let (graph, warnings) = exported(source, &[], &[]);
    assert_eq!(operators(&graph), ["Neg", "Mul", "Neg", "RandomUniformLike", "Add"]);
    let expected = [
        (2, "this print is left out of the ONNX model"),
        (3, "this assert is left out of the ONNX model"),
        (6, "the ONNX model draws other random numbers than netc"),
    ];
    assert_eq!(placed(&warnings), expected);
}

#[test]
fn a_check_of_sizes_stays_and_says_what_is_wrong() {
    let graph = exported("def f(x: float32[N]):\n  return split(x, 2)[0]", &[], &[]).0;
    assert!(graph.node.iter().any(|node| node.name.contains("cannot split an axis")));
}

#[test]
fn dimensions_are_held_to_their_names() {
    for (ports, checked) in [
        ("x: int32[N], y: int32[M]", 0),
        ("x: int32[N], y: int32[N]", 1),
        ("x: int32[2 * N], y: int32", 1),
    ] {
        let graph = exported(&format!("def f({ports}):\n  return -x, -y"), &[], &[]).0;
        let checks = graph.node.iter().filter(|node| node.name.contains("its stated size"));
        assert_eq!(checks.count(), checked, "{ports}");
    }
}

#[test]
fn long_sums_and_delicate_constants_are_not_left_to_the_runtime() {
    for (port, result, expected) in [
        ("float32[8]", "sum(x)", &["ReduceSum"][..]),
        ("float32[N]", "sum(x)", &["Cast", "ReduceSum", "Cast"]),
        ("float32[N]", "cumsum(x)", &["Cast", "CumSum", "Cast"]),
        ("float32[2, 99999]", "softmax(x)", &["Cast", "Softmax", "Cast"]),
        ("float64[N]", "x + 1e-30", &["Add"]),
        ("float64[N]", "x + 1e-300", &["Sum"]),
        ("float64[N]", "x / (1 + 1e-12)", &["Neg", "Neg", "Div"]),
        ("float32[N]", "1e-30 * x", &["Neg", "Mul", "Neg"]),
    ] {
        let graph = exported(&format!("def f(x: {port}):\n  return {result}"), &[], &[]).0;
        assert_eq!(operators(&graph), expected, "{result}");
    }
}

#[test]
fn a_refusal_has_its_place_and_leaves_the_old_file() {
    let chain: String = (1..40).map(|n| format!("  elif x == {n}:\n    x = -x\n")).collect();
    let chain = format!("def f(x: int32):\n  if x == 0:\n    x = 1\n{chain}  return x");
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("old.onnx");
    fs::write(&path, "old").unwrap();
    for (source, line, message) in [
        ("def f(a: float32[2, 2]):\n  return factor_kernel(a, 2, 'qr')", 2, "`decompose<qr>`"),
        ("def f(x: int32):\n  global n = 0\n  n += x\n  return n", 2, "the global `n`"),
        ("def f(x: int32):\n  global n\n  return n + x", 3, "the global `n`"),
        ("def f(x, y: int32):\n  return x + y", 0, "the dtype and rank of `x` are not known"),
        ("def f(x: int32[N * M]):\n  return x", 0, "do not settle `N`"),
        ("def f(x: int32):\n  print(x)", 0, "has no results"),
        (&chain, 60, "nested past the limit"),
    ] {
        let error = net(source).save_onnx(&path, &[], &[]).unwrap_err();
        let (found, text) = placed(error.reports())[0];
        assert!(found == line && text.contains(message), "{error}");
    }
    assert_eq!(fs::read(&path).unwrap(), b"old");
}

#[test]
fn large_constants_go_to_a_second_file_and_both_are_replaced_or_neither() {
    let net = net("def f(x: float32[N, 40], w, v, b):\n  return x @ w @ v.T + b");
    let constants = [floats("w", &[40, 30]), floats("v", &[50, 30]), floats("b", &[50])];
    let model = || export(&Interface::new(&net, &[]).unwrap(), &[], &constants).unwrap().0;
    let folder = tempfile::tempdir().unwrap();
    let [path, data] = ["m.onnx", "m.onnx.data"].map(|name| folder.path().join(name));
    let initializers =
        || ModelProto::decode(&fs::read(&path).unwrap()[..]).unwrap().graph.initializer;

    model().save(&path, crate::onnx::MAX_BYTES).unwrap();
    let whole = initializers();
    fs::create_dir(&data).unwrap();
    assert!(model().save(&path, 10_000).is_err());
    assert_eq!((initializers(), fs::read_dir(&folder).unwrap().count()), (whole.clone(), 2));

    fs::remove_dir(&data).unwrap();
    model().save(&path, 10_000).unwrap();
    let (bytes, mut outside) = (fs::read(&data).unwrap(), 0);
    for (split, whole) in initializers().iter().zip(whole) {
        let [location, offset, length] = &split.external_data[..] else {
            assert_eq!(*split, whole);
            continue;
        };
        let [offset, length] = [offset, length].map(|it| it.value.parse::<usize>().unwrap());
        assert_eq!((&*location.value, offset % 4096), ("m.onnx.data", 0));
        assert_eq!(Some(&bytes[offset..][..length]), whole.raw_data.as_deref());
        outside += 1;
    }
    assert_eq!(outside, 2);
}
