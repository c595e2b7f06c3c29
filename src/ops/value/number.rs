//! Tensors and weak values, and their conversions.

use super::{NumType, Strength, Val, splat};
use crate::diagnostic::recurse;
use crate::ir::{Builder, Built, Interval, Op, Problem, TensorType, Unwrapped, Value};
use crate::kernels::Kind;

use crate::kernels::{BinaryOp, DType, UnaryOp};

/// A tensor, or a list of them. A weak one is bool, int64, float64 or complex128; only a single bool can be
/// weak, and it is then Python's, which counts as 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Num {
    pub value: Value,
    pub strength: Strength,
}

impl From<Value> for Num {
    fn from(value: Value) -> Self {
        Self { value, strength: Strength::Stated }
    }
}

/// The common type. That of nothing is a weak float.
pub(crate) fn promote(b: &Builder, numbers: &[Num]) -> NumType {
    numbers.iter().map(|number| number.of(b)).reduce(NumType::promote).unwrap_or(NumType::FLOAT)
}

/// The numbers in their common type, and its strength.
pub(crate) fn unify(b: &mut Builder, numbers: &[Num]) -> Built<(Vec<Value>, Strength)> {
    let NumType { dtype, strength } = promote(b, numbers);
    Ok((numbers.iter().map(|number| number.to(b, dtype)).collect::<Built<_>>()?, strength))
}

/// The numbers as tensors of one stated dtype.
pub(crate) fn unify_tensors(b: &mut Builder, numbers: &[Num]) -> Built<Vec<Value>> {
    let numbers: Vec<_> = numbers.iter().map(|number| number.as_data(b)).collect();
    let dtype = promote(b, &numbers).settled();
    numbers.iter().map(|number| number.to(b, dtype)).collect()
}

impl Num {
    pub fn weak(value: Value) -> Self {
        Self { value, strength: Strength::Weak }
    }

    pub fn is_weak(self) -> bool {
        self.strength != Strength::Stated
    }

    pub fn of(self, b: &Builder) -> NumType {
        NumType { dtype: b.dtype(self.value), strength: self.strength }
    }

    /// `value`, which is computed from this alone.
    pub fn with(self, b: &Builder, value: Value) -> Val {
        Self { value, ..self }.into_val(b)
    }

    /// A result whose strength is that of its operands, which may be of another kind.
    pub fn into_val(self, b: &Builder) -> Val {
        let strength = match b.dtype(self.value) {
            DType::Int64 => self.strength,
            DType::Bool if b.rank(self.value) > 0 => Strength::Stated,
            _ if self.is_weak() => Strength::Weak,
            _ => Strength::Stated,
        };
        Self { strength, ..self }.into()
    }

    /// The same number, about to become part of a tensor. A constant past int32 makes that int64.
    pub fn as_data(self, b: &Builder) -> Self {
        let is_long = self.of(b) == NumType::INT
            && b.constant(self.value).is_some()
            && !b.interval(self.value).is_within(Interval::of(DType::Int32));
        if is_long { Self { strength: Strength::Long, ..self } } else { self }
    }

    /// Converts to the `dtype` of a tensor that it meets. A weak integer that does not fit is an error,
    /// and so is a complex number that would lose its imaginary part.
    pub fn to(self, b: &mut Builder, dtype: DType) -> Built<Value> {
        self.refuse_complex(b, dtype)?;
        self.each(b, dtype, |b, number| match b.unwrapped.get(&number.value) {
            Some(&Unwrapped::Literal(exact)) if dtype.is_inexact() => {
                Ok(b.number(dtype, exact as f64))
            }
            Some(&Unwrapped::Literal(exact))
                if dtype == DType::UInt64
                    && let Ok(bits) = u64::try_from(exact) =>
            {
                Ok(b.single(dtype, bits, 0))
            }
            _ if number.is_weak() && b.dtype(number.value).is_int() && dtype.is_int() => {
                number.stored(b, dtype)
            }
            _ => b.cast(number.value, dtype),
        })
    }

