//! What the server answers about a place in a file, which `§` marks.

use serde_json::{Value, json};

use super::editor::{Editor, range};
use super::{LAYERS, MODEL, place};

const LIBRARY: &str = "SIZE = 4\ntemplate twice(body):\n    body\n    body\n\
                       def scale(x, by=2):\n    '''Makes it larger.'''\n    return x * by\n";

const PROGRAM: &str = "\
import library
from library import SIZE as WIDTH, twice
def dense(x, w):
    y = x @ w
    return y
def main(x: float32[N, WIDTH], w: float32[4, 8], free) -> (total):
    m = Module(first=dense(x, w))
    m.second, count = dense(m.first, w.T), 2 * N
    total = 0
    for row in m.second:
        twice():
            total += row.sum(axis=0)
    rows = [library.scale(row, by=count) for row in x]
    def inner(v): return v + free
    print(inner(rows[0]), x.shape)
";

impl Editor {
    fn with_library() -> Self {
        let editor = Self::plain();
        editor.save("library.def", LIBRARY);
        editor
    }

    /// Opens `text` without its mark, and asks about that place.
    fn ask_marked(&mut self, method: &str, name: &str, text: &str) -> Value {
        let (before, _) = text.split_once('§').unwrap();
        self.open(name, &text.replace('§', ""));
        let column = before.rsplit('\n').next().unwrap().encode_utf16().count();
        self.ask_at(method, name, [before.matches('\n').count(), column])
    }

    /// Asks about the place in [`PROGRAM`] that `excerpt` marks.
    fn ask_in_program(&mut self, method: &str, excerpt: &str) -> Value {
        self.ask_marked(method, "a.def", &PROGRAM.replacen(&excerpt.replace('§', ""), excerpt, 1))
    }

    /// `text` with its hints written in.
    fn hinted(&mut self, name: &str, text: &str) -> String {
        self.open(name, text);
        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        let hints = self.ask("inlayHint", name, json!({ "range": range([0, 0], [99, 0]) }));
        for hint in hints.as_array().unwrap().iter().rev() {
            let [line, column] =
                ["line", "character"].map(|key| hint["position"][key].as_u64().unwrap() as usize);
            lines[line].insert_str(column, &format!("«{}»", hint["label"].as_str().unwrap()));
        }
        lines.join("\n")
    }
}

#[test]
fn hovering_shows_types_as_at_each_call() {
    let mut editor = Editor::with_library();
    for (excerpt, expected) in [
        ("§y = x @", "y: float32[N, 8]  # called at line 7\ny: float32[N, 4]  # called at line 8"),
        (
            "x §@ w",
            "x @ w: float32[N, 8]  # called at line 7\nx @ w: float32[N, 4]  # called at line 8",
        ),
        (
            "def §dense",
            "def dense(x, w)\n\
             dense(x: float32[N, 4], w: float32[4, 8]) -> float32[N, 8]  # called at line 7\n\
             dense(x: float32[N, 8], w: float32[8, 4]) -> float32[N, 4]  # called at line 8",
        ),
        (
            "= dense§(m",
            "def dense(x, w)\ndense(x: float32[N, 8], w: float32[8, 4]) -> float32[N, 4]",
        ),
        ("§count =", "count: int = 2 * N"),
        ("in m.sec§ond", "m.second: float32[N, 4]"),
        ("in §m.second", "m: Module(first: float32[N, 8], second: float32[N, 4])"),
        ("+= §row", "row: float32[4]"),
        ("(§total)", "total: float32"),
        ("inner(§rows", "rows: list[float32[4]]"),
        ("x.§shape", "x.shape: (int, int) = (N, 4)"),
        ("[§N, W", "N: int\nA dimension."),
        ("[N, §WIDTH", "SIZE = 4\nWIDTH: int = 4"),
        ("2 * §N", "N: int\nA dimension."),
        ("+ §free", "free\nNo dtype or shape is known here. Those start at annotated parameters."),
        (
            "library.§scale",
            "def scale(x, by=2)\nscale(x: float32[4], by: int) -> float32[4]\nMakes it larger.",
        ),
        ("§twice()", "template twice(body)"),
        (
            "row.§sum",
            "sum(x, axis=None, dtype=None, keepdims=False)\nrow.sum(axis=0): float32\nThe sum",
        ),
        ("§for row", ""),
    ] {
        let hover = editor.ask_in_program("hover", excerpt);
        let lines = hover["contents"]["value"].as_str().unwrap_or("").lines();
        let text = lines
            .filter(|it| !it.is_empty() && !it.starts_with("```"))
            .collect::<Vec<_>>()
            .join("\n");
        assert!(
            text.starts_with(expected) && text.is_empty() == expected.is_empty(),
            "{excerpt}\n{text}"
        );
    }
}

