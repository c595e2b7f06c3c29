//! Running the steps on one tile after another: part of a long row, or many short rows.

mod compiled;

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Failure;
use super::map::Arguments;
use super::native::Code;
use super::plan::Grid;
use super::prefetch::Prefetcher;
use super::program::{Place, Program, Step, Stored, Work};
use crate::Width;
use crate::array::{Block, Scratch, copy_block};
use crate::scalar::{integer_fault, refuses};
use crate::share::{deal, threads_for};
use crate::{Array, BinaryOp, Outcome, Workers};

/// The size of a register. A handful of them fit in the first-level cache.
const TILE_BYTES: usize = 4096;
/// Registers for operands that must be spread over a tile.
const SPARE_REGISTERS: usize = 3;
/// The size of an array that may be expected in the second-level cache.
const CACHED_BYTES: usize = 1 << 19;
const NO_FAULT: usize = usize::MAX;

/// How many elements a value has in a tile.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Extent {
    #[default]
    Scalar,
    PerRow,
    Full,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Slot {
    /// The value in the current tile, dense.
    pub data: *const u8,
    /// A bit for each axis whose size is not 1, counted from the last.
    pub axes: u32,
    pub rank: u8,
    pub extent: Extent,
}

impl Slot {
    #[inline(always)]
    pub fn scalar(value: &Stored) -> Self {
        Self { data: std::ptr::from_ref(value).cast(), ..Self::default() }
    }
}

/// Where an input's elements are.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub data: *const u8,
    pub column: isize,
    pub row: isize,
    /// The rows come in groups of this many, `row` apart within a group.
    pub even_rows: usize,
    /// Followed only if there are several groups, so never for an input that became an output.
    pub array: *const Array<'static>,
    /// The value of an input that is no array.
    pub scalar: Stored,
}

pub(super) struct Pass<'p> {
    program: &'p Program,
    /// The sizes of the axes that make up the rows.
    outer: &'p [usize],
    column_axes: usize,
    rows: usize,
    columns: usize,
    loads: &'p [Load],
    /// Each is dense.
    outputs: &'p [*mut u8],
    code: Option<&'p Code>,
    tile_rows: usize,
    tile_columns: usize,
    register_bytes: usize,
    /// Whether the arrays outgrow the near caches, and there are steps enough to hide that behind.
    is_streaming: bool,
    /// The earliest step that met an operand it refuses.
    fault: AtomicUsize,
}

/// Lets threads read a pass, which holds addresses.
struct Shared<T>(T);

// SAFETY: threads write only their own registers and their own tiles of the outputs.
unsafe impl<T> Sync for Shared<T> {}

#[derive(Clone, Copy)]
struct Tile {
    top: usize,
    left: usize,
    rows: usize,
    columns: usize,
    /// Whether the registers still hold a tile at least as large.
    follows_another: bool,
}

impl<'p> Pass<'p> {
    #[inline(always)]
    pub fn new(
        program: &'p Program,
        grid: &'p Grid,
        loads: &'p [Load],
        outputs: &'p [*mut u8],
    ) -> Self {
        let Grid { ref shape, column_axes, rows, columns } = *grid;
        let room = TILE_BYTES / 4;
        let (tile_rows, tile_columns) = match columns {
            _ if rows * columns <= room => (rows, columns),
            _ if columns <= room / 2 => (room / columns, columns),
            _ if program.has_folds || columns < 2 * room => (1, columns),
            // With nothing to keep in the cache, larger tiles mean fewer calls.
            _ if program.steps.len() == 1 => (1, columns.min(4 * room)),
            _ => (1, room),
        };
        let register_bytes = (tile_rows * tile_columns * program.widest).next_multiple_of(64);
        let fault = AtomicUsize::new(NO_FAULT);
        let is_streaming =
            (rows * columns).saturating_mul(program.widest) > CACHED_BYTES && program.cost >= 4;
        Self {
            program,
            outer: &shape[..shape.len() - column_axes],
            column_axes,
            rows,
            columns,
            loads,
            outputs,
            code: None,
            tile_rows,
            tile_columns,
            register_bytes,
            is_streaming,
            fault,
        }
    }

