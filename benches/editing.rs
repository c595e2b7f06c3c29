//! How soon `netc lsp` answers while a file of 2,000 lines is edited: `cargo bench --bench editing`.
//!
//! A line is typed into the middle of the file key by key, so most edits leave it half written.
//! Each time runs from sending the edit to having read the answer.

#[path = "../tests/lsp/editor.rs"]
mod editor;

use std::time::{Duration, Instant};

use editor::{Editor, range};
use serde_json::{Value, json};

const LINES: usize = 2000;
const FILE: &str = "model.def";
const PARAMETERS: &str = "x: float32[N, 64], w: float32[64, 64], gain: float32[64]";
const TYPED: &str = "    y = y + sum(softmax(y @ y.T, axis=-1), axis=1)[:, None]";

/// A transformer layer with a recurrence, whose functions are numbered by `#`.
const LAYER: &str = r#"def norm#(x, gain):
    centred = x - mean(x, axis=-1, keepdims=True)
    variance = mean(square(centred), axis=-1, keepdims=True)
    return centred * rsqrt(variance + 1e-5) * gain


def attend#(x, w):
    """Causal attention with four heads."""
    heads = reshape(x @ w, [len(x), 4, 16])
    scores = einsum("nhd,thd->hnt", heads, heads) / sqrt(16)
    visible = arange(len(x)) <= arange(len(x))[:, None]
    weights = softmax(where(visible, scores, -inf))
    return reshape(einsum("hnt,thd->nhd", weights, heads), x.shape)


def recur#(x, w):
    state = zeros([64])
    rows = zeros_like(x)
    for t in range(len(x)):
        gate = sigmoid(x[t] @ w + state)
        if max(gate) > 0.5:
            state = gate * state + (1 - gate) * tanh(x[t])
        rows[t] = state
    return rows


def layer#(x, w, gain):
    y = x + attend#(norm#(x, gain), w)
    y += recur#(norm#(y, gain), w)
    return relu(y @ w) @ w.T + y


"#;

/// A request that follows each edit, given the line of the edit.
type Request = Option<(&'static str, fn(usize) -> Value)>;

fn main() {
    fn at(line: usize, column: usize) -> Value {
        json!({ "position": { "line": line, "character": column } })
    }
    let hints: Request =
        Some(("inlayHint", |line| json!({ "range": range([line - 30, 0], [line + 30, 0]) })));
    let style = |_| json!({ "options": { "tabSize": 4, "insertSpaces": true } });
    println!("{} edits for each row", TYPED.len());
    println!("{:48}{:>10}{:>10}", "from an edit to", "median", "worst");
    let requests: [(_, Request); _] = [
        ("diagnostics", None),
        ("diagnostics and inlay hints", hints),
        ("diagnostics and a hover", Some(("hover", |line| at(line, 4)))),
        ("diagnostics and completions", Some(("completion", |line| at(line, 8)))),
        ("diagnostics and signature help", Some(("signatureHelp", |line| at(line, 16)))),
        ("diagnostics and formatting", Some(("formatting", style))),
    ];
    for (title, request) in requests {
        measure(title, &transformer("main"), "y += recur", request);
    }

    let small = repeated(
        LINES / 4,
        &format!(
            "def f#({PARAMETERS}):\n    y = tanh(x @ w) * gain + #\n    return y - mean(y)\n\n"
        ),
    );
    let steps = repeated(LINES, "    y = y + tanh(y @ w) * gain - #\n");
    let long = format!("def main({PARAMETERS}):\n    y = x\n{steps}    return y\n");
    let trained = transformer("model")
        + &format!(
            "def main({PARAMETERS}):\n    return grad(lambda w: sum(model(x, w, gain)))(w)\n"
        );
    for (title, text, place) in [
        ("500 functions that nothing calls", small, "return y"),
        ("one function", long, "y = y + "),
        ("the transformer under `grad`", trained, "y += recur"),
    ] {
        measure(&format!("the hints, in {title}"), &text, place, hints);
    }
}

/// Copies of `text`, each with its number for `#`.
fn repeated(count: usize, text: &str) -> String {
    (0..count).map(|at| text.replace('#', &at.to_string())).collect()
}

fn transformer(name: &str) -> String {
    let count = LINES.div_ceil(LAYER.lines().count() + 1);
    let calls = repeated(count, "    x = layer#(x, w, gain)\n");
    format!("{}def {name}({PARAMETERS}):\n{calls}    return x\n", repeated(count, LAYER))
}

/// Types above the first line from the middle on that has `place`.
fn measure(title: &str, text: &str, place: &str, request: Request) {
    let line = LINES / 2 + text.lines().skip(LINES / 2).position(|it| it.contains(place)).unwrap();
    let mut editor = Editor::start(json!({}));
    editor.open(FILE, text);
    editor.edit(FILE, [line, 0], [line, 0], "\n");
    editor.ask_at("hover", FILE, [0, 0]);
    let mut times: Vec<Duration> = Vec::new();
    for column in 0..TYPED.len() {
        let start = Instant::now();
        editor.edit(FILE, [line, column], [line, column], &TYPED[column..=column]);
        match request {
            Some((method, params)) => _ = editor.ask(method, FILE, params(line)),
            None => _ = editor.listen(),
        }
        times.push(start.elapsed());
    }
    let last = &editor.published[&editor.uri(FILE)];
    assert_eq!(
        (&last["version"], &last["diagnostics"]),
        (&json!(editor.count - i32::from(request.is_some())), &json!([]))
    );
    times.sort();
    println!("{title:48}{:>10.1?}{:>10.1?}", times[times.len() / 2], times[times.len() - 1]);
}
