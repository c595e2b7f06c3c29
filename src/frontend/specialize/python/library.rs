//! The text of the libraries, which is compiled a definition at a time, when each is first used.

use std::sync::{LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;

use super::memory::object::Space;
use crate::frontend::lower::def::Library;
use crate::frontend::specialize::code::Code;
use crate::frontend::specialize::resolve::Resolved;
use crate::net::Net;
use crate::ops::prelude::PYTHON;

/// What the nets of the library are called.
pub(super) const NET_NAME: &str = "<library>";

pub(super) fn text_of(module: &str) -> Option<&'static str> {
    PYTHON.iter().find(|(name, _)| *name == module).map(|(_, text)| *text)
}

/// Whether the functions of `module` do nothing that a check could follow without their arguments' types.
pub(super) fn needs_types(module: &Space) -> bool {
    const STRUCTURAL: [&str; 6] =
        ["dataclasses", "functools", "netc", "types", "collections", "typing"];
    module.library.is_some() && !STRUCTURAL.contains(&&*module.name)
}

/// The statements of a module or of a class's body, by the names that they define.
type Definitions = FxHashMap<&'static str, &'static str>;

/// The library is finite, so what is made of it is kept for as long as the process lives.
fn cached<T: Sync>(
    cache: &Mutex<FxHashMap<(usize, usize), &'static T>>,
    text: &'static str,
    make: impl FnOnce() -> T,
) -> &'static T {
    let mut cache = cache.lock().unwrap_or_else(PoisonError::into_inner);
    cache.entry((text.as_ptr() as usize, text.len())).or_insert_with(|| Box::leak(Box::new(make())))
}

fn indentation(text: &str) -> usize {
    let first = text.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
    first.len() - first.trim_start().len()
}

pub(super) fn definitions(text: &'static str) -> &'static Definitions {
    static INDEXES: LazyLock<Mutex<FxHashMap<(usize, usize), &Definitions>>> =
        LazyLock::new(Mutex::default);
    cached(&INDEXES, text, || {
        let (depth, mut starts, mut at, mut is_decorated) =
            (indentation(text), Vec::new(), 0, false);
        for line in text.split_inclusive('\n') {
            let first = line.as_bytes().get(depth).copied().unwrap_or(b' ');
            if first.is_ascii_alphabetic() || matches!(first, b'_' | b'@') {
                if !is_decorated {
                    starts.push((at, ""));
                }
                is_decorated = first == b'@';
                starts.last_mut().expect("it has begun").1 = match line.trim() {
                    // The names of an import may follow on lines of their own.
                    head if head.ends_with("import (") => {
                        text[at..].split(')').next().unwrap_or(head).trim()
                    }
                    head => head,
                };
            }
            at += line.len();
        }
        let ends = starts.iter().skip(1).map(|it| it.0).chain([text.len()]);
        let each = starts.iter().zip(ends);
        each.flat_map(|(&(start, head), end)| {
            defined_by(head).map(move |name| (name, &text[start..end]))
        })
        .collect()
    })
}

/// The names that the statement which starts with the line `head` defines.
fn defined_by(head: &'static str) -> impl Iterator<Item = &'static str> {
    let names = match head.split_once(' ').unwrap_or_default() {
        ("def" | "class", rest) => rest.split(['(', ':']).next().unwrap_or(rest),
        ("from" | "import", _) => head.rsplit("import ").next().unwrap_or(head),
        _ => head.rsplit_once(" = ").map_or("", |it| it.0),
    };
    names.split([',', '=', '(']).filter_map(|name| name.split_whitespace().last())
}

/// The name, the bases and the body of the class that a statement defines.
pub(super) fn class_in(
    statement: &'static str,
) -> Option<(&'static str, impl Iterator<Item = &'static str>, &'static str)> {
    let (head, body) = statement.strip_prefix("class ")?.split_once(":\n")?;
    let (name, bases) = head.trim_end_matches(')').split_once('(').unwrap_or((head, ""));
    Some((name, bases.split(", ").filter(|base| !base.is_empty()), body))
}

/// The code of one statement.
pub(super) fn compiled(statement: &'static str) -> &'static Code<'static> {
    static NETS: LazyLock<Mutex<FxHashMap<(usize, usize), &Resolved>>> =
        LazyLock::new(Mutex::default);
    let resolved = cached(&NETS, statement, || {
        let depth = indentation(statement);
        let text = String::from_iter(
            statement.split_inclusive('\n').map(|line| line.get(depth..).unwrap_or("\n")),
        );
        let net: &Net = Box::leak(Box::new(Library::statement_net(NET_NAME, &text)));
        Resolved::new(net, &[]).expect("the library is well formed")
    });
    resolved.nodes[0].code.as_deref().expect("it is a module's code")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_definition_compiles() {
        let mut pending = Vec::from_iter(PYTHON.iter().map(|(_, text)| *text));
        let mut count = 0;
        while let Some(text) = pending.pop() {
            for &statement in definitions(text).values() {
                match class_in(statement) {
                    Some((_, _, body)) => pending.push(body),
                    None => count += compiled(statement).net.nodes.len().min(1),
                }
            }
        }
        assert!(count > 500, "only {count} definitions were found");
    }
}
