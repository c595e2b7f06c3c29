//! Uses of templates beside what they expand to.

use super::*;
use crate::diagnostic::{Diagnostic, SourceMap, Span};
use crate::syntax::tree::{Block, StmtKind, Tree};
use crate::syntax::{Dialect, parse, print};

const LIBRARY: &str = "template helper(a): a + 1\ntemplate outer(a): helper(a) * 2\n";

const TEMPLATES: &str = r#"
template times(a, b=2):
    "Multiplies."
    a * b
template swap(a, b):
    tmp = a
    a = b
    b = tmp
template repeat(n, body):
    for i in range(n):
        body
template field(m, name): m.name
template call(f, *rest, **options): f(*rest, axis=len(rest), **options)
template layer(name, act):
    def name(x, w) -> (y):
        t = x @ w
        y = act(t)
template rule(f, v):
    adjoint f(v) -> (y):
        t = dy
        dv = t
template each(e, xs): [(lambda u: u + e)(v) for v in xs]
template record(name, e):
    k = 2
    class name:
        k = e
        def times(self): return times(k, self.k)
template guarded(body):
    try:
        with lock() as held: body
    except E as error:
        first, *rest = {error: (n := f"{held:{first}}")}
        del rest, n
template strict(a, /, *, b): a - b
template forever(a): forever(a) + forever(a)
template grow(a): grow(a + a)
template square(a): a * a
template deep(body):
    if 1:
        if 2:
            body
"#;

/// `text` expanded below [`TEMPLATES`], with [`LIBRARY`] as the module `lib`.
fn expanded(text: &str) -> (String, Vec<Diagnostic>, SourceMap) {
    let (mut tree, mut sources, mut reports) = (Tree::default(), SourceMap::default(), Vec::new());
    let [library, items] = [LIBRARY, &format!("{TEMPLATES}{text}")].map(|text| {
        parse(&mut tree, sources.add_file("test.def", text), text, Dialect::Def, &mut reports)
    });
    let StmtKind::Template(outer) = tree[library[1]].kind else { unreachable!() };
    let imported = |module: Option<&str>, name: &str| {
        (module == Some("lib") && name == "outer").then_some(outer)
    };
    let mut items: Block = expand(&mut tree, &mut sources, &items, &imported, &mut reports);
    items.retain(|&item| !matches!(tree[item].kind, StmtKind::Template(_)));
    (print(&tree, &items), reports, sources)
}

#[test]
fn uses() {
    for (text, expected) in [
        ("y = 1 / times(times(x + 1), b=-y)", "y = 1 / ((x + 1) * 2 * -y)"),
        (
            "record(A, k)",
            "k_1 = 2\n\nclass A:\n    k = k\n\n    def times(self):\n        return k_1 * self.k",
        ),
        (
            "guarded(f(held, error, n))",
            "try:\n    with lock() as held_1:\n        f(held, error, n)\nexcept E as error_1:\n    \
             first, *rest = {error_1: (n_1 := f\"{held_1:{first}}\")}\n    del rest, n_1",
        ),
        ("strict(1, b=2)", "1 - 2"),
        ("y = x.times(3)", "y = x * 3"),
        ("swap(tmp, x[0])", "tmp_1 = tmp\ntmp = x[0]\nx[0] = tmp_1"),
        ("swap(field(m, w), z)", "tmp = m.w\nm.w = z\nz = tmp"),
        (
            "repeat(2):\n  repeat(n=i): s += i",
            "for i_1 in range(2):\n    for i_2 in range(i):\n        s += i",
        ),
        ("repeat(2, swap(a, b))", "for i in range(2):\n    tmp = a\n    a = b\n    b = tmp"),
        ("call(g, a, b, k=1)", "g(a, b, axis=len((a, b)), k=1)"),
        ("layer(h, relu)", "def h(x, w) -> (y):\n    t = x @ w\n    y = relu(t)"),
        (
            "w = 2\nlayer(h, lambda t: t * w)",
            "w = 2\n\ndef h(x, w_1) -> (y):\n    t_1 = x @ w_1\n    y = (lambda t: t * w)(t_1)",
        ),
        ("rule(g, p)", "adjoint g(p) -> (y):\n    t = dy\n    dp = t"),
        ("each(u * v, v)", "[(lambda u_1: u_1 + u * v)(v_1) for v_1 in v]"),
        ("def f(times): return times(1)", "def f(times):\n    return times(1)"),
        ("import lib\ny = lib.outer(lib.times(x))", "import lib\ny = (lib.times(x) + 1) * 2"),
    ] {
        let (printed, reports, _) = expanded(text);
        assert_eq!((printed.trim_end(), &reports[..]), (expected, &[][..]));
    }
}

