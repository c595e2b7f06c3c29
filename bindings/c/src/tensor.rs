//! Tensors in the caller's memory, and lists of them in netc's.

use std::ffi::{CStr, CString, c_char, c_void};
use std::mem::MaybeUninit;

use netc::{DType, Tensor, TensorView, TensorViewMut};
use netc_kernels::{element_count, for_element};

use crate::error::{Outcome, c_string, free, guard, invalid, netc_error};
use crate::pointers::{check_items, items, make, needed, string};

/// The type of a tensor's elements: one of `NETC_BOOL` to `NETC_COMPLEX128`.
pub type netc_dtype = i32;

/// One byte, which is 0 or 1.
pub const NETC_BOOL: netc_dtype = 1;
pub const NETC_INT8: netc_dtype = 2;
pub const NETC_INT16: netc_dtype = 3;
pub const NETC_INT32: netc_dtype = 4;
pub const NETC_INT64: netc_dtype = 5;
pub const NETC_UINT8: netc_dtype = 6;
pub const NETC_UINT16: netc_dtype = 7;
pub const NETC_UINT32: netc_dtype = 8;
pub const NETC_UINT64: netc_dtype = 9;
pub const NETC_FLOAT16: netc_dtype = 10;
pub const NETC_FLOAT32: netc_dtype = 11;
pub const NETC_FLOAT64: netc_dtype = 12;
/// The real part, and then the imaginary one.
pub const NETC_COMPLEX64: netc_dtype = 13;
pub const NETC_COMPLEX128: netc_dtype = 14;

const DTYPES: [(netc_dtype, DType); DType::ALL.len()] = [
    (NETC_BOOL, DType::Bool),
    (NETC_INT8, DType::Int8),
    (NETC_INT16, DType::Int16),
    (NETC_INT32, DType::Int32),
    (NETC_INT64, DType::Int64),
    (NETC_UINT8, DType::UInt8),
    (NETC_UINT16, DType::UInt16),
    (NETC_UINT32, DType::UInt32),
    (NETC_UINT64, DType::UInt64),
    (NETC_FLOAT16, DType::Float16),
    (NETC_FLOAT32, DType::Float32),
    (NETC_FLOAT64, DType::Float64),
    (NETC_COMPLEX64, DType::Complex64),
    (NETC_COMPLEX128, DType::Complex128),
];

/// A name, and elements in row-major order. It owns none of what it points to.
#[repr(C)]
pub struct netc_tensor {
    /// A field of a Module is `m.w` or `m/w`.
    pub name: *const c_char,
    pub dtype: netc_dtype,
    pub rank: usize,
    /// May be NULL at rank 0.
    pub shape: *const usize,
    pub data: *const c_void,
}

/// Your own memory, as the place for the result of this name.
#[repr(C)]
pub struct netc_buffer {
    pub name: *const c_char,
    pub dtype: netc_dtype,
    pub rank: usize,
    pub shape: *const usize,
    pub data: *mut c_void,
}

/// Named tensors that netc owns: the results of a run, the globals of a session, or a file.
pub struct netc_tensors {
    names: Vec<CString>,
    pub(crate) entries: Vec<(String, Tensor)>,
}

impl netc_tensor {
    /// The name, the dtype, the shape and the number of elements. The pointers are valid for `'a`.
    unsafe fn layout<'a>(&self) -> Outcome<(&'a str, DType, &'a [usize], usize)> {
        // SAFETY: the caller's promise.
        let (name, shape) =
            unsafe { (string(self.name, "name")?, items(self.shape, self.rank, "shape")?) };
        let wrong = |cause: String| invalid(format!("in `{name}`, {cause}"));
        let dtype = DTYPES.iter().find(|it| it.0 == self.dtype);
        let dtype = dtype.ok_or_else(|| wrong(format!("{} is no dtype", self.dtype)))?.1;
        let count = element_count(dtype, shape).map_err(|fault| wrong(fault.to_string()))?;
        Ok((name, dtype, shape, count))
    }

    /// The pointers are valid for `'a`.
    pub(crate) unsafe fn view<'a>(&self) -> Outcome<(&'a str, TensorView<'a>)> {
        // SAFETY: the caller's promise. Any bits are an element, but for a bool's, which are checked first.
        unsafe {
            let (name, dtype, shape, count) = self.layout()?;
            if dtype == DType::Bool
                && let Some(byte) =
                    items::<u8>(self.data.cast(), count, "data")?.iter().find(|&&it| it > 1)
            {
                return Err(invalid(format!("in `{name}`, a bool is {byte}, not 0 or 1")));
            }
            let view = for_element!(dtype, T => TensorView::new(shape, items::<T>(self.data.cast(), count, "data")?));
            Ok((name, view?))
        }
    }

    /// The pointers are valid for `'a`.
    pub(crate) unsafe fn copied<'a>(&self) -> Outcome<(&'a str, Tensor)> {
        // SAFETY: the caller's promise.
        let (name, view) = unsafe { self.view()? };
        let copy = for_element!(view.dtype(), T => {
            Tensor::new(view.shape(), view.as_slice::<T>().expect("it is its dtype").to_vec())
        });
        Ok((name, copy?))
    }
}

