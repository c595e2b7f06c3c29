//! `netc show`, `netc compile -O` and `netc grad` give programs and nets that compute the same.
#![cfg(feature = "cli")]

use std::path::{Path, PathBuf};
use std::process::Command;

use netc::{CompilationUnit, Net};
use serde_json::Value;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.path().join(name), text).unwrap();
    }

    /// Whether it succeeded, then standard output and standard error.
    fn try_netc(&self, line: &str) -> (bool, String, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_netc"));
        let done = command.args(shlex::split(line).unwrap()).current_dir(&self.0).output().unwrap();
        let [out, err] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (done.status.success(), out, err)
    }

    fn netc(&self, line: &str) -> String {
        let (succeeded, out, err) = self.try_netc(line);
        assert!(succeeded, "netc {line}\n{err}");
        out
    }

    fn run(&self, file: &str, inputs: &str) -> Value {
        serde_json::from_str(&self.netc(&format!("run {file} --json {inputs}"))).unwrap()
    }

    /// Runs `file`, its source, its optimised net and the source of that.
    fn round_trips(&self, file: &str, inputs: &str) {
        self.write("shown.def", &self.netc(&format!("show {file}")));
        self.netc(&format!("compile -O {file} {inputs} -o fast.pb"));
        self.write("fast.def", &self.netc("show fast.pb"));
        let expected = self.run(file, inputs);
        for copy in ["shown.def", "fast.pb", "fast.def"] {
            assert_close(&self.run(copy, inputs), &expected, &format!("{copy} of {file}"));
        }
    }

    /// Holds the printed derivatives of `entry` against `grad` itself.
    fn derivatives(&self, source: &str, entry: &str, wrt: &[&str], params: &[&str], inputs: &str) {
        let (names, gradients) = (
            params.join(", "),
            wrt.iter().map(|name| format!("d{name}")).collect::<Vec<_>>().join(", "),
        );
        let argnums: String = wrt
            .iter()
            .map(|name| format!("{},", params.iter().position(|it| it == name).unwrap()))
            .collect();
        let mut expected = None;
        self.write("p.def", source);
        for option in ["", "--split"] {
            let printed = self.netc(&format!(
                "grad p.def --entry {entry} --wrt {} {inputs} {option}",
                wrt.join(",")
            ));
            let expected = expected.get_or_insert_with(|| {
                let head = printed.lines().rfind(|line| line.starts_with("def ")).unwrap().replacen(&format!("{entry}_grad"), "reference", 1);
                self.write("reference.def", &format!("{source}\n{head}\n    {gradients}, = grad({entry}, argnums=({argnums}))({names})\n"));
                self.run("reference.def --entry reference", inputs)
            });
            self.write("derivative.def", &printed);
            assert_close(&self.run("derivative.def", inputs), expected, &printed);
        }
    }
}

fn assert_close(got: &Value, expected: &Value, context: &str) {
    match (got, expected) {
        (Value::Object(got), Value::Object(expected)) => {
            assert!(got.keys().eq(expected.keys()), "{got:?} is not {expected:?}: {context}");
            got.values()
                .zip(expected.values())
                .for_each(|(got, expected)| assert_close(got, expected, context));
        }
        (Value::Array(got), Value::Array(expected)) if got.len() == expected.len() => {
            got.iter()
                .zip(expected)
                .for_each(|(got, expected)| assert_close(got, expected, context));
        }
        _ => {
            let floats = got.as_f64().zip(expected.as_f64()).filter(|_| expected.is_f64());
            let is_close = floats.is_some_and(|(got, expected)| {
                (got - expected).abs() <= 1e-6 + 1e-5 * expected.abs()
            });
            assert!(got == expected || is_close, "{got} is not {expected}: {context}");
        }
    }
}

fn examples() -> impl Iterator<Item = (PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let programs =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "def"));
    programs.map(|path| (path.file_name().unwrap().into(), std::fs::read_to_string(path).unwrap()))
}

fn comment<'s>(source: &'s str, start: &str) -> Option<&'s str> {
    source.lines().find_map(|line| line.strip_prefix(start))
}

