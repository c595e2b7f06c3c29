//! A file that is being written: its names, its mistakes, and the types that can be known so far.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::check::{as_warning, spell_with};
use super::interface::Interface;
use super::typed::Typed;
use crate::diagnostic::{Call, CallId, Diagnostic, FileId, Origin, Report, SourceMap, Span};
use crate::ir::Builder;
use crate::kernels::DType;
use crate::lower::Externs;
use crate::lower::c2s::Script;
use crate::lower::def::{Item, Library, Load, MAIN, ModuleId, WATCHED};
use crate::net::Net;
use crate::ops::value::Val;
use crate::specialize::Write;
use crate::syntax::tree::{Block, Name, Param, StmtKind, Tree};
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
            Dialect::Def => {
                let mut library = Library::default();
                library.define(&mut sources, name, text, load, &mut reports);
                Program::Def(library)
            }
            Dialect::C2s => {
                let (file, mut tree) = (sources.add_file(name, text), Tree::default());
                let items = syntax::parse(&mut tree, file, text, dialect, &mut Vec::new()).items;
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
            Program::Def(library) => library.expanded(),
            Program::C2s(_, tree, items) => (tree, items),
        }
    }

    /// The names at the top level of the file or of an import, each with where that introduces it.
    pub fn members(&self, module: ModuleId) -> Vec<(&Name, Item, Span)> {
        match &self.program {
            Program::Def(library) => library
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
        let Program::Def(library) = &self.program else { return Vec::new() };
        let files =
            (0..).map(FileId).zip(&self.sources.files).filter(|it| it.1.expanded_at.is_none());
        files.filter_map(|(id, file)| Some((id, library.imported(&file.name)?))).collect()
    }

    /// The errors and warnings of all functions, whether or not anything calls them, and the types.
    pub fn check(&self) -> (Vec<Report>, Types) {
        let mut types = Types::default();
        let (errors, later) = match &self.program {
            Program::Def(library) => self.check_library(library, &mut types),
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
        types: &mut Types,
    ) -> (Vec<Diagnostic>, Vec<Report>) {
        let (mut errors, mut reports, mut inlined) = (Vec::new(), Vec::new(), FxHashSet::default());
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
            let sketch = library.sketch(id, &self.externs, &self.sources);
            let found = sketch.net.map_or(Vec::new(), |net| types.infer(&net));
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
        for name in script.names().rev() {
            if !inlined.contains(name)
                && let Ok(net) = script.create_net(name, &self.sources, None)
            {
                inlined.extend(net.sources().calls.iter().map(|call| call.callee.clone()));
                reports.extend(types.infer(&net));
            }
        }
        reports
    }
}

/// What the expressions and the variables of a draft hold, each time that they are inlined.
#[derive(Default)]
pub(crate) struct Types {
    /// One for each function that was taken as an entry.
    graphs: Vec<(Builder, Arc<SourceMap>)>,
    /// By the name of the file.
    seen: FxHashMap<Arc<str>, Places>,
}

/// By the start and the end of a span.
type Places = FxHashMap<(u32, u32), Vec<Seen>>;

struct Seen {
    graph: usize,
    call: Option<CallId>,
    val: Val,
}

/// One value of a place in the source.
#[derive(Clone, Copy)]
pub(crate) struct Sighting<'a> {
    pub b: &'a Builder,
    pub sources: &'a SourceMap,
    /// The inlined call that it is in.
    pub call: Option<&'a Call>,
    pub val: &'a Val,
}

impl Types {
    /// Checks one entry, keeps its types, and gives its reports.
    fn infer(&mut self, net: &Net) -> Vec<Report> {
        let interface = Interface::unverified(net, net.signature().cloned().unwrap_or_default());
        let is_script = !interface.signature.checked;
        let given = interface.stated_types(&[], &[]);
        let found = given.and_then(|given| Typed::watched(&interface, &given)).map(|mut typed| {
            let reports = std::mem::take(&mut typed.reports);
            self.add(net, typed, is_script);
            reports
        });
        let report = |it| {
            if is_script { as_warning(net, it) } else { Report::new(it, net.sources().clone()) }
        };
        found.unwrap_or_else(|limit| limit).into_iter().map(report).collect()
    }

    fn add(&mut self, net: &Net, Typed { b, sources, writes, .. }: Typed, is_script: bool) {
        let (mut watched, mut pending) = (FxHashMap::default(), vec![net.def()]);
        while let Some(def) = pending.pop() {
            pending.extend(def.op.iter().flat_map(|op| op.subnets()));
            let ops = def.op.iter().filter(|op| match is_script {
                true => op.output.len() == 1,
                false => op.argument(WATCHED).is_some(),
            });
            watched.extend(ops.filter_map(|op| Some((std::ptr::from_ref(op), net.origin(op)?))));
        }
        for Write { operator, val, .. } in writes {
            if let Some(&Origin { span, call }) = watched.get(&operator) {
                let file = self.seen.entry(sources.file(span.file).name.clone()).or_default();
                let place = file.entry((span.start, span.end)).or_default();
                // Several operators of a script can make up one expression, whose value is the last.
                place.pop_if(|last| {
                    is_script && (last.graph, last.call) == (self.graphs.len(), call)
                });
                place.push(Seen { graph: self.graphs.len(), call, val });
            }
        }
        self.graphs.push((b, sources));
    }

    pub fn at(&self, file: &str, span: Span) -> impl Iterator<Item = Sighting<'_>> + use<'_> {
        let seen = self.seen.get(file).and_then(|file| file.get(&(span.start, span.end)));
        seen.into_iter().flatten().map(|Seen { graph, call, val }| {
            let (b, sources) = &self.graphs[*graph];
            Sighting { b, sources, call: call.map(|call| sources.call(call)), val }
        })
    }
}

impl Sighting<'_> {
    /// As an annotation would, but a weak number is an `int` or a `float`. `None` if nothing is known.
    pub fn spell(&self) -> Option<String> {
        spell_with(self.val, &|number| match (number.weak, self.b.tensor(number.value)) {
            (true, of) if of.dims.is_empty() && of.dtype == DType::Int64 => "int".into(),
            (true, of) if of.dims.is_empty() && of.dtype == DType::Float64 => "float".into(),
            (_, of) => self.b.show_type(of),
        })
    }

    /// Whether both are in the same inlined call of the same entry.
    pub fn is_beside(&self, other: &Self) -> bool {
        let call = |it: &Self| it.call.map(std::ptr::from_ref);
        std::ptr::eq(self.b, other.b) && call(self) == call(other)
    }
}
