//! How the protocol names places: lines and code units for offsets, and URIs for paths.

use std::path::{Path, PathBuf};

use lsp_types::{Position, Range, Uri};
use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode,
};
use serde_json::Value;

use crate::diagnostic::{Lines, Span};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

const NOT_IN_URIS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'[')
    .add(b'\\')
    .add(b']')
    .add(b'^')
    .add(b'`')
    .add(b'{')
    .add(b'|')
    .add(b'}');

/// The unit of columns.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Encoding {
    Utf8,
    #[default]
    Utf16,
}

impl Encoding {
    pub fn name(self) -> &'static str {
        if self == Self::Utf8 { "utf-8" } else { "utf-16" }
    }

    pub fn length(self, text: &str) -> u32 {
        (if self == Self::Utf8 { text.len() } else { text.encode_utf16().count() }) as u32
    }
}

pub(super) struct Positions<'a> {
    lines: Lines<'a>,
    encoding: Encoding,
}

impl<'a> Positions<'a> {
    pub fn new(text: &'a str, encoding: Encoding) -> Self {
        Self { lines: Lines::new(text), encoding }
    }

    pub fn position(&self, offset: usize) -> Position {
        let index = self.lines.index(offset);
        let (start, line) = self.line(index);
        let before = &line[..line.floor_char_boundary(offset - start)];
        Position::new(index as u32, self.encoding.length(before))
    }

    pub fn range(&self, span: Span) -> Range {
        Range::new(self.position(span.start as usize), self.position(span.end as usize))
    }

    /// A position past the end of its line, or of the text, means that end.
    pub fn offset(&self, position: Position) -> usize {
        if position.line as usize >= self.lines.count() {
            return self.lines.text().len();
        }
        let ((start, line), mut column) = (self.line(position.line as usize), 0);
        let is_past = |(_, character): &(usize, char)| {
            column += self.encoding.length(character.encode_utf8(&mut [0; 4]));
            column > position.character
        };
        start + line.char_indices().find(is_past).map_or(line.len(), |(at, _)| at)
    }

    /// A byte-order mark that an editor leaves in the text has a column too.
    fn line(&self, index: usize) -> (usize, &'a str) {
        let range = self.lines.range(index);
        let start = if index == 0 { 0 } else { range.start };
        (start, &self.lines.text()[start..range.end])
    }
}

/// Helix leaves characters such as `[` in a path as they are, which [`Uri`] refuses.
pub(super) fn escape_uris(params: &mut Value) {
    match params {
        Value::Array(items) => items.iter_mut().for_each(escape_uris),
        Value::Object(fields) => {
            if let Some(Value::String(uri)) = fields.get_mut("uri") {
                *uri = utf8_percent_encode(uri, NOT_IN_URIS).to_string();
            }
            fields.values_mut().for_each(escape_uris);
        }
        _ => {}
    }
}

/// `None` for a document that is no file, such as a new buffer, or that is on another host.
/// Only Windows has paths for those.
pub(super) fn path_of(uri: &Uri) -> Option<PathBuf> {
    uri.scheme().filter(|scheme| scheme.eq_lowercase("file"))?;
    let path = percent_decode_str(uri.path().as_str()).decode_utf8().ok()?;
    let host = uri.authority().map_or("", |authority| authority.as_str());
    if !(host.is_empty() || host.eq_ignore_ascii_case("localhost")) {
        let host = percent_decode_str(host).decode_utf8().ok()?;
        return cfg!(windows).then(|| format!("//{host}{path}").into());
    }
    Some(if cfg!(windows) { path.trim_start_matches('/') } else { &path }.into())
}

pub(super) fn uri_of(path: &Path) -> Option<Uri> {
    let path = path.to_str()?.replace(std::path::MAIN_SEPARATOR, "/");
    let root = if cfg!(windows) && path.starts_with("//") { "" } else { "/" };
    let path = utf8_percent_encode(path.trim_start_matches('/'), ESCAPED);
    format!("file://{root}{path}").parse().ok()
}

pub(super) fn decoded(uri: &Uri) -> String {
    percent_decode_str(uri.as_str()).decode_utf8_lossy().into_owned()
}
