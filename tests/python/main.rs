//! Programs that mean what they do in Python, or are refused because they would not.
//!
//! Blank lines part the cases of a table. Each runs on `x = [[1, 2], [3, 4]]`, and its last line has
//! the elements that Python gives, after `=> `.

use netc::{CompilationUnit, Error, Net};

#[path = "../common/mod.rs"]
#[expect(dead_code)]
mod common;

fn compile(source: &str) -> Result<Net, Error> {
    let mut unit = CompilationUnit::new();
    unit.define("case.def", source)?;
    unit.create_net("main")
}

fn check(table: &str) {
    let scratch = tempfile::tempdir().unwrap();
    for case in table.trim().split("\n\n") {
        let (source, expected) = case.split_once("=> ").unwrap();
        let expected: Vec<f64> = expected.split(' ').map(|it| it.parse().unwrap()).collect();
        let decompiled = compile(source).unwrap_or_else(|error| panic!("{error}")).to_source();
        for (text, options) in [(source, &[][..]), (source, &["--no-opt"]), (&decompiled, &[])] {
            std::fs::write(scratch.path().join("case.def"), text).unwrap();
            let run = [&["run", "case.def", "--json", "-i", "x=[[1,2],[3,4]]"], options].concat();
            let ran = common::netc(scratch.path(), &run);
            assert!(ran.succeeded, "{text}\n{}", ran.messages);
            let results: serde_json::Value = serde_json::from_str(&ran.results).unwrap();
            let found = results["out"]["data"].as_array().unwrap().iter();
            assert_eq!(Vec::from_iter(found.map(|it| it.as_f64().unwrap())), expected, "{text}");
        }
    }
}

#[test]
fn a_lost_write_that_python_would_show_is_refused() {
    for source in include_str!("lost_writes.txt").split("\n\n") {
        let Err(error) = compile(source) else { panic!("this is not refused:\n{source}") };
        let mut messages = error.reports().iter().map(|report| report.message());
        assert!(messages.all(|it| it.starts_with("this change does not reach")), "{error}");
    }
}

#[test]
fn a_write_that_python_would_not_show_is_allowed() {
    check(include_str!("unseen_writes.txt"));
}

#[test]
fn a_loop_sees_its_list_change() {
    check(include_str!("changing_lists.txt"));
}

#[test]
fn stars_flags_generators_and_sequences_are_pythons() {
    check(include_str!("expressions.txt"));
}
