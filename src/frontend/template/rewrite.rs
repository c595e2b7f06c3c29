//! Copying a tree, with a hook for each kind of node.

use crate::diagnostic::{Span, recurse};
use crate::syntax::tree::*;

/// What an [`Ident`] names.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Variable,
    Field,
    Dtype,
}

/// Each hook gives a new node. The `copy_` methods call the hooks on a node's children.
pub(super) trait Rewrite {
    fn tree(&mut self) -> &mut Tree;
    fn expr(&mut self, id: ExprId) -> ExprId;
    fn statement(&mut self, id: StmtId, out: &mut Block);
    /// `owner` is the statement that defines it, which a lambda lacks.
    fn def(&mut self, id: DefId, owner: Option<&StmtKind>) -> DefId;

    fn span(&self, span: Span) -> Span {
        span
    }

    fn ident(&mut self, _: &mut Ident, _: Role) {}

    fn arguments(&mut self, mut arguments: Vec<Argument>) -> Vec<Argument> {
        arguments.iter_mut().for_each(|argument| self.update(&mut argument.value));
        arguments
    }

    /// A target of an assignment or of a loop, within `owner`.
    fn target(&mut self, id: &mut ExprId, _may_unpack: bool, _owner: Span) {
        self.update(id);
    }

    fn update(&mut self, id: &mut ExprId) {
        *id = recurse(|| self.expr(*id));
    }

    fn block(&mut self, block: &mut Block) {
        for statement in std::mem::take(block) {
            recurse(|| self.statement(statement, block));
        }
    }

    fn copy_expr(&mut self, id: ExprId) -> ExprId {
        let Expr { mut kind, span } = self.tree()[id].clone();
        match &mut kind {
            ExprKind::Name(_) | ExprKind::Literal(_) => {}
            ExprKind::Unsupported(_) | ExprKind::Error => {}
            ExprKind::Format(parts) => self.fields(parts),
            ExprKind::Tuple(items) | ExprKind::List(items) | ExprKind::Set(items) => {
                items.iter_mut().for_each(|item| self.update(item))
            }
            ExprKind::Dict(entries) => {
                for (key, value) in entries {
                    key.iter_mut().chain([value]).for_each(|part| self.update(part));
                }
            }
            ExprKind::Named { target, value } => {
                self.update(value);
                self.named(target);
            }
            ExprKind::Comprehension { element, clauses, .. } => {
                for clause in clauses {
                    match clause {
                        Clause::For { target, iterable } => {
                            self.update(iterable);
                            self.enter_clause(*target);
                            self.target(target, true, span);
                        }
                        Clause::If(condition) => self.update(condition),
                    }
                }
                self.update(element);
            }
            ExprKind::Unary(_, operand) | ExprKind::Starred(operand) => self.update(operand),
            ExprKind::Binary(_, left, right) | ExprKind::Logical(_, left, right) => {
                [left, right].into_iter().for_each(|operand| self.update(operand));
            }
            ExprKind::Compare { first, rest } => {
                self.update(first);
                rest.iter_mut().for_each(|(_, operand)| self.update(operand));
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                [then, condition, otherwise].into_iter().for_each(|part| self.update(part));
            }
            ExprKind::Call { callee, arguments } => {
                self.update(callee);
                *arguments = self.arguments(std::mem::take(arguments));
            }
            ExprKind::Field(base, field) => {
                self.update(base);
                self.ident(field, Role::Field);
            }
            ExprKind::Subscript(base, items) => {
                [base].into_iter().chain(items).for_each(|part| self.update(part))
            }
            ExprKind::Slice { start, stop, step } => {
                [start, stop, step].into_iter().flatten().for_each(|bound| self.update(bound));
            }
            ExprKind::Lambda(def) => *def = self.def(*def, None),
        }
        let span = self.span(span);
        self.tree().add_expr(Expr { kind, span })
    }

    fn fields(&mut self, parts: &mut [FormatPart]) {
        for part in parts {
            if let FormatPart::Value { value, spec, .. } = part {
                self.update(value);
                self.fields(spec);
            }
        }
    }

    /// The target of a `:=`, which must stay a name.
    fn named(&mut self, target: &mut ExprId) {
        if let Expr { kind: ExprKind::Name(name), span } = self.tree()[*target].clone() {
            let mut ident = Ident { name, span };
            self.ident(&mut ident, Role::Variable);
            *target =
                self.tree().add_expr(Expr { kind: ExprKind::Name(ident.name), span: ident.span });
        }
    }

    /// The names in `target` are bound from here to the end of their comprehension.
    fn enter_clause(&mut self, target: ExprId);

