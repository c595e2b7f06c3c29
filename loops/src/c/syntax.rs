//! Types, expressions, literals and comments as text.

use std::fmt::{self, Display, Write};

use netc_kernels::{Bits, DType};

use crate::ir::Type;

/// What a value is to C, which unlike the IR tells addresses from integers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CType {
    /// A float16 is its bits, and a complex dtype stands for that of its parts.
    Number(DType),
    Elements(DType),
    /// Elements that may only be read.
    Constants(DType),
    /// A pointer to the host's struct of this name, and the dtype in it if the host needs to be told that.
    Object(&'static str, Option<DType>),
}

impl CType {
    pub const INT: Self = Self::Number(DType::Int64);

    /// The declarator of a variable.
    pub fn variable(self, name: &str) -> String {
        format!("{self}{}{name}", if let Self::Number(_) = self { " " } else { "" })
    }

    pub fn constant(self, name: &str) -> String {
        match self {
            Self::Number(_) => format!("const {self} {name}"),
            _ => format!("{self}const {name}"),
        }
    }
}

impl Display for CType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Number(dtype) => match dtype.part() {
                DType::Bool => f.write_str("bool"),
                DType::Float16 => f.write_str("uint16_t"),
                DType::Float32 => f.write_str("float"),
                DType::Float64 => f.write_str("double"),
                integer => write!(f, "{integer}_t"),
            },
            Self::Elements(dtype) => write!(f, "{} *", Self::Number(dtype)),
            Self::Constants(dtype) => write!(f, "const {} *", Self::Number(dtype)),
            Self::Object(name, _) => write!(f, "{name} *"),
        }
    }
}

/// What ends the name of a function of the [`Library`](super::Library) for this dtype.
pub fn suffix(dtype: DType) -> String {
    match dtype {
        DType::Bool => "bool".into(),
        _ => format!("{}{}", &dtype.name()[..1], 8 * dtype.size()),
    }
}

impl Type {
    /// A vector's is also its name.
    pub(super) fn suffix(self) -> String {
        let lanes = if self.is_vector() { format!("x{}", self.lanes) } else { String::new() };
        suffix(self.dtype) + &lanes
    }

    pub(super) fn c_name(self) -> String {
        if self.is_vector() { self.suffix() } else { CType::Number(self.dtype).to_string() }
    }

    /// Integers as wide as its elements.
    pub(super) fn integers(self, is_signed: bool) -> Self {
        self.of(match (self.dtype.size() > 4, is_signed) {
            (true, true) => DType::Int64,
            (true, false) => DType::UInt64,
            (false, true) => DType::Int32,
            (false, false) => DType::UInt32,
        })
    }
}

/// How loosely an expression binds. Whatever compilers want to see in parentheses is `Loose`.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Level {
    Atom,
    Unary,
    Product,
    Sum,
    Comparison,
    Conjunction,
    Loose,
}

#[derive(Clone)]
pub struct Expr {
    text: String,
    level: Level,
}

impl Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Expr {
    pub fn atom(text: impl Into<String>) -> Self {
        Self { text: text.into(), level: Level::Atom }
    }

    pub(super) fn call(function: &str, args: &[Self]) -> Self {
        let args = Vec::from_iter(args.iter().map(|arg| &*arg.text));
        Self::atom(format!("{function}({})", args.join(", ")))
    }

    /// The text, for a place that takes nothing looser than `level`.
    pub(super) fn within(&self, level: Level) -> String {
        if self.level > level { format!("({})", self.text) } else { self.text.clone() }
    }

    pub fn cast(&self, to: impl Display) -> Self {
        Self { text: format!("({to}){}", self.within(Level::Unary)), level: Level::Unary }
    }

    pub(super) fn prefixed(&self, operator: &str) -> Self {
        Self { text: format!("{operator}{}", self.within(Level::Atom)), level: Level::Unary }
    }

    pub(super) fn negated(&self) -> Self {
        match self.text.strip_prefix('!').filter(|_| self.level == Level::Unary) {
            Some(operand) => Self::atom(operand),
            None => self.prefixed("!"),
        }
    }

    pub fn infix(&self, operator: &str, right: &Self) -> Self {
        use Level::*;
        let (level, sides) = match operator {
            "*" | "/" => (Product, [Product, Unary]),
            "+" | "-" => (Sum, [Sum, Product]),
            "==" | "!=" | "<" | "<=" => (Comparison, [Sum; 2]),
            "&&" => (Conjunction, [Conjunction; 2]),
            "||" => (Loose, [Comparison; 2]),
            _ => (Loose, [Unary; 2]),
        };
        let text = format!("{} {operator} {}", self.within(sides[0]), right.within(sides[1]));
        Self { text, level }
    }

    pub(super) fn choose(&self, yes: &Self, no: &Self) -> Self {
        let [test, yes, no] = [self, yes, no].map(|part| part.within(Level::Conjunction));
        Self { text: format!("{test} ? {yes} : {no}"), level: Level::Loose }
    }

    pub(super) fn at(&self, subscript: &Self) -> Self {
        Self::atom(format!("{}[{subscript}]", self.within(Level::Atom)))
    }
}

/// A constant expression for a real element. A NaN loses its sign and its payload.
pub fn literal(dtype: DType, bits: Bits) -> Expr {
    let float = |number: f64, digits: String| match number {
        f64::INFINITY => "INFINITY".into(),
        f64::NEG_INFINITY => "-INFINITY".into(),
        _ if number.is_nan() => "NAN".into(),
        _ => digits,
    };
    let text = match (dtype, f32::from_bits(bits as u32), f64::from_bits(bits)) {
        (DType::Bool, ..) => (bits != 0).to_string(),
        (DType::Float16, ..) => format!("{:#06x}", bits as u16),
        (DType::Float32, single, _) => float(single.into(), format!("{single:?}f")),
        (DType::Float64, _, double) => float(double, format!("{double:?}")),
        (DType::UInt64, ..) => format!("{bits}u"),
        (DType::Int64, ..) if bits as i64 == i64::MIN => "INT64_MIN".into(),
        (DType::Int64, ..) if bits as i64 == i64::MAX => "INT64_MAX".into(),
        (DType::Int32, ..) if bits as i32 == i32::MIN => "INT32_MIN".into(),
        _ => dtype.integer(bits).to_string(),
    };
    Expr { level: if text.starts_with('-') { Level::Unary } else { Level::Atom }, text }
}

/// A string literal of ASCII, with no trigraph.
pub fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for byte in text.bytes() {
        match byte {
            b'\n' => quoted += "\\n",
            b'"' | b'\\' => quoted.extend(['\\', byte.into()]),
            b'?' if quoted.ends_with('?') => quoted += "\\?",
            b' '..=b'~' => quoted.push(byte.into()),
            _ => _ = write!(quoted, "\\{byte:03o}"),
        }
    }
    quoted + "\""
}

/// Any text as one line of a comment, which it can neither end nor continue.
pub fn comment(text: &str) -> String {
    let mut safe = String::new();
    for c in text.chars() {
        if matches!(
            (safe.chars().next_back(), c),
            (Some('*'), '/') | (Some('/'), '*') | (Some('?'), '?')
        ) {
            safe.push(' ');
        }
        safe.push(if c.is_alphanumeric() || c.is_ascii_graphic() && c != '\\' { c } else { ' ' });
    }
    safe
}
