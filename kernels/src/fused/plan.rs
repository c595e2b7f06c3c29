//! Fitting a program to one call's operands: their common shape is seen as rows and columns, and
//! each value as a scalar, one element a row, or the full matrix.

use std::mem::MaybeUninit;
use std::ptr;

use super::program::{Place, Program, Stored, Work};
use super::tile::{Extent, Load, Pass, Slot};
use super::{Failure, Operand};
use crate::array::{Scratch, broadcast_into};
use crate::{Array, DType, Dims, Workers, element_count};

/// Past this, a register no longer stays in any cache, and one row leaves threads idle.
pub(super) const LONGEST_FOLDED_ROW: usize = 1 << 17;
/// Past this, a tile has too few rows to be transposed by squares, so the whole operand is first.
const LONGEST_TRANSPOSED_ROW: usize = 128;

/// Runs `program` in one pass, or returns false, with nothing changed, if the shapes forbid that.
#[inline(never)]
pub(super) fn run<'a>(
    program: &Program,
    inputs: &mut [Operand<'_, 'a>],
    outputs: &mut [Array<'a>],
    workers: &Workers,
) -> Result<bool, Failure> {
    let (Some(grid), Some(last)) =
        (Grid::of(program, inputs.iter().map(Operand::tensor)), program.steps.last())
    else {
        return Ok(false);
    };
    let blame = |fault| (last.node, fault);

    if grid.rows >= 8
        && grid.columns > LONGEST_TRANSPOSED_ROW
        && let Some(at) =
            inputs.iter().position(|operand| operand.tensor().is_some_and(is_transposed))
    {
        let copy = inputs[at].array().copied().map_err(blame)?;
        let original = std::mem::replace(&mut inputs[at], Operand::Owned(copy));
        let result = run(program, inputs, outputs, workers);
        inputs[at] = original;
        return result;
    }

    let (mut load_room, mut slot_room) = (Scratch::new(), Scratch::new());
    let loads = load_room.uninit(inputs.len()).map_err(blame)?;
    let slots = slot_room.uninit(program.slots()).map_err(blame)?;
    for (((operand, input), load), slot) in
        inputs.iter().zip(&program.inputs).zip(loads.iter_mut()).zip(slots.iter_mut())
    {
        let (own_load, own_slot) = match operand {
            Operand::Scalar(bits) => (
                Load { scalar: Stored::new(input.dtype, *bits), ..Load::default() },
                Slot::default(),
            ),
            Operand::Borrowed(array) => grid.describe(array),
            Operand::Owned(array) => grid.describe(array),
        };
        load.write(own_load);
        slot.write(own_slot);
    }
    // SAFETY: there is an operand for each input, so every load has been written.
    let loads = unsafe { loads.assume_init_mut() };
    for (slot, constant) in slots[inputs.len()..].iter_mut().zip(&program.constants) {
        slot.write(Slot::scalar(constant));
    }
    let Some(slots) = infer(program, &grid, slots) else { return Ok(false) };

    let result = place_outputs(program, &grid.shape, slots, inputs, outputs).and_then(|()| {
        // Only now that nothing borrows the operands or the loads uniquely do pointers to them last.
        for (at, operand) in inputs.iter().enumerate() {
            match operand {
                Operand::Scalar(_) => slots[at].data = (&raw const loads[at].scalar).cast(),
                Operand::Owned(array) => loads[at].array = ptr::from_ref(array).cast(),
                Operand::Borrowed(_) => {}
            }
        }
        let mut room = Scratch::new();
        let addresses = room.filled(outputs.len(), ptr::null_mut).map_err(blame)?;
        addresses.iter_mut().zip(&*outputs).for_each(|(address, output)| *address = output.data());
        let pass = Pass::new(program, &grid, loads, addresses);
        // SAFETY: the loads and slots describe the inputs, and the outputs are laid out to match.
        unsafe { pass.run(slots, workers) }
    });
    if result.is_err() {
        outputs.fill_with(Array::default);
    }
    result.map(|()| true)
}

/// The operands' common shape, as rows and columns.
pub(super) struct Grid {
    pub shape: Dims,
    pub column_axes: usize,
    pub rows: usize,
    pub columns: usize,
}

