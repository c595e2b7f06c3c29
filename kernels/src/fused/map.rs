//! The loop that applies one entry of the table to a tile.

use std::mem::MaybeUninit;

use crate::isa::widely_vectorized;
use crate::scalar::table::{Build, Map, Tier};
use crate::{DType, Element};

/// Elements in one turn of the main loop, and of the loop after it.
const LONG: usize = 32;
const SHORT: usize = 8;

pub(super) struct Arguments {
    /// May be the address of a source with elements of the same size. Overlaps none otherwise.
    pub to: *mut u8,
    pub sources: [*const u8; 3],
    /// Which sources are one element that stands for `count`.
    pub single: [bool; 3],
    pub count: usize,
}

#[derive(Clone, Copy)]
pub(super) struct Loop {
    /// The arguments must address enough elements of the entry's types.
    pub run: unsafe fn(&Arguments),
    /// The work for each element, in the units of `share`.
    pub cost: usize,
}

impl Build for Loop {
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
        // The cheapest loops wait for their loads, and so gain from a scalar in a register.
        if const { matches!((M::TIER, M::First::DTYPE), (Tier::Wide, DType::Float32)) && M::ARITY > 1 }
            && is_unrolled
        {
            if a.step == 0 {
                let value = *a.data;
                turns!(LONG, [value; LONG], b.take(), c.take());
            } else if b.step == 0 {
                let value = *b.data;
                turns!(LONG, a.take(), [value; LONG], c.take());
            } else if M::ARITY > 2 && c.step == 0 {
                let value = *c.data;
                turns!(LONG, a.take(), b.take(), [value; LONG]);
            }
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
