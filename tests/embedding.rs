//! The caller's memory and build: buffers for results, `ndarray`, and build scripts.

#[path = "common/again.rs"]
mod again;

use netc::{CompilationUnit, Net, Program, Session, Tensor, TensorViewMut};

fn session(source: &str) -> Session {
    let mut unit = CompilationUnit::new();
    unit.define("test.def", source).unwrap();
    Program::new(&unit.create_net("main").unwrap()).unwrap().session()
}

#[test]
fn results_go_into_buffers_whole_or_not_at_all() {
    let mut session = session(
        "def main(x) -> (y, odd, unused):\n    global runs = 0\n    runs += 1\n    y, odd, unused = x[::-1] * runs, x % 2 == 1, x",
    );
    let (x, mut y, mut odd) = (Tensor::from(vec![1i64, 2]), [0i64; 2], [false; 2]);
    let mut run = |name, shape: &[usize]| {
        let buffers = [
            ("y", TensorViewMut::new(&[2], &mut y).unwrap()),
            (name, TensorViewMut::new(shape, &mut odd).unwrap()),
        ];
        let outcome = session.run_into([("x", x.view())], buffers);
        (outcome.err().map(|error| error.reports()[0].message().to_owned()), y, odd)
    };
    assert_eq!(run("odd", &[2]), (None, [2, 1], [true, false]));
    for (name, shape, message) in [
        ("even", &[2][..], "there is no result called `even`"),
        ("odd", &[2, 1], "the result `odd` is bool[2], but its buffer is bool[2, 1]"),
        ("unused", &[2], "the result `unused` is int64[2], but its buffer is bool[2]"),
    ] {
        assert_eq!(run(name, shape), (Some(message.into()), [2, 1], [true, false]));
    }
    assert_eq!(run("odd", &[2]), (None, [4, 2], [true, false]));
    assert!(TensorViewMut::new(&[3], &mut y).is_err());
}

#[test]
fn a_run_whose_buffer_does_not_fit_uses_up_no_random_draws() {
    let [mut failed, mut fresh] = [(); 2].map(|()| session("def main():\n    return uniform()"));
    let mut memory = [0f32; 2];
    assert!(
        failed.run_into([], [("out", TensorViewMut::new(&[2], &mut memory).unwrap())]).is_err()
    );
    assert_eq!(failed.run([]).unwrap()["out"], fresh.run([]).unwrap()["out"]);
}

#[test]
fn a_write_to_a_tensor_leaves_its_clones_alone() {
    let first = Tensor::from(vec![1, 2]);
    let mut second = first.clone();
    assert_eq!(second.as_mut_slice::<f32>(), None);
    second.as_mut_slice().unwrap()[0] = 7;
    assert_eq!([first, second], [vec![1, 2].into(), vec![7, 2].into()]);
}

#[cfg(feature = "ndarray")]
#[test]
fn ndarrays_convert_both_ways() {
    use ndarray::{Array2, ArrayView1, ArrayView2, ArrayViewD, ArrayViewMut2, array, s};
    use netc::TensorView;

    let (x, mut y) = (array![[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]], Array2::<f32>::zeros((3, 2)));
    let view = TensorView::try_from(&x).unwrap();
    assert_eq!(ArrayView2::<f32>::try_from(&view).unwrap().as_ptr(), x.as_ptr());
    let buffer = y.view_mut().try_into().unwrap();
    session("def main(x) -> (y):\n    y = x.T").run_into([("x", view)], [("y", buffer)]).unwrap();
    assert_eq!(y, x.t());

    for part in [s![.., ..], s![1.., ..], s![..1, ..], s![..;-1, 1..], s![..0, ..]] {
        let mut tensor = Tensor::try_from(x.clone().slice_move(part)).unwrap();
        assert_eq!(ArrayViewD::<f32>::try_from(&tensor).unwrap(), x.slice(part).into_dyn());
        assert_eq!(ArrayViewMut2::<f32>::try_from(&mut tensor).unwrap(), x.slice(part));
    }
    let tensor = Tensor::try_from(x.clone()).unwrap();
    assert!(TensorView::try_from(x.t()).is_err());
    assert!(TensorViewMut::try_from(y.view_mut().reversed_axes()).is_err());
    assert!(ArrayView2::<f64>::try_from(&tensor).is_err());
    let error = ArrayView1::<f32>::try_from(&tensor).unwrap_err().to_string();
    assert!(error.contains("float32[2, 3] tensor cannot be an array of float32 with 1 axis"));
}

/// The test runs itself as the build script, since that prints and reads its environment.
#[test]
fn a_build_script_tells_cargo_what_it_read() {
    const MODEL: &str = "NETC_TEST_MODEL";
    if let Some(model) = std::env::var_os(MODEL) {
        let mut unit = CompilationUnit::new();
        unit.add_import("given", "ONE = 1");
        return unit.build_for_cargo(model, &["first", "second"]).unwrap();
    }
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let build = || {
        again::run_test("a_build_script_tells_cargo_what_it_read", |script| {
            script.current_dir(&folder).env(MODEL, "model.def").env("OUT_DIR", folder.path())
        })
    };
    write(
        "model.def",
        "import given\nimport layers\ndef first(x: float32[3]):\n    return layers.f(x)\ndef second():\n    return given.ONE\n    return 2",
    );
    write("layers.def", "def f(x):\n    return x @ x");
    let (succeeded, printed) = build();
    let watched: Vec<_> = printed
        .split("cargo::rerun-if-changed=")
        .skip(1)
        .flat_map(|it| it.lines().next())
        .collect();
    assert_eq!((succeeded, watched), (true, vec!["model.def", "layers.def"]), "{printed}");
    assert!(printed.contains("cargo::warning=") && printed.contains("model.def:7:5"), "{printed}");
    assert_eq!(Net::load(folder.path().join("second.pb")).unwrap().name(), "second");

    write("layers.def", "def f(x):\n    return x @ x[1:]");
    let (succeeded, printed) = build();
    assert!(!succeeded && printed.contains("layers.def:2:12"), "{printed}");
}

#[test]
#[should_panic(expected = "did not run")]
fn a_test_that_is_started_again_must_exist() {
    again::run_test("renamed", |test| test);
}
