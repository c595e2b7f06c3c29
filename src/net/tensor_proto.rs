//! Tensors inside a net.

use super::proto::{DataType, TensorProto};
use crate::kernels::{Array, Bits, Complex, DType, Scalar, Tag, from_bits, scalar};
use crate::tensor::elements;
use crate::tensor::raw::Stored;

/// The `data_format` of float32 data that was cut to bfloat16.
const BFLOAT16: u32 = 1;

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
    let (dtype, count) = (stored.dtype(), tensor.int32_data.len());
    let array = match dtype.tag() {
        Tag::UInt8 if count == 0 => return stored.decode(shape, tensor.byte_data()),
        Tag::Bool => {
            Array::from_vec(shape, tensor.int32_data.iter().map(|&value| value != 0).collect())
        }
        Tag::Int8 | Tag::Int16 | Tag::UInt8 | Tag::UInt16 | Tag::Float16 => {
            return narrowed(dtype, &Array::from_slice(shape, &tensor.int32_data)?);
        }
        Tag::UInt32 | Tag::UInt64 => {
            return narrowed(dtype, &Array::from_slice(shape, &tensor.int64_data)?);
        }
        Tag::Int32 => Array::from_vec(shape, tensor.int32_data.clone()),
        Tag::Int64 => Array::from_vec(shape, tensor.int64_data.clone()),
        Tag::Float32 => Array::from_vec(shape, tensor.float_data.clone()),
        Tag::Float64 => Array::from_vec(shape, tensor.double_data.clone()),
        Tag::Complex64 => Array::from_vec(shape, pairs(&tensor.float_data)?),
        Tag::Complex128 => Array::from_vec(shape, pairs(&tensor.double_data)?),
    };
    Ok(array?)
}

/// The elements whose bits a wider field holds.
fn narrowed(dtype: DType, field: &Array) -> Result<Array<'static>, String> {
    let bits = Vec::from_iter(elements(field));
    let held = scalar::cast(DType::Int64, if dtype.is_int() { dtype } else { DType::UInt16 });
    if let Some(&wrong) = bits.iter().find(|&&it| held(it) != it) {
        return Err(format!(
            "a {dtype} tensor holds {}, which is none of its values",
            wrong as i64
        ));
    }
    Ok(from_bits(dtype, field.shape(), &bits)?)
}

fn pairs<T: Copy>(parts: &[T]) -> Result<Vec<Complex<T>>, String> {
    match parts.as_chunks() {
        (pairs, []) => {
            Ok(pairs.iter().map(|&[real, imaginary]| Complex::new(real, imaginary)).collect())
        }
        _ => Err("a complex tensor has an odd number of parts".into()),
    }
}

fn stored_as(tensor: &TensorProto) -> Result<Stored, String> {
    let code = tensor.data_type.unwrap_or(DataType::Float.into());
    let kind = DataType::try_from(code).map_err(|_| format!("{code} is not a tensor data type"))?;
    match (kind, tensor.data_format()) {
        (DataType::Float, BFLOAT16) => Ok(Stored::BFloat16),
        (_, format @ 1..) => Err(format!("a tensor has the unknown data format {format}")),
        (DataType::Byte, _) => Ok(Stored::As(DType::UInt8)),
        _ => DType::ALL
            .into_iter()
            .find(|&dtype| DataType::of(dtype) == kind)
            .map(Stored::As)
            .ok_or_else(|| format!("netc has no tensors of the type {}", kind.as_str_name())),
    }
}

pub(crate) fn from_array(array: &Array) -> TensorProto {
    let dims = array.shape().iter().map(|&size| size as i64).collect();
    let mut tensor = TensorProto { dims, ..TensorProto::default() };
    match array.dtype().tag() {
        Tag::Bool
        | Tag::Int8
        | Tag::Int16
        | Tag::Int32
        | Tag::UInt8
        | Tag::UInt16
        | Tag::Float16 => tensor.int32_data = values(array),
        Tag::Int64 | Tag::UInt32 | Tag::UInt64 => tensor.int64_data = values(array),
        Tag::Float32 => tensor.float_data = values(array),
        Tag::Float64 => tensor.double_data = values(array),
        Tag::Complex64 => tensor.float_data = parts(array),
        Tag::Complex128 => tensor.double_data = parts(array),
    }
    tensor.set_data_type(DataType::of(array.dtype()));
    tensor
}

fn values<T: Scalar>(array: &Array) -> Vec<T> {
    array.as_slice().map_or_else(|| elements(array).map(T::from_register).collect(), <[T]>::to_vec)
}

fn parts<T: Scalar>(array: &Array) -> Vec<T> {
    let [real, imaginary] = [0, 1].map(|which| array.borrowed().part(which));
    let pairs = elements(&real).zip(elements(&imaginary));
    pairs.flat_map(<[Bits; 2]>::from).map(T::from_register).collect()
}

impl DataType {
    pub fn of(dtype: DType) -> Self {
        match dtype.tag() {
            Tag::Bool => Self::Bool,
            Tag::Int8 => Self::Int8,
            Tag::Int16 => Self::Int16,
            Tag::Int32 => Self::Int32,
            Tag::Int64 => Self::Int64,
            Tag::UInt8 => Self::Uint8,
            Tag::UInt16 => Self::Uint16,
            Tag::UInt32 => Self::Uint32,
            Tag::UInt64 => Self::Uint64,
            Tag::Float16 => Self::Float16,
            Tag::Float32 => Self::Float,
            Tag::Float64 => Self::Double,
            Tag::Complex64 => Self::Complex64,
            Tag::Complex128 => Self::Complex128,
        }
    }
}
