//! Whether filters and patches are even enough for Winograd's method.
//!
//! Each output of a tile has rounding errors in proportion to the largest terms of the whole tile.
//! That is harmless only if every output has such terms of its own.

use std::cell::Cell;
use std::slice;

use crate::kernels::Outcome;
use crate::kernels::gemm::{Float, Job, PackedMatrices, ScratchRows, Vector};

/// How much stronger than another a pixel of a patch may be. In ResNet-18 it is up to 8 times.
const PIXEL_RANGE: f32 = 16.0;
/// At each tap, one in [`SHARE`] of a filter's weights must be within this factor of its largest.
/// ResNet-18 needs 58.
const WEIGHT_RANGE: f32 = 128.0;
const SHARE: usize = 8;
/// Makes an input that could overflow in its transform count as infinite, whatever its weights.
const LEAST_GAIN: f32 = 1e-15;
const TAPS: usize = 9;
/// The most filters in a panel.
const PANEL: usize = 64;

/// How much each input channel weighs in the result.
pub(super) struct Gains {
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
            (Self { memory: ScratchRows::new(1, channels)?, channels }, &true.into());
        // SAFETY: the caller vouches for the weights, and the job writes every gain.
        unsafe { f32::kernels().run(&Survey { weights, filters, gains: &gains, is_even }) };
        Ok(is_even.get().then_some(gains))
    }

    /// The sum of the squares of a pixel's weighted channels.
    ///
    /// # Safety
    /// The machine must have `V`, and the pixel all the channels.
    #[inline(always)]
    pub unsafe fn energy<V: Vector<Lane = f32>>(&self, pixel: *const f32) -> f32 {
        // SAFETY: no channel past the last is read.
        unsafe {
            let mut sum = V::zero();
            for at in (0..self.channels).step_by(V::WIDTH) {
                let gains = V::load_up_to(self.memory.row(0).add(at), self.channels - at);
                let terms = V::load_up_to(pixel.add(at), self.channels - at).mul(gains);
                sum = terms.mul_add(terms, sum);
            }
            sum.sum()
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
    pub fn of(energy: f32) -> Self {
        Self { least: energy, most: energy }
    }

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
        // SAFETY: the row is this job's alone, and is written before it is read.
        let gains = unsafe {
            self.gains.memory.row(0).write_bytes(0, channels);
            slice::from_raw_parts_mut(self.gains.memory.row(0), channels)
        };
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
        gains.iter_mut().for_each(|gain| *gain = gain.sqrt() + LEAST_GAIN);
        self.is_even.set(is_even && gains.iter().all(|gain| gain.is_finite()));
    }
}
