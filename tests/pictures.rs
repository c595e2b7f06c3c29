//! `netc show -o`: what a picture says, that nothing in it overlaps, and its limits.
#![cfg(feature = "cli")]

use std::collections::HashMap;
use std::fs;
use std::process::Command;

/// The picture, or else the error.
fn draw(name: &str, text: &str, format: &str, options: &[&str]) -> Result<String, String> {
    let (folder, picture) = (tempfile::tempdir().unwrap(), format!("picture.{format}"));
    fs::write(folder.path().join(name), text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_netc"));
    let done = command
        .current_dir(&folder)
        .args(["show", name, "-o", &picture])
        .args(options)
        .output()
        .unwrap();
    let picture = fs::read_to_string(folder.path().join(picture));
    assert_eq!(done.status.code(), Some(picture.is_err().into()), "{text:.2000}");
    picture.map_err(|_| String::from_utf8(done.stderr).unwrap())
}

/// Each edge of a `.dot` file as `frame/box -label-> frame/box`, with `<-` for the way back.
fn edges(dot: &str) -> Vec<String> {
    let label = |line: &str| {
        let text =
            line.split_once("label=\"").map_or("", |(_, rest)| rest.split('"').next().unwrap());
        text.replace("\\n", " ").replace("\\l", " ").trim().to_owned()
    };
    let (mut frames, mut boxes, mut edges) = (Vec::new(), HashMap::new(), Vec::new());
    for line in dot.lines() {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["subgraph", ..] => frames.push(label(line) + "/"),
            ["}"] => drop(frames.pop()),
            [from, "->", to, ..] => {
                let arrow = if line.contains("dir=back") {
                    "<-".into()
                } else {
                    format!("-{}->", label(line))
                };
                edges.push(format!("{} {arrow} {}", boxes[from], boxes[to]));
            }
            [id, ..] => drop(boxes.insert(id, frames.concat() + &label(line))),
            [] => {}
        }
    }
    edges
}

#[test]
fn pictures_show_the_dataflow() {
    let calls = "def half(v, k):\n    return v / k\ndef main(x, m):\n    y = half(x, 2)\n    return y @ m.w\n";
    let samples = ["-i", "x=[1.0,2.0]", "-i", "m.w=[[1.0],[2.0]]"];
    let cases: [(&str, &[&str], &[&str]); 7] = [
        (
            calls,
            &samples,
            &[
                "x -float[2]-> half(x, 2)/v / 2",
                "half(x, 2)/v / 2 -y: float[2]-> y @ m.w m.w: float[2, 1]",
                "y @ m.w m.w: float[2, 1] -out: float[1]-> out",
            ],
        ),
        (
            calls,
            &["--depth", "0"],
            &["x --> half(x, 2)", "half(x, 2) -y-> y @ m.w", "y @ m.w -out-> out"],
        ),
        // The types are those that the loop settles on.
        (
            "def main(xs: float64[N, 3]) -> (s):\n    s = 0\n    for x in xs:\n        s += x\n",
            &[],
            &[
                "0 -s: int-> for x in xs/s",
                "xs -float64[N, 3]-> for x in xs/next of xs",
                "for x in xs/s -float64[3]-> for x in xs/s + x",
                "for x in xs/next of xs -x: float64[3]-> for x in xs/s + x",
                "for x in xs/s <- for x in xs/s",
                "for x in xs/s + x -s: float64[3]-> for x in xs/s",
                "for x in xs/s -float64[3]-> s",
            ],
        ),
        (
            "def main(x, c) -> (x):\n    if c:\n        x = -x\n",
            &[],
            &["c --> if c/-x", "x --> if c/-x", "if c/-x -x-> x", "x --> x", "x --> x"],
        ),
        (
            "def main(a, b, c) -> (y):\n    y = a if c else b\n",
            &[],
            &[
                "a --> • chosen by c",
                "b --> • chosen by c",
                "c --> • chosen by c",
                "• chosen by c -y-> y",
            ],
        ),
        (
            "def main(x: float32) -> (g):\n    g = grad(sin)(x)\n",
            &[],
            &[
                "x -float32-> grad(sin)(x)/sin(x)",
                "grad(sin)(x)/sin(x) -float32-> grad(sin)(x)/gradient of • by x",
                "grad(sin)(x)/gradient of • by x -g: float32-> g",
            ],
        ),
        // What comes before a mistake keeps its shape.
        (
            "def main(x: float32[2, 3]) -> (y):\n    y = exp(x) @ x\n",
            &[],
            &[
                "x -float32[2, 3]-> exp(x)",
                "exp(x) -float32[2, 3]-> • @ x",
                "x --> • @ x",
                "• @ x -y-> y",
            ],
        ),
    ];
    for (program, options, expected) in cases {
        assert_eq!(edges(&draw("a.def", program, "dot", options).unwrap()), expected, "{program}");
    }
}

