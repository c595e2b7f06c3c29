//! Nets and state files that a release wrote must open, whole, in every later one. Never regenerate
//! `tests/formats`.

use std::path::Path;

use netc::{Net, Program, Tensor};

fn each_encoding(name: &str) -> impl Iterator<Item = Net> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(name);
    ["pb", "pbtxt", "json"].map(|end| Net::load(path.with_extension(end)).unwrap()).into_iter()
}

#[test]
fn a_def_net_of_version_1_runs_and_shows_its_source() {
    for net in each_encoding("1/def") {
        let mut session = Program::new(&net).unwrap().session();
        let (x, outside) = (Tensor::from(vec![1.0f64, 2.0]), Tensor::scalar(7i32));
        for calls in 1..3 {
            let outputs = session.run([("x", x.view())]).unwrap();
            assert_eq!(outputs["slope"].as_slice(), Some(&[64.0f64, 64.0][..]));
            assert_eq!(outputs["rows"].as_slice(), Some(&[4.0f64, 4.0][..]));
            assert_eq!(outputs["calls"].item::<i32>(), Some(calls));
        }
        let error = session.run([("x", x.view()), ("at", outside.view())]).unwrap_err().to_string();
        assert!(error.contains("wide.def:29:") && error.contains("v * x[at]"), "{error}");
    }
}

#[test]
fn a_caffe2_script_net_of_version_1_runs() {
    for net in each_encoding("1/c2s") {
        let a = Tensor::from(vec![9.0f32]);
        let mut session = Program::new(&net).unwrap().session();
        let outputs = session.run([("a", a.view())]).unwrap();
        assert_eq!(outputs["x"].as_slice(), Some(&[3.0f32][..]));
    }
}

#[test]
fn a_def_net_of_version_2_runs_and_shows_its_source() {
    for net in each_encoding("2/def") {
        let mut session = Program::new(&net).unwrap().session();
        let (x, few, many) =
            (Tensor::from(vec![3f64; 2]), Tensor::scalar(12i64), Tensor::scalar(19i64));
        let outputs = session.run([("x", x.view()), ("n", few.view())]).unwrap();
        assert_eq!(outputs["wave"].as_slice(), Some(&[0f64, 1.0][..]));
        assert_eq!(outputs["slope"].as_slice(), Some(&[0f64, 2.0][..]));
        assert_eq!(outputs["power"].item::<i64>(), Some(1_000_000_000_000));
        let error = session.run([("x", x.view()), ("n", many.view())]).unwrap_err().to_string();
        assert!(error.contains("weak.def:7:") && error.contains("p *= 10"), "{error}");
    }
}

#[test]
fn the_command_and_the_library_write_the_same_bytes() {
    let (folder, source) = (tempfile::tempdir().unwrap(), include_str!("../examples/newton.c2s"));
    std::fs::write(folder.path().join("a.c2s"), source).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_netc"));
    assert!(
        command
            .current_dir(&folder)
            .args(["compile", "a.c2s", "-o", "a.pb"])
            .status()
            .unwrap()
            .success()
    );
    let mut unit = netc::CompilationUnit::new();
    unit.define("a.c2s", source).unwrap();
    let bytes = unit.create_net("main").unwrap().to_bytes().unwrap();
    assert_eq!(std::fs::read(folder.path().join("a.pb")).unwrap(), bytes);
}

/// What a third run prints, from each encoding of the state file of `version`.
fn goes_on(version: &str, options: &[&str], expected: &str) {
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(version);
    let folder = tempfile::tempdir().unwrap();
    for name in ["state.npz", "state.safetensors", "state.json"] {
        std::fs::copy(kept.join(name), folder.path().join(name)).unwrap();
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_netc"));
        command.current_dir(&folder).arg("run").arg(kept.join("state.def"));
        let done = command.args(options).args(["--state", name]).output().unwrap();
        assert_eq!(String::from_utf8_lossy(&[done.stderr, done.stdout].concat()), expected);
    }
}

/// They are from runs with `by` 1 and then 2.
#[test]
fn a_state_file_of_version_1_goes_on() {
    let third = "out0: int32 = 7\nout1: float64[2] = [0.8 1.6]\nout2: float32[3] = [1. 2. 4.]\n";
    goes_on("1", &["-i", "by=4"], third);
}

/// They are from two runs with the same options, and hold weak values, a tuple and the draws.
#[test]
fn a_state_file_of_version_2_goes_on() {
    let third = "out0: float64 = 1700000000.75\nout1: float64 = 2.7\nout2: int32 = 5\n\
                 out3: float32[1] = [0.10015088]\n";
    goes_on("2", &["-i", "by=0.25", "--seed", "1"], third);
}
