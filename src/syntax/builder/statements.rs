//! The statements that take more than one node, or a check.

use super::{Builder, unboxed};
use crate::diagnostic::Diagnostic;
use crate::syntax::explain;
use crate::syntax::tree::*;

/// Each private name in the class gets a copy.
const MAX_CLASS_NAME_BYTES: usize = 1000;

impl Builder<'_> {
    /// A statement that netc has no meaning for, which must be the next one.
    pub fn unsupported(&mut self, what: Unsupported, stand_in: StmtKind) -> StmtKind {
        self.has_scoped = true;
        self.unseen.stand_ins.insert(StmtId(self.tree.stmts.len() as u32), stand_in);
        StmtKind::Unsupported { what, binds: Vec::new() }
    }

    pub fn assign(&mut self, mut targets: Vec<ExprId>, value: ExprId) -> StmtKind {
        for target in &mut targets {
            *target = self.target(*target, true);
        }
        StmtKind::Assign { targets, value }
    }

    pub fn annotate(&mut self, target: ExprId, hint: ExprId, value: Option<ExprId>) -> StmtKind {
        if self.tree.unassignable(target, false).is_none() {
            return StmtKind::AnnAssign { target, hint, value };
        }
        let Expr { kind, span } = &self.tree[target];
        let error = Diagnostic::error(format!("cannot annotate {}", kind.describe()));
        self.report(error.at(*span).help("annotate one name, field or subscript at a time"));
        StmtKind::Error
    }

    pub fn type_alias(&mut self, name: Ident, type_params: Vec<Ident>, value: ExprId) -> StmtKind {
        self.refuse_repeats(type_params.iter(), "type parameter");
        self.check_type(value);
        let target = self.expr(name.span.start, ExprKind::Name(name.name), name.span.end);
        self.unsupported(Unsupported::TypeAlias, StmtKind::Assign { targets: vec![target], value })
    }

    pub fn delete(&mut self, written: ExprId) -> StmtKind {
        let (mut targets, mut pending) = (Vec::new(), vec![written]);
        while let Some(target) = pending.pop() {
            let Expr { kind, span } = &self.tree[target];
            match kind {
                ExprKind::Tuple(items) | ExprKind::List(items) => {
                    pending.extend(items.iter().rev())
                }
                _ if self.tree.unassignable(target, false).is_none() => targets.push(target),
                _ => self.refuse(*span, format!("cannot delete {}", kind.describe())),
            }
        }
        StmtKind::Delete(targets)
    }

    pub fn global(&mut self, name: Ident, first: ExprId) -> StmtKind {
        if self.source.is_python() {
            let error = Diagnostic::error("`global` cannot assign").at(self.tree[first].span);
            self.report(error.help("assign on a line of its own"));
        }
        StmtKind::Global { names: vec![name], first: Some(first) }
    }

    pub fn nonlocal(&mut self, names: Vec<Ident>) -> StmtKind {
        self.has_scoped = true;
        StmtKind::Nonlocal(names)
    }

    /// The body of the class called `name` is next. Gives how many classes are around it.
    pub fn enter_class(&mut self, name: &Ident) -> usize {
        let is_too_long = name.name.len() > MAX_CLASS_NAME_BYTES;
        if is_too_long {
            let message =
                format!("this name is over the limit of {MAX_CLASS_NAME_BYTES} bytes for a class");
            self.refuse(name.span, message);
        }
        self.classes.push(if is_too_long { "" } else { name.name.trim_start_matches('_') }.into());
        self.classes.len() - 1
    }

    pub fn leave_class(&mut self, around: usize) {
        self.classes.truncate(around);
    }

    pub fn decorate(&mut self, decorators: Vec<ExprId>, kind: &StmtKind) {
        if let StmtKind::Def(def) | StmtKind::Class { def, .. } = kind {
            self.tree.defs[def.0 as usize].decorators = decorators;
        }
    }

    pub fn async_def(&mut self, def: DefId) -> StmtKind {
        self.has_scoped = true;
        self.unseen.asyncs.insert(def);
        StmtKind::Def(def)
    }

    /// `start` is where the items begin. Parentheses there hold the items, and make no tuple.
    pub fn with(
        &mut self,
        start: u32,
        mut items: Vec<(ExprId, Option<ExprId>)>,
        body: Block,
    ) -> StmtKind {
        let is_item = |item: &ExprId| !matches!(self.tree[*item].kind, ExprKind::Starred(_));
        if let [(only, None)] = items[..]
            && let Expr { kind: ExprKind::Tuple(managers), span } = &self.tree[only]
            && span.start == start
            && !managers.is_empty()
            && managers.iter().all(is_item)
        {
            items = managers.iter().map(|manager| (*manager, None)).collect();
        }
        StmtKind::With { items, body }
    }

    /// Each handler comes with whether it is an `except*`.
    pub fn try_statement(
        &mut self,
        start: u32,
        body: Block,
        handlers: impl IntoIterator<Item = Box<(bool, Handler)>>,
        otherwise: Option<Block>,
        finally: Option<Block>,
    ) -> StmtKind {
        let handlers = unboxed(handlers);
        let keyword = self.source.span(start, start + "try".len() as u32);
        match (handlers.is_empty(), &otherwise, &finally) {
            (true, None, None) => {
                self.refuse(keyword, "this `try` needs an `except` or a `finally`")
            }
            (true, Some(_), _) => {
                self.refuse(keyword, "this `try` needs an `except` before its `else`")
            }
            _ => {}
        }
        for ((is_group, earlier), (is_also, later)) in handlers.iter().zip(handlers.iter().skip(1))
        {
            if earlier.classes.is_none() {
                self.refuse(earlier.span, "an `except` that catches everything must be the last");
            } else if is_group != is_also {
                self.refuse(later.span, "one `try` cannot have both `except` and `except*`");
            }
        }
        let is_group = handlers.iter().any(|handler| handler.0);
        let handlers = handlers.into_iter().map(|handler| handler.1).collect();
        let kind = StmtKind::Try { body, handlers, otherwise, finally };
        if is_group { self.unsupported(Unsupported::ExceptionGroup, kind) } else { kind }
    }

    pub fn block_call(&mut self, call: ExprId, body: Block) -> StmtKind {
        let Expr { kind, span } = &self.tree[call];
        if let ExprKind::Call { .. } = kind {
            return StmtKind::BlockCall { call, body };
        }
        let error = Diagnostic::error(format!("{} cannot be followed by a block", kind.describe()));
        let help = "a block follows `if`, `while`, `for`, `def` or the use of a template, as in `repeat(3):`";
        self.report(error.at(*span).help(help));
        StmtKind::Error
    }

    /// The name of a module, with the dots of a relative import.
    pub fn module(&mut self, start: u32, dots: usize, path: Vec<Ident>, end: u32) -> Ident {
        let path = Vec::from_iter(path.iter().map(|part| &*part.name));
        let name = (".".repeat(dots) + &path.join(".")).into();
        self.private(Ident { name, span: self.source.span(start, end) })
    }

    /// `statement`, unless it imports an array library that netc lacks into `.def`.
    pub fn import(&mut self, module: &Ident, statement: StmtKind) -> StmtKind {
        let package = module.name.split('.').next().filter(|_| !self.source.is_python());
        let Some(error) = package.and_then(explain::python_library) else { return statement };
        self.report(error.at(module.span));
        StmtKind::Error
    }

    pub fn imports(&mut self, start: u32, modules: Vec<(Ident, Option<Ident>)>, end: u32) -> Block {
        let statement = |(module, alias): (Ident, _)| {
            let kind = self.import(&module.clone(), StmtKind::Import { module, alias });
            self.stmt(start, kind, end)
        };
        modules.into_iter().map(statement).collect()
    }
}
