//! A tensor as it was read, before it is fitted to the parameter that it is for.

use crate::kernels::{Array, DType};
use crate::tensor::convert::{collect, convert, from_pairs};
use crate::tensor::{Number, Tensor, numbers};

#[derive(Clone, Debug)]
pub(crate) struct Loaded {
    pub array: Array<'static>,
    /// Whether the source states a dtype. If not, the numbers are bool, or have 64 bits to a part.
    pub typed: bool,
    /// Whether it is a table, which has rank 2 even if it is meant as a vector or a scalar.
    pub table: bool,
}

impl Loaded {
    pub(super) fn typed(array: Array<'static>) -> Self {
        Self { array, typed: true, table: false }
    }

    pub(super) fn untyped(shape: &[usize], numbers: &[Number]) -> Result<Self, String> {
        let is_float = |number: &Number| matches!(number, Number::F64(_));
        let too_long =
            |number: &Number| matches!(number, Number::Int(int) if int.unsigned_abs() > 1 << 53);
        // A `1.0` among them must not cost long integers their last digits.
        let needs_int64 =
            || numbers.iter().any(too_long) && numbers.iter().all(|n| n.to_i64().is_some());
        let is_unsigned = |number: &Number| matches!(number, Number::Unsigned(_));
        let dtype = if numbers.iter().any(|number| number.parts().is_some()) {
            DType::Complex128
        } else if numbers.iter().any(is_unsigned) {
            if numbers.iter().all(|number| number.to_u64().is_some()) {
                DType::UInt64
            } else {
                DType::Float64
            }
        } else if numbers.is_empty() || numbers.iter().any(is_float) && !needs_int64() {
            DType::Float64
        } else if numbers.iter().all(|number| matches!(number, Number::Bool(_))) {
            DType::Bool
        } else {
            DType::Int64
        };
        let array = collect(shape, dtype, numbers.iter().copied())?;
        Ok(Self { array, typed: false, table: false })
    }

    /// Drops a table's single column, and then its single row, to come down to `rank`.
    pub fn fit_rank(mut self, rank: usize) -> Self {
        for axis in [1, 0] {
            if self.table && self.array.rank() > rank && self.array.shape().get(axis) == Some(&1) {
                self.array.pick(axis, 0);
            }
        }
        self
    }

    /// The elements as `dtype`, for a parameter of that `rank`. There a list of two may be a complex number.
    pub fn converted(&self, dtype: DType, rank: Option<usize>) -> Result<Array<'static>, String> {
        match self.array.shape() {
            [shape @ .., 2] if dtype.is_complex() && !self.typed && rank == Some(shape.len()) => {
                from_pairs(shape, dtype, &mut numbers(&self.array))
            }
            _ => convert(&self.array, dtype),
        }
    }

    /// The tensor, which is weak unless its dtype is stated.
    pub fn into_tensor(mut self) -> Result<Tensor, String> {
        if !self.typed && self.array.dtype() == DType::UInt64 {
            self.array = convert(&self.array, DType::Float64)?;
        }
        let tensor = Tensor::from_array(self.array)?;
        Ok(if self.typed { tensor.loaded() } else { tensor.weakened(false) })
    }
}
