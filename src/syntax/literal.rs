//! The values of numbers and strings.

use std::borrow::Cow;

use super::Dialect;
use super::builder::Builder;
use super::tree::{ExprId, ExprKind, FormatPart, Literal};
use crate::diagnostic::Diagnostic;

/// A number as written, before it has a type.
#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Real(f64),
}

impl Builder<'_> {
    /// The number in `start..middle`, with what follows up to `end` as its suffix.
    pub fn number(&mut self, start: u32, middle: u32, end: u32, negated: bool) -> ExprId {
        let kind = match self.read_number(start, middle, end, negated) {
            Ok(literal) => ExprKind::Literal(literal),
            Err(error) => {
                self.report(error.at(self.source.span(start, end)));
                ExprKind::Error
            }
        };
        self.expr(start, kind, end)
    }

    fn read_number(
        &mut self,
        start: u32,
        middle: u32,
        end: u32,
        negated: bool,
    ) -> Result<Literal, Diagnostic> {
        let c2s = self.source.dialect == Dialect::C2s;
        let (text, after) = (self.source.slice(start, middle), self.source.slice(middle, end));
        let suffix =
            after.rsplit(|c: char| c.is_ascii_whitespace() || c == '\x0B').next().unwrap_or("");
        if !c2s && suffix != after {
            let error =
                Diagnostic::error(format!("expected an operator between `{text}` and `{suffix}`"));
            return Err(error.help(format!("to multiply, write `{text} * {suffix}`")));
        }
        let number = read(text, c2s)?;
        let sign = if negated { -1 } else { 1 };
        let real = f64::from(sign)
            * match number {
                Number::Whole(whole) => whole as f64,
                Number::Real(real) => real,
            };
        let is_float = if c2s { text.contains('.') } else { matches!(number, Number::Real(_)) };
        let integer = match suffix {
            "" if is_float => return Ok(Literal::Float(real)),
            "f" if !c2s && (real as f32).is_infinite() => {
                return Err(out_of_range(text, "float32"));
            }
            "f" => return Ok(Literal::Float32(real as f32)),
            "" => Literal::Int,
            "LL" => Literal::Int64,
            "j" | "J" => return Err(Diagnostic::error("netc has no complex numbers")),
            _ => {
                let error =
                    Diagnostic::error(format!("`{suffix}` is not a suffix that a number can have"));
                return Err(error.help("the suffixes are `f` for float32 and `LL` for int64"));
            }
        };

        let whole = match number {
            Number::Whole(whole) => whole * i128::from(sign),
            Number::Real(_) => real as i128,
        };
        if real.fract() != 0.0 && !c2s {
            return Err(Diagnostic::error(format!(
                "`{text}` is not an integer, so it cannot end in `LL`"
            )));
        } else if real.fract() != 0.0 && suffix.is_empty() {
            let warning = Diagnostic::warning(format!("`{text}` is the integer {}", whole.abs()))
                .note("in Caffe2 script a number without a `.` is an integer")
                .help(format!("write `{text}f` for the float"));
            self.report(warning.at(self.source.span(start, end)));
        }
        if whole == 1 << 63 && !c2s {
            self.needs_minus.push(ExprId(self.tree.exprs.len() as u32));
            return Ok(integer(i64::MIN));
        }
        i64::try_from(whole).map(integer).map_err(|_| out_of_range(text, "int64"))
    }

    pub fn text(&mut self, start: u32, end: u32, raw: bool) -> FormatPart {
        let text = self.source.slice(start, end).replace("\r\n", "\n").replace('\r', "\n");
        FormatPart::Text(match raw {
            true => text,
            false => unescape(&text).unwrap_or_else(|escape| {
                let error =
                    self.source.error(start, end, format!("`{escape}` is not a valid escape"));
                self.report(error.help("write `\\\\` for a backslash"));
                String::new()
            }),
        })
    }

    /// Adjacent strings as one: an f-string if any has a field.
    pub fn strings(&mut self, start: u32, pieces: Vec<FormatPart>, end: u32) -> ExprId {
        let mut parts = Vec::new();
        for piece in pieces {
            match (parts.last_mut(), piece) {
                (_, FormatPart::Text(text)) if text.is_empty() => {}
                (Some(FormatPart::Text(before)), FormatPart::Text(text)) => before.push_str(&text),
                (_, piece) => parts.push(piece),
            }
        }
        let kind = match &parts[..] {
            [] => ExprKind::Literal(Literal::Str("".into())),
            [FormatPart::Text(text)] => ExprKind::Literal(Literal::Str(text.as_str().into())),
            _ => ExprKind::Format(parts),
        };
        self.expr(start, kind, end)
    }
}

