//! Whether filters and patches are even enough for Winograd's method.
//!
//! Each output of a tile has rounding errors in proportion to the largest terms of the whole tile.
//! That is harmless only if every output has such terms of its own.

use std::cell::Cell;
use std::slice;

use crate::Outcome;
use crate::gemm::{Float, Job, PackedMatrices, ScratchRows, Vector};

/// How much stronger than another a pixel of a patch may be. In ResNet-18 it is up to 8 times.
const PIXEL_RANGE: f32 = 16.0;
/// At each tap, one in [`SHARE`] of a filter's weights must be within this factor of its largest.
/// ResNet-18 needs 58.
const WEIGHT_RANGE: f32 = 128.0;
const SHARE: usize = 8;
/// How far a channel's part in one filter may be from its part in all, before the bounds follow it.
const GAIN_RANGE: f32 = 16.0;
/// Makes an input that could overflow in its transform count as infinite, whatever its weights.
const LEAST_GAIN: f32 = 1e-15;
const TAPS: usize = 9;
/// The most filters in a panel.
const PANEL: usize = 64;

/// How much each input channel weighs in the result.
pub(super) struct Gains {
    /// The gains, then lower ones that hold for every filter, then a row for the survey's use.
    memory: ScratchRows<f32>,
    channels: usize,
}

impl Gains {
    /// `None` if some filter is uneven.
    ///
    /// # Safety
    /// `weights` must be one matrix of `[9 * channels, filters]`.
    pub unsafe fn of(
        weights: &PackedMatrices<f32>,
        channels: usize,
        filters: usize,
    ) -> Outcome<Option<Self>> {
        let (gains, is_even) =
            (Self { memory: ScratchRows::new(3, channels)?, channels }, &true.into());
        // SAFETY: the caller vouches for the weights, and the job writes every gain.
        unsafe { f32::kernels().run(&Survey { weights, filters, gains: &gains, is_even }) };
        Ok(is_even.get().then_some(gains))
    }

    /// Bounds on the sum of the squares of a pixel's weighted channels, whatever the filter.
    ///
    /// # Safety
    /// The machine must have `V`, and the pixel all the channels.
    #[inline(always)]
    pub unsafe fn energy<V: Vector<Lane = f32>>(&self, pixel: *const f32) -> Span {
        // SAFETY: no channel past the last is read.
        unsafe {
            let mut sums = [V::zero(); 2];
            for at in (0..self.channels).step_by(V::WIDTH) {
                let values = V::load_up_to(pixel.add(at), self.channels - at);
                for (row, sum) in sums.iter_mut().enumerate() {
                    let gains = V::load_up_to(self.memory.row(row).add(at), self.channels - at);
                    let terms = values.mul(gains);
                    *sum = terms.mul_add(terms, *sum);
                }
            }
            Span { most: sums[0].sum(), least: sums[1].sum() }
        }
    }
}

/// The least and the greatest energy among some pixels.
#[derive(Clone, Copy)]
pub(super) struct Span {
    least: f32,
    most: f32,
}

impl Span {
    pub const EMPTY: Self = Self { least: f32::MAX, most: 0.0 };

    #[inline(always)]
    pub fn join(self, other: Self) -> Self {
        let least = if other.least < self.least { other.least } else { self.least };
        Self { least, most: self.most.larger(other.most) }
    }

    /// False also if an energy is NaN, or has overflowed or underflowed.
    #[inline(always)]
    pub fn is_even(self) -> bool {
        self.least.is_normal() && self.most / (PIXEL_RANGE * PIXEL_RANGE) <= self.least
    }
}

struct Survey<'s> {
    weights: &'s PackedMatrices<f32>,
    filters: usize,
    gains: &'s Gains,
    is_even: &'s Cell<bool>,
}

impl Job<f32> for Survey<'_> {
    #[inline(always)]
    unsafe fn run<V: Vector<Lane = f32>>(&self) {
        let (channels, panel) = (self.gains.channels, f32::kernels().panel);
        // SAFETY: the rows are this job's alone, and are written before they are read.
        let [gains, lows, highs] = [0, 1, 2].map(|row| unsafe {
            self.gains.memory.row(row).write_bytes(0, channels);
            slice::from_raw_parts_mut(self.gains.memory.row(row), channels)
        });
        // The least and the greatest part that each channel has of a filter's squares.
        lows.fill(1.0);
        let mut is_even = true;
        for first in (0..self.filters).step_by(panel) {
            let count = panel.min(self.filters - first);
            let row = |tap, channel| self.weights.panels(0, tap * channels + channel, first).data;
            let mut largest = [0.0; PANEL];
            for lane in (0..count).step_by(V::WIDTH) {
                // SAFETY: no filter past the last is read, and `largest` has room for a panel.
                unsafe {
                    let mut most = V::zero();
                    for (channel, gain) in gains.iter_mut().enumerate() {
                        let (mut squares, mut top) = (V::zero(), V::zero());
                        for tap in 0..TAPS {
                            let weights = V::load_up_to(row(tap, channel).add(lane), count - lane);
                            top = top.max(weights.max(V::zero().sub(weights)));
                            squares = weights.mul_add(weights, squares);
                        }
                        (most, *gain) = (most.max(top), *gain + squares.sum());
                    }
                    most.store(largest.as_mut_ptr().add(lane));
                }
            }
            let scales = largest.map(|it| if it.is_normal() { it.recip() } else { 0.0 });
            let add_squares = |channel, sums: &mut [f32; PANEL]| {
                for tap in 0..TAPS {
                    // SAFETY: the panel has `count` filters.
                    let weights = unsafe { slice::from_raw_parts(row(tap, channel), count) };
                    for ((sum, weight), scale) in sums.iter_mut().zip(weights).zip(&scales) {
                        *sum += (weight * scale) * (weight * scale);
                    }
                }
            };
            let mut totals = [0.0; PANEL];
            (0..channels).for_each(|channel| add_squares(channel, &mut totals));
            for channel in 0..channels {
                let mut squares = [0.0; PANEL];
                add_squares(channel, &mut squares);
                // A filter of zeros gives NaN, which is passed over.
                for part in squares.iter().zip(&totals[..count]).map(|(it, total)| it / total) {
                    lows[channel] = lows[channel].min(part);
                    highs[channel] = highs[channel].max(part);
                }
            }
            for tap in 0..TAPS {
                let mut near = [0u32; PANEL];
                for channel in 0..channels {
                    // SAFETY: the panel has `count` filters.
                    let weights = unsafe { slice::from_raw_parts(row(tap, channel), count) };
                    for ((near, weight), largest) in near.iter_mut().zip(weights).zip(&largest) {
                        *near += u32::from(weight.abs() * WEIGHT_RANGE >= *largest);
                    }
                }
                is_even &= near[..count].iter().all(|&near| near as usize * SHARE >= channels);
            }
        }
        let (total, range) = (gains.iter().sum::<f32>(), GAIN_RANGE * GAIN_RANGE);
        let mut kept = 0.0;
        for ((gain, low), high) in gains.iter_mut().zip(lows).zip(highs) {
            let least = gain.min(*low * range * total);
            kept += least;
            (*gain, *low) = (gain.max(*high / range * total).sqrt() + LEAST_GAIN, least.sqrt());
        }
        // Otherwise hardly a patch would pass.
        is_even &= kept * PIXEL_RANGE >= total;
        self.is_even.set(is_even && gains.iter().all(|gain| gain.is_finite()));
    }
}
