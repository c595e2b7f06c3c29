//! Winograd's F(4×4, 3×3): 36 multiplications for a tile of 16 outputs, where the direct method
//! takes 144.
//!
//! Each 6×6 patch of the input and each filter is transformed, which leaves 36 independent matrix
//! products over the channels. The points of interpolation are 0, ±5/8, ±3/2 and infinity, which
//! round several times less than the usual 0, ±1 and ±2. A tile whose patch is too
//! [uneven](super::range) for that is computed directly.
#![allow(clippy::needless_range_loop, reason = "constant ranges unroll into registers")]

use std::cell::Cell;
use std::ops::Range;
use std::sync::OnceLock;

use super::range::{Gains, Span};
use super::{Layer, finish, staging};
use crate::gemm::{
    Float, Job, Kernels, Matrix, Output, PackedMatrices, ROWS, ScratchRows, Strip, Vector, strips,
    threads_for,
};
use crate::window::Images;
use crate::{Outcome, Workers};

const A: f32 = 0.625;
const B: f32 = 1.5;
/// The outputs along each side of a tile.
const TILE: usize = 4;
/// The inputs along each side of a tile.
const PATCH: usize = 6;
const POINTS: usize = PATCH * PATCH;
/// About this many tiles share one reading of the filters.
const TILES: usize = 4 * ROWS;
/// The filters that are applied before their sums are transformed back: whole panels.
const FILTERS: usize = 64;

/// Filters that suit the method.
pub(super) struct Transformed {
    /// A `[C, M]` matrix for each point.
    points: PackedMatrices<f32>,
    gains: Gains,
}

/// Whether the method applies to `layer` and is faster than the direct one.
pub(super) fn pays(layer: &Layer<f32>, is_prepared: bool) -> bool {
    let [_, height, width] = layer.geometry.axes;
    let applies = layer.geometry.rank == 2
        && layer.groups == 1
        && [height, width]
            .iter()
            .all(|axis| (axis.kernel, axis.stride, axis.dilation) == (3, 1, 1));
    let tiles = height.outputs.div_ceil(TILE) * width.outputs.div_ceil(TILE);
    // The transformed filters are four times as large, and must be read, if not made, for these
    // tiles.
    applies
        && layer.geometry.channels.min(layer.filters) >= 16
        && layer.geometry.batch * tiles >= if is_prepared { 8 } else { 48 }
        && 2 * layer.geometry.pixels() >= tiles * TILE * TILE
}

/// Returns whether it has computed the layer, which it does if the filters suit it.
///
/// # Safety
/// The method must apply to `layer`, for which `filters` and `transformed` must have been prepared.
pub(super) unsafe fn run(
    layer: &Layer<f32>,
    filters: &PackedMatrices<f32>,
    transformed: &OnceLock<Option<Transformed>>,
    workers: &Workers,
) -> Outcome<bool> {
    let (kernels, geometry) = (f32::kernels(), &layer.geometry);
    let transformed = match transformed.get() {
        Some(transformed) => transformed,
        None => {
            // SAFETY: the caller's promises are passed on.
            let made = unsafe { transform_filters(layer, filters, workers)? };
            transformed.get_or_init(|| made)
        }
    };
    let Some(Transformed { points, gains }) = transformed else { return Ok(false) };
    let staged = staging::unpadded::<f32>(layer.x, geometry, workers)?;
    let [_, down, across] = geometry.axes.map(|axis| axis.outputs.div_ceil(TILE));
    let grid = Grid { layer, x: Images::of(&staged), down, across };

    // Threads divide the tiles if there are enough, and else the filters.
    let (tiles, threads) = (geometry.batch * down * across, threads_for(layer.work() / 4, workers));
    let mut parts = ((tiles + TILES / 2) / TILES).max(1);
    if parts > threads {
        parts = parts.next_multiple_of(threads);
    }
    let blocks = layer.filters.div_ceil(FILTERS);
    let shares = threads.div_ceil(parts).min(blocks);
    let most = tiles.div_ceil(parts);
    // The extra cache line keeps the rows out of each other's cache sets.
    let patches = ScratchRows::<f32>::new(threads * most * POINTS, geometry.channels + 16)?;
    let sums = ScratchRows::<f32>::new(threads * most * POINTS, FILTERS + 16)?;
    assert!(most <= u64::BITS as usize, "each tile of a task has a bit");
    workers.run_on(threads, parts * shares, &|task, thread| {
        let (part, share) = (task / shares, task % shares);
        let tiles = part * tiles / parts..(part + 1) * tiles / parts;
        let [patches, sums] = [&patches, &sums].map(|all| all.rows.from(thread * most * POINTS, 0));
        // SAFETY: the tiles are within the result. These filters of theirs are this task's alone,
        // as is the scratch.
        unsafe {
            let inputs =
                Inputs { grid: &grid, tiles: tiles.clone(), gains, patches, uneven: 0.into() };
            kernels.run(&inputs);
            let uneven = inputs.uneven.get();
            for block in share * blocks / shares..(share + 1) * blocks / shares {
                let columns = block * FILTERS..layer.filters.min((block + 1) * FILTERS);
                if (uneven.count_ones() as usize) < tiles.len() {
                    let sizes = [tiles.len(), geometry.channels];
                    multiply(kernels, patches, points, sums, sizes, columns.clone());
                    let (tiles, filters) = (tiles.clone(), columns.clone());
                    kernels.run(&Outputs { grid: &grid, tiles, filters, sums, uneven });
                }
                for index in (0..tiles.len()).filter(|index| uneven >> index & 1 == 1) {
                    let patch = patches.from(index * POINTS, 0);
                    grid.convolve(tiles.start + index, patch, filters, columns.clone());
                }
            }
        }
    })?;
    Ok(true)
}

