//! Which names are in scope at a cursor, and what the one under it means.

use std::sync::LazyLock;

use lsp_types::{Location, TextDocumentPositionParams};
use rustc_hash::{FxHashMap, FxHashSet};

use super::positions::Positions;
use super::workspace::{Document, Workspace};
use crate::api::{Operator, OperatorKind, operators};
use crate::diagnostic::{Span, recurse};
use crate::driver::{Draft, source};
use crate::frontend::lower::c2s;
use crate::frontend::lower::def::{Item, MAIN, ModuleId};
use crate::frontend::template::scope;
use crate::net::Net;
use crate::syntax::tree::*;
use crate::syntax::{Cursor, Dialect, Place, is_method};

/// A cursor in a document.
pub(super) struct Focus<'a> {
    pub workspace: &'a Workspace,
    pub document: &'a Document,
    pub draft: &'a Draft,
    pub tree: &'a Tree,
    pub positions: Positions<'a>,
    pub offset: usize,
    pub cursor: Cursor<'a>,
}

#[derive(Clone)]
pub(super) struct Symbol<'a> {
    pub name: Name,
    pub meaning: Meaning<'a>,
    /// Where it is defined, if that is in a file.
    pub span: Option<Span>,
}

#[derive(Clone, Copy)]
pub(super) enum Meaning<'a> {
    Variable,
    /// A parameter, a named result or a placeholder.
    Port(&'a Param),
    Dimension,
    Function(&'a Def),
    Template(&'a Def),
    Constant(ExprId),
    File(ModuleId),
    Extern(&'a Net),
    Operator(&'static Operator),
}

pub(super) fn definition(
    workspace: &Workspace,
    params: TextDocumentPositionParams,
) -> Option<Location> {
    let focus = Focus::new(workspace, &params)?;
    let span = focus.symbol(&focus.cursor)?.span?;
    let file = focus.draft.sources.file(span.file);
    let range = workspace.positions(&file.text).range(span);
    Some(Location::new(workspace.uri_in(focus.document, file)?, range))
}

impl<'a> Focus<'a> {
    pub fn new(workspace: &'a Workspace, params: &TextDocumentPositionParams) -> Option<Self> {
        let document = workspace.document(&params.text_document.uri)?;
        let (draft, positions) =
            (&workspace.analysis(document).draft, workspace.positions(&document.text));
        let offset = positions.offset(params.position);
        let cursor = Cursor::at(&document.text, document.dialect, offset);
        Some(Self { workspace, document, draft, tree: draft.tree().0, positions, offset, cursor })
    }

    pub fn word(&self) -> Span {
        let word = &self.cursor.word;
        Span { file: Draft::FILE, start: word.start as u32, end: word.end as u32 }
    }

    /// What the word of `cursor` means.
    pub fn symbol(&self, cursor: &Cursor) -> Option<Symbol<'a>> {
        let word = &self.document.text[cursor.word.clone()];
        let candidates = match &cursor.place {
            _ if word.is_empty() => return None,
            Place::Text => return None,
            Place::File => return self.file(word),
            Place::Imported(file) => self.members_of(&self.file(file)?)?,
            Place::Keyword => match self.callee()?.0.meaning {
                Meaning::Function(def) | Meaning::Template(def) => {
                    def.params.iter().map(port).collect()
                }
                _ => return None,
            },
            Place::Member(path) if let Some(file) = self.imported(path) => file,
            Place::Member(_)
                if !self.document.text[cursor.word.end..].trim_start().starts_with('(') =>
            {
                return None;
            }
            Place::Member(_) if is_method(word) => self.operators().collect(),
            Place::Member(_) => self.visible().into_iter().filter(Symbol::is_callable).collect(),
            _ => self.visible(),
        };
        // The name of a function is outside its own scope.
        let is_here = |it: &&Symbol| {
            let here = (Draft::FILE, cursor.word.start as u32);
            it.is_callable() && it.span.is_some_and(|span| (span.file, span.start) == here)
        };
        let named = || candidates.iter().filter(|symbol| *symbol.name == *word);
        named().find(is_here).or(named().next()).cloned()
    }

    /// What the call around the cursor calls, and whether it does so as a method.
    pub fn callee(&self) -> Option<(Symbol<'a>, bool)> {
        let name = Cursor::at(
            &self.document.text,
            self.document.dialect,
            self.cursor.call.as_ref()?.callee,
        );
        let is_method = matches!(&name.place, Place::Member(path) if self.imported(path).is_none());
        Some((self.symbol(&name)?, is_method))
    }

    /// The names in scope, each before those that it hides.
    pub fn visible(&self) -> Vec<Symbol<'a>> {
        let (mut symbols, top_level) = (self.comprehension_variables(), self.members(MAIN));
        for def in self.enclosing() {
            symbols.extend(def.ports().map(port));
            let mut dimensions = Vec::new();
            for annotation in def.annotations() {
                annotation.dims.iter().for_each(|dim| names_in(self.tree, *dim, &mut dimensions));
            }
            dimensions.retain(|it| top_level.iter().all(|other| other.name != it.name));
            symbols.extend(dimensions.iter().map(|it| symbol(it, Meaning::Dimension)));
            let mut variables = scope::bound(self.tree, &def.body);
            variables.sort_by_key(|variable| variable.span);
            let inner = self.tree.defs.iter().map(|def| (def.name.span, Meaning::Function(def)));
            let inner: FxHashMap<_, _> = inner.rev().collect();
            let meaning =
                |name: &Ident| inner.get(&name.span).copied().unwrap_or(Meaning::Variable);
            symbols.extend(variables.iter().map(|it| symbol(it, meaning(it))));
        }
        symbols.extend(top_level);
        for statement in self.tree.stmts.iter().filter(|it| it.span.file == Draft::FILE) {
            if let StmtKind::Global { names, .. } = &statement.kind {
                symbols.extend(names.iter().map(|name| symbol(name, Meaning::Variable)));
            }
        }
        // A template's own variables cannot be named.
        symbols.retain(|symbol| !symbol.name.contains('$'));
        let externs = self.draft.externs.iter();
        symbols.extend(externs.map(|(name, net)| predefined(name, Meaning::Extern(net))));
        symbols.extend(self.operators());
        symbols
    }

    /// The functions and lambdas around the cursor, innermost first, after any class that it is directly in.
    pub fn enclosing(&self) -> Vec<&'a Def> {
        let (text, at) = (&self.document.text, self.offset);
        let column = |offset| self.positions.position(offset).character;
        let holds = |def: &&Def| {
            let (start, end) = (def.span.start as usize, def.span.end as usize);
            // An empty line below a function is in it if it is indented.
            let is_blank = |line: &str| line.trim().is_empty() || line.trim().starts_with('#');
            let continues = || &*def.name.name != "lambda" && text[end..at].lines().all(is_blank);
            def.span.file == Draft::FILE
                && start <= at
                && (at <= end || continues() && column(start) < column(at))
        };
        let mut defs: Vec<_> = self.tree.defs.iter().filter(holds).collect();
        defs.sort_by_key(|def| std::cmp::Reverse(def.span.start));
        let classes = self.tree.stmts.iter().filter_map(|statement| match statement.kind {
            StmtKind::Class { def, .. } => Some(self.tree[def].span),
            _ => None,
        });
        let (classes, innermost) = (FxHashSet::from_iter(classes), defs.first().map(|it| it.span));
        defs.retain(|def| Some(def.span) == innermost || !classes.contains(&def.span));
        defs
    }

    fn comprehension_variables(&self) -> Vec<Symbol<'a>> {
        let clauses = self.expressions().flat_map(|expr| match &expr.kind {
            ExprKind::Comprehension { clauses, .. } => &clauses[..],
            _ => &[],
        });
        let names = clauses.flat_map(|clause| match clause {
            Clause::For { target, .. } => scope::target_names(self.tree, *target),
            Clause::If(_) => Vec::new(),
        });
        names.map(|name| symbol(&name, Meaning::Variable)).collect()
    }

    /// The expressions around the cursor, each before those that it is in.
    pub fn expressions(&self) -> impl Iterator<Item = &'a Expr> + use<'a> {
        let at = self.offset as u32;
        let holds = move |it: &&Expr| {
            it.span.file == Draft::FILE && (it.span.start..=it.span.end).contains(&at)
        };
        self.tree.exprs.iter().filter(holds)
    }

    fn members(&self, module: ModuleId) -> Vec<Symbol<'a>> {
        let (draft, tree) = (self.draft, self.tree);
        let member = |(name, item, span): (&Name, Item, Span)| {
            let (meaning, span) = match item {
                Item::Function(def, _) => {
                    (Meaning::Function(&tree[def]), Some(tree[def].name.span))
                }
                Item::Template(def) => (Meaning::Template(&tree[def]), Some(tree[def].name.span)),
                Item::Constant { value, module: home, .. } if home == module => {
                    (Meaning::Constant(value), Some(span))
                }
                Item::Constant { value, module: home, .. } => {
                    let original = draft.members(home).into_iter().find(|other| other.1 == item);
                    (Meaning::Constant(value), original.map(|(.., span)| span))
                }
                Item::Import(module) => {
                    let file = draft.imports().into_iter().find(|import| import.1 == module);
                    (Meaning::File(module), file.map(|(file, _)| Span { file, start: 0, end: 0 }))
                }
                Item::Class(stmt, _) => {
                    let StmtKind::Class { def, .. } = tree[stmt].kind else { return None };
                    (Meaning::Function(&tree[def]), Some(tree[def].name.span))
                }
                Item::Python { def, .. } => {
                    (Meaning::Function(&tree[def?]), Some(tree[def?].name.span))
                }
                Item::Missing => return None,
            };
            Some(Symbol { name: name.clone(), meaning, span })
        };
        draft.members(module).into_iter().filter_map(member).collect()
    }

    pub fn members_of(&self, file: &Symbol) -> Option<Vec<Symbol<'a>>> {
        if let Meaning::File(module) = file.meaning { Some(self.members(module)) } else { None }
    }

    /// The members of `path`, if it names an imported file.
    pub fn imported(&self, path: &[&str]) -> Option<Vec<Symbol<'a>>> {
        path.first()?;
        path.iter().try_fold(self.visible(), |symbols, name| {
            self.members_of(symbols.iter().find(|symbol| *symbol.name == **name)?)
        })
    }

    /// The file that `import name` has read.
    pub fn file(&self, name: &str) -> Option<Symbol<'a>> {
        let path = source::import_path(self.document.name(), name);
        let is_it =
            |(file, _): &(_, _)| path.to_str() == Some(&self.draft.sources.file(*file).name);
        let (file, module) = self.draft.imports().into_iter().find(is_it)?;
        Some(Symbol {
            name: name.into(),
            meaning: Meaning::File(module),
            span: Some(Span { file, start: 0, end: 0 }),
        })
    }

    pub fn operators(&self) -> impl Iterator<Item = Symbol<'a>> + use<'a> {
        static ALL: LazyLock<Vec<Operator>> = LazyLock::new(operators);
        let dialect = self.document.dialect;
        let exists = move |it: &&Operator| match dialect {
            Dialect::C2s => it.kind == OperatorKind::Caffe2 || c2s::is_built_in(it.name),
            _ => dialect == Dialect::Def,
        };
        ALL.iter()
            .filter(exists)
            .map(|operator| predefined(operator.name, Meaning::Operator(operator)))
    }
}

impl Symbol<'_> {
    pub fn is_callable(&self) -> bool {
        use Meaning::*;
        matches!(self.meaning, Function(_) | Template(_) | Extern(_) | Operator(_))
    }
}

fn symbol<'a>(name: &Ident, meaning: Meaning<'a>) -> Symbol<'a> {
    Symbol { name: name.name.clone(), meaning, span: Some(name.span) }
}

fn port(param: &Param) -> Symbol<'_> {
    symbol(&param.name, Meaning::Port(param))
}

fn predefined<'a>(name: &str, meaning: Meaning<'a>) -> Symbol<'a> {
    Symbol { name: name.into(), meaning, span: None }
}

fn names_in(tree: &Tree, expr: ExprId, names: &mut Vec<Ident>) {
    match &tree[expr].kind {
        ExprKind::Name(name) if &**name == "_" => {}
        ExprKind::Name(name) => names.push(Ident { name: name.clone(), span: tree[expr].span }),
        _ => recurse(|| tree.for_each_child(expr, &mut |child| names_in(tree, child, names))),
    }
}
