//! `netc fmt`: its style, what it does to files, and what it keeps of programs laid out at random.
//!
//! `NETC_SEEDS=FIRST..END` tries other programs than the usual ones.
#![cfg(feature = "cli")]

#[path = "../common/mod.rs"]
mod common;
#[path = "../random_programs/generate.rs"]
mod generate;
mod scramble;

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use common::{netc, root};
use fastrand::Rng;
use netc::CompilationUnit;

/// Each case is `=== NAME`, a program, `---`, and the program formatted.
fn style() -> impl Iterator<Item = (&'static str, &'static str, &'static str)> {
    include_str!("style.txt").split("=== ").skip(1).map(|case| {
        let (name, rest) = case.split_once('\n').unwrap();
        let (before, after) = rest.split_once("---\n").unwrap();
        (name, before, after)
    })
}

/// Formats named programs with one command, and again to see that nothing changes.
fn format(programs: &[(String, String)]) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    programs.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
    for arguments in [&["fmt", "."][..], &["fmt", "--check", "."]] {
        let ran = netc(folder.path(), arguments);
        assert!(ran.succeeded, "{}\nsee {}", ran.messages, folder.keep().display());
        assert_eq!(ran.results, "");
    }
    programs.iter().map(|(name, _)| fs::read_to_string(folder.path().join(name)).unwrap()).collect()
}

#[test]
fn the_style_is_the_same_however_a_file_was_saved() {
    type Save = fn(&str) -> String;
    let crlf: Save = |text| text.replace('\n', "\r\n");
    let ways: [(Save, Save); 5] = [
        (str::to_owned, str::to_owned),
        (crlf, crlf),
        (|text| text.replace('\n', "\r"), str::to_owned),
        (|text| format!("\u{feff}{text}"), str::to_owned),
        (|text| text.trim_end().to_owned(), str::to_owned),
    ];
    for (save, expect) in ways {
        let programs: Vec<_> =
            style().map(|(name, before, _)| (name.into(), save(before))).collect();
        for ((name, _, after), found) in style().zip(format(&programs)) {
            assert!(found == expect(after), "{name} became\n{found}");
        }
    }
}

#[test]
fn the_programs_of_the_project_are_formatted() {
    let ran = netc(root(), &["fmt", "--check", "examples", "src/ops/prelude"]);
    assert!(ran.succeeded, "{}", ran.messages);
}

#[test]
fn a_random_layout_changes_neither_the_comments_nor_the_net() {
    let mut originals: Vec<_> =
        style().map(|(name, _, after)| (name.to_owned(), after.to_owned())).collect();
    for example in fs::read_dir(root().join("examples")).unwrap().map(|entry| entry.unwrap().path())
    {
        if example.extension().is_some_and(|it| it == "def" || it == "c2s") {
            let name = example.file_name().unwrap().to_str().unwrap();
            originals.push((name.into(), fs::read_to_string(&example).unwrap()));
        }
    }
    let (mut cases, mut scrambled, mut compiled) = (Vec::new(), Vec::new(), 0);
    for seed in generate::seeds() {
        let mut rng = Rng::with_seed(seed);
        let random = ("random.def".to_owned(), generate::program(&mut rng));
        for (name, text) in [random].into_iter().chain(rng.choose_multiple(originals.clone(), 4)) {
            let (messy, comments) = scramble::scramble(&mut rng, &text, name.ends_with(".def"));
            scrambled.push((format!("{seed}_{name}"), messy));
            cases.push((text, comments));
        }
    }
    for (((name, messy), (original, comments)), formatted) in
        scrambled.iter().zip(&cases).zip(format(&scrambled))
    {
        let kept =
            formatted.lines().filter_map(|line| Some(line.split_once("# é")?.1.parse().unwrap()));
        assert_eq!(kept.collect::<Vec<usize>>(), Vec::from_iter(0..*comments), "{name}\n{messy}");
        let expected = net(name, original);
        assert!(net(name, &formatted) == expected, "{name} has another net:\n{messy}\n{formatted}");
        compiled += usize::from(expected.is_some());
    }
    assert!(compiled > cases.len() / 5, "only {compiled} programs have a net");
}

