//! Changing an input's dtype without changing its values.

use super::{Number, numbers};
use crate::kernels::{Array, DType, Element, Scalar, Workers, elementwise, for_dtype};

/// `array` as `dtype`. Floats are rounded; any other change to a value is an error.
pub(crate) fn convert(array: &Array, dtype: DType) -> Result<Array<'static>, String> {
    let from = array.dtype();
    if from == dtype {
        return Ok(array.clone().into_owned()?);
    }
    if dtype == from.widened() && from != DType::UInt64 {
        return Ok(elementwise::cast(array, dtype, &Workers::new(1))?);
    }
    match (array.as_slice::<f64>(), array.as_slice::<i64>()) {
        (Some(floats), _) => collect(array.shape(), dtype, floats.iter().map(|&x| Number::F64(x))),
        (_, Some(ints)) => collect(array.shape(), dtype, ints.iter().map(|&x| Number::Int(x))),
        _ => collect(array.shape(), dtype, numbers(array)),
    }
}

/// An array of `numbers`, of which there is one for each element.
pub(super) fn collect(
    shape: &[usize],
    dtype: DType,
    numbers: impl Iterator<Item = Number>,
) -> Result<Array<'static>, String> {
    if dtype.is_complex() {
        let mut parts = numbers.flat_map(|it| it.parts().unwrap_or([it, Number::Int(0)]));
        return from_pairs(shape, dtype, &mut parts);
    }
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

/// A complex array of `parts`, of which there is a real and an imaginary one for each element.
pub(super) fn from_pairs(
    shape: &[usize],
    dtype: DType,
    parts: &mut dyn Iterator<Item = Number>,
) -> Result<Array<'static>, String> {
    let (mut array, size) = (Array::zeros(dtype, shape)?, dtype.part().size());
    let slots = array.as_mut_bytes().expect("a new array is writable").chunks_exact_mut(size);
    for (at, (slot, part)) in slots.zip(parts).enumerate() {
        let bits = part.to(dtype.part()).ok_or_else(|| misfit(part, dtype, at / 2, shape))?;
        match size {
            4 => slot.copy_from_slice(&(bits as u32).to_ne_bytes()),
            _ => slot.copy_from_slice(&bits.to_ne_bytes()),
        }
    }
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
        _ if !number.is_real() => "is not real, so it cannot be",
        DType::Bool => "is not 0 or 1, so it cannot be",
        _ if dtype.is_int() && number.to_f64().fract() != 0.0 => {
            "is not a whole number, so it cannot be"
        }
        _ => "does not fit in",
    };
    format!("the value {number}{place} {cause} {dtype}")
}
