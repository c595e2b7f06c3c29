//! Complex arrays, which are only taken apart and put together.

use super::{Array, Bits, DType, Dims, MAX_RANK, Scalar, broadcast_into, copy_strided, for_float};
use crate::isa::vectorized;
use crate::{Fault, Outcome};

impl<'a> Array<'a> {
    /// A view of the real parts, for 0, or of the imaginary ones.
    pub fn part(mut self, which: usize) -> Self {
        let dtype = self.dtype().part();
        assert!(self.dtype().is_complex() && which < 2);
        if !self.is_empty() {
            self.data = self.data.wrapping_add(which * dtype.size());
        }
        self.strides.iter_mut().for_each(|stride| *stride *= 2);
        (self.dtype, self.known_len) = (dtype.into(), 0);
        self
    }

    /// The numbers with these real and imaginary parts, which are both float32 or float64, and broadcast.
    pub fn complex(parts: [&Array; 2]) -> Outcome<Self> {
        let (of, mut shape) = (parts[0].dtype(), Dims::from_slice(parts[0].shape()));
        let dtype = if of == DType::Float32 { DType::Complex64 } else { DType::Complex128 };
        assert!(of == dtype.part() && of == parts[1].dtype());
        if !broadcast_into(&mut shape, parts[1].shape()) {
            return Err(Fault::broadcast(parts[0].shape(), parts[1].shape()));
        }
        // SAFETY: the arrays have one shape, and both parts of each new element are written.
        unsafe {
            let whole = Self::uninit(dtype, &shape)?;
            if parts.iter().all(|part| part.shape() == &shape[..] && part.is_contiguous()) {
                for_float!(of, T => interleave::<T>(whole.data.cast(), parts));
                return Ok(whole);
            }
            for (which, from) in parts.into_iter().enumerate() {
                let (to, from) = (whole.borrowed().part(which), from.borrowed().broadcast(&shape)?);
                if !to.is_empty() {
                    copy_strided(
                        of.width(),
                        &shape,
                        to.data,
                        &to.strides,
                        from.data,
                        &from.strides,
                    );
                }
            }
            Ok(whole)
        }
    }

    #[cold]
    pub(super) fn complex_scalar(dtype: DType, real: Bits, rank: usize) -> Outcome<Self> {
        let array = Self::zeros(dtype, &[1; MAX_RANK][..rank])?;
        // SAFETY: the array is new, and its element starts with the real part.
        for_float!(dtype.part(), T => unsafe { array.data.cast::<T>().write(T::from_register(real)) });
        Ok(array)
    }
}

/// # Safety
/// `to` must have room for a pair of each element of the `parts`, which are contiguous and alike.
unsafe fn interleave<T: Scalar>(to: *mut [T; 2], parts: [&Array; 2]) {
    let [real, imaginary] = parts.map(|part| part.as_slice::<T>().expect("it is contiguous"));
    vectorized(
        #[inline(always)]
        move || {
            for (at, (&real, &imaginary)) in real.iter().zip(imaginary).enumerate() {
                // SAFETY: the caller's promise.
                unsafe { to.add(at).write([real, imaginary]) };
            }
        },
    );
}
