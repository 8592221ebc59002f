//! Finds the blocks that a process can no longer reach as it ends.

use std::ops::Range;

use rangemap::RangeSet;
use sysemu_core::{PAGE_BYTES, split_at_pages};
use sysemu_guest::tracker::{Block, Heap};
use sysemu_guest::{Cpu, little_endian};
use sysemu_linux::{Process, Vmi};

use super::shadow::Shadow;

/// Its number among x86's registers. What lies below it is dead.
const STACK_POINTER: usize = 4;

/// How a block can be reached, from the worst way to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    Lost,
    /// Only from a lost block.
    IndirectlyLost,
    /// Only by way of a pointer into the middle of a block.
    Possible,
    Reachable,
}

struct Search<'a> {
    shadow: &'a Shadow,
    cpu: Cpu<'a>,
    word_bytes: usize,
    /// By address.
    blocks: Vec<(u64, Block, Reach)>,
    /// Their addresses once more, close together for a search.
    starts: Vec<u64>,
    /// The indexes of those whose pointers have yet to be followed.
    open: Vec<usize>,
}

/// Each block in use, by address.
pub(super) fn classify(
    guest: Vmi,
    process: &Process,
    heap: &Heap,
    shadow: &Shadow,
    cpu: Cpu,
) -> Vec<(u64, Block, Reach)> {
    let (starts, blocks) = heap.in_use().map(|(start, block)| (start, (start, *block, Reach::Lost))).unzip();
    let word_bytes = if guest.is_32_bit(process) { 4 } else { 8 };
    let mut search = Search { shadow, cpu, word_bytes, blocks, starts, open: Vec::new() };
    let contexts: Vec<_> = guest.threads(process).iter().filter_map(|thread| guest.user_context(thread)).collect();
    contexts.iter().flat_map(|it| it.general).for_each(|pointer| search.reach(pointer, Reach::Reachable, false));

    // A page that it has written is its own, even if it has made it read-only since.
    let written = guest
        .resident_pages(process)
        .into_iter()
        .filter(|it| it.is_anonymous || cpu.user_physical(it.address.0, true).is_some());
    let resident: RangeSet<u64> = written.map(|it| it.address.0..it.address.0 + PAGE_BYTES as u64).collect();
    for mut mapping in guest.mappings(process).into_iter().filter(|it| resident.overlaps(&it.addresses)) {
        let mut tops =
            contexts.iter().map(|it| it.general[STACK_POINTER]).filter(|top| !shadow.heap_areas.contains(top));
        if let Some(top) = tops.find(|top| mapping.path.is_none() && mapping.addresses.contains(top)) {
            mapping.addresses.start = top;
        }
        let file = mapping.path.as_ref().and_then(|_| guest.loaded_file(process, mapping.addresses.start));
        let is_allocators = file.and_then(|it| it.binary).is_some_and(|it| it.symbols().get("malloc").is_some());
        for part in shadow.heap_areas.gaps(&mapping.addresses).flat_map(|gap| clip(&resident, gap)) {
            search.scan(part, Reach::Reachable, is_allocators);
        }
    }
    search.follow();

    for index in 0..search.blocks.len() {
        if search.blocks[index].2 == Reach::Lost {
            // Of a circle of lost blocks, the first stays the one that is lost itself.
            search.blocks[index].2 = Reach::IndirectlyLost;
            search.open.push(index);
            search.follow();
            search.blocks[index].2 = Reach::Lost;
        }
    }
    search.blocks
}

fn clip(set: &RangeSet<u64>, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    set.overlapping(range.clone()).map(move |it| it.start.max(range.start)..it.end.min(range.end))
}

impl Search<'_> {
    fn follow(&mut self) {
        while let Some(index) = self.open.pop() {
            let (start, block, reach) = self.blocks[index];
            self.scan(start..start + block.size, reach, false);
        }
    }

    /// Only an aligned word that is defined can be a pointer. That leaves out frames that have been made anew.
    fn scan(&mut self, range: Range<u64>, reach: Reach, is_allocators: bool) {
        for part in split_at_pages(range.start.next_multiple_of(self.word_bytes as u64)..range.end) {
            let Some(piece) = self.shadow.read(self.cpu, part) else { continue };
            for (word, tags) in piece.bytes.chunks_exact(self.word_bytes).zip(piece.tags.chunks_exact(self.word_bytes))
            {
                if little_endian(tags) == 0 {
                    self.reach(little_endian(word), reach, is_allocators);
                }
            }
        }
    }

    #[inline]
    fn reach(&mut self, pointer: u64, from: Reach, is_allocators: bool) {
        let ends = self.starts.first().zip(self.blocks.last());
        if ends.is_none_or(|(&first, (last, block, _))| !(first..=last + block.size).contains(&pointer)) {
            return;
        }
        let index = self.starts.partition_point(|&start| start <= pointer) - 1;
        let (start, block, known) = &mut self.blocks[index];
        let reach = match pointer - *start {
            0 => from,
            offset if offset >= block.size => return,
            // glibc's lists point at the header of a free chunk, which begins in the last word of the block before it.
            offset if is_allocators && block.size - offset <= self.word_bytes as u64 => return,
            _ => from.min(Reach::Possible),
        };
        if reach > *known {
            *known = reach;
            self.open.push(index);
        }
    }
}
