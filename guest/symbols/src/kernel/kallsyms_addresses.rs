//! The addresses in kallsyms, which are 32-bit offsets: from a stored base, or since Linux 7.0 each from its own place.

use std::cmp::Reverse;

use crate::bytes::{u32_at, word_at};

const KERNEL_MAP: u64 = 0xffff_ffff_8000_0000;
const KERNEL_MAP_32: u64 = 0x4000_0000;
const KERNEL_ALIGNMENT: u64 = 2 << 20;
/// How much of the read-only data before the table is searched for pointers, and how many of them are tried.
const POINTER_SEARCH_SIZE: usize = 16 << 20;
const SAMPLED_POINTERS: usize = 512;

/// The address of each symbol, and the size of a pointer in the kernel.
pub struct Addresses {
    pub values: Vec<u64>,
    pub word: usize,
}

fn kernel_map(word: usize) -> u64 {
    if word == 8 { KERNEL_MAP } else { KERNEL_MAP_32 }
}

fn offsets(memory: &[u8], start: usize, count: usize) -> Option<Vec<i32>> {
    (0..count).map(|index| Some(u32_at(memory, start + 4 * index)? as i32)).collect()
}

/// Reads `count` offsets at `start`, if their base follows them.
pub fn from_base(memory: &[u8], start: usize, count: usize, word: usize) -> Option<Addresses> {
    let base = word_at(memory, start + (4 * count).next_multiple_of(word), word)
        .filter(|&base| base >= kernel_map(word) && base % KERNEL_ALIGNMENT == 0)?;
    let offsets = offsets(memory, start, count)?;
    // Before Linux 6.15, per-CPU variables have absolute values, and all other symbols negative offsets.
    let has_absolute_values = offsets.iter().any(|&offset| offset < 0);
    let address = |offset: i32| match offset {
        0.. if has_absolute_values => offset as u64,
        0.. => base.wrapping_add(offset as u64),
        _ => base.wrapping_add(!offset as u64),
    };
    Some(Addresses { values: offsets.into_iter().map(address).collect(), word })
}

/// Reads `count` offsets at `start` that each count from their own place.
///
/// They say how far apart the symbols are, but not where KASLR has put them. The kernel's tables of functions do: the
/// right place is the one at which their pointers lead to symbols.
pub fn from_own_place(memory: &[u8], start: usize, count: usize) -> Option<Addresses> {
    let places =
        offsets(memory, start, count)?.into_iter().zip(0..).map(|(offset, index)| 4 * index + i64::from(offset));
    let places: Vec<i64> = places.collect();
    let first = *places.first().filter(|_| places.is_sorted())?;
    let distances: Vec<u64> = places.iter().map(|place| place.abs_diff(first)).collect();
    let data = &memory[start.saturating_sub(POINTER_SEARCH_SIZE) / 8 * 8..start];
    [8, 4].into_iter().find_map(|word| {
        let base = likeliest_base(data, &distances, word)?;
        Some(Addresses { values: distances.iter().map(|distance| base.wrapping_add(*distance)).collect(), word })
    })
}

/// The address of the first symbol, if one explains the pointers in `data` far better than any other.
fn likeliest_base(data: &[u8], distances: &[u64], word: usize) -> Option<u64> {
    let map = kernel_map(word)..u64::MAX >> (64 - 8 * word);
    let words = (0..data.len()).step_by(word).filter_map(|offset| word_at(data, offset, word));
    let pointers: Vec<u64> = words.filter(|pointer| map.contains(pointer)).collect();
    let sample: Vec<u64> = pointers.iter().copied().step_by(pointers.len() / SAMPLED_POINTERS + 1).collect();
    let last = *distances.last()?;
    let hits = |base: u64| {
        let inside = sample.iter().map(|pointer| pointer.wrapping_sub(base)).filter(|&distance| distance <= last);
        inside.filter(|distance| distances.binary_search(distance).is_ok()).count()
    };
    let mut bases: Vec<_> = map.step_by(KERNEL_ALIGNMENT as usize).map(|base| (hits(base), base)).collect();
    bases.sort_unstable_by_key(|&(hits, _)| Reverse(hits));
    let &[(most, base), (next_most, _)] = bases.first_chunk()?;
    (most > 2 * next_most).then_some(base)
}