#[test]
fn a_layer_lists_its_weights() {
    let net = r#"external_input: ["data", "w", "b", "unused"]
        op { type: "FC" input: ["data", "w", "b"] output: "y" arg { name: "axis" i: 1 } }"#;
    let dot =
        draw("a.pbtxt", net, "dot", &["-i", "data=[[1.0]]", "-i", "w=[[1.0]]", "-i", "b=[1.0]"])
            .unwrap();
    let layer = "FC axis=1 w: float32[1, 1] b: float32[1]";
    assert_eq!(
        edges(&dot),
        [format!("data -float32[1, 1]-> {layer}"), format!("{layer} -y: float32[1, 1]-> y")]
    );
    assert!(!dot.contains("unused"));
}

#[test]
fn names_stay_text() {
    let name = r#""<a href=\"x\">&amp;\\N]]>\n\001\357\277\277\342\200\256""#;
    let net = format!("name: {name} op {{ type: {name} input: {name} output: {name} }}");
    for (format, escaped) in [
        ("svg", r#">&lt;a href="x"&gt;&amp;amp;\N]]&gt;����</"#),
        ("dot", r#"label="<a href=\"x\">&amp;amp;\\N]]>����"#),
    ] {
        let picture = draw("a.pbtxt", &net, format, &[]).unwrap();
        assert_eq!(picture.matches(escaped).count(), picture.matches("href").count());
        assert!(
            picture.contains(escaped) && !picture.contains(|c: char| c.is_control() && c != '\n')
        );
    }
}

#[test]
fn nothing_overlaps_and_no_edge_is_broken() {
    let mut random = fastrand::Rng::with_seed(8);
    let examples =
        ["alignment", "classifier", "kalman", "model", "ode_fit", "viterbi"].map(|name| {
            fs::read_to_string(format!("{}/examples/{name}.def", env!("CARGO_MANIFEST_DIR")))
                .unwrap()
        });
    let generated = (0..25).map(|_| {
        let body = statements(&mut random, 1, false);
        format!("def f(a, b):\n return a * exp(b), b\ndef main(a: float32, b: float32, c: float32, d):\n{body} return a, b, c, d\n")
    });
    for (at, program) in examples.into_iter().chain(generated).enumerate() {
        let options: &[&str] = if at % 3 == 2 { &["--depth", "0"] } else { &[] };
        let svg = draw("a.def", &program, "svg", options).unwrap();
        check_geometry(&svg, &program);
        assert!(at % 10 > 0 || draw("a.def", &program, "svg", options).unwrap() == svg);
    }
}

fn statements(random: &mut fastrand::Rng, depth: usize, in_loop: bool) -> String {
    let statement = |_| {
        let [x, y, z] = [(); 3].map(|()| random.char('a'..='d'));
        let kind = random.usize(..if depth < 4 { 9 } else { 5 });
        let mut block = |in_loop| statements(random, depth + 1, in_loop);
        let indent = " ".repeat(depth);
        let text = match kind {
            0 => format!("{x}, {y} = f({y}, {z})\n"),
            1 => format!("{x} = {y} if {z} else 1.0\n"),
            2 if in_loop => format!("if {x} > {y}: break\n"),
            5 => format!("if {x} < {y}:\n{}{indent}else:\n{}", block(in_loop), block(in_loop)),
            6 => format!("while {x} < 1:\n{}", block(true)),
            7 => format!("for i in range(int({x})):\n{indent} {y} += i\n{}", block(true)),
            _ => format!("{x} = sin({y}) - cos({z})\n"),
        };
        indent + &text
    };
    (0..6 - depth).map(statement).collect()
}

fn check_geometry(svg: &str, program: &str) {
    let numbers = |line: &str| -> Vec<i32> {
        line.split(|c: char| !c.is_ascii_digit()).filter_map(|it| it.parse().ok()).collect()
    };
    // As left, top, right and bottom. A box is a rectangle with centred text, and a label counts as one.
    let (mut frames, mut boxes, mut paths) = (Vec::new(), Vec::new(), Vec::new());
    for (line, next) in svg.lines().zip(svg.lines().skip(1)) {
        match numbers(line)[..] {
            [x, y, width, height, ..] if line.starts_with("<rect") => {
                if next.contains("middle") { &mut boxes } else { &mut frames }.push([
                    x,
                    y,
                    x + width,
                    y + height,
                ])
            }
            [x, y, ..] if line.starts_with("<text class=\"label") => {
                let columns = line.split(['<', '>']).nth(2).unwrap().chars().count() as i32;
                boxes.push([x, y - 9, x + columns * 66 / 10, y + 2]);
            }
            [x, top, bottom] if line.starts_with("<path") => paths.push([[x, top, x, bottom]; 2]),
            [from, top, leave, .., to, arrive, bottom] if line.starts_with("<path") => {
                paths.push([[from, top, from, leave], [to, arrive, to, bottom]])
            }
            _ => {}
        }
    }
    let meet =
        |a: &[i32; 4], b: &[i32; 4]| a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3];
    let holds =
        |a: &[i32; 4], b: &[i32; 4]| a[0] <= b[0] && a[1] <= b[1] && b[2] <= a[2] && b[3] <= a[3];
    for (at, own) in boxes.iter().enumerate() {
        let mut others = boxes[..at].iter().chain(paths.iter().flatten());
        assert!(!others.any(|other| meet(own, other)), "something covers {own:?} in\n{program}");
        assert!(holds(&frames[0], own) && frames.iter().all(|it| holds(it, own) || !meet(it, own)));
    }
    for &[[from, top, ..], [to, _, _, bottom]] in &paths {
        let mut sources = boxes.iter().chain(paths.iter().map(|path| &path[1]));
        assert!(
            sources.any(|it| it[3] == top && (it[0]..=it[2]).contains(&from)),
            "{from} {top}\n{program}"
        );
        let mut targets = boxes.iter().chain(&frames).chain(paths.iter().map(|path| &path[0]));
        assert!(
            targets.any(|it| it[1] == bottom && (it[0]..=it[2]).contains(&to)),
            "{to} {bottom}\n{program}"
        );
    }
}

#[test]
fn a_net_past_the_limit_is_refused_and_its_calls_can_be_closed() {
    let level = |at: usize| format!("def f{}(x):\n return f{at}(f{at}(x))\n", at + 1);
    let program = format!("def f0(x):\n return -x\n{}", (0..13).map(level).collect::<String>());
    let error = draw("a.def", &program, "svg", &[]).unwrap_err();
    assert!(error.contains("the limit is 20000") && error.contains("--depth 0"), "{error}");
    assert_eq!(edges(&draw("a.def", &program, "dot", &["--depth", "1"]).unwrap()).len(), 5);
}
