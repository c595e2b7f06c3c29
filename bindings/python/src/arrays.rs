//! Between NumPy's arrays and scalars and netc's tensors.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::null_mut;

use netc::{Complex, DType, Tensor, TensorView};
use netc_kernels::for_element;
use numpy::npyffi::{
    self, NPY_ARRAY_CARRAY, NPY_ARRAY_WRITEABLE, NPY_ORDER, NpyTypes, PY_ARRAY_API,
};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt, PyType};

use crate::failure::failure;

pub type Array<'py> = Bound<'py, PyUntypedArray>;

/// Up to so many bytes, a copy costs less than an object that keeps a tensor alive.
pub const MOST_COPIED: usize = 16 << 10;

pub fn descriptor(py: Python<'_>, dtype: DType) -> &Bound<'_, PyArrayDescr> {
    static ALL: PyOnceLock<[Py<PyArrayDescr>; DType::ALL.len()]> = PyOnceLock::new();
    let make = |it: DType| PyArrayDescr::new(py, it.name()).expect("NumPy has each").unbind();
    ALL.get_or_init(py, || DType::ALL.map(make))[dtype.tag() as usize].bind(py)
}

pub fn dtype_of(given: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    let found = DType::ALL.into_iter().find(|&it| descriptor(given.py(), it).is_equiv_to(given));
    found.ok_or_else(|| PyTypeError::new_err(format!("netc has no dtype {given}")))
}

fn data(array: &Array) -> *mut u8 {
    // SAFETY: it is a live array.
    unsafe { (*array.as_array_ptr()).fields.data.cast() }
}

pub fn is_writeable(array: &Array) -> bool {
    // SAFETY: it is a live array.
    unsafe { (*array.as_array_ptr()).fields.flags & NPY_ARRAY_WRITEABLE != 0 }
}

/// How an array's elements lie in memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    Rows,
    Columns,
    Scattered,
}

impl Layout {
    pub fn of(array: &Array) -> Self {
        match array.is_aligned() {
            true if array.is_c_contiguous() => Self::Rows,
            true if array.is_fortran_contiguous() => Self::Columns,
            _ => Self::Scattered,
        }
    }
}

/// A new array with the same elements, in rows.
pub fn gathered<'py>(array: &Array<'py>) -> PyResult<Array<'py>> {
    let py = array.py();
    // SAFETY: it is a live array, and the call gives a new reference to another or an error.
    unsafe {
        let copy = PY_ARRAY_API.PyArray_NewCopy(py, array.as_array_ptr(), NPY_ORDER::NPY_CORDER);
        Ok(Bound::from_owned_ptr_or_err(py, copy)?.cast_into_unchecked())
    }
}

/// The elements of a contiguous array of `dtype`, as they lie, in `shape`.
pub fn view<'a>(array: &'a Array, dtype: DType, shape: &[usize]) -> PyResult<TensorView<'a>> {
    let count = array.len();
    assert!(Layout::of(array) != Layout::Scattered && array.dtype().itemsize() == dtype.size());
    // SAFETY: the array has that many aligned elements, and lives for `'a`. Any bits are an element,
    // but for a bool's, which are checked. As in NumPy's own functions, no other thread may write them.
    unsafe fn elements<'a, T>(first: *const u8, count: usize) -> &'a [T] {
        if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(first.cast(), count) } }
    }
    // SAFETY: as above.
    unsafe {
        if dtype == DType::Bool
            && elements::<u8>(data(array), count).iter().fold(0, |a, b| a | b) > 1
        {
            return Err(PyValueError::new_err("an array of bools has a byte that is not 0 or 1"));
        }
        for_element!(dtype, T => TensorView::new(shape, elements::<T>(data(array), count)))
            .map_err(failure)
    }
}

pub fn owned(view: &TensorView) -> PyResult<Tensor> {
    let copy = for_element!(view.dtype(), T => {
        Tensor::new(view.shape(), view.as_slice::<T>().expect("it is its dtype").to_vec())
    });
    copy.map_err(failure)
}

pub fn copied(array: &Array) -> PyResult<Tensor> {
    let dtype = dtype_of(&array.dtype())?;
    let rows = if Layout::of(array) == Layout::Rows { array.clone() } else { gathered(array)? };
    owned(&view(&rows, dtype, rows.shape())?)
}

