//! Which file each block of an ext2, ext3 or ext4 file system belongs to (Linux's `Documentation/filesystems/ext4`).
//!
//! Blocks that the guest never read are zeros here, and drop out of the walk. A file that it has touched is always
//! reached, since it had to read the same directories.

use rustc_hash::FxHashSet;

use crate::raw::little_endian;

const SUPERBLOCK_OFFSET: u64 = 1024;
const MAGIC: u64 = 0xef53;
const FEATURE_64_BIT: u64 = 0x80;
const ROOT_INODE: u64 = 2;
const JOURNAL_INODE: u64 = 8;
const MAX_GROUPS: u64 = 1 << 16;
const MAX_PATH: usize = 4096;
/// Bounds the whole walk through a damaged file system.
const MAX_BLOCKS_READ: usize = 1 << 20;

const TYPE_BITS: u64 = 0o170_000;
const DIRECTORY: u64 = 0o040_000;
const REGULAR: u64 = 0o100_000;
const USES_EXTENTS: u64 = 0x8_0000;
const HAS_INLINE_DATA: u64 = 0x1000_0000;
const EXTENT_MAGIC: u64 = 0xf30a;
const MAX_EXTENT_DEPTH: u64 = 5;
/// Added to the length of an extent that is allocated but not written.
const UNWRITTEN: u64 = 1 << 15;
const DIRECT_BLOCKS: usize = 12;

/// Gives so many bytes from an offset in the volume.
pub type Read<'r, 'a> = &'r dyn Fn(u64, usize) -> Option<&'a [u8]>;

#[derive(Debug, PartialEq, Eq)]
pub enum BlockUse<'a> {
    File { path: &'a str, offset: u64 },
    Journal,
    Free,
    Other,
}

/// Consecutive blocks of one file.
#[derive(Clone, Copy)]
struct Run {
    first: u64,
    count: u64,
    /// The position of the first in its file, in blocks.
    logical: u64,
}

pub struct BlockMap {
    block_size: u64,
    /// Sorted, each with an index into `paths`.
    runs: Vec<(Run, usize)>,
    /// `None` is the journal.
    paths: Vec<Option<String>>,
    first_block: u64,
    blocks_per_group: u64,
    /// For each group that has one, which of its blocks are in use.
    bitmaps: Vec<Option<Vec<u8>>>,
}

impl BlockMap {
    /// What the byte at `offset` in the volume is used for.
    pub fn use_of(&self, offset: u64) -> BlockUse<'_> {
        let block = offset / self.block_size;
        let before = &self.runs[..self.runs.partition_point(|(run, _)| run.first <= block)];
        if let Some(&(run, file)) = before.last().filter(|(run, _)| block - run.first < run.count) {
            let offset = (run.logical + block - run.first).wrapping_mul(self.block_size) + offset % self.block_size;
            return self.paths[file].as_deref().map_or(BlockUse::Journal, |path| BlockUse::File { path, offset });
        }
        let is_free = || {
            let number = block.checked_sub(self.first_block)?;
            let (bitmap, bit) =
                (self.bitmaps.get((number / self.blocks_per_group) as usize)?, number % self.blocks_per_group);
            Some(bitmap.as_ref()?.get(bit as usize / 8)? >> (bit % 8) & 1 == 0)
        };
        if is_free() == Some(true) { BlockUse::Free } else { BlockUse::Other }
    }
}

pub struct Volume<'r, 'a> {
    read: Read<'r, 'a>,
    block_size: u64,
    first_block: u64,
    blocks_per_group: u64,
    groups: u64,
    inodes_per_group: u64,
    inode_size: u64,
    descriptor_size: u64,
    budget: usize,
}

impl<'r, 'a> Volume<'r, 'a> {
    pub fn open(read: Read<'r, 'a>) -> Option<Self> {
        let superblock = read(SUPERBLOCK_OFFSET, 1024).filter(|block| number(block, 0x38, 2) == MAGIC)?;
        let field = |offset, size| number(superblock, offset, size);
        let nonzero = |offset| Some(field(offset, 4)).filter(|&value| value != 0);
        let inodes_per_group = nonzero(0x28)?;
        Some(Self {
            read,
            block_size: 1024 << Some(field(0x18, 4)).filter(|&shift| shift <= 2)?,
            first_block: field(0x14, 4),
            blocks_per_group: nonzero(0x20)?,
            groups: (field(0, 4) / inodes_per_group).min(MAX_GROUPS),
            inodes_per_group,
            inode_size: field(0x58, 2).max(128),
            descriptor_size: if field(0x60, 4) & FEATURE_64_BIT != 0 { field(0xfe, 2).clamp(32, 1024) } else { 32 },
            budget: MAX_BLOCKS_READ,
        })
    }

