//! What depends on the function, class or loop around a node: Python's rules on where statements
//! may stand, and how much of the tree a `yield` or an `async` makes unsupported.

use rustc_hash::FxHashMap;

use super::{Builder, Unseen};
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::syntax::tree::*;
use crate::syntax::{MAX_ERRORS, MAX_EXPRESSION_DEPTH, explain};

/// A name may be looked up in each of them.
const MAX_SCOPE_DEPTH: usize = 256;
const FEATURES: &str = "absolute_import annotations barry_as_FLUFL division generator_stop \
    generators nested_scopes print_function unicode_literals with_statement";

impl Builder<'_> {
    /// Unless the file `is_whole`, a name may seem unassigned only since its line did not parse.
    pub(super) fn check_scopes(&mut self, items: &Block, is_whole: bool) {
        let mut walk = Walk {
            tree: self.tree,
            unseen: &self.unseen,
            is_strict: self.source.is_python() && is_whole,
            scope: Scope::new(Kind::File),
            outer: Vec::new(),
            type_params: FxHashMap::default(),
            depth: 0,
            errors: Vec::new(),
            edits: Vec::new(),
        };
        walk.file(items);
        let Walk { errors, edits, .. } = walk;
        errors.into_iter().for_each(|error| self.report(error));
        for edit in edits {
            match edit {
                Edit::Expr(id, what) => {
                    self.tree.exprs[id.0 as usize].kind = ExprKind::Unsupported(what)
                }
                Edit::Stmt(id, kind) => self.tree.stmts[id.0 as usize].kind = kind,
                Edit::Body(def, what, span) => {
                    let kind = StmtKind::Unsupported { what, binds: Vec::new() };
                    self.tree.defs[def.0 as usize].body =
                        vec![self.tree.add_stmt(Stmt { kind, span })];
                }
            }
        }
    }
}

enum Edit {
    Expr(ExprId, Unsupported),
    Stmt(StmtId, StmtKind),
    Body(DefId, Unsupported, Span),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    File,
    Class,
    Function,
    AsyncFunction,
    Comprehension,
}

struct Scope {
    kind: Kind,
    names: FxHashMap<Name, Usage>,
    /// The names that the outermost unsupported statement assigns, while it is being walked.
    binds: Option<Vec<Ident>>,
    /// Names from here or from within, to be looked up once all that is assigned here is known.
    nonlocals: Vec<Ident>,
    type_uses: Vec<(Name, ExprId)>,
    place: Place,
    first_yield: Option<Span>,
    first_await: Option<Span>,
    first_result: Option<Span>,
}

#[derive(Clone, Copy, Default)]
struct Place {
    in_loop: bool,
    /// In an `except*`, which no jump may leave.
    in_group: bool,
    in_iterable: bool,
}

#[derive(Clone, Copy, Default)]
struct Usage {
    is_bound: bool,
    is_param: bool,
    /// `global` or `nonlocal`.
    declared: Option<&'static str>,
    /// Anything but an import has mentioned it.
    is_used: bool,
}

impl Scope {
    fn new(kind: Kind) -> Self {
        let (names, binds, nonlocals, type_uses, place) = Default::default();
        let (first_yield, first_await, first_result) = (None, None, None);
        Self {
            kind,
            names,
            binds,
            nonlocals,
            type_uses,
            place,
            first_yield,
            first_await,
            first_result,
        }
    }

    fn usage(&mut self, name: &Name) -> &mut Usage {
        self.names.entry(name.clone()).or_default()
    }

    fn is_function(&self) -> bool {
        matches!(self.kind, Kind::Function | Kind::AsyncFunction)
    }
}

struct Walk<'a> {
    tree: &'a Tree,
    unseen: &'a Unseen,
    /// Whether to apply the rules that in `.def` must wait for templates to be filled.
    is_strict: bool,
    scope: Scope,
    outer: Vec<Scope>,
    /// How many of the definitions around have each type parameter.
    type_params: FxHashMap<Name, usize>,
    depth: usize,
    errors: Vec<Diagnostic>,
    edits: Vec<Edit>,
}

