//! Finds names with no meaning, without lowering, so also in functions that nothing calls.

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::library::{Item, Library, MAIN};
use super::names::{is_pythons, predefined, unknown};
use super::scope::Scope;
use super::scope::list_change;
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::frontend::lower::Externs;
use crate::syntax::tree::*;
use crate::syntax::{is_blank, is_method};

const MAX_REPORTS: usize = 50;

impl Library {
    /// Reports the unknown names of the defined files, unless `reports` has them already.
    pub fn unknown_names(&self, externs: &Externs, reports: &mut Vec<Diagnostic>) {
        let module = self.module(MAIN);
        if module.is_broken {
            return;
        }
        let limit = reports.len() + MAX_REPORTS;
        let (locals, within, reported) = Default::default();
        let mut search =
            Search { library: self, externs, reports, limit, locals, within, reported };
        for (item, _) in module.items.values() {
            match *item {
                Item::Function(def, MAIN) => {
                    search.within = self.tree[def].span;
                    search.function(def, false);
                }
                // The names that one value is unpacked to come in a row.
                Item::Constant { value, module: MAIN, .. }
                    if search.within != self.tree[value].span =>
                {
                    search.within = self.tree[value].span;
                    search.expr(value);
                }
                _ => {}
            }
        }
        for rule in &module.rules {
            let Def { name, span, .. } = &self.tree[*rule];
            search.within = *span;
            search.name(&name.name, name.span);
            search.function(*rule, true);
        }
    }
}

struct Search<'a> {
    library: &'a Library,
    externs: &'a Externs,
    reports: &'a mut Vec<Diagnostic>,
    limit: usize,
    locals: IndexSet<Name, FxBuildHasher>,
    /// The top-level definition being searched. A name is reported once in each.
    within: Span,
    reported: FxHashSet<(Span, Name)>,
}

impl Search<'_> {
    fn function(&mut self, id: DefId, is_rule: bool) {
        let tree = &self.library.tree;
        let (def, outer) = (&tree[id], self.locals.len());
        def.params.iter().filter_map(|param| param.default).for_each(|default| self.expr(default));
        let scope = Scope::of(tree, def);
        if scope.is_broken {
            return;
        }
        self.locals.extend(scope.variables.into_keys());
        for annotation in def.params.iter().filter_map(|param| param.annotation.as_ref()) {
            annotation.dims.iter().for_each(|dim| self.declare(*dim));
        }
        if is_rule {
            let names = def.ports();
            self.locals.extend(names.map(|param| format!("d{}", param.name.name).into()));
        }
        self.block(&def.body);
        self.locals.truncate(outer);
    }

    /// Brings each name in `expr` into scope.
    fn declare(&mut self, expr: ExprId) {
        let tree = &self.library.tree;
        match &tree[expr].kind {
            ExprKind::Name(name) => drop(self.locals.insert(name.clone())),
            _ => recurse(|| tree.for_each_child(expr, &mut |child| self.declare(child))),
        }
    }

    fn block(&mut self, block: &Block) {
        for stmt in block {
            let stmt = &self.library.tree[*stmt].kind;
            if let StmtKind::Def(def) = stmt {
                recurse(|| self.function(*def, false));
            }
            let hint = if let StmtKind::AnnAssign { hint, .. } = stmt { Some(*hint) } else { None };
            stmt.exprs()
                .into_iter()
                .filter(|it| Some(*it) != hint)
                .for_each(|expr| self.expr(expr));
            stmt.blocks().for_each(|block| recurse(|| self.block(block)));
        }
    }

    fn expr(&mut self, id: ExprId) {
        let (tree, outer) = (&self.library.tree, self.locals.len());
        match &tree[id].kind {
            ExprKind::Literal(_) => return,
            ExprKind::Name(name) if is_blank(name) => return,
            ExprKind::Name(name) => return self.name(name, tree[id].span),
            ExprKind::Lambda(def) => return recurse(|| self.function(*def, false)),
            ExprKind::Comprehension { clauses, .. } => {
                for clause in clauses {
                    if let Clause::For { target, .. } = clause {
                        self.declare(*target);
                    }
                }
            }
            ExprKind::Field(base, field) if let Some(Item::Import(module)) = self.item(*base) => {
                let module = self.library.module(*module);
                let is_known = module.item(&field.name).is_some() || module.is_broken;
                if !is_known && !module.globals.contains(&field.name) && self.is_news(&field.name) {
                    self.report(module.lacks(field));
                }
            }
            ExprKind::Call { callee, .. }
                if let ExprKind::Field(base, method) = &tree[*callee].kind
                    && self.is_receiver(*base)
                    && !is_method(&method.name)
                    && list_change(tree, id).is_none() =>
            {
                self.name(&method.name, method.span);
            }
            _ => {}
        }
        recurse(|| tree.for_each_child(id, &mut |child| self.expr(child)));
        self.locals.truncate(outer);
    }

    /// Whether `base` in `base.f()` is surely the first argument of `f`.
    fn is_receiver(&self, base: ExprId) -> bool {
        // A variable can hold an imported file.
        let has_imports =
            self.library.modules.len() > 1 || self.library.has_errors || self.library.is_dynamic;
        !has_imports
            && !matches!(self.library.tree[base].kind, ExprKind::Literal(Literal::Str(_)))
            && self.library.tree.root(base).is_none_or(|it| self.locals.contains(it.0))
    }

    fn item(&self, expr: ExprId) -> Option<&Item> {
        match &self.library.tree[expr].kind {
            ExprKind::Name(name) if !self.locals.contains(name) => {
                self.library.module(MAIN).item(name)
            }
            _ => None,
        }
    }

    fn name(&mut self, name: &Name, span: Span) {
        let module = self.library.module(self.library.home(MAIN, name, span));
        let is_known = self.locals.contains(name)
            || module.item(name).is_some()
            || module.globals.contains(name)
            || predefined(name, self.externs).is_some()
            || is_pythons(name);
        if !is_known && self.is_news(name) {
            self.report(unknown(name, span, self.locals.iter(), module, self.externs));
        }
    }

    /// Spares the search for a near miss, where the report would be dropped.
    fn is_news(&mut self, name: &Name) -> bool {
        self.reports.len() < self.limit && self.reported.insert((self.within, name.clone()))
    }

    fn report(&mut self, error: Diagnostic) {
        let Span { file, start, end } = self.within;
        let is_repeat = |old: &Diagnostic| {
            let is_near = |span: Span| span.file == file && (start..end).contains(&span.start);
            old.origin == error.origin
                || old.message == error.message && old.origin.is_some_and(|it| is_near(it.span))
        };
        if !self.reports.iter().any(is_repeat) {
            self.reports.push(error);
        }
    }
}
