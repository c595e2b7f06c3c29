//! The micro-kernels, compiled for each instruction set, and the choice among them.

use super::micro::{self, Dots, ROWS, Strip};
use super::pack::{self, Block};
use super::vector::{Float, Vector};
use crate::Isa;

/// The micro-kernels for one element type and one instruction set.
pub(crate) struct Kernels<T> {
    isa: Isa,
    /// The columns in a panel of a packed matrix.
    pub panel: usize,
    /// For strips of 1 to `ROWS` rows.
    pub strips: [unsafe fn(&Strip<T>); ROWS],
    pub(super) dots: unsafe fn(&Dots<T>),
    pub(super) pack: unsafe fn(&Block<T>, *mut T),
}

/// A loop that is written once for every vector type.
pub(crate) trait Job<T> {
    /// Must be inlined, so that it is compiled for the instruction set of `V`.
    ///
    /// # Safety
    /// The machine must have `V`, and the job must describe valid memory.
    unsafe fn run<V: Vector<Lane = T>>(&self);
}

impl<T: Float> Kernels<T> {
    /// Runs `job` on the instruction set of these kernels.
    ///
    /// # Safety
    /// The job must describe valid memory.
    pub unsafe fn run(&self, job: &impl Job<T>) {
        macro_rules! run {
            ($isa:ident $(, $features:literal)?) => {{
                $(#[target_feature(enable = $features)])?
                unsafe fn run<T: Float>(job: &impl Job<T>) {
                    // SAFETY: the caller's promises are passed on.
                    unsafe { job.run::<T::$isa>() }
                }
                // SAFETY: only kernels that the machine can run are handed out.
                unsafe { run(job) }
            }};
        }
        match self.isa {
            Isa::Portable => run!(Portable),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => run!(Avx2, "avx2,fma"),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => run!(Avx512, "avx512f"),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => run!(Neon),
        }
    }
}

/// The kernels of one instruction set.
pub(crate) struct Engine {
    pub f32: Kernels<f32>,
    pub f64: Kernels<f64>,
}

macro_rules! engine {
    ($isa:ident $(, $features:literal)?) => {
        engine!($isa: <f32 as Float>::$isa, <f64 as Float>::$isa $(, $features)?)
    };
    ($isa:ident: $single:ty, $double:ty $(, $features:literal)?) => {{
        $(#[target_feature(enable = $features)])?
        unsafe fn strip<V: Vector, const R: usize>(whole: &Strip<V::Lane>) {
            // SAFETY: the caller's promises are passed on.
            unsafe {
                if const { Isa::PORTABLE_IS_RARE && size_of::<V>() == 16 && V::REGISTERS == 16 && 1 < R && R < ROWS } {
                    micro::row_by_row(whole, R, strip::<V, 1>)
                } else {
                    micro::strip::<V, R>(whole)
                }
            }
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn dots<V: Vector>(dots: &Dots<V::Lane>) {
            // SAFETY: the caller's promises are passed on.
            unsafe { micro::dots::<V>(dots) }
        }
        $(#[target_feature(enable = $features)])?
        unsafe fn pack<V: Vector>(block: &Block<V::Lane>, to: *mut V::Lane) {
            // SAFETY: the caller's promises are passed on.
            unsafe { pack::pack::<V>(block, to) }
        }
        const fn kernels<V: Vector>() -> Kernels<V::Lane> {
            Kernels {
                isa: Isa::$isa,
                panel: micro::panel_vectors::<V>() * V::WIDTH,
                strips: [
                    strip::<V, 1>,
                    strip::<V, 2>,
                    strip::<V, 3>,
                    strip::<V, 4>,
                    strip::<V, 5>,
                    strip::<V, 6>,
                ],
                dots: dots::<V>,
                pack: pack::<V>,
            }
        }
        static ENGINE: Engine = Engine { f32: kernels::<$single>(), f64: kernels::<$double>() };
        &ENGINE
    }};
}

impl Engine {
    #[inline]
    pub fn current() -> &'static Self {
        #[cfg(test)]
        if let Some(engine) = FORCED.get() {
            return engine;
        }
        Self::of(Isa::current())
    }

    #[inline]
    fn of(isa: Isa) -> &'static Self {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => engine!(Avx2, "avx2,fma"),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512 => engine!(Avx512, "avx512f"),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon => engine!(Neon),
            Isa::Portable => engine!(Portable),
        }
    }
}

#[cfg(test)]
thread_local! {
    static FORCED: std::cell::Cell<Option<&'static Engine>> = const { std::cell::Cell::new(None) };
}

/// Runs `test` on each instruction set of this machine, and then on the tile shapes of AVX-512
/// (for `f32`) and NEON (for `f64`), which it may lack.
#[cfg(test)]
pub(crate) fn for_each_engine(mut test: impl FnMut()) {
    use super::vector::Portable;
    let stand_in = engine!(Portable: Portable<f32, 16, 32>, Portable<f64, 2, 32>);
    for engine in Isa::available().map(Engine::of).chain([stand_in]) {
        FORCED.set(Some(engine));
        test();
    }
    FORCED.set(None);
}
