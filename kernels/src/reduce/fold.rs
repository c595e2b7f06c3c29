//! The loops that combine the elements of rows or of columns.
//!
//! The order in which elements meet depends on their number alone, never on the instruction set or
//! the threads: a leaf is summed in lanes, and leaves are joined in pairs.

use std::mem::MaybeUninit;

use crate::Width;
use crate::array::{Block, copy_block};
use crate::isa::widely_vectorized;
use crate::scalar::{greater, lesser};
use crate::{Core, DType, Element, ReduceOp, Scalar};

/// The most elements of a row, and the most rows of a column, that are combined without pairing.
pub(crate) const ROW_LEAF: usize = 2048;
const COLUMN_LEAF: usize = 32;
/// The most columns that [`Folder::columns`] takes.
pub(super) const COLUMNS: usize = 512;
/// The lanes in which a row is combined. A shorter row is combined element by element.
pub(crate) const LONG: usize = 32;
const SHORT: usize = 8;

/// How much code a reduction deserves.
pub(super) enum Tier {
    /// Short loops.
    Rare,
    /// Unrolled for the build target alone.
    Baseline,
    /// Unrolled for each instruction set.
    Wide,
}

pub(super) trait Fold {
    type Item: Scalar;
    /// Changes nothing that it is combined with.
    const START: Self::Item;
    const TIER: Tier;
    fn combine(a: Self::Item, b: Self::Item) -> Self::Item;
}

pub(super) trait Build {
    type Built;
    fn build<F: Fold>() -> Self::Built;
}

pub(super) fn table<B: Build>(op: ReduceOp, dtype: DType) -> B::Built {
    macro_rules! entry {
        ($T:ty, $tier:ident, $start:expr, $combine:expr) => {{
            struct Entry;
            impl Fold for Entry {
                type Item = $T;
                const START: $T = $start;
                const TIER: Tier = Tier::$tier;
                #[inline(always)]
                fn combine(a: $T, b: $T) -> $T {
                    $combine(a, b)
                }
            }
            B::build::<Entry>()
        }};
    }
    macro_rules! number {
        ($T:ty, $sum:ident, $extreme:ident, $add:expr, $multiply:expr, $lowest:ident, $highest:ident) => {
            match op {
                ReduceOp::Sum => entry!($T, $sum, 0 as $T, $add),
                ReduceOp::Prod => entry!($T, Rare, 1 as $T, $multiply),
                ReduceOp::Max => entry!($T, $extreme, <$T>::$lowest, greater),
                ReduceOp::Min => entry!($T, $extreme, <$T>::$highest, lesser),
            }
        };
    }
    use std::ops::{Add, BitAnd, BitOr, Mul};
    match (dtype.core(), op) {
        (Core::Bool, ReduceOp::Max) => entry!(bool, Baseline, false, BitOr::bitor),
        (Core::Bool, ReduceOp::Min) => entry!(bool, Baseline, true, BitAnd::bitand),
        (Core::Bool, _) => panic!("{op:?} is not defined on bool"),
        (Core::Int32, _) => {
            number!(i32, Baseline, Rare, i32::wrapping_add, i32::wrapping_mul, MIN, MAX)
        }
        (Core::Int64, _) => {
            number!(i64, Baseline, Rare, i64::wrapping_add, i64::wrapping_mul, MIN, MAX)
        }
        (Core::Float32, _) => number!(f32, Wide, Wide, Add::add, Mul::mul, NEG_INFINITY, INFINITY),
        (Core::Float64, _) => number!(f64, Wide, Wide, Add::add, Mul::mul, NEG_INFINITY, INFINITY),
    }
}

/// A matrix with dense rows `stride` elements apart, and where its results go.
#[derive(Clone, Copy)]
struct Leaf {
    to: *mut u8,
    from: *const u8,
    rows: usize,
    columns: usize,
    stride: isize,
}

/// One reduction on one dtype.
#[derive(Clone, Copy)]
pub(crate) struct Folder {
    rows: unsafe fn(&Leaf),
    /// Goes on from the results that are there, if the flag is set.
    columns: unsafe fn(&Leaf, bool),
    pub(super) size: usize,
}

