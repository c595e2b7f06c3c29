//! Tensors inside a net.

use half::f16;

use super::proto::{DataType, TensorProto};
use crate::kernels::Tag;
use crate::kernels::{Array, DType, Element};
use crate::tensor::elements;
use crate::tensor::raw::Stored;

/// The `data_format` of float32 data that was cut to bfloat16.
const BFLOAT16: u32 = 1;

/// The elements of `tensor`, with the narrow types widened.
pub(crate) fn to_array(tensor: &TensorProto) -> Result<Array<'static>, String> {
    let shape: Result<Vec<usize>, _> = tensor.dims.iter().map(|&size| size.try_into()).collect();
    let shape = &shape.map_err(|_| format!("a tensor has the invalid shape {:?}", tensor.dims))?;
    if tensor.external_data.is_some() {
        return Err("a tensor's data is in another file, which a net may not read".into());
    }
    let stored = stored_as(tensor)?;
    if let Some(bytes) = tensor.raw_data.as_ref().filter(|bytes| !bytes.is_empty()) {
        return stored.decode(shape, bytes);
    }
    let ints = tensor.int32_data.iter();
    let array = match stored {
        Stored::U8 if ints.len() == 0 => return stored.decode(shape, tensor.byte_data()),
        Stored::Bool => Array::from_vec(shape, ints.map(|&value| value != 0).collect()),
        Stored::F16 => {
            Array::from_vec(shape, ints.map(|&bits| f16::from_bits(bits as u16).to_f32()).collect())
        }
        Stored::F32 | Stored::BF16 => Array::from_vec(shape, tensor.float_data.clone()),
        Stored::F64 => Array::from_vec(shape, tensor.double_data.clone()),
        Stored::I64 => Array::from_vec(shape, tensor.int64_data.clone()),
        _ => Array::from_vec(shape, tensor.int32_data.clone()),
    };
    Ok(array?)
}

fn stored_as(tensor: &TensorProto) -> Result<Stored, String> {
    let code = tensor.data_type.unwrap_or(DataType::Float.into());
    let kind = DataType::try_from(code).map_err(|_| format!("{code} is not a tensor data type"))?;
    Ok(match (kind, tensor.data_format()) {
        (DataType::Float, BFLOAT16) => Stored::BF16,
        (_, format @ 1..) => return Err(format!("a tensor has the unknown data format {format}")),
        (DataType::Float, _) => Stored::F32,
        (DataType::Double, _) => Stored::F64,
        (DataType::Float16, _) => Stored::F16,
        (DataType::Bool, _) => Stored::Bool,
        (DataType::Int8, _) => Stored::I8,
        (DataType::Int16, _) => Stored::I16,
        (DataType::Int32, _) => Stored::I32,
        (DataType::Int64, _) => Stored::I64,
        (DataType::Byte | DataType::Uint8, _) => Stored::U8,
        (DataType::Uint16, _) => Stored::U16,
        _ => return Err(format!("netc has no tensors of the type {}", kind.as_str_name())),
    })
}

pub(crate) fn from_array(array: &Array) -> TensorProto {
    let dims = array.shape().iter().map(|&size| size as i64).collect();
    let mut tensor = TensorProto { dims, ..TensorProto::default() };
    match array.dtype().tag() {
        Tag::Bool | Tag::Int32 => tensor.int32_data = values(array),
        Tag::Int64 => tensor.int64_data = values(array),
        Tag::Float32 => tensor.float_data = values(array),
        Tag::Float64 => tensor.double_data = values(array),
    }
    tensor.set_data_type(DataType::of(array.dtype()));
    tensor
}

fn values<T: Element>(array: &Array) -> Vec<T> {
    array.as_slice().map_or_else(|| elements(array).map(T::from_register).collect(), <[T]>::to_vec)
}

impl DataType {
    pub fn of(dtype: DType) -> Self {
        match dtype.tag() {
            Tag::Bool => Self::Bool,
            Tag::Int32 => Self::Int32,
            Tag::Int64 => Self::Int64,
            Tag::Float32 => Self::Float,
            Tag::Float64 => Self::Double,
        }
    }
}
