//! NumPy's `.npy` format, for arrays of plain numbers.

use std::io::{self, Read, Write};

use super::{Loaded, io_cause};

use crate::kernels::DType;
use crate::tensor::raw::{self, Stored};
use crate::tensor::{Tensor, disk};

const MAGIC: &[u8] = b"\x93NUMPY";
const MAX_HEADER: u64 = 1 << 20;

/// Reads an array from a source that claims to hold `size` bytes. If it is `inflated`, the claim is
/// not yet proved, and memory is taken only as the data arrives.
pub(super) fn read(source: &mut dyn Read, size: u64, inflated: bool) -> Result<Loaded, String> {
    let mut source = source.take(size);
    let Header { stored, big_endian, fortran_order, mut shape } = read_header(&mut source)?;
    let (needed, given) = (stored.bytes(&shape)? as u64, source.limit());
    if needed != given {
        let fault = if given < needed { "is truncated" } else { "has data after its array" };
        return Err(format!(
            "it {fault}: the shape {shape:?} takes {needed} bytes, but there are {given}"
        ));
    }
    if fortran_order {
        shape.reverse();
    }
    let mut array = if big_endian || inflated {
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes).map_err(io_cause)?;

        at_end(source.into_inner())?;
        if big_endian {
            raw::swap_bytes(stored.dtype(), &mut bytes);
        }
        stored.decode(&shape, &bytes)?
    } else {
        stored.read(&shape, &mut source)?
    };
    if fortran_order {
        array = array.permuted(&Vec::from_iter((0..shape.len()).rev())).into_contiguous()?;
    }
    Ok(Loaded::typed(array))
}

/// At its end, a zip entry verifies its size and its checksum.
pub(super) fn at_end(source: &mut dyn Read) -> Result<(), String> {
    source.read(&mut [0]).map(drop).map_err(io_cause)
}

struct Header {
    stored: Stored,
    big_endian: bool,
    fortran_order: bool,
    shape: Vec<usize>,
}

fn read_header(source: &mut dyn Read) -> Result<Header, String> {
    let mut take = |count: u64| {
        let mut bytes = Vec::with_capacity(count as usize);
        source.take(count).read_to_end(&mut bytes).map(|_| bytes).map_err(io_cause)
    };
    let mut start = take(8)?;
    let length_size = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some([major, _]) => return Err(format!("it has the unknown `.npy` version {major}")),
        Some(_) => return Err("it is truncated".into()),
        None => {
            start.extend(take(56)?);
            return Err(disk::identify(&start).unwrap_or("it is not a NumPy `.npy` file".into()));
        }
    };
    let length = take(length_size)?.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    if length > MAX_HEADER {
        return Err(format!("its header of {length} bytes is past the limit of {MAX_HEADER}"));
    }
    match take(length)? {
        text if text.is_empty() || (text.len() as u64) < length => Err("it is truncated".into()),
        text => parse_header(&String::from_utf8_lossy(&text)),
    }
}

/// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`. The header is Python's
/// syntax, but a parser for all of that would recurse on its input.
fn parse_header(text: &str) -> Result<Header, String> {
    const DAMAGED: &str = "its header is damaged";
    let text = text.replace(char::is_whitespace, "").replace('"', "'");
    let after = |key: &str| text.split_once(key).map(|(_, rest)| rest).ok_or(DAMAGED);
    if after("'descr':")?.starts_with('[') {
        return Err("it holds records with named fields, not plain numbers".into());
    }
    let (descr, _) = after("'descr':'")?.split_once('\'').ok_or(DAMAGED)?;
    let fortran_order = match after("'fortran_order':")?.split([',', '}']).next() {
        Some("True") => true,
        Some("False") => false,
        _ => return Err(DAMAGED.into()),
    };
    let (sizes, _) = after("'shape':(")?.split_once(')').ok_or(DAMAGED)?;
    // Python 2 wrote `3L`.
    let sizes = sizes.split_terminator(',').map(|size| size.trim_end_matches('L').parse());
    let shape = sizes.collect::<Result<_, _>>().map_err(|_| "its header has an invalid shape")?;
    Ok(Header {
        stored: stored_as(descr)?,
        big_endian: descr.starts_with('>'),
        fortran_order,
        shape,
    })
}

fn stored_as(descr: &str) -> Result<Stored, String> {
    let code = descr.trim_start_matches(['<', '>', '|', '=']);
    let is_it =
        |dtype: &DType| dtype.traits().descriptor[1..] == *if code == "?" { "b1" } else { code };
    DType::ALL.into_iter().find(is_it).map(Stored::As).ok_or_else(|| {
        let kind = match code.chars().next() {
            Some('O') => return "it holds pickled objects, which netc never loads".into(),
            Some('U' | 'S') => "strings",
            Some('M' | 'm') => "dates or times",
            _ => "elements",
        };
        format!("it holds {kind} of the type `{descr:.20}`, which netc lacks")
    })
}

pub(super) fn write(out: &mut dyn Write, tensor: &Tensor) -> io::Result<()> {
    let descr = tensor.dtype().traits().descriptor;
    let sizes: Vec<_> = tensor.shape().iter().map(usize::to_string).collect();
    let shape = sizes.join(", ") + if sizes.len() == 1 { "," } else { "" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The data starts at a multiple of 64, after the magic, two bytes of version and two of length.
    let before = MAGIC.len() + 4;
    let length = (before + header.len() + 1).next_multiple_of(64) - before;
    let header = format!("{header:0$}\n", length - 1);
    out.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes(), header.as_bytes()].concat())?;
    out.write_all(&raw::little_endian(tensor))
}
