//! Tensors as text: scalars as Python prints them, and higher ranks as NumPy does.

mod floats;
mod layout;
mod spec;
#[cfg(test)]
mod tests;

pub(crate) use spec::FormatSpec;

use super::number::Number;
use crate::kernels::{Array, DType};

pub(crate) fn show(array: &Array) -> String {
    layout::arrange(array, |numbers| {
        let words = || numbers.iter().map(Number::to_string);
        match array.dtype() {
            _ if array.rank() == 0 => words().collect(),
            DType::Float32 | DType::Float64 => floats::words(numbers),
            DType::Bool => words().map(|word| format!("{word:>5}")).collect(),
            DType::Int32 | DType::Int64 => words().collect(),
        }
    })
}