impl Build for Folder {
    type Built = Self;
    fn build<F: Fold>() -> Self {
        macro_rules! compiled {
            ($function:ident($($argument:expr),*)) => {
                // SAFETY: the caller gives a valid leaf.
                unsafe {
                    if const { matches!(F::TIER, Tier::Wide) } {
                        widely_vectorized(
                            #[inline(always)]
                            move |is_unrolled| $function::<F>($($argument),*, is_unrolled),
                        )
                    } else {
                        $function::<F>($($argument),*, matches!(F::TIER, Tier::Baseline))
                    }
                }
            };
        }
        Self {
            rows: |leaf| compiled!(fold_rows(*leaf)),
            columns: |leaf, resume| compiled!(fold_columns(*leaf, resume)),
            size: size_of::<F::Item>(),
        }
    }
}

/// Where `count` things, which is at least two, are split into a pair of groups.
fn split(count: usize) -> usize {
    1 << (count - 1).ilog2()
}

impl Folder {
    pub fn new(op: ReduceOp, dtype: DType) -> Self {
        table::<Self>(op, dtype)
    }

    /// Writes one result for each row.
    ///
    /// # Safety
    /// `from` must address such rows, dense and `stride` elements apart, and `to` other memory.
    #[inline]
    pub unsafe fn rows(
        &self,
        to: *mut u8,
        from: *const u8,
        rows: usize,
        columns: usize,
        stride: isize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if columns < LONG && rows >= SHORT {
                return self.short_rows(to, from, rows, columns, stride);
            }
            if columns <= ROW_LEAF {
                return (self.rows)(&Leaf { to, from, rows, columns, stride });
            }
            for row in 0..rows {
                let from = from.offset(row as isize * stride * self.size as isize);
                self.pairwise(to.add(row * self.size), from, columns, ROW_LEAF);
            }
        }
    }

    /// Turns short rows into columns, which fill the lanes and are combined in the same order.
    unsafe fn short_rows(
        &self,
        to: *mut u8,
        from: *const u8,
        rows: usize,
        columns: usize,
        stride: isize,
    ) {
        const BATCH: usize = 64;
        let mut tile = MaybeUninit::<[u64; BATCH * LONG]>::uninit();
        let tile = tile.as_mut_ptr().cast::<u8>();
        for top in (0..rows).step_by(BATCH) {
            let count = BATCH.min(rows - top);
            // SAFETY: these rows are among the caller's, and the tile holds them in any dtype.
            unsafe {
                let (to, from) = (
                    to.add(top * self.size),
                    from.offset(top as isize * stride * self.size as isize),
                );
                copy_block(
                    Width::of(self.size),
                    tile,
                    from,
                    &Block::packing(columns, count, [1, stride]),
                );
                (self.columns)(
                    &Leaf { to, from: tile, rows: columns, columns: count, stride: count as isize },
                    false,
                );
            }
        }
    }

    /// Combines `count` elements as a tree with leaves of `leaf`, which is a power of two.
    ///
    /// # Safety
    /// `from` must address that many elements, and `to` one.
    pub unsafe fn pairwise(&self, to: *mut u8, from: *const u8, count: usize, leaf: usize) {
        // SAFETY: the halves make up the whole, and `pair` holds two elements of any dtype.
        unsafe {
            if count <= leaf {
                return (self.rows)(&Leaf { to, from, rows: 1, columns: count, stride: 0 });
            }
            let (half, mut pair) = (split(count), [0u64; 2]);
            let pair = pair.as_mut_ptr().cast::<u8>();
            self.pairwise(pair, from, half, leaf);
            self.pairwise(pair.add(self.size), from.add(half * self.size), count - half, leaf);
            (self.rows)(&Leaf { to, from: pair, rows: 1, columns: 2, stride: 0 });
        }
    }

    /// Writes one result for each of at most [`COLUMNS`] columns.
    ///
    /// # Safety
    /// As for [`Folder::rows`].
    pub(super) unsafe fn columns(
        &self,
        to: *mut u8,
        from: *const u8,
        rows: usize,
        columns: usize,
        stride: isize,
    ) {
        // SAFETY: the halves make up the whole, and `second` holds a row of any dtype.
        unsafe {
            if rows <= COLUMN_LEAF {
                return (self.columns)(&Leaf { to, from, rows, columns, stride }, false);
            }
            let (half, mut second) = (split(rows), MaybeUninit::<[u64; COLUMNS]>::uninit());
            let second = second.as_mut_ptr().cast::<u8>();
            self.columns(to, from, half, columns, stride);
            let rest = from.offset(half as isize * stride * self.size as isize);
            if stride == 0 && rows == 2 * half {
                // Rows that take no memory may be countless, but their halves are alike.
                second.copy_from_nonoverlapping(to, columns * self.size);
            } else {
                self.columns(second, rest, rows - half, columns, stride);
            }
            (self.columns)(&Leaf { to, from: second, rows: 1, columns, stride }, true);
        }
    }
}

