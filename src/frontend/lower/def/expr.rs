//! Expressions that are evaluated whole: operators, fields and subscripts.

use super::code::{Arg, Blob};
use super::fold;
use super::frame::Closure;
use super::lowerer::Lowerer;
use super::value::{Const, Function, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::syntax::tree::*;

/// The attributes that every tensor has, and the built-in behind each.
pub(crate) const ATTRIBUTES: [(&str, &str); 5] = [
    ("shape", "shape"),
    ("ndim", "ndim"),
    ("size", "size"),
    ("T", "transpose"),
    ("dtype", "result_type"),
];

pub(super) fn attribute(name: &str) -> Option<&'static str> {
    ATTRIBUTES.iter().find(|row| row.0 == name).map(|row| row.1)
}

/// The built-in that an operator stands for.
pub(super) fn operator_name(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Add => "add",
        BinaryOp::Sub => "subtract",
        BinaryOp::Mul => "multiply",
        BinaryOp::Div => "divide",
        BinaryOp::FloorDiv => "floor_divide",
        BinaryOp::Mod => "mod",
        BinaryOp::Pow => "power",
        BinaryOp::MatMul => "matmul",
        BinaryOp::BitAnd => "bitwise_and",
        BinaryOp::BitOr => "bitwise_or",
        BinaryOp::BitXor => "bitwise_xor",
        BinaryOp::Shl => "left_shift",
        BinaryOp::Shr => "right_shift",
    }
}

