//! Counting the keys of a row that has few distinct ones, in a small hash table.

use super::key::{Key, Ordered};

const SLOT_BITS: u32 = 12;
const SLOTS: usize = 1 << SLOT_BITS;
/// A sparse table has few collisions.
const MOST_KEYS: usize = SLOTS / 4;
const LONGEST_PROBE: usize = 8;
/// A shorter row does not pay for clearing the table.
const SHORTEST: usize = if cfg!(test) { 1 << 9 } else { 1 << 12 };

pub struct Tally<K> {
    keys: [K; SLOTS],
    /// Zero in a free slot.
    counts: [u32; SLOTS],
}

impl<K: Key> Tally<K> {
    /// Writes the sorted elements' bits, but for those that keys lack. Fails if keys are many.
    #[inline]
    pub fn try_sort<T: Ordered<Key = K>>(row: &[T], out: &mut [K]) -> bool {
        let fill = |key, start: usize, count| out[start..][..count].fill(T::bits_of(key));
        is_promising(row) && Self::with(row, fill, |_| {})
    }

    /// Writes the positions that sort the row. Fails if keys are many.
    #[inline]
    pub fn try_argsort<T: Ordered<Key = K>>(row: &[T], out: &mut [u64]) -> bool {
        let place = |tally: &mut Self| {
            for (at, value) in row.iter().enumerate() {
                let (key, mut slot) = (value.key(), home(value.key()));
                while tally.keys[slot] != key {
                    slot = (slot + 1) % SLOTS;
                }
                out[tally.counts[slot] as usize] = at as u64;
                tally.counts[slot] += 1;
            }
        };
        is_promising(row) && Self::with(row, |_, _, _| {}, place)
    }

    /// Calls `run` with each key, its start in the sorted row and its count. Then calls `finish`,
    /// with the starts in place of the counts.
    #[inline(never)]
    fn with<T: Ordered<Key = K>>(
        row: &[T],
        mut run: impl FnMut(K, usize, usize),
        finish: impl FnOnce(&mut Self),
    ) -> bool {
        let mut tally = Self { keys: [K::ZERO; SLOTS], counts: [0; SLOTS] };
        let (mut used, mut distinct) = ([0u16; MOST_KEYS], 0);
        let most = MOST_KEYS.min(row.len() / 32);
        for value in row {
            let (key, mut slot, mut probes) = (value.key(), home(value.key()), 0);
            while tally.keys[slot] != key || tally.counts[slot] == 0 {
                if tally.counts[slot] == 0 && distinct < most {
                    (tally.keys[slot], used[distinct]) = (key, slot as u16);
                    distinct += 1;
                    break;
                }
                if tally.counts[slot] == 0 || probes == LONGEST_PROBE {
                    return false;
                }
                (slot, probes) = ((slot + 1) % SLOTS, probes + 1);
            }
            tally.counts[slot] += 1;
        }
        used[..distinct].sort_unstable_by_key(|&slot| tally.keys[usize::from(slot)]);
        let mut start = 0;
        for slot in used[..distinct].iter().map(|&slot| usize::from(slot)) {
            let count = std::mem::replace(&mut tally.counts[slot], start);
            run(tally.keys[slot], start as usize, count as usize);
            start += count;
        }
        finish(&mut tally);
        true
    }
}

#[inline(always)]
fn home<K: Key>(key: K) -> usize {
    let folded = key.wide() ^ key.wide() >> 32;
    (folded.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - SLOT_BITS)) as usize
}

/// Whether the row is long, and a sample of it has an element twice.
#[inline]
fn is_promising<T: Ordered>(row: &[T]) -> bool {
    const SAMPLE: usize = 64;
    if !(SHORTEST..=u32::MAX as usize).contains(&row.len()) {
        return false;
    }
    let (sample, mut seen) = (&row[..SAMPLE], [0u8; SLOTS]);
    sample.iter().zip(1..).any(|(value, number)| {
        let earlier = std::mem::replace(&mut seen[home(value.bits())], number);
        earlier > 0 && sample[usize::from(earlier) - 1].bits() == value.bits()
    })
}
