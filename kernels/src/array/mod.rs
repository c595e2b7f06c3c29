//! The one tensor representation: shared or borrowed memory, with a shape and strides.

mod buffer;
mod complex;
mod copy;
mod dense;
mod dtype;
mod element;
mod layout;
mod prototype;
mod scratch;
mod transpose;
mod view;

use std::any::Any;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use smallvec::SmallVec;

use buffer::Buffer;
pub use buffer::{Lease, MAX_BYTES, Pool};
pub(crate) use copy::{Block, Word, copy_block, copy_planes, copy_run, copy_strided, for_width};
pub use dense::Dense;
pub use prototype::Prototype;

pub use dtype::{Bits, Core, DType, Kind, Tag, Width};
pub(crate) use dtype::{for_core, for_dtype, for_float};
pub use element::{Element, ElementsMut, Scalar};
pub(crate) use layout::{Planes, broadcast_into, for_each_offset, merged_stride};
pub(crate) use scratch::Scratch;
pub(crate) use view::position;

use super::{Fault, Outcome};
use crate::{Limit, extents};

pub const MAX_RANK: usize = 32;

pub type Dims = SmallVec<[usize; INLINE_RANK]>;
/// In elements. Zero for a broadcast axis, negative for a reversed one.
pub type Strides = SmallVec<[isize; INLINE_RANK]>;

/// A strided view of memory that it shares or borrows for `'a`.
///
/// Every index within the shape addresses an initialised, aligned element.
pub struct Array<'a> {
    /// The element at index zero.
    data: *mut u8,
    /// `None` if the memory is borrowed.
    buffer: Option<Buffer>,
    shape: Dims,
    strides: Strides,
    dtype: Tag,
    /// The number of elements if they are known to be contiguous, and otherwise 0.
    known_len: usize,
    borrow: PhantomData<&'a [u8]>,
}

// SAFETY: elements are plain data, and are written only through the sole reference to a buffer.
unsafe impl Send for Array<'_> {}
// SAFETY: as for `Send`.
unsafe impl Sync for Array<'_> {}

/// A size or a position. What does not fit, or is negative, is still too large where `usize` has 32 bits.
#[inline]
pub fn to_usize(number: i64) -> usize {
    usize::try_from(number as u64).unwrap_or(usize::MAX)
}

/// The number of elements in `shape`, if a tensor of `dtype` may have that shape.
#[inline]
pub fn element_count(dtype: DType, shape: &[usize]) -> Outcome<usize> {
    let (mut count, mut extent) = (1usize, dtype.size());
    for &size in shape {
        count = count.wrapping_mul(size);
        // The other axes of an empty tensor are limited too, so that strides cannot overflow.
        extent = extent.saturating_mul(size.max(1));
    }
    if extent > MAX_BYTES || shape.len() > MAX_RANK {
        return Err(too_large(dtype, shape));
    }
    Ok(count)
}

#[cold]
fn too_large(dtype: DType, shape: &[usize]) -> Fault {
    Fault::past(match shape.len() {
        found if found > MAX_RANK => Limit::Rank { found, most: MAX_RANK },
        _ => Limit::TensorBytes { dtype, shape: extents(shape), most: MAX_BYTES },
    })
}

/// The rank up to which a shape needs no heap. With one more an array would pass 128 bytes, and
/// each move of one would be a call of `memcpy`.
const INLINE_RANK: usize = 5;

/// `SmallVec::from_slice`, in registers. Calling `memcpy` would be most of a tiny kernel's time.
#[inline(always)]
fn list_of<T: Copy + Default>(items: &[T]) -> SmallVec<[T; INLINE_RANK]> {
    if items.len() > INLINE_RANK {
        return SmallVec::from_vec(items.to_vec());
    }
    let inline = std::array::from_fn(|at| items.get(at).copied().unwrap_or_default());
    SmallVec::from_buf_and_len(inline, items.len())
}

#[inline(always)]
pub(crate) fn row_major(shape: &[usize]) -> Strides {
    let fill = |strides: &mut [isize]| {
        let mut stride = 1;
        for (axis, slot) in strides.iter_mut().enumerate().rev() {
            *slot = stride;
            stride *= shape.get(axis).map_or(1, |&size| size as isize);
        }
    };
    if shape.len() > INLINE_RANK {
        let mut strides = vec![0; shape.len()];
        fill(&mut strides);
        return Strides::from_vec(strides);
    }
    let mut strides = [0; INLINE_RANK];
    fill(&mut strides);
    Strides::from_buf_and_len(strides, shape.len())
}

