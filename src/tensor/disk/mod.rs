//! What net files and tensor files share: safe writing, and naming a file of the wrong kind.

mod identity;
mod lock;
mod replace;
mod temporary;

use std::fmt::Display;
use std::path::Path;

pub(crate) use identity::{is_same_file, resolve};
pub(crate) use lock::Lock;
pub(crate) use replace::{Replacement, write_atomically};
pub(crate) use temporary::remove_temporaries;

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
