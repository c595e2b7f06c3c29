//! A program fitted once to operands whose shapes and strides never change.

use std::mem::MaybeUninit;
use std::sync::Arc;

use super::Fused;
use super::native::Form;
use super::plan::{Grid, infer, output_shape};
use super::tile::{Load, Pass, Slot};
use crate::array::Scratch;
use crate::{Array, DType, Dims, Outcome, Workers};

pub(crate) struct Fixed {
    fused: Arc<Fused>,
    grid: Grid,
    loads: Box<[Load]>,
    slots: Box<[Slot]>,
    /// What the loads point to. Moving a `Box` would void those pointers.
    _layouts: Arc<[Array<'static>]>,
    /// If native code can read every input where it lies: its form, and the bytes between rows.
    direct: Option<(Form, Box<[isize]>)>,
}

// SAFETY: its addresses are those of layouts and constants that it owns, and that never change.
unsafe impl Send for Fixed {}
// SAFETY: as for `Send`.
unsafe impl Sync for Fixed {}

impl Fixed {
    /// Only the layouts of `inputs` count. `None` if they do not fit a pass.
    pub fn new(fused: &Arc<Fused>, inputs: Arc<[Array<'static>]>) -> Option<Self> {
        let program = &fused.program;
        assert!(inputs.len() == program.inputs.len());
        let grid = Grid::of(program, inputs.iter().map(Some))?;
        let (loads, mut slots): (Vec<_>, Vec<_>) = inputs
            .iter()
            .map(|input| grid.describe(input))
            .map(|(load, slot)| (load, MaybeUninit::new(slot)))
            .unzip();
        slots.extend(program.constants.iter().map(Slot::scalar).map(MaybeUninit::new));
        slots.resize(program.slots(), MaybeUninit::uninit());
        let slots: Box<[_]> = (&*infer(program, &grid, &mut slots)?).into();
        let direct = Pass::new(program, &grid, &loads, &[]).direct(&slots);
        Some(Self {
            fused: fused.clone(),
            grid,
            loads: loads.into(),
            slots,
            _layouts: inputs,
            direct,
        })
    }

    pub fn outputs(&self) -> impl Iterator<Item = (DType, Dims)> {
        let program = &self.fused.program;
        program.outputs.iter().map(|&at| {
            (
                program.steps[at].dtype,
                output_shape(&self.grid.shape, self.slots[program.first_step() + at]),
            )
        })
    }

    /// # Safety
    /// `addresses` must be those of inputs with the fitted layouts, and then of dense outputs that
    /// overlap nothing.
    #[inline(always)]
    pub unsafe fn run(&self, addresses: &[*mut u8], workers: &Workers) -> Outcome<()> {
        let (program, Grid { rows, columns, .. }) = (&self.fused.program, &self.grid);
        let mut room = Scratch::new();
        if let (Some(native), Some((form, strides))) = (&program.native, &self.direct)
            && let Some(code) = native.code(*form, rows * columns * program.cost)
        {
            let spare = room.uninit::<u8>(code.temporaries * columns * program.widest)?;
            let operands = addresses.iter().copied();
            // SAFETY: the caller's promise, and the form and strides are those of the layouts.
            unsafe { code.run(operands, strides, [*rows, *columns], spare.as_mut_ptr().cast()) };
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.run_pass(addresses, workers) }
    }

    #[inline(never)]
    unsafe fn run_pass(&self, addresses: &[*mut u8], workers: &Workers) -> Outcome<()> {
        let (mut load_room, mut slot_room) = (Scratch::new(), Scratch::new());
        let loads = load_room.uninit(self.loads.len())?.write_copy_of_slice(&self.loads);
        let slots = slot_room.uninit(self.slots.len())?.write_copy_of_slice(&self.slots);
        for ((load, slot), &address) in loads.iter_mut().zip(slots.iter_mut()).zip(addresses) {
            (load.data, slot.data) = (address, address);
        }
        let pass = Pass::new(&self.fused.program, &self.grid, loads, &addresses[loads.len()..]);
        // SAFETY: the caller's promise.
        unsafe { pass.run(slots, workers) }.map_err(|(_, fault)| fault)
    }
}
