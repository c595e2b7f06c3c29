//! NumPy's subscripts, to read and to assign. Masks and `...` are resolved before they get here.

mod rows;
mod transfer;

use smallvec::SmallVec;
use transfer::{Direction, Picks, for_addend};

use super::array::{Scratch, broadcast_into, copy_run, for_width, merged_stride, position};
use super::{Array, DType, Dims, Fault, Outcome, Scalar, Strides, Workers, element_count};
use crate::{Cause, extents};

/// One entry of a subscript. Axes past the last entry are taken whole.
#[derive(Clone, Copy, Debug)]
pub enum Item<'s> {
    At(i64),
    Slice {
        start: Option<i64>,
        stop: Option<i64>,
        step: i64,
    },
    NewAxis,
    /// Positions, as int32 or int64 of any rank.
    Take(&'s Array<'s>),
}

/// `x[items]`, which is a view unless an item is a `Take`.
pub fn index<'a>(mut x: Array<'a>, items: &[Item]) -> Outcome<Array<'a>> {
    if !has_take(items) {
        narrow(&mut x, items, &mut Takes::new())?;
        return Ok(x);
    }
    let mut room = Scratch::new();
    let picks = pick(&mut x, items, &mut room)?;
    // SAFETY: the picks are within `x`, and every element of the result is written.
    unsafe {
        let result = Array::uninit_inline(x.dtype(), &picks.shape)?;
        picks.transfer(x.data(), &result, Direction::Gather, &Workers::new(1))?;
        Ok(result)
    }
}

/// `x[items] = value`, or `+=` if `add`. The last of repeated positions wins, or each is added.
/// A fault other than a stop leaves the elements of `x` as they were.
pub fn update(
    x: &mut Array,
    items: &[Item],
    value: &Array,
    add: bool,
    workers: &Workers,
) -> Outcome<()> {
    assert_eq!(x.dtype(), value.dtype());
    x.make_writable()?;
    if let (&[Item::Take(positions)], true) = (items, add)
        && rows::add(x, positions, value, workers)?
    {
        return Ok(());
    }
    let (mut target, mut room) = (x.borrowed(), Scratch::new());
    if !has_take(items) {
        narrow(&mut target, items, &mut Takes::new())?;
        let strides = stretched(value, target.shape())?;
        // SAFETY: the target is part of a writable array, so the value does not overlap it.
        unsafe { transfer::assign(&target, value.data(), &strides, add) };
        return Ok(());
    }
    let picks = pick(&mut target, items, &mut room)?;
    stretched(value, &picks.shape)?;
    let mut value = value.borrowed();
    while value.rank() > picks.shape.len() {
        value.pick(0, 0);
    }
    let direction = if add { Direction::Add } else { Direction::Scatter };
    // SAFETY: the picks are within a writable array, so the value does not overlap them.
    unsafe { picks.transfer(target.data(), &value.broadcast(&picks.shape)?, direction, workers) }
}

/// [`update`] at positions on the leading axes, which is quick if both sides are dense and alike.
#[inline]
pub fn put(
    x: &mut Array,
    positions: impl ExactSizeIterator<Item = i64> + Clone,
    value: &Array,
    add: bool,
) -> Outcome<()> {
    let (picked, mut offset) = (positions.len(), 0);
    let (shape, strides) = (&x.shape()[picked..], &x.strides()[picked..]);
    let is_alike =
        shape.len() == value.rank() && shape.iter().zip(value.shape()).all(|(a, b)| a == b);
    let count = if is_alike && x.dtype() == value.dtype() { value.dense_len() } else { 0 };
    if count == 0 || merged_stride(shape, strides) != Some(1) || !x.is_writable() {
        return update(
            x,
            &positions.map(Item::At).collect::<SmallVec<[_; 8]>>(),
            value,
            add,
            &Workers::new(1),
        );
    }
    for (axis, at) in positions.enumerate() {
        offset += position(at, axis, x.shape()[axis])? as isize * x.strides()[axis];
    }
    // SAFETY: the positions are within a writable array, so the value does not overlap their run.
    unsafe {
        let (to, from) = (x.data().offset(offset * x.dtype().size() as isize), value.data());
        match add {
            true => {
                for_addend!(x.dtype(), T => transfer::add_run::<T>(to.cast(), from.cast(), count))
            }
            false => {
                for_width!(x.dtype().width(), T => copy_run::<T>(to.cast(), from.cast(), count))
            }
        }
    }
    Ok(())
}

