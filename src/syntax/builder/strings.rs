//! The values of strings, and the parts of f-strings.

use super::Builder;
use crate::syntax::Source;
use crate::syntax::lexer::{Lexer, Quoting, with_line_feeds};
use crate::syntax::tree::{ExprId, ExprKind, FormatPart, Literal, Unsupported};

/// One string, from the start to the end of its opening quote and then its inside.
pub(in crate::syntax) type Quoted = (u32, u32, Vec<Piece>);

/// A stretch of a string, before its escapes are read.
pub(in crate::syntax) enum Piece {
    Text(u32, u32),
    Field {
        value: ExprId,
        /// The text that `{value=}` repeats.
        echo: Option<(u32, u32)>,
        conversion: Option<char>,
        spec: Option<Vec<Piece>>,
    },
}

enum Fault<'a> {
    Escape(&'a str),
    Surrogate,
}

impl Builder<'_> {
    /// Adjacent strings as one: an f-string if any has a field.
    pub fn strings(&mut self, start: u32, strings: Vec<Quoted>, end: u32) -> ExprId {
        let (mut parts, mut lack, mut are_bytes) = (Vec::new(), None, None);
        for (from, to, pieces) in strings {
            let quoting = Quoting::of(self.source.slice(from, to));
            if *are_bytes.get_or_insert(quoting.is_bytes) != quoting.is_bytes {
                self.refuse(self.source.span(from, to), "bytes cannot be joined with a string");
            }
            self.read_pieces(pieces, quoting, &mut parts, &mut lack);
        }
        let kind = match (&parts[..], lack) {
            _ if are_bytes == Some(true) => ExprKind::Unsupported(Unsupported::Bytes),
            (_, Some(lack)) => ExprKind::Unsupported(lack),
            ([], _) => ExprKind::Literal(Literal::Str("".into())),
            ([FormatPart::Text(text)], _) => ExprKind::Literal(Literal::Str(text.as_str().into())),
            _ => ExprKind::Format(parts),
        };
        self.expr(start, kind, end)
    }

    fn read_pieces(
        &mut self,
        pieces: Vec<Piece>,
        quoting: Quoting,
        parts: &mut Vec<FormatPart>,
        lack: &mut Option<Unsupported>,
    ) {
        for piece in pieces {
            match piece {
                Piece::Text(start, end) => match self.text(start, end, quoting) {
                    Some(text) => add_text(parts, text),
                    None => *lack = Some(Unsupported::Surrogate),
                },
                Piece::Field { value, echo, mut conversion, spec: pieces } => {
                    if let Some((start, end)) = echo {
                        add_text(parts, self.echo(start, end));
                        if self.source.is_python() && pieces.is_none() {
                            conversion = conversion.or(Some('r'));
                        }
                    }
                    let mut spec = Vec::new();
                    self.read_pieces(pieces.unwrap_or_default(), quoting, &mut spec, lack);
                    parts.push(FormatPart::Value { value, conversion, spec });
                }
            }
        }
    }

    /// The text of a field, without its comments.
    fn echo(&self, start: u32, end: u32) -> String {
        let source = Source { text: self.source.slice(start, end), start: 0, ..self.source };
        let (mut lexer, mut text, mut from) = (Lexer::new(source), String::new(), 0);
        while lexer.line().is_some() {}
        for (start, end) in lexer.comments {
            text += source.slice(std::mem::replace(&mut from, end), start);
        }
        with_line_feeds(&(text + &source.text[from as usize..]))
    }

    /// Gives `None` for what Python's strings can hold, and Rust's cannot.
    fn text(&mut self, start: u32, end: u32, quoting: Quoting) -> Option<String> {
        let text = with_line_feeds(self.source.slice(start, end));
        if quoting.is_bytes && !text.is_ascii() {
            self.refuse(self.source.span(start, end), "bytes are written in ASCII only");
        }
        if quoting.is_raw || !text.contains('\\') {
            return Some(text);
        }
        match unescape(&text, quoting.is_bytes) {
            Ok(text) => Some(text),
            Err(Fault::Surrogate) => None,
            Err(Fault::Escape(escape)) => {
                let message = format!("`{escape:.100}` is not a valid escape");
                let error = self.source.error(start, end, message);
                self.report(error.help("write `\\\\` for a backslash"));
                Some(String::new())
            }
        }
    }
}

fn add_text(parts: &mut Vec<FormatPart>, text: String) {
    match parts.last_mut() {
        _ if text.is_empty() => {}
        Some(FormatPart::Text(before)) => before.push_str(&text),
        _ => parts.push(FormatPart::Text(text)),
    }
}

/// Python's escapes. One that Python does not know keeps its backslash.
fn unescape(text: &str, is_bytes: bool) -> Result<String, Fault<'_>> {
    let mut result = String::with_capacity(text.len());
    let (mut rest, mut has_surrogate) = (text, false);
    while let Some(backslash) = rest.find('\\') {
        result.push_str(&rest[..backslash]);
        let escape = &rest[backslash..];
        let mut code = |from: usize, to: usize, radix| {
            let digits = escape.get(from..to).filter(|digits| !digits.starts_with('+'));
            let value = digits.and_then(|digits| u32::from_str_radix(digits, radix).ok());
            let value = value.filter(|value| *value <= char::MAX.into());
            let character = char::from_u32(value.ok_or_else(|| Fault::Escape(&escape[..2]))?);
            has_surrogate |= character.is_none();
            Ok((character, to))
        };
        let (character, length) = match escape.as_bytes().get(1) {
            Some(b'\n') => (None, 2),
            Some(&same @ (b'\\' | b'\'' | b'"')) => (Some(char::from(same)), 2),
            Some(b'n') => (Some('\n'), 2),
            Some(b't') => (Some('\t'), 2),
            Some(b'r') => (Some('\r'), 2),
            Some(b'a') => (Some('\x07'), 2),
            Some(b'b') => (Some('\x08'), 2),
            Some(b'f') => (Some('\x0C'), 2),
            Some(b'v') => (Some('\x0B'), 2),
            Some(b'x') => code(2, 4, 16)?,
            Some(b'u') if !is_bytes => code(2, 6, 16)?,
            Some(b'U') if !is_bytes => code(2, 10, 16)?,
            Some(b'N') if !is_bytes => {
                let braces = escape[2..].strip_prefix('{').and_then(|rest| rest.split_once('}'));
                let (name, _) = braces.ok_or(Fault::Escape(&escape[..2]))?;
                let length = name.len() + "\\N{}".len();
                // The crate panics on a name that begins with `-`.
                let is_name = name.starts_with(|it: char| it.is_ascii_alphabetic());
                let character = is_name.then(|| unicode_names2::character(name)).flatten();
                (Some(character.ok_or(Fault::Escape(&escape[..length]))?), length)
            }
            Some(b'0'..=b'7') => {
                let digits =
                    escape.bytes().skip(1).take(3).take_while(|digit| matches!(digit, b'0'..=b'7'));
                code(1, 1 + digits.count(), 8)?
            }
            _ => (Some('\\'), 1),
        };
        result.extend(character);
        rest = &escape[length..];
    }
    if has_surrogate { Err(Fault::Surrogate) } else { Ok(result + rest) }
}
