//! The `.safetensors` format: a length, a JSON header, and little-endian data.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use indexmap::IndexSet;
use memmap2::Mmap;
use safetensors::tensor::{Dtype, Metadata, TensorInfo};
use serde_json::{Map, json};

use super::{Contents, Loaded, METADATA, NOTE, foreign, io_cause};
use crate::kernels::{Array, DType};
use crate::tensor::Tensor;
use crate::tensor::raw::{self, Stored};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
/// The metadata that lists the names in the order given, if their data lies in another.
const ORDER: &str = "netc.order";
/// The format has no complex128. This metadata lists those that are float64 with a last axis of 2.
const PAIRS: &str = "netc.complex128";

pub(super) fn read(file: &mut File, size: u64, map: bool) -> Result<Contents, String> {
    let (metadata, start) = read_header(file, size)?;
    // SAFETY: who asks for a mapping promises not to change the file in place; netc itself only
    // replaces files. Where mapping is not possible, the data is read instead.
    let mapping = map.then(|| unsafe { Mmap::map(&*file) }.ok()).flatten().map(Arc::new);
    let mut infos: Vec<_> = metadata.tensors().into_iter().collect();
    infos.sort_unstable_by(|a, b| (a.1.data_offsets, &a.0).cmp(&(b.1.data_offsets, &b.0)));
    let text = |key| metadata.metadata().as_ref()?.get(key);
    if let Some(order) = text(ORDER) {
        let names: Vec<String> = serde_json::from_str(order).unwrap_or_default();
        let names = IndexSet::<_>::from_iter(names);
        infos.sort_by_cached_key(|(name, _)| names.get_index_of(name).unwrap_or(usize::MAX));
    }

    let pairs: Vec<String> =
        text(PAIRS).and_then(|names| serde_json::from_str(names).ok()).unwrap_or_default();
    let pairs = IndexSet::<_>::from_iter(pairs);
    let mut read_array = |name: &str, info: &TensorInfo| {
        let (stored, shape) = match (info.dtype, &info.shape[..]) {
            (Dtype::F64, [shape @ .., 2]) if pairs.contains(name) => {
                (Stored::As(DType::Complex128), shape)
            }
            (dtype, shape) => (stored_as(dtype)?, shape),
        };
        let offset = start + info.data_offsets.0 as u64;
        if let Some(mapping) = mapping.as_ref().filter(|_| stored.is_native())
            && let Some(bytes) = mapping.get(offset as usize..start as usize + info.data_offsets.1)
            && bytes.len() == stored.bytes(shape)?
            && bytes.as_ptr().addr().is_multiple_of(stored.size().min(8))
        {
            let owner = Box::new(mapping.clone());
            // SAFETY: the bytes are aligned, as many as the shape takes, and kept by `owner`; any
            // bits are a valid element of a native type.
            return Ok(unsafe { Array::from_owner(stored.dtype(), shape, bytes.as_ptr(), owner) }?);
        }
        // Copying from the mapping would keep the data in memory twice.
        file.seek(SeekFrom::Start(offset)).map_err(io_cause)?;
        stored.read(shape, file)
    };
    let entries = infos.into_iter().map(|(name, info)| {
        let loaded = read_array(&name, info).map(Loaded::typed);
        (name, loaded)
    });
    Ok(Contents::Named(entries.collect(), text(NOTE).cloned()))
}

