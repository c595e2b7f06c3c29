//! Arrays that are made again and again with one type, and so have their layout ready.

use super::{Array, DType, Dense};

#[derive(Debug)]
pub struct Prototype {
    layout: Array<'static>,
}

impl Prototype {
    /// The shape is one that an array may have.
    pub fn new(dtype: DType, shape: &[usize]) -> Self {
        // SAFETY: the layout never leaves this type without memory.
        Self { layout: unsafe { Array::layout(dtype, shape) } }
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
}
