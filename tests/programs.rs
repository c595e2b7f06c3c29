//! Runs each program in `tests/programs` and `examples`, and compares what netc prints with the
//! `.out` file of the same name. `NETC_BLESS=1 cargo test` rewrites those files.
//!
//! A line `# run: ARGUMENTS` or `# check: ARGUMENTS` is one command on the file. A run that
//! succeeds must print the same without optimisation and from a compiled net.

#[path = "common/bless.rs"]
mod bless;
mod common;

use std::fs;
use std::path::{Path, PathBuf};

use bless::blessing;
use common::{netc, root};

#[test]
fn programs_print_what_is_expected() {
    check_folder(&root().join("tests/programs"), &root().join("tests/programs"));
}

#[test]
fn examples_print_what_is_expected() {
    check_folder(&root().join("examples"), &root().join("tests/examples"));
}

fn check_folder(folder: &Path, expectations: &Path) {
    let programs = files_in(folder, &["def", "py", "c2s"]);
    assert!(!programs.is_empty());
    let mut failures = Vec::new();
    let mut unchecked = files_in(expectations, &["out"]);
    for program in programs {
        let Some(printed) = transcript(&program) else { continue };
        let path = expectations.join(program.strip_prefix(folder).unwrap()).with_extension("out");
        unchecked.retain(|other| *other != path);
        if blessing() {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, &printed).unwrap();
        }
        let expected = fs::read_to_string(&path).unwrap_or_default();
        if printed != expected {
            failures.push(format!(
                "{}\n--- expected\n{expected}--- printed\n{printed}",
                path.display()
            ));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(unchecked.is_empty(), "no program has a command for {unchecked:?}");
}

fn files_in(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| if path.is_dir() { files_in(&path, extensions) } else { vec![path] })
        .filter(|path| extensions.iter().any(|end| path.extension() == Some(end.as_ref())))
        .collect()
}

/// What the file's commands print; `None` if it has none, as a file that is only imported.
fn transcript(program: &Path) -> Option<String> {
    let (folder, name) =
        (program.parent().unwrap(), program.file_name().unwrap().to_str().unwrap());
    let source = String::from_utf8_lossy(&fs::read(program).unwrap()).replace('\u{feff}', "");
    let commands = source.lines().filter_map(|line| line.strip_prefix("# ")?.split_once(':'));
    let mut transcript = String::new();
    for (command, arguments) in
        commands.filter(|(command, _)| ["run", "check", "expand"].contains(command))
    {
        let arguments = shlex::split(arguments).unwrap();
        let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
        let ran = netc(folder, &[&[command, name], &arguments[..]].concat());
        if command == "run" && ran.succeeded {
            let plain = netc(folder, &[&["run", name, "--no-opt"], &arguments[..]].concat());
            assert_eq!(plain.results, ran.results, "{name} without optimisation");
            assert_eq!(run_compiled(folder, name, &arguments), ran.results, "{name} as a net");
        }
        transcript += &format!(
            "$ {}\n{}{}",
            [&["netc", command, name], &arguments[..]].concat().join(" "),
            ran.messages,
            ran.results
        );
    }
    (!transcript.is_empty()).then_some(transcript)
}

fn run_compiled(folder: &Path, name: &str, arguments: &[&str]) -> String {
    let scratch = tempfile::tempdir().unwrap();
    let net = scratch.path().join("net.pb");
    let (entry, inputs) =
        arguments.split_at(if arguments.first() == Some(&"--entry") { 2 } else { 0 });
    assert!(
        netc(folder, &[&["compile", name, "-o", net.to_str().unwrap()], entry].concat()).succeeded
    );
    netc(folder, &[&["run", net.to_str().unwrap()], inputs].concat()).results
}
