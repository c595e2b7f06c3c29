//! Values as text, for prints and failed assertions.

use std::rc::Rc;

use crate::diagnostic::recurse;
use crate::ir::{Builder, Built, Hole, Problem, Text, Value};
use crate::ops::Call;
use crate::ops::value::Val;
use crate::tensor::text::FormatSpec;

pub(super) fn format(b: &mut Builder, call: &Call) -> Built<Val> {
    let (pieces, specs) = (call.strings("pieces")?, call.strings("specs")?);
    if pieces.len() != call.inputs.len() + 1 || specs.len() != call.inputs.len() {
        return Err(Problem::misuse("the arguments of `Format` do not match its inputs"));
    }
    let mut writer = Writer { text: Text::literal(pieces[0]), values: Vec::new() };
    for ((val, spec), piece) in call.inputs.iter().zip(specs).zip(&pieces[1..]) {
        if matches!(val, Val::Text(..)) && !spec.is_empty() {
            let warning = format!("`:{spec}` does nothing to a string that has numbers in it");
            call.warnings.borrow_mut().push(warning);
        }
        writer.write(b, val, spec, false)?;
        writer.text.push(piece);
    }

    Ok(match &writer.text.pieces[..] {
        [whole] => Val::Str(whole.as_str().into()),
        pieces => {
            let bytes = pieces.iter().map(|piece| size_of::<String>() + piece.len()).sum();
            Val::Text(Rc::new((writer.text, writer.values)), bytes)
        }
    })
}

/// `val` as Python's `str` gives it, and the values for the holes.
pub(crate) fn as_text(b: &mut Builder, val: &Val) -> Built<(Text, Vec<Value>)> {
    let mut writer = Writer { text: Text::literal(""), values: Vec::new() };
    writer.write(b, val, "", false)?;
    Ok((writer.text, writer.values))
}

struct Writer {
    text: Text,
    values: Vec<Value>,
}

impl Writer {
    fn write(&mut self, b: &mut Builder, val: &Val, spec: &str, quoted: bool) -> Built<()> {
        // Each part gets a copy of the spec, and may be padded by it.
        b.spend(if spec.is_empty() { 0 } else { 4 + spec.len() / 64 })?;
        let parsed = || FormatSpec::parse(spec).map_err(Problem::misuse);
        match val {
            Val::Num(number) if !spec.is_empty() => {
                let parsed = parsed()?;
                parsed.check(b.dtype(number.value)).map_err(Problem::mistyped)?;
                self.hole(Hole::Formatted(parsed, spec.into()), number.value);
            }
            Val::Num(number) => self.hole(Hole::Plain, number.value),
            Val::Boxed(value) => self.hole(Hole::Plain, *value),
            Val::Str(text) if quoted => self.text.push(&format!("'{text}'")),
            Val::Str(text) => {
                self.text.push(&parsed()?.apply_text(text).map_err(Problem::mistyped)?)
            }
            Val::Text(inner, _) => {
                let (text, values) = &**inner;
                self.text.push(&text.pieces[0]);
                for ((hole, &value), piece) in text.holes.iter().zip(values).zip(&text.pieces[1..])
                {
                    self.hole(hole.clone(), value);
                    self.text.push(piece);
                }
            }
            Val::Tuple(items) => self.sequence(
                b,
                "(",
                items.iter().map(|item| (None, item)),
                spec,
                if items.len() == 1 { ",)" } else { ")" },
            )?,
            Val::List(items) => {
                self.sequence(b, "[", items.iter().map(|item| (None, item)), spec, "]")?
            }
            Val::Module(fields) => self.sequence(
                b,
                "Module(",
                fields.iter().map(|(name, field)| (Some(&**name), field)),
                spec,
                ")",
            )?,
            Val::Arena(_) => {
                let stacks = val.packed(b)?.numbers()[0];
                self.write(b, &stacks.into(), spec, quoted)?
            }
            Val::Rows(item) if matches!(**item, Val::Num(_) | Val::Arena(_)) => {
                self.write(b, item, spec, quoted)?
            }
            Val::DType(dtype) => self.text.push(dtype.settled().name()),
            Val::None => self.text.push("None"),
            Val::Ellipsis => self.text.push("Ellipsis"),
            _ => {
                let number = val.number(b)?.ok_or_else(|| {
                    Problem::mistyped(format!("cannot print {}", val.describe(b)))
                })?;
                self.write(b, &number.into(), spec, quoted)?;
            }
        }
        Ok(())
    }

    fn hole(&mut self, hole: Hole, value: Value) {
        self.text.push_hole(hole);
        self.values.push(value);
    }

    fn sequence<'v>(
        &mut self,
        b: &mut Builder,
        open: &str,
        items: impl Iterator<Item = (Option<&'v str>, &'v Val)>,
        spec: &str,
        close: &str,
    ) -> Built<()> {
        self.text.push(open);
        for (at, (name, item)) in items.enumerate() {
            self.text.push(if at > 0 { ", " } else { "" });
            if let Some(name) = name {
                b.spend(name.len() / 64)?;
                self.text.push(name);
                self.text.push("=");
            }
            recurse(|| self.write(b, item, spec, true))?;
        }
        self.text.push(close);
        Ok(())
    }
}
