//! Working memory for the length of one kernel.

use std::mem::MaybeUninit;

use super::buffer::{Buffer, MAX_BYTES, is_exact};
use crate::{Fault, Outcome};

const INLINE_BYTES: usize = 1024;

/// Room on the stack if little is needed, or else from the active pool. Aligned to a cache line.
#[repr(C, align(64))]
pub(crate) struct Scratch {
    inline: MaybeUninit<[u8; INLINE_BYTES]>,
    pooled: Option<Buffer>,
}

impl Scratch {
    #[inline(always)]
    pub fn new() -> Self {
        // A literal would become a constant, and the compiler would clear all of it.
        let mut scratch = MaybeUninit::<Self>::uninit();
        // SAFETY: the other field needs no value.
        unsafe {
            (&raw mut (*scratch.as_mut_ptr()).pooled).write(None);
            scratch.assume_init()
        }
    }

    #[inline(always)]
    pub fn uninit<T>(&mut self, count: usize) -> Outcome<&mut [MaybeUninit<T>]> {
        const { assert!(align_of::<T>() <= 64) };
        let data = match count.saturating_mul(size_of::<T>()) {
            ..=INLINE_BYTES if !is_exact() => self.inline.as_mut_ptr().cast(),
            bytes => self.take_from_pool(bytes)?,
        };
        // SAFETY: either place is aligned, large enough, and borrowed along with `self`.
        Ok(unsafe { std::slice::from_raw_parts_mut(data.cast(), count) })
    }

    /// `count` values, which are never dropped.
    #[inline(always)]
    pub fn filled<T>(&mut self, count: usize, mut value: impl FnMut() -> T) -> Outcome<&mut [T]> {
        let room = self.uninit(count)?;
        for slot in room.iter_mut() {
            slot.write(value());
        }
        // SAFETY: every element has just been written.
        Ok(unsafe { room.assume_init_mut() })
    }

    fn take_from_pool(&mut self, bytes: usize) -> Outcome<*mut u8> {
        if bytes > MAX_BYTES {
            return Err(Fault::out_of_memory(bytes));
        }
        Ok(self.pooled.insert(Buffer::new(bytes)?).data())
    }
}
