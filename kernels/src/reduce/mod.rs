//! Reductions and scans along axes. Results do not depend on strides or threads.

mod arg;
mod fold;
#[cfg(target_arch = "x86_64")]
mod short_rows;

pub use arg::arg_reduce;
use fold::{Build, COLUMNS, Fold};
pub(crate) use fold::{Folder, ROW_LEAF};

use super::array::{Scratch, merged_stride};
use super::share::{Address, share, threads_for};
use super::{Array, Bits, Core, DType, Dims, Outcome, ReduceOp, Scalar, Workers, f16, scalar};

/// Reduces the axes whose bits are set in `axes`, and keeps them with size 1 if `keep`.
pub fn reduce(
    op: ReduceOp,
    x: &Array,
    axes: u32,
    keep: bool,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    assert!(u64::from(axes) >> x.rank() == 0);
    let is_reduced = |axis: usize| axes >> axis & 1 == 1;
    let shape = reduced_shape(x.shape(), axes, keep);
    if x.is_empty() {
        return Array::scalar(x.dtype(), over_nothing(op, x.dtype()), 0)?
            .broadcast(&shape)?
            .copied();
    }
    // Each pass takes one run of neighbouring axes, the last run first.
    let folder = Folder::new(op, x.dtype());
    let mut partial: Option<Array<'static>> = None;
    let mut limit = x.rank();
    loop {
        let end = (0..limit).rfind(|&axis| is_reduced(axis)).map_or(0, |axis| axis + 1);
        let kept = (0..end).rfind(|&axis| !is_reduced(axis) && x.shape()[axis] != 1);
        let start = kept.map_or(0, |axis| axis + 1);
        let from = partial.as_ref().unwrap_or(x);
        if !(0..start).any(is_reduced) {
            return reduce_run(folder, from, start, end, &shape, workers);
        }
        let mut between = Dims::from_slice(from.shape());
        between[start..end].fill(1);
        partial = Some(reduce_run(folder, from, start, end, &between, workers)?);
        limit = start;
    }
}

pub(crate) fn reduced_shape(shape: &[usize], axes: u32, keep: bool) -> Dims {
    let sizes = shape.iter().enumerate();
    sizes
        .filter_map(
            |(axis, &size)| if axes >> axis & 1 == 0 { Some(size) } else { keep.then_some(1) },
        )
        .collect()
}

pub fn over_nothing(op: ReduceOp, dtype: DType) -> Bits {
    fn pick<T: Scalar>(op: ReduceOp, [sum, product, max, min]: [T; 4]) -> Bits {
        match op {
            ReduceOp::Sum => sum.to_register(),
            ReduceOp::Prod => product.to_register(),
            ReduceOp::Max => max.to_register(),
            ReduceOp::Min => min.to_register(),
        }
    }
    match dtype.core() {
        Core::Bool => pick(op, [false, true, false, true]),
        Core::Int32 => pick(op, [0, 1, i32::MIN, i32::MAX]),
        Core::Int64 => pick(op, [0, 1, i64::MIN, i64::MAX]),
        Core::Float32 => pick(op, [0.0, 1.0, f32::MIN, f32::MAX]),
        Core::Float64 => pick(op, [0.0, 1.0, f64::MIN, f64::MAX]),
    }
}

/// An array that is not empty, seen as `[outer, length, inner]`. The last of these axes that is
/// longer than 1 is dense.
#[derive(Clone, Copy)]
struct Slabs {
    data: Address,
    outer: usize,
    length: usize,
    inner: usize,
    outer_stride: isize,
    stride: isize,
}

impl Slabs {
    /// With the axes `start..end` as the middle one. `copy` is used if the strides of `x` won't do.
    #[inline]
    fn new(
        x: &Array,
        start: usize,
        end: usize,
        copy: &mut Option<Array<'static>>,
    ) -> Outcome<Self> {
        let groups = [0..start, start..end, end..x.rank()];
        let [outer, length, inner] = groups.clone().map(|axes| x.shape()[axes].iter().product());
        let strides =
            groups.map(|axes| merged_stride(&x.shape()[axes.clone()], &x.strides()[axes]));
        let (data, outer_stride, stride) = match strides {
            [Some(outer), Some(stride), Some(1)] if inner > 1 || stride == 1 => {
                (x.data(), outer, stride)
            }
            _ => (copy.insert(x.copied()?).data(), (length * inner) as isize, inner as isize),
        };
        Ok(Self { data: Address(data), outer, length, inner, outer_stride, stride })
    }

    fn len(&self) -> usize {
        self.outer * self.length * self.inner
    }

    /// Calls `task` for strips of at most `width` columns, with the offset of a strip, the position
    /// of its first result, and its width.
    fn share_strips(
        &self,
        width: usize,
        workers: &Workers,
        task: &(dyn Fn(isize, isize, usize) + Sync),
    ) -> Outcome<()> {
        let across = self.inner.div_ceil(width);
        share(self.outer * across, self.len(), workers, &|strips| {
            for strip in strips {
                let (slab, left) = (strip / across, strip % across * width);
                let offset = slab as isize * self.outer_stride + left as isize;
                task(offset, (slab * self.inner + left) as isize, width.min(self.inner - left));
            }
        })
    }
}

