//! The files of a compilation unit: their imports, and the names that each defines.

use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::package::Script;
use super::scope::{Change, Scope};
use crate::diagnostic::{Diagnostic, FileId, SourceMap, Span, recurse};
use crate::frontend::lower::MAX_REPORTS;
use crate::frontend::lower::lint::lint;
use crate::frontend::template;
use crate::ir::Limits;
use crate::ops::prelude::PYTHON;
use crate::syntax::tree::*;
use crate::syntax::{self, Dialect, spelling};

/// The longest chain of files that import one another.
const MAX_IMPORT_DEPTH: usize = 200;

/// Given the importing file's name and the module's, gives the imported file's name and text.
pub(crate) type Load<'a> = dyn FnMut(&str, &str) -> Result<(String, String), String> + 'a;

/// The `.def` files that have been defined, and those they import.
#[derive(Clone)]
pub(crate) struct Library {
    pub(super) tree: Tree,
    pub(super) modules: Vec<Module>,
    pub(super) has_errors: bool,
    /// Those of the run, if one waits for the net.
    pub limits: Limits,
    /// The writes to loops' variables that reach nothing, and the calls that give such a value.
    pub(super) idle: FxHashSet<Span>,
    /// The files that Python code may import, by their full names. `None` for a name that has none.
    pub(super) packages: FxHashMap<String, Option<ModuleId>>,
    /// A value may be an object, a dict or a function, so that only its type tells what a call does.
    pub(super) is_dynamic: bool,
    /// So an object's method may be named like a built-in.
    pub(super) imports_python: bool,
    /// The names of the functions of any class.
    pub(super) methods: FxHashSet<Name>,
    imported: FxHashMap<String, ModuleId>,
    /// For each expansion of an imported template, the file that defines it.
    homes: FxHashMap<FileId, ModuleId>,
    last: Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ModuleId(pub usize);

/// The namespace that the defined files share.
pub(crate) const MAIN: ModuleId = ModuleId(0);

#[derive(Clone, Default)]
pub(super) struct Module {
    /// Empty for [`MAIN`].
    pub name: String,
    pub items: IndexMap<Name, (Item, Span), FxBuildHasher>,
    pub rules: Vec<DefId>,
    /// The names in its functions' `global` statements.
    pub globals: FxHashSet<Name>,
    pub with_globals: FxHashSet<DefId>,
    /// What those functions write to their globals.
    pub global_writes: Vec<(DefId, (ExprId, Change))>,
    /// A top-level statement could not be parsed, so it may define more than it seems to.
    pub is_broken: bool,
    /// Set for a Python file, which has no `items`.
    pub script: Option<Script>,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Item {
    Function(DefId, ModuleId),
    Template(DefId),
    /// `path` is the position and the length in each tuple that the value is unpacked to.
    Constant {
        value: ExprId,
        module: ModuleId,
        path: Vec<(usize, usize)>,
    },
    Import(ModuleId),
    Class(StmtId, ModuleId),
    /// A module that follows Python's rules, or a member of one, which may be a function of a defined file.
    Python {
        module: Name,
        member: Option<Name>,
        def: Option<DefId>,
    },
    /// An import that failed.
    Missing,
}

/// Whether `module` is in a package that netc has for Python code. What `netc` gives that, `.def` has built in.
fn is_in_library(module: &str) -> bool {
    let package = module.split('.').next().unwrap_or(module);
    package != "netc" && PYTHON.iter().any(|(name, _)| *name == package)
}

impl Default for Library {
    fn default() -> Self {
        let (tree, limits, idle, imported, homes, last) = Default::default();
        let modules = vec![Module::default()];
        let (packages, is_dynamic, imports_python, methods) = Default::default();
        Self {
            tree,
            modules,
            has_errors: false,
            limits,
            idle,
            packages,
            is_dynamic,
            imports_python,
            methods,
            imported,
            homes,
            last,
        }
    }
}

impl Library {
    pub fn define(
        &mut self,
        sources: &mut SourceMap,
        name: &str,
        text: &str,
        load: &mut Load,
        reports: &mut Vec<Diagnostic>,
    ) {
        self.read(sources, load, reports, |reader| reader.file(MAIN, name, text));
    }

