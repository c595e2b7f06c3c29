//! Questions about a tree that several of its readers ask.

use super::tree::*;
use crate::diagnostic::{Span, recurse};

impl Tree {
    /// Visits the expressions directly inside `id`, a lambda's defaults and body among them.
    pub fn for_each_child(&self, id: ExprId, visit: &mut dyn FnMut(ExprId)) {
        match &self[id].kind {
            ExprKind::Name(_) | ExprKind::Literal(_) | ExprKind::Error => {}
            ExprKind::Format(parts) => {
                for part in parts {
                    if let FormatPart::Value { value, .. } = part {
                        visit(*value);
                    }
                }
            }
            ExprKind::Tuple(items) | ExprKind::List(items) => items.iter().copied().for_each(visit),
            ExprKind::Comprehension { element, clauses, .. } => {
                for clause in clauses {
                    match *clause {
                        Clause::For { target, iterable } => {
                            [iterable, target].into_iter().for_each(&mut *visit)
                        }
                        Clause::If(condition) => visit(condition),
                    }
                }
                visit(*element);
            }
            ExprKind::Unary(_, operand) | ExprKind::Field(operand, _) => visit(*operand),
            ExprKind::Binary(_, left, right) | ExprKind::Logical(_, left, right) => {
                [*left, *right].into_iter().for_each(visit);
            }
            ExprKind::Compare { first, rest } => {
                visit(*first);
                rest.iter().for_each(|(_, operand)| visit(*operand));
            }
            ExprKind::Conditional { condition, then, otherwise } => {
                [*condition, *then, *otherwise].into_iter().for_each(visit);
            }
            ExprKind::Call { callee, arguments } => {
                visit(*callee);
                arguments.iter().for_each(|argument| visit(argument.value));
            }
            ExprKind::Subscript(base, items) => {
                visit(*base);
                items.iter().copied().for_each(visit);
            }
            ExprKind::Slice { start, stop, step } => {
                [*start, *stop, *step].into_iter().flatten().for_each(visit)
            }
            ExprKind::Lambda(def) => {
                self[*def].params.iter().filter_map(|param| param.default).for_each(&mut *visit);
                self.lambda_value(*def).into_iter().for_each(visit);
            }
        }
    }

    pub fn lambda_value(&self, lambda: DefId) -> Option<ExprId> {
        match self[*self[lambda].body.first()?].kind {
            StmtKind::Return(value) => value,
            _ => None,
        }
    }

    /// The variable at the start of `m.h[i].w`.
    pub fn root(&self, mut place: ExprId) -> Option<(&Name, Span)> {
        loop {
            match &self[place].kind {
                ExprKind::Name(name) => return Some((name, self[place].span)),
                ExprKind::Field(base, _) | ExprKind::Subscript(base, _) => place = *base,
                _ => return None,
            }
        }
    }

    /// The first part of `target` that cannot be assigned to.
    pub fn unassignable(&self, target: ExprId, may_unpack: bool) -> Option<ExprId> {
        match &self[target].kind {
            ExprKind::Name(_) | ExprKind::Field(..) | ExprKind::Subscript(..) | ExprKind::Error => {
                None
            }
            ExprKind::Tuple(items) | ExprKind::List(items) if may_unpack => {
                recurse(|| items.iter().find_map(|item| self.unassignable(*item, true)))
            }
            _ => Some(target),
        }
    }

    /// Turns each expression from `first` on that is deeper than `limit` into an error node, and
    /// gives their spans. Children must precede their parents.
    pub fn cut_deep_expressions(&mut self, first: usize, limit: usize) -> Vec<Span> {
        let mut depths: Vec<usize> = Vec::with_capacity(self.exprs.len() - first);
        let mut cut = Vec::new();
        for index in first..self.exprs.len() {
            let mut depth = 0;
            self.for_each_child(ExprId(index as u32), &mut |child| {
                depth = depth
                    .max((child.0 as usize).checked_sub(first).map_or(0, |child| depths[child]));
            });
            let expr = &mut self.exprs[index];
            // Each clause and each link of a chain runs inside the one before.
            depth += match &expr.kind {
                ExprKind::Comprehension { clauses, .. } => clauses.len(),
                ExprKind::Compare { rest, .. } => rest.len(),
                _ => 1,
            };
            if depth > limit {
                expr.kind = ExprKind::Error;
                cut.push(expr.span);
                depth = 0;
            }
            depths.push(depth);
        }
        cut
    }
}

impl Def {
    pub fn named_results(&self) -> &[Param] {
        if let Results::Named(results) = &self.results { results } else { &[] }
    }

    /// The parameters, then the named results.
    pub fn ports(&self) -> impl Iterator<Item = &Param> {
        self.params.iter().chain(self.named_results())
    }

    pub fn annotations(&self) -> impl Iterator<Item = &Annotation> {
        let typed = if let Results::Typed(result) = &self.results { Some(result) } else { None };
        self.ports().filter_map(|port| port.annotation.as_ref()).chain(typed)
    }
}

impl StmtKind {
    /// The expressions directly inside, other than a function's.
    pub fn exprs(&self) -> Vec<ExprId> {
        match self {
            Self::Assign { targets, value } => [&[*value], &targets[..]].concat(),
            Self::AugAssign { target, value, .. } => vec![*target, *value],
            Self::Expr(value)
            | Self::While { condition: value, .. }
            | Self::BlockCall { call: value, .. } => vec![*value],
            Self::If { branches, .. } => branches.iter().map(|branch| branch.0).collect(),
            Self::For { target, iterable, .. } => vec![*iterable, *target],
            Self::Assert { condition, message } => {
                [*condition].into_iter().chain(*message).collect()
            }
            Self::Return(value) | Self::Global { first: value, .. } => Vec::from_iter(*value),
            Self::Break | Self::Continue | Self::Pass | Self::Error => Vec::new(),
            Self::Def(_) | Self::Template(_) | Self::Adjoint(_) => Vec::new(),
            Self::Import { .. } | Self::FromImport { .. } => Vec::new(),
        }
    }

    /// The blocks directly inside, other than a function's.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let (branches, last) = match self {
            Self::If { branches, otherwise } => (&branches[..], otherwise.as_ref()),
            Self::While { body, .. } | Self::For { body, .. } | Self::BlockCall { body, .. } => {
                (&[][..], Some(body))
            }
            _ => (&[][..], None),
        };
        branches.iter().map(|branch| &branch.1).chain(last)
    }
}

impl ExprKind {
    /// What a message calls this kind of expression.
    pub fn describe(&self) -> &'static str {
        match self {
            Self::Name(_) => "a name",
            Self::Literal(Literal::Str(_)) | Self::Format(_) => "a string",
            Self::Literal(_) => "a constant",
            Self::Tuple(_) => "a tuple",
            Self::List(_) => "a list",
            Self::Comprehension { .. } => "a comprehension",
            Self::Unary(..) | Self::Binary(..) | Self::Logical(..) => "the result of an operator",
            Self::Compare { .. } => "a comparison",
            Self::Conditional { .. } => "a conditional expression",
            Self::Call { .. } => "a call",
            Self::Field(..) => "a field",
            Self::Subscript(..) => "a subscript",
            Self::Slice { .. } => "a slice",
            Self::Lambda(_) => "a lambda",
            Self::Error => "an expression",
        }
    }
}
