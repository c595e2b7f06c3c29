//! Prints, as calls into `library/text.c`.

use super::calls::Calls;
use super::lists::dtype_of;
use super::words::Words;
use crate::ir::{Hole, Site, Text};
use crate::loops::c::{Request, quoted, suffix};
use crate::runtime::callee::Passed;
use crate::tensor::text::FormatSpec;

/// The most characters in one string, since C limits its bytes.
const MAX_PIECE: usize = 1000;

impl Calls<'_> {
    pub fn print(
        &mut self,
        text: &Text,
        every: u32,
        operands: &[Passed],
        call: &mut Request,
        site: &Site,
    ) -> Vec<String> {
        if every > 1 || text.holes.iter().any(|hole| matches!(hole, Hole::Caffe2 { .. })) {
            return self.refuse(site, "Caffe2's `Print`");
        }
        self.prints = true;
        let (line, mut words) = (call.names.temporary("line"), Words(call.operands));
        let mut lines = vec![format!("netc_line {line} = {{.context = context}};")];
        let say = |lines: &mut Vec<String>, piece: &str| {
            for part in Vec::from_iter(piece.chars()).chunks(MAX_PIECE).map(String::from_iter) {
                lines.push(format!("netc_say(&{line}, {}, {});", quoted(&part), part.len()));
            }
        };
        for ((piece, hole), &passed) in text.pieces.iter().zip(&text.holes).zip(operands) {
            say(&mut lines, piece);
            let format =
                if let Hole::Formatted(spec, _) = hole { described(spec) } else { "NULL".into() };
            let (dtype, show) = if passed == Passed::Object {
                let list = words.next();
                let Some(dtype) = dtype_of(list) else { return self.refuse(site, "this print") };
                let show = format!("show_list_{}(&{line}, {}, {format})", suffix(dtype), list.expr);
                (dtype, self.or_out_of_memory(show))
            } else {
                let x = words.tensor(passed);
                (
                    x.dtype,
                    format!(
                        "netc_show(&{line}, {}, number_{}, {format});",
                        x.described(),
                        suffix(x.dtype)
                    ),
                )
            };
            if dtype.is_complex() {
                return self.refuse(site, "a print of complex numbers");
            }
            lines.push(show);
        }
        say(&mut lines, &text.pieces[text.holes.len()]);
        lines.push(format!("netc_end(&{line});"));
        let body = lines.into_iter().map(|line| format!("    {line}"));
        ["if (context->print) {".into()].into_iter().chain(body).chain(["}".into()]).collect()
    }
}

/// The address of a `netc_format`.
fn described(spec: &FormatSpec) -> String {
    if *spec == FormatSpec::default() {
        return "NULL".into();
    }
    let align = spec.align.or(Some(if spec.zero_padded { '=' } else { '>' }));
    let marks = [align, spec.sign, spec.grouping, spec.kind]
        .map(|mark| mark.map_or("0".into(), |mark| format!("'{mark}'")));
    let (fill, precision) =
        (quoted(&spec.fill().to_string()), spec.precision.map_or(-1, |it| it as i64));
    let FormatSpec { unsigned_zero, alternate, width, .. } = spec;
    format!(
        "&(netc_format){{{fill}, {}, {unsigned_zero}, {alternate}, {width}, {precision}}}",
        marks.join(", ")
    )
}
