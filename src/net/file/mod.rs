//! Nets in their three encodings: binary protobuf, protobuf's text format, and JSON.

mod binary;
mod encoded;
mod json;
mod reflect;
#[cfg(test)]
mod tests;
mod text;
mod wire;

use std::borrow::Cow;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

pub(crate) use encoded::{Arguments, EncodedOperators};

use super::proto::NetDef;
use super::{MAX_DEPTH, Net, metadata};
use crate::diagnostic::{Diagnostic, Error, SourceMap, Span};
use crate::tensor::disk;

/// Protobuf's limit on one message.
pub(crate) const MAX_BYTES: usize = i32::MAX as usize;
/// A sub-net lies three messages below its net, and a net's other contents at most four.
const MAX_MESSAGE_DEPTH: usize = 3 * MAX_DEPTH + 4;
/// The most operators, arguments, tensors and other messages in a net. Each takes some 250 bytes of
/// memory, however few it has in a file.
const MAX_MESSAGES: usize = 10_000_000;

impl Net {
    /// Reads a `.pbtxt` or `.prototxt` file as text, a `.json` file as JSON, and any other as
    /// binary protobuf.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        load(path.as_ref())
    }

    /// Writes a `.pb`, `.pbtxt` or `.json` file, which is replaced whole or not at all.
    ///
    /// In every encoding, a net holds only the statements that were compiled, with no comments,
    /// and its files' names with no folders. [`stripped`](Self::stripped) removes those too.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        save(self, path.as_ref())
    }

    /// Saves a `.pb`. `operators` are the net's own, if it was made without them.
    pub(crate) fn save_binary(
        &self,
        path: &Path,
        operators: &EncodedOperators,
    ) -> Result<(), Error> {
        if let Some(original) = &self.0.original {
            return disk::write_atomically(path, |out| out.write_all(original));
        }
        let bytes =
            self.with_parts(&operators.spans, |parts| binary::encode(parts, operators, MAX_BYTES));
        let (first, middle, last) = bytes.map_err(|cause| disk::cannot_write(path, cause))?;
        disk::write_atomically(path, |out| {
            [&first, middle, &last].into_iter().try_for_each(|it| out.write_all(it))
        })
    }

    /// Decodes a binary NetDef.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        from_binary(bytes.into(), None)
    }

    /// Parses a NetDef in protobuf's text format.
    pub fn from_text(text: &str) -> Result<Self, Error> {
        from_text(text::parse, text, None)
    }

    /// Parses a NetDef in protobuf's JSON mapping.
    pub fn from_json(text: &str) -> Result<Self, Error> {
        from_text(json::parse, text, None)
    }

    /// The net as a binary NetDef. Fails only past protobuf's limit of 2 GB.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        if let Some(original) = &self.0.original {
            return Ok(original.clone());
        }
        self.with_parts(&[], |parts| {
            binary::encode(parts, &Default::default(), MAX_BYTES).map(|(all, ..)| all)
        })
        .map_err(Error::message)
    }

    /// The net in protobuf's text format.
    pub fn to_text(&self) -> String {
        self.with_parts(&[], text::print)
    }

    /// The net in protobuf's JSON mapping.
    pub fn to_json(&self) -> String {
        self.with_parts(&[], json::print)
    }

    /// Whether it has fields that are not in the schema, which only the binary encoding keeps.
    pub(crate) fn has_unknown_fields(&self) -> bool {
        self.0.original.is_some()
    }

    /// Gives `write` the messages that merge into the net of a file, and the stack to walk them.
    /// `spans` are those of the operators that it adds.
    fn with_parts<R>(&self, spans: &[Span], write: impl FnOnce(&[&NetDef]) -> R) -> R {
        with_stack(3 * self.def().depth(), || match self.signature() {
            None => write(&[self.def()]),
            Some(signature) => {
                let [before, after] = metadata::write(signature, &self.public_sources(spans));
                write(&[&before, self.def(), &after])
            }
        })
    }
}

fn load(path: &Path) -> Result<Net, Error> {
    let read = || std::fs::read(path).map_err(|cause| disk::cannot_read(path, cause));
    let size = path.metadata().map_or(0, |metadata| metadata.len());
    let parse = match disk::extension(path).as_str() {
        "pbtxt" | "prototxt" => text::parse,
        "json" => json::parse,
        _ if size > MAX_BYTES as u64 => {
            return Err(disk::cannot_read(path, too_large(size)));
        }
        _ => return from_binary(read()?.into(), Some(path)),
    };
    let bytes = read()?;
    let text = disk::utf8(&bytes).map_err(|cause| disk::cannot_read(path, cause))?;
    from_text(parse, text, Some(path))
}

fn from_binary(bytes: Cow<[u8]>, path: Option<&Path>) -> Result<Net, Error> {
    let checked = binary::decode(&bytes).and_then(|(def, has_unknown_fields)| {
        Ok(Net::checked(def, has_unknown_fields.then(|| bytes.into_owned()))?)
    });
    checked.map_err(|refusal| refusal.into_error(path, ""))
}

fn from_text(parse: Parse, text: &str, path: Option<&Path>) -> Result<Net, Error> {
    let text = text.trim_start_matches('\u{feff}');
    let checked = parse(text).and_then(|def| Ok(Net::checked(def, None)?));
    checked.map_err(|refusal| refusal.into_error(path, text))
}

type Parse = fn(&str) -> Result<NetDef, Refusal>;

fn save(net: &Net, path: &Path) -> Result<(), Error> {
    let text = match disk::extension(path).as_str() {
        "pb" => return net.save_binary(path, &Default::default()),
        "pbtxt" | "prototxt" => net.to_text(),
        "json" => net.to_json(),
        _ => {
            return Err(disk::cannot_write(
                path,
                "the name of a net file must end in `.pb`, `.pbtxt` or `.json`",
            ));
        }
    };
    disk::write_atomically(path, |out| out.write_all(text.as_bytes()))
}

/// Why some bytes are not a net, and where in them, if they are text.
struct Refusal {
    cause: String,
    place: Option<std::ops::Range<usize>>,
}

impl From<String> for Refusal {
    fn from(cause: String) -> Self {
        Self { cause, place: None }
    }
}

impl Refusal {
    fn into_error(self, path: Option<&Path>, text: &str) -> Error {
        let Self { cause, place } = self;
        let name = path.map_or("<net>".into(), Path::to_string_lossy);
        let mut diagnostic = Diagnostic::error(match path {
            Some(_) => format!("cannot read `{name}` as a net: {cause}"),
            None => format!("cannot read the net: {cause}"),
        });
        let mut sources = SourceMap::default();
        if let Some(place) = place {
            let file = sources.add_file(&name, text);
            diagnostic =
                diagnostic.at(Span { file, start: place.start as u32, end: place.end as u32 });
        }
        Error::new(vec![diagnostic], Arc::new(sources))
    }
}

fn too_large(size: impl std::fmt::Display) -> String {
    format!("the net takes {size} bytes, past protobuf's limit of 2 GB")
}

fn too_many() -> String {
    format!("it is past the limit of {MAX_MESSAGES} operators and arguments")
}

/// Runs library code that recurses through `depth` levels of messages.
pub(crate) fn with_stack<R>(depth: usize, work: impl FnOnce() -> R) -> R {
    const LEVEL: usize = 32 << 10;
    let needed = (depth + 8) * LEVEL;
    stacker::maybe_grow(needed, needed, work)
}