/// Multiplies the `[tiles, channels]` patches at each point by some `columns` of its filters.
unsafe fn multiply(
    kernels: &Kernels<f32>,
    patches: Matrix<f32>,
    filters: &PackedMatrices<f32>,
    sums: Matrix<f32>,
    [tiles, depth]: [usize; 2],
    columns: Range<usize>,
) {
    for point in 0..POINTS {
        let (b, bias) = (filters.panels(point, 0, columns.start), std::ptr::null());
        let next = if point + 1 < POINTS { (point + 1, columns.start) } else { (0, columns.end) };
        let mut upcoming = filters.upcoming(filters.panels(next.0, 0, next.1), tiles);
        for (tile, count) in strips(tiles) {
            let row = tile * POINTS + point;
            let a = std::array::from_fn(|i| patches.at(row + i * POINTS, 0).cast_const());
            let out = Output::plain(Matrix::rows(sums.at(row, 0), sums.row as usize * POINTS));
            let (columns, upcoming) = (columns.len(), upcoming.take());
            let strip = Strip { upcoming, bias, ..Strip::new(a, depth, b, columns, out) };
            // SAFETY: the caller vouches for a row of patches and one of sums for each tile and
            // point.
            unsafe { kernels.strips[count - 1](&strip) };
        }
    }
}

/// The tiles of a layer.
struct Grid<'l> {
    layer: &'l Layer<'l, f32>,
    x: Images<f32>,
    down: usize,
    across: usize,
}

impl Grid<'_> {
    /// The image of a tile, and its first row and column in the result.
    #[inline]
    fn locate(&self, tile: usize) -> (usize, usize, usize) {
        let row = tile / self.across;
        (row / self.down, row % self.down * TILE, tile % self.across * TILE)
    }

    /// Computes some `columns` of a tile by the direct method.
    ///
    /// # Safety
    /// `patch` must have a row for each of its pixels, and those outputs must be the caller's alone.
    unsafe fn convolve(
        &self,
        tile: usize,
        patch: Matrix<f32>,
        filters: &PackedMatrices<f32>,
        columns: Range<usize>,
    ) {
        let Layer { geometry, bias, out, .. } = *self.layer;
        let [_, height, width] = geometry.axes.map(|axis| axis.outputs);
        let ((image, top, left), depth) = (self.locate(tile), geometry.channels);
        let (taps, count) = (&[0, patch.row, 2 * patch.row], TILE.min(width - left));
        for i in 0..TILE.min(height - top) {
            let out = out.from((image * height + top + i) * width + left, columns.start);
            for row in 0..3 {
                let a = std::array::from_fn(|j| patch.at((i + row) * PATCH + j, 0).cast_const());
                let b = filters.panels(0, 3 * row * depth, columns.start);
                let strip = Strip::new(a, depth, b, columns.len(), out.pass(row == 0, row == 2));
                let bias = if row == 0 { bias.at(0, columns.start) } else { std::ptr::null_mut() };
                // SAFETY: the windows lie within the patch, and their outputs within the result.
                unsafe { f32::kernels().strips[count - 1](&Strip { taps, bias, ..strip }) };
            }
        }
    }
}

/// Transforms patches of the input into a row of channels for each point. An uneven one is copied.
struct Inputs<'g> {
    grid: &'g Grid<'g>,
    tiles: Range<usize>,
    gains: &'g Gains,
    patches: Matrix<f32>,
    /// Receives a bit for each uneven patch.
    uneven: Cell<u64>,
}

