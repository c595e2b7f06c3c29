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
pub(crate) use number::float32_digits;
pub(crate) use subscript::Subscript;
pub use value::{Tensor, TensorView};

use crate::kernels::{Array, Bits, Dims};

/// The elements of an array of any layout, in row-major order.
pub(crate) fn elements<'a>(array: &'a Array) -> impl Iterator<Item = Bits> + 'a {
    let mut index = Dims::from_elem(0, array.rank());
    (0..array.len()).map(move |_| {
        let bits = array.get(index.iter().map(|&at| at as i64)).expect("within the shape");
        for (at, &size) in index.iter_mut().zip(array.shape()).rev() {
            *at += 1;
            if *at < size {
                break;
            }
            *at = 0;
        }
        bits
    })
}
