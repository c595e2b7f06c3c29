//! The lines of a file that a report shows, made safe and short enough for a terminal.

use std::collections::BTreeMap;
use std::ops::Range;

use codespan_reporting::files::{Error, Files, Location};

use super::lines::Lines;
use super::{SourceFile, Span};

/// A line of more bytes is clipped to the surroundings of its labels.
const MAX_LINE: usize = 240;
const SURROUNDINGS: usize = 40;
/// Of a span with more lines, only the first is marked.
const MAX_SPAN_LINES: usize = 4;

/// `text` without the characters that would move a terminal's cursor or reorder what it shows.
pub(crate) fn printable(text: &str) -> String {
    text.chars().map(|c| if c == '\n' { c } else { visible(c) }).collect()
}

fn visible(c: char) -> char {
    let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if reorders || c.is_control() && c != '\t' { char::REPLACEMENT_CHARACTER } else { c }
}

pub(super) struct Excerpt {
    name: String,
    text: String,
    /// Where in `text` each line that is shown lies, by its index in the file.
    lines: BTreeMap<usize, Range<usize>>,
    /// Where in the file each end of a label lies, by its offset in `text`.
    locations: BTreeMap<usize, Location>,
}

impl Excerpt {
    /// The excerpt of `file` that shows `spans`, and their ranges in it.
    pub fn new(file: &SourceFile, spans: &[Span]) -> (Self, Vec<Range<usize>>) {
        let lines = file.lines();
        let ranges: Vec<_> = spans.iter().map(|&span| marked(&lines, span)).collect();
        let mut ends: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for range in &ranges {
            // One line between two labels is shown too.
            for line in lines.index(range.start)..lines.count().min(lines.index(range.end) + 2) {
                ends.entry(line).or_default();
            }
            for end in [range.start, range.end] {
                ends.entry(lines.index(end)).or_default().push(end);
            }
        }

        let (name, lines_before, columns_before) = file.start();
        let name = name.chars().map(visible).collect();
        let (text, locations) = Default::default();
        let mut excerpt = Self { name, text, lines: BTreeMap::new(), locations };
        let mut moved = BTreeMap::new();
        for (line, ends) in ends {
            let start = excerpt.text.len();
            excerpt.push_line(&file.text, lines.range(line), &ends, &mut moved);
            excerpt.lines.insert(lines_before + line, start..excerpt.text.len());
        }
        for (&from, &to) in &moved {
            let (line, column) = lines.position(from);
            let (line_number, column_number) = (lines_before + line, columns_before + column);
            excerpt.locations.insert(to, Location { line_number, column_number });
        }
        (excerpt, ranges.iter().map(|range| moved[&range.start]..moved[&range.end]).collect())
    }

    /// Copies one line, and records in `moved` where each of `ends` lands.
    fn push_line(
        &mut self,
        text: &str,
        line: Range<usize>,
        ends: &[usize],
        moved: &mut BTreeMap<usize, usize>,
    ) {
        // A net has blanks where its comments were.
        let code = line.start + text[line.clone()].trim_end_matches(' ').len();
        let line = line.start..ends.iter().copied().fold(code, usize::max);
        let anchors = if ends.is_empty() { &[line.start] } else { ends };
        let mut clipping = false;
        for (at, c) in text[line.clone()].char_indices().chain([(line.len(), '\n')]) {
            let at = line.start + at;
            if ends.contains(&at) {
                moved.insert(at, self.text.len());
            }
            let near = |anchor: &usize| anchor.abs_diff(at) <= SURROUNDINGS;
            let shown = line.len() <= MAX_LINE || c == '\n' || anchors.iter().any(near);
            match (shown, clipping) {
                (true, _) => self.text.push(if c == '\n' { c } else { visible(c) }),
                (false, false) => self.text.push('…'),
                (false, true) => {}
            }
            clipping = !shown;
        }
    }
}

/// The part of `span` that gets carets. Both of its ends are within the text of a line.
fn marked(lines: &Lines, span: Span) -> Range<usize> {
    let Range { start, end } = lines.clamp(span);
    let end = start + lines.text()[start..end].trim_end_matches(['\r', '\n']).len();
    let first = lines.index(start);
    start..if lines.index(end) - first < MAX_SPAN_LINES { end } else { lines.range(first).end }
}

/// The excerpts of one report, which codespan refers to by index.
#[derive(Default)]
pub(super) struct Excerpts(pub Vec<Excerpt>);

impl<'a> Files<'a> for Excerpts {
    type FileId = usize;
    type Name = &'a str;
    type Source = &'a str;

    fn name(&'a self, id: usize) -> Result<&'a str, Error> {
        Ok(&self.0[id].name)
    }

    fn source(&'a self, id: usize) -> Result<&'a str, Error> {
        Ok(&self.0[id].text)
    }

    fn line_index(&'a self, id: usize, offset: usize) -> Result<usize, Error> {
        Ok(self.location(id, offset)?.line_number - 1)
    }

    fn location(&'a self, id: usize, offset: usize) -> Result<Location, Error> {
        self.0[id].locations.get(&offset).copied().ok_or(Error::FileMissing)
    }

    fn line_range(&'a self, id: usize, line: usize) -> Result<Range<usize>, Error> {
        self.0[id].lines.get(&line).cloned().ok_or(Error::FileMissing)
    }
}
