//! Dicts, sets, and tuples and lists with starred items, as values and as targets.

use super::code::{Arg, Blob};
use super::lowerer::Lowerer;
use super::value::Value;
use crate::diagnostic::{Span, recurse};
use crate::syntax::tree::*;

impl Lowerer<'_> {
    /// A tuple or a list.
    pub fn display(&mut self, items: &[ExprId], is_list: bool, span: Span) -> Value {
        let (mut runs, mut values) = (Vec::new(), Vec::new());
        for &item in items {
            match self.tree[item].kind {
                ExprKind::Starred(inner) => match self.expr(inner) {
                    ref known if let Some(items) = known.items() => values.extend_from_slice(items),
                    unknown => {
                        runs.push(Value::sequence(std::mem::take(&mut values), is_list));
                        runs.push(self.spelled_out(unknown, is_list, span));
                    }
                },
                _ => values.push(self.expr(item)),
            }
        }
        // A list of Python's is an object, and nothing is known of it once it is made.
        let last = match is_list && self.frame().is_python {
            true => self.apply("List", &values, span),
            false => self.sequence(values, is_list, span),
        };
        runs.into_iter()
            .chain([last])
            .reduce(|all, run| self.apply("add", &[all, run], span))
            .unwrap_or(Value::Unknown)
    }

    fn spelled_out(&mut self, iterable: Value, is_list: bool, span: Span) -> Value {
        let name = if is_list { "list" } else { "tuple" };
        if self.frame().is_python {
            self.call_library(name, &[iterable], span)
        } else {
            self.apply(name, &[iterable], span)
        }
    }

    pub fn set_display(&mut self, items: &[ExprId], span: Span) -> Value {
        let items = self.display(items, true, span);
        self.call_library("set", &[items], span)
    }

    pub fn dict_display(&mut self, entries: &[(Option<ExprId>, ExprId)], span: Span) -> Value {
        let entry = |&(key, value): &(Option<ExprId>, ExprId)| {
            let parts = Vec::from_iter(key.into_iter().chain([value]).map(|it| {
                let part = self.expr(it);
                Value::Blob(self.reified(&part, self.tree[it].span))
            }));
            self.apply("Tuple", &parts, span)
        };
        let entries = Vec::from_iter(entries.iter().map(entry));
        let entries = self.apply("Tuple", &entries, span);
        self.call_library("_dict_of", &[entries], span)
    }

    /// Assigns the items of `value` to `targets`, of which the one at `starred` takes a list of those that are left.
    pub fn assign_starred(
        &mut self,
        targets: &[ExprId],
        starred: usize,
        value: &Value,
        span: Span,
    ) {
        let (whole, items): (_, Vec<Blob>) =
            (self.operand(value, span), self.code.temporaries(targets.len()));
        self.emit(
            self.op("Unpack", &[whole], &items, span).with("starred", Arg::Int(starred as i64)),
        );
        for (&target, item) in targets.iter().zip(items) {
            let target =
                if let ExprKind::Starred(inner) = self.tree[target].kind { inner } else { target };
            recurse(|| self.assign(target, &Value::Blob(item), span));
        }
    }
}
