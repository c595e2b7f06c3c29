//! What a loop writes, leaving out the branches that a constant rules out on every trip.

use super::fold;
use super::library::Item;
use super::lowerer::Lowerer;
use super::scope::Scope;
use super::value::{Const, Value};
use crate::diagnostic::{Span, recurse};
use crate::syntax::tree::*;

/// How often a write may turn up that unsettles another condition, before none counts as settled.
const MAX_ROUNDS: usize = 8;

impl Lowerer<'_> {
    /// What `exprs` change, and what `targets` and the `body` of a loop assign or change.
    pub fn written_in_loop(
        &mut self,
        exprs: &[ExprId],
        targets: &[ExprId],
        body: &[StmtId],
        span: Span,
    ) -> Scope {
        let (tree, mut written) = (self.tree, Scope::default());
        for _ in 0..MAX_ROUNDS {
            let mut is_assumed = false;
            let next = Scope::written_unless(tree, exprs, targets, body, &mut |condition| {
                let truth = fold::truth(&self.settled(condition, &written)?);
                is_assumed |= truth.is_some();
                truth
            });
            if !is_assumed || next.variables.len() == written.variables.len() {
                return next;
            }
            self.spend(0, next.size, span);
            written = next;
        }
        Scope::written_by(tree, exprs, targets, body)
    }

    /// The value of `expr` on every trip of a loop that writes only what is `written`.
    fn settled(&mut self, expr: ExprId, written: &Scope) -> Option<Value> {
        let Expr { kind, span } = &self.tree[expr];
        let mut of = |expr: ExprId| recurse(|| self.settled(expr, written));
        match kind {
            ExprKind::Literal(literal) => Const::of(literal).map(Value::Const),
            ExprKind::Tuple(items) | ExprKind::List(items) => {
                let items = items.iter().map(|item| of(*item)).collect::<Option<_>>()?;
                Some(Value::sequence(items, matches!(kind, ExprKind::List(_))))
            }
            ExprKind::Unary(UnaryOp::Not, operand) => {
                Some(Value::bool(!fold::truth(&of(*operand)?)?))
            }
            ExprKind::Unary(op, operand) => fold::unary(*op, &of(*operand)?),
            ExprKind::Binary(op, left, right) => fold::binary(*op, &of(*left)?, &of(*right)?),
            ExprKind::Logical(op, left, right) => {
                let left = of(*left)?;
                if fold::truth(&left)? == (*op == LogicalOp::Or) { Some(left) } else { of(*right) }
            }
            ExprKind::Compare { first, rest } if let [(op, second)] = rest[..] => {
                let (left, right) = (of(*first)?, of(second)?);
                Some(Value::bool(match op {
                    CompareOp::Is | CompareOp::IsNot if left.is_none() || right.is_none() => {
                        left.is_same(&right) == (op == CompareOp::Is)
                    }
                    _ => fold::compare(op, &left, &right)?,
                }))
            }
            ExprKind::Name(name) if !written.variables.contains_key(name) => {
                let value = self.settled_name(name, *span);
                value.filter(|value| !matches!(value, Value::Blob(_) | Value::Unknown))
            }
            _ => None,
        }
    }

    fn settled_name(&mut self, name: &Name, span: Span) -> Option<Value> {
        if self.variable_at(name, span).is_some() {
            return self.peek(name).cloned();
        }
        let home = self.library.home(self.frame().module, name, span);
        let module = self.library.module(home);
        let is_constant = matches!(module.item(name), Some(Item::Constant { .. }));
        (is_constant && !module.globals.contains(name)).then(|| self.member(home, name, span))?
    }
}
