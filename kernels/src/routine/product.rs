//! A matrix product within a routine.

use super::Arguments;
use crate::array::not_float;
use crate::gemm::{Float, Matrix, Output, RowProduct, multiply_matrices};
use crate::{DType, Outcome, Workers};

/// Its addresses are those of the two factors, the scale, the addend and the result.
pub(super) struct Product {
    pub dtype: DType,
    /// The rows, the depth and the columns.
    pub sizes: [usize; 3],
    pub factors: [Source; 2],
    /// The argument that may hold the right factor, packed.
    pub packed: Option<usize>,
    pub has_scale: bool,
    /// Between its rows, and between its columns.
    pub addend: Option<[isize; 2]>,
    pub relu: bool,
    /// It is a [`RowProduct`] whenever the arguments among its factors are dense.
    pub is_row: bool,
}

#[derive(Clone, Copy)]
pub(super) enum Source {
    /// At its address, with these strides.
    Part([isize; 2]),
    /// Where it lies, however large.
    Argument(usize),
}

impl Product {
    /// # Safety
    /// The addresses must hold what the fields say.
    #[inline(always)]
    pub unsafe fn run(
        &self,
        addresses: &[*mut u8],
        arguments: &impl Arguments,
        workers: &Workers,
    ) -> Outcome<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.dtype {
                DType::Float32 => self.run_as::<f32>(addresses, arguments, workers),
                DType::Float64 => self.run_as::<f64>(addresses, arguments, workers),
                not_float!() => panic!("a routine multiplies floats"),
            }
        }
    }

    #[inline(always)]
    unsafe fn run_as<T: Float>(
        &self,
        addresses: &[*mut u8],
        arguments: &impl Arguments,
        workers: &Workers,
    ) -> Outcome<()> {
        let (&[a, b, scale, addend, c], [_, k, n]) = (addresses, self.sizes) else {
            unreachable!()
        };
        if self.is_row
            && let Some(a) = self.factors[0].dense(a, k, arguments)
            && let Some(b) = self.factors[1].dense(b, k * n, arguments)
        {
            let addend =
                if self.addend.is_some() { addend.cast_const().cast() } else { std::ptr::null() };
            let job = RowProduct::<T> {
                a,
                b,
                addend,
                c: c.cast(),
                depth: k,
                columns: n,
                relu: self.relu,
            };
            // SAFETY: the caller's promise, and the factors are dense.
            unsafe { T::kernels().run(&job) };
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.run_strided::<T>([a, b, scale, addend, c], arguments, workers) }
    }

    #[inline(never)]
    unsafe fn run_strided<T: Float>(
        &self,
        [a, b, scale, addend, c]: [*mut u8; 5],
        arguments: &impl Arguments,
        workers: &Workers,
    ) -> Outcome<()> {
        let [m, k, n] = self.sizes;
        let a = self.factors[0].matrix(a, [m, k], arguments);
        let b = self.factors[1].matrix(b, [k, n], arguments);
        let packed = self.packed.and_then(|argument| arguments.packed(argument));
        // SAFETY: the caller's promise.
        unsafe {
            let out = Output {
                c: Matrix::rows(c.cast(), n),
                scale: if self.has_scale { *scale.cast() } else { T::ONE },
                addend: self.addend.map_or(Matrix::ABSENT, |strides| matrix_at(addend, strides)),
                relu: self.relu,
            };
            multiply_matrices(self.sizes, [a, b], packed, out, workers)
        }
    }
}

impl Source {
    /// The address of `count` dense elements, which a part has if the product `is_row`.
    #[inline(always)]
    fn dense<T: Float>(
        self,
        address: *mut u8,
        count: usize,
        arguments: &impl Arguments,
    ) -> Option<*const T> {
        let Self::Argument(argument) = self else { return Some(address.cast_const().cast()) };
        let array = arguments.array(argument);
        (array.dense_len() == count && array.dtype() == T::DTYPE)
            .then(|| array.data().cast_const().cast())
    }

    #[inline(always)]
    fn matrix<T: Float>(
        self,
        address: *mut u8,
        [m, n]: [usize; 2],
        arguments: &impl Arguments,
    ) -> Matrix<T> {
        match self {
            Self::Part(strides) => matrix_at(address, strides),
            Self::Argument(argument) => {
                let array = arguments.array(argument);
                assert!(
                    matches!(*array.shape(), [rows, columns] if rows == m && columns == n)
                        && array.dtype() == T::DTYPE
                );
                Matrix::of(array)
            }
        }
    }
}

#[inline(always)]
fn matrix_at<T>(data: *mut u8, [row, column]: [isize; 2]) -> Matrix<T> {
    Matrix { data: data.cast(), row, column }
}
