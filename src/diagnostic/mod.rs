//! Spans, origins and reports. Knows nothing of the language or of nets.

mod excerpt;
mod kind;
mod labels;
mod lines;
mod render;
mod report;
mod source;
mod suggest;
#[cfg(test)]
mod tests;

pub(crate) use excerpt::printable;
pub use kind::ErrorKind;
pub(crate) use lines::Lines;
pub use report::{Error, Report};
pub(crate) use source::{Call, CallId, FileId, Origin, SourceFile, SourceMap, Span};
pub(crate) use suggest::{did_you_mean, is_library_name, mistakable, nearest};

/// Whether a report stops the work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Severity {
    /// The work was not done.
    Error,
    /// The work was done, but probably not as its author meant.
    Warning,
}

/// One error or warning. Its spans point into a [`SourceMap`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Diagnostic {
    pub severity: Severity,
    pub kind: ErrorKind,
    pub message: String,
    /// The place, and the inlined calls that led there.
    pub origin: Option<Origin>,
    /// The text under the carets.
    pub label: String,
    pub related: Vec<(Span, String)>,
    /// Whole lines, each starting with `help: ` or `note: `.
    pub notes: Vec<String>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            kind: ErrorKind::Other,
            message: message.into(),
            origin: None,
            label: String::new(),
            related: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub fn caused(cause: &crate::kernels::Cause) -> Self {
        Self { kind: ErrorKind::of(cause), ..Self::error(cause.to_string()) }
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(message) }
    }

    pub fn at(mut self, origin: impl Into<Origin>) -> Self {
        self.origin = Some(origin.into());
        self
    }

    pub fn label(mut self, label: impl Into<String>) -> Self {
        self.label = label.into();
        self
    }

    pub fn related(mut self, span: Span, label: impl Into<String>) -> Self {
        self.related.push((span, label.into()));
        self
    }

    pub fn help(mut self, help: impl std::fmt::Display) -> Self {
        self.notes.push(format!("help: {help}"));
        self
    }

    pub fn note(mut self, note: impl std::fmt::Display) -> Self {
        self.notes.push(format!("note: {note}"));
        self
    }

    /// Adds "did you mean" if one of `candidates` is close to `name`.
    pub fn suggest<'a>(self, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Self {
        match did_you_mean(name, candidates) {
            Some(help) => self.help(help),
            None => self,
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// Runs one level of a recursive walk, on a new stack segment if this one is nearly full.
pub(crate) fn recurse<R>(level: impl FnOnce() -> R) -> R {
    // Given `level` itself, stacker would compile it twice.
    fn with_room(level: &mut dyn FnMut()) {
        stacker::maybe_grow(256 << 10, 4 << 20, level);
    }
    let (mut level, mut result) = (Some(level), None);
    with_room(&mut || result = level.take().map(|level| level()));
    result.expect("the level has run")
}

/// "1 input", "2 inputs".
pub(crate) fn plural(count: usize, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "axis") => format!("{count} axes"),
        (_, "index") => format!("{count} indices"),
        _ => format!("{count} {noun}s"),
    }
}