impl Job<f32> for Inputs<'_> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = f32>>(&self) {
        let geometry = &self.grid.layer.geometry;
        let [_, height, width] = geometry.axes;
        // Of each column of a patch.
        let mut spans = [Span::EMPTY; PATCH];
        for (index, tile) in self.tiles.clone().enumerate() {
            let (image, top, left) = self.grid.locate(tile);
            // Null where the patch is outside the image.
            let mut pixels = [[std::ptr::null_mut(); PATCH]; PATCH];
            for i in 0..PATCH {
                for j in 0..PATCH {
                    let (y, x) =
                        ((top + i).wrapping_sub(height.pad), (left + j).wrapping_sub(width.pad));
                    if y < height.size && x < width.size {
                        pixels[j][i] = self.grid.x.at(image, 0, [0, y, x]);
                    }
                }
            }
            // SAFETY: no channel past the last is read, and the scratch has room for whole vectors.
            unsafe {
                // The first columns were the last of the tile on the left.
                spans.copy_within(TILE.., 0);
                for j in if index > 0 && left > 0 { PATCH - TILE } else { 0 }..PATCH {
                    spans[j] = Span::EMPTY;
                    for i in 0..PATCH {
                        if !pixels[j][i].is_null() {
                            spans[j] = spans[j].join(self.gains.energy::<V>(pixels[j][i]));
                        }
                    }
                }
                if !spans.into_iter().fold(Span::EMPTY, Span::join).is_even() {
                    self.uneven.set(self.uneven.get() | 1 << index);
                    for point in 0..POINTS {
                        let to = self.patches.at(index * POINTS + point, 0);
                        match pixels[point % PATCH][point / PATCH] {
                            from if from.is_null() => to.write_bytes(0, geometry.channels),
                            from => to.copy_from_nonoverlapping(from, geometry.channels),
                        }
                    }
                    continue;
                }
                for channel in (0..geometry.channels).step_by(V::WIDTH) {
                    let mut columns = [[V::zero(); PATCH]; PATCH];
                    for j in 0..PATCH {
                        let mut column = [V::zero(); PATCH];
                        for i in 0..PATCH {
                            if !pixels[j][i].is_null() {
                                let from = pixels[j][i].add(channel);
                                column[i] = V::load_up_to(from, geometry.channels - channel);
                            }
                        }
                        columns[j] = transform_input(column);
                    }
                    for i in 0..PATCH {
                        let row = transform_input(row_of(&columns, i));
                        for j in 0..PATCH {
                            row[j].store(
                                self.patches.at(index * POINTS + i * PATCH + j, 0).add(channel),
                            );
                        }
                    }
                }
            }
        }
    }
}

/// Transforms the sums at each point back into tiles of the result.
struct Outputs<'g> {
    grid: &'g Grid<'g>,
    tiles: Range<usize>,
    filters: Range<usize>,
    sums: Matrix<f32>,
    /// A bit for each tile to leave out.
    uneven: u64,
}

