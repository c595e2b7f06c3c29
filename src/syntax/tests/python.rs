//! Python's syntax. CPython 3.12 compiles each text that is read here, and none that is refused.

use super::*;

#[test]
fn printed_forms_read_back_in_both_dialects() {
    let text = include_str!("forms.txt").trim_end();
    assert_eq!(reprint(text, Dialect::Python), text);
    assert_eq!(reprint(text, Dialect::Def), text);
}

/// Each case is `===`, a text, `---`, and what is expected of it.
fn cases(file: &str) -> impl Iterator<Item = (&str, &str)> {
    file.split("===\n").skip(1).map(|case| case.split_once("---\n").unwrap())
}

#[test]
fn other_spellings() {
    for (text, expected) in cases(include_str!("spellings.txt")) {
        assert_eq!(reprint(text, Dialect::Python), expected.trim_end());
    }
}

/// Each line is a text, in which `⏎` ends a line, and a part of its one report.
#[test]
fn what_python_refuses_gives_one_report() {
    for case in include_str!("refused.txt").lines() {
        let (text, expected) = case.split_once("  ⇒  ").unwrap();
        let reports = read(&text.replace('⏎', "\n"), Dialect::Python).2;
        let fits = |report: &str| report.contains(expected) && report.contains(PYTHON_NOTE);
        assert!(matches!(&reports[..], [only] if fits(only)), "{text}: {reports:#?}");
    }
}

#[test]
fn what_has_no_meaning_is_marked() {
    use Unsupported::*;
    for (text, expected, names) in [
        ("def f():\n x = 1\n if x: print((yield))", Yield, ""),
        ("def f(): return lambda: (yield)", Yield, ""),
        ("def f(): [x for x in (yield)]", Yield, ""),
        ("async def f():\n async with a as b: await [c async for c in b]", Async, ""),
        ("(await x for x in y)", Async, ""),
        ("(x async for x in y)", Async, ""),
        ("b'\\xff\\u' rb'\\x'", Bytes, ""),
        ("'\\ud800'", Surrogate, ""),
        ("170141183460469231731687303715884105728", LongInteger, ""),
        ("type A[T: int, *U, **V] = list[T]", TypeAlias, "A"),
        ("def f[T](): return T", TypeParameter, ""),
        ("try: a = 1\nexcept* E as e: import b.c\nfinally: del d", ExceptionGroup, "a e b d"),
        (
            "match a, (b := 1):\n case [c, *d] | (c, d) if c: e = 1\n case {1: _, 'k': f, **g}: pass\n \
             case P.Q(-1 + 2j, k=None as h):\n  match h:\n   case i: pass\n case _: pass",
            Match,
            "b c d e f g h i",
        ),
    ] {
        let (tree, items, reports) = read(text, Dialect::Python);
        assert!(reports.is_empty(), "{text}: {reports:?}");
        let mut kind = &tree[items[0]].kind;
        if let StmtKind::Def(def) = kind {
            let [only] = tree[*def].body[..] else { panic!("{text}") };
            kind = &tree[only].kind;
        }
        let (what, binds) = match *kind {
            StmtKind::Unsupported { what, ref binds } => (what, &binds[..]),
            StmtKind::Expr(mut value) | StmtKind::Return(Some(mut value)) => {
                if let ExprKind::Lambda(def) = tree[value].kind {
                    value = tree.lambda_value(def).unwrap();
                }
                let ExprKind::Unsupported(what) = tree[value].kind else { panic!("{text}") };
                (what, &[][..])
            }
            _ => panic!("{text}"),
        };
        let binds = Vec::from_iter(binds.iter().map(|it| &*it.name)).join(" ");
        assert_eq!((what, &*binds), (expected, names), "{text}");
    }
}

#[test]
fn long_files_of_ordinary_kinds() {
    for text in [
        format!("if x: pass\n{}", "elif x == 1: y = 2\n".repeat(20_000)),
        format!("table = {{{}}}", "(1, 'a'): [2.5, -3],\n".repeat(20_000)),
        format!("text = ({})", "'words ' f'{x}'\n".repeat(20_000)),
        format!("y = x{}", " or x + 1".repeat(4_000)),
        format!("match x:\n case 0{}: pass", " | 1".repeat(4_000)),
    ] {
        assert_eq!(read(&text, Dialect::Python).2, [""; 0]);
    }
}
