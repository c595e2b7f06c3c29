//! Finding and reading source files.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::{Diagnostic, Error, SourceMap, Span};
use crate::syntax::{Dialect, MAX_SOURCE_BYTES};
use crate::tensor::disk;

pub(crate) fn dialect_of(path: &Path) -> Dialect {
    match disk::extension(path).as_str() {
        "c2s" => Dialect::C2s,
        "py" => Dialect::Python,
        _ => Dialect::Def,
    }
}

pub(crate) fn read(path: &Path) -> Result<String, Error> {
    text(path, bytes(path))
}

/// `name` is what reports call the text.
pub(crate) fn read_from(name: &Path, reader: impl Read) -> Result<String, Error> {
    text(name, within_limit(reader, 0))
}

fn text(path: &Path, bytes: io::Result<Vec<u8>>) -> Result<String, Error> {
    let bytes = bytes.map_err(|cause| disk::cannot_read(path, cause))?;
    String::from_utf8(bytes)
        .map_err(|error| not_utf8(path, error.as_bytes(), error.utf8_error().valid_up_to()))
}

/// The file that `import module` means beside the file `importer`. One in the importer's own dialect goes first.
pub(crate) fn import_path(importer: &str, module: &str) -> PathBuf {
    let stem = module.replace('.', "/");
    let mut files = ["/__init__.py", ".py", ".def"]
        .map(|end| Path::new(importer).with_file_name(format!("{stem}{end}")));
    if dialect_of(Path::new(importer)) != Dialect::Python {
        files.rotate_right(1);
    }
    files.iter().find(|file| file.is_file()).unwrap_or(&files[0]).clone()
}

/// The name and the text of that file.
pub(crate) fn read_import(importer: &str, module: &str) -> Result<(String, String), String> {
    let path = import_path(importer, module);
    let name = path.to_string_lossy().into_owned();
    let bytes = bytes(&path).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => format!("there is no file `{name}`"),
        _ => format!("cannot read `{name}`: {cause}"),
    })?;
    let text = disk::utf8(&bytes).map_err(|cause| format!("cannot read `{name}`: {cause}"))?;
    Ok((name, text.into()))
}

fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    within_limit(&file, file.metadata()?.len())
}

fn within_limit(reader: impl Read, expected: u64) -> io::Result<Vec<u8>> {
    let limit = MAX_SOURCE_BYTES as u64;
    let mut bytes = Vec::with_capacity(expected.min(limit) as usize + 1);
    if reader.take(limit + 1).read_to_end(&mut bytes)? > MAX_SOURCE_BYTES {
        let cause = format!("it is over the limit of {} MiB of source", limit >> 20);
        return Err(io::Error::other(cause));
    }
    Ok(bytes)
}

fn not_utf8(path: &Path, bytes: &[u8], valid: usize) -> Error {
    if let Some(kind) = disk::identify(bytes) {
        return disk::cannot_read(path, kind);
    }
    let mut sources = SourceMap::default();
    let file = sources.add_file(&path.to_string_lossy(), &String::from_utf8_lossy(bytes));
    let end = valid + char::REPLACEMENT_CHARACTER.len_utf8();
    let error = Diagnostic::error("this file is not UTF-8 text")
        .at(Span { file, start: valid as u32, end: end as u32 })
        .label(format!("the byte 0x{:02X} is not valid here", bytes[valid]))
        .help("save the file as UTF-8");
    Error::new(vec![error], Arc::new(sources))
}