#[test]
fn a_python_file_has_shapes_and_errors_where_its_entry_reaches() {
    let program = "import netc\nimport numpy as np\n\ndef plot(x):\n    open(x)\n\n\
        def outer(v):\n    table = v[:, None] * v\n    return table\n\n\
        def main(x: netc.float32[\"N\"]):\n    rows = outer(x[1:]).sum(0)\n    return np.nowhere(rows)\n";
    let mut editor = Editor::plain();
    for (excerpt, expected) in [
        ("§table =", "table: float32["),
        ("outer(§v)", "v: float32["),
        ("outer(§x[", "x: float32[N]"),
        ("§rows =", "rows: float32["),
    ] {
        let marked = program.replacen(&excerpt.replace('§', ""), excerpt, 1);
        let hover = editor.ask_marked("hover", "a.py", &marked);
        assert!(
            hover["contents"]["value"].as_str().unwrap().contains(expected),
            "{excerpt}: {hover}"
        );
    }
    assert_eq!(editor.diagnostics("a.py"), ["12:11-27 netc does not have `numpy.nowhere`"]);
    assert_eq!(
        editor.ask("formatting", "a.py", json!({"options": {"tabSize": 4, "insertSpaces": true}})),
        Value::Null
    );
}

#[test]
fn hints_are_the_annotations_that_are_missing() {
    let mut editor = Editor::with_library();
    for (name, expected) in [
        (
            "a.def",
            "def half(x«: float[3] | float32[N]»)«-> float[3] | float32[N]»:\n    return x / 2\n\
             def main(a: float32[N], b: int32[2, 3], c) -> (s«: float[3]»):\n    \
                 s«: int» = 0\n    \
                 for i«: int», row«: int32[3]» in enumerate(b):\n        \
                     s += half(row * 1.0) * i\n    \
                 g«: float32[N]», _ = grad(lambda v: sum(half(v)))(a), c\n    \
                 d = c + g",
        ),
        (
            "broken.def",
            "def main(a: float32[N])«-> float32[N, 1]»:\n    b = a +\n    c = b * nowhere\n    \
             d«: float32[N, 1]» = a[:, None]\n    return d",
        ),
        ("a.c2s", "def main(x) -> (y):\n    n«: int64[1]» = 2LL * 3LL\n    y = x * n"),
        ("model.def", MODEL.replace("]):", "])«-> float32[N, 2]»:").trim_end()),
        // The calls of an open importer count too.
        (
            "layers.def",
            "def dense(x«: float32[N, 4]», w«: float32[4, 2]»)«-> float32[N, 2]»:\n    return x @ w",
        ),
    ] {
        editor.save("layers.def", LAYERS);
        let text: String = expected.split(['«', '»']).step_by(2).collect();
        assert_eq!(editor.hinted(name, &text), expected);
    }
}

