//! Random arrays. A seed gives the same values on every platform.

use super::make::{PIECE, generate, iota};
use super::{Array, DType, Fault, Outcome, Workers};
use crate::Cause;

/// The xoshiro256++ generator.
#[derive(Clone, Debug)]
pub struct Random([u64; 4]);

impl Random {
    /// Spreads `seed` over the state with SplitMix64.
    pub fn new(mut seed: u64) -> Self {
        Self(std::array::from_fn(|_| {
            seed = seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
            let mixed = (seed ^ seed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
            let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
            mixed ^ mixed >> 31
        }))
    }

    pub fn state(&self) -> [u64; 4] {
        self.0
    }

    /// `None` for all zeros, which no seed leads to and from which every draw would be zero.
    pub fn from_state(state: [u64; 4]) -> Option<Self> {
        (state != [0; 4]).then_some(Self(state))
    }

    /// Floats from 0 up to but not including 1.
    pub fn uniform(
        &mut self,
        dtype: DType,
        shape: &[usize],
        workers: &Workers,
    ) -> Outcome<Array<'static>> {
        match dtype {
            DType::Float32 => {
                generate(shape, workers, |_| (self.next() >> 40) as f32 / (1 << 24) as f32)
            }
            DType::Float64 => generate(shape, workers, |_| self.fraction()),
            _ => panic!("uniform draws are floats"),
        }
    }

    /// Floats with mean 0 and variance 1.
    pub fn normal(
        &mut self,
        dtype: DType,
        shape: &[usize],
        workers: &Workers,
    ) -> Outcome<Array<'static>> {
        let mut spare = None;
        let mut draw = || {
            spare.take().unwrap_or_else(|| {
                let (first, second) = self.normal_pair();
                spare = Some(second);
                first
            })
        };
        match dtype {
            DType::Float32 => generate(shape, workers, |_| draw() as f32),
            DType::Float64 => generate(shape, workers, |_| draw()),
            _ => panic!("normal draws are floats"),
        }
    }

    /// Int64 values from `low` up to but not including `high`, all equally likely.
    pub fn integers(
        &mut self,
        low: i64,
        high: i64,
        shape: &[usize],
        workers: &Workers,
    ) -> Outcome<Array<'static>> {
        if low >= high {
            return Err(Fault::new(Cause::EmptyRange { low, high }));
        }
        generate(shape, workers, |_| low.wrapping_add_unsigned(self.below(high.abs_diff(low))))
    }

    /// The int64 values from 0 up to `count`, shuffled.
    pub fn permutation(&mut self, count: usize, workers: &Workers) -> Outcome<Array<'static>> {
        let mut result = iota(count)?;
        let values = result.as_mut_slice::<i64>().expect("a new array is writable");
        for start in (1..count).step_by(PIECE).rev() {
            workers.heed_stop()?;
            for last in (start..count.min(start + PIECE)).rev() {
                values.swap(last, self.below(last as u64 + 1) as usize);
            }
        }
        Ok(result)
    }

    #[inline]
    fn next(&mut self) -> u64 {
        let [a, b, c, d] = self.0;
        self.0 = [a ^ b ^ d, a ^ b ^ c, a ^ c ^ b << 17, (b ^ d).rotate_left(45)];
        a.wrapping_add(d).rotate_left(23).wrapping_add(a)
    }

    #[inline]
    fn fraction(&mut self) -> f64 {
        (self.next() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Lemire's method: the high half of a product, redrawn in the few cases that would bias it.
    #[inline]
    fn below(&mut self, bound: u64) -> u64 {
        loop {
            let product = u128::from(self.next()) * u128::from(bound);
            if product as u64 >= bound || product as u64 >= bound.wrapping_neg() % bound {
                return (product >> 64) as u64;
            }
        }
    }

    /// Marsaglia's polar method. The logarithm is `libm`'s, since the system's may vary.
    fn normal_pair(&mut self) -> (f64, f64) {
        loop {
            let (x, y) = (2.0 * self.fraction() - 1.0, 2.0 * self.fraction() - 1.0);
            let square = x * x + y * y;
            if square > 0.0 && square < 1.0 {
                let scale = (-2.0 * libm::log(square) / square).sqrt();
                return (x * scale, y * scale);
            }
        }
    }
}
