//! Python's format mini-language, as in `f"{x:>+10,.3f}"`.

use super::{layout, show};
use crate::kernels::{Array, DType};
use crate::tensor::number::{Decimal, Number, sum_of};

/// The largest width and the largest precision.
const MAX_WIDTH: usize = 1000;

/// `[[fill]align][sign][z][#][0][width][grouping][.precision][type]`
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FormatSpec {
    fill: Option<char>,
    pub align: Option<char>,
    pub sign: Option<char>,
    /// `z`: a negative number that rounds to zero loses its sign.
    pub unsigned_zero: bool,
    pub alternate: bool,
    pub zero_padded: bool,
    pub width: usize,
    pub grouping: Option<char>,
    pub precision: Option<usize>,
    pub kind: Option<char>,
}

impl FormatSpec {
    pub fn parse(text: &str) -> Result<Self, String> {
        let invalid = |cause: &str| format!("invalid format `{text:.40}`: {cause}");
        let (mut spec, mut rest) = (Self::default(), text);
        let mut after_fill = text.chars();
        if let fill @ Some(_) = after_fill.next()
            && after_fill.as_str().starts_with(['<', '>', '^', '='])
        {
            (spec.fill, rest) = (fill, after_fill.as_str());
        }
        spec.align = take(&mut rest, "<>^=");
        spec.sign = take(&mut rest, "+- ");
        spec.unsigned_zero = take(&mut rest, "z").is_some();
        spec.alternate = take(&mut rest, "#").is_some();
        spec.zero_padded = take(&mut rest, "0").is_some();
        spec.width = take_count(&mut rest).unwrap_or(0);
        spec.grouping = take(&mut rest, ",_");
        if take(&mut rest, ".").is_some() {
            let precision = take_count(&mut rest);
            spec.precision = Some(precision.ok_or_else(|| invalid("a precision must follow `.`"))?);
        }
        spec.kind = take(&mut rest, "bdoxXeEfFgG%s");
        if !rest.is_empty() {
            return Err(invalid(
                "it should be like `8.3f`, with a type of b d o x X e E f F g G % s",
            ));
        }
        if spec.width.max(spec.precision.unwrap_or(0)) > MAX_WIDTH {
            return Err(invalid(&format!(
                "the width and the precision are limited to {MAX_WIDTH}"
            )));
        }
        if spec.grouping == Some(',') && spec.is_kind("boxX") {
            return Err(invalid("only decimal digits can be grouped with `,`"));
        }
        Ok(spec)
    }

    /// Whether numbers of `dtype` can be written in this format.
    pub fn check(&self, dtype: DType) -> Result<(), String> {
        let as_integer = !dtype.is_inexact() && !self.is_kind("eEfFgG%");
        match self.kind {
            Some('s') => Err(format!("the format `s` is for strings, not for {dtype}")),
            _ if dtype.is_complex()
                && (self.kind == Some('%') || self.fill() == '0' || self.align == Some('=')) =>
            {
                Err(format!("a format for {dtype} takes no `%`, no `=` and no padding with zeros"))
            }
            Some(kind) if dtype.is_inexact() && self.is_kind("bdoxX") => {
                Err(format!("the format `{kind}` is for integers, not for {dtype}; try `.0f`"))
            }
            _ if as_integer && (self.precision.is_some() || self.unsigned_zero) => {
                Err(format!("an integer format for {dtype} takes no precision and no `z`; try `f`"))
            }
            _ => Ok(()),
        }
    }

    /// Formats each element of an array whose dtype passed [`FormatSpec::check`].
    pub fn apply(&self, array: &Array) -> String {
        if *self == Self::default() {
            return show(array);
        }
        layout::arrange(array, |numbers| numbers.iter().map(|&n| self.number(n)).collect())
    }

    /// Formats a string; an error if the format is one for numbers.
    pub fn apply_text(&self, text: &str) -> Result<String, String> {
        let marks = self.sign.or(self.grouping).is_some() || self.alternate || self.unsigned_zero;
        if marks || self.align == Some('=') || self.kind.is_some_and(|kind| kind != 's') {
            return Err("this format is for numbers, not for a string".into());
        }
        let cut = self.precision.and_then(|count| text.char_indices().nth(count));
        Ok(self.pad("", &text[..cut.map_or(text.len(), |(at, _)| at)], self.align.unwrap_or('<')))
    }

    fn is_kind(&self, kinds: &str) -> bool {
        self.kind.is_some_and(|kind| kinds.contains(kind))
    }

    pub fn fill(&self) -> char {
        self.fill.unwrap_or(if self.zero_padded { '0' } else { ' ' })
    }

