//! A graph as C11 source that needs only libm. [`loops::c`](crate::loops::c) prints the loops, and here
//! is what a plan's host would do for them: the pieces in `library` stand in for its memory, lists and kernels.

mod buffer;
mod calls;
mod errors;
mod header;
mod lists;
mod outputs;
mod ports;
mod prints;
mod size;
mod source;
mod version;
mod words;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::diagnostic::{Diagnostic, SourceMap};
use crate::ir::{Block, Builder, Value};
use crate::loops::c::Names;
use errors::Errors;
use ports::Ports;
use version::{Tables, Writer};

/// A net, specialised for one state of its globals.
pub(crate) struct Entry {
    pub b: Builder,
    /// Its params are `inputs`, `globals` and then `symbols`. Its results are `results` and then `updated`.
    pub body: Block,
    pub inputs: Vec<(String, Value)>,
    pub globals: Vec<(String, Value)>,
    pub symbols: Vec<(String, Value)>,
    pub results: Vec<String>,
    pub updated: Vec<String>,
}

pub(crate) struct Model {
    /// That of the files, without an extension.
    pub stem: String,
    /// For the first call, and if that gives globals their first values then for the later ones.
    pub entries: Vec<Entry>,
    /// The value that each symbol has in the samples.
    pub samples: FxHashMap<String, i64>,
    pub sources: Arc<SourceMap>,
}

pub(crate) struct Files {
    pub source: String,
    pub header: String,
}

pub(crate) fn export(model: Model) -> Result<Files, Diagnostic> {
    let Model { stem, mut entries, samples, sources } = model;
    let name = function_name(&stem)?;
    let bodies = entries.iter_mut().map(|entry| entry.optimized(&[]));
    let bodies = bodies.collect::<Result<Vec<_>, _>>()?;
    let ports = Ports::new(name, &entries, &bodies)?;
    let mut writer =
        Writer { ports: &ports, errors: Errors::new(sources), tables: Tables::default(), rank: 1 };
    let mut versions = Vec::new();
    for (at, (entry, body)) in entries.iter_mut().zip(bodies).enumerate() {
        versions.extend(writer.versions(entry, body, at > 0, &samples)?);
    }
    let buffer = buffer::size(&ports, &mut versions);
    let source = source::text(&stem, &writer, &versions);
    Ok(Files { source, header: header::text(&ports, &versions, buffer) })
}

fn function_name(stem: &str) -> Result<String, Diagnostic> {
    let name = Names::identifier(stem).trim_end_matches('_').to_owned();
    let refusal = match stem.chars().find(|&c| !c.is_alphanumeric() && !" +-._".contains(c)) {
        Some(c) => format!("C cannot include a header that has {c:?} in its name"),
        None if Names::can_export(&name) => return Ok(name),
        None => format!("the function cannot be called `{name}`, which C has a use for"),
    };
    Err(Diagnostic::error(refusal)
        .help("the function is named after the file, so name that otherwise"))
}