    /// Converts to the `dtype` of a tensor that it is stored into. A float is cut to an integer,
    /// and whatever does not fit an integer is an error.
    pub fn stored(self, b: &mut Builder, dtype: DType) -> Built<Value> {
        let (x, from) = (self.value, b.dtype(self.value));
        self.refuse_complex(b, dtype)?;
        if !dtype.is_int()
            || dtype == DType::UInt64
                && matches!(b.unwrapped.get(&x), Some(&Unwrapped::Literal(n)) if u64::try_from(n).is_ok())
        {
            return self.to(b, dtype);
        }
        let converted = b.cast(x, dtype)?;
        let Interval { low, high } = Interval::of(dtype);
        if from.is_float() {
            let x = b.cast(x, from.widened())?;
            // What is cut toward zero may lie less than one below the least integer, if floats are so close there.
            let (above, below) = (
                if dtype.size() < 4 || low == 0 {
                    b.with_number(BinaryOp::Gt, x, (low - 1) as f64)?
                } else {
                    b.with_number(BinaryOp::Ge, x, low as f64)?
                },
                b.with_number(BinaryOp::Lt, x, (high + 1) as f64)?,
            );
            let fits = b.binary(BinaryOp::And, above, below)?;
            let advice = if dtype == DType::Int32 { "; use int64, or keep it a float" } else { "" };
            b.check_each(fits, &format!("the float {{}} does not fit in {dtype}{advice}"), x)?;
        } else if !Interval::of(from).is_within(Interval::of(dtype)) {
            let again = b.cast(converted, from)?;
            let mut fits = b.binary(BinaryOp::Eq, again, x)?;
            if from.is_unsigned() != dtype.is_unsigned() {
                let is_natural =
                    b.with_number(BinaryOp::Ge, if from.is_unsigned() { converted } else { x }, 0)?;
                fits = b.binary(BinaryOp::And, fits, is_natural)?;
            }
            let advice = match (from, dtype) {
                (DType::Int64, DType::Int32) => "use int64, as in `int64(x)` or `1LL`",
                _ => "convert to a dtype that holds it",
            };
            b.check_each(fits, &format!("{{}} does not fit in {dtype}; {advice}"), x)?;
        }
        Ok(converted)
    }

    fn refuse_complex(self, b: &Builder, wanted: DType) -> Built<()> {
        if !b.dtype(self.value).is_complex() || !(wanted.is_int() || wanted.is_float()) {
            return Ok(());
        }
        let problem = Problem::mistyped(format!("{} cannot become real", self.describe(b)));
        Err(problem.help(
            "take `z.real` or `abs(z)`, or make the tensor complex, as in `zeros(n, complex)`",
        ))
    }

    /// Converts to the `dtype` of a result or of an annotation, in which it must stay finite.
    pub fn rounded(self, b: &mut Builder, dtype: DType) -> Built<Value> {
        self.each(b, dtype, |b, number| {
            let narrow = number.to(b, dtype)?;
            let pairs = match number.of(b) {
                _ if dtype.part() == DType::Float64 || !dtype.is_inexact() => vec![],
                NumType::FLOAT if dtype.is_float() => vec![(number.value, narrow)],
                NumType::COMPLEX if dtype.is_complex() => {
                    b.parts(number.value)?.into_iter().zip(b.parts(narrow)?).collect()
                }
                _ => vec![],
            };
            for (wide, narrow) in pairs {
                let [before, after] = [wide, narrow].map(|x| b.unary(UnaryOp::Abs, x));
                let was_infinite = b.with_number(BinaryOp::Eq, before?, f64::INFINITY)?;
                let is_finite = b.with_number(BinaryOp::Ne, after?, f64::INFINITY)?;
                let (fits, held) =
                    (b.binary(BinaryOp::Or, is_finite, was_infinite)?, b.dtype(number.value));
                b.check_each(
                    fits,
                    &format!("{{}} does not fit in {dtype}; use {held}, as in `{held}(x)`"),
                    wide,
                )?;
            }
            Ok(narrow)
        })
    }

    /// `convert` of the tensor, or of each item of the list.
    fn each(
        self,
        b: &mut Builder,
        dtype: DType,
        convert: impl Fn(&mut Builder, Self) -> Built<Value>,
    ) -> Built<Value> {
        if !b.is_list(self.value) {
            return convert(b, self);
        }
        let element = TensorType { dtype, ..b.tensor(self.value).clone() };
        super::form::map_list(b, self.value, &element, |b, value| {
            convert(b, Self { value, ..self })
        })
    }

    /// What `astype` gives.
    pub fn converted(self, b: &mut Builder, to: NumType) -> Built<Self> {
        Ok(match to {
            NumType::FLOAT => self.refuse_complex(b, to.dtype).and_then(|()| self.real(b))?,
            NumType::COMPLEX => {
                let NumType { dtype, strength } = self.of(b).promote(to);
                Self { value: self.to(b, dtype)?, strength }
            }
            _ if to.is_weak() && to.dtype.is_int() => {
                let kept =
                    if self.strength == Strength::Long { self.strength } else { to.strength };
                Self { value: self.stored(b, to.dtype)?, strength: kept }
            }
            _ if b.dtype(self.value).is_complex() => b.cast(self.value, to.dtype)?.into(),
            _ => self.to(b, to.dtype)?.into(),
        })
    }

    /// The dtype that it has as a result.
    pub fn dtype(self, b: &Builder) -> DType {
        self.as_data(b).of(b).settled()
    }

    /// As a result, or for an operator that knows nothing of weak values.
    pub fn tensor(self, b: &mut Builder) -> Built<Value> {
        self.rounded(b, self.dtype(b))
    }

