//! How soon `netc lsp` answers while a file of 2,000 lines is edited: `cargo bench --bench editing`.
//!
//! A line is typed into the middle of the file key by key, so most edits leave it half written.
//! Each time runs from sending the edit to having read the answer.

#[path = "../tests/lsp/editor.rs"]
#[allow(dead_code, reason = "shared with the tests")]
mod editor;

use std::time::{Duration, Instant};

use editor::{Editor, range};
use serde_json::json;

const LINES: usize = 2000;
const FILE: &str = "model.def";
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

fn main() {
    let layers = LINES.div_ceil(LAYER.lines().count() + 1);
    let bodies = (0..layers).map(|at| LAYER.replace('#', &at.to_string()));
    let calls = (0..layers).map(|at| format!("    x = layer{at}(x, w, gain)\n"));
    let header = "def main(x: float32[N, 64], w: float32[64, 64], gain: float32[64]):\n";
    let text: String =
        bodies.chain([header.into()]).chain(calls).chain(["    return x\n".into()]).collect();
    let line =
        text.lines().position(|it| it.contains(&format!("y += recur{}(", layers / 2))).unwrap();
    println!("{} lines, {} edits for each row", text.lines().count(), TYPED.len());
    println!("{:34}{:>10}{:>10}", "from an edit to", "median", "worst");

    let at = |column| json!({ "position": { "line": line, "character": column } });
    let screen = json!({ "range": range([line - 30, 0], [line + 30, 0]) });
    let formatting = json!({ "options": { "tabSize": 4, "insertSpaces": true } });
    for (title, request) in [
        ("diagnostics", None),
        ("diagnostics and inlay hints", Some(("inlayHint", screen))),
        ("diagnostics and a hover", Some(("hover", at(4)))),
        ("diagnostics and completions", Some(("completion", at(8)))),
        ("diagnostics and signature help", Some(("signatureHelp", at(16)))),
        ("diagnostics and formatting", Some(("formatting", formatting))),
    ] {
        let mut editor = Editor::start(json!({}));
        editor.open(FILE, &text);
        editor.edit(FILE, [line, 0], [line, 0], "\n");
        editor.ask_at("hover", FILE, [0, 0]);
        let mut times: Vec<Duration> = Vec::new();
        for column in 0..TYPED.len() {
            let start = Instant::now();
            editor.edit(FILE, [line, column], [line, column], &TYPED[column..=column]);
            match &request {
                Some((method, params)) => _ = editor.ask(method, FILE, params.clone()),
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
        println!("{title:34}{:>10.1?}{:>10.1?}", times[times.len() / 2], times[times.len() - 1]);
    }
}
