//! Finds the uses of templates in a file, and replaces each until none is left.

use rustc_hash::{FxHashMap, FxHashSet};

use super::fill::{self, Usage};
use super::rewrite::Rewrite;
use super::scope::Scopes;
use super::{MAX_NESTED_USES, MAX_NODES, scope};
use crate::diagnostic::{Diagnostic, FileId, SourceMap, Span, recurse};
use crate::syntax::tree::*;
use crate::syntax::{MAX_BLOCK_DEPTH, MAX_ERRORS, MAX_EXPRESSION_DEPTH, is_method};

/// A file's top level with each use filled. The definitions of templates stay, for importers.
///
/// `imported` finds a template of another file for `name(...)` or `module.name(...)`.
pub(crate) fn expand(
    tree: &mut Tree,
    sources: &mut SourceMap,
    items: &Block,
    imported: &dyn Fn(Option<&str>, &str) -> Option<DefId>,
    reports: &mut Vec<Diagnostic>,
) -> Block {
    let concerns = |statement: &Stmt| {
        matches!(statement.kind, StmtKind::Template(_) | StmtKind::BlockCall { .. })
    };
    let Some(&first) = items.first().filter(|_| tree.stmts.iter().any(concerns)) else {
        return items.clone();
    };
    let mut expander = Expander {
        file: tree[first].span.file,
        most_reports: reports.len() + MAX_ERRORS,
        reads_blank: scope::reads_blank(tree),
        tree,
        sources,
        imported,
        reports,
        templates: FxHashMap::default(),
        top_level: items.iter().copied().collect(),
        modules: FxHashSet::default(),
        homes: FxHashMap::default(),
        scopes: Scopes::new(),
        uses: Vec::new(),
        expression_depth: 0,
        block_depth: 0,
        budget: MAX_NODES,
    };
    expander.collect(items);
    let mut expanded = Block::new();
    items.iter().for_each(|&item| expander.statement(item, &mut expanded));
    expanded
}

struct Expander<'a> {
    tree: &'a mut Tree,
    sources: &'a mut SourceMap,
    imported: &'a dyn Fn(Option<&str>, &str) -> Option<DefId>,
    reports: &'a mut Vec<Diagnostic>,
    most_reports: usize,
    reads_blank: bool,
    file: FileId,
    /// Those of every file so far: an imported template may use its neighbours.
    templates: FxHashMap<(FileId, Name), DefId>,
    top_level: FxHashSet<StmtId>,
    modules: FxHashSet<Name>,
    /// For each expansion, the file that its text was written in.
    homes: FxHashMap<FileId, FileId>,
    /// The variables of each open scope, the file's first, with the text that binds them.
    scopes: Scopes<FileId>,
    /// The uses being expanded, outermost first.
    uses: Vec<(DefId, Span)>,
    expression_depth: usize,
    block_depth: usize,
    /// How many more nodes may be made. Zero once any limit has been reported.
    budget: usize,
}

impl Rewrite for Expander<'_> {
    fn tree(&mut self) -> &mut Tree {
        self.tree
    }

    fn expr(&mut self, id: ExprId) -> ExprId {
        let span = self.tree[id].span;
        let (scopes, uses) = (self.scopes.depth(), self.uses.len());
        let expanded = if !self.uses.is_empty() && self.expression_depth >= MAX_EXPRESSION_DEPTH {
            self.exceed(format!(
                "templates make an expression deeper than the limit of {MAX_EXPRESSION_DEPTH}"
            ));
            None
        } else if let Some((template, arguments)) = self.as_use(id) {
            let filled = self.fill(template, arguments, None, span);
            let value = filled.and_then(|filled| {
                self.check(fill::as_expression(self.tree, template, &filled, span))
            });
            value.map(|value| recurse(|| self.expr(value)))
        } else if let ExprKind::Name(name) = &self.tree[id].kind
            && self.find(name, span.file).is_some()
        {
            let error =
                Diagnostic::error(format!("`{name}` is a template, so it is not a value")).at(span);
            self.reports
                .push(error.help(format!("fill it where it is used, as in `lambda x: {name}(x)`")));
            None
        } else {
            self.expression_depth += 1;
            let copy = self.copy_expr(id);
            self.expression_depth -= 1;
            Some(copy)
        };
        self.scopes.truncate(scopes);
        self.uses.truncate(uses);
        expanded.unwrap_or_else(|| self.tree.add_expr(Expr { kind: ExprKind::Error, span }))
    }

    fn statement(&mut self, id: StmtId, out: &mut Block) {
        let uses = self.uses.len();
        if self.try_statement(id, out).is_none() {
            out.push(self.tree.add_stmt(Stmt { kind: StmtKind::Error, span: self.tree[id].span }));
        }
        self.uses.truncate(uses);
    }

    fn def(&mut self, id: DefId, owner: Option<&StmtKind>) -> DefId {
        let mut def = self.tree[id].clone();
        self.rewrite_outside(&mut def);
        let variables =
            def.ports().map(|port| port.name.clone()).chain(scope::bound(self.tree, &def.body));
        self.enter(variables, matches!(owner, Some(StmtKind::Class { .. })));
        self.rewrite_inside(&mut def);
        self.scopes.truncate(self.scopes.depth() - 1);
        self.tree.add_def(def)
    }

    fn enter_clause(&mut self, target: ExprId) {
        self.enter(scope::target_names(self.tree, target), false);
    }

    fn target(&mut self, id: &mut ExprId, may_unpack: bool, owner: Span) {
        self.update(id);
        if let Some(misfit) = self.tree.unassignable(*id, may_unpack) {
            self.reports.push(fill::unassignable(&self.tree[misfit], owner));
            *id = self.tree.add_expr(Expr { kind: ExprKind::Error, span: owner });
        }
    }
}

