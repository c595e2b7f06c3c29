//! The few vector operations that products and convolutions need, for each instruction set.

use std::ops::{Add, Div, Mul, Sub};

use super::engine::{Engine, Kernels};
use crate::Scalar;

/// `f32` or `f64`.
pub(crate) trait Float:
    Scalar + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;

    type Portable: Vector<Lane = Self>;
    #[cfg(target_arch = "x86_64")]
    type Avx2: Vector<Lane = Self>;
    #[cfg(target_arch = "x86_64")]
    type Avx512: Vector<Lane = Self>;
    #[cfg(target_arch = "aarch64")]
    type Neon: Vector<Lane = Self>;

    fn from_f64(value: f64) -> Self;
    fn is_nan(self) -> bool;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn kernels() -> &'static Kernels<Self>;

    /// Keeps NaN.
    #[inline(always)]
    fn relu(self) -> Self {
        if self < Self::ZERO { Self::ZERO } else { self }
    }

    /// NaN if either is.
    #[inline(always)]
    fn larger(self, other: Self) -> Self {
        std::hint::select_unpredictable((other > self) | other.is_nan(), other, self)
    }

    #[inline(always)]
    fn transpose([a, b, c, d]: [[Self; 4]; 4]) -> [[Self; 4]; 4] {
        std::array::from_fn(|i| [a[i], b[i], c[i], d[i]])
    }
}

macro_rules! float {
    ($type:ident: $avx2:ident, $avx512:ident, $neon:ident { $($more:tt)* }) => {
        impl Float for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            type Portable = Portable<Self, { 16 / size_of::<$type>() }, 16>;
            #[cfg(target_arch = "x86_64")]
            type Avx2 = std::arch::x86_64::$avx2;
            #[cfg(target_arch = "x86_64")]
            type Avx512 = std::arch::x86_64::$avx512;
            #[cfg(target_arch = "aarch64")]
            type Neon = std::arch::aarch64::$neon;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn is_nan(self) -> bool {
                self.is_nan()
            }
            #[inline(always)]
            fn abs(self) -> Self {
                self.abs()
            }
            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }
            #[inline(always)]
            fn kernels() -> &'static Kernels<Self> {
                &Engine::current().$type
            }
            $($more)*
        }
    };
}

float!(f64: __m256d, __m512d, float64x2_t {});
float!(f32: __m256, __m512, float32x4_t {
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn transpose(square: [[f32; 4]; 4]) -> [[f32; 4]; 4] {
        use std::arch::x86_64::{__m128, _MM_TRANSPOSE4_PS};
        let [mut a, mut b, mut c, mut d]: [__m128; 4] = bytemuck::cast(square);
        // SAFETY: every x86-64 has SSE.
        unsafe { _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d) };
        bytemuck::cast([a, b, c, d])
    }
});

/// A register of floats.
///
/// # Safety
/// Every method needs the instruction set of its type, and pointers that are valid for the lanes
/// it touches. They need no alignment beyond that of an element.
pub(crate) trait Vector: Copy {
    type Lane: Float;
    const WIDTH: usize;
    const REGISTERS: usize;

