//! `print`, f-strings and the messages of `assert`.

use super::code::{Arg, Blob};
use super::lowerer::Lowerer;
use super::value::{Const, Given, Value};
use crate::diagnostic::{Diagnostic, Span, recurse};
use crate::syntax::tree::*;

/// The longest constant string that is written into a text, and not passed as a value.
const MAX_SPLICED_LEN: usize = 4096;

/// Values, each with the text before it and its format, and the text after the last.
#[derive(Default)]
struct Text {
    values: Vec<(String, Blob, Name)>,
    tail: String,
}

impl Text {
    fn append(&mut self, other: Self) {
        for (before, value, spec) in other.values {
            self.values.push((std::mem::take(&mut self.tail) + &before, value, spec));
        }
        self.tail += &other.tail;
    }
}

impl Lowerer<'_> {
    pub fn format(&mut self, id: ExprId) -> Value {
        match self.text(id) {
            text if text.values.is_empty() => Value::Const(Const::Str(text.tail.into())),
            text => Value::Blob(self.emit_format(text, self.tree[id].span)),
        }
    }

    pub fn message(&mut self, id: ExprId) -> Blob {
        let text = self.text(id);
        self.emit_format(text, self.tree[id].span)
    }

    pub fn print(&mut self, arguments: &[Argument], span: Span) -> Value {
        let (mut texts, mut options) = (Vec::new(), Vec::new());
        for argument in arguments {
            if argument.keyword.is_none() && argument.splice == Splice::None {
                texts.push(self.text(argument.value));
                continue;
            }
            let given = self.arguments(std::slice::from_ref(argument)).unwrap_or_default();
            self.sort_printed(given, &mut texts, &mut options);
        }
        self.print_texts(texts, &options, span)
    }

    pub fn print_values(&mut self, given: Vec<Given>, span: Span) -> Value {
        let (mut texts, mut options) = (Vec::new(), Vec::new());
        self.sort_printed(given, &mut texts, &mut options);
        self.print_texts(texts, &options, span)
    }

    fn sort_printed(&mut self, given: Vec<Given>, texts: &mut Vec<Text>, options: &mut Vec<Given>) {
        for given in given {
            match given.keyword {
                _ if given.is_starred => drop(self.unknown_length(given.span)),
                Some(_) => options.push(given),
                None => texts.push(self.value_text(&given.value, "", given.span)),
            }
        }
    }

    fn print_texts(&mut self, texts: Vec<Text>, options: &[Given], span: Span) -> Value {
        let (mut sep, mut end) = (" ", "\n");
        for Given { keyword, value, span, .. } in options {
            match (keyword.as_deref().unwrap_or_default(), value) {
                ("sep", Value::Const(Const::Str(text))) => sep = text,
                ("end", Value::Const(Const::Str(text))) => end = text,
                ("sep" | "end", Value::Const(Const::None) | Value::Unknown) | ("flush", _) => {}
                (name @ ("sep" | "end"), _) => {
                    self.error(*span, format!("`{name}` must be a constant string"));
                }
                (name, _) => {
                    let error =
                        Diagnostic::error(format!("`print` has no parameter called `{name}`"));
                    self.report(
                        error
                            .at(*span)
                            .note("it takes `sep` and `end`, and writes to standard error"),
                    );
                }
            }
        }
        self.spend_text(sep.len().saturating_mul(texts.len()), span);
        if self.is_halted {
            return Value::NONE;
        }
        let mut line = Text::default();
        for (at, text) in texts.into_iter().enumerate() {
            line.tail += if at == 0 { "" } else { sep };
            line.append(text);
        }
        line.tail += end;
        let line = self.emit_format(line, span);
        self.emit(self.op("Print", &[line], &[], span));
        Value::NONE
    }

    fn text(&mut self, id: ExprId) -> Text {
        let ExprKind::Format(parts) = &self.tree[id].kind else {
            let value = self.expr(id);
            return self.value_text(&value, "", self.tree[id].span);
        };
        self.formatted(parts, self.tree[id].span)
    }

    fn formatted(&mut self, parts: &[FormatPart], span: Span) -> Text {
        let mut text = Text::default();
        for part in parts {
            match part {
                FormatPart::Text(piece) => text.tail += piece,
                FormatPart::Value { value, conversion, spec } => {
                    let (value, span) = (self.expr(*value), self.tree[*value].span);
                    let converted = conversion.map(|it| if it == 's' { "str" } else { "repr" });
                    let value = converted
                        .map_or(value.clone(), |name| self.call_library(name, &[value], span));
                    text.append(match &spec[..] {
                        [] => self.value_text(&value, "", span),
                        [FormatPart::Text(spec)] => self.value_text(&value, spec, span),
                        _ => {
                            let spec = recurse(|| self.formatted(spec, span));
                            let spec = Value::Blob(self.emit_format(spec, span));
                            let value = self.call_library("format", &[value, spec], span);
                            self.value_text(&value, "", span)
                        }
                    });
                }
            }
        }
        self.spend_text(text.tail.len(), span);
        text
    }

    fn value_text(&mut self, value: &Value, spec: &str, span: Span) -> Text {
        let tail = match (value, spec) {
            (Value::Const(Const::Str(text)), "") if text.len() <= MAX_SPLICED_LEN => {
                text.to_string()
            }
            (Value::Const(Const::Int(number)), "") => number.to_string(),
            _ => {
                let values = vec![(String::new(), self.operand(value, span), spec.into())];
                return Text { values, tail: String::new() };
            }
        };
        Text { values: Vec::new(), tail }
    }

    fn emit_format(&mut self, Text { values, tail }: Text, span: Span) -> Blob {
        let (mut pieces, mut inputs, mut specs) = (Vec::<Name>::new(), Vec::new(), Vec::new());
        for (before, value, spec) in values {
            pieces.push(before.into());
            inputs.push(value);
            specs.push(spec);
        }
        pieces.push(tail.into());
        let op = self.op("Format", &inputs, &[], span).with("pieces", Arg::Strings(pieces));
        self.produce(op.with("specs", Arg::Strings(specs)))
    }
}
