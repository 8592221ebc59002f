//! An uncompressed copy of the used parts of a memory, which a restore maps in place of unpacking those pages.
//!
//! Nothing in it is trusted: a page is taken from it only if it has the hash that the checkpoint gives.

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rayon::prelude::*;

use crate::{Digest, PAGE_BYTES, PageId};

/// The file is made of pieces of this many pages, which any host can map. The first lists the numbers of the others.
const PIECE_PAGES: usize = 16;
const PIECE_BYTES: usize = PIECE_PAGES * PAGE_BYTES;
/// Each row of pieces is a mapping, of which a process can have only so many. The pages that are left out are unpacked.
const SHORTEST_ROW: usize = 4;
const MAX_PIECES: usize = 4096;

/// A copy of a machine's first memory, opened for mapping.
#[derive(Debug)]
pub struct RamCopy {
    file: File,
    pieces: Vec<u32>,
    /// That of each page, by piece.
    digests: Vec<[Digest; PIECE_PAGES]>,
}

/// Pages that follow one another in the memory and in the file.
pub struct Row<'a> {
    /// Where they begin in the file.
    pub offset: u64,
    /// Their numbers.
    pub pages: Range<usize>,
    /// Their hashes.
    pub digests: &'a [Digest],
}

impl RamCopy {
    /// Copies most of the `used` pages of `memory`, whose numbers ascend.
    pub fn write(to: &mut impl Write, memory: &[u8], used: impl Iterator<Item = usize>) -> io::Result<()> {
        let (content, _) = memory.as_chunks::<PIECE_BYTES>();
        let mut pieces: Vec<_> = used.map(|page| page / PIECE_PAGES).filter(|&it| it < content.len()).collect();
        pieces.dedup();
        let rows = pieces.chunk_by(|a, b| a + 1 == *b).filter(|row| row.len() >= SHORTEST_ROW);
        let pieces: Vec<_> = rows.flatten().copied().take(MAX_PIECES).collect();
        let numbers = [pieces.len()].into_iter().chain(pieces.iter().copied());
        let mut list: Vec<_> = numbers.flat_map(|it| (it as u32).to_le_bytes()).collect();
        list.resize(PIECE_BYTES, 0);
        to.write_all(&list)?;
        pieces.into_iter().try_for_each(|piece| to.write_all(&content[piece]))
    }

    /// Opens a copy, and hashes its pages on every core.
    pub fn open(path: &Path) -> io::Result<Self> {
        let (file, mut list) = (File::open(path)?, vec![0; PIECE_BYTES]);
        file.read_exact_at(&mut list, 0)?;
        let mut numbers = list.as_chunks().0.iter().map(|&bytes| u32::from_le_bytes(bytes));
        let count = numbers.next().unwrap_or(0) as usize;
        let pieces: Vec<_> = numbers.take(count.min(MAX_PIECES)).collect();
        if !pieces.is_sorted_by(|a, b| a < b) || pieces.last() > Some(&(u32::MAX / PIECE_PAGES as u32)) {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let hash = |bytes: &mut Vec<u8>, (index, &piece): (usize, &u32)| {
            file.read_exact_at(bytes, offset_of(index))?;
            let id = |at: usize| PageId { memory: 0, number: piece * PIECE_PAGES as u32 + at as u32 };
            Ok(std::array::from_fn(|at| Digest::of_page(id(at), &bytes.as_chunks().0[at])))
        };
        let digests = pieces.par_iter().enumerate().map_init(|| vec![0; PIECE_BYTES], hash);
        Ok(Self { digests: digests.collect::<io::Result<_>>()?, file, pieces })
    }

    /// What to map.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// All its pages, in order.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.pieces.chunk_by(|a, b| a + 1 == *b).scan(0, |index, row| {
            let (first, start) = (std::mem::replace(index, *index + row.len()), row[0] as usize * PIECE_PAGES);
            let digests = self.digests[first..*index].as_flattened();
            Some(Row { offset: offset_of(first), pages: start..start + digests.len(), digests })
        })
    }
}

fn offset_of(index: usize) -> u64 {
    ((index + 1) * PIECE_BYTES) as u64
}
