//! The partitions of a disk image, from its MBR or its GUID partition table.

use crate::disk::{DiskError, DiskImage, SECTOR_SIZE};

const MBR_SIGNATURE: (usize, u64) = (510, 0xaa55);
const MBR_ENTRIES: usize = 446;
const GPT_SIGNATURE: &[u8] = b"EFI PART";
const MAX_GPT_ENTRIES: u64 = 128;
const GPT_ENTRY_SIZE: usize = 128;
/// Where a volume has the magic number of ext2, ext3 and ext4.
const EXT_MAGIC: (u64, [u8; 2]) = (0x438, [0x53, 0xef]);
const FINGERPRINTED_BYTES: usize = 1 << 20;

/// A partition's first sector, and how many it has.
type Extent = (u64, u64);

impl DiskImage {
    /// The number that Linux gives the largest partition with an ext4 file system. None if the disk is not partitioned.
    /// An MBR's logical partitions do not count.
    pub fn root_partition(&self) -> Option<usize> {
        let extents = self.partitions().filter(|_| !self.holds_ext(0))?;
        let with_ext = (1..).zip(extents).filter(|&(_, (first, _))| self.holds_ext(first));
        with_ext.max_by_key(|&(_, (_, sectors))| sectors).map(|(number, _)| number)
    }

    /// Whether the whole disk or one of its partitions holds ext2, ext3 or ext4.
    pub fn has_ext_file_system(&self) -> bool {
        self.holds_ext(0) || self.root_partition().is_some()
    }

    /// A hash of where a disk says what it is: its partition table, and its file system's ID and time of last write.
    pub fn fingerprint(&self) -> Result<u64, DiskError> {
        let root = self.root_partition().and_then(|number| Some(self.partitions()?[number - 1].0));
        let start_of = |sector: u64| self.read(sector.saturating_mul(SECTOR_SIZE), FINGERPRINTED_BYTES);
        Ok(xxhash_rust::xxh3::xxh3_64(&[start_of(0)?, start_of(root.unwrap_or(0))?].concat()))
    }

    fn holds_ext(&self, first_sector: u64) -> bool {
        let offset = first_sector.saturating_mul(SECTOR_SIZE).saturating_add(EXT_MAGIC.0);
        self.read(offset, 2).is_ok_and(|magic| magic == EXT_MAGIC.1)
    }

    /// Each slot of the table. Unused ones start at sector zero.
    fn partitions(&self) -> Option<Vec<Extent>> {
        let start = self.read(0, 2 * SECTOR_SIZE as usize).ok()?;
        let (mbr, header) = start.split_at(SECTOR_SIZE as usize);
        if header.starts_with(GPT_SIGNATURE) {
            let (offset, count) = (field(header, 72, 8).checked_mul(SECTOR_SIZE)?, field(header, 80, 4));
            let table = self.read(offset, count.min(MAX_GPT_ENTRIES) as usize * GPT_ENTRY_SIZE).ok()?;
            let extent = |entry| (field(entry, 32, 8), field(entry, 40, 8).saturating_sub(field(entry, 32, 8)));
            return Some(table.chunks(GPT_ENTRY_SIZE).map(extent).collect());
        }
        let extents = mbr[MBR_ENTRIES..].chunks_exact(16).map(|entry| (field(entry, 8, 4), field(entry, 12, 4)));
        (field(mbr, MBR_SIGNATURE.0, 2) == MBR_SIGNATURE.1).then(|| extents.collect())
    }
}

fn field(bytes: &[u8], offset: usize, size: usize) -> u64 {
    bytes[offset..offset + size].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}
