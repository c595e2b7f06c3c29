//! The operators that write text: `Print`, and `Raise`, which also ends its path.

use super::resolve::Node;
use super::{Mode, State};
use crate::ir::{Builder, Built, Hole, Op, Problem, Shared, Text};
use crate::ops::value::Val;
use crate::ops::{Call, as_text};

impl State<'_> {
    pub(super) fn print(&mut self, b: &mut Builder, call: &Call) -> Built<Val> {
        if call.flag(b, "to_file", false)? {
            return Err(Problem::misuse(
                "`Print` cannot have `to_file`: a net never reads or writes a file",
            ));
        }
        let (text, values) = match call.inputs[0] {
            Val::Num(_) | Val::Boxed(_) => {
                let limit =
                    Some(call.int_or(b, "limit", 0)?.natural(b)?).filter(|&limit| limit > 0);
                let name = call.attribute(b, "name")?;
                let name = if name.is_none() { &call.def.input[0] } else { name.text(b)? };
                let mut text = Text::literal("");
                text.push_hole(Hole::Caffe2 { name: name.into(), limit: limit.unwrap_or(1000) });
                text.push("\n");
                (
                    text,
                    vec![if let Val::Boxed(value) = call.inputs[0] {
                        value
                    } else {
                        call.tensor(b, 0)?
                    }],
                )
            }
            _ => as_text(b, &call.inputs[0])?,
        };
        let every = call.int_or(b, "every_n", 1)?.natural(b)?.max(1) as u32;
        b.emit_all(Op::Print { text: Shared::new(text), every }, &values)?;
        Ok(Val::None)
    }

    pub(super) fn raise(&mut self, b: &mut Builder, node: &Node, message: &[Val]) -> Built<Val> {
        let (mut text, values) = message
            .first()
            .map_or(Ok((Text::literal(""), Vec::new())), |message| as_text(b, message))?;
        text.is_assertion = self.mode.is_some() && node.def.argument("verbatim").is_none();
        if !self.place.conditional && self.mode != Some(Mode::Run) {
            return Err(Problem::mistyped(b.preview(&text, &values)?));
        }
        let never = b.bool(false);
        b.emit_all(Op::Check(Shared::new(text)), &[&[never], &values[..]].concat())?;
        self.place.ended = true;
        Ok(Val::None)
    }
}
