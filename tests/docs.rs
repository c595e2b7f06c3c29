//! Runs the examples in the README, the manual and the help. `NETC_BLESS=1 cargo test` rewrites
//! their output and their pictures.
//!
//! A block whose first line names a file (`# model.def`) is saved as that file. A `python` block is
//! a program, saved as `example.def` if it has no name, which must pass `netc check` unless a
//! `console` block follows it. In a `console` block, each `$ netc ...` line is run and must print
//! the lines below it. In a `sh` block, each `netc ...` line must succeed. A page with a `rust`
//! block must be among the doctests.
#![cfg(feature = "cli")]

#[path = "common/bless.rs"]
mod bless;
mod common;

use std::fs;
use std::path::{Path, PathBuf};

use bless::blessing;
use common::{Ran, netc, root};
use netc::Tensor;

#[test]
fn the_manual_is_true() {
    for page in pages() {
        let (text, folder) = (fs::read_to_string(&page).unwrap(), tempfile::tempdir().unwrap());
        expect(&page, &rerun(folder.path(), &text));
        for picture in links(&text).filter(|link| link.ends_with(".svg")) {
            let drawn = fs::read_to_string(folder.path().join(picture)).unwrap();
            expect(&page.with_file_name(picture), &drawn);
        }
    }
}

