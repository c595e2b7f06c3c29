//! Programs, and the operators or the errors that they lower to.

use super::Library;
use crate::diagnostic::{Diagnostic, SourceMap};
use crate::frontend::lower::Externs;
use crate::net::Net;
use crate::net::proto::{Argument, NetDef, OperatorDef};

const FILES: [(&str, &str); 2] = [
    ("layers", "GAIN = 2\ndef scale(x):\n return x * GAIN\ntemplate boost(x):\n x = x + GAIN"),
    ("cycle", "import main"),
];

/// The net of `main`, or each error as `line: message`.
fn lower(text: &str, externs: &Externs) -> Result<Net, Vec<String>> {
    let (mut library, mut sources, mut reports) =
        (Library::default(), SourceMap::default(), vec![]);
    let mut load = |_: &str, name: &str| {
        let found = FILES.into_iter().chain([("main", text)]).find(|file| file.0 == name);
        found.map(|(name, text)| (name.into(), text.into())).ok_or("no such file".into())
    };
    library.define(&mut sources, "main", text, &mut load, &mut reports);
    let net = library.create_net("main", externs, &sources, &mut reports);
    library.unknown_names(externs, &mut reports);
    let describe = |error: &Diagnostic| {
        let span = error.origin.unwrap().span;
        let before = &sources.file(span.file).text[..span.start as usize];
        format!("{}: {} {}", before.split('\n').count(), error.message, error.notes.join(" "))
    };
    let errors: Vec<_> = reports.iter().filter(|it| it.is_error()).map(describe).collect();
    net.filter(|_| errors.is_empty()).ok_or(errors)
}

