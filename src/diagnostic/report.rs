//! Errors and warnings as the library hands them out: diagnostics together with their sources.

use std::fmt;
use std::sync::Arc;

use super::{Diagnostic, ErrorKind, Severity, SourceMap, labels, render};

/// Why some work was not done: one or more [`Report`]s.
///
/// `Display` and `Debug` both give the text that the command line prints, without colour.
#[derive(Clone)]
#[allow(clippy::box_collection, reason = "one pointer keeps every result small")]
pub struct Error(Box<Vec<Report>>);

impl Error {
    #[cold]
    pub(crate) fn new(diagnostics: Vec<Diagnostic>, sources: Arc<SourceMap>) -> Self {
        let report = |diagnostic| Report::new(diagnostic, sources.clone());
        Self(Box::new(diagnostics.into_iter().map(report).collect()))
    }

    #[cold]
    pub(crate) fn message(message: impl Into<String>) -> Self {
        Diagnostic::error(message).into()
    }

    /// The errors, and any warnings that were found with them.
    pub fn reports(&self) -> &[Report] {
        &self.0
    }

    /// What sort of error the first is.
    pub fn kind(&self) -> ErrorKind {
        let first = self.0.iter().find(|report| report.diagnostic.is_error());
        first.map_or(ErrorKind::Other, |report| report.diagnostic.kind)
    }
}

/// For a diagnostic that has no spans.
impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(vec![diagnostic], Arc::default())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, report) in self.reports().iter().enumerate() {
            write!(f, "{}{report}", if at == 0 { "" } else { "\n\n" })?;
        }
        Ok(())
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// One error or warning, with the source text that it points into.
#[derive(Clone)]
pub struct Report {
    pub(crate) diagnostic: Diagnostic,
    pub(crate) sources: Arc<SourceMap>,
}

impl Report {
    pub(crate) fn new(diagnostic: Diagnostic, sources: Arc<SourceMap>) -> Self {
        Self { diagnostic, sources }
    }

    /// The places that it points at, its own first, and its notes.
    pub(crate) fn labels(&self) -> (Vec<labels::Label>, Vec<String>) {
        labels::collect(&self.diagnostic, &self.sources)
    }

    /// Whether this is an error or a warning.
    pub fn severity(&self) -> Severity {
        self.diagnostic.severity
    }

    /// What is wrong, without the place.
    pub fn message(&self) -> &str {
        &self.diagnostic.message
    }

    /// The file's name, the line and the column in characters, both counted from 1.
    pub fn location(&self) -> Option<(&str, usize, usize)> {
        let span = self.diagnostic.origin?.span;
        let file = self.sources.files.get(span.file.0 as usize).filter(|it| !it.is_withheld())?;
        let (line, column) = file.lines().position(span.start as usize);
        let (name, lines, columns) = file.start();
        Some((name, lines + line, columns + column))
    }

    /// The report as the command line prints it, with ANSI colours if `color`, and with no line
    /// break at its end.
    pub fn render(&self, color: bool) -> String {
        render::text(&self.diagnostic, &self.sources, color)
    }

    /// The report as one line of JSON, in the form of Cargo's `compiler-message`.
    pub fn to_json(&self) -> String {
        render::json(&self.diagnostic, &self.sources)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
