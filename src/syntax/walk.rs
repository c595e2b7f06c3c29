//! Questions about a tree that several of its readers ask.

use super::tree::*;
use crate::diagnostic::{Span, recurse};

impl Tree {
    /// Visits the expressions directly inside `id`, a lambda's defaults and body among them.
    pub fn for_each_child(&self, id: ExprId, visit: &mut dyn FnMut(ExprId)) {
        match &self[id].kind {
            ExprKind::Name(_) | ExprKind::Literal(_) => {}
            ExprKind::Unsupported(_) | ExprKind::Error => {}
            ExprKind::Format(parts) => for_each_field(parts, visit),
            ExprKind::Tuple(items) | ExprKind::List(items) | ExprKind::Set(items) => {
                items.iter().copied().for_each(visit)
            }
            ExprKind::Dict(entries) => entries
                .iter()
                .flat_map(|&(key, value)| key.into_iter().chain([value]))
                .for_each(visit),
            ExprKind::Named { target, value } => [*value, *target].into_iter().for_each(visit),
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
            ExprKind::Unary(_, operand)
            | ExprKind::Field(operand, _)
            | ExprKind::Starred(operand) => visit(*operand),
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
                let mut stars = 0..1;
                items.iter().find_map(|&item| match self[item].kind {
                    ExprKind::Starred(rest) if stars.next().is_some() => {
                        recurse(|| self.unassignable(rest, true))
                    }
                    _ => recurse(|| self.unassignable(item, true)),
                })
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

fn for_each_field(parts: &[FormatPart], visit: &mut dyn FnMut(ExprId)) {
    for part in parts {
        if let FormatPart::Value { value, spec, .. } = part {
            visit(*value);
            for_each_field(spec, visit);
        }
    }
}

impl Param {
    /// With no stars, annotation or default.
    pub fn plain(name: Ident) -> Self {
        let (splice, passing) = (Splice::None, Passing::EitherWay);
        Self { name, splice, passing, annotation: None, hint: None, default: None }
    }
}

impl Def {
    pub fn hints(&self) -> impl Iterator<Item = ExprId> {
        let result = if let Results::Hinted(hint) = self.results { Some(hint) } else { None };
        self.params.iter().filter_map(|param| param.hint).chain(result)
    }

    /// The defaults and the hints, which belong to the scope around it.
    pub fn header_exprs(&self) -> impl Iterator<Item = ExprId> {
        self.params.iter().filter_map(|param| param.default).chain(self.hints())
    }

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
    /// The expressions directly inside, other than a definition's own. The targets come last.
    pub fn exprs(&self) -> Vec<ExprId> {
        let mut exprs = match self {
            Self::Assign { value, .. }
            | Self::AugAssign { value, .. }
            | Self::Expr(value)
            | Self::While { condition: value, .. }
            | Self::For { iterable: value, .. }
            | Self::BlockCall { call: value, .. } => vec![*value],
            Self::AnnAssign { hint, value, .. } => value.iter().copied().chain([*hint]).collect(),
            Self::If { branches, .. } => branches.iter().map(|branch| branch.0).collect(),
            Self::Try { handlers, .. } => handlers.iter().filter_map(|it| it.classes).collect(),
            Self::With { items, .. } => items.iter().map(|item| item.0).collect(),
            Self::Raise { exception, cause } => exception.iter().chain(cause).copied().collect(),
            Self::Assert { condition, message } => {
                [*condition].into_iter().chain(*message).collect()
            }
            Self::Return(value) | Self::Global { first: value, .. } => Vec::from_iter(*value),
            Self::Class { bases, .. } => bases.iter().map(|base| base.value).collect(),
            Self::Break | Self::Continue | Self::Pass | Self::Error => Vec::new(),
            Self::Delete(_) | Self::Nonlocal(_) | Self::Unsupported { .. } => Vec::new(),
            Self::Def(_) | Self::Template(_) | Self::Adjoint(_) => Vec::new(),
            Self::Import { .. } | Self::FromImport { .. } => Vec::new(),
        };
        exprs.extend(self.targets());
        exprs
    }

    /// What it assigns to, annotates or deletes.
    pub fn targets(&self) -> Vec<ExprId> {
        match self {
            Self::Assign { targets, .. } | Self::Delete(targets) => targets.clone(),
            Self::AugAssign { target, .. }
            | Self::AnnAssign { target, .. }
            | Self::For { target, .. } => vec![*target],
            Self::With { items, .. } => items.iter().filter_map(|item| item.1).collect(),
            _ => Vec::new(),
        }
    }

    /// The blocks directly inside, other than a function's or a class's.
    pub fn blocks(&self) -> impl Iterator<Item = &Block> {
        let (mut branches, mut handlers) = (&[][..], &[][..]);
        let (first, last) = match self {
            Self::If { branches: all, otherwise } => {
                branches = all;
                (None, [otherwise, &None])
            }
            Self::While { body, otherwise, .. } | Self::For { body, otherwise, .. } => {
                (Some(body), [otherwise, &None])
            }
            Self::Try { body, handlers: all, otherwise, finally } => {
                handlers = all;
                (Some(body), [otherwise, finally])
            }
            Self::With { body, .. } | Self::BlockCall { body, .. } => (Some(body), [&None; 2]),
            _ => (None, [&None; 2]),
        };
        let middle = branches.iter().map(|it| &it.1).chain(handlers.iter().map(|it| &it.body));
        first.into_iter().chain(middle).chain(last.into_iter().flatten())
    }
}

impl Unsupported {
    /// What a message calls it.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Async => "`async` code",
            Self::Bytes => "a string of bytes",
            Self::ExceptionGroup => "`except*`",
            Self::LongInteger => "an integer of more than 127 bits",
            Self::Match => "`match`",
            Self::Surrogate => "a string with a surrogate code point",
            Self::TypeAlias => "a `type` statement",
            Self::TypeParameter => "a type parameter",
            Self::Yield => "`yield`",
        }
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
            Self::Set(_) => "a set",
            Self::Dict(_) => "a dict",
            Self::Starred(_) => "a starred item",
            Self::Named { .. } => "the result of `:=`",
            Self::Unsupported(what) => what.describe(),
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