impl Lowerer<'_> {
    pub fn expr(&mut self, id: ExprId) -> Value {
        self.expr_for(id, None)
    }

    /// `wanted` is the number of targets that the value will be unpacked to.
    pub fn expr_for(&mut self, id: ExprId, wanted: Option<usize>) -> Value {
        let Expr { kind, span } = &self.tree[id];
        let span = *span;
        self.note_step(id);
        let value = self.nested(span, |this| match kind {
            ExprKind::Name(name) => this.name(name, span),
            &ExprKind::Literal(Literal::Imaginary(part)) => {
                Value::Blob(this.produce(
                    this.op("Literal", &[], &[], span).with("imaginary", Arg::Double(part)),
                ))
            }
            &ExprKind::Literal(Literal::Huge(value)) if this.frame().is_python => {
                Value::Const(Const::Huge(value))
            }
            ExprKind::Literal(literal) => match Const::of(literal) {
                Some(constant) => Value::Const(constant),
                None => this.error(span, "this integer is out of the range of int64"),
            },
            ExprKind::Format(_) => this.format(id),
            ExprKind::Tuple(items) => this.display(items, false, span),
            ExprKind::List(items) => this.display(items, true, span),
            ExprKind::Set(items) => this.set_display(items, span),
            ExprKind::Dict(entries) => this.dict_display(entries, span),
            ExprKind::Starred(_) => {
                this.error(span, "`*` can only stand in a tuple, a list, a set or a call")
            }
            ExprKind::Named { target, value } => {
                let value = this.expr(*value);
                let value = this.snapshot(&value, span);
                this.assign(*target, &value, span);
                value
            }
            ExprKind::Unsupported(what) => this.unsupported(*what, span),
            ExprKind::Comprehension { element, clauses, makes: Collection::Generator }
                if this.frame().is_python =>
            {
                this.generator(id, *element, clauses)
            }
            ExprKind::Comprehension { makes, .. } => {
                let items = this.comprehension(id);
                match makes {
                    Collection::Set => this.call_library("set", &[items], span),
                    Collection::Dict => this.call_library("dict", &[items], span),
                    Collection::List | Collection::Generator => items,
                }
            }
            ExprKind::Unary(op, operand) => this.unary(id, *op, *operand),
            ExprKind::Binary(op, left, right) => {
                let left = (this.expr(*left), this.tree[*left].span);
                this.binary(*op, left, *right, span)
            }
            ExprKind::Compare { first, rest } => this.comparison(*first, rest, false, span),
            ExprKind::Logical(op, left, right) => this.logical(*op, *left, *right, span),
            ExprKind::Conditional { condition, then, otherwise } => {
                let condition = this.condition(*condition);
                let side = |this: &mut Self, side: ExprId| {
                    let value = this.expr(side);
                    this.note_value(span, this.share(side));
                    value
                };
                this.select(&condition, span, |it| side(it, *then), |it| side(it, *otherwise))
            }
            ExprKind::Call { callee, arguments } if this.frame().is_python => {
                this.python_call(*callee, arguments, span)
            }
            ExprKind::Call { callee, arguments } => {
                let mut plain = |this: &mut Self| this.call_expr(id, *callee, arguments, wanted);
                this.object_method(id, &mut plain).unwrap_or_else(|| plain(this))
            }
            ExprKind::Field(base, field) => {
                let value = this.expr(*base);
                this.field(&value, this.tree[*base].span, field, span)
            }
            ExprKind::Subscript(base, items) => this.subscript(*base, items, span),
            ExprKind::Slice { start, stop, step } => {
                let bounds = this.bounds([*start, *stop, *step]);
                this.apply("slice", &bounds, span)
            }
            ExprKind::Lambda(def) => this.closure(*def),
            ExprKind::Error => Value::Unknown,
        });
        if !matches!(kind, ExprKind::Literal(_)) {
            self.watch(&value, span);
        }
        value
    }

    pub fn expr_operand(&mut self, id: ExprId) -> Blob {
        let value = self.expr(id);
        self.operand(&value, self.tree[id].span)
    }

    pub fn apply(&mut self, kind: &'static str, values: &[Value], span: Span) -> Value {
        let inputs = self.operands(values, span);
        Value::Blob(self.compute(kind, &inputs, span))
    }

    fn unary(&mut self, id: ExprId, op: UnaryOp, operand: ExprId) -> Value {
        let kind = match op {
            UnaryOp::Not => return self.condition(id),
            UnaryOp::Minus => "negative",
            UnaryOp::Plus => "positive",
            UnaryOp::Invert => "invert",
        };
        let value = self.expr(operand);
        fold::unary(op, &value).unwrap_or_else(|| {
            let input = self.operand(&value, self.tree[operand].span);
            Value::Blob(self.compute(kind, &[input], self.tree[id].span))
        })
    }

    pub fn binary(
        &mut self,
        op: BinaryOp,
        left: (Value, Span),
        right: ExprId,
        span: Span,
    ) -> Value {
        let right = (self.expr(right), self.tree[right].span);
        if let Some(folded) = fold::binary(op, &left.0, &right.0) {
            self.spend(0, folded.size(), span);
            return folded;
        }
        if op == BinaryOp::Mod
            && matches!(left.0, Value::Const(Const::Str(_)))
            && !self.frame().is_python
        {
            return self.call_library("_percent", &[left.0, right.0], span);
        }
        let kind = operator_name(op);
        let inputs = [left, right].map(|(value, span)| self.operand(&value, span));
        Value::Blob(self.compute(kind, &inputs, span))
    }

    pub fn field(&mut self, base: &Value, base_span: Span, field: &Ident, span: Span) -> Value {
        self.spend_text(field.name.len(), span);
        match base {
            Value::Unknown => Value::Unknown,
            Value::Import(id) => self.member(*id, &field.name, span).unwrap_or_else(|| match self
                .library
                .module(*id)
            {
                module if module.is_broken => Value::Unknown,
                module => self.report(module.lacks(field)),
            }),
            _ => {
                let base = self.operand(base, base_span);
                Value::Blob(match attribute(&field.name).filter(|_| !self.frame().is_python) {
                    Some(kind) => self.compute(kind, &[base], span),
                    None => self.get_field(base, &field.name, span),
                })
            }
        }
    }

    pub fn get_field(&mut self, module: Blob, name: &Name, span: Span) -> Blob {
        self.produce(self.op("GetField", &[module], &[], span).with("name", Arg::Str(name.clone())))
    }

    pub fn set_field(&mut self, module: Blob, name: &Name, value: Blob, span: Span) -> Blob {
        let op = self.op("SetField", &[module, value], &[], span);
        self.produce(op.with("name", Arg::Str(name.clone())))
    }

    fn bounds(&mut self, bounds: [Option<ExprId>; 3]) -> [Value; 3] {
        bounds.map(|bound| bound.map_or(Value::NONE, |bound| self.expr(bound)))
    }

    fn subscript(&mut self, base: ExprId, items: &[ExprId], span: Span) -> Value {
        let value = self.expr(base);
        let mut indices = Vec::new();
        for &item in items {
            let is_alone = items.len() == 1;
            let Expr { kind, span: item_span } = &self.tree[item];
            let index = if let ExprKind::Slice { start, stop, step } = *kind {
                let bounds = self.bounds([start, stop, step]);
                if is_alone && let Some(part) = fold::slice(&value, &bounds) {
                    self.spend(0, part.size(), span);
                    self.probe_subscript(&value, &[Value::Const(Const::Ellipsis)], span);
                    return part;
                }
                self.apply("slice", &bounds, *item_span)
            } else {
                self.expr(item)
            };
            if is_alone && let Some(item) = fold::item(&value, &index) {
                self.probe_subscript(&value, &[index], span);
                return item;
            }
            if let (false, Some(held)) = (value.is_data(), value.items()) {
                return self.no_such_function(held.len(), &index, *item_span);
            }
            indices.push(self.operand(&index, *item_span));
        }
        if matches!(value, Value::Unknown) {
            return value;
        }
        self.probe_subscript(
            &value,
            &Vec::from_iter(indices.iter().copied().map(Value::Blob)),
            span,
        );
        indices.insert(0, self.operand(&value, self.tree[base].span));
        Value::Blob(self.compute("Index", &indices, span))
    }

    fn no_such_function(&mut self, len: usize, index: &Value, span: Span) -> Value {
        let error = match index {
            Value::Unknown => return Value::Unknown,
            Value::Const(Const::Int(index)) => {
                Diagnostic::error(format!("index {index} is out of range for a length of {len}"))
            }
            _ => Diagnostic::error("an index into a sequence of functions must be a constant")
                .help("loop over the sequence itself, or over `unroll(n)`"),
        };
        self.report(error.at(span))
    }

    pub fn closure(&mut self, def: DefId) -> Value {
        if self.frame().is_python {
            return self.python_function(def);
        }
        let defaults = self.tree[def].params.iter().map(|param| {
            let default = param.default?;
            let value = self.expr(default);
            Some(self.snapshot(&value, self.tree[default].span))
        });
        let defaults: Vec<_> = defaults.collect();
        let mut declared = self.frame().declared.clone();
        declared.retain(|it| !self.frame().variables[it.1].usage.is_member);
        self.spend(1, declared.len() + defaults.len(), self.tree[def].span);
        self.closures.push(Closure { def, frame: self.current, declared, defaults });
        Value::Function(Function::Closure(self.closures.len() - 1))
    }
}
