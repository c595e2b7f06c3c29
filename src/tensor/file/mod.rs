//! Tensor files: `.npy`, `.npz`, `.safetensors`, `.json` and `.csv`.

mod csv;
mod json;
mod loaded;
mod npy;
mod npz;
#[allow(unsafe_code, reason = "weights are mapped into memory")]
mod safetensors;
#[cfg(test)]
mod tests;
mod tree;

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

pub(crate) use json::{parse_literal, to_json};
pub(crate) use loaded::Loaded;
use rustc_hash::FxHashSet;

use super::Tensor;
use super::disk::{self, Replacement};
use crate::diagnostic::Error;

/// NumPy's name for a tensor that was given none.
const UNNAMED: &str = "arr_0";
/// The key of a file's note: a text of netc's own beside the tensors, which other readers pass over.
const NOTE: &str = "netc.state";
/// Where the header of a `.safetensors` file keeps texts, and so also a `.json` file.
const METADATA: &str = "__metadata__";
const EXTENSIONS: &str =
    "a tensor file's name must end in .npy, .npz, .safetensors, .json, .csv or .tsv";

#[derive(Debug)]
pub(crate) enum Contents {
    One(Loaded),
    /// An entry that cannot be read is an error only for whoever needs it. Then comes the note.
    Named(Vec<(String, Result<Loaded, String>)>, Option<String>),
}

type Tensors = Vec<(String, Tensor)>;

/// Reads every tensor in a `.npz`, `.safetensors` or `.json` file, by name.
///
/// The one tensor of a `.npy`, `.csv` or `.tsv` file is named after the file. Narrow types are
/// widened, and numbers with no stated type become float32, or int32 if that holds them all.
pub fn load_tensors(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>, Error> {
    Ok(load_with_note(path.as_ref())?.0)
}

/// Like [`load_tensors`], but maps a `.safetensors` file into memory instead of reading it.
///
/// Tensors that must be widened, or that are not aligned in the file, are still read.
///
/// # Safety
/// Nothing may truncate the file or change it in place while its tensors live, or a
/// [`Program`](crate::Program) that was given them. Replacing or deleting it does no harm.
#[allow(unsafe_code, reason = "only the caller can vouch for the file")]
pub unsafe fn map_tensors(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>, Error> {
    Ok(finish(path.as_ref(), read(path.as_ref(), true)?)?.0)
}

/// Writes tensors by name to a `.npz`, `.safetensors` or `.json` file, or exactly one to a `.npy`,
/// `.csv` or `.tsv` file. The file is replaced whole or not at all.
pub fn save_tensors(path: impl AsRef<Path>, tensors: &[(String, Tensor)]) -> Result<(), Error> {
    prepare_save(path.as_ref(), tensors, None)?.commit()
}

impl Tensor {
    /// Reads a file that holds one tensor, as [`load_tensors`] does.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        match <[_; 1]>::try_from(load_tensors(&path)?) {
            Ok([(_, tensor)]) => Ok(tensor),
            Err(all) => {
                let cause = format!("it holds {} tensors, not one", all.len());
                Err(disk::cannot_read(path.as_ref(), cause))
            }
        }
    }

    /// Writes the tensor as [`save_tensors`] does. In `.npz` and `.safetensors` it is `arr_0`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        match disk::extension(path).as_str() {
            "json" => disk::write_atomically(path, |out| writeln!(out, "{}", json::typed(self))),
            _ => save_tensors(path, &[(UNNAMED.into(), self.clone())]),
        }
    }
}

pub(crate) fn load_with_note(path: &Path) -> Result<(Tensors, Option<String>), Error> {
    finish(path, read_file(path)?)
}

fn finish(path: &Path, contents: Contents) -> Result<(Tensors, Option<String>), Error> {
    let (entries, note) = match contents {
        Contents::Named(entries, note) => (entries, note),
        Contents::One(loaded) => {
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            (vec![(name.into(), Ok(loaded))], None)
        }
    };
    let tensors =
        entries.into_iter().map(|(name, loaded)| match loaded.and_then(Loaded::into_tensor) {
            Ok(tensor) => Ok((name, tensor)),
            Err(cause) => Err(disk::cannot_read(path, format!("in `{name}`, {cause}"))),
        });
    Ok((tensors.collect::<Result<_, _>>()?, note))
}

