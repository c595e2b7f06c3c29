//! Tensors and weak numbers, and how their dtypes promote.

use super::Val;
use crate::diagnostic::recurse;
use crate::ir::{Builder, Built, Op, Problem, TensorType, Value};
use crate::kernels::{BinaryOp, DType, ReduceOp};

/// A weak number is a bool, an int64 or a float64 that takes the dtype of the tensor it meets.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Num {
    pub value: Value,
    pub weak: bool,
}

impl From<Value> for Num {
    fn from(value: Value) -> Self {
        Self { value, weak: false }
    }
}

/// What a weak number of this dtype becomes when it meets nothing of its kind.
pub(super) fn default_dtype(dtype: DType) -> DType {
    match dtype {
        DType::Int64 => DType::Int32,
        DType::Float64 => DType::Float32,
        other => other,
    }
}

/// The common dtype of two, each with whether it is weak.
pub(super) fn promote_pair(a: (DType, bool), b: (DType, bool)) -> (DType, bool) {
    let alone = |(dtype, weak)| if weak { default_dtype(dtype) } else { dtype };
    if a.1 && b.1 { (a.0.max(b.0), true) } else { (alone(a).max(alone(b)), false) }
}

/// The common dtype, and whether the result is weak.
pub(crate) fn promote(b: &Builder, numbers: &[Num]) -> (DType, bool) {
    let types = numbers.iter().map(|number| (b.dtype(number.value), number.weak));
    types.reduce(promote_pair).unwrap_or((DType::Float32, false))
}

/// The numbers in their common dtype, and whether that is weak.
pub(crate) fn unify(b: &mut Builder, numbers: &[Num]) -> Built<(Vec<Value>, bool)> {
    let (dtype, weak) = promote(b, numbers);
    Ok((numbers.iter().map(|number| number.to(b, dtype)).collect::<Built<_>>()?, weak))
}

/// The numbers as tensors of one dtype.
pub(crate) fn unify_tensors(b: &mut Builder, numbers: &[Num]) -> Built<Vec<Value>> {
    let (values, weak) = unify(b, numbers)?;
    // One weak integer that needs int64 makes the others int64 too.
    let mut dtype = DType::Bool;
    for &value in &values {
        dtype = dtype.max(Num { value, weak }.dtype(b)?);
    }
    values.into_iter().map(|value| Num { value, weak }.to(b, dtype)).collect()
}

impl Num {
    /// `value`, weak if this is and if it is still a single number.
    pub fn with(self, b: &mut Builder, value: Value) -> Built<Val> {
        Self { value, ..self }.into_val(b)
    }

    /// A list of literals is weak only within the operator that takes it.
    pub fn into_val(self, b: &mut Builder) -> Built<Val> {
        Ok(if self.weak && b.rank(self.value) > 0 { self.tensor(b)?.into() } else { self.into() })
    }

    /// Converts to `dtype`. A weak integer that does not fit is an error.
    pub fn to(self, b: &mut Builder, dtype: DType) -> Built<Value> {
        if b.is_list(self.value) {
            let element = TensorType { dtype, ..b.tensor(self.value).clone() };
            let convert = |b: &mut Builder, value| Self { value, ..self }.to(b, dtype);
            return super::form::map_list(b, self.value, &element, convert);
        }
        if self.weak && (b.dtype(self.value), dtype) == (DType::Int64, DType::Int32) {
            let fits = self.fits_int32(b)?;
            b.check(
                fits,
                "{} does not fit in int32; use int64, as in `int64(x)` or `1LL`",
                &[self.value],
            )?;
        }
        b.cast(self.value, dtype)
    }

    fn fits_int32(self, b: &mut Builder) -> Built<Value> {
        let narrow = b.cast(self.value, DType::Int32)?;
        let again = b.cast(narrow, DType::Int64)?;
        let same = b.binary(BinaryOp::Eq, again, self.value)?;
        b.reduce(ReduceOp::Min, same, b.all_axes(same), false)
    }

    /// The dtype that it has as a tensor.
    pub fn dtype(self, b: &mut Builder) -> Built<DType> {
        let dtype = b.dtype(self.value);
        if self.weak && dtype == DType::Int64 && b.constant(self.value).is_some() {
            let fits = self.fits_int32(b)?;
            if b.known_int(fits) == Some(0) {
                return Ok(dtype);
            }
        }
        Ok(if self.weak { default_dtype(dtype) } else { dtype })
    }

    pub fn tensor(self, b: &mut Builder) -> Built<Value> {
        let dtype = self.dtype(b)?;
        self.to(b, dtype)
    }

    /// As a float: float32 for an integer tensor.
    pub fn real(self, b: &mut Builder) -> Built<Self> {
        let dtype =
            if self.weak { DType::Float64 } else { b.dtype(self.value).max(DType::Float32) };
        Ok(Self { value: b.cast(self.value, dtype)?, ..self })
    }

    /// With bool counted as an integer.
    pub fn counted(self, b: &mut Builder) -> Built<Self> {
        let least = if self.weak { DType::Int64 } else { DType::Int32 };
        Ok(Self { value: b.cast(self.value, b.dtype(self.value).max(least))?, ..self })
    }

    pub fn describe(self, b: &Builder) -> String {
        match (self.weak, b.dtype(self.value)) {
            (true, DType::Int64) => "an integer".into(),
            (true, DType::Float64) => "a float".into(),
            (_, dtype) => format!(
                "{} {}",
                if dtype.is_int() { "an" } else { "a" },
                b.show_type(b.tensor(self.value))
            ),
        }
    }
}

impl Val {
    /// The value as one tensor, stacking lists and tuples; `None` if it is something else.
    pub fn number(&self, b: &mut Builder) -> Built<Option<Num>> {
        if let Self::Num(number) = self {
            return Ok(Some(*number));
        }
        self.charge(b)?;
        if self.any(&|val| {
            !matches!(
                val,
                Self::Num(_) | Self::Tuple(_) | Self::List(_) | Self::Rows(_) | Self::Packed(_)
            )
        }) {
            return match self {
                Self::Iterable(_) => crate::ops::builtin::collect(b, self)?.number(b),
                _ => Ok(None),
            };
        }
        let (dtype, weak) = promote(b, &self.numbers());
        Ok(Some(Num { value: self.stacked(b, dtype)?, weak }))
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
