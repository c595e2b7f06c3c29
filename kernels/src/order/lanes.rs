//! Vectors of keys on x86.

#![expect(unsafe_op_in_unsafe_fn, reason = "each method is a few intrinsics under one contract")]

use std::arch::x86_64::*;
use std::marker::PhantomData;

use super::key::Key;

/// # Safety
/// Each method needs the vector's instruction set, and an address that is valid for the lanes it moves.
pub trait Lanes: Copy {
    type Key: Key;
    const COUNT: usize = size_of::<Self>() / size_of::<Self::Key>();
    /// The 32-bit words in a key.
    const WORDS: usize = size_of::<Self::Key>() / 4;

    unsafe fn splat(key: Self::Key) -> Self;
    unsafe fn load(from: *const Self::Key) -> Self;
    unsafe fn store(self, to: *mut Self::Key);
    /// The lanes from `count` on get the greatest key.
    unsafe fn load_first(from: *const Self::Key, count: usize) -> Self;
    unsafe fn store_first(self, to: *mut Self::Key, count: usize);
    /// To the form that `ordered` takes, or back from it.
    unsafe fn biased(self) -> Self;
    /// The lesser and the greater of each lane.
    unsafe fn ordered(self, other: Self) -> [Self; 2];
    /// A bit for each lane that is greater.
    unsafe fn above(self, other: Self) -> u32;
    /// Lane `i` gets lane `i ^ bits`.
    unsafe fn crossed(self, bits: usize) -> Self;
    /// Takes from `other` the lanes whose number has `bit`.
    unsafe fn blend(self, other: Self, bit: usize) -> Self;
    /// The lanes of both in turn.
    unsafe fn zip(self, other: Self) -> [Self; 2];
    /// The lanes that are not in `mask`, in their order, and then the others.
    unsafe fn split(self, mask: u32) -> Self;
}

/// For each mask of `LANES` bits, the eight parts of a vector in the order of [`Lanes::split`].
const fn splits<const LANES: usize, const MASKS: usize>() -> [[u32; 8]; MASKS] {
    let (mut table, mut mask) = ([[0; 8]; MASKS], 0);
    while mask < MASKS {
        let (mut to, mut step) = (0, 0);
        while step < 16 {
            let (side, part) = (step / 8, step % 8);
            if mask >> (part * LANES / 8) & 1 == side {
                table[mask][to] = part as u32;
                to += 1;
            }
            step += 1;
        }
        mask += 1;
    }
    table
}

static SPLITS_OF_4: [[u32; 8]; 16] = splits::<4, 16>();
static SPLITS_OF_8: [[u32; 8]; 256] = splits::<8, 256>();

#[derive(Clone, Copy)]
pub struct Avx512<K>(__m512i, PhantomData<K>);

impl<K: Key> Avx512<K> {
    #[inline(always)]
    fn new(vector: __m512i) -> Self {
        Self(vector, PhantomData)
    }

    #[inline(always)]
    unsafe fn words() -> __m512i {
        _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
    }

    #[inline(always)]
    fn first(count: usize) -> __mmask16 {
        ((1u32 << (count * Self::WORDS)) - 1) as u16
    }
}

impl<K: Key> Lanes for Avx512<K> {
    type Key = K;

    #[inline(always)]
    unsafe fn splat(key: K) -> Self {
        Self::new(match Self::WORDS {
            1 => _mm512_set1_epi32(key.wide() as i32),
            _ => _mm512_set1_epi64(key.wide() as i64),
        })
    }

    #[inline(always)]
    unsafe fn load(from: *const K) -> Self {
        Self::new(_mm512_loadu_si512(from.cast()))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut K) {
        _mm512_storeu_si512(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn load_first(from: *const K, count: usize) -> Self {
        Self::new(_mm512_mask_loadu_epi32(_mm512_set1_epi32(-1), Self::first(count), from.cast()))
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut K, count: usize) {
        _mm512_mask_storeu_epi32(to.cast(), Self::first(count), self.0);
    }

    #[inline(always)]
    unsafe fn biased(self) -> Self {
        self
    }

    #[inline(always)]
    unsafe fn ordered(self, other: Self) -> [Self; 2] {
        let (a, b) = (self.0, other.0);
        match Self::WORDS {
            1 => [Self::new(_mm512_min_epu32(a, b)), Self::new(_mm512_max_epu32(a, b))],
            _ => [Self::new(_mm512_min_epu64(a, b)), Self::new(_mm512_max_epu64(a, b))],
        }
    }

    #[inline(always)]
    unsafe fn above(self, other: Self) -> u32 {
        match Self::WORDS {
            1 => _mm512_cmpgt_epu32_mask(self.0, other.0).into(),
            _ => _mm512_cmpgt_epu64_mask(self.0, other.0).into(),
        }
    }

    #[inline(always)]
    unsafe fn crossed(self, bits: usize) -> Self {
        let from = _mm512_xor_si512(Self::words(), _mm512_set1_epi32((bits * Self::WORDS) as i32));
        Self::new(_mm512_permutexvar_epi32(from, self.0))
    }

    #[inline(always)]
    unsafe fn blend(self, other: Self, bit: usize) -> Self {
        let mask: u16 = [0xAAAA, 0xCCCC, 0xF0F0, 0xFF00][bit.ilog2() as usize];
        Self::new(match Self::WORDS {
            1 => _mm512_mask_blend_epi32(mask, self.0, other.0),
            _ => _mm512_mask_blend_epi64(mask as u8, self.0, other.0),
        })
    }

    #[inline(always)]
    unsafe fn zip(self, other: Self) -> [Self; 2] {
        let low = match Self::WORDS {
            1 => _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23),
            _ => _mm512_setr_epi32(0, 1, 16, 17, 2, 3, 18, 19, 4, 5, 20, 21, 6, 7, 22, 23),
        };
        let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
        [
            Self::new(_mm512_permutex2var_epi32(self.0, low, other.0)),
            Self::new(_mm512_permutex2var_epi32(self.0, high, other.0)),
        ]
    }

    #[inline(always)]
    unsafe fn split(self, mask: u32) -> Self {
        Self::new(if Self::WORDS == 1 {
            let last = Self::new(_mm512_maskz_compress_epi32(mask as u16, self.0)).crossed(15);
            _mm512_mask_compress_epi32(last.0, !mask as u16, self.0)
        } else {
            let from = _mm256_loadu_si256(SPLITS_OF_8[mask as usize % 256].as_ptr().cast());
            _mm512_permutexvar_epi64(_mm512_cvtepu32_epi64(from), self.0)
        })
    }
}

#[derive(Clone, Copy)]
pub struct Avx2<K>(__m256i, PhantomData<K>);

impl<K: Key> Avx2<K> {
    #[inline(always)]
    fn new(vector: __m256i) -> Self {
        Self(vector, PhantomData)
    }

