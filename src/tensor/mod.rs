//! Tensors as users hold them: the public types, their text, and their files.

mod buffer;
mod convert;
pub(crate) mod disk;
mod file;
#[cfg(feature = "ndarray")]
mod ndarray;
mod number;
pub(crate) mod raw;
mod subscript;
pub(crate) mod text;
mod value;

pub use buffer::TensorViewMut;
pub(crate) use convert::convert;
pub(crate) use file::{
    Contents, Loaded, load_with_note, parse_literal, prepare_save, read_file, to_json,
};
pub use file::{load_tensors, map_tensors, save_tensors};
pub(crate) use number::{Number, float32_digits};
pub(crate) use subscript::Subscript;
pub use value::{Tensor, TensorView};

use crate::kernels::{Array, Bits, Dims};

/// The elements of a real array of any layout, in row-major order.
pub(crate) fn elements<'a>(array: &'a Array) -> impl Iterator<Item = Bits> + 'a {
    each(array, |index| array.get(index.iter().map(|&at| at as i64)).expect("within the shape"))
}

/// The same of any array.
pub(crate) fn numbers<'a>(array: &'a Array) -> impl Iterator<Item = Number> + 'a {
    each(array, |index| Number::at(array, index.iter().map(|&at| at as i64)))
}

fn each<'a, T>(
    array: &'a Array,
    read: impl Fn(&[usize]) -> T + 'a,
) -> impl Iterator<Item = T> + 'a {
    let mut index = Dims::from_elem(0, array.rank());
    (0..array.len()).map(move |_| {
        let element = read(&index);
        for (at, &size) in index.iter_mut().zip(array.shape()).rev() {
            *at += 1;
            if *at < size {
                break;
            }
            *at = 0;
        }
        element
    })
}