    pub fn map(mut self) -> BlockMap {
        let (mut runs, mut paths, mut seen) = (Vec::new(), Vec::new(), FxHashSet::default());
        let mut pending = vec![(JOURNAL_INODE, None), (ROOT_INODE, Some(String::new()))];
        while let Some((inode, path)) = pending.pop() {
            let Some(inode) = seen.insert(inode).then(|| self.inode(inode)).flatten() else { continue };
            let own = self.runs(inode);
            if let Some(folder) =
                path.as_ref().filter(|path| path.len() < MAX_PATH && number(inode, 0, 2) & TYPE_BITS == DIRECTORY)
            {
                let blocks =
                    own.iter().flat_map(|run| run.first..run.first + run.count).map_while(|block| self.block(block));
                let children = blocks.flat_map(directory_entries).filter(|(_, name)| !matches!(*name, b"." | b".."));
                pending.extend(
                    children.map(|(child, name)| (child, Some(format!("{folder}/{}", String::from_utf8_lossy(name))))),
                );
            }
            runs.extend(own.into_iter().map(|run| (run, paths.len())));
            paths.push(path);
        }
        runs.sort_by_key(|(run, _)| run.first);
        let bitmaps =
            (0..self.groups).map(|group| Some(self.block(self.descriptor_block(group, 0)?)?.to_vec())).collect();
        let Self { block_size, first_block, blocks_per_group, .. } = self;
        BlockMap { block_size, runs, paths, first_block, blocks_per_group, bitmaps }
    }

    fn block(&mut self, block: u64) -> Option<&'a [u8]> {
        self.budget = self.budget.checked_sub(1)?;
        (self.read)(block.checked_mul(self.block_size)?, self.block_size as usize)
    }

    /// The block number at `offset` in a group's descriptor. Its upper half, if any, is 32 bytes further on.
    fn descriptor_block(&self, group: u64, offset: usize) -> Option<u64> {
        let table = (SUPERBLOCK_OFFSET / self.block_size + 1) * self.block_size;
        let descriptor = (self.read)(table + group * self.descriptor_size, self.descriptor_size as usize)?;
        Some(number(descriptor, offset, 4) | number(descriptor, offset + 32, 4) << 32).filter(|&block| block != 0)
    }

    fn inode(&mut self, inode: u64) -> Option<&'a [u8]> {
        let index = inode.checked_sub(1)?;
        let offset = index % self.inodes_per_group * self.inode_size;
        let block = self.descriptor_block(index / self.inodes_per_group, 8)?.checked_add(offset / self.block_size)?;
        self.block(block)?.get((offset % self.block_size) as usize..)?.get(..128)
    }

    fn runs(&mut self, inode: &[u8]) -> Vec<Run> {
        let (flags, map, mut runs) = (number(inode, 0x20, 4), &inode[0x28..0x64], Vec::new());
        if !matches!(number(inode, 0, 2) & TYPE_BITS, DIRECTORY | REGULAR) || flags & HAS_INLINE_DATA != 0 {
            return runs;
        }
        if flags & USES_EXTENTS != 0 {
            self.extents(map, MAX_EXTENT_DEPTH, &mut runs);
            return runs;
        }
        let mut logical = 0;
        for (index, pointer) in map.chunks(4).enumerate() {
            let depth = (index + 1).saturating_sub(DIRECT_BLOCKS) as u32;
            self.indirect(number(pointer, 0, 4), depth, logical, &mut runs);
            logical += (self.block_size / 4).pow(depth);
        }
        runs
    }

    fn extents(&mut self, node: &[u8], max_depth: u64, runs: &mut Vec<Run>) {
        let depth = number(node, 6, 2);
        if number(node, 0, 2) != EXTENT_MAGIC || depth > max_depth {
            return;
        }
        for entry in node.chunks_exact(12).skip(1).take(number(node, 2, 2) as usize) {
            if depth == 0 {
                let (first, length) = (number(entry, 8, 4) | number(entry, 6, 2) << 32, number(entry, 4, 2));
                let count = if length > UNWRITTEN { length - UNWRITTEN } else { length };
                self.budget = self.budget.saturating_sub(1);
                runs.push(Run { first, count, logical: number(entry, 0, 4) });
            } else if let Some(child) = self.block(number(entry, 4, 6)) {
                self.extents(child, depth - 1, runs);
            }
        }
    }

    fn indirect(&mut self, block: u64, depth: u32, logical: u64, runs: &mut Vec<Run>) {
        if block != 0 && depth == 0 {
            self.budget = self.budget.saturating_sub(1);
            runs.push(Run { first: block, count: 1, logical });
        } else if let Some(pointers) = (block != 0).then(|| self.block(block)).flatten() {
            let stride = (self.block_size / 4).pow(depth - 1);
            for (pointer, index) in pointers.chunks(4).zip(0..) {
                self.indirect(number(pointer, 0, 4), depth - 1, logical + index * stride, runs);
            }
        }
    }
}

/// Each entry's inode and name. The index of a hashed directory hides in entries without an inode.
fn directory_entries(mut block: &[u8]) -> impl Iterator<Item = (u64, &[u8])> {
    let next = move || {
        let (entry, rest) = block.split_at_checked(number(block, 4, 2) as usize)?;
        block = rest;
        Some((number(entry, 0, 4), entry.get(8..8 + number(entry, 6, 1) as usize)?))
    };
    std::iter::from_fn(next).filter(|&(inode, _)| inode != 0)
}

/// A little-endian field; zero past the end.
fn number(bytes: &[u8], offset: usize, size: usize) -> u64 {
    little_endian(bytes.get(offset..offset + size).unwrap_or_default())
}
