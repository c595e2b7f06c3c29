//! One element of any dtype: its exact conversions, and its text as Python writes it.

use std::fmt;

use crate::kernels::{Array, Bits, Complex, DType, Scalar, Tag, f16, scalar};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Bool(bool),
    Int(i64),
    /// Past int64.
    Unsigned(u64),
    F16(f16),
    F32(f32),
    F64(f64),
    C64(Complex<f32>),
    C128(Complex<f64>),
}

impl Number {
    /// A real one.
    #[inline]
    pub fn new(dtype: DType, bits: Bits) -> Self {
        match dtype.tag() {
            Tag::Bool => Self::Bool(bits != 0),
            Tag::Float16 => Self::F16(f16::from_register(bits)),
            Tag::Float32 => Self::F32(f32::from_register(bits)),
            Tag::Float64 => Self::F64(f64::from_register(bits)),
            Tag::UInt64 if bits > i64::MAX as u64 => Self::Unsigned(bits),
            _ => Self::Int(bits as i64),
        }
    }

    /// The element at `index`, which is within the shape.
    #[inline]
    pub fn at(array: &Array, index: impl ExactSizeIterator<Item = i64> + Clone) -> Self {
        let get = |array: &Array| array.get(index.clone()).expect("within the shape");
        let parts = || [0, 1].map(|which| get(&array.borrowed().part(which)));
        match array.dtype() {
            DType::Complex64 => Self::C64(bytemuck::cast(parts().map(f32::from_register))),
            DType::Complex128 => Self::C128(bytemuck::cast(parts())),
            dtype => Self::new(dtype, get(array)),
        }
    }

    /// The real and the imaginary part, if it is complex.
    #[inline]
    pub fn parts(self) -> Option<[Self; 2]> {
        match self {
            Self::C64(z) => Some([z.re, z.im].map(Self::F32)),
            Self::C128(z) => Some([z.re, z.im].map(Self::F64)),
            _ => None,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F16(_) | Self::F32(_) | Self::F64(_))
    }

    /// Reads `3`, `-1e-3`, `.5`, `true`, `nan`, `-inf` or `1+2j`, in any case. `None` if `text` is no
    /// number at all, and an error if it is one that no dtype holds.
    pub fn parse(text: &str) -> Option<Result<Self, String>> {
        if let Ok(int) = text.parse() {
            return Some(Ok(Self::Int(int)));
        }
        if text.len() > 18
            && let Ok(unsigned) = text.parse()
        {
            return Some(Ok(Self::Unsigned(unsigned)));
        }
        let Ok(float) = text.parse::<f64>() else {
            if let Some(parts) = complex_parts(text) {
                let [real, imaginary] =
                    parts.map(|part| Some(Self::parse(part)?.and(Ok(part.parse().ok()?))));
                let (real, imaginary) = (real?, imaginary?);
                return Some(real.and_then(|real| Ok(Self::C128(Complex::new(real, imaginary?)))));
            }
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

    /// The real part.
    #[inline]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Bool(value) => u8::from(value).into(),
            Self::Int(value) => value as f64,
            Self::Unsigned(value) => value as f64,
            Self::F16(value) => value.into(),
            Self::F32(value) | Self::C64(Complex { re: value, .. }) => value.into(),
            Self::F64(value) | Self::C128(Complex { re: value, .. }) => value,
        }
    }

    /// Whether it has no imaginary part, or one of zero.
    #[inline]
    pub fn is_real(self) -> bool {
        self.parts().is_none_or(|[_, imaginary]| imaginary.to_f64() == 0.0)
    }

    #[inline]
    pub fn to_i64(self) -> Option<i64> {
        const RANGE: std::ops::Range<f64> = i64::MIN as f64..-(i64::MIN as f64);
        match (self, self.to_f64()) {
            (Self::Int(value), _) => Some(value),
            (_, value) => Some(value as i64)
                .filter(|&int| int as f64 == value && RANGE.contains(&value) && self.is_real()),
        }
    }

