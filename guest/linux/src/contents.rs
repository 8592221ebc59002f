//! Lists the pages that processes and files hold.

use sysemu_core::{PhysAddr, VirtAddr};

use crate::files::{REGULAR_FILE, TYPE_BITS, cached_page};
use crate::guest::Vmi;
use crate::process::Process;
use crate::raw::{Leaf, Object, PAGE_SIZE, Pages};

/// That of FUSE, through which the host's folders are read.
const FUSE_MAGIC: u64 = 0x6573_5546;
/// A sparse file is searched for cached pages up to here.
const MAX_FILE_PAGES: u64 = 1 << 20;

/// A page that a process has in RAM.
#[derive(Clone, Copy, Debug)]
pub struct ResidentPage {
    pub address: VirtAddr,
    pub physical: PhysAddr,
    /// Whether it is the process's own, and not a file's.
    pub is_anonymous: bool,
}

/// A file of the guest's own, which may be one without a name, such as shared memory.
#[derive(Clone, Debug)]
pub struct CachedFile {
    /// The numbers of its device and its inode.
    pub id: (u64, u64),
    pub is_linked: bool,
    /// The offset of each page that is in RAM, and where it is.
    pub pages: Vec<(u64, PhysAddr)>,
}

impl Vmi<'_> {
    /// The pages of `process` that are in RAM, by address.
    pub fn resident_pages(&self, process: &Process) -> Vec<ResidentPage> {
        let (Some(memory), Some(pages)) = (self.address_space(process), Pages::new(self.space)) else {
            return Vec::new();
        };
        let mut resident = Vec::new();
        memory.for_each_user_page(&mut |address, leaf| {
            if let Leaf::Resident(physical) = leaf
                && let Some(page) = pages.at(physical)
            {
                resident.push(ResidentPage { address, physical, is_anonymous: pages.head(page).is_anonymous() });
            }
        });
        resident
    }

    /// The regular files that have pages in RAM, but for programs, libraries and the files of the host's folders.
    pub fn data_files(&self) -> Vec<CachedFile> {
        let all = self.space.global("list_head", "super_blocks").into_iter();
        let own = all.flat_map(|head| head.list("super_block", "s_list"));
        let lists = own.filter(|it| it.number("s_magic") != Some(FUSE_MAGIC)).filter_map(|it| it.field("s_inodes"));
        lists.flat_map(|head| head.list("inode", "i_sb_list")).filter_map(data_file).collect()
    }
}

fn data_file(inode: Object) -> Option<CachedFile> {
    let count = inode.number("i_data.nrpages").filter(|&count| count > 0)?;
    let (all, ram) = (Pages::new(inode.space)?, inode.space.memory.ram());
    let is_program = cached_page(inode, all, 0).is_some_and(|first| first.starts_with(b"\x7fELF"));
    if is_program || inode.number("i_mode")? & TYPE_BITS != REGULAR_FILE {
        return None;
    }
    let page = |index: u64| {
        let offset = ram.element_offset(cached_page(inode, all, index)?.first()?)?;
        Some((index * PAGE_SIZE, PhysAddr(offset as u64)))
    };
    let indexes = 0..inode.number("i_size")?.div_ceil(PAGE_SIZE).min(MAX_FILE_PAGES);
    Some(CachedFile {
        id: (inode.number("i_sb->s_dev")?, inode.number("i_ino")?),
        is_linked: inode.number("i_nlink")? > 0,
        pages: indexes.filter_map(page).take(count as usize).collect(),
    })
}
