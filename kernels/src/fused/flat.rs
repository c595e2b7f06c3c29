//! The short cut for small calls, where planning would cost more than the work: one tile, and
//! operands that are each dense with the whole shape or else a single element.

use std::mem::MaybeUninit;
use std::ptr;

use super::map::Arguments;
use super::native::Form;
use super::program::{Place, Program, Stored, Work};
use super::{Failure, Operand};
use crate::array::Scratch;
use crate::{Array, Outcome};

/// The most values in a program that takes this way.
pub(super) const MOST_SLOTS: usize = 64;
/// The most bytes in all of its registers.
const MOST_BYTES: usize = 1 << 14;
/// The most work, in the units of `share`.
const MOST_WORK: usize = 1 << 16;

/// Runs `program`, or returns false, with nothing changed, if the operands are of another kind.
#[inline(always)]
pub(super) fn run<'a>(
    program: &Program,
    inputs: &mut [Operand<'_, 'a>],
    outputs: &mut [Array<'a>],
) -> Result<bool, Failure> {
    let (declared, steps) = (&program.inputs[..], &program.steps[..]);
    let mut slots = [MaybeUninit::<*const u8>::uninit(); MOST_SLOTS];
    let mut scalars = [MaybeUninit::<Stored>::uninit(); MOST_SLOTS];
    // `whole` and `deepest` have a bit for each input with `count` elements, and of the highest rank.
    let (mut count, mut whole, mut rank, mut deepest) = (1, 0u64, 0, 0u64);
    let (mut model, mut shape) = (0, &[][..]);
    for (at, ((operand, input), scalar)) in
        inputs.iter().zip(declared).zip(&mut scalars).enumerate()
    {
        let array = match operand {
            Operand::Scalar(bits) => {
                slots[at]
                    .write(ptr::from_ref(scalar.write(Stored::new(input.dtype, *bits))).cast());
                continue;
            }
            Operand::Borrowed(array) => *array,
            Operand::Owned(array) => array,
        };
        assert!(array.dtype() == input.dtype);
        slots[at].write(array.data());
        let (sizes, length) = (array.shape(), array.dense_len());
        if sizes.len() > rank {
            (rank, deepest) = (sizes.len(), 0);
        }
        deepest |= u64::from(sizes.len() == rank) << at;
        if length == 0 || length > 1 && count > 1 && (length != count || !ends_alike(sizes, shape))
        {
            return Ok(false);
        }
        if (length, sizes.len()) > (count, shape.len()) {
            (count, model, shape) = (length, at, sizes);
        }
        whole |= u64::from(length > 1) << at;
    }
    let register_bytes = (count * program.widest).next_multiple_of(64);
    let is_whole = |&at: &usize| {
        let inputs = steps[at].inputs[0] | steps[at].inputs[1] | steps[at].inputs[2];
        (count == 1 || inputs & whole != 0) && (rank == 0 || inputs & deepest != 0)
    };
    if shape.len() != rank
        || count.saturating_mul(program.cost) > MOST_WORK
        || program.registers * register_bytes > MOST_BYTES
        || !program.outputs.iter().all(is_whole)
    {
        return Ok(false);
    }

    let mut room = Scratch::new();
    let registers = room
        .uninit::<u8>(program.registers * register_bytes)
        .map_err(|fault| (steps[0].node, fault))?;
    let registers = registers.as_mut_ptr().cast::<u8>();
    for (output, &at) in program.outputs.iter().enumerate() {
        if let Err(fault) =
            place(program, at, (count, rank), model, inputs, &mut outputs[..=output])
        {
            outputs.fill_with(Array::default);
            return Err((steps[at].node, fault));
        }
    }
    // An input that became an output has left an empty array.
    if let Some(native) = &program.native
        && let dense = whole | !(u64::MAX << outputs.len()) << declared.len()
        && let overwrites =
            inputs.iter().any(|input| input.tensor().is_some_and(|it| it.is_empty()))
        && let Some(code) =
            native.code(Form { dense, streams: 0, overwrites }, count * program.cost)
    {
        // SAFETY: each input has one element or `count`, as the form says, and so have the outputs.
        // With no reductions there are no temporaries.
        unsafe {
            let addresses =
                slots[..declared.len()].assume_init_ref().iter().map(|at| at.cast_mut());
            let addresses = addresses.chain(outputs.iter().map(Array::data));
            code.run(addresses, &[], [1, count], registers);
        }
        return Ok(true);
    }
    for (slot, constant) in slots[declared.len()..].iter_mut().zip(&program.constants) {
        slot.write(ptr::from_ref(constant).cast());
    }
    let first = program.first_step();
    for (at, step) in steps.iter().enumerate() {
        let Work::Map(map) = step.work else { unreachable!("a flat program only maps") };
        let to = match step.place {
            Place::Register(number) => registers.wrapping_add(number * register_bytes),
            Place::Output(output) => outputs[output].data(),
        };
        let single = step.inputs.map(|inputs| inputs & whole == 0);
        let count = if single == [true; 3] { 1 } else { count };
        // SAFETY: operands are earlier slots, each of one element or of `count`. `to` has room for
        // the result, and is an operand's place only where the program allowed that.
        unsafe {
            let sources = step.operands.map(|slot| slots[slot].assume_init());
            (map.run)(&Arguments { to, sources, single, count });
        }
        slots[first + at].write(to);
    }
    Ok(true)
}

#[inline(always)]
fn ends_alike(a: &[usize], b: &[usize]) -> bool {
    a.iter().rev().zip(b.iter().rev()).all(|(a, b)| a == b)
}

/// Sets the last of `outputs`, which step `at` writes. The input `model` has the shape it needs.
#[inline(always)]
fn place<'a>(
    program: &Program,
    at: usize,
    whole: (usize, usize),
    model: usize,
    inputs: &mut [Operand<'_, 'a>],
    outputs: &mut [Array<'a>],
) -> Outcome<()> {
    let [earlier @ .., output] = outputs else { return Ok(()) };
    let dtype = program.steps[at].dtype;
    for (operand, input) in inputs.iter_mut().zip(&program.inputs) {
        if let Operand::Owned(array) = operand
            && input.last_use <= at
            && input.dtype == dtype
            && (array.len(), array.rank()) == whole
            && array.is_writable()
        {
            *output = std::mem::take(array);
            return Ok(());
        }
    }
    // An earlier output may have taken the model.
    let model =
        earlier.first().or(inputs.get(model).and_then(Operand::tensor).filter(|_| whole.1 > 0));
    // SAFETY: the steps write every element, and the outputs are dropped if they cannot run.
    *output = unsafe { Array::uninit_inline(dtype, model.map_or(&[], Array::shape)) }?;
    Ok(())
}