/// Reduces the axes `start..end` of `x`, which is not empty, to an array of `shape`.
fn reduce_run(
    folder: Folder,
    x: &Array,
    start: usize,
    end: usize,
    shape: &[usize],
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let mut copy = None;
    let slabs = Slabs::new(x, start, end, &mut copy)?;
    // SAFETY: the slabs are those of an array, and each result is written.
    unsafe {
        let result = Array::uninit_inline(x.dtype(), shape)?;
        fold_slabs(folder, &slabs, Address(result.data()), workers)?;
        Ok(result)
    }
}

/// # Safety
/// The slabs must be valid for the folder's dtype, and `to` must have room for the results.
unsafe fn fold_slabs(folder: Folder, slabs: &Slabs, to: Address, workers: &Workers) -> Outcome<()> {
    /// A multiple of the leaf by a power of two, so that such parts are branches of the same tree.
    const PART: usize = 16 * ROW_LEAF;
    let (Slabs { data, outer, length, inner, outer_stride, stride }, size) = (*slabs, folder.size);
    // SAFETY: every read is within the slabs, and each result is written once, by one task.
    unsafe {
        if inner > 1 {
            slabs.share_strips(COLUMNS, workers, &|offset, first, width| {
                folder.columns(to.at(first, size), data.at(offset, size), length, width, stride);
            })?;
        } else if outer == 1 && threads_for(length, workers) > 1 {
            let (count, mut room) = (length.div_ceil(PART), Scratch::new());
            let parts = Address(room.uninit::<u64>(count)?.as_mut_ptr().cast());
            share(count, length, workers, &|range| {
                for part in range {
                    let (to, from) =
                        (parts.at(part as isize, size), data.at((part * PART) as isize, size));
                    folder.pairwise(to, from, PART.min(length - part * PART), ROW_LEAF);
                }
            })?;
            folder.pairwise(to.0, parts.0, count, 2);
        } else {
            share(outer, slabs.len(), workers, &|rows| {
                let top = rows.start as isize;
                let from = data.at(top * outer_stride, size);
                folder.rows(to.at(top, size), from, rows.len(), length, outer_stride);
            })?;
        }
    }
    Ok(())
}

/// The running results along `axis`, each including its own element.
pub fn scan(op: ReduceOp, x: &Array, axis: usize) -> Outcome<Array<'static>> {
    struct Scan;
    impl Build for Scan {
        type Built = fn(&mut Array, usize, usize);
        fn build<F: Fold>() -> Self::Built {
            |array, length, inner| {
                let values = array.as_mut_slice::<F::Item>().expect("a fresh copy is writable");
                for slab in values.chunks_exact_mut(length * inner) {
                    if inner == 1 {
                        let mut running = slab[0];
                        for value in &mut slab[1..] {
                            running = F::combine(running, *value);
                            *value = running;
                        }
                        continue;
                    }
                    for row in 1..length {
                        let (above, row) = slab[(row - 1) * inner..].split_at_mut(inner);
                        for (value, &running) in row.iter_mut().zip(&*above) {
                            *value = F::combine(running, *value);
                        }
                    }
                }
            }
        }
    }
    let mut result = x.copied()?;
    if !x.is_empty() {
        let inner = x.shape()[axis + 1..].iter().product();
        let length = x.shape()[axis];
        if (op, x.dtype()) == (ReduceOp::Sum, DType::Float32) && length > SHORT_SCAN {
            wide_totals(result.as_mut_slice().expect("a fresh copy is writable"), length, inner);
        } else if x.dtype() == DType::Float16 {
            let (values, step) = (
                result.as_mut_slice::<f16>().expect("a fresh copy is writable"),
                scalar::binary(op.step(), x.dtype()),
            );
            for slab in values.chunks_exact_mut(length * inner) {
                for at in inner..slab.len() {
                    slab[at] = f16::from_register(step(
                        slab[at - inner].to_register(),
                        slab[at].to_register(),
                    ));
                }
            }
        } else {
            fold::table::<Scan>(op, x.dtype())(&mut result, length, inner);
        }
    }
    Ok(result)
}

/// Past so many terms, a running float32 total can drift by more than 1e-5.
pub(crate) const SHORT_SCAN: usize = 1024;

/// Running sums that are carried in float64.
fn wide_totals(values: &mut [f32], length: usize, inner: usize) {
    let add = |total: &mut f64, value: &mut f32| {
        *total += f64::from(*value);
        *value = *total as f32;
    };
    for slab in values.chunks_exact_mut(length * inner) {
        if inner == 1 {
            let mut total = -0.0;
            slab.iter_mut().for_each(|value| add(&mut total, value));
            continue;
        }
        for first in (0..inner).step_by(COLUMNS) {
            let mut totals = [-0.0; COLUMNS];
            for row in slab.chunks_exact_mut(inner) {
                totals
                    .iter_mut()
                    .zip(&mut row[first..])
                    .for_each(|(total, value)| add(total, value));
            }
        }
    }
}
