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

/// They are from runs with `by` 1 and then 2.
#[test]
fn a_state_file_of_version_1_goes_on() {
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1");
    let folder = tempfile::tempdir().unwrap();
    for name in ["state.npz", "state.safetensors", "state.json"] {
        std::fs::copy(kept.join(name), folder.path().join(name)).unwrap();
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_netc"));
        command.current_dir(&folder).arg("run").arg(kept.join("state.def"));
        let done = command.args(["-i", "by=4", "--state", name]).output().unwrap();
        assert_eq!(
            String::from_utf8_lossy(&[done.stderr, done.stdout].concat()),
            "out0: int32 = 7\nout1: float64[2] = [0.8 1.6]\nout2: float32[3] = [1. 2. 4.]\n"
        );
    }
}