    unsafe fn splat(value: Self::Lane) -> Self;
    unsafe fn load(from: *const Self::Lane) -> Self;
    unsafe fn store(self, to: *mut Self::Lane);
    /// Reads the first `count` lanes, at most `WIDTH`, and zeroes the others.
    unsafe fn load_first(from: *const Self::Lane, count: usize) -> Self;
    unsafe fn store_first(self, to: *mut Self::Lane, count: usize);
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn sub(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// `self * factor + addend`, with one rounding or two.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// Keeps NaN.
    unsafe fn relu(self) -> Self;
    /// NaN if either is.
    unsafe fn max(self, other: Self) -> Self;
    unsafe fn sum(self) -> Self::Lane;

    /// As `load_first`, but quick if `count` is `WIDTH` or more.
    #[inline(always)]
    unsafe fn load_up_to(from: *const Self::Lane, count: usize) -> Self {
        // SAFETY: the caller's promises are passed on.
        unsafe {
            if count < Self::WIDTH { Self::load_first(from, count) } else { Self::load(from) }
        }
    }

    #[inline(always)]
    unsafe fn store_up_to(self, to: *mut Self::Lane, count: usize) {
        // SAFETY: the caller's promises are passed on.
        unsafe { if count < Self::WIDTH { self.store_first(to, count) } else { self.store(to) } }
    }

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: the caller vouches for the instruction set.
        unsafe { Self::splat(Self::Lane::ZERO) }
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T0);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// As [`prefetch`], but only as far as the second-level cache.
#[inline(always)]
pub(crate) fn prefetch_far<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the instruction is in the baseline, and it never faults.
    unsafe {
        std::arch::asm!("prfm pldl2keep, [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    let _ = address;
}

/// Implements [`Vector`] from one expression for each method.
macro_rules! vector {
    (
        [$($generics:tt)*] $type:ty: $width:tt x $lane:ty, $registers:tt registers;
        $(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? = $body:expr;)*
    ) => {
        #[allow(unused_unsafe, reason = "the portable methods need none")]
        impl<$($generics)*> Vector for $type {
            type Lane = $lane;
            const WIDTH: usize = $width;
            const REGISTERS: usize = $registers;
            $(
                #[inline(always)]
                unsafe fn $name($($parameters)*) $(-> $result)? {
                    // SAFETY: the caller vouches for the instruction set and the pointers.
                    unsafe { $body }
                }
            )*
        }
    };
}

/// Plain arithmetic on `N` lanes, for a machine with `R` registers.
#[derive(Clone, Copy)]
pub(crate) struct Portable<T, const N: usize, const R: usize>([T; N]);

impl<T: Float, const N: usize, const R: usize> Portable<T, N, R> {
    #[inline(always)]
    fn zip(mut self, other: Self, combine: impl Fn(T, T) -> T) -> Self {
        let mut lane = 0;
        while lane < N {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
            lane += 1;
        }
        self
    }
}

vector! {
    [T: Float, const N: usize, const R: usize] Portable<T, N, R>: N x T, R registers;
    fn splat(value: T) -> Self = Self([value; N]);
    fn load(from: *const T) -> Self = Self(from.cast::<[T; N]>().read());
    fn store(self, to: *mut T) = to.cast::<[T; N]>().write(self.0);
    fn load_first(from: *const T, count: usize) -> Self = Self(read_first(from, count));
    fn store_first(self, to: *mut T, count: usize) = write_first(self.0, to, count);
    fn add(self, other: Self) -> Self = self.zip(other, T::add);
    fn sub(self, other: Self) -> Self = self.zip(other, T::sub);
    fn mul(self, other: Self) -> Self = self.zip(other, T::mul);
    fn mul_add(self, factor: Self, addend: Self) -> Self = self.mul(factor).add(addend);
    fn relu(self) -> Self = self.zip(self, |value, _| value.relu());
    fn max(self, other: Self) -> Self = self.zip(other, T::larger);
    fn sum(self) -> T = self.0.into_iter().fold(T::ZERO, T::add);
}

#[inline]
unsafe fn read_first<T: Float, const N: usize>(from: *const T, count: usize) -> [T; N] {
    // SAFETY: the caller vouches for `count` elements.
    std::array::from_fn(|lane| if lane < count { unsafe { *from.add(lane) } } else { T::ZERO })
}

#[inline]
unsafe fn write_first<T: Float, const N: usize>(lanes: [T; N], to: *mut T, count: usize) {
    for (lane, value) in lanes.into_iter().enumerate() {
        if lane < count {
            // SAFETY: the caller vouches for `count` elements.
            unsafe { to.add(lane).write(value) };
        }
    }
}

// The maximum of x86 is its second operand if either is NaN.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::Vector;

    /// Ones in the first `words` 32-bit lanes.
    #[inline(always)]
    unsafe fn mask(words: usize) -> __m256i {
        static RAMP: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];
        // SAFETY: the caller has AVX2, and `words` is at most 8.
        unsafe { _mm256_loadu_si256(RAMP.as_ptr().add(8 - words).cast()) }
    }

