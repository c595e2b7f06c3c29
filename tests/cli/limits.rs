//! The limits of a run cover all that prepares it, and the system's limits are errors too.

use crate::Folder;

fn folder() -> Folder {
    let derivative = |params: &str| {
        let nest =
            format!("{}lambda x: sum(sin(x) * exp(x)){}", "grad(".repeat(24), ")".repeat(24));
        format!("def main({params}):\n    return {nest}(sum(x) * 1.0)\n")
    };
    Folder::with(&[
        ("typed.def", &derivative("x: float32")),
        ("untyped.def", &derivative("x")),
        (
            "long.def",
            "def main(x):\n    for _ in unroll(900000):\n        x = sin(x)\n    return x",
        ),
        (
            "grow.def",
            "def main():\n    ys = []\n    while True: ys.append(zeros([250000]) + len(ys))",
        ),
    ])
}

/// Types that are stated are checked before the run, and a vector of integers once more.
#[test]
fn limits_cover_compiling_checking_and_planning() {
    folder().expect(&[
        ("run long.def -i x=1.0 --timeout 0.01", 1, "timed out"),
        ("run typed.def -i x=1 --timeout 0.2", 1, "timed out"),
        ("run untyped.def -i x=1.0 --timeout 0.2", 1, "timed out"),
        ("bench untyped.def -i x=[1] --timeout 0.2", 1, "timed out"),
        ("run typed.def -i x=1 --max-memory 1M", 1, "planning needs more"),
        ("run untyped.def -i x=1.0 --max-memory 1M", 1, "planning needs more"),
    ]);
}

#[test]
#[cfg(target_os = "linux")]
fn what_the_process_may_not_use_is_an_error() {
    let folder = folder();
    for line in ["run grow.def --threads 1", "run typed.def -i x=1"] {
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", "ulimit -d 300000 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_netc")]);
        let done = shell.args(line.split(' ')).current_dir(&folder.0).output().unwrap();
        let report = String::from_utf8_lossy(&done.stderr);
        assert!(
            done.status.code() == Some(1) && report.contains("out of memory"),
            "{line}: {report}"
        );
    }
}
