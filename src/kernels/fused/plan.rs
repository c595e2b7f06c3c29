//! Fitting a program to one call's operands: their common shape is seen as rows and columns, and
//! each value as a scalar, one element a row, or the full matrix.

use std::ptr;

use super::program::{Place, Program, Stored, Work};
use super::tile::{Extent, Load, Pass, Slot};
use super::{Failure, Operand};
use crate::kernels::array::{Scratch, broadcast_into};
use crate::kernels::{Array, DType, Dims, Workers, element_count};

/// Past this, a register no longer stays in any cache, and one row leaves threads idle.
const LONGEST_FOLDED_ROW: usize = 1 << 17;

/// Runs `program` in one pass, or returns false, with nothing changed, if the shapes forbid that.
pub(super) fn run<'a>(
    program: &Program,
    inputs: &mut [Operand<'_, 'a>],
    outputs: &mut [Array<'a>],
    workers: &Workers,
) -> Result<bool, Failure> {
    let mut shape = Dims::new();
    for (operand, input) in inputs.iter().zip(&program.inputs) {
        if let Some(array) = operand.array() {
            assert!(array.dtype() == input.dtype);
            if !broadcast_into(&mut shape, array.shape()) {
                return Ok(false);
            }
        }
    }
    let (shape, steps) = (&shape[..], &program.steps[..]);
    let (Ok(1..), Some(last)) = (element_count(DType::Bool, shape), steps.last()) else {
        return Ok(false);
    };
    let blame = |fault| (last.node, fault);

    let (mut load_room, mut slot_room) = (Scratch::new(), Scratch::new());
    let loads = load_room.filled(inputs.len(), Load::default).map_err(blame)?;
    let slots = slot_room.filled(program.slots(), Slot::default).map_err(blame)?;

    // The columns are as many of the last axes as every input can walk with one stride.
    let mut column_axes = if program.has_folds { shape.len().min(1) } else { shape.len() };
    for (operand, load) in inputs.iter().zip(loads.iter_mut()) {
        if let Some(array) = operand.array() {
            (load.column, _, column_axes) = even_run(array, shape, 0, column_axes);
        }
    }
    let (outer, inner) = shape.split_at(shape.len() - column_axes);
    let (rows, columns) = (outer.iter().product::<usize>(), inner.iter().product::<usize>());
    if program.has_folds && columns > LONGEST_FOLDED_ROW {
        return Ok(false);
    }

    for (at, (operand, load)) in inputs.iter().zip(loads.iter_mut()).enumerate() {
        let dtype = program.inputs[at].dtype;
        slots[at] = match operand {
            Operand::Scalar(bits) => {
                load.scalar = Some(Stored::new(dtype, *bits));
                Slot::default()
            }
            Operand::Borrowed(array) => describe(array, shape, column_axes, rows, load),
            Operand::Owned(array) => describe(array, shape, column_axes, rows, load),
        };
    }
    let loads = &*loads;
    for (slot, load) in slots.iter_mut().zip(loads) {
        if let Some(scalar) = &load.scalar {
            slot.data = ptr::from_ref(scalar).cast();
        }
    }
    for (slot, constant) in slots[inputs.len()..].iter_mut().zip(&program.constants) {
        slot.data = ptr::from_ref(constant).cast();
    }
    if !infer(program, long_axes(shape), slots) {
        return Ok(false);
    }

    let result = place_outputs(program, shape, slots, inputs, outputs).and_then(|()| {
        let pass = Pass::new(program, outer, column_axes, [rows, columns], loads, outputs);
        // SAFETY: the loads and slots describe the inputs, and the outputs are laid out to match.
        unsafe { pass.run(slots, workers) }
    });
    if result.is_err() {
        outputs.fill_with(Array::default);
    }
    result.map(|()| true)
}

/// A bit for each axis whose size is not 1, counted from the last.
#[inline]
fn long_axes(shape: &[usize]) -> u32 {
    shape.iter().fold(0, |axes, &size| axes << 1 | u32::from(size != 1))
}

