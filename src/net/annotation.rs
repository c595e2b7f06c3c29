//! Annotations as text, such as `float32[..., N, 3 * D, _]`.

use std::fmt;
use std::str::FromStr;

use super::signature::{Annotation, Axis, Size, SizeOp};
use crate::diagnostic::recurse;
use crate::kernels::DType;

/// The most operators and brackets in one size, which also bounds its depth.
pub(crate) const MAX_SIZE_OPERATORS: usize = 256;

impl fmt::Display for Annotation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.dtype)?;
        for (at, axis) in self.axes.iter().enumerate() {
            write!(f, "{}{axis}", if at == 0 { "[" } else { ", " })?;
        }
        f.write_str(if self.axes.is_empty() { "" } else { "]" })
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Rest => f.write_str("..."),
            Self::Any => f.write_str("_"),
            Self::Size(size) => size.fmt(f),
        }
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operand = |f: &mut fmt::Formatter<'_>, size: &Self, least: u8| match size {
            Self::Binary(op, ..) if op.precedence() < least => write!(f, "({size})"),
            _ => write!(f, "{size}"),
        };
        match self {
            Self::Const(value) => write!(f, "{value}"),
            Self::Name(name) => f.write_str(name),
            Self::Binary(op, left, right) => recurse(|| {
                operand(f, left, op.precedence())?;
                write!(f, " {} ", op.symbol())?;
                operand(f, right, op.precedence() + 1)
            }),
        }
    }
}

impl SizeOp {
    fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Sub => "-",
            Self::Mul => "*",
            Self::FloorDiv => "//",
        }
    }

    fn precedence(self) -> u8 {
        u8::from(matches!(self, Self::Mul | Self::FloorDiv))
    }
}

impl FromStr for Annotation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        annotation(text.trim()).ok_or_else(|| format!("`{text:.80}` is not a dtype and a shape"))
    }
}

fn annotation(text: &str) -> Option<Annotation> {
    let (dtype, axes) = match text.split_once('[') {
        Some((dtype, rest)) => (dtype, rest.strip_suffix(']')?.trim()),
        None => (text, ""),
    };
    let axes: Vec<_> = axes.split_terminator(',').map(axis).collect::<Option<_>>()?;
    let dtype = DType::from_name(dtype.trim())?;
    let rests = axes.iter().filter(|axis| **axis == Axis::Rest).count();
    (rests <= 1).then_some(Annotation { dtype, axes })
}

impl Size {
    /// Whether a net that holds this size can be loaded.
    pub fn is_within_limit(&self) -> bool {
        is_within_limit(&self.to_string())
    }
}

fn is_within_limit(size: &str) -> bool {
    size.replace("//", "*").matches(['+', '-', '*', '(']).count() <= MAX_SIZE_OPERATORS
}

fn axis(text: &str) -> Option<Axis> {
    match text.trim() {
        "..." => Some(Axis::Rest),
        "_" => Some(Axis::Any),
        mut rest => {
            let size = is_within_limit(rest).then(|| size(&mut rest, 0))??;
            rest.is_empty().then_some(Axis::Size(size))
        }
    }
}

/// Takes a size whose operators have at least the precedence `least` off the front of `rest`.
fn size(rest: &mut &str, least: u8) -> Option<Size> {
    let mut left = atom(rest)?;
    while let Some(op) = [SizeOp::Add, SizeOp::Sub, SizeOp::Mul, SizeOp::FloorDiv]
        .into_iter()
        .find(|op| op.precedence() >= least && eat(rest, op.symbol()))
    {
        left = Size::Binary(op, Box::new(left), Box::new(size(rest, op.precedence() + 1)?));
    }
    Some(left)
}

fn atom(rest: &mut &str) -> Option<Size> {
    if eat(rest, "(") {
        return recurse(|| size(rest, 0)).filter(|_| eat(rest, ")"));
    }
    let sign = usize::from(rest.starts_with('-'));
    let end = rest[sign..].find(|c: char| c.is_whitespace() || "+-*/()[]".contains(c));
    let (word, after) = rest.split_at(end.map_or(rest.len(), |end| sign + end));
    *rest = after.trim_start();
    match word.chars().next()? {
        '-' | '0'..='9' => word.parse().ok().map(Size::Const),
        _ => Some(Size::Name(word.into())),
    }
}

fn eat(rest: &mut &str, token: &str) -> bool {
    rest.strip_prefix(token).map(|after| *rest = after.trim_start()).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn annotations_read_back() {
        for text in [
            "int32",
            "float32[..., N, 3 * D, _]",
            "bool[(A + 1) * (B // 2), A - (B - -1), A - B - 1, A * (B // 2) + größe]",
        ] {
            assert_eq!(text.parse::<Annotation>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn malformed_annotations_are_refused() {
        let deep = format!("int32[{}1{}]", "(".repeat(100_000), ")".repeat(100_000));
        let long = format!("int32[{}1]", "1 + ".repeat(100_000));
        for text in
            ["", "f32", "int32[", "int32[1 2]", "int32[..., ...]", "int32[(N]", &deep, &long]
        {
            assert!(text.parse::<Annotation>().is_err(), "{text:.20}");
        }
    }
}
