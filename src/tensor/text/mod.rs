//! Tensors as text: scalars as Python prints them, and higher ranks as NumPy does.

mod floats;
mod layout;
mod spec;
#[cfg(test)]
mod tests;

pub(crate) use spec::FormatSpec;

use super::number::Number;
use crate::kernels::{Array, Kind};

pub(crate) fn show(array: &Array) -> String {
    layout::arrange(array, |numbers| {
        let words = || numbers.iter().map(Number::to_string);
        match array.dtype().kind() {
            _ if array.rank() == 0 => words().collect(),
            Kind::Complex => floats::complex_words(numbers),
            Kind::Float => floats::words(numbers),
            Kind::Bool => words().map(|word| format!("{word:>5}")).collect(),
            Kind::Int => words().collect(),
        }
    })
}