/// The operators and the ports of a program's net, without their positions.
fn net(name: &str, text: &str) -> Option<String> {
    let mut unit = CompilationUnit::new();
    unit.define(name, text).ok()?;
    let net = unit.create_net("main").ok()?.to_text();
    let before_source = net.lines().take_while(|line| !line.contains("netc.texts"));
    let lines: Vec<_> = before_source.filter(|line| !line.contains("debug_info:")).collect();
    assert!(lines.iter().any(|line| line.contains("type:")));
    Some(lines.join("\n"))
}

#[test]
fn only_programs_that_parse_and_need_it_are_written() {
    let folder = tempfile::tempdir().unwrap();
    let files = [
        ("a/deep/messy.def", "x=1", "x = 1\n"),
        ("a/broken.def", "x=1\ny = (\n", "x=1\ny = (\n"),
        ("a/empty.def", "\n\n", ""),
        ("a/notes.txt", "x=1", "x=1"),
        ("a/.cache/hidden.def", "x=1", "x=1"),
    ];
    for (name, before, _) in files {
        fs::create_dir_all(folder.path().join(name).parent().unwrap()).unwrap();
        fs::write(folder.path().join(name), before).unwrap();
    }
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    for (arguments, expected) in [
        (&["fmt", "--check", "a"][..], "messy.def` is not formatted"),
        (&["fmt", "a/notes.txt"], "is not a .def or .c2s file"),
        (&["fmt", "absent.def"], "cannot read `absent.def`"),
    ] {
        let ran = netc(folder.path(), arguments);
        assert!(!ran.succeeded && ran.messages.contains(expected), "{}", ran.messages);
        files.iter().for_each(|(name, before, _)| assert_eq!(read(name), *before));
    }
    let ran = netc(folder.path(), &["fmt", "a"]);
    assert!(!ran.succeeded && ran.messages.contains("broken.def:2:5"), "{}", ran.messages);
    files.iter().for_each(|(name, _, after)| assert_eq!(read(name), *after));
}

#[cfg(unix)]
#[test]
fn links_and_permissions_stay() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [file, link] = ["file.def", "link.def"].map(|name| folder.path().join(name));
    fs::write(&file, "x=1").unwrap();
    fs::set_permissions(&file, fs::Permissions::from_mode(0o750)).unwrap();
    symlink(&file, &link).unwrap();
    symlink(folder.path(), folder.path().join("cycle")).unwrap();
    assert!(netc(folder.path(), &["fmt", "link.def", "."]).succeeded);
    assert!(link.is_symlink() && fs::read_to_string(&file).unwrap() == "x = 1\n");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn standard_input_goes_to_standard_output() {
    let deep = format!("x = {}1{}\n", "f(".repeat(1000), ")".repeat(1000));
    for (options, input, code, start) in [
        (&[][..], "x=1", 0, "x = 1\n"),
        (&[], &deep, 0, "x = f(\n    f(\n"),
        (&["--dialect", "c2s"], "def f(is)->(y):\n y=is", 0, "def f(is) -> (y):\n    y = is\n"),
        (&["--check"], "x = 1\n", 0, ""),
        (&["--check"], "x=1", 1, ""),
        (&[], "x=", 1, ""),
    ] {
        let mut command = Command::new(env!("CARGO_BIN_EXE_netc"));
        command.args(["fmt", "-"]).args(options).stdin(Stdio::piped());
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!(
            (output.status.code(), output.stdout.is_empty()),
            (Some(code), start.is_empty())
        );
        assert!(output.stdout.starts_with(start.as_bytes()), "{input}");
    }
}
