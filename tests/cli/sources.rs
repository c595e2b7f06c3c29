//! What a written file gives away of its program: only what a report needs, or with `--strip` nothing.

use super::Folder;

const MAIN: &str = r#""""hush: the module."""
from layers import pick  # hush
import hush_unused
HUSH = 5

template twice(e):
    # hush é
    e + e

template hush(e):
    e

def hush_draft(x):
    return twice(x) * HUSH

def main(x: float32[N], at: int32):
    """hush: the entry."""
    def hush_inner(v):
        return v
    while (x[0] > 9 and  # hush
           at > 0):
        x = x / 2
    return twice(pick(x * 2,  # hush é
                      at))
"#;
const LAYERS: &str =
    "# hush\ndef pick(v, i): 'hush é'; return v[i]  # hush\ndef hush(v):\n    return v\n";
const SCRIPT: &str = "# hush\ndef hush(a) -> (b):\n    b = a\ndef main(a, b) -> (c):\n    c = a\n    \
    if a > 0.0:  # hush\n        c = MatMul(a, b)\n";

fn project() -> Folder {
    let folder = Folder::with(&[]);
    std::fs::create_dir(folder.0.path().join("hush")).unwrap();
    let unused = "def f(x):\n    return x\n";
    for (name, text) in
        [("main.def", MAIN), ("layers.def", LAYERS), ("hush_unused.def", unused), ("a.c2s", SCRIPT)]
    {
        folder.write(&format!("hush/{name}"), text.as_bytes());
    }
    folder
}

fn contents(folder: &Folder, name: &str) -> String {
    String::from_utf8_lossy(&std::fs::read(folder.0.path().join(name)).unwrap()).into()
}

fn failure(folder: &Folder, line: &str) -> String {
    let done = folder.command(line).output().unwrap();
    assert_eq!(done.status.code(), Some(1), "{line}");
    String::from_utf8(done.stderr).unwrap()
}

#[test]
fn no_file_holds_comments_unused_code_or_folders() {
    let folder = project();
    folder.write("outer.def", b"def main(x, at):\n    return inner(x, at)\n");
    for (line, name) in [
        ("compile hush/main.def", "a.pb"),
        ("compile hush/main.def", "a.pbtxt"),
        ("compile hush/main.def -O", "fast.pb"),
        ("compile hush/main.def --const at=1", "fixed.pb"),
        ("compile hush/main.def", "a.onnx"),
        ("compile hush/a.c2s", "script.pb"),
        ("compile hush/a.c2s", "script.pbtxt"),
        ("compile outer.def --extern inner=a.pb", "outer.pb"),
        ("show hush/main.def", "a.svg"),
        ("show hush/main.def", "a.dot"),
    ] {
        folder.expect(&[(&format!("{line} -o {name}"), 0, "")]);
        assert!(!contents(&folder, name).to_lowercase().contains("hush"), "{line} -o {name}");
    }
    for net in ["a.pb", "fast.pb", "outer.pb"] {
        let report = failure(&folder, &format!("run {net} -i x=[1.0] -i at=3"));
        for part in ["─ layers.def:2:34", "return v[i]\n", "main.def:23:18", "twice(pick(x * 2,\n"]
        {
            assert!(report.contains(part), "{part} is not in\n{report}");
        }
    }
    folder.expect(&[
        ("run script.pb -i a=[1.0] -i b=[[1.0],[2.0]]", 1, "a.c2s:7:13"),
        ("run script.pb -i a=[1.0] -i b=[[1.0],[2.0]]", 1, "c = MatMul(a, b)"),
        ("run hush/main.def -i x=[1] -i at=3", 1, "layers.def:2:34"),
        ("compile a.pbtxt -o again.pb", 0, ""),
    ]);
    assert_eq!(contents(&folder, "again.pb"), contents(&folder, "a.pb"));
}

#[test]
fn a_traced_net_names_its_file_without_the_folder() {
    let tracer = netc::trace::Tracer::new();
    let x = tracer.input("x", netc::DType::Float32, [2]).unwrap();
    let text = tracer.finish("f", [("y", x.exp().unwrap())]).unwrap().to_text();
    assert!(text.contains("\"sources.rs:") && !text.contains("tests"), "{text}");
}

#[test]
fn a_stripped_net_keeps_no_advice_that_quotes_its_source() {
    let folder = project();
    folder.write(
        "a.def",
        b"def f(v):\n    v += 1\n    return v\n\ndef main(x, k):\n    f(x[k + 5151:])\n    \
          return x + normal(x.shape, 0, max(x) * 0.731)\n",
    );
    folder.expect(&[("compile a.def --strip -o a.pb", 0, "")]);
    for part in ["k + 5151", "max(x)"] {
        assert!(!contents(&folder, "a.pb").contains(part), "it keeps {part}");
    }
    assert!(failure(&folder, "run a.pb -i x=[1,2] -i k=-5151").contains("does not reach `x`"));
}

#[test]
fn a_stripped_net_has_no_source_and_still_explains_itself() {
    let folder = project();
    folder
        .write("other.pbtxt", br#"op { type: "Relu" input: "x" output: "y" debug_info: "hush" }"#);
    folder.expect(&[("compile hush/main.def -o whole.pb", 0, "")]);
    for from in ["hush/a.c2s", "other.pbtxt", "hush/main.def -O", "whole.pb", "hush/main.def"] {
        folder.expect(&[(&format!("compile {from} --strip -o a.pb"), 0, "")]);
        for part in ["hush", ".def", ".c2s", "return", "v[i]", "MatMul(a"] {
            assert!(!contents(&folder, "a.pb").contains(part), "{from} keeps {part}");
        }
    }
    assert_eq!(
        failure(&folder, "run a.pb -i x=[1] -i at=3").trim_end(),
        "error: index 3 is out of range for axis 0, which has size 1\n \
 = note: in `pick`; the net is stripped of its source"
    );
    folder.expect(&[
        ("run a.pb -i x=[1,2] -i at=1", 0, "= 8.0\n"),
        ("run a.pb -i x=[1] -i at=3 --message-format json", 1, r#""spans":[]"#),
        ("bench a.pb -i x=[1,2] -i at=1 --runs 1 --profile", 0, "(stripped)"),
        ("show a.pb", 0, "def main("),
        ("show a.pb -o a.svg", 0, ""),
        ("compile a.pb -O -o a.onnx", 0, ""),
        ("compile whole.pb --strip -o a.onnx", 0, ""),
    ]);
}

#[test]
fn a_stripped_net_speaks_only_of_operands_that_have_names() {
    let source = "def main(x, y):\n    z = x @ y\n    return x[1:] @ (y * z)\n";
    let folder = Folder::with(&[("a.def", source)]);
    folder.expect(&[
        ("compile a.def --strip -o a.pb", 0, ""),
        ("run a.pb -i x=[1] -i y=[1,2]", 1, "= note: `x` has 1 element, but `y` has 2"),
        ("run a.pb -i x=[1,2] -i y=[1,2]", 1, "by a [2] vector\n = note: in the entry;"),
    ]);
}