pub(super) fn out_of_range(text: &str, dtype: &str) -> Diagnostic {
    Diagnostic::error(format!("`{text:.60}` is out of the range of {dtype}"))
}

fn read(text: &str, c2s: bool) -> Result<Number, Diagnostic> {
    let radix = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o' | b'O', ..] => 8,
        [b'0', b'b' | b'B', ..] => 2,
        _ => 10,
    };
    let digits = if radix == 10 { text } else { &text[2..] };
    let digits =
        if digits.contains('_') { Cow::Owned(digits.replace('_', "")) } else { digits.into() };
    if c2s && (radix < 10 || matches!(digits, Cow::Owned(_))) {
        let error = Diagnostic::error(format!("`{text}` is not a number in Caffe2 script"));
        return Err(error.help("write it in decimal or hexadecimal, without `_`"));
    }
    if let Ok(whole) = i128::from_str_radix(&digits, radix) {
        if !c2s && radix == 10 && whole != 0 && text.starts_with('0') {
            let error = Diagnostic::error("an integer cannot start with `0`");
            return Err(error.help(format!("write `{whole}`, or `0o{whole}` for octal")));
        }
        return Ok(Number::Whole(whole));
    }
    if !c2s && digits.chars().all(|digit| digit.is_digit(radix)) {
        return Err(out_of_range(text, "int64"));
    }
    let (real, marks) = match radix {
        10 => (digits.parse().unwrap_or(f64::INFINITY), ['e', 'E']),
        _ => (hexadecimal_float(&digits), ['p', 'P']),
    };
    let nonzero =
        || digits.chars().take_while(|c| !marks.contains(c)).any(|c| c != '0' && c != '.');
    if real.is_infinite() || (real == 0.0 && nonzero()) {
        return Err(out_of_range(text, "float64"));
    }
    Ok(Number::Real(real))
}

/// `1.8p1`, after its `0x`.
fn hexadecimal_float(text: &str) -> f64 {
    let (digits, exponent) = text.split_once(['p', 'P']).unwrap_or((text, "0"));
    let mut exponent: f64 = exponent.parse().unwrap_or(0.0);
    exponent -= 4.0 * digits.split_once('.').map_or(0, |(_, fraction)| fraction.len()) as f64;
    let mut mantissa = 0u128;
    for digit in digits.chars().filter_map(|digit| digit.to_digit(16)) {
        if mantissa >> 120 == 0 {
            mantissa = mantissa << 4 | u128::from(digit);
        } else {
            // Digits this far down only break ties.
            mantissa |= u128::from(digit != 0);
            exponent += 4.0;
        }
    }
    libm::scalbn(mantissa as f64, exponent as i32)
}

/// Python's escapes. One that Python does not know keeps its backslash; a malformed one is the error.
fn unescape(text: &str) -> Result<String, &str> {
    let mut result = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(backslash) = rest.find('\\') {
        result.push_str(&rest[..backslash]);
        let escape = &rest[backslash..];
        let code = |from: usize, to: usize, radix| {
            let digits = escape.get(from..to).filter(|digits| !digits.starts_with('+'));
            let value = digits.and_then(|digits| u32::from_str_radix(digits, radix).ok());
            value
                .and_then(char::from_u32)
                .map(|character| (Some(character), to))
                .ok_or_else(|| &escape[..2])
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
            Some(b'u') => code(2, 6, 16)?,
            Some(b'U') => code(2, 10, 16)?,
            Some(b'N') => return Err(&escape[..2]),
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
    Ok(result + rest)
}
