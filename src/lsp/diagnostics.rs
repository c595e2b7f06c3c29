//! Reports as the editor shows them, and which files must be told again after a check.

use std::path::Path;

use lsp_types::notification::PublishDiagnostics;
use lsp_types::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::positions::Positions;
use super::workspace::{Document, Workspace};
use super::{guarded, notify};
use crate::diagnostic::{Report, Severity, SourceFile, Span};
use crate::driver::Draft;
use crate::syntax::tree::StmtKind;

/// Checks the latest document that needs it. False if there is none.
pub(super) fn publish_next(workspace: &mut Workspace) -> bool {
    let Some(at) = workspace.documents.iter().rposition(|it| it.needs_check) else { return false };
    let document = &workspace.documents[at];
    let found = guarded(|| check(workspace, document)).unwrap_or_else(|| {
        let message = "this file could not be checked, which is a bug in netc".into();
        vec![(document.uri.clone(), Diagnostic::new_simple(Range::default(), message))]
    });
    workspace.has_stale_hints |= workspace.imports_a_buffer(document);
    let document = &mut workspace.documents[at];
    document.needs_check = false;
    let before = std::mem::replace(&mut document.found, found);
    let document = &workspace.documents[at];
    publish(workspace, &document.uri, before.iter().chain(&document.found));
    true
}

pub(super) fn close(workspace: &mut Workspace, params: DidCloseTextDocumentParams) {
    if let Some(document) = workspace.remove(&params.text_document.uri) {
        workspace.has_stale_hints |= workspace.imports_a_buffer(&document);
        publish(workspace, &document.uri, document.found.iter());
    }
}

/// Sends all that is known of `first`, and of each file that `changed` is about.
fn publish<'a>(
    workspace: &Workspace,
    first: &'a Uri,
    changed: impl Iterator<Item = &'a (Uri, Diagnostic)>,
) {
    let mut told = FxHashSet::default();
    for uri in
        std::iter::once(first).chain(changed.map(|it| &it.0)).filter(|it| told.insert(it.as_str()))
    {
        let document = workspace.document(uri);
        if document.is_some_and(|it| it.needs_check) {
            continue;
        }
        // What a document found before its last edit may point anywhere.
        let checked = workspace.documents.iter().filter(|it| !it.needs_check);
        let (found, mut seen) = (checked.flat_map(|it| &it.found), FxHashSet::default());
        let found = found.filter(|(file, it)| file == uri && seen.insert((it.range, &it.message)));
        let mut diagnostics: Vec<_> = found.map(|(_, diagnostic)| diagnostic.clone()).collect();
        diagnostics.sort_by_key(|diagnostic| diagnostic.range.start);
        notify::<PublishDiagnostics>(PublishDiagnosticsParams {
            uri: uri.clone(),
            diagnostics,
            version: document.map(|it| it.version),
        });
    }
}

fn check(workspace: &Workspace, document: &Document) -> Vec<(Uri, Diagnostic)> {
    let (reports, _) = workspace.checked(document);
    let mut converter = Converter { workspace, document, files: FxHashMap::default() };
    reports.iter().flat_map(|report| converter.convert(report)).collect()
}

struct Converter<'a> {
    workspace: &'a Workspace,
    document: &'a Document,
    files: FxHashMap<&'a str, Option<(Uri, Positions<'a>)>>,
}

impl<'a> Converter<'a> {
    /// A mistake in another file is shown there, and also where this document leads to it.
    fn convert(&mut self, report: &'a Report) -> Vec<(Uri, Diagnostic)> {
        let (labels, notes) = report.labels();
        let own = &self.document.uri;
        let label = labels.iter().find(|it| it.primary && !it.text.is_empty()).map(|it| &*it.text);
        let lines =
            [report.message()].into_iter().chain(label).chain(notes.iter().map(String::as_str));
        let message = lines.collect::<Vec<_>>().join("\n");
        let places = labels.iter().filter_map(|label| {
            let location = self.locate(report.sources.file(label.span.file), label.span)?;
            let message = if label.primary { report.message() } else { &label.text }.into();
            Some(DiagnosticRelatedInformation { location, message })
        });
        let places: Vec<_> = places.collect();
        let is_error = report.severity() == Severity::Error;
        let relates = self.workspace.client.takes_related_places;
        let at = |location: &Location, message| {
            let others = places.iter().filter(|place| place.location != *location).cloned();
            let diagnostic = Diagnostic {
                severity: Some(if is_error {
                    DiagnosticSeverity::ERROR
                } else {
                    DiagnosticSeverity::WARNING
                }),
                source: Some("netc".into()),
                related_information: relates.then(|| others.collect()),
                ..Diagnostic::new_simple(location.range, message)
            };
            (location.uri.clone(), diagnostic)
        };
        let start = Location::new(own.clone(), Range::default());
        let primary = places.first().map_or(&start, |place| &place.location);
        if primary.uri == *own {
            return vec![at(primary, message)];
        }
        let name = report.location().map_or("", |(name, ..)| name);
        let lead = places.iter().find(|place| place.location.uri == *own);
        let lead = match lead.map(|place| place.location.clone()) {
            None if !is_error => return Vec::new(),
            lead => lead.or_else(|| self.import_of(name)).unwrap_or(start.clone()),
        };
        let file = Path::new(name).file_name().unwrap_or_default().display();
        let led = format!("in {file}:{}: {message}", primary.range.start.line + 1);
        vec![at(&lead, led), at(primary, message)]
    }

    /// The import of the document through which it reaches the file `name`.
    fn import_of(&mut self, name: &str) -> Option<Location> {
        let analysis = self.workspace.analysis(self.document);
        let through = &analysis.imports.iter().find(|import| import.name == name)?.through;
        let (tree, items) = analysis.draft.tree();
        let span = items.iter().find_map(|item| match &tree[*item].kind {
            StmtKind::Import { module, .. } | StmtKind::FromImport { module, .. } => {
                (*module.name == **through).then_some(module.span)
            }
            _ => None,
        })?;
        self.locate(analysis.draft.sources.file(Draft::FILE), span)
    }

    fn locate(&mut self, file: &'a SourceFile, span: Span) -> Option<Location> {
        let Self { workspace, document, files } = self;
        let open = || Some((workspace.uri_in(document, file)?, workspace.positions(&file.text)));
        let (uri, positions) = files.entry(&file.name).or_insert_with(open).as_ref()?;
        Some(Location::new(uri.clone(), positions.range(span)))
    }
}