    fn number(&self, number: Number) -> String {
        if let Some(parts) = number.parts() {
            return self.complex(parts);
        }
        let value = number.to_f64();
        let is_float = number.is_float() || self.is_kind("eEfFgG%");
        let body = match number.to_i64().map(i64::unsigned_abs).or(number.to_u64()) {
            Some(magnitude) if !is_float => self.integer(magnitude),
            _ => self.float(number),
        };
        let is_zero = body.starts_with('0') && !body.contains(|c| matches!(c, '1'..='9'));
        let negative =
            value.is_sign_negative() && !value.is_nan() && !(self.unsigned_zero && is_zero);
        let sign = if negative { Some('-') } else { self.sign.filter(|&sign| sign != '-') };
        let mut prefix = String::from_iter(sign);
        if self.alternate && self.is_kind("boxX") {
            prefix.extend(['0'].into_iter().chain(self.kind));
        }
        let body = if self.is_kind("XEFG") { body.to_uppercase() } else { body };
        let align = self.align.unwrap_or(if self.zero_padded { '=' } else { '>' });
        let zeros_to = if align == '=' && self.fill() == '0' { self.width } else { 0 };
        self.pad(&prefix, &self.group(body, zeros_to.saturating_sub(prefix.len())), align)
    }

    /// With no type it is written as `str` writes it.
    fn complex(&self, [real, imaginary]: [Number; 2]) -> String {
        let is_plain = self.kind.is_none();
        let kind = self.kind.or(self.precision.and(Some('g')));
        let part = |number, sign| {
            let word = Self { width: 0, sign, kind, ..self.clone() }.number(number);
            if kind.is_none() { word.trim_end_matches(".0").into() } else { word }
        };
        let sum = sum_of([part(real, self.sign), part(imaginary, None)]);
        let body = match (is_plain, real.to_f64().to_bits()) {
            (true, 0) => part(imaginary, self.sign) + "j",
            (true, _) => format!("({sum})"),
            (false, _) => sum,
        };
        self.pad("", &body, self.align.unwrap_or('>'))
    }

    fn integer(&self, magnitude: u64) -> String {
        match self.kind {
            Some('b') => format!("{magnitude:b}"),
            Some('o') => format!("{magnitude:o}"),
            Some('x' | 'X') => format!("{magnitude:x}"),
            _ => magnitude.to_string(),
        }
    }

    /// The magnitude of `number`, in lower case.
    fn float(&self, number: Number) -> String {
        let (scale, unit) = if self.kind == Some('%') { (100.0, "%") } else { (1.0, "") };
        let (value, point) = (number.to_f64().abs() * scale, self.alternate);
        if !value.is_finite() {
            return format!("{}{unit}", Number::F64(value));
        }
        let precision = self.precision.unwrap_or(6);
        let significant = || match Decimal::rounded(value, precision.max(1)) {
            decimal if point => decimal,
            decimal => decimal.without_trailing_zeros(),
        };
        let limit = precision.max(1) as i32;
        match self.kind {
            Some('e' | 'E') => Decimal::rounded(value, precision + 1).scientific(point),
            Some('g' | 'G') => significant().general(limit, if point { "." } else { "" }, point),
            None if self.precision.is_some() => significant().general(limit - 1, ".0", point),
            None => number.shortest().general(16, ".0", point),
            _ => format!(
                "{value:.precision$}{}{unit}",
                if point && precision == 0 { "." } else { "" }
            ),
        }
    }

    /// Separates the leading digits of `body`, and adds grouped zeros until it is `width` wide.
    fn group(&self, body: String, width: usize) -> String {
        let (radix, size) = if self.is_kind("boxX") { (16, 4) } else { (10, 3) };
        let (digits, rest) = body.split_at(body.chars().take_while(|c| c.is_digit(radix)).count());
        let Some(separator) = self.grouping.filter(|_| !digits.is_empty()) else { return body };
        let mut reversed = Vec::new();
        for (at, digit) in digits.chars().rev().chain(std::iter::repeat('0')).enumerate() {
            if at >= digits.len() && reversed.len() + rest.len() >= width {
                break;
            }
            reversed.extend((at > 0 && at % size == 0).then_some(separator));
            reversed.push(digit);
        }
        reversed.into_iter().rev().chain(rest.chars()).collect()
    }

    fn pad(&self, prefix: &str, body: &str, align: char) -> String {
        let room = self.width.saturating_sub(prefix.len() + body.chars().count());
        let counts = match align {
            '<' => [0, 0, room],
            '^' => [room / 2, 0, room - room / 2],
            '=' => [0, room, 0],
            _ => [room, 0, 0],
        };
        let [before, between, after] = counts.map(|count| self.fill().to_string().repeat(count));
        format!("{before}{prefix}{between}{body}{after}")
    }
}

/// Takes one of the ASCII `choices` off the front of `rest`.
fn take(rest: &mut &str, choices: &str) -> Option<char> {
    rest.chars().next().filter(|&c| choices.contains(c)).inspect(|_| *rest = &rest[1..])
}

fn take_count(rest: &mut &str) -> Option<usize> {
    let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    *rest = after;
    (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
}
