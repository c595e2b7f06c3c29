//! One operation on whole arrays, which broadcast as in NumPy.

mod lanewise;

pub use lanewise::Lanewise;
use smallvec::SmallVec;

use super::array::{broadcast_into, for_core};
use super::share::{Address, share};
use super::{
    Array, BinaryOp, DType, Dims, Fault, Outcome, Scalar, UnaryOp, Workers, element_count, scalar,
};

pub fn unary(op: UnaryOp, x: &Array, workers: &Workers) -> Outcome<Array<'static>> {
    apply(Lanewise::unary(op, x.dtype()), x.dtype(), &[x], workers)
}

pub fn binary(op: BinaryOp, a: &Array, b: &Array, workers: &Workers) -> Outcome<Array<'static>> {
    let dtype = if op.is_comparison() { DType::Bool } else { a.dtype() };
    assert_eq!(a.dtype(), b.dtype());
    let result = apply(Lanewise::binary(op, a.dtype()), dtype, &[a, b], workers)?;
    if dtype.is_int() && op.can_fault_on_integers() && !result.is_empty() {
        let right = b.borrowed().into_contiguous()?;
        for_core!(dtype, T => {
            let mut operands = right.as_slice::<T>().expect("it is contiguous").iter();
            operands.try_for_each(|x| scalar::check_integer_operand(op, x.to_register() as i64))?;
        });
    }
    Ok(result)
}

pub fn cast(x: &Array, to: DType, workers: &Workers) -> Outcome<Array<'static>> {
    apply(Lanewise::cast(x.dtype(), to), to, &[x], workers)
}

pub fn select(
    condition: &Array,
    a: &Array,
    b: &Array,
    workers: &Workers,
) -> Outcome<Array<'static>> {
    assert!(condition.dtype() == DType::Bool && a.dtype() == b.dtype());
    apply(Lanewise::select(a.dtype()), a.dtype(), &[condition, a, b], workers)
}

/// `map` is for the dtypes of `operands`, and gives `dtype`.
fn apply<'a>(
    map: Lanewise,
    dtype: DType,
    operands: &[&Array<'a>],
    workers: &Workers,
) -> Outcome<Array<'static>> {
    let mut shape = Dims::new();
    for operand in operands {
        let before = shape.clone();
        if !broadcast_into(&mut shape, operand.shape()) {
            return Err(Fault::broadcast(&before, operand.shape()));
        }
    }
    let count = element_count(dtype, &shape)?;
    if count == 0 {
        return Array::zeros(dtype, &shape);
    }
    let is_single = |x: &Array| {
        x.shape().iter().zip(x.strides()).all(|(&size, &stride)| size == 1 || stride == 0)
    };
    let dense = |&x: &&Array<'a>| match is_single(x) {
        true => Array::scalar(x.dtype(), x.first()?, 0),
        false if x.len() == count && x.is_contiguous() => Ok(Array::clone(x)),
        false => x.borrowed().broadcast(&shape)?.copied(),
    };
    let sources = operands.iter().map(dense).collect::<Outcome<SmallVec<[Array; 3]>>>()?;
    let source = |at: usize| &sources[at.min(sources.len() - 1)];
    let single = [0, 1, 2].map(|at| source(at).rank() == 0);
    // SAFETY: each source has one element or `count`, and each piece of the result is written once.
    unsafe {
        let result = Array::uninit(dtype, &shape)?;
        let to = Address(result.data());
        share(count, count.saturating_mul(map.cost), workers, &|piece| {
            let start = |at: usize| {
                let skipped = if single[at] { 0 } else { piece.start * source(at).dtype().size() };
                source(at).data().add(skipped).cast_const()
            };
            map.run(
                to.at(piece.start as isize, dtype.size()),
                [0, 1, 2].map(start),
                single,
                piece.len(),
            );
        })?;
        Ok(result)
    }
}
