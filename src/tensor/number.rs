//! One element of any dtype: its exact conversions, and its text as Python writes it.

use std::fmt;

use crate::kernels::Tag;
use crate::kernels::{Bits, DType, Element};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Bool(bool),
    Int(i64),
    F32(f32),
    F64(f64),
}

impl Number {
    #[inline]
    pub fn new(dtype: DType, bits: Bits) -> Self {
        match dtype.tag() {
            Tag::Bool => Self::Bool(bits != 0),
            Tag::Int32 | Tag::Int64 => Self::Int(bits as i64),
            Tag::Float32 => Self::F32(f32::from_register(bits)),
            Tag::Float64 => Self::F64(f64::from_register(bits)),
        }
    }

    /// Reads `3`, `-1e-3`, `.5`, `true`, `nan` or `-inf`, in any case. `None` if `text` is no
    /// number at all, and an error if it is one that no dtype holds.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        if let Ok(int) = text.parse() {
            return Some(Ok(Self::Int(int)));
        }
        let Ok(float) = text.parse::<f64>() else {
            let truth = |word: &str| text.eq_ignore_ascii_case(word);
            return (truth("true") || truth("false")).then(|| Ok(Self::Bool(truth("true"))));
        };
        if float.is_infinite() && text.ends_with(|c: char| c.is_ascii_digit() || c == '.') {
            return Some(Err(format!("{text:.40} does not fit in float64")));
        }
        // Just below int64's range, an integer would round into it.
        let rounded_in = float == i64::MIN as f64 && !text.contains(['.', 'e', 'E']);
        Some(Ok(Self::F64(if rounded_in { float.next_down() } else { float })))
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => u8::from(value).into(),
            Self::Int(value) => value as f64,
            Self::F32(value) => value.into(),
            Self::F64(value) => value,
        }
    }

    #[inline]
    pub fn to_i64(self) -> Option<i64> {
        const RANGE: std::ops::Range<f64> = i64::MIN as f64..-(i64::MIN as f64);
        match (self, self.to_f64()) {
            (Self::Int(value), _) => Some(value),
            (_, value) => {
                Some(value as i64).filter(|&int| int as f64 == value && RANGE.contains(&value))
            }
        }
    }

    /// The number as `dtype`, if that does no more than round a float.
    #[inline(always)]
    pub fn to(self, dtype: DType) -> Option<Bits> {
        Some(match (dtype.tag(), self) {
            (Tag::Bool, _) => self.to_i64().filter(|value| matches!(value, 0 | 1))? as Bits,
            (Tag::Int32, _) => i32::try_from(self.to_i64()?).ok()?.to_register(),
            (Tag::Int64, _) => self.to_i64()?.to_register(),
            (Tag::Float32, Self::Int(value)) => (value as f32).to_register(),
            (Tag::Float32, _) => {
                let (wide, narrow) = (self.to_f64(), self.to_f64() as f32);
                (narrow.is_finite() == wide.is_finite()).then_some(narrow)?.to_register()
            }
            (Tag::Float64, _) => self.to_f64().to_register(),
        })
    }

    /// The number for another program to read back exactly, with a bool as 0 or 1.
    pub fn digits(self) -> String {
        match self {
            Self::Bool(value) => u8::from(value).to_string(),
            Self::Int(value) => value.to_string(),
            Self::F32(value) if value.is_finite() => float32_digits(value),
            Self::F64(value) if value.is_finite() => format!("{value:?}"),
            _ => self.to_string(),
        }
    }

    /// The magnitude of a finite float, with the fewest digits that read back.
    pub fn shortest(self) -> Decimal {
        let value = self.to_f64().abs();
        let narrow = matches!(self, Self::F32(_));
        let text = if narrow { format!("{:e}", value as f32) } else { format!("{value:e}") };
        let shortest = Decimal::parse(&text);
        // Of two candidates that are equally near, Rust takes the larger and Python the even one.
        let even = format!("{:.*e}", shortest.digits.len() - 1, value);
        let back = if narrow { even.parse::<f32>().map(f64::from) } else { even.parse() };
        if back == Ok(value) { Decimal::parse(&even) } else { shortest }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.to_f64()) {
            (Self::Bool(value), _) => f.write_str(if *value { "True" } else { "False" }),
            (Self::Int(value), _) => write!(f, "{value}"),
            (_, value) if value.is_nan() => f.write_str("nan"),
            (_, value) if value.is_infinite() => write!(f, "{value}"),
            (_, value) => {
                let sign = if value.is_sign_negative() { "-" } else { "" };
                write!(f, "{sign}{}", self.shortest().general(16, ".0", false))
            }
        }
    }
}

/// The fewest digits that give `value` back, also to the many readers that go through float64.
pub(crate) fn float32_digits(value: f32) -> String {
    let digits = format!("{value:?}");
    let survives = |wide: f64| wide.abs() <= f32::MAX.into() && wide as f32 == value;
    if digits.parse().is_ok_and(survives) { digits } else { format!("{:?}", f64::from(value)) }
}

/// Significant digits, of which the first counts `10^exponent`.
pub(super) struct Decimal {
    pub digits: String,
    pub exponent: i32,
}

impl Decimal {
    /// The magnitude of the finite `value`, rounded to `count` digits.
    pub fn rounded(value: f64, count: usize) -> Self {
        Self::parse(&format!("{:.*e}", count - 1, value.abs()))
    }

    fn parse(scientific: &str) -> Self {
        let (mantissa, exponent) = scientific.split_once('e').expect("the number is finite");
        Self { digits: mantissa.replace('.', ""), exponent: exponent.parse().expect("an integer") }
    }

    pub fn without_trailing_zeros(mut self) -> Self {
        self.digits.truncate(self.digits.trim_end_matches('0').len().max(1));
        self
    }

    /// The digits before and after the point, with no exponent.
    pub fn positional(&self) -> (String, String) {
        let Ok(whole @ 1..) = usize::try_from(self.exponent + 1) else {
            return ("0".into(), "0".repeat((-self.exponent - 1) as usize) + &self.digits);
        };
        let (before, after) = self.digits.split_at(whole.min(self.digits.len()));
        (format!("{before:0<whole$}"), after.into())
    }

    /// As in `1.5e+07`. A point with no digits after it is written only if `point`.
    pub fn scientific(&self, point: bool) -> String {
        let (first, rest) = self.digits.split_at(1);
        let point = if point || !rest.is_empty() { "." } else { "" };
        format!("{first}{point}{rest}e{:+03}", self.exponent)
    }

    /// Positional for exponents from -4 up to `limit`, else scientific. A whole number gets `tail`.
    pub fn general(&self, limit: i32, tail: &str, point: bool) -> String {
        if !(-4..limit).contains(&self.exponent) {
            return self.scientific(point);
        }
        match self.positional() {
            (before, after) if after.is_empty() => before + tail,
            (before, after) => format!("{before}.{after}"),
        }
    }
}
