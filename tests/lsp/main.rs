//! `netc lsp` as an editor sees it: the protocol, edits, diagnostics and imports.
#![cfg(feature = "cli")]

mod editor;
mod protocol;
mod requests;

use std::fs;

use editor::{Editor, range};
use serde_json::{Value, json};

const LAYERS: &str = "def dense(x, w):\n    return tanh(x @ w)\n";
const MODEL: &str = "from layers import dense\n\
                     def main(x: float32[N, 4], w: float32[4, 2]):\n    return dense(x, w)\n";

impl Editor {
    fn plain() -> Self {
        Self::start(json!({}))
    }

    fn save(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn close(&mut self, name: &str) {
        self.notify("textDocument/didClose", json!({ "textDocument": { "uri": self.uri(name) } }));
    }

    /// Each as `LINE:COLUMN-COLUMN first line of the message`, once the server has caught up.
    fn diagnostics(&mut self, name: &str) -> Vec<String> {
        self.ask_at("hover", "absent.def", [0, 0]);
        let spell = |it: &Value| {
            let kind = if it["severity"] == 1 { "" } else { "warning: " };
            format!(
                "{} {kind}{}",
                place(&it["range"]),
                it["message"].as_str().unwrap().lines().next().unwrap()
            )
        };
        self.published[&self.uri(name)]["diagnostics"]
            .as_array()
            .unwrap()
            .iter()
            .map(spell)
            .collect()
    }
}

fn place(range: &Value) -> String {
    format!(
        "{}:{}-{}",
        range["start"]["line"], range["start"]["character"], range["end"]["character"]
    )
}

#[test]
fn every_function_is_checked_however_broken_the_others_are() {
    let mut editor = Editor::plain();
    let cases: [(&str, &[&str]); 12] = [
        ("", &[]),
        (
            "def typing(x):\n    y = x +\n    return y\n\
             def unused(x: float32[2], y: float32[3]):\n    return x + y\n\
             def main(a: float32[2, 3]):\n    b = typing(a) @ a + wrong\n    return b, a @ a\n",
            &[
                "1:10-11 expected a value",
                "4:11-16 cannot",
                "6:24-29 unknown name `wrong`",
                "7:14-19 cannot multiply a [2, 3] matrix by a [2, 3] matrix",
            ],
        ),
        // What a broken line may assign or return causes no further error.
        (
            "def main(a: float32[2, 3]):\n    a = reshape(a, [3,\n    return a @ a\n",
            &["1:19-20 this `[` is never closed"],
        ),
        (
            "def f(x):\n    return x *\ndef main(a: float32[2]):\n    return f(a)[0]\n",
            &["1:13-14 expected a value"],
        ),
        ("def main(x):\n    y = 1\n    return x\n", &["1:4-5 warning: "]),
        // A library's functions are meant to be given functions, but `main` never is.
        (
            "def twice(f, x):\n    return f(f(x))\ndef each(fs, *xs):\n    return [f(*xs) for f in fs]\n\
             def scaler(k: float32):\n    return lambda x: k * x\n\
             def pick(x, mode):\n    f = relu if mode else tanh\n    return f(x)\n",
            &[],
        ),
        ("def main(f, x):\n    return f(x)\n", &["1:11-12 `f` is data, not a function"]),
        (
            "def f(x):\n    return x\ndef g(x):\n    return f(x, x)\n",
            &["3:11-18 `f` takes 1 argument"],
        ),
        (
            "def f(x: float32[2, 3]):\n    return x @ x\ndef main(a):\n    return f(a)\n",
            &["1:11-16 cannot multiply"],
        ),
        ("def f(x):\n    return f(x)\n", &["1:11-15 `f` calls itself"]),
        (
            "import absent\ndef main(x):\n    return absent.f(x)\n",
            &["0:7-13 cannot import `absent`"],
        ),
        (
            "template t(a):\n    a @ a\ndef main(x: float32[2, 3]):\n    return t(x)\n",
            &["1:4-9 cannot multiply"],
        ),
    ];
    for (text, expected) in cases {
        editor.open("a.def", text);
        assert_starts(&editor.diagnostics("a.def"), expected);
    }
    editor.open("a.c2s", "def f(x) -> (y):\n    y = z\ndef g(x) -> (y):\n    y = x[:-1]\n");
    assert_starts(
        &editor.diagnostics("a.c2s"),
        &["1:8-9 `z` is not defined", "3:11-13 warning: this slice"],
    );
}

#[track_caller]
fn assert_starts(found: &[String], expected: &[&str]) {
    let agree =
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| a.starts_with(b));
    assert!(agree, "found {found:#?}\nexpected {expected:#?}");
}