/// The header, checked against the file's `size`, and where the data starts.
fn read_header(file: &mut File, size: u64) -> Result<(Metadata, u64), String> {
    let mut length = [0; 8];
    let length = file.read_exact(&mut length).map(|()| u64::from_le_bytes(length));
    let Some(length) = length.ok().filter(|length| (2..=MAX_HEADER).contains(length)) else {
        return Err(foreign(file, "a `.safetensors` file"));
    };
    let Some(given) = size.checked_sub(8 + length) else {
        return Err(format!("it is truncated: its header takes {length} bytes, but it has {size}"));
    };
    let mut header = vec![0; length as usize];
    file.read_exact(&mut header).map_err(io_cause)?;
    // This checks that the tensors lie end to end, and that each has the size of its shape.
    let metadata: Metadata = serde_json::from_slice(&header)
        .map_err(|error| format!("its header is damaged ({:.200})", error.to_string()))?;
    match metadata.data_len() as u64 {
        needed if needed == given => Ok((metadata, 8 + length)),
        needed => {
            let fault = if given < needed { "is truncated" } else { "has data after its tensors" };
            Err(format!("it {fault}: its tensors take {needed} bytes, but there are {given}"))
        }
    }
}

const DTYPES: [(Dtype, DType); 13] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::I8, DType::Int8),
    (Dtype::I16, DType::Int16),
    (Dtype::I32, DType::Int32),
    (Dtype::I64, DType::Int64),
    (Dtype::U8, DType::UInt8),
    (Dtype::U16, DType::UInt16),
    (Dtype::U32, DType::UInt32),
    (Dtype::U64, DType::UInt64),
    (Dtype::F16, DType::Float16),
    (Dtype::F32, DType::Float32),
    (Dtype::F64, DType::Float64),
    (Dtype::C64, DType::Complex64),
];

fn stored_as(dtype: Dtype) -> Result<Stored, String> {
    match DTYPES.iter().find(|row| row.0 == dtype) {
        Some(row) => Ok(Stored::As(row.1)),
        None if dtype == Dtype::BF16 => Ok(Stored::BFloat16),
        None => Err(format!("it holds elements of the type `{dtype}`, which netc lacks")),
    }
}

pub(super) fn write(
    out: &mut dyn Write,
    tensors: &[(String, Tensor)],
    note: Option<&str>,
) -> io::Result<()> {
    if tensors.iter().any(|(name, _)| name == METADATA) {
        return Err(io::Error::other("the format reserves the name `__metadata__`"));
    }
    // The format allows no gaps, so only this order keeps every tensor aligned.
    let widest_first = |(_, tensor): &&(String, Tensor)| std::cmp::Reverse(tensor.dtype().size());
    let mut tensors: Vec<_> = tensors.iter().collect();
    let mut texts = Map::from_iter(note.map(|note| (NOTE.into(), note.into())));
    if !tensors.is_sorted_by_key(widest_first) {
        let names: Vec<_> = tensors.iter().map(|(name, _)| name).collect();
        texts.insert(ORDER.into(), serde_json::to_string(&names)?.into());
        tensors.sort_by_key(widest_first);
    }
    let pairs = tensors.iter().filter(|(_, tensor)| tensor.dtype() == DType::Complex128);
    if let names @ [_, ..] = &Vec::from_iter(pairs.map(|(name, _)| name))[..] {
        texts.insert(PAIRS.into(), serde_json::to_string(names)?.into());
    }
    let mut end = 0;
    let infos = tensors.iter().map(|(name, tensor)| {
        let (dtype, shape) = match DTYPES.iter().find(|row| row.1 == tensor.dtype()) {
            Some(row) => (row.0, tensor.shape().into()),
            None => (Dtype::F64, [tensor.shape(), &[2]].concat()),
        };
        let start = end;
        end += tensor.len() * tensor.dtype().size();
        let info = TensorInfo { dtype, shape, data_offsets: (start, end) };
        (name.clone(), json!(info))
    });

    // The crate's own header would list the texts in a random order.
    let texts = (!texts.is_empty()).then(|| (METADATA.into(), texts.into()));
    let mut header = serde_json::to_vec(&Map::from_iter(texts.into_iter().chain(infos)))?;
    header.resize((8 + header.len()).next_multiple_of(64) - 8, b' ');
    out.write_all(&(header.len() as u64).to_le_bytes())?;
    out.write_all(&header)?;
    tensors.iter().try_for_each(|(_, tensor)| out.write_all(&raw::little_endian(tensor)))
}
