//! Reports as text and as JSON.

use codespan_reporting::diagnostic::{self as codespan, LabelStyle};
use codespan_reporting::term::{self, termcolor::Buffer};
use serde_json::{Value, json};

use super::excerpt::{Excerpt, Excerpts, printable};
use super::labels::{self, Label};
use super::{Diagnostic, Severity, SourceMap};

pub(super) fn text(diagnostic: &Diagnostic, sources: &SourceMap, color: bool) -> String {
    let (mut labels, notes) = labels::collect(diagnostic, sources);
    let mut report = codespan::Diagnostic::new(match diagnostic.severity {
        Severity::Error => codespan::Severity::Error,
        Severity::Warning => codespan::Severity::Warning,
    });
    report.message = printable(&diagnostic.message);
    report.notes = notes.iter().map(|note| printable(note)).collect();

    let mut excerpts = Excerpts::default();
    while let Some(first) = labels.first() {
        let file = sources.file(first.span.file);
        let is_twin = |label: &mut Label| {
            let other = sources.file(label.span.file);
            other.name == file.name && other.text == file.text
        };
        let group: Vec<_> = labels.extract_if(.., is_twin).collect();
        let spans: Vec<_> = group.iter().map(|label| label.span).collect();
        let (excerpt, ranges) = Excerpt::new(file, &spans);
        report.labels.extend(group.iter().zip(ranges).map(|(label, range)| {
            let style = if label.primary { LabelStyle::Primary } else { LabelStyle::Secondary };
            let message = printable(&label.text.replace('\n', " "));
            codespan::Label::new(style, excerpts.0.len(), range).with_message(message)
        }));
        excerpts.0.push(excerpt);
    }

    let mut buffer = if color { Buffer::ansi() } else { Buffer::no_color() };
    term::emit_to_write_style(&mut buffer, &term::Config::default(), &excerpts, &report)
        .expect("each excerpt holds the lines of its labels");
    String::from_utf8_lossy(buffer.as_slice()).trim_end().into()
}

pub(super) fn json(diagnostic: &Diagnostic, sources: &SourceMap) -> String {
    let (labels, notes) = labels::collect(diagnostic, sources);
    let spans = labels.iter().map(|label| json_span(label, sources)).collect();
    let children = notes.iter().map(|note| {
        let (level, text) = note.split_once(": ").unwrap_or(("note", note));
        json_message(level, text, Vec::new(), Vec::new(), None)
    });
    let level = if diagnostic.is_error() { "error" } else { "warning" };
    let rendered = Some(text(diagnostic, sources, false) + "\n");
    let message = json_message(level, &diagnostic.message, spans, children.collect(), rendered);
    json!({ "reason": "compiler-message", "message": message }).to_string()
}

fn json_message(
    level: &str,
    text: &str,
    spans: Vec<Value>,
    children: Vec<Value>,
    rendered: Option<String>,
) -> Value {
    json!({
        "message": text, "code": null, "level": level,
        "spans": spans, "children": children, "rendered": rendered,
    })
}

fn json_span(label: &Label, sources: &SourceMap) -> Value {
    let file = sources.file(label.span.file);
    let lines = file.lines();
    let range = lines.clamp(label.span);
    let (start, end) = (lines.position(range.start), lines.position(range.end));
    let (name, lines, columns) = file.start();
    json!({
        "file_name": name,
        "byte_start": range.start, "byte_end": range.end,
        "line_start": lines + start.0, "line_end": lines + end.0,
        "column_start": columns + start.1, "column_end": columns + end.1,
        "is_primary": label.primary,
        "text": [],
        "label": (!label.text.is_empty()).then_some(&label.text),
    })
}
