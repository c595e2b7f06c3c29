//! What net files and tensor files share: safe writing, and naming a file of the wrong kind.

use std::fmt::Display;
use std::fs;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::diagnostic::Error;

pub(crate) fn cannot_read(path: &Path, cause: impl Display) -> Error {
    Error::message(format!("cannot read `{}`: {cause}", path.display()))
}

pub(crate) fn cannot_write(path: &Path, cause: impl Display) -> Error {
    Error::message(format!("cannot write `{}`: {cause}", path.display()))
}

/// The extension of `path` in lower case; empty if it has none.
pub(crate) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Replaces the file at `path` with all that `write` writes, or leaves it as it was.
pub(crate) fn write_atomically(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&fs::File>) -> io::Result<()>,
) -> Result<(), Error> {
    let fill = |file: &fs::File| {
        let mut writer = BufWriter::new(file);
        write(&mut writer).and_then(|()| writer.flush())
    };
    let replace = || {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            // A pipe or a device has no contents to keep, and must stay what it is.
            return fill(&fs::File::create(path)?);
        }
        // A symbolic link keeps pointing at the file.
        let target = if old.is_some() { fs::canonicalize(path)? } else { path.into() };
        // `create_new` gives the permissions of any new file; tempfile's own would be private.
        let temporary = tempfile::Builder::new()
            .prefix(".netc-")
            .make_in(target.parent().unwrap_or(&target), |path| fs::File::create_new(path))?;
        if let Some(old) = old {
            temporary.as_file().set_permissions(old.permissions())?;
        }
        fill(temporary.as_file())?;
        temporary.persist(target).map(drop).map_err(|failure| failure.error)
    };
    replace().map_err(|cause| cannot_write(path, cause))
}

/// The text in `bytes`, without a byte-order mark.
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, String> {
    let text = str::from_utf8(bytes).map_err(|error| {
        let line = bytes[..error.valid_up_to()].split(|&byte| byte == b'\n').count();
        identify(bytes).unwrap_or_else(|| format!("line {line} is not UTF-8 text"))
    })?;
    Ok(text.trim_start_matches('\u{feff}'))
}

/// What a file that could not be read is instead, if its first bytes tell.
pub(crate) fn identify(bytes: &[u8]) -> Option<String> {
    let kind = match bytes {
        [] => "empty",
        [b'P', b'K', 3, 4, ..] => "a zip archive, such as an `.npz` file or a PyTorch checkpoint",
        [0x1f, 0x8b, ..] => "compressed with gzip: unpack it first",
        [0x80, 2..=5, ..] => "a Python pickle, which netc never loads",
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16 text: save it as UTF-8",
        [0x08, 1..=31, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..] => "an ONNX model",
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "a `.safetensors` file",
        _ if bytes.starts_with(b"\x93NUMPY") => "a NumPy `.npy` file",
        _ if bytes.starts_with(b"\x89HDF") => "an HDF5 file",
        _ if bytes.starts_with(b"version https://git-lfs") => {
            "a Git LFS pointer: `git lfs pull` fetches the real file"
        }
        _ if bytes.starts_with(b"<!DOCTYPE") || bytes.starts_with(b"<!doctype") => "a web page",
        _ => return None,
    };
    Some(format!("it is {kind}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        write_atomically(&path, |out| out.write_all(b"old")).unwrap();
        let full = |out: &mut BufWriter<&fs::File>| {
            out.write_all(&[0; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        };
        assert!(write_atomically(&path, full).is_err());
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

        let plain = fs::File::create(folder.path().join("plain")).unwrap();
        assert_eq!(path.metadata().unwrap().permissions(), plain.metadata().unwrap().permissions());
    }
}