#[test]
fn examples_survive_show_and_optimising() {
    let folder = Folder::new();
    for (name, source) in examples() {
        folder.write(name.to_str().unwrap(), &source);
        folder.round_trips(name.to_str().unwrap(), comment(&source, "# run:").unwrap());
    }
}

#[test]
fn returned_lists_of_lists_survive_show_and_optimising() {
    let folder = Folder::new();
    folder.write("lists.def", include_str!("programs/returned_lists.def"));
    folder.round_trips("lists.def", "-i n=0");
    folder.round_trips("lists.def", "-i n=3");
}

#[test]
fn examples_have_the_derivatives_that_are_printed() {
    let (folder, mut tried) = (Folder::new(), 0);
    for (_, source) in examples() {
        let Some(options) = comment(&source, "# grad:") else { continue };
        let option =
            |name| options.split_whitespace().skip_while(|word| *word != name).nth(1).unwrap();
        let (entry, wrt): (_, Vec<_>) = (option("--entry"), option("--wrt").split(',').collect());
        // The entry takes the inputs of `main`, in their order.
        let mut unit = CompilationUnit::new();
        unit.define("example.def", &source).unwrap();
        let program = netc::Program::new(&unit.create_net(entry).unwrap()).unwrap();
        let params: Vec<_> = program.input_names().collect();
        let values = comment(&source, "# run:")
            .unwrap()
            .split_whitespace()
            .filter_map(|word| word.trim_matches('\'').split_once('='));
        let inputs: String = params
            .iter()
            .zip(values)
            .map(|(name, (_, value))| format!("-i {name}={value} "))
            .collect();
        folder.derivatives(&source, entry, &wrt, &params, &inputs);
        tried += 1;
    }
    assert!(tried > 0, "no example has a line `# grad:`");
}

#[test]
fn programs_survive_show_and_optimising() {
    let folder = Folder::new();
    for (file, source, inputs) in [
        (
            "swap.def",
            "def main(a, b, n) -> (a, b):\n for i in range(n):\n  a, b = b, a + b",
            "-i a=1 -i b=2 -i n=5",
        ),
        (
            "exact.def",
            "def main(x: float64, n: int64):\n return x * 0.1 + 1e-300, n + 9007199254740993",
            "-i x=3 -i n=0",
        ),
        (
            "jumps.def",
            "def main(xs):\n for x in xs:\n  if x > 2:\n   if x > 3:\n    return [x, -x]\n   continue\n  xs = xs + 1\n return [xs[0], xs[1]]",
            "-i xs=[1,3,4]",
        ),
        ("rows.def", "def main(n):\n return [(i, n) for i in range(n)]", "-i n=2"),
        (
            "hidden.def",
            "def f(x):\n return sum(x)\ndef main(sum, k: int32 = 2):\n return f(sum) * k",
            "-i sum=[1,2]",
        ),
        ("fields.def", "def main(m) -> (m):\n m.h[0].w[1] += m.b", "-i m.h.0.w=[1,2] -i m.b=3"),
        (
            "dtype.c2s",
            "def f(x, c) -> (y):\n  y = x\n  if c > 0:\n    y = float(x)\n",
            "-i x=[7] -i c=[0]",
        ),
        (
            "rank.c2s",
            "def f(x) -> (x):\n  i = 0\n  while i < 2:\n    x = ExpandDims(x, dims=[0])\n    i += 1\n",
            "-i x=[7]",
        ),
    ] {
        folder.write(file, source);
        folder.round_trips(file, inputs);
    }
}

#[test]
fn derivatives_of_every_kind_of_primitive_can_be_printed() {
    let folder = Folder::new();
    for (body, inputs) in [
        ("return sum(x * w)", "-i x=[[1.0,2.0],[3.0,4.0]] -i w=[[0.5],[2.0]]"),
        (
            "ys = []\n for i in range(len(x)):\n  ys.append(x[i:] * w.gain)\n return sum(concatenate(ys) ** 2) + ys[0][1]",
            "-i x=[1.0,2.0,3.0] -i w.gain=0.5",
        ),
        (
            "return sum(MaxPool(Conv(x, w, kernel=2, pad=1), kernel=2) ** 2)",
            "-i x=[[[1.0,4.0,2.0,8.0]]] -i w=[[[0.5,-1.0]]]",
        ),
        (
            "return twice(x) * w\ndef twice(x):\n return x\nadjoint twice(x) -> (y):\n dx = 2 * dy",
            "-i x=3.0 -i w=5.0",
        ),
    ] {
        folder.derivatives(
            &format!("def f(x, w):\n {body}\n"),
            "f",
            &["x", "w"],
            &["x", "w"],
            inputs,
        );
    }
}

