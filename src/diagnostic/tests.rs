//! Reports as their readers see them.

use std::sync::Arc;

use super::*;

fn find(sources: &SourceMap, file: FileId, text: &str) -> Span {
    let start = sources.file(file).text.rfind(text).unwrap();
    Span { file, start: start as u32, end: (start + text.len()) as u32 }
}

fn call(site: Origin, arguments: &[(&str, Span)]) -> Call {
    let arguments = arguments.iter().map(|&(name, span)| (name.into(), span)).collect();
    Call { site, callee: "f".into(), prefix: "f0/".into(), arguments }
}

/// An error at the last `marked` in `text`.
fn report(text: &str, marked: &str) -> Report {
    let mut sources = SourceMap::default();
    let file = sources.add_file("a.def", text);
    Report::new(Diagnostic::error("bad").at(find(&sources, file, marked)), Arc::new(sources))
}

#[test]
fn an_inlined_call_explains_the_names_in_the_message() {
    let mut sources = SourceMap::default();
    let text = "def dense(x, w, b):\n    return matmul(x, w) + b\n\n\n\n    return dense(hidden, w2, b2)\n";
    let file = sources.add_file("mlp.def", text);
    let [product, site, x, w, b] = ["matmul(x, w)", "dense(hidden, w2, b2)", "hidden", "w2", "b2"]
        .map(|text| find(&sources, file, text));
    let call = sources.add_call(call(site.into(), &[("x", x), ("w", w), ("b", b)]));
    let diagnostic = Diagnostic::error("cannot multiply")
        .at(Origin { span: product, call: Some(call) })
        .label("`x` has 128 columns, but `w` has 64 rows")
        .help("change `w2`");
    let error = Error::new(vec![diagnostic], Arc::new(sources));
    let expected = "\
error: cannot multiply
  ┌─ mlp.def:2:12
  │
2 │     return matmul(x, w) + b
  │            ^^^^^^^^^^^^ `x` has 128 columns, but `w` has 64 rows
  ·
6 │     return dense(hidden, w2, b2)
  │            --------------------- in this call, `x` is `hidden` and `w` is `w2`
  │
  = help: change `w2`";
    assert_eq!(error.to_string(), expected);
    assert_eq!(size_of::<Result<(), Error>>(), size_of::<usize>());

    let report = &error.reports()[0];
    assert_eq!(report.location(), Some(("mlp.def", 2, 12)));
    assert!(report.render(true).contains('\x1b'));
    let json: serde_json::Value = serde_json::from_str(&report.to_json()).unwrap();
    assert_eq!(json["message"]["spans"][1]["line_start"], 6);
    assert_eq!(json["message"]["children"][0]["level"], "help");
}

#[test]
fn a_template_and_its_use_are_one_file_and_long_chains_are_abridged() {
    let mut sources = SourceMap::default();
    let lines: String = (0..30).map(|n| format!("f{n}()\n")).collect();
    let file = sources.add_file("t.def", &format!("use T\n{lines}body"));
    let twin = sources.add_expansion(file, find(&sources, file, "use T"));
    let mut inner = None;
    for n in 0..30 {
        let site = Origin { span: find(&sources, file, &format!("f{n}()")), call: inner };
        inner = Some(sources.add_call(call(site, &[])));
    }
    let origin = Origin { span: find(&sources, twin, "body"), call: inner };
    let text = Report::new(Diagnostic::error("bad").at(origin), Arc::new(sources)).to_string();
    for (part, count) in
        [("t.def", 1), ("t.def:32:1", 1), ("template", 1), ("this call", 7), ("23 more calls", 1)]
    {
        assert_eq!(text.matches(part).count(), count, "{part} in {text}");
    }
}

#[test]
fn carets_stand_under_the_span() {
    for (text, place, line, carets) in [
        ("\u{feff}a = X", "1:5", "a = X", "    ^"),
        ("a\r\nb X\r\n", "2:3", "b X", "  ^"),
        ("a\rb X\r", "2:3", "b X", "  ^"),
        ("\tX", "1:2", "    X", "    ^"),
        ("'日本' X", "1:6", "'日本' X", "       ^"),
        ("\x1b[2J\u{202e} X", "1:7", "\u{fffd}[2J\u{fffd} X", "      ^"),
    ] {
        let shown = report(text, "X").to_string();
        assert!(shown.contains(&format!("a.def:{place}\n")), "{shown}");
        assert!(shown.ends_with(&format!("│ {line}\n  │ {carets}")), "{shown}");
    }
}

#[test]
fn a_huge_line_is_clipped() {
    let shown = report(&format!("{0}X{0}", "a + ".repeat(10_000)), "X").to_string();
    assert!(shown.len() < 300 && shown.contains("a.def:1:40001"), "{shown}");
    let column = |mark| shown.lines().find_map(|line| line.chars().position(|c| c == mark));
    assert_eq!(column('X'), column('^'));
}

#[test]
fn any_span_renders_without_control_characters() {
    let mut rng = fastrand::Rng::with_seed(1);
    let long = "é".repeat(200);
    let pieces = ["a", "\n", "\r\n", "\r", "\t", "日", "\u{feff}", "\x1b", "\u{301}", &long];
    for _ in 0..1000 {
        let text: String = (0..rng.usize(..12)).map(|_| rng.choice(pieces).unwrap()).collect();
        let mut sources = SourceMap::default();
        sources.add_file(&text, &text);
        let mut span = || {
            let offsets = ..text.len() as u32 + 3;
            Span { file: FileId(rng.u32(..9) / 8), start: rng.u32(offsets), end: rng.u32(offsets) }
        };
        let diagnostic = Diagnostic::warning(&text).at(span()).related(span(), &text).note(&text);
        let report = Report::new(diagnostic.related(span(), ""), Arc::new(sources));
        assert!(!report.to_string().contains(['\x1b', '\r']));
        assert!(serde_json::from_str::<serde_json::Value>(&report.to_json()).is_ok());
    }
}

#[test]
fn an_absorbed_map_runs_under_the_call() {
    let (mut outer, mut inner) = (SourceMap::default(), SourceMap::default());
    let files = [outer.add_file("outer", "g()"), inner.add_file("inner", "h() body")];
    let site = outer.add_call(call(find(&outer, files[0], "g()").into(), &[]));
    let own = inner.add_call(call(find(&inner, files[1], "h()").into(), &[]));
    let origin = Origin { span: find(&inner, files[1], "body"), call: Some(own) };
    let origin = outer.absorb(&inner, Some(site))(origin);
    assert_eq!(outer.snippet(origin.span), "body");
    let chain = outer.callers(origin).map(|call| (outer.snippet(call.site.span), &*call.prefix));
    assert!(chain.eq([("h()", "f0/f0/"), ("g()", "f0/")]));
}
