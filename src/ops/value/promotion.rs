//! What the elements of a tensor are to the language, and what two such types give where they meet.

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

    /// A dtype's name, or `int` or `float` for the weak types.
    pub fn from_name(name: &str) -> Option<Self> {
        match name {
            "int" => Some(Self::INT),
            "float" => Some(Self::FLOAT),
            _ => DType::from_name(name).map(Self::from),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::INT => "int",
            Self::FLOAT => "float",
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
            _ => self.dtype,
        }
    }

    /// The higher kind wins, then a stated dtype, then the wider one.
    pub fn promote(self, other: Self) -> Self {
        let rank = |it: Self| (it.kind(), it.strength, it.dtype.width());
        if rank(other) > rank(self) { other } else { self }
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

/// What two stated dtypes give.
pub(crate) fn promoted(a: DType, b: DType) -> DType {
    NumType::from(a).promote(b.into()).dtype
}

#[cfg(test)]
mod tests {
    use super::NumType;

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