/// One number, in memory that suits any dtype.
pub struct Number {
    dtype: DType,
    bits: [u64; 2],
}

impl Number {
    /// One of Python's own numbers, unless it is an integer that int64 does not hold.
    pub fn of_python(object: &Bound<'_, PyAny>) -> Option<Self> {
        let (dtype, bits) = if let Ok(float) = object.cast_exact::<PyFloat>() {
            (DType::Float64, [float.value().to_bits(), 0])
        } else if object.is_exact_instance_of::<PyInt>() {
            (DType::Int64, [object.extract::<i64>().ok()? as u64, 0])
        } else if let Ok(truth) = object.cast_exact::<PyBool>() {
            (DType::Bool, [u64::from(truth.is_true()).to_le(), 0])
        } else {
            let complex = object.cast_exact::<PyComplex>().ok()?;
            (DType::Complex128, [complex.real().to_bits(), complex.imag().to_bits()])
        };
        Some(Self { dtype, bits })
    }

    pub fn view(&self) -> TensorView<'_> {
        // SAFETY: the bits start with an element of the dtype, and are aligned for any.
        let view = for_element!(self.dtype, T => {
            TensorView::new(&[], std::slice::from_ref(unsafe { &*self.bits.as_ptr().cast::<T>() }))
        });
        view.expect("rank 0 has one element")
    }
}

/// One of NumPy's classes of scalars.
pub struct ScalarClass(Py<PyType>, DType);

impl ScalarClass {
    pub fn of(scalar: &Bound<'_, PyAny>) -> PyResult<Self> {
        let dtype = PyArrayDescr::new(scalar.py(), scalar.get_type())?;
        Ok(Self(dtype.typeobj().unbind(), dtype_of(&dtype)?))
    }

    /// The number, if `object` has this class.
    pub fn read(&self, object: &Bound<'_, PyAny>) -> Option<Number> {
        (object.get_type_ptr().cast() == self.0.as_ptr()).then(|| {
            let mut bits = [0; 2];
            // SAFETY: it is a scalar of a dtype that has at most 16 bytes.
            unsafe {
                PY_ARRAY_API.PyArray_ScalarAsCtype(
                    object.py(),
                    object.as_ptr(),
                    bits.as_mut_ptr().cast(),
                )
            };
            Number { dtype: self.1, bits }
        })
    }
}

fn first(tensor: &Tensor) -> *const u8 {
    for_element!(tensor.dtype(), T => tensor.as_slice::<T>().expect("it is its dtype").as_ptr().cast())
}

pub fn bytes(tensor: &Tensor) -> usize {
    tensor.len() * tensor.dtype().size()
}

/// An array like `tensor` over `elements`, which must outlast it, or with null over new memory.
unsafe fn array_like<'py>(
    py: Python<'py>,
    tensor: &Tensor,
    elements: *mut c_void,
) -> PyResult<Array<'py>> {
    let (shape, dtype) = (tensor.shape(), descriptor(py, tensor.dtype()).clone().into_dtype_ptr());
    let (rank, sizes) = (shape.len() as c_int, shape.as_ptr().cast_mut().cast());
    let flags = if elements.is_null() { 0 } else { NPY_ARRAY_CARRAY };
    // SAFETY: the call takes over the dtype's reference, only reads the sizes, and gives a new array or an error.
    unsafe {
        let class = npyffi::get_type_object(py, NpyTypes::PyArray_Type);
        let made = PY_ARRAY_API.PyArray_NewFromDescr(
            py,
            class,
            dtype,
            rank,
            sizes,
            null_mut(),
            elements,
            flags,
            null_mut(),
        );
        Ok(Bound::from_owned_ptr_or_err(py, made)?.cast_into_unchecked())
    }
}

/// Keeps the elements of a result alive.
#[pyclass(frozen, module = "netc._native")]
struct Elements {
    _tensor: Tensor,
}

