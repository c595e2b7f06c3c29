//! NumPy's `.npz` format: a zip archive of `.npy` files.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, System, ZipArchive, ZipWriter};

use super::{Contents, Loaded, NOTE, foreign, npy};
use crate::tensor::Tensor;

/// An archive may inflate to this many bytes, and to [`MAX_RATIO`] times its own size on top.
const FREE_BYTES: u128 = 400 << 20;
const MAX_RATIO: u128 = 100;

type Archive<'a> = ZipArchive<BufReader<&'a mut File>>;

pub(super) fn read(file: &mut File, size: u64) -> Result<Contents, String> {
    let mut magic = [0; 2];
    if file.read_exact(&mut magic).is_err() || magic != *b"PK" {
        return Err(foreign(file, "a NumPy `.npz` file"));
    }
    let damaged = |error| format!("it is truncated or damaged ({error})");
    let mut archive = ZipArchive::new(BufReader::new(file)).map_err(damaged)?;
    let (mut packed, mut inflated, mut names) = (0, 0, Vec::new());
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        packed += u128::from(entry.compressed_size());
        inflated += u128::from(entry.size());
        let name = entry.name().map_err(damaged)?;
        if name.ends_with("/data.pkl") {
            return Err("it is a PyTorch checkpoint; save it as `.safetensors`".into());
        }
        if !entry.is_dir() && !name.starts_with("__MACOSX/") {
            names.push((index, name.strip_suffix(".npy").unwrap_or(&name).to_owned()));
        }
    }
    if packed > size.into() {
        return Err("it is damaged: its entries claim more bytes than it has".into());
    }
    let limit = FREE_BYTES + MAX_RATIO * u128::from(size);
    if inflated > limit {
        return Err(format!(
            "it inflates to {inflated} bytes, past the limit of {limit} for its size; \
             save it without compression"
        ));
    }
    let comment = str::from_utf8(archive.comment()).unwrap_or_default();
    let note = comment.strip_prefix(NOTE).and_then(|rest| Some(rest.strip_prefix('=')?.into()));
    let entries = names.into_iter().map(|(index, name)| (name, read_entry(&mut archive, index)));
    Ok(Contents::Named(entries.collect(), note))
}

fn read_entry(archive: &mut Archive, index: usize) -> Result<Loaded, String> {
    let mut entry = archive.by_index(index).map_err(|error| error.to_string())?;
    let (size, inflated) = (entry.size(), entry.size() > entry.compressed_size());
    let loaded = npy::read(&mut entry, size, inflated)?;
    npy::at_end(&mut entry).map(|()| loaded)
}

pub(super) fn write(
    out: impl Write + Seek,
    tensors: &[(String, Tensor)],
    note: Option<&str>,
) -> io::Result<()> {
    let mut out = Deferring { out: Ok(out), position: 0, length: 0 };
    let written = write_archive(&mut out, tensors, note);
    out.out.and(written)
}

fn write_archive(
    out: impl Write + Seek,
    tensors: &[(String, Tensor)],
    note: Option<&str>,
) -> io::Result<()> {
    const MAX_NAME: usize = u16::MAX as usize - ".npy".len();
    // `DEFAULT` has a fixed date, so the same tensors give the same bytes.
    let options = SimpleFileOptions::DEFAULT
        .compression_method(CompressionMethod::Stored)
        .system(System::Unix);
    let mut archive = ZipWriter::new(out);
    if let Some(note) = note {
        archive.set_comment(format!("{NOTE}={note}"))?;
    }
    for (name, tensor) in tensors {
        if name.len() > MAX_NAME {
            return Err(io::Error::other(format!("the name `{name:.40}…` is too long for a zip")));
        }
        let large = tensor.len() * tensor.dtype().size() > i32::MAX as usize;
        archive.start_file(format!("{name}.npy"), options.large_file(large))?;
        npy::write(&mut archive, tensor)?;
    }
    Ok(archive.finish().map(drop)?)
}

/// Keeps the first failure for later, and discards what follows. A `ZipWriter` that has seen one
/// tries again when it is dropped, and prints to standard error.
struct Deferring<W> {
    out: io::Result<W>,
    position: u64,
    length: u64,
}

impl<W> Deferring<W> {
    fn attempt(&mut self, action: impl FnOnce(&mut W) -> io::Result<()>) {
        if let Ok(Err(failure)) = self.out.as_mut().map(action) {
            self.out = Err(failure);
        }
    }
}

impl<W: Write> Write for Deferring<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.attempt(|out| out.write_all(bytes));
        self.position += bytes.len() as u64;
        self.length = self.length.max(self.position);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.attempt(W::flush);
        Ok(())
    }
}

impl<W: Seek> Seek for Deferring<W> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => position,
            SeekFrom::Current(offset) => self.position.saturating_add_signed(offset),
            SeekFrom::End(offset) => self.length.saturating_add_signed(offset),
        };
        if std::mem::replace(&mut self.position, position) != position {
            self.attempt(|out| out.seek(SeekFrom::Start(position)).map(drop));
        }
        Ok(position)
    }
}
