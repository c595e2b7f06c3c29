//! No command loses a file: to a link, to another of its own files, to a full disk or to a signal.
#![cfg(unix)]

use std::fs;
use std::io::Read;
use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use netc::Tensor;

use super::Folder;
use super::state::COUNT;

#[test]
fn no_write_destroys_another_file_of_the_command() {
    let folder = Folder::with(&[
        ("count.def", COUNT),
        ("main.def", "from lib import f\ndef main(by):\n    return f(by)\n"),
        ("lib.def", "def f(x):\n    return x + 1\n"),
        ("by.json", r#"{"by": 2}"#),
    ]);
    let at = |name: &str| folder.0.path().join(name);
    fs::create_dir(at("d")).unwrap();
    for (link, target) in [("next.npz", "s.npz"), ("lib.pb", "lib.def"), ("a.svg", "count.def")] {
        symlink(target, at(link)).unwrap();
    }
    fs::hard_link(at("by.json"), at("twin.json")).unwrap();
    folder.expect(&[
        ("run count.def -i by=1 --state d/../s.npz -o s.npz", 1, "the results and the state"),
        ("run count.def -i by=1 --state s.npz -o next.npz", 1, "`s.npz` is the same file"),
        ("run count.def -i by=1 --state by.json -o twin.json", 1, "the results and the state"),
        ("run count.def --inputs by.json --state by.json", 1, "the state and an input"),
        ("run count.def --inputs by.json -o twin.json", 1, "the results and an input"),
        ("run count.def --const by=by.json -o by.json", 1, "the results and a constant"),
        ("compile count.def --inputs by.json -o by.json", 1, "the output and an input"),
        ("compile main.def -o lib.pb", 1, "the output and an import"),
        ("show count.def -o a.svg", 1, "the picture and the program"),
        ("compile count.def -o net.json", 0, ""),
        ("compile net.json --dialect def -o net.json", 1, "the output and the program"),
        ("compile main.def --extern g=net.json -o net.json", 1, "the output and an extern"),
        ("run net.json -i by=1 -o net.json", 1, "the results and the net"),
        ("run main.def --init net.json -o net.json", 1, "the results and the init net"),
        // Under its own name, a net or an input can be updated in place.
        ("compile net.json --strip -o net.json", 0, ""),
        ("run net.json --inputs by.json -o x.npy", 0, ""),
        ("run main.def -i by=x.npy -o x.npy", 0, ""),
        ("run main.def -i by=x.npy", 0, "= 4\n"),
    ]);
}

#[test]
fn links_are_written_through() {
    let folder = Folder::with(&[("count.def", COUNT)]);
    let at = |name: &str| folder.0.path().join(name);
    fs::create_dir(at("d")).unwrap();
    for (line, name) in [
        ("run count.def -i by=1 -o", "out.npy"),
        ("run count.def -i by=1 --state", "s.npz"),
        ("compile count.def -o", "net.pb"),
        ("show count.def -o", "net.svg"),
    ] {
        symlink(format!("d/{name}"), at(name)).unwrap();
        // First it dangles.
        for _ in 0..2 {
            folder.expect(&[(&format!("{line} {name}"), 0, "")]);
            assert!(at(name).is_symlink() && at("d").join(name).is_file(), "{line}");
        }
    }
    symlink("loop.npy", at("loop.npy")).unwrap();
    folder.expect(&[
        ("run count.def -i by=1 --state d/s.npz", 0, "= 3\n"),
        ("run count.def -i by=1 -o loop.npy", 1, "cannot write `loop.npy`"),
    ]);
}

#[test]
fn a_program_with_many_names_is_formatted_under_each_and_reported_once() {
    let folder = Folder::with(&[("a.def", "x=1")]);
    let at = |name: &str| folder.0.path().join(name);
    symlink("a.def", at("soft.def")).and(fs::hard_link(at("a.def"), at("hard.def"))).unwrap();
    let done = folder.command("fmt --check a.def ./a.def soft.def").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&done.stderr).matches("is not formatted").count(), 1);
    folder.expect(&[("fmt soft.def .", 0, ""), ("fmt --check a.def hard.def", 0, "")]);
    assert!(at("soft.def").is_symlink());
}

