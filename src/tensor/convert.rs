//! Changing an input's dtype without changing its values.

use super::elements;
use super::number::Number;
use crate::kernels::{Array, DType, Element, for_dtype};

/// `array` as `dtype`. Floats are rounded; any other change to a value is an error.
pub(crate) fn convert(array: &Array, dtype: DType) -> Result<Array<'static>, String> {
    let from = array.dtype();
    if from == dtype {
        return Ok(array.clone().into_owned()?);
    }
    match (array.as_slice::<f64>(), array.as_slice::<i64>()) {
        (Some(floats), _) => collect(array.shape(), dtype, floats.iter().map(|&x| Number::F64(x))),
        (_, Some(ints)) => collect(array.shape(), dtype, ints.iter().map(|&x| Number::Int(x))),
        _ => collect(array.shape(), dtype, elements(array).map(|bits| Number::new(from, bits))),
    }
}

/// An array of `numbers`, of which there is one for each element.
pub(super) fn collect(
    shape: &[usize],
    dtype: DType,
    numbers: impl Iterator<Item = Number>,
) -> Result<Array<'static>, String> {
    let mut array = Array::zeros(dtype, shape)?;
    for_dtype!(dtype, T => {
        let slots = array.as_mut_slice::<T>().expect("a new array is writable");
        for (at, (slot, number)) in slots.iter_mut().zip(numbers).enumerate() {
            let bits = number.to(T::DTYPE).ok_or_else(|| misfit(number, dtype, at, shape))?;
            *slot = T::from_register(bits);
        }
    });
    Ok(array)
}

#[cold]
fn misfit(number: Number, dtype: DType, mut at: usize, shape: &[usize]) -> String {
    let mut index = shape.to_vec();
    for size in index.iter_mut().rev() {
        (*size, at) = (at % *size, at / *size);
    }
    let place = if index.is_empty() { String::new() } else { format!(" at index {index:?}") };
    let cause = match dtype {
        DType::Bool => "is not 0 or 1, so it cannot be",
        _ if dtype.is_int() && number.to_f64().fract() != 0.0 => {
            "is not a whole number, so it cannot be"
        }
        _ => "does not fit in",
    };
    format!("the value {number}{place} {cause} {dtype}")
}
