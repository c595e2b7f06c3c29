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

use super::{Tensor, disk};
use crate::diagnostic::Error;

/// NumPy's name for a tensor that was given none.
const UNNAMED: &str = "arr_0";
const EXTENSIONS: &str =
    "a tensor file's name must end in .npy, .npz, .safetensors, .json, .csv or .tsv";

#[derive(Debug)]
pub(crate) enum Contents {
    One(Loaded),
    /// An entry that cannot be read is an error only for whoever needs it.
    Named(Vec<(String, Result<Loaded, String>)>),
}

/// Reads every tensor in a `.npz`, `.safetensors` or `.json` file, by name.
///
/// The one tensor of a `.npy`, `.csv` or `.tsv` file is named after the file. Narrow types are
/// widened, and numbers with no stated type become float32, or int32 if that holds them all.
pub fn load_tensors(path: impl AsRef<Path>) -> Result<Vec<(String, Tensor)>, Error> {
    load(path.as_ref(), false)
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
    load(path.as_ref(), true)
}

/// Writes tensors by name to a `.npz`, `.safetensors` or `.json` file, or exactly one to a `.npy`,
/// `.csv` or `.tsv` file. The file is replaced whole or not at all.
pub fn save_tensors(path: impl AsRef<Path>, tensors: &[(String, Tensor)]) -> Result<(), Error> {
    save(path.as_ref(), tensors)
}

impl Tensor {
    /// Reads a file that holds one tensor, as [`load_tensors`] does.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        match <[_; 1]>::try_from(load(path.as_ref(), false)?) {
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
            _ => save(path, &[(UNNAMED.into(), self.clone())]),
        }
    }
}

fn load(path: &Path, map: bool) -> Result<Vec<(String, Tensor)>, Error> {
    let entries = match read_file(path, map)? {
        Contents::Named(entries) => entries,
        Contents::One(loaded) => {
            vec![(path.file_stem().unwrap_or_default().to_string_lossy().into(), Ok(loaded))]
        }
    };
    let finish = |loaded: Loaded| Ok(Tensor::from_array(loaded.with_default_dtype()?)?);
    let tensors = entries.into_iter().map(|(name, loaded)| match loaded.and_then(finish) {
        Ok(tensor) => Ok((name, tensor)),
        Err(cause) => Err(disk::cannot_read(path, format!("in `{name}`, {cause}"))),
    });
    tensors.collect()
}

/// Reads a file by its extension. With `map`, a `.safetensors` file is mapped into memory, and must
/// not be changed in place while its tensors live.
pub(crate) fn read_file(path: &Path, map: bool) -> Result<Contents, Error> {
    let text = |parse: fn(&str) -> Result<Contents, String>| {
        parse(disk::utf8(&std::fs::read(path).map_err(io_cause)?)?)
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
        Contents::Named(entries) => {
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
    let mut file = File::open(path).map_err(io_cause)?;
    match file.metadata().map_err(io_cause)? {
        metadata if metadata.is_file() => read(&mut file, metadata.len()),
        _ => Err("it is not a regular file".into()),
    }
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

fn save(path: &Path, tensors: &[(String, Tensor)]) -> Result<(), Error> {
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
        "npy" => disk::write_atomically(path, |out| npy::write(out, only()?)),
        "npz" => disk::write_atomically(path, |out| npz::write(out, tensors)),
        "safetensors" => disk::write_atomically(path, |out| safetensors::write(out, tensors)),
        "json" => disk::write_atomically(path, |out| writeln!(out, "{}", to_json(tensors))),
        "csv" => disk::write_atomically(path, |out| csv::write(out, only()?, ',')),
        "tsv" => disk::write_atomically(path, |out| csv::write(out, only()?, '\t')),
        _ => Err(refuse(EXTENSIONS)),
    }
}
