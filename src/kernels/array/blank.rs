//! Arrays that are made again and again with one type, and so have their layout ready.

use smallvec::SmallVec;

use super::{Array, Buffer, DType};
use crate::kernels::Outcome;

pub(in crate::kernels) struct Blank {
    layout: Array<'static>,
    bytes: usize,
}

/// The memory of arrays that are being written.
pub(in crate::kernels) struct Buffers(SmallVec<[Buffer; 16]>);

impl Blank {
    /// The shape is a small one.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        // SAFETY: the layout never leaves this type without memory.
        let layout = unsafe { Array::layout(dtype, shape) };
        Self { bytes: layout.len() * dtype.size(), layout }
    }

    #[inline(always)]
    pub fn buffers() -> Buffers {
        Buffers(SmallVec::new())
    }

    /// Adds memory for one array to `buffers`, and gives its address.
    #[inline(always)]
    pub fn allocate(&self, buffers: &mut Buffers) -> Outcome<*mut u8> {
        let buffer = Buffer::new(self.bytes)?;
        let data = buffer.data();
        buffers.0.push(buffer);
        Ok(data)
    }

    /// Makes an array of the last of `buffers`.
    ///
    /// # Safety
    /// This blank must have allocated it, and every element must have been written.
    #[inline(always)]
    pub unsafe fn fill(&self, buffers: &mut Buffers) -> Array<'static> {
        let buffer = buffers.0.pop().expect("it was allocated");
        self.layout.with_memory(buffer.data(), Some(buffer))
    }
}