#[test]
fn each_mistake_gives_one_report() {
    let nested =
        |count: usize, open: &str| format!("y = {}x{}", open.repeat(count), ")".repeat(count));
    let deep: String = (0..150).map(|depth| format!("{}deep():\n", " ".repeat(depth))).collect();
    for (text, expected) in [
        ("swap(a + 1, b)", "assigns to the result of an operator"),
        ("swap(f(a), b)", "assigns to a call"),
        (
            "field(m, 1)",
            "`name` stands for the name of a field here, but it is filled with a constant",
        ),
        ("times(1):\n  pass", "filled with a block"),
        ("y = swap(a, b)", "made of statements"),
        ("swap(a)", "nothing fills the placeholder `b`"),
        ("swap(a, b, c)", "one too many"),
        ("swap(a, a=b)", "filled twice"),
        ("swap(*ab)", "unpacked"),
        ("field(m, nane=w)", "did you mean `name`?"),
        ("call(g, axis=1)", "`axis` appears twice"),
        ("repaet(2):\n  pass", "did you mean `repeat`?"),
        ("y = grad(square)", "not a value"),
        ("def swap(): pass", "defined twice"),
        ("def f():\n  template t(): 1", "top level"),
        ("y = forever(1)", "`forever` uses itself"),
        ("y = grow(1)", "`grow` uses itself"),
        (&nested(40, "square("), "limit of 1000000"),
        (&format!("{deep}{}pass", " ".repeat(150)), "limit of 200"),
    ] {
        let (_, reports, _) = expanded(text);
        let says = |report: &Diagnostic| {
            format!("{} {:?}", report.message, report.notes).contains(expected)
        };
        assert!(matches!(&reports[..], [only] if says(only)), "{text}: {reports:#?}");
    }
}

#[test]
fn a_report_has_the_line_of_the_template_and_the_use() {
    let (_, reports, sources) = expanded("swap(x, 1)");
    let span: Span = reports[0].origin.unwrap().span;
    let usage = sources.file(span.file).expanded_at.unwrap();
    assert_eq!([span, usage].map(|span| sources.snippet(span)), ["b = tmp", "swap(x, 1)"]);
}

#[test]
fn the_library_fills_by_name() {
    let text = "template pick(c, yes, no, *rest):\n  if f(c, *rest):\n    yes\n  else:\n    no";
    let template = Template::parse(text).unwrap();
    assert!(template.placeholders().eq(["c", "yes", "no", "rest"]));
    let start = || template.fill().block("yes", "  a = 1\n  b = 2").block("no", "");
    let filled = start().expression("c", "p < q").arguments("rest", "1, 2").to_statements();
    assert_eq!(filled.unwrap(), "if f(p < q, 1, 2):\n    a = 1\n    b = 2\nelse:\n    pass\n");
    for (outcome, expected) in [
        (start().to_statements(), "nothing fills the placeholder `c`"),
        (start().name("c", "p").name("d", "p").to_statements(), "no placeholder called `d`"),
        (start().name("c", "p").name("c", "p").to_statements(), "filled twice"),
        (start().name("c", "p + 1").to_statements(), "expected a name"),
        (start().expression("c", "p\nq = 1").to_statements(), "expected one expression"),
        (start().expression("c", "p +").to_statements(), "expected a value"),
        (
            start().name("c", "p").arguments("rest", "1)(2").to_statements(),
            "expected a list of arguments",
        ),
        (start().name("c", "p").to_expression(), "made of statements"),
        (Template::parse("x = 1").map(|_| String::new()), "expected one definition"),
    ] {
        assert!(outcome.unwrap_err().reports()[0].message().contains(expected), "{expected}");
    }
}
