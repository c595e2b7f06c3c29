//! The `netc` command as a person uses it.
#![cfg(feature = "cli")]

mod files;
mod limits;
mod numbers;
mod sources;
mod state;

use std::process::Command;

use netc::Tensor;

const SCALE: &str =
    "def main(x: float32[N], m) -> (y):\n    print('size', N)\n    y = x * m.gain + m.h[0]\n";

struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text.as_bytes()));
        let weights = [("gain".into(), Tensor::scalar(2f32)), ("h.0".into(), Tensor::scalar(1f32))];
        netc::save_tensors(folder.0.path().join("m.safetensors"), &weights).unwrap();
        folder
    }

    fn write(&self, name: &str, bytes: &[u8]) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(&self.0).unwrap();
        let mut names =
            Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
        names.sort();
        names
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_netc"));
        command.args(line.split(' ')).current_dir(&self.0);
        command
    }

    /// Runs each line in turn. It must end with its status, and write its text: to standard
    /// output if it succeeds, and else to standard error.
    fn expect(&self, steps: &[(&str, i32, &str)]) {
        for &(line, status, text) in steps {
            let done = self.command(line).output().unwrap();
            let [out, err] =
                [&done.stdout, &done.stderr].map(|bytes| String::from_utf8_lossy(bytes));
            assert_eq!(done.status.code(), Some(status), "netc {line}\n{out}{err}");
            assert!(
                if status == 0 { &out } else { &err }.contains(text),
                "netc {line}\n{out}{err}"
            );
        }
    }
}

