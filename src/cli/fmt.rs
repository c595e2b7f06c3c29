//! The command `fmt`.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::arguments::Fmt;
use super::console::Console;
use crate::diagnostic::{Diagnostic, Error, FileId, Lines, SourceMap, Span};
use crate::driver::source;
use crate::syntax::{self, Dialect};
use crate::tensor::disk;

pub(super) fn fmt(options: &Fmt, console: &Console) -> Result<(), Error> {
    let mut pending: Vec<_> = options.paths.iter().rev().cloned().collect();
    let mut seen = FxHashSet::default();
    while let Some(path) = pending.pop() {
        // Once each. A hard link gets its own turn, as replacing the other name leaves it alone.
        if !seen.insert(disk::resolve(&path)) {
            continue;
        }
        let done = match path.as_os_str() != "-" && path.is_dir() {
            true => list(&path).map(|found| pending.extend(found.into_iter().rev())),
            false => file(&path, options, console),
        };
        if let Err(error) = done {
            console.report(error.reports());
        }
    }
    Ok(())
}

/// The programs and the folders in `folder`, but none that is hidden or a link.
fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let read = || {
        let mut found = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let (path, kind) = (entry.path(), entry.file_type()?);
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            if !is_hidden && (kind.is_dir() || kind.is_file() && is_program(&path)) {
                found.push(path);
            }
        }
        found.sort();
        io::Result::Ok(found)
    };
    read().map_err(|cause| disk::cannot_read(folder, cause))
}

fn is_program(path: &Path) -> bool {
    matches!(&*disk::extension(path), "def" | "c2s")
}

fn file(path: &Path, options: &Fmt, console: &Console) -> Result<(), Error> {
    let is_piped = path.as_os_str() == "-";
    let name = if is_piped { Path::new("<stdin>") } else { path };
    let text = if is_piped { source::read_from(name, io::stdin())? } else { source::read(path)? };
    if options.dialect.unwrap_or(source::dialect_of(path)) == Dialect::Python {
        let error = Diagnostic::error(format!(
            "`{}` is Python, which netc does not format",
            name.display()
        ));
        return Err(error.help("use one of Python's own formatters, such as `ruff format`").into());
    }
    if !is_piped && options.dialect.is_none() && !is_program(path) {
        let error = Diagnostic::error(format!("`{}` is not a .def or .c2s file", path.display()));
        return Err(error.help("if it is a program, name its language with `--dialect`").into());
    }
    let fail = |errors| {
        let mut sources = SourceMap::default();
        sources.add_file(&name.to_string_lossy(), &text);
        Error::new(errors, Arc::new(sources))
    };
    let dialect = options.dialect.unwrap_or_else(|| source::dialect_of(path));
    let formatted = syntax::format(FileId(0), &text, dialect).map_err(fail)?;
    match (options.check, formatted == text) {
        (false, _) if is_piped => console.output(formatted),
        (_, true) => Ok(()),
        (true, false) => Err(fail(vec![first_change(name, &text, &formatted)])),
        (false, false) => disk::write_atomically(path, |out| out.write_all(formatted.as_bytes())),
    }
}

fn first_change(path: &Path, text: &str, formatted: &str) -> Diagnostic {
    let same = text.bytes().zip(formatted.bytes()).take_while(|(old, new)| old == new).count();
    let at =
        Lines::new(text).clamp(Span { file: FileId(0), start: same as u32, end: same as u32 + 1 });
    Diagnostic::error(format!("`{}` is not formatted", path.display()))
        .at(Span { file: FileId(0), start: at.start as u32, end: at.end as u32 })
        .label("`netc fmt` would first change this")
}
