//! Whether NumPy's `reshape` of a view is a view too, which depends on its strides.

use super::view::{Step, read};
use crate::ir::{Builder, Built, Item, Value};
use crate::kernels::BinaryOp::{And, Eq, Mul, Or};

/// The strides, in elements, of a view of `x`, which is in the order of its rows. `None` if they are not known.
pub(crate) fn strides(b: &mut Builder, mut x: Value, steps: &[Step]) -> Built<Option<Vec<Value>>> {
    let one = b.int(1);
    let mut strides = dense(b, x, one)?;
    for step in steps {
        let view = read(b, x, std::slice::from_ref(step))?;
        strides = match step {
            Step::Index(items) => {
                let (mut old, mut new) = (strides.into_iter(), Vec::new());
                for item in items {
                    match *item {
                        Item::NewAxis => new.push(one),
                        Item::At(_) => drop(old.next()),
                        Item::Take(_) => return Ok(None),
                        Item::Slice { step, .. } => {
                            let stride = old.next().expect("an axis");
                            new.push(b.binary(Mul, stride, step.unwrap_or(one))?);
                        }
                    }
                }
                new.into_iter().chain(old).collect()
            }
            Step::Transpose(order) => order.iter().map(|&axis| strides[axis]).collect(),
            Step::Reshape(_) => {
                let is_even = can_reshape(b, x, &strides, None)?;
                match strides[..] {
                    _ if b.known_int(is_even) == Some(1) => dense(b, view, one)?,
                    [only] => dense(b, view, only)?,
                    _ => return Ok(None),
                }
            }
            Step::ReadOnly | Step::Item(_) => strides,
            Step::Broadcast(_) | Step::Part(_) => return Ok(None),
        };
        x = view;
    }
    Ok(Some(strides))
}

fn dense(b: &mut Builder, x: Value, mut stride: Value) -> Built<Vec<Value>> {
    let mut strides = b.shape(x)?;
    for size in strides.iter_mut().rev() {
        (*size, stride) = (stride, b.binary(Mul, stride, *size)?);
    }
    Ok(strides)
}

/// Whether `x` with these `strides` takes a `shape` without a copy, or with none whether it is contiguous.
pub(crate) fn can_reshape(
    b: &mut Builder,
    x: Value,
    strides: &[Value],
    shape: Option<&[Value]>,
) -> Built<Value> {
    // Two axes can have a gap between them where the new shape has the end of an axis too.
    let mut ends = Vec::from_iter(shape.map(|_| b.int(1)));
    for &size in shape.unwrap_or_default().iter().rev() {
        ends.push(b.binary(Mul, ends[ends.len() - 1], size)?);
    }
    let (mut holds, mut wanted, mut count) = (b.bool(true), b.int(1), b.int(1));
    for (size, &stride) in b.shape(x)?.into_iter().zip(strides).rev() {
        let (is_one, follows) = (b.with_number(Eq, size, 1)?, b.binary(Eq, stride, wanted)?);
        if stride == wanted {
            (wanted, count) = (b.binary(Mul, stride, size)?, b.binary(Mul, count, size)?);
            continue;
        }
        let mut fits = b.binary(Or, is_one, follows)?;
        for &end in &ends {
            let is_end = b.binary(Eq, end, count)?;
            fits = b.binary(Or, fits, is_end)?;
        }
        holds = b.binary(And, holds, fits)?;
        let next = b.binary(Mul, stride, size)?;
        wanted = b.select(is_one, wanted, next)?;
        count = b.binary(Mul, count, size)?;
    }
    Ok(holds)
}
