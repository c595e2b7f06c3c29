//! Completion. It offers all that fits the place, nearest first, and the editor filters.

use std::fs;
use std::path::{Path, PathBuf};

use lsp_types::{CompletionItem, CompletionItemKind as Kind, TextDocumentPositionParams};
use rustc_hash::FxHashSet;

use super::hints::label;
use super::names::{Focus, Meaning, Symbol};
use super::signature::{Signature, description, keyword_of};
use super::workspace::Workspace;
use crate::diagnostic::Span;
use crate::driver::{Draft, Sighting};
use crate::frontend::lower::def::ATTRIBUTES;
use crate::kernels::DType;
use crate::ops::value::Val;
use crate::syntax::tree::{Expr, ExprKind};
use crate::syntax::{Cursor, Dialect, METHODS, Place};
use crate::tensor::disk;

pub(super) fn complete(
    workspace: &Workspace,
    params: TextDocumentPositionParams,
) -> Option<Vec<CompletionItem>> {
    let focus = Focus::new(workspace, &params)?;
    let mut items = match &focus.cursor.place {
        Place::Text | Place::NewName => Vec::new(),
        Place::Dtype => DType::ALL.iter().map(|dtype| item(dtype.name(), Kind::CLASS)).collect(),
        Place::File => focus.neighbours(),
        Place::Imported(name) => focus.importable(name)?,
        Place::Member(path) => match focus.imported(path) {
            Some(members) => focus.items(&members),
            None => focus.members_of_value(path),
        },
        Place::Keyword => focus.keyword_arguments(""),
        Place::Argument => [focus.keyword_arguments("="), focus.names()].concat(),
        Place::Statement | Place::Expression => focus.names(),
    };
    let mut seen = FxHashSet::default();
    items.retain(|item| seen.insert(item.label.clone()));
    items.iter_mut().enumerate().for_each(|(at, item)| item.sort_text = Some(format!("{at:05}")));
    Some(items)
}

impl<'a> Focus<'a> {
    fn names(&self) -> Vec<CompletionItem> {
        let (statements, others) = match self.document.dialect {
            Dialect::Def => (
                "adjoint assert break class continue def del elif except finally from global import \
                 nonlocal pass raise return template try while with",
                "False None True and else for if in is lambda not or",
            ),
            Dialect::Python => (
                "assert break class continue def del elif except finally from global import \
                 nonlocal pass raise return try while with",
                "False None True and else for if in is lambda not or",
            ),
            Dialect::C2s => ("def elif global while", "False True and else if not or"),
        };
        let statements = if self.cursor.place == Place::Statement { statements } else { "" };
        let keywords = statements.split_whitespace().chain(others.split_whitespace());
        let mut visible = self.visible();
        // The word that is being typed may be all that defines it.
        let mut seen = FxHashSet::default();
        visible
            .retain(|symbol| symbol.span != Some(self.word()) && seen.insert(symbol.name.clone()));
        self.items(&visible).into_iter().chain(keywords.map(|it| item(it, Kind::KEYWORD))).collect()
    }

    fn items(&self, symbols: &[Symbol]) -> Vec<CompletionItem> {
        let client = &self.workspace.client;
        let convert = |symbol: &Symbol| {
            let signature = Signature::of(self.draft, symbol).map(|it| it.label());
            let kind = match symbol.meaning {
                Meaning::Variable | Meaning::Port(_) | Meaning::Dimension => Kind::VARIABLE,
                Meaning::File(_) => Kind::MODULE,
                _ if signature.is_some() => Kind::FUNCTION,
                _ if client.takes_all_completion_kinds => Kind::CONSTANT,
                _ => Kind::VALUE,
            };
            let first_type = || label(&self.workspace.sightings(self.document, symbol.span?));
            let documentation = description(self.tree, symbol);
            CompletionItem {
                detail: if kind == Kind::VARIABLE { first_type() } else { signature },
                documentation: documentation.map(|it| client.completion_format.documentation(it)),
                ..item(&symbol.name, kind)
            }
        };
        symbols.iter().map(convert).collect()
    }

    /// The parameters that the call around the cursor has not named or filled, each with `suffix`.
    fn keyword_arguments(&self, suffix: &str) -> Vec<CompletionItem> {
        let (Some(call), Some((callee, is_method))) = (&self.cursor.call, self.callee()) else {
            return Vec::new();
        };
        let params = Signature::of(self.draft, &callee).map(|it| it.params).unwrap_or_default();
        let star = params.iter().position(|param| param.starts_with('*'));
        let filled = call.position - call.given.len() + usize::from(is_method);
        // The inputs of a Caffe2 operator have no keywords.
        let first =
            star.filter(|star| params[*star] == "*").unwrap_or(filled.min(star.unwrap_or(filled)));
        let free = params.iter().skip(first).filter_map(|param| {
            let keyword = keyword_of(param).filter(|keyword| !call.given.contains(keyword))?;
            Some(CompletionItem {
                detail: Some(param.clone()),
                ..item(&format!("{keyword}{suffix}"), Kind::PROPERTY)
            })
        });
        free.collect()
    }