#[test]
fn importers_follow_the_buffer_and_else_the_disk() {
    let watching = json!({ "workspace": {
        "didChangeWatchedFiles": { "dynamicRegistration": true },
        "inlayHint": { "refreshSupport": true },
    }, "textDocument": { "publishDiagnostics": { "relatedInformation": true } } });
    let mut editor = Editor::start(watching);
    editor.open("model.def", MODEL);
    assert_starts(&editor.diagnostics("model.def"), &["0:5-11 cannot import `layers`"]);
    editor.open("layers.def", LAYERS);
    assert_starts(&editor.diagnostics("model.def"), &[]);
    for method in ["client/registerCapability", "workspace/inlayHint/refresh"] {
        assert!(editor.heard.contains(&method.into()));
    }

    editor.save("layers.def", LAYERS);
    editor.edit("layers.def", [1, 16], [1, 21], "w @ w");
    assert_starts(&editor.diagnostics("model.def"), &["2:11-22 in layers.def:2: cannot multiply"]);
    assert_starts(
        &editor.diagnostics("layers.def"),
        &["0:10-11 warning: ", "1:16-21 cannot multiply a [4, 2] matrix"],
    );
    let related =
        &editor.published[&editor.uri("layers.def")]["diagnostics"][1]["relatedInformation"];
    assert_eq!(
        related[0]["location"],
        json!({ "uri": editor.uri("model.def"), "range": range([2, 11], [2, 22]) })
    );

    editor.edit("layers.def", [1, 20], [1, 21], "");
    assert_starts(&editor.diagnostics("model.def"), &["0:5-11 in layers.def:2: expected a value"]);
    assert_starts(&editor.diagnostics("layers.def"), &["1:20-21 expected a value"]);
    editor.close("layers.def");
    assert_starts(
        &[editor.diagnostics("model.def"), editor.diagnostics("layers.def")].concat(),
        &[],
    );

    editor.save("layers.def", "\u{feff}def dense(x, w): return é\r\n");
    let changes = json!({ "changes": [{ "uri": editor.uri("layers.def"), "type": 2 }] });
    editor.notify("workspace/didChangeWatchedFiles", changes);
    assert_starts(&editor.diagnostics("layers.def"), &["0:24-25 unknown name `é`"]);
    editor.close("model.def");
    assert_starts(
        &[editor.diagnostics("model.def"), editor.diagnostics("layers.def")].concat(),
        &[],
    );
}

#[test]
fn columns_count_the_units_that_were_agreed_on() {
    for (encodings, [start, end]) in [(json!([]), [27, 29]), (json!(["utf-32", "utf-8"]), [31, 35])]
    {
        for line_end in ["\n", "\r\n", "\r"] {
            let mut editor =
                Editor::start(json!({ "general": { "positionEncodings": encodings } }));
            let text = "def main(é: int32[2]):\n    print('😀', 1); é = é+ ββ\n    return é\n";
            editor.open("a.def", &text.replace('\n', line_end));
            assert_starts(
                &editor.diagnostics("a.def"),
                &[&format!("1:{start}-{end} unknown name `ββ`")],
            );
            editor.edit("a.def", [1, start], [1, 1000], "é");
            assert_starts(&editor.diagnostics("a.def"), &[]);
            let hover = editor.ask_at("hover", "a.def", [1, start]);
            assert!(
                hover["contents"]["value"].as_str().unwrap().contains("é: int32[2]"),
                "{hover}"
            );
        }
    }
}

#[test]
fn an_extern_can_be_called() {
    let mut unit = netc::CompilationUnit::new();
    unit.define("layers.def", LAYERS).unwrap();
    let net = tempfile::Builder::new().suffix(".pb").tempfile().unwrap();
    unit.create_net("dense").unwrap().save(net.path()).unwrap();
    let mut editor = Editor::spawn(&["--extern", &format!("dense={}", net.path().display())]);
    editor.request("initialize", json!({})).unwrap();
    editor.open("a.def", "def main(x: float32[2, 3]):\n    return dense(x, x)\n");
    assert_starts(&editor.diagnostics("a.def"), &["1:11-22 "]);
    assert_eq!(
        editor.ask_at("signatureHelp", "a.def", [1, 17])["signatures"][0]["label"],
        "dense(x, w) -> (out)"
    );
}