/// The run's results do not fit in the pipe, so it waits there with both its files prepared.
#[test]
#[cfg(target_os = "linux")]
fn a_signal_leaves_no_temporary_file() {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, kill_process};

    let source = "def main():\n    global n = 1\n    return arange(300000)\n";
    let folder = Folder::with(&[("a.def", source)]);
    let start = |trap: &str| {
        let script = format!("{trap} exec \"$0\" run a.def --json -o out.npy --state s.npz");
        let mut shell = Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_netc")]).current_dir(&folder.0);
        let mut run = shell.stdout(Stdio::piped()).spawn().unwrap();
        run.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        assert_eq!(folder.names().iter().filter(|name| name.starts_with('.')).count(), 3);
        run
    };
    for signal in [Signal::INT, Signal::TERM] {
        let mut run = start("");
        kill_process(Pid::from_child(&run), signal).unwrap();
        assert_eq!(run.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_eq!(folder.names(), ["a.def", "m.safetensors"]);
    }
    // As under `nohup`.
    let run = start("trap '' HUP;");
    kill_process(Pid::from_child(&run), Signal::HUP).unwrap();
    assert!(run.wait_with_output().unwrap().status.success());
    assert_eq!(folder.names(), ["a.def", "m.safetensors", "out.npy", "s.npz"]);
}

/// The prints do not fit in the pipe, so the run reads its last weight after the file has changed.
#[test]
fn weights_can_be_saved_again_during_a_run() {
    let source = "def main(m, n: int32):
    total = 0.0
    for i in range(n):
        print(f'{i:99}')
        total += m.w[i]
    return total";
    let folder = Folder::with(&[("a.def", source)]);
    let path = folder.0.path().join("w.safetensors");
    netc::save_tensors(&path, &[("w".into(), Tensor::from(vec![1f32; 20_000]))]).unwrap();
    let mut run = folder.command("run a.def --const m=w.safetensors -i n=20000");
    let mut run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    run.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    fs::write(&path, "").unwrap();
    let results = run.wait_with_output().unwrap().stdout;
    assert_eq!(String::from_utf8_lossy(&results), "out: float32 = 20000.0\n");
}

/// A limit on the size of files stands in for the disk.
#[test]
fn a_full_disk_gives_one_error_and_leaves_the_old_file_whole() {
    let steps = "    x=x*x+g\n".repeat(200);
    let program =
        format!("def main(x: float32):\n    global g = arange(999.0)\n{steps}    return x\n");
    let folder = Folder::with(&[
        ("a.def", &program),
        ("b.def", &program.replace("global ", "")),
        ("state.json", "{}"),
    ]);
    let outputs = [
        ("run a.def -i x=0 -o", &["npy", "npz", "safetensors", "json", "csv"][..]),
        ("compile b.def -o", &["pb", "pbtxt", "json", "onnx"]),
        ("show b.def -o", &["svg", "dot"]),
    ];
    let outputs = outputs.iter().flat_map(|(line, kinds)| {
        kinds
            .iter()
            .map(|kind| (*line, format!("old.{kind}")))
            .inspect(|it| folder.write(&it.1, b"old"))
    });
    let others = [("run a.def -i x=0 --state", "state.json".into()), ("fmt", "a.def".into())];
    for (line, file) in outputs.chain(others) {
        let read = || std::fs::read(folder.0.path().join(&file)).unwrap();
        let old = (read(), folder.names());
        for trap in ["trap '' XFSZ;", ""] {
            let script = format!("{trap} ulimit -c 0; ulimit -f 1; exec \"$0\" {line} {file}");
            let mut shell = Command::new("sh");
            shell.args(["-c", &script, env!("CARGO_BIN_EXE_netc")]).current_dir(&folder.0);
            let done = shell.output().unwrap();
            let report = String::from_utf8(done.stderr).unwrap();
            assert_eq!(done.status.code(), Some(1), "{script}\n{report}");
            let is_clean = report.starts_with("error: ") || report.starts_with("warning: ");
            assert!(is_clean && report.contains(&format!("cannot write `{file}`")), "{report}");
            assert_eq!((read(), folder.names()), old, "{script}");
        }
    }
}
