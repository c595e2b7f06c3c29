//! The open documents, what is known of each, and what an edit makes stale.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};

use lsp_types::*;

use super::client::Client;
use super::positions::{Positions, decoded, path_of, uri_of};
use crate::diagnostic::{Report, SourceFile, Span};
use crate::driver::{Draft, Memo, Sighting, Types, source};
use crate::frontend::lower::Externs;
use crate::syntax::{self, Dialect};
use crate::tensor::disk::{is_same_file, resolve};

pub(super) struct Workspace {
    pub client: Client,
    /// The one that was edited last comes last.
    pub documents: Vec<Document>,
    /// An edit may have changed the types in a document other than its own.
    pub has_stale_hints: bool,
    externs: Externs,
    memo: RefCell<Memo>,
}

pub(super) struct Document {
    pub uri: Uri,
    pub version: i32,
    pub text: String,
    pub dialect: Dialect,
    /// `None` if it is no file that this machine can read.
    pub path: Option<PathBuf>,
    pub needs_check: bool,
    /// What its last check found, here and in the files that it imports.
    pub found: Vec<(Uri, Diagnostic)>,
    /// The same for each name of one file.
    identity: PathBuf,
    analysis: OnceCell<Analysis>,
}

pub(super) struct Analysis {
    pub draft: Draft,
    /// Each file that an import has asked for, even in vain.
    pub imports: Vec<Import>,
    checked: OnceCell<(Vec<Report>, Types)>,
}

pub(super) struct Import {
    /// What the draft's sources call it.
    pub name: String,
    /// The import of the document itself that led to it.
    pub through: String,
    identity: PathBuf,
}

impl Workspace {
    pub fn new(externs: Externs) -> Self {
        let (client, documents, memo) = Default::default();
        Self { client, documents, has_stale_hints: false, externs, memo }
    }

    pub fn open(&mut self, params: DidOpenTextDocumentParams) {
        let TextDocumentItem { uri, language_id, version, text } = params.text_document;
        let path = path_of(&uri);
        let dialect = match &*language_id {
            "c2s" => Dialect::C2s,
            "python" => Dialect::Python,
            _ => source::dialect_of(Path::new(uri.path().as_str())),
        };
        let found = self.remove(&uri).map(|old| old.found).unwrap_or_default();
        let (identity, analysis) = (identity_of(&uri), OnceCell::new());
        self.add(Document {
            uri,
            version,
            text,
            dialect,
            path,
            needs_check: true,
            found,
            identity,
            analysis,
        });
    }

    pub fn change(&mut self, params: DidChangeTextDocumentParams) {
        let Some(mut document) = self.remove(&params.text_document.uri) else { return };
        for TextDocumentContentChangeEvent { range, text, .. } in params.content_changes {
            let positions = self.positions(&document.text);
            let whole = [0, document.text.len()];
            let [start, end] =
                range.map_or(whole, |it| [it.start, it.end].map(|it| positions.offset(it)));
            document.text.replace_range(start.min(end)..start.max(end), &text);
        }
        (document.version, document.needs_check) = (params.text_document.version, true);
        document.analysis.take();
        self.add(document);
    }

    /// Reads the imports again, for an editor that does not watch the disk.
    pub fn save(&mut self, params: DidSaveTextDocumentParams) {
        self.forget(|it, analysis| {
            it.uri == params.text_document.uri && !analysis.imports.is_empty()
        });
    }

    pub fn files_changed(&mut self, params: DidChangeWatchedFilesParams) {
        for FileEvent { uri, .. } in params.changes {
            let identity = identity_of(&uri);
            if self.buffer(&identity).is_none() {
                self.forget_importers(&identity);
            }
        }
    }

    fn add(&mut self, document: Document) {
        self.forget_importers(&document.identity);
        self.documents.push(document);
    }

    pub fn remove(&mut self, uri: &Uri) -> Option<Document> {
        let document = self.documents.remove(self.documents.iter().position(|it| it.uri == *uri)?);
        self.forget_importers(&document.identity);
        Some(document)
    }

    fn forget_importers(&mut self, file: &Path) {
        self.forget(|_, analysis| {
            analysis.imports.iter().any(|import| is_same_file(&import.identity, file))
        });
    }

    fn forget(&mut self, is_stale: impl Fn(&Document, &Analysis) -> bool) {
        for document in &mut self.documents {
            if document.analysis.get().is_some_and(|analysis| is_stale(document, analysis)) {
                document.analysis.take();
                (document.needs_check, self.has_stale_hints) = (true, true);
            }
        }
    }

    pub fn document(&self, uri: &Uri) -> Option<&Document> {
        self.documents.iter().find(|document| document.uri == *uri)
    }

