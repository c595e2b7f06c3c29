//! Copies the right operand of a product into panels, which the micro-kernel reads in order.

use super::matrix::{Matrix, ScratchRows};
use super::micro::{LOOK_AHEAD, Panels, Upcoming, panel_vectors};
use super::product::{CACHED_BYTES, FEW_ROWS, NEAR_BYTES, threads_for};
use super::vector::{Float, Vector, prefetch};
use crate::{Array, DType, Outcome, Workers};

/// A matrix of this size may stay in the last-level cache.
const SHARED_CACHE_BYTES: usize = 24 << 20;

/// A matrix prepared to be the right operand of many products.
pub struct Packed {
    shape: [usize; 2],
    panels: Typed,
}

enum Typed {
    Single(PackedMatrices<f32>),
    Double(PackedMatrices<f64>),
}

impl Packed {
    /// Packs `b`, a matrix of floats.
    pub fn new(b: &Array, workers: &Workers) -> Outcome<Self> {
        let shape = b.shape().try_into().expect("only a matrix is packed");
        let panels = match b.dtype() {
            DType::Float32 => Typed::Single(PackedMatrices::new(b, workers)?),
            DType::Float64 => Typed::Double(PackedMatrices::new(b, workers)?),
            _ => panic!("only floats are packed"),
        };
        Ok(Self { shape, panels })
    }

    /// Whether products of `rows_of_a` rows with `b` are faster if `b` is packed beforehand.
    pub fn pays(rows_of_a: usize, b: &Array) -> bool {
        let (&[_, columns], true) = (b.shape(), b.dtype().is_float()) else { return false };
        let bytes = b.len() * b.dtype().size();
        if columns < 2 || (bytes <= NEAR_BYTES && b.is_contiguous()) {
            return false;
        }
        // A few rows go through a large matrix as fast as memory delivers it, packed or not.
        bytes
            <= match rows_of_a {
                ..=2 => CACHED_BYTES,
                3..=FEW_ROWS => SHARED_CACHE_BYTES,
                _ => usize::MAX,
            }
    }

    /// The first panel, which must have been packed from a matrix of this shape.
    #[inline]
    pub(super) fn data<T: Float>(&self, shape: [usize; 2]) -> *mut T {
        let (dtype, panel, data) = match &self.panels {
            Typed::Single(packed) => (DType::Float32, packed.panel, packed.memory.row(0).cast()),
            Typed::Double(packed) => (DType::Float64, packed.panel, packed.memory.row(0).cast()),
        };
        assert!(self.shape == shape && dtype == T::DTYPE && panel == T::kernels().panel);
        data
    }
}

/// Matrices of one size, each as panels of all its rows.
pub(crate) struct PackedMatrices<T> {
    /// A row for each matrix.
    memory: ScratchRows<T>,
    depth: usize,
    panel: usize,
    is_large: bool,
}

impl<T: Float> PackedMatrices<T> {
    /// Packs `b`, which is `[depth, columns]` or `[count, depth, columns]`.
    pub fn new(b: &Array, workers: &Workers) -> Outcome<Self> {
        /// The columns that one task packs.
        const COLUMNS: usize = 256;
        assert_eq!(b.dtype(), T::DTYPE);
        let (count, step, depth, columns) = match *b.shape() {
            [depth, columns] => (1, 0, depth, columns),
            [count, depth, columns] => (count, b.strides()[0], depth, columns),
            _ => unreachable!("only matrices are packed"),
        };
        let packed = Self::unwritten(count, depth, columns)?;
        let (kernels, first, blocks) = (T::kernels(), Matrix::of(b), columns.div_ceil(COLUMNS));
        let tasks = if depth == 0 { 0 } else { count * blocks };
        workers.run_on(threads_for(b.len().saturating_mul(8), workers), tasks, &|task, _| {
            let (index, column) = (task / blocks, task % blocks * COLUMNS);
            let mut b: Matrix<T> = first.from(0, column);
            b.data = b.data.wrapping_offset(index as isize * step);
            let block = Block { b, depth, columns: COLUMNS.min(columns - column) };
            // SAFETY: the block is within `b`, and its panels are this task's alone.
            unsafe { (kernels.pack)(&block, packed.panels(index, 0, column).data.cast_mut()) };
        })?;
        Ok(packed)
    }

