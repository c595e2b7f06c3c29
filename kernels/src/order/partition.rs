//! Partitioning keys in place, a vector at a time.

use std::hint::select_unpredictable;

use super::lanes::Lanes;

/// The vectors that are read from one end before the next choice of an end.
const BLOCK: usize = 4;

/// Moves the keys that are at most `pivot` to the front, and counts them.
///
/// # Safety
/// The processor must have the instruction set of `V`.
#[inline(always)]
pub unsafe fn partition<V: Lanes>(keys: &mut [V::Key], pivot: V::Key) -> usize {
    let (data, length, block) = (keys.as_mut_ptr(), keys.len(), BLOCK * V::COUNT);
    assert!(length >= 4 * block);
    // SAFETY: three blocks are held back, so the ends have that much room between them. Reading from
    // the end with less leaves each a block. Once all is read, the room is one gap that just fits
    // what is held, and that is whole vectors after the first.
    unsafe {
        let mut ends = Ends { data, low: 0, high: length, pivot: V::splat(pivot) };
        let (mut start, mut end) = (2 * block, length - block);
        let held = [load_block::<V>(data), load_block(data.add(end))];
        let mut current = load_block::<V>(data.add(block));
        while end - start >= block {
            let is_front = start - ends.low <= block + block / 2;
            let from = select_unpredictable(is_front, start, end - block);
            start += select_unpredictable(is_front, block, 0);
            end -= select_unpredictable(is_front, 0, block);
            // Reading a block ahead takes the choice of an end off the critical path.
            for vector in std::mem::replace(&mut current, load_block(data.add(from))) {
                ends.put(vector, V::COUNT);
            }
        }
        let (whole, odd) = ((end - start) / V::COUNT, (end - start) % V::COUNT);
        let (part, rest) = (V::load(data.add(end - odd)), load_block(data.add(start)));
        ends.put(part, odd);
        for (at, vector) in rest.into_iter().enumerate() {
            if at < whole {
                ends.put(vector, V::COUNT);
            }
        }
        for block in [current, held[0], held[1]] {
            for vector in block {
                ends.put(vector, V::COUNT);
            }
        }
        ends.low
    }
}

/// # Safety
/// As for [`partition`], and a block must be readable at `from`.
#[inline(always)]
unsafe fn load_block<V: Lanes>(from: *const V::Key) -> [V; BLOCK] {
    // SAFETY: the caller's promise.
    unsafe {
        let mut block = [V::load(from); BLOCK];
        for (at, vector) in block.iter_mut().enumerate() {
            *vector = V::load(from.add(at * V::COUNT));
        }
        block
    }
}

/// The keys before `low` and from `high` on are in their parts.
struct Ends<V: Lanes> {
    data: *mut V::Key,
    low: usize,
    high: usize,
    pivot: V,
}

impl<V: Lanes> Ends<V> {
    /// Adds the first `count` lanes to their parts. Each end gets the whole vector, and keeps its own.
    ///
    /// # Safety
    /// As for [`partition`]. Each end needs room for a vector, either the same room or apart.
    #[inline(always)]
    unsafe fn put(&mut self, vector: V, count: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            let mask = vector.above(self.pivot) & ((1 << count) - 1);
            let (vector, above) = (vector.split(mask), mask.count_ones() as usize);
            vector.store(self.data.add(self.low));
            vector.store(self.data.add(self.high - V::COUNT));
            self.low += count - above;
            self.high -= above;
        }
    }
}