    pub fn define_python(
        &mut self,
        sources: &mut SourceMap,
        name: &str,
        text: &str,
        load: &mut Load,
        reports: &mut Vec<Diagnostic>,
    ) {
        self.read(sources, load, reports, |reader| reader.python_program(name, text));
    }

    fn read(
        &mut self,
        sources: &mut SourceMap,
        load: &mut Load,
        reports: &mut Vec<Diagnostic>,
        read: impl FnOnce(&mut Reader) -> Block,
    ) {
        let (before, first) = (reports.len(), self.tree.stmts.len());
        let (open, known) = Default::default();
        self.last = read(&mut Reader { library: self, sources, load, reports, open, known });
        for stmt in &self.tree.stmts[first..] {
            let StmtKind::Class { def, .. } = stmt.kind else { continue };
            let method = |it: &StmtId| {
                if let StmtKind::Def(def) = self.tree[*it].kind {
                    Some(self.tree[def].name.name.clone())
                } else {
                    None
                }
            };
            self.methods.extend(self.tree[def].body.iter().filter_map(method));
            self.is_dynamic = true;
        }
        self.tree.has_objects = self.is_dynamic;
        let mut errors = 0;
        reports.retain(|report| {
            errors += usize::from(report.is_error());
            errors <= MAX_REPORTS
        });
        self.has_errors |= reports[before..].iter().any(Diagnostic::is_error);
    }

    /// The top-level functions of the defined files, in order.
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        let items = self.module(MAIN).items.iter();
        items.filter_map(|(name, (item, _))| {
            matches!(item, Item::Function(_, MAIN) | Item::Python { def: Some(_), .. })
                .then_some(&**name)
        })
    }

    /// The names at the top level of a file, each with where it is introduced.
    pub fn members(
        &self,
        module: ModuleId,
    ) -> impl DoubleEndedIterator<Item = (&Name, &Item, Span)> {
        self.module(module).items.iter().map(|(name, (item, span))| (name, item, *span))
    }

    /// The module that the file called `name` has been imported as.
    pub fn imported(&self, name: &str) -> Option<ModuleId> {
        self.imported.get(name).copied()
    }

    pub fn defines(&self, name: &str) -> bool {
        self.module(MAIN).item(name).is_some()
    }

    /// The last file that was defined, with its templates filled in.
    pub fn expanded(&self) -> (&Tree, &Block) {
        (&self.tree, &self.last)
    }

    /// Where to look up `name` in code of `module`. A template sees the names of its own file.
    pub(super) fn home(&self, module: ModuleId, name: &str, span: Span) -> ModuleId {
        let home = self.homes.get(&span.file).copied();
        home.filter(|home| self.module(*home).item(name).is_some()).unwrap_or(module)
    }

    pub(super) fn module(&self, id: ModuleId) -> &Module {
        &self.modules[id.0]
    }
}

impl Module {
    pub fn item(&self, name: &str) -> Option<&Item> {
        self.items.get(name).map(|(item, _)| item)
    }

    /// Notes the globals of `def`, whose body `block` is or is in.
    fn find_globals(&mut self, tree: &Tree, def: DefId, block: &Block) {
        for stmt in block {
            match &tree[*stmt].kind {
                StmtKind::Global { names, .. } => {
                    self.globals.extend(names.iter().map(|it| it.name.clone()));
                    if self.with_globals.insert(def) {
                        let Scope { variables, writes, .. } = Scope::of(tree, &tree[def]);
                        let is_global = |(place, _): &(ExprId, Change)| {
                            let usage = tree.root(*place).and_then(|(name, _)| variables.get(name));
                            usage.is_some_and(|usage| usage.is_global)
                        };
                        self.global_writes
                            .extend(writes.into_iter().filter(is_global).map(|it| (def, it)));
                    }
                }
                StmtKind::Def(def) => recurse(|| self.find_globals(tree, *def, &tree[*def].body)),
                other => other.blocks().for_each(|it| recurse(|| self.find_globals(tree, def, it))),
            }
        }
    }