    /// # Safety
    /// The loads, `slots` and the outputs must be those that `plan` made for these sizes.
    #[inline(always)]
    pub unsafe fn run(mut self, slots: &mut [Slot], workers: &Workers) -> Result<(), Failure> {
        self.code = self.code(slots);
        if self.code.is_some() && self.is_all_in_place(slots) {
            self.widen_tiles();
        }
        let steps = &self.program.steps;
        // SAFETY: the caller's promise.
        unsafe { self.run_tiles(slots, workers) }.map_err(|fault| (steps[0].node, fault))?;
        match steps.get(self.fault.load(Ordering::Relaxed)) {
            Some(&Step { work: Work::Checked(_, op), node, .. }) => Err((node, integer_fault(op))),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    unsafe fn run_tiles(&self, slots: &mut [Slot], workers: &Workers) -> Outcome<()> {
        let Self { program, rows, columns, .. } = *self;
        let bytes = (self.registers() + SPARE_REGISTERS + self.loads.len()) * self.register_bytes;
        let mut room = Scratch::new();
        if (self.tile_rows, self.tile_columns) == (rows, columns) {
            let registers = room.uninit::<u8>(bytes)?.as_mut_ptr().cast();
            let whole = Tile { top: 0, left: 0, rows, columns, follows_another: false };
            // SAFETY: the tile is within the sizes, and the registers hold it.
            unsafe { self.run_tile(whole, slots, registers) };
            return Ok(());
        }
        let tiles = rows.div_ceil(self.tile_rows) * columns.div_ceil(self.tile_columns);
        let work = (rows * columns).saturating_mul(program.cost);
        let threads = threads_for(work, workers).min(tiles);
        let each = bytes + size_of_val(slots).next_multiple_of(64);
        let memory = room.uninit::<u8>(threads * each)?.as_mut_ptr().cast::<u8>();
        let shared = &Shared((self, &*slots, memory));
        let task = |tiles: Range<usize>, thread: usize| {
            let Shared((pass, slots, memory)) = *shared;
            // SAFETY: each thread has its own part of the memory, and takes tiles that no other does.
            unsafe {
                let registers = memory.add(thread * each);
                let own = registers.add(bytes).cast::<Slot>();
                own.copy_from_nonoverlapping(slots.as_ptr(), slots.len());
                pass.run_range(tiles, std::slice::from_raw_parts_mut(own, slots.len()), registers);
            }
        };
        deal(tiles, work, threads, workers, &task)
    }

    /// How many registers hold results.
    #[inline(always)]
    fn registers(&self) -> usize {
        self.code.map_or(self.program.registers, |code| code.temporaries)
    }

    #[inline(always)]
    fn input_register(&self, registers: *mut u8, input: usize) -> *mut u8 {
        registers.wrapping_add((self.registers() + SPARE_REGISTERS + input) * self.register_bytes)
    }

    /// The size of each output's elements, and its extent.
    #[inline(always)]
    fn output_sizes(&self, slots: &[Slot]) -> impl Iterator<Item = (usize, Extent)> {
        let (steps, results) = (&self.program.steps, &slots[self.program.first_step()..]);
        self.program.outputs.iter().map(|&at| (steps[at].dtype.size(), results[at].extent))
    }

    unsafe fn run_range(&self, tiles: Range<usize>, slots: &mut [Slot], registers: *mut u8) {
        let (across, mut follows_another) = (self.columns.div_ceil(self.tile_columns), false);
        let mut top = tiles.start / across * self.tile_rows;
        let mut left = tiles.start % across * self.tile_columns;
        for _ in tiles {
            let rows = self.tile_rows.min(self.rows - top);
            let columns = self.tile_columns.min(self.columns - left);
            // SAFETY: the tile is within the sizes, and the registers hold it.
            unsafe {
                self.run_tile(Tile { top, left, rows, columns, follows_another }, slots, registers)
            };
            (left, follows_another) = (left + columns, true);
            if left == self.columns {
                (top, left) = (top + rows, 0);
            }
        }
    }

    #[inline(always)]
    unsafe fn run_tile(&self, tile: Tile, slots: &mut [Slot], registers: *mut u8) {
        if let Some(code) = self.code {
            // SAFETY: the caller's promise.
            return unsafe { self.run_compiled(code, tile, slots, registers) };
        }
        let program = self.program;
        let register = |number: usize| registers.wrapping_add(number * self.register_bytes);
        let spare = |number: usize| register(program.registers + number);
        for (at, (slot, load)) in slots.iter_mut().zip(self.loads).enumerate() {
            if slot.extent != Extent::Scalar {
                let size = program.inputs[at].dtype.size();
                // SAFETY: the tile is within the input, and the register is this input's own.
                slot.data = unsafe {
                    self.load(load, slot.extent, size, tile, self.input_register(registers, at))
                };
            }
        }
        let first = program.first_step();
        let is_worth_it = self.is_streaming && self.register_bytes <= 4 * TILE_BYTES;
        let mut ahead = is_worth_it.then(|| self.prefetcher(tile, slots));
        for (at, step) in program.steps.iter().enumerate() {
            if let Some(ahead) = &mut ahead {
                ahead.advance();
            }

            let extent = slots[first + at].extent;
            let (start, count) = match extent {
                Extent::Scalar => (0, 1),
                Extent::PerRow => (tile.top, tile.rows),
                Extent::Full => (tile.top * self.columns + tile.left, tile.rows * tile.columns),
            };
            let to = match step.place {
                Place::Register(number) => register(number),
                Place::Output(output) => {
                    self.outputs[output].wrapping_add(start * step.dtype.size())
                }
            };
            // SAFETY: each slot holds as many elements as its extent says, and `to` has room for
            // `count`. It is an operand's place only where the program allowed that.
            unsafe {
                match step.work {
                    Work::Map(map) | Work::Checked(map, _) => {
                        let mut arguments = Arguments {
                            to,
                            sources: [std::ptr::null(); 3],
                            single: [true; 3],
                            count,
                        };
                        for position in 0..usize::from(step.arity).min(3) {
                            let operand = slots[step.operands[position]];
                            arguments.sources[position] = operand.data;
                            if operand.extent == extent {
                                arguments.single[position] = false;
                            } else if operand.extent == Extent::PerRow && tile.rows > 1 {
                                let size = step.sizes[position];
                                arguments.sources[position] =
                                    spread(operand, size, tile.rows, tile.columns, spare(position));
                                arguments.single[position] = false;
                            }
                        }
                        if let Work::Checked(_, op) = step.work
                            && any_refused(op, step.sizes[1], &arguments)
                        {
                            // An earlier step may yet fail in a later tile, so the pass goes on.
                            self.fault.fetch_min(at, Ordering::Relaxed);
                        }
                        (map.run)(&arguments);
                    }
                    Work::Fold(folder) => {
                        let operand = slots[step.operands[0]];
                        let (width, dense) = match operand.axes & 1 {
                            0 => (1, Extent::PerRow),
                            _ => (tile.columns, Extent::Full),
                        };
                        let from = match operand.extent {
                            extent if extent >= dense => operand.data,
                            _ => spread(operand, step.sizes[0], tile.rows, width, spare(0)),
                        };
                        folder.rows(to, from, tile.rows, width, width as isize);
                    }
                }
            }
            slots[first + at].data = to;
        }
    }

    /// Fetches what follows this tile in the large, dense inputs and outputs.
    fn prefetcher(&self, tile: Tile, slots: &[Slot]) -> Prefetcher {
        let (program, count) = (self.program, tile.rows * tile.columns);
        let mut ahead = Prefetcher::new(program.steps.len());
        for ((load, input), slot) in self.loads.iter().zip(&program.inputs).zip(slots) {
            if load.column == 1 && (self.rows == 1 || load.row == self.columns as isize) {
                let bytes = count * input.dtype.size();
                ahead.add(slot.data.wrapping_add(bytes), bytes);
            }
        }
        let next = tile.top * self.columns + tile.left + count;
        for ((size, extent), output) in self.output_sizes(slots).zip(self.outputs) {
            if extent == Extent::Full {
                ahead.add(output.wrapping_add(next * size), count * size);
            }
        }
        ahead
    }

    /// An input's part of the tile: where it lies if it is dense there, or else gathered in `register`.
    #[inline(always)]
    unsafe fn load(
        &self,
        load: &Load,
        extent: Extent,
        size: usize,
        tile: Tile,
        register: *mut u8,
    ) -> *const u8 {
        let is_even = load.even_rows == self.rows;
        let width = if extent == Extent::Full { tile.columns } else { 1 };
        let start = |row: usize| {
            // SAFETY: an input with uneven rows is still where the plan found it.
            let offset = if is_even {
                row as isize * load.row
            } else {
                self.row_offset(unsafe { &*load.array }, row)
            };
            load.data.wrapping_offset((offset + tile.left as isize * load.column) * size as isize)
        };
        if (width == 1 || load.column == 1)
            && (tile.rows == 1 || is_even && load.row == width as isize)
        {
            return start(tile.top);
        }
        if is_even && load.row == 0 && tile.follows_another && self.tile_columns == self.columns {
            return register;
        }
        let mut done = 0;
        while done < tile.rows {
            let row = tile.top + done;
            let rows = if is_even {
                tile.rows
            } else {
                (load.even_rows - row % load.even_rows).min(tile.rows - done)
            };
            let block = Block::packing(rows, width, [load.row, load.column]);
            // SAFETY: these rows are in one group, and the register holds a tile.
            unsafe {
                copy_block(Width::of(size), register.add(done * width * size), start(row), &block)
            };
            done += rows;
        }
        register
    }

    fn row_offset(&self, array: &Array, mut row: usize) -> isize {
        let axes = array.shape().iter().zip(array.strides()).rev().skip(self.column_axes);
        let mut offset = 0;
        for ((&own, &stride), &size) in axes.zip(self.outer.iter().rev()) {
            if own != 1 {
                offset += (row % size) as isize * stride;
            }
            row /= size;
        }
        offset
    }
}

/// Repeats a scalar, or each row's value, to fill `rows` by `columns` in `register`.
unsafe fn spread(
    slot: Slot,
    size: u8,
    rows: usize,
    columns: usize,
    register: *mut u8,
) -> *const u8 {
    let block = Block::packing(rows, columns, [isize::from(slot.extent == Extent::PerRow), 0]);
    // SAFETY: the slot holds what its extent says, and the register holds a tile.
    unsafe { copy_block(Width::of(size.into()), register, slot.data, &block) };
    register
}

/// Whether `op` refuses any right operand, which are integers of `size` bytes.
unsafe fn any_refused(op: BinaryOp, size: u8, arguments: &Arguments) -> bool {
    let (right, count) =
        (arguments.sources[1], if arguments.single[1] { 1 } else { arguments.count });
    // SAFETY: the operand has that many elements.
    (0..count).any(|at| unsafe {
        refuses(
            op,
            if size == 4 {
                (*right.cast::<i32>().add(at)).into()
            } else {
                *right.cast::<i64>().add(at)
            },
        )
    })
}
