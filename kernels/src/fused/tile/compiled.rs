//! Handing tiles to native code.

use std::mem::MaybeUninit;

use super::{Extent, Load, Pass, Slot, Tile};
use crate::fused::native::{Code, Form, MOST_ENTRIES, Native};

/// Shorter rows are not worth a call each. A tile of them is gathered, and done as one row.
const SHORTEST_ROW: usize = 16;
const WIDE_TILE: usize = 8192;

impl<'p> Pass<'p> {
    #[inline(always)]
    pub(super) fn code(&self, slots: &[Slot]) -> Option<&'p Code> {
        let native = self.program.native.as_ref()?;
        native.code(self.form(slots)?, (self.rows * self.columns).saturating_mul(self.program.cost))
    }

    /// The form and the bytes between rows, if native code can read every input where it lies.
    pub fn direct(&self, slots: &[Slot]) -> Option<(Form, Box<[isize]>)> {
        self.program.native.as_ref()?;
        let is_direct =
            self.loads.iter().zip(slots).all(|(load, slot)| self.is_in_place(load, slot));
        Some((self.form(slots).filter(|_| is_direct)?, self.strides(slots, self.columns).collect()))
    }

    /// The bytes between the rows of each input and output, in a tile of so many `columns`.
    #[inline(always)]
    fn strides(&self, slots: &[Slot], columns: usize) -> impl Iterator<Item = isize> {
        let inputs = self.loads.iter().zip(slots).zip(&self.program.inputs);
        let inputs = inputs.map(move |((load, slot), input)| {
            let gathered = || self.width(self.extent(slot)).min(columns) as isize;
            let row = if self.is_in_place(load, slot) { load.row } else { gathered() };
            row * input.dtype.size() as isize
        });
        inputs.chain(
            self.output_sizes(slots).map(|(size, extent)| (size * self.width(extent)) as isize),
        )
    }

    pub(super) fn is_all_in_place(&self, slots: &[Slot]) -> bool {
        self.goes_by_rows()
            && self.loads.iter().zip(slots).all(|(load, slot)| self.is_in_place(load, slot))
    }

    /// With nothing to gather, registers hold only one row of each temporary, and a tile is only
    /// the least that a thread takes.
    pub(super) fn widen_tiles(&mut self) {
        if !self.program.has_folds {
            self.tile_columns = self.columns.min(WIDE_TILE);
        }
        self.tile_rows = (WIDE_TILE / self.tile_columns).clamp(1, self.rows);
    }

    fn goes_by_rows(&self) -> bool {
        self.columns >= SHORTEST_ROW || self.rows == 1
    }

    fn is_in_place(&self, load: &Load, slot: &Slot) -> bool {
        let is_even =
            load.even_rows == self.rows && (slot.extent != Extent::Full || load.column == 1);
        slot.extent == Extent::Scalar || is_even && self.goes_by_rows()
    }

    fn width(&self, extent: Extent) -> usize {
        if extent == Extent::Full { self.columns } else { 1 }
    }

    /// What native code sees of an input.
    fn extent(&self, slot: &Slot) -> Extent {
        if slot.extent == Extent::PerRow && !self.goes_by_rows() {
            Extent::Full
        } else {
            slot.extent
        }
    }

    fn form(&self, slots: &[Slot]) -> Option<Form> {
        let overwrites = self.loads.iter().any(|load| self.outputs.contains(&load.data.cast_mut()));
        let mut form = Form { overwrites, ..Form::default() };
        for (entry, (load, slot)) in self.loads.iter().zip(slots).enumerate() {
            form.dense |= u64::from(self.extent(slot) == Extent::Full) << entry;
            let advances = load.column == 1 && (self.rows == 1 || load.row != 0);
            form.streams |=
                u64::from(self.is_streaming && advances && self.is_in_place(load, slot)) << entry;
        }
        for (entry, (_, extent)) in (self.loads.len()..).zip(self.output_sizes(slots)) {
            form.dense |= u64::from(extent == Extent::Full) << entry;
            form.streams |= u64::from(self.is_streaming && extent == Extent::Full) << entry;
        }
        (!self.program.has_folds || Native::can_fold(self.columns)).then_some(form)
    }

    /// # Safety
    /// As for the steps, and `code` must be what [`Pass::code`] gave for these slots.
    pub(super) unsafe fn run_compiled(
        &self,
        code: &Code,
        tile: Tile,
        slots: &[Slot],
        registers: *mut u8,
    ) {
        let inputs = self.loads.iter().zip(slots).enumerate().map(|(at, (load, slot))| {
            let size = self.program.inputs[at].dtype.size();
            if slot.extent == Extent::Scalar {
                slot.data
            } else if self.is_in_place(load, slot) {
                let offset = tile.top as isize * load.row + tile.left as isize * load.column;
                load.data.wrapping_offset(offset * size as isize)
            } else {
                let register = self.input_register(registers, at);
                // SAFETY: the tile is within the input, and the register is this input's own.
                unsafe { self.load(load, self.extent(slot), size, tile, register) }
            }
            .cast_mut()
        });
        let outputs = self.output_sizes(slots).zip(self.outputs).map(|((size, extent), output)| {
            output.wrapping_add((tile.top * self.width(extent) + tile.left) * size)
        });
        let sizes = match self.goes_by_rows() {
            true => [tile.rows, tile.columns],
            false => [1, tile.rows * tile.columns],
        };
        let (mut strides, mut count) = ([MaybeUninit::uninit(); MOST_ENTRIES], 0);
        self.strides(slots, tile.columns).for_each(|stride| {
            strides[count].write(stride);
            count += 1;
        });
        // SAFETY: these are the tile's rows, and the first registers are for temporaries.
        unsafe {
            code.run(inputs.chain(outputs), strides[..count].assume_init_ref(), sizes, registers)
        }
    }
}