    /// Fields, attributes, methods, and the file's functions, which can be called as methods.
    fn members_of_value(&self, path: &[&str]) -> Vec<CompletionItem> {
        let (mut items, sightings) = (Vec::new(), self.latest(path));
        for sighting in &sightings {
            let Val::Module(fields) = sighting.val else { continue };
            items.extend(fields.iter().map(|(name, val)| CompletionItem {
                detail: Sighting { val, ..*sighting }.spell(),
                ..item(name, Kind::FIELD)
            }));
        }
        // The fields of an input are known only from the text.
        let base = path.join(".");
        items.extend(self.written().filter_map(|expr| match &expr.kind {
            ExprKind::Field(owner, field) if field.span != self.word() => {
                let is_call = self.document.text[expr.span.end as usize..].starts_with('(');
                let is_field = !is_call && ATTRIBUTES.iter().all(|(name, _)| **name != *field.name);
                let is_same = self.draft.sources.snippet(self.tree[*owner].span) == base;
                (is_field && is_same).then(|| item(&field.name, Kind::FIELD))
            }
            _ => None,
        }));
        let (mut functions, is_def) = (self.visible(), self.document.dialect == Dialect::Def);
        let is_module = sightings.iter().any(|it| matches!(it.val, Val::Module(_)));
        if is_def && !is_module {
            items.extend(ATTRIBUTES.iter().map(|(name, _)| item(name, Kind::PROPERTY)));
            let known: Vec<_> =
                self.operators().filter(|it| METHODS.contains(&&*it.name)).collect();
            let all =
                self.items(&known).into_iter().chain(METHODS.map(|name| item(name, Kind::METHOD)));
            items.extend(all.map(|item| CompletionItem { kind: Some(Kind::METHOD), ..item }));
        }
        functions.retain(|it| it.is_callable() && (it.span.is_some() || !is_def));
        items.extend(self.items(&functions));
        items
    }

    /// What the dotted name `path` held where its variable was last seen above the cursor.
    fn latest(&self, path: &[&str]) -> Vec<Sighting<'a>> {
        let ([variable, fields @ ..], Some(def)) = (path, self.enclosing().pop()) else {
            return Vec::new();
        };
        let names = self
            .written()
            .filter(|it| matches!(&it.kind, ExprKind::Name(name) if **name == **variable));
        let ports = def.ports().filter(|port| *port.name.name == **variable);
        let is_above =
            |span: &Span| span.start >= def.span.start && span.end as usize <= self.offset;
        let mut spans: Vec<_> =
            names.map(|it| it.span).chain(ports.map(|it| it.name.span)).filter(is_above).collect();
        spans.sort();
        let mut seen =
            spans.into_iter().rev().map(|span| self.workspace.sightings(self.document, span));
        let sightings = seen.find(|sightings| !sightings.is_empty()).unwrap_or_default();
        let field = |sighting: Sighting<'a>| {
            let val = fields.iter().try_fold(sighting.val, |val, name| match val {
                Val::Module(fields) => fields.get(*name),
                _ => None,
            });
            Some(Sighting { val: val?, ..sighting })
        };
        sightings.into_iter().filter_map(field).collect()
    }

    fn written(&self) -> impl Iterator<Item = &Expr> {
        self.tree.exprs.iter().filter(|expr| expr.span.file == Draft::FILE)
    }

    /// The other `.def` files of the document's folder, saved or not.
    fn neighbours(&self) -> Vec<CompletionItem> {
        let own = self.document.path.as_deref();
        let folder = own.and_then(Path::parent);
        let saved =
            folder.and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let open = self.workspace.documents.iter().filter_map(|document| document.path.clone());
        let mut paths: Vec<PathBuf> = saved.map(|entry| entry.path()).chain(open).collect();
        paths.retain(|path| {
            path.parent() == folder && Some(&**path) != own && disk::extension(path) == "def"
        });
        paths.sort();
        paths
            .iter()
            .filter_map(|path| Some(item(path.file_stem()?.to_str()?, Kind::MODULE)))
            .collect()
    }

    /// The members of the file `name`. An import that is being typed has not read it.
    fn importable(&self, name: &str) -> Option<Vec<CompletionItem>> {
        let analysis = self.workspace.analyse(self.document, &format!("import {name}"));
        let draft = &analysis.draft;
        let positions = self.workspace.positions("");
        let cursor = Cursor::at("", Dialect::Def, 0);
        let focus = Focus { draft, tree: draft.tree().0, positions, offset: 0, cursor, ..*self };
        Some(focus.items(&focus.members_of(&focus.file(name)?)?))
    }
}

fn item(label: &str, kind: Kind) -> CompletionItem {
    CompletionItem { label: label.into(), kind: Some(kind), ..CompletionItem::default() }
}