#[test]
fn definitions_are_found_in_scopes_and_imports() {
    let mut editor = Editor::with_library();
    for (excerpt, expected) in [
        ("return §y", Some(("a.def", "3:4-5"))),
        ("y = §x", Some(("a.def", "2:10-11"))),
        ("first=§dense", Some(("a.def", "2:4-9"))),
        ("2 * §N", Some(("a.def", "5:20-21"))),
        ("§total +=", Some(("a.def", "5:59-64"))),
        ("+= §row", Some(("a.def", "9:8-11"))),
        ("scale(§row", Some(("a.def", "12:45-48"))),
        ("+ §free", Some(("a.def", "5:49-53"))),
        ("(§inner(", Some(("a.def", "13:8-13"))),
        ("N, §WIDTH", Some(("library.def", "0:0-4"))),
        ("import §SIZE", Some(("library.def", "0:0-4"))),
        ("§twice()", Some(("library.def", "1:9-14"))),
        ("library.§scale", Some(("library.def", "4:4-9"))),
        ("§by=", Some(("library.def", "4:13-15"))),
        ("from §library", Some(("library.def", "0:0-0"))),
        ("§print", None),
        ("m.§first", None),
    ] {
        let found = editor.ask_in_program("definition", excerpt);
        let found = found["uri"].as_str().map(|uri| (uri.to_owned(), place(&found["range"])));
        assert_eq!(
            found,
            expected.map(|(name, place)| (editor.uri(name), place.into())),
            "{excerpt}"
        );
    }
    let made = "template make(name):\n    def name(x):\n        return x\nmake(same)\ndef main(x):\n    return x.§same()";
    assert_eq!(place(&editor.ask_marked("definition", "a.def", made)["range"]), "3:5-9");
    let script = "def f(x) -> (y):\n    y = x\ndef g(x) -> (y):\n    y = §f(x)";
    assert_eq!(place(&editor.ask_marked("definition", "a.c2s", script)["range"]), "0:4-5");
}

#[test]
fn completions_fit_their_place() {
    let mut editor = Editor::with_library();
    let start = "import library\ndef other(hidden): pass\ndef main(x: float32[N], free):\n    \
                 m = Module(a=Module(deep=x))\n    local = free.weight\n";
    // What is offered, in this order, and then what is not.
    for (name, line, offered, absent) in [
        ("a.def", "    lo§", "x N local library other softmax Conv return", "hidden lo"),
        ("a.def", "    §", "x local", "hidden"),
        ("a.def", "§", "other def", "x"),
        ("a.def", "    y = 1 + §", "local grad None", "return"),
        ("a.def", "    y = sum(x, dtype=int32, §", "axis= keepdims= x", "x= dtype="),
        ("a.def", "    y = Conv(x, §)", "kernel= x", "W="),
        ("a.def", "    y = x.§", "shape sum append other", "x Conv"),
        ("a.def", "    m.a.§", "deep", "a shape"),
        ("a.def", "    y = free.§", "weight shape", "deep"),
        ("a.def", "    y = library.s§", "SIZE scale twice", "sum"),
        ("a.def", "    print(f'{lo§", "local", "return"),
        ("a.def", "    print('lo§", "", "local"),
        ("a.def", "    # lo§", "", "local"),
        ("a.def", "    y = 1.§", "", "shape"),
        ("a.def", "def f(§", "", "other"),
        ("a.def", "def f(x: §", "bool float32", "other"),
        ("b.def", "import §", "a library", "b"),
        ("b.def", "from library import twice, §", "SIZE scale", "other"),
        ("a.c2s", "def f(v) -> (y):\n    y = §", "v f zeros Relu", "softmax lambda"),
    ] {
        let text = if name == "a.def" { format!("{start}{line}\n") } else { line.into() };
        let items = editor.ask_marked("completion", name, &text);
        let labels: Vec<_> =
            items.as_array().unwrap().iter().map(|it| it["label"].as_str().unwrap()).collect();
        let mut rest = labels.iter();
        assert!(
            offered.split_whitespace().all(|it| rest.any(|label| *label == it)),
            "{line}: {labels:?}"
        );
        assert!(absent.split(' ').all(|it| !labels.contains(&it)), "{line}: {labels:?}");
    }
}

