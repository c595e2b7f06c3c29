//! What the elements of a tensor are to the language, and what two such types give where they meet.

use crate::ir::Interval;
use crate::kernels::{DType, Kind};
use crate::tensor::Tensor;

/// How firmly a value keeps its dtype.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Strength {
    /// Held at 64 bits, until it meets a stated dtype of its kind or a higher one.
    Weak,
    /// A weak integer that comes from data past int32, and so is int64 if it meets nothing.
    Long,
    Stated,
}

impl Strength {
    /// `tensor`, which is held as this strength holds it, made to keep it outside a run.
    pub fn given_to(self, tensor: Tensor) -> Tensor {
        if self == Self::Stated { tensor } else { tensor.weakened(self == Self::Long) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NumType {
    pub dtype: DType,
    pub strength: Strength,
}

impl From<DType> for NumType {
    fn from(dtype: DType) -> Self {
        Self { dtype, strength: Strength::Stated }
    }
}

impl NumType {
    pub const INT: Self = Self { dtype: DType::Int64, strength: Strength::Weak };
    pub const FLOAT: Self = Self { dtype: DType::Float64, strength: Strength::Weak };

    pub const COMPLEX: Self = Self { dtype: DType::Complex128, strength: Strength::Weak };

    /// A dtype's name, or `int`, `float` or `complex` for the weak types.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "int" => Some(Self::INT),
            "float" => Some(Self::FLOAT),
            "complex" => Some(Self::COMPLEX),
            _ => DType::from_name(name).map(Self::from),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::INT => "int",
            Self::FLOAT => "float",
            Self::COMPLEX => "complex",
            _ => self.dtype.name(),
        }
    }

    pub fn is_weak(self) -> bool {
        self.strength != Strength::Stated
    }

    pub fn kind(self) -> Kind {
        self.dtype.kind()
    }

    /// The dtype that it has if it meets nothing.
    pub fn settled(self) -> DType {
        match self {
            Self::INT => DType::Int32,
            Self::FLOAT => DType::Float32,
            Self::COMPLEX => DType::Complex64,
            _ => self.dtype,
        }
    }

    /// The higher kind wins, and then a stated dtype. Stated integers promote as in NumPy, and a stated float
    /// keeps its digits in a complex number.
    pub fn promote(self, other: Self) -> Self {
        let rank = |it: Self| (it.kind(), it.strength);
        let (low, high) = if rank(other) > rank(self) { (self, other) } else { (other, self) };
        match (low.kind(), high.kind()) {
            _ if low.is_weak() || low == high => high,
            (Kind::Float, Kind::Complex) => numpy_promoted(low.dtype, high.settled()).into(),
            (kind, higher) if kind == higher => numpy_promoted(low.dtype, high.dtype).into(),
            _ => high,
        }
    }

    /// The type of a tensor once a value of type `stored` is in it. A store never changes the kind.
    pub fn receiving(self, stored: Self) -> Self {
        if self.is_weak() && self.kind() == stored.kind() { self.promote(stored) } else { self }
    }

    /// `==`, for which a weak type is either width of its kind.
    pub fn matches(self, other: Self) -> bool {
        self.dtype == other.dtype
            || (self.kind() == other.kind() && (self.is_weak() || other.is_weak()))
    }
}

/// `dtype`, or `least` if that is of a higher kind.
pub(crate) fn at_least(dtype: DType, least: DType) -> DType {
    if dtype.kind() < least.kind() { least } else { dtype }
}

/// NumPy's `promote_types`: the narrowest dtype that both convert to safely.
pub(crate) fn numpy_promoted(a: DType, b: DType) -> DType {
    let holds = |wide: DType, narrow: DType| match (narrow.kind(), wide.kind()) {
        (Kind::Bool, _) => true,
        (from, to) if from > to => false,
        (Kind::Int, Kind::Int) => Interval::of(narrow).is_within(Interval::of(wide)),
        // NumPy takes float64 to hold every integer.
        (Kind::Int, _) => wide.part().size() > narrow.size().min(4),
        (Kind::Float | Kind::Complex, _) => wide.part().size() >= narrow.part().size(),
    };
    let common = DType::ALL.into_iter().filter(|&wide| holds(wide, a) && holds(wide, b));
    common.min_by_key(|it| (it.kind(), it.size())).expect("complex128 holds all")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The rows and the columns are in the order of `DType::ALL`, and each cell is NumPy's code for the result.
    #[test]
    fn the_whole_table_of_numpy() {
        let table = [
            "b1  i1  i2  i4  i8  u1  u2  u4  u8  f2  f4  f8  c8  c16",
            "i1  i1  i2  i4  i8  i2  i4  i8  f8  f2  f4  f8  c8  c16",
            "i2  i2  i2  i4  i8  i2  i4  i8  f8  f4  f4  f8  c8  c16",
            "i4  i4  i4  i4  i8  i4  i4  i8  f8  f8  f8  f8  c16 c16",
            "i8  i8  i8  i8  i8  i8  i8  i8  f8  f8  f8  f8  c16 c16",
            "u1  i2  i2  i4  i8  u1  u2  u4  u8  f2  f4  f8  c8  c16",
            "u2  i4  i4  i4  i8  u2  u2  u4  u8  f4  f4  f8  c8  c16",
            "u4  i8  i8  i8  i8  u4  u4  u4  u8  f8  f8  f8  c16 c16",
            "u8  f8  f8  f8  f8  u8  u8  u8  u8  f8  f8  f8  c16 c16",
            "f2  f2  f4  f8  f8  f2  f4  f8  f8  f2  f4  f8  c8  c16",
            "f4  f4  f4  f8  f8  f4  f4  f8  f8  f4  f4  f8  c8  c16",
            "f8  f8  f8  f8  f8  f8  f8  f8  f8  f8  f8  f8  c16 c16",
            "c8  c8  c8  c16 c16 c8  c8  c16 c16 c8  c8  c16 c8  c16",
            "c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16 c16",
        ];
        for (a, row) in DType::ALL.into_iter().zip(table) {
            let codes = DType::ALL.map(|b| &numpy_promoted(a, b).traits().descriptor[1..]);
            assert_eq!(Vec::from_iter(row.split_whitespace()), codes, "{a}");
        }
    }

    #[test]
    fn a_complex_number_keeps_the_digits_of_a_stated_float() {
        for case in [
            "complex int8 complex",
            "complex float complex",
            "complex float16 complex64",
            "complex float64 complex128",
            "complex complex64 complex64",
            "complex64 int64 complex64",
            "complex64 float complex64",
            "complex64 float64 complex128",
        ] {
            let types = Vec::from_iter(case.split(' ').flat_map(NumType::from_name));
            assert_eq!(
                [types[0].promote(types[1]), types[1].promote(types[0])],
                [types[2]; 2],
                "{case}"
            );
        }
    }

    #[test]
    fn the_whole_table_of_promotion() {
        let table = [
            "bool    int     int32   int64   float   float32 float64",
            "int     int     int32   int64   float   float32 float64",
            "int32   int32   int32   int64   float   float32 float64",
            "int64   int64   int64   int64   float   float32 float64",
            "float   float   float   float   float   float32 float64",
            "float32 float32 float32 float32 float32 float32 float64",
            "float64 float64 float64 float64 float64 float64 float64",
        ];
        let rows =
            table.map(|row| Vec::from_iter(row.split_whitespace().flat_map(NumType::from_name)));
        for row in &rows {
            assert_eq!(*row, Vec::from_iter(rows[0].iter().map(|&other| row[0].promote(other))));
        }
    }
}