    #[inline(always)]
    unsafe fn words() -> __m256i {
        _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7)
    }

    #[inline(always)]
    unsafe fn first(count: usize) -> __m256i {
        _mm256_cmpgt_epi32(_mm256_set1_epi32((count * Self::WORDS) as i32), Self::words())
    }
}

impl<K: Key> Lanes for Avx2<K> {
    type Key = K;

    #[inline(always)]
    unsafe fn splat(key: K) -> Self {
        Self::new(match Self::WORDS {
            1 => _mm256_set1_epi32(key.wide() as i32),
            _ => _mm256_set1_epi64x(key.wide() as i64),
        })
    }

    #[inline(always)]
    unsafe fn load(from: *const K) -> Self {
        Self::new(_mm256_loadu_si256(from.cast()))
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut K) {
        _mm256_storeu_si256(to.cast(), self.0);
    }

    #[inline(always)]
    unsafe fn load_first(from: *const K, count: usize) -> Self {
        let mask = Self::first(count);
        let rest = _mm256_xor_si256(mask, _mm256_set1_epi32(-1));
        Self::new(_mm256_or_si256(_mm256_maskload_epi32(from.cast(), mask), rest))
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut K, count: usize) {
        _mm256_maskstore_epi32(to.cast(), Self::first(count), self.0);
    }

    /// AVX2 compares only signed integers.
    #[inline(always)]
    unsafe fn biased(self) -> Self {
        Self::new(_mm256_xor_si256(self.0, Self::splat(K::narrow(K::MAX.wide() / 2 + 1)).0))
    }

    #[inline(always)]
    unsafe fn ordered(self, other: Self) -> [Self; 2] {
        let (a, b) = (self.0, other.0);
        if Self::WORDS == 1 {
            return [Self::new(_mm256_min_epi32(a, b)), Self::new(_mm256_max_epi32(a, b))];
        }
        let change = _mm256_and_si256(_mm256_xor_si256(a, b), _mm256_cmpgt_epi64(a, b));
        [Self::new(_mm256_xor_si256(a, change)), Self::new(_mm256_xor_si256(b, change))]
    }

    #[inline(always)]
    unsafe fn above(self, other: Self) -> u32 {
        let (a, b) = (self.biased().0, other.biased().0);
        (match Self::WORDS {
            1 => _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpgt_epi32(a, b))),
            _ => _mm256_movemask_pd(_mm256_castsi256_pd(_mm256_cmpgt_epi64(a, b))),
        }) as u32
    }

    #[inline(always)]
    unsafe fn crossed(self, bits: usize) -> Self {
        let from = _mm256_xor_si256(Self::words(), _mm256_set1_epi32((bits * Self::WORDS) as i32));
        Self::new(_mm256_permutevar8x32_epi32(self.0, from))
    }

    #[inline(always)]
    unsafe fn blend(self, other: Self, bit: usize) -> Self {
        Self::new(match bit * Self::WORDS {
            1 => _mm256_blend_epi32::<0xAA>(self.0, other.0),
            2 => _mm256_blend_epi32::<0xCC>(self.0, other.0),
            _ => _mm256_blend_epi32::<0xF0>(self.0, other.0),
        })
    }

    #[inline(always)]
    unsafe fn zip(self, other: Self) -> [Self; 2] {
        let (a, b) = (self.0, other.0);
        let (low, high) = match Self::WORDS {
            1 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
            _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
        };
        [
            Self::new(_mm256_permute2x128_si256::<0x20>(low, high)),
            Self::new(_mm256_permute2x128_si256::<0x31>(low, high)),
        ]
    }

    #[inline(always)]
    unsafe fn split(self, mask: u32) -> Self {
        let from = match Self::WORDS {
            1 => &SPLITS_OF_8[mask as usize % 256],
            _ => &SPLITS_OF_4[mask as usize % 16],
        };
        let from = _mm256_loadu_si256(from.as_ptr().cast());
        Self::new(_mm256_permutevar8x32_epi32(self.0, from))
    }
}
