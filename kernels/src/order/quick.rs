//! Quicksort of keys, in place and on several threads.

use std::sync::Mutex;

use super::key::Key;
use super::passes::{Spread, sorting_work};
use super::scatter;
use super::steps::Steps;
use crate::share::threads_for;
use crate::{Outcome, Workers};

/// The most parts that are dealt out to threads.
const MOST_PARTS: usize = 128;
/// A part of this many keys looks at the stop, and takes its pivot from a larger sample.
const LONG: usize = if cfg!(test) { 1 << 9 } else { 1 << 12 };

#[inline]
pub fn sort<K: Key>(keys: &mut [K], steps: &Steps<K>, workers: &Workers) -> Outcome<()> {
    if keys.len() <= steps.few {
        (steps.finish)(keys);
        return Ok(());
    }
    let threads = threads_for(sorting_work(keys.len()) / 4, workers);
    let (tries, scatter_up_to) =
        (2 * keys.len().ilog2(), if steps.scatters { scatter::MOST_KEYS } else { 0 });
    let whole = Part { keys, least: K::ZERO, most: K::MAX, tries, scatter_up_to };
    if threads < 2 { whole.sort(steps, workers) } else { whole.share(threads, steps, workers) }
}

/// Keys that lie from `least` to `most`.
struct Part<'k, K> {
    keys: &'k mut [K],
    least: K,
    most: K,
    /// How many more pivots may come from samples. Later ones halve the range of the keys, so no
    /// input is split more often than this and the bits of a key.
    tries: u32,
    /// The most keys that it is worth trying to scatter.
    scatter_up_to: usize,
}

impl<K: Key> Part<'_, K> {
    fn sort(mut self, steps: &Steps<K>, workers: &Workers) -> Outcome<()> {
        while self.least < self.most {
            if self.keys.len() <= steps.few {
                (steps.finish)(self.keys);
                break;
            }
            if self.keys.len() >= LONG {
                workers.heed_stop()?;
            }
            if (scatter::FEWEST_KEYS..=self.scatter_up_to).contains(&self.keys.len())
                && self.scatter()
            {
                break;
            }
            let [low, high] = self.split(steps);
            low.sort(steps, workers)?;
            self = high;
        }
        Ok(())
    }

    /// Whether it has sorted the keys, which it tries if a sample is spread over their range.
    fn scatter(&mut self) -> bool {
        if self.least == K::ZERO || self.most == K::MAX {
            self.tighten();
        }
        let (length, range) = (self.keys.len(), self.most.wide() - self.least.wide());
        let [a, b, c] = self.quartiles();
        let is_even = b.wide() - a.wide() >= range / 64 && c.wide() - b.wide() >= range / 64;
        if !is_even && range >= length as u64 {
            return false;
        }
        self.scatter_up_to = length / 4;
        scatter::try_sort(self.keys, self.least, self.most)
    }

    fn tighten(&mut self) {
        Spread { least: self.least, most: self.most, .. } = Spread::of(self.keys, |key| key);
    }

    /// Splits all parts in rounds until there are several for each thread.
    #[inline(never)]
    fn share(self, threads: usize, steps: &Steps<K>, workers: &Workers) -> Outcome<()> {
        let count = (4 * threads).next_power_of_two().min(MOST_PARTS);
        let parts = [const { Mutex::new(None::<Self>) }; MOST_PARTS];
        let slot = |at: usize| parts[at].lock().expect("no task panics with the lock");
        *slot(0) = Some(self);
        for round in 0..count.ilog2() {
            let gap = count >> round;
            workers.run_on(threads, 1 << round, &|task, _| {
                let part =
                    slot(task * gap).take_if(|it| it.least < it.most && it.keys.len() > steps.few);
                if let Some([low, high]) = part.map(|part| part.split(steps)) {
                    *slot(task * gap) = Some(low);
                    *slot(task * gap + gap / 2) = Some(high);
                }
            })?;
        }
        workers.run_on(threads, count, &|task, _| {
            let part = slot(task).take();
            // Only the stop can fail it, and `run_on` reports that.
            _ = part.map(|part| part.sort(steps, workers));
        })
    }

    /// Both parts have a narrower range than this one.
    #[inline(always)]
    fn split(mut self, steps: &Steps<K>) -> [Self; 2] {
        let (pivot, is_common) = match self.tries {
            0 => (K::narrow(self.least.wide().midpoint(self.most.wide())), false),
            _ => self.sample(steps),
        };
        if is_common {
            self.tighten();
        }
        let Self { keys, least, most, tries, scatter_up_to } = self;
        let tries = tries.saturating_sub(1);
        let part = |keys, least, most| Self { keys, least, most, tries, scatter_up_to };
        if least == most {
            return [part(keys, least, most), part(&mut [], least, most)];
        }
        // This is what sets the copies of a frequent key apart.
        let pivot = pivot.wide().min(most.wide() - 1);
        let count = (steps.partition)(keys, K::narrow(pivot));
        let (low, high) = keys.split_at_mut(count);
        [part(low, least, K::narrow(pivot)), part(high, K::narrow(pivot + 1), most)]
    }

    /// The median of a sample, and whether the sample has no other key.
    #[inline(always)]
    fn sample(&self, steps: &Steps<K>) -> (K, bool) {
        let (keys, length) = (&*self.keys, self.keys.len());
        if length < LONG {
            let [a, b, c] = self.quartiles();
            return (b, a == c);
        }
        // Multiples of the golden ratio fall in step with no period of the input.
        let mut sample: [K; 32] = std::array::from_fn(|at| {
            let fraction = (at as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            keys[((u128::from(fraction) * length as u128) >> 64) as usize]
        });
        (steps.finish)(&mut sample);
        (sample[15], sample[0] == sample[31])
    }

    /// Estimates of the lower quartile, the median and the upper quartile, from nine keys.
    #[inline(always)]
    fn quartiles(&self) -> [K; 3] {
        let sorted =
            |a: K, b: K, c: K| [a.min(b).min(c), a.min(b).max(a.max(b).min(c)), a.max(b).max(c)];
        let step = self.keys.len() / 9;
        let at = |ninth: usize| self.keys[ninth * step + step / 2];
        let (a, b, c) =
            (sorted(at(0), at(3), at(6)), sorted(at(1), at(4), at(7)), sorted(at(2), at(5), at(8)));
        let median = |rank: usize| sorted(a[rank], b[rank], c[rank])[1];
        [median(0), median(1), median(2)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn halving_the_range_sorts_when_samples_have_failed() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut keys = Vec::from_iter((0..5000).map(|_| rng.u64(..) >> rng.u32(..64)));
        let mut want = keys.clone();
        want.sort();
        let part = Part { keys: &mut keys, least: 0, most: u64::MAX, tries: 0, scatter_up_to: 0 };
        part.sort(&u64::steps(), &Workers::new(1)).unwrap();
        assert_eq!(keys, want);
    }
}
