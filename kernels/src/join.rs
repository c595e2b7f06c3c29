//! Concatenating and stacking.

use super::array::copy_strided;
use super::{Array, Dims, Fault, Outcome, Strides};
use crate::{Cause, extents};

/// Joins one or more arrays of one dtype along `axis`, which is a new axis if `stack`.
pub fn join<'s>(
    parts: impl Iterator<Item = &'s Array<'s>> + Clone,
    axis: usize,
    stack: bool,
) -> Outcome<Array<'static>> {
    join_parts(&mut parts.clone(), &mut { parts }, axis, stack)
}

type Parts<'i, 's> = &'i mut dyn Iterator<Item = &'s Array<'s>>;

fn join_parts<'s>(
    to_measure: Parts<'_, 's>,
    to_copy: Parts<'_, 's>,
    axis: usize,
    stack: bool,
) -> Outcome<Array<'static>> {
    let first = to_measure.next().expect("there is a part");
    let length = |part: &Array| if stack { 1 } else { part.shape()[axis] };
    let check = |part: &Array| {
        assert_eq!(part.dtype(), first.dtype());
        let mut sizes = first.shape().iter().zip(part.shape()).enumerate();
        if part.rank() == first.rank() && sizes.all(|(at, (a, b))| a == b || !stack && at == axis) {
            return Ok(());
        }
        let (a, b) = (first.shape(), part.shape());
        Err(Fault::new(match stack {
            true => Cause::Stack(extents(a), extents(b)),
            false => Cause::Concatenate { first: extents(a), other: extents(b), axis },
        }))
    };
    let mut total = length(first);
    for part in to_measure {
        check(part)?;
        total = total.saturating_add(length(part));
    }
    let mut shape = Dims::from_slice(first.shape());
    if stack {
        shape.insert(axis, total)
    } else {
        shape[axis] = total
    }

    // SAFETY: the assertions below hold the parts to filling the axis exactly.
    let result = unsafe { Array::uninit_inline(first.dtype(), &shape)? };
    let (size, mut strides) = (first.dtype().size(), Strides::from_slice(result.strides()));
    let step = if stack { strides.remove(axis) } else { strides[axis] } as usize * size;
    let mut done = 0;
    for part in to_copy {
        check(part)?;
        assert!(length(part) <= total - done);
        let to = result.data().wrapping_add(done * step);
        // SAFETY: the part has the shape of this stretch of the new array.
        unsafe {
            copy_strided(
                part.dtype().width(),
                part.shape(),
                to,
                &strides,
                part.data(),
                part.strides(),
            )
        };
        done += length(part);
    }
    assert_eq!(done, total);
    Ok(result)
}