#[test]
fn each_help_has_examples_that_work() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    copy_examples(folder);
    let model = "def loss(x: float32[N, 2], w: float32[2], b: float32):\n    return sum(x @ w + b)\n\n\n\
        def main(x: float32[N, 2], w: float32[2]):\n    return x @ w\n";
    for (name, text) in [
        ("model.def", model),
        ("scale.def", "def main(x):\n    return 2 * x\n"),
        ("predict_net.pbtxt", r#"op { type: "Mul" input: ["data", "w"] output: "y" }"#),
        ("init_net.pbtxt", r#"op { type: "ConstantFill" output: "w" }"#),
    ] {
        fs::write(folder.join(name), text).unwrap();
    }
    let [x, w] = [&[1, 2][..], &[2]].map(|shape| Tensor::new(shape, vec![1f32, 2.0]).unwrap());
    ["sample.npy", "image.npy"].iter().for_each(|name| x.save(folder.join(name)).unwrap());
    let named = [("x".into(), x), ("w".into(), w)];
    for (name, first) in [("inputs.npz", 0), ("weights.npz", 1), ("weights.safetensors", 1)] {
        netc::save_tensors(folder.join(name), &named[first..]).unwrap();
    }
    for net in ["predict_net", "init_net"] {
        succeed(folder, &format!("netc compile {net}.pbtxt -o {net}.pb"));
    }

    let help = succeed(folder, "netc --help");
    let listed = help.split_once("Commands:\n").unwrap().1.lines().take_while(|it| !it.is_empty());
    let commands = listed.filter_map(|line| line.split_whitespace().next());
    for command in commands.filter(|&command| command != "help").chain([""]) {
        let help = succeed(folder, &format!("netc {command} --help"));
        let examples: Vec<_> =
            help.lines().skip_while(|it| !it.starts_with("Example")).skip(1).collect();
        assert!(examples.iter().any(|it| it.starts_with(&format!("  netc {command}"))), "{help}");
        examples.iter().for_each(|example| drop(succeed(folder, example)));
    }
}

#[test]
fn rust_examples_are_doctests() {
    let sources =
        files(&root().join("src"), "rs").into_iter().map(|it| fs::read_to_string(it).unwrap());
    let sources: String = sources.collect();
    for page in pages().iter().filter(|page| fs::read_to_string(page).unwrap().contains("```rust"))
    {
        let name = page.strip_prefix(root()).unwrap().display();
        assert!(sources.contains(&format!("../{name}\")]")), "no doctest includes {name}");
    }
}

#[test]
fn links_lead_somewhere_and_the_readme_lists_each_page() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    for page in pages() {
        let name = page.strip_prefix(root()).unwrap().to_str().unwrap();
        assert!(
            name == "README.md" || links(&readme).any(|link| link == name),
            "{name} is not listed"
        );
        for link in links(&fs::read_to_string(&page).unwrap()).filter(|it| !it.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || {
                let text = fs::read_to_string(&target).unwrap().to_lowercase().replace(' ', "-");
                let text = text.replace(|c: char| !c.is_alphanumeric() && !"#-_\n".contains(c), "");
                text.contains(&format!("#-{anchor}\n"))
            };
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{name}: {link}");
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
    expect(&root().join("docs/reference/operators.md"), &page);
}

#[test]
fn the_reference_lists_the_library() {
    let mut page = String::from(
        "# The library\n\nWhat [Python code](python.md) can import. This page is generated from the library, as is `netc ops NAME`, which also\n\
         lists the members of a class such as `np.ndarray`. A function has the meaning of the original, and the parameters that are shown.\n\
         Any other name or keyword is refused.\n",
    );
    let all = succeed(root(), "netc ops");
    for module in all.split_once("Modules of Python code:\n").unwrap().1.lines().map(str::trim) {
        let members = succeed(root(), &format!("netc ops {module}"));
        if !members.is_empty() {
            let calls = Vec::from_iter(members.lines().map(|it| format!("`{it}`")));
            page += &format!("\n## `{module}`\n\n{}\n", calls.join(",\n"));
        }
    }
    expect(&root().join("docs/reference/library.md"), &page);
}

fn pages() -> Vec<PathBuf> {
    let below = ["docs", "examples"].map(|folder| files(&root().join(folder), "md"));
    let top = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(|name| root().join(name));
    [below.concat(), top.into()].concat()
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let all =
        paths.flat_map(|path| if path.is_dir() { files(&path, extension) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|end| end == extension)).collect()
}

/// The targets of the links outside code.
fn links(page: &str) -> impl Iterator<Item = &str> {
    let prose = page.split("```").step_by(2).flat_map(|text| text.split('`').step_by(2));
    prose.flat_map(|text| text.split("](").skip(1)).filter_map(|rest| Some(rest.split_once(')')?.0))
}

fn expect(path: &Path, made: &str) {
    if blessing() {
        fs::write(path, made).unwrap();
    }
    let stated = fs::read_to_string(path).unwrap();
    let first = stated.lines().zip(made.lines()).find(|(stated, made)| stated != made);
    let (line, made_line) = first.unwrap_or(("", "more or fewer lines"));
    assert!(stated == made, "{} says\n{line}\nbut netc gives\n{made_line}", path.display());
}

/// The page with the output of its commands as netc prints it now.
fn rerun(folder: &Path, page: &str) -> String {
    copy_examples(folder);
    let mut pieces: Vec<String> = page.split("```").map(str::to_owned).collect();
    for at in (1..pieces.len()).step_by(2) {
        let is_run_next = pieces.get(at + 2).is_some_and(|next| next.starts_with("console\n"));
        let block = pieces[at].clone();
        let (language, text) = block.split_once('\n').unwrap();
        let name = text.lines().next().and_then(|line| line.strip_prefix("# "));
        let name = name.filter(|name| name.contains('.') && !name.contains([' ', '/']));
        let name = match language {
            "python" => name.or(Some("example.def")),
            "json" => Some("example.json"),
            _ => name,
        };
        name.inspect(|name| fs::write(folder.join(name), text).unwrap());
        match (language, name) {
            ("python", Some(name)) if !is_run_next => {
                let checked = netc(folder, &["check", name]);
                assert!(
                    checked.succeeded && checked.messages.is_empty(),
                    "{text}\n{}",
                    checked.messages
                );
            }
            ("console", _) => pieces[at] = format!("console\n{}", run_session(folder, text)),
            ("sh", _) => {
                let commands = text.lines().filter(|line| line.starts_with("netc "));
                commands.for_each(|line| drop(succeed(folder, line)));
            }
            _ => {}
        }
    }
    pieces.join("```")
}

fn run_session(folder: &Path, session: &str) -> String {
    let rerun = |line: &str| {
        let ran = run(folder, line);
        let printed = ran.messages + &ran.results;
        let lines = printed.trim_end().lines().map(|line| format!("{}\n", line.trim_end()));
        format!("$ {line}\n{}", lines.collect::<String>())
    };
    session.lines().filter_map(|line| line.strip_prefix("$ ")).map(rerun).collect()
}

/// Gives standard output.
fn succeed(folder: &Path, line: &str) -> String {
    let ran = run(folder, line);
    assert!(ran.succeeded, "{line}\n{}", ran.messages);
    ran.results
}

/// Runs a line as a shell would. It may end in `> FILE`, which is written in `folder`.
fn run(folder: &Path, line: &str) -> Ran {
    let words = shlex::split(line).unwrap();
    // zsh refuses a bare bracket that matches no file.
    assert!(!line.split('\'').step_by(2).any(|bare| bare.contains('[')), "{line} needs quotes");
    match &Vec::from_iter(words.iter().map(String::as_str))[..] {
        ["netc", arguments @ .., ">", file] => {
            let ran = netc(folder, arguments);
            fs::write(folder.join(Path::new(file).file_name().unwrap()), ran.results).unwrap();
            Ran { results: String::new(), ..ran }
        }
        ["netc", arguments @ ..] => netc(folder, arguments),
        _ => panic!("only netc can be run: {line}"),
    }
}

fn copy_examples(folder: &Path) {
    for example in ["def", "c2s"].iter().flat_map(|end| files(&root().join("examples"), end)) {
        let copy = folder.join(example.strip_prefix(root()).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::copy(example, copy).unwrap();
    }
}