    pub fn to_u64(self) -> Option<u64> {
        match (self, self.to_f64()) {
            (Self::Unsigned(value), _) => Some(value),
            (Self::Int(value), _) => value.try_into().ok(),
            (_, value) => Some(value as u64)
                .filter(|&int| int as f64 == value && int < u64::MAX && self.is_real()),
        }
    }

    /// The number as a real `dtype`, if that does no more than round a float.
    #[inline(always)]
    pub fn to(self, dtype: DType) -> Option<Bits> {
        let wide = self.is_real().then(|| self.to_f64())?;
        Some(match (dtype.tag(), self) {
            (Tag::Float64, _) => wide.to_register(),
            (Tag::Float32, Self::Int(value)) => (value as f32).to_register(),
            (Tag::Float32, Self::Unsigned(value)) => (value as f32).to_register(),
            (Tag::Float32, _) => ((wide as f32).is_finite() == wide.is_finite())
                .then_some(wide as f32)?
                .to_register(),
            (Tag::Float16, _) => {
                let bits = scalar::cast(DType::Float64, dtype)(wide.to_register());
                (f16::from_register(bits).is_finite() == wide.is_finite()).then_some(bits)?
            }
            (Tag::UInt64, _) => self.to_u64()?,
            _ => {
                let [low, high] = dtype.limits();
                self.to_i64().filter(|&value| (low..=high).contains(&value.into()))? as Bits
            }
        })
    }

    /// The number for another program to read back exactly, with a bool as 0 or 1.
    pub fn digits(self) -> String {
        match self {
            Self::Bool(value) => u8::from(value).to_string(),
            Self::Int(value) => value.to_string(),
            Self::F16(value) => Self::F32(value.into()).digits(),
            _ if let Some(parts) = self.parts() => sum_of(parts.map(Self::digits)),
            Self::F32(value) if value.is_finite() => float32_digits(value),
            Self::F64(value) if value.is_finite() => format!("{value:?}"),
            _ => self.to_string(),
        }
    }

    /// The magnitude of a finite float, with the fewest digits that read back.
    pub(super) fn shortest(self) -> Decimal {
        let value = self.to_f64().abs();
        if let Self::F16(half) = self {
            let reads_back = |digits: &usize| {
                let back = format!("{value:.digits$e}")
                    .parse()
                    .ok()
                    .and_then(|back| Self::F64(back).to(DType::Float16));
                back == Some(half.to_register() & 0x7fff)
            };
            return Decimal::rounded(value, 1 + (0..4).find(reads_back).unwrap_or(4));
        }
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
            (Self::Unsigned(value), _) => write!(f, "{value}"),
            (_, real) if let Some(parts) = self.parts() => {
                let words = parts.map(|part| part.to_string().trim_end_matches(".0").to_owned());
                if real.to_bits() == 0 {
                    write!(f, "{}j", words[1])
                } else {
                    write!(f, "({})", sum_of(words))
                }
            }
            (_, value) if value.is_nan() => f.write_str("nan"),
            (_, value) if value.is_infinite() => write!(f, "{value}"),
            (_, value) => {
                let sign = if value.is_sign_negative() { "-" } else { "" };
                // Past 1000, the shortest digits of a float16 would read as another whole number.
                let limit = if matches!(self, Self::F16(_)) { 3 } else { 16 };
                write!(f, "{sign}{}", self.shortest().general(limit, ".0", false))
            }
        }
    }
}

/// A complex number from the texts of its parts.
pub(super) fn sum_of([real, imaginary]: [String; 2]) -> String {
    format!("{real}{}{imaginary}j", if imaginary.starts_with(['-', '+']) { "" } else { "+" })
}

/// The texts of the parts of `2j`, `1+2j` or `(1+2j)`.
fn complex_parts(text: &str) -> Option<[&str; 2]> {
    let bare = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    let sum = bare.strip_suffix(['j', 'J'])?;
    let mut signs = sum.rmatch_indices(['+', '-']).map(|(at, _)| sum.split_at(at));
    let parts = signs.find(|(real, _)| !real.is_empty() && !real.ends_with(['e', 'E']));
    Some(parts.map_or(["0", sum], Into::into))
        .filter(|parts| parts.iter().all(|part| part.parse::<f64>().is_ok()))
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