impl Expander<'_> {
    fn collect(&mut self, items: &Block) {
        self.enter(scope::bound(self.tree, items), false);
        for (statement, id) in self.tree.stmts.iter().zip((0..).map(StmtId)) {
            let is_here = self.top_level.contains(&id);
            match &statement.kind {
                StmtKind::Template(def) if is_here || statement.span.file != self.file => {
                    let Ident { name, span } = &self.tree[*def].name;
                    let repeats = self.templates.insert((span.file, name.clone()), *def).is_some();
                    let mut is_assigned = || self.scopes.innermost().and_then(|it| it.remove(name));
                    if is_here && (repeats || is_assigned().is_some()) {
                        self.reports.push(
                            Diagnostic::error(format!("`{name}` is defined twice")).at(*span),
                        );
                    }
                }
                StmtKind::Import { module, alias } if is_here => {
                    self.modules.insert(alias.as_ref().unwrap_or(module).name.clone());
                }
                _ => {}
            }
        }
    }

    fn enter(&mut self, variables: impl IntoIterator<Item = Ident>, is_class: bool) {
        self.scopes.enter(variables.into_iter().map(|it| (it.name, it.span.file)), is_class);
    }

    fn try_statement(&mut self, id: StmtId, out: &mut Block) -> Option<()> {
        let (call, block) = match &self.tree[id].kind {
            StmtKind::Expr(call) => (Some(*call), None),
            StmtKind::BlockCall { call, body } => (Some(*call), Some(body.clone())),
            StmtKind::Template(def) if !self.top_level.contains(&id) => {
                let error =
                    Diagnostic::error("a template must be defined at the top level of a file");
                return self.check(Err(error.at(self.tree[*def].name.span)));
            }
            _ => (None, None),
        };
        match (call, call.and_then(|call| self.as_use(call))) {
            (Some(call), Some((template, arguments))) => {
                for statement in self.fill(template, arguments, block, self.tree[call].span)? {
                    // What it assigns through a placeholder is the user's from here on.
                    let assigned = scope::bound(self.tree, &[statement]);
                    self.scopes
                        .innermost()?
                        .extend(assigned.into_iter().map(|ident| (ident.name, ident.span.file)));
                    recurse(|| self.statement(statement, out));
                }
            }
            (Some(call), None) if block.is_some() => {
                return self.has_room().then(|| self.check(Err(self.not_a_template(call))))?;
            }
            _ if !self.uses.is_empty() && self.block_depth > MAX_BLOCK_DEPTH => {
                self.exceed(format!(
                    "templates nest blocks deeper than the limit of {MAX_BLOCK_DEPTH}"
                ));
                return None;
            }
            _ => {
                self.block_depth += 1;
                out.push(self.copy_statement(id));
                self.block_depth -= 1;
            }
        }
        Some(())
    }

    /// The template that `id` uses, and its arguments.
    fn as_use(&self, id: ExprId) -> Option<(DefId, Vec<Argument>)> {
        let ExprKind::Call { callee, arguments } = &self.tree[id].kind else { return None };
        match &self.tree[*callee].kind {
            ExprKind::Name(name) => {
                Some((self.find(name, self.tree[*callee].span.file)?, arguments.clone()))
            }
            ExprKind::Field(receiver, Ident { name, span }) => match &self.tree[*receiver].kind {
                ExprKind::Name(module)
                    if self.modules.contains(module) && !self.is_hidden(module, span.file) =>
                {
                    Some(((self.imported)(Some(module), name)?, arguments.clone()))
                }
                _ => {
                    let template = self.lookup(name, span.file)?;
                    let receiver =
                        Argument { keyword: None, splice: Splice::None, value: *receiver };
                    let arguments =
                        [receiver].into_iter().chain(arguments.iter().cloned()).collect();
                    (!is_method(name)).then_some((template, arguments))
                }
            },
            _ => None,
        }
    }

    /// The template that `name` means in the text of `file`, unless a variable hides it.
    fn find(&self, name: &Name, file: FileId) -> Option<DefId> {
        self.lookup(name, file).filter(|_| !self.is_hidden(name, file))
    }

    fn lookup(&self, name: &Name, file: FileId) -> Option<DefId> {
        let home = self.homes.get(&file).copied().unwrap_or(file);
        let own = self.templates.get(&(home, name.clone())).copied();
        own.or_else(|| (self.imported)(None, name).filter(|_| home == self.file))
    }

    /// A user's variable hides nothing from the text of a template.
    fn is_hidden(&self, name: &Name, file: FileId) -> bool {
        self.scopes.find(name).any(|binder| *binder == file)
    }

    /// Fills one use and leaves it open in `uses`.
    fn fill(
        &mut self,
        template: DefId,
        arguments: Vec<Argument>,
        block: Option<Block>,
        span: Span,
    ) -> Option<Block> {
        if self.uses.len() >= MAX_NESTED_USES {
            self.exceed(format!(
                "uses of templates are nested deeper than the limit of {MAX_NESTED_USES}"
            ));
        }
        if self.budget == 0 || !self.has_room() {
            return None;
        }
        let fillers =
            self.check(fill::bind(self.tree, &self.tree[template], arguments, block, span))?;
        let home = self.tree[template].span.file;
        let file = self.sources.add_expansion(home, span);
        self.homes.insert(file, home);
        self.uses.push((template, span));
        let is_bound = |name: &Name| self.scopes.find(name).next().is_some();
        let (reads_blank, budget) = (self.reads_blank, &mut self.budget);
        let usage = Usage { span, file, is_bound: &is_bound, reads_blank, budget };
        match fill::fill(self.tree, template, fillers, usage) {
            Err(error) if self.budget == 0 => self.report_limit(error),
            outcome => return self.check(outcome),
        }
        None
    }

    /// A report may take a slow search for a near miss.
    fn has_room(&self) -> bool {
        self.reports.len() < self.most_reports
    }

    fn check<T>(&mut self, outcome: Result<T, Diagnostic>) -> Option<T> {
        // A filler that is copied to several places has the same fault in each.
        outcome
            .map_err(|error| {
                self.reports.extend((self.reports.last() != Some(&error)).then_some(error))
            })
            .ok()
    }

    fn exceed(&mut self, message: String) {
        if std::mem::take(&mut self.budget) > 0 {
            self.report_limit(Diagnostic::error(message));
        }
    }

    /// Points at the outermost use: the chain below it is as long as the limit.
    fn report_limit(&mut self, mut error: Diagnostic) {
        let mut seen = FxHashSet::default();
        let mut in_templates = self.uses.iter().filter(|(_, span)| span.file != self.file);
        let repeated =
            in_templates.find(|(_, span)| !seen.insert((self.homes.get(&span.file), span.start)));
        if let Some(&(template, _)) = repeated {
            let Ident { name, span } = &self.tree[template].name;
            error = error
                .related(*span, "the template")
                .note(format!("`{name}` uses itself, so its expansion never ends"));
        }
        self.reports.push(error.at(self.uses[0].1));
    }

    fn not_a_template(&self, call: ExprId) -> Diagnostic {
        let callee =
            if let ExprKind::Call { callee, .. } = self.tree[call].kind { callee } else { call };
        let span = self.tree[callee].span;
        let name = self.sources.snippet(span);
        let templates = self.templates.keys().filter(|(file, _)| *file == self.file);
        Diagnostic::error(format!("`{name}` is not a template, so no block can follow it"))
            .at(span)
            .suggest(name, templates.map(|(_, name)| &**name))
    }
}
