//! A file that is being written: its names, its mistakes, and the types that can be known so far.

mod carried;
mod memo;
mod python;
#[cfg(test)]
mod tests;
mod types;

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
pub(crate) use memo::Memo;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use types::Found;
pub(crate) use types::{Sighting, Types};

use super::check::as_warning;
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::{Diagnostic, FileId, Origin, Report, SourceMap, Span};
use crate::frontend::lower::Externs;
use crate::frontend::lower::c2s::Script;
use crate::frontend::lower::def::{Item, Library, Load, MAIN, MAX_OPERATORS, ModuleId};
use crate::net::Net;
use crate::net::proto::OperatorDef;
use crate::syntax::tree::{Block, Ident, Name, Param, StmtKind, Tree};
use crate::syntax::{self, Dialect};

pub(crate) struct Draft {
    /// The file itself is the first, [`Draft::FILE`].
    pub sources: Arc<SourceMap>,
    pub externs: Externs,
    program: Program,
    /// What reading the file and its imports has found.
    reports: Vec<Diagnostic>,
}

enum Program {
    Def(Library),
    Python(Library),
    C2s(Script, Tree, Block),
}

impl Draft {
    pub const FILE: FileId = FileId(0);

    pub fn new(
        name: &str,
        text: &str,
        dialect: Dialect,
        externs: Externs,
        load: &mut Load,
    ) -> Self {
        let (mut sources, mut reports) = (SourceMap::default(), Vec::new());
        let program = match dialect {
            Dialect::Python => {
                let mut library = Library::default();
                library.define_python(&mut sources, name, text, load, &mut reports);
                Program::Python(library)
            }
            Dialect::Def => {
                let mut library = Library::default();
                library.define(&mut sources, name, text, load, &mut reports);
                Program::Def(library)
            }
            Dialect::C2s => {
                let (file, mut tree) = (sources.add_file(name, text), Tree::default());
                let items = syntax::parse(&mut tree, file, text, dialect, &mut Vec::new());
                // A script keeps no tree, and reports the syntax errors itself.
                let mut script = Script::default();
                script.define(file, &externs, &sources, &mut reports);
                Program::C2s(script, tree, items)
            }
        };
        Self { sources: Arc::new(sources), externs, program, reports }
    }

    /// The nodes of every file, both as written and with templates filled, and the file's top level.
    pub fn tree(&self) -> (&Tree, &Block) {
        match &self.program {
            Program::Def(library) | Program::Python(library) => library.expanded(),
            Program::C2s(_, tree, items) => (tree, items),
        }
    }

    /// The names at the top level of the file or of an import, each with where that introduces it.
    pub fn members(&self, module: ModuleId) -> Vec<(&Name, Item, Span)> {
        match &self.program {
            Program::Def(library) | Program::Python(library) => library
                .members(module)
                .map(|(name, item, span)| (name, item.clone(), span))
                .collect(),
            Program::C2s(_, tree, items) => Vec::from_iter(items.iter().filter_map(|item| {
                let StmtKind::Def(def) = tree[*item].kind else { return None };
                Some((&tree[def].name.name, Item::Function(def, MAIN), tree[def].name.span))
            })),
        }
    }

    /// Each file that has been imported, directly or not.
    pub fn imports(&self) -> Vec<(FileId, ModuleId)> {
        let (Program::Def(library) | Program::Python(library)) = &self.program else {
            return Vec::new();
        };
        let files =
            (0..).map(FileId).zip(&self.sources.files).filter(|it| it.1.expanded_at.is_none());
        files.filter_map(|(id, file)| Some((id, library.imported(&file.name)?))).collect()
    }

    /// The errors and warnings of all functions, whether or not anything calls them, and the types.
    pub fn check(&self, memo: &mut Memo) -> (Vec<Report>, Types) {
        let mut types = Types::default();
        let (errors, later) = match &self.program {
            Program::Def(library) => self.check_library(library, memo, &mut types),
            Program::Python(library) => self.check_python(library, &mut types),
            Program::C2s(script, ..) => (Vec::new(), self.check_script(script, &mut types)),
        };
        let early = self.reports.iter().cloned().chain(errors);
        let reports = early.map(|it| Report::new(it, self.sources.clone())).chain(later);
        let mut seen = FxHashSet::default();
        let is_new = |it: &Report| {
            seen.insert((it.diagnostic.origin.map(|it| it.span), it.message().to_owned()))
        };
        (reports.filter(is_new).collect(), types)
    }

