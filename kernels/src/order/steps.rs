//! The two steps of a quicksort, for each instruction set.

use super::key::Key;
#[cfg(target_arch = "x86_64")]
use super::{lanes, lanes::Lanes, network, partition};
use crate::Isa;

/// Ranking is quadratic in the width.
pub const MOST_RANKED: usize = 20;

pub struct Steps<K> {
    /// The widest rows that are better ranked side by side.
    pub ranked: usize,
    /// The most keys that `finish` takes. `partition` takes only more.
    pub few: usize,
    /// Whether scattering beats the last partitions, as it does unless a vector has many lanes.
    pub scatters: bool,
    /// Sorts.
    pub finish: fn(&mut [K]),
    /// Moves the keys that are at most the pivot to the front, and counts them.
    pub partition: fn(&mut [K], K) -> usize,
}

impl<K: Key> Steps<K> {
    pub const PORTABLE: Self = Self {
        ranked: MOST_RANKED,
        few: 64,
        scatters: true,
        finish: <[K]>::sort_unstable,
        partition: |keys, pivot| {
            let mut low = 0;
            for at in 0..keys.len() {
                let is_low = keys[at] <= pivot;
                keys.swap(low, at);
                low += usize::from(is_low);
            }
            low
        },
    };
}

#[cfg(target_arch = "x86_64")]
macro_rules! vector_steps {
    ($V:ty, $K:ty, $features:literal) => {{
        #[target_feature(enable = $features)]
        fn finish(keys: &mut [$K]) {
            // SAFETY: this function has the features of the vectors.
            unsafe { network::sort::<$V>(keys) }
        }
        #[target_feature(enable = $features)]
        fn split(keys: &mut [$K], pivot: $K) -> usize {
            // SAFETY: this function has the features of the vectors.
            unsafe { partition::partition::<$V>(keys, pivot) }
        }
        Steps {
            ranked: 10,
            few: network::MOST_VECTORS * <$V>::COUNT,
            scatters: <$V>::COUNT < 8,
            // SAFETY: these steps are chosen only for the current set, which the processor has.
            finish: |keys| unsafe { finish(keys) },
            // SAFETY: as for `finish`.
            partition: |keys, pivot| unsafe { split(keys, pivot) },
        }
    }};
}

macro_rules! best_steps {
    ($name:ident, $K:ty) => {
        impl Steps<$K> {
            pub fn $name() -> Self {
                match Isa::current() {
                    Isa::Portable => Self::PORTABLE,
                    // Every processor with AVX2 has `popcnt`.
                    #[cfg(target_arch = "x86_64")]
                    Isa::Avx2 => vector_steps!(lanes::Avx2<$K>, $K, "avx2,popcnt"),
                    #[cfg(target_arch = "x86_64")]
                    Isa::Avx512 => vector_steps!(lanes::Avx512<$K>, $K, "avx512f,avx512dq,popcnt"),
                    #[cfg(target_arch = "aarch64")]
                    Isa::Neon => Self::PORTABLE,
                }
            }
        }
    };
}
best_steps!(of_u32, u32);
best_steps!(of_u64, u64);