impl Grid {
    /// `None` if the arrays do not broadcast together, or are empty, or their rows are too long.
    #[inline(always)]
    pub fn of<'s>(
        program: &Program,
        arrays: impl Iterator<Item = Option<&'s Array<'s>>> + Clone,
    ) -> Option<Self> {
        let mut shape = Dims::new();
        for (array, input) in arrays.clone().zip(&program.inputs) {
            if let Some(array) = array {
                assert!(array.dtype() == input.dtype);
                broadcast_into(&mut shape, array.shape()).then_some(())?;
            }
        }
        element_count(DType::Bool, &shape).ok().filter(|&count| count > 0)?;
        // The columns are as many of the last axes as every input can walk with one stride.
        let mut column_axes = if program.has_folds { shape.len().min(1) } else { shape.len() };
        for array in arrays.flatten() {
            (.., column_axes) = even_run(array, &shape, 0, column_axes);
        }
        let (outer, inner) = shape.split_at(shape.len() - column_axes);
        let (rows, columns) = (outer.iter().product(), inner.iter().product());
        (!program.has_folds || columns <= LONGEST_FOLDED_ROW).then_some(Self {
            shape,
            column_axes,
            rows,
            columns,
        })
    }

    #[inline(always)]
    pub fn describe(&self, array: &Array) -> (Load, Slot) {
        let (shape, column_axes) = (&self.shape[..], self.column_axes);
        let (column, ..) = even_run(array, shape, 0, column_axes);
        let (row, even_rows, _) = even_run(array, shape, column_axes, shape.len());
        let extent = match (column, row) {
            (0, 0) if even_rows == self.rows => Extent::Scalar,
            (0, _) => Extent::PerRow,
            _ => Extent::Full,
        };
        let (data, axes, rank) = (array.data(), long_axes(array.shape()), array.rank() as u8);
        let (array, scalar) = (ptr::from_ref(array).cast(), Stored::default());
        (Load { data, column, row, even_rows, array, scalar }, Slot { data, axes, rank, extent })
    }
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

fn is_transposed(array: &Array) -> bool {
    matches!(
        (array.shape(), array.strides()),
        ([.., 8..=usize::MAX, 8..=usize::MAX], [.., 1, 8..=isize::MAX])
    ) && !array.is_broadcast()
}

/// Completes the slots, of which those before the steps' are written, with each step's shape and
/// extent. `None` if an output has a shape that no tile can write.
#[inline(always)]
pub(super) fn infer<'s>(
    program: &Program,
    grid: &Grid,
    slots: &'s mut [MaybeUninit<Slot>],
) -> Option<&'s mut [Slot]> {
    let (first, all_axes) = (program.first_step(), long_axes(&grid.shape));
    for (at, step) in program.steps.iter().enumerate() {
        // SAFETY: a step's operands are earlier slots.
        let [a, b, c] = step.operands.map(|operand| unsafe { slots[operand].assume_init_ref() });
        let (mut axes, rank) = (a.axes | b.axes | c.axes, a.rank.max(b.rank).max(c.rank));
        let mut extent = a.extent.max(b.extent).max(c.extent);
        if let Work::Fold(_) = step.work {
            (axes, extent) = (axes & !1, Extent::PerRow);
        }
        if let Place::Output(_) = step.place {
            extent = match axes {
                _ if program.has_folds && axes == all_axes & !1 => Extent::PerRow,
                _ if axes == all_axes => Extent::Full,
                _ => return None,
            };
        }
        slots[first + at].write(Slot { data: ptr::null(), axes, rank, extent });
    }
    // SAFETY: the steps' slots are the last.
    Some(unsafe { slots.assume_init_mut() })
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
                continue 'outputs;
            }
        }
        let own = output_shape(shape, slot);
        // SAFETY: the pass writes every element, and the outputs are dropped if it cannot run.
        *output = unsafe { Array::uninit_inline(step.dtype, &own) }
            .map_err(|fault| (step.node, fault))?;
    }
    Ok(())
}

/// The shape of the output in `slot`, where the operands broadcast to `shape`.
#[inline(always)]
pub(super) fn output_shape(shape: &[usize], slot: Slot) -> Dims {
    let mut own = Dims::new();
    shape[shape.len() - usize::from(slot.rank)..].iter().for_each(|&size| own.push(size));
    if let (Some(last), 0) = (own.last_mut(), slot.axes & 1) {
        *last = 1;
    }
    own
}
