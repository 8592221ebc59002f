//! Finds the swap area or file system that a disk address lies in.

use std::cell::OnceCell;
use std::ops::Range;

use super::ext4::{BlockMap, BlockUse, Volume};
use super::swap::Swap;
use crate::files::{cached_page, inode_path};
use crate::guest::Vmi;
use crate::owners::{Owner, OwnerKind};
use crate::raw::{Object, PAGE_SIZE, Pages};

const SECTOR_SIZE: u64 = 512;

/// The owners of what is on the drives at one moment. Ask one many times.
pub struct DiskOwners<'a> {
    guest: Vmi<'a>,
    contents: &'a [u8],
    image_size: u64,
    swap_range: Range<u64>,
    swap: OnceCell<Swap<'a>>,
    file_systems: OnceCell<Vec<FileSystem>>,
}

struct FileSystem {
    addresses: Range<u64>,
    /// Empty if it is the root, or not mounted.
    mount_point: String,
    blocks: BlockMap,
}

impl<'a> Vmi<'a> {
    /// `contents` holds a disk of `image_size` bytes at its start, and a swap drive at `swap_range`. It may have zeros
    /// for what the guest has never read or written.
    pub fn disk_owners(&self, contents: &'a [u8], image_size: u64, swap_range: Range<u64>) -> DiskOwners<'a> {
        DiskOwners {
            guest: *self,
            contents,
            image_size,
            swap_range,
            swap: OnceCell::new(),
            file_systems: OnceCell::new(),
        }
    }
}

impl<'a> DiskOwners<'a> {
    /// The owner of the byte at `address`.
    pub fn owner(&self, address: u64) -> Owner {
        if self.swap_range.contains(&address) {
            let slots = (self.swap_range.end - self.swap_range.start) / PAGE_SIZE;
            return self.swap.get_or_init(|| Swap::read(self.guest, slots)).owner(address - self.swap_range.start);
        }
        let file_systems =
            self.file_systems.get_or_init(|| self.volumes().filter_map(|inode| self.file_system(inode)).collect());
        let Some(system) = file_systems.iter().find(|system| system.addresses.contains(&address)) else {
            return Owner::default();
        };
        match system.blocks.use_of(address - system.addresses.start) {
            BlockUse::File { path, offset } => Owner {
                path: Some(format!("{}{path}", system.mount_point)),
                file_offset: Some(offset),
                ..Owner::new(OwnerKind::File, "on disk")
            },
            BlockUse::Journal => Owner::new(OwnerKind::Kernel, "journal of the file system"),
            BlockUse::Free => Owner::new(OwnerKind::Free, "a block of a file on disk"),
            BlockUse::Other => Owner::new(OwnerKind::File, "metadata, or a deleted file that is still open"),
        }
    }

    /// The inodes that stand for the disk and its partitions.
    fn volumes(&self) -> impl Iterator<Item = Object<'a>> {
        let space = self.guest.space;
        let head = space
            .global_word("blockdev_superblock")
            .and_then(|all| space.object("super_block", all)?.field("s_inodes"));
        let disk_size = move |inode: Object| {
            let whole = block_device(inode)?.field("bd_disk->part0")?;
            // Before Linux 5.11, a partition is a structure of its own.
            let size = whole.number("nr_sects").map(|sectors| sectors.wrapping_mul(SECTOR_SIZE));
            size.or_else(|| space.container("bdev_inode", "bdev", whole.value()?)?.number("vfs_inode.i_size"))
        };
        let inodes = head.into_iter().flat_map(|head| head.list("inode", "i_sb_list"));
        inodes.filter(move |&inode| disk_size(inode) == Some(self.image_size))
    }

    fn file_system(&self, inode: Object<'a>) -> Option<FileSystem> {
        let (device, pages) = (block_device(inode)?, Pages::new(self.guest.space)?);
        let start = device
            .number("bd_start_sect")
            .or_else(|| device.number("bd_part->start_sect"))?
            .checked_mul(SECTOR_SIZE)?;
        let mut mounted = self.guest.space.global("list_head", "super_blocks")?.list("super_block", "s_list");
        let mounted = mounted.find(|mounted| mounted.number("s_bdev") == Some(device.address));
        // While a file system is mounted, its metadata on the disk is older than that in the cache.
        let read = |offset: u64, length: usize| {
            let stored = self.contents.get(start.checked_add(offset)? as usize..)?.get(..length)?;
            let page = mounted.and_then(|_| cached_page(inode, pages, offset / PAGE_SIZE));
            let cached = page.and_then(|page| page.get((offset % PAGE_SIZE) as usize..)?.get(..length));
            // A page that holds several blocks may have been read only in part.
            Some(cached.filter(|block| block.iter().any(|&byte| byte != 0)).unwrap_or(stored))
        };
        let blocks = Volume::open(&read)?.map();
        let mount_point =
            mounted.and_then(|mounted| inode_path(mounted.follow("s_root->d_inode")?)).unwrap_or_default();
        let addresses = start..start.checked_add(inode.number("i_size")?)?;
        Some(FileSystem { addresses, mount_point: mount_point.trim_end_matches('/').into(), blocks })
    }
}

fn block_device(inode: Object) -> Option<Object> {
    inode.space.container("bdev_inode", "vfs_inode", inode.address)?.field("bdev")
}
