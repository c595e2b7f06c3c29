//! The words from which native code learns where arrays and tapes are.

use super::region::Region;
use crate::kernels::Array;
use crate::runtime::vm::Run;

/// Not zero once a step that the interpreter did has failed.
pub(super) const FAILED: usize = 0;
pub(super) const HEADER_WORDS: usize = 1;

// A tape has the addresses of its first item, its first spare slot and the end of its slots.
pub(super) const START: usize = 0;
pub(super) const CURSOR: usize = 1;
pub(super) const END: usize = 2;
pub(super) const TAPE_WORDS: usize = 3;

// An array has these two, and then each axis has a size and a stride in bytes.
pub(super) const DATA: usize = 0;
pub(super) const WRITABLE: usize = 1;

pub(super) const fn size(axis: usize) -> usize {
    2 + 2 * axis
}

pub(super) const fn stride(axis: usize) -> usize {
    3 + 2 * axis
}

pub(super) fn ends_dense(array: &Array) -> bool {
    array.strides().last() == Some(&1) || array.shape().last().is_none_or(|&size| size <= 1)
}

/// Whether two tables give each array the same sizes and strides.
pub(super) fn has_layout(region: &Region, table: &[u64], other: &[u64]) -> bool {
    let mut words =
        region.arrays.iter().flat_map(|used| used.offset + size(0)..used.offset + size(used.axes));
    words.all(|word| table[word] == other[word])
}

pub(super) fn describe_arrays(run: &Run, region: &Region, table: &mut [u64]) {
    for used in &region.arrays {
        let (array, words) = (run.array(used.tensor), &mut table[used.offset..]);
        words[DATA] = array.data().expose_provenance() as u64;
        words[WRITABLE] = (used.is_written && array.is_writable()).into();
        for (axis, (&length, &step)) in
            array.shape().iter().zip(array.strides()).take(used.axes).enumerate()
        {
            words[size(axis)] = length as u64;
            words[stride(axis)] = step.wrapping_mul(array.dtype().size() as isize) as u64;
        }
    }
}

pub(super) fn describe_tapes(run: &mut Run, region: &Region, table: &mut [u64]) {
    for (&number, words) in
        region.tapes.iter().zip(table[HEADER_WORDS..].chunks_exact_mut(TAPE_WORDS))
    {
        let tape = &mut run.tapes[number as usize];
        let slots = tape.slots.as_mut_ptr().expose_provenance() as u64;
        words[START] = slots + 8 * tape.start as u64;
        words[CURSOR] = slots + 8 * tape.end as u64;
        words[END] = slots + 8 * tape.slots.len() as u64;
    }
}

/// Takes back the lengths, which native code changes only in the table.
pub(super) fn read_tapes(run: &mut Run, region: &Region, table: &[u64]) {
    for (&number, words) in region.tapes.iter().zip(table[HEADER_WORDS..].chunks_exact(TAPE_WORDS))
    {
        let tape = &mut run.tapes[number as usize];
        tape.end = tape.start + (words[CURSOR] - words[START]) as usize / 8;
    }
}
