//! Texts beside the trees and the reports that they must give.

mod python;

use super::tree::*;
use super::*;

/// The tree, and each report as `line «underlined»: message notes`.
fn read(text: &str, dialect: Dialect) -> (Tree, Block, Vec<String>) {
    let (mut tree, mut reports) = (Tree::default(), Vec::new());
    let items = parse(&mut tree, FileId(0), text, dialect, &mut reports);
    let show = |report: &Diagnostic| {
        let Span { start, end, .. } = report.origin.unwrap().span;
        let line = 1 + text[..start as usize].matches('\n').count();
        format!(
            "{line} «{}»: {} {}",
            &text[start as usize..end as usize],
            report.message,
            report.notes.join(" ")
        )
    };
    (tree, items, reports.iter().map(show).collect())
}

#[track_caller]
fn reprint(text: &str, dialect: Dialect) -> String {
    let (tree, items, reports) = read(text, dialect);
    assert!(reports.is_empty(), "{text}\n{reports:#?}");
    print(&tree, &items).trim_end().into()
}

#[test]
fn printed_forms_read_back() {
    let text = r#"import layers as l
from layers import a, b as c

def f(x: float32[..., 3 * D, _], n: int32 = 1, m=2, *rest, **options) -> (y: bool, z):
    "Doc."
    global g = zeros([2])
    global h, i
    a = b, (c, d) = x[1:, ::2, None, ..., -1], (x.T,)
    for i, j in zip(a, b):
        if 0 < i <= j is not None:
            break
        elif i not in (1, 2):
            continue
        else:
            a[i].f //= [k for k in a if k for m, n in k]
    while not a:
        assert a, f"{a:.3f} {{{b + 1}}}\n"
    template = adjoint = lambda v, w=1: f(*v, k=w, **a)
    repeat(3):
        pass
    return -9223372036854775808, 3.0f, 6LL, 1e-7

template t(a):
    return

adjoint f(x) -> float32[N]:
    dx = dy"#;
    assert_eq!(reprint(text, Dialect::Def), text);
}