#[test]
fn signature_help_follows_the_argument() {
    let mut editor = Editor::with_library();
    for (line, expected) in [
        ("library.scale(§", "scale(«x», by=2)"),
        ("library.scale(f(1, 2), [3, §", "scale(x, «by=2»)"),
        ("library.scale(1,\n        §", "scale(x, «by=2»)"),
        ("library.scale(1, 2, §)", "scale(x, by=2)"),
        ("x.own(§)", "own(a, «b: int32[2] = 1») -> (c)"),
        ("x.clip(max=§", "clip(x, min=None, «max=None»)"),
        ("einsum('a,b', x, x, §", "einsum(equation, «*operands», **sizes)"),
        ("grad(lambda a, b: §", "grad(«f», argnums=0, has_aux=False)"),
        ("print(x, se§p='')", "print(*values, «sep=' '», end='\\n')"),
        ("Shape(x, axes=§", "Shape(X, *, «axes=None»)"),
        ("abs(x)§", ""),
    ] {
        let text = format!(
            "import library\ndef own(a, b: int32[2] = 1) -> (c): pass\ndef main(x):\n    {line}\n    x"
        );
        let help = editor.ask_marked("signatureHelp", "a.def", &text);
        let signature = &help["signatures"][0];
        let label = signature["label"].as_str().unwrap_or("");
        let active = signature["parameters"]
            [help["activeParameter"].as_u64().unwrap_or(0) as usize]["label"]
            .as_str();
        assert_eq!(
            active.map_or(label.into(), |it| label.replacen(it, &format!("«{it}»"), 1)),
            expected
        );
    }
    let offsets = json!({ "signatureInformation": { "parameterInformation": { "labelOffsetSupport": true } } });
    let mut editor = Editor::start(json!({ "textDocument": { "signatureHelp": offsets } }));
    let help = editor.ask_marked("signatureHelp", "a.def", "def é(ü, b=1):\n    é(§");
    assert_eq!(
        help["signatures"][0]["parameters"],
        json!([{ "label": [2, 3] }, { "label": [5, 8] }])
    );
}

#[test]
fn symbols_nest_and_include_what_templates_define() {
    fn spell(symbols: &Value) -> String {
        let one = |it: &Value| {
            format!(
                "{}@{}{}",
                it["name"].as_str().unwrap(),
                place(&it["selectionRange"]),
                spell(&it["children"])
            )
        };
        let all: Vec<_> = symbols.as_array().into_iter().flatten().map(one).collect();
        if all.is_empty() { String::new() } else { format!("({})", all.join(" ")) }
    }
    let nested = json!({ "documentSymbol": { "hierarchicalDocumentSymbolSupport": true } });
    let mut editor = Editor::start(json!({ "textDocument": nested }));
    let text = "A, B = 1, 2\ntemplate make(name):\n    def name(x): return x\nmake(f)\n\
                adjoint f(x) -> (y): dx = dy\ndef main(x):\n    if x:\n        def g(): pass\n    y = (\n";
    editor.open("a.def", text);
    assert_eq!(
        spell(&editor.ask("documentSymbol", "a.def", json!({}))),
        "(A@0:0-1 B@0:3-4 make@1:9-13(name@2:8-12) f@3:5-6 f@4:8-9 main@5:4-8(g@7:12-13))"
    );
    editor.open("b.def", "K: int = 1\n@d\nclass C:\n    w: int\n    def m(self): v = 1\n");
    assert_eq!(
        spell(&editor.ask("documentSymbol", "b.def", json!({}))),
        "(K@0:0-1 C@2:6-7(w@3:4-5 m@4:8-9))"
    );
}

#[test]
fn each_way_to_assign_defines_a_name_and_a_method_does_not_see_its_class() {
    let mut editor = Editor::plain();
    editor.open(
        "a.def",
        "def main(a):\n class C:\n  a = 1\n  def m(self): return a\n with a as (b, *c): pass\n \
         try: (d := 1)\n except E as e: pass\n return c, d, e, C\n",
    );
    let found = [[3, 22], [7, 8], [7, 11], [7, 14], [7, 17]]
        .map(|at| place(&editor.ask_at("definition", "a.def", at)["range"]));
    assert_eq!(found, ["0:9-10", "4:16-17", "5:7-8", "6:13-14", "1:7-8"]);
}

#[test]
fn formatting_replaces_the_text_unless_it_is_right_or_broken() {
    let mut editor = Editor::plain();
    for (text, expected) in [
        (
            "é=1\r\nb='😀'",
            json!([{ "range": range([0, 0], [1, 6]), "newText": "é = 1\r\nb = \"😀\"\r\n" }]),
        ),
        ("a = 1\n", json!([])),
        ("a=(\n", Value::Null),
    ] {
        editor.open("a.def", text);
        let options = json!({ "options": { "tabSize": 2, "insertSpaces": false } });
        assert_eq!(editor.ask("formatting", "a.def", options), expected);
    }
}
