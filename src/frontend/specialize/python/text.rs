//! Strings with numbers in them, which can be printed and raised.

use super::memory::object::{Kind, Object};
use super::{Flow, Machine, raise};
use crate::frontend::specialize::resolve::Node;
use crate::ir::{Hole, Op, Problem, Shared, Text, Value};
use crate::kernels::DType;
use crate::tensor::text::FormatSpec;

impl Machine<'_> {
    /// An f-string.
    pub(super) fn format(&mut self, node: &Node, inputs: Vec<Object>) -> Flow<Object> {
        let (mut pieces, mut specs) = (node.texts("pieces").map(Object::from), node.texts("specs"));
        let mut parts = Vec::from_iter(pieces.next());
        for input in inputs {
            let spec = specs.next().unwrap_or_default();
            let is_text = matches!(input, Object::Str(_)) && spec.is_empty();
            parts.push(if is_text {
                input
            } else {
                self.call_builtin("format", vec![input, spec.into()])?
            });
            parts.extend(pieces.next());
        }
        self.decide(&mut |this| this.joined(&parts))
    }

    /// A string, and the values for its holes.
    pub(super) fn text_of(&mut self, string: &Object) -> Flow<(Text, Vec<Value>)> {
        let string = self.known(string)?;
        match (&string, string.parts()) {
            (Object::Str(text), _) => Ok((Text::literal(text), Vec::new())),
            (_, Some((Kind::Text(text), items))) => {
                let value = |it: &Object| {
                    if let Object::Tensor(x) = it { Ok(*x) } else { Err(super::Exit::Unknown) }
                };
                Ok((Text::clone(text), items.iter().map(value).collect::<Flow<_>>()?))
            }
            _ => raise(
                "TypeError",
                format!("a string is needed here, not {}", self.describe(&string)?),
            ),
        }
    }

    pub(super) fn joined(&mut self, strings: &[Object]) -> Flow<Object> {
        let (mut whole, mut all) = (Text::literal(""), Vec::new());
        for string in strings {
            let (text, values) = self.text_of(string)?;
            whole.push(&text.pieces[0]);
            for (hole, piece) in text.holes.into_iter().zip(&text.pieces[1..]) {
                whole.push_hole(hole);
                whole.push(piece);
            }
            all.extend(values);
        }
        self.string(whole, all)
    }

    pub(super) fn string(&mut self, text: Text, values: Vec<Value>) -> Flow<Object> {
        self.b.spend(text.pieces.iter().map(|piece| 1 + piece.len() / 64).sum())?;
        if values.iter().all(|&value| self.b.constant(value).is_some()) {
            return Ok(Object::Str(self.b.preview(&text, &values)?.into()));
        }
        Ok(Object::record(Kind::Text(text.into()), values.into_iter().map(Object::Tensor)))
    }

    /// Python's `format` of a number, an array or a string.
    pub(super) fn formatted(&mut self, object: &Object, spec: &str) -> Flow<Object> {
        let parsed = || FormatSpec::parse(spec).map_err(Problem::misuse);
        let is_float = spec.ends_with(['e', 'E', 'f', 'F', 'g', 'G', '%']);
        let value = match self.known(object)? {
            Object::Str(text) => {
                return Ok(Object::Str(
                    parsed()?.apply_text(&text).map_err(Problem::mistyped)?.into(),
                ));
            }
            text if text.parts().is_some_and(|it| matches!(it.0, Kind::Text(_))) => {
                return Ok(text);
            }
            Object::Number(it)
                if let Some(exact) = self
                    .exact(it.value)
                    .filter(|it| it.unsigned_abs() >> 63 > 0 && spec.is_empty()) =>
            {
                return Ok(Object::Str(exact.to_string().into()));
            }
            Object::Mixed(mixed)
                if is_float
                    || mixed.types.iter().all(|of| of.dtype == self.b.dtype(mixed.value)) =>
            {
                mixed.value
            }
            other => self.exactly_known(&other).and_then(|it| self.operand(&it))?.value,
        };
        let (mut text, is_counted) =
            (Text::literal(""), self.b.dtype(value) == DType::Bool && !spec.is_empty());
        let value = if is_counted { self.b.cast(value, DType::Int64)? } else { value };
        if !spec.is_empty() {
            parsed()?.check(self.b.dtype(value)).map_err(Problem::mistyped)?;
        }
        text.push_hole(if spec.is_empty() {
            Hole::Plain
        } else {
            Hole::Formatted(parsed()?, spec.into())
        });
        self.string(text, vec![value])
    }

    pub(super) fn print(&mut self, string: &Object) -> Flow<Object> {
        let (text, values) = self.text_of(string)?;
        if !self.is_importing {
            self.b.emit_all(Op::Print { text: Shared::new(text), every: 1 }, &values)?;
        }
        Ok(Object::None)
    }
}