#[test]
fn an_optimised_net_keeps_prints_errors_and_origins() {
    let folder = Folder::new();
    folder.write("p.def", "def main(x: float32[N], i: int32):\n print(f'{{{N}}} \"{x[0]:.1f}')\n assert i != 1, 'not one'\n return x[i]");
    folder.netc("compile -O p.def -o fast.pb");
    for i in [0, 1, 7] {
        let [plain, fast] = ["p.def", "fast.pb"]
            .map(|file| folder.try_netc(&format!("run {file} -i x=[1,2,3] -i i={i}")));
        assert_eq!(fast, plain);
    }
    folder.write("bare.def", "def main(x):\n return -x");
    assert!(folder.try_netc("compile -O bare.def -o fast.pb").2.contains("annotate each input"));
}

fn unit(source: &str) -> CompilationUnit {
    let mut unit = CompilationUnit::new();
    unit.define("test.def", source).unwrap();
    unit
}

#[test]
fn an_optimised_layer_is_plain_caffe2() {
    let source = "def f(x: float32[N, 4], w: float32[4, 3], b: float32[3]) -> (y):
    y = softmax(relu(reshape(x.T.T, [N, 4]) @ w + broadcast_to(b, [3])))";
    assert_eq!(
        unit(source).create_net("f").unwrap().optimized(&[]).unwrap().to_source(),
        "def f(x: float32[N, 4], w: float32[4, 3], b: float32[3]) -> (y):
    y = Softmax(Relu(Add(MatMul(x, w), b)), axis=1)\n"
    );
}

#[test]
fn a_plain_program_is_shown_as_it_was_written() {
    let source = r#"def f(xs: float32[N, 2], m, limit=10) -> (total, ys):
    global runs = 0
    runs += 1
    total = 0.0
    ys = []
    for x in xs[::-1, :]:
        if x[0] < 0 and not m.strict:
            break
        while total > limit:
            total /= 2
        total += (x * m.h[0]).T @ x
        ys.append(total if total > 1 else -total)
        print(f"{{\"{total:.2f}\"}}")
    assert len(ys) > 0, f"none of {N}"
"#;
    assert_eq!(unit(source).create_net("f").unwrap().to_source(), source);
}

#[test]
fn a_strangers_net_is_shown_with_valid_names() {
    let net = r#"name: "my net" external_input: ["gpu_0/data", "in", "1.w"] external_output: "y"
        op { type: "Mystery" input: ["gpu_0/data", "in"] output: ["a-b", "a.b"] arg { name: "note" s: "\"\n" } }
        op { type: "FC" input: ["a-b", "1.w", "a.b"] output: "y" }"#;
    assert_eq!(
        Net::from_text(net).unwrap().to_source(),
        r#"def my_net(gpu_0, in_, _1_w) -> (y):
    a_b, a_b_1 = Mystery(gpu_0.data, in_, note="\"\n")
    y = FC(a_b, _1_w, a_b_1)
"#
    );
}

#[test]
fn a_derivative_reads_well() {
    let source = "def f(xs: float32[T, D], u: float32[D, D]):
    h = ones([D])
    for t in range(T):
        z = u @ h + xs[t]
        h = sin(z)
    return sum(h * h)";
    assert_eq!(
        unit(source).derivative("f", &["xs"], &[]).unwrap(),
        "def f_grad(xs: float32[T, D], u: float32[D, D]) -> (dxs):
    z_tape = []
    h = ones([D], dtype=float32)
    for t in range(T):
        z = u @ h + xs[t]
        h = sin(z)
        z_tape.append(z)
    dh = 2.0 * h
    t0 = u.T
    dxs = zeros([T, D], dtype=float32)
    for t_1 in reversed(range(T)):
        z_1 = z_tape.pop()
        dz = dh * cos(z_1)
        dh = t0 @ dz
        dxs[t_1] += dz
"
    );
}