impl<'a> Array<'a> {
    #[inline(always)]
    fn dense(dtype: DType, shape: &[usize], data: *mut u8, buffer: Option<Buffer>) -> Self {
        let strides = row_major(shape);
        Self {
            data,
            buffer,
            shape: list_of(shape),
            strides,
            dtype: dtype.into(),
            known_len: shape.iter().product(),
            borrow: PhantomData,
        }
    }

    /// A contiguous, writable array.
    ///
    /// # Safety
    /// The caller must write every element before any is read.
    #[inline(never)]
    pub(crate) unsafe fn uninit(dtype: DType, shape: &[usize]) -> Outcome<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::uninit_inline(dtype, shape) }
    }

    /// [`uninit`](Self::uninit), for the kernels that are called most on small arrays.
    ///
    /// # Safety
    /// As for that.
    #[inline(always)]
    pub(crate) unsafe fn uninit_inline(dtype: DType, shape: &[usize]) -> Outcome<Self> {
        let buffer = Buffer::new(element_count(dtype, shape)? * dtype.size())?;
        Ok(Self::dense(dtype, shape, buffer.data(), Some(buffer)))
    }

    /// A contiguous layout with no memory, from which views are worked out. Its address is zero.
    ///
    /// # Safety
    /// No element may be read or written through it, or through its views.
    pub(crate) unsafe fn layout(dtype: DType, shape: &[usize]) -> Self {
        element_count(dtype, shape).expect("the shape is a valid one");
        Self::dense(dtype, shape, std::ptr::null_mut(), None)
    }

    /// A contiguous, writable array of zeros.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Outcome<Self> {
        // SAFETY: every byte is written at once, and zero is valid for each dtype.
        unsafe {
            let array = Self::uninit(dtype, shape)?;
            array.data.write_bytes(0, array.len() * dtype.size());
            Ok(array)
        }
    }

    /// An array whose axes, of which there is at least one, all have size 0. It takes no memory.
    pub fn empty(dtype: DType, rank: usize) -> Self {
        assert!(rank > 0);
        Self::dense(dtype, &[0; MAX_RANK][..rank], Self::default().data, None)
    }

    /// An array of `rank` axes that holds one element. If that is complex, `bits` are its real part.
    #[inline]
    pub fn scalar(dtype: DType, bits: Bits, rank: usize) -> Outcome<Self> {
        if dtype.is_complex() {
            return Self::complex_scalar(dtype, bits, rank);
        }
        // SAFETY: the one element is written at once.
        unsafe {
            let array = Self::uninit_inline(dtype, &[1; MAX_RANK][..rank])?;
            for_dtype!(dtype, T => array.data.cast::<T>().write(T::from_register(bits)));
            Ok(array)
        }
    }

    /// Borrows `values`, which are in row-major order.
    #[inline]
    pub fn from_slice<T: Element>(shape: &[usize], values: &'a [T]) -> Outcome<Self> {
        Dense::new(shape, values).map(|dense| dense.to_array())
    }

    /// Takes over `values` without copying them. The first write to the array copies.
    pub fn from_vec<T: Element>(shape: &[usize], values: Vec<T>) -> Outcome<Self> {
        let data = Array::from_slice(shape, &values)?.data;
        // SAFETY: moving a `Vec` leaves its elements where they are.
        unsafe { Self::from_owner(T::DTYPE, shape, data, Box::new(values)) }
    }

    /// A read-only array over memory that `owner` keeps alive.
    ///
    /// # Safety
    /// `data` must address the aligned, valid, row-major elements, unchanged while `owner` lives.
    pub unsafe fn from_owner(
        dtype: DType,
        shape: &[usize],
        data: *const u8,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Outcome<Self> {
        element_count(dtype, shape)?;
        Ok(Self::dense(dtype, shape, data.cast_mut(), Some(Buffer::owning(owner)?)))
    }

    /// A view of memory that `lease` keeps alive, or that is borrowed. It counts as writable if the lease is the last.
    ///
    /// # Safety
    /// Every index within the shape must address a valid element for `'a`, and one that nothing else
    /// reads or writes if the array is written.
    #[inline]
    pub unsafe fn from_raw(
        dtype: DType,
        shape: &[usize],
        strides: &[isize],
        data: *mut u8,
        lease: Option<Lease>,
    ) -> Self {
        let (shape, strides, buffer) =
            (list_of(shape), list_of(strides), lease.map(|lease| lease.0));
        let mut array = Self {
            data,
            buffer,
            shape,
            strides,
            dtype: dtype.into(),
            known_len: 0,
            borrow: PhantomData,
        };
        array.known_len = array.measure_dense_len();
        array
    }

    /// Lets go of the layout, and keeps the memory.
    #[inline]
    pub fn into_lease(self) -> Option<Lease> {
        self.buffer.map(Lease)
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.dtype.into()
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    #[inline]
    pub fn len(&self) -> usize {
        if self.known_len > 0 { self.known_len } else { self.shape.iter().product() }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The address of the element at index zero.
    #[inline]
    pub fn data(&self) -> *mut u8 {
        self.data
    }

    /// Whether the elements lie in row-major order with no gaps.
    #[inline(always)]
    pub fn is_contiguous(&self) -> bool {
        self.known_len > 0 || self.measure_contiguity()
    }

    #[inline(never)]
    fn measure_contiguity(&self) -> bool {
        self.measure_dense_len() > 0 || self.shape.contains(&0)
    }

    /// The number of elements if they are contiguous, and otherwise 0.
    #[inline(always)]
    pub(crate) fn dense_len(&self) -> usize {
        if self.known_len > 0 { self.known_len } else { self.measure_dense_len() }
    }

    #[inline(never)]
    fn measure_dense_len(&self) -> usize {
        let (mut length, mut dense) = (1, true);
        for (&size, &stride) in self.shape.iter().zip(&self.strides).rev() {
            dense &= size == 1 || stride == length as isize;
            length *= size;
        }
        if dense { length } else { 0 }
    }

    /// Whether a write to one element is seen through no other index and no other array.
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.buffer.as_ref().is_some_and(Buffer::is_writable) && !self.is_broadcast()
    }

    #[inline]
    pub fn is_broadcast(&self) -> bool {
        self.known_len == 0
            && self.shape.iter().zip(&self.strides).any(|(&size, &stride)| stride == 0 && size > 1)
            && !self.is_empty()
    }

    #[inline]
    pub fn shares_buffer(&self, other: &Array) -> bool {
        matches!((&self.buffer, &other.buffer), (Some(a), Some(b)) if a.is_same(b))
    }

    /// The most bytes that an array of `rank` axes takes besides its elements.
    pub fn overhead(rank: usize) -> usize {
        let spilled = if rank > INLINE_RANK { 2 * rank * size_of::<usize>() } else { 0 };
        size_of::<Self>() + buffer::ALIGN + spilled
    }

    /// Whether dropping it does nothing.
    #[inline(always)]
    fn owns_nothing(&self) -> bool {
        self.buffer.is_none() & !self.shape.spilled() & !self.strides.spilled()
    }

    /// Drops the arrays, most of which own nothing, and keeps their room for others.
    #[inline]
    pub fn recycle(mut arrays: Vec<Self>) -> Vec<Array<'static>> {
        for array in arrays.iter_mut().filter(|array| !array.owns_nothing()) {
            *array = Self::default();
        }
        let mut arrays = ManuallyDrop::new(arrays);
        // SAFETY: the items differ only in lifetime, and there are none.
        unsafe { Vec::from_raw_parts(arrays.as_mut_ptr().cast(), 0, arrays.capacity()) }
    }

    /// A hold on the memory alone, if that is not borrowed.
    #[inline]
    pub fn lease(&self) -> Option<Lease> {
        self.buffer.clone().map(Lease)
    }

    /// Whether the array keeps a pooled buffer alive of which it shows half or less.
    #[inline]
    pub fn is_fragment(&self) -> bool {
        let shown = (self.len() * self.dtype().size()).max(64);
        self.buffer.as_ref().is_some_and(|buffer| buffer.capacity() >= 2 * shown)
    }

    /// The elements, if they are contiguous and of type `T`.
    #[inline]
    pub fn as_slice<T: Element>(&self) -> Option<&[T]> {
        // SAFETY: a contiguous array addresses `len` initialised elements from `data` on.
        (self.dtype() == T::DTYPE && self.is_contiguous())
            .then(|| unsafe { std::slice::from_raw_parts(self.data.cast(), self.len()) })
    }

    /// The elements, if they are contiguous, writable and of type `T`.
    #[inline]
    pub fn as_mut_slice<T: Element>(&mut self) -> Option<&mut [T]> {
        // SAFETY: as in `as_slice`, and nothing else refers to a writable array's memory.
        (self.dtype() == T::DTYPE && self.is_contiguous() && self.is_writable())
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.data.cast(), self.len()) })
    }

    /// The bytes of the elements, if those are contiguous.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        let bytes = self.len() * self.dtype().size();
        // SAFETY: as in `as_slice`; no element type has padding.
        self.is_contiguous().then(|| unsafe { std::slice::from_raw_parts(self.data, bytes) })
    }

    /// The bytes of the elements, if those are contiguous and writable, and any bytes make one.
    pub fn as_mut_bytes(&mut self) -> Option<&mut [u8]> {
        let bytes = self.len() * self.dtype().size();
        // SAFETY: as in `as_mut_slice`; only a bool has bits that are not valid.
        (self.dtype() != DType::Bool && self.is_contiguous() && self.is_writable())
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.data, bytes) })
    }

    /// The offset from `data` of the element at `index`, where negative positions count from the end.
    #[inline]
    fn offset(&self, index: impl ExactSizeIterator<Item = i64>) -> Outcome<isize> {
        assert_eq!(index.len(), self.rank());
        let mut offset = 0;
        for (axis, (at, (&size, &stride))) in
            index.zip(self.shape.iter().zip(&self.strides)).enumerate()
        {
            offset += view::position(at, axis, size)? as isize * stride;
        }
        Ok(offset)
    }

    /// The element at `index`, which has one position for each axis.
    #[inline]
    pub fn get(&self, index: impl ExactSizeIterator<Item = i64>) -> Outcome<Bits> {
        let offset = self.offset(index)?;
        // SAFETY: the index is within the shape.
        Ok(
            for_dtype!(self.dtype(), T => unsafe { self.data.cast::<T>().offset(offset).read() }.to_register()),
        )
    }

    /// The element at index zero of an array that is not empty.
    #[inline]
    pub fn first(&self) -> Outcome<Bits> {
        if self.known_len == 0 {
            return self.get(std::iter::repeat_n(0, self.rank()));
        }
        // SAFETY: there is an element.
        Ok(for_dtype!(self.dtype(), T => unsafe { self.data.cast::<T>().read() }.to_register()))
    }

    /// Replaces the element at `index`, after copying the array if it is not writable.
    #[inline]
    pub fn set(&mut self, index: impl ExactSizeIterator<Item = i64>, bits: Bits) -> Outcome<()> {
        self.make_writable()?;
        let offset = self.offset(index)?;
        // SAFETY: the index is within the shape, and the array is writable.
        for_dtype!(self.dtype(), T => unsafe { self.data.cast::<T>().offset(offset).write(T::from_register(bits)) });
        Ok(())
    }

    #[inline]
    pub fn make_writable(&mut self) -> Outcome<()> {
        if !self.is_writable() {
            *self = self.copied()?;
        }
        Ok(())
    }

    #[inline]
    pub fn into_contiguous(self) -> Outcome<Self> {
        if self.is_contiguous() { Ok(self) } else { self.copied() }
    }

    /// Copies the elements if they are borrowed.
    #[inline]
    pub fn into_owned(self) -> Outcome<Array<'static>> {
        if self.buffer.is_none() {
            return self.copied();
        }
        let Self { data, buffer, shape, strides, dtype, known_len, .. } = self;
        Ok(Array { data, buffer, shape, strides, dtype, known_len, borrow: PhantomData })
    }

    /// The same elements, without touching the reference count.
    #[inline]
    pub fn borrowed(&self) -> Array<'_> {
        self.with_memory(self.data, None)
    }

    #[inline(always)]
    fn with_memory(&self, data: *mut u8, buffer: Option<Buffer>) -> Self {
        let (shape, strides) = match self.shape.spilled() | self.strides.spilled() {
            true => (self.shape.clone(), self.strides.clone()),
            // SAFETY: a list that has not spilled owns nothing.
            false => unsafe { (std::ptr::read(&self.shape), std::ptr::read(&self.strides)) },
        };
        Self {
            data,
            buffer,
            shape,
            strides,
            dtype: self.dtype,
            known_len: self.known_len,
            borrow: PhantomData,
        }
    }
}

impl Clone for Array<'_> {
    #[inline]
    fn clone(&self) -> Self {
        self.with_memory(self.data, self.buffer.clone())
    }
}

/// An empty vector, which owns nothing.
impl Default for Array<'_> {
    #[inline]
    fn default() -> Self {
        Self {
            data: std::ptr::dangling_mut::<u64>().cast(),
            buffer: None,
            shape: Dims::from_buf_and_len([0; INLINE_RANK], 1),
            strides: Strides::from_buf_and_len([1; INLINE_RANK], 1),
            dtype: Tag::Float32,
            known_len: 0,
            borrow: PhantomData,
        }
    }
}

impl std::fmt::Debug for Array<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}{:?}", self.dtype(), self.shape())
    }
}