    /// Gives the errors of lowering, and the reports about types.
    fn check_library(
        &self,
        library: &Library,
        memo: &mut Memo,
        types: &mut Types,
    ) -> (Vec<Diagnostic>, Vec<Report>) {
        let (mut errors, mut reports, mut inlined) = (Vec::new(), Vec::new(), FxHashSet::default());
        let mut spent = 0;
        memo.make_room();
        for id in library.callers_first() {
            // A function is checked at its calls, unless its own annotations tell more.
            let is_typed = |param: &Param| {
                let Span { file, .. } = param.name.span;
                types
                    .at(&self.sources.file(file).name, param.name.span)
                    .any(|it| !it.val.is_opaque())
            };
            let mut annotated =
                self.tree().0[id].params.iter().filter(|it| it.annotation.is_some());
            if inlined.contains(&id) && annotated.all(is_typed) {
                continue;
            }
            if spent > MAX_OPERATORS {
                let Ident { name, span } = &self.tree().0[id].name;
                errors.push(unchecked(name).at(*span));
                break;
            }
            let sketch = library.sketch(id, &self.externs, &self.sources, memo.shortest);
            let found = sketch.pieces.map_or(Vec::new(), |pieces| {
                let sources = pieces.shell.sources().clone();
                let found = memo.check(pieces, types).into_iter();
                found.map(|it| Report::new(it, sources.clone())).collect()
            });
            spent += sketch.spent;
            if !sketch.is_doubtful {
                errors.extend(sketch.errors);
                reports.extend(found);
                inlined.extend(sketch.inlined);
            }
        }
        library.unknown_names(&self.externs, &mut errors);
        (errors, reports)
    }

    /// A function of a script comes after those that it calls.
    fn check_script(&self, script: &Script, types: &mut Types) -> Vec<Report> {
        let (mut reports, mut inlined) = (Vec::new(), FxHashSet::default());
        let mut spent = 0;
        for name in script.names().rev() {
            if inlined.contains(name) {
                continue;
            }
            if spent > MAX_OPERATORS {
                reports.push(Report::new(unchecked(name), self.sources.clone()));
                break;
            }
            if let Ok(net) = script.create_net(name, &self.sources, None) {
                spent += script.operators(name);
                inlined.extend(net.sources().calls.iter().map(|call| call.callee.clone()));
                reports.extend(check_net(&net, types).into_iter().map(|it| as_warning(&net, it)));
            }
        }
        reports
    }
}

fn unchecked(function: &str) -> Diagnostic {
    Diagnostic::warning(format!("`{function}`, and maybe other functions, has not been checked"))
        .note(format!("together, the functions are past the limit of {MAX_OPERATORS} operators"))
}

/// A check of `net` that notes what its operators write, and the place of each that has one output.
fn watched(net: &Net) -> Result<(Typed, FxHashMap<*const OperatorDef, Origin>), Vec<Diagnostic>> {
    let interface = Interface::unverified(net, net.signature().cloned().unwrap_or_default());
    let typed = Typed::watched(&interface, &interface.stated_types(&[], &[])?)?;
    let (mut origins, mut pending) = (FxHashMap::default(), vec![net.def()]);
    while let Some(def) = pending.pop() {
        pending.extend(def.op.iter().flat_map(|op| op.subnets()));
        let ops = def.op.iter().filter(|op| op.output.len() == 1);
        origins.extend(ops.filter_map(|op| Some((std::ptr::from_ref(op), net.origin(op)?))));
    }
    Ok((typed, origins))
}

/// Adds the types of a script's function to `types`, and gives its reports.
fn check_net(net: &Net, types: &mut Types) -> Vec<Diagnostic> {
    let (Typed { b, writes, reports, .. }, origins) = match watched(net) {
        Ok(watched) => watched,
        Err(limit) => return limit,
    };
    // Several operators can make up one expression, whose value is the last.
    let last = writes.into_iter().filter_map(|it| Some((*origins.get(&it.operator)?, it.val)));
    let last: IndexMap<_, _, FxBuildHasher> = last.collect();
    let origins: Vec<_> = last.keys().copied().map(Some).collect();
    let writes = last.into_values().enumerate().collect();
    types.add(&Rc::new(Found { b, writes }), &origins, net.sources());
    reports
}