#[test]
fn other_spellings() {
    for (text, expected) in [
        ("((a - b) - (c - d)) * (-(e ** (f ** (-g))))", "(a - b - (c - d)) * -e ** f ** -g"),
        (
            "(a or (b and (not (c < d)))) if (e | (f ^ (g & (h << 1)))) else (i if j else k)",
            "a or b and not c < d if e | f ^ g & h << 1 else i if j else k",
        ),
        ("(a < b) < c, ((-a) ** b) ** c", "(a < b) < c, ((-a) ** b) ** c"),
        (
            "1_000, 0xfF, 0b11, 0o17, .5, 5., 1e3, 3f, 1if a else 0",
            "1000, 255, 3, 15, 0.5, 5.0, 1000.0, 3.0f, 1 if a else 0",
        ),
        ("a = 1; b = f(2,); c = 3,;", "a = 1\nb = f(2)\nc = (3,)"),
        ("if a: b; c\nelse: d", "if a:\n    b\n    c\nelse:\n    d"),
        ("def f(float(N, D) x, int n,) -> None: pass", "def f(x: float[N, D], n: int):\n    pass"),
        ("sum(x for x in xs), x[(a, b),], [a, *b]", "sum((x for x in xs)), x[[a, b]], [a, *b]"),
        (r#"'a' "\x41\u00e9\101\d" r'\n' '''"'''"#, r#""aAéA\\d\\n\"""#),
        (r#"'a{' f'{x=} { y = :>5} {m["k"]!=z}'"#, r#"f"a{{x={x}  y = {y:>5} {m["k"] != z}""#),
        ("'''a\r\nb\\\r\nc'''", r#""a\nbc""#),
        ("größe = f(a, # why\n\n  b) + \\\n c", "größe = f(a, b) + c"),
        ("(a): int = 1", "a: int = 1"),
        ("repeat(3): a = 1", "repeat(3):\n    a = 1"),
        ("match(a):\n case(1): b", "match(a):\n    case(1):\n        b"),
        ("µ = f(k=1, *a or b, 2), [*a or b]", "µ = f(k=1, *a or b, 2), [*(a or b)]"),
        ("# nothing", ""),
    ] {
        assert_eq!(reprint(text, Dialect::Def), expected);
    }
}

#[test]
fn files_as_people_save_them() {
    let clean = "# é\ndef f(x) -> (y):\n    if x: # é\n\n        y = (x +\n x) \\\n + x\n  # é\n    y = x\n";
    for dialect in [Dialect::Def, Dialect::C2s, Dialect::Python] {
        let forms = [
            clean.replace('\n', "\r\n"),
            clean.replace('\n', "\r"),
            clean.replace("    ", "\t"),
            format!("\u{FEFF}{clean}"),
            clean.trim_end().into(),
        ];
        for text in forms {
            assert_eq!(reprint(&text, dialect), reprint(clean, dialect));
        }
    }
}

#[test]
fn each_mistake_gives_one_report() {
    for (body, expected) in [
        ("y = x + * 2", "2 «*»: expected a value"),
        ("y = x +", "2 «+»: expected a value, but found the end of the line"),
        ("y = f(1 2)", "«2»: expected `,` or `)`"),
        ("y = 2 x", "write `2 * x`"),
        ("y = f(x\nif x:\n  z = 1\nelse:\n  return 2", "2 «(»: this `(` is never closed"),
        ("if f(x:\n  z = 1\nelse:\n  z = 2", "2 «(»: this `(` is never closed"),
        ("y = [x)", "`)` does not match the open `[`"),
        ("if x\n  y = 1\nelif z:\n  y = 2\nelse:\n  y = 3", "2 «x»: this `if` needs a `:`"),
        ("if x = 1:\n  y = 1\nelse:\n  y = 2", "write `==`"),
        ("if x:\n  y = 1\nelse if z:\n  y = 2\nelse:\n  y = 3", "write `elif`"),
        ("if x:\ny = 1", "2 «:»: expected an indented block"),
        ("y = 1\n  z = 2\n  z = 3", "3 «z»: this line is indented"),
        (
            "if x:\n    y = 1\n  z = 2\n  z = 3",
            "4 «z»: this line's indentation matches no open block",
        ),
        ("if x:\n    y = 1\n\tz = 2", "tabs and spaces are mixed"),
        ("f(x) = 1", "«f(x)»: cannot assign to a call"),
        ("a, b += 1", "cannot assign to a tuple"),
        ("f(a=1, a=2)", "`a` appears twice"),
        ("lambda = 0.1", "`lambda` is a keyword"),
        ("y = x.in", "`in` is a keyword"),
        ("y = 'abc\nz = 1", "this string is never closed"),
        ("y = f'{x'", "this `{` is never closed"),
        ("y = f'{}'", "empty"),
        ("y = '\\x4'", "not a valid escape"),
        ("y = 9223372036854775808LL", "out of the range of int64"),
        ("y = 007", "cannot start with `0`"),
        ("print(“a”)", "«“»: unexpected curly quote `“` (U+201C)"),
        ("y =\u{A0}1", "non-breaking space (U+00A0)"),
        ("if x:\n\u{A0}\u{A0}y = 1", "non-breaking space"),
        ("y = x − 1", "typographic dash"),
        ("y = a && b", "write `and`"),
        ("class A\n  def f(self):\n    pass", "this `class` needs a `:`"),
        ("try:\n  y = 1\nexcept E as 1:\n  y = 2\nfinally:\n  y = 3", "expected a name"),
        ("y = {'a': 1,\n     'b' 2}", "expected `:`"),
        ("y:\n  z = 1", "a name cannot be followed by a block"),
        ("print 'a', x", "write `print('a', x)`"),
        ("import jax.numpy as jnp", "NumPy's functions are built in"),
        ("y = *x", "`*` unpacks only"),
        ("def g(x: np.ndarray): pass", "not an annotation"),
        ("def g(x, *): pass", "must follow a lone `*`"),
    ] {
        let text = format!(
            "def main(x):\n  {}\n  return x\ndef other(): pass\n",
            body.replace('\n', "\n  ")
        );
        let (tree, items, reports) = read(&text, Dialect::Def);
        assert!(matches!(&reports[..], [only] if only.contains(expected)), "{body}: {reports:#?}");
        assert!(matches!(tree[*items.last().unwrap()].kind, StmtKind::Def(_)), "{body}");
    }
    assert_eq!(read("a = = 1\nb = $\nif c\n  d = (1 2)\n", Dialect::Def).2.len(), 4);
}

#[test]
fn limits() {
    let nested =
        |open: &str, close: &str| format!("y = {}x{}", open.repeat(100_000), close.repeat(100_000));
    let blocks = |count| {
        (0..count).map(|depth| format!("{}if x:\n", " ".repeat(depth))).collect::<String>()
            + &" ".repeat(count)
            + "y"
    };
    for (text, expected) in [
        (nested("(", ")"), "limit of 5000"),
        (nested("", " + x"), "limit of 5000"),
        (nested("", " < x"), "limit of 5000"),
        (nested("-", ""), "limit of 5000"),
        (nested("lambda: ", ""), "limit of 5000"),
        (nested("{1: ", "}"), "limit of 5000"),
        (nested("f'{", "}'"), "limit of 16"),
        (format!("f'{}'", nested("{x:", "}")), "limit of 16"),
        (format!("{}(y := 1)", "lambda: ".repeat(300)), "limit of 256"),
        (format!("class {}: __x", "A".repeat(2000)), "limit of 1000"),
        ("9".repeat(5000), "limit of 4300"),
        (format!("match x:\n case 0{}: pass", " | 1".repeat(6000)), "limit of 5000"),
        (format!("def f(): (yield x{0}){0}", " + x".repeat(3000)), "limit of 5000"),
        (blocks(300), "limit of 200"),
        ("x\n".repeat(super::MAX_LINES + 1), "limit of 2000000 lines"),
        (" ".repeat(MAX_SOURCE_BYTES + 1), "limit of 64 MiB"),
    ] {
        let reports = read(&text, Dialect::Def).2;
        assert!(matches!(&reports[..], [only] if only.contains(expected)), "{reports:?}");
    }
    reprint(&blocks(MAX_BLOCK_DEPTH), Dialect::Def);
    reprint(&format!("y = [{}x]{}", "1, ".repeat(20_000), " + x".repeat(4900)), Dialect::Def);
    assert_eq!(read(&"a b\n".repeat(1000), Dialect::Def).2.len(), MAX_ERRORS);
}

/// An expression in which every operand has parentheses.
fn random_expression(rng: &mut fastrand::Rng, depth: usize) -> String {
    const ATOMS: &[&str] = &[
        "a",
        "1",
        "2.5",
        "3f",
        "6LL",
        "2j",
        "None",
        "...",
        "()",
        r#"'\\"{\n\0'"#,
        "-9223372036854775808",
    ];
    const FORMS: &[&str] = &[
        "$ + $",
        "$ - $",
        "$ * $",
        "$ @ $",
        "$ // $",
        "$ ** $",
        "$ << $",
        "$ & $",
        "$ ^ $",
        "$ | $",
        "-$",
        "~$",
        "not $",
        "$ and $",
        "$ or $",
        "$ < $",
        "$ is $",
        "$ == $ not in $",
        "$ if $ else $",
        "lambda v=$: $",
        "$.f",
        "$($, k=$, *$)",
        "$[$]",
        "$[$:$, ::$]",
        "$, $",
        "$,",
        "[$]",
        "[$ for v, w in $ if $]",
        "f'{$:>3}{{{$}'",
        "f'{$!r:{$}}'",
        "{$: $, **$}",
        "{$, *$}",
        "{$: $ for v, *w in $}",
        "$[*$]",
        "*$, $",
        "lambda u, /, *, v=$: $",
    ];
    let form = rng.choice(if depth == 0 { ATOMS } else { FORMS }).unwrap();
    let mut operand = || {
        let depth = rng.usize(..depth);
        format!("({})", random_expression(rng, depth))
    };
    form.chars()
        .map(|character| if character == '$' { operand() } else { character.into() })
        .collect()
}

#[test]
fn printing_keeps_the_tree() {
    fn shape(tree: &Tree, id: ExprId) -> String {
        let mut text = match &tree[id].kind {
            kind @ (ExprKind::Name(_) | ExprKind::Literal(_)) => format!("{kind:?}("),
            ExprKind::Binary(op, ..) => format!("{op:?}("),
            kind => format!("{:?}(", std::mem::discriminant(kind)),
        };
        tree.for_each_child(id, &mut |child| text += &shape(tree, child));
        text + ")"
    }
    let shape_of = |text: &str| {
        let (tree, items, reports) = read(text, Dialect::Def);
        let StmtKind::Expr(root) = tree[items[0]].kind else { panic!("{text}: {reports:?}") };
        shape(&tree, root)
    };
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let text = random_expression(&mut rng, 4);
        let printed = reprint(&text, Dialect::Def);
        assert_eq!(shape_of(&printed), shape_of(&text), "{text}\n{printed}");
        assert_eq!(reprint(&printed, Dialect::Def), printed);
    }
}

#[test]
fn any_text_gives_a_tree_and_valid_spans() {
    let pieces: Vec<_> = "def |f|(|)|[|]|{|}|:|\n|\n  |\n\t|\r|if |else|'|f'|'''|\\|é|“|1|.|e|=|,|-|not |is |lambda|#|\u{FEFF}|!|;|@|*|class |try|except|with | as |match |case |type |async |yield|:=|\\N|0x|b'".split('|').collect();
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..5000 {
        let text: String = (0..rng.usize(..16)).map(|_| *rng.choice(&pieces).unwrap()).collect();
        for dialect in [Dialect::Def, Dialect::C2s, Dialect::Python] {
            let (tree, items, reports) = read(&text, dialect);
            let failed = items.iter().any(|&item| matches!(tree[item].kind, StmtKind::Error));
            assert!(!failed || !reports.is_empty(), "{text:?}");
        }
    }
}