impl Walk<'_> {
    fn refuse(&mut self, span: Span, message: impl Into<String>) {
        if self.errors.len() < MAX_ERRORS {
            self.errors.push(Diagnostic::error(message).at(span));
        }
    }

    fn refuse_in_python(&mut self, span: Span, message: impl Into<String>) {
        if self.is_strict {
            self.refuse(span, message);
        }
    }

    fn file(&mut self, items: &Block) {
        let tree = self.tree;
        let is_docstring = |item: &StmtId| matches!(tree[*item].kind, StmtKind::Expr(it) if matches!(tree[it].kind, ExprKind::Literal(Literal::Str(_))));
        let mut rest = &items[usize::from(items.first().is_some_and(is_docstring))..];
        while let [first, later @ ..] = rest
            && let StmtKind::FromImport { module, names } = &tree[*first].kind
            && &*module.name == "__future__"
        {
            for (Ident { name, span }, _) in names {
                if !FEATURES.split(' ').any(|feature| feature == &**name) {
                    self.refuse_in_python(*span, format!("`__future__` has no `{name}`"));
                }
            }
            rest = later;
        }
        self.block(rest);
        for Ident { name, span } in std::mem::take(&mut self.scope.nonlocals) {
            self.refuse_in_python(span, format!("no function around this one assigns `{name}`"));
        }
    }

    /// Walks a scope, and gives it back.
    fn within(&mut self, kind: Kind, span: Span, walk: impl FnOnce(&mut Self)) -> Scope {
        let mut scope = Scope::new(kind);
        if self.outer.len() >= MAX_SCOPE_DEPTH {
            let message = format!("scopes are nested deeper than the limit of {MAX_SCOPE_DEPTH}");
            self.refuse(Span { end: span.start, ..span }, message);
            return scope;
        }
        scope.place.in_iterable = self.scope.place.in_iterable;
        self.outer.push(std::mem::replace(&mut self.scope, scope));
        recurse(|| walk(self));
        let outer = self.outer.pop().expect("it was pushed above");
        let mut scope = std::mem::replace(&mut self.scope, outer);
        let names = &scope.names;
        let is_own = |name: &Name| match kind {
            Kind::Class => &**name == "__class__",
            _ => names.get(name).is_some_and(|it| it.is_bound && it.declared.is_none()),
        };
        self.scope.nonlocals.extend(scope.nonlocals.drain(..).filter(|it| !is_own(&it.name)));
        self.scope.type_uses.extend(scope.type_uses.drain(..).filter(|it| !is_own(&it.0)));
        scope
    }

    fn at(&mut self, place: Place, walk: impl FnOnce(&mut Self)) {
        let before = std::mem::replace(&mut self.scope.place, place);
        walk(self);
        self.scope.place = before;
    }

    fn bind(&mut self, name: &Name, span: Span) -> &mut Usage {
        self.check_assignable(name, span);
        self.scope.binds.iter_mut().for_each(|all| all.push(Ident { name: name.clone(), span }));
        let usage = self.scope.usage(name);
        usage.is_bound = true;
        usage
    }

    fn check_assignable(&mut self, name: &str, span: Span) {
        if name == "__debug__" {
            self.refuse_in_python(span, "cannot assign to `__debug__`");
        }
    }

    fn declare(&mut self, keyword: &'static str, Ident { name, span }: &Ident) {
        let usage = self.scope.usage(name);
        let fault = match usage.declared.replace(keyword) {
            _ if usage.is_param => format!("`{name}` is both a parameter and {keyword}"),
            Some(other) if other != keyword => format!("`{name}` is both {other} and {keyword}"),
            _ if usage.is_used => format!("`{name}` is used before it is declared {keyword}"),
            _ => return,
        };
        self.refuse_in_python(*span, fault);
    }

    fn block(&mut self, block: &[StmtId]) {
        for &id in block {
            let Stmt { kind, span } = &self.tree[id];
            recurse(|| match (kind, self.unseen.stand_ins.get(&id)) {
                (StmtKind::Unsupported { what, .. }, Some(stand_in)) => {
                    self.unsupported(id, *what, stand_in)
                }
                _ => self.statement(kind, *span, false),
            });
        }
    }

    fn unsupported(&mut self, id: StmtId, what: Unsupported, stand_in: &StmtKind) {
        let span = self.tree[id].span;
        if what == Unsupported::Async {
            self.awaits(Span { end: span.start + "async".len() as u32, ..span });
        }
        let is_outermost = self.scope.binds.is_none();
        self.scope.binds.get_or_insert_default();
        self.statement(stand_in, span, what == Unsupported::ExceptionGroup);
        if let Some(binds) = self.scope.binds.take_if(|_| is_outermost) {
            self.edits.push(Edit::Stmt(id, StmtKind::Unsupported { what, binds }));
        }
    }

    fn statement(&mut self, kind: &StmtKind, span: Span, is_group: bool) {
        let place = self.scope.place;
        let targets = kind.targets();
        // The targets come last among the expressions.
        let exprs = kind.exprs();
        exprs[..exprs.len() - targets.len()].iter().for_each(|expr| self.expr(*expr));
        targets.iter().for_each(|target| self.target(*target));
        match kind {
            StmtKind::While { body, otherwise, .. } | StmtKind::For { body, otherwise, .. } => {
                self.at(Place { in_loop: true, ..place }, |this| this.block(body));
                return otherwise.iter().for_each(|block| self.block(block));
            }
            StmtKind::Try { body, handlers, otherwise, finally } => {
                self.block(body);
                for Handler { name, body, .. } in handlers {
                    name.iter().for_each(|it| self.bind(&it.name, it.span).is_used = true);
                    let group = Place { in_loop: false, in_group: true, ..place };
                    self.at(if is_group { group } else { place }, |this| this.block(body));
                }
                return otherwise.iter().chain(finally).for_each(|block| self.block(block));
            }
            StmtKind::Break | StmtKind::Continue if place.in_loop => {}
            StmtKind::Break | StmtKind::Continue | StmtKind::Return(_) if place.in_group => {
                self.refuse(span, "no jump may leave an `except*`");
            }
            StmtKind::Break => self.refuse_in_python(span, "`break` is outside a loop"),
            StmtKind::Continue => self.refuse_in_python(span, "`continue` is outside a loop"),
            StmtKind::Return(_) if !self.scope.is_function() => {
                self.refuse_in_python(span, "`return` is outside a function");
            }
            StmtKind::Return(Some(_)) => _ = self.scope.first_result.get_or_insert(span),
            StmtKind::AnnAssign { target, .. } => {
                if let ExprKind::Name(name) = &self.tree[*target].kind
                    && self.scope.kind != Kind::File
                    && self.tree[*target].span.start == span.start
                    && let Some(keyword) = self.scope.usage(name).declared
                {
                    self.refuse(span, format!("`{name}` is {keyword}, so it cannot be annotated"));
                }
            }
            StmtKind::Global { names, .. } => {
                names.iter().for_each(|it| self.declare("global", it))
            }
            StmtKind::Nonlocal(names) => match self.outer.last_mut() {
                Some(outer) => {
                    outer.nonlocals.extend_from_slice(names);
                    names.iter().for_each(|name| self.declare("nonlocal", name));
                }
                None => self.refuse(span, "`nonlocal` is outside a function"),
            },
            StmtKind::Def(def) | StmtKind::Template(def) | StmtKind::Adjoint(def) => {
                self.definition(*def, |this| this.function(*def));
            }
            StmtKind::Class { def, bases } => self.definition(*def, |this| {
                this.keywords(bases);
                this.within(Kind::Class, span, |this| this.block(&this.tree[*def].body));
            }),
            StmtKind::Import { module, alias } => {
                let Ident { name, span } = alias.as_ref().unwrap_or(module);
                self.bind(&name.split('.').next().unwrap_or(name).into(), *span);
            }
            StmtKind::FromImport { module, .. } if &*module.name == "__future__" => {
                self.refuse_in_python(span, "an import from `__future__` must begin its file");
            }
            StmtKind::FromImport { names, .. } => {
                for Ident { name, span } in names.iter().map(|it| it.1.as_ref().unwrap_or(&it.0)) {
                    match (&**name, self.scope.kind) {
                        ("*", Kind::File) => {}
                        ("*", _) => self.refuse(*span, "`import *` must be at the top level"),
                        _ => _ = self.bind(name, *span),
                    }
                }
            }
            _ => {}
        }
        kind.blocks().for_each(|block| self.block(block));
    }

    /// A function or a class, with the type parameters that `walk` can see.
    fn definition(&mut self, id: DefId, walk: impl FnOnce(&mut Self)) {
        let Def { name, decorators, .. } = &self.tree[id];
        decorators.iter().for_each(|decorator| self.expr(*decorator));
        let own = self.unseen.type_params.get(&id).map_or(&[][..], Vec::as_slice);
        own.iter().for_each(|it| *self.type_params.entry(it.name.clone()).or_default() += 1);
        let earlier = self.scope.type_uses.len();
        walk(self);
        for Ident { name, .. } in own {
            self.type_params.entry(name.clone()).and_modify(|count| *count -= 1);
        }
        if !own.is_empty() {
            let uses = self.scope.type_uses.drain(earlier..);
            self.edits.extend(uses.map(|(_, id)| Edit::Expr(id, Unsupported::TypeParameter)));
        }
        self.bind(&name.name, name.span).is_used = true;
    }

    fn function(&mut self, id: DefId) {
        let (def, is_async) = (&self.tree[id], self.unseen.asyncs.contains(&id));
        def.header_exprs().for_each(|expr| self.expr(expr));
        let kind = if is_async { Kind::AsyncFunction } else { Kind::Function };
        let scope = self.within(kind, def.span, |this| {
            def.ports().for_each(|it| this.bind(&it.name.name, it.name.span).is_param = true);
            this.block(&def.body);
        });
        if let (true, Some(_), Some(result)) = (is_async, scope.first_yield, scope.first_result) {
            self.refuse(result, "an asynchronous generator cannot return a value");
        }
        let lambda = self.tree.lambda_value(id).filter(|_| &*def.name.name == "lambda");
        self.edits.extend(match (scope.first_yield, lambda) {
            _ if is_async => Some(Edit::Body(id, Unsupported::Async, def.name.span)),
            (Some(_), Some(value)) => Some(Edit::Expr(value, Unsupported::Yield)),
            (Some(span), None) => Some(Edit::Body(id, Unsupported::Yield, span)),
            (None, _) => None,
        });
    }

    fn target(&mut self, id: ExprId) {
        let Expr { kind, span } = &self.tree[id];
        match kind {
            ExprKind::Name(name) => self.bind(name, *span).is_used = true,
            ExprKind::Tuple(_) | ExprKind::List(_) | ExprKind::Starred(_) => {
                self.tree.for_each_child(id, &mut |item| recurse(|| self.target(item)));
            }
            ExprKind::Field(base, field) => {
                self.check_assignable(&field.name, field.span);
                self.expr(*base);
            }
            _ => self.expr(id),
        }
    }

    fn keywords(&mut self, arguments: &[Argument]) {
        for keyword in arguments.iter().flat_map(|argument| &argument.keyword) {
            self.check_assignable(&keyword.name, keyword.span);
        }
    }

    /// The depth is measured again, since the tree does not show the operands of `yield` and `await`.
    fn expr(&mut self, id: ExprId) {
        if self.depth >= MAX_EXPRESSION_DEPTH {
            let has_room = self.errors.len() < MAX_ERRORS;
            return self.errors.extend(has_room.then(|| explain::too_deep(self.tree[id].span)));
        }
        self.depth += 1;
        self.inside(id);
        self.depth -= 1;
    }

    fn inside(&mut self, id: ExprId) {
        let Expr { kind, span } = &self.tree[id];
        match kind {
            ExprKind::Name(name) => {
                self.scope.usage(name).is_used = true;
                if self.type_params.get(name).is_some_and(|count| *count > 0) {
                    self.scope.type_uses.push((name.clone(), id));
                }
            }
            ExprKind::Lambda(def) => return self.function(*def),
            ExprKind::Comprehension { element, clauses, makes } => {
                return self.comprehension(id, *element, clauses, *makes);
            }
            ExprKind::Named { target, value } => {
                recurse(|| self.expr(*value));
                return self.named(*target);
            }
            ExprKind::Call { arguments, .. } => self.keywords(arguments),
            ExprKind::Unsupported(Unsupported::Async) => self.awaits(*span),
            ExprKind::Unsupported(Unsupported::Yield) => match self.scope.kind {
                Kind::File | Kind::Class => self.refuse(*span, "`yield` is outside a function"),
                Kind::Comprehension => self.refuse(*span, "a comprehension cannot `yield`"),
                Kind::AsyncFunction if self.unseen.delegations.contains(&id) => {
                    self.refuse(*span, "an `async` function cannot `yield from`");
                }
                _ => _ = self.scope.first_yield.get_or_insert(*span),
            },
            _ => {}
        }
        if let ExprKind::Unsupported(_) = kind {
            self.unseen.operands.get(&id).into_iter().for_each(|it| recurse(|| self.expr(*it)));
        }
        self.tree.for_each_child(id, &mut |child| recurse(|| self.expr(child)));
    }

    fn awaits(&mut self, span: Span) {
        match self.scope.kind {
            Kind::AsyncFunction | Kind::Comprehension => {
                _ = self.scope.first_await.get_or_insert(span)
            }
            _ => self.refuse(span, "only an `async` function can wait"),
        }
    }

    fn comprehension(
        &mut self,
        id: ExprId,
        element: ExprId,
        clauses: &[Clause],
        makes: Collection,
    ) {
        let iterate = |this: &mut Self, iterable| {
            let place = Place { in_iterable: true, ..this.scope.place };
            this.at(place, |this| recurse(|| this.expr(iterable)));
        };
        if let Some(Clause::For { iterable, .. }) = clauses.first() {
            iterate(self, *iterable);
        }
        let scope = self.within(Kind::Comprehension, self.tree[id].span, |this| {
            for clause in clauses {
                if let Clause::For { target, .. } = clause {
                    this.target(*target);
                }
            }
            for clause in clauses.iter().skip(1) {
                match *clause {
                    Clause::For { iterable, .. } => iterate(this, iterable),
                    Clause::If(condition) => this.expr(condition),
                }
            }
            this.expr(element);
        });
        if let Some(span) = scope.first_await {
            self.edits.push(Edit::Expr(id, Unsupported::Async));
            if makes != Collection::Generator {
                self.awaits(span);
            }
        }
    }

    /// `:=` assigns outside the comprehensions that it is in.
    fn named(&mut self, target: ExprId) {
        let Expr { kind: ExprKind::Name(ref name), span } = self.tree[target] else { return };
        if self.scope.place.in_iterable {
            self.refuse(span, "`:=` cannot be in what a comprehension goes over");
        }
        let mut left = Vec::new();
        while self.scope.kind == Kind::Comprehension
            && let Some(outer) = self.outer.pop()
        {
            if self.scope.usage(name).is_bound {
                self.refuse(
                    span,
                    format!("`:=` cannot assign `{name}`, the variable of a comprehension"),
                );
            }
            left.push(std::mem::replace(&mut self.scope, outer));
        }
        if self.scope.kind == Kind::Class && !left.is_empty() {
            self.refuse(span, "`:=` cannot be in a comprehension in the body of a class");
        }
        self.bind(name, span).is_used = true;
        for inner in left.into_iter().rev() {
            self.outer.push(std::mem::replace(&mut self.scope, inner));
        }
    }
}
