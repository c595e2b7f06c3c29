//! `match`. Its patterns are parsed as expressions, and checked here.

use rustc_hash::FxHashSet;

use super::Builder;
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::syntax::tree::*;
use crate::syntax::{MAX_EXPRESSION_DEPTH, explain};

/// What a `match` has to know of one of its cases.
pub(super) struct Case {
    /// The pattern that takes every value, if no guard follows it.
    takes_all: Option<Span>,
}

impl Builder<'_> {
    /// A stand-in for a case, which must be the next statement.
    pub fn case(&mut self, pattern: ExprId, guard: Option<ExprId>, body: Block) -> StmtKind {
        let mut captures = Vec::new();
        let takes_all = self.tree.pattern(pattern, 0, &mut captures).unwrap_or_else(|error| {
            self.report(error);
            None
        });
        self.refuse_repeats(captures.iter(), "captured name");
        let case = Case { takes_all: takes_all.filter(|_| guard.is_none()) };
        self.cases.insert(StmtId(self.tree.stmts.len() as u32), case);

        let Span { start, end, .. } = self.tree[pattern].span;
        let name = |Ident { name, span }| self.expr(span.start, ExprKind::Name(name), span.end);
        let names = captures.into_iter().map(name).collect();
        let target = self.expr(start, ExprKind::Tuple(names), end);
        let guard =
            guard.unwrap_or_else(|| self.expr(start, ExprKind::Literal(Literal::None), end));
        StmtKind::With { items: vec![(guard, Some(target))], body }
    }

    pub fn match_statement(&mut self, subject: ExprId, cases: Block) -> StmtKind {
        for (at, id) in cases.iter().enumerate() {
            match self.cases.remove(id) {
                Some(Case { takes_all: Some(span) }) if at + 1 < cases.len() => {
                    self.refuse(
                        span,
                        "this pattern matches everything, so its case must be the last",
                    );
                }
                None if !matches!(self.tree[*id].kind, StmtKind::Error) => {
                    self.refuse(self.tree[*id].span, "expected `case` in the block of a `match`");
                }
                _ => {}
            }
        }
        let stand_in = StmtKind::With { items: vec![(subject, None)], body: cases };
        self.unsupported(Unsupported::Match, stand_in)
    }
}

impl Tree {
    /// Adds the names that a pattern captures. Gives the part that matches everything, if any does.
    fn pattern(
        &self,
        id: ExprId,
        depth: usize,
        captures: &mut Vec<Ident>,
    ) -> Result<Option<Span>, Diagnostic> {
        let Expr { kind, span } = &self[id];
        let error = |message: &str| Err(Diagnostic::error(message).at(*span));
        let is_name = |id: ExprId| matches!(self[id].kind, ExprKind::Name(_));
        let captures_one =
            |id: ExprId| matches!(&self[id].kind, ExprKind::Name(it) if &**it != "_");
        let mut inner = |part: ExprId| recurse(|| self.pattern(part, depth + 1, captures));
        match kind {
            _ if depth > MAX_EXPRESSION_DEPTH => return Err(explain::too_deep(*span)),
            _ if self.is_value_pattern(id) => {}
            ExprKind::Name(name) => {
                captures
                    .extend(captures_one(id).then(|| Ident { name: name.clone(), span: *span }));
                return Ok(Some(*span));
            }
            // A `:=` has its name first.
            ExprKind::Named { target, value } if self[*value].span < self[*target].span => {
                if !captures_one(*target) {
                    return error("the `as` of a pattern needs a name other than `_`");
                }
                let takes_all = inner(*value)?;
                inner(*target)?;
                return Ok(takes_all);
            }
            ExprKind::Binary(BinaryOp::BitOr, left, right) => {
                let (first, mut others) = (captures.len(), Vec::new());
                if recurse(|| self.pattern(*left, depth + 1, captures))?.is_some() {
                    return error("only the last alternative may match everything");
                }
                let takes_all = recurse(|| self.pattern(*right, depth + 1, &mut others))?;
                let names =
                    |names: &[Ident]| FxHashSet::from_iter(names.iter().map(|it| it.name.clone()));
                if others.len() != captures.len() - first
                    || names(&others) != names(&captures[first..])
                {
                    return error("alternatives must capture the same names");
                }
                return Ok(takes_all);
            }
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                let mut stars = 0..1;
                for &item in items {
                    match self[item].kind {
                        ExprKind::Starred(rest) if is_name(rest) && stars.next().is_some() => {
                            inner(rest)?
                        }
                        _ => inner(item)?,
                    };
                }
            }
            ExprKind::Dict(entries) => {
                let mut seen = FxHashSet::default();
                for (at, &(key, value)) in entries.iter().enumerate() {
                    match key.map(|key| (key, &self[key].kind)) {
                        Some((_, ExprKind::Literal(key))) if !seen.insert(format!("{key:?}")) => {
                            return error("this pattern has a key twice");
                        }
                        Some((key, _)) if self.is_value_pattern(key) => inner(value)?,
                        Some(_) => {
                            return error("the keys of a pattern are constants or dotted names");
                        }
                        None if at + 1 == entries.len() && captures_one(value) => inner(value)?,
                        None => return error("the `**` of a pattern comes last, and needs a name"),
                    };
                }
            }
            ExprKind::Call { callee, arguments }
                if self.is_dotted(*callee)
                    && arguments.iter().all(|it| it.splice == Splice::None) =>
            {
                arguments.iter().try_for_each(|argument| inner(argument.value).map(drop))?;
            }
            ExprKind::Error => {}
            _ => return error(&format!("{} cannot be a pattern here", kind.describe())),
        }
        Ok(None)
    }

    fn is_value_pattern(&self, id: ExprId) -> bool {
        use Literal::*;
        let is_imaginary = |id: ExprId| matches!(self[id].kind, ExprKind::Literal(Imaginary(_)));
        let is_real = |id: ExprId| {
            let id = if let ExprKind::Unary(UnaryOp::Minus, it) = self[id].kind { it } else { id };
            matches!(
                self[id].kind,
                ExprKind::Literal(Int(_) | Huge(_) | Float(_))
                    | ExprKind::Unsupported(Unsupported::LongInteger)
            )
        };
        match self[id].kind {
            _ if is_real(id) => true,
            ExprKind::Literal(ref literal) => *literal != Ellipsis,
            ExprKind::Unsupported(what) => {
                matches!(what, Unsupported::Bytes | Unsupported::Surrogate)
            }
            ExprKind::Unary(UnaryOp::Minus, operand) => is_imaginary(operand),
            ExprKind::Binary(BinaryOp::Add | BinaryOp::Sub, left, right) => {
                is_real(left) && is_imaginary(right)
            }
            ExprKind::Field(..) => self.is_dotted(id),
            _ => false,
        }
    }

    fn is_dotted(&self, mut id: ExprId) -> bool {
        while let ExprKind::Field(base, _) = self[id].kind {
            id = base;
        }
        matches!(self[id].kind, ExprKind::Name(_))
    }
}