/// A writable array that shares its elements with nothing.
pub fn to_array(py: Python<'_>, mut tensor: Tensor) -> PyResult<Array<'_>> {
    if bytes(&tensor) <= MOST_COPIED {
        // SAFETY: the new array has room for just these bytes.
        return unsafe {
            let array = array_like(py, &tensor, null_mut())?;
            data(&array).copy_from_nonoverlapping(first(&tensor), bytes(&tensor));
            Ok(array)
        };
    }
    let elements = for_element!(tensor.dtype(), T => tensor.as_mut_slice::<T>().map(|it| it.as_mut_ptr().cast()));
    let elements = elements.ok_or_else(|| PyMemoryError::new_err("cannot copy a result"))?;
    // SAFETY: the tensor alone has these elements, which moving it leaves in place. It becomes the
    // array's base, whose reference the call takes over, and nothing reads it again.
    unsafe {
        let array = array_like(py, &tensor, elements)?;
        let base = Py::new(py, Elements { _tensor: tensor })?.into_ptr();
        match PY_ARRAY_API.PyArray_SetBaseObject(py, array.as_array_ptr(), base) {
            0 => Ok(array),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// NumPy's scalar for a tensor of rank 0.
pub fn to_scalar<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    assert!(tensor.shape().is_empty());
    let (element, dtype) = (first(tensor).cast_mut().cast(), descriptor(py, tensor.dtype()));
    // SAFETY: the call copies the one element, and gives a new reference or an error.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            PY_ARRAY_API.PyArray_Scalar(py, element, dtype.as_dtype_ptr(), null_mut()),
        )
    }
}

/// Python's number for a tensor of rank 0.
pub fn to_number<'py>(py: Python<'py>, tensor: &Tensor) -> PyResult<Bound<'py, PyAny>> {
    Ok(if let Some(float) = tensor.item::<f64>() {
        PyFloat::new(py, float).into_any()
    } else if let Some(int) = tensor.item::<i64>() {
        PyInt::new(py, int).into_any()
    } else if let Some(complex) = tensor.item::<Complex<f64>>() {
        PyComplex::from_doubles(py, complex.re, complex.im).into_any()
    } else {
        to_scalar(py, tensor)?.call_method0("item")?
    })
}

/// Gives a writable array the elements of `tensor`. With `as_they_lie`, whatever the shapes are.
pub fn overwrite(array: &Array, tensor: &Tensor, as_they_lie: bool) -> PyResult<()> {
    let py = array.py();
    if array.len() != tensor.len() || !array.dtype().is_equiv_to(descriptor(py, tensor.dtype())) {
        return Err(PyValueError::new_err(
            "an array has changed its size or its dtype during the call",
        ));
    }
    if as_they_lie && Layout::of(array) != Layout::Scattered {
        // SAFETY: both have just these bytes, and a result never borrows from an input.
        unsafe { data(array).copy_from_nonoverlapping(first(tensor), bytes(tensor)) };
        return Ok(());
    }
    // SAFETY: the source is only read, and is dropped before the tensor.
    unsafe {
        let source = array_like(py, tensor, first(tensor).cast_mut().cast())?;
        let source = if array.ndim() == 0 {
            source.call_method1("reshape", ((),))?.cast_into()?
        } else {
            source
        };
        match PY_ARRAY_API.PyArray_CopyInto(py, array.as_array_ptr(), source.as_array_ptr()) {
            0 => Ok(()),
            _ => Err(PyErr::fetch(py)),
        }
    }
}

/// The addresses from an array's lowest byte to its highest.
fn extent(array: &Array) -> Range<usize> {
    let start = data(array).addr();
    let mut range = start..start + array.dtype().itemsize();
    for (&size, &stride) in array.shape().iter().zip(array.strides()) {
        let end = if stride < 0 { &mut range.start } else { &mut range.end };
        *end = end.wrapping_add_signed((size as isize - 1) * stride);
    }
    range
}

pub fn overlap(a: &Array, b: &Array) -> PyResult<bool> {
    let (ours, theirs) = (extent(a), extent(b));
    if a.is_empty() || b.is_empty() || ours.end <= theirs.start || theirs.end <= ours.start {
        return Ok(false);
    }
    a.py().import("numpy")?.call_method1("shares_memory", (a, b))?.is_truthy()
}

/// False if each axis steps over all of those with shorter strides, as in any slice of a dense array.
pub fn may_overlap_itself(array: &Array) -> bool {
    let axes = array.strides().iter().map(|it| it.unsigned_abs()).zip(array.shape());
    let mut axes = smallvec::SmallVec::<[_; 4]>::from_iter(axes.filter(|it| *it.1 > 1));
    axes.sort_unstable();
    let span = axes.iter().try_fold(array.dtype().itemsize(), |span, &(stride, size)| {
        (stride >= span).then(|| span + stride * (size - 1))
    });
    span.is_none() && !array.is_empty()
}