    /// The report for `name`, which this imported file lacks.
    pub fn lacks(&self, name: &Ident) -> Diagnostic {
        Diagnostic::error(format!("`{}` does not define `{}`", self.name, name.name))
            .at(name.span)
            .suggest(&name.name, self.items.keys().map(|name| &**name))
    }
}

pub(super) struct Reader<'a, 'l> {
    pub library: &'a mut Library,
    pub sources: &'a mut SourceMap,
    pub load: &'a mut Load<'l>,
    pub reports: &'a mut Vec<Diagnostic>,
    /// The file being read, after the files that import it.
    open: Vec<String>,
    /// What each file's imports have given, by their names.
    known: FxHashMap<(FileId, Name), Option<ModuleId>>,
}

impl Reader<'_, '_> {
    fn file(&mut self, module: ModuleId, name: &str, text: &str) -> Block {
        let (file, before) = (self.sources.add_file(name, text), self.reports.len());
        let tree = &mut self.library.tree;
        let first = (tree.exprs.len(), tree.defs.len());
        let items = syntax::parse(tree, file, text, Dialect::Def, self.reports);
        let is_dict = |it: &Expr| {
            matches!(
                it.kind,
                ExprKind::Dict(_)
                    | ExprKind::Set(_)
                    | ExprKind::Comprehension { makes: Collection::Dict | Collection::Set, .. }
            )
        };
        let is_maker = |it: &Expr| matches!(&it.kind, ExprKind::Name(name) if matches!(&**name, "dict" | "set"));
        self.library.is_dynamic |=
            tree.exprs[first.0..].iter().any(|it| is_dict(it) || is_maker(it))
                || tree.defs[first.1..]
                    .iter()
                    .flat_map(|it| &it.params)
                    .any(|it| it.splice == Splice::Keywords);
        self.open.push(name.into());
        items.iter().for_each(|item| self.imports(module, *item));
        self.open.pop();
        let items = self.expand(module, &items);
        items.iter().for_each(|item| self.item(module, *item));
        items.iter().for_each(|item| self.template(module, *item));
        if !self.reports[before..].iter().any(Diagnostic::is_error) {
            let idle = lint(&self.library.tree, &items, module != MAIN, self.reports);
            self.library.idle.extend(idle);
        }
        items
    }

    fn expand(&mut self, module: ModuleId, items: &Block) -> Block {
        let Library { tree, modules, imported, homes, .. } = &mut *self.library;
        let find = |import: Option<&str>, name: &str| {
            let module = match import.map(|import| modules[module.0].item(import)) {
                None => module,
                Some(Some(Item::Import(module))) => *module,
                Some(_) => return None,
            };
            if let Item::Template(def) = modules[module.0].item(name)? { Some(*def) } else { None }
        };
        let known = self.sources.files.len();
        let items = template::expand(tree, self.sources, items, &find, self.reports);
        for (at, expansion) in self.sources.files.iter().enumerate().skip(known) {
            homes.extend(imported.get(&*expansion.name).map(|home| (FileId(at as u32), *home)));
        }
        items
    }

    fn template(&mut self, module: ModuleId, stmt: StmtId) {
        let StmtKind::Template(def) = self.library.tree[stmt].kind else { return };
        let name = self.library.tree[def].name.clone();
        // Expansion has reported a clash with another definition in the same file.
        let other = self.library.module(module).items.get(&name.name);
        if other.is_none_or(|(_, span)| span.file != name.span.file) {
            self.add(module, &name, Item::Template(def));
        }
    }