    /// Room for `count` matrices, which the caller fills through [`panels`](Self::panels).
    pub fn unwritten(count: usize, depth: usize, columns: usize) -> Outcome<Self> {
        let panel = T::kernels().panel;
        let memory = ScratchRows::new(count, depth * columns.next_multiple_of(panel))?;
        let is_large = count * depth * columns * size_of::<T>() > CACHED_BYTES / 2;
        Ok(Self { memory, depth, panel, is_large })
    }

    /// Matrix `index` from `row` and `column` on, where `column` starts a panel.
    #[inline]
    pub fn panels(&self, index: usize, row: usize, column: usize) -> Panels<T> {
        Panels::packed(self.memory.row(index), self.depth, self.panel, row, column)
    }
}

impl<T> PackedMatrices<T> {
    /// Asks a block that meets `rows` rows to fetch `next`, unless the cache holds every matrix
    /// anyway.
    #[inline]
    pub fn upcoming(&self, next: Panels<T>, rows: usize) -> Upcoming<T> {
        if self.is_large { Upcoming::new(next.data, self.depth, rows) } else { Upcoming::NOTHING }
    }
}

impl<T> Panels<T> {
    /// Packed panels of `depth` rows and `panel` columns, from `row` and `column` on.
    #[inline(always)]
    pub(super) fn packed(
        data: *const T,
        depth: usize,
        panel: usize,
        row: usize,
        column: usize,
    ) -> Self {
        let data = data.wrapping_add(column * depth + row * panel);
        Self { data, step: panel as isize, panel: (depth * panel) as isize, ahead: LOOK_AHEAD }
    }

    /// A matrix with contiguous rows, where it lies.
    #[inline(always)]
    pub(super) fn in_place(b: Matrix<T>, panel: usize) -> Self {
        Self { data: b.data, step: b.row, panel: panel as isize, ahead: LOOK_AHEAD }
    }
}

/// A part of a right operand.
pub(super) struct Block<T> {
    pub b: Matrix<T>,
    pub depth: usize,
    pub columns: usize,
}

/// Writes the panels of `block` to `to`. What lies past the last column stays unwritten.
///
/// # Safety
/// The machine must have `V`, the block must be valid, and `to` must have room for whole panels.
#[inline(always)]
pub(super) unsafe fn pack<V: Vector>(block: &Block<V::Lane>, to: *mut V::Lane) {
    /// The rows that go to one panel before the next has its turn. The next ones are fetched meanwhile.
    const ROWS: usize = 4;
    let Block { b, depth, columns } = *block;
    let panel = panel_vectors::<V>() * V::WIDTH;
    let place = |row, column| {
        to.wrapping_add(column / panel * panel * depth + row * panel + column % panel)
    };
    // SAFETY: every row and column is within the block.
    unsafe {
        if b.column == 1 {
            let b = Matrix { column: 1, ..b };
            let whole = columns / panel * panel;
            for top in (0..depth).step_by(ROWS) {
                let rows = top..depth.min(top + ROWS);
                for column in (0..whole).step_by(panel) {
                    for row in rows.clone() {
                        for lane in (0..panel_vectors::<V>()).map(|vector| vector * V::WIDTH) {
                            prefetch(b.at(row + ROWS, column + lane));
                            V::load(b.at(row, column + lane)).store(place(row, column).add(lane));
                        }
                    }
                }
                for column in (whole..columns).step_by(V::WIDTH) {
                    for row in rows.clone() {
                        V::load_up_to(b.at(row, column), columns - column)
                            .store(place(row, column));
                    }
                }
            }
            return;
        }
        let mut column = 0;
        while b.row == 1 && column + 4 <= columns {
            let mut row = 0;
            while row + 4 <= depth {
                let mut square = [[V::Lane::ZERO; 4]; 4];
                for (j, line) in square.iter_mut().enumerate() {
                    *line = *b.at(0, column + j).add(row).cast();
                }
                for (i, line) in V::Lane::transpose(square).into_iter().enumerate() {
                    *place(row + i, column).cast() = line;
                }
                row += 4;
            }
            for row in row..depth {
                for column in column..column + 4 {
                    *place(row, column) = *b.at(row, column);
                }
            }
            column += 4;
        }
        for column in column..columns {
            for row in 0..depth {
                *place(row, column) = *b.at(row, column);
            }
        }
    }
}