/// `NETC_EDITS=N` makes more of them.
#[test]
fn every_request_is_answered_after_random_edits() {
    let examples = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap();
    let mut paths: Vec<_> =
        examples.map(|entry| entry.unwrap().path()).filter(|it| it.is_file()).collect();
    paths.sort();
    let (mut editor, mut rng) = (Editor::plain(), fastrand::Rng::with_seed(0));
    let pieces = [
        "",
        "(",
        ")",
        "[",
        ".",
        ",",
        ":",
        "\n",
        "\"",
        "f'{",
        "é😀",
        " = ",
        "lambda ",
        "def ",
        "\nimport ",
        "#",
        "\r",
    ];
    for _ in 0..std::env::var("NETC_EDITS").map_or(30, |count| count.parse().unwrap()) {
        let path = rng.choice(&paths).unwrap();
        let (name, text) =
            (path.file_name().unwrap().to_str().unwrap(), fs::read_to_string(path).unwrap());
        editor.open(name, &text);
        let mut from = [0, 0];
        for _ in 0..rng.usize(1..4) {
            from = [rng.usize(..=text.lines().count()), rng.usize(..40)];
            let (to, piece) = (
                [from[0] + rng.usize(..8) / 7, from[1] + rng.usize(..30)],
                rng.choice(pieces).unwrap(),
            );
            editor.edit(name, from, to, piece);
            from[1] += piece.len();
        }
        for method in ["hover", "definition", "completion", "signatureHelp"] {
            editor.ask_at(method, name, from);
            editor.ask_at(method, name, [rng.usize(..60), rng.usize(..40)]);
        }
        let params = json!({ "range": range([0, 0], [99, 0]), "options": { "tabSize": 4, "insertSpaces": true } });
        for method in ["inlayHint", "documentSymbol", "formatting"] {
            editor.ask(method, name, params.clone());
        }
        let found = editor.diagnostics(name);
        assert!(found.iter().all(|it| !it.contains("bug in netc")), "{found:?}");
        editor.close(name);
    }
}

/// The file is long enough to be checked in stretches, which the server remembers.
#[test]
fn a_server_that_has_seen_edits_answers_as_a_new_one() {
    let lines =
        ["y = y @ w", "y = y.T", "y = helper(y, #)", "y = y[:#]", "y = y + len(y)", "y = (y"];
    let step =
        |at: usize, line: &str| format!("    {}\n", line.replace('#', &(at % 5).to_string()));
    let head = "def helper(x, k):\n    return tanh(x) * k\n\
                def main(y: float32[N, 4], w: float32[4, 4]):\n";
    let mut body: Vec<_> = (0..400).map(|at| step(at, lines[at % 2 * 2])).collect();
    let text = |body: &[String]| format!("{head}{}    return y\n", body.concat());
    let answers = |editor: &mut Editor| {
        let hints = editor.ask("inlayHint", "a.def", json!({ "range": range([0, 0], [999, 0]) }));
        (editor.diagnostics("a.def"), hints)
    };
    let (mut editor, mut rng) = (Editor::plain(), fastrand::Rng::with_seed(0));
    editor.open("a.def", &text(&body));
    for _ in 0..6 {
        let at = rng.usize(..body.len());
        let old = body[at].clone();
        for line in [step(at, rng.choice(lines).unwrap()), old].into_iter().take(rng.usize(1..=2)) {
            editor.edit("a.def", [at + 3, 0], [at + 4, 0], &line);
            body[at] = line;
            let mut fresh = Editor::plain();
            fresh.open("a.def", &text(&body));
            assert_eq!(answers(&mut editor), answers(&mut fresh), "{}", text(&body));
        }
    }
}

#[test]
#[cfg(unix)]
fn an_import_sees_the_open_text_under_any_name() {
    for is_hard in [true, false] {
        let mut editor = Editor::plain();
        let [open, imported] = ["open.def", "layers.def"].map(|it| editor.folder.path().join(it));
        if is_hard {
            editor.save("open.def", "");
            fs::hard_link(open, imported).unwrap();
        } else {
            std::os::unix::fs::symlink(open, imported).unwrap();
        }
        editor.open("model.def", MODEL);
        assert_eq!(editor.diagnostics("model.def").len(), 1);
        editor.open("open.def", LAYERS);
        assert_eq!(editor.diagnostics("model.def"), [""; 0]);
    }
}