#[inline(always)]
unsafe fn absorb<F: Fold, const N: usize>(lanes: &mut [F::Item; N], from: *const F::Item) {
    for (at, lane) in lanes.iter_mut().enumerate() {
        // SAFETY: the caller gives `N` elements.
        *lane = F::combine(*lane, unsafe { *from.add(at) });
    }
}

#[inline(always)]
unsafe fn fold_rows<F: Fold>(Leaf { to, from, rows, columns, stride }: Leaf, is_unrolled: bool) {
    // Only floats need their order kept.
    let has_lanes = is_unrolled || matches!(F::Item::DTYPE, DType::Float32 | DType::Float64);
    for row in 0..rows {
        let (mut result, mut at) = (F::START, 0);
        // SAFETY: every index is below `rows` or `columns`.
        unsafe {
            let from = from.cast::<F::Item>().offset(row as isize * stride);
            if has_lanes && columns >= LONG {
                let (mut long, mut short) = ([F::START; LONG], [F::START; SHORT]);
                while at + LONG <= columns {
                    absorb::<F, LONG>(&mut long, from.add(at));
                    at += LONG;
                }
                for part in 0..LONG / SHORT {
                    absorb::<F, SHORT>(&mut short, long.as_ptr().add(part * SHORT));
                }
                while at + SHORT <= columns {
                    absorb::<F, SHORT>(&mut short, from.add(at));
                    at += SHORT;
                }
                // Or the compiler narrows the loops above to suit the shape of this tree.
                let [a, b, c, d, e, f, g, h] = std::hint::black_box(short);
                let even = F::combine(F::combine(a, e), F::combine(c, g));
                result = F::combine(even, F::combine(F::combine(b, f), F::combine(d, h)));
            }
            for at in at..columns {
                result = F::combine(result, *from.add(at));
            }
            to.cast::<F::Item>().add(row).write(result);
        }
    }
}

#[inline(always)]
unsafe fn fold_columns<F: Fold>(
    Leaf { to, from, rows, columns, stride }: Leaf,
    resume: bool,
    is_unrolled: bool,
) {
    let (to, from) = (to.cast::<F::Item>(), from.cast::<F::Item>());
    let mut left = 0;
    macro_rules! strips {
        ($N:expr) => {
            for _ in 0..(columns - left) / $N {
                // SAFETY: the strip is within the columns.
                unsafe {
                    let to = to.add(left).cast::<[F::Item; $N]>();
                    let mut lanes = if resume { to.read() } else { [F::START; $N] };
                    for row in 0..rows as isize {
                        // Here `absorb` would compile a choice of values to a slow masked store.
                        let values =
                            from.offset(row * stride).add(left).cast::<[F::Item; $N]>().read();
                        for lane in 0..$N {
                            lanes[lane] = F::combine(lanes[lane], values[lane]);
                        }
                    }
                    to.write(lanes);
                }
                left += $N;
            }
        };
    }
    if is_unrolled {
        strips!(LONG);
    }
    strips!(SHORT);
    strips!(1);
}
