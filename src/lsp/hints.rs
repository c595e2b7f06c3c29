//! Inlay hints: the annotations that variables, parameters and results would have.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use lsp_types::{InlayHint, InlayHintKind, InlayHintLabel, InlayHintParams};

use super::workspace::{Document, Workspace};
use crate::diagnostic::Span;
use crate::driver::{Draft, Sighting};
use crate::frontend::template::scope;
use crate::syntax::tree::*;
use crate::syntax::{self, Dialect};

/// The most types that one hint spells out.
const MAX_ALTERNATIVES: usize = 3;

pub(super) fn hints(workspace: &Workspace, params: InlayHintParams) -> Option<Vec<InlayHint>> {
    let document = workspace.document(&params.text_document.uri)?;
    let positions = workspace.positions(&document.text);
    let (start, end) = (positions.offset(params.range.start), positions.offset(params.range.end));
    let places = places(document, &workspace.analysis(document).draft);
    let hints = places.range(start..=end.max(start)).filter_map(|(&offset, &(lead, span))| {
        let label = label(&workspace.sightings(document, span))?;
        (label != "None").then(|| InlayHint {
            position: positions.position(offset),
            label: InlayHintLabel::String(format!("{lead}{label}")),
            kind: Some(InlayHintKind::TYPE),
            padding_left: Some(lead == "-> "),
            padding_right: None,
            text_edits: None,
            tooltip: None,
            data: None,
        })
    });
    Some(hints.collect())
}

/// The distinct types, as in `float32[N, 8] | float32[N, 2]`.
pub(super) fn label(sightings: &[Sighting]) -> Option<String> {
    let types: IndexSet<_> = sightings.iter().filter_map(Sighting::spell).collect();
    let mut shown: Vec<_> = types.iter().take(MAX_ALTERNATIVES).map(String::as_str).collect();
    shown.extend((types.len() > MAX_ALTERNATIVES).then_some("…"));
    (!shown.is_empty()).then(|| shown.join(" | "))
}

/// By the offset of each hint: what it starts with, and the span whose type it shows.
fn places(document: &Document, draft: &Draft) -> BTreeMap<usize, (&'static str, Span)> {
    let (tree, mut places) = (draft.tree().0, BTreeMap::new());
    let mut names = Vec::new();
    for statement in tree.stmts.iter().filter(|it| it.span.file == Draft::FILE) {
        match &statement.kind {
            StmtKind::Assign { targets, value } => {
                let bound = targets.iter().flat_map(|target| scope::target_names(tree, *target));
                names.extend(bound.map(|name| {
                    let span = assigned_span(document, tree, targets, *value).unwrap_or(name.span);
                    (name, span)
                }));
            }
            StmtKind::For { target, .. } => {
                names.extend(
                    scope::target_names(tree, *target).into_iter().map(|it| (it.clone(), it.span)),
                );
            }
            &StmtKind::Def(def) => {
                let def = &tree[def];
                let ports =
                    def.ports().filter(|port| port.annotation.is_none() && port.hint.is_none());
                names.extend(ports.map(|port| (port.name.clone(), port.name.span)));
                let colon = syntax::header_end(draft.sources.snippet(def.span), document.dialect);
                if let (Results::Unstated, Some(colon)) = (&def.results, colon) {
                    places.insert(def.span.start as usize + colon, ("-> ", def.name.span));
                }
            }
            _ => {}
        }
    }
    names.retain(|(name, _)| name.span.file == Draft::FILE && &*name.name != "_");
    places.extend(names.into_iter().map(|(name, span)| (name.span.end as usize, (": ", span))));
    places
}

/// Where the type of the variable at `name` is recorded.
pub(super) fn typed_span(document: &Document, tree: &Tree, name: Span) -> Span {
    let assigned = tree.stmts.iter().find_map(|statement| match &statement.kind {
        StmtKind::Assign { targets, value } if tree[targets[0]].span == name => {
            assigned_span(document, tree, targets, *value)
        }
        _ => None,
    });
    assigned.unwrap_or(name)
}

/// Caffe2 script has types only at its operators, so a lone target takes that of its value.
fn assigned_span(
    document: &Document,
    tree: &Tree,
    targets: &[ExprId],
    value: ExprId,
) -> Option<Span> {
    let is_lone = matches!(tree[targets[0]].kind, ExprKind::Name(_));
    (document.dialect == Dialect::C2s && is_lone).then_some(tree[value].span)
}
