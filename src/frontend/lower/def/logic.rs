//! Conditions, and the expressions that evaluate only a part of themselves.

use super::code::{Arg, Op};
use super::fold;
use super::frame::Path;
use super::lowerer::Lowerer;
use super::value::{Const, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::syntax::tree::*;

impl Lowerer<'_> {
    /// The truth of an expression: a constant, or a blob with one bool.
    pub fn condition(&mut self, id: ExprId) -> Value {
        let Expr { kind, span } = &self.tree[id];
        let span = *span;
        self.nested(span, |this| match kind {
            ExprKind::Logical(op, left, right) => {
                let left = this.condition(*left);
                this.lazily(*op, &left, &left, span, |this| this.condition(*right))
            }
            ExprKind::Compare { first, rest } => this.comparison(*first, rest, true, span),
            ExprKind::Conditional { condition, then, otherwise } => {
                let condition = this.condition(*condition);
                let then = |this: &mut Self| this.condition(*then);
                this.select(&condition, span, then, |this| this.condition(*otherwise))
            }
            ExprKind::Unary(UnaryOp::Not, operand) => {
                let value = match this.tree[*operand].kind {
                    ExprKind::Logical(..) | ExprKind::Conditional { .. } => {
                        this.condition(*operand)
                    }
                    _ => this.expr(*operand),
                };
                this.truth(&value, true, span)
            }
            _ => {
                let value = this.expr(id);
                this.truth(&value, false, span)
            }
        })
    }

    pub fn truth(&mut self, value: &Value, negate: bool, span: Span) -> Value {
        if let Some(truth) = fold::truth(value) {
            return Value::bool(truth != negate);
        }
        let input = self.operand(value, span);
        let op = self.op("Truth", &[input], &[], span);
        Value::Blob(self.produce(if negate { op.with("negate", Arg::Int(1)) } else { op }))
    }

    pub fn logical(&mut self, op: LogicalOp, left: ExprId, right: ExprId, span: Span) -> Value {
        let value = self.expr(left);
        let truth = self.truth(&value, false, self.tree[left].span);
        self.lazily(op, &value, &truth, span, |this| this.expr(right))
    }

    fn lazily(
        &mut self,
        op: LogicalOp,
        left: &Value,
        truth: &Value,
        span: Span,
        right: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        match op {
            LogicalOp::And => self.select(truth, span, right, |_| left.clone()),
            LogicalOp::Or => self.select(truth, span, |_| left.clone(), right),
        }
    }

    /// `then if condition else otherwise`
    pub fn select(
        &mut self,
        condition: &Value,
        span: Span,
        then: impl FnOnce(&mut Self) -> Value,
        otherwise: impl FnOnce(&mut Self) -> Value,
    ) -> Value {
        match fold::truth(condition) {
            Some(true) => return then(self),
            Some(false) => return otherwise(self),
            None => {}
        }
        let (condition, result) = (self.operand(condition, span), self.code.temporary());
        let give = |this: &mut Self, value: Value| {
            if value.is_data() {
                this.write(result, &value, span);
                this.note_made(result, this.made(&value), true);
            }
            value
        };
        let then = |this: &mut Self| {
            let value = then(this);
            give(this, value)
        };
        let [(then, a), (otherwise, b)] = self.both_ways(span, then, |this| {
            let value = otherwise(this);
            give(this, value)
        });
        self.emit(Op::branch(condition, then, otherwise, self.origin(span)));
        if a.is_data() && b.is_data() {
            self.spread(result, a.tuple_len().filter(|_| a.tuple_len() == b.tuple_len()), span)
        } else if a.is_same(&b) {
            a
        } else {
            let error = Diagnostic::error("a function cannot be chosen when the net runs").at(span);
            self.report(error.help("call each one on its own side, as in `f(x) if c else g(x)`"))
        }
    }

    /// Lowers what happens only if `truth` holds.
    pub fn when(&mut self, truth: &Value, span: Span, then: impl FnOnce(&mut Self)) {
        self.either(truth, span, then, |_| ());
    }

    pub fn either(
        &mut self,
        truth: &Value,
        span: Span,
        then: impl FnOnce(&mut Self),
        otherwise: impl FnOnce(&mut Self),
    ) {
        match fold::truth(truth) {
            Some(true) => then(self),
            Some(false) => otherwise(self),
            None => {
                let truth = self.operand(truth, span);
                self.frame_mut().conditions += 1;
                let [(then, ()), (otherwise, ())] = self.both_ways(span, then, otherwise);
                self.frame_mut().conditions -= 1;
                self.emit(Op::branch(truth, then, otherwise, self.origin(span)));
            }
        }
    }

    /// Lowers the two sides of a run-time choice within one statement.
    pub fn both_ways<T>(
        &mut self,
        span: Span,
        then: impl FnOnce(&mut Self) -> T,
        otherwise: impl FnOnce(&mut Self) -> T,
    ) -> [(Vec<Op>, T); 2] {
        let (mark, path) = (self.frame().mark(), Path { span, label: "on one side of this" });
        let parted = self.sharing.here;
        let then = self.capture(then);
        let taken = std::mem::replace(&mut self.sharing.here, parted);
        let first = self.frame().outcome(mark, path);
        self.frame_mut().undo(mark);
        let otherwise = self.capture(otherwise);
        self.sharing.meet(taken);
        let outcomes: Vec<_> = first.into_iter().chain(self.frame().outcome(mark, path)).collect();
        self.frame_mut().join(mark, &outcomes, span);
        [then, otherwise]
    }

    pub fn comparison(
        &mut self,
        first: ExprId,
        rest: &[(CompareOp, ExprId)],
        as_condition: bool,
        span: Span,
    ) -> Value {
        let left = (self.expr(first), self.tree[first].span);
        self.links(left, rest, as_condition, span)
    }

    fn links(
        &mut self,
        left: (Value, Span),
        links: &[(CompareOp, ExprId)],
        as_condition: bool,
        span: Span,
    ) -> Value {
        let Some((&(op, right), rest)) = links.split_first() else { return left.0 };
        let right = (self.expr(right), self.tree[right].span);
        let value = self.compare(op, &left, &right, span);
        if rest.is_empty() && !as_condition {
            return value;
        }
        let truth = self.truth(&value, false, span);
        if rest.is_empty() {
            return truth;
        }
        let rest =
            |this: &mut Self| this.nested(span, |it| it.links(right, rest, as_condition, span));
        self.lazily(LogicalOp::And, if as_condition { &truth } else { &value }, &truth, span, rest)
    }

    fn compare(
        &mut self,
        op: CompareOp,
        left: &(Value, Span),
        right: &(Value, Span),
        span: Span,
    ) -> Value {
        self.spend(0, right.0.size(), span);
        if let Value::Const(Const::Str(text)) = &right.0 {
            self.spend_text(text.len(), span);
        }
        if let Some(result) = fold::compare(op, &left.0, &right.0) {
            return Value::bool(result);
        }
        let (kind, operands) = match op {
            CompareOp::Is | CompareOp::IsNot => {
                return self.identity(&left.0, &right.0, op == CompareOp::IsNot, span);
            }
            CompareOp::In | CompareOp::NotIn => ("Contains", [right, left]),
            CompareOp::Lt => ("less", [left, right]),
            CompareOp::Le => ("less_equal", [left, right]),
            CompareOp::Gt => ("greater", [left, right]),
            CompareOp::Ge => ("greater_equal", [left, right]),
            CompareOp::Eq => ("equal", [left, right]),
            CompareOp::Ne => ("not_equal", [left, right]),
        };
        let inputs = operands.map(|(value, span)| self.operand(value, *span));
        let result = Value::Blob(self.compute(kind, &inputs, span));
        if op == CompareOp::NotIn { self.truth(&result, true, span) } else { result }
    }

    pub fn identity(&mut self, left: &Value, right: &Value, negate: bool, span: Span) -> Value {
        let is_unique = |value: &Value| {
            matches!(value, Value::Function(_) | Value::Const(Const::Bool(_) | Const::DType(_)))
        };
        match (left, right) {
            (Value::Unknown, _) | (_, Value::Unknown) => Value::Unknown,
            (Value::Blob(blob), none) | (none, Value::Blob(blob)) if none.is_none() => {
                let result = Value::Blob(self.compute("IsNone", &[*blob], span));
                if negate { self.truth(&result, true, span) } else { result }
            }
            _ if left.is_none() || right.is_none() || is_unique(left) && is_unique(right) => {
                Value::bool(left.is_same(right) != negate)
            }
            _ if self.library.is_dynamic => {
                let inputs = [left, right].map(|it| self.reified(it, span));
                let result = Value::Blob(self.compute("Is", &inputs, span));
                if negate { self.truth(&result, true, span) } else { result }
            }
            _ => {
                let error = Diagnostic::error("`is` can only compare with `None`").at(span);
                self.report(error.help("compare values with `==` or `!=`"))
            }
        }
    }
}
