//! Elements as files store them.

use std::borrow::Cow;
use std::io::Read;

use half::bf16;

use super::Tensor;
use crate::kernels::{Array, DType, Element, element_count};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stored {
    As(DType),
    /// Read as float32.
    BFloat16,
}

impl Stored {
    pub fn size(self) -> usize {
        match self {
            Self::As(dtype) => dtype.size(),
            Self::BFloat16 => 2,
        }
    }

    pub fn dtype(self) -> DType {
        match self {
            Self::As(dtype) => dtype,
            Self::BFloat16 => DType::Float32,
        }
    }

    /// Whether any little-endian bytes of this type are an array's elements as they stand.
    pub fn is_native(self) -> bool {
        cfg!(target_endian = "little") && !matches!(self, Self::As(DType::Bool) | Self::BFloat16)
    }

    /// How many bytes a tensor of `shape` is stored in.
    pub fn bytes(self, shape: &[usize]) -> Result<usize, String> {
        Ok(element_count(self.dtype(), shape)? * self.size())
    }

    /// Like [`Stored::decode`], from a source that is known to hold enough bytes.
    pub fn read(self, shape: &[usize], source: &mut dyn Read) -> Result<Array<'static>, String> {
        match self {
            Self::BFloat16 => {
                decoded(shape, source, |bytes| Ok(bf16::from_le_bytes(bytes).to_f32()))
            }
            Self::As(DType::Bool) => decoded(shape, source, |[byte]| match byte {
                0 | 1 => Ok(byte == 1),
                _ => Err(format!("a bool is stored as {byte}, not as 0 or 1")),
            }),
            Self::As(dtype) => {
                let mut array = Array::zeros(dtype, shape)?;
                let bytes = array.as_mut_bytes().expect("a new array is writable");
                source.read_exact(bytes).map_err(|error| error.to_string())?;
                if cfg!(target_endian = "big") {
                    swap_bytes(dtype, bytes);
                }
                Ok(array)
            }
        }
    }

    /// Copies little-endian elements in row-major order into an array.
    pub fn decode(self, shape: &[usize], bytes: &[u8]) -> Result<Array<'static>, String> {
        let (needed, given) = (self.bytes(shape)?, bytes.len());
        if needed != given {
            return Err(format!("the shape {shape:?} takes {needed} bytes, but there are {given}"));
        }
        self.read(shape, &mut { bytes })
    }
}

/// From one byte order to the other.
pub(super) fn swap_bytes(dtype: DType, bytes: &mut [u8]) {
    bytes.chunks_exact_mut(dtype.part().size()).for_each(<[u8]>::reverse);
}

/// The elements of `tensor` as files store them.
pub(crate) fn little_endian(tensor: &Tensor) -> Cow<'_, [u8]> {
    let mut bytes = Cow::from(tensor.array().as_bytes().expect("a tensor is contiguous"));
    if cfg!(target_endian = "big") {
        swap_bytes(tensor.dtype(), bytes.to_mut());
    }
    bytes
}

/// Reads a piece at a time, so that the bytes are never all in memory.
fn decoded<T: Element, const N: usize>(
    shape: &[usize],
    source: &mut dyn Read,
    element: impl Fn([u8; N]) -> Result<T, String>,
) -> Result<Array<'static>, String> {
    const PIECE: usize = 1 << 16;
    let mut array = Array::zeros(T::DTYPE, shape)?;
    let mut stored = vec![[0; N]; PIECE.min(array.len())];
    for values in array.as_mut_slice().expect("a new array is writable").chunks_mut(PIECE) {
        let stored = &mut stored[..values.len()];
        source.read_exact(stored.as_flattened_mut()).map_err(|error| error.to_string())?;
        for (value, bytes) in values.iter_mut().zip(stored) {
            *value = element(*bytes)?;
        }
    }
    Ok(array)
}
