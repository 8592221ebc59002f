//! Recognises the mappings that glibc's `malloc` makes beside the program break.

use std::ops::Range;

use crate::raw::{AddressSpace, PAGE_SIZE};

/// Threads allocate from heaps of this size and alignment.
const ARENA_HEAP_SIZE: u64 = 64 << 20;
/// A heap starts with a pointer to its arena, which follows a header of at most this size in the arena's first heap.
const MAX_HEAP_HEADER: u64 = 64;
/// In the size word of a chunk that has a mapping to itself.
const IS_MAPPED: u64 = 2;
const MAX_CHUNKS: usize = 1 << 12;

/// Whether `address`, in the anonymous mapping `area`, is memory from `malloc`.
pub fn is_allocated(memory: AddressSpace, area: &Range<u64>, address: u64) -> bool {
    let heap = address - address % ARENA_HEAP_SIZE;
    let names_arena =
        |arena: u64| arena >= ARENA_HEAP_SIZE && (1..=MAX_HEAP_HEADER).contains(&(arena % ARENA_HEAP_SIZE));
    if area.contains(&heap) && memory.word(heap).is_some_and(names_arena) {
        return true;
    }
    // Linux merges neighbouring mappings, so an area may hold a row of chunks.
    let end_of_chunk = |&start: &u64| {
        let size =
            memory.word(start.checked_add(8)?).filter(|size| size % PAGE_SIZE == IS_MAPPED && *size > PAGE_SIZE)?;
        start.checked_add(size - IS_MAPPED).filter(|&end| end <= area.end && memory.word(start) == Some(0))
    };
    std::iter::successors(Some(area.start), end_of_chunk).take(MAX_CHUNKS).any(|end| end > address)
}
