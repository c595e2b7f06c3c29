//! What a kernel is given.

use super::{Array, Bits, Outcome};

pub enum Operand<'s, 'a> {
    /// An integer that a kernel reads as a size or a position.
    Scalar(Bits),
    Borrowed(&'s Array<'a>),
    /// May be overwritten to become a result, which leaves an empty array here.
    Owned(Array<'a>),
}

impl<'a> Operand<'_, 'a> {
    /// An operand that is not a `Scalar`.
    #[inline(always)]
    pub fn array(&self) -> &Array<'a> {
        match self {
            Self::Scalar(_) => panic!("the operand is an array"),
            Self::Borrowed(array) => array,
            Self::Owned(array) => array,
        }
    }

    /// Moves an owned array out, or shares a borrowed one.
    #[inline(always)]
    pub fn take(&mut self) -> Array<'a> {
        match self {
            Self::Owned(array) => std::mem::take(array),
            _ => self.array().clone(),
        }
    }

    /// An integer of one element.
    #[inline(always)]
    pub fn int(&self) -> Outcome<i64> {
        Ok(if let Self::Scalar(bits) = self { *bits } else { self.array().first()? } as i64)
    }
}
