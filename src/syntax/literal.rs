//! The values of numbers.

use std::borrow::Cow;

use super::Dialect;
use super::builder::Builder;
use super::tree::{ExprId, ExprKind, Literal, Unsupported};
use crate::diagnostic::Diagnostic;

/// A number as written, before it has a type.
#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Real(f64),
    /// A whole number past `i128`.
    Long,
}

/// CPython refuses a longer decimal integer.
const MAX_DIGITS: usize = 4300;

impl Builder<'_> {
    /// The number in `start..middle`, with what follows up to `end` as its suffix.
    pub fn number(&mut self, start: u32, middle: u32, end: u32, negated: bool) -> ExprId {
        let kind = match self.read_number(start, middle, end, negated) {
            Ok(Some(literal)) => ExprKind::Literal(literal),
            Ok(None) => ExprKind::Unsupported(Unsupported::LongInteger),
            Err(error) => {
                self.report(error.at(self.source.span(start, end)));
                ExprKind::Error
            }
        };
        self.expr(start, kind, end)
    }

    /// Gives `None` for an integer that no literal can hold.
    fn read_number(
        &mut self,
        start: u32,
        middle: u32,
        end: u32,
        negated: bool,
    ) -> Result<Option<Literal>, Diagnostic> {
        let c2s = self.source.dialect == Dialect::C2s;
        let (text, after) = (self.source.slice(start, middle), self.source.slice(middle, end));
        let suffix =
            after.rsplit(|c: char| c.is_ascii_whitespace() || c == '\x0B').next().unwrap_or("");
        if !c2s && suffix != after {
            let error =
                Diagnostic::error(format!("expected an operator between `{text}` and `{suffix}`"));
            return Err(error.help(format!("to multiply, write `{text} * {suffix}`")));
        }
        let is_imaginary = matches!(suffix, "j" | "J") && !c2s;
        let number = read(text, self.source.dialect, is_imaginary)?;
        let sign = if negated { -1 } else { 1 };
        let real = f64::from(sign)
            * match number {
                Number::Whole(whole) => whole as f64,
                Number::Real(real) => real,
                Number::Long if suffix.is_empty() => return Ok(None),
                Number::Long => return Err(out_of_range(text, "int64")),
            };
        let is_float = if c2s { text.contains('.') } else { matches!(number, Number::Real(_)) };
        let integer = match suffix {
            "" if is_float => return Ok(Some(Literal::Float(real))),
            _ if is_imaginary => return Ok(Some(Literal::Imaginary(real))),
            "" => Literal::Int,
            _ if self.source.is_python() => {
                let error = Diagnostic::error(format!("a number cannot end in `{suffix}`"));
                return Err(error.help("the only suffix in Python is `j`, for an imaginary number"));
            }
            "f" if !c2s && (real as f32).is_infinite() => {
                return Err(out_of_range(text, "float32"));
            }
            "f" => return Ok(Some(Literal::Float32(real as f32))),
            "LL" => Literal::Int64,
            "j" | "J" => return Err(Diagnostic::error("Caffe2 script has no complex numbers")),
            _ => {
                let error =
                    Diagnostic::error(format!("`{suffix}` is not a suffix that a number can have"));
                return Err(error.help("the suffixes are `f` for float32 and `LL` for int64"));
            }
        };

        let whole = match number {
            Number::Whole(whole) => whole * i128::from(sign),
            Number::Real(_) | Number::Long => real as i128,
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
        match i64::try_from(whole) {
            Ok(whole) => Ok(Some(integer(whole))),
            Err(_) if !c2s && suffix.is_empty() => Ok(Some(Literal::Huge(whole))),
            Err(_) if !c2s && whole == 1 << 63 => {
                self.needs_minus.push(ExprId(self.tree.exprs.len() as u32));
                Ok(Some(integer(i64::MIN)))
            }
            Err(_) => Err(out_of_range(text, "int64")),
        }
    }
}

pub(super) fn out_of_range(text: &str, dtype: &str) -> Diagnostic {
    Diagnostic::error(format!("`{text:.60}` is out of the range of {dtype}"))
}

fn read(text: &str, dialect: Dialect, is_imaginary: bool) -> Result<Number, Diagnostic> {
    let c2s = dialect == Dialect::C2s;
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
    if is_imaginary && radix != 10 {
        return Err(Diagnostic::error("an imaginary number is written in decimal"));
    }
    let is_whole = !is_imaginary && digits.chars().all(|digit| digit.is_digit(radix));
    if is_whole && !c2s && radix == 10 && text.starts_with('0') {
        let whole = digits.trim_start_matches('0');
        if !whole.is_empty() {
            let error = Diagnostic::error("an integer cannot start with `0`");
            return Err(error.help(format!("write `{whole:.60}`, or `0o{whole:.60}` for octal")));
        }
    }
    match i128::from_str_radix(&digits, radix) {
        Ok(whole) if is_whole => return Ok(Number::Whole(whole)),
        _ if !is_whole || c2s => {}
        _ if radix == 10 && digits.len() > MAX_DIGITS => {
            let message = format!("this integer is over the limit of {MAX_DIGITS} digits");
            return Err(Diagnostic::error(message));
        }
        _ => return Ok(Number::Long),
    }
    let (real, marks) = match radix {
        10 => (digits.parse().unwrap_or(f64::INFINITY), ['e', 'E']),
        _ => (hexadecimal_float(&digits), ['p', 'P']),
    };
    let nonzero =
        || digits.chars().take_while(|c| !marks.contains(c)).any(|c| c != '0' && c != '.');
    if dialect != Dialect::Python && (real.is_infinite() || (real == 0.0 && nonzero())) {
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
