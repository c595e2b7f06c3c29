//! Sorting evenly spread keys by computing where each goes.
//!
//! Nearly any distribution is even over a short enough stretch, which is what partitioning leaves.

use std::mem::MaybeUninit;

use super::key::Key;

/// Fewer keys do not pay for the setting up.
pub const FEWEST_KEYS: usize = 200;
/// This many keys, their copy and their counts stay close to the first cache.
pub const MOST_KEYS: usize = 1 << 12;

/// Sorts keys from `least` to `most`, unless too many of them crowd together.
#[inline(never)]
pub fn try_sort<K: Key>(keys: &mut [K], least: K, most: K) -> bool {
    let (least, range) = (least.wide(), most.wide() - least.wide());
    // There are up to two buckets for each key.
    let shift = (range / (2 * keys.len() as u64)).checked_ilog2().map_or(0, |bits| bits + 1);
    let bucket = |key: K| ((key.wide() - least) >> shift) as usize;
    let mut next = [MaybeUninit::uninit(); 2 * MOST_KEYS];
    let next = &mut next[..(bucket(most) + 1).next_multiple_of(4)];
    next.fill(MaybeUninit::new(0u16));
    // SAFETY: it has just been filled.
    let next = unsafe { next.assume_init_mut() };
    let mut copy = [MaybeUninit::uninit(); MOST_KEYS];
    let copy = &*copy[..keys.len()].write_copy_of_slice(keys);

    let mut pairs = 0;
    for &key in copy {
        let count = &mut next[bucket(key)];
        pairs += usize::from(*count);
        *count += 1;
    }
    // Only the pairs that share a bucket can be out of order, so this keeps `settle` linear.
    if shift > 0 && pairs > 2 * keys.len() {
        return false;
    }
    counts_to_starts(next);
    for &key in copy {
        let next = &mut next[bucket(key)];
        keys[usize::from(*next)] = key;
        *next += 1;
    }
    if shift > 0 {
        settle(keys);
    }
    true
}

/// One multiplication gives the running sums of four counts.
fn counts_to_starts(counts: &mut [u16]) {
    const ONES: u64 = 0x0001_0001_0001_0001;
    let mut total = 0;
    for four in counts.as_chunks_mut::<4>().0 {
        let word = four.iter().rev().fold(0, |word, &count| word << 16 | u64::from(count));
        let sums = word.wrapping_mul(ONES);
        let starts = (sums << 16) + total * ONES;
        *four =
            [starts as u16, (starts >> 16) as u16, (starts >> 32) as u16, (starts >> 48) as u16];
        total += sums >> 48;
    }
}

/// Insertion sort that holds the greatest three keys in registers, and branches only to pass them.
fn settle<K: Key>(keys: &mut [K]) {
    keys[..4].sort_unstable();
    let (mut last, mut held) = (keys[0], [keys[1], keys[2], keys[3]]);
    for at in 4..keys.len() {
        let mut key = keys[at];
        for held in held.iter_mut().rev() {
            (key, *held) = (key.min(*held), key.max(*held));
        }
        let mut place = at - 3;
        if key < last {
            while place > 0 && key < keys[place - 1] {
                keys[place] = keys[place - 1];
                place -= 1;
            }
        } else {
            last = key;
        }
        keys[place] = key;
    }
    *keys.last_chunk_mut().expect("there are four keys") = held;
}
