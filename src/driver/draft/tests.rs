//! A check in pieces, and one that remembers others, against a plain check.

use std::fmt::Write;
use std::fs;

use super::{Draft, Memo};
use crate::syntax::Dialect;

/// Each report, and the types of each expression.
fn findings(text: &str, memo: &mut Memo) -> Vec<String> {
    let mut load = |_: &str, _: &str| Err(String::new());
    let draft = Draft::new("a.def", text, Dialect::Def, Default::default(), &mut load);
    let (reports, types) = draft.check(memo);
    let reports = reports.iter().map(|it| format!("{:?} {}", it.location(), it.message()));
    let types = draft.tree().0.exprs.iter().map(|expr| {
        let mut line = format!("{} {}:", expr.span.start, draft.sources.snippet(expr.span));
        types.at("a.def", expr.span).for_each(|it| _ = write!(line, " {:?}", it.spell()));
        line
    });
    reports.chain(types).collect()
}

fn memo(shortest: usize) -> Memo {
    let mut memo = Memo::default();
    memo.shortest = shortest;
    memo
}

#[test]
fn pieces_and_memory_change_no_finding() {
    let (mut random, mut shared, mut wrong) = (fastrand::Rng::with_seed(8), memo(1), String::new());
    let mut folders = ["examples", "tests/programs"].map(std::path::PathBuf::from).to_vec();
    let mut paths = Vec::new();
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() { &mut folders } else { &mut paths }.push(path);
        }
    }
    paths.retain(|path| path.extension().is_some_and(|it| it == "def"));
    paths.sort();
    assert!(paths.len() > 20);
    for path in paths {
        let Ok(mut text) = fs::read_to_string(&path) else { continue };
        for edits in 0..2 {
            let fresh = findings(&text, &mut memo(1));
            let mut others = vec![("remembered", findings(&text, &mut shared))];
            others.extend((edits == 0).then(|| ("whole", findings(&text, &mut memo(usize::MAX)))));
            for (how, other) in others.into_iter().filter(|(_, other)| *other != fresh) {
                let first = fresh.iter().zip(&other).find(|(a, b)| a != b);
                _ = writeln!(wrong, "{} after {edits} edits, {how}: {first:?}", path.display());
            }
            // Another digit or sign changes types, and leaves most of the file as it was.
            let places = text.match_indices(|it: char| it.is_ascii_digit() || "+-*@".contains(it));
            if let Some(at) = random.choice(Vec::from_iter(places.map(|it| it.0))) {
                let kind = if text.as_bytes()[at].is_ascii_digit() { "0123" } else { "+-*@(" };
                text.replace_range(at..=at, &kind[random.usize(..kind.len())..][..1]);
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}
