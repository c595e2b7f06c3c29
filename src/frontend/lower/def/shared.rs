//! Variables and places in Python code, where a write changes an object and not the variable that leads to it.

use super::code::{Arg, Blob};
use super::lowerer::Lowerer;
use super::value::Value;
use crate::diagnostic::Span;
use crate::syntax::is_blank;
use crate::syntax::tree::*;

/// A field or a subscript whose object and items have been evaluated.
struct Part {
    inputs: Vec<Blob>,
    field: Option<Name>,
    span: Span,
}

impl Lowerer<'_> {
    /// The variable of this function or comprehension that `name` means.
    pub fn local(&self, name: &str) -> Option<usize> {
        self.frame().find(name).filter(|&index| !self.frame().variables[index].usage.is_global)
    }

    pub fn python_name(&mut self, name: &Name, span: Span) -> Value {
        let Some(variable) = self.local(name).map(|index| &self.frame().variables[index]) else {
            return Value::Blob(
                self.produce(
                    self.op("Global", &[], &[], span).with("name", Arg::Str(name.clone())),
                ),
            );
        };
        let (blob, usage) = (variable.blob, variable.usage);
        Value::Blob(match (usage.is_cell, usage.is_volatile) {
            (true, _) => self.produce(
                self.op("GetCell", &[blob], &[], span).with("name", Arg::Str(name.clone())),
            ),
            (_, true) => self.compute("Copy", &[blob], span),
            _ => blob,
        })
    }

    /// Assigns `value` to a name, or with none deletes that.
    pub fn bind_name(&mut self, name: &Name, value: Option<&Value>, span: Span) {
        let index = self.member_variable(name, span).or_else(|| self.local(name));
        if let (Some(index), Some(value)) = (index, value) {
            return self.store(index, value, span);
        }
        let value = Vec::from_iter(value.map(|value| self.operand(value, span)));
        match index.map(|index| &self.frame().variables[index]) {
            Some(variable) if variable.usage.is_cell => {
                self.emit(self.op("SetCell", &[variable.blob], &[], span))
            }
            Some(variable) => self.emit(self.op("Forget", &[], &[variable.blob], span)),
            None if is_blank(name) && self.frame().is_function => {}
            None => self
                .emit(self.op("SetGlobal", &value, &[], span).with("name", Arg::Str(name.clone()))),
        }
    }

    pub fn store_shared(&mut self, index: usize, value: &Value, span: Span) {
        let variable = &self.frame().variables[index];
        let (blob, is_cell) = (variable.blob, variable.usage.is_cell);
        if !is_cell {
            return self.write(blob, value, span);
        }
        let value = self.operand(value, span);
        self.emit(self.op("SetCell", &[blob, value], &[], span));
    }

    fn part(&mut self, target: ExprId) -> Part {
        let Expr { kind, span } = &self.tree[target];
        let (exprs, field) = match kind {
            ExprKind::Field(base, field) => (vec![*base], Some(field.name.clone())),
            ExprKind::Subscript(base, items) => ([&[*base], &items[..]].concat(), None),
            _ => (vec![target], None),
        };
        Part {
            inputs: exprs.into_iter().map(|it| self.expr_operand(it)).collect(),
            field,
            span: *span,
        }
    }

    fn on_part(
        &mut self,
        kinds: [&'static str; 2],
        Part { inputs, field, span }: &Part,
        value: Option<Blob>,
    ) -> Blob {
        let inputs = [&inputs[..1], value.as_slice(), &inputs[1..]].concat();
        self.produce(match field {
            Some(name) => {
                self.op(kinds[0], &inputs, &[], *span).with("name", Arg::Str(name.clone()))
            }
            None => self.op(kinds[1], &inputs, &[], *span),
        })
    }

    pub fn store_part(&mut self, target: ExprId, value: Blob) {
        let part = self.part(target);
        self.on_part(["SetField", "SetIndex"], &part, Some(value));
    }

    pub fn delete_part(&mut self, target: ExprId) -> Blob {
        let part = self.part(target);
        self.on_part(["Delete"; 2], &part, None)
    }

    /// `target op= value`
    pub fn update_shared(&mut self, target: ExprId, op: BinaryOp, value: ExprId, span: Span) {
        let Expr { kind, span: target_span } = &self.tree[target];
        let part = (!matches!(kind, ExprKind::Name(_))).then(|| self.part(target));
        let old = match &part {
            Some(part) => self.on_part(["GetField", "Index"], part, None),
            None => self.expr_operand(target),
        };
        let inputs = [old, self.expr_operand(value)];
        let new = self.produce(
            self.op(super::expr::operator_name(op), &inputs, &[], span)
                .with("in_place", Arg::Int(1)),
        );
        match (kind, part) {
            (ExprKind::Name(name), _) => self.assign_name(name, Value::Blob(new), *target_span),
            (_, part) => drop(part.map(|part| {
                self.on_part(["SetField", "SetIndex"], &Part { span, ..part }, Some(new))
            })),
        }
    }
}