fn listing(net: &NetDef) -> String {
    let argument = |argument: &Argument| {
        let strings = argument.s.iter().chain(&argument.strings);
        let values = strings.map(|text| String::from_utf8_lossy(text).into_owned());
        let numbers = argument.i.iter().chain(&argument.ints).map(i64::to_string);
        let values: Vec<_> =
            values.chain(numbers).chain(argument.f.map(|f| format!("{f}f"))).collect();
        match &argument.n {
            Some(net) => format!(" {{{}}}", listing(net)),
            None if argument.name() == "unify" || values.is_empty() => String::new(),
            None => format!(" {}={}", argument.name(), values.join("|")),
        }
    };
    let operator = |op: &OperatorDef| {
        let equals = if op.output.is_empty() { "" } else { " = " };
        let arguments: String = op.arg.iter().map(argument).collect();
        format!("{}{equals}{}({}){arguments}", op.output.join(","), op.r#type(), op.input.join(","))
    };
    net.op.iter().map(operator).collect::<Vec<_>>().join("; ").replace("$t", "%")
}

/// Cases are parted by blank lines. The last line of each starts with `=> `.
fn cases(table: &str) -> impl Iterator<Item = (&str, &str)> {
    table.trim().split("\n\n").map(|case| case.split_once("\n=> ").unwrap())
}

fn externs() -> Externs {
    let names = |names: &[&str]| names.iter().map(|name| name.to_string()).collect();
    let op = |kind: &str, input, output| OperatorDef {
        r#type: Some(kind.into()),
        input: names(input),
        output: names(output),
        ..Default::default()
    };
    let op = vec![op("FC", &["x", "p/w", "bias"], &["x"]), op("Relu", &["x"], &["r/y"])];
    let (external_input, external_output) = (names(&["x", "p"]), names(&["r"]));
    let def = NetDef { op, external_input, external_output, ..Default::default() };
    Externs::from([("dense".into(), Net::from_def(def).unwrap())])
}

#[test]
fn programs_lower_to_their_listings() {
    let mut wrong = String::new();
    for (program, expected) in cases(include_str!("tests/listings.txt")) {
        let found = lower(program, &externs()).map(|net| listing(net.def()));
        if found.as_deref() != Ok(expected) {
            wrong += &format!("{program}\n=> {}\n\n", found.unwrap_or_else(|all| all.join("; ")));
        }
    }
    assert!(wrong.is_empty(), "\n{wrong}");
}

#[test]
fn each_mistake_gives_one_error() {
    for (program, expected) in cases(include_str!("tests/errors.txt")) {
        let errors = lower(program, &externs()).unwrap_err();
        let expected: Vec<_> = expected.split(" && ").collect();
        assert_eq!(errors.len(), expected.len(), "{program}\n{errors:?}");
        for (error, parts) in errors.iter().zip(expected) {
            assert!(parts.split(" .. ").all(|part| error.contains(part)), "{program}\n{error}");
        }
    }
}

#[test]
fn constants_fold_as_in_python() {
    for expression in [
        "(-7 // 2, -7 % 2, 7 % -2, 2 ** 3 ** 2, 1 << 40 >> 38, ~5) == (-4, 1, -1, 512, 4, -6)",
        "(2 ** 64 // 2 ** 62, -(2 ** 70) % 7, 10 ** 20 / 1e19, 2 ** 63 > 0) == (4, 5, 10, True)",
        "(+(2 ** 63) - 1, ~(2 ** 64 - 1) & 255, 2 ** 64 >> 200) == (9223372036854775807, 0, 0)",
        "2 ** 63 > 1.5 and 2 ** 64 == 2.0 ** 64",
        "(-7.5 // 2, -7.5 % 2, 7 / 2, 2 ** -1, 1 // 0.1) == (-4, 0.5, 3.5, 0.5, 9)",
        "(1, 2, 3, 4)[::-2] + (0,) * 2 == (4, 2, 0, 0) and (1, 2)[5:] == () and [1, 2][-2] == 1",
        "'a' + f'{1 + 1}' == 'a2' and 'b' in ('a', 'b') and 1 < 2 <= 2 and (0 or None) is None",
    ] {
        let net = lower(&format!("def main():\n return {expression}"), &Externs::new()).unwrap();
        assert_eq!(listing(net.def()), "out = Literal() bool=1", "{expression}");
    }
    let net = lower("def main():\n return 1 // 0", &Externs::new()).unwrap();
    assert_eq!(net.def().op.last().unwrap().r#type(), "floor_divide");
}

#[test]
fn long_chains_of_branches_stay_shallow() {
    for (branch, depth) in [("elif x == N:\n  y = N", 260), ("if x == N:\n  return N", 20)] {
        let branches = (0..1000).map(|at| format!(" {}\n", branch.replace('N', &at.to_string())));
        let program =
            format!("def main(x, y):\n if y:\n  pass\n{} return y", String::from_iter(branches));
        assert!(lower(&program, &Externs::new()).unwrap().def().depth() < depth);
    }
}

#[test]
fn a_net_of_ours_is_an_extern_too() {
    let inner = "def main(x, k=2) -> (y):\n global g\n y = x * k + g";
    let externs = Externs::from([("inner".into(), lower(inner, &Externs::new()).unwrap())]);
    let net = lower("def main(g):\n return inner(x=g)", &externs).unwrap();
    let globals = &net.signature().unwrap().globals;
    assert_eq!((&*globals[0].name, &*globals[0].blob), ("g", "g$1"));
    let sum = net.def().op.iter().find(|op| op.r#type() == "add").unwrap();
    let origin = net.origin(sum).unwrap();
    assert_eq!(net.sources().snippet(origin.span), "x * k + g");
    assert_eq!(net.sources().callers(origin).next().unwrap().prefix, "inner0/");
}

/// Copies of `text`, each with its number for `#` and the next for `§`.
fn repeated(count: usize, text: &str) -> String {
    let copy = |at: usize| text.replace('#', &at.to_string()).replace('§', &(at + 1).to_string());
    (0..count).map(copy).collect()
}

#[test]
fn ten_times_the_lines_give_ten_times_the_net() {
    let programs: [fn(usize) -> String; 2] = [
        |n| format!("def main(x):\n{}", repeated(n, " v# = x\n v# += 1\n if v#:\n  return\n")),
        |n| {
            let (names, uses) = (repeated(n, "K#, "), repeated(n, " x += K#\n"));
            format!("{names} = {}\ndef main(x):\n{uses}", repeated(n, "#, "))
        },
    ];
    for program in programs {
        let size =
            |n| listing(lower(&program(n), &Externs::new()).unwrap().def()).split(',').count();
        assert!(size(3000) <= 12 * size(300), "{}", program(2));
    }
}

#[test]
fn each_limit_ends_the_work_and_is_named() {
    let long = "a".repeat(1 << 20);
    let doubling = |first: &str| {
        let rest = repeated(40, "def f§(x):\n return f#(f#(x))\n");
        format!("def f0(x):\n return {first}\n{rest}def main(x):\n return f40(x)")
    };
    let unrolled = |line: &str| format!("def main(x):\n for _ in unroll(999):\n  {line}");
    let used = |line: &str| {
        let rest = repeated(13, "template t§(a):\n t#(a)\n t#(a)\n");
        format!("template t0(a):\n {line}\n{rest}def main(x):\n t13(x)")
    };
    for (program, limit) in [
        (doubling("x + 1"), "2000000 operators"),
        (doubling("x"), "2000000 operators"),
        ("def main():\n return zip(range(1 << 40), relu)".into(), "2000000 operators"),
        (unrolled(&format!("x.{long}")), "512 MiB"),
        (unrolled(&format!("print(f'{{x:{long}}}')")), "512 MiB"),
        (used(&format!("print(f'{{a}}{}')", &long[..60000])), "1000000 expressions"),
    ] {
        let errors = lower(&program, &Externs::new()).unwrap_err();
        assert!(errors[0].contains(&format!("limit of {limit}")), "{:.200}", errors[0]);
    }
    let repeats = repeated(1000, "def main():\n pass\n");
    assert_eq!(
        lower(&repeats, &Externs::new()).unwrap_err().len(),
        crate::frontend::lower::MAX_REPORTS
    );
}

#[test]
fn a_call_that_the_dry_run_only_counts_is_in_the_net() {
    let program = "def f(x):\n for _ in unroll(3000):\n  x = -x\n return x\n\
                   def main(x):\n return f(f(x))";
    let net = lower(program, &Externs::new()).unwrap();
    assert_eq!(net.def().op.iter().filter(|op| op.r#type() == "negative").count(), 6000);
}