impl netc_buffer {
    fn as_tensor(&self) -> netc_tensor {
        let &Self { name, dtype, rank, shape, data } = self;
        netc_tensor { name, dtype, rank, shape, data }
    }

    /// The pointers are valid for `'a`, and nothing else uses the elements.
    pub(crate) unsafe fn view<'a>(&self) -> Outcome<(&'a str, TensorViewMut<'a>)> {
        // SAFETY: the caller's promise. A run only writes the elements, so they may be anything now.
        unsafe {
            let (name, dtype, shape, count) = self.as_tensor().layout()?;
            let view = for_element!(dtype, T => {
                check_items::<T>(self.data.cast(), count, "data")?;
                let first = if count == 0 { std::ptr::dangling_mut() } else { self.data.cast::<T>() };
                TensorViewMut::new(shape, std::slice::from_raw_parts_mut(first, count))
            });
            Ok((name, view?))
        }
    }

    /// Fails if one of `buffers` shares memory with another or with an input. All pointers are valid.
    pub(crate) unsafe fn check_apart(buffers: &[Self], inputs: &[netc_tensor]) -> Outcome<()> {
        let bytes = |it: &netc_tensor| -> Outcome<_> {
            // SAFETY: the caller's promise.
            let (name, dtype, _, count) = unsafe { it.layout()? };
            Ok((name, it.data.addr()..it.data.addr().saturating_add(count * dtype.size())))
        };
        for (at, buffer) in buffers.iter().enumerate() {
            let (name, own) = bytes(&buffer.as_tensor())?;
            let earlier = buffers[..at].iter().map(|it| bytes(&it.as_tensor()));
            for other in earlier.chain(inputs.iter().map(bytes)) {
                let (other, theirs) = other?;
                if own.start.max(theirs.start) < own.end.min(theirs.end) {
                    return Err(invalid(format!("the buffer of `{name}` overlaps `{other}`")));
                }
            }
        }
        Ok(())
    }
}

impl netc_tensors {
    pub(crate) fn new(entries: Vec<(String, Tensor)>) -> Self {
        Self { names: entries.iter().map(|(name, _)| c_string(name)).collect(), entries }
    }

    fn shown(name: &CStr, tensor: &Tensor) -> netc_tensor {
        netc_tensor {
            name: name.as_ptr(),
            dtype: DTYPES.iter().find(|it| it.1 == tensor.dtype()).expect("each has a number").0,
            rank: tensor.shape().len(),
            shape: tensor.shape().as_ptr(),
            data: for_element!(tensor.dtype(), T => {
                tensor.as_slice::<T>().expect("it is its dtype").as_ptr().cast()
            }),
        }
    }
}

/// Reads a `.npz`, `.safetensors` or `.json` file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_tensors_load(
    path: *const c_char,
    made: Option<&mut MaybeUninit<*mut netc_tensors>>,
) -> Option<Box<netc_error>> {
    // SAFETY: the header's contract.
    make(made, || Ok(netc_tensors::new(netc::load_tensors(unsafe { string(path, "path")? })?)))
}

/// Writes such a file, which is replaced whole or not at all.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_tensors_save(
    tensors: Option<&netc_tensors>,
    path: *const c_char,
) -> Option<Box<netc_error>> {
    guard(|| {
        // SAFETY: the header's contract.
        let path = unsafe { string(path, "path")? };
        Ok(netc::save_tensors(path, &needed(tensors, "tensors")?.entries)?)
    })
}

/// 0 for NULL.
#[unsafe(no_mangle)]
pub extern "C" fn netc_tensors_count(tensors: Option<&netc_tensors>) -> usize {
    tensors.map_or(0, |tensors| tensors.entries.len())
}

/// Makes `found` show one of them, for as long as `tensors` lasts.
#[unsafe(no_mangle)]
pub extern "C" fn netc_tensors_at(
    tensors: Option<&netc_tensors>,
    index: usize,
    found: Option<&mut MaybeUninit<netc_tensor>>,
) -> Option<Box<netc_error>> {
    guard(|| {
        let netc_tensors { names, entries } = needed(tensors, "tensors")?;
        let past = || invalid(format!("index {index} is out of range for {} tensors", names.len()));
        let (_, tensor) = entries.get(index).ok_or_else(past)?;
        needed(found, "found")?.write(netc_tensors::shown(&names[index], tensor));
        Ok(())
    })
}

/// The same, by name.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn netc_tensors_find(
    tensors: Option<&netc_tensors>,
    name: *const c_char,
    found: Option<&mut MaybeUninit<netc_tensor>>,
) -> Option<Box<netc_error>> {
    guard(|| {
        // SAFETY: the header's contract.
        let (name, all) = (unsafe { string(name, "name")? }, needed(tensors, "tensors")?);
        let index = all.entries.iter().position(|it| it.0 == name).ok_or_else(|| {
            invalid(format!("there is no tensor called `{name}` among {:?}", all.names))
        })?;
        netc_tensors_at(tensors, index, found).map_or(Ok(()), Err)
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn netc_tensors_free(tensors: Option<Box<netc_tensors>>) {
    free(tensors);
}
