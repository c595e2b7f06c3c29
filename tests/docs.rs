//! Runs the examples in the README and the manual. `NETC_BLESS=1 cargo test` rewrites their output.
//!
//! A `python` block is a program, saved under the name in its first line (`# model.def`) or else as
//! `example.def`. It must pass `netc check` unless a `console` block follows it. In a `console`
//! block, each `$ netc ...` line is run and must print the lines below it.

mod common;

use std::fs;
use std::path::Path;

use common::{blessing, netc, root};

#[test]
fn the_manual_is_true() {
    let pages = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.chain([root().join("README.md")]) {
        let text = fs::read_to_string(&page).unwrap();
        let rerun = rerun(&text);
        if blessing() {
            fs::write(&page, &rerun).unwrap();
        } else if let Some((stated, printed)) =
            text.lines().zip(rerun.lines()).find(|(stated, printed)| stated != printed)
        {
            panic!("{} says\n{stated}\nbut netc prints\n{printed}", page.display());
        }
    }
}

#[test]
fn the_readme_shows_the_example_as_it_is() {
    let program = fs::read_to_string(root().join("examples/model.def")).unwrap();
    let code: Vec<_> = program.lines().skip_while(|line| line.starts_with('#')).collect();
    assert!(fs::read_to_string(root().join("README.md")).unwrap().contains(&code.join("\n")));
}

#[test]
fn the_reference_lists_the_operator_table() {
    let mut page = String::from(
        "# Operators and built-ins\n\nThis page is generated from the operator table. `netc ops NAME` describes one entry. In a Caffe2\n\
         operator's parameters, the inputs come before the `*` and the arguments after it.\n",
    );
    for (title, kind) in [
        ("Built-ins", netc::OperatorKind::Builtin),
        ("Caffe2 operators", netc::OperatorKind::Caffe2),
    ] {
        page += &format!("\n## {title}\n\n| call | gives |\n|---|---|\n");
        for operator in netc::operators().into_iter().filter(|operator| operator.kind == kind) {
            let call =
                operator.parameters.map_or(String::new(), |parameters| format!("({parameters})"));
            page +=
                &format!("| `{}{call}` | {} |\n", operator.name, operator.doc.replace('|', "\\|"));
        }
    }
    let path = root().join("docs/operators.md");
    if blessing() {
        fs::write(&path, &page).unwrap();
    }
    assert_eq!(fs::read_to_string(path).unwrap(), page);
}

/// The page with the output of its commands as netc prints it now.
fn rerun(page: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("examples")).unwrap();
    for example in fs::read_dir(root().join("examples"))
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_file())
    {
        fs::copy(example.path(), folder.path().join("examples").join(example.file_name())).unwrap();
    }
    let mut pieces: Vec<String> = page.split("```").map(str::to_owned).collect();
    for at in (1..pieces.len()).step_by(2) {
        let is_run_next = pieces.get(at + 2).is_some_and(|next| next.starts_with("console\n"));
        match pieces[at].clone().split_once('\n') {
            Some(("python", program)) => save(folder.path(), program, !is_run_next),
            Some(("console", session)) => {
                pieces[at] = format!("console\n{}", run_session(folder.path(), session))
            }
            _ => {}
        }
    }
    pieces.join("```")
}

fn save(folder: &Path, program: &str, must_check: bool) {
    let named = program.lines().next().and_then(|line| line.strip_prefix("# "));
    let name = named
        .filter(|name| name.ends_with(".def") || name.ends_with(".c2s"))
        .unwrap_or("example.def");
    fs::write(folder.join(name), program).unwrap();
    if must_check {
        let checked = netc(folder, &["check", name]);
        assert!(
            checked.succeeded && checked.messages.is_empty(),
            "{program}\n{}",
            checked.messages
        );
    }
}

fn run_session(folder: &Path, session: &str) -> String {
    let run = |command: &str| {
        let arguments: Vec<_> =
            command.split_whitespace().map(|word| word.trim_matches('\'')).collect();
        let ran = netc(folder, &arguments);
        let printed = ran.messages + &ran.results;
        let lines = printed.trim_end().lines().map(|line| format!("{}\n", line.trim_end()));
        format!("$ netc {command}\n{}", lines.collect::<String>())
    };
    session.lines().map(|line| line.strip_prefix("$ netc ").map_or(String::new(), run)).collect()
}
