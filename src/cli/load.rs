//! From the file that a command names to its net.

use std::path::Path;

use rustc_hash::FxHashSet;

use super::arguments::Source;
use super::console::Console;
use super::files::Use;
use crate::api::CompilationUnit;
use crate::diagnostic::{Diagnostic, Error};
use crate::ir::Limits;
use crate::net::Net;
use crate::tensor::disk;

/// Loads a net, or lowers a program's entry. The net has not been checked.
pub(super) fn net(path: &Path, source: &Source, console: &Console) -> Result<Net, Error> {
    nets(path, source, false, &Limits::default(), console)?.remove(0)
}

/// The same, but with `all` there is a net for each function of a program. There is at least one.
pub(super) fn nets(
    path: &Path,
    source: &Source,
    all: bool,
    limits: &Limits,
    console: &Console,
) -> Result<Vec<Result<Net, Error>>, Error> {
    if !is_program(path, source)? {
        console.working("loading");
        return Ok(vec![Net::load(path)]);
    }
    console.working("compiling");
    let (mut unit, entries) = unit(path, source, all)?;
    unit.set_limits(limits);
    // Lowering repeats the errors of the definition, among those that it finds itself.
    let nets = entries.iter().map(|entry| unit.lower(entry)).collect();
    console.report(unit.warnings());
    super::leave(unit);
    Ok(nets)
}

/// A program and its entry, or with `all` each of its functions.
pub(super) fn unit(
    path: &Path,
    source: &Source,
    all: bool,
) -> Result<(CompilationUnit, Vec<String>), Error> {
    let mut unit = CompilationUnit::new();
    for (name, file) in &source.externs {
        unit.define_extern(name, Net::load(file)?)?;
    }
    let defined = unit.define_file_as(path, source.dialect);
    for name in FxHashSet::from_iter(unit.source_names()) {
        Use::new(name, "an import").keep_from(&source.written)?;
    }
    let entries: Vec<String> = match (unit.default_entry(), &source.entry) {
        (None, _) => {
            let error = Diagnostic::error(format!("`{}` defines no function", path.display()));
            return defined.and(Err(error.help("start one with `def main(x):`").into()));
        }
        _ if all && defined.is_ok() => unit.functions().map(String::from).collect(),
        (Some(default), entry) => vec![entry.as_deref().unwrap_or(default).into()],
    };
    Ok((unit, entries))
}

pub(super) fn is_program(path: &Path, source: &Source) -> Result<bool, Error> {
    let name = path.display();
    let error = match disk::extension(path).as_str() {
        _ if source.dialect.is_some() => return Ok(true),
        "def" | "py" | "c2s" => return Ok(true),
        "pb" | "pbtxt" | "prototxt" | "json"
            if source.entry.is_none() && source.externs.is_empty() =>
        {
            return Ok(false);
        }
        "pb" | "pbtxt" | "prototxt" | "json" => Diagnostic::error(format!(
            "`--entry` and `--extern` are for programs, but `{name}` is a net"
        )),
        _ => {
            path.metadata().map_err(|cause| disk::cannot_read(path, cause))?;
            Diagnostic::error(format!("cannot tell what `{name}` is from its name"))
                .note("a program ends in .py, .def or .c2s, and a net in .pb, .pbtxt or .json")
                .help("for a program with another name, add `--dialect py`, `--dialect def` or `--dialect c2s`")
        }
    };
    Err(error.into())
}
