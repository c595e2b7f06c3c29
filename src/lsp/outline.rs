//! Document symbols: the functions, classes, rules, templates and constants of a file.

use lsp_types::{
    DocumentSymbol, DocumentSymbolParams, DocumentSymbolResponse, Location, SymbolInformation,
    SymbolKind, Uri,
};

use super::positions::Positions;
use super::signature::Signature;
use super::workspace::Workspace;
use crate::diagnostic::{Span, recurse};
use crate::driver::Draft;
use crate::frontend::template::scope;
use crate::syntax::tree::{StmtId, StmtKind};

pub(super) fn symbols(
    workspace: &Workspace,
    params: DocumentSymbolParams,
) -> Option<DocumentSymbolResponse> {
    let document = workspace.document(&params.text_document.uri)?;
    let draft = &workspace.analysis(document).draft;
    let outline = Outline { draft, positions: workspace.positions(&document.text) };
    let symbols = outline.block(draft.tree().1, Level::File);
    if workspace.client.nests_symbols {
        return Some(symbols.into());
    }
    let mut flat = Vec::new();
    flatten(symbols, None, &document.uri, &mut flat);
    Some(flat.into())
}

fn flatten(
    symbols: Vec<DocumentSymbol>,
    container: Option<&str>,
    uri: &Uri,
    flat: &mut Vec<SymbolInformation>,
) {
    for DocumentSymbol { name, kind, range, children, .. } in symbols {
        #[allow(deprecated, reason = "the field has to be given")]
        flat.push(SymbolInformation {
            name: name.clone(),
            kind,
            tags: None,
            deprecated: None,
            location: Location::new(uri.clone(), range),
            container_name: container.map(String::from),
        });
        recurse(|| flatten(children.unwrap_or_default(), Some(&name), uri, flat));
    }
}

/// What a block is the body of.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    File,
    Class,
    Other,
}

struct Outline<'a> {
    draft: &'a Draft,
    positions: Positions<'a>,
}

impl Outline<'_> {
    fn block(&self, block: &[StmtId], level: Level) -> Vec<DocumentSymbol> {
        let (tree, mut symbols) = (self.draft.tree().0, Vec::new());
        for statement in block.iter().map(|id| &tree[*id]) {
            let (def, keyword, kind) = match &statement.kind {
                StmtKind::Def(def) if level == Level::Class => {
                    (&tree[*def], "def", SymbolKind::METHOD)
                }
                StmtKind::Class { def, .. } => (&tree[*def], "class", SymbolKind::CLASS),
                StmtKind::Def(def) => (&tree[*def], "def", SymbolKind::FUNCTION),
                StmtKind::Adjoint(def) => (&tree[*def], "adjoint", SymbolKind::METHOD),
                StmtKind::Template(def) => (&tree[*def], "template", SymbolKind::FUNCTION),
                StmtKind::Assign { .. } | StmtKind::AnnAssign { .. } if level != Level::Other => {
                    let targets = statement.kind.targets();
                    let mut names: Vec<_> =
                        targets.iter().flat_map(|it| scope::target_names(tree, *it)).collect();
                    names.sort_by_key(|name| name.span);
                    let kind =
                        if level == Level::File { SymbolKind::CONSTANT } else { SymbolKind::FIELD };
                    symbols.extend(
                        names
                            .iter()
                            .filter_map(|it| self.symbol(&it.name, kind, it.span, statement.span)),
                    );
                    continue;
                }
                other => {
                    for block in other.blocks() {
                        symbols.extend(recurse(|| self.block(block, Level::Other)));
                    }
                    continue;
                }
            };
            let (label, inner) = match kind {
                SymbolKind::CLASS => (def.name.name.to_string(), Level::Class),
                _ => (Signature::of_def(self.draft, &def.name.name, def).label(), Level::Other),
            };
            let symbol = self.symbol(&def.name.name, kind, def.name.span, statement.span);
            symbols.extend(symbol.map(|symbol| DocumentSymbol {
                detail: Some(format!("{keyword} {label}")),
                children: Some(recurse(|| self.block(&def.body, inner))),
                ..symbol
            }));
        }
        symbols
    }

    /// What a template defines is listed at its use, if the user has named it.
    fn symbol(
        &self,
        name: &str,
        kind: SymbolKind,
        at: Span,
        mut whole: Span,
    ) -> Option<DocumentSymbol> {
        while let Some(usage) = self.draft.sources.file(whole.file).expanded_at {
            whole = usage;
        }
        let is_inside = at.file == whole.file && whole.start <= at.start && at.end <= whole.end;
        #[allow(deprecated, reason = "the field has to be given")]
        (!name.contains('$') && name != "_").then(|| DocumentSymbol {
            name: name.into(),
            detail: None,
            kind,
            tags: None,
            deprecated: None,
            range: self.positions.range(whole),
            selection_range: self.positions.range(if is_inside { at } else { whole }),
            children: None,
        })
    }
}