    fn imports(&mut self, into: ModuleId, stmt: StmtId) {
        let kind = self.library.tree[stmt].kind.clone();
        match &kind {
            StmtKind::Import { module, alias } if self.is_python(module, &kind) => {
                let root = module.name.split('.').next().unwrap_or_default().into();
                let own = alias.clone().unwrap_or(Ident { name: root, ..*module });
                let module = if alias.is_some() { &module.name } else { &own.name }.clone();
                self.add(into, &own, Item::Python { module, member: None, def: None });
            }
            StmtKind::FromImport { module, names } if self.is_python(module, &kind) => {
                for (name, alias) in names {
                    if &*name.name == "*" {
                        let error = Diagnostic::error(
                            "`.def` cannot import `*`, which would hide its built-ins",
                        );
                        self.reports.push(
                            error
                                .at(name.span)
                                .help("name what you need, or write `import numpy as np`"),
                        );
                    }
                    let item = Item::Python {
                        module: module.name.clone(),
                        member: Some(name.name.clone()),
                        def: None,
                    };
                    self.add(into, alias.as_ref().unwrap_or(name), item);
                }
            }
            StmtKind::Import { module, alias } => {
                let (module, name) = (module.clone(), alias.as_ref().unwrap_or(module).clone());
                let item = self.import(&module).map_or(Item::Missing, Item::Import);
                self.add(into, &name, item);
            }
            StmtKind::FromImport { module, names } => {
                let (module, names) = (module.clone(), names.clone());
                let module = self.import(&module);
                for (name, alias) in &names {
                    let module = module.map(|module| self.library.module(module));
                    let item = module.and_then(|module| module.item(&name.name)).cloned();
                    let lacking = module.filter(|module| item.is_none() && !module.is_broken);
                    // The search for a near miss is slow.
                    let has_room = || {
                        self.reports
                            .iter()
                            .rev()
                            .take_while(|it| it.is_error())
                            .nth(MAX_REPORTS)
                            .is_none()
                    };
                    self.reports.extend(lacking.filter(|_| has_room()).map(|it| it.lacks(name)));
                    self.add(into, alias.as_ref().unwrap_or(name), item.unwrap_or(Item::Missing));
                }
            }
            _ => {}
        }
    }

    /// Whether `.def` code imports a Python file by `module`, which is then read, or one of Python's own modules.
    fn is_python(&mut self, module: &Ident, stmt: &StmtKind) -> bool {
        let importer = self.open.last().cloned().unwrap_or_default();
        if self.known.contains_key(&(module.span.file, module.name.clone())) {
            return false;
        }
        let is_python = match (self.load)(&importer, &module.name) {
            Ok((name, _)) => name.ends_with(".py"),
            Err(_) => is_in_library(&module.name),
        };
        for name in Script::default().imported_by(stmt).iter().filter(|_| is_python) {
            self.python_import(&importer, name);
        }
        self.library.is_dynamic |= is_python;
        self.library.imports_python |= is_python;
        is_python
    }

    fn import(&mut self, module: &Ident) -> Option<ModuleId> {
        let key = (module.span.file, module.name.clone());
        self.known.get(&key).copied().unwrap_or_else(|| {
            let read = self.read(&module.name);
            let read = read.map_err(|error| self.reports.push(error.at(module.span))).ok();
            *self.known.entry(key).or_insert(read)
        })
    }

    fn read(&mut self, module: &str) -> Result<ModuleId, Diagnostic> {
        let importer = self.open.last().map_or("", String::as_str);
        let (name, text) = (self.load)(importer, module).map_err(|cause| {
            let error = Diagnostic::error(format!("cannot import `{module}`: {cause}"));
            super::advice::advice(module).into_iter().fold(error, Diagnostic::help)
        })?;
        if let Some(start) = self.open.iter().position(|open| *open == name) {
            let cycle = self.open[start..].join(" imports ");
            let error = Diagnostic::error(format!("import cycle: {cycle} imports {name}"));
            return Err(error.help("move what they share into a file of its own"));
        }
        if let Some(id) = self.library.imported.get(&name) {
            return Ok(*id);
        }
        if self.open.len() > MAX_IMPORT_DEPTH {
            let limit = MAX_IMPORT_DEPTH;
            return Err(Diagnostic::error(format!("imports go past the limit of {limit} levels")));
        }
        Ok(self.def_module(module, name, &text))
    }