    vector! {
        [] __m256: 8 x f32, 16 registers;
        fn splat(value: f32) -> Self = _mm256_set1_ps(value);
        fn load(from: *const f32) -> Self = _mm256_loadu_ps(from);
        fn store(self, to: *mut f32) = _mm256_storeu_ps(to, self);
        fn load_first(from: *const f32, count: usize) -> Self =
            _mm256_maskload_ps(from, mask(count));
        fn store_first(self, to: *mut f32, count: usize) =
            _mm256_maskstore_ps(to, mask(count), self);
        fn add(self, other: Self) -> Self = _mm256_add_ps(self, other);
        fn sub(self, other: Self) -> Self = _mm256_sub_ps(self, other);
        fn mul(self, other: Self) -> Self = _mm256_mul_ps(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            _mm256_fmadd_ps(self, factor, addend);
        fn relu(self) -> Self = _mm256_max_ps(_mm256_setzero_ps(), self);
        fn max(self, other: Self) -> Self = {
            let is_nan = _mm256_cmp_ps(other, other, _CMP_UNORD_Q);
            _mm256_blendv_ps(_mm256_max_ps(other, self), other, is_nan)
        };
        fn sum(self) -> f32 = {
            let four = _mm_add_ps(_mm256_castps256_ps128(self), _mm256_extractf128_ps(self, 1));
            let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
            _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
        };
    }

    vector! {
        [] __m256d: 4 x f64, 16 registers;
        fn splat(value: f64) -> Self = _mm256_set1_pd(value);
        fn load(from: *const f64) -> Self = _mm256_loadu_pd(from);
        fn store(self, to: *mut f64) = _mm256_storeu_pd(to, self);
        fn load_first(from: *const f64, count: usize) -> Self =
            _mm256_maskload_pd(from, mask(2 * count));
        fn store_first(self, to: *mut f64, count: usize) =
            _mm256_maskstore_pd(to, mask(2 * count), self);
        fn add(self, other: Self) -> Self = _mm256_add_pd(self, other);
        fn sub(self, other: Self) -> Self = _mm256_sub_pd(self, other);
        fn mul(self, other: Self) -> Self = _mm256_mul_pd(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            _mm256_fmadd_pd(self, factor, addend);
        fn relu(self) -> Self = _mm256_max_pd(_mm256_setzero_pd(), self);
        fn max(self, other: Self) -> Self = {
            let is_nan = _mm256_cmp_pd(other, other, _CMP_UNORD_Q);
            _mm256_blendv_pd(_mm256_max_pd(other, self), other, is_nan)
        };
        fn sum(self) -> f64 = {
            let two = _mm_add_pd(_mm256_castpd256_pd128(self), _mm256_extractf128_pd(self, 1));
            _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
        };
    }

    /// Ones in the first `count` bits.
    #[inline(always)]
    fn bits(count: usize) -> u32 {
        (1 << count) - 1
    }

    vector! {
        [] __m512: 16 x f32, 32 registers;
        fn splat(value: f32) -> Self = _mm512_set1_ps(value);
        fn load(from: *const f32) -> Self = _mm512_loadu_ps(from);
        fn store(self, to: *mut f32) = _mm512_storeu_ps(to, self);
        fn load_first(from: *const f32, count: usize) -> Self =
            _mm512_maskz_loadu_ps(bits(count) as u16, from);
        fn store_first(self, to: *mut f32, count: usize) =
            _mm512_mask_storeu_ps(to, bits(count) as u16, self);
        fn add(self, other: Self) -> Self = _mm512_add_ps(self, other);
        fn sub(self, other: Self) -> Self = _mm512_sub_ps(self, other);
        fn mul(self, other: Self) -> Self = _mm512_mul_ps(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            _mm512_fmadd_ps(self, factor, addend);
        fn relu(self) -> Self = _mm512_max_ps(_mm512_setzero_ps(), self);
        fn max(self, other: Self) -> Self = {
            let is_nan = _mm512_cmp_ps_mask(other, other, _CMP_UNORD_Q);
            _mm512_mask_blend_ps(is_nan, _mm512_max_ps(other, self), other)
        };
        fn sum(self) -> f32 = _mm512_reduce_add_ps(self);
    }

    vector! {
        [] __m512d: 8 x f64, 32 registers;
        fn splat(value: f64) -> Self = _mm512_set1_pd(value);
        fn load(from: *const f64) -> Self = _mm512_loadu_pd(from);
        fn store(self, to: *mut f64) = _mm512_storeu_pd(to, self);
        fn load_first(from: *const f64, count: usize) -> Self =
            _mm512_maskz_loadu_pd(bits(count) as u8, from);
        fn store_first(self, to: *mut f64, count: usize) =
            _mm512_mask_storeu_pd(to, bits(count) as u8, self);
        fn add(self, other: Self) -> Self = _mm512_add_pd(self, other);
        fn sub(self, other: Self) -> Self = _mm512_sub_pd(self, other);
        fn mul(self, other: Self) -> Self = _mm512_mul_pd(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self =
            _mm512_fmadd_pd(self, factor, addend);
        fn relu(self) -> Self = _mm512_max_pd(_mm512_setzero_pd(), self);
        fn max(self, other: Self) -> Self = {
            let is_nan = _mm512_cmp_pd_mask(other, other, _CMP_UNORD_Q);
            _mm512_mask_blend_pd(is_nan, _mm512_max_pd(other, self), other)
        };
        fn sum(self) -> f64 = _mm512_reduce_add_pd(self);
    }
}

// The maximum of NEON is NaN if either operand is.
#[cfg(target_arch = "aarch64")]
mod neon {
    use std::arch::aarch64::*;
    use std::mem::transmute;

    use super::{Vector, read_first, write_first};

    vector! {
        [] float32x4_t: 4 x f32, 32 registers;
        fn splat(value: f32) -> Self = vdupq_n_f32(value);
        fn load(from: *const f32) -> Self = vld1q_f32(from);
        fn store(self, to: *mut f32) = vst1q_f32(to, self);
        fn load_first(from: *const f32, count: usize) -> Self =
            transmute::<[f32; 4], Self>(read_first(from, count));
        fn store_first(self, to: *mut f32, count: usize) =
            write_first(transmute::<Self, [f32; 4]>(self), to, count);
        fn add(self, other: Self) -> Self = vaddq_f32(self, other);
        fn sub(self, other: Self) -> Self = vsubq_f32(self, other);
        fn mul(self, other: Self) -> Self = vmulq_f32(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self = vfmaq_f32(addend, self, factor);
        fn relu(self) -> Self = vmaxq_f32(vdupq_n_f32(0.0), self);
        fn max(self, other: Self) -> Self = vmaxq_f32(self, other);
        fn sum(self) -> f32 = vaddvq_f32(self);
    }

    vector! {
        [] float64x2_t: 2 x f64, 32 registers;
        fn splat(value: f64) -> Self = vdupq_n_f64(value);
        fn load(from: *const f64) -> Self = vld1q_f64(from);
        fn store(self, to: *mut f64) = vst1q_f64(to, self);
        fn load_first(from: *const f64, count: usize) -> Self =
            transmute::<[f64; 2], Self>(read_first(from, count));
        fn store_first(self, to: *mut f64, count: usize) =
            write_first(transmute::<Self, [f64; 2]>(self), to, count);
        fn add(self, other: Self) -> Self = vaddq_f64(self, other);
        fn sub(self, other: Self) -> Self = vsubq_f64(self, other);
        fn mul(self, other: Self) -> Self = vmulq_f64(self, other);
        fn mul_add(self, factor: Self, addend: Self) -> Self = vfmaq_f64(addend, self, factor);
        fn relu(self) -> Self = vmaxq_f64(vdupq_n_f64(0.0), self);
        fn max(self, other: Self) -> Self = vmaxq_f64(self, other);
        fn sum(self) -> f64 = vaddvq_f64(self);
    }
}
