//! Tensors as text: scalars as Python prints them, and higher ranks as NumPy does.

mod floats;
mod layout;
mod spec;
#[cfg(test)]
mod tests;

pub(crate) use spec::FormatSpec;

use super::number::Number;
use crate::kernels::Array;
use crate::kernels::Tag;

pub(crate) fn show(array: &Array) -> String {
    layout::arrange(array, |numbers| {
        let words = || numbers.iter().map(Number::to_string);
        match array.dtype().tag() {
            _ if array.rank() == 0 => words().collect(),
            Tag::Float32 | Tag::Float64 => floats::words(numbers),
            Tag::Bool => words().map(|word| format!("{word:>5}")).collect(),
            Tag::Int32 | Tag::Int64 => words().collect(),
        }
    })
}