impl Job<f32> for Outputs<'_> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = f32>>(&self) {
        let Layer { geometry, bias, out, .. } = *self.grid.layer;
        let [_, height, width] = geometry.axes.map(|axis| axis.outputs);
        // SAFETY: only pixels and filters within the result are touched.
        unsafe {
            for (index, tile) in self.tiles.clone().enumerate() {
                if self.uneven >> index & 1 == 1 {
                    continue;
                }
                let (image, top, left) = self.grid.locate(tile);
                for filter in self.filters.clone().step_by(V::WIDTH) {
                    let count = self.filters.end - filter;
                    let sums = self.sums.from(index * POINTS, filter - self.filters.start);
                    let mut columns = [[V::zero(); TILE]; PATCH];
                    for j in 0..PATCH {
                        let mut column = [V::zero(); PATCH];
                        for i in 0..PATCH {
                            column[i] = V::load_up_to(sums.at(i * PATCH + j, 0), count);
                        }
                        columns[j] = transform_output(column);
                    }
                    for i in 0..TILE.min(height - top) {
                        let row = transform_output(row_of(&columns, i));
                        let pixel = (image * height + top + i) * width + left;
                        for j in 0..TILE {
                            if left + j < width {
                                finish(row[j], &bias, &out, pixel + j, filter, count);
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Turns the `[9 * C, M]` matrix of the direct method into a `[C, M]` matrix for each point.
unsafe fn transform_filters(
    layer: &Layer<f32>,
    from: &PackedMatrices<f32>,
    workers: &Workers,
) -> Outcome<Option<Transformed>> {
    let (kernels, channels) = (f32::kernels(), layer.geometry.channels);
    // SAFETY: the caller vouches for the matrix.
    let Some(gains) = (unsafe { Gains::of(from, channels, layer.filters)? }) else {
        return Ok(None);
    };
    let to = PackedMatrices::unwritten(POINTS, channels, layer.filters)?;
    workers.run(layer.filters.div_ceil(kernels.panel), &|panel| {
        let first = panel * kernels.panel;
        let count = kernels.panel.min(layer.filters - first);
        // SAFETY: the panel is within both, and this task's alone.
        unsafe { kernels.run(&FilterPanel { from, to: &to, channels, first, count }) };
    })?;
    Ok(Some(Transformed { points: to, gains }))
}

struct FilterPanel<'p> {
    from: &'p PackedMatrices<f32>,
    to: &'p PackedMatrices<f32>,
    channels: usize,
    first: usize,
    count: usize,
}

impl Job<f32> for FilterPanel<'_> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = f32>>(&self) {
        for channel in 0..self.channels {
            for lane in (0..self.count).step_by(V::WIDTH) {
                // SAFETY: no filter past the last is read, and a panel has room for whole vectors.
                unsafe {
                    let mut columns = [[V::zero(); PATCH]; 3];
                    for j in 0..3 {
                        let mut column = [V::zero(); 3];
                        for i in 0..3 {
                            let from = self.from.panels(
                                0,
                                (3 * i + j) * self.channels + channel,
                                self.first,
                            );
                            column[i] = V::load_up_to(from.data.add(lane), self.count - lane);
                        }
                        columns[j] = transform_filter(column);
                    }
                    for i in 0..PATCH {
                        let row = transform_filter(row_of(&columns, i));
                        for j in 0..PATCH {
                            let to = self.to.panels(i * PATCH + j, channel, self.first);
                            row[j].store(to.data.cast_mut().add(lane));
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn row_of<V: Copy, const R: usize, const C: usize>(columns: &[[V; R]; C], i: usize) -> [V; C] {
    let mut row = [columns[0][i]; C];
    for j in 1..C {
        row[j] = columns[j][i];
    }
    row
}

/// `factor * x + y`
#[inline(always)]
unsafe fn fma<V: Vector<Lane = f32>>(factor: f32, x: V, y: V) -> V {
    // SAFETY: the caller has `V`.
    unsafe { V::splat(factor).mul_add(x, y) }
}

/// Each row holds the coefficients of the polynomial that is zero at all the other points.
#[inline(always)]
unsafe fn transform_input<V: Vector<Lane = f32>>(d: [V; PATCH]) -> [V; PATCH] {
    // SAFETY: the caller has `V`.
    unsafe {
        let (even_a, odd_a) = (fma(-B * B, d[2], d[4]), fma(-B * B, d[1], d[3]));
        let (even_b, odd_b) = (fma(-A * A, d[2], d[4]), fma(-A * A, d[1], d[3]));
        [
            fma(-A * A, fma(-B * B, d[0], d[2]), even_a),
            fma(A, odd_a, even_a),
            fma(-A, odd_a, even_a),
            fma(B, odd_b, even_b),
            fma(-B, odd_b, even_b),
            fma(-A * A, odd_a, fma(-B * B, d[3], d[5])),
        ]
    }
}

/// Evaluates the filter at each point, divided by that point's polynomial there.
#[inline(always)]
unsafe fn transform_filter<V: Vector<Lane = f32>>(g: [V; 3]) -> [V; PATCH] {
    // SAFETY: the caller has `V`.
    unsafe {
        let (even_a, even_b) = (fma(A * A, g[2], g[0]), fma(B * B, g[2], g[0]));
        let at_a = V::splat(1.0 / (2.0 * A * A * (A * A - B * B)));
        let at_b = V::splat(1.0 / (2.0 * B * B * (B * B - A * A)));
        [
            g[0].mul(V::splat(1.0 / (A * A * B * B))),
            fma(A, g[1], even_a).mul(at_a),
            fma(-A, g[1], even_a).mul(at_a),
            fma(B, g[1], even_b).mul(at_b),
            fma(-B, g[1], even_b).mul(at_b),
            g[2],
        ]
    }
}

/// Output `i` weighs each point by its `i`-th power.
#[inline(always)]
unsafe fn transform_output<V: Vector<Lane = f32>>(m: [V; PATCH]) -> [V; TILE] {
    // SAFETY: the caller has `V`.
    unsafe {
        let (even_a, odd_a) = (m[1].add(m[2]), m[1].sub(m[2]));
        let (even_b, odd_b) = (m[3].add(m[4]), m[3].sub(m[4]));
        [
            m[0].add(even_a).add(even_b),
            fma(A, odd_a, odd_b.mul(V::splat(B))),
            fma(A * A, even_a, even_b.mul(V::splat(B * B))),
            fma(A * A * A, odd_a, fma(B * B * B, odd_b, m[5])),
        ]
    }
}