    /// As a float, which is weak unless this is a stated one. A complex number stays as it is.
    pub fn real(self, b: &mut Builder) -> Built<Self> {
        if b.dtype(self.value).is_inexact() {
            return Ok(self);
        }
        self.to(b, DType::Float64).map(Self::weak)
    }

    /// With a bool counted as a weak integer.
    pub fn counted(self, b: &mut Builder) -> Built<Self> {
        if b.dtype(self.value) != DType::Bool {
            return Ok(self);
        }
        b.cast(self.value, DType::Int64).map(Self::weak)
    }

    /// Weak and at 64 bits, if it is a bool or a narrower integer.
    pub fn widened(self, b: &mut Builder) -> Built<Self> {
        match b.dtype(self.value) {
            dtype if dtype.is_inexact() || dtype.size() == 8 => Ok(self),
            _ => b.cast(self.value, DType::Int64).map(Self::weak),
        }
    }

    /// At 64 bits if it is weak, as one that comes from outside may not be.
    pub fn held(self, b: &mut Builder) -> Built<Self> {
        let wide = match b.dtype(self.value).kind() {
            Kind::Int if self.is_weak() => DType::Int64,
            Kind::Float if self.is_weak() => DType::Float64,
            Kind::Complex if self.is_weak() => DType::Complex128,
            Kind::Bool | Kind::Int | Kind::Float | Kind::Complex => return Ok(self),
        };
        Ok(Self { value: b.cast(self.value, wide)?, ..self })
    }

    /// Its type as an annotation would have it, with `int` and `float` for the weak types.
    pub fn spell(self, b: &Builder) -> String {
        let of = b.tensor(self.value);
        b.show_type(of).replacen(of.dtype.name(), self.of(b).name(), 1)
    }

    pub fn describe(self, b: &Builder) -> String {
        match (self.spell(b), b.dtype(self.value).name().starts_with('i')) {
            (spelled, _) if spelled == "int" => "an integer".into(),
            (spelled, _) if spelled == "complex" => "a complex number".into(),
            (spelled, true) => format!("an {spelled}"),
            (spelled, false) => format!("a {spelled}"),
        }
    }
}

impl Val {
    /// The value as one tensor, stacking lists and tuples; `None` if it is something else.
    pub fn number(&self, b: &mut Builder) -> Built<Option<Num>> {
        self.number_as(b, None)
    }

    /// The same, with each number converted on its own if a type is `wanted`.
    pub fn number_as(&self, b: &mut Builder, wanted: Option<NumType>) -> Built<Option<Num>> {
        let convert = |b: &mut Builder, number: Num| match wanted {
            Some(wanted) => number.converted(b, wanted),
            None => Ok(number),
        };
        if let Self::Num(number) = self {
            return convert(b, *number).map(Some);
        }
        self.charge(b)?;
        if self.any(&|val| matches!(val, Self::Arena(_))) {
            return self.packed(b)?.number_as(b, wanted);
        }
        if self.any(&|val| {
            !matches!(
                val,
                Self::Num(_) | Self::Tuple(_) | Self::List(_) | Self::Rows(_) | Self::Packed(_)
            )
        }) {
            return match self {
                Self::Iterable(_) => crate::ops::builtin::collect(b, self)?.number_as(b, wanted),
                _ => Ok(None),
            };
        }
        let numbers: Vec<_> = self.numbers().iter().map(|number| number.as_data(b)).collect();
        splat::refuse_stacking(b, &numbers)?;
        let of = wanted.filter(|wanted| !wanted.is_weak()).unwrap_or_else(|| promote(b, &numbers));
        let stacked = Num { value: self.stacked(b, of.dtype)?, strength: of.strength };
        convert(b, stacked).map(Some)
    }

    fn stacked(&self, b: &mut Builder, dtype: DType) -> Built<Value> {
        let nested = matches!(self, Self::Rows(item) if item.items().is_some());
        match self {
            Self::Num(number) if b.is_list(number.value) => {
                let rows = b.join_list(number.value, 0, true)?;
                Num { value: rows, ..*number }.to(b, dtype)
            }
            Self::Num(number) => number.to(b, dtype),
            Self::Rows(item) if nested && item.numbers().is_empty() => {
                Err(Problem::mistyped("the list's items are empty"))
            }
            Self::Rows(item) | Self::Packed(item) => item.stacked(b, dtype),
            _ => {
                let items = self.items().expect("a sequence");
                let part = |item: &Self| recurse(|| item.stacked(b, dtype));
                let parts = items.iter().map(part).collect::<Built<Vec<_>>>()?;
                // Inside `Rows` each part has the list's axis first, and that must stay so.
                let in_rows = self
                    .any(&|val| matches!(val, Self::Num(number) if b.is_list(number.value)))
                    && !self.any(&|val| matches!(val, Self::Rows(_)));
                if parts.is_empty() {
                    let none = b.int(0);
                    return b.zeros(dtype, &[none]);
                }
                b.emit(Op::Join { axis: in_rows.into(), stack: true }, &parts)
            }
        }
    }
}