    /// The `.def` file `name`, which is read as `module` unless it has been.
    pub fn def_module(&mut self, module: &str, name: String, text: &str) -> ModuleId {
        if let Some(id) = self.library.imported.get(&name) {
            return *id;
        }
        let id = ModuleId(self.library.modules.len());
        self.library.modules.push(Module { name: module.into(), ..Module::default() });
        recurse(|| self.file(id, &name, text));
        self.library.imported.insert(name, id);
        id
    }

    fn item(&mut self, module: ModuleId, stmt: StmtId) {
        let Library { tree, modules, .. } = &mut *self.library;
        let own = &mut modules[module.0];
        match &tree[stmt].kind {
            &StmtKind::Def(def) => {
                own.find_globals(tree, def, &tree[def].body);
                let name = tree[def].name.clone();
                self.add(module, &name, Item::Function(def, module));
            }
            &StmtKind::Class { def, .. } => {
                let name = tree[def].name.clone();
                self.add(module, &name, Item::Class(stmt, module));
            }
            &StmtKind::AnnAssign { target, value: Some(value), .. } => {
                self.constant(module, target, value, Vec::new())
            }
            StmtKind::Adjoint(def) => own.rules.push(*def),
            StmtKind::Assign { targets, value } => {
                let value = *value;
                for target in targets.clone() {
                    self.constant(module, target, value, Vec::new());
                }
            }
            StmtKind::Error => own.is_broken = true,
            StmtKind::Expr(expr) if matches!(tree[*expr].kind, ExprKind::Error) => {
                own.is_broken = true;
            }
            StmtKind::Expr(text)
                if matches!(tree[*text].kind, ExprKind::Literal(Literal::Str(_))) => {}
            StmtKind::Template(_)
            | StmtKind::Import { .. }
            | StmtKind::FromImport { .. }
            | StmtKind::Pass => {}
            _ => {
                let span = tree[stmt].span;
                self.outside_a_function(span);
            }
        }
    }

    fn outside_a_function(&mut self, span: Span) {
        let help =
            "the top level holds only functions, classes, templates, rules, constants and imports";
        let error = Diagnostic::error("this statement must be inside a function");
        let entry = "move it into `def main():`, which netc calls by itself";
        self.reports.push(error.at(span).note(help).help(entry));
    }

    fn constant(
        &mut self,
        module: ModuleId,
        target: ExprId,
        value: ExprId,
        path: Vec<(usize, usize)>,
    ) {
        let Expr { kind, span } = self.library.tree[target].clone();
        match kind {
            ExprKind::Name(name) if &*name == "_" => {}
            ExprKind::Name(name) => {
                self.add(module, &Ident { name, span }, Item::Constant { value, module, path });
            }
            ExprKind::Tuple(targets) | ExprKind::List(targets) => {
                for (at, target) in targets.iter().enumerate() {
                    let path = [&path[..], &[(at, targets.len())]].concat();
                    recurse(|| self.constant(module, *target, value, path));
                }
            }
            ExprKind::Error => self.library.modules[module.0].is_broken = true,
            _ => self.outside_a_function(span),
        }
    }

    fn add(&mut self, module: ModuleId, name: &Ident, item: Item) {
        let items = &mut self.library.modules[module.0].items;
        match items.get(&name.name) {
            None => drop(items.insert(name.name.clone(), (item, name.span))),
            Some((earlier, _)) if *earlier == item => {}
            Some((_, first)) => self.reports.push(
                Diagnostic::error(format!("`{}` is defined twice", spelling(&name.name)))
                    .at(name.span)
                    .related(*first, "first defined here"),
            ),
        }
    }
}
