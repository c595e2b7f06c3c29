//! Elements as files store them, widened to the five dtypes.

use std::borrow::Cow;
use std::io::Read;

use half::{bf16, f16};

use super::Tensor;
use crate::kernels::{Array, DType, Element, element_count};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stored {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    BF16,
    F32,
    F64,
}

impl Stored {
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 | Self::BF16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }

    /// The narrowest dtype of the same kind that holds the values.
    pub fn dtype(self) -> DType {
        match self {
            Self::Bool => DType::Bool,
            Self::I8 | Self::I16 | Self::I32 | Self::U8 | Self::U16 => DType::Int32,
            Self::I64 | Self::U32 | Self::U64 => DType::Int64,
            Self::F16 | Self::BF16 | Self::F32 => DType::Float32,
            Self::F64 => DType::Float64,
        }
    }

    /// Whether any little-endian bytes of this type are an array's elements as they stand.
    pub fn is_native(self) -> bool {
        cfg!(target_endian = "little")
            && matches!(self, Self::I32 | Self::I64 | Self::F32 | Self::F64)
    }

    /// How many bytes a tensor of `shape` is stored in.
    pub fn bytes(self, shape: &[usize]) -> Result<usize, String> {
        Ok(element_count(self.dtype(), shape)? * self.size())
    }

    /// Like [`Stored::decode`], from a source that is known to hold enough bytes.
    pub fn read(self, shape: &[usize], source: &mut dyn Read) -> Result<Array<'static>, String> {
        if !self.is_native() {
            return self.read_widened(shape, source);
        }
        let mut array = Array::zeros(self.dtype(), shape)?;
        let bytes = match self {
            Self::I32 => array.as_mut_slice::<i32>().map(bytemuck::cast_slice_mut),
            Self::I64 => array.as_mut_slice::<i64>().map(bytemuck::cast_slice_mut),
            Self::F32 => array.as_mut_slice::<f32>().map(bytemuck::cast_slice_mut),
            _ => array.as_mut_slice::<f64>().map(bytemuck::cast_slice_mut),
        };
        source
            .read_exact(bytes.expect("a new array is writable"))
            .map_err(|error| error.to_string())?;
        Ok(array)
    }

    /// Copies little-endian elements in row-major order into an array.
    pub fn decode(self, shape: &[usize], bytes: &[u8]) -> Result<Array<'static>, String> {
        let (needed, given) = (self.bytes(shape)?, bytes.len());
        if needed != given {
            return Err(format!("the shape {shape:?} takes {needed} bytes, but there are {given}"));
        }
        self.read(shape, &mut { bytes })
    }

    fn read_widened(
        self,
        shape: &[usize],
        source: &mut dyn Read,
    ) -> Result<Array<'static>, String> {
        let fill = &mut |bytes: &mut [u8]| {
            source.read_exact(bytes).map_err(|error| error.to_string())?;
            self.check(bytes)
        };
        match self {
            Self::Bool => widen(shape, fill, |[byte]| byte != 0),
            Self::I8 => widen(shape, fill, |b| i32::from(i8::from_le_bytes(b))),
            Self::I16 => widen(shape, fill, |b| i32::from(i16::from_le_bytes(b))),
            Self::I32 => widen(shape, fill, i32::from_le_bytes),
            Self::I64 | Self::U64 => widen(shape, fill, i64::from_le_bytes),
            Self::U8 => widen(shape, fill, |[byte]| i32::from(byte)),
            Self::U16 => widen(shape, fill, |b| i32::from(u16::from_le_bytes(b))),
            Self::U32 => widen(shape, fill, |b| i64::from(u32::from_le_bytes(b))),
            Self::F16 => widen(shape, fill, |b| f16::from_le_bytes(b).to_f32_const()),
            Self::BF16 => widen(shape, fill, |b| bf16::from_le_bytes(b).to_f32()),
            Self::F32 => widen(shape, fill, f32::from_le_bytes),
            Self::F64 => widen(shape, fill, f64::from_le_bytes),
        }
    }

    /// Fails if one of the elements in `bytes` has no value in the dtype.
    fn check(self, bytes: &[u8]) -> Result<(), String> {
        if self == Self::U64 {
            let mut values = bytes.as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
            if let Some(value) = values.find(|&value| i64::try_from(value).is_err()) {
                return Err(format!("the uint64 value {value} does not fit in int64"));
            }
        }
        if self == Self::Bool
            && let Some(byte) = bytes.iter().find(|&&byte| byte > 1)
        {
            return Err(format!("a bool is stored as {byte}, not as 0 or 1"));
        }
        Ok(())
    }
}

/// The elements of `tensor` as files store them.
pub(crate) fn little_endian(tensor: &Tensor) -> Cow<'_, [u8]> {
    let mut bytes = Cow::from(tensor.array().as_bytes().expect("a tensor is contiguous"));
    if cfg!(target_endian = "big") {
        bytes.to_mut().chunks_exact_mut(tensor.dtype().size()).for_each(<[u8]>::reverse);
    }
    bytes
}

/// Takes the bytes from `fill` a piece at a time, so that they are never all in memory.
fn widen<T: Element, const N: usize>(
    shape: &[usize],
    fill: &mut dyn FnMut(&mut [u8]) -> Result<(), String>,
    element: impl Fn([u8; N]) -> T,
) -> Result<Array<'static>, String> {
    const PIECE: usize = 1 << 16;
    let mut array = Array::zeros(T::DTYPE, shape)?;
    let mut stored = vec![[0; N]; PIECE.min(array.len())];
    for values in array.as_mut_slice().expect("a new array is writable").chunks_mut(PIECE) {
        let stored = &mut stored[..values.len()];
        fill(stored.as_flattened_mut())?;
        values.iter_mut().zip(stored).for_each(|(value, bytes)| *value = element(*bytes));
    }
    Ok(array)
}
