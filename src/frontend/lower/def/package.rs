//! Reading Python files, with the files and the packages that they import.

use super::library::{Item, MAIN, Module, ModuleId, Reader};
use crate::diagnostic::{Diagnostic, recurse};
use crate::syntax::tree::*;
use crate::syntax::{self, Dialect};

/// The top level of a Python file.
#[derive(Clone, Default)]
pub(super) struct Script {
    pub body: Block,
    /// What its relative imports start from.
    pub package: String,
    /// Why it could not be parsed. That matters only if a run imports it.
    pub failure: Option<Diagnostic>,
}

impl Script {
    /// The full name of what `module`, which may start with dots, means here.
    pub fn resolve(&self, module: &str) -> String {
        let rest = module.trim_start_matches('.');
        let mut parts = Vec::from_iter(self.package.split('.').filter(|it| !it.is_empty()));
        match module.len() - rest.len() {
            0 => return module.into(),
            dots if dots > parts.len() + 1 => return module.into(),
            dots => parts.truncate(parts.len() + 1 - dots),
        }
        parts.extend((!rest.is_empty()).then_some(rest));
        parts.join(".")
    }

    /// The modules that a statement may import itself.
    pub fn imported_by(&self, stmt: &StmtKind) -> Vec<String> {
        let (whole, members) = match stmt {
            StmtKind::Import { module, .. } => (module.name.to_string(), &[][..]),
            StmtKind::FromImport { module, names } => (self.resolve(&module.name), &names[..]),
            _ => return Vec::new(),
        };
        let packages = whole.match_indices('.').map(|(at, _)| whole[..at].to_owned());
        let inner = members.iter().map(|(it, _)| member_name(&whole, &it.name));
        let all = packages.chain([whole.clone()]).chain(inner);
        all.filter(|name| !name.is_empty() && !name.starts_with('.') && !name.ends_with('*'))
            .collect()
    }
}

pub(super) fn member_name(package: &str, name: &str) -> String {
    if package.is_empty() { name.into() } else { format!("{package}.{name}") }
}

impl Reader<'_, '_> {
    /// Reads the file that a command names. Its functions can be entries.
    pub fn python_program(&mut self, name: &str, text: &str) -> Block {
        let known = self.library.modules.iter().filter(|it| it.name.starts_with("<main")).count();
        let module: Name =
            if known == 0 { "<main>".into() } else { format!("<main {known}>").into() };
        let id = self.python_file(&module, (name, text), name, true);
        let body =
            self.library.module(id).script.as_ref().map(|it| it.body.clone()).unwrap_or_default();
        for stmt in &body {
            if let StmtKind::Def(def) = self.library.tree[*stmt].kind {
                let Ident { name, span } = self.library.tree[def].name.clone();
                let item = Item::Python {
                    module: module.clone(),
                    member: Some(name.clone()),
                    def: Some(def),
                };
                let items = &mut self.library.modules[MAIN.0].items;
                items.shift_remove(&name);
                items.insert(name, (item, span));
            }
        }
        body
    }

    /// Parses the file `name` as `module`, and then the files beside `root` that it may import.
    pub fn python_file(
        &mut self,
        module: &str,
        (name, text): (&str, &str),
        root: &str,
        is_main: bool,
    ) -> ModuleId {
        let (file, first, mut reports) =
            (self.sources.add_file(name, text), self.library.tree.stmts.len(), Vec::new());
        let body = syntax::parse(&mut self.library.tree, file, text, Dialect::Python, &mut reports);
        let package = match name.ends_with("__init__.py") && !is_main {
            true => module,
            false => module.rsplit_once('.').map_or("", |it| it.0),
        };
        let failure = reports.iter().find(|it| it.is_error()).cloned();
        self.reports.extend(reports.into_iter().filter(|_| is_main));
        let script = Script { body, package: package.into(), failure };
        let stmts = self.library.tree.stmts[first..].iter().filter(|_| script.failure.is_none());
        let imports = Vec::from_iter(stmts.flat_map(|stmt| script.imported_by(&stmt.kind)));
        let id = self.add_python_module(module, script);
        imports.iter().for_each(|import| _ = recurse(|| self.python_import(root, import)));
        id
    }

    fn add_python_module(&mut self, name: &str, script: Script) -> ModuleId {
        let id = ModuleId(self.library.modules.len());
        self.library.modules.push(Module {
            name: name.into(),
            script: Some(script),
            ..Module::default()
        });
        self.library.packages.insert(name.into(), Some(id));
        self.library.is_dynamic = true;
        id
    }

    /// The file beside `root` that has this full name, if there is one.
    pub fn python_import(&mut self, root: &str, module: &str) -> Option<ModuleId> {
        if let Some(&known) = self.library.packages.get(module) {
            return known;
        }
        self.library.packages.insert(module.into(), None);
        let (name, text) = (self.load)(root, module).ok()?;
        // A folder without an `__init__.py` is a package too.
        for (at, _) in module.match_indices('.') {
            if self.python_import(root, &module[..at]).is_none() {
                self.add_python_module(&module[..at], Script::default());
            }
        }
        if name.ends_with(".py") {
            return Some(self.python_file(module, (&name, &text), root, false));
        }
        let id = self.def_module(module, name, &text);
        *self.library.packages.entry(module.into()).insert_entry(Some(id)).get()
    }
}
