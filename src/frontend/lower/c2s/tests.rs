//! Programs beside the operators, the interface or the reports that they must give.

use super::*;
use crate::net::proto::{Argument, NetDef, OperatorDef};
use crate::net::signature::Port;

/// The net of `main` if there are no errors, and each report as `line: message`.
fn compile_with(text: &str, externs: &Externs) -> (Option<Net>, Vec<String>) {
    let (mut sources, mut reports) = (SourceMap::default(), Vec::new());
    let file = sources.add_file("test.c2s", text);

    let mut script = Script::default();
    script.define(file, externs, &sources, &mut reports);
    let net = (!reports.iter().any(Diagnostic::is_error))
        .then(|| script.create_net("main", &sources, None).unwrap());
    let show = |report: &Diagnostic| {
        let line = 1 + text[..report.origin.unwrap().span.start as usize].matches('\n').count();
        format!("{line}: {} {}", report.message, report.notes.join(" "))
    };
    (net, reports.iter().map(show).collect())
}

fn compile(text: &str) -> Net {
    let (net, reports) = compile_with(text, &Externs::default());
    net.unwrap_or_else(|| panic!("{text}\n{reports:#?}"))
}

/// `y=Add(a,b)`, with a literal as its value and sub-nets in braces.
fn show(net: &NetDef) -> String {
    let operator = |op: &OperatorDef| {
        let outputs: String =
            if op.output.is_empty() { "".into() } else { op.output.join(",") + "=" };
        let nets: String = op.subnets().map(|net| format!("{{{}}}", show(net))).collect();
        match (op.argument("dtype"), op.argument("value")) {
            (Some(_), Some(Argument { i: Some(int), .. })) => format!("{outputs}{int}"),
            (Some(_), Some(value)) => format!("{outputs}{:?}", value.f()),
            _ => format!("{outputs}{}({}){nets}", op.r#type(), op.input.join(",")),
        }
    };
    net.op.iter().map(operator).collect::<Vec<_>>().join(" ")
}

/// `main`, with the parameters `x` and `z`, the result `y` and this body, below `above`.
fn program(above: &str, body: &str) -> String {
    format!("{above}def main(x, z) -> (y):\n  {}\n", body.replace('\n', "\n  "))
}

#[track_caller]
fn check(above: &str, body: &str, expected: &str) {
    assert_eq!(show(compile(&program(above, body)).def()), expected, "{above}{body}");
}

const SQUARE: &str = "def g(a) -> (r):\n  t = a * a\n  r = t + 1\n";
const READS_LATE: &str = "def g(a) -> (r):\n  r = Exp(a)\n  r += a\n";

#[test]
fn statements_and_expressions() {
    for (body, expected) in [
        ("y = x[z][z][z]", "$t1=Gather(x,z) $t0=Gather($t1,z) y=Gather($t0,z)"),
        ("y = x[:z]", "$t0=0 y=Slice(x,$t0,z)"),
        ("y = x or z and x", "$t0=Or(x,z) y=And($t0,x)"),
        ("y = x < z == x", "$t0=LT(x,z) y=EQ($t0,x)"),
        ("y = x * not z + x", "$t1=Add(z,x) $t0=Not($t1) y=Mul(x,$t0)"),
        ("y = x if z else z if x else x", "$t0=Conditional(z,x,z) y=Conditional(x,$t0,x)"),
        ("y = 017; y = 0x1.8p1; y = 3 f; y = 1e3; y = 2.9LL", "y=17 y=3.0 y=3.0 y=1000 y=2"),
        ("y, _ = x.Reshape(shape=[--2, -1]); y += _", "y,$t0=Reshape(x) y=Add(y,$t0)"),
        ("m = Module(nothing); m.a.b = x; y = m.a.b", "m/a/b=Copy(x) y=Copy(m/a/b)"),
        ("for = x; y = for", "for=Copy(x) y=Copy(for)"),
        ("while x < z:\n  x += z", "$t0=0 While($t0){$t0=LT(x,z)}{x=Add(x,z)}"),
        ("if x:\n  y = 1\nelif z:\n  y = 2\nelse:\n  y = 3", "If(x){y=1}{If(z){y=2}{y=3}}"),
    ] {
        check("", &body.replace("; ", "\n"), expected);
    }
}

#[test]
fn calls_share_blobs_wherever_no_value_changes() {
    check(SQUARE, "y = g(-x)", "$t1=Negative(x) g0/t=Mul($t1,$t1) g0/$t0=1 y=Add(g0/t,g0/$t0)");
    check(SQUARE, "y = g(y)", "g0/t=Mul(y,y) g0/$t0=1 y=Add(g0/t,g0/$t0)");
    check(SQUARE, "y = -g(x, rename=False)", "t=Mul(x,x) $t0=1 $t0=Add(t,$t0) y=Negative($t0)");
    check(
        SQUARE,
        "y = g(x)\nglobal g0\ny = g0.t",
        "g0/t=Mul(x,x) g0/$t0=1 y=Add(g0/t,g0/$t0) y=Copy(g0/t)",
    );
    check(
        "def g(a, c) -> (r):\n  if c:\n    r = c\n  else:\n    r = -a\n",
        "y = g(y, z)",
        "If(z){y=Copy(z)}{y=Negative(y)}",
    );
    check(
        "def h(a) -> (r):\n  t = a\n  r = t\ndef g(a) -> (r):\n  r.f = h(a.w)\n",
        "y = g(x.m)",
        "g0/h0/t=Copy(x/m/w) y/f=Copy(g0/h0/t)",
    );
}

#[test]
fn a_global_keeps_its_name_when_inlined() {
    let above = "def h() -> ():\n  global w\n  w += w.step\ndef g(w) -> (r):\n  h()\n  r = w\n";
    check(above, "y = g(x)", "w=Add(w,w/step) y=Copy(x)");
}

#[test]
fn long_literals_are_exact() {
    check(
        "",
        "y = 9007199254740993LL\ny = 9223372036854775807LL",
        "y=9007199254740993 y=9223372036854775807",
    );
}

#[test]
fn a_field_of_a_call_is_copied_after_the_call() {
    check("def g(a) -> (r):\n  r.f = -a\n", "y = g(x).f", "$t0/f=Negative(x) y=Copy($t0/f)");
}

#[test]
fn a_result_that_is_a_parameter_starts_as_the_argument() {
    let double = "def g(a) -> (a):\n  a += a\n";
    check(double, "x = g(x)", "x=Add(x,x)");
    check(double, "y = g(z)", "y=Copy(z) y=Add(y,y)");
    check(
        "def g(m) -> (m):\n  m.b = m.a\n",
        "x.c = z\ny = g(x)",
        "x/c=Copy(z) y/a=Copy(x/a) y/c=Copy(x/c) y/b=Copy(y/a)",
    );
    check(
        "def g(a, b) -> (a):\n  a += b\n",
        "x = g(z, x)",
        "$t1=Copy(z) $t1=Add($t1,x) x=Copy($t1)",
    );
}

#[test]
fn a_result_does_not_overwrite_an_argument_that_is_still_read() {
    check(READS_LATE, "x = g(x)", "$t1=Exp(x) $t1=Add($t1,x) x=Copy($t1)");
    check(
        &format!("{READS_LATE}def f(p) -> (q):\n  q = g(p)\n"),
        "x = f(x)",
        "$t1=Exp(x) $t1=Add($t1,x) x=Copy($t1)",
    );
    check(
        "def g(p) -> (q):\n  q.a = p.b\n  q.b = p.a\n",
        "x = g(x)",
        "$t1=Copy(x/b) x/b=Copy(x/a) x/a=Copy($t1)",
    );
    let looped = "def g(a, c) -> (r):\n  while c:\n    r = -a\n";
    check(
        looped,
        "x = g(x, z)",
        "$t1=Copy(x) g0/$t0=0 While(g0/$t0){g0/$t0=Copy(z)}{$t1=Negative(x)} x=Copy($t1)",
    );
}

#[test]
fn a_temporary_in_use_keeps_its_prefix() {
    check(
        SQUARE,
        "y = -z + g(x, rename=False)",
        "$t0=Negative(z) t=Mul(x,x) g2/$t0=1 $t1=Add(t,g2/$t0) y=Add($t0,$t1)",
    );
    let above = "def g(a) -> (r):\n  r = 1 + 2 + a\n";
    check(
        above,
        "y = g(-x, rename=0)",
        "$t1=Negative(x) g0/$t1=1 $t2=2 $t0=Add(g0/$t1,$t2) y=Add($t0,$t1)",
    );
}

#[test]
fn a_prefix_avoids_a_module_of_its_name() {
    check(
        SQUARE,
        "g0 = Module()\ng0.t = z\ny = g(x)",
        "g0/t=Copy(z) g1/t=Mul(x,x) g1/$t0=1 y=Add(g1/t,g1/$t0)",
    );
}

#[test]
fn writing_an_operand_keeps_the_same_operators() {
    check(
        "",
        "y = y\ny = 2 - y\ny = not y\ny = float(y)",
        "y=Copy(y) $t0=2 y=Sub($t0,y) y=Not(y) y=Cast(y)",
    );
}

#[test]
fn an_extern_keeps_its_globals_and_renames_its_sub_nets() {
    let names = |names: &[&str]| names.iter().map(|&name| name.into()).collect::<Vec<String>>();
    let op = |name: &str, input, output| OperatorDef {
        r#type: Some(name.into()),
        input: names(input),
        output: names(output),
        ..Default::default()
    };
    let net = |op, input, output| NetDef {
        op,
        external_input: names(input),
        external_output: names(output),
        ..Default::default()
    };
    let then = net(vec![op("Mul", &["t", "gain"], &["r"])], &["t", "gain"], &["r"]);
    let branch =
        OperatorDef { arg: vec![Argument::net("then_net", then)], ..op("If", &["a"], &[]) };
    let theirs =
        Net::from_def(net(vec![op("Exp", &["a/w"], &["t"]), branch], &["a"], &["r"])).unwrap();
    let ours = compile("def main(unused, m) -> (r):\n  if m.c:\n    r.f = m.w\n");
    let externs = [("e".into(), theirs), ("ours".into(), ours)].into_iter().collect();

    let net = compile_with(&program("", "y = e(x)\ny = ours(x, z)"), &externs).0.unwrap();
    assert_eq!(show(net.def()), "e0/t=Exp(x/w) If(x){y=Mul(e0/t,gain)} If(z/c){y/f=Copy(z/w)}");
    let then = net.def().op[1].subnets().next().unwrap();
    assert_eq!(
        (&then.external_input, &then.external_output),
        (&names(&["e0/t", "gain"]), &names(&["y"]))
    );
    let origin = net.origin(&net.def().op[2]).unwrap();
    assert_eq!(net.sources().snippet(origin.span), "m.c");
}

#[test]
fn operators_know_the_calls_that_led_to_them() {
    let net = compile(&program(&format!("{SQUARE}def f(p) -> (q):\n  q = g(p)\n"), "y = f(x + z)"));
    let (sources, origin) = (net.sources(), net.origin(&net.def().op[1]).unwrap());
    assert_eq!(sources.snippet(origin.span), "a * a");
    let calls = sources.callers(origin).map(|call| {
        (sources.snippet(call.site.span), &*call.prefix, sources.snippet(call.arguments[0].1))
    });
    assert_eq!(calls.collect::<Vec<_>>(), [("g(p)", "f0/g0/", "p"), ("f(x + z)", "f0/", "x + z")]);
}

#[test]
fn interfaces() {
    // Parameters, results, globals, `external_input`.
    for (body, expected) in [
        ("y = x", "x z? | y |  | x z"),
        ("x.b = x.a.w\ny.f = x.b\ny = z", "x/a/w z | y y/f |  | x/a/w z"),
        ("global g, h\nh = g.w + x + z", "x z | y | h g/w | x z g/w y"),
        ("if x:\n  t = z\n  y = t\nz = t", "x z | y |  | x z t y"),
        ("if z:\n  x.t = z\nelse:\n  x.t = z\ny = x.t", "x? z | y |  | x z x/t"),
    ] {
        let net = compile(&program("", body));
        let signature = net.signature().unwrap();
        let port = |port: &Port| format!("{}{}", port.name, if port.optional { "?" } else { "" });
        let lists = [&signature.params, &signature.results, &signature.globals];
        let lists = lists.map(|ports| ports.iter().map(port).collect::<Vec<_>>().join(" "));
        assert_eq!(
            format!("{} | {}", lists.join(" | "), net.def().external_input.join(" ")),
            expected,
            "{body}"
        );
        assert_eq!(net.def().external_output.join(" "), lists[1]);
    }
}

#[test]
fn each_mistake_gives_one_report() {
    for (body, expected) in [
        ("speed = x\ny = sped + sped", "3: `sped` is not defined help: did you mean `speed`?"),
        ("y = relu(x)", "did you mean `Relu`?"),
        ("y = main(x, z)", "`main` calls itself"),
        ("y = later(x)", "`later` is called above its definition"),
        ("pass", "Caffe2 script has no `pass`"),
        ("y = 3000000000", "write `3000000000LL`"),
        ("y = 1e400", "out of the range of float64"),
        ("y = 1.0e-400", "out of the range of float64"),
        ("y = zeros(shape=[2.0])", "must be integers"),
        ("y = Abs(y)", "cannot write to its own input `y`"),
        ("y = Concat(x, z)", "`Concat` has 2 outputs, but is used for 1"),
        ("t = x $ z\ny = t", "2: unexpected character `$`"),
        ("t = x % z\ny = t", "Caffe2 script has no `%`"),
        ("y = x[:-1]", "this slice keeps the last element"),
        ("y = 1e-3", "`1e-3` is the integer 0"),
    ] {
        let (_, reports) = compile_with(
            &(program("", body) + "def later(a) -> (r):\n  r = a\n"),
            &Externs::default(),
        );
        assert!(matches!(&reports[..], [only] if only.contains(expected)), "{body}: {reports:#?}");
    }
    let text = program("def unused() -> (r):\n  r = p\n", "y = q\ny = F(y)");
    assert_eq!(compile_with(&text, &Externs::default()).1.len(), 3);
}

#[test]
fn limits() {
    let chain = |first: &str, body: &str, count: usize| {
        let function = |n: usize| {
            format!("def f{n}(a) -> (r):\n{}", body.replace('F', &format!("f{}", n - 1)))
        };
        let functions: String = (1..=count).map(function).collect();
        program(&format!("def f0(a) -> (r):\n  {first}\n{functions}"), &format!("y = f{count}(x)"))
    };
    let elifs =
        |count| program("", &format!("if x:\n  y = 0{}", "\nelif z:\n  y = 1".repeat(count)));
    for (text, expected) in [
        (chain("r = a", "  r = F(F(a))\n", 40), "limit of"),
        (chain("r = Module()", "  r = F(a)\n  r = F(a)\n", 40), "limit of 2000000 operators"),
        (chain("r = a", "  r = F(a)\n", 20_000), "limit of 512 MiB"),
        (chain("r = a", "  if a:\n    r = F(a)\n", 1001), "limit of 1000"),
        (
            chain(&format!("r = Relu(a, b=[{}])", "1, ".repeat(999)), "  r = F(F(a))\n", 17),
            "512 MiB",
        ),
        (elifs(5000), "limit of 1000"),
        (
            program("", &format!("y = {}x{}", "(".repeat(100_000), ")".repeat(100_000))),
            "limit of 5000",
        ),
    ] {
        let (_, reports) = compile_with(&text, &Externs::default());
        assert!(matches!(&reports[..], [only] if only.contains(expected)), "{reports:#?}");
    }
    assert_eq!(compile(&elifs(999)).def().depth(), 1000);
    assert_eq!(
        compile(&program("", &format!("y = x{}", " + x".repeat(4900)))).def().op.len(),
        4900
    );
}

#[test]
fn a_long_script_is_read_in_pieces_with_the_same_outcome() {
    let function =
        |at: usize| format!("def f{at}(x) -> (y):\n    # {:>400}\n    y = x * {at}\n", "é");
    let functions: String = (0..300).map(function).collect();
    let text = format!("# first\n{functions}def main(x) -> (y):\n    y = f299(f150(f0(x)))\n");
    let mut sources = SourceMap::default();
    let (file, mut count) = (sources.add_file("test.c2s", &text), 0);
    assert!(syntax::parse_in_pieces(file, &text, |_, items| {
        count += items.len();
        true
    }));
    assert_eq!(count, 301);

    let (mut tree, mut whole) = (Tree::default(), Script::default());
    let items = syntax::parse(&mut tree, file, &text, Dialect::C2s, &mut Vec::new());
    whole.define_items(&tree, &items, &Externs::default(), &sources, &mut Vec::new());
    assert_eq!(compile(&text).def(), whole.create_net("main", &sources, None).unwrap().def());

    for (wrong, report) in [
        (text.replace("x * 7\n", "f290(x)\n"), "25: `f290` is called above its definition"),
        (text.replace("def f280(", "def f1("), "842: the function `f1` is defined twice"),
        (text.replace("# first", " def g(x) -> (y):\n  y = x"), "3: this line's indentation"),
    ] {
        let reports = compile_with(&wrong, &Externs::default()).1;
        assert!(reports[0].starts_with(report), "{reports:?}");
    }
}