    fn buffer(&self, identity: &Path) -> Option<&Document> {
        self.documents.iter().find(|document| is_same_file(&document.identity, identity))
    }

    pub fn analysis<'a>(&self, document: &'a Document) -> &'a Analysis {
        document.analysis.get_or_init(|| self.analyse(document, &document.text))
    }

    pub fn checked<'a>(&self, document: &'a Document) -> &'a (Vec<Report>, Types) {
        let Analysis { draft, checked, .. } = self.analysis(document);
        checked.get_or_init(|| draft.check(&mut self.memo.borrow_mut()))
    }

    /// Reads `text` as if it were `document`'s. An import takes an open document over the disk.
    pub fn analyse(&self, document: &Document, text: &str) -> Analysis {
        let (own, mut imports, mut through) = (document.name(), Vec::new(), String::new());
        let mut load = |importer: &str, module: &str| {
            let (path, is_local) = (source::import_path(importer, module), document.path.is_some());
            let name = path.to_string_lossy().into_owned();
            let identity = if is_local { resolve(&path) } else { path };
            let buffer = self.buffer(&identity).map(|it| Ok((name.clone(), it.text.clone())));
            if importer == own {
                through = module.into();
            }
            imports.push(Import { name, through: through.clone(), identity });
            buffer.unwrap_or_else(|| match document.uri.authority() {
                _ if is_local => source::read_import(importer, module),
                Some(_) => {
                    Err("this file is not on the server's disk: open what it imports".into())
                }
                None => Err("this buffer is in no folder: save it first".into()),
            })
        };
        let draft = Draft::new(own, text, document.dialect, self.externs.clone(), &mut load);
        Analysis { draft, imports, checked: OnceCell::new() }
    }

    /// Whether `document` imports an open one, whose types its calls help to decide.
    pub fn imports_a_buffer(&self, document: &Document) -> bool {
        let imports = document.analysis.get().map_or(&[][..], |analysis| &analysis.imports);
        imports.iter().any(|import| self.buffer(&import.identity).is_some())
    }

    /// What a span of `document`'s draft holds, in each open document that has or imports its file.
    pub fn sightings<'a>(&'a self, document: &'a Document, span: Span) -> Vec<Sighting<'a>> {
        let file =
            self.identity_in(document, self.analysis(document).draft.sources.file(span.file));
        let others = self.documents.iter().filter(|other| other.uri != document.uri);
        let seen_by = |viewer: &'a Document| {
            let Analysis { imports, .. } = self.analysis(viewer);
            let is_file = |path: &Path| file.is_some_and(|file| is_same_file(path, file));
            let name = match is_file(&viewer.identity) {
                true => viewer.name(),
                false => &imports.iter().find(|import| is_file(&import.identity))?.name,
            };
            Some(self.checked(viewer).1.at(name, span))
        };
        std::iter::once(document).chain(others).filter_map(seen_by).flatten().collect()
    }

    /// `None` for the source of an extern.
    fn identity_in<'a>(&self, document: &'a Document, file: &SourceFile) -> Option<&'a Path> {
        match *file.name == *document.name() {
            true => Some(&document.identity),
            false => Some(
                &self.analysis(document).imports.iter().find(|it| *it.name == *file.name)?.identity,
            ),
        }
    }

    /// The editor's name for a file of `document`'s draft.
    pub fn uri_in(&self, document: &Document, file: &SourceFile) -> Option<Uri> {
        if *file.name == *document.name() {
            return Some(document.uri.clone());
        }
        let buffer = self.buffer(self.identity_in(document, file)?);
        buffer.map(|it| it.uri.clone()).or_else(|| uri_of(Path::new(&*file.name)))
    }

    pub fn positions<'a>(&self, text: &'a str) -> Positions<'a> {
        Positions::new(text, self.client.encoding)
    }

    /// A document with syntax errors stays as it is, and Python has its own formatters.
    pub fn format(&self, params: DocumentFormattingParams) -> Option<Vec<TextEdit>> {
        let Document { text, dialect, .. } =
            self.document(&params.text_document.uri).filter(|it| it.dialect != Dialect::Python)?;
        let formatted = syntax::format(Draft::FILE, text, *dialect).ok()?;
        let whole = Range::new(Position::default(), self.positions(text).position(text.len()));
        Some(Vec::from_iter((formatted != *text).then(|| TextEdit::new(whole, formatted))))
    }
}

impl Document {
    /// What its draft's sources call it.
    pub fn name(&self) -> &str {
        self.path.as_ref().unwrap_or(&self.identity).to_str().unwrap_or(self.uri.as_str())
    }
}

fn identity_of(uri: &Uri) -> PathBuf {
    path_of(uri).map_or_else(|| decoded(uri).into(), |path| resolve(&path))
}
