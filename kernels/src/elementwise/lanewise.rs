//! The loop that applies one entry of the table to a run of elements.

use std::mem::MaybeUninit;

use crate::isa::widely_vectorized;
use crate::scalar::table::{self, Build, Map, Tier};
use crate::{BinaryOp, DType, UnaryOp};

/// Elements in one turn of the main loop, and of the loop after it.
const LONG: usize = 32;
const SHORT: usize = 8;

struct Arguments {
    to: *mut u8,
    sources: [*const u8; 3],
    single: [bool; 3],
    count: usize,
}

#[derive(Clone, Copy)]
pub struct Lanewise {
    run: unsafe fn(&Arguments),
    /// The work for each element, in the units of `share`.
    pub(super) cost: usize,
}

impl Lanewise {
    pub fn unary(op: UnaryOp, dtype: DType) -> Self {
        table::unary::<Self>(op, dtype)
    }

    pub fn binary(op: BinaryOp, dtype: DType) -> Self {
        table::binary::<Self>(op, dtype)
    }

    pub fn cast(from: DType, to: DType) -> Self {
        table::cast::<Self>(from, to)
    }

    pub fn select(dtype: DType) -> Self {
        table::select::<Self>(dtype)
    }

    pub fn fma(dtype: DType) -> Self {
        table::fma::<Self>(dtype)
    }

    /// As [`scalar::pick`](crate::scalar::pick).
    pub fn pick(is_greater: bool, dtype: DType) -> Self {
        table::pick::<Self>(is_greater, dtype)
    }

    /// `single` tells which sources are one element that stands for `count`.
    ///
    /// # Safety
    /// The addresses must be of enough elements of the operation's types, and `to` must overlap no source.
    #[inline]
    pub unsafe fn run(self, to: *mut u8, sources: [*const u8; 3], single: [bool; 3], count: usize) {
        // SAFETY: the caller's promise.
        unsafe { (self.run)(&Arguments { to, sources, single, count }) }
    }
}

impl Build for Lanewise {
    type Built = Self;
    fn build<M: Map>() -> Self {
        let cost = match M::TIER {
            Tier::Serial => 32,
            Tier::Baseline => 2,
            Tier::Wide => 1,
            Tier::Math => 5,
        };
        Self { run: dispatch::<M>, cost }
    }
}

unsafe fn dispatch<M: Map>(arguments: &Arguments) {
    // SAFETY: the caller's promise.
    unsafe {
        if const { matches!(M::TIER, Tier::Wide | Tier::Math) } {
            widely_vectorized(
                #[inline(always)]
                move |is_unrolled| map::<M>(arguments, is_unrolled),
            );
        } else {
            map::<M>(arguments, true);
        }
    }
}

/// Room for one turn's worth of copies of a single element.
#[repr(align(64))]
struct Repeated<T>(MaybeUninit<[T; LONG]>);

/// A cursor on an operand. On a single element it stays put, so one loop serves arrays and scalars
/// in any mix.
struct Source<T> {
    data: *const T,
    step: usize,
}

impl<T: Copy + Default> Source<T> {
    #[inline(always)]
    unsafe fn new(
        arguments: &Arguments,
        operand: usize,
        arity: usize,
        room: &mut Repeated<T>,
    ) -> Self {
        let data = arguments.sources[operand].cast::<T>();
        if operand < arity && !arguments.single[operand] {
            return Self { data, step: 1 };
        }
        // SAFETY: a source within the arity has an element.
        let value = if operand < arity { unsafe { *data } } else { T::default() };
        Self { data: room.0.write([value; LONG]).as_ptr(), step: 0 }
    }

    #[inline(always)]
    unsafe fn take<const N: usize>(&mut self) -> [T; N] {
        // SAFETY: the caller takes no more than there is.
        unsafe {
            let values = self.data.cast::<[T; N]>().read();
            self.data = self.data.add(N * self.step);
            values
        }
    }
}

#[inline(always)]
unsafe fn map<M: Map>(arguments: &Arguments, is_unrolled: bool) {
    let (mut to, mut left) = (arguments.to.cast::<M::Result>(), arguments.count);
    let mut first = Repeated(MaybeUninit::uninit());
    let (mut second, mut third) =
        (Repeated(MaybeUninit::uninit()), Repeated(MaybeUninit::uninit()));
    // SAFETY: `count` elements are read and written in all, each turn's reads before its writes.
    unsafe {
        let mut a = Source::new(arguments, 0, M::ARITY, &mut first);
        let mut b = Source::new(arguments, 1, M::ARITY, &mut second);
        let mut c = Source::new(arguments, 2, M::ARITY, &mut third);
        macro_rules! turns {
            ($N:ident, $a:expr, $b:expr, $c:expr) => {
                while left >= $N {
                    // Or the compiler may vectorise across turns, with gathers.
                    std::hint::black_box(());
                    to.cast::<[M::Result; $N]>().write(turn::<M, $N>($a, $b, $c));
                    (to, left) = (to.add($N), left - $N);
                }
            };
        }
        if const { !matches!(M::TIER, Tier::Serial) } {
            if is_unrolled {
                turns!(LONG, a.take(), b.take(), c.take());
            }
            // Without an instruction for it, each fused product is a call.
            if is_unrolled || const { !matches!(M::TIER, Tier::Math) } {
                turns!(SHORT, a.take(), b.take(), c.take());
            }
        }
        for at in 0..left {
            // Keeps the compiler from vectorising or unrolling what is never long.
            std::hint::black_box(());
            to.add(at).write(M::apply(a.take::<1>()[0], b.take::<1>()[0], c.take::<1>()[0]));
        }
    }
}

#[inline(always)]
fn turn<M: Map, const N: usize>(
    a: [M::First; N],
    b: [M::Rest; N],
    c: [M::Rest; N],
) -> [M::Result; N] {
    let mut results = [M::Result::default(); N];
    let mut any_rare = false;
    for lane in 0..N {
        results[lane] = M::apply_common(a[lane], b[lane], c[lane]);
        any_rare |= M::is_rare(a[lane]);
    }
    if any_rare {
        for lane in 0..N {
            results[lane] = M::apply(a[lane], b[lane], c[lane]);
        }
    }
    results
}