/// How `array`, broadcast to `shape`, walks the axes from `start` toward `limit`, counted from the
/// last: the stride, the number of elements that lie that far apart, and the axis that ends them.
#[inline(always)]
fn even_run(array: &Array, shape: &[usize], start: usize, limit: usize) -> (isize, usize, usize) {
    let (sizes, strides) = (array.shape(), array.strides());
    let (mut first, mut count) = (0, 1);
    for back in start..limit {
        let size = shape[shape.len() - 1 - back];
        let axis = sizes.len().wrapping_sub(1 + back);
        let stride = if sizes.get(axis) == Some(&size) { strides[axis] } else { 0 };
        if size == 1 {
            continue;
        } else if count == 1 {
            first = stride;
        } else if stride != first * count as isize {
            return (first, count, back);
        }
        count *= size;
    }
    (first, count, limit)
}

#[inline(always)]
fn describe(
    array: &Array,
    shape: &[usize],
    column_axes: usize,
    rows: usize,
    load: &mut Load,
) -> Slot {
    (load.row, load.even_rows, _) = even_run(array, shape, column_axes, shape.len());
    (load.data, load.array) = (array.data(), ptr::from_ref(array).cast());
    let extent = match (load.column, load.row) {
        (0, 0) if load.even_rows == rows => Extent::Scalar,
        (0, _) => Extent::PerRow,
        _ => Extent::Full,
    };
    Slot { data: array.data(), axes: long_axes(array.shape()), rank: array.rank() as u8, extent }
}

/// Finds the shape and extent of each step. False if an output has a shape that no tile can write.
#[inline(always)]
fn infer(program: &Program, all_axes: u32, slots: &mut [Slot]) -> bool {
    let first = program.first_step();
    for (at, step) in program.steps.iter().enumerate() {
        let [a, b, c] = step.operands.map(|operand| slots[operand]);
        let mut slot = Slot {
            data: ptr::null(),
            axes: a.axes | b.axes | c.axes,
            rank: a.rank.max(b.rank).max(c.rank),
            extent: a.extent.max(b.extent).max(c.extent),
        };
        if let Work::Fold(_) = step.work {
            (slot.axes, slot.extent) = (slot.axes & !1, Extent::PerRow);
        }
        if let Place::Output(_) = step.place {
            slot.extent = match slot.axes {
                axes if program.has_folds && axes == all_axes & !1 => Extent::PerRow,
                axes if axes == all_axes => Extent::Full,
                _ => return false,
            };
        }
        slots[first + at] = slot;
    }
    true
}

/// Gives each output an input that is finished with by the time it is written, or new memory.
#[inline(always)]
fn place_outputs<'a>(
    program: &Program,
    shape: &[usize],
    slots: &[Slot],
    inputs: &mut [Operand<'_, 'a>],
    outputs: &mut [Array<'a>],
) -> Result<(), Failure> {
    'outputs: for (output, &at) in outputs.iter_mut().zip(&program.outputs) {
        let (step, slot) = (&program.steps[at], slots[program.first_step() + at]);
        for ((operand, input), candidate) in inputs.iter_mut().zip(&program.inputs).zip(slots) {
            if let Operand::Owned(array) = operand
                && input.last_use <= at
                && (input.dtype, candidate.axes, candidate.rank)
                    == (step.dtype, slot.axes, slot.rank)
                && !matches!(step.work, Work::Fold(_))
                && array.is_contiguous()
                && array.is_writable()
            {
                *output = std::mem::take(array);
                *operand = Operand::Scalar(0);
                continue 'outputs;
            }
        }
        let (mut own, mut reduced) = (&shape[shape.len() - usize::from(slot.rank)..], Dims::new());
        if let ([outer @ .., (2..)], 0) = (own, slot.axes & 1) {
            reduced.extend(outer.iter().copied().chain([1]));
            own = &reduced;
        }
        // SAFETY: the pass writes every element, and the outputs are dropped if it cannot run.
        *output = unsafe { Array::uninit(step.dtype, own) }.map_err(|fault| (step.node, fault))?;
    }
    Ok(())
}
