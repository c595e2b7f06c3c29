//! Tensors from the words of a call, and back.

use super::Host;
use super::object::{Content, Object};
use crate::kernels::{
    Array, DType, Dims, Lease, Operand, Outcome, Strides, to_usize, with_channels_last,
};
use crate::runtime::callee::{BORROWED, Passed, TRANSIENT};

/// Those that are still to be read.
pub(super) struct Words<'w>(pub &'w [u64]);

impl Words<'_> {
    #[inline]
    pub fn next(&mut self) -> u64 {
        *self.0.split_off_first().expect("a word for each operand")
    }

    #[inline]
    pub fn sizes(&mut self, rank: usize) -> Dims {
        (0..rank).map(|_| to_usize(self.next() as i64)).collect()
    }

    /// A tensor, which lasts for the call, and its handle. `lease` gives a hold on its memory.
    ///
    /// # Safety
    /// The words must describe one.
    #[inline]
    unsafe fn tensor(
        &mut self,
        dtype: DType,
        rank: usize,
        lease: impl FnOnce(u64) -> Option<Lease>,
    ) -> (Array<'static>, u64) {
        let (pointer, offset, handle, shape) =
            (self.next(), self.next(), self.next(), self.sizes(rank));
        let strides: Strides = (0..rank).map(|_| self.next() as isize).collect();
        let address = pointer.wrapping_add(offset.wrapping_mul(dtype.size() as u64)) as usize;
        // The offset of what is empty means nothing.
        let data = if shape.contains(&0) {
            Array::default().data()
        } else {
            std::ptr::with_exposed_provenance_mut(address)
        };
        // SAFETY: the caller's promise.
        (unsafe { Array::from_raw(dtype, &shape, &strides, data, lease(handle)) }, handle)
    }

    /// An operand that lasts for the call.
    ///
    /// # Safety
    /// The words must be passed so.
    #[inline]
    pub unsafe fn operand(&mut self, passed: Passed) -> Outcome<Operand<'static, 'static>> {
        // SAFETY: the caller's promise.
        Ok(Operand::Owned(unsafe {
            match passed {
                Passed::Integer => return Ok(Operand::Scalar(self.next())),
                Passed::Single(dtype, rank) => Array::scalar(dtype, self.next(), rank)?,
                Passed::Tensor(dtype, rank) => self.tensor(dtype, rank, |_| None).0,
                Passed::ChannelsLast(..) => unreachable!("only a result is passed so"),
                Passed::Written(dtype, rank) => {
                    // Any lease that is the last tells the kernel that it may write.
                    let token = Lease::new(dtype, &[])?;
                    self.tensor(dtype, rank, |_| Some(token)).0
                }
                Passed::Shape(dtype, rank) => {
                    Array::scalar(dtype, 0, 0)?.broadcast(&self.sizes(rank))?
                }
                Passed::Object => match Object::seen(self.next()).map(|object| &object.content) {
                    Some(Content::Boxed(array)) => array.clone(),
                    _ => unreachable!("it is a boxed tensor"),
                },
            }
        }))
    }

    /// A tensor that lasts for the run.
    ///
    /// # Safety
    /// As for [`Self::operand`].
    #[inline]
    pub unsafe fn kept(
        &mut self,
        passed: Passed,
        borrowed: [&[Array]; 2],
    ) -> Outcome<Array<'static>> {
        // SAFETY: the caller's promise.
        unsafe {
            let Passed::Tensor(dtype, rank) = passed else {
                return Ok(self.operand(passed)?.take());
            };
            let start = self.0[0] as usize;
            let (array, handle) = self.tensor(dtype, rank, |handle| {
                match Object::seen(handle).map(|it| &it.content) {
                    Some(Content::Memory(lease)) => Some(lease.clone()),
                    // A result that is a global or a constant shares its memory.
                    _ if handle == BORROWED => {
                        borrowed.into_iter().flatten().find(|it| it.data().addr() == start)?.lease()
                    }
                    _ => None,
                }
            });
            if handle == TRANSIENT { array.copied() } else { Ok(array) }
        }
    }
}

impl Host<'_> {
    /// Writes the words of a result. With `is_lasting`, memory that it only borrows lasts for the run.
    #[inline]
    pub(super) fn give(
        &mut self,
        passed: Passed,
        array: Array<'static>,
        is_lasting: bool,
        words: &mut &mut [u64],
    ) -> Outcome<()> {
        let mut push =
            |word: u64| *words.split_off_first_mut().expect("room for each result") = word;
        let array = if is_lasting || matches!(passed, Passed::Single(..)) {
            array
        } else {
            array.into_owned()?
        };
        match passed {
            Passed::Single(..) => push(array.first()?),
            Passed::Object => push(self.own.heap.add(Content::Boxed(array))),
            _ => {
                let is_turned = matches!(passed, Passed::ChannelsLast(..));
                let array =
                    if is_turned { with_channels_last(array) } else { array }.into_contiguous()?;
                let (pointer, shape) =
                    (array.data().expose_provenance() as u64, Dims::from_slice(array.shape()));
                push(
                    array
                        .into_lease()
                        .map_or(BORROWED, |lease| self.own.heap.add(Content::Memory(lease))),
                );
                push(pointer);
                shape.iter().for_each(|&size| push(size as u64));
            }
        }
        Ok(())
    }
}