#[test]
fn programs_and_their_nets_run() {
    let inputs =
        r#"{"x": [1, 2], "m": {"gain": 3, "h": {"0": 0}, "note": "text"}, "other": "text"}"#;
    let y = "y: float32[2] = [3. 5.]\n";
    Folder::with(&[("scale.def", SCALE), ("in.json", inputs), ("x.csv", "x\r\n1\r\n2\r\n")])
        .expect(&[
            ("run scale.def -i x=[1,2] -i m=m.safetensors", 0, y),
            ("run scale.def -i x=x.csv --const m=m.safetensors --no-opt --threads 1", 0, y),
            ("run scale.def --inputs in.json", 0, "[3. 6.]"),
            ("run scale.def --inputs in.json -i m.gain=4 --json", 0, r#""data": [4.0, 8.0]"#),
            ("compile scale.def --const m=m.safetensors -o net.pb", 0, ""),
            ("compile net.pb -o net.pbtxt", 0, ""),
            ("run net.pbtxt -i x=[1,2] -o y.npy", 0, ""),
            ("run net.pb -i x=y.npy", 0, "[ 7. 11.]"),
            ("check net.pb", 0, "main(x: float32[N]) -> (y: float32[N])\n"),
            ("check scale.def -i x=[1,2] -i m=m.safetensors", 0, "-> (y: float32[2])\n"),
            ("bench net.pb -i x=[1] --runs 3 --json", 0, r#""runs":3"#),
            ("bench net.pb -i x=[1,2] --runs 2 --profile", 0, "scale.def:3  y = x * m.gain"),
        ]);
}

#[test]
fn mistakes_get_a_message_and_a_status() {
    let spin = "def main(n: int32):\n    while n > 0:\n        n = n % 5 + 1\n    return 1 // n\n";
    let folder = Folder::with(&[
        ("scale.def", SCALE),
        ("spin.def", spin),
        ("none.def", "def main(x):\n last = None\n for row in x:\n  last = row\n return last\n"),
        ("empty.def", ""),
        ("a.txt", SCALE),
    ]);
    folder.write("latin.def", b"def main():\n    return 1 # caf\xe9\n");
    folder.expect(&[
        ("run scale.def -i x=[1]", 1, "the input `m` is missing"),
        ("run scale.def -i z=1", 1, "the entry `main` takes `x` and `m`"),
        ("run scale.def -i x=[1, -i m=1", 1, "as the input `x`"),
        ("run scale.def -i x=gone.npy", 1, "cannot read `gone.npy`"),
        ("run scale.def -i x=m.safetensors", 1, "holds `gain` and `h.0`"),
        ("run scale.def -i x=[1] -i m.gian=1", 1, "did you mean `gian`?"),
        ("run scale.def --entry mian", 1, "did you mean `main`?"),
        ("run spin.def -i n=1.5", 1, "not a whole number"),
        ("run spin.def -i n=1 -o out.txt", 1, "must end in"),
        ("run spin.def -i n=1 --timeout 0.05", 1, "timed out"),
        ("run none.def -i x=[[1.0]]", 1, "in place of `None`, use a value"),
        ("compile spin.def -o spin.pb", 0, ""),
        ("run spin.pb -i n=0", 1, "spin.def:4:12"),
        ("run spin.pb -i n=0 --message-format json", 1, r#""line_start":4"#),
        ("run spin.pb -i n=0 --color always", 1, "\x1b["),
        ("check scale.def latin.def", 1, "latin.def:2:19"),
        ("check empty.def", 1, "defines no function"),
        ("check a.txt", 1, "--dialect"),
        ("check a.txt --dialect def", 0, "main(x: float32[N], m)"),
        ("ops sofmax", 1, "did you mean `"),
        ("run scale.def -i x", 2, "a name, `=` and a value"),
        ("run scale.def x=1", 2, "as in '-i x=1'"),
        ("run scale.def -i x=[1, 2]", 2, "in quotes"),
        ("scale.def", 2, "netc run scale.def"),
        ("show scale.def -i x=[1]", 2, "--output"),
        ("show scale.def -o graph.png", 1, "must end in one of .svg, .dot"),
        ("run spin.def -i n=[1,2]", 1, "a vector is `int32[N]`"),
        ("run scale.def --threads 0", 2, "--threads"),
    ]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_run_that_is_stopped_shows_its_line() {
    use std::io::Read;
    use std::process::Stdio;

    use rustix::process::{Pid, Signal, kill_process};

    let spin = "def main():\n    print()\n    while True: pass\n";
    let grow = "def main():\n    ys = []\n    while True: ys.append(normal([1000]))\n";
    let folder = Folder::with(&[("spin.def", spin), ("grow.def", grow)]);
    folder.expect(&[
        ("run spin.def --timeout 1", 1, "spin.def:3"),
        ("bench spin.def --timeout 1", 1, "spin.def:3"),
        ("run grow.def --max-memory 1M --timeout 60", 1, "grow.def:3"),
    ]);
    let mut run = folder.command("run spin.def").stderr(Stdio::piped()).spawn().unwrap();
    run.stderr.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    kill_process(Pid::from_child(&run), Signal::INT).unwrap();
    let done = run.wait_with_output().unwrap();
    let report = String::from_utf8(done.stderr).unwrap();
    // The signal may come before the print has returned.
    let shows_a_line = report.contains("spin.def:2") || report.contains("spin.def:3");
    assert!(done.status.code() == Some(1) && shows_a_line, "{report}");
}

#[test]
fn caffe2_nets_run_with_their_init_nets() {
    let fill = |blob| {
        format!(r#"op {{ type: "ConstantFill" output: "{blob}" arg {{ name: "value" f: 3 }} }}"#)
    };
    Folder::with(&[
        ("init.pbtxt", &[fill("data"), fill("w")].concat()),
        ("net.pbtxt", r#"op { type: "Mul" input: ["data", "w"] output: "y" }"#),
        ("odd.pbtxt", r#"op { type: "Odd" output: "y" } op { type: "Odder" output: "z" }"#),
        ("twice.c2s", "def main(x, m) -> (y):\n    y = times(times(x, m.gain), m.gain)\n"),
        ("times.c2s", "def times(a, b) -> (c):\n    c = a * b\n"),
    ])
    .expect(&[
        ("run net.pbtxt --init init.pbtxt", 0, "= 9.0"),
        ("compile net.pbtxt --init init.pbtxt -o whole.pb", 0, ""),
        ("run whole.pb -i data=2.0", 0, "= 6.0"),
        ("run odd.pbtxt", 1, "Odder"),
        ("compile odd.pbtxt -o odd.json", 0, ""),
        ("compile times.c2s -o times.pb", 0, ""),
        ("run twice.c2s --extern times=times.pb -i x=[1.5] -i m=m.safetensors", 0, "[6.]"),
    ]);
}

#[test]
fn the_other_commands_answer() {
    let main = "from lib import twice\ntemplate square(x):\n    x * x\ndef main(a: int32):\n    return twice(square(a))\n";
    let folder =
        Folder::with(&[("main.def", main), ("lib.def", "def twice(x):\n    return 2 * x\n")]);
    folder.expect(&[
        ("expand main.def", 0, "twice(a * a)"),
        ("run main.def -i a=3", 0, "out: int32 = 18\n"),
        ("ops", 0, "value_and_grad"),
        ("ops FC", 0, "FC("),
    ]);
}

/// A line for each command that writes to standard output, and one for each kind of help.
const WRITERS: [&str; 12] = [
    "run one.def",
    "run one.def --json",
    "check one.def one.def",
    "expand one.def",
    "show one.def",
    "grad one.def --wrt x -i x=1.0",
    "bench one.def --runs 1",
    "ops",
    "fmt -",
    "completions bash",
    "run --help",
    "--version",
];

fn closed_pipe() -> std::io::PipeWriter {
    std::io::pipe().unwrap().1
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let chatty = "def main():\n    while True:\n        print(1)\n";
    let folder = Folder::with(&[
        ("one.def", "def main(x=1.0):\n    return x * x\n"),
        ("chatty.def", chatty),
    ]);
    for line in WRITERS {
        let done = folder.command(line).stdout(closed_pipe()).output().unwrap();
        assert_eq!(
            (done.status.code(), &*String::from_utf8_lossy(&done.stderr)),
            (Some(0), ""),
            "{line}"
        );
    }
    let requests =
        [r#"{"id":1,"method":"initialize","params":{}}"#, r#"{"id":2,"method":"shutdown"}"#];
    let requests = requests.map(|body| format!("Content-Length: {}\r\n\r\n{body}", body.len()));
    folder.write("requests", requests.concat().as_bytes());
    let requests = std::fs::File::open(folder.0.path().join("requests")).unwrap();
    let done = folder.command("lsp").stdin(requests).stdout(closed_pipe()).output().unwrap();
    assert_eq!((done.status.code(), &done.stderr[..]), (Some(0), &b""[..]));
    for (line, status) in [
        ("run chatty.def", 1),
        ("check gone.def", 1),
        ("compile chatty.def -o a.onnx", 1),
        ("check", 2),
    ] {
        let done = folder.command(line).stderr(closed_pipe()).output().unwrap();
        assert_eq!(done.status.code(), Some(status), "{line}");
    }
}

#[test]
fn every_diagnostic_can_be_json_or_coloured() {
    let folder = Folder::with(&[
        ("bad.def", "def main(x:\n"),
        ("odd.def", "def main(x: float32):\n    spare = 1\n    return x\n"),
        ("odd.pbtxt", r#"op { type: "Odd" output: "y" }"#),
    ]);
    let commands = [
        "run",
        "check",
        "expand",
        "show",
        "bench",
        "compile -o a.pb",
        "compile -o a.onnx",
        "grad --wrt x",
        "fmt",
    ];
    let failing = commands.iter().flat_map(|command| {
        [("bad.def", 1), ("gone.def", 1), ("odd.def --nonsense", 2)]
            .map(|(rest, status)| (format!("{command} {rest}"), status))
    });
    let others = [
        ("check odd.def", 0),
        ("run odd.def -i x=[1]", 1),
        ("show odd.pbtxt -o a.svg", 0),
        ("compile odd.def -o a.onnx", 0),
        ("compile odd.pbtxt -o a.onnx", 1),
        ("lsp --extern f=gone.pb", 1),
        ("lsp --nonsense", 2),
        ("ops nonsense", 1),
        ("completions nonsense", 2),
        ("nonsense", 2),
    ];
    for (line, status) in failing.chain(others.map(|(line, status)| (line.into(), status))) {
        let messages = |option: &str| {
            let done =
                folder.command(&format!("{line} {option}")).env("NO_COLOR", "1").output().unwrap();
            assert_eq!(done.status.code(), Some(status), "{line} {option}");
            String::from_utf8(done.stderr).unwrap()
        };
        let reports = messages("--message-format=json");
        for report in reports.split_terminator('\n') {
            let report: serde_json::Value = serde_json::from_str(report).expect(&line);
            assert!(report["message"]["rendered"].as_str().is_some_and(|text| text.contains(": ")));
        }
        assert!(!reports.is_empty(), "{line}");
        assert!(messages("--color always").contains("\x1b["), "{line}");
        assert!(!messages("--color never").contains('\x1b'), "{line}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    use std::io::Read;

    use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};

    let folder = Folder::with(&[]);
    for line in ["check gone.def", "check --nonsense"] {
        for (no_color, is_coloured) in [("", true), ("1", false)] {
            let ours = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
            unlockpt(&ours).unwrap();
            let name = ptsname(&ours, []).unwrap();
            let theirs = std::fs::File::options().write(true).open(name.to_str().unwrap()).unwrap();
            let mut command = folder.command(line);
            command.env_clear().env("TERM", "xterm").env("NO_COLOR", no_color);
            command.stderr(theirs).status().unwrap();
            let mut first = [0];
            std::fs::File::from(ours).read_exact(&mut first).unwrap();
            assert_eq!(first == [0x1b], is_coloured, "NO_COLOR={no_color} netc {line}");
        }
    }
}

#[test]
fn each_shell_gets_completions() {
    let folder = Folder::with(&[]);
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        folder.expect(&[(&format!("completions {shell}"), 0, "max-memory")]);
    }
}

#[test]
fn a_field_that_cannot_be_read_is_never_left_out_silently() {
    let folder = Folder::with(&[
        ("count.def", "def main(m):\n    return len(leaves(m))"),
        ("m.json", r#"{"a": 1, "b": null}"#),
    ]);
    for line in ["run count.def -i m=m.json", "compile count.def --const m=m.json -o count.pb"] {
        let done = folder.command(line).output().unwrap();
        let messages = String::from_utf8(done.stderr).unwrap();
        assert!(done.status.success(), "{messages}");
        assert_eq!(messages.matches("`m/b` in `m.json` was left out").count(), 1, "{messages}");
    }
}

#[test]
fn a_tensor_whose_name_starts_others_keeps_them_all() {
    let source = "def main(m):\n    return m.h.w + m.b, len(leaves(m)), m";
    let weights = r#"{"h.w.scale.zero": 8, "h.w": 1, "h.w.scale": 2, "b": 4}"#;
    let folder = Folder::with(&[("a.def", source), ("m.json", weights)]);
    let all = "out0: int32 = 5\nout1: int32 = 4\nout2/h/w/scale/zero: int32 = 8\n\
        out2/h/w: int32 = 1\nout2/h/w/scale: int32 = 2\nout2/b: int32 = 4\n";
    folder.expect(&[
        ("run a.def -i m=m.json", 0, all),
        ("run a.def --const m=m.json", 0, all),
        ("compile a.def --const m=m.json -o a.pb", 0, ""),
        ("run a.pb", 0, all),
        ("compile a.def -O -i m=m.json -o a.pb", 0, ""),
        ("run a.pb -i m=m.json", 0, all),
        ("compile a.def -i m=m.json -o a.onnx", 0, ""),
    ]);
}