/// The first position of a slice on an axis of `size`, and the number of positions.
#[inline]
pub fn slice_span(
    size: usize,
    start: Option<i64>,
    stop: Option<i64>,
    step: i64,
) -> Outcome<(usize, usize)> {
    if step == 0 {
        return Err(Fault::new(Cause::ZeroStep));
    }
    let size = size as i64;
    let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
    let clamp = |bound: i64| (if bound < 0 { bound + size } else { bound }).clamp(low, high);
    let (from, to) = if step > 0 { (low, high) } else { (high, low) };
    let (start, stop) = (start.map_or(from, clamp), stop.map_or(to, clamp));
    Ok(match (stop - start) * step.signum() {
        ..=0 => (0, 0),
        distance if step == 1 => (start as usize, distance as usize),
        distance => (start as usize, (distance as u64).div_ceil(step.unsigned_abs()) as usize),
    })
}

fn has_take(items: &[Item]) -> bool {
    items.iter().any(|item| matches!(item, Item::Take(_)))
}

/// An axis that a `Take` picks from.
struct Take<'s> {
    positions: &'s Array<'s>,
    axis: usize,
    size: usize,
    stride: isize,
}

type Takes<'s> = SmallVec<[Take<'s>; 6]>;

/// Applies the items to `x`, moving each axis with a `Take` into `takes`. If there are such, `x`
/// is no longer a valid array, and only its address and layout may be used.
#[inline]
fn narrow<'s>(x: &mut Array, items: &[Item<'s>], takes: &mut Takes<'s>) -> Outcome<()> {
    // `axis` counts in the array as it was, and `at` in what it has become.
    let (mut axis, mut at) = (0, 0);
    for item in items {
        match *item {
            Item::At(index) => x.pick(at, position(index, axis, x.shape()[at])?),
            Item::Slice { start, stop, step } => {
                let (first, count) = slice_span(x.shape()[at], start, stop, step)?;
                x.narrow(at, first, count, if count > 1 { step as isize } else { 1 });
                at += 1;
            }
            Item::NewAxis => {
                x.insert_axis(at);
                at += 1;
                continue;
            }
            Item::Take(positions) => {
                // SAFETY: the caller reads only through positions that it has checked.
                let (size, stride) = unsafe { x.remove_axis(at) };
                takes.push(Take { positions, axis, size, stride });
            }
        }
        axis += 1;
    }
    if x.rank() > super::MAX_RANK {
        element_count(x.dtype(), x.shape())?;
    }
    Ok(())
}

/// Resolves a subscript that has a `Take`, checking every position.
fn pick<'r>(x: &mut Array, items: &[Item], room: &'r mut Scratch) -> Outcome<Picks<'r>> {
    let mut takes = Takes::new();
    narrow(x, items, &mut takes)?;
    let mut picked = Dims::new();
    for take in &takes {
        let before = picked.clone();
        if !broadcast_into(&mut picked, take.positions.shape()) {
            return Err(Fault::broadcast(&before, take.positions.shape()));
        }
    }
    // The picked axes stand where the indices did if those are neighbours, and otherwise first.
    let is_index = |item: &Item| matches!(item, Item::At(_) | Item::Take(_));
    let leading = items.iter().take_while(|item| !is_index(item)).count();
    let are_apart = items[leading..].iter().skip_while(|item| is_index(item)).any(is_index);
    let start = if are_apart { 0 } else { leading };
    let mut shape = Dims::from_slice(x.shape());
    shape.insert_from_slice(start, &picked);
    element_count(x.dtype(), &shape)?;

    let offsets = room.filled(element_count(DType::Int64, &picked)?, || 0)?;
    for take in &takes {
        let mut positions = take.positions.borrowed();
        if positions.len() != offsets.len() {
            positions = positions.broadcast(&picked)?;
        }
        let positions = positions.into_contiguous()?;
        match positions.as_slice::<i32>() {
            Some(positions) => add_offsets(offsets, positions, take)?,
            None => add_offsets::<i64>(
                offsets,
                positions.as_slice().expect("positions are integers"),
                take,
            )?,
        }
    }
    let strides = Strides::from_slice(x.strides());
    Ok(Picks { shape, picked: start..start + picked.len(), offsets, strides })
}

fn add_offsets<T: Scalar + Into<i64>>(
    offsets: &mut [isize],
    positions: &[T],
    take: &Take,
) -> Outcome<()> {
    let Take { axis, size, stride, .. } = *take;
    for (offset, &index) in offsets.iter_mut().zip(positions) {
        *offset += position(index.into(), axis, size)? as isize * stride;
    }
    Ok(())
}

/// The strides of `value` when it is broadcast to `shape`, less any extra leading axes of size 1.
#[inline]
fn stretched(value: &Array, shape: &[usize]) -> Outcome<Strides> {
    let mut strides = Strides::from_elem(0, shape.len());
    let mut slots = strides.iter_mut().zip(shape).rev();
    for (&size, &stride) in value.shape().iter().zip(value.strides()).rev() {
        match slots.next() {
            _ if size == 1 => {}
            Some((slot, &wanted)) if size == wanted => *slot = stride,
            _ => {
                let given = value.shape();
                return Err(Fault::new(Cause::BroadcastTo {
                    from: extents(given),
                    to: extents(shape),
                }));
            }
        }
    }
    Ok(strides)
}