    fn copy_statement(&mut self, id: StmtId) -> StmtId {
        let Stmt { mut kind, span } = self.tree()[id].clone();
        match &mut kind {
            StmtKind::Assign { targets, value } => {
                targets.iter_mut().for_each(|target| self.target(target, true, span));
                self.update(value);
            }
            StmtKind::AugAssign { target, value, .. } => {
                self.target(target, false, span);
                self.update(value);
            }
            StmtKind::AnnAssign { target, hint, value } => {
                self.target(target, false, span);
                [hint].into_iter().chain(value).for_each(|part| self.update(part));
            }
            StmtKind::Delete(targets) => {
                targets.iter_mut().for_each(|it| self.target(it, false, span))
            }
            StmtKind::Expr(value) | StmtKind::Return(Some(value)) => self.update(value),
            StmtKind::If { branches, otherwise } => {
                for (condition, body) in branches {
                    self.update(condition);
                    self.block(body);
                }
                otherwise.iter_mut().for_each(|body| self.block(body));
            }
            StmtKind::BlockCall { call, body } => {
                self.update(call);
                self.block(body);
            }
            StmtKind::While { condition, body, otherwise } => {
                self.update(condition);
                [body].into_iter().chain(otherwise).for_each(|block| self.block(block));
            }
            StmtKind::For { target, iterable, body, otherwise } => {
                let header = Span {
                    end: self.tree()[*iterable].span.end.clamp(span.start, span.end),
                    ..span
                };
                self.target(target, true, header);
                self.update(iterable);
                [body].into_iter().chain(otherwise).for_each(|block| self.block(block));
            }
            StmtKind::Try { body, handlers, otherwise, finally } => {
                self.block(body);
                for Handler { classes, name, body, span } in handlers {
                    *span = self.span(*span);
                    classes.iter_mut().for_each(|classes| self.update(classes));
                    name.iter_mut().for_each(|name| self.ident(name, Role::Variable));
                    self.block(body);
                }
                otherwise.iter_mut().chain(finally).for_each(|block| self.block(block));
            }
            StmtKind::With { items, body } => {
                for (manager, target) in items {
                    self.update(manager);
                    target.iter_mut().for_each(|target| self.target(target, true, span));
                }
                self.block(body);
            }
            StmtKind::Raise { exception, cause } => {
                exception.iter_mut().chain(cause).for_each(|part| self.update(part))
            }
            StmtKind::Nonlocal(names) | StmtKind::Unsupported { binds: names, .. } => {
                names.iter_mut().for_each(|name| self.ident(name, Role::Variable))
            }
            StmtKind::Class { def, bases } => {
                *bases = self.arguments(std::mem::take(bases));
                *def = self.def(*def, Some(&StmtKind::Class { def: *def, bases: Vec::new() }));
            }
            StmtKind::Assert { condition, message } => {
                [condition].into_iter().chain(message).for_each(|part| self.update(part))
            }
            StmtKind::Global { names, first } => {
                names.iter_mut().for_each(|name| self.ident(name, Role::Variable));
                first.iter_mut().for_each(|first| self.update(first));
            }
            StmtKind::Def(def) => *def = self.def(*def, Some(&StmtKind::Def(*def))),
            StmtKind::Adjoint(def) => *def = self.def(*def, Some(&StmtKind::Adjoint(*def))),
            StmtKind::Template(_) | StmtKind::Import { .. } | StmtKind::FromImport { .. } => {}
            StmtKind::Return(None)
            | StmtKind::Break
            | StmtKind::Continue
            | StmtKind::Pass
            | StmtKind::Error => {}
        }
        let span = self.span(span);
        self.tree().add_stmt(Stmt { kind, span })
    }

    /// The parts of a function that belong to the scope around it.
    fn rewrite_outside(&mut self, def: &mut Def) {
        def.span = self.span(def.span);
        self.ident(&mut def.name, Role::Variable);
        let params = def.params.iter_mut().flat_map(|it| it.hint.iter_mut().chain(&mut it.default));
        let result = if let Results::Hinted(hint) = &mut def.results { Some(hint) } else { None };
        def.decorators.iter_mut().chain(params).chain(result).for_each(|part| self.update(part));
    }

    /// The rest of a function.
    fn rewrite_inside(&mut self, def: &mut Def) {
        let (results, typed) = match &mut def.results {
            Results::Unstated | Results::Hinted(_) => (&mut [][..], None),
            Results::Typed(annotation) => (&mut [][..], Some(annotation)),
            Results::Named(results) => (&mut results[..], None),
        };
        let mut annotations = Vec::from_iter(typed);
        for port in def.params.iter_mut().chain(results) {
            self.ident(&mut port.name, Role::Variable);
            annotations.extend(&mut port.annotation);
        }
        for annotation in annotations {
            annotation.span = self.span(annotation.span);
            self.ident(&mut annotation.dtype, Role::Dtype);
            annotation.dims.iter_mut().for_each(|dim| self.update(dim));
        }
        self.block(&mut def.body);
    }
}
