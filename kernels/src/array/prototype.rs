//! Arrays that are made again and again with one type, and so have their layout ready.

use smallvec::SmallVec;

use super::{Array, Bits, Buffer, DType, Dense, Element, for_dtype};
use crate::Outcome;

#[derive(Debug)]
pub struct Prototype {
    layout: Array<'static>,
    bytes: usize,
}

/// The memory of arrays that are being written.
pub(crate) struct Buffers(SmallVec<[Buffer; 16]>);

impl Prototype {
    /// The shape is one that an array may have.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        // SAFETY: the layout never leaves this type without memory.
        let layout = unsafe { Array::layout(dtype, shape) };
        Self { bytes: layout.len() * dtype.size(), layout }
    }

    pub fn dtype(&self) -> DType {
        self.layout.dtype()
    }

    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    #[inline(always)]
    fn suits(&self, elements: &Dense) -> bool {
        // Shapes are so short that a call of `memcmp` would cost more than this.
        let is_alike = match (self.layout.shape(), elements.shape()) {
            ([a], [b]) => a == b,
            ([a, b], [c, d]) => a == c && b == d,
            (own, given) => own.iter().eq(given),
        };
        is_alike && self.layout.dtype() == elements.dtype()
    }

    /// Adds `elements` to `arrays` if they suit this prototype, and returns whether they do.
    #[inline(always)]
    pub fn push_if_suited<'a>(&self, elements: &Dense<'a>, arrays: &mut Vec<Array<'a>>) -> bool {
        let suits = self.suits(elements);
        if suits && self.layout.owns_nothing() {
            arrays.reserve(1);
            // Made where it stays, since moving a value stalls on the fields that were just written.
            // SAFETY: there is room, the layout may be copied as bits, and the elements have it.
            unsafe {
                let slot = arrays.as_mut_ptr().add(arrays.len());
                slot.copy_from_nonoverlapping(&self.layout, 1);
                (*slot).data = elements.data.cast_mut();
                arrays.set_len(arrays.len() + 1);
            }
        } else if suits {
            arrays.push(elements.to_array());
        }
        suits
    }

    /// An array that holds `bits`. The prototype has one element.
    #[inline(always)]
    pub fn single(&self, bits: Bits) -> Outcome<Array<'static>> {
        assert!(self.layout.known_len == 1);
        let buffer = Buffer::new(size_of::<Bits>())?;
        // SAFETY: the buffer has room for an element of any dtype.
        for_dtype!(self.layout.dtype(), T => unsafe { buffer.data().cast::<T>().write(T::from_register(bits)) });
        Ok(self.layout.with_memory(buffer.data(), Some(buffer)))
    }

    #[inline(always)]
    pub(crate) fn buffers() -> Buffers {
        Buffers(SmallVec::new())
    }

    /// Adds memory for one array to `buffers`, and gives its address.
    #[inline(always)]
    pub(crate) fn allocate(&self, buffers: &mut Buffers) -> Outcome<*mut u8> {
        let buffer = Buffer::new(self.bytes)?;
        let data = buffer.data();
        buffers.0.push(buffer);
        Ok(data)
    }

    /// Makes an array of the last of `buffers`.
    ///
    /// # Safety
    /// This prototype must have allocated it, and every element must have been written.
    #[inline(always)]
    pub(crate) unsafe fn fill(&self, buffers: &mut Buffers) -> Array<'static> {
        let buffer = buffers.0.pop().expect("it was allocated");
        self.layout.with_memory(buffer.data(), Some(buffer))
    }
}
