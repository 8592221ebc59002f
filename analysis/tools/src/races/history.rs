//! The accesses that are remembered for each word of a process's memory.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::recent::Recent;

/// Neighbours lie together, so that a walk through an array needs few look-ups of the host's.
const CHUNK_WORDS: u64 = 32;

/// The oldest first.
pub(super) type Cell<T> = SmallVec<[T; 1]>;
type Chunk<T> = [Cell<T>; CHUNK_WORDS as usize];

/// What a word's latest accesses cover, in a seventh of the room. Most accesses only repeat those.
#[derive(Clone, Copy, Default)]
pub(super) struct Summary(u64);

impl Summary {
    /// Whether `segment` has done as much to these bytes, with no access of another since.
    #[inline(always)]
    pub fn covers(self, segment: u64, bytes: u8, write: bool) -> bool {
        self.0 >> 16 == segment && (self.0 >> if write { 8 } else { 0 }) as u8 & bytes == bytes
    }

    pub fn add(&mut self, segment: u64, bytes: u8, write: bool) {
        let known = if self.0 >> 16 == segment { self.0 } else { segment << 16 };
        self.0 = known | (u64::from(bytes) * if write { 0x101 } else { 1 });
    }
}

pub(super) struct History<T> {
    chunks: Vec<Box<Chunk<T>>>,
    summaries: Vec<[Summary; CHUNK_WORDS as usize]>,
    /// Where in those each number is, and which of them are unused.
    indexes: FxHashMap<u64, u32>,
    recent: Recent<u64, u32>,
    unused: Vec<u32>,
}

impl<T> History<T> {
    pub fn new() -> Self {
        let (chunks, summaries, indexes, recent, unused) = Default::default();
        Self { chunks, summaries, indexes, recent, unused }
    }

    #[inline(always)]
    pub fn cell(&mut self, word: u64) -> &mut Cell<T> {
        let number = word / CHUNK_WORDS;
        let index = self.recent.get(number, number).unwrap_or_else(|| self.index_of(number));
        &mut self.chunks[index as usize][(word % CHUNK_WORDS) as usize]
    }

    #[inline(always)]
    pub fn summary(&mut self, word: u64) -> &mut Summary {
        let number = word / CHUNK_WORDS;
        let index = self.recent.get(number, number).unwrap_or_else(|| self.index_of(number));
        &mut self.summaries[index as usize][(word % CHUNK_WORDS) as usize]
    }

    #[inline(always)]
    pub fn recent_summary(&self, word: u64) -> Option<Summary> {
        let number = word / CHUNK_WORDS;
        Some(self.summaries[self.recent.get(number, number)? as usize][(word % CHUNK_WORDS) as usize])
    }

    #[inline(never)]
    fn index_of(&mut self, number: u64) -> u32 {
        let index = *self.indexes.entry(number).or_insert_with(|| {
            self.unused.pop().unwrap_or_else(|| {
                self.chunks.push(Box::new(std::array::from_fn(|_| Cell::new())));
                self.summaries.push(Default::default());
                self.chunks.len() as u32 - 1
            })
        });
        self.recent.put(number, number, index);
        index
    }

    /// The first access among `words` that `is_wanted`, and its word.
    pub fn find(&self, words: Range<u64>, is_wanted: impl Fn(&T) -> bool) -> Option<(u64, &T)> {
        let chunks = self.numbers(&words).into_iter().filter_map(|number| Some((number, *self.indexes.get(&number)?)));
        let cells = chunks.flat_map(|(number, index)| (number * CHUNK_WORDS..).zip(&*self.chunks[index as usize]));
        let mut cells = cells.filter(|(word, _)| words.contains(word));
        cells.find_map(|(word, cell)| Some((word, cell.iter().find(|it| is_wanted(it))?)))
    }

    pub fn forget(&mut self, words: Range<u64>) {
        for number in self.numbers(&words) {
            let (first, Some(&index)) = (number * CHUNK_WORDS, self.indexes.get(&number)) else { continue };
            let part = words.start.saturating_sub(first)..(words.end - first).min(CHUNK_WORDS);
            self.chunks[index as usize][part.start as usize..part.end as usize].iter_mut().for_each(Cell::clear);
            self.summaries[index as usize][part.start as usize..part.end as usize].fill(Summary::default());
            if part == (0..CHUNK_WORDS) {
                self.unused.extend(self.indexes.remove(&number));
                self.recent.remove(number);
            }
        }
    }

    /// The numbers of the chunks that may hold any of `words`, in order.
    fn numbers(&self, words: &Range<u64>) -> SmallVec<[u64; 4]> {
        let numbers = words.start / CHUNK_WORDS..if words.is_empty() { 0 } else { words.end.div_ceil(CHUNK_WORDS) };
        if numbers.end.saturating_sub(numbers.start) <= self.indexes.len() as u64 {
            return numbers.collect();
        }
        let mut known: SmallVec<_> = self.indexes.keys().copied().filter(|number| numbers.contains(number)).collect();
        known.sort_unstable();
        known
    }
}
