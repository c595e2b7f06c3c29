//! From byte offsets to lines and columns.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Span;

pub(super) type LineStarts = OnceLock<Arc<[usize]>>;

/// The lines of a text. They end at LF, CRLF or CR, and a byte-order mark is part of none.
pub(crate) struct Lines<'a> {
    text: &'a str,
    starts: Arc<[usize]>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, starts: Self::starts(text) }
    }

    /// As `new`, but the text is searched only if `starts` is still empty.
    pub(super) fn cached(text: &'a str, starts: &LineStarts) -> Self {
        Self { text, starts: starts.get_or_init(|| Self::starts(text)).clone() }
    }

    fn starts(text: &str) -> Arc<[usize]> {
        let bytes = text.as_bytes();
        let ends_line = |&at: &usize| match bytes[at] {
            b'\r' => bytes.get(at + 1) != Some(&b'\n'),
            byte => byte == b'\n',
        };
        let mut starts = vec![text.len() - text.strip_prefix('\u{feff}').unwrap_or(text).len()];
        starts.extend((0..bytes.len()).filter(ends_line).map(|at| at + 1));
        starts.into()
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    pub fn count(&self) -> usize {
        self.starts.len()
    }

    /// The line that holds `offset`, counted from 0.
    pub fn index(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset).saturating_sub(1)
    }

    /// The bytes of a line, without its line break.
    pub fn range(&self, index: usize) -> Range<usize> {
        let start = self.starts[index];
        let next = self.starts.get(index + 1).map_or(self.text.len(), |&next| next);
        start..start + self.text[start..next].trim_end_matches(['\r', '\n']).len()
    }

    /// The line of `offset` and its column in characters, both counted from 1.
    pub fn position(&self, offset: usize) -> (usize, usize) {
        let (index, offset) = (self.index(offset), self.snap(offset));
        (index + 1, self.text[self.starts[index]..offset].chars().count() + 1)
    }

    /// The valid range that is nearest to `span`.
    pub fn clamp(&self, span: Span) -> Range<usize> {
        self.snap(span.start as usize)..self.snap(span.start.max(span.end) as usize)
    }

    fn snap(&self, offset: usize) -> usize {
        let line = self.range(self.index(offset));
        self.text.floor_char_boundary(offset.clamp(line.start, line.end))
    }
}