/// Reads a file by its extension.
pub(crate) fn read_file(path: &Path) -> Result<Contents, Error> {
    read(path, false)
}

/// With `map`, a `.safetensors` file is mapped, and must not be changed while its tensors live.
fn read(path: &Path, map: bool) -> Result<Contents, Error> {
    let text = |parse: fn(&str) -> Result<Contents, String>| {
        let mut bytes = Vec::new();
        unchanged(path, |file| file.read_to_end(&mut bytes).map_err(io_cause))?;
        parse(disk::utf8(&bytes)?)
    };
    let contents = match disk::extension(path).as_str() {
        "npy" => binary(path, |file, size| npy::read(file, size, false).map(Contents::One)),
        "npz" => binary(path, npz::read),
        "safetensors" => binary(path, |file, size| safetensors::read(file, size, map)),
        "json" => text(json::read),
        "csv" | "tsv" => text(|text| csv::read(text).map(Contents::One)),
        _ => Err(EXTENSIONS.into()),
    };
    let checked = contents.and_then(|contents| match &contents {
        Contents::Named(entries, _) => {
            distinct(entries.iter().map(|(name, _)| name)).map(|()| contents)
        }
        Contents::One(_) => Ok(contents),
    });
    checked.map_err(|cause| disk::cannot_read(path, cause))
}

fn binary(
    path: &Path,
    read: impl FnOnce(&mut File, u64) -> Result<Contents, String>,
) -> Result<Contents, String> {
    unchanged(path, |file| match file.metadata().map_err(io_cause)? {
        metadata if metadata.is_file() => read(file, metadata.len()),
        _ => Err("it is not a regular file".into()),
    })
}

/// What `read` makes of the file, unless that may be part old and part new.
fn unchanged<T>(
    path: &Path,
    read: impl FnOnce(&mut File) -> Result<T, String>,
) -> Result<T, String> {
    let version = |file: &File| {
        let metadata = file.metadata().ok().filter(|it| it.is_file())?;
        Some((metadata.len(), metadata.modified().ok()))
    };
    let mut file = File::open(path).map_err(io_cause)?;
    let (before, outcome) = (version(&file), read(&mut file));
    if version(&file) == before { outcome } else { Err("it changed while it was read".into()) }
}

/// Says that `file` is not of the `expected` kind, and what it is instead if that shows.
fn foreign(file: &mut File, expected: &str) -> String {
    let mut start = Vec::new();
    let read = file.rewind().and_then(|()| file.take(64).read_to_end(&mut start));
    let kind = read.ok().and_then(|_| disk::identify(&start));
    kind.unwrap_or_else(|| format!("it is not {expected}"))
}

fn io_cause(error: io::Error) -> String {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => "it is truncated".into(),
        _ => error.to_string(),
    }
}

fn distinct<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<(), String> {
    let mut seen = FxHashSet::default();
    let twice = names.find(|name| !seen.insert(*name));
    twice.map_or(Ok(()), |name| Err(format!("two tensors are named `{name}`")))
}

/// As [`save_tensors`], but the caller commits. Only the files of many tensors keep the `note`.
pub(crate) fn prepare_save(
    path: &Path,
    tensors: &[(String, Tensor)],
    note: Option<&str>,
) -> Result<Replacement, Error> {
    let refuse = |cause: &str| disk::cannot_write(path, cause);
    distinct(tensors.iter().map(|(name, _)| name)).map_err(|cause| refuse(&cause))?;
    let only = || match tensors {
        [(_, tensor)] => Ok(tensor),
        _ => Err(io::Error::other(format!(
            "such a file holds one tensor, not {}; use .npz, .safetensors or .json",
            tensors.len()
        ))),
    };
    match disk::extension(path).as_str() {
        "npy" => Replacement::new(path, |out| npy::write(out, only()?)),
        "npz" => Replacement::new(path, |out| npz::write(out, tensors, note)),
        "safetensors" => Replacement::new(path, |out| safetensors::write(out, tensors, note)),
        "json" => Replacement::new(path, |out| writeln!(out, "{}", json::object(tensors, note))),
        "csv" => Replacement::new(path, |out| csv::write(out, only()?, ',')),
        "tsv" => Replacement::new(path, |out| csv::write(out, only()?, '\t')),
        _ => Err(refuse(EXTENSIONS)),
    }
}
