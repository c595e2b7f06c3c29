//! The instruction sets that kernels are compiled for, and the choice among them.

use std::sync::OnceLock;

/// A set of vector instructions. Each includes those listed before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Isa {
    /// Whatever the build target guarantees.
    Portable,
    /// The features `avx2` and `fma`.
    #[cfg(target_arch = "x86_64")]
    Avx2,
    /// The features `avx512f`, `avx512bw`, `avx512dq` and `avx512vl`.
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Isa {
    /// Few x86 machines lack AVX2, so the portable code is kept small there rather than fast.
    pub const PORTABLE_IS_RARE: bool = cfg!(target_arch = "x86_64");

    const ALL: &[Self] = &[
        Self::Portable,
        #[cfg(target_arch = "x86_64")]
        Self::Avx2,
        #[cfg(target_arch = "x86_64")]
        Self::Avx512,
        #[cfg(target_arch = "aarch64")]
        Self::Neon,
    ];

    /// The best set this processor has, or the one that `NETC_ISA` names if it has that.
    #[inline]
    pub fn current() -> Self {
        #[cfg(test)]
        if let Some(isa) = FORCED.get() {
            return isa;
        }
        static CURRENT: OnceLock<Isa> = OnceLock::new();
        *CURRENT.get_or_init(|| {
            let wanted = std::env::var("NETC_ISA").unwrap_or_default();
            let named = Self::available().find(|isa| isa.name() == wanted);
            named.or(Self::available().max()).unwrap_or(Self::Portable)
        })
    }

    /// Every set this processor has, from the least to the best.
    pub fn available() -> impl Iterator<Item = Self> {
        Self::ALL.iter().copied().filter(|isa| isa.is_available())
    }

    pub fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => {
                Self::Avx2.is_available()
                    && is_x86_feature_detected!("avx512f")
                    && is_x86_feature_detected!("avx512bw")
                    && is_x86_feature_detected!("avx512dq")
                    && is_x86_feature_detected!("avx512vl")
            }
            #[cfg(target_arch = "aarch64")]
            Self::Neon => std::arch::is_aarch64_feature_detected!("neon"),
        }
    }

    pub fn has_avx2(self) -> bool {
        cfg!(target_arch = "x86_64") && self != Self::Portable
    }

    pub fn has_avx512(self) -> bool {
        self.name() == "avx512"
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => "avx512",
            #[cfg(target_arch = "aarch64")]
            Self::Neon => "neon",
        }
    }
}

/// Runs `work` compiled for AVX2 if there is that. That reaches only what is inlined, so the closure
/// and the functions in its loops must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn vectorized<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    if Isa::current().has_avx2() {
        // SAFETY: the processor has the current set.
        return unsafe { avx2(work) };
    }
    baseline(work)
}

/// As [`vectorized`], and with a copy for AVX-512 too, for loops that memory does not hold back.
/// `work` is told whether it has the vectors of a modern machine, or had better be small.
#[inline(always)]
pub(crate) fn widely_vectorized<R>(work: impl FnOnce(bool) -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    match Isa::current() {
        // SAFETY: the processor has the current set.
        Isa::Avx512 => {
            return unsafe {
                avx512(
                    #[inline(always)]
                    move || work(true),
                )
            };
        }
        // SAFETY: the processor has the current set.
        Isa::Avx2 => {
            return unsafe {
                avx2(
                    #[inline(always)]
                    move || work(true),
                )
            };
        }
        Isa::Portable => {}
    }
    baseline(
        #[inline(always)]
        move || work(!Isa::PORTABLE_IS_RARE),
    )
}

/// NEON is part of the baseline.
#[inline(never)]
fn baseline<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma")]
fn avx2<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")]
fn avx512<R>(work: impl FnOnce() -> R) -> R {
    work()
}

#[cfg(test)]
thread_local! {
    static FORCED: std::cell::Cell<Option<Isa>> = const { std::cell::Cell::new(None) };
}

/// Runs `test` with each available set as this thread's current one.
#[cfg(test)]
pub fn on_each_isa(mut test: impl FnMut()) {
    for isa in Isa::available() {
        FORCED.set(Some(isa));
        test();
    }
    FORCED.set(None);
}
